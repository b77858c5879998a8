//! `windlass reduce`: delta debugging on a module.
//!
//! Each [`Edit`] has a list of places where it could apply. It is tried on all of them at once, then on each half,
//! and so on down to single places. A result is kept if it verifies and the command still finds the fault in it. Every
//! edit makes the module simpler, so the rounds end; the last is one in which no single edit is kept.

mod edits;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;

use crate::Failure;
use crate::files::{self, Input};
use crate::predicate::{self, Predicate};
use edits::Edit;

#[derive(Args)]
pub struct Arguments {
    /// A .wir, .ll or .clif file
    input: PathBuf,
    /// The .wir file to write, or - for standard output. A file always holds the smallest module so far
    #[arg(short, long)]
    output: PathBuf,
    #[command(flatten)]
    predicate: predicate::Arguments,
}

struct Reducer<'a> {
    predicate: Predicate<'a>,
    /// Where the command finds each candidate.
    candidate: PathBuf,
    /// The output, unless it is a stream, which can be written only once.
    checkpoint: Option<&'a PathBuf>,
    best: String,
    hasher: RandomState,
    tried: HashSet<u64>,
}

pub fn reduce(arguments: &Arguments) -> Result<(), Failure> {
    let (input, output) = (Input::read(&arguments.input, None)?, &arguments.output);
    if files::has_extension(output, "ll") || files::has_extension(output, "clif") {
        return Err(format!(
            "{}: the result is .wir text, which this name would have read as another IR",
            output.display()
        ));
    }
    let folder = tempfile::tempdir().map_err(|cause| format!("a temporary folder can't be made: {cause}"))?;
    let mut reducer = Reducer {
        predicate: Predicate::new(&arguments.predicate),
        candidate: folder.path().join("candidate.wir"),
        checkpoint: Some(output).filter(|output| !files::is_stream(output)),
        best: String::new(),
        hasher: RandomState::new(),
        tried: HashSet::new(),
    };
    let first = edits::with_run_lines(&input.module, &input.text)
        .map_err(|error| files::describe(&arguments.input, &error))?;
    let lines = first.lines().count();
    if !reducer.offer(first)? {
        return Err(format!(
            "{}: the command must exit with 0 for the module as it is, and doesn't",
            arguments.input.display()
        ));
    }
    loop {
        let before = reducer.best.clone();
        Edit::ALL.iter().try_for_each(|&edit| reducer.sweep(edit))?;
        if reducer.best == before {
            break;
        }
    }
    eprintln!("\rreduced {lines} lines to {} in {} runs", reducer.best.lines().count(), reducer.tried.len());
    files::write(output, reducer.best.as_bytes())
}

impl Reducer<'_> {
    /// Tries an edit on ever shorter runs of its places. Going backwards keeps the numbers of those still to try.
    fn sweep(&mut self, edit: Edit) -> Result<(), Failure> {
        let mut length = edit.places(&self.best);
        while length > 0 {
            let places = edit.places(&self.best);
            for start in (0..places).step_by(length).rev() {
                if let Some(candidate) = edit.apply(&self.best, start..places.min(start + length)) {
                    self.offer(candidate)?;
                }
            }
            length = length.min(places) / 2;
        }
        Ok(())
    }

    /// Keeps a candidate if it shows the fault, and says whether it did.
    fn offer(&mut self, text: String) -> Result<bool, Failure> {
        if !self.tried.insert(self.hasher.hash_one(&text)) {
            return Ok(false);
        }
        files::write(&self.candidate, text.as_bytes())?;
        let mut command = self.predicate.command(&self.candidate);
        if !self.predicate.holds(&mut command)? {
            return Ok(false);
        }
        self.checkpoint.iter().try_for_each(|file| files::write(file, text.as_bytes()))?;
        if std::io::stderr().is_terminal() {
            eprint!("\r{} lines after {} runs   ", text.lines().count(), self.tried.len());
        }
        self.best = text;
        Ok(true)
    }
}
