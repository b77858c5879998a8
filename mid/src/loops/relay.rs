//! Hands a stored value to the load that would read it in the next iteration, as in `a[i] = a[i - 1] + x`.
//!
//! Going through memory would add its latency to a chain that runs through the whole loop. The preheader loads for the
//! first iteration, so that load must be sure to run, and no other write may come near the element meanwhile.

use std::fmt;

use windlass_ir::Value;

use super::editor::Editor;
use super::effects::{Access, Effects, sure_insts};
use super::{Miss, NOTHING, Shape, Survey, Transform, require};
use crate::scev::{Affine, Scev, Sum};

/// The most values that one loop relays.
const MAX_RELAYED: usize = 4;

struct Handover {
    load: Value,
    stored: Value,
    /// The load's first address, and what that is an offset from.
    start: Sum,
    base: Value,
}

pub(crate) struct Relay(Vec<Handover>);

fn handover(survey: &mut Survey<'_>, shape: &Shape, effects: &Effects, load: &Access) -> Option<Handover> {
    let Scev { function, flow, nest, .. } = survey.scev;
    let Affine { start, step } = survey.scev.affine(load.address(function)?, shape)?;
    let size = i128::from(load.location.size?);
    let stride = step.as_constant().filter(|stride| (size..1 << 32).contains(&stride.abs()))?;
    let mut stored = None;
    for write in effects
        .accesses
        .iter()
        .filter(|write| write.writes && load.may_share_object(survey.aliases, function, write))
    {
        let theirs =
            survey.scev.affine(write.address(function)?, shape).filter(|theirs| theirs.step == step)?;
        let (lead, length) = (
            (theirs.start - &start).as_constant().filter(|lead| lead.abs() < 1 << 32)?,
            i128::from(write.location.size?),
        );
        let value = function[write.inst].arg(0);
        let is_source = lead == stride
            && function.ty(value) == function.ty(load.inst)
            && flow.dominators.dominates(nest.home(write.inst), shape.latch);
        // The writes are in order, so the last source is the one that counts.
        let meets = |lead: i128| -length < lead && lead < size;
        let comes_later = flow.dominators.dominates(nest.home(load.inst), nest.home(write.inst))
            && effects.accesses.element_offset(load) < effects.accesses.element_offset(write);
        if is_source {
            stored = Some(value);
        } else if meets(lead - stride) || meets(lead) && !comes_later {
            return None;
        }
    }
    Some(Handover { load: load.inst, stored: stored?, base: survey.scev.base(&start)?, start })
}

impl Transform for Relay {
    const RESHAPES: bool = false;

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        let Scev { function, flow, .. } = survey.scev;
        require(shape.is_innermost && !shape.has_calls && !shape.is_brief(function), NOTHING)?;
        let effects = survey.effects(shape);
        require(!effects.writes_anything && effects.accesses.iter().any(|access| access.writes), NOTHING)?;
        let sure = sure_insts(survey.aliases.program, function, flow, shape);
        let is_fit = |load: &&Access| {
            !load.writes && function[load.inst].flags().is_empty() && sure.contains(&load.inst)
        };
        let loads = effects.accesses.iter().filter(is_fit);
        let handovers: Vec<_> =
            loads.filter_map(|load| handover(survey, shape, effects, load)).take(MAX_RELAYED).collect();
        require(!handovers.is_empty(), NOTHING)?;
        Ok(Self(handovers))
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        for Handover { load, stored, start, base } in self.0 {
            editor.trust(&start);
            let (mut inst, address) = (editor.function[load], editor.pointer(&start, base));
            inst.args_mut()[0] = address;
            let (first, param) = (editor.emit(inst), editor.add_param(shape.header, inst.ty));
            editor.function.extend_args(shape.entry, [first]);
            editor.function.extend_args(shape.back, [stored]);
            editor.replace(load, param);
        }
        editor.place_last(shape.preheader);
    }
}

impl fmt::Display for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "loads that take what the iteration before stored: {}", self.0.len())
    }
}
