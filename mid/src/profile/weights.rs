//! Keeps measured weights true while passes change the graph.
//!
//! Weights are relative to their block, so copying blocks keeps every frequency as it was: that covers
//! inlining, rotation and the copies of loops. What needs care is flow that is led past a branch,
//! branches that become one, and loops that take several iterations at a time.

use windlass_ir::{Block, Edge, Function};

/// Weights stay this small, so that a few can be added up.
const GREATEST: f64 = (1 << 28) as f64;
/// What a branch's weights come to when they are worked out afresh.
const RESOLUTION: f64 = (1 << 24) as f64;
/// An inlined body has the average counts of all its callers, so a difference of counts isn't trusted to be less than this share.
const LEAST_REMAINDER: f32 = 1.0 / 64.0;

/// Weighs edges by these counts, scaled down if they must be. Only an edge that was never taken gets 0.
pub(super) fn set(edges: &mut [Edge], counts: &[u64]) {
    let scale = (GREATEST / counts.iter().map(|&count| count as f64).sum::<f64>()).min(1.0);
    edges
        .iter_mut()
        .zip(counts)
        .for_each(|(edge, &count)| edge.weight = (count as f64 * scale).ceil() as u32);
}

/// Two weights, neither of them 0, of which the first is so many times the second.
pub(crate) fn of_odds(odds: f32) -> [u32; 2] {
    let odds = f64::from(odds.max(0.0));
    [odds, 1.0].map(|share| ((share / (1.0 + odds) * GREATEST) as u32).max(1))
}

/// Scales the weights of the block that an edge leads to, which has no other way in, to add up to the edge's own.
pub(crate) fn continue_from(function: &mut Function, edge: Edge) {
    if function.heat.is_none() {
        return;
    }
    let edges = function.edges_mut(edge.target);
    // Code without a profile may have been inlined here.
    let least = u32::from(edges.iter().all(|next| next.weight == 0));
    let share = |next: &Edge| f64::from(next.weight.max(least));
    let scale = f64::from(edge.weight) / edges.iter().map(share).sum::<f64>();
    edges.iter_mut().for_each(|next| next.weight = (share(next) * scale).ceil() as u32);
}

/// Takes some flow off an edge of a block that it now goes past. `flows` has the frequency of every edge.
pub(crate) fn bypass(function: &mut Function, flows: &mut [f32], (block, edge): (Block, u32), flow: f32) {
    let left = &mut flows[edge as usize];
    *left = (*left - flow).max(*left * LEAST_REMAINDER);
    let flows = &flows[function.edge_span(block).range()];
    let scale = RESOLUTION / flows.iter().map(|&flow| f64::from(flow)).sum::<f64>();
    for (edge, &flow) in function.edges_mut(block).iter_mut().zip(flows).filter(|edge| edge.0.weight > 0) {
        edge.weight = ((f64::from(flow) * scale) as u32).max(1);
    }
}
