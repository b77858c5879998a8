//! Calls: one that writes nothing is numbered like an operation, with memory as a further operand.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use windlass_ir::{FunctionAttrs, MemoryEffects, SigId, Type, Value};

use super::cache::Cache;
use super::memory::Version;
use super::{Walk, cost};
use crate::alias::{Location, allocates};

/// The calls that may stand for later ones, each with the memory that it saw.
#[derive(Default)]
pub(super) struct Calls {
    made: Vec<(Value, Version)>,
    /// It is sized when the first call is made.
    by_operands: Cache,
}

impl Calls {
    pub(super) fn clear(&mut self) {
        self.made.clear();
    }
}

impl Walk<'_> {
    pub(super) fn visit_call(&mut self, call: Value) -> Value {
        let promises = self.aliases.program.promises(self.function, call);
        let only_reads = !promises.may_write() && !promises.attrs.contains(FunctionAttrs::STRICTFP);
        if only_reads && let Some(earlier) = self.number_call(call, promises.memory) {
            return earlier;
        }
        self.keep(call, !(only_reads && promises.returns()));
        self.note_writes(call);
        self.here.clock = self.here.clock.saturating_add(cost::CALL_TICKS);
        call
    }

    /// An earlier call has returned, so the same one would again, even if that isn't promised.
    fn number_call(&mut self, call: Value, reads: MemoryEffects) -> Option<Value> {
        let (function, calls) = (&*self.function, &mut self.graph.calls);
        let key = |call: Value| (function[call].imm::<SigId>(), function.operands(call));
        if self.module[key(call).0].results.len() != 1
            || self.strict_floats
            || allocates(self.module, function, call)
        {
            return None;
        } else if calls.made.is_empty() {
            calls.by_operands.reset(function.value_count() / 8);
        }
        let is_same = |entry| key(calls.made[entry as usize].0) == key(call);
        let (slot, found) = calls.by_operands.find(FxBuildHasher.hash_one(key(call)), is_same);
        let pointers =
            function.operands(call)[1..].iter().filter(|&&arg| function.ty(arg).lane() == Type::PTR);
        let is_read = |written: &Location| {
            let overlaps =
                |&arg| self.aliases.may_overlap(function, written, &Location::anywhere_in(function, arg));
            reads.contains(MemoryEffects::READ_OTHER) || pointers.clone().any(overlaps)
        };
        if let Some((earlier, then)) = found.map(|entry| calls.made[entry as usize])
            && self.flow.dominators.dominates(self.graph.nodes[earlier].home, self.block)
            && (reads.is_empty() || self.graph.memory.is_unchanged(then, self.here.memory, is_read))
        {
            return Some(earlier);
        }
        calls.by_operands.set(slot, calls.made.len() as u32);
        calls.made.push((call, self.here.memory));
        None
    }
}
