//! A `catch` becomes a `landing`, whose second edge leads to tests of what the personality routine chose.
//!
//! That routine gives a clause of the call's list: the number of a type, in one numbering for the whole function.

use rustc_hash::FxHashMap;
use windlass_ir::{Edge, Inst, IntCond, Mem, Opcode, Otherwise, Symbol, Type, Value};

use super::Legaliser;
use crate::{Area, Handlers};

/// The numbers that types and lists of clauses have been given.
#[derive(Default)]
pub(super) struct Numbering {
    types: FxHashMap<Option<Symbol>, i32>,
    lists: FxHashMap<Vec<i32>, u32>,
}

impl Legaliser<'_> {
    pub(super) fn lower_catch(&mut self, catch: Value) {
        let clauses = self.clauses(catch);
        let handlers = self.state.findings.handlers.get_or_insert_default();
        let list = *self.numbering.lists.entry(clauses.clone()).or_insert_with(|| {
            handlers.clauses.push(clauses.clone());
            handlers.clauses.len() as u32 - 1
        });
        let call = self.state.placed.iter().rfind(|&&value| self.function[value].op == Opcode::TryCall);
        self.state.findings.clauses.insert(*call.expect("nothing without an effect needs blocks"), list);

        let (returned, last) = (self.edge(0), self.edge(clauses.len()));
        let weight =
            self.state.original_edges[1..].iter().fold(0u32, |sum, edge| sum.saturating_add(edge.weight));
        let onward = |this: &mut Self, tests: usize| match tests {
            0 => last,
            _ => Edge { target: this.function.add_block(), ..Edge::default() },
        };
        let mut next = onward(self, clauses.len() - 1);
        self.branch(Opcode::Landing, &[], &[returned, Edge { weight, ..next }]);
        for (index, &clause) in clauses.iter().enumerate().take(clauses.len() - 1) {
            self.block = next.target;
            let area = self.area(Area::Clause, 0);
            let chosen = self.load(Type::I32, area, 0, Mem::PLAIN);
            let matches = self.compare_const(IntCond::Eq, chosen, clause as u128);
            next = onward(self, clauses.len() - 2 - index);
            let edges = [self.edge(index + 1), next].map(|edge| Edge { weight: 0, ..edge });
            self.branch(Opcode::Br, &[matches], &edges);
        }
    }

    /// One for each handler, up to any that takes everything.
    fn clauses(&mut self, catch: Value) -> Vec<i32> {
        let (function, numbering) = (&*self.function, &mut self.numbering);
        let (personality, types) = function.operands(catch).split_first().expect("it has been verified");
        let personality = function.as_symbol(*personality).unwrap_or_default();
        let handlers = self
            .state
            .findings
            .handlers
            .get_or_insert_with(|| Handlers { personality, ..Handlers::default() });
        let mut clauses = Vec::new();
        for ty in types.iter().map(|&ty| function.as_symbol(ty)) {
            clauses.push(*numbering.types.entry(ty).or_insert_with(|| {
                handlers.types.push(ty);
                handlers.types.len() as i32
            }));
            if ty.is_none() {
                return clauses;
            }
        }
        match function[catch].imm() {
            Otherwise::Pass => {}
            Otherwise::Cleanup => clauses.push(0),
            Otherwise::Forbidden => clauses.push(-1),
        }
        clauses
    }

    pub(super) fn exception(&mut self) -> Value {
        let area = self.area(Area::Caught, 0);
        self.place(Inst::new(Opcode::Load, Type::PTR, &[area]).with_imm(Mem::PLAIN))
    }
}
