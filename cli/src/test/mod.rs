//! `windlass test`: every run line is checked in the interpreter and as native code.

#[cfg(feature = "clif")]
mod batch;
#[cfg(feature = "clif")]
mod clif;
mod harness;
mod native;
mod wir;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use windlass::ir::interp::{Interpreter, StopKind, Val};
use windlass::ir::text;
use windlass::{Module, Options, Symbol};

use crate::{Failure, Settings, files};

/// How many instructions the interpreter runs for one line.
const FUEL: u64 = 200_000_000;

const WAYS: [&str; 2] = ["in the interpreter", "as native code"];

/// What a run line calls, and the bits of each argument's lanes.
struct Call<'a> {
    symbol: Symbol,
    args: &'a [Vec<u128>],
}

/// What came of one run line, one way of running it.
enum Outcome {
    Results(Vec<Vec<u128>>),
    Trap,
    /// Anything else, in words.
    Fault(String),
    /// It can't be run this way, for this reason.
    Skipped(String),
}

enum Verdict {
    Passed,
    /// It asked only for its results to be shown.
    #[cfg(feature = "clif")]
    Printed(String),
    Skipped(String),
    /// What went wrong in each way of running it that did.
    Failed(Vec<String>),
}

impl Verdict {
    /// The failure of a line that has these wrong outcomes, if it has any.
    fn of_wrong<'a>(
        module: &Module,
        function: Symbol,
        wrong: impl Iterator<Item = (&'a str, &'a Outcome)>,
        expected: impl Fn() -> String,
    ) -> Option<Self> {
        let describe = |(way, outcome): (&str, &Outcome)| {
            let happened = match outcome {
                Outcome::Results(results) => format!("it gave {}", show(module, function, results)),
                Outcome::Trap => "it trapped".to_owned(),
                Outcome::Fault(words) | Outcome::Skipped(words) => words.clone(),
            };
            format!("{way}, {happened}; expected {}", expected())
        };
        let faults: Vec<_> = wrong.map(describe).collect();
        (!faults.is_empty()).then_some(Self::Failed(faults))
    }
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Tally {
    /// Counts a line, and gives what there is to say of it.
    fn count(&mut self, path: &Path, line: u32, verdict: Verdict) -> String {
        let (counter, label, remarks) = match verdict {
            Verdict::Passed => (&mut self.passed, "", Vec::new()),
            #[cfg(feature = "clif")]
            Verdict::Printed(results) => (&mut self.passed, "PRINT", vec![results]),
            Verdict::Skipped(reason) => (&mut self.skipped, "SKIP", vec![reason]),
            Verdict::Failed(faults) => (&mut self.failed, "FAIL", faults),
        };
        *counter += 1;
        remarks.iter().map(|remark| format!("{label} {}:{line}: {remark}\n", path.display())).collect()
    }
}

pub fn test(paths: &[PathBuf], settings: &Settings, triple: Option<&str>) -> Result<ExitCode, Failure> {
    let target = settings.target(triple, if triple.is_some() { "baseline" } else { "native" })?;
    let mut found = Vec::new();
    paths.iter().try_for_each(|path| find_files(path, &mut found))?;
    let (mut tally, options) = (Tally::default(), settings.options());
    #[cfg(feature = "clif")]
    let batch = batch::Batch::link(&found, &target, &options);
    for path in found {
        let verdicts = match () {
            #[cfg(feature = "clif")]
            () if files::has_extension(&path, "clif") => {
                let program = batch.as_ref().and_then(|batch| batch.program(&path));
                clif::test(&path, native::Machine { target: &target, program }, &options)
            }
            () => wir::test(&path, &target, &options),
        };
        let report = match verdicts {
            Ok(verdicts) => {
                verdicts.into_iter().map(|(line, verdict)| tally.count(&path, line, verdict)).collect()
            }
            Err(failure) => {
                tally.failed += 1;
                format!("FAIL {failure}\n")
            }
        };
        files::print(report.as_bytes())?;
    }
    let Tally { passed, failed, skipped } = tally;
    files::print(format!("{passed} passed, {failed} failed, {skipped} skipped\n").as_bytes())?;
    Ok(ExitCode::from(u8::from(failed > 0)))
}

fn find_files(path: &Path, found: &mut Vec<PathBuf>) -> Result<(), Failure> {
    if path.is_file() {
        found.push(path.to_owned());
        return Ok(());
    }
    for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|cause| cause.to_string())?;
        found.extend(Some(entry.into_path()).filter(|path| files::is_module(path) && path.is_file()));
    }
    Ok(())
}

/// Makes the calls in each of the [`WAYS`]. There is no machine if the module is for another.
fn run(
    module: &mut Module,
    calls: &[Call<'_>],
    machine: Option<native::Machine<'_>>,
    options: &Options,
) -> windlass::Result<Vec<[Outcome; 2]>> {
    if calls.is_empty() {
        return Ok(Vec::new());
    }
    let interpreted = interpret(module, calls)?;
    let native = match machine {
        Some(machine) => native::run(module, calls, machine, options)?,
        None => calls.iter().map(|_| Outcome::Skipped("the file is for another target".to_owned())).collect(),
    };
    Ok(interpreted.into_iter().zip(native).map(Into::into).collect())
}

fn show(module: &Module, function: Symbol, results: &[Vec<u128>]) -> String {
    let types = harness::signature(module, function).results.iter().map(|result| result.ty);
    let shown: Vec<_> =
        types.zip(results).map(|(ty, lanes)| text::display_lanes(ty, lanes).to_string()).collect();
    format!("[{}]", shown.join(", "))
}

/// Data keeps its contents from line to line, and starts afresh after a line that doesn't return, as it does natively.
fn interpret(module: &Module, calls: &[Call<'_>]) -> windlass::Result<Vec<Outcome>> {
    let mut current = None;
    let run = |call: &Call<'_>| {
        let mut interpreter = current.take().map_or_else(|| Interpreter::new(module), Ok)?;
        interpreter.set_fuel(FUEL);
        interpreter.set_output(std::io::sink(), std::io::sink());
        let params = &harness::signature(module, call.symbol).params;
        let args: Vec<_> =
            params.iter().zip(call.args).map(|(param, lanes)| Val::new(param.ty, lanes)).collect();
        Ok(match interpreter.call(call.symbol, &args) {
            Ok(results) => {
                current = Some(interpreter);
                let results: Option<_> = results.iter().map(|result| result.lanes().collect()).collect();
                results.map_or_else(|| Outcome::Fault("it gave poison".to_owned()), Outcome::Results)
            }
            Err(stop) => match stop.kind() {
                StopKind::Trap(_) => Outcome::Trap,
                StopKind::Unsupported => Outcome::Skipped(stop.to_string()),
                _ => Outcome::Fault(stop.to_string()),
            },
        })
    };
    calls.iter().map(run).collect()
}
