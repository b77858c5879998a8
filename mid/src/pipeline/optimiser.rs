//! Runs a pipeline over one function.

use windlass_ir::{Function, FunctionAttrs, Module, PassTimes, Result};

use super::passes::Memory;
use super::{Entry, Pipeline, custom};
use crate::flow::Flow;
use crate::observer::Watch;
use crate::program::Program;
use crate::whole::Surroundings;
use crate::{Observer, Step};

/// What a pass works on.
pub(crate) struct Job<'a, 'm> {
    pub(crate) program: Program<'m>,
    pub(crate) around: Surroundings<'m>,
    pub(crate) function: &'a mut Function,
    pub(crate) flow: &'a mut Flow,
    pub(crate) watch: Watch<'a>,
    /// Whether a loop pass has left work for `tidy`.
    pub(crate) is_untidy: bool,
}

impl Job<'_, '_> {
    /// Whether float operations must stay as written.
    pub(crate) fn has_strict_floats(&self) -> bool {
        self.program.module[self.function.signature].attrs.contains(FunctionAttrs::STRICTFP)
    }
}

/// Runs pipelines, keeping its memory from one function to the next. Use one for each thread.
#[derive(Default)]
pub struct Optimiser {
    flow: Flow,
    memory: Memory,
}

impl Optimiser {
    /// Optimises `function`, which is a copy of one of the bodies in `module`. By itself it has nothing to
    /// inline or infer: that takes a [`ModuleOptimiser`](crate::ModuleOptimiser).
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
        self.run_passes(
            &pipeline.0,
            (module, Surroundings::default()),
            function,
            times,
            Watch(observer).lend(),
        )
    }

    /// How many levels of inlining the last function has in it.
    pub(crate) fn inlined_depth(&self) -> u32 {
        self.memory.inliner.depth
    }

    pub(crate) fn run_passes(
        &mut self,
        passes: &[Entry],
        (module, around): (&Module, Surroundings<'_>),
        function: &mut Function,
        times: &mut PassTimes,
        mut watch: Watch<'_>,
    ) -> Result<()> {
        let Self { flow, memory } = self;
        flow.invalidate();
        if !passes.is_empty() {
            function.track_variables(module.debug(), true);
        }
        memory.inliner.depth = 0;
        let program = Program { module, inferred: None };
        let job = &mut Job { program, around, function, flow, watch: watch.lend(), is_untidy: false };
        for entry in passes {
            if !job.watch.allows(Step::Pass(entry.name())) {
                continue;
            }
            memory.renumbered.clear();
            let preserved = times.time(entry.name(), || match entry {
                Entry::Builtin(pass, settings) => Ok((pass.run)(memory, job, settings)),
                Entry::Custom(pass) => custom::run(&**pass, job),
            })?;
            job.flow.keep(preserved);
            if let Some(observer) = &mut job.watch.0 {
                let renumbered = Some(&memory.renumbered).filter(|table| !table.is_empty());
                observer.after_pass(entry.name(), job.function, renumbered);
            }
        }
        Ok(())
    }

    /// What the printing passes have said since the last call.
    pub fn take_output(&mut self) -> String {
        std::mem::take(&mut self.memory.output)
    }
}
