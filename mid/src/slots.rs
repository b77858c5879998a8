//! Promotes stack slots to SSA values.
//!
//! A slot is promoted if its address, and constant offsets from it, are used only by lifetime markers
//! and by plain loads and stores that divide it into a few fields. One walk finds those slots. A
//! second turns their accesses into those of a variable for each field, for which [`SsaBuilder`] adds
//! block parameters. Fresh memory holds any fixed bits, so zero will do.
//!
//! Fields times edges block arguments could be needed. Where that is past a budget, a rehearsal of
//! the second walk finds the slots that the budget has no room for, and those stay in memory.

use windlass_ir::ssa::{SsaBuilder, Substitution};
use windlass_ir::{
    Block, Function, FunctionAttrs, Inst, Mem, Module, Opcode, Slot, Table, Type, Value, Variable,
};

use crate::Preserved;
use crate::flow::Flow;
use crate::pipeline::Job;

/// The most fields that a promoted slot has.
pub(crate) const MAX_FIELDS: usize = 16;
/// The most `ptradd`s between a promoted slot and an access.
const MAX_OFFSETS: usize = 4;
/// The block arguments that may be added to any function, and how many more for each instruction.
const BUDGET: (usize, usize) = (1 << 20, 16);

#[derive(Clone, Copy, Default)]
struct Usage {
    escapes: bool,
    is_used: bool,
    latest: Option<Variable>,
}

/// Part of a slot that is accessed as one type, and as others that convert to it by `bitcast`.
#[derive(Clone, Copy)]
struct Field {
    slot: Slot,
    offset: u64,
    ty: Type,
    /// The field of the same slot that was found before this one.
    previous: Option<Variable>,
}

#[derive(Default)]
pub(crate) struct SlotsToSsa {
    usage: Table<Slot, Usage>,
    fields: Table<Variable, Field>,
    ssa: SsaBuilder,
    substitution: Substitution,
}

/// The slot that `address` is a constant offset into, and that offset.
#[inline]
pub(crate) fn place_of(function: &Function, mut address: Value) -> Option<(Slot, u64)> {
    let mut offset = 0u64;
    for _ in 0..=MAX_OFFSETS {
        let inst = &function[address];
        match inst.op {
            Opcode::SlotAddr => return Some((inst.imm(), offset)),
            Opcode::Ptradd => offset = offset.wrapping_add(function.const_bits(inst.arg(1))? as u64),
            _ => break,
        }
        address = inst.arg(0);
    }
    None
}

fn fields_from(fields: &Table<Variable, Field>, latest: Option<Variable>) -> impl Iterator<Item = Variable> {
    std::iter::successors(latest, |&variable| fields[variable].previous)
}

/// Whether `bitcast` between these types does what storing one and loading the other does.
pub(crate) fn is_reinterpretable(a: Type, b: Type) -> bool {
    a == b || a.bits() == b.bits() && [a, b].iter().all(|ty| !ty.is_ptr() && !ty.is_vector())
}

impl SlotsToSsa {
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        let (function, flow) = (&mut *job.function, &mut *job.flow);
        if function.slots.is_empty() || !self.classify(job.program.module, function) {
            return Preserved::All;
        }
        flow.need_dominators(function);
        if self.fields.len() * function.edge_count() > BUDGET.0 {
            self.keep_to_budget(function, flow);
        }
        self.start_log();
        self.substitution.clear();
        for &block in flow.dominators.preorder() {
            function.retain_insts(block, |function, value| self.rewrite(function, block, value));
        }
        for block in function.blocks().filter(|&block| !flow.cfg.is_reachable(block)) {
            function.retain_insts(block, |function, value| self.discard(function, value));
        }
        self.ssa.resolve(function, &flow.cfg, &flow.dominators, &mut self.substitution);
        self.substitution.apply(function);
        Preserved::ControlFlow
    }

    fn start_log(&mut self) {
        self.ssa.clear();
        for field in self.fields.iter() {
            self.ssa.variable(field.ty);
        }
    }

    fn keep_to_budget(&mut self, function: &Function, flow: &Flow) {
        self.start_log();
        for &block in flow.dominators.preorder() {
            for &value in function.insts(block) {
                let Some((slot, offset)) = self.promoted_place(function, value) else { continue };
                for variable in fields_from(&self.fields, self.usage[slot].latest) {
                    match (function[value].op, self.fields[variable].offset == offset) {
                        (Opcode::Load, true) => _ = self.ssa.get(block, variable, || value),
                        (Opcode::Store, true) | (Opcode::LifetimeStart, _) => {
                            self.ssa.set(block, variable, value)
                        }
                        _ => {}
                    }
                }
            }
        }
        let budget = BUDGET.0 + BUDGET.1 * function.inst_count();
        let leave_in_memory = |variable| self.usage[self.fields[variable].slot].escapes = true;
        self.ssa.over_budget(budget, function, &flow.cfg, &flow.dominators, leave_in_memory);
    }

    /// Finds how each slot is used, and says whether any can be promoted.
    fn classify(&mut self, module: &Module, function: &Function) -> bool {
        self.usage.reset(function.slots.len(), Usage::default());
        self.fields.clear();
        for block in function.blocks() {
            for &value in function.insts(block) {
                let inst = &function[value];
                match inst.op {
                    Opcode::LifetimeStart | Opcode::LifetimeEnd => {
                        self.usage[function[inst.arg(0)].imm()].is_used = true
                    }
                    Opcode::Ptradd if place_of(function, value).is_some() => {}
                    // A frozen load is left for `split-slots`.
                    Opcode::Load if !inst.flags().is_empty() => self.escape(function, inst.args()),
                    Opcode::Load => self.access(function, inst.arg(0), inst.ty, inst.imm()),
                    Opcode::Store => {
                        self.escape(function, &[inst.arg(0)]);
                        self.access(function, inst.arg(1), function.ty(inst.arg(0)), inst.imm());
                    }
                    // A second return sees what memory holds by then, along no edge of the graph.
                    Opcode::Call
                        if module.call_promises(function, value).0.contains(FunctionAttrs::RETURNS_TWICE) =>
                    {
                        return false;
                    }
                    _ => self.escape(function, function.operands(value)),
                }
            }
            function.edges(block).iter().for_each(|edge| self.escape(function, function.list(edge.args)));
        }
        self.usage.iter().any(|usage| !usage.escapes && usage.is_used)
    }

    #[inline]
    fn escape(&mut self, function: &Function, values: &[Value]) {
        values
            .iter()
            .filter_map(|&value| place_of(function, value))
            .for_each(|(slot, _)| self.usage[slot].escapes = true);
    }

    #[inline]
    fn access(&mut self, function: &Function, address: Value, ty: Type, mem: Mem) {
        if let Some((slot, offset)) = place_of(function, address).filter(|place| !self.usage[place.0].escapes)
        {
            self.usage[slot].is_used = true;
            let is_inside = offset.saturating_add(ty.bytes().into()) <= function.slots[slot].size.into();
            self.usage[slot].escapes = !(mem.is_plain() && is_inside && self.claim_field(slot, offset, ty));
        }
    }

    /// Finds or adds the field for an access, unless it overlaps a different one or there are too many.
    fn claim_field(&mut self, slot: Slot, offset: u64, ty: Type) -> bool {
        let previous = self.usage[slot].latest;
        for (count, field) in
            (1..).zip(fields_from(&self.fields, previous).map(|variable| self.fields[variable]))
        {
            if field.offset < offset + u64::from(ty.bytes())
                && offset < field.offset + u64::from(field.ty.bytes())
            {
                return field.offset == offset && is_reinterpretable(field.ty, ty);
            } else if count == MAX_FIELDS {
                return false;
            }
        }
        self.usage[slot].latest = Some(self.fields.add(Field { slot, offset, ty, previous }));
        true
    }

    /// The place in a promoted slot that an instruction accesses or points to.
    #[inline]
    fn promoted_place(&self, function: &Function, value: Value) -> Option<(Slot, u64)> {
        let inst = &function[value];
        let address = match inst.op {
            Opcode::Load | Opcode::LifetimeStart | Opcode::LifetimeEnd => inst.arg(0),
            Opcode::Store => inst.arg(1),
            Opcode::Ptradd => value,
            _ => return None,
        };
        place_of(function, address).filter(|place| !self.usage[place.0].escapes)
    }

    /// As `rewrite`, for code that never runs. There a use may precede its definition, so loads give zero.
    fn discard(&mut self, function: &mut Function, value: Value) -> bool {
        let is_promoted = self.promoted_place(function, value).is_some();
        if is_promoted && function[value].op == Opcode::Load {
            let zero = function.constant(function.ty(value), 0);
            self.substitution.replace(value, zero);
        }
        !is_promoted
    }

    /// Logs what an instruction does to a promoted slot, and says whether it stays.
    #[inline]
    fn rewrite(&mut self, function: &mut Function, block: Block, value: Value) -> bool {
        let inst = function[value];
        let Some((slot, offset)) = self.promoted_place(function, value) else { return true };
        let mut variables = fields_from(&self.fields, self.usage[slot].latest);
        if inst.op == Opcode::LifetimeStart {
            variables.for_each(|variable| {
                self.ssa.set(block, variable, function.constant(self.fields[variable].ty, 0))
            });
            return false;
        }
        let field = variables.find(|&variable| self.fields[variable].offset == offset);
        drop(variables);
        matches!(inst.op, Opcode::Load | Opcode::Store)
            && field.is_some_and(|variable| self.rewrite_access(function, block, value, variable))
    }

    /// An access that converts between types stays, as the `bitcast`.
    #[inline]
    fn rewrite_access(
        &mut self,
        function: &mut Function,
        block: Block,
        value: Value,
        variable: Variable,
    ) -> bool {
        let (inst, ty) = (function[value], self.fields[variable].ty);
        match inst.op {
            Opcode::Load if inst.ty == ty => {
                let held = self.ssa.get(block, variable, || value);
                self.substitution.replace(value, held);
            }
            Opcode::Load => {
                let held = self.ssa.get(block, variable, || function.add(Inst::new(Opcode::Param, ty, &[])));
                function[value] = Inst::new(Opcode::Bitcast, inst.ty, &[held]);
            }
            _ if function.ty(inst.arg(0)) == ty => self.ssa.set(block, variable, inst.arg(0)),
            _ => {
                function[value] = Inst::new(Opcode::Bitcast, ty, &[inst.arg(0)]);
                self.ssa.set(block, variable, value);
            }
        }
        function[value].op == Opcode::Bitcast
    }
}
