//! Turns allocated records into encodable ones: pseudo-instructions are expanded, and addresses in
//! the frame get their registers.

use windlass_ir::Routine;
use windlass_machine::syntax::ObjectFormat;
use windlass_machine::{
    CallKind, Frame, Label, McInst, Operand, OperandKind, PReg, RegClass, Stream, pseudo,
};

use crate::encode::{inverted, linked};
use crate::inst::{Address, Fields, access, make, physical};
use crate::merge::push_merging;
use crate::regs::{X16, ZR};
use crate::sequences::{add_constant, constant, push_access};
use crate::table::{A, D, IMM, M, N, Op};
use crate::{Aarch64, atomics, frame};

fn register(operand: Operand) -> PReg {
    operand.as_preg().unwrap_or(ZR)
}

impl Aarch64 {
    #[inline]
    pub(crate) fn finish_record(&self, inst: McInst, frame: &Frame, out: &mut Stream) {
        let Some(op) = Op::of(inst.op) else { return self.finish_shared(inst, frame, out) };
        let result = register(inst.slot(D));
        let bits = || u64::from(inst.imm() as u32) << 32 | u64::from(inst.slot(A).as_number() as u32);
        match op {
            Op::Ldr | Op::Ldrsb | Op::Ldrsh | Op::Ldrsw | Op::LdrFloat | Op::Str | Op::StrFloat => {
                push_access(inst.with_address(frame::resolve(inst.address(), frame)), out);
            }
            Op::AddImm | Op::SubImm => push_merging(inst, out),
            Op::Constant => constant(result, bits(), out),
            Op::FloatConstant => {
                constant(X16, bits(), out);
                out.push(physical(Op::FloatOfBits, inst.bytes(), [result, X16]));
            }
            Op::AddressOf => {
                let address = frame::resolve(Address::at(inst.slot(N), inst.imm()), frame);
                add_constant(result, register(address.base), address.offset, out);
            }
            Op::SymbolAddress => {
                let low = if matches!(inst.slot(IMM).kind(), OperandKind::Got(_)) {
                    Op::LdrLow
                } else {
                    Op::AddLow
                };
                [Op::Adrp, low].into_iter().for_each(|op| {
                    out.push(linked(op, [result; 2], inst.slot(IMM), inst.slot(A).as_number()))
                });
            }
            Op::FloatPick => {
                let done = out.new_label();
                out.push(make(Op::BCond, 8, []).with(IMM, done).with_aux(inst.aux ^ 1));
                out.push(make(Op::Vorr, 1, [inst.slot(M), inst.slot(N), inst.slot(N)]));
                out.bind(done);
            }
            Op::View if inst.slot(D) != inst.slot(N) => copy(inst.slot(D), inst.slot(N), 16, frame, out),
            Op::View | Op::Take0 | Op::Take1 | Op::Take2 | Op::Take3 => {}
            Op::Give0 | Op::Give1 | Op::Give2 | Op::Give3 => {}
            Op::Alloca => frame::allocate(result, inst.slot(N), frame, out),
            Op::UpdateLoop => atomics::update(&inst, out),
            Op::CompareLoop => atomics::compare_and_swap(&inst, out),
            _ => out.push(inst),
        }
    }

    #[inline]
    fn finish_shared(&self, inst: McInst, frame: &Frame, out: &mut Stream) {
        let [target, source, ..] = inst.slots;
        match inst.op {
            pseudo::MOVE => copy(target, source, inst.mode, frame, out),
            pseudo::CALL if inst.mode == CallKind::ThreadLocal as u8 => self.find_thread_local(target, out),
            pseudo::CALL if target == Routine::Cmpxchg128.into() => {
                atomics::compare_and_swap_pair(if self.convention.even_pairs { 2 } else { 1 }, out);
            }
            pseudo::CALL => out.push(match target.as_preg() {
                Some(reg) => physical(Op::Blr, 8, [ZR, reg]),
                None => linked(Op::Bl, [ZR; 2], target, 0),
            }),
            _ if target == Operand::NONE => out.push(make(Op::Ret, 8, [])),
            _ => out.push(match target.as_preg() {
                Some(reg) => physical(Op::Br, 8, [ZR, reg]),
                None => linked(Op::TailCall, [ZR; 2], target, 0),
            }),
        }
    }

    /// Leaves the address of this thread's copy of `symbol` in `x0`.
    fn find_thread_local(&self, symbol: Operand, out: &mut Stream) {
        let (x0, x1) = (PReg::int(0), PReg::int(1));
        let descriptor = |op, registers| linked(op, registers, symbol, 0).with_aux(1);
        let sequence: &[McInst] = match self.format {
            ObjectFormat::MachO => &[
                descriptor(Op::LdrLow, [x0, x0]),
                access(Op::Ldr, 8, x1, Address::at(x0, 0)),
                physical(Op::Blr, 8, [ZR, x1]),
            ],
            _ => &[
                descriptor(Op::LdrLow, [x1, x0]),
                descriptor(Op::AddLow, [x0, x0]),
                descriptor(Op::BlrDescriptor, [ZR, x1]),
                physical(Op::ThreadPointer, 8, [x1]),
                physical(Op::Add, 8, [x0, x1, x0]),
            ],
        };
        out.push(descriptor(Op::Adrp, [x0, x0]));
        sequence.iter().for_each(|&inst| out.push(inst));
    }
}

/// A slot always gets at least eight bytes, so a value that was zero-extended for free stays so.
#[inline]
fn copy(to: Operand, from: Operand, bytes: u8, frame: &Frame, out: &mut Stream) {
    let (reg, place, is_store) = match (to.as_preg(), from.as_preg()) {
        (Some(to), Some(from)) if to.class() == RegClass::Int => {
            return out.push(physical(Op::Orr, bytes, [to, ZR, from]));
        }
        (Some(to), Some(from)) => return out.push(physical(Op::Vorr, 1, [to, from, from])),
        (None, Some(from)) => (from, to, true),
        (_, None) => (register(to), from, false),
    };
    let place = frame::resolve(Address::at(place, 0), frame);
    push_access(access(frame::transfer_op(reg.class(), is_store), bytes.max(8), reg, place), out);
}

pub(crate) fn jump(target: Label) -> McInst {
    make(Op::B, 8, []).with(IMM, target)
}

pub(crate) fn branch(inst: McInst, taken: Label, otherwise: Label, next: Option<Label>, out: &mut Stream) {
    let (inst, taken, otherwise) =
        if next == Some(taken) { (inverted(inst), otherwise, taken) } else { (inst, taken, otherwise) };
    out.push(inst.with(IMM, taken));
    if next != Some(otherwise) {
        out.push(jump(otherwise));
    }
}
