//! What lies ahead for each value, at each of its operands and at the top of each block.
//!
//! Blocks are scanned from last to first. Distances take the nearest successor; the other figures
//! are expectations, weighted by the probabilities of the edges. A loop is scanned twice. The first
//! scan knows nothing of back edges, and leaves at each header the figures for one iteration, which
//! then stay. The second carries them round, so that the end of the body knows of the next iteration.

use windlass_ir::{Block, EntityRef, Table};

use super::liveness::Liveness;
use crate::code::{Code, EdgeInfo};
use crate::{Isa, McInst, Operand, RegSet, VReg, pseudo};

/// The distance across a loop's exit. A value this far away isn't used in the loop.
pub(super) const FAR: i32 = 1 << 20;
/// The distance across a call, and across an edge that is rarely taken.
const CALL_DISTANCE: i32 = 32;
const RARE_EDGE_DISTANCE: i32 = 2048;
const RARE: f32 = 1.0 / 500.0;
/// How many iterations a header's figures stand for.
const TRIPS: f32 = 8.0;
/// Expectations are capped, so that deep nests don't overflow them.
const MOST_EXPECTED: f32 = 1e9;

/// What lies ahead for a value at some point.
#[derive(Clone, Copy, Debug)]
pub(super) struct Future {
    /// When it is next used, counting down to 0 at the end of the block and on below.
    pub due: i32,
    /// How many reloads it can expect if no call preserves its register.
    pub reloads: f32,
    /// The register that it is next wanted in, or a value whose register it would like.
    pub hint: Operand,
}

impl Future {
    pub const DEAD: Self = Self { due: i32::MIN, reloads: 0.0, hint: Operand::NONE };

    #[inline]
    pub fn is_dead(&self) -> bool {
        self.due == i32::MIN
    }
}

/// A [`Future`] with what the choice of a block's first state needs as well.
#[derive(Clone, Copy, Debug)]
pub(super) struct Prospect {
    pub future: Future,
    /// The chance that it is used before the next call.
    pub soon: f32,
    /// How many uses it can expect.
    pub uses: f32,
}

impl Prospect {
    const DEAD: Self = Self { future: Future::DEAD, soon: 0.0, uses: 0.0 };
    const UNKNOWN: Self = Self { future: Future { due: -FAR, ..Future::DEAD }, ..Self::DEAD };
}

#[derive(Clone, Copy, Default)]
pub(super) struct BlockOutlook {
    /// The countdown at the top of the block.
    pub length: i32,
    /// Where the block's futures end. They are stored last first.
    pub futures_end: u32,
    /// The most values of each class that are live at once, and the most that are live across a call.
    pub pressure: [u32; 2],
    pub pressure_at_calls: u32,
    pub calls: u32,
    /// The registers that its records must have.
    pub named: RegSet,
}

#[derive(Clone, Copy)]
struct Tracked {
    prospect: Prospect,
    /// The scan that this entry belongs to. For any other, the value is dead.
    scan: u32,
    /// How many calls the scan had passed when `prospect` was last brought up to date.
    calls: u32,
}

#[derive(Default)]
pub(super) struct Outlook {
    /// For each record, the futures after it of its uses and then of its definitions.
    pub futures: Vec<Future>,
    pub blocks: Table<Block, BlockOutlook>,
    /// At the top of each block, in step with the live values and with the lists of parameters.
    pub live_in: Vec<Prospect>,
    pub params: Vec<Prospect>,
    tracked: Table<VReg, Tracked>,
    scan: u32,
    now: BlockOutlook,
    live: [u32; 2],
}

/// How much the countdown drops across a record.
#[inline]
pub(super) fn duration(inst: &McInst) -> i32 {
    if inst.op == pseudo::CALL { CALL_DISTANCE } else { 1 }
}

impl Outlook {
    pub fn compute<I: Isa>(&mut self, code: &Code, liveness: &Liveness) {
        self.futures.clear();
        self.blocks.reset(code.blocks.len(), BlockOutlook::default());
        self.live_in.clear();
        self.live_in.resize(liveness.live_in.items().len(), Prospect::UNKNOWN);
        self.params.clear();
        self.params.resize(code.lists.len(), Prospect::UNKNOWN);
        self.tracked.reset(code.vregs.len(), Tracked { prospect: Prospect::DEAD, scan: 0, calls: 0 });
        self.scan = 0;

        let mut end = code.blocks.len();
        while end > 0 {
            // A run of blocks that are all in loops is one or more whole nests.
            let looped = |block: &usize| code.blocks[Block::new(*block)].in_loop.len != 0;
            let start = (0..end).rev().take_while(looped).last().unwrap_or(end - 1);
            if looped(&start) {
                let kept = self.futures.len();
                (start..end)
                    .rev()
                    .for_each(|block| self.scan_block::<I>(code, liveness, Block::new(block), true));
                self.futures.truncate(kept);
            }
            for block in (start..end).rev().map(Block::new) {
                self.scan_block::<I>(code, liveness, block, !code.is_header(block));
            }
            end = start;
        }
    }

    fn scan_block<I: Isa>(&mut self, code: &Code, liveness: &Liveness, block: Block, publish: bool) {
        (self.scan, self.now, self.live) = (self.scan + 1, BlockOutlook::default(), [0; 2]);
        for edge in code.edges(block) {
            self.merge_edge(code, liveness, edge);
        }
        self.note_pressure();
        for inst in code.insts[code.blocks[block].insts.range()].iter().rev() {
            match code.transfer(inst) {
                Some(pins) => self.scan_transfer(code, inst, pins),
                None => self.scan_record::<I>(code, inst),
            }
            self.note_pressure();
        }
        self.blocks[block] = BlockOutlook { futures_end: self.futures.len() as u32, ..self.now };
        if publish {
            for (index, &vreg) in liveness.live_in.span(block).range().zip(&liveness.live_in[block]) {
                self.live_in[index] = self.prospect_at_top(vreg);
            }
            for index in code.blocks[block].params.range() {
                self.params[index] = self.prospect_at_top(code.lists[index]);
            }
        }
    }

    /// The same prospect, with its time counted from the top of the block.
    fn prospect_at_top(&mut self, vreg: VReg) -> Prospect {
        let mut prospect = self.prospect(vreg);
        if !prospect.future.is_dead() {
            prospect.future.due = (prospect.future.due - self.now.length).max(-64 * FAR);
        }
        prospect
    }

    fn merge_edge(&mut self, code: &Code, liveness: &Liveness, edge: &EdgeInfo) {
        let source = &code.blocks[edge.source];
        let chance = (edge.frequency / source.frequency).min(1.0);
        let weight = if code.is_header(edge.target) { chance * TRIPS } else { chance };
        let leaves_loop = source.in_loop.len != 0 && !source.in_loop.range().contains(&edge.target.index());
        let distance = match () {
            () if leaves_loop => FAR,
            () if chance < RARE => RARE_EDGE_DISTANCE,
            () => ((1.0 - chance) * 8.0) as i32,
        };
        let live_in = liveness.live_in.span(edge.target).range();
        for (index, &vreg) in live_in.zip(&liveness.live_in[edge.target]) {
            self.merge(code, vreg, self.live_in[index], (distance, chance, weight));
        }
        for (index, &arg) in code.blocks[edge.target].params.range().zip(code.args(edge)) {
            let mut prospect = self.params[index];
            if prospect.future.hint.as_preg().is_none() || code.blocks[edge.target].in_loop.len != 0 {
                prospect.future.hint = code.lists[index].into();
            }
            if prospect.future.is_dead() || edge.target <= edge.source {
                prospect.future.due = 0;
            }
            if !code.is_constant(arg) {
                self.merge(code, arg, prospect, (distance, chance, weight));
            }
        }
    }

    #[inline]
    fn merge(
        &mut self,
        code: &Code,
        vreg: VReg,
        beyond: Prospect,
        (distance, chance, weight): (i32, f32, f32),
    ) {
        let entry = &mut self.tracked[vreg];
        if entry.scan != self.scan {
            *entry = Tracked { prospect: Prospect::DEAD, scan: self.scan, calls: 0 };
            self.live[code.vregs[vreg].class as usize] += 1;
        }
        let Prospect { future, soon, uses } = &mut entry.prospect;
        let due = beyond.future.due.max(-64 * FAR) - distance;
        if due > future.due {
            (future.due, future.hint) = (due, beyond.future.hint);
        }
        future.reloads = (future.reloads + weight * beyond.future.reloads).min(MOST_EXPECTED);
        *uses = (*uses + weight * beyond.uses).min(MOST_EXPECTED);
        *soon += chance * beyond.soon;
    }

    #[inline]
    fn scan_record<I: Isa>(&mut self, code: &Code, inst: &McInst) {
        let shape = I::shape(inst.op);
        let first = self.futures.len();
        for (_, vreg) in inst.vregs(shape.uses).chain(inst.vregs(shape.defs)) {
            let future = self.prospect(vreg).future;
            self.futures.push(future);
        }
        let mut result = Future::DEAD;
        for ((_, vreg), index) in inst.vregs(shape.defs).zip(first + inst.vregs(shape.uses).count()..) {
            result = self.futures[index];
            if result.hint == Operand::NONE {
                result.hint = vreg.into();
            }
            self.kill(code, vreg);
        }
        self.futures[first..].reverse();
        self.now.length += 1;
        self.now.named |= shape.reserved;
        let mut heirs = 0;
        for (slot, vreg) in inst.vregs(shape.uses) {
            let dies = self.tracked[vreg].scan != self.scan;
            let future = self.read(code, vreg);
            match shape.fixed[slot] {
                Some(reg) if dies || !shape.clobbers.has(reg) => future.hint = reg.into(),
                // The result takes over this register, so its wishes are this value's too.
                None if dies
                    && (shape.tied == Some(slot as u8)
                        || shape.commutes && shape.tied.is_some() && I::can_commute(inst)) =>
                {
                    (future.hint, future.reloads, heirs) = (result.hint, result.reloads, heirs + 1);
                }
                _ => {}
            }
        }
        // Of two that could hand their register on, one will do. The other may be a call's result, which is best left alone.
        if heirs > 1 {
            inst.vregs(shape.uses).for_each(|(_, vreg)| self.tracked[vreg].prospect.future.reloads = 0.0);
        }
    }

    fn scan_transfer(&mut self, code: &Code, inst: &McInst, [uses, defs]: [&[(VReg, crate::PReg)]; 2]) {
        for &(vreg, _) in defs.iter().rev() {
            let future = self.prospect(vreg).future;
            self.futures.push(future);
            self.kill(code, vreg);
        }
        if inst.op == pseudo::CALL && code.sparing(inst).regs.is_empty() {
            self.now.calls += 1;
            self.now.pressure_at_calls = self.now.pressure_at_calls.max(self.live[0]);
        }
        for &(vreg, _) in uses.iter().rev() {
            let future = self.prospect(vreg).future;
            self.futures.push(future);
        }
        self.now.length += duration(inst);
        for &(vreg, reg) in uses.iter().filter(|pin| !code.is_constant(pin.0)) {
            self.read(code, vreg).hint = reg.into();
        }
    }

    /// The prospect of `vreg` where the scan is now.
    #[inline]
    fn prospect(&mut self, vreg: VReg) -> Prospect {
        let entry = &mut self.tracked[vreg];
        if entry.scan != self.scan {
            return Prospect::DEAD;
        }
        if entry.calls != self.now.calls {
            entry.calls = self.now.calls;
            entry.prospect.future.reloads += std::mem::take(&mut entry.prospect.soon);
            entry.prospect.future.hint = Operand::NONE;
        }
        entry.prospect
    }

    #[inline]
    fn read(&mut self, code: &Code, vreg: VReg) -> &mut Future {
        let entry = &mut self.tracked[vreg];
        if entry.scan != self.scan {
            *entry = Tracked { prospect: Prospect::DEAD, scan: self.scan, calls: self.now.calls };
            self.live[code.vregs[vreg].class as usize] += 1;
        }
        entry.prospect.soon = 1.0;
        entry.prospect.uses += 1.0;
        entry.prospect.future.due = self.now.length;
        &mut entry.prospect.future
    }

    #[inline]
    fn kill(&mut self, code: &Code, vreg: VReg) {
        if std::mem::replace(&mut self.tracked[vreg].scan, 0) == self.scan {
            self.live[code.vregs[vreg].class as usize] -= 1;
        }
    }

    #[inline]
    fn note_pressure(&mut self) {
        self.now.pressure = [0, 1].map(|class| self.now.pressure[class].max(self.live[class]));
    }
}
