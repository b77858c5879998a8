//! Puts a function's constants in its stream.
//!
//! They follow the code, unless the code is too long for a load to reach its end. Then each stretch
//! of code gets an *island* with the constants that it loads. An island lies after a jump if there
//! is one far enough on, and otherwise the code jumps over it.

use rustc_hash::FxHashMap;

use crate::code::Constant;
use crate::{Isa, Label, McInst, Operand, Stream, pseudo};

pub(crate) fn place<I: Isa>(constants: &[Constant], out: &mut Stream) {
    if constants.is_empty() || out.insts.len() <= I::CONSTANT_REACH {
        return append(constants, out);
    }
    let by_label: FxHashMap<Label, Constant> = constants.iter().map(|&entry| (entry.label, entry)).collect();
    let loaded = |inst: &McInst| by_label.get(&I::branch_forms(inst)?.target).copied();
    let jump = I::jump(Label::default()).op;
    let code = std::mem::take(&mut out.insts);
    let (mut rest, mut shifts) = (&code[..], Vec::new());
    while let Some(first) = rest.iter().position(|inst| loaded(inst).is_some()) {
        let in_reach = &rest[..rest.len().min(first + I::CONSTANT_REACH)];
        let last_load = in_reach.iter().rposition(|inst| loaded(inst).is_some()).unwrap_or(first);
        let far_enough = |&index: &usize| index > last_load.min(first + I::CONSTANT_REACH / 2);
        let dead_end = match in_reach.len() == rest.len() {
            true => Some(rest.len() - 1),
            false => in_reach.iter().rposition(|inst| inst.op == jump).filter(far_enough),
        };
        let stretch;
        (stretch, rest) = rest.split_at(dead_end.unwrap_or(last_load) + 1);
        let island = copy_stretch(stretch, loaded, out);
        let beyond = dead_end.is_none().then(|| out.new_label());
        out.insts.extend(beyond.map(I::jump));
        append(&island, out);
        beyond.into_iter().for_each(|label| out.bind(label));
        let done = code.len() - rest.len();
        shifts.push((done as u32, (out.insts.len() - done) as u32));
    }
    out.insts.extend_from_slice(rest);
    // What is said just after a stretch holds for the jump over its island too.
    for (index, _) in &mut out.remarks {
        *index +=
            shifts[..shifts.partition_point(|shift| shift.0 < *index)].last().map_or(0, |shift| shift.1);
    }
}

/// Appends records with their loads turned to new copies of the constants, and gives those copies.
fn copy_stretch(
    stretch: &[McInst],
    loaded: impl Fn(&McInst) -> Option<Constant>,
    out: &mut Stream,
) -> Vec<Constant> {
    let (mut island, mut copies) = (Vec::new(), FxHashMap::default());
    for mut inst in stretch.iter().copied() {
        if let Some(constant) = loaded(&inst) {
            let copy = *copies.entry(constant.label).or_insert_with(|| {
                island.push(Constant { label: out.new_label(), ..constant });
                island[island.len() - 1].label
            });
            let old = Operand::from(constant.label);
            inst.slots = inst.slots.map(|slot| if slot == old { copy.into() } else { slot });
        }
        out.push(inst);
    }
    island
}

/// The largest come first, so that aligning the start aligns them all.
fn append(constants: &[Constant], out: &mut Stream) {
    let mut align = constants.iter().map(|constant| constant.bytes.min(16)).max();
    for size in [32, 16, 8, 4] {
        for constant in constants.iter().filter(|constant| constant.bytes == size) {
            let align = align.take().unwrap_or(1);
            out.bind_aligned(constant.label, align, align - 1);
            for bits in &constant.bits[..size.div_ceil(16).into()] {
                let words = [0, 32, 64, 96].map(|shift| Operand::number((bits >> shift) as i32));
                out.push(McInst { mode: size.min(16), ..McInst::new(pseudo::DATA, words) });
            }
        }
    }
}
