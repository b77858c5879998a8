//! Makes the late users of a counter start from its next value, so that the two don't need a register each.
//!
//! A *step* adds a constant to a block parameter, and is passed along an edge. If the parameter is still wanted after
//! the step, the step can't overwrite it, and the way round the loop needs a copy. So where the step dominates a use, that
//! takes the step less the constant. This is free in an address or in another sum with a constant. Elsewhere it costs an
//! instruction, and those must run less often than the copy would.
//!
//! The e-graph would undo all this, so the pass comes last.

use windlass_ir::{Block, Flags, Function, Inst, Opcode, Table, Type, Value};

use crate::flow::Flow;
use crate::loops::split_edge;
use crate::pipeline::Job;
use crate::{Outcome, Preserved};

/// What the added instructions may cost, as a share of the step's runs.
const MOST_ADDED: f32 = 0.5;

#[derive(Clone, Copy)]
struct Step {
    value: Value,
    block: Block,
    amount: u128,
    /// Whether it has been stored. Until then, the scheduler can put the parameter's users in its block first.
    is_pinned: bool,
    /// How often the instructions that rebasing adds would run.
    cost: f32,
}

/// A use of a parameter that its step dominates.
#[derive(Clone, Copy)]
struct Use {
    param: Value,
    block: Block,
    by: User,
}

#[derive(Clone, Copy, PartialEq)]
enum User {
    Inst(Value),
    Edge(u32),
}

#[derive(Default)]
pub(crate) struct Rebase {
    is_passed: Table<Value, bool>,
    /// The first step of each parameter.
    steps: Table<Value, Option<Step>>,
    uses: Vec<Use>,
}

/// What a sum with a constant starts from, and that constant.
fn offset(function: &Function, value: Value) -> Option<(Value, u128)> {
    let inst = &function[value];
    (matches!(inst.op, Opcode::Add | Opcode::Ptradd) && !inst.ty.is_vector()).then_some(())?;
    Some((inst.arg(0), function.const_bits(inst.arg(1))?))
}

fn sum(function: &mut Function, base: Value, amount: u128) -> Inst {
    let ty = function.ty(base);
    let (op, amount_ty) = if ty == Type::PTR { (Opcode::Ptradd, Type::I64) } else { (Opcode::Add, ty) };
    Inst::new(op, ty, &[base, function.constant(amount_ty, amount)])
}

impl Use {
    fn cost(&self, function: &Function, flow: &Flow) -> f32 {
        match self.by {
            User::Inst(user) => match (function[user].op, function.operands(user)) {
                _ if offset(function, user).is_some() => 0.0,
                (Opcode::Load, _) => 0.0,
                (Opcode::Store, &[stored, _]) if stored != self.param => 0.0,
                // Nothing may come between these and what they belong to.
                (Opcode::Catch | Opcode::Landing, _) => f32::INFINITY,
                _ => flow.frequencies.block(self.block),
            },
            User::Edge(edge) => match function[function.terminator(self.block)].op {
                Opcode::Jump | Opcode::Br => flow.frequencies.edge(edge),
                _ => f32::INFINITY,
            },
        }
    }
}

impl Rebase {
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        if job.function.block_count() == 1 {
            return Preserved::All;
        }
        job.flow.need_cfg(job.function);
        if !job.flow.has_cycles() {
            return Preserved::All;
        }
        job.flow.need_dominators(job.function);
        self.find_uses(job.function, job.flow);
        if self.uses.is_empty() {
            return Preserved::All;
        }
        job.flow.need_frequencies(job.program.module, job.function);
        self.keep_those_that_pay(job.function, job.flow);
        for uses in self.uses.chunk_by(|a, b| a.block == b.block) {
            self.rebase_block(job.function, uses);
            let loc = job.function.loc(job.function.terminator(uses[0].block));
            job.watch.remark(Outcome::Done, loc, format_args!("a counter is now read from its next value"));
        }
        Preserved::Nothing.if_changed(!self.uses.is_empty())
    }

    /// Lists them block by block, and in order within each.
    fn find_uses(&mut self, function: &Function, flow: &Flow) {
        self.is_passed.reset(function.value_count(), false);
        self.steps.reset(function.value_count(), None);
        self.uses.clear();
        let edges = flow.cfg.order().iter().flat_map(|&block| function.edges(block));
        edges.flat_map(|edge| function.list(edge.args)).for_each(|&arg| self.is_passed[arg] = true);
        for &block in flow.cfg.order() {
            for &value in function.insts(block) {
                self.note_uses(flow, block, User::Inst(value), function.operands(value));
                if function[value].op == Opcode::Store {
                    self.pin(function, function[value].arg(0));
                } else if self.is_passed[value]
                    && let Some((param, amount)) = offset(function, value)
                    && function[param].op == Opcode::Param
                {
                    self.steps[param].get_or_insert(Step {
                        value,
                        block,
                        amount,
                        is_pinned: false,
                        cost: 0.0,
                    });
                }
            }
            for (number, edge) in (function.edge_span(block).start..).zip(function.edges(block)) {
                self.note_uses(flow, block, User::Edge(number), function.list(edge.args));
            }
        }
    }

    fn pin(&mut self, function: &Function, stored: Value) {
        if let Some(step) = offset(function, stored).and_then(|(param, _)| self.steps[param].as_mut()) {
            step.is_pinned |= step.value == stored;
        }
    }

    #[inline]
    fn note_uses(&mut self, flow: &Flow, block: Block, by: User, operands: &[Value]) {
        for &param in operands {
            if let Some(step) = &self.steps[param]
                && (step.block != block || step.is_pinned || matches!(by, User::Edge(_)))
                && flow.dominators.dominates(step.block, block)
            {
                self.uses.push(Use { param, block, by });
            }
        }
    }

    fn keep_those_that_pay(&mut self, function: &Function, flow: &Flow) {
        for used in &self.uses {
            self.steps[used.param].iter_mut().for_each(|step| step.cost += used.cost(function, flow));
        }
        let pays = |step: Step| step.cost <= MOST_ADDED * flow.frequencies.block(step.block);
        self.uses.retain(|used| self.steps[used.param].is_some_and(pays));
    }

    fn rebase_block(&self, function: &mut Function, uses: &[Use]) {
        let (block, mut users) = (uses[0].block, uses.chunk_by(|a, b| a.by == b.by).peekable());
        let mut insts = Vec::new();
        for value in function.insts(block).to_vec() {
            for used in users.next_if(|own| own[0].by == User::Inst(value)).unwrap_or_default() {
                insts.extend(self.rebase_operand(function, value, used.param));
            }
            insts.push(value);
        }
        function.set_insts(block, &insts);
        for own in users {
            if let User::Edge(edge) = own[0].by {
                self.rebase_edge(function, edge, own);
            }
        }
    }

    /// Gives the instruction to put before the user, if it needs one.
    fn rebase_operand(&self, function: &mut Function, user: Value, param: Value) -> Option<Value> {
        if let Some((_, amount)) = offset(function, user) {
            function[user] = self.through_step(function, param, amount);
            return None;
        }
        let stand_in = self.stand_in(function, param, user);
        *function.operands_mut(user).iter_mut().find(|operand| **operand == param)? = stand_in;
        Some(stand_in)
    }

    fn rebase_edge(&self, function: &mut Function, edge: u32, uses: &[Use]) {
        let branch = function.terminator(uses[0].block);
        let mut args = function.list(function.edge(edge).args).to_vec();
        let (mut insts, mut params) = (Vec::new(), uses.iter().map(|used| used.param).peekable());
        for arg in args.iter_mut().filter(|arg| params.next_if_eq(&**arg).is_some()) {
            *arg = self.stand_in(function, *arg, branch);
            insts.push(*arg);
        }
        function.edge_mut(edge).args = function.add_list(&args);
        let block = split_edge(function, edge);
        insts.push(function.terminator(block));
        function.set_insts(block, &insts);
    }

    fn stand_in(&self, function: &mut Function, param: Value, user: Value) -> Value {
        let inst = self.through_step(function, param, 0);
        let value = function.add(inst);
        function.set_origin(value, function.origin(user));
        value
    }

    /// A parameter plus an amount, made from its step. That must now be right even where it wraps, so it promises nothing.
    fn through_step(&self, function: &mut Function, param: Value, amount: u128) -> Inst {
        let step = self.steps[param].expect("only a parameter with a step has uses listed");
        function[step.value] = function[step.value].with_flags(Flags::empty());
        sum(function, step.value, amount.wrapping_sub(step.amount))
    }
}
