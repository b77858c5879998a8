//! Which vector operations the rules have, and the immediates that make an instruction do a shuffle.
//!
//! Most instructions on 32 bytes do the same to each half, and move nothing between the two.

use windlass_ir::{Flags, FloatCond, Inst, IntCond, Opcode, Type};
use windlass_machine::narrowing::{SIGNED, TO_UNSIGNED};
use windlass_machine::{Bytes, Picks};

use crate::Features;

pub(crate) const HALF: u8 = 16;

pub(crate) fn supports(features: Features, inst: &Inst, operand: Type) -> bool {
    use Opcode::*;
    let (size, from, has_avx2) =
        (inst.ty.lane().bytes(), operand.lane().bytes(), features.contains(Features::AVX2));
    let is_in_range = inst.flags().contains(Flags::INRANGE);
    match inst.op {
        Add | Sub | Mul | And | Or | Xor | Zext | Sext | ShlAll | LshrAll | AshrAll | DotPairs
        | SumDistances => true,
        Fadd | Fsub | Fmul | Fdiv | Sqrt | Fneg | Fabs | Floor | Ceil | Ftrunc | Nearest => true,
        Fpext | Fptrunc => size.min(from) == 4 || features.contains(Features::F16C),
        Fma => features.contains(Features::FMA),
        Abs | Smin | Smax | Umin | Umax => size <= 4,
        UaddSat | SaddSat | UsubSat | SsubSat | Average => size <= 2,
        Umulh | Smulh => size == 2 || size == 4,
        Popcnt => size == 1,
        Shl | Lshr => has_avx2 && is_in_range && size >= 4,
        Ashr => has_avx2 && is_in_range && size == 4,
        IcmpLanes => matches!(inst.imm(), IntCond::Eq | IntCond::Sgt),
        FcmpLanes => {
            !matches!(inst.imm(), FloatCond::False | FloatCond::True | FloatCond::One | FloatCond::Ueq)
        }
        Sitofp => from == 4,
        Fptosi => is_in_range && size == 4,
        Pack => size <= 2 && matches!(inst.imm(), SIGNED | TO_UNSIGNED),
        MaskBits => from != 2,
        Permute => matches!((size, inst.ty.bytes()), (1, 16) | (4, 32)),
        MaskedLoad | MaskedStore | Gather => has_avx2 && size >= 4,
        _ => false,
    }
}

/// Whether no byte goes from one half to the other.
pub(crate) fn stays_in_halves(picks: Picks) -> bool {
    (0..picks.size()).all(|byte| picks.get(byte).is_none_or(|pick| pick % picks.size() / HALF == byte / HALF))
}

/// What is done to each half, if that is the same.
pub(crate) fn within_halves(picks: Picks) -> Option<Picks> {
    let local = |byte: u8| picks.get(byte).map(|pick| pick / picks.size() * HALF + pick % HALF);
    let both = |byte: u8| [local(byte), local((byte + HALF) % picks.size())];
    let agree = (0..HALF).all(|byte| !matches!(both(byte), [Some(low), Some(high)] if low != high));
    (agree && stays_in_halves(picks))
        .then(|| Picks::new(HALF, picks.is_unary(), |byte| both(byte)[0].or(both(byte)[1])))
}

/// What to do to each half, if exchanging the middle quarters of the result then finishes the shuffle.
pub(crate) fn before_reordering(picks: Picks) -> Option<Picks> {
    let exchanged = |byte: u8| [0, 2, 1, 3][usize::from(byte / 8)] * 8 + byte % 8;
    within_halves(Picks::new(picks.size(), picks.is_unary(), |byte| picks.get(exchanged(byte))))
        .filter(|_| picks.size() > HALF)
}

/// What is left to do once the halves of one operand have been exchanged, if each byte is then in its own.
pub(crate) fn after_exchanging(picks: Picks) -> Option<Picks> {
    Some(Picks::new(picks.size(), true, |byte| Some(picks.get(byte)? ^ HALF)))
        .filter(|&rest| stays_in_halves(rest))
}

/// The bytes of one operand that come from the result's own half (0), or from the other (1).
pub(crate) fn from_half(picks: Picks, other: u8) -> Picks {
    Picks::new(picks.size(), true, |byte| picks.get(byte).filter(|pick| (pick ^ byte) / HALF == other))
}

/// A bit for each of at most eight lanes, which says whether it comes from the second operand.
pub(crate) fn source_bits(picks: Picks, size: u8) -> Option<u8> {
    let (lanes, count) = (picks.lanes(size)?, Some(picks.size() / size).filter(|&count| count <= 8)?);
    Some((0..count).zip(lanes).map(|(lane, source)| (source / count) << lane).sum())
}

/// The same, if each lane also stays where it is.
pub(crate) fn blend_bits(picks: Picks, size: u8) -> Option<u8> {
    source_bits(picks, size)
        .filter(|bits| picks.follows(size, |lane, count| lane + (bits >> lane & 1) * count))
}

/// All ones in the bytes that come from the second operand, if every byte stays where it is.
pub(crate) fn byte_mask(picks: Picks) -> Option<Bytes> {
    let is_second = |byte: u8| picks.get(byte).is_some_and(|pick| pick >= picks.size());
    let mask =
        Bytes::of_lanes(
            Type::I8.by(picks.size().into())?,
            |byte| if is_second(byte as u8) { 0xff } else { 0 },
        );
    picks.follows(1, |byte, count| byte + u8::from(is_second(byte)) * count).then_some(mask)
}

/// Two bits for each of four lanes, of which the first two come from the first operand and the others from the second.
pub(crate) fn four_picks(picks: Picks, size: u8) -> Option<u8> {
    let lanes = picks.lanes(size).filter(|_| picks.size() == 4 * size)?.map(|source| source % 4);
    let is_ordered = picks.follows(size, |lane, _| lanes[usize::from(lane)] + lane / 2 * 4);
    is_ordered.then(|| (0..4).map(|lane| lanes[lane] << (2 * lane)).sum())
}

/// Four bits for each half of the result, if halves move whole.
pub(crate) fn half_picks(picks: Picks) -> Option<u8> {
    picks.lanes(HALF).filter(|_| picks.size() > HALF).map(|halves| halves[0] | halves[1] << 4)
}

/// The indices of eight lanes of four bytes.
pub(crate) fn word_indices(picks: Picks) -> Option<Bytes> {
    let lanes = picks.lanes(4).filter(|_| picks.size() > HALF)?;
    Some(Bytes::of_lanes(Type::I32.by(8)?, |lane| lanes[lane].into()))
}
