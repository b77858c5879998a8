//! Sums in terms of the iterations of all the loops of a nest, and of what doesn't change in it.

use windlass_ir::analysis::Loop;
use windlass_ir::{Opcode, Type, Value};

use super::{Atom, Compound, Point, Scev, Sign, Sum};

/// How many atoms are looked at for one sum.
const MAX_ATOMS: u32 = 200;
/// How many atoms in a row are traded for their bounds.
const MAX_TRADES: u32 = 3;

/// A sum over a nest, which is right if none of some others is negative.
pub(crate) struct Unfolded {
    pub(crate) sum: Sum,
    pub(crate) provided: Vec<Sum>,
}

struct Unfolding {
    outermost: Loop,
    at: Point,
    provided: Vec<Sum>,
    atoms: u32,
}

/// Whether a sum is read as the size of a plane is: a product of sizes, that an index is multiplied by.
fn is_stride(sum: &Sum, bits: u32, sign: Sign) -> bool {
    (bits, sign) == (64, Sign::Signed) && sum.terms().any(|term| term.atoms().count() > 1)
}

impl Scev<'_> {
    /// What a sum is at a point in a nest. With `bits`, only that many of its low bits are right.
    pub(crate) fn unfold(
        &mut self,
        sum: &Sum,
        bits: Option<u32>,
        outermost: Loop,
        at: Point,
    ) -> Option<Unfolded> {
        let mut unfolding = Unfolding { outermost, at, provided: Vec::new(), atoms: MAX_ATOMS };
        let sum = self.unfold_sum(sum, bits, &mut unfolding)?;
        Some(Unfolded { sum, provided: unfolding.provided })
    }

    fn unfold_sum(&mut self, sum: &Sum, bits: Option<u32>, unfolding: &mut Unfolding) -> Option<Sum> {
        let sum = sum.substitute(|atom| self.unfold_atom(atom, bits, unfolding))?;
        Some(match bits {
            Some(bits) => self.reduce(&sum, bits),
            None => sum,
        })
    }

    fn unfold_atom(&mut self, atom: Atom, bits: Option<u32>, unfolding: &mut Unfolding) -> Option<Sum> {
        unfolding.atoms = unfolding.atoms.checked_sub(1)?;
        let (varies, at) = (self.varies(atom, unfolding.outermost), unfolding.at);
        match (atom, self.as_compound(atom).cloned()) {
            (Atom::Iteration(..), _) => Some(atom.into()),
            (Atom::Value(param, sign), _) if varies => self.unfold_param(param, sign, bits, unfolding),
            // A size is often read both ways, and has to be one unknown.
            (Atom::Value(value, Sign::Unsigned), _) if self.function.ty(value) != Type::PTR => {
                let signed = Sum::from(self.atom(value, Sign::Signed));
                Some(if self.proves(&signed, at) { signed } else { atom.into() })
            }
            (_, Some(Compound::Wrapped(inner, width, sign))) => match self.read(&inner, width, sign, at) {
                plain if plain.as_atom() != Some(atom) => self.unfold_sum(&plain, None, unfolding),
                _ if varies || is_stride(&inner, width, sign) => {
                    self.unfold_in_range(&inner, width, sign, unfolding)
                }
                _ => Some(atom.into()),
            },
            (_, Some(Compound::Greater(a, b, _))) if self.proves(&(&a - &b), at) => {
                self.unfold_sum(&a, bits, unfolding)
            }
            _ => (!varies).then(|| atom.into()),
        }
    }

    fn unfold_param(
        &mut self,
        param: Value,
        sign: Sign,
        bits: Option<u32>,
        unfolding: &mut Unfolding,
    ) -> Option<Sum> {
        let shape = self.nest.shape_with_param(self.function, self.flow, param)?;
        let (chain, width) = (self.recurrence(param, shape, None)?, self.function.ty(param).bits());
        if bits.is_some_and(|bits| bits <= width) {
            return self.unfold_sum(&chain, bits, unfolding);
        }
        match self.recurrence(param, shape, Some(sign)) {
            Some(exact) => self.unfold_sum(&exact, None, unfolding),
            None => self.unfold_in_range(&chain, width, sign, unfolding),
        }
    }

    /// The number that the low bits of a sum are, provided that it doesn't wrap. Nothing is asked of an address.
    fn unfold_in_range(
        &mut self,
        sum: &Sum,
        bits: u32,
        sign: Sign,
        unfolding: &mut Unfolding,
    ) -> Option<Sum> {
        let sum = self.unfold_sum(sum, Some(bits), unfolding).filter(|sum| self.base(sum).is_none())?;
        unfolding.provided.extend([&sum - sign.range(bits).least, -&sum + sign.range(bits).greatest]);
        Some(sum)
    }

    /// Sums that aren't negative at a point, the nearest last.
    pub(crate) fn facts(&mut self, at: Point) -> Vec<Sum> {
        let indices = self.facts_at(at);
        indices.iter().rev().map(|&index| self.known.conditions.facts[index].clone()).collect()
    }

    /// A sum that isn't negative, and those that follow when a quotient, a minimum or the like gives way to its bounds.
    pub(crate) fn consequences(&mut self, fact: Sum) -> Vec<Sum> {
        let (mut all, mut done) = (vec![fact], 0);
        for _ in 0..MAX_TRADES {
            let traded: Vec<_> = all[done..].iter().flat_map(|fact| self.trade(fact)).collect();
            done = all.len();
            all.extend(traded);
        }
        all
    }

    fn trade(&mut self, fact: &Sum) -> Vec<Sum> {
        let is_defined = |atom: &Atom| match *atom {
            Atom::Value(value, _) => self.function[value].op != Opcode::Param,
            Atom::Compound(_) => true,
            Atom::Iteration(..) => false,
        };
        let atoms: Vec<_> = fact.terms().filter_map(|term| term.as_atom()).filter(is_defined).collect();
        let cancel = |atom, bound: &Sum| {
            let (own, other) = (fact.coefficient(atom), bound.coefficient(atom));
            (own.signum() == -other.signum()).then_some(())?;
            Some(fact.scaled(other.abs())? + &bound.scaled(own.abs())?)
        };
        let traded =
            |atom| self.bounds(atom).iter().filter_map(|bound| cancel(atom, bound)).collect::<Vec<_>>();
        atoms.into_iter().map(traded).find(|sums| !sums.is_empty()).unwrap_or_default()
    }
}
