//! Searches for the cheapest set of counters. Trying every set would take exponential time.

use std::ops::Add;

use super::cost::{Cost, Model};
use super::uses::Family;
use super::{Counter, Formula};
use crate::scev::Sum;

/// The cost of a need that no counter in a set can serve.
const UNSERVED: Cost = Cost { work: 1e4, registers: 0 };

pub(super) struct Choice<'m, 'a, 's> {
    model: &'m Model<'a, 's>,
    counters: Vec<Cost>,
    /// What each family, and then the exit's test, costs under each candidate.
    needs: Vec<Vec<Option<Cost>>>,
}

impl<'m, 'a, 's> Choice<'m, 'a, 's> {
    /// If the test is to be replaced, `ends` has what it would compare each candidate with.
    pub(super) fn new(
        model: &'m Model<'a, 's>,
        candidates: &[Counter],
        families: &[Family],
        ends: Option<&[Option<Sum>]>,
    ) -> Self {
        let need = |family| {
            let cost =
                |counter| Some(model.family(family, counter, &Formula::of(model.scev, family, counter)?));
            candidates.iter().map(cost).collect()
        };
        let test = ends.map(|ends| ends.iter().map(|end| Some(model.test(end.as_ref()?))).collect());
        let counters = candidates.iter().map(|counter| model.counter(counter)).collect();
        Self { model, counters, needs: families.iter().map(need).chain(test).collect() }
    }

    /// The cheapest of a set for a need, by its index in the set.
    pub(super) fn server(&self, need: usize, set: &[usize]) -> Option<(usize, Cost)> {
        let offers =
            set.iter().enumerate().filter_map(|(index, &counter)| Some((index, self.needs[need][counter]?)));
        offers.min_by(|a, b| self.model.total(a.1).total_cmp(&self.model.total(b.1)))
    }

    fn price(&self, set: &[usize]) -> f32 {
        let served =
            (0..self.needs.len()).map(|need| self.server(need, set).map_or(UNSERVED, |server| server.1));
        self.model.total(
            set.iter().map(|&counter| self.counters[counter]).chain(served).fold(Cost::default(), Cost::add),
        )
    }

    /// Adds, drops or exchanges one counter at a time, for as long as that gains.
    pub(super) fn best(&self) -> (Vec<usize>, f32) {
        let (mut best, mut least) = (Vec::new(), self.price(&[]));
        for _ in 0..2 * self.needs.len() + 2 {
            let (from, mut set) = (best.clone(), Vec::new());
            for dropped in 0..=from.len() {
                for added in (0..=self.counters.len()).filter(|added| !from.contains(added)) {
                    set.clear();
                    set.extend(from.iter().enumerate().filter(|kept| kept.0 != dropped).map(|kept| kept.1));
                    set.extend(Some(added).filter(|&added| added < self.counters.len()));
                    let price = self.price(&set);
                    if price < least {
                        (best, least) = (set.clone(), price);
                    }
                }
            }
            if best == from {
                break;
            }
        }
        (best, least)
    }
}
