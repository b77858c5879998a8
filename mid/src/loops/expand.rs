//! Turns sums back into instructions. They carry no promises, and the e-graph tidies them.

use windlass_ir::{Inst, IntCond, Opcode, Type, Value};

use super::editor::Editor;
use crate::scev::{Atom, Compound, Sign, Sum, Term, base_of, odd_inverse};

impl Editor<'_> {
    /// Takes the values in a sum as they are, unless they have been frozen already.
    pub(super) fn trust(&mut self, sum: &Sum) {
        self.for_each_value(sum, Self::trust_value);
    }

    pub(super) fn distrust(&mut self, sum: &Sum) {
        self.for_each_value(sum, |editor, value| _ = editor.steady(value));
    }

    fn for_each_value(&mut self, sum: &Sum, visit: fn(&mut Self, Value)) {
        let evolutions = self.evolutions;
        sum.atoms().for_each(|atom| match atom {
            Atom::Value(value, _) => visit(self, value),
            Atom::Compound(index) => {
                evolutions.compound(index).parts().for_each(|part| self.for_each_value(part, visit))
            }
            Atom::Iteration(..) => {}
        });
    }

    /// The low bits of a sum.
    pub(super) fn integer(&mut self, sum: &Sum, ty: Type) -> Value {
        let mut terms: Vec<_> = sum.without_offset().terms().collect();
        terms.sort_by_key(|term| term.coefficient < 0);
        let total = terms.into_iter().fold(None, |total, term| {
            let Some(total) = total else { return Some(self.term(term, ty)) };
            let (op, term) = if term.coefficient < 0 { (Opcode::Sub, -term) } else { (Opcode::Add, term) };
            let part = self.term(term, ty);
            Some(self.binary(op, total, part))
        });
        match (total, sum.offset()) {
            (None, offset) => self.constant(ty, offset),
            (Some(total), 0) => total,
            (Some(total), offset) => self.with_number(Opcode::Add, total, offset),
        }
    }

    /// An address, in the object that `base` points into.
    pub(super) fn pointer(&mut self, sum: &Sum, base: Value) -> Value {
        let (offset, mut pointer) = (sum - &Atom::Value(base, Sign::Signed).into(), self.steady(base));
        for part in [offset.without_offset(), offset.offset().into()].iter().filter(|part| !part.is_zero()) {
            let part = self.integer(part, Type::I64);
            pointer = self.binary(Opcode::Ptradd, pointer, part);
        }
        pointer
    }

    /// One or the other, by whether there is a base.
    pub(super) fn expand(&mut self, sum: &Sum, ty: Type, base: Option<Value>) -> Value {
        match base {
            Some(base) => self.pointer(sum, base),
            None => self.integer(sum, ty),
        }
    }

    /// Whether none of some sums is negative. Each must have a range.
    pub(super) fn all_hold(&mut self, sums: &[Sum]) -> Value {
        let tests: Vec<_> = sums.iter().map(|sum| self.holds(sum)).collect();
        let all = tests.into_iter().reduce(|a, b| self.binary(Opcode::And, a, b));
        all.unwrap_or_else(|| self.constant(Type::I1, 1))
    }

    /// Compares what a sum adds with what it takes away, in 64 bits if both fit.
    fn holds(&mut self, sum: &Sum) -> Value {
        let (is_strict, rest) = if sum.offset() < 0 { (true, sum + 1) } else { (false, sum.clone()) };
        let added: Sum = rest.terms().filter(|term| term.coefficient > 0).collect();
        let sides = [&added - &rest, added];
        let fit = |sign: &Sign| {
            let range = |side| self.evolutions.range(self.function, side);
            sides.iter().all(|side| range(side).is_some_and(|range| range.is_within(sign.range(64))))
        };
        let (sides, ty, sign) = match Sign::BOTH.into_iter().find(fit) {
            Some(sign) => (sides, Type::I64, sign),
            None => ([Sum::default(), rest], Type::I128, Sign::Signed),
        };
        let [low, high] = sides.map(|side| self.integer(&side, ty));
        let cond = if is_strict { IntCond::Slt } else { IntCond::Sle };
        self.compare(if sign == Sign::Signed { cond } else { cond.unsigned() }, low, high)
    }

    fn term(&mut self, term: Term, ty: Type) -> Value {
        let factors: Vec<_> = term.atoms().map(|atom| self.atom(atom, ty)).collect();
        let product =
            factors.into_iter().reduce(|a, b| self.binary(Opcode::Mul, a, b)).expect("it isn't the offset");
        if term.coefficient == 1 { product } else { self.with_number(Opcode::Mul, product, term.coefficient) }
    }

    fn atom(&mut self, atom: Atom, ty: Type) -> Value {
        let (value, sign) = match atom {
            Atom::Value(value, sign) => (self.steady(value), sign),
            Atom::Compound(index) => self.compound(self.evolutions.compound(index)),
            Atom::Iteration(..) => unreachable!("a plan says which iteration it means"),
        };
        let is_pointer = self.function.ty(value).is_ptr();
        let value =
            if is_pointer { self.emit(Inst::new(Opcode::Ptrtoint, Type::I64, &[value])) } else { value };
        self.resize(value, ty, sign)
    }

    pub(super) fn resize(&mut self, value: Value, ty: Type, sign: Sign) -> Value {
        sign.cast(self.function.ty(value), ty).map_or(value, |op| self.emit(Inst::new(op, ty, &[value])))
    }

    fn compound(&mut self, compound: &Compound) -> (Value, Sign) {
        match *compound {
            Compound::Wrapped(ref sum, bits, Sign::Unsigned) if !bits.is_power_of_two() => {
                let whole = self.integer(sum, Type::I64);
                (self.with_number(Opcode::And, whole, (1 << bits) - 1), Sign::Unsigned)
            }
            Compound::Wrapped(ref sum, bits, sign) => {
                (self.integer(sum, Type::int(bits).expect("a type had them")), sign)
            }
            Compound::Quotient(ref sum, divisor) => {
                let dividend = self.integer(sum, Type::I64);
                let (op, by) = match (divisor as u128).is_power_of_two() {
                    true => (Opcode::Lshr, divisor.ilog2().into()),
                    false => (Opcode::Udiv, divisor),
                };
                let quotient = self.with_number(op, dividend, by);
                self.function[quotient] = self.function[quotient].with_flags(windlass_ir::Flags::NOTRAP);
                (quotient, Sign::Unsigned)
            }
            Compound::Greater(ref a, ref b, sign) => {
                let [a, b] = [a, b].map(|sum| self.integer(sum, Type::I64));
                (self.binary(if sign == Sign::Signed { Opcode::Smax } else { Opcode::Umax }, a, b), sign)
            }
            Compound::Early(load, ref address, sign) => (self.load_early(load, address), sign),
            Compound::Choose(ref sum, k) => (self.choose(sum, k), Sign::Unsigned),
        }
    }

    fn load_early(&mut self, load: Value, address: &Sum) -> Value {
        if !self.steadied.contains_key(&load) {
            let mut inst = self.function[load];
            inst.args_mut()[0] =
                self.pointer(address, base_of(self.function, address).expect("a place has one"));
            let early = self.emit(inst);
            let frozen = self.freeze(early);
            self.steadied.insert(load, frozen);
        }
        self.steadied[&load]
    }

    /// `C(n, 2)` halves whichever of `n` and `n - 1` is even, and `C(n, 3)` divides by 3 exactly, so no bit is lost.
    fn choose(&mut self, sum: &Sum, k: u8) -> Value {
        let n = self.integer(sum, Type::I64);
        let (half, before) = (self.with_number(Opcode::Lshr, n, 1), self.with_number(Opcode::Sub, n, 1));
        let odd = self.with_number(Opcode::Or, before, 1);
        let pairs = self.binary(Opcode::Mul, half, odd);
        if k == 2 {
            return pairs;
        }
        let third = self.with_number(Opcode::Sub, n, 2);
        let thrice = self.binary(Opcode::Mul, pairs, third);
        self.with_number(Opcode::Mul, thrice, odd_inverse(3).into())
    }
}
