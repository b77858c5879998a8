//! The records of the function that was compiled last, as text for someone who is looking for a fault.
//!
//! A virtual register has the name of the value that it holds. Each record shows its row of the ISA's table,
//! its `mode` and `aux`, and its slots, of which `_` is none or -1.

use std::fmt::Write;

use windlass_ir::{Block, Function, Table};

use crate::code::Code;
use crate::regalloc::Allocated;
use crate::syntax::Namer;
use crate::{Isa, McInst, Operand, OperandKind, PReg, RegClass, VReg, pseudo};

pub(crate) struct Describer<'a> {
    code: &'a Code,
    registers: Table<VReg, String>,
    names: Namer<'a>,
}

impl<'a> Describer<'a> {
    /// `holders` has the register of each of the function's values, at the value's index.
    pub fn new(function: &Function, holders: &[VReg], code: &'a Code, names: Namer<'a>) -> Self {
        let mut registers = Table::default();
        registers.extend(code.vregs.keys().map(|vreg| format!("%t{}", vreg.as_u32())));
        // Of the values that share a register, the first is the one that was computed.
        for (value, &vreg) in function.values().zip(holders).rev().filter(|held| *held.1 != VReg::NONE) {
            registers[vreg] = format!("%{value}");
        }
        Self { code, registers, names }
    }

    /// The records over virtual registers, after the recipes of the constants.
    pub fn selected<I: Isa>(&self) -> String {
        let mut text: String =
            self.code.recipes.iter().map(|recipe| format!("    {}\n", self.record::<I>(recipe))).collect();
        for block in self.code.blocks.keys() {
            writeln!(text, "{}{}:", label(block), self.list(self.code.params(block))).unwrap();
            self.records(block)
                .iter()
                .for_each(|inst| writeln!(text, "    {}", self.record::<I>(inst)).unwrap());
            for edge in self.code.edges(block) {
                writeln!(text, "    to {}{}", label(edge.target), self.list(self.code.args(edge))).unwrap();
            }
        }
        text
    }

    /// The records over physical registers, each with the values that it had before.
    pub fn allocated<I: Isa>(&self, allocated: &Allocated) -> String {
        let is_own = |inst: &&McInst| !matches!(inst.op, pseudo::MOVE | pseudo::EPILOGUE);
        let mut text = String::new();
        for (block, info) in allocated.blocks.keys().zip(allocated.blocks.iter()) {
            writeln!(text, "{}:", label(block)).unwrap();
            let mut originals = self.records(info.origin).iter().filter(is_own);
            for inst in &allocated.insts[info.insts.range()] {
                let values = is_own(&inst)
                    .then(|| originals.next())
                    .flatten()
                    .map(|original| self.values::<I>(original));
                let comment = values
                    .filter(|values| !values.is_empty())
                    .map(|values| format!("  ; {}", self.list(&values)));
                writeln!(text, "    {}{}", self.record::<I>(inst), comment.unwrap_or_default()).unwrap();
            }
            allocated.edges[info.edges.range()]
                .iter()
                .for_each(|edge| writeln!(text, "    to {}", label(edge.target)).unwrap());
        }
        text
    }

    fn records(&self, block: Block) -> &[McInst] {
        &self.code.insts[self.code.blocks[block].insts.range()]
    }

    fn values<I: Isa>(&self, inst: &McInst) -> Vec<VReg> {
        let (shape, pinned) = (I::shape(inst.op), self.code.transfer(inst).unwrap_or_default().concat());
        inst.vregs(shape.uses | shape.defs).map(|slot| slot.1).chain(pinned.iter().map(|pin| pin.0)).collect()
    }

    fn list(&self, vregs: &[VReg]) -> String {
        let names: Vec<_> = vregs.iter().map(|&vreg| self.registers[vreg].as_str()).collect();
        if names.is_empty() { String::new() } else { format!("({})", names.join(", ")) }
    }

    fn record<I: Isa>(&self, inst: &McInst) -> String {
        let shared = ["Move", "Entry", "Call", "Ret", "Label", "Epilogue"].get(usize::from(inst.op));
        let name = shared.map_or_else(|| I::row_name(inst.op), |&name| name.to_owned());
        let (shape, transfer) = (I::shape(inst.op), self.code.transfer(inst));
        let count = inst.slots.iter().rposition(|&slot| slot != Operand::NONE).map_or(0, |last| last + 1);
        let slot = |index: usize| match inst.slots[index] {
            Operand::NONE => "_".to_owned(),
            operand if (shape.uses | shape.defs) >> index & 1 != 0 || shared.is_some() => {
                self.operand(operand)
            }
            operand => operand.as_number().to_string(),
        };
        let mut operands: Vec<_> =
            (0..if transfer.is_some() { usize::from(inst.slots[0] != Operand::NONE) } else { count })
                .map(slot)
                .collect();
        for (pins, arrow) in transfer.into_iter().flatten().zip(["←", "→"]) {
            operands.extend(
                pins.iter()
                    .map(|&(vreg, preg)| format!("{} {arrow} {}", register(preg), self.registers[vreg])),
            );
        }
        format!("{name}.{}.{} {}", inst.mode, inst.aux, operands.join(", "))
    }

    fn operand(&self, operand: Operand) -> String {
        match operand.kind() {
            OperandKind::VReg(vreg) => self.registers.lookup(vreg).cloned().unwrap_or_default(),
            OperandKind::PReg(preg) => register(preg),
            OperandKind::Slot(slot) => format!("%s{}", slot.as_u32()),
            OperandKind::Spill(place) => format!("spill{place}"),
            OperandKind::Area(area) => format!("{area:?}"),
            _ => (self.names)(operand),
        }
    }
}

/// Blocks are in a new order here, so they don't take the IR's names.
fn label(block: Block) -> String {
    format!("B{}", block.as_u32())
}

fn register(preg: PReg) -> String {
    format!("{}{}", if preg.class() == RegClass::Int { 'r' } else { 'f' }, preg.number())
}
