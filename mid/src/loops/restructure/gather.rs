//! Puts a loop that runs once around nests that follow one another, so that they are one nest and can be fused.
//!
//! Its latch branches on a constant, so `simplify-cfg` takes it away again.

use windlass_ir::analysis::Loop;
use windlass_ir::{Block, Edge, Function, Inst, Opcode, Type};

use super::Goal;
use super::lift::is_liftable;
use crate::flow::Flow;
use crate::loops::form::interpose;
use crate::loops::{Nest, Shape};
use crate::pipeline::Job;

/// The most blocks in a run.
const MAX_BLOCKS: usize = 48;

/// The blocks between the end of one and the start of another, which have no other way in or out.
struct Run {
    after: Block,
    /// The edges out, which all go to one block.
    exits: Vec<u32>,
    /// The position of that block.
    end: usize,
}

pub(super) fn runs_once(function: &Function, shape: &Shape) -> bool {
    let condition = shape.last_exit(function).and_then(|exit| exit.condition(function));
    condition.is_some_and(|(cond, leaves_if)| function.const_bits(cond) == Some(leaves_if.into()))
}

/// Says whether there was anything to gather.
pub(super) fn gather(job: &mut Job<'_, '_>, nest: &Nest, goal: Goal) -> bool {
    let (flow, mut runs) = (&*job.flow, Vec::<Run>::new());
    for (position, &block) in flow.loops.order().iter().enumerate() {
        if flow.loops.innermost(block) == Loop::ROOT && runs.last().is_none_or(|run| run.end <= position) {
            runs.extend(longest_run(job.function, (flow, nest), position, goal));
        }
    }
    // The last is first, since one run may start in the block that another ends at.
    runs.iter().rev().for_each(|run| run.enclose(job.function));
    !runs.is_empty()
}

fn longest_run(function: &Function, (flow, nest): (&Flow, &Nest), start: usize, goal: Goal) -> Option<Run> {
    let order = flow.loops.order();
    let edges = |block| function.edge_span(block).range().map(|edge| edge as u32);
    let (after, mut nests, mut longest) = (order[start], 0, None);
    let mut open: Vec<_> = edges(after).collect();
    matches!(function[function.terminator(after)].op, Opcode::Jump | Opcode::Br).then_some(())?;
    for &block in order[start + 1..].iter().take(MAX_BLOCKS) {
        let is_plain = function.insts(block).iter().all(|&value| is_liftable(&function[value]));
        if !is_plain || !flow.dominators.dominates(after, block) {
            break;
        }
        let this = flow.loops.innermost(block);
        if flow.loops.is_header(block) && flow.loops[this].parent == Loop::ROOT {
            match nest.shape(this) {
                Some(shape) if !shape.is_innermost || goal == Goal::Fusion => nests += 1,
                _ => break,
            }
        }
        open.extend(edges(block));
        let position = |edge: u32| flow.loops.position(function.edge(edge).target);
        open.retain(|&edge| position(edge) > flow.loops.position(block));
        let Some(end) = open.first().map(|&edge| position(edge)) else { break };
        let is_closed = flow.loops.innermost(order[end as usize]) == Loop::ROOT
            && open.iter().all(|&edge| position(edge) == end);
        let has_more = longest.as_ref().map_or(1, |&(most, _)| most) < nests;
        if is_closed && has_more {
            longest = Some((nests, Run { after, exits: open.clone(), end: end as usize }));
        }
    }
    longest.map(|(_, run)| run)
}

impl Run {
    fn enclose(&self, function: &mut Function) {
        let (latch, header) = (interpose(function, &self.exits), function.add_block());
        let (branch, edges) = (function.terminator(self.after), function.edges(self.after).to_vec());
        let moved = function.add(function[branch]);
        function.set_origin(moved, function.origin(branch));
        function.set_insts(header, &[moved]);
        function.set_edges(header, &edges);
        let again = Edge { target: header, ..Edge::default() };
        function.set_jump(self.after, again);
        let (leave, end, always) =
            (function.edges(latch)[0], function.terminator(latch), function.constant(Type::I1, 1));
        function[end] = Inst::new(Opcode::Br, Type::VOID, &[always]);
        function.set_edges(latch, &[leave, again]);
    }
}
