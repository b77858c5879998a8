//! Gives a tree's loops their bounds, and its statements their conditions.
//!
//! A loop runs over the hull of its statements' shadows, so it misses no instance. A statement then tests whichever
//! constraints of its domain the loops and tests around it don't imply, so it gains none. Most are tested before the
//! innermost loop, which is then one block.

use super::checks::PARAMETER_LIMIT;
use super::kernel::{Kernel, at_point, points};
use super::model::Model;
use super::schedule::MAX_DIMENSIONS;
use super::tree::{Jam, Placed, Tree, time};
use crate::integer_sets::{Budget, Form, Set, Variable, multiply_add};

/// No number in a bound or a test is greater.
const MAX_MAGNITUDE: i128 = 1 << 61;

pub(super) enum Code {
    Loop(Loop, Vec<Code>),
    /// The first is run in the set, but not in any of those that are `unless`, and else the second.
    If {
        within: Set,
        unless: Vec<Set>,
        then: Vec<Code>,
        otherwise: Vec<Code>,
    },
    /// Gives a variable the value of another.
    Let(Variable, Variable),
    Run(Kernel),
}

pub(super) struct Loop {
    pub(super) variable: Variable,
    pub(super) step: i128,
    /// It starts at the least value that meets all of one of the former, and ends at the greatest for the latter.
    pub(super) bounds: [Vec<Vec<Form>>; 2],
    /// Whether it only finishes what a jammed loop leaves at its ends.
    pub(super) is_brief: bool,
}

/// What holds at a place in the code.
#[derive(Clone, Default)]
struct Scope {
    /// The variables that have values, each with the greatest magnitude that it may have.
    bound: Vec<(Variable, i128)>,
    known: Set,
    /// The part of time that is to be run here.
    window: Set,
    /// For each strip around it, the dimension and the variable that has its first value.
    strips: Vec<(usize, Variable)>,
    is_brief: bool,
}

struct Scanner<'a> {
    model: &'a Model,
    budget: &'a mut Budget,
}

pub(super) fn scan(model: &Model, tree: &Tree, budget: &mut Budget) -> Option<Vec<Code>> {
    Scanner { model, budget }.code(tree, &Scope::default())
}

impl Code {
    /// About how many instructions it has.
    pub(super) fn size(&self, model: &Model) -> u32 {
        let all = |codes: &[Self]| codes.iter().map(|code| code.size(model)).sum::<u32>();
        match self {
            Self::Loop(_, body) => 8 + all(body),
            Self::If { then, otherwise, .. } => 4 + all(then) + all(otherwise),
            Self::Let(..) => 0,
            Self::Run(kernel) => {
                (kernel.copies.len() * model.statements[kernel.statement].terms.len()) as u32
            }
        }
    }
}

impl Scope {
    fn has(&self, variable: Variable) -> bool {
        matches!(variable, Variable::Parameter(_)) || self.bound.iter().any(|bound| bound.0 == variable)
    }

    /// The greatest magnitude of a form without one of its variables, if that is small enough to compute.
    fn magnitude(&self, form: &Form, without: Option<Variable>) -> Option<i128> {
        let mut terms = form.terms().iter().filter(|term| Some(term.0) != without);
        let total = terms.try_fold(form.constant.abs(), |total, &(variable, coefficient)| {
            let most = match variable {
                Variable::Parameter(_) => PARAMETER_LIMIT,
                _ => self.bound.iter().find(|bound| bound.0 == variable)?.1,
            };
            multiply_add(total, coefficient.abs(), most)
        });
        total.filter(|&total| {
            total <= MAX_MAGNITUDE && form.terms().iter().all(|term| term.1.abs() <= MAX_MAGNITUDE)
        })
    }

    fn knowing(&self, set: &Set) -> Self {
        Self { known: self.known.meet(set), ..self.clone() }
    }

    fn branch(
        &self,
        within: Set,
        unless: Vec<Set>,
        then: Vec<Code>,
        otherwise: Vec<Code>,
    ) -> Option<Vec<Code>> {
        unless
            .iter()
            .chain([&within])
            .flat_map(Set::constraints)
            .try_for_each(|form| self.magnitude(form, None).map(drop))?;
        let is_sure = within.constraints().is_empty() && unless.is_empty();
        Some(if is_sure { then } else { vec![Code::If { within, unless, then, otherwise }] })
    }
}

impl Scanner<'_> {
    fn code(&mut self, tree: &Tree, scope: &Scope) -> Option<Vec<Code>> {
        match tree {
            Tree::Sequence(parts) => parts.iter().try_fold(Vec::new(), |all, part| {
                Some(all.into_iter().chain(self.code(part, scope)?).collect())
            }),
            &Tree::Loop { dimension, ref body, .. } => {
                let domains = self.domains(body, scope)?;
                self.repeat(&domains, (dimension, 1), scope, &mut |scanner, scope| scanner.code(body, scope))
            }
            &Tree::Strips { dimension, size, ref body } => {
                let domains = self.domains(body, scope)?;
                self.repeat(&domains, (dimension, size), scope, &mut |scanner, scope| {
                    scanner.code(body, scope)
                })
            }
            Tree::Jam(jam) => self.jam(jam, scope),
            Tree::Run(placed) => self.run(placed, &[], &self.domain(placed, scope)?, scope),
        }
    }

    fn domain(&self, placed: &Placed, scope: &Scope) -> Option<Set> {
        let own = self.model.statements[placed.statement].domain.mapped(|variable| placed.value(variable))?;
        Some(own.meet(&placed.ties).meet(&scope.window))
    }

    fn domains(&self, tree: &Tree, scope: &Scope) -> Option<Vec<Set>> {
        tree.leaves().into_iter().map(|placed| self.domain(placed, scope)).collect()
    }

    fn run(
        &mut self,
        placed: &Placed,
        strips: &[(usize, i128)],
        domain: &Set,
        scope: &Scope,
    ) -> Option<Vec<Code>> {
        let (mut kernel, inside) = (Kernel::of(self.model, placed, strips)?, scope.knowing(domain));
        if !inside.known.may_have_point(self.budget) {
            return Some(Vec::new());
        }
        kernel.find_private_cells(&inside.known, self.budget)?;
        scope.branch(
            domain.beyond(&scope.known, self.budget),
            Vec::new(),
            vec![Code::Run(kernel)],
            Vec::new(),
        )
    }

    /// A loop over the values that a dimension has in some domains, or over strips of them.
    fn repeat(
        &mut self,
        domains: &[Set],
        (dimension, step): (usize, i128),
        scope: &Scope,
        body: &mut dyn FnMut(&mut Self, &Scope) -> Option<Vec<Code>>,
    ) -> Option<Vec<Code>> {
        let (along, mut shadows) = (time(dimension), Vec::new());
        for domain in domains {
            if domain.meet(&scope.known).may_have_point(self.budget) {
                let shadow =
                    domain.shadow(|variable| variable == along || scope.has(variable), self.budget)?;
                shadows.push(shadow.beyond(&scope.known, self.budget));
            }
        }
        if shadows.is_empty() {
            return Some(Vec::new());
        }
        let wholes: Vec<_> = shadows.iter().map(|shadow| shadow.meet(&scope.known)).collect();
        let mut common: Vec<_> = shadows.iter().flat_map(Set::constraints).cloned().collect();
        common
            .retain(|form| shadows.len() == 1 || wholes.iter().all(|whole| whole.proves(form, self.budget)));
        let side = |forms: &[Form], sign| -> Vec<_> {
            forms.iter().filter(|form| form.coefficient(along).signum() == sign).cloned().collect()
        };
        let guard: Set = side(&common, 0).into_iter().collect();
        let mut inner = scope.knowing(&guard);
        let [lower, upper] = [1, -1].map(|sign| {
            let ways = shadows.iter().map(|shadow| side(shadow.constraints(), sign));
            // One statement's bounds will do if they hold of all.
            let mut ways: Vec<_> = ways.collect();
            if let Some(way) = ways.iter().find(|way| way.iter().all(|form| common.contains(form))) {
                ways = vec![way.clone()];
            }
            ways
        });
        let mut bounds = [lower, upper];
        bounds.iter().flatten().all(|way| !way.is_empty()).then_some(())?;
        let magnitudes = bounds.iter().flatten().flatten().map(|form| scope.magnitude(form, Some(along)));
        let magnitude = magnitudes.collect::<Option<Vec<_>>>()?.into_iter().max()?;
        let variable = if step == 1 { along } else { time(MAX_DIMENSIONS + scope.strips.len()) };
        for form in bounds.iter_mut().flatten().flatten() {
            form.substitute(along, &variable.into())?;
        }
        for way in bounds.iter().filter(|ways| ways.len() == 1).flatten() {
            way.iter().for_each(|form| inner.known.require(form.clone()));
        }
        inner.bound.push((variable, magnitude + step));
        if step > 1 {
            let within = Form::from(along).plus(-1, &variable.into())?;
            inner.window = inner.window.with(-&within + (step - 1)).with(within);
            inner.strips.push((dimension, variable));
        }
        let code = Code::Loop(Loop { variable, step, bounds, is_brief: scope.is_brief }, body(self, &inner)?);
        scope.branch(guard, Vec::new(), vec![code], Vec::new())
    }

    /// The jammed loop runs over the values at which every copy has an instance. Plain loops run those before and after.
    fn jam(&mut self, jam: &Jam, scope: &Scope) -> Option<Vec<Code>> {
        let (along, firsts) = (time(jam.dimension), &scope.strips[scope.strips.len() - jam.strips.len()..]);
        let first = |variable| firsts.iter().find(|it| time(it.0) == variable).map_or(variable, |it| it.1);
        let (domain, mut full) = (self.domain(&jam.placed, scope)?, Set::default());
        for point in points(&jam.strips) {
            let at =
                |variable| Form::from(first(variable)) + at_point(variable, &jam.strips, &point).constant;
            full = full.meet(&domain.mapped(at)?);
        }
        let (full, plain) = (full.shadow(|_| true, self.budget)?, self.code(&jam.plain, scope)?);
        if !full.meet(&scope.known).may_have_point(self.budget) {
            return Some(plain);
        }
        // With unit coefficients the shadow is exact, so the jammed loop runs at least once and the ends don't meet.
        let full = full.beyond(&scope.known, self.budget);
        if full.constraints().iter().any(|form| form.coefficient(along).abs() > 1) {
            return Some(plain);
        }
        let within =
            full.shadow(|variable| variable != along, self.budget)?.beyond(&scope.known, self.budget);
        let mut unless = Vec::new();
        for other in jam.plain.leaves().into_iter().filter(|other| other.statement != jam.placed.statement) {
            let (other, known) = (self.domain(other, scope)?, scope.known.meet(&within));
            if other.meet(&known).may_have_point(self.budget) {
                unless.push(
                    other.shadow(|variable| scope.has(variable), self.budget)?.beyond(&known, self.budget),
                );
            }
        }
        let inside = scope.knowing(&within);
        let mut then = self.end(jam, &full, 1, &inside)?;
        then.extend(firsts.iter().map(|&(dimension, first)| Code::Let(time(dimension), first)));
        then.extend(self.repeat(
            std::slice::from_ref(&full),
            (jam.dimension, 1),
            &inside,
            &mut |scanner, scope| {
                let mut scope = scope.clone();
                for &(dimension, first) in firsts {
                    scope.known = scope.known.with_zero(Form::from(time(dimension)).plus(-1, &first.into())?);
                }
                scanner.run(&jam.placed, &jam.strips, &full, &scope)
            },
        )?);
        then.extend(self.end(jam, &full, -1, &inside)?);
        scope.branch(within, unless, then, plain)
    }

    /// What runs before the jammed loop, for the sign of a lower bound, or else after it.
    fn end(&mut self, jam: &Jam, full: &Set, sign: i128, scope: &Scope) -> Option<Vec<Code>> {
        let along = time(jam.dimension);
        let bounds: Vec<_> =
            full.constraints().iter().filter(|form| form.coefficient(along) == sign).collect();
        let tree = Tree::Loop {
            dimension: jam.dimension,
            is_serial: true,
            body: Box::new(Tree::Run(jam.placed.clone())),
        };
        let around = |body, &(dimension, _): &(usize, i128)| Tree::Loop {
            dimension,
            is_serial: true,
            body: Box::new(body),
        };
        let (tree, mut codes) = (jam.strips.iter().rfold(tree, around), Vec::new());
        // Of several bounds the tightest is the one that counts, and the first of those if they are equal.
        for (index, &bound) in bounds.iter().enumerate() {
            let lead = |(other, &form): (usize, &&Form)| {
                Some(form.clone().plus(-1, bound)? - i128::from(other < index))
            };
            let is_tightest: Set = bounds.iter().enumerate().map(lead).collect::<Option<_>>()?;
            let inner = Scope {
                window: scope.window.with(-bound - 1),
                is_brief: true,
                ..scope.knowing(&is_tightest)
            };
            let code = self.code(&tree, &inner)?;
            if !code.is_empty() {
                codes.extend(scope.branch(
                    is_tightest.beyond(&scope.known, self.budget),
                    Vec::new(),
                    code,
                    Vec::new(),
                )?);
            }
        }
        Some(codes)
    }
}
