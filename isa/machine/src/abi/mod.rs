//! Calling conventions as data, and the code that places arguments and results by them.
//!
//! A value crosses a call as *pieces* of legal types, as bytes on the stack, or as a pointer to a
//! copy. The legaliser cuts values up and the selector puts the pieces in their places, and both
//! follow the same plan.

mod classify;
mod plan;

use windlass_ir::Type;

pub(crate) use classify::{Class, Item, Part, Role};
pub(crate) use plan::{How, Piece, Place, Plan};

use crate::{PReg, RegSet};

/// The alignment of the stack at a call.
pub const STACK_ALIGN: u32 = 16;

/// Sixteen bytes in a vector register.
pub(crate) const CHUNK: Type = Type::I64.by(2).unwrap();

/// A calling convention. Pairs are indexed by [`RegClass`](crate::RegClass).
#[derive(Clone, Debug)]
pub struct Convention {
    /// The argument registers, in order.
    pub arguments: [&'static [PReg]; 2],
    /// The result registers, in order.
    pub results: [&'static [PReg]; 2],
    /// The register for a pointer to where results go. Without one, that pointer is an ordinary
    /// first argument, and the callee returns it.
    pub result_pointer: Option<PReg>,
    /// A register that carries no argument, for the address of an indirect call.
    pub callee: PReg,
    /// The registers that a call preserves.
    pub preserved: RegSet,
    /// How many bytes it preserves of those that are float registers.
    pub preserved_float_bytes: u8,
    /// The size of the widest vector register that carries an argument.
    pub vector_bytes: u32,
    /// How argument registers are used up.
    pub counting: Counting,
    /// Whether 16 bytes that are aligned to 16 start at an even integer register.
    pub even_pairs: bool,
    /// Whether named stack arguments take only their own size and alignment, and not multiples of 8.
    pub packs_stack: bool,
    /// Where the unnamed arguments of a variadic call go.
    pub unnamed: Unnamed,
    /// How aggregates and wide values are cut up.
    pub classifier: Classifier,
    /// What a `va_list` is. Without this, it is a pointer that steps through the stack arguments.
    pub va_list: Option<VaList>,
    /// How many bytes below the stack pointer nothing else touches.
    pub red_zone: u32,
    /// The least room that a caller leaves for stack arguments.
    pub least_stack_bytes: u32,
}

/// The room for stack arguments that a `tail` function can count on.
const TAIL_STACK_BYTES: u32 = 256;

impl Convention {
    /// The `tail` convention, if this is C's.
    pub fn for_tail_calls(&self) -> Self {
        Self { least_stack_bytes: TAIL_STACK_BYTES, ..self.clone() }
    }

    /// The `preserve_all` convention, if this is C's. It has one result register of each class, and preserves `regs` but those.
    pub fn preserving(&self, regs: RegSet) -> Self {
        let results = self.results.map(|regs| &regs[..1]);
        let preserved = regs - RegSet::of(&results.map(|regs| regs[0]));
        Self { results, preserved, preserved_float_bytes: self.preserved_float_bytes.min(16), ..self.clone() }
    }
}

/// How argument registers are used up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    /// Each class on its own. A later argument may take what an earlier one found too few.
    Separately,
    /// Each class on its own, until an argument finds too few.
    UntilOverflow,
    /// The nth argument takes the nth register of its class, and has the nth word of the stack in any case.
    ByPosition,
}

/// Where the unnamed arguments of a variadic call go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unnamed {
    /// Where named ones would.
    AsNamed,
    /// On the stack.
    OnStack,
    /// Where named ones would, and a float in the integer register of its position too.
    AlsoAsIntegers,
}

/// How aggregates and wide values are cut up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Classifier {
    /// Up to two words, each in the class of what it holds. Anything larger is copied to the stack.
    Words,
    /// Up to four floats of one type, or two integer words. Anything larger goes by reference.
    Homogeneous,
    /// One integer, if the size is that of one. Anything else goes by reference.
    Size,
}

/// A `va_list` that counts through saved registers. Each field here but `limits` is an offset into it.
#[derive(Clone, Copy, Debug)]
pub struct VaList {
    /// Its size.
    pub bytes: u32,
    /// The pointer to the next stack argument.
    pub stack: u32,
    /// The `i32` offset of the next saved register.
    pub counters: [u32; 2],
    /// The pointer that that is an offset from.
    pub bases: [u32; 2],
    /// The value that a counter has when the registers are used up.
    pub limits: [i32; 2],
}

/// The bytes that each saved argument register takes.
pub(crate) const SAVED_BYTES: [u32; 2] = [8, 16];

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
    is_plain_type(ty) || matches!(ty, Type::F16 | Type::F80 | Type::F128)
}

/// Whether `ty` is also one piece under every convention.
#[inline]
pub(crate) fn is_plain_type(ty: Type) -> bool {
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
