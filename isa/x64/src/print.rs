//! Records as assembly, in AT&T syntax. In the other syntax, a symbol can't be told from a register of its name.

use windlass_machine::syntax::{Namer, ObjectFormat, addend};
use windlass_machine::{FixupKind, McInst, Operand, OperandKind};

use crate::encode::{extra_register, rm_operand};
use crate::inst::{Fields, Rm};
use crate::regs::RCX;
use crate::table::{self, Extra, Field, Imm, Row, Sizing, Vex};

const CONDITIONS: [&str; 16] =
    ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"];

fn int_register(operand: Operand, bytes: u8) -> String {
    let number = operand.as_preg().map_or(0, |reg| reg.number());
    let Some(stem) = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"].get(usize::from(number)) else {
        return format!("%r{number}{}", ["b", "w", "d", ""][bytes.trailing_zeros() as usize]);
    };
    match bytes {
        1 => format!("%{}l", stem.trim_end_matches('x')),
        2 => format!("%{stem}"),
        4 => format!("%e{stem}"),
        _ => format!("%r{stem}"),
    }
}

struct Printer<'a> {
    inst: &'a McInst,
    row: &'a Row,
    format: ObjectFormat,
    names: Namer<'a>,
}

impl Printer<'_> {
    fn mnemonic(&self) -> String {
        let (inst, row, size) = (self.inst, self.row, self.inst.bytes());
        let by_size = row
            .mnemonic
            .split_once('|')
            .map_or(row.mnemonic, |(four, eight)| if size == 4 { four } else { eight });
        let mut text = by_size.replace('#', ["b", "w", "l", "q"][size.trailing_zeros().min(3) as usize]);
        text = text.replace('?', if size == 4 { "s" } else { "d" });
        if row.conditional {
            text = text.replace('*', CONDITIONS[usize::from(inst.aux)]);
        }
        if text.contains('~') {
            let through_table = row.fixup == Some(FixupKind::Call32) && self.format == ObjectFormat::Elf;
            text =
                text.replace('~', &((self.names)(inst.slots[0]) + if through_table { "@PLT" } else { "" }));
        }
        let is_vector = inst.is_vex() || row.vex == Vex::Always && row.floats != 0;
        format!("{}{}{text}", if row.locked { "lock " } else { "" }, if is_vector { "v" } else { "" })
    }

    fn slot(&self, slot: u8, bytes: u8) -> String {
        self.register(self.inst.slots[usize::from(slot)], slot, bytes)
    }

    /// A register of the kind that the row has in `slot`.
    fn register(&self, operand: Operand, slot: u8, bytes: u8) -> String {
        let (row, is_packed) = (self.row, self.row.sizing == Sizing::Packed);
        if slot < 3 && row.floats >> slot & 1 == 0 {
            return int_register(operand, if is_packed { 4 << u8::from(row.wide) } else { bytes });
        }
        let is_long = is_packed && self.inst.bytes() == 32 && row.halves >> slot & 1 == 0;
        format!("%{}mm{}", if is_long { 'y' } else { 'x' }, operand.as_preg().map_or(0, |reg| reg.number()))
    }

    fn address(&self, Rm { base, index, disp, shift, .. }: Rm) -> String {
        match base.kind() {
            OperandKind::PReg(_) => {
                let name = if self.row.gathers { self.slot(3, 8) } else { int_register(index, 8) };
                let index = index.as_preg().map(|_| format!(",{name},{}", 1 << shift));
                format!("{disp}({}{})", int_register(base, 8), index.unwrap_or_default())
            }
            OperandKind::Got(_) if self.format != ObjectFormat::Coff => {
                format!("{}@GOTPCREL(%rip)", (self.names)(base))
            }
            _ => format!("{}{}(%rip)", (self.names)(base), addend(disp)),
        }
    }

    fn immediate(&self) -> Option<String> {
        let low = self.inst.slots[1].as_number();
        let number = match self.row.imm {
            Imm::None => return (self.row.shape.fixed[1] == Some(RCX)).then(|| "%cl".to_owned()),
            Imm::Register => return Some(self.slot(3, 0)),
            Imm::Aux => self.inst.aux.into(),
            Imm::Quad => i64::from(self.inst.rm().disp) << 32 | i64::from(low as u32),
            _ => low.into(),
        };
        Some(format!("${number}"))
    }

    /// Destination first.
    fn operands(&self) -> Vec<String> {
        let (row, size, rm) = (self.row, self.inst.bytes(), rm_operand(self.row, self.inst));
        if row.literal.is_some() || row.reg == Field::Absent {
            return Vec::new();
        }
        let rm = if rm.is_memory {
            self.address(rm)
        } else {
            self.slot(row.rm, row.source.filter(|_| row.floats & 0b100 == 0).unwrap_or(size))
        };
        let reg = if let Field::Slot(slot) = row.reg { Some(self.slot(slot, size)) } else { None };
        let extra = extra_register(row, self.inst).filter(|_| self.inst.is_vex() || row.vex == Vex::Always);
        let kind = match row.extra {
            Extra::Slot(slot) | Extra::Last(slot) => slot,
            _ => 0,
        };
        let extra = extra.map(|operand| self.register(operand, kind, size));
        let operands = match row.extra {
            _ if row.rm_first => [Some(rm), extra, reg],
            Extra::Last(_) => [reg, Some(rm), extra],
            _ => [reg, extra, Some(rm)],
        };
        operands.into_iter().chain([self.immediate()]).flatten().collect()
    }
}

pub(crate) fn print(inst: &McInst, format: ObjectFormat, names: Namer<'_>, out: &mut String) {
    let printer = Printer { inst, row: table::row(inst.op), format, names };
    let (mnemonic, mut operands) = (printer.mnemonic(), printer.operands());
    operands.reverse();
    let space = if operands.is_empty() || mnemonic.ends_with('*') { "" } else { " " };
    *out += &format!("\t{mnemonic}{space}{}\n", operands.join(", "));
}
