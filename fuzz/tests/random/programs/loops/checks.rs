//! Bounds checks, and the comparisons that may or may not make them needless.

use std::array::from_fn;

use windlass::ir::{Block, IntCond, Opcode, TrapCode, Type, Value};

use super::Generator;
use super::known::{Known, holds, member, unsigned};
use crate::case::GUARD;

/// A way of stopping the program.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Check {
    TrapIf,
    Guard,
    Branch,
    /// A branch to a call that doesn't return.
    Call,
}

impl Check {
    pub const ALL: [Self; 4] = [Self::TrapIf, Self::Guard, Self::Branch, Self::Call];
}

/// Whether a comparison is true of all that the two can be.
fn always(cond: IntCond, a: &Known, b: &Known) -> bool {
    let in_run =
        |(xs, ys): (&Vec<_>, &Vec<_>)| xs.iter().all(|&x| ys.iter().all(|&y| holds(cond, a.ty, x, y)));
    a.sets.iter().zip(&b.sets).all(in_run)
}

impl Generator<'_, '_> {
    pub(super) fn check(&mut self, index: &Known) {
        use IntCond::*;
        self.part(|this| {
            let cond = this.choices.pick(&[Ult, Ult, Ult, Ult, Slt, Slt, Ule, Sle]);
            let length = this.length(cond, index);
            let zero = this.constant(index.ty, 0);
            if cond.is_signed() && (always(Sge, index, &zero) || this.choices.one_in(4)) {
                this.require(Sge, index.value, zero.value);
            }
            this.require(cond, index.value, length.value);
        });
    }

    /// A loop's own limit, or a new length that is enough, often only just, or that is too short in some runs.
    fn length(&mut self, cond: IntCond, index: &Known) -> Known {
        let (ty, is_reckless) = (index.ty, self.choices.one_in(10));
        let limits = self.loops.iter().flat_map(|outer| &outer.limits);
        let suits = |limit: &&Known| limit.ty == ty && (is_reckless || always(cond, index, limit));
        let limits: Vec<_> = limits.filter(suits).collect();
        if !limits.is_empty() && self.choices.one_in(2) {
            return self.choices.pick(&limits).clone();
        }
        let enough = |set: &[i128]| {
            let rank =
                |&number: &i128| unsigned(ty, number) ^ if cond.is_signed() { ty.sign_bit() } else { 0 };
            let is_strict = matches!(cond, IntCond::Ult | IntCond::Slt);
            set.iter().copied().max_by_key(rank).map_or(0, |greatest| greatest.wrapping_add(is_strict.into()))
        };
        if self.choices.one_in(4) {
            let excess = self.choices.pick(&[0, 0, 0, 1, 20, -1]);
            return self.constant(ty, enough(&index.sets.concat()).wrapping_add(excess));
        }
        let lengths = from_fn(|run| match self.choices.below(10) {
            9 => member(&index.sets[run], &mut self.choices),
            _ => enough(&index.sets[run]).wrapping_add(self.choices.pick(&[0, 0, 1, 20])),
        });
        self.input(ty, lengths)
    }

    /// Stops the program unless a comparison holds.
    pub(super) fn require(&mut self, cond: IntCond, index: Value, length: Value) {
        let other = self.choices.pick(&Check::ALL[..3]);
        match self.style.check.filter(|_| !self.choices.one_in(8)).unwrap_or(other) {
            Check::TrapIf => {
                let fails = self.compare(cond.inverse(), index, length);
                self.b.trap_if(fails, TrapCode::user(self.choices.below(2) as u8).unwrap());
            }
            Check::Guard => {
                let passes = self.compare(cond, index, length);
                self.b.guard(passes, GUARD);
            }
            way => {
                let (passed, failed) = (self.b.block(), self.b.block());
                self.branch_on_comparison(cond, index, length, passed, failed);
                self.b.switch_to(failed);
                if way == Check::Call {
                    let (fail, index) =
                        (self.b.module().lookup("fail").unwrap(), self.convert(index, Type::I64));
                    self.b.call(fail, &[index]);
                    self.b.unreachable();
                } else {
                    self.b.trap(TrapCode::ABORT);
                }
                self.b.switch_to(passed);
            }
        }
    }

    /// Perhaps skips a loop, or stops, unless its bound is within a length, which this then gives.
    pub(super) fn compare_with_length(&mut self, bound: &Known, exit: Block) -> Option<Known> {
        use IntCond::*;
        self.style.check.filter(|_| self.choices.one_in(3))?;
        let lengths = from_fn(|run| {
            member(&bound.sets[run], &mut self.choices)
                .wrapping_add(self.choices.pick(&[0, 0, 0, 1, 1, 2, 9, -1]))
        });
        let (length, cond) =
            (self.input(bound.ty, lengths), self.choices.pick(&[Ule, Sle, Ule, Sle, Ult, Slt]));
        if self.choices.one_in(4) {
            self.require(cond, bound.value, length.value);
        } else {
            let within = self.b.block();
            self.branch_on_comparison(cond, bound.value, length.value, within, exit);
            self.b.switch_to(within);
        }
        Some(length)
    }

    /// `if i + a < length { check(i + b < length) }`, where either sum may wrap and the signs may differ.
    pub(super) fn check_after_comparison(&mut self) {
        use IntCond::*;
        let index = self.any_known().unwrap();
        let [a, b] = [[2, 1, 0, 3, -1], [0, 1, 0, 2, -1]].map(|amounts| self.choices.pick(&amounts));
        let [compared, checked] = [a, b].map(|amount| self.combine_constant(Opcode::Add, &index, amount));
        let (length, first) = (self.near(&index), self.choices.pick(&[Ult, Slt, Ult, Ule, Sle]));
        let second = if self.choices.one_in(4) { self.choices.pick(&[Ult, Slt]) } else { first };
        let is_within = self.compare(first, compared.value, length.value);
        self.when(is_within, |this| {
            this.require(second, checked.value, length.value);
            this.statement(0);
        });
    }
}
