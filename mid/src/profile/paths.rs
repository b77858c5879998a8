//! Ball and Larus's numbering of paths.
//!
//! With the edges that go back cut, the graph has no cycle. A path starts at the entry or after a cut,
//! and ends at a cut or where the function may end. Each way on from a node is worth the number of paths
//! that take the ways before it, so the sum along a path numbers it, with no gaps. To stop is the first way.
//!
//! A function with too many paths is cut in more places, which keeps the counters linear in its size.

use super::plan::Plan;
use super::shape::Shape;
use super::{Counting, Counts, add_to};

/// A function may have this many counters, and so many more for each edge.
const COUNTERS: (usize, usize) = (4096, 8);
/// The most paths from one node, which are tried in turn if it would have more.
const LIMITS: [usize; 4] = [usize::MAX, 256, 16, 1];

pub(super) struct Numbering<'a> {
    shape: &'a Shape,
    plan: &'a Plan,
    /// What each edge is worth.
    pub(super) values: Vec<usize>,
    /// For each node, the first number of the paths that start there. The next node has the same if none does.
    pub(super) bases: Vec<usize>,
    /// The number of paths, which saturates.
    pub(super) total: usize,
}

/// Every path through a node that `restarts` starts there.
pub(super) fn plan(shape: &Shape, stops: Vec<bool>, restarts: &[bool]) -> Plan {
    let mut plan = Plan::new(Counting::Paths, stops);
    for limit in LIMITS {
        plan.marks = cuts(shape, &plan.stops, restarts, limit);
        if plan.counters(shape) <= COUNTERS.0 + COUNTERS.1 * shape.targets.len() {
            break;
        }
    }
    plan
}

fn cuts(shape: &Shape, stops: &[bool], restarts: &[bool], limit: usize) -> Vec<bool> {
    let (mut is_cut, mut paths) = (vec![false; shape.targets.len()], vec![0; stops.len()]);
    for node in shape.nodes().rev() {
        let must_cut = |edge: usize| shape.targets[edge] <= node || restarts[shape.targets[edge]];
        let onward = |edge: usize| if must_cut(edge) { 1 } else { paths[shape.targets[edge]] };
        let whole = shape.edges(node).map(onward).fold(usize::from(stops[node]), usize::saturating_add);
        for edge in shape.edges(node) {
            is_cut[edge] = must_cut(edge) || whole > limit && onward(edge) > 1;
        }
        paths[node] = if whole > limit { usize::from(stops[node]) + shape.edges(node).len() } else { whole };
    }
    is_cut
}

impl<'a> Numbering<'a> {
    /// Every edge that isn't cut goes forward.
    pub(super) fn new(shape: &'a Shape, plan: &'a Plan) -> Self {
        let (mut values, mut paths) = (vec![0; shape.targets.len()], vec![0; plan.stops.len()]);
        let mut is_start = Vec::from_iter(shape.nodes().map(|node| node == 0));
        for node in shape.nodes().rev() {
            paths[node] = usize::from(plan.stops[node]);
            for edge in shape.edges(node) {
                let (target, is_cut) = (shape.targets[edge], plan.marks[edge]);
                values[edge] = paths[node];
                paths[node] = paths[node].saturating_add(if is_cut { 1 } else { paths[target] });
                is_start[target] |= is_cut;
            }
        }
        let (mut bases, mut total) = (Vec::new(), 0_usize);
        for (paths, is_start) in paths.into_iter().zip(is_start) {
            bases.push(total);
            total = total.saturating_add(if is_start { paths } else { 0 });
        }
        Self { shape, plan, values, bases, total }
    }

    /// The counter of a path that stops in the middle of a block is negative if a call there returned twice.
    pub(super) fn solve(&self, counters: &[u64]) -> Counts {
        let mut counts = Counts::zeros(self.shape);
        let mut nodes = vec![0_i128; counts.nodes.len()];
        let mut edges = vec![0_i128; counts.edges.len()];
        for (number, &count) in counters.iter().enumerate().filter(|counter| *counter.1 != 0) {
            let (signed, mut path) = (i128::from(count.cast_signed()), Vec::new());
            for (node, edge) in self.follow(number) {
                path.push(node);
                nodes[node] += signed;
                edge.into_iter().for_each(|edge| edges[edge] += signed);
            }
            if signed > 0 {
                add_to(counts.paths.entry(path).or_default(), count);
            }
        }
        let clamped =
            |sums: Vec<i128>| sums.into_iter().map(|sum| sum.clamp(0, u64::MAX.into()) as u64).collect();
        Counts { nodes: clamped(nodes), edges: clamped(edges), ..counts }
    }

    /// The nodes of the path with this number, each with the edge that it is left by.
    fn follow(&self, number: usize) -> impl Iterator<Item = (usize, Option<usize>)> {
        let start = self.bases.partition_point(|&base| base <= number) - 1;
        let mut next = Some((start, number - self.bases[start]));
        std::iter::from_fn(move || {
            let (node, rest) = next?;
            let edges = self.shape.edges(node);
            let passed = self.values[edges.clone()].partition_point(|&value| value <= rest);
            let edge = edges.take(passed).next_back();
            let onward = edge.filter(|&edge| !self.plan.marks[edge]);
            next = onward.map(|edge| (self.shape.targets[edge], rest - self.values[edge]));
            Some((node, edge))
        })
    }
}
