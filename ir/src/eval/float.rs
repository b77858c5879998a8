//! Float operations in all five formats, in software except where the host is sure to agree.

use std::cmp::Ordering;

use rustc_apfloat::ieee::Quad;
use rustc_apfloat::{Float, FloatConvert, Round, Status};

use super::Outcome;
use crate::{Flags, FloatCond, Inst, Opcode, TrapCode, Type};

/// Evaluates `$body` with `$format` standing for the software float of the float type `$ty`.
macro_rules! in_format {
    ($ty:expr, $format:ident => $body:expr) => {
        $crate::eval::in_format!($ty, $format => $body; F16 Half, F32 Single, F64 Double, F80 X87DoubleExtended; Quad)
    };
    ($ty:expr, $format:ident => $body:expr; $($name:ident $soft:ident),*; $last:ident) => {
        match $ty.lane() {
            $($crate::Type::$name => {
                type $format = rustc_apfloat::ieee::$soft;
                $body
            })*
            _ => {
                type $format = rustc_apfloat::ieee::$last;
                $body
            }
        }
    };
}
pub(crate) use in_format;

/// Whether a lane of `ty` with these bits is a NaN.
pub fn is_nan(ty: Type, bits: u128) -> bool {
    ty.is_float() && in_format!(ty, F => F::from_bits(bits).is_nan())
}

/// Whether an operand or a result is something that `flags` rule out.
#[inline]
pub(super) fn breaks_promise(flags: Flags, ty: Type, bits: u128) -> bool {
    flags.contains(Flags::NNAN) && is_nan(ty, bits)
        || flags.contains(Flags::NINF)
            && ty.is_float()
            && in_format!(ty, F => F::from_bits(bits).is_infinite())
}

pub(super) fn evaluate(inst: &Inst, ty: Type, operands: [u128; 3]) -> Outcome {
    use Opcode::*;
    let ([a, b, _], flags, to) = (operands, inst.flags(), inst.ty.lane());
    let outcome = match inst.op {
        Fneg => Outcome::Bits(a ^ ty.sign_bit()),
        Fabs => Outcome::Bits(a & !ty.sign_bit()),
        Copysign => Outcome::Bits(a & !ty.sign_bit() | b & ty.sign_bit()),
        Fcmp => Outcome::Bits(in_format!(ty, F => compare::<F>(inst.imm(), a, b)).into()),
        Fpext | Fptrunc => {
            // Every format widens to binary128 exactly, so this rounds only once.
            let wide: Quad = in_format!(ty, F => F::from_bits(a).convert(&mut false).value);
            Outcome::Bits(in_format!(to, F => canonical::<F>(wide.convert(&mut false).value)))
        }
        Uitofp if flags.contains(Flags::NNEG) && a & ty.sign_bit() != 0 => Outcome::Poison,
        Uitofp => Outcome::Bits(in_format!(to, F => F::from_u128(a).value.to_bits())),
        Sitofp => Outcome::Bits(in_format!(to, F => F::from_i128(ty.signed(a)).value.to_bits())),
        Fptosi | Fptoui | FptosiSat | FptouiSat => in_format!(ty, F => to_integer(inst, F::from_bits(a))),
        op => native(op, ty, a, b)
            .or_else(|| in_format!(ty, F => arithmetic(op, operands.map(F::from_bits)).map(canonical)))
            .map_or(Outcome::Undefined, Outcome::Bits),
    };
    let broken = flags.intersects(Flags::NNAN | Flags::NINF)
        && (operands.iter().any(|&bits| breaks_promise(flags, ty, bits))
            || matches!(outcome, Outcome::Bits(bits) if breaks_promise(flags, to, bits)));
    if broken { Outcome::Poison } else { outcome }
}

fn canonical<F: Float>(number: F) -> u128 {
    if number.is_nan() { F::NAN.to_bits() } else { number.to_bits() }
}

/// The commonest operations on the host's own floats, unless they give a NaN, whose bits vary by host.
fn native(op: Opcode, ty: Type, a: u128, b: u128) -> Option<u128> {
    macro_rules! as_host {
        ($float:ident) => {{
            let (a, b) = ($float::from_bits(a as _), $float::from_bits(b as _));
            let result = match op {
                Opcode::Fadd => a + b,
                Opcode::Fsub => a - b,
                Opcode::Fmul => a * b,
                Opcode::Fdiv => a / b,
                Opcode::Sqrt => a.sqrt(),
                _ => return None,
            };
            (!result.is_nan()).then(|| result.to_bits().into())
        }};
    }
    match ty {
        Type::F32 => as_host!(f32),
        Type::F64 => as_host!(f64),
        _ => None,
    }
}

fn arithmetic<F: Float>(op: Opcode, [a, b, c]: [F; 3]) -> Option<F> {
    use Opcode::*;
    let a_is_less = || a < b || a == b && a.is_negative();
    Some(match op {
        Fadd => (a + b).value,
        Fsub => (a - b).value,
        Fmul => (a * b).value,
        Fdiv => (a / b).value,
        Frem => a.c_fmod(b).value,
        Fma => a.mul_add(b, c).value,
        Sqrt => square_root(a),
        Floor => a.round_to_integral(Round::TowardNegative).value,
        Ceil => a.round_to_integral(Round::TowardPositive).value,
        Ftrunc => a.round_to_integral(Round::TowardZero).value,
        Nearest => a.round_to_integral(Round::NearestTiesToEven).value,
        Fmin | Fmax if a.is_nan() || b.is_nan() => F::NAN,
        Fminnum | Fmaxnum if a.is_nan() => b,
        Fminnum | Fmaxnum if b.is_nan() => a,
        Fmin | Fminnum => [b, a][usize::from(a_is_less())],
        Fmax | Fmaxnum => [a, b][usize::from(a_is_less())],
        _ => return None,
    })
}

/// Finds the root digit by digit, with guard bits and a sticky bit so that converting it rounds correctly.
fn square_root<F: Float>(number: F) -> F {
    if number.is_negative() && !number.is_zero() {
        return F::NAN;
    } else if !number.is_finite_non_zero() {
        return number;
    }
    let precision = F::PRECISION as i32;
    // The number is a fraction in [1/4, 1) times 4 to this power.
    let half_exponent = (number.ilogb() + 2).div_euclid(2);
    let significand = number.scalbn(precision + 1 - 2 * half_exponent).to_u128(128).value;
    let mut fraction = significand << (127 - precision);
    let (mut root, mut remainder) = (0u128, 0u128);
    for _ in 0..precision + 2 {
        remainder = remainder << 2 | fraction >> 126;
        fraction <<= 2;
        let trial = root << 2 | 1;
        root <<= 1;
        if remainder >= trial {
            remainder -= trial;
            root |= 1;
        }
    }
    F::from_u128(root | u128::from(remainder != 0)).value.scalbn(half_exponent - precision - 2)
}

fn compare<F: Float>(cond: FloatCond, a: u128, b: u128) -> bool {
    let outcome = match F::from_bits(a).partial_cmp(&F::from_bits(b)) {
        Some(Ordering::Equal) => FloatCond::Oeq,
        Some(Ordering::Greater) => FloatCond::Ogt,
        Some(Ordering::Less) => FloatCond::Olt,
        None => FloatCond::Uno,
    };
    cond as u8 & outcome as u8 != 0
}

fn to_integer<F: Float>(inst: &Inst, number: F) -> Outcome {
    let to = inst.ty;
    let signed = matches!(inst.op, Opcode::Fptosi | Opcode::FptosiSat);
    let limit = match (signed, number.is_negative()) {
        (true, true) => to.sign_bit(),
        (true, false) => to.mask() >> 1,
        (false, true) => 0,
        (false, false) => to.mask(),
    };
    let magnitude = number.abs().to_u128_r(128, Round::TowardZero, &mut false);
    let fits = !magnitude.status.contains(Status::INVALID_OP) && magnitude.value <= limit;
    match inst.op {
        _ if fits && number.is_negative() => Outcome::Bits(magnitude.value.wrapping_neg() & to.mask()),
        _ if fits => Outcome::Bits(magnitude.value),
        Opcode::FptosiSat | Opcode::FptouiSat => Outcome::Bits(if number.is_nan() { 0 } else { limit }),
        _ if inst.flags().contains(Flags::INRANGE) => Outcome::Poison,
        _ => Outcome::Trap(TrapCode::BAD_CONVERSION),
    }
}
