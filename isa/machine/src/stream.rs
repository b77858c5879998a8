//! Writes a function's records in their final order, with its frame, labels and branches.
//!
//! A call that catches costs nothing if it returns. If it unwinds, control arrives out of line, at a
//! copy of the rest of its block, so the allocator can treat the block as one that merely branches.

use std::ops::Range;

use windlass_ir::Block;

use crate::code::{Code, Exit};
use crate::layout::{Entrance, Layout, Sharing};
use crate::notes::Mark;
use crate::regalloc::Allocated;
use crate::unwind::FrameNote;
use crate::wrap::Framed;
use crate::{Area, Frame, FrameStep, Isa, Label, McInst, Operand, pool, pseudo};

/// Something to say about a place in the code, once its offset is known.
#[derive(Clone, Copy)]
pub(crate) enum Remark {
    Frame(FrameNote),
    Mark(Mark),
}

/// A function's records in their final order, ready to encode.
#[derive(Default)]
pub struct Stream {
    pub(crate) insts: Vec<McInst>,
    pub(crate) label_count: u32,
    /// How many records a new one may look back over.
    pub(crate) window: usize,
    /// The targets of the jump tables' entries.
    pub(crate) table_targets: Vec<Label>,
    /// What is said about the code, each with the index of the record that follows.
    pub(crate) remarks: Vec<(u32, Remark)>,
    /// The steps of the prologue.
    pub(crate) prologue: Vec<FrameStep>,
}

impl Stream {
    /// Appends a record.
    #[inline]
    pub fn push(&mut self, inst: McInst) {
        self.insts.push(inst);
    }

    /// Says what the last record has done to the frame.
    #[inline]
    pub fn note(&mut self, step: FrameStep) {
        self.remark(Remark::Frame(FrameNote::Step(step)));
    }

    #[inline]
    fn remark(&mut self, remark: Remark) {
        self.remarks.push((self.insts.len() as u32, remark));
    }

    /// The last few records, for merging the next one into.
    #[inline]
    pub fn recent(&mut self) -> &mut [McInst] {
        let start = self.insts.len().saturating_sub(self.window);
        &mut self.insts[start..]
    }

    /// Whether the prologue of a frame has no instruction. This leaves the stream in no useful state.
    pub(crate) fn is_empty_frame<I: Isa>(&mut self, isa: &I, frame: &Frame) -> bool {
        if !frame.saved.is_empty() {
            return false;
        }
        self.insts.clear();
        isa.prologue(frame, self);
        self.insts.is_empty()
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

pub(crate) struct Writer<'a, I> {
    pub isa: &'a I,
    pub code: &'a Code,
    pub allocated: &'a Allocated,
    pub layout: &'a Layout,
    pub frame: &'a Frame,
    pub framed: &'a Framed,
    pub out: &'a mut Stream,
    /// Whether the frame is up, at the end of the stream so far.
    pub has_frame: bool,
}

impl<I: Isa> Writer<'_, I> {
    pub fn run(mut self) {
        let (code, allocated, order) = (self.code, self.allocated, self.layout.order());
        self.out.insts.clear();
        self.out.remarks.clear();
        self.out.label_count = code.label_count + (allocated.blocks.len() + self.layout.doors().len()) as u32;
        for (index, &block) in order.iter().enumerate() {
            self.write_block(block, order.get(index + 1).map(|&next| self.label(next)));
        }
        if code.needs.catches {
            let catching = order.iter().filter(|&&block| allocated.blocks[block].exit == Exit::Landing);
            catching.for_each(|&block| self.write_landing(block));
        }
        for (index, trap) in (0..).zip(&code.traps) {
            self.expect_frame(self.framed.blocks[trap.block]);
            self.out.bind(trap.label);
            self.out.remark(Remark::Mark(Mark::Trap(index)));
            self.out.push(I::trap());
        }
        if !code.makers.is_empty() || !code.traps.is_empty() {
            self.out.remark(Remark::Mark(Mark::Other));
        }
        pool::place::<I>(&code.constants, self.out);
        self.out.table_targets.clear();
        for table in &code.tables {
            for &edge in &code.table_entries[table.entries.range()] {
                self.out.table_targets.push(self.label(allocated.edges(table.block)[edge as usize].target));
            }
        }
    }

    #[inline]
    fn label(&self, block: Block) -> Label {
        self.label_of(self.layout.entrance(block))
    }

    #[inline]
    fn label_of(&self, entrance: Entrance) -> Label {
        match entrance {
            Entrance::Top(block) => Label::from_u32(self.code.label_count + block.as_u32()),
            Entrance::Door(record) => self.door_label(record),
        }
    }

    /// The labels of blocks come after the code's own, and then those of doors.
    #[inline(never)]
    fn door_label(&self, record: u32) -> Label {
        let number = self.allocated.blocks.len() + self.layout.doors().partition_point(|&door| door < record);
        Label::from_u32(self.code.label_count + number as u32)
    }

    #[inline]
    fn mark(&mut self, mark: Mark) {
        if !self.code.makers.is_empty() {
            self.out.remark(Remark::Mark(mark));
        }
    }

    #[inline]
    fn expect_frame(&mut self, has_frame: bool) {
        if std::mem::replace(&mut self.has_frame, has_frame) != has_frame {
            self.out.remark(Remark::Frame(FrameNote::Framed(has_frame)));
        }
    }

    #[inline]
    fn write_block(&mut self, block: Block, next: Option<Label>) {
        let (info, edges) = (self.allocated.blocks[block], self.allocated.edges(block));
        let (align, most) = self.layout.alignment::<I>(block, info.frequency);
        self.expect_frame(self.framed.blocks[block] && block != self.framed.top);
        self.out.bind_aligned(self.label(block), align, most);
        if block == self.framed.top {
            self.write_prologue();
        }
        let (end, Sharing { shared, lodged, door }) = (info.insts.range().end, self.layout.sharing(block));
        self.write_body(block, shared as usize + usize::from(self.layout.is_cut(block)), next);
        if shared > lodged {
            self.write_shared(end - shared as usize..end - lodged as usize, end);
        }
        if let Some(door) = door {
            self.mark(Mark::Other);
            self.out.push(I::jump(self.label_of(door)));
        } else if matches!(info.exit, Exit::Jump | Exit::Landing) && next != Some(self.label(edges[0].target))
        {
            self.write_jump(block, self.layout.forward(edges[0].target));
        }
    }

    /// Writes records that others enter by doors, of the block that ends at `end`.
    #[inline(never)]
    fn write_shared(&mut self, records: Range<usize>, end: usize) {
        for index in records {
            if self.layout.doors().binary_search(&(index as u32)).is_ok() {
                self.out.bind(self.door_label(index as u32));
            }
            self.mark(Mark::Shared(index as u32));
            self.write_record(index, end);
        }
    }

    /// Writes a block's records apart from so many at its end, and its branch if it has one.
    #[inline(always)]
    fn write_body(&mut self, block: Block, left_out: usize, next: Option<Label>) {
        let info = self.allocated.blocks[block];
        let (records, branches) = (info.insts.range(), info.exit == Exit::Branch);
        self.write_records(records.start..records.end - left_out - usize::from(branches), records.end);
        if branches {
            self.mark(Mark::Record(records.end as u32 - 1));
            let [first, second, ..] = self.allocated.edges(block) else {
                unreachable!("a branch has two edges")
            };
            let (taken, otherwise) = (self.label(first.target), self.label(second.target));
            // If neither follows, the less likely way is the one to take a second jump.
            let detour =
                (next != Some(otherwise) && next != Some(taken) && first.frequency < second.frequency)
                    .then_some(taken);
            self.isa.branch(
                self.allocated.insts[records.end - 1],
                taken,
                otherwise,
                detour.or(next),
                self.out,
            );
            detour.into_iter().for_each(|label| self.out.push(I::jump(label)));
        }
    }

    fn write_prologue(&mut self) {
        self.mark(Mark::Prologue(self.framed.top));
        let first = self.out.remarks.len();
        self.isa.prologue(self.frame, self.out);
        let step = |remark: &(u32, Remark)| {
            if let Remark::Frame(FrameNote::Step(step)) = remark.1 { Some(step) } else { None }
        };
        self.out.prologue.clear();
        self.out.prologue.extend(self.out.remarks[first..].iter().filter_map(step));
        self.has_frame = true;
    }

    /// Writes some records of the block that ends at `end`.
    #[inline]
    fn write_records(&mut self, records: Range<usize>, end: usize) {
        for index in records {
            self.mark(Mark::Record(index as u32));
            self.write_record(index, end);
        }
    }

    #[inline(always)]
    fn write_record(&mut self, index: usize, end: usize) {
        let (insts, inst) = (&self.allocated.insts, &self.allocated.insts[index]);
        if self.code.widest_register > 16 && self.code.leaves_wide_registers(inst) {
            self.isa.leave_wide_registers(self.out);
        }
        let finished = match inst.op {
            pseudo::COUNT.. | pseudo::CALL => *inst,
            pseudo::MOVE => with_recipe(self.code, *inst),
            pseudo::ENTRY => return,
            _ => {
                if std::mem::take(&mut self.has_frame) {
                    self.isa.epilogue(self.frame, self.out);
                }
                if inst.op == pseudo::EPILOGUE { return } else { *inst }
            }
        };
        self.isa.finish(finished, self.frame, || flags_are_live::<I>(&insts[index + 1..end]), self.out);
        if self.code.needs.catches && inst.catches() {
            self.mark(Mark::Other);
            self.isa.after_catching_call(self.out);
        }
    }

    #[inline]
    fn write_jump(&mut self, from: Block, target: Block) {
        if !self.layout.is_copied(self.allocated, self.framed, from, target) {
            self.mark(Mark::Other);
            return self.out.push(I::jump(self.label(target)));
        }
        let mut way = Some(target);
        while let Some(block) = way {
            way = self.layout.onward(self.allocated, block);
            self.write_body(block, 0, way.map(|next| self.label(next)));
        }
    }

    fn write_landing(&mut self, block: Block) {
        let records = self.allocated.blocks[block].insts.range();
        let call = records
            .clone()
            .rfind(|&index| self.allocated.insts[index].catches())
            .expect("the block has such a call");
        self.expect_frame(true);
        // Neither a merged record nor an island of constants crosses a label.
        let start = self.out.new_label();
        self.out.bind(start);
        self.mark(Mark::Landing(call as u32));
        for (area, reg) in [Area::Caught, Area::Clause].into_iter().zip(I::CAUGHT) {
            self.isa.finish(McInst::copy(Operand::from(area), reg, 8), self.frame, || false, self.out);
        }
        self.write_records(call + 1..records.end, records.end);
        self.mark(Mark::Other);
        self.out.push(I::jump(self.label(self.allocated.edges(block)[1].target)));
    }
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
