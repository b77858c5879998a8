//! Iterated dominance frontiers, without storing any block's frontier, which can take quadratic space.
//!
//! The frontier of a block is the targets of the edges that start in its dominator subtree and end no
//! deeper than it. With the edges that aren't tree edges listed in preorder of their sources, that
//! is a scan of one range, which leaps over targets that are too deep or too shallow, and over ranges that it has scanned before.
//! An edge counts as deep in any subtree that holds an earlier edge to the same target.

use std::collections::BinaryHeap;

use crate::analysis::Dominators;
use crate::{Block, Function, Table};

#[derive(Clone, Copy, Default)]
struct JoinEdge {
    target: Block,
    /// The least depth of a block whose frontier this edge adds to.
    depth: u32,
    /// The next edge of lesser depth.
    next_shallower: u32,
    /// An edge further along that chain, and how many links away it is. The leaps are those of a
    /// skew-binary list, so that any edge of the chain is found in logarithmic time.
    leap: (u32, u32),
    /// The depth of the target, and the next edge whose target is deeper.
    target_depth: u32,
    next_deeper: u32,
    /// The last query that scanned a range starting here, and where that range ends.
    scanned: (u32, u32),
}

#[derive(Default)]
pub(super) struct Frontier {
    edges: Vec<JoinEdge>,
    /// The first edge from each position in preorder on.
    starts: Vec<u32>,
    /// The positions of the dominators of the block being listed, by depth.
    path: Vec<u32>,
    /// The last query that found each block. While edges are listed, one past the position of its latest source.
    found: Table<Block, u32>,
    query: u32,
    /// Positions in preorder. The greatest comes first, so that subtrees are scanned before those around them.
    queue: BinaryHeap<u32>,
}

impl Frontier {
    pub(super) fn compute(&mut self, function: &Function, dominators: &Dominators) {
        self.list_edges(function, dominators);
        self.found.fill(0);
        self.query = 0;
        for index in (0..self.edges.len()).rev() {
            let (edge, later) = (self.edges[index], |next: u32| self.edges.get(next as usize));
            let (mut shallower, mut deeper) = (index as u32 + 1, index as u32 + 1);
            while let Some(other) = later(shallower).filter(|other| other.depth >= edge.depth) {
                shallower = other.next_shallower;
            }
            while let Some(other) = later(deeper).filter(|other| other.target_depth <= edge.target_depth) {
                deeper = other.next_deeper;
            }
            let leap = match later(shallower).and_then(|next| Some((next.leap, later(next.leap.0)?.leap))) {
                Some(((_, first), (end, second))) if first == second => (end, 2 * first + 1),
                _ => (shallower, 1),
            };
            self.edges[index] = JoinEdge { next_shallower: shallower, leap, next_deeper: deeper, ..edge };
        }
    }

    fn list_edges(&mut self, function: &Function, dominators: &Dominators) {
        self.edges.clear();
        self.starts.clear();
        self.found.reset(function.block_count(), 0);
        for (position, &block) in (0..).zip(dominators.preorder()) {
            self.starts.push(self.edges.len() as u32);
            self.path.truncate(dominators.depth(block) as usize);
            self.path.push(position);
            for target in function.edges(block).iter().map(|edge| edge.target) {
                if dominators.idom(target) != Some(block) {
                    let earlier = std::mem::replace(&mut self.found[target], position + 1);
                    let shared = if earlier == 0 {
                        0
                    } else {
                        self.path.partition_point(|&ancestor| ancestor < earlier) as u32
                    };
                    let target_depth = dominators.depth(target);
                    self.edges.push(JoinEdge {
                        target,
                        depth: target_depth.max(shared),
                        target_depth,
                        ..JoinEdge::default()
                    });
                }
            }
        }
        self.starts.push(self.edges.len() as u32);
    }

    /// Reports each block of the iterated frontier of some blocks that `top`, which dominates them all,
    /// strictly dominates. They are given by their positions in preorder, from the greatest.
    #[inline]
    pub(super) fn iterated(
        &mut self,
        dominators: &Dominators,
        top: Block,
        positions: impl Iterator<Item = u32>,
        mut report: impl FnMut(Block),
    ) {
        self.query += 1;
        let (edges, starts, query) = (self.edges.as_mut_slice(), self.starts.as_slice(), self.query);
        let (least_depth, top) = (dominators.depth(top) + 1, dominators.subtree(top).start);
        let mut given = positions.take_while(|&position| position != top).peekable();
        while let Some(position) =
            given.next_if(|next| Some(next) > self.queue.peek()).or_else(|| self.queue.pop())
        {
            let block = dominators.preorder()[position as usize];
            let (depth, subtree) = (dominators.depth(block), dominators.subtree(block));
            let (start, end) = (starts[position as usize], starts[subtree.range().end]);
            let mut index = start;
            while index < end {
                let edge = &edges[index as usize];
                if edge.scanned.0 == query {
                    index = edge.scanned.1;
                } else if edge.depth > depth {
                    let can_leap = edges.get(edge.leap.0 as usize).is_some_and(|far| far.depth > depth);
                    index = if can_leap { edge.leap.0 } else { edge.next_shallower };
                } else if edge.target_depth < least_depth {
                    index = edge.next_deeper;
                } else {
                    index += 1;
                    if std::mem::replace(&mut self.found[edge.target], query) != query {
                        self.queue.push(dominators.subtree(edge.target).start);
                        report(edge.target);
                    }
                }
            }
            if start < end {
                edges[start as usize].scanned = (query, end);
            }
        }
    }
}
