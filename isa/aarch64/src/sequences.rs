//! What takes several instructions: constants and large offsets.

use windlass_machine::{McInst, PReg, Stream};

use crate::immediates::{encode_mask, halfwords_other_than, is_scaled_offset, is_unscaled_offset};
use crate::inst::{Address, Addressing, Fields, modifier, physical};
use crate::merge::push_merging;
use crate::regs::{X16, ZR};
use crate::table::Op;

/// Puts 64 bits in a register, in as few instructions as moves of halfwords or one mask allow.
pub(crate) fn constant(reg: PReg, bits: u64, out: &mut Stream) {
    let bytes = if bits >> 32 == 0 { 4 } else { 8 };
    let [zeros, ones] = [0, u16::MAX].map(|filler| halfwords_other_than(bits, bytes, filler));
    if let Some(mask) = encode_mask(bits, bytes).filter(|_| zeros.min(ones) > 1) {
        return out.push(physical(Op::OrrImm, bytes, [reg, ZR]).with_imm(mask));
    }
    let (first, filler) = if ones < zeros { (Op::Movn, u16::MAX) } else { (Op::Movz, 0) };
    let halfword = |index: u8| (bits >> (16 * index)) as u16;
    let mut differing = (0..bytes / 2).filter(|&index| halfword(index) != filler);
    let lowest = differing.next().unwrap_or(0);
    out.push(physical(first, bytes, [reg]).with_imm((halfword(lowest) ^ filler).into()).with_aux(lowest));
    differing.for_each(|index| {
        out.push(physical(Op::Movk, bytes, [reg]).with_imm(halfword(index).into()).with_aux(index))
    });
}

/// `to = from + amount`, where either may be the stack pointer.
pub(crate) fn add_constant(to: PReg, mut from: PReg, amount: i32, out: &mut Stream) {
    let (op, magnitude) = (if amount < 0 { Op::SubImm } else { Op::AddImm }, amount.saturating_abs());
    if magnitude >= 1 << 24 {
        constant(X16, i64::from(amount) as u64, out);
        return out.push(physical(Op::AddExt, 8, [to, from, X16]).with_aux(modifier::UXTX));
    }
    for part in [magnitude & !0xfff, magnitude & 0xfff] {
        if part != 0 || magnitude == 0 && from != to {
            out.push(physical(op, 8, [to, std::mem::replace(&mut from, to)]).with_imm(part));
        }
    }
}

/// Appends a load or a store, through a scratch register if it can't hold its offset.
#[inline]
pub(crate) fn push_access(inst: McInst, out: &mut Stream) {
    let address = inst.address();
    if address.addressing != Addressing::Offset
        || is_scaled_offset(address.offset, inst.accessed_bytes())
        || is_unscaled_offset(address.offset)
    {
        return push_merging(inst, out);
    }
    constant(X16, i64::from(address.offset) as u64, out);
    out.push(inst.with_address(Address::indexed(address.base, X16.into(), modifier::UXTX, 0)));
}
