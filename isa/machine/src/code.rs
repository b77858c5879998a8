//! A function as records: what selection makes and the allocator reads.
//!
//! Blocks are numbered in an order in which each follows its dominators and every loop is
//! contiguous, so an edge is a back edge exactly when it doesn't lead to a higher number.

use windlass_ir::{Block, Groups, Slot, Span, Table, Value};

use crate::{Isa, Label, McInst, PReg, RegClass, RegSet, VReg, pseudo};

/// How control leaves a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Exit {
    /// By its one edge, with no record for that.
    #[default]
    Jump,
    /// By its first edge if the condition of its last record holds, and else by its second.
    Branch,
    /// As its last record says: through a table, or by no edge at all.
    Explicit,
    /// By its first edge, or by its second if its call that catches has unwound. It has no record for that.
    Landing,
}

/// What holds a record in its place, besides its operands. A tile's first record speaks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tie {
    /// It is in the tile of the record before.
    Glued,
    Free,
    /// It passes no effect.
    Reads,
    /// It passes nothing that reads or is an effect.
    Effect,
    /// Nothing passes it.
    Barrier,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BlockInfo {
    pub insts: Span,
    pub params: Span,
    pub edges: Span,
    pub exit: Exit,
    pub frequency: f32,
    /// The immediate dominator. The entry is its own.
    pub idom: Block,
    /// The blocks of the innermost loop around this one, from its header; empty outside loops.
    pub in_loop: Span,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct EdgeInfo {
    pub source: Block,
    pub target: Block,
    pub args: Span,
    pub frequency: f32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct VRegInfo {
    pub class: RegClass,
    /// How much of a register a copy must carry: 4, 8, 16 or 32 bytes.
    pub bytes: u8,
    /// For a constant, the index of its recipe. A constant has no definition and no spill slot.
    pub recipe: Option<u32>,
}

/// The registers that an entry, a call or a return reads and writes, as spans of [`Code::pinned`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub uses: Span,
    pub defs: Span,
    pub sparing: Sparing,
}

/// The registers that one call preserves beyond those that all do, and how many bytes of each.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sparing {
    pub regs: RegSet,
    pub bytes: u8,
}

/// Code that traps, out of line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trap {
    pub label: Label,
    /// The `trap_if` that it is for, and the block of that.
    pub maker: Value,
    pub block: Block,
}

/// A table of offsets to the targets of a block's edges.
#[derive(Clone, Copy, Debug)]
pub(crate) struct JumpTable {
    pub label: Label,
    pub block: Block,
    /// Each entry's edge, counted within the block, as a span of [`Code::table_entries`].
    pub entries: Span,
}

/// An entry of the constant pool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Constant {
    pub label: Label,
    /// Sixteen bytes each.
    pub bits: [u128; 2],
    pub bytes: u8,
}

/// What selection learns that the frame must provide.
#[derive(Clone, Debug, Default)]
pub(crate) struct FrameNeeds {
    pub used_slots: Table<Slot, bool>,
    pub outgoing_bytes: u32,
    pub outgoing_align: u32,
    pub makes_calls: bool,
    pub calls_returns_twice: bool,
    pub clobbered_by_calls: RegSet,
    pub frame_pointer: bool,
    /// Whether the stack pointer isn't a fixed distance from the frame.
    pub moves_stack_pointer: bool,
    pub uses_scratch: bool,
    pub saves_arguments: bool,
    pub catches: bool,
    /// Whether an instruction other than a test traps on purpose.
    pub faults: bool,
    /// The preserved registers that a routine which is done in line uses.
    pub borrowed: RegSet,
    /// How many registers must be pinned.
    pub pinned: u32,
}

#[derive(Default)]
pub(crate) struct Code {
    pub insts: Vec<McInst>,
    /// The instruction that each record was made for, in a function that has [notes](crate::notes) on them.
    pub makers: Vec<Value>,
    /// One for each record, if they are to be scheduled.
    pub ties: Vec<Tie>,
    pub blocks: Table<Block, BlockInfo>,
    pub edges: Vec<EdgeInfo>,
    /// The edges into each block, by their indices, once [`find_preds`](Self::find_preds) has run.
    pub preds: Groups<Block, u32>,
    /// Block parameters and edge arguments.
    pub lists: Vec<VReg>,
    pub vregs: Table<VReg, VRegInfo>,
    /// Records that make the constant in their slot 0 out of nothing.
    pub recipes: Vec<McInst>,
    pub transfers: Vec<Transfer>,
    pub pinned: Vec<(VReg, PReg)>,
    pub constants: Vec<Constant>,

    pub tables: Vec<JumpTable>,
    /// Tables of constants, whose words are among the entries too.
    pub data: Vec<(Label, Span)>,
    pub table_entries: Vec<u32>,
    pub traps: Vec<Trap>,
    pub label_count: u32,
    /// The most bytes that any float register holds.
    pub widest_register: u8,
    /// The registers that records in loops must have, and that other values had better keep out of.
    pub named_in_loops: RegSet,
    pub needs: FrameNeeds,
}

impl Code {
    /// Whether a record is a call or a return that passes nothing wider than 16 bytes.
    pub fn leaves_wide_registers(&self, inst: &McInst) -> bool {
        let is_narrow = |pins: &[(VReg, PReg)]| pins.iter().all(|pin| self.vregs[pin.0].bytes <= 16);
        inst.op != pseudo::ENTRY && self.transfer(inst).is_some_and(|[uses, _]| is_narrow(uses))
    }

    pub fn clear(&mut self, slots: usize) {
        self.insts.clear();
        self.makers.clear();
        self.ties.clear();
        self.blocks.clear();
        self.edges.clear();
        self.lists.clear();
        self.vregs.clear();
        self.recipes.clear();
        self.transfers.clear();
        self.pinned.clear();
        self.constants.clear();
        self.tables.clear();
        self.data.clear();
        self.table_entries.clear();
        self.traps.clear();
        (self.label_count, self.widest_register, self.named_in_loops) = (0, 8, RegSet::EMPTY);
        self.needs =
            FrameNeeds { used_slots: std::mem::take(&mut self.needs.used_slots), ..FrameNeeds::default() };
        self.needs.used_slots.reset(slots, false);
    }

    pub fn find_named_registers<I: Isa>(&mut self) {
        let looped = self.blocks.iter().filter(|block| block.in_loop.len != 0 && block.frequency > 1.0);
        let records = looped.flat_map(|block| &self.insts[block.insts.range()]);
        self.named_in_loops = records.fold(RegSet::EMPTY, |named, inst| named | I::shape(inst.op).reserved);
    }

    /// Visits each use of a register: by a record, an edge or a transfer.
    #[inline]
    pub fn for_each_use<I: Isa>(&self, visit: impl FnMut(VReg)) {
        let read =
            self.insts.iter().flat_map(|inst| inst.vregs(I::shape(inst.op).uses)).map(|operand| operand.1);
        let passed = self.edges.iter().flat_map(|edge| self.args(edge)).copied();
        let given = self.transfers.iter().flat_map(|transfer| &self.pinned[transfer.uses.range()]);
        read.chain(passed).chain(given.map(|pin| pin.0)).for_each(visit);
    }

    pub fn find_preds(&mut self) {
        // Edges were recorded from the last block to the first.
        let edges = self.edges.iter().enumerate().rev().map(|(index, edge)| (edge.target, index as u32));
        self.preds.rebuild(self.blocks.len(), edges);
    }

    #[inline]
    pub fn params(&self, block: Block) -> &[VReg] {
        &self.lists[self.blocks[block].params.range()]
    }

    #[inline]
    pub fn edges(&self, block: Block) -> &[EdgeInfo] {
        &self.edges[self.blocks[block].edges.range()]
    }

    #[inline]
    pub fn args(&self, edge: &EdgeInfo) -> &[VReg] {
        &self.lists[edge.args.range()]
    }

    #[inline]
    pub fn is_constant(&self, vreg: VReg) -> bool {
        self.vregs[vreg].recipe.is_some()
    }

    #[inline]
    pub fn is_header(&self, block: Block) -> bool {
        let blocks = self.blocks[block].in_loop;
        blocks.len != 0 && blocks.start == block.as_u32()
    }

    /// What a record with a transfer spares.
    #[inline]
    pub fn sparing(&self, inst: &McInst) -> Sparing {
        self.transfers[inst.slots[1].as_number() as usize].sparing
    }

    /// The registers that a record reads and writes by a transfer.
    #[inline]
    pub fn transfer(&self, inst: &McInst) -> Option<[&[(VReg, PReg)]; 2]> {
        pseudo::is_transfer(inst.op).then(|| {
            let Transfer { uses, defs, .. } = self.transfers[inst.slots[1].as_number() as usize];
            [&self.pinned[uses.range()], &self.pinned[defs.range()]]
        })
    }
}
