//! The final order of blocks.
//!
//! Edges first skip over empty blocks. Then, from the hottest edge down, an edge joins two chains of
//! blocks if it leads from the end of one to the start of the other (Pettis and Hansen). That
//! rotates a loop whose test is at the top. Chains keep their order, with the cold ones last.
//! Without frequencies to go by, the blocks stay in their order.

use windlass_ir::{Block, Table};

use crate::code::{Code, Exit};
use crate::regalloc::Allocated;
use crate::wrap::Framed;

/// A chain is cold if it runs less often than this for each call of the function.
const COLD: f32 = 1.0 / 200.0;
/// Falling through saves a jump outright, but only turns a conditional branch round.
const JUMP_BONUS: f32 = 1.05;
/// The top of a loop is aligned to 16 bytes if it runs this often and that takes little padding.
const HOT: f32 = 2.0;
const LOOP_ALIGNMENT: (u8, u8) = (16, 10);

#[derive(Clone, Copy)]
struct Node {
    /// The block that edges to this one really lead to.
    forward: Block,
    next: Option<Block>,
    has_previous: bool,
    /// For the first or last block of a chain, its other end.
    other_end: Block,
    placed: bool,
    /// How often a later block branches back to this one.
    repeats: f32,
}

#[derive(Default)]
pub(crate) struct Layout {
    nodes: Table<Block, Node>,
    /// Edges that could fall through, each after its sort key.
    edges: Vec<(u32, Block, Block)>,
    chains: Vec<(bool, Block, Block)>,
    order: Vec<Block>,
}

impl Layout {
    /// Orders the blocks by their frequencies.
    pub fn arrange(&mut self, allocated: &Allocated, framed: &Framed) {
        self.skip_empty_blocks(allocated, framed.top);
        self.form_chains(allocated);
        self.order_chains(allocated);
    }

    /// Keeps the order of the input, with the moves on each edge just after its source.
    pub fn keep_order(&mut self, code: &Code, allocated: &Allocated) {
        self.skip_empty_blocks(allocated, Block::ENTRY);
        self.order.clear();
        let mut splits = allocated.blocks.keys().skip(code.blocks.len()).peekable();
        for block in code.blocks.keys() {
            self.order.extend((self.nodes[block].forward == block).then_some(block));
            while let Some(split) = splits.next_if(|&split| allocated.blocks[split].origin == block) {
                self.order.push(split);
            }
        }
    }

    /// The blocks that remain, in order.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The block that edges to this one really lead to.
    #[inline]
    pub fn forward(&self, block: Block) -> Block {
        self.nodes[block].forward
    }

    /// What a block that runs so often is aligned to, and with how much padding at most.
    #[inline]
    pub fn alignment(&self, block: Block, frequency: f32) -> (u8, u8) {
        if self.nodes[block].repeats >= HOT.max(frequency / 2.0) { LOOP_ALIGNMENT } else { (1, 0) }
    }

    /// Only forward jumps are followed through, so an empty loop stays.
    fn skip_empty_blocks(&mut self, allocated: &Allocated, prologue: Block) {
        self.nodes.clear();
        self.nodes.extend(allocated.blocks.keys().map(|block| Node {
            forward: block,
            next: None,
            has_previous: false,
            other_end: block,
            placed: false,
            repeats: 0.0,
        }));
        let is_empty = |block: Block| allocated.blocks[block].insts.len == 0 && block != prologue;
        for block in allocated.blocks.keys().rev().filter(|&block| is_empty(block)) {
            if let [edge] = allocated.edges(block)
                && (edge.target > block || !is_empty(edge.target))
            {
                self.nodes[block].forward = self.nodes[edge.target].forward;
            }
        }
    }

    fn live_blocks(&self) -> impl Iterator<Item = Block> {
        self.nodes.keys().filter(|&block| self.nodes[block].forward == block)
    }

    fn form_chains(&mut self, allocated: &Allocated) {
        let mut edges = std::mem::take(&mut self.edges);
        edges.clear();
        for block in self.live_blocks() {
            let (bonus, ways) = match allocated.blocks[block].exit {
                Exit::Jump | Exit::Landing => (JUMP_BONUS, 1),
                Exit::Branch => (1.0, 2),
                Exit::Explicit => continue,
            };
            for edge in &allocated.edges(block)[..ways] {
                let target = self.nodes[edge.target].forward;
                let [from, to] = [block, target].map(|block| allocated.blocks[block].frequency);
                // A cold block isn't dragged into a hot chain. Positive floats sort as their bits do.
                if edge.frequency >= from.max(to) * COLD {
                    edges.push((!(edge.frequency * bonus).to_bits(), block, target));
                }
            }
        }
        edges.sort_unstable();
        for &(_, from, to) in &edges {
            let (first, last) = (self.nodes[from].other_end, self.nodes[to].other_end);
            if self.nodes[from].next.is_none() && !self.nodes[to].has_previous && first != to {
                (self.nodes[from].next, self.nodes[to].has_previous) = (Some(to), true);
                (self.nodes[first].other_end, self.nodes[last].other_end) = (last, first);
            }
        }
        self.edges = edges;
    }

    fn chain(&self, first: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(Some(first), |&block| self.nodes[block].next)
    }

    fn order_chains(&mut self, allocated: &Allocated) {
        let (mut chains, mut order) = (std::mem::take(&mut self.chains), std::mem::take(&mut self.order));
        chains.clear();
        for first in self.live_blocks().filter(|&block| !self.nodes[block].has_previous) {
            let cold = self.chain(first).all(|block| allocated.blocks[block].frequency < COLD);
            chains.push((cold, allocated.blocks[first].origin, first));
        }
        chains.sort_unstable();
        order.clear();
        order.extend(chains.iter().flat_map(|chain| self.chain(chain.2)));
        for &block in &order {
            self.nodes[block].placed = true;
            for edge in allocated.edges(block) {
                let target = self.nodes[edge.target].forward;
                if self.nodes[target].placed {
                    self.nodes[target].repeats += edge.frequency;
                }
            }
        }
        (self.chains, self.order) = (chains, order);
    }
}
