//! The machine combiner: what selection can't see, because it lies between tiles or between blocks.
//!
//! Records are still in SSA form. The stages here find the candidates, and the ISA says what its rows make of each.
//!
//! - [`widths`] finds how many bits of each register can be set.
//! - [`values`] drops the extensions and copies that change nothing, and merges a producer into its one user.
//! - [`flags`] drops the comparisons whose flags are there already.
//!
//! Read-modify-write forms and `ccmp` chains are tiles. Pairs and post-increments need physical registers, so the ISA
//! makes them as it finishes records.

mod flags;
mod values;
mod widths;

pub(crate) use flags::reuse_flags;
pub(crate) use values::Combiner;

/// How a record's result repeats the one register that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repetition {
    /// It has so many of its low bits, and zeros above.
    ZeroExtended(u8),
    /// It has some of its low bits, and the highest of those above.
    SignExtended,
    /// It has the same first bytes, under another size.
    View,
}
