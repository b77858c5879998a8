//! Runs the code for every opcode and for the files in `tests/files`, at every level on every target.
//!
//! With the feature `tool-tests` that is all the ISAs, and then every rule of theirs and of the legaliser must have fired.

mod opcodes;
mod running;
mod vectors;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};

fn file_trials() -> impl Iterator<Item = Trial> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files");
    let paths: BTreeSet<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.into_iter().map(|path| {
        Trial::test(path.file_name().unwrap().to_string_lossy().into_owned(), move || {
            running::targets().iter().for_each(|target| running::passes_everywhere(&path, target));
            Ok(())
        })
    })
}

fn every_rule_has_fired() -> Result<(), Failed> {
    let log = std::fs::read_to_string(running::RULE_LOG)?;
    let places =
        |prefix| log.lines().filter_map(move |line| line.strip_prefix(prefix)).collect::<BTreeSet<_>>();
    let (known, fired) = (places("known "), places("fired "));
    for package in ["windlass-machine", "windlass-x64", "windlass-aarch64"] {
        assert!(known.iter().any(|place| place.starts_with(package)), "{package} has logged nothing");
    }
    let idle: Vec<_> = known.difference(&fired).copied().collect();
    if idle.is_empty() {
        return Ok(());
    }
    Err(format!("{} of {} rules need a test in `tests/files`:\n{}", idle.len(), known.len(), idle.join("\n"))
        .into())
}

fn main() -> ExitCode {
    let (arguments, trials) =
        (Arguments::from_args(), opcodes::trials().chain(vectors::trials()).chain(file_trials()).collect());
    std::fs::write(running::RULE_LOG, "").unwrap();
    let conclusion = libtest_mimic::run(&arguments, trials);
    let have_all_passed =
        !conclusion.has_failed() && conclusion.num_passed > 0 && conclusion.num_filtered_out == 0;
    if !cfg!(feature = "tool-tests") || !have_all_passed {
        return conclusion.exit_code();
    }
    let last = Arguments { filter: None, ..arguments };
    libtest_mimic::run(&last, vec![Trial::test("every_rule_has_fired", every_rule_has_fired)]).exit_code()
}
