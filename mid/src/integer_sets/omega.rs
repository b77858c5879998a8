//! Pugh's Omega test: whether a set has an integer point.
//!
//! Variables are eliminated one at a time. An equality gives one of them outright, once changes of variable have
//! brought a coefficient down to 1. Without equalities a variable is projected away, by pairing each of its lower
//! bounds with each upper one. That *real shadow* may have points with no integer above them, unless one side's
//! coefficients are all 1. The *dark shadow* keeps only those with room for an integer. If the two disagree, any
//! point lies close to one of the bounds, and those few planes, the *splinters*, are tried in turn.

use smallvec::SmallVec;

use super::{Budget, Form, Set, Variable, multiply_add};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shadow {
    Real,
    Dark,
}

/// A variable's bounds on one side.
#[derive(Clone, Copy, Default)]
struct Side {
    count: usize,
    /// The greatest magnitude of its coefficient.
    steepest: i128,
}

/// Forms that aren't negative, each with the greatest value at which it is worth trying.
type Planes<'a> = Vec<(&'a Form, i128)>;

impl Set {
    pub(super) fn solve(mut self, budget: &mut Budget) -> Option<bool> {
        loop {
            budget.spend(1 + self.non_negatives.len())?;
            if !self.eliminate_equalities(budget)? || !self.tighten() {
                return Some(false);
            } else if !self.zeros.is_empty() {
                continue;
            }
            self.drop_one_sided();
            let Some((variable, sides)) = self.easiest() else { return Some(true) };
            if sides.iter().all(|side| side.steepest > 1) {
                return self.solve_by_shadows(variable, sides, budget);
            }
            self = self.project(variable, Shadow::Real, budget)?;
        }
    }

    /// A set over the variables that are kept, which has at least those points that some point of this lies above.
    pub(crate) fn shadow(&self, is_kept: impl Fn(Variable) -> bool, budget: &mut Budget) -> Option<Self> {
        let mut set = self.clone();
        while set.tighten() {
            set.zeros.clear();
            let variables = set.non_negatives.iter().flat_map(Form::terms).map(|term| term.0);
            let Some(variable) = variables.filter(|&variable| !is_kept(variable)).max() else {
                return Some(set);
            };
            set = set.project(variable, Shadow::Real, budget)?;
        }
        Some(Self::default().with(Form::from(-1)))
    }

    /// Says whether they have a solution.
    fn eliminate_equalities(&mut self, budget: &mut Budget) -> Option<bool> {
        while let Some(mut zero) = self.zeros.pop() {
            let content = zero.content();
            if zero.constant.checked_rem(content).unwrap_or(zero.constant) != 0 {
                return Some(false);
            }
            zero.divide(content);
            let Some(&(variable, pivot)) = zero.terms.iter().min_by_key(|term| term.1.abs()) else {
                continue;
            };
            // This is a step of Euclid's algorithm on all the coefficients. With a pivot of 1 it is the last.
            let mut value = -&zero;
            value.terms.iter_mut().for_each(|term| term.1 /= pivot);
            value.terms.retain(|term| term.1 != 0);
            value.constant /= pivot;
            let is_solved = pivot.abs() == 1;
            let value = value.plus(if is_solved { 1 } else { 2 }, &variable.into())?;
            self.zeros.extend((!is_solved).then_some(zero));
            budget.spend(self.zeros.len() + self.non_negatives.len())?;
            for form in self.zeros.iter_mut().chain(&mut self.non_negatives) {
                form.substitute(variable, &value)?;
            }
        }
        Some(true)
    }

    /// Rounds the inequalities, keeps the tightest of those that are parallel, and finds the equalities that
    /// opposite ones make. Says whether they may have a solution.
    pub(super) fn tighten(&mut self) -> bool {
        self.non_negatives.iter_mut().for_each(|form| form.divide(form.content()));
        if self.non_negatives.iter().any(|form| form.terms.is_empty() && form.constant < 0) {
            return false;
        }
        self.non_negatives.retain(|form| !form.terms.is_empty());
        self.non_negatives.sort_unstable();
        self.non_negatives.dedup_by(|looser, tighter| looser.terms == tighter.terms);
        let mut zeros = Vec::new();
        for (form, width) in self.slabs() {
            match width {
                ..0 => return false,
                0 => zeros.push(form.clone()),
                _ => {}
            }
        }
        self.zeros = zeros;
        true
    }

    /// The forms that are bounded above too, each with that bound. The inequalities must be in order.
    fn slabs(&self) -> impl Iterator<Item = (&Form, i128)> {
        self.non_negatives.iter().filter(|form| form.terms[0].1 > 0).filter_map(|form| {
            let opposite = || form.terms.iter().map(|term| (term.0, -term.1));
            let index =
                self.non_negatives.binary_search_by(|it| it.terms.iter().copied().cmp(opposite())).ok()?;
            Some((form, form.constant + self.non_negatives[index].constant))
        })
    }

    /// Each variable, with its lower and its upper bounds.
    fn sides(&self) -> SmallVec<(Variable, [Side; 2]), 12> {
        let mut variables = SmallVec::<(Variable, [Side; 2]), 12>::new();
        for &(variable, coefficient) in self.non_negatives.iter().flat_map(Form::terms) {
            let index = variables.iter().position(|it| it.0 == variable).unwrap_or_else(|| {
                variables.push((variable, Default::default()));
                variables.len() - 1
            });
            let side = &mut variables[index].1[usize::from(coefficient < 0)];
            *side = Side { count: side.count + 1, steepest: side.steepest.max(coefficient.abs()) };
        }
        variables
    }

    /// A variable that is bounded on one side alone can meet all its bounds, whatever the others are.
    fn drop_one_sided(&mut self) {
        let mut free = self.sides();
        free.retain(|(_, sides)| sides.iter().any(|side| side.count == 0));
        self.non_negatives.retain(|form| free.iter().all(|free| form.coefficient(free.0) == 0));
    }

    /// The variable to eliminate next.
    fn easiest(&self) -> Option<(Variable, [Side; 2])> {
        self.sides().into_iter().min_by_key(|&(variable, [lower, upper])| {
            (lower.steepest.min(upper.steepest).max(1), lower.count * upper.count, variable)
        })
    }

    pub(super) fn project(mut self, variable: Variable, shadow: Shadow, budget: &mut Budget) -> Option<Self> {
        let bounds: Vec<_> =
            self.non_negatives.extract_if(.., |form| form.coefficient(variable) != 0).collect();
        let with_sign = |sign| {
            let weighed = bounds.iter().map(|form| (form, form.coefficient(variable)));
            weighed.filter(move |bound| bound.1.signum() == sign).map(|bound| (bound.0, bound.1.abs()))
        };
        let uppers: Vec<_> = with_sign(-1).collect();
        for (lower, a) in with_sign(1) {
            budget.spend(uppers.len())?;
            for &(upper, b) in &uppers {
                let room = if shadow == Shadow::Dark { multiply_add(0, a - 1, b - 1)? } else { 0 };
                self.non_negatives.push(lower.scaled(b)?.plus(a, upper)? - room);
            }
        }
        Some(self)
    }

    fn solve_by_shadows(&self, variable: Variable, sides: [Side; 2], budget: &mut Budget) -> Option<bool> {
        if self.clone().project(variable, Shadow::Dark, budget)?.solve(budget)? {
            return Some(true);
        } else if !self.clone().project(variable, Shadow::Real, budget)?.solve(budget)? {
            return Some(false);
        }
        // Either side's splinters will do, and so will the planes of a slab, which may be fewer.
        let ways = [self.splinters(variable, 1, sides[1]), self.splinters(variable, -1, sides[0])];
        let count =
            |planes: &Planes<'_>| planes.iter().fold(0i128, |all, plane| all.saturating_add(plane.1 + 1));
        for (form, last) in ways.into_iter().chain(self.slabs().map(|slab| vec![slab])).min_by_key(count)? {
            for value in 0..=last {
                if (Self { zeros: vec![form.clone() - value], ..self.clone() }).solve(budget)? {
                    return Some(true);
                }
            }
        }
        Some(false)
    }

    /// The planes near the bounds in which a variable has this sign.
    fn splinters(&self, variable: Variable, sign: i128, opposite: Side) -> Planes<'_> {
        let weighed = self.non_negatives.iter().map(|form| (form, sign * form.coefficient(variable)));
        let last = |steepness: i128| steepness - 1 + (-steepness).div_euclid(opposite.steepest);
        weighed.filter(|bound| bound.1 > 0).map(|(form, steepness)| (form, last(steepness))).collect()
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn form(coefficients: &[i128], constant: i128) -> Form {
        let add = |form: Form, (level, &factor)| form.plus(factor, &Variable::First(level).into()).unwrap();
        coefficients.iter().enumerate().fold(constant.into(), add)
    }

    fn between(set: &mut Set, least: i128, coefficients: &[i128], greatest: i128) {
        set.require(form(coefficients, -least));
        set.require(-&form(coefficients, -greatest));
    }

    #[test]
    fn a_real_point_is_not_enough() {
        let mut set = Set::default();
        between(&mut set, 27, &[11, 13], 45);
        between(&mut set, -10, &[7, -9], 4);
        assert_eq!(set.has_point(&mut Budget(1000)), Some(false));
        assert_eq!(set.has_point(&mut Budget(5)), None);
    }

    #[test]
    fn equations_that_have_solutions_alone_have_none_together() {
        let (mut sums, mut differences) = (Set::default(), Set::default());
        between(&mut sums, 1, &[1, 1, -1, -1], 1);
        between(&mut differences, 0, &[1, -1, -1, 1], 0);
        let mut both = sums.clone();
        between(&mut both, 0, &[1, -1, -1, 1], 0);
        let verdicts = [sums, differences, both].map(|set| set.has_point(&mut Budget(100)));
        assert_eq!(verdicts, [true, true, false].map(Some));
    }

    #[test]
    fn numbers_that_grow_too_large_give_no_answer() {
        let (mut set, large) = (Set::default(), 1 << 100);
        between(&mut set, 1, &[large + 1, large - 1], 5);
        between(&mut set, 1, &[large - 3, -large - 7], 5);
        assert_eq!(set.has_point(&mut Budget(usize::MAX)), None);
    }

    #[test]
    fn it_agrees_with_enumeration() {
        const REACH: i128 = 4;
        let (mut rng, mut inhabited) = (Rng::with_seed(1), 0);
        let values = || -REACH..=REACH;
        for _ in 0..10_000 {
            let mut set = Set::default();
            [&[1][..], &[0, 1], &[0, 0, 1]].iter().for_each(|axis| between(&mut set, -REACH, axis, REACH));
            let mut points: Vec<_> =
                values().flat_map(|x| values().flat_map(move |y| values().map(move |z| [x, y, z]))).collect();
            for _ in 0..rng.usize(1..5) {
                let (coefficients, least) = ([(); 3].map(|()| rng.i128(-9..10)), rng.i128(-30..30));
                let greatest = least + rng.choice([0, 1, 3, 10, 1000, 1000]).unwrap();
                between(&mut set, least, &coefficients, greatest);
                let value = |point: &[i128; 3]| point.iter().zip(coefficients).map(|(x, a)| x * a).sum();
                points.retain(|point| (least..=greatest).contains(&value(point)));
            }
            assert_eq!(set.has_point(&mut Budget(100_000)), Some(!points.is_empty()), "{set:?}");
            inhabited += usize::from(!points.is_empty());
        }
        assert!((3000..7000).contains(&inhabited), "{inhabited}");
    }
}
