//! Memory operations: odd sizes, block copies, atomics without an instruction, and the stack.

use windlass_ir::{
    Edge, Inst, IntCond, Mem, Opcode, Ordering, Routine, Slot, Span, StackSlot, Symbol, TrapCode, Type, Value,
};

use super::{Legaliser, Values};
use crate::Area;
use crate::abi::{CHUNK, STACK_ALIGN};

/// A copy or a fill of a known size is done in line if it takes at most this many stores.
const INLINE_STORES: u32 = 8;

/// Offsets that cover `size` bytes with accesses of one type. The last may overlap the one before.
fn chunks(size: u32, widest: u32) -> (Type, impl Iterator<Item = u32> + Clone) {
    let bytes = widest.min(1 << size.max(1).ilog2());
    let ty = Type::int(8 * bytes).filter(|_| bytes <= 8).unwrap_or(CHUNK);
    (ty, (0..size.div_ceil(bytes)).map(move |index| (index * bytes).min(size - bytes)))
}

impl Legaliser<'_> {
    pub(super) fn part_of(mem: Mem, offset: u32) -> Mem {
        mem.aligned((mem.align() | offset).into())
    }

    pub(super) fn load(&mut self, ty: Type, base: Value, offset: u32, mem: Mem) -> Value {
        let address = self.binary_const(Opcode::Ptradd, base, offset.into());
        self.build_with(Opcode::Load, ty, &[address], Self::part_of(mem, offset))
    }

    pub(super) fn store(&mut self, value: Value, base: Value, offset: u32, mem: Mem) -> Value {
        let address = self.binary_const(Opcode::Ptradd, base, offset.into());
        self.build_with(Opcode::Store, Type::VOID, &[value, address], Self::part_of(mem, offset))
    }

    /// Loads what one register holds, even if that is a vector.
    pub(super) fn load_register(&mut self, ty: Type, base: Value, offset: u32) -> Value {
        let address = self.binary_const(Opcode::Ptradd, base, offset.into());
        self.place(Inst::new(Opcode::Load, ty, &[address]).with_imm(Mem::PLAIN))
    }

    pub(super) fn store_register(&mut self, value: Value, base: Value, offset: u32) {
        let address = self.binary_const(Opcode::Ptradd, base, offset.into());
        self.place(Inst::new(Opcode::Store, Type::VOID, &[value, address]).with_imm(Mem::PLAIN));
    }

    pub(super) fn clear_root(&mut self, address: Value) -> Value {
        self.roots.insert(address);
        let null = self.function.constant(Type::PTR, 0);
        self.store(null, address, 0, Mem::PLAIN)
    }

    pub(super) fn check_stack(&mut self, limit: Value) -> Value {
        let bottom = self.area(Area::Outgoing, 0);
        let is_past = self.build_with(Opcode::Icmp, Type::I1, &[bottom, limit], IntCond::Ult);
        self.build_with(Opcode::TrapIf, Type::VOID, &[is_past], TrapCode::STACK_OVERFLOW)
    }

    pub(super) fn new_slot(&mut self, size: u32, align: u32) -> Value {
        let slot = self.function.slots.add(StackSlot { size, align });
        self.slot_address(slot)
    }

    /// A slot aligned past the stack gets room to spare and a computed address, so the frame is never realigned.
    fn slot_address(&mut self, slot: Slot) -> Value {
        let (StackSlot { size, align }, address) = (self.function.slots[slot], self.function.slot_addr(slot));
        if align <= STACK_ALIGN {
            return address;
        }
        self.function.slots[slot] =
            StackSlot { size: size.saturating_add(align - STACK_ALIGN), align: STACK_ALIGN };
        self.align_up(address, align)
    }

    /// Computes, in the entry block, the addresses that aren't constant after all.
    pub(super) fn compute_addresses(&mut self) {
        if self.is_plain {
            return;
        }
        for value in self.state.replacements.keys() {
            let inst = self.function[value];
            if inst.op == Opcode::SlotAddr && self.function.slots.lookup(inst.imm()).is_some() {
                self.state.replacements[value] = self.slot_address(inst.imm());
            } else if inst.op == Opcode::SymbolAddr && self.module[inst.imm::<Symbol>()].thread_local {
                self.state.replacements[value] = self
                    .place(Inst::new(Opcode::ThreadLocalAddr, Type::PTR, &[]).with_imm(inst.imm::<u32>()));
            }
        }
        // What is still aligned further has no address, and so no use.
        self.function.slots.iter_mut().for_each(|slot| slot.align = slot.align.min(STACK_ALIGN));
    }

    /// Replaces `value` if it is a memory operation that needs more than a rule.
    pub(super) fn expand_memory(&mut self, value: Value) -> Option<Value> {
        let (inst, operands) = (self.function[value], Values::from(self.function.operands(value)));
        let mem: Mem = inst.imm();
        let is_atomic = mem.ordering() != Ordering::Plain;
        Some(match (inst.op, &operands[..]) {
            (Opcode::Load, &[address]) if inst.ty.is_int() && is_atomic => {
                let zero = self.function.constant(inst.ty, 0);
                self.build_with(Opcode::Cmpxchg, inst.ty, &[zero, zero, address], mem)
            }
            (Opcode::Load, &[address]) if inst.ty.is_int() => self.load_in_parts(inst.ty, address, mem),
            (Opcode::Store, &[stored, address]) if self.function.ty(stored).is_int() => match is_atomic {
                true => self.exchange_in_loop(Opcode::AtomicXchg, stored, address, mem),
                false => self.store_in_parts(stored, address, mem),
            },
            (Opcode::Load, &[address]) if inst.ty.is_float() && is_atomic => {
                let bits = self.build_with(Opcode::Load, inst.ty.as_int(), &[address], mem);
                self.cast(Opcode::Bitcast, inst.ty, bits)
            }
            (Opcode::Store, &[stored, address]) if is_atomic => {
                let bits = self.cast(Opcode::Bitcast, self.function.ty(stored).as_int(), stored);
                self.build_with(Opcode::Store, Type::VOID, &[bits, address], mem)
            }
            (Opcode::Bitcast, &[from]) => {
                let slot = self.new_slot(inst.ty.bytes(), 1);
                self.store(from, slot, 0, Mem::PLAIN);
                self.load(inst.ty, slot, 0, Mem::PLAIN)
            }
            (Opcode::AtomicXchg, &[new, address]) if inst.ty.is_float() => {
                let bits = self.cast(Opcode::Bitcast, inst.ty.as_int(), new);
                let old = self.build_with(inst.op, inst.ty.as_int(), &[bits, address], mem);
                self.cast(Opcode::Bitcast, inst.ty, old)
            }
            (op, &[operand, address]) if (Opcode::AtomicXchg..=Opcode::AtomicUmax).contains(&op) => {
                self.exchange_in_loop(op, operand, address, mem)
            }
            (Opcode::Memcpy | Opcode::Memmove, &[to, from, size]) => {
                self.copy_bytes(inst.op, [to, from, size], mem)
            }
            (Opcode::Memset, &[to, byte, size]) => self.fill_bytes([to, byte, size], mem),
            (Opcode::Alloca, &[size]) => self.allocate(size, inst.imm()),
            _ => return None,
        })
    }

    /// The types of the two accesses that an integer's bytes take, or the one type of just those bytes.
    fn memory_parts(ty: Type) -> (Type, Option<Type>) {
        let first = 1 << ty.bytes().min(8).ilog2();
        (Type::int(8 * first).unwrap_or(Type::I64), Type::int(8 * (ty.bytes() - first)))
    }

    fn load_in_parts(&mut self, ty: Type, address: Value, mem: Mem) -> Value {
        let (first, rest) = Self::memory_parts(ty);
        let low = self.load(first, address, 0, mem);
        let low = self.resize(ty, low);
        let Some(rest) = rest else { return low };
        let high = self.load(rest, address, first.bytes(), mem);
        let high = self.resize(ty, high);
        let high = self.binary_const(Opcode::Shl, high, first.bits().into());
        self.binary(Opcode::Or, low, high)
    }

    fn store_in_parts(&mut self, value: Value, address: Value, mem: Mem) -> Value {
        let (first, rest) = Self::memory_parts(self.function.ty(value));
        if let Some(rest) = rest {
            let high = self.binary_const(Opcode::Lshr, value, first.bits().into());
            let high = self.resize(rest, high);
            self.store(high, address, first.bytes(), mem);
        }
        let low = self.resize(first, value);
        self.store(low, address, 0, mem)
    }

    fn inline_size(&self, size: Value, widest: u32, mem: Mem) -> Option<u32> {
        self.known_bits(size)
            .filter(|&size| mem.is_plain() && size <= (INLINE_STORES * widest).into())
            .map(|size| size as u32)
    }

    pub(super) fn copy_bytes(&mut self, op: Opcode, args: [Value; 3], mem: Mem) -> Value {
        let Some(size) = self.inline_size(args[2], CHUNK.bytes(), mem) else {
            return self
                .call_routine(if op == Opcode::Memcpy { Routine::Memcpy } else { Routine::Memmove }, &args);
        };
        // A small structure of words has often just been written field by field, and a wider load would wait for those stores.
        let (ty, offsets) = chunks(size, if size <= 32 && mem.align() == 8 { 8 } else { CHUNK.bytes() });
        // Every load comes before any store, so the ranges may overlap.
        let loaded: Values = offsets.clone().map(|offset| self.load_register(ty, args[1], offset)).collect();
        offsets.zip(loaded).for_each(|(offset, chunk)| self.store_register(chunk, args[0], offset));
        Value::NONE
    }

    fn fill_bytes(&mut self, [to, byte, size]: [Value; 3], mem: Mem) -> Value {
        let widest = if self.known_bits(byte).is_some() { CHUNK.bytes() } else { 8 };
        let Some(size) = self.inline_size(size, widest, mem) else {
            let byte = self.resize(Type::I32, byte);
            return self.call_routine(Routine::Memset, &[to, byte, size]);
        };
        let (ty, offsets) = chunks(size, widest);
        let byte = self.resize(ty.lane(), byte);
        let lane = self.binary_const(Opcode::Mul, byte, u128::MAX / 0xff);
        let pattern = self.known_bits(lane).map_or(lane, |bits| self.function.constant(ty, bits));
        offsets.for_each(|offset| self.store_register(pattern, to, offset));
        Value::NONE
    }

    /// Does an atomic read-modify-write by retrying a compare-and-exchange, and gives the old value.
    fn exchange_in_loop(&mut self, op: Opcode, operand: Value, address: Value, mem: Mem) -> Value {
        let ty = self.function.ty(operand);
        // A first guess that is torn or stale only costs another round.
        let guess = self.load(ty, address, 0, mem.atomic(Ordering::Plain).volatile());
        let (retry, done) = (self.function.add_block(), self.function.add_block());
        let args = self.edge_args(&[guess]);
        self.branch(Opcode::Jump, &[], &[Edge { target: retry, args, weight: 0 }]);

        self.block = retry;
        let mut params = Values::new();
        let old = self.new_param(ty, &mut params);
        self.function.set_params(retry, &params);
        let new = self.updated(op, old, operand);
        let seen = self.build_with(Opcode::Cmpxchg, ty, &[old, new, address], mem);
        let succeeded = self.build_with(Opcode::Icmp, Type::I1, &[seen, old], IntCond::Eq);
        let again = Edge { target: retry, args: self.edge_args(&[seen]), weight: 1 };
        self.branch(
            Opcode::Br,
            &[succeeded],
            &[Edge { target: done, args: Span::default(), weight: 16 }, again],
        );
        self.block = done;
        seen
    }

    fn updated(&mut self, op: Opcode, old: Value, operand: Value) -> Value {
        let plain = match op {
            Opcode::AtomicAdd => Opcode::Add,
            Opcode::AtomicSub => Opcode::Sub,
            Opcode::AtomicAnd | Opcode::AtomicNand => Opcode::And,
            Opcode::AtomicOr => Opcode::Or,
            Opcode::AtomicXor => Opcode::Xor,
            Opcode::AtomicSmin => Opcode::Smin,
            Opcode::AtomicSmax => Opcode::Smax,
            Opcode::AtomicUmin => Opcode::Umin,
            Opcode::AtomicUmax => Opcode::Umax,
            _ => return operand,
        };
        let new = self.binary(plain, old, operand);
        if op == Opcode::AtomicNand { self.binary_const(Opcode::Xor, new, u128::MAX) } else { new }
    }

    /// The target's own `alloca` gives no more than the stack's alignment.
    fn allocate(&mut self, size: Value, align: u32) -> Value {
        let size = self.binary_const(Opcode::Add, size, align.saturating_sub(STACK_ALIGN).into());
        let start = self.place(Inst::new(Opcode::Alloca, Type::PTR, &[size]).with_imm(STACK_ALIGN));
        if align > STACK_ALIGN { self.align_up(start, align) } else { start }
    }

    pub(super) fn align_up(&mut self, pointer: Value, align: u32) -> Value {
        let address = self.cast(Opcode::Ptrtoint, Type::I64, pointer);
        let beyond = self.binary_const(Opcode::Add, address, (align - 1).into());
        let aligned = self.binary_const(Opcode::And, beyond, !u128::from(align - 1));
        self.cast(Opcode::Inttoptr, Type::PTR, aligned)
    }
}
