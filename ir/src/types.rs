//! The types of values.

use std::fmt;

/// An integer of 1 to 128 bits, a float, a pointer, or a fixed-length vector of one of these.
///
/// The low byte names the lane (an integer by its width) and the high byte counts lanes, 0 for a scalar.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Type(u16);

const NAMED_LANES: [(Type, &str, u32); 6] = [
    (Type::F16, "f16", 16),
    (Type::F32, "f32", 32),
    (Type::F64, "f64", 64),
    (Type::F80, "f80", 80),
    (Type::F128, "f128", 128),
    (Type::PTR, "ptr", 64),
];

/// The width of each kind of lane, and all ones in that width. Shifting 128 bits is slower than looking it up.
static LANES: ([u8; 256], [u128; 256]) = {
    let (mut widths, mut masks) = ([0; 256], [0; 256]);
    let mut code = 1;
    while code <= Type::PTR.0 as usize {
        let width = if code <= 128 { code as u32 } else { NAMED_LANES[code - Type::F16.0 as usize].2 };
        (widths[code], masks[code]) = (width as u8, u128::MAX >> (128 - width));
        code += 1;
    }
    (widths, masks)
};

impl Type {
    /// The type of an instruction that has no result.
    pub const VOID: Self = Self(0);
    /// A truth value.
    pub const I1: Self = Self(1);
    /// An 8-bit integer.
    pub const I8: Self = Self(8);
    /// A 16-bit integer.
    pub const I16: Self = Self(16);
    /// A 32-bit integer.
    pub const I32: Self = Self(32);
    /// A 64-bit integer.
    pub const I64: Self = Self(64);
    /// A 128-bit integer.
    pub const I128: Self = Self(128);
    /// IEEE 754 binary16.
    pub const F16: Self = Self(129);
    /// IEEE 754 binary32.
    pub const F32: Self = Self(130);
    /// IEEE 754 binary64.
    pub const F64: Self = Self(131);
    /// The x87 extended format.
    pub const F80: Self = Self(132);
    /// IEEE 754 binary128.
    pub const F128: Self = Self(133);
    /// A 64-bit address with provenance.
    pub const PTR: Self = Self(134);

    /// The most lanes that a vector can have.
    pub const MAX_LANES: u32 = 255;

    /// The integer type of `bits` bits, if that is from 1 to 128.
    #[inline]
    pub const fn int(bits: u32) -> Option<Self> {
        if bits >= 1 && bits <= 128 { Some(Self(bits as u16)) } else { None }
    }

    /// A vector of `lanes` of this scalar type, if that is from 1 to [`MAX_LANES`](Self::MAX_LANES).
    #[inline]
    pub const fn by(self, lanes: u32) -> Option<Self> {
        if self.0 == 0 || self.is_vector() || lanes == 0 || lanes > Self::MAX_LANES {
            return None;
        }
        Some(Self(self.0 | (lanes as u16) << 8))
    }

    /// The type of one lane; a scalar is its own lane.
    #[inline]
    pub const fn lane(self) -> Self {
        Self(self.0 & 0xff)
    }

    /// The number of lanes, 1 for a scalar.
    #[inline]
    pub const fn lanes(self) -> u32 {
        if self.is_vector() { (self.0 >> 8) as u32 } else { 1 }
    }

    /// The type of the same shape whose lanes are those of `lane`.
    #[inline]
    pub const fn with_lane(self, lane: Self) -> Self {
        Self(self.0 & 0xff00 | lane.lane().0)
    }

    /// The integer type of the same shape and lane width.
    #[inline]
    pub const fn as_int(self) -> Self {
        self.with_lane(Self(self.lane_bits() as u16))
    }

    /// Whether this is a vector, even of one lane.
    #[inline]
    pub const fn is_vector(self) -> bool {
        self.0 > 0xff
    }

    /// Whether this is an integer or a vector of integers.
    #[inline]
    pub const fn is_int(self) -> bool {
        matches!(self.lane().0, 1..=128)
    }

    /// Whether this is a float or a vector of floats.
    #[inline]
    pub const fn is_float(self) -> bool {
        self.lane().0 >= Self::F16.0 && self.lane().0 <= Self::F128.0
    }

    /// Whether this is a pointer or a vector of pointers.
    #[inline]
    pub const fn is_ptr(self) -> bool {
        self.lane().0 == Self::PTR.0
    }

    /// The width of one lane.
    #[inline]
    pub const fn lane_bits(self) -> u32 {
        LANES.0[self.lane().0 as usize] as u32
    }

    /// The width of the whole value.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.lane_bits() * self.lanes()
    }

    /// The bytes that a load or store of this type touches. Lanes are packed bit by bit.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// All ones in the width of a lane.
    #[inline]
    pub const fn mask(self) -> u128 {
        LANES.1[self.lane().0 as usize]
    }

    /// The highest bit of a lane.
    #[inline]
    pub const fn sign_bit(self) -> u128 {
        self.mask() ^ (self.mask() >> 1)
    }

    /// Reads the bits of a lane as a signed number.
    #[inline]
    pub const fn signed(self, bits: u128) -> i128 {
        let spare = (128 - self.lane_bits()) % 128;
        (bits << spare) as i128 >> spare
    }

    /// A number that differs from type to type, and is below 256 exactly for those that aren't vectors.
    #[inline]
    pub const fn code(self) -> u16 {
        self.0
    }

    /// The type that [`Display`](fmt::Display) spells as `name`, such as `i32`, `ptr` or `f32x4`.
    pub fn from_name(name: &str) -> Option<Self> {
        let number = |digits: &str| digits.parse().ok().filter(|_| !digits.starts_with(['0', '+']));
        let (lane, lanes) = name.split_once('x').map_or((name, None), |(lane, lanes)| (lane, Some(lanes)));
        let lane = match NAMED_LANES.iter().find(|named| named.1 == lane) {
            Some(named) => named.0,
            None => Self::int(number(lane.strip_prefix('i')?)?)?,
        };
        lanes.map_or(Some(lane), |lanes| lane.by(number(lanes)?))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lane().0 {
            0 => f.write_str("void")?,
            bits @ 1..=128 => write!(f, "i{bits}")?,
            named => f.write_str(NAMED_LANES[usize::from(named - Self::F16.0)].1)?,
        }
        if self.is_vector() {
            write!(f, "x{}", self.lanes())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
