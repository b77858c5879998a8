//! The full register allocator: one forward walk over SSA that never goes back on a choice.
//!
//! 1. [`liveness`] finds what is live into each block.
//! 2. [`outlook`] looks backwards, and tells each operand what lies ahead for its value.
//! 3. [`walk`] gives out registers record by record, and [`entry`] picks each block's first state.
//! 4. [`edges`] lists the moves that make each block's last state into its successor's first.
//! 5. [`stores`] picks where each spilled value is stored, and [`spills`] lets values share stack slots.
//! 6. [`assemble`] puts the stream together, with [`moves`] ordering each set of parallel moves.
//!
//! The invariant throughout: a live value is in one register, or in its spill slot, or in both; a
//! constant can be made wherever it is wanted. [`check`] proves the result right, independently.
//!
//! [`quick`] is the other allocator, whose result has the same form.

mod assemble;
mod edges;
mod entry;
mod liveness;
mod moves;
mod outlook;
mod quick;
mod slots;
mod spills;
mod state;
mod stores;
mod trace;
mod votes;
mod walk;

use windlass_ir::{Block, EntityRef, PassTimes, Span, Table};

use crate::code::{Code, Exit, VRegInfo};
use crate::wrap::Framed;
use crate::{Isa, McInst, RegSet};

pub(crate) use quick::QuickAllocator;
pub(crate) use trace::{Holdings, Tracer, check};

/// The registers that one function may use.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Registers {
    pub allocatable: RegSet,
    /// Those that calls preserve, and that the function must therefore save before it uses them.
    pub preserved: RegSet,
    /// How many bytes calls preserve of a float register.
    pub preserved_float_bytes: u8,
}

impl Registers {
    #[inline]
    fn clobbered(self) -> RegSet {
        self.allocatable - self.preserved
    }

    /// Those that could hold a value.
    #[inline]
    fn fitting(self, value: VRegInfo) -> RegSet {
        let is_too_wide = value.bytes > self.preserved_float_bytes.max(8);
        (if is_too_wide { self.clobbered() } else { self.allocatable }) & value.class.regs()
    }
}

/// A number for the point before record `index` of `block`. Each block starts one before its first
/// record, and its edges leave where one more would be.
#[inline]
fn position(block: Block, index: usize) -> u32 {
    (index + 2 * block.index() + 1) as u32
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AllocatedBlock {
    pub insts: Span,
    pub edges: Span,
    pub exit: Exit,
    pub frequency: f32,
    /// The block of the input that this one is, or whose edge it lies on.
    pub origin: Block,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AllocatedEdge {
    pub target: Block,
    pub frequency: f32,
    /// The edge of the input that ends where this one does, unless this one leads to its moves.
    pub completes: Option<u32>,
}

/// A function over physical registers. Its first blocks are the input's, and the rest hold moves on edges.
///
/// A move from a virtual register stands for that constant's recipe.
#[derive(Default)]
pub(crate) struct Allocated {
    pub insts: Vec<McInst>,
    pub blocks: Table<Block, AllocatedBlock>,
    pub edges: Vec<AllocatedEdge>,
    /// The preserved registers that the function overwrites.
    pub saved: RegSet,
    pub spill_bytes: u32,
    /// The size of each of the two areas that moves may need.
    pub spare_bytes: u32,
}

impl Allocated {
    fn begin(&mut self, code: &Code) {
        self.insts.clear();
        self.blocks.reset(code.blocks.len(), AllocatedBlock::default());
        self.edges.clear();
        self.edges.extend((0..code.edges.len() as u32).zip(&code.edges).map(|(index, edge)| AllocatedEdge {
            target: edge.target,
            frequency: edge.frequency,
            completes: Some(index),
        }));
    }

    /// Gives a block the records from `start` on.
    #[inline]
    fn end_block(&mut self, code: &Code, origin: Block, start: usize) {
        let (info, insts) = (&code.blocks[origin], Span::new(start, self.insts.len()));
        self.blocks[origin] =
            AllocatedBlock { insts, edges: info.edges, exit: info.exit, frequency: info.frequency, origin };
    }

    /// Puts the records from `start` on, if there are any, in a new block on an edge.
    fn split_edge(&mut self, code: &Code, edge: usize, start: usize) {
        if self.insts.len() == start {
            return;
        }
        let onward = self.edges[edge];
        self.edges[edge] = AllocatedEdge { target: Block::new(self.blocks.len()), completes: None, ..onward };
        self.blocks.push(AllocatedBlock {
            insts: Span::new(start, self.insts.len()),
            edges: Span::append(&mut self.edges, [onward]),
            exit: Exit::Jump,
            frequency: onward.frequency,
            origin: code.edges[edge].source,
        });
    }

    #[inline]
    pub fn insts(&self, block: Block) -> &[McInst] {
        &self.insts[self.blocks[block].insts.range()]
    }

    #[inline]
    pub fn edges(&self, block: Block) -> &[AllocatedEdge] {
        &self.edges[self.blocks[block].edges.range()]
    }
}

/// The allocator's memory, kept from one function to the next.
#[derive(Default)]
pub(crate) struct Allocator {
    liveness: liveness::Liveness,
    outlook: outlook::Outlook,
    plan: state::Plan,
    walk: state::Scratch,
    edge_moves: edges::EdgeMoves,
    stores: stores::Stores,
    spills: spills::Spills,
    sequencer: moves::Sequencer,
}

impl Allocator {
    /// Says whether the function is within the budget for liveness. If not, nothing has been allocated.
    pub fn run<I: Isa>(
        &mut self,
        code: &Code,
        (registers, framed): (Registers, &Framed),
        out: &mut Allocated,
        times: &mut PassTimes,
    ) -> bool {
        let Self { liveness, outlook, plan, walk, edge_moves, stores, spills, sequencer } = self;
        if !times.time("liveness", || liveness.compute::<I>(code)) {
            return false;
        }
        times.time("outlook", || outlook.compute::<I>(code, liveness));
        times.time("allocate", || {
            sequencer.spare_bytes = 0;
            state::Walk::<I>::new(code, (registers, framed), liveness, outlook, plan, walk, sequencer).run();
        });
        times.time("resolve", || {
            edge_moves.compute(code, liveness, plan);
            if stores.choose(code, liveness, plan) {
                edge_moves.compute(code, liveness, plan);
            }
            spills.compute(code, liveness, plan);
            assemble::run::<I>(code, registers, (plan, edge_moves, spills), sequencer, out);
        });
        true
    }
}
