//! The fixed-size instruction.

use crate::opcode::{OPERAND_MASKS, POOLED};
use crate::{Effect, Flags, Immediate, Mem, Opcode, Span, Type, Value};

/// An instruction: an opcode, promises, a result type and three words, in 16 bytes.
///
/// Operands fill the words from the first, and an immediate takes the last. Where those don't fit,
/// the first two words are a [`Span`] of the function's pool. Unused words are 0, so two
/// instructions with inline operands are the same computation exactly when they are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    /// What the instruction does.
    pub op: Opcode,
    flags: u8,
    /// The type of the result.
    pub ty: Type,
    pub(crate) words: [Value; 3],
}

const _: () = assert!(size_of::<Inst>() == 16);

impl Inst {
    /// An instruction with inline operands. [`Function::make`](crate::Function::make) takes any opcode.
    #[inline]
    pub fn new(op: Opcode, ty: Type, operands: &[Value]) -> Self {
        let word = |index: usize| operands.get(index).copied().unwrap_or_default();
        Self { op, flags: 0, ty, words: [word(0), word(1), word(2)] }
    }

    /// The same instruction with this immediate.
    #[inline]
    pub fn with_imm(mut self, imm: impl Immediate) -> Self {
        self.words[2] = Value(imm.to_word());
        self
    }

    /// The same instruction with exactly those of `flags` that its opcode allows.
    #[inline]
    pub fn with_flags(mut self, flags: Flags) -> Self {
        let [low, high] = (flags & self.op.allowed_flags()).bits().to_le_bytes();
        self.flags = low | high;
        self
    }

    /// The promises that the instruction carries.
    #[inline]
    pub fn flags(&self) -> Flags {
        Flags::from_bits_retain(u16::from_le_bytes([self.flags; 2])) & self.op.allowed_flags()
    }

    /// The immediate, read as the kind that the opcode has.
    #[inline]
    pub fn imm<T: Immediate>(&self) -> T {
        T::from_word(self.words[2].0)
    }

    /// An inline operand.
    #[inline]
    pub fn arg(&self, index: usize) -> Value {
        self.words[index]
    }

    /// The inline operands; none if the opcode [is pooled](Opcode::is_pooled).
    #[inline]
    pub fn args(&self) -> &[Value] {
        self.words.get(..usize::from(self.op.inline_operands())).unwrap_or_default()
    }

    /// The first two inline operands, with [`Value::FILLER`] for any that it lacks.
    #[inline]
    pub fn leading_args(&self) -> [Value; 2] {
        let [first, second] = OPERAND_MASKS[self.op as usize];
        [Value(self.words[0].0 & first), Value(self.words[1].0 & second)]
    }

    /// The inline operands, to change.
    #[inline]
    pub fn args_mut(&mut self) -> &mut [Value] {
        self.words.get_mut(..usize::from(self.op.inline_operands())).unwrap_or_default()
    }

    /// Where the operands are in the function's pool, if they are there.
    #[inline]
    pub fn pooled(&self) -> Option<Span> {
        (self.op.inline_operands() == POOLED).then_some(self.span())
    }

    /// The same, of one that is known to be pooled.
    #[inline]
    pub(crate) fn span(&self) -> Span {
        Span { start: self.words[0].0, len: self.words[1].0 }
    }

    /// Whether the instruction must run even if nothing uses its result.
    #[inline]
    pub fn has_effect(&self) -> bool {
        let effect = self.op.effect();
        if effect == Effect::Partial {
            return !self.flags().intersects(Flags::NOTRAP | Flags::INRANGE);
        }
        // Those are rare. The others come in no order that a branch could learn.
        matches!(effect, Effect::Hint | Effect::Writes | Effect::Ends)
            | (effect == Effect::Reads) & !self.imm::<Mem>().is_plain()
    }

    /// Whether the instruction is a function of its operands alone, which can run anywhere.
    #[inline]
    pub fn is_pure(&self) -> bool {
        match self.op.effect() {
            Effect::Pure => true,
            Effect::Partial => self.flags().contains(Flags::INRANGE),
            _ => false,
        }
    }

    /// Whether this is a constant or an address, which sits in no block.
    #[inline]
    pub fn is_constant(&self) -> bool {
        self.op.effect() == Effect::Constant
    }

    /// A hash of all 16 bytes.
    #[inline]
    pub fn hash_code(&self) -> u64 {
        use std::hash::BuildHasher;
        let [a, b, c] = self.words.map(|word| u64::from(word.0));
        let head = self.op as u64 | u64::from(self.flags) << 8 | u64::from(self.ty.code()) << 16;
        rustc_hash::FxBuildHasher.hash_one((head | a << 32, b | c << 32))
    }
}
