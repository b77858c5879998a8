//! Brings loops into the form that the loop passes rely on.
//!
//! - The header has two ways in: a *preheader* that only jumps to it, and one *latch*.
//! - Each edge out of the loop goes to a block that has no other way in.
//! - Outside the loop, its values are used only as those blocks' parameters.
//!
//! A block is added only where one that would do is missing, and `simplify-cfg` takes out what stays empty. Loops that
//! are too large or too deep are left as they are, which keeps every pass linear in the function's size. So are those
//! with a cycle of several entries in them, in which a block may run any number of times in one iteration.

use smallvec::SmallVec;
use windlass_ir::analysis::{Loop, Pred};
use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, Edge, Function, Inst, Opcode, Span, Table, Type, Value};

use super::nest::{Exit, Nest, exits};
use crate::flow::Flow;
use crate::pipeline::Job;
use crate::repair::Repair;

/// The most instructions, parameters and edges in a loop that is worked on.
const MAX_SIZE: usize = 1500;
/// The most levels of loops, and the most exits.
const MAX_HEIGHT: u32 = 6;
const MAX_EXITS: usize = 48;

type List = SmallVec<Value, 12>;

#[derive(Clone, Copy, Default)]
struct Measure {
    size: usize,
    height: u32,
    is_tractable: bool,
}

#[derive(Default)]
pub(super) struct Former {
    measures: Table<Loop, Measure>,
    /// The headers of the loops that are worked on.
    headers: Vec<Block>,
    renumbered: Table<Block, Block>,
    repair: Repair,
    substitution: Substitution,
}

/// Leads some edges that have one target through a new block, which has a parameter for each of that target's.
pub(super) fn interpose(function: &mut Function, edges: &[u32]) -> Block {
    let (target, block) = (function.edge(edges[0]).target, function.add_block());
    let mut params = List::from(function.params(target));
    params.iter_mut().for_each(|param| *param = function.add(function[*param]));
    let jump = function.add(Inst::new(Opcode::Jump, Type::VOID, &[]));
    function.set_params(block, &params);
    function.set_insts(block, &[jump]);
    let args = if params.is_empty() { Span::default() } else { function.add_list(&params) };
    function.set_edges(block, &[Edge { target, args, weight: 0 }]);
    edges.iter().for_each(|&edge| function.edge_mut(edge).target = block);
    block
}

/// The same for one edge, whose arguments are then passed by the new block.
pub(crate) fn split_edge(function: &mut Function, number: u32) -> Block {
    let (edge, block) = (*function.edge(number), function.add_block());
    let jump = function.add(Inst::new(Opcode::Jump, Type::VOID, &[]));
    function.set_insts(block, &[jump]);
    function.set_edges(block, &[Edge { weight: 0, ..edge }]);
    *function.edge_mut(number) = Edge { target: block, args: Span::default(), ..edge };
    block
}

impl Former {
    pub(super) fn run(&mut self, job: &mut Job<'_, '_>, nest: &mut Nest) {
        let (function, flow) = (&mut *job.function, &mut *job.flow);
        // An edge that is never taken would need arguments for new parameters too.
        if flow.cfg.order().len() < function.block_count() {
            function.retain_blocks(&mut self.renumbered, |block| flow.cfg.is_reachable(block));
            flow.invalidate();
        }
        flow.need_loops(function);
        self.choose(function, flow);
        let count = function.block_count();
        self.headers.iter().for_each(|&header| give_two_ways_in(function, flow, header));
        if function.block_count() > count {
            flow.invalidate();
            flow.need_loops(function);
        }
        nest.find_homes(function, flow);
        if self.close(function, flow, nest) {
            flow.need_loops(function);
            nest.find_homes(function, flow);
        }
        flow.need_frequencies(job.program.module, function);
        let loops: Vec<_> = self.headers.iter().map(|&header| flow.loops.innermost(header)).collect();
        nest.find_shapes(job.program, function, flow, &loops);
    }

    fn choose(&mut self, function: &Function, flow: &Flow) {
        self.measures.reset(flow.loops.count(), Measure { is_tractable: true, ..Measure::default() });
        for &block in flow.cfg.order() {
            let (measure, preds) = (&mut self.measures[flow.loops.innermost(block)], flow.cfg.preds(block));
            measure.size +=
                function.insts(block).len() + function.params(block).len() + function.edges(block).len();
            let is_sideways = |pred: &Pred| {
                flow.cfg.position(pred.block) >= flow.cfg.position(block)
                    && !flow.dominators.dominates(block, pred.block)
            };
            // The cycle is in the loop around a header, or in one further out.
            if preds.iter().any(is_sideways) {
                measure.is_tractable = false;
            }
        }
        self.headers.clear();
        for this in flow.loops.inner_to_outer() {
            let Measure { size, height, is_tractable } = self.measures[this];
            let is_tractable = is_tractable
                && size <= MAX_SIZE
                && height < MAX_HEIGHT
                && exits(function, flow, this).count() <= MAX_EXITS;
            self.headers.extend(is_tractable.then(|| flow.loops[this].header));
            let outer = &mut self.measures[flow.loops[this].parent];
            outer.size += size;
            outer.height = outer.height.max(height + 1);
            outer.is_tractable &= is_tractable;
        }
    }

    /// Gives the exits their own blocks, and parameters for what leaves. Says whether anything changed.
    fn close(&mut self, function: &mut Function, flow: &mut Flow, nest: &Nest) -> bool {
        let carried = self.carried(function, flow, nest);
        if carried.is_empty() {
            return false;
        }
        self.repair.clear();
        let values = carried.iter().map(|pair| pair.1).filter(|&value| value != Value::NONE);
        self.repair.expect(function, values.map(|value| (value, nest.home(value))));
        for group in carried.chunk_by(|a, b| a.0 == b.0) {
            let (edge, block) = (group[0].0, interpose(function, &[group[0].0]));
            let values = group.iter().map(|pair| pair.1).filter(|&value| value != Value::NONE);
            let mut params = List::from(function.params(block));
            for value in values.clone() {
                let param = *params.push_mut(function.add(Inst::new(Opcode::Param, function.ty(value), &[])));
                self.repair.define(function, block, value, param);
            }
            function.set_params(block, &params);
            function.extend_args(edge, values);
        }
        flow.invalidate();
        self.substitution.clear();
        self.repair.finish(function, flow, &mut self.substitution);
        self.substitution.apply(function);
        true
    }

    /// The exits that need a block, in order, each with a value that it must carry or with none.
    fn carried(&mut self, function: &Function, flow: &Flow, nest: &Nest) -> Vec<(u32, Value)> {
        self.measures.reset(flow.loops.count(), Measure::default());
        self.headers
            .iter()
            .for_each(|&header| self.measures[flow.loops.innermost(header)].is_tractable = true);
        let (mut leaving, mut carried) = (self.leaving(function, flow, nest), Vec::new());
        leaving.sort_unstable();
        leaving.dedup();
        for this in self.headers.iter().map(|&header| flow.loops.innermost(header)) {
            let start = leaving.partition_point(|pair| pair.0 < this);
            let values = leaving[start..].iter().take_while(|pair| pair.0 == this).map(|pair| pair.1);
            for Exit { from, edge, to } in exits(function, flow, this) {
                carried.extend((flow.cfg.preds(to).len() > 1).then_some((edge, Value::NONE)));
                let ready = values.clone().filter(|&value| flow.dominators.dominates(nest.home(value), from));
                carried.extend(ready.map(|value| (edge, value)));
            }
        }
        carried.sort_unstable();
        carried.dedup();
        carried
    }

    /// Each loop with each of its values that is used outside it.
    fn leaving(&self, function: &Function, flow: &Flow, nest: &Nest) -> Vec<(Loop, Value)> {
        let mut leaving = Vec::new();
        for &block in flow.cfg.order() {
            let own = flow.loops.innermost(block);
            let operands = function.insts(block).iter().map(|&value| function.operands(value));
            let args = function.edges(block).iter().map(|edge| function.list(edge.args));
            for values in operands.chain(args) {
                for &value in values {
                    let mut this = flow.loops.innermost(nest.home(value));
                    while this != own && self.measures[this].is_tractable && !flow.loops.contains(this, block)
                    {
                        leaving.push((this, value));
                        this = flow.loops[this].parent;
                    }
                }
            }
        }
        leaving
    }
}

fn give_two_ways_in(function: &mut Function, flow: &Flow, header: Block) {
    let preds = flow.cfg.preds(header);
    let (entries, latches) = preds
        .split_at(preds.partition_point(|pred| flow.cfg.position(pred.block) < flow.cfg.position(header)));
    if let [only] = entries
        && function.edges(only.block).len() > 1
    {
        split_edge(function, only.edge);
    }
    for several in [entries, latches].into_iter().filter(|preds| preds.len() > 1) {
        interpose(function, &several.iter().map(|pred| pred.edge).collect::<Vec<_>>());
    }
}
