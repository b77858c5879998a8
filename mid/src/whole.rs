//! A pipeline over a whole module: each function is optimised after those that it may inline.
//!
//! There is no phase for that. Whoever needs a callee first optimises it and keeps the result, so any
//! thread can ask for any function, and gets the same answer.

use std::sync::OnceLock;

use windlass_ir::{Function, Module, PassTimes, Symbol, Table};

use crate::inline::graph::CallGraph;
use crate::inline::{Callee, Measures, Surroundings};
use crate::observer::{Watch, lend};
use crate::pipeline::Input;
use crate::{Observer, Optimiser, Pipeline};

/// Optimises the functions of a module, in any order and on any threads.
pub struct ModuleOptimiser<'m> {
    module: &'m Module,
    pipeline: Pipeline,
    graph: Option<CallGraph>,
    /// The optimised bodies of the functions that others may inline.
    kept: Table<Symbol, OnceLock<Box<(Function, Measures)>>>,
}

impl<'m> ModuleOptimiser<'m> {
    /// Prepares to run a pipeline.
    pub fn new(module: &'m Module, pipeline: Pipeline) -> Self {
        let (graph, mut kept) = (pipeline.inlines().then(|| CallGraph::new(module)), Table::default());
        kept.resize_with(if graph.is_some() { module.symbols().len() } else { 0 }, OnceLock::new);
        Self { module, pipeline, graph, kept }
    }

    /// The call graph, if the pipeline inlines.
    pub fn graph(&self) -> Option<&CallGraph> {
        self.graph.as_ref()
    }

    /// Every function with a body, in an order in which none makes another be optimised before its turn.
    pub fn order(&self) -> Vec<Symbol> {
        let declared = || self.module.functions().map(|function| function.0).collect();
        self.graph().map_or_else(declared, |graph| graph.bottom_up().to_vec())
    }

    /// Makes `function` the optimised body of `symbol`, which must have a body.
    pub fn optimise(
        &self,
        symbol: Symbol,
        (optimiser, function): (&mut Optimiser, &mut Function),
        times: &mut PassTimes,
        mut observer: Option<&mut dyn Observer>,
    ) {
        let Some(graph) = self.graph() else {
            return self.run(symbol, (optimiser, function), times, observer);
        };
        let mut path = vec![(symbol, graph.candidates(symbol))];
        while let Some((next, callees)) = path.pop() {
            if let Some((&callee, others)) = callees.split_first() {
                path.push((next, others));
                path.extend(self.kept[callee].get().is_none().then(|| (callee, graph.candidates(callee))));
            } else if graph.is_candidate(next) {
                // Its callees are ready, so whoever this waits for waits for nobody.
                self.kept[next].get_or_init(|| {
                    self.run(next, (optimiser, function), times, lend(&mut observer));
                    Box::new((
                        function.clone(),
                        Measures::of(self.module, function, optimiser.inlined_depth()),
                    ))
                });
            }
        }
        match self.kept[symbol].get() {
            Some(kept) => function.clone_from(&kept.0),
            None => self.run(symbol, (optimiser, function), times, observer),
        }
    }

    fn run(
        &self,
        symbol: Symbol,
        (optimiser, function): (&mut Optimiser, &mut Function),
        times: &mut PassTimes,
        mut observer: Watch<'_>,
    ) {
        function.clone_from(self.module.body(symbol).expect("only a function with a body is optimised"));
        observer.iter_mut().for_each(|observer| observer.start(symbol, function));
        // Others may be ready by chance, and the result mustn't depend on that.
        let mut candidates = self.graph().map_or(Vec::new(), |graph| graph.candidates(symbol).to_vec());
        candidates.sort_unstable();
        let callee = |callee: Symbol| {
            let (body, measures) =
                &**candidates.binary_search(&callee).ok().and_then(|_| self.kept[callee].get())?;
            let has_one_use = self.graph()?.has_one_use(callee);
            (!measures.needs_own_frame).then_some(Callee { body, measures: *measures, has_one_use })
        };
        let around = Surroundings {
            callee: &callee,
            is_recursive: self.graph().is_some_and(|graph| graph.is_recursive(symbol)),
        };
        optimiser.run_passes(
            &self.pipeline,
            Input { module: self.module, around },
            function,
            times,
            observer,
        );
    }
}
