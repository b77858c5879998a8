//! Takes checks away. A check is a `trap_if`, a `guard`, or a branch to a trap or to a call that doesn't return.
//!
//! [`settled`] finds those that the prover shows never to fail. [`Predicate`] replaces the guards of a counted loop by
//! ones before it, which only a guard allows, since it may fail early. What is left is for [splitting](super::split).

use std::fmt;

use windlass_ir::{Block, Function, Inst, Opcode, TrapCode, Type, Value};

use super::editor::Editor;
use super::effects::goes_on;
use super::{Miss, NOTHING, Shape, Survey, Transform, is_failure, require};
use crate::Outcome;
use crate::observer::Watch;
use crate::scev::{Scev, Sum};

#[derive(Clone, Copy)]
pub(super) struct Check {
    pub(super) block: Block,
    pub(super) inst: Value,
    pub(super) cond: Value,
    /// What the condition is when all is well.
    pub(super) passes_if: bool,
}

impl Check {
    pub(super) fn at(function: &Function, block: Block, inst: Value) -> Option<Self> {
        let passes_if = match function[inst].op {
            Opcode::TrapIf => false,
            Opcode::Guard => true,
            Opcode::Br => {
                function.edges(block).iter().position(|edge| is_failure(function, edge.target))? == 1
            }
            _ => return None,
        };
        let cond = function[inst].arg(0);
        (function[cond].op == Opcode::Icmp).then_some(Self { block, inst, cond, passes_if })
    }

    pub(super) fn remove(self, function: &mut Function) {
        if function[self.inst].op == Opcode::Br {
            function.set_jump(self.block, function.edges(self.block)[usize::from(!self.passes_if)]);
        } else {
            function.retain_insts(self.block, |_, value| value != self.inst);
        }
    }
}

/// Whether a function without loops has a check, and so is worth analysing.
pub(super) fn has_checks(function: &Function) -> bool {
    function
        .blocks()
        .any(|block| function.insts(block).iter().any(|&inst| Check::at(function, block, inst).is_some()))
}

pub(super) fn settled(scev: &mut Scev<'_>, watch: &mut Watch<'_>) -> Vec<Check> {
    let (function, flow, mut settled) = (scev.function, scev.flow, Vec::new());
    for &block in flow.cfg.order() {
        let mut point = None;
        for &inst in function.insts(block) {
            let check = Check::at(function, block, inst);
            if let Some(check) = check
                && let here = *point.get_or_insert_with(|| scev.start_of(block))
                && scev.is_settled(check.cond, check.passes_if, here)
            {
                watch.remark(Outcome::Done, function.loc(inst), format_args!("this check never fails"));
                settled.push(check);
            } else if matches!(function[inst].op, Opcode::TrapIf | Opcode::Guard | Opcode::Assume) {
                let here = point.unwrap_or_else(|| scev.start_of(block));
                point = Some(scev.past(here, inst));
            }
        }
    }
    settled
}

/// Takes one walk of each block, however many of its checks go.
pub(super) fn remove(function: &mut Function, checks: Vec<Check>) {
    for group in checks.chunk_by(|a, b| a.block == b.block) {
        let (within, branch) =
            group.split_at(group.partition_point(|check| function[check.inst].op != Opcode::Br));
        let mut doomed = within.iter().map(|check| check.inst).peekable();
        function.retain_insts(group[0].block, |_, value| doomed.next_if_eq(&value).is_none());
        branch.iter().for_each(|branch| branch.remove(function));
    }
}

/// Guards, each with the sums that are all at least 0 exactly when it never fails.
pub(crate) struct Predicate(Vec<(Check, Vec<Sum>)>);

fn always_passes(survey: &mut Survey<'_>, shape: &Shape, guard: &Check, count: &Sum) -> Option<Vec<Sum>> {
    let (mut wanted, mut checks) = (Vec::new(), Vec::new());
    let passes =
        survey.scev.passes(guard.cond, true, shape, &mut wanted)?.filter(|passes| passes.is_exact)?;
    wanted.push(passes.last - count);
    wanted.into_iter().try_for_each(|sum| survey.assume(sum, shape, &mut checks))?;
    Some(checks)
}

impl Transform for Predicate {
    const RESHAPES: bool = false;

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        let Scev { function, flow, .. } = survey.scev;
        let guards = || shape.insts(function, flow).filter(|&(_, inst)| function[inst].op == Opcode::Guard);
        let code = guards()
            .next()
            .filter(|_| shape.may_stop)
            .map(|(_, guard)| function[guard].imm::<TrapCode>())
            .ok_or(NOTHING)?;
        // A guard may fail early only if the loop is sure to get to where it would have, or to fail alike before that.
        let is_harmless = |(_, inst): (Block, Value)| {
            goes_on(survey.aliases.program, function, inst)
                || function[inst].op == Opcode::Guard && function[inst].imm::<TrapCode>() == code
        };
        let is_sealed =
            shape.is_innermost && shape.exits.len() == 1 && shape.insts(function, flow).all(is_harmless);
        require(is_sealed, "guards stay in the loop, as it has another way to end")?;
        let count = survey
            .counted(shape)
            .filter(|counted| counted.1.is_exact)
            .ok_or("guards stay in the loop, as its count is unknown")?
            .1;
        let sure = guards().filter(|&(block, _)| flow.dominators.dominates(block, shape.latch));
        let guards = sure.filter_map(|(block, inst)| Check::at(function, block, inst));
        let plan: Vec<_> = guards
            .filter_map(|guard| Some((guard, always_passes(survey, shape, &guard, &count.passes)?)))
            .collect();
        require(!plan.is_empty(), NOTHING)?;
        Ok(Self(plan))
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        for (guard, checks) in self.0 {
            let holds = editor.all_hold(&checks);
            let code = editor.function[guard.inst].imm::<TrapCode>();
            let early = editor.emit(Inst::new(Opcode::Guard, Type::VOID, &[holds]).with_imm(code));
            editor.function.set_origin(early, editor.function.origin(guard.inst));
            guard.remove(editor.function);
        }
        editor.place_last(shape.preheader);
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "guards made once, before the loop: {}", self.0.len())
    }
}
