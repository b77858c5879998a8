//! Drops the records that only repeat a value, and merges a producer into its one user.
//!
//! An extension goes if its operand is that narrow already, or if the same one has just been made. A view of a register
//! is bypassed until the next call, and goes if that leaves it no user. What then has one user, a little further on in
//! its block, is offered to the ISA along with that user. A load passes no effect on the way.

use windlass_ir::{Span, Table};

use super::{Repetition, widths};
use crate::code::{Code, Tie};
use crate::{Isa, McInst, VReg, pseudo};

/// How many records lie between two that are combined, at most.
const REACH: usize = 12;

#[derive(Clone, Copy)]
struct Life {
    uses: u32,
    /// The record that defines it, if one has been seen.
    definer: Option<u32>,
    /// The register that stands for it everywhere, and the one that it is a view of.
    stand_in: VReg,
    viewed: Option<VReg>,
}

#[derive(Default)]
pub(crate) struct Combiner {
    widths: Table<VReg, u8>,
    lives: Table<VReg, Life>,
    is_dropped: Vec<bool>,
}

fn result_of<I: Isa>(inst: &McInst) -> Option<VReg> {
    inst.vregs(I::shape(inst.op).defs).next().map(|result| result.1)
}

impl Combiner {
    pub fn run<I: Isa>(&mut self, code: &mut Code) {
        widths::compute::<I>(code, &mut self.widths);
        self.lives.clear();
        self.lives.extend(code.vregs.keys().map(|stand_in| Life {
            uses: 0,
            definer: None,
            stand_in,
            viewed: None,
        }));
        code.for_each_use::<I>(|vreg| self.lives[vreg].uses += 1);
        self.is_dropped.clear();
        self.is_dropped.resize(code.insts.len(), false);
        for block in code.blocks.keys() {
            self.drop_repetitions::<I>(code, code.blocks[block].insts);
            self.merge_producers::<I>(code, code.blocks[block].insts);
        }
        if self.is_dropped.contains(&true) {
            let pinned = code.pinned.iter_mut().map(|pin| &mut pin.0);
            code.lists.iter_mut().chain(pinned).for_each(|vreg| *vreg = self.lives[*vreg].stand_in);
            self.compact(code);
        }
    }

    fn drop_repetitions<I: Isa>(&mut self, code: &mut Code, records: Span) {
        let mut since_call = records.start;
        for index in records.range() {
            let inst = &mut code.insts[index];
            if inst.op == pseudo::CALL {
                since_call = index as u32;
            }
            for (slot, vreg) in inst.vregs(I::shape(inst.op).uses) {
                inst.slots[slot] = self.bypass(vreg, since_call).into();
            }
            let inst = *inst;
            let Some(result) = result_of::<I>(&inst) else { continue };
            self.lives[result].definer = Some(index as u32);
            let Some(repetition) = I::repetition(&inst) else { continue };
            let Some((_, source)) = inst.vregs(I::shape(inst.op).uses).next() else { continue };
            let recent = (since_call as usize).max(index.saturating_sub(REACH))..index;
            let stand_in = match repetition {
                _ if code.is_constant(source) => None,
                Repetition::View => {
                    self.lives[result].viewed =
                        (code.vregs[source].bytes >= code.vregs[result].bytes).then_some(source);
                    None
                }
                Repetition::ZeroExtended(bits) if self.widths[source] <= bits => Some(source),
                _ => self.find_twin::<I>(code, recent, &inst),
            };
            if let Some(stand_in) = stand_in {
                self.lives[stand_in].uses += self.lives[result].uses;
                self.lives[source].uses -= 1;
                (self.lives[result].stand_in, self.is_dropped[index]) = (stand_in, true);
            }
        }
    }

    /// The register that a use of `vreg` should read.
    #[inline]
    fn bypass(&mut self, vreg: VReg, since_call: u32) -> VReg {
        let life = &mut self.lives[vreg];
        let (Some(viewed), Some(definer)) = (life.viewed, life.definer.filter(|&at| at >= since_call)) else {
            return life.stand_in;
        };
        life.uses -= 1;
        self.is_dropped[definer as usize] = life.uses == 0;
        self.lives[viewed].uses += u32::from(life.uses != 0);
        viewed
    }

    /// The result of one of these records that computes the same as `inst`.
    fn find_twin<I: Isa>(&self, code: &Code, among: std::ops::Range<usize>, inst: &McInst) -> Option<VReg> {
        let work = |inst: &McInst| (inst.op, inst.mode, inst.aux);
        let is_twin = |other: &&McInst| work(other) == work(inst) && other.slots[1..] == inst.slots[1..];
        let twin = result_of::<I>(code.insts[among].iter().find(is_twin)?)?;
        Some(self.lives[twin].stand_in)
    }

    fn merge_producers<I: Isa>(&mut self, code: &mut Code, records: Span) {
        let (mut tile, mut since_effect) = (records.start as usize, records.start as usize);
        for index in records.range() {
            tile = if code.ties[index] == Tie::Glued { tile } else { index };
            let (user, earliest) = (code.insts[index], since_effect.max(index.saturating_sub(REACH)));
            let merge = |(_, vreg): (usize, VReg)| {
                let Life { uses: 1, definer: Some(at), .. } = self.lives[vreg] else { return None };
                let at = at as usize;
                let is_whole_tile = at >= earliest
                    && matches!(code.ties[at], Tie::Free | Tie::Reads)
                    && code.ties[at + 1] != Tie::Glued;
                Some((at, is_whole_tile.then(|| I::merge(&code.insts[at], &user))??))
            };
            if let Some((producer, merged)) = user.vregs(I::shape(user.op).uses).find_map(merge)
                && !self.is_dropped[index]
            {
                (code.insts[index], self.is_dropped[producer]) = (merged, true);
                code.ties[tile] = code.ties[tile].max(code.ties[producer]);
                code.ties[producer] = Tie::Free;
            }
            if code.ties[tile] >= Tie::Effect {
                since_effect = index + 1;
            }
        }
    }

    /// What held a dropped record in its place holds the next.
    fn compact(&self, code: &mut Code) {
        let mut kept = 0;
        for block in code.blocks.iter_mut() {
            let (start, mut left) = (kept, Tie::Glued);
            for index in block.insts.range() {
                left = left.max(code.ties[index]);
                if !self.is_dropped[index] {
                    code.insts[kept] = code.insts[index];
                    code.ties[kept] = std::mem::replace(&mut left, Tie::Glued);
                    if let Some(&maker) = code.makers.get(index) {
                        code.makers[kept] = maker;
                    }
                    kept += 1;
                }
            }
            block.insts = Span::new(start, kept);
        }
        code.insts.truncate(kept);
        code.makers.truncate(kept);
        code.ties.truncate(kept);
    }
}
