//! Restores SSA form after edges have been led past blocks, or to copies of them, whose values are used further on.
//!
//! Each such value becomes a variable. Its own block sets it, and so does each new block that
//! stands in for that; every use in another block reads it.

use windlass_ir::analysis::Cfg;
use windlass_ir::ssa::{SsaBuilder, Substitution};
use windlass_ir::{Block, Edge, EntityRef, Function, Inst, Opcode, Span, Table, Type, Value, Variable};

use crate::flow::Flow;

/// How many variables any function may have, and the most variables times blocks past that.
const LEAST_VARIABLES: usize = 128;
const MAX_WORK: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Definition {
    block: Block,
    is_used_elsewhere: bool,
    variable: Option<Variable>,
}

impl Definition {
    const UNSEEN: Self = Self { block: Block::NONE, is_used_elsewhere: false, variable: None };
}

#[derive(Default)]
pub(crate) struct Repair {
    /// Empty until it is first asked about.
    definitions: Table<Value, Definition>,
    /// The values that have become variables.
    bypassed: Vec<Value>,
    /// What the new blocks assign.
    assignments: Vec<(Block, Variable, Value)>,
    /// The value that each read which needs a stand-in is of. The stand-ins are added in this order.
    stand_ins: Vec<Value>,
    ssa: SsaBuilder,
}

impl Repair {
    pub(crate) fn clear(&mut self) {
        self.definitions.clear();
        self.bypassed.clear();
        self.assignments.clear();
        self.ssa.clear();
    }

    /// Whether more values may become variables. Resolving one can take a walk of the whole function.
    pub(crate) fn has_room(&self, function: &Function) -> bool {
        self.bypassed.len() < LEAST_VARIABLES.max(MAX_WORK / function.block_count())
    }

    pub(crate) fn is_used_elsewhere(&mut self, function: &Function, cfg: &Cfg, value: Value) -> bool {
        if self.definitions.is_empty() {
            self.find_uses(function, cfg);
        }
        self.definitions[value].is_used_elsewhere
    }

    /// A definition comes before its uses in reverse postorder, so one walk does.
    pub(crate) fn find_uses(&mut self, function: &Function, cfg: &Cfg) {
        self.definitions.reset(function.value_count(), Definition::UNSEEN);
        for &block in cfg.order() {
            function.params(block).iter().for_each(|&param| self.definitions[param].block = block);
            for &value in function.insts(block) {
                self.definitions[value].block = block;
                self.note_uses(block, function.operands(value));
            }
            function.edges(block).iter().for_each(|edge| self.note_uses(block, function.list(edge.args)));
        }
    }

    /// Takes the place of [`find_uses`](Self::find_uses) for a caller that knows the values to be defined anew, and their blocks.
    pub(crate) fn expect(&mut self, function: &Function, homes: impl Iterator<Item = (Value, Block)>) {
        self.definitions.reset(function.value_count(), Definition::UNSEEN);
        homes.for_each(|(value, block)| self.definitions[value].block = block);
    }

    #[inline]
    fn note_uses(&mut self, block: Block, values: &[Value]) {
        for &value in values {
            let definition = &mut self.definitions[value];
            definition.is_used_elsewhere |= definition.block != block;
        }
    }

    /// Has a new block give a value of another what it comes to there.
    pub(crate) fn define(&mut self, function: &Function, block: Block, value: Value, assigned: Value) {
        let variable = self.definitions[value].variable.get_or_insert_with(|| {
            self.bypassed.push(value);
            self.ssa.variable(function.ty(value))
        });
        self.assignments.push((block, *variable, assigned));
    }

    /// An edge that does what `edge` does, and on the way gives bypassed values what they come to.
    pub(crate) fn define_along(
        &mut self,
        function: &mut Function,
        edge: Edge,
        bypassed: &[(Value, Value)],
    ) -> Edge {
        if bypassed.is_empty() {
            return edge;
        }
        let block = function.add_block();
        bypassed.iter().for_each(|&(value, assigned)| self.define(function, block, value, assigned));
        let jump = function.add(Inst::new(Opcode::Jump, Type::VOID, &[]));
        function.set_insts(block, &[jump]);
        function.set_edges(block, &[Edge { weight: 0, ..edge }]);
        Edge { target: block, args: Span::default(), weight: edge.weight }
    }

    /// Adds the parameters that the variables need, and leaves in `substitution` what their reads come to.
    pub(crate) fn finish(
        &mut self,
        function: &mut Function,
        flow: &mut Flow,
        substitution: &mut Substitution,
    ) -> bool {
        if self.bypassed.is_empty() {
            return false;
        }
        flow.need_dominators(function);
        for (number, &value) in (0..).zip(&self.bypassed) {
            self.ssa.set(self.definitions[value].block, Variable::from_u32(number), value);
        }
        self.stand_ins.clear();
        let first_stand_in = function.value_count();
        for &block in flow.dominators.preorder() {
            function.map_uses(block, |value| self.read(block, value, first_stand_in));
        }
        for index in 0..self.assignments.len() {
            let (block, variable, value) = self.assignments[index];
            let value = self.read(block, value, first_stand_in);
            self.ssa.set(block, variable, value);
        }
        for &value in &self.stand_ins {
            function.add(Inst::new(Opcode::Param, function.ty(value), &[]));
        }
        self.ssa.resolve(function, &flow.cfg, &flow.dominators, substitution);
        true
    }

    #[inline]
    fn read(&mut self, block: Block, value: Value, first_stand_in: usize) -> Value {
        match self.definitions.lookup(value) {
            Some(&Definition { variable: Some(variable), block: home, .. }) if home != block => {
                self.ssa.get(block, variable, || {
                    self.stand_ins.push(value);
                    Value::new(first_stand_in + self.stand_ins.len() - 1)
                })
            }
            _ => value,
        }
    }
}
