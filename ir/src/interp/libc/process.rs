//! Leaving a function other than by returning: `exit`, `abort` and `longjmp`.

use super::{Call, Model};
use crate::interp::calls::Position;
use crate::interp::value::Lane;
use crate::interp::{Interpreter, Stop, StopKind, Val};
use crate::{Signature, TrapCode, Type};

/// A function to call at exit, with its argument if it has one.
pub struct ExitHandler(Lane, Option<Val>);

/// A call of `setjmp`.
#[derive(Clone, Copy)]
pub struct JumpTarget {
    depth: usize,
    serial: u64,
    at: Position,
    objects: usize,
}

pub fn is_longjmp(name: &str) -> bool {
    matches!(name, "longjmp" | "_longjmp" | "siglongjmp" | "__longjmp_chk")
}

pub fn lookup(name: &str) -> Option<Model> {
    Some(match name {
        "exit" | "_exit" | "_Exit" => |call| {
            let status = call.int(0)? as i32;
            call.interpreter.library.runs_exit_handlers = call.name == "exit";
            Err(Stop::new(StopKind::Exit(status), format!("the program exits with status {status}")))
        },
        "abort" => |_| Err(Stop::trap(TrapCode::ABORT)),
        "__assert_fail" => |call| {
            let (condition, file) = (call.string(0)?.escape_ascii(), call.string(1)?.escape_ascii());
            let cause = format!("{file}:{}: the assertion `{condition}` failed", call.int(2)?);
            Err(Stop::new(StopKind::Trap(TrapCode::ABORT), cause))
        },
        "atexit" | "__cxa_atexit" => |call| {
            let handler = ExitHandler(call.arg(0)?, call.args.get(1).cloned());
            call.interpreter.library.exit_handlers.push(handler);
            Ok(Lane::default())
        },
        "setjmp" | "_setjmp" | "sigsetjmp" | "__sigsetjmp" => |call| {
            let (buffer, Interpreter { frames, stack, library, .. }) =
                (call.size(0)?, &mut *call.interpreter);
            if let Some(frame) = frames.last() {
                let target = JumpTarget {
                    depth: frames.len() - 1,
                    serial: frame.serial,
                    at: frame.at,
                    objects: stack.len(),
                };
                library.jump_targets.insert(buffer, target);
            }
            Ok(Lane::default())
        },
        _ => return None,
    })
}

impl Call<'_, '_> {
    pub(super) fn longjmp(&mut self) -> Result<(), Stop> {
        let (buffer, status) = (self.size(0)?, self.int(1)?);
        let interpreter = &mut *self.interpreter;
        let is_live = |target: &JumpTarget| {
            interpreter.frames.get(target.depth).is_some_and(|f| f.serial == target.serial)
        };
        let target = interpreter.library.jump_targets.get(&buffer).copied().filter(is_live);
        let target = target.ok_or_else(|| {
            Stop::undefined("no function that is still running gave this buffer to `setjmp`")
        })?;
        if interpreter.frames[target.depth + 1..].iter().any(|frame| frame.from_rust) {
            return Err(Stop::unsupported(
                "the interpreter can't `longjmp` out of a call from the C library",
            ));
        }
        interpreter.pop_frames(target.depth + 1);
        interpreter.pop_objects(target.objects);
        interpreter.frames[target.depth].at = target.at;
        interpreter.finish_call(vec![Val::scalar(Type::I32, if status == 0 { 1 } else { status as u128 })])
    }
}

impl Interpreter<'_> {
    pub(in crate::interp) fn run_exit_handler(
        &mut self,
        ExitHandler(function, arg): ExitHandler,
    ) -> Result<(), Stop> {
        self.run(function, &Signature::new(arg.iter().map(Val::ty), []), arg.into_iter().collect()).map(drop)
    }
}
