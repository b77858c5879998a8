//! Looking into a compilation: which rewrites fire, which step is at fault, and what each stage makes of a function.

use std::fmt::{self, Write};

use windlass_ir::{Error, ErrorKind, Function, Module, Result, SourceLoc, Symbol, Table, Value, Verifier};
use windlass_machine::{Backend, Isa, Line, MachineCode, Operand, OperandKind};
use windlass_mid::{Observer, Outcome, Rule, Step};

use crate::{Options, Report, Target};

/// How often the mid-end's rules fired.
#[derive(Clone, Debug, Default)]
pub struct Rewrites {
    /// By the rule's index. It is empty until one fires.
    counts: Vec<u64>,
    budget_exhausted: u64,
}

impl Rewrites {
    /// The name of each rule that fired, and how often it did.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        Rule::all().zip(&self.counts).filter(|fired| *fired.1 > 0).map(|(rule, &count)| (rule.name(), count))
    }

    /// How often rules weren't tried, because too many had fired for one instruction. Rules that cycle show here.
    pub fn budget_exhausted(&self) -> u64 {
        self.budget_exhausted
    }

    fn count(&mut self, rule: Rule, times: u64) {
        self.counts.resize(Rule::all().len(), 0);
        self.counts[rule.index()] += times;
    }

    fn add(&mut self, other: &Self) {
        Rule::all()
            .zip(&other.counts)
            .filter(|fired| *fired.1 > 0)
            .for_each(|(rule, &times)| self.count(rule, times));
        self.budget_exhausted += other.budget_exhausted;
    }
}

/// What a pass says that it did, or why it didn't.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The function that it was working on.
    pub function: Symbol,
    /// The name of the pass.
    pub pass: &'static str,
    /// Which of the two this is.
    pub outcome: Outcome,
    /// Where the instruction that it is about came from, if it is about one.
    pub loc: SourceLoc,
    /// The words, which are for people and may change.
    pub message: String,
}

/// What has been asked for besides the code.
#[derive(Clone, Debug, Default)]
pub(crate) struct Findings {
    rewrites: Rewrites,
    remarks: Vec<Remark>,
}

impl Findings {
    pub(crate) fn add_to(self, report: &mut Report) {
        report.rewrites.add(&self.rewrites);
        report.remarks.extend(self.remarks);
    }
}

/// The first step that a compilation had no [fuel](Options::fuel) for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The least fuel that would allow it.
    pub fuel: u64,
    /// What it would have been.
    pub step: Step,
    /// The function that it would have changed.
    pub function: Symbol,
}

/// Finds the step of the mid-end that brings on a fault: with its fuel the fault shows, and with one less it doesn't.
///
/// `shows_fault` compiles with the options that it is given, and says whether the fault is there. The result is `None`
/// if it is there with no step taken, and an error if it isn't there with all of them.
///
/// ```
/// use windlass::{Module, Options, Target};
///
/// let module = Module::parse("func @f(%x: i32) -> i32 {\n %y = udiv %x, 8\n ret %y\n}")?;
/// let (target, mut options) = (Target::host()?, Options::default());
/// options.listing = true;
/// let has_lost_division = |options: &Options| {
///     Ok(!windlass::compile(&module, &target, options)?.to_assembly()?.contains("div"))
/// };
/// let culprit = windlass::bisect(&module, &target, &options, has_lost_division)?.unwrap();
/// assert_eq!(culprit.step.to_string(), "the rule `udiv_power_of_two`");
/// # Ok::<(), windlass::Error>(())
/// ```
pub fn bisect(
    module: &Module,
    target: &Target,
    options: &Options,
    mut shows_fault: impl FnMut(&Options) -> Result<bool>,
) -> Result<Option<Refusal>> {
    let with = |fuel| Options { fuel: Some(fuel), ..options.clone() };
    if !shows_fault(&with(u64::MAX))? {
        return Err(Error::invalid("the fault doesn't show even with all the steps taken"));
    } else if shows_fault(&with(0))? {
        return Ok(None);
    }
    // The steps aren't counted first, since the faulty one may not return.
    let (mut sound, mut faulty) = (0, u64::MAX);
    while faulty - sound > 1 {
        let fuel = sound + ((faulty - sound) / 2).min(sound.saturating_mul(3).max(16));
        *if shows_fault(&with(fuel))? { &mut faulty } else { &mut sound } = fuel;
    }
    let refused = crate::compile(module, target, &with(sound))?.report().refused;
    refused.map(Some).ok_or_else(|| {
        Error::invalid("the fault comes after the module's last step: was it compiled in another way?")
    })
}

/// A function as it is after one stage of compilation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// The function.
    pub function: Symbol,
    /// `input`, or the name of the stage.
    pub stage: &'static str,
    /// IR, records or assembly, for people to read. A value is `%v` and a number, the same from stage to stage.
    pub text: String,
    /// If this stage has numbered the values anew, the old and new number of each that is left.
    pub renumbered: Option<Vec<(u32, u32)>>,
}

/// Where snapshots go, and which functions they are wanted of.
pub(crate) struct Album<'a> {
    pub(crate) wanted: &'a dyn Fn(Symbol) -> bool,
    pub(crate) snapshots: &'a mut Vec<Snapshot>,
}

/// Follows the functions that one thread compiles.
pub(crate) struct Inspector<'a> {
    module: &'a Module,
    function: Symbol,
    fuel: u64,
    steps: u64,
    refused: Option<Refusal>,
    pass: &'static str,
    wants_remarks: bool,
    /// It checks the result of each pass, until one is ill formed.
    verifier: Option<Verifier>,
    verdict: Result<()>,
    findings: Findings,
    album: Option<Album<'a>>,
}

impl<'a> Inspector<'a> {
    /// There is none unless something asks for it, so that a usual compilation pays nothing.
    pub(crate) fn new(module: &'a Module, options: &Options, album: Option<Album<'a>>) -> Option<Self> {
        let is_wanted = options.fuel.is_some()
            || options.count_rewrites
            || options.remarks
            || options.self_check
            || album.is_some();
        is_wanted.then(|| Self {
            module,
            function: Symbol::default(),
            fuel: options.fuel.unwrap_or(u64::MAX),
            steps: 0,
            refused: None,
            pass: "",
            wants_remarks: options.remarks,
            verifier: options.self_check.then(Verifier::default),
            verdict: Ok(()),
            findings: Findings::default(),
            album,
        })
    }

    /// Whether all that the mid-end has made was well formed, if that is being checked.
    pub(crate) fn verdict(&self) -> Result<()> {
        self.verdict.clone()
    }

    pub(crate) fn into_findings(self) -> Findings {
        self.findings
    }

    pub(crate) fn finish(self, report: &mut Report) {
        report.refused = self.refused;
        self.findings.add_to(report);
        report.remarks.sort_by_key(|remark| remark.function);
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.album.as_ref().is_some_and(|album| (album.wanted)(self.function))
    }

    fn record(&mut self, stage: &'static str, text: String, renumbered: Option<Vec<(u32, u32)>>) {
        let snapshot = Snapshot { function: self.function, stage, text, renumbered };
        self.album.iter_mut().for_each(|album| album.snapshots.push(snapshot.clone()));
    }

    /// Records the stages of the back end, which has just made `code` and left `function` legalised.
    pub(crate) fn after_back_end<I: Isa>(
        &mut self,
        isa: &I,
        backend: &Backend,
        function: &Function,
        code: &MachineCode,
    ) {
        self.record("legalise", function.display(self.module).to_string(), None);
        let module = self.module;
        let names = |operand: Operand| match operand.kind() {
            OperandKind::Symbol(symbol) | OperandKind::Got(symbol) => module[symbol].name.clone(),
            OperandKind::Routine(routine) => routine.name().to_owned(),
            OperandKind::Label(label) => label.to_string(),
            _ => String::new(),
        };
        backend
            .describe::<I>(function, &names)
            .into_iter()
            .for_each(|(stage, text)| self.record(stage, text, None));
        let mut text = String::new();
        for line in &code.listing {
            match line {
                Line::Inst(inst, long) => isa.print(inst, *long, &names, &mut text),
                Line::Label(label) => writeln!(text, "{label}:").unwrap(),
                Line::Align { align, .. } => writeln!(text, "\t.balign {align}").unwrap(),
                Line::Bytes(bytes) => writeln!(text, "\t{bytes:02x?}").unwrap(),
                Line::Offset(_) => {}
                Line::Distance(to, from) => writeln!(text, "\t.long {to}-{from}").unwrap(),
            }
        }
        self.record("emit", text, None);
    }
}

impl Observer for Inspector<'_> {
    fn start(&mut self, symbol: Symbol, body: &Function) {
        self.function = symbol;
        if self.is_recording() {
            self.record("input", body.display(self.module).to_string(), None);
        }
    }

    fn allow(&mut self, step: Step) -> bool {
        if self.verdict.is_err() {
            return false;
        } else if self.steps == self.fuel {
            self.refused.get_or_insert(Refusal { fuel: self.fuel + 1, step, function: self.function });
            return false;
        }
        self.steps += 1;
        match step {
            Step::Rewrite(rule) => self.findings.rewrites.count(rule, 1),
            Step::Pass(name) => self.pass = name,
            _ => {}
        }
        true
    }

    fn budget_exhausted(&mut self) {
        self.findings.rewrites.budget_exhausted += 1;
    }

    fn remark(&mut self, outcome: Outcome, loc: SourceLoc, message: fmt::Arguments<'_>) {
        let (function, pass) = (self.function, self.pass);
        let remark = || Remark { function, pass, outcome, loc, message: message.to_string() };
        self.findings.remarks.extend(self.wants_remarks.then(remark));
    }

    fn after_pass(
        &mut self,
        name: &'static str,
        function: &Function,
        renumbered: Option<&Table<Value, Value>>,
    ) {
        if let Some(Err(error)) =
            self.verifier.as_mut().map(|verifier| verifier.verify(self.module, self.function, function))
        {
            self.verdict = Err(Error::new(
                ErrorKind::Internal,
                format!("the pass `{name}` made ill-formed IR: {error}"),
            ));
        }
        if self.is_recording() {
            let pairs = |table: &Table<Value, Value>| {
                (0..)
                    .zip(table.iter())
                    .filter(|pair| *pair.1 != Value::NONE)
                    .map(|(old, new)| (old, new.as_u32()))
                    .collect()
            };
            self.record(name, function.display(self.module).to_string(), renumbered.map(pairs));
        }
    }
}
