//! Merges allocated records into pairs, and into accesses that step their base.
//!
//! A new record looks a few records back for a partner. It takes the partner's place if it could
//! have run there: nothing in between shares a written register with it, or memory that either writes.

use windlass_machine::{McInst, Operand, RegSet, Stream};

use crate::immediates::{is_imm12, is_unscaled_offset};
use crate::inst::{Address, Addressing, EXACT, Fields};
use crate::regs::SP;
use crate::table::{self, A, D, N, Op, Traffic};

/// Appends a load, a store or the addition of a constant, unless it can be merged.
#[inline]
pub(crate) fn push_merging(inst: McInst, out: &mut Stream) {
    let recent = out.recent();
    for index in (0..recent.len()).rev() {
        let earlier = &recent[index];
        if earlier.slot(N) == inst.slot(N)
            && let Some(merged) = pair(earlier, &inst)
                .or_else(|| with_writeback(earlier, &inst, Addressing::After))
                .or_else(|| with_writeback(&inst, earlier, Addressing::Before))
            && recent[index + 1..].iter().all(|between| can_overtake(&inst, between))
        {
            recent[index] = merged;
            return;
        }
    }
    out.push(inst);
}

/// The registers that a record reads, and those that it writes.
fn registers(inst: &McInst) -> [RegSet; 2] {
    let row = table::row(inst.op);
    let steps = row.traffic != Traffic::None
        && matches!(inst.address().addressing, Addressing::Before | Addressing::After);
    [row.shape.uses, row.shape.defs | u8::from(steps) << N].map(|mask| {
        let slots = (D..=A).filter(|slot| mask >> slot & 1 != 0);
        slots.filter_map(|slot| inst.slot(slot).as_preg()).fold(RegSet::EMPTY, RegSet::with)
    })
}

fn can_overtake(inst: &McInst, earlier: &McInst) -> bool {
    let ([reads, writes], [read, written]) = (registers(inst), registers(earlier));
    let (row, plain) = (table::row(earlier.op), (inst.mode | earlier.mode) & EXACT == 0);
    // A comparison writes the zero register, which has the stack pointer's number.
    let moves_stack = written.has(SP) && !row.shape.writes_flags;
    let memory_allows = match (table::row(inst.op).traffic, row.traffic) {
        (_, Traffic::Other) => false,
        (Traffic::None, _) | (_, Traffic::None) => true,
        (Traffic::Load, Traffic::Load) => plain,
        _ => plain && are_disjoint(inst, earlier),
    };
    memory_allows && !moves_stack && (written & (reads | writes) | read & writes).is_empty()
}

fn are_disjoint(a: &McInst, b: &McInst) -> bool {
    let end = |inst: &McInst| inst.imm() + i32::from(inst.accessed_bytes());
    is_at_offset(a) && is_at_offset(b) && a.slot(N) == b.slot(N) && (end(a) <= b.imm() || end(b) <= a.imm())
}

/// The register that a load or a store moves.
fn transferred(inst: &McInst) -> Operand {
    inst.slot(if table::row(inst.op).shape.defs != 0 { D } else { A })
}

fn is_at_offset(inst: &McInst) -> bool {
    table::row(inst.op).fields.last() == Some(&table::Field::Address)
        && inst.address().addressing == Addressing::Offset
}

/// Two accesses of one kind to neighbouring places from one base, as one.
#[inline]
fn pair(first: &McInst, second: &McInst) -> Option<McInst> {
    if (first.op, first.mode) != (second.op, second.mode) || !is_at_offset(first) {
        return None;
    }
    let op = match Op::of(first.op)? {
        Op::Ldr | Op::Ldrsw | Op::LdrFloat if [first.slot(N), second.slot(D)].contains(&first.slot(D)) => {
            return None;
        }
        Op::Ldr => Op::Ldp,
        Op::Ldrsw => Op::Ldpsw,
        Op::Str => Op::Stp,
        Op::LdrFloat => Op::LdpFloat,
        Op::StrFloat => Op::StpFloat,
        _ => return None,
    };
    let (low, high) = if first.imm() < second.imm() { (first, second) } else { (second, first) };
    let size = i32::from(first.accessed_bytes());
    let fits = size >= 4
        && high.imm() - low.imm() == size
        && low.imm() % size == 0
        && (-64..64).contains(&(low.imm() / size));
    (fits && first.mode & EXACT == 0)
        .then(|| McInst { op: op.code(), ..*low }.with(D, transferred(low)).with(A, transferred(high)))
}

/// An access at its base, and a step of that base before or after it, as one.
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
