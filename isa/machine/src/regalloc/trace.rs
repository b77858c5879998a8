//! Follows values through an allocated function by symbolic execution.
//!
//! The state says which values each register and slot is sure to hold. It is carried through the
//! function to a fixed point, meeting by intersection, and each record is compared with the one that it
//! came from. Nothing here trusts the allocator's own analyses. So following every value proves that each
//! use reads the right one, and following a few tells a debugger where they are.

use std::collections::BTreeSet;

use windlass_ir::{Block, Error, ErrorKind, Result, Table};

use super::{Allocated, Registers};
use crate::code::Code;
use crate::{Isa, McInst, Operand, PReg, RegSet, Shape, VReg, pseudo};

/// The values that places are sure to hold, in order. Each place is its operand's bits.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Holdings(Vec<(VReg, i32)>);

impl Holdings {
    fn holds(&self, place: Operand, vreg: VReg) -> bool {
        self.0.binary_search(&(vreg, place.as_number())).is_ok()
    }

    fn places(&self, vreg: VReg) -> impl Iterator<Item = Operand> {
        let from = &self.0[self.0.partition_point(|held| held.0 < vreg)..];
        from.iter().take_while(move |held| held.0 == vreg).map(|held| Operand::number(held.1))
    }

    /// One of the places that hold a value. A slot comes before a register, as it holds it for longer.
    pub fn place_of(&self, vreg: VReg) -> Option<Operand> {
        self.places(vreg).last()
    }

    fn retain(&mut self, mut keep: impl FnMut(Operand, VReg) -> bool) {
        self.0.retain(|&(vreg, place)| keep(Operand::number(place), vreg));
    }

    fn add(&mut self, place: Operand, vreg: VReg) {
        if let Err(index) = self.0.binary_search(&(vreg, place.as_number())) {
            self.0.insert(index, (vreg, place.as_number()));
        }
    }

    fn clobber(&mut self, regs: RegSet) {
        if !regs.is_empty() {
            self.retain(|place, _| !place.as_preg().is_some_and(|reg| regs.has(reg)));
        }
    }

    /// Whatever holds an argument holds its parameter, and nothing else does.
    fn pass(&mut self, params: &[VReg], args: &[VReg]) {
        if params.is_empty() {
            return;
        }
        let passed = params
            .iter()
            .zip(args)
            .flat_map(|(&param, &arg)| self.places(arg).map(move |place| (param, place.as_number())));
        let (passed, params): (Vec<_>, BTreeSet<_>) = (passed.collect(), params.iter().collect());
        self.retain(|_, vreg| !params.contains(&vreg));
        self.0.extend(passed);
        self.0.sort();
    }
}

/// A place in a block, and what is held there.
pub(crate) struct Cursor {
    block: Block,
    /// The next allocated record, and the next of those that it came from.
    record: usize,
    original: usize,
    pub holdings: Holdings,
}

impl Cursor {
    pub fn is_before(&self, block: Block, record: u32) -> bool {
        self.block == block && self.record <= record as usize
    }
}

pub(crate) struct Tracer<'a> {
    code: &'a Code,
    allocated: &'a Allocated,
    registers: Registers,
    shape: fn(u16) -> &'static Shape,
    can_commute: fn(&McInst) -> bool,
    needs_tie: fn(&McInst) -> bool,
    /// The values that are followed, unless all are.
    wanted: Option<Table<VReg, bool>>,
}

/// Checks that `allocated` computes what `code` does.
pub(crate) fn check<I: Isa>(code: &Code, allocated: &Allocated, registers: Registers) -> Result<()> {
    Tracer::new::<I>(code, allocated, registers).solve().map(drop)
}

impl<'a> Tracer<'a> {
    pub fn new<I: Isa>(code: &'a Code, allocated: &'a Allocated, registers: Registers) -> Self {
        Self {
            code,
            allocated,
            registers,
            shape: I::shape,
            can_commute: I::can_commute,
            needs_tie: I::needs_tie,
            wanted: None,
        }
    }

    /// Follows only these values, and the arguments that they are parameters for.
    pub fn only(self, mut vregs: Vec<VReg>) -> Self {
        let (code, mut wanted, mut sources) = (self.code, Table::default(), windlass_ir::Groups::default());
        let passed = code
            .edges
            .iter()
            .flat_map(|edge| code.params(edge.target).iter().copied().zip(code.args(edge).iter().copied()));
        sources.rebuild(code.vregs.len(), passed);
        wanted.reset(code.vregs.len(), false);
        while let Some(vreg) = vregs.pop() {
            if !std::mem::replace(&mut wanted[vreg], true) {
                vregs.extend(&sources[vreg]);
            }
        }
        Self { wanted: Some(wanted), ..self }
    }

    fn follows(&self, vreg: VReg) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| wanted[vreg])
    }

    /// What is held at the start of each block that can be reached.
    pub fn solve(&self) -> Result<Table<Block, Option<Holdings>>> {
        let (code, allocated, mut states) = (self.code, self.allocated, Table::default());
        states.reset(allocated.blocks.len(), None);
        states[Block::ENTRY] = Some(Holdings::default());
        let mut pending = BTreeSet::from([(Block::ENTRY, Block::ENTRY)]);
        // States only shrink, so a use that fails on the way fails at the fixed point too.
        while let Some((_, block)) = pending.pop_first() {
            let end = self.run_block(block, states[block].clone().unwrap_or_default()).map_err(|cause| {
                Error::new(
                    ErrorKind::Internal,
                    format!("the register allocation is wrong in machine block {block}: {cause}"),
                )
            })?;
            for edge in allocated.edges(block) {
                let mut after = end.clone();
                if let Some(original) = edge.completes.map(|index| &code.edges[index as usize]) {
                    after.pass(code.params(original.target), code.args(original));
                }
                let known = &mut states[edge.target];
                known.iter().for_each(|known| after.retain(|place, vreg| known.holds(place, vreg)));
                if known.as_ref() != Some(&after) {
                    *known = Some(after);
                    pending.insert((allocated.blocks[edge.target].origin, edge.target));
                }
            }
        }
        Ok(states)
    }

    pub fn cursor(&self, block: Block, holdings: Holdings) -> Cursor {
        let (record, original) =
            (self.allocated.blocks[block].insts.start as usize, self.originals(block).start);
        Cursor { block, record, original, holdings }
    }

    /// Moves to just before a record of the same block, in a function that has been solved.
    pub fn advance(&self, cursor: &mut Cursor, record: u32) {
        while cursor.record < record as usize && self.step(cursor).is_ok() {}
    }

    pub fn advance_by_one(&self, cursor: &mut Cursor) {
        let end = self.allocated.blocks[cursor.block].insts.range().end;
        self.advance(cursor, end.min(cursor.record + 1) as u32);
    }

    /// What is held while the call that a cursor is at runs.
    pub fn during_call(&self, cursor: &Cursor) -> Holdings {
        let mut holdings = cursor.holdings.clone();
        holdings.clobber(self.registers.clobbered());
        holdings
    }

    fn originals(&self, block: Block) -> std::ops::Range<usize> {
        self.code.blocks.lookup(block).map_or(0..0, |info| info.insts.range())
    }

    fn run_block(&self, block: Block, holdings: Holdings) -> Result<Holdings, String> {
        let mut cursor = self.cursor(block, holdings);
        self.allocated.insts(block).iter().try_for_each(|_| self.step(&mut cursor))?;
        if cursor.original < self.originals(block).end {
            Err("a record is missing".to_owned())
        } else {
            Ok(cursor.holdings)
        }
    }

    fn step(&self, cursor: &mut Cursor) -> Result<(), String> {
        let (inst, state) = (&self.allocated.insts[cursor.record], &mut cursor.holdings);
        cursor.record += 1;
        match inst.op {
            pseudo::MOVE => return self.run_move(inst, state),
            pseudo::EPILOGUE => return Ok(()),
            _ => cursor.original += 1,
        }
        let original = self.code.insts[..self.originals(cursor.block).end].get(cursor.original - 1);
        let original =
            original.filter(|original| original.op == inst.op).ok_or("a record is out of place")?;
        let Some([uses, defs]) = self.code.transfer(inst) else {
            return self.run_record(original, inst, state);
        };
        let place = |reg: PReg| if original.slots[0] == reg.into() { inst.slots[0] } else { reg.into() };
        uses.iter().try_for_each(|&(vreg, reg)| self.expect(state, place(reg), vreg))?;
        let sparing = self.code.sparing(inst);
        let is_spared =
            |reg, vreg: VReg| sparing.regs.has(reg) && self.code.vregs[vreg].bytes <= sparing.bytes;
        state.retain(|place, vreg| {
            place.as_preg().is_none_or(|reg| !self.registers.clobbered().has(reg) || is_spared(reg, vreg))
        });
        defs.iter().for_each(|&(vreg, reg)| self.define(state, reg.into(), vreg));
        Ok(())
    }

    /// Copies of the value from an earlier iteration are no longer the value.
    fn define(&self, state: &mut Holdings, place: Operand, vreg: VReg) {
        state.retain(|other, held| other != place && held != vreg);
        if self.follows(vreg) {
            state.add(place, vreg);
        }
    }

    fn run_move(&self, inst: &McInst, state: &mut Holdings) -> Result<(), String> {
        let [to, from, ..] = inst.slots;
        self.check_writable(to)?;
        let mut values: smallvec::SmallVec<VReg, 4> = match from.as_vreg() {
            Some(constant) if self.code.is_constant(constant) => [constant].into(),
            Some(vreg) => return Err(format!("{vreg} is recomputed but has no recipe")),
            None => state.0.iter().filter(|held| held.1 == from.as_number()).map(|held| held.0).collect(),
        };
        // Only a vector can lose anything: narrower values are passed on whole or zero-extended.
        values.retain(|vreg| self.code.vregs[*vreg].bytes <= inst.mode.max(8) && self.follows(*vreg));
        state.retain(|place, _| place != to);
        values.into_iter().for_each(|vreg| state.add(to, vreg));
        Ok(())
    }

    fn run_record(&self, original: &McInst, inst: &McInst, state: &mut Holdings) -> Result<(), String> {
        let shape = (self.shape)(inst.op);
        let reads = |from: &McInst| {
            from.vregs(shape.uses).try_for_each(|(slot, vreg)| self.expect(state, inst.slots[slot], vreg))
        };
        let mut commuted = *original;
        commuted.slots.swap(1, 2);
        reads(original).or_else(|fault| {
            if shape.commutes && (self.can_commute)(original) { reads(&commuted) } else { Err(fault) }
        })?;

        for (slot, vreg) in original.vregs(shape.uses | shape.defs) {
            let reg = inst.slots[slot].as_preg();
            let misplaced = shape.fixed[slot].is_some_and(|fixed| reg != Some(fixed));
            if misplaced || reg.is_some_and(|reg| reg.class() != self.code.vregs[vreg].class) {
                return Err(format!("{vreg} is in the wrong register"));
            }
        }
        if let Some(tied) =
            shape.tied.filter(|_| (self.needs_tie)(inst) && original.slots[0].as_vreg().is_some())
            && inst.slots[0] != inst.slots[usize::from(tied)]
        {
            return Err(format!("a tie is broken in {inst:?}"));
        }
        state.clobber(shape.clobbers);
        for (slot, vreg) in original.vregs(shape.defs) {
            self.check_writable(inst.slots[slot])?;
            self.define(state, inst.slots[slot], vreg);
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

    fn expect(&self, state: &Holdings, place: Operand, vreg: VReg) -> Result<(), String> {
        let is_right = !self.follows(vreg) || state.holds(place, vreg);
        if is_right { Ok(()) } else { Err(format!("{:?} doesn't hold {vreg}", place.kind())) }
    }
}
