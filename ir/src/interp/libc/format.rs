//! The conversions of `printf`, as glibc does them.

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use crate::Type;
use crate::interp::value::Lane;
use crate::interp::{Memory, Stop};

/// The greatest width or precision.
const MAX_FIELD: usize = 50_000;

/// All that is between a `%` and its conversion.
struct Spec<'t> {
    flags: &'t [u8],
    left: bool,
    width: usize,
    precision: Option<usize>,
    length: &'t [u8],
}

impl Spec<'_> {
    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn sign(&self, negative: bool) -> &'static str {
        match (negative, self.has(b'+'), self.has(b' ')) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (.., true) => " ",
            _ => "",
        }
    }

    fn integer_type(&self) -> Type {
        match self.length {
            b"hh" => Type::I8,
            b"h" => Type::I16,
            b"" => Type::I32,
            _ => Type::I64,
        }
    }
}

/// A converted value before it is padded. Zeros, if they are allowed, go after the prefix.
#[derive(Default)]
struct Field {
    prefix: String,
    body: Vec<u8>,
    takes_zeros: bool,
}

struct Formatter<'f, 't> {
    memory: &'f mut Memory,
    list: Lane,
    rest: &'t [u8],
}

/// The text that `template` and the arguments in the `va_list` make.
pub fn format(memory: &mut Memory, template: &[u8], list: Lane) -> Result<Vec<u8>, Stop> {
    let mut formatter = Formatter { memory, list, rest: template };
    let mut text = Vec::new();
    loop {
        text.extend(formatter.take_while(|byte| byte != b'%'));
        if formatter.rest.split_off_first().is_none() {
            return Ok(text);
        }
        let spec = formatter.spec()?;
        let Field { prefix, body, takes_zeros } = formatter.convert(&spec)?;
        let padding = spec.width.saturating_sub(prefix.len() + body.len());
        let (prefix, spaces) = (prefix.as_bytes(), &b" ".repeat(padding)[..]);
        text.extend(match (spec.left, takes_zeros && spec.has(b'0')) {
            (true, _) => [prefix, &body, spaces].concat(),
            (_, true) => [prefix, &b"0".repeat(padding), &body].concat(),
            _ => [spaces, prefix, &body].concat(),
        });
    }
}

impl<'t> Formatter<'_, 't> {
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'t [u8] {
        let (taken, rest) = self.rest.split_at(self.rest.iter().take_while(|&&byte| wanted(byte)).count());
        self.rest = rest;
        taken
    }

    fn next_arg(&mut self, ty: Type) -> Result<u128, Stop> {
        self.memory.va_arg(ty, self.list)?[0].defined("an argument of the format")
    }

    fn count(&mut self) -> Result<i64, Stop> {
        let count = match self.take_while(|byte| byte == b'*' || byte.is_ascii_digit()) {
            b"*" => Type::I32.signed(self.next_arg(Type::I32)?) as i64,
            digits => {
                digits.iter().fold(0i64, |n, digit| n.saturating_mul(10).saturating_add((digit & 15).into()))
            }
        };
        Ok(count)
    }

    fn spec(&mut self) -> Result<Spec<'t>, Stop> {
        let flags = self.take_while(|byte| b"-+ #0'".contains(&byte));
        let width = self.count()?;
        let precision = if self.take_while(|byte| byte == b'.').is_empty() { -1 } else { self.count()? };
        let length = self.take_while(|byte| b"hlLqjzt".contains(&byte));
        let is_string = self.rest.starts_with(b"s");
        if width.unsigned_abs() > MAX_FIELD as u64 || precision > MAX_FIELD as i64 && !is_string {
            return Err(Stop::unsupported(format!(
                "the interpreter formats fields of at most {MAX_FIELD} bytes"
            )));
        }
        let (left, precision) = (width < 0 || flags.contains(&b'-'), precision.try_into().ok());
        Ok(Spec { flags, left, width: width.unsigned_abs() as usize, precision, length })
    }

    fn convert(&mut self, spec: &Spec<'_>) -> Result<Field, Stop> {
        let plain = |body: &[u8]| Field { body: body.to_vec(), ..Field::default() };
        let conversion = self.rest.split_off_first().copied().unwrap_or(b' ');
        let mut field = match conversion {
            b'%' => plain(b"%"),
            b'c' if spec.length.is_empty() => plain(&[self.next_arg(Type::I8)? as u8]),
            b's' if spec.length.is_empty() => {
                let (text, limit) =
                    (Lane::new(self.next_arg(Type::PTR)?), spec.precision.unwrap_or(usize::MAX));
                plain(self.memory.bytes_until(text, limit as u64, |byte| byte == 0)?)
            }
            b'p' => match self.next_arg(Type::PTR)? {
                0 => plain(b"(nil)"),
                address => plain(format!("{address:#x}").as_bytes()),
            },
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
                integer(spec, conversion | 0x20, self.next_arg(spec.integer_type())?)
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                float(spec, conversion | 0x20, self.next_float(spec)?)
            }
            _ => {
                return Err(Stop::unsupported(format!(
                    "the interpreter can't format this `%{}`",
                    conversion.escape_ascii()
                )));
            }
        };
        if conversion.is_ascii_uppercase() {
            field.prefix.make_ascii_uppercase();
            field.body.make_ascii_uppercase();
        }
        Ok(field)
    }

    fn next_float(&mut self, spec: &Spec<'_>) -> Result<f64, Stop> {
        if spec.length != b"L" {
            return Ok(f64::from_bits(self.next_arg(Type::F64)? as u64));
        }
        let mut inexact = false;
        let narrowed: Double =
            X87DoubleExtended::from_bits(self.next_arg(Type::F80)?).convert(&mut inexact).value;
        if inexact && !narrowed.is_nan() {
            return Err(Stop::unsupported(
                "the interpreter formats a `long double` only if a `double` can hold it",
            ));
        }
        Ok(f64::from_bits(narrowed.to_bits() as u64))
    }
}

fn integer(spec: &Spec<'_>, conversion: u8, bits: u128) -> Field {
    let number = spec.integer_type().signed(bits);
    let (prefix, mut digits) = match conversion {
        b'd' | b'i' => (spec.sign(number < 0), number.unsigned_abs().to_string()),
        b'o' => ("", format!("{bits:o}")),
        b'x' => (if spec.has(b'#') && bits != 0 { "0x" } else { "" }, format!("{bits:x}")),
        _ => ("", bits.to_string()),
    };
    digits = format!("{:0>1$}", digits.trim_start_matches('0'), spec.precision.unwrap_or(1));
    if conversion == b'o' && spec.has(b'#') && !digits.starts_with('0') {
        digits.insert(0, '0');
    }
    Field { prefix: prefix.to_owned(), body: digits.into(), takes_zeros: spec.precision.is_none() }
}

fn float(spec: &Spec<'_>, conversion: u8, number: f64) -> Field {
    let mut prefix = spec.sign(number.is_sign_negative()).to_owned();
    if !number.is_finite() {
        return Field {
            prefix,
            body: if number.is_nan() { "nan" } else { "inf" }.into(),
            takes_zeros: false,
        };
    }
    let (number, precision) = (number.abs(), spec.precision.unwrap_or(6));
    let with_exponent = |(digits, exponent): (String, i32)| (digits, format!("e{exponent:+03}"));
    let (mut digits, suffix) = match conversion {
        b'f' => (format!("{number:.precision$}"), String::new()),
        b'e' => with_exponent(scientific(number, precision)),
        b'g' => match (precision.max(1) - 1, scientific(number, precision.max(1) - 1)) {
            (places, (_, exponent)) if (-4..=places as i32).contains(&exponent) => {
                (format!("{number:.0$}", (places as i32 - exponent) as usize), String::new())
            }
            (_, parts) => with_exponent(parts),
        },
        _ => {
            prefix += "0x";
            hexadecimal(number, spec.precision)
        }
    };
    let is_shortest = conversion == b'g' && !spec.has(b'#') || conversion == b'a' && spec.precision.is_none();
    if is_shortest && digits.contains('.') {
        digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
    }
    if spec.has(b'#') && !digits.contains('.') {
        digits.push('.');
    }
    Field { prefix, body: (digits + &suffix).into(), takes_zeros: true }
}

fn scientific(number: f64, places: usize) -> (String, i32) {
    let text = format!("{number:.places$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.to_owned(), exponent.parse().unwrap_or(0))
}

fn hexadecimal(number: f64, places: Option<usize>) -> (String, String) {
    let (biased, places) = ((number.to_bits() >> 52) as i32, places.unwrap_or(13));
    let significand = number.to_bits() & ((1 << 52) - 1) | u64::from(biased != 0) << 52;
    let kept = places.min(13);
    let rounded = (significand as f64 / (1u64 << (4 * (13 - kept))) as f64).round_ties_even() as u64;
    let mut digits = format!("{rounded:00$x}", kept + 1) + &"0".repeat(places - kept);
    if places > 0 {
        digits.insert(1, '.');
    }
    (digits, format!("p{:+}", if number == 0.0 { 0 } else { biased.max(1) - 1023 }))
}
