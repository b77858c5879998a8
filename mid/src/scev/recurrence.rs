//! What a loop's parameters are in each iteration.
//!
//! A parameter that comes round as itself plus a step is its start plus the total of the earlier steps. That is exact
//! if the additions promise not to wrap, or if the loop's count shows that they can't.

use windlass_ir::analysis::Loop;
use windlass_ir::{Opcode, Value};

use super::{Atom, Compound, MAX_DEPTH, Point, Scev, Sign, Sum, evolves};
use crate::loops::Shape;

/// The longest cycle of parameters that is recognised.
const MAX_PERIOD: u32 = 8;

/// `start + step·n`, where neither changes in the loop and the step isn't 0.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Affine {
    pub(crate) start: Sum,
    pub(crate) step: Sum,
}

impl Affine {
    pub(crate) fn of(chain: &Sum, over: Loop) -> Option<Self> {
        (chain.degree(over) == 1).then(|| Self { start: chain.link(over, 0), step: chain.link(over, 1) })
    }

    pub(crate) fn at(&self, iteration: &Sum) -> Option<Sum> {
        Some(self.step.times(iteration)? + &self.start)
    }
}

/// Sums that mustn't be negative on entry to a loop, for what was found of it to hold. Without a list,
/// nothing is assumed. With one, it holds of a loop whose count isn't exact only for as long as that says.
pub(crate) type Assumptions<'a> = Option<&'a mut Vec<Sum>>;

/// How a loop's parameter goes.
pub(crate) enum Sequence {
    /// A chain of recurrences.
    Polynomial(Sum),
    /// It is multiplied by this each time.
    Geometric(Sum),
    /// After its start, it has what this chain had in the iteration before.
    WrapAround(Sum),
    /// It goes through this many values, over and over.
    Periodic(u32),
    /// It never falls, or never rises.
    Monotonic {
        rises: bool,
    },
    Unknown,
}

impl Scev<'_> {
    /// The chain of recurrences that has a value's low bits, if all that changes in it is known.
    pub(crate) fn chain(&mut self, value: Value, shape: &Shape, assumed: Assumptions<'_>) -> Option<Sum> {
        let ty = Some(self.function.ty(value)).filter(|&ty| evolves(ty))?;
        // Most values that are asked about have no chain, and show it without a sum being made.
        if self.is_atom(value) && !self.may_recur(Atom::Value(value, Sign::Signed), shape) {
            return None;
        }
        let sum = self.modular(value);
        let chain = self.over(&sum, shape, Some(ty.bits()), assumed)?;
        Some(self.reduce(&chain, ty.bits()))
    }

    pub(crate) fn affine(&mut self, value: Value, shape: &Shape) -> Option<Affine> {
        Affine::of(&self.chain(value, shape, None)?, shape.this)
    }

    /// A sum in terms of the iteration's number. With `bits`, only that many of its low bits are right.
    pub(super) fn over(
        &mut self,
        sum: &Sum,
        shape: &Shape,
        bits: Option<u32>,
        mut assumed: Assumptions<'_>,
    ) -> Option<Sum> {
        if self.is_invariant(sum, shape.this) {
            return Some(sum.clone());
        } else if self.depth >= MAX_DEPTH || sum.has(|atom| !self.may_recur(atom, shape)) {
            return None;
        }
        self.depth += 1;
        let chain = sum.substitute(|atom| self.atom_over(atom, shape, bits, assumed.as_deref_mut()));
        self.depth -= 1;
        chain
    }

    /// A quick test, which spares the prover.
    #[inline]
    fn may_recur(&self, atom: Atom, shape: &Shape) -> bool {
        match atom {
            Atom::Value(value, _) if self.varies(atom, shape.this) => {
                self.function[value].op == Opcode::Param && self.nest.home(value) == shape.header
            }
            _ => true,
        }
    }

    fn atom_over(
        &mut self,
        atom: Atom,
        shape: &Shape,
        bits: Option<u32>,
        assumed: Assumptions<'_>,
    ) -> Option<Sum> {
        match (atom, self.as_compound(atom)) {
            _ if !self.varies(atom, shape.this) => Some(atom.into()),
            (Atom::Value(param, sign), _) => {
                let width = self.function.ty(param).bits();
                if bits.is_some_and(|bits| bits <= width) {
                    return self.recurrence(param, shape, None);
                }
                let chain = self.recurrence(param, shape, None)?;
                self.recurrence(param, shape, Some(sign))
                    .or_else(|| self.unwrap(&chain, (width, sign), shape, Some(assumed?)))
            }
            (_, Some(&Compound::Wrapped(ref inner, width, sign))) => {
                let known = self.known.found.unwrapped.get(&(atom, shape.this));
                if let Some(known) = known.filter(|known| known.is_some() || assumed.is_none()) {
                    return known.clone();
                }
                let is_final = assumed.is_none() && !self.is_counting(shape);
                let chain = self.over(&inner.clone(), shape, Some(width), None);
                let chain =
                    chain.and_then(|chain| self.unwrap(&chain.wrapped(width), (width, sign), shape, assumed));
                self.known.found.unwrapped.extend(is_final.then(|| ((atom, shape.this), chain.clone())));
                chain
            }
            _ => None,
        }
    }

    /// The number that the low bits of an affine chain are, if that stays in range until the loop's count is reached.
    fn unwrap(
        &mut self,
        chain: &Sum,
        (bits, sign): (u32, Sign),
        shape: &Shape,
        assumed: Assumptions<'_>,
    ) -> Option<Sum> {
        let (Affine { start, step }, entry) = (Affine::of(chain, shape.this)?, self.entry(shape));
        let mut limits = self.limits(shape);
        if limits.is_empty() {
            let exit = shape.last_exit(self.function).filter(|_| assumed.is_some())?;
            limits.push(self.count(shape, exit)?.passes);
        }
        let affine = Affine {
            start: self.read(&start, bits, sign, entry),
            step: self.wrap(&step, bits, Sign::Signed),
        };
        let (range, direction) = (sign.range(bits), affine.step.as_constant().map(i128::signum));
        let margins = |count: &Sum| {
            let last = affine.at(count)?;
            let above = (direction != Some(1)).then(|| &last - range.least);
            Some(
                above
                    .into_iter()
                    .chain((direction != Some(-1)).then(|| -&last + range.greatest))
                    .collect::<Vec<_>>(),
            )
        };
        let mut ways: Vec<_> = limits.iter().filter_map(margins).collect();
        if !ways.iter().any(|margins| margins.iter().all(|margin| self.proves(margin, entry))) {
            assumed?.extend(ways.pop()?);
        }
        affine.at(&Atom::Iteration(shape.this, 1).into())
    }

    /// The point just before a loop.
    pub(crate) fn entry(&mut self, shape: &Shape) -> Point {
        self.end_of(shape.preheader)
    }

    /// A header's parameter in terms of the iteration's number. With a sign, that is exact.
    pub(super) fn recurrence(&mut self, param: Value, shape: &Shape, sign: Option<Sign>) -> Option<Sum> {
        if let Some(known) = self.known.found.recurrences.get(&(param, sign)) {
            return known.clone();
        }
        // A parameter that needs its own recurrence has none.
        self.known.found.recurrences.insert((param, sign), None);
        let chain = self.solve(param, shape, sign).or_else(|| {
            let (sign, chain) = (sign?, self.recurrence(param, shape, None)?);
            self.unwrap(&chain, (self.function.ty(param).bits(), sign), shape, None)
        });
        if chain.is_none() && self.is_counting(shape) {
            self.known.found.recurrences.remove(&(param, sign));
        } else {
            self.known.found.recurrences.insert((param, sign), chain.clone());
        }
        chain
    }

    fn solve(&mut self, param: Value, shape: &Shape, sign: Option<Sign>) -> Option<Sum> {
        let (first, again) = shape.arguments(self.function, param);
        let (width, own) = (self.function.ty(param).bits(), self.atom(param, sign.unwrap_or(Sign::Signed)));
        let (start, next, bits) =
            (self.sum(first, sign), self.sum(again, sign), sign.is_none().then_some(width));
        if next.coefficient(own) == 1 {
            let step = self.over(&(next - &own.into()), shape, bits, None)?;
            return Some(step.accumulated(shape.this)? + &start);
        }
        // It may follow another variable, one iteration behind.
        let Affine { start: second, step } =
            Affine::of(&self.over(&next, shape, Some(bits?), None)?, shape.this)?;
        self.reduce(&(second - &step - &start), width).is_zero().then_some(())?;
        Affine { start, step }.at(&Atom::Iteration(shape.this, 1).into())
    }

    /// What a chain comes to in the iteration with this number, to 64 bits.
    pub(crate) fn at_iteration(&mut self, chain: &Sum, over: Loop, number: &Sum) -> Option<Sum> {
        let is_narrow = chain.degree(over) < 2 || self.fits(number, Sign::Unsigned.range(64));
        let entry = self.entry(self.nest.shape(over)?);
        (is_narrow || self.proves_within(number, Sign::Unsigned.range(64), entry)).then_some(())?;
        chain.substitute(|atom| match (atom, number.as_constant()) {
            (Atom::Iteration(this, 1), _) if this == over => Some(number.clone()),
            (Atom::Iteration(this, k), Some(n @ ..0x1_0000_0000)) if this == over => {
                Some((0..i128::from(k)).fold(1, |ways, index| ways * (n - index) / (index + 1)).into())
            }
            (Atom::Iteration(this, k), _) if this == over => {
                Some(self.intern(Compound::Choose(number.clone(), k), Sign::Unsigned.range(64)))
            }
            _ => Some(atom.into()),
        })
    }

    pub(crate) fn classify(&mut self, param: Value, shape: &Shape) -> Sequence {
        let again = shape.arguments(self.function, param).1;
        if let Some(period) = self.period(param, shape) {
            return Sequence::Periodic(period);
        } else if !evolves(self.function.ty(param)) {
            return Sequence::Unknown;
        } else if let Some(chain) = self.chain(param, shape, None) {
            return Sequence::Polynomial(chain);
        } else if let Some(chain) = self.chain(again, shape, None) {
            return Sequence::WrapAround(chain);
        }
        self.ratio(param, again, shape)
            .map(Sequence::Geometric)
            .or_else(|| self.trend(param, shape))
            .unwrap_or(Sequence::Unknown)
    }

    /// The length of a cycle of several parameters that only hand their values on.
    fn period(&self, param: Value, shape: &Shape) -> Option<u32> {
        let next = |&value: &Value| {
            let again = shape.arguments(self.function, value).1;
            self.function.params(shape.header).contains(&again).then_some(again)
        };
        let cycle = std::iter::successors(next(&param), next);
        (1..=MAX_PERIOD)
            .zip(cycle)
            .find(|link| link.1 == param)
            .map(|link| link.0)
            .filter(|&period| period > 1)
    }

    fn ratio(&mut self, param: Value, again: Value, shape: &Shape) -> Option<Sum> {
        let (own, next) = (self.atom(param, Sign::Signed), self.modular(again));
        let ratio = next.with(own, &1.into())?;
        (self.is_invariant(&ratio, shape.this) && ratio.times(&own.into())? == next).then_some(ratio)
    }

    fn trend(&mut self, param: Value, shape: &Shape) -> Option<Sequence> {
        let (again, latch) = (shape.arguments(self.function, param).1, self.along(shape.latch, shape.back));
        Sign::BOTH.into_iter().find_map(|sign| {
            let change = self.exact(again, sign) - &self.exact(param, sign);
            let rises = self.proves(&change, latch);
            (rises || self.proves(&-&change, latch)).then_some(Sequence::Monotonic { rises })
        })
    }
}
