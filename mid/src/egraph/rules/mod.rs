//! The rewrite rules of `rules/*.isle`, and the helpers that `rules/terms.isle` declares.

#[cfg(test)]
mod proofs;

use windlass_ir::eval::{self, Outcome};
use windlass_ir::{Function, Inst};

use super::Walk;
use crate::{Rule, Step};

include!(concat!(env!("OUT_DIR"), "/rules.rs"));

pub(crate) use generated::NAMES;
pub(super) use generated::{constructor_alternative as alternative, constructor_simplify as simplify};

impl Walk<'_> {
    #[inline(always)]
    fn function(&self) -> &Function {
        self.function
    }
}

impl generated::Context for Walk<'_> {
    prelude_methods!();

    methods! {
        fire(&mut self, rule: u16) -> Option<()> = self.watch.as_mut().is_none_or(|watch| watch.allow(Step::Rewrite(Rule(rule)))).then_some(());
        possible_bits(&mut self, value: Value) -> u128 = self.may_be_set(value);
        lower_bound(&mut self, value: Value) -> u128 = self.least(value);
        upper_bound(&mut self, value: Value) -> u128 = self.greatest(value);
        is_never_poison(&mut self, value: Value) -> bool = !self.may_be_poison(value, None);
        is_poison_only_with(&mut self, value: Value, other: Value) -> bool = !self.may_be_poison(value, Some(other));
        may_rewrite_floats(&mut self) -> Option<()> = (!self.strict_floats).then_some(());
        commutes(&mut self, op: &Opcode) -> bool = op.info().commutes;
        flags_and(&mut self, a: Flags, b: Flags) -> Flags = a & b;
        flags_or(&mut self, a: Flags, b: Flags) -> Flags = a | b;
        has_flags(&mut self, value: Value, flags: Flags) -> bool = self.function[value].flags().contains(flags);
        with_lane(&mut self, shape: Type, lane: Type) -> Type = shape.with_lane(lane);
        k_compare(&mut self, cond: &IntCond, ty: Type, a: u128, b: u128) -> bool = eval::compare(*cond, ty, a & ty.mask(), b & ty.mask());
        k_eval(&mut self, op: &Opcode, ty: Type, a: u128, b: u128) -> Option<u128> = evaluate(*op, ty, ty, a, b);
        k_convert(&mut self, op: &Opcode, from: Type, to: Type, a: u128) -> u128 = evaluate(*op, from, to, a, 0).unwrap_or(0);
        k_power_over(&mut self, power: u128, divisor: u128) -> u128 = power_over(power as u32, divisor);
        k_inverse(&mut self, odd: u128) -> u128 = inverse(odd);
    }
}

#[inline]
fn evaluate(op: Opcode, from: Type, to: Type, a: u128, b: u128) -> Option<u128> {
    let operands = [a, b].map(|bits| Some(bits & from.mask()));
    match eval::scalar(&Inst::new(op, to, &[]), from, &operands) {
        Outcome::Bits(bits) => Some(bits),
        _ => None,
    }
}

/// The low 128 bits of 2 to the `power` divided by `divisor`, rounded down.
fn power_over(power: u32, divisor: u128) -> u128 {
    let (start, divisor) = (power.min(127), divisor.max(1));
    let (mut quotient, mut remainder) = ((1 << start) / divisor, (1 << start) % divisor);
    for _ in start..power.min(256) {
        let carries = remainder >= divisor - remainder;
        remainder = if carries { remainder - (divisor - remainder) } else { remainder * 2 };
        quotient = quotient << 1 | u128::from(carries);
    }
    quotient
}

/// The inverse of an odd number modulo 2 to the 128. It is its own inverse in three bits, and each
/// step of Newton's method doubles that.
fn inverse(odd: u128) -> u128 {
    (0..6).fold(odd, |guess, _| guess.wrapping_mul(2u128.wrapping_sub(odd.wrapping_mul(guess))))
}
