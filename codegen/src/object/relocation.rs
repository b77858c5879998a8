//! Each format's relocation for each kind of fixup. `object` then applies the format's rules for addends.

use object::{RelocationFlags, elf, macho, pe};
use windlass_machine::syntax::ObjectFormat;
use windlass_machine::{FixupKind, ThreadLocalPart};

/// `to_entry` says that the target is the table entry of a symbol.
pub(super) fn flags(format: ObjectFormat, kind: FixupKind, to_entry: bool) -> RelocationFlags {
    match format {
        ObjectFormat::MachO => {
            let (r_type, r_pcrel) = mach_type(kind, to_entry);
            RelocationFlags::MachO { r_type, r_pcrel, r_length: 2 }
        }
        ObjectFormat::Coff if matches!(kind, FixupKind::ThreadLocal(_)) => {
            RelocationFlags::Coff { typ: pe::IMAGE_REL_AMD64_SECREL }
        }
        ObjectFormat::Coff => RelocationFlags::Coff { typ: pe::IMAGE_REL_AMD64_REL32 },
        _ => RelocationFlags::Elf { r_type: elf_type(kind, to_entry) },
    }
}

fn elf_type(kind: FixupKind, to_entry: bool) -> elf::RelocationType {
    use ThreadLocalPart::*;
    match (kind, to_entry) {
        (FixupKind::Relative32, false) => elf::R_X86_64_PC32,
        (FixupKind::Relative32, true) => elf::R_X86_64_REX_GOTPCRELX,
        (FixupKind::Call32, _) => elf::R_X86_64_PLT32,
        (FixupKind::Call26, _) => elf::R_AARCH64_CALL26,
        (FixupKind::Page21, false) => elf::R_AARCH64_ADR_PREL_PG_HI21,
        (FixupKind::Page21, true) => elf::R_AARCH64_ADR_GOT_PAGE,
        (FixupKind::PageOffset, _) => elf::R_AARCH64_ADD_ABS_LO12_NC,
        (FixupKind::PageOffsetLoad, _) => elf::R_AARCH64_LD64_GOT_LO12_NC,
        (FixupKind::ThreadLocal(Descriptor32 | SectionOffset32), _) => elf::R_X86_64_TLSGD,
        (FixupKind::ThreadLocal(DescriptorPage), _) => elf::R_AARCH64_TLSDESC_ADR_PAGE21,
        (FixupKind::ThreadLocal(DescriptorLoad), _) => elf::R_AARCH64_TLSDESC_LD64_LO12,
        (FixupKind::ThreadLocal(DescriptorAdd), _) => elf::R_AARCH64_TLSDESC_ADD_LO12,
        (FixupKind::ThreadLocal(DescriptorCall), _) => elf::R_AARCH64_TLSDESC_CALL,
    }
}

/// The type, and whether it is relative.
fn mach_type(kind: FixupKind, to_entry: bool) -> (macho::RelocationType, bool) {
    use ThreadLocalPart::*;
    match (kind, to_entry) {
        (FixupKind::Relative32, false) => (macho::X86_64_RELOC_SIGNED, true),
        (FixupKind::Relative32, true) => (macho::X86_64_RELOC_GOT_LOAD, true),
        (FixupKind::Call32, _) => (macho::X86_64_RELOC_BRANCH, true),
        (FixupKind::Call26, _) => (macho::ARM64_RELOC_BRANCH26, true),
        (FixupKind::Page21, false) => (macho::ARM64_RELOC_PAGE21, true),
        (FixupKind::Page21, true) => (macho::ARM64_RELOC_GOT_LOAD_PAGE21, true),
        (FixupKind::PageOffset, _) => (macho::ARM64_RELOC_PAGEOFF12, false),
        (FixupKind::PageOffsetLoad, _) => (macho::ARM64_RELOC_GOT_LOAD_PAGEOFF12, false),
        (FixupKind::ThreadLocal(Descriptor32 | SectionOffset32), _) => (macho::X86_64_RELOC_TLV, true),
        (FixupKind::ThreadLocal(DescriptorPage), _) => (macho::ARM64_RELOC_TLVP_LOAD_PAGE21, true),
        (FixupKind::ThreadLocal(DescriptorLoad | DescriptorAdd | DescriptorCall), _) => {
            (macho::ARM64_RELOC_TLVP_LOAD_PAGEOFF12, false)
        }
    }
}
