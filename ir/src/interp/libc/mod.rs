//! A model of the common C library. It works on the interpreter's memory, under the same checks as
//! the program, and reaches nothing outside but the two output streams.

mod format;
mod math;
mod process;
mod stdio;
mod stdlib;
mod string;

use std::io::Write;

use rustc_hash::FxHashMap;

use self::process::{ExitHandler, JumpTarget};
pub(super) use self::stdio::is_stream;
use super::calls::Called;
use super::value::Lane;
use super::{Interpreter, Memory, Stop, Val};
use crate::{Signature, Type};

/// What the library remembers between calls.
pub(super) struct State<'m> {
    /// `stdout` and `stderr`.
    pub streams: [Box<dyn Write + 'm>; 2],
    pub exit_handlers: Vec<ExitHandler>,
    pub runs_exit_handlers: bool,
    /// What `setjmp` has saved, by the address of its buffer.
    jump_targets: FxHashMap<u64, JumpTarget>,
    /// The library's own objects, such as `errno`, each made when it is first needed.
    objects: FxHashMap<&'static str, Lane>,
}

impl<'m> State<'m> {
    pub fn new(stdout: Box<dyn Write + 'm>, stderr: Box<dyn Write + 'm>) -> Self {
        let (exit_handlers, jump_targets, objects) = Default::default();
        Self { streams: [stdout, stderr], exit_handlers, runs_exit_handlers: true, jump_targets, objects }
    }
}

/// A call of a library function.
pub(super) struct Call<'c, 'm> {
    interpreter: &'c mut Interpreter<'m>,
    name: &'c str,
    site: &'c Signature,
    args: &'c [Val],
}

/// The model of a function. Its result is cut to the type that the call expects.
type Model = fn(&mut Call<'_, '_>) -> Result<Lane, Stop>;

pub(super) fn lookup(name: &str) -> Option<Model> {
    [string::lookup, stdlib::lookup, stdio::lookup, process::lookup, math::lookup]
        .iter()
        .find_map(|family| family(name))
}

fn signed(number: impl Into<i128>) -> Lane {
    Lane::new(number.into() as u128)
}

fn length(bytes: &[u8]) -> Lane {
    Lane::new(bytes.len() as u64)
}

impl Interpreter<'_> {
    pub(super) fn call_library(
        &mut self,
        name: &str,
        site: &Signature,
        args: &[Val],
        from_rust: bool,
    ) -> Result<Called, Stop> {
        let mut call = Call { interpreter: self, name, site, args };
        if process::is_longjmp(name) && !from_rust {
            return call.longjmp().map(|()| Called::Moved);
        } else if matches!(name, "_Unwind_ForcedUnwind" | "_Unwind_Resume") && !from_rust {
            let exception = call.arg(0)?;
            return self.unwind(exception).map(|()| Called::Moved);
        }
        let model = lookup(name)
            .ok_or_else(|| Stop::unsupported(format!("the interpreter has no function `{name}`")))?;
        let lane = model(&mut call)?;
        let result = |ty: Type| Val::of(ty, Lane { bits: lane.bits & ty.mask(), ..lane });
        Ok(Called::Returned(site.results.iter().take(1).map(|param| result(param.ty)).collect()))
    }
}

impl Call<'_, '_> {
    fn memory(&mut self) -> &mut Memory {
        &mut self.interpreter.memory
    }

    fn val(&self, index: usize) -> Result<&Val, Stop> {
        let val = self.args.get(index).filter(|val| val.bits().is_some());
        val.ok_or_else(|| {
            Stop::undefined(format!("argument {} of `{}` is missing or poison", index + 1, self.name))
        })
    }

    fn arg(&self, index: usize) -> Result<Lane, Stop> {
        self.val(index).map(|val| val.lanes[0])
    }

    fn size(&self, index: usize) -> Result<u64, Stop> {
        self.arg(index).map(Lane::address)
    }

    fn int(&self, index: usize) -> Result<i64, Stop> {
        self.val(index).map(|val| val.ty().signed(val.lanes[0].bits) as i64)
    }

    fn string(&self, index: usize) -> Result<&[u8], Stop> {
        self.string_within(index, u64::MAX)
    }

    fn string_within(&self, index: usize, limit: u64) -> Result<&[u8], Stop> {
        self.interpreter.memory.bytes_until(self.arg(index)?, limit, |byte| byte == 0)
    }

    fn bytes(&self, index: usize, size: u64) -> Result<&[u8], Stop> {
        self.interpreter.memory.read_bytes(self.arg(index)?, size)
    }

    /// Stores a further result through the pointer that is an argument, unless that is null.
    fn give_back(&mut self, index: usize, ty: Type, value: Lane) -> Result<(), Stop> {
        let pointer = self.arg(index)?;
        if pointer.bits == 0 { Ok(()) } else { self.memory().store_scalar(ty, pointer, value) }
    }

    fn write_string(&mut self, to: Lane, text: &[u8]) -> Result<(), Stop> {
        self.memory().write_bytes(to, &[text, b"\0"].concat())
    }

    /// The library's object with this name, which `make` makes the first time.
    fn object(
        &mut self,
        name: &'static str,
        make: impl FnOnce(&mut Memory) -> Result<Val, Stop>,
    ) -> Result<Lane, Stop> {
        if let Some(&pointer) = self.interpreter.library.objects.get(name) {
            return Ok(pointer);
        }
        let pointer = make(self.memory())?.lanes[0];
        self.interpreter.library.objects.insert(name, pointer);
        Ok(pointer)
    }

    fn errno(&mut self) -> Result<Lane, Stop> {
        self.object("errno", |memory| memory.add(&[0; 4], 4))
    }

    fn set_errno(&mut self, code: i32) -> Result<(), Stop> {
        let errno = self.errno()?;
        self.memory().store_scalar(Type::I32, errno, signed(code))
    }
}
