//! Guesses how many cycles a tree of loops takes. Nothing that is correct depends on it.
//!
//! An innermost loop is as slow as its arithmetic, its accesses or its recurrence, whichever is slowest, and each entry to
//! it has a price. To that come the lines that each cache has to fetch: a loop fetches its footprint once if that of one
//! iteration fits, and else each iteration fetches its own.

use windlass_ir::{Flags, Opcode, TargetCosts};

use super::kernel::{Cell, Kernel};
use super::model::{Element, Model, Statement, Term};
use super::schedule::MAX_DIMENSIONS;
use super::tree::{Placed, Tree, time};
use crate::prices::is_lane;

/// How much of a cache can be relied on, and the cycles that a miss in each adds to a stream for each byte.
const USABLE: f64 = 0.75;
const MISSES: [f64; 2] = [1.0 / 64.0, 3.0 / 64.0];
/// The cycles that it takes to enter and leave a loop, and one that is vectorised. Jammed copies may leave ragged ends.
const SCALAR_ENTRY: f64 = 8.0;
const VECTOR_ENTRY: f64 = 30.0;
/// What the vectoriser takes in one loop.
const MAX_CHECKS: usize = 16;
const MAX_CELLS: usize = 48;
/// The most terms in a body that is jammed.
const MAX_JAMMED_TERMS: usize = 200;

/// How many values each dimension has at most, at some place in a tree.
type Extents = [f64; MAX_DIMENSIONS];

/// The cycles for all of a tree's instances. It is inside loops over the dimensions before `depth`.
pub(super) fn cycles(model: &Model, costs: TargetCosts, tree: &Tree, depth: usize) -> f64 {
    let around = |body, dimension| Tree::Loop { dimension, is_serial: true, body: Box::new(body) };
    let (tree, pricer, mut total) = ((0..depth).rfold(tree.clone(), around), Pricer { model, costs }, 0.0);
    tree.visit(&mut |placed, path| total += pricer.work(placed, path).unwrap_or(f64::INFINITY));
    let fetches =
        |(bytes, price)| price * pricer.fetched(&tree, [f64::INFINITY; _], USABLE * f64::from(bytes));
    overlapped(total, costs.caches.into_iter().zip(MISSES).map(fetches).sum())
}

/// The cycles for two kinds of work that mostly go on at once.
fn overlapped(a: f64, b: f64) -> f64 {
    a.max(b) + 0.4 * a.min(b)
}

struct Pricer<'a> {
    model: &'a Model,
    costs: TargetCosts,
}

impl Pricer<'_> {
    /// How many values of a dimension a statement runs at, when the others are fixed.
    fn reach(&self, placed: &Placed, dimension: usize) -> f64 {
        let counters = placed.counters.iter().zip(&self.model.statements[placed.statement].trips);
        let moving = counters.filter(|(counter, _)| counter.coefficient(time(dimension)) != 0);
        moving.map(|(_, trips)| trips.0).reduce(f64::min).unwrap_or(1.0)
    }

    /// The cycles for a statement's instances, if all were in the nearest cache.
    fn work(&self, placed: &Placed, path: &[&Tree]) -> Option<f64> {
        let statement = &self.model.statements[placed.statement];
        let innermost = path.iter().rfind(|node| node.dimension().is_some());
        let Some(&&Tree::Loop { dimension, mut is_serial, ref body }) = innermost else { return Some(1.0) };
        let (mut trips, mut strips) = (self.reach(placed, dimension), &[][..]);
        for node in path {
            match node {
                Tree::Strips { dimension: cut, size, .. } if *cut == dimension => {
                    trips = trips.min(*size as f64)
                }
                Tree::Jam(jam) if jam.placed.statement == placed.statement => {
                    (strips, is_serial) = (&jam.strips, jam.is_serial);
                }
                _ => {}
            }
        }
        let kernel = Kernel::of(self.model, placed, strips)?;
        let stays = |cell: &Cell| cell.is_stored && !cell.element.moves_with(time(dimension));
        is_serial |= statement.is_reduction && kernel.cells.iter().any(stays);
        let is_filled =
            strips.iter().all(|&(dimension, size)| self.reach(placed, dimension) >= 2.0 * size as f64);
        let copies = kernel.copies.len();
        (copies == 1 || is_filled && copies * statement.terms.len() <= MAX_JAMMED_TERMS).then_some(())?;
        let mut is_innermost = true;
        body.visit(&mut |_, path| is_innermost &= path.iter().all(|node| node.dimension().is_none()));
        let scalar = self.iteration(&kernel, dimension, 1.0).max(if is_serial {
            recurrence(statement, &kernel, dimension)
        } else {
            0.0
        });
        let mut cycles =
            scalar + if is_innermost { SCALAR_ENTRY * (copies * copies) as f64 / trips } else { 0.0 };
        if let Some(lanes) =
            self.lanes(&kernel, dimension, is_serial).filter(|&lanes| is_innermost && lanes <= trips)
        {
            cycles = cycles.min(
                self.iteration(&kernel, dimension, lanes)
                    + (VECTOR_ENTRY + 2.0 * kernel.cells.len() as f64) / trips,
            );
        }
        Some(cycles * statement.instances() / copies as f64)
    }

    /// How many iterations make a vector, if the vectoriser would take the loop.
    fn lanes(&self, kernel: &Kernel, dimension: usize, is_serial: bool) -> Option<f64> {
        let terms = &self.model.statements[kernel.statement].terms;
        let is_exact = |term: &Term| match term {
            Term::Computed(inst, ..) => {
                inst.op != Opcode::Fadd && inst.op != Opcode::Fsub || inst.flags().contains(Flags::REASSOC)
            }
            _ => true,
        };
        let is_total = |cell: &Cell| !cell.is_stored || !cell.element.moves_with(time(dimension));
        (!is_serial || kernel.cells.iter().all(is_total) && terms.iter().all(is_exact)).then_some(())?;
        (kernel.cells.len() <= MAX_CELLS && self.overlap_checks(kernel, dimension) <= MAX_CHECKS)
            .then_some(())?;
        let types = || kernel.cells.iter().map(|cell| cell.element.ty);
        let widest = types().map(|ty| ty.bytes()).max().filter(|_| types().all(is_lane))?;
        Some(f64::from(self.costs.vectors.bytes() / widest))
    }

    /// How many pairs of rows the vectoriser would check before the loop.
    fn overlap_checks(&self, kernel: &Kernel, dimension: usize) -> usize {
        let is_near = |a: &Element, b: &Element| {
            let is_fixed =
                self.model.arrays[a.array].lengths.iter().all(|length| length.as_constant().is_some());
            let pairs = || a.subscripts.iter().zip(&b.subscripts);
            a.array == b.array
                && pairs().all(|(a, b)| a.terms() == b.terms())
                && (is_fixed || pairs().rev().skip(1).all(|(a, b)| a == b))
        };
        let mut rows = Vec::<(&Element, bool)>::new();
        for cell in kernel.cells.iter().filter(|cell| cell.element.moves_with(time(dimension))) {
            match rows.iter_mut().find(|row| is_near(row.0, &cell.element)) {
                Some(row) => row.1 |= cell.is_stored,
                None => rows.push((&cell.element, cell.is_stored)),
            }
        }
        let may_meet = |a: usize, b: usize| a == b || self.model.rivals.contains(&[a.min(b), a.max(b)]);
        let pairs = rows.iter().enumerate().flat_map(|(index, a)| rows[..index].iter().map(move |b| (a, b)));
        pairs.filter(|(a, b)| (a.1 || b.1) && may_meet(a.0.array, b.0.array)).count()
    }

    /// The cycles for one iteration, as its share of a vector with so many lanes.
    fn iteration(&self, kernel: &Kernel, dimension: usize, lanes: f64) -> f64 {
        let price = |term: &Term| match term {
            Term::Computed(inst, ..) if matches!(inst.op, Opcode::Fdiv | Opcode::Sqrt) => 5.0,
            Term::Computed(..) => 0.33,
            _ => 0.0,
        };
        let terms = &self.model.statements[kernel.statement].terms;
        let mut arithmetic = kernel.copies.len() as f64 * terms.iter().map(price).sum::<f64>();
        let (mut accesses, mut held) = (0.0, 0);
        for Cell { element, is_loaded, is_stored, .. } in &kernel.cells {
            let price = 0.5 * f64::from(*is_loaded) + f64::from(*is_stored);
            let mut steps =
                element.subscripts.iter().rev().map(|form| form.coefficient(time(dimension)).abs());
            let stride = steps.next().unwrap_or(0) as f64 / f64::from(element.ty.bytes());
            if steps.any(|step| step != 0) || stride > 4.0 {
                // Each lane is moved by itself, and has a line of its own.
                accesses += 1.5 * price * lanes;
                arithmetic += 0.5 * (lanes - 1.0);
            } else {
                accesses += price * if lanes > 1.0 { stride * stride } else { stride.min(1.0) };
                held += u32::from(stride == 0.0);
            }
        }
        let spilled = (held + 6).saturating_sub(self.costs.vector_registers);
        let accesses = accesses + 0.5 * f64::from(spilled);
        (overlapped(arithmetic, accesses) + 0.25) / lanes
    }

    /// The bytes that one run of a tree brings into a cache.
    fn fetched(&self, tree: &Tree, mut extents: Extents, capacity: f64) -> f64 {
        let (dimension, step, body) = match tree {
            Tree::Loop { dimension, body, .. } => (*dimension, 1.0, body),
            Tree::Strips { dimension, size, body } => (*dimension, *size as f64, body),
            Tree::Run(_) => return self.footprint(tree, extents),
            _ => return tree.children().iter().map(|child| self.fetched(child, extents, capacity)).sum(),
        };
        let reach = tree.leaves().into_iter().map(|placed| self.reach(placed, dimension)).fold(1.0, f64::max);
        let (whole, values) = (extents, reach.min(extents[dimension]));
        extents[dimension] = values.min(step);
        match self.footprint(body, extents) <= capacity {
            true => self.footprint(tree, whole),
            false => (values / step).max(1.0) * self.fetched(body, extents, capacity),
        }
    }

    /// The bytes of the lines that one run of a tree touches. Of each array, only the widest access counts.
    fn footprint(&self, tree: &Tree, extents: Extents) -> f64 {
        let (mut widest, line) = (vec![0.0f64; self.model.arrays.len()], f64::from(self.costs.cache_line));
        tree.visit(&mut |placed, path| {
            let extent = |dimension| self.reach(placed, dimension).min(extents[dimension]);
            let loops: Vec<_> =
                path.iter().filter_map(|node| node.dimension()).map(|it| (time(it), extent(it))).collect();
            for access in &self.model.statements[placed.statement].accesses {
                let Some(element) = access.element.mapped(|variable| placed.value(variable)) else {
                    continue;
                };
                let mut spans = element.subscripts.iter().rev().map(|form| {
                    loops
                        .iter()
                        .map(|&(it, extent)| form.coefficient(it).abs() as f64 * (extent - 1.0))
                        .sum::<f64>()
                });
                let row = spans.next().unwrap_or(0.0) + line;
                let points: f64 = loops.iter().filter(|it| element.moves_with(it.0)).map(|it| it.1).product();
                let bytes = spans.fold(row, |bytes, span| bytes * (span + 1.0)).min(points * line);
                widest[element.array] = widest[element.array].max(bytes);
            }
        });
        widest.iter().sum()
    }
}

/// The cycles from what one iteration of a serial loop stores to what the next does.
fn recurrence(statement: &Statement, kernel: &Kernel, dimension: usize) -> f64 {
    let stores = || statement.accesses.iter().filter(|access| access.writes);
    let is_total =
        kernel.cells.iter().all(|cell| !cell.is_stored || !cell.element.moves_with(time(dimension)));
    let mut ready = vec![f64::NEG_INFINITY; statement.terms.len()];
    for load in statement.accesses.iter().filter(|access| !access.writes) {
        let feeds = |stored: &Element| {
            if is_total { *stored == load.element } else { stored.array == load.element.array }
        };
        if stores().any(|store| feeds(&store.element)) {
            ready[load.term] = if is_total { 0.0 } else { 4.0 };
        }
    }
    for (index, term) in statement.terms.iter().enumerate() {
        if let Term::Computed(inst, operands, _) = term {
            let latency = match inst.op {
                Opcode::Fdiv | Opcode::Sqrt => 13.0,
                _ if inst.ty.is_float() || inst.op == Opcode::Mul => 3.5,
                _ => 1.0,
            };
            ready[index] =
                operands.iter().map(|&operand| ready[operand]).fold(f64::NEG_INFINITY, f64::max) + latency;
        }
    }
    // A copy waits for those whose results it reads, though less so if the next iteration's needn't.
    let mut waits = vec![0.0f64; kernel.cells.len()];
    for copy in &kernel.copies {
        let cells = |writes| {
            statement.accesses.iter().zip(&copy.cells).filter(move |it| it.0.writes == writes).map(|it| *it.1)
        };
        let longest = cells(false).map(|cell| waits[cell]).fold(0.0, f64::max);
        cells(true)
            .for_each(|cell| waits[cell] = longest + if is_total || longest == 0.0 { 1.0 } else { 0.6 });
    }
    waits.into_iter().fold(1.0, f64::max) * stores().map(|store| ready[store.term]).fold(0.0, f64::max)
}
