//! The table of passes, lists of them, and the state that runs them.

use std::fmt;

use windlass_ir::{Error, Function, Module, PassTimes, Result, Table, Value};

use crate::egraph::Egraph;
use crate::flow::Flow;
use crate::observer::{Observer, Step, Watch, lend};
use crate::printers;
use crate::simplify_cfg::SimplifyCfg;
use crate::slots::SlotsToSsa;

/// A pass leaves a function that the verifier accepts, and that refines the one it was given.
struct Pass {
    name: &'static str,
    run: fn(&mut Optimiser, &Module, &mut Function, Watch<'_>),
}

const PASSES: &[Pass] = &[
    Pass { name: "slots-to-ssa", run: |o, module, function, _| o.slots.run(module, function, &mut o.flow) },
    Pass { name: "simplify-cfg", run: |o, _, function, _| o.simplify_cfg.run(function, &mut o.flow) },
    Pass {
        name: "egraph",
        run: |o, module, function, watch| o.egraph.run(module, function, &mut o.flow, watch),
    },
    Pass { name: "compact", run: |o, _, function, _| function.compact(&mut o.spare, &mut o.renumbered) },
    Pass {
        name: "print<ir>",
        run: |o, module, function, _| o.output += &function.display(module).to_string(),
    },
    Pass {
        name: "print<stats>",
        run: |o, module, function, _| o.output += &printers::stats(module, function, &mut o.flow),
    },
    Pass {
        name: "print<loops>",
        run: |o, module, function, _| o.output += &printers::loops(module, function, &mut o.flow),
    },
];

const STANDARD: &str = "slots-to-ssa,simplify-cfg,egraph,simplify-cfg,compact";

/// A list of passes to run over each function. The default one is empty.
#[derive(Clone, Default)]
pub struct Pipeline(Vec<&'static Pass>);

impl Pipeline {
    /// The passes of `O1`.
    pub fn standard() -> Self {
        Self(STANDARD.split(',').filter_map(find).collect())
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
    spare: Function,
    renumbered: Table<Value, Value>,
    output: String,
}

impl Optimiser {
    /// Optimises `function`, which is a copy of one of the bodies in `module`.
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
        mut observer: Option<&mut dyn Observer>,
    ) -> Result<()> {
        for pass in &pipeline.0 {
            if observer.as_mut().is_some_and(|observer| !observer.allow(Step::Pass(pass.name))) {
                continue;
            }
            self.renumbered.clear();
            times.time(pass.name, || (pass.run)(self, module, function, lend(&mut observer)));
            if let Some(observer) = &mut observer {
                observer.after_pass(
                    pass.name,
                    function,
                    Some(&self.renumbered).filter(|table| !table.is_empty()),
                );
            }
        }
        Ok(())
    }

    /// What the printing passes have said since the last call.
    pub fn take_output(&mut self) -> String {
        std::mem::take(&mut self.output)
    }
}
