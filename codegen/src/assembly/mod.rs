//! A compiled module as text for the system's assembler.

mod tables;

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use object::SectionKind;
use object::write::StandardSection;
use windlass_ir::{
    Data, DataRelocKind, Definition, Error, ErrorKind, Groups, Linkage, Result, Symbol, SymbolInfo,
    Visibility,
};
use windlass_machine::syntax::ObjectFormat::{self, Coff, Elf, MachO};
use windlass_machine::{Isa, Label, Line, MachineCode, Operand, OperandKind, RelocTarget};

use crate::Compiled;
use crate::sections::{OutputNames, Placement, Section, usual_coff_section};
use crate::target::with_isa;

/// How the assembler spells a module's names.
pub(crate) struct Names<'a> {
    compiled: &'a Compiled<'a>,
    output: OutputNames<'a>,
    /// What the printer's own labels start with, and no symbol does.
    private: String,
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
}

impl<'a> Names<'a> {
    pub fn new(compiled: &'a Compiled<'a>) -> Self {
        let (module, stem) = (compiled.module, if compiled.target.format == MachO { "L" } else { ".L" });
        let underscores = |symbol: Symbol| {
            Some(module[symbol].name.strip_prefix(stem)?.bytes().take_while(|&byte| byte == b'_').count())
        };
        let taken = module.symbols().filter_map(underscores).max();
        Self {
            compiled,
            output: OutputNames::new(compiled),
            private: stem.to_owned() + &"_".repeat(taken.map_or(0, |taken| taken + 1)),
        }
    }

    fn external(&self, name: &str) -> String {
        quoted(&if self.compiled.target.format == MachO { format!("_{name}") } else { name.to_owned() })
    }

    fn symbol(&self, symbol: Symbol) -> String {
        self.external(self.output.of(symbol))
    }

    /// A second, private name, which a relative reference to an exported symbol needs in an ELF shared library.
    fn private_alias(&self, symbol: Symbol) -> Option<String> {
        let (module, info) = (self.compiled.module, &self.compiled.module[symbol]);
        let is_exported =
            info.linkage != Linkage::Local && info.visibility != Visibility::Hidden && !info.thread_local;
        let is_here = module.is_final(symbol) && self.compiled.is_complete;
        (self.compiled.target.format == Elf && is_exported && is_here)
            .then(|| format!("{}local{}", self.private, symbol.as_u32()))
    }

    /// A plain name for x86-64's operands, where GNU as misreads some characters even in quotes. A
    /// definition that may be replaced can't have one, as LLVM would bind it for good.
    fn stand_in(&self, symbol: Symbol) -> Option<String> {
        let (Compiled { module, target, .. }, info) = (self.compiled, &self.compiled.module[symbol]);
        let is_misread = target.is_x64()
            && self.compiled.target.format != MachO
            && info.name.contains(['"', '\\', '@', '(', ')']);
        (is_misread && !info.thread_local && (module.is_final(symbol) || !module.is_emitted(symbol)))
            .then(|| format!("{}name{}", self.private, symbol.as_u32()))
    }

    fn in_operand(&self, symbol: Symbol) -> String {
        self.stand_in(symbol).unwrap_or_else(|| self.symbol(symbol))
    }

    fn relative(&self, symbol: Symbol) -> String {
        self.private_alias(symbol).unwrap_or_else(|| self.in_operand(symbol))
    }

    fn own_entry(&self, symbol: Symbol) -> String {
        format!("{}entry{}", self.private, symbol.as_u32())
    }

    fn label(&self, function: Symbol, label: Label) -> String {
        format!("{}{}_{}", self.private, function.as_u32(), label.as_u32())
    }

    pub fn operand(&self, function: Symbol, operand: Operand) -> String {
        match operand.kind() {
            OperandKind::Label(label) => self.label(function, label),
            OperandKind::Symbol(symbol) => self.relative(symbol),
            OperandKind::Got(symbol) if self.compiled.target.format == Coff => self.own_entry(symbol),
            OperandKind::Got(symbol) => self.in_operand(symbol),
            OperandKind::Routine(routine) => self.external(routine.name()),
            _ => String::new(),
        }
    }
}

struct Printer<'a> {
    compiled: &'a Compiled<'a>,
    format: ObjectFormat,
    names: Names<'a>,
    placement: &'a Placement,
    /// The aliases of each symbol, with their offsets.
    aliases: Groups<Symbol, (Symbol, u64)>,
    out: String,
}

/// What assemblers wouldn't take about a symbol's name or its section's.
fn unspellable(compiled: &Compiled<'_>, info: &SymbolInfo) -> Option<String> {
    let (format, section) = (compiled.target.format, info.section.as_deref());
    if section.into_iter().chain([&*info.name]).any(|name| name.contains(['\n', '\r'])) {
        Some("a name with a line break in it".to_owned())
    } else {
        let shared = section.filter(|name| format != MachO && compiled.module.lookup(name).is_some())?;
        Some(format!("a section and a symbol both named `{shared}`"))
    }
}

pub(crate) fn print(compiled: &Compiled<'_>) -> Result<String> {
    compiled.check_linkable()?;
    let module = compiled.module;
    if compiled.functions.iter().any(|(_, code)| code.listing.is_empty()) {
        return Err(Error::invalid("assembly is printed from a listing, so compile with `Options::listing`"));
    }
    for info in module.symbols().map(|symbol| &module[symbol]) {
        if let Some(what) = unspellable(compiled, info) {
            let cause = format!("assembly can't have {what}, though an object file can");
            return Err(Error::new(ErrorKind::Unsupported, cause).in_symbol(&info.name));
        }
    }
    let mut aliases = Groups::default();
    let alias = |symbol| match *module.definition(symbol) {
        Definition::Alias { target, offset } => Some((target, (symbol, offset))),
        _ => None,
    };
    aliases
        .rebuild(module.symbols().len(), module.symbols().filter_map(alias).collect::<Vec<_>>().into_iter());
    let placement = Placement::new(compiled)?;
    let mut printer = Printer {
        compiled,
        format: compiled.target.format,
        names: Names::new(compiled),
        placement: &placement,
        aliases,
        out: String::new(),
    };
    printer.module().expect("writing to a string can't fail");
    Ok(printer.out)
}

impl Printer<'_> {
    fn module(&mut self) -> fmt::Result {
        let compiled = self.compiled;
        if !compiled.target.is_x64() {
            writeln!(self.out, "\t.arch armv8-a+lse")?;
        }
        for symbol in compiled.module.symbols() {
            if let Some(stand_in) = self.names.stand_in(symbol) {
                writeln!(self.out, "\t.set {stand_in}, {}", self.names.symbol(symbol))?;
            }
        }
        self.files()?;
        compiled.functions.iter().try_for_each(|(symbol, code)| self.function(*symbol, code))?;
        compiled.data().try_for_each(|(symbol, data)| self.data(symbol, data))?;
        for entry in compiled.list_entries() {
            let kind = match (self.format, entry.is_constructor) {
                (Elf, true) => ",\"aw\",%init_array",
                (Elf, false) => ",\"aw\",%fini_array",
                (MachO, true) => ",mod_init_funcs",
                (MachO, false) => ",mod_term_funcs",
                (Coff, _) => ",\"dw\"",
            };
            writeln!(
                self.out,
                "\n\t.section {}{kind}\n\t.p2align 3\n\t.quad {}",
                entry.section,
                self.names.symbol(entry.function)
            )?;
        }
        self.imports()?;
        if self.format == Elf {
            writeln!(self.out, "\t.section .note.GNU-stack,\"\",%progbits")?;
        }
        Ok(())
    }

    fn imports(&mut self) -> fmt::Result {
        let (module, relocs) =
            (self.compiled.module, self.compiled.functions.iter().flat_map(|(_, code)| &code.relocs));
        let entries =
            relocs.filter_map(
                |reloc| if let RelocTarget::Got(symbol) = reloc.target { Some(symbol) } else { None },
            );
        let in_tables =
            self.compiled.functions.iter().flat_map(|(_, code)| crate::unwind::symbols_named(code));
        let section = if self.format == Coff { ".rdata,\"dr\"" } else { ".data.rel.ro,\"aw\"" };
        for symbol in entries
            .filter(|_| self.format == Coff)
            .chain(in_tables.filter(|_| self.format != MachO))
            .collect::<BTreeSet<_>>()
        {
            writeln!(
                self.out,
                "\t.section {section}\n\t.p2align 3\n{}:\n\t.quad {}",
                self.names.own_entry(symbol),
                self.names.symbol(symbol)
            )?;
        }
        for symbol in module
            .symbols()
            .filter(|&symbol| !module.is_emitted(symbol) && module[symbol].linkage == Linkage::Weak)
        {
            writeln!(
                self.out,
                "\t{} {}",
                if self.format == MachO { ".weak_reference" } else { ".weak" },
                self.names.symbol(symbol)
            )?;
        }
        Ok(())
    }

    fn section(&mut self, symbol: Symbol, usual: StandardSection) -> fmt::Result {
        use StandardSection::*;
        let directive = match (self.placement.section(symbol), self.format, usual) {
            (Some(section), ..) if section.is_comdat => {
                format!("{},discard,{}", section_operands(section, Coff), self.names.symbol(symbol))
            }
            // GNU as adds a weak symbol's offset to relative references to it. In a part of its own, that is 0.
            (section, Coff, _) if usual != Tls && self.has_weak_name(symbol) => {
                let usual = usual_coff_section(usual);
                let Section { name, kind, .. } = section.unwrap_or(&usual);
                section_operands(&Section::new(format!("{name}${}", symbol.as_u32()), *kind), Coff)
            }
            (Some(section), format, _) => section_operands(section, format),
            (None, _, Text) => return writeln!(self.out, "\n\t.text"),
            (None, _, Data) => return writeln!(self.out, "\n\t.data"),
            (None, Elf | Coff, UninitializedData) => return writeln!(self.out, "\n\t.bss"),
            (None, Elf, ReadOnlyData) => ".rodata".to_owned(),
            (None, Elf, ReadOnlyDataWithRel) => ".data.rel.ro,\"aw\"".to_owned(),
            (None, Elf, Tls) => ".tdata,\"awT\",%progbits".to_owned(),
            (None, Elf, _) => ".tbss,\"awT\",%nobits".to_owned(),
            (None, MachO, ReadOnlyData) => "__TEXT,__const".to_owned(),
            (None, MachO, ReadOnlyDataWithRel) => "__DATA,__const".to_owned(),
            (None, MachO, UninitializedData) => "__DATA,__bss,zerofill".to_owned(),
            (None, MachO, _) => "__DATA,__thread_data,thread_local_regular".to_owned(),
            (None, Coff, Tls) => ".tls$,\"dw\"".to_owned(),
            (None, Coff, _) => ".rdata,\"dr\"".to_owned(),
        };
        writeln!(self.out, "\n\t.section {directive}")
    }

    fn has_weak_name(&self, symbol: Symbol) -> bool {
        let mut names = self.aliases[symbol].iter().map(|alias| alias.0).chain([symbol]);
        names.any(|name| self.placement.is_weak(self.compiled.module, name))
    }

    fn declare(&mut self, symbol: Symbol) -> fmt::Result {
        let (info, name) = (&self.compiled.module[symbol], self.names.symbol(symbol));
        let is_weak = self.placement.is_weak(self.compiled.module, symbol);
        let binding: &[&str] = match (info.linkage, self.format) {
            (Linkage::Local, _) => &[],
            (_, MachO) if is_weak => &[".globl", ".weak_definition"],
            _ if is_weak => &[".weak"],
            _ => &[".globl"],
        };
        let visibility = match (info.visibility, self.format) {
            _ if binding.is_empty() => None,
            (Visibility::Hidden, Elf) => Some(".hidden"),
            (Visibility::Hidden, MachO) => Some(".private_extern"),
            (Visibility::Protected, Elf) => Some(".protected"),
            _ => None,
        };
        binding
            .iter()
            .copied()
            .chain(visibility)
            .try_for_each(|directive| writeln!(self.out, "\t{directive} {name}"))?;
        if self.format == Elf {
            writeln!(
                self.out,
                "\t.type {name},%{}",
                if info.signature.is_some() { "function" } else { "object" }
            )?;
        }
        Ok(())
    }

    /// Binds a symbol here, and its aliases after it.
    fn bind(&mut self, symbol: Symbol) -> fmt::Result {
        self.declare(symbol)?;
        let name = self.names.symbol(symbol);
        std::iter::once(name.clone())
            .chain(self.names.private_alias(symbol))
            .try_for_each(|name| writeln!(self.out, "{name}:"))?;
        for index in self.aliases.span(symbol).range() {
            let (alias, offset) = self.aliases.items()[index];
            self.declare(alias)?;
            for alias in std::iter::once(self.names.symbol(alias)).chain(self.names.private_alias(alias)) {
                writeln!(self.out, "\t.set {alias}, .+{offset}")?;
            }
        }
        Ok(())
    }

    fn end(&mut self, symbol: Symbol) -> fmt::Result {
        if self.format == Elf {
            writeln!(self.out, "\t.size {0}, .-{0}", self.names.symbol(symbol))
        } else {
            Ok(())
        }
    }

    fn function(&mut self, symbol: Symbol, code: &MachineCode) -> fmt::Result {
        self.section(symbol, StandardSection::Text)?;
        writeln!(self.out, "\t.balign {}", self.compiled.module[symbol].code_align.max(MachineCode::ALIGN))?;
        self.bind(symbol)?;
        let (label, mut directives) =
            (|label| self.names.label(symbol, label), self.directives(symbol, code));
        self.out += &directives.take(0);
        for line in &code.listing {
            match *line {
                Line::Align { align, most } => writeln!(self.out, "\t.balign {align},,{most}")?,
                Line::Label(bound) => writeln!(self.out, "{}:", label(bound))?,
                Line::Inst(inst, long) => {
                    with_isa!(self.compiled.target, isa => isa.print(&inst, long, &|operand| self.names.operand(symbol, operand), &mut self.out));
                }
                Line::Bytes(ref bytes) => write_bytes(&mut self.out, bytes)?,
                Line::Distance(to, from) => writeln!(self.out, "\t.long {}-{}", label(to), label(from))?,
                Line::Offset(offset) => self.out += &directives.take(offset),
            }
        }
        self.out += &directives.take(code.bytes.len() as u32);
        self.end(symbol)?;
        self.closing_tables(symbol, code)
    }

    /// Apple's descriptors of thread-local data. An alias has its own, because an offset applies to the contents.
    fn descriptors(&mut self, symbol: Symbol, contents: &str) -> fmt::Result {
        writeln!(self.out, "\n\t.section __DATA,__thread_vars,thread_local_variables\n\t.balign 8")?;
        for (name, offset) in [&[(symbol, 0)], &self.aliases[symbol]].concat() {
            self.declare(name)?;
            writeln!(
                self.out,
                "{}:\n\t.quad __tlv_bootstrap, 0, {contents}+{offset}",
                self.names.symbol(name)
            )?;
        }
        Ok(())
    }

    fn data(&mut self, symbol: Symbol, data: &Data) -> fmt::Result {
        let usual = self.compiled.usual_section(symbol, data);
        // On Apple's systems, a thread-local symbol names a descriptor that points to the first contents.
        let contents = (self.format == MachO && usual == StandardSection::Tls)
            .then(|| quoted(&format!("_{}$tlv$init", self.compiled.module[symbol].name)));
        if let Some(contents) = &contents {
            self.descriptors(symbol, contents)?;
        }
        self.section(symbol, usual)?;
        writeln!(self.out, "\t.balign {}", crate::sections::data_align(self.compiled.module, symbol, data))?;
        match contents {
            Some(contents) => writeln!(self.out, "{contents}:")?,
            None => self.bind(symbol)?,
        }
        let (mut relocs, mut done) = (data.relocs.clone(), 0);
        relocs.sort_by_key(|reloc| reloc.offset);
        for reloc in relocs {
            write_range(&mut self.out, &data.bytes, done, reloc.offset)?;
            let (size, text) = match reloc.kind {
                DataRelocKind::Absolute => (8, format!(".quad {}", self.names.symbol(reloc.symbol))),
                DataRelocKind::Relative => (4, format!(".long {}-.", self.names.relative(reloc.symbol))),
            };
            writeln!(self.out, "\t{text}{:+}", reloc.addend)?;
            done = reloc.offset + size;
        }
        write_range(&mut self.out, &data.bytes, done, data.size.max(1))?;
        self.end(symbol)
    }
}

/// What follows `.section`.
fn section_operands(Section { name, kind, part, .. }: &Section, format: ObjectFormat) -> String {
    let (elf, coff, mach_o) = match kind {
        SectionKind::Text => (r#""ax",%progbits"#, "xr", ",regular,pure_instructions"),
        SectionKind::ReadOnlyData => (r#""a",%progbits"#, "dr", ""),
        SectionKind::UninitializedData => (r#""aw",%nobits"#, "bw", ",zerofill"),
        _ => (r#""aw",%progbits"#, "dw", ""),
    };
    match format {
        Elf if *part > 0 => format!("{},{elf},unique,{part}", quoted(name)),
        Elf => format!("{},{elf}", quoted(name)),
        Coff => format!("{},\"{coff}\"", quoted(name)),
        MachO => name.replace(|c: char| !c.is_ascii_alphanumeric() && !",._$".contains(c), "_") + mach_o,
    }
}

/// Part of data whose first bytes are `bytes`, and whose others are 0.
fn write_range(out: &mut String, bytes: &[u8], start: u64, end: u64) -> fmt::Result {
    let given = bytes.get(start as usize..bytes.len().min(end as usize)).unwrap_or_default();
    let given = &given[..given.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    write_bytes(out, given)?;
    match end - start - given.len() as u64 {
        0 => Ok(()),
        zeros => writeln!(out, "\t.space {zeros}"),
    }
}

fn write_bytes(out: &mut String, bytes: &[u8]) -> fmt::Result {
    for line in bytes.chunks(64) {
        out.push_str("\t.ascii \"");
        for &byte in line {
            if matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\') {
                out.push(byte.into())
            } else {
                write!(out, "\\{byte:03o}")?
            }
        }
        out.push_str("\"\n");
    }
    Ok(())
}
