//! Object files, written through the `object` crate.

use object::write::{Object, Relocation, SectionId, StandardSection, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope, elf,
};
use rustc_hash::FxHashMap;
use windlass_ir::{
    Data, DataRelocKind, Definition, Error, ErrorKind, Linkage, Module, Result, Symbol, Table, Visibility,
};
use windlass_machine::{FixupKind, MachineCode, Reloc, RelocTarget};

use crate::Compiled;

/// Initialised data is smaller than this, because the file is made in memory and code reaches data by 32 bits.
const DATA_LIMIT: u64 = 1 << 31;
/// The priority of a constructor that has none.
const DEFAULT_PRIORITY: u16 = u16::MAX;

/// Where a definition is in the object.
#[derive(Clone, Copy)]
struct Place {
    section: SectionId,
    offset: u64,
}

struct Writer<'a> {
    module: &'a Module,
    object: Object<'static>,
    places: Table<Symbol, Option<Place>>,
    /// The object's symbols. An import gets one only when something refers to it.
    ids: Table<Symbol, Option<SymbolId>>,
    named_sections: FxHashMap<String, SectionId>,
}

pub(crate) fn write(compiled: &Compiled<'_>) -> Result<Vec<u8>> {
    let module = compiled.module;
    let architecture = match compiled.target.triple().architecture {
        target_lexicon::Architecture::X86_64 => Architecture::X86_64,
        _ => Architecture::Aarch64,
    };
    let mut writer = Writer {
        module,
        object: Object::new(BinaryFormat::Elf, architecture, Endianness::Little),
        places: Table::default(),
        ids: Table::default(),
        named_sections: FxHashMap::default(),
    };
    writer.places.reset(module.symbols().len(), None);
    writer.ids.reset(module.symbols().len(), None);
    // Without this section, linkers make the stack executable.
    writer.named_section(".note.GNU-stack", SectionKind::Other);

    let data = |symbol| match module.definition(symbol) {
        Definition::Data(data) if compiled.has_data && module.is_emitted(symbol) => Some((symbol, data)),
        _ => None,
    };
    let in_symbol = |symbol| move |error: Error| error.in_symbol(&module.symbol(symbol).name);
    compiled.functions.iter().for_each(|(symbol, code)| writer.add_function(*symbol, code));
    for (symbol, data) in module.symbols().filter_map(data) {
        writer.add_data(symbol, data).map_err(in_symbol(symbol))?;
    }
    module.symbols().for_each(|symbol| writer.add_if_alias(symbol));
    for (symbol, code) in &compiled.functions {
        code.relocs
            .iter()
            .try_for_each(|reloc| writer.relocate_code(*symbol, reloc))
            .map_err(in_symbol(*symbol))?;
    }
    for (symbol, data) in module.symbols().filter_map(data) {
        writer.relocate_data(symbol, data).map_err(in_symbol(symbol))?;
    }
    if compiled.has_data {
        writer.add_function_list(".init_array", elf::SHT_INIT_ARRAY, module.constructors())?;
        writer.add_function_list(".fini_array", elf::SHT_FINI_ARRAY, module.destructors())?;
    }
    writer.object.write().map_err(refused)
}

fn refused(cause: object::write::Error) -> Error {
    Error::new(ErrorKind::Unsupported, format!("the object file can't hold this: {cause}"))
}

/// Definitions.
impl Writer<'_> {
    fn named_section(&mut self, name: &str, kind: SectionKind) -> SectionId {
        *self
            .named_sections
            .entry(name.to_owned())
            .or_insert_with(|| self.object.add_section(Vec::new(), name.into(), kind))
    }

    fn section_for(&mut self, symbol: Symbol, usual: StandardSection) -> SectionId {
        match &self.module.symbol(symbol).section {
            // One section may get constants, variables and zeros alike.
            Some(name) if matches!(usual.kind(), SectionKind::Tls | SectionKind::UninitializedTls) => {
                self.named_section(name, SectionKind::Tls)
            }
            Some(name) if usual != StandardSection::Text => self.named_section(name, SectionKind::Data),
            Some(name) => self.named_section(name, SectionKind::Text),
            None => self.object.section_id(usual),
        }
    }

    fn add_function(&mut self, symbol: Symbol, code: &MachineCode) {
        let section = self.section_for(symbol, StandardSection::Text);
        let align = self.module.symbol(symbol).code_align.max(MachineCode::ALIGN);
        let offset = self.object.append_section_data(section, &code.bytes, align.into());
        self.define(symbol, Place { section, offset }, code.bytes.len() as u64);
    }

    fn add_data(&mut self, symbol: Symbol, data: &Data) -> Result<()> {
        let is_zero = data.relocs.is_empty() && data.bytes.iter().all(|&byte| byte == 0);
        let usual = match (self.module.symbol(symbol).thread_local, data.writable) {
            (true, _) if is_zero => StandardSection::UninitializedTls,
            (true, _) => StandardSection::Tls,
            (false, true) if is_zero => StandardSection::UninitializedData,
            (false, true) => StandardSection::Data,
            (false, false) if data.relocs.is_empty() => StandardSection::ReadOnlyData,
            (false, false) => StandardSection::ReadOnlyDataWithRel,
        };
        let section = self.section_for(symbol, usual);
        if data.size >= DATA_LIMIT {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("it takes {} bytes, and the limit is 2 GiB", data.size),
            ));
        }
        // Distinct objects have distinct addresses, even empty ones.
        let size = data.size.max(1);
        let offset = if self.object.section(section).is_bss() {
            self.object.append_section_bss(section, size, data.align.into())
        } else {
            let offset = self.object.append_section_data(section, &data.bytes, data.align.into());
            self.object.append_section_data(section, &vec![0; size as usize - data.bytes.len()], 1);
            offset
        };
        self.define(symbol, Place { section, offset }, data.size);
        Ok(())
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
        self.ids[symbol] =
            Some(self.add_symbol(symbol, SymbolSection::Section(place.section), place.offset, size));
    }

    fn add_symbol(&mut self, symbol: Symbol, section: SymbolSection, value: u64, size: u64) -> SymbolId {
        let info = self.module.symbol(symbol);
        let kind = match info.signature {
            _ if info.thread_local => SymbolKind::Tls,
            Some(_) => SymbolKind::Text,
            None => SymbolKind::Data,
        };
        let scope = match (info.linkage, info.visibility) {
            (Linkage::Local, _) => SymbolScope::Compilation,
            (_, Visibility::Hidden) => SymbolScope::Linkage,
            _ => SymbolScope::Dynamic,
        };
        let weak = info.linkage == Linkage::Weak
            || info.linkage == Linkage::Shared && section != SymbolSection::Undefined;
        let name = info.name.as_bytes().to_vec();
        let id = self.object.add_symbol(object::write::Symbol {
            name,
            value,
            size,
            kind,
            scope,
            weak,
            section,
            flags: SymbolFlags::None,
        });
        if info.visibility == Visibility::Protected
            && let SymbolFlags::Elf { st_other, .. } = self.object.symbol_flags_mut(id)
        {
            *st_other = elf::STV_PROTECTED.into();
        }
        id
    }
}

/// References.
impl Writer<'_> {
    fn id(&mut self, symbol: Symbol) -> Result<SymbolId> {
        let info = self.module.symbol(symbol);
        let id = match self.ids[symbol] {
            Some(id) => id,
            None if info.linkage == Linkage::Local => {
                return Err(Error::new(
                    ErrorKind::Link,
                    format!("`{}` is local, but isn't defined", info.name),
                ));
            }
            None => self.add_symbol(symbol, SymbolSection::Undefined, 0, 0),
        };
        Ok(*self.ids[symbol].insert(id))
    }

    /// The place of a definition that nothing can replace.
    fn final_place(&self, symbol: Symbol) -> Option<Place> {
        self.places[symbol].filter(|_| self.module.is_final(symbol))
    }

    /// What a relative reference names. A linker would refuse one to an exported symbol in a shared
    /// library, so a final definition is named by its section.
    fn relative_target(&mut self, symbol: Symbol) -> Result<(SymbolId, i64)> {
        match self.final_place(symbol) {
            Some(place) => Ok((self.object.section_symbol(place.section), place.offset as i64)),
            None => Ok((self.id(symbol)?, 0)),
        }
    }

    fn routine_id(&mut self, name: &str) -> SymbolId {
        self.object.symbol_id(name.as_bytes()).unwrap_or_else(|| {
            self.object.add_symbol(object::write::Symbol {
                name: name.into(),
                value: 0,
                size: 0,
                kind: SymbolKind::Text,
                scope: SymbolScope::Dynamic,
                weak: false,
                section: SymbolSection::Undefined,
                flags: SymbolFlags::None,
            })
        })
    }

    fn add_relocation(
        &mut self,
        at: Place,
        (symbol, addend): (SymbolId, i64),
        r_type: elf::RelocationType,
    ) -> Result<()> {
        let relocation =
            Relocation { offset: at.offset, symbol, addend, flags: RelocationFlags::Elf { r_type } };
        self.object.add_relocation(at.section, relocation).map_err(refused)
    }

    /// The relocations for an absolute and a relative address in data.
    fn data_types(&self) -> (elf::RelocationType, elf::RelocationType) {
        match self.object.architecture() {
            Architecture::X86_64 => (elf::R_X86_64_64, elf::R_X86_64_PC32),
            _ => (elf::R_AARCH64_ABS64, elf::R_AARCH64_PREL32),
        }
    }

    fn field(&self, symbol: Symbol, offset: u64) -> Place {
        let start = self.places[symbol].expect("only what is defined here has fields");
        Place { offset: start.offset + offset, ..start }
    }

    fn relocate_code(&mut self, function: Symbol, reloc: &Reloc) -> Result<()> {
        let (at, addend) = (self.field(function, reloc.offset.into()), i64::from(reloc.addend));
        if let RelocTarget::Symbol(symbol) = reloc.target
            && let Some(target) = self
                .final_place(symbol)
                .filter(|target| target.section == at.section && reloc.kind.is_relative())
        {
            let field = &mut self.object.section_mut(at.section).data_mut()[at.offset as usize..];
            if reloc.kind.apply(field, at.offset, target.offset.wrapping_add_signed(addend)) {
                return Ok(());
            }
        }
        let (id, offset) = match reloc.target {
            RelocTarget::Symbol(symbol) if !matches!(reloc.kind, FixupKind::ThreadLocal(_)) => {
                self.relative_target(symbol)?
            }
            RelocTarget::Symbol(symbol) | RelocTarget::Got(symbol) => (self.id(symbol)?, 0),
            RelocTarget::Routine(routine) => (self.routine_id(routine.name()), 0),
        };
        let r_type = match (reloc.kind, matches!(reloc.target, RelocTarget::Got(_))) {
            (FixupKind::Call32, _) => elf::R_X86_64_PLT32,
            (FixupKind::Relative32, true) => elf::R_X86_64_REX_GOTPCRELX,
            (FixupKind::Call26, _) => elf::R_AARCH64_CALL26,
            (FixupKind::Page21, true) => elf::R_AARCH64_ADR_GOT_PAGE,
            (FixupKind::Page21, false) => elf::R_AARCH64_ADR_PREL_PG_HI21,
            (FixupKind::PageOffset, _) => elf::R_AARCH64_ADD_ABS_LO12_NC,
            (FixupKind::PageOffsetLoad, _) => elf::R_AARCH64_LD64_GOT_LO12_NC,
            _ => elf::R_X86_64_PC32,
        };
        self.add_relocation(at, (id, offset + addend), r_type)
    }

    fn relocate_data(&mut self, symbol: Symbol, data: &Data) -> Result<()> {
        for reloc in &data.relocs {
            let ((id, offset), r_type) = match reloc.kind {
                DataRelocKind::Absolute => ((self.id(reloc.symbol)?, 0), self.data_types().0),
                DataRelocKind::Relative => (self.relative_target(reloc.symbol)?, self.data_types().1),
            };
            self.add_relocation(
                self.field(symbol, reloc.offset),
                (id, reloc.addend.wrapping_add(offset)),
                r_type,
            )?;
        }
        Ok(())
    }

    fn add_function_list(
        &mut self,
        name: &str,
        sh_type: elf::SectionType,
        functions: &[(u16, Symbol)],
    ) -> Result<()> {
        for &(priority, function) in functions {
            let name =
                if priority == DEFAULT_PRIORITY { name.to_owned() } else { format!("{name}.{priority:05}") };
            let section = self.named_section(&name, SectionKind::Data);
            self.object.section_mut(section).flags =
                object::SectionFlags::Elf { sh_type, sh_flags: elf::SHF_ALLOC | elf::SHF_WRITE };
            let offset = self.object.append_section_data(section, &[0; 8], 8);
            let id = self.id(function)?;
            self.add_relocation(Place { section, offset }, (id, 0), self.data_types().0)?;
        }
        Ok(())
    }
}
