//! Compiling a whole module.

use windlass_ir::{Function, Module, PassTimes, Result, Symbol, Table, TargetCosts};
use windlass_machine::{MachineCode, RelocTarget};
use windlass_mid::{Locals, ModuleOptimiser, Optimiser, Pipeline};

use crate::inspect::{Album, Inspector, Snapshot};
use crate::threads::{Threads, with_context};
use crate::{Compiler, Options, Report, Target, unwind};

/// The machine code of a module.
pub struct Compiled<'m> {
    pub(crate) module: &'m Module,
    pub(crate) target: Target,
    pub(crate) functions: Vec<(Symbol, MachineCode)>,
    /// Whether the module's data goes with the code.
    pub(crate) has_data: bool,
    /// Whether nothing that the module defines has been left out.
    pub(crate) is_complete: bool,
    /// Whether local symbols have been optimised for what the module itself does with them.
    pub(crate) hides_locals: bool,
    pub(crate) has_debug_info: bool,
    /// Whether functions that don't catch get unwind tables too.
    pub(crate) always_unwinds: bool,
    pub(crate) report: Report,
}

impl Compiled<'_> {
    pub(crate) fn has_unwind_table(&self, code: &MachineCode) -> bool {
        self.always_unwinds || unwind::handlers_of(code).is_some()
    }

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

/// Compiles a module.
///
/// From `O2`, local symbols are the module's own affair. A function may be fitted to its calls or left
/// out, so a [`Jit`](crate::Jit) that loads the result gives the address of none of them.
pub fn compile<'m>(module: &'m Module, target: &Target, options: &Options) -> Result<Compiled<'m>> {
    let compiler = Compiler::with_locals(module, target, options, Locals::Private);
    let Some(graph) = compiler.graph().filter(|_| options.fuel.is_none()) else {
        return compile_picked(&compiler, &|_| true, None);
    };
    let (mut is_unseen, mut functions) = (Table::default(), Vec::new());
    is_unseen
        .extend(module.symbols().map(|symbol| graph.is_disposable(symbol) && module.body(symbol).is_some()));
    let mut wave = emitted(module).filter(|&symbol| !is_unseen[symbol]).collect::<Vec<_>>();
    let threads = Threads::new(module, options, emitted(module))?;
    while !wave.is_empty() {
        let done = functions.len();
        functions.extend(threads.compile(&compiler, std::mem::take(&mut wave))?);
        for code in functions[done..].iter().map(|function| function.code()) {
            let called = code.relocs.iter().filter_map(|reloc| match reloc.target {
                RelocTarget::Symbol(symbol) | RelocTarget::Got(symbol) => Some(symbol),
                RelocTarget::Routine(_) => None,
            });
            wave.extend(
                called
                    .chain(unwind::symbols_named(code))
                    .filter(|&symbol| std::mem::take(&mut is_unseen[symbol])),
            );
        }
    }
    Ok(Compiled { is_complete: true, ..compiler.finish(functions)? })
}

fn emitted(module: &Module) -> impl Iterator<Item = Symbol> {
    module.functions().map(|function| function.0).filter(|&symbol| module.is_emitted(symbol))
}

/// Compiles the functions that `wanted` picks. In an object file, the others are imports.
pub fn compile_only<'m>(
    module: &'m Module,
    target: &Target,
    options: &Options,
    wanted: impl Fn(Symbol) -> bool,
) -> Result<Compiled<'m>> {
    compile_picked(&Compiler::new(module, target, options), &wanted, None)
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
    compile_picked(
        &Compiler::with_locals(module, target, &options, Locals::Private),
        &is_compiled,
        Some(Album { wanted: &wanted, snapshots }),
    )
    .map(drop)
}

fn compile_picked<'m>(
    compiler: &Compiler<'m>,
    wanted: &dyn Fn(Symbol) -> bool,
    album: Option<Album>,
) -> Result<Compiled<'m>> {
    let (module, options) = (compiler.module, &compiler.options);
    let mut symbols =
        compiler.mid_end.as_ref().map_or_else(|| emitted(module).collect(), ModuleOptimiser::order);
    symbols.retain(|&symbol| module.is_emitted(symbol) && wanted(symbol));
    let is_in_order = options.fuel.is_some() || album.is_some();
    let Some(mut inspector) = Inspector::new(module, options, album).filter(|_| is_in_order) else {
        let threads = Threads::new(module, options, symbols.iter().copied())?;
        return compiler.finish(threads.compile(compiler, symbols)?);
    };
    let each =
        |symbol| with_context(|context| compiler.compile_inspected(symbol, context, Some(&mut inspector)));
    let mut compiled = compiler.finish(symbols.into_iter().map(each).collect::<Result<Vec<_>>>()?)?;
    inspector.finish(&mut compiled.report);
    Ok(compiled)
}

/// Runs passes of the mid-end on every function of a module, and gives what the printers among them say.
/// After an error, the module is as it was.
///
/// The pass `infer` takes the module to be finished, and its local symbols to be used by nothing else.
pub fn optimise(module: &mut Module, pipeline: &Pipeline) -> Result<String> {
    Ok(optimise_with(module, &Options { passes: Some(pipeline.clone()), ..Options::default() })?.0)
}

/// The same, with the passes and the [fuel](Options::fuel) that a compilation with these options would
/// have. The report has only the rewrites and the remarks that they ask for.
pub fn optimise_with(module: &mut Module, options: &Options) -> Result<(String, Report)> {
    optimise_at(module, TargetCosts::default(), options)
}

/// The same, with loops and vectors shaped as they would be for a target. Otherwise that is `x86-64-v2`.
pub fn optimise_for(module: &mut Module, target: &Target, options: &Options) -> Result<(String, Report)> {
    optimise_at(module, target.costs(), options)
}

fn optimise_at(module: &mut Module, costs: TargetCosts, options: &Options) -> Result<(String, Report)> {
    let (mut optimiser, mut bodies, mut report) = (Optimiser::default(), Vec::new(), Report::default());
    let mut inspector = Inspector::new(module, options, None);
    let mid_end = ModuleOptimiser::new(module, options.pipeline().unwrap_or_default(), Locals::Private)
        .with_costs(costs);
    let mut order = mid_end.order();
    // A compilation gets to a function that isn't emitted only by inlining it.
    order.sort_by_key(|&symbol| options.fuel.is_some() && !module.is_emitted(symbol));
    for symbol in order {
        let (mut body, observer) =
            (Function::default(), inspector.as_mut().filter(|_| module.is_emitted(symbol)));
        let observer = observer.map(|inspector| inspector as _);
        mid_end.optimise(symbol, (&mut optimiser, &mut body), &mut PassTimes::default(), observer)?;
        inspector.as_ref().map_or(Ok(()), Inspector::verdict)?;
        bodies.push((symbol, body));
    }
    inspector.into_iter().for_each(|inspector| inspector.finish(&mut report));
    drop(mid_end);
    bodies.into_iter().try_for_each(|(symbol, body)| module.set_body(symbol, body))?;
    Ok((optimiser.take_output(), report))
}
