//! The registers, and the calling conventions.

use windlass_machine::abi::{Classifier, Convention, Counting, Unnamed, VaList};
use windlass_machine::{DwarfRegisters, PReg, RegSet};

pub(crate) const RAX: PReg = PReg::int(0);
pub(crate) const RCX: PReg = PReg::int(1);
pub(crate) const RDX: PReg = PReg::int(2);
pub(crate) const RBX: PReg = PReg::int(3);
pub(crate) const RSP: PReg = PReg::int(4);
pub(crate) const RBP: PReg = PReg::int(5);
pub(crate) const RSI: PReg = PReg::int(6);
pub(crate) const RDI: PReg = PReg::int(7);
pub(crate) const R8: PReg = PReg::int(8);
pub(crate) const R9: PReg = PReg::int(9);
pub(crate) const R11: PReg = PReg::int(11);
const R12: PReg = PReg::int(12);
const R15: PReg = PReg::int(15);

pub(crate) const PINNED: [PReg; 4] = [R15, PReg::int(14), PReg::int(13), R12];

pub(crate) const DWARF: DwarfRegisters = DwarfRegisters {
    number: |reg| match reg.index() {
        low @ ..8 => [0, 2, 1, 3, 7, 6, 4, 5][low],
        high @ ..32 => high as u16,
        _ => 17 + u16::from(reg.number()),
    },
    return_address: 16,
    top_on_entry: (RSP, 8),
    restores_floats: false,
};

/// What both conventions preserve.
const PRESERVED: RegSet = RegSet::of(&[RBX, RBP]).union(RegSet::range(R12, R15));

static XMM: [PReg; 8] = PReg::float(0).sequence();

pub(crate) const ALLOCATABLE: RegSet =
    RegSet::range(RAX, R15).without(RSP).union(RegSet::range(PReg::float(0), PReg::float(15)));

/// The System V convention, on a CPU whose vector registers have `vector_bytes` bytes.
pub(crate) fn system_v(vector_bytes: u32) -> Convention {
    Convention {
        arguments: [&[RDI, RSI, RDX, RCX, R8, R9], &XMM],
        results: [&[RAX, RDX], &XMM[..2]],
        result_pointer: None,
        callee: R11,
        preserved: PRESERVED,
        preserved_float_bytes: 32,
        vector_bytes,
        counting: Counting::Separately,
        even_pairs: false,
        packs_stack: false,
        unnamed: Unnamed::AsNamed,
        classifier: Classifier::Words,
        va_list: Some(VaList { bytes: 24, stack: 8, counters: [0, 4], bases: [16, 16], limits: [48, 176] }),
        red_zone: 128,
        least_stack_bytes: 0,
    }
}

/// The convention of Windows.
pub(crate) fn windows() -> Convention {
    Convention {
        arguments: [&[RCX, RDX, R8, R9], &XMM[..4]],
        results: [&[RAX], &XMM[..1]],
        preserved: PRESERVED.with(RSI).with(RDI).union(RegSet::range(PReg::float(6), PReg::float(15))),
        preserved_float_bytes: 16,
        counting: Counting::ByPosition,
        unnamed: Unnamed::AlsoAsIntegers,
        classifier: Classifier::Size,
        va_list: None,
        red_zone: 0,
        ..system_v(16)
    }
}

/// What `preserve_all` can preserve. Windows's unwinder reaches too little of a frame for two more registers.
pub(crate) fn preservable(is_windows: bool) -> RegSet {
    ALLOCATABLE.without(R11) - if is_windows { RegSet::of(&[RCX, RDX]) } else { RegSet::EMPTY }
}
