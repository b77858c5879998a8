//! The bits of numbers and the bytes of strings.

use windlass_ir::{Result, Type};

use crate::lexer::{Kind, Lexer};

/// Where the fields of a float lie.
#[derive(Clone, Copy)]
pub struct FloatFormat {
    /// The position of the exponent's lowest bit.
    pub exponent_shift: u32,
    /// The number of bits after the binary point.
    pub fraction_bits: u32,
    max_exponent: u128,
}

impl FloatFormat {
    /// The format of a float type's lanes.
    pub fn of(ty: Type) -> Self {
        let (exponent_shift, fraction_bits, max_exponent) = match ty.lane() {
            Type::F16 => (10, 10, 0x1f),
            Type::F32 => (23, 23, 0xff),
            Type::F80 => (64, 63, 0x7fff),
            Type::F128 => (112, 112, 0x7fff),
            _ => (52, 52, 0x7ff),
        };
        Self { exponent_shift, fraction_bits, max_exponent }
    }

    /// A positive number that isn't subnormal. Only the x87 format stores its leading one.
    fn compose(self, exponent: u128, fraction: u128) -> u128 {
        let leading_one = u128::from(self.exponent_shift > self.fraction_bits) << self.fraction_bits;
        exponent << self.exponent_shift | leading_one | fraction
    }

    pub fn infinity(self) -> u128 {
        self.compose(self.max_exponent, 0)
    }

    pub fn one(self) -> u128 {
        self.power_of_two(0)
    }

    pub fn power_of_two(self, exponent: i32) -> u128 {
        self.compose((self.max_exponent / 2).wrapping_add_signed(exponent.into()), 0)
    }

    /// The bits of the magnitude of a double in this format, if it has that number exactly.
    fn convert(self, double: u64) -> Option<u128> {
        let (exponent, fraction) = ((double >> 52 & 0x7ff) as i32, u128::from(double) & ((1 << 52) - 1));
        let to_fraction = self.fraction_bits as i32 - 52;
        if exponent == 0x7ff {
            return Some(self.compose(self.max_exponent, shift_exactly(fraction, to_fraction)?));
        }
        let significand = fraction | u128::from(exponent != 0) << 52;
        if significand == 0 {
            return Some(0);
        }
        let missing = 52 - significand.ilog2() as i32;
        let biased = exponent.max(1) - missing - 1023 + (self.max_exponent / 2) as i32;
        let scaled = shift_exactly(significand, to_fraction + missing + (biased - 1).min(0))?;
        match u128::try_from(biased) {
            Ok(biased @ 1..) => {
                (biased < self.max_exponent).then(|| self.compose(biased, scaled ^ 1 << self.fraction_bits))
            }
            _ => Some(scaled),
        }
    }
}

fn shift_exactly(bits: u128, left: i32) -> Option<u128> {
    let right = left.unsigned_abs();
    if left >= 0 { Some(bits << left) } else { bits.checked_shr(right).filter(|kept| kept << right == bits) }
}

/// The token as an integer in two's complement, if it is one.
#[inline]
pub fn integer(lex: &Lexer<'_>) -> Option<u128> {
    match (lex.kind, lex.text) {
        (Kind::Number, text) => match text.parse::<i64>() {
            Ok(small) => Some(small as u128),
            Err(_) => text.parse::<u128>().or_else(|_| text.parse::<i128>().map(|wide| wide as u128)).ok(),
        },
        (Kind::Word, "true") => Some(1),
        (Kind::Word, "false") => Some(0),
        _ => None,
    }
}

fn float(text: &str, ty: Type) -> Option<u128> {
    let Some(hex) = text.strip_prefix("0x") else {
        return from_double(text.parse::<f64>().ok()?.to_bits(), ty);
    };
    let digits = || u128::from_str_radix(&hex[1..], 16).ok().filter(|&bits| bits <= ty.mask());
    match (hex.as_bytes().first()?, ty) {
        (b'H', Type::F16) | (b'K', Type::F80) => digits(),
        // The low half is written first.
        (b'L', Type::F128) => Some(digits()?.rotate_left(64)),
        _ => from_double(u64::from_str_radix(hex, 16).ok()?, ty),
    }
}

/// LLVM writes a float as the double with the same value, or with the same payload if it is a NaN.
fn from_double(double: u64, ty: Type) -> Option<u128> {
    let sign = if double >> 63 == 0 { 0 } else { ty.sign_bit() };
    Some(sign | FloatFormat::of(ty).convert(double)?)
}

/// Takes a number, a truth value or `null`, and gives its bits as a scalar of type `ty`.
#[inline]
pub fn scalar(lex: &mut Lexer<'_>, ty: Type) -> Result<u128> {
    let bits = match lex.kind {
        _ if ty.is_vector() => None,
        _ if ty.is_int() => integer(lex).map(|bits| bits & ty.mask()),
        Kind::Number if ty.is_float() => float(lex.text, ty),
        _ => (ty == Type::PTR && lex.word() == "null").then_some(0),
    };
    let bits = bits.ok_or_else(|| lex.expected(&format!("a value of type `{ty}`")))?;
    lex.advance();
    Ok(bits)
}

/// The bytes that the text of a string or a quoted name stands for.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    let digit = |byte: u8| char::from(byte).to_digit(16);
    while let Some((&first, tail)) = rest.split_first() {
        let (byte, length) = match (first, tail) {
            (b'\\', [b'\\', ..]) => (b'\\', 2),
            (b'\\', &[high, low, ..]) => {
                digit(high).zip(digit(low)).map_or((first, 1), |(h, l)| ((h << 4 | l) as u8, 3))
            }
            _ => (first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes
}

/// The token's text with its escapes resolved, as the name of a symbol or a section.
pub fn text(lex: &Lexer<'_>) -> Result<String> {
    String::from_utf8(unescape(lex.text)).map_err(|_| lex.unsupported("a name that isn't UTF-8"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_convert_exactly_or_not_at_all() {
        for number in [0.0, -0.0, 1.5, -3e38, f32::MIN_POSITIVE, 1e-45, 3e-40, f32::INFINITY] {
            assert_eq!(from_double(f64::from(number).to_bits(), Type::F32), Some(number.to_bits().into()));
        }
        for bits in [1, 0xf_ffff_ffff_ffff, 0x7ff0_0000_0000_0001, f64::MAX.to_bits()] {
            assert_eq!(from_double(bits, Type::F64), Some(bits.into()));
        }
        assert_eq!(float("0x7FF4000000000000", Type::F32), Some(0x7fa0_0000));
        assert_eq!(float("-2.5", Type::F16), Some(0xc100));
        assert_eq!(float("1.0", Type::F80), float("0xK3FFF8000000000000000", Type::F80));
        assert_eq!(float("1.0", Type::F128), float("0xL00000000000000003FFF000000000000", Type::F128));
        for inexact in ["0.1", "1e39", "1e-300"] {
            assert_eq!(float(inexact, Type::F32), None);
        }
    }
}
