//! Sets of integer points that affine constraints describe.
//!
//! The [Omega test](omega) answers questions about one exactly, and its [bounds] answer some cheaply. An answer is
//! `None` if a number grows too large or the [`Budget`] runs out, and is never a guess.

mod bounds;
mod form;
mod omega;

pub(crate) use bounds::Bounds;
pub(crate) use form::{Form, Variable, multiply_add};

/// How many more constraints may be made or rewritten.
pub(crate) struct Budget(pub(crate) usize);

impl Budget {
    fn spend(&mut self, work: usize) -> Option<()> {
        self.0 = self.0.saturating_sub(work);
        (self.0 > 0).then_some(())
    }

    /// Does something that may take no more than a part of this.
    pub(crate) fn lend<T>(&mut self, most: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let mut part = Self(self.0.min(most));
        self.0 -= part.0;
        let result = work(&mut part);
        self.0 += part.0;
        result
    }
}

/// The points that meet all of some constraints.
#[derive(Clone, Debug, Default)]
pub(crate) struct Set {
    zeros: Vec<Form>,
    non_negatives: Vec<Form>,
}

impl Set {
    /// Keeps the points at which a form isn't negative.
    pub(crate) fn require(&mut self, form: Form) {
        if !self.non_negatives.contains(&form) {
            self.non_negatives.push(form);
        }
    }

    /// The same, as a new set.
    pub(crate) fn with(&self, form: Form) -> Self {
        let mut set = self.clone();
        set.require(form);
        set
    }

    /// Forms that aren't negative, which together describe the set.
    pub(crate) fn constraints(&self) -> &[Form] {
        debug_assert!(self.zeros.is_empty(), "only the Omega test's own copies have equalities");
        &self.non_negatives
    }

    /// The pairs of a point of this and a point of another, with the same parameters.
    pub(crate) fn product(&self, second: &Self) -> Self {
        let mut pairs = self.clone();
        second.constraints().iter().for_each(|form| pairs.require(form.of_second()));
        pairs
    }

    pub(crate) fn has_point(&self, budget: &mut Budget) -> Option<bool> {
        self.clone().solve(budget)
    }

    /// Whether a form is shown not to be negative at any point.
    pub(crate) fn proves(&self, form: &Form, budget: &mut Budget) -> bool {
        self.with(-form - 1).solve(budget) == Some(false)
    }

    /// The one value of a form that is positive throughout a set with some point, if it has only one.
    pub(crate) fn only_value(&self, form: &Form, budget: &mut Budget) -> Option<Option<i128>> {
        let mut reaches = |most: i128| self.with(-form + most).solve(budget);
        let (mut below, mut least) = (0, 1);
        while !reaches(least)? {
            (below, least) = (least, multiply_add(0, least, 2)?);
        }
        while least - below > 1 {
            let middle = below.midpoint(least);
            *(if reaches(middle)? { &mut least } else { &mut below }) = middle;
        }
        Some((!self.with(form.clone() - (least + 1)).solve(budget)?).then_some(least))
    }
}
