//! How many low bits of each integer register can be set.
//!
//! A parameter starts with none, and grows to the widest of its arguments. The blocks are swept until that changes
//! nothing that has been relied on.

use windlass_ir::Table;

use crate::code::Code;
use crate::{Isa, McInst, Operand, VReg};

const WHOLE: u8 = 64;
const MOST_SWEEPS: usize = 4;

pub(super) fn compute<I: Isa>(code: &Code, widths: &mut Table<VReg, u8>) {
    widths.reset(code.vregs.len(), WHOLE);
    code.recipes.iter().for_each(|recipe| note::<I>(recipe, widths));
    let params = || code.blocks.keys().flat_map(|block| code.params(block));
    params().for_each(|&param| widths[param] = 0);
    if (0..MOST_SWEEPS).all(|_| sweep::<I>(code, widths)) {
        params().for_each(|&param| widths[param] = WHOLE);
        sweep::<I>(code, widths);
    }
}

#[inline]
fn note<I: Isa>(inst: &McInst, widths: &mut Table<VReg, u8>) {
    if let Some((_, result)) = inst.vregs(I::shape(inst.op).defs).next() {
        let of = |operand: Operand| operand.as_vreg().map_or(WHOLE, |vreg| widths[vreg]);
        widths[result] = I::significant_bits(inst, of);
    }
}

/// Says whether a back edge has widened a parameter.
fn sweep<I: Isa>(code: &Code, widths: &mut Table<VReg, u8>) -> bool {
    let mut has_grown = false;
    for block in code.blocks.keys() {
        code.insts[code.blocks[block].insts.range()].iter().for_each(|inst| note::<I>(inst, widths));
        for edge in code.edges(block) {
            for (&param, &arg) in code.params(edge.target).iter().zip(code.args(edge)) {
                if widths[arg] > widths[param] {
                    // Only whole extensions are dropped, so no more steps are needed than these.
                    widths[param] = widths[arg].next_power_of_two();
                    has_grown |= edge.target <= block;
                }
            }
        }
    }
    has_grown
}
