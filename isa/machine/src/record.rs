//! The machine instruction record, and what the shared stages need to know of each opcode.

use std::fmt;

use cranelift_entity::entity_impl;
use windlass_ir::{EntityRef, Immediate, Routine, Slot, Symbol};

use crate::{PReg, RegSet, VReg};

/// A place in a function's code.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Label(u32);
entity_impl!(Label, "L");

/// A part of the stack whose place is known only once the frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// The stack arguments of the calls that this function makes.
    Outgoing,
    /// This function's own stack arguments.
    Incoming,
    /// Where a variadic function keeps its argument registers.
    SavedArguments,
    /// Where a value waits while a cycle of moves is broken.
    Parked,
    /// Where a register's value waits while a move borrows the register.
    Borrowed,
    /// Thirty-two bytes that a tile can use for itself.
    Scratch,
    /// The exception that the unwinder last gave the function.
    Caught,
    /// The number of the clause that took it.
    Clause,
    /// Not memory, but the top of the x87 stack: a store pushes, and a load pops.
    X87,
}

impl Area {
    /// The area whose discriminant is `number`, or the last one.
    pub fn from_number(number: u32) -> Self {
        use Area::*;
        [Outgoing, Incoming, SavedArguments, Parked, Borrowed, Scratch, Caught, Clause, X87]
            [number.min(X87 as u32) as usize]
    }
}

/// One slot of a record: a register, a symbolic address, or 32 bits that the opcode reads as a number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operand(u32);

/// An [`Operand`] that isn't a number, unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandKind {
    /// A virtual register. None is left after allocation.
    VReg(VReg),
    /// A physical register.
    PReg(PReg),
    /// The address of a stack slot. This and the next two are gone once the frame is known.
    Slot(Slot),
    /// The address of a spill slot.
    Spill(u32),
    /// The address of a part of the stack.
    Area(Area),
    /// The address of a symbol.
    Symbol(Symbol),
    /// The address of the table entry that holds the address of a symbol.
    Got(Symbol),
    /// The address of a library routine.
    Routine(Routine),
    /// The address of a label.
    Label(Label),
    /// Nothing.
    None,
}

const TAG_SHIFT: u32 = 28;

impl Operand {
    /// No operand.
    pub const NONE: Self = Self(u32::MAX);

    /// One more than the greatest index that an operand can hold.
    pub(crate) const LIMIT: usize = 1 << TAG_SHIFT;

    /// A number.
    #[inline]
    pub const fn number(number: i32) -> Self {
        Self(number as u32)
    }

    /// The operand read as a number.
    #[inline]
    pub const fn as_number(self) -> i32 {
        self.0 as i32
    }

    /// The operand unpacked.
    #[inline]
    pub fn kind(self) -> OperandKind {
        let index = self.0 % (1 << TAG_SHIFT);
        match self.0 >> TAG_SHIFT {
            0 => OperandKind::VReg(VReg::from_u32(index)),
            1 => OperandKind::PReg(PReg::from_index(index)),
            2 => OperandKind::Slot(Slot::from_u32(index)),
            3 => OperandKind::Spill(index),
            4 => OperandKind::Area(Area::from_number(index)),
            5 => OperandKind::Symbol(Symbol::from_u32(index)),
            6 => OperandKind::Got(Symbol::from_u32(index)),
            7 => OperandKind::Routine(Routine::from_word(index)),
            8 => OperandKind::Label(Label::from_u32(index)),
            _ => OperandKind::None,
        }
    }

    /// The virtual register, if this is one.
    #[inline]
    pub fn as_vreg(self) -> Option<VReg> {
        (self.0 >> TAG_SHIFT == 0).then(|| VReg::from_u32(self.0))
    }

    /// Whether this is a stack slot, a spill slot or an area.
    #[inline]
    pub(crate) fn is_on_stack(self) -> bool {
        (2..=4).contains(&(self.0 >> TAG_SHIFT))
    }

    /// The label, if this is one.
    #[inline]
    pub fn as_label(self) -> Option<Label> {
        (self.0 >> TAG_SHIFT == 8).then(|| Label::from_u32(self.0 % (1 << TAG_SHIFT)))
    }

    /// The physical register, if this is one.
    #[inline]
    pub fn as_preg(self) -> Option<PReg> {
        (self.0 >> TAG_SHIFT == 1).then(|| PReg::from_index(self.0))
    }
}

impl Default for Operand {
    fn default() -> Self {
        Self::NONE
    }
}

impl From<OperandKind> for Operand {
    #[inline]
    fn from(kind: OperandKind) -> Self {
        let (tag, index) = match kind {
            OperandKind::VReg(vreg) => (0, vreg.index()),
            OperandKind::PReg(preg) => (1, preg.index()),
            OperandKind::Slot(slot) => (2, slot.index()),
            OperandKind::Spill(place) => (3, place as usize),
            OperandKind::Area(area) => (4, area as usize),
            OperandKind::Symbol(symbol) => (5, symbol.index()),
            OperandKind::Got(symbol) => (6, symbol.index()),
            OperandKind::Routine(routine) => (7, routine as usize),
            OperandKind::Label(label) => (8, label.index()),
            OperandKind::None => return Self::NONE,
        };
        Self(tag << TAG_SHIFT | index as u32)
    }
}

macro_rules! operands_from {
    ($($kind:ident)*) => {$(
        impl From<$kind> for Operand {
            #[inline]
            fn from(operand: $kind) -> Self {
                OperandKind::$kind(operand).into()
            }
        }
    )*};
}
operands_from!(VReg PReg Slot Area Symbol Routine Label);

impl fmt::Debug for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// A machine instruction. The ISA's table says what each slot and the two small fields mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct McInst {
    /// A row of the ISA's table, or one of the shared [`pseudo`] opcodes.
    pub op: u16,
    /// The operand size and the addressing form.
    pub mode: u8,
    /// A condition code or a small immediate.
    pub aux: u8,
    /// The operands.
    pub slots: [Operand; 5],
}

const _: () = assert!(size_of::<McInst>() == 24);

impl McInst {
    /// The slots that can be uses. Only slot 0 can be a definition.
    pub(crate) const SOURCES: [usize; 3] = [1, 2, 3];

    /// A record whose first slots are these operands.
    #[inline]
    pub fn new<const N: usize>(op: u16, operands: [Operand; N]) -> Self {
        Self {
            op,
            mode: 0,
            aux: 0,
            slots: std::array::from_fn(|slot| operands.get(slot).copied().unwrap_or_default()),
        }
    }

    /// Whether this is a call that catches.
    #[inline]
    pub fn catches(&self) -> bool {
        self.op == pseudo::CALL && self.slots[2] != Operand::NONE
    }

    /// A [`pseudo::MOVE`].
    #[inline]
    pub(crate) fn copy(to: impl Into<Operand>, from: impl Into<Operand>, bytes: u8) -> Self {
        Self { mode: bytes, ..Self::new(pseudo::MOVE, [to.into(), from.into()]) }
    }

    /// The virtual register in `slot` if `mask` has a bit for that, and else `other`, without a branch.
    #[inline]
    pub(crate) fn vreg_or(&self, mask: u8, slot: usize, other: VReg) -> VReg {
        let Operand(bits) = self.slots[slot];
        let is_vreg = (mask >> slot & 1 != 0) & (bits >> TAG_SHIFT == 0);
        std::hint::select_unpredictable(is_vreg, VReg::from_bits(bits), other)
    }

    /// The virtual registers among the slots that `mask` has a bit for.
    #[inline]
    pub(crate) fn vregs(self, mut mask: u8) -> impl Iterator<Item = (usize, VReg)> {
        std::iter::from_fn(move || {
            while mask != 0 {
                let slot = mask.trailing_zeros() as usize;
                mask &= mask - 1;
                if let Some(vreg) = self.slots[slot].as_vreg() {
                    return Some((slot, vreg));
                }
            }
            None
        })
    }
}

/// What a [`pseudo::CALL`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// An ordinary call.
    Plain,
    /// A call to a function that saves its argument registers. `aux` counts the float ones in use.
    Variadic,
    /// Not a call to the symbol, but whatever gets the address of this thread's copy of it.
    ThreadLocal,
}

/// Opcodes that every ISA shares. Only `LABEL` and `DATA` are left when records are encoded.
pub mod pseudo {
    /// Copies `mode` bytes from slot 1 to slot 0, each a register or a place on the stack, but not both places.
    pub const MOVE: u16 = 0;
    /// Starts the function, defining the argument registers. It makes no code.
    pub const ENTRY: u16 = 1;
    /// Calls the symbol, routine or register in slot 0. `mode` is a [`CallKind`](super::CallKind), and slot 2
    /// is empty unless the call catches.
    pub const CALL: u16 = 2;
    /// Once the frame is down, returns, or jumps to the callee in slot 0 if there is one.
    pub const RET: u16 = 3;
    /// Binds the label in slot 0, padding by up to `aux` bytes to reach a multiple of `mode`.
    pub const LABEL: u16 = 4;
    /// Takes the frame down. Layout expands it, so no ISA sees one.
    pub(crate) const EPILOGUE: u16 = 5;
    /// The first `mode` bytes of the slots, as they are.
    pub(crate) const DATA: u16 = 6;
    /// The first opcode that is the ISA's own.
    pub const COUNT: u16 = 7;

    /// Whether the record's registers are listed in a transfer, whose index is in slot 1.
    #[inline]
    pub(crate) fn is_transfer(op: u16) -> bool {
        (ENTRY..=RET).contains(&op)
    }
}

/// How an opcode uses its slots and the flags. Masks have a bit for each slot.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The slots that are read, where they hold a register.
    pub uses: u8,
    /// The slots that are written, where they hold a register.
    pub defs: u8,
    /// The use whose register slot 0 must share.
    pub tied: Option<u8>,
    /// Whether slots 1 and 2 can be exchanged when both are registers.
    pub commutes: bool,
    /// Whether the opcode reads the condition flags.
    pub reads_flags: bool,
    /// Whether it leaves all of them changed or undefined.
    pub writes_flags: bool,
    /// How many cycles it takes to give its result, on a typical processor.
    pub latency: u8,
    /// The register that each slot must be in, if it must.
    pub fixed: [Option<PReg>; 5],
    /// Every register that the opcode names: the fixed ones, and any that it overwrites unasked.
    pub reserved: RegSet,
    /// Those of `reserved` that are overwritten.
    pub clobbers: RegSet,
}

impl Shape {
    /// An opcode that reads the slots in `uses` and writes those in `defs`.
    pub const fn new(uses: u8, defs: u8) -> Self {
        Self {
            uses,
            defs,
            tied: None,
            commutes: false,
            reads_flags: false,
            writes_flags: false,
            latency: 1,
            fixed: [None; 5],
            reserved: RegSet::EMPTY,
            clobbers: RegSet::EMPTY,
        }
    }

    /// The same, with slot 0 sharing the register of `slot`.
    pub const fn tied(self, slot: u8) -> Self {
        Self { tied: Some(slot), ..self }
    }

    /// The same, with `slot` in `reg`.
    pub const fn fixed(mut self, slot: usize, reg: PReg) -> Self {
        self.fixed[slot] = Some(reg);
        self.reserved = self.reserved.with(reg);
        if self.defs >> slot & 1 != 0 { self.clobbering(reg) } else { self }
    }

    /// The same, overwriting `reg` as well.
    pub const fn clobbering(self, reg: PReg) -> Self {
        Self { reserved: self.reserved.with(reg), clobbers: self.clobbers.with(reg), ..self }
    }
}
