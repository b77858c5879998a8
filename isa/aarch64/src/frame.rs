//! Prologues, epilogues, and addresses in the frame.
//!
//! From the top: the saved registers, sixteen bytes to a pair, with the frame pointer and the link
//! register lowest, and then the shared layout. That is found from the stack pointer unless it moves.

use smallvec::SmallVec;
use windlass_machine::FrameStep::{Restored, Saved, Top};
use windlass_machine::{Anchors, Area, Frame, McInst, Operand, PAGE, PReg, RegClass, Stream};

use crate::immediates::encode_mask;
use crate::inst::{Address, Addressing, Fields, access, cond, make, modifier, physical};
use crate::regs::{FP, LR, SP, X17, ZR};
use crate::sequences::{add_constant, push_access};
use crate::table::{A, D, IMM, Op};

/// The most untouched stack that a caller leaves above its callee's frame. A call itself touches none.
const UNTOUCHED_AT_CALL: i32 = 1024;

fn has_frame_record(frame: &Frame) -> bool {
    frame.makes_calls || frame.has_frame_pointer
}

/// The registers that are saved, in ones and twos of a class, from the lowest address.
fn saved_pairs(frame: &Frame) -> SmallVec<(PReg, Option<PReg>), 10> {
    let mut pairs: SmallVec<_, _> = has_frame_record(frame).then_some((FP, Some(LR))).into_iter().collect();
    for class in RegClass::ALL {
        let mut regs = (frame.saved & class.regs()).iter();
        pairs.extend(std::iter::from_fn(|| Some((regs.next()?, regs.next()))));
    }
    pairs
}

fn saved_bytes(frame: &Frame) -> i32 {
    let pairs: u32 = RegClass::ALL.iter().map(|class| (frame.saved & class.regs()).len().div_ceil(2)).sum();
    16 * (pairs as i32 + i32::from(has_frame_record(frame)))
}

/// The bytes below the saved registers, and how many of them the stack pointer is moved over.
fn local_bytes(frame: &Frame) -> (i32, i32) {
    let locals = frame.size.next_multiple_of(16) as i32;
    (locals, if frame.in_red_zone { 0 } else { locals })
}

pub(crate) fn anchors(frame: &Frame) -> Anchors {
    let (locals, allocated) = local_bytes(frame);
    let (base, bottom) = if frame.is_dynamic { (FP, -locals) } else { (SP, allocated - locals) };
    Anchors { stack_pointer: SP, base, bottom, incoming: locals + saved_bytes(frame) }
}

/// The same address from a register, if its base is in the frame.
#[inline]
pub(crate) fn resolve(address: Address, frame: &Frame) -> Address {
    frame.address(address.base).map_or(address, |(base, start)| Address::at(base, address.offset + start))
}

/// The load or the store that moves a register of this class.
pub(crate) fn transfer_op(class: RegClass, is_store: bool) -> Op {
    [[Op::Ldr, Op::Str], [Op::LdrFloat, Op::StrFloat]][class as usize][usize::from(is_store)]
}

fn transfer_pair((first, second): (PReg, Option<PReg>), is_store: bool, address: Address) -> McInst {
    let Some(second) = second else { return access(transfer_op(first.class(), is_store), 8, first, address) };
    let op =
        [[Op::Ldp, Op::Stp], [Op::LdpFloat, Op::StpFloat]][first.class() as usize][usize::from(is_store)];
    make(op, 8, []).with(D, first).with(A, second).with_address(address)
}

/// Moves the stack pointer down to the address in `target`, touching every page on the way.
fn descend_to(target: PReg, out: &mut Stream) {
    let (again, touch) = (out.new_label(), access(Op::Ldr, 8, ZR, Address::at(SP, 0)));
    out.bind(again);
    out.push(touch);
    add_constant(SP, SP, -(PAGE as i32), out);
    out.push(physical(Op::SubsExt, 8, [ZR, SP, target]).with_aux(modifier::UXTX));
    out.push(make(Op::BCond, 8, []).with(IMM, again).with_aux(cond::HI));
    add_constant(SP, target, 0, out);
    out.push(touch);
}

fn align_down(reg: PReg, align: u32, out: &mut Stream) {
    out.push(
        physical(Op::AndImm, 8, [reg, reg])
            .with_imm(encode_mask(u64::from(align).wrapping_neg(), 8).unwrap_or(0)),
    );
}

/// Whether the frame pointer is set, and so finds the top of the frame. `always_links` asks for that wherever there is a frame record.
fn is_linked(frame: &Frame, always_links: bool) -> bool {
    frame.has_frame_pointer || always_links && frame.makes_calls
}

pub(crate) fn set_up(frame: &Frame, always_links: bool, out: &mut Stream) {
    let (height, is_linked) = (saved_bytes(frame), is_linked(frame, always_links));
    for (offset, pair) in (0..).step_by(16).zip(saved_pairs(frame)) {
        if offset == 0 {
            out.push(transfer_pair(pair, true, Address::moving(Addressing::Before, SP, -height)));
            out.note(Top(SP, height));
        } else {
            out.push(transfer_pair(pair, true, Address::at(SP, offset)));
        }
        out.note(Saved(pair.0, offset - height));
        pair.1.into_iter().for_each(|second| out.note(Saved(second, offset + 8 - height)));
    }
    if is_linked {
        add_constant(FP, SP, 0, out);
        out.note(Top(FP, height));
    }
    let allocated = local_bytes(frame).1;
    let note_bottom = |base: PReg, out: &mut Stream| {
        if !is_linked && allocated != 0 {
            out.note(Top(base, height + allocated));
        }
    };
    let unprobed = if frame.makes_calls { UNTOUCHED_AT_CALL } else { PAGE as i32 - UNTOUCHED_AT_CALL };
    if allocated < unprobed && frame.align <= 16 {
        add_constant(SP, SP, -allocated, out);
    } else {
        add_constant(X17, SP, -allocated, out);
        align_down(X17, frame.align.max(16), out);
        note_bottom(X17, out);
        descend_to(X17, out);
    }
    note_bottom(SP, out);
    for (reg, bytes, offset) in frame.arguments_to_save() {
        let place = resolve(Address::at(Area::SavedArguments, offset as i32), frame);
        push_access(access(transfer_op(reg.class(), true), bytes, reg, place), out);
    }
}

pub(crate) fn take_down(frame: &Frame, always_links: bool, out: &mut Stream) {
    let height = saved_bytes(frame);
    if frame.is_dynamic {
        add_constant(SP, FP, 0, out);
    } else {
        // Each part takes one change of the stack pointer.
        let (allocated, rest) = (local_bytes(frame).1, local_bytes(frame).1 & 0xfff);
        for (part, left) in [(allocated - rest, rest), (rest, 0)].into_iter().filter(|part| part.0 != 0) {
            add_constant(SP, SP, part, out);
            if !is_linked(frame, always_links) {
                out.note(Top(SP, height + left));
            }
        }
    }
    for (index, &pair) in saved_pairs(frame).iter().enumerate().rev() {
        if index == 0 {
            out.push(transfer_pair(pair, false, Address::moving(Addressing::After, SP, height)));
            out.note(Top(SP, 0));
        } else {
            out.push(transfer_pair(pair, false, Address::at(SP, 16 * index as i32)));
        }
        [pair.0].into_iter().chain(pair.1).for_each(|reg| out.note(Restored(reg)));
    }
}

/// Gives `result` the address of `size` new bytes. They take over the old outgoing area, and a new one is left below them.
pub(crate) fn allocate(result: PReg, size: Operand, frame: &Frame, out: &mut Stream) {
    out.push(make(Op::SubExt, 8, [result.into(), SP.into(), size]).with_aux(modifier::UXTX));
    align_down(result, frame.align, out);
    descend_to(result, out);
    add_constant(result, result, frame.outgoing as i32, out);
}
