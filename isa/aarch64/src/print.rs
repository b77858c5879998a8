//! Records as assembly.

use windlass_machine::syntax::{Namer, ObjectFormat, addend};
use windlass_machine::{McInst, Operand, OperandKind};

use crate::encode::{inverted, linked};
use crate::immediates::{decode_float, decode_mask};
use crate::inst::{Address, Addressing, Fields, make, modifier};
use crate::table::{self, A, D, Extent, FIRST_FIELD, Field, IMM, M, N, Op, Reference};

const CONDITIONS: [&str; 14] =
    ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];
const SHIFTS: [&str; 3] = ["lsl", "lsr", "asr"];
const EXTENSIONS: [&str; 8] = ["uxtb", "uxth", "uxtw", "uxtx", "sxtb", "sxth", "sxtw", "sxtx"];

fn number(operand: Operand) -> u8 {
    operand.as_preg().map_or(0, |reg| reg.number())
}

fn int_register(operand: Operand, bytes: u8, can_be_sp: bool) -> String {
    match (number(operand), bytes == 8, can_be_sp) {
        (31, true, true) => "sp".to_owned(),
        (31, false, true) => "wsp".to_owned(),
        (31, wide, false) => if wide { "xzr" } else { "wzr" }.to_owned(),
        (number, wide, _) => format!("{}{number}", if wide { 'x' } else { 'w' }),
    }
}

fn letter(bytes: u8) -> char {
    ['b', 'h', 's', 'd', 'q'][bytes.trailing_zeros() as usize]
}

/// The first `bytes` bytes of a register, in lanes of `size`.
fn vector(number: u8, bytes: u8, size: u8) -> String {
    format!("v{number}.{}{}", bytes / size, letter(size))
}

fn address(Address { addressing, base, index, extension, offset }: Address) -> String {
    let base = int_register(base, 8, true);
    match addressing {
        Addressing::Offset => format!("[{base}, #{offset}]"),
        Addressing::Before => format!("[{base}, #{offset}]!"),
        Addressing::After => format!("[{base}], #{offset}"),
        Addressing::Indexed => {
            let is_whole = extension == modifier::UXTX;
            let how = match (is_whole, offset) {
                (true, 0) => String::new(),
                (true, _) => format!(", lsl #{offset}"),
                (false, 0) => format!(", {}", EXTENSIONS[usize::from(extension)]),
                (false, _) => format!(", {} #{offset}", EXTENSIONS[usize::from(extension)]),
            };
            format!("[{base}, {}{how}]", int_register(index, if is_whole { 8 } else { 4 }, false))
        }
    }
}

pub(crate) struct Printer<'a> {
    pub format: ObjectFormat,
    pub names: Namer<'a>,
    pub out: &'a mut String,
}

impl Printer<'_> {
    pub fn print(&mut self, inst: &McInst, long: bool) {
        let target = inst.slot(IMM);
        match Op::of(inst.op) {
            _ if !long => self.line(inst, None),
            // An assembler can't write the distance into two moves, so the linker finds the address, in as many bytes.
            Some(Op::Adr) => {
                let registers = [inst.slot(D).as_preg().unwrap_or_default(); 2];
                let [page, low] = [Op::Adrp, Op::AddLow].map(|op| linked(op, registers, target, 0));
                let nop = make(Op::Nop, 8, []);
                [page, low, nop, nop].iter().for_each(|step| self.line(step, None));
            }
            _ => {
                self.line(&inverted(*inst), Some(".+8"));
                self.line(&make(Op::B, 8, []).with(IMM, target), None);
            }
        }
    }

    fn line(&mut self, inst: &McInst, target: Option<&str>) {
        let row = table::row(inst.op);
        if row.fields.contains(&Field::Symbol(Reference::Mark)) {
            *self.out += &format!("\t.tlsdesccall {}\n", (self.names)(inst.slot(IMM)));
        }
        let mut mnemonic = row.mnemonic.to_owned();
        if let Some(stem) = row.mnemonic.strip_suffix('#') {
            mnemonic = format!("{stem}{}", ["b", "h", "", ""][inst.bytes().trailing_zeros() as usize]);
        } else if let Some(stem) = row.mnemonic.strip_suffix('^') {
            mnemonic = format!("{stem}{}", if inst.aux == 0 { "" } else { "2" });
        } else if let Some(stem) = row.mnemonic.strip_suffix('*') {
            mnemonic = format!("{stem}{}", CONDITIONS[usize::from(inst.aux)]);
        }
        let operands: Vec<_> =
            row.fields.iter().filter_map(|&field| self.field(field, inst, target)).collect();
        *self.out +=
            &format!("\t{mnemonic}{}{}\n", if operands.is_empty() { "" } else { " " }, operands.join(", "));
    }

    fn field(&self, field: Field, inst: &McInst, target: Option<&str>) -> Option<String> {
        let (size, imm, aux) = (inst.bytes(), inst.imm(), usize::from(inst.aux));
        let or_size = |width: u8| if width == 0 { size } else { width };
        Some(match field {
            Field::Int { slot, width, can_be_sp, .. } => {
                int_register(inst.slot(slot), or_size(width), can_be_sp)
            }
            Field::Float { slot, width, .. } => {
                format!("{}{}", letter(or_size(width)), number(inst.slot(slot)))
            }
            Field::Vector { slot, extent, .. } => {
                let bytes = if extent == Extent::Half { 8 << aux } else { 16 };
                vector(number(inst.slot(slot)), bytes, size << u8::from(extent == Extent::Wide))
            }
            Field::Element(slot, _) => format!("v{}.{}[{aux}]", number(inst.slot(slot)), letter(size)),
            Field::SourceElement => format!("v{}.{}[{imm}]", number(inst.slot(N)), letter(size)),
            Field::Table => format!("{{{}}}", vector(number(inst.slot(N)), 16, 1)),
            Field::Structure(count) => {
                let registers: Vec<_> =
                    (0..count).map(|index| vector(FIRST_FIELD + index, 16, size)).collect();
                format!("{{{}}}", registers.join(", "))
            }
            Field::LeftShift | Field::RightShift | Field::ByteOffset | Field::Imm8 => format!("#{imm}"),
            Field::Lanes { slot, arrangement, .. } => format!("v{}.{arrangement}", number(inst.slot(slot))),
            Field::Shift if imm == 0 && aux == 0 => return None,
            Field::Shift => format!("{} #{imm}", SHIFTS[aux]),
            Field::Extension => {
                let width = if aux % 4 == 3 { size } else { 4 };
                format!("{}, {} #{imm}", int_register(inst.slot(M), width, false), EXTENSIONS[aux])
            }
            Field::Imm12 if imm > 0xfff => format!("#{}, lsl #12", imm >> 12),
            Field::Imm12 | Field::Position => format!("#{imm}"),
            Field::Mask => format!("#{:#x}", decode_mask(imm, size)),
            Field::BitRange => format!("#{}, #{}", imm >> 6, imm & 63),
            Field::Imm16 => format!("#{imm}, lsl #{}", 16 * aux),
            Field::Imm5 => format!("#{}", imm >> 4),
            Field::Nzcv => format!("#{}", imm & 15),
            Field::FloatImm => format!("#{:?}", decode_float(imm as u8)),
            Field::LaneSize | Field::Cond(0) | Field::Symbol(Reference::Mark) => return None,
            Field::Cond(_) => CONDITIONS[aux].to_owned(),
            Field::TestedBit => {
                format!("{}, #{aux}", int_register(inst.slot(N), if aux < 32 { 4 } else { 8 }, false))
            }
            Field::Address | Field::PairAddress => address(inst.address()),
            Field::Base => format!("[{}]", int_register(inst.slot(N), 8, true)),
            Field::Target(..) => target.map_or_else(|| (self.names)(inst.slot(IMM)), str::to_owned),
            Field::Symbol(Reference::Load) => format!(
                "[{}, {}]",
                int_register(inst.slot(N), 8, true),
                self.reference(Reference::Load, inst)
            ),
            Field::Symbol(reference) => self.reference(reference, inst),
            Field::Text(text) => text.to_owned(),
        })
    }

    fn reference(&self, reference: Reference, inst: &McInst) -> String {
        let (name, addend) = ((self.names)(inst.slot(IMM)), addend(inst.slot(A).as_number()));
        let is_entry = matches!(inst.slot(IMM).kind(), OperandKind::Got(_));
        let (elf, mach) = match (inst.aux != 0, is_entry, reference == Reference::Page) {
            _ if reference == Reference::Call => return name,
            (true, _, true) => (":tlsdesc:", "@TLVPPAGE"),
            (true, _, false) => (":tlsdesc_lo12:", "@TLVPPAGEOFF"),
            (_, true, true) => (":got:", "@GOTPAGE"),
            (_, true, false) => (":got_lo12:", "@GOTPAGEOFF"),
            (_, _, true) => ("", "@PAGE"),
            (_, _, false) => (":lo12:", "@PAGEOFF"),
        };
        if self.format == ObjectFormat::MachO {
            format!("{name}{mach}{addend}")
        } else {
            format!("{elf}{name}{addend}")
        }
    }
}
