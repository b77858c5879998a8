//! `cranelift_module::Module`, for the JIT and for objects.
//!
//! Defining a function translates it into a Windlass module, and that is compiled when the front end finalises or
//! emits. Cranelift lets a later declaration widen a linkage, so every symbol is global until then.

#![expect(clippy::result_large_err, reason = "the error type is Cranelift's")]

mod jit;
mod object;

use cranelift_codegen::entity::{EntityRef, EntitySet};
use cranelift_codegen::ir::{self as clif, LibCall, UserExternalName};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Init, Linkage, ModuleDeclarations, ModuleError,
    ModuleRelocTarget, ModuleResult,
};
use rustc_hash::FxHashMap;
use windlass::{
    Data, DataReloc, DataRelocKind, Error, ErrorKind, Module, Options, Result, Symbol, SymbolInfo,
};

use crate::{Name, Reference, Translator};
pub use jit::{JITBuilder, JITModule};
pub use object::{ObjectBuilder, ObjectModule, ObjectProduct};

type LibCallNames = Box<dyn Fn(LibCall) -> String + Send + Sync>;

/// The alignment of data that doesn't state one.
const DATA_ALIGN: u64 = 8;

fn backend(error: Error) -> ModuleError {
    ModuleError::Backend(error.into())
}

/// What the two kinds of module share.
struct Definitions {
    isa: OwnedTargetIsa,
    options: Options,
    translator: Translator,
    names: Names,
    /// What hasn't been compiled yet.
    module: Module,
    defined_functions: EntitySet<FuncId>,
    defined_data: EntitySet<DataId>,
}

/// The front end's declarations, and the symbols of those that the module has needed.
struct Names {
    declarations: ModuleDeclarations,
    libcalls: LibCallNames,
    symbols: FxHashMap<FuncOrDataId, Symbol>,
    /// The number of functions and of data objects, since `declarations` panics for any other.
    counts: [usize; 2],
    /// The translator is busy with a body when its callees are declared.
    signatures: Translator,
    code_align: u32,
}

impl Names {
    fn describe(&self, id: FuncOrDataId) -> Result<(std::borrow::Cow<'_, str>, Linkage)> {
        match id {
            FuncOrDataId::Func(id) if id.index() < self.counts[0] => {
                let declaration = self.declarations.get_function_decl(id);
                Ok((declaration.linkage_name(id), declaration.linkage))
            }
            FuncOrDataId::Data(id) if id.index() < self.counts[1] => {
                let declaration = self.declarations.get_data_decl(id);
                Ok((declaration.linkage_name(id), declaration.linkage))
            }
            _ => {
                Err(Error::invalid(format!("{} isn't declared in this module", ModuleRelocTarget::from(id))))
            }
        }
    }

    fn symbol(&mut self, module: &mut Module, id: FuncOrDataId) -> Result<Symbol> {
        if let Some(&symbol) = self.symbols.get(&id) {
            return Ok(symbol);
        }
        let mut info = SymbolInfo::new(self.describe(id)?.0, None, windlass::Linkage::Global);
        match id {
            FuncOrDataId::Func(id) => {
                let signature =
                    self.signatures.signature(module, &self.declarations.get_function_decl(id).signature);
                info.signature = Some(signature.map_err(|error| error.in_symbol(&info.name))?);
                info.code_align = self.code_align;
            }
            FuncOrDataId::Data(id) => info.thread_local = self.declarations.get_data_decl(id).tls,
        }
        // It may be there already as a library routine.
        let symbol = module.lookup(&info.name).map_or_else(|| module.declare(info), Ok)?;
        self.symbols.insert(id, symbol);
        Ok(symbol)
    }

    fn numbered(&mut self, module: &mut Module, name: &UserExternalName) -> Result<Symbol> {
        match name.namespace {
            0 if name.index != u32::MAX => {
                self.symbol(module, FuncOrDataId::Func(FuncId::from_u32(name.index)))
            }
            1 if name.index != u32::MAX => {
                self.symbol(module, FuncOrDataId::Data(DataId::from_u32(name.index)))
            }
            _ => Err(Error::invalid(format!("{name} isn't declared in this module"))),
        }
    }

    fn resolve(&mut self, module: &mut Module, reference: Reference<'_>) -> Result<Symbol> {
        let name = match reference.name {
            Name::User(name) => return self.numbered(module, name),
            Name::Text(name) => name.to_owned(),
            Name::LibCall(routine) => (self.libcalls)(routine),
        };
        match self.declarations.get_name(&name) {
            Some(id) => self.symbol(module, id),
            None => reference.symbol_named(module, &name),
        }
    }

    fn in_data(&mut self, module: &mut Module, target: Option<&ModuleRelocTarget>) -> Result<Symbol> {
        match target {
            Some(&ModuleRelocTarget::User { namespace, index }) => {
                self.numbered(module, &UserExternalName { namespace, index })
            }
            Some(&ModuleRelocTarget::LibCall(routine)) => {
                let signature = Some(module.intern_signature(&windlass::Signature::new([], []))?);
                self.resolve(
                    module,
                    Reference { name: Name::LibCall(routine), signature, thread_local: false },
                )
            }
            Some(other) => {
                Err(Error::new(ErrorKind::Unsupported, format!("data can't hold the address of {other}")))
            }
            None => Err(Error::invalid("an address in it is of something that it doesn't declare")),
        }
    }
}

impl Definitions {
    fn new(isa: OwnedTargetIsa, libcalls: LibCallNames, mut options: Options) -> Self {
        crate::apply_flags(isa.flags(), &mut options);
        let (declarations, symbols, module, defined_functions, defined_data) = Default::default();
        let [translator, signatures] = [(); 2].map(|()| Translator::new(isa.triple()));
        let code_align = match isa.flags().log2_min_function_alignment() {
            0 => 0,
            log2 => 1 << log2.min(31),
        };
        let names = Names { declarations, libcalls, symbols, counts: [0; 2], signatures, code_align };
        Self { isa, options, translator, names, module, defined_functions, defined_data }
    }

    fn count<T: EntityRef>(&mut self, kind: usize, id: T) -> T {
        self.names.counts[kind] = self.names.counts[kind].max(id.index() + 1);
        id
    }

    fn is_defined(&self, id: FuncOrDataId) -> bool {
        match id {
            FuncOrDataId::Func(id) => self.defined_functions.contains(id),
            FuncOrDataId::Data(id) => self.defined_data.contains(id),
        }
    }

    fn symbol_to_define(&mut self, id: FuncOrDataId) -> ModuleResult<Symbol> {
        let (name, linkage) = self.names.describe(id).map_err(backend)?;
        if !linkage.is_definable() {
            return Err(ModuleError::InvalidImportDefinition(name.into_owned()));
        } else if self.is_defined(id) {
            return Err(ModuleError::DuplicateDefinition(name.into_owned()));
        }
        self.names.symbol(&mut self.module, id).map_err(backend)
    }

    fn define_function(&mut self, id: FuncId, function: &clif::Function) -> ModuleResult<()> {
        let symbol = self.symbol_to_define(FuncOrDataId::Func(id))?;
        let resolve = |module: &mut Module, reference: Reference<'_>| self.names.resolve(module, reference);
        self.translator.define(&mut self.module, symbol, function, resolve).map_err(backend)?;
        self.defined_functions.insert(id);
        Ok(())
    }

    fn define_data(&mut self, id: DataId, description: &DataDescription) -> ModuleResult<()> {
        let symbol = self.symbol_to_define(FuncOrDataId::Data(id))?;
        let mut info = self.module[symbol].clone();
        (info.section, info.retained) = (description.custom_section.clone(), description.used);
        let outcome = self.data(id, description).and_then(|data| {
            self.module.redeclare(info)?;
            self.module.define_data(symbol, data)
        });
        outcome.map_err(|error| backend(error.in_symbol(&self.module[symbol].name)))?;
        self.defined_data.insert(id);
        Ok(())
    }

    fn data(&mut self, id: DataId, description: &DataDescription) -> Result<Data> {
        // The members of a named section are often an array, which padding would break.
        let align =
            description.align.unwrap_or(if description.custom_section.is_some() { 1 } else { DATA_ALIGN });
        let align = align.min(1 << 31) as u32;
        let mut data = match &description.init {
            Init::Uninitialized => return Err(Error::invalid("its description has no contents")),
            Init::Zeros { size } => Data::zeroed(*size as u64, align),
            Init::Bytes { contents } => Data::constant(&contents[..], align),
        };
        data.writable = self.names.declarations.get_data_decl(id).writable;
        let functions =
            description.function_relocs.iter().map(|&(at, to)| (at, description.function_decls.get(to), 0));
        let objects =
            description.data_relocs.iter().map(|&(at, to, plus)| (at, description.data_decls.get(to), plus));
        for (offset, target, addend) in functions.chain(objects) {
            let symbol = self.names.in_data(&mut self.module, target)?;
            data.relocs.push(DataReloc {
                offset: offset.into(),
                kind: DataRelocKind::Absolute,
                symbol,
                addend,
            });
        }
        Ok(data)
    }
}

/// Implements Cranelift's trait for a type that has a field `definitions`.
macro_rules! implement_module {
    ($module:ty) => {
        const _: () = {
            use cranelift_codegen::control::ControlPlane;
            use cranelift_codegen::ir::Signature;
            use cranelift_codegen::{Context, isa::TargetIsa};
            use cranelift_module::{
                DataDescription, DataId, FuncId, Linkage, ModuleDeclarations, ModuleReloc, ModuleResult,
            };

            impl cranelift_module::Module for $module {
                fn isa(&self) -> &dyn TargetIsa {
                    &*self.definitions.isa
                }

                fn declarations(&self) -> &ModuleDeclarations {
                    &self.definitions.names.declarations
                }

                fn declare_function(
                    &mut self,
                    name: &str,
                    linkage: Linkage,
                    signature: &Signature,
                ) -> ModuleResult<FuncId> {
                    let (id, _) =
                        self.definitions.names.declarations.declare_function(name, linkage, signature)?;
                    Ok(self.definitions.count(0, id))
                }

                fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
                    let id = self.definitions.names.declarations.declare_anonymous_function(signature)?;
                    Ok(self.definitions.count(0, id))
                }

                fn declare_data(
                    &mut self,
                    name: &str,
                    linkage: Linkage,
                    writable: bool,
                    tls: bool,
                ) -> ModuleResult<DataId> {
                    let (id, _) =
                        self.definitions.names.declarations.declare_data(name, linkage, writable, tls)?;
                    Ok(self.definitions.count(1, id))
                }

                fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
                    let id = self.definitions.names.declarations.declare_anonymous_data(writable, tls)?;
                    Ok(self.definitions.count(1, id))
                }

                fn define_function_with_control_plane(
                    &mut self,
                    id: FuncId,
                    context: &mut Context,
                    _: &mut ControlPlane,
                ) -> ModuleResult<()> {
                    self.definitions.define_function(id, &context.func)
                }

                fn define_function_bytes(
                    &mut self,
                    id: FuncId,
                    _: u64,
                    _: &[u8],
                    _: &[ModuleReloc],
                ) -> ModuleResult<()> {
                    let symbol =
                        self.definitions.symbol_to_define(cranelift_module::FuncOrDataId::Func(id))?;
                    let cause = "a function can't be defined by its machine code";
                    let error = windlass::Error::new(windlass::ErrorKind::Unsupported, cause);
                    Err(super::backend(error.in_symbol(&self.definitions.module[symbol].name)))
                }

                fn define_data(&mut self, id: DataId, description: &DataDescription) -> ModuleResult<()> {
                    self.definitions.define_data(id, description)
                }
            }
        };
    };
}
use implement_module;
