//! Runs a loop's first iterations in a new loop, which counts them in place of making the latch's test.
//!
//! That test is made once, after the new loop, and leads to the old one for whatever is left. So the number of
//! iterations needs only to be one that the test is sure to allow, and no exit value has to be worked out.

use windlass_ir::{Block, Function, Inst, IntCond, Opcode, Type, Value};

use super::copy::{LIKELY, Replica};
use super::editor::Editor;
use super::{Exit, Shape};
use crate::flow::Flow;
use crate::scev::{Affine, Scev, Sign};

/// How a loop is led.
pub(super) struct Lead {
    /// The latch's exit.
    pub(super) exit: Exit,
    /// How many iterations make a round.
    pub(super) factor: u32,
    /// How much likelier it is that the new loop runs than that it doesn't.
    pub(super) odds: u32,
    /// Extensions that are affine. What shows that may be lost with the test, so the new loop computes them from its count.
    pub(super) widened: Vec<(Value, Affine)>,
}

impl Lead {
    pub(super) fn new(scev: &mut Scev<'_>, shape: &Shape, exit: Exit, factor: u32, odds: u32) -> Self {
        let widened = extensions(scev.function, scev.flow, shape)
            .filter_map(|value| Some((value, scev.affine(value, shape)?)));
        Self { exit, factor, odds, widened: widened.collect() }
    }
}

pub(super) fn extensions<'f>(
    function: &'f Function,
    flow: &'f Flow,
    shape: &Shape,
) -> impl Iterator<Item = Value> + use<'f> {
    shape
        .insts(function, flow)
        .map(|inst| inst.1)
        .filter(|&value| matches!(function[value].op, Opcode::Sext | Opcode::Zext))
}

impl Editor<'_> {
    /// If `allowed` holds and `rounds` isn't 0, that many rounds run first. Gives the copies that make up a round.
    pub(super) fn lead(&mut self, shape: &Shape, lead: &Lead, allowed: Value, rounds: Value) -> Vec<Replica> {
        let &Lead { exit, factor, odds, .. } = lead;
        let measured = shape.measured_rounds(self.function, factor);
        let zero = self.constant(Type::I64, 0);
        let is_worthwhile = self.compare(IntCond::Ne, rounds, zero);
        let go = self.binary(Opcode::And, allowed, is_worthwhile);
        self.place_last(shape.preheader);
        let replicas: Vec<_> = (0..factor).map(|_| self.copy(shape)).collect();
        let leaves_if = exit.is_taken_if(self.function);
        for [replica, next] in replicas.array_windows() {
            self.continue_at(shape, Some(replica), next.block(shape.header));
            self.decide_branch(replica.block(shape.latch), !leaves_if);
        }
        let (header, last) = (replicas[0].block(shape.header), &replicas[replicas.len() - 1]);
        let mut again = self.arguments(self.edge_in(last, shape.latch, shape.back));
        self.continue_at(shape, Some(last), shape.header);
        let (counter, after) = (self.add_param(header, Type::I64), self.move_test(last.block(shape.latch)));
        let next = *again.push_mut(self.with_number(Opcode::Add, counter, 1));
        let [stays, leaves] = measured.unwrap_or_default();
        let (goes_on, edges) = (
            self.compare(IntCond::Ne, next, rounds),
            [self.edge(header, &again, stays), self.edge(after, &[], leaves)],
        );
        // Without a remainder, the old loop is left with nothing unless a check is about to fail.
        if measured.is_some() {
            self.weigh(after, shape.header, if factor > 1 { [factor - 1, 1] } else { [1, LIKELY] });
        }
        self.branch(last.block(shape.latch), goes_on, edges);

        let start = self.arguments(shape.entry);
        let first = self.edge(header, &[&start[..], &[zero]].concat(), 0);
        let preheader = self.block_before(first);
        let edges = [
            self.edge(preheader, &[], measured.map_or(odds, |_| LIKELY)),
            self.edge(shape.header, &start, 1),
        ];
        self.branch(shape.preheader, go, edges);
        self.mark_brief(shape.latch, shape.header);
        if measured.is_some() && factor > 1 {
            self.weigh(shape.latch, shape.header, [factor - 2, 2]);
        }
        lead.widened
            .iter()
            .for_each(|(value, affine)| self.widen(shape, (*value, affine), &replicas, counter));
        replicas
    }

    fn widen(
        &mut self,
        shape: &Shape,
        (value, affine): (Value, &Affine),
        replicas: &[Replica],
        counter: Value,
    ) {
        let ty = self.function.ty(value);
        let [start, step] = [&affine.start, &affine.step].map(|sum| self.integer(sum, ty));
        self.place_last(shape.preheader);
        for (index, replica) in (0..).zip(replicas) {
            let first = self.with_number(Opcode::Mul, counter, replicas.len() as i128);
            let iteration = self.with_number(Opcode::Add, first, index);
            let iteration = self.resize(iteration, ty, Sign::Unsigned);
            let travel = self.binary(Opcode::Mul, iteration, step);
            let wide = self.binary(Opcode::Add, start, travel);
            self.place_at(replica.block(self.nest.home(value)), replica.value(value));
            self.replace(replica.value(value), wide);
        }
    }

    /// Gives a new block a copy of the `br` that ends another, with its comparison and its edges.
    fn move_test(&mut self, from: Block) -> Block {
        let (block, edges) = (self.function.add_block(), self.function.edges(from).to_vec());
        let original = self.function.terminator(from);
        let cond = self.emit(self.function[self.function[original].arg(0)]);
        let branch = self.emit(Inst::new(Opcode::Br, Type::VOID, &[cond]));
        [cond, branch]
            .into_iter()
            .for_each(|value| self.function.set_origin(value, self.function.origin(original)));
        self.place(block, 0);
        self.function.set_edges(block, &edges);
        block
    }
}
