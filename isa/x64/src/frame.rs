//! Prologues, epilogues, and addresses in the frame.
//!
//! From the top: the return address, `rbp` if it is the frame pointer, the saved integer registers,
//! the saved float registers, and then the shared layout. With a frame pointer, only outgoing
//! arguments are found from `rsp`, which is then free to move.

use windlass_machine::FrameStep::{Restored, Saved, Top};
use windlass_machine::syntax::ObjectFormat;
use windlass_machine::{Anchors, Area, Frame, Operand, OperandKind, PReg, RegClass, Stream};

use crate::X64;
use crate::inst::{Fields, Rm, bare, cond, make};
use crate::regs::{R11, RAX, RBP, RSP};
use crate::table::Op;

const NONE: Operand = Operand::NONE;
const PAGE: i32 = windlass_machine::PAGE as i32;

/// The sizes that the prologue and the frame's addresses depend on.
struct Extents {
    /// The bytes of pushed registers, the frame pointer aside.
    pushed: i32,
    /// The bytes below them.
    locals: i32,
    /// How far the prologue moves `rsp` after its pushes.
    allocated: i32,
}

impl Extents {
    #[inline]
    fn of(frame: &Frame) -> Self {
        let [ints, floats] = RegClass::ALL.map(|class| (frame.saved & class.regs()).len());
        let above = 8 * ints + if frame.has_frame_pointer { 16 } else { 8 };
        let locals =
            ((above + 16 * floats + frame.size).next_multiple_of(frame.align.min(16)) - above) as i32;
        Self { pushed: 8 * ints as i32, locals, allocated: if frame.in_red_zone { 0 } else { locals } }
    }
}

pub(crate) fn anchors(frame: &Frame) -> Anchors {
    let Extents { pushed, locals, allocated } = Extents::of(frame);
    let (base, bottom, record) =
        if frame.has_frame_pointer { (RBP, -locals - pushed, 16) } else { (RSP, allocated - locals, 8) };
    Anchors { stack_pointer: RSP, base, bottom, incoming: locals + pushed + record }
}

/// The same address from a register, if its base is in the frame.
#[inline]
pub(crate) fn resolve(rm: Rm, frame: &Frame) -> Rm {
    frame.address(rm.base).map_or(rm, |(base, start)| Rm { base: base.into(), disp: rm.disp + start, ..rm })
}

/// The saved float registers, each with its place.
fn saved_floats(frame: &Frame) -> impl Iterator<Item = (PReg, Rm)> {
    let place = |offset| resolve(Rm::at(OperandKind::Spill(0), offset - frame.outgoing as i32), frame);
    (frame.saved & RegClass::Float.regs()).iter().zip((frame.size as i32..).step_by(16).map(place))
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

/// Touches every page of the `bytes` below `rsp` without moving that, which Windows's unwinder couldn't follow.
fn probe_below(bytes: i32, out: &mut Stream) {
    let again = out.new_label();
    out.push(make(Op::Xor, 4, R11, R11, R11));
    out.bind(again);
    adjust(Op::SubImm, R11, PAGE, out);
    out.push(make(Op::Test, 4, NONE, RAX, Rm::indexed(RSP.into(), R11.into(), 0, 0)));
    out.push(make(Op::CmpImm, 8, NONE, Operand::number(-(bytes / PAGE * PAGE)), R11));
    out.push(bare(Op::JumpIf, again).with_aux(cond::NOT_EQUAL));
}

/// Says that the top of the frame is `height` above `base`, unless the frame pointer finds it.
fn note_height(frame: &Frame, base: PReg, height: i32, out: &mut Stream) {
    if !frame.has_frame_pointer {
        out.note(Top(base, height));
    }
}

impl X64 {
    pub(crate) fn set_up(&self, frame: &Frame, out: &mut Stream) {
        let mut height = 8;
        if frame.has_frame_pointer {
            height += 8;
            out.push(make(Op::Push, 8, NONE, NONE, RBP));
            out.note(Top(RSP, height));
            out.note(Saved(RBP, -height));
            out.push(make(Op::Mov, 8, RBP, NONE, RSP));
            out.note(Top(RBP, height));
        }
        for reg in (frame.saved & RegClass::Int.regs()).iter() {
            height += 8;
            out.push(make(Op::Push, 8, NONE, NONE, reg));
            note_height(frame, RSP, height, out);
            out.note(Saved(reg, -height));
        }
        let extents = Extents::of(frame);
        self.make_room(frame, extents.allocated, height + extents.allocated, out);
        if frame.align > 16 {
            adjust(Op::AndImm, RSP, -(frame.align as i32), out);
        }
        for ((reg, place), offset) in
            saved_floats(frame).zip((frame.size as i32 - extents.locals - height..).step_by(16))
        {
            out.push(self.store(reg, 16, place));
            out.note(Saved(reg, offset));
        }
        for (reg, bytes, offset) in frame.arguments_to_save() {
            out.push(self.store(reg, bytes, resolve(Rm::at(Area::SavedArguments, offset as i32), frame)));
        }
    }

    /// Moves `rsp` down by `bytes`, to `height` below the top of the frame.
    fn make_room(&self, frame: &Frame, bytes: i32, height: i32, out: &mut Stream) {
        if bytes == 0 {
            return;
        } else if bytes < PAGE {
            adjust(Op::SubImm, RSP, bytes, out);
        } else if self.format == ObjectFormat::Coff {
            probe_below(bytes, out);
            adjust(Op::SubImm, RSP, bytes, out);
            note_height(frame, RSP, height, out);
            return out.push(make(Op::Test, 4, NONE, RAX, Rm::at(RSP, 0)));
        } else {
            out.push(make(Op::Lea, 8, R11, NONE, Rm::at(RSP, -bytes)));
            note_height(frame, R11, height, out);
            descend_to(R11, out);
        }
        note_height(frame, RSP, height, out);
    }

    pub(crate) fn take_down(&self, frame: &Frame, out: &mut Stream) {
        let extents = Extents::of(frame);
        for (reg, place) in saved_floats(frame) {
            out.push(self.load(reg, 16, place));
            out.note(Restored(reg));
        }
        let mut height = 8 + extents.pushed;
        if frame.is_dynamic {
            out.push(make(Op::Lea, 8, RSP, NONE, Rm::at(RBP, -extents.pushed)));
        } else if extents.allocated != 0 {
            adjust(Op::AddImm, RSP, extents.allocated, out);
            note_height(frame, RSP, height, out);
        }
        for reg in (frame.saved & RegClass::Int.regs()).iter_from_highest() {
            height -= 8;
            out.push(make(Op::Pop, 8, NONE, NONE, reg));
            note_height(frame, RSP, height, out);
            out.note(Restored(reg));
        }
        if frame.has_frame_pointer {
            out.push(make(Op::Pop, 8, NONE, NONE, RBP));
            out.note(Top(RSP, 8));
            out.note(Restored(RBP));
        }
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
