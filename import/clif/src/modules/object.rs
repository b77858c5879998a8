//! The stand-in for `cranelift-object`.

use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_module::{FuncOrDataId, Linkage, ModuleResult};
use target_lexicon::BinaryFormat;
use windlass::{Definition, Error, Options, Result, Target, Visibility};

use super::{Definitions, LibCallNames, backend};

/// The highest CPU level whose features Cranelift has been told that it may use.
fn cpu_level(isa: &dyn TargetIsa) -> &'static str {
    let flags = isa.isa_flags();
    let has = |name: &str| flags.iter().any(|flag| flag.name == name && flag.as_bool() == Some(true));
    if ["has_avx2", "has_fma", "has_bmi1", "has_bmi2", "has_lzcnt"].into_iter().all(has) {
        "x86-64-v3"
    } else if has("has_lse") {
        "armv8.1-a"
    } else {
        "baseline"
    }
}

/// The settings of an [`ObjectModule`], with the methods of `cranelift_object::ObjectBuilder`.
pub struct ObjectBuilder {
    isa: OwnedTargetIsa,
    libcalls: LibCallNames,
    options: Options,
    layout: Layout,
}

/// What matters only when the file is written.
struct Layout {
    target: Target,
    unwind_info: bool,
    per_function_section: bool,
    per_data_object_section: bool,
}

impl ObjectBuilder {
    /// Settings for the triple, the CPU and [the flags](crate::apply_flags) of `isa`. The name isn't written.
    pub fn new<V: Into<Vec<u8>>>(
        isa: OwnedTargetIsa,
        _name: V,
        libcall_names: LibCallNames,
    ) -> ModuleResult<Self> {
        let target = Target::new(&isa.triple().to_string(), cpu_level(&*isa)).map_err(backend)?;
        let layout =
            Layout { target, unwind_info: true, per_function_section: false, per_data_object_section: false };
        Ok(Self { isa, libcalls: libcall_names, options: Options::default(), layout })
    }

    /// Sets how to compile, from [`Options`] or just an [`OptLevel`](windlass::OptLevel). The default is `O1`.
    pub fn options(&mut self, options: impl Into<Options>) -> &mut Self {
        self.options = options.into();
        self
    }

    /// Whether each function has an ELF section of its own, for a linker to drop if it is unused.
    pub fn per_function_section(&mut self, is_wanted: bool) -> &mut Self {
        self.layout.per_function_section = is_wanted;
        self
    }

    /// The same for each data object that isn't thread-local.
    pub fn per_data_object_section(&mut self, is_wanted: bool) -> &mut Self {
        self.layout.per_data_object_section = is_wanted;
        self
    }

    /// Whether every function has an unwind table, as it does by default.
    pub fn unwind_info(&mut self, is_wanted: bool) -> &mut Self {
        self.layout.unwind_info = is_wanted;
        self
    }
}

impl Layout {
    /// How the name of a definition's own section starts, if it is to have one.
    fn section_prefix(&self, definition: &Definition) -> Option<&'static str> {
        match definition {
            _ if self.target.triple().binary_format != BinaryFormat::Elf => None,
            Definition::Function(_) if self.per_function_section => Some(".text"),
            Definition::Data(data) if self.per_data_object_section => Some(match data.writable {
                true if data.bytes.is_empty() => ".bss",
                true => ".data",
                false if data.relocs.is_empty() => ".rodata",
                false => ".data.rel.ro",
            }),
            _ => None,
        }
    }
}

/// A `cranelift_module::Module` that becomes an object file, with the methods of `cranelift_object::ObjectModule`.
pub struct ObjectModule {
    definitions: Definitions,
    layout: Layout,
}

super::implement_module!(ObjectModule);

impl ObjectModule {
    /// An empty module.
    pub fn new(builder: ObjectBuilder) -> Self {
        let ObjectBuilder { isa, libcalls, options, layout } = builder;
        Self { definitions: Definitions::new(isa, libcalls, options), layout }
    }

    /// Ends the definitions.
    pub fn finish(self) -> ObjectProduct {
        ObjectProduct(self)
    }
}

/// A finished [`ObjectModule`].
pub struct ObjectProduct(ObjectModule);

impl ObjectProduct {
    /// Compiles the module, and gives the bytes of its object file.
    pub fn emit(self) -> Result<Vec<u8>> {
        let ObjectModule { definitions: Definitions { mut module, mut options, names, .. }, layout } = self.0;
        let mut symbols: Vec<(_, FuncOrDataId)> =
            names.symbols.iter().map(|(&id, &symbol)| (symbol, id)).collect();
        symbols.sort_unstable();
        for (symbol, id) in symbols {
            let (mut info, linkage) = (module[symbol].clone(), names.describe(id)?.1);
            match linkage {
                _ if linkage.requires_definition() && !module.is_emitted(symbol) => {
                    return Err(
                        Error::invalid("it isn't an import, so it must be defined").in_symbol(&info.name)
                    );
                }
                Linkage::Import | Linkage::Export => {}
                Linkage::Local => info.linkage = windlass::Linkage::Local,
                Linkage::Hidden => info.visibility = Visibility::Hidden,
                Linkage::Preemptible => (info.linkage, info.preemptible) = (windlass::Linkage::Weak, true),
            }
            let prefix = layout.section_prefix(module.definition(symbol)).filter(|_| !info.thread_local);
            info.section = info.section.or_else(|| Some(format!("{}.{}", prefix?, info.name)));
            module.redeclare(info)?;
        }
        options.no_unwind_tables |= !layout.unwind_info;
        windlass::compile(&module, &layout.target, &options)?.to_object()
    }
}
