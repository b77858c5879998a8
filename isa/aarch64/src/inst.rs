//! Making and reading AArch64 records.

use windlass_machine::{McInst, Operand, PReg};

use crate::table::{self, A, D, IMM, M, N, Op};

/// The fields of a record's `mode`: the size's logarithm, the addressing, and a flag.
const SIZE: u8 = 0b111;
const ADDRESSING_SHIFT: u8 = 3;
/// The access must stay as it is, and not become part of a pair.
pub(crate) const EXACT: u8 = 1 << 5;

/// A condition code, as the hardware numbers them. The lowest bit inverts it.
pub(crate) type Cond = u8;

pub(crate) mod cond {
    use super::Cond;

    pub const EQ: Cond = 0;
    pub const NE: Cond = 1;
    pub const HS: Cond = 2;
    pub const LO: Cond = 3;
    pub const MI: Cond = 4;
    pub const PL: Cond = 5;
    pub const VS: Cond = 6;
    pub const VC: Cond = 7;
    pub const HI: Cond = 8;
    pub const LS: Cond = 9;
    pub const GE: Cond = 10;
    pub const LT: Cond = 11;
    pub const GT: Cond = 12;
    pub const LE: Cond = 13;
}

/// Flags under which `cond` holds, as the four bits N, Z, C and V.
pub(crate) fn flags_satisfying(cond: Cond) -> i32 {
    match cond {
        cond::MI | cond::LT => 8,
        cond::EQ | cond::LE => 4,
        cond::HS | cond::HI => 2,
        cond::VS => 1,
        _ => 0,
    }
}

/// The kinds of shift and of extension, as the hardware numbers them.
pub(crate) mod modifier {
    pub const LSL: u8 = 0;
    pub const LSR: u8 = 1;
    pub const ASR: u8 = 2;
    pub const UXTB: u8 = 0;
    pub const UXTH: u8 = 1;
    pub const UXTW: u8 = 2;
    pub const UXTX: u8 = 3;
    pub const SXTB: u8 = 4;
    pub const SXTH: u8 = 5;
    pub const SXTW: u8 = 6;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Addressing {
    /// The base plus the offset.
    Offset,
    /// The base plus the index, extended as `aux` says and shifted left by the offset.
    Indexed,
    /// The base is moved by the offset, before or after it is used.
    Before,
    After,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub addressing: Addressing,
    pub base: Operand,
    pub index: Operand,
    pub extension: u8,
    pub offset: i32,
}

impl Address {
    pub fn at(base: impl Into<Operand>, offset: i32) -> Self {
        Self { addressing: Addressing::Offset, base: base.into(), index: Operand::NONE, extension: 0, offset }
    }

    pub fn indexed(base: Operand, index: Operand, extension: u8, shift: i32) -> Self {
        Self { addressing: Addressing::Indexed, base, index, extension, offset: shift }
    }

    pub fn moving(addressing: Addressing, base: PReg, offset: i32) -> Self {
        Self { addressing, ..Self::at(base, offset) }
    }
}

/// A record with its result and its sources.
#[inline]
pub(crate) fn make<const COUNT: usize>(op: Op, bytes: u8, registers: [Operand; COUNT]) -> McInst {
    McInst { mode: bytes.trailing_zeros() as u8, ..McInst::new(op.code(), registers) }.with_imm(0)
}

/// The same from physical registers.
#[inline]
pub(crate) fn physical<const COUNT: usize>(op: Op, bytes: u8, registers: [PReg; COUNT]) -> McInst {
    make(op, bytes, registers.map(Operand::from))
}

/// A load into `reg`, or a store from it.
#[inline]
pub(crate) fn access(op: Op, bytes: u8, reg: impl Into<Operand>, address: Address) -> McInst {
    let slot = if table::row(op.code()).shape.defs != 0 { D } else { A };
    make(op, bytes, []).with(slot, reg).with_address(address)
}

/// What a record's `mode` and slots mean on AArch64.
pub(crate) trait Fields: Sized {
    fn bytes(&self) -> u8;
    /// How many bytes of memory it touches, for each register.
    fn accessed_bytes(&self) -> u8;
    fn slot(&self, slot: u8) -> Operand;
    fn imm(&self) -> i32;
    fn address(&self) -> Address;
    fn with(self, slot: u8, operand: impl Into<Operand>) -> Self;
    fn with_imm(self, imm: i32) -> Self;
    fn with_aux(self, aux: u8) -> Self;
    fn with_address(self, address: Address) -> Self;
}

impl Fields for McInst {
    #[inline]
    fn bytes(&self) -> u8 {
        1 << (self.mode & SIZE)
    }

    #[inline]
    fn accessed_bytes(&self) -> u8 {
        table::row(self.op).accesses.unwrap_or(self.bytes())
    }

    #[inline]
    fn slot(&self, slot: u8) -> Operand {
        self.slots[usize::from(slot)]
    }

    #[inline]
    fn imm(&self) -> i32 {
        self.slot(IMM).as_number()
    }

    #[inline]
    fn address(&self) -> Address {
        use Addressing::*;
        let addressing = [Offset, Indexed, Before, After][usize::from(self.mode >> ADDRESSING_SHIFT & 3)];
        Address {
            addressing,
            base: self.slot(N),
            index: self.slot(M),
            extension: self.aux,
            offset: self.imm(),
        }
    }

    #[inline]
    fn with(mut self, slot: u8, operand: impl Into<Operand>) -> Self {
        self.slots[usize::from(slot)] = operand.into();
        self
    }

    #[inline]
    fn with_imm(self, imm: i32) -> Self {
        self.with(IMM, Operand::number(imm))
    }

    #[inline]
    fn with_aux(self, aux: u8) -> Self {
        Self { aux, ..self }
    }

    #[inline]
    fn with_address(self, address: Address) -> Self {
        let mode = self.mode & (SIZE | EXACT) | (address.addressing as u8) << ADDRESSING_SHIFT;
        Self { mode, aux: address.extension, ..self }
            .with(N, address.base)
            .with(M, address.index)
            .with_imm(address.offset)
    }
}
