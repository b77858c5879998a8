//! Splits the aggregates in stack slots into scalars.
//!
//! This takes the slots whose addresses, at constant offsets, are only loaded, stored, copied and
//! filled. Each is cut into [pieces] wherever an access starts or ends, and slots that are copied to
//! one another get the same cuts. Every access is then [rewritten](rewrite) as loads and stores of
//! whole pieces, which is the form that `slots-to-ssa` promotes.
//!
//! A piece is poison as a whole, where memory is by the byte. That makes no difference to a load,
//! which covers whole pieces. A piece that is copied in and may be copied out again is read `frozen`.

mod params;
mod pieces;
mod rewrite;

use windlass_ir::{Block, Function, FunctionAttrs, Mem, Module, Opcode, Slot, SourceLoc, Table, Type, Value};

use crate::pipeline::Job;
use crate::slots::{MAX_FIELDS, place_of};
use crate::{Outcome, Preserved};
pub(crate) use params::split_params;
use pieces::Pieces;

/// The most bytes in a slot that is split, and the most lanes in a vector that is accessed there.
const MAX_SIZE: u32 = 256;
const MAX_LANES: u32 = 4;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Unused,
    /// Accessed only at one offset and as one type, so it is a scalar already.
    Scalar(u32, Type),
    Aggregate,
    /// It stays as it is, for this reason.
    Kept(&'static str),
}

/// Bytes of a slot.
#[derive(Clone, Copy)]
struct Range {
    slot: Slot,
    start: u32,
    len: u32,
}

/// An instruction that accesses a slot, or two.
#[derive(Clone, Copy)]
struct Access {
    block: Block,
    inst: Value,
    /// What it writes and what it reads, where those are in slots.
    to: Option<Range>,
    from: Option<Range>,
    /// The type that it loads or stores.
    ty: Option<Type>,
}

#[derive(Default)]
pub(crate) struct SplitSlots {
    states: Table<Slot, State>,
    accesses: Vec<Access>,
    pieces: Pieces,
    rewriter: rewrite::Scratch,
}

impl SplitSlots {
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        let function = &mut *job.function;
        if function.slots.is_empty() || !self.survey(job.program.module, function) {
            return Preserved::All;
        }
        self.drop_accesses_to_others();
        if !self.accesses.is_empty() {
            self.pieces.cut(function, &self.states, &self.accesses);
            for slot in function.slots.keys() {
                if self.states[slot] == State::Aggregate && self.pieces.count(function, slot) > MAX_FIELDS {
                    self.states[slot] = State::Kept("it has too many fields");
                }
            }
            self.drop_accesses_to_others();
            self.pieces.note_copies_out(function, &self.accesses);
            self.rewriter.run(function, &mut self.pieces, &self.accesses);
        }
        for (state, slot) in self.states.iter().zip(function.slots.iter()) {
            let (watch, loc, size) = (&mut job.watch, SourceLoc::default(), slot.size);
            match state {
                State::Aggregate => {
                    watch.remark(Outcome::Done, loc, format_args!("a slot of {size} bytes is split"))
                }
                State::Kept(cause) => watch.remark(
                    Outcome::Missed,
                    loc,
                    format_args!("a slot of {size} bytes stays whole, as {cause}"),
                ),
                _ => {}
            }
        }
        Preserved::ControlFlow.if_changed(!self.accesses.is_empty())
    }

    fn drop_accesses_to_others(&mut self) {
        let in_aggregate = |range: &Range| self.states[range.slot] == State::Aggregate;
        self.accesses.retain_mut(|access| {
            (access.to, access.from) = (access.to.filter(in_aggregate), access.from.filter(in_aggregate));
            access.to.or(access.from).is_some()
        });
    }

    /// Finds how each slot is used, unless no slot may be touched.
    fn survey(&mut self, module: &Module, function: &Function) -> bool {
        let start = |size| if size <= MAX_SIZE { State::Unused } else { State::Kept("it is large") };
        self.states.clear();
        self.states.extend(function.slots.iter().map(|slot| start(slot.size)));
        self.accesses.clear();
        for block in function.blocks() {
            for &value in function.insts(block) {
                let inst = &function[value];
                match inst.op {
                    Opcode::LifetimeStart | Opcode::LifetimeEnd => {}
                    Opcode::Ptradd if place_of(function, value).is_some() => {}
                    Opcode::Load | Opcode::Store | Opcode::Memcpy | Opcode::Memmove | Opcode::Memset => {
                        self.note_access(function, block, value)
                    }
                    Opcode::Call
                        if module.call_attrs(function, value).contains(FunctionAttrs::RETURNS_TWICE) =>
                    {
                        return false;
                    }
                    _ => self.escape(function, function.operands(value)),
                }
            }
            function.edges(block).iter().for_each(|edge| self.escape(function, function.list(edge.args)));
        }
        true
    }

    #[inline]
    fn escape(&mut self, function: &Function, values: &[Value]) {
        for (slot, _) in values.iter().filter_map(|&value| place_of(function, value)) {
            self.states[slot] = State::Kept("its address is passed on or indexed");
        }
    }

    fn note_access(&mut self, function: &Function, block: Block, inst: Value) {
        let operands = function.operands(inst);
        let (to, from, ty) = match function[inst].op {
            Opcode::Load => (None, Some(operands[0]), Some(function.ty(inst))),
            Opcode::Store => {
                self.escape(function, &operands[..1]);
                (Some(operands[1]), None, Some(function.ty(operands[0])))
            }
            Opcode::Memset => (Some(operands[0]), None, None),
            _ => (Some(operands[0]), Some(operands[1]), None),
        };
        let [to, from] = [to, from].map(|address| self.claim(function, inst, address?, ty));
        if to.or(from).is_some() {
            self.accesses.push(Access { block, inst, to, from, ty });
        }
    }

    /// The bytes that an access has at an address, if they are in a slot that can still be split.
    fn claim(&mut self, function: &Function, inst: Value, address: Value, ty: Option<Type>) -> Option<Range> {
        let (slot, start) = place_of(function, address)?;
        let len = ty.map(|ty| ty.bytes().into()).or_else(|| function.const_bits(function.operands(inst)[2]));
        let len = len.filter(|len| u128::from(start) + len <= function.slots[slot].size.into());
        let has_odd_lanes =
            |ty: Type| ty.is_vector() && (ty.lanes() > MAX_LANES || !ty.lane_bits().is_multiple_of(8));
        let scalar =
            ty.filter(|_| function[inst].flags().is_empty()).map(|ty| State::Scalar(start as u32, ty));
        let state = &mut self.states[slot];
        *state = match *state {
            kept @ State::Kept(_) => kept,
            _ if !function[inst].imm::<Mem>().is_plain() => State::Kept("an access isn't plain"),
            _ if len.is_none() => State::Kept("an access has no known place in it"),
            _ if ty.is_some_and(has_odd_lanes) => State::Kept("it holds a long or packed vector"),
            State::Unused => scalar.unwrap_or(State::Aggregate),
            same if Some(same) == scalar => same,
            _ => State::Aggregate,
        };
        len.map(|len| Range { slot, start: start as u32, len: len as u32 })
    }
}
