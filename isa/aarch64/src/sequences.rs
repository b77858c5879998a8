//! What takes several instructions: constants, large offsets, and neighbours merged into one access.

use windlass_machine::{McInst, Operand, PReg, Stream};

use crate::immediates::{encode_mask, halfwords_other_than, is_imm12, is_scaled_offset, is_unscaled_offset};
use crate::inst::{Address, Addressing, EXACT, Fields, modifier, physical};
use crate::regs::{SP, X16, ZR};
use crate::table::{self, A, D, N, Op};

/// Puts 64 bits in a register, in as few instructions as moves of halfwords or one mask allow.
pub(crate) fn constant(reg: PReg, bits: u64, out: &mut Stream) {
    let bytes = if bits >> 32 == 0 { 4 } else { 8 };
    let [zeros, ones] = [0, u16::MAX].map(|filler| halfwords_other_than(bits, bytes, filler));
    if let Some(mask) = encode_mask(bits, bytes).filter(|_| zeros.min(ones) > 1) {
        return out.push(physical(Op::OrrImm, bytes, [reg, ZR]).with_imm(mask));
    }
    let (first, filler) = if ones < zeros { (Op::Movn, u16::MAX) } else { (Op::Movz, 0) };
    let halfword = |index: u8| (bits >> (16 * index)) as u16;
    let mut differing = (0..bytes / 2).filter(|&index| halfword(index) != filler);
    let lowest = differing.next().unwrap_or(0);
    out.push(physical(first, bytes, [reg]).with_imm((halfword(lowest) ^ filler).into()).with_aux(lowest));
    differing.for_each(|index| {
        out.push(physical(Op::Movk, bytes, [reg]).with_imm(halfword(index).into()).with_aux(index))
    });
}

/// `to = from + amount`, where either may be the stack pointer.
pub(crate) fn add_constant(to: PReg, mut from: PReg, amount: i32, out: &mut Stream) {
    let (op, magnitude) = (if amount < 0 { Op::SubImm } else { Op::AddImm }, amount.saturating_abs());
    if magnitude >= 1 << 24 {
        constant(X16, i64::from(amount) as u64, out);
        return out.push(physical(Op::AddExt, 8, [to, from, X16]).with_aux(modifier::UXTX));
    }
    for part in [magnitude & !0xfff, magnitude & 0xfff] {
        if part != 0 || magnitude == 0 && from != to {
            out.push(physical(op, 8, [to, std::mem::replace(&mut from, to)]).with_imm(part));
        }
    }
}

/// Appends a load or a store, through a scratch register if it can't hold its offset.
#[inline]
pub(crate) fn push_access(inst: McInst, out: &mut Stream) {
    let address = inst.address();
    if address.addressing != Addressing::Offset
        || is_scaled_offset(address.offset, inst.accessed_bytes())
        || is_unscaled_offset(address.offset)
    {
        return push_merging(inst, out);
    }
    constant(X16, i64::from(address.offset) as u64, out);
    out.push(inst.with_address(Address::indexed(address.base, X16.into(), modifier::UXTX, 0)));
}

/// Appends a record, or merges it with the one before.
#[inline]
pub(crate) fn push_merging(inst: McInst, out: &mut Stream) {
    let merged = out.last_mut().and_then(|last| {
        let merged = pair(last, &inst).or_else(|| with_writeback(last, &inst, Addressing::After));
        merged.or_else(|| with_writeback(&inst, last, Addressing::Before)).map(|merged| *last = merged)
    });
    if merged.is_none() {
        out.push(inst);
    }
}

/// The register that a load or a store moves.
fn transferred(inst: &McInst) -> Operand {
    inst.slot(if table::row(inst.op).shape.defs != 0 { D } else { A })
}

fn is_at_offset(inst: &McInst) -> bool {
    table::row(inst.op).fields.last() == Some(&table::Field::Address)
        && inst.address().addressing == Addressing::Offset
}

/// Two accesses of one kind to neighbouring places, as one.
#[inline]
fn pair(first: &McInst, second: &McInst) -> Option<McInst> {
    if (first.op, first.mode, first.slot(N)) != (second.op, second.mode, second.slot(N))
        || !is_at_offset(first)
    {
        return None;
    }
    let op = match Op::of(first.op)? {
        Op::Ldr | Op::LdrFloat if [first.slot(N), second.slot(D)].contains(&first.slot(D)) => return None,
        Op::Ldr => Op::Ldp,
        Op::Str => Op::Stp,
        Op::LdrFloat => Op::LdpFloat,
        Op::StrFloat => Op::StpFloat,
        _ => return None,
    };
    let (low, high) = if first.imm() < second.imm() { (first, second) } else { (second, first) };
    let size = i32::from(first.bytes());
    let fits = size >= 4
        && high.imm() - low.imm() == size
        && low.imm() % size == 0
        && (-64..64).contains(&(low.imm() / size));
    (fits && first.mode & EXACT == 0)
        .then(|| McInst { op: op.code(), ..*low }.with(D, transferred(low)).with(A, transferred(high)))
}

/// An access at its base, and a step of that base just before or after it, as one.
#[inline]
fn with_writeback(access: &McInst, step: &McInst, addressing: Addressing) -> Option<McInst> {
    let amount = match Op::of(step.op)? {
        Op::AddImm => step.imm(),
        Op::SubImm => -step.imm(),
        _ => return None,
    };
    let base = step
        .slot(D)
        .as_preg()
        .filter(|&base| base != SP && step.slot(N) == base.into() && step.bytes() == 8)?;
    let fits = is_at_offset(access)
        && access.imm() == 0
        && access.slot(N) == base.into()
        && transferred(access) != base.into();
    debug_assert!(is_imm12(step.imm()));
    (fits && is_unscaled_offset(amount))
        .then(|| access.with_address(Address::moving(addressing, base, amount)))
}
