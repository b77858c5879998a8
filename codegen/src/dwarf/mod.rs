//! Writes DWARF 5 through `gimli`: one unit, with a line table, the types that are used, and the described symbols.

mod locations;
mod scopes;
mod types;

use gimli::write::{
    Address, AttributeValue, DwarfUnit, EndianVec, Expression, FileId, LineProgram, LineString, Range,
    RangeList, RelocateWriter, Relocation, Sections, UnitEntryId,
};
use gimli::{DwAt, DwLang, DwTag, Encoding, Format, LineEncoding, LittleEndian, constants::*};
use rustc_hash::FxHashMap;
use windlass_ir::debug::{DebugFile, DebugInfo, DebugScope, DebugType, DebugVariable, Location, ScopeInfo};
use windlass_ir::{EntityRef, Error, ErrorKind, Groups, Linkage, Module, Origin, Result, Symbol};
use windlass_machine::{DwarfRegisters, MachineCode, Notes};

use crate::Target;

const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 5, address_size: 8 };

/// The bytes of a section, and its fields that hold addresses or offsets. A symbol is given by its index.
#[derive(Clone)]
pub(crate) struct Section {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<Relocation>,
}

impl Default for Section {
    fn default() -> Self {
        Self { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() }
    }
}

impl Section {
    pub fn into_parts(self) -> (Vec<u8>, Vec<Relocation>) {
        (self.bytes.into_vec(), self.relocations)
    }
}

impl RelocateWriter for Section {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

fn address(symbol: Symbol) -> Address {
    Address::Symbol { symbol: symbol.index(), addend: 0 }
}

/// The place in the source that an origin stands for, and the origin that says so. Code from a function
/// without debug info counts as its call's.
pub(crate) fn locate<'m>(
    module: &'m Module,
    notes: &Notes,
    mut origin: Origin,
) -> Option<(Origin, &'m Location)> {
    while let Some(call) = notes.inlinings.get((origin.inlining as usize).wrapping_sub(1))
        && !module.debug().functions().contains_key(&call.callee)
    {
        origin = call.at;
    }
    module.debug().location(origin.loc).map(|location| (origin, location))
}

/// The rows of a described function's line table: each an offset, a file, a line and a column. The first is for its prologue.
pub(crate) fn lines(
    module: &Module,
    scope: DebugScope,
    code: &MachineCode,
) -> Vec<(u32, DebugFile, u32, u32)> {
    let debug = module.debug();
    let first = if let ScopeInfo::Function { line, .. } = *debug.scope(scope) { line } else { 0 };
    let row = |notes: &Notes, &(offset, origin): &(u32, Origin)| {
        let (_, location) = locate(module, notes, origin)?;
        Some((offset, debug.file_of(location.scope), location.line, location.column))
    };
    let rows =
        code.notes.iter().flat_map(|notes| notes.origins.iter().filter_map(|origin| row(notes, origin)));
    [(0, debug.file_of(scope), first, 0)].into_iter().chain(rows).collect()
}

struct Writer<'m> {
    module: &'m Module,
    debug: &'m DebugInfo,
    registers: DwarfRegisters,
    dwarf: DwarfUnit,
    files: FxHashMap<DebugFile, FileId>,
    types: FxHashMap<DebugType, UnitEntryId>,
    /// The types that have an entry which isn't filled in yet.
    pending_types: Vec<DebugType>,
    /// The variables of each scope, parameters first.
    variables: Groups<DebugScope, DebugVariable>,
    /// The entry that the inlined copies of each function refer to.
    abstract_functions: FxHashMap<DebugScope, UnitEntryId>,
}

/// The sections that describe these functions and data objects, or none if nothing does.
pub(crate) fn sections<'a>(
    (module, target): (&Module, &Target),
    functions: impl Iterator<Item = (Symbol, &'a MachineCode)>,
    data: impl Iterator<Item = Symbol>,
) -> Result<Vec<(gimli::SectionId, Section)>> {
    let debug = module.debug();
    let functions: Vec<_> = functions
        .filter_map(|(symbol, code)| Some((symbol, *debug.functions().get(&symbol)?, code)))
        .collect();
    let data: Vec<_> = data.filter_map(|symbol| Some((symbol, *debug.globals().get(&symbol)?))).collect();
    if functions.is_empty() && data.is_empty() {
        return Ok(Vec::new());
    }
    let mut writer = Writer::new(module, target)?;
    let entries: FxHashMap<_, _> = functions
        .iter()
        .map(|&(symbol, scope, code)| (scope, writer.add_function(symbol, scope, code)))
        .collect();
    data.into_iter().for_each(|(symbol, variable)| writer.add_global(symbol, variable, &entries));
    if !functions.is_empty() {
        let range = |&(symbol, _, code): &(Symbol, _, &MachineCode)| Range::StartLength {
            begin: address(symbol),
            length: code.bytes.len() as u64,
        };
        let ranges = writer.dwarf.unit.ranges.add(RangeList(functions.iter().map(range).collect()));
        writer.set(writer.dwarf.unit.root(), DW_AT_ranges, AttributeValue::RangeListRef(ranges));
    }
    writer.fill_types();
    let (mut sections, mut written) = (Sections::new(Section::default()), Vec::new());
    let refused = |cause| Error::new(ErrorKind::Limit, format!("DWARF can't hold the debug info: {cause}"));
    writer.dwarf.write(&mut sections).map_err(refused)?;
    sections
        .for_each_mut(|id, section| {
            written.extend((!section.bytes.slice().is_empty()).then(|| (id, std::mem::take(section))));
            Ok(())
        })
        .map(|()| written)
}

impl<'m> Writer<'m> {
    fn new(module: &'m Module, target: &Target) -> Result<Self> {
        let (debug, mut dwarf, mut variables) = (module.debug(), DwarfUnit::new(ENCODING), Groups::default());
        if debug.folder.contains('\0') {
            return Err(Error::invalid("the debug info's folder has a NUL in it"));
        }
        let main = debug.files().first().map_or("<unknown>", String::as_str);
        let folder = if debug.folder.is_empty() { "." } else { &debug.folder };
        let [folder_name, main_name] = [folder, main].map(|name| LineString::String(name.into()));
        dwarf.unit.line_program =
            LineProgram::new(ENCODING, LineEncoding::default(), folder_name, None, main_name, None);
        let mut local: Vec<_> =
            debug.variables().keys().filter_map(|key| Some((debug.variables()[key].scope?, key))).collect();
        let statics: rustc_hash::FxHashSet<_> = debug.globals().values().collect();
        local.retain(|(_, key)| !statics.contains(key));
        local.sort_by_key(|&(_, key)| debug.variables()[key].param.wrapping_sub(1));
        variables.rebuild(debug.scopes().count(), local.iter().copied());
        let (files, types, pending_types, abstract_functions) = Default::default();
        let registers = target.dwarf_registers();
        let mut writer = Self {
            module,
            debug,
            registers,
            dwarf,
            files,
            types,
            pending_types,
            variables,
            abstract_functions,
        };
        let root = writer.dwarf.unit.root();
        writer.set_string(root, DW_AT_producer, concat!("Windlass ", env!("CARGO_PKG_VERSION")));
        writer.set(root, DW_AT_language, AttributeValue::Language(writer.language()));
        writer.set_string(root, DW_AT_name, main);
        writer.set_string(root, DW_AT_comp_dir, folder);
        writer.set(root, DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
        Ok(writer)
    }

    fn language(&self) -> DwLang {
        if self.debug.language == 0 { DW_LANG_C11 } else { DwLang(self.debug.language) }
    }

    fn add(&mut self, parent: Option<UnitEntryId>, tag: DwTag, name: &str) -> UnitEntryId {
        let entry = self.dwarf.unit.add(parent.unwrap_or(self.dwarf.unit.root()), tag);
        self.set_string(entry, DW_AT_name, name);
        entry
    }

    fn set(&mut self, entry: UnitEntryId, attribute: DwAt, value: AttributeValue) {
        self.dwarf.unit.get_mut(entry).set(attribute, value);
    }

    fn set_number(&mut self, entry: UnitEntryId, attribute: DwAt, number: impl Into<u64>) {
        self.set(entry, attribute, AttributeValue::Udata(number.into()));
    }

    /// An empty string is left out.
    fn set_string(&mut self, entry: UnitEntryId, attribute: DwAt, text: &str) {
        if !text.is_empty() {
            let string = self.dwarf.strings.add(text);
            self.set(entry, attribute, AttributeValue::StringRef(string));
        }
    }

    fn file(&mut self, file: DebugFile) -> FileId {
        let (program, path) = (&mut self.dwarf.unit.line_program, &*self.debug.files()[file]);
        *self.files.entry(file).or_insert_with(|| {
            program.add_file(LineString::String(path.into()), program.default_directory(), None)
        })
    }

    fn set_declaration(&mut self, entry: UnitEntryId, file: DebugFile, line: u32) {
        let file = self.file(file);
        self.set(entry, DW_AT_decl_file, AttributeValue::FileIndex(Some(file)));
        self.set_number(entry, DW_AT_decl_line, line);
    }

    /// Says what the linker calls something. C's debuggers would show that name, and not the source's.
    fn set_linkage(&mut self, entry: UnitEntryId, symbol: Symbol, name: &str) {
        let (info, language) = (&self.module[symbol], self.language());
        if info.name != name
            && !language
                .static_string()
                .is_some_and(|name| name.trim_end_matches(char::is_numeric) == "DW_LANG_C")
        {
            self.set_string(entry, DW_AT_linkage_name, &info.name);
        }
        if info.linkage != Linkage::Local {
            self.set(entry, DW_AT_external, AttributeValue::FlagPresent);
        }
    }

    /// An entry for a function, without its code.
    fn declare_function(&mut self, scope: DebugScope) -> (UnitEntryId, &'m str) {
        let ScopeInfo::Function { name, file, line, result } = self.debug.scope(scope) else {
            unreachable!("it has been checked")
        };
        let entry = self.add(None, DW_TAG_subprogram, name);
        self.set_declaration(entry, *file, *line);
        self.set(entry, DW_AT_prototyped, AttributeValue::FlagPresent);
        self.set_type(entry, *result);
        (entry, name)
    }

    fn add_function(&mut self, symbol: Symbol, scope: DebugScope, code: &MachineCode) -> UnitEntryId {
        let ((entry, name), mut top) = (self.declare_function(scope), Expression::new());
        self.set_linkage(entry, symbol, name);
        self.set(entry, DW_AT_low_pc, AttributeValue::Address(address(symbol)));
        self.set_number(entry, DW_AT_high_pc, code.bytes.len() as u64);
        top.op(DW_OP_call_frame_cfa);
        self.set(entry, DW_AT_frame_base, AttributeValue::Exprloc(top));
        self.add_lines(symbol, scope, code);
        scopes::add(self, (symbol, scope, entry), code);
        entry
    }

    fn add_lines(&mut self, symbol: Symbol, scope: DebugScope, code: &MachineCode) {
        self.dwarf.unit.line_program.begin_sequence(Some(address(symbol)));
        for (index, (offset, file, line, column)) in lines(self.module, scope, code).into_iter().enumerate() {
            let file = self.file(file);
            let row = self.dwarf.unit.line_program.row();
            (row.address_offset, row.file, row.line, row.column) =
                (offset.into(), file, line.into(), column.into());
            row.prologue_end = index == 1;
            self.dwarf.unit.line_program.generate_row();
        }
        self.dwarf.unit.line_program.end_sequence(code.bytes.len() as u64);
    }

    fn add_variable(&mut self, parent: Option<UnitEntryId>, variable: DebugVariable) -> UnitEntryId {
        let info = &self.debug.variables()[variable];
        let entry = self.add(
            parent,
            if info.param == 0 { DW_TAG_variable } else { DW_TAG_formal_parameter },
            &info.name,
        );
        self.set_type(entry, Some(info.ty));
        info.scope
            .into_iter()
            .for_each(|scope| self.set_declaration(entry, self.debug.file_of(scope), info.line));
        entry
    }

    /// One that is declared in a function goes in that function's entry, if there is one.
    fn add_global(
        &mut self,
        symbol: Symbol,
        variable: DebugVariable,
        functions: &FxHashMap<DebugScope, UnitEntryId>,
    ) {
        let info = &self.debug.variables()[variable];
        let entry = self.add_variable(
            info.scope.and_then(|scope| functions.get(&self.debug.function_of(scope))).copied(),
            variable,
        );
        self.set_linkage(entry, symbol, &info.name);
        if self.module[symbol].thread_local {
            // A debugger then finds it by the linker's symbol.
            return self.set(entry, DW_AT_declaration, AttributeValue::FlagPresent);
        }
        let mut place = Expression::new();
        place.op_addr(address(symbol));
        self.set(entry, DW_AT_location, AttributeValue::Exprloc(place));
    }
}
