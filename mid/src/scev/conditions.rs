//! What branches, checks and assumptions have shown by each point of a function.
//!
//! The conditions form a tree that follows the dominators, so a point is one node, and those that hold there are its
//! ancestors. A condition becomes inequalities when it is first asked for.

use std::ops::Range;

use smallvec::SmallVec;
use windlass_ir::{Block, Flags, Function, IntCond, Opcode, Table, Value};

use super::{Scev, Sign, Sum, evolves};

/// How many of the nearest conditions are consulted.
const MAX_NEAREST: usize = 20;
/// How many levels of `and` and `or` are taken apart.
const MAX_DEPTH: u32 = 2;

/// A place in a function, as the last condition known there, counted from 1.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Point(u32);

/// Indices among the facts of all conditions.
pub(super) type Facts = SmallVec<usize, 12>;

struct Node {
    cond: Value,
    truth: bool,
    before: Point,
    facts: Option<Range<usize>>,
}

#[derive(Default)]
pub(super) struct Conditions {
    nodes: Vec<Node>,
    /// The start and the end of each block. It is empty until a point is asked for.
    points: Table<Block, (Point, Point)>,
    /// Sums that aren't negative.
    pub(super) facts: Vec<Sum>,
}

impl Conditions {
    pub(super) fn clear(&mut self) {
        self.nodes.clear();
        self.points.clear();
        self.facts.clear();
    }

    fn then(&mut self, before: Point, shown: Option<(Value, bool)>) -> Point {
        let Some((cond, truth)) = shown else { return before };
        self.nodes.push(Node { cond, truth, before, facts: None });
        Point(self.nodes.len() as u32)
    }
}

/// The condition that an instruction leaves known, and its truth.
fn shown_by(function: &Function, value: Value) -> Option<(Value, bool)> {
    let inst = &function[value];
    matches!(inst.op, Opcode::TrapIf | Opcode::Guard | Opcode::Assume)
        .then(|| (inst.arg(0), inst.op != Opcode::TrapIf))
}

fn shown_along(function: &Function, from: Block, edge: u32) -> Option<(Value, bool)> {
    let branch = &function[function.terminator(from)];
    (branch.op == Opcode::Br).then(|| (branch.arg(0), edge == function.edge_span(from).start))
}

impl Scev<'_> {
    pub(crate) fn start_of(&mut self, block: Block) -> Point {
        self.points(block).0
    }

    pub(crate) fn end_of(&mut self, block: Block) -> Point {
        self.points(block).1
    }

    /// The point after an instruction, from the one before it.
    pub(crate) fn past(&mut self, before: Point, value: Value) -> Point {
        self.known.conditions.then(before, shown_by(self.function, value))
    }

    /// The point on the edge with this number.
    pub(super) fn along(&mut self, from: Block, edge: u32) -> Point {
        let end = self.end_of(from);
        self.known.conditions.then(end, shown_along(self.function, from, edge))
    }

    fn points(&mut self, block: Block) -> (Point, Point) {
        let (function, flow) = (self.function, self.flow);
        if self.known.conditions.points.is_empty() {
            self.known.conditions.points.reset(function.block_count(), Default::default());
            for &block in flow.cfg.order() {
                let start = match (flow.cfg.preds(block), flow.dominators.idom(block)) {
                    ([only], _) => self.along(only.block, only.edge),
                    (_, above) => above.map_or_default(|above| self.end_of(above)),
                };
                let end = function.insts(block).iter().fold(start, |point, &value| self.past(point, value));
                self.known.conditions.points[block] = (start, end);
            }
        }
        self.known.conditions.points[block]
    }

    /// The indices of the facts at a point, the nearest first.
    pub(super) fn facts_at(&mut self, mut at: Point) -> Facts {
        let mut facts = Facts::new();
        for _ in 0..MAX_NEAREST {
            let Some(index) = (at.0 as usize).checked_sub(1) else { break };
            let Node { cond, truth, before, facts: ref known } = self.known.conditions.nodes[index];
            let own = known.clone().unwrap_or_else(|| {
                let start = self.known.conditions.facts.len();
                self.learn(cond, truth, MAX_DEPTH);
                start..self.known.conditions.facts.len()
            });
            if self.known.found.supposed.is_none() {
                self.known.conditions.nodes[index].facts = Some(own.clone());
            }
            facts.extend(own);
            at = before;
        }
        facts
    }

    fn learn(&mut self, cond: Value, truth: bool, depth: u32) {
        let inst = self.function[cond];
        if inst.op == if truth { Opcode::And } else { Opcode::Or } && depth > 0 {
            inst.args().iter().for_each(|&part| self.learn(part, truth, depth - 1));
        } else if inst.op == Opcode::Icmp && evolves(self.function.ty(inst.arg(0))) {
            let cond = if truth { inst.imm() } else { inst.imm::<IntCond>().inverse() };
            let is_signless =
                inst.flags().contains(Flags::SAMESIGN) || matches!(cond, IntCond::Eq | IntCond::Ne);
            for sign in Sign::BOTH.into_iter().filter(|&sign| is_signless || sign == Sign::of(cond)) {
                let facts = self.inequalities(inst.arg(0), cond, inst.arg(1), sign);
                self.known.conditions.facts.extend(facts.into_iter().flatten());
            }
        }
    }

    /// Sums that aren't negative exactly when a comparison holds. `ne` has one only against an end of the range.
    pub(crate) fn inequalities(&mut self, a: Value, cond: IntCond, b: Value, sign: Sign) -> [Option<Sum>; 2] {
        let (bound, range) = (self.exact(b, sign), sign.range(self.function.ty(a).bits()));
        let excess = self.exact(a, sign) - &bound;
        match (cond.unsigned(), bound.as_constant()) {
            (IntCond::Eq, _) => [Some(-&excess), Some(excess)],
            (IntCond::Ne, Some(least)) if least == range.least => [Some(excess - 1), None],
            (IntCond::Ne, Some(greatest)) if greatest == range.greatest => [Some(-&excess - 1), None],
            (IntCond::Ne, _) => [None, None],
            (IntCond::Uge, _) => [Some(excess), None],
            (IntCond::Ugt, _) => [Some(excess - 1), None],
            (IntCond::Ule, _) => [Some(-&excess), None],
            _ => [Some(-&excess - 1), None],
        }
    }
}
