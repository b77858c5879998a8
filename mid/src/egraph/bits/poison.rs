//! Whether a value may be poison.
//!
//! An instruction that works lane by lane and promises nothing makes no poison of its own. Flags are only ever
//! dropped from a node, so an answer stays true.

use windlass_ir::{Flags, Inst, Opcode, ParamAttrs, Value, eval};

use super::super::Walk;

/// How many levels of operands are looked at.
const DEPTH: u32 = 3;

pub(super) fn is_lanewise(inst: &Inst) -> bool {
    eval::covers(inst.op) && !matches!(inst.op, Opcode::Bitcast | Opcode::Splat)
}

impl Walk<'_> {
    /// Whether a lane of `value` may be poison, even though that lane of `sound` isn't.
    pub(in super::super) fn may_be_poison(&self, value: Value, sound: Option<Value>) -> bool {
        !self.is_defined(value, sound, DEPTH)
    }

    fn is_defined(&self, value: Value, sound: Option<Value>, depth: u32) -> bool {
        let inst = &self.function[value];
        matches!(inst.op, Opcode::Const | Opcode::SymbolAddr | Opcode::SlotAddr | Opcode::Freeze)
            || inst.flags().contains(Flags::FROZEN)
            || self.promises_about(value).is_some_and(|facts| facts.attrs.contains(ParamAttrs::NOUNDEF))
            || sound.is_some_and(|sound| self.would_poison(value, sound, DEPTH))
            || depth > 0
                && self.makes_no_poison(inst)
                && inst.args().iter().all(|&operand| self.is_defined(operand, sound, depth - 1))
    }

    fn makes_no_poison(&self, inst: &Inst) -> bool {
        let is_safe_shift = || {
            matches!(inst.op, Opcode::Shl | Opcode::Lshr | Opcode::Ashr)
                && self.may_be_set(inst.arg(1)) < inst.ty.lane_bits().into()
        };
        is_lanewise(inst) && (inst.flags().is_empty() || inst.flags() == Flags::INRANGE && is_safe_shift())
    }

    /// Whether poison in `part` spreads to `whole`.
    fn would_poison(&self, part: Value, whole: Value, depth: u32) -> bool {
        let inst = &self.function[whole];
        part == whole
            || depth > 0
                && is_lanewise(inst)
                && !matches!(inst.op, Opcode::Select | Opcode::SelectBranchless | Opcode::Freeze)
                && inst.args().iter().any(|&operand| self.would_poison(part, operand, depth - 1))
    }
}
