//! Affine forms, with arithmetic that gives `None` where a number would grow too large.

use std::ops::{Add, Neg, Sub};

use num_integer::Integer;
use smallvec::SmallVec;

/// No product or sum is greater, so that negating one or adding a few can't overflow.
const MAX_MAGNITUDE: u128 = 1 << 120;

/// An unknown integer. A set of iterations uses `First` alone, and a relation between two iterations both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Variable {
    /// What stays the same throughout a nest, by its index.
    Parameter(usize),
    /// How often the loop at a level has gone round. The outermost is at 0.
    First(usize),
    Second(usize),
    /// The same for an iteration that comes between those two.
    Between(usize),
    /// A quotient of other variables, which its set defines.
    Quotient(usize),
}

/// Multiples of variables, and a constant. Forms that differ only in the constant are neighbours in their order.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Form {
    /// In order, and without zeros.
    pub(super) terms: SmallVec<(Variable, i128), 4>,
    pub(crate) constant: i128,
}

impl From<i128> for Form {
    fn from(constant: i128) -> Self {
        Self { constant, ..Self::default() }
    }
}

impl From<Variable> for Form {
    fn from(variable: Variable) -> Self {
        Self { terms: [(variable, 1)].into_iter().collect(), constant: 0 }
    }
}

/// `a + b·c`
pub(crate) fn multiply_add(a: i128, b: i128, c: i128) -> Option<i128> {
    a.checked_add(b.checked_mul(c)?).filter(|sum| sum.unsigned_abs() <= MAX_MAGNITUDE)
}

impl Form {
    /// The variables that it has, in order, with their coefficients.
    pub(crate) fn terms(&self) -> &[(Variable, i128)] {
        &self.terms
    }

    pub(crate) fn coefficient(&self, variable: Variable) -> i128 {
        self.terms.iter().find(|term| term.0 == variable).map_or(0, |term| term.1)
    }

    /// The greatest common divisor of the coefficients. That of a constant is 0.
    pub(crate) fn content(&self) -> i128 {
        if self.terms.iter().any(|term| term.1.abs() == 1) {
            return 1;
        }
        self.terms.iter().fold(0, |divisor, term| term.1.gcd(&divisor))
    }

    /// Divides by a positive number that divides each coefficient. The constant is rounded down.
    pub(crate) fn divide(&mut self, divisor: i128) {
        if divisor > 1 {
            self.terms.iter_mut().for_each(|term| term.1 /= divisor);
            self.constant = self.constant.div_euclid(divisor);
        }
    }

    /// `self + factor·other`
    pub(crate) fn plus(mut self, factor: i128, other: &Self) -> Option<Self> {
        for &(variable, coefficient) in &other.terms {
            match self.terms.binary_search_by_key(&variable, |term| term.0) {
                Ok(index) => self.terms[index].1 = multiply_add(self.terms[index].1, factor, coefficient)?,
                Err(index) => self.terms.insert(index, (variable, multiply_add(0, factor, coefficient)?)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self.constant = multiply_add(self.constant, factor, other.constant)?;
        Some(self)
    }

    pub(crate) fn scaled(&self, factor: i128) -> Option<Self> {
        Self::default().plus(factor, self)
    }

    /// Puts a form in the place of a variable, which it may have itself. Says whether the variable was there.
    pub(crate) fn substitute(&mut self, variable: Variable, value: &Self) -> Option<bool> {
        let Some(index) = self.terms.iter().position(|term| term.0 == variable) else { return Some(false) };
        let (_, coefficient) = self.terms.remove(index);
        *self = std::mem::take(self).plus(coefficient, value)?;
        Some(true)
    }

    /// Puts forms in the places of all its variables at once.
    pub(crate) fn mapped(&self, value: impl Fn(Variable) -> Self) -> Option<Self> {
        let add = |total: Self, &(variable, coefficient): &(_, _)| total.plus(coefficient, &value(variable));
        self.terms.iter().try_fold(self.constant.into(), add)
    }

    /// What a form of the first iteration is of the second.
    pub(crate) fn of_second(&self) -> Self {
        let rename = |&(variable, coefficient): &(Variable, i128)| match variable {
            Variable::First(level) => (Variable::Second(level), coefficient),
            _ => (variable, coefficient),
        };
        Self { terms: self.terms.iter().map(rename).collect(), constant: self.constant }
    }
}

impl Neg for &Form {
    type Output = Form;

    fn neg(self) -> Form {
        Form { terms: self.terms.iter().map(|term| (term.0, -term.1)).collect(), constant: -self.constant }
    }
}

impl Add<i128> for Form {
    type Output = Self;

    fn add(self, number: i128) -> Self {
        Self { constant: self.constant + number, ..self }
    }
}

impl Sub<i128> for Form {
    type Output = Self;

    fn sub(self, number: i128) -> Self {
        self + -number
    }
}
