//! Turns the nodes back into blocks of instructions.
//!
//! Marking starts from effects and terminators, and goes through a parameter to its arguments, so
//! cycles of unused values go too. A node with an alternative waits until all that is needed anyway
//! is marked, and then the form that adds less is taken. Pure nodes sink towards their uses, and each
//! block gets its nodes in the order in which they were scheduled.

use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, Function, Groups, Opcode, Table, Value};

use super::nodes::key;
use super::{Egraph, control, cost};
use crate::flow::Flow;

/// How many levels of operands count towards the cost of a form.
const COST_DEPTH: u32 = 3;
/// How many blocks are climbed in search of one that dominates all the uses of a node.
const MAX_CLIMB: usize = 8;

/// The least and the greatest rank of the blocks that use a value.
#[derive(Clone, Copy)]
struct Uses {
    first: u32,
    last: u32,
}

#[derive(Default)]
pub(super) struct Elaborator {
    live: Table<Value, bool>,
    /// Whether a value is an argument of an edge, and so likely to be needed though not yet marked.
    passed: Table<Value, bool>,
    stack: Vec<Value>,
    undecided: Vec<Value>,
    chosen: Substitution,
    uses: Table<Value, Uses>,
    by_block: Groups<Block, Value>,
    renumbered: Table<Block, Block>,
}

impl Elaborator {
    #[inline]
    fn mark(&mut self, values: &[Value]) {
        for &value in values {
            if !std::mem::replace(&mut self.live[value], true) {
                self.stack.push(value);
            }
        }
    }

    /// What computing `value` would add to the nodes that are marked.
    fn added_cost(&self, function: &Function, value: Value, depth: u32) -> u32 {
        let inst = &function[value];
        let operand = |&operand: &Value| {
            let is_paid =
                self.live[operand] || self.passed[operand] || depth == 0 || !function[operand].is_pure();
            if is_paid { 0 } else { self.added_cost(function, operand, depth - 1) }
        };
        if inst.is_pure() { cost::latency(inst) + inst.args().iter().map(operand).sum::<u32>() } else { 0 }
    }

    #[inline]
    fn note_uses(&mut self, values: &[Value], rank: u32) {
        for &value in values {
            let uses = &mut self.uses[self.chosen.find(value)];
            *uses = Uses { first: uses.first.min(rank), last: uses.last.max(rank) };
        }
    }
}

impl Egraph {
    pub(super) fn elaborate(&mut self, function: &mut Function, flow: &Flow, may_sink: bool) {
        self.mark_live(function, flow);
        self.schedule
            .retain(|&value| self.elaborator.live[value] && !self.elaborator.chosen.is_replaced(value));
        if may_sink && function.block_count() > 1 {
            self.sink(function, flow);
        }
        let Self { nodes, schedule, blocks, elaborator: state, .. } = self;
        for block in function.blocks().filter(|&block| blocks[block].is_live) {
            nodes[*schedule.push_mut(function.terminator(block))].home = block;
        }
        state
            .by_block
            .rebuild(function.block_count(), schedule.iter().map(|&value| (nodes[value].home, value)));
        function.blocks().for_each(|block| function.set_insts(block, &state.by_block[block]));
        if blocks.iter().any(|block| !block.is_live) {
            function.retain_blocks(&mut state.renumbered, |block| blocks[block].is_live);
        }
        function.retain_params(|param| state.live[param]);
        state.chosen.apply(function);
    }

    fn mark_live(&mut self, function: &mut Function, flow: &Flow) {
        let state = &mut self.elaborator;
        state.live.reset(function.value_count(), false);
        state.passed.reset(function.value_count(), false);
        state.chosen.clear();
        state.mark(&self.effects);
        for block in function.blocks().filter(|&block| self.blocks[block].is_live) {
            state.mark(function.operands(function.terminator(block)));
            function
                .edges(block)
                .iter()
                .flat_map(|edge| function.list(edge.args))
                .for_each(|&arg| state.passed[arg] = true);
            // A parameter has no other use for this field.
            (0..).zip(function.params(block)).for_each(|(index, &param)| self.nodes[param].born = index);
        }
        loop {
            while let Some(value) = self.elaborator.stack.pop() {
                self.mark_operands(function, value);
            }
            let Some(value) = self.elaborator.undecided.pop() else { break };
            self.choose(function, flow, value);
        }
    }

    #[inline]
    fn mark_operands(&mut self, function: &Function, value: Value) {
        let (state, node) = (&mut self.elaborator, &self.nodes[value]);
        if function[value].op == Opcode::Param {
            for arrival in control::chain(&self.arrivals, self.blocks[node.home].arrival) {
                state.mark(&[function.list(function.edge(arrival.edge).args)[node.born as usize]]);
            }
        } else if node.alternative != Value::NONE {
            state.undecided.push(value);
        } else {
            state.mark(function.operands(value));
        }
    }

    fn choose(&mut self, function: &mut Function, flow: &Flow, value: Value) {
        let state = &mut self.elaborator;
        let other = state.chosen.find(self.nodes[value].alternative);
        let is_twin = key(&function[other]) == key(&function[value]);
        let is_cheaper = state.live[other]
            || state.added_cost(function, other, COST_DEPTH) < state.added_cost(function, value, COST_DEPTH);
        if is_cheaper && flow.dominators.dominates(self.nodes[other].home, self.nodes[value].home) {
            if is_twin {
                function[other] =
                    function[other].with_flags(function[other].flags() & function[value].flags());
            }
            state.chosen.replace(value, other);
            state.mark(&[other]);
        } else {
            state.mark(function.operands(value));
        }
    }

    /// Goes against the schedule, so that the users of a node have moved before it does.
    fn sink(&mut self, function: &Function, flow: &Flow) {
        let state = &mut self.elaborator;
        state.uses.reset(function.value_count(), Uses { first: u32::MAX, last: 0 });
        for block in function.blocks().filter(|&block| self.blocks[block].is_live) {
            state.note_uses(function.operands(function.terminator(block)), flow.rank(block));
            function
                .edges(block)
                .iter()
                .for_each(|edge| state.note_uses(function.list(edge.args), flow.rank(block)));
        }
        for &value in self.schedule.iter().rev() {
            if let Some(lower) = self.lower_home(function, flow, value) {
                self.nodes[value].home = lower;
            }
            self.elaborator.note_uses(function.operands(value), flow.rank(self.nodes[value].home));
        }
    }

    #[inline]
    fn lower_home(&self, function: &Function, flow: &Flow, value: Value) -> Option<Block> {
        let (node, uses, inst) = (&self.nodes[value], self.elaborator.uses[value], &function[value]);
        if uses.first <= flow.rank(node.home) || !inst.is_pure() || inst.op.is_pooled() {
            return None;
        }
        let preorder = flow.dominators.preorder();
        let is_fit = |&block: &Block| {
            flow.dominators.dominates(block, preorder[uses.last as usize])
                && flow.loops.contains(flow.loops.innermost(block), node.home)
        };
        let above = std::iter::successors(preorder.get(uses.first as usize).copied(), |&block| {
            flow.dominators.idom(block)
        });
        let target = above
            .take(MAX_CLIMB)
            .find(is_fit)
            .filter(|&block| flow.dominators.dominates(node.home, block))?;
        // Moving it shortens one live range and lengthens those of its operands, and may part it from a load that it could absorb.
        let variables = inst.args().iter().filter(|&&operand| !function[operand].is_constant());
        let absorbs =
            |&operand: &Value| function[operand].op == Opcode::Load && self.nodes[operand].home == node.home;
        let is_near = self.blocks[target].clock.saturating_sub(node.born) <= cost::CHEAP_REACH;
        ((is_near || variables.clone().count() <= 1) && !variables.clone().any(absorbs)).then_some(target)
    }
}
