//! Takes a test that doesn't change out of its loop.
//!
//! If one of its edges leaves the loop, and nothing visible comes first, the preheader simply makes the test. Otherwise
//! the preheader chooses between two copies of the loop, each of which knows the answer. The loop might never have got
//! to the test, so its condition is frozen first.

use std::fmt;

use windlass_ir::{Block, Edge, Opcode, Type, Value};

use super::copy::LIKELY;
use super::editor::Editor;
use super::effects::Opening;
use super::{Exit, Miss, NOTHING, Shape, Survey, Transform, is_failure, require};
use crate::profile::weights::of_odds;
use crate::scev::Scev;

/// The largest loop that is copied: usually, and if a profile says that it is hot.
const MAX_SIZE: u32 = 64;
const MAX_HOT_SIZE: u32 = 160;
/// How many levels of instructions in the loop a condition may be computed by.
const MAX_DEPTH: u32 = 3;
/// For each time round the loop, how often a test must be made to be worth a copy.
const MIN_SHARE: f32 = 0.4;

pub(crate) enum Unswitch {
    Trivial(Exit),
    Copying(Value),
}

/// Whether a value could be computed before a loop.
fn is_invariant(scev: &Scev<'_>, shape: &Shape, value: Value, depth: u32) -> bool {
    let inst = &scev.function[value];
    !scev.flow.loops.contains(shape.this, scev.nest.home(value))
        || depth > 0
            && inst.is_pure()
            && !inst.op.is_pooled()
            // A second `freeze` may choose otherwise than the first.
            && inst.op != Opcode::Freeze
            && inst.args().iter().all(|&operand| is_invariant(scev, shape, operand, depth - 1))
}

/// The condition that an instruction chooses by.
fn condition(scev: &Scev<'_>, value: Value) -> Option<Value> {
    let (function, inst) = (scev.function, &scev.function[value]);
    let cond = matches!(inst.op, Opcode::Br | Opcode::Select).then(|| inst.arg(0))?;
    (function.ty(cond) == Type::I1 && !function[cond].is_constant()).then_some(cond)
}

fn trivial(survey: &Survey<'_>, shape: &Shape) -> Option<Exit> {
    let (scev @ Scev { function, flow, .. }, mut opening) = (&survey.scev, Opening::START);
    let exit = *shape.exits.first().filter(|_| shape.exits.len() > 1)?;
    let cond = exit.condition(function)?.0;
    exit.arguments(function)
        .iter()
        .chain([&cond])
        .all(|&value| is_invariant(scev, shape, value, MAX_DEPTH))
        .then_some(())?;
    for &block in shape.blocks(flow) {
        opening.enter(flow, shape, block);
        for &value in function.insts(block) {
            if value == function.terminator(exit.from) {
                return (opening.is_sure && opening.is_quiet).then_some(exit);
            }
            opening.pass(survey.aliases.program, function, shape, value);
        }
    }
    None
}

impl Transform for Unswitch {
    const ROUNDS: usize = 3;

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        if let Some(exit) = trivial(survey, shape) {
            return Ok(Self::Trivial(exit));
        }
        let scev @ Scev { function, flow, .. } = &survey.scev;
        let is_frequent =
            |block: Block| flow.frequencies.block(block) >= MIN_SHARE * flow.frequencies.block(shape.header);
        // A check is cheaper to split off.
        let is_check = |block: Block, value: Value| {
            value == function.terminator(block)
                && function.edges(block).iter().any(|edge| is_failure(function, edge.target))
        };
        let cond = shape.insts(function, flow).find_map(|(block, value)| {
            let cond = condition(scev, value).filter(|&cond| is_invariant(scev, shape, cond, MAX_DEPTH))?;
            (is_frequent(block) && !is_check(block, value)).then_some(cond)
        });
        let cond = cond.ok_or(NOTHING)?;
        survey.require_hot(shape)?;
        require(
            shape.size <= if survey.is_measured_hot(shape) { MAX_HOT_SIZE } else { MAX_SIZE },
            "a test that doesn't change stays in the loop, which is too large to copy",
        )?;
        require(
            !shape.calls_often(function, flow),
            "a test that doesn't change stays in the loop, as it costs little beside a call",
        )?;
        survey.grow(shape.size)?;
        Ok(Self::Copying(cond))
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        match self {
            Self::Trivial(exit) => leave_early(editor, shape, &exit),
            Self::Copying(cond) => copy(editor, shape, cond),
        }
    }
}

/// Computes a value that doesn't change again, before its loop.
fn recompute(editor: &mut Editor<'_>, shape: &Shape, value: Value) -> Value {
    if !editor.flow.loops.contains(shape.this, editor.nest.home(value)) {
        return value;
    }
    let mut inst = editor.function[value];
    inst.args_mut().iter_mut().for_each(|operand| *operand = recompute(editor, shape, *operand));
    editor.emit(inst)
}

fn leave_early(editor: &mut Editor<'_>, shape: &Shape, exit: &Exit) {
    let (cond, leaves_if) = exit.condition(editor.function).expect("the plan found it");
    let args: Vec<_> =
        editor.arguments(exit.edge).into_iter().map(|arg| recompute(editor, shape, arg)).collect();
    let cond = recompute(editor, shape, cond);
    editor.place_last(shape.preheader);
    let (mut edges, preheader) =
        (editor.function.edges(exit.from).to_vec(), editor.block_before(*editor.function.edge(shape.entry)));
    let [stay, leave] = [leaves_if, !leaves_if].map(usize::from);
    let mut weights = [edges[leave].weight, edges[stay].weight];
    if editor.function.heat.is_some() && weights[0] > 0 {
        // It was counted in each iteration, and is now made once.
        let frequencies = &editor.flow.frequencies;
        let leaves = frequencies.edge(exit.edge);
        weights = of_odds(leaves / (frequencies.block(shape.preheader) - leaves).max(leaves / LIKELY as f32));
    }
    edges[leave] = editor.edge(exit.to, &args, weights[0]);
    edges[stay] = Edge { target: preheader, weight: weights[1], ..Edge::default() };
    editor.branch(shape.preheader, cond, [edges[0], edges[1]]);
    editor.decide_branch(exit.from, !leaves_if);
}

fn copy(editor: &mut Editor<'_>, shape: &Shape, cond: Value) {
    let function = &*editor.function;
    let chooses = |&(_, value): &(Block, Value)| {
        matches!(function[value].op, Opcode::Br | Opcode::Select) && function[value].arg(0) == cond
    };
    let (blocks, users): (Vec<_>, Vec<_>) = shape.insts(function, editor.flow).filter(chooses).unzip();
    let is_measured =
        |&(block, user): &(Block, &Value)| function.heat.is_some() && *user == function.terminator(block);
    let measured = blocks.into_iter().zip(&users).find(is_measured);
    let weights =
        measured.map_or([0, 0], |(block, _)| [0, 1].map(|index| function.edges(block)[index].weight));
    let early = recompute(editor, shape, cond);
    let frozen = editor.freeze(early);
    let (replica, _) = editor.version(shape, frozen, weights);
    for user in users {
        for (user, truth) in [(user, 1), (replica.value(user), 0)] {
            editor.function[user].args_mut()[0] = editor.constant(Type::I1, truth);
        }
    }
}

impl fmt::Display for Unswitch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Trivial(_) => "an exit's test that doesn't change is made before the loop",
            Self::Copying(_) => "the loop has a copy for each outcome of a test that doesn't change",
        })
    }
}
