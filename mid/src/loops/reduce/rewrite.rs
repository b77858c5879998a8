//! Adds the counters that were chosen, and computes the loop's uses and its test from them.

use rustc_hash::FxHashSet;
use windlass_ir::{IntCond, Opcode, Type, Value};

use super::uses::{Family, Role, Use};
use super::{Counter, Formula, Reduce};
use crate::loops::editor::Editor;
use crate::loops::{Exit, Shape};
use crate::scev::Sign;

pub(super) fn run(editor: &mut Editor<'_>, shape: &Shape, plan: &Reduce) {
    let counters: Vec<_> = plan.counters.iter().map(|counter| add_counter(editor, shape, counter)).collect();
    if let Some((exit, index, end)) = &plan.test {
        let end = editor.expand(end, Type::I64, plan.counters[*index].base);
        editor.place_last(shape.preheader);
        replace_test(editor, exit, counters[*index].next, end);
    }
    for (family, index, formula) in &plan.families {
        rewrite(editor, shape, family, (&plan.counters[*index], counters[*index]), formula);
    }
    plan.closed.iter().for_each(|(exit, index, _, form)| form.install(editor, exit, *index));
}

fn replace_test(editor: &mut Editor<'_>, exit: &Exit, counter: Value, end: Value) {
    let test = editor.compare(
        if exit.is_taken_if(editor.function) { IntCond::Eq } else { IntCond::Ne },
        counter,
        end,
    );
    editor.place_last(exit.from);
    let branch = editor.function.terminator(exit.from);
    editor.function[branch].args_mut()[0] = test;
}

/// A counter in an iteration, and after its step.
#[derive(Clone, Copy)]
struct Running {
    now: Value,
    next: Value,
}

fn add_counter(editor: &mut Editor<'_>, shape: &Shape, counter: &Counter) -> Running {
    let (start, step) = (
        editor.expand(&counter.affine.start, Type::I64, counter.base),
        editor.integer(&counter.affine.step, Type::I64),
    );
    editor.place_last(shape.preheader);
    let now = editor.add_param(shape.header, editor.function.ty(start));
    let next = editor.binary(if counter.base.is_some() { Opcode::Ptradd } else { Opcode::Add }, now, step);
    editor.place_last(shape.latch);
    editor.function.extend_args(shape.entry, [start]);
    editor.function.extend_args(shape.back, [next]);
    Running { now, next }
}

fn rewrite(
    editor: &mut Editor<'_>,
    shape: &Shape,
    family: &Family,
    (counter, running): (&Counter, Running),
    formula: &Formula,
) {
    // An integer counter is added to a pointer, and a pointer has an integer added to it.
    let (base, int) = (family.base.filter(|_| counter.base.is_none()), family.ty.as_int());
    let [ratio, rest] = [(&formula.ratio, None), (&formula.rest.without_offset(), base)]
        .map(|(sum, base)| editor.expand(sum, int, base));
    editor.place_last(shape.preheader);
    let add = if family.base.is_some() { Opcode::Ptradd } else { Opcode::Add };
    let compute = |editor: &mut Editor<'_>, from: Value, offset: i128| {
        let sum = if counter.base.is_some() {
            editor.binary(add, from, rest)
        } else {
            let narrow = editor.resize(from, int, Sign::Signed);
            let scaled = editor.binary(Opcode::Mul, narrow, ratio);
            editor.binary(add, rest, scaled)
        };
        editor.with_number(add, sum, offset + formula.rest.offset())
    };
    let mut done = FxHashSet::default();
    for &Use { value, role, offset, .. } in &family.uses {
        if let Role::Leaves(exit, index) = role {
            // Only the stepped counter need be live at the latch's end.
            let step = family.affine.step.as_constant().filter(|_| exit.from == shape.latch);
            let new = compute(
                editor,
                if step.is_some() { running.next } else { running.now },
                offset - step.unwrap_or(0),
            );
            editor.replace_at_exit(&exit, index, new);
            editor.place(exit.to, 0);
        } else if done.insert(value) {
            let new = compute(editor, running.now, offset);
            editor.place_at(editor.nest.home(value), value);
            editor.replace(value, new);
        }
    }
}
