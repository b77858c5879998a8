//! What the combiner needs to know of records.

use windlass_machine::{McInst, Operand, Repetition};

use crate::inst::{Cond, Fields, cond, make, modifier};
use crate::regs::ZR;
use crate::table::{self, A, D, M, N, Op};

/// How many low bits a bit-field move takes, if it leaves them where they are.
fn low_bits(inst: &McInst) -> Option<u8> {
    (inst.imm() >> 6 == 0).then(|| inst.imm() as u8 + 1)
}

/// As [`Isa::significant_bits`](windlass_machine::Isa::significant_bits).
#[inline]
pub(crate) fn significant_bits(inst: &McInst, of: impl Fn(Operand) -> u8) -> u8 {
    use Op::*;
    let Some(op) = Op::of(inst.op) else { return 64 };
    let whole = inst.bytes().saturating_mul(8);
    let of = |slot| if inst.slot(slot) == ZR.into() { 0 } else { of(inst.slot(slot)).min(whole) };
    let (rotation, top) = ((inst.imm() >> 6) as u8, inst.imm() as u8 & 63);
    match op {
        Constant if whole == 32 => (inst.slot(A).as_number() as u32).bit_width() as u8,
        Ubfm if rotation <= top => top - rotation + 1,
        Csinc if of(N).max(of(M)) == 0 => 1,
        Csel => of(N).max(of(M)),
        And | AndImm => of(N),
        Orr | Eor if inst.imm() == 0 => of(N).max(of(M)),
        Ldr | Add | AddImm | AddExt | Sub | SubImm | SubExt | Madd | Msub | Udiv | Sdiv | Clz | Rev32 => {
            whole
        }
        Orr | OrrImm | Eor | EorImm | Bic | Orn | Ubfm | Sbfm | Lslv | Lsrv | Asrv | Csinc | Csinv
        | Csneg => whole,
        _ => 64,
    }
}

/// As [`Isa::repetition`](windlass_machine::Isa::repetition).
#[inline]
pub(crate) fn repetition(inst: &McInst) -> Option<Repetition> {
    match Op::of(inst.op)? {
        Op::Ubfm => low_bits(inst).map(Repetition::ZeroExtended),
        Op::Sbfm => low_bits(inst).map(|_| Repetition::SignExtended),
        Op::View => Some(Repetition::View),
        _ => None,
    }
}

/// As [`Isa::merge`](windlass_machine::Isa::merge): a load extends its own sign, or goes straight to the other bank.
#[inline]
pub(crate) fn merge(producer: &McInst, user: &McInst) -> Option<McInst> {
    let op = match (Op::of(producer.op)?, Op::of(user.op)?, producer.bytes()) {
        (Op::Ldr, Op::Sbfm, bytes @ (1 | 2 | 4))
            if low_bits(user) == Some(8 * bytes) && bytes < user.bytes() =>
        {
            [Op::Ldrsb, Op::Ldrsh, Op::Ldrsw][bytes.ilog2() as usize]
        }
        (Op::Ldr, Op::FloatOfBits, bytes) if bytes == user.bytes() => Op::LdrFloat,
        (Op::LdrFloat, Op::BitsOfFloat, bytes) if bytes == user.bytes() => Op::Ldr,
        _ => return None,
    };
    Some(make(op, user.bytes(), [user.slot(D)]).with_address(producer.address()))
}

/// Has each reader test another condition, unless one of them has none. `to` is asked about the even ones.
fn translate(readers: &mut [McInst], to: impl Fn(Cond) -> Option<Cond>) -> bool {
    let is_reader = |inst: &&mut McInst| table::row(inst.op).shape.reads_flags;
    let has_condition = |inst: &McInst| !matches!(Op::of(inst.op), Some(Op::Adc | Op::Sbc));
    let holds =
        readers.iter_mut().filter(is_reader).all(|inst| has_condition(inst) && to(inst.aux & !1).is_some());
    for reader in readers.iter_mut().filter(is_reader).filter(|_| holds) {
        reader.aux = to(reader.aux & !1).map_or(reader.aux, |own| own ^ reader.aux & 1);
    }
    holds
}

/// What a condition on a comparison of a result with 0 is, on the flags of the arithmetic that made it.
fn of_result(condition: Cond) -> Option<Cond> {
    match condition {
        cond::EQ | cond::MI => Some(condition),
        cond::GE => Some(cond::PL),
        _ => None,
    }
}

/// As [`Isa::reuse_flags`](windlass_machine::Isa::reuse_flags).
#[inline]
pub(crate) fn reuse_flags(setter: &mut McInst, compare: &McInst, readers: &mut [McInst]) -> bool {
    use Op::*;
    let (Some(own), Some(op)) = (Op::of(setter.op), Op::of(compare.op)) else { return false };
    let only_compares = matches!(op, Fcmp | FcmpZero) || compare.slot(D) == ZR.into();
    let setting = match own {
        _ if !only_compares || setter.bytes() != compare.bytes() => return false,
        Add | Adds => Adds,
        AddImm | AddsImm => AddsImm,
        Sub | Subs => Subs,
        SubImm | SubsImm => SubsImm,
        And | Ands => Ands,
        AndImm | AndsImm => AndsImm,
        SubsExt | Fcmp | FcmpZero => own,
        _ => return false,
    };
    let (result, is_virtual) = (setter.slot(D), setter.slot(D).as_vreg().is_some());
    let is_addend = |operand| {
        operand == setter.slot(N) || setting == Adds && operand == setter.slot(M) && setter.imm() == 0
    };
    let is_plain_comparison = op == Subs && (compare.aux, compare.imm()) == (modifier::LSL, 0);
    let is_served = match setting {
        _ if setting == op && (setter.aux, &setter.slots[1..]) == (compare.aux, &compare.slots[1..]) => {
            is_virtual || own == op
        }
        _ if !is_virtual || compare.slot(N) != result => false,
        _ if op == SubsImm && compare.imm() == 0 => translate(readers, of_result),
        // A sum is below an addend exactly if it has carried.
        Adds | AddsImm if is_plain_comparison && is_addend(compare.slot(M)) => {
            translate(readers, |condition| (condition == cond::HS).then_some(cond::LO))
        }
        _ => false,
    };
    if is_served {
        setter.op = setting.code();
    }
    is_served
}
