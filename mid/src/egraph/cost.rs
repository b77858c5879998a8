//! Rough costs, which hold for any current 64-bit processor.

use windlass_ir::{Function, Inst, Opcode};

/// How far a call moves the clock that measures distance in instructions. Whatever is kept across
/// one takes a callee-saved register or a spill.
pub(super) const CALL_TICKS: u32 = 256;
/// How far a value is kept rather than loaded again.
pub(super) const LOAD_REACH: u32 = CALL_TICKS - 1;
/// How far a value is kept rather than made again by one instruction, and how far an instruction with
/// several operands is moved towards its uses.
pub(super) const CHEAP_REACH: u32 = 48;

/// About how many cycles an instruction takes.
pub(crate) fn latency(inst: &Inst) -> u32 {
    use Opcode::*;
    let per_lane = match inst.op {
        Trunc | Ptrtoint | Inttoptr | Freeze => 0,
        Udiv | Sdiv | Urem | Srem | Fdiv | Frem | Sqrt => 16,
        Mul | Umulh | Smulh | UmulOverflows | SmulOverflows | Clz | Ctz | Popcnt | Fshl | Fshr => 3,
        UaddSat | UsubSat => 2,
        Reduce => 6,
        Bitrev | SaddSat | SsubSat | Fptosi | Fptoui | FptosiSat | FptouiSat | Fcmp => 4,
        _ if inst.ty.is_float() => 4,
        _ => 1,
    };
    per_lane * inst.ty.bits().div_ceil(64)
}

/// Whether an instruction adds a constant.
#[inline]
pub(super) fn is_offset(function: &Function, inst: &Inst) -> bool {
    matches!(inst.op, Opcode::Ptradd | Opcode::Add) && function[inst.arg(1)].op == Opcode::Const
}

/// Whether a back end usually makes an instruction part of its user, or needs no code for it.
pub(crate) fn is_absorbed(function: &Function, inst: &Inst) -> bool {
    match inst.op {
        Opcode::Icmp | Opcode::Fcmp => !inst.ty.is_vector(),
        Opcode::Ptradd => is_offset(function, inst),
        Opcode::Shl => {
            inst.ty.bits() == 64 && function.const_bits(inst.arg(1)).is_some_and(|amount| amount <= 3)
        }
        _ => latency(inst) == 0,
    }
}
