//! Puts the allocated function together from the walk's records, the chosen stores and the edges' moves.
//!
//! The moves of an edge go at the end of its source if that has no other way out, and otherwise in
//! a block of their own. One or two that only fill free registers go before the branch, which spares a jump.

use windlass_ir::Block;

use super::edges::{EdgeMoves, Excuse};
use super::moves::{Move, Sequencer};
use super::spills::Spills;
use super::state::{Plan, slot_of};
use super::stores::Storing;
use super::{Allocated, Registers};
use crate::code::{Code, Exit};
use crate::{Isa, McInst, OperandKind, RegSet, Shape, VReg, pseudo};

/// The share of its source's runs that an edge must have for each move that goes before the branch.
const EARLY_SHARE: f32 = 0.3;

struct Assembler<'a> {
    code: &'a Code,
    registers: Registers,
    plan: &'a Plan,
    edge_moves: &'a EdgeMoves,
    spills: &'a Spills,
    sequencer: &'a mut Sequencer,
    out: &'a mut Allocated,
    /// The stores after definitions that are still to come.
    stores: &'a [VReg],
}

pub(super) fn run<I: Isa>(
    code: &Code,
    registers: Registers,
    (plan, edge_moves, spills): (&Plan, &EdgeMoves, &Spills),
    sequencer: &mut Sequencer,
    out: &mut Allocated,
) {
    out.begin(code);
    let stores = &spills.stored_at_definition[..];
    let mut assembler = Assembler { code, registers, plan, edge_moves, spills, sequencer, out, stores };
    code.blocks.keys().for_each(|block| assembler.add_block::<I>(block));
    (out.saved, out.spill_bytes, out.spare_bytes) = (plan.saved, spills.pool.bytes, sequencer.spare_bytes);
}

impl Assembler<'_> {
    fn add_block<I: Isa>(&mut self, block: Block) {
        let (info, start) = (self.code.blocks[block], self.out.insts.len());
        let insts = self.plan.blocks[block].insts.range();
        if self.spills.pool.bytes == 0 {
            self.out.insts.extend_from_slice(&self.plan.insts[insts]);
        } else {
            for index in insts.clone() {
                self.add_stores(block, index);
                self.add_record::<I>(self.plan.insts[index]);
            }
            self.add_stores(block, insts.end);
        }
        if info.exit == Exit::Jump {
            self.add_edge_moves(info.edges.start as usize);
        }
        let mut edges = info.edges.range().filter(|_| info.exit == Exit::Branch);
        let early = edges.find_map(|edge| Some((edge, self.early_point::<I>(edge, start)?)));
        if let Some((edge, point)) = early {
            let passed = self.out.insts.len() - point;
            self.add_edge_moves(edge);
            self.out.insts[point..].rotate_left(passed);
        }
        self.out.end_block(self.code, block, start);
        let is_waiting = |&edge: &usize| info.exit != Exit::Jump && early.is_none_or(|early| early.0 != edge);
        for edge in info.edges.range().filter(is_waiting) {
            let start = self.out.insts.len();
            self.add_edge_moves(edge);
            self.out.split_edge(self.code, edge, start);
        }
    }

    /// Where an edge's moves had better go among the records of its source, which are those from `start` on.
    fn early_point<I: Isa>(&self, edge: usize, start: usize) -> Option<usize> {
        let (moves, info) =
            (&self.edge_moves.moves[self.edge_moves.spans[edge].range()], &self.code.edges[edge]);
        let is_worthwhile = (1..=2).contains(&moves.len())
            && info.frequency >= EARLY_SHARE * moves.len() as f32 * self.code.blocks[info.source].frequency
            && self.code.preds[info.target].len() > 1;
        let records = is_worthwhile.then(|| &self.out.insts[start..])?;
        // A comparison stays next to its branch.
        let is_start = |inst: &McInst| {
            I::shape(inst.op).writes_flags || !I::shape(records[records.len() - 1].op).reads_flags
        };
        let passed = &records[records.len() - 1 - records.iter().rev().take(2).position(is_start)?..];
        let named = |mask: fn(&Shape) -> u8| {
            let slots = |inst: &McInst| {
                let (shape, slots) = (I::shape(inst.op), inst.slots);
                let own = (0..slots.len())
                    .filter(|slot| mask(shape) >> slot & 1 != 0)
                    .filter_map(|slot| slots[slot].as_preg());
                own.fold(shape.reserved, RegSet::with)
            };
            passed.iter().map(slots).fold(RegSet::EMPTY, RegSet::union)
        };
        let exit = &self.plan.held[self.plan.blocks[info.source].exit.range()];
        let (taken, written) = (
            exit.iter().fold(named(|shape| shape.uses | shape.defs), |set, held| set.with(held.reg)),
            named(|shape| shape.defs),
        );
        let is_free = |(step, _): &(Move, Excuse)| {
            step.to.as_preg().is_some_and(|reg| !taken.has(reg) && !self.registers.preserved.has(reg))
                && step.from.as_preg().map_or(step.from.as_vreg().is_some(), |reg| !written.has(reg))
        };
        moves.iter().all(is_free).then(|| self.out.insts.len() - passed.len())
    }

    fn add_stores(&mut self, block: Block, point: usize) {
        while let [vreg, rest @ ..] = self.stores
            && let value = &self.plan.values[*vreg]
            && let Some(reg) =
                value.first_reg.filter(|_| value.block == block && value.store_point as usize == point)
        {
            self.out.insts.push(McInst::copy(
                self.spills.resolve(slot_of(*vreg)),
                reg,
                self.code.vregs[*vreg].bytes,
            ));
            self.stores = rest;
        }
    }

    #[inline]
    fn add_record<I: Isa>(&mut self, mut inst: McInst) {
        let mut mask = I::shape(inst.op).uses;
        if inst.op == pseudo::MOVE {
            if let OperandKind::Spill(vreg) = inst.slots[0].kind()
                && self.plan.values[VReg::from_u32(vreg)].storing != Storing::AtEvictions
            {
                return;
            }
            mask = 0b11;
        }
        for (slot, operand) in inst.slots.iter_mut().enumerate() {
            if mask >> slot & 1 != 0 {
                *operand = self.spills.resolve(*operand);
            }
        }
        self.out.insts.push(inst);
    }

    fn add_edge_moves(&mut self, edge: usize) {
        let moves = &self.edge_moves.moves[self.edge_moves.spans[edge].range()];
        if moves.is_empty() {
            return;
        }
        for &(step, excuse) in moves {
            let is_needless = match excuse {
                Excuse::None => false,
                Excuse::Eviction => self.plan.values[step.vreg].storing != Storing::AtEvictions,
                Excuse::SharedSlot => self.spills.resolve(step.to) == self.spills.resolve(slot_of(step.vreg)),
            };
            if !is_needless {
                self.sequencer.add(Move {
                    to: self.spills.resolve(step.to),
                    from: self.spills.resolve(step.from),
                    ..step
                });
            }
        }
        let entry = &self.plan.held[self.plan.blocks[self.code.edges[edge].target].entry.range()];
        let written =
            moves.iter().filter_map(|(step, _)| step.to.as_preg()).fold(RegSet::EMPTY, RegSet::with);
        let kept = entry.iter().map(|held| held.reg).fold(RegSet::EMPTY, RegSet::with) - written;
        let usable = (self.registers.clobbered() | self.plan.saved) - kept;
        self.sequencer.emit(self.code, usable, &mut self.out.insts);
    }
}
