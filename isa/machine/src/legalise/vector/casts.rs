//! Conversions, which change the number of registers when they change the width of a lane.

use windlass_ir::{Flags, Inst, IntCond, Opcode, Type, Value};

use super::places::Places;
use super::{LEAST_BYTES, Legaliser, Values, filling, int_of, rules, with_count};
use crate::narrowing::{SIGNED, TO_UNSIGNED, WRAPPING};

fn with_bits(ty: Type, bits: u32) -> Type {
    ty.with_lane(int_of(bits))
}

/// The halvings from one type to another, each with its result. Only the last may change the sign's meaning.
fn steps(kind: u32, from: Type, to: Type) -> impl Iterator<Item = (u32, Type)> {
    let widths =
        [32, 16, 8].into_iter().filter(move |bits| (to.lane_bits()..from.lane_bits()).contains(bits));
    widths.map(move |bits| {
        (if kind == TO_UNSIGNED && bits > to.lane_bits() { SIGNED } else { kind }, with_bits(to, bits))
    })
}

impl Legaliser<'_> {
    pub(super) fn convert(&mut self, value: Value) -> Option<Value> {
        use Opcode::*;
        let (inst, a) = (self.function[value], self.function[value].arg(0));
        let (from, to) = (self.function.ty(a), inst.ty);
        Some(match inst.op {
            Sext if from.lane() == Type::I1 => self.mask_as(to, a),
            Zext if from.lane() == Type::I1 => {
                let lanes = self.mask_as(to, a);
                self.binary_const(And, lanes, 1)
            }
            Trunc if to.lane() == Type::I1 => {
                let bit = self.binary_const(And, a, 1);
                self.compare_const(IntCond::Eq, bit, 1)
            }
            Zext | Sext => self.extend_lanes(inst.op, to, a),
            Trunc => self.narrow_lanes(WRAPPING, to, a),
            Fptosi | Fptoui if !inst.flags().contains(Flags::INRANGE) => rules::legalise(self, value)?,
            _ if from.lane_bits() == to.lane_bits() => self.by_registers(value)?,
            _ if let Some(converted) = self.convert_first_lanes(inst, a) => converted,
            // Rounding twice would be wrong.
            Sitofp | Uitofp if from.lane_bits() > to.lane_bits() => return None,
            Sitofp | Uitofp => {
                let wide = with_bits(from, if from.lane_bits() < 32 { 32 } else { 64 });
                let extended = self.cast(if inst.op == Sitofp { Sext } else { Zext }, wide, a);
                self.cast(Sitofp, to, extended)
            }
            _ if from.lane_bits() < to.lane_bits() => {
                let wide = self.cast(Fpext, to.with_lane(Type::F64), a);
                self.rebuild(inst, to, &[wide])
            }
            Fptosi | Fptoui => {
                let wide = with_bits(to, if to.lane_bits() < 32 { 32 } else { 64 });
                let converted = self.build(Inst::new(Fptosi, wide, &[a]).with_flags(Flags::INRANGE));
                self.cast(Trunc, to, converted)
            }
            _ => rules::legalise(self, value)?,
        })
    }

    /// Computes on `f16` in `f32`, as is done for a scalar, if the target converts whole registers.
    pub(super) fn through_singles(&mut self, inst: Inst, operands: &[Value]) -> Option<Value> {
        use Opcode::*;
        let from = self.function.ty(operands[0]);
        let (singles, halves) = (from.with_lane(Type::F32), with_bits(from, 16));
        let extend = Inst::new(Fpext, filling(Type::F32, LEAST_BYTES), &[]);
        if !self.target.supports_vector(&extend, filling(Type::I16, LEAST_BYTES))
            || self.must_raise_exactly(inst, singles)
        {
            return None;
        }
        match (inst.op, from.lane(), inst.ty.lane()) {
            (Fpext, _, Type::F32) => {
                let bits = self.unwrapped(operands[0]);
                self.convert_first_lanes(inst, bits)
            }
            (Fptrunc, Type::F32, _) => {
                let bits = self.convert_first_lanes(Inst::new(Fptrunc, halves, operands), operands[0])?;
                Some(self.wrapped(inst.ty, bits))
            }
            (Fneg | Fabs | Copysign, ..) => {
                let [a, b] = [0, operands.len() - 1].map(|index| self.unwrapped(operands[index]));
                let sign = match inst.op {
                    Fneg => self.function.constant(halves, u128::MAX),
                    Fabs => a,
                    _ => self.binary(Xor, a, b),
                };
                let flip = self.binary_const(And, sign, halves.sign_bit());
                let bits = self.binary(Xor, a, flip);
                Some(self.wrapped(inst.ty, bits))
            }
            // These would round twice where once is right, or once where twice is.
            (Fptrunc | Fma | Reduce, ..) => None,
            (.., result) => {
                let extend = |&operand: &Value| {
                    if from.lane() == Type::F16 { self.cast(Fpext, singles, operand) } else { operand }
                };
                let operands: Values = operands.iter().map(extend).collect();
                let wide = self.rebuild(inst, if result == Type::F16 { singles } else { inst.ty }, &operands);
                Some(self.cast(Fptrunc, inst.ty, wide))
            }
        }
    }

    /// A conversion by the instruction that reads or writes only part of a register, if there is one.
    fn convert_first_lanes(&mut self, inst: Inst, a: Value) -> Option<Value> {
        let (from, to) = (self.function.ty(a), inst.ty);
        if from.lane() == Type::I1 || to.lane() == Type::I1 {
            return None;
        }
        let (source, result) = match from.lane_bits() < to.lane_bits() {
            true => (filling(from, LEAST_BYTES), self.layout(to).0),
            false => (self.layout(from).0, filling(to, LEAST_BYTES)),
        };
        let like = Inst::new(inst.op, result, &[a]).with_flags(inst.flags());
        let doubles =
            matches!(inst.op, Opcode::Zext | Opcode::Sext) && to.lane_bits() == 2 * from.lane_bits();
        if !doubles && !self.target.supports_vector(&like, source) {
            return None;
        }
        let mut places = Places::new();
        for own in self.places(a).chunks(source.lanes().min(result.lanes()) as usize) {
            let is_small = own.len() as u32 * from.lane().bytes() < LEAST_BYTES && !doubles;
            let operand = is_small
                .then(|| self.reload(source, own))
                .flatten()
                .unwrap_or_else(|| self.fill(source, own));
            let converted = self.issue(inst.op, result, &[operand], 0);
            places.extend((0..own.len() as u32).map(|lane| Some((converted, lane))));
        }
        Some(self.assemble(to, &places))
    }

    pub(super) fn extend_lanes(&mut self, op: Opcode, to: Type, a: Value) -> Value {
        self.convert_first_lanes(Inst::new(op, to, &[a]), a).unwrap_or_else(|| {
            let halfway = self.extend_lanes(op, with_bits(to, to.lane_bits() / 2), a);
            self.extend_lanes(op, to, halfway)
        })
    }

    pub(in crate::legalise) fn can_narrow(&self, kind: u32, from: Type, to: Type) -> bool {
        steps(kind, from, to).all(|(kind, ty)| self.has_instruction(Opcode::Pack, ty, kind))
    }

    pub(in crate::legalise) fn narrow_lanes(&mut self, kind: u32, to: Type, a: Value) -> Value {
        steps(kind, self.function.ty(a), to).fold(a, |wide, (kind, ty)| {
            let (register, mut sources) = (self.layout(ty).0, self.registers(wide));
            if self.function.ty(sources[0]).bytes() > register.bytes() {
                sources = [0, 1].map(|index| self.half_of(sources[0], index)).into();
            }
            sources.push(self.poison(self.function.ty(sources[0])));
            let pack = |pair: &[Value; 2]| self.issue(Opcode::Pack, register, pair, kind);
            let packed: Values = sources.as_chunks().0.iter().map(pack).collect();
            self.join_registers(ty, &packed)
        })
    }

    /// A `bitcast`.
    pub(super) fn reinterpret(&mut self, to: Type, a: Value) -> Option<Value> {
        let from = self.function.ty(a);
        let (vector, other) = if from.is_vector() && to.lane() != Type::I1 { (from, to) } else { (to, from) };
        let by_way_of = |this: &mut Self, ty: Type| {
            let halfway = this.cast(Opcode::Bitcast, ty, a);
            this.cast(Opcode::Bitcast, to, halfway)
        };
        Some(match (vector.lane(), other.bits()) {
            (Type::I1, 65..) => return None,
            (Type::I1, bits) if other != int_of(bits) => by_way_of(self, int_of(bits)),
            (Type::I1, _) if vector == from => self.mask_to_bits(a),
            (Type::I1, _) => self.bits_to_mask(to, a),
            _ if other.is_vector() => {
                let register = self.layout(to).0;
                let cast = |this: &mut Self, source: Value| match this.function[source] {
                    inst if inst.op == Opcode::Bitcast && this.function.ty(inst.arg(0)) == register => {
                        inst.arg(0)
                    }
                    _ => this.issue(Opcode::Bitcast, register, &[source], 0),
                };
                let registers: Values =
                    self.registers(a).into_iter().map(|source| cast(self, source)).collect();
                self.join_registers(to, &registers)
            }
            (_, 16 | 32 | 64) if vector == from => {
                let register = self.registers(a)[0];
                self.low_bytes(to, register)
            }
            (_, 16 | 32 | 64) => {
                let register = self.with_low_bytes(self.layout(to).0, a);
                self.join_registers(to, &[register])
            }
            (lane, 128) if lane != Type::I64 => by_way_of(self, with_count(Type::I64, 2)),
            _ => return None,
        })
    }
}
