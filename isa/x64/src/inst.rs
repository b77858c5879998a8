//! Making and reading x86-64 records.

use windlass_machine::{McInst, Operand, PReg};

use crate::table::Op;

/// The fields of a record's `mode`: the size's logarithm, the index's shift, and two flags.
const SIZE: u8 = 0b111;
const SCALE_SHIFT: u8 = 3;
const MEMORY: u8 = 1 << 5;
const VEX: u8 = 1 << 6;

/// A condition code, as the hardware numbers them. The lowest bit inverts it.
pub(crate) type Cond = u8;

pub(crate) mod cond {
    use super::Cond;

    pub const OVERFLOW: Cond = 0;
    pub const BELOW: Cond = 2;
    pub const ABOVE_OR_EQUAL: Cond = 3;
    pub const EQUAL: Cond = 4;
    pub const NOT_EQUAL: Cond = 5;
    pub const BELOW_OR_EQUAL: Cond = 6;
    pub const ABOVE: Cond = 7;
    pub const SIGN: Cond = 8;
    pub const PARITY: Cond = 10;
    pub const NO_PARITY: Cond = 11;
    pub const LESS: Cond = 12;
    pub const GREATER_OR_EQUAL: Cond = 13;
    pub const LESS_OR_EQUAL: Cond = 14;
    pub const GREATER: Cond = 15;
    /// These two take two branches, and only a block's last record can have them.
    pub const NOT_EQUAL_OR_PARITY: Cond = 16;
    pub const EQUAL_AND_NO_PARITY: Cond = 17;
}

/// A register, or the memory at `base + (index << shift) + disp`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rm {
    pub base: Operand,
    pub index: Operand,
    pub disp: i32,
    pub shift: u8,
    pub is_memory: bool,
}

impl Rm {
    #[inline]
    pub fn reg(reg: impl Into<Operand>) -> Self {
        Self { is_memory: false, ..Self::at(reg, 0) }
    }

    #[inline]
    pub fn at(base: impl Into<Operand>, disp: i32) -> Self {
        Self { base: base.into(), index: Operand::NONE, disp, shift: 0, is_memory: true }
    }

    #[inline]
    pub fn indexed(base: Operand, index: Operand, shift: u8, disp: i32) -> Self {
        Self { index, shift, ..Self::at(base, disp) }
    }
}

impl From<PReg> for Rm {
    fn from(reg: PReg) -> Self {
        Self::reg(reg)
    }
}

/// A record with its result, its first source or immediate, and its register or memory operand.
#[inline]
pub(crate) fn make(
    op: Op,
    bytes: u8,
    result: impl Into<Operand>,
    first: impl Into<Operand>,
    rm: impl Into<Rm>,
) -> McInst {
    let slots = [result.into(), first.into(), Operand::NONE, Operand::NONE, Operand::NONE];
    McInst { op: op.code(), mode: bytes.trailing_zeros() as u8, aux: 0, slots }.with_rm(rm.into())
}

/// A record with no operand, or only a target.
pub(crate) fn bare(op: Op, target: impl Into<Operand>) -> McInst {
    McInst::new(op.code(), [target.into()])
}

/// What a record's `mode` and last three slots mean on x86-64.
pub(crate) trait Fields: Sized {
    fn bytes(&self) -> u8;
    fn is_memory(&self) -> bool;
    fn is_vex(&self) -> bool;
    fn rm(&self) -> Rm;
    fn with_rm(self, rm: Rm) -> Self;
    fn with_vex(self, vex: bool) -> Self;
    fn with_op(self, op: Op) -> Self;
    fn with_aux(self, aux: u8) -> Self;
}

impl Fields for McInst {
    #[inline]
    fn bytes(&self) -> u8 {
        1 << (self.mode & SIZE)
    }

    #[inline]
    fn is_memory(&self) -> bool {
        self.mode & MEMORY != 0
    }

    #[inline]
    fn is_vex(&self) -> bool {
        self.mode & VEX != 0
    }

    #[inline]
    fn rm(&self) -> Rm {
        let [.., base, index, disp] = self.slots;
        Rm {
            base,
            index,
            disp: disp.as_number(),
            shift: self.mode >> SCALE_SHIFT & 3,
            is_memory: self.is_memory(),
        }
    }

    #[inline]
    fn with_rm(self, rm: Rm) -> Self {
        let mode = self.mode & (SIZE | VEX) | rm.shift << SCALE_SHIFT | if rm.is_memory { MEMORY } else { 0 };
        Self {
            mode,
            slots: [self.slots[0], self.slots[1], rm.base, rm.index, Operand::number(rm.disp)],
            ..self
        }
    }

    #[inline]
    fn with_vex(self, vex: bool) -> Self {
        Self { mode: self.mode | if vex { VEX } else { 0 }, ..self }
    }

    #[inline]
    fn with_op(self, op: Op) -> Self {
        Self { op: op.code(), ..self }
    }

    #[inline]
    fn with_aux(self, aux: u8) -> Self {
        Self { aux, ..self }
    }
}
