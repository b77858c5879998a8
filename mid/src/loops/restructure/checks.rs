//! What is tested before a restructured nest is run. If any of it fails, the nest runs as it was.
//!
//! - Its parameters are small enough for no bound to overflow.
//! - What the [model](super::model) assumes of subscripts holds.
//! - Arrays that may alias are apart.
//! - Its innermost loops are long enough to gain.

use std::collections::BTreeSet;

use windlass_ir::{IntCond, Opcode, Type, Value};

use super::model::{Array, Base, Model, sum};
use super::tree::{Tree, time};
use crate::integer_sets::{Form, Variable};
use crate::loops::editor::Editor;
use crate::loops::{Miss, require};
use crate::scev::{Atom, Range, Scev, Sign, Sum};

/// The greatest magnitude of a parameter that a bound has.
pub(super) const PARAMETER_LIMIT: i128 = 1 << 32;
/// The same for the sizes of an array of four dimensions, which are multiplied.
const FACTOR_LIMIT: i128 = 1 << 24;
/// The fewest iterations of an innermost loop that are worth the set-up.
const LEAST_TRIPS: i128 = 12;
/// The most pairs of arrays that are checked.
const MAX_RIVALS: usize = 24;

const UNCHECKED: &str = "too much would have to be checked first; `noalias` or alias classes may spare that";

#[derive(Default)]
pub(super) struct Checks {
    /// Lists of sums. The check fails if one list has none that is negative.
    failures: Vec<Vec<Sum>>,
    /// For each array that has a rival, addresses that its first byte isn't before all of, and its last is before one of.
    ends: Vec<[Vec<Sum>; 2]>,
    /// The quotients and the like that must be in their ranges. One that is for a loop which isn't entered may not be.
    compounds: Vec<(Atom, Range)>,
}

impl Checks {
    /// With a tree, its innermost loops must be long.
    pub(super) fn of(scev: &Scev<'_>, model: &Model, tree: Option<&Tree>) -> Result<Self, Miss> {
        require(model.rivals.len() <= MAX_RIVALS, UNCHECKED)?;
        let mut checks = Self::default();
        checks.gather(scev, model, tree).ok_or(UNCHECKED)?;
        checks.find_compounds(scev, model).ok_or(UNCHECKED)?;
        Ok(checks)
    }

    fn gather(&mut self, scev: &Scev<'_>, model: &Model, tree: Option<&Tree>) -> Option<()> {
        let bounds = model.statements.iter().flat_map(|statement| statement.domain.constraints());
        for &(variable, _) in bounds.flat_map(Form::terms) {
            if let Variable::Parameter(index) = variable {
                self.limit(scev, &model.parameters[index], PARAMETER_LIMIT)?;
            }
        }
        for hazard in &model.hazards {
            self.fail_if(
                scev,
                hazard
                    .constraints()
                    .iter()
                    .map(|form| sum(&model.parameters, form))
                    .collect::<Option<_>>()?,
            )?;
        }
        for (index, array) in model.arrays.iter().enumerate() {
            let has_rival = model.rivals.iter().any(|pair| pair.contains(&index));
            let ends = if has_rival { self.addresses(scev, model, array)? } else { Default::default() };
            self.ends.push(ends);
        }
        for last in tree.map_or_default(|tree| innermost_counts(model, tree)) {
            self.fail_if(scev, vec![-&sum(&model.parameters, last)? + (LEAST_TRIPS - 2)])?;
        }
        Some(())
    }

    fn find_compounds(&mut self, scev: &Scev<'_>, model: &Model) -> Option<()> {
        let used = model
            .parameters
            .iter()
            .enumerate()
            .filter(|it| model.uses(Variable::Parameter(it.0)))
            .map(|it| it.1);
        let sums = used.chain(self.failures.iter().chain(self.ends.iter().flatten()).flatten());
        let atoms: BTreeSet<_> =
            sums.flat_map(Sum::atoms).filter(|atom| matches!(atom, Atom::Compound(_))).collect();
        self.compounds =
            atoms.into_iter().map(|atom| Some((atom, scev.range(&atom.into())?))).collect::<Option<_>>()?;
        Some(())
    }

    fn fail_if(&mut self, scev: &Scev<'_>, sums: Vec<Sum>) -> Option<()> {
        sums.iter()
            .filter(|sum| scev.range(sum).is_none())
            .try_for_each(|sum| self.limit_atoms(scev, sum))?;
        let may_hold = |sum| scev.range(sum).is_none_or(|range| range.greatest >= 0);
        if sums.iter().all(may_hold) && !self.failures.contains(&sums) {
            self.failures.push(sums);
        }
        Some(())
    }

    fn limit(&mut self, scev: &Scev<'_>, sum: &Sum, most: i128) -> Option<()> {
        self.fail_if(scev, vec![sum - (most + 1)])?;
        self.fail_if(scev, vec![-sum - (most + 1)])
    }

    /// Makes sure that a sum can be computed in 128 bits.
    fn limit_atoms(&mut self, scev: &Scev<'_>, sum: &Sum) -> Option<()> {
        let fits = |&most: &i128| {
            let range = sum.range(|_| Range { least: -most, greatest: most });
            range.is_some_and(|range| range.is_within(Sign::Signed.range(120)))
        };
        let most = [PARAMETER_LIMIT, FACTOR_LIMIT].into_iter().find(fits)?;
        sum.atoms()
            .try_for_each(|atom| scev.range(&atom.into()).and_then(|_| self.limit(scev, &atom.into(), most)))
    }

    fn addresses(&mut self, scev: &Scev<'_>, model: &Model, array: &Array) -> Option<[Vec<Sum>; 2]> {
        let Base::Value(base) = array.base else { return None };
        let row = array.lengths.iter().try_fold(Sum::from(1), |row, length| row.times(length))?;
        let mut address = |end: &Form| {
            let offset = sum(&model.parameters, end)?.times(&row)?;
            self.limit_atoms(scev, &offset)?;
            Some(offset + &Atom::Value(base, Sign::Unsigned).into())
        };
        let [starts, ends] =
            array.ends.each_ref().map(|ends| ends.iter().map(&mut address).collect::<Option<Vec<_>>>());
        Some([starts?, ends?])
    }

    /// Whether they all pass.
    pub(super) fn emit(&self, editor: &mut Editor<'_>, model: &Model) -> Value {
        let mut passes = editor.constant(Type::I1, 1);
        for &(atom, range) in &self.compounds {
            let value = editor.integer(&atom.into(), Type::I128);
            for (cond, end) in [(IntCond::Sge, range.least), (IntCond::Sle, range.greatest)] {
                let end = editor.constant(Type::I128, end);
                let holds = editor.compare(cond, value, end);
                passes = editor.binary(Opcode::And, passes, holds);
            }
        }
        for sums in &self.failures {
            let fails = editor.all_hold(sums);
            let holds = editor.with_number(Opcode::Xor, fails, 1);
            passes = editor.binary(Opcode::And, passes, holds);
        }
        let mut extreme = |sums: &[Sum], op| {
            let addresses: Vec<_> = sums.iter().map(|sum| editor.integer(sum, Type::I128)).collect();
            addresses.into_iter().reduce(|a, b| editor.binary(op, a, b))
        };
        let ends: Vec<_> = self
            .ends
            .iter()
            .map(|[starts, ends]| extreme(starts, Opcode::Smin).zip(extreme(ends, Opcode::Smax)))
            .collect();
        for pair in &model.rivals {
            let [a, b] = pair.map(|array| ends[array].expect("an array has an access"));
            let [before, after] =
                [(a, b), (b, a)].map(|(low, high)| editor.compare(IntCond::Sle, low.1, high.0));
            let apart = editor.binary(Opcode::Or, before, after);

            passes = editor.binary(Opcode::And, passes, apart);
        }
        passes
    }
}

/// The number of the last iteration of each counter that the deepest statements' innermost loops move, where that varies.
fn innermost_counts<'m>(model: &'m Model, tree: &Tree) -> Vec<&'m Form> {
    let (deepest, mut counts) = (model.statements.iter().map(|it| it.loops.len()).max(), Vec::new());
    tree.visit(&mut |placed, path| {
        let inner = path.iter().rev().find_map(|node| node.dimension());
        if let Some(inner) = inner.filter(|_| Some(placed.counters.len()) == deepest) {
            let all = placed.counters.iter().zip(&model.statements[placed.statement].trips);
            counts.extend(all.filter(|it| it.0.coefficient(time(inner)) != 0).map(|(_, trips)| &trips.1));
        }
    });
    counts.retain(|last| !last.terms().is_empty());
    counts
}
