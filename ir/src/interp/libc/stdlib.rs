//! Allocation, sorting and the reading of numbers.

use super::string::is_space;
use super::{Call, Model, signed};
use crate::interp::memory::{FRESH, ObjectId, State};
use crate::interp::value::Lane;
use crate::interp::{Stop, Val};
use crate::{Signature, Type};

const ERANGE: i32 = 34;
const ENOMEM: i32 = 12;

pub fn lookup(name: &str) -> Option<Model> {
    Some(match name.trim_start_matches("__isoc23_") {
        "malloc" => |call| allocate(call, call.size(0)?, 16, FRESH),
        "calloc" => |call| allocate(call, call.size(0)?.saturating_mul(call.size(1)?), 16, 0),
        "aligned_alloc" | "memalign" => |call| allocate(call, call.size(1)?, call.size(0)?, FRESH),
        "posix_memalign" => |call| {
            let pointer = allocate(call, call.size(2)?, call.size(1)?, FRESH)?;
            call.give_back(0, Type::PTR, pointer).map(|()| signed(if pointer.bits == 0 { ENOMEM } else { 0 }))
        },
        "realloc" => reallocate,
        "free" => |call| {
            heap_object(call)?.into_iter().for_each(|id| call.memory().free(id));
            Ok(Lane::default())
        },
        "strdup" | "strndup" => |call| {
            let text = call.string_within(0, call.size(1).unwrap_or(u64::MAX))?.to_vec();
            let copy = allocate(call, text.len() as u64 + 1, 16, 0)?;
            call.memory().write_bytes(copy, &text).map(|()| copy)
        },
        "abs" | "labs" | "llabs" => |call| Ok(signed(call.int(0)?.wrapping_abs())),
        "atoi" | "atol" | "atoll" => |call| Ok(signed(read_integer(call.string(0)?, 10).0)),
        "strtol" | "strtoll" | "strtoul" | "strtoull" => string_to_integer,
        "atof" | "strtod" | "strtof" => string_to_float,
        "qsort" => sort,
        "bsearch" => search,
        "getenv" => |_| Ok(Lane::default()),
        "__errno_location" => |call| call.errno(),
        _ => return None,
    })
}

/// A request that no machine could meet fails as it does in C. One that only the interpreter can't meet stops it.
fn allocate(call: &mut Call<'_, '_>, size: u64, align: u64, fill: u8) -> Result<Lane, Stop> {
    match u32::try_from(align.max(16)) {
        Ok(align) if align.is_power_of_two() && size < 1 << 47 => {
            call.memory().allocate(size, align, fill, State::Heap)
        }
        _ => call.set_errno(ENOMEM).map(|()| Lane::default()),
    }
}

/// The allocation that the first argument is, unless that is null.
fn heap_object(call: &Call<'_, '_>) -> Result<Option<ObjectId>, Stop> {
    let (pointer, memory) = (call.arg(0)?, &call.interpreter.memory);
    match memory.locate(pointer) {
        _ if pointer.bits == 0 => Ok(None),
        Some((id, 0)) if memory.object(id).state == State::Heap => Ok(Some(id)),
        _ => Err(Stop::undefined(format!("`{}` is given something that isn't a live allocation", call.name))),
    }
}

fn reallocate(call: &mut Call<'_, '_>) -> Result<Lane, Stop> {
    let (old, from, size) = (heap_object(call)?, call.arg(0)?, call.size(1)?);
    let new = if size == 0 && old.is_some() { Lane::default() } else { allocate(call, size, 16, FRESH)? };
    if let Some(old) = old.filter(|_| size == 0 || new.bits != 0) {
        let kept = size.min(call.memory().object(old).bytes.len() as u64);
        call.memory().copy(new, from, kept, false)?;
        call.memory().free(old);
    }
    Ok(new)
}

/// The number that starts `text`, saturated far beyond 64 bits, and how many bytes it takes.
fn read_integer(text: &[u8], base: u32) -> (i128, usize) {
    let mut at = text.iter().take_while(|byte| is_space(byte)).count();
    let negative = text.get(at) == Some(&b'-');
    at += usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let (base, prefix) = match (base, &text[at..]) {
        (0 | 16, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => (16, 2),
        (0, [b'0', ..]) => (8, 0),
        (0, _) => (10, 0),
        (2..=36, _) => (base, 0),
        _ => return (0, 0),
    };
    let digits = text[at + prefix..].iter().map_while(|&byte| char::from(byte).to_digit(base));
    let (magnitude, count) = digits.fold((0i128, 0), |(number, count), digit| {
        ((number * i128::from(base) + i128::from(digit)).min(1 << 100), count + 1)
    });
    (if negative { -magnitude } else { magnitude }, if count == 0 { 0 } else { at + prefix + count })
}

fn string_to_integer(call: &mut Call<'_, '_>) -> Result<Lane, Stop> {
    let (number, length) = read_integer(call.string(0)?, call.int(2)? as u32);
    let fitted = match call.name.contains("strtou") {
        true if number.abs() > u64::MAX.into() => u64::MAX.into(),
        true => number,
        false => number.clamp(i64::MIN.into(), i64::MAX.into()),
    };
    if fitted != number {
        call.set_errno(ERANGE)?;
    }
    call.give_back(1, Type::PTR, call.arg(0)?.offset(length as u64)).map(|()| signed(fitted))
}

fn string_to_float(call: &mut Call<'_, '_>) -> Result<Lane, Stop> {
    let text = call.string(0)?;
    let start = text.iter().take_while(|byte| is_space(byte)).count();
    let run = text[start..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte));
    let run: String = run.take(1100).map(|&byte| char::from(byte.to_ascii_lowercase())).collect();
    if run.trim_start_matches(['+', '-']).starts_with("0x") {
        return Err(Stop::unsupported("the interpreter can't read a hexadecimal float"));
    }
    let number = (1..=run.len()).rev().map(|end| &run[..end]).find(|number| number.parse::<f64>().is_ok());
    if call.name != "atof" {
        call.give_back(
            1,
            Type::PTR,
            call.arg(0)?.offset(number.map_or(0, |number| start + number.len()) as u64),
        )?;
    }
    let number = number.unwrap_or("0");
    Ok(match call.name {
        "strtof" => Lane::new(number.parse().map_or(0, f32::to_bits)),
        _ => Lane::new(number.parse().map_or(0, f64::to_bits)),
    })
}

/// Calls the program's comparison function.
fn order(call: &mut Call<'_, '_>, function: Lane, a: Lane, b: Lane) -> Result<i32, Stop> {
    let signature = Signature::new([Type::PTR; 2], [Type::I32]);
    let results =
        call.interpreter.run(function, &signature, vec![Val::of(Type::PTR, a), Val::of(Type::PTR, b)])?;
    Ok(results[0].lanes[0].defined("the comparison's result")? as i32)
}

/// A merge sort, which is stable as glibc's usually is, and which any comparison function leaves in bounds.
fn sort(call: &mut Call<'_, '_>) -> Result<Lane, Stop> {
    let (base, count, size, function) = (call.arg(0)?, call.size(1)?, call.size(2)?, call.arg(3)?);
    if size == 0 {
        return Ok(Lane::default());
    }
    let spare = call.interpreter.push_object(count.saturating_mul(size), 16)?;
    let element = |array: Lane, index: u64| array.offset(index * size);
    for width in (0..63).map(|level| 1u64 << level).take_while(|&width| width < count) {
        for start in (0..count).step_by(2 * width as usize) {
            let (middle, end) = (count.min(start + width), count.min(start + 2 * width));
            let (mut left, mut right) = (start, middle);
            for to in start..end {
                let takes_left = right == end
                    || left < middle
                        && order(call, function, element(base, left), element(base, right))? <= 0;
                let from = if takes_left { &mut left } else { &mut right };
                call.memory().copy(element(spare, to), element(base, *from), size, false)?;
                *from += 1;
            }
        }
        call.memory().copy(base, spare, count * size, false)?;
    }
    call.interpreter.pop_objects(call.interpreter.stack.len() - 1);
    Ok(Lane::default())
}

fn search(call: &mut Call<'_, '_>) -> Result<Lane, Stop> {
    let (key, base, size, function) = (call.arg(0)?, call.arg(1)?, call.size(3)?, call.arg(4)?);
    let (mut low, mut high) = (0, call.size(2)?);
    while low < high {
        let middle = low.midpoint(high);
        let element = base.offset(middle.wrapping_mul(size));
        match order(call, function, key, element)? {
            ..0 => high = middle,
            0 => return Ok(element),
            1.. => low = middle + 1,
        }
    }
    Ok(Lane::default())
}
