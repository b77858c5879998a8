//! The layout of a function's own part of the stack.
//!
//! From the stack pointer up: outgoing arguments, spill slots, the two spare areas, stack slots from
//! the smallest, and a variadic function's saved arguments. What is used most is thus nearest. The
//! ISA puts saved registers and the return address above that.

use windlass_ir::{Error, ErrorKind, Function, Result, Slot, Table};

use crate::abi::{Convention, STACK_ALIGN};
use crate::code::FrameNeeds;
use crate::regalloc::Allocated;
use crate::{Area, Operand, OperandKind, RegSet};

/// Frames are smaller than this, so that an offset into one fits 32 bits with room to spare.
const LIMIT: u64 = 1 << 30;

/// Where everything is in a function's frame.
#[derive(Default)]
pub struct Frame {
    /// The bytes below the saved registers, a multiple of 8.
    pub size: u32,
    /// The alignment that the bottom of the frame needs.
    pub align: u32,
    /// The bytes at the bottom that calls take their stack arguments from, a multiple of `align`.
    pub outgoing: u32,
    /// The preserved registers that the function must save.
    pub saved: RegSet,
    /// Whether the function makes calls.
    pub makes_calls: bool,
    /// Whether it keeps a frame pointer.
    pub has_frame_pointer: bool,
    /// Whether it must store its argument registers for `va_arg`.
    pub saves_arguments: bool,
    spare: u32,
    spare_bytes: u32,
    saved_arguments: u32,
    slots: Table<Slot, u32>,
    by_size: Vec<Slot>,
}

impl Frame {
    pub(crate) fn compute(
        &mut self,
        function: &Function,
        convention: &Convention,
        needs: &FrameNeeds,
        allocated: &Allocated,
    ) -> Result<()> {
        (self.saved, self.spare_bytes) = (allocated.saved, allocated.spare_bytes);
        (self.makes_calls, self.has_frame_pointer) = (needs.makes_calls, needs.frame_pointer);
        self.saves_arguments = needs.saves_arguments;
        self.align = needs.outgoing_align.max(if needs.frame_pointer { STACK_ALIGN } else { 8 });

        let mut end = 0u64;
        let mut reserve = |size: u32, align: u32| {
            let start = end.next_multiple_of(align.into());
            end = start + u64::from(size);
            start as u32
        };
        reserve(needs.outgoing_bytes, 1);
        self.outgoing = reserve(allocated.spill_bytes, self.align);
        self.spare = reserve(2 * self.spare_bytes, 8);

        self.slots.reset(function.slots.len(), 0);
        self.by_size.clear();
        self.by_size.extend(function.slots.keys().filter(|&slot| needs.used_slots[slot]));
        self.by_size.sort_by_key(|&slot| function.slots[slot].size);
        for &slot in &self.by_size {
            let info = function.slots[slot];
            // Distinct slots have distinct addresses, even empty ones.
            self.slots[slot] = reserve(info.size.max(1), info.align);
            self.align = self.align.max(info.align);
        }
        if needs.saves_arguments {
            let [ints, floats] = convention.arguments.map(|regs| regs.len() as u32);
            self.saved_arguments = reserve(8 * ints + 16 * floats, STACK_ALIGN);
            self.align = self.align.max(STACK_ALIGN);
        }
        if end >= LIMIT {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("its frame would take {end} bytes, and the limit is 1 GiB"),
            ));
        }
        self.size = (end as u32).next_multiple_of(8);
        Ok(())
    }

    /// How far above the bottom of the frame an operand is, if it is in the frame.
    #[inline]
    pub fn offset(&self, operand: Operand) -> Option<u32> {
        Some(match operand.kind() {
            OperandKind::Slot(slot) => self.slots[slot],
            OperandKind::Spill(place) => self.outgoing + 8 * place,
            OperandKind::Area(Area::Outgoing) => 0,
            OperandKind::Area(Area::Parked) => self.spare,
            OperandKind::Area(Area::Borrowed) => self.spare + self.spare_bytes,
            OperandKind::Area(Area::SavedArguments) => self.saved_arguments,
            _ => return None,
        })
    }
}
