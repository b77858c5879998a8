//! Terms over unknown bits. Their operations are the IR's own opcodes, so [`eval::scalar`] gives their values.

use rustc_hash::FxHashMap;
use windlass_ir::eval::{self, Outcome};
use windlass_ir::{Effect, Flags, Immediate, Inst, IntCond, Opcode, TrapCode, Type};

/// One lane of bits that may depend on unknowns. A term comes after its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);

impl Term {
    /// No flags. It also fills operands that an operation doesn't have.
    pub(super) const NONE: Self = Self(0);

    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// What [`Kind::Stop`] gives for undefined behaviour. As a trap code it is a user's, which no operation raises.
pub(super) const UNDEFINED: u128 = 1;

/// What [`Kind::Stop`] gives for a trap.
pub(super) fn trap_number(code: TrapCode) -> u128 {
    code.to_word().into()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// Bits, or poison.
    Literal(Option<u128>),
    Unknown(Unknown),
    Operation(Operation),
    /// One of the formula's [`Function`]s.
    Call(usize, [Term; 2]),
    IsPoison(Term),
    /// Why an operation doesn't return, or 0. As an operand, one that doesn't return is poison.
    Stop(Term),
    /// Whether two floats are the same number with the same sign, or both NaNs.
    SameFloat([Term; 2]),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Unknown {
    /// Tells unknowns apart.
    serial: usize,
    /// The bits that it can have set.
    pub(super) mask: u128,
    /// Whether it is a run-time input, which may be poison, and not something that the rule can see.
    pub(super) is_input: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Operation {
    pub(super) op: Opcode,
    /// The type of the first operand.
    pub(super) from: Type,
    pub(super) imm: u32,
    pub(super) flags: Term,
    pub(super) args: [Term; 3],
    /// Settles what the IR leaves open: the bits of frozen poison, or the sign of a NaN.
    pub(super) choice: Term,
}

impl Operation {
    pub(super) fn new(op: Opcode, from: Type, operands: &[Term]) -> Self {
        let args = [0, 1, 2].map(|index| operands.get(index).copied().unwrap_or(Term::NONE));
        Self { op, from, imm: 0, flags: Term::NONE, args, choice: Term::NONE }
    }
}

impl Kind {
    pub(super) fn operands(&self) -> Vec<Term> {
        match *self {
            Self::Literal(_) | Self::Unknown(_) => Vec::new(),
            Self::Operation(Operation { flags, args: [a, b, c], choice, .. }) => vec![a, b, c, flags, choice],
            Self::Call(_, pair) | Self::SameFloat(pair) => pair.into(),
            Self::IsPoison(term) | Self::Stop(term) => vec![term],
        }
    }
}

/// A helper on two 128-bit numbers that is run as it is. The solver knows only that it is a function.
pub type Function = fn(u128, u128) -> u128;

/// A set of terms, in which equal ones are shared and constant ones are folded.
pub struct Formula {
    terms: Vec<(Kind, Type)>,
    known: FxHashMap<(Kind, Type), Term>,
    functions: Vec<(&'static str, Function)>,
}

pub(super) fn bits_of(outcome: Outcome) -> Option<u128> {
    if let Outcome::Bits(bits) = outcome { Some(bits) } else { None }
}

impl Formula {
    pub(super) fn new() -> Self {
        let mut formula = Self { terms: Vec::new(), known: FxHashMap::default(), functions: Vec::new() };
        formula.flags(Flags::empty());
        formula
    }

    pub(super) fn all(&self) -> impl DoubleEndedIterator<Item = Term> + use<> {
        (0..self.terms.len() as u32).map(Term)
    }

    pub(super) fn kind(&self, term: Term) -> &Kind {
        &self.terms[term.index()].0
    }

    pub(super) fn ty(&self, term: Term) -> Type {
        self.terms[term.index()].1
    }

    pub(super) fn function_name(&self, index: usize) -> &'static str {
        self.functions[index].0
    }

    pub(super) fn as_literal(&self, term: Term) -> Option<u128> {
        if let Kind::Literal(bits) = *self.kind(term) { bits } else { None }
    }

    /// The terms that `roots` depend on, in order.
    pub(super) fn cone(&self, roots: impl IntoIterator<Item = Term>) -> Vec<Term> {
        let mut wanted = vec![false; self.terms.len()];
        roots.into_iter().for_each(|root| wanted[root.index()] = true);
        for term in self.all().rev() {
            if wanted[term.index()] {
                self.kind(term).operands().iter().for_each(|operand| wanted[operand.index()] = true);
            }
        }
        self.all().filter(|term| wanted[term.index()]).collect()
    }

    /// The value of a term, given those of its operands. An unknown keeps the value that it has.
    #[inline(always)]
    pub(super) fn evaluate(&self, term: Term, value: impl Fn(Term) -> Outcome) -> Outcome {
        let (kind, ty) = &self.terms[term.index()];
        let bits = |term| bits_of(value(term));
        match *kind {
            Kind::Literal(bits) => bits.map_or(Outcome::Poison, Outcome::Bits),
            Kind::Unknown(_) => value(term),
            Kind::Operation(Operation { op, from, imm, flags, args: [a, b, c], choice }) => {
                let flags = Flags::from_bits_retain(bits(flags).unwrap_or(0) as u16);
                let inst = Inst::new(op, *ty, &[]).with_imm(imm).with_flags(flags);
                match eval::scalar(&inst, from, &[bits(a), bits(b), bits(c)]) {
                    outcome if choice == Term::NONE => outcome,
                    _ if op == Opcode::Freeze && bits(a).is_none() => value(choice),
                    Outcome::Bits(nan)
                        if op != Opcode::Freeze && bits(choice) == Some(1) && eval::is_nan(*ty, nan) =>
                    {
                        Outcome::Bits(nan | ty.sign_bit())
                    }
                    outcome => outcome,
                }
            }
            Kind::Call(index, [a, b]) => bits(a)
                .zip(bits(b))
                .map_or(Outcome::Poison, |(a, b)| Outcome::Bits(self.functions[index].1(a, b))),
            Kind::IsPoison(operand) => Outcome::Bits(bits(operand).is_none().into()),
            Kind::Stop(operand) => Outcome::Bits(match value(operand) {
                Outcome::Trap(code) => trap_number(code),
                Outcome::Undefined => UNDEFINED,
                _ => 0,
            }),
            Kind::SameFloat([a, b]) => bits(a).zip(bits(b)).map_or(Outcome::Poison, |(x, y)| {
                Outcome::Bits((x == y || eval::is_nan(self.ty(a), x) && eval::is_nan(self.ty(a), y)).into())
            }),
        }
    }

    /// Adds a term as it is.
    pub(super) fn intern(&mut self, kind: Kind, ty: Type) -> Term {
        *self.known.entry((kind, ty)).or_insert_with(|| {
            self.terms.push((kind, ty));
            Term(self.terms.len() as u32 - 1)
        })
    }

    /// Adds a term, or what it plainly comes to.
    pub(super) fn add(&mut self, kind: Kind, ty: Type) -> Term {
        if let Kind::Operation(Operation { op: Opcode::Select, flags: Term::NONE, args, .. }) = kind
            && let Some(cond) = self.as_literal(args[0])
        {
            return args[if cond != 0 { 1 } else { 2 }];
        }
        let term = self.intern(kind, ty);
        if !kind.operands().iter().all(|&operand| self.as_literal(operand).is_some()) {
            return term;
        }
        let folded =
            self.evaluate(term, |operand| self.as_literal(operand).map_or(Outcome::Poison, Outcome::Bits));
        bits_of(folded).map_or(term, |bits| self.literal(ty, bits))
    }

    pub(super) fn unknown(&mut self, ty: Type, mask: u128, is_input: bool) -> Term {
        self.intern(Kind::Unknown(Unknown { serial: self.terms.len(), mask, is_input }), ty)
    }

    pub(super) fn poison(&mut self, ty: Type) -> Term {
        self.intern(Kind::Literal(None), ty)
    }

    pub(super) fn is_poison(&mut self, term: Term) -> Term {
        self.add(Kind::IsPoison(term), Type::I1)
    }

    pub(super) fn may_stop(&self, term: Term) -> bool {
        matches!(self.kind(term), Kind::Operation(operation) if operation.op.effect() == Effect::Partial)
    }

    pub(super) fn stop(&mut self, term: Term) -> Term {
        if self.may_stop(term) { self.add(Kind::Stop(term), Type::I8) } else { self.literal(Type::I8, 0) }
    }

    /// A constant, wrapped to the width of a scalar type.
    pub fn literal(&mut self, ty: Type, bits: u128) -> Term {
        self.intern(Kind::Literal(Some(bits & ty.mask())), ty)
    }

    /// A constant of any of ISLE's integer types, which all have 128 bits here.
    pub fn number(&mut self, bits: u128) -> Term {
        self.literal(Type::I128, bits)
    }

    /// A constant of ISLE's `bool`.
    pub fn truth(&mut self, holds: bool) -> Term {
        self.literal(Type::I1, holds.into())
    }

    /// A constant of the prelude's `Flags`.
    pub fn flags(&mut self, flags: Flags) -> Term {
        self.literal(Type::I16, flags.bits().into())
    }

    /// An opcode without flags, whose result has the type of its first operand.
    pub fn apply(&mut self, op: Opcode, operands: &[Term]) -> Term {
        let ty = self.ty(operands[0]);
        self.add(Kind::Operation(Operation::new(op, ty, operands)), ty)
    }

    /// An opcode without flags, from one scalar type to another. Its operands are first cut to the former.
    pub fn convert(&mut self, op: Opcode, from: Type, to: Type, operands: &[Term]) -> Term {
        let operands: Vec<_> = operands.iter().map(|&operand| self.resize(operand, from)).collect();
        self.add(Kind::Operation(Operation::new(op, from, &operands)), to)
    }

    /// The same bits as another scalar type, cut or extended with zeros.
    pub fn resize(&mut self, term: Term, to: Type) -> Term {
        let from = self.ty(term);
        let op = match (from.bits().cmp(&to.bits()), *self.kind(term)) {
            _ if from == to => return term,
            (_, Kind::Operation(Operation { op: Opcode::Zext, flags: Term::NONE, args, .. })) => {
                return self.resize(args[0], to);
            }
            (std::cmp::Ordering::Equal, _) => {
                return self.add(Kind::Operation(Operation::new(Opcode::Bitcast, from, &[term])), to);
            }
            (std::cmp::Ordering::Less, _) => Opcode::Zext,
            (std::cmp::Ordering::Greater, _) => Opcode::Trunc,
        };
        let resized = self.add(Kind::Operation(Operation::new(op, from.as_int(), &[term])), to.as_int());
        self.resize(resized, to)
    }

    /// Compares the bits of two terms of one width.
    pub fn compare(&mut self, cond: IntCond, a: Term, b: Term) -> Term {
        let operation = Operation::new(Opcode::Icmp, self.ty(a).as_int(), &[a, b]);
        self.add(Kind::Operation(Operation { imm: cond.to_word(), ..operation }), Type::I1)
    }

    /// Whether a term has these bits.
    pub fn equals(&mut self, term: Term, bits: u128) -> Term {
        let literal = self.literal(self.ty(term), bits);
        self.compare(IntCond::Eq, term, literal)
    }

    /// Whether each bit that is set in `part` is set in `whole`.
    pub fn is_subset(&mut self, part: Term, whole: Term) -> Term {
        let common = self.apply(Opcode::And, &[part, whole]);
        self.compare(IntCond::Eq, common, part)
    }

    /// `a` if `cond` holds, else `b`.
    pub fn select(&mut self, cond: Term, a: Term, b: Term) -> Term {
        self.add(Kind::Operation(Operation::new(Opcode::Select, Type::I1, &[cond, a, b])), self.ty(a))
    }

    /// The opposite of a truth value.
    pub fn not(&mut self, term: Term) -> Term {
        self.equals(term, 0)
    }

    /// Whether `a` holds, or else `b`, which only then mustn't be poison.
    pub fn or(&mut self, a: Term, b: Term) -> Term {
        let yes = self.truth(true);
        if self.as_literal(b) == Some(0) { a } else { self.select(a, yes, b) }
    }

    /// Whether `a` holds, and then `b`, which only then mustn't be poison.
    pub fn and(&mut self, a: Term, b: Term) -> Term {
        let no = self.truth(false);
        self.select(a, b, no)
    }

    /// Calls a function, which `name` tells from others.
    pub fn call(&mut self, name: &'static str, function: Function, args: [Term; 2]) -> Term {
        let index = self.functions.iter().position(|known| known.0 == name).unwrap_or_else(|| {
            self.functions.push((name, function));
            self.functions.len() - 1
        });
        self.add(Kind::Call(index, args), Type::I128)
    }
}
