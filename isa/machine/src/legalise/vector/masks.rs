//! Masks, which are kept as integers that are all ones or 0.

use windlass_ir::{Inst, IntCond, Opcode, Reduction, Type, Value};

use super::{Legaliser, Values, int_of, rules};
use crate::abi::promoted;
use crate::narrowing::{SIGNED, WRAPPING};

impl Legaliser<'_> {
    /// The integers that a mask is kept as, unless it is a constant.
    fn natural_type(&self, mask: Value) -> Option<Type> {
        let inst = &self.function[mask];
        (inst.op == Opcode::Trunc && inst.ty.is_vector()).then(|| self.function.ty(inst.arg(0)))
    }

    pub(super) fn mask_as(&mut self, ty: Type, mask: Value) -> Value {
        let Some(natural) = self.natural_type(mask) else {
            let bits = self.known_bits(mask).unwrap_or(0);
            return self.function.constant(ty, bits.wrapping_neg());
        };
        let lanes = self.function[mask].arg(0);
        if ty.lane_bits() > natural.lane_bits() {
            return self.extend_lanes(Opcode::Sext, ty, lanes);
        }
        // Clamping gives the same lanes as wrapping, and is no dearer.
        self.narrow_lanes(if self.can_narrow(SIGNED, natural, ty) { SIGNED } else { WRAPPING }, ty, lanes)
    }

    /// Does with integers what an instruction does with masks.
    pub(super) fn on_masks(&mut self, value: Value, operands: &[Value]) -> Option<Value> {
        use Opcode::*;
        let inst = self.function[value];
        let narrowest = operands
            .iter()
            .take(3)
            .filter_map(|&operand| self.natural_type(operand))
            .min_by_key(|ty| ty.lane_bits());
        let shape = if inst.ty.is_vector() { inst.ty } else { self.function.ty(operands[0]) };
        let lane = narrowest.unwrap_or(self.kept_as(shape)).lane();
        let is_lane = |index: usize| matches!((inst.op, index), (Vector | Splat, _) | (InsertLane, 1));
        match inst.op {
            Reduce => return Some(self.reduce_mask(inst.imm(), operands[0])),
            And | Or | Xor | Select | Freeze | Opaque | Vector | Splat | Shuffle | ExtractLane
            | InsertLane => {}
            _ if self.function.ty(operands[0]).lane() != Type::I1 => return rules::legalise(self, value),
            _ => return None,
        }
        let widen = |(index, &operand): (usize, &Value)| match self.function.ty(operand) {
            ty if ty.is_vector() => self.mask_as(ty.with_lane(lane), operand),
            _ if is_lane(index) => self.cast(Sext, lane, operand),
            _ => operand,
        };
        let widened: Values = operands.iter().enumerate().map(widen).collect();
        let op = if inst.op == Select && self.function.ty(operands[0]).is_vector() { Blend } else { inst.op };
        let lanes = self.build_with_list(op, inst.ty.with_lane(lane), &widened);
        Some(match inst.op {
            ExtractLane => self.cast(Trunc, Type::I1, lanes),
            // A lane that was poison may be neither all ones nor 0.
            Freeze => self.compare_const(IntCond::Slt, lanes, 0),
            _ => self.wrapped(inst.ty, lanes),
        })
    }

    fn build_with_list(&mut self, op: Opcode, ty: Type, operands: &[Value]) -> Value {
        self.rebuild(Inst::new(op, ty, &[]), ty, operands)
    }

    fn reduce_mask(&mut self, operation: Reduction, mask: Value) -> Value {
        use Reduction::*;
        let operation = match operation {
            Or | Umax | Smin => Umax,
            Add | Xor => Xor,
            _ => Umin,
        };
        let ty = self.function.ty(mask);
        if operation != Xor
            && ty.lanes() <= 64
            && self.has_instruction(Opcode::MaskBits, ty.with_lane(Type::I8), 0)
        {
            let bits = self.mask_to_bits(mask);
            return match operation {
                Umax => self.compare_const(IntCond::Ne, bits, 0),
                _ => self.compare_const(IntCond::Eq, bits, u128::MAX),
            };
        }
        let lanes = self.mask_as(self.natural_type(mask).unwrap_or(self.kept_as(ty)), mask);
        let combined = self.build_with(Opcode::Reduce, self.function.ty(lanes).lane(), &[lanes], operation);
        self.cast(Opcode::Trunc, Type::I1, combined)
    }

    /// A mask of at most 64 lanes as an integer. Without an instruction for that, each lane's bit is summed.
    pub(super) fn mask_to_bits(&mut self, mask: Value) -> Value {
        let ty = self.function.ty(mask);
        let (natural, result) = (self.natural_type(mask).unwrap_or(self.kept_as(ty)), int_of(ty.lanes()));
        let direct = [natural, ty.with_lane(Type::I8)]
            .into_iter()
            .find(|&ty| self.has_instruction(Opcode::MaskBits, ty, 0));
        let lanes = self.mask_as(direct.unwrap_or(ty.with_lane(int_of(natural.lane_bits().max(16)))), mask);
        let mut bits = self.function.constant(promoted(result), 0);
        for (index, register) in (0..).zip(self.registers(lanes)) {
            let ty = self.function.ty(register);
            let own = if direct.is_some() {
                self.issue(Opcode::MaskBits, Type::I32, &[register], 0)
            } else {
                let weights = self.listed(ty, |lane| 1 << lane);
                let weighted = self.binary(Opcode::And, register, weights);
                self.build_with(Opcode::Reduce, ty.lane(), &[weighted], Reduction::Add)
            };
            let own = self.resize(promoted(result), own);
            let own = self.binary_const(Opcode::Shl, own, (index * ty.lanes()).into());
            bits = self.binary(Opcode::Or, bits, own);
        }
        self.resize(result, bits)
    }

    pub(super) fn bits_to_mask(&mut self, ty: Type, bits: Value) -> Value {
        let lane = int_of(ty.lanes().next_power_of_two().max(self.kept_as(ty).lane_bits()));
        let bits = self.resize(lane, bits);
        let everywhere = self.build(Inst::new(Opcode::Splat, ty.with_lane(lane), &[bits]));
        let weights = self.listed(ty.with_lane(lane), |lane| 1 << lane);
        let own = self.binary(Opcode::And, everywhere, weights);
        self.compare(IntCond::Eq, own, weights)
    }
}
