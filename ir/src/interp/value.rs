//! Values at run time.

use std::fmt;

use smallvec::SmallVec;

use super::Stop;
use super::memory::ObjectId;
use crate::Type;

/// A scalar, or one lane of a vector.
#[derive(Clone, Copy, Default)]
pub(super) struct Lane {
    /// Zero-extended, and meaningless if the lane is poison.
    pub bits: u128,
    /// The object that a pointer came from. Without one, it may reach any that is exposed.
    pub origin: Option<ObjectId>,
    pub poison: bool,
}

pub(super) type Lanes = SmallVec<Lane, 1>;

impl Lane {
    pub const POISON: Self = Self { bits: 0, origin: None, poison: true };

    #[inline]
    pub fn new(bits: impl Into<u128>) -> Self {
        Self { bits: bits.into(), origin: None, poison: false }
    }

    #[inline]
    pub fn get(self) -> Option<u128> {
        (!self.poison).then_some(self.bits)
    }

    /// The bits, where poison would be undefined behaviour. `what` says what they are for.
    #[inline]
    pub fn defined(self, what: &str) -> Result<u128, Stop> {
        self.get().ok_or_else(|| Stop::undefined(format!("{what} is poison")))
    }

    #[inline]
    pub fn address(self) -> u64 {
        self.bits as u64
    }

    /// A pointer this many bytes further on, from the same object.
    #[inline]
    pub fn offset(self, bytes: u64) -> Self {
        Self { bits: self.address().wrapping_add(bytes).into(), ..self }
    }
}

/// The same bits as `count` lanes of another width, padded with zeros. A lane is poison if any of its bits is.
pub(super) fn regroup(lanes: &[Lane], from_width: u32, to_width: u32, count: u32) -> Lanes {
    let gather = |index: u32| {
        let (mut lane, mut filled) = (Lane::default(), 0);
        while filled < to_width {
            let position = index * to_width + filled;
            let Some(source) = lanes.get((position / from_width) as usize) else { break };
            let skipped = position % from_width;
            lane.bits |= source.bits >> skipped << filled & u128::MAX >> (128 - to_width);
            lane.poison |= source.poison;
            filled += from_width - skipped;
        }
        lane
    };
    (0..count).map(gather).collect()
}

/// A value of any type. Two are equal if their types and bits are, whatever objects they point into.
#[derive(Clone)]
pub struct Val {
    ty: Type,
    pub(super) lanes: Lanes,
}

impl Val {
    /// A value with the low bits of these lanes. Any lanes that are missing are poison.
    pub fn new(ty: Type, lanes: &[u128]) -> Self {
        let lane = |index| lanes.get(index).map_or(Lane::POISON, |bits: &u128| Lane::new(bits & ty.mask()));
        Self { ty, lanes: (0..ty.lanes() as usize).map(lane).collect() }
    }

    /// A scalar with the low bits of `bits`, or a vector with them in every lane.
    pub fn scalar(ty: Type, bits: u128) -> Self {
        Self::of(ty, Lane::new(bits & ty.mask()))
    }

    /// Poison in every lane.
    pub fn poison(ty: Type) -> Self {
        Self::of(ty, Lane::POISON)
    }

    pub(super) fn of(ty: Type, lane: Lane) -> Self {
        Self { ty, lanes: smallvec::from_elem(lane, ty.lanes() as usize) }
    }

    pub(super) fn from_lanes(ty: Type, lanes: Lanes) -> Self {
        Self { ty, lanes }
    }

    /// The type.
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// The bits of a scalar or of a vector's first lane, unless that is poison.
    pub fn bits(&self) -> Option<u128> {
        self.lanes[0].get()
    }

    /// The bits of each lane, or `None` for one that is poison.
    pub fn lanes(&self) -> impl ExactSizeIterator<Item = Option<u128>> {
        self.lanes.iter().map(|lane| lane.get())
    }

    /// A pointer this many bytes further on, from the same object.
    pub fn offset(&self, bytes: i64) -> Self {
        Self::of(Type::PTR, self.lanes[0].offset(bytes as u64))
    }
}

impl PartialEq for Val {
    fn eq(&self, other: &Self) -> bool {
        self.ty == other.ty && self.lanes().eq(other.lanes())
    }
}

impl Eq for Val {}

impl fmt::Debug for Val {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.ty)?;
        self.lanes().try_for_each(|lane| match lane {
            Some(bits) => write!(f, " {bits:#x}"),
            None => f.write_str(" poison"),
        })
    }
}
