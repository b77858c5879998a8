//! `string.h` and `ctype.h`, in the C locale.

use super::{Call, Model, length, signed};
use crate::Type;
use crate::interp::Stop;
use crate::interp::value::Lane;

pub fn lookup(name: &str) -> Option<Model> {
    Some(match name {
        "memcpy" | "memmove" | "mempcpy" => |call| {
            let (to, from, size, name) = (call.arg(0)?, call.arg(1)?, call.size(2)?, call.name);
            call.memory().copy(to, from, size, name == "memmove")?;
            Ok(to.offset(if name == "mempcpy" { size } else { 0 }))
        },
        "memset" => |call| {
            let (to, byte, size) = (call.arg(0)?, call.arg(1)?, call.size(2)?);
            call.memory().fill(to, byte, size).map(|()| to)
        },
        "memcmp" | "bcmp" => {
            |call| Ok(difference(call.bytes(0, call.size(2)?)?, call.bytes(1, call.size(2)?)?))
        }
        "strcmp" | "strcoll" | "strcasecmp" => |call| compare(call, u64::MAX),
        "strncmp" | "strncasecmp" => |call| compare(call, call.size(2)?),
        "strlen" => |call| call.string(0).map(length),
        "strnlen" => |call| call.string_within(0, call.size(1)?).map(length),
        "strcpy" | "stpcpy" | "strcat" | "strncat" => copy_string,
        "strncpy" => |call| {
            let (to, size) = (call.arg(0)?, call.size(2)?);
            let text = call.string_within(1, size)?.to_vec();
            call.memory().fill(to, Lane::default(), size)?;
            call.memory().write_bytes(to, &text).map(|()| to)
        },
        "memchr" => |call| {
            let (wanted, size) = (call.int(1)? as u8, call.size(2)?);
            let before =
                call.interpreter.memory.bytes_until(call.arg(0)?, size, |byte| byte == wanted)?.len();
            found(call, Some(before).filter(|&before| before as u64 != size))
        },
        "strchr" | "strrchr" => |call| {
            let (text, wanted) = (call.string(0)?, call.int(1)? as u8);
            let mut places = (0..=text.len()).filter(|&at| text.get(at).copied().unwrap_or(0) == wanted);
            found(call, if call.name == "strchr" { places.next() } else { places.next_back() })
        },
        "strstr" => |call| {
            let (text, wanted) = (call.string(0)?, call.string(1)?);
            found(call, (0..=text.len()).find(|&at| text[at..].starts_with(wanted)))
        },
        "strspn" | "strcspn" | "strpbrk" => |call| {
            let (text, set) = (call.string(0)?, call.string(1)?);
            let end = text.iter().position(|byte| set.contains(byte) != (call.name == "strspn"));
            if call.name == "strpbrk" {
                found(call, end)
            } else {
                Ok(length(&text[..end.unwrap_or(text.len())]))
            }
        },
        "tolower" => |call| Ok(signed(change_case(call.int(0)? as i32, u8::to_ascii_lowercase))),
        "toupper" => |call| Ok(signed(change_case(call.int(0)? as i32, u8::to_ascii_uppercase))),
        "__ctype_tolower_loc" => |call| table(call, "tolower", 4, |c| change_case(c, u8::to_ascii_lowercase)),
        "__ctype_toupper_loc" => |call| table(call, "toupper", 4, |c| change_case(c, u8::to_ascii_uppercase)),
        "__ctype_b_loc" => |call| table(call, "classes", 2, class_bits),
        _ if CLASSES.iter().any(|class| class.0 == name) => |call| {
            let bit = CLASSES.iter().position(|class| class.0 == call.name).map_or(0, class_bit);
            Ok(signed(class_bits(call.int(0)? as i32) & bit))
        },
        _ => return None,
    })
}

/// A pointer this far into the first argument, or null.
fn found(call: &Call<'_, '_>, offset: Option<usize>) -> Result<Lane, Stop> {
    let start = call.arg(0)?;
    Ok(offset.map_or(Lane::default(), |offset| start.offset(offset as u64)))
}

/// The difference between the first bytes that differ, with a NUL after the shorter string.
fn difference(a: &[u8], b: &[u8]) -> Lane {
    let same = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let [a, b] = [a, b].map(|text| i32::from(text.get(same).copied().unwrap_or(0)));
    signed(a - b)
}

fn compare(call: &Call<'_, '_>, limit: u64) -> Result<Lane, Stop> {
    let (a, b) = (call.string_within(0, limit)?, call.string_within(1, limit)?);
    Ok(match call.name.contains("case") {
        true => difference(&a.to_ascii_lowercase(), &b.to_ascii_lowercase()),
        false => difference(a, b),
    })
}

fn copy_string(call: &mut Call<'_, '_>) -> Result<Lane, Stop> {
    let to = call.arg(0)?;
    let kept = if call.name.ends_with("cat") { call.string(0)?.len() } else { 0 };
    let text = call.string_within(1, if call.name == "strncat" { call.size(2)? } else { u64::MAX })?.to_vec();
    call.write_string(to.offset(kept as u64), &text)?;
    Ok(to.offset(if call.name == "stpcpy" { text.len() as u64 } else { 0 }))
}

fn change_case(character: i32, change: fn(&u8) -> u8) -> i32 {
    u8::try_from(character).map_or(character, |byte| change(&byte).into())
}

pub fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

type Class = (&'static str, fn(&u8) -> bool);

/// In the order of their bits in glibc's table, which its headers index directly.
const CLASSES: [Class; 12] = [
    ("isupper", u8::is_ascii_uppercase),
    ("islower", u8::is_ascii_lowercase),
    ("isalpha", u8::is_ascii_alphabetic),
    ("isdigit", u8::is_ascii_digit),
    ("isxdigit", u8::is_ascii_hexdigit),
    ("isspace", is_space),
    ("isprint", |byte| (b' '..=b'~').contains(byte)),
    ("isgraph", u8::is_ascii_graphic),
    ("isblank", |byte| b" \t".contains(byte)),
    ("iscntrl", u8::is_ascii_control),
    ("ispunct", u8::is_ascii_punctuation),
    ("isalnum", u8::is_ascii_alphanumeric),
];

/// The table's entries are big-endian.
fn class_bit(index: usize) -> i32 {
    (1u16 << index).swap_bytes().into()
}

fn class_bits(character: i32) -> i32 {
    let holds = |&index: &usize| u8::try_from(character).is_ok_and(|byte| CLASSES[index].1(&byte));
    (0..CLASSES.len()).filter(holds).map(class_bit).sum()
}

/// A pointer to a pointer to entry 0 of a table that runs from -128 to 255.
fn table(
    call: &mut Call<'_, '_>,
    name: &'static str,
    width: usize,
    entry: fn(i32) -> i32,
) -> Result<Lane, Stop> {
    call.object(name, |memory| {
        let bytes: Vec<u8> =
            (-128..256).flat_map(|c| entry(c).to_le_bytes().into_iter().take(width)).collect();
        let (entries, holder) = (memory.add(&bytes, 4)?, memory.add(&[0; 8], Type::PTR.bytes())?);
        memory.store(&holder, &entries.offset(128 * width as i64)).map(|()| holder)
    })
}
