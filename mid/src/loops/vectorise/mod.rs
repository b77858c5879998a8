//! The loop vectoriser.
//!
//! An innermost loop's accesses are sorted into [streams], and its blocks are [lifted](lift) into one [graph], in which
//! [carried] values are reductions or recurrences. [Hazards](hazards) say how many iterations may run at once. The graph is
//! [narrowed](narrow) and [costed](cost) at each such width. Only then does the function change: up to three vector loops
//! go [in front](frame) of the scalar one, which runs what they leave, or all of it if a check fails.
//!
//! **Each lane computes what its iteration did, and no byte is touched beyond those that the scalar loop spans.**

mod body;
mod carried;
mod cost;
mod distribute;
mod emit;
mod fields;
mod frame;
mod graph;
mod hazards;
mod idioms;
mod kernel;
mod lift;
mod narrow;
mod print;
mod ranges;
mod streams;

use std::fmt;

use windlass_ir::{Type, Value, VectorUnit};

use super::editor::Editor;
use super::extent::short_count;
use super::{Miss, NOTHING, Shape, Survey, Transform, require};
use crate::prices::Prices;
use crate::scev::{Affine, Range, Scev, Sign, Sum};
use body::Body;
use carried::Finish;
use cost::{Choice, Estimate, Stage};
pub(crate) use distribute::Distribute;
use hazards::Hazards;
use kernel::Kernel;
use streams::Way;

/// How much quicker a scalar loop gets if `slp` packs its like stores, which is what vectors must then beat.
const PACKING_GAIN: f32 = 3.0;

/// What an argument of the loop's exit is, if the vector loops have run every iteration.
enum Leaving {
    Same(Value),
    /// With its type, and what it points into.
    Counted(Box<Affine>, Type, Option<Value>),
    Carried(usize),
}

/// A loop that could be vectorised, with its counters and its exits' counts as [`Vectorise`] has them.
struct Legal {
    kernel: Kernel,
    hazards: Hazards,
    steps: Vec<(Value, Sum)>,
    lasts: Vec<Sum>,
}

pub(crate) struct Vectorise {
    kernel: Kernel,
    /// The header's parameters that are counters, with their steps.
    steps: Vec<(Value, Sum)>,
    /// For each exit, the number of an iteration before which it isn't taken.
    lasts: Vec<Sum>,
    /// Without this, the scalar loop runs at least the last iteration.
    leaving: Option<Vec<Leaving>>,
    known_count: Option<u32>,
    /// Sums that mustn't be negative, and how many overlaps they rule out.
    checks: Vec<Sum>,
    overlaps: usize,
    unit: VectorUnit,
    stages: Vec<Stage>,
    scalar: f32,
    estimates: Vec<Estimate>,
}

fn leaving(scev: &mut Scev<'_>, shape: &Shape, kernel: &Kernel) -> Option<Vec<Leaving>> {
    let ([exit], function) = (shape.exits.as_array()?, scev.function);
    scev.exact_count(shape, exit).filter(|_| kernel.live_streams().all(|stream| !stream.overhangs))?;
    let argument = |&value: &Value| {
        if !scev.flow.loops.contains(shape.this, scev.nest.home(value)) {
            return Some(Leaving::Same(value));
        } else if let Some(index) =
            kernel.carried.iter().position(|own| shape.arguments(function, own.param).1 == value)
        {
            return Some(Leaving::Carried(index));
        }
        let (affine, ty) = (scev.affine(value, shape)?, function.ty(value));
        let base = if ty.is_ptr() { Some(scev.base(&affine.start)?) } else { None };
        Some(Leaving::Counted(Box::new(affine), ty, base))
    };
    exit.arguments(function).iter().map(argument).collect()
}

/// What stands in the way, where no width is quicker than the scalar loop.
fn dearness(kernel: &Kernel, counts: Range) -> &'static str {
    let has = |wanted: fn(&streams::Stream) -> bool| kernel.live_streams().any(wanted);
    if has(|stream| stream.is_masked) {
        "vectors wouldn't gain, as an access needs a mask; making it in every iteration would spare that"
    } else if has(|stream| stream.way == Way::Scattered) {
        "vectors wouldn't gain, as an access isn't consecutive; if it should be, `nsw` on its subscript may tell"
    } else if counts.greatest < 8 {
        "vectors wouldn't gain, as it is short"
    } else {
        "vectors wouldn't gain, as the target has no quick form of what it computes"
    }
}

impl Legal {
    /// Of those of a loop's instructions and parameters that are `wanted`, which must include all that they need.
    fn of(survey: &mut Survey<'_>, body: &Body<'_>, wanted: &dyn Fn(Value) -> bool) -> Result<Self, Miss> {
        let (shape, function) = (body.shape, body.function);
        let counts = shape.exits.iter().map(|exit| Some(survey.scev.count(shape, exit)?.passes));
        let lasts = counts.collect::<Option<Vec<_>>>().filter(|_| shape.last_exit(function).is_some());
        let lasts = lasts
            .ok_or("it leaves by a test that isn't of a counter against a bound, so its count is unknown")?;
        let params = function.params(shape.header).iter().copied();
        let steps: Vec<_> = params
            .clone()
            .filter_map(|param| Some((param, survey.scev.affine(param, shape)?.step)))
            .collect();
        let carried: Vec<_> =
            params.filter(|&param| wanted(param) && steps.iter().all(|step| step.0 != param)).collect();
        let mut cells = streams::cells(survey, body, wanted)?;
        let kernel = Kernel::of(&mut survey.scev, body, &mut cells, &carried, &lasts[lasts.len() - 1])?;
        Ok(Self { hazards: Hazards::of(survey, body, &kernel, &cells)?, kernel, steps, lasts })
    }

    fn plan(
        self,
        survey: &mut Survey<'_>,
        body: &Body<'_>,
        wanted: &dyn Fn(Value) -> bool,
    ) -> Result<Vectorise, Miss> {
        let (Self { kernel, hazards, steps, lasts }, shape) = (self, body.shape);
        let last = &lasts[lasts.len() - 1];
        let (prices, leaving) = (Prices::from(survey.costs), leaving(&mut survey.scev, shape, &kernel));
        let count = last + i128::from(leaving.is_some());
        let choice = Choice {
            estimates: &[],
            scalar: cost::scalar(&mut survey.scev, body, prices, wanted),
            counts: survey.scev.range(&count).unwrap_or(Sign::Unsigned.range(64)),
            measured: shape.measured_trips(survey.scev.function),
            checks: hazards.conditions(),
            may_overlap: leaving.is_some()
                && hazards.is_repeatable
                && kernel.totals().count() == kernel.carried.len(),
        };
        let (kernel, estimates, stages) = Self::cheapest(kernel, &choice, prices, &hazards.widths)?;
        let mut checks = Vec::new();
        if kernel.totals().any(|total| matches!(total.finish, Finish::Last(_) | Finish::Best { .. })) {
            let is_short = short_count(&mut survey.scev, &(last + 1)).1;
            survey
                .assume(is_short, shape, &mut checks)
                .ok_or("it is too long for lanes to number its iterations")?;
        }
        hazards.check(survey, body, (stages[0].lanes, last), &mut checks).ok_or(hazards::DEPENDENT)?;
        let known_count =
            count.as_constant().filter(|_| lasts.len() == 1).and_then(|count| count.try_into().ok());
        let (overlaps, unit, scalar) = (choice.checks.min(checks.len()), prices.unit, choice.scalar);
        Ok(Vectorise {
            kernel,
            steps,
            lasts,
            leaving,
            known_count,
            checks,
            overlaps,
            unit,
            stages,
            scalar,
            estimates,
        })
    }

    /// The best of a kernel's [narrowed](narrow) and [packed](fields) forms, with its costs and its loops.
    fn cheapest(
        kernel: Kernel,
        choice: &Choice<'_>,
        prices: Prices,
        widths: &[u32],
    ) -> Result<(Kernel, Vec<Estimate>, Vec<Stage>), Miss> {
        let reason = dearness(&kernel, choice.counts);
        let scalar = choice.scalar / if kernel.has_like_stores() { PACKING_GAIN } else { 1.0 };
        let forms = kernel.narrowed().flat_map(|narrow| narrow.packed().into_iter().chain([narrow]));
        let planned = forms.filter_map(|kernel| {
            let estimates: Vec<_> =
                widths.iter().filter_map(|&lanes| kernel.estimate(prices, lanes)).collect();
            let (stages, merit) = Choice { estimates: &estimates, scalar, ..*choice }.best()?;
            Some((merit, (kernel, estimates, stages)))
        });
        Ok(planned.min_by(|a, b| a.0.total_cmp(&b.0)).ok_or(reason)?.1)
    }
}

impl Vectorise {
    /// What an iteration costs at the best width.
    fn least_cost(&self) -> f32 {
        self.estimates.iter().map(Estimate::per_iteration).fold(self.scalar, f32::min)
    }
}

impl Transform for Vectorise {
    const MISSED: &str = "the loop isn't vectorised: ";

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        require(shape.is_innermost, NOTHING)?;
        survey.require_hot(shape)?;
        let body = Body::of(&survey.scev, shape)?;
        body.require_lanes()?;
        let plan = Legal::of(survey, &body, &|_| true)?.plan(survey, &body, &|_| true)?;
        survey.grow(2 * shape.size)?;
        Ok(plan)
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        frame::Frame::build(&self, editor, shape);
    }
}

impl fmt::Display for Vectorise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (main, tail) = (self.stages[0], self.stages[self.stages.len() - 1]);
        write!(f, "the loop is vectorised; lanes: {}, vectors in a round: {}", main.lanes, main.parts)?;
        if let [_, rest @ ..] = &self.stages[..]
            && !rest.is_empty()
        {
            let lanes: Vec<_> = rest.iter().map(|stage| stage.lanes.to_string()).collect();
            write!(f, ", lanes for the rest: {}", lanes.join(" and "))?;
        }
        if tail.overlaps {
            f.write_str("; its last vector overlaps the one before")?;
        }
        if self.overlaps > 0 {
            write!(
                f,
                "; checks for overlap, which `noalias` or alias classes would spare: {}",
                self.overlaps
            )?;
        }
        Ok(())
    }
}
