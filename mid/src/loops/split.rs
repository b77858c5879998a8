//! Splits a loop, so that its main part needs no checks and its narrow subscripts don't wrap.
//!
//! A copy without the checks [leads](super::lead) for as many iterations as all of them are sure to pass, and the loop
//! itself does the rest. So a check that fails does so in the iteration that it always did, after the same effects.
//!
//! A narrow value that may wrap is no affine subscript once it is extended. If it is seen beforehand not to wrap,
//! the copy computes the wide value directly.

use std::fmt;

use windlass_ir::{Opcode, Type, Value};

use super::checks::Check;
use super::copy::LIKELY;
use super::editor::Editor;
use super::lead::{Lead, extensions};
use super::{Miss, NOTHING, Shape, Survey, Transform, require};
use crate::scev::{Affine, Scev, Sum};

/// The largest loop that is split for its checks, and for its subscripts alone.
const MAX_SIZE: u32 = 240;
const MAX_WIDENED_SIZE: u32 = 100;
/// The most conditions before the loop.
const MAX_ASSUMED: usize = 24;

pub(crate) struct Split {
    lead: Lead,
    /// Sums that mustn't be negative.
    assumed: Vec<Sum>,
    /// Numbers of iterations that the copy mustn't get past.
    lasts: Vec<Sum>,
    removed: Vec<Check>,
    /// The promise that would have made widening needless.
    missing: Option<&'static str>,
}

impl Split {
    /// Takes on some assumptions, or none of them.
    fn assume(&mut self, survey: &mut Survey<'_>, shape: &Shape, wanted: Vec<Sum>) -> Option<()> {
        let mut assumed = self.assumed.clone();
        wanted.into_iter().try_for_each(|sum| survey.assume(sum, shape, &mut assumed))?;
        (assumed.len() <= MAX_ASSUMED).then(|| self.assumed = assumed)
    }

    fn try_removing(&mut self, survey: &mut Survey<'_>, shape: &Shape, check: Check) -> Option<()> {
        let mut wanted = Vec::new();
        let passes = survey.scev.passes(check.cond, check.passes_if, shape, &mut wanted)?;
        self.assume(survey, shape, wanted)?;
        self.lasts.extend(passes.map(|passes| passes.last).filter(|last| !self.lasts.contains(last)));
        self.removed.push(check);
        Some(())
    }

    fn try_widening(&mut self, survey: &mut Survey<'_>, shape: &Shape, value: Value) -> Option<()> {
        let mut wanted = Vec::new();
        let affine = Affine::of(&survey.scev.chain(value, shape, Some(&mut wanted))?, shape.this)?;
        (!wanted.is_empty()).then(|| self.assume(survey, shape, wanted))??;
        self.lead.widened.push((value, affine));
        self.missing = Some(if survey.scev.function[value].op == Opcode::Sext { "nsw" } else { "nuw" });
        Some(())
    }
}

/// Whether an extension is scaled and added to a pointer.
fn is_subscript(scev: &Scev<'_>, shape: &Shape, value: Value) -> bool {
    let function = scev.function;
    let scales = |offset: Value| {
        offset == value
            || matches!(function[offset].op, Opcode::Shl | Opcode::Mul) && function[offset].arg(0) == value
    };
    shape
        .insts(function, scev.flow)
        .any(|(_, user)| function[user].op == Opcode::Ptradd && scales(function[user].arg(1)))
}

impl Transform for Split {
    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        let Scev { function, flow, .. } = survey.scev;
        require(shape.is_innermost, NOTHING)?;
        let checks = shape.insts(function, flow).filter_map(|(block, inst)| Check::at(function, block, inst));
        let checks: Vec<_> = checks.filter(|check| check.inst != function.terminator(shape.latch)).collect();
        let why = |reason| Miss((!checks.is_empty()).then_some(reason));
        let may_widen = shape.size <= MAX_WIDENED_SIZE && !shape.has_calls;
        require(may_widen || !checks.is_empty(), NOTHING)?;
        require(shape.size <= MAX_SIZE, why("checks stay in the loop, which is too large to copy"))?;
        survey.require_hot(shape).map_err(|_| NOTHING)?;
        let (&exit, count) =
            survey.counted(shape).ok_or(why("checks stay in the loop, as its count is unknown"))?;
        let (lead, lasts) = (Lead::new(&mut survey.scev, shape, exit, 1, LIKELY), vec![count.passes]);
        let mut plan = Self { lead, assumed: Vec::new(), lasts, removed: Vec::new(), missing: None };
        checks.iter().for_each(|&check| _ = plan.try_removing(survey, shape, check));
        for value in extensions(function, flow, shape).filter(|_| may_widen) {
            if is_subscript(&survey.scev, shape, value) {
                plan.try_widening(survey, shape, value);
            }
        }
        require(
            !plan.removed.is_empty() || plan.missing.is_some(),
            why("checks stay in the loop, as what they test isn't affine"),
        )?;
        survey.grow(shape.size)?;
        Ok(plan)
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        let allowed = editor.all_hold(&self.assumed);
        let lasts: Vec<_> = self.lasts.iter().map(|last| editor.integer(last, Type::I64)).collect();
        let last =
            lasts.into_iter().reduce(|a, b| editor.binary(Opcode::Umin, a, b)).expect("the count is one");
        let rounds = editor.with_number(Opcode::Add, last, 1);
        let replica = &editor.lead(shape, &self.lead, allowed, rounds)[0];
        for check in self.removed {
            Check { block: replica.block(check.block), inst: replica.value(check.inst), ..check }
                .remove(editor.function);
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the loop is split")?;
        if !self.removed.is_empty() {
            write!(f, "; checks that its main part doesn't make: {}", self.removed.len())?;
        }
        self.missing.map_or(Ok(()), |flag| {
            write!(f, "; a subscript is checked not to wrap, which `{flag}` would spare")
        })
    }
}
