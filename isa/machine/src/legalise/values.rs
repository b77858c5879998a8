//! Artefacts: taking values of illegal types apart, and putting them together.

use windlass_ir::eval::{self, Outcome};
use windlass_ir::{Inst, Opcode, Type, Value};

use super::{Legaliser, Values};
use crate::abi::{is_legal_type, promoted};

impl Legaliser<'_> {
    /// The bits of a constant; poison counts as 0.
    pub(super) fn known_bits(&self, value: Value) -> Option<u128> {
        self.function.const_bits(value).or((self.function[value].op == Opcode::Poison).then_some(0))
    }

    /// The result of an operation on constants, unless it traps.
    pub(super) fn fold(&mut self, inst: &Inst) -> Option<Value> {
        let first = *inst.args().first()?;
        let operand = self.function.ty(first);
        if !eval::covers(inst.op) || inst.op == Opcode::Bitcast && inst.ty.lanes() != operand.lanes() {
            return None;
        }
        let mut operands = [None; 3];
        for (bits, &arg) in operands.iter_mut().zip(inst.args()) {
            *bits = Some(self.known_bits(arg)?);
        }
        match eval::scalar(inst, operand, &operands[..inst.args().len()]) {
            Outcome::Bits(bits) => Some(self.function.constant(inst.ty, bits)),
            _ => None,
        }
    }

    /// The low (0) or high (1) half of an `i128`.
    pub(super) fn half(&mut self, value: Value, index: usize) -> Value {
        match self.known_bits(value) {
            Some(bits) => self.function.constant(Type::I64, bits >> (64 * index)),
            None => self.function[value].arg(index),
        }
    }

    pub(super) fn pair(&mut self, low: Value, high: Value) -> Value {
        self.add(Inst::new(Opcode::Pair, Type::I128, &[low, high]))
    }

    /// An integer in its promoted type, with any bits above it.
    pub(super) fn widen(&mut self, value: Value) -> Value {
        let (inst, wide) = (self.function[value], promoted(self.function.ty(value)));
        match self.known_bits(value) {
            _ if inst.ty == wide => value,
            Some(bits) => self.function.constant(wide, bits),
            None if inst.op == Opcode::Trunc && self.function.ty(inst.arg(0)) == wide => inst.arg(0),
            None => self.cast(Opcode::Zext, wide, value),
        }
    }

    /// The integer of type `ty` whose promoted form is `wide`.
    pub(super) fn narrow(&mut self, ty: Type, wide: Value) -> Value {
        match self.known_bits(wide) {
            Some(bits) => self.function.constant(ty, bits),
            None if is_legal_type(ty) || ty == Type::I128 => self.cast(Opcode::Trunc, ty, wide),
            None => self.add(Inst::new(Opcode::Trunc, ty, &[wide])),
        }
    }

    /// Appends the legal parts of a value.
    pub(super) fn flatten(&mut self, value: Value, parts: &mut Values) {
        match self.function.ty(value) {
            ty if self.fits_registers(ty) => parts.extend(self.registers(value)),
            ty if ty.is_vector() => self.lanes(value).into_iter().for_each(|lane| self.flatten(lane, parts)),
            Type::I128 => parts.extend([self.half(value, 0), self.half(value, 1)]),
            ty if ty.is_int() && !is_legal_type(ty) => {
                let wide = self.widen(value);
                self.flatten(wide, parts);
            }
            _ => parts.push(value),
        }
    }

    /// Makes a value from the legal parts that `part` gives, in the order of [`flatten`](Self::flatten).
    pub(super) fn unflatten(&mut self, ty: Type, part: &mut dyn FnMut(&mut Self, Type) -> Value) -> Value {
        if self.fits_registers(ty) {
            let (register, count) = self.layout(ty);
            let registers: Values = (0..count).map(|_| part(self, register)).collect();
            self.join_registers(ty, &registers)
        } else if ty.is_vector() {
            let lanes: Values = (0..ty.lanes()).map(|_| self.unflatten(ty.lane(), part)).collect();
            self.join_lanes(ty, &lanes)
        } else if ty == Type::I128 {
            let halves = [part(self, Type::I64), part(self, Type::I64)];
            self.pair(halves[0], halves[1])
        } else if ty.is_int() && !is_legal_type(ty) {
            let wide = self.unflatten(promoted(ty), part);
            self.narrow(ty, wide)
        } else {
            part(self, ty)
        }
    }

    /// A block parameter of any type, whose legal parts are appended to `params`.
    pub(super) fn new_param(&mut self, ty: Type, params: &mut Values) -> Value {
        self.unflatten(ty, &mut |this, ty| {
            params.push(this.add(Inst::new(Opcode::Param, ty, &[])));
            params[params.len() - 1]
        })
    }
}
