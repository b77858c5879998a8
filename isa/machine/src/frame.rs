//! The layout of a function's own part of the stack.
//!
//! From the stack pointer up: outgoing arguments, spill slots, the spare, scratch and caught areas, stack
//! slots from the smallest, and a variadic function's saved arguments. What is used most is thus
//! nearest. The ISA puts saved registers and the return address above that.

use windlass_ir::{Error, ErrorKind, Function, Result, Slot, Table};

use crate::abi::{Convention, Counting, SAVED_BYTES, STACK_ALIGN};
use crate::code::FrameNeeds;
use crate::regalloc::Allocated;
use crate::{Area, Isa, Operand, OperandKind, PReg, RegClass, RegSet};

/// Frames are smaller than this, so that an offset into one fits 32 bits with room to spare.
const LIMIT: u64 = 1 << 30;
const SCRATCH_BYTES: u32 = 32;
const CAUGHT_BYTES: u32 = 16;

/// The stack never grows by more than this without being touched, so that it can't skip its guard page.
pub const PAGE: u32 = 4096;

/// How code finds its frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct Anchors {
    /// The stack pointer, where outgoing arguments start.
    pub stack_pointer: PReg,
    /// The register that the rest is found from.
    pub base: PReg,
    /// How far above that the bottom of the frame is.
    pub bottom: i32,
    /// How far above the bottom the incoming arguments are.
    pub incoming: i32,
}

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
    /// Whether the stack pointer moves, so that only the frame pointer finds the frame.
    pub is_dynamic: bool,
    /// Whether the frame lies below the stack pointer, which then isn't moved for it.
    pub in_red_zone: bool,
    /// The argument registers that the function must store for `va_arg`, each class after the one before.
    saved_argument_regs: [&'static [PReg]; 2],
    /// Where those go, unless that is among the incoming arguments.
    saved_arguments: Option<u32>,
    anchors: Anchors,
    spare: u32,
    spare_bytes: u32,
    scratch: u32,
    caught: u32,
    slots: Table<Slot, u32>,
    by_size: Vec<Slot>,
}

impl Frame {
    /// `red_zone` is how much may be used below the stack pointer.
    pub(crate) fn compute<I: Isa>(
        &mut self,
        function: &Function,
        (convention, red_zone): (&Convention, u32),
        needs: &FrameNeeds,
        allocated: &Allocated,
    ) -> Result<()> {
        (self.saved, self.spare_bytes, self.makes_calls) =
            (allocated.saved, allocated.spare_bytes, needs.makes_calls);
        (self.has_frame_pointer, self.is_dynamic) = (needs.frame_pointer, needs.moves_stack_pointer);
        self.align = needs.outgoing_align.max(if needs.frame_pointer { STACK_ALIGN } else { 8 });

        let mut end = 0u64;
        let mut reserve = |size: u32, align: u32| {
            let start = (end + u64::from(align - 1)) & !u64::from(align - 1);
            end = start + u64::from(size);
            start as u32
        };
        reserve(needs.outgoing_bytes, 1);
        self.outgoing = reserve(allocated.spill_bytes, self.align);
        self.spare = reserve(2 * self.spare_bytes, 8);
        self.scratch = reserve(if needs.uses_scratch { SCRATCH_BYTES } else { 0 }, 8);
        self.caught = reserve(if needs.catches { CAUGHT_BYTES } else { 0 }, 8);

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
        (self.saved_argument_regs, self.saved_arguments) = match convention.counting {
            _ if !needs.saves_arguments => Default::default(),
            Counting::ByPosition => ([convention.arguments[0], &[]], None),
            _ => {
                self.align = self.align.max(STACK_ALIGN);
                let size = convention
                    .arguments
                    .iter()
                    .zip(SAVED_BYTES)
                    .map(|(regs, bytes)| regs.len() as u32 * bytes)
                    .sum();
                (convention.arguments, Some(reserve(size, STACK_ALIGN)))
            }
        };
        if end >= LIMIT {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("its frame would take {end} bytes, and the limit is 1 GiB"),
            ));
        }
        // Windows's unwinder finds a saved vector register only at a multiple of its size.
        let saves_vectors =
            convention.preserved_float_bytes > 8 && !(self.saved & RegClass::Float.regs()).is_empty();
        self.align = self.align.max(if saves_vectors { STACK_ALIGN } else { 8 });
        self.size = (end as u32).next_multiple_of(if saves_vectors { STACK_ALIGN } else { 8 });
        self.in_red_zone = !self.makes_calls && !self.is_dynamic && self.size + 8 <= red_zone;
        self.anchors = I::anchors(self);
        Ok(())
    }

    /// The register and the offset that an operand stands for, if it is a place on the stack.
    #[inline]
    pub fn address(&self, operand: Operand) -> Option<(PReg, i32)> {
        if !operand.is_on_stack() {
            return None;
        }
        let Anchors { stack_pointer, base, bottom, incoming } = self.anchors;
        let offset = match operand.kind() {
            OperandKind::Spill(place) => self.outgoing + 8 * place,
            OperandKind::Slot(slot) => self.slots[slot],
            OperandKind::Area(Area::Outgoing) => return Some((stack_pointer, 0)),
            OperandKind::Area(Area::Parked) => self.spare,
            OperandKind::Area(Area::Borrowed) => self.spare + self.spare_bytes,
            OperandKind::Area(Area::Scratch) => self.scratch,
            OperandKind::Area(Area::Caught) => self.caught,
            OperandKind::Area(Area::Clause) => self.caught + 8,
            OperandKind::Area(Area::SavedArguments) => self.saved_arguments.unwrap_or(incoming as u32),
            _ => incoming as u32,
        };
        Some((base, bottom + offset as i32))
    }

    /// How far a place in the frame is from where the stack pointer was before the call to the function.
    pub fn offset_from_top(&self, operand: Operand) -> Option<i32> {
        self.address(operand).map(|(_, offset)| offset - self.anchors.bottom - self.anchors.incoming)
    }

    /// The argument registers that the prologue must store in [`Area::SavedArguments`], each with its size and offset.
    pub fn arguments_to_save(&self) -> impl Iterator<Item = (PReg, u8, u32)> {
        let sized = self
            .saved_argument_regs
            .into_iter()
            .zip(SAVED_BYTES)
            .flat_map(|(regs, bytes)| regs.iter().map(move |&reg| (reg, bytes)));
        sized.scan(0, |end, (reg, bytes)| Some((reg, bytes as u8, std::mem::replace(end, *end + bytes))))
    }

    /// Whether the prologue only saves registers and moves the stack pointer, so that it can stand anywhere.
    pub(crate) fn is_simple(&self) -> bool {
        self.size < PAGE / 2 && !self.is_dynamic && self.arguments_to_save().next().is_none()
    }
}
