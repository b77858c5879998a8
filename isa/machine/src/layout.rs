//! The final order of blocks, and the stream of records in that order.
//!
//! Edges first skip over empty blocks. Then, from the hottest edge down, an edge joins two chains of
//! blocks if it leads from the end of one to the start of the other (Pettis and Hansen). That
//! rotates a loop whose test is at the top. Chains keep their order, with the cold ones last.
//! Without frequencies to go by, the blocks stay in their order.
//!
//! A jump to a bare jump through a table becomes a copy of that, so an interpreter's dispatch is threaded.

use windlass_ir::{Block, Table};

use crate::code::{Code, Exit};
use crate::regalloc::Allocated;
use crate::wrap::Framed;
use crate::{Frame, Isa, Label, McInst, pool, pseudo};

/// A chain is cold if it runs less often than this for each call of the function.
const COLD: f32 = 1.0 / 200.0;
/// Falling through saves a jump outright, but only turns a conditional branch round.
const JUMP_BONUS: f32 = 1.05;
/// The top of a loop is aligned to 16 bytes if it runs this often and that takes little padding.
const HOT: f32 = 2.0;
const LOOP_ALIGNMENT: (u8, u8) = (16, 10);
/// A jump through a table is copied into the blocks that would jump to it, if it takes no more records than this.
const DISPATCH_RECORDS: usize = 14;

/// A function's records in their final order, ready to encode.
#[derive(Default)]
pub struct Stream {
    pub(crate) insts: Vec<McInst>,
    pub(crate) label_count: u32,
    /// How many records a new one may look back over.
    pub(crate) window: usize,
    /// The targets of the jump tables' entries.
    pub(crate) table_targets: Vec<Label>,
}

impl Stream {
    /// Appends a record.
    #[inline]
    pub fn push(&mut self, inst: McInst) {
        self.insts.push(inst);
    }

    /// The last few records, for merging the next one into.
    #[inline]
    pub fn recent(&mut self) -> &mut [McInst] {
        let start = self.insts.len().saturating_sub(self.window);
        &mut self.insts[start..]
    }

    /// A label that isn't bound yet.
    pub fn new_label(&mut self) -> Label {
        self.label_count += 1;
        Label::from_u32(self.label_count - 1)
    }

    /// Binds a label to the next record.
    pub fn bind(&mut self, label: Label) {
        self.bind_aligned(label, 1, 0);
    }

    /// The same, after padding to a multiple of `align` unless that takes more than `most` bytes.
    #[inline]
    pub(crate) fn bind_aligned(&mut self, label: Label, align: u8, most: u8) {
        self.push(McInst { mode: align, aux: most, ..McInst::new(pseudo::LABEL, [label.into()]) });
    }
}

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

    /// Makes the stream, in the order that has been chosen.
    pub fn write<I: Isa>(
        &self,
        isa: &I,
        code: &Code,
        allocated: &Allocated,
        (frame, framed): (&Frame, &Framed),
        out: &mut Stream,
    ) {
        let label = |block: Block| Label::from_u32(code.label_count + self.nodes[block].forward.as_u32());
        out.insts.clear();
        out.label_count = code.label_count + allocated.blocks.len() as u32;
        let finish_body = |block: Block, out: &mut Stream| {
            let insts = allocated.insts(block);
            let body = insts.len() - usize::from(allocated.blocks[block].exit == Exit::Branch);
            for (index, inst) in insts[..body].iter().enumerate() {
                let flags_live = || flags_are_live::<I>(&insts[index + 1..]);
                let finished = match inst.op {
                    pseudo::COUNT.. | pseudo::CALL => *inst,
                    pseudo::MOVE => with_recipe(code, *inst),
                    pseudo::ENTRY => continue,
                    _ => {
                        if framed.blocks[block] {
                            isa.epilogue(frame, out);
                        }
                        if inst.op == pseudo::EPILOGUE { continue } else { *inst }
                    }
                };
                isa.finish(finished, frame, flags_live, out);
            }
        };
        for (index, &block) in self.order.iter().enumerate() {
            let (info, edges) = (allocated.blocks[block], allocated.edges(block));
            let next = self.order.get(index + 1).map(|&next| label(next));
            let repeats = self.nodes[block].repeats;
            let (align, most) =
                if repeats >= HOT.max(info.frequency / 2.0) { LOOP_ALIGNMENT } else { (1, 0) };
            out.bind_aligned(label(block), align, most);
            if block == framed.top {
                isa.prologue(frame, out);
            }
            finish_body(block, out);
            match (info.exit, allocated.insts(block).last()) {
                (Exit::Branch, Some(&test)) => {
                    isa.branch(test, label(edges[0].target), label(edges[1].target), next, out)
                }
                (Exit::Jump, _) if next != Some(label(edges[0].target)) => {
                    match self.nodes[edges[0].target].forward {
                        target if is_dispatch(allocated, target) && target != framed.top => {
                            finish_body(target, out)
                        }
                        target => out.push(I::jump(label(target))),
                    }
                }
                _ => {}
            }
        }
        for &(label, _) in &code.traps {
            out.bind(label);
            out.push(I::trap());
        }
        pool::place::<I>(&code.constants, out);
        out.table_targets.clear();
        for table in &code.tables {
            let edges = allocated.edges(table.block);
            let entries = &code.table_entries[table.entries.range()];
            out.table_targets.extend(entries.iter().map(|&edge| label(edges[edge as usize].target)));
        }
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
            let bonus = match allocated.blocks[block].exit {
                Exit::Jump => JUMP_BONUS,
                Exit::Branch => 1.0,
                Exit::Explicit => continue,
            };
            for edge in allocated.edges(block) {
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

fn is_dispatch(allocated: &Allocated, block: Block) -> bool {
    let info = allocated.blocks[block];
    info.exit == Exit::Explicit && info.edges.len != 0 && info.insts.len as usize <= DISPATCH_RECORDS
}

/// A move from a constant becomes the constant's recipe.
#[inline]
fn with_recipe(code: &Code, inst: McInst) -> McInst {
    let Some(recipe) = inst.slots[1].as_vreg().and_then(|vreg| code.vregs[vreg].recipe) else { return inst };
    let mut made = code.recipes[recipe as usize];
    made.slots[0] = inst.slots[0];
    made
}

/// Flags never cross a block, and their reader comes soon after their writer, with only moves between.
fn flags_are_live<I: Isa>(rest: &[McInst]) -> bool {
    const HORIZON: usize = 32;
    let decides = |inst: &&McInst| I::shape(inst.op).reads_flags || I::shape(inst.op).writes_flags;
    rest.iter().take(HORIZON).find(decides).map_or(rest.len() > HORIZON, |inst| I::shape(inst.op).reads_flags)
}
