//! Splits an innermost loop at the one iteration that stores what all of them load.
//!
//! In `d[i][j] = min(d[i][j], d[i][k] + d[k][j])`, the only value that the loop over `j` carries is the one from `j = k`.
//! The iterations before that *pivot* carry nothing, and nor do those after it. Each part becomes a statement. They share out
//! the instances and stay in the same loops, so the model means what it did.

use super::flows::Site;
use super::model::{Model, Statement};
use crate::integer_sets::{Budget, Form, Variable};

/// More statements than this would be too many to schedule, once one is three.
const MAX_STATEMENTS: usize = 4;

/// Says whether there was one.
pub(super) fn split(model: &mut Model, budget: &mut Budget) -> bool {
    let mut loads = model.sites().filter(|it| !it.1.writes && model.statements.len() <= MAX_STATEMENTS);
    let found = loads.find_map(|(load, _)| Some((load.statement, beyond_pivot(model, load, budget)?)));
    drop(loads);
    let Some((index, beyond)) = found else { return false };
    let whole = model.statements[index].clone();
    let part = |domain, share: f64| {
        let mut part = Statement { domain, ..whole.clone() };
        part.trips.last_mut().into_iter().for_each(|trips| trips.0 = (share * trips.0).max(1.0));
        part
    };
    let parts = [
        part(whole.domain.with(-&beyond - 1), 0.5),
        part(whole.domain.with_zero(beyond.clone()), 0.0),
        part(whole.domain.with(beyond - 1), 0.5),
    ];
    model.statements.splice(index..=index, parts);
    true
}

/// How far the innermost counter is beyond the iteration whose store the later instances of a load read.
fn beyond_pivot(model: &Model, load: Site, budget: &mut Budget) -> Option<Form> {
    let statement = &model.statements[load.statement];
    let (level, loaded) = (statement.loops.len().checked_sub(1)?, &statement.accesses[load.access].element);
    let (counter, stored) = (Variable::First(level), &statement.accesses.last()?.element);
    (stored.array == loaded.array && !loaded.moves_with(counter)).then_some(())?;
    let (moving, fixed) =
        stored.subscripts.iter().zip(&loaded.subscripts).find(|it| it.0.coefficient(counter) != 0)?;
    let (mut beyond, step) = (moving.clone().plus(-1, fixed)?, moving.coefficient(counter));
    (beyond.content() == step.abs()).then_some(())?;
    beyond.divide(step.abs());
    let sides = [-&beyond - 1, beyond.clone() - 1];
    sides.into_iter().all(|side| statement.domain.with(side).may_have_point(budget)).then_some(())?;
    let flows = model.sources(load, budget)?.flows;
    flows.iter().find(|it| it.store.statement == load.statement && it.carrier == Some(level))?;
    beyond.scaled(step.signum())
}
