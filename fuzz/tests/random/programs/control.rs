//! Statements and control flow. Every backward edge spends from a counter, so every program ends.

use windlass::ir::{Block, IntCond, Mem, Opcode, TrapCode, Type, Value, Variable};

use super::{Generator, INTEGER_VARIABLES, Storage};
use crate::case::GUARD;

/// A kind of branch on AArch64, and how many instructions past its reach its target is.
#[derive(Clone, Copy)]
pub struct Reach {
    /// `tbz` reaches 32 KiB, where the others reach 1 MiB.
    pub tests_a_bit: bool,
    pub backward: bool,
    pub excess: i32,
}

impl Generator<'_, '_> {
    /// Blocks with any edges between them, so that loops may have several entries.
    pub(super) fn body(&mut self, length: usize) {
        let blocks: Vec<_> = (0..=length).map(|_| self.b.block()).collect();
        let rounds = self.b.variable(Type::I32);
        self.b.jump(blocks[0], &[]);
        for index in 0..length {
            self.b.switch_to(blocks[index]);
            self.statements(4 + self.variables.len() / 8, 2);
            let (earlier, later) = blocks.split_at(index + 1);
            let (earlier, later) = (&earlier[index.saturating_sub(8)..], &later[..later.len().min(6)]);
            self.part(|this| match this.choices.one_in(4) {
                true => this.loop_back(rounds, 4 + length as i64 / 4, earlier, later[0]),
                false => this.go_on(later),
            });
        }
        self.b.switch_to(blocks[length]);
        self.statements(3, 1);
        self.part(|this| this.statement(1));
        self.leave();
    }

    fn loop_back(&mut self, rounds: Variable, limit: i64, earlier: &[Block], next: Block) {
        let (so_far, one, limit) =
            (self.b.get(rounds), self.b.iconst(Type::I32, 1), self.b.iconst(Type::I32, limit));
        let more = self.b.add(so_far, one);
        self.b.set(rounds, more);
        let again = self.b.icmp(more, limit, IntCond::Ult);
        self.b.br(again, self.choices.pick(earlier), &[], next, &[]);
    }

    fn go_on(&mut self, later: &[Block]) {
        match self.choices.below(6) {
            0 => self.b.jump(later[0], &[]),
            1 => self.switch(later),
            _ => {
                let cond = self.condition(1);
                let other = self.choices.pick(later);
                self.br(cond, later[0], other);
            }
        }
    }

    fn br(&mut self, cond: Value, then: Block, otherwise: Block) {
        self.b.br(cond, then, &[], otherwise, &[]);
        if self.choices.one_in(4) {
            self.b.set_weights(self.choices.pick(&[&[1, 2000], &[2000, 1], &[0, 1], &[u32::MAX; 2]]));
        }
    }

    /// Runs of cases, dense or sparse, on a value that is often near one of them.
    fn switch(&mut self, targets: &[Block]) {
        let (ty, mut cases) = (self.features.int_type(&mut self.choices), Vec::new());
        let mut value = self.expression(ty, 1);
        for _ in 0..=self.choices.below(3) {
            let (start, stride) = (self.choices.bits(ty), self.choices.pick(&[1, 1, 1, 2, 3, 100]));
            let count = self.choices.pick(&[1, 2, 3, 6, 14]);
            cases.extend((0..count).map(|index| start.wrapping_add(index * stride) & ty.mask()));
        }
        if self.choices.one_in(8) {
            // Nearly every value has a case, as an interpreter's opcodes do.
            let mask = self.b.constant(ty, 31);
            value = self.b.and(value, mask);
            cases = (0..33).filter(|_| !self.choices.one_in(8)).map(|case| case & ty.mask()).collect();
        } else if !self.choices.one_in(4) {
            let first = self.choices.pick(&cases).wrapping_sub(self.choices.below(8) as u128);
            let (mask, first) = (self.b.constant(ty, 15), self.b.constant(ty, first));
            let near = self.b.and(value, mask);
            value = self.b.add(near, first);
        }
        cases.sort_unstable();
        cases.dedup();
        let cases: Vec<_> = cases.iter().map(|&case| (case as i128, self.choices.pick(targets))).collect();
        self.b.switch(value, targets[0], &cases);
    }

    pub(super) fn statements(&mut self, limit: usize, depth: u32) {
        self.part(|this| {
            (0..this.choices.below(limit)).for_each(|_| this.part(|this| this.statement(depth)))
        });
    }

    fn statement(&mut self, depth: u32) {
        let features = self.features;
        match self.choices.below(if depth == 0 { 20 } else { 35 }) {
            0 | 14..=16 if features.runtime => self.runtime_statement(),
            0 => {}
            1 => self.rotate_variables(),
            2..=4 => self.store(),
            5 => self.update_in_place(),
            6 => self.copy_or_fill(),
            7 => self.move_pointer(),
            8 | 9 => self.call(),
            10 | 11 if features.atomics => self.atomic(),
            12 if self.choices.one_in(2) => self.hint(),
            13 if features.traps => {
                let cond = self.rare_condition();
                if self.choices.one_in(2) {
                    let passes = self.b.not(cond);
                    self.b.guard(passes, GUARD);
                } else {
                    self.b.trap_if(cond, TrapCode::ABORT);
                }
            }
            10..=16 => {
                let (ty, depth) = (self.any_type(), self.choices.below(3));
                let value = self.expression(ty, 1 + depth as u32);
                self.mix(value);
            }
            17..=19 => {
                let (index, depth) = (self.choices.below(self.variables.len()), self.choices.below(3));
                let value = self.expression(self.variables[index].0, depth as u32);
                self.set(index, value);
            }
            20 | 21 => self.counted_loop(depth - 1),
            22 => self.flag_then_test(depth - 1),
            23 if self.choices.one_in(2) => self.early_exit(),
            24 if features.frames => self.with_local_array(depth - 1),
            25 => self.arms(4, depth - 1, Self::switch),
            26 => self.with_structures(depth - 1),
            27 => self.arms(3, depth - 1, Self::row_of_tests),
            28 => self.pick_constant(),
            29 => self.long_sum(),
            30 => self.recurse(),
            _ => {
                let cond = self.condition(1);
                self.branch_on(cond, depth - 1);
            }
        }
    }

    /// Comparisons of one value with constants that lie close together, each in a block of its own.
    fn row_of_tests(&mut self, targets: &[Block]) {
        let ty = self.features.int_type(&mut self.choices);
        let (value, start, mask) = (self.expression(ty, 1), self.choices.bits(ty), self.b.constant(ty, 7));
        let (near, first) = (self.b.and(value, mask), self.b.constant(ty, start));
        let (value, are_bounds) = (self.b.add(near, first), self.choices.one_in(2));
        for _ in 0..2 + self.choices.below(4) {
            let constant = self.b.constant(ty, start.wrapping_add(self.choices.below(9) as u128));
            let cond = self.choices.pick(if are_bounds { &IntCond::ALL[2..] } else { &IntCond::ALL[..2] });
            let (test, out, next) =
                (self.b.icmp(value, constant, cond), self.choices.pick(&targets[1..]), self.b.block());
            let goes_on_if_true = if are_bounds { self.choices.one_in(2) } else { cond == IntCond::Ne };
            if goes_on_if_true {
                self.br(test, next, out)
            } else {
                self.br(test, out, next)
            }
            self.b.switch_to(next);
        }
        self.b.jump(targets[0], &[]);
    }

    /// A `switch` whose arms only choose a constant.
    fn pick_constant(&mut self) {
        let (ty, after) = (self.features.int_type(&mut self.choices), self.b.block());
        let (chosen, arms): (_, Vec<_>) = (self.b.variable(ty), (0..6).map(|_| self.b.block()).collect());
        self.switch(&arms);
        let mask = self.choices.pick(&[u128::MAX, 3, 0xff, 0xffff]);
        for arm in arms {
            self.b.switch_to(arm);
            let constant = self.b.constant(ty, self.choices.bits(ty) & mask);
            self.b.set(chosen, constant);
            self.b.jump(after, &[]);
        }
        self.b.switch_to(after);
        let chosen = self.b.get(chosen);
        self.mix(chosen);
    }

    /// A tree of one associative operation.
    fn long_sum(&mut self) {
        use Opcode::*;
        let ty = self.variables[self.choices.below(INTEGER_VARIABLES)].0;
        let family = self.choices.pick(&[[Add, Sub], [Add; 2], [Mul; 2], [And; 2], [Or; 2], [Xor; 2]]);
        let mut terms: Vec<_> = (0..3 + self.choices.below(4)).map(|_| self.expression(ty, 0)).collect();
        while terms.len() > 1 {
            let operands = [(); 2].map(|()| terms.swap_remove(self.choices.below(terms.len())));
            let op = self.choices.pick(&family);
            terms.push(self.promising(op, None, &operands, 0));
        }
        self.mix(terms[0]);
    }

    /// In a loop, this makes a cycle of moves.
    fn rotate_variables(&mut self) {
        let ty = self.choices.pick(&self.variables).0;
        let alike: Vec<_> =
            (0..self.variables.len()).filter(|&index| self.variables[index].0 == ty).collect();
        let mut values: Vec<_> = alike.iter().map(|&index| self.get(index)).collect();
        values.rotate_left(1 + self.choices.below(alike.len()));
        alike.into_iter().zip(values).for_each(|(index, value)| self.set(index, value));
    }

    fn hint(&mut self) {
        match self.choices.below(4) {
            0 | 1 => {
                let cond = self.condition(1);
                self.b.assume(cond)
            }
            2 if self.features.rare_opcodes => self.b.barrier(),
            _ => {
                let (address, _) = self.address(false);
                self.b.prefetch(address)
            }
        };
    }

    fn rare_condition(&mut self) -> Value {
        let (first, second) = (self.condition(1), self.condition(0));
        self.b.and(first, second)
    }

    /// A condition that is false, though the optimiser can't tell.
    fn never(&mut self) -> Value {
        let (byte, zero) = (self.last_byte_of_table(), self.b.iconst(Type::I8, 0));
        self.b.icmp(byte, zero, IntCond::Ne)
    }

    fn early_exit(&mut self) {
        let (exit, after, kind) = (self.b.block(), self.b.block(), self.choices.below(4));
        match kind {
            0 => self.b.jump(after, &[]),
            1 => {
                let cond = self.never();
                self.br(cond, exit, after);
            }
            _ => {
                let cond = self.rare_condition();
                self.br(cond, exit, after);
            }
        }
        self.b.switch_to(exit);
        self.statements(3, 0);
        match kind {
            0 => self.b.jump(after, &[]),
            1 => _ = self.b.unreachable(),
            2 if self.features.traps => _ = self.b.trap(TrapCode::ABORT),
            _ => self.leave(),
        }
        self.b.switch_to(after);
    }

    /// A branch on a variable that one way in has just tested, and the other has given a constant.
    fn flag_then_test(&mut self, depth: u32) {
        let index = self.choices.below(INTEGER_VARIABLES);
        let (arm, after, ty) = (self.b.block(), self.b.block(), self.variables[index].0);
        let (before, other) = (self.get(index), self.constant(ty));
        let conds = [IntCond::Eq, IntCond::Ne, self.choices.pick(IntCond::ALL)];
        let cond = self.b.icmp(before, other, self.choices.pick(&conds));
        self.br(cond, arm, after);
        self.b.switch_to(arm);
        self.statements(2, depth);
        let flag = self.constant(ty);
        self.set(index, flag);
        self.b.jump(after, &[]);
        self.b.switch_to(after);
        let flag = self.get(index);
        let test = self.b.icmp(flag, other, self.choices.pick(&conds));
        self.branch_on(test, depth);
    }

    fn branch_on(&mut self, cond: Value, depth: u32) {
        self.arms(2, depth, |this, arms| this.br(cond, arms[0], arms[1]));
    }

    fn arms(&mut self, count: usize, depth: u32, choose: impl FnOnce(&mut Self, &[Block])) {
        let (arms, after): (Vec<_>, _) = ((0..count).map(|_| self.b.block()).collect(), self.b.block());
        choose(self, &arms);
        for arm in arms {
            self.b.switch_to(arm);
            self.statements(3, if count > 2 { 0 } else { depth });
            self.b.jump(after, &[]);
        }
        self.b.switch_to(after);
    }

    /// A loop that tests at its bottom, or one that tests at its top and whose body can read its index.
    fn counted_loop(&mut self, depth: u32) {
        let (header, after) = (self.b.block(), self.b.block());
        let (rounds, zero) = (self.b.variable(Type::I32), self.b.iconst(Type::I32, 0));
        self.b.set(rounds, zero);
        if self.choices.one_in(2) {
            self.b.jump(header, &[]);
            self.b.switch_to(header);
            self.statements(5, depth);
            self.loop_back(rounds, 3, &[header], after);
            return self.b.switch_to(after);
        }
        let (trips, mask) = (self.expression(Type::I32, 0), self.b.iconst(Type::I32, 5));
        let trips = self.b.and(trips, mask);
        self.b.jump(header, &[]);
        self.b.switch_to(header);
        let (index, body, one) = (self.b.get(rounds), self.b.block(), self.b.iconst(Type::I32, 1));
        let more = self.b.icmp(index, trips, self.choices.pick(&[IntCond::Slt, IntCond::Ult, IntCond::Ne]));
        self.br(more, body, after);
        self.b.switch_to(body);
        let copy = self.b.variable(Type::I32);
        self.b.set(copy, index);
        self.variables.push((Type::I32, Storage::Variable(copy)));
        self.statements(5, depth);
        self.variables.pop();
        let next = self.promising(Opcode::Add, None, &[index, one], 0);
        self.b.set(rounds, next);
        self.b.jump(header, &[]);
        self.b.switch_to(after);
    }

    /// A branch over stores that take one instruction each, which is taken for some inputs.
    pub(super) fn far_branch(&mut self, Reach { tests_a_bit, backward, excess }: Reach) {
        let (top, after, rounds) = (self.b.block(), self.b.block(), self.b.variable(Type::I32));
        let (start, address) = (self.get(3), self.base_address(0));
        let [zero, bit] = [0, 4].map(|number| self.b.iconst(Type::I32, number));
        let test = |this: &mut Self, value| {
            let value = if tests_a_bit { this.b.and(value, bit) } else { value };
            this.b.icmp(value, zero, if tests_a_bit { IntCond::Ne } else { IntCond::Sgt })
        };
        let first = self.b.and(start, bit);
        self.b.set(rounds, first);
        if backward {
            self.b.jump(top, &[]);
        } else {
            let cond = test(self, start);
            self.b.br(cond, top, &[], after, &[]);
            self.b.set_weights(&[3, 2]);
        }
        self.b.switch_to(top);
        let (count, reach) = (self.b.get(rounds), if tests_a_bit { 1 << 13 } else { 1 << 18 });
        (0..reach + excess).for_each(|_| _ = self.b.store(count, address, Mem::PLAIN.volatile()));
        let left = self.b.xor(count, bit);
        self.b.set(rounds, left);
        if backward {
            let cond = test(self, left);
            self.b.br(cond, top, &[], after, &[]);
        } else {
            self.b.jump(after, &[]);
        }
        self.b.switch_to(after);
        let left = self.b.get(rounds);
        self.mix(left);
    }
}
