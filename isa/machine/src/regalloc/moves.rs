//! Puts parallel moves in an order in which none overwrites what another has yet to read.
//!
//! A move goes once nothing reads its destination. When none can, only cycles are left, and one is
//! broken by parking a value in a spare register or on the stack. No register is set aside for this:
//! a move from memory to memory with none to spare borrows one and puts it back.

use rustc_hash::FxHashMap;

use super::slots::SLOT_UNIT;
use crate::code::Code;
use crate::{Area, McInst, Operand, PReg, RegClass, RegSet, VReg};

#[derive(Clone, Copy, Debug)]
pub(super) struct Move {
    pub to: Operand,
    /// A register, a spill slot, or a constant.
    pub from: Operand,
    /// The value that moves.
    pub vreg: VReg,
}

/// A register or a slot that the moves touch.
#[derive(Clone, Copy, Default)]
struct Place {
    readers: u32,
    writer: Option<u32>,
}

pub(super) struct Sequencer {
    /// The size that each of the two spare areas must have.
    pub spare_bytes: u32,
    moves: Vec<Move>,
    regs: [Place; PReg::COUNT],
    /// Only slots that are written are here.
    slots: FxHashMap<Operand, Place>,
    ready: Vec<u32>,
    /// The registers that hold nothing that is still wanted.
    spare: RegSet,
    usable: RegSet,
    so_far: Summary,
}

/// What the moves that have been added do.
#[derive(Clone, Copy, Default)]
struct Summary {
    written: RegSet,
    /// The registers that are moved to themselves.
    kept: RegSet,
    writes_slot: bool,
    /// Whether they can't simply be made in the order in which they came.
    tangled: bool,
}

impl Default for Sequencer {
    fn default() -> Self {
        let (moves, slots, ready, spare, usable, so_far) = Default::default();
        Self {
            spare_bytes: 0,
            moves,
            regs: [Place::default(); PReg::COUNT],
            slots,
            ready,
            spare,
            usable,
            so_far,
        }
    }
}

impl Sequencer {
    #[inline]
    pub fn add(&mut self, new: Move) {
        let [to, from] = [new.to, new.from].map(|place| place.as_preg().map_or(RegSet::EMPTY, RegSet::only));
        let so_far = &mut self.so_far;
        if new.to == new.from {
            so_far.kept |= to;
            return;
        }
        so_far.writes_slot |= to.is_empty();
        so_far.tangled |= !(so_far.written & from).is_empty() | (from.is_empty() & so_far.writes_slot);
        so_far.written |= to;
        self.moves.push(new);
    }

    /// Emits the moves added so far. They may overwrite the registers in `usable` that none of them needs.
    #[inline]
    pub fn emit(&mut self, code: &Code, usable: RegSet, out: &mut Vec<McInst>) {
        let Summary { kept, tangled, .. } = std::mem::take(&mut self.so_far);
        if tangled {
            self.usable = usable - kept;
            self.untangle(code, out);
        } else {
            out.extend(
                self.moves.iter().map(|step| McInst::copy(step.to, step.from, code.vregs[step.vreg].bytes)),
            );
        }
        self.moves.clear();
    }

    fn untangle(&mut self, code: &Code, out: &mut Vec<McInst>) {
        self.link();
        let mut next_unfinished = 0;
        loop {
            while let Some(index) = self.ready.pop() {
                self.perform(code, index as usize, out);
            }
            let Some(skip) = self.moves[next_unfinished..].iter().position(|step| step.to != Operand::NONE)
            else {
                break;
            };
            next_unfinished += skip;
            self.break_cycle(code, next_unfinished, out);
        }
        // Clearing costs the table's capacity, which one large set of moves mustn't charge to all later ones.
        self.slots.clear();
        self.slots.shrink_to(16);
    }

    fn link(&mut self) {
        self.spare = self.usable;
        for (index, step) in (0..).zip(&self.moves) {
            match step.to.as_preg() {
                Some(reg) => self.regs[reg.index()].writer = Some(index),
                None => self.slots.entry(step.to).or_default().writer = Some(index),
            }
        }
        for index in 0..self.moves.len() {
            let from = self.moves[index].from;
            if let Some(place) = self.place(from) {
                place.readers += 1;
            }
            if let Some(reg) = from.as_preg() {
                self.spare = self.spare.without(reg);
            }
        }
        // Stores are popped first, while the registers that will be loaded can still help them.
        for stores in [false, true] {
            for index in (0..self.moves.len()).rev() {
                let to = self.moves[index].to;
                if to.as_preg().is_none() == stores && self.place(to).is_some_and(|place| place.readers == 0)
                {
                    self.ready.push(index as u32);
                }
            }
        }
    }

    fn place(&mut self, operand: Operand) -> Option<&mut Place> {
        match operand.as_preg() {
            Some(reg) => Some(&mut self.regs[reg.index()]),
            None => self.slots.get_mut(&operand),
        }
    }

    fn perform(&mut self, code: &Code, index: usize, out: &mut Vec<McInst>) {
        let step = self.moves[index];
        self.moves[index].to = Operand::NONE;
        self.copy(code, step, out);
        if let Some(reg) = step.to.as_preg() {
            self.regs[reg.index()].writer = None;
            (self.spare, self.usable) = (self.spare.without(reg), self.usable.without(reg));
        }
        self.finish_reading(step.from);
    }

    fn finish_reading(&mut self, from: Operand) {
        let Some(place) = self.place(from) else { return };
        place.readers -= 1;
        if place.readers == 0 {
            let writer = place.writer.take();
            self.ready.extend(writer);
            self.spare |= from.as_preg().map_or(RegSet::EMPTY, |reg| self.usable & RegSet::only(reg));
        }
    }

    fn break_cycle(&mut self, code: &Code, index: usize, out: &mut Vec<McInst>) {
        let step = self.moves[index];
        let parking = match (self.spare & code.vregs[step.vreg].class.regs()).first() {
            Some(reg) => {
                self.spare = self.spare.without(reg);
                self.regs[reg.index()].readers = 1;
                reg.into()
            }
            None => self.spare_area(Area::Parked, code.vregs[step.vreg].bytes),
        };
        self.copy(code, Move { to: parking, ..step }, out);
        self.moves[index].from = parking;
        self.finish_reading(step.from);
    }

    fn copy(&mut self, code: &Code, Move { to, from, vreg }: Move, out: &mut Vec<McInst>) {
        let info = code.vregs[vreg];
        if to.as_preg().is_some() || from.as_preg().is_some() {
            return out.push(McInst::copy(to, from, info.bytes));
        }
        let own_class = (self.spare & info.class.regs()).first();
        let any_class = (self.spare & RegClass::Float.regs()).first().filter(|_| info.recipe.is_none());
        let through = |reg: PReg| [McInst::copy(reg, from, info.bytes), McInst::copy(to, reg, info.bytes)];
        if let Some(reg) = own_class.or(any_class) {
            return out.extend(through(reg));
        }
        let (reg, bytes) = match info.class {
            RegClass::Int => (PReg::int(0), SLOT_UNIT as u8),
            RegClass::Float => (PReg::float(0), code.widest_register),
        };
        let area = self.spare_area(Area::Borrowed, bytes);
        out.push(McInst::copy(area, reg, bytes));
        out.extend(through(reg));
        out.push(McInst::copy(reg, area, bytes));
    }

    fn spare_area(&mut self, area: Area, bytes: u8) -> Operand {
        self.spare_bytes = self.spare_bytes.max(bytes.into()).max(SLOT_UNIT);
        area.into()
    }
}
