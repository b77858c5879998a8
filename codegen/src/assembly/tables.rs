//! The directives from which an assembler makes a function's unwind tables and line table.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use gimli::constants::{DW_EH_PE_pcrel, DW_EH_PE_sdata4};
use gimli::write::CallFrameInstruction;
use windlass_ir::Symbol;
use windlass_machine::syntax::ObjectFormat::{Coff, Elf, MachO};
use windlass_machine::{Handlers, MachineCode, PReg, RegClass};

use super::{Printer, quoted, write_bytes};
use crate::dwarf;
use crate::unwind::handlers::{self, Item};
use crate::unwind::windows::{self, Code};
use crate::unwind::{self, THROUGH_ENTRY};

/// The lines that go at each offset of a function.
#[derive(Default)]
pub(super) struct Directives(BTreeMap<u32, String>);

impl Directives {
    fn add(&mut self, offset: u32, line: impl fmt::Display) {
        *self.0.entry(offset).or_default() += &format!("{line}\n");
    }

    pub(super) fn take(&mut self, offset: u32) -> String {
        self.0.remove(&offset).unwrap_or_default()
    }
}

fn dwarf_directive(instruction: &CallFrameInstruction) -> String {
    match *instruction {
        CallFrameInstruction::Cfa(base, height) => format!("\t.cfi_def_cfa {}, {height}", base.0),
        CallFrameInstruction::CfaOffset(height) => format!("\t.cfi_def_cfa_offset {height}"),
        CallFrameInstruction::Offset(reg, place) => format!("\t.cfi_offset {}, {place}", reg.0),
        CallFrameInstruction::Restore(reg) => format!("\t.cfi_restore {}", reg.0),
        ref other => unreachable!("no step becomes {other:?}"),
    }
}

fn windows_directive(code: Code) -> String {
    let name = |reg: PReg| match ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"]
        .get(usize::from(reg.number()))
    {
        _ if reg.class() == RegClass::Float => format!("%xmm{}", reg.number()),
        Some(name) => format!("%{name}"),
        None => format!("%r{}", reg.number()),
    };
    match code {
        Code::Push(reg) => format!("\t.seh_pushreg {}", name(reg)),
        Code::Allocate(bytes) => format!("\t.seh_stackalloc {bytes}"),
        Code::SetFrame(above) => format!("\t.seh_setframe {}, {above}", name(windows::RBP)),
        Code::Save(reg, place) if reg.class() == RegClass::Int => {
            format!("\t.seh_savereg {}, {place}", name(reg))
        }
        Code::Save(reg, place) => format!("\t.seh_savexmm {}, {place}", name(reg)),
    }
}

impl Printer<'_> {
    fn place(&self, function: Symbol, what: impl fmt::Display) -> String {
        format!("{}{}_at_{what}", self.names.private, function.as_u32())
    }

    /// Names the source files, for `.loc`.
    pub(super) fn files(&mut self) -> fmt::Result {
        let debug = self.compiled.module.debug();
        let files = debug.files().iter().filter(|_| self.compiled.has_debug_info);
        (1..).zip(files).try_for_each(|(number, path)| {
            writeln!(self.out, "\t.file {number} {}", quoted(path).replace('\n', "\\n"))
        })
    }

    /// What goes within a function. What goes at its end is under its size.
    pub(super) fn directives(&self, symbol: Symbol, code: &MachineCode) -> Directives {
        let (mut directives, module, size) =
            (Directives::default(), self.compiled.module, code.bytes.len() as u32);
        if let Some(handlers) = unwind::handlers_of(code) {
            let sites = handlers
                .sites
                .iter()
                .flat_map(|site| [site.call.start, site.call.start + site.call.len, site.landing]);
            let offsets: std::collections::BTreeSet<_> = sites.chain([0, size]).collect();
            offsets
                .into_iter()
                .for_each(|offset| directives.add(offset, format_args!("{}:", self.place(symbol, offset))));
        }
        match self.format {
            _ if !self.compiled.has_unwind_table(code) => {}
            Coff => self.windows_directives(symbol, code, &mut directives),
            _ => self.dwarf_directives(symbol, code, &mut directives),
        }
        if let Some(&scope) = module.debug().functions().get(&symbol).filter(|_| self.compiled.has_debug_info)
        {
            for (index, (offset, file, line, column)) in
                dwarf::lines(module, scope, code).into_iter().enumerate()
            {
                let flag = if index == 1 { " prologue_end" } else { "" };
                directives.add(offset, format_args!("\t.loc {} {line} {column}{flag}", file.as_u32() + 1));
            }
        }
        directives
    }

    fn dwarf_directives(&self, symbol: Symbol, code: &MachineCode, directives: &mut Directives) {
        directives.add(0, "\t.cfi_startproc");
        if let Some(&Handlers { personality, .. }) = unwind::handlers_of(code) {
            // Apple's assembler finds the entry itself.
            let routine = if self.format == MachO {
                self.names.symbol(personality)
            } else {
                self.names.own_entry(personality)
            };
            let encoding =
                if self.format == MachO { DW_EH_PE_pcrel } else { DW_EH_PE_pcrel | DW_EH_PE_sdata4 };
            directives.add(0, format_args!("\t.cfi_personality {}, {routine}", THROUGH_ENTRY.0));
            directives.add(0, format_args!("\t.cfi_lsda {}, {}", encoding.0, self.place(symbol, "handlers")));
        }
        for (offset, instruction) in unwind::instructions(self.compiled.target.dwarf_registers(), code) {
            directives.add(offset, dwarf_directive(&instruction));
        }
        directives.add(code.bytes.len() as u32, "\t.cfi_endproc");
    }

    fn windows_directives(&self, symbol: Symbol, code: &MachineCode, directives: &mut Directives) {
        let codes = windows::codes(&code.unwind);
        let Some(&(prologue, _)) = codes.last() else { return };
        // A weak name may stand for another definition.
        directives.add(0, format_args!("{0}:\n\t.seh_proc {0}", self.place(symbol, "start")));
        if let Some(handlers) = unwind::handlers_of(code) {
            directives.add(
                0,
                format_args!(
                    "\t.seh_handler {}, @unwind, @except",
                    self.names.in_operand(handlers.personality)
                ),
            );
        }
        codes.iter().for_each(|&(offset, code)| directives.add(offset, windows_directive(code)));
        directives.add(prologue, "\t.seh_endprologue");
    }

    /// What follows a function.
    pub(super) fn closing_tables(&mut self, symbol: Symbol, code: &MachineCode) -> fmt::Result {
        if let Some(own) = unwind::handlers_of(code) {
            let start = match self.format {
                Elf => ".section .gcc_except_table,\"a\",%progbits\n\t.p2align 2",
                MachO => ".section __TEXT,__gcc_except_tab\n\t.p2align 2",
                Coff => ".seh_handlerdata",
            };
            writeln!(self.out, "\t{start}\n{}:", self.place(symbol, "handlers"))?;
            handlers::items(own, code).into_iter().try_for_each(|item| self.handler_item(symbol, item))?;
        }
        if self.format == Coff
            && self.compiled.has_unwind_table(code)
            && !windows::codes(&code.unwind).is_empty()
        {
            if unwind::handlers_of(code).is_some() {
                self.section(symbol, object::write::StandardSection::Text)?;
            }
            writeln!(self.out, "\t.seh_endproc")?;
        }
        Ok(())
    }

    fn handler_item(&mut self, function: Symbol, item: Item) -> fmt::Result {
        let text = match item {
            Item::Bytes(bytes) => return write_bytes(&mut self.out, &bytes),
            Item::Distance(from, to) => {
                format!("{}-{}", self.place(function, to), self.place(function, from))
            }
            Item::Type(symbol) if self.format != MachO => format!("{}-.", self.names.own_entry(symbol)),
            Item::Type(symbol) if self.compiled.target.is_x64() => {
                format!("{}@GOTPCREL+4", self.names.symbol(symbol))
            }
            Item::Type(symbol) => format!("{}@GOT-.", self.names.symbol(symbol)),
        };
        writeln!(self.out, "\t.long {text}")
    }
}
