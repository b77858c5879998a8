//! Unwind tables: DWARF's for ELF, Mach-O and the JIT, and [those of Windows](windows).

pub(crate) mod handlers;
pub(crate) mod windows;

use gimli::constants::{DW_EH_PE_indirect, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_EH_PE_sdata8};
use gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, EhFrame, FrameDescriptionEntry, FrameTable,
    RelocationTarget,
};
use gimli::{DwEhPe, Encoding, Format, Register};
use rustc_hash::FxHashMap;
use windlass_ir::Symbol;
use windlass_machine::{DwarfRegisters, FrameStep, Handlers, Isa, MachineCode, RegClass};

use crate::Target;
use crate::dwarf::Section;
use crate::target::with_isa;

/// How a table finds a personality routine or a type: by 32 bits, relative to the field, to an entry with its address.
pub(crate) const THROUGH_ENTRY: DwEhPe = DwEhPe(DW_EH_PE_indirect.0 | DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0);

/// What a field of a table holds the distance to.
#[derive(Clone, Copy)]
pub(crate) enum Referent {
    /// The code of a function, even if another definition wins its name.
    Code(Symbol),
    /// This offset in the table of handlers.
    Handlers(usize),
    /// Somewhere that holds the address of a symbol.
    Entry(Symbol),
}

/// A distance that is still to be filled in.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub offset: usize,
    pub bytes: u8,
    pub to: Referent,
}

#[derive(Default)]
pub(crate) struct Table {
    pub bytes: Vec<u8>,
    pub fields: Vec<Field>,
}

pub(crate) struct Tables {
    /// What goes in `.eh_frame`.
    pub frames: Table,
    /// What the personality routines read.
    pub handlers: Table,
}

pub(crate) fn handlers_of(code: &MachineCode) -> Option<&Handlers> {
    code.notes.as_ref()?.handlers.as_ref()
}

/// The symbols that a function's tables name.
pub(crate) fn symbols_named(code: &MachineCode) -> impl Iterator<Item = Symbol> {
    handlers_of(code)
        .into_iter()
        .flat_map(|handlers| handlers.types.iter().flatten().chain([&handlers.personality]))
        .copied()
}

impl Target {
    pub(crate) fn dwarf_registers(&self) -> DwarfRegisters {
        fn of<I: Isa>(_: &I) -> DwarfRegisters {
            I::DWARF
        }
        with_isa!(self, isa => of(isa))
    }
}

/// A function's steps as DWARF says them, each with its offset.
pub(crate) fn instructions(
    dwarf: DwarfRegisters,
    code: &MachineCode,
) -> impl Iterator<Item = (u32, CallFrameInstruction)> {
    let (number, mut top) = (move |reg| Register((dwarf.number)(reg)), dwarf.top_on_entry);
    code.unwind.steps.iter().filter_map(move |&(offset, step)| {
        let instruction = match step {
            FrameStep::Saved(reg, _) | FrameStep::Restored(reg)
                if reg.class() == RegClass::Float && !dwarf.restores_floats =>
            {
                return None;
            }
            FrameStep::Saved(reg, place) => CallFrameInstruction::Offset(number(reg), place),
            FrameStep::Restored(reg) => CallFrameInstruction::Restore(number(reg)),
            FrameStep::Top(base, height) => match std::mem::replace(&mut top, (base, height)) {
                (same, _) if same == base => CallFrameInstruction::CfaOffset(height),
                _ => CallFrameInstruction::Cfa(number(base), height),
            },
        };
        (offset < code.bytes.len() as u32).then_some((offset, instruction))
    })
}

/// What holds on entry to every function.
fn common_entry(dwarf: DwarfRegisters, pointers: DwEhPe) -> CommonInformationEntry {
    let (encoding, (base, height)) =
        (Encoding { format: Format::Dwarf32, version: 1, address_size: 8 }, dwarf.top_on_entry);
    let mut entry = CommonInformationEntry::new(encoding, 1, -8, Register(dwarf.return_address));
    entry.fde_address_encoding = pointers;
    entry.add_instruction(CallFrameInstruction::Cfa(Register((dwarf.number)(base)), height));
    // If a call moves the stack pointer, that is to push the return address.
    if height != 0 {
        entry.add_instruction(CallFrameInstruction::Offset(Register(dwarf.return_address), -height));
    }
    entry
}

/// The tables for some functions. Unless `is_far`, code is within 32 bits of them.
pub(crate) fn tables<'a>(
    target: &Target,
    functions: impl Iterator<Item = (Symbol, &'a MachineCode)>,
    is_far: bool,
) -> Tables {
    let (dwarf, pointers) =
        (target.dwarf_registers(), DW_EH_PE_pcrel | if is_far { DW_EH_PE_sdata8 } else { DW_EH_PE_sdata4 });
    let (mut frames, mut handlers, mut referents) = (FrameTable::default(), Table::default(), Vec::new());
    let mut address = |referent| {
        referents.push(referent);
        Address::Symbol { symbol: referents.len() - 1, addend: 0 }
    };
    let mut common = FxHashMap::default();
    for (symbol, code) in functions {
        let mut entry = FrameDescriptionEntry::new(address(Referent::Code(symbol)), code.bytes.len() as u32);
        instructions(dwarf, code)
            .for_each(|(offset, instruction)| entry.add_instruction(offset, instruction));
        entry.lsda = handlers_of(code)
            .map(|own| address(Referent::Handlers(handlers::append(own, code, &mut handlers))));
        let common =
            *common.entry(handlers_of(code).map(|own| own.personality)).or_insert_with_key(|personality| {
                let mut entry = common_entry(dwarf, pointers);
                entry.personality =
                    personality.map(|routine| (THROUGH_ENTRY, address(Referent::Entry(routine))));
                entry.lsda_encoding = personality.map(|_| pointers);
                frames.add_cie(entry)
            });
        frames.add_fde(common, entry);
    }
    let mut section = EhFrame(Section::default());
    frames
        .write_eh_frame(&mut section)
        .expect("registers are saved at multiples of 8, and steps are in order");
    let (bytes, relocations) = section.0.into_parts();
    let fields = relocations.iter().filter_map(|relocation| match relocation.target {
        RelocationTarget::Symbol(index) => {
            Some(Field { offset: relocation.offset, bytes: relocation.size, to: referents[index] })
        }
        RelocationTarget::Section(_) => None,
    });
    Tables { frames: Table { bytes, fields: fields.collect() }, handlers }
}
