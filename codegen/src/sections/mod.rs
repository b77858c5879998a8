//! Where things go in an object, which the object writer and the assembly printer agree on.

mod names;
mod placement;

use object::write::StandardSection;
use windlass_ir::{Data, Definition, Error, ErrorKind, Linkage, Module, Result, Symbol, Temperature};
use windlass_machine::syntax::ObjectFormat;
use windlass_machine::{FixupKind, Reloc, RelocTarget};

pub(crate) use self::names::OutputNames;
pub(crate) use self::placement::{Placement, Section, usual_coff_section};
use crate::Compiled;

/// Data is smaller than this, because the file is made in memory and code reaches data by 32 bits.
const DATA_LIMIT: u64 = 1 << 31;
const CACHE_LINE: u32 = 64;
/// Aligning data of this size to a cache line wastes little.
const LARGE_DATA: u64 = 16 * CACHE_LINE as u64;
/// The priority of a constructor that has none.
const DEFAULT_PRIORITY: u16 = u16::MAX;

/// An entry of a list of functions that the system runs.
pub(crate) struct ListEntry {
    pub section: String,
    pub is_constructor: bool,
    pub function: Symbol,
}

/// The alignment that an object is given. A large one starts a cache line, so that its vectors straddle fewer of those.
pub(crate) fn data_align(module: &Module, symbol: Symbol, data: &Data) -> u32 {
    let is_free = module[symbol].section.is_none() && !module[symbol].thread_local;
    if is_free && data.size >= LARGE_DATA { data.align.max(CACHE_LINE) } else { data.align }
}

fn is_zero(data: &Data) -> bool {
    data.relocs.is_empty() && data.bytes.iter().all(|&byte| byte == 0)
}

impl Compiled<'_> {
    /// The data objects that go with the code.
    pub(crate) fn data(&self) -> impl Iterator<Item = (Symbol, &Data)> {
        self.module.symbols().filter_map(|symbol| match self.module.definition(symbol) {
            Definition::Data(data) if self.has_data && self.module.is_emitted(symbol) => Some((symbol, data)),
            _ => None,
        })
    }

    /// Refuses what no object can hold, so that writing needn't.
    pub(crate) fn check_linkable(&self) -> Result<()> {
        let module = self.module;
        let fail =
            |kind, place: Symbol, cause: String| Err(Error::new(kind, cause).in_symbol(&module[place].name));
        if let Some((symbol, data)) = self.data().find(|(_, data)| data.size >= DATA_LIMIT) {
            return fail(
                ErrorKind::Limit,
                symbol,
                format!("it takes {} bytes, and the limit is 2 GiB", data.size),
            );
        }
        let named = |reloc: &Reloc| match reloc.target {
            RelocTarget::Symbol(symbol) | RelocTarget::Got(symbol) => {
                Some((symbol, matches!(reloc.kind, FixupKind::ThreadLocal(_))))
            }
            RelocTarget::Routine(_) => None,
        };
        let from_code = self
            .functions
            .iter()
            .flat_map(|(place, code)| code.relocs.iter().filter_map(named).map(|target| (*place, target)));
        let from_data = self
            .data()
            .flat_map(|(place, data)| data.relocs.iter().map(move |reloc| (place, (reloc.symbol, false))));
        let from_tables = self.functions.iter().flat_map(|(place, code)| {
            crate::unwind::symbols_named(code).map(|target| (*place, (target, false)))
        });
        let from_lists =
            self.list_entries().into_iter().map(|entry| (entry.function, (entry.function, false)));
        for (place, (target, as_thread_local)) in
            from_code.chain(from_data).chain(from_tables).chain(from_lists)
        {
            let info = &module[target];
            if info.linkage == Linkage::Local && !module.is_emitted(target) {
                return fail(ErrorKind::Link, place, format!("`{}` is local, but isn't defined", info.name));
            } else if info.thread_local && !as_thread_local {
                return fail(
                    ErrorKind::Link,
                    place,
                    format!("`{}` is thread-local, so it has no one address", info.name),
                );
            }
        }
        Ok(())
    }

    /// The section for a data object that names none.
    pub(crate) fn usual_section(&self, symbol: Symbol, data: &Data) -> StandardSection {
        let is_zero = is_zero(data);
        match (self.module[symbol].thread_local, data.writable) {
            (true, _) if is_zero && self.target.format == ObjectFormat::Elf => {
                StandardSection::UninitializedTls
            }
            (true, _) => StandardSection::Tls,
            (false, true) if is_zero => StandardSection::UninitializedData,
            (false, true) => StandardSection::Data,
            (false, false) if data.relocs.is_empty() => StandardSection::ReadOnlyData,
            (false, false) => StandardSection::ReadOnlyDataWithRel,
        }
    }

    /// The section that a symbol names or its profile gives it, if it may have one of its own. For Mach-O that is `SEGMENT,SECTION`.
    fn named_section(&self, symbol: Symbol) -> Option<String> {
        let info = &self.module[symbol];
        let name = info
            .section
            .as_deref()
            .filter(|_| !info.thread_local)
            .or_else(|| self.section_by_heat(symbol))?;
        Some(match name.split(',').collect::<Vec<_>>()[..] {
            _ if self.target.format != ObjectFormat::MachO => name.to_owned(),
            [segment, section, ..] => format!("{},{}", segment.trim(), section.trim()),
            _ => format!("{},{name}", if info.signature.is_some() { "__TEXT" } else { "__DATA" }),
        })
    }

    /// ELF's linkers gather these from all objects, so the code that runs shares few pages with the code that doesn't.
    fn section_by_heat(&self, symbol: Symbol) -> Option<&'static str> {
        let heat = self.module.body(symbol)?.heat.filter(|_| self.target.format == ObjectFormat::Elf)?;
        match heat.temperature() {
            Temperature::Hot => Some(".text.hot"),
            Temperature::Warm => None,
            Temperature::Cold => Some(".text.unlikely"),
        }
    }

    /// The constructors and destructors, in the order in which they go into their sections.
    pub(crate) fn list_entries(&self) -> Vec<ListEntry> {
        let mut entries = Vec::new();
        for (is_constructor, functions) in
            [(true, self.module.constructors()), (false, self.module.destructors())]
        {
            let mut functions = if self.has_data { functions.to_vec() } else { Vec::new() };
            functions.sort_by_key(|&(priority, _)| priority);
            // MinGW runs both of its lists in the other direction.
            if self.uses_gnu_lists() {
                functions.reverse();
            }
            let entry = |(priority, function)| ListEntry {
                section: self.list_section(is_constructor, priority),
                is_constructor,
                function,
            };
            entries.extend(functions.into_iter().map(entry));
        }
        entries
    }

    fn uses_gnu_lists(&self) -> bool {
        self.target.format == ObjectFormat::Coff && !self.target.is_msvc()
    }

    fn list_section(&self, is_constructor: bool, priority: u16) -> String {
        let pick = |constructors, destructors| if is_constructor { constructors } else { destructors };
        let numbered = |name: &str, number: u16| {
            if priority == DEFAULT_PRIORITY { name.to_owned() } else { format!("{name}.{number:05}") }
        };
        match self.target.format {
            ObjectFormat::MachO => pick("__DATA,__mod_init_func", "__DATA,__mod_term_func").to_owned(),
            ObjectFormat::Coff if self.uses_gnu_lists() => {
                numbered(pick(".ctors", ".dtors"), DEFAULT_PRIORITY - priority)
            }
            ObjectFormat::Coff if is_constructor => format!(".CRT$XCT{priority:05}"),
            ObjectFormat::Coff => format!(".CRT$XTT{:05}", DEFAULT_PRIORITY - priority),
            _ => numbered(pick(".init_array", ".fini_array"), priority),
        }
    }
}
