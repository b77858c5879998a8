//! Natural loops, and an order of blocks in which each loop is contiguous.
//!
//! A header is a block that dominates one of its predecessors. Headers are visited innermost first,
//! and each claims the blocks that reach its back edges, stepping over inner loops by their headers.
//! A cycle with more than one entry has no header, and isn't a loop here.

use cranelift_entity::entity_impl;

use super::{Cfg, Dominators};
use crate::{Block, Function, Span, Table};

/// A natural loop. An inner loop's handle is lower than its parent's, [`Loop::ROOT`] aside.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

impl Loop {
    /// The whole function, as the loop of depth 0 around all others.
    pub const ROOT: Self = Self(0);
}

/// What is known of one loop.
#[derive(Clone, Copy, Debug)]
pub struct LoopInfo {
    /// The block through which the loop is entered.
    pub header: Block,
    /// The loop around this one. The root is its own parent.
    pub parent: Loop,
    /// How many loops this one is in, itself included.
    pub depth: u32,
    /// Where its blocks, and those of its inner loops, lie in [`Loops::order`].
    pub blocks: Span,
}

/// The loops of a function.
#[derive(Default)]
pub struct Loops {
    loops: Table<Loop, LoopInfo>,
    innermost: Table<Block, Loop>,
    order: Vec<Block>,
    position: Table<Block, u32>,
    /// A union-find forest that leads from a loop to the outermost one found around it so far.
    outermost: Table<Loop, Loop>,
    next_position: Table<Loop, u32>,
    stack: Vec<Block>,
}

impl Loops {
    /// Analyses the function that `cfg` and `dominators` were computed for.
    pub fn compute(&mut self, function: &Function, cfg: &Cfg, dominators: &Dominators) {
        let blocks = Span::new(0, cfg.order().len());
        self.loops.reset(1, LoopInfo { header: Block::ENTRY, parent: Loop::ROOT, depth: 0, blocks });
        self.outermost.reset(1, Loop::ROOT);
        self.innermost.reset(function.block_count(), Loop::ROOT);
        for &header in cfg.order().iter().rev() {
            // Predecessors are in order, so those of back edges are among the last.
            let is_later = |source: &Block| cfg.position(*source) >= cfg.position(header);
            for source in cfg.preds(header).iter().rev().map(|pred| pred.block).take_while(is_later) {
                self.stack.extend(dominators.dominates(header, source).then_some(source));
            }
            if !self.stack.is_empty() {
                self.claim_body(cfg, header);
            }
        }
        self.arrange(function, cfg);
    }

    /// Makes a loop of `header` and all that reaches the blocks on the stack without passing it.
    fn claim_body(&mut self, cfg: &Cfg, header: Block) {
        let this = self.loops.add(LoopInfo { header, parent: Loop::ROOT, depth: 0, blocks: Span::new(0, 1) });
        self.outermost.push(this);
        self.innermost[header] = this;
        while let Some(block) = self.stack.pop() {
            let (entry, size) = match self.find_outermost(self.innermost[block]) {
                Loop::ROOT => {
                    self.innermost[block] = this;
                    (block, 1)
                }
                inner if inner != this => {
                    (self.loops[inner].parent, self.outermost[inner]) = (this, this);
                    (self.loops[inner].header, self.loops[inner].blocks.len)
                }
                _ => continue,
            };
            self.loops[this].blocks.len += size;
            self.stack.extend(cfg.preds(entry).iter().map(|pred| pred.block));
        }
    }

    fn find_outermost(&mut self, mut inner: Loop) -> Loop {
        while self.outermost[inner] != inner {
            self.outermost[inner] = self.outermost[self.outermost[inner]];
            inner = self.outermost[inner];
        }
        inner
    }

    /// Goes through reverse postorder, setting aside room for a whole loop where its header comes.
    fn arrange(&mut self, function: &Function, cfg: &Cfg) {
        self.order.clear();
        self.order.resize(cfg.order().len(), Block::ENTRY);
        self.position.reset(function.block_count(), u32::MAX);
        self.next_position.reset(self.loops.len(), 0);
        for &block in cfg.order() {
            let this = self.innermost[block];
            if self.is_header(block) {
                let parent = self.loops[this].parent;
                self.loops[this].depth = self.loops[parent].depth + 1;
                self.loops[this].blocks.start = self.next_position[parent];
                self.next_position[this] = self.next_position[parent];
                self.next_position[parent] += self.loops[this].blocks.len;
            }
            self.position[block] = self.next_position[this];
            self.order[self.next_position[this] as usize] = block;
            self.next_position[this] += 1;
        }
    }

    /// The number of loops, the root included.
    #[inline]
    pub fn count(&self) -> usize {
        self.loops.len()
    }

    /// Every loop but the root, inner ones before those around them.
    pub fn inner_to_outer(&self) -> impl DoubleEndedIterator<Item = Loop> + use<> {
        (1..self.loops.len() as u32).map(Loop)
    }

    /// The innermost loop that `block` is in.
    #[inline]
    pub fn innermost(&self, block: Block) -> Loop {
        self.innermost[block]
    }

    /// How many loops `block` is in.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.loops[self.innermost[block]].depth
    }

    /// Whether a loop other than the root is entered through `block`.
    #[inline]
    pub fn is_header(&self, block: Block) -> bool {
        block != Block::ENTRY && self.loops[self.innermost[block]].header == block
    }

    /// Whether `block` is in `outer`, at any depth.
    #[inline]
    pub fn contains(&self, outer: Loop, block: Block) -> bool {
        let blocks = self.loops[outer].blocks;
        self.position[block].wrapping_sub(blocks.start) < blocks.len
    }

    /// The reachable blocks, each after its dominators, with every loop contiguous and led by its header.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The index of a reachable block in [`order`](Self::order).
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.position[block]
    }
}

impl std::ops::Index<Loop> for Loops {
    type Output = LoopInfo;

    #[inline]
    fn index(&self, index: Loop) -> &LoopInfo {
        &self.loops[index]
    }
}
