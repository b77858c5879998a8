//! Recovers subscripts from flat addresses.
//!
//! An address is a base and an offset, which is a polynomial. What it is multiplied by in some loop suggests the length
//! of a row. Dividing by that leaves the last subscript, and the quotient is divided again. **If each remainder stays
//! within its row, two accesses meet only where all their subscripts do.** A constant row is used only if that is
//! proved or will be checked, since the flat offset is affine too. A row of unknown length has to be used, so what isn't
//! proved is assumed.

use num_integer::Integer;
use windlass_ir::Value;

use super::model::{Modeller, Place, Reference};
use crate::integer_sets::{Form, Variable};
use crate::scev::{Atom, Sign, Sum, Term, Unfolded};

/// Offsets within this distance of a base are equal if their low 64 bits are.
const REACH: i128 = 1 << 62;
/// The most rows that an array is cut into, and how many lengths are tried for each.
const MAX_ROWS: usize = 5;
const MAX_LENGTHS: usize = 6;
/// A shorter constant row is more likely a step through a longer one.
const LEAST_ASSUMED: i128 = 24;
/// The most terms in a quotient.
const MAX_QUOTIENT: usize = 16;

/// An access whose subscripts are being found, from the last to the first.
struct Draft<'r> {
    reference: &'r mut Reference,
    place: Place,
    /// What is left of the offset, in units of the last row that was cut off.
    rest: Sum,
    /// Whether flags promise that the address doesn't wrap.
    is_promised: bool,
}

/// An offset as so many rows and a subscript.
struct Cut {
    rows: Sum,
    subscript: Form,
    assumed: Vec<Sum>,
}

/// Gives a place to each access that can have one.
pub(super) fn recover(modeller: &mut Modeller<'_, '_>, references: &mut [Reference]) {
    let mut drafts: Vec<_> = references.iter_mut().filter_map(|each| Draft::of(modeller, each)).collect();
    while let Some(base) = drafts.first().map(|draft| draft.place.base) {
        let mut array: Vec<_> = drafts.extract_if(.., |draft| draft.place.base == base).collect();
        if !array.iter().all(|draft| draft.is_promised) {
            array.retain_mut(|draft| draft.stay_near(modeller).is_some());
        }
        for _ in 0..MAX_ROWS {
            let Some((length, cuts)) = best_cuts(modeller, &array) else { break };
            array = array
                .into_iter()
                .zip(cuts)
                .filter_map(|(draft, cut)| Some(draft.after(cut?, &length)))
                .collect();
        }
        array.into_iter().for_each(|draft| draft.finish(modeller));
    }
}

/// The best length of row for an array, if any will do, and how it cuts each access.
fn best_cuts(modeller: &mut Modeller<'_, '_>, array: &[Draft<'_>]) -> Option<(Sum, Vec<Option<Cut>>)> {
    let mut best = None;
    for length in lengths(array) {
        let cuts: Vec<_> = array.iter().map(|draft| draft.cut(modeller, &length)).collect();
        let proved = cuts.iter().flatten().filter(|cut| cut.assumed.is_empty()).count();
        let score = (cuts.iter().flatten().count(), proved);
        let may_assume =
            length.as_constant().is_none_or(|length| modeller.is_checked && length >= LEAST_ASSUMED);
        if proved == array.len() {
            return Some((length, cuts));
        } else if may_assume && score > best.as_ref().map_or((0, 0), |(score, _)| *score) {
            best = Some((score, (length, cuts)));
        }
    }
    best.map(|(_, way)| way)
}

/// The lengths of row that an array's strides suggest, the shortest first.
fn lengths(array: &[Draft<'_>]) -> Vec<Sum> {
    let strides =
        array.iter().flat_map(|draft| draft.reference.loops.iter().map(|&this| draft.rest.link(this, 1)));
    let (constant, unknown): (Vec<_>, Vec<_>) =
        strides.filter(|stride| !stride.is_zero()).partition(|stride| stride.as_constant().is_some());
    let mut numbers: Vec<_> = constant.iter().map(|stride| stride.offset().abs()).collect();
    numbers.sort_unstable();
    numbers.dedup();
    let element = numbers.iter().fold(0, |divisor, number| number.gcd(&divisor));
    numbers.retain(|&number| number > element);
    let content = |sum: &Sum| sum.terms().fold(0, |divisor, term| term.coefficient.gcd(&divisor));
    let unit = unknown.iter().fold(0, |divisor, stride| content(stride).gcd(&divisor));
    let mut sums = Vec::new();
    for stride in &unknown {
        let sign = stride.terms().last().map_or(1, |term| term.coefficient.signum());
        // A diagonal's stride is a row and an element.
        for row in [stride.clone(), stride.without_offset()] {
            sums.extend(row.divided(sign * content(&row) / unit).filter(|sum| !sums.contains(sum)));
        }
    }
    sums.sort_by_key(|sum| sum.terms().map(|term| term.atoms().count()).max());
    sums.truncate(MAX_LENGTHS);
    numbers.into_iter().take(MAX_LENGTHS).map(Sum::from).chain(sums).collect()
}

/// A quotient, and what is left.
fn divide(dividend: &Sum, divisor: &Sum) -> Option<(Sum, Sum)> {
    let (mut quotient, mut rest, leading) = (Sum::default(), dividend.clone(), divisor.terms().last()?);
    for _ in 0..MAX_QUOTIENT {
        let Some(part) = rest.terms().filter_map(|term| ratio(term, leading)).last() else { break };
        (quotient, rest) = (quotient + &part, rest - &part.times(divisor)?);
    }
    Some((quotient, rest))
}

/// How often one term goes into another, if it does at all.
fn ratio(term: Term, divisor: Term) -> Option<Sum> {
    let mut atoms: Vec<_> = term.atoms().collect();
    for atom in divisor.atoms() {
        atoms.remove(atoms.iter().position(|&other| other == atom)?);
    }
    let coefficient = Some(term.coefficient / divisor.coefficient).filter(|&whole| whole != 0)?;
    atoms.into_iter().try_fold(Sum::from(coefficient), |product, atom| product.times(&atom.into()))
}

/// An address as a base and an offset. With a sign it is exact, and else only its low 64 bits are right.
fn split(
    modeller: &mut Modeller<'_, '_>,
    reference: &Reference,
    sign: Option<Sign>,
) -> Option<(Value, Unfolded)> {
    let scev = &mut *modeller.scev;
    let (address, at) = (reference.access.address(scev.function)?, scev.start_of(reference.block));
    let sum = match sign {
        Some(sign) => scev.exact(address, sign),
        None => scev.modular(address),
    };
    let Unfolded { sum, provided } =
        scev.unfold(&sum, sign.is_none().then_some(64), modeller.outermost, at)?;
    let base = scev.base(&sum)?;
    let start = Atom::Value(base, sign.unwrap_or(Sign::Signed));
    (sum.coefficient(start) == 1).then(|| (base, Unfolded { sum: sum - &start.into(), provided }))
}

impl<'r> Draft<'r> {
    fn of(modeller: &mut Modeller<'_, '_>, reference: &'r mut Reference) -> Option<Self> {
        let exact = split(modeller, reference, Some(Sign::Unsigned));
        let is_promised = exact.is_some();
        let (base, Unfolded { sum: rest, provided }) = exact.or_else(|| split(modeller, reference, None))?;
        let is_linear = |&this: &_| {
            rest.degree(this) <= 1 && modeller.scev.is_invariant(&rest.link(this, 1), modeller.outermost)
        };
        reference.loops.iter().all(is_linear).then_some(())?;
        let (assumed, size) = (unproved(modeller, reference, provided)?, reference.access.location.size?);
        Some(Self {
            reference,
            place: Place { base, subscripts: Vec::new(), lengths: Vec::new(), size, assumed },
            rest,
            is_promised,
        })
    }

    fn stay_near(&mut self, modeller: &mut Modeller<'_, '_>) -> Option<()> {
        let margins = vec![&self.rest + REACH, -&self.rest + REACH];
        self.place.assumed.extend(unproved(modeller, self.reference, margins)?);
        Some(())
    }

    /// A subscript that runs down from the end of its row, or starts before it, leaves the quotient out by one.
    fn cut(&self, modeller: &mut Modeller<'_, '_>, length: &Sum) -> Option<Cut> {
        let (rows, remainder) = divide(&self.rest, length)?;
        let size = if self.place.subscripts.is_empty() { self.place.size.into() } else { 1 };
        let mut best = None::<Cut>;
        for borrowed in [0, 1, -1] {
            let within = &remainder + &length.scaled(borrowed)?;
            let subscript = modeller.form(&within, &self.reference.loops)?;
            let margins = vec![length - &within - size, within];
            if margins.iter().all(|sum| modeller.proves(sum, &self.reference.loops, &self.reference.domain)) {
                return Some(Cut { rows: rows - borrowed, subscript, assumed: Vec::new() });
            } else if best.is_none() {
                let assumed = unproved(modeller, self.reference, margins);
                best = assumed.map(|assumed| Cut { rows: &rows - borrowed, subscript, assumed });
            }
        }
        best
    }

    fn after(mut self, cut: Cut, length: &Sum) -> Self {
        self.place.lengths.insert(0, length.clone());
        self.place.subscripts.insert(0, cut.subscript);
        self.place.assumed.extend(cut.assumed);
        Self { rest: cut.rows, ..self }
    }

    fn finish(mut self, modeller: &mut Modeller<'_, '_>) {
        let Some(first) = modeller.form(&self.rest, &self.reference.loops) else { return };
        self.place.subscripts.insert(0, first);
        self.place
            .subscripts
            .iter()
            .for_each(|form| modeller.bound_parameters(form, &mut self.reference.domain));
        self.reference.place = Some(self.place);
    }
}

/// Those of some sums that may be negative where an access runs, unless assuming otherwise would be idle.
fn unproved(modeller: &mut Modeller<'_, '_>, reference: &Reference, mut sums: Vec<Sum>) -> Option<Vec<Sum>> {
    let Reference { loops, domain, .. } = reference;
    sums.retain(|sum| !modeller.proves(sum, loops, domain));
    let is_idle = |sum: &Sum| {
        modeller.form(sum, loops).is_some_and(|form| cuts_into(form, domain.constraints()))
            || modeller.proves(&(-sum - 1), loops, domain)
    };
    (!sums.iter().any(is_idle)).then_some(sums)
}

/// Whether an unproved inequality is a loop's own bound made tighter, so that the first or last iteration breaks it.
fn cuts_into(mut form: Form, constraints: &[Form]) -> bool {
    form.divide(form.content());
    let has_iteration = matches!(form.terms().last(), Some((Variable::First(_), _)));
    has_iteration && constraints.iter().any(|bound| bound.terms() == form.terms())
}
