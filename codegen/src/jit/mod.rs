//! The JIT: modules compiled into this process's memory, which refer to each other by name.

mod counters;
mod entry;
mod functions;
mod garbage;
mod gdb;
mod host;
mod link;
mod load;
mod memory;
mod names;
mod objects;
mod perf;
mod plan;
mod process;
#[cfg(unix)]
mod roots;
mod thread_local;
mod unwinding;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use windlass_ir::{Error, ErrorKind, Module, Result, Symbol};

use crate::{Compiled, Options, Report, Target};
use load::Contents;
use names::{Defined, Place};
use process::Process;

pub use entry::{EntryPoint, Scalar};
pub use functions::{LoadedFunction, Trap};
pub use garbage::Garbage;
#[cfg(unix)]
pub use roots::stack_roots;

/// What holds for every module of a JIT.
#[derive(Clone, Default)]
struct Settings {
    target: Option<Target>,
    symbols: FxHashMap<String, usize>,
    profiling: perf::Profiling,
}

impl Settings {
    fn target(&self) -> Result<Target> {
        match &self.target {
            None => Target::host(),
            Some(target) => check_runnable(target).map(|()| target.clone()),
        }
    }
}

fn check_runnable(target: &Target) -> Result<()> {
    let cause = || format!("this process can't run code for that CPU of `{}`", target.triple());
    target.runs_here().then_some(()).ok_or_else(|| Error::new(ErrorKind::Unsupported, cause()))
}

fn check_loadable(compiled: &Compiled<'_>) -> Result<()> {
    check_runnable(&compiled.target)?;
    let cause = "some of the module's functions or data have been left out";
    compiled.is_complete.then_some(()).ok_or_else(|| Error::invalid(cause))
}

/// Settings for a [`Jit`].
///
/// ```
/// use windlass::{Jit, Module, OptLevel};
///
/// extern "C" fn seven() -> i32 {
///     7
/// }
/// let module = Module::parse("func @seven() -> i32\nfunc @f() -> i32 {\n %x = call @seven()\n ret %x\n}")?;
/// let jit = Jit::builder().options(OptLevel::O0).symbol("seven", seven as *const u8).build(&module)?;
/// let f: unsafe extern "C" fn() -> i32 = jit.function("f")?;
/// // SAFETY: `seven` is what the module says it is, and `jit` is still alive.
/// assert_eq!(unsafe { f() }, 7);
/// # Ok::<(), windlass::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct JitBuilder {
    options: Options,
    settings: Arc<Settings>,
}

impl JitBuilder {
    /// Sets how [`build`](Self::build) compiles, from [`Options`] or just an [`OptLevel`](crate::OptLevel).
    pub fn options(mut self, options: impl Into<Options>) -> Self {
        self.options = options.into();
        self
    }

    /// Compiles for less than all that the host's CPU has.
    pub fn target(mut self, target: Target) -> Self {
        Arc::make_mut(&mut self.settings).target = Some(target);
        self
    }

    /// Gives an address to an import that no module defines. Others are looked up in the process and its libraries.
    pub fn symbol(mut self, name: &str, address: *const u8) -> Self {
        Arc::make_mut(&mut self.settings).symbols.insert(name.to_owned(), address.expose_provenance());
        self
    }

    /// Lists each function in `/tmp/perf-PID.map`, where Linux's `perf report` finds its name.
    pub fn perf_map(mut self) -> Self {
        Arc::make_mut(&mut self.settings).profiling.map = true;
        self
    }

    /// Records each function and its code in `jit-PID.dump` in a folder, for `perf inject --jit`.
    ///
    /// Unlike the map, this tells apart functions that have had the same address.
    pub fn jitdump(mut self, folder: impl Into<PathBuf>) -> Self {
        Arc::make_mut(&mut self.settings).profiling.jitdump = Some(folder.into());
        self
    }

    /// A JIT with nothing in it yet, to [`add`](Jit::add) modules to.
    pub fn empty(&self) -> Jit {
        Jit { settings: self.settings.clone(), contents: Mutex::default(), first: Added::default() }
    }

    /// Compiles a module and loads it. None of its code is run.
    pub fn build(&self, module: &Module) -> Result<Jit> {
        // The host can call a local function too, so none is left out.
        self.start(&crate::compile_only(module, &self.settings.target()?, &self.options, |_| true)?)
    }

    /// Loads a module that is compiled already, so that the options and the target given here don't matter to it.
    pub fn load(&self, compiled: &Compiled<'_>) -> Result<Jit> {
        check_loadable(compiled).and_then(|()| self.start(compiled))
    }

    fn start(&self, compiled: &Compiled<'_>) -> Result<Jit> {
        let mut jit = self.empty();
        jit.first = jit.locked(|contents, process| contents.load(compiled, &self.settings, process, true))?;
        Ok(jit)
    }
}

/// How to say which of a [`Jit`]'s definitions is meant. A `Symbol` or a `&str` converts to this.
#[derive(Clone, Copy, Debug)]
pub enum Name<'a> {
    /// A symbol of the module that the JIT was built from, even a local one. A symbol means nothing outside
    /// its module, so this is refused once anything has been added or removed.
    Symbol(Symbol),
    /// The name of a definition of any module, unless it is local or hidden.
    Text(&'a str),
}

impl From<Symbol> for Name<'_> {
    fn from(symbol: Symbol) -> Self {
        Self::Symbol(symbol)
    }
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Name<'a> {
    fn from(text: &'a T) -> Self {
        Self::Text(text.as_ref())
    }
}

/// Code and data, loaded into this process.
///
/// It starts with one module or with none, and any thread can [`add`](Self::add) more while others run
/// its code. A function that is declared [`preemptible`](crate::SymbolInfo::preemptible) can be redefined:
///
/// ```
/// use windlass::{Jit, Module, OptLevel};
///
/// let answer = |value| Module::parse(&format!("func preemptible @answer() -> i32 {{\n ret {value}\n}}"));
/// let jit = Jit::builder().empty();
/// jit.add(&answer(41)?, OptLevel::O0)?;
/// let function: unsafe extern "C" fn() -> i32 = jit.function("answer")?;
///
/// jit.add(&answer(42)?, OptLevel::O2)?;
/// // SAFETY: the function only returns, and `jit` is still alive.
/// assert_eq!(unsafe { function() }, 42);
/// // SAFETY: nothing is running the first body.
/// unsafe { jit.garbage().free() };
/// # Ok::<(), windlass::Error>(())
/// ```
///
/// # The safety contract
///
/// Calling generated code is unsafe. The caller promises that it has no undefined behaviour, and that the
/// `Jit` outlives the call, since dropping it frees everything. Short of that, no safe method frees or
/// changes code: what is replaced or removed stays until [`Garbage::free`], which is unsafe.
pub struct Jit {
    settings: Arc<Settings>,
    contents: Mutex<Contents>,
    first: Added,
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

    /// Compiles a module and loads it beside the others. After an error, the JIT is as it was.
    ///
    /// Its imports are bound by name to what the JIT defines, or else to the host. If it defines a
    /// `preemptible` function that the JIT has, calls go to the new body from now on, and those that are
    /// under way finish in the old one. The module isn't needed afterwards.
    ///
    /// ```
    /// use windlass::{Jit, Module, OptLevel};
    ///
    /// let jit = Jit::new(&Module::parse("data @x writable = [i64 5]")?)?;
    /// let line = Module::parse("data @x\nfunc @get() -> i64 {\n %x = load.i64 @x\n ret %x\n}")?;
    /// jit.add(&line, OptLevel::O0)?;
    /// let get: unsafe extern "C" fn() -> i64 = jit.function("get")?;
    /// // SAFETY: the function only reads `x`, and `jit` is still alive.
    /// assert_eq!(unsafe { get() }, 5);
    /// # Ok::<(), windlass::Error>(())
    /// ```
    pub fn add(&self, module: &Module, options: impl Into<Options>) -> Result<Added> {
        self.link(&crate::compile(module, &self.settings.target()?, &options.into())?)
    }

    /// The same as [`add`](Self::add), for a module that is compiled already.
    pub fn add_compiled(&self, compiled: &Compiled<'_>) -> Result<Added> {
        check_loadable(compiled).and_then(|()| self.link(compiled))
    }

    /// As [`JitBuilder::symbol`], for the modules that are added from now on.
    pub fn provide(&mut self, name: &str, address: *const u8) {
        Arc::make_mut(&mut self.settings).symbols.insert(name.to_owned(), address.expose_provenance());
    }

    /// Forgets a name, so that it can be defined afresh.
    ///
    /// Code that is bound to the old definition keeps it. Once there is none, it is [garbage](Self::garbage).
    pub fn remove(&self, name: &str) -> Result<()> {
        self.locked(|contents, _| {
            let defined = contents.names.remove(name).ok_or_else(|| undefined(name))?;
            contents.objects.unroot(defined.object);
            contents.by_symbol = None;
            Ok(())
        })
    }

    /// Sets aside all that no name leads to any more, to be freed when no thread is using it.
    pub fn garbage(&self) -> Garbage<'_> {
        Garbage::collect(self)
    }

    /// The address of a function or data object. For thread-local data, it is that of this thread's copy.
    pub fn address<'a>(&self, name: impl Into<Name<'a>>) -> Option<*const u8> {
        self.with_definition(name.into(), |defined| {
            Ok(std::ptr::with_exposed_provenance(address_of(defined)))
        })
        .ok()
    }

    /// A function, as a Rust function pointer whose type must match its signature.
    ///
    /// The pointer of a redefinable function always leads to its latest body. Calling it is unsafe, under
    /// [the contract](Self#the-safety-contract).
    pub fn function<'a, F: EntryPoint>(&self, name: impl Into<Name<'a>>) -> Result<F> {
        self.with_definition(name.into(), |defined| {
            let function = entry::cast(address_of(defined), defined.signature.as_ref());
            function.map_err(|error| error.in_symbol(&defined.name))
        })
    }

    /// The [constructors](Added::constructors) of the module that it was built from.
    pub fn constructors(&self) -> impl Iterator<Item = unsafe extern "C" fn()> {
        self.first.constructors()
    }

    /// The [destructors](Added::destructors) of the module that it was built from.
    pub fn destructors(&self) -> impl DoubleEndedIterator<Item = unsafe extern "C" fn()> {
        self.first.destructors()
    }

    /// What compiling the module that it was built from did.
    pub fn report(&self) -> &Report {
        self.first.report()
    }

    fn link(&self, compiled: &Compiled<'_>) -> Result<Added> {
        self.locked(|contents, process| contents.load(compiled, &self.settings, process, false))
    }

    fn locked<T>(&self, work: impl FnOnce(&mut Contents, &mut Process) -> T) -> T {
        let mut process = Process::lock();
        let mut contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        work(&mut contents, &mut process)
    }

    fn with_definition<T>(&self, name: Name<'_>, work: impl FnOnce(&Defined) -> Result<T>) -> Result<T> {
        self.locked(|contents, _| match (name, &contents.by_symbol) {
            (Name::Text(name), _) => work(contents.names.get(name).ok_or_else(|| undefined(name))?),
            (Name::Symbol(symbol), Some(table)) => {
                let missing =
                    || format!("the module doesn't define {symbol}, or it is local and `compile` has hidden it");
                work(table.lookup(symbol).and_then(Option::as_ref).ok_or_else(|| Error::invalid(missing()))?)
            }
            (Name::Symbol(symbol), None) => Err(Error::invalid(format!(
                "the JIT isn't just the one module that it was built from, so give a name in place of {symbol}"
            ))),
        })
    }
}

fn undefined(name: &str) -> Error {
    Error::invalid("the JIT doesn't define it, or it is local or hidden").in_symbol(name)
}

/// The JIT's lock is held, and a name leads to the definition.
fn address_of(defined: &Defined) -> usize {
    match &defined.place {
        Place::Address(address) => *address,
        // SAFETY: what a name leads to is loaded.
        Place::PerThread(variable, offset) => unsafe { variable.here() }.expose_provenance() + offset,
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        self.locked(|contents, process| {
            // SAFETY: whoever called the code has promised that the JIT outlives the call.
            std::mem::take(&mut contents.objects)
                .into_all()
                .for_each(|object| unsafe { process.destroy(object) });
        });
    }
}

/// What there is to know of a module that has been [added](Jit::add) to a JIT.
///
/// Its constructors and destructors stay loaded for as long as the JIT does.
#[derive(Debug, Default)]
pub struct Added {
    constructors: Vec<usize>,
    destructors: Vec<usize>,
    report: Report,
}

impl Added {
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
