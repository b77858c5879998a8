//! The tests of subscripts that have a single induction variable (SIV), and the Delta test.
//!
//! Such a subscript is an equation `a·x + b·y + c = 0` in the two iterations of one loop. Its solutions are a line, which
//! the loop's bounds cut to a segment, and the strong, weak-zero, weak-crossing and exact tests are that one
//! computation for different slopes. The Delta test then puts the line in the place of `x` and `y` in the other
//! subscripts, which may leave them with no solution, or with a single loop in their turn.

use std::cmp::Ordering;

use num_integer::Integer;

use super::problem::{Band, Problem, Step, Test, distance};
use crate::integer_sets::{Bounds, Form, Variable, multiply_add};

/// What is left of a problem. Once a level has a line, its first variable is the position along that.
struct Remainder {
    /// Each with whether a line has been put into it.
    bands: Vec<(Band, bool)>,
    distances: Vec<Form>,
    bounds: Bounds,
    test: Test,
}

/// The steps that each shared loop may take, unless the accesses never meet, and the dearest test that was needed.
pub(super) fn steps(problem: &Problem, bounds: &Bounds) -> (Option<Vec<Vec<Step>>>, Test) {
    let whole = || Remainder {
        bands: problem.bands.iter().map(|band| (band.clone(), false)).collect(),
        distances: (0..problem.shared).map(distance).collect(),
        bounds: bounds.clone(),
        test: Test::Ziv,
    };
    let mut remainder = whole();
    match remainder.solve() {
        Some(false) => return (None, remainder.test),
        Some(true) => {}
        None => remainder = whole(),
    }
    let steps: Vec<_> = remainder.distances.iter().map(|distance| remainder.steps(distance)).collect();
    let is_open = remainder.bands.iter().any(|(band, _)| !band.form.terms().is_empty());
    (Some(steps), if is_open { Test::Banerjee } else { remainder.test })
}

impl Remainder {
    /// Takes out the equations that have a single loop. Says whether there may be a solution.
    fn solve(&mut self) -> Option<bool> {
        while let Some((index, level)) = self.next_single() {
            let (Band { form, .. }, is_coupled) = self.bands.remove(index);
            let [a, b] = [Variable::First(level), Variable::Second(level)].map(|each| form.coefficient(each));
            self.test = self.test.max(match () {
                () if is_coupled => Test::Delta,
                () if a == -b => Test::StrongSiv,
                () if a == 0 || b == 0 => Test::WeakZeroSiv,
                () if a == b => Test::WeakCrossingSiv,
                () => Test::ExactSiv,
            });
            let line = line(Variable::First(level), [a, b, form.constant])?;
            if !self.cut_to_segment(level, &line) {
                return Some(false);
            } else if !self.propagate(level, &line)? {
                self.test = Test::Delta;
                return Some(false);
            }
        }
        Some(true)
    }

    /// The index of an equation in one shared loop's iterations alone, and the level of that loop.
    fn next_single(&self) -> Option<(usize, usize)> {
        self.bands.iter().enumerate().filter(|(_, (band, _))| band.width == 0).find_map(
            |(index, (band, _))| {
                let level = match *band.form.terms() {
                    [(Variable::First(level) | Variable::Second(level), _)] => level,
                    [(Variable::First(level), _), (Variable::Second(other), _)] if level == other => level,
                    _ => return None,
                };
                (level < self.distances.len()).then_some((index, level))
            },
        )
    }

    /// Bounds the position along a line. Says whether any is left.
    fn cut_to_segment(&mut self, level: usize, line: &[Form; 2]) -> bool {
        let position = Variable::First(level);
        let ends = [position, Variable::Second(level)].map(|variable| self.bounds.ends(variable));
        self.bounds.forget(position);
        for (iteration, [least, greatest]) in line.iter().zip(ends) {
            let margins =
                [least.map(|least| iteration.clone() - least), greatest.map(|most| -iteration + most)];
            for margin in margins.into_iter().flatten() {
                if margin.terms().is_empty() && margin.constant < 0 {
                    return false;
                }
                self.bounds.narrow(margin);
            }
        }
        !matches!(self.bounds.ends(position), [Some(least), Some(greatest)] if least > greatest)
    }

    /// Puts a line in the place of a level's iterations. Says whether the other subscripts may still meet.
    fn propagate(&mut self, level: usize, [first, second]: &[Form; 2]) -> Option<bool> {
        let follow = |form: &mut Form| {
            Some(
                form.substitute(Variable::First(level), first)?
                    | form.substitute(Variable::Second(level), second)?,
            )
        };
        follow(&mut self.distances[level])?;
        for (band, is_coupled) in &mut self.bands {
            *is_coupled |= follow(&mut band.form)?;
            if !band.reduce() {
                return Some(false);
            }
        }
        Some(true)
    }

    fn steps(&self, distance: &Form) -> Vec<Step> {
        let least = self.bounds.least(distance).unwrap_or(i128::MIN);
        let greatest = self.bounds.greatest(distance).unwrap_or(i128::MAX);
        let only = (least == greatest).then_some(least);
        let may_be_zero = least <= 0 && greatest >= 0 && Band { form: distance.clone(), width: 0 }.reduce();
        let steps = [
            (greatest > 0).then_some(Step { direction: Ordering::Less, distance: only }),
            may_be_zero.then_some(Step { direction: Ordering::Equal, distance: Some(0) }),
            (least < 0).then_some(Step { direction: Ordering::Greater, distance: only }),
        ];
        steps.into_iter().flatten().collect()
    }
}

/// The solutions `x` and `y` of `a·x + b·y + c = 0` as forms of a position, where `a` and `b` have no common divisor.
fn line(position: Variable, [a, b, c]: [i128; 3]) -> Option<[Form; 2]> {
    let bezout = a.extended_gcd(&b);
    let along =
        |factor, slope| Form::from(multiply_add(0, -c * bezout.gcd, factor)?).plus(slope, &position.into());
    Some([along(bezout.x, b)?, along(bezout.y, -a)?])
}
