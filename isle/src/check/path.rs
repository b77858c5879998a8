//! One way through a rule: the instructions that it has matched and built, and what it has assumed of them.
//!
//! A matched value starts with nothing but a type, and gains a definition when a pattern asks about it. Whatever
//! could go several ways is [chosen](Path::choose). The rule is run again for each sequence of choices.

use windlass_ir::{Flags, FloatCond, ImmKind, Immediate, IntCond, Opcode, Type};

use super::formula::{Formula, Term};
use super::typing;

/// A value of the IR on a [`Path`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub(super) usize);

/// What an ISLE expression comes to. Each accessor panics if the term's declaration says otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Datum {
    /// A `Value`.
    Value(Value),
    /// A `Type`.
    Type(Type),
    /// A variant of an enum, by its position. `Unit` has one variant.
    Variant(u32),
    /// A number, a `bool` or `Flags`.
    Term(Term),
}

impl Datum {
    /// The one value of `Unit`.
    pub const UNIT: Self = Self::Variant(0);

    /// A `Value`.
    pub fn value(self) -> Value {
        if let Self::Value(value) = self { value } else { panic!("{self:?} isn't a value") }
    }

    /// A `Type`.
    pub fn ty(self) -> Type {
        if let Self::Type(ty) = self { ty } else { panic!("{self:?} isn't a type") }
    }

    /// A number, a `bool` or `Flags`.
    pub fn term(self) -> Term {
        if let Self::Term(term) = self { term } else { panic!("{self:?} isn't a number") }
    }

    /// A condition.
    pub fn variant<T: Immediate>(self) -> T {
        if let Self::Variant(word) = self { T::from_word(word) } else { panic!("{self:?} isn't a variant") }
    }

    /// An `Opcode`.
    pub fn opcode(self) -> Opcode {
        Opcode::ALL[self.variant::<u32>() as usize]
    }
}

impl From<Term> for Datum {
    fn from(term: Term) -> Self {
        Self::Term(term)
    }
}

#[derive(Clone)]
pub(super) enum Definition {
    /// Any value at all, but for the opcodes that it is known not to have.
    Open(Vec<Opcode>),
    /// It has turned out to be another value.
    Same(Value),
    Constant(Term),
    Inst {
        op: Opcode,
        operands: Vec<Value>,
        imm: u32,
    },
}

pub(super) struct Node {
    pub(super) ty: Type,
    pub(super) definition: Definition,
    /// Made when the rule first reads or sets them.
    pub(super) flags: Option<Term>,
    pub(super) is_built: bool,
    /// What the rule calls it.
    pub(super) name: Option<String>,
}

pub(super) struct Fact {
    pub(super) analysis: &'static str,
    pub(super) of: Value,
    pub(super) answer: Term,
    pub(super) bound: Opcode,
}

/// If `answer` holds, a lane of `of` is poison only where that of `cause` is.
pub(super) struct PoisonFact {
    pub(super) of: Value,
    pub(super) cause: Option<Value>,
    pub(super) answer: Term,
}

/// Why a path has no result to compare.
pub(super) enum Halt {
    /// The choices contradict each other.
    Impossible,
    /// The rule is wrong, if it can get here.
    Fault(String),
    /// The checker doesn't know what the rule does here.
    Unsupported(String),
}

/// The choices of one run, as the option taken and the number of options.
#[derive(Default)]
pub(super) struct Trail {
    choices: Vec<(usize, usize)>,
    made: usize,
}

impl Trail {
    /// Moves on to the next sequence of choices, if there is one.
    pub(super) fn advance(&mut self) -> bool {
        self.made = 0;
        while let Some((taken, options)) = self.choices.pop() {
            if taken + 1 < options {
                self.choices.push((taken + 1, options));
                return true;
            }
        }
        false
    }
}

/// One way through a rule, as a model of a helper sees it.
pub struct Path {
    /// The terms so far.
    pub formula: Formula,
    pub(super) nodes: Vec<Node>,
    /// Truth values that hold on this path.
    pub(super) conditions: Vec<Term>,
    pub(super) facts: Vec<Fact>,
    pub(super) poison_facts: Vec<PoisonFact>,
    pub(super) halt: Option<Halt>,
    pub(super) trail: Trail,
}

impl Path {
    pub(super) fn new(trail: Trail) -> Self {
        Self {
            formula: Formula::new(),
            nodes: Vec::new(),
            conditions: Vec::new(),
            facts: Vec::new(),
            poison_facts: Vec::new(),
            halt: None,
            trail,
        }
    }

    /// Ends the path, unless it has already ended.
    pub(super) fn halt<T>(&mut self, why: Halt) -> Option<T> {
        self.halt.get_or_insert(why);
        None
    }

    /// One of some options. Other runs take the others.
    pub(super) fn choose<'a, T>(&mut self, options: &'a [T]) -> Option<&'a T> {
        if options.is_empty() {
            return self.halt(Halt::Impossible);
        }
        let trail = &mut self.trail;
        if trail.made == trail.choices.len() {
            trail.choices.push((0, options.len()));
        }
        trail.made += 1;
        Some(&options[trail.choices[trail.made - 1].0])
    }

    fn either_way(&mut self) -> bool {
        self.choose(&[true, false]) == Some(&true)
    }

    /// Gives `Unit` on the paths where a truth value holds, and fails on the others.
    pub fn require(&mut self, condition: Term) -> Option<Datum> {
        let opposite = self.formula.not(condition);
        let holds = match self.formula.as_literal(condition) {
            Some(bits) => bits != 0,
            None if self.conditions.contains(&condition) => true,
            None if self.conditions.contains(&opposite) => false,
            None => {
                let holds = self.either_way();
                self.conditions.push(if holds { condition } else { opposite });
                holds
            }
        };
        holds.then_some(Datum::UNIT)
    }

    /// Gives a term as a number on the paths where it has a value: it doesn't trap, and isn't poison.
    pub fn require_result(&mut self, term: Term) -> Option<Datum> {
        if self.formula.may_stop(term) {
            let is_poison = self.formula.is_poison(term);
            let has_value = self.formula.not(is_poison);
            self.require(has_value)?;
        }
        Some(self.formula.resize(term, Type::I128).into())
    }

    /// The answer of an analysis of a value: any number with which `bound` leaves each lane as it is, poison apart.
    ///
    /// So `and` gives the bits that may be set, `or` those that are, and `umin` or `smin` an upper limit.
    pub fn analyse(&mut self, analysis: &'static str, value: Value, bound: Opcode) -> Term {
        let of = self.find(value);
        if let Some(fact) =
            self.facts.iter().find(|fact| fact.analysis == analysis && self.find(fact.of) == of)
        {
            return fact.answer;
        }
        let lane = self.ty(of).lane().as_int();
        let unknown = self.formula.unknown(lane, lane.mask(), false);
        let answer = self.formula.resize(unknown, Type::I128);
        self.facts.push(Fact { analysis, of, answer, bound });
        answer
    }

    /// The answer of an analysis of poison: a truth value that holds only if each lane of `value` isn't poison, or
    /// that lane of `cause` is too.
    pub fn analyse_poison(&mut self, value: Value, cause: Option<Value>) -> Term {
        let answer = self.formula.unknown(Type::I1, 1, false);
        self.poison_facts.push(PoisonFact { of: value, cause, answer });
        answer
    }

    /// The flags of an instruction: any that its opcode allows.
    pub fn flags_of(&mut self, value: Value) -> Term {
        let value = self.find(value);
        self.refuse_built(value);
        self.flags(value)
    }

    pub(super) fn flags(&mut self, value: Value) -> Term {
        let allowed = self.opcode(value).map_or(Flags::all(), Opcode::allowed_flags);
        *self.nodes[value.0].flags.get_or_insert_with(|| {
            if allowed.is_empty() {
                Term::NONE
            } else {
                self.formula.unknown(Type::I16, allowed.bits().into(), false)
            }
        })
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> Type {
        self.nodes[value.0].ty
    }

    pub(super) fn find(&self, value: Value) -> Value {
        if let Definition::Same(other) = self.nodes[value.0].definition { self.find(other) } else { value }
    }

    pub(super) fn node(&self, value: Value) -> &Node {
        &self.nodes[self.find(value).0]
    }

    pub(super) fn opcode(&self, value: Value) -> Option<Opcode> {
        match self.node(value).definition {
            Definition::Constant(_) => Some(Opcode::Const),
            Definition::Inst { op, .. } => Some(op),
            _ => None,
        }
    }

    pub(super) fn operands(&self, value: Value) -> &[Value] {
        if let Definition::Inst { operands, .. } = &self.node(value).definition { operands } else { &[] }
    }

    /// Whether `part` is `whole`, or goes into it.
    pub(super) fn contains(&self, whole: Value, part: Value) -> bool {
        self.find(whole) == self.find(part)
            || self.operands(whole).iter().any(|&operand| self.contains(operand, part))
    }

    pub(super) fn open_value(&mut self, ty: Type) -> Value {
        self.nodes.push(Node {
            ty,
            definition: Definition::Open(Vec::new()),
            flags: None,
            is_built: false,
            name: None,
        });
        Value(self.nodes.len() - 1)
    }

    pub(super) fn build(&mut self, ty: Type, definition: Definition, flags: Term) -> Datum {
        self.nodes.push(Node { ty, definition, flags: Some(flags), is_built: true, name: None });
        Datum::Value(Value(self.nodes.len() - 1))
    }

    /// What a rule builds is simplified at once, to any form at all.
    fn refuse_built(&mut self, value: Value) {
        if self.node(value).is_built && self.opcode(value) != Some(Opcode::Const) {
            self.halt::<()>(Halt::Unsupported("it looks into an instruction that it has built".to_owned()));
        }
    }

    /// Whether a value has this opcode. If that is open, it does on some paths, with operands of each type.
    pub(super) fn has_opcode(&mut self, value: Value, op: Opcode) -> bool {
        let value = self.find(value);
        self.refuse_built(value);
        if let Some(known) = self.opcode(value) {
            return known == op;
        }
        if !typing::is_modelled(op) {
            self.halt::<()>(Halt::Unsupported(format!(
                "the checker doesn't know what `{}` means",
                op.name()
            )));
        }
        if !self.admits(value, op) {
            return false;
        }
        if self.either_way() {
            return self.define(value, op).is_some();
        }
        if let Definition::Open(excluded) = &mut self.nodes[value.0].definition {
            excluded.push(op);
        }
        false
    }

    /// The opcode of a value. A parameter stands for all that the checker has no meaning for.
    pub(super) fn any_opcode(&mut self, value: Value) -> Opcode {
        let value = self.find(value);
        self.refuse_built(value);
        if self.opcode(value).is_none() {
            let fits = |&op: &Opcode| op == Opcode::Param || self.admits(value, op);
            let options: Vec<_> = Opcode::ALL.iter().copied().filter(fits).collect();
            if let Some(&op) = self.choose(&options).filter(|&&op| op != Opcode::Param) {
                self.define(value, op);
            }
        }
        self.opcode(value).unwrap_or(Opcode::Param)
    }

    /// Whether a value is open, and could be given this opcode.
    fn admits(&self, value: Value, op: Opcode) -> bool {
        matches!(&self.node(value).definition, Definition::Open(excluded) if !excluded.contains(&op))
            && !typing::operand_types(op, self.ty(value)).is_empty()
    }

    fn define(&mut self, value: Value, op: Opcode) -> Option<()> {
        let ty = self.ty(value);
        self.nodes[value.0].definition = if op == Opcode::Const {
            Definition::Constant(self.formula.unknown(ty.lane(), ty.mask(), false))
        } else {
            let imm = match op.info().imm {
                ImmKind::IntCond => self.choose(IntCond::ALL)?.to_word(),
                ImmKind::FloatCond => self.choose(FloatCond::ALL)?.to_word(),
                _ => 0,
            };
            let types = self.choose(typing::operand_types(op, ty))?;
            Definition::Inst { op, operands: types.iter().map(|&ty| self.open_value(ty)).collect(), imm }
        };
        Some(())
    }

    /// Whether two values are one. If they could be, they are on some paths.
    pub(super) fn are_same(&mut self, a: Value, b: Value) -> bool {
        if self.find(a) == self.find(b) || self.ty(a) != self.ty(b) {
            return self.ty(a) == self.ty(b);
        }
        [a, b].into_iter().for_each(|value| self.refuse_built(value));
        self.either_way() && self.merge(a, b).or_else(|| self.halt(Halt::Impossible)).is_some()
    }

    fn merge(&mut self, a: Value, b: Value) -> Option<()> {
        let (a, b) = (self.find(a), self.find(b));
        if a == b {
            return Some(());
        } else if self.ty(a) != self.ty(b) || self.contains(a, b) || self.contains(b, a) {
            return None;
        }
        let (kept, lost) = if self.opcode(a).is_some() || self.opcode(b).is_none() { (a, b) } else { (b, a) };
        let old = std::mem::replace(&mut self.nodes[lost.0].definition, Definition::Same(kept));
        let mut equal = Vec::from_iter(self.nodes[kept.0].flags.zip(self.nodes[lost.0].flags));
        self.nodes[kept.0].flags = self.nodes[kept.0].flags.or(self.nodes[lost.0].flags);
        match (self.nodes[kept.0].definition.clone(), old) {
            (_, Definition::Open(excluded)) if self.opcode(kept).is_none_or(|op| !excluded.contains(&op)) => {
            }
            (Definition::Constant(x), Definition::Constant(y)) => equal.push((x, y)),
            (
                Definition::Inst { op, operands, imm },
                Definition::Inst { op: other, operands: others, imm: other_imm },
            ) if (op, imm) == (other, other_imm) => {
                operands.iter().zip(others).try_for_each(|(&x, y)| self.merge(x, y))?;
            }
            _ => return None,
        }
        for (x, y) in equal {
            let condition = self.formula.compare(IntCond::Eq, x, y);
            self.conditions.push(condition);
        }
        Some(())
    }
}
