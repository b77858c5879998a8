//! A nest as statements over integer sets, with nothing left of its control flow.
//!
//! A statement's *counters* are the [`Variable::First`] of its levels. They go up by 1.

use smallvec::SmallVec;
use windlass_ir::analysis::Loop;
use windlass_ir::{Inst, Mem, Origin, Type, Value};

use crate::integer_sets::{Form, Set, Variable};
use crate::scev::Sum;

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

pub(super) struct Array {
    pub(super) base: Value,
    /// The length of the row that each subscript but the first is in. The last is in bytes.
    pub(super) lengths: Vec<Sum>,
    /// Forms of the parameters. The first subscript is at least one of the former, and below one of the latter.
    pub(super) ends: [Vec<Form>; 2],
}

/// Some stores of one block, with all that their values are computed from.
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

impl Statement {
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

    /// Where it shares a byte with another of its array.
    pub(super) fn overlap(&self, other: &Self) -> Option<Set> {
        let mut set = Set::default();
        for (index, (own, others)) in self.subscripts.iter().zip(&other.subscripts).enumerate() {
            let size =
                |element: &Self| if index + 1 == self.subscripts.len() { element.ty.bytes() } else { 1 };
            let ahead = others.clone().plus(-1, own)?;
            for mut margin in [-&ahead + i128::from(size(self) - 1), ahead + i128::from(size(other) - 1)] {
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
