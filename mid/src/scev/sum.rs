//! Polynomials over the integers, in a normal form: equal sums are the same list of terms.
//!
//! A chain of recurrences `{a,+,b,+,c}` is the sum `a + b·C(n,1) + c·C(n,2)`, where `n` counts the loop's
//! iterations. Products of such binomials are sums of them, so chains multiply without a division.

use std::ops::{self, Add, Neg, Sub};

use smallvec::SmallVec;
use windlass_ir::Value;
use windlass_ir::analysis::Loop;

use super::range::{Range, Sign, checked_product};

/// The highest binomial of an iteration's number.
const MAX_DEGREE: u8 = 3;
/// No product has a greater coefficient, so that adding can't overflow.
const MAX_COEFFICIENT: u128 = 1 << 100;
/// The most terms that a product has before like ones are joined.
const MAX_PRODUCT: usize = 36;

/// An unknown integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Atom {
    /// The bits of a value, or the address of a pointer.
    Value(Value, Sign),
    /// One of the [compounds](super::Compound), by its index.
    Compound(u32),
    /// `C(n, k)`, where the loop has gone round `n` times since it was entered.
    Iteration(Loop, u8),
}

/// An atom in one word, so that terms are small and quick to compare. The default is no atom.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Factor(u32);

impl Factor {
    const NONE: Self = Self(0);

    /// The low three bits tell the kinds apart, and give the sign or the degree.
    fn of(atom: Atom) -> Self {
        Self(match atom {
            Atom::Iteration(this, degree) => this.as_u32() << 3 | u32::from(degree),
            Atom::Value(value, sign) => value.as_u32() << 3 | (4 + sign as u32),
            Atom::Compound(index) => index << 3 | 6,
        })
    }

    /// The atom of one that isn't missing.
    #[inline]
    fn atom(self) -> Atom {
        match (self.0 >> 3, self.0 & 7) {
            (index, degree @ ..4) => Atom::Iteration(Loop::from_u32(index), degree as u8),
            (index, 4) => Atom::Value(Value::from_u32(index), Sign::Signed),
            (index, 5) => Atom::Value(Value::from_u32(index), Sign::Unsigned),
            (index, _) => Atom::Compound(index),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    /// In order, so those that are missing come first.
    factors: [Factor; 4],
    pub(crate) coefficient: i128,
}

impl Term {
    fn of(atom: Atom) -> Self {
        Self { factors: [Factor::NONE, Factor::NONE, Factor::NONE, Factor::of(atom)], coefficient: 1 }
    }

    fn constant(coefficient: i128) -> Self {
        Self { factors: Default::default(), coefficient }
    }

    /// The indices of the factors that aren't missing.
    #[inline]
    fn present(&self) -> ops::Range<usize> {
        self.factors.iter().rposition(|&factor| factor == Factor::NONE).map_or(0, |missing| missing + 1)..4
    }

    #[inline]
    pub(crate) fn atoms(&self) -> impl Iterator<Item = Atom> + use<> {
        let factors = self.factors;
        self.present().map(move |index| factors[index].atom())
    }

    /// Its only factor.
    #[inline]
    pub(crate) fn as_atom(&self) -> Option<Atom> {
        (self.present().len() == 1).then(|| self.factors[3].atom())
    }

    /// What orders the terms of a sum.
    #[inline]
    fn key(&self) -> u128 {
        self.factors.iter().fold(0, |key, factor| key << 32 | u128::from(factor.0))
    }

    fn with_factor(mut self, index: usize, factor: Option<Atom>) -> Self {
        self.factors[index] = factor.map_or_default(Factor::of);
        self.factors.sort_unstable();
        self
    }

    /// The index and the degree of the factor that counts a loop's iterations.
    #[inline]
    fn iteration(&self, of: Loop) -> Option<(usize, u8)> {
        self.present().find_map(|index| match self.factors[index].atom() {
            Atom::Iteration(this, degree) if this == of => Some((index, degree)),
            _ => None,
        })
    }

    fn times(self, atom: Atom, product: &mut Terms) -> Option<()> {
        let Atom::Iteration(of, j) = atom else { return self.append(atom, product) };
        let Some((index, i)) = self.iteration(of) else { return self.append(atom, product) };
        (i + j <= MAX_DEGREE).then_some(())?;
        let factorial = |n: u8| (1..=i128::from(n)).product::<i128>();
        product.extend((i.max(j)..=i + j).map(|k| {
            let ways = factorial(k) / (factorial(k - i) * factorial(k - j) * factorial(i + j - k));
            let term = self.with_factor(index, Some(Atom::Iteration(of, k)));
            Self { coefficient: self.coefficient * ways, ..term }
        }));
        Some(())
    }

    fn append(self, atom: Atom, product: &mut Terms) -> Option<()> {
        (self.factors[0] == Factor::NONE).then(|| product.push(self.with_factor(0, Some(atom))))
    }
}

/// A sum with room for more would be too large to move without a call.
type Terms = SmallVec<Term, 3>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Sum(Terms);

impl From<i128> for Sum {
    #[inline]
    fn from(coefficient: i128) -> Self {
        if coefficient == 0 { Self::default() } else { Self::only(Term::constant(coefficient)) }
    }
}

impl From<Atom> for Sum {
    #[inline]
    fn from(atom: Atom) -> Self {
        Self::only(Term::of(atom))
    }
}

impl FromIterator<Term> for Sum {
    fn from_iter<I: IntoIterator<Item = Term>>(terms: I) -> Self {
        let mut sum = Self::default();
        for term in terms {
            sum.add_term(term);
        }
        sum
    }
}

impl Sum {
    #[inline]
    fn only(term: Term) -> Self {
        let mut terms = Terms::new();
        terms.push(term);
        Self(terms)
    }

    /// This and some terms that are in order.
    #[inline]
    fn plus(&self, terms: impl IntoIterator<Item = Term>) -> Self {
        let (mut total, mut own) = (Terms::new(), &self.0[..]);
        for mut term in terms {
            while let [first, rest @ ..] = own
                && first.key() <= term.key()
            {
                if first.factors == term.factors {
                    term.coefficient += first.coefficient
                } else {
                    total.push(*first)
                }
                own = rest;
            }
            if term.coefficient != 0 {
                total.push(term);
            }
        }
        own.iter().for_each(|&term| total.push(term));
        Self(total)
    }

    #[inline]
    fn add_term(&mut self, term: Term) {
        if term.coefficient == 0 {
            return;
        }
        if self.0.last().is_none_or(|last| last.key() < term.key()) {
            self.0.push(term)
        } else {
            self.merge(term)
        }
    }

    /// Adds a term that doesn't go after all the others.
    fn merge(&mut self, term: Term) {
        let index = self.0.iter().rposition(|other| other.key() < term.key()).map_or(0, |before| before + 1);
        match &mut self.0[index] {
            later if later.factors != term.factors => self.0.insert(index, term),
            like if like.coefficient == -term.coefficient => _ = self.0.remove(index),
            like => like.coefficient += term.coefficient,
        }
    }

    /// Adds a multiple of another sum, unless a coefficient of that would be too great.
    pub(super) fn add_multiple(&mut self, other: &Self, factor: i128) -> Option<()> {
        for term in other.terms() {
            self.add_term(Term { coefficient: product(term.coefficient, factor)?, ..term });
        }
        Some(())
    }

    /// The same terms with other coefficients, which leaves them in order.
    #[inline]
    fn map_coefficients(&self, map: impl Fn(i128) -> Option<i128>) -> Option<Self> {
        let mut terms = Terms::new();
        for term in self.terms() {
            match map(term.coefficient)? {
                0 => {}
                coefficient => terms.push(Term { coefficient, ..term }),
            }
        }
        Some(Self(terms))
    }

    pub(crate) fn terms(&self) -> impl Iterator<Item = Term> + Clone {
        self.0.iter().copied()
    }

    pub(crate) fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.0.iter().flat_map(Term::atoms)
    }

    /// Whether any of its atoms passes a test. This is much quicker than asking the same of [`atoms`](Self::atoms).
    #[inline]
    pub(crate) fn has(&self, mut test: impl FnMut(Atom) -> bool) -> bool {
        self.0.iter().any(|term| term.factors[term.present()].iter().any(|factor| test(factor.atom())))
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    /// The term that has no factors.
    #[inline]
    pub(crate) fn offset(&self) -> i128 {
        self.0.first().filter(|term| term.key() == 0).map_or(0, |term| term.coefficient)
    }

    pub(crate) fn without_offset(&self) -> Self {
        self - self.offset()
    }

    #[inline]
    pub(crate) fn as_constant(&self) -> Option<i128> {
        self.0.last().is_none_or(|term| term.key() == 0).then(|| self.offset())
    }

    pub(crate) fn as_atom(&self) -> Option<Atom> {
        if let [only] = &self.0[..] { only.as_atom().filter(|_| only.coefficient == 1) } else { None }
    }

    /// The coefficient of the term that has this atom alone.
    pub(crate) fn coefficient(&self, atom: Atom) -> i128 {
        let wanted = Term::of(atom).factors;
        self.0.iter().find(|term| term.factors == wanted).map_or(0, |term| term.coefficient)
    }

    pub(crate) fn scaled(&self, factor: i128) -> Option<Self> {
        self.map_coefficients(|coefficient| product(coefficient, factor))
    }

    /// This over a number that divides each coefficient.
    pub(crate) fn divided(&self, divisor: i128) -> Option<Self> {
        self.map_coefficients(|coefficient| quotient(coefficient, divisor))
    }

    /// The number that another sum is multiplied by to give this.
    pub(crate) fn ratio_to(&self, other: &Self) -> Option<i128> {
        let ratio = quotient(self.0.first()?.coefficient, other.0.first()?.coefficient)?;
        (other.scaled(ratio)? == *self).then_some(ratio)
    }

    pub(crate) fn times(&self, other: &Self) -> Option<Self> {
        (self.len() * other.len() <= MAX_PRODUCT).then_some(())?;
        let mut total = Self::default();
        for term in other.terms() {
            if term.key() == 0 {
                total.add_multiple(self, term.coefficient)?;
                continue;
            }
            let mut part = self.scaled(term.coefficient)?.0;
            for atom in term.atoms() {
                std::mem::take(&mut part).iter().try_for_each(|term| term.times(atom, &mut part))?;
            }
            part.iter().for_each(|&term| total.add_term(term));
        }
        Some(total)
    }

    /// The sum with the least coefficients that has the same low bits.
    pub(crate) fn wrapped(&self, bits: u32) -> Self {
        self.map_coefficients(|coefficient| Some(Sign::Signed.wrap(coefficient, bits))).unwrap_or_default()
    }

    /// Puts what `replace` gives in the place of each atom. If that fails, so does this.
    pub(crate) fn substitute(&self, mut replace: impl FnMut(Atom) -> Option<Self>) -> Option<Self> {
        let mut total = Self::default();
        for term in self.terms() {
            match term.as_atom() {
                Some(atom) => total.add_multiple(replace(atom).as_ref()?, term.coefficient)?,
                None if term.key() == 0 => total.add_term(term),
                None => {
                    let times = |part: Self, atom| part.times(&replace(atom)?);
                    total.add_multiple(&term.atoms().try_fold(term.coefficient.into(), times)?, 1)?;
                }
            }
        }
        Some(total)
    }

    /// The same, for one atom.
    pub(crate) fn with(&self, atom: Atom, value: &Self) -> Option<Self> {
        self.substitute(|other| Some(if other == atom { value.clone() } else { other.into() }))
    }

    pub(crate) fn rename(&self, rename: impl Fn(Atom) -> Atom) -> Self {
        let renamed = |mut term: Term| {
            for index in term.present() {
                term.factors[index] = Factor::of(rename(term.factors[index].atom()));
            }
            term.factors.sort_unstable();
            term
        };
        self.terms().map(renamed).collect()
    }

    /// What the sum lies in, if its atoms lie in these ranges.
    pub(crate) fn range(&self, of: impl Fn(Atom) -> Range) -> Option<Range> {
        self.terms().try_fold(Range::only(0), |total, term| {
            total.plus(
                term.atoms().try_fold(Range::only(term.coefficient), |part, atom| part.times(of(atom)))?,
            )
        })
    }

    /// The highest binomial of a loop's iterations in it.
    pub(crate) fn degree(&self, of: Loop) -> u8 {
        self.0.iter().filter_map(|term| Some(term.iteration(of)?.1)).max().unwrap_or(0)
    }

    /// A link of its chain of recurrences over a loop: 0 is the start, and 1 the first step.
    pub(crate) fn link(&self, of: Loop, degree: u8) -> Self {
        let link = |term: Term| match term.iteration(of) {
            Some((index, found)) => (found == degree).then(|| term.with_factor(index, None)),
            None => (degree == 0).then_some(term),
        };
        self.terms().filter_map(link).collect()
    }

    /// The total of its values in the iterations before this one.
    pub(crate) fn accumulated(&self, over: Loop) -> Option<Self> {
        let mut total = Terms::new();
        for term in self.terms() {
            let (term, degree) = term
                .iteration(over)
                .map_or((term, 0), |(index, degree)| (term.with_factor(index, None), degree));
            (degree < MAX_DEGREE).then_some(())?;
            term.append(Atom::Iteration(over, degree + 1), &mut total)?;
        }
        Some(total.into_iter().collect())
    }
}

#[inline]
fn product(a: i128, b: i128) -> Option<i128> {
    if b == 1 {
        return Some(a);
    }
    checked_product(a, b).filter(|product| product.unsigned_abs() <= MAX_COEFFICIENT)
}

fn quotient(dividend: i128, divisor: i128) -> Option<i128> {
    (dividend.checked_rem(divisor)? == 0).then(|| dividend / divisor)
}

impl Neg for Term {
    type Output = Self;

    fn neg(self) -> Self {
        Self { coefficient: -self.coefficient, ..self }
    }
}

impl Neg for &Sum {
    type Output = Sum;

    fn neg(self) -> Sum {
        Sum(self.terms().map(Term::neg).collect())
    }
}

/// A sum, or a reference to one, takes a reference to another or a number.
macro_rules! arithmetic {
    ($($left:ty),*) => {$(
        impl Add<&Sum> for $left {
            type Output = Sum;

            fn add(self, other: &Sum) -> Sum {
                self.plus(other.terms())
            }
        }

        impl Sub<&Sum> for $left {
            type Output = Sum;

            fn sub(self, other: &Sum) -> Sum {
                self.plus(other.terms().map(Term::neg))
            }
        }

        impl Add<i128> for $left {
            type Output = Sum;

            fn add(self, number: i128) -> Sum {
                self.plus([Term::constant(number)])
            }
        }

        impl Sub<i128> for $left {
            type Output = Sum;

            fn sub(self, number: i128) -> Sum {
                self + -number
            }
        }
    )*};
}
arithmetic!(Sum, &Sum);
