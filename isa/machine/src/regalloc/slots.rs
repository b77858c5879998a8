//! Spill slots, each of which is given out again once its last holder's life is over.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::code::Code;
use crate::{Operand, OperandKind};

/// The size of the smallest slot. Spills and reloads always carry that much.
pub(super) const SLOT_UNIT: u32 = 8;

#[derive(Default)]
pub(super) struct SlotPool {
    pub bytes: u32,
    /// For each size, where each slot's holder ends and the slot's offset in units.
    held: [BinaryHeap<Reverse<(u32, u32)>>; 3],
    reuses: bool,
}

impl SlotPool {
    pub fn reset(&mut self, code: &Code) {
        // After a second return, a slot is read again that the code in between thought was free.
        (self.bytes, self.reuses) = (0, !code.needs.calls_returns_twice);
        self.retire_all();
    }

    /// Keeps the slots given so far from being given again.
    pub fn retire_all(&mut self) {
        self.held.iter_mut().for_each(BinaryHeap::clear);
    }

    /// A slot for the positions from `start` to `end`. No start comes before an earlier one.
    pub fn take(&mut self, bytes: u32, start: u32, end: u32) -> Operand {
        let bytes = bytes.max(SLOT_UNIT);
        let held = &mut self.held[(bytes / SLOT_UNIT).ilog2() as usize];
        if let Some(mut first) = held.peek_mut().filter(|first| first.0.0 <= start && self.reuses) {
            first.0.0 = end;
            return OperandKind::Spill(first.0.1).into();
        }
        let place = self.bytes / SLOT_UNIT;
        self.bytes += bytes;
        held.push(Reverse((end, place)));
        OperandKind::Spill(place).into()
    }
}
