//! Turns allocated records into encodable ones: pseudo-instructions are expanded, and addresses in
//! the frame get their registers.

use windlass_ir::Routine;
use windlass_machine::syntax::ObjectFormat;
use windlass_machine::{CallKind, Frame, Label, McInst, Operand, PReg, RegClass, Stream, pseudo};

use crate::inst::{Cond, Fields, Rm, bare, cond, make};
use crate::regs::{R8, R11, RAX, RBX, RCX, RDI, RSI};
use crate::table::Op;
use crate::{X64, frame};

const NONE: Operand = Operand::NONE;

impl X64 {
    #[inline(always)]
    pub(crate) fn finish_record(
        &self,
        mut inst: McInst,
        frame: &Frame,
        flags_live: impl FnOnce() -> bool,
        out: &mut Stream,
    ) {
        let Some(op) = Op::of(inst.op) else { return self.finish_shared(inst, frame, out) };
        if inst.is_memory() {
            inst = inst.with_rm(frame::resolve(inst.rm(), frame));
        }
        let [result, first, second, ..] = inst.slots;
        let finished = match op {
            Op::MovImm if first == Operand::number(0) && !flags_live() => {
                make(Op::Xor, 4, result, result, Rm::reg(result))
            }
            Op::Sum if result == first => inst.with_op(Op::Add),
            Op::Sum if result == second => make(Op::Add, inst.bytes(), result, result, Rm::reg(first)),
            Op::Sum => make(Op::Lea, inst.bytes(), result, NONE, Rm::indexed(first, second, 0, 0)),
            Op::SumImm if result == second && matches!(first.as_number(), 1 | -1) => make(
                if first.as_number() == 1 { Op::Inc } else { Op::Dec },
                inst.bytes(),
                result,
                NONE,
                Rm::reg(result),
            ),
            Op::SumImm if result == second => inst.with_op(Op::AddImm),
            Op::SumImm => make(Op::Lea, inst.bytes(), result, NONE, Rm::at(second, first.as_number())),
            Op::FloatZero => self.clear(result),
            Op::Ones => {
                make(Op::Pcmpeqd, inst.bytes(), result, result, Rm::reg(result)).with_vex(self.has_avx())
            }
            Op::View if result == second => return,
            Op::View => make(Op::Movaps, 16, result, NONE, Rm::reg(second)).with_vex(self.has_avx()),
            Op::IntToFloat32 | Op::IntToFloat64 | Op::Gather32 | Op::Gather64 => {
                // These keep some lanes, so they would wait for whatever last wrote the register. A gather's must be 0.
                out.push(self.clear(result));
                inst
            }
            Op::FloatPick => {
                let done = out.new_label();
                out.push(bare(Op::JumpIf, done).with_aux(inst.aux ^ 1));
                out.push(self.copy(result, second, 16, frame));
                return out.bind(done);
            }
            Op::Alloca => return frame::allocate(result.as_preg().unwrap_or(RAX), frame, out),
            _ => inst,
        };
        out.push(finished);
    }

    #[inline]
    fn finish_shared(&self, inst: McInst, frame: &Frame, out: &mut Stream) {
        let [target, source, ..] = inst.slots;
        match inst.op {
            pseudo::MOVE => out.push(self.copy(target, source, inst.mode, frame)),
            pseudo::CALL if inst.mode == CallKind::ThreadLocal as u8 => self.find_thread_local(target, out),
            pseudo::CALL if target == Routine::Cmpxchg128.into() => exchange_pair(out),
            pseudo::CALL => {
                if inst.mode == CallKind::Variadic as u8 {
                    out.push(make(Op::MovImm, 4, RAX, Operand::number(inst.aux.into()), Rm::reg(NONE)));
                }
                let indirect = target.as_preg().map(|reg| make(Op::CallIndirect, 8, NONE, NONE, reg));
                out.push(indirect.unwrap_or(bare(Op::Call, target)));
            }
            _ if target == NONE => out.push(bare(Op::Ret, NONE)),
            _ => out.push(if target == R11.into() {
                bare(Op::TailCallIndirect, NONE)
            } else {
                bare(Op::TailCall, target)
            }),
        }
    }

    /// Leaves the address of this thread's copy of `symbol` in `rax`.
    fn find_thread_local(&self, symbol: Operand, out: &mut Stream) {
        let sequence: &[McInst] = match self.format {
            ObjectFormat::MachO => {
                &[bare(Op::MachDescriptor, symbol), make(Op::CallIndirect, 8, NONE, NONE, Rm::at(RDI, 0))]
            }
            ObjectFormat::Coff => &[
                make(Op::Mov, 4, RAX, NONE, Rm::at(Routine::ThreadLocalIndex, 0)),
                bare(Op::CoffBlocks, NONE),
                make(Op::Mov, 8, RAX, NONE, Rm::indexed(RCX.into(), RAX.into(), 3, 0)),
                bare(Op::CoffOffset, symbol),
            ],
            ObjectFormat::Elf => {
                &[bare(Op::ElfDescriptor, symbol), bare(Op::ElfLookUp, Routine::ThreadLocalAddress)]
            }
        };
        sequence.iter().for_each(|&inst| out.push(inst));
    }

    fn clear(&self, reg: Operand) -> McInst {
        make(Op::Xorps, 16, reg, reg, Rm::reg(reg)).with_vex(self.has_avx())
    }

    /// A slot always gets at least eight bytes, so a value that was zero-extended for free stays so.
    #[inline]
    fn copy(&self, to: Operand, from: Operand, bytes: u8, frame: &Frame) -> McInst {
        let place = |operand| frame::resolve(Rm::at(operand, 0), frame);
        match (to.as_preg(), from.as_preg()) {
            (Some(to), Some(from)) if to.class() == RegClass::Int => make(Op::Mov, bytes, to, NONE, from),
            (Some(to), Some(from)) => {
                make(Op::Movaps, bytes.max(16), to, NONE, from).with_vex(self.has_avx())
            }
            (None, Some(from)) => self.store(from, bytes.max(8), place(to)),
            (to, None) => self.load(to.unwrap_or(RAX), bytes.max(8), place(from)),
        }
    }

    pub(crate) fn load(&self, reg: PReg, bytes: u8, from: Rm) -> McInst {
        match reg.class() {
            RegClass::Int => make(Op::Mov, bytes, reg, NONE, from),
            RegClass::Float => {
                make(if bytes <= 8 { Op::LoadScalar } else { Op::LoadVector }, bytes, reg, NONE, from)
                    .with_vex(self.has_avx())
            }
        }
    }

    pub(crate) fn store(&self, reg: PReg, bytes: u8, to: Rm) -> McInst {
        match reg.class() {
            RegClass::Int => make(Op::MovStore, bytes, NONE, reg, to),
            RegClass::Float => {
                make(if bytes <= 8 { Op::StoreScalar } else { Op::StoreVector }, bytes, NONE, reg, to)
                    .with_vex(self.has_avx())
            }
        }
    }
}

/// The 128-bit compare-and-exchange routine, in line. It has the registers of a call to work with.
fn exchange_pair(out: &mut Stream) {
    for (to, from) in [(RAX, RSI), (R11, RBX), (RBX, RCX), (RCX, R8)] {
        out.push(make(Op::Mov, 8, to, NONE, from));
    }
    out.push(make(Op::Cmpxchg16, 8, NONE, NONE, Rm::at(RDI, 0)));
    out.push(make(Op::Mov, 8, RBX, NONE, R11));
}

pub(crate) fn branch(condition: Cond, taken: Label, otherwise: Label, next: Option<Label>, out: &mut Stream) {
    let mut jump_if = |condition: Cond, target: Label| out.push(bare(Op::JumpIf, target).with_aux(condition));
    let (condition, taken, otherwise) = match condition {
        cond::NOT_EQUAL_OR_PARITY | cond::EQUAL_AND_NO_PARITY => {
            let (unequal, equal) = if condition & 1 == 0 { (taken, otherwise) } else { (otherwise, taken) };
            jump_if(cond::NOT_EQUAL, unequal);
            (cond::PARITY, unequal, equal)
        }
        _ => (condition, taken, otherwise),
    };
    if next == Some(taken) {
        return jump_if(condition ^ 1, otherwise);
    }
    jump_if(condition, taken);
    if next != Some(otherwise) {
        out.push(bare(Op::Jump, otherwise));
    }
}
