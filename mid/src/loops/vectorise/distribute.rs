//! Splits a dependence cycle off into a loop of its own, so that the rest can be vectorised.
//!
//! A *statement* is a store, or a value that leaves the loop, with all that it needs. Those that could be vectorised make one
//! part and the others a second, and each part gets a copy of the loop without the other's stores, in which the e-graph
//! then drops what is unused. Whichever runs first mustn't overtake an
//! access of the other that touches the same bytes. If that can't be told, ranges are checked, with the whole loop to fall back on.

use std::fmt;

use rustc_hash::FxHashSet;
use windlass_ir::{Opcode, Value};

use super::body::Body;
use super::hazards::Hazards;
use super::{Legal, cost, streams};
use crate::loops::copy::LIKELY;
use crate::loops::editor::Editor;
use crate::loops::{Miss, NOTHING, Shape, Survey, Transform, require};
use crate::scev::{Scev, Sum};

/// The most statements of a loop that is split.
const MAX_STATEMENTS: usize = 12;
/// What splitting must take off the cost of an iteration. Less is done for nothing while the cycle waits.
const LEAST_GAIN: f32 = 16.0;

/// Some statements, with the instructions and parameters that they and the loop's exit need. It has every
/// branch if it needs any.
type Part = FxHashSet<Value>;

pub(crate) struct Distribute {
    parts: [Part; 2],
    checks: Vec<Sum>,
}

fn part_of(scev: &Scev<'_>, body: &Body<'_>, statements: &[Value]) -> Part {
    let (function, shape, mut part) = (body.function, body.shape, Part::default());
    part.reserve(shape.size as usize);
    let mut pending = [statements, &[function.terminator(shape.latch)]].concat();
    while let Some(value) = pending.pop() {
        let home = scev.nest.home(value);
        if scev.flow.loops.contains(body.shape.this, home) && part.insert(value) {
            pending.extend(function.operands(value));
            let is_chosen = function[value].op == Opcode::Param && home != shape.header;
            if is_chosen || !scev.flow.dominators.dominates(home, shape.latch) {
                pending.extend(body.blocks.iter().map(|&block| function.terminator(block)));
            }
            if let Some(index) = function.params(home).iter().position(|&param| param == value) {
                pending.extend(
                    scev.flow
                        .cfg
                        .preds(home)
                        .iter()
                        .map(|pred| function.list(function.edge(pred.edge).args)[index]),
                );
            }
        }
    }
    part
}

/// What must hold for all of one part to run before another, in up to `last + 1` iterations.
fn checks(survey: &mut Survey<'_>, body: &Body<'_>, parts: [&Part; 2], last: &Sum) -> Option<Vec<Sum>> {
    let [first, second] = parts.map(|part| streams::cells(survey, body, |value| part.contains(&value)).ok());
    let (hazards, mut checks) = (Hazards::between(survey, body, &first?, &second?).ok()?, Vec::new());
    hazards.check(survey, body, (1, last), &mut checks).map(|()| checks)
}

impl Transform for Distribute {
    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        let Scev { function, flow, .. } = survey.scev;
        require(shape.is_sealed() && !shape.has_calls && survey.require_hot(shape).is_ok(), NOTHING)?;
        let stores = shape
            .insts(function, flow)
            .map(|inst| inst.1)
            .filter(|&value| function[value].op == Opcode::Store);
        let statements: Vec<_> = stores.chain(shape.exits[0].arguments(function).iter().copied()).collect();
        require((2..=MAX_STATEMENTS).contains(&statements.len()), NOTHING)?;
        let last = survey.scev.exact_count(shape, &shape.exits[0]).ok_or(NOTHING)?;
        let body = &Body::of(&survey.scev, shape).map_err(|_| NOTHING)?;
        require(body.require_lanes().is_ok() && Legal::of(survey, body, &|_| true).is_err(), NOTHING)?;

        let (free, cyclic): (Vec<_>, Vec<_>) = statements.iter().partition(|&&statement| {
            let part = part_of(&survey.scev, body, &[statement]);
            Legal::of(survey, body, &|value| part.contains(&value)).is_ok()
        });
        require(!free.is_empty() && !cyclic.is_empty(), NOTHING)?;
        let [free, cyclic] = [free, cyclic].map(|statements| part_of(&survey.scev, body, &statements));
        let wanted = &|value| free.contains(&value);
        let plan = Legal::of(survey, body, wanted).and_then(|legal| legal.plan(survey, body, wanted));
        // What both parts need is computed twice.
        let mut cost = |wanted: &dyn Fn(Value) -> bool| {
            cost::scalar(&mut survey.scev, body, survey.costs.into(), wanted)
        };
        let spared = cost(&|_| true) - cost(&|value| cyclic.contains(&value));
        require(plan.is_ok_and(|plan| spared - plan.least_cost() >= LEAST_GAIN), NOTHING)?;
        let orders = [[&cyclic, &free], [&free, &cyclic]];
        let (checks, parts) = orders
            .into_iter()
            .find_map(|parts| Some((checks(survey, body, parts, &last)?, parts.map(Part::clone))))
            .ok_or("a dependence cycle isn't split off, as the rest both needs it and is needed by it")?;
        survey.grow(2 * shape.size)?;
        Ok(Self { parts, checks })
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        let mut entry = shape.entry;
        if !self.checks.is_empty() {
            let apart = editor.all_hold(&self.checks);
            let (whole, preheader) = editor.version(shape, apart, [LIKELY, 1]);
            editor.mark_brief(whole.block(shape.latch), whole.block(shape.header));
            entry = editor.function.edge_span(preheader).start;
        }
        let (exit, first, again) = (shape.exits[0], editor.copy(shape), *editor.function.edge(entry));
        editor.function.edge_mut(entry).target = first.block(shape.header);
        let leaving = exit.arguments(editor.function).to_vec();
        let (start, handed) = (editor.arguments(entry), editor.edge_in(&first, exit.from, exit.edge));
        let again = editor.edge(again.target, &start, 0);
        let between = editor.block_before(again);
        editor.function.edge_mut(handed).target = between;
        for (index, value) in leaving.into_iter().enumerate() {
            let param = editor.add_param(between, editor.function.ty(value));
            if !self.parts[1].contains(&value) {
                editor.function.list_mut(editor.function.edge(exit.edge).args)[index] = param;
            }
        }
        for &block in shape.blocks(editor.flow) {
            let is_foreign = |part: &Part, value: Value| {
                editor.function[value].op == Opcode::Store && !part.contains(&value)
            };
            let insts = editor.function.insts(block).iter().copied();
            let dropped: Vec<_> = insts
                .flat_map(|value| {
                    [
                        (first.value(value), is_foreign(&self.parts[0], value)),
                        (value, is_foreign(&self.parts[1], value)),
                    ]
                })
                .filter_map(|(value, is_foreign)| is_foreign.then_some(value))
                .collect();
            for block in [first.block(block), block] {
                editor.function.retain_insts(block, |_, value| !dropped.contains(&value));
            }
            let branch = editor.function.terminator(block);
            for (part, block) in self.parts.iter().zip([first.block(block), block]) {
                if !part.contains(&branch) {
                    editor.decide_branch(block, true);
                }
            }
        }
    }
}

impl fmt::Display for Distribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a dependence cycle is split off into a loop of its own")?;
        if !self.checks.is_empty() {
            f.write_str(", behind a check for overlap that `noalias` or alias classes would spare")?;
        }
        Ok(())
    }
}
