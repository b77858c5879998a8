//! Who shares a spill slot.
//!
//! Values of one web share a slot where their live ranges don't overlap, which removes the copies between them. Those
//! groups then reuse each other's slots, one after another.

use std::collections::BTreeMap;

use windlass_ir::Table;

use super::liveness::Liveness;
use super::position;
use super::slots::{SLOT_UNIT, SlotPool};
use super::state::Plan;
use super::stores::Storing;
use crate::code::Code;
use crate::{Operand, OperandKind, VReg};

/// How many of a web's slots a value tries before it takes one of its own.
const ATTEMPTS: usize = 3;

/// Part of a value's live range. The field order sorts them by web, then by value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Segment {
    web: VReg,
    vreg: VReg,
    start: u32,
    end: u32,
}

/// Values that share a slot.
#[derive(Clone, Copy)]
struct Group {
    start: u32,
    end: u32,
    bytes: u32,
    slot: Operand,
}

#[derive(Default)]
pub(super) struct Spills {
    /// The values that are stored after their definitions, in order.
    pub stored_at_definition: Vec<VReg>,
    pub pool: SlotPool,
    group_of: Table<VReg, u32>,
    groups: Vec<Group>,
    segments: Vec<Segment>,
    /// For each value, its segment in the block in hand.
    open: Table<VReg, u32>,
    defined: Vec<VReg>,
    by_start: Vec<u32>,
}

impl Spills {
    pub fn compute(&mut self, code: &Code, liveness: &Liveness, plan: &Plan) {
        self.pool.reset(code);
        self.defined.clear();
        self.defined.extend(code.vregs.keys().filter(|&vreg| plan.values[vreg].needs_slot));
        self.stored_at_definition.clear();
        if self.defined.is_empty() {
            return;
        }
        self.defined.sort_unstable_by_key(|&vreg| (plan.values[vreg].start, vreg));
        self.stored_at_definition
            .extend(self.defined.iter().filter(|&&vreg| plan.values[vreg].storing == Storing::AtDefinition));
        self.find_segments(code, liveness, plan);
        self.form_groups(code);
        self.place_groups();
    }

    /// The operand with its spill slot, if it names one by a value, turned into the real one.
    #[inline]
    pub fn resolve(&self, operand: Operand) -> Operand {
        match operand.kind() {
            OperandKind::Spill(vreg) => self.groups[self.group_of[VReg::from_u32(vreg)] as usize].slot,
            _ => operand,
        }
    }

    fn find_segments(&mut self, code: &Code, liveness: &Liveness, plan: &Plan) {
        self.segments.clear();
        self.open.reset(code.vregs.len(), 0);
        let (mut defined, mut deaths) = (self.defined.iter().peekable(), plan.deaths.iter().peekable());
        for block in code.blocks.keys() {
            let insts = code.blocks[block].insts.range();
            let (top, end) = (position(block, insts.start) - 1, position(block, insts.end) + 1);
            let live_in = liveness.live_in[block].iter().filter(|&&vreg| plan.values[vreg].needs_slot);
            let own = std::iter::from_fn(|| defined.next_if(|&&vreg| plan.values[vreg].start < end));
            for (vreg, start) in live_in.map(|&v| (v, top)).chain(own.map(|&v| (v, plan.values[v].start))) {
                self.open[vreg] = self.segments.len() as u32;
                self.segments.push(Segment { web: liveness.webs[vreg], vreg, start, end });
            }
            while let Some(&(vreg, after)) = deaths.next_if(|death| death.1 < end) {
                if plan.values[vreg].needs_slot {
                    self.segments[self.open[vreg] as usize].end = after;
                }
            }
        }
        self.segments.sort_unstable();
    }

    fn form_groups(&mut self, code: &Code) {
        self.groups.clear();
        self.group_of.reset(code.vregs.len(), 0);
        for web in self.segments.chunk_by(|a, b| a.web == b.web) {
            // The web's groups so far, each with the ends of its segments by their starts.
            let mut shared: Vec<(usize, BTreeMap<u32, u32>)> = Vec::new();
            for range in web.chunk_by(|a, b| a.vreg == b.vreg) {
                let (start, end) = (range[0].start, range[range.len() - 1].end);
                let bytes = u32::from(code.vregs[range[0].vreg].bytes).max(SLOT_UNIT);
                let is_free = |taken: &BTreeMap<u32, u32>| {
                    range.iter().all(|part| {
                        taken.range(..part.end).next_back().is_none_or(|(_, &end)| end <= part.start)
                    })
                };
                let may_share = range.len() < web.len() && !code.needs.calls_returns_twice;
                let found = shared
                    .iter()
                    .position(|(group, taken)| self.groups[*group].bytes == bytes && is_free(taken));
                let group = found.map_or(self.groups.len(), |found| shared[found].0);
                if found.is_none() {
                    self.groups.push(Group { start, end, bytes, slot: Operand::NONE });
                }
                if may_share && found.is_none() && shared.len() < ATTEMPTS {
                    shared.push((group, BTreeMap::new()));
                }
                if let Some((_, taken)) = shared.iter_mut().find(|entry| entry.0 == group) {
                    taken.extend(range.iter().map(|part| (part.start, part.end)));
                }
                let hull = &mut self.groups[group];
                (hull.start, hull.end) = (hull.start.min(start), hull.end.max(end));
                self.group_of[range[0].vreg] = group as u32;
            }
        }
    }

    fn place_groups(&mut self) {
        self.by_start.clear();
        self.by_start.extend(0..self.groups.len() as u32);
        self.by_start.sort_unstable_by_key(|&index| (self.groups[index as usize].start, index));
        for &index in &self.by_start {
            let group = &mut self.groups[index as usize];
            group.slot = self.pool.take(group.bytes, group.start, group.end);
        }
    }
}
