//! The registers, and the calling conventions.

use windlass_machine::abi::{Classifier, Convention, Counting, Unnamed, VaList};
use windlass_machine::{DwarfRegisters, PReg, RegSet};

pub(crate) const X15: PReg = PReg::int(15);
/// The two registers that are never allocated, so that any record can become several.
pub(crate) const X16: PReg = PReg::int(16);
pub(crate) const X17: PReg = PReg::int(17);
pub(crate) const FP: PReg = PReg::int(29);
pub(crate) const LR: PReg = PReg::int(30);
/// One number is both of these, and each field of an instruction says which.
pub(crate) const SP: PReg = PReg::int(31);
pub(crate) const ZR: PReg = PReg::int(31);

pub(crate) const DWARF: DwarfRegisters = DwarfRegisters {
    number: |reg| u16::from(reg.number()) + 64 * reg.class() as u16,
    return_address: LR.number() as u16,
    top_on_entry: (SP, 0),
    restores_floats: true,
};

const PRESERVED_INTS: RegSet = RegSet::range(PReg::int(19), PReg::int(28));

pub(crate) const PINNED: [PReg; 4] = [PReg::int(28), PReg::int(27), PReg::int(26), PReg::int(25)];

/// `x18` belongs to the system.
pub(crate) const ALLOCATABLE: RegSet = RegSet::range(PReg::int(0), X15)
    .union(PRESERVED_INTS)
    .union(RegSet::range(PReg::float(0), PReg::float(31)));

static INTS: [PReg; 8] = PReg::int(0).sequence();
static FLOATS: [PReg; 8] = PReg::float(0).sequence();

/// The standard convention, AAPCS64.
pub(crate) fn standard() -> Convention {
    Convention {
        arguments: [&INTS, &FLOATS],
        results: [&INTS, &FLOATS],
        result_pointer: Some(PReg::int(8)),
        callee: PReg::int(9),
        preserved: PRESERVED_INTS.union(RegSet::range(PReg::float(8), PReg::float(15))),
        preserved_float_bytes: 8,
        vector_bytes: 16,
        counting: Counting::UntilOverflow,
        even_pairs: true,
        packs_stack: false,
        unnamed: Unnamed::AsNamed,
        classifier: Classifier::Homogeneous,
        va_list: Some(VaList { bytes: 32, stack: 0, counters: [24, 28], bases: [8, 16], limits: [0, 0] }),
        red_zone: 0,
        least_stack_bytes: 0,
    }
}

/// Apple's variant of it.
pub(crate) fn apple() -> Convention {
    Convention {
        even_pairs: false,
        packs_stack: true,
        unnamed: Unnamed::OnStack,
        va_list: None,
        red_zone: 128,
        ..standard()
    }
}
