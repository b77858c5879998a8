//! What each instruction does. Arithmetic is [`eval::scalar`], one lane at a time.

use std::rc::Rc;

use smallvec::SmallVec;

use super::calls::{Called, Position};
use super::plan::{Home, Plan};
use super::value::{Lane, Lanes};
use super::varargs::LIST_SIZE;
use super::{Interpreter, Stop, StopKind, Val};
use crate::eval::{self, Outcome};
use crate::{Edge, Effect, Flags, ImmKind, Inst, Mem, Opcode, Ordering, SigId, TrapCode, Type, Value};

/// Added to the height of the stack to make a mark, so that none looks like null.
const MARK_BIAS: u64 = 4096;
/// As `check_stack` sees it, the stack starts here and each call takes so many bytes.
const STACK_TOP: u128 = 1 << 47;
const FRAME_BYTES: u128 = 16;

/// The values of one frame.
#[derive(Clone, Copy)]
pub(super) struct Registers<'p, 'm> {
    pub plan: &'p Plan<'m>,
    pub first: usize,
}

/// Values.
impl<'m> Interpreter<'m> {
    #[inline]
    pub(super) fn lane(&self, r: Registers<'_, 'm>, value: Value, index: usize) -> Lane {
        match r.plan.homes[value] {
            Home::Register(home) => self.registers[r.first + home + index],
            Home::Constant(home) => r.plan.constants[home + index],
        }
    }

    #[inline]
    pub(super) fn get(&self, r: Registers<'_, 'm>, value: Value) -> Lane {
        self.lane(r, value, 0)
    }

    pub(super) fn lanes(&self, r: Registers<'_, 'm>, value: Value) -> impl Iterator<Item = Lane> {
        (0..r.plan.function.ty(value).lanes() as usize).map(move |index| self.lane(r, value, index))
    }

    fn vals(&self, r: Registers<'_, 'm>, values: &[Value]) -> Vec<Val> {
        values
            .iter()
            .map(|&value| Val::from_lanes(r.plan.function.ty(value), self.lanes(r, value).collect()))
            .collect()
    }

    #[inline]
    pub(super) fn set_lane(&mut self, r: Registers<'_, 'm>, value: Value, index: usize, lane: Lane) {
        if let Home::Register(home) = r.plan.homes[value] {
            self.registers[r.first + home + index] = lane;
        }
    }

    #[inline]
    pub(super) fn set(&mut self, r: Registers<'_, 'm>, value: Value, lane: Lane) {
        self.set_lane(r, value, 0, lane);
    }

    pub(super) fn set_lanes(&mut self, r: Registers<'_, 'm>, value: Value, lanes: &[Lane]) {
        lanes.iter().enumerate().for_each(|(index, &lane)| self.set_lane(r, value, index, lane));
    }
}

/// Control.
impl<'m> Interpreter<'m> {
    /// Runs until a frame that Rust called returns.
    pub(super) fn run_frames(&mut self) -> Result<Vec<Val>, Stop> {
        loop {
            let depth = self.frames.len() - 1;
            let plan = Rc::clone(&self.frames[depth].plan);
            let r = Registers { plan: &plan, first: self.frames[depth].first_register };
            let mut at = self.frames[depth].at;
            let leaving = self.run_until_call_or_return(r, &mut at);
            self.frames[depth].at = at;
            let value = leaving?;
            let (inst, operands) = (&plan.function[value], plan.function.operands(value));
            if inst.op == Opcode::TailCall {
                let (callee, args) = (self.get(r, operands[0]), self.vals(r, &operands[1..]));
                match self.replace_frame(callee, &self.module[inst.imm::<SigId>()], args)? {
                    Some(results) => return Ok(results),
                    None => continue,
                }
            } else if inst.op != Opcode::Ret {
                let (callee, args) = (self.get(r, operands[0]), self.vals(r, &operands[1..]));
                if let Called::Returned(results) =
                    self.start_call(callee, &self.module[inst.imm::<SigId>()], args, false)?
                {
                    self.finish_call(results)?;
                }
                continue;
            }
            let mut results = self.vals(r, operands);
            self.check_results(&mut results, &self.module[plan.function.signature])?;
            if self.frames[depth].from_rust {
                return Ok(results);
            }
            self.pop_frames(depth);
            self.finish_call(results)?;
        }
    }

    /// Gives the call that the last frame is at its results, and moves past it.
    pub(super) fn finish_call(&mut self, mut results: Vec<Val>) -> Result<(), Stop> {
        let depth = self.frames.len() - 1;
        let (plan, at) = (Rc::clone(&self.frames[depth].plan), self.frames[depth].at);
        let values = &plan.function.insts(at.block)[at.index..];
        self.check_results(&mut results, &self.module[plan.function[values[0]].imm::<SigId>()])?;
        let r = Registers { plan: &plan, first: self.frames[depth].first_register };
        values.iter().zip(&results).for_each(|(&value, result)| self.set_lanes(r, value, &result.lanes));
        self.frames[depth].at.index += results.len().max(1);
        Ok(())
    }

    fn run_until_call_or_return(&mut self, r: Registers<'_, 'm>, at: &mut Position) -> Result<Value, Stop> {
        let function = r.plan.function;
        loop {
            let out_of_fuel = || Stop::new(StopKind::OutOfFuel, "the fuel ran out");
            self.fuel = self.fuel.checked_sub(1).ok_or_else(out_of_fuel)?;
            if let (Some(tracer), 0) = (&mut self.tracer, at.index) {
                tracer(self.frames.len(), r.plan.symbol, at.block);
            }
            let value = function.insts(at.block)[at.index];
            let (inst, operands) = (&function[value], function.operands(value));
            match inst.op.effect() {
                _ if inst.op.is_call() || inst.op == Opcode::Ret => return Ok(value),
                Effect::Pure | Effect::Partial => self.compute(r, value, inst, operands)?,
                Effect::Ends => {
                    let edge = &function.edges(at.block)[self.choose_edge(r, inst, operands)?];
                    self.pass_arguments(r, edge);
                    *at = Position { block: edge.target, index: 0 };
                    continue;
                }
                _ if (Opcode::MaskedLoad..=Opcode::Scatter).contains(&inst.op) => {
                    self.masked_access(r, value, inst, operands)?
                }
                _ if inst.op.info().imm == ImmKind::Mem => self.access(r, value, inst, operands)?,
                _ => self.other_effect(r, value, inst, operands)?,
            }
            at.index += 1;
        }
    }

    fn choose_edge(&mut self, r: Registers<'_, 'm>, inst: &Inst, operands: &[Value]) -> Result<usize, Stop> {
        let condition = || self.get(r, operands[0]).defined("the condition");
        match inst.op {
            Opcode::Catch => Ok(std::mem::take(&mut self.handler)),
            Opcode::Jump => Ok(0),
            Opcode::Br => Ok(usize::from(condition()? == 0)),
            Opcode::Switch => {
                let bits = condition()?;
                Ok(operands[1..]
                    .iter()
                    .position(|&case| self.get(r, case).bits == bits)
                    .map_or(0, |case| case + 1))
            }
            Opcode::Trap => Err(Stop::trap(inst.imm())),
            _ => Err(Stop::undefined("control reaches `unreachable`")),
        }
    }

    /// All arguments are read before any parameter is set, since one may be the other.
    fn pass_arguments(&mut self, r: Registers<'_, 'm>, edge: &Edge) {
        let function = r.plan.function;
        let mut lanes = SmallVec::<Lane, 8>::new();
        function.list(edge.args).iter().for_each(|&arg| lanes.extend(self.lanes(r, arg)));
        let mut rest = &lanes[..];
        for &param in function.params(edge.target) {
            let (own, others) = rest.split_at(function.ty(param).lanes() as usize);
            self.set_lanes(r, param, own);
            rest = others;
        }
    }
}

/// Instructions without effects.
impl<'m> Interpreter<'m> {
    #[inline]
    fn compute(
        &mut self,
        r: Registers<'_, 'm>,
        value: Value,
        inst: &Inst,
        operands: &[Value],
    ) -> Result<(), Stop> {
        let function = r.plan.function;
        let first = function.ty(operands[0]);
        if !eval::covers(inst.op) || inst.op == Opcode::Bitcast && first.lanes() != inst.ty.lanes() {
            let mut lanes = self.rearrange(r, inst, operands);
            if self.forgiven.is_some() && !inst.flags().is_empty() && lanes[0].poison {
                lanes = self.rearrange(r, &inst.with_flags(Flags::empty()), operands);
                if !lanes[0].poison {
                    self.forgive(r, value);
                }
            }
            self.set_lanes(r, value, &lanes);
            return Ok(());
        }
        for index in 0..inst.ty.lanes() as usize {
            let mut inputs = [Lane::default(); 3];
            for (input, &operand) in inputs.iter_mut().zip(operands) {
                // A scalar among vectors, such as the condition of a `select`, serves every lane.
                *input = self.lane(
                    r,
                    operand,
                    if index > 0 && function.ty(operand).is_vector() { index } else { 0 },
                );
            }
            let mut lane = self.compute_lane(inst, first, inputs);
            if self.forgiven.is_some()
                && !inst.flags().is_empty()
                && !lane.as_ref().is_ok_and(|lane| !lane.poison)
            {
                lane = self.compute_lane(&inst.with_flags(Flags::empty()), first, inputs);
                if !lane.as_ref().is_ok_and(|lane| lane.poison) {
                    self.forgive(r, value);
                }
            }
            self.set_lane(r, value, index, lane?);
        }
        Ok(())
    }

    /// Notes a broken promise, if those are being forgiven, and says whether they are.
    #[cold]
    fn forgive(&mut self, r: Registers<'_, 'm>, value: Value) -> bool {
        self.forgiven.as_mut().map(|forgiven| forgiven.insert((r.plan.symbol, value))).is_some()
    }

    #[inline]
    fn compute_lane(&mut self, inst: &Inst, first: Type, [a, b, c]: [Lane; 3]) -> Result<Lane, Stop> {
        let bits = match eval::scalar(inst, first, &[a.get(), b.get(), c.get()]) {
            Outcome::Bits(bits) => bits,
            Outcome::Poison => return Ok(Lane::POISON),
            Outcome::Trap(code) => return Err(Stop::trap(code)),
            Outcome::Undefined if a.poison || b.poison => {
                return Err(Stop::undefined("poison decides whether it traps"));
            }
            Outcome::Undefined => {
                return Err(Stop::undefined("the division would trap, and promises not to"));
            }
        };
        let origin = match inst.op {
            Opcode::Ptradd
                if inst.flags().contains(Flags::INBOUNDS) && !self.memory.stays_inbounds(a, b.address()) =>
            {
                return Ok(Lane::POISON);
            }
            Opcode::Ptradd | Opcode::Splat => a.origin,
            Opcode::Freeze => a.origin.filter(|_| !a.poison),
            Opcode::Select | Opcode::SelectBranchless => {
                if a.bits != 0 {
                    b.origin
                } else {
                    c.origin
                }
            }
            Opcode::Ptrtoint => {
                self.memory.expose(a);
                None
            }
            _ => None,
        };
        Ok(Lane { bits, origin, poison: false })
    }
}

/// Instructions with effects.
impl<'m> Interpreter<'m> {
    /// Runs an instruction that has a [`Mem`].
    #[inline]
    fn access(
        &mut self,
        r: Registers<'_, 'm>,
        value: Value,
        inst: &Inst,
        operands: &[Value],
    ) -> Result<(), Stop> {
        let mem: Mem = inst.imm();
        let (first, last) = (self.get(r, operands[0]), self.get(r, operands[operands.len() - 1]));
        let outcome = if let Opcode::Memcpy | Opcode::Memmove | Opcode::Memset = inst.op {
            let (second, size) = (self.get(r, operands[1]), last.defined("the size")? as u64);
            if size > 0 {
                check_address(first, mem.align())?;
            }
            if size > 0 && inst.op != Opcode::Memset {
                check_address(second, mem.align())?;
            }
            match inst.op {
                Opcode::Memset => self.memory.fill(first, second, size),
                op => self.memory.copy(first, second, size, op == Opcode::Memmove),
            }
        } else {
            let ty = if inst.op == Opcode::Store { r.plan.function.ty(operands[0]) } else { inst.ty };
            check_address(
                last,
                if mem.ordering() == Ordering::Plain { mem.align() } else { mem.align().max(ty.bytes()) },
            )?;
            self.transfer(r, value, inst.op, ty, operands)
        };
        outcome.map_err(|stop| {
            mem.trap().filter(|_| stop.kind() == StopKind::Undefined).map_or(stop, Stop::trap)
        })
    }

    #[inline]
    fn transfer(
        &mut self,
        r: Registers<'_, 'm>,
        value: Value,
        op: Opcode,
        ty: Type,
        operands: &[Value],
    ) -> Result<(), Stop> {
        let (first, address) = (self.get(r, operands[0]), self.get(r, operands[operands.len() - 1]));
        let is_frozen = r.plan.function[value].flags().contains(Flags::FROZEN);
        let loaded = |lane: Lane| Lane { poison: lane.poison && !is_frozen, ..lane };
        match (op, ty.is_vector()) {
            (Opcode::Load, false) => self.set(r, value, loaded(self.memory.load_scalar(ty, address)?)),
            (Opcode::Load, true) => {
                let lanes: Lanes = self.memory.load_lanes(ty, address)?.into_iter().map(loaded).collect();
                self.set_lanes(r, value, &lanes)
            }
            (Opcode::Store, false) => self.memory.store_scalar(ty, address, first)?,
            (Opcode::Store, true) => {
                let lanes: Lanes = self.lanes(r, operands[0]).collect();
                self.memory.store_lanes(ty, address, &lanes)?;
            }
            _ => {
                let old = self.memory.load_scalar(ty, address)?;
                let new = match op {
                    Opcode::Cmpxchg
                        if old.defined("the value in memory")? != first.defined("`expected`")? =>
                    {
                        old
                    }
                    Opcode::Cmpxchg => self.get(r, operands[1]),
                    _ => self.combine(op, ty, old, first)?,
                };
                self.memory.store_scalar(ty, address, new)?;
                self.set(r, value, old);
            }
        }
        Ok(())
    }

    /// What an atomic operation stores.
    fn combine(&mut self, atomic: Opcode, ty: Type, old: Lane, operand: Lane) -> Result<Lane, Stop> {
        use Opcode::*;
        let op = match atomic {
            AtomicAdd => Add,
            AtomicSub => Sub,
            AtomicAnd | AtomicNand => And,
            AtomicOr => Or,
            AtomicXor => Xor,
            AtomicSmin => Smin,
            AtomicSmax => Smax,
            AtomicUmin => Umin,
            AtomicUmax => Umax,
            _ => return Ok(operand),
        };
        let new = self.compute_lane(&Inst::new(op, ty, &[]), ty, [old, operand, Lane::default()])?;
        Ok(if atomic == AtomicNand { Lane { bits: new.bits ^ ty.mask(), ..new } } else { new })
    }

    fn other_effect(
        &mut self,
        r: Registers<'_, 'm>,
        value: Value,
        inst: &Inst,
        operands: &[Value],
    ) -> Result<(), Stop> {
        let first = operands.first().map_or(Lane::default(), |&operand| self.get(r, operand));
        let depth = self.frames.len() - 1;
        let result = match inst.op {
            Opcode::Alloca => self.push_object(first.defined("the size")? as u64, inst.imm())?,
            Opcode::StackSave => Lane::new(self.stack.len() as u64 + MARK_BIAS),
            Opcode::FrameAddress => self.frame_record()?,
            Opcode::Exception => self.exception,
            Opcode::GetPinned => self.pinned[inst.imm::<u32>() as usize],
            Opcode::ReturnAddress => self.return_address(depth),
            Opcode::VaArg | Opcode::Opaque => {
                let lanes = match inst.op {
                    Opcode::VaArg => self.memory.va_arg(inst.ty, first)?,
                    _ => self.lanes(r, operands[0]).collect(),
                };
                for (index, lane) in lanes.into_iter().enumerate() {
                    self.memory.expose(lane);
                    self.set_lane(r, value, index, Lane { origin: None, ..lane });
                }
                return Ok(());
            }
            Opcode::Assume if first.get() == Some(0) && self.forgive(r, value) => return Ok(()),
            _ => return self.statement(r, inst, first, depth),
        };
        self.set(r, value, result);
        Ok(())
    }

    /// Runs an instruction that has no result, given its first operand.
    fn statement(
        &mut self,
        r: Registers<'_, 'm>,
        inst: &Inst,
        first: Lane,
        depth: usize,
    ) -> Result<(), Stop> {
        match inst.op {
            Opcode::LifetimeStart | Opcode::LifetimeEnd => {
                self.memory.set_lifetime(first, inst.op == Opcode::LifetimeStart)
            }
            Opcode::Assume if first.defined("the assumption")? == 0 => {
                return Err(Stop::undefined("the assumption is false"));
            }
            Opcode::TrapIf if first.defined("the condition")? != 0 => return Err(Stop::trap(inst.imm())),
            Opcode::Guard if first.defined("the condition")? == 0 => return Err(Stop::trap(inst.imm())),
            Opcode::Root => self.memory.store_scalar(Type::PTR, first, Lane::default())?,
            Opcode::SetPinned => self.pinned[inst.imm::<u32>() as usize] = first,
            Opcode::CheckStack => {
                if STACK_TOP - FRAME_BYTES * (depth as u128 + 1) < first.defined("the limit")? {
                    return Err(Stop::trap(TrapCode::STACK_OVERFLOW));
                }
            }
            Opcode::VaStart => self.memory.va_start(first, self.frames[depth].unnamed_args)?,
            Opcode::VaArgAggregate => {
                let signature = &self.module[inst.imm::<SigId>()];
                let (size, align) = signature.copied(signature.params[0].passing).unwrap_or_default();
                let argument = self.memory.next_argument(first, size, align)?;
                self.memory.copy(self.get(r, inst.arg(1)), argument, size.into(), false)?
            }
            Opcode::VaCopy => self.memory.copy(first, self.get(r, inst.arg(1)), LIST_SIZE, false)?,
            Opcode::StackRestore => {
                let height = (first.defined("the mark")? as u64).wrapping_sub(MARK_BIAS) as usize;
                if !(self.frames[depth].first_alloca..=self.stack.len()).contains(&height) {
                    return Err(Stop::undefined("the mark isn't a live one of this call"));
                }
                self.pop_objects(height);
            }
            Opcode::Assume | Opcode::TrapIf | Opcode::Guard => {}
            Opcode::Fence | Opcode::Prefetch | Opcode::Barrier => {}
            op => return Err(Stop::unsupported(format!("the interpreter can't run `{}`", op.name()))),
        }
        Ok(())
    }
}

#[inline]
pub(super) fn check_address(pointer: Lane, align: u32) -> Result<(), Stop> {
    let address = pointer.defined("the address")? as u64;
    if address & (u64::from(align) - 1) == 0 {
        return Ok(());
    }
    Err(Stop::undefined(format!("the address {address:#x} isn't a multiple of {align}")))
}
