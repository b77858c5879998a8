//! `windlass test`: every run line is checked in the interpreter and as native code.

mod harness;
mod native;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use windlass::ir::interp::{Interpreter, StopKind, Val};
use windlass::ir::text::{self, Expected, RunLine};
use windlass::{Module, Options, Target};

use crate::files::{self, Input};
use crate::{Failure, Settings};

/// How many instructions the interpreter runs for one line.
const FUEL: u64 = 200_000_000;

/// What came of one run line, one way of running it.
enum Outcome {
    Results(Vec<Vec<u128>>),
    Trap,
    /// Anything else, in words.
    Fault(String),
    /// It can't be run this way, for this reason.
    Skipped(String),
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    skipped: usize,
}

pub fn test(paths: &[PathBuf], settings: &Settings, triple: Option<&str>) -> Result<ExitCode, Failure> {
    let target = settings.target(triple, if triple.is_some() { "baseline" } else { "native" })?;
    let mut found = Vec::new();
    paths.iter().try_for_each(|path| find_files(path, &mut found))?;
    let mut tally = Tally::default();
    for path in found {
        let mut report = String::new();
        if let Err(failure) = test_file(&path, &target, &settings.options(), &mut tally, &mut report) {
            tally.failed += 1;
            report += &format!("FAIL {failure}\n");
        }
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

fn test_file(
    path: &Path,
    target: &Target,
    options: &Options,
    tally: &mut Tally,
    report: &mut String,
) -> Result<(), Failure> {
    let describe = |error| files::describe(path, &error);
    let mut input = Input::read(path)?;
    let lines = text::run_lines(&input.text, &input.module).map_err(describe)?;
    if lines.is_empty() {
        return Ok(());
    }
    let interpreted = interpret(&input.module, &lines).map_err(describe)?;
    let native = match input.check_target(path, target) {
        Ok(()) => native::run(&mut input.module, &lines, target, options).map_err(describe)?,
        Err(_) => {
            lines.iter().map(|_| Outcome::Skipped("the file is for another target".to_owned())).collect()
        }
    };
    for (line, (interpreted, native)) in lines.iter().zip(interpreted.iter().zip(&native)) {
        let place = format!("{}:{}", path.display(), line.line);
        let ways = [("in the interpreter", interpreted), ("as native code", native)];
        let faults: Vec<_> = ways
            .iter()
            .filter_map(|(way, outcome)| Some((way, fault(&input.module, line, outcome)?)))
            .collect();
        if !faults.is_empty() {
            tally.failed += 1;
            report.extend(faults.iter().map(|(way, fault)| format!("FAIL {place}: {way}, {fault}\n")));
        } else if let Outcome::Skipped(reason) = native {
            tally.skipped += 1;
            *report += &format!("SKIP {place}: {reason}\n");
        } else {
            tally.passed += 1;
        }
    }
    Ok(())
}

/// How an outcome differs from what the line expects, if it does.
fn fault(module: &Module, line: &RunLine, outcome: &Outcome) -> Option<String> {
    let show = |results: &[Vec<u128>]| {
        let types = harness::signature(module, line).results.iter().map(|result| result.ty);
        let shown: Vec<_> =
            types.zip(results).map(|(ty, lanes)| text::display_lanes(ty, lanes).to_string()).collect();
        format!("[{}]", shown.join(", "))
    };
    let happened = match outcome {
        Outcome::Results(results) if line.accepts(module, results) => return None,
        Outcome::Trap if line.expected == Expected::Trap => return None,
        Outcome::Skipped(_) => return None,
        Outcome::Results(results) => format!("it gave {}", show(results)),
        Outcome::Trap => "it trapped".to_owned(),
        Outcome::Fault(fault) => fault.clone(),
    };
    Some(match &line.expected {
        Expected::Results(results) => format!("{happened}; expected {}", show(results)),
        Expected::Trap => format!("{happened}; expected a trap"),
    })
}

/// Data keeps its contents from line to line, and starts afresh after a line that doesn't return, as it does natively.
fn interpret(module: &Module, lines: &[RunLine]) -> windlass::Result<Vec<Outcome>> {
    let mut current = None;
    let run = |line: &RunLine| {
        let mut interpreter = current.take().map_or_else(|| Interpreter::new(module), Ok)?;
        interpreter.set_fuel(FUEL);
        interpreter.set_output(std::io::sink(), std::io::sink());
        let params = &harness::signature(module, line).params;
        let args: Vec<_> =
            params.iter().zip(&line.args).map(|(param, lanes)| Val::new(param.ty, lanes)).collect();
        Ok(match interpreter.call(line.symbol, &args) {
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
    lines.iter().map(run).collect()
}
