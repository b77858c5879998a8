//! The encoder: prefixes, opcode, ModRM and immediate, as each row says.

use windlass_machine::{BranchForms, Encoded, Fixup, FixupKind, McInst, Operand, PReg, ThreadLocalPart};

use crate::inst::{Fields, Rm};
use crate::table::{self, Extra, Field, Imm, Map, Op, Row, Sizing, Vex};

/// The hardware's number of a register; 0 for anything else.
#[inline]
fn number(operand: Operand) -> u8 {
    operand.as_preg().map_or(0, |reg| reg.number())
}

/// Room for one instruction's bytes, so that the output grows once.
struct Bytes<'a> {
    bytes: &'a mut [u8; 20],
    len: usize,
}

impl Bytes<'_> {
    #[inline]
    fn push(&mut self, byte: u8) {
        self.push_if(true, byte);
    }

    #[inline]
    fn push_if(&mut self, wanted: bool, byte: u8) {
        self.bytes[self.len % 16] = byte;
        self.len += usize::from(wanted);
    }

    #[inline]
    fn push_number(&mut self, number: i32, bytes: usize) {
        self.bytes[self.len % 16..][..4].copy_from_slice(&number.to_le_bytes());
        self.len += bytes;
    }
}

pub(crate) fn encode(inst: &McInst, out: &mut Encoded) {
    let op = Op::of(inst.op).filter(|_| !cfg!(debug_assertions) || !table::row(inst.op).is_pseudo);
    op.expect("pseudo-instructions have been expanded").specialise(
        #[cfg_attr(not(debug_assertions), inline(always))]
        |row| encode_row(row, inst, out),
    );
}

#[inline(always)]
fn encode_row(row: &Row, inst: &McInst, out: &mut Encoded) {
    if let Some(literal) = row.literal {
        return encode_literal(literal, row.fixup, inst.slots[0], out);
    }
    let mut form = Choice::plain(row, inst);
    form.shorten(row, inst);
    let start = out.bytes.len();
    out.bytes.extend_from_slice(&[0; 20]);
    let Some(room) = out.bytes.last_chunk_mut() else { return };
    let mut bytes = Bytes { bytes: room, len: 0 };
    prefixes(row, inst, &form, &mut bytes);
    bytes.push(form.opcode);
    let symbolic = form.has_modrm.then(|| modrm(form.reg, &form.rm, &mut bytes)).flatten();
    bytes.push_number(form.imm, form.imm_bytes.into());
    if row.imm == Imm::Quad {
        bytes.push_number(form.rm.disp, 4);
    }
    let len = bytes.len;
    out.bytes.truncate(start + len);
    if let Some(field) = symbolic {
        // The hardware counts from the end of the instruction, and a fixup from its field.
        let addend = form.rm.disp - (len - field) as i32;
        out.fixups.push(Fixup {
            offset: (start + field) as u32,
            kind: FixupKind::Relative32,
            target: form.rm.base,
            addend,
        });
    }
}

fn encode_literal(literal: &[u8], fixup: Option<FixupKind>, target: Operand, out: &mut Encoded) {
    out.bytes.extend_from_slice(literal);
    if let Some(kind) = fixup {
        let addend = if kind == FixupKind::ThreadLocal(ThreadLocalPart::SectionOffset32) { 0 } else { -4 };
        out.fixups.push(Fixup { offset: out.bytes.len() as u32, kind, target, addend });
        out.bytes.extend([0; 4]);
    }
}

/// One of the ways to encode a record: what goes in each field.
struct Choice {
    opcode: u8,
    reg: u8,
    rm: Rm,
    extra: u8,
    has_modrm: bool,
    imm: i32,
    imm_bytes: u8,
}

impl Choice {
    #[inline(always)]
    fn plain(row: &Row, inst: &McInst) -> Self {
        let (size, mut rm) = (inst.bytes(), rm_operand(row, inst));
        let mut opcode = row.opcode - u8::from(size == 1 && row.sizing == Sizing::IntOrByte);
        opcode += if row.conditional { inst.aux } else { 0 };
        let (reg, has_modrm) = match row.reg {
            Field::Slot(slot) => (number(inst.slots[usize::from(slot)]), true),
            Field::Digit(digit) => (digit, true),
            Field::InOpcode(_) => {
                opcode += number(rm.base) % 8;
                (0, false)
            }
            Field::Absent => {
                rm = Rm::reg(Operand::NONE);
                (0, false)
            }
        };
        let imm = match row.imm {
            Imm::Aux => inst.aux.into(),
            Imm::Register => i32::from(number(inst.slots[3])) << 4,
            _ => inst.slots[1].as_number(),
        };
        let imm_bytes = match row.imm {
            Imm::None => 0,
            Imm::Byte | Imm::Aux | Imm::Register => 1,
            Imm::Full | Imm::Shortest | Imm::Quad => size.min(4),
        };
        Self {
            opcode,
            reg,
            rm,
            extra: extra_register(row, inst).map_or(0, number),
            has_modrm,
            imm,
            imm_bytes,
        }
    }

    /// Takes the form that an assembler would.
    #[inline(always)]
    fn shorten(&mut self, row: &Row, inst: &McInst) {
        let register = (!self.rm.is_memory).then(|| number(self.rm.base));
        // The short VEX prefix can extend every register but the one in `r/m`.
        let wants_low_rm = inst.is_vex()
            && row.sizing == Sizing::Packed
            && row.map == Map::M0f
            && register.is_some_and(|reg| reg >= 8);
        // A comparison of floats does if it is only about equality or NaNs.
        let commutes = row.shape.commutes || row.opcode == 0xc2 && matches!(inst.aux % 4, 0 | 3);
        let mut exchange =
            |other: &mut u8| self.rm.base = PReg::int(std::mem::replace(other, number(self.rm.base))).into();
        match (row.imm, row.accumulator) {
            (Imm::None, _) if row.mirrored && register.is_some() => {
                exchange(&mut self.reg);
                self.opcode -= 2;
            }
            (Imm::None, _) if wants_low_rm && inst.op == Op::Movaps.code() && self.reg < 8 => {
                exchange(&mut self.reg);
                self.opcode += 1;
            }
            (Imm::None | Imm::Aux, _) if wants_low_rm && commutes && self.extra < 8 => {
                exchange(&mut self.extra)
            }
            (Imm::Shortest, _) if inst.bytes() > 1 && i8::try_from(self.imm).is_ok() => {
                (self.opcode, self.imm_bytes) = (self.opcode + 2, 1)
            }
            (Imm::Byte, _) if row.opcode == 0xc1 && self.imm == 1 => {
                (self.opcode, self.imm_bytes) = (self.opcode + 0x10, 0)
            }
            (_, Some(opcode)) if register == Some(0) => {
                (self.opcode, self.has_modrm) = (opcode - u8::from(inst.bytes() == 1), false)
            }
            _ => {}
        }
    }
}

/// The operand in the `r/m` field.
#[inline(always)]
pub(crate) fn rm_operand(row: &Row, inst: &McInst) -> Rm {
    let rm = inst.rm();
    Rm {
        base: inst.slots[usize::from(row.rm)],
        index: if rm.is_memory && row.indexed { rm.index } else { Operand::NONE },
        ..rm
    }
}

#[inline(always)]
fn prefixes(row: &Row, inst: &McInst, form: &Choice, bytes: &mut Bytes<'_>) {
    let (size, reg, rm) = (inst.bytes(), form.reg, &form.rm);
    let is_int = matches!(row.sizing, Sizing::Int | Sizing::IntOrByte);
    let wide = row.wide || size == 8 && (is_int || row.sizing == Sizing::Wide);
    let prefix = match (row.sizing, size) {
        (Sizing::Scalar, 4) => 0xf3,
        (Sizing::Scalar, _) => 0xf2,
        (Sizing::ScalarCompare, 8) => 0x66,
        _ => row.prefix,
    };
    let base = number(rm.base);
    let extensions = (reg >> 3) << 2 | (number(rm.index) >> 3) << 1 | base >> 3;
    if row.vex == Vex::Always || row.vex == Vex::Optional && inst.is_vex() {
        return vex_prefix(row, inst, (prefix, wide, extensions, form.extra), bytes);
    }
    bytes.push_if(is_int && size == 2, 0x66);
    bytes.push_if(row.locked, 0xf0);
    bytes.push_if(prefix != 0, prefix);
    // Without a REX prefix, byte registers 4 to 7 would be the high bytes of the first four.
    let is_bytes = size == 1 && row.sizing == Sizing::IntOrByte;
    let byte_reg = is_bytes && matches!(row.reg, Field::Slot(_)) && reg >= 4;
    let byte_rm = (is_bytes || row.source == Some(1)) && !rm.is_memory && base >= 4;
    let rex = u8::from(wide) << 3 | extensions;
    bytes.push_if(rex != 0 || byte_reg || byte_rm, 0x40 | rex);
    bytes.push_if(row.map != Map::Plain, 0x0f);
    bytes
        .push_if(matches!(row.map, Map::M0f38 | Map::M0f3a), if row.map == Map::M0f38 { 0x38 } else { 0x3a });
}

/// The register in the VEX prefix's own field, if the row has one.
#[inline(always)]
pub(crate) fn extra_register(row: &Row, inst: &McInst) -> Option<Operand> {
    match row.extra {
        Extra::None => None,
        Extra::Slot(slot) | Extra::Last(slot) => Some(inst.slots[usize::from(slot)]),
        // Merging with the source waits for nothing that the instruction doesn't need anyway.
        Extra::Merged if !inst.is_memory() && row.floats & 0b100 != 0 => Some(inst.slots[2]),
        Extra::Merged => Some(inst.slots[0]),
    }
}

#[inline(always)]
fn vex_prefix(
    row: &Row,
    inst: &McInst,
    (prefix, wide, extensions, extra): (u8, bool, u8, u8),
    bytes: &mut Bytes<'_>,
) {
    let implied =
        [0x66, 0xf3, 0xf2].iter().position(|&byte| byte == prefix).map_or(0, |index| index as u8 + 1);
    let long = row.sizing == Sizing::Packed && inst.bytes() == 32;
    let last = (!extra & 15) << 3 | u8::from(long) << 2 | implied;
    if row.map == Map::M0f && !wide && extensions & 3 == 0 {
        bytes.push(0xc5);
        bytes.push((!extensions & 4) << 5 | last);
    } else {
        bytes.push(0xc4);
        bytes.push(!extensions << 5 | row.map as u8);
        bytes.push(u8::from(wide) << 7 | last);
    }
}

/// Pushes the ModRM byte and what follows it. For a symbolic address, gives where its field starts.
#[inline(always)]
fn modrm(reg: u8, rm: &Rm, bytes: &mut Bytes<'_>) -> Option<usize> {
    const SIB: u8 = 4;
    const NO_BASE: u8 = 5;
    let byte = |mode: u8, middle: u8, low: u8| mode << 6 | (middle % 8) << 3 | (low % 8);
    let base = number(rm.base);
    if !rm.is_memory {
        bytes.push(byte(3, reg, base));
        return None;
    }
    let has_index = rm.index != Operand::NONE;
    if rm.base.as_preg().is_none() {
        bytes.push(byte(0, reg, NO_BASE));
        bytes.push_number(0, 4);
        return Some(bytes.len - 4);
    }
    let (mode, disp_bytes) = match rm.disp {
        0 if base % 8 != NO_BASE => (0, 0),
        -128..=127 => (1, 1),
        _ => (2, 4),
    };
    let needs_sib = has_index || base % 8 == SIB;
    bytes.push(byte(mode, reg, if needs_sib { SIB } else { base }));
    bytes.push_if(needs_sib, byte(rm.shift, if has_index { number(rm.index) } else { SIB }, base));
    bytes.push_number(rm.disp, disp_bytes);
    None
}

#[inline]
pub(crate) fn branch_forms(inst: &McInst) -> Option<BranchForms> {
    let long = if inst.op == Op::Jump.code() { 5 } else { (inst.op == Op::JumpIf.code()).then_some(6)? };
    let target = inst.slots[0].as_label()?;
    Some(BranchForms { target, short: 2, long, reach: (-126, 129) })
}

pub(crate) fn encode_branch(inst: &McInst, long: bool, distance: i32, out: &mut Vec<u8>) {
    let start = out.len();
    match (inst.op == Op::JumpIf.code(), long) {
        (false, false) => return out.extend([0xeb, (distance - 2) as u8]),
        (true, false) => return out.extend([0x70 + inst.aux, (distance - 2) as u8]),
        (false, true) => out.push(0xe9),
        (true, true) => out.extend([0x0f, 0x80 + inst.aux]),
    }
    let size = (out.len() - start + 4) as i32;
    out.extend((distance - size).to_le_bytes());
}

/// The no-ops that the vendors recommend, by their length.
const NOPS: [&[u8]; 11] = [
    &[],
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0x00, 0, 0, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x84, 0x00, 0, 0, 0, 0],
    &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0x00, 0, 0, 0, 0],
];

pub(crate) fn pad(mut bytes: usize, out: &mut Vec<u8>) {
    while bytes > 0 {
        let nop = NOPS[bytes.min(NOPS.len() - 1)];
        out.extend_from_slice(nop);
        bytes -= nop.len();
    }
}
