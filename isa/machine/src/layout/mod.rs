//! The final order of blocks.
//!
//! Edges first skip over empty blocks. Then, from the hottest edge down, an edge joins two chains of
//! blocks if it leads from the end of one to the start of the other (Pettis and Hansen). That
//! rotates a loop whose test is at the top. Chains keep their order, with the cold ones last.
//! Without frequencies to go by, the blocks stay in their order.
//!
//! A jump to a bare return, or to a bare jump through a table, becomes a copy of that. With more time, so do the hot jumps
//! to a short way there, which threads an interpreter's dispatch, and other blocks share their [`tails`].

mod tails;

use windlass_ir::{Block, Table};

use crate::code::{Code, Exit};
use crate::regalloc::Allocated;
use crate::wrap::Framed;
use crate::{Isa, McInst, pseudo};

/// A chain is cold if it runs less often than this for each call of the function.
const COLD: f32 = 1.0 / 200.0;
/// Falling through saves a jump outright, but only turns a conditional branch round.
const JUMP_BONUS: f32 = 1.05;
/// The top of a loop is aligned if it runs this often.
const HOT: f32 = 2.0;
/// It is worth half as much padding again if this share of its runs are repeats.
const LONG_LOOP: f32 = 31.0 / 32.0;
/// The most records on the way to a jump through a table, and to a return that has no frame to take down, that are copied.
const DISPATCH_RECORDS: usize = 14;
const RETURN_RECORDS: usize = 2;
/// A way of several blocks is copied only for a jump that has this share of its runs. Many rare copies would each have to be
/// learnt by the branch predictor, and cost more than the jumps that they save.
const DISPATCH_SHARE: f32 = 1.0 / 40.0;
/// No way is copied for a jump that is taken less than this share as often as the table's average target.
const HANDLER_SHARE: f32 = 0.4;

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
    sharing: Sharing,
    /// Whether it is a guest with no record left.
    is_merged_away: bool,
    /// Whether its last record is left out, as no call returns to it.
    is_cut: bool,
}

/// How many of a block's last records others run too. A guest leaves the last `lodged` of them out, and goes on at a
/// record of its host.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sharing {
    pub shared: u32,
    pub lodged: u32,
    pub door: Option<Entrance>,
}

/// A block that ends in a jump: its target, what tells its last record apart, its rank as a host, and itself.
type Jump = (Block, (bool, u16, [i32; 5]), u32, Block);

/// Where code can be entered.
#[derive(Clone, Copy)]
pub(crate) enum Entrance {
    Top(Block),
    /// Before one of the allocated records.
    Door(u32),
}

#[derive(Default)]
pub(crate) struct Layout {
    nodes: Table<Block, Node>,
    /// Edges that could fall through, each after its sort key.
    edges: Vec<(u32, Block, Block)>,
    chains: Vec<(bool, Block, Block)>,
    order: Vec<Block>,
    jumps: Vec<Jump>,
    trie: tails::Trie,
    /// The records at which guests enter their hosts, in order.
    doors: Vec<u32>,
    threads_dispatch: bool,
}

impl Layout {
    /// Orders the blocks by their frequencies. Tails are merged and threaded only if it `is_thorough`.
    pub fn arrange(&mut self, code: &Code, allocated: &Allocated, framed: &Framed, is_thorough: bool) {
        self.skip_empty_blocks(allocated, framed.top);
        self.threads_dispatch = is_thorough;
        // A place that traps on purpose must stay its own.
        let may_merge = is_thorough && !code.needs.faults;
        if may_merge {
            self.merge_failures(allocated, framed);
        }
        self.form_chains(allocated);
        self.order_chains(allocated);
        if may_merge {
            self.merge_tails(allocated, framed);
            self.cut_dead_ends(allocated, framed);
        }
    }

    /// Keeps the order of the input, with the moves on each edge just after its source.
    pub fn keep_order(&mut self, code: &Code, allocated: &Allocated) {
        self.skip_empty_blocks(allocated, Block::ENTRY);
        self.order.clear();
        let mut splits = allocated.blocks.keys().skip(code.blocks.len()).peekable();
        for block in code.blocks.keys() {
            if self.nodes[block].forward == block {
                self.order.push(block);
            }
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
    pub fn alignment<I: Isa>(&self, block: Block, frequency: f32) -> (u8, u8) {
        let (repeats, (align, most)) = (self.nodes[block].repeats, I::LOOP_ALIGNMENT);
        match () {
            () if repeats < HOT.max(frequency / 2.0) => (1, 0),
            () if repeats >= frequency * LONG_LOOP => (align, most + most / 2),
            () => (align, most),
        }
    }

    /// Where the edges to a block enter the code.
    #[inline]
    pub fn entrance(&self, block: Block) -> Entrance {
        let node = &self.nodes[self.forward(block)];
        node.sharing.door.filter(|_| node.is_merged_away).unwrap_or(Entrance::Top(node.forward))
    }

    #[inline]
    pub fn sharing(&self, block: Block) -> Sharing {
        self.nodes[block].sharing
    }

    #[inline]
    pub fn is_cut(&self, block: Block) -> bool {
        self.nodes[block].is_cut
    }

    pub fn doors(&self) -> &[u32] {
        &self.doors
    }

    /// The block that is most likely to come next.
    pub fn onward(&self, allocated: &Allocated, block: Block) -> Option<Block> {
        let edges = (allocated.blocks[block].exit != Exit::Explicit).then(|| allocated.edges(block))?;
        let likeliest = edges.iter().max_by(|a, b| a.frequency.total_cmp(&b.frequency))?;
        Some(self.forward(likeliest.target))
    }

    /// Whether a jump becomes a copy of its target, and of the blocks [onward](Self::onward) from there.
    #[inline]
    pub fn is_copied(&self, allocated: &Allocated, framed: &Framed, from: Block, target: Block) -> bool {
        let [frequency, runs] = [from, target].map(|block| allocated.blocks[block].frequency);
        let may_branch = self.threads_dispatch && runs >= HOT && frequency >= runs * DISPATCH_SHARE;
        let mut records = 0;
        for block in std::iter::successors(Some(target), |&block| self.onward(allocated, block)) {
            let (info, insts) = (allocated.blocks[block], allocated.insts(block));
            records += insts.len().max(1);
            if records > DISPATCH_RECORDS || block == framed.top {
                break;
            }
            match (info.exit, insts.last()) {
                (Exit::Explicit, Some(McInst { op: pseudo::RET, .. })) => {
                    return block == target && records <= RETURN_RECORDS && !framed.has_work(block);
                }
                (Exit::Explicit, _) => return frequency * info.edges.len as f32 > runs * HANDLER_SHARE,
                _ if !may_branch || insts.iter().any(|inst| inst.op == pseudo::CALL) => break,
                _ => {}
            }
        }
        false
    }

    /// Only forward jumps are followed through, so an empty loop stays.
    fn skip_empty_blocks(&mut self, allocated: &Allocated, prologue: Block) {
        self.doors.clear();
        self.threads_dispatch = false;
        self.nodes.clear();
        self.nodes.extend(allocated.blocks.keys().map(|block| Node {
            forward: block,
            next: None,
            has_previous: false,
            other_end: block,
            placed: false,
            repeats: 0.0,
            sharing: Sharing::default(),
            is_merged_away: false,
            is_cut: false,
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
