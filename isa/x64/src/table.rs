//! What a row of the instruction table means. The rows themselves are in `rows.rs`.
//!
//! Slots have the same roles in every form:
//!
//! | slot | holds |
//! |---|---|
//! | 0 | the result, or a branch's target |
//! | 1 | the first source register, or the immediate |
//! | 2 | the register or memory operand: a register, or the base of an address |
//! | 3 | the index of that address; in a few forms, one more source register |
//! | 4 | the displacement of that address |
//!
//! Mnemonics are in AT&T syntax. In them, `*` is the condition, `#` and `?` are the letters for an
//! integer's and a float's size, `~` is the target, and `a|b` is `a` at four bytes and `b` at eight.

use windlass_machine::{FixupKind, PReg, Shape, ThreadLocalPart, instruction_table as rows};

use crate::Features;
use crate::regs::{RAX, RCX, RDX};

/// The escape bytes before an opcode, numbered as a VEX prefix numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Map {
    Plain,
    M0f,
    M0f38,
    M0f3a,
}

/// How the record's size shows in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sizing {
    Unsized,
    /// By the operand-size prefix and the W bit.
    Int,
    /// The same, and for one byte by the opcode below.
    IntOrByte,
    /// By the W bit alone.
    Wide,
    /// By the prefix of a single or a double.
    Scalar,
    /// The same, in the opcodes that compare.
    ScalarCompare,
    /// By the vector length bit.
    Packed,
}

/// What the `reg` field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Slot(u8),
    Digit(u8),
    /// There is no ModRM byte, and this slot's register is added to the opcode.
    InOpcode(u8),
    /// There is no ModRM byte.
    Absent,
}

/// What follows the operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Imm {
    None,
    Byte,
    /// Of the operand's size, but at most 32 bits.
    Full,
    /// A sign-extended byte under the opcode two above, if that will do, and else as `Full`.
    Shortest,
    Quad,
    /// The record's `aux` byte.
    Aux,
    /// The register in slot 3, in the upper half of a byte.
    Register,
}

/// When the instruction has a VEX prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vex {
    Never,
    /// If the record says so, as all do when the CPU has AVX.
    Optional,
    Always,
}

/// What the register field of a VEX prefix holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extra {
    None,
    Slot(u8),
    /// The same, written last in assembly.
    Last(u8),
    /// The register whose upper lanes the result takes, which doesn't matter.
    Merged,
}

/// What the `r/m` operand may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Accepts {
    Either,
    Register,
    Memory,
}

/// The cycles that an operand in memory adds to a row's own.
pub(crate) const LOAD_LATENCY: u8 = 4;

const DESCRIPTOR: FixupKind = FixupKind::ThreadLocal(ThreadLocalPart::Descriptor32);
const SECTION_OFFSET: FixupKind = FixupKind::ThreadLocal(ThreadLocalPart::SectionOffset32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub mnemonic: &'static str,
    pub shape: Shape,
    pub is_pseudo: bool,
    pub prefix: u8,
    pub map: Map,
    pub opcode: u8,
    pub sizing: Sizing,
    pub reg: Field,
    /// The slot in the `r/m` field.
    pub rm: u8,
    pub imm: Imm,
    pub vex: Vex,
    pub extra: Extra,
    /// Whether the record's condition is added to the opcode.
    pub conditional: bool,
    pub locked: bool,
    /// The size of the `r/m` operand, where it isn't the record's.
    pub source: Option<u8>,
    /// Which of slots 0 to 2 are float registers.
    pub floats: u8,
    /// Which of those have sixteen bytes even if the record has more.
    pub halves: u8,
    /// Whether the W bit is set, whatever the size.
    pub wide: bool,
    /// Whether slot 3 is the index of the address.
    pub indexed: bool,
    /// Whether that index is a vector.
    pub gathers: bool,
    /// Whether a register in slot 2 can be read from its spill slot instead.
    pub folds: bool,
    pub needs: Features,
    pub accepts: Accepts,
    /// The one size that the row has, if it hasn't all that its sizing can show.
    pub only: Option<u8>,
    /// Whether the `r/m` operand is the one that assembly treats as the destination.
    pub rm_first: bool,
    /// Whether two registers are encoded the other way round under the opcode two below, as assemblers do.
    pub mirrored: bool,
    /// The opcode of a shorter form for an operand in `rax`.
    pub accumulator: Option<u8>,
    /// All the bytes of a row without operands, and the field for its target that follows them.
    pub literal: Option<&'static [u8]>,
    pub fixup: Option<FixupKind>,
}

const fn bare(opcode: u8) -> Row {
    Row {
        mnemonic: "",
        shape: Shape::new(0, 0),
        is_pseudo: false,
        prefix: 0,
        map: Map::Plain,
        opcode,
        sizing: Sizing::Unsized,
        reg: Field::Slot(0),
        rm: 2,
        imm: Imm::None,
        vex: Vex::Never,
        extra: Extra::None,
        conditional: false,
        locked: false,
        source: None,
        floats: 0,
        halves: 0,
        wide: false,
        indexed: true,
        gathers: false,
        folds: false,
        needs: Features::empty(),
        accepts: Accepts::Either,
        only: None,
        rm_first: false,
        mirrored: false,
        accumulator: None,
        literal: None,
        fixup: None,
    }
}

/// A row that is turned into others before encoding.
const fn pseudo() -> Row {
    Row { is_pseudo: true, ..bare(0) }
}

const fn literal(bytes: &'static [u8]) -> Row {
    Row { literal: Some(bytes), ..bare(0) }
}

const fn x87(opcode: u8, digit: u8) -> Row {
    bare(opcode).digit(digit).memory()
}

const fn half(map: Map, opcode: u8) -> Row {
    sse(0x66, opcode).map(map).register().f16c()
}

const fn int(opcode: u8) -> Row {
    Row { sizing: Sizing::Int, ..bare(opcode) }
}

/// The three forms of the eight classic operations, by their number.
const fn alu(number: u8) -> Row {
    int(8 * number + 3).or_bytes().mirrored().sets_flags().folds()
}

const fn alu_store(number: u8) -> Row {
    int(8 * number + 1).or_bytes().reg_in(1).stores().sets_flags()
}

const fn alu_imm(number: u8) -> Row {
    int(0x81).or_bytes().digit(number).imm(Imm::Shortest).accumulator(8 * number + 5).sets_flags()
}

const fn shift(opcode: u8, digit: u8) -> Row {
    int(opcode).or_bytes().digit(digit).sets_flags()
}

const fn bmi(prefix: u8, map: Map, opcode: u8) -> Row {
    Row { prefix, map, sizing: Sizing::Wide, vex: Vex::Always, ..bare(opcode) }
}

const fn sse(prefix: u8, opcode: u8) -> Row {
    Row { prefix, map: Map::M0f, vex: Vex::Optional, floats: 0b111, ..bare(opcode) }
}

const fn scalar(opcode: u8) -> Row {
    Row { sizing: Sizing::Scalar, ..sse(0, opcode) }
}

const fn packed(opcode: u8) -> Row {
    Row { sizing: Sizing::Packed, ..sse(0, opcode) }
}

/// An operation on single floats.
const fn singles(opcode: u8) -> Row {
    packed(opcode).folds()
}

/// One on integers or doubles, in each of the three maps.
const fn lanes(opcode: u8) -> Row {
    singles(opcode).prefix(0x66)
}

const fn lanes38(opcode: u8) -> Row {
    lanes(opcode).map(Map::M0f38)
}

const fn lanes3a(opcode: u8) -> Row {
    lanes(opcode).map(Map::M0f3a).imm(Imm::Aux)
}

/// Defines the words of a row, each of which sets some of its fields.
macro_rules! words {
    ($($name:ident($($arg:ident: $ty:ty),*) { $($($field:ident).+ = $value:expr),* })*) => {
        impl Row {$(
            const fn $name(mut self $(, $arg: $ty)*) -> Self {
                $(self.$($field).+ = $value;)*
                self
            }
        )*}
    };
}

words! {
    prefix(byte: u8) { prefix = byte }
    map(map: Map) { map = map }
    or_bytes() { sizing = Sizing::IntOrByte }
    wide_by_size() { sizing = Sizing::Wide }
    compares() { sizing = Sizing::ScalarCompare }
    reg_in(slot: u8) { reg = Field::Slot(slot) }
    rm_in(slot: u8) { rm = slot, accepts = Accepts::Register }
    reversed() { reg = Field::Slot(2), rm = 0, rm_first = true }
    digit(digit: u8) { reg = Field::Digit(digit) }
    in_opcode(slot: u8) { reg = Field::InOpcode(slot), rm = slot, accepts = Accepts::Register }
    no_operands() { reg = Field::Absent }
    imm(imm: Imm) { imm = imm }
    then(kind: FixupKind) { fixup = Some(kind) }
    only(bytes: u8) { only = Some(bytes) }
    register() { accepts = Accepts::Register }
    memory() { accepts = Accepts::Memory }
    stores() { accepts = Accepts::Memory, rm_first = true }
    rm_first() { rm_first = true }
    mirrored() { mirrored = true }
    accumulator(opcode: u8) { accumulator = Some(opcode) }
    extra(slot: u8) { extra = Extra::Slot(slot) }
    extra_last(slot: u8) { extra = Extra::Last(slot) }
    merging() { extra = Extra::Merged }
    conditional() { conditional = true, shape.reads_flags = true }
    locked() { locked = true }
    source(bytes: u8) { source = Some(bytes) }
    floats(slots: u8) { floats = slots }
    halves(slots: u8) { halves = slots }
    half_source() { halves = 0b100 }
    wide() { wide = true }
    unindexed() { indexed = false }
    gathers() { gathers = true, accepts = Accepts::Memory, folds = false }
    never_folds() { folds = false }
    avx2() { vex = Vex::Always, needs = Features::AVX2 }
    fma() { vex = Vex::Always, needs = Features::FMA }
    f16c() { vex = Vex::Always, needs = Features::F16C }
    without_vex() { vex = Vex::Never }
    folds() { folds = true }
    needs(features: Features) { needs = features }
    takes(cycles: u8) { shape.latency = cycles }
    commutes() { shape.commutes = true }
    sets_flags() { shape.writes_flags = true }
    reads_flags() { shape.reads_flags = true }
}

impl Row {
    const fn result_in(mut self, result: PReg, other: PReg) -> Self {
        self.shape.fixed[0] = Some(result);
        self.shape = self.shape.clobbering(result).clobbering(other);
        self
    }

    /// Adds what the row's form says.
    const fn complete(mut self, mnemonic: &'static str, form: Form) -> Self {
        const RM: u8 = 0b1100;
        const FIRST_AND_RM: u8 = 0b1110;
        const fn with(shape: Shape, uses: u8, defs: u8) -> Shape {
            Shape { uses, defs, ..shape }
        }
        if self.shape.latency == 1 {
            self.shape.latency = match form {
                Form::Divide => 20,
                Form::MultiplyHigh | Form::MultiplyFromRdx | Form::FusedMultiply | Form::FusedLanes => 4,
                _ => 1,
            };
        }
        let shape = self.shape;
        self.mnemonic = mnemonic;
        self.extra = match form {
            Form::Lanes | Form::Blend | Form::FusedLanes => Extra::Slot(1),
            Form::LanesShift => Extra::Slot(0),
            _ => self.extra,
        };
        self.shape = match form {
            Form::Load | Form::LoadImm | Form::FloatLoad | Form::LanesUnary | Form::FromLanes => {
                with(shape, RM, 1)
            }
            Form::Lanes | Form::Blend if matches!(self.vex, Vex::Always) => with(shape, FIRST_AND_RM, 1),
            Form::Blend => with(shape, FIRST_AND_RM, 1).tied(1).fixed(3, PReg::float(0)),
            Form::Gather => {
                let (result, mask) = (PReg::float(4), PReg::float(5));
                with(shape, FIRST_AND_RM, 1).fixed(0, result).fixed(1, mask).clobbering(mask)
            }
            Form::Immediate => with(shape, 0, 1),
            Form::Binary | Form::FloatBinary | Form::Lanes => with(shape, FIRST_AND_RM, 1).tied(1),
            Form::Untied => with(shape, FIRST_AND_RM, 1),
            Form::Modify | Form::LanesShift => with(shape, RM, 1).tied(2),
            Form::ShiftByCl => with(shape, FIRST_AND_RM, 1).tied(2).fixed(1, RCX),
            Form::Store | Form::Compare | Form::MaskedStore => with(shape, FIRST_AND_RM, 0),
            Form::CompareImm | Form::Operate => with(shape, RM, 0),
            Form::MultiplyHigh => with(shape, FIRST_AND_RM, 1).fixed(0, RDX).fixed(1, RAX).clobbering(RAX),
            Form::MultiplyFromRdx => with(shape, FIRST_AND_RM, 1).fixed(1, RDX),
            Form::Divide => with(shape, FIRST_AND_RM, 1).fixed(1, RAX).fixed(3, RDX),
            Form::SignFill => with(shape, 0b10, 1).fixed(0, RDX).fixed(1, RAX),
            Form::CompareExchange => with(shape, FIRST_AND_RM, 1).fixed(0, RAX).fixed(3, RAX),
            Form::FusedMultiply | Form::FusedLanes => with(shape, FIRST_AND_RM, 1).tied(3),
            Form::Bare | Form::ThreadLocal => shape,
        };
        self
    }
}

include!("rows.rs");
