//! Strength reduction: chooses the counters that an innermost loop keeps, and computes all its affine values from them.
//!
//! The values that the loop [uses](uses) fall into families. Each family suggests counters: its own value, or an index
//! that an access can scale. A family then has a [cost](cost) under each counter that can serve it, by the target's
//! addressing modes, and a local search finds a cheap set. Counters are 64 bits wide, so narrow ones are widened on the
//! way. If the loop's count is known, its test becomes one for equality on a counter that is there anyway. The old
//! counters are then dead, and the e-graph drops them.
//!
//! Nothing changes unless that is cheaper than the loop as it is.

mod cost;
mod uses;

use std::fmt;
use std::ops::Add;

use rustc_hash::FxHashSet;
use windlass_ir::{IntCond, Opcode, Type, Value};

use super::editor::Editor;
use super::induction::ClosedForm;
use super::{Exit, Miss, NOTHING, Shape, Survey, Transform, require};
use crate::scev::{Affine, Scev, Sign, Sum};
use cost::{Cost, Model};
use uses::{Family, Role, Use, Uses};

/// The largest loop that is reduced, and the most families in it.
const MAX_SIZE: u32 = 600;
const MAX_FAMILIES: usize = 20;
/// How many instructions an iteration must save, to pay for what comes before the loop.
const MIN_GAIN: f32 = 0.5;
/// The cost of a use that no counter in a set can serve.
const UNSERVED: Cost = Cost { work: 1e4, registers: 0 };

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

enum Source {
    /// A counter, by its index.
    Counter(usize, Formula),
    /// For a family that only leaves the loop, one for each use.
    Closed(Vec<ClosedForm>),
}

pub(crate) struct Reduce {
    counters: Vec<Counter>,
    families: Vec<(Family, Source)>,
    /// The latch's exit, the counter that it tests, and where that is one step after the last iteration.
    test: Option<(Exit, usize, Sum)>,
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
        let rises = affine.step.terms().all(|term| term.coefficient > 0);
        let offsets = uses.iter().map(|used| used.offset);
        let first = if rises { offsets.min() } else { offsets.max() };
        add(&affine.start + first.unwrap_or(0), affine.step.clone(), *base);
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

/// The costs of some needs, each under every candidate.
struct Choice<'m, 'a, 's> {
    model: &'m Model<'a, 's>,
    counters: Vec<Cost>,
    /// Each with what it costs if no counter serves it.
    needs: Vec<(Vec<Option<Cost>>, Cost)>,
}

impl Choice<'_, '_, '_> {
    /// The cheapest of a set of counters for a need.
    fn server(&self, need: usize, set: &[usize]) -> Option<(usize, Cost)> {
        let offers = set
            .iter()
            .enumerate()
            .filter_map(|(index, &counter)| Some((index, self.needs[need].0[counter]?)));
        offers.min_by(|a, b| self.model.total(a.1).total_cmp(&self.model.total(b.1)))
    }

    fn price(&self, set: &[usize]) -> f32 {
        let served = (0..self.needs.len())
            .map(|need| self.server(need, set).map_or(self.needs[need].1, |server| server.1));
        self.model.total(
            set.iter().map(|&counter| self.counters[counter]).chain(served).fold(Cost::default(), Cost::add),
        )
    }

    /// Adds, drops or exchanges one counter at a time, for as long as that gains.
    fn best(&self) -> (Vec<usize>, f32) {
        let (mut best, mut least) = (Vec::new(), self.price(&[]));
        for _ in 0..2 * self.needs.len() + 2 {
            let (from, mut set) = (best.clone(), Vec::new());
            for dropped in 0..=from.len() {
                for added in (0..=self.counters.len()).filter(|added| !from.contains(added)) {
                    set.clear();
                    set.extend(from.iter().enumerate().filter(|kept| kept.0 != dropped).map(|kept| kept.1));
                    set.extend(Some(added).filter(|&added| added < self.counters.len()));
                    if let price = self.price(&set)
                        && price < least
                    {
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

fn closed_forms(scev: &mut Scev<'_>, shape: &Shape, family: &Family) -> Option<Vec<ClosedForm>> {
    let form = |used: &Use| {
        if let Role::Leaves(exit, _) = used.role {
            ClosedForm::of(scev, shape, &exit, used.value)
        } else {
            None
        }
    };
    family.uses.iter().map(form).collect()
}

impl Transform for Reduce {
    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        require(
            shape.is_innermost && shape.size <= MAX_SIZE && !shape.is_brief(survey.scev.function),
            NOTHING,
        )?;
        let counted = survey
            .counted(shape)
            .filter(|counted| counted.1.is_exact)
            .map(|(&exit, count)| (exit, count.passes));
        let branch = counted.as_ref().map(|_| survey.scev.function.terminator(shape.latch));
        let Uses { families, others } = Uses::of(&mut survey.scev, shape, branch);
        require(!families.is_empty() || counted.is_some(), NOTHING)?;
        require(
            families.len() <= MAX_FAMILIES,
            "the loop has too many affine values for strength reduction",
        )?;
        let count = counted.as_ref().map(|counted| &counted.1);
        let (candidates, scev) = (candidates(survey, &families, count), &mut survey.scev);
        let mut ends: Vec<_> =
            candidates.iter().map(|counter| end_of(scev, shape, &families, counter, count?)).collect();
        let closed: Vec<_> = families.iter().map(|family| closed_forms(scev, shape, family)).collect();

        let model = &Model { scev, shape, target: survey.costs, others };
        let need = |(family, closed): (&Family, &Option<_>)| {
            let cost = |counter| Some(model.family(family, counter, &Formula::of(scev, family, counter)?));
            (candidates.iter().map(cost).collect(), if closed.is_some() { Cost::default() } else { UNSERVED })
        };
        let compare = |end: &Sum| Cost {
            work: if end.is_zero() { 0.5 } else { 1.0 },
            registers: end.as_constant().is_none().into(),
        };
        let test = count.map(|_| (ends.iter().map(|end| end.as_ref().map(compare)).collect(), UNSERVED));
        let needs = families.iter().zip(&closed).map(need).chain(test).collect();
        let choice = Choice {
            model,
            counters: candidates.iter().map(|counter| model.counter(counter)).collect(),
            needs,
        };
        let ((set, price), present) =
            (choice.best(), model.present(&families, branch.map(|branch| scev.function[branch].arg(0))));
        require(price + MIN_GAIN <= model.total(present), NOTHING)?;

        let tested = branch.and_then(|_| choice.server(families.len(), &set)).map(|server| server.0);
        let test =
            counted.zip(tested).and_then(|((exit, _), index)| Some((exit, index, ends[set[index]].take()?)));
        let source = |(need, (family, closed)): (usize, (Family, Option<_>))| {
            let served = choice.server(need, &set).map(|server| server.0);
            let served = served.and_then(|index| {
                Some(Source::Counter(index, Formula::of(scev, &family, &candidates[set[index]])?))
            });
            Some((family, served.or(closed.map(Source::Closed))?))
        };
        let families =
            families.into_iter().zip(closed).enumerate().map(source).collect::<Option<_>>().ok_or(NOTHING)?;
        require(test.is_some() == branch.is_some(), NOTHING)?;
        Ok(Self { counters: set.iter().map(|&index| candidates[index].clone()).collect(), families, test })
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        let counters: Vec<_> =
            self.counters.iter().map(|counter| add_counter(editor, shape, counter)).collect();
        if let Some((exit, index, end)) = self.test {
            let end = editor.expand(&end, Type::I64, self.counters[index].base);
            editor.place_last(shape.preheader);
            let leaves_if = exit.condition(editor.function).is_some_and(|condition| condition.1);
            let test =
                editor.compare(if leaves_if { IntCond::Eq } else { IntCond::Ne }, counters[index].next, end);
            editor.place_last(shape.latch);
            let branch = editor.function.terminator(shape.latch);
            editor.function[branch].args_mut()[0] = test;
        }
        for (family, source) in &self.families {
            match source {
                Source::Counter(index, formula) => {
                    rewrite(editor, shape, family, (&self.counters[*index], counters[*index]), formula)
                }
                Source::Closed(forms) => {
                    for (used, form) in family.uses.iter().zip(forms) {
                        if let Role::Leaves(exit, index) = used.role {
                            form.install(editor, &exit, index);
                        }
                    }
                }
            }
        }
    }
}

/// A counter in an iteration, and after its step.
#[derive(Clone, Copy)]
struct Running {
    now: Value,
    next: Value,
}

fn add_counter(editor: &mut Editor<'_>, shape: &Shape, counter: &Counter) -> Running {
    let (start, step) = (
        editor.expand(&counter.affine.start, Type::I64, counter.base),
        editor.integer(&counter.affine.step, Type::I64),
    );
    editor.place_last(shape.preheader);
    let now = editor.add_param(shape.header, editor.function.ty(start));
    let next = editor.binary(if counter.base.is_some() { Opcode::Ptradd } else { Opcode::Add }, now, step);
    editor.place_last(shape.latch);
    editor.function.extend_args(shape.entry, [start]);
    editor.function.extend_args(shape.back, [next]);
    Running { now, next }
}

fn rewrite(
    editor: &mut Editor<'_>,
    shape: &Shape,
    family: &Family,
    (counter, running): (&Counter, Running),
    formula: &Formula,
) {
    // An integer counter is added to a pointer, and a pointer has an integer added to it.
    let (base, int) = (family.base.filter(|_| counter.base.is_none()), family.ty.as_int());
    let [ratio, rest] = [(&formula.ratio, None), (&formula.rest.without_offset(), base)]
        .map(|(sum, base)| editor.expand(sum, int, base));
    editor.place_last(shape.preheader);
    let add = if family.base.is_some() { Opcode::Ptradd } else { Opcode::Add };
    let compute = |editor: &mut Editor<'_>, from: Value, offset: i128| {
        let sum = if counter.base.is_some() {
            editor.binary(add, from, rest)
        } else {
            let narrow = editor.resize(from, int, Sign::Signed);
            let scaled = editor.binary(Opcode::Mul, narrow, ratio);
            editor.binary(add, rest, scaled)
        };
        editor.with_number(add, sum, offset + formula.rest.offset())
    };
    let mut done = FxHashSet::default();
    for &Use { value, role, offset, .. } in &family.uses {
        if let Role::Leaves(exit, index) = role {
            // Only the stepped counter need be live at the latch's end. Freezing it keeps the e-graph from going back.
            let new = match family.affine.step.as_constant().filter(|_| exit.from == shape.latch) {
                Some(step) => {
                    let next = editor.freeze(running.next);
                    compute(editor, next, offset - step)
                }
                None => compute(editor, running.now, offset),
            };
            editor.replace_at_exit(&exit, index, new);
            editor.place(exit.to, 0);
        } else if done.insert(value) {
            let new = compute(editor, running.now, offset);
            editor.place_at(editor.nest.home(value), value);
            editor.replace(value, new);
        }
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
