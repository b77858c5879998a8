//! The pipeline: each function goes through the mid-end and a back end, on its own.

use std::cmp::Reverse;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use windlass_ir::{Error, ErrorKind, Function, Heat, Module, PassTimes, Result, Symbol, Temperature};
use windlass_machine::{Backend, MachineCode, Settings};
use windlass_mid::{CallGraph, Locals, ModuleOptimiser, Observer, Optimiser, Pipeline};

use crate::cache::{self, Digests};
use crate::inspect::{Findings, Inspector};
use crate::target::with_isa;
use crate::{CacheKey, Compiled, OptLevel, Options, Report, Target};

/// The memory that one thread compiles in. With one that has been used before, compiling hardly allocates.
///
/// It keeps what its largest function needed until it is dropped.
#[derive(Default)]
pub struct Context {
    function: Function,
    optimiser: Optimiser,
    backend: Backend,
}

/// The code of one function, from [`Compiler::compile`].
#[derive(Clone, Debug)]
pub struct CompiledFunction {
    compiler: u64,
    symbol: Symbol,
    code: MachineCode,
    is_cached: bool,
    instructions: usize,
    times: PassTimes,
    findings: Findings,
}

impl CompiledFunction {
    /// Its bytes and relocations.
    pub fn code(&self) -> &MachineCode {
        &self.code
    }
}

/// Functions are laid out by this. With a profile, the hot ones come first, from the hottest, and those that never ran last.
pub(crate) fn place(module: &Module, function: Symbol) -> impl Ord + use<> {
    let heat = module.body(function).and_then(|body| body.heat);
    let temperature = heat.map_or(Temperature::Warm, Heat::temperature);
    (temperature, heat.filter(|_| temperature == Temperature::Hot).map(|heat| Reverse(heat.peak)), function)
}

/// Compiles a module's functions one at a time, on threads of your choosing.
///
/// ```
/// use windlass::{Compiler, Context, Jit, Module, Options, Target};
///
/// let module = Module::parse("func @one() -> i32 {\n ret 1\n}\nfunc @two() -> i32 {\n ret 2\n}")?;
/// let compiler = Compiler::new(&module, &Target::host()?, &Options::default());
/// let functions = std::thread::scope(|scope| {
///     let compiler = &compiler;
///     let spawn = |(symbol, _)| scope.spawn(move || compiler.compile(symbol, &mut Context::default()));
///     let threads: Vec<_> = module.functions().map(spawn).collect();
///     threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>, _>>()
/// })?;
/// let jit = Jit::builder().load(&compiler.finish(functions)?)?;
/// let two: unsafe extern "C" fn() -> i32 = jit.function(module.lookup("two").unwrap())?;
/// // SAFETY: the function only returns, and `jit` is still alive.
/// assert_eq!(unsafe { two() }, 2);
/// # Ok::<(), windlass::Error>(())
/// ```
pub struct Compiler<'m> {
    id: u64,
    started: Instant,
    pub(crate) module: &'m Module,
    target: Target,
    pub(crate) options: Options,
    pub(crate) mid_end: Option<ModuleOptimiser<'m>>,
    locals: Locals,
    digests: OnceLock<Digests>,
}

impl<'m> Compiler<'m> {
    /// Prepares to compile. [`Options::threads`] means nothing here, and each function has all the [fuel](Options::fuel).
    pub fn new(module: &'m Module, target: &Target, options: &Options) -> Self {
        Self::with_locals(module, target, options, Locals::Reachable)
    }

    pub(crate) fn with_locals(
        module: &'m Module,
        target: &Target,
        options: &Options,
        locals: Locals,
    ) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: COUNT.fetch_add(1, Ordering::Relaxed),
            started: Instant::now(),
            module,
            target: target.clone(),
            options: options.clone(),
            mid_end: options
                .pipeline()
                .map(|pipeline| ModuleOptimiser::new(module, pipeline, locals).with_costs(target.costs())),
            locals,
            digests: OnceLock::new(),
        }
    }

    /// Compiles a function, unless [`Options::cache`] has it.
    pub fn compile(&self, function: Symbol, context: &mut Context) -> Result<CompiledFunction> {
        let Some(cache) = self.options.cache.as_ref().filter(|_| self.may_use_cache()) else {
            return self.compile_afresh(function, context);
        };
        let key = self.key(function)?;
        if let Some(code) = cache.get(&key).and_then(|entry| cache::read(self.module, &key, &entry)) {
            return Ok(CompiledFunction { is_cached: true, ..self.wrap(function, code) });
        }
        let compiled = self.compile_afresh(function, context)?;
        cache.put(&key, cache::write(self.module, &key, &compiled.code)).map_err(|cause| {
            Error::new(ErrorKind::System, format!("the cache can't keep it: {cause}"))
                .in_symbol(&self.module[function].name)
        })?;
        Ok(compiled)
    }

    /// The key that a function's code is kept under.
    pub fn key(&self, function: Symbol) -> Result<CacheKey> {
        let digests = self
            .digests
            .get_or_init(|| Digests::new(self.module, self.mid_end.as_ref(), &self.target, &self.options));
        Ok(digests.key(self.mid_end.as_ref(), function, self.body(function)?))
    }

    /// A function's code as bytes, without its listing, which any compiler that gives it the same key can read.
    pub fn serialise(&self, function: &CompiledFunction) -> Result<Vec<u8>> {
        self.check_own(function)?;
        Ok(cache::write(self.module, &self.key(function.symbol)?, &function.code))
    }

    /// Reads what [`serialise`](Self::serialise) wrote. It is an error if that is damaged, or had another key.
    pub fn deserialise(&self, function: Symbol, bytes: &[u8]) -> Result<CompiledFunction> {
        let code = cache::read(self.module, &self.key(function)?, bytes).filter(|_| !self.options.listing);
        let cause = if self.options.listing {
            "stored code has no listing"
        } else {
            "the stored code is stale or damaged"
        };
        let code = code.ok_or_else(|| Error::invalid(cause).in_symbol(&self.module[function].name))?;
        Ok(CompiledFunction { is_cached: true, ..self.wrap(function, code) })
    }

    /// Puts functions together, in any order. In an object file, those that are left out are imports.
    pub fn finish(&self, functions: impl IntoIterator<Item = CompiledFunction>) -> Result<Compiled<'m>> {
        let (module, functions) = (self.module, functions.into_iter());
        let mut report = Report { passes: PassTimes::new(self.options.time_passes), ..Report::default() };
        let mut code = Vec::with_capacity(functions.size_hint().0);
        for function in functions {
            self.check_own(&function)?;
            report.instructions += function.instructions;
            report.code_bytes += function.code.bytes.len();
            report.cached += usize::from(function.is_cached);
            function.times.totals().iter().for_each(|&(pass, time)| report.passes.add(pass, time));
            function.findings.add_to(&mut report);
            code.push((function.symbol, function.code));
        }
        report.remarks.sort_by_key(|remark| remark.function);
        code.sort_unstable_by_key(|function| place(module, function.0));
        if let Some(twice) = code.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::invalid("its code is given twice").in_symbol(&module[twice[0].0].name));
        }
        let is_complete =
            module.functions().filter(|&(symbol, _)| module.is_emitted(symbol)).count() == code.len();
        (report.functions, report.compile_time) = (code.len(), self.started.elapsed());
        Ok(Compiled {
            module,
            target: self.target.clone(),
            functions: code,
            has_data: true,
            is_complete,
            hides_locals: self.locals == Locals::Private && self.graph().is_some(),
            has_debug_info: self.options.debug_info,
            // A debugger finds the variables in a frame by these tables.
            always_unwinds: !self.options.no_unwind_tables || self.options.debug_info,
            report,
        })
    }

    /// An entry holds only code, and no key covers what a user's pass does.
    fn may_use_cache(&self) -> bool {
        let Options { listing, fuel, self_check, remarks, ref passes, .. } = self.options;
        !(listing
            || self_check
            || remarks
            || fuel.is_some()
            || passes.as_ref().is_some_and(Pipeline::has_own_passes))
    }

    pub(crate) fn graph(&self) -> Option<&CallGraph> {
        self.mid_end.as_ref()?.graph()
    }

    fn body(&self, function: Symbol) -> Result<&'m Function> {
        let info = self.module.symbol(function)?;
        let body = self.module.body(function).filter(|_| self.module.is_emitted(function));
        body.ok_or_else(|| Error::invalid("the module has no body to emit for it").in_symbol(&info.name))
    }

    fn check_own(&self, function: &CompiledFunction) -> Result<()> {
        (function.compiler == self.id)
            .then_some(())
            .ok_or_else(|| Error::invalid("the function is from another compiler"))
    }

    fn wrap(&self, symbol: Symbol, code: MachineCode) -> CompiledFunction {
        let (times, findings) = Default::default();
        let instructions = self.module.body(symbol).map_or(0, Function::inst_count);
        CompiledFunction { compiler: self.id, symbol, code, is_cached: false, instructions, times, findings }
    }

    fn compile_afresh(&self, function: Symbol, context: &mut Context) -> Result<CompiledFunction> {
        let mut inspector = Inspector::new(self.module, &self.options, None);
        let compiled = self.compile_inspected(function, context, inspector.as_mut())?;
        Ok(CompiledFunction {
            findings: inspector.map(Inspector::into_findings).unwrap_or_default(),
            ..compiled
        })
    }

    pub(crate) fn compile_inspected(
        &self,
        symbol: Symbol,
        context: &mut Context,
        mut inspector: Option<&mut Inspector>,
    ) -> Result<CompiledFunction> {
        let (body, mut times) = (self.body(symbol)?, PassTimes::new(self.options.time_passes));
        let code = self
            .run_mid_end((symbol, body), context, &mut times, inspector.as_deref_mut())
            .and_then(|()| self.run_back_end(context, &mut times, inspector))
            .map_err(|error| error.in_symbol(&self.module[symbol].name))?;
        Ok(CompiledFunction { times, ..self.wrap(symbol, code) })
    }

    fn run_mid_end(
        &self,
        (symbol, body): (Symbol, &Function),
        context: &mut Context,
        times: &mut PassTimes,
        mut inspector: Option<&mut Inspector>,
    ) -> Result<()> {
        let Context { function, optimiser, .. } = context;
        let Some(mid_end) = &self.mid_end else {
            inspector.into_iter().for_each(|inspector| inspector.start(symbol, body));
            function.clone_from(body);
            if self.options.debug_info {
                function.track_variables(self.module.debug(), false);
            }
            return Ok(());
        };
        let observer = inspector.as_deref_mut().map(|inspector| inspector as _);
        mid_end.optimise(symbol, (optimiser, function), times, observer)?;
        inspector.map_or(Ok(()), |inspector| inspector.verdict())
    }

    fn run_back_end(
        &self,
        context: &mut Context,
        times: &mut PassTimes,
        inspector: Option<&mut Inspector>,
    ) -> Result<MachineCode> {
        let Options {
            level,
            frame_pointer,
            no_red_zone,
            self_check: check_allocation,
            listing: keep_records,
            debug_info: locate_variables,
            pinned_registers: pinned,
            ..
        } = self.options;
        let settings = Settings {
            quick: level == OptLevel::O0,
            thorough: matches!(level, OptLevel::O2 | OptLevel::O3),
            frame_pointer,
            no_red_zone,
            check_allocation,
            keep_records,
            locate_variables,
            pinned,
        };
        let Context { function, backend, .. } = context;
        with_isa!(self.target, isa => {
            let code = backend.compile(isa, settings, self.module, function, times)?;
            if let Some(inspector) = inspector.filter(|inspector| inspector.is_recording()) {
                inspector.after_back_end(isa, backend, function, &code);
            }
            Ok(code)
        })
    }
}
