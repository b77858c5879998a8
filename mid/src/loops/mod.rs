//! The loop optimiser.
//!
//! Every pass starts from loops in one [form], in which a change to a loop touches nothing outside it. Most
//! are a [`Transform`]: each loop is planned for while the function is as the analyses describe it, and then the plans
//! are carried out together. A loop around one that has a plan waits for the next round. So a round costs one
//! analysis of the function, however many loops it changes.

mod checks;
mod copy;
mod editor;
mod effects;
mod expand;
mod extent;
mod form;
mod hoist;
mod idioms;
mod induction;
mod lead;
mod nest;
mod peel;
mod plan;
mod promote;
mod reduce;
mod relay;
mod restructure;
mod sink;
mod split;
mod unroll;
mod unswitch;
mod vectorise;

pub(crate) use checks::Predicate;
pub(crate) use effects::{Access, Effects};
pub(crate) use form::split_edge;
pub(crate) use idioms::Idioms;
pub(crate) use induction::ExitValues;
pub(crate) use nest::{Exit, Nest, Shape, is_failure};
pub(crate) use peel::Peel;
pub(crate) use plan::Transform;
pub(crate) use promote::{Promote, Version};
pub(crate) use reduce::Reduce;
pub(crate) use relay::Relay;
pub(crate) use restructure::Goal;
pub(crate) use sink::Sink;
pub(crate) use split::Split;
pub(crate) use unroll::{Flatten, Unroll};
pub(crate) use unswitch::Unswitch;
pub(crate) use vectorise::{Distribute, Vectorise};

use windlass_ir::Function;

use crate::alias::Escapes;
use crate::flow::Flow;
use crate::pipeline::Job;
use crate::program::Program;
use crate::scev::{Evolutions, Scev};
use crate::simplify_cfg::SimplifyCfg;
use crate::slots::SlotsToSsa;
use crate::whole::Surroundings;
use crate::{Outcome, Preserved};
use editor::Editor;
use form::Former;
use plan::{Miss, NOTHING, Survey, require};

/// How many instructions one pass may add to any function. It may add the function's own size besides.
const GROWTH: u32 = 600;

#[derive(Default)]
pub(crate) struct LoopOptimiser {
    former: Former,
    nest: Nest,
    evolutions: Evolutions,
    escapes: Escapes,
    simplify_cfg: SimplifyCfg,
    slots: SlotsToSsa,
}

impl LoopOptimiser {
    /// Brings the loops into form, unless they are in it. Says whether there are any to work on.
    fn prepare(&mut self, job: &mut Job<'_, '_>) -> bool {
        if job.function.block_count() == 1 || job.has_strict_floats() {
            self.nest.clear();
            return false;
        } else if !job.flow.is_in_form {
            job.flow.need_cfg(job.function);
            if job.flow.has_cycles() {
                self.former.run(job, &mut self.nest);
            } else {
                self.nest.clear();
            }
            self.evolutions.clear();
            self.escapes.assume_all(job.program);
            job.flow.is_in_form = true;
        }
        self.nest.shapes().next().is_some()
    }

    /// Whether a function may have blocks and parameters that only the loops' form needs.
    pub(crate) fn has_loops(&self, job: &Job<'_, '_>) -> bool {
        job.function.block_count() > 1 && (!job.flow.is_in_form || self.nest.shapes().next().is_some())
    }

    /// The analyses are current afterwards, or marked as stale, so the pipeline has nothing to drop.
    pub(crate) fn run<T: Transform>(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        // The size is taken in form, so that it doesn't depend on whether anything has asked for that yet.
        if !self.prepare(job) {
            return Preserved::All;
        }
        let mut room = GROWTH + job.function.inst_count() as u32;
        for round in 0..T::ROUNDS {
            let plans =
                if self.prepare(job) { self.plan::<T>(job, &mut room, round == 0) } else { Vec::new() };
            if plans.is_empty() {
                break;
            }
            self.apply(job, plans);
        }
        Preserved::All
    }

    fn survey<'a>(
        &'a mut self,
        (program, around): (Program<'a>, &Surroundings<'_>),
        function: &'a Function,
        flow: &'a Flow,
        room: &'a mut u32,
    ) -> Survey<'a> {
        Survey {
            scev: Scev::new(function, flow, &self.nest, &mut self.evolutions),
            aliases: self.escapes.compute_once(program, function),
            costs: around.costs,
            name: around.symbol.map(|symbol| &*program.module[symbol].name),
            room,
        }
    }

    fn plan<T: Transform>(
        &mut self,
        job: &mut Job<'_, '_>,
        room: &mut u32,
        tells_misses: bool,
    ) -> Vec<(Shape, T)> {
        let (function, flow) = (&*job.function, &*job.flow);
        let survey = &mut self.survey((job.program, &job.around), function, flow, room);
        let (mut plans, mut waiting) = (Vec::new(), rustc_hash::FxHashSet::default());
        for shape in survey.scev.nest.shapes() {
            let waits = waiting.contains(&shape.this);
            match if waits { Err(NOTHING) } else { T::plan(survey, shape) } {
                Ok(plan) => {
                    job.watch.remark(Outcome::Done, shape.loc(function), format_args!("{plan}"));
                    plans.push((shape.clone(), plan));
                }
                Err(Miss(Some(reason))) if tells_misses => {
                    job.watch.remark(
                        Outcome::Missed,
                        shape.loc(function),
                        format_args!("{}{reason}", T::MISSED),
                    );
                    continue;
                }
                Err(_) if !waits => continue,
                Err(_) => {}
            }
            waiting.insert(flow.loops[shape.this].parent);
        }
        plans
    }

    fn apply<T: Transform>(&mut self, job: &mut Job<'_, '_>, plans: Vec<(Shape, T)>) {
        let slots = job.function.slots.len();
        let mut editor = Editor::new(job.function, job.flow, &self.nest, &self.evolutions);
        for (shape, plan) in plans {
            editor.within(&shape, |editor| plan.apply(editor, &shape));
        }
        editor.finish();
        job.flow.invalidate();
        if job.function.slots.len() > slots {
            self.slots.run(job);
        }
        if T::RESHAPES {
            let preserved = self.simplify_cfg.run(job);
            job.flow.keep(preserved);
        }
        job.is_untidy = true;
    }

    /// Moves invariant instructions out of loops, and gives their number.
    pub(crate) fn hoist(&mut self, job: &mut Job<'_, '_>) -> usize {
        if !self.prepare(job) {
            return 0;
        }
        let aliases = self.escapes.compute_once(job.program, job.function);
        let moved = hoist::run(job, aliases, &mut self.nest);
        if moved > 0 {
            let loops: Vec<_> = self.nest.shapes().map(|shape| shape.this).collect();
            self.nest.find_shapes(job.program, job.function, job.flow, &loops);
            self.evolutions.clear();
            (job.is_untidy, job.flow.is_simple) = (true, false);
        }
        moved
    }

    pub(crate) fn remove_checks(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        if !self.prepare(job) {
            if !checks::has_checks(job.function) {
                return Preserved::All;
            }
            job.flow.need_loops(job.function);
            self.nest.find_homes(job.function, job.flow);
            self.evolutions.clear();
        }
        let scev = &mut Scev::new(job.function, job.flow, &self.nest, &mut self.evolutions);
        let settled = checks::settled(scev, &mut job.watch);
        let changed = !settled.is_empty();
        checks::remove(job.function, settled);
        job.is_untidy |= changed;
        Preserved::Nothing.if_changed(changed)
    }

    pub(crate) fn describe(&mut self, job: &mut Job<'_, '_>) -> Vec<String> {
        if !self.prepare(job) {
            return Vec::new();
        }
        let scev = &mut Scev::new(job.function, job.flow, &self.nest, &mut self.evolutions);
        self.nest.shapes().flat_map(|shape| scev.describe(job.program.module, shape)).collect()
    }

    /// What the vectoriser would do with each innermost loop.
    pub(crate) fn describe_vectors(&mut self, job: &mut Job<'_, '_>) -> Vec<String> {
        if !self.prepare(job) {
            return Vec::new();
        }
        let (text, room) = (job.function.display(job.program.module), &mut { u32::MAX });
        let survey = &mut self.survey((job.program, &job.around), job.function, job.flow, room);
        let nest = survey.scev.nest;
        let describe = |shape: &Shape| {
            let lines = Vectorise::plan(survey, shape).map_or_else(
                |Miss(reason)| vec![format!("  {}{}", Vectorise::MISSED, reason.unwrap_or("it is brief"))],
                |plan| plan.describe(),
            );
            [vec![format!("loop at {}", text.label(shape.header))], lines].concat()
        };
        nest.shapes().filter(|shape| shape.is_innermost).flat_map(describe).collect()
    }

    pub(crate) fn describe_dependences(&mut self, job: &mut Job<'_, '_>) -> Vec<String> {
        if !self.prepare(job) {
            return Vec::new();
        }
        // These are the printer's own, so that it changes nothing that a later pass finds.
        let (mut evolutions, mut escapes) = (Evolutions::default(), Escapes::default());
        let scev = &mut Scev::new(job.function, job.flow, &self.nest, &mut evolutions);
        crate::deps::describe(scev, escapes.compute(job.program, job.function))
    }

    /// Says of each loop that no pass works on why that is.
    pub(crate) fn explain(&mut self, job: &mut Job<'_, '_>) {
        if job.watch.0.is_none() || job.function.block_count() == 1 {
            return;
        }
        self.prepare(job);
        job.flow.need_loops(job.function);
        for this in job.flow.loops.inner_to_outer() {
            let reason = match job.has_strict_floats() {
                true => "the function is `strictfp`, so its loops are left alone",
                false if self.nest.shape(this).is_some() => continue,
                false => "the loop is too large, too deep or irreducible within, so it is left alone",
            };
            let loc = job.function.loc(job.function.terminator(job.flow.loops[this].header));
            job.watch.remark(Outcome::Missed, loc, format_args!("{reason}"));
        }
    }
}
