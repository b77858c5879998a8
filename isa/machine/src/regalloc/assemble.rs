//! Puts the allocated function together from the walk's records, the chosen stores and the edges' moves.
//!
//! The moves of an edge go at the end of its source if that has no other way out, and otherwise in
//! a block of their own.

use windlass_ir::{Block, EntityRef, Span};

use super::edges::EdgeMoves;
use super::moves::{Move, Sequencer};
use super::spills::{Spills, is_stored_at_definition};
use super::state::{Plan, slot_of};
use super::{Allocated, AllocatedBlock, AllocatedEdge, Registers};
use crate::code::{Code, Exit};
use crate::{Isa, McInst, OperandKind, VReg, pseudo};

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
    out.insts.clear();
    out.blocks.reset(code.blocks.len(), AllocatedBlock::default());
    out.edges.clear();
    out.edges.extend((0..).zip(&code.edges).map(|(index, edge)| AllocatedEdge {
        target: edge.target,
        frequency: edge.frequency,
        completes: Some(index),
    }));
    let stores = &spills.stored_at_definition[..];
    let mut assembler = Assembler { code, registers, plan, edge_moves, spills, sequencer, out, stores };
    code.blocks.keys().for_each(|block| assembler.add_block::<I>(block));
    (out.saved, out.spill_bytes, out.spare_bytes) = (plan.saved, spills.bytes, sequencer.spare_bytes);
}

impl Assembler<'_> {
    fn add_block<I: Isa>(&mut self, block: Block) {
        let (info, start) = (self.code.blocks[block], self.out.insts.len());
        let insts = self.plan.blocks[block].insts.range();
        if self.spills.bytes == 0 {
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
        let insts = Span::new(start, self.out.insts.len());
        self.out.blocks[block] = AllocatedBlock {
            insts,
            edges: info.edges,
            exit: info.exit,
            frequency: info.frequency,
            origin: block,
        };
        if info.exit != Exit::Jump {
            info.edges.range().for_each(|edge| self.split_if_needed(edge));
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
        let written = |reg: crate::PReg| moves.iter().any(|(step, _)| step.to == reg.into());
        let kept = entry.iter().map(|held| held.reg).filter(|&reg| !written(reg));
        let usable = kept.fold(self.registers.clobbered() | self.plan.saved, crate::RegSet::without);
        self.sequencer.emit(self.code, usable, &mut self.out.insts);
    }

    fn split_if_needed(&mut self, edge: usize) {
        let start = self.out.insts.len();
        self.add_edge_moves(edge);
        if self.out.insts.len() == start {
            return;
        }
        let onward = self.out.edges[edge];
        self.out.edges[edge] =
            AllocatedEdge { target: Block::new(self.out.blocks.len()), completes: None, ..onward };
        self.out.blocks.push(AllocatedBlock {
            insts: Span::new(start, self.out.insts.len()),
            edges: Span::append(&mut self.out.edges, [onward]),
            exit: Exit::Jump,
            frequency: onward.frequency,
            origin: self.code.edges[edge].source,
        });
    }
}
