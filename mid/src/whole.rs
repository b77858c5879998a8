//! A pipeline over a whole module: each function is optimised after those that it may inline.
//!
//! There is no phase for that. Whoever needs a callee first optimises it and keeps the result, so any
//! thread can ask for any function, and gets the same answer.

use std::sync::OnceLock;

use windlass_ir::{Function, Module, PassTimes, Result, Symbol, Table, TargetCosts};

use crate::inline::{Callee, Head, Measures};
use crate::observer::Watch;
use crate::pipeline::Entry;
use crate::{CallGraph, Inferred, Observer, Optimiser, Pipeline};

/// Who can reach a module's local symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locals {
    /// Only the module's own code, so what that does with them is all that happens to them.
    Private,
    /// A host too, as when it asks a JIT for their addresses.
    Reachable,
}

/// What the passes can learn of the rest of the module.
#[derive(Clone, Copy, Default)]
pub(crate) struct Surroundings<'a> {
    /// The function in hand.
    pub(crate) symbol: Option<Symbol>,
    pub(crate) graph: Option<&'a CallGraph>,
    pub(crate) inferred: Option<&'a Inferred>,
    /// Those that it may inline, in order.
    pub(crate) callees: &'a [(Symbol, Callee<'a>)],
    pub(crate) costs: TargetCosts,
}

type Kept = Box<(Function, Measures, Option<Head>)>;

/// Optimises the functions of a module, in any order and on any threads.
pub struct ModuleOptimiser<'m> {
    module: &'m Module,
    pipeline: Pipeline,
    costs: TargetCosts,
    graph: Option<CallGraph>,
    inferred: Option<Inferred>,
    /// The optimised bodies of the functions that others may inline.
    kept: Table<Symbol, OnceLock<Result<Kept>>>,
}

impl<'m> ModuleOptimiser<'m> {
    /// Prepares to run a pipeline.
    pub fn new(module: &'m Module, pipeline: Pipeline, locals: Locals) -> Self {
        // What holds of the bodies as they were built may not hold after a user's pass.
        let infers = pipeline.has("infer") && !pipeline.has_own_passes();
        let graph = (infers || pipeline.has("inline")).then(|| CallGraph::new(module));
        let inferred = graph.as_ref().filter(|_| infers).map(|graph| Inferred::new(module, graph, locals));
        let mut kept = Table::default();
        kept.resize_with(if graph.is_some() { module.symbols().len() } else { 0 }, OnceLock::new);
        Self { module, pipeline, costs: TargetCosts::default(), graph, inferred, kept }
    }

    /// The same, choosing among forms of loops as suits this target.
    pub fn with_costs(self, costs: TargetCosts) -> Self {
        Self { costs, ..self }
    }

    /// The passes that it runs.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// The call graph, if the pipeline inlines or infers.
    pub fn graph(&self) -> Option<&CallGraph> {
        self.graph.as_ref()
    }

    /// What the pipeline infers, if it does.
    pub fn inferred(&self) -> Option<&Inferred> {
        self.inferred.as_ref()
    }

    /// Every function with a body, in an order in which none makes another be optimised before its turn.
    pub fn order(&self) -> Vec<Symbol> {
        let declared = || self.module.functions().map(|function| function.0).collect();
        self.graph().map_or_else(declared, |graph| graph.bottom_up().to_vec())
    }

    /// Makes `function` the optimised body of `symbol`, which must have a body. Only a user's own pass can fail.
    pub fn optimise(
        &self,
        symbol: Symbol,
        (optimiser, function): (&mut Optimiser, &mut Function),
        times: &mut PassTimes,
        observer: Option<&mut dyn Observer>,
    ) -> Result<()> {
        let (mut watch, (early, late)) = (Watch(observer), self.pipeline.halves());
        let mut path = Vec::from_iter(self.graph().map(|graph| (symbol, graph.candidates(symbol))));
        while let (Some(graph), Some((next, callees))) = (self.graph(), path.pop()) {
            if let Some((&callee, others)) = callees.split_first() {
                path.push((next, others));
                path.extend(self.kept[callee].get().is_none().then(|| (callee, graph.candidates(callee))));
            } else if graph.is_candidate(next) {
                // Its callees are ready, so whoever this waits for waits for nobody.
                self.kept[next].get_or_init(|| {
                    self.run(next, (None, early), (optimiser, function), times, watch.lend())?;
                    let measures = Measures::of(self.module, function, optimiser.inlined_depth());
                    Ok(Box::new((function.clone(), measures, Head::of(self.module, next, function))))
                });
            }
        }
        let start = match self.kept.lookup(symbol).and_then(OnceLock::get) {
            Some(kept) => (Some(&kept.as_ref().map_err(Clone::clone)?.0), late),
            None => (None, self.pipeline.entries()),
        };
        self.run(symbol, start, (optimiser, function), times, watch)
    }

    /// Runs some passes on a body that has been through those before them, or else on the module's.
    fn run(
        &self,
        symbol: Symbol,
        (body, passes): (Option<&Function>, &[Entry]),
        (optimiser, function): (&mut Optimiser, &mut Function),
        times: &mut PassTimes,
        mut watch: Watch<'_>,
    ) -> Result<()> {
        function
            .clone_from(body.or(self.module.body(symbol)).expect("only a function with a body is optimised"));
        if body.is_some() && passes.is_empty() {
            return Ok(());
        }
        watch.0.iter_mut().for_each(|observer| observer.start(symbol, function));
        let (graph, inferred, callees) = (self.graph(), self.inferred(), &self.callees(symbol)?);
        let around = Surroundings { symbol: Some(symbol), graph, inferred, callees, costs: self.costs };
        optimiser
            .run_passes(passes, (self.module, around), function, times, watch)
            .map_err(|error| error.in_symbol(&self.module[symbol].name))
    }

    /// Others may be ready by chance, and the result mustn't depend on that.
    fn callees(&self, caller: Symbol) -> Result<Vec<(Symbol, Callee<'_>)>> {
        let (Some(graph), mut callees) = (self.graph(), Vec::new()) else { return Ok(Vec::new()) };
        for &symbol in graph.candidates(caller) {
            let (body, measures, head) = &**self.kept[symbol].wait().as_ref().map_err(Clone::clone)?;
            callees.push((
                symbol,
                Callee {
                    body,
                    measures: *measures,
                    has_one_use: graph.has_one_use(symbol),
                    head: head.as_ref(),
                },
            ));
        }
        callees.sort_unstable_by_key(|callee| callee.0);
        Ok(callees)
    }
}
