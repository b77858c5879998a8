//! Reachable blocks in reverse postorder, and their predecessors.

use crate::{Block, EntityRef, Function, Span, Table};

/// An edge, seen from its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pred {
    /// The block that the edge leaves.
    pub block: Block,
    /// The edge's number, for [`Function::edge`].
    pub edge: u32,
}

#[derive(Clone, Copy)]
struct Node {
    position: u32,
    /// During the search only the length is set, which counts the edges seen so far.
    preds: Span,
    /// Its own edges.
    edges: Span,
}

/// A block on the search's path: its index in preorder, and those of its edges that are still to follow.
#[derive(Clone, Copy)]
struct Visit {
    block: Block,
    index: u32,
    edges: Span,
}

/// The part of a function's control-flow graph that its entry reaches.
#[derive(Default)]
pub struct Cfg {
    order: Vec<Block>,
    nodes: Table<Block, Node>,
    preds: Vec<Pred>,
    /// No edge has a number as great as this.
    edge_limit: usize,
    /// The depth-first spanning tree: blocks in preorder, each with its parent's index here.
    pub(super) preorder: Vec<(Block, u32)>,
    stack: Vec<Visit>,
}

const UNREACHED: u32 = u32::MAX;

impl Cfg {
    /// Analyses `function`, whose edges all lead to blocks that it has.
    pub fn compute(&mut self, function: &Function) {
        self.search(function);
        self.edge_limit = function.edge_count();
        let (nodes, mut total) = (self.nodes.as_mut_slice(), 0);
        for (position, &block) in (0..).zip(&self.order) {
            let node = &mut nodes[block.index()];
            let count = node.preds.len;
            (node.position, node.preds) = (position, Span { start: total, len: 0 });
            total += count;
        }
        self.preds.resize(total as usize, Pred::default());
        let all = self.preds.as_mut_slice();
        for &block in &self.order {
            let Span { start, len } = nodes[block.index()].edges;
            for edge in start..start + len {
                let preds = &mut nodes[function.edge(edge).target.index()].preds;
                all[preds.range().end] = Pred { block, edge };
                preds.len += 1;
            }
        }
    }

    /// Whether [`compute`](Self::compute) would give what it gave last time, which is much quicker to tell.
    pub fn still_describes(&self, function: &Function) -> bool {
        let is_unchanged = |&block: &Block| {
            let leads_here = |pred: &Pred| function.edge(pred.edge).target == block;
            function.edge_span(block) == self.nodes[block].edges && self.preds(block).iter().all(leads_here)
        };
        self.nodes.len() == function.block_count()
            && self.edge_limit <= function.edge_count()
            && self.order.iter().all(is_unchanged)
    }

    /// Follows each block's edges from last to first, so that the order keeps them from first to last.
    fn search(&mut self, function: &Function) {
        let unreached = Node { position: UNREACHED, preds: Span::default(), edges: Span::default() };
        self.nodes.reset(function.block_count(), unreached);
        self.order.clear();
        self.preorder.clear();
        self.preorder.push((Block::ENTRY, 0));
        let nodes = self.nodes.as_mut_slice();
        let mut visit = Visit { block: Block::ENTRY, index: 0, edges: function.edge_span(Block::ENTRY) };
        nodes[0].edges = visit.edges;
        loop {
            while visit.edges.len > 0 {
                visit.edges.len -= 1;
                let block = function.edge(visit.edges.start + visit.edges.len).target;
                let node = &mut nodes[block.index()];
                node.preds.len += 1;
                if node.preds.len == 1 && block != Block::ENTRY {
                    node.edges = function.edge_span(block);
                    self.stack.push(visit);
                    let index = self.preorder.len() as u32;
                    self.preorder.push((block, visit.index));
                    visit = Visit { block, index, edges: node.edges };
                }
            }
            self.order.push(visit.block);
            let Some(parent) = self.stack.pop() else { break };
            visit = parent;
        }
        self.order.reverse();
    }

    /// The reachable blocks in reverse postorder, in which a block follows its dominators.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The index of a reachable block in [`order`](Self::order).
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.nodes[block].position
    }

    /// Whether a path leads from the entry to `block`.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.nodes[block].position != UNREACHED
    }

    /// The edges from reachable blocks to `block`, in the order of their sources.
    #[inline]
    pub fn preds(&self, block: Block) -> &[Pred] {
        &self.preds[self.nodes[block].preds.range()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Edge;

    fn graph(targets: &[&[usize]]) -> Function {
        let mut function = Function::default();
        for targets in targets {
            let edges: Vec<_> = targets
                .iter()
                .map(|&target| Edge { target: Block::new(target), ..Edge::default() })
                .collect();
            let block = function.add_block();
            function.set_edges(block, &edges);
        }
        function
    }

    #[test]
    fn only_the_same_graph_is_still_described() {
        let (diamond, mut cfg): (&[&[usize]], _) = (&[&[1, 2], &[3], &[3], &[]], Cfg::default());
        cfg.compute(&graph(diamond));
        assert!(cfg.still_describes(&graph(diamond)));
        let others: [&[&[usize]]; 6] = [
            &[&[2, 1], &[3], &[3], &[]],
            &[&[1, 2], &[2], &[3], &[]],
            &[&[1], &[2, 3], &[3], &[]],
            &[&[1, 2], &[3], &[3], &[1]],
            &[&[1, 2], &[3], &[], &[]],
            &[&[1, 2], &[3], &[3], &[], &[]],
        ];
        for other in others {
            assert!(!cfg.still_describes(&graph(other)), "{other:?}");
        }
    }
}
