//! The forward walk through the records of a block.
//!
//! For each record: the registers that it names are cleared, its uses are brought into registers or
//! read from their slots, the values that die give theirs up, and its definitions get some.

use windlass_ir::{Block, Span};

use super::moves::Move;
use super::outlook::{self, Future};
use super::position;
use super::state::{Walk, slot_of};
use crate::code::Sparing;
use crate::{Isa, McInst, Operand, PReg, RegSet, Shape, VReg, pseudo};

/// A spilled value that is wanted again within this distance is loaded, and not read in place.
const NEAR: i32 = 24;
/// A value takes another's preserved register at a call if it expects this many times its reloads.
const DISPLACEMENT_FACTOR: f32 = 2.0;

/// The operands of the record in hand.
struct Operands {
    /// The record as it will be emitted. A slot is a virtual register until it is settled.
    inst: McInst,
    shape: &'static Shape,
    /// The value in each slot, and its future after the record.
    vregs: [VReg; 5],
    futures: [Future; 5],
    /// The slots that are uses of values.
    uses: u8,
    /// The registers that the record reads or names.
    locked: RegSet,
}

impl Operands {
    fn used_slots(&self) -> impl Iterator<Item = usize> + use<> {
        let mut mask = self.uses;
        std::iter::from_fn(move || {
            let slot = (mask != 0).then(|| mask.trailing_zeros() as usize);
            mask &= mask.wrapping_sub(1);
            slot
        })
    }

    fn settle(&mut self, slot: usize, reg: PReg) {
        self.inst.slots[slot] = reg.into();
        self.locked = self.locked.with(reg);
    }

    /// The use that the result must or would like to share a register with.
    fn tied(&self) -> Option<usize> {
        self.shape
            .tied
            .map(usize::from)
            .filter(|&slot| self.uses >> slot & 1 != 0 && self.vregs[0] != VReg::NONE)
    }
}

impl<I: Isa> Walk<'_, I> {
    pub fn run(mut self) {
        self.measure_loops();
        for block in self.code.blocks.keys() {
            self.walk_block(block);
        }
    }

    fn walk_block(&mut self, block: Block) {
        let (code, outlook) = (self.code, self.outlook);
        (self.block, self.frequency) = (block, code.blocks[block].frequency);
        self.clock = outlook.blocks[block].length;
        let start = self.plan.insts.len();
        self.choose_entry_state();
        if block == self.framed.top {
            self.shelter_early(self.occupied - self.registers.preserved);
        }
        let mut futures = outlook.futures[..outlook.blocks[block].futures_end as usize].iter().rev().copied();
        for index in code.blocks[block].insts.range() {
            let inst = &code.insts[index];
            self.after = position(block, index) + 1;
            match code.transfer(inst) {
                Some(pins) => self.allocate_transfer(inst, pins, &mut futures),
                None => self.allocate_record(inst, &mut futures),
            }
            self.clock -= outlook::duration(inst);
        }
        self.plan.blocks[block].insts = Span::new(start, self.plan.insts.len());
        self.plan.blocks[block].exit = self.snapshot();
    }

    #[inline]
    fn allocate_record(&mut self, inst: &McInst, futures: &mut impl Iterator<Item = Future>) {
        let shape = I::shape(inst.op);
        let mut ops = Operands {
            inst: *inst,
            shape,
            vregs: [VReg::NONE; 5],
            futures: [Future::DEAD; 5],
            uses: 0,
            locked: shape.reserved,
        };
        for ((slot, vreg), future) in inst.vregs(shape.uses).zip(&mut *futures) {
            (ops.vregs[slot], ops.futures[slot]) = (vreg, future);
            ops.uses |= 1 << slot;
        }
        for ((slot, vreg), future) in inst.vregs(shape.defs).zip(futures) {
            (ops.vregs[slot], ops.futures[slot]) = (vreg, future);
        }
        if shape.commutes {
            self.commute_if_better(&mut ops);
        }
        if !shape.reserved.is_empty() {
            self.place_fixed_uses(&mut ops);
        }
        self.place_uses(&mut ops);
        let tied_reg = ops.tied().and_then(|slot| self.place_tied(&mut ops, slot));
        self.retire_uses(&ops);

        let mut defined = RegSet::EMPTY;
        for (slot, vreg) in inst.vregs(shape.defs) {
            let given = shape.fixed[slot].or(tied_reg.filter(|_| slot == 0));
            let reg = given.unwrap_or_else(|| self.place_result(&ops, slot, defined));
            ops.inst.slots[slot] = reg.into();
            self.assign(reg, vreg, ops.futures[slot], false);
            defined = defined.with(reg);
        }
        self.plan.insts.push(ops.inst);
        for reg in defined.iter() {
            self.note_definition(self.holder[reg.index()], reg, self.plan.insts.len());
        }
        self.release_dead(defined);
    }

    /// Puts first the operand that the result can overwrite, and second the one that can stay in memory.
    fn commute_if_better(&mut self, ops: &mut Operands) {
        if ops.uses & 0b110 != 0b110 || !I::can_commute(&ops.inst) {
            return;
        }
        let wish =
            (ops.vregs[0] != VReg::NONE).then(|| self.wish(ops.vregs[0], ops.futures[0].hint)).flatten();
        let merit = |slot: usize| match self.location(ops.vregs[slot]) {
            Some(reg) if ops.futures[slot].is_dead() => 3 + u8::from(Some(reg) == wish),
            Some(_) => 1,
            // With the other operand in a register, this one can be loaded straight into the result's.
            None => 2 * u8::from(ops.shape.tied.is_some() && I::needs_tie(&ops.inst)),
        };
        if merit(2) > merit(1) {
            ops.inst.slots.swap(1, 2);
            ops.vregs.swap(1, 2);
            ops.futures.swap(1, 2);
        }
    }

    /// Clears the registers that the record names, and copies its fixed uses into theirs.
    fn place_fixed_uses(&mut self, ops: &mut Operands) {
        let shape = ops.shape;
        self.overwrite(shape.reserved);
        let operand_regs = ops.used_slots().filter_map(|slot| self.location(ops.vregs[slot]));
        let mut avoid = operand_regs.fold(shape.reserved, RegSet::with);
        let mut in_place = RegSet::EMPTY;
        for reg in (shape.reserved & self.occupied).iter() {
            let vreg = self.holder[reg.index()];
            if let Some(slot) =
                ops.used_slots().find(|&slot| shape.fixed[slot] == Some(reg) && ops.vregs[slot] == vreg)
            {
                in_place = in_place.with(reg);
                if !shape.clobbers.has(reg) || ops.futures[slot].is_dead() {
                    continue;
                }
            }
            let elsewhere = self.regs_for(vreg) - avoid;
            if (elsewhere - self.occupied).is_empty() && self.victim(elsewhere.with(reg)) == Some(reg) {
                self.evict(reg);
                continue;
            }
            let future = self.future[reg.index()];
            let other = self.take_register(vreg, &future, avoid);
            self.copy(other.into(), reg.into(), vreg);
            self.relocate(reg, other);
            avoid = avoid.with(other);
        }
        for slot in ops.used_slots() {
            let Some(reg) = shape.fixed[slot] else { continue };
            if !in_place.has(reg) {
                self.copy(reg.into(), self.source(ops.vregs[slot]), ops.vregs[slot]);
            }
            ops.settle(slot, reg);
        }
    }

    #[inline]
    fn place_uses(&mut self, ops: &mut Operands) {
        let mut missing = false;
        for slot in ops.used_slots().filter(|&slot| ops.shape.fixed[slot].is_none()) {
            match self.location(ops.vregs[slot]) {
                Some(reg) => ops.settle(slot, reg),
                None => missing = true,
            }
        }
        if missing {
            self.reload_uses(ops);
        }
    }

    fn reload_uses(&mut self, ops: &mut Operands) {
        for slot in ops.used_slots() {
            let (vreg, future) = (ops.vregs[slot], ops.futures[slot]);
            if ops.inst.slots[slot].as_vreg().is_none() {
                continue;
            }
            if let Some(reg) = self.location(vreg) {
                ops.settle(slot, reg);
                continue;
            }
            let has_room = !(self.regs_for(vreg) - self.occupied - ops.locked).is_empty();
            let wanted_again = has_room && !future.is_dead() && self.clock - future.due < NEAR;
            if !wanted_again {
                if ops.tied() == Some(slot) && I::needs_tie(&ops.inst) {
                    continue;
                }
                if let Some(folded) = I::fold_reload(&ops.inst, slot, slot_of(vreg))
                    && !self.code.is_constant(vreg)
                {
                    ops.inst = folded;
                    continue;
                }
            }
            let reg = self.take_register(vreg, &future, ops.locked);
            self.copy(reg.into(), self.source(vreg), vreg);
            self.assign(reg, vreg, future, true);
            ops.settle(slot, reg);
        }
    }

    /// If the record overwrites the use in `slot`, gets it into a register that can be spared.
    #[inline]
    fn place_tied(&mut self, ops: &mut Operands, slot: usize) -> Option<PReg> {
        if !I::needs_tie(&ops.inst) {
            return None;
        }
        let (vreg, held) = (ops.vregs[slot], ops.inst.slots[slot].as_preg());
        if held.is_some() && ops.futures[slot].is_dead() {
            return held;
        }
        // The use's own register may be the one to give up, if its value is wanted last.
        if let Some(reg) = held {
            self.future[reg.index()] = ops.futures[slot];
        }
        let avoid = held.map_or(ops.locked, |reg| ops.locked.without(reg)) | ops.shape.reserved;
        let from = self.source(vreg);
        let reg = self.take_register(ops.vregs[0], &ops.futures[0], avoid);
        if held != Some(reg) {
            self.copy(reg.into(), from, vreg);
        }
        ops.settle(slot, reg);
        Some(reg)
    }

    #[inline]
    fn retire_uses(&mut self, ops: &Operands) {
        for slot in ops.used_slots() {
            self.retire(ops.vregs[slot], ops.futures[slot]);
        }
    }

    #[inline]
    fn retire(&mut self, vreg: VReg, future: Future) {
        if future.is_dead() {
            self.plan.deaths.push((vreg, self.after));
        }
        match self.location(vreg) {
            Some(reg) if future.is_dead() => self.release(reg),
            Some(reg) => self.future[reg.index()] = future,
            None => {}
        }
    }

    #[inline]
    fn place_result(&mut self, ops: &Operands, slot: usize, defined: RegSet) -> PReg {
        let (vreg, mut future) = (ops.vregs[slot], ops.futures[slot]);
        let is_free = |reg: &PReg| !self.occupied.has(*reg);
        // With no better wish, an optional tie is kept, because that form is the shorter one.
        if let Some(reg) = ops.tied().and_then(|tied| ops.inst.slots[tied].as_preg()).filter(is_free)
            && self.wish(vreg, future.hint).filter(is_free).is_none()
        {
            future.hint = reg.into();
        }
        self.take_register(vreg, &future, defined | ops.shape.reserved)
    }

    /// `store_point` counts the records up to and including the defining one.
    #[inline]
    pub fn note_definition(&mut self, vreg: VReg, reg: PReg, store_point: usize) {
        self.scratch.web_reg[self.liveness.webs[vreg]].get_or_insert(reg);
        let value = &mut self.plan.values[vreg];
        value.unframed = !self.framed.blocks[self.block];
        (value.first_reg, value.block, value.store_point, value.start) =
            (Some(reg), self.block, store_point as u32, self.after);
    }

    #[inline]
    fn release_dead(&mut self, among: RegSet) {
        for reg in among.iter() {
            if self.future[reg.index()].is_dead() {
                self.release(reg);
            }
        }
    }

    fn allocate_transfer(
        &mut self,
        inst: &McInst,
        [uses, defs]: [&[(VReg, PReg)]; 2],
        futures: &mut impl Iterator<Item = Future>,
    ) {
        let (busy, mut inst) = (self.occupied, *inst);
        let callee = uses.last().filter(|pin| inst.op == pseudo::CALL && inst.slots[0] == pin.1.into());
        let callee = callee.map(|&(vreg, reg)| Move { to: reg.into(), from: self.source(vreg), vreg });
        for &(vreg, reg) in &uses[..uses.len() - usize::from(callee.is_some())] {
            self.sequencer.add(Move { to: reg.into(), from: self.source(vreg), vreg });
        }
        for (&(vreg, _), future) in uses.iter().zip(&mut *futures) {
            self.retire(vreg, future);
        }
        if inst.op == pseudo::CALL {
            self.shelter_survivors(self.code.sparing(&inst));
        }
        match callee {
            // An address that stays where it is can be called from there.
            Some(step) if self.location(step.vreg).map(Operand::from) == Some(step.from) => {
                inst.slots[0] = step.from
            }
            Some(step) => self.sequencer.add(step),
            None => {}
        }
        let spare = (self.registers.clobbered() | self.plan.saved) - (busy & self.occupied);
        self.sequencer.emit(self.code, spare, &mut self.plan.insts);
        self.plan.insts.push(inst);

        let mut defined = RegSet::EMPTY;
        for (&(vreg, reg), future) in defs.iter().zip(futures) {
            self.assign(reg, vreg, future, false);
            self.note_definition(vreg, reg, self.plan.insts.len());
            defined = defined.with(reg);
        }
        self.release_dead(defined);
        self.shelter_early(defined & self.occupied);
    }

    /// Moves values that must outlive a call into preserved registers, the neediest first, or evicts them.
    fn shelter_survivors(&mut self, sparing: Sparing) {
        let fits = |reg: &PReg| self.code.vregs[self.holder[reg.index()]].bytes <= sparing.bytes;
        let spared = (sparing.regs & self.occupied).iter().filter(fits).fold(RegSet::EMPTY, RegSet::with);
        let mut arrived = RegSet::EMPTY;
        while let Some(reg) = self.neediest(self.occupied - self.registers.preserved - spared) {
            let (vreg, reloads) = (self.holder[reg.index()], self.future[reg.index()].reloads);
            let preserved = self.regs_for(vreg) & self.registers.preserved;
            // The reload after this very call is certain enough, though the future may predate it.
            let free = (preserved & self.preserved_for(reloads)) - self.occupied;
            let weaker =
                |held: &PReg| self.future[held.index()].reloads * DISPLACEMENT_FACTOR + 1.0 < reloads;
            let shelter = self.best_of(free, vreg, &self.future[reg.index()]).or_else(|| {
                let by_need = |a: &PReg, b: &PReg| {
                    self.future[a.index()].reloads.total_cmp(&self.future[b.index()].reloads)
                };
                ((preserved & self.occupied) - arrived).iter().min_by(by_need).filter(weaker)
            });
            match shelter.filter(|_| !self.code.is_constant(vreg)) {
                Some(shelter) => {
                    if self.occupied.has(shelter) {
                        self.evict(shelter);
                    }
                    self.sequencer.add(Move { to: shelter.into(), from: reg.into(), vreg });
                    self.relocate(reg, shelter);
                    self.remember(vreg, shelter);
                    arrived = arrived.with(shelter);
                }
                None => self.evict(reg),
            }
        }
    }

    fn neediest(&self, among: RegSet) -> Option<PReg> {
        among.iter().max_by(|a, b| self.future[a.index()].reloads.total_cmp(&self.future[b.index()].reloads))
    }

    /// Values that will cross calls move to preserved registers as soon as there is a frame to save
    /// those in, so that all paths agree on where they are.
    fn shelter_early(&mut self, mut among: RegSet) {
        while let Some(reg) = self.neediest(among) {
            among = among.without(reg);
            let (vreg, future) = (self.holder[reg.index()], self.future[reg.index()]);
            let free = (self.regs_for(vreg) & self.preserved_for(future.reloads)) - self.occupied;
            if future.reloads >= 0.5
                && !self.code.is_constant(vreg)
                && let Some(shelter) = self.best_of(free, vreg, &future)
            {
                self.copy(shelter.into(), reg.into(), vreg);
                self.relocate(reg, shelter);
                if self.wish(vreg, Operand::NONE).is_none_or(|wish| !self.registers.preserved.has(wish)) {
                    self.remember(vreg, shelter);
                }
            }
        }
    }
}
