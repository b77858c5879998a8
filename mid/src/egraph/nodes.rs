//! Making nodes: folding, rewriting and value numbering.

use windlass_ir::eval::{self, Outcome};
use windlass_ir::{Block, Effect, Flags, Function, Inst, Opcode, Type, Value};

use super::{Walk, cost, rules};

/// How many rules may fire for one instruction of the input. This bounds their depth too.
pub(super) const BUDGET: u32 = 40;

/// What is known of a value.
#[derive(Clone, Copy)]
pub(super) struct Node {
    /// The low 64 of the bits that may be set in a lane.
    pub(super) possible: u64,
    /// What stands for this value of the input, if not itself.
    pub(super) replacement: Value,
    /// Another node that elaboration may use in its place.
    pub(super) alternative: Value,
    /// The block that it is computed in.
    pub(super) home: Block,
    /// The first block that it could be computed in.
    pub(super) earliest: Block,
    /// The clock when it was made.
    pub(super) born: u32,
    /// The latest condition known of it, counted from 1.
    pub(super) fact: u32,
}

impl Node {
    /// What a constant has, and any other value until it is visited.
    pub(super) const CONSTANT: Self = Self {
        possible: u64::MAX,
        replacement: Value::NONE,
        alternative: Value::NONE,
        home: Block::ENTRY,
        earliest: Block::ENTRY,
        born: 0,
        fact: 0,
    };
}

/// The constant that an instruction comes to, if its operands are constants and it doesn't trap.
#[inline]
pub(crate) fn fold(function: &mut Function, inst: &Inst) -> Option<Value> {
    if has_known_operands(function, inst) { evaluate(function, inst) } else { None }
}

#[inline]
fn has_known_operands(function: &Function, inst: &Inst) -> bool {
    inst.args().iter().all(|&operand| matches!(function[operand].op, Opcode::Const | Opcode::Poison))
}

fn evaluate(function: &mut Function, inst: &Inst) -> Option<Value> {
    let operand_ty = function.ty(*inst.args().first()?);
    if !eval::covers(inst.op) || inst.op == Opcode::Bitcast && operand_ty.lanes() != inst.ty.lanes() {
        return None;
    }
    let operands =
        [0, 1, 2].map(|index| inst.args().get(index).map_or(Some(0), |&arg| function.const_bits(arg)));
    match eval::scalar(inst, operand_ty, &operands) {
        Outcome::Bits(bits) => Some(function.constant(inst.ty, bits)),
        Outcome::Poison => Some(function.intern(Inst::new(Opcode::Poison, inst.ty, &[]))),
        Outcome::Trap(_) | Outcome::Undefined => None,
    }
}

/// Whether this is float arithmetic that a rule may replace by an operand, which could be a signalling NaN.
fn may_become_its_operand(op: Opcode) -> bool {
    matches!(op, Opcode::Fadd | Opcode::Fsub | Opcode::Fmul | Opcode::Fdiv | Opcode::Fptrunc)
}

/// What two instructions have in common if they differ only in flags and in the order of operands that commute.
#[inline]
pub(super) fn key(inst: &Inst) -> Inst {
    let mut key = if inst.op.effect() == Effect::Pure { inst.with_flags(Flags::empty()) } else { *inst };
    if inst.arg(0) > inst.arg(1) && inst.op.info().commutes {
        key.args_mut().swap(0, 1);
    }
    key
}

impl Walk<'_> {
    /// Makes a node for a rule.
    pub(super) fn build(&mut self, inst: Inst) -> Value {
        let value = self.function.add(inst);
        self.function.set_origin(value, self.origin());
        self.adopt(value);
        self.add_node(value)
    }

    pub(super) fn build_constant(&mut self, ty: Type, bits: u128) -> Value {
        let constant = self.function.constant(ty, bits);
        self.adopt(constant)
    }

    /// Gives a node to a value that may have just been added to the function.
    #[inline]
    pub(super) fn adopt(&mut self, value: Value) -> Value {
        if self.graph.nodes.len() < self.function.value_count() {
            self.graph.nodes.push(Node::CONSTANT);
        }
        value
    }

    /// The best value for a pure or partial instruction with inline operands.
    pub(super) fn add_node(&mut self, value: Value) -> Value {
        let inst = self.function[value];
        let is_known = has_known_operands(self.function, &inst);
        if is_known && let Some(constant) = evaluate(self.function, &inst) {
            return self.adopt(constant);
        }
        // A partial instruction that didn't fold traps or is undefined, which no rule may hide.
        if (!is_known || inst.is_pure())
            && !(self.quiet_nans && may_become_its_operand(inst.op))
            && let Some(better) = self.try_rules(rules::simplify, value)
        {
            return better;
        }
        let possible = self.derive_bits(&inst);
        if possible & inst.ty.mask() as u64 == 0 && inst.is_pure() {
            return self.build_constant(inst.ty, 0);
        }
        self.graph.nodes[value].possible = possible;
        self.number(value, &inst)
    }

    #[inline]
    fn try_rules(&mut self, term: fn(&mut Self, Value) -> Option<Value>, value: Value) -> Option<Value> {
        if self.budget == 0 {
            self.watch.as_mut()?.budget_exhausted();
            return None;
        }
        self.budget -= 1;
        let result = term(self, value);
        // Only a rule that matches builds anything, so a miss costs nothing.
        self.budget += u32::from(result.is_none());
        result
    }

    /// Gives an earlier node that does the same, or schedules this one.
    ///
    /// A node that promises more can't stand for this one while rules run, since they would use its
    /// promises. It becomes the alternative, and loses them if elaboration picks it.
    #[inline]
    fn number(&mut self, value: Value, inst: &Inst) -> Value {
        let wanted = key(inst);
        let is_same = |entry| {
            let other = &self.function[Value::from_u32(entry)];
            other.op == inst.op && key(other) == wanted
        };
        let (slot, found) = self.graph.numbering.find(wanted.hash_code(), is_same);
        let twin = found.map(Value::from_u32).filter(|&twin| self.is_worth_reusing(twin, inst));
        if let Some(twin) = twin.filter(|&twin| inst.flags().contains(self.function[twin].flags())) {
            return twin;
        }
        if inst.is_pure() {
            let alternative = twin.or_else(|| self.try_rules(rules::alternative, value));
            self.graph.nodes[value].alternative = alternative.unwrap_or(Value::NONE);
            self.place(value, inst);
        } else {
            self.keep(value, inst.has_effect());
        }
        self.graph.numbering.set(slot, value.as_u32());
        value
    }

    #[inline]
    fn is_worth_reusing(&self, twin: Value, inst: &Inst) -> bool {
        let node = &self.graph.nodes[twin];
        let is_far = self.here.clock.saturating_sub(node.born) > cost::CHEAP_REACH;
        self.flow.dominators.dominates(node.home, self.block)
            && !(is_far && inst.op == Opcode::Ptradd && cost::is_offset(self.function, inst))
    }
}
