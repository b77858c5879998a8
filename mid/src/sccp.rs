//! Sparse conditional constants (Wegman and Zadeck).
//!
//! The e-graph folds what it knows when it gets there, so it gives up on a loop's parameters. This
//! pass hopes for the best instead: a block is unreached and a value unseen until shown otherwise,
//! and a value goes from there to one constant, and then to varying. It ends when nothing changes.
//!
//! Only a constant can still change, so a use is recorded only while its operand is one. Constants
//! then replace their values, and the branches and instructions that this settles are left for others.

use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, Effect, Function, Opcode, SourceLoc, Table, Value};

use crate::egraph::fold;
use crate::pipeline::Job;
use crate::simplify_cfg::edge_index;
use crate::{Outcome, Preserved};

#[derive(Clone, Copy)]
struct Node {
    /// `NONE` while it is unseen, then a constant, and itself once it varies.
    state: Value,
    /// Its latest use, counted from 1.
    latest: u32,
}

#[derive(Clone, Copy)]
enum User {
    Inst(Value),
    Branch(Block),
    /// The parameter that it is an argument for.
    Param(Value),
}

#[derive(Default)]
pub(crate) struct Sccp {
    nodes: Table<Value, Node>,
    /// Each use, with the one before it of the same value.
    uses: Vec<(User, u32)>,
    is_reached: Table<Block, bool>,
    is_taken: Vec<bool>,
    blocks: Vec<Block>,
    /// The values that were constant and now vary.
    fallen: Vec<Value>,
    strict_floats: bool,
    substitution: Substitution,
}

impl Sccp {
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        job.flow.need_cfg(job.function);
        if !job.flow.has_cycles() {
            return Preserved::All;
        }
        self.strict_floats = job.has_strict_floats();
        self.solve(job.function);
        self.substitution.clear();
        let mut count = 0;
        for (value, node) in self.nodes.keys().zip(self.nodes.iter()) {
            if node.state != Value::NONE && node.state != value {
                self.substitution.replace(value, node.state);
                count += 1;
            }
        }
        self.substitution.apply(job.function);
        if count > 0 {
            job.watch.remark(Outcome::Done, SourceLoc::default(), format_args!("constant values: {count}"));
        }
        Preserved::ControlFlow.if_changed(count > 0)
    }

    fn solve(&mut self, function: &mut Function) {
        self.nodes.reset(function.value_count(), Node { state: Value::NONE, latest: 0 });
        self.uses.clear();
        self.is_reached.reset(function.block_count(), false);
        self.is_taken.clear();
        self.is_taken.resize(function.edge_count(), false);
        function.params(Block::ENTRY).iter().for_each(|&param| self.nodes[param].state = param);
        self.blocks.push(Block::ENTRY);
        while let Some(block) = self.blocks.pop() {
            self.visit_block(function, block);
            while let Some(value) = self.fallen.pop() {
                self.revisit_users(function, value);
            }
        }
    }

    /// The constant that a value is taken to be. Every value that this is asked about has been seen.
    #[inline]
    fn constant(&self, function: &Function, value: Value) -> Option<Value> {
        let state = if function[value].is_constant() { return Some(value) } else { self.nodes[value].state };
        (state != value).then_some(state)
    }

    #[inline]
    fn note_use(&mut self, value: Value, user: User) {
        let node = &mut self.nodes[value];
        if node.state != value && node.state != Value::NONE {
            self.uses.push((user, node.latest));
            node.latest = self.uses.len() as u32;
        }
    }

    #[inline]
    fn meet(&mut self, value: Value, constant: Option<Value>) {
        let state = &mut self.nodes[value].state;
        if *state == Value::NONE {
            *state = constant.unwrap_or(value);
        } else if *state != value && Some(*state) != constant {
            *state = value;
            self.fallen.push(value);
        }
    }

    fn visit_block(&mut self, function: &mut Function, block: Block) {
        for index in 0..function.insts(block).len() - 1 {
            let value = function.insts(block)[index];
            let constant = self.evaluate(function, value);
            self.meet(value, constant);
            if constant.is_some() {
                function[value].args().iter().for_each(|&operand| self.note_use(operand, User::Inst(value)));
            }
        }
        if function.edges(block).len() > 1 {
            self.note_use(function.operands(function.terminator(block))[0], User::Branch(block));
        }
        self.leave(function, block);
    }

    #[inline]
    fn evaluate(&self, function: &mut Function, value: Value) -> Option<Value> {
        let mut inst = function[value];
        if !matches!(inst.op.effect(), Effect::Pure | Effect::Partial) || inst.op.is_pooled() {
            return None;
        }
        let first = self.constant(function, *inst.args().first()?)?;
        if self.strict_floats && (inst.ty.is_float() || function.ty(first).is_float()) {
            return None;
        } else if let (Opcode::Select, Some(bits)) = (inst.op, function.const_bits(first)) {
            return self.constant(function, inst.arg(if bits == 0 { 2 } else { 1 }));
        }
        for operand in inst.args_mut() {
            *operand = self.constant(function, *operand)?;
        }
        fold(function, &inst)
    }

    /// Takes the edges that a block can be left by.
    fn leave(&mut self, function: &Function, block: Block) {
        let edges = function.edge_span(block).range();
        let tested = (edges.len() > 1).then(|| function.operands(function.terminator(block))[0]);
        match tested.and_then(|tested| function.const_bits(self.constant(function, tested)?)) {
            Some(bits) => self.take(function, edges.start + edge_index(function, block, bits)),
            None => edges.for_each(|number| self.take(function, number)),
        }
    }

    fn take(&mut self, function: &Function, number: usize) {
        if std::mem::replace(&mut self.is_taken[number], true) {
            return;
        }
        let edge = function.edge(number as u32);
        for (&param, &arg) in function.params(edge.target).iter().zip(function.list(edge.args)) {
            self.meet(param, self.constant(function, arg));
            self.note_use(arg, User::Param(param));
        }
        if !std::mem::replace(&mut self.is_reached[edge.target], true) {
            self.blocks.push(edge.target);
        }
    }

    fn revisit_users(&mut self, function: &mut Function, value: Value) {
        let mut number = self.nodes[value].latest;
        while let Some(&(user, previous)) = self.uses.get((number as usize).wrapping_sub(1)) {
            match user {
                User::Inst(user) => {
                    let constant = self.evaluate(function, user);
                    self.meet(user, constant);
                }
                User::Branch(block) => self.leave(function, block),
                User::Param(param) => self.meet(param, None),
            }
            number = previous;
        }
    }
}
