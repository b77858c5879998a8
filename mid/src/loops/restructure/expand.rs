//! Gives each iteration of a loop its own copy of a temporary, in a row on the stack.
//!
//! One element that every iteration uses again ties the iterations together, though none needs another's value. It is
//! *private* if all [flows](super::flows) through it stay within an iteration. Its accesses can then go to a row instead,
//! which lets the loop be distributed and moved inwards. A new statement at the end of each iteration copies its value to
//! where the source had it, unless only the nest could see that.

use std::ops::Range;

use windlass_ir::Mem;

use super::flows::Site;
use super::model::{Access, Array, Base, Element, Model, Statement, Term};
use crate::integer_sets::{Budget, Form, Set, Variable};

/// The most elements in a row, and the most bytes in all of a nest's. A longer loop runs as it was.
const ROW: u32 = 4096;
const MAX_BYTES: u32 = 64 << 10;
/// The most statements, with those that copy.
const MAX_STATEMENTS: usize = 16;

/// An element that may be private to a loop.
struct Temporary {
    element: Element,
    level: usize,
    /// The statements in that loop, and all of their accesses of the element's array.
    body: Range<usize>,
    sites: Vec<Site>,
}

/// Says whether there was any.
pub(super) fn expand(model: &mut Model, budget: &mut Budget) -> bool {
    let (mut index, mut room, arrays) = (0, MAX_BYTES, model.arrays.len());
    while index < model.statements.len() {
        for access in 0..model.statements[index].accesses.len() {
            let first = Site { statement: index, access };
            if let Some(temporary) =
                Temporary::starting_at(model, first).filter(|it| it.element.array < arrays)
                && let Some(left) = room.checked_sub(ROW * temporary.element.ty.bytes())
                && temporary.is_private(model, budget)
                && temporary.expand(model, first, budget).is_some()
            {
                room = left;
            }
        }
        index += 1;
    }
    room < MAX_BYTES
}

impl Temporary {
    /// What a store sets first thing in an iteration of its innermost loop, for other statements to use.
    fn starting_at(model: &Model, first: Site) -> Option<Self> {
        let statement = &model.statements[first.statement];
        let (Access { element, writes, .. }, level) =
            (&statement.accesses[first.access], statement.loops.len().checked_sub(1)?);
        (*writes && !element.moves_with(Variable::First(level))).then_some(())?;
        let is_inside = |other: &Statement| other.loops.starts_with(&statement.loops);
        let body =
            model.statements.iter().position(is_inside)?..model.statements.iter().rposition(is_inside)? + 1;
        let own = || {
            model.sites().filter(|it| body.contains(&it.0.statement) && it.1.element.array == element.array)
        };
        let sites: Vec<_> = own().map(|it| it.0).collect();
        let is_shared = sites[0] == first && sites.iter().any(|site| site.statement != first.statement);
        (is_shared && own().all(|it| it.1.element == *element)).then(|| Self {
            element: element.clone(),
            level,
            body: body.clone(),
            sites,
        })
    }

    fn is_private(&self, model: &Model, budget: &mut Budget) -> bool {
        let mut loads =
            self.sites.iter().filter(|site| !model.statements[site.statement].accesses[site.access].writes);
        loads.all(|&load| {
            model.sources(load, budget).is_some_and(|sources| {
                let mut flows = sources.flows.iter();
                sources.exposed.is_empty()
                    && flows.all(|it| {
                        self.sites.contains(&it.store) && it.carrier.is_none_or(|level| level > self.level)
                    })
            })
        })
    }

    fn expand(&self, model: &mut Model, first: Site, budget: &mut Budget) -> Option<()> {
        let (opening, ty) = (model.statements[first.statement].clone(), self.element.ty);
        // The first store must run in each iteration that uses the element, for those to be the ones that are copied.
        for site in &self.sites {
            let domain = &model.statements[site.statement].domain;
            opening.domain.constraints().iter().all(|form| domain.proves(form, budget)).then_some(())?;
        }
        let is_scratch = matches!(model.arrays[self.element.array].base, Base::Scratch(_));
        let is_seen = !is_scratch
            || model
                .sites()
                .any(|it| it.1.element.array == self.element.array && !self.sites.contains(&it.0));
        (model.statements.len() < MAX_STATEMENTS).then_some(())?;
        let counter = Form::from(Variable::First(self.level));
        let subscripts = vec![counter.scaled(ty.bytes().into())?];
        model.hazards.extend(overruns(&opening.domain, counter, budget)?);
        let copy = Element { array: model.arrays.len(), subscripts, ty };
        model.arrays.push(Array::scratch(ROW * ty.bytes()));
        for site in &self.sites {
            let access = &mut model.statements[site.statement].accesses[site.access];
            (access.element, access.mem) = (copy.clone(), Mem::PLAIN);
        }
        if is_seen {
            let store = Access { term: 0, ..opening.accesses[first.access].clone() };
            let accesses = vec![Access { element: copy, mem: Mem::PLAIN, writes: false, ..store }, store];
            model
                .statements
                .insert(self.body.end, Statement { accesses, terms: vec![Term::Loaded], ..opening });
        }
        Some(())
    }
}

/// The values of the parameters for which a counter may leave its row, unless that is all of them.
fn overruns(domain: &Set, counter: Form, budget: &mut Budget) -> Option<Vec<Set>> {
    let mut hazards = Vec::new();
    for outside in [-&counter - 1, counter - i128::from(ROW)].map(|form| domain.with(form)) {
        if outside.may_have_point(budget) {
            let hazard = outside.shadow(|variable| matches!(variable, Variable::Parameter(_)), budget)?;
            let is_avoidable = hazard.constraints().iter().any(|form| !domain.proves(form, budget));
            hazards.push(is_avoidable.then_some(hazard)?);
        }
    }
    Some(hazards)
}
