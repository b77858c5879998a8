//! Records for every row of the table, over registers, addresses and immediates that encode differently.

use windlass_machine::syntax::ObjectFormat;
use windlass_machine::{McInst, Operand, PReg};

use crate::X64;
use crate::inst::{Fields, Rm, make};
use crate::table::{self, Accepts, Extra, Imm, Op, Row, Sizing, Vex};

const REGISTERS: [u8; 7] = [0, 3, 5, 6, 8, 12, 15];
const DISPLACEMENTS: [i32; 7] = [0, 127, 128, -128, -129, i32::MAX, i32::MIN];

fn addresses() -> Vec<Rm> {
    let int = |number| Operand::from(PReg::int(number));
    let plain = [0, 4, 5, 12, 13].into_iter().flat_map(|base| [0, 8].map(|disp| Rm::at(int(base), disp)));
    let displaced = DISPLACEMENTS.map(|disp| Rm::at(int(9), disp));
    let indexed = [(4, 1, 0), (5, 12, 1), (13, 5, 2), (1, 13, 3)]
        .map(|(base, index, shift)| Rm::indexed(int(base), int(index), shift, 0));
    plain.chain(displaced).chain(indexed).collect()
}

fn sizes(row: &Row, vex: bool) -> Vec<u8> {
    match row.sizing {
        _ if row.only.is_some() => row.only.into_iter().collect(),
        Sizing::IntOrByte => vec![1, 2, 4, 8],
        Sizing::Packed if vex || row.vex == Vex::Always => vec![16, 32],
        Sizing::Packed => vec![16],
        Sizing::Unsized => vec![8],
        _ => vec![4, 8],
    }
}

fn immediates(row: &Row, size: u8) -> Vec<i32> {
    let greatest = i32::MAX >> (32 - 8 * size.min(4));
    match row.imm {
        Imm::None | Imm::Aux | Imm::Register => vec![0],
        Imm::Byte => vec![1, 7],
        _ => [0, -1, 127, -128, 128, -129, greatest, !greatest]
            .into_iter()
            .filter(|imm| (!greatest..=greatest).contains(imm))
            .collect(),
    }
}

fn samples_of(op: Op, size: u8, vex: bool, samples: &mut Vec<McInst>) {
    let row = table::row(op.code());
    let reg = |slot: u8, number| {
        Operand::from(if row.floats >> slot & 1 != 0 { PReg::float(number) } else { PReg::int(number) })
    };
    let registers =
        REGISTERS.iter().filter(|_| row.accepts != Accepts::Memory).map(|&number| Rm::reg(reg(2, number)));
    let operands: Vec<_> =
        registers.chain(addresses().into_iter().filter(|_| row.accepts != Accepts::Register)).collect();
    for (index, &rm) in operands.iter().enumerate() {
        for (turn, &number) in REGISTERS.iter().enumerate() {
            let other = reg(1, REGISTERS[(index + 2 * turn) % REGISTERS.len()]);
            let aux = (index + turn) as u8 % if row.conditional { 16 } else { 8 };
            for imm in immediates(row, size) {
                let first = if matches!(row.imm, Imm::None | Imm::Aux | Imm::Register) {
                    other
                } else {
                    Operand::number(imm)
                };
                let rm = if row.imm == Imm::Quad { Rm { disp: 0x1234_5678, ..rm } } else { rm };
                // These take a vector register for an index, or as one more source. A gather's three must differ.
                let is_third = row.gathers || row.imm == Imm::Register || row.extra == Extra::Slot(3);
                let rm =
                    if is_third { Rm { index: PReg::float([1, 4, 9][turn % 3]).into(), ..rm } } else { rm };
                let number = if row.gathers { 2 + 8 * (turn as u8 % 2) } else { number };
                samples.push(make(op, size, reg(0, number), first, rm).with_vex(vex).with_aux(aux));
            }
        }
    }
}

impl X64 {
    /// Records for every row that is encoded on its own, and that this system uses. Those with a target name `target`.
    pub fn samples(&self, target: Operand) -> Vec<McInst> {
        let mut samples = Vec::new();
        let is_used = |op: &&Op| match op {
            Op::ElfDescriptor | Op::ElfLookUp => self.format == ObjectFormat::Elf,
            Op::MachDescriptor => self.format == ObjectFormat::MachO,
            Op::CoffBlocks | Op::CoffOffset => self.format == ObjectFormat::Coff,
            _ => true,
        };
        for &op in Op::ALL.iter().filter(is_used) {
            let row = table::row(op.code());
            match row.literal {
                _ if row.is_pseudo => {}
                Some([]) => {}
                Some(_) => samples.push(crate::inst::bare(op, target)),
                None => {
                    for vex in [false, true].into_iter().filter(|&vex| !vex || row.vex == Vex::Optional) {
                        sizes(row, vex).into_iter().for_each(|size| samples_of(op, size, vex, &mut samples));
                    }
                }
            }
        }
        samples
    }
}
