//! Value-based dependences: which instance of which store a load gets its value from.
//!
//! A store reaches a later load of the same place unless another store has *killed* its value in between. So a flow is a
//! memory dependence, less the pairs for which there is such a third instance, as in Pugh and Wonnacott's method. **No flow
//! that a run has is left out**, and where [`Sources::is_exact`] there is no other.

#[cfg(test)]
mod tests;

use super::model::{Access, Element, Model};
use crate::integer_sets::{Budget, Form, Set, Union, Variable};

/// An access, by its statement and its place in that. They are in the order of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Site {
    pub(super) statement: usize,
    pub(super) access: usize,
}

pub(super) struct Flow {
    pub(super) store: Site,
    /// The level of the loop that carries it.
    pub(super) carrier: Option<usize>,
    /// The store's counters as `First`, and the load's as `Second`.
    pub(super) pairs: Vec<Set>,
}

pub(super) struct Sources {
    pub(super) flows: Vec<Flow>,
    /// The instances, as `Second`, that read what was there before the nest.
    pub(super) exposed: Vec<Set>,
    pub(super) is_exact: bool,
}

/// An access's instances, with their counters as variables of one kind.
struct Instances {
    site: Site,
    counter: fn(usize) -> Variable,
    domain: Set,
    element: Element,
}

impl Model {
    pub(super) fn sites(&self) -> impl Iterator<Item = (Site, &Access)> {
        self.statements.iter().enumerate().flat_map(|(statement, it)| {
            it.accesses.iter().enumerate().map(move |(access, it)| (Site { statement, access }, it))
        })
    }

    pub(super) fn sources(&self, load: Site, budget: &mut Budget) -> Option<Sources> {
        let load = self.instances(load, Variable::Second)?;
        let sites = || self.sites().filter(|it| it.1.writes && it.1.element.array == load.element.array);
        let is_whole = |it: &Element| it.is_aligned() && it.ty.bytes() == load.element.ty.bytes();
        let mut is_exact = is_whole(&load.element) && sites().all(|it| is_whole(&it.1.element));
        let (mut exposed, mut killers) = (Union::of(load.domain.clone(), budget)?, Vec::new());
        let is_between = |variable| matches!(variable, Variable::Between(_));
        for (site, _) in sites() {
            let killer = self.instances(site, Variable::Between)?;
            let covering = killer.domain.meet(&killer.element.cover(&load.element)?);
            let mut ways: Vec<_> = self.orders(&killer, &load).map(|order| covering.meet(&order.1)).collect();
            ways.retain(|way| way.meet(&load.domain).may_have_point(budget));
            ways.iter().rev().try_for_each(|way| exposed.remove(way, is_between, budget))?;
            killers.push((killer, ways));
        }
        let mut flows = Vec::new();
        for (site, _) in sites() {
            let store = self.instances(site, Variable::First)?;
            let meeting = store.domain.meet(&load.domain).meet(&store.element.overlap(&load.element)?);
            for (carrier, order) in self.orders(&store, &load) {
                let mut pairs = Union::of(meeting.meet(&order), budget)?;
                // The nearest stores kill the most, so they are first.
                for (killer, ways) in killers.iter().rev() {
                    for (way, (_, after)) in
                        ways.iter().rev().flat_map(|way| self.orders(&store, killer).map(move |it| (way, it)))
                    {
                        pairs.remove(&way.meet(&after), is_between, budget)?;
                    }
                }
                is_exact &= pairs.is_exact;
                flows.extend((!pairs.parts.is_empty()).then_some(Flow {
                    store: site,
                    carrier,
                    pairs: pairs.parts,
                }));
            }
        }
        Some(Sources { flows, is_exact: is_exact && exposed.is_exact, exposed: exposed.parts })
    }

    fn instances(&self, site: Site, counter: fn(usize) -> Variable) -> Option<Instances> {
        let renamed = |it| Form::from(if let Variable::First(level) = it { counter(level) } else { it });
        let statement = &self.statements[site.statement];
        let element = statement.accesses[site.access].element.mapped(renamed)?;
        Some(Instances { site, counter, domain: statement.domain.mapped(renamed)?, element })
    }

    /// Each way for an instance of one access to come before one of another, with the loop that carries it.
    fn orders(&self, first: &Instances, second: &Instances) -> impl Iterator<Item = (Option<usize>, Set)> {
        let shared =
            self.statements[first.site.statement].shared_loops(&self.statements[second.site.statement]);
        let ahead = |level| {
            Form::from((second.counter)(level))
                .plus(-1, &(first.counter)(level).into())
                .expect("the numbers are small")
        };
        let level_with =
            move |levels| (0..levels).fold(Set::default(), |set, level| set.with_zero(ahead(level)));
        let carried = (0..shared).map(move |level| (Some(level), level_with(level).with(ahead(level) - 1)));
        carried.chain((first.site < second.site).then(|| (None, level_with(shared))))
    }
}
