//! Draws tapes, checks their cases in batches, and shrinks the first that fails.
//!
//! `PROPTEST_CASES` sets how many tapes are drawn, and `PROPTEST_RNG_SEED` which.

use std::cell::Cell;
use std::io::{IsTerminal, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::case::Case;
use crate::choices::Choices;
use crate::tape::{Pruning, Tapes};

const SHRINKING_STEPS: u32 = 1000;

/// What went wrong, and with which case of a batch.
pub struct Fault {
    pub index: usize,
    pub cause: String,
}

/// Makes a panic a failure like any other, which can be shrunk.
pub fn caught<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("it panicked".to_owned()))
}

/// Seeded settings for `quick` cases, unless the environment gives others.
pub fn config(quick: u32) -> Config {
    let given = Config::default();
    let unless_set = |name, set, default| if std::env::var_os(name).is_some() { set } else { default };
    Config {
        cases: unless_set("PROPTEST_CASES", given.cases, quick),
        max_shrink_iters: unless_set("PROPTEST_MAX_SHRINK_ITERS", given.max_shrink_iters, SHRINKING_STEPS),
        rng_seed: if given.rng_seed == RngSeed::Random { RngSeed::Fixed(0) } else { given.rng_seed },
        failure_persistence: None,
        ..given
    }
}

/// Rewrites the progress line, or in a log adds one.
fn show_progress(done: u32, total: u32, started: Instant, detail: &str) {
    let end = if std::io::stderr().is_terminal() && done < total { '\r' } else { '\n' };
    eprint!("{done} of {total} in {} s{detail}{end}", started.elapsed().as_secs());
    std::io::stderr().flush().unwrap();
}

/// Tries one tape at a time. `is_accepted` panics on a fault, and says whether its input got past the
/// first checks. Both answers must be common, or the test shows little.
pub fn each(quick: u32, is_accepted: impl Fn(&mut Choices<'_>) -> bool) {
    let (config, started, counts) = (config(quick), Instant::now(), Cell::new((0, 0)));
    let total = config.cases;
    let verdict = TestRunner::new(config).run(&Tapes, |tape| {
        let accepted = counts.get().1 + u32::from(is_accepted(&mut Choices::new(&tape)));
        let done = counts.get().0 + 1;
        counts.set((done, accepted));
        if done % 5000 == 0 || done == total {
            show_progress(done, total, started, &format!(", {accepted} accepted"));
        }
        Ok(())
    });
    verdict.unwrap_or_else(|least| panic!("{least}"));
    assert!((total / 20..=total - total / 20).contains(&counts.get().1));
}

/// `make` gives the cases for one tape. `check` is also given the number of their batch, and says how
/// many of them it could take. This gives the sum of those.
pub fn run(
    quick: u32,
    make: impl Fn(&mut Choices<'_>) -> Vec<Case>,
    check: impl Fn(&[Case], usize) -> Result<usize, Fault>,
) -> usize {
    let (config, started) = (config(quick), Instant::now());
    let (total, steps, mut runner) = (config.cases, config.max_shrink_iters, TestRunner::new(config));
    // There are always enough batches for each CPU and frame setting to have its turn.
    let batch = (total as usize / 6).clamp(1, 500);
    let cases_of = |tree: &Pruning| make(&mut Choices::new(&tree.current()));
    let (mut drawn, mut checked) = (0, 0);
    for turn in 0.. {
        let (mut cases, mut owners, mut trees) = (Vec::new(), Vec::new(), Vec::new());
        while cases.len() < batch && drawn < total {
            cases.extend(cases_of(trees.push_mut(Tapes.new_tree(&mut runner).unwrap())));
            owners.resize(cases.len(), trees.len() - 1);
            drawn += 1;
        }
        match check(&cases, turn) {
            Ok(taken) => checked += taken,
            Err(fault) => {
                let failure =
                    |cases: Vec<Case>| check(&cases, turn).err().map(|fault| describe(&cases, &fault));
                let least =
                    shrink(trees.swap_remove(owners[fault.index]), steps, |tree| failure(cases_of(tree)));
                panic!("{}", least.unwrap_or_else(|| describe(&cases, &fault)));
            }
        }
        show_progress(drawn, total, started, &format!(", {checked} checked"));
        if drawn == total {
            break;
        }
    }
    checked
}

fn describe(cases: &[Case], fault: &Fault) -> String {
    format!("{}\nin\n{:.60000}", fault.cause, cases[fault.index].module.to_string())
}

fn shrink(mut tree: Pruning, steps: u32, failure: impl Fn(&Pruning) -> Option<String>) -> Option<String> {
    let (mut least, mut going) = (None, tree.simplify());
    for _ in 0..steps {
        let failed = going.then(|| failure(&tree)).flatten();
        going = going && if failed.is_some() { tree.simplify() } else { tree.complicate() };
        least = failed.or(least);
    }
    least
}
