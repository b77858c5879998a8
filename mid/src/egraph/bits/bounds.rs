//! Unsigned limits on a value, and what signatures promise of it. Poison is within any limits.

use windlass_ir::{Block, Facts, Linkage, Opcode, ParamAttrs, SigId, Symbol, Value};

use super::super::Walk;

/// How many of a function's parameters have their promises looked up.
const MAX_PARAMS: usize = 32;

impl Walk<'_> {
    /// What is promised of a parameter of the function, or of the first result of a call.
    #[inline]
    pub(super) fn promises_about(&self, value: Value) -> Option<&Facts> {
        let inst = &self.function[value];
        let declared = match inst.op {
            Opcode::Call => self.module[inst.imm::<SigId>()].results.first(),
            Opcode::Param if self.graph.nodes[value].home == Block::ENTRY => {
                let mut params = self.function.params(Block::ENTRY).iter().take(MAX_PARAMS);
                self.module[self.function.signature].params.get(params.position(|&param| param == value)?)
            }
            _ => None,
        };
        declared.map(|declared| &declared.facts)
    }

    /// The least and the greatest value that a signature allows.
    fn promised_range(&self, value: Value) -> (u128, u128) {
        let mask = self.function.ty(value).mask();
        match self.promises_about(value) {
            Some(&Facts { range: Some((from, to)), .. }) if from & mask <= to.wrapping_sub(1) & mask => {
                (from & mask, to.wrapping_sub(1) & mask)
            }
            Some(facts) => (facts.attrs.contains(ParamAttrs::NONNULL).into(), mask),
            None => (0, mask),
        }
    }

    /// The bits that a signature allows to be set.
    pub(in super::super) fn promised_bits(&self, value: Value) -> u128 {
        u128::MAX.unbounded_shr(self.promised_range(value).1.leading_zeros())
    }

    /// A number that no lane of `value` is below.
    #[inline]
    pub(in super::super) fn least(&self, value: Value) -> u128 {
        let inst = &self.function[value];
        match inst.op {
            Opcode::Call | Opcode::Param => self.promised_range(value).0,
            Opcode::Or | Opcode::Umax => self.function.const_bits(inst.arg(1)).unwrap_or(0),
            Opcode::SymbolAddr => (self.module[inst.imm::<Symbol>()].linkage != Linkage::Weak).into(),
            _ => 0,
        }
    }

    /// A number that no lane of `value` is above.
    pub(in super::super) fn greatest(&self, value: Value) -> u128 {
        let inst = &self.function[value];
        let limit = match inst.op {
            Opcode::Call | Opcode::Param => self.promised_range(value).1,
            Opcode::Umin | Opcode::Urem => self.may_be_set(inst.arg(1)),
            _ => u128::MAX,
        };
        limit.min(self.may_be_set(value))
    }
}
