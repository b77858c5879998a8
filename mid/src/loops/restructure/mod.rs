//! Restructures affine loop nests, in the polyhedral model.
//!
//! A nest is [lifted](lift) into [statements](model), each with exactly the iterations in which it runs. The [flows]
//! of values show which temporaries to [expand], and where to split a loop at a [pivot](pivots). The statements'
//! [dependences] bound the [schedules](schedule) that are searched, each innermost band is [arranged](arrange) into
//! tiles, and the cheapest tree of loops by the [cost] model is [scanned](scan) into code and [emitted](emit) beside the
//! nest, behind the [checks] that the model rests on.
//!
//! **Each instance of a statement runs once, computes what it did before, and keeps its order with every instance that
//! it depends on.** Only the updates of a [reduction](reductions) change places, so no float operation does without
//! `reassoc`. Integer arithmetic alone decides that; the linear programs and the costs just propose.

mod accumulators;
mod arrange;
mod checks;
mod cost;
mod dependences;
mod domains;
mod emit;
mod expand;
mod farkas;
mod flows;
mod gather;
mod kernel;
mod lift;
mod model;
mod pivots;
mod print;
mod reductions;
mod scan;
mod schedule;
mod tree;

use windlass_ir::analysis::Loop;

use super::editor::Editor;
use super::{LoopOptimiser, Miss, NOTHING, Shape, Survey, Transform, require};
use crate::integer_sets::Budget;
use crate::pipeline::Job;
use crate::{Outcome, Preserved};
use checks::Checks;
use model::Model;
use scan::Code;
use schedule::Scheduler;
use tree::{Changes, Tree};

/// The work that one nest may take, and all those of a function, in constraints that are made or rewritten.
const NEST_BUDGET: usize = 1_500_000;
const FUNCTION_BUDGET: usize = 8 * NEST_BUDGET;
/// How many times as fast a nest must be expected to become.
const LEAST_GAIN: f64 = 1.2;
/// A nest with fewer instances of statements than this is over before it repays its set-up.
const LEAST_INSTANCES: f64 = 2000.0;

const TOO_MUCH: &str = "it would take too much work";

/// What is wanted of each nest. All but the first are carried out wherever they are legal, whatever they cost.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    Speed,
    Interchange,
    Skew,
    Fusion,
    Fission,
    Tiles(i128),
    Jam(i128),
}

impl Goal {
    pub(crate) fn tiles(size: Option<u32>) -> Self {
        Self::Tiles(size.unwrap_or(32).clamp(2, 1 << 16).into())
    }

    pub(crate) fn jam(factor: Option<u32>) -> Self {
        Self::Jam(factor.unwrap_or(4).clamp(2, 8).into())
    }

    fn may_skew(self) -> bool {
        !matches!(self, Self::Interchange | Self::Fusion | Self::Fission)
    }

    fn is_met_by(self, changes: Changes) -> bool {
        changes.intersects(match self {
            Self::Speed => Changes::all(),
            Self::Interchange => Changes::INTERCHANGED,
            Self::Skew => Changes::SKEWED,
            Self::Fusion => Changes::FUSED,
            Self::Fission => Changes::DISTRIBUTED,
            Self::Tiles(_) => Changes::TILED,
            Self::Jam(_) => Changes::JAMMED,
        })
    }
}

struct Restructure {
    model: Model,
    tree: Tree,
    changes: Changes,
    checks: Checks,
    code: Vec<Code>,
}

type Verdicts = Vec<(Shape, Result<Restructure, Miss>)>;

impl Restructure {
    fn towards(
        goal: Goal,
        survey: &mut Survey<'_>,
        shape: &Shape,
        budget: &mut Budget,
    ) -> Result<Self, Miss> {
        require(!shape.is_innermost || goal == Goal::Fission, NOTHING)?;
        require(budget.0 > 0, TOO_MUCH)?;
        if goal == Goal::Speed {
            survey.require_hot(shape)?;
        }
        let mut model = lift::lift(survey, shape, budget)?;
        let instances: f64 = model.statements.iter().map(model::Statement::instances).sum();
        require(goal != Goal::Speed || instances >= LEAST_INSTANCES, "it is too short")?;
        let is_expanded = expand::expand(&mut model, budget);
        for statement in &mut model.statements {
            reductions::relax(statement);
            statement.shorten_windows();
        }
        let mut dependences = dependences::of(&model, budget).ok_or(TOO_MUCH)?;
        let before = cost::cycles(&model, survey.costs, &Tree::original(&model, &dependences), 0);
        let is_split = matches!(goal, Goal::Speed | Goal::Fission) && pivots::split(&mut model, budget);
        if is_split {
            dependences = dependences::of(&model, budget).ok_or(TOO_MUCH)?;
        }
        let mut scheduler = Scheduler { model: &model, goal, costs: survey.costs, budget };
        let tree = scheduler.schedule(&dependences);
        require(budget.0 > 0, TOO_MUCH)?;
        let tree = tree.ok_or("no schedule was found")?;
        let changes = tree.changes(&Tree::original(&model, &dependences));
        if goal == Goal::Speed {
            let after = cost::cycles(&model, survey.costs, &tree, 0);
            require(goal.is_met_by(changes) && after * LEAST_GAIN <= before, "nothing would be gained")?;
        }
        require(goal.is_met_by(changes), "its dependences or its shape forbid that")?;
        let code = scan::scan(&model, &tree, budget).ok_or(TOO_MUCH)?;
        let checks = Checks::of(&survey.scev, &model, (goal == Goal::Speed).then_some(&tree))?;
        survey.grow(code.iter().map(|code| code.size(&model)).sum())?;
        let changes = changes | Changes::EXPANDED.when(is_expanded) | Changes::SPLIT.when(is_split);
        Ok(Self { model, tree, changes, checks, code })
    }
}

impl Transform for Restructure {
    const MISSED: &str = "the nest isn't restructured, as ";

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        Self::towards(Goal::Speed, survey, shape, &mut Budget(NEST_BUDGET))
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        emit::emit(editor, shape, &self);
    }
}

impl LoopOptimiser {
    pub(crate) fn restructure(&mut self, job: &mut Job<'_, '_>, goal: Goal) -> Preserved {
        let verdicts = self.judge_nests(job, goal);
        let (mut plans, mut slots) = (Vec::new(), Vec::new());
        for (shape, verdict) in verdicts {
            let loc = shape.loc(job.function);
            match verdict {
                Ok(mut plan) => {
                    emit::place_scratch(job.function, &mut plan.model, &mut slots);
                    job.watch.remark(Outcome::Done, loc, format_args!("{plan}"));
                    plans.push((shape, plan));
                }
                Err(Miss(Some(reason))) => {
                    job.watch.remark(Outcome::Missed, loc, format_args!("{}{reason}", Restructure::MISSED));
                }
                Err(_) => {}
            }
        }
        if plans.is_empty() {
            self.scatter(job);
        } else {
            self.apply(job, plans);
        }
        Preserved::All
    }

    /// What `restructure` would do with each nest.
    pub(crate) fn describe_schedules(&mut self, job: &mut Job<'_, '_>) -> Vec<String> {
        let verdicts = self.judge_nests(job, Goal::Speed);
        let (text, mut lines) = (job.function.display(job.program.module), Vec::new());
        for (shape, verdict) in verdicts {
            let account = match verdict {
                Ok(plan) => plan.describe(),
                Err(Miss(Some(reason))) => vec![format!("{}{reason}", Restructure::MISSED)],
                Err(_) => continue,
            };
            lines.push(format!("nest at {}", text.label(shape.header)));
            lines.extend(account.iter().map(|line| format!("  {line}")));
        }
        drop(text);
        self.scatter(job);
        lines
    }

    /// Where each load of each nest gets its value from.
    pub(crate) fn describe_flows(&mut self, job: &mut Job<'_, '_>) -> Vec<String> {
        let (mut lines, mut covered, mut room) = (Vec::new(), Vec::<Loop>::new(), 0);
        if !self.prepare(job) {
            return lines;
        }
        let (text, module) = (job.function.display(job.program.module), job.program.module);
        let survey = &mut self.survey((job.program, &job.around), job.function, job.flow, &mut room);
        let (nest, loops, mut budget) = (survey.scev.nest, &job.flow.loops, Budget(FUNCTION_BUDGET));
        for shape in loops.inner_to_outer().rev().filter_map(|this| nest.shape(this)) {
            if covered.iter().any(|&outer| loops.contains(outer, shape.header)) {
                continue;
            }
            let account = budget.lend(NEST_BUDGET, |budget| {
                let model = lift::lift(survey, shape, budget)?;
                print::flows(&model, &|sum| survey.scev.show(module, sum), budget).ok_or(Miss::from(TOO_MUCH))
            });
            covered.extend(account.is_ok().then_some(shape.this));
            let account = account.unwrap_or_else(|miss| {
                vec![format!("it has no model, as {}", miss.0.unwrap_or("it stores nothing"))]
            });
            lines.push(format!("nest at {}", text.label(shape.header)));
            lines.extend(account.iter().map(|line| format!("  {line}")));
        }
        lines
    }

    /// Plans from the outside in, and leaves out the loops in a nest that has a plan. Runs of nests are [gathered](gather).
    fn judge_nests(&mut self, job: &mut Job<'_, '_>, goal: Goal) -> Verdicts {
        if !self.prepare(job) {
            return Vec::new();
        }
        if matches!(goal, Goal::Speed | Goal::Fusion) && gather::gather(job, &self.nest, goal) {
            job.flow.invalidate();
            self.prepare(job);
        }
        let mut room = 4 * super::GROWTH + job.function.inst_count() as u32;
        let survey = &mut self.survey((job.program, &job.around), job.function, job.flow, &mut room);
        let (mut budget, mut verdicts, mut planned) =
            (Budget(FUNCTION_BUDGET), Vec::new(), Vec::<Loop>::new());
        let (nest, loops) = (survey.scev.nest, &job.flow.loops);
        for shape in loops.inner_to_outer().rev().filter_map(|this| nest.shape(this)) {
            if planned.iter().any(|&outer| loops.contains(outer, shape.header)) {
                continue;
            }
            let verdict =
                budget.lend(NEST_BUDGET, |budget| Restructure::towards(goal, survey, shape, budget));
            planned.extend(verdict.is_ok().then_some(shape.this));
            if verdict.is_ok() || goal == Goal::Fusion || !gather::runs_once(job.function, shape) {
                verdicts.push((shape.clone(), verdict));
            }
        }
        verdicts
    }

    /// Takes away the loops that only gather others.
    fn scatter(&mut self, job: &mut Job<'_, '_>) {
        if self.nest.shapes().any(|shape| gather::runs_once(job.function, shape)) {
            self.simplify_cfg.run(job);
            job.flow.invalidate();
        }
    }
}
