//! Puts the allocated function together from the walk's records, the chosen stores and the edges' moves.
//!
//! The moves of an edge go at the end of its source if that has no other way out, and otherwise in
//! a block of their own.

use windlass_ir::Block;

use super::edges::EdgeMoves;
use super::moves::{Move, Sequencer};
use super::spills::{Spills, is_stored_at_definition};
use super::state::{Plan, slot_of};
use super::{Allocated, Registers};
use crate::code::{Code, Exit};
use crate::{Isa, McInst, OperandKind, RegSet, VReg, pseudo};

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
        self.out.end_block(self.code, block, start);
        for edge in info.edges.range().filter(|_| info.exit != Exit::Jump) {
            let start = self.out.insts.len();
            self.add_edge_moves(edge);
            self.out.split_edge(self.code, edge, start);
        }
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
                && is_stored_at_definition(self.code, self.plan, VReg::from_u32(vreg))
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
        for &(step, is_eviction) in moves {
            if !is_eviction || !is_stored_at_definition(self.code, self.plan, step.vreg) {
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
