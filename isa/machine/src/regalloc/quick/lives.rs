//! One interval for each value: from its definition to its last use, in the order of the blocks.
//!
//! A value is live only in blocks that its definition dominates, and those come later. It is live
//! past its last use only by way of a back edge that leads to somewhere after the definition. So the
//! interval is stretched over the *cycle* of such edges that the last use lies in. Back edges that
//! overlap make one cycle, which takes care of loops with several entries too.

use windlass_ir::{Block, EntityRef, Table};

use crate::code::Code;
use crate::regalloc::position;
use crate::{Isa, McInst, Operand, PReg, RegSet, VReg, pseudo};

#[derive(Clone, Copy)]
pub(super) struct Life {
    pub start: u32,
    /// 0 for a value that nothing uses.
    pub end: u32,
    /// How often it is used.
    pub weight: f32,
    /// The register that it is last wanted in, or the parameter that it is last passed to.
    pub hint: Operand,
    /// Its register or its slot; for a constant, itself. A local has none until it is spilled.
    pub home: Operand,
    /// The register that it was last put in, which it may have lost since.
    pub reg: PReg,
}

/// How a block is entered.
#[derive(Clone, Copy, Default)]
struct Entries {
    starts_region: bool,
    /// The position at the end of the last block with a back edge to this one, or 0.
    latch: u32,
}

#[derive(Default)]
pub(super) struct Lives {
    /// There is one entry more than there are values, for slots that hold none.
    pub values: Table<VReg, Life>,
    /// The values that need a home, from the last defined to the first.
    pub homed: Vec<VReg>,
    /// The positions of the calls, and then the greatest position.
    pub calls: Vec<u32>,
    /// The registers that some record names.
    pub named: RegSet,
    entries: Table<Block, Entries>,
    defined: Vec<VReg>,
    /// The cycles after the block in hand, by their first and last positions, from the last cycle.
    cycles: Vec<(u32, u32)>,
}

impl Lives {
    pub fn compute<I: Isa>(&mut self, code: &Code) {
        let (none, reg) = (Operand::NONE, PReg::default());
        self.values
            .reset(code.vregs.len() + 1, Life { start: 0, end: 0, weight: 0.0, hint: none, home: none, reg });
        for constant in code.recipes.iter().filter_map(|recipe| recipe.slots[0].as_vreg()) {
            self.values[constant].home = constant.into();
        }
        self.entries.reset(code.blocks.len(), Entries::default());
        self.defined.clear();
        self.calls.clear();
        self.named = RegSet::EMPTY;
        code.blocks.keys().for_each(|block| self.scan_block::<I>(code, block));
        self.calls.push(u32::MAX);
        self.find_homed(code);
    }

    #[inline]
    pub fn starts_region(&self, block: Block) -> bool {
        self.entries[block].starts_region
    }

    /// The register that a value's hint stands for.
    #[inline]
    pub fn wish(&self, life: &Life) -> RegSet {
        let hint = life.hint.as_vreg().map_or(life.hint, |param| self.values[param].home);
        hint.as_preg().map_or(RegSet::EMPTY, RegSet::only)
    }

    fn scan_block<I: Isa>(&mut self, code: &Code, block: Block) {
        let info = &code.blocks[block];
        let mut now = position(block, info.insts.start as usize);
        code.params(block).iter().for_each(|&param| self.define(param, now - 1));
        for inst in &code.insts[info.insts.range()] {
            match code.transfer(inst) {
                Some([uses, defs]) => {
                    self.calls.extend((inst.op == pseudo::CALL).then_some(now));
                    uses.iter()
                        .for_each(|&(vreg, reg)| self.read(vreg, now, info.frequency).hint = reg.into());
                    defs.iter().for_each(|&(vreg, _)| self.define(vreg, now));
                }
                None => self.scan_record::<I>(inst, now, info.frequency),
            }
            now += 1;
        }
        for edge in code.edges(block) {
            let entries = &mut self.entries[edge.target];
            entries.starts_region |= edge.target.index() != block.index() + 1 || edge.args.len != 0;
            entries.latch = if edge.target <= block { now } else { 0 };
            for (&arg, &param) in code.args(edge).iter().zip(code.params(edge.target)) {
                self.read(arg, now, info.frequency).hint = param.into();
                self.values[param].weight += info.frequency;
            }
        }
    }

    /// Which slots hold values is too hard to predict, so all are treated alike.
    #[inline]
    fn scan_record<I: Isa>(&mut self, inst: &McInst, now: u32, frequency: f32) {
        let (shape, spare) = (I::shape(inst.op), VReg::new(self.values.len() - 1));
        self.named |= shape.reserved;
        for slot in McInst::SOURCES {
            self.read(inst.vreg_or(shape.uses, slot, spare), now, frequency);
        }
        self.define(inst.vreg_or(shape.defs, 0, spare), now);
    }

    #[inline]
    fn define(&mut self, vreg: VReg, now: u32) {
        self.values[vreg].start = now;
        self.defined.push(vreg);
    }

    #[inline]
    fn read(&mut self, vreg: VReg, now: u32, frequency: f32) -> &mut Life {
        let life = &mut self.values[vreg];
        (life.end, life.weight) = (now, life.weight + frequency);
        life
    }

    /// Goes backwards, so that the cycles known at each definition are those that start after it.
    fn find_homed(&mut self, code: &Code) {
        self.homed.clear();
        self.cycles.clear();
        let spare = VReg::new(code.vregs.len());
        (self.values[spare].start, self.values[spare].end) = (u32::MAX, 0);
        let (mut defined, mut region_end) = (self.defined.iter().rev().peekable(), None);
        for block in code.blocks.keys().rev() {
            let insts = code.blocks[block].insts.range();
            let top = position(block, insts.start) - 1;
            let end = *region_end.get_or_insert(position(block, insts.end));
            while let Some(&vreg) = defined.next_if(|&&vreg| self.values[vreg].start >= top) {
                let life = &mut self.values[vreg];
                if life.end > if life.start == top { 0 } else { end } {
                    let around = self.cycles.partition_point(|cycle| cycle.0 > life.end);
                    life.end = self.cycles.get(around).map_or(life.end, |cycle| cycle.1.max(life.end));
                    self.homed.push(vreg);
                }
            }
            let Entries { starts_region, mut latch } = self.entries[block];
            region_end = region_end.filter(|_| !starts_region);
            if latch != 0 {
                while let Some((_, last)) = self.cycles.pop_if(|cycle| cycle.0 <= latch) {
                    latch = latch.max(last);
                }
                self.cycles.push((top, latch));
            }
        }
    }
}
