//! Records for every row of the table, over registers and the boundaries of each field.

use windlass_machine::{McInst, Operand, PReg};

use crate::Aarch64;
use crate::immediates::encode_mask;
use crate::inst::{Address, Addressing, Fields, make, modifier};
use crate::table::{self, A, Extent, Field, IMM, M, N, Op, Row, Sizing};

/// Registers for the first four slots. They differ, as exclusives, pairs and write-back ask.
const REGISTERS: [[u8; 4]; 4] = [[0, 1, 2, 3], [30, 17, 9, 24], [7, 31, 30, 16], [21, 10, 31, 5]];

fn sizes(row: &Row) -> Vec<u8> {
    match row.sizing {
        _ if row.only.is_some() => row.only.into_iter().collect(),
        _ if row.lane_sizes != 0 => {
            [1, 2, 4, 8].into_iter().filter(|size| row.lane_sizes & size != 0).collect()
        }
        Sizing::Fixed => vec![8],
        Sizing::Access => vec![1, 2, 4, 8],
        Sizing::FloatAccess => vec![2, 4, 8, 16],
        Sizing::FloatPair => vec![4, 8, 16],
        _ => vec![4, 8],
    }
}

fn addresses(inst: &McInst, is_pair: bool) -> Vec<Address> {
    let (base, size) = (inst.slot(N), i32::from(inst.accessed_bytes()));
    let steps = if is_pair { [-64 * size, 0, 63 * size] } else { [-256, 1, 255] };
    let moving = [Addressing::Offset, Addressing::Before, Addressing::After]
        .map(|addressing| steps.map(|offset| Address { addressing, ..Address::at(base, offset) }));
    let scaled = [0, size, 4095 * size].map(|offset| Address::at(base, offset));
    let extensions = [modifier::UXTW, modifier::UXTX, modifier::SXTW];
    let indexed = [0, size.ilog2() as i32]
        .map(|shift| extensions.map(|extension| Address::indexed(base, inst.slot(M), extension, shift)));
    moving.into_iter().chain([scaled].into_iter().chain(indexed).filter(|_| !is_pair)).flatten().collect()
}

/// The record with each of the values of one field that are worth trying.
fn variants(inst: McInst, field: Field, target: Operand) -> Vec<McInst> {
    let (bytes, top) = (inst.bytes(), 8 * i32::from(inst.bytes()) - 1);
    let each = |auxes: &[u8], imms: &[i32]| {
        auxes.iter().flat_map(|&aux| imms.iter().map(move |&imm| inst.with_aux(aux).with_imm(imm))).collect()
    };
    let masks = [1, 0xff00, 0x5555_5555_5555_5555, 0x0ff0_0ff0_0ff0_0ff0, !0x10, 0xffff_ffff_0000_0001];
    match field {
        Field::Float { slot, .. } | Field::Lanes { slot, .. } => {
            vec![inst.with(slot, PReg::float(inst.slot(slot).as_preg().map_or(0, |reg| reg.number())))]
        }
        Field::Vector { extent: Extent::Half, .. } => vec![inst.with_aux(0), inst.with_aux(1)],
        Field::Element(..) => vec![inst.with_aux(0), inst.with_aux(16 / bytes - 1)],
        Field::SourceElement => vec![inst.with_imm(0), inst.with_imm(16 / i32::from(bytes) - 1)],
        Field::LeftShift => each(&[inst.aux], &[0, top]),
        Field::RightShift => each(&[inst.aux], &[1, top + 1]),
        Field::ByteOffset => each(&[0], &[1, 15]),
        Field::Imm8 => each(&[0], &[0, 0x5a, 0xff]),
        Field::Vector { .. } | Field::LaneSize | Field::Table | Field::Structure(_) => vec![inst],
        Field::Shift => each(&[0, 1, 2], &[0, 1, top]),
        Field::Extension => each(&[0, 1, 2, 3, 4, 5, 6], &[0, 4]),
        Field::Imm12 => each(&[0], &[0, 1, 0xfff, 0x1000, 0xff_f000]),
        Field::Mask => {
            each(&[0], &masks.iter().filter_map(|&mask| encode_mask(mask, bytes)).collect::<Vec<_>>())
        }
        Field::BitRange => each(&[0], &[0, top, top << 6, 5 << 6 | 9]),
        Field::Position => each(&[0], &[0, top]),
        Field::Imm16 => each(&[0, bytes / 2 - 1], &[0, 1, 0xffff]),
        Field::Imm5 => each(&[0], &[0, 31 << 4]),
        Field::Nzcv => [0, 5, 15].map(|flags| inst.with_imm(inst.imm() | flags)).to_vec(),
        Field::FloatImm => each(&[0], &(0..256).step_by(17).collect::<Vec<_>>()),
        Field::Cond(_) => (0..14).map(|cond| inst.with_aux(cond)).collect(),
        Field::TestedBit => [0, 31, 32, 63].map(|bit| inst.with_aux(bit)).to_vec(),
        Field::Address | Field::PairAddress => addresses(&inst, field == Field::PairAddress)
            .into_iter()
            .map(|address| inst.with_address(address))
            .collect(),
        Field::Target(..) => vec![inst.with(IMM, windlass_machine::Label::from_u32(0))],
        Field::Symbol(_) => vec![inst.with(A, Operand::number(0)).with(IMM, target)],
        Field::Int { .. } | Field::Base | Field::Text(_) => vec![inst],
    }
}

impl Aarch64 {
    /// Records for every row that isn't a pseudo-instruction. Those with a symbol name `target`, and those with a label the first.
    pub fn samples(target: Operand) -> Vec<McInst> {
        let mut samples = Vec::new();
        for (op, row) in
            Op::ALL.iter().map(|&op| (op, table::row(op.code()))).filter(|(_, row)| !row.is_pseudo)
        {
            let plain = |size| {
                REGISTERS.map(|numbers| make(op, size, numbers.map(|number| PReg::int(number).into())))
            };
            let seeds: Vec<_> = sizes(row).into_iter().flat_map(plain).collect();
            let vary = |insts: Vec<McInst>, &field| {
                insts.into_iter().flat_map(|inst| variants(inst, field, target)).collect()
            };
            samples.extend(row.fields.iter().fold(seeds, vary));
        }
        samples
    }
}
