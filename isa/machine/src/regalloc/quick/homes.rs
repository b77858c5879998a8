//! Gives homes, by a linear scan. A value that loses its register to a more used one lives in a slot throughout.

use super::lives::Lives;
use crate::code::Code;
use crate::regalloc::Registers;
use crate::regalloc::slots::SlotPool;
use crate::{Operand, PReg, RegClass, RegSet, VReg};

/// So many registers of each class are nobody's home, which is enough for the operands of any record.
const SCRATCH_REGISTERS: usize = 5;

#[derive(Clone, Copy, Default)]
struct Tenant {
    vreg: VReg,
    end: u32,
    weight: f32,
}

/// The registers that are never a home.
pub(super) fn scratch(registers: Registers) -> RegSet {
    let first = |class: RegClass| (registers.clobbered() & class.regs()).iter().take(SCRATCH_REGISTERS);
    RegClass::ALL.into_iter().flat_map(first).fold(RegSet::EMPTY, RegSet::with)
}

pub(super) fn assign(code: &Code, registers: Registers, lives: &mut Lives, slots: &mut SlotPool) {
    if lives.homed.is_empty() {
        return;
    }
    give_registers(code, registers, lives);
    for &vreg in lives.homed.iter().rev() {
        let life = &mut lives.values[vreg];
        if life.home == Operand::NONE {
            life.home = slots.take(code.vregs[vreg].bytes.into(), life.start, life.end);
        }
    }
    slots.retire_all();
}

fn give_registers(code: &Code, registers: Registers, lives: &mut Lives) {
    let eligible = registers.allocatable - scratch(registers) - lives.named;
    let (mut tenants, mut taken, mut used) = ([Tenant::default(); PReg::COUNT], RegSet::EMPTY, RegSet::EMPTY);
    let mut next_call = 0;
    for &vreg in lives.homed.iter().rev() {
        let life = lives.values[vreg];
        while lives.calls[next_call] <= life.start {
            next_call += 1;
        }
        let lasting = if lives.calls[next_call] < life.end { registers.preserved } else { RegSet::ALL };
        let allowed = eligible & lasting & registers.fitting(code.vregs[vreg]);
        let mut weakest = (life.weight, None);
        for reg in (allowed & taken).iter() {
            let tenant = tenants[reg.index()];
            taken.set(reg, tenant.end > life.start);
            weakest = if tenant.weight < weakest.0 { (tenant.weight, Some(reg)) } else { weakest };
        }
        let free = allowed - taken;
        let best = free.preferring(used | registers.clobbered()).preferring(lives.wish(&life));
        let Some(reg) = best.preferring(registers.clobbered()).first().or(weakest.1) else { continue };
        if taken.has(reg) {
            lives.values[tenants[reg.index()].vreg].home = Operand::NONE;
        }
        tenants[reg.index()] = Tenant { vreg, end: life.end, weight: life.weight };
        (taken, used) = (taken.with(reg), used.with(reg));
        lives.values[vreg].home = reg.into();
    }
}
