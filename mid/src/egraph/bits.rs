//! Known bits: which bits of each lane of a node may be set, unless it is poison.
//!
//! Flags are never read here, so a node's bits stay true when a flag is dropped.

use windlass_ir::{Inst, Opcode, Value};

use super::Walk;

/// All ones up to the highest bit of `bits`.
fn smear(bits: u64) -> u64 {
    u64::MAX.unbounded_shr(bits.leading_zeros())
}

/// The bits of a number that is at most `limit`, if there is one, and has this many low zeros.
fn bounded(limit: Option<u64>, low_zeros: u32) -> u64 {
    limit.map_or(u64::MAX, smear) & u64::MAX.unbounded_shl(low_zeros)
}

impl Walk<'_> {
    /// The bits that may be set in a lane of `value`.
    #[inline]
    pub(super) fn may_be_set(&self, value: Value) -> u128 {
        let mask = self.function.ty(value).mask();
        self.function
            .const_bits(value)
            .unwrap_or(mask & (u128::from(self.graph.nodes[value].possible) | !0 << 64))
    }

    /// The low 64 of the bits that may be set in the result of a pure instruction, and maybe some past its width.
    #[inline]
    pub(super) fn derive_bits(&self, inst: &Inst) -> u64 {
        use Opcode::*;
        let width = inst.ty.lane_bits();
        if !inst.ty.is_int() || width > 64 {
            return u64::MAX;
        }
        let operand = |index| self.may_be_set(inst.arg(index)) as u64;
        let amount =
            || self.function.const_bits(inst.arg(1)).map(|amount| (amount as u64 % u64::from(width)) as u32);
        match inst.op {
            Zext | Trunc => operand(0),
            And => operand(0) & operand(1),
            Or | Xor | Umax | Smin | Smax => operand(0) | operand(1),
            Select => operand(1) | operand(2),
            Umin => smear(operand(0).min(operand(1))),
            Shl => amount().map_or_else(|| bounded(None, operand(0).trailing_zeros()), |by| operand(0) << by),
            Lshr => amount().map_or_else(|| smear(operand(0)), |by| operand(0) >> by),
            Add => {
                let (a, b) = (operand(0), operand(1));
                bounded(a.checked_add(b), (a | b).trailing_zeros())
            }
            Mul => {
                let (a, b) = (operand(0), operand(1));
                bounded(a.checked_mul(b), a.trailing_zeros() + b.trailing_zeros())
            }
            Umulh => smear(((u128::from(operand(0)) * u128::from(operand(1))) >> width) as u64),
            Clz | Ctz | Popcnt => smear(width.into()),
            _ => u64::MAX,
        }
    }
}
