//! Vectors are computed lane by lane.

use windlass_ir::{Inst, IntCond, Mem, Opcode, Type, Value};

use super::{Legaliser, Values};

impl Legaliser<'_> {
    /// Replaces an instruction that makes a vector, or whose first operand is one.
    pub(super) fn scalarise(&mut self, value: Value) -> Value {
        let (inst, operands) = (self.function[value], Values::from(self.function.operands(value)));
        let lanes = match inst.op {
            Opcode::Vector => return value,
            Opcode::Store => return self.store_lanes(operands[0], operands[1], inst.imm()),
            Opcode::ExtractLane => return self.extract_lane(operands[0], operands[1]),
            Opcode::Load => self.load_lanes(inst.ty, operands[0], inst.imm()),
            Opcode::InsertLane => self.insert_lane(operands[0], operands[1], operands[2]),
            Opcode::Splat => smallvec::from_elem(operands[0], inst.ty.lanes() as usize),
            Opcode::Shuffle => {
                let both = [self.lanes(operands[0]), self.lanes(operands[1])].concat();
                operands[2..].iter().map(|&pick| both[self.known_bits(pick).unwrap_or(0) as usize]).collect()
            }
            Opcode::Bitcast => {
                let lanes = self.lanes(operands[0]);
                self.repack(&lanes, inst.ty.lane(), inst.ty.lanes())
            }
            _ => self.lane_by_lane(inst),
        };
        self.join_lanes(inst.ty, &lanes)
    }

    fn lane_by_lane(&mut self, inst: Inst) -> Values {
        let operands: Vec<Values> = inst.args().iter().map(|&operand| self.lanes(operand)).collect();
        let lane = |index: usize| {
            let mut scalar = inst;
            scalar.ty = inst.ty.lane();
            // A scalar operand, which only the condition of a `select` can be, serves every lane.
            scalar
                .args_mut()
                .iter_mut()
                .zip(&operands)
                .for_each(|(arg, lanes)| *arg = lanes[index % lanes.len()]);
            self.build(scalar)
        };
        (0..inst.ty.lanes() as usize).map(lane).collect()
    }

    /// Whether `index` is `lane`; never, if its type can't count that far.
    fn is_lane(&mut self, index: Value, lane: u128) -> Value {
        if lane > self.function.ty(index).mask() {
            return self.function.constant(Type::I1, 0);
        }
        self.compare_const(IntCond::Eq, index, lane)
    }

    fn extract_lane(&mut self, vector: Value, index: Value) -> Value {
        let lanes = self.lanes(vector);
        if let Some(known) = self.known_bits(index) {
            return lanes[(known % lanes.len() as u128) as usize];
        }
        (1..).zip(&lanes[1..]).fold(lanes[0], |picked, (number, &lane)| {
            let is_this = self.is_lane(index, number);
            self.select(is_this, lane, picked)
        })
    }

    fn insert_lane(&mut self, vector: Value, new: Value, index: Value) -> Values {
        let mut lanes = self.lanes(vector);
        for (number, lane) in (0..).zip(&mut lanes) {
            let is_this = self.is_lane(index, number);
            *lane = self.select(is_this, new, *lane);
        }
        lanes
    }

    /// The bits of `from`, lowest lane first, as `count` lanes of type `to`. Missing bits are 0.
    fn repack(&mut self, from: &[Value], to: Type, count: u32) -> Values {
        let source = self.function.ty(from[0]).as_int();
        let from: Values = from.iter().map(|&lane| self.cast(Opcode::Bitcast, source, lane)).collect();
        let (have, want) = (source.bits(), to.bits());
        let lane = |start: u32| {
            let mut bits = self.function.constant(to.as_int(), 0);
            for index in start / have..(start + want).div_ceil(have).min(from.len() as u32) {
                let part = self.binary_const(
                    Opcode::Lshr,
                    from[index as usize],
                    start.saturating_sub(index * have).into(),
                );
                let part = self.resize(to.as_int(), part);
                let part = self.binary_const(Opcode::Shl, part, (index * have).saturating_sub(start).into());
                bits = self.binary(Opcode::Or, bits, part);
            }
            self.cast(Opcode::Bitcast, to, bits)
        };
        (0..count).map(|index| index * want).map(lane).collect()
    }

    /// Lanes that aren't whole bytes go to and from memory as bytes.
    fn memory_lanes(ty: Type) -> (Type, u32) {
        if ty.lane_bits().is_multiple_of(8) { (ty.lane(), ty.lanes()) } else { (Type::I8, ty.bytes()) }
    }

    fn load_lanes(&mut self, ty: Type, address: Value, mem: Mem) -> Values {
        let (unit, count) = Self::memory_lanes(ty);
        let units: Values =
            (0..count).map(|index| self.load(unit, address, index * unit.bytes(), mem)).collect();
        if unit == ty.lane() { units } else { self.repack(&units, ty.lane(), ty.lanes()) }
    }

    fn store_lanes(&mut self, vector: Value, address: Value, mem: Mem) -> Value {
        let ty = self.function.ty(vector);
        let ((unit, count), lanes) = (Self::memory_lanes(ty), self.lanes(vector));
        let units = if unit == ty.lane() { lanes } else { self.repack(&lanes, unit, count) };
        // The highest first, so that a store which runs into a guard page traps before it has written anything.
        for (index, part) in (0..count).zip(units).rev() {
            self.store(part, address, index * unit.bytes(), mem);
        }
        Value::NONE
    }
}
