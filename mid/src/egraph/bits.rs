//! Known bits: which bits of each lane of a node may be set, unless it is poison.
//!
//! Flags are never read here, so a node's bits stay true when a flag is dropped.

mod bounds;
mod poison;
#[cfg(test)]
mod tests;

use windlass_ir::{Inst, Opcode, Type, Value};

use super::Walk;

/// How many instructions are looked at for the bits of an integer of more than 64: enough for one made of 16 bytes.
const WIDE_REACH: u32 = 64;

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
    #[inline(always)]
    pub(super) fn may_be_set(&self, value: Value) -> u128 {
        let inst = &self.function[value];
        if inst.ty.lane_bits() > 64 {
            self.wide_bits(value, &mut { WIDE_REACH })
        } else {
            self.low_bits(value).into()
        }
    }

    /// The same, of a value of at most 64 bits.
    #[inline(always)]
    fn low_bits(&self, value: Value) -> u64 {
        let inst = &self.function[value];
        match inst.op {
            Opcode::Const => self.function.const_bits(value).unwrap_or(0) as u64,
            Opcode::Call if inst.ty.is_int() => self.promised_bits(value) as u64,
            _ => self.graph.nodes[value].possible & inst.ty.mask() as u64,
        }
    }

    /// A node has no room for these, so they are worked out when asked for, through the opcodes that join and part fields.
    fn wide_bits(&self, value: Value, reach: &mut u32) -> u128 {
        use Opcode::*;
        let inst = &self.function[value];
        let (width, mask) = (inst.ty.lane_bits(), inst.ty.mask());
        if width <= 64 {
            return self.low_bits(value).into();
        } else if let Some(bits) = self.function.const_bits(value) {
            return bits;
        } else if *reach == 0 {
            return mask;
        }
        *reach -= 1;
        let mut operand = |index| self.wide_bits(inst.arg(index), reach);
        let amount = || self.function.const_bits(inst.arg(1)).map(|amount| amount % u128::from(width));
        mask & match inst.op {
            Zext | Trunc => operand(0),
            And => operand(0) & operand(1),
            Or | Xor => operand(0) | operand(1),
            Shl => amount().map_or(mask, |by| operand(0) << by),
            Lshr => amount().map_or(mask, |by| operand(0) >> by),
            _ => mask,
        }
    }

    /// The low 64 of the bits that may be set in the result of a pure or partial instruction, and maybe some past its width.
    #[inline]
    pub(super) fn derive_bits(&self, inst: &Inst) -> u64 {
        if !inst.ty.is_int() || inst.ty.lane_bits() > 64 {
            return u64::MAX;
        }
        result_bits(
            inst,
            || self.function.ty(inst.arg(0)),
            |index| self.may_be_set(inst.arg(index)) as u64,
            || self.function.const_bits(inst.arg(1)),
        )
    }
}

/// The bits that an integer instruction of at most 64 may set, given the type of its first operand, the bits that
/// each operand may have, and the second one if it is a constant.
#[inline]
fn result_bits(
    inst: &Inst,
    from: impl Fn() -> Type,
    operand: impl Fn(usize) -> u64,
    constant: impl Fn() -> Option<u128>,
) -> u64 {
    use Opcode::*;
    let width = inst.ty.lane_bits();
    let amount = || constant().map(|amount| (amount as u64 % u64::from(width)) as u32);
    let signed = |index| from().signed(operand(index).into()) as i64;
    match inst.op {
        Zext | Trunc => operand(0),
        Sext => signed(0) as u64,
        And => operand(0) & operand(1),
        Or | Xor | Umax | Smin => operand(0) | operand(1),
        Smax if signed(0) >= 0 || signed(1) >= 0 => (operand(0) | operand(1)) & !(1 << (width - 1)),
        Smax => operand(0) | operand(1),
        Select => operand(1) | operand(2),
        Umin | Urem => smear(operand(0).min(operand(1))),
        Udiv | UsubSat => smear(operand(0)),
        Shl => amount().map_or_else(|| bounded(None, operand(0).trailing_zeros()), |by| operand(0) << by),
        Lshr => amount().map_or_else(|| smear(operand(0)), |by| operand(0) >> by),
        Ashr => amount().map_or(u64::MAX, |by| (signed(0) >> by) as u64),
        Rotl => amount().map_or(u64::MAX, |by| operand(0) << by | operand(0).unbounded_shr(width - by)),
        Bswap => operand(0).swap_bytes() >> (64 - width),
        Add => {
            let (a, b) = (operand(0), operand(1));
            if a & b == 0 { a | b } else { bounded(a.checked_add(b), (a | b).trailing_zeros()) }
        }
        Sub => bounded(None, (operand(0) | operand(1)).trailing_zeros()),
        Mul => {
            let (a, b) = (operand(0), operand(1));
            bounded(a.checked_mul(b), a.trailing_zeros() + b.trailing_zeros())
        }
        Umulh => smear(((u128::from(operand(0)) * u128::from(operand(1))) >> width) as u64),
        Clz | Ctz | Popcnt => smear(width.into()),
        _ => u64::MAX,
    }
}
