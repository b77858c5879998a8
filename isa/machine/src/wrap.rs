//! Shrink-wrapping: the frame is set up only on the paths that need it.
//!
//! The *framed* blocks are those dominated by one block: the nearest that dominates every use of the
//! frame and is in no cycle. So the prologue at its top runs at most once. An edge that leaves the
//! framed blocks gets an epilogue, in a block that all such edges to one target share.
//!
//! The allocator is told the framed blocks that calls and stack slots alone would give, and outside
//! them it avoids what would need a frame. The final choice is made from what it really did.

use windlass_ir::{Block, Span, Table};

use crate::code::{Code, Exit};
use crate::regalloc::{Allocated, AllocatedBlock, AllocatedEdge};
use crate::{Isa, McInst, RegSet, pseudo};

/// The prologue moves from the entry only to a block that runs less often than this for each call.
const WORTH_MOVING: f32 = 0.9;

/// Which blocks have the frame.
#[derive(Default)]
pub(crate) struct Framed {
    /// The block that sets it up.
    pub top: Block,
    pub blocks: Table<Block, bool>,
    /// Whether setting it up takes no instruction.
    pub is_empty: bool,
    /// The block that holds the epilogue for edges to each block.
    epilogues: Table<Block, Option<Block>>,
}

/// Whether a record needs the frame, or a register that the prologue must have saved.
fn needs_frame<I: Isa>(inst: &McInst, saved: RegSet) -> bool {
    let shape = I::shape(inst.op);
    let slots = if inst.op == pseudo::MOVE { 0b11 } else { shape.uses | shape.defs };
    let is_framed = |slot: usize| {
        inst.slots[slot].is_on_stack() || inst.slots[slot].as_preg().is_some_and(|reg| saved.has(reg))
    };
    inst.op == pseudo::CALL || (0..inst.slots.len()).any(|slot| slots >> slot & 1 != 0 && is_framed(slot))
}

/// The same, also if it uses or makes a constant whose recipe does.
fn uses_frame<I: Isa>(code: &Code, inst: &McInst, saved: RegSet) -> bool {
    let slots = if inst.op == pseudo::MOVE { 0b10 } else { I::shape(inst.op).uses };
    let mut recipes = inst.vregs(slots).filter_map(|(_, vreg)| code.vregs[vreg].recipe);
    needs_frame::<I>(inst, saved)
        || recipes.any(|recipe| needs_frame::<I>(&code.recipes[recipe as usize], RegSet::EMPTY))
}

impl Framed {
    /// Whether a return from this block has a frame to take down.
    #[inline]
    pub fn has_work(&self, block: Block) -> bool {
        self.blocks[block] && !self.is_empty
    }

    /// Finds the blocks that need the frame before any register is allocated.
    pub fn predict<I: Isa>(&mut self, code: &Code, allowed: bool) {
        let needs = |&block: &Block| {
            code.insts[code.blocks[block].insts.range()]
                .iter()
                .any(|inst| uses_frame::<I>(code, inst, RegSet::EMPTY))
        };
        self.choose(code, code.blocks.keys().filter(needs), allowed);
    }

    /// Settles the framed blocks, and gives the edges that leave them their epilogues.
    pub fn settle<I: Isa>(&mut self, code: &Code, allocated: &mut Allocated, allowed: bool) {
        if !allowed || self.top == Block::ENTRY {
            self.top = Block::ENTRY;
            return self.blocks.reset(allocated.blocks.len(), true);
        }
        let needs = |&block: &Block| {
            allocated.insts(block).iter().any(|inst| uses_frame::<I>(code, inst, allocated.saved))
        };
        let owner = |block: Block| allocated.blocks[block].origin;
        self.choose(code, allocated.blocks.keys().filter(needs).map(owner), true);
        for block in allocated.blocks.keys().skip(code.blocks.len()) {
            let framed = self.blocks[allocated.blocks[block].origin];
            self.blocks.push(framed);
        }
        if self.top != Block::ENTRY {
            self.add_epilogues(allocated);
        }
    }

    fn choose(&mut self, code: &Code, mut needing: impl Iterator<Item = Block>, allowed: bool) {
        let mut top = allowed.then(|| needing.next()).flatten().unwrap_or(Block::ENTRY);
        while top != Block::ENTRY
            && let Some(mut other) = needing.next()
        {
            // Dominators have lower numbers. A long way up isn't worth going.
            for _ in 0..64 {
                if top != other {
                    (top, other) = (top.min(other), code.blocks[top.max(other)].idom);
                }
            }
            top = if top == other { top } else { Block::ENTRY };
        }
        // Every cycle through a block has an edge from it or a later block to it or an earlier one.
        for edge in code.edges.iter().filter(|edge| edge.target <= edge.source) {
            while top != Block::ENTRY && (edge.target..=edge.source).contains(&top) {
                top = code.blocks[top].idom;
            }
        }
        let in_cycle = |top: Block| code.edges.iter().any(|edge| edge.target <= top && top <= edge.source);
        self.top = if top != Block::ENTRY && code.blocks[top].frequency < WORTH_MOVING && !in_cycle(top) {
            top
        } else {
            Block::ENTRY
        };
        self.blocks.clear();
        for block in code.blocks.keys() {
            let framed = block == self.top || block > self.top && self.blocks[code.blocks[block].idom];
            self.blocks.push(framed);
        }
        if self.top != Block::ENTRY && self.could_outlive_slots(code) {
            self.top = Block::ENTRY;
            self.blocks.fill(true);
        }
    }

    /// A pointer to a stack slot may flow out of the framed blocks, so then all that may follow them is a return.
    fn could_outlive_slots(&self, code: &Code) -> bool {
        let only_returns = |block: Block| {
            matches!(code.insts[code.blocks[block].insts.range()], [McInst { op: pseudo::RET, .. }])
        };
        code.needs.used_slots.contains(&true)
            && code.edges.iter().any(|edge| {
                self.blocks[edge.source] && !self.blocks[edge.target] && !only_returns(edge.target)
            })
    }

    fn add_epilogues(&mut self, allocated: &mut Allocated) {
        self.epilogues.reset(allocated.blocks.len(), None);
        for block in self.epilogues.keys() {
            for index in allocated.blocks[block].edges.range() {
                let edge = allocated.edges[index];
                if !self.blocks[block] || self.blocks[edge.target] {
                    continue;
                }
                let epilogue = *self.epilogues[edge.target].get_or_insert_with(|| {
                    allocated.blocks.add(AllocatedBlock {
                        insts: Span::append(&mut allocated.insts, [McInst::new(pseudo::EPILOGUE, [])]),
                        edges: Span::append(&mut allocated.edges, [AllocatedEdge { frequency: 0.0, ..edge }]),
                        exit: Exit::Jump,
                        frequency: 0.0,
                        origin: edge.target,
                    })
                });
                allocated.edges[index].target = epilogue;
                allocated.blocks[epilogue].frequency += edge.frequency;
                allocated.edges[allocated.blocks[epilogue].edges.start as usize].frequency += edge.frequency;
            }
        }
        self.blocks.resize(allocated.blocks.len(), true);
    }
}
