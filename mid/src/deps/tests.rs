//! The tests against enumeration, on problems that are drawn without any IR.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::PAIR_BUDGET;
use super::problem::{Problem, Step, Vector, order};
use crate::integer_sets::{Budget, Form, Set, Variable};

/// An access, with the last iteration of each loop around it.
#[derive(Clone, Debug)]
struct Access {
    lasts: Vec<Form>,
    subscripts: Vec<Form>,
    size: u32,
}

fn draw_form(rng: &mut Rng, levels: usize, factors: &[i128], constant: i128) -> Form {
    let add =
        |form: Form, level| form.plus(*rng.choice(factors).unwrap(), &Variable::First(level).into()).unwrap();
    (0..levels).fold(constant.into(), add)
}

fn value(form: &Form, point: &[i128]) -> i128 {
    let terms = point.iter().enumerate().map(|(level, x)| x * form.coefficient(Variable::First(level)));
    form.constant + terms.sum::<i128>()
}

fn draw_loops(rng: &mut Rng, mut lasts: Vec<Form>, more: usize) -> Vec<Form> {
    for _ in 0..more {
        let constant = rng.i128(0..5);
        lasts.push(draw_form(rng, lasts.len(), &[0, 0, 0, 0, 1, -1], constant));
    }
    lasts
}

impl Access {
    fn draw(rng: &mut Rng, shared: &[Form], dimensions: usize) -> Self {
        let own = usize::from(shared.len() < 3 && rng.u8(..4) == 0);
        let lasts = draw_loops(rng, shared.to_vec(), own);
        let factors = rng.choice([&[0, 0, 1][..], &[0, 0, 1, -1, 2], &[0, 1, -2, 3, 4, -5, 7]]).unwrap();
        let subscript = |_| {
            let constant = rng.i128(-3..4);
            draw_form(rng, lasts.len(), factors, constant)
        };
        let subscripts = (0..dimensions).map(subscript).collect();
        Self { lasts, subscripts, size: rng.choice([1, 1, 1, 1, 2, 4]).unwrap() }
    }

    fn domain(&self) -> Set {
        let mut domain = Set::default();
        for (level, last) in self.lasts.iter().enumerate() {
            domain.require(Variable::First(level).into());
            domain.require(last.clone().plus(-1, &Variable::First(level).into()).unwrap());
        }
        domain
    }

    /// The iterations that touch each byte.
    fn touches(&self) -> BTreeMap<Vec<i128>, Vec<Vec<i128>>> {
        let mut points = vec![Vec::new()];
        for last in &self.lasts {
            let inner =
                |outer: Vec<i128>| (0..=value(last, &outer)).map(move |x| [&outer[..], &[x]].concat());
            points = points.into_iter().flat_map(inner).collect();
        }
        let mut touches = BTreeMap::<_, Vec<_>>::new();
        for (point, byte) in points.iter().flat_map(|point| (0..self.size).map(move |byte| (point, byte))) {
            let mut place: Vec<_> = self.subscripts.iter().map(|form| value(form, point)).collect();
            *place.last_mut().unwrap() += i128::from(byte);
            touches.entry(place).or_default().push(point.clone());
        }
        touches
    }
}

fn enumerate(shared: usize, first: &Access, second: &Access) -> Vec<Vector> {
    let (mut found, others) = (BTreeMap::<Vec<_>, Vector>::new(), second.touches());
    for (place, points) in first.touches() {
        for (x, y) in
            others.get(&place).into_iter().flatten().flat_map(|y| points.iter().map(move |x| (x, y)))
        {
            let step = |level: usize| Step {
                direction: x[level].cmp(&y[level]),
                distance: Some(y[level] - x[level]),
            };
            let vector: Vector = (0..shared).map(step).collect();
            let known =
                found.entry(vector.iter().map(|step| step.direction).collect()).or_insert(vector.clone());
            known
                .iter_mut()
                .zip(vector)
                .filter(|(a, b)| **a != *b)
                .for_each(|(step, _)| step.distance = None);
        }
    }
    found.into_values().collect()
}

#[test]
fn no_test_misses_a_dependence_and_omega_is_exact() {
    let (mut rng, mut deciders) = (Rng::with_seed(1), BTreeSet::new());
    for _ in 0..6000 {
        let (shared, dimensions, is_reflexive) = (rng.usize(1..4), rng.usize(1..4), rng.u8(..8) == 0);
        let loops = draw_loops(&mut rng, Vec::new(), shared);
        let first = Access::draw(&mut rng, &loops, dimensions);
        let second = if is_reflexive { first.clone() } else { Access::draw(&mut rng, &loops, dimensions) };
        let mut truth = enumerate(shared, &first, &second);
        truth.retain(|vector| !is_reflexive || order(vector).is_lt());
        let solve = |budget| {
            let accesses = [&first, &second].map(|access| (&access.subscripts[..], access.size));
            let pairs = first.domain().product(&second.domain());
            Problem::new(shared, pairs, accesses, is_reflexive).unwrap().solve(&mut Budget(budget))
        };
        let allows =
            |found: &Step, real: &Step| *found == *real || *found == Step { distance: None, ..*real };
        for cut_short in [0, rng.usize(..1000)].map(solve) {
            let is_found = |real: &Vector| {
                cut_short.vectors.iter().any(|found| found.iter().zip(real).all(|(a, b)| allows(a, b)))
            };
            assert!(truth.iter().all(is_found), "{first:?} and {second:?}");
            assert!(!cut_short.is_exact || cut_short.vectors == truth, "{first:?} and {second:?}");
        }
        let answer = solve(PAIR_BUDGET);
        assert_eq!((answer.is_exact, &answer.vectors), (true, &truth), "{first:?} and {second:?}");
        deciders.extend(truth.is_empty().then_some(answer.test));
    }
    assert_eq!(deciders.len(), 9, "only {deciders:?} showed any independence");
}
