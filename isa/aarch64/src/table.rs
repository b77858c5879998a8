//! What a row of the instruction table means. The rows themselves are in `rows.rs`.
//!
//! A row is a word of fixed bits and a list of fields. Each field says how one operand is encoded
//! and printed, and which slots are read and written follows from them. In a mnemonic, `*` is the
//! condition, `#` is the letter for a byte or a halfword, and `^` is `2` if `aux` picks the upper half.
//! The size of a record on vectors is that of its narrowest lanes.

use windlass_machine::{PReg, Shape, instruction_table as rows};

use crate::Features;
use crate::regs::X15;

/// The slots: the result, three sources, and a number or a target.
pub(crate) const D: u8 = 0;
pub(crate) const N: u8 = 1;
pub(crate) const M: u8 = 2;
pub(crate) const A: u8 = 3;
pub(crate) const IMM: u8 = 4;

/// How the record's size shows in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sizing {
    Fixed,
    /// Eight bytes set bit 31.
    Sf,
    /// The same, and bit 22.
    SfN,
    /// Eight bytes set bit 22.
    Scalar,
    /// Its logarithm is in the top two bits.
    Access,
    /// The same, with bit 23 for sixteen bytes.
    FloatAccess,
    /// Four bytes set bit 22.
    SignedAccess,
    /// Its logarithm less 2 is in the top two bits.
    FloatPair,
    /// Its logarithm is in bits 22 and 23.
    Lanes,
    /// Only the fields show it.
    InFields,
}

/// How much of a register a vector operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Whole,
    /// The whole, in lanes of twice the record's size.
    Wide,
    /// The lower or the upper half, as `aux` says.
    Half,
}

/// The first of the registers that the fields of structures are loaded into and stored from.
pub(crate) const FIRST_FIELD: u8 = 28;

/// The part of a symbol's address that an instruction takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reference {
    Call,
    Page,
    Add,
    /// The offset of a load from the register in slot 1.
    Load,
    /// None: the instruction is only marked for the linker.
    Mark,
}

/// An operand. Registers give their slot and their lowest bit. A width of 0 is the record's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Int {
        slot: u8,
        at: u8,
        width: u8,
        can_be_sp: bool,
    },
    Float {
        slot: u8,
        at: u8,
        width: u8,
    },
    Lanes {
        slot: u8,
        at: u8,
        arrangement: &'static str,
    },
    Vector {
        slot: u8,
        at: u8,
        extent: Extent,
    },
    /// The lane in `aux` of the register in a slot, at a bit.
    Element(u8, u8),
    /// The lane in the last slot of the register in slot 1.
    SourceElement,
    /// The size of a lane, where no lane is named.
    LaneSize,
    /// The amount by which lanes are shifted.
    LeftShift,
    RightShift,
    /// An offset into two vectors.
    ByteOffset,
    /// Eight bits for every lane.
    Imm8,
    /// The register in slot 1, as a table of bytes.
    Table,
    /// So many registers from [`FIRST_FIELD`] on.
    Structure(u8),
    /// The kind of shift in `aux`, and its amount.
    Shift,
    /// The register in slot 2, the kind of extension in `aux`, and a shift.
    Extension,
    /// Twelve bits, perhaps shifted by twelve.
    Imm12,
    /// The thirteen bits that encode a mask.
    Mask,
    /// A rotation and a top bit, six bits each.
    BitRange,
    /// A position, in six bits.
    Position,
    /// Sixteen bits, and in `aux` how many times sixteen they are shifted.
    Imm16,
    /// Five bits above the next field's.
    Imm5,
    /// The four flags, as they are to be if the condition fails.
    Nzcv,
    /// The eight bits that encode a float.
    FloatImm,
    /// The condition in `aux`, at this bit.
    Cond(u8),
    /// The register in slot 1, and the number of a bit in `aux`.
    TestedBit,
    /// The address in slots 1, 2 and 4, as the record's mode says.
    Address,
    PairAddress,
    /// The address in the register in slot 1.
    Base,
    /// The distance in words to the label in the last slot: so many bits, at this bit.
    Target(u8, u8),
    /// The symbol in the last slot, plus the slot before. `aux` says whether it is thread-local.
    Symbol(Reference),
    Text(&'static str),
}

const fn int(slot: u8, at: u8) -> Field {
    Field::Int { slot, at, width: 0, can_be_sp: false }
}

const fn int_or_sp(slot: u8, at: u8) -> Field {
    Field::Int { slot, at, width: 0, can_be_sp: true }
}

const fn w(slot: u8, at: u8) -> Field {
    Field::Int { slot, at, width: 4, can_be_sp: false }
}

const fn x(slot: u8, at: u8) -> Field {
    Field::Int { slot, at, width: 8, can_be_sp: false }
}

const fn float(slot: u8, at: u8) -> Field {
    view(slot, at, 0)
}

const fn view(slot: u8, at: u8, width: u8) -> Field {
    Field::Float { slot, at, width }
}

const fn lanes(slot: u8, at: u8, arrangement: &'static str) -> Field {
    Field::Lanes { slot, at, arrangement }
}

const fn whole(slot: u8, at: u8) -> Field {
    Field::Vector { slot, at, extent: Extent::Whole }
}

const fn wide(slot: u8, at: u8) -> Field {
    Field::Vector { slot, at, extent: Extent::Wide }
}

const fn half(slot: u8, at: u8) -> Field {
    Field::Vector { slot, at, extent: Extent::Half }
}

const LONG_MULTIPLY: &[Field] = &[x(D, 0), w(N, 5), w(M, 16), x(A, 10)];
const FLOAT_PAIR: &[Field] = &[float(D, 0), float(A, 10), Field::PairAddress];

/// What a row does besides reading and writing its registers and the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traffic {
    None,
    Load,
    Store,
    /// Anything more, so that nothing is moved across it.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub mnemonic: &'static str,
    pub shape: Shape,
    pub is_pseudo: bool,
    pub bits: u32,
    pub sizing: Sizing,
    pub fields: &'static [Field],
    /// The one size that the row has, if it hasn't all that its sizing can show.
    pub only: Option<u8>,
    /// The sizes of lane that it has, each as its own bit.
    pub lane_sizes: u8,
    /// How many bytes of memory it touches, where that isn't the record's size.
    pub accesses: Option<u8>,
    pub needs: Features,
    pub traffic: Traffic,
}

const fn sized(bits: u32, sizing: Sizing) -> Row {
    let (shape, needs) = (Shape::new(0, 0), Features::empty());
    Row {
        mnemonic: "",
        shape,
        is_pseudo: false,
        bits,
        sizing,
        fields: &[],
        only: None,
        lane_sizes: 0,
        accesses: None,
        needs,
        traffic: Traffic::Other,
    }
}

const fn fixed(bits: u32) -> Row {
    sized(bits, Sizing::Fixed)
}

const fn sf(bits: u32) -> Row {
    sized(bits, Sizing::Sf)
}

const fn sf_n(bits: u32) -> Row {
    sized(bits, Sizing::SfN)
}

const fn scalar(bits: u32) -> Row {
    sized(bits, Sizing::Scalar)
}

/// An operation on lanes of any size, on those up to four bytes, on floats, or on mere bytes.
const fn any_lanes(bits: u32) -> Row {
    Row { lane_sizes: 1 | 2 | 4 | 8, ..sized(bits, Sizing::Lanes) }
}

const fn small_lanes(bits: u32) -> Row {
    any_lanes(bits).lanes_of(1 | 2 | 4)
}

const fn floats(bits: u32) -> Row {
    scalar(bits).lanes_of(4 | 8)
}

const fn bytes(bits: u32) -> Row {
    in_fields(bits).lanes_of(1)
}

const fn in_fields(bits: u32) -> Row {
    Row { sizing: Sizing::InFields, ..any_lanes(bits) }
}

const fn lse(bits: u32) -> Row {
    Row { needs: Features::LSE, ..sized(bits, Sizing::Access) }
}

/// A row that is turned into others before encoding.
const fn pseudo() -> Row {
    Row { is_pseudo: true, ..fixed(0) }
}

impl Form {
    /// The fields of a row that doesn't list its own. One that sets the flags can't name the stack pointer as its result.
    const fn fields(self, sets_flags: bool) -> &'static [Field] {
        macro_rules! fields {
            ($($field:expr),*) => { const { &[$($field),*] } };
        }
        match self {
            Self::Shifted => fields![int(D, 0), int(N, 5), int(M, 16), Field::Shift],
            Self::Extended if sets_flags => fields![int(D, 0), int_or_sp(N, 5), Field::Extension],
            Self::Extended => fields![int_or_sp(D, 0), int_or_sp(N, 5), Field::Extension],
            Self::ArithImm if sets_flags => fields![int(D, 0), int_or_sp(N, 5), Field::Imm12],
            Self::ArithImm => fields![int_or_sp(D, 0), int_or_sp(N, 5), Field::Imm12],
            Self::LogicalImm if sets_flags => fields![int(D, 0), int(N, 5), Field::Mask],
            Self::LogicalImm => fields![int_or_sp(D, 0), int(N, 5), Field::Mask],
            Self::Bitfield | Self::Insert => fields![int(D, 0), int(N, 5), Field::BitRange],
            Self::Extract => fields![int(D, 0), int(N, 5), int(M, 16), Field::Position],
            Self::Wide => fields![int(D, 0), Field::Imm16],
            Self::Unary | Self::Compute => fields![int(D, 0), int(N, 5)],
            Self::Binary => fields![int(D, 0), int(N, 5), int(M, 16)],
            Self::Multiply | Self::Exclusive => fields![int(D, 0), int(N, 5), int(M, 16), int(A, 10)],
            Self::Choose => fields![int(D, 0), int(N, 5), int(M, 16), Field::Cond(12)],
            Self::Chained => fields![int(N, 5), int(M, 16), Field::Nzcv, Field::Cond(12)],
            Self::Load => fields![int(D, 0), Field::Address],
            Self::Store => fields![int(A, 0), Field::Address],
            Self::Pair => fields![int(D, 0), int(A, 10), Field::PairAddress],
            Self::Atomic => fields![int(M, 16), int(D, 0), Field::Base],
            Self::FloatUnary => fields![float(D, 0), float(N, 5)],
            Self::FromFloat => fields![int(D, 0), float(N, 5)],
            Self::FloatBinary => fields![float(D, 0), float(N, 5), float(M, 16)],
            Self::Fused => fields![float(D, 0), float(N, 5), float(M, 16), float(A, 10)],
            Self::FloatCompare => fields![float(N, 5), float(M, 16)],
            Self::Lanewise | Self::Accumulate => fields![whole(D, 0), whole(N, 5), whole(M, 16)],
            Self::LanesUnary => fields![whole(D, 0), whole(N, 5)],
            Self::LanesShift | Self::ShiftAccumulate => fields![whole(D, 0), whole(N, 5), Field::RightShift],
            Self::Long | Self::LongAccumulate => fields![wide(D, 0), half(N, 5), half(M, 16)],
            Self::Lengthen => fields![wide(D, 0), half(N, 5)],
            Self::Narrow => fields![half(D, 0), wide(N, 5)],
            Self::Across => fields![float(D, 0), whole(N, 5)],
            Self::Fill => fields![whole(D, 0), Field::Imm8],
            Self::Move | Self::Structures | Self::Staging => &[],
            Self::Ordered | Self::Near | Self::Linked | Self::Control => &[],
        }
    }
}

impl Field {
    /// The slots that hold the field's registers.
    const fn slots(self) -> u8 {
        match self {
            Self::Int { slot, .. } | Self::Float { slot, .. } | Self::Lanes { slot, .. } => 1 << slot,
            Self::Vector { slot, .. } | Self::Element(slot, _) => 1 << slot,
            Self::SourceElement | Self::Table => 1 << N,
            Self::Extension => 1 << M,
            Self::Address => 1 << N | 1 << M,
            Self::TestedBit | Self::PairAddress | Self::Base | Self::Symbol(Reference::Load) => 1 << N,
            _ => 0,
        }
    }
}

impl Row {
    const fn operands(self, fields: &'static [Field]) -> Self {
        Self { fields, ..self }
    }

    const fn only(self, bytes: u8) -> Self {
        Self { only: Some(bytes), ..self }
    }

    const fn lanes_of(self, lane_sizes: u8) -> Self {
        Self { lane_sizes, ..self }
    }

    /// Keeps the registers for fields from the allocator, and puts one slot in one of them.
    const fn staged(mut self, field: Option<(u8, u8)>) -> Self {
        let mut number = FIRST_FIELD;
        while number < FIRST_FIELD + 4 {
            self.shape = self.shape.clobbering(PReg::float(number));
            number += 1;
        }
        if let Some((slot, index)) = field {
            (self.shape.defs, self.shape.uses) = (1 << slot & 1 << D, 1 << slot & !(1 << D));
            self.shape = self.shape.fixed(slot as usize, PReg::float(FIRST_FIELD + index));
        }
        self
    }

    const fn accesses(self, bytes: u8) -> Self {
        Self { accesses: Some(bytes), ..self }
    }

    const fn tied(self, slot: u8) -> Self {
        Self { shape: Shape { uses: 1 << slot, ..self.shape.tied(slot) }, ..self }
    }

    const fn takes(self, cycles: u8) -> Self {
        Self { shape: Shape { latency: cycles, ..self.shape }, ..self }
    }

    const fn sets_flags(self) -> Self {
        Self { shape: Shape { writes_flags: true, ..self.shape }, ..self }
    }

    const fn reads_flags(self) -> Self {
        Self { shape: Shape { reads_flags: true, ..self.shape }, ..self }
    }

    /// Adds what the row's form says.
    const fn complete(mut self, mnemonic: &'static str, form: Form) -> Self {
        self.mnemonic = mnemonic;
        if self.fields.is_empty() {
            self.fields = form.fields(self.shape.writes_flags);
        }
        if matches!(form, Form::Insert) {
            self = self.tied(M);
        }
        if matches!(form, Form::Accumulate | Form::ShiftAccumulate | Form::LongAccumulate | Form::Narrow) {
            self = self.tied(A);
        }
        if self.shape.latency == 1 {
            self.shape.latency = match form {
                Form::Load | Form::Fused => 4,
                Form::Multiply | Form::FloatBinary | Form::FromFloat | Form::Accumulate | Form::Across => 3,
                Form::FloatUnary | Form::Lanewise | Form::LanesUnary | Form::Long | Form::LongAccumulate => 2,
                _ => 1,
            };
        }
        self.traffic = match form {
            Form::Structures => Traffic::Other,
            Form::Load => Traffic::Load,
            Form::Store => Traffic::Store,
            Form::Pair | Form::Ordered | Form::Atomic | Form::Near | Form::Linked | Form::Control => {
                Traffic::Other
            }
            _ => Traffic::None,
        };
        assert!(self.fields.len() <= 4, "the encoder looks at four fields");
        let mut index = 0;
        while index < self.fields.len() {
            self.shape.uses |= self.fields[index].slots() & !(1 << D);
            self.shape.defs |= self.fields[index].slots() & 1 << D;
            index += 1;
        }
        // A loop writes its result while it still needs its operands, so the result has a register to itself.
        if matches!(form, Form::Exclusive) {
            self.shape = self.shape.fixed(D as usize, X15);
        }
        self
    }
}

include!("rows.rs");
