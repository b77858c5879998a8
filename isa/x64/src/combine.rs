//! What the combiner needs to know of records, apart from their [flags](crate::flags).

use windlass_machine::{McInst, Operand, Repetition};

use crate::inst::Fields;
use crate::table::{self, Op, Sizing};

/// As [`Isa::significant_bits`](windlass_machine::Isa::significant_bits).
#[inline]
pub(crate) fn significant_bits(inst: &McInst, of: impl Fn(Operand) -> u8) -> u8 {
    use Op::*;
    // Writing four bytes clears the rest, and writing fewer doesn't.
    let (whole @ (32 | 64), Some(op)) = (inst.bytes().saturating_mul(8), Op::of(inst.op)) else { return 64 };
    let (first, immediate) = (inst.slots[1], inst.slots[1].as_number());
    let second = || if inst.is_memory() { whole } else { of(inst.slots[2]).min(whole) };
    match op {
        Movzx8 => second().min(8),
        Movzx16 => second().min(16),
        MovImm => (immediate as u32).bit_width() as u8,
        Set => second().max(1),
        Mov => second(),
        AndImm if immediate >= 0 => second().min((immediate as u32).bit_width() as u8),
        ShrImm => second().saturating_sub(immediate as u8),
        And => second().min(of(first)),
        Or | Xor | Cmov => second().max(of(first)).min(whole),
        Sum | SumImm | Sub | Imul | ImulImm | Neg | Not | AndImm | OrImm | XorImm | Andn | Blsr | Blsi
        | Bzhi | Lea | Rorx => whole,
        ShlImm | SarImm | Shlx | Shrx | Sarx | Movsx8 | Movsx16 | Tzcnt | Lzcnt | Popcnt | Bswap => whole,
        _ => 64,
    }
}

/// As [`Isa::repetition`](windlass_machine::Isa::repetition).
#[inline]
pub(crate) fn repetition(inst: &McInst) -> Option<Repetition> {
    Some(match Op::of(inst.op).filter(|_| !inst.is_memory())? {
        Op::Movzx8 => Repetition::ZeroExtended(8),
        Op::Movzx16 => Repetition::ZeroExtended(16),
        Op::Mov if inst.bytes() == 4 => Repetition::ZeroExtended(32),
        Op::AndImm if inst.slots[1] == Operand::number(1) => Repetition::ZeroExtended(1),
        Op::Movsx8 | Op::Movsx16 | Op::Movsx32 => Repetition::SignExtended,
        Op::View => Repetition::View,
        _ => return None,
    })
}

/// As [`Isa::merge`](windlass_machine::Isa::merge): a load goes into a row that folds, if that reads no more than was loaded.
#[inline]
pub(crate) fn merge(producer: &McInst, user: &McInst) -> Option<McInst> {
    let size = |inst: &McInst| table::row(inst.op).source.unwrap_or(inst.bytes());
    let is_load = matches!(Op::of(producer.op)?, Op::Mov | Op::Movzx8 | Op::Movzx16 | Op::LoadScalar);
    let (row, [_, first, second, third, _]) = (table::row(user.op), user.slots);
    let has_room = row.folds && row.sizing != Sizing::Packed && !user.is_memory() && third == Operand::NONE;
    if !(is_load && producer.is_memory() && has_room && size(user) <= size(producer)) {
        return None;
    }
    let mut merged = user.with_rm(producer.rm());
    if second != producer.slots[0] {
        merged.slots[1] = (row.shape.commutes && first == producer.slots[0]).then_some(second)?;
    }
    Some(merged)
}
