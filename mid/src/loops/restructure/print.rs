//! What `print<schedule>` and the remarks say.

use std::fmt;

use super::Restructure;
use super::tree::{Changes, Tree};
use crate::integer_sets::{Form, Variable};

const WORDS: [(Changes, &str); 6] = [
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
            let rows: Vec<_> = placed.rows.iter().map(spell).collect();
            Some(format!("statement {} at ({})", placed.statement + 1, rows.join(", ")))
        }
    };
    let inner = depth + usize::from(line.is_some());
    lines.extend(line.map(|line| "  ".repeat(depth) + &line));
    tree.children().iter().for_each(|child| describe(child, inner, lines));
}

/// A row has only counters, and no negative number.
fn spell(row: &Form) -> String {
    let term = |&(variable, coefficient): &(Variable, i128)| {
        let (Variable::First(level) | Variable::Second(level) | Variable::Parameter(level)) = variable;
        if coefficient == 1 { format!("i{}", level + 1) } else { format!("{coefficient}*i{}", level + 1) }
    };
    let shift = (row.constant != 0 || row.terms().is_empty()).then(|| row.constant.to_string());
    row.terms().iter().map(term).chain(shift).collect::<Vec<_>>().join(" + ")
}
