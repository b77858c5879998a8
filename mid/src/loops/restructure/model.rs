//! A nest as statements over integer sets, with nothing left of its control flow.
//!
//! A statement's *counters* are the [`Variable::First`] of its levels. They go up by 1.

use smallvec::SmallVec;
use windlass_ir::analysis::Loop;
use windlass_ir::{Inst, Mem, Origin, Type, Value};

use crate::integer_sets::{Form, Set, Variable};
use crate::scev::Sum;

/// How many neighbours a window is taken to have, if that depends on parameters.
const WINDOW_TRIPS: f64 = 8.0;

pub(super) struct Model {
    /// What each [`Variable::Parameter`] stands for.
    pub(super) parameters: Vec<Sum>,
    pub(super) arrays: Vec<Array>,
    /// In the order of the source.
    pub(super) statements: Vec<Statement>,
    /// The values of the parameters for which the model may be wrong.
    pub(super) hazards: Vec<Set>,
    /// The arrays that it takes to be apart, though they may not be.
    pub(super) rivals: Vec<[usize; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Base {
    Value(Value),
    /// A new stack slot of so many bytes.
    Scratch(u32),
}

pub(super) struct Array {
    pub(super) base: Base,
    /// The length of the row that each subscript but the first is in. The last is in bytes.
    pub(super) lengths: Vec<Sum>,
    /// Forms of the parameters. The first subscript is at least one of the former, and below one of the latter.
    pub(super) ends: [Vec<Form>; 2],
}

/// Some stores of one block, with all that their values are computed from.
#[derive(Clone)]
pub(super) struct Statement {
    /// Those around it in the source, the outermost first.
    pub(super) loops: Vec<Loop>,
    /// A guess at how often each goes round, and a form of the parameters that is at least its last iteration's number.
    pub(super) trips: Vec<(f64, Form)>,
    pub(super) domain: Set,
    /// In the order in which they are made.
    pub(super) accesses: Vec<Access>,
    /// Each comes after its operands.
    pub(super) terms: Vec<Term>,
    /// Whether it is a [reduction](super::reductions), whose updates of one element may come in any order.
    pub(super) is_reduction: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Element {
    pub(super) array: usize,
    /// The last is in bytes.
    pub(super) subscripts: Vec<Form>,
    pub(super) ty: Type,
}

#[derive(Clone)]
pub(super) struct Access {
    pub(super) element: Element,
    pub(super) mem: Mem,
    pub(super) origin: Origin,
    pub(super) writes: bool,
    /// The term that it stores, or that it gives.
    pub(super) term: usize,
}

#[derive(Clone)]
pub(super) enum Term {
    /// A value from before the nest.
    Outer(Value),
    /// The low bits of a form.
    Affine(Form, Type),
    Loaded,
    /// An instruction, with other terms for its operands.
    Computed(Inst, SmallVec<usize, 3>, Origin),
}

impl Model {
    /// Whether some statement has a variable.
    pub(super) fn uses(&self, variable: Variable) -> bool {
        self.statements.iter().any(|Statement { domain, accesses, terms, .. }| {
            let has = |form: &Form| form.coefficient(variable) != 0;
            domain.constraints().iter().any(has)
                || accesses.iter().any(|access| access.element.moves_with(variable))
                || terms.iter().any(|term| matches!(term, Term::Affine(form, _) if has(form)))
        })
    }
}

impl Array {
    pub(super) fn scratch(bytes: u32) -> Self {
        Self { base: Base::Scratch(bytes), lengths: Vec::new(), ends: Default::default() }
    }
}

impl Statement {
    /// How many loops are around both.
    pub(super) fn shared_loops(&self, other: &Self) -> usize {
        self.loops.iter().zip(&other.loops).take_while(|(a, b)| a == b).count()
    }

    /// A loop that sums up the neighbours of an element, as `k` does in `y[i] += x[i + k]`, is short as a rule.
    pub(super) fn shorten_windows(&mut self) {
        for (level, trips) in self.trips.iter_mut().enumerate().filter(|it| !it.1.1.terms().is_empty()) {
            let counter = Variable::First(level);
            let is_offset = |form: &Form| {
                form.coefficient(counter) != 0
                    && form
                        .terms()
                        .iter()
                        .any(|term| matches!(term.0, Variable::First(other) if other != level))
            };
            if self.accesses.iter().all(|it| !it.writes || !it.element.moves_with(counter))
                && self.accesses.iter().any(|it| it.element.subscripts.iter().any(is_offset))
            {
                trips.0 = WINDOW_TRIPS;
            }
        }
    }

    pub(super) fn instances(&self) -> f64 {
        self.trips.iter().map(|trips| trips.0).product()
    }
}

impl Element {
    pub(super) fn mapped(&self, value: impl Fn(Variable) -> Form) -> Option<Self> {
        let subscripts = self.subscripts.iter().map(|form| form.mapped(&value)).collect::<Option<_>>()?;
        Some(Self { subscripts, ..*self })
    }

    pub(super) fn of_second(&self) -> Self {
        Self { subscripts: self.subscripts.iter().map(Form::of_second).collect(), ..*self }
    }

    pub(super) fn moves_with(&self, variable: Variable) -> bool {
        self.subscripts.iter().any(|form| form.coefficient(variable) != 0)
    }

    fn size(&self) -> i128 {
        self.ty.bytes().into()
    }

    /// Whether it starts at a multiple of its size, so that two such of one size are the same or apart.
    pub(super) fn is_aligned(&self) -> bool {
        self.subscripts
            .last()
            .is_some_and(|last| last.content() % self.size() == 0 && last.constant % self.size() == 0)
    }

    /// Where it shares a byte with another of its array.
    pub(super) fn overlap(&self, other: &Self) -> Option<Set> {
        self.leads(other, 1 - other.size(), self.size() - 1)
    }

    /// Where it has all the bytes of another.
    pub(super) fn cover(&self, other: &Self) -> Option<Set> {
        self.leads(other, 0, self.size() - other.size())
    }

    /// Where another is in the same row, and starts from `least` to `most` bytes after it.
    fn leads(&self, other: &Self, least: i128, most: i128) -> Option<Set> {
        let mut set = Set::default();
        for (index, (own, others)) in self.subscripts.iter().zip(&other.subscripts).enumerate() {
            let (least, most) = if index + 1 == self.subscripts.len() { (least, most) } else { (0, 0) };
            let ahead = others.clone().plus(-1, own)?;
            for mut margin in [-&ahead + most, ahead - least] {
                margin.divide(margin.content());
                set.require(margin);
            }
        }
        Some(set)
    }
}

/// How far the second of two iterations is ahead of the first, at a level.
pub(super) fn distance(level: usize) -> Form {
    Form::from(Variable::Second(level))
        .plus(-1, &Variable::First(level).into())
        .expect("the numbers are small")
}

/// The pairs whose counters are equal at so many levels.
pub(super) fn together(pairs: &Set, levels: usize) -> Set {
    (0..levels).fold(pairs.clone(), |pairs, level| pairs.with_zero(distance(level)))
}

/// What a form of the parameters stands for.
pub(super) fn sum(parameters: &[Sum], form: &Form) -> Option<Sum> {
    form.terms().iter().try_fold(Sum::from(form.constant), |sum, &(variable, coefficient)| {
        let Variable::Parameter(index) = variable else { return None };
        Some(sum + &parameters[index].scaled(coefficient)?)
    })
}
