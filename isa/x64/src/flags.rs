//! Which records set the flags as a later comparison would.

use windlass_machine::McInst;

use crate::inst::{Cond, Fields, cond};
use crate::table::{self, Op};

/// Has each reader test another condition, unless one of them has none.
fn translate(readers: &mut [McInst], to: impl Fn(Cond) -> Option<Cond>) -> bool {
    let is_reader = |inst: &&mut McInst| table::row(inst.op).shape.reads_flags;
    // `adc` and `sbb` have no condition, and read the carry.
    let has_condition = |inst: &McInst| !matches!(Op::of(inst.op), Some(Op::Adc | Op::AdcImm | Op::Sbb));
    let is_served = |inst: &mut McInst| match has_condition(inst) {
        true => to(inst.aux & !1).is_some(),
        false => to(cond::BELOW) == Some(cond::BELOW),
    };
    let holds = readers.iter_mut().filter(is_reader).all(is_served);
    for reader in readers.iter_mut().filter(is_reader).filter(|reader| holds && has_condition(reader)) {
        reader.aux = to(reader.aux & !1).map_or(reader.aux, |own| own ^ reader.aux & 1);
    }
    holds
}

/// What a condition on a comparison of a result with 0 is, on the flags of the arithmetic that made it.
fn of_result(condition: Cond) -> Option<Cond> {
    match condition {
        cond::EQUAL => Some(cond::EQUAL),
        cond::SIGN | cond::LESS => Some(cond::SIGN),
        _ => None,
    }
}

/// As [`Isa::reuse_flags`](windlass_machine::Isa::reuse_flags).
pub(crate) fn reuse(setter: &mut McInst, compare: &McInst, readers: &mut [McInst]) -> bool {
    use Op::*;
    let (Some(own), Some(op @ (Cmp | CmpImm | Test | TestImm | Ucomi))) =
        (Op::of(setter.op), Op::of(compare.op))
    else {
        return false;
    };
    if compare.is_memory() || setter.bytes() != compare.bytes() {
        return false;
    }
    let ([result, first, second, ..], [_, a, b, ..]) = (setter.slots, compare.slots);
    let (tests_result, is_in_registers) = (op == Test && [a, b] == [result; 2], !setter.is_memory());
    let is_addend = |operand| operand == second && is_in_registers || operand == first && own == Sum;
    let is_served = match own {
        _ if setter == compare => true,
        Sub if op == Cmp => is_in_registers && [a, b] == [first, second],
        And | Or | Xor | AndImm | OrImm | XorImm => tests_result,
        Sum | SumImm | Sub | Neg | Andn | Blsr | Blsi if tests_result => translate(readers, of_result),
        // A sum is below an addend exactly if it has carried.
        Sum | SumImm if op == Cmp && a == result && is_addend(b) => {
            translate(readers, |condition| (condition == cond::BELOW).then_some(cond::BELOW))
        }
        Sum | SumImm if op == Cmp && b == result && is_addend(a) => translate(readers, |condition| {
            (condition == cond::BELOW_OR_EQUAL).then_some(cond::ABOVE_OR_EQUAL)
        }),
        _ => false,
    };
    // A `lea` would set nothing.
    *setter = match own {
        Sum if is_served => setter.with_op(Add),
        SumImm if is_served => setter.with_op(AddImm),
        _ => *setter,
    };
    is_served
}
