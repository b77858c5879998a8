//! Finds the statements that fold something into an element, by an operation whose order doesn't matter.
//!
//! That is so of integers, once they may wrap, and of floats only with `reassoc`. Such a statement's updates of an element
//! don't depend on each other. They still keep their order with every other access of it.

use windlass_ir::{Flags, Inst, Opcode};

use super::model::{Statement, Term};
use crate::integer_sets::{Form, Variable};

/// The promises that may hold of the partial results in one order, and not in another.
const OF_PARTIAL_RESULTS: Flags =
    Flags::NSW.union(Flags::NUW).union(Flags::DISJOINT).union(Flags::NNAN).union(Flags::NINF);

pub(super) fn relax(statement: &mut Statement) {
    let Some(chain) = chain(statement) else { return };
    for index in chain {
        if let Term::Computed(inst, ..) = &mut statement.terms[index] {
            *inst = inst.with_flags(inst.flags() - OF_PARTIAL_RESULTS);
        }
    }
    statement.is_reduction = true;
}

/// The terms that lead from the load of an element to its store, if nothing else sees any of them.
fn chain(Statement { accesses, terms, loops, .. }: &Statement) -> Option<Vec<usize>> {
    let (store, loads) = accesses.split_last()?;
    let mut own = loads.iter().filter(|load| load.element == store.element);
    let mut last = own.next().filter(|_| own.next().is_none() && loads.iter().all(|load| !load.writes))?.term;
    let has_counter = |form: &&Form| form.terms().iter().any(|term| matches!(term.0, Variable::First(_)));
    let is_repeated = store.element.subscripts.iter().filter(has_counter).count() < loops.len();
    (store.element.is_aligned() && is_repeated).then_some(())?;
    let (mut chain, mut common) = (Vec::new(), None);
    for (index, term) in terms.iter().enumerate() {
        let Term::Computed(inst, operands, _) = term else { continue };
        for (position, _) in operands.iter().enumerate().filter(|it| *it.1 == last || chain.contains(it.1)) {
            let kind = operation(inst, position)
                .filter(|_| operands[position] == last && operands[0] != operands[1])?;
            (*common.get_or_insert(kind) == kind).then_some(())?;
        }
        if operands.contains(&last) {
            chain.push(std::mem::replace(&mut last, index));
        }
    }
    (last == store.term).then(|| [chain, vec![last]].concat())
}

/// The commutative and associative operation that an instruction does to its operand at a position.
fn operation(inst: &Inst, position: usize) -> Option<Opcode> {
    use Opcode::*;
    let is_loose = inst.flags().contains(Flags::REASSOC);
    match inst.op {
        Add | Mul | And | Or | Xor | Smin | Smax | Umin | Umax => Some(inst.op),
        Fadd | Fmul if is_loose => Some(inst.op),
        Sub if position == 0 => Some(Add),
        Fsub if position == 0 && is_loose => Some(Fadd),
        _ => None,
    }
}
