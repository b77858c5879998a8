//! The constants and the shuffles of vector registers, as selection rules look at them.

use windlass_ir::{Function, Opcode, Type, Value};

/// The ways in which `pack` narrows a lane.
pub mod narrowing {
    /// It keeps the low bits.
    pub const WRAPPING: u32 = 0;
    /// It clamps a signed number to the signed range.
    pub const SIGNED: u32 = 1;
    /// It clamps a signed number to the unsigned range.
    pub const TO_UNSIGNED: u32 = 2;
    /// It clamps an unsigned number.
    pub const UNSIGNED: u32 = 3;
}

/// The contents of a register.
#[derive(Clone, Copy, Debug)]
pub struct Bytes {
    pub(crate) bits: [u128; 2],
    pub(crate) len: u8,
}

impl Bytes {
    /// A register of a type, from the bits of each lane.
    pub fn of_lanes(ty: Type, lane: impl Fn(usize) -> u128) -> Self {
        let mut bits = [0; 2];
        for index in 0..ty.lanes() as usize {
            let start = index * ty.lane_bits() as usize;
            bits[start / 128] |= (lane(index) & ty.mask()) << (start % 128);
        }
        Self { bits, len: ty.bytes() as u8 }
    }

    /// Those of a `vector`, whose lanes the legaliser has left only if they are constants.
    pub fn listed(function: &Function, value: Value) -> Option<Self> {
        let lane = |index: usize| function.const_bits(function.operands(value)[index]).unwrap_or(0);
        (function[value].op == Opcode::Vector).then(|| Self::of_lanes(function.ty(value), lane))
    }

    /// How many there are.
    pub fn size(&self) -> u8 {
        self.len
    }
}

const ANY: u8 = u8::MAX;
const LANE_SIZES: [u8; 4] = [8, 4, 2, 1];

/// For each byte of a shuffle's result, its number among the bytes of both operands, unless any will do.
#[derive(Clone, Copy, Debug)]
pub struct Picks {
    picks: [u8; 32],
    len: u8,
    /// Whether the operands are the same, so that a byte can be taken from either.
    is_unary: bool,
}

impl Picks {
    /// Those of a `shuffle`.
    pub fn of(function: &Function, shuffle: Value) -> Self {
        let (ty, operands) = (function.ty(shuffle), function.operands(shuffle));
        let size = ty.lane().bytes() as u8;
        let lane = |byte: u8| function.const_bits(operands[2 + usize::from(byte / size)]);
        let pick = |byte| lane(byte).map(|lane| lane as u8 * size + byte % size);
        Self::new(ty.bytes() as u8, operands[0] == operands[1], pick)
    }

    /// Picks for `len` bytes.
    pub fn new(len: u8, is_unary: bool, pick: impl Fn(u8) -> Option<u8>) -> Self {
        let picks = std::array::from_fn(|byte| Some(byte as u8).filter(|&byte| byte < len).and_then(&pick));
        Self { picks: picks.map(|pick| pick.unwrap_or(ANY)), len, is_unary }
    }

    /// The register of sixteen bytes whose upper half `value` starts with, if it is a shuffle that does that.
    pub fn upper_half(function: &Function, value: Value) -> Option<Value> {
        let picks = (function[value].op == Opcode::Shuffle).then(|| Self::of(function, value))?;
        let is_upper = picks.len == 16 && (0..8).all(|byte| picks.allows(byte, byte + 8));
        is_upper.then(|| function.operands(value)[0])
    }

    /// Where a byte of the result comes from.
    pub fn get(&self, byte: u8) -> Option<u8> {
        Some(self.picks[usize::from(byte)]).filter(|&pick| pick != ANY)
    }

    /// The bytes in each operand and in the result.
    pub fn size(&self) -> u8 {
        self.len
    }

    /// Whether the operands are the same.
    pub fn is_unary(&self) -> bool {
        self.is_unary
    }

    fn allows(&self, byte: u8, source: u8) -> bool {
        self.get(byte).is_none_or(|pick| pick == source || self.is_unary && pick + self.len == source)
    }

    /// Whether each lane of `size` bytes may come from where `source` says, given its number and how many there are.
    pub fn follows(&self, size: u8, source: impl Fn(u8, u8) -> u8) -> bool {
        let count = self.len / size;
        (0..self.len).all(|byte| {
            let lane = source(byte / size, count);
            lane < 2 * count && self.allows(byte, lane * size + byte % size)
        })
    }

    /// The widest lanes, and the first of so many variants, for which it [`follows`](Self::follows) a pattern.
    pub fn find(&self, variants: u8, source: impl Fn(u8, u8, u8) -> u8) -> Option<(u8, u8)> {
        let variants = |size: u8| (0..variants.min(self.len / size)).map(move |variant| (size, variant));
        let mut all = LANE_SIZES.into_iter().flat_map(variants);
        all.find(|&(size, variant)| self.follows(size, |lane, count| source(variant, lane, count)))
    }

    /// Where each lane of `size` bytes comes from, if lanes move whole. One that doesn't matter stays where it is.
    pub fn lanes(&self, size: u8) -> Option<[u8; 32]> {
        let lanes = std::array::from_fn(|lane| {
            let bytes = (lane * usize::from(size)..usize::from(self.len)).take(size.into());
            bytes.filter_map(|byte| self.get(byte as u8)).next().map_or(lane as u8, |pick| pick / size)
        });
        self.follows(size, |lane, _| lanes[usize::from(lane)]).then_some(lanes)
    }

    /// The offset from which it takes the bytes of both operands in order.
    pub fn slide(&self) -> Option<u8> {
        (1..self.len).find(|&offset| self.follows(1, |byte, _| byte + offset))
    }

    /// If it is the first operand with one lane replaced: the size, that lane, and the lane of the second that replaces it.
    pub fn replacement(&self) -> Option<(u8, u8, u8)> {
        LANE_SIZES.into_iter().find_map(|size| {
            let (lanes, count) = (self.lanes(size)?, self.len / size);
            let mut moved = (0..count).zip(lanes).filter(|(to, from)| to != from);
            let (to, from) = moved.next().filter(|&(_, from)| self.is_unary || from >= count)?;
            moved.next().is_none().then_some((size, to, from % count))
        })
    }

    /// The same result from the operands the other way round.
    pub fn swapped(&self) -> Self {
        let other = if self.is_unary { 0 } else { self.len };
        Self::new(self.len, self.is_unary, |byte| Some(self.get(byte)? ^ other))
    }

    /// Only the bytes that come from one operand, as a shuffle of that.
    pub fn only_from(&self, operand: u8) -> Self {
        let own = |byte| self.get(byte).filter(|pick| pick / self.len == operand);
        Self::new(self.len, true, |byte| Some(own(byte)? % self.len))
    }

    /// As indices into a table. One that doesn't matter is 255.
    pub fn bytes(&self) -> Bytes {
        let ty = Type::I8.by(self.len.into()).unwrap_or_default();
        Bytes::of_lanes(ty, |byte| self.picks[byte].into())
    }
}
