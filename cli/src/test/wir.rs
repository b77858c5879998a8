//! The run lines of `.wir` and `.ll` files.

use std::path::Path;

use windlass::ir::text::{self, Expected, RunLine};
use windlass::{Module, Options, Target};

use super::native::Machine;
use super::{Call, Outcome, Verdict, WAYS};
use crate::Failure;
use crate::files::{self, Input};

pub(super) fn test(path: &Path, target: &Target, options: &Options) -> Result<Vec<(u32, Verdict)>, Failure> {
    let describe = |error| files::describe(path, &error);
    let mut input = Input::read(path, None)?;
    let lines = text::run_lines(&input.text, &input.module).map_err(describe)?;
    let calls: Vec<_> = lines.iter().map(|line| Call { symbol: line.symbol, args: &line.args }).collect();
    let machine = input.check_target(path, target).is_ok().then_some(Machine { target, program: None });
    let outcomes = super::run(&mut input.module, &calls, machine, options).map_err(describe)?;
    Ok(lines
        .iter()
        .zip(outcomes)
        .map(|(line, outcomes)| (line.line, judge(&input.module, line, outcomes)))
        .collect())
}

fn judge(module: &Module, line: &RunLine, outcomes: [Outcome; 2]) -> Verdict {
    let is_right = |outcome: &Outcome| match outcome {
        Outcome::Results(results) => line.accepts(module, results),
        Outcome::Trap => line.expected == Expected::Trap,
        Outcome::Skipped(_) => true,
        Outcome::Fault(_) => false,
    };
    let wrong = WAYS.into_iter().zip(&outcomes).filter(|way| !is_right(way.1));
    let expected = || match &line.expected {
        Expected::Results(results) => super::show(module, line.symbol, results),
        Expected::Trap => "a trap".to_owned(),
    };
    Verdict::of_wrong(module, line.symbol, wrong, expected).unwrap_or(match outcomes {
        [_, Outcome::Skipped(reason)] => Verdict::Skipped(reason),
        _ => Verdict::Passed,
    })
}
