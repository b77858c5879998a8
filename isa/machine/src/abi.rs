//! Calling conventions as data, and the code that places arguments and results by them.
//!
//! A value crosses a call as one or more *pieces* of legal types. The legaliser cuts values into
//! pieces and the selector puts each where it goes; both get their answers from here.

use smallvec::{SmallVec, smallvec};
use windlass_ir::{Param, Passing, Signature, Type};

use crate::{PReg, RegClass, RegSet};

/// A calling convention.
#[derive(Clone, Debug)]
pub struct Convention {
    /// The argument registers of each class, in order.
    pub arguments: [&'static [PReg]; 2],
    /// The result registers of each class, in order.
    pub results: [&'static [PReg]; 2],
    /// The registers that a call preserves.
    pub preserved: RegSet,
    /// A register that carries no argument, for the address of an indirect call.
    pub callee: PReg,
    /// The size of the widest vector register that carries an argument.
    pub vector_bytes: u32,
}

/// The alignment of the stack at a call.
pub const STACK_ALIGN: u32 = 16;

/// Where a piece crosses a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Reg(PReg),
    /// At this offset among the stack arguments.
    Stack(u32),
    /// The piece is the address of bytes that lie at this offset among the stack arguments.
    Copied(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub ty: Type,
    pub place: Place,
}

pub(crate) type Pieces = SmallVec<[Piece; 4]>;

/// The integer type that the legaliser computes in for `ty`.
pub(crate) fn promoted(ty: Type) -> Type {
    match ty.lane_bits() {
        0..=32 => Type::I32,
        33..=64 => Type::I64,
        _ => Type::I128,
    }
}

/// Whether a register holds `ty` as it is.
#[inline]
pub(crate) fn is_legal_type(ty: Type) -> bool {
    matches!(
        ty,
        Type::VOID
            | Type::I1
            | Type::I8
            | Type::I16
            | Type::I32
            | Type::I64
            | Type::PTR
            | Type::F32
            | Type::F64
    )
}

impl Convention {
    /// The type of each piece of `ty`, and how many there are.
    #[inline]
    pub(crate) fn cut(&self, ty: Type) -> (Type, u32) {
        if is_legal_type(ty) {
            return (ty, 1);
        }
        if !ty.is_vector() {
            return if ty.bits() > 64 { (Type::I64, 2) } else { (promoted(ty), 1) };
        }
        match ty.bytes().next_power_of_two() {
            ..=4 if ty.is_int() => (Type::I32, 1),
            ..=8 => (Type::F64, 1),
            bytes => {
                let register = bytes.min(self.vector_bytes);
                (Type::I64.by(register / 8).unwrap_or(Type::I64), bytes / register)
            }
        }
    }

    /// Where the results go, piece by piece, unless they don't all fit in registers. Then the caller
    /// passes the address of memory for them as a first argument, and gets that address back.
    pub(crate) fn place_results(&self, signature: &Signature) -> Option<Pieces> {
        let mut used = [0; 2];
        let mut pieces = Pieces::new();
        for result in &signature.results {
            let (ty, count) = self.cut(result.ty);
            let class = RegClass::of(ty) as usize;
            for _ in 0..count {
                pieces.push(Piece { ty, place: Place::Reg(*self.results[class].get(used[class])?) });
                used[class] += 1;
            }
        }
        Some(pieces)
    }
}

/// The parameter that points to results that don't fit in registers.
pub(crate) fn result_pointer() -> Param {
    Param::new(Type::PTR, Passing::Sret)
}

/// Places the arguments of one call, from the first.
pub(crate) struct Arguments<'a> {
    convention: &'a Convention,
    /// How many registers of each class are taken.
    pub registers: [usize; 2],
    pub stack_bytes: u32,
    pub stack_align: u32,
}

impl<'a> Arguments<'a> {
    pub fn new(convention: &'a Convention) -> Self {
        Self { convention, registers: [0; 2], stack_bytes: 0, stack_align: STACK_ALIGN }
    }

    /// Places the next argument. Its pieces go all in registers or all on the stack.
    #[inline]
    pub fn place(&mut self, ty: Type, passing: Passing, named: bool) -> Pieces {
        if let Passing::ByVal { size, align } = passing {
            return smallvec![Piece { ty, place: Place::Copied(self.reserve(size, align)) }];
        }
        let (piece, count) = self.convention.cut(ty);
        let class = RegClass::of(piece) as usize;
        // A vector goes in one register or none, and `va_arg` finds only 16 bytes of a register.
        let fits = !piece.is_vector() || count == 1 && (named || piece.bytes() <= 16);
        let first = self.registers[class];
        if let Some(regs) =
            self.convention.arguments[class].get(first..first + count as usize).filter(|_| fits)
        {
            self.registers[class] += regs.len();
            return regs.iter().map(|&reg| Piece { ty: piece, place: Place::Reg(reg) }).collect();
        }
        let size = piece.bytes() * count;
        let start = self.reserve(size, size.next_power_of_two());
        (0..count)
            .map(|index| Piece { ty: piece, place: Place::Stack(start + index * piece.bytes()) })
            .collect()
    }

    /// Sizes saturate, and the frame's own limit then refuses them.
    fn reserve(&mut self, size: u32, align: u32) -> u32 {
        const CEILING: u32 = 1 << 30;
        let start = self.stack_bytes.next_multiple_of(align.clamp(8, CEILING)).min(CEILING);
        self.stack_bytes = (start + size.min(CEILING).next_multiple_of(8)).min(CEILING);
        self.stack_align = self.stack_align.max(align);
        start
    }
}
