//! Sets of integer points that affine constraints describe.
//!
//! The [Omega test](omega) answers questions about one exactly, and its [bounds] answer some cheaply. An answer is
//! `None` if a number grows too large or the [`Budget`] runs out, and is never a guess.

mod bounds;
mod difference;
mod form;
mod omega;

pub(crate) use bounds::Bounds;
pub(crate) use difference::Union;
pub(crate) use form::{Form, Variable, multiply_add};

/// How many more constraints may be made or rewritten.
pub(crate) struct Budget(pub(crate) usize);

impl Budget {
    pub(crate) fn spend(&mut self, work: usize) -> Option<()> {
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
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Set {
    zeros: Vec<Form>,
    non_negatives: Vec<Form>,
}

impl FromIterator<Form> for Set {
    fn from_iter<I: IntoIterator<Item = Form>>(forms: I) -> Self {
        let mut set = Self::default();
        forms.into_iter().for_each(|form| set.require(form));
        set
    }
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

    /// The points of this at which a form is 0.
    pub(crate) fn with_zero(&self, form: Form) -> Self {
        let mut set = self.with(-&form);
        set.require(form);
        set
    }

    /// The points that are in another too.
    pub(crate) fn meet(&self, other: &Self) -> Self {
        let mut set = self.clone();
        other.constraints().iter().for_each(|form| set.require(form.clone()));
        set
    }

    /// The same as [`Form::mapped`], for each constraint.
    pub(crate) fn mapped(&self, value: impl Fn(Variable) -> Form) -> Option<Self> {
        self.constraints().iter().map(|form| form.mapped(&value)).collect()
    }

    /// Whether it isn't shown to be empty.
    pub(crate) fn may_have_point(&self, budget: &mut Budget) -> bool {
        self.has_point(budget) != Some(false)
    }

    /// The constraints that neither the others nor a context are shown to imply.
    pub(crate) fn beyond(&self, context: &Self, budget: &mut Budget) -> Self {
        let mut kept = self.non_negatives.clone();
        kept.retain(|form| !context.non_negatives.contains(form));
        // Those with the most terms are the dearest to test, so they are the first to go.
        kept.sort_by_key(|form| form.terms.len());
        for index in (0..kept.len()).rev() {
            let form = kept.remove(index);
            let non_negatives =
                context.constraints().iter().chain(&kept).cloned().chain([-&form - 1]).collect();
            if (Self { zeros: Vec::new(), non_negatives }).solve(budget) != Some(false) {
                kept.insert(index, form);
            }
        }
        kept.into_iter().collect()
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
