//! The sections that describe the code: unwind tables and debug info.

use gimli::write::RelocationTarget;
use object::write::{Relocation, SectionId, StandardSection, SymbolId, SymbolSection};
use object::{RelocationFlags, RelocationKind, SectionKind, SymbolKind, SymbolScope, macho, pe};
use windlass_ir::{EntityRef, Result, Symbol};
use windlass_machine::MachineCode;
use windlass_machine::syntax::ObjectFormat::{Coff, Elf, MachO};

use super::{ADDRESS, Place, Writer, generic, refused, undefined};
use crate::dwarf;
use crate::unwind::{self, Field, Referent, Table, windows};

/// An address less that of the image, which is how Windows's tables name things.
const FROM_IMAGE: RelocationFlags = RelocationFlags::Coff { typ: pe::IMAGE_REL_AMD64_ADDR32NB };

impl Writer<'_> {
    fn append(&mut self, section: SectionId, bytes: &[u8], align: u64) -> Place {
        Place { section, offset: self.object.append_section_data(section, bytes, align) }
    }

    /// A local symbol. Mach-O's relocations can't name a section.
    fn label(&mut self, name: String, Place { section, offset }: Place) -> SymbolId {
        let symbol = undefined(&name, SymbolKind::Data, SymbolScope::Compilation, false);
        self.object.add_symbol(object::write::Symbol {
            section: SymbolSection::Section(section),
            value: offset,
            ..symbol
        })
    }

    /// The definition that is in this object, whichever gets its name.
    fn own_definition(&mut self, symbol: Symbol) -> (SymbolId, i64) {
        if self.format == MachO { (self.id(symbol), 0) } else { self.by_section(self.field(symbol, 0)) }
    }

    pub(super) fn add_unwind_tables(&mut self) -> Result<()> {
        let functions = self.compiled.functions.iter().map(|(symbol, code)| (*symbol, code));
        let mut functions =
            functions.filter(|function| self.compiled.has_unwind_table(function.1)).peekable();
        if self.format == Coff || functions.peek().is_none() {
            return functions.try_for_each(|(symbol, code)| self.add_windows_tables(symbol, code));
        }
        let tables = unwind::tables(&self.compiled.target, functions, self.format == MachO);
        let handlers = (!tables.handlers.bytes.is_empty()).then(|| {
            let name = if self.format == Elf { ".gcc_except_table" } else { "__TEXT,__gcc_except_tab" };
            let section = self.named_section(name, 0, SectionKind::ReadOnlyData);
            self.append(section, &tables.handlers.bytes, 4)
        });
        let section = self.object.section_id(StandardSection::EhFrame);
        let frames = self.append(section, &tables.frames.bytes, 8);
        let handlers = handlers.unwrap_or(frames);
        self.relocate_table(handlers, &tables.handlers, handlers)?;
        self.relocate_table(frames, &tables.frames, handlers)
    }

    fn relocate_table(&mut self, start: Place, table: &Table, handlers: Place) -> Result<()> {
        let mut anchor = None;
        for &Field { offset, bytes, to } in &table.fields {
            let at = Place { offset: start.offset + offset as u64, ..start };
            let target = match to {
                Referent::Code(symbol) => self.own_definition(symbol),
                Referent::Handlers(offset) => {
                    let place = Place { offset: handlers.offset + offset as u64, ..handlers };
                    if self.format == MachO {
                        (self.label(format!("handlers.{offset}"), place), 0)
                    } else {
                        self.by_section(place)
                    }
                }
                Referent::Entry(symbol) if self.format == MachO => {
                    self.relocate_to_linkers_entry(at, symbol)?;
                    continue;
                }
                Referent::Entry(symbol) => self.own_entry(symbol)?,
            };
            if self.format != MachO {
                self.add_relocation(at, target, generic(RelocationKind::Relative, 8 * bytes))?;
                continue;
            }
            let anchor = *anchor.get_or_insert_with(|| self.label("unwind.frames".to_owned(), start));
            let flags = generic(RelocationKind::Absolute, 8 * bytes);
            let relocation =
                Relocation { offset: at.offset, symbol: target.0, addend: -(offset as i64), flags };
            self.object
                .add_relocation_with_subtractor(at.section, relocation, Some(anchor))
                .map_err(refused)?;
        }
        Ok(())
    }

    fn relocate_to_linkers_entry(&mut self, at: Place, symbol: Symbol) -> Result<()> {
        let r_type = if self.compiled.target.is_x64() {
            macho::X86_64_RELOC_GOT
        } else {
            macho::ARM64_RELOC_POINTER_TO_GOT
        };
        let id = self.id(symbol);
        self.add_relocation(at, (id, 0), RelocationFlags::MachO { r_type, r_pcrel: true, r_length: 2 })
    }

    fn add_windows_tables(&mut self, symbol: Symbol, code: &MachineCode) -> Result<()> {
        let mut table = Table::default();
        let Some(personality) = windows::append(code, &mut table) else { return Ok(()) };
        let section = self.named_section(".xdata", 0, SectionKind::ReadOnlyData);
        let info = self.append(section, &table.bytes, 4);
        self.relocate_table(info, &table, info)?;
        if let Some((own, personality)) = unwind::handlers_of(code).zip(personality) {
            let routine = self.id(own.personality);
            self.add_relocation(
                Place { offset: info.offset + personality as u64, ..info },
                (routine, 0),
                FROM_IMAGE,
            )?;
        }
        // If the linker drops a COMDAT, it must drop its entry too.
        let comdat = self.comdats.get(&symbol).copied();
        let part = comdat.and(self.placement.section(symbol)).map_or(0, |section| section.part);
        let section = self.named_section(".pdata", part, SectionKind::ReadOnlyData);
        if let Some(comdat) = comdat {
            self.object.section_symbol(section);
            self.object.comdat_mut(comdat).sections.push(section);
        }
        let entry = self.append(section, &[0; 12], 4);
        for (offset, to) in (entry.offset..).step_by(4).zip([
            self.field(symbol, 0),
            self.field(symbol, code.bytes.len() as u64),
            info,
        ]) {
            let target = self.by_section(to);
            self.add_relocation(Place { offset, ..entry }, target, FROM_IMAGE)?;
        }
        Ok(())
    }

    fn debug_section(&mut self, id: gimli::SectionId) -> SectionId {
        let name =
            if self.format == MachO { id.name().replace('.', "__DWARF,__") } else { id.name().to_owned() };
        self.named_section(&name, 0, SectionKind::Debug)
    }

    pub(super) fn add_debug_info(&mut self) -> Result<()> {
        let compiled = self.compiled;
        let functions = compiled.functions.iter().map(|(symbol, code)| (*symbol, code));
        for (id, section) in
            dwarf::sections((self.module, &compiled.target), functions, compiled.data().map(|data| data.0))?
        {
            let ((bytes, relocations), section) = (section.into_parts(), self.debug_section(id));
            let start = self.append(section, &bytes, 1);
            relocations.iter().try_for_each(|relocation| self.relocate_debug_info(start, relocation))?;
        }
        Ok(())
    }

    fn relocate_debug_info(&mut self, start: Place, relocation: &gimli::write::Relocation) -> Result<()> {
        let at = Place { offset: start.offset + relocation.offset as u64, ..start };
        match relocation.target {
            RelocationTarget::Symbol(index) => {
                // Apple's tools take a function's address from the field alone, which is its offset
                // in the section. That is its address only in the section that comes first.
                let place = self.field(Symbol::new(index), 0);
                let is_first = self
                    .compiled
                    .functions
                    .first()
                    .is_some_and(|first| self.field(first.0, 0).section == place.section);
                let (id, offset) =
                    if is_first { self.by_section(place) } else { self.own_definition(Symbol::new(index)) };
                self.add_relocation(at, (id, offset + relocation.addend), ADDRESS)
            }
            // Apple's linker leaves debug info in its object, so offsets within it stay as they are.
            RelocationTarget::Section(_) if self.format == MachO => {
                let field = &mut self.object.section_mut(at.section).data_mut()[at.offset as usize..][..4];
                field.copy_from_slice(&(relocation.addend as u32).to_le_bytes());
                Ok(())
            }
            RelocationTarget::Section(id) => {
                let place = Place { section: self.debug_section(id), offset: relocation.addend as u64 };
                let target = self.by_section(place);
                let kind = if self.format == Coff {
                    RelocationKind::SectionOffset
                } else {
                    RelocationKind::Absolute
                };
                self.add_relocation(at, target, generic(kind, 32))
            }
        }
    }
}
