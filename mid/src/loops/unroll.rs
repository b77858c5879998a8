//! Unrolling. [`Flatten`] replaces a loop that has a small constant count by that many copies. [`Unroll`] runs a small
//! loop several iterations at a time, and leaves the loop itself for the remainder.

use std::fmt;

use rustc_hash::FxHashMap;
use windlass_ir::{Inst, Opcode, Type, Value};

use super::editor::Editor;
use super::lead::Lead;
use super::{Exit, Miss, NOTHING, Shape, Survey, Transform, require};
use crate::egraph::latency;
use crate::scev::{Scev, Sum};

/// The most iterations of a loop that is flattened, and the most instructions that are expected to be left.
const MAX_TRIPS: i128 = 32;
const MAX_FLAT: u32 = 200;
/// The most instructions in an unrolled body, not counting its counters and addresses, and the most iterations.
const MAX_BODY: u32 = 48;
const MAX_FACTOR: u32 = 8;
/// The factor is lower unless the count is known, as the remainder may be all that runs.
const MAX_BLIND_FACTOR: u32 = 4;
/// A loop whose weights say that it goes round no more often than this would spend too long in its remainder.
pub(super) const FEW_ROUNDS: u32 = 14;
/// How much likelier it is that a loop has one unrolled round than none.
const ODDS: u32 = 7;
/// How many instructions any processor starts in a cycle, and how many of a loop's parameters are followed round it.
const WIDTH: u32 = 3;
const MAX_CHAINS: usize = 8;

pub(crate) struct Flatten {
    exit: Exit,
    trips: u32,
}

/// How many of a loop's instructions become constants, or constant offsets, once the iteration is known.
fn folding(scev: &mut Scev<'_>, shape: &Shape) -> u32 {
    let (function, flow) = (scev.function, scev.flow);
    let folds = |&(_, value): &(_, _)| {
        let is_pointer = scev.function[value].op == Opcode::Ptradd;
        scev.affine(value, shape).is_some_and(|affine| {
            affine.step.as_constant().is_some() && (is_pointer || affine.start.as_constant().is_some())
        })
    };
    shape.insts(function, flow).filter(folds).count() as u32
}

impl Transform for Flatten {
    const ROUNDS: usize = 3;

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        require(shape.is_innermost, NOTHING)?;
        let counts = shape
            .exits
            .iter()
            .filter_map(|exit| Some((survey.scev.exact_count(shape, exit)?.as_constant()?, *exit)));
        let (passes, exit) = counts
            .min_by_key(|count| count.0)
            .filter(|count| (0..MAX_TRIPS).contains(&count.0))
            .ok_or(NOTHING)?;
        if passes > 0 {
            if !survey.is_measured_hot(shape) {
                survey.require_hot(shape)?;
            }
            // The test goes too, and a call takes several instructions.
            let left = shape.size.saturating_sub(folding(&mut survey.scev, shape) + 2)
                * if shape.has_calls { 4 } else { 1 };
            require(
                left * (passes as u32 + 1) <= MAX_FLAT,
                "the loop's count is constant, but it is too large to unroll fully",
            )?;
            survey.grow(shape.size * passes as u32)?;
        }
        Ok(Self { exit, trips: passes as u32 + 1 })
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        let leaves_if = self.exit.is_taken_if(editor.function);
        let replicas: Vec<_> = (1..self.trips).map(|_| editor.copy(shape)).collect();
        let headers = replicas.iter().map(|replica| replica.block(shape.header)).chain([shape.header]);
        for (from, header) in [None].into_iter().chain(replicas.iter().map(Some)).zip(headers) {
            editor.continue_at(shape, from, header);
        }
        replicas.iter().for_each(|replica| editor.decide_branch(replica.block(self.exit.from), !leaves_if));
        editor.decide_branch(self.exit.from, leaves_if);
    }
}

impl fmt::Display for Flatten {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the loop is unrolled fully; iterations: {}", self.trips)
    }
}

pub(crate) struct Unroll {
    lead: Lead,
    trips: Sum,
}

/// How many iterations make a round, which is a power of two.
fn factor(scev: &mut Scev<'_>, shape: &Shape, trips: &Sum) -> Result<u32, Miss> {
    let insts = shape.insts(scev.function, scev.flow);
    let work =
        insts.filter(|inst| scev.affine(inst.1, shape).is_none()).take(MAX_BODY as usize).count() as u32;
    require(2 * work <= MAX_BODY, "the loop isn't unrolled, as it is large enough")?;
    // Most iterations should be in rounds, and not in the remainder.
    let measured = shape.measured_trips(scev.function).map(|trips| trips as i128);
    let most = match (trips.as_constant().or(measured), scev.range(trips)) {
        (Some(known), _) => (known / 4).min(MAX_FACTOR.into()),
        (_, range) => range.map_or(i128::MAX, |range| range.greatest / 8).min(MAX_BLIND_FACTOR.into()),
    };
    require(most >= 2, "the loop isn't unrolled, as it is short")?;
    Ok(1 << (MAX_BODY / work).min(most as u32).ilog2())
}

/// Whether each iteration waits for the one before so long that the processor runs its test and its counters meanwhile.
fn is_bound_by_latency(Scev { function, flow, .. }: &Scev<'_>, shape: &Shape) -> bool {
    // A carry takes no time of its own.
    let cycles = |inst: &Inst| if matches!(inst.op, Opcode::Icmp | Opcode::Zext) { 0 } else { latency(inst) };
    let cycles_round = |&param: &Value| {
        let mut ready = FxHashMap::from_iter([(param, 0)]);
        for (_, value) in shape.insts(function, flow) {
            let start = function.operands(value).iter().filter_map(|operand| ready.get(operand)).max();
            ready.extend(start.copied().map(|start| (value, start + cycles(&function[value]))));
        }
        ready.get(&shape.arguments(function, param).1).copied().unwrap_or(0)
    };
    function
        .params(shape.header)
        .iter()
        .take(MAX_CHAINS)
        .map(cycles_round)
        .any(|cycles| cycles * WIDTH >= shape.size)
}

/// The vectoriser has chosen how much to do in a round. Only without a profile can its weights say so.
fn is_measured_vector_loop(Scev { function, flow, .. }: &Scev<'_>, shape: &Shape) -> bool {
    function.heat.is_some() && shape.insts(function, flow).any(|(_, value)| function.ty(value).is_vector())
}

impl Transform for Unroll {
    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        require(shape.is_innermost, "the loop isn't unrolled, as it has loops in it")?;
        survey.require_hot(shape)?;
        require(!shape.has_calls, "the loop isn't unrolled, as it makes calls")?;
        require(
            shape.exits.len() == 1 && shape.header == shape.latch,
            "the loop isn't unrolled, as it has branches in it",
        )?;
        let (&exit, count) =
            survey.counted(shape).ok_or("the loop isn't unrolled, as its count is unknown")?;
        let trips = count.passes + 1;
        require(!shape.goes_round_at_most(survey.scev.function, FEW_ROUNDS), NOTHING)?;
        require(!is_measured_vector_loop(&survey.scev, shape), NOTHING)?;
        let factor = factor(&mut survey.scev, shape, &trips)?;
        require(
            !is_bound_by_latency(&survey.scev, shape),
            "the loop isn't unrolled, as each iteration waits for the one before",
        )?;
        survey.grow(shape.size * factor)?;
        Ok(Self { lead: Lead::new(&mut survey.scev, shape, exit, factor, ODDS), trips })
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        let (always, trips) = (editor.constant(Type::I1, 1), editor.integer(&self.trips, Type::I64));
        let rounds = editor.with_number(Opcode::Lshr, trips, self.lead.factor.ilog2().into());
        editor.lead(shape, &self.lead, always, rounds);
    }
}

impl fmt::Display for Unroll {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the loop is unrolled {} times, with a remainder", self.lead.factor)
    }
}
