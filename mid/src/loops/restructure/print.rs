//! What `print<schedule>`, `print<flows>` and the remarks say.

use std::fmt;

use super::Restructure;
use super::flows::Sources;
use super::model::{Access, Base, Model, distance};
use super::tree::{Changes, Tree};
use crate::integer_sets::{Budget, Form, Set, Variable};
use crate::scev::{Atom, Sign, Sum};

const WORDS: [(Changes, &str); 7] = [
    (Changes::SPLIT, "split"),
    (Changes::FUSED, "fused"),
    (Changes::DISTRIBUTED, "distributed"),
    (Changes::SKEWED, "skewed"),
    (Changes::INTERCHANGED, "interchanged"),
    (Changes::TILED, "tiled"),
    (Changes::JAMMED, "unrolled and jammed"),
];

impl fmt::Display for Restructure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> =
            WORDS.iter().filter(|word| self.changes.contains(word.0)).map(|word| word.1).collect();
        write!(f, "the nest is {}", words.join(", "))?;
        if self.changes.contains(Changes::EXPANDED) {
            f.write_str("; a temporary is expanded into a row on the stack")?;
        }
        if self.model.statements.iter().any(|statement| statement.is_reduction) {
            f.write_str("; a reduction may be reordered")?;
        }
        if !self.model.rivals.is_empty() {
            f.write_str("; it is versioned on overlap, which `noalias` or alias classes would spare")?;
        }
        if !self.model.hazards.is_empty() {
            f.write_str("; it is versioned on the ranges of its subscripts")?;
        }
        Ok(())
    }
}

impl Restructure {
    pub(super) fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        describe(&self.tree, 0, &mut lines);
        lines.push(self.to_string());
        lines
    }
}

fn describe(tree: &Tree, depth: usize, lines: &mut Vec<String>) {
    let line = match tree {
        Tree::Sequence(_) => None,
        Tree::Loop { dimension, .. } => Some(format!("for t{}", dimension + 1)),
        Tree::Strips { dimension, size, .. } => Some(format!("for each {size} of t{}", dimension + 1)),
        Tree::Jam(jam) => Some(format!("with statement {} jammed", jam.placed.statement + 1)),
        Tree::Run(placed) => {
            let rows: Vec<_> = placed
                .rows
                .iter()
                .map(|row| spell(row, &|_| unreachable!("a row has no parameter")))
                .collect();
            Some(format!("statement {} at ({})", placed.statement + 1, rows.join(", ")))
        }
    };
    let inner = depth + usize::from(line.is_some());
    lines.extend(line.map(|line| "  ".repeat(depth) + &line));
    tree.children().iter().for_each(|child| describe(child, inner, lines));
}

/// A form of counters and of parameters, which a function names.
fn spell(form: &Form, parameter: &dyn Fn(usize) -> String) -> String {
    let term = |&(variable, coefficient): &(Variable, i128)| {
        let name = match variable {
            Variable::First(level) => format!("i{}", level + 1),
            Variable::Parameter(index) => parameter(index),
            _ => unreachable!("a statement has only counters and parameters"),
        };
        match coefficient {
            1 => name,
            -1 => format!("-{name}"),
            _ => format!("{coefficient}*{name}"),
        }
    };
    let shift = (form.constant != 0 || form.terms().is_empty()).then(|| form.constant.to_string());
    form.terms().iter().map(term).chain(shift).collect::<Vec<_>>().join(" + ").replace("+ -", "- ")
}

/// A line for each access, and below a load one for each of its sources.
pub(super) fn flows(
    model: &Model,
    show: &dyn Fn(&Sum) -> String,
    budget: &mut Budget,
) -> Option<Vec<String>> {
    let mut lines = Vec::new();
    for (number, (site, Access { element, writes, .. })) in (1..).zip(model.sites()) {
        let base = match model.arrays[element.array].base {
            Base::Value(base) => show(&Atom::Value(base, Sign::Signed).into()),
            Base::Scratch(_) => format!("variable{}", element.array),
        };
        let subscript = |form| format!("[{}]", spell(form, &|index| show(&model.parameters[index])));
        let subscripts: String = element.subscripts.iter().map(subscript).collect();
        let action = if *writes { "store" } else { "load" };
        lines.push(format!("{number}: in statement {}, {action} at {base}{subscripts}", site.statement + 1));
        if *writes {
            continue;
        }
        let Sources { flows, exposed, is_exact } = model.sources(site, budget)?;
        let doubt = if is_exact { "" } else { ", unconfirmed" };
        for flow in flows {
            let store = 1 + model.sites().position(|it| it.0 == flow.store)?;
            let levels =
                0..model.statements[site.statement].shared_loops(&model.statements[flow.store.statement]);
            let steps: Vec<_> = levels.map(|level| step(&flow.pairs, level, budget)).collect();
            lines.push(format!("  from {store}, distance ({}){doubt}", steps.join(", ")));
        }
        lines.extend((!exposed.is_empty()).then(|| format!("  from before the nest{doubt}")));
    }
    Some(lines)
}

/// How far some pairs are apart at a level: a number, or a sign, or neither.
fn step(pairs: &[Set], level: usize, budget: &mut Budget) -> String {
    let mut holds = |form: &Form| pairs.iter().all(|set| set.proves(form, budget));
    let [ahead, behind] = [distance(level), -&distance(level)];
    let (sign, form) = match () {
        () if holds(&ahead) && holds(&behind) => return "0".to_owned(),
        () if holds(&(ahead.clone() - 1)) => ("+", ahead),
        () if holds(&(behind.clone() - 1)) => ("-", behind),
        () => return "?".to_owned(),
    };
    let mut values = pairs.iter().map(|set| set.only_value(&form, budget).flatten());
    match values.next().flatten().filter(|&first| values.all(|other| other == Some(first))) {
        Some(only) => format!("{}{only}", sign.trim_matches('+')),
        None => sign.to_owned(),
    }
}
