//! The table of passes, lists of them, and the state that runs them.

use std::fmt;

use windlass_ir::{Error, Function, Module, PassTimes, Result, Table, Value};

use crate::egraph::Egraph;
use crate::flow::Flow;
use crate::inline::{Inliner, Surroundings};
use crate::observer::{Observer, Step, Watch, lend};
use crate::printers;
use crate::simplify_cfg::SimplifyCfg;
use crate::slots::SlotsToSsa;

/// A pass leaves a function that the verifier accepts, and that refines the one it was given.
struct Pass {
    name: &'static str,
    run: fn(&mut Optimiser, Input<'_>, &mut Function, Watch<'_>),
}

/// What a pass can read besides its function.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) module: &'a Module,
    pub(crate) around: Surroundings<'a>,
}

const PASSES: &[Pass] = &[
    Pass {
        name: "slots-to-ssa",
        run: |o, Input { module, .. }, function, _| o.slots.run(module, function, &mut o.flow),
    },
    Pass { name: "simplify-cfg", run: |o, _, function, _| o.simplify_cfg.run(function, &mut o.flow) },
    Pass {
        name: "egraph",
        run: |o, Input { module, .. }, function, watch| o.egraph.run(module, function, &mut o.flow, watch),
    },
    Pass {
        name: INLINE,
        run: |o, input, function, _| o.inliner.run(input.module, function, input.around, &mut o.flow),
    },
    Pass { name: "compact", run: |o, _, function, _| function.compact(&mut o.spare, &mut o.renumbered) },
    Pass {
        name: "print<ir>",
        run: |o, Input { module, .. }, function, _| o.output += &function.display(module).to_string(),
    },
    Pass {
        name: "print<stats>",
        run: |o, Input { module, .. }, function, _| {
            o.output += &printers::stats(module, function, &mut o.flow)
        },
    },
    Pass {
        name: "print<loops>",
        run: |o, Input { module, .. }, function, _| {
            o.output += &printers::loops(module, function, &mut o.flow)
        },
    },
];

const INLINE: &str = "inline";
const SIMPLIFY: &[&str] = &["slots-to-ssa", "simplify-cfg", "egraph", "simplify-cfg", "compact"];

/// A list of passes to run over each function. The default one is empty.
#[derive(Clone, Default)]
pub struct Pipeline(Vec<&'static Pass>);

impl Pipeline {
    /// The passes of `O1`.
    pub fn standard() -> Self {
        Self::of(&[SIMPLIFY])
    }

    /// The passes of `O2`.
    pub fn thorough() -> Self {
        Self::of(&[SIMPLIFY, &[INLINE], SIMPLIFY])
    }

    fn of(stages: &[&[&str]]) -> Self {
        Self(stages.iter().copied().flatten().copied().filter_map(find).collect())
    }

    pub(crate) fn inlines(&self) -> bool {
        self.0.iter().any(|pass| pass.name == INLINE)
    }

    /// The passes with these names, separated by commas, as in `slots-to-ssa,egraph,print<stats>`.
    pub fn parse(list: &str) -> Result<Self> {
        let unknown = |name| {
            let known: Vec<_> = PASSES.iter().map(|pass| pass.name).collect();
            Error::invalid(format!("there is no pass `{name}`; the passes are {}", known.join(", ")))
        };
        let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
        names.map(|name| find(name).ok_or_else(|| unknown(name))).collect::<Result<_>>().map(Self)
    }
}

fn find(name: &str) -> Option<&'static Pass> {
    PASSES.iter().find(|pass| pass.name == name)
}

/// The list that [`Pipeline::parse`] reads.
impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|pass| pass.name).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipeline({self})")
    }
}

/// Runs pipelines, keeping its memory from one function to the next. Use one for each thread.
#[derive(Default)]
pub struct Optimiser {
    flow: Flow,
    slots: SlotsToSsa,
    simplify_cfg: SimplifyCfg,
    egraph: Egraph,
    inliner: Inliner,
    spare: Function,
    renumbered: Table<Value, Value>,
    output: String,
}

impl Optimiser {
    /// Optimises `function`, which is a copy of one of the bodies in `module`. By itself it has nothing to
    /// inline: that takes a [`ModuleOptimiser`](crate::ModuleOptimiser).
    pub fn run(
        &mut self,
        pipeline: &Pipeline,
        module: &Module,
        function: &mut Function,
        times: &mut PassTimes,
    ) -> Result<()> {
        self.run_observed(pipeline, module, function, times, None)
    }

    /// The same, taking only the steps that an observer allows.
    pub fn run_observed(
        &mut self,
        pipeline: &Pipeline,
        module: &Module,
        function: &mut Function,
        times: &mut PassTimes,
        observer: Option<&mut dyn Observer>,
    ) -> Result<()> {
        let around = Surroundings { callee: &|_| None, is_recursive: false };
        self.run_passes(pipeline, Input { module, around }, function, times, observer);
        Ok(())
    }

    /// How many levels of inlining the last function has in it.
    pub(crate) fn inlined_depth(&self) -> u32 {
        self.inliner.depth
    }

    pub(crate) fn run_passes(
        &mut self,
        pipeline: &Pipeline,
        input: Input<'_>,
        function: &mut Function,
        times: &mut PassTimes,
        mut observer: Watch<'_>,
    ) {
        self.inliner.depth = 0;
        for pass in &pipeline.0 {
            if observer.as_mut().is_some_and(|observer| !observer.allow(Step::Pass(pass.name))) {
                continue;
            }
            self.renumbered.clear();
            times.time(pass.name, || (pass.run)(self, input, function, lend(&mut observer)));
            if let Some(observer) = &mut observer {
                observer.after_pass(
                    pass.name,
                    function,
                    Some(&self.renumbered).filter(|table| !table.is_empty()),
                );
            }
        }
    }

    /// What the printing passes have said since the last call.
    pub fn take_output(&mut self) -> String {
        std::mem::take(&mut self.output)
    }
}
