//! Constants as text, both ways.

use std::fmt;

use rustc_apfloat::Float;

use super::lexer::{Cursor, Kind};
use crate::eval::{in_format, is_nan};
use crate::{Result, Type};

/// A constant as written, whose type may not be known yet.
#[derive(Clone, Copy)]
pub(super) struct Literal<'a> {
    pub(super) text: &'a str,
    pub(super) offset: usize,
    /// Whether it was written `bits(…)`, and so is an integer whatever its type.
    raw: bool,
}

impl<'a> Cursor<'a> {
    pub(super) fn literal(&mut self) -> Result<Literal<'a>> {
        let raw = self.eat("bits");
        if raw {
            self.expect("(")?;
        }
        let is_constant = self.token.text.starts_with(|c: char| c.is_ascii_digit() || c == '-')
            || matches!(self.token.text, "true" | "false" | "null" | "poison" | "nan" | "inf");
        if self.token.kind != Kind::Word || !is_constant {
            return Err(self.expected("a value"));
        }
        let token = self.advance();
        if raw {
            self.expect(")")?;
        }
        Ok(Literal { text: token.text, offset: token.offset, raw })
    }

    /// The bits that a literal stands for in a lane of `ty`.
    pub(super) fn bits_of(&self, literal: Literal<'_>, ty: Type) -> Result<u128> {
        let bits = if literal.raw { parse_integer(literal.text, ty) } else { parse(literal.text, ty) };
        bits.ok_or_else(|| {
            self.error(literal.offset, format!("`{}` isn't a constant of type {ty}", literal.text))
        })
    }

    /// Reads a constant for a lane of `ty`.
    pub(super) fn lane(&mut self, ty: Type) -> Result<u128> {
        let literal = self.literal()?;
        self.bits_of(literal, ty.lane())
    }
}

impl Literal<'_> {
    /// The type of a literal that can have only one kind of lane.
    pub(super) fn own_type(self) -> Option<Type> {
        match self.text {
            "true" | "false" => Some(Type::I1),
            "null" => Some(Type::PTR),
            _ => None,
        }
    }
}

fn parse(text: &str, ty: Type) -> Option<u128> {
    match (text, ty.lane()) {
        ("false", Type::I1) | ("null", Type::PTR) => Some(0),
        ("true", Type::I1) => Some(1),
        _ if ty.is_float() => in_format!(ty, F => parse_float::<F>(text).map(F::to_bits)),
        _ => parse_integer(text, ty),
    }
}

/// A number fits if it does as either signed or unsigned.
fn parse_integer(text: &str, ty: Type) -> Option<u128> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (digits, radix) = unsigned.strip_prefix("0x").map_or((unsigned, 10), |digits| (digits, 16));
    let magnitude = u128::from_str_radix(&digits.replace('_', ""), radix).ok()?;
    match text.starts_with('-') {
        true => (magnitude <= ty.sign_bit()).then(|| magnitude.wrapping_neg() & ty.mask()),
        false => (magnitude <= ty.mask()).then_some(magnitude),
    }
}

/// Reading a number takes time quadratic in its digits, and this many can tell any two `f64` apart exactly.
const MAX_FLOAT_LENGTH: usize = 1100;

fn parse_float<F: Float>(text: &str) -> Option<F> {
    let number = match text.strip_prefix('-').unwrap_or(text) {
        "nan" => F::NAN,
        "inf" => F::INFINITY,
        digits
            if digits.starts_with(|c: char| c.is_ascii_digit())
                && digits.is_ascii()
                && digits.len() <= MAX_FLOAT_LENGTH =>
        {
            digits.parse().ok()?
        }
        _ => return None,
    };
    Some(if text.starts_with('-') { -number } else { number })
}

/// Displays the bits of a lane so that they read back the same.
pub(super) fn display(ty: Type, bits: u128) -> impl fmt::Display {
    fmt::from_fn(move |f| match (ty.lane(), bits) {
        (Type::I1, _) => write!(f, "{}", bits != 0),
        (Type::PTR, 0) => f.write_str("null"),
        _ if ty.is_float() => match float_text(ty.lane(), bits) {
            text if parse(&text, ty) == Some(bits) => f.write_str(&text),
            _ => write!(f, "bits({bits:#x})"),
        },
        _ if ty.signed(bits).unsigned_abs() < 1 << 24 => write!(f, "{}", ty.signed(bits)),
        _ => write!(f, "{bits:#x}"),
    })
}

fn float_text(ty: Type, bits: u128) -> String {
    let text = match ty {
        _ if is_nan(ty, bits) => if bits & ty.sign_bit() == 0 { "nan" } else { "-nan" }.to_owned(),
        Type::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        Type::F64 => format!("{:?}", f64::from_bits(bits as u64)),
        _ => in_format!(ty, F => moderate_decimal(F::from_bits(bits))).unwrap_or_default(),
    };
    text.to_lowercase().replace("+inf", "inf")
}

/// The digits of a number, unless its exponent is so large that finding them would be slow.
fn moderate_decimal<F: Float>(number: F) -> Option<String> {
    (!number.is_finite_non_zero() || number.ilogb().abs() <= 128).then(|| number.to_string())
}

/// Displays a value of type `ty` from its lanes, as a run line spells it.
pub fn display_lanes(ty: Type, lanes: &[u128]) -> impl fmt::Display {
    let lanes = super::print_module::separated(lanes.iter().map(move |&bits| display(ty, bits)));
    fmt::from_fn(move |f| if ty.is_vector() { write!(f, "<{lanes}>") } else { write!(f, "{lanes}") })
}
