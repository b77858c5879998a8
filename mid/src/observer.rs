//! Watching the optimiser, and holding it back.

use std::collections::BTreeMap;
use std::fmt;

use windlass_ir::{Function, SourceLoc, Symbol, Table, Value};

use crate::egraph::RULE_NAMES;

/// One of the rewrite rules.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Rule(pub(crate) u16);

impl Rule {
    /// Every rule, in the order in which they are tried.
    pub fn all() -> impl ExactSizeIterator<Item = Self> {
        (0..RULE_NAMES.len() as u16).map(Self)
    }

    /// Its place among [all](Self::all) rules.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Its name in the rule files.
    pub fn name(self) -> &'static str {
        RULE_NAMES[self.index()]
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Something that the optimiser can leave out, and still give a right function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// One run of the pass with this name.
    Pass(&'static str),
    /// One firing of a rule.
    Rewrite(Rule),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pass(name) => write!(f, "the pass `{name}`"),
            Self::Rewrite(rule) => write!(f, "the rule `{}`", rule.name()),
        }
    }
}

/// What a remark is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Something that a pass did.
    Done,
    /// Something that it didn't do, and why.
    Missed,
}

/// Is told what the optimiser does.
pub trait Observer {
    /// A [`ModuleOptimiser`](crate::ModuleOptimiser) is starting on a function.
    fn start(&mut self, _symbol: Symbol, _body: &Function) {}

    /// Whether to take a step.
    fn allow(&mut self, step: Step) -> bool;

    /// Rules weren't tried on an instruction, because too many had fired in making it.
    fn budget_exhausted(&mut self) {}

    /// The pass that was last allowed has something to say about a place in its function.
    fn remark(&mut self, _outcome: Outcome, _loc: SourceLoc, _message: fmt::Arguments<'_>) {}

    /// A pass has run. If it has given the values new handles, `renumbered` has them, or `Value::NONE`.
    fn after_pass(
        &mut self,
        _name: &'static str,
        _function: &Function,
        _renumbered: Option<&Table<Value, Value>>,
    ) {
    }
}

/// An observer, if there is one. Without one, a step costs a test of this.
pub(crate) struct Watch<'a>(pub(crate) Option<&'a mut dyn Observer>);

impl Watch<'_> {
    /// The same observer, for a shorter time.
    pub(crate) fn lend(&mut self) -> Watch<'_> {
        Watch(self.0.as_mut().map(|observer| &mut **observer as _))
    }

    pub(crate) fn allows(&mut self, step: Step) -> bool {
        self.0.as_mut().is_none_or(|observer| observer.allow(step))
    }

    pub(crate) fn remark(&mut self, outcome: Outcome, loc: SourceLoc, message: fmt::Arguments<'_>) {
        self.0.iter_mut().for_each(|observer| observer.remark(outcome, loc, message));
    }
}

/// Counts the rules that fire, by their names.
pub(crate) struct Counter<'a> {
    pub(crate) inner: Watch<'a>,
    pub(crate) counts: BTreeMap<&'static str, u64>,
}

impl<'a> Counter<'a> {
    pub(crate) fn new(inner: Watch<'a>) -> Self {
        Self { inner, counts: BTreeMap::new() }
    }

    pub(crate) fn watch(&mut self) -> Watch<'_> {
        Watch(Some(self))
    }
}

impl Observer for Counter<'_> {
    fn allow(&mut self, step: Step) -> bool {
        let is_allowed = self.inner.allows(step);
        if let (true, Step::Rewrite(rule)) = (is_allowed, step) {
            *self.counts.entry(rule.name()).or_default() += 1;
        }
        is_allowed
    }

    fn budget_exhausted(&mut self) {
        self.inner.0.iter_mut().for_each(|observer| observer.budget_exhausted());
    }
}
