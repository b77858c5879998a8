//! The allocator's checker: a proof, by symbolic execution, that every use reads the right value.
//!
//! The state says which values each register and slot is sure to hold. It is carried through the
//! allocated function to a fixed point, meeting by intersection, and each record is compared with
//! the one that it came from. Nothing here trusts the allocator's own analyses.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use windlass_ir::{Block, EntityRef, Error, ErrorKind, Result};

use super::{Allocated, Registers};
use crate::code::Code;
use crate::{Isa, McInst, Operand, RegSet, VReg, pseudo};

#[derive(Clone, Default, PartialEq)]
struct State(FxHashMap<Operand, SmallVec<VReg, 2>>);

impl State {
    fn holds(&self, place: Operand, vreg: VReg) -> bool {
        self.0.get(&place).is_some_and(|values| values.contains(&vreg))
    }

    fn retain(&mut self, mut keep: impl FnMut(Operand, VReg) -> bool) {
        self.0.retain(|&place, values| {
            values.retain(|vreg| keep(place, *vreg));
            !values.is_empty()
        });
    }

    fn clobber(&mut self, regs: RegSet) {
        regs.iter().for_each(|reg| drop(self.0.remove(&reg.into())));
    }

    /// Copies of the value from an earlier iteration are no longer the value.
    fn define(&mut self, place: Operand, vreg: VReg) {
        self.retain(|_, held| held != vreg);
        self.0.insert(place, SmallVec::from([vreg]));
    }

    /// Whatever holds an argument holds its parameter, and nothing else does.
    fn pass(&mut self, params: &[VReg], args: &[VReg]) {
        for values in self.0.values_mut() {
            let passed = params.iter().zip(args).filter(|(_, arg)| values.contains(arg));
            let passed: SmallVec<VReg, 2> = passed.map(|(&param, _)| param).collect();
            values.retain(|vreg| !params.contains(vreg));
            values.extend(passed);
        }
    }
}

struct Checker<'a> {
    code: &'a Code,
    allocated: &'a Allocated,
    registers: Registers,
}

/// Checks that `allocated` computes what `code` does.
pub(crate) fn check<I: Isa>(code: &Code, allocated: &Allocated, registers: Registers) -> Result<()> {
    let checker = Checker { code, allocated, registers };
    let mut states: Vec<Option<State>> = vec![None; allocated.blocks.len()];
    states[0] = Some(State::default());
    let mut pending = std::collections::BTreeSet::from([(Block::ENTRY, Block::ENTRY)]);
    // States only shrink, so a use that fails on the way fails at the fixed point too.
    while let Some((_, block)) = pending.pop_first() {
        let mut state = states[block.index()].clone().unwrap_or_default();
        checker.run_block::<I>(block, &mut state).map_err(|cause| {
            Error::new(
                ErrorKind::Internal,
                format!("the register allocation is wrong in machine block {block}: {cause}"),
            )
        })?;
        for edge in allocated.edges(block) {
            let mut after = state.clone();
            if let Some(original) = edge.completes.map(|index| &code.edges[index as usize]) {
                after.pass(code.params(original.target), code.args(original));
            }
            let known = &mut states[edge.target.index()];
            if let Some(known) = known {
                let before = std::mem::replace(&mut after, known.clone());
                after.retain(|place, vreg| before.holds(place, vreg));
            }
            if known.as_ref() != Some(&after) {
                *known = Some(after);
                pending.insert((allocated.blocks[edge.target].origin, edge.target));
            }
        }
    }
    Ok(())
}

impl Checker<'_> {
    fn run_block<I: Isa>(&self, block: Block, state: &mut State) -> Result<(), String> {
        let originals = self.code.blocks.lookup(block).map_or(0..0, |info| info.insts.range());
        let mut originals = self.code.insts[originals].iter();
        for inst in self.allocated.insts(block) {
            if inst.op == pseudo::MOVE {
                self.run_move(inst, state)?;
                continue;
            }
            let original = originals
                .next()
                .filter(|original| original.op == inst.op)
                .ok_or("a record is out of place")?;
            match self.code.transfer(inst) {
                Some([uses, defs]) => {
                    uses.iter().try_for_each(|&(vreg, reg)| expect(state, reg.into(), vreg))?;
                    state.clobber(self.registers.clobbered());
                    defs.iter().for_each(|&(vreg, reg)| state.define(reg.into(), vreg));
                }
                None => self.run_record::<I>(original, inst, state)?,
            }
        }
        if originals.next().is_some() { Err("a record is missing".to_owned()) } else { Ok(()) }
    }

    fn run_move(&self, inst: &McInst, state: &mut State) -> Result<(), String> {
        let [to, from, ..] = inst.slots;
        self.check_writable(to)?;
        let mut values = match from.as_vreg() {
            Some(constant) if self.code.is_constant(constant) => SmallVec::from([constant]),
            Some(vreg) => return Err(format!("{vreg} is recomputed but has no recipe")),
            None => state.0.get(&from).cloned().unwrap_or_default(),
        };
        // Only a vector can lose anything: narrower values are passed on whole or zero-extended.
        values.retain(|vreg| self.code.vregs[*vreg].bytes <= inst.mode.max(8));
        state.0.insert(to, values);
        Ok(())
    }

    fn run_record<I: Isa>(&self, original: &McInst, inst: &McInst, state: &mut State) -> Result<(), String> {
        let shape = I::shape(inst.op);
        let reads = |from: &McInst| {
            from.vregs(shape.uses).try_for_each(|(slot, vreg)| expect(state, inst.slots[slot], vreg))
        };
        let mut commuted = *original;
        commuted.slots.swap(1, 2);
        reads(original).or_else(|fault| {
            if shape.commutes && I::can_commute(original) { reads(&commuted) } else { Err(fault) }
        })?;

        for (slot, vreg) in original.vregs(shape.uses | shape.defs) {
            let reg = inst.slots[slot].as_preg();
            let misplaced = shape.fixed[slot].is_some_and(|fixed| reg != Some(fixed));
            if misplaced || reg.is_some_and(|reg| reg.class() != self.code.vregs[vreg].class) {
                return Err(format!("{vreg} is in the wrong register"));
            }
        }
        if let Some(tied) = shape.tied.filter(|_| I::needs_tie(inst) && original.slots[0].as_vreg().is_some())
            && inst.slots[0] != inst.slots[usize::from(tied)]
        {
            return Err(format!("a tie is broken in {inst:?}"));
        }
        state.clobber(shape.clobbers);
        for (slot, vreg) in original.vregs(shape.defs) {
            self.check_writable(inst.slots[slot])?;
            state.define(inst.slots[slot], vreg);
        }
        Ok(())
    }

    fn check_writable(&self, place: Operand) -> Result<(), String> {
        match place.as_preg() {
            Some(reg) if !(self.registers.clobbered() | self.allocated.saved).has(reg) => {
                Err(format!("{reg:?} is overwritten but isn't saved"))
            }
            _ => Ok(()),
        }
    }
}

fn expect(state: &State, place: Operand, vreg: VReg) -> Result<(), String> {
    if state.holds(place, vreg) { Ok(()) } else { Err(format!("{:?} doesn't hold {vreg}", place.kind())) }
}
