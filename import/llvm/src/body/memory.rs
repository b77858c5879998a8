//! Addresses, loads and stores, stack allocation and atomics.

use windlass_ir::{
    Block, ErrorKind, Flags, FunctionBuilder, Immediate, IntCond, Mem, Opcode, Ordering, Result, Type, Value,
};

use super::{Body, Leaves, Typed, emit, resize};
use crate::lexer::{Kind, Lexer};
use crate::literal;
use crate::metadata::Attachments;
use crate::types::Ty;

/// A pointer, or a vector of them, moved by a constant number of bytes.
#[inline]
pub fn offset_address(b: &mut FunctionBuilder<'_>, base: Value, offset: i64, flags: Flags) -> Value {
    if offset == 0 {
        return base;
    }
    let offset = b.iconst(b.type_of(base).with_lane(Type::I64), offset);
    emit(b, Opcode::Ptradd, flags, None, &[base, offset])
}

/// Addresses.
impl Body<'_, '_> {
    /// Reads a `getelementptr`. Neighbouring constant indices make one offset. They aren't moved past
    /// a variable index, because `inbounds` speaks of each address on the way.
    pub(super) fn element_address(&mut self, is_constant: bool) -> Result<Value> {
        let flags = self.flags();
        if is_constant {
            if self.lex.word() == "inrange" {
                self.lex.skip_with_arguments()?;
            }
            self.lex.expect(b'(')?;
        }
        let source = self.ty()?;
        let mut address = self.next_typed_value()?;
        let (mut inside, mut offset) = (None, 0i64);
        while self.lex.eat(b',') {
            let ty = self.value_type()?;
            address = self.broadcast(address, ty);
            let at = self.lex;
            let index = match self.unit.types.counted(source, inside) {
                _ if at.kind == Kind::Number => ty.signed(literal::scalar(&mut self.lex, ty)?) as i64,
                None => self.pick()?.into(),
                Some(element) => {
                    let base = offset_address(&mut self.b, address, std::mem::take(&mut offset), flags);
                    let index = self.value(ty)?;
                    address = self.index_address(base, index, self.unit.types.size(element), flags);
                    inside = Some(element);
                    continue;
                }
            };
            let (next, bytes) = self.unit.types.step(source, inside, index, &at)?;
            (inside, offset) = (Some(next), offset.wrapping_add(bytes));
        }
        if is_constant {
            self.lex.expect(b')')?;
        }
        Ok(offset_address(&mut self.b, address, offset, flags))
    }

    /// The value in every lane, if it is a scalar and `shape` is a vector.
    #[inline]
    fn broadcast(&mut self, value: Value, shape: Type) -> Value {
        if !shape.is_vector() || self.b.type_of(value).is_vector() {
            return value;
        }
        self.b.splat(shape.with_lane(self.b.type_of(value)), value)
    }

    fn index_address(&mut self, base: Value, index: Value, stride: u64, flags: Flags) -> Value {
        let index = resize(&mut self.b, index, Type::I64, Opcode::Sext);
        let mut offset = self.broadcast(index, self.b.type_of(base));
        if stride != 1 {
            let stride = self.b.constant(self.b.type_of(offset), stride.into());
            offset = emit(&mut self.b, Opcode::Mul, flags, None, &[offset, stride]);
        }
        emit(&mut self.b, Opcode::Ptradd, flags, None, &[base, offset])
    }

    pub(super) fn alloca(&mut self) -> Result<Value> {
        let at = self.lex;
        let ty = self.ty()?;
        let (mut count, mut variable_count, mut align) = (1, None, self.unit.types.align(ty));
        while self.lex.eat(b',') {
            if self.lex.eat_word("align") {
                align = self.lex.alignment()?;
                continue;
            }
            let count_type = self.value_type()?;
            match self.lex.kind {
                Kind::Number => count = literal::scalar(&mut self.lex, count_type)? as u64,
                _ => variable_count = Some(self.value(count_type)?),
            }
        }
        let size = self.unit.types.size(ty).saturating_mul(count);
        if variable_count.is_none() && self.b.current_block() == Block::ENTRY {
            let too_large = |_| at.error(ErrorKind::Limit, "a stack slot must be under 4 GiB");
            return Ok(self.stack_slot(size.try_into().map_err(too_large)?, align));
        }
        let mut bytes = self.b.constant(Type::I64, size.into());
        if let Some(count) = variable_count {
            let count = resize(&mut self.b, count, Type::I64, Opcode::Zext);
            bytes = self.b.mul(count, bytes);
        }
        Ok(self.b.alloca(bytes, align))
    }

    fn stack_slot(&mut self, size: u32, align: u32) -> Value {
        let address = self.b.stack_slot(size, align);
        self.slots.insert(address);
        address
    }
}

/// Accesses.
impl<'a> Body<'_, 'a> {
    /// Takes the words that may come before an access's operands.
    #[inline]
    fn access_prefix(&mut self) -> Mem {
        self.lex.eat_word("atomic");
        self.lex.eat_word("weak");
        if self.lex.eat_word("volatile") { Mem::PLAIN.volatile() } else { Mem::PLAIN }
    }

    /// Takes the scope and the orderings, and gives one that is as strong as each of them.
    #[inline]
    fn ordering(&mut self) -> Result<Ordering> {
        let mut strongest = Ordering::Plain;
        loop {
            let ordering = match self.lex.word() {
                "syncscope" => Ordering::Plain,
                "unordered" | "monotonic" => Ordering::Relaxed,
                "acquire" if strongest == Ordering::Release => Ordering::AcqRel,
                "acquire" => Ordering::Acquire,
                "release" => Ordering::Release,
                "acq_rel" => Ordering::AcqRel,
                "seq_cst" => Ordering::SeqCst,
                _ => return Ok(strongest),
            };
            strongest = strongest.max(ordering);
            self.lex.skip_with_arguments()?;
        }
    }

    /// Takes all that follows the operands of an access to a `ty`.
    #[inline]
    fn access_suffix(&mut self, mem: Mem, ty: Ty) -> Result<Mem> {
        let start = self.lex.start;
        let ordering = self.ordering()?;
        let align = if self.lex.eat(b',') {
            self.lex.expect_word("align")?;
            self.lex.alignment()?
        } else {
            self.unit.types.align(ty)
        };
        if ordering != Ordering::Plain && u64::from(align) < self.unit.types.size(ty) {
            let at = Lexer::at(self.lex.source(), start);
            return Err(at.unsupported("an atomic access that isn't aligned to its size"));
        }
        let tag = Attachments::parse(&mut self.lex)?.tbaa;
        let class = self.unit.metadata.alias_class(self.b.module(), tag);
        Ok(mem.atomic(ordering).aligned(align.into()).in_class(class))
    }

    /// The address and the access of the leaf at `offset` in an aggregate.
    fn leaf_access(&mut self, address: Value, mem: Mem, offset: u64) -> (Value, Mem) {
        let address =
            offset_address(&mut self.b, address, offset as i64, Flags::INBOUNDS | Flags::NSW | Flags::NUW);
        (address, mem.aligned(u64::from(mem.align()) | offset))
    }

    pub(super) fn load(&mut self) -> Result<Typed> {
        let mem = self.access_prefix();
        let at = self.lex;
        let ty = self.ty()?;
        let address = self.next_typed_value()?;
        let mem = self.access_suffix(mem, ty)?;
        if let Ty::Value(ty) = ty {
            let value = self.b.load(ty, address, mem);
            return Ok(self.single(value));
        }
        let mut leaves = Leaves::new();
        for (leaf, offset) in self.unit.types.flatten(ty, &at)? {
            let (address, mem) = self.leaf_access(address, mem, offset);
            leaves.push(self.b.load(leaf, address, mem));
        }
        Ok(Typed { ty, leaves })
    }

    pub(super) fn store(&mut self) -> Result<()> {
        let mem = self.access_prefix();
        let Typed { ty, leaves } = self.typed()?;
        let address = self.next_typed_value()?;
        let mem = self.access_suffix(mem, ty)?;
        if let Ty::Value(_) = ty {
            self.b.store(leaves[0], address, mem);
            return Ok(());
        }
        for (&leaf, (_, offset)) in leaves.iter().zip(self.unit.types.flatten(ty, &self.lex)?) {
            let (address, mem) = self.leaf_access(address, mem, offset);
            self.b.store(leaf, address, mem);
        }
        Ok(())
    }

    pub(super) fn va_arg(&mut self) -> Result<Value> {
        let list = self.typed_value()?;
        self.lex.expect(b',')?;
        let ty = self.value_type()?;
        Ok(self.b.va_arg(ty, list))
    }

    pub(super) fn fence(&mut self) -> Result<()> {
        let within_thread = self.lex.word() == "syncscope" && self.lex.peek().peek().text == "singlethread";
        let ordering = self.ordering()?;
        if within_thread {
            self.b.barrier()
        } else {
            self.b.fence(ordering)
        };
        Ok(())
    }

    pub(super) fn compare_exchange(&mut self) -> Result<Typed> {
        let at = self.lex;
        let mem = self.access_prefix();
        let (address, expected, new) =
            (self.typed_value()?, self.next_typed_value()?, self.next_typed_value()?);
        let ty = Ty::Value(self.b.type_of(expected));
        let mem = self.access_suffix(mem, ty)?;
        let old = self.b.cmpxchg(expected, new, address, mem);
        let stored = self.b.icmp(old, expected, IntCond::Eq);
        Ok(Typed {
            ty: self.unit.types.pair(ty, Ty::Value(Type::I1), &at)?,
            leaves: [old, stored][..].into(),
        })
    }

    pub(super) fn read_modify_write(&mut self) -> Result<Value> {
        let mem = self.access_prefix();
        let operation = self.lex;
        self.lex.take(Kind::Word, "an atomic operation")?;
        let (address, value) = (self.typed_value()?, self.next_typed_value()?);
        let mem = self.access_suffix(mem, Ty::Value(self.b.type_of(value)))?;
        let name = match operation.text {
            "min" => "smin",
            "max" => "smax",
            name => name,
        };
        match Opcode::from_name(&format!("atomic_{name}")) {
            Some(op) => Ok(self.b.instruction(op, None, &[value, address], mem.to_word())),
            None => self.exchange_loop(&operation, address, value, mem),
        }
    }

    /// An atomic operation that has no opcode, as a loop that retries until nothing has intervened.
    fn exchange_loop(
        &mut self,
        operation: &Lexer<'a>,
        address: Value,
        value: Value,
        mem: Mem,
    ) -> Result<Value> {
        let ty = self.b.type_of(value);
        let bits =
            Type::int(ty.bits()).ok_or_else(|| operation.unsupported("an atomic operation this wide"))?;
        let (retry, done) = (self.b.block(), self.b.block());
        let first = self.b.load(bits, address, mem.atomic(Ordering::Relaxed));
        self.b.jump(retry, &[first]);
        self.b.switch_to(retry);
        let expected = self.b.block_param(retry, bits);
        let old = self.convert(Opcode::Bitcast, Flags::empty(), expected, ty);
        let new = updated(&mut self.b, operation.text, old, value)
            .ok_or_else(|| operation.expected("an atomic operation"))?;
        let new = self.convert(Opcode::Bitcast, Flags::empty(), new, bits);
        let found = self.b.cmpxchg(expected, new, address, mem);
        let stored = self.b.icmp(found, expected, IntCond::Eq);
        self.b.br(stored, done, &[], retry, &[found]);
        self.b.switch_to(done);
        Ok(old)
    }
}

/// What an `atomicrmw` without an opcode of its own stores in place of `old`.
fn updated(b: &mut FunctionBuilder<'_>, operation: &str, old: Value, value: Value) -> Option<Value> {
    let [zero, one] = [0, 1].map(|bits| b.constant(b.type_of(old), bits));
    let (cond, then, otherwise) = match operation {
        "fadd" => return Some(b.fadd(old, value)),
        "fsub" => return Some(b.fsub(old, value)),
        "fmax" => return Some(b.fmaxnum(old, value)),
        "fmin" => return Some(b.fminnum(old, value)),
        "fmaximum" => return Some(b.fmax(old, value)),
        "fminimum" => return Some(b.fmin(old, value)),
        "usub_sat" => return Some(b.usub_sat(old, value)),
        "usub_cond" => (b.icmp(old, value, IntCond::Uge), b.sub(old, value), old),
        "uinc_wrap" => (b.icmp(old, value, IntCond::Ult), b.add(old, one), zero),
        "udec_wrap" => {
            let less = b.sub(old, one);
            (b.icmp(less, value, IntCond::Ult), less, value)
        }
        _ => return None,
    };
    Some(b.select(cond, then, otherwise))
}
