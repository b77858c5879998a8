//! Decisions read from a tape. The first of any options is the simplest.

use windlass::ir::interp::Val;
use windlass::ir::{Flags, Inst, Opcode, Type, eval};

use crate::tape::Tape;

/// A place on a tape. A copy makes the same decisions again.
#[derive(Clone, Copy)]
pub struct Choices<'t> {
    tape: &'t Tape,
    branch: u64,
    place: u64,
}

impl<'t> Choices<'t> {
    pub fn new(tape: &'t Tape) -> Self {
        Self { tape, branch: tape.root(), place: 0 }
    }

    /// Decisions for one part of a whole, which shrinking can drop without disturbing the rest.
    pub fn fork(&mut self) -> Self {
        self.place += 1;
        Self { tape: self.tape, branch: self.tape.draw(self.branch, self.place, true), place: 0 }
    }

    fn next(&mut self) -> u128 {
        self.place += 1;
        self.tape.draw(self.branch, self.place, false).into()
    }

    pub fn below(&mut self, limit: usize) -> usize {
        ((self.next() * limit as u128) >> 64) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    pub fn int_type(&mut self) -> Type {
        let any = 1 + self.below(128) as u32;
        Type::int(self.pick(&[32, 64, 8, 16, 32, 64, 1, 1, 2, 3, 4, 128, any])).unwrap()
    }

    /// Each flag that `op` allows, with these odds.
    pub fn flags(&mut self, op: Opcode, odds: usize) -> Flags {
        op.allowed_flags().iter().filter(|_| self.one_in(odds)).collect()
    }

    /// A lane, most often one near an edge.
    pub fn bits(&mut self, ty: Type) -> u128 {
        let width = u128::from(ty.lane_bits());
        let (power, small) = (1u128 << self.below(width as usize), self.below(9) as u128);
        let random = self.next() << 64 | self.next();
        if ty.is_float() && self.one_in(2) {
            let whole = self.pick(&[small, small, small, power, random % power]);
            // Taking 1 or 2 from the exponent makes halves and quarters.
            let step = float_bits(ty, 2) - float_bits(ty, 1);
            let scale = if whole == 0 { 0 } else { self.pick(&[0, 0, step, 2 * step]) };
            return (float_bits(ty, whole) - scale) | random & ty.sign_bit();
        }
        let options =
            [0, 1, small, small, !0, !small, power, power - 1, !(power - 1), ty.sign_bit(), !ty.sign_bit()];
        let (near, infinity) = ((power + 4).wrapping_sub(small), infinity(ty).unwrap_or(random));
        let more =
            [width, width - 1, width.wrapping_sub(small), random, random % power, near, !near, infinity];
        let bits = self.pick(&[&options[..], &more].concat()) & ty.mask();
        // The x87 format stores its integer bit, which must be set exactly if the exponent isn't zero.
        if ty.lane() == Type::F80 {
            bits & !(1 << 63) | u128::from(bits >> 64 & 0x7fff != 0) << 63
        } else {
            bits
        }
    }

    pub fn value(&mut self, ty: Type) -> Val {
        Val::new(ty, &(0..ty.lanes()).map(|_| self.bits(ty)).collect::<Vec<_>>())
    }
}

/// The float nearest to a whole number.
pub fn float_bits(ty: Type, whole: u128) -> u128 {
    evaluate(Opcode::Uitofp, ty, Type::I128, &[Some(whole)])
}

fn infinity(ty: Type) -> Option<u128> {
    ty.is_float().then(|| evaluate(Opcode::Fdiv, ty, ty, &[Some(float_bits(ty, 1)), Some(0)]))
}

fn evaluate(op: Opcode, to: Type, from: Type, operands: &[Option<u128>]) -> u128 {
    match eval::scalar(&Inst::new(op, to, &[]), from, operands) {
        eval::Outcome::Bits(bits) => bits,
        other => panic!("{op:?} gave {other:?}"),
    }
}
