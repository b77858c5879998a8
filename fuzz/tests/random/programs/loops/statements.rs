//! What the body of a loop does.

use std::array::from_fn;

use windlass::ir::{Block, Flags, IntCond, Opcode, Type, Value};

use super::Generator;
use super::known::{PerRun, member};

impl Generator<'_, '_> {
    pub(super) fn body(&mut self, nests: bool, is_idiom: bool) {
        if is_idiom {
            let idioms = [Self::fill_or_copy, Self::fill_or_copy, Self::slide, Self::recurrence];
            let idiom = self.choices.pick(&idioms);
            self.part(idiom);
        }
        let counts = if nests || is_idiom { [0, 0, 0, 0, 0, 1, 1, 2] } else { [0, 1, 1, 1, 2, 2, 3, 5] };
        let count = self.choices.pick(&counts);
        let before = self.choices.below(count + 1);
        (0..before).for_each(|_| self.statement(2));
        if nests {
            (0..self.choices.pick(&[1, 1, 1, 2])).for_each(|_| self.part(Self::counted_loop));
        }
        (before..count).for_each(|_| self.statement(2));
    }

    pub(super) fn statement(&mut self, depth: u32) {
        self.part(|this| match this.choices.below(if depth == 0 { 17 } else { 26 }) {
            3 if this.choices.one_in(2) => this.recurrence(),
            4..=7 => this.store(),
            8 | 9 => this.update_total(),
            10 => this.store_to_fixed(),
            11 => this.divide(),
            12..=14 if this.style.helper.is_some() => this.call(),
            13..=16 if this.style.check.is_some() => {
                let index =
                    if this.choices.one_in(2) { this.affine() } else { this.innermost().index.clone() };
                this.check(&index);
            }
            17..=19 => this.branch(depth - 1),
            20..=22 => {
                let cond = this.condition();
                this.leave_if(cond);
            }
            23 => this.dormant(),
            24 | 25 if this.style.check.is_some() => this.check_after_comparison(),
            24 => this.switch(),
            _ => {
                let ty = this.choices.pick(&this.variables).0;
                let value = this.expression(ty);
                this.accumulate(value);
            }
        });
    }

    pub(super) fn accumulate(&mut self, value: Value) {
        use Opcode::*;
        let (ty, variable) = self.choices.pick(&self.variables);
        let (old, value) = (self.b.get(variable), self.convert(value, ty));
        // A value that only replaces the last can be computed after the loop.
        let new = match self.choices.pick(&[
            Some(Add),
            Some(Add),
            Some(Add),
            Some(Sub),
            Some(Xor),
            Some(Smax),
            None,
        ]) {
            Some(op) => self.binary(op, old, value),
            None => value,
        };
        self.b.set(variable, new);
    }

    fn store(&mut self) {
        let ty = self.accessed_type();
        let (value, (address, mem)) = (self.expression(ty), self.element(ty, true));
        self.b.store(value, address, mem);
    }

    fn store_to_fixed(&mut self) {
        let ty = self.accessed_type();
        let (value, (address, mem)) = (self.operand(ty), self.fixed_element(ty, true));
        self.b.store(value, address, mem);
    }

    /// `*total += a[i]`
    fn update_total(&mut self) {
        let ty = self.accessed_type();
        let term = if self.choices.one_in(4) { self.operand(ty) } else { self.load(ty) };
        let (address, mem) = self.fixed_element(ty, true);
        let old = self.b.load(ty, address, mem);
        let update = |this: &mut Self| {
            let new = this.binary(Opcode::Add, old, term);
            this.b.store(new, address, mem);
        };
        if self.choices.one_in(4) {
            let cond = self.condition();
            self.when(cond, update);
        } else {
            update(self);
        }
    }

    fn fill_or_copy(&mut self) {
        let ty = self.accessed_type();
        let value = match self.choices.below(6) {
            0 => self.constant(ty, 0).value,
            1 => self.b.constant(ty, self.choices.pick(&[u128::MAX, 0x5a5a_5a5a_5a5a_5a5a, 0x0101])),
            2 => self.invariant(ty),
            _ => {
                let (address, mem) = self.next_element(ty, false);
                self.b.load(ty, address, mem)
            }
        };
        let (address, mem) =
            if self.choices.one_in(6) { self.element(ty, true) } else { self.next_element(ty, true) };
        self.b.store(value, address, mem);
    }

    fn divide(&mut self) {
        use Opcode::*;
        let ty = self.innermost().index.ty;
        let dividend = if self.choices.one_in(3) { self.operand(ty) } else { self.invariant(ty) };
        let divisors = from_fn(|_| self.choices.pick(&[3, 1, 2, 7, -1, -5, 0]));
        let (op, divisor) = (self.choices.pick(&[Udiv, Sdiv, Urem, Srem]), self.parameter(ty, divisors));
        let quotient = self.binary(op, dividend, divisor);
        self.accumulate(quotient);
    }

    fn call(&mut self) {
        let name = self.choices.pick(&["outlined", "outlined", "helper"]);
        let helper = self.b.module().lookup(name).unwrap();
        let is_fixed = self.choices.one_in(2);
        let (address, _) =
            if is_fixed { self.fixed_element(Type::I8, true) } else { self.element(Type::I8, true) };
        let number = self.operand(Type::I32);
        let result = self.b.call(helper, &[address, number])[0];
        if !self.choices.one_in(4) {
            self.accumulate(result);
        }
    }

    pub(super) fn when(&mut self, cond: Value, then: impl FnOnce(&mut Self)) {
        let (arm, after) = (self.b.block(), self.b.block());
        self.b.br(cond, arm, &[], after, &[]);
        self.b.switch_to(arm);
        self.scoped(then);
        if !self.b.is_terminated() {
            self.b.jump(after, &[]);
        }
        self.b.switch_to(after);
    }

    fn leave_if(&mut self, cond: Value) {
        self.when(cond, Self::leave);
    }

    fn branch(&mut self, depth: u32) {
        let cond = self.condition();
        if !self.choices.one_in(2) {
            return self.when(cond, |this| this.statement(depth));
        }
        let arms = [(); 2].map(|()| self.b.block());
        self.b.br(cond, arms[0], &[], arms[1], &[]);
        self.fill_arms(&arms, depth);
    }

    fn switch(&mut self) {
        let modes = from_fn(|_| self.choices.below(4) as i128);
        let mode =
            if self.choices.one_in(3) { self.operand(Type::I32) } else { self.parameter(Type::I32, modes) };
        let arms = [(); 3].map(|()| self.b.block());
        self.b.switch(mode, arms[0], &[(1, arms[1]), (2, arms[2])]);
        self.fill_arms(&arms, 0);
    }

    fn fill_arms(&mut self, arms: &[Block], depth: u32) {
        let after = self.b.block();
        for &arm in arms {
            self.b.switch_to(arm);
            self.scoped(|this| this.statement(depth));
            self.b.jump(after, &[]);
        }
        self.b.switch_to(after);
    }

    /// An invariant that in some runs is poison, or can't be computed, behind a test that those runs never get past.
    fn dormant(&mut self) {
        let (index, is_asleep): (_, PerRun<_>) =
            (self.innermost().index.clone(), from_fn(|_| self.choices.one_in(2)));
        let (ty, choose) = (index.ty, |asleep, awake| is_asleep.map(|is| if is { asleep } else { awake }));
        let gates =
            from_fn(|run| if is_asleep[run] { -1 } else { member(&index.sets[run], &mut self.choices) });
        let gate = self.parameter(ty, gates);
        let wake = |this: &mut Self| match this.choices.below(5) {
            0 => {
                let (offset, (address, mem)) =
                    (this.parameter(Type::I64, choose(1 << 60, 0)), this.fixed_element(Type::I32, false));
                let address = this.binary(Opcode::Ptradd, address, offset);
                let loaded = this.b.load(Type::I32, address, mem);
                this.accumulate(loaded);
            }
            1 => {
                let (dividend, divisor) = (this.invariant(ty), this.parameter(ty, choose(0, 3)));
                let quotient = this.binary(Opcode::Udiv, dividend, divisor);
                this.accumulate(quotient);
            }
            kind => {
                let (addend, one) =
                    (this.parameter(ty, choose(!ty.sign_bit() as i128, 2)), this.constant(ty, 1));
                let sum = this.b.promise(Flags::NSW).add(addend, one.value);
                let other = if kind == 2 { index.value } else { this.invariant(ty) };
                let cond = this.choices.pick(IntCond::ALL);
                let holds = this.compare(cond, other, sum);
                if kind == 4 { this.when(holds, |this| this.statement(0)) } else { this.leave_if(holds) }
            }
        };
        if self.choices.one_in(2) {
            let is_open = self.compare(IntCond::Ugt, index.value, gate);
            return self.when(is_open, wake);
        }
        let is_shut = self.compare(IntCond::Ule, index.value, gate);
        self.leave_if(is_shut);
        wake(self);
    }

    /// With its operands in either order.
    pub(super) fn compare(&mut self, cond: IntCond, a: Value, b: Value) -> Value {
        let (cond, a, b) = if self.choices.one_in(3) { (cond.swapped(), b, a) } else { (cond, a, b) };
        let is_promised =
            self.choices.one_in(self.style.flag_odds.saturating_mul(8)) && !self.b.type_of(a).is_ptr();
        self.b.promise(if is_promised { Flags::SAMESIGN } else { Flags::empty() }).icmp(a, b, cond)
    }

    pub(super) fn condition(&mut self) -> Value {
        self.part(|this| {
            let (index, cond) = (this.innermost().index.clone(), this.choices.pick(IntCond::ALL));
            match this.choices.below(12) {
                0..=2 => {
                    let flags = from_fn(|_| this.choices.one_in(3).into());
                    this.parameter(Type::I1, flags)
                }
                3..=6 => {
                    let known = if this.choices.one_in(2) { this.any_known().unwrap() } else { index };
                    let other = this.near(&known);
                    this.compare(cond, known.value, other.value)
                }
                7 => {
                    let (start, cond) =
                        (this.innermost().start.value, this.choices.pick(&[IntCond::Eq, IntCond::Ne]));
                    this.compare(cond, index.value, start)
                }
                8 | 9 => {
                    let (byte, other) = (this.load(Type::I8), this.one_of(Type::I8, &[0, 3, 20]));
                    this.compare(cond, byte, other.value)
                }
                10 => this.operand(Type::I1),
                _ => {
                    let ([a, b], no) = ([(); 2].map(|()| this.condition()), this.constant(Type::I1, 0));
                    match this.choices.below(3) {
                        0 => this.b.and(a, b),
                        1 => this.b.or(a, b),
                        _ => this.b.select(a, b, no.value),
                    }
                }
            }
        })
    }

    fn expression(&mut self, ty: Type) -> Value {
        use Opcode::*;
        let first = self.operand(ty);
        match self.choices.below(8) {
            0..=2 => first,
            3 => {
                let (cond, second) = (self.condition(), self.operand(ty));
                self.b.select(cond, first, second)
            }
            _ => {
                let (op, second) =
                    (self.choices.pick(&[Add, Mul, Add, Mul, Sub, Xor, And, Shl, Umin]), self.operand(ty));
                self.binary(op, first, second)
            }
        }
    }

    pub(super) fn operand(&mut self, ty: Type) -> Value {
        let value = self.part(Self::any_operand);
        self.convert(value, ty)
    }

    pub(super) fn any_operand(&mut self) -> Value {
        let ty = self.innermost().index.ty;
        match self.choices.below(12) {
            0..=2 => self.innermost().index.value,
            3 | 4 => self.invariant(ty),
            5 => self.any_known().unwrap().value,
            6 => {
                let followers = self.innermost().followers.iter().map(|follower| follower.variable);
                let all: Vec<_> = followers.chain(self.variables.iter().map(|variable| variable.1)).collect();
                self.b.get(self.choices.pick(&all))
            }
            7 => {
                let ty = self.accessed_type();
                let (address, mem) = self.fixed_element(ty, false);
                self.b.load(ty, address, mem)
            }
            _ => {
                let ty = self.accessed_type();
                self.load(ty)
            }
        }
    }

    fn load(&mut self, ty: Type) -> Value {
        let (address, mem) = self.element(ty, false);
        self.b.load(ty, address, mem)
    }

    /// The same in every iteration of every loop, though perhaps computed in each.
    pub(super) fn invariant(&mut self, ty: Type) -> Value {
        let numbers = from_fn(|_| self.choices.bits(ty) as i128);
        let value = self.constant_or_input(ty, numbers).value;
        if !self.choices.one_in(4) {
            return value;
        }
        let (op, other) = (self.choices.pick(&[Opcode::Mul, Opcode::Add]), self.invariant(ty));
        self.binary(op, value, other)
    }

    pub(super) fn convert(&mut self, value: Value, ty: Type) -> Value {
        let extension = self.choices.pick(&[Opcode::Sext, Opcode::Zext]);
        self.cast(value, ty, extension)
    }
}
