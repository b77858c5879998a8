//! Ordering the operands of commutative scalars, so that each vector operand has lanes that belong together.

use smallvec::SmallVec;
use windlass_ir::{FloatCond, Inst, IntCond, Opcode, Value};

use super::graph::Lanes;
use super::seeds::Planner;

/// How many levels of operands are compared below two values.
const LOOK_AHEAD: usize = 2;

/// How well two values suit neighbouring lanes.
const ADJACENT_LOADS: u32 = 6;
const SAME_VALUE: u32 = 5;
const REVERSED_LOADS: u32 = 4;
const SAME_KIND: u32 = 2;
const RELATED: u32 = 1;

/// Whether an instruction's operands must be exchanged for it to compare as `model` does, if it can.
fn must_swap(inst: &Inst, model: &Inst) -> Option<bool> {
    match inst.op {
        Opcode::Icmp | Opcode::Fcmp if inst.imm::<u32>() == model.imm() => Some(false),
        Opcode::Icmp => (inst.imm::<IntCond>().swapped() == model.imm()).then_some(true),
        Opcode::Fcmp => (inst.imm::<FloatCond>().swapped() == model.imm()).then_some(true),
        _ => Some(false),
    }
}

impl Planner<'_> {
    /// The lanes of each operand of like scalars, unless they are comparisons that differ.
    pub(super) fn operand_columns(&self, lanes: &[Value]) -> Option<SmallVec<Lanes, 3>> {
        let insts = lanes.iter().map(|&lane| &self.function[lane]);
        let first = &self.function[lanes[0]];
        let mut columns: SmallVec<_, 3> = first.args().iter().map(|_| Lanes::new()).collect();
        // Each lane follows the one before it, and the first follows one that has no choice.
        let fixed = insts.clone().find(|inst| !inst.op.info().commutes);
        let mut previous = fixed.map(|inst| [inst.arg(0), inst.arg(1)]);
        for &(mut inst) in insts {
            let (a, b) = (inst.arg(0), inst.arg(1));
            let gains = |pair| inst.op.info().commutes && self.suits_better_swapped(pair, [a, b]);
            if must_swap(&inst, first)? || previous.is_some_and(gains) {
                inst.args_mut().swap(0, 1);
            }
            previous = Some([inst.arg(0), inst.arg(1)]);
            columns.iter_mut().zip(inst.args()).for_each(|(column, &arg): (&mut Lanes, _)| column.push(arg));
        }
        Some(columns)
    }

    /// Looks further ahead only to break a tie.
    fn suits_better_swapped(&self, previous: [Value; 2], [a, b]: [Value; 2]) -> bool {
        let compare = |depth| {
            self.likeness_of_pairs(previous, [b, a], depth).cmp(&self.likeness_of_pairs(
                previous,
                [a, b],
                depth,
            ))
        };
        (0..=LOOK_AHEAD).map(compare).find(|order| order.is_ne()).is_some_and(|order| order.is_gt())
    }

    fn likeness_of_pairs(&self, left: [Value; 2], right: [Value; 2], depth: usize) -> u32 {
        self.spend(1);
        self.likeness(left[0], right[0], depth) + self.likeness(left[1], right[1], depth)
    }

    fn likeness(&self, left: Value, right: Value, depth: usize) -> u32 {
        let (a, b, stretch) = (&self.function[left], &self.function[right], self.stretch);
        match (stretch.index(left), stretch.index(right)) {
            _ if left == right => SAME_VALUE,
            (None, None) if a.is_constant() == b.is_constant() => SAME_KIND,
            (None, _) | (_, None) => 0,
            _ if a.op != b.op => u32::from(a.args().len() == b.args().len()) * RELATED,
            _ if a.op == Opcode::Load => match stretch.access(left).zip(stretch.access(right)) {
                Some((a, b)) if a.place.is_just_before(b.place) => ADJACENT_LOADS,
                Some((a, b)) if b.place.is_just_before(a.place) => REVERSED_LOADS,
                Some((a, b)) if a.place.row == b.place.row => SAME_KIND,
                _ => RELATED,
            },
            _ => SAME_KIND + depth.checked_sub(1).map_or(0, |depth| self.likeness_of_operands(a, b, depth)),
        }
    }

    /// The mean, so that a value that is the same in each lane isn't outdone by the size of a tree.
    fn likeness_of_operands(&self, a: &Inst, b: &Inst, depth: usize) -> u32 {
        match (a.args(), b.args()) {
            (&[left], &[right]) => self.likeness(left, right, depth),
            (&[p, q, ..], &[r, s, ..]) => {
                let crossed =
                    if b.op.info().commutes { self.likeness_of_pairs([p, q], [s, r], depth) } else { 0 };
                self.likeness_of_pairs([p, q], [r, s], depth).max(crossed).div_ceil(2)
            }
            _ => 0,
        }
    }
}
