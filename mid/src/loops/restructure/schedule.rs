//! Searches for a schedule, in the manner of Pluto.
//!
//! Rows that no dependence goes back in are found one by one, and make a *band*, whose loops may be permuted and tiled at
//! will. Only the pairs that the whole band leaves at one time bind what is inside it. Where the statements aren't one cycle
//! they may be given loops of their own instead, and the cost model chooses.

use std::rc::Rc;

use windlass_ir::TargetCosts;

use super::dependences::{Dependence, among, components};
use super::model::Model;
use super::tree::{Placed, Tree};
use super::{Goal, cost, farkas};
use crate::integer_sets::{Budget, Form};

/// The most dimensions of time.
pub(super) const MAX_DIMENSIONS: usize = 8;
/// Statements are fused only if that is expected to save this much, since apart they have simpler bounds.
const FUSION_HANDICAP: f64 = 1.05;

pub(super) struct Scheduler<'a> {
    pub(super) model: &'a Model,
    pub(super) goal: Goal,
    pub(super) costs: TargetCosts,
    pub(super) budget: &'a mut Budget,
}

/// How far a dependence goes in a dimension of time.
pub(super) fn delay(placed: &[Placed], dependence: &Dependence, dimension: usize) -> Option<Form> {
    let row = |statement| Some(&placed.iter().find(|it| it.statement == statement)?.rows[dimension]);
    row(dependence.to)?.of_second().plus(-1, row(dependence.from)?)
}

pub(super) fn statements(placed: &[Placed]) -> Vec<usize> {
    placed.iter().map(|it| it.statement).collect()
}

pub(super) fn select(placed: &[Placed], statements: &[usize]) -> Vec<Placed> {
    placed.iter().filter(|it| statements.contains(&it.statement)).cloned().collect()
}

fn is_complete(placed: &[Placed]) -> bool {
    placed.iter().all(|it| it.free().is_empty())
}

impl Scheduler<'_> {
    pub(super) fn schedule(&mut self, dependences: &[Dependence]) -> Option<Tree> {
        let placed: Vec<_> = (0..self.model.statements.len()).map(|it| Placed::new(self.model, it)).collect();
        self.complete(&placed, dependences)
    }

    /// The rest of a schedule, for the pairs that are still at one time.
    fn complete(&mut self, placed: &[Placed], dependences: &[Dependence]) -> Option<Tree> {
        if is_complete(placed) {
            return in_order(placed, dependences);
        }
        let (parts, depth) = (components(&statements(placed), dependences), placed[0].rows.len());
        match self.goal {
            _ if parts.len() == 1 => self.fused(placed, dependences),
            Goal::Speed => {
                let trees = [
                    (self.apart(&parts, placed, dependences), 1.0),
                    (self.fused(placed, dependences), FUSION_HANDICAP),
                ];
                self.cheapest(trees.into_iter().filter_map(|(tree, handicap)| Some((tree?, handicap))), depth)
            }
            Goal::Fission | Goal::Interchange | Goal::Jam(_) => self.apart(&parts, placed, dependences),
            _ => self.fused(placed, dependences).or_else(|| self.apart(&parts, placed, dependences)),
        }
    }

    /// The first of those that cost least, each with a factor on its cost.
    pub(super) fn cheapest(&self, trees: impl Iterator<Item = (Tree, f64)>, depth: usize) -> Option<Tree> {
        let priced = trees
            .map(|(tree, handicap)| (handicap * cost::cycles(self.model, self.costs, &tree, depth), tree));
        priced.min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
    }

    fn apart(&mut self, parts: &[Vec<usize>], placed: &[Placed], dependences: &[Dependence]) -> Option<Tree> {
        let trees = parts.iter().map(|part| self.complete(&select(placed, part), &among(part, dependences)));
        trees.collect::<Option<_>>().map(Tree::Sequence)
    }

    /// A schedule that starts with a loop around all the statements.
    fn fused(&mut self, placed: &[Placed], dependences: &[Dependence]) -> Option<Tree> {
        let (depth, first) = (placed[0].rows.len(), self.extended(placed, dependences)?);
        let mut band = first.clone();
        while !is_complete(&band)
            && let Some(wider) = self.extended(&band, dependences)
        {
            band = wider;
        }
        let is_whole = is_complete(&band) && self.goal != Goal::Fission;
        let whole = if is_whole { self.arrange(&band, depth, dependences) } else { None };
        if whole.is_some() && (placed.len() == 1 || self.goal != Goal::Speed || is_complete(&first)) {
            return whole;
        }
        let mut trees = Vec::from_iter(self.nested(&first, dependences));
        // What ends a band is most often its last row, and with that outside the others may go further in.
        if self.goal == Goal::Speed && !is_whole && band[0].rows.len() > depth + 1 {
            let last = placed.iter().zip(&band).map(|(it, wide)| it.with_row(wide.rows.last()?.clone()));
            trees.extend(last.collect::<Option<Vec<_>>>().and_then(|last| self.nested(&last, dependences)));
        }
        self.cheapest(trees.into_iter().chain(whole).map(|tree| (tree, 1.0)), depth)
    }

    /// A loop over the last row so far, around the rest of a schedule.
    fn nested(&mut self, placed: &[Placed], dependences: &[Dependence]) -> Option<Tree> {
        let dimension = placed[0].rows.len() - 1;
        let inner = self.simultaneous(placed, dependences, &[dimension])?;
        Some(Tree::Loop { dimension, is_serial: true, body: Box::new(self.complete(placed, &inner)?) })
    }

    /// The statements with one more row, which is proved to keep the dependences.
    fn extended(&mut self, placed: &[Placed], dependences: &[Dependence]) -> Option<Vec<Placed>> {
        let dimension = Some(placed[0].rows.len()).filter(|&dimension| dimension < MAX_DIMENSIONS)?;
        // No row is simpler than each statement's next counter, and trying that is far cheaper than a search.
        let next = placed.iter().map(|it| it.free().first().map_or_default(|&counter| counter.into()));
        self.with_rows(placed, next.collect(), dependences, dimension).or_else(|| {
            let rows = farkas::row(placed, dependences, self.goal.may_skew(), self.budget)?;
            self.with_rows(placed, rows, dependences, dimension)
        })
    }

    fn with_rows(
        &mut self,
        placed: &[Placed],
        rows: Vec<Form>,
        dependences: &[Dependence],
        dimension: usize,
    ) -> Option<Vec<Placed>> {
        let placed: Vec<_> =
            placed.iter().zip(rows).map(|(it, row)| it.with_row(row)).collect::<Option<_>>()?;
        let mut is_kept =
            |it| delay(&placed, it, dimension).is_some_and(|delay| it.pairs.proves(&delay, self.budget));
        dependences.iter().all(&mut is_kept).then_some(placed)
    }

    /// What is left of the dependences where some dimensions of time are equal.
    pub(super) fn simultaneous(
        &mut self,
        placed: &[Placed],
        dependences: &[Dependence],
        dimensions: &[usize],
    ) -> Option<Vec<Dependence>> {
        let mut left = dependences.to_vec();
        for dependence in &mut left {
            for &dimension in dimensions {
                dependence.pairs = dependence.pairs.with_zero(delay(placed, dependence, dimension)?);
            }
        }
        left.retain(|dependence| dependence.pairs.may_have_point(self.budget));
        Some(left)
    }
}

/// Statements that run at one time, in an order that keeps their dependences.
pub(super) fn in_order(placed: &[Placed], dependences: &[Dependence]) -> Option<Tree> {
    let order = components(&statements(placed), dependences).concat();
    let rank = |statement| order.iter().position(|&other| other == statement);
    dependences.iter().all(|it| rank(it.from) < rank(it.to)).then_some(())?;
    let runs = order.iter().flat_map(|&statement| select(placed, &[statement]));
    Some(Tree::Sequence(runs.map(|placed| Tree::Run(Rc::new(placed))).collect()))
}
