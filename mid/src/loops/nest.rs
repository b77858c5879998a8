//! The shapes of a function's loops, once they are in [form](super::form).

use std::sync::OnceLock;

use windlass_ir::analysis::Loop;
use windlass_ir::{Block, Function, Opcode, SourceLoc, Table, Value};

use super::effects::{Effects, goes_on};
use crate::flow::Flow;
use crate::profile::weights;
use crate::program::Program;

/// A loop is brief if its weights say that it goes round again at most this many times for each time that it leaves.
pub(super) const BRIEF: u32 = 3;
/// A call is rare if it is made in less than this share of a loop's iterations.
const RARE: f32 = 0.02;
/// How many jumps are followed in search of a trap.
const MAX_JUMPS: usize = 4;
/// The longest copy or fill that is taken to need no call.
const MAX_INLINE_BYTES: u128 = 64;

/// An edge out of a loop, to a block that has no other way in.
#[derive(Clone, Copy)]
pub(crate) struct Exit {
    pub(crate) from: Block,
    pub(crate) edge: u32,
    pub(crate) to: Block,
}

impl Exit {
    /// The condition of its branch, and what that is when the loop is left.
    pub(crate) fn condition(&self, function: &Function) -> Option<(Value, bool)> {
        let branch = &function[function.terminator(self.from)];
        (branch.op == Opcode::Br).then(|| (branch.arg(0), self.is_taken_if(function)))
    }

    /// The same truth, of an exit that is known to have a condition.
    pub(super) fn is_taken_if(&self, function: &Function) -> bool {
        self.edge == function.edge_span(self.from).start
    }

    pub(super) fn arguments<'f>(&self, function: &'f Function) -> &'f [Value] {
        function.list(function.edge(self.edge).args)
    }
}

/// Whether a block leads straight to a trap, or to a call that doesn't return.
pub(crate) fn is_failure(function: &Function, block: Block) -> bool {
    let next = |&block: &Block| if let [only] = function.edges(block) { Some(only.target) } else { None };
    let mut ends =
        std::iter::successors(Some(block), next).take(MAX_JUMPS).map(|block| function.terminator(block));
    ends.any(|end| matches!(function[end].op, Opcode::Trap | Opcode::Unreachable))
}

#[derive(Clone)]
pub(crate) struct Shape {
    pub(crate) this: Loop,
    pub(crate) preheader: Block,
    pub(crate) header: Block,
    pub(crate) latch: Block,
    /// The numbers of the edges from the preheader and from the latch.
    pub(crate) entry: u32,
    pub(crate) back: u32,
    /// In the order of the blocks that they leave.
    pub(crate) exits: Vec<Exit>,
    /// How many instructions it has, with those of inner loops and without jumps.
    pub(super) size: u32,
    pub(super) is_innermost: bool,
    pub(super) has_calls: bool,
    /// Whether an instruction in it may trap, unwind or never finish.
    pub(crate) may_stop: bool,
}

impl Shape {
    fn of(program: Program<'_>, function: &Function, flow: &Flow, this: Loop) -> Self {
        let header = flow.loops[this].header;
        let &[entry, back] = flow.cfg.preds(header) else {
            unreachable!("a loop in form has a preheader and a latch")
        };
        let mut shape = Self {
            this,
            preheader: entry.block,
            header,
            latch: back.block,
            entry: entry.edge,
            back: back.edge,
            exits: exits(function, flow, this).collect(),
            size: 0,
            is_innermost: true,
            has_calls: false,
            may_stop: false,
        };
        for &block in blocks(flow, this) {
            shape.is_innermost &= flow.loops.innermost(block) == this;
            for &value in function.insts(block) {
                shape.size += u32::from(function[value].op != Opcode::Jump);
                if !function[value].is_pure() {
                    shape.has_calls = shape.has_calls || is_call(function, value);
                    shape.may_stop = shape.may_stop || !goes_on(program, function, value);
                }
            }
        }
        shape
    }

    /// Each comes after those that lead to it, other than round a loop.
    pub(crate) fn blocks<'f>(&self, flow: &'f Flow) -> &'f [Block] {
        blocks(flow, self.this)
    }

    pub(super) fn insts<'f>(
        &self,
        function: &'f Function,
        flow: &'f Flow,
    ) -> impl Iterator<Item = (Block, Value)> + use<'f> {
        let insts = move |&block: &Block| function.insts(block).iter().map(move |&value| (block, value));
        self.blocks(flow).iter().flat_map(insts)
    }

    /// What a parameter of the header is given on entry, and on the way round.
    pub(crate) fn arguments(&self, function: &Function, param: Value) -> (Value, Value) {
        let index = function.params(self.header).iter().position(|&other| other == param);
        let on = |edge| function.list(function.edge(edge).args)[index.expect("it is one of the header's")];
        (on(self.entry), on(self.back))
    }

    /// Whether the only way for it to end is its one exit.
    pub(crate) fn is_sealed(&self) -> bool {
        self.exits.len() == 1 && self.is_innermost && !self.may_stop
    }

    /// The exit that is the other edge of the latch's `br`.
    pub(crate) fn last_exit(&self, function: &Function) -> Option<&Exit> {
        self.exits.iter().find(|exit| exit.from == self.latch && exit.condition(function).is_some())
    }

    /// Whether it makes calls, other than those that a profile says are rare.
    pub(super) fn calls_often(&self, function: &Function, flow: &Flow) -> bool {
        let least = RARE * flow.frequencies.block(self.header);
        let is_frequent = |(block, value)| is_call(function, value) && flow.frequencies.block(block) >= least;
        self.has_calls && (function.heat.is_none() || self.insts(function, flow).any(is_frequent))
    }

    pub(super) fn is_brief(&self, function: &Function) -> bool {
        self.goes_round_at_most(function, BRIEF)
    }

    /// Whether its weights say so, of each time that it leaves.
    pub(super) fn goes_round_at_most(&self, function: &Function, times: u32) -> bool {
        let leaves = self.last_exit(function).map_or(0, |exit| function.edge(exit.edge).weight);
        leaves > 0 && function.edge(self.back).weight <= leaves.saturating_mul(times)
    }

    /// How often its latch is reached for each time that it leaves there, if a profile says.
    pub(super) fn measured_trips(&self, function: &Function) -> Option<f32> {
        let exit = self.last_exit(function).filter(|_| function.heat.is_some())?;
        let [again, leaves] = [self.back, exit.edge].map(|edge| function.edge(edge).weight as f32);
        (again + leaves > 0.0).then(|| (again + leaves) / leaves.max(1.0))
    }

    /// The weights of going round again and of leaving, for a loop that runs so many of its iterations at a time.
    /// What is left over is taken to be anything short of a round.
    pub(super) fn measured_rounds(&self, function: &Function, step: u32) -> Option<[u32; 2]> {
        let rounds = (self.measured_trips(function)? - (step - 1) as f32 / 2.0) / step as f32;
        Some(weights::of_odds(rounds - 1.0))
    }

    pub(super) fn loc(&self, function: &Function) -> SourceLoc {
        let mut places =
            [self.latch, self.header].into_iter().map(|block| function.loc(function.terminator(block)));
        places.find(|&loc| loc != SourceLoc::default()).unwrap_or_default()
    }
}

/// Whether an instruction is a call, or will become one.
fn is_call(function: &Function, value: Value) -> bool {
    let is_long =
        || function.const_bits(function.operands(value)[2]).is_none_or(|size| size > MAX_INLINE_BYTES);
    function[value].op.is_call()
        || matches!(function[value].op, Opcode::Memcpy | Opcode::Memmove | Opcode::Memset) && is_long()
}

pub(super) fn blocks(flow: &Flow, this: Loop) -> &[Block] {
    &flow.loops.order()[flow.loops[this].blocks.range()]
}

pub(super) fn exits<'a>(
    function: &'a Function,
    flow: &'a Flow,
    this: Loop,
) -> impl Iterator<Item = Exit> + 'a {
    let edges = move |&from: &Block| {
        let numbers = function.edge_span(from).range().map(|number| number as u32);
        numbers.map(move |edge| Exit { from, edge, to: function.edge(edge).target })
    };
    blocks(flow, this).iter().flat_map(edges).filter(move |exit| !flow.loops.contains(this, exit.to))
}

#[derive(Default)]
pub(crate) struct Nest {
    /// A loop that is too much to work on has none.
    shapes: Table<Loop, Option<Shape>>,
    /// Each is found when it is first wanted.
    effects: Table<Loop, OnceLock<Effects>>,
    homes: Table<Value, Block>,
}

impl Nest {
    pub(super) fn clear(&mut self) {
        self.shapes.clear();
    }

    pub(super) fn find_shapes(
        &mut self,
        program: Program<'_>,
        function: &Function,
        flow: &Flow,
        loops: &[Loop],
    ) {
        self.shapes.reset(flow.loops.count(), None);
        self.effects.clear();
        self.effects.resize_with(flow.loops.count(), OnceLock::new);
        loops.iter().for_each(|&this| self.shapes[this] = Some(Shape::of(program, function, flow, this)));
    }

    pub(super) fn find_homes(&mut self, function: &Function, flow: &Flow) {
        self.homes.reset(function.value_count(), Block::ENTRY);
        for &block in flow.cfg.order() {
            function
                .params(block)
                .iter()
                .chain(function.insts(block))
                .for_each(|&value| self.homes[value] = block);
        }
    }

    /// The block that defines a value. That of a constant is the entry.
    pub(crate) fn home(&self, value: Value) -> Block {
        self.homes[value]
    }

    pub(super) fn set_home(&mut self, value: Value, block: Block) {
        self.homes[value] = block;
    }

    /// Inner loops come first.
    pub(crate) fn shapes(&self) -> impl Iterator<Item = &Shape> {
        self.shapes.iter().flatten()
    }

    pub(crate) fn shape(&self, this: Loop) -> Option<&Shape> {
        self.shapes.lookup(this)?.as_ref()
    }

    pub(super) fn effects(
        &self,
        program: Program<'_>,
        function: &Function,
        flow: &Flow,
        shape: &Shape,
    ) -> &Effects {
        self.effects[shape.this].get_or_init(|| Effects::of(program, function, (flow, self), shape))
    }

    /// The loop whose header has this parameter.
    pub(crate) fn shape_with_param(&self, function: &Function, flow: &Flow, value: Value) -> Option<&Shape> {
        let home = (function[value].op == Opcode::Param).then(|| self.home(value))?;
        self.shape(flow.loops.innermost(home)).filter(|shape| shape.header == home)
    }
}
