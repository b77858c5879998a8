//! What a loop's counters and addresses cost in each iteration, in instructions and in registers.

use std::ops::Add;

use rustc_hash::FxHashSet;
use windlass_ir::{Block, Opcode, TargetCosts, Value};

use super::uses::{Family, Role};
use super::{Counter, Formula};
use crate::egraph::latency;
use crate::loops::Shape;
use crate::loops::hoist::SCRATCH;
use crate::scev::{Scev, Sum};

/// In instructions: what an index adds to an access, a register while there are some, and one past the last.
const INDEX: f32 = 0.2;
const REGISTER: f32 = 0.15;
const SPILL: f32 = 1.0;
/// The greatest offset that an access is taken to have room for.
const MAX_OFFSET: u128 = 1 << 24;

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub(super) work: f32,
    pub(super) registers: u32,
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { work: self.work + other.work, registers: self.registers + other.registers }
    }
}

pub(super) struct Model<'a, 's> {
    pub(super) scev: &'a Scev<'s>,
    pub(super) shape: &'a Shape,
    pub(super) target: TargetCosts,
    /// How many registers the loop's other values take.
    pub(super) others: u32,
    pub(super) calls_often: bool,
}

/// Whether an operand takes a register.
fn is_variable(sum: &Sum) -> u32 {
    sum.as_constant().is_none().into()
}

impl Model<'_, '_> {
    pub(super) fn total(&self, cost: Cost) -> f32 {
        let all =
            if self.calls_often { self.target.preserved_registers } else { self.target.registers - SCRATCH };
        let spilled = cost.registers.saturating_sub(all.saturating_sub(self.others));
        cost.work + REGISTER * cost.registers as f32 + SPILL * spilled as f32
    }

    /// How often a block runs in one iteration.
    fn share(&self, block: Block) -> f32 {
        let frequencies = &self.scev.flow.frequencies;
        frequencies.block(block) / frequencies.block(self.shape.header)
    }

    pub(super) fn counter(&self, counter: &Counter) -> Cost {
        Cost { work: 1.0, registers: 1 + is_variable(&counter.affine.step) }
    }

    /// A step often sets the flags for a test against 0.
    pub(super) fn test(&self, end: &Sum) -> Cost {
        Cost { work: if end.is_zero() { 0.5 } else { 1.0 }, registers: is_variable(end) }
    }

    fn scales(&self, ratio: Option<i128>, bytes: u32) -> bool {
        ratio
            .and_then(|ratio| u32::try_from(ratio).ok())
            .is_some_and(|scale| self.target.scales_index(scale, bytes))
    }

    pub(super) fn family(&self, family: &Family, counter: &Counter, formula: &Formula) -> Cost {
        let (ratio, rest) = (formula.ratio.as_constant(), formula.rest.without_offset());
        let is_indexed = family.base.is_some() && (counter.base.is_none() || !rest.is_zero());
        let scaling = match ratio {
            Some(1) => 0.0,
            Some(ratio) if ratio.unsigned_abs().is_power_of_two() => 1.0,
            _ => 2.0,
        };
        // What the uses share is computed once, as often as the commonest of those that need it.
        let (mut work, mut scaled, mut summed, mut is_used, mut seen) = (0.0, 0f32, 0f32, false, Vec::new());
        for used in &family.uses {
            let (share, offset) = (self.share(used.block), used.offset + formula.rest.offset());
            let offset =
                offset - used.role.lag(family.affine.step.as_constant().filter(|_| ratio == Some(1)));
            match used.role {
                Role::Leaves(..) => continue,
                Role::Address(bytes) if offset.unsigned_abs() <= MAX_OFFSET => {
                    if is_indexed && offset != 0 && !self.target.has_indexed_offsets {
                        summed = summed.max(share);
                    } else if is_indexed {
                        work += INDEX * share;
                    }
                    scaled = if self.scales(ratio, bytes) { scaled } else { scaled.max(share) };
                }
                _ if seen.contains(&offset) => {}
                _ => {
                    seen.push(offset);
                    work += if offset == 0 { 0.0 } else { share };
                    (scaled, summed) =
                        (scaled.max(share), if rest.is_zero() { summed } else { summed.max(share) });
                }
            }
            is_used = true;
        }
        let registers = u32::from(is_used) * (is_variable(&rest) + is_variable(&formula.ratio));
        Cost { work: work + scaled * scaling + summed, registers }
    }

    /// The cost of the same uses as the loop is now, and of some other values.
    pub(super) fn present(&self, families: &[Family], others: Vec<Value>) -> Cost {
        let mut tally =
            Tally { model: self, seen: FxHashSet::default(), cost: Cost::default(), stack: others };
        for used in families.iter().flat_map(|family| &family.uses) {
            match used.role {
                Role::Address(bytes) => tally.address(used.value, bytes, self.share(used.block)),
                _ => tally.stack.push(used.value),
            }
        }
        while let Some(value) = tally.stack.pop() {
            tally.compute(value);
        }
        tally.cost
    }
}

struct Tally<'m, 'a, 's> {
    model: &'m Model<'a, 's>,
    seen: FxHashSet<Value>,
    cost: Cost,
    stack: Vec<Value>,
}

impl Tally<'_, '_, '_> {
    /// Leaves out what an access does for itself.
    fn address(&mut self, mut address: Value, bytes: u32, share: f32) {
        let (model, function) = (self.model, self.model.scev.function);
        let is_sum = |value: Value| function[value].op == Opcode::Ptradd && self.is_inside(value);
        let has_offset = is_sum(address) && function[function[address].arg(1)].op == Opcode::Const;
        if has_offset {
            address = function[address].arg(0);
        }
        if !is_sum(address) || has_offset && !model.target.has_indexed_offsets {
            return self.stack.push(address);
        }
        let (base, index) = (function[address].arg(0), function[address].arg(1));
        let amount = (function[index].op == Opcode::Shl)
            .then(|| function.const_bits(function[index].arg(1)))
            .flatten();
        let is_scaled = model.scales(amount.map(|amount| 1 << (amount % 64)), bytes);
        self.stack.extend([base, if is_scaled { function[index].arg(0) } else { index }]);
        self.cost.work += INDEX * share;
    }

    fn is_inside(&self, value: Value) -> bool {
        let Model { scev, shape, .. } = self.model;
        scev.flow.loops.contains(shape.this, scev.nest.home(value))
    }

    fn compute(&mut self, value: Value) {
        let (Model { scev, shape, .. }, inst) = (self.model, &self.model.scev.function[value]);
        if inst.op == Opcode::Const || !self.seen.insert(value) {
            return;
        }
        if !self.is_inside(value) {
            self.cost.registers += 1;
        } else if inst.op == Opcode::Param && scev.nest.home(value) == shape.header {
            self.cost.registers += 1;
            self.stack.push(shape.arguments(scev.function, value).1);
        } else {
            self.cost.work += latency(inst).min(2) as f32 * self.model.share(scev.nest.home(value));
            self.stack.extend(inst.args());
        }
    }
}
