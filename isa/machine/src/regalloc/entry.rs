//! The state in which a block starts.
//!
//! It is based on the last states of the predecessors that have been walked. At a join those [vote](super::votes), and a value
//! keeps a register only if that is worth the reloads on the other edges. At a loop header, the
//! registers go to what the loop uses most, leaving room for the loop's own values, so that the body
//! needn't evict what the back edge would have to load again.

use windlass_ir::{Block, EntityRef};

use super::outlook::{FAR, Future, Prospect};
use super::position;
use super::state::{ValuePlan, Walk};
use super::votes::Tally;
use crate::{Isa, PReg, RegClass, RegSet, VReg};

/// Blocks that run less often than this for each iteration don't count toward a loop's pressure.
const NEGLIGIBLE: f32 = 1.0 / 64.0;
/// A loop that makes fewer calls than this for each iteration is treated as making none.
const FEW_CALLS: f32 = 0.05;

/// What a loop asks of the registers.
#[derive(Clone, Copy, Default)]
pub(super) struct LoopLoad {
    pressure: [u32; 2],
    pressure_at_calls: u32,
    /// How often it makes a call, for each call of the function.
    calls: f32,
    /// The registers that its records must have.
    named: RegSet,
}

/// A value that may be given a register at the top of a block.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    vreg: VReg,
    prospect: Prospect,
    /// Where it, or for a parameter its argument, is at the end of the predecessor.
    reg: Option<PReg>,
    stored: bool,
    is_param: bool,
    /// The registers that it may be given.
    allowed: RegSet,
}

impl Candidate {
    fn is_used_in_loop(&self) -> bool {
        self.prospect.future.due > -FAR
    }

    /// A parameter in memory costs a store as well as loads.
    fn weight(&self) -> f32 {
        if self.is_param { 2.0 } else { 1.0 }
    }
}

impl<I: Isa> Walk<'_, I> {
    /// Sums each block into its innermost loop, and each loop into the one around it.
    pub fn measure_loops(&mut self) {
        let (code, scratch) = (self.code, &mut *self.scratch);
        scratch.loop_loads.reset(code.blocks.len(), LoopLoad::default());
        for block in code.blocks.keys() {
            if code.is_header(block) {
                scratch.open_loops.push(block);
            }
            let (outlook, frequency) = (self.outlook.blocks[block], code.blocks[block].frequency);
            let calls = outlook.calls as f32 * frequency;
            let mut part = (
                block,
                LoopLoad {
                    pressure: outlook.pressure,
                    pressure_at_calls: outlook.pressure_at_calls,
                    calls,
                    named: outlook.named,
                },
            );
            while let Some(&header) = scratch.open_loops.last() {
                let (whole, (first, load)) = (&mut scratch.loop_loads[header], part);
                whole.calls += load.calls;
                if code.blocks[first].frequency >= code.blocks[header].frequency * NEGLIGIBLE {
                    whole.pressure = [0, 1].map(|class| whole.pressure[class].max(load.pressure[class]));
                    whole.named |= load.named;
                    whole.pressure_at_calls = whole.pressure_at_calls.max(load.pressure_at_calls);
                }
                if code.blocks[header].in_loop.range().end != block.index() + 1 {
                    break;
                }
                part = (header, *whole);
                scratch.open_loops.pop();
            }
        }
    }

    pub fn choose_entry_state(&mut self) {
        let (code, block) = (self.code, self.block);
        self.after = position(block, code.blocks[block].insts.start as usize) - 1;
        let walked = code.preds[block]
            .iter()
            .map(|&edge| &code.edges[edge as usize])
            .filter(|edge| edge.source < block);
        let Some(hottest) = walked.clone().max_by(|a, b| a.frequency.total_cmp(&b.frequency)) else { return };
        if hottest.source.index() + 1 != block.index() {
            self.resume_after(hottest.source);
        }
        if code.preds[block].len() == 1 && code.params(block).is_empty() {
            self.plan.blocks[block].inherits = true;
            return self.drop_dead_values();
        }

        let mut candidates = std::mem::take(&mut self.scratch.candidates);
        candidates.clear();
        let flow = self.take_votes(walked);
        self.list_parameters(flow, &mut candidates);
        if code.is_header(block) {
            self.list_loop_values(&mut candidates);
            self.ration_for_loop(&mut candidates);
        } else {
            self.list_joined_values(flow, &mut candidates);
            candidates.sort_unstable_by_key(|candidate| {
                (std::cmp::Reverse(candidate.prospect.future.due), candidate.vreg)
            });
        }
        self.seat(&mut candidates);
        self.scratch.candidates = candidates;
        self.plan.blocks[block].entry = self.snapshot();
    }

    fn resume_after(&mut self, pred: Block) {
        self.occupied.iter().for_each(|reg| self.release(reg));
        for index in self.plan.blocks[pred].exit.range() {
            let held = self.plan.held[index];
            self.assign(held.reg, held.vreg, Future::DEAD, held.stored);
        }
    }

    /// The future of a value at the top of the block, on the block's own countdown.
    fn at_top(&self, prospect: &Prospect) -> Future {
        Future { due: prospect.future.due.max(-64 * FAR) + self.clock, ..prospect.future }
    }

    fn drop_dead_values(&mut self) {
        for reg in self.occupied.iter() {
            match self.liveness.find(self.block, self.holder[reg.index()]) {
                Some(index) => self.future[reg.index()] = self.at_top(&self.outlook.live_in[index]),
                None => self.release(reg),
            }
        }
    }

    fn candidate(&self, vreg: VReg, prospect: Prospect) -> Candidate {
        let reg = self.location(vreg);
        let stored = reg.is_none_or(|reg| self.stored.has(reg));
        Candidate { vreg, prospect, reg, stored, is_param: false, allowed: self.regs_for(vreg) }
    }

    /// The edges into the block have so much `flow` together.
    fn list_parameters(&mut self, flow: f32, candidates: &mut Vec<Candidate>) {
        let code = self.code;
        for index in code.blocks[self.block].params.range() {
            let (param, prospect) = (code.lists[index], self.outlook.params[index]);
            if prospect.future.is_dead() {
                continue;
            }
            // Until it is given a register, it lives in its slot.
            self.plan.values[param] = ValuePlan {
                block: self.block,
                start: self.after,
                needs_slot: true,
                is_param: true,
                ..ValuePlan::default()
            };
            let tally = self.scratch.votes.of(param).copied();
            let reg = tally.and_then(|tally| tally.favourite);
            let in_memory = tally.is_none_or(|tally| tally.present < flow / 2.0);
            if !in_memory || prospect.soon >= 0.5 || code.is_header(self.block) {
                let allowed = self.regs_for(param);
                candidates.push(Candidate {
                    vreg: param,
                    prospect,
                    reg,
                    stored: false,
                    is_param: true,
                    allowed,
                });
            }
        }
    }

    /// Lists the values in registers whose expected reloads outweigh those that keeping them costs.
    fn list_joined_values(&self, flow: f32, candidates: &mut Vec<Candidate>) {
        for &Tally { vreg, favourite: reg, present, stored, .. } in &self.scratch.votes.tallies {
            let is_common = self.location(vreg).is_some() || present > flow / 2.0;
            let Some(index) = is_common.then(|| self.liveness.find(self.block, vreg)).flatten() else {
                continue;
            };
            let prospect = self.outlook.live_in[index];
            let is_preserved = reg.is_some_and(|reg| self.registers.preserved.has(reg));
            let later = if is_preserved { prospect.future.reloads } else { 0.0 };
            if flow - present <= flow * (0.8 * prospect.soon + later + 0.01) {
                candidates.push(Candidate { reg, stored, ..self.candidate(vreg, prospect) });
            }
        }
    }

    fn list_loop_values(&self, candidates: &mut Vec<Candidate>) {
        let live_in = &self.liveness.live_in;
        for (index, &vreg) in live_in.span(self.block).range().zip(&live_in[self.block]) {
            let candidate = self.candidate(vreg, self.outlook.live_in[index]);
            if candidate.reg.is_some() || candidate.is_used_in_loop() {
                candidates.push(candidate);
            }
        }
    }

    /// Sorts the candidates by merit, and keeps those that the loop has room for.
    fn ration_for_loop(&mut self, candidates: &mut Vec<Candidate>) {
        let (code, load) = (self.code, self.scratch.loop_loads[self.block]);
        let merit = |c: &Candidate| {
            let cheap = if code.is_constant(c.vreg) { 0.25 } else { 1.0 };
            if c.is_used_in_loop() { 1.0 + c.prospect.uses * c.weight() * cheap } else { 0.0 }
        };
        let call_rate = load.calls / self.frequency;
        if call_rate >= FEW_CALLS {
            self.ration_preserved(candidates, load, call_rate.min(1.0));
        }
        candidates.sort_unstable_by(|a, b| merit(b).total_cmp(&merit(a)).then(a.vreg.cmp(&b.vreg)));

        let mut live = [0u32; 2];
        for &vreg in self.liveness.live_in[self.block].iter().chain(code.params(self.block)) {
            live[code.vregs[vreg].class as usize] += 1;
        }
        let mut room = RegClass::ALL.map(|class| {
            let size = (self.registers.allocatable & class.regs()).len();
            size.saturating_sub(load.pressure[class as usize].saturating_sub(live[class as usize]))
                .max(size / 2)
        });
        candidates.retain(|candidate| {
            let room = &mut room[code.vregs[candidate.vreg].class as usize];
            let fits = *room > 0 && !candidate.allowed.is_empty();
            *room -= u32::from(fits);
            fits
        });
    }

    /// In a loop with calls, the preserved registers go to the values that would be reloaded most.
    /// Another value gets a register only if it is more likely to be used than to be lost to a call.
    fn ration_preserved(&self, candidates: &mut [Candidate], load: LoopLoad, call_rate: f32) {
        // A use early in the body follows a call of the iteration before.
        let need = |c: &Candidate| {
            let around = if c.is_param && c.prospect.future.reloads == 0.0 {
                0.0
            } else {
                c.prospect.soon * call_rate
            };
            if c.is_used_in_loop() { (c.prospect.future.reloads + around) * c.weight() } else { 0.0 }
        };
        candidates.sort_unstable_by(|a, b| need(b).total_cmp(&need(a)).then(a.vreg.cmp(&b.vreg)));
        let preserved = self.registers.preserved;
        let mut room = RegClass::ALL.map(|class| (preserved & class.regs()).len());
        let plenty = load.pressure_at_calls <= room[RegClass::Int as usize];
        for candidate in candidates {
            let room = &mut room[self.code.vregs[candidate.vreg].class as usize];
            let resident = plenty && candidate.reg.is_some_and(|reg| preserved.has(reg));
            if *room > 0
                && (need(candidate) >= FEW_CALLS || resident)
                && !self.code.is_constant(candidate.vreg)
            {
                *room -= 1;
                candidate.allowed = candidate.allowed & preserved;
            } else if candidate.is_used_in_loop()
                && candidate.prospect.soon * candidate.weight() >= 0.75 * call_rate
            {
                candidate.allowed -= preserved;
            } else {
                candidate.allowed = RegSet::EMPTY;
            }
        }
    }

    /// Makes the state from the candidates: first those that can stay where they are, values before
    /// parameters, and then the others in order, while there are registers.
    fn seat(&mut self, candidates: &mut [Candidate]) {
        self.occupied.iter().for_each(|reg| self.release(reg));
        if !self.framed.blocks[self.block] && !self.code.is_header(self.block) {
            candidates.iter_mut().for_each(|candidate| candidate.allowed -= self.registers.preserved);
        }
        let params_first = self.code.is_header(self.block);
        let named = self.scratch.loop_loads[self.block].named;
        for params in [params_first, !params_first] {
            for candidate in candidates.iter_mut().filter(|candidate| candidate.is_param == params) {
                if let Some(reg) = candidate.reg.filter(|&reg| (candidate.allowed - self.occupied).has(reg))
                    && !self.would_rather_move(candidate, reg)
                {
                    self.give(candidate, reg);
                }
            }
        }
        for candidate in candidates.iter_mut().filter(|candidate| !candidate.allowed.is_empty()) {
            let future = self.at_top(&candidate.prospect);
            let later =
                |reg: &PReg| !params_first && self.future[reg.index()].due < future.due.saturating_sub(8);
            let named = future.hint.as_preg().map_or(named, |hint| named.without(hint));
            let free = (candidate.allowed - self.occupied).preferring(RegSet::ALL - named);
            let free = self.best_of(free, candidate.vreg, &future);
            let Some(reg) = free.or_else(|| self.victim(candidate.allowed).filter(later)) else { continue };
            if self.occupied.has(reg) {
                let value = &mut self.plan.values[self.holder[reg.index()]];
                if value.block == self.block {
                    (value.first_reg, value.needs_slot) = (None, true);
                }
                self.release(reg);
            }
            self.give(candidate, reg);
        }
    }

    /// Whether a value should leave the register that it arrives in. In a loop whose records name registers, it makes way
    /// for those or goes where they want it. A parameter of a join goes where it is expected next, so that the move is on
    /// one path and not on all.
    fn would_rather_move(&self, candidate: &Candidate, reg: PReg) -> bool {
        let hint = candidate.prospect.future.hint.as_preg();
        if self.code.is_header(self.block) {
            let named = self.scratch.loop_loads[self.block].named;
            return hint != Some(reg) && (named.has(reg) || hint.is_some_and(|hint| named.has(hint)));
        }
        let is_in_loop = self.code.blocks[self.block].in_loop.len != 0;
        let wish = if is_in_loop { self.scratch.web_reg[self.liveness.webs[candidate.vreg]] } else { hint };
        candidate.is_param && wish.is_some_and(|wish| wish != reg && !self.occupied.has(wish))
    }

    fn give(&mut self, candidate: &mut Candidate, reg: PReg) {
        let future = self.at_top(&candidate.prospect);
        self.assign(reg, candidate.vreg, future, candidate.stored);
        if candidate.is_param {
            self.note_definition(candidate.vreg, reg, self.plan.insts.len());
            self.plan.values[candidate.vreg].needs_slot = false;
        }
        if self.code.is_header(self.block) || self.code.blocks[self.block].in_loop.len == 0 {
            self.remember(candidate.vreg, reg);
        }
        candidate.allowed = RegSet::EMPTY;
    }
}
