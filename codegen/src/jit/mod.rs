//! The JIT: a module compiled into this process's memory.

mod entry;
mod host;
mod link;
mod memory;

use rustc_hash::FxHashMap;
use windlass_ir::{Error, ErrorKind, Linkage, Module, Result, Signature, Symbol, Table};

use crate::{Compiled, Options, Report, Target};

pub use entry::{EntryPoint, Scalar};

/// Settings for a [`Jit`].
#[derive(Clone, Default)]
pub struct JitBuilder {
    options: Options,
    target: Option<Target>,
    symbols: FxHashMap<String, usize>,
}

impl JitBuilder {
    /// Sets how to compile, from [`Options`] or just an [`OptLevel`](crate::OptLevel).
    pub fn options(mut self, options: impl Into<Options>) -> Self {
        self.options = options.into();
        self
    }

    /// Compiles for less than all that the host's CPU has.
    pub fn target(mut self, target: Target) -> Self {
        self.target = Some(target);
        self
    }

    /// Gives an import its address. Other imports are looked up by name in the process and its libraries.
    pub fn symbol(mut self, name: &str, address: *const u8) -> Self {
        self.symbols.insert(name.to_owned(), address.expose_provenance());
        self
    }

    /// Compiles a module and loads it. None of its code is run.
    pub fn build(&self, module: &Module) -> Result<Jit> {
        let target = match &self.target {
            None => &Target::host()?,
            Some(target) => check_runnable(target).map(|()| target)?,
        };
        // The host can call a local function too, so none is left out.
        self.link(&crate::compile_only(module, target, &self.options, |_| true)?)
    }

    /// Loads a module that is compiled already, so that only the symbols given here matter.
    pub fn load(&self, compiled: &Compiled<'_>) -> Result<Jit> {
        check_runnable(&compiled.target)?;
        if !compiled.is_complete {
            return Err(Error::invalid("some of the module's functions or data have been left out"));
        }
        self.link(compiled)
    }

    fn link(&self, compiled: &Compiled<'_>) -> Result<Jit> {
        let module = compiled.module;
        let image =
            link::load(compiled, &|name| self.symbols.get(name).copied().or_else(|| host::lookup(name)))?;

        let mut definitions = Table::default();
        definitions.extend(module.symbols().map(|symbol| {
            let info = &module[symbol];
            let is_hidden = compiled.hides_locals && info.linkage == Linkage::Local && !info.retained;
            let address = image.addresses[symbol].filter(|_| module.is_emitted(symbol) && !is_hidden)?;
            Some(Loaded {
                address,
                name: info.name.clone(),
                signature: info.signature.map(|id| module[id].clone()),
            })
        }));
        let in_order = |functions: &[(u16, Symbol)]| {
            let mut functions = functions.to_vec();
            functions.sort_by_key(|&(priority, _)| priority);
            functions
                .iter()
                .filter_map(|&(_, symbol)| image.addresses[symbol].filter(|&address| address != 0))
                .collect()
        };
        let (constructors, destructors) = (in_order(module.constructors()), in_order(module.destructors()));
        Ok(Jit {
            _memory: image.memory,
            definitions,
            constructors,
            destructors,
            report: compiled.report().clone(),
        })
    }
}

fn check_runnable(target: &Target) -> Result<()> {
    let cause = || format!("this process can't run code for that CPU of `{}`", target.triple());
    target.runs_here().then_some(()).ok_or_else(|| Error::new(ErrorKind::Unsupported, cause()))
}

struct Loaded {
    address: usize,
    name: String,
    signature: Option<Signature>,
}

/// A module's code and data, loaded into this process.
///
/// No page is ever both writable and executable. Dropping the `Jit` frees the memory, so none of its
/// code may be running then, or be called later.
pub struct Jit {
    _memory: memory::Memory,
    definitions: Table<Symbol, Option<Loaded>>,
    constructors: Vec<usize>,
    destructors: Vec<usize>,
    report: Report,
}

impl Jit {
    /// Compiles a module for the host at the default level, and loads it.
    pub fn new(module: &Module) -> Result<Self> {
        Self::builder().build(module)
    }

    /// The default settings, to change.
    pub fn builder() -> JitBuilder {
        JitBuilder::default()
    }

    /// The address of a function or data object that the module defines.
    pub fn address(&self, symbol: Symbol) -> Option<*const u8> {
        Some(std::ptr::with_exposed_provenance(self.definitions.lookup(symbol)?.as_ref()?.address))
    }

    /// A function that the module defines, as a Rust function pointer whose type must match its signature.
    ///
    /// Calling it is unsafe: the `Jit` must be alive, and the function must have no undefined behaviour.
    pub fn function<F: EntryPoint>(&self, symbol: Symbol) -> Result<F> {
        let loaded = self.definitions.lookup(symbol).and_then(Option::as_ref);
        let missing =
            || format!("the module doesn't define {symbol}, or it is local and `compile` has hidden it");
        let loaded = loaded.ok_or_else(|| Error::invalid(missing()))?;
        entry::cast(loaded.address, loaded.signature.as_ref()).map_err(|error| error.in_symbol(&loaded.name))
    }

    /// The module's constructors, in the order in which to call them before anything else.
    pub fn constructors(&self) -> impl Iterator<Item = unsafe extern "C" fn()> {
        self.constructors.iter().map(|&address| entry::pointer_to(address))
    }

    /// The module's destructors, in the order in which to call them after everything else.
    pub fn destructors(&self) -> impl DoubleEndedIterator<Item = unsafe extern "C" fn()> {
        self.destructors.iter().rev().map(|&address| entry::pointer_to(address))
    }

    /// What the compilation did.
    pub fn report(&self) -> &Report {
        &self.report
    }
}
