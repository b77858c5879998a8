//! Intervals of integers, and those that bits can be read as.

use std::cmp::Ordering;

use windlass_ir::{IntCond, Opcode, Type};

/// How bits are read as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Sign {
    Signed,
    Unsigned,
}

impl Sign {
    pub(crate) const BOTH: [Self; 2] = [Self::Signed, Self::Unsigned];

    pub(crate) fn of(cond: IntCond) -> Self {
        if cond.is_signed() { Self::Signed } else { Self::Unsigned }
    }

    pub(crate) fn other(self) -> Self {
        if self == Self::Signed { Self::Unsigned } else { Self::Signed }
    }

    #[inline]
    pub(crate) fn range(self, bits: u32) -> Range {
        let least = if self == Self::Signed { -1 << (bits - 1) } else { 0 };
        Range { least, greatest: least + (1 << bits) - 1 }
    }

    /// What makes integers of one type those of another, unless they are as wide.
    pub(crate) fn cast(self, from: Type, to: Type) -> Option<Opcode> {
        match from.lane_bits().cmp(&to.lane_bits()) {
            Ordering::Equal => None,
            Ordering::Greater => Some(Opcode::Trunc),
            Ordering::Less => Some(if self == Self::Signed { Opcode::Sext } else { Opcode::Zext }),
        }
    }

    /// The number in range that has the same low bits.
    #[inline]
    pub(crate) fn wrap(self, number: i128, bits: u32) -> i128 {
        let least = self.range(bits).least;
        least + (number.wrapping_sub(least) & ((1 << bits) - 1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Range {
    pub(crate) least: i128,
    pub(crate) greatest: i128,
}

impl Range {
    pub(crate) fn only(number: i128) -> Self {
        Self { least: number, greatest: number }
    }

    pub(crate) fn is_within(self, outer: Self) -> bool {
        outer.least <= self.least && self.greatest <= outer.greatest
    }

    /// The least range that holds both.
    pub(crate) fn hull(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), greatest: self.greatest.max(other.greatest) }
    }

    pub(crate) fn plus(self, other: Self) -> Option<Self> {
        let greatest = self.greatest.checked_add(other.greatest)?;
        Some(Self { least: self.least.checked_add(other.least)?, greatest })
    }

    #[inline]
    pub(crate) fn times(self, other: Self) -> Option<Self> {
        let one_end = other.scaled(self.least)?;
        Some(if self.least == self.greatest { one_end } else { one_end.hull(other.scaled(self.greatest)?) })
    }

    #[inline]
    fn scaled(self, factor: i128) -> Option<Self> {
        let (a, b) = (checked_product(self.least, factor)?, checked_product(self.greatest, factor)?);
        Some(Self { least: a.min(b), greatest: a.max(b) })
    }
}

/// Most factors are small, and checking a wide product is slow.
#[inline]
pub(super) fn checked_product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}
