//! Looks for a counterexample by evaluation: at every point of a small case, or at likely points of a large one.
//!
//! The unknowns are set one after another, first those that the rule sees. Each term is computed as soon as its
//! unknowns are set, so a failed guard prunes all the points below it.

use fastrand::Rng;
use windlass_ir::eval::{self, Outcome};
use windlass_ir::{Inst, Opcode, Type};

use super::claim::Case;
use super::formula::{Kind, Term, Unknown, bits_of};

/// How many values an unknown is offered before sampling starts again from the first.
const DRAWS: usize = 16;

/// What is computed once an unknown is set: each term, and whether it is a condition.
type Steps = Vec<(Term, bool)>;

pub(super) struct Search<'a> {
    case: &'a Case,
    unknowns: Vec<(Term, Unknown)>,
    /// The steps before any unknown, and after each.
    steps: Vec<Steps>,
    /// The numbers that the rule mentions.
    literals: Vec<u128>,
    values: Vec<Outcome>,
    /// Whether some point has met all the conditions.
    pub(super) has_applied: bool,
}

/// The value of every term, when the unknowns have the values given for them.
pub(super) fn complete(case: &Case, mut values: Vec<Outcome>) -> Vec<Outcome> {
    let formula = &case.path.formula;
    formula.all().for_each(|term| values[term.index()] = formula.evaluate(term, |term| values[term.index()]));
    values
}

impl<'a> Search<'a> {
    pub(super) fn new(case: &'a Case) -> Self {
        let (formula, cone) = (&case.path.formula, case.cone());
        let as_unknown = |&term: &Term| {
            if let Kind::Unknown(unknown) = *formula.kind(term) { Some((term, unknown)) } else { None }
        };
        let mut unknowns: Vec<_> = cone.iter().filter_map(as_unknown).collect();
        unknowns.sort_by_key(|unknown| unknown.1.is_input);
        let mut level = vec![0; formula.all().count()];
        (1..).zip(&unknowns).for_each(|(number, unknown)| level[unknown.0.index()] = number);
        for &term in &cone {
            let latest = formula.kind(term).operands().iter().map(|operand| level[operand.index()]).max();
            level[term.index()] = latest.unwrap_or(level[term.index()]);
        }
        let guards = formula.cone(case.path.conditions.iter().copied());
        let others = cone.iter().filter(|term| guards.binary_search(term).is_err());
        let mut steps = vec![Vec::new(); unknowns.len() + 1];
        for &term in guards.iter().chain(others) {
            steps[level[term.index()]].push((term, case.path.conditions.contains(&term)));
        }
        let literals = cone.iter().filter_map(|&term| formula.as_literal(term)).collect();
        Self {
            case,
            unknowns,
            steps,
            literals,
            values: vec![Outcome::Bits(0); level.len()],
            has_applied: false,
        }
    }

    /// How many points there are, before any are pruned.
    pub(super) fn size(&self) -> f64 {
        let count =
            |unknown: &Unknown| f64::from(unknown.mask.count_ones()).exp2() + f64::from(unknown.is_input);
        self.unknowns.iter().map(|unknown| count(&unknown.1)).product()
    }

    /// A point at which the rule is wrong, if there is one.
    pub(super) fn exhaust(&mut self) -> Option<Vec<Outcome>> {
        (self.run_steps(0) && self.any_wrong(0)).then(|| complete(self.case, self.values.clone()))
    }

    fn any_wrong(&mut self, level: usize) -> bool {
        let Some(&(_, Unknown { mask, is_input, .. })) = self.unknowns.get(level) else {
            return self.is_wrong();
        };
        let subsets = std::iter::successors(Some(0u128), |&bits| {
            (bits != mask).then(|| bits.wrapping_sub(mask) & mask)
        });
        let mut values = subsets.map(Outcome::Bits).chain(is_input.then_some(Outcome::Poison));
        values.any(|value| self.set(level, value) && self.any_wrong(level + 1))
    }

    /// A point at which the rule is wrong, if one turns up within so many draws.
    pub(super) fn sample(&mut self, draws: usize, rng: &mut Rng) -> Option<Vec<Outcome>> {
        self.find(draws, rng, Self::is_wrong)
    }

    /// A point at which the rule applies and `accept` holds, if one turns up within so many draws.
    pub(super) fn find(
        &mut self,
        mut draws: usize,
        rng: &mut Rng,
        accept: impl Fn(&mut Self) -> bool,
    ) -> Option<Vec<Outcome>> {
        if !self.run_steps(0) {
            return None;
        }
        while draws > 0 {
            draws -= 1;
            let mut levels = 0..self.unknowns.len();
            let settle = |level| {
                (0..DRAWS).any(|_| {
                    draws = draws.saturating_sub(1);
                    let value = self.draw(level, rng);
                    self.set(level, value)
                })
            };
            if levels.all(settle) && accept(self) {
                return Some(complete(self.case, self.values.clone()));
            }
        }
        None
    }

    fn draw(&self, level: usize, rng: &mut Rng) -> Outcome {
        let (term, unknown) = self.unknowns[level];
        if unknown.is_input && rng.u8(..24) == 0 {
            return Outcome::Poison;
        }
        let ty = self.case.path.formula.ty(term);
        let earlier =
            rng.choice(&self.unknowns[..level]).and_then(|earlier| bits_of(self.values[earlier.0.index()]));
        let related =
            earlier.filter(|_| rng.u8(..4) != 0).or_else(|| rng.choice(&self.literals).copied()).unwrap_or(0);
        let bits = match rng.u8(..3) {
            // Flags, for which no number is special.
            _ if unknown.mask != ty.mask() => rng.u128(..),
            0 => near(ty, related & ty.mask(), rng),
            _ => telling_bits(ty, rng),
        };
        Outcome::Bits(valid(ty, bits & unknown.mask))
    }

    #[inline]
    fn set(&mut self, level: usize, value: Outcome) -> bool {
        self.values[self.unknowns[level].0.index()] = value;
        self.run_steps(level + 1)
    }

    /// Says whether the conditions among the steps hold.
    fn run_steps(&mut self, level: usize) -> bool {
        let (formula, values) = (&self.case.path.formula, &mut self.values[..]);
        self.steps[level].iter().all(|&(term, is_condition)| {
            let value = formula.evaluate(term, |operand| values[operand.index()]);
            values[term.index()] = value;
            !is_condition || value == Outcome::Bits(1)
        })
    }

    fn is_wrong(&mut self) -> bool {
        self.has_applied = true;
        self.values[self.case.wrong.index()] != Outcome::Bits(0)
    }
}

/// A number that bears some relation to another.
fn near(ty: Type, other: u128, rng: &mut Rng) -> u128 {
    let limit = ty.mask() >> rng.u8(..2);
    match rng.u8(..8) {
        0 | 1 => other,
        2 => other & rng.u128(..),
        3 => other | rng.u128(..),
        4 => !other,
        5 => u128::from(ty.bits()).wrapping_sub(other),
        6 => other.wrapping_add_signed(rng.i128(-1..=1)),
        // A reciprocal that is too coarse fails first just below the last multiple.
        _ => (limit - limit % other.max(1)).wrapping_sub(rng.u128(..2)),
    }
}

/// Bits at a boundary, or else random ones.
pub(super) fn telling_bits(ty: Type, rng: &mut Rng) -> u128 {
    let magnitude = match rng.u8(..8) {
        0 => rng.u128(..3),
        1 | 2 if ty.is_float() => telling_float(ty, rng),
        1 | 2 => rng.u128(..=u128::from(ty.bits())),
        3 => ty.sign_bit().wrapping_add_signed(rng.i128(-1..=1)),
        4 => (1u128 << rng.u32(..ty.bits())).wrapping_add_signed(rng.i128(-1..=1)),
        5 => (rng.u128(..) & ty.mask()) >> rng.u32(..ty.bits()),
        6 => rng.u128(..) << rng.u32(..ty.bits()),
        _ => rng.u128(..),
    };
    let negated = if ty.is_float() { magnitude ^ ty.sign_bit() } else { magnitude.wrapping_neg() };
    valid(ty, if rng.u8(..4) == 0 { negated } else { magnitude } & ty.mask())
}

/// A small whole number, a power of two, a zero or an infinity.
fn telling_float(ty: Type, rng: &mut Rng) -> u128 {
    let float = |number| {
        bits_of(eval::scalar(&Inst::new(Opcode::Uitofp, ty, &[]), Type::I8, &[Some(number)])).unwrap_or(0)
    };
    let unit = float(2) - float(1);
    let exponents = ty.sign_bit() / unit;
    match rng.u8(..4) {
        0 => float(rng.u128(..5)),
        1 => unit * (exponents - rng.u128(1..4)),
        2 => float(1) + unit * rng.u128(..=u128::from(ty.bits())) % ty.sign_bit(),
        _ => unit * rng.u128(..exponents),
    }
}

/// An `f80` spells out its leading bit, and isn't a number if that disagrees with its exponent.
fn valid(ty: Type, bits: u128) -> u128 {
    if ty == Type::F80 { bits & !(1 << 63) | u128::from(bits >> 64 & 0x7fff != 0) << 63 } else { bits }
}
