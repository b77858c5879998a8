//! Reachable blocks in reverse postorder, and their predecessors.

use crate::{Block, Function, Groups, Table};

/// An edge, seen from its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pred {
    /// The block that the edge leaves.
    pub block: Block,
    /// The edge's number, for [`Function::edge`].
    pub edge: u32,
}

/// The part of a function's control-flow graph that its entry reaches.
#[derive(Default)]
pub struct Cfg {
    order: Vec<Block>,
    position: Table<Block, u32>,
    preds: Groups<Block, Pred>,
    /// The depth-first spanning tree: blocks in preorder, each with its parent's index here.
    pub(super) preorder: Vec<(Block, u32)>,
    stack: Vec<(u32, u32)>,
}

const UNREACHED: u32 = u32::MAX;

impl Cfg {
    /// Analyses `function`, whose edges all lead to blocks that it has.
    pub fn compute(&mut self, function: &Function) {
        self.search(function);
        for (position, &block) in self.order.iter().enumerate() {
            self.position[block] = position as u32;
        }
        let edges = self.order.iter().flat_map(|&block| {
            let numbered = function.edges(block).iter().zip(function.edge_span(block).start..);
            numbered.map(move |(edge, number)| (edge.target, Pred { block, edge: number }))
        });
        self.preds.rebuild(function.block_count(), edges);
    }

    /// Follows each block's edges from last to first, so that the order keeps them from first to last.
    fn search(&mut self, function: &Function) {
        self.order.clear();
        self.preorder.clear();
        self.position.reset(function.block_count(), UNREACHED);
        self.discover(function, Block::ENTRY, 0);
        while let Some((index, remaining)) = self.stack.last_mut() {
            let (index, block) = (*index, self.preorder[*index as usize].0);
            if *remaining == 0 {
                self.order.push(block);
                self.stack.pop();
                continue;
            }
            *remaining -= 1;
            let target = function.edges(block)[*remaining as usize].target;
            if !self.is_reachable(target) {
                self.discover(function, target, index);
            }
        }
        self.order.reverse();
    }

    fn discover(&mut self, function: &Function, block: Block, parent: u32) {
        self.position[block] = 0;
        self.stack.push((self.preorder.len() as u32, function.edge_span(block).len));
        self.preorder.push((block, parent));
    }

    /// The reachable blocks in reverse postorder, in which a block follows its dominators.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The index of a reachable block in [`order`](Self::order).
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.position[block]
    }

    /// Whether a path leads from the entry to `block`.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.position[block] != UNREACHED
    }

    /// The edges from reachable blocks to `block`, in the order of their sources.
    #[inline]
    pub fn preds(&self, block: Block) -> &[Pred] {
        &self.preds[block]
    }
}
