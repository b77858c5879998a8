//! Copies callees into a caller.
//!
//! A block is cut at each call. The part before jumps to the copy's entry, and each return jumps to the
//! part after. The call and its further results become that part's parameters, so no use has to change.

use windlass_ir::{
    Block, Edge, EntityRef, Function, Inst, Mem, Module, Opcode, SigId, Slot, StackSlot, Table, Type, Value,
};

#[derive(Default)]
pub(super) struct Splicer {
    /// The caller's value for each of the callee's.
    values: Table<Value, Value>,
    /// The addresses of the copy's slots, each with whether it has lifetime markers of its own.
    slots: Table<Slot, (Value, bool)>,
    original: Vec<Value>,
    insts: Vec<Value>,
    list: Vec<Value>,
}

impl Splicer {
    /// `body` gives the callee of each call that is to be inlined.
    pub(super) fn splice_block<'a>(
        &mut self,
        module: &Module,
        function: &mut Function,
        mut block: Block,
        body: impl Fn(Value) -> Option<&'a Function>,
    ) {
        let (mut original, edges) = (std::mem::take(&mut self.original), function.edges(block).to_vec());
        original.clear();
        original.extend_from_slice(function.insts(block));
        self.insts.clear();
        let mut rest = &original[..];
        while let Some(&value) = rest.first() {
            let Some(callee) = body(value) else {
                self.insts.push(value);
                rest = &rest[1..];
                continue;
            };
            let results;
            (results, rest) = rest.split_at(module[callee.signature].results.len().max(1));
            block = self.splice_call(module, function, block, results, callee);
        }
        function.set_insts(block, &self.insts);
        function.set_edges(block, &edges);
        self.original = original;
    }

    /// Ends `block` at a call, and gives the block that follows the callee.
    fn splice_call(
        &mut self,
        module: &Module,
        function: &mut Function,
        block: Block,
        results: &[Value],
        callee: &Function,
    ) -> Block {
        let (entry, call) = (Block::new(function.block_count()), results[0]);
        callee.blocks().for_each(|_| _ = function.add_block());
        let after = function.add_block();
        self.values.reset(callee.value_count(), Value::NONE);
        self.add_slots(function, callee);
        self.pass_arguments(module, function, call, callee);
        self.mark_lifetimes(function, Opcode::LifetimeStart);
        self.insts.push(function.add(Inst::new(Opcode::Jump, Type::VOID, &[])));
        function.set_insts(block, &self.insts);
        function.set_edges(block, &[Edge { target: entry, ..Edge::default() }]);
        self.insts.clear();
        self.copy_body(function, callee, entry, after);
        self.copy_origins(function, call, callee);

        let results = &results[..module[callee.signature].results.len()];
        results
            .iter()
            .for_each(|&result| function[result] = Inst::new(Opcode::Param, function.ty(result), &[]));
        function.set_params(after, results);
        self.mark_lifetimes(function, Opcode::LifetimeEnd);
        after
    }

    fn add_slots(&mut self, function: &mut Function, callee: &Function) {
        self.slots.clear();
        for &slot in callee.slots.iter() {
            let copy = function.slots.add(slot);
            self.slots.push((function.slot_addr(copy), false));
        }
        if self.slots.is_empty() {
            return;
        }
        for &value in callee.blocks().flat_map(|block| callee.insts(block)) {
            if matches!(callee[value].op, Opcode::LifetimeStart | Opcode::LifetimeEnd) {
                self.slots[callee[callee[value].arg(0)].imm()].1 = true;
            }
        }
    }

    /// A slot that lived for the whole call is fresh each time that the copy is entered.
    fn mark_lifetimes(&mut self, function: &mut Function, op: Opcode) {
        let unmarked = self.slots.iter().filter(|slot| !slot.1);
        self.insts.extend(unmarked.map(|slot| function.add(Inst::new(op, Type::VOID, &[slot.0]))));
    }

    /// An argument that the call would copy is copied to a new slot.
    fn pass_arguments(&mut self, module: &Module, function: &mut Function, call: Value, callee: &Function) {
        let signature = &module[function[call].imm::<SigId>()];
        for (index, (&param, declared)) in
            callee.params(Block::ENTRY).iter().zip(&signature.params).enumerate()
        {
            let mut arg = function.operands(call)[index + 1];
            if let Some((size, align)) = signature.copied(declared.passing) {
                let slot = function.slots.add(StackSlot { size, align });
                let operands = [function.slot_addr(slot), arg, function.constant(Type::I64, size.into())];
                let copy = function.make(Opcode::Memcpy, Type::VOID, &operands).with_imm(Mem::PLAIN);
                self.insts.push(function.add(copy));
                arg = operands[0];
            }
            self.values[param] = arg;
        }
    }

    fn copy_body(&mut self, function: &mut Function, callee: &Function, entry: Block, after: Block) {
        let copy_of = |block: Block| Block::new(entry.index() + block.index());
        for block in callee.blocks() {
            let params = if block == Block::ENTRY { &[] } else { callee.params(block) };
            for &value in params.iter().chain(callee.insts(block)) {
                self.values[value] = function.add(callee[value]);
            }
            self.map(function, callee, params);
            function.set_params(copy_of(block), &self.list);
            self.map(function, callee, callee.insts(block));
            function.set_insts(copy_of(block), &self.list);
        }
        for block in callee.blocks() {
            let mut edges = Vec::with_capacity(callee.edges(block).len());
            for edge in callee.edges(block) {
                self.map(function, callee, callee.list(edge.args));
                edges.push(Edge {
                    target: copy_of(edge.target),
                    args: function.add_list(&self.list),
                    ..*edge
                });
            }
            for &value in callee.insts(block) {
                self.map(function, callee, callee.operands(value));
                let (mut inst, copy) = (callee[value], self.values[value]);
                if inst.op == Opcode::Ret {
                    edges.push(Edge { target: after, args: function.add_list(&self.list), weight: 0 });
                    inst = Inst::new(Opcode::Jump, Type::VOID, &[]);
                } else if inst.op.is_pooled() {
                    inst = function
                        .make(inst.op, inst.ty, &self.list)
                        .with_imm(inst.imm::<u32>())
                        .with_flags(inst.flags());
                } else {
                    inst.args_mut().copy_from_slice(&self.list);
                }
                function[copy] = inst;
            }
            function.set_edges(copy_of(block), &edges);
        }
    }

    /// Code from a function without locations counts as the call's own.
    fn copy_origins(&self, function: &mut Function, call: Value, callee: &Function) {
        let (at, symbol) = (function.origin(call), function.as_symbol(function.operands(call)[0]));
        let copy = |value: Value| match callee[value].op {
            Opcode::SlotAddr => self.slots.lookup(callee[value].imm()).map_or(Value::NONE, |slot| slot.0),
            _ => self.values[value],
        };
        let symbol = symbol.filter(|_| !callee.origins().is_empty());
        let adopted = symbol.map(|symbol| function.adopt_history((symbol, callee), at, &copy));
        for &value in callee.blocks().flat_map(|block| callee.insts(block)) {
            let origin = adopted.as_ref().map_or(at, |adopted| adopted(callee.origin(value)));
            function.set_origin(self.values[value], origin);
        }
    }

    /// Makes the list the caller's values for these, bringing constants and addresses over as they are met.
    fn map(&mut self, function: &mut Function, callee: &Function, values: &[Value]) {
        self.list.clear();
        for &value in values {
            if self.values[value] == Value::NONE {
                self.values[value] = match callee[value].op {
                    Opcode::SlotAddr => self.slots[callee[value].imm()].0,
                    _ => function.import_constant(callee, value),
                };
            }
            self.list.push(self.values[value]);
        }
    }
}
