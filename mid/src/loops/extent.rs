//! The bytes that a loop's access goes over, and the test that two such ranges are apart.

use crate::scev::{Scev, Sign, Sum};

/// How wide the count of a loop is, if anything is checked of its extents.
const COUNT_BITS: u32 = 32;

/// A count that is narrow enough for extents to fit 64 bits, and a sum that is negative unless it is the true one.
pub(super) fn short_count(scev: &mut Scev<'_>, count: &Sum) -> (Sum, Sum) {
    (scev.wrap(count, COUNT_BITS, Sign::Unsigned), -count + Sign::Unsigned.range(COUNT_BITS).greatest)
}

pub(super) struct Extent {
    lowest: Sum,
    length: Sum,
}

impl Extent {
    /// That of `size` bytes which move by `step`, `count` times.
    pub(super) fn of(start: &Sum, step: i128, size: i128, count: &Sum) -> Option<Self> {
        Some(Self { lowest: start + &count.scaled(step.min(0))?, length: count.scaled(step.abs())? + size })
    }

    /// A sum that is negative if they overlap. The other's last byte must be past this, counting round the address space.
    pub(super) fn misses(&self, scev: &mut Scev<'_>, other: &Self) -> Sum {
        let overhang = &other.length - 1;
        scev.wrap(&(&other.lowest - &self.lowest + &overhang), 64, Sign::Unsigned) - &self.length - &overhang
    }
}
