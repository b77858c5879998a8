//! Forced unwinding, as C's personality routine sees it: no type matches, and handlers for cleanup run.
//! The function that `_Unwind_ForcedUnwind` is given for stopping isn't called.

use std::rc::Rc;

use super::execute::Registers;
use super::value::Lane;
use super::{Interpreter, Stop};
use crate::{FunctionAttrs, Opcode, Otherwise, SigId};

impl Interpreter<'_> {
    /// Leaves frames until one is at a call that takes the exception, and moves that one past the call.
    pub(super) fn unwind(&mut self, exception: Lane) -> Result<(), Stop> {
        loop {
            let depth = self.frames.len() - 1;
            let (plan, at) = (Rc::clone(&self.frames[depth].plan), self.frames[depth].at);
            let function = plan.function;
            let (insts, catch) =
                (&function.insts(at.block)[at.index..], &function[function.terminator(at.block)]);
            if self.module.call_attrs(function, insts[0]).contains(FunctionAttrs::NOUNWIND) {
                return Err(Stop::undefined("a `nounwind` call unwinds"));
            } else if function[insts[0]].op == Opcode::TryCall
                && catch.imm::<Otherwise>() == Otherwise::Cleanup
            {
                let r = Registers { plan: &plan, first: self.frames[depth].first_register };
                let count = self.module[function[insts[0]].imm::<SigId>()].results.len();
                for &result in &insts[..count] {
                    self.set_lanes(r, result, &vec![Lane::POISON; function.ty(result).lanes() as usize]);
                }
                self.frames[depth].at.index += count.max(1);
                (self.exception, self.handler) = (exception, function.edges(at.block).len() - 1);
                return Ok(());
            } else if self.frames[depth].from_rust {
                return Err(Stop::unsupported(
                    "the interpreter can't unwind out of a call from Rust or the C library",
                ));
            }
            self.pop_frames(depth);
        }
    }
}
