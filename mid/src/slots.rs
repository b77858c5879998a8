//! Promotes stack slots to SSA values.
//!
//! A slot is promoted if its address is used only by lifetime markers and by plain loads and stores
//! of one width. One walk finds those slots. A second turns their accesses into those of variables,
//! for which [`SsaBuilder`] adds block parameters. Fresh memory holds any fixed bits, so zero will do.

use windlass_ir::ssa::{SsaBuilder, Substitution};
use windlass_ir::{
    Block, Function, FunctionAttrs, Inst, Mem, Module, Opcode, Slot, Table, Type, Value, Variable,
};

use crate::flow::Flow;

#[derive(Clone, Copy, PartialEq)]
enum Usage {
    /// At most lifetime markers name it.
    Unused,
    /// It is accessed as this type, and as others that convert to it by `bitcast`.
    Whole(Type),
    Escapes,
}

#[derive(Default)]
pub(crate) struct SlotsToSsa {
    usage: Table<Slot, Usage>,
    ssa: SsaBuilder,
    substitution: Substitution,
}

#[inline]
fn slot_of(function: &Function, address: Value) -> Option<Slot> {
    (function[address].op == Opcode::SlotAddr).then(|| function[address].imm())
}

/// Whether `bitcast` between these types does what storing one and loading the other does.
pub(crate) fn is_reinterpretable(a: Type, b: Type) -> bool {
    a == b || a.bits() == b.bits() && [a, b].iter().all(|ty| !ty.is_ptr() && !ty.is_vector())
}

impl SlotsToSsa {
    pub(crate) fn run(&mut self, module: &Module, function: &mut Function, flow: &mut Flow) {
        if function.slots.is_empty() || !self.classify(module, function) {
            return;
        }
        self.ssa.clear();
        self.substitution.clear();
        for usage in self.usage.iter() {
            self.ssa.variable(if let Usage::Whole(ty) = usage { *ty } else { Type::VOID });
        }
        flow.compute_dominators(function);
        let unreachable = function.blocks().filter(|&block| !flow.cfg.is_reachable(block));
        for block in flow.dominators.preorder().iter().copied().chain(unreachable) {
            function.retain_insts(block, |function, value| self.rewrite(function, block, value));
        }
        self.ssa.resolve(function, &flow.cfg, &flow.dominators, &mut self.substitution);
        self.substitution.apply(function);
    }

    /// Finds how each slot is used, and says whether any can be promoted.
    fn classify(&mut self, module: &Module, function: &Function) -> bool {
        self.usage.reset(function.slots.len(), Usage::Unused);
        for block in function.blocks() {
            for &value in function.insts(block) {
                let inst = &function[value];
                match inst.op {
                    Opcode::LifetimeStart | Opcode::LifetimeEnd => {}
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
        self.usage.iter().any(|&usage| usage != Usage::Escapes)
    }

    #[inline]
    fn escape(&mut self, function: &Function, values: &[Value]) {
        values
            .iter()
            .filter_map(|&value| slot_of(function, value))
            .for_each(|slot| self.usage[slot] = Usage::Escapes);
    }

    #[inline]
    fn access(&mut self, function: &Function, address: Value, ty: Type, mem: Mem) {
        let Some(slot) = slot_of(function, address) else { return };
        self.usage[slot] = match self.usage[slot] {
            Usage::Unused if mem.is_plain() && ty.bytes() <= function.slots[slot].size => Usage::Whole(ty),
            Usage::Whole(known) if mem.is_plain() && is_reinterpretable(known, ty) => Usage::Whole(known),
            _ => Usage::Escapes,
        };
    }

    /// Logs an access to a promoted slot, and says whether the instruction stays: one that converts
    /// between types becomes the `bitcast`.
    #[inline]
    fn rewrite(&mut self, function: &mut Function, block: Block, value: Value) -> bool {
        let inst = function[value];
        let address = match inst.op {
            Opcode::Load | Opcode::LifetimeStart | Opcode::LifetimeEnd => inst.arg(0),
            Opcode::Store => inst.arg(1),
            _ => return true,
        };
        let Some(slot) = slot_of(function, address) else { return true };
        let Usage::Whole(ty) = self.usage[slot] else { return self.usage[slot] == Usage::Escapes };
        let variable = Variable::from_u32(slot.as_u32());
        match inst.op {
            Opcode::Load if inst.ty == ty => {
                let held = self.ssa.get(block, variable, || value);
                self.substitution.replace(value, held);
            }
            Opcode::Load => {
                let held = self.ssa.get(block, variable, || function.add(Inst::new(Opcode::Param, ty, &[])));
                function[value] = Inst::new(Opcode::Bitcast, inst.ty, &[held]);
            }
            Opcode::Store if function.ty(inst.arg(0)) == ty => self.ssa.set(block, variable, inst.arg(0)),
            Opcode::Store => {
                function[value] = Inst::new(Opcode::Bitcast, ty, &[inst.arg(0)]);
                self.ssa.set(block, variable, value);
            }
            Opcode::LifetimeStart => self.ssa.set(block, variable, function.constant(ty, 0)),
            _ => {}
        }
        function[value].op == Opcode::Bitcast
    }
}
