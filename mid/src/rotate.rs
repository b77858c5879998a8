//! Rotates a loop that tests at its top, so that it tests at its bottom.
//!
//! The edges into the loop go to a copy of its header, which guards it. The old header is then the
//! latch, and the body is sure to run once the loop is entered, so its loads can be hoisted or carried.
//! A function that leaves by the guard may also need no frame. The header's values now have two
//! definitions, which [repair](crate::repair) joins.

use windlass_ir::analysis::Loop;
use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, Edge, Function, Inst, Opcode, Span, Temperature, Type, Value};

use crate::flow::Flow;
use crate::loops::is_failure;
use crate::pipeline::Job;
use crate::rebind::{Region, rebind_variables};
use crate::repair::Repair;
use crate::tails::fill_with_copy;
use crate::{Outcome, Preserved};

/// The most instructions and parameters in a header that is copied.
const MAX_INSTS: usize = 12;
const MAX_PARAMS: usize = 24;
/// The most blocks of a loop in which a debugger still finds the variables that it changes.
const MAX_REBOUND: usize = 256;

#[derive(Default)]
pub(crate) struct Rotate {
    /// Each header, with its copy and the index of its edge into the body.
    rotated: Vec<(Block, Block, usize)>,
    /// The copy of each value of the header in hand.
    copies: Vec<(Value, Value)>,
    repair: Repair,
    substitution: Substitution,
}

/// The index of the edge from a loop's header to its body, if the loop is fit to rotate.
fn way_in(function: &Function, flow: &Flow, this: Loop) -> Option<usize> {
    let (header, is_inside) = (flow.loops[this].header, |block| flow.loops.contains(this, block));
    let (insts, edges) = (function.insts(header), function.edges(header));
    let is_small = insts.len() <= MAX_INSTS
        && function.params(header).len() <= MAX_PARAMS
        && insts.iter().all(|&value| !function[value].op.is_pooled());
    let [first, second] = is_small.then_some(edges)? else { return None };
    let mut latches = flow.cfg.preds(header).iter().filter(|pred| is_inside(pred.block));
    let leaves = |edge: &Edge| !is_inside(edge.target) && !is_failure(function, edge.target);
    let tests_at_bottom = latches.all(|latch| function.edges(latch.block).iter().any(leaves));
    let index = usize::from(is_inside(second.target));
    let is_fit = is_inside(first.target) != is_inside(second.target)
        && flow.cfg.preds(edges[index].target).len() == 1
        && leaves(&edges[1 - index])
        && !tests_at_bottom;
    is_fit.then_some(index)
}

impl Region {
    /// In a body, the parameters stand for what the edge into it passes.
    fn of_body(function: &Function, (edge, blocks): (u32, Vec<Block>)) -> Self {
        let edge = function.edge(edge);
        let passed = function.list(edge.args).iter().zip(function.params(edge.target));
        Self { blocks, stand_ins: passed.map(|(&arg, &param)| (arg, param)).collect() }
    }
}

impl Rotate {
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        if job.function.heat.is_some_and(|heat| heat.temperature() == Temperature::Cold) {
            return Preserved::All;
        }
        job.flow.need_cfg(job.function);
        if !job.flow.has_cycles() {
            return Preserved::All;
        }
        job.flow.need_loops(job.function);
        let (function, flow) = (&mut *job.function, &mut *job.flow);
        self.rotated.clear();
        let fit = flow.loops.inner_to_outer().filter_map(|this| Some((this, way_in(function, flow, this)?)));
        self.rotated.extend(fit.map(|(this, index)| (flow.loops[this].header, Block::NONE, index)));
        if self.rotated.is_empty() {
            return Preserved::All;
        }
        self.repair.clear();
        self.repair.find_uses(function, &flow.cfg);
        // One header may lead to the next, so every edge is redirected before any is copied.
        for (header, guard, _) in &mut self.rotated {
            *guard = function.add_block();
            let entries =
                flow.cfg.preds(*header).iter().filter(|pred| !flow.dominators.dominates(*header, pred.block));
            entries.for_each(|pred| function.edge_mut(pred.edge).target = *guard);
            let loc = function.loc(function.terminator(*header));
            job.watch.remark(Outcome::Done, loc, format_args!("a loop now tests at its bottom"));
        }
        let has_bindings = function.history().is_some_and(|history| !history.bindings.is_empty());
        let mut regions = Vec::new();
        for index in 0..self.rotated.len() {
            self.fill_guard(function, flow, self.rotated[index]);
            let guard = || Region { blocks: vec![self.rotated[index].1], stand_ins: self.copies.clone() };
            regions.extend(has_bindings.then(guard));
        }
        let bodies = if has_bindings { self.bodies(function, flow) } else { Vec::new() };
        flow.invalidate();
        flow.need_cfg(function);
        self.substitution.clear();
        self.repair.finish(function, flow, &mut self.substitution);
        regions.extend(bodies.into_iter().map(|body| Region::of_body(function, body)));
        rebind_variables(function, &regions);
        self.substitution.apply(function);
        Preserved::ControlFlow
    }

    /// For each loop, the number of the edge into its body and the body's blocks.
    fn bodies(&self, function: &Function, flow: &Flow) -> Vec<(u32, Vec<Block>)> {
        let body = |&(header, _, inward): &(Block, Block, usize)| {
            let blocks = &flow.loops.order()[flow.loops[flow.loops.innermost(header)].blocks.range()];
            (
                function.edge_span(header).start + inward as u32,
                blocks[1..].iter().take(MAX_REBOUND).copied().collect(),
            )
        };
        self.rotated.iter().map(body).collect()
    }

    fn fill_guard(
        &mut self,
        function: &mut Function,
        flow: &Flow,
        (header, guard, inward): (Block, Block, usize),
    ) {
        self.copies = fill_with_copy(function, guard, header);
        let mut edges = function.edges(guard).to_vec();
        // What is hoisted from the loop needs a block that runs only if the loop does.
        let (preheader, jump) =
            (function.add_block(), function.add(Inst::new(Opcode::Jump, Type::VOID, &[])));
        function.set_insts(preheader, &[jump]);
        function.set_edges(preheader, &[Edge { weight: 0, ..edges[inward] }]);
        edges[inward] = Edge { target: preheader, args: Span::default(), ..edges[inward] };
        function.set_edges(guard, &edges);
        for &(value, copy) in &self.copies {
            if self.repair.is_used_elsewhere(function, &flow.cfg, value) {
                self.repair.define(function, guard, value, copy);
            }
        }
    }
}
