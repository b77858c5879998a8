//! The rules for leaving a function by a tail call, and for catching what leaves a callee by unwinding.

use super::ensure;
use super::types::Check;
use crate::{CallConv, FunctionAttrs, Opcode, Otherwise, Param, Passing, Result, SigId, Type, Value};

impl Check<'_> {
    /// Checks what a `try_call` needs beyond what any call does, given the rest of its block.
    pub(super) fn try_call(&self, value: Value, following: &[Value]) -> Result<()> {
        let is_idle = |value: &&Value| {
            self.function[**value].op == Opcode::Result || !self.function[**value].has_effect()
        };
        let next = following.iter().find(|value| !is_idle(value));
        ensure!(
            next.is_some_and(|&next| self.function[next].op == Opcode::Catch),
            "the next instruction with an effect isn't a `catch`"
        );
        ensure!(
            !self.module.call_attrs(self.function, value).contains(FunctionAttrs::RETURNS_TWICE),
            "a call that returns twice can't catch"
        );
        Ok(())
    }

    /// Checks a `catch`, given its block and the personality routine of any other.
    pub(super) fn catch(&self, block: &[Value], personality: &mut Option<Value>) -> Result<()> {
        ensure!(
            block.iter().any(|&value| self.function[value].op == Opcode::TryCall),
            "its block has no `try_call`"
        );
        let routine = self.function.as_symbol(self.operands[0]);
        ensure!(
            routine.is_some_and(|symbol| self.module[symbol].signature.is_some()),
            "`personality` isn't a declared function"
        );
        ensure!(
            *personality.get_or_insert(self.operands[0]) == self.operands[0],
            "a function has one personality routine, and another `catch` names a different one"
        );
        for (number, &ty) in (1..).zip(&self.operands[1..]) {
            let is_null = self.function.ty(ty) == Type::PTR && self.function.const_bits(ty) == Some(0);
            let is_fixed =
                self.function.as_symbol(ty).is_some_and(|symbol| !self.module[symbol].thread_local);
            ensure!(is_null || is_fixed, "type {number} is neither null nor a symbol with one address");
        }
        ensure!(
            self.operands.len() > 1 || self.inst.imm::<Otherwise>() != Otherwise::Pass,
            "it has no handler"
        );
        Ok(())
    }

    /// Checks that the callee of a `tail_call` can stand in for this function.
    pub(super) fn tail_call(&self) -> Result<()> {
        let [own, callee] = [self.function.signature, self.inst.imm::<SigId>()].map(|id| &self.module[id]);
        ensure!(own.conv == callee.conv, "the callee's convention isn't this function's");
        ensure!(own.conv != CallConv::PreserveAll, "a `preserve_all` function can't make a tail call");
        let crossing = |result: &Param| (result.ty, result.passing);
        ensure!(
            own.results.iter().map(crossing).eq(callee.results.iter().map(crossing)),
            "the callee's results aren't this function's"
        );
        ensure!(own.named_params.is_none() && callee.named_params.is_none(), "a tail call can't be variadic");
        let is_returned = |param: &Param| matches!(param.passing, Passing::AggregateResult(_));
        let is_in_frame = |param: &Param| is_returned(param) || callee.copied(param.passing).is_some();
        ensure!(
            !callee.params.iter().any(is_in_frame) && !own.params.iter().any(is_returned),
            "a tail call can't pass or return an aggregate by value"
        );
        let has_sret = |params: &[Param]| params.iter().any(|param| param.passing == Passing::Sret);
        ensure!(
            has_sret(&own.params) == has_sret(&callee.params),
            "only one of the two functions has an `sret`"
        );
        Ok(())
    }
}
