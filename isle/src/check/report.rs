//! What the checker found.

use std::collections::BTreeMap;
use std::fmt;

/// What was found of one rule.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Verdict {
    /// A counterexample, or why the rule can't be checked.
    pub fault: Option<String>,
    /// Whether the solver gave up on it, so that at 32 and 64 bits it has only been sampled.
    pub is_undecided: bool,
    /// How many cases it has.
    pub cases: usize,
    /// How many of them were evaluated at every point.
    pub exhausted: usize,
    /// How many of them the solver proved.
    pub proved: usize,
    /// Whether it applied at any point. If not, nothing has been shown.
    pub(super) has_applied: bool,
}

impl Verdict {
    pub(super) fn unchecked(why: String) -> Self {
        Self { fault: Some(format!("it can't be checked: {why}")), ..Self::default() }
    }

    /// Adds the cases that another entry rule leads to.
    pub(super) fn merge(&mut self, other: Self) {
        self.fault = self.fault.take().into_iter().chain(other.fault).min();
        self.is_undecided |= other.is_undecided;
        self.has_applied |= other.has_applied;
        self.cases += other.cases;
        self.exhausted += other.exhausted;
        self.proved += other.proved;
    }

    pub(super) fn finish(&mut self) {
        if !self.has_applied && self.fault.is_none() {
            self.merge(Self::unchecked("nothing was found that it applies to".to_owned()));
        }
    }
}

/// What was found of each rule, by its name and place. It displays as the faults and a summary.
#[derive(Debug)]
pub struct Report {
    /// Keyed as in `add_zero (rules/arithmetic.isle:3)`.
    pub rules: BTreeMap<String, Verdict>,
}

pub(super) fn name_in(label: &str) -> &str {
    label.split_once(" (").map_or(label, |(name, _)| name)
}

impl Report {
    /// Whether no rule has a fault.
    pub fn is_sound(&self) -> bool {
        self.rules.values().all(|verdict| verdict.fault.is_none())
    }

    /// The names of the rules that the solver gave up on, in order.
    pub fn undecided(&self) -> Vec<&str> {
        let labels = self.rules.iter().filter(|rule| rule.1.is_undecided).map(|rule| rule.0);
        labels.map(|label| name_in(label)).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, verdict) in &self.rules {
            verdict.fault.iter().try_for_each(|fault| writeln!(f, "{label}: {fault}"))?;
        }
        let total = |count: fn(&Verdict) -> usize| self.rules.values().map(count).sum::<usize>();
        write!(
            f,
            "{} rules in {} cases: {} evaluated at every point, {} proved by z3; undecided: {:?}",
            self.rules.len(),
            total(|verdict| verdict.cases),
            total(|verdict| verdict.exhausted),
            total(|verdict| verdict.proved),
            self.undecided()
        )
    }
}
