//! Where the edges into a join have each value, weighted by how often they are taken.
//!
//! Among many edges the hottest may be a small minority, and every other would pay for following it. So each value goes to
//! the register that has most of the flow, found in one pass as Boyer and Moore do. If no register has that, any will do.

use windlass_ir::Table;

use super::state::Walk;
use crate::code::EdgeInfo;
use crate::{Isa, PReg, VReg};

/// What the vote of a way back counts for. Moves there cost as much as on the ways in, but one block holds them all.
const WAY_BACK: f32 = 0.9;

#[derive(Clone, Copy)]
pub(super) struct Tally {
    pub vreg: VReg,
    /// The register that leads, and by how much.
    pub favourite: Option<PReg>,
    lead: f32,
    /// How often the value arrives in any register or as a constant, and whether it is in its slot each time.
    pub present: f32,
    pub stored: bool,
}

impl Tally {
    #[inline]
    fn vote(&mut self, reg: PReg, weight: f32) {
        self.lead += if self.favourite == Some(reg) { weight } else { -weight };
        if self.lead <= 0.0 {
            (self.favourite, self.lead) = (Some(reg), -self.lead);
        }
    }
}

/// A sparse set, so that starting afresh costs nothing.
#[derive(Default)]
pub(super) struct Votes {
    pub tallies: Vec<Tally>,
    places: Table<VReg, u32>,
}

impl Votes {
    pub fn reset(&mut self, values: usize) {
        self.places.reset(values, 0);
    }

    #[inline]
    pub fn of(&mut self, vreg: VReg) -> Option<&mut Tally> {
        self.tallies.get_mut(self.places[vreg] as usize).filter(|tally| tally.vreg == vreg)
    }

    /// Notes that a value arrives so often in this way.
    #[inline]
    fn count(&mut self, vreg: VReg, reg: Option<PReg>, stored: bool, frequency: f32) {
        if self.of(vreg).is_none() {
            self.places[vreg] = self.tallies.len() as u32;
            self.tallies.push(Tally { vreg, favourite: None, lead: 0.0, present: 0.0, stored });
        }
        let tally = &mut self.tallies[self.places[vreg] as usize];
        (tally.present, tally.stored) = (tally.present + frequency, tally.stored && stored);
        reg.into_iter().for_each(|reg| tally.vote(reg, frequency));
    }
}

impl<I: Isa> Walk<'_, I> {
    /// Counts these edges into the block in hand, and gives their flow. A header has its own say about all but its parameters.
    pub fn take_votes<'e>(&mut self, edges: impl Iterator<Item = &'e EdgeInfo>) -> f32 {
        let (code, plan, votes) = (self.code, &*self.plan, &mut self.scratch.votes);
        votes.tallies.clear();
        let mut flow = 0.0;
        for edge in edges {
            let exit = &plan.held[plan.blocks[edge.source].exit.range()];
            flow += edge.frequency;
            for held in exit.iter().filter(|_| !code.is_header(self.block)) {
                votes.count(held.vreg, Some(held.reg), held.stored, edge.frequency);
            }
            for (&param, &arg) in code.params(self.block).iter().zip(code.args(edge)) {
                let reg = exit.iter().find(|held| held.vreg == arg).map(|held| held.reg);
                if reg.is_some() || code.is_constant(arg) {
                    votes.count(param, reg, false, edge.frequency);
                }
            }
        }
        self.take_votes_of_ways_back();
        flow
    }

    /// The state in which a loop starts again is settled, and a block that leads there had better start like it.
    fn take_votes_of_ways_back(&mut self) {
        let (code, plan, votes) = (self.code, &*self.plan, &mut self.scratch.votes);
        let keeps_registers = self.outlook.blocks[self.block].calls == 0;
        for edge in code.edges(self.block).iter().filter(|edge| edge.target < self.block && keeps_registers) {
            let values = plan.held[plan.blocks[edge.target].entry.range()].iter();
            let values = values.filter(|held| plan.values[held.vreg].block != edge.target);
            let passed = code.params(edge.target).iter().zip(code.args(edge));
            let passed = passed.filter_map(|(&param, &arg)| Some((arg, plan.values[param].first_reg?)));
            for (vreg, reg) in values.map(|held| (held.vreg, held.reg)).chain(passed) {
                votes.of(vreg).into_iter().for_each(|tally| tally.vote(reg, WAY_BACK * edge.frequency));
            }
        }
    }
}
