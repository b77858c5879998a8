//! Operations that move or combine lanes. Each becomes operations on whole vectors, in forms that the back ends match.

use cranelift_codegen::ir::{self as clif, Opcode as Op};
use smallvec::SmallVec;
use windlass::{FloatCond, IntCond, Opcode, Reduction, Type, Value};

use super::{Body, lanes_of};

/// The same shape with integer lanes of twice the width.
fn doubled(ty: Type) -> Type {
    Type::int(2 * ty.lane_bits()).map_or(Type::VOID, |lane| ty.with_lane(lane))
}

impl Body<'_, '_> {
    pub(super) fn pool_constant(&mut self, inst: clif::Inst, handle: clif::Constant) -> Value {
        if self.constants.is_empty() {
            self.constants.extend(self.dfg.constants.iter().map(|(&handle, data)| (handle, data.as_slice())));
        }
        let Ok(index) = self.constants.binary_search_by_key(&handle, |constant| constant.0) else {
            return self.foreign(handle);
        };
        let (ty, bytes) = (self.result_type(inst), self.constants[index].1);
        let lanes: SmallVec<u128, 16> = lanes_of(ty, bytes).collect();
        match lanes[..] {
            _ if bytes.len() != ty.bytes() as usize => {
                self.invalid(format!("{handle} isn't the size of {ty}"))
            }
            [first, ..] if lanes.iter().all(|&lane| lane == first) => self.b.constant(ty, first),
            _ => {
                let lanes: SmallVec<Value, 16> =
                    lanes.iter().map(|&lane| self.b.constant(ty.lane(), lane)).collect();
                self.b.vector(&lanes)
            }
        }
    }

    pub(super) fn splat(&mut self, ty: Type, lane: clif::Value) -> Value {
        if let Some(number) = self.number(lane) {
            return self.b.iconst(ty, number);
        }
        let lane = self.value(lane);
        self.b.splat(ty, lane)
    }

    /// The result of comparing `operand`: a vector's is a mask, with all of each lane's bits alike.
    #[inline]
    pub(super) fn truth_or_mask(&mut self, holds: Value, operand: Value) -> Value {
        let ty = self.b.type_of(operand);
        if ty.is_vector() { self.b.sext(ty.as_int(), holds) } else { holds }
    }

    pub(super) fn extract_lane(&mut self, vector: clif::Value, index: u8) -> Value {
        let vector = self.value(vector);
        let index = self.lane_index(vector, index);
        self.b.extract_lane(vector, index)
    }

    pub(super) fn insert_lane(&mut self, args: [clif::Value; 2], index: u8) -> Value {
        let [vector, lane] = self.pair(args);
        let index = self.lane_index(vector, index);
        self.b.insert_lane(vector, lane, index)
    }

    /// An index past the end would be well formed in Windlass, and give poison.
    fn lane_index(&mut self, vector: Value, index: u8) -> Value {
        let ty = self.b.type_of(vector);
        if u32::from(index) >= ty.lanes() {
            return self.invalid(format!("{ty} has no lane {index}"));
        }
        self.b.iconst(Type::I32, index.into())
    }

    pub(super) fn shuffle(&mut self, args: [clif::Value; 2], picks: clif::Immediate) -> Value {
        let Some(bytes) = self.dfg.immediates.get(picks) else { return self.foreign(picks) };
        let operands = self.pair(args);
        self.pick(operands, bytes.iter().map(|&pick| pick.into()))
    }

    fn pick(&mut self, [x, y]: [Value; 2], picks: impl Iterator<Item = u32>) -> Value {
        self.b.shuffle(x, y, &picks.collect::<SmallVec<u32, 32>>())
    }

    /// The even lanes and the odd lanes among the first `count` of two vectors.
    fn deinterleave(&mut self, operands: [Value; 2], count: u32) -> [Value; 2] {
        [0, 1].map(|first| self.pick(operands, (first..count).step_by(2)))
    }

    pub(super) fn unary_of_vector(&mut self, op: Op, ty: Type, x: Value) -> Value {
        match op {
            Op::SwidenLow => self.widen(Opcode::Sext, ty, x, 0),
            Op::SwidenHigh => self.widen(Opcode::Sext, ty, x, ty.lanes()),
            Op::UwidenLow => self.widen(Opcode::Zext, ty, x, 0),
            Op::UwidenHigh => self.widen(Opcode::Zext, ty, x, ty.lanes()),
            Op::FvpromoteLow => self.widen(Opcode::Fpext, ty, x, 0),
            Op::Fvdemote => {
                let low = self.b.fptrunc(self.b.type_of(x).with_lane(ty), x);
                let high = self.like(low, 0);
                self.pick([low, high], 0..ty.lanes())
            }
            Op::ScalarToVector => {
                let (zeros, first) = (self.b.constant(ty, 0), self.b.iconst(Type::I32, 0));
                self.b.insert_lane(zeros, x, first)
            }
            Op::VanyTrue | Op::VallTrue => {
                let bits = self.bits_of(x);
                let is_set = self.compare_with_zero(bits, IntCond::Ne);
                self.b.reduce(is_set, if op == Op::VanyTrue { Reduction::Or } else { Reduction::And })
            }
            Op::VhighBits => {
                let is_set = self.high_bits(x);
                let bits = self.b.bitcast(Type::int(self.b.type_of(x).lanes()).unwrap_or_default(), is_set);
                self.resize(ty, bits)
            }
            Op::X86Cvtt2dq => {
                // Saturating gives the least integer for what is too low already.
                let end = self.float(self.b.type_of(x), ty.sign_bit() as f64);
                let (is_below, converted) = (self.b.fcmp(x, end, FloatCond::Olt), self.b.fptosi_sat(ty, x));
                let least = self.b.constant(ty, ty.sign_bit());
                self.b.select(is_below, converted, least)
            }
            _ => self.misplaced(op),
        }
    }

    /// Converts as many lanes as `ty` has, from lane `first` on. In Cranelift, half of two lanes is a scalar.
    fn widen(&mut self, op: Opcode, ty: Type, x: Value, first: u32) -> Value {
        let half = self.pick([x, x], first..first + ty.lanes());
        let wide = self.convert(op, self.b.type_of(half).with_lane(ty), half);
        self.cast(ty, wide)
    }

    pub(super) fn binary_of_vectors(&mut self, op: Op, ty: Type, operands: [Value; 2]) -> Value {
        match op {
            Op::Snarrow | Op::Unarrow | Op::Uunarrow => self.narrow(op, ty, operands),
            Op::IaddPairwise => {
                let [even, odd] = self.deinterleave(operands, 2 * ty.lanes());
                self.b.add(even, odd)
            }
            Op::AvgRound => {
                let [x, y] = operands.map(|operand| self.b.zext(doubled(ty), operand));
                let sum = self.b.add(x, y);
                let halved = self.shift_rounding(Opcode::Lshr, sum, 1);
                self.b.trunc(ty, halved)
            }
            Op::SqmulRoundSat | Op::X86Pmulhrsw => {
                let [x, y] = operands.map(|operand| self.b.sext(doubled(ty), operand));
                let product = self.b.mul(x, y);
                let mut scaled = self.shift_rounding(Opcode::Ashr, product, ty.lane_bits().max(2) - 1);
                if op == Op::SqmulRoundSat {
                    // Only the square of the least integer is out of range.
                    scaled = self.with_constant(Opcode::Smin, scaled, ty.mask() >> 1);
                }
                self.b.trunc(ty, scaled)
            }
            Op::X86Pmaddubsw => {
                let wide = doubled(self.b.type_of(operands[0]));
                let (x, y) = (self.b.sext(wide, operands[0]), self.b.zext(wide, operands[1]));
                let products = self.b.mul(x, y);
                let [even, odd] = self.deinterleave([products, products], wide.lanes());
                self.b.sadd_sat(even, odd)
            }
            Op::Swizzle => self.b.permute(operands[0], operands[1]),
            Op::X86Pshufb => {
                let indices = self.with_constant(Opcode::And, operands[1], 0x8f);
                self.b.permute(operands[0], indices)
            }
            _ => self.misplaced(op),
        }
    }

    fn shift_rounding(&mut self, op: Opcode, x: Value, amount: u32) -> Value {
        let biased = self.with_constant(Opcode::Add, x, 1 << (amount - 1));
        self.with_constant(op, biased, amount.into())
    }

    fn narrow(&mut self, op: Op, ty: Type, operands: [Value; 2]) -> Value {
        let both = self.pick(operands, 0..ty.lanes());
        let clamped = if op == Op::Uunarrow {
            self.with_constant(Opcode::Umin, both, ty.mask())
        } else {
            let greatest = if op == Op::Snarrow { ty.mask() >> 1 } else { ty.mask() };
            let raised =
                self.with_constant(Opcode::Smax, both, if op == Op::Snarrow { !greatest } else { 0 });
            self.with_constant(Opcode::Smin, raised, greatest)
        };
        self.b.trunc(ty, clamped)
    }
}
