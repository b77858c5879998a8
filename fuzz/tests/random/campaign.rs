//! Runs random cases natively in batches, and shrinks the first that fails.
//!
//! `PROPTEST_CASES` sets how many tapes are drawn, and `PROPTEST_RNG_SEED` which.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use windlass::OptLevel;

use crate::choices::Choices;
use crate::native::{Case, Machine, first_failure, machines};

const BATCH: usize = 400;
const SHRINKING_STEPS: usize = 300;

/// `make` gives the cases for one tape, and `quick` is how many tapes are drawn by default.
pub fn run(tapes: impl Strategy<Value = Vec<u32>>, quick: u32, make: impl Fn(&mut Choices<'_>) -> Vec<Case>) {
    let mut config = Config::default();
    let total = if std::env::var_os("PROPTEST_CASES").is_some() { config.cases } else { quick };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(0);
    }
    let mut runner = TestRunner::new(config);
    let cases_of = |tape: Vec<u32>| make(&mut Choices::new(&tape));
    let (mut drawn, mut run) = (0, 0);
    while drawn < total {
        let (mut cases, mut owners, mut trees) = (Vec::new(), Vec::new(), Vec::new());
        while cases.len() < BATCH && drawn < total {
            trees.push(tapes.new_tree(&mut runner).unwrap());
            cases.extend(
                cases_of(trees[trees.len() - 1].current()).into_iter().filter(|case| !case.inputs.is_empty()),
            );
            owners.resize(cases.len(), trees.len() - 1);
            drawn += 1;
        }
        for (machine, level) in
            machines().flat_map(|machine| [(machine, OptLevel::O0), (machine, OptLevel::O1)])
        {
            if let Some((index, fault)) = first_failure(&cases, &machine, level) {
                let first = describe(&cases[index], &fault);
                let least = shrink(trees.swap_remove(owners[index]), |tape| {
                    failure(&cases_of(tape), &machine, level)
                });
                panic!("{} {} {level:?}: {}", machine.triple, machine.cpu, least.unwrap_or(first));
            }
        }
        run += cases.len();
        eprintln!("{drawn} of {total} tapes, {run} functions run");
    }
    assert!(run > 0);
}

fn describe(case: &Case, fault: &str) -> String {
    format!("{fault}\non {:?}\n{}", case.inputs, case.module)
}

fn failure(cases: &[Case], machine: &Machine, level: OptLevel) -> Option<String> {
    first_failure(cases, machine, level).map(|(index, fault)| describe(&cases[index], &fault))
}

fn shrink(
    mut tree: impl ValueTree<Value = Vec<u32>>,
    fails: impl Fn(Vec<u32>) -> Option<String>,
) -> Option<String> {
    let (mut least, mut going) = (None, tree.simplify());
    let steps = std::env::var("PROPTEST_MAX_SHRINK_ITERS").ok().and_then(|steps| steps.parse().ok());
    for _ in 0..steps.unwrap_or(SHRINKING_STEPS) {
        let failed = going.then(|| fails(tree.current())).flatten();
        going = going && if failed.is_some() { tree.simplify() } else { tree.complicate() };
        least = failed.or(least);
    }
    least
}
