//! The quick allocator, for `O0` and for functions too tangled for the other. Its cost is linear.
//!
//! A *region* is a run of blocks that is entered only at its top. A value that stays in its region
//! is *local*. Any other, and every block parameter, has one *home* for the whole of its life.
//!
//! 1. [`lives`] gives each value one interval of positions, which covers every cycle that it is live round.
//! 2. [`homes`] scans the intervals of those that need a home. The most used get registers, and the rest slots.
//! 3. [`walk`] gives the locals whatever registers are left, and caches other values in them.
//!
//! The invariant: between regions every live value is at home, so an edge only has to move its arguments.

mod homes;
mod lives;
mod walk;

use windlass_ir::PassTimes;

use super::moves::Sequencer;
use super::slots::SlotPool;
use super::{Allocated, Registers};
use crate::Isa;
use crate::code::Code;

/// The allocator's memory, kept from one function to the next.
#[derive(Default)]
pub(crate) struct QuickAllocator {
    lives: lives::Lives,
    slots: SlotPool,
    sequencer: Sequencer,
}

impl QuickAllocator {
    pub fn run<I: Isa>(
        &mut self,
        code: &Code,
        registers: Registers,
        out: &mut Allocated,
        times: &mut PassTimes,
    ) {
        let Self { lives, slots, sequencer } = self;
        slots.reset(code);
        sequencer.spare_bytes = 0;
        times.time("liveness", || {
            lives.compute::<I>(code);
            homes::assign(code, registers, lives, slots);
        });
        times.time("allocate", || walk::run::<I>(code, registers, lives, (slots, sequencer), out));
        (out.spill_bytes, out.spare_bytes) = (slots.bytes, sequencer.spare_bytes);
    }
}
