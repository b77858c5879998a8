//! The last resort: computing a vector lane by lane.

use windlass_ir::{Inst, IntCond, Mem, Opcode, Reduction, Type, Value};

use super::{Legaliser, Values, casts_of};

impl Legaliser<'_> {
    /// The lanes of a vector; a scalar is its own.
    pub(in crate::legalise) fn lanes(&mut self, value: Value) -> Values {
        let ty = self.function.ty(value);
        match self.known_bits(value) {
            _ if !ty.is_vector() => Values::from([value]),
            Some(bits) => smallvec::from_elem(self.function.constant(ty.lane(), bits), ty.lanes() as usize),
            None if self.fits_registers(ty) => {
                let (places, back) = (self.places(value), casts_of(ty.lane())[1]);
                let kept = self.extract(self.kept_as(ty).lane(), &places);
                kept.into_iter().map(|lane| self.cast(back, ty.lane(), lane)).collect()
            }
            None => Values::from(self.function.operands(value)),
        }
    }

    /// The inverse of [`lanes`](Self::lanes).
    pub(in crate::legalise) fn join_lanes(&mut self, ty: Type, lanes: &[Value]) -> Value {
        if !ty.is_vector() {
            return lanes[0];
        } else if !self.fits_registers(ty) {
            let inst = self.function.make(Opcode::Vector, ty, lanes);
            return self.add(inst);
        }
        let (register, keep) = (self.layout(ty).0, casts_of(ty.lane())[0]);
        let kept: Values = lanes.iter().map(|&lane| self.cast(keep, register.lane(), lane)).collect();
        let registers: Values =
            kept.chunks(register.lanes() as usize).map(|own| self.build_register(register, own)).collect();
        self.join_registers(ty, &registers)
    }

    pub(super) fn scalarise(&mut self, value: Value) -> Value {
        let (inst, operands) = (self.function[value], Values::from(self.function.operands(value)));
        let lanes = match inst.op {
            Opcode::Vector => operands,
            Opcode::MaskedLoad | Opcode::Gather => self.load_masked_lanes(inst),
            Opcode::MaskedStore | Opcode::Scatter => return self.store_masked_lanes(&operands),
            Opcode::Permute => self.permute_lanes(operands[0], operands[1]),
            Opcode::Reduce => {
                let step = Inst::new(inst.imm::<Reduction>().opcode(), inst.ty, &[]).with_flags(inst.flags());
                return Reduction::tree(&mut self.lanes(operands[0]), |a, b| {
                    self.rebuild(step, inst.ty, &[a, b])
                });
            }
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
        let ty = self.function.ty(vector);
        if let Some(known) = self.known_bits(index) {
            return self.lanes(vector)[(known % u128::from(ty.lanes())) as usize];
        }
        let table = self.table_of(vector);
        self.lane_at(ty, table, index)
    }

    /// A slot with each lane of a vector in bytes of its own.
    fn table_of(&mut self, vector: Value) -> Value {
        let ty = self.function.ty(vector);
        let step = ty.lane().bytes();
        let table = self.new_slot(ty.lanes() * step, 1);
        if ty.lane_bits().is_multiple_of(8) {
            self.store(vector, table, 0, Mem::PLAIN);
        } else {
            (0..)
                .zip(self.lanes(vector))
                .for_each(|(index, lane)| _ = self.store(lane, table, index * step, Mem::PLAIN));
        }
        table
    }

    /// An index past the end gives some other lane.
    fn lane_at(&mut self, ty: Type, table: Value, index: Value) -> Value {
        let index = self.resize(Type::I64, index);
        let clamp = if ty.lanes().is_power_of_two() { Opcode::And } else { Opcode::Umin };
        let index = self.binary_const(clamp, index, (ty.lanes() - 1).into());
        let offset = self.binary_const(Opcode::Mul, index, ty.lane().bytes().into());
        let address = self.binary(Opcode::Ptradd, table, offset);
        self.load(ty.lane(), address, 0, Mem::PLAIN)
    }

    fn permute_lanes(&mut self, vector: Value, indices: Value) -> Values {
        let (ty, table) = (self.function.ty(vector), self.table_of(vector));
        let zero = self.function.constant(ty.lane(), 0);
        let pick = |this: &mut Self, index: Value| {
            let found = this.lane_at(ty, table, index);
            let is_inside = this.compare_const(IntCond::Ule, index, ty.mask().min((ty.lanes() - 1).into()));
            this.select(is_inside, found, zero)
        };
        self.lanes(indices).into_iter().map(|index| pick(self, index)).collect()
    }

    /// Where each lane of a masked access goes. One that is off gets a slot of zeros, so that nothing branches.
    fn lane_addresses(&mut self, lane: Type, addresses: Value, mask: Value) -> Values {
        let (elsewhere, zero) = (self.new_slot(lane.bytes(), 1), self.function.constant(lane, 0));
        self.store(zero, elsewhere, 0, Mem::PLAIN);
        let given = self.lanes(addresses);
        let address = |this: &mut Self, index: usize, is_on: Value| {
            let own = match this.function.ty(addresses) {
                Type::PTR => {
                    this.binary_const(Opcode::Ptradd, addresses, index as u128 * u128::from(lane.bytes()))
                }
                // Such addresses are integers by now, unless the lanes don't fit registers.
                _ => this.cast(Opcode::Inttoptr, Type::PTR, given[index]),
            };
            this.select(is_on, own, elsewhere)
        };
        self.lanes(mask).into_iter().enumerate().map(|(index, is_on)| address(self, index, is_on)).collect()
    }

    fn load_masked_lanes(&mut self, inst: Inst) -> Values {
        let addresses = self.lane_addresses(inst.ty.lane(), inst.arg(0), inst.arg(1));
        addresses.into_iter().map(|address| self.load(inst.ty.lane(), address, 0, Mem::PLAIN)).collect()
    }

    fn store_masked_lanes(&mut self, operands: &[Value]) -> Value {
        let addresses = self.lane_addresses(self.function.ty(operands[0]).lane(), operands[1], operands[2]);
        for (lane, address) in self.lanes(operands[0]).into_iter().zip(addresses) {
            self.store(lane, address, 0, Mem::PLAIN);
        }
        Value::NONE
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
