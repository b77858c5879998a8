//! The pipeline: each function goes through the mid-end and a back end, on its own.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use windlass_ir::{Error, ErrorKind, Function, Module, PassTimes, Result, Symbol};
use windlass_machine::{Backend, MachineCode, Settings};
use windlass_mid::{Optimiser, Pipeline};

use crate::Target;
use crate::inspect::{Album, Inspector, Refusal, Rewrites, Snapshot};
use crate::target::with_isa;

/// A module with fewer instructions than this is compiled on the calling thread, as handing it over would cost more.
const PARALLEL_INSTRUCTIONS: usize = 4000;

/// How hard to work on the code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OptLevel {
    /// No mid-end, and the quickest allocation of registers.
    O0,
    /// Stack slots to SSA, control flow simplified, and one pass of the e-graph.
    #[default]
    O1,
    /// The same as `O1`.
    O2,
    /// The same as `O1`.
    O3,
}

impl OptLevel {
    /// The passes of the mid-end that this level runs, if it runs any.
    pub fn pipeline(self) -> Option<Pipeline> {
        (self != Self::O0).then(Pipeline::standard)
    }
}

/// How to compile.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How hard to work on the code.
    pub level: OptLevel,
    /// Whether every function keeps a frame pointer, for profilers that walk the stack by it.
    pub frame_pointer: bool,
    /// Whether to leave the bytes below the stack pointer alone, as kernel code must.
    pub no_red_zone: bool,
    /// Whether to keep each function's instructions as records, which assembly is printed from.
    pub listing: bool,
    /// How many threads to use. 0 takes rayon's current pool. The code is the same for any number.
    pub threads: usize,
    /// Whether the [`Report`] has the time of each pass.
    pub time_passes: bool,
    /// Whether Windlass checks its own work: the mid-end's with the verifier, and the allocator's
    /// with a symbolic checker. That is many times slower.
    pub self_check: bool,
    /// Whether the [`Report`] counts the mid-end's rewrites.
    pub count_rewrites: bool,
    /// How many steps the mid-end may take over the whole module, each a pass or a rewrite; see [`bisect`](crate::bisect).
    /// With a limit, one thread compiles.
    pub fuel: Option<u64>,
}

impl From<OptLevel> for Options {
    fn from(level: OptLevel) -> Self {
        Self { level, ..Self::default() }
    }
}

/// What a compilation did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The wall time from the IR as built to code and relocations.
    pub compile_time: Duration,
    /// The number of functions compiled.
    pub functions: usize,
    /// The number of IR instructions in them, before optimisation.
    pub instructions: usize,
    /// The size of their code, with its constants and jump tables.
    pub code_bytes: usize,
    /// The time of each pass over all threads, if [`Options::time_passes`] asked for it.
    pub passes: PassTimes,
    /// The rules that fired, if [`Options::count_rewrites`] asked for them.
    pub rewrites: Rewrites,
    /// The first step that was left out, if [`Options::fuel`] ran out.
    pub refused: Option<Refusal>,
}

/// The machine code of a module.
pub struct Compiled<'m> {
    pub(crate) module: &'m Module,
    pub(crate) target: Target,
    pub(crate) functions: Vec<(Symbol, MachineCode)>,
    /// Whether the module's data goes with the code.
    pub(crate) has_data: bool,
    /// Whether nothing that the module defines has been left out.
    pub(crate) is_complete: bool,
    report: Report,
}

impl Compiled<'_> {
    /// What the compilation did.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The bytes of a position-independent object file with the code and the module's data.
    pub fn to_object(&self) -> Result<Vec<u8>> {
        crate::object::write(self)
    }

    /// The same as text for the system's assembler. This needs [`Options::listing`].
    pub fn to_assembly(&self) -> Result<String> {
        crate::assembly::print(self)
    }

    /// The same code for an object that leaves the module's data to another object.
    pub fn without_data(self) -> Self {
        Self { has_data: false, is_complete: false, ..self }
    }
}

/// Everything that one thread needs to compile, kept so that a warm compile hardly allocates.
#[derive(Default)]
struct Context {
    function: Function,
    optimiser: Optimiser,
    backend: Backend,
}

thread_local! {
    static CONTEXT: RefCell<Box<Context>> = RefCell::default();
}

struct Job<'a> {
    module: &'a Module,
    target: &'a Target,
    options: &'a Options,
    pipeline: Option<Pipeline>,
}

impl Job<'_> {
    fn compile(
        &self,
        symbol: Symbol,
        body: &Function,
        times: &mut PassTimes,
        inspector: &mut Option<Inspector>,
    ) -> Result<MachineCode> {
        inspector.iter_mut().for_each(|inspector| inspector.start(symbol, body));
        CONTEXT
            .with_borrow_mut(|context| {
                let Context { function, optimiser, backend } = &mut **context;
                function.clone_from(body);
                if let Some(pipeline) = &self.pipeline {
                    optimiser.run_observed(pipeline, self.module, function, times, inspector.as_mut().map(|inspector| inspector as _))?;
                    if self.options.self_check {
                        let verdict = windlass_ir::Verifier::default().verify(self.module, symbol, function);
                        verdict.map_err(|error| {
                            Error::new(
                                ErrorKind::Internal,
                                format!("the mid-end made ill-formed IR: {error}"),
                            )
                        })?;
                    }
                }
                let Options {
                    frame_pointer,
                    no_red_zone,
                    self_check: check_allocation,
                    listing: keep_records,
                    ..
                } = *self.options;
                let quick = self.options.level == OptLevel::O0;
                let settings = Settings { quick, frame_pointer, no_red_zone, check_allocation, keep_records };
                let code = with_isa!(self.target, isa => backend.compile(isa, settings, self.module, function, times));
                if let (Ok(code), Some(inspector)) = (&code, inspector) && inspector.is_recording() {
                    with_isa!(self.target, isa => inspector.after_back_end(isa, backend, function, code));
                }
                code
            })
            .map_err(|error| error.in_symbol(&self.module[symbol].name))
    }

    fn compile_in_parallel(
        &self,
        bodies: &[(Symbol, &Function)],
        report: &mut Report,
    ) -> Result<Vec<MachineCode>> {
        let each = |&(symbol, body): &(Symbol, &Function)| {
            let mut times = PassTimes::new(self.options.time_passes);
            let mut inspector = Inspector::new(self.module, self.options, None);
            (
                self.compile(symbol, body, &mut times, &mut inspector),
                times,
                inspector.map(Inspector::into_rewrites),
            )
        };
        let all = || bodies.par_iter().with_max_len(8).map(each).collect::<Vec<_>>();
        let results = match self.options.threads {
            0 => all(),
            threads => {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.min(bodies.len())).build();
                pool.map_err(|cause| {
                    Error::new(ErrorKind::System, format!("threads can't be started: {cause}"))
                })?
                .install(all)
            }
        };
        results
            .iter()
            .flat_map(|result| result.1.totals())
            .for_each(|&(pass, time)| report.passes.add(pass, time));
        results.iter().flat_map(|result| &result.2).for_each(|rewrites| report.rewrites.add(rewrites));
        // The first error in the module's order is the one reported, whatever the threads did.
        results.into_iter().map(|result| result.0).collect()
    }
}

/// Compiles every function of a module.
pub fn compile<'m>(module: &'m Module, target: &Target, options: &Options) -> Result<Compiled<'m>> {
    compile_only(module, target, options, |_| true)
}

/// Compiles the functions that `wanted` picks. In an object file, the others are imports.
pub fn compile_only<'m>(
    module: &'m Module,
    target: &Target,
    options: &Options,
    wanted: impl Fn(Symbol) -> bool,
) -> Result<Compiled<'m>> {
    compile_into(module, target, options, &wanted, None)
}

/// Compiles a module, to see what each stage makes of the functions that `wanted` picks.
/// After an error or a panic, `snapshots` has those that were taken before it.
pub fn trace(
    module: &Module,
    target: &Target,
    options: &Options,
    wanted: impl Fn(Symbol) -> bool,
    snapshots: &mut Vec<Snapshot>,
) -> Result<()> {
    let options = Options { listing: true, ..options.clone() };
    // Every function uses fuel, so then none can be left out.
    let is_compiled = |symbol| options.fuel.is_some() || wanted(symbol);
    compile_into(module, target, &options, &is_compiled, Some(Album { wanted: &wanted, snapshots })).map(drop)
}

fn compile_into<'m>(
    module: &'m Module,
    target: &Target,
    options: &Options,
    wanted: &dyn Fn(Symbol) -> bool,
    album: Option<Album>,
) -> Result<Compiled<'m>> {
    let started = Instant::now();
    let bodies: Vec<_> =
        module.functions().filter(|&(symbol, _)| module.is_emitted(symbol) && wanted(symbol)).collect();
    let is_complete =
        module.functions().filter(|&(symbol, _)| module.is_emitted(symbol)).count() == bodies.len();
    let instructions = bodies.iter().map(|(_, body)| body.inst_count()).sum();
    let job = Job { module, target, options, pipeline: options.level.pipeline() };
    let mut report = Report {
        functions: bodies.len(),
        instructions,
        passes: PassTimes::new(options.time_passes),
        ..Report::default()
    };
    let is_in_order = options.threads == 1 || options.fuel.is_some() || album.is_some();
    let code = if is_in_order || bodies.len() == 1 || instructions < PARALLEL_INSTRUCTIONS {
        let mut inspector = Inspector::new(module, options, album);
        let code = bodies
            .iter()
            .map(|&(symbol, body)| job.compile(symbol, body, &mut report.passes, &mut inspector))
            .collect::<Result<_>>()?;
        inspector.into_iter().for_each(|inspector| inspector.finish(&mut report));
        code
    } else {
        job.compile_in_parallel(&bodies, &mut report)?
    };
    report.code_bytes = code.iter().map(|code| code.bytes.len()).sum();
    let functions = bodies.iter().map(|body| body.0).zip(code).collect();
    report.compile_time = started.elapsed();
    Ok(Compiled { module, target: target.clone(), functions, has_data: true, is_complete, report })
}

/// Runs passes of the mid-end on every function of a module, and gives what the printers among them say.
/// After an error, the module is as it was.
pub fn optimise(module: &mut Module, pipeline: &Pipeline) -> Result<String> {
    optimise_with_fuel(module, pipeline, None)
}

/// The same, taking the steps that a compilation with this [fuel](Options::fuel) would take.
pub fn optimise_with_fuel(module: &mut Module, pipeline: &Pipeline, fuel: Option<u64>) -> Result<String> {
    let (mut optimiser, mut bodies) = (Optimiser::default(), Vec::new());
    let mut inspector = Inspector::new(module, &Options { fuel, ..Options::default() }, None);
    for (symbol, body) in module.functions() {
        let mut body = body.clone();
        let observer =
            inspector.as_mut().filter(|_| module.is_emitted(symbol)).map(|inspector| inspector as _);
        let run = optimiser.run_observed(pipeline, module, &mut body, &mut PassTimes::default(), observer);
        run.map_err(|error| error.in_symbol(&module[symbol].name))?;
        bodies.push((symbol, body));
    }
    bodies.into_iter().try_for_each(|(symbol, body)| module.set_body(symbol, body))?;
    Ok(optimiser.take_output())
}
