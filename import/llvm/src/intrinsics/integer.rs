//! Intrinsics on integers.

use windlass_ir::{Flags, FunctionBuilder, IntCond, Opcode, Type, Value};

use super::{Intrinsic, one};
use crate::body::{Leaves, emit};

pub fn expand(b: &mut FunctionBuilder<'_>, call: &Intrinsic<'_>) -> Option<Leaves> {
    use Opcode::*;
    let promised = |flag: Flags| if call.is_set(1) { flag } else { Flags::empty() };
    let mut checked = |op, overflows, x, y| {
        Some([op, overflows].into_iter().map(|op| b.instruction(op, None, &[x, y], 0)).collect())
    };
    one(match (call.name, &call.values[..]) {
        ("sadd.with.overflow", &[x, y]) => return checked(Add, SaddOverflows, x, y),
        ("uadd.with.overflow", &[x, y]) => return checked(Add, UaddOverflows, x, y),
        ("ssub.with.overflow", &[x, y]) => return checked(Sub, SsubOverflows, x, y),
        ("usub.with.overflow", &[x, y]) => return checked(Sub, UsubOverflows, x, y),
        ("smul.with.overflow", &[x, y]) => return checked(Mul, SmulOverflows, x, y),
        ("umul.with.overflow", &[x, y]) => return checked(Mul, UmulOverflows, x, y),
        ("ctlz", &[x, _]) => b.promise(promised(Flags::INRANGE)).clz(x),
        ("cttz", &[x, _]) => b.promise(promised(Flags::INRANGE)).ctz(x),
        ("abs", &[x, _]) => b.promise(promised(Flags::NSW)).abs(x),
        ("ctpop", &[x]) => b.popcnt(x),
        ("bswap", &[x]) => b.bswap(x),
        ("bitreverse", &[x]) => b.bitrev(x),
        ("fshl", &[high, low, amount]) => b.fshl(high, low, amount),
        ("fshr", &[high, low, amount]) => b.fshr(high, low, amount),
        ("smin", &[x, y]) => b.smin(x, y),
        ("smax", &[x, y]) => b.smax(x, y),
        ("umin", &[x, y]) => b.umin(x, y),
        ("umax", &[x, y]) => b.umax(x, y),
        ("sadd.sat", &[x, y]) => b.sadd_sat(x, y),
        ("uadd.sat", &[x, y]) => b.uadd_sat(x, y),
        ("ssub.sat", &[x, y]) => b.ssub_sat(x, y),
        ("usub.sat", &[x, y]) => b.usub_sat(x, y),
        ("sshl.sat", &[x, amount]) => saturating_shift(b, Ashr, x, amount),
        ("ushl.sat", &[x, amount]) => saturating_shift(b, Lshr, x, amount),
        ("scmp", &[x, y]) => three_way(b, call.result, IntCond::Sgt, x, y),
        ("ucmp", &[x, y]) => three_way(b, call.result, IntCond::Ugt, x, y),
        _ => return None,
    })
}

/// 1, 0 or -1, as `x` is greater than, equal to or less than `y`.
fn three_way(b: &mut FunctionBuilder<'_>, ty: Type, greater: IntCond, x: Value, y: Value) -> Value {
    let [above, below] = [greater, greater.swapped()].map(|cond| {
        let holds = b.icmp(x, y, cond);
        b.zext(ty, holds)
    });
    b.sub(above, below)
}

/// Shifts left, and gives the end of the range if shifting `back` shows that bits were lost.
fn saturating_shift(b: &mut FunctionBuilder<'_>, back: Opcode, x: Value, amount: Value) -> Value {
    let ty = b.type_of(x);
    let shifted = b.promise(Flags::INRANGE).shl(x, amount);
    let restored = emit(b, back, Flags::INRANGE, None, &[shifted, amount]);
    let fits = b.icmp(restored, x, IntCond::Eq);
    let limit = if back == Opcode::Ashr {
        let [zero, least, greatest] = [0, ty.sign_bit(), ty.mask() >> 1].map(|bits| b.constant(ty, bits));
        let negative = b.icmp(x, zero, IntCond::Slt);
        b.select(negative, least, greatest)
    } else {
        b.constant(ty, u128::MAX)
    };
    b.select(fits, shifted, limit)
}
