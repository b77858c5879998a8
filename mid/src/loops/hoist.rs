//! Moves what doesn't change in a loop to its preheader, from the innermost loops out.
//!
//! An instruction may go if its operands may, and it is safe to run early or sure to run anyway. A load must also be
//! spared by every write in the loop. One that can trap must have nothing visible before it, so that the trap still
//! sees the same memory. What is hoisted takes a register for the whole loop, so cheap instructions go only while
//! some are left, or when a dear one needs them.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_ir::{Effect, Function, Mem, MemoryEffects, Opcode, SigId, TargetCosts, Type, Value};

use super::effects::{Effects, Opening, is_visible, readable};
use super::{Nest, Shape};
use crate::Outcome;
use crate::alias::{Aliases, Location};
use crate::egraph::{is_absorbed, latency};
use crate::flow::Flow;
use crate::pipeline::Job;

/// How many registers are left for the values that live within an iteration.
pub(super) const SCRATCH: u32 = 3;
/// How many times more often than the preheader an instruction must run to be worth moving.
const MIN_GAIN: f32 = 1.5;

pub(super) fn run(job: &mut Job<'_, '_>, aliases: Aliases<'_>, nest: &mut Nest) -> usize {
    let mut total = FxHashSet::default();
    for shape in nest.shapes().cloned().collect::<Vec<_>>() {
        let effects = OnceCell::new();
        let walk = Walk { aliases, function: job.function, flow: job.flow, nest, shape: &shape, effects };
        let (moved, loc) = (walk.choose(job.around.costs), shape.loc(job.function));
        if moved.is_empty() {
            continue;
        }
        moved.iter().for_each(|&value| nest.set_home(value, shape.preheader));
        for &block in shape.blocks(job.flow) {
            job.function.retain_insts(block, |_, value| nest.home(value) == block);
        }
        let (jump, before) =
            job.function.insts(shape.preheader).split_last().expect("a block has a terminator");
        job.function.set_insts(shape.preheader, &[before, &moved, &[*jump]].concat());
        job.watch.remark(
            Outcome::Done,
            loc,
            format_args!("instructions moved out of the loop: {}", moved.len()),
        );
        total.extend(moved);
    }
    total.len()
}

struct Walk<'a> {
    aliases: Aliases<'a>,
    function: &'a Function,
    flow: &'a Flow,
    nest: &'a Nest,
    shape: &'a Shape,
    /// Most loops have no load or call that gets as far as asking.
    effects: OnceCell<Effects>,
}

fn bank(ty: Type) -> usize {
    usize::from(ty.is_float() || ty.is_vector())
}

impl Walk<'_> {
    fn effects(&self) -> &Effects {
        let find = || Effects::of(self.aliases.program, self.function, (self.flow, self.nest), self.shape);
        self.effects.get_or_init(find)
    }

    fn is_outside(&self, value: Value) -> bool {
        !self.flow.loops.contains(self.shape.this, self.nest.home(value))
    }

    /// The instructions to move, in order.
    fn choose(&self, costs: TargetCosts) -> Vec<Value> {
        let (function, flow, shape) = (self.function, self.flow, self.shape);
        // Each instruction that can go, and whether it does.
        let (mut movable, mut order) = (FxHashMap::<Value, bool>::default(), Vec::new());
        let (mut opening, mut room) = (Opening::START, None);
        for &block in shape.blocks(flow) {
            opening.enter(flow, shape, block);
            let is_hot = flow.frequencies.block(block) >= MIN_GAIN * flow.frequencies.block(shape.preheader);
            for &value in function.insts(block) {
                let is_ready = |&operand: &Value| self.is_outside(operand) || movable.contains_key(&operand);
                let may_go = function.operands(value).iter().all(is_ready) && self.is_safe(value, &opening);
                let goes = may_go && is_hot && self.is_worth_a_register(value, &mut room, costs);
                if goes || may_go && function[value].is_pure() {
                    movable.insert(*order.push_mut(value), goes);
                } else {
                    opening.pass(self.aliases.program, function, shape, value);
                }
            }
        }
        for &value in order.iter().rev() {
            for operand in if movable[&value] { function.operands(value) } else { &[] } {
                movable.entry(*operand).and_modify(|goes| *goes = true);
            }
        }
        order.retain(|value| movable[value]);
        order
    }

    fn is_safe(&self, value: Value, opening: &Opening) -> bool {
        let (function, inst, program) = (self.function, &self.function[value], self.aliases.program);
        let may_run = opening.is_sure && (opening.is_quiet || !is_visible(program, function, value));
        match inst.op {
            _ if inst.is_pure() => true,
            Opcode::Load => {
                inst.imm::<Mem>().is_plain()
                    && (opening.is_sure || self.is_readable(value))
                    && self.effects().spares(self.aliases, function, value, true)
            }
            Opcode::Call => {
                let promises = program.promises(function, value);
                let is_written = || {
                    self.effects().writes_anything
                        || self.effects().accesses.iter().any(|access| access.writes)
                };
                may_run
                    && !promises.may_write()
                    && (promises.memory == MemoryEffects::empty() || !is_written())
                    && program.module[inst.imm::<SigId>()].results.len() == 1
                    && !crate::alias::allocates(program.module, function, value)
            }
            Opcode::TrapIf => may_run,
            // It may fail before earlier effects, but only if it is sure to be reached.
            Opcode::Guard => opening.is_sure,
            op => op.effect() == Effect::Partial && may_run,
        }
    }

    /// Whether a load is of data, or of what a parameter promises to be there.
    fn is_readable(&self, load: Value) -> bool {
        let (function, program) = (self.function, self.aliases.program);
        let Location { base, offset, size, .. } = Location::accessed(function, load);
        let extent = readable(program, function, self.nest, base);
        let (align, end) =
            (function[load].imm::<Mem>().align(), offset.checked_add(size.unwrap_or(0).into()));
        extent.is_some_and(|(bytes, known)| {
            known >= align && offset.is_multiple_of(align.into()) && end.is_some_and(|end| end <= bytes)
        })
    }

    fn is_worth_a_register(&self, value: Value, room: &mut Option<[u32; 2]>, costs: TargetCosts) -> bool {
        let inst = &self.function[value];
        if inst.is_pure() && is_absorbed(self.function, inst) {
            return false;
        }
        // A load that is spilled costs what it did, and the loop's bounds may depend on it.
        let is_cheap =
            if inst.op == Opcode::Load { self.shape.has_calls } else { inst.is_pure() && latency(inst) <= 1 };
        let left = &mut room.get_or_insert_with(|| self.free_registers(costs))[bank(inst.ty)];
        let has_room = *left > 0;
        *left = left.saturating_sub(u32::from(inst.ty != Type::VOID));
        has_room || !is_cheap
    }

    /// How many of each bank aren't taken by what the loop carries and what it uses from outside.
    fn free_registers(&self, costs: TargetCosts) -> [u32; 2] {
        let function = self.function;
        let used = self.shape.insts(function, self.flow).flat_map(|(_, value)| function.operands(value));
        let held = used.filter(|&&value| self.is_outside(value) && !function[value].is_constant());
        let mut free = match self.shape.calls_often(function, self.flow) {
            true => [costs.preserved_registers, 0],
            false => [costs.registers - SCRATCH, costs.vector_registers - SCRATCH],
        };
        for &value in held.chain(function.params(self.shape.header)).collect::<FxHashSet<_>>() {
            free[bank(function.ty(value))] = free[bank(function.ty(value))].saturating_sub(1);
        }
        free
    }
}
