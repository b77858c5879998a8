//! The rule checker takes the analyses at their word, so they are checked here against evaluation.

use windlass_ir::eval::{self, Outcome};
use windlass_ir::{Inst, Opcode, Type};

use super::poison::is_lanewise;
use super::result_bits;

fn subsets(mask: u64) -> impl Iterator<Item = u64> + Clone {
    std::iter::successors(Some(0u64), move |&bits| (bits != mask).then(|| bits.wrapping_sub(mask) & mask))
}

/// Each opcode on integers, with the types of its first operand and its result at a width.
fn instances(width: u32) -> impl Iterator<Item = (Inst, Type)> {
    use Opcode::*;
    let int = |bits| Type::int(bits).unwrap();
    Opcode::ALL.iter().filter(|&&op| eval::covers(op) && !op.info().internal).filter_map(move |&op| {
        let (from, to) = match op {
            Zext | Sext if width > 1 => (int(width / 2), int(width)),
            Trunc => (int(width + 1), int(width)),
            Select | SelectBranchless => (Type::I1, int(width)),
            Zext | Sext => return None,
            Bswap if !width.is_multiple_of(8) => return None,
            _ => (int(width), op.info().result.exact(int(width), int(width))?),
        };
        let inst = Inst::new(op, to, &[]);
        let applies = to.is_int() && eval::scalar(&inst, from, &[Some(1); 3]) != Outcome::Undefined;
        applies.then_some((inst, from))
    })
}

/// All ones in each operand that an instance has.
fn operand_masks(inst: &Inst, from: Type) -> [u64; 3] {
    let ty = |index| {
        if matches!(inst.op, Opcode::Select | Opcode::SelectBranchless) && index > 0 { inst.ty } else { from }
    };
    [0, 1, 2].map(|index| if index < inst.op.info().operands.len() { ty(index).mask() as u64 } else { 0 })
}

fn check(inst: &Inst, from: Type, masks: [u64; 3], values: [u64; 3]) {
    let Outcome::Bits(result) = eval::scalar(inst, from, &values.map(|bits| Some(bits.into()))) else {
        return;
    };
    for constant in [None, (values[1] == masks[1]).then_some(values[1].into())] {
        let possible = result_bits(inst, || from, |index| masks[index], || constant);
        assert_eq!(result as u64 & !possible, 0, "{:?} of {values:x?} within {masks:x?}, at {from}", inst.op);
    }
}

fn triples([a, b, c]: [u64; 3]) -> impl Iterator<Item = [u64; 3]> {
    subsets(a).flat_map(move |a| subsets(b).flat_map(move |b| subsets(c).map(move |c| [a, b, c])))
}

#[test]
fn known_bits_hold_at_every_point_of_small_widths() {
    for (inst, from) in (1..=4).flat_map(instances) {
        for masks in triples(operand_masks(&inst, from)) {
            triples(masks).for_each(|values| check(&inst, from, masks, values));
        }
    }
}

#[test]
fn known_bits_hold_at_the_edges_of_large_widths() {
    for (inst, from) in [8, 16, 33, 63, 64].into_iter().flat_map(instances) {
        let limits = operand_masks(&inst, from);
        let top = from.sign_bit() as u64;
        let edges =
            [0, 1, 7, 8, 63, 0xff00, 0x5555_5555_5555_5555, top >> 1, top.wrapping_sub(1), top, top | 1, !0];
        for (a, b) in edges.into_iter().flat_map(|a| edges.map(|b| (a, b))) {
            let masks = [a & limits[0], b & limits[1], a & limits[2]];
            for (x, y) in edges.into_iter().flat_map(|x| edges.map(|y| (x, y))) {
                check(&inst, from, masks, [x & masks[0], y & masks[1], y & masks[2]]);
            }
        }
    }
}

#[test]
fn an_instruction_without_flags_only_passes_poison_on() {
    for (inst, from) in (1..=3).flat_map(instances).filter(|(inst, _)| is_lanewise(inst)) {
        for values in triples(operand_masks(&inst, from)) {
            let operands = values.map(|bits| Some(bits.into()));
            assert_ne!(eval::scalar(&inst, from, &operands), Outcome::Poison, "{:?} of {values:?}", inst.op);
            for index in 0..inst.op.info().operands.len() {
                let mut poisoned = operands;
                poisoned[index] = None;
                let has_bits = matches!(eval::scalar(&inst, from, &poisoned), Outcome::Bits(_));
                assert!(
                    !has_bits
                        || matches!(inst.op, Opcode::Select | Opcode::SelectBranchless | Opcode::Freeze),
                    "{:?}",
                    inst.op
                );
            }
        }
    }
}
