//! Arithmetic on scalars, and on vectors where it is the same in each lane.

use cranelift_codegen::ir::{self as clif, Opcode as Op};
use windlass::{Flags, FloatCond, IntCond, Opcode, TrapCode, Type, Value};

use super::Body;

/// The opcode that means the same, where the operands decide its type.
#[inline]
fn twin(op: Op) -> Option<Opcode> {
    Some(match op {
        Op::Isub => Opcode::Sub,
        Op::Imul => Opcode::Mul,
        Op::Umulhi => Opcode::Umulh,
        Op::Smulhi => Opcode::Smulh,
        Op::Udiv => Opcode::Udiv,
        Op::Sdiv => Opcode::Sdiv,
        Op::Urem => Opcode::Urem,
        Op::Srem => Opcode::Srem,
        Op::Smin => Opcode::Smin,
        Op::Smax => Opcode::Smax,
        Op::Umin => Opcode::Umin,
        Op::Umax => Opcode::Umax,
        Op::UaddSat => Opcode::UaddSat,
        Op::SaddSat => Opcode::SaddSat,
        Op::UsubSat => Opcode::UsubSat,
        Op::SsubSat => Opcode::SsubSat,
        Op::Iabs => Opcode::Abs,
        Op::Clz => Opcode::Clz,
        Op::Ctz => Opcode::Ctz,
        Op::Popcnt => Opcode::Popcnt,
        Op::Bswap => Opcode::Bswap,
        Op::Bitrev => Opcode::Bitrev,
        Op::Fadd => Opcode::Fadd,
        Op::Fsub => Opcode::Fsub,
        Op::Fmul => Opcode::Fmul,
        Op::Fdiv => Opcode::Fdiv,
        Op::Fmin => Opcode::Fmin,
        Op::Fmax => Opcode::Fmax,
        Op::Fcopysign => Opcode::Copysign,
        Op::Fneg => Opcode::Fneg,
        Op::Fabs => Opcode::Fabs,
        Op::Sqrt => Opcode::Sqrt,
        Op::Ceil => Opcode::Ceil,
        Op::Floor => Opcode::Floor,
        Op::Trunc => Opcode::Ftrunc,
        Op::Nearest => Opcode::Nearest,
        _ => return None,
    })
}

/// The conversion that means the same.
#[inline]
fn conversion(op: Op) -> Option<Opcode> {
    Some(match op {
        Op::Sextend => Opcode::Sext,
        Op::Ireduce => Opcode::Trunc,
        Op::Fpromote => Opcode::Fpext,
        Op::Fdemote => Opcode::Fptrunc,
        Op::FcvtFromSint => Opcode::Sitofp,
        Op::FcvtFromUint => Opcode::Uitofp,
        Op::FcvtToSintSat => Opcode::FptosiSat,
        Op::FcvtToUintSat => Opcode::FptouiSat,
        _ => return None,
    })
}

impl Body<'_, '_> {
    pub(super) fn unary(&mut self, inst: clif::Inst, op: Op, arg: clif::Value) -> Value {
        match op {
            Op::Uextend => {
                let (ty, kept) = (self.result_type(inst), self.kept(arg));
                let x = if self.b.type_of(kept) == Type::I1 { kept } else { self.value(arg) };
                self.b.zext(ty, x)
            }
            Op::Bmask => {
                let (ty, cond) = (self.result_type(inst), self.truth(arg));
                self.b.sext(ty, cond)
            }
            Op::SetPinnedReg => {
                let address = self.pointer(arg);
                self.b.set_pinned(address, 0);
                Value::NONE
            }
            Op::Splat => {
                let ty = self.result_type(inst);
                self.splat(ty, arg)
            }
            _ => {
                let (ty, x) = (self.result_type(inst), self.value(arg));
                self.unary_of_number(inst, op, ty, x)
            }
        }
    }

    fn unary_of_number(&mut self, inst: clif::Inst, op: Op, ty: Type, x: Value) -> Value {
        match op {
            _ if let Some(conversion) = conversion(op) => self.convert(conversion, ty, x),
            _ if let Some(twin) = twin(op) => self.apply(twin, &[x]),
            Op::Ineg => self.b.neg(x),
            Op::Bnot => {
                let bits = self.bits_of(x);
                let inverted = self.b.not(bits);
                self.cast(ty, inverted)
            }
            Op::Cls => {
                let sign = self.with_constant(Opcode::Ashr, x, u128::from(ty.lane_bits()).wrapping_sub(1));
                let unlike_sign = self.b.xor(x, sign);
                let zeros = self.b.clz(unlike_sign);
                self.with_constant(Opcode::Sub, zeros, 1)
            }
            Op::Isplit => {
                let shifted = self.with_constant(Opcode::Lshr, x, ty.lane_bits().into());
                let halves = [x, shifted].map(|half| self.b.trunc(ty, half));
                self.set_results(inst, &halves);
                halves[0]
            }
            Op::FcvtToSint => self.float_to_int(Opcode::Fptosi, ty, x),
            Op::FcvtToUint => self.float_to_int(Opcode::Fptoui, ty, x),
            _ => self.unary_of_vector(op, ty, x),
        }
    }

    #[inline]
    pub(super) fn binary(&mut self, inst: clif::Inst, op: Op, args: [clif::Value; 2]) -> Value {
        match op {
            Op::Iadd => self.add(args),
            Op::Band => self.bitwise(Opcode::And, args),
            Op::Bor => self.bitwise(Opcode::Or, args),
            Op::Bxor => self.bitwise(Opcode::Xor, args),
            Op::Ishl => self.shift(Opcode::Shl, args),
            Op::Ushr => self.shift(Opcode::Lshr, args),
            Op::Sshr => self.shift(Opcode::Ashr, args),
            Op::Rotl => self.shift(Opcode::Rotl, args),
            Op::Rotr => self.shift(Opcode::Rotr, args),
            _ => {
                let operands = self.pair(args);
                match twin(op) {
                    Some(twin) => self.apply(twin, &operands),
                    None => self.compound(inst, op, operands),
                }
            }
        }
    }

    fn compound(&mut self, inst: clif::Inst, op: Op, [x, y]: [Value; 2]) -> Value {
        let ty = self.result_type(inst);
        if let Some((op, test)) = overflowing(op) {
            let results = [op, test].map(|op| self.apply(op, &[x, y]));
            self.set_results(inst, &results);
            results[0]
        } else if op == Op::Iconcat {
            let [low, high] = [x, y].map(|half| self.b.zext(ty, half));
            let high = self.with_constant(Opcode::Shl, high, (ty.lane_bits() / 2).into());
            self.b.or(low, high)
        } else {
            self.binary_of_vectors(op, ty, [x, y])
        }
    }

    pub(super) fn ternary(
        &mut self,
        inst: clif::Inst,
        op: Op,
        [first, second, third]: [clif::Value; 3],
    ) -> Value {
        match op {
            Op::Select => {
                let (cond, [x, y]) = (self.truth(first), self.pair([second, third]));
                self.b.select(cond, x, y)
            }
            Op::SelectSpectreGuard => {
                let (cond, choices) = (self.truth(first), self.pair([second, third]));
                self.select_without_branch(cond, choices)
            }
            Op::Bitselect => {
                let (mask, choices) = (self.value(first), self.pair([second, third]));
                self.select_bits(mask, choices)
            }
            Op::Blendv => {
                let (mask, [x, y]) = (self.value(first), self.pair([second, third]));
                let cond = self.high_bits(mask);
                self.b.select(cond, x, y)
            }
            Op::Fma => {
                let ([x, y], z) = (self.pair([first, second]), self.value(third));
                self.b.fma(x, y, z)
            }
            Op::StackSwitch => self.unsupported("there is no way to switch stacks"),
            _ => match overflowing(op) {
                Some(steps) => self.with_carry(inst, steps, [first, second], third),
                None => self.misplaced(op),
            },
        }
    }

    /// A constant offset keeps a pointer in its object. Any other might lead to another object.
    #[inline]
    fn add(&mut self, args: [clif::Value; 2]) -> Value {
        let base = self.kept(args[0]);
        if self.b.type_of(base) == Type::PTR
            && let Some(offset) = self.number(args[1])
        {
            return self.offset(base, offset);
        }
        let [x, y] = self.pair(args);
        self.b.add(x, y)
    }

    pub(super) fn add_or_trap(&mut self, args: [clif::Value; 2], code: clif::TrapCode) -> Value {
        let ([x, y], code) = (self.pair(args), self.trap_code(code));
        let (sum, overflows) = (self.b.add(x, y), self.b.uadd_overflows(x, y));
        self.b.trap_if(overflows, code);
        sum
    }

    /// If both steps overflow, which only signed ones can, the second undoes the first.
    fn with_carry(
        &mut self,
        inst: clif::Inst,
        (op, test): (Opcode, Opcode),
        args: [clif::Value; 2],
        carry: clif::Value,
    ) -> Value {
        let ([x, y], carry) = (self.pair(args), self.truth(carry));
        let carry = self.b.zext(self.b.type_of(x), carry);
        let [partial, first] = [op, test].map(|op| self.apply(op, &[x, y]));
        let [result, second] = [op, test].map(|op| self.apply(op, &[partial, carry]));
        let overflows = self.b.xor(first, second);
        self.set_results(inst, &[result, overflows]);
        result
    }

    fn bitwise(&mut self, op: Opcode, args: [clif::Value; 2]) -> Value {
        let kept = args.map(|arg| self.kept(arg));
        if kept.iter().all(|&kept| self.b.type_of(kept) == Type::I1) {
            return self.apply(op, &kept);
        }
        let operands = self.pair(args);
        let bits = operands.map(|operand| self.bits_of(operand));
        let result = self.apply(op, &bits);
        self.cast(self.b.type_of(operands[0]), result)
    }

    /// The amount is a scalar of any width. Widths are powers of two, so cutting it down keeps it modulo the width.
    fn shift(&mut self, op: Opcode, [x, amount]: [clif::Value; 2]) -> Value {
        let (x, by) = (self.value(x), self.value(amount));
        let ty = self.b.type_of(x);
        let by = if self.b.type_of(by) == ty {
            by
        } else if let Some(number) = self.number(amount) {
            self.b.iconst(ty, number & (i64::from(ty.lane_bits()) - 1))
        } else {
            let by = self.resize(ty.lane(), by);
            if ty.is_vector() { self.b.splat(ty, by) } else { by }
        };
        self.apply(op, &[x, by])
    }

    fn select_bits(&mut self, mask: Value, [x, y]: [Value; 2]) -> Value {
        let ty = self.b.type_of(x);
        let [mask, x, y] = [mask, x, y].map(|operand| self.bits_of(operand));
        let inverse = self.b.not(mask);
        let (from_x, from_y) = (self.b.and(x, mask), self.b.and(y, inverse));
        let bits = self.b.or(from_x, from_y);
        self.cast(ty, bits)
    }

    fn select_without_branch(&mut self, cond: Value, [x, y]: [Value; 2]) -> Value {
        let ty = self.b.type_of(x).as_int();
        if !ty.is_vector() {
            return self.b.select_branchless(cond, x, y);
        }
        let [ones, zeros] = [u128::MAX, 0].map(|bits| self.b.constant(ty.lane(), bits));
        let lane = self.b.select_branchless(cond, ones, zeros);
        let mask = self.b.splat(ty, lane);
        self.select_bits(mask, [x, y])
    }

    /// Cranelift has one trap code for a NaN and another for a number that doesn't fit, where Windlass has one for both.
    fn float_to_int(&mut self, op: Opcode, ty: Type, x: Value) -> Value {
        let (from, is_signed) = (self.b.type_of(x), op == Opcode::Fptosi);
        if from != Type::F32 && from != Type::F64 {
            return self.convert(op, ty, x);
        }
        let end = 2_f64.powi(ty.lane_bits() as i32 - i32::from(is_signed));
        // The greatest float that is too low is 1 below the least integer, or the next float if that is further.
        let least = if is_signed { -end } else { 0.0 };
        let next = if from == Type::F32 { (least as f32).next_down().into() } else { least.next_down() };
        let bounds = [next.min(least - 1.0), end].map(|bound| self.float(from, bound));
        for (bound, cond, code) in [
            (x, FloatCond::Uno, TrapCode::BAD_CONVERSION),
            (bounds[0], FloatCond::Ole, TrapCode::INTEGER_OVERFLOW),
            (bounds[1], FloatCond::Oge, TrapCode::INTEGER_OVERFLOW),
        ] {
            let fails = self.b.fcmp(x, bound, cond);
            self.b.trap_if(fails, code);
        }
        self.b.promise(Flags::INRANGE);
        self.convert(op, ty, x)
    }

    /// A constant with lanes of `f32` or `f64`.
    pub(super) fn float(&mut self, ty: Type, number: f64) -> Value {
        let bits = if ty.lane() == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() };
        self.b.constant(ty, bits.into())
    }

    /// Whether the top bit of each lane is set.
    pub(super) fn high_bits(&mut self, x: Value) -> Value {
        let bits = self.bits_of(x);
        self.compare_with_zero(bits, IntCond::Slt)
    }
}

/// The operation and the test that an opcode with two results is made of.
fn overflowing(op: Op) -> Option<(Opcode, Opcode)> {
    Some(match op {
        Op::UaddOverflow | Op::UaddOverflowCin => (Opcode::Add, Opcode::UaddOverflows),
        Op::SaddOverflow | Op::SaddOverflowCin => (Opcode::Add, Opcode::SaddOverflows),
        Op::UsubOverflow | Op::UsubOverflowBin => (Opcode::Sub, Opcode::UsubOverflows),
        Op::SsubOverflow | Op::SsubOverflowBin => (Opcode::Sub, Opcode::SsubOverflows),
        Op::UmulOverflow => (Opcode::Mul, Opcode::UmulOverflows),
        Op::SmulOverflow => (Opcode::Mul, Opcode::SmulOverflows),
        _ => return None,
    })
}
