//! Variables, which spare a front end from building SSA form itself.

use super::FunctionBuilder;
use crate::ssa::{SsaBuilder, Substitution};
use crate::{Function, Inst, Opcode, Result, Type, Value, Variable, Verifier, limits};

/// The variables of one function, and the memory for resolving them.
#[derive(Default)]
pub(super) struct Variables {
    pub(super) ssa: SsaBuilder,
    substitution: Substitution,
}

impl Variables {
    pub(super) fn resolve(&mut self, function: &mut Function, analysed: &Verifier) -> Result<()> {
        if self.ssa.has_stand_ins() {
            self.substitution.clear();
            let (most, Verifier { cfg, dominators, .. }) = (limits::BLOCK_ARGUMENTS, analysed);
            if !self.ssa.resolve_within(most, function, cfg, dominators, &mut self.substitution) {
                return Err(limits::exceeded(most, "block arguments"));
            }
            self.substitution.apply(function);
        }
        Ok(())
    }
}

/// Variables. Block parameters for them are added when the builder finishes, so blocks and edges can
/// be made in any order.
impl FunctionBuilder<'_> {
    /// Adds a variable, which reads as zero until it is set.
    pub fn variable(&mut self, ty: Type) -> Variable {
        if ty == Type::VOID {
            self.misuse("variable", "a variable can't be void".to_owned());
        }
        self.state.variables.ssa.variable(ty)
    }

    /// Gives a variable a value.
    #[inline]
    pub fn set(&mut self, variable: Variable, value: Value) {
        match self.state.variables.ssa.type_of(variable) {
            Some(ty) if ty == self.type_of(value) && !self.is_terminated() => {
                self.state.variables.ssa.set(self.current, variable, value);
                self.note_value(variable, value);
            }
            ty => self.bad_assignment(variable, ty, value),
        }
    }

    #[cold]
    fn bad_assignment(&mut self, variable: Variable, ty: Option<Type>, value: Value) {
        let cause = match ty {
            None => format!("{variable} is from another function"),
            Some(_) if self.is_terminated() => "the block already has its terminator".to_owned(),
            Some(ty) => format!("the value is {}, but {variable} is {ty}", self.type_of(value)),
        };
        self.misuse("set", cause);
    }

    /// The value of a variable at the end of the current block, as far as that is built.
    #[inline]
    pub fn get(&mut self, variable: Variable) -> Value {
        let Some(ty) = self.state.variables.ssa.type_of(variable) else {
            return self.misuse("get", format!("{variable} is from another function"));
        };
        let function = &mut self.state.function;
        let stand_in = || function.add(Inst::new(Opcode::Param, ty, &[]));
        let value = self.state.variables.ssa.get(self.current, variable, stand_in);
        self.note_value(variable, value);
        value
    }
}
