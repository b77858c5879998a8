//! The register allocator: one forward walk over SSA that never goes back on a choice.
//!
//! 1. [`liveness`] finds what is live into each block.
//! 2. [`outlook`] looks backwards, and tells each operand what lies ahead for its value.
//! 3. [`walk`] gives out registers record by record, and [`entry`] picks each block's first state.
//! 4. [`edges`] lists the moves that make each block's last state into its successor's first.
//! 5. [`spills`] picks where each spilled value is stored, and lets values share stack slots.
//! 6. [`assemble`] puts the stream together, with [`moves`] ordering each set of parallel moves.
//!
//! The invariant throughout: a live value is in one register, or in its spill slot, or in both; a
//! constant can be made wherever it is wanted. [`check`] proves the result right, independently.

mod assemble;
mod check;
mod edges;
mod entry;
mod liveness;
mod moves;
mod outlook;
mod spills;
mod state;
mod walk;

use windlass_ir::{Block, PassTimes, Result, Span, Table};

use crate::code::{Code, Exit};
use crate::wrap::Framed;
use crate::{Isa, McInst, RegSet};

pub(crate) use check::check;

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
    fn clobbered(self) -> RegSet {
        self.allocatable - self.preserved
    }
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
    pub fn insts(&self, block: Block) -> &[McInst] {
        &self.insts[self.blocks[block].insts.range()]
    }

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
    spills: spills::Spills,
    sequencer: moves::Sequencer,
}

impl Allocator {
    pub fn run<I: Isa>(
        &mut self,
        code: &Code,
        (registers, framed): (Registers, &Framed),
        out: &mut Allocated,
        times: &mut PassTimes,
    ) -> Result<()> {
        let Self { liveness, outlook, plan, walk, edge_moves, spills, sequencer } = self;
        times.time("liveness", || {
            liveness.compute::<I>(code).map(|()| outlook.compute::<I>(code, liveness))
        })?;
        times.time("allocate", || {
            sequencer.spare_bytes = 0;
            state::Walk::<I>::new(code, (registers, framed), liveness, outlook, plan, walk, sequencer).run();
        });
        times.time("resolve", || {
            edge_moves.compute(code, liveness, plan);
            spills.compute(code, liveness, plan);
            assemble::run::<I>(code, registers, (plan, edge_moves, spills), sequencer, out);
        });
        Ok(())
    }
}
