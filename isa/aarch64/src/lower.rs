//! The Rust side of the selection rules in `rules/`.

use windlass_ir::Function;
use windlass_machine::narrowing::*;
use windlass_machine::{Bytes, Guard, McInst, Operand, Picks, RegClass, Selector};

use crate::immediates::{encode_float, encode_mask, halfwords_other_than, is_imm12};
use crate::inst::cond::*;
use crate::inst::modifier::*;
use crate::inst::{self, Address, Cond, Fields, access, make};
use crate::table::Op::{self, *};
use crate::table::{self, A, IMM};
use crate::{Features, regs};

include!(concat!(env!("OUT_DIR"), "/lower.rs"));

pub(crate) use generated::{
    constructor_load_from, constructor_lower, constructor_lower_vector, constructor_store_to,
};

const NO_RESULT: Operand = Operand::NONE;
const LSE: Features = Features::LSE;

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
        debug_assert!(
            self.features.contains(table::row(inst.op).needs),
            "a rule used {inst:?} without its feature"
        );
        self.selector.emit(inst);
        inst.slots[0]
    }

    /// Emits a record with a new register of `class` for its result.
    #[inline]
    fn define(&mut self, class: RegClass, inst: McInst) -> Operand {
        let carried = if class == RegClass::Float { inst.bytes().max(8) } else { inst.bytes() };
        let result = self.selector.temporary(class, carried);
        self.emit(inst.with(0, result))
    }

    #[inline]
    fn int<const COUNT: usize>(
        &mut self,
        op: Op,
        bytes: u8,
        sources: [Operand; COUNT],
        imm: i32,
        aux: u8,
    ) -> Operand {
        self.define(RegClass::Int, sourced(op, bytes, sources).with_imm(imm).with_aux(aux))
    }

    #[inline]
    fn float<const COUNT: usize>(
        &mut self,
        op: Op,
        bytes: u8,
        sources: [Operand; COUNT],
        aux: u8,
    ) -> Operand {
        self.define(RegClass::Float, sourced(op, bytes, sources).with_aux(aux))
    }

    /// Emits a record on lanes of `size` bytes, whose result is a whole register.
    #[inline]
    fn vector(&mut self, op: Op, size: u8, sources: [Operand; 3], imm: u128, aux: u8) -> Operand {
        let result = self.selector.temporary(RegClass::Float, 16);
        self.emit(sourced(op, size, sources).with(0, result).with_imm(imm as i32).with_aux(aux))
    }

    /// Emits a record that is wanted only for its flags.
    #[inline]
    fn test<const COUNT: usize>(
        &mut self,
        op: Op,
        bytes: u8,
        sources: [Operand; COUNT],
        imm: i32,
        aux: u8,
    ) -> Operand {
        self.emit(sourced(op, bytes, sources).with(0, regs::ZR).with_imm(imm).with_aux(aux))
    }

    fn constant(&mut self, class: RegClass, op: Op, bytes: u8, bits: u128) -> Operand {
        self.define(
            class,
            make(op, bytes, []).with(A, Operand::number(bits as i32)).with_imm((bits >> 32) as i32),
        )
    }
}

/// A record with these sources and no result yet.
#[inline]
fn sourced<const COUNT: usize>(op: Op, bytes: u8, sources: [Operand; COUNT]) -> McInst {
    (1..).zip(sources).fold(make(op, bytes, []), |inst, (slot, source)| inst.with(slot, source))
}

fn keeping(mem: Mem, inst: McInst) -> McInst {
    McInst { mode: inst.mode | if mem.is_plain() { 0 } else { inst::EXACT }, ..inst }
}

fn is_four_moves(bits: u64) -> bool {
    [0, u16::MAX].iter().all(|&filler| halfwords_other_than(bits, 8, filler) == 4)
        && encode_mask(bits, 8).is_none()
}

fn float_immediate(ty: Type, bits: u128) -> Option<i32> {
    let number = match ty {
        F32 => f32::from_bits(bits as u32).into(),
        F64 => f64::from_bits(bits as u64),
        _ => return None,
    };
    encode_float(number).map(i32::from)
}

impl generated::Context for Rules<'_, '_> {
    prelude_methods!();
    selecting_methods!();

    methods! {
        has(&mut self, features: Features) -> Option<()> = self.features.contains(features).then_some(());
        fits_imm12(&mut self, number: i32) -> Option<i32> = is_imm12(number).then_some(number);
        fits_imm5(&mut self, number: i32) -> Option<i32> = (0..32).contains(&number).then_some(number);
        is_out_of_reach(&mut self, ty: Type, bits: u128) -> Option<()> = {
            let number = if ty.bits() < 32 { ty.signed(bits) } else { ty.signed(bits).saturating_abs() };
            (!i32::try_from(number).is_ok_and(is_imm12)).then_some(())
        };
        mask_of(&mut self, ty: Type, bits: u128) -> Option<i32> = encode_mask(bits as u64, self.size(ty));
        low_ones(&mut self, bits: u128) -> Option<u128> = bits.wrapping_add(1).is_power_of_two().then(|| bits.count_ones().into()).filter(|&ones| ones > 0);
        float_immediate(&mut self, ty: Type, bits: u128) -> Option<i32> = float_immediate(ty, bits);
        is_four_moves(&mut self, bits: u128) -> Option<()> = is_four_moves(bits as u64).then_some(());
        is_two_moves(&mut self, bits: u128) -> Option<()> = (halfwords_other_than(bits as u64, 8, 0) <= 2).then_some(());
        scales(&mut self, bytes: u8, amount: u128) -> Option<i32> = (amount == bytes.trailing_zeros().into()).then_some(amount as i32);
        extension_shift(&mut self, amount: u128) -> Option<i32> = (amount <= 4).then_some(amount as i32);
        bit_range(&mut self, bytes: u8, rotation: u128, top: u128) -> i32 = ((rotation % (8 * u128::from(bytes))) << 6 | top) as i32;
        bit_number(&mut self, number: u128) -> u8 = number as u8;
        as_imm(&mut self, bits: u128) -> Option<i32> = bits.try_into().ok();

        zero(&mut self) -> Operand = regs::ZR.into();
        pinned(&mut self, number: u32) -> Operand = self.selector.pinned::<crate::Aarch64>(number);
        frame_pointer(&mut self) -> Operand = regs::FP.into();
        at(&mut self, base: Operand, offset: i32) -> Address = Address::at(base, offset);
        at_index(&mut self, base: Operand, index: Operand, extension: u8, shift: i32) -> Address = Address::indexed(base, index, extension, shift);
        plain(&mut self) -> Mem = Mem::PLAIN;
        int_condition(&mut self, cond: &IntCond) -> Cond = [EQ, NE, LT, GE, GT, LE, LO, HS, HI, LS][*cond as usize];
        inverted(&mut self, cond: Cond) -> Cond = cond ^ 1;
        condition_code(&mut self, cond: Cond) -> u8 = cond;

        integer(&mut self, bits: u128) -> Operand = self.constant(RegClass::Int, Constant, if bits >> 32 == 0 { 4 } else { 8 }, bits);
        a_shifted(&mut self, op: Op, bytes: u8, a: Operand, b: Operand, kind: u8, amount: i32) -> Operand = self.int(op, bytes, [a, b], amount, kind);
        a_extended(&mut self, op: Op, bytes: u8, a: Operand, b: Operand, kind: u8, amount: i32) -> Operand = self.int(op, bytes, [a, b], amount, kind);
        a_imm(&mut self, op: Op, bytes: u8, a: Operand, imm: i32) -> Operand = self.int(op, bytes, [a], imm, 0);
        a_masked(&mut self, op: Op, bytes: u8, a: Operand, mask: i32) -> Operand = self.int(op, bytes, [a], mask, 0);
        a_bitfield(&mut self, op: Op, bytes: u8, a: Operand, range: i32) -> Operand = self.int(op, bytes, [a], range, 0);
        a_insert(&mut self, bytes: u8, into: Operand, a: Operand, range: i32) -> Operand = self.int(Bfm, bytes, [a, into], range, 0);
        a_extract(&mut self, bytes: u8, high: Operand, low: Operand, position: i32) -> Operand = self.int(Extr, bytes, [high, low], position, 0);
        a_unary(&mut self, op: Op, bytes: u8, a: Operand) -> Operand = self.int(op, bytes, [a], 0, 0);
        a_binary(&mut self, op: Op, bytes: u8, a: Operand, b: Operand) -> Operand = self.int(op, bytes, [a, b], 0, 0);
        a_multiply(&mut self, op: Op, bytes: u8, a: Operand, b: Operand, c: Operand) -> Operand = self.int(op, bytes, [a, b, c], 0, 0);
        a_choose(&mut self, op: Op, bytes: u8, cond: Cond, a: Operand, b: Operand) -> Operand = self.int(op, bytes, [a, b], 0, cond);
        a_from_float(&mut self, op: Op, bytes: u8, a: Operand) -> Operand = self.int(op, bytes, [a], 0, 0);
        a_address_of(&mut self, base: Operand, offset: i32) -> Operand = self.int(AddressOf, 8, [base], offset, 0);
        a_alloca(&mut self, bytes: Operand) -> Operand = self.int(Alloca, 8, [bytes], 0, 0);
        a_symbol_address(&mut self, target: Operand, addend: i32) -> Operand =
            self.define(RegClass::Int, make(SymbolAddress, 8, []).with(A, Operand::number(addend)).with(IMM, target));
        a_adr(&mut self, label: Operand) -> Operand = self.define(RegClass::Int, make(Adr, 8, []).with(IMM, label));
        a_set_register(&mut self, to: Operand, a: Operand) -> Operand = self.emit(make(AddImm, 8, [to, a]));

        test_shifted(&mut self, op: Op, bytes: u8, a: Operand, b: Operand, kind: u8, amount: i32) -> Operand = self.test(op, bytes, [a, b], amount, kind);
        test_extended(&mut self, bytes: u8, a: Operand, b: Operand, kind: u8) -> Operand = self.test(SubsExt, bytes, [a, b], 0, kind);
        test_imm(&mut self, op: Op, bytes: u8, a: Operand, imm: i32) -> Operand = self.test(op, bytes, [a], imm, 0);
        test_masked(&mut self, bytes: u8, a: Operand, mask: i32) -> Operand = self.test(AndsImm, bytes, [a], mask, 0);
        test_chained(&mut self, op: Op, bytes: u8, a: Operand, b: Operand, imm: i32, when: Cond, otherwise: Cond) -> Operand =
            self.emit(sourced(op, bytes, [a, b]).with_imm(imm << 4 | inst::flags_satisfying(otherwise)).with_aux(when));
        test_floats(&mut self, op: Op, bytes: u8, a: Operand, b: Operand) -> Operand = self.emit(sourced(op, bytes, [a, b]));
        a_branch(&mut self, op: Op, bytes: u8, a: Operand, aux: u8, target: Operand) -> Operand =
            self.emit(sourced(op, bytes, [a]).with_aux(aux).with(IMM, target));
        a_control(&mut self, op: Op, a: Operand) -> Operand = self.emit(sourced(op, 8, [a]));

        a_load(&mut self, op: Op, bytes: u8, from: Address, mem: Mem) -> Operand =
            self.define(if op == LdrFloat { RegClass::Float } else { RegClass::Int }, keeping(mem, access(op, bytes, NO_RESULT, from)));
        a_store(&mut self, op: Op, bytes: u8, a: Operand, to: Address, mem: Mem) -> Operand = self.emit(keeping(mem, access(op, bytes, a, to)));
        a_load_acquire(&mut self, bytes: u8, address: Operand) -> Operand = self.int(Ldar, bytes, [address], 0, 0);
        a_store_release(&mut self, bytes: u8, a: Operand, address: Operand) -> Operand = self.emit(sourced(Stlr, bytes, [address]).with(A, a));
        a_atomic(&mut self, op: Op, bytes: u8, a: Operand, address: Operand) -> Operand = self.int(op, bytes, [address, a], 0, 0);
        a_cas(&mut self, bytes: u8, expected: Operand, new: Operand, address: Operand) -> Operand = self.int(Casal, bytes, [address, new, expected], 0, 0);
        a_update_loop(&mut self, op: Op, bytes: u8, a: Operand, address: Operand) -> Operand = self.int(UpdateLoop, bytes, [address, a], op as i32, 0);
        a_compare_loop(&mut self, bytes: u8, expected: Operand, new: Operand, address: Operand) -> Operand =
            self.int(CompareLoop, bytes, [address, expected, new], 0, 0);

        a_float_unary(&mut self, op: Op, bytes: u8, a: Operand) -> Operand = self.float(op, bytes, [a], 0);
        a_float(&mut self, op: Op, bytes: u8, a: Operand, b: Operand, cond: Cond) -> Operand = self.float(op, bytes, [a, b], cond);
        a_fused(&mut self, op: Op, bytes: u8, a: Operand, b: Operand, c: Operand) -> Operand = self.float(op, bytes, [a, b, c], 0);
        a_float_imm(&mut self, bytes: u8, imm: i32) -> Operand = self.define(RegClass::Float, make(FloatImm, bytes, []).with_imm(imm));
        a_float_constant(&mut self, bytes: u8, bits: u128) -> Operand = self.constant(RegClass::Float, FloatConstant, bytes, bits);
        a_word_literal(&mut self, label: Operand) -> Operand = self.define(RegClass::Int, make(LdrWordLiteral, 8, []).with(IMM, label));
        a_literal(&mut self, bytes: u8, label: Operand) -> Operand = self.define(RegClass::Float, make(LdrLiteral, bytes, []).with(IMM, label));

        half_size(&mut self, ty: Type) -> u8 = self.lane_size(ty) / 2;
        halved(&mut self, ty: Type) -> Type = Type::int(ty.lane_bits() / 2).and_then(|lane| lane.by(2 * ty.lanes())).unwrap_or(ty);
        extended(&mut self, value: Value) -> Option<(bool, Value, u8)> = {
            let inst = Some(self.function()[value]).filter(|inst| matches!(inst.op, Opcode::Zext | Opcode::Sext))?;
            let (whole, half) = self.half_of(inst.arg(0));
            Some((inst.op == Opcode::Sext, whole, half))
        };
        reverses(&mut self, picks: Picks, group: u8) -> Option<u8> =
            [4, 2, 1].into_iter().find(|&size| size < group && picks.follows(size, |lane, _| lane ^ (group / size - 1)));

        v_lanes(&mut self, op: Op, size: u8, a: Operand, b: Operand) -> Operand = self.vector(op, size, [a, b, NO_RESULT], 0, 0);
        v_slide(&mut self, a: Operand, b: Operand, offset: u8) -> Operand = self.vector(Vext, 1, [a, b, NO_RESULT], offset.into(), 0);
        v_accumulate(&mut self, op: Op, size: u8, into: Operand, a: Operand, b: Operand) -> Operand = self.vector(op, size, [a, b, into], 0, 0);
        v_unary(&mut self, op: Op, size: u8, a: Operand) -> Operand = self.vector(op, size, [a, NO_RESULT, NO_RESULT], 0, 0);
        v_shift(&mut self, op: Op, size: u8, a: Operand, amount: u128) -> Operand = self.vector(op, size, [a, NO_RESULT, NO_RESULT], amount, 0);
        v_shift_into(&mut self, op: Op, size: u8, into: Operand, a: Operand, amount: u128) -> Operand = self.vector(op, size, [a, NO_RESULT, into], amount, 0);
        v_long(&mut self, op: Op, size: u8, a: Operand, b: Operand, half: u8) -> Operand = self.vector(op, size, [a, b, NO_RESULT], 0, half);
        v_long_into(&mut self, op: Op, size: u8, into: Operand, a: Operand, b: Operand, half: u8) -> Operand = self.vector(op, size, [a, b, into], 0, half);
        v_lengthen(&mut self, op: Op, size: u8, a: Operand, half: u8) -> Operand = self.vector(op, size, [a, NO_RESULT, NO_RESULT], 0, half);
        v_narrow(&mut self, op: Op, size: u8, lower: Operand, a: Operand, amount: u128) -> Operand =
            self.vector(op, size, [a, NO_RESULT, lower], amount, (lower != NO_RESULT).into());
        v_across(&mut self, op: Op, size: u8, a: Operand) -> Operand = self.vector(op, size, [a, NO_RESULT, NO_RESULT], 0, 0);
        v_fill(&mut self, op: Op, size: u8, bits: u128) -> Operand = self.vector(op, size, [NO_RESULT; 3], bits, 0);
        v_move(&mut self, op: Op, size: u8, into: Operand, lane: u8, a: Operand, from: u8) -> Operand = self.vector(op, size, [a, NO_RESULT, into], from.into(), lane);
        v_to_float(&mut self, op: Op, size: u8, a: Operand, lane: u8) -> Operand = self.float(op, size, [a], lane);
        v_to_integer(&mut self, op: Op, size: u8, a: Operand, lane: u8) -> Operand = self.int(op, size, [a], 0, lane);
        v_structures(&mut self, is_store: bool, count: u32, size: u8, address: Operand) -> Operand =
            self.emit(sourced([[Vld2, Vld3, Vld4], [Vst2, Vst3, Vst4]][usize::from(is_store)][count as usize - 2], size, [address]));
        v_take(&mut self, index: u32) -> Operand = self.vector([Take0, Take1, Take2, Take3][index as usize], 1, [NO_RESULT; 3], 0, 0);
        v_give(&mut self, index: u32, a: Operand) -> Operand = self.emit(sourced([Give0, Give1, Give2, Give3][index as usize], 1, [a]));
    }
}
