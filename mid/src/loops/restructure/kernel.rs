//! The copies of a statement that make up the body of an innermost loop, and the elements that they share.

use windlass_ir::{Mem, Origin};

use super::model::{Element, Model};
use super::tree::{Placed, time};
use crate::integer_sets::{Budget, Form, Set, Variable};

pub(super) struct Kernel {
    pub(super) statement: usize,
    /// In the order in which they run.
    pub(super) copies: Vec<Instance>,
    pub(super) cells: Vec<Cell>,
}

pub(super) struct Instance {
    pub(super) counters: Vec<Form>,
    /// The cell of each access.
    pub(super) cells: Vec<usize>,
}

pub(super) struct Cell {
    pub(super) element: Element,
    pub(super) mem: Mem,
    pub(super) origin: Origin,
    /// Whether it is read before it is written.
    pub(super) is_loaded: bool,
    pub(super) is_stored: bool,
    /// Whether nothing else in an iteration can meet it, unless both only read. It is then kept in a register.
    pub(super) is_private: bool,
}

/// Each point of some strips, in order, as what its dimensions are beyond their first.
pub(super) fn points(strips: &[(usize, i128)]) -> Vec<Vec<i128>> {
    strips.iter().fold(vec![Vec::new()], |points, &(_, size)| {
        points.iter().flat_map(|point| (0..size).map(|last| [&point[..], &[last]].concat())).collect()
    })
}

/// What a variable is at a point of some strips, if their dimensions stand for their first values.
pub(super) fn at_point(variable: Variable, strips: &[(usize, i128)], point: &[i128]) -> Form {
    Form::from(variable)
        + strips.iter().position(|strip| time(strip.0) == variable).map_or(0, |index| point[index])
}

impl Instance {
    pub(super) fn value(&self, variable: Variable) -> Form {
        if let Variable::First(level) = variable { self.counters[level].clone() } else { variable.into() }
    }
}

impl Kernel {
    pub(super) fn of(model: &Model, placed: &Placed, strips: &[(usize, i128)]) -> Option<Self> {
        let mut kernel = Self { statement: placed.statement, copies: Vec::new(), cells: Vec::new() };
        for point in points(strips) {
            let counters = placed.counters.iter().map(|form| form.mapped(|it| at_point(it, strips, &point)));
            let mut copy = Instance { counters: counters.collect::<Option<_>>()?, cells: Vec::new() };
            for access in &model.statements[placed.statement].accesses {
                let (element, cells) =
                    (access.element.mapped(|variable| copy.value(variable))?, &mut kernel.cells);
                let is_same = |cell: &Cell| cell.element == element && cell.mem == access.mem;
                let index = cells.iter().position(is_same).unwrap_or_else(|| {
                    let (mem, origin, is_loaded) = (access.mem, access.origin, !access.writes);
                    cells.push(Cell { element, mem, origin, is_loaded, is_stored: false, is_private: false });
                    cells.len() - 1
                });
                cells[index].is_stored |= access.writes;
                copy.cells.push(index);
            }
            kernel.copies.push(copy);
        }
        Some(kernel)
    }

    /// Marks the cells that are private, given what holds whenever the kernel runs.
    pub(super) fn find_private_cells(&mut self, context: &Set, budget: &mut Budget) -> Option<()> {
        self.cells.iter_mut().for_each(|cell| cell.is_private = true);
        for (first, second) in
            (0..self.cells.len()).flat_map(|first| (0..first).map(move |second| (first, second)))
        {
            let [a, b] = self.cells.get_disjoint_mut([first, second]).ok()?;
            if a.element.array == b.element.array
                && (a.is_stored || b.is_stored)
                && context.meet(&a.element.overlap(&b.element)?).may_have_point(budget)
            {
                (a.is_private, b.is_private) = (false, false);
            }
        }
        Some(())
    }
}
