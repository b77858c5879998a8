//! Moving lanes: building a vector, taking it apart, shuffling and reducing it.

use smallvec::SmallVec;
use windlass_ir::{Inst, IntCond, Opcode, Reduction, Type, Value};

use super::places::{Place, Places};
use super::{LEAST_BYTES, Legaliser, Values, filling, int_of, with_count};

/// The longest table that is looked up in registers, which takes the square of their number.
const TABLE_BYTES: u32 = 64;

/// Helpers.
impl Legaliser<'_> {
    /// The scalar that a vector is known to have in every lane.
    pub(in crate::legalise) fn uniform_lane(&mut self, vector: Value) -> Option<Value> {
        let inst = self.function[vector];
        let constant =
            self.function.const_bits(vector).map(|bits| self.function.constant(inst.ty.lane(), bits));
        constant.or((inst.op == Opcode::Splat).then(|| inst.arg(0)))
    }

    /// The lanes of `a` and then `b` that `pick` numbers.
    pub(super) fn pick_lanes(&mut self, count: u32, [a, b]: [Value; 2], pick: impl Fn(u32) -> u32) -> Value {
        let both = [self.places(a), self.places(b)].concat();
        let places: Places = (0..count).map(|lane| *both.get(pick(lane) as usize)?).collect();
        self.assemble(with_count(self.function.ty(a), count), &places)
    }

    pub(in crate::legalise) fn first_lanes_of(&mut self, count: u32, a: Value, b: Value) -> Value {
        self.pick_lanes(count, [a, b], |lane| lane)
    }

    pub(in crate::legalise) fn reverse_bytes(&mut self, register: Value) -> Value {
        let ty = self.function.ty(register);
        let bytes = self.cast(Opcode::Bitcast, filling(Type::I8, ty.bytes()), register);
        let reversed = self.pick_lanes(ty.bytes(), [bytes; 2], |byte| byte ^ (ty.lane().bytes() - 1));
        self.cast(Opcode::Bitcast, ty, reversed)
    }
}

/// The instructions.
impl Legaliser<'_> {
    pub(super) fn move_lanes(&mut self, inst: Inst, operands: &[Value]) -> Option<Value> {
        let known = |this: &Self, index: Value| {
            this.known_bits(index)
                .map(|bits| (bits % u128::from(this.function.ty(operands[0]).lanes())) as u32)
        };
        Some(match inst.op {
            Opcode::Vector => self.join_lanes(inst.ty, operands),
            Opcode::Splat => {
                let (register, count) = self.layout(inst.ty);
                let registers: Values =
                    smallvec::from_elem(self.issue(inst.op, register, operands, 0), count as usize);
                self.join_registers(inst.ty, &registers)
            }
            Opcode::Shuffle => {
                let picks: SmallVec<_, 16> =
                    operands[2..].iter().map(|&pick| self.known_bits(pick)).collect();
                self.pick_lanes(inst.ty.lanes(), [operands[0], operands[1]], |lane| {
                    picks[lane as usize].unwrap_or(0) as u32
                })
            }
            Opcode::ExtractLane => {
                let place = self.places(operands[0])[known(self, operands[1])? as usize];
                self.extract(inst.ty, &[place])[0]
            }
            Opcode::InsertLane => match known(self, operands[2]) {
                Some(index) => {
                    let (mut registers, each) = (self.registers(operands[0]), self.layout(inst.ty).0.lanes());
                    let register = &mut registers[(index / each) as usize];
                    *register = self.insert(*register, operands[1], index % each);
                    self.join_registers(inst.ty, &registers)
                }
                None => self.insert_anywhere(operands[0], operands[1], operands[2]),
            },
            Opcode::Permute => self.permute(operands[0], operands[1])?,
            _ => self.reduce(inst, operands[0]),
        })
    }

    /// The scalars of type `ty` that are in `places`.
    pub(super) fn extract(&mut self, ty: Type, places: &[Place]) -> Values {
        let one = |this: &mut Self, place: Place| {
            let Some((register, lane)) = place else { return this.function.constant(ty, 0) };
            let index = this.function.constant(Type::I32, lane.into());
            this.uniform_lane(register)
                .unwrap_or_else(|| this.issue(Opcode::ExtractLane, ty, &[register, index], 0))
        };
        self.resized(filling(ty, LEAST_BYTES), places).into_iter().map(|place| one(self, place)).collect()
    }

    pub(super) fn insert(&mut self, register: Value, scalar: Value, lane: u32) -> Value {
        let ty = self.function.ty(register);
        if ty.bytes() > LEAST_BYTES {
            let (mut halves, each) = ([0, 1].map(|index| self.half_of(register, index)), ty.lanes() / 2);
            halves[(lane / each) as usize] = self.insert(halves[(lane / each) as usize], scalar, lane % each);
            self.concat(halves[0], halves[1])
        } else if lane == 0 && self.function[register].op == Opcode::Poison {
            self.issue(Opcode::FromScalar, ty, &[scalar], 0)
        } else {
            let index = self.function.constant(Type::I32, lane.into());
            self.issue(Opcode::InsertLane, ty, &[register, scalar, index], 0)
        }
    }

    /// A register whose first lanes are these scalars.
    pub(super) fn build_register(&mut self, ty: Type, lanes: &[Value]) -> Value {
        if lanes.iter().all(|&lane| lane == lanes[0]) {
            return self.build(Inst::new(Opcode::Splat, ty, &lanes[..1]));
        }
        let known: SmallVec<_, 16> = lanes.iter().map(|&lane| self.known_bits(lane)).collect();
        let mut register = self.poison(ty);
        if known.iter().any(Option::is_some) {
            let bits = |lane: usize| known.get(lane).copied().flatten().unwrap_or(0);
            let constants: Values =
                (0..ty.lanes() as usize).map(|lane| self.function.constant(ty.lane(), bits(lane))).collect();
            register = self.issue(Opcode::Vector, ty, &constants, 0);
        }
        for (lane, &scalar) in (0..).zip(lanes).filter(|&(lane, _)| known[lane as usize].is_none()) {
            register = self.insert(register, scalar, lane);
        }
        register
    }

    /// A constant vector of integers.
    pub(super) fn listed(&mut self, ty: Type, bits: impl Fn(u32) -> u128) -> Value {
        let lanes: Values =
            (0..ty.lanes()).map(|lane| self.function.constant(ty.lane(), bits(lane))).collect();
        self.join_lanes(ty, &lanes)
    }

    /// An index past the end makes poison, so it may be cut down to the width of a lane.
    fn insert_anywhere(&mut self, vector: Value, scalar: Value, index: Value) -> Value {
        let ty = self.function.ty(vector);
        let index = self.resize(ty.lane().as_int(), index);
        let (indices, numbers) = (
            self.build(Inst::new(Opcode::Splat, ty.as_int(), &[index])),
            self.listed(ty.as_int(), u128::from),
        );
        let (is_there, scalars) = (
            self.compare(IntCond::Eq, indices, numbers),
            self.build(Inst::new(Opcode::Splat, ty, &[scalar])),
        );
        self.select(is_there, scalars, vector)
    }

    /// Looks each byte up in every sixteen of the table. In all but one of those, its index is past the end.
    fn permute(&mut self, table: Value, indices: Value) -> Option<Value> {
        let ty = Some(self.function.ty(table)).filter(|ty| ty.bytes() <= TABLE_BYTES)?;
        if self.is_register(ty) && self.has_instruction(Opcode::Permute, ty, 0) {
            return Some(self.issue(Opcode::Permute, ty, &[table, indices], 0));
        }
        let (size, bytes, piece) =
            (u128::from(ty.lane().bytes()), filling(Type::I8, ty.bytes()), filling(Type::I8, LEAST_BYTES));
        let mut offsets = indices;
        if size > 1 {
            offsets = self.binary_const(Opcode::Mul, offsets, 0x0101_0101_0101_0101 * size);
            offsets = self.binary_const(Opcode::Add, offsets, 0x0706_0504_0302_0100);
        }
        let [tables, offsets] = [table, offsets].map(|vector| {
            let vector = self.cast(Opcode::Bitcast, bytes, vector);
            self.places(vector)
                .chunks(LEAST_BYTES as usize)
                .map(|own| self.fill(piece, own))
                .collect::<Values>()
        });
        let mut places = Places::new();
        for offsets in offsets {
            let mut found = self.function.constant(piece, 0);
            for (start, &table) in (0..).step_by(LEAST_BYTES as usize).zip(&tables) {
                let offsets = self.binary_const(Opcode::Sub, offsets, start);
                let here = self.issue(Opcode::Permute, piece, &[table, offsets], 0);
                found = self.binary(Opcode::Or, found, here);
            }
            places.extend(self.places(found));
        }
        let found = self.assemble(bytes, &places[..bytes.lanes() as usize]);
        let (found, zero) = (self.cast(Opcode::Bitcast, ty, found), self.function.constant(ty, 0));
        if size == 1 && ty.lanes().is_multiple_of(LEAST_BYTES) {
            return Some(found);
        }
        let is_inside = self.compare_const(IntCond::Ult, indices, ty.lanes().into());
        Some(self.select(is_inside, found, zero))
    }

    fn reduce(&mut self, inst: Inst, mut vector: Value) -> Value {
        let step = Inst::new(inst.imm::<Reduction>().opcode(), inst.ty, &[]).with_flags(inst.flags());
        loop {
            let ty = self.function.ty(vector);
            if self.is_register(ty) && self.has_instruction(Opcode::Reduce, ty, inst.imm::<u32>()) {
                return self.issue(Opcode::Reduce, inst.ty, &[vector], inst.imm::<u32>());
            }
            // A vector of one lane would leave its register, so the last step keeps a spare one.
            let (half, spare) = (ty.lanes().next_power_of_two() / 2, self.poison(ty));
            let [low, high] =
                [0, half].map(|start| self.pick_lanes(half.max(2), [vector, spare], |lane| start + lane));
            vector = self.rebuild(step, self.function.ty(low), &[low, high]);
            if half == 1 {
                let first = self.places(vector)[0];
                return self.extract(inst.ty, &[first])[0];
            }
            let paired = ty.lanes() - half;
            vector =
                self.pick_lanes(half, [vector, low], |lane| if lane < paired { lane } else { half + lane });
        }
    }

    /// A vector of type `ty` with the same sum as `op` gives on `a` and `b`, each group of whose lanes it adds up.
    pub(in crate::legalise) fn partial_sums(&mut self, op: Opcode, ty: Type, [a, b]: [Value; 2]) -> Value {
        let (from, zero) = (self.function.ty(a), self.function.constant(filling(ty, LEAST_BYTES), 0));
        let (bytes, mut places) = (self.layout(from).0.bytes(), Places::new());
        let result = filling(if op == Opcode::DotPairs { Type::I32 } else { Type::I64 }, bytes);
        for (a, b) in self.registers(a).into_iter().zip(self.registers(b)) {
            let sums = self.issue(op, result, &[a, b], 0);
            let sums = self.cast(Opcode::Bitcast, filling(ty, bytes), sums);
            places.extend(self.places(sums));
        }
        places.truncate((from.bytes() / ty.lane().bytes()) as usize);
        places.extend(
            (places.len() as u32..ty.lanes())
                .map(|lane| Some((zero, lane % filling(ty, LEAST_BYTES).lanes()))),
        );
        self.assemble(ty, &places)
    }

    /// The first bytes of a register as `ty`, which is a scalar or a whole register.
    pub(in crate::legalise) fn low_bytes(&mut self, ty: Type, register: Value) -> Value {
        if ty.is_vector() {
            return self.cast(Opcode::Bitcast, ty, register);
        }
        let lane = if ty == Type::F16 { int_of(16) } else { ty };
        let lanes = self.cast(Opcode::Bitcast, filling(lane, self.function.ty(register).bytes()), register);
        let first = self.extract(lane, &[Some((lanes, 0))])[0];
        self.cast(Opcode::Bitcast, ty, first)
    }

    /// The inverse of [`low_bytes`](Self::low_bytes).
    pub(in crate::legalise) fn with_low_bytes(&mut self, register: Type, value: Value) -> Value {
        match self.function.ty(value) {
            ty if ty.is_vector() => self.cast(Opcode::Bitcast, register, value),
            ty => {
                let value = self.cast(Opcode::Bitcast, if ty == Type::F16 { int_of(16) } else { ty }, value);
                self.issue(Opcode::FromScalar, register, &[value], 0)
            }
        }
    }
}
