//! Loads, stores and atomic operations.
//!
//! Of Cranelift's promises, only `notrap` is passed on. A wrong `aligned` is harmless there and would be
//! undefined here, and the number of an alias region means nothing outside its function, into which others are inlined.

use cranelift_codegen::ir::{
    self as clif, AtomicRmwOp, Endianness, InstructionData, MemFlags, MemFlagsData, Opcode as Op,
};
use windlass::{Mem, Opcode, Ordering, Type, Value};

use super::Body;

/// An operand, and the offset that is added to it.
type Address = (clif::Value, i64);

/// How many additions of constants are looked through for an address.
const MAX_OFFSETS: usize = 4;

struct Access {
    pointer: Value,
    mem: Mem,
    is_big_endian: bool,
}

/// The type in memory, and how it is extended, for an opcode that doesn't access its value's own type.
fn narrow_access(op: Op) -> Option<(Type, Opcode)> {
    Some(match op {
        Op::Uload8 | Op::Uload8x8 | Op::Istore8 => (Type::I8, Opcode::Zext),
        Op::Uload16 | Op::Uload16x4 | Op::Istore16 => (Type::I16, Opcode::Zext),
        Op::Uload32 | Op::Uload32x2 | Op::Istore32 => (Type::I32, Opcode::Zext),
        Op::Sload8 | Op::Sload8x8 => (Type::I8, Opcode::Sext),
        Op::Sload16 | Op::Sload16x4 => (Type::I16, Opcode::Sext),
        Op::Sload32 | Op::Sload32x2 => (Type::I32, Opcode::Sext),
        _ => return None,
    })
}

fn is_big_endian(flags: MemFlagsData) -> bool {
    flags.explicit_endianness() == Some(Endianness::Big)
}

impl<'a> Body<'a, '_> {
    pub(super) fn load(&mut self, inst: clif::Inst, op: Op, address: Address, flags: MemFlags) -> Value {
        let (ty, narrow) = (self.result_type(inst), narrow_access(op));
        let in_memory = narrow.map_or(ty, |(lane, _)| ty.with_lane(lane));
        let access = self.access(address, in_memory, flags, op == Op::AtomicLoad);
        let loaded = self.b.load(in_memory, access.pointer, access.mem);
        let loaded = self.in_order(&access, loaded);
        narrow.map_or(loaded, |(_, extension)| self.convert(extension, ty, loaded))
    }

    pub(super) fn store(&mut self, op: Op, x: clif::Value, address: Address, flags: MemFlags) {
        let x = self.value(x);
        let x = narrow_access(op).map_or(x, |(ty, _)| self.b.trunc(ty, x));
        let access = self.access(address, self.b.type_of(x), flags, op == Op::AtomicStore);
        let x = self.in_order(&access, x);
        self.b.store(x, access.pointer, access.mem);
    }

    pub(super) fn atomic_update(
        &mut self,
        op: AtomicRmwOp,
        [address, x]: [clif::Value; 2],
        flags: MemFlags,
    ) -> Value {
        let x = self.value(x);
        let access = self.access((address, 0), self.b.type_of(x), flags, true);
        let op = match op {
            AtomicRmwOp::Xchg => Opcode::AtomicXchg,
            AtomicRmwOp::And => Opcode::AtomicAnd,
            AtomicRmwOp::Nand => Opcode::AtomicNand,
            AtomicRmwOp::Or => Opcode::AtomicOr,
            AtomicRmwOp::Xor => Opcode::AtomicXor,
            _ if access.is_big_endian => return self.unsupported("atomic arithmetic can't be big-endian"),
            AtomicRmwOp::Add => Opcode::AtomicAdd,
            AtomicRmwOp::Sub => Opcode::AtomicSub,
            AtomicRmwOp::Umin => Opcode::AtomicUmin,
            AtomicRmwOp::Umax => Opcode::AtomicUmax,
            AtomicRmwOp::Smin => Opcode::AtomicSmin,
            AtomicRmwOp::Smax => Opcode::AtomicSmax,
        };
        let x = self.in_order(&access, x);
        let old =
            self.b.instruction(op, None, &[x, access.pointer], windlass::ir::Immediate::to_word(access.mem));
        self.in_order(&access, old)
    }

    pub(super) fn compare_and_swap(
        &mut self,
        [address, expected, new]: [clif::Value; 3],
        flags: MemFlags,
    ) -> Value {
        let operands = self.pair([expected, new]);
        let access = self.access((address, 0), self.b.type_of(operands[0]), flags, true);
        let [expected, new] = operands.map(|operand| self.in_order(&access, operand));
        let old = self.b.cmpxchg(expected, new, access.pointer, access.mem);
        self.in_order(&access, old)
    }

    /// A load that is there to fault. It gives its address back.
    pub(super) fn interrupt_poll(&mut self, address: clif::Value, code: clif::TrapCode) -> Value {
        let (pointer, code) = (self.pointer(address), self.trap_code(code));
        self.b.load(Type::I8, pointer, Mem::PLAIN.volatile().trapping(code));
        self.kept(address)
    }

    /// This means a store and then a load, so the byte order shows if the lanes differ in width.
    pub(super) fn bitcast(&mut self, inst: clif::Inst, x: clif::Value, flags: MemFlags) -> Value {
        let (ty, x) = (self.result_type(inst), self.value(x));
        if !is_big_endian(self.flags(flags)) || ty.lanes() == self.b.type_of(x).lanes() {
            return self.cast(ty, x);
        }
        let stored = self.swap_bytes(x);
        let loaded = self.cast(ty, stored);
        self.swap_bytes(loaded)
    }

    #[inline]
    fn flags(&mut self, flags: MemFlags) -> MemFlagsData {
        if self.dfg.mem_flags.is_valid(flags) {
            self.dfg.mem_flags[flags]
        } else {
            self.foreign("its set of flags")
        }
    }

    #[inline]
    fn in_order(&mut self, access: &Access, x: Value) -> Value {
        if access.is_big_endian { self.swap_bytes(x) } else { x }
    }

    fn swap_bytes(&mut self, x: Value) -> Value {
        let ty = self.b.type_of(x);
        if ty.lane_bits() == 8 {
            return x;
        }
        let bits = self.bits_of(x);
        let swapped = self.b.bswap(bits);
        self.cast(ty, swapped)
    }

    fn access(&mut self, address: Address, ty: Type, flags: MemFlags, is_atomic: bool) -> Access {
        let flags = self.flags(flags);
        let (base, offset, definition) = self.without_offsets(address);
        let mut mem = if is_atomic { Mem::PLAIN.atomic(Ordering::SeqCst) } else { Mem::PLAIN };
        if flags.volatile() {
            mem = mem.volatile();
        }
        let is_inside_slot = match definition {
            Some(&InstructionData::StackAddr { stack_slot, offset: start, .. }) => {
                self.check_bounds(stack_slot, offset.wrapping_add(start.into()), ty)
            }
            _ => false,
        };
        // Cranelift's default is that an access may fault, which would keep a stack slot in memory.
        if let Some(code) = flags.trap_code().filter(|_| !is_inside_slot) {
            mem = mem.trapping(self.trap_code(code));
        }
        let pointer = match definition {
            // The back ends look for their addressing modes in `ptradd`.
            Some(&InstructionData::Binary { opcode: Op::Iadd, args }) => self.sum_as_pointer(args),
            _ => self.pointer(base),
        };
        Access { pointer: self.offset(pointer, offset), mem, is_big_endian: is_big_endian(flags) }
    }

    fn sum_as_pointer(&mut self, mut args: [clif::Value; 2]) -> Value {
        use InstructionData::{Binary, Unary, UnaryImm};
        let is_index = matches!(
            self.definition(args[0]),
            Some(UnaryImm { .. } | Unary { .. } | Binary { opcode: Op::Ishl | Op::Imul, .. })
        );
        if is_index {
            args.reverse();
        }
        let [base, index] = self.pair(args);
        let base = self.b.inttoptr(base);
        self.b.ptradd(base, index)
    }

    #[inline]
    pub(super) fn offset(&mut self, pointer: Value, offset: i64) -> Value {
        if offset == 0 {
            return pointer;
        }
        let offset = self.b.iconst(Type::I64, offset);
        self.b.ptradd(pointer, offset)
    }

    /// Moves the constants that are added to an address into its offset, and gives the definition of what is left.
    fn without_offsets(
        &mut self,
        (mut base, mut offset): Address,
    ) -> (clif::Value, i64, Option<&'a InstructionData>) {
        let mut definition = self.definition(base);
        for _ in 0..MAX_OFFSETS {
            let Some(&InstructionData::Binary { opcode: Op::Iadd, args }) = definition else { break };
            let Some(number) = self.number(args[1]) else { break };
            (base, offset, definition) = (args[0], offset.wrapping_add(number), self.definition(args[0]));
        }
        (base, offset, definition)
    }
}
