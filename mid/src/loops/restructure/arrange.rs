//! Chooses the order of an innermost band's loops, its tiles, and what is unrolled and jammed.
//!
//! No dependence goes back in any dimension of a band. So any order of them is legal, and so is cutting one into strips at
//! any place. The statements get an innermost loop each, unless they are in a cycle there.

use std::rc::Rc;

use super::Goal;
use super::dependences::{Dependence, among, components};
use super::schedule::{Scheduler, delay, in_order, select, statements};
use super::tree::{Jam, Placed, Tree};

/// The sizes of tile that are tried: in the innermost dimension, and in the others.
const TILES: [(Option<i128>, i128); 5] =
    [(None, 64), (None, 16), (Some(256), 64), (Some(512), 16), (Some(32), 32)];
/// The factors that are tried, for the one or two loops around the innermost.
const JAMS: [&[i128]; 5] = [&[2], &[4], &[8], &[2, 2], &[2, 4]];
/// Each loop over strips must be expected to save this much.
const STRIP_HANDICAP: f64 = 1.02;

/// Dimensions, each with the size of its strips.
type Strips = Vec<(usize, i128)>;

impl Scheduler<'_> {
    /// The best tree for the dimensions from `depth` on.
    pub(super) fn arrange(
        &mut self,
        band: &[Placed],
        depth: usize,
        dependences: &[Dependence],
    ) -> Option<Tree> {
        let mut trees = Vec::new();
        for (outer, inner) in self.orders((depth..band[0].rows.len()).collect()) {
            self.propose(band, dependences, (&outer, inner), &mut trees);
            if self.goal == Goal::Speed
                && let Some(wavefront) = self.wavefront(band, dependences, &outer, inner)
            {
                self.propose(&wavefront, dependences, (&outer, inner), &mut trees);
            }
        }
        self.budget.spend(100 * trees.len())?;
        self.cheapest(trees.into_iter(), depth)
    }

    /// Adds the trees for one order, each with a factor on its cost.
    fn propose(
        &mut self,
        band: &[Placed],
        dependences: &[Dependence],
        (outer, inner): (&[usize], usize),
        trees: &mut Vec<(Tree, f64)>,
    ) -> Option<()> {
        let innermost = self.innermost(band, dependences, outer, inner)?;
        for jammed in self.jams(outer) {
            let (around, within) = outer.split_at(outer.len() - jammed.len());
            let mut body = loops(within, innermost.clone());
            if !jammed.is_empty() {
                let Some(placed) = only_full(band, outer, inner) else { continue };
                let left = self.simultaneous(band, &among(&[placed.statement], dependences), around)?;
                let (is_serial, placed) = (self.is_serial(band, &left, inner), Rc::new(placed.clone()));
                let jam = Jam { placed, strips: jammed.clone(), dimension: inner, is_serial, plain: body };
                body = strips(&jammed, Tree::Jam(Box::new(jam)));
            }
            let body = loops(around, body);
            for tiles in self.tilings(outer, inner) {
                let handicap = STRIP_HANDICAP.powi((tiles.len() + jammed.len()) as i32);
                trees.push((strips(&tiles, body.clone()), handicap));
            }
        }
        Some(())
    }

    /// The band with a serial innermost loop skewed by the next, so that jammed copies needn't wait for each other.
    fn wavefront(
        &mut self,
        band: &[Placed],
        dependences: &[Dependence],
        outer: &[usize],
        inner: usize,
    ) -> Option<Vec<Placed>> {
        let ([placed], [around @ .., next]) = (band, outer) else { return None };
        let left = self.simultaneous(band, dependences, around)?;
        for (along, fixed) in [(inner, *next), (*next, inner)] {
            let own = self.simultaneous(band, &left, &[fixed])?;
            self.is_serial(band, &own, along).then_some(())?;
        }
        let mut rows = placed.rows.clone();
        rows[inner] = rows[inner].clone().plus(1, &rows[*next])?;
        Some(vec![
            rows.into_iter()
                .try_fold(Placed::new(self.model, placed.statement), |it, row| it.with_row(row))?,
        ])
    }

    /// Each has the outer dimensions, and the innermost. The band's own order is first.
    fn orders(&self, band: Vec<usize>) -> Vec<(Vec<usize>, usize)> {
        let with_inner =
            |&inner: &usize| (band.iter().copied().filter(|&it| it != inner).collect::<Vec<_>>(), inner);
        let mut orders: Vec<_> = band.iter().rev().map(with_inner).collect();
        match self.goal {
            Goal::Speed if band.len() > 2 => {
                let mut swapped = orders.clone();
                swapped.iter_mut().for_each(|order| order.0.swap(band.len() - 3, band.len() - 2));
                orders.extend(swapped);
            }
            Goal::Speed => {}
            Goal::Interchange if band.len() > 1 => orders = vec![orders.swap_remove(1)],
            _ => orders.truncate(1),
        }
        orders
    }

    fn jams(&self, outer: &[usize]) -> Vec<Strips> {
        let last = |factors: &[i128]| {
            let dimensions = &outer[outer.len().checked_sub(factors.len())?..];
            Some(dimensions.iter().copied().zip(factors.iter().copied()).collect())
        };
        match self.goal {
            Goal::Speed => [Vec::new()].into_iter().chain(JAMS.into_iter().filter_map(last)).collect(),
            Goal::Jam(factor) => vec![last(&[2, factor]).or_else(|| last(&[factor])).unwrap_or_default()],
            _ => vec![Vec::new()],
        }
    }

    fn tilings(&self, outer: &[usize], inner: usize) -> Vec<Strips> {
        let tiles = |(length, size): (Option<i128>, i128)| {
            outer
                .iter()
                .map(|&dimension| (dimension, size))
                .chain(length.map(|length| (inner, length)))
                .collect()
        };
        match self.goal {
            Goal::Speed if !outer.is_empty() => [Vec::new()].into_iter().chain(TILES.map(tiles)).collect(),
            Goal::Tiles(size) if !outer.is_empty() => vec![tiles((Some(size), size))],
            _ => vec![Vec::new()],
        }
    }

    /// The loops over one dimension, inside those over all the others.
    fn innermost(
        &mut self,
        band: &[Placed],
        dependences: &[Dependence],
        outer: &[usize],
        inner: usize,
    ) -> Option<Tree> {
        let left = self.simultaneous(band, dependences, outer)?;
        let all = statements(band);
        let parts = if self.goal == Goal::Fusion { vec![all] } else { components(&all, &left) };
        let part = |part: &Vec<usize>| {
            let (placed, own) = (select(band, part), among(part, &left));
            let body = Box::new(in_order(&placed, &self.simultaneous(band, &own, &[inner])?)?);
            Some(Tree::Loop { dimension: inner, is_serial: self.is_serial(band, &own, inner), body })
        };
        parts.iter().map(part).collect::<Option<_>>().map(Tree::Sequence)
    }

    fn is_serial(&mut self, band: &[Placed], dependences: &[Dependence], dimension: usize) -> bool {
        let mut flows = dependences.iter().filter(|it| it.is_flow);
        flows.any(|it| delay(band, it, dimension).is_none_or(|delay| !it.pairs.proves(&-&delay, self.budget)))
    }
}

/// The statement that moves in every dimension, if only one does.
fn only_full<'p>(band: &'p [Placed], outer: &[usize], inner: usize) -> Option<&'p Placed> {
    let mut full =
        band.iter().filter(|it| outer.iter().chain([&inner]).all(|&dimension| it.moves_with(dimension)));
    full.next().filter(|_| full.next().is_none())
}

fn loops(dimensions: &[usize], body: Tree) -> Tree {
    dimensions.iter().rfold(body, |body, &dimension| Tree::Loop {
        dimension,
        is_serial: true,
        body: Box::new(body),
    })
}

fn strips(sizes: &[(usize, i128)], body: Tree) -> Tree {
    sizes.iter().rfold(body, |body, &(dimension, size)| Tree::Strips {
        dimension,
        size,
        body: Box::new(body),
    })
}
