//! What a function's counters stand for. Instrumenting follows a plan, and reading a profile undoes it.

use super::paths::Numbering;
use super::shape::Shape;
use super::{Counts, tree};

/// What is counted, besides the targets of indirect calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counting {
    /// Each block. The counts of some edges can then only be estimated.
    Blocks,
    /// The fewest edges from which every other count follows.
    #[default]
    Edges,
    /// Each path that goes round no loop, which gives the other counts too.
    Paths,
}

pub(super) struct Plan {
    pub(super) counting: Counting,
    /// For each node, whether the function may end there.
    pub(super) stops: Vec<bool>,
    /// For each arc of [the circulation](tree), whether it has a counter; or for each edge, whether paths end at it.
    pub(super) marks: Vec<bool>,
    /// Where all its calls are, if their counts stand in for the last counter: each is a node of an earlier function.
    pub(super) callers: Vec<[usize; 2]>,
}

impl Plan {
    pub(super) fn new(counting: Counting, stops: Vec<bool>) -> Self {
        Self { counting, stops, marks: Vec::new(), callers: Vec::new() }
    }

    pub(super) fn marks_for(counting: Counting, shape: &Shape) -> usize {
        match counting {
            Counting::Blocks => 0,
            Counting::Edges => tree::arcs(shape).count(),
            Counting::Paths => shape.targets.len(),
        }
    }

    pub(super) fn counters(&self, shape: &Shape) -> usize {
        match self.counting {
            Counting::Blocks => shape.nodes().len(),
            Counting::Edges => {
                let marked = self.marks.iter().filter(|&&is_counted| is_counted).count();
                marked.saturating_sub(self.callers.len().min(1))
            }
            Counting::Paths => Numbering::new(shape, self).total,
        }
    }

    pub(super) fn solve(&self, shape: &Shape, counters: &[u64]) -> Counts {
        match self.counting {
            Counting::Blocks => estimate_edges(shape, counters.to_vec()),
            Counting::Edges => tree::solve(shape, self, counters),
            Counting::Paths => Numbering::new(shape, self).solve(counters),
        }
    }
}

/// An edge that is the only way out of a block or into one has its count. The others share what is left.
fn estimate_edges(shape: &Shape, nodes: Vec<u64>) -> Counts {
    let (ways_in, mut edges) = (shape.ways_in(), vec![0; shape.targets.len()]);
    let (mut outflow, mut inflow) = (nodes.clone(), nodes.clone());
    let is_critical = |(from, to): (usize, usize)| shape.edges(from).len() > 1 && ways_in[to] > 1;
    for (edge, (from, to)) in shape.arcs().enumerate().filter(|arc| !is_critical(arc.1)) {
        edges[edge] = nodes[from].min(nodes[to]);
        outflow[from] = outflow[from].saturating_sub(edges[edge]);
        inflow[to] = inflow[to].saturating_sub(edges[edge]);
    }
    for (edge, (from, to)) in shape.arcs().enumerate().filter(|arc| is_critical(arc.1)) {
        edges[edge] = outflow[from].min(inflow[to]);
    }
    Counts { nodes, edges, ..Counts::default() }
}
