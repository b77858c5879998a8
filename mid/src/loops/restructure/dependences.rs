//! The pairs of instances whose order a schedule must keep.
//!
//! These are all that touch one place, since a schedule renames no storage. Those that pass a value on are [flows](super::flows).

use super::model::{Model, distance, together};
use crate::integer_sets::{Budget, Set};

/// The most dependences in a nest.
const MAX_DEPENDENCES: usize = 200;

/// Instances of two statements that touch one byte, of which at least one writes it.
#[derive(Clone)]
pub(super) struct Dependence {
    /// The statement whose instance runs first, and the other.
    pub(super) from: usize,
    pub(super) to: usize,
    /// Their counters, as `First` and `Second`.
    pub(super) pairs: Set,
    /// The level of the loop that carries it in the source.
    pub(super) carrier: Option<usize>,
    /// Whether the second reads what the first wrote.
    pub(super) is_flow: bool,
}

pub(super) fn of(model: &Model, budget: &mut Budget) -> Option<Vec<Dependence>> {
    let (statements, mut all) = (|| model.statements.iter().enumerate(), Vec::<Dependence>::new());
    for ((from, first), (to, second)) in statements().flat_map(|a| statements().map(move |b| (a, b))) {
        let shared = first.shared_loops(second);
        let (both, mut overlaps) = (first.domain.product(&second.domain), Vec::<(Set, bool)>::new());
        for (a, b) in first.accesses.iter().flat_map(|a| second.accesses.iter().map(move |b| (a, b))) {
            let commute = from == to && first.is_reduction && a.element == b.element;
            if a.element.array == b.element.array && (a.writes || b.writes) && !commute {
                let (overlap, is_flow) = (a.element.overlap(&b.element.of_second())?, !b.writes);
                match overlaps.iter_mut().find(|known| known.0 == overlap) {
                    Some(known) => known.1 |= is_flow,
                    None => overlaps.push((overlap, is_flow)),
                }
            }
        }
        for (overlap, is_flow) in overlaps {
            for carrier in (0..shared).map(Some).chain((from < to).then_some(None)) {
                let mut pairs = together(&both.meet(&overlap), carrier.unwrap_or(shared));
                carrier.into_iter().for_each(|level| pairs.require(distance(level) - 1));
                if pairs.has_point(budget)? {
                    all.push(Dependence {
                        from,
                        to,
                        pairs: pairs.shadow(|_| true, budget)?,
                        carrier,
                        is_flow,
                    });
                }
            }
            (all.len() <= MAX_DEPENDENCES).then_some(())?;
        }
    }
    Some(all)
}

/// The cycles that dependences make of some statements, in an order that keeps them, and else that of the source.
pub(super) fn components(statements: &[usize], dependences: &[Dependence]) -> Vec<Vec<usize>> {
    let count = statements.iter().max().map_or(0, |last| last + 1);
    let mut reached: Vec<u32> = (0..count).map(|statement| 1 << statement).collect();
    dependences.iter().for_each(|dependence| reached[dependence.from] |= 1 << dependence.to);
    for through in 0..count {
        let onward = reached[through];
        reached.iter_mut().filter(|set| **set >> through & 1 == 1).for_each(|set| *set |= onward);
    }
    let leads = |from: usize, to: usize| reached[from] >> to & 1 == 1;
    let (mut left, mut components) = (statements.to_vec(), Vec::new());
    while let Some(&next) =
        left.iter().find(|&&it| left.iter().all(|&other| !leads(other, it) || leads(it, other)))
    {
        components.push(left.extract_if(.., |other| leads(*other, next)).collect());
    }
    components
}

/// Those between some statements.
pub(super) fn among(statements: &[usize], dependences: &[Dependence]) -> Vec<Dependence> {
    let is_inside = |it: &&Dependence| statements.contains(&it.from) && statements.contains(&it.to);
    dependences.iter().filter(is_inside).cloned().collect()
}
