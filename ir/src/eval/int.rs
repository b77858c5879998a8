//! Integer and pointer operations. Operands are zero-extended, and results are masked on the way out.

use super::Outcome;
use crate::{Flags, Inst, IntCond, Opcode, TrapCode, Type};

/// Whether `cond` holds of two lanes of `ty`.
#[inline]
pub fn compare(cond: IntCond, ty: Type, a: u128, b: u128) -> bool {
    let bias = if cond.is_signed() { ty.sign_bit() } else { 0 };
    let (a, b) = (a ^ bias, b ^ bias);
    match cond {
        IntCond::Eq => a == b,
        IntCond::Ne => a != b,
        IntCond::Slt | IntCond::Ult => a < b,
        IntCond::Sge | IntCond::Uge => a >= b,
        IntCond::Sgt | IntCond::Ugt => a > b,
        IntCond::Sle | IntCond::Ule => a <= b,
    }
}

#[inline]
pub(super) fn evaluate(inst: &Inst, ty: Type, operands: [u128; 3]) -> Outcome {
    let flags = inst.flags();
    let bits = match inst.op {
        Opcode::Udiv | Opcode::Sdiv | Opcode::Urem | Opcode::Srem => return divide(inst, ty, operands),
        _ => wrapping(inst, ty, operands),
    };
    match bits.map(|bits| bits & inst.ty.mask()) {
        None => Outcome::Undefined,
        Some(bits) if !flags.is_empty() && breaks_promise(inst, ty, operands, bits) => Outcome::Poison,
        Some(bits) => Outcome::Bits(bits),
    }
}

/// The result of an operation that is defined for all operands, with garbage above its width.
#[inline]
fn wrapping(inst: &Inst, ty: Type, [a, b, c]: [u128; 3]) -> Option<u128> {
    use Opcode::*;
    let width = ty.lane_bits();
    let signed = |bits| ty.signed(bits);
    let clamp = |number: i128| number.clamp(signed(ty.sign_bit()), signed(ty.mask() >> 1)) as u128;
    Some(match inst.op {
        Add | Ptradd => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        Umulh => high_product(ty, a, b),
        Smulh => signed_high_product(ty, a, b),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << amount(ty, b),
        Lshr => a >> amount(ty, b),
        Ashr => (signed(a) >> amount(ty, b)) as u128,
        Rotl => funnel(ty, a, a, amount(ty, b)),
        Rotr => funnel(ty, a, a, width - amount(ty, b)),
        Fshl => funnel(ty, a, b, amount(ty, c)),
        Fshr => funnel(ty, a, b, width - amount(ty, c)),
        Clz => (a.leading_zeros() + width - 128).into(),
        Ctz => a.trailing_zeros().min(width).into(),
        Popcnt => a.count_ones().into(),
        Bswap => a.swap_bytes() >> (128 - width),
        Bitrev => a.reverse_bits() >> (128 - width),
        Abs => signed(a).unsigned_abs(),
        Smin => signed(a).min(signed(b)) as u128,
        Smax => signed(a).max(signed(b)) as u128,
        Umin => a.min(b),
        Umax => a.max(b),
        UaddSat => a.saturating_add(b).min(ty.mask()),
        SaddSat => clamp(signed(a).saturating_add(signed(b))),
        UsubSat => a.saturating_sub(b),
        SsubSat => clamp(signed(a).saturating_sub(signed(b))),
        UaddOverflows => overflows(Add, ty, a, b).contains(Flags::NUW).into(),
        SaddOverflows => overflows(Add, ty, a, b).contains(Flags::NSW).into(),
        UsubOverflows => overflows(Sub, ty, a, b).contains(Flags::NUW).into(),
        SsubOverflows => overflows(Sub, ty, a, b).contains(Flags::NSW).into(),
        UmulOverflows => overflows(Mul, ty, a, b).contains(Flags::NUW).into(),
        SmulOverflows => overflows(Mul, ty, a, b).contains(Flags::NSW).into(),
        Icmp => compare(inst.imm(), ty, a, b).into(),
        Zext | Trunc | Ptrtoint | Inttoptr => a,
        Sext => signed(a) as u128,
        Pair => a | b << 64,
        _ => return None,
    })
}

/// A shift amount, modulo the width.
#[inline]
fn amount(ty: Type, bits: u128) -> u32 {
    let width = u128::from(ty.lane_bits());
    (if bits < width { bits } else { bits % width }) as u32
}

/// The high half of `high:low` shifted left by at most the width.
fn funnel(ty: Type, high: u128, low: u128, by: u32) -> u128 {
    high.unbounded_shl(by) | low.unbounded_shr(ty.lane_bits() - by)
}

fn high_product(ty: Type, a: u128, b: u128) -> u128 {
    let (low, high) = a.carrying_mul(b, 0);
    funnel(Type::I128, high, low, 128 - ty.lane_bits())
}

/// Reading a negative operand as unsigned adds the other operand to the high half.
fn signed_high_product(ty: Type, a: u128, b: u128) -> u128 {
    let excess = |operand, other| if operand & ty.sign_bit() != 0 { other } else { 0 };
    high_product(ty, a, b).wrapping_sub(excess(a, b)).wrapping_sub(excess(b, a))
}

/// Which of `nsw` and `nuw` would be false of an addition, subtraction or multiplication.
#[inline]
fn overflows(op: Opcode, ty: Type, a: u128, b: u128) -> Flags {
    let (x, y) = (ty.signed(a), ty.signed(b));
    let (unsigned, signed) = match op {
        Opcode::Sub => (a.checked_sub(b), x.checked_sub(y)),
        Opcode::Mul => (a.checked_mul(b), x.checked_mul(y)),
        _ => (a.checked_add(b), x.checked_add(y)),
    };
    when(unsigned.is_none_or(|exact| exact > ty.mask()), Flags::NUW)
        | when(signed.is_none_or(|exact| ty.signed(exact as u128) != exact), Flags::NSW)
}

#[inline]
fn when(broken: bool, flag: Flags) -> Flags {
    if broken { flag } else { Flags::empty() }
}

#[inline]
fn breaks_promise(inst: &Inst, ty: Type, [a, b, _]: [u128; 3], result: u128) -> bool {
    use Opcode::*;
    let too_far = || when(b >= ty.lane_bits().into(), Flags::INRANGE);
    let broken = match inst.op {
        Add | Sub | Mul => overflows(inst.op, ty, a, b),
        Ptradd => {
            let wraps = (a as u64).checked_add_signed(b as i64).is_none();
            when(result < a, Flags::NUW) | when(wraps, Flags::NSW)
        }
        Or => when(a & b != 0, Flags::DISJOINT),
        Shl => {
            let by = amount(ty, b);
            let changes_sign = ty.signed(result) >> by != ty.signed(a);
            too_far() | when(result >> by != a, Flags::NUW) | when(changes_sign, Flags::NSW)
        }
        Lshr | Ashr => too_far() | when(a.trailing_zeros() < amount(ty, b), Flags::EXACT),
        Clz | Ctz => when(a == 0, Flags::INRANGE),
        Abs => when(a == ty.sign_bit(), Flags::NSW),
        Icmp => when((a ^ b) & ty.sign_bit() != 0, Flags::SAMESIGN),
        Zext => when(a & ty.sign_bit() != 0, Flags::NNEG),
        Trunc => when(result != a, Flags::NUW) | when(inst.ty.signed(result) != ty.signed(a), Flags::NSW),
        _ => Flags::empty(),
    };
    broken.intersects(inst.flags())
}

fn divide(inst: &Inst, ty: Type, [a, b, _]: [u128; 3]) -> Outcome {
    let (op, flags) = (inst.op, inst.flags());
    let signed = matches!(op, Opcode::Sdiv | Opcode::Srem);
    let overflows = signed && a == ty.sign_bit() && b == ty.mask();
    if (b == 0 || overflows) && flags.contains(Flags::NOTRAP) {
        return Outcome::Undefined;
    } else if b == 0 {
        return Outcome::Trap(TrapCode::DIVISION_BY_ZERO);
    } else if overflows && op == Opcode::Sdiv {
        return Outcome::Trap(TrapCode::INTEGER_OVERFLOW);
    }
    let quotient = if signed { ty.signed(a).wrapping_div(ty.signed(b)) as u128 } else { a / b };
    let remainder = a.wrapping_sub(quotient.wrapping_mul(b)) & ty.mask();
    match op {
        Opcode::Urem | Opcode::Srem => Outcome::Bits(remainder),
        _ if remainder != 0 && flags.contains(Flags::EXACT) => Outcome::Poison,
        _ => Outcome::Bits(quotient & ty.mask()),
    }
}
