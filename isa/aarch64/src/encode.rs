//! The encoder: a row's fixed bits, its size, and each of its fields.

use smallvec::SmallVec;
use windlass_machine::{BranchForms, Encoded, Fixup, FixupKind, McInst, Operand, PReg, ThreadLocalPart};

use crate::immediates::is_scaled_offset;
use crate::inst::{Address, Addressing, Fields, make, modifier, physical};
use crate::regs::X17;
use crate::table::{self, A, D, Extent, FIRST_FIELD, Field, IMM, M, N, Op, Reference, Row, Sizing};

#[inline]
fn number(operand: Operand) -> u32 {
    operand.as_preg().map_or(0, |reg| reg.number().into())
}

/// The word for a record. A label, if it has one, is `distance` bytes away.
fn word(inst: &McInst, distance: i32) -> u32 {
    Op::of(inst.op).expect("shared pseudo-instructions have been expanded").specialise(
        #[cfg_attr(not(debug_assertions), inline(always))]
        |row| word_of_row(row, inst, distance),
    )
}

#[inline(always)]
fn word_of_row(row: &Row, inst: &McInst, distance: i32) -> u32 {
    debug_assert!(!row.is_pseudo, "{inst:?} should have been expanded");
    debug_assert!(
        row.only.is_none_or(|only| only == inst.bytes())
            && (row.lane_sizes == 0 || row.lane_sizes & inst.bytes() != 0),
        "{inst:?} has a size that its row hasn't"
    );
    let log2 = inst.bytes().trailing_zeros();
    let size = match row.sizing {
        Sizing::Fixed | Sizing::InFields => 0,
        Sizing::Lanes => log2 << 22,
        Sizing::Sf => u32::from(log2 == 3) << 31,
        Sizing::SfN => u32::from(log2 == 3) * (1 << 31 | 1 << 22),
        Sizing::Scalar => u32::from(log2 == 3) << 22,
        Sizing::Access | Sizing::FloatAccess => log2 << 30 | (log2 >> 2) << 23,
        Sizing::SignedAccess => u32::from(log2 != 3) << 22,
        Sizing::FloatPair => (log2 - 2) << 30,
    };
    // Unlike a loop, this is sure to be folded for a row that is a constant.
    macro_rules! fields {
        ($($index:literal)*) => { $(match row.fields.get($index) { Some(&field) => field_bits(field, inst, distance), None => 0 })|* };
    }
    row.bits | size | fields!(0 1 2 3)
}

#[inline(always)]
fn field_bits(field: Field, inst: &McInst, distance: i32) -> u32 {
    let (imm, aux, reg) = (inst.imm() as u32, u32::from(inst.aux), |slot| number(inst.slot(slot)));
    let size = u32::from(inst.bytes());
    match field {
        Field::Int { slot, at, .. } | Field::Float { slot, at, .. } | Field::Lanes { slot, at, .. } => {
            reg(slot) << at
        }
        Field::Vector { slot, at, extent } => {
            reg(slot) << at | if extent == Extent::Half { aux << 30 } else { 0 }
        }
        Field::Element(slot, at) => reg(slot) << at | ((2 * aux + 1) * size) << 16,
        Field::SourceElement => reg(N) << 5 | (imm * size) << 11,
        Field::LaneSize => size << 16,
        Field::LeftShift => (8 * size + imm) << 16,
        Field::RightShift => (16 * size - imm) << 16,
        Field::ByteOffset => imm << 11,
        Field::Imm8 => (imm >> 5) << 16 | (imm & 31) << 5,
        Field::Table => reg(N) << 5,
        Field::Structure(_) => size.trailing_zeros() << 10 | u32::from(FIRST_FIELD),
        Field::Shift => aux << 22 | imm << 10,
        Field::Extension => reg(M) << 16 | aux << 13 | imm << 10,
        Field::Imm12 if imm > 0xfff => 1 << 22 | imm >> 2,
        Field::Imm12 | Field::Mask | Field::BitRange | Field::Position => imm << 10,
        Field::Imm16 => aux << 21 | imm << 5,
        Field::Imm5 => (imm >> 4) << 16,
        Field::Nzcv => imm & 15,
        Field::FloatImm => imm << 13,
        Field::Cond(at) => aux << at,
        Field::TestedBit => (aux >> 5) << 31 | (aux & 31) << 19 | reg(N),
        Field::Address => reg(N) << 5 | address_bits(inst.address(), inst.accessed_bytes()),
        Field::PairAddress => {
            let form = [2, 2, 3, 1][inst.address().addressing as usize];
            form << 23 | (imm >> inst.accessed_bytes().trailing_zeros() & 0x7f) << 15 | reg(N) << 5
        }
        Field::Base | Field::Symbol(Reference::Load) => reg(N) << 5,
        Field::Target(bits, at) => ((distance >> 2) as u32 & !(u32::MAX << bits)) << at,
        Field::Symbol(_) | Field::Text(_) => 0,
    }
}

#[inline]
fn address_bits(Address { addressing, index, extension, offset, .. }: Address, bytes: u8) -> u32 {
    let unscaled = (offset as u32 & 0x1ff) << 12;
    match addressing {
        Addressing::Offset if is_scaled_offset(offset, bytes) => {
            1 << 24 | (offset as u32 >> bytes.trailing_zeros()) << 10
        }
        Addressing::Offset => unscaled,
        Addressing::Indexed => {
            1 << 21
                | number(index) << 16
                | u32::from(extension) << 13
                | u32::from(offset != 0) << 12
                | 2 << 10
        }
        Addressing::Before => unscaled | 3 << 10,
        Addressing::After => unscaled | 1 << 10,
    }
}

pub(crate) fn encode(inst: &McInst, out: &mut Encoded) {
    if let Some(&Field::Symbol(reference)) = table::row(inst.op).fields.last() {
        let thread_local = |part| FixupKind::ThreadLocal(part);
        let kind = match (reference, inst.aux != 0) {
            (Reference::Call, _) => FixupKind::Call26,
            (Reference::Page, false) => FixupKind::Page21,
            (Reference::Add, false) => FixupKind::PageOffset,
            (Reference::Load, false) => FixupKind::PageOffsetLoad,
            (Reference::Page, true) => thread_local(ThreadLocalPart::DescriptorPage),
            (Reference::Add, true) => thread_local(ThreadLocalPart::DescriptorAdd),
            (Reference::Load, true) => thread_local(ThreadLocalPart::DescriptorLoad),
            (Reference::Mark, _) => thread_local(ThreadLocalPart::DescriptorCall),
        };
        out.fixups.push(Fixup {
            offset: out.bytes.len() as u32,
            kind,
            target: inst.slot(IMM),
            addend: inst.slot(A).as_number(),
        });
    }
    out.bytes.extend_from_slice(&word(inst, 0).to_le_bytes());
}

/// A record that refers to a symbol.
pub(crate) fn linked(op: Op, [result, base]: [PReg; 2], target: Operand, addend: i32) -> McInst {
    physical(op, 8, [result, base]).with(A, Operand::number(addend)).with(IMM, target)
}

#[inline]
pub(crate) fn branch_forms(inst: &McInst) -> Option<BranchForms> {
    let Some(&Field::Target(bits, _)) = table::row(inst.op).fields.last() else { return None };
    let target = inst.slot(IMM).as_label()?;
    let long = match Op::of(inst.op)? {
        Op::B | Op::LdrLiteral | Op::LdrWordLiteral => 4,
        Op::Adr => 16,
        _ => 8,
    };
    Some(BranchForms { target, short: 4, long, reach: (-(2 << bits), (2 << bits) - 4) })
}

/// The conditional branch that is taken exactly when this one isn't.
pub(crate) fn inverted(inst: McInst) -> McInst {
    let op = match Op::of(inst.op) {
        Some(Op::Cbz) => Op::Cbnz,
        Some(Op::Cbnz) => Op::Cbz,
        Some(Op::Tbz) => Op::Tbnz,
        Some(Op::Tbnz) => Op::Tbz,
        _ => return inst.with_aux(inst.aux ^ 1),
    };
    McInst { op: op.code(), ..inst }
}

/// The records of a long form, each with the distance to its own target.
///
/// A branch skips a jump on the opposite condition. An address is the record's own plus the distance.
fn long_form(inst: &McInst, distance: i32) -> SmallVec<(McInst, i32), 4> {
    if inst.op != Op::Adr.code() {
        return SmallVec::from([(inverted(*inst), 8), (make(Op::B, 8, []), distance - 4)]);
    }
    let address = inst.slot(D);
    let steps = [
        make(Op::Adr, 8, [address]),
        physical(Op::Movz, 4, [X17]).with_imm(distance & 0xffff),
        physical(Op::Movk, 4, [X17]).with_imm(distance >> 16 & 0xffff).with_aux(1),
        make(Op::AddExt, 8, [address, address, X17.into()]).with_aux(modifier::SXTW),
    ];
    steps.map(|step| (step, 0)).into()
}

pub(crate) fn encode_branch(inst: &McInst, long: bool, distance: i32, out: &mut Vec<u8>) {
    if long {
        out.extend(
            long_form(inst, distance).iter().flat_map(|(step, distance)| word(step, *distance).to_le_bytes()),
        );
    } else {
        out.extend_from_slice(&word(inst, distance).to_le_bytes());
    }
}

pub(crate) fn pad(bytes: usize, out: &mut Vec<u8>) {
    out.extend(table::row(Op::Nop.code()).bits.to_le_bytes().into_iter().cycle().take(bytes));
}
