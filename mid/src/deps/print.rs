//! The lines of `print<deps>`. `docs/dependences.md` has their format.

use std::cmp::Ordering;

use windlass_ir::{Block, Opcode};

use super::Verdict;
use super::model::{MAX_ACCESSES, Model, Reference};
use super::problem::{Answer, Step, Test, order};
use crate::alias::Aliases;
use crate::loops::{Effects, Shape};
use crate::scev::{Atom, Scev, Sign};

/// A step, or `None` for one that may go any way.
type Summary = Vec<Option<Step>>;

/// Describes each outermost loop. Where one has an access that isn't affine, those in it get their turn.
pub(crate) fn describe(scev: &mut Scev<'_>, aliases: Aliases<'_>) -> Vec<String> {
    let (function, flow, nest) = (scev.function, scev.flow, scev.nest);
    let text = function.display(aliases.program.module);
    let label = |block: Block| text.label(block).to_string();
    let mut shapes: Vec<&Shape> = nest.shapes().collect();
    shapes.sort_by_key(|shape| flow.loops.position(shape.header));
    let (mut lines, mut covered) = (Vec::new(), None);
    for shape in shapes {
        if covered.is_some_and(|outer| flow.loops.contains(outer, shape.header)) {
            continue;
        }
        lines.push(format!("nest at {}", label(shape.header)));
        let effects = Effects::of(aliases.program, function, (flow, nest), shape);
        let Some(model) = Model::of(scev, shape, &effects) else {
            lines.push(format!("  it has more than {MAX_ACCESSES} accesses"));
            continue;
        };
        if effects.reads_anything {
            let verb = if effects.writes_anything { "read and write" } else { "read" };
            lines.push(format!("  something that isn't listed may {verb} any memory"));
        }
        for (number, reference) in (1..).zip(&model.references) {
            let access = model.show(scev, aliases, reference);
            lines.push(format!("  {number}: in {}, {access}", label(reference.block)));
        }
        for (first, second, verdict) in model.dependences(aliases, function) {
            lines.extend(model.show_pair(first, second, verdict).iter().map(|line| format!("  {line}")));
        }
        if model.references.iter().all(|reference| reference.place.is_some()) {
            covered = Some(shape.this);
        }
    }
    lines
}

impl Model {
    fn show(&self, scev: &Scev<'_>, aliases: Aliases<'_>, reference: &Reference) -> String {
        let show = |sum: &_| scev.show(aliases.program.module, sum);
        let action = match scev.function[reference.access.inst].op {
            op @ (Opcode::Load | Opcode::Store) => op.name().to_owned(),
            op => format!("{} by {}", if reference.access.writes { "write" } else { "read" }, op.name()),
        };
        let Some(place) = &reference.place else { return format!("{action}, not affine") };
        let base = show(&Atom::Value(place.base, Sign::Signed).into());
        let subscripts = place.subscripts.iter().map(|form| self.sum(form, &reference.loops));
        let subscripts: String =
            subscripts.map(|sum| format!("[{}]", sum.as_ref().map_or_default(show))).collect();
        let clause = |words: &str, parts: Vec<String>| match parts.is_empty() {
            true => String::new(),
            false => format!(", {words} {}", parts.join(" and ")),
        };
        let rows = clause("rows of", place.lengths.iter().map(show).collect());
        let assumed = clause("assuming", place.assumed.iter().map(|sum| show(sum) + " >= 0").collect());
        format!("{action} of {} at {base}{subscripts}{rows}{assumed}", place.size)
    }

    fn show_pair(&self, first: usize, second: usize, verdict: Verdict) -> Vec<String> {
        let pair = format!("{} and {}", first + 1, second + 1);
        let Answer { vectors, test, is_exact } = match verdict {
            Verdict::Apart => return vec![format!("{pair}: none, by alias analysis")],
            Verdict::MayAlias => return vec![format!("{pair}: unknown, as their bases may alias")],
            Verdict::NotAffine => return vec![format!("{pair}: unknown, as an address isn't affine")],
            Verdict::Tested(answer) => answer,
        };
        let mut places = [first, second].into_iter().flat_map(|index| &self.references[index].place);
        let grounds = format!(
            "by {}{}{}",
            name(test),
            if is_exact { "" } else { ", unconfirmed" },
            if places.all(|place| place.assumed.is_empty()) { "" } else { ", as assumed" }
        );
        if vectors.is_empty() {
            return vec![format!("{pair}: none, {grounds}")];
        }
        let (forward, mut backward): (Vec<_>, Vec<_>) =
            vectors.into_iter().partition(|vector| order(vector).is_le());
        for step in backward.iter_mut().flatten() {
            *step = Step {
                direction: step.direction.reverse(),
                distance: step.distance.map(|distance| -distance),
            };
        }
        backward.reverse();
        let ways = [(first, second, forward), (second, first, backward)].into_iter();
        let lines = ways.flat_map(|(source, sink, vectors)| {
            let kind = match [source, sink].map(|index| self.references[index].access.writes) {
                [true, true] => "output",
                [true, false] => "flow",
                [false, _] => "anti",
            };
            let head = format!("{} -> {}: {kind}", source + 1, sink + 1);
            let line = |summary| format!("{head}, {}, {grounds}", show_vector(summary));
            summarise(vectors).iter().map(line).collect::<Vec<_>>()
        });
        lines.collect()
    }
}

/// Joins each three neighbours that differ only in one loop's direction.
fn summarise(vectors: Vec<Vec<Step>>) -> Vec<Summary> {
    let mut summaries: Vec<Summary> =
        vectors.into_iter().map(|vector| vector.into_iter().map(Some).collect()).collect();
    let any_way = [(Ordering::Less, None), (Ordering::Equal, Some(0)), (Ordering::Greater, None)]
        .map(|(direction, distance)| Some(Step { direction, distance }));
    for level in (0..summaries.first().map_or(0, Vec::len)).rev() {
        let agree = |a: &Summary, b: &Summary| a[..level] == b[..level] && a[level + 1..] == b[level + 1..];
        let join = |run: &[Summary]| match run.iter().map(|summary| summary[level]).eq(any_way) {
            true => vec![[&run[0][..level], &[None], &run[0][level + 1..]].concat()],
            false => run.to_vec(),
        };
        summaries = summaries.chunk_by(agree).flat_map(join).collect();
    }
    summaries
}

fn show_vector(summary: &Summary) -> String {
    let direction =
        |step: &Option<Step>| step.map_or("*", |step| ["<", "=", ">"][(step.direction as i8 + 1) as usize]);
    let distance =
        |step: &Option<Step>| step.and_then(|step| step.distance).map_or("?".to_owned(), |d| d.to_string());
    let (directions, distances): (Vec<_>, Vec<_>) =
        summary.iter().map(|step| (direction(step), distance(step))).unzip();
    format!("direction ({}), distance ({})", directions.join(", "), distances.join(", "))
}

fn name(test: Test) -> &'static str {
    match test {
        Test::Ziv => "ZIV",
        Test::StrongSiv => "strong SIV",
        Test::WeakZeroSiv => "weak-zero SIV",
        Test::WeakCrossingSiv => "weak-crossing SIV",
        Test::ExactSiv => "exact SIV",
        Test::Gcd => "GCD",
        Test::Delta => "Delta",
        Test::Banerjee => "Banerjee",
        Test::Omega => "Omega",
    }
}
