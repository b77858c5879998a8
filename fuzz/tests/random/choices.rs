//! Decisions read from a tape of numbers, which is what proptest generates and shrinks.

use windlass::ir::interp::Val;
use windlass::ir::{Flags, Opcode, Type, eval};

pub struct Choices<'t> {
    tape: &'t [u32],
    pub position: usize,
}

impl<'t> Choices<'t> {
    pub fn new(tape: &'t [u32]) -> Self {
        Self { tape, position: 0 }
    }

    fn next(&mut self) -> u32 {
        self.position += 1;
        let lap = (self.position / self.tape.len()) as u32;
        self.tape[self.position % self.tape.len()].rotate_left(lap).wrapping_mul(2 * lap + 1)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        ((u64::from(self.next()) * limit as u64) >> 32) as usize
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
        let random = (0..4).fold(0, |bits, _| bits << 32 | u128::from(self.next()));
        if ty.is_float() && self.one_in(2) {
            let convert = windlass::ir::Inst::new(Opcode::Uitofp, ty, &[]);
            let eval::Outcome::Bits(bits) = eval::scalar(&convert, Type::I8, &[Some(small)]) else {
                unreachable!()
            };
            return bits | random & ty.sign_bit();
        }
        let options =
            [0, 1, small, small, !0, !small, power, power - 1, !(power - 1), ty.sign_bit(), !ty.sign_bit()];
        let more = [width, width - 1, width.wrapping_sub(small), random, random % power];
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
