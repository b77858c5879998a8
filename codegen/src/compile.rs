//! Compiling a whole module, with its functions spread over threads.

use std::cell::Cell;
use std::cmp::Reverse;

use rayon::prelude::*;
use windlass_ir::{Error, ErrorKind, Module, PassTimes, Result, Symbol};
use windlass_machine::MachineCode;
use windlass_mid::{Optimiser, Pipeline};

use crate::inspect::{Album, Inspector, Snapshot};
use crate::{CompiledFunction, Compiler, Context, Options, Report, Target};

/// A module with fewer instructions than this is compiled on the calling thread, as handing it over would cost more.
const PARALLEL_INSTRUCTIONS: usize = 4000;

/// The machine code of a module.
pub struct Compiled<'m> {
    pub(crate) module: &'m Module,
    pub(crate) target: Target,
    pub(crate) functions: Vec<(Symbol, MachineCode)>,
    /// Whether the module's data goes with the code.
    pub(crate) has_data: bool,
    /// Whether nothing that the module defines has been left out.
    pub(crate) is_complete: bool,
    pub(crate) report: Report,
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

/// Lends this thread's context. If that is lent already, or the thread is ending, a new one will do.
fn with_context<T>(work: impl FnOnce(&mut Context) -> T) -> T {
    thread_local! {
        static CONTEXT: Cell<Option<Box<Context>>> = const { Cell::new(None) };
    }
    let mut context = CONTEXT.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut context);
    let _ = CONTEXT.try_with(|kept| kept.set(Some(context)));
    result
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
    let compiler = Compiler::new(module, target, options);
    let bodies = module.functions().filter(|&(symbol, _)| module.is_emitted(symbol) && wanted(symbol));
    let mut sizes: Vec<_> = bodies.map(|(symbol, body)| (symbol, body.inst_count())).collect();
    let is_in_order = options.fuel.is_some() || album.is_some();
    let mut inspector = Inspector::new(module, options, album).filter(|_| is_in_order);
    let is_small = sizes.len() == 1 || sizes.iter().map(|size| size.1).sum::<usize>() < PARALLEL_INSTRUCTIONS;
    let functions = if is_in_order || is_small || options.threads == 1 {
        with_context(|context| {
            let each = |&(symbol, _): &(Symbol, usize)| match &mut inspector {
                Some(inspector) => compiler.compile_inspected(symbol, context, Some(inspector)),
                None => compiler.compile(symbol, context),
            };
            sizes.iter().map(each).collect::<Result<_>>()
        })?
    } else {
        compile_in_parallel(&compiler, &mut sizes, options.threads)?
    };
    let mut compiled = compiler.finish(functions)?;
    inspector.into_iter().for_each(|inspector| inspector.finish(&mut compiled.report));
    Ok(compiled)
}

fn compile_in_parallel(
    compiler: &Compiler<'_>,
    sizes: &mut [(Symbol, usize)],
    threads: usize,
) -> Result<Vec<CompiledFunction>> {
    // The largest go first, so that no thread is left with one at the end.
    sizes.sort_unstable_by_key(|size| Reverse(size.1));
    let each = |&(symbol, _): &(Symbol, usize)| {
        with_context(|context| compiler.compile(symbol, context)).map_err(|error| (symbol, error))
    };
    let all = || sizes.par_iter().with_max_len(1).map(each).collect::<Vec<_>>();
    let results = if threads == 0 {
        all()
    } else {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.min(sizes.len())).build();
        pool.map_err(|cause| Error::new(ErrorKind::System, format!("threads can't be started: {cause}")))?
            .install(all)
    };
    // The first error in the module's order is the one reported, whatever the threads did.
    match results.iter().filter_map(|result| result.as_ref().err()).min_by_key(|failure| failure.0) {
        Some((_, error)) => Err(error.clone()),
        None => Ok(results.into_iter().flatten().collect()),
    }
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
