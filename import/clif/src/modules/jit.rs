//! The stand-in for `cranelift-jit`. Each round of definitions is one module of a [`Jit`].

use std::mem::ManuallyDrop;

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_module::{DataId, FuncId, FuncOrDataId, ModuleResult};
use rustc_hash::FxHashMap;
use windlass::{Definition, Error, ErrorKind, Jit, Options};

use super::{Definitions, LibCallNames, backend};

type Lookup = Box<dyn Fn(&str) -> Option<*const u8> + Send>;

/// The settings of a [`JITModule`], with the methods of `cranelift_jit::JITBuilder`.
pub struct JITBuilder {
    isa: OwnedTargetIsa,
    libcalls: LibCallNames,
    options: Options,
    symbols: FxHashMap<String, usize>,
    lookups: Vec<Lookup>,
}

impl JITBuilder {
    /// Settings for the host. `libcall_names` is usually `cranelift_module::default_libcall_names()`.
    pub fn new(libcall_names: LibCallNames) -> ModuleResult<Self> {
        Self::with_flags(&[], libcall_names)
    }

    /// The same, with some of Cranelift's settings; see [`apply_flags`](crate::apply_flags).
    pub fn with_flags(flags: &[(&str, &str)], libcall_names: LibCallNames) -> ModuleResult<Self> {
        let mut builder = settings::builder();
        for (name, value) in flags {
            builder.set(name, value)?;
        }
        let host = cranelift_native::builder()
            .map_err(|cause| backend(Error::new(ErrorKind::Unsupported, cause)))?;
        Ok(Self::with_isa(host.finish(settings::Flags::new(builder))?, libcall_names))
    }

    /// The same, with the settings that `isa` has. It is what the front end sees, and compiles nothing.
    pub fn with_isa(isa: OwnedTargetIsa, libcall_names: LibCallNames) -> Self {
        let (options, symbols, lookups) = Default::default();
        Self { isa, libcalls: libcall_names, options, symbols, lookups }
    }

    /// Sets how to compile, from [`Options`] or just an [`OptLevel`](windlass::OptLevel). The default is `O1`.
    pub fn options(&mut self, options: impl Into<Options>) -> &mut Self {
        self.options = options.into();
        self
    }

    /// Gives an address to an import.
    pub fn symbol<K: Into<String>>(&mut self, name: K, address: *const u8) -> &mut Self {
        self.symbols.insert(name.into(), address.expose_provenance());
        self
    }

    /// Gives addresses to several imports.
    pub fn symbols<It, K>(&mut self, symbols: It) -> &mut Self
    where
        It: IntoIterator<Item = (K, *const u8)>,
        K: Into<String>,
    {
        symbols.into_iter().fold(self, |builder, (name, address)| builder.symbol(name, address))
    }

    /// Adds a way to find imports that have been given no address. The last to be added is asked first, and
    /// the process and its libraries are searched last.
    pub fn symbol_lookup_fn(&mut self, lookup: Lookup) -> &mut Self {
        self.lookups.push(lookup);
        self
    }
}

/// A `cranelift_module::Module` in this process's memory, with the methods of `cranelift_jit::JITModule`.
///
/// As with that one, dropping it leaves the code and data where they are.
pub struct JITModule {
    definitions: Definitions,
    jit: ManuallyDrop<Jit>,
    /// The imports that the JIT has an address for.
    provided: FxHashMap<String, usize>,
    lookups: Vec<Lookup>,
    data_sizes: FxHashMap<DataId, usize>,
}

super::implement_module!(JITModule);

impl JITModule {
    /// An empty module.
    pub fn new(builder: JITBuilder) -> Self {
        let JITBuilder { isa, libcalls, options, symbols: provided, lookups } = builder;
        let mut jit = ManuallyDrop::new(Jit::builder().empty());
        provided
            .iter()
            .for_each(|(name, &address)| jit.provide(name, std::ptr::with_exposed_provenance(address)));
        let definitions = Definitions::new(isa, libcalls, options);
        Self { definitions, jit, provided, lookups, data_sizes: FxHashMap::default() }
    }

    /// Compiles and loads all that has been defined since the last time. After an error, that is still waiting.
    pub fn finalize_definitions(&mut self) -> ModuleResult<()> {
        self.look_up_imports();
        let Definitions { module, options, names, .. } = &mut self.definitions;
        self.jit.add(module, options.clone()).map_err(backend)?;
        for (id, symbol) in names.symbols.drain() {
            if let (FuncOrDataId::Data(id), Definition::Data(data)) = (id, module.definition(symbol)) {
                self.data_sizes.insert(id, data.size as usize);
            }
        }
        *module = windlass::Module::new();
        Ok(())
    }

    /// The front end's functions are asked before loading, which holds a lock that they might need.
    fn look_up_imports(&mut self) {
        let Self { definitions, jit, provided, lookups, .. } = self;
        let module = &definitions.module;
        for symbol in module.symbols().filter(|&symbol| !lookups.is_empty() && !module.is_emitted(symbol)) {
            let name = &module[symbol].name;
            if !provided.contains_key(name)
                && jit.address(name).is_none()
                && let Some(address) = lookups.iter().rev().find_map(|lookup| lookup(name))
            {
                provided.insert(name.clone(), address.addr());
                jit.provide(name, address);
            }
        }
    }

    /// The address of a function.
    ///
    /// # Panics
    ///
    /// If it hasn't been defined and finalised, as Cranelift's does. [`address`](Self::address) gives an error.
    pub fn get_finalized_function(&self, id: FuncId) -> *const u8 {
        self.address(FuncOrDataId::Func(id)).unwrap_or_else(|error| panic!("{error}"))
    }

    /// The address and the size of a data object. For thread-local data, it is this thread's copy.
    ///
    /// # Panics
    ///
    /// If it hasn't been defined and finalised, as Cranelift's does. [`address`](Self::address) gives an error.
    pub fn get_finalized_data(&self, id: DataId) -> (*const u8, usize) {
        let address = self.address(FuncOrDataId::Data(id)).unwrap_or_else(|error| panic!("{error}"));
        (address, self.data_sizes[&id])
    }

    /// The address of something that has been defined and finalised.
    pub fn address(&self, id: FuncOrDataId) -> windlass::Result<*const u8> {
        let (name, _) = self.definitions.names.describe(id)?;
        self.jit
            .address(&name)
            .ok_or_else(|| Error::invalid("it hasn't been defined and finalised").in_symbol(&name))
    }

    /// Frees all the code and data.
    ///
    /// # Safety
    ///
    /// None of the code may be running, and no address from this module may be used again.
    pub unsafe fn free_memory(self) {
        drop(ManuallyDrop::into_inner(self.jit));
    }
}
