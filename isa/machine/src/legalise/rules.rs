//! The legaliser's side of the rules in `rules/`.

use windlass_ir::Function;

use super::Legaliser;
use crate::abi;

include!(concat!(env!("OUT_DIR"), "/legalise.rs"));

const DIVISION_BY_ZERO: TrapCode = TrapCode::DIVISION_BY_ZERO;
const INTEGER_OVERFLOW: TrapCode = TrapCode::INTEGER_OVERFLOW;
const BAD_CONVERSION: TrapCode = TrapCode::BAD_CONVERSION;

pub(super) fn legalise(legaliser: &mut Legaliser<'_>, value: Value) -> Option<Value> {
    generated::constructor_legalise(legaliser, value)
}

pub(super) fn simplify(legaliser: &mut Legaliser<'_>, value: Value) -> Option<Value> {
    generated::constructor_simplify(legaliser, value)
}

impl Legaliser<'_> {
    fn function(&self) -> &Function {
        self.function
    }

    fn build_constant(&mut self, ty: Type, bits: u128) -> Value {
        self.function.constant(ty, bits)
    }
}

fn past_power_bits(ty: Type, power: u128) -> u128 {
    // From one power to the next, the bits rise by the same amount, which is in proportion to the number's rise.
    let octave = (power_bits(ty, 1) - power_bits(ty, 0)) >> u8::from(ty == F80);
    if power == 0 { power_bits(ty, 1) } else { power_bits(ty, power) + (octave >> power).max(1) }
}

fn power_bits(ty: Type, power: u128) -> u128 {
    // `f80` alone stores the leading bit of its significand.
    let (fraction, leading) = match ty {
        F32 => (23, 0),
        F64 => (52, 0),
        F80 => (64, 1 << 63),
        _ => (112, 0),
    };
    let infinite = (ty.mask() >> 1) >> fraction;
    (infinite / 2 + power).min(infinite) << fraction | leading
}

impl generated::Context for Legaliser<'_> {
    prelude_methods!();

    methods! {
        low(&mut self, value: Value) -> Value = self.half(value, 0);
        high(&mut self, value: Value) -> Value = self.half(value, 1);
        widen(&mut self, value: Value) -> Value = Legaliser::widen(self, value);
        narrow(&mut self, ty: Type, wide: Value) -> Value = Legaliser::narrow(self, ty, wide);
        promoted(&mut self, ty: Type) -> Type = abi::promoted(ty);
        narrow_type(&mut self, ty: Type) -> Option<Type> = (ty.is_int() && abi::promoted(ty) != ty).then_some(ty);
        register_type(&mut self, ty: Type) -> Option<Type> = abi::is_legal_type(ty).then_some(ty);
        lacks(&mut self, value: Value, flags: Flags) -> Option<()> = (!self.flags_of(value).contains(flags)).then_some(());

        shift_op(&mut self, op: &Opcode) -> Option<Opcode> =
            matches!(op, Opcode::Shl | Opcode::Lshr | Opcode::Ashr).then_some(*op);
        division_op(&mut self, op: &Opcode) -> Option<Opcode> = matches!(op, Opcode::Udiv | Opcode::Urem).then_some(*op);
        bitwise_op(&mut self, op: &Opcode) -> Option<Opcode> =
            matches!(op, Opcode::And | Opcode::Or | Opcode::Xor).then_some(*op);

        routine2(&mut self, routine: &Routine, a: Value, b: Value) -> Value = self.call_routine(*routine, &[a, b]);
        routine3(&mut self, routine: &Routine, a: Value, b: Value, c: Value) -> Value = self.call_routine(*routine, &[a, b, c]);

        arithmetic_op(&mut self, op: &Opcode) -> Option<Opcode> = (Opcode::Fadd..=Opcode::Frem).contains(op).then_some(*op);
        rounding_op(&mut self, op: &Opcode) -> Option<Opcode> = (Opcode::Sqrt..=Opcode::Nearest).contains(op).then_some(*op);
        to_int_op(&mut self, op: &Opcode) -> Option<Opcode> = (Opcode::Fptosi..=Opcode::FptouiSat).contains(op).then_some(*op);
        wide_float(&mut self, ty: Type) -> Option<Type> = matches!(ty, F80 | F128).then_some(ty);
        bits_type(&mut self, ty: Type) -> Type = ty.as_int();
        past_power_bits(&mut self, ty: Type, power: u128) -> u128 = past_power_bits(ty, power);
        power_bits(&mut self, ty: Type, power: u128) -> u128 = power_bits(ty, power);
    }
}
