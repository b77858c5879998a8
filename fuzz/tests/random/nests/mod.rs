//! Restructured nests must do what the interpreter says that they did before, and each change must be made to some.

mod generate;

use std::cell::RefCell;
use std::collections::BTreeMap;

use windlass::ir::Module;
use windlass::{OptLevel, Options, Outcome, Pipeline, Remark, Target};

use crate::campaign::{self, Fault, caught};
use crate::case::Case;
use crate::native::{self, Linked};
use crate::oracle;
use generate::generate;

const QUICK_NESTS: u32 = 72;
/// So many nests of each batch go through every pass, which is all of a quick run's. The others stop at one that changes them.
const THOROUGH: usize = 12;

const OPENING: &str = "slots-to-ssa,simplify-cfg,egraph,simplify-cfg,rotate,simplify-cfg,licm";
/// Each pass, and a word of the remark that it makes.
const PASSES: [(&str, &str); 7] = [
    ("interchange", "interchanged"),
    ("skew", "skewed"),
    ("fuse", "fused"),
    ("fission", "distributed"),
    ("tile<size=3>", "tiled"),
    ("unroll-and-jam<factor=3>", "jammed"),
    ("restructure", "the nest is"),
];
/// What a remark may say was done.
const WORDS: [&str; 10] = [
    "the nest is",
    "interchanged",
    "skewed",
    "fused",
    "distributed",
    "tiled",
    "jammed",
    "split",
    "expanded",
    "reordered",
];

/// How many nests each pass has done each thing to.
type Counts = BTreeMap<(&'static str, &'static str), usize>;

fn done(remarks: &[Remark]) -> impl Iterator<Item = &str> {
    let done = remarks.iter().filter(|remark| remark.outcome == Outcome::Done);
    done.map(|remark| &remark.message[..]).filter(|message| message.starts_with("the nest is"))
}

fn count(counts: &RefCell<Counts>, pass: &'static str, remarks: &[Remark]) {
    for word in WORDS.into_iter().filter(|word| done(remarks).any(|message| message.contains(word))) {
        *counts.borrow_mut().entry((pass, word)).or_default() += 1;
    }
}

fn optimise(mut module: Module, passes: &str) -> Result<(Module, Vec<Remark>), String> {
    let mut options = Options::default();
    (options.passes, options.remarks, options.self_check) =
        (Some(Pipeline::parse(passes).unwrap()), true, true);
    let remarks =
        windlass::optimise_with(&mut module, &options).map_err(|error| error.to_string())?.1.remarks;
    Ok((module, remarks))
}

/// What the passes that change a nest make of it, up to `most` of them, once the interpreter has found it to do the same.
/// They are tried in a ring, from the one at `start`.
fn restructured(
    case: &Case,
    start: usize,
    most: usize,
    counts: &RefCell<Counts>,
) -> Result<Vec<Module>, String> {
    let (opened, mut changed) =
        (optimise(oracle::round_trip(&case.module)?, OPENING)?.0.to_string(), Vec::new());
    for (pass, _) in PASSES.into_iter().cycle().skip(start % PASSES.len()).take(PASSES.len()) {
        let (module, remarks) = optimise(Module::parse(&opened).map_err(|error| error.to_string())?, pass)?;
        if done(&remarks).next().is_some() {
            count(counts, pass, &remarks);
            changed.push(oracle::judge(case, module, &format!("{OPENING},{pass}"))?);
        }
        if changed.len() == most {
            break;
        }
    }
    Ok(changed)
}

fn compile(
    module: &Module,
    target: &Target,
    level: OptLevel,
    turn: usize,
) -> Result<(Vec<u8>, Vec<Remark>), String> {
    let mut options = Options::from(level);
    (options.threads, options.remarks) = (1, true);
    (options.self_check, options.debug_info, options.frame_pointer) =
        (true, turn.is_multiple_of(4), turn % 3 == 2);
    let compiled = windlass::compile(module, target, &options).map_err(|error| error.to_string())?;
    Ok((compiled.to_object().map_err(|error| error.to_string())?, compiled.report().remarks.clone()))
}

/// The passes in the interpreter. Then as machine code: the nest at `O3`, and what one of the passes made of it at `O2`.
fn check(cases: &[Case], turn: usize, counts: &RefCell<Counts>) -> Result<usize, Fault> {
    let mut chosen = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let most = if index < THOROUGH { PASSES.len() } else { 1 };
        let changed = caught(|| restructured(case, turn + index, most, counts));
        chosen.push(changed.map_err(|cause| Fault { index, cause })?.into_iter().next());
    }
    for machine in native::machines() {
        let cpu = machine.vector_cpus[turn % machine.vector_cpus.len()];
        let (target, mut all) = (Target::new(machine.triple, cpu).unwrap(), Vec::new());
        for (index, (case, chosen)) in cases.iter().zip(&chosen).enumerate() {
            for (module, level) in
                chosen.iter().map(|it| (it, OptLevel::O2)).chain([(&case.module, OptLevel::O3)])
            {
                let name = format!("{} {cpu} {level:?}, turn {turn}", machine.triple);
                let (object, remarks) = caught(|| compile(module, &target, level, turn))
                    .map_err(|cause| Fault { index, cause: format!("{name}: {cause}") })?;
                count(counts, machine.triple, &remarks);
                all.push(Linked { index, name, objects: vec![object] });
            }
        }
        machine.run(cases, &all)?;
    }
    Ok(cases.len())
}

#[test]
fn nests_run_everywhere() {
    let counts = RefCell::default();
    let total = campaign::run(
        QUICK_NESTS,
        |choices| vec![generate(choices)],
        |cases, turn| check(cases, turn, &counts),
    );
    let counts = counts.take();
    counts.iter().for_each(|((pass, word), count)| println!("{pass}: {word}: {count} of {total}"));
    let least = if total <= QUICK_NESTS as usize { total / 20 } else { total / 100 };
    for pass in PASSES {
        assert!(counts.get(&pass).is_some_and(|&count| count >= least), "{pass:?}");
    }
    for word in WORDS {
        assert!(counts.keys().any(|key| key.1 == word), "no nest is {word}");
    }
}
