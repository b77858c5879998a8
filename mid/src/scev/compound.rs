//! Atoms that stand for what a polynomial can't say, and chiefly for a sum that may have wrapped.

use windlass_ir::{Block, Value};

use super::{Atom, Evolutions, Point, Range, Scev, Sign, Sum};

/// A number that is no polynomial of its parts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Compound {
    /// This many low bits of a sum.
    Wrapped(Sum, u32, Sign),
    /// A sum that fits 64 unsigned bits, over a positive number and rounded down.
    Quotient(Sum, i128),
    /// The greater of two sums that fit 64 bits with this sign.
    Greater(Sum, Sum, Sign),
    /// The low 64 bits of `C(sum, k)`, for a sum that fits 64 unsigned bits.
    Choose(Sum, u8),
    /// What a load in a loop would give before the loop, with its address.
    Early(Value, Sum, Sign),
}

impl Compound {
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Sum> {
        match self {
            Self::Greater(a, b, _) => [Some(a), Some(b)],
            Self::Wrapped(a, ..) | Self::Quotient(a, _) | Self::Choose(a, _) | Self::Early(_, a, _) => {
                [Some(a), None]
            }
        }
        .into_iter()
        .flatten()
    }
}

pub(super) struct Interned {
    pub(super) compound: Compound,
    /// The last of the blocks that define its parts.
    pub(super) home: Block,
    pub(super) range: Range,
    weight: usize,
}

impl Scev<'_> {
    /// The same sum, where each value of at least so many bits is read with this sign.
    fn with_sign(&self, sum: &Sum, bits: u32, sign: Sign) -> Sum {
        sum.rename(|atom| self.atom_with_sign(atom, bits, sign))
    }

    #[inline]
    fn atom_with_sign(&self, atom: Atom, bits: u32, sign: Sign) -> Atom {
        match atom {
            Atom::Value(value, _) if self.function.ty(value).bits() >= bits => self.atom(value, sign),
            _ => atom,
        }
    }

    /// The plainest sum that has the same low bits.
    pub(crate) fn reduce(&self, sum: &Sum, bits: u32) -> Sum {
        let unwrapped = |atom| match self.as_compound(atom) {
            Some(Compound::Wrapped(inner, width, _)) if *width >= bits => Some(inner),
            _ => None,
        };
        if !sum.has(|atom| unwrapped(atom).is_some() || self.atom_with_sign(atom, bits, Sign::Signed) != atom)
        {
            return sum.wrapped(bits);
        }
        let plain = sum
            .has(|atom| unwrapped(atom).is_some())
            .then(|| sum.substitute(|atom| Some(unwrapped(atom).cloned().unwrap_or_else(|| atom.into()))));
        self.with_sign(plain.flatten().as_ref().unwrap_or(sum), bits, Sign::Signed).wrapped(bits)
    }

    /// The number that the low bits of a sum are.
    pub(crate) fn wrap(&mut self, sum: &Sum, bits: u32, sign: Sign) -> Sum {
        let sum = self.reduce(sum, bits);
        if let Some(number) = sum.as_constant() {
            return sign.wrap(number, bits).into();
        }
        let (resigned, range) = (self.with_sign(&sum, bits, sign), sign.range(bits));
        if self.fits(&resigned, range) {
            resigned
        } else {
            self.intern(Compound::Wrapped(sum, bits, sign), range)
        }
    }

    /// The same, as a plainer sum if what is known at a point allows.
    pub(super) fn read(&mut self, sum: &Sum, bits: u32, sign: Sign, at: Point) -> Sum {
        let wrapped = self.wrap(sum, bits, sign);
        let is_cut = |&atom: &Atom| matches!(self.as_compound(atom), Some(&Compound::Wrapped(_, width, _)) if width == bits);
        let forms = wrapped.as_atom().filter(is_cut).map_or_default(|atom| self.congruent(atom));
        forms.into_iter().find(|form| self.proves_within(form, sign.range(bits), at)).unwrap_or(wrapped)
    }

    /// Other sums with the same low bits as an atom, which are equal to it if they are in its range.
    pub(super) fn congruent(&self, atom: Atom) -> Vec<Sum> {
        let mut forms = match (atom, self.as_compound(atom)) {
            (Atom::Value(value, sign), _) => vec![self.atom(value, sign.other()).into()],
            (_, Some(&Compound::Wrapped(ref sum, bits, sign))) => {
                vec![self.with_sign(sum, bits, sign), self.with_sign(sum, bits, sign.other())]
            }
            _ => Vec::new(),
        };
        forms.dedup();
        forms.retain(|form| form.as_atom() != Some(atom));
        forms
    }

    pub(super) fn intern(&mut self, compound: Compound, range: Range) -> Sum {
        let homes = compound.parts().flat_map(Sum::atoms).map(|atom| self.home(atom));
        let supposed = self.known.found.supposed.as_ref().filter(|_| matches!(compound, Compound::Early(..)));
        let home = homes
            .chain(supposed.map(|supposed| supposed.1))
            .max_by_key(|&block| self.flow.rank(block))
            .unwrap_or(Block::ENTRY);
        let weight = 1 + compound.parts().map(|part| self.weight(part)).sum::<usize>();
        let Evolutions { compounds, numbers, .. } = self.known;
        let index = numbers.entry((compound, range)).or_insert_with_key(|(compound, _)| {
            compounds.push(Interned { compound: compound.clone(), home, range, weight });
            compounds.len() as u32 - 1
        });
        Atom::Compound(*index).into()
    }

    /// How many atoms it takes to write a sum out.
    pub(super) fn weight(&self, sum: &Sum) -> usize {
        sum.atoms()
            .map(|atom| {
                if let Atom::Compound(index) = atom { self.known.compounds[index as usize].weight } else { 1 }
            })
            .sum()
    }

    #[inline]
    pub(super) fn as_compound(&self, atom: Atom) -> Option<&Compound> {
        if let Atom::Compound(index) = atom { Some(self.known.compound(index)) } else { None }
    }
}
