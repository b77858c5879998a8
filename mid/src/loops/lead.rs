//! Runs a loop's first iterations in a new loop, which counts them in place of making the latch's test.
//!
//! That test is made once, after the new loop, and leads to the old one for whatever is left. So the number of
//! iterations needs only to be one that the test is sure to allow, and no exit value has to be worked out.

use windlass_ir::{Block, IntCond, Opcode, Type, Value};

use super::copy::Replica;
use super::editor::Editor;
use super::{Exit, Shape};

pub(super) struct Lead {
    pub(super) replicas: Vec<Replica>,
    /// How many times the new loop has gone round.
    pub(super) counter: Value,
}

impl Editor<'_> {
    /// If `allowed` holds and `rounds` isn't 0, that many rounds of `factor` iterations run first.
    pub(super) fn lead(
        &mut self,
        shape: &Shape,
        exit: &Exit,
        [allowed, rounds]: [Value; 2],
        factor: u32,
        odds: u32,
    ) -> Lead {
        let zero = self.constant(Type::I64, 0);
        let is_worthwhile = self.compare(IntCond::Ne, rounds, zero);
        let go = self.binary(Opcode::And, allowed, is_worthwhile);
        self.place_last(shape.preheader);
        let replicas: Vec<_> = (0..factor).map(|_| self.copy(shape)).collect();
        let leaves_if = exit.condition(self.function).is_some_and(|condition| condition.1);
        for [replica, next] in replicas.array_windows() {
            self.continue_at(shape, Some(replica), next.block(shape.header));
            self.decide_branch(replica.block(shape.latch), !leaves_if);
        }
        let (header, last) = (replicas[0].block(shape.header), &replicas[replicas.len() - 1]);
        let mut again = self.arguments(self.edge_in(last, shape.latch, shape.back));
        self.continue_at(shape, Some(last), shape.header);
        let (counter, after) = (self.add_param(header, Type::I64), self.move_test(last.block(shape.latch)));
        let next = *again.push_mut(self.with_number(Opcode::Add, counter, 1));
        let (goes_on, edges) = (
            self.compare(IntCond::Ne, next, rounds),
            [self.edge(header, &again, 0), self.edge(after, &[], 0)],
        );
        self.branch(last.block(shape.latch), goes_on, edges);

        let start = self.arguments(shape.entry);
        let first = self.edge(header, &[&start[..], &[zero]].concat(), 0);
        let preheader = self.block_before(first);
        let edges = [self.edge(preheader, &[], odds), self.edge(shape.header, &start, 1)];
        self.branch(shape.preheader, go, edges);
        self.mark_brief(shape.latch, shape.header);
        Lead { replicas, counter }
    }

    /// Gives a new block a copy of the terminator of another, and its edges.
    fn move_test(&mut self, from: Block) -> Block {
        let (block, edges) = (self.function.add_block(), self.function.edges(from).to_vec());
        let (original, copy) =
            (self.function.terminator(from), self.emit(self.function[self.function.terminator(from)]));
        self.function.set_origin(copy, self.function.origin(original));
        self.place(block, 0);
        self.function.set_edges(block, &edges);
        block
    }
}
