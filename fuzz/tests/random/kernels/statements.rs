//! What an iteration does: stores, branches, checks, and groups of like statements.

use windlass::ir::Type;

use super::{Kernel, Lane, Shape};
use crate::case::GUARD;

impl Kernel<'_> {
    /// A statement, with at most so many levels of branches.
    pub(super) fn statement(&mut self, depth: u32) {
        match self.choices.below(32) {
            6..=10 => self.reduction(),
            11 | 12 => self.search(),
            13 => self.extreme(),
            14 => self.induction(),
            15 => self.recurrence(),
            16..=18 => self.group(),
            19..=21 if depth > 0 => self.branch(depth - 1),
            22 => self.guarded(),
            23 | 24 => self.update(),
            25 => self.checked(),
            26 if depth > 0 => self.switch(depth - 1),
            27 if self.choices.one_in(4) => self.conditionally(Self::leave),
            27 if self.choices.one_in(3) => self.ordered_sum(),
            28..=30 => self.neighbours(),
            31 => self.flag(),
            _ => self.assignment(),
        }
    }

    fn assignment(&mut self) {
        let (ty, depth) = (self.any_type(), self.choices.pick(&[1, 2, 2, 3]));
        let value = self.value(ty, depth);
        self.show(ty, &value);
    }

    /// `x[i + a] = x[i + b] + …`, which is a cycle if the store is a little ahead.
    fn update(&mut self) {
        let ty = self.any_type();
        let (array, distance) = (self.array(ty, true), self.distance());
        let [from, to] =
            self.choices.pick(&[[0, 0], [0, distance], [0, distance], [0, 1], [distance, 0], [1, 0]]);
        let source = self.consecutive(array, from);
        let (old, change) = (self.emit(format!("load.{ty} {source}")), self.value(ty, 1));
        let new = self.emit(format!("{} {old}, {change}", if ty.is_float() { "fadd" } else { "add" }));
        let target = self.consecutive(array, to);
        self.line(format!("store {new}, {target}"));
        if to > from && self.choices.one_in(2) {
            self.part(Self::assignment);
        }
    }

    /// Loads and stores of one array at constant distances, in any order.
    fn neighbours(&mut self) {
        let ty = self.any_type();
        let (array, far) = (self.array(ty, true), self.distance());
        for turn in 0..self.choices.pick(&[2, 2, 3]) {
            let offset = self.choices.pick(&[0, far, 0, far, 1]);
            let address = self.consecutive(array, offset);
            if turn == 0 || self.choices.one_in(2) {
                let value = self.value(ty, 0);
                self.line(format!("store {value}, {address}"));
            } else {
                let value = self.emit(format!("load.{ty} {address}"));
                self.show(ty, &value);
            }
        }
    }

    /// Makes a block that goes on to another, and whose values aren't seen there.
    fn arm(&mut self, label: &str, next: &str, make: impl FnOnce(&mut Self)) {
        let outer = self.known.len();
        self.line(format!("{label}:"));
        self.part(make);
        self.line(format!("jump {next}"));
        self.known.truncate(outer);
    }

    fn if_else(&mut self, cond: &str, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        let [yes, no, join] = ["yes", "no", "join"].map(|stem| self.name(stem));
        self.line(format!("br {cond}, {yes}, {no}"));
        self.arm(&yes, &join, then);
        self.arm(&no, &join, otherwise);
        self.line(format!("{join}:"));
    }

    pub(super) fn conditionally(&mut self, then: impl FnOnce(&mut Self)) {
        let cond = self.condition(1);
        self.if_else(&cond, then, |_| {});
    }

    fn branch(&mut self, depth: u32) {
        let (cond, ty, kind) = (self.condition(1), self.any_type(), self.choices.below(6));
        let statement = |kernel: &mut Self| kernel.statement(depth);
        match kind {
            0 => self.if_else(&cond, statement, |_| {}),
            1 => self.if_else(&cond, statement, statement),
            2 | 3 => {
                let array = self.array(ty, true);
                let store = |kernel: &mut Self| {
                    let (value, address) = (kernel.value(ty, 1), kernel.consecutive(array, 0));
                    kernel.line(format!("store {value}, {address}"));
                };
                self.if_else(&cond, store, store);
            }
            _ => self.merging(ty, |kernel, slot| {
                let assign = |kernel: &mut Self| kernel.assign(ty, slot);
                kernel.if_else(&cond, assign, assign);
            }),
        }
    }

    fn assign(&mut self, ty: Type, slot: &str) {
        let value = self.value(ty, 1);
        self.line(format!("store {value}, {slot}"));
    }

    /// Shows a variable that starts afresh in each iteration, once some branches have had their way with it.
    fn merging(&mut self, ty: Type, branches: impl FnOnce(&mut Self, &str)) {
        let first = self.invariant(ty);
        let slot = self.variable(ty, &first, false);
        self.line(format!("store {first}, {slot}"));
        branches(self, &slot);
        let merged = self.emit(format!("load.{ty} {slot}"));
        self.show(ty, &merged);
    }

    /// A branch that keeps an instruction from trapping or from giving poison, which a further branch may test.
    fn guarded(&mut self) {
        let ty = self.int_type();
        let (cond, partial) = self.partial(ty, 1, true);
        self.merging(ty, |kernel, slot| {
            let then = |kernel: &mut Self| {
                let value = kernel.emit(partial);
                kernel.line(format!("store {value}, {slot}"));
                if kernel.choices.one_in(2) {
                    let is_large = kernel.emit(format!("icmp sgt {value}, 2"));
                    kernel.if_else(&is_large, |kernel| kernel.statement(0), |_| {});
                }
            };
            kernel.if_else(&cond, then, |_| {});
        });
    }

    fn switch(&mut self, depth: u32) {
        let (key_type, ty) = (self.int_type(), self.any_type());
        let (value, mask) = (self.value(key_type, 0), self.choices.pick(&[3, 7]));
        let key = self.emit(format!("and {value}, {mask}"));
        self.merging(ty, |kernel, slot| {
            let (arms, join) = (["case"; 3].map(|stem| kernel.name(stem)), kernel.name("join"));
            let last = kernel.choices.pick(&[&arms[1], &arms[0], &join]);
            kernel.line(format!("switch {key}, {}, [0: {}, 2: {}, 3: {last}]", arms[0], arms[1], arms[2]));
            for arm in &arms {
                kernel.arm(arm, &join, |kernel| match kernel.choices.one_in(5) {
                    true => kernel.statement(depth),
                    false => kernel.assign(ty, slot),
                });
            }
            kernel.line(format!("{join}:"));
        });
    }

    /// A bounds check, before or after a store.
    fn checked(&mut self) {
        let (is_late, limit) = (self.choices.one_in(4), self.limit());
        if is_late {
            self.part(Self::assignment);
        }
        let fits = self.emit(format!("icmp ult %i, {limit}"));
        let fails = self.emit(format!("xor {fits}, true"));
        match self.choices.below(3) {
            0 => self.line(format!("trap_if {fails}, 3")),
            1 => self.line(format!("guard {fits}, {GUARD}")),
            _ => self.if_else(&fits, |_| {}, |kernel| kernel.end_block("trap 3")),
        }
        self.part(Self::assignment);
    }

    fn leave(&mut self) {
        self.end_block("jump done");
    }

    fn end_block(&mut self, terminator: &str) {
        let unreached = self.name("unreached");
        self.line(format!("{terminator}\n{unreached}:"));
    }

    /// Like values for the fields of a structure, which are stored or else reduced to one.
    pub(super) fn group(&mut self) {
        let count = match self.style.shape {
            Shape::Straight => self.choices.pick(&[4, 2, 8, 16, 4, 8, 3, 6, 12]),
            _ => self.choices.pick(&[2, 3, 4, 2, 3, 4, 5, 6, 7, 8]),
        };
        let mut lanes: Vec<_> = (0..count).map(|index| Lane { index, count }).collect();
        if self.choices.one_in(5) {
            lanes.remove(self.choices.below(lanes.len()));
        }
        if self.choices.one_in(5) {
            let other = self.choices.below(lanes.len());
            lanes.swap(0, other);
        }
        if self.choices.one_in(4) { self.tree(&lanes) } else { self.stores(&lanes) }
    }

    /// Takes the same decisions for each lane. Something else may touch memory between two.
    fn for_lanes<T>(&mut self, lanes: &[Lane], make: impl Fn(&mut Self, usize) -> T) -> Vec<T> {
        let (choices, known) = (self.choices.fork(), self.known.len());
        let intruder = (self.is_hard() || self.choices.one_in(8)).then(|| self.choices.below(lanes.len()));
        let each = |(position, &lane)| {
            if intruder == Some(position) {
                self.part(Self::assignment);
                self.known.truncate(known);
            }
            self.lane = Some(lane);
            let made = self.deciding_by(choices, |kernel| make(kernel, position));
            self.lane = None;
            self.known.truncate(known);
            made
        };
        lanes.iter().enumerate().map(each).collect()
    }

    fn stores(&mut self, lanes: &[Lane]) {
        let (ty, depth) = (self.any_type(), self.choices.pick(&[1, 0, 1, 2]));
        if self.choices.one_in(2) {
            let values = self.for_lanes(lanes, |kernel, _| kernel.value(ty, depth));
            self.for_lanes(lanes, |kernel, position| kernel.store(ty, &values[position]));
        } else {
            self.for_lanes(lanes, |kernel, _| {
                let value = kernel.value(ty, depth);
                kernel.store(ty, &value);
            });
        }
    }

    fn tree(&mut self, lanes: &[Lane]) {
        let (op, ty) = self.associative();
        let (slot, is_chain) = (self.total(op, ty), self.choices.one_in(2));
        let mut terms = self.for_lanes(lanes, |kernel, _| kernel.term(op, ty));
        terms.push(self.emit(format!("load.{ty} {slot}")));
        while let [a, b, ..] = &terms[..] {
            let both = self.emit(format!("{op} {a}, {b}"));
            terms.drain(..2);
            terms.insert(if is_chain { 0 } else { terms.len() }, both);
        }
        self.line(format!("store {}, {slot}", terms[0]));
    }
}
