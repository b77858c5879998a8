//! Runs a loop's first iteration before it, where the others are then simpler.
//!
//! That is so if a parameter follows an invariant or a counter from the second iteration on, or if a counter is
//! compared for equality with its own start.

use std::fmt;

use windlass_ir::{IntCond, Opcode, Value};

use super::editor::Editor;
use super::{Miss, NOTHING, Shape, Survey, Transform, require};
use crate::scev::{Affine, Scev};

/// The largest loop that is peeled.
const MAX_SIZE: u32 = 48;

pub(crate) struct Peel {
    /// The comparisons that come out one way after the first iteration.
    settled: Vec<(Value, bool)>,
}

fn wraps_around(scev: &mut Scev<'_>, shape: &Shape, param: Value) -> bool {
    let (first, again) = shape.arguments(scev.function, param);
    match scev.flow.loops.contains(shape.this, scev.nest.home(again)) {
        false => first != again,
        true => scev.affine(again, shape).is_some() && scev.chain(param, shape, None).is_none(),
    }
}

/// What a comparison gives in every iteration but the first.
fn after_first(scev: &mut Scev<'_>, shape: &Shape, value: Value) -> Option<bool> {
    let inst = Some(scev.function[value])
        .filter(|inst| inst.op == Opcode::Icmp && matches!(inst.imm(), IntCond::Eq | IntCond::Ne))?;
    let difference = scev.chain(inst.arg(0), shape, None)? - &scev.chain(inst.arg(1), shape, None)?;
    let (Affine { start, step }, bits) =
        (Affine::of(&difference, shape.this)?, scev.function.ty(inst.arg(0)).bits());
    scev.reduce(&start, bits).is_zero().then_some(())?;
    // It mustn't come round to its start again.
    scev.never_laps(step.as_constant()?, bits, shape).then(|| inst.imm::<IntCond>() == IntCond::Ne)
}

impl Transform for Peel {
    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        require(shape.is_innermost && shape.size <= MAX_SIZE && !shape.has_calls, NOTHING)?;
        let Scev { function, flow, .. } = survey.scev;
        let scev = &mut survey.scev;
        let settled: Vec<_> = shape
            .insts(function, flow)
            .filter_map(|(_, value)| Some((value, after_first(scev, shape, value)?)))
            .collect();
        let is_used = |param: &&Value| {
            shape.insts(function, flow).any(|(_, value)| function.operands(value).contains(param))
        };
        require(
            !settled.is_empty()
                || function
                    .params(shape.header)
                    .iter()
                    .filter(is_used)
                    .any(|&param| wraps_around(scev, shape, param)),
            NOTHING,
        )?;
        survey.require_hot(shape)?;
        survey.grow(shape.size)?;
        Ok(Self { settled })
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        let first = editor.copy(shape);
        editor.continue_at(shape, None, first.block(shape.header));
        editor.continue_at(shape, Some(&first), shape.header);
        for (compare, truth) in self.settled {
            let answer = editor.constant(windlass_ir::Type::I1, truth.into());
            editor.replace(compare, answer);
        }
    }
}

impl fmt::Display for Peel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the loop's first iteration is peeled off")
    }
}
