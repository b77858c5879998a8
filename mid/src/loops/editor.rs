//! Writes instructions, for a plan that is being carried out.

use rustc_hash::FxHashMap;
use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, Edge, Function, Inst, IntCond, Opcode, Origin, Type, Value};

use super::{Exit, Nest, Shape};
use crate::flow::Flow;
use crate::rebind::{Region, rebind_variables};
use crate::scev::Evolutions;

pub(crate) struct Editor<'a> {
    pub(super) function: &'a mut Function,
    /// The analyses as they were before any plan was carried out. They still hold of a loop until its turn.
    pub(super) flow: &'a Flow,
    pub(super) nest: &'a Nest,
    pub(super) evolutions: &'a Evolutions,
    /// The instructions that have yet to be placed.
    pending: Vec<Value>,
    /// What stands for each value that has been [steadied](Self::steady), and the instructions that make those.
    pub(super) steadied: FxHashMap<Value, Value>,
    freezes: Vec<Value>,
    substitution: Substitution,
    pub(super) regions: Vec<Region>,
}

impl<'a> Editor<'a> {
    pub(super) fn new(
        function: &'a mut Function,
        flow: &'a Flow,
        nest: &'a Nest,
        evolutions: &'a Evolutions,
    ) -> Self {
        let (pending, steadied, freezes, substitution, regions) = Default::default();
        Self { function, flow, nest, evolutions, pending, steadied, freezes, substitution, regions }
    }

    pub(super) fn within(&mut self, shape: &Shape, edit: impl FnOnce(&mut Self)) {
        let length = self.function.insts(shape.preheader).len() - 1;
        self.steadied.clear();
        edit(self);
        self.pending = std::mem::take(&mut self.freezes);
        self.place(shape.preheader, length);
    }

    pub(super) fn finish(mut self) {
        rebind_variables(self.function, &self.regions);
        self.substitution.apply(self.function);
    }

    /// A value from before the loop, as one that isn't poison and that is the same each time it is asked for.
    pub(super) fn steady(&mut self, value: Value) -> Value {
        if matches!(
            self.function[value].op,
            Opcode::Const | Opcode::SymbolAddr | Opcode::SlotAddr | Opcode::Freeze
        ) {
            return value;
        }
        *self.steadied.entry(value).or_insert_with(|| {
            *self.freezes.push_mut(self.function.add(Inst::new(
                Opcode::Freeze,
                self.function.ty(value),
                &[value],
            )))
        })
    }

    /// Takes a value as it is, since the loop would be undefined if that were poison.
    pub(super) fn trust_value(&mut self, value: Value) {
        self.steadied.entry(value).or_insert(value);
    }

    /// Has every use of a value see another, once all plans are carried out.
    pub(super) fn replace(&mut self, old: Value, new: Value) {
        self.substitution.replace(old, new);
    }

    /// Has a value take the place of an exit's parameter, whose argument the loop then needn't compute.
    pub(super) fn replace_at_exit(&mut self, exit: &Exit, index: usize, new: Value) {
        let param = self.function.params(exit.to)[index];
        let unused = self.function.constant(self.function.ty(param), 0);
        self.function.list_mut(self.function.edge(exit.edge).args)[index] = unused;
        self.replace(param, new);
    }

    pub(super) fn emit(&mut self, inst: Inst) -> Value {
        *self.pending.push_mut(self.function.add(inst))
    }

    /// Has an instruction that has been taken out of its block placed like a new one.
    pub(super) fn adopt(&mut self, value: Value) {
        self.pending.push(value);
    }

    pub(super) fn constant(&mut self, ty: Type, number: i128) -> Value {
        self.function.constant(ty, number as u128)
    }

    /// An instruction whose result has the type of its first operand.
    pub(super) fn binary(&mut self, op: Opcode, a: Value, b: Value) -> Value {
        self.emit(Inst::new(op, self.function.ty(a), &[a, b]))
    }

    pub(super) fn with_number(&mut self, op: Opcode, a: Value, number: i128) -> Value {
        let ty = if op == Opcode::Ptradd { Type::I64 } else { self.function.ty(a) };
        let b = self.constant(ty, number);
        self.binary(op, a, b)
    }

    pub(super) fn freeze(&mut self, value: Value) -> Value {
        self.emit(Inst::new(Opcode::Freeze, self.function.ty(value), &[value]))
    }

    pub(super) fn compare(&mut self, cond: IntCond, a: Value, b: Value) -> Value {
        self.emit(Inst::new(Opcode::Icmp, Type::I1, &[a, b]).with_imm(cond))
    }

    /// Puts the instructions that have been made into a block, before the one at an index, whose origin they take.
    pub(super) fn place(&mut self, block: Block, index: usize) {
        if !self.pending.is_empty() {
            let origin =
                self.function.insts(block).get(index).map_or_default(|&next| self.function.origin(next));
            for &value in &self.pending {
                if self.function.origin(value) == Origin::default() {
                    self.function.set_origin(value, origin);
                }
            }
            let (before, after) = self.function.insts(block).split_at(index);
            self.function.set_insts(block, &[before, &self.pending, after].concat());
            self.pending.clear();
        }
    }

    pub(super) fn place_last(&mut self, block: Block) {
        self.place(block, self.function.insts(block).len() - 1);
    }

    /// Puts them just before an instruction of the block, or just after its parameters for one of those.
    pub(super) fn place_at(&mut self, block: Block, value: Value) {
        let index = self.function.insts(block).iter().position(|&other| other == value);
        self.place(block, index.unwrap_or(0));
    }

    pub(super) fn edge(&mut self, target: Block, args: &[Value], weight: u32) -> Edge {
        Edge { target, args: self.function.add_list(args), weight }
    }

    /// A new block that only jumps.
    pub(super) fn block_before(&mut self, edge: Edge) -> Block {
        let block = self.function.add_block();
        self.emit(Inst::new(Opcode::Jump, Type::VOID, &[]));
        self.place(block, 0);
        self.function.set_edges(block, &[Edge { weight: 0, ..edge }]);
        block
    }

    /// Ends a block with the instructions that have been made, and a `br` in place of its terminator.
    pub(super) fn branch(&mut self, block: Block, cond: Value, edges: [Edge; 2]) {
        self.place_last(block);
        let terminator = self.function.terminator(block);
        self.function[terminator] = Inst::new(Opcode::Br, Type::VOID, &[cond]);
        self.function.set_edges(block, &edges);
    }

    pub(super) fn arguments(&self, edge: u32) -> Vec<Value> {
        self.function.list(self.function.edge(edge).args).to_vec()
    }

    /// Adds a parameter to a block. Its edges are for the caller to extend.
    pub(super) fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.function.add(Inst::new(Opcode::Param, ty, &[]));
        self.function.set_params(block, &[self.function.params(block), &[param]].concat());
        param
    }
}
