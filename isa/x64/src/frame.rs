//! Prologues, epilogues, and addresses in the frame.
//!
//! From the top: the return address, `rbp` if it is the frame pointer, the saved registers, and then
//! the shared layout. With a frame pointer, only outgoing arguments are found from `rsp`, which is
//! then free to move.

use windlass_machine::abi::Convention;
use windlass_machine::{Area, Frame, Operand, OperandKind, PReg, Stream};

use crate::X64;
use crate::inst::{Fields, Rm, bare, cond, make};
use crate::regs::{R11, RAX, RBP, RSP};
use crate::table::Op;

const NONE: Operand = Operand::NONE;
/// The bytes below `rsp` that nothing else touches.
const RED_ZONE: i32 = 128;
/// The stack never grows by more than this without being touched, so that it can't skip its guard page.
const PAGE: i32 = 4096;

/// The sizes that the prologue and the frame's addresses depend on.
pub(crate) struct Extents {
    /// The bytes of saved registers, the frame pointer aside.
    saved: i32,
    /// The bytes below them.
    locals: i32,
    /// How far the prologue moves `rsp` after its pushes.
    allocated: i32,
    has_frame_pointer: bool,
}

impl Extents {
    #[inline]
    pub fn of(frame: &Frame) -> Self {
        let saved = 8 * frame.saved.len();
        let above = saved + if frame.has_frame_pointer { 16 } else { 8 };
        let align = if frame.makes_calls || frame.align > 8 { 16 } else { 8 };
        let locals = ((above + frame.size).next_multiple_of(align) - above) as i32;
        let in_red_zone = !frame.makes_calls && !frame.has_frame_pointer && locals <= RED_ZONE;
        let allocated = if in_red_zone { 0 } else { locals };
        Self { saved: saved as i32, locals, allocated, has_frame_pointer: frame.has_frame_pointer }
    }
}

/// The same address from a register, if its base is in the frame.
#[inline]
pub(crate) fn resolve(rm: Rm, frame: &Frame) -> Rm {
    let kind = rm.base.kind();
    if !matches!(kind, OperandKind::Slot(_) | OperandKind::Spill(_) | OperandKind::Area(_)) {
        return rm;
    }
    let Extents { saved, locals, allocated, has_frame_pointer } = Extents::of(frame);
    let (base, offset) = match frame.offset(rm.base).map(|offset| offset as i32) {
        _ if kind == OperandKind::Area(Area::Outgoing) => (RSP, 0),
        Some(offset) if has_frame_pointer => (RBP, offset - locals - saved),
        Some(offset) => (RSP, offset - locals + allocated),
        None if has_frame_pointer => (RBP, 16),
        None => (RSP, allocated + saved + 8),
    };
    Rm { base: base.into(), disp: rm.disp + offset, ..rm }
}

fn adjust(op: Op, reg: PReg, amount: i32, out: &mut Stream) {
    if amount != 0 {
        out.push(make(op, 8, reg, Operand::number(amount), reg));
    }
}

/// Moves `rsp` down to the address in `target`, touching every page on the way.
fn descend_to(target: PReg, out: &mut Stream) {
    let again = out.new_label();
    out.bind(again);
    out.push(make(Op::Test, 4, NONE, RAX, Rm::at(RSP, 0)));
    adjust(Op::SubImm, RSP, PAGE, out);
    out.push(make(Op::Cmp, 8, NONE, RSP, target));
    out.push(bare(Op::JumpIf, again).with_aux(cond::ABOVE));
    out.push(make(Op::Mov, 8, RSP, NONE, target));
    out.push(make(Op::Test, 4, NONE, RAX, Rm::at(RSP, 0)));
}

impl X64 {
    pub(crate) fn prologue(&self, frame: &Frame, out: &mut Stream) {
        let extents = Extents::of(frame);
        if frame.has_frame_pointer {
            out.push(make(Op::Push, 8, NONE, NONE, RBP));
            out.push(make(Op::Mov, 8, RBP, NONE, RSP));
        }
        frame.saved.iter().for_each(|reg| out.push(make(Op::Push, 8, NONE, NONE, reg)));
        if extents.allocated < PAGE {
            adjust(Op::SubImm, RSP, extents.allocated, out);
        } else {
            out.push(make(Op::Lea, 8, R11, NONE, Rm::at(RSP, -extents.allocated)));
            descend_to(R11, out);
        }
        if frame.align > 16 {
            adjust(Op::AndImm, RSP, -(frame.align as i32), out);
        }
        if frame.saves_arguments {
            self.save_arguments(&self.system_v, frame, out);
        }
    }

    fn save_arguments(&self, convention: &Convention, frame: &Frame, out: &mut Stream) {
        let mut place = resolve(Rm::at(Area::SavedArguments, 0), frame);
        for (regs, bytes) in convention.arguments.into_iter().zip([8, 16]) {
            for &reg in regs {
                out.push(self.store(reg, bytes, place));
                place.disp += i32::from(bytes);
            }
        }
    }
}

pub(crate) fn epilogue(frame: &Frame, out: &mut Stream) {
    let extents = Extents::of(frame);
    if frame.has_frame_pointer {
        out.push(make(Op::Lea, 8, RSP, NONE, Rm::at(RBP, -extents.saved)));
    } else {
        adjust(Op::AddImm, RSP, extents.allocated, out);
    }
    let saved = (0..16).rev().map(PReg::int).filter(|&reg| frame.saved.has(reg));
    for reg in saved.chain(frame.has_frame_pointer.then_some(RBP)) {
        out.push(make(Op::Pop, 8, NONE, NONE, reg));
    }
}

/// Turns the size in `reg` into the address of that many new bytes. They take over the old outgoing
/// area, and a new one is left below them.
pub(crate) fn allocate(reg: PReg, frame: &Frame, out: &mut Stream) {
    out.push(make(Op::Neg, 8, reg, NONE, reg));
    out.push(make(Op::Add, 8, reg, reg, RSP));
    adjust(Op::AndImm, reg, -(frame.align as i32), out);
    descend_to(reg, out);
    adjust(Op::AddImm, reg, frame.outgoing as i32, out);
}
