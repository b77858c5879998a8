//! Fixups and relocations: the fields of encoded instructions that depend on addresses.

use windlass_ir::{Routine, Symbol};

use crate::Operand;

/// How a field is computed from the address of its target plus an addend, and where its bits go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FixupKind {
    /// 32 bits, relative to the field.
    Relative32,
    /// The same in a call, which may go through a stub.
    Call32,
    /// The 26 bits of an AArch64 call, in words, relative to the instruction. It may go through a veneer.
    Call26,
    /// The 21 bits of `adrp`: the target's 4 KiB page, relative to the instruction's.
    Page21,
    /// The target's offset in its page, as the immediate of `add`.
    PageOffset,
    /// The same, as the offset of a 64-bit load.
    PageOffsetLoad,
    /// Part of a system's sequence for thread-local data, which only its linker can fill in.
    ThreadLocal(ThreadLocalPart),
}

/// The fields of the sequences that find thread-local data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ThreadLocalPart {
    /// x86-64 with ELF or Mach-O: 32 bits, relative to the field, to the data's descriptor.
    Descriptor32,
    /// x86-64 with COFF: the data's offset in its section, in 32 bits.
    SectionOffset32,
    /// AArch64: the page of the descriptor, in `adrp`.
    DescriptorPage,
    /// AArch64: its offset in that page, in a load.
    DescriptorLoad,
    /// AArch64 with ELF: the same in `add`.
    DescriptorAdd,
    /// AArch64 with ELF: no bits, but a mark on the call through the descriptor.
    DescriptorCall,
}

impl FixupKind {
    /// Every kind.
    pub const ALL: &[Self] = &{
        use {FixupKind::*, ThreadLocalPart::*};
        [
            Relative32,
            Call32,
            Call26,
            Page21,
            PageOffset,
            PageOffsetLoad,
            ThreadLocal(Descriptor32),
            ThreadLocal(SectionOffset32),
            ThreadLocal(DescriptorPage),
            ThreadLocal(DescriptorLoad),
            ThreadLocal(DescriptorAdd),
            ThreadLocal(DescriptorCall),
        ]
    };

    /// Fills in the field that starts `field` and lies at address `place`, for a `target` that
    /// includes the addend. Says whether that could be done.
    pub fn apply(self, field: &mut [u8], place: u64, target: u64) -> bool {
        let Some(field) = field.first_chunk_mut::<4>() else { return false };
        let fits = |number: i64, bits: u32| number >> (bits - 1) == number >> 63;
        let (distance, pages) =
            (target.wrapping_sub(place) as i64, (target >> 12).wrapping_sub(place >> 12) as i64);
        let (mask, bits, fits) = match self {
            Self::Relative32 | Self::Call32 => (u32::MAX, distance as u32, fits(distance, 32)),
            Self::Call26 => (0x03ff_ffff, (distance >> 2) as u32, fits(distance, 28) && distance % 4 == 0),
            Self::Page21 => {
                (0x60ff_ffe0, (pages as u32 & 3) << 29 | (pages as u32 >> 2 & 0x7ffff) << 5, fits(pages, 21))
            }
            Self::PageOffset => (0xfff << 10, (target as u32) << 10, true),
            Self::PageOffsetLoad => (0x1ff << 10, (target as u32 >> 3) << 10, target.is_multiple_of(8)),
            Self::ThreadLocal(_) => return false,
        };
        if fits {
            *field = (u32::from_le_bytes(*field) & !mask | bits & mask).to_le_bytes();
        }
        fits
    }

    /// Whether the field depends only on the distance to its target, so that moving both changes nothing.
    pub fn is_relative(self) -> bool {
        matches!(self, Self::Relative32 | Self::Call32 | Self::Call26)
    }
}

/// A field of an encoded instruction that depends on an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixup {
    /// Where the field starts; on AArch64, where its instruction does.
    pub offset: u32,
    /// How it is computed.
    pub kind: FixupKind,
    /// The label, symbol, table entry or routine whose address it needs.
    pub target: Operand,
    /// What is added to that address.
    pub addend: i32,
}

/// Encoded instructions, with the fields that are still to be filled in.
#[derive(Clone, Debug, Default)]
pub struct Encoded {
    /// The bytes, with zeros in those fields.
    pub bytes: Vec<u8>,
    /// The fields, in order.
    pub fixups: Vec<Fixup>,
}

/// Something outside a function that its code refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RelocTarget {
    /// A symbol.
    Symbol(Symbol),
    /// The table entry that holds a symbol's address.
    Got(Symbol),
    /// A library routine.
    Routine(Routine),
}

/// A fixup that only a linker or a loader can resolve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reloc {
    /// Where the field starts in the function's code.
    pub offset: u32,
    /// How it is computed.
    pub kind: FixupKind,
    /// Whose address it needs.
    pub target: RelocTarget,
    /// What is added to that address.
    pub addend: i32,
}
