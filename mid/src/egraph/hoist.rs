//! Gives a pure node its home: the block where it was written, or one before a loop that doesn't change it.
//!
//! A hoisted value takes a register for the whole loop, so a node moves only if it would run less
//! often there and costs something where it is. One that stays may still be raised for a user.

use windlass_ir::analysis::Loop;
use windlass_ir::{Block, Inst, Value};

use super::{Walk, cost};

/// The most loops that one node is moved out of.
const MAX_LEVELS: usize = 8;
/// How many times less often a block must run to be worth moving to.
const MIN_GAIN: f32 = 1.5;

impl Walk<'_> {
    #[inline]
    pub(super) fn place(&mut self, value: Value, inst: &Inst) {
        let mut earliest = Block::ENTRY;
        let mut home = self.block;
        if self.flow.has_loops() {
            let blocks = inst.args().iter().map(|&operand| self.graph.nodes[operand].earliest);
            earliest = blocks.max_by_key(|&block| self.flow.rank(block)).unwrap_or(earliest);
            if self.preheader(self.flow.loops.innermost(home), earliest).is_some()
                && !cost::is_absorbed(self.function, inst)
            {
                home = self.best_home(earliest, cost::latency(inst) <= 1);
            }
        }
        self.schedule(value, self.block, earliest);
        if home != self.block {
            self.raise(value, home);
        }
    }

    /// The block before a loop, if a value that is ready in `earliest` can be computed there.
    #[inline]
    pub(super) fn preheader(&self, this: Loop, earliest: Block) -> Option<Block> {
        let before = self.flow.dominators.idom(self.flow.loops[this].header)?;
        self.flow.dominators.dominates(earliest, before).then_some(before)
    }

    pub(super) fn is_colder(&self, block: Block, than: Block) -> bool {
        self.flow.frequencies.block(block) * MIN_GAIN <= self.flow.frequencies.block(than)
    }

    fn best_home(&self, earliest: Block, is_cheap: bool) -> Block {
        let (mut best, mut this) = (self.block, self.flow.loops.innermost(self.block));
        for _ in 0..MAX_LEVELS {
            let Some(before) = self.preheader(this, earliest) else { break };
            // Across calls it would likely be spilled, and reloading is no cheaper than one instruction.
            if is_cheap && self.graph.memory.makes_calls(self.flow, this) {
                break;
            }
            if self.is_colder(before, best) {
                best = before;
            }
            this = self.flow.loops[this].parent;
        }
        best
    }

    /// Moves a node up to `target`, with those of its operands that aren't ready there. All of them can run there.
    pub(super) fn raise(&mut self, value: Value, target: Block) {
        let graph = &mut *self.graph;
        graph.stack.push(value);
        while let Some(value) = graph.stack.pop() {
            if self.flow.rank(graph.nodes[value].home) > self.flow.rank(target) {
                graph.nodes[value].home = target;
                graph.stack.extend(self.function[value].args());
            }
        }
    }
}
