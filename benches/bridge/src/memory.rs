//! Addresses and accesses.

use cranelift_codegen::ir::{
    self as clif, AtomicRmwOp, ExternalName, GlobalValueData, InstBuilder, MemFlagsData, StackSlotData,
    StackSlotKind, types,
};
use windlass::ir::{Routine, Slot};
use windlass::{Definition, Mem, Opcode, Ordering, Symbol, Type, Value};

use super::function::{Translator, clif_type};
use super::shape::split_address;
use super::{Bridged, Object, unsupported};

/// The alignment of Cranelift's frames.
const FRAME_ALIGN: u32 = 16;

/// The longest copy or fill that is done inline.
const INLINE_BYTES: u128 = 128;

const PIECES: [clif::Type; 5] = [types::I8X16, types::I64, types::I32, types::I16, types::I8];

/// The fewest accesses of one width that cover `size` bytes. The last may overlap the one before.
fn pieces(size: u32) -> impl Iterator<Item = (clif::Type, i32)> {
    let ty = PIECES.into_iter().find(|ty| ty.bytes() <= size).unwrap_or(types::I8);
    (0..size).step_by(ty.bytes() as usize).map(move |offset| (ty, offset.min(size - ty.bytes()) as i32))
}

fn flags(mem: Mem, ty: clif::Type) -> MemFlagsData {
    let flags = MemFlagsData::new().with_notrap();
    if mem.align() >= ty.bytes() { flags.with_aligned(true) } else { flags }
}

fn atomic_operation(op: Opcode) -> Option<AtomicRmwOp> {
    op.name().strip_prefix("atomic_")?.parse().ok()
}

impl Translator<'_> {
    pub fn symbol_address(&mut self, symbol: Symbol) -> Bridged<clif::Value> {
        let info = &self.module[symbol];
        if info.thread_local {
            return unsupported("with thread-local data");
        }
        let name = Object::name(self.object.declare(&info.name));
        let global = *self.globals.entry(symbol).or_insert_with(|| {
            let name = ExternalName::user(self.b.func.declare_imported_user_function(name));
            let colocated = self.module.is_emitted(symbol);
            self.b.create_global_value(GlobalValueData::Symbol {
                name,
                offset: 0.into(),
                colocated,
                tls: false,
            })
        });
        Ok(self.b.ins().symbol_value(types::I64, global))
    }

    /// A slot that needs more alignment than the frame has is made larger, and its address rounded up.
    pub fn slot_address(&mut self, slot: Slot) -> clif::Value {
        let wanted = self.function.slots[slot];
        let slack = wanted.align.saturating_sub(FRAME_ALIGN);
        let made = *self.slots.entry(slot).or_insert_with(|| {
            let align_shift = wanted.align.min(FRAME_ALIGN).ilog2() as u8;
            self.b.create_sized_stack_slot(StackSlotData::new(
                StackSlotKind::ExplicitSlot,
                wanted.size + slack,
                align_shift,
            ))
        });
        let address = self.b.ins().stack_addr(types::I64, made, slack as i32);
        if slack == 0 { address } else { self.b.ins().band_imm_s(address, -i64::from(wanted.align)) }
    }

    fn address(&mut self, address: Value) -> Bridged<(clif::Value, i32)> {
        let (base, offset) = split_address(self.function, address);
        Ok((self.value(base)?, offset))
    }

    /// The address as one value. It may have been needed only as a base and an offset so far.
    fn whole_address(&mut self, address: Value) -> Bridged<clif::Value> {
        let (base, offset) = self.address(address)?;
        Ok(if offset == 0 { base } else { self.b.ins().iadd_imm_s(base, i64::from(offset)) })
    }

    fn is_read_only(&self, mut address: Value) -> bool {
        while self.function[address].op == Opcode::Ptradd {
            address = self.function[address].arg(0);
        }
        let definition = self.function.as_symbol(address).map(|symbol| self.module.definition(symbol));
        matches!(definition, Some(Definition::Data(data)) if !data.writable)
    }

    /// Translates an instruction that reads or writes memory, and gives its result if it has one.
    pub fn access(&mut self, value: Value) -> Bridged<Option<clif::Value>> {
        let inst = &self.function[value];
        let (operands, mem): (_, Mem) = (self.function.operands(value), inst.imm());
        match (inst.op, operands) {
            (Opcode::Load, &[address]) if mem.ordering() == Ordering::Plain => {
                let (ty, (base, offset)) = (clif_type(inst.ty)?, self.address(address)?);
                let flags = if self.is_read_only(address) {
                    flags(mem, ty).with_readonly(true)
                } else {
                    flags(mem, ty)
                };
                return Ok(Some(self.b.ins().load(ty, flags, base, offset)));
            }
            // On x86-64 a release is an ordinary store, and Cranelift keeps stores in order.
            (Opcode::Store, &[stored, address]) if mem.ordering() != Ordering::SeqCst => {
                let (ty, (base, offset)) = (clif_type(self.function.ty(stored))?, self.address(address)?);
                let stored = self.value(stored)?;
                self.b.ins().store(flags(mem, ty), stored, base, offset);
            }
            (Opcode::Memcpy | Opcode::Memmove, &[to, from, size]) => self.copy(inst.op, to, from, size)?,
            (Opcode::Memset, &[to, byte, size]) => self.fill(to, byte, size)?,
            (Opcode::Fence, _) => drop(self.b.ins().fence()),
            (Opcode::Prefetch, _) => {}
            _ => return self.atomic(inst.op, inst.ty, operands),
        }
        Ok(None)
    }

    fn atomic(&mut self, op: Opcode, ty: Type, operands: &[Value]) -> Bridged<Option<clif::Value>> {
        let is_atomic =
            matches!(op, Opcode::Load | Opcode::Store | Opcode::Cmpxchg) || atomic_operation(op).is_some();
        let Some((&address, others)) = operands.split_last().filter(|_| is_atomic) else {
            return unsupported(format_args!("with {}", op.name()));
        };
        let (address, others, flags) =
            (self.whole_address(address)?, self.all(others)?, MemFlagsData::trusted());
        Ok(match (atomic_operation(op), &others[..]) {
            (Some(operation), &[x]) => {
                Some(self.b.ins().atomic_rmw(clif_type(ty)?, flags, operation, address, x))
            }
            (_, &[expected, new]) => Some(self.b.ins().atomic_cas(flags, address, expected, new)),
            (_, &[stored]) => {
                self.b.ins().atomic_store(flags, stored, address);
                None
            }
            _ => Some(self.b.ins().atomic_load(clif_type(ty)?, flags, address)),
        })
    }

    fn inline_size(&self, size: Value) -> Option<u32> {
        self.function.const_bits(size).filter(|&size| size <= INLINE_BYTES).map(|size| size as u32)
    }

    fn copy(&mut self, op: Opcode, to: Value, from: Value, size: Value) -> Bridged<()> {
        let Some(size) = self.inline_size(size) else {
            let args = self.all(&[to, from, size])?;
            return self
                .call_routine(if op == Opcode::Memcpy { Routine::Memcpy } else { Routine::Memmove }, &args)
                .map(drop);
        };
        let (to, from, flags) = (self.address(to)?, self.address(from)?, MemFlagsData::new().with_notrap());
        let load = |(ty, offset)| (self.b.ins().load(ty, flags, from.0, from.1 + offset), offset);
        for (piece, offset) in pieces(size).map(load).collect::<Vec<_>>() {
            self.b.ins().store(flags, piece, to.0, to.1 + offset);
        }
        Ok(())
    }

    fn fill(&mut self, to: Value, byte: Value, size: Value) -> Bridged<()> {
        let Some((size, byte)) = self.inline_size(size).zip(self.function.const_bits(byte)) else {
            let mut args = self.all(&[to, byte, size])?;
            args[1] = self.b.ins().uextend(types::I32, args[1]);
            return self.call_routine(Routine::Memset, &args).map(drop);
        };
        let (to, bytes, mut made) = (self.address(to)?, [byte as u8; 16], None);
        for (ty, offset) in pieces(size) {
            let pattern = *made.get_or_insert_with(|| match ty {
                types::I8X16 => {
                    let constant = self.b.func.dfg.constants.insert(bytes[..].into());
                    self.b.ins().vconst(ty, constant)
                }
                _ => self.b.ins().iconst(ty, (u128::from_le_bytes(bytes) >> (128 - ty.bits())) as i64),
            });
            self.b.ins().store(MemFlagsData::new().with_notrap(), pattern, to.0, to.1 + offset);
        }
        Ok(())
    }
}
