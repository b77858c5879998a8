//! Expressions of any type. Opcodes come from the opcode table, so a new one joins by itself.

use std::cmp::Ordering;

use windlass::ir::{Flags, FloatCond, ImmKind, Immediate, IntCond, Opcode, Type, TypeRule, Value, eval};

use super::{Generator, Repeated};
use crate::choices::float_bits;

pub const COMMON: &[Opcode] = {
    use Opcode::*;
    &[
        Add, Add, Add, Sub, Sub, Mul, And, And, Or, Xor, Shl, Lshr, Ashr, Rotl, Smin, Umax, Umin, Abs, Clz,
        Popcnt, Udiv, Sdiv, Urem, Srem,
    ]
};

const COMMON_FLOAT: &[Opcode] = {
    use Opcode::*;
    &[Fadd, Fadd, Fsub, Fmul, Fmul, Fdiv, Fneg, Fabs, Sqrt, Floor, Fmin, Fma]
};

/// Flags that allow other results, which the interpreter can't be the judge of.
pub const PERMISSIONS: Flags = Flags::FAST.difference(Flags::NNAN.union(Flags::NINF));

/// The lane-wise opcodes whose first operand is of the kind of `ty`, and whose result follows this rule.
fn opcodes(ty: Type, result: TypeRule) -> Vec<Opcode> {
    let suits = |op: &Opcode| match op.info().operands.first().map(|operand| operand.1) {
        _ if !eval::covers(*op) || op.info().internal || op.info().result != result => false,
        _ if *op == Opcode::Bswap => ty.is_int() && ty.lane_bits().is_multiple_of(8),
        Some(TypeRule::Int | TypeRule::IntOrPtr) => ty.is_int(),
        rule => rule == Some(TypeRule::Float) && ty.is_float(),
    };
    Opcode::ALL.iter().copied().filter(suits).collect()
}

impl Generator<'_, '_> {
    /// An instruction with some of the flags that its opcode allows.
    pub(super) fn promising(&mut self, op: Opcode, ty: Option<Type>, operands: &[Value], imm: u32) -> Value {
        let flags = self.choices.flags(op, if self.features.poison { 12 } else { 2 }) - PERMISSIONS;
        self.b.promise(flags).instruction(op, ty, operands, imm)
    }

    pub(super) fn constant(&mut self, ty: Type) -> Value {
        let bits = self.choices.fork().bits(ty);
        self.b.constant(ty, bits)
    }

    pub(super) fn expression(&mut self, ty: Type, depth: u32) -> Value {
        self.part(|this| {
            let value = if depth == 0 { this.leaf(ty) } else { this.branch(ty, depth - 1) };
            let value = this.convert(value, ty);
            if this.features.rare_opcodes && this.choices.one_in(8) {
                this.with_garbage_above(value)
            } else {
                value
            }
        })
    }

    /// The same value, in a register whose further bits aren't those of any extension.
    pub(super) fn with_garbage_above(&mut self, value: Value) -> Value {
        let ty = self.b.type_of(value);
        if !ty.is_int() || ty.is_vector() || ty.bits() >= 64 {
            return value;
        }
        let (wide, garbage) =
            (self.b.zext(Type::I64, value), self.b.constant(Type::I64, 0xa5a5_5a5a_c3c3_3c3d << ty.bits()));
        let soiled = self.b.or(wide, garbage);
        let hidden = self.b.opaque(soiled);
        self.b.trunc(ty, hidden)
    }

    /// A constant, or a variable that is most often of this type.
    fn leaf(&mut self, ty: Type) -> Value {
        let (kind, count) = (self.choices.below(4), self.variables.len());
        if kind == 0 {
            return self.constant(ty);
        }
        let start = self.choices.below(count);
        let alike = (start..count).chain(0..start).find(|&index| self.variables[index].0 == ty);
        self.get(alike.filter(|_| kind > 1).unwrap_or(start))
    }

    /// Something with operands, most often of this type.
    fn branch(&mut self, ty: Type, depth: u32) -> Value {
        match self.choices.below(20) {
            0..=2 => self.leaf(ty),
            3 | 4 => self.load(ty),
            5 if self.choices.one_in(6) => self.call_small("peek"),
            5 => {
                let other = self.any_type();
                self.load(other)
            }
            6 => self.condition(depth),
            7 | 8 => self.select(ty, depth),
            9 => {
                let other = self.any_type();
                self.expression(other, depth + 1)
            }
            10 if self.features.rare_opcodes => self.disguise(ty, depth),
            11 if self.features.floats || self.features.vectors => self.reinterpret(ty, depth),
            12 | 13 if self.features.vectors => self.across_lanes(ty, depth),
            _ => self.operation(ty, depth),
        }
    }

    fn operation(&mut self, ty: Type, depth: u32) -> Value {
        use Opcode::*;
        let (op, mut operands) = self.repeatable(Repeated::Operation, |this| {
            let op = match this.features.rare_opcodes && this.choices.one_in(2) {
                true => this.choices.pick(&opcodes(ty, TypeRule::First)),
                false => this.choices.pick(if ty.is_float() { COMMON_FLOAT } else { COMMON }),
            };
            (op, op.info().operands.iter().map(|_| this.expression(ty, depth)).collect::<Vec<_>>())
        });
        match op {
            Udiv | Sdiv | Urem | Srem if !self.may_trap() => {
                // Clearing bit 1 and setting bit 0 gives neither 0 nor, past one bit, -1.
                let [keep, one] = [!2, 1].map(|bits| self.b.constant(ty, bits));
                let kept = self.b.and(operands[1], keep);
                let is_constant = self.choices.one_in(2);
                let divisor = self.choices.bits(ty).clamp(1, ty.mask().max(2) - 1);
                operands[1] = if is_constant { self.b.constant(ty, divisor) } else { self.b.or(kept, one) };
            }
            Shl | Lshr | Ashr | Rotl | Rotr if self.choices.one_in(2) => {
                operands[1] = self.b.constant(ty, self.choices.below(ty.lane_bits() as usize) as u128);
            }
            Copysign => operands[1] = self.without_nan(operands[1]),
            _ => {}
        }
        let op = if op == Sdiv && ty.lane_bits() == 1 { Udiv } else { op };
        self.promising(op, None, &operands, 0)
    }

    fn may_trap(&mut self) -> bool {
        self.features.traps && self.choices.one_in(3)
    }

    fn select(&mut self, ty: Type, depth: u32) -> Value {
        let cond = if ty.is_vector() && self.choices.one_in(2) {
            self.comparison(ty, 0)
        } else {
            self.condition(depth.min(1))
        };
        let (a, b) = (self.expression(ty, depth), self.expression(ty, 0));
        let (a, b) = if self.choices.one_in(2) { (b, a) } else { (a, b) };
        if ty.is_float() {
            self.promising(Opcode::Select, None, &[cond, a, b], 0)
        } else if self.features.runtime && !ty.is_vector() {
            self.b.select_branchless(cond, a, b)
        } else {
            self.b.select(cond, a, b)
        }
    }

    /// An expression, through instructions that leave its value as it is.
    fn disguise(&mut self, ty: Type, depth: u32) -> Value {
        let (value, poison) = (self.expression(ty, depth), self.b.poison(ty));
        match self.choices.below(4) {
            1 if !self.features.poison => self.b.freeze(value),
            2 if ty.is_int() => {
                // Both uses of frozen poison must see the same bits.
                let frozen = self.b.freeze(poison);
                let masked = self.b.xor(value, frozen);
                let masked = self.b.opaque(masked);
                self.b.xor(masked, frozen)
            }
            3 => {
                let yes = self.b.iconst(Type::I1, 1);
                let yes = self.b.opaque(yes);
                self.b.select(yes, value, poison)
            }
            _ => self.b.opaque(value),
        }
    }

    /// The bits of another type of the same width, if there is one.
    fn reinterpret(&mut self, ty: Type, depth: u32) -> Value {
        let mut lanes = vec![Type::I32, Type::I64, Type::F32, Type::F64];
        lanes.extend(self.features.rare_floats.then_some([Type::F16, Type::F128]).into_iter().flatten());
        lanes.extend(self.features.vectors.then_some([Type::I8, Type::I16, Type::I1]).into_iter().flatten());
        let shaped = lanes.into_iter().filter_map(|lane| match ty.bits() / lane.bits() {
            1 => Some(lane),
            count => lane.by(count).filter(|_| self.features.vectors && count <= 16),
        });
        let whole = Type::int(ty.bits()).filter(|_| ty.is_vector() || ty.is_float());
        let others: Vec<_> =
            shaped.chain(whole).filter(|&from| from.bits() == ty.bits() && from != ty).collect();
        if others.is_empty() || ty.lane() == Type::F80 {
            return self.leaf(ty);
        }
        let from = self.choices.pick(&others);
        let value = self.expression(from, depth);
        let value = self.without_nan(value);
        self.b.bitcast(ty, value)
    }

    /// The value, with 0 for a NaN, whose bits aren't defined.
    pub(super) fn without_nan(&mut self, value: Value) -> Value {
        let ty = self.b.type_of(value);
        if !ty.is_float() {
            return value;
        }
        let (is_number, zero) = (self.b.fcmp(value, value, FloatCond::Ord), self.b.constant(ty, 0));
        self.b.select(is_number, value, zero)
    }

    pub(super) fn condition(&mut self, depth: u32) -> Value {
        self.part(|this| match this.choices.below(16) {
            12 if depth > 0 => this.compare_pointers(),
            13..=15 if depth > 0 => {
                let operands = [this.condition(depth - 1), this.condition(0)];
                this.b.instruction(
                    this.choices.pick(&[Opcode::And, Opcode::Or, Opcode::Xor]),
                    None,
                    &operands,
                    0,
                )
            }
            _ => {
                let ty = this.repeatable(Repeated::Comparison, |this| this.any_type().lane());
                this.comparison(ty, depth)
            }
        })
    }

    pub(super) fn comparison(&mut self, ty: Type, depth: u32) -> Value {
        let mut operands = self.repeatable(Repeated::Comparison, |this| {
            let left_depth = this.choices.below(depth as usize + 1) as u32;
            [this.expression(ty, left_depth), this.expression(ty, 0)]
        });
        match self.choices.below(8) {
            5 | 6 => operands[1] = self.constant(ty),
            7 if ty.is_int() => {
                let bit = self.b.constant(ty, 1 << self.choices.below(ty.lane_bits() as usize));
                operands = [self.b.and(operands[0], bit), self.b.constant(ty, 0)];
            }
            _ => {}
        }
        let op = match self.choices.one_in(4) {
            true => self.choices.pick(&opcodes(ty, TypeRule::Mask)),
            false => {
                if ty.is_float() {
                    Opcode::Fcmp
                } else {
                    Opcode::Icmp
                }
            }
        };
        let imm = match op.info().imm {
            ImmKind::IntCond => self.choices.pick(IntCond::ALL).to_word(),
            ImmKind::FloatCond => self.choices.pick(FloatCond::ALL).to_word(),
            _ => 0,
        };
        self.promising(op, None, &operands, imm)
    }

    /// A lane's number, as a constant or as a value.
    pub(super) fn lane_index(&mut self, lanes: u32) -> Value {
        let ty = self.choices.pick(&[Type::I32, Type::I64, Type::I8]);
        if !self.choices.one_in(4) {
            return self.b.constant(ty, self.choices.below(lanes as usize) as u128);
        }
        let index = self.choices.below(super::INTEGER_VARIABLES);
        let (any, lanes) = (self.get(index), self.b.constant(ty, lanes.into()));
        let any = self.convert(any, ty);
        self.b.urem(any, lanes)
    }

    pub(super) fn convert(&mut self, value: Value, ty: Type) -> Value {
        let from = self.b.type_of(value);
        match (from.is_vector(), ty.is_vector()) {
            (true, false) => {
                let index = self.lane_index(from.lanes());
                let lane = self.b.extract_lane(value, index);
                self.convert_lanes(lane, ty)
            }
            (false, true) => {
                let lane = self.convert_lanes(value, ty.lane());
                self.spread(lane, ty)
            }
            (true, true) if from.lanes() != ty.lanes() || self.choices.one_in(8) => {
                let picks: Vec<_> =
                    (0..ty.lanes()).map(|_| self.choices.below(2 * from.lanes() as usize) as u32).collect();
                let other = self.constant(from);
                let shuffled = self.b.shuffle(value, other, &picks);
                self.convert_lanes(shuffled, ty)
            }
            _ => self.convert_lanes(value, ty),
        }
    }

    fn spread(&mut self, lane: Value, ty: Type) -> Value {
        match self.choices.below(3) {
            0 => self.b.splat(ty, lane),
            1 => {
                let (rest, index) = (self.constant(ty), self.lane_index(ty.lanes()));
                self.b.insert_lane(rest, lane, index)
            }
            _ => {
                let lanes: Vec<_> = (0..ty.lanes())
                    .map(|_| if self.choices.one_in(2) { self.constant(ty.lane()) } else { lane })
                    .collect();
                self.b.vector(&lanes)
            }
        }
    }

    fn convert_lanes(&mut self, value: Value, ty: Type) -> Value {
        use Opcode::*;
        let from = self.b.type_of(value);
        let op = match from.bits().cmp(&ty.bits()) {
            _ if from.is_float() && ty.is_int() => return self.float_to_integer(value, ty),
            _ if from.is_int() && ty.is_float() => self.choices.pick(&[Sitofp, Uitofp]),
            Ordering::Equal => return value,
            Ordering::Greater if ty.is_float() => Fptrunc,
            Ordering::Less if ty.is_float() => Fpext,
            Ordering::Greater => Trunc,
            Ordering::Less => self.choices.pick(&[Zext, Sext]),
        };
        self.promising(op, Some(ty), &[value], 0)
    }

    fn float_to_integer(&mut self, mut value: Value, ty: Type) -> Value {
        use Opcode::*;
        let (from, op) = (self.b.type_of(value), self.choices.pick(&[FptosiSat, FptouiSat, Fptosi, Fptoui]));
        if matches!(op, Fptosi | Fptoui) && !self.may_trap() {
            let limit = if op == Fptosi { ty.sign_bit() } else { ty.sign_bit().saturating_mul(2) };
            let (size, limit) = (self.b.fabs(value), self.b.constant(from, float_bits(from, limit)));
            let (fits, zero) = (self.b.fcmp(size, limit, FloatCond::Olt), self.b.constant(from, 0));
            value = self.b.select(fits, if op == Fptosi { value } else { size }, zero);
        }
        self.promising(op, Some(ty), &[value], 0)
    }
}
