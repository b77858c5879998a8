//! In which pairs of iterations two accesses of one array meet, and the order in which the tests are tried.

use std::cmp::Ordering;

use super::{banerjee, delta};
use crate::integer_sets::{Bounds, Budget, Form, Set, Variable};

/// The tests, the cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Test {
    Ziv,
    StrongSiv,
    WeakZeroSiv,
    WeakCrossingSiv,
    ExactSiv,
    Gcd,
    Delta,
    Banerjee,
    Omega,
}

/// How the first access's iteration of a loop compares with the second's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Step {
    pub(super) direction: Ordering,
    /// The second less the first, if that is always the same.
    pub(super) distance: Option<i128>,
}

/// A step for each loop that is around both accesses, the outermost first.
pub(super) type Vector = Vec<Step>;

pub(super) struct Answer {
    /// In order. There are none if the accesses never meet.
    pub(super) vectors: Vec<Vector>,
    /// The last that had something to add.
    pub(super) test: Test,
    /// Whether each vector is known to have a pair of iterations, for some values of the parameters.
    pub(super) is_exact: bool,
}

/// What two subscripts need in order to meet: `0 <= form <= width`. Only a partial overlap gives it a width.
#[derive(Clone, Debug)]
pub(super) struct Band {
    pub(super) form: Form,
    pub(super) width: i128,
}

impl Band {
    /// Divides by the coefficients' common divisor, which is the GCD test. Says whether any solution is left.
    pub(super) fn reduce(&mut self) -> bool {
        let (content, constant) = (self.form.content(), self.form.constant);
        if content == 0 {
            return (0..=self.width).contains(&constant);
        }
        self.form.divide(content);
        self.width = (self.width - constant).div_euclid(content) + self.form.constant;
        self.width >= 0
    }

    /// Forms that it keeps from being negative.
    pub(super) fn sides(&self) -> [Form; 2] {
        [self.form.clone(), -&self.form + self.width]
    }
}

#[derive(Debug)]
pub(super) struct Problem {
    /// How many loops are around both.
    pub(super) shared: usize,
    /// The pairs of iterations in which the two may run.
    pairs: Set,
    pub(super) bands: Vec<Band>,
    /// Whether the two are one access, which only meets itself in a later iteration.
    is_reflexive: bool,
}

/// The second iteration of a loop less the first.
pub(super) fn distance(level: usize) -> Form {
    Form::from(Variable::Second(level)).plus(-1, &Variable::First(level).into()).expect("its numbers are 1")
}

impl Problem {
    /// Each access has its subscripts and its size in bytes.
    pub(super) fn new(
        shared: usize,
        pairs: Set,
        accesses: [(&[Form], u32); 2],
        is_reflexive: bool,
    ) -> Option<Self> {
        let [(first, first_size), (second, second_size)] = accesses;
        let band =
            |(a, b): (&Form, &Form)| Some(Band { form: a.clone().plus(-1, &b.of_second())?, width: 0 });
        let mut bands: Vec<_> = first.iter().zip(second).map(band).collect::<Option<_>>()?;
        let bytes = bands.last_mut()?;
        bytes.form.constant += i128::from(first_size) - 1;
        bytes.width = i128::from(first_size) + i128::from(second_size) - 2;
        Some(Self { shared, pairs, bands, is_reflexive })
    }

    pub(super) fn solve(mut self, budget: &mut Budget) -> Answer {
        let none = |test| Answer { vectors: Vec::new(), test, is_exact: true };
        let refute = |band: &mut Band| {
            (!band.reduce()).then(|| if band.form.terms().is_empty() { Test::Ziv } else { Test::Gcd })
        };
        if let Some(test) = self.bands.iter_mut().filter_map(refute).min() {
            return none(test);
        }
        let bounds = Bounds::of(&self.pairs);
        let (steps, test) = delta::steps(&self, &bounds);
        let mut answer = Answer { vectors: steps.map_or_default(|steps| self.vectors(&steps)), ..none(test) };
        if !answer.vectors.is_empty() {
            answer.prune(Test::Banerjee, &mut |prefix| banerjee::allows(&self.bands, &bounds, prefix));
        }
        if !answer.vectors.is_empty() {
            self.settle(&mut answer, budget);
        }
        answer
    }

    /// Each way to take one of every level's steps.
    fn vectors(&self, steps: &[Vec<Step>]) -> Vec<Vector> {
        let mut vectors = vec![Vec::new()];
        for level in steps {
            let longer = |vector: &Vector| {
                level.iter().map(|&step| [&vector[..], &[step]].concat()).collect::<Vec<_>>()
            };
            vectors = vectors.iter().flat_map(longer).collect();
        }
        vectors.retain(|vector| !self.is_reflexive || order(vector).is_lt());
        vectors
    }

    /// Leaves the vectors that the Omega test finds a point for, and gives them their distances.
    fn settle(mut self, answer: &mut Answer, budget: &mut Budget) {
        self.bands.iter().flat_map(Band::sides).for_each(|side| self.pairs.require(side));
        let mut is_exact = true;
        answer.prune(Test::Omega, &mut |prefix| {
            let verdict = (budget.0 > 0).then(|| self.along(prefix).has_point(budget)).flatten();
            is_exact &= verdict.is_some() || prefix.len() < self.shared;
            verdict != Some(false)
        });
        for vector in answer.vectors.iter_mut().filter(|_| is_exact) {
            let pairs = self.along(vector);
            for (level, step) in vector.iter_mut().enumerate().filter(|(_, step)| step.distance.is_none()) {
                let (sign, form) =
                    if step.direction.is_lt() { (1, distance(level)) } else { (-1, -&distance(level)) };
                match pairs.only_value(&form, budget) {
                    Some(Some(only)) => (step.distance, answer.test) = (Some(sign * only), Test::Omega),
                    Some(None) => {}
                    None => answer.is_exact = false,
                }
            }
        }
        answer.is_exact &= is_exact;
    }

    /// The pairs whose outer loops have these directions.
    fn along(&self, prefix: &[Step]) -> Set {
        let mut pairs = self.pairs.clone();
        for (level, step) in prefix.iter().enumerate() {
            if step.direction.is_le() {
                pairs.require(distance(level) - i128::from(step.direction.is_lt()));
            }
            if step.direction.is_ge() {
                pairs.require(-&distance(level) - i128::from(step.direction.is_gt()));
            }
        }
        pairs
    }
}

/// How the first access's iteration of the whole nest compares with the second's.
pub(super) fn order(vector: &[Step]) -> Ordering {
    vector.iter().fold(Ordering::Equal, |order, step| order.then(step.direction))
}

impl Answer {
    fn prune(&mut self, test: Test, allows: &mut impl FnMut(&[Step]) -> bool) {
        let mut kept = Vec::new();
        keep_allowed(&self.vectors, 0, allows, &mut kept);
        if kept.len() < self.vectors.len() {
            (self.vectors, self.test) = (kept, test);
        }
    }
}

/// Goes down the tree of some vectors that agree up to a level, so that one question can rule out a whole branch.
fn keep_allowed(
    vectors: &[Vector],
    level: usize,
    allows: &mut impl FnMut(&[Step]) -> bool,
    kept: &mut Vec<Vector>,
) {
    let prefix = &vectors[0][..level];
    if let [only] = vectors {
        kept.extend(allows(only).then(|| only.clone()));
    } else if allows(prefix) {
        vectors
            .chunk_by(|a, b| a[level] == b[level])
            .for_each(|branch| keep_allowed(branch, level + 1, allows, kept));
    }
}
