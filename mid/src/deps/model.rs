//! A nest as integer sets: where each access may run, and what it touches there.
//!
//! The variables are the numbers of the loops' iterations, which start at 0 and go up by 1 whatever the counters do.
//! A domain has each bound and condition that is affine in them, and leaves out the others. So it has every iteration
//! in which its access runs, and perhaps more.

use std::collections::BTreeMap;

use windlass_ir::analysis::Loop;
use windlass_ir::{Block, Value};

use super::subscripts;
use crate::integer_sets::{Budget, Form, Set, Variable};
use crate::loops::{Access, Effects, Shape};
use crate::scev::{Atom, Range, Scev, Sum, Term, Unfolded};

/// The work that the Omega test may do for one proof, and for all of a nest's for each access that it has.
const PROOF_BUDGET: usize = 4_000;
const ACCESS_BUDGET: usize = 40_000;
/// The most accesses in a nest that has a model.
pub(super) const MAX_ACCESSES: usize = 96;
/// A wider range says too little of a parameter to be worth its large numbers.
const WIDEST_RANGE: Range = Range { least: -1 << 64, greatest: 1 << 64 };

pub(super) struct Model {
    /// What each [`Variable::Parameter`] stands for: an atom that doesn't change in the nest, or a product of them.
    pub(super) parameters: Vec<Sum>,
    /// In the order that they have in one iteration.
    pub(super) references: Vec<Reference>,
}

/// An access in a nest.
pub(crate) struct Reference {
    pub(crate) access: Access,
    pub(crate) block: Block,
    /// Those around it, the outermost first.
    pub(crate) loops: Vec<Loop>,
    pub(super) domain: Set,
    /// It has none unless it is a plain load or store with affine subscripts.
    pub(crate) place: Option<Place>,
}

/// The bytes that an access touches. All places with one base have the same rows.
pub(crate) struct Place {
    pub(crate) base: Value,
    /// The outermost first. The last is in bytes, and all but the first stay within their rows.
    pub(crate) subscripts: Vec<Form>,
    /// The length of the row that each but the first is in.
    pub(crate) lengths: Vec<Sum>,
    pub(super) size: u32,
    /// Sums that mustn't be negative anywhere in the domain for that to be so, and which weren't proved.
    pub(crate) assumed: Vec<Sum>,
}

/// Turns sums into forms, and proves things of them.
pub(crate) struct Modeller<'s, 'a> {
    pub(crate) scev: &'s mut Scev<'a>,
    pub(crate) outermost: Loop,
    pub(crate) parameters: Vec<Sum>,
    /// Whether what is assumed will be checked, so that a row of constant length is worth assuming too.
    pub(super) is_checked: bool,
    budget: Budget,
    /// What has been asked of each domain. The accesses of a block ask much the same.
    answers: Vec<(Set, BTreeMap<Form, bool>)>,
}

impl Model {
    /// The model of a loop and of those in it, unless they have too many accesses.
    pub(super) fn of(scev: &mut Scev<'_>, shape: &Shape, effects: &Effects) -> Option<Self> {
        let (modeller, references) = Modeller::of(scev, shape, effects, false)?;
        Some(Self { parameters: modeller.parameters, references })
    }

    /// The sum that a form stands for, within these loops.
    pub(super) fn sum(&self, form: &Form, loops: &[Loop]) -> Option<Sum> {
        form.terms().iter().try_fold(Sum::from(form.constant), |sum, &(variable, coefficient)| {
            let unknown = match variable {
                Variable::Parameter(index) => self.parameters[index].clone(),
                Variable::First(level) | Variable::Second(level) => Atom::Iteration(loops[level], 1).into(),
                _ => return None,
            };
            Some(sum + &unknown.scaled(coefficient)?)
        })
    }
}

impl<'s, 'a> Modeller<'s, 'a> {
    /// One for a nest, with the references of that nest's [`Model`].
    pub(crate) fn of(
        scev: &'s mut Scev<'a>,
        shape: &Shape,
        effects: &Effects,
        is_checked: bool,
    ) -> Option<(Self, Vec<Reference>)> {
        let accesses = Some(&effects.accesses).filter(|accesses| accesses.len() <= MAX_ACCESSES)?;
        let budget = Budget(ACCESS_BUDGET * accesses.len());
        let mut modeller = Modeller {
            scev,
            outermost: shape.this,
            parameters: Vec::new(),
            is_checked,
            budget,
            answers: Vec::new(),
        };
        let mut references = Vec::<Reference>::new();
        for &access in accesses {
            let block = modeller.scev.nest.home(access.inst);
            let loops = modeller.loops_around(block);
            let domain = match references.last() {
                Some(last) if last.block == block => last.domain.clone(),
                _ => modeller.domain(block, &loops),
            };
            references.push(Reference { access, block, loops, domain, place: None });
        }
        subscripts::recover(&mut modeller, &mut references);
        Some((modeller, references))
    }

    pub(crate) fn loops_around(&self, block: Block) -> Vec<Loop> {
        let all = &self.scev.flow.loops;
        let outer = |&this: &Loop| (this != self.outermost).then(|| all[this].parent);
        let mut loops: Vec<_> = std::iter::successors(Some(all.innermost(block)), outer).collect();
        loops.reverse();
        loops
    }

    fn domain(&mut self, block: Block, loops: &[Loop]) -> Set {
        let (mut domain, at) = (Set::default(), self.scev.start_of(block));
        (0..loops.len()).for_each(|level| domain.require(Variable::First(level).into()));
        let mut facts: Vec<_> = loops.iter().flat_map(|&this| self.limits(this, block)).collect();
        facts.extend(self.scev.facts(at));
        for fact in facts {
            for fact in self.scev.consequences(fact) {
                if let Some(Unfolded { sum, provided }) = self.scev.unfold(&fact, None, self.outermost, at)
                    && provided.iter().all(|sum| self.proves(sum, loops, &domain))
                    && let Some(form) = self.form(&sum, loops)
                {
                    self.bound_parameters(&form, &mut domain);
                    domain.require(form);
                }
            }
        }
        domain
    }

    /// Sums that a loop's counts keep from being negative in one of its blocks.
    fn limits(&mut self, this: Loop, block: Block) -> Vec<Sum> {
        let Some(shape) = self.scev.nest.shape(this) else { return Vec::new() };
        let (entry, dominators) = (self.scev.entry(shape), &self.scev.flow.dominators);
        let limits = shape.exits.iter().filter_map(|exit| {
            let count = self.scev.exact_count(shape, exit)?;
            let has_passed = exit.from != block && dominators.dominates(exit.from, block);
            // The count of a test that is never made may be of poison, and mustn't rule out the first iteration.
            let is_made = has_passed || shape.exits.len() == 1 && !shape.may_stop;
            (is_made || self.scev.proves(&count, entry))
                .then(|| count - &Atom::Iteration(this, 1).into() - i128::from(has_passed))
        });
        limits.collect()
    }

    /// A sum over the nest as a form, if it is affine in the iterations of these loops.
    pub(crate) fn form(&mut self, sum: &Sum, loops: &[Loop]) -> Option<Form> {
        sum.without_offset().terms().try_fold(Form::from(sum.offset()), |form, term| {
            let variable = match term.as_atom() {
                Some(Atom::Iteration(this, 1)) => {
                    Variable::First(loops.iter().position(|&other| other == this)?)
                }
                _ => self.parameter(term)?,
            };
            form.plus(term.coefficient, &variable.into())
        })
    }

    fn parameter(&mut self, mut term: Term) -> Option<Variable> {
        term.coefficient = 1;
        let product =
            Some(Sum::from_iter([term])).filter(|sum| self.scev.is_invariant(sum, self.outermost))?;
        let index = self.parameters.iter().position(|other| *other == product).unwrap_or_else(|| {
            self.parameters.push(product);
            self.parameters.len() - 1
        });
        Some(Variable::Parameter(index))
    }

    /// Keeps a form's parameters within what their types allow.
    pub(crate) fn bound_parameters(&self, form: &Form, set: &mut Set) {
        for &(variable, _) in form.terms() {
            if let Variable::Parameter(index) = variable
                && let Some(range) = self.scev.range(&self.parameters[index])
                && range.is_within(WIDEST_RANGE)
            {
                set.require(Form::from(variable) - range.least);
                set.require(-&Form::from(variable) + range.greatest);
            }
        }
    }

    /// Whether a sum is shown not to be negative anywhere in a domain.
    pub(super) fn proves(&mut self, sum: &Sum, loops: &[Loop], domain: &Set) -> bool {
        let Some(form) = self.form(sum, loops) else { return false };
        if form.terms().is_empty() && form.constant >= 0 {
            return true;
        }
        let index = self.answers.iter().rposition(|known| known.0 == *domain).unwrap_or_else(|| {
            self.answers.push((domain.clone(), BTreeMap::new()));
            self.answers.len() - 1
        });
        self.answers[index].1.get(&form).copied().unwrap_or_else(|| {
            let mut domain = domain.clone();
            self.bound_parameters(&form, &mut domain);
            let holds = self.budget.lend(PROOF_BUDGET, |budget| domain.proves(&form, budget));
            self.answers[index].1.insert(form, holds);
            holds
        })
    }
}
