//! The vector instructions that don't work lane by lane.

use windlass::ir::{Immediate, Mem, Opcode, Reduction, Type, Value};

use super::{Generator, VALUE_BYTES};

impl Generator<'_, '_> {
    /// A value of about this type.
    pub(super) fn across_lanes(&mut self, ty: Type, depth: u32) -> Value {
        match self.choices.below(4) {
            _ if !ty.is_vector() => self.reduction(ty, depth),
            0 if ty.lane_bits().is_multiple_of(8) && ty.lane() != Type::F80 => self.load_masked(ty),
            1 if ty.lane_bits() > 5 => {
                let (table, any) = (self.expression(ty, depth), self.expression(ty.as_int(), 0));
                let bound = self.b.constant(ty.as_int(), self.choices.pick(&[u128::MAX, 31, 7]));
                let indices = self.b.and(any, bound);
                self.b.permute(table, indices)
            }
            _ => self.strided_shuffle(ty, depth),
        }
    }

    fn reduction(&mut self, lane: Type, depth: u32) -> Value {
        let lanes = self.choices.pick(&[4, 1, 2, 3, 8, 13, 16]).min(VALUE_BYTES / lane.bytes());
        let vector = self.expression(lane.by(lanes).unwrap(), depth);
        let suitable =
            Reduction::ALL.iter().filter(|&&operation| (operation >= Reduction::Fadd) == lane.is_float());
        let operation = self.choices.pick(&suitable.copied().collect::<Vec<_>>());
        if lane.is_float() {
            self.promising(Opcode::Reduce, None, &[vector], operation.to_word())
        } else {
            self.b.reduce(vector, operation)
        }
    }

    /// Picks that have a pattern, as those of one instruction do.
    fn strided_shuffle(&mut self, ty: Type, depth: u32) -> Value {
        let (first, count) = (self.expression(ty, depth), ty.lanes());
        let second = if self.choices.one_in(3) { first } else { self.expression(ty, 0) };
        let [start, flip] = [(); 2].map(|()| self.choices.pick(&[0, 0, 1, 3, count / 2, count]));
        let (step, alternates) = (self.choices.pick(&[1, 1, 2, 0]), self.choices.one_in(3));
        let turn = |lane: u32| if alternates { lane / 2 + lane % 2 * count } else { lane };
        let picks: Vec<_> =
            (0..count).map(|lane| (start + (turn(lane) ^ flip) * step) % (2 * count)).collect();
        self.b.shuffle(first, second, &picks)
    }

    /// A mask, and perhaps in place of an address, one for each lane within the same bytes.
    fn masked_operands(&mut self, ty: Type, address: Value) -> [Value; 2] {
        let tested = ty.with_lane(self.choices.pick(&[ty.lane(), Type::I8]));
        let mask = self.comparison(tested, 0);
        if self.choices.one_in(2) {
            return [address, mask];
        }
        let offset = |_| {
            let lane = self.choices.below(ty.lanes() as usize) as u32;
            self.b.constant(Type::I64, (lane * ty.lane().bytes()).into())
        };
        let offsets: Vec<_> = (0..ty.lanes()).map(offset).collect();
        let (offsets, starts) = (self.b.vector(&offsets), self.b.splat(ty.with_lane(Type::PTR), address));
        [self.b.ptradd(starts, offsets), mask]
    }

    fn load_masked(&mut self, ty: Type) -> Value {
        let address = self.address(false).0;
        let operands = self.masked_operands(ty, address);
        let op = if operands[0] == address { Opcode::MaskedLoad } else { Opcode::Gather };
        self.b.instruction(op, Some(ty), &operands, Mem::PLAIN.to_word())
    }

    pub(super) fn store_masked(&mut self, value: Value, address: Value) {
        let [addresses, mask] = self.masked_operands(self.b.type_of(value), address);
        let op = if addresses == address { Opcode::MaskedStore } else { Opcode::Scatter };
        self.b.instruction(op, None, &[value, addresses, mask], Mem::PLAIN.to_word());
    }
}
