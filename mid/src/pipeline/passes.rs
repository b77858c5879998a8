//! The table of passes and their parameters.

use windlass_ir::{Error, Function, Result, Table, Value};

use super::Job;
use crate::aggregates::{SplitSlots, split_params};
use crate::branches::MergeBranches;
use crate::carry::CarryLoads;
use crate::dead_stores::DeadStores;
use crate::egraph::Egraph;
use crate::inline::{Inliner, is_hot};
use crate::loops::{self, Goal, LoopOptimiser, Transform};
use crate::observer::Counter;
use crate::reassociate::Reassociate;
use crate::rebase::Rebase;
use crate::rotate::Rotate;
use crate::sccp::Sccp;
use crate::simplify_cfg::SimplifyCfg;
use crate::slots::SlotsToSsa;
use crate::slp::Slp;
use crate::{Preserved, infer, merge_loads, nans, printers, tail_recursion, tails};

/// A pass leaves a function that the verifier accepts, and that refines the one it was given.
pub(crate) struct Builtin {
    pub(super) name: &'static str,
    /// One that ends in `=N` takes a number.
    parameters: &'static [&'static str],
    pub(super) run: fn(&mut Memory, &mut Job<'_, '_>, &Settings) -> Preserved,
}

/// For each parameter of a pass, its number if it was given. One that takes none has 0.
pub(super) type Settings = [Option<u32>; 2];

/// What the passes keep from one function to the next.
#[derive(Default)]
pub(super) struct Memory {
    split_slots: SplitSlots,
    slots: SlotsToSsa,
    simplify_cfg: SimplifyCfg,
    merge_branches: MergeBranches,
    rotate: Rotate,
    sccp: Sccp,
    egraph: Egraph,
    carry_loads: CarryLoads,
    dead_stores: DeadStores,
    reassociate: Reassociate,
    rebase: Rebase,
    loops: LoopOptimiser,
    slp: Slp,
    pub(super) inliner: Inliner,
    spare: Function,
    pub(super) renumbered: Table<Value, Value>,
    pub(super) output: String,
}

const fn pass(name: &'static str, run: fn(&mut Memory, &mut Job<'_, '_>, &Settings) -> Preserved) -> Builtin {
    Builtin { name, parameters: &[], run }
}

pub(super) const PASSES: &[Builtin] = &[
    pass("canonical-nans", |_, job, _| nans::run(job.function)),
    pass("infer", |_, job, _| infer::run(job)),
    pass("split-slots", |memory, job, _| memory.split_slots.run(job)),
    pass("split-params", |_, job, _| split_params(job.function)),
    pass("slots-to-ssa", |memory, job, _| memory.slots.run(job)),
    pass("simplify-cfg", |memory, job, _| memory.simplify_cfg.run(job)),
    pass("merge-branches", |memory, job, _| memory.merge_branches.run(job)),
    pass("rotate", |memory, job, _| memory.rotate.run(job)),
    pass("sccp", |memory, job, _| memory.sccp.run(job)),
    pass("egraph", egraph).with(&["escapes", "stats"]),
    pass("carry-loads", |memory, job, _| memory.carry_loads.run(job)),
    pass("dead-stores", |memory, job, _| memory.dead_stores.run(job)),
    pass("reassociate", |memory, job, _| memory.reassociate.run(job)),
    pass("tail-recursion", |_, job, _| tail_recursion::run(job)),
    pass("inline", |memory, job, &[allowance, _]| memory.inliner.run(job, allowance)).with(&["allowance=N"]),
    pass("offer-inlining", resume),
    pass("licm", licm).with(&["stats"]),
    pass("restructure", |memory, job, _| memory.loops.restructure(job, Goal::Speed)),
    pass("interchange", |memory, job, _| memory.loops.restructure(job, Goal::Interchange)),
    pass("skew", |memory, job, _| memory.loops.restructure(job, Goal::Skew)),
    pass("fuse", |memory, job, _| memory.loops.restructure(job, Goal::Fusion)),
    pass("fission", |memory, job, _| memory.loops.restructure(job, Goal::Fission)),
    pass("tile", |memory, job, &[size, _]| memory.loops.restructure(job, Goal::tiles(size)))
        .with(&["size=N"]),
    pass("unroll-and-jam", |memory, job, &[factor, _]| memory.loops.restructure(job, Goal::jam(factor)))
        .with(&["factor=N"]),
    pass("sink", on_loops::<loops::Sink>),
    pass("promote", on_loops::<loops::Promote>),
    pass("unswitch", on_loops::<loops::Unswitch>),
    pass("remove-checks", |memory, job, _| memory.loops.remove_checks(job)),
    pass("predicate", on_loops::<loops::Predicate>),
    pass("loop-idioms", on_loops::<loops::Idioms>),
    pass("exit-values", on_loops::<loops::ExitValues>),
    pass("flatten", on_loops::<loops::Flatten>),
    pass("peel", on_loops::<loops::Peel>),
    pass("split-loops", on_loops::<loops::Split>),
    pass("version", on_loops::<loops::Version>),
    pass("distribute", distribute),
    pass("vectorise", on_loops::<loops::Vectorise>),
    pass("relay", on_loops::<loops::Relay>),
    pass("merge-loads", |_, job, _| merge_loads::run(job)),
    pass("slp", |memory, job, _| memory.slp.run(job)),
    pass("unroll", unroll),
    pass("copy-tails", copy_tails),
    pass("reduce-strength", on_loops::<loops::Reduce>),
    pass("tidy", tidy).with(&["escapes"]),
    pass("rebase", |memory, job, _| memory.rebase.run(job)),
    pass("compact", compact),
    pass("print<ir>", |memory, job, _| memory.print("ir", job, printers::ir)),
    pass("print<stats>", |memory, job, _| memory.print("stats", job, printers::stats)),
    pass("print<domtree>", |memory, job, _| memory.print("domtree", job, printers::dominator_tree)),
    pass("print<loops>", |memory, job, _| memory.print("loops", job, printers::loops)),
    pass("print<scev>", print_evolutions),
    pass("print<vplan>", print_vector_plans),
    pass("print<deps>", print_dependences),
    pass("print<flows>", print_flows),
    pass("print<schedule>", print_schedules),
    pass("print<branch-prob>", |memory, job, _| memory.print("branch-prob", job, printers::probabilities)),
    pass("print<ranks>", |memory, job, _| memory.print("ranks", job, printers::ranks)),
];

fn egraph(memory: &mut Memory, job: &mut Job<'_, '_>, &[escapes, stats]: &Settings) -> Preserved {
    job.is_untidy = false;
    let Job { program, function, flow, watch, .. } = job;
    let mut counter = Counter::new(watch.lend());
    let watch = if stats.is_some() { counter.watch() } else { counter.inner.lend() };
    memory.egraph.run(*program, function, flow, watch, escapes.is_some());
    if stats.is_some() {
        let lines: Vec<_> = counter.counts.iter().map(|(rule, count)| format!("{rule}: {count}")).collect();
        memory.print("rewrites", job, |_| lines);
    }
    Preserved::Nothing
}

/// The passes after this may be a run of their own, which has yet to learn what `infer` brought in.
fn resume(_: &mut Memory, job: &mut Job<'_, '_>, _: &Settings) -> Preserved {
    job.program.inferred = job.around.inferred;
    Preserved::All
}

fn on_loops<T: Transform>(memory: &mut Memory, job: &mut Job<'_, '_>, _: &Settings) -> Preserved {
    memory.loops.run::<T>(job)
}

fn licm(memory: &mut Memory, job: &mut Job<'_, '_>, &[stats, _]: &Settings) -> Preserved {
    let moved = memory.loops.hoist(job);
    stats.map_or(Preserved::All, |_| memory.print("licm", job, |_| vec![format!("moved: {moved}")]))
}

fn distribute(memory: &mut Memory, job: &mut Job<'_, '_>, _: &Settings) -> Preserved {
    let before = job.function.value_count();
    memory.loops.run::<loops::Distribute>(job);
    if job.function.value_count() > before { tidy(memory, job, &[Some(0), None]) } else { Preserved::All }
}

/// This pass has a remark for every loop.
fn unroll(memory: &mut Memory, job: &mut Job<'_, '_>, _: &Settings) -> Preserved {
    memory.loops.explain(job);
    memory.loops.run::<loops::Unroll>(job)
}

/// The blocks that only the loops' form needs would hide what edges pass. One copy can show the way to another.
fn copy_tails(memory: &mut Memory, job: &mut Job<'_, '_>, _: &Settings) -> Preserved {
    if !is_hot(job.function) {
        return Preserved::All;
    }
    for _ in 0..tails::ROUNDS {
        memory.simplify_cfg.run(job);
        job.flow.invalidate();
        if tails::run(job) == Preserved::All {
            break;
        }
    }
    Preserved::Nothing
}

fn tidy(memory: &mut Memory, job: &mut Job<'_, '_>, settings: &Settings) -> Preserved {
    if !job.is_untidy && !memory.loops.has_loops(job) {
        return Preserved::All;
    }
    let preserved = memory.simplify_cfg.run(job);
    if job.is_untidy {
        job.flow.keep(preserved);
        egraph(memory, job, settings);
        job.flow.invalidate();
        memory.simplify_cfg.run(job);
    }
    compact(memory, job, settings)
}

fn print_evolutions(memory: &mut Memory, job: &mut Job<'_, '_>, _: &Settings) -> Preserved {
    let lines = memory.loops.describe(job);
    memory.print("scev", job, |_| lines)
}

fn print_vector_plans(memory: &mut Memory, job: &mut Job<'_, '_>, _: &Settings) -> Preserved {
    let lines = memory.loops.describe_vectors(job);
    memory.print("vplan", job, |_| lines)
}

fn print_dependences(memory: &mut Memory, job: &mut Job<'_, '_>, _: &Settings) -> Preserved {
    let lines = memory.loops.describe_dependences(job);
    memory.print("deps", job, |_| lines)
}

fn print_flows(memory: &mut Memory, job: &mut Job<'_, '_>, _: &Settings) -> Preserved {
    let lines = memory.loops.describe_flows(job);
    memory.print("flows", job, |_| lines)
}

fn print_schedules(memory: &mut Memory, job: &mut Job<'_, '_>, _: &Settings) -> Preserved {
    let lines = memory.loops.describe_schedules(job);
    memory.print("schedule", job, |_| lines)
}

fn compact(memory: &mut Memory, job: &mut Job<'_, '_>, _: &Settings) -> Preserved {
    job.function.compact(&mut memory.spare, &mut memory.renumbered);
    Preserved::Nothing
}

impl Memory {
    fn print(
        &mut self,
        title: &str,
        job: &mut Job<'_, '_>,
        lines: impl FnOnce(&mut Job<'_, '_>) -> Vec<String>,
    ) -> Preserved {
        let module = job.program.module;
        let owner = job.around.symbol.map(|symbol| format!(" of {}", module.display_symbol(symbol)));
        self.output += &format!("{title}{}\n", owner.unwrap_or_default());
        self.output.extend(lines(job).iter().flat_map(|line| [line, "\n"]));
        Preserved::All
    }
}

impl Builtin {
    const fn with(self, parameters: &'static [&'static str]) -> Self {
        Self { parameters, ..self }
    }

    /// Reads parameters that are separated by semicolons.
    pub(super) fn settings(&self, text: &str) -> Result<Settings> {
        let mut settings = Settings::default();
        for given in text.split(';').map(str::trim).filter(|given| !given.is_empty()) {
            let number = |parameter: &str| match parameter.strip_suffix('N') {
                Some(key) => given.strip_prefix(key)?.parse().ok(),
                None => (given == parameter).then_some(0),
            };
            let mut found = self.parameters.iter().enumerate();
            let found = found.find_map(|(index, parameter)| Some((index, number(parameter)?)));
            let (index, number) = found.ok_or_else(|| self.unknown(given))?;
            settings[index] = Some(number);
        }
        Ok(settings)
    }

    fn unknown(&self, given: &str) -> Error {
        let known = if self.parameters.is_empty() { "none".to_owned() } else { self.parameters.join(", ") };
        Error::invalid(format!("the pass `{}` has no parameter `{given}`; it takes {known}", self.name))
    }

    pub(super) fn spelling(&self, settings: &Settings) -> String {
        let spell = |(parameter, number): (&&str, &Option<u32>)| {
            Some(parameter.replace("=N", &format!("={}", (*number)?)))
        };
        let given: Vec<_> = self.parameters.iter().zip(settings).filter_map(spell).collect();
        if given.is_empty() { self.name.to_owned() } else { format!("{}<{}>", self.name, given.join(";")) }
    }
}
