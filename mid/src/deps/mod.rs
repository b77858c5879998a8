//! Dependence analysis of loop nests.
//!
//! A nest's [model] has, for each access, the iterations in which it may run and the [subscripts] that it then has.
//! Two accesses of one array make a [problem]: in which pairs of iterations do they touch the same byte? The tests
//! answer that with direction vectors, each test keeping those that it can't rule out. So the answer may be cut short
//! at any point, and **it never lacks a dependence that a run has**, given what the two accesses assume.

mod banerjee;
mod delta;
mod model;
mod print;
mod problem;
mod subscripts;
#[cfg(test)]
mod tests;

pub(crate) use model::{Modeller, Reference};
pub(crate) use print::describe;

use crate::alias::Aliases;
use crate::integer_sets::Budget;
use model::Model;
use problem::{Answer, Problem};
use windlass_ir::Function;

/// The work that the Omega test may do for one pair, and for all of a nest's for each access that it has.
const PAIR_BUDGET: usize = 200_000;
const ACCESS_BUDGET: usize = 200_000;

/// What is known of two accesses.
enum Verdict {
    /// They are in different objects, or of classes that don't alias.
    Apart,
    /// They have different bases, which may be in one object.
    MayAlias,
    /// One has no affine subscripts.
    NotAffine,
    Tested(Answer),
}

impl Model {
    /// The pairs that include a write, by their indices, the earlier first. A write is paired with itself too.
    fn dependences(&self, aliases: Aliases<'_>, function: &Function) -> Vec<(usize, usize, Verdict)> {
        let (all, mut budget) = (&self.references, Budget(ACCESS_BUDGET * self.references.len()));
        let pairs = (0..all.len()).flat_map(|first| (first..all.len()).map(move |second| (first, second)));
        let judge = |(first, second): (usize, usize)| {
            let verdict = match all[first].access.may_share_object(aliases, function, &all[second].access) {
                true => budget.lend(PAIR_BUDGET, |budget| test(&all[first], &all[second], budget)),
                false => Verdict::Apart,
            };
            (first, second, verdict)
        };
        pairs
            .filter(|&(first, second)| all[first].access.writes || all[second].access.writes)
            .map(judge)
            .collect()
    }
}

fn test(first: &Reference, second: &Reference, budget: &mut Budget) -> Verdict {
    let (Some(here), Some(there)) = (&first.place, &second.place) else { return Verdict::NotAffine };
    if here.base != there.base {
        return Verdict::MayAlias;
    }
    let problem = Problem::new(
        first.loops.iter().zip(&second.loops).take_while(|(a, b)| a == b).count(),
        first.domain.product(&second.domain),
        [(&here.subscripts, here.size), (&there.subscripts, there.size)],
        std::ptr::eq(first, second),
    );
    problem.map_or(Verdict::NotAffine, |problem| Verdict::Tested(problem.solve(budget)))
}
