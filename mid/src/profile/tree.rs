//! The fewest counters, by Knuth's spanning tree.
//!
//! One more node stands for the outside. An arc leads from it to the entry, and one to it from each
//! node where the function may end. Flow is then conserved everywhere, so the arcs of any spanning tree
//! follow from the others, leaf by leaf. The heaviest tree leaves the counters where they run least.
//!
//! An arc out of the middle of a block has no place for a counter, so those go into the tree first.
//! They all meet at the outside, and so make no cycle.

use super::plan::Plan;
use super::shape::Shape;
use super::{Counting, Counts, add_to};

/// A counter on a critical edge costs a jump too.
const CRITICAL_COST: f32 = 1.5;

/// The edges, then an arc from each node to the outside, then one to the entry.
pub(super) fn arcs(shape: &Shape) -> impl Iterator<Item = (usize, usize)> {
    let outside = shape.nodes().end;
    shape.arcs().chain(shape.nodes().map(move |node| (node, outside))).chain([(outside, 0)])
}

/// Those of them that flow can take, with their numbers.
fn open_arcs(shape: &Shape, stops: &[bool]) -> impl Iterator<Item = (usize, (usize, usize))> {
    arcs(shape).enumerate().filter(|&(_, (from, to))| to < stops.len() || stops[from])
}

/// Chooses the arcs to count, given how often each is expected to be taken, and the calls if all are known.
pub(super) fn plan(
    shape: &Shape,
    stops: Vec<bool>,
    frequencies: &[f32],
    mut callers: Vec<[usize; 2]>,
) -> Plan {
    let (outside, ways_in) = (shape.nodes().end, shape.ways_in());
    let cost = |&(arc, (from, to)): &(usize, (usize, usize))| match () {
        () if from == outside && !callers.is_empty() => -1.0,
        () if from == outside => frequencies[arc],
        () if to == outside && !shape.edges(from).is_empty() => f32::INFINITY,
        () if shape.edges(from).len() > 1 && ways_in[to] > 1 => frequencies[arc] * CRITICAL_COST,
        () => frequencies[arc],
    };
    let mut arcs: Vec<_> = open_arcs(shape, &stops).collect();
    arcs.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    let (mut leaders, mut is_counted) = (Vec::from_iter(0..=outside), vec![false; frequencies.len()]);
    for (arc, (from, to)) in arcs {
        let [from, to] = [from, to].map(|mut node| {
            while leaders[node] != node {
                leaders[node] = leaders[leaders[node]];
                node = leaders[node];
            }
            node
        });
        (is_counted[arc], leaders[from]) = (from == to, to);
    }
    if is_counted.last() == Some(&false) {
        callers.clear();
    }
    Plan { counting: Counting::Edges, stops, marks: is_counted, callers }
}

#[derive(Clone, Copy, Default)]
struct Balance {
    /// What is known to come in, less what is known to go out.
    excess: i128,
    /// How many of its arcs are unknown, and the exclusive or of their numbers.
    unknown: usize,
    which: usize,
}

/// A call that returns twice makes its arc to the outside negative. An edge is so only if the counters
/// were read in the middle of a call, or lost a race, and it is then taken to be 0.
pub(super) fn solve(shape: &Shape, plan: &Plan, counters: &[u64]) -> Counts {
    let ends: Vec<_> = arcs(shape).collect();
    let (mut flows, mut nodes) = (vec![0; ends.len()], vec![Balance::default(); shape.nodes().len() + 1]);
    let counted = (0..ends.len()).filter(|&arc| plan.marks[arc]);
    counted.zip(counters).for_each(|(arc, &count)| flows[arc] = i128::from(count));
    for (arc, (from, to)) in open_arcs(shape, &plan.stops) {
        for (node, sign) in [(from, -1), (to, 1)] {
            nodes[node].excess += sign * flows[arc];
            nodes[node].unknown += usize::from(!plan.marks[arc]);
            nodes[node].which ^= if plan.marks[arc] { 0 } else { arc };
        }
    }
    let mut leaves = Vec::from_iter(shape.nodes());
    while let Some(leaf) = leaves.pop() {
        let Balance { excess, unknown: 1, which: arc } = nodes[leaf] else { continue };
        let (from, to) = ends[arc];
        let (other, flow) = if from == leaf { (to, excess) } else { (from, -excess) };
        (flows[arc], nodes[leaf].unknown) = (flow, 0);
        let Balance { excess: before, unknown, which } = nodes[other];
        nodes[other] = Balance { excess: before + excess, unknown: unknown - 1, which: which ^ arc };
        leaves.push(other);
    }
    let mut counts = Counts::zeros(shape);
    for (arc, (&(_, to), flow)) in ends.iter().zip(flows).enumerate() {
        let count = flow.clamp(0, u64::MAX.into()) as u64;
        let totals = counts.nodes.get_mut(to).into_iter().chain(counts.edges.get_mut(arc));
        totals.for_each(|total| add_to(total, count));
    }
    counts
}
