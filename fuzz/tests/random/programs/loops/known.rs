//! Integers of which the generator knows every value that they can have, in each run.

use std::array::from_fn;

use windlass::ir::eval::{self, Outcome};
use windlass::ir::{Inst, IntCond, Opcode, Type, Value};

use super::Generator;
use crate::INPUTS;
use crate::choices::Choices;

pub(super) type PerRun<T> = [T; INPUTS];

/// Signed numbers, in order. There may be more than really occur, and none in a run that doesn't get here.
pub(super) type Sets = PerRun<Vec<i128>>;

#[derive(Clone)]
pub(super) struct Known {
    pub value: Value,
    pub ty: Type,
    pub sets: Sets,
}

pub(super) fn wrap(ty: Type, number: i128) -> i128 {
    ty.signed(unsigned(ty, number))
}

pub(super) fn unsigned(ty: Type, number: i128) -> u128 {
    number as u128 & ty.mask()
}

pub(super) fn set_of(ty: Type, numbers: impl IntoIterator<Item = i128>) -> Vec<i128> {
    let mut set: Vec<_> = numbers.into_iter().map(|number| wrap(ty, number)).collect();
    set.sort_unstable();
    set.dedup();
    set
}

/// Any of a set, and most often one of its ends.
pub(super) fn member(set: &[i128], choices: &mut Choices<'_>) -> i128 {
    let Some(last) = set.len().checked_sub(1) else { return 0 };
    let any = choices.below(set.len());
    set[choices.pick(&[any, any, 0, last])]
}

fn evaluate(inst: &Inst, ty: Type, a: i128, b: i128) -> i128 {
    match eval::scalar(inst, ty, &[a, b].map(|number| Some(unsigned(ty, number)))) {
        Outcome::Bits(bits) => bits as i128,
        other => panic!("{:?} gave {other:?}", inst.op),
    }
}

pub(super) fn holds(cond: IntCond, ty: Type, a: i128, b: i128) -> bool {
    evaluate(&Inst::new(Opcode::Icmp, Type::I1, &[]).with_imm(cond), ty, a, b) != 0
}

/// The number that `sext` or `zext` makes.
pub(super) fn extend(extension: Opcode, ty: Type, number: i128) -> i128 {
    if extension == Opcode::Zext { unsigned(ty, number) as i128 } else { number }
}

impl Known {
    pub fn is_below(&self, limit: i128) -> bool {
        self.sets.iter().flatten().all(|number| (0..limit).contains(number))
    }
}

impl Generator<'_, '_> {
    pub(super) fn constant(&mut self, ty: Type, number: i128) -> Known {
        Known { value: self.b.constant(ty, number as u128), ty, sets: from_fn(|_| set_of(ty, [number])) }
    }

    /// A number that the optimiser can't know.
    pub(super) fn input(&mut self, ty: Type, numbers: PerRun<i128>) -> Known {
        Known { value: self.parameter(ty, numbers), ty, sets: numbers.map(|number| set_of(ty, [number])) }
    }

    pub(super) fn constant_or_input(&mut self, ty: Type, numbers: PerRun<i128>) -> Known {
        if self.choices.one_in(2) { self.input(ty, numbers) } else { self.constant(ty, numbers[0]) }
    }

    pub(super) fn one_of(&mut self, ty: Type, options: &[i128]) -> Known {
        let numbers = from_fn(|_| self.choices.pick(options));
        self.constant_or_input(ty, numbers)
    }

    /// An invariant that is one of the values of `other`, or next to one.
    pub(super) fn near(&mut self, other: &Known) -> Known {
        let numbers = from_fn(|run| {
            member(&other.sets[run], &mut self.choices).wrapping_add(self.choices.pick(&[0, 0, 1, -1, 2]))
        });
        self.constant_or_input(other.ty, numbers)
    }

    pub(super) fn combine(&mut self, op: Opcode, a: &Known, b: &Known) -> Known {
        let (ty, inst) = (a.ty, &Inst::new(op, a.ty, &[]));
        let set = |run: usize| {
            let with_all = |&x| b.sets[run].iter().map(move |&y| evaluate(inst, ty, x, y));
            set_of(ty, a.sets[run].iter().flat_map(with_all))
        };
        Known { value: self.binary(op, a.value, b.value), ty, sets: from_fn(set) }
    }

    pub(super) fn combine_constant(&mut self, op: Opcode, a: &Known, number: i128) -> Known {
        let b = self.constant(a.ty, number);
        self.combine(op, a, &b)
    }

    /// Truncates, or extends in either way.
    pub(super) fn resize(&mut self, a: &Known, ty: Type) -> Known {
        let extension = self.choices.pick(&[Opcode::Sext, Opcode::Zext]);
        let set = |run: usize| set_of(ty, a.sets[run].iter().map(|&number| extend(extension, a.ty, number)));
        Known { value: self.cast(a.value, ty, extension), ty, sets: from_fn(set) }
    }

    pub(super) fn cast(&mut self, value: Value, ty: Type, extension: Opcode) -> Value {
        match self.b.type_of(value) {
            from if from == ty => value,
            from if from.bits() > ty.bits() => self.promising(Opcode::Trunc, Some(ty), &[value]),
            _ => self.promising(extension, Some(ty), &[value]),
        }
    }

    /// Most often one of the latest.
    pub(super) fn any_known(&mut self) -> Option<Known> {
        let reach = self.choices.pick(&[3, usize::MAX]).min(self.known.len());
        (reach > 0).then(|| self.known[self.known.len() - 1 - self.choices.below(reach)].clone())
    }
}
