//! Takes from a set the points that another has above them.
//!
//! To be negated, the other must first lose its hidden variables. Projection does that exactly if one side's coefficients
//! are all 1. Otherwise a variable has a value if each of its upper bounds, rounded down, meets its lower ones. Such a
//! *quotient* has one value at each point, so its definition holds outside the set too, and is never negated. Only where
//! bounds of that kind tie hidden variables to each other is the dark shadow taken, which takes away too little.

use super::omega::Shadow;
use super::{Budget, Form, Set, Variable};

/// Sets that share no point, of which each has one.
pub(crate) struct Union {
    pub(crate) parts: Vec<Set>,
    /// If not, it may have points that should have been taken away.
    pub(crate) is_exact: bool,
    quotients: usize,
}

impl Union {
    pub(crate) fn of(set: Set, budget: &mut Budget) -> Option<Self> {
        Some(Self {
            parts: Vec::from_iter(set.has_point(budget)?.then_some(set)),
            is_exact: true,
            quotients: 0,
        })
    }

    /// Takes away each point for which some values of the hidden variables, which only `other` has, are in that.
    pub(crate) fn remove(
        &mut self,
        other: &Set,
        is_hidden: fn(Variable) -> bool,
        budget: &mut Budget,
    ) -> Option<()> {
        let met: Vec<_> = self.parts.extract_if(.., |part| part.meet(other).may_have_point(budget)).collect();
        if met.is_empty() {
            return Some(());
        }
        let (shadow, definitions) = self.eliminate(other.clone(), is_hidden, budget)?;
        for part in met {
            let mut rest = part.meet(&definitions);
            for form in shadow.beyond(&rest, budget).non_negatives {
                let outside = rest.with(-&form - 1);
                self.parts.extend(outside.has_point(budget)?.then_some(outside));
                rest.require(form);
            }
        }
        Some(())
    }

    /// A set without its hidden variables, and the definitions of the quotients that it has instead.
    fn eliminate(
        &mut self,
        mut set: Set,
        is_hidden: fn(Variable) -> bool,
        budget: &mut Budget,
    ) -> Option<(Set, Set)> {
        let mut definitions = Set::default();
        while set.tighten() {
            if let Some((variable, value)) =
                std::mem::take(&mut set.zeros).iter().find_map(|zero| solved(zero, is_hidden))
            {
                set.non_negatives
                    .iter_mut()
                    .try_for_each(|form| form.substitute(variable, &value).map(drop))?;
                continue;
            }
            let terms = || set.non_negatives.iter().flat_map(Form::terms);
            let hidden = || terms().map(|term| term.0).filter(|&variable| is_hidden(variable));
            let is_gentle =
                |variable, sign: i128| terms().all(|term| term.0 != variable || sign * term.1 <= 1);
            let stands_alone = |&variable: &Variable| {
                let mut uppers = set.non_negatives.iter().filter(|form| form.coefficient(variable) < 0);
                uppers.all(|form| form.terms.iter().all(|term| term.0 == variable || !is_hidden(term.0)))
            };
            let gentle = hidden().find(|&variable| is_gentle(variable, 1) || is_gentle(variable, -1));
            set = match (gentle, hidden().find(stands_alone), hidden().next()) {
                (Some(variable), ..) => set.project(variable, Shadow::Real, budget)?,
                (_, Some(variable), _) => self.round_down(set, variable, &mut definitions)?,
                (.., Some(variable)) => {
                    self.is_exact = false;
                    set.project(variable, Shadow::Dark, budget)?
                }
                _ => return Some((set, definitions)),
            };
        }
        Some((Set::default().with(Form::from(-1)), definitions))
    }

    /// Puts each of a variable's upper bounds in its place.
    fn round_down(&mut self, mut set: Set, variable: Variable, definitions: &mut Set) -> Option<Set> {
        let bounds = set.non_negatives.extract_if(.., |form| form.coefficient(variable) != 0);
        let (lowers, uppers): (Vec<_>, Vec<_>) = bounds.partition(|form| form.coefficient(variable) > 0);
        for upper in uppers {
            let quotient = Variable::Quotient(self.quotients);
            let at_quotient =
                |form: &Form| form.mapped(|it| if it == variable { quotient } else { it }.into());
            let remainder = at_quotient(&upper)?;
            definitions.require(-&remainder - upper.coefficient(variable) - 1);
            definitions.require(remainder);
            lowers.iter().try_for_each(|lower| at_quotient(lower).map(|form| set.require(form)))?;
            self.quotients += 1;
        }
        Some(set)
    }
}

/// A hidden variable that an equality gives outright, and its value.
fn solved(zero: &Form, is_hidden: fn(Variable) -> bool) -> Option<(Variable, Form)> {
    let &(variable, sign) = zero.terms.iter().find(|term| is_hidden(term.0) && term.1.abs() == 1)?;
    Some((variable, Form::from(variable).plus(-sign, zero)?))
}
