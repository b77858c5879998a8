//! What branches, assumptions and checks have shown to hold.
//!
//! A fact compares one value with another, and belongs to the block from which it holds. It decides
//! a condition only where that is used, so nothing that is true of one path reaches a shared node.

use windlass_ir::{Block, Function, Inst, IntCond, Opcode, Type, Value};

use super::Walk;

/// How many of the latest facts about a value are consulted.
const MAX_FACTS: usize = 6;
/// How many levels of `and` and `or` are taken apart.
const MAX_DEPTH: u32 = 2;

/// A comparison of some value with `right`, or with false if that is `NONE`.
#[derive(Clone, Copy)]
struct Relation {
    cond: IntCond,
    right: Value,
}

#[derive(Clone, Copy)]
struct Fact {
    relation: Relation,
    block: Block,
    /// The previous fact about the same value, counted from 1.
    previous: u32,
}

#[derive(Default)]
pub(super) struct Conditions {
    facts: Vec<Fact>,
}

impl Conditions {
    pub(super) fn clear(&mut self) {
        self.facts.clear();
    }

    fn get(&self, number: u32) -> Option<&Fact> {
        self.facts.get((number as usize).checked_sub(1)?)
    }
}

/// A bit for each way in which two numbers can be ordered, set if `cond` then holds.
fn orderings(cond: IntCond) -> u8 {
    const EQUAL: u8 = 0b00001;
    const SIGNED_LESS: u8 = 0b00110;
    const UNSIGNED_LESS: u8 = 0b01010;
    match cond {
        IntCond::Eq => EQUAL,
        IntCond::Slt => SIGNED_LESS,
        IntCond::Sle => SIGNED_LESS | EQUAL,
        IntCond::Ult => UNSIGNED_LESS,
        IntCond::Ule => UNSIGNED_LESS | EQUAL,
        _ => 0b11111 ^ orderings(cond.inverse()),
    }
}

/// The first and the last of the numbers for which `cond` holds against `bound`, which may wrap around.
pub(crate) fn interval(cond: IntCond, ty: Type, bound: u128) -> Option<(u128, u128)> {
    let least = if cond.is_signed() { ty.sign_bit() } else { 0 };
    let (greatest, below, above) = (least ^ ty.mask(), bound.wrapping_sub(1), bound.wrapping_add(1));
    match cond.unsigned() {
        IntCond::Eq => Some((bound, bound)),
        IntCond::Ule => Some((least, bound)),
        IntCond::Uge => Some((bound, greatest)),
        IntCond::Ult => (bound != least).then_some((least, below)),
        IntCond::Ugt => (bound != greatest).then_some((above, greatest)),
        _ => Some((above, below)),
    }
}

impl Walk<'_> {
    /// A condition as a value and what it says of it.
    #[inline]
    fn as_relation(&self, cond: Value) -> (Value, Relation) {
        let inst = &self.function[cond];
        match inst.op {
            Opcode::Icmp => (inst.arg(0), Relation { cond: inst.imm(), right: inst.arg(1) }),
            _ => (cond, Relation { cond: IntCond::Ne, right: Value::NONE }),
        }
    }

    /// Notes that `cond` is `truth` from here on.
    pub(super) fn learn(&mut self, cond: Value, truth: bool) {
        self.learn_parts(cond, truth, MAX_DEPTH);
    }

    fn learn_parts(&mut self, cond: Value, truth: bool, depth: u32) {
        let inst = self.function[cond];
        if inst.op == if truth { Opcode::And } else { Opcode::Or } && depth > 0 {
            inst.args().iter().for_each(|&part| self.learn_parts(part, truth, depth - 1));
        }
        // A frozen comparison that promises nothing differs from the plain one only if an operand is poison,
        // and then so is any comparison that the fact decides.
        if inst.op == Opcode::Freeze
            && let frozen = &self.function[inst.arg(0)]
            && frozen.op == Opcode::Icmp
            && frozen.flags().is_empty()
        {
            self.learn_parts(inst.arg(0), truth, 0);
        }
        let (left, Relation { cond, right }) = self.as_relation(cond);
        self.learn_comparison(left, if truth { cond } else { cond.inverse() }, right);
    }

    pub(super) fn learn_comparison(&mut self, left: Value, cond: IntCond, right: Value) {
        self.add_fact(left, Relation { cond, right });
        if right != Value::NONE && !self.function[right].is_constant() {
            self.add_fact(right, Relation { cond: cond.swapped(), right: left });
        }
    }

    fn add_fact(&mut self, subject: Value, relation: Relation) {
        let previous = self.latest_fact(subject);
        self.graph.conditions.facts.push(Fact { relation, block: self.block, previous });
        self.graph.nodes[subject].fact = self.graph.conditions.facts.len() as u32;
    }

    /// Drops facts from subtrees that the walk has left, which it never returns to.
    #[inline]
    fn latest_fact(&mut self, subject: Value) -> u32 {
        let number = &mut self.graph.nodes[subject].fact;
        while let Some(fact) = self.graph.conditions.get(*number)
            && !self.flow.dominators.dominates(fact.block, self.block)
        {
            *number = fact.previous;
        }
        *number
    }

    /// Whether a scalar condition holds here, if that is known.
    #[inline]
    pub(super) fn decide(&mut self, cond: Value) -> Option<bool> {
        let (subject, asked) = self.as_relation(cond);
        let mut number = self.latest_fact(subject);
        for _ in 0..MAX_FACTS {
            let fact = self.graph.conditions.get(number)?;
            if let Some(answer) = answer(self.function, self.function.ty(subject), fact.relation, asked) {
                return Some(answer);
            }
            number = fact.previous;
        }
        None
    }
}

fn implies(function: &Function, ty: Type, known: Relation, asked: Relation) -> Option<bool> {
    if known.right == asked.right {
        return Some(orderings(known.cond) & !orderings(asked.cond) == 0);
    }
    let numbers = |Relation { cond, right }| {
        interval(cond, ty, function.const_bits(Some(right).filter(|&right| right != Value::NONE)?)?)
    };
    let (inner, outer) = (numbers(known)?, numbers(asked)?);
    let [first, last, end] =
        [inner.0, inner.1, outer.1].map(|number| number.wrapping_sub(outer.0) & ty.mask());
    Some(first <= last && last <= end)
}

/// The answer to one relation of a value, if another settles it.
#[inline]
fn answer(function: &Function, ty: Type, known: Relation, asked: Relation) -> Option<bool> {
    let denied = Relation { cond: asked.cond.inverse(), ..asked };
    [true, false]
        .into_iter()
        .find(|&truth| implies(function, ty, known, if truth { asked } else { denied }) == Some(true))
}

/// What one `icmp` gives where another is known to give `truth`, if that follows.
pub(crate) fn follows(function: &Function, known: &Inst, truth: bool, asked: &Inst) -> Option<bool> {
    let relation = |compare: &Inst| Relation { cond: compare.imm(), right: compare.arg(1) };
    let cond = if truth { known.imm() } else { known.imm::<IntCond>().inverse() };
    let is_alike = (known.op, asked.op, known.arg(0)) == (Opcode::Icmp, Opcode::Icmp, asked.arg(0));
    let ty = is_alike.then(|| function.ty(asked.arg(0)))?;
    answer(function, ty, Relation { cond, ..relation(known) }, relation(asked))
}
