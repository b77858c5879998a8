//! The forward walk, which rewrites each record and adds the moves that it needs.

use std::marker::PhantomData;

use windlass_ir::Block;

use super::homes;
use super::lives::{Life, Lives};
use crate::code::{Code, Exit};
use crate::regalloc::moves::{Move, Sequencer};
use crate::regalloc::slots::SlotPool;
use crate::regalloc::{Allocated, Registers, position};
use crate::{Isa, McInst, Operand, PReg, RegSet, Shape, VReg, pseudo};

struct Walk<'a, I> {
    code: &'a Code,
    registers: Registers,
    scratch: RegSet,
    lives: &'a mut Lives,
    slots: &'a mut SlotPool,
    sequencer: &'a mut Sequencer,
    out: &'a mut Allocated,

    /// The value in each occupied register, and where its life ends.
    holder: [VReg; PReg::COUNT],
    ends: [u32; PReg::COUNT],
    occupied: RegSet,
    /// Of the occupied registers, those that are their values' homes, and those that only hold a copy.
    pinned: RegSet,
    cached: RegSet,
    written: RegSet,
    now: u32,
    /// The index of the first call after the record in hand.
    next_call: usize,
    isa: PhantomData<I>,
}

/// The record in hand, with its values replaced as far as they are settled.
struct Operands {
    inst: McInst,
    /// The registers that it reads or names, and those of them whose values end here.
    locked: RegSet,
    dying: RegSet,
}

pub(super) fn run<I: Isa>(
    code: &Code,
    registers: Registers,
    lives: &mut Lives,
    (slots, sequencer): (&mut SlotPool, &mut Sequencer),
    out: &mut Allocated,
) {
    out.begin(code);
    let mut walk = Walk::<I> {
        code,
        registers,
        scratch: homes::scratch(registers),
        lives,
        slots,
        sequencer,
        out,
        holder: [VReg::NONE; PReg::COUNT],
        ends: [0; PReg::COUNT],
        occupied: RegSet::EMPTY,
        pinned: RegSet::EMPTY,
        cached: RegSet::EMPTY,
        written: RegSet::EMPTY,
        now: 0,
        next_call: 0,
        isa: PhantomData,
    };
    code.blocks.keys().for_each(|block| walk.walk_block(block));
    walk.out.saved = walk.written & registers.preserved;
}

/// Blocks and edges.
impl<I: Isa> Walk<'_, I> {
    fn walk_block(&mut self, block: Block) {
        let (code, start) = (self.code, self.out.insts.len());
        let info = &code.blocks[block];
        self.now = position(block, info.insts.start as usize);
        self.enter(block);
        for inst in &code.insts[info.insts.range()] {
            match code.transfer(inst) {
                Some(pins) => self.allocate_transfer(inst, pins),
                None => self.allocate_record(inst),
            }
            self.now += 1;
        }
        if info.exit == Exit::Jump {
            self.pass_arguments(info.edges.start as usize);
            return self.out.end_block(code, block, start);
        }
        self.out.end_block(code, block, start);
        for edge in info.edges.range().filter(|&edge| code.edges[edge].args.len != 0) {
            let start = self.out.insts.len();
            self.pass_arguments(edge);
            self.out.split_edge(code, edge, start);
        }
    }

    #[inline]
    fn enter(&mut self, block: Block) {
        let kept = if self.lives.starts_region(block) { self.pinned } else { RegSet::ALL };
        self.occupied = self.occupied & kept;
        for reg in self.occupied.iter() {
            self.occupied.set(reg, self.ends[reg.index()] >= self.now);
        }
        for &param in self.code.params(block) {
            if let Some(home) = self.lives.values[param].home.as_preg() {
                self.assign(home, param);
            }
        }
    }

    #[inline]
    fn pass_arguments(&mut self, edge: usize) {
        let edge = &self.code.edges[edge];
        for (&vreg, &param) in self.code.args(edge).iter().zip(self.code.params(edge.target)) {
            let to = self.lives.values[param].home;
            if to != Operand::NONE {
                self.sequencer.add(Move { to, from: self.source(vreg), vreg });
            }
        }
        self.sequencer.emit(self.code, self.scratch, &mut self.out.insts);
    }
}

/// The state of the registers.
impl<I: Isa> Walk<'_, I> {
    #[inline]
    fn location(&self, vreg: VReg) -> Option<PReg> {
        let reg = self.lives.values[vreg].reg;
        (self.occupied.has(reg) & (self.holder[reg.index()] == vreg)).then_some(reg)
    }

    #[inline]
    fn source(&self, vreg: VReg) -> Operand {
        self.location(vreg).map_or(self.lives.values[vreg].home, Operand::from)
    }

    /// If the value has a home elsewhere, that must be up to date.
    #[inline]
    fn assign(&mut self, reg: PReg, vreg: VReg) {
        let life = &mut self.lives.values[vreg];
        life.reg = reg;
        (self.holder[reg.index()], self.ends[reg.index()]) = (vreg, life.end);
        let is_home = life.home == reg.into();
        self.occupied.set(reg, life.end != 0);
        self.pinned.set(reg, is_home);
        self.cached.set(reg, !is_home & (life.home != Operand::NONE));
        self.written = self.written.with(reg);
    }

    #[inline]
    fn copy(&mut self, to: Operand, from: Operand, vreg: VReg) {
        self.out.insts.push(McInst::copy(to, from, self.code.vregs[vreg].bytes));
    }

    /// Empties registers, none of which is pinned. The bits stay there until they are overwritten.
    #[inline]
    fn vacate(&mut self, regs: RegSet) {
        ((regs & self.occupied) - self.cached).iter().for_each(|reg| self.spill(reg));
        self.occupied -= regs;
    }

    fn spill(&mut self, reg: PReg) {
        let vreg = self.holder[reg.index()];
        // The record in hand may yet read a slot whose value ends there.
        let slot = self.slots.take(self.code.vregs[vreg].bytes.into(), self.now - 1, self.ends[reg.index()]);
        self.lives.values[vreg].home = slot;
        self.copy(slot, reg.into(), vreg);
    }

    /// A register outside `avoid` that `vreg` can be put in, from `wish` if possible.
    #[inline]
    fn take(&mut self, vreg: VReg, wish: RegSet, avoid: RegSet) -> PReg {
        let allowed = self.registers.fitting(self.code.vregs[vreg]) - avoid;
        let to_be_had = allowed - (self.occupied - self.cached);
        let cheap = to_be_had.preferring(wish).preferring(self.registers.clobbered() | self.written);
        let best = cheap.preferring(RegSet::ALL - self.occupied).preferring(self.registers.clobbered());
        best.first().unwrap_or_else(|| self.evict_farthest(allowed))
    }

    #[cold]
    fn evict_farthest(&mut self, among: RegSet) -> PReg {
        let victim = (among - self.pinned).iter().max_by_key(|reg| self.ends[reg.index()]);
        let victim = victim.expect("a record never needs all the scratch registers");
        self.vacate(RegSet::only(victim));
        victim
    }

    /// The registers that a new value would like.
    #[inline]
    fn wish(&self, life: &Life) -> RegSet {
        let crosses_call = self.lives.calls[self.next_call] < life.end && life.home == Operand::NONE;
        if crosses_call { self.registers.preserved } else { self.lives.wish(life) }
    }

    /// Takes a new value from the register that it was made in to its home, if it has one.
    #[inline]
    fn define(&mut self, vreg: VReg, mut reg: PReg) {
        let home = self.lives.values[vreg].home;
        if home != Operand::NONE && home != reg.into() {
            let from = reg;
            if let Some(home) = home.as_preg() {
                self.vacate(RegSet::only(home));
                self.occupied = self.occupied.without(std::mem::replace(&mut reg, home));
            }
            self.copy(home, from.into(), vreg);
        }
        self.assign(reg, vreg);
    }
}

/// Records.
impl<I: Isa> Walk<'_, I> {
    #[inline]
    fn allocate_record(&mut self, inst: &McInst) {
        let shape = I::shape(inst.op);
        let mut ops = Operands { inst: *inst, locked: shape.reserved, dying: RegSet::EMPTY };
        if !shape.reserved.is_empty() {
            self.place_fixed_uses(&mut ops, shape);
        }
        let missing = self.place_uses(&mut ops, shape);
        if missing != 0 {
            self.reload_uses(&mut ops, shape, missing);
        }
        let Some(result) = inst.slots[0].as_vreg().filter(|_| shape.defs != 0) else {
            self.occupied -= ops.dying;
            return self.out.insts.push(ops.inst);
        };
        let life = self.lives.values[result];
        let tied = shape.tied.map(usize::from).filter(|_| I::needs_tie(&ops.inst));
        let reg = match tied.and_then(|slot| Some((slot, inst.slots[slot].as_vreg()?))) {
            Some(used) => self.place_tied(&mut ops, used, (result, &life)),
            None => {
                self.occupied -= ops.dying;
                match shape.fixed[0].or(life.home.as_preg()) {
                    Some(reg) => {
                        self.vacate(RegSet::only(reg));
                        reg
                    }
                    None => self.take(result, self.wish(&life), shape.reserved),
                }
            }
        };
        ops.inst.slots[0] = reg.into();
        self.out.insts.push(ops.inst);
        self.define(result, reg);
    }

    /// Settles the uses that are in registers, and gives the slots of the others. It has no branch,
    /// since which slots hold values is too hard to predict.
    #[inline]
    fn place_uses(&self, ops: &mut Operands, shape: &Shape) -> u8 {
        let (spare, mut missing) = (VReg::from_u32(self.code.vregs.len() as u32), 0);
        for slot in McInst::SOURCES {
            let vreg = ops.inst.vreg_or(shape.uses, slot, spare);
            let Life { reg, end, .. } = self.lives.values[vreg];
            let present = self.occupied.has(reg) & (self.holder[reg.index()] == vreg);
            ops.inst.slots[slot] = std::hint::select_unpredictable(present, reg.into(), ops.inst.slots[slot]);
            ops.locked |= RegSet::only_if(reg, present);
            ops.dying |= RegSet::only_if(reg, present & (end <= self.now));
            missing |= u8::from(!present & (vreg != spare)) << slot;
        }
        missing
    }

    #[inline]
    fn lock(&self, ops: &mut Operands, reg: PReg) {
        ops.locked = ops.locked.with(reg);
        ops.dying |= RegSet::only_if(reg, self.ends[reg.index()] <= self.now);
    }

    /// Clears the registers that the record names, and copies its fixed uses into theirs.
    #[cold]
    fn place_fixed_uses(&mut self, ops: &mut Operands, shape: &Shape) {
        let uses = ops.inst;
        let fixed =
            || uses.vregs(shape.uses).filter_map(|(slot, vreg)| Some((slot, vreg, shape.fixed[slot]?)));
        let mut in_place = RegSet::EMPTY;
        for (_, vreg, reg) in fixed() {
            let stays = self.location(vreg) == Some(reg) && self.ends[reg.index()] <= self.now;
            in_place |= RegSet::only_if(reg, stays);
        }
        self.written |= shape.reserved;
        self.vacate(shape.reserved - in_place);
        for (slot, vreg, reg) in fixed() {
            if !in_place.has(reg) {
                self.copy(reg.into(), self.source(vreg), vreg);
            }
            self.location(vreg).into_iter().for_each(|held| self.lock(ops, held));
            ops.inst.slots[slot] = reg.into();
        }
    }

    /// A use that the result overwrites is left for [`place_tied`](Self::place_tied) to load.
    #[inline]
    fn reload_uses(&mut self, ops: &mut Operands, shape: &Shape, missing: u8) {
        for (slot, vreg) in ops.inst.vregs(missing) {
            let home = self.lives.values[vreg].home;
            if shape.tied == Some(slot as u8)
                && I::needs_tie(&ops.inst)
                && ops.inst.slots[0].as_vreg().is_some()
            {
                continue;
            }
            let reg = match (self.location(vreg), I::fold_reload(&ops.inst, slot, home)) {
                (Some(reg), _) => reg,
                (None, Some(folded)) if home.as_vreg().is_none() => {
                    ops.inst = folded;
                    continue;
                }
                (None, _) => {
                    let reg = self.take(vreg, RegSet::EMPTY, ops.locked);
                    self.copy(reg.into(), home, vreg);
                    self.assign(reg, vreg);
                    reg
                }
            };
            ops.inst.slots[slot] = reg.into();
            self.lock(ops, reg);
        }
    }

    /// Gets the use that the record overwrites into the register for its result.
    #[inline]
    fn place_tied(
        &mut self,
        ops: &mut Operands,
        (slot, used): (usize, VReg),
        (result, life): (VReg, &Life),
    ) -> PReg {
        let from = self.source(used);
        let spare = from.as_preg().filter(|&reg| (ops.dying | self.cached).has(reg));
        let reg = match (life.home.as_preg().filter(|&home| !ops.locked.has(home)), spare) {
            (Some(home), _) => {
                self.vacate(RegSet::only(home));
                home
            }
            (None, Some(spare)) => spare,
            (None, None) => self.take(result, self.wish(life), ops.locked),
        };
        if from != reg.into() {
            self.copy(reg.into(), from, used);
        }
        self.occupied -= ops.dying;
        ops.inst.slots[slot] = reg.into();
        reg
    }

    fn allocate_transfer(&mut self, inst: &McInst, [uses, defs]: [&[(VReg, PReg)]; 2]) {
        let mut dying = RegSet::EMPTY;
        for &(vreg, reg) in uses {
            let from = self.source(vreg);
            self.sequencer.add(Move { to: reg.into(), from, vreg });
            if let Some(held) = from.as_preg() {
                dying |= RegSet::only_if(held, self.ends[held.index()] <= self.now);
            }
        }
        self.occupied -= dying;
        if inst.op == pseudo::CALL {
            self.vacate(self.registers.clobbered());
            self.next_call += 1;
        }
        self.sequencer.emit(self.code, self.registers.clobbered(), &mut self.out.insts);
        self.out.insts.push(*inst);
        match *defs {
            [] => {}
            [(vreg, reg)] => self.define(vreg, reg),
            _ => self.define_together(defs),
        }
    }

    /// One value's home may be where another arrives.
    fn define_together(&mut self, defs: &[(VReg, PReg)]) {
        let mut homes = RegSet::EMPTY;
        for &(vreg, reg) in defs {
            match self.lives.values[vreg].home.as_preg() {
                Some(home) => {
                    self.sequencer.add(Move { to: home.into(), from: reg.into(), vreg });
                    homes = homes.with(home);
                }
                None => self.define(vreg, reg),
            }
        }
        self.vacate(homes);
        self.sequencer.emit(self.code, self.registers.clobbered() - self.occupied, &mut self.out.insts);
        for &(vreg, _) in defs {
            self.lives.values[vreg].home.as_preg().into_iter().for_each(|home| self.assign(home, vreg));
        }
    }
}
