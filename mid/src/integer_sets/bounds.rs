//! A box around a set.

use std::collections::BTreeMap;

use super::{Form, Set, Variable, multiply_add};

/// The least and the greatest value of each variable, where they are known.
#[derive(Clone, Default)]
pub(crate) struct Bounds(BTreeMap<Variable, [Option<i128>; 2]>);

impl Bounds {
    /// Each constraint bounds its last variable, given the earlier ones, as a loop's bounds do its counter.
    pub(crate) fn of(set: &Set) -> Self {
        let mut constraints: Vec<_> = set.constraints().iter().collect();
        constraints.sort_by_key(|form| form.terms.last().map(|term| term.0));
        let mut bounds = Self::default();
        constraints.into_iter().for_each(|form| bounds.narrow(form.clone()));
        bounds
    }

    /// Narrows the last variable of a form that isn't negative.
    pub(crate) fn narrow(&mut self, mut form: Form) {
        let Some((variable, coefficient)) = form.terms.pop() else { return };
        let Some(room) = self.greatest(&form).map(|rest| rest.div_euclid(coefficient.abs())) else { return };
        let [least, greatest] = self.0.entry(variable).or_default();
        if coefficient > 0 {
            *least = Some(least.map_or(-room, |least| least.max(-room)));
        } else {
            *greatest = Some(greatest.map_or(room, |greatest| greatest.min(room)));
        }
    }

    pub(crate) fn forget(&mut self, variable: Variable) {
        self.0.remove(&variable);
    }

    pub(crate) fn ends(&self, variable: Variable) -> [Option<i128>; 2] {
        self.0.get(&variable).copied().unwrap_or_default()
    }

    pub(crate) fn greatest(&self, form: &Form) -> Option<i128> {
        form.terms.iter().try_fold(form.constant, |total, &(variable, coefficient)| {
            multiply_add(total, coefficient, self.ends(variable)[usize::from(coefficient > 0)]?)
        })
    }

    pub(crate) fn least(&self, form: &Form) -> Option<i128> {
        self.greatest(&-form).map(|greatest| -greatest)
    }
}
