//! `math.h`. What has an opcode means what the opcode does, in any format. The rest is for `float`
//! and `double`, and comes from the host's libm where Rust has a way to it.

use super::{Call, Model, signed};
use crate::eval::{self, Outcome};
use crate::interp::Stop;
use crate::interp::value::Lane;
use crate::{Inst, Opcode, Type};

/// The `double` and the `float` form of a function. One of one argument ignores the second.
type Forms = (fn(f64, f64) -> f64, fn(f32, f32) -> f32);

fn opcode(name: &str) -> Option<Opcode> {
    Some(match name {
        "sqrt" | "fabs" | "floor" | "ceil" | "copysign" | "fma" => Opcode::from_name(name)?,
        "trunc" => Opcode::Ftrunc,
        "rint" | "nearbyint" | "roundeven" => Opcode::Nearest,
        "fmod" => Opcode::Frem,
        "fmin" => Opcode::Fminnum,
        "fmax" => Opcode::Fmaxnum,
        _ => return None,
    })
}

fn forms(name: &str) -> Option<Forms> {
    macro_rules! both {
        (|$x:ident, $y:pat_param| $body:expr) => {
            (|$x, $y| $body, |$x, $y| $body)
        };
    }
    macro_rules! methods {
        ($($method:ident)*) => {
            $(if name == stringify!($method) {
                return Some(both!(|x, _| x.$method()));
            })*
        };
    }
    methods!(sin cos tan asin acos atan sinh cosh tanh exp exp2 log2 log10 cbrt round);
    Some(match name {
        "log" => both!(|x, _| x.ln()),
        "log1p" => both!(|x, _| x.ln_1p()),
        "expm1" => both!(|x, _| x.exp_m1()),
        "pow" => both!(|x, y| x.powf(y)),
        "atan2" => both!(|x, y| x.atan2(y)),
        "hypot" => both!(|x, y| x.hypot(y)),
        "exp10" => (|x, _| 10f64.powf(x), |x, _| 10f32.powf(x)),
        "asinh" => (|x, _| libm::asinh(x), |x, _| libm::asinhf(x)),
        "acosh" => (|x, _| libm::acosh(x), |x, _| libm::acoshf(x)),
        "atanh" => (|x, _| libm::atanh(x), |x, _| libm::atanhf(x)),
        "erf" => (|x, _| libm::erf(x), |x, _| libm::erff(x)),
        "erfc" => (|x, _| libm::erfc(x), |x, _| libm::erfcf(x)),
        "tgamma" => (|x, _| libm::tgamma(x), |x, _| libm::tgammaf(x)),
        "lgamma" => (|x, _| libm::lgamma(x), |x, _| libm::lgammaf(x)),
        "fdim" => (libm::fdim, libm::fdimf),
        "nextafter" => (libm::nextafter, libm::nextafterf),
        "remainder" => (libm::remainder, libm::remainderf),
        _ => return None,
    })
}

/// What `find` has for a name, or for the name without the suffix of its format.
fn by_stem<T>(name: &str, suffixes: &[&str], find: fn(&str) -> Option<T>) -> Option<T> {
    suffixes.iter().find_map(|suffix| find(name.strip_suffix(suffix)?))
}

const NARROW: &[&str] = &["", "f"];
const ALL: &[&str] = &["", "f", "l", "f128"];

pub fn lookup(name: &str) -> Option<Model> {
    let model: Model = if by_stem(name, ALL, opcode).is_some() {
        as_opcode
    } else if by_stem(name, NARROW, forms).is_some() {
        as_function
    } else {
        by_stem(name, NARROW, with_integers)?
    };
    Some(model)
}

fn as_opcode(call: &mut Call<'_, '_>) -> Result<Lane, Stop> {
    let ty = call.val(0)?.ty();
    let operands: Vec<_> = call.args.iter().map(|arg| arg.bits().filter(|_| arg.ty() == ty)).collect();
    let op = by_stem(call.name, ALL, opcode)
        .filter(|op| ty.is_float() && op.info().operands.len() == operands.len());
    match op.map(|op| eval::scalar(&Inst::new(op, ty, &[]), ty, &operands)) {
        Some(Outcome::Bits(bits)) => Ok(Lane::new(bits)),
        _ => Err(wrong_arguments(call)),
    }
}

fn as_function(call: &mut Call<'_, '_>) -> Result<Lane, Stop> {
    let (double, single) = by_stem(call.name, NARROW, forms).ok_or_else(|| wrong_arguments(call))?;
    let (x, y) = (float(call, 0)?, if call.args.len() > 1 { float(call, 1)? } else { 0.0 });
    result(
        call,
        if call.val(0)?.ty() == Type::F32 { single(x as f32, y as f32).into() } else { double(x, y) },
    )
}

/// These are exact in `double`, so their `float` forms round at most once.
fn with_integers(name: &str) -> Option<Model> {
    Some(match name {
        "lround" | "llround" => |call| Ok(to_long(float(call, 0)?.round())),
        "lrint" | "llrint" => |call| Ok(to_long(float(call, 0)?.round_ties_even())),
        "ldexp" | "scalbn" => |call| result(call, libm::ldexp(float(call, 0)?, call.int(1)? as i32)),
        "frexp" => |call| {
            let (fraction, exponent) = libm::frexp(float(call, 0)?);
            call.give_back(1, Type::I32, signed(exponent))?;
            result(call, fraction)
        },
        // glibc's `fpclassify` is this function when optimising for size.
        "__fpclassify" => |call| {
            use std::num::FpCategory::*;
            let x = float(call, 0)?;
            let class = if call.val(0)?.ty() == Type::F32 { (x as f32).classify() } else { x.classify() };
            Ok(signed(
                [Nan, Infinite, Zero, Subnormal].iter().take_while(|&&other| other != class).count() as i32
            ))
        },
        "modf" => |call| {
            let (fraction, whole) = libm::modf(float(call, 0)?);
            call.give_back(1, call.val(0)?.ty(), result(call, whole)?)?;
            result(call, fraction)
        },
        _ => return None,
    })
}

/// A number that doesn't fit gives what it does on x86-64.
fn to_long(whole: f64) -> Lane {
    signed(if whole.abs() < -(i64::MIN as f64) { whole as i64 } else { i64::MIN })
}

fn wrong_arguments(call: &Call<'_, '_>) -> Stop {
    Stop::undefined(format!("the arguments of `{}` are poison or have the wrong types", call.name))
}

fn float(call: &Call<'_, '_>, index: usize) -> Result<f64, Stop> {
    match (call.val(index)?.ty(), call.size(index)?) {
        (Type::F32, bits) => Ok(f32::from_bits(bits as u32).into()),
        (Type::F64, bits) => Ok(f64::from_bits(bits)),
        _ => Err(wrong_arguments(call)),
    }
}

/// A number in the format of the first argument.
fn result(call: &Call<'_, '_>, number: f64) -> Result<Lane, Stop> {
    Ok(if call.val(0)?.ty() == Type::F32 {
        Lane::new((number as f32).to_bits())
    } else {
        Lane::new(number.to_bits())
    })
}
