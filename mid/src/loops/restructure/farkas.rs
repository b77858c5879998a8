//! Proposes a row of a schedule: for each statement a form of its counters, which no dependence goes back in.
//!
//! By Farkas' lemma, a form isn't negative on a polyhedron if it is a constant that isn't, plus such multiples of the
//! polyhedron's constraints. That is linear in the row's unknown coefficients, so an integer program finds the row with the
//! least of them. It is solved in floating point, and so the caller checks the answer.

use std::collections::BTreeMap;

use microlp::{ComparisonOp, OptimizationDirection, Problem, SolveOptions};

use super::dependences::Dependence;
use super::tree::Placed;
use crate::integer_sets::{Budget, Form, Variable};

/// The greatest coefficient of a counter, and the greatest shift.
const MAX_COEFFICIENT: f64 = 4.0;
const MAX_SHIFT: f64 = 12.0;
/// What a counter adds to the objective, where a shift adds 1. Inner ones add a little more, so that ties keep the order.
const COUNTER_WEIGHT: f64 = 64.0;
/// A constraint with a greater number is left out, which only rules out more rows.
const MAX_NUMBER: i128 = 1 << 16;
/// How many branches the solver may take, and what an unknown costs of the budget.
const MAX_NODES: u64 = 200;
const WORK_PER_UNKNOWN: usize = 40;

struct Unknowns {
    coefficients: Vec<microlp::Variable>,
    shift: microlp::Variable,
}

/// A form for each statement, which is independent of its earlier ones if any can be.
pub(super) fn row(
    placed: &[Placed],
    dependences: &[Dependence],
    may_skew: bool,
    budget: &mut Budget,
) -> Option<Vec<Form>> {
    let mut problem = Problem::new(OptimizationDirection::Minimize);
    let unknowns: BTreeMap<_, _> =
        placed.iter().map(|it| (it.statement, Unknowns::of(it, may_skew, &mut problem))).collect();
    for dependence in dependences {
        budget.spend(WORK_PER_UNKNOWN * dependence.pairs.constraints().len())?;
        keep(dependence, [dependence.from, dependence.to].map(|end| &unknowns[&end]), &mut problem);
    }
    let mut options = SolveOptions::default();
    options.node_limit = Some(MAX_NODES);
    let solution = problem.solve_with(options).ok()?.into_solution().ok()?;
    let number = |unknown| solution.var_value(unknown).round() as i128;
    let form = |Unknowns { coefficients, shift }: &Unknowns| {
        let add = |form: Form, (level, &it)| form.plus(number(it), &Variable::First(level).into());
        coefficients.iter().enumerate().try_fold(number(*shift).into(), add)
    };
    placed.iter().map(|it| form(&unknowns[&it.statement])).collect()
}

impl Unknowns {
    fn of(placed: &Placed, may_skew: bool, problem: &mut Problem) -> Self {
        let weights = (0..placed.counters.len()).map(|level| COUNTER_WEIGHT + 4.0 * level as f64);
        let coefficients: Vec<_> =
            weights.map(|weight| problem.add_integer_var(weight, (0.0, MAX_COEFFICIENT))).collect();
        let shift = problem.add_integer_var(1.0, (0.0, if may_skew { MAX_SHIFT } else { 0.0 }));
        let weighed = |weight: &dyn Fn(&Form) -> i128| -> Vec<_> {
            let all =
                coefficients.iter().zip(&placed.counters).map(|(&it, counter)| (it, weight(counter) as f64));
            all.filter(|term| term.1 != 0.0).collect()
        };
        if !may_skew && !coefficients.is_empty() {
            problem.add_constraint(weighed(&|_| 1), ComparisonOp::Le, 1.0);
        }
        // The row must move along some direction that the earlier ones leave free.
        let free = placed.free();
        for &variable in &free {
            problem.add_constraint(weighed(&|counter| counter.coefficient(variable)), ComparisonOp::Ge, 0.0);
        }
        if !free.is_empty() {
            let along = |counter: &Form| free.iter().map(|&variable| counter.coefficient(variable)).sum();
            problem.add_constraint(weighed(&along), ComparisonOp::Ge, 1.0);
        }
        Self { coefficients, shift }
    }
}

/// Requires that the row's value at a dependence's second instance is at least that at its first.
fn keep(dependence: &Dependence, [from, to]: [&Unknowns; 2], problem: &mut Problem) {
    let (mut equations, mut slack) = (BTreeMap::<Variable, Vec<_>>::new(), Vec::new());
    for (level, &unknown) in from.coefficients.iter().enumerate() {
        equations.entry(Variable::First(level)).or_default().push((unknown, -1.0));
    }
    for (level, &unknown) in to.coefficients.iter().enumerate() {
        equations.entry(Variable::Second(level)).or_default().push((unknown, 1.0));
    }
    if dependence.from != dependence.to {
        slack.extend([(to.shift, 1.0), (from.shift, -1.0)]);
    }
    let is_small = |form: &&Form| {
        form.terms().iter().map(|term| term.1).chain([form.constant]).all(|it| it.abs() <= MAX_NUMBER)
    };
    for form in dependence.pairs.constraints().iter().filter(is_small) {
        let multiplier = problem.add_var(0.0, (0.0, f64::INFINITY));
        for &(variable, coefficient) in form.terms() {
            equations.entry(variable).or_default().push((multiplier, -coefficient as f64));
        }
        slack.extend((form.constant != 0).then_some((multiplier, -form.constant as f64)));
    }
    for terms in equations.into_values() {
        problem.add_constraint(terms, ComparisonOp::Eq, 0.0);
    }
    if !slack.is_empty() {
        problem.add_constraint(slack, ComparisonOp::Ge, 0.0);
    }
}
