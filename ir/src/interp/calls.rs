//! Frames, calls and returns. Frames are on a stack of the interpreter's own, so the depth of a
//! program's recursion doesn't touch Rust's.

use std::rc::Rc;

use super::execute::Registers;
use super::memory::{FRESH, Intent, State};
use super::plan::Plan;
use super::value::Lane;
use super::{Interpreter, Stop, StopKind, Val};
use crate::{Block, FunctionAttrs, Param, ParamAttrs, Signature, Symbol, Type};

/// How deeply the C library may call back into the program, which does take Rust's stack.
const MAX_NESTING: u32 = 32;

/// An instruction, by its place in its block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Position {
    pub block: Block,
    pub index: usize,
}

/// A call under way.
pub(super) struct Frame<'m> {
    pub plan: Rc<Plan<'m>>,
    /// The instruction that is running; in any frame but the last, a call.
    pub at: Position,
    /// Tells this call from all others.
    pub serial: u64,
    /// Whether Rust made the call, so that no frame below is waiting for it.
    pub from_rust: bool,
    pub first_register: usize,
    /// Where its objects start on the stack, and where those from `alloca` do.
    pub first_object: usize,
    pub first_alloca: usize,
    pub unnamed_args: Lane,
    pub record: Option<Lane>,
}

/// What starting a call comes to.
pub(super) enum Called {
    /// The last frame is another, or at another place.
    Moved,
    Returned(Vec<Val>),
}

impl<'m> Interpreter<'m> {
    /// Makes a call from Rust, and runs it to its end.
    pub(super) fn run(
        &mut self,
        callee: Lane,
        signature: &Signature,
        args: Vec<Val>,
    ) -> Result<Vec<Val>, Stop> {
        if self.nesting == MAX_NESTING {
            return Err(Stop::new(StopKind::OutOfSpace, "calls back from the C library nest too deeply"));
        }
        let (depth, objects) = (self.frames.len(), self.stack.len());
        self.nesting += 1;
        let outcome = self.start_call(callee, signature, args, true).and_then(|called| match called {
            Called::Moved => self.run_frames().map_err(|stop| self.locate(stop)),
            Called::Returned(results) => Ok(results),
        });
        self.nesting -= 1;
        self.pop_frames(depth);
        self.pop_objects(objects);
        let results = outcome?;
        check_types("result", &results, &signature.results, false).map(|()| results)
    }

    #[cold]
    fn locate(&self, stop: Stop) -> Stop {
        let Some(Frame { plan, at, .. }) = self.frames.last() else { return stop };
        let printer = plan.function.display(self.module);
        stop.in_function(&self.module[plan.symbol].name)
            .at_instruction(printer.instruction(at.block, at.index))
    }

    pub(super) fn start_call(
        &mut self,
        callee: Lane,
        site: &Signature,
        mut args: Vec<Val>,
        from_rust: bool,
    ) -> Result<Called, Stop> {
        let address = callee.defined("the callee")? as u64;
        self.exception = Lane::POISON;
        let no_function = || Stop::undefined(format!("no function is at {address:#x}"));
        let symbol = *self.functions_by_address.get(&address).ok_or_else(no_function)?;
        check_types("argument", &args, &site.params, site.named_params.is_some())?;
        self.keep_promises("argument", &mut args, &site.params)?;
        let Some(function) = self.module.body(symbol) else {
            if let Some(provided) = self.provided.get_mut(&symbol) {
                return provided(&mut self.memory, &args).map(Called::Returned);
            }
            return self.call_library(&self.module[symbol].name, site, &args, from_rust);
        };
        let plan =
            self.plans[symbol].get_or_insert_with(|| Rc::new(Plan::new(symbol, function, &self.addresses)));
        let plan = Rc::clone(plan);
        self.push_frame(plan, site, args, from_rust).map(|()| Called::Moved)
    }

    /// Makes a tail call. Gives the results if it has returned already, to Rust.
    pub(super) fn replace_frame(
        &mut self,
        callee: Lane,
        site: &Signature,
        args: Vec<Val>,
    ) -> Result<Option<Vec<Val>>, Stop> {
        let depth = self.frames.len() - 1;
        let from_rust = self.frames[depth].from_rust;
        self.pop_frames(depth);
        match self.start_call(callee, site, args, from_rust)? {
            Called::Moved => Ok(None),
            Called::Returned(results) if from_rust => Ok(Some(results)),
            Called::Returned(results) => self.finish_call(results).map(|()| None),
        }
    }

    fn push_frame(
        &mut self,
        plan: Rc<Plan<'m>>,
        site: &Signature,
        mut args: Vec<Val>,
        from_rust: bool,
    ) -> Result<(), Stop> {
        if self.frames.len() >= self.max_depth {
            return Err(Stop::new(
                StopKind::OutOfSpace,
                format!("calls nest more than {} deep", self.max_depth),
            ));
        }
        let signature = &self.module[plan.function.signature];
        check_types("argument", &args, &signature.params, signature.named_params.is_some())?;
        self.keep_promises("argument", &mut args, &signature.params)?;
        let first_register =
            self.frames.last().map_or(0, |caller| caller.first_register + caller.plan.registers);
        self.reserve_registers(first_register + plan.registers)?;
        let first_object = self.stack.len();
        let named = signature.named_params.map_or(args.len(), |named| named as usize);
        let mut unnamed_args = Lane::default();
        if signature.named_params.is_some() {
            unnamed_args = self.spill_arguments(&args[named..], site, named)?;
        }
        let registers = Registers { plan: &plan, first: first_register };
        for ((&value, param), mut arg) in
            plan.function.params(Block::ENTRY).iter().zip(&signature.params).zip(args)
        {
            if let Some((size, align)) = signature.copied(param.passing) {
                let copy = self.push_object(size.into(), align)?;
                self.memory.copy(copy, std::mem::replace(&mut arg.lanes[0], copy), size.into(), false)?;
            }
            self.set_lanes(registers, value, &arg.lanes);
        }
        for &(value, slot) in &plan.slots {
            let address =
                self.push_object(plan.function.slots[slot].size.into(), plan.function.slots[slot].align)?;
            self.set(registers, value, address);
        }
        self.calls_made += 1;
        self.frames.push(Frame {
            plan,
            at: Position { block: Block::ENTRY, index: 0 },
            serial: self.calls_made,
            from_rust,
            first_register,
            first_object,
            first_alloca: self.stack.len(),
            unnamed_args,
            record: None,
        });
        Ok(())
    }

    fn reserve_registers(&mut self, count: usize) -> Result<(), Stop> {
        if let Some(more) = count.checked_sub(self.registers.len()) {
            self.memory.charge((more * size_of::<Lane>()) as u64)?;
            self.registers.resize(count, Lane::default());
        }
        Ok(())
    }

    /// Makes an object that the last frame will free.
    pub(super) fn push_object(&mut self, size: u64, align: u32) -> Result<Lane, Stop> {
        let pointer = self.memory.allocate(size, align, FRESH, State::Writable)?;
        self.stack.extend(pointer.origin);
        Ok(pointer)
    }

    pub(super) fn pop_objects(&mut self, keep: usize) {
        self.stack.drain(keep.min(self.stack.len())..).for_each(|id| self.memory.free(id));
    }

    pub(super) fn pop_frames(&mut self, keep: usize) {
        while let Some(frame) = self.frames.len().checked_sub(keep + 1).and_then(|_| self.frames.pop()) {
            self.pop_objects(frame.first_object);
            frame.record.and_then(|record| record.origin).into_iter().for_each(|id| self.memory.free(id));
        }
    }

    /// Checks what a function returns against a signature of it, which is its own or a call's.
    pub(super) fn check_results(&self, results: &mut [Val], signature: &Signature) -> Result<(), Stop> {
        if signature.attrs.contains(FunctionAttrs::NORETURN) {
            return Err(Stop::undefined("a `noreturn` function returns"));
        }
        check_types("result", results, &signature.results, false)?;
        self.keep_promises("result", results, &signature.results)
    }

    /// Makes poison of the values that break their promises, or stops where that is undefined.
    fn keep_promises(&self, noun: &str, values: &mut [Val], params: &[Param]) -> Result<(), Stop> {
        for (number, (value, Param { facts, ty, .. })) in (1..).zip(values.iter_mut().zip(params)) {
            for lane in &mut value.lanes {
                let distance = |bits: u128, from: u128| bits.wrapping_sub(from) & ty.mask();
                lane.poison |= facts.attrs.contains(ParamAttrs::NONNULL) && lane.bits == 0
                    || facts.align != 0 && !lane.address().is_multiple_of(facts.align.into())
                    || facts.range.is_some_and(|(low, high)| distance(lane.bits, low) >= distance(high, low));
                if lane.poison && facts.attrs.contains(ParamAttrs::NOUNDEF) {
                    return Err(Stop::undefined(format!(
                        "{noun} {number} is `noundef`, but is poison or breaks a promise"
                    )));
                }
                if facts.dereferenceable > 0 && !self.is_dereferenceable(*lane, facts.dereferenceable) {
                    return Err(Stop::undefined(format!(
                        "{noun} {number} hasn't {} bytes behind it",
                        facts.dereferenceable
                    )));
                }
            }
        }
        Ok(())
    }

    fn is_dereferenceable(&self, pointer: Lane, bytes: u32) -> bool {
        self.memory
            .check(pointer, bytes.into(), Intent::Read)
            .err()
            .is_none_or(|stop| stop.kind() != StopKind::Undefined)
    }

    /// Stands for the address that the frame at `depth` returns to: one inside its caller.
    pub(super) fn return_address(&self, depth: usize) -> Lane {
        let caller: Symbol = self.frames[depth.saturating_sub(1)].plan.symbol;
        Lane::new(self.addresses[caller].address() + 1)
    }

    /// The last frame's record. Records are made only when one is asked for, and then for all callers too.
    pub(super) fn frame_record(&mut self) -> Result<Lane, Stop> {
        let made = self.frames.iter().rposition(|frame| frame.record.is_some());
        let mut outer = made.and_then(|depth| self.frames[depth].record).unwrap_or_default();
        for depth in made.map_or(0, |depth| depth + 1)..self.frames.len() {
            let record = self.memory.allocate(16, 16, 0, State::Writable)?;
            self.frames[depth].record = Some(record);
            self.memory.store_lanes(Type::PTR, record, &[outer])?;
            self.memory.store_lanes(Type::PTR, record.offset(8), &[self.return_address(depth)])?;
            outer = record;
        }
        Ok(outer)
    }
}

fn check_types(noun: &str, values: &[Val], params: &[Param], more_allowed: bool) -> Result<(), Stop> {
    let counted = if more_allowed { values.len().min(params.len()) } else { values.len() };
    let (found, wanted) = (values[..counted].iter().map(Val::ty), params.iter().map(|param| param.ty));
    if found.clone().eq(wanted.clone()) {
        return Ok(());
    }
    let (found, wanted): (Vec<_>, Vec<_>) = (found.collect(), wanted.collect());
    Err(Stop::undefined(format!("the {noun}s have types {found:?}, where {wanted:?} are expected")))
}
