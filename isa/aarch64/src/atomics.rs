//! Atomic updates as loops round an exclusive load and store.
//!
//! Each is expanded after allocation, because a spill between the two would make the store fail for ever.

use windlass_machine::{Label, McInst, Operand, PReg, Stream};

use crate::inst::{Fields, cond, make, physical};
use crate::regs::{X16, X17, ZR};
use crate::table::{A, IMM, M, Op};

fn start(out: &mut Stream) -> Label {
    let retry = out.new_label();
    out.bind(retry);
    retry
}

fn retry_if_failed(retry: Label, out: &mut Stream) {
    out.push(physical(Op::Cbnz, 4, [ZR, X17]).with(IMM, retry));
}

fn store_exclusive(bytes: u8, new: Operand, address: Operand, retry: Label, out: &mut Stream) {
    out.push(make(Op::Stlxr, bytes, [X17.into(), address]).with(A, new));
    retry_if_failed(retry, out);
}

pub(crate) fn update(inst: &McInst, out: &mut Stream) {
    let ([old, address, operand, ..], bytes, retry) = (inst.slots, inst.bytes(), start(out));
    out.push(make(Op::Ldaxr, bytes, [old, address]));
    let op = Op::ALL[inst.imm() as usize];
    if op != Op::Orn {
        out.push(make(op, bytes.max(4), [X16.into(), old, operand]));
    }
    store_exclusive(bytes, if op == Op::Orn { operand } else { X16.into() }, address, retry, out);
}

pub(crate) fn compare_and_swap(inst: &McInst, out: &mut Stream) {
    let ([old, address, expected, new, _], bytes, retry) = (inst.slots, inst.bytes(), start(out));
    let done = out.new_label();
    out.push(make(Op::Ldaxr, bytes, [old, address]));
    out.push(make(Op::Subs, bytes.max(4), [ZR.into(), old, expected]));
    out.push(make(Op::BCond, 8, []).with(IMM, done).with_aux(cond::NE));
    store_exclusive(bytes, new, address, retry, out);
    out.bind(done);
}

/// The 128-bit compare-and-exchange routine, in line. The expected value starts at register `first`,
/// and the new one follows it. Only a store that succeeds proves that the load was one access, so the
/// old value is stored back if it wasn't the one expected.
pub(crate) fn compare_and_swap_pair(first: u8, out: &mut Stream) {
    let x = PReg::int;
    let (address, old, chosen) = (x(0), [x(6), x(7)], [x(8), x(9)]);
    let retry = start(out);
    out.push(physical(Op::Ldaxp, 8, [old[0], address]).with(A, old[1]));
    (0..2).for_each(|half| out.push(physical(Op::Eor, 8, [chosen[half], old[half], x(first + half as u8)])));
    out.push(physical(Op::Orr, 8, [X16, chosen[0], chosen[1]]));
    out.push(physical(Op::SubsImm, 8, [ZR, X16]));
    (0..2).for_each(|half| {
        out.push(
            physical(Op::Csel, 8, [chosen[half], x(first + 2 + half as u8), old[half]]).with_aux(cond::EQ),
        )
    });
    out.push(physical(Op::Stlxp, 8, [X17, address]).with(M, chosen[0]).with(A, chosen[1]));
    retry_if_failed(retry, out);
    (0..2).for_each(|half| out.push(physical(Op::Orr, 8, [x(half as u8), ZR, old[half]])));
}
