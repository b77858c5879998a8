//! A schedule as a tree of loops, which have no bounds yet.
//!
//! Each loop runs over a dimension of *time*, which is a [`Variable::Second`] here.

use std::rc::Rc;

use super::dependences::Dependence;
use super::model::Model;
use crate::integer_sets::{Form, Set, Variable};

pub(super) fn time(dimension: usize) -> Variable {
    Variable::Second(dimension)
}

/// When a statement's instances run. Each has one time, and each time at most one instance.
#[derive(Clone)]
pub(super) struct Placed {
    pub(super) statement: usize,
    /// What each dimension of time is, over the counters.
    pub(super) rows: Vec<Form>,
    /// What each counter is, over time and the counters that are still free.
    pub(super) counters: Vec<Form>,
    /// What ties the dimensions that have no counter of their own to the others.
    pub(super) ties: Set,
}

#[derive(Clone)]
pub(super) enum Tree {
    Sequence(Vec<Tree>),
    /// Each value of a dimension in turn. It is serial if an iteration needs what an earlier one has stored.
    Loop {
        dimension: usize,
        is_serial: bool,
        body: Box<Tree>,
    },
    /// Each strip of so many values in turn, for the loops within to run over.
    Strips {
        dimension: usize,
        size: i128,
        body: Box<Tree>,
    },
    Jam(Box<Jam>),
    Run(Rc<Placed>),
}

/// A loop with a copy of a statement for each point of the innermost strips, wherever those are full and it is alone.
#[derive(Clone)]
pub(super) struct Jam {
    pub(super) placed: Rc<Placed>,
    /// The dimension and the size of each of those strips.
    pub(super) strips: Vec<(usize, i128)>,
    pub(super) dimension: usize,
    pub(super) is_serial: bool,
    /// What runs elsewhere.
    pub(super) plain: Tree,
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub(super) struct Changes: u8 {
        const FUSED = 1;
        const DISTRIBUTED = 2;
        const INTERCHANGED = 4;
        const SKEWED = 8;
        const TILED = 16;
        const JAMMED = 32;
        const EXPANDED = 64;
        const SPLIT = 128;
    }
}

impl Placed {
    pub(super) fn new(model: &Model, statement: usize) -> Self {
        let levels = 0..model.statements[statement].loops.len();
        let counters = levels.map(|level| Variable::First(level).into()).collect();
        Self { statement, rows: Vec::new(), counters, ties: Set::default() }
    }

    /// The counters that time doesn't fix yet.
    pub(super) fn free(&self) -> Vec<Variable> {
        let own = self.counters.iter().enumerate().map(|(level, form)| (Variable::First(level), form));
        own.filter(|(variable, form)| form.coefficient(*variable) != 0).map(|own| own.0).collect()
    }

    /// What a variable of the statement is in time.
    pub(super) fn value(&self, variable: Variable) -> Form {
        if let Variable::First(level) = variable { self.counters[level].clone() } else { variable.into() }
    }

    /// The same with another dimension, unless the counters would no longer be whole forms of time.
    pub(super) fn with_row(&self, row: Form) -> Option<Self> {
        let zero = row.mapped(|variable| self.value(variable))?.plus(-1, &time(self.rows.len()).into())?;
        let (mut placed, free) = (self.clone(), self.free());
        placed.rows.push(row);
        if free.is_empty() {
            placed.ties = placed.ties.with_zero(zero);
            return Some(placed);
        }
        let pivot = free.into_iter().find(|&variable| zero.coefficient(variable).abs() == 1)?;
        let value = Form::from(pivot).plus(-zero.coefficient(pivot), &zero)?;
        placed.counters.iter_mut().try_for_each(|counter| counter.substitute(pivot, &value).map(drop))?;
        Some(placed)
    }

    pub(super) fn moves_with(&self, dimension: usize) -> bool {
        self.counters.iter().any(|counter| counter.coefficient(time(dimension)) != 0)
    }
}

impl Tree {
    /// The schedule that the source has.
    pub(super) fn original(model: &Model, dependences: &[Dependence]) -> Self {
        Self::source(model, dependences, &(0..model.statements.len()).collect::<Vec<_>>(), 0)
    }

    fn source(model: &Model, dependences: &[Dependence], statements: &[usize], level: usize) -> Self {
        let around = |&statement: &usize| model.statements[statement].loops.get(level);
        let part = |group: &[usize]| {
            if around(&group[0]).is_none() {
                let rows = (0..level).map(|level| Variable::First(level).into()).collect();
                let counters = (0..level).map(|level| time(level).into()).collect();
                return Self::Run(Rc::new(Placed {
                    statement: group[0],
                    rows,
                    counters,
                    ties: Set::default(),
                }));
            }
            let goes_back = |it: &Dependence| it.is_flow && it.from >= it.to && group.contains(&it.to);
            let is_serial = dependences.iter().any(|it| it.carrier == Some(level) && goes_back(it));
            Self::Loop {
                dimension: level,
                is_serial,
                body: Box::new(Self::source(model, dependences, group, level + 1)),
            }
        };
        Self::Sequence(
            statements.chunk_by(|a, b| around(a).is_some() && around(a) == around(b)).map(part).collect(),
        )
    }

    pub(super) fn children(&self) -> &[Self] {
        match self {
            Self::Sequence(parts) => parts,
            Self::Loop { body, .. } | Self::Strips { body, .. } => std::slice::from_ref(body),
            Self::Jam(jam) => std::slice::from_ref(&jam.plain),
            Self::Run(_) => &[],
        }
    }

    /// Visits each statement, with the nodes above it, the outermost first.
    pub(super) fn visit<'t>(&'t self, visit: &mut dyn FnMut(&'t Placed, &[&'t Self])) {
        self.visit_below(&mut Vec::new(), visit);
    }

    fn visit_below<'t>(&'t self, path: &mut Vec<&'t Self>, visit: &mut dyn FnMut(&'t Placed, &[&'t Self])) {
        if let Self::Run(placed) = self {
            return visit(placed, path);
        }
        path.push(self);
        self.children().iter().for_each(|child| child.visit_below(path, visit));
        path.pop();
    }

    pub(super) fn leaves(&self) -> Vec<&Placed> {
        let mut leaves = Vec::new();
        self.visit(&mut |placed, _| leaves.push(placed));
        leaves
    }

    /// The dimension of a loop over single values.
    pub(super) fn dimension(&self) -> Option<usize> {
        if let Self::Loop { dimension, .. } = *self { Some(dimension) } else { None }
    }

    /// For each statement, the loops around it that it moves with, and their rows.
    fn loops(&self) -> Vec<Vec<(&Self, &Form)>> {
        let mut all = vec![Vec::new(); self.leaves().len()];
        self.visit(&mut |placed, path| {
            let own = |&node: &&'_ Self| node.dimension().filter(|&dimension| placed.moves_with(dimension));
            all[placed.statement] =
                path.iter().filter_map(|node| Some((*node, &placed.rows[own(node)?]))).collect();
        });
        all
    }

    pub(super) fn changes(&self, original: &Self) -> Changes {
        let (before, after, mut changes) = (original.loops(), self.loops(), Changes::empty());
        for (a, b) in (0..after.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let [was, is] = [&before, &after].map(|loops| {
                loops[a]
                    .iter()
                    .filter(|own| loops[b].iter().any(|other| std::ptr::eq(own.0, other.0)))
                    .count()
            });
            changes |= if is > was { Changes::FUSED } else { Changes::DISTRIBUTED.when(is < was) };
        }
        for loops in &after {
            changes |= Changes::SKEWED.when(loops.iter().any(|it| it.1.terms().len() > 1));
            changes |= Changes::INTERCHANGED
                .when(!loops.is_sorted_by_key(|it| it.1.terms().last().map(|term| term.0)));
        }
        self.visit(&mut |_, path| {
            let strips = path.iter().filter(|node| matches!(node, Self::Strips { .. })).count();
            let jammed =
                path.iter().map(|node| if let Self::Jam(jam) = node { jam.strips.len() } else { 0 }).sum();
            changes |= Changes::TILED.when(strips > jammed) | Changes::JAMMED.when(jammed > 0);
        });
        changes
    }
}

impl Changes {
    pub(super) fn when(self, holds: bool) -> Self {
        if holds { self } else { Self::empty() }
    }
}
