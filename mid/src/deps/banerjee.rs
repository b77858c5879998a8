//! Banerjee's test: whether each subscript alone can meet at a real point, given the loops' bounds and directions.
//!
//! A direction cuts the rectangle of a loop's two iterations to a polygon. The loops are taken to be independent, so
//! a form's greatest value is the sum of what each loop gives at the best of its corners.

use std::cmp::Ordering;

use super::problem::{Band, Step};
use crate::integer_sets::{Bounds, Form, Variable, multiply_add};

/// No loop goes round more often.
const MAX_ITERATION: i128 = 1 << 64;

/// Whether the accesses may meet with these directions in the outer loops.
pub(super) fn allows(bands: &[Band], bounds: &Bounds, prefix: &[Step]) -> bool {
    let polygons: Vec<_> =
        prefix.iter().enumerate().map(|(level, step)| corners(bounds, level, step.direction)).collect();
    let is_reached = |side: Form| greatest(side, bounds, &polygons).is_none_or(|greatest| greatest >= 0);
    polygons.iter().all(|corners| !corners.is_empty()) && bands.iter().flat_map(Band::sides).all(is_reached)
}

fn greatest(mut form: Form, bounds: &Bounds, polygons: &[Vec<[i128; 2]>]) -> Option<i128> {
    for (level, corners) in polygons.iter().enumerate() {
        let variables = [Variable::First(level), Variable::Second(level)];
        let [a, b] = variables.map(|variable| form.coefficient(variable));
        let mut best = (i128::MIN, [0; 2]);
        for &[x, y] in corners {
            best = best.max((multiply_add(multiply_add(0, a, x)?, b, y)?, [x, y]));
        }
        for (variable, value) in variables.into_iter().zip(best.1) {
            form.substitute(variable, &value.into())?;
        }
    }
    bounds.greatest(&form)
}

/// The pairs of iterations at which a polygon's sides meet.
fn corners(bounds: &Bounds, level: usize, direction: Ordering) -> Vec<[i128; 2]> {
    let [xs, ys] = [Variable::First(level), Variable::Second(level)].map(|variable| {
        let [least, greatest] = bounds.ends(variable);
        [least.unwrap_or(0), greatest.unwrap_or(MAX_ITERATION)]
    });
    // The slanting side is where `x - y` is this.
    let gap = direction as i128;
    let of_rectangle = xs.into_iter().flat_map(|x| ys.map(|y| [x, y]));
    let all = of_rectangle.chain(xs.map(|x| [x, x - gap])).chain(ys.map(|y| [y + gap, y]));
    all.filter(|[x, y]| (xs[0]..=xs[1]).contains(x) && (ys[0]..=ys[1]).contains(y) && x.cmp(y) == direction)
        .collect()
}
