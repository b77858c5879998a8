//! The sections of the definitions that don't go in the usual ones.
//!
//! A named section allows what its members need and no more, and is never both writable and
//! executable. Linkers treat some names in a fixed way whatever the flags say, so a member must
//! suit the name too.
//!
//! An AArch64 call reaches 128 MiB. ELF's linkers extend that with veneers, but put them only
//! between sections, so long code is cut into parts: sections of their own with the same name.
//!
//! Microsoft's linker refuses two weak definitions of a name, so there each `shared` definition
//! is a part too: a COMDAT, of which the linker keeps any one.

use object::SectionKind;
use object::write::StandardSection;
use rustc_hash::{FxHashMap, FxHashSet};
use windlass_ir::{Data, DataRelocKind, Definition, Error, ErrorKind, Linkage, Module, Result, Symbol};
use windlass_machine::MachineCode;
use windlass_machine::syntax::ObjectFormat;

use crate::Compiled;

/// Half of a call's reach, which leaves the other half for the veneers.
const PART_BYTES: u64 = 64 << 20;

pub(crate) struct Section {
    pub name: String,
    /// `Text`, `ReadOnlyData`, `Data` or `UninitializedData`.
    pub kind: SectionKind,
    /// Tells apart the sections of one name, from 0.
    pub part: u32,
    /// It holds one definition, and the linker drops it if it has another with that symbol.
    pub is_comdat: bool,
}

impl Section {
    pub fn new(name: String, kind: SectionKind) -> Self {
        Self { name, kind, part: 0, is_comdat: false }
    }
}

pub(crate) fn usual_coff_section(usual: StandardSection) -> Section {
    let (name, kind) = match usual {
        StandardSection::Text => (".text", SectionKind::Text),
        StandardSection::Data => (".data", SectionKind::Data),
        StandardSection::UninitializedData => (".bss", SectionKind::UninitializedData),
        StandardSection::Tls => (".tls$", SectionKind::Data),
        _ => (".rdata", SectionKind::ReadOnlyData),
    };
    Section::new(name.to_owned(), kind)
}

/// What a definition asks of its section.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Execute,
    Read,
    /// The loader writes addresses into it, and the program only reads.
    Relocate,
    Write,
}

impl Need {
    fn of(data: &Data, format: ObjectFormat) -> Self {
        let has_addresses = data.relocs.iter().any(|reloc| reloc.kind == DataRelocKind::Absolute);
        match data.writable {
            true => Self::Write,
            // Windows lifts a page's protection while it relocates.
            false if has_addresses && format != ObjectFormat::Coff => Self::Relocate,
            false => Self::Read,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Execute => "code",
            Self::Read => "a constant",
            Self::Relocate => "a constant with addresses in it",
            Self::Write => "writable data",
        }
    }
}

/// The kind that a section has by its name alone, and the members that the name allows.
fn convention(name: &str, format: ObjectFormat) -> (SectionKind, &'static [Need]) {
    use Need::*;
    use SectionKind::{Data, ReadOnlyData, Text, UninitializedData};
    let is_under = |stems: &[&str]| {
        let mut rests = stems.iter().filter_map(|stem| name.strip_prefix(stem));
        rests.any(|rest| rest.is_empty() || rest.starts_with(['.', '$']))
    };
    match name.split_once(',').filter(|_| format == ObjectFormat::MachO) {
        Some(("__TEXT", "__text")) => (Text, &[Execute, Read]),
        Some(("__TEXT", _)) => (ReadOnlyData, &[Execute, Read]),
        Some(("__DATA", "__const") | ("__DATA_CONST", _)) => (Data, &[Read, Relocate]),
        Some(("__DATA", "__bss" | "__common")) => (UninitializedData, &[Read, Write]),
        Some(("__DATA", _)) => (Data, &[Read, Relocate, Write]),
        None if is_under(&[".text"]) => (Text, &[Execute, Read]),
        // The usual constants are in this one, so it can't be made writable for the loader.
        None if name == ".rodata" => (ReadOnlyData, &[Read]),
        None if is_under(&[".rodata", ".rdata"]) => (ReadOnlyData, &[Read, Relocate]),
        None if is_under(&[".data.rel.ro"]) => (Data, &[Read, Relocate]),
        None if is_under(&[".data"]) => (Data, &[Read, Relocate, Write]),
        None if is_under(&[".bss"]) => (UninitializedData, &[Read, Write]),
        None if is_under(&[".tdata", ".tbss", ".tls", ".note.GNU-stack"]) => (Data, &[]),
        _ => (ReadOnlyData, &[Execute, Read, Relocate, Write]),
    }
}

struct Member {
    symbol: Symbol,
    need: Need,
}

/// The first members of a named section that need it executable, and writable.
#[derive(Default)]
struct Demands {
    code: Option<Member>,
    written: Option<Member>,
}

impl Demands {
    fn kind(&self, by_name: SectionKind) -> SectionKind {
        match by_name {
            SectionKind::ReadOnlyData if self.code.is_some() => SectionKind::Text,
            SectionKind::ReadOnlyData if self.written.is_some() => SectionKind::Data,
            _ => by_name,
        }
    }
}

pub(crate) struct Placement(FxHashMap<Symbol, Section>);

impl Placement {
    pub fn new(compiled: &Compiled<'_>) -> Result<Self> {
        let (demands, format) = (demands(compiled)?, compiled.target.format);
        let section = |symbol| {
            let name = compiled.named_section(symbol)?;
            let kind = demands.get(&name)?.kind(convention(&name, format).0);
            Some((symbol, Section::new(name, kind)))
        };
        let mut placement = Self(compiled.module.symbols().filter_map(section).collect());
        if format == ObjectFormat::Elf && !compiled.target.is_x64() {
            placement.split_code(compiled);
        } else if compiled.target.is_msvc() {
            placement.make_comdats(compiled);
        }
        Ok(placement)
    }

    /// The section of a definition, unless that is the usual one.
    pub fn section(&self, symbol: Symbol) -> Option<&Section> {
        self.0.get(&symbol)
    }

    /// Whether the format's weak binding is needed to let another definition replace this one.
    pub fn is_weak(&self, module: &Module, symbol: Symbol) -> bool {
        let owner = match *module.definition(symbol) {
            Definition::Alias { target, .. } => target,
            _ => symbol,
        };
        matches!(module[symbol].linkage, Linkage::Weak | Linkage::Shared)
            && !self.section(owner).is_some_and(|section| section.is_comdat)
    }

    /// Aliases are dropped with their COMDAT, so a definition can have one only if they are all `shared` too.
    fn make_comdats(&mut self, compiled: &Compiled<'_>) {
        let module = compiled.module;
        let is_shared = |symbol: Symbol| module[symbol].linkage == Linkage::Shared;
        let needed_target = |symbol| match *module.definition(symbol) {
            Definition::Alias { target, .. } if !is_shared(symbol) => Some(target),
            _ => None,
        };
        let needed: FxHashSet<_> = module.symbols().filter_map(needed_target).collect();
        let functions = compiled.functions.iter().map(|(symbol, _)| (*symbol, StandardSection::Text));
        let data = compiled.data().map(|(symbol, data)| (symbol, compiled.usual_section(symbol, data)));
        let droppable =
            functions.chain(data).filter(|(symbol, _)| is_shared(*symbol) && !needed.contains(symbol));
        for (part, (symbol, usual)) in (1..).zip(droppable) {
            let section = self.0.entry(symbol).or_insert_with(|| usual_coff_section(usual));
            (section.part, section.is_comdat) = (part, true);
        }
    }

    /// Goes through the definitions in the order in which they are written.
    fn split_code(&mut self, compiled: &Compiled<'_>) {
        let functions = compiled.functions.iter().map(|(symbol, code)| {
            let align = compiled.module[*symbol].code_align.max(MachineCode::ALIGN);
            (*symbol, code.bytes.len() as u64, align)
        });
        let constants = compiled
            .data()
            .filter(|&(symbol, _)| self.section(symbol).is_some_and(|own| own.kind == SectionKind::Text))
            .map(|(symbol, data)| (symbol, data.size.max(1), data.align));
        let (mut ends, mut moved) = (FxHashMap::<&str, (u32, u64)>::default(), Vec::new());
        for (symbol, size, align) in functions.chain(constants) {
            let name = self.section(symbol).map_or(".text", |section| &section.name);
            let (part, end) = ends.entry(name).or_default();
            let extended = end.next_multiple_of(align.into()) + size;
            (*part, *end) =
                if extended > PART_BYTES && *end > 0 { (*part + 1, size) } else { (*part, extended) };
            if *part > 0 {
                moved.push((
                    symbol,
                    Section { part: *part, ..Section::new(name.to_owned(), SectionKind::Text) },
                ));
            }
        }
        self.0.extend(moved);
    }
}

/// What is asked of each named section, if it can all be had.
fn demands(compiled: &Compiled<'_>) -> Result<FxHashMap<String, Demands>> {
    let (module, format) = (compiled.module, compiled.target.format);
    let functions = compiled.functions.iter().map(|(symbol, _)| (*symbol, None));
    let mut sections = FxHashMap::<String, Demands>::default();
    for (symbol, data) in functions.chain(compiled.data().map(|(symbol, data)| (symbol, Some(data)))) {
        let Some(name) = compiled.named_section(symbol) else { continue };
        let refuse = |what: String| {
            let cause = format!("section `{name}` can't hold {what}");
            Err(Error::new(ErrorKind::Link, cause).in_symbol(&module[symbol].name))
        };
        let describe =
            |member: &Member| format!("`{}`, which is {}", module[member.symbol].name, member.need.noun());
        let member = Member { symbol, need: data.map_or(Need::Execute, |data| Need::of(data, format)) };
        let (kind, allowed) = convention(&name, format);
        if !allowed.contains(&member.need) {
            return refuse(describe(&member));
        } else if kind == SectionKind::UninitializedData && !data.is_some_and(super::is_zero) {
            return refuse(format!("`{}`, which isn't all zeros", module[symbol].name));
        }
        let demands = sections.entry(name.clone()).or_default();
        match member.need {
            Need::Execute => _ = demands.code.get_or_insert(member),
            Need::Relocate | Need::Write => _ = demands.written.get_or_insert(member),
            Need::Read => {}
        }
        if let Demands { code: Some(code), written: Some(written) } = demands {
            return refuse(format!("both {}, and {}", describe(code), describe(written)));
        }
    }
    Ok(sections)
}
