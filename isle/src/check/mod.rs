//! The rule checker, which shows that each rewrite refines what it matches: poison, flags and traps included.
//!
//! A rule is run symbolically, through the ISLE helpers that it calls, at each choice of types, conditions and
//! helpers' rules. That splits it into *cases*, in which only bits are unknown. The smallest cases are evaluated at
//! every point and the others on boundary and random values, all by the IR's own [`eval`](windlass_ir::eval). Those
//! at 32 and 64 bits can also be proved by z3, as can any on integers whose guards no value met. Only a helper that is written in Rust needs a [`Model`].
//!
//! ```
//! use windlass_isle::RuleSet;
//! use windlass_isle::check::{Checker, Law};
//!
//! let rules = RuleSet::new().building_ir().text(
//!     "double.isle",
//!     "(decl partial simplify (Value) Value)
//!      (rule double (simplify (add ty x x)) (shl ty x (iconst ty 1)))",
//! );
//! let report = Checker::new(rules).entry("simplify", Law::Refines).run()?;
//! // At `i1` an amount of 1 counts as 0.
//! assert!(report.rules["double (double.isle:2)"].fault.as_ref().unwrap().contains("%x: i1"));
//! # Ok::<(), String>(())
//! ```

mod claim;
mod example;
mod explain;
mod formula;
mod models;
mod path;
mod report;
mod search;
mod smt;
mod solver;
mod typing;
mod walk;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use cranelift_isle::error::Errors;
use cranelift_isle::files::Files;
use cranelift_isle::sema::{Rule, TermEnv, TypeEnv};
use rustc_hash::FxHashMap;
use windlass_ir::Type;

use crate::RuleSet;
use claim::Case;
pub use example::Example;
pub use formula::{Formula, Function, Term};
pub use path::{Datum, Path, Value};
use path::{Halt, Trail};
pub use report::{Report, Verdict};
use search::Search;
use solver::{Answer, Solver};
use walk::{Program, Walk};

/// A case whose types have no more bits than this is evaluated at every point, if it has no more points than this.
const SMALL: (u32, f64) = (4, 4e6);
/// How many more points of a rule go on its wider cases, the smallest first.
const SPARE_POINTS: f64 = 100_000.0;
/// How many values are drawn for the cases that are left, together, and at least for each.
const DRAWS: (usize, usize) = (20_000, 100);
/// How many times as many are drawn for a rule that the solver can't decide.
const UNDECIDED_EFFORT: usize = 20;

/// What a helper that is written in Rust gives for its arguments, or `None` if it fails. An extractor's model takes
/// what is matched, and gives its one part.
pub type Model = fn(&mut Path, &[Datum]) -> Option<Datum>;

/// What must hold between an instruction and what a term makes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Law {
    /// The result refines it, and so may replace it.
    Refines,
    /// The result refines it even after it has lost its own flags.
    RefinesWithoutFlags,
    /// Each refines the other, so that they may be united and either stand for both.
    Equal,
}

/// Checks the rules of a set.
pub struct Checker {
    rules: RuleSet,
    entries: Vec<(&'static str, Law)>,
    models: FxHashMap<&'static str, Model>,
    uses_solver: bool,
}

impl Checker {
    /// A checker that has the prelude's models.
    pub fn new(rules: RuleSet) -> Self {
        Self {
            rules,
            entries: Vec::new(),
            models: models::PRELUDE.iter().copied().collect(),
            uses_solver: false,
        }
    }

    /// Checks each rule of a term from `Value` to `Value`, whichever rules come before it.
    pub fn entry(mut self, term: &'static str, law: Law) -> Self {
        self.entries.push((term, law));
        self
    }

    /// Says what an external term does.
    pub fn model(mut self, term: &'static str, model: Model) -> Self {
        self.models.insert(term, model);
        self
    }

    /// Whether to prove the cases at 32 and 64 bits too, which needs `z3` on the path.
    pub fn solver(mut self, uses_solver: bool) -> Self {
        self.uses_solver = uses_solver;
        self
    }

    /// Checks every rule, on all cores. It is an error if the rules don't compile.
    pub fn run(&self) -> Result<Report, String> {
        self.run_only("")
    }

    /// Checks the rules whose name or place contains `filter`.
    pub fn run_only(&self, filter: &str) -> Result<Report, String> {
        let program = self.program()?;
        let mut jobs = self.entry_rules(&program);
        jobs.retain(|job| program.name(job.0).is_none() || program.label(job.0).contains(filter));
        let named = program
            .terms
            .rules
            .iter()
            .filter(|rule| program.name(rule).is_some())
            .map(|rule| program.label(rule));
        let report = Report {
            rules: named
                .filter(|label| label.contains(filter))
                .map(|label| (label, Verdict::default()))
                .collect(),
        };

        let (next, report) = (AtomicUsize::new(0), Mutex::new(report));
        let work = || {
            let mut solver = None;
            while let Some(&(rule, law)) = jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
                for (label, cases) in
                    cases_of(&program, rule, law).into_iter().filter(|found| found.0.contains(filter))
                {
                    let verdict =
                        cases.map_or_else(Verdict::unchecked, |cases| self.judge(&cases, &mut solver));
                    report
                        .lock()
                        .expect("no worker has panicked")
                        .rules
                        .entry(label)
                        .or_default()
                        .merge(verdict);
                }
            }
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
        let mut report = report.into_inner().expect("no worker has panicked");
        report.rules.values_mut().for_each(Verdict::finish);
        Ok(report)
    }

    /// Offers `visit` up to `count` random instances of each named rule's pattern that meet its guards, for as long as
    /// it says that it wants more. They let a test show that the rule fires in the optimiser itself.
    pub fn examples(&self, count: usize, mut visit: impl FnMut(&str, Example) -> bool) -> Result<(), String> {
        let (program, mut rng) = (self.program()?, fastrand::Rng::with_seed(0));
        for (label, cases) in
            self.entry_rules(&program).into_iter().flat_map(|(rule, law)| cases_of(&program, rule, law))
        {
            let cases = cases?;
            let draw = |_| {
                let case = rng.choice(&cases)?;
                example::at(case, &Search::new(case).find(DRAWS.1, &mut rng, |_| true)?)
            };
            (0..count).filter_map(draw).all(|example| visit(report::name_in(&label), example));
        }
        Ok(())
    }

    fn program(&self) -> Result<Program<'_>, String> {
        let files = Arc::new(Files::from_names_and_contents(self.rules.read_sources()?));
        let defs = self.rules.parse(&files).map_err(|errors| errors.to_string())?;
        let describe = |errors| Errors::new(errors, files.clone()).to_string();
        let mut types = TypeEnv::from_ast(&defs).map_err(describe)?;
        let terms = TermEnv::from_ast(&mut types, &defs, true).map_err(describe)?;
        Ok(Program::new(files, types, terms, &self.models))
    }

    fn entry_rules<'p>(&self, program: &'p Program) -> Vec<(&'p Rule, Law)> {
        let with_law = |rule: &'p Rule| {
            Some((rule, self.entries.iter().find(|entry| entry.0 == program.term_name(rule.root_term))?.1))
        };
        let mut rules: Vec<_> = program.terms.rules.iter().filter_map(with_law).collect();
        // The commuted forms of a rule follow it, and mean the same.
        rules.dedup_by_key(|found| found.0.pos);
        rules
    }

    fn judge(&self, cases: &[Case], solver: &mut Option<Solver>) -> Verdict {
        let mut verdict = Verdict { cases: cases.len(), ..Verdict::default() };
        let unmet =
            evaluate(cases, 1, &mut verdict).map_err(|fault| verdict.fault = Some(fault)).unwrap_or_default();
        if verdict.fault.is_none() && self.uses_solver {
            verdict.fault =
                Solver::fresh(solver).and_then(|solver| prove(solver, cases, &unmet, &mut verdict)).err();
        }
        if verdict.fault.is_none() && verdict.is_undecided {
            verdict.fault = evaluate(cases, UNDECIDED_EFFORT, &mut verdict).err();
        }
        verdict
    }
}

/// The cases of an entry's rule under the rules that answer for them, or why they can't be found.
fn cases_of(program: &Program, rule: &Rule, law: Law) -> BTreeMap<String, Result<Vec<Case>, String>> {
    let (mut found, mut trail) = (BTreeMap::new(), Trail::default());
    loop {
        let mut path = Path::new(trail);
        let ty = *path.choose(&typing::TYPES).expect("there are types");
        let old = path.open_value(ty);
        let mut walk = Walk { program, path, rule };
        let new = walk.rewrite(old);
        let Walk { mut path, rule, .. } = walk;
        trail = std::mem::take(&mut path.trail);
        let new = match path.halt.take() {
            None => new.map(Ok),
            Some(Halt::Impossible) => None,
            Some(Halt::Fault(why)) => Some(Err(why)),
            Some(Halt::Unsupported(why)) => return [(program.label(rule), Err(why))].into(),
        };
        if let Some(new) = new.filter(|_| path.opcode(old).is_none_or(walk::is_rewritten))
            && let Ok(cases) = found.entry(program.label(rule)).or_insert(Ok(Vec::new()))
        {
            cases.push(Case::new(path, law, old, new));
        }
        if !trail.advance() {
            break;
        }
    }
    if found.is_empty() { [(program.label(rule), Ok(Vec::new()))].into() } else { found }
}

/// Evaluates cases, the smallest first so that a counterexample is small. Gives those whose guards no sample met.
fn evaluate<'c>(cases: &'c [Case], effort: usize, verdict: &mut Verdict) -> Result<Vec<&'c Case>, String> {
    let mut unmet = Vec::new();
    let mut searches: Vec<_> = cases.iter().map(|case| (Search::new(case), case)).collect();
    searches.sort_by_cached_key(|(search, _)| search.size() as u128);
    let (mut spare, mut rng) = (SPARE_POINTS * effort as f64, fastrand::Rng::with_seed(effort as u64));
    verdict.exhausted = 0;
    for (search, case) in &mut searches {
        let is_small = case.types().all(|ty| ty.bits() <= SMALL.0) && search.size() <= SMALL.1;
        spare -= if is_small { 0.0 } else { search.size() };
        let point = if is_small || spare >= 0.0 {
            verdict.exhausted += 1;
            search.exhaust()
        } else {
            let point = search.sample(DRAWS.1.max(DRAWS.0 / cases.len()) * effort, &mut rng);
            unmet.extend((!search.has_applied).then_some(*case));
            point
        };
        verdict.has_applied |= search.has_applied;
        if let Some(point) = point {
            return Err(
                explain::fault_at(case, &point).unwrap_or_else(|| "a helper's model gives poison".to_owned())
            );
        }
    }
    Ok(unmet)
}

/// Proves the cases at 32 and 64 bits, and the `unmet` ones on integers of any width, up to the first that the solver can't decide.
fn prove<'c>(
    solver: &mut Solver,
    cases: &'c [Case],
    unmet: &[&'c Case],
    verdict: &mut Verdict,
) -> Result<(), String> {
    let is_usual = |ty: Type| matches!(ty.lane_bits(), 1 | 8 | 32 | 64);
    let mut wide: Vec<_> = cases
        .iter()
        .filter(|case| case.types().all(is_usual) && case.types().any(|ty| ty.lane_bits() >= 32))
        .collect();
    // Vectors add only their shapes, which evaluation has covered.
    let is_scalar = |case: &&Case| !case.types().any(Type::is_vector);
    if wide.iter().any(is_scalar) {
        wide.retain(is_scalar);
    }
    let is_left = |case: &&Case| {
        is_scalar(case)
            && !case.types().any(Type::is_float)
            && !wide.iter().any(|other| std::ptr::eq(*other, *case))
    };
    let left: Vec<_> = unmet.iter().copied().filter(is_left).collect();
    for case in wide.into_iter().chain(left) {
        match solver.prove(case)? {
            Answer::Proved => verdict.proved += 1,
            Answer::Refuted(fault) => return Err(fault),
            Answer::Undecided => {
                verdict.is_undecided = true;
                break;
            }
        }
    }
    Ok(())
}
