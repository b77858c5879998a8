//! The run lines of `.clif` files.
//!
//! Cranelift compares results bit for bit, and so does this. Where only the bits of a NaN differ, and arithmetic may
//! have made it, the line is skipped: neither IR says what those bits are.

use std::path::Path;

use windlass::ir::eval::is_nan;
use windlass::{Module, Options, Pipeline, Target};
use windlass_clif::{Check, Expected, File};

use super::native::Machine;
use super::{Call, Outcome, Verdict, WAYS, harness};
use crate::{Failure, files};

pub(super) struct Suite {
    pub module: Module,
    pub checks: Vec<Check>,
    /// With what the file's own settings add.
    pub options: Options,
}

impl Suite {
    /// Reads a file, unless it is for other targets.
    pub(super) fn read(path: &Path, target: &Target, options: &Options) -> Result<Option<Self>, Failure> {
        let describe = |error| files::describe(path, &error);
        let file = File::read(&files::read_text(path)?, target.triple()).map_err(describe)?;
        if !file.is_for_target() {
            return Ok(None);
        }
        let ((mut module, checks), mut options) =
            (file.translate_with_checks().map_err(describe)?, options.clone());
        windlass_clif::apply_flags(file.flags(), &mut options);
        if options.canonical_nans {
            // The interpreter has no such setting, so it is given the code that makes them so.
            windlass::optimise(&mut module, &Pipeline::default().with_canonical_nans()).map_err(describe)?;
        }
        Ok(Some(Self { module, checks, options }))
    }
}

/// The calls of the lines that can be run.
pub(super) fn calls(checks: &[Check]) -> Vec<Call<'_>> {
    let runnable = checks.iter().filter(|check| check.obstacle.is_none());
    runnable.map(|check| Call { symbol: check.symbol, args: &check.args }).collect()
}

pub(super) fn test(
    path: &Path,
    machine: Machine<'_>,
    options: &Options,
) -> Result<Vec<(u32, Verdict)>, Failure> {
    let Some(Suite { mut module, checks, options }) = Suite::read(path, machine.target, options)? else {
        let isa = machine.target.triple().architecture;
        let note = format!("NOTE {}: it isn't run, since {isa} isn't among its targets\n", path.display());
        return files::print(note.as_bytes()).map(|()| Vec::new());
    };
    let outcomes = super::run(&mut module, &calls(&checks), Some(machine), &options);
    let mut outcomes = outcomes.map_err(|error| files::describe(path, &error))?.into_iter();
    let verdict = |check: &Check| {
        let verdict = match &check.obstacle {
            Some(reason) => Verdict::Skipped(reason.clone()),
            None => judge(&module, check, &outcomes.next()?, options.canonical_nans),
        };
        Some((check.line, verdict))
    };
    Ok(checks.iter().filter_map(verdict).collect())
}

fn judge(module: &Module, check: &Check, outcomes: &[Outcome; 2], has_canonical_nans: bool) -> Verdict {
    let [_, native] = outcomes;
    let is_exact = |outcome: &Outcome| match (outcome, &check.expected) {
        (Outcome::Results(results), Expected::Equal(expected)) => results == expected,
        (Outcome::Results(results), Expected::Unequal(expected)) => results != expected,
        (Outcome::Results(_), Expected::Printed) | (Outcome::Skipped(_), _) => true,
        (Outcome::Trap | Outcome::Fault(_), _) => false,
    };
    let may_differ = check.may_make_nans && !has_canonical_nans;
    let is_near = |outcome| is_exact(outcome) || may_differ && differs_in_nans(module, check, outcome);
    let wrong = WAYS.into_iter().zip(outcomes).filter(|way| !is_near(way.1));
    let show = |results| super::show(module, check.symbol, results);
    let expected = || match &check.expected {
        Expected::Equal(results) => show(results),
        Expected::Unequal(results) => format!("anything but {}", show(results)),
        Expected::Printed => "it to return".to_owned(),
    };
    Verdict::of_wrong(module, check.symbol, wrong, expected).unwrap_or_else(|| match native {
        Outcome::Results(results) if check.expected == Expected::Printed => Verdict::Printed(show(results)),
        Outcome::Results(results) if !is_exact(native) => Verdict::Skipped(format!(
            "it expects particular NaN bits, {}, and arithmetic gave {}",
            expected(),
            show(results)
        )),
        _ => Verdict::Passed,
    })
}

/// Whether each lane is as expected, or is a NaN where one is expected.
fn differs_in_nans(module: &Module, check: &Check, outcome: &Outcome) -> bool {
    let (Outcome::Results(results), Expected::Equal(expected)) = (outcome, &check.expected) else {
        return false;
    };
    let types = harness::signature(module, check.symbol).results.iter().map(|result| result.ty);
    types.zip(results.iter().zip(expected)).all(|(ty, (found, wanted))| {
        found.iter().zip(wanted).all(|(&a, &b)| a == b || is_nan(ty, a) && is_nan(ty, b))
    })
}
