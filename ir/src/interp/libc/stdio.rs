//! Output to `stdout`, to `stderr` and to strings.

use super::format::format;
use super::{Call, Model, State, length, signed};
use crate::Type;
use crate::interp::value::Lane;
use crate::interp::varargs::LIST_SIZE;
use crate::interp::{Interpreter, Stop, Val};

const STREAMS: [&str; 2] = ["stdout", "stderr"];
const STDOUT: usize = 0;

/// Stands for the `FILE` of the first stream. No object is there, so a program that looks inside it is stopped.
const FIRST_FILE: u64 = 0x1000;

pub fn is_stream(name: &str) -> bool {
    STREAMS.contains(&name)
}

pub fn lookup(name: &str) -> Option<Model> {
    Some(match name {
        "printf" | "vprintf" => |call| formatted(call, 0).and_then(|text| put(call, STDOUT, &text)),
        "fprintf" | "vfprintf" => {
            |call| formatted(call, 1).and_then(|text| put(call, stream(call, 0)?, &text))
        }
        "sprintf" | "vsprintf" => |call| {
            let text = formatted(call, 1)?;
            call.write_string(call.arg(0)?, &text).map(|()| length(&text))
        },
        "snprintf" | "vsnprintf" => |call| {
            let text = formatted(call, 2)?;
            if let Some(room) = call.size(1)?.checked_sub(1) {
                call.write_string(call.arg(0)?, &text[..text.len().min(room as usize)])?;
            }
            Ok(length(&text))
        },
        "puts" => |call| put(call, STDOUT, &[call.string(0)?, b"\n"].concat()),
        "fputs" => |call| {
            let text = call.string(0)?.to_vec();
            put(call, stream(call, 1)?, &text)
        },
        "putchar" | "putc" | "fputc" => |call| {
            let (byte, stream) =
                (call.int(0)? as u8, if call.name == "putchar" { STDOUT } else { stream(call, 1)? });
            put(call, stream, &[byte]).map(|_| signed(byte))
        },
        "fwrite" => |call| {
            let bytes = call.bytes(0, call.size(1)?.saturating_mul(call.size(2)?))?.to_vec();
            put(call, stream(call, 3)?, &bytes)?;
            if bytes.is_empty() { Ok(Lane::default()) } else { call.arg(2) }
        },
        "write" => |call| {
            let bytes = call.bytes(1, call.size(2)?)?.to_vec();
            put(call, known_stream(call.size(0)?.wrapping_sub(1))?, &bytes)
        },
        "fflush" => |call| call.interpreter.library.flush().map(|()| Lane::default()),
        _ => return None,
    })
}

fn known_stream(index: u64) -> Result<usize, Stop> {
    let known = (index < STREAMS.len() as u64).then_some(index as usize);
    known.ok_or_else(|| Stop::unsupported("the interpreter writes only to `stdout` and `stderr`"))
}

fn stream(call: &Call<'_, '_>, index: usize) -> Result<usize, Stop> {
    known_stream(call.size(index)?.wrapping_sub(FIRST_FILE) / 16)
}

fn put(call: &mut Call<'_, '_>, stream: usize, bytes: &[u8]) -> Result<Lane, Stop> {
    call.interpreter.library.streams[stream].write_all(bytes).map_err(unwritable).map(|()| length(bytes))
}

fn unwritable(error: std::io::Error) -> Stop {
    Stop::unsupported(format!("the program's output can't be written: {error}"))
}

/// The text for the format that is argument `index`, from the arguments or the `va_list` after it.
fn formatted(call: &mut Call<'_, '_>, index: usize) -> Result<Vec<u8>, Stop> {
    let template = call.string(index)?.to_vec();
    if call.name.starts_with('v') {
        let list = call.arg(index + 1)?;
        return format(call.memory(), &template, list);
    }
    let interpreter = &mut *call.interpreter;
    let height = interpreter.stack.len();
    let (area, list) = (
        interpreter.spill_arguments(&call.args[index + 1..], call.site, index + 1)?,
        interpreter.push_object(LIST_SIZE, 8)?,
    );
    interpreter.memory.va_start(list, area)?;
    let text = format(&mut interpreter.memory, &template, list);
    interpreter.pop_objects(height);
    text
}

impl State<'_> {
    pub fn flush(&mut self) -> Result<(), Stop> {
        self.streams.iter_mut().try_for_each(|stream| stream.flush()).map_err(unwritable)
    }
}

impl Interpreter<'_> {
    /// Makes the variable `stdout` or `stderr`.
    pub(in crate::interp) fn stream_variable(&mut self, name: &str) -> Result<Lane, Stop> {
        let index = STREAMS.iter().position(|&known| known == name).unwrap_or(STDOUT) as u64;
        let variable = self.memory.add(&[0; 8], 8)?;
        self.memory.store(&variable, &Val::of(Type::PTR, Lane::new(FIRST_FILE + 16 * index)))?;
        Ok(variable.lanes[0])
    }
}
