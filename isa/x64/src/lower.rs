//! The Rust side of the selection rules in `rules/`.

use windlass_ir::Function;
use windlass_machine::narrowing::*;
use windlass_machine::{Bytes, Guard, McInst, Operand, Picks, RegClass, Selector};

use crate::inst::cond::*;
use crate::inst::{Cond, Fields, Rm, bare, make};
use crate::table::Op::{self, *};
use crate::table::{self, Vex};
use crate::{Features, regs, vectors};

include!(concat!(env!("OUT_DIR"), "/lower.rs"));

pub(crate) use generated::{
    constructor_load_from, constructor_lower, constructor_lower_vector, constructor_pop_extended,
    constructor_push_float, constructor_store_to,
};

const NO_RESULT: Operand = Operand::NONE;
const AVX: Features = Features::AVX;
const AVX2: Features = Features::AVX2;
const FMA: Features = Features::FMA;
const BMI1: Features = Features::BMI1;
const BMI2: Features = Features::BMI2;
const LZCNT: Features = Features::LZCNT;

pub(crate) struct Rules<'a, 'f> {
    pub selector: &'a mut Selector<'f>,
    pub features: Features,
}

impl Rules<'_, '_> {
    fn function(&self) -> &Function {
        self.selector.function
    }

    #[inline]
    fn emit(&mut self, inst: McInst) -> Operand {
        let row = table::row(inst.op);
        debug_assert!(self.features.contains(row.needs), "a rule used {} without its feature", row.mnemonic);
        self.selector.emit(inst.with_vex(row.vex == Vex::Optional && self.features.contains(Features::AVX)));
        inst.slots[0]
    }

    /// A record with a new register of `class` for its result.
    #[inline]
    fn defining(&mut self, class: RegClass, op: Op, bytes: u8, first: Operand, rm: Rm) -> McInst {
        // A float conversion's size may be that of its integer operand, and an `xmm` register is copied whole anyway.
        let carried =
            if class == RegClass::Float && bytes <= 16 && !matches!(op, LoadVector | FloatZero | FloatPick) {
                8
            } else {
                bytes
            };
        make(op, bytes, self.selector.temporary(class, carried), first, rm)
    }

    #[inline]
    fn int(&mut self, op: Op, bytes: u8, first: Operand, rm: Rm, aux: u8) -> Operand {
        let inst = self.defining(RegClass::Int, op, bytes, first, rm);
        self.emit(inst.with_aux(aux))
    }

    #[inline]
    fn float(&mut self, op: Op, bytes: u8, first: Operand, rm: Rm, aux: u8) -> Operand {
        let inst = self.defining(RegClass::Float, op, bytes, first, rm);
        self.emit(inst.with_aux(aux))
    }

    /// A record whose third source is in the slot of the index.
    fn with_third(
        &mut self,
        class: RegClass,
        op: Op,
        bytes: u8,
        [first, third]: [Operand; 2],
        rm: Rm,
    ) -> Operand {
        let inst = self.defining(class, op, bytes, first, Rm { index: third, ..rm });
        self.emit(inst)
    }

    /// A record whose result is a vector of its own size, or sixteen bytes if its row says so.
    #[inline]
    fn vector(&mut self, op: Op, bytes: u8, first: Operand, rm: Rm, aux: u8) -> Operand {
        let carried = if table::row(op.code()).halves & 1 != 0 { 16 } else { bytes };
        let result = self.selector.temporary(RegClass::Float, carried);
        self.emit(make(op, bytes, result, first, rm).with_aux(aux))
    }

    fn materialise(&mut self, bits: u64) -> Operand {
        let (low, none) = (Operand::number(bits as i32), Rm::reg(NO_RESULT));
        match bits {
            ..=0xffff_ffff => self.int(MovImm, 4, low, none, 0),
            0xffff_ffff_8000_0000.. => self.int(MovSigned, 8, low, none, 0),
            _ => self.int(MovAbs, 8, low, Rm { disp: (bits >> 32) as i32, ..none }, 0),
        }
    }
}

fn int_condition(cond: IntCond) -> Cond {
    [
        EQUAL,
        NOT_EQUAL,
        LESS,
        GREATER_OR_EQUAL,
        GREATER,
        LESS_OR_EQUAL,
        BELOW,
        ABOVE_OR_EQUAL,
        ABOVE,
        BELOW_OR_EQUAL,
    ][cond as usize]
}

impl generated::Context for Rules<'_, '_> {
    prelude_methods!();
    selecting_methods!();

    methods! {
        has(&mut self, features: Features) -> Option<()> = self.features.contains(features).then_some(());

        scalar_float(&mut self, ty: Type) -> Option<Type> = matches!(ty, F32 | F64).then_some(ty);
        fits_u32(&mut self, bits: u128) -> Option<i32> = u32::try_from(bits).ok().map(|bits| bits as i32);
        fits_byte_test(&mut self, bits: u128) -> Option<i32> = u8::try_from(bits).ok().map(i32::from);
        extreme_imm(&mut self, imm: i32) -> Option<i32> = matches!(imm, 127 | -128 | i32::MAX | i32::MIN).then_some(imm);
        variable(&mut self, value: Value) -> Option<Value> = (self.node(value).0 != Opcode::Const).then_some(value);
        index_shift(&mut self, amount: u128) -> Option<u8> = (1..=3).contains(&amount).then_some(amount as u8);
        lea_multiplier(&mut self, factor: u128) -> Option<u8> = matches!(factor, 3 | 5 | 9).then(|| factor.ilog2() as u8);

        in_register(&mut self, reg: Operand) -> Rm = Rm::reg(reg);
        at(&mut self, base: Operand, disp: i32) -> Rm = Rm::at(base, disp);
        at_index(&mut self, base: Operand, index: Operand, shift: u8, disp: i32) -> Rm = Rm::indexed(base, index, shift, disp);
        stack_pointer(&mut self) -> Operand = regs::RSP.into();
        pinned(&mut self, number: u32) -> Operand = self.selector.pinned::<crate::X64>(number);
        frame_pointer(&mut self) -> Operand = regs::RBP.into();
        incoming_base(&mut self) -> Operand = windlass_machine::Area::Incoming.into();

        int_condition(&mut self, cond: &IntCond) -> Cond = int_condition(*cond);
        inverted(&mut self, cond: Cond) -> Cond = cond ^ 1;

        integer(&mut self, bits: u128) -> Operand = self.materialise(bits as u64);
        x_load(&mut self, op: Op, bytes: u8, rm: Rm) -> Operand = self.int(op, bytes, NO_RESULT, rm, 0);
        x_load_imm(&mut self, op: Op, bytes: u8, rm: Rm, imm: i32) -> Operand = self.int(op, bytes, Operand::number(imm), rm, 0);
        x_binary(&mut self, op: Op, bytes: u8, a: Operand, b: Rm) -> Operand = self.int(op, bytes, a, b, 0);
        x_untied(&mut self, op: Op, bytes: u8, a: Operand, b: Rm) -> Operand = self.int(op, bytes, a, b, 0);
        x_modify(&mut self, op: Op, bytes: u8, a: Operand, imm: i32) -> Operand = self.int(op, bytes, Operand::number(imm), Rm::reg(a), 0);
        x_shift(&mut self, op: Op, bytes: u8, a: Operand, count: Operand) -> Operand = self.int(op, bytes, count, Rm::reg(a), 0);
        x_multiply_from_rdx(&mut self, op: Op, a: Operand, b: Rm) -> Operand = self.int(op, 8, a, b, 0);
        x_multiply_high(&mut self, op: Op, a: Operand, b: Rm) -> Operand = self.int(op, 8, a, b, 0);
        x_sign_fill(&mut self, bytes: u8, a: Operand) -> Operand = self.int(Cqo, bytes, a, Rm::reg(NO_RESULT), 0);
        x_divide(&mut self, op: Op, bytes: u8, low: Operand, high: Operand, divisor: Operand) -> Operand =
            self.with_third(RegClass::Int, op, bytes, [low, high], Rm::reg(divisor));
        x_cmov(&mut self, bytes: u8, cond: Cond, chosen: Rm, otherwise: Operand) -> Operand = self.int(Cmov, bytes, otherwise, chosen, cond);
        x_set(&mut self, cond: Cond, cleared: Operand) -> Operand = self.int(Set, 4, NO_RESULT, Rm::reg(cleared), cond);
        x_cmpxchg(&mut self, bytes: u8, expected: Operand, new: Operand, address: Operand) -> Operand =
            self.with_third(RegClass::Int, Cmpxchg, bytes, [new, expected], Rm::at(address, 0));

        x_store(&mut self, op: Op, bytes: u8, to: Rm, a: Operand) -> Operand = self.emit(make(op, bytes, NO_RESULT, a, to));
        x_modify_memory(&mut self, op: Op, bytes: u8, to: Rm, imm: i32) -> Operand =
            self.emit(make(op, bytes, NO_RESULT, Operand::number(imm), to));
        x_compare(&mut self, op: Op, bytes: u8, a: Operand, b: Rm) -> Operand = self.emit(make(op, bytes, NO_RESULT, a, b));
        x_compare_imm(&mut self, op: Op, bytes: u8, a: Rm, imm: i32) -> Operand = self.emit(make(op, bytes, NO_RESULT, Operand::number(imm), a));
        x_operate(&mut self, op: Op, rm: Rm) -> Operand = self.emit(make(op, 8, NO_RESULT, NO_RESULT, rm));
        x_bare(&mut self, op: Op) -> Operand = self.emit(bare(op, NO_RESULT));
        x_jump_if(&mut self, cond: Cond, target: Operand) -> Operand = self.emit(bare(JumpIf, target).with_aux(cond));
        x_set_register(&mut self, to: Operand, a: Operand) -> Operand = self.emit(make(Mov, 8, to, NO_RESULT, Rm::reg(a)));

        x_float_load(&mut self, op: Op, bytes: u8, rm: Rm, aux: u8) -> Operand = self.float(op, bytes, NO_RESULT, rm, aux);
        x_float(&mut self, op: Op, bytes: u8, a: Operand, b: Rm, aux: u8) -> Operand = self.float(op, bytes, a, b, aux);
        x_float_pick(&mut self, bytes: u8, cond: Cond, chosen: Operand, otherwise: Operand) -> Operand = self.float(FloatPick, bytes, otherwise, Rm::reg(chosen), cond);
        x_fused(&mut self, op: Op, bytes: u8, a: Operand, b: Operand, c: Operand) -> Operand =
            self.with_third(RegClass::Float, op, bytes, [b, a], Rm::reg(c));

        is_aligned(&mut self, mem: Mem) -> Option<()> = (mem.align() >= 16).then_some(());
        within_halves(&mut self, picks: Picks) -> Option<Picks> = vectors::within_halves(picks);
        from_other_halves(&mut self, picks: Picks) -> Option<Picks> = vectors::after_exchanging(picks);
        within_half(&mut self, offset: u8) -> Option<u8> = (offset < vectors::HALF).then_some(offset);
        past_half(&mut self, offset: u8) -> u8 = offset - vectors::HALF;
        across_halves(&mut self, picks: Picks) -> Option<Picks> = vectors::before_reordering(picks);
        from_half(&mut self, picks: Picks, other: u8) -> Bytes = vectors::from_half(picks, other).bytes();
        stays_in_halves(&mut self, picks: Picks) -> Option<()> = vectors::stays_in_halves(picks).then_some(());
        blend_bits(&mut self, picks: Picks, size: u8) -> Option<u8> = vectors::blend_bits(picks, size);
        second_operands_bits(&mut self, picks: Picks) -> Option<u8> = vectors::source_bits(picks, 4);
        byte_mask(&mut self, picks: Picks) -> Option<Bytes> = vectors::byte_mask(picks);
        four_picks(&mut self, picks: Picks, size: u8) -> Option<u8> = vectors::four_picks(picks, size);
        half_picks(&mut self, picks: Picks) -> Option<u8> = vectors::half_picks(picks);
        word_indices(&mut self, picks: Picks) -> Option<Bytes> = vectors::word_indices(picks);
        bit_counts(&mut self, ty: Type) -> Bytes = Bytes::of_lanes(ty, |byte| (byte % 16).count_ones().into());
        wider(&mut self, ty: Type) -> Type = I16.by(ty.bytes() / 2).unwrap_or(ty);
        bits_of_lanes(&mut self, ty: Type, lane: Type) -> u128 = ty.with_lane(lane).bits().into();

        v_lanes(&mut self, op: Op, bytes: u8, a: Operand, b: Rm, aux: u8) -> Operand = self.vector(op, bytes, a, b, aux);
        v_unary(&mut self, op: Op, bytes: u8, a: Rm, aux: u8) -> Operand = self.vector(op, bytes, NO_RESULT, a, aux);
        v_shift(&mut self, op: Op, bytes: u8, a: Operand, aux: u8) -> Operand = self.vector(op, bytes, NO_RESULT, Rm::reg(a), aux);
        v_float(&mut self, op: Op, bytes: u8, a: Operand, b: Rm) -> Operand = self.vector(op, bytes, a, b, 0);
        v_load(&mut self, op: Op, bytes: u8, carried: u8, from: Rm) -> Operand = {
            let result = self.selector.temporary(RegClass::Float, carried);
            self.emit(make(op, bytes, result, NO_RESULT, from))
        };
        v_to_integer(&mut self, op: Op, bytes: u8, a: Operand, aux: u8) -> Operand = {
            let result = self.selector.temporary(RegClass::Int, 8);
            self.emit(make(op, bytes, result, NO_RESULT, Rm::reg(a)).with_aux(aux))
        };
        v_blend(&mut self, op: Op, bytes: u8, mask: Operand, chosen: Operand, otherwise: Operand) -> Operand =
            self.vector(op, bytes, otherwise, Rm { index: mask, ..Rm::reg(chosen) }, 0);
        v_fused(&mut self, op: Op, bytes: u8, a: Operand, b: Operand, c: Operand) -> Operand =
            self.vector(op, bytes, a, Rm { index: c, ..Rm::reg(b) }, 0);
        v_masked_store(&mut self, op: Op, bytes: u8, a: Operand, to: Operand, mask: Operand) -> Operand =
            self.emit(make(op, bytes, NO_RESULT, a, Rm { index: mask, ..Rm::at(to, 0) }));
        v_gather(&mut self, op: Op, bytes: u8, from: Rm, mask: Operand) -> Operand = self.vector(op, bytes, mask, from, 0);
    }
}
