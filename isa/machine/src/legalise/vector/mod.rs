//! Vectors are widened to a register, or split over several, and only as a last resort computed lane by lane.
//!
//! One of two or more lanes of 8, 16, 32 or 64 bits is kept in [registers](Legaliser::layout), of which
//! the last may have garbage in its spare lanes. Any other is a `vector` of its lanes. Pointers and `f16` are a
//! cast of integers. A mask is a `trunc` of integers that are all ones or 0. Those are as wide as
//! whatever made them, and a user that wants another width converts them.
//!
//! An operation on one whole register is what the ISA is asked about, and what the rules expand. Before any
//! of this, the rules of `idiom` look for several instructions that the ISA does as one.

mod casts;
mod fields;
mod lanes;
mod masks;
mod memory;
mod places;
mod shuffle;
mod survey;

use windlass_ir::{Effect, Flags, FunctionAttrs, ImmKind, Immediate, Inst, Opcode, Type, Value};

pub(super) use survey::Facts;

use super::{Legaliser, Values, rules};

/// The size of the narrowest vector register.
const LEAST_BYTES: u32 = 16;

/// The vector of `bytes` bytes with the lanes of `ty`.
fn filling(ty: Type, bytes: u32) -> Type {
    with_count(ty, bytes / ty.lane().bytes())
}

fn with_count(ty: Type, lanes: u32) -> Type {
    ty.lane().by(lanes).expect("it is no longer than a register, or than a vector that exists")
}

fn int_of(bits: u32) -> Type {
    Type::int(bits).expect("it is no wider than a lane")
}

/// The casts from a lane to the integer that it is kept as, and back.
fn casts_of(lane: Type) -> [Opcode; 2] {
    match lane {
        Type::PTR => [Opcode::Ptrtoint, Opcode::Inttoptr],
        Type::I1 => [Opcode::Sext, Opcode::Trunc],
        _ => [Opcode::Bitcast; 2],
    }
}

/// Whether an opcode does more with any floats among its operands or its result than move them.
fn computes_floats(op: Opcode) -> bool {
    op == Opcode::Reduce || (Opcode::Fadd..=Opcode::FptouiSat).contains(&op)
}

fn is_kept_as_integer(ty: Type) -> bool {
    matches!(ty.lane(), Type::PTR | Type::F16)
}

/// How a vector is kept.
impl Legaliser<'_> {
    pub(super) fn fits_registers(&self, ty: Type) -> bool {
        ty.lanes() > 1 && matches!(ty.lane_bits(), 1 | 8 | 16 | 32 | 64)
    }

    /// The type as it is kept in registers. With nothing to say otherwise, a mask fills the narrowest.
    fn kept_as(&self, ty: Type) -> Type {
        match ty.lane() {
            Type::PTR | Type::F16 => ty.as_int(),
            Type::I1 => ty.with_lane(int_of((8 * LEAST_BYTES / ty.lanes().next_power_of_two()).max(8))),
            _ => ty,
        }
    }

    /// The type of a vector's registers, and how many there are.
    pub(super) fn layout(&self, ty: Type) -> (Type, u32) {
        let ty = self.kept_as(ty);
        let bytes = ty.bytes().next_power_of_two().clamp(LEAST_BYTES, self.target.vector_bytes());
        (filling(ty, bytes), ty.bytes().div_ceil(bytes))
    }

    fn is_register(&self, ty: Type) -> bool {
        self.layout(ty).0 == ty
    }

    /// The integers or floats that stand for a vector.
    fn unwrapped(&mut self, value: Value) -> Value {
        let (inst, kept) = (self.function[value], self.kept_as(self.function.ty(value)));
        match inst.ty.lane() {
            Type::I1 => self.mask_as(kept, value),
            Type::PTR | Type::F16 if inst.op == Opcode::Poison => self.poison(kept),
            Type::PTR | Type::F16 => {
                self.known_bits(value).map_or(inst.arg(0), |bits| self.function.constant(kept, bits))
            }
            _ => value,
        }
    }

    /// The inverse of [`unwrapped`](Self::unwrapped).
    fn wrapped(&mut self, ty: Type, value: Value) -> Value {
        match (ty.lane(), self.function.const_bits(value)) {
            _ if ty == self.function.ty(value) => value,
            (_, Some(bits)) => self.function.constant(ty, bits),
            (lane, None) => self.add(Inst::new(casts_of(lane)[1], ty, &[value])),
        }
    }

    pub(super) fn registers(&mut self, value: Value) -> Values {
        let value = self.unwrapped(value);
        let (inst, (register, count)) = (self.function[value], self.layout(self.function.ty(value)));
        let each = match (inst.op, self.function.const_bits(value)) {
            (Opcode::Registers, _) => return Values::from(self.function.operands(value)),
            (Opcode::Poison, _) => self.poison(register),
            (_, Some(bits)) => self.function.constant(register, bits),
            _ => value,
        };
        smallvec::from_elem(each, count as usize)
    }

    /// The inverse of [`registers`](Self::registers).
    pub(super) fn join_registers(&mut self, ty: Type, registers: &[Value]) -> Value {
        let (kept, mut whole) = (self.kept_as(ty), registers[0]);
        if !self.is_register(kept) {
            let inst = self.function.make(Opcode::Registers, kept, registers);
            whole = self.add(inst);
        }
        self.wrapped(ty, whole)
    }

    fn poison(&mut self, ty: Type) -> Value {
        self.function.intern(Inst::new(Opcode::Poison, ty, &[]))
    }

    /// Places an instruction on whole registers that the target is known to have.
    fn issue(&mut self, op: Opcode, ty: Type, operands: &[Value], imm: impl Immediate) -> Value {
        let inst = self.function.make(op, ty, operands);
        let inst = if op.info().imm == ImmKind::None { inst } else { inst.with_imm(imm) };
        if op.effect() == Effect::Writes || matches!(op, Opcode::Load | Opcode::LoadedField) {
            return self.place(inst);
        }
        self.once(op, ty, operands, imm.to_word(), |this| this.place(inst))
    }

    /// What `make` gives for a pure instruction, or gave for it earlier in the block.
    fn once(
        &mut self,
        op: Opcode,
        ty: Type,
        operands: &[Value],
        imm: u32,
        make: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let key = (op, ty, imm, Values::from(operands));
        self.state.vectors.issued.get(&key).copied().unwrap_or_else(|| {
            let made = make(self);
            self.state.vectors.issued.insert(key, made);
            made
        })
    }

    /// Whether the target has an instruction from the registers of `ty` to more of the same size.
    pub(super) fn has_instruction(&self, op: Opcode, ty: Type, imm: impl Immediate) -> bool {
        let register = self.layout(ty).0;
        let inst = Inst::new(op, register, &[]).with_flags(op.allowed_flags() & Flags::INRANGE);
        self.target.supports_vector(&inst.with_imm(imm), register)
    }
}

/// The way in.
impl Legaliser<'_> {
    pub(super) fn works_on_vectors(&self, value: Value) -> bool {
        let (inst, first) = (&self.function[value], self.function.operands(value).first());
        (inst.ty.is_vector() || first.is_some_and(|&operand| self.function.ty(operand).is_vector()))
            && !matches!(inst.op.effect(), Effect::Ends | Effect::Pinned)
            && !inst.op.is_call()
    }

    /// Replaces an original instruction, but leaves it as it was for the idioms that it may be part of.
    pub(super) fn rewrite_vector(&mut self, value: Value) -> Value {
        if let Some(replacement) = self.rewrite_fields(value).or_else(|| rules::idiom(self, value)) {
            return replacement;
        }
        let operands = self.function.operands(value).iter();
        let operands: Values = operands.map(|&operand| self.state.replacements[operand]).collect();
        self.rebuild(self.function[value], self.function.ty(value), &operands)
    }

    /// Builds the like of `inst` at another type or on other operands.
    fn rebuild(&mut self, inst: Inst, ty: Type, operands: &[Value]) -> Value {
        let new = self.function.make(inst.op, ty, operands).with_flags(inst.flags());
        self.build(if inst.op.info().imm == ImmKind::None { new } else { new.with_imm(inst.imm::<u32>()) })
    }

    /// Replaces an instruction that makes a vector, or whose first operand is one.
    pub(super) fn legalise_vector(&mut self, value: Value) -> Value {
        let (inst, operands) = (self.function[value], Values::from(self.function.operands(value)));
        let types = operands.iter().take(3).map(|&operand| self.function.ty(operand)).chain([inst.ty]);
        let vectors: smallvec::SmallVec<Type, 4> = types.filter(|ty| ty.is_vector()).collect();
        let replacement = if !vectors.iter().all(|&ty| self.fits_registers(ty)) {
            None
        } else if vectors.iter().any(|ty| ty.lane() == Type::F16) && computes_floats(inst.op) {
            self.through_singles(inst, &operands)
        } else if vectors.iter().any(|&ty| is_kept_as_integer(ty)) {
            Some(self.on_integers(inst, &operands))
        } else {
            self.in_registers(value, &operands)
        };
        replacement.unwrap_or_else(|| self.scalarise(value))
    }

    /// Does with integers what an instruction does with pointers, or with the bits of `f16`.
    fn on_integers(&mut self, mut inst: Inst, operands: &[Value]) -> Value {
        let as_integers = |&operand: &Value| match self.function.ty(operand) {
            ty if !is_kept_as_integer(ty) => operand,
            ty if ty.is_vector() => self.unwrapped(operand),
            _ if inst.op.info().imm == ImmKind::Mem => operand,
            ty => self.cast(casts_of(ty)[0], ty.as_int(), operand),
        };
        let operands: Values = operands.iter().map(as_integers).collect();
        let (ty, kept) = (inst.ty, if is_kept_as_integer(inst.ty) { inst.ty.as_int() } else { inst.ty });
        if inst.op == Opcode::Ptradd {
            inst = Inst::new(Opcode::Add, kept, &[]);
        }
        let result = match inst.op {
            Opcode::Ptrtoint | Opcode::Inttoptr => operands[0],
            _ => self.rebuild(inst, kept, &operands),
        };
        match ty {
            _ if ty == kept => result,
            _ if ty.is_vector() => self.wrapped(ty, result),
            _ => self.cast(casts_of(ty)[1], ty, result),
        }
    }

    fn in_registers(&mut self, value: Value, operands: &[Value]) -> Option<Value> {
        use Opcode::*;
        let (inst, first) = (self.function[value], self.function.ty(operands[0]));
        match inst.op {
            _ if self.must_raise_exactly(inst, first) => None,
            Load | Store | MaskedLoad | MaskedStore | Gather | Scatter => self.access_vector(inst, operands),
            Bitcast => self.reinterpret(inst.ty, operands[0]),
            Icmp | Fcmp if first.lane() != Type::I1 => {
                let op = if inst.op == Icmp { IcmpLanes } else { FcmpLanes };
                let lanes = self.build_with(op, first.as_int(), operands, inst.imm::<u32>());
                Some(self.wrapped(inst.ty, lanes))
            }
            Select if inst.ty.lane() != Type::I1 => {
                let mask = if first.is_vector() {
                    self.mask_as(inst.ty.as_int(), operands[0])
                } else {
                    let (register, count) = self.layout(inst.ty.as_int());
                    let masks: Values =
                        smallvec::from_elem(self.condition_as_mask(operands[0], register), count as usize);
                    self.join_registers(inst.ty.as_int(), &masks)
                };
                Some(self.build(Inst::new(Blend, inst.ty, &[mask, operands[1], operands[2]])))
            }
            Zext | Sext | Trunc | Fpext | Fptrunc | Sitofp | Uitofp | Fptosi | Fptoui | FptosiSat
            | FptouiSat => self.convert(value),
            _ if inst.ty.is_vector() && inst.ty.lane() == Type::I1
                || first.is_vector() && first.lane() == Type::I1 =>
            {
                self.on_masks(value, operands)
            }
            Vector | Splat | Shuffle | ExtractLane | InsertLane | Permute | Reduce => {
                self.move_lanes(inst, operands)
            }
            // No CPU has these, and a spare lane mustn't trap.
            Udiv | Sdiv | Urem | Srem | Frem => None,
            _ => self.by_registers(value),
        }
    }

    /// Whether a spare lane, or a trick that converts, could raise a float exception that the program may look for.
    fn must_raise_exactly(&self, inst: Inst, first: Type) -> bool {
        computes_floats(inst.op)
            && (first.is_float() || inst.ty.is_float())
            && self.module[self.function.signature].attrs.contains(FunctionAttrs::STRICTFP)
            && (!inst.ty.is_float()
                || inst.ty != first
                || !first.bytes().is_multiple_of(self.layout(first).0.bytes()))
    }

    /// An operation whose vectors all have lanes of one size, on each register in turn.
    fn by_registers(&mut self, value: Value) -> Option<Value> {
        let (inst, first) = (self.function[value], self.function.ty(self.function[value].arg(0)));
        let (register, count) = self.layout(inst.ty);
        if register == inst.ty {
            let is_universal = matches!(inst.op, Opcode::Blend | Opcode::Freeze | Opcode::Opaque);
            if is_universal || self.target.supports_vector(&inst, first) {
                self.state.placed.push(value);
                return Some(value);
            }
            return rules::legalise(self, value);
        }
        let split = |&arg: &Value| match self.function.ty(arg).is_vector() {
            true => self.registers(arg),
            false => smallvec::from_elem(arg, count as usize),
        };
        let operands: Vec<Values> = inst.args().iter().map(split).collect();
        let one = |index: usize| {
            let operands: Values = operands.iter().map(|registers| registers[index]).collect();
            self.rebuild(inst, register, &operands)
        };
        let registers: Values = (0..count as usize).map(one).collect();
        Some(self.join_registers(inst.ty, &registers))
    }
}
