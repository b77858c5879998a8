//! Intrinsics on floats that need no library.

use windlass_ir::{Flags, FloatCond, FunctionBuilder, IntCond, Opcode, Type, Value};

use super::{Intrinsic, one};
use crate::body::{Leaves, emit};
use crate::literal::FloatFormat;

/// The opcode that does exactly what the intrinsic does.
pub fn opcode(name: &str) -> Option<Opcode> {
    use Opcode::*;
    Some(match name {
        "trunc" => Ftrunc,
        "roundeven" => Nearest,
        "minnum" | "minimumnum" => Fminnum,
        "maxnum" | "maximumnum" => Fmaxnum,
        "minimum" => Fmin,
        "maximum" => Fmax,
        "fptosi.sat" => FptosiSat,
        "fptoui.sat" => FptouiSat,
        _ => Opcode::from_name(name).filter(|op| {
            matches!(op, Sqrt | Fabs | Copysign | Floor | Ceil | Fma | Fadd | Fsub | Fmul | Fdiv | Frem)
                || matches!(op, Fpext | Fptrunc | Sitofp | Uitofp | Fptosi | Fptoui)
        })?,
    })
}

pub fn expand(b: &mut FunctionBuilder<'_>, call: &Intrinsic<'_>) -> Option<Leaves> {
    let flags = call.flags & Flags::FAST;
    one(match (call.name, &call.values[..]) {
        ("fmuladd", &[x, y, addend]) => {
            let product = b.promise(flags | Flags::CONTRACT).fmul(x, y);
            b.promise(flags | Flags::CONTRACT).fadd(product, addend)
        }
        ("canonicalize", &[x]) => {
            let unit = b.constant(call.result, FloatFormat::of(call.result).one());
            b.fmul(x, unit)
        }
        ("rint" | "nearbyint" | "round" | "lrint" | "llrint" | "lround" | "llround", &[x])
            if !call.is_constrained() && matches!(b.type_of(x).lane(), Type::F32 | Type::F64) =>
        {
            let whole = if call.name.ends_with("round") { round_away(b, x) } else { round_by_mode(b, x) };
            if !call.result.is_int() {
                return one(whole);
            }
            let converted = b.promise(Flags::INRANGE).fptosi(call.result, whole);
            b.freeze(converted)
        }
        ("fcmp" | "fcmps", &[x, y]) => b.fcmp(x, y, FloatCond::from_name(call.string?)?),
        ("is.fpclass", &[x, _]) if b.type_of(x).is_float() => in_classes(b, x, call.literal(1)?),
        ("powi", &[x, exponent]) => integer_power(b, x, exponent),
        (name, values) => emit(b, opcode(name)?, flags | Flags::INRANGE, Some(call.result), values),
    })
}

/// From some power of two on, floats have no fraction. Adding that and taking it off again rounds as the current mode says.
fn round_by_mode(b: &mut FunctionBuilder<'_>, x: Value) -> Value {
    let (ty, format) = (b.type_of(x), FloatFormat::of(b.type_of(x)));
    let (limit, size) = (b.constant(ty, format.power_of_two(format.fraction_bits as i32)), b.fabs(x));
    let shift = b.copysign(limit, x);
    let shifted = b.fadd(x, shift);
    let whole = b.fsub(shifted, shift);
    let (signed, has_fraction) = (b.copysign(whole, x), b.fcmp(size, limit, FloatCond::Ult));
    b.select(has_fraction, signed, x)
}

/// Rounds halves away from zero. Each step is exact, so the mode doesn't matter.
fn round_away(b: &mut FunctionBuilder<'_>, x: Value) -> Value {
    let (ty, format) = (b.type_of(x), FloatFormat::of(b.type_of(x)));
    let ([zero, half, unit], size) =
        ([0, format.power_of_two(-1), format.one()].map(|bits| b.constant(ty, bits)), b.fabs(x));
    let whole = b.ftrunc(size);
    let fraction = b.fsub(size, whole);
    let goes_up = b.fcmp(fraction, half, FloatCond::Oge);
    let step = b.select(goes_up, unit, zero);
    let rounded = b.fadd(whole, step);
    b.copysign(rounded, x)
}

/// `llvm.is.fpclass`. The classes of each sign are consecutive ranges of bit patterns, so each run of
/// wanted classes is one unsigned comparison.
fn in_classes(b: &mut FunctionBuilder<'_>, x: Value, classes: u128) -> Value {
    // The bits of `classes` for zero, subnormal, normal, infinite, signalling and quiet.
    const POSITIVE: [u32; 6] = [6, 7, 8, 9, 0, 1];
    const NEGATIVE: [u32; 6] = [5, 4, 3, 2, 0, 1];
    let (format, ty) = (FloatFormat::of(b.type_of(x)), b.type_of(x).as_int());
    let (infinity, quiet) = (format.infinity(), 1 << (format.fraction_bits - 1));
    let bounds = [0, 1, 1 << format.exponent_shift, infinity, infinity + 1, infinity | quiet, ty.sign_bit()];
    let [positive, negative] = [POSITIVE, NEGATIVE].map(|bits| bits.map(|bit| classes >> bit & 1 == 1));
    let mut bits = b.bitcast(ty, x);
    let mut signs = vec![(0, positive), (ty.sign_bit(), negative)];
    if positive == negative {
        let magnitude = b.constant(ty, ty.mask() >> 1);
        bits = b.and(bits, magnitude);
        signs.pop();
    }
    let mut found = None;
    for (sign, wanted) in signs {
        let mut first = 0;
        for run in wanted.chunk_by(|a, b| a == b) {
            let (low, high) = (bounds[first], bounds[first + run.len()]);
            first += run.len();
            if run[0] {
                let (start, length) = (b.constant(ty, sign | low), b.constant(ty, high - low));
                let above_start = b.sub(bits, start);
                let inside = b.icmp(above_start, length, IntCond::Ult);
                found = Some(found.map_or(inside, |earlier| b.or(earlier, inside)));
            }
        }
    }
    found.unwrap_or_else(|| b.constant(ty.with_lane(Type::I1), 0))
}

/// `llvm.powi`, as a loop that squares and multiplies from the exponent's lowest bit up.
fn integer_power(b: &mut FunctionBuilder<'_>, x: Value, exponent: Value) -> Value {
    let (float, int) = (b.type_of(x), b.type_of(exponent));
    let unit = b.constant(float, FloatFormat::of(float).one());
    let [zero, low_bit] = [0, 1].map(|bits| b.constant(int, bits));
    let (step, done) = (b.block(), b.block());
    let magnitude = b.abs(exponent);
    b.jump(step, &[unit, x, magnitude]);

    b.switch_to(step);
    let [product, power, left] = [float, float, int].map(|ty| b.block_param(step, ty));
    let (odd, multiplied) = (b.trunc(Type::I1, left), b.fmul(product, power));
    let (product, power, left) =
        (b.select(odd, multiplied, product), b.fmul(power, power), b.lshr(left, low_bit));
    let finished = b.icmp(left, zero, IntCond::Eq);
    b.br(finished, done, &[], step, &[product, power, left]);

    b.switch_to(done);
    let (negative, reciprocal) = (b.icmp(exponent, zero, IntCond::Slt), b.fdiv(unit, product));
    b.select(negative, reciprocal, product)
}
