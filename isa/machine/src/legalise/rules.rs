//! The legaliser's side of the rules in `rules/`.

use windlass_ir::{Function, eval};

use super::Legaliser;
use crate::abi;
use crate::narrowing::{SIGNED, TO_UNSIGNED, UNSIGNED};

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

pub(super) fn idiom(legaliser: &mut Legaliser<'_>, value: Value) -> Option<Value> {
    generated::constructor_idiom(legaliser, value)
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
    let (fraction, leading) = match ty.lane() {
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
        narrow_type(&mut self, ty: Type) -> Option<Type> = (ty.is_int() && !ty.is_vector() && abi::promoted(ty) != ty).then_some(ty);
        register_type(&mut self, ty: Type) -> Option<Type> = abi::is_legal_type(ty).then_some(ty);
        lacks(&mut self, value: Value, flags: Flags) -> Option<()> = (!self.flags_of(value).contains(flags)).then_some(());

        shift_op(&mut self, op: &Opcode) -> Option<Opcode> =
            matches!(op, Opcode::Shl | Opcode::Lshr | Opcode::Ashr).then_some(*op);
        right_shift_op(&mut self, op: &Opcode) -> Option<()> = matches!(op, Opcode::Lshr | Opcode::Ashr).then_some(());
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

        quiet_nan(&mut self, ty: Type) -> u128 = eval::quiet_nan(ty);

        mask_type(&mut self, ty: Type) -> Type = ty.with_lane(I1);
        with_width(&mut self, ty: Type, bits: u128) -> Type = ty.with_lane(Type::int(bits as u32).unwrap_or(I128));
        regrouped(&mut self, ty: Type, bits: u128) -> Type =
            self.with_width(I8, bits).by(ty.bits() / bits as u32).unwrap_or(ty);
        in_registers(&mut self, ty: Type) -> Option<Type> = (self.fits_registers(ty) && ty.lane() != I1).then_some(ty);
        cannot(&mut self, op: &Opcode, ty: Type) -> Option<()> = (!self.has_instruction(*op, ty, 0)).then_some(());
        can(&mut self, op: &Opcode, ty: Type) -> Option<()> = self.has_instruction(*op, ty, 0).then_some(());
        uniform(&mut self, vector: Value) -> Option<Value> = self.uniform_lane(vector);
        reversed_bytes(&mut self, vector: Value) -> Value = self.reverse_bytes(vector);

        now(&mut self, original: Value) -> Value = self.state.replacements[original];
        picks_only(&mut self, shuffle: Value, lane: u128) -> Option<()> = {
            let lanes = self.function.ty(self.function.operands(shuffle)[0]).lanes();
            (lane < lanes.into() && self.has_stride(shuffle, lane as u32, 0)).then_some(())
        };
        picks_alternate(&mut self, shuffle: Value, first: u32) -> Option<()> = {
            let lanes = self.function.ty(shuffle).lanes();
            (self.has_stride(shuffle, first, 2) && lanes <= Type::MAX_LANES / 2).then_some(())
        };
        field(&mut self, shuffle: Value) -> Option<(u128, u128)> = {
            let (_, count, index) = self.picks_field(shuffle).filter(|field| field.1.is_power_of_two())?;
            let bits = u128::from(self.function.ty(shuffle).lane_bits());
            Some((bits * u128::from(count), bits * u128::from(index)))
        };
        first_lanes(&mut self, ty: Type, a: Value, b: Value) -> Value = self.first_lanes_of(2 * ty.lanes(), a, b);
        has_groups_of(&mut self, ty: Type, lanes: u32) -> Option<()> = ty.lanes().is_multiple_of(lanes).then_some(());
        only_summed(&mut self, value: Value) -> Option<Value> = self.is_only_summed(value).then_some(value);
        sums(&mut self, op: &Opcode, ty: Type, a: Value, b: Value) -> Value = self.partial_sums(*op, ty, [a, b]);
        can_clamp(&mut self, kind: u32, from: Type, to: Type) -> Option<()> = self.can_narrow(kind, from, to).then_some(());
        clamped(&mut self, kind: u32, ty: Type, a: Value) -> Value = self.narrow_lanes(kind, ty, a);
        bounds_of(&mut self, ty: Type, least: i128, greatest: i128) -> Option<u32> = match (least, greatest) {
            (0, _) => (greatest as u128 == ty.mask()).then_some(TO_UNSIGNED),
            _ => (least == ty.signed(ty.sign_bit()) && greatest == !least).then_some(SIGNED),
        };
    }
}
