//! The ELF file that Cranelift's code goes into. The data is in Windlass's.

use std::collections::HashMap;

use anyhow::{Result, anyhow, bail};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::UserExternalName;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::{Context, entity::EntityRef};
use cranelift_module::{FuncId, ModuleReloc, ModuleRelocTarget};
use object::write::{self, Relocation, StandardSection, Symbol, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope, elf,
};

use crate::{Machine, Setting, X64};

/// The alignment that Windlass and LLVM give functions.
const FUNCTION_ALIGN: u64 = 16;

pub struct Object {
    pub isa: OwnedTargetIsa,
    machine: Machine,
    file: write::Object<'static>,
    /// Functions and data alike are numbered by their place here.
    symbols: Vec<SymbolId>,
    numbers: HashMap<String, FuncId>,
    /// The stub for each variadic callee and number of float arguments.
    stubs: HashMap<(FuncId, u8), FuncId>,
}

impl Object {
    pub fn new(setting: Setting, machine: Machine) -> Result<Self> {
        let architecture = if machine == X64 { Architecture::X86_64 } else { Architecture::Aarch64 };
        let mut file = write::Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
        file.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Linker);
        let (symbols, numbers, stubs) = Default::default();
        Ok(Self { isa: setting.isa(machine)?, machine, file, symbols, numbers, stubs })
    }

    pub fn declare(&mut self, name: &str) -> FuncId {
        *self.numbers.entry(name.to_owned()).or_insert_with(|| {
            self.symbols.push(self.file.add_symbol(Symbol {
                name: name.into(),
                value: 0,
                size: 0,
                kind: SymbolKind::Text,
                scope: SymbolScope::Dynamic,
                weak: false,
                section: SymbolSection::Undefined,
                flags: SymbolFlags::None,
            }));
            FuncId::new(self.symbols.len() - 1)
        })
    }

    pub fn name(id: FuncId) -> UserExternalName {
        UserExternalName::new(0, id.as_u32())
    }

    /// On x86-64, a variadic callee expects the number of float arguments in `al`, which Cranelift can't set.
    /// So the call goes to a stub of two instructions that sets it and jumps on.
    pub fn variadic_stub(&mut self, callee: FuncId, floats: u8) -> Result<FuncId> {
        const MOVE_TO_EAX: u8 = 0xb8;
        const JUMP: u8 = 0xe9;
        if self.machine != X64 {
            return Ok(callee);
        }
        if let Some(&stub) = self.stubs.get(&(callee, floats)) {
            return Ok(stub);
        }
        let stub = self.declare(&format!("variadic.stub.{}", self.stubs.len()));
        self.file.symbol_mut(self.symbols[stub.index()]).scope = SymbolScope::Compilation;
        let code = [MOVE_TO_EAX, floats, 0, 0, 0, JUMP, 0, 0, 0, 0];
        let jump = ModuleReloc { offset: 6, kind: Reloc::X86CallPCRel4, name: callee.into(), addend: -4 };
        self.add_code(stub, FUNCTION_ALIGN, &code, [jump].into_iter())?;
        self.stubs.insert((callee, floats), stub);
        Ok(stub)
    }

    /// Adds the code that `context` has compiled, and gives its size.
    pub fn define(&mut self, name: &str, context: &Context) -> Result<usize> {
        let id = self.declare(name);
        let buffer = &context.compiled_code().ok_or_else(|| anyhow!("`{name}` has no code"))?.buffer;
        let relocs =
            buffer.relocs().iter().map(|reloc| ModuleReloc::from_mach_reloc(reloc, &context.func, id));
        self.add_code(id, FUNCTION_ALIGN.max(buffer.min_alignment.into()), buffer.data(), relocs)?;
        Ok(buffer.data().len())
    }

    fn add_code(
        &mut self,
        id: FuncId,
        align: u64,
        code: &[u8],
        relocs: impl Iterator<Item = ModuleReloc>,
    ) -> Result<()> {
        let text = self.file.section_id(StandardSection::Text);
        let start = self.file.add_symbol_data(self.symbols[id.index()], text, code, align);
        for ModuleReloc { offset, kind, name, addend } in relocs {
            let (target, into) = match name {
                ModuleRelocTarget::User { index, .. } => (FuncId::from_u32(index), 0),
                ModuleRelocTarget::LibCall(routine) => {
                    (self.declare(&cranelift_module::default_libcall_names()(routine)), 0)
                }
                ModuleRelocTarget::FunctionOffset(function, offset) => (function, offset.into()),
                ModuleRelocTarget::KnownSymbol(symbol) => bail!("the bridge doesn't know {symbol}"),
            };
            let (symbol, flags) = (
                self.symbols[target.index()],
                RelocationFlags::Elf { r_type: elf_type(kind, self.machine)? },
            );
            let offset = start + u64::from(offset);
            self.file.add_relocation(text, Relocation { offset, symbol, addend: addend + into, flags })?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        Ok(self.file.write()?)
    }
}

fn elf_type(kind: Reloc, machine: Machine) -> Result<elf::RelocationType> {
    Ok(match kind {
        Reloc::Abs8 if machine == X64 => elf::R_X86_64_64,
        Reloc::Abs8 => elf::R_AARCH64_ABS64,
        Reloc::X86PCRel4 => elf::R_X86_64_PC32,
        Reloc::X86CallPCRel4 | Reloc::X86CallPLTRel4 => elf::R_X86_64_PLT32,
        Reloc::X86GOTPCRel4 => elf::R_X86_64_GOTPCREL,
        Reloc::Arm64Call => elf::R_AARCH64_CALL26,
        Reloc::Aarch64AdrPrelPgHi21 => elf::R_AARCH64_ADR_PREL_PG_HI21,
        Reloc::Aarch64AddAbsLo12Nc => elf::R_AARCH64_ADD_ABS_LO12_NC,
        Reloc::Aarch64Ldst64AbsLo12Nc => elf::R_AARCH64_LDST64_ABS_LO12_NC,
        Reloc::Aarch64Ldst128AbsLo12Nc => elf::R_AARCH64_LDST128_ABS_LO12_NC,
        Reloc::Aarch64AdrGotPage21 => elf::R_AARCH64_ADR_GOT_PAGE,
        Reloc::Aarch64Ld64GotLo12Nc => elf::R_AARCH64_LD64_GOT_LO12_NC,
        _ => bail!("the bridge doesn't know the relocation {kind}"),
    })
}
