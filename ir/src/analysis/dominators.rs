//! The dominator tree, by the semi-NCA algorithm.
//!
//! Semidominators come from a walk against depth-first preorder with path compression. A block's
//! immediate dominator is then the nearest ancestor of its parent that isn't below its semidominator.

use super::Cfg;
use crate::{Block, EntityRef, Function, Span, Table};

#[derive(Clone, Copy, Default)]
struct Node {
    idom: Block,
    depth: u32,
    /// The block's subtree is the range `first..first + size` of the tree's preorder.
    first: u32,
    size: u32,
}

/// A block during the search, named like its fields by its index in depth-first preorder.
#[derive(Clone, Copy)]
struct Vertex {
    ancestor: u32,
    /// The least semidominator on the compressed path up to `ancestor`.
    least: u32,
    semi: u32,
    idom: u32,
}

/// Which reachable blocks lie on every path from the entry to which others.
#[derive(Default)]
pub struct Dominators {
    nodes: Table<Block, Node>,
    preorder: Vec<Block>,
    numbers: Table<Block, u32>,
    vertices: Vec<Vertex>,
    path: Vec<u32>,
}

impl Dominators {
    /// Analyses the function that `cfg` was computed for.
    pub fn compute(&mut self, function: &Function, cfg: &Cfg) {
        self.numbers.reset(function.block_count(), 0);
        self.vertices.clear();
        let numbers = self.numbers.as_mut_slice();
        self.vertices.extend(cfg.preorder.iter().enumerate().map(|(number, &(block, parent))| {
            numbers[block.index()] = number as u32;
            Vertex { ancestor: parent, least: number as u32, semi: number as u32, idom: parent }
        }));
        for number in (1..cfg.preorder.len()).rev() {
            let mut semi = self.vertices[number].idom;
            // If a block has one predecessor, that is its parent, and there is nothing to search.
            let preds = cfg.preds(cfg.preorder[number].0);
            for pred in if preds.len() > 1 { preds } else { &[] } {
                semi = semi.min(self.least_semi(self.numbers[pred.block], number as u32));
            }
            (self.vertices[number].semi, self.vertices[number].least) = (semi, semi);
        }
        self.nodes
            .reset(function.block_count(), Node { idom: Block::NONE, depth: 0, first: u32::MAX, size: 1 });
        for number in 1..cfg.preorder.len() {
            let Vertex { mut idom, semi, .. } = self.vertices[number];
            while idom > semi {
                idom = self.vertices[idom as usize].idom;
            }
            self.vertices[number].idom = idom;
            self.nodes[cfg.preorder[number].0].idom = cfg.preorder[idom as usize].0;
        }
        self.number_tree(cfg);
    }

    /// The least semidominator among `start` and those of its ancestors that are numbered above `limit`.
    fn least_semi(&mut self, start: u32, limit: u32) -> u32 {
        if start <= limit {
            return start;
        }
        let mut top = start;
        while self.vertices[top as usize].ancestor > limit {
            self.path.push(top);
            top = self.vertices[top as usize].ancestor;
        }
        let Vertex { ancestor, mut least, .. } = self.vertices[top as usize];
        while let Some(below) = self.path.pop() {
            let vertex = &mut self.vertices[below as usize];
            least = least.min(vertex.least);
            (vertex.ancestor, vertex.least) = (ancestor, least);
        }
        least
    }

    /// Lays the tree out in preorder, with siblings in reverse postorder.
    fn number_tree(&mut self, cfg: &Cfg) {
        self.preorder.clear();
        self.preorder.resize(cfg.order().len(), Block::ENTRY);
        let (nodes, next_child, preorder) =
            (self.nodes.as_mut_slice(), self.numbers.as_mut_slice(), self.preorder.as_mut_slice());
        for &block in cfg.order()[1..].iter().rev() {
            let Node { idom, size, .. } = nodes[block.index()];
            nodes[idom.index()].size += size;
        }
        (nodes[0].first, next_child[0]) = (0, 1);
        for &block in &cfg.order()[1..] {
            let Node { idom, size, .. } = nodes[block.index()];
            let first = next_child[idom.index()];
            next_child[idom.index()] += size;
            next_child[block.index()] = first + 1;
            nodes[block.index()] = Node { idom, depth: nodes[idom.index()].depth + 1, first, size };
            preorder[first as usize] = block;
        }
    }

    /// The immediate dominator, unless `block` is the entry or unreachable.
    #[inline]
    pub fn idom(&self, block: Block) -> Option<Block> {
        Some(self.nodes[block].idom).filter(|&idom| idom != Block::NONE)
    }

    /// Whether every path from the entry to `b` goes through `a`. Both are reachable.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        self.nodes[b].first.wrapping_sub(self.nodes[a].first) < self.nodes[a].size
    }

    /// Where the blocks that `block` dominates lie in [`preorder`](Self::preorder), itself first.
    /// That of an unreachable block starts past the end.
    #[inline]
    pub fn subtree(&self, block: Block) -> Span {
        Span { start: self.nodes[block].first, len: self.nodes[block].size }
    }

    /// How many blocks strictly dominate `block`.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.nodes[block].depth
    }

    /// The reachable blocks in a preorder of the tree. In a reducible graph, each also follows the
    /// sources of all its forward edges.
    #[inline]
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }
}
