//! Object files, written through the `object` crate.

mod relocation;
mod tables;

use object::write::{
    Comdat, ComdatId, MachOBuildVersion, Object, Relocation, SectionId, StandardSection, SymbolId,
    SymbolSection,
};
use object::{
    Architecture, BinaryFormat, ComdatKind, Endianness, RelocationEncoding, RelocationFlags, RelocationKind,
    SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf, macho,
};
use rustc_hash::FxHashMap;
use windlass_ir::{
    Data, DataRelocKind, Definition, Error, ErrorKind, Linkage, Module, Result, Routine, Symbol, Table,
    Visibility,
};
use windlass_machine::syntax::ObjectFormat;
use windlass_machine::{FixupKind, MachineCode, Reloc, RelocTarget};

use crate::Compiled;
use crate::sections::{ListEntry, OutputNames, Placement};

/// COFF numbers sections up to 65,279, and the usual ones need a few of those.
const COFF_SECTION_LIMIT: usize = 65_000;

const ADDRESS: RelocationFlags = generic(RelocationKind::Absolute, 64);
const DISTANCE: RelocationFlags = generic(RelocationKind::Relative, 32);

const fn generic(kind: RelocationKind, size: u8) -> RelocationFlags {
    RelocationFlags::Generic { kind, encoding: RelocationEncoding::Generic, size }
}

/// Where a definition is in the object.
#[derive(Clone, Copy)]
struct Place {
    section: SectionId,
    offset: u64,
}

struct Writer<'a> {
    compiled: &'a Compiled<'a>,
    module: &'a Module,
    format: ObjectFormat,
    placement: &'a Placement,
    names: OutputNames<'a>,
    object: Object<'static>,
    places: Table<Symbol, Option<Place>>,
    /// The object's symbols. An import gets one only when something refers to it.
    ids: Table<Symbol, Option<SymbolId>>,
    /// By name and part.
    named_sections: FxHashMap<(String, u32), SectionId>,
    comdats: FxHashMap<Symbol, ComdatId>,
    /// Entries with the addresses of symbols, for what can't use the linker's. COFF's linkers make none.
    own_entries: FxHashMap<Symbol, Place>,
}

pub(crate) fn write(compiled: &Compiled<'_>) -> Result<Vec<u8>> {
    compiled.check_linkable()?;
    let placement = Placement::new(compiled)?;
    let mut writer = Writer::new(compiled, &placement);
    compiled.functions.iter().for_each(|(symbol, code)| writer.add_function(*symbol, code));
    compiled.data().for_each(|(symbol, data)| writer.add_data(symbol, data));
    compiled.module.symbols().for_each(|symbol| writer.add_if_alias(symbol));
    for (symbol, code) in &compiled.functions {
        code.relocs.iter().try_for_each(|reloc| writer.relocate_code(*symbol, reloc))?;
    }
    compiled.data().try_for_each(|(symbol, data)| writer.relocate_data(symbol, data))?;
    compiled.list_entries().iter().try_for_each(|entry| writer.add_list_entry(entry))?;
    writer.add_unwind_tables()?;
    if compiled.has_debug_info {
        writer.add_debug_info()?;
    }
    let sections = writer.named_sections.len();
    if writer.format == ObjectFormat::Coff && sections > COFF_SECTION_LIMIT {
        let cause = format!(
            "the object needs {sections} named and COMDAT sections, and COFF's limit is {COFF_SECTION_LIMIT}"
        );
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    writer.object.write().map_err(refused)
}

fn refused(cause: object::write::Error) -> Error {
    Error::new(ErrorKind::Unsupported, format!("the object file can't hold this: {cause}"))
}

/// Definitions.
impl<'a> Writer<'a> {
    fn new(compiled: &'a Compiled<'a>, placement: &'a Placement) -> Self {
        let (module, format) = (compiled.module, compiled.target.format);
        let architecture =
            if compiled.target.is_x64() { Architecture::X86_64 } else { Architecture::Aarch64 };
        let binary_format = match format {
            ObjectFormat::Elf => BinaryFormat::Elf,
            ObjectFormat::MachO => BinaryFormat::MachO,
            ObjectFormat::Coff => BinaryFormat::Coff,
        };
        let (places, ids, named_sections, comdats, own_entries) = Default::default();
        let object = Object::new(binary_format, architecture, Endianness::Little);
        let names = OutputNames::new(compiled);
        let mut writer = Self {
            compiled,
            module,
            format,
            placement,
            names,
            object,
            places,
            ids,
            named_sections,
            comdats,
            own_entries,
        };
        writer.places.reset(module.symbols().len(), None);
        writer.ids.reset(module.symbols().len(), None);
        match format {
            // Without this section, linkers make the stack executable.
            ObjectFormat::Elf => _ = writer.named_section(".note.GNU-stack", 0, SectionKind::Other),
            ObjectFormat::MachO => {
                let mut version = MachOBuildVersion::default();
                (version.platform, version.minos) = (macho::PLATFORM_MACOS, macho::Version::new(11, 0, 0));
                writer.object.set_macho_build_version(version);
            }
            ObjectFormat::Coff => {}
        }
        writer
    }

    fn named_section(&mut self, name: &str, part: u32, kind: SectionKind) -> SectionId {
        let (segment, section) = match self.format {
            ObjectFormat::MachO => name.split_once(',').unwrap_or(("", name)),
            // `object` would take a COMDAT named `.text` for the usual section, and add other code
            // to it. A segment, which COFF doesn't record, keeps them apart.
            ObjectFormat::Coff if part > 0 => ("comdat", name),
            _ => ("", name),
        };
        *self
            .named_sections
            .entry((name.to_owned(), part))
            .or_insert_with(|| self.object.add_section(segment.into(), section.into(), kind))
    }

    fn section_for(&mut self, symbol: Symbol, usual: StandardSection) -> SectionId {
        match self.placement.section(symbol) {
            Some(section) => self.named_section(&section.name, section.part, section.kind),
            None => self.object.section_id(usual),
        }
    }

    fn add_function(&mut self, symbol: Symbol, code: &MachineCode) {
        let section = self.section_for(symbol, StandardSection::Text);
        let align = self.module[symbol].code_align.max(MachineCode::ALIGN);
        let offset = self.object.append_section_data(section, &code.bytes, align.into());
        self.define(symbol, Place { section, offset }, code.bytes.len() as u64);
    }

    fn add_data(&mut self, symbol: Symbol, data: &Data) {
        let section = self.section_for(symbol, self.compiled.usual_section(symbol, data));
        // Distinct objects have distinct addresses, even empty ones.
        let (size, align) = (data.size.max(1), crate::sections::data_align(self.module, symbol, data).into());
        let offset = if self.object.section(section).is_bss() {
            self.object.append_section_bss(section, size, align)
        } else {
            let offset = self.object.append_section_data(section, &data.bytes, align);
            self.object.append_section_data(section, &vec![0; size as usize - data.bytes.len()], 1);
            offset
        };
        self.define(symbol, Place { section, offset }, data.size);
    }

    fn add_if_alias(&mut self, symbol: Symbol) {
        if let Definition::Alias { target, offset } = *self.module.definition(symbol)
            && let Some((place, id)) = self.places[target].zip(self.ids[target])
        {
            let size = self.object.symbol(id).size.saturating_sub(offset);
            self.define(symbol, Place { offset: place.offset + offset, ..place }, size);
        }
    }

    fn define(&mut self, symbol: Symbol, place: Place, size: u64) {
        self.places[symbol] = Some(place);
        if self.placement.section(symbol).is_some_and(|section| section.is_comdat) {
            // COFF takes the first symbol after the section's own as the key.
            self.object.section_symbol(place.section);
            let comdat =
                Comdat { kind: ComdatKind::Any, symbol: self.id(symbol), sections: vec![place.section] };
            self.comdats.insert(symbol, self.object.add_comdat(comdat));
        }
        let id = self.id(symbol);
        self.object.set_symbol_data(id, place.section, place.offset, size);
        if self.module[symbol].visibility == Visibility::Protected
            && let SymbolFlags::Elf { st_other, .. } = self.object.symbol_flags_mut(id)
        {
            *st_other = elf::STV_PROTECTED.into();
        }
    }

    fn id(&mut self, symbol: Symbol) -> SymbolId {
        let info = &self.module[symbol];
        let kind = match info.signature {
            _ if info.thread_local => SymbolKind::Tls,
            Some(_) => SymbolKind::Text,
            None => SymbolKind::Data,
        };
        let is_defined = self.places[symbol].is_some();
        let scope = match (info.linkage, info.visibility) {
            (Linkage::Local, _) if is_defined => SymbolScope::Compilation,
            (_, Visibility::Hidden) => SymbolScope::Linkage,
            _ => SymbolScope::Dynamic,
        };
        let weak = if is_defined {
            self.placement.is_weak(self.module, symbol)
        } else {
            info.linkage == Linkage::Weak
        };
        *self.ids[symbol].get_or_insert_with(|| {
            self.object.add_symbol(undefined(self.names.of(symbol), kind, scope, weak))
        })
    }
}

fn undefined(name: &str, kind: SymbolKind, scope: SymbolScope, weak: bool) -> object::write::Symbol {
    let (section, flags) = (SymbolSection::Undefined, SymbolFlags::None);
    object::write::Symbol { name: name.into(), value: 0, size: 0, kind, scope, weak, section, flags }
}

/// References.
impl Writer<'_> {
    /// The place of a definition that nothing can replace.
    fn final_place(&self, symbol: Symbol) -> Option<Place> {
        self.places[symbol].filter(|_| self.module.is_final(symbol))
    }

    fn by_section(&mut self, place: Place) -> (SymbolId, i64) {
        (self.object.section_symbol(place.section), place.offset as i64)
    }

    /// What a relative reference names. ELF's linkers would refuse one to an exported symbol in a
    /// shared library, so there a final definition is named by its section.
    fn relative_target(&mut self, symbol: Symbol) -> (SymbolId, i64) {
        let info = &self.module[symbol];
        let is_exported = self.format == ObjectFormat::Elf
            && info.linkage != Linkage::Local
            && info.visibility != Visibility::Hidden;
        match self.final_place(symbol).filter(|_| is_exported) {
            Some(place) => self.by_section(place),
            None => (self.id(symbol), 0),
        }
    }

    fn add_relocation(
        &mut self,
        at: Place,
        (symbol, addend): (SymbolId, i64),
        flags: RelocationFlags,
    ) -> Result<()> {
        self.object
            .add_relocation(at.section, Relocation { offset: at.offset, symbol, addend, flags })
            .map_err(refused)
    }

    /// Appends the address of a symbol to a section.
    fn add_address(&mut self, section: SectionId, symbol: Symbol) -> Result<Place> {
        let (place, id) = (
            Place { section, offset: self.object.append_section_data(section, &[0; 8], 8) },
            self.id(symbol),
        );
        self.add_relocation(place, (id, 0), ADDRESS).map(|()| place)
    }

    fn own_entry(&mut self, symbol: Symbol) -> Result<(SymbolId, i64)> {
        if !self.own_entries.contains_key(&symbol) {
            let section = self.object.section_id(StandardSection::ReadOnlyDataWithRel);
            let place = self.add_address(section, symbol)?;
            self.own_entries.insert(symbol, place);
        }
        Ok(self.by_section(self.own_entries[&symbol]))
    }

    fn field(&self, symbol: Symbol, offset: u64) -> Place {
        let start = self.places[symbol].expect("only what is defined here has fields");
        Place { offset: start.offset + offset, ..start }
    }

    /// Fills in a field whose target is in its own section for good, and says whether it did.
    fn resolve(&mut self, at: Place, kind: FixupKind, target: Symbol, addend: i64) -> bool {
        self.final_place(target)
            .filter(|target| target.section == at.section && kind.is_relative())
            .is_some_and(|target| {
                let field = &mut self.object.section_mut(at.section).data_mut()[at.offset as usize..];
                kind.apply(field, at.offset, target.offset.wrapping_add_signed(addend))
            })
    }

    /// A routine is an import, unless the module has a symbol that the linker knows by its name.
    fn routine(&mut self, routine: Routine) -> SymbolId {
        let name = routine.name();
        match self.module.lookup(name).filter(|&symbol| self.module[symbol].linkage != Linkage::Local) {
            Some(symbol) => self.id(symbol),
            None => self.object.symbol_id(name.as_bytes()).unwrap_or_else(|| {
                self.object.add_symbol(undefined(name, SymbolKind::Text, SymbolScope::Dynamic, false))
            }),
        }
    }

    fn relocate_code(&mut self, function: Symbol, reloc: &Reloc) -> Result<()> {
        let (at, addend) = (self.field(function, reloc.offset.into()), i64::from(reloc.addend));
        let (id, offset) = match reloc.target {
            RelocTarget::Symbol(symbol) if self.resolve(at, reloc.kind, symbol, addend) => return Ok(()),
            RelocTarget::Symbol(symbol) if !matches!(reloc.kind, FixupKind::ThreadLocal(_)) => {
                self.relative_target(symbol)
            }
            RelocTarget::Got(symbol) if self.format == ObjectFormat::Coff => self.own_entry(symbol)?,
            RelocTarget::Symbol(symbol) | RelocTarget::Got(symbol) => (self.id(symbol), 0),
            RelocTarget::Routine(routine) => (self.routine(routine), 0),
        };
        let flags = relocation::flags(self.format, reloc.kind, matches!(reloc.target, RelocTarget::Got(_)));
        self.add_relocation(at, (id, offset + addend), flags)
    }

    fn relocate_data(&mut self, symbol: Symbol, data: &Data) -> Result<()> {
        for reloc in &data.relocs {
            let at = self.field(symbol, reloc.offset);
            let ((id, offset), flags) = match reloc.kind {
                DataRelocKind::Absolute => ((self.id(reloc.symbol), 0), ADDRESS),
                // Mach-O can only take one symbol from another.
                DataRelocKind::Relative if self.format == ObjectFormat::MachO => {
                    let (target, own) = (self.id(reloc.symbol), self.id(symbol));
                    let addend = reloc.addend.wrapping_sub(reloc.offset as i64);
                    let relocation = Relocation {
                        offset: at.offset,
                        symbol: target,
                        addend,
                        flags: generic(RelocationKind::Absolute, 32),
                    };
                    self.object
                        .add_relocation_with_subtractor(at.section, relocation, Some(own))
                        .map_err(refused)?;
                    continue;
                }
                DataRelocKind::Relative => (self.relative_target(reloc.symbol), DISTANCE),
            };
            self.add_relocation(at, (id, reloc.addend.wrapping_add(offset)), flags)?;
        }
        Ok(())
    }

    fn add_list_entry(&mut self, entry: &ListEntry) -> Result<()> {
        let section = self.named_section(&entry.section, 0, SectionKind::Data);
        let (sh_type, flags) = match entry.is_constructor {
            true => (elf::SHT_INIT_ARRAY, macho::S_MOD_INIT_FUNC_POINTERS),
            false => (elf::SHT_FINI_ARRAY, macho::S_MOD_TERM_FUNC_POINTERS),
        };
        self.object.section_mut(section).flags = match self.format {
            ObjectFormat::Elf => SectionFlags::Elf { sh_type, sh_flags: elf::SHF_ALLOC | elf::SHF_WRITE },
            ObjectFormat::MachO => SectionFlags::MachO { flags: flags.into(), reserved2: 0 },
            ObjectFormat::Coff => SectionFlags::None,
        };
        self.add_address(section, entry.function).map(drop)
    }
}
