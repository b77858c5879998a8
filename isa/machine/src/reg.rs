//! Physical and virtual registers.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub, SubAssign};

use cranelift_entity::entity_impl;
use windlass_ir::Type;

/// A register file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RegClass {
    /// Integers and pointers.
    #[default]
    Int,
    /// Floats and vectors.
    Float,
}

impl RegClass {
    /// Both classes.
    pub const ALL: [Self; 2] = [Self::Int, Self::Float];

    /// The class that holds a legal type.
    #[inline]
    pub fn of(ty: Type) -> Self {
        if ty.is_float() || ty.is_vector() { Self::Float } else { Self::Int }
    }

    /// Every register that the class could have.
    #[inline]
    pub const fn regs(self) -> RegSet {
        RegSet(0xffff_ffff << (32 * self as u32))
    }
}

/// A physical register: a class and a number below 32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PReg(u8);

impl PReg {
    /// One more than the greatest [`index`](Self::index).
    pub const COUNT: usize = 64;

    /// The integer register with this number in the ISA's encoding.
    pub const fn int(number: u8) -> Self {
        Self(number % 32)
    }

    /// The float register with this number in the ISA's encoding.
    pub const fn float(number: u8) -> Self {
        Self(32 + number % 32)
    }

    /// This register and those after it.
    pub const fn sequence<const COUNT: usize>(self) -> [Self; COUNT] {
        let (mut regs, mut index) = ([self; COUNT], 0);
        while index < COUNT {
            regs[index].0 += index as u8;
            index += 1;
        }
        regs
    }

    #[inline]
    pub(crate) const fn from_index(index: u32) -> Self {
        Self((index % 64) as u8)
    }

    /// The number in the ISA's encoding.
    #[inline]
    pub const fn number(self) -> u8 {
        self.0 % 32
    }

    /// The register file.
    #[inline]
    pub const fn class(self) -> RegClass {
        if self.0 < 32 { RegClass::Int } else { RegClass::Float }
    }

    /// A number that differs across classes too.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }
}

/// A set of physical registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegSet(u64);

impl RegSet {
    /// No register.
    pub const EMPTY: Self = Self(0);

    /// Every register.
    pub const ALL: Self = Self(u64::MAX);

    /// The set of one register.
    #[inline]
    pub const fn only(reg: PReg) -> Self {
        Self::only_if(reg, true)
    }

    /// The same if `present`, and else the empty set.
    #[inline]
    pub const fn only_if(reg: PReg, present: bool) -> Self {
        Self((present as u64) << reg.index())
    }

    /// Those of the set that are in `better`, or the whole set if there are none.
    #[inline]
    pub fn preferring(self, better: Self) -> Self {
        std::hint::select_unpredictable((self & better).is_empty(), self, self & better)
    }

    /// The set of these registers.
    pub const fn of(regs: &[PReg]) -> Self {
        match regs {
            [] => Self::EMPTY,
            [first, rest @ ..] => Self::of(rest).with(*first),
        }
    }

    /// The registers from `first` to `last`, both included.
    pub const fn range(first: PReg, last: PReg) -> Self {
        Self(u64::MAX >> (63 - last.0) & u64::MAX << first.0)
    }

    /// Both sets together.
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The set with one more register.
    #[inline]
    pub const fn with(self, reg: PReg) -> Self {
        Self(self.0 | 1 << reg.index())
    }

    /// The set with one register fewer.
    #[inline]
    pub const fn without(self, reg: PReg) -> Self {
        Self(self.0 & !(1 << reg.index()))
    }

    /// Adds or removes a register.
    #[inline]
    pub fn set(&mut self, reg: PReg, present: bool) {
        *self = self.without(reg) | Self::only_if(reg, present);
    }

    /// Whether the set has this register.
    #[inline]
    pub const fn has(self, reg: PReg) -> bool {
        self.0 >> reg.index() & 1 != 0
    }

    /// Whether the set has no register.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The number of registers.
    #[inline]
    pub const fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// The lowest register.
    #[inline]
    pub fn first(self) -> Option<PReg> {
        (self.0 != 0).then(|| PReg::from_index(self.0.trailing_zeros()))
    }

    /// The registers, from the highest.
    #[inline]
    pub fn iter_from_highest(mut self) -> impl Iterator<Item = PReg> {
        std::iter::from_fn(move || {
            self.0.checked_ilog2().map(PReg::from_index).inspect(|&reg| self = self.without(reg))
        })
    }

    /// The registers, from the lowest.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = PReg> + Clone {
        std::iter::from_fn(move || self.first().inspect(|_| self.0 &= self.0 - 1))
    }
}

impl BitOr for RegSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}

impl BitAnd for RegSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for RegSet {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOrAssign for RegSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl SubAssign for RegSet {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

/// A virtual register, which is defined once.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VReg(u32);
entity_impl!(VReg, "%");

impl VReg {
    pub(crate) const NONE: Self = Self(u32::MAX);
}
