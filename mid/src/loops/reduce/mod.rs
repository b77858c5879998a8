//! Strength reduction: chooses the counters that an innermost loop keeps, and computes all its affine values from them.
//!
//! The values that the loop [uses] fall into families. Each family suggests counters: its own value, or an index
//! that an access can scale. A family then has a [cost] under each counter that can serve it, by the target's
//! addressing modes, and a [local search](choice) finds a cheap set. Counters are 64 bits wide, so narrow ones are widened on the
//! way. If the loop's count is known, its test becomes one for equality on a counter that is there anyway. The old
//! counters are then dead, and the e-graph drops them.
//!
//! Nothing changes unless that is cheaper than the loop as it is.

mod choice;
mod cost;
mod rewrite;
mod uses;

use std::fmt;

use windlass_ir::Value;

use super::editor::Editor;
use super::induction::ClosedForm;
use super::{Exit, Miss, NOTHING, Shape, Survey, Transform, require};
use crate::scev::{Affine, Scev, Sign, Sum};
use choice::Choice;
use cost::Model;
use uses::{Family, Role, Use, Uses};

/// The largest loop that is reduced, and the most families in it.
const MAX_SIZE: u32 = 600;
const MAX_FAMILIES: usize = 20;
/// How many instructions an iteration must save, to pay for what comes before the loop.
const MIN_GAIN: f32 = 0.5;

/// An `i64`, or a pointer that is an offset from `base`.
#[derive(Clone, PartialEq)]
struct Counter {
    affine: Affine,
    base: Option<Value>,
}

/// A family's value is `rest + ratio·counter`.
#[derive(Clone)]
struct Formula {
    ratio: Sum,
    rest: Sum,
}

impl Formula {
    fn of(scev: &Scev<'_>, family: &Family, counter: &Counter) -> Option<Self> {
        let (own, theirs, bits) = (&family.affine, &counter.affine, family.ty.bits());
        let ratio = match (own.step.ratio_to(&theirs.step), theirs.step.as_constant()) {
            (Some(ratio), _) => ratio.into(),
            (None, Some(1)) => own.step.clone(),
            _ => return None,
        };
        // A pointer serves only its own object.
        (counter.base.is_none() || counter.base == family.base && ratio.as_constant() == Some(1))
            .then_some(())?;
        Some(Self { rest: scev.reduce(&(&own.start - &ratio.times(&theirs.start)?), bits), ratio })
    }
}

pub(crate) struct Reduce {
    counters: Vec<Counter>,
    /// Each with the index of its counter.
    families: Vec<(Family, usize, Formula)>,
    closed: Vec<(Exit, usize, Value, ClosedForm)>,
    /// The latch's exit, the counter that it tests, and where that is one step after the last iteration.
    test: Option<(Exit, usize, Sum)>,
}

/// Which of a family's uses its own counter is. If another were one step on, the counter would be stepped early, and
/// take two registers.
fn own_offset(affine: &Affine, uses: &[Use]) -> i128 {
    let step = affine.step.as_constant();
    let offsets = uses.iter().map(|used| used.offset - used.role.lag(step));
    let is_last = |&offset: &i128| offsets.clone().all(|other| Some(other - offset) != step);
    offsets.clone().filter(is_last).min_by_key(|offset| offset.abs()).unwrap_or(0)
}

fn candidates(survey: &Survey<'_>, families: &[Family], count: Option<&Sum>) -> Vec<Counter> {
    let mut counters = Vec::new();
    let mut add = |start: Sum, step: Sum, base| {
        let counter = Counter { affine: Affine { start, step }, base };
        if !counters.contains(&counter) {
            counters.push(counter);
        }
    };
    for Family { affine, base, uses, .. } in families {
        add(&affine.start + own_offset(affine, uses), affine.step.clone(), *base);
        if let Some(bytes) =
            uses.iter().find_map(|used| if let Role::Address(bytes) = used.role { Some(bytes) } else { None })
        {
            for scale in [1, bytes].into_iter().filter(|&scale| survey.costs.scales_index(scale, bytes)) {
                affine
                    .step
                    .divided(scale.into())
                    .into_iter()
                    .for_each(|step| add(Sum::default(), step, None));
            }
        }
    }
    count.into_iter().for_each(|count| add(count + 1, Sum::from(-1), None));
    counters
}

/// Where a counter is after the last iteration, if it is never there before.
fn end_of(
    scev: &mut Scev<'_>,
    shape: &Shape,
    families: &[Family],
    counter: &Counter,
    count: &Sum,
) -> Option<Sum> {
    let stride = counter.affine.step.as_constant()?.abs();
    // An access that each iteration makes stays in one object, which is smaller than the address space.
    let outruns = |family: &Family| {
        let is_sure = |used: &Use| {
            matches!(used.role, Role::Address(_)) && scev.flow.dominators.dominates(used.block, shape.latch)
        };
        family.affine.step.as_constant().is_some_and(|step| (stride..1 << 32).contains(&step.abs()))
            && family.uses.iter().any(is_sure)
    };
    let is_unique = stride % 2 == 1 || shape.is_sealed() && families.iter().any(outruns) || {
        let entry = scev.entry(shape);
        scev.proves(&(count.scaled(-stride)? + Sign::Unsigned.range(64).greatest), entry)
    };
    Some(scev.reduce(&counter.affine.at(&(count + 1)).filter(|_| is_unique)?, 64))
}

impl Transform for Reduce {
    const RESHAPES: bool = false;

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        require(shape.is_innermost && shape.size <= MAX_SIZE && survey.repeats(shape), NOTHING)?;
        let counted = survey
            .counted(shape)
            .filter(|counted| counted.1.is_exact)
            .map(|(&exit, count)| (exit, count.passes));
        let branch = counted.as_ref().map(|_| survey.scev.function.terminator(shape.latch));
        let Uses { families, closed, others } = Uses::of(&mut survey.scev, shape, branch);
        require(!families.is_empty() || counted.is_some(), NOTHING)?;
        require(
            families.len() <= MAX_FAMILIES,
            "the loop has too many affine values for strength reduction",
        )?;
        let count = counted.as_ref().map(|counted| &counted.1);
        let (candidates, scev) = (candidates(survey, &families, count), &mut survey.scev);
        let end = |counter| end_of(scev, shape, &families, counter, count?);
        let mut ends: Vec<_> = candidates.iter().map(end).collect();

        let calls_often = shape.calls_often(scev.function, scev.flow);
        let model = &Model { scev, shape, target: survey.costs, others, calls_often };
        let choice = Choice::new(model, &candidates, &families, count.map(|_| &ends[..]));
        let needed = branch
            .map(|branch| scev.function[branch].arg(0))
            .into_iter()
            .chain(closed.iter().map(|closed| closed.2));
        let (set, price) = choice.best();
        require(price + MIN_GAIN <= model.total(model.present(&families, needed.collect())), NOTHING)?;

        let server = |need| choice.server(need, &set).map(|server| server.0).ok_or(NOTHING);
        let test = counted.map(|(exit, _)| {
            server(families.len()).map(|index| (exit, index, ends[set[index]].take().unwrap_or_default()))
        });
        let serve = |(need, family): (usize, Family)| {
            let index = server(need)?;
            let formula = Formula::of(scev, &family, &candidates[set[index]]).ok_or(NOTHING)?;
            Ok((family, index, formula))
        };
        let families = families.into_iter().enumerate().map(serve).collect::<Result<_, Miss>>()?;
        let counters = set.iter().map(|&index| candidates[index].clone()).collect();
        Ok(Self { counters, families, closed, test: test.transpose()? })
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        rewrite::run(editor, shape, &self);
    }
}

impl fmt::Display for Reduce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pointers = self.counters.iter().filter(|counter| counter.base.is_some()).count();
        write!(
            f,
            "strength is reduced, to pointers that step: {pointers}, and integers: {}",
            self.counters.len() - pointers
        )?;
        if self.test.is_some() { f.write_str("; the exit tests one of them") } else { Ok(()) }
    }
}
