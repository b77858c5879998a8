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
            *node = Node { position, preds: Span { start: total, len: 0 }, edges: function.edge_span(block) };
            total += count;
        }
        self.preds.resize(total as usize, Pred::default());
        for &block in &self.order {
            for (edge, number) in function.edges(block).iter().zip(function.edge_span(block).start..) {
                let preds = &mut nodes[edge.target.index()].preds;
                self.preds[preds.range().end] = Pred { block, edge: number };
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
        self.order.clear();
        self.preorder.clear();
        self.preorder.push((Block::ENTRY, 0));
        self.nodes.reset(
            function.block_count(),
            Node { position: UNREACHED, preds: Span::default(), edges: Span::default() },
        );
        let mut visit = Visit { block: Block::ENTRY, index: 0, edges: function.edge_span(Block::ENTRY) };
        loop {
            while visit.edges.len > 0 {
                visit.edges.len -= 1;
                let block = function.edge(visit.edges.start + visit.edges.len).target;
                self.nodes[block].preds.len += 1;
                if self.nodes[block].preds.len == 1 && block != Block::ENTRY {
                    self.stack.push(visit);
                    let index = self.preorder.len() as u32;
                    self.preorder.push((block, visit.index));
                    visit = Visit { block, index, edges: function.edge_span(block) };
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
