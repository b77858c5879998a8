//! Random programs must do what the interpreter says, after the passes and as machine code, and random
//! abuse must give errors. `scripts/fuzz` makes a long campaign of these.

mod abuse;
mod campaign;
mod case;
mod choices;
mod coverage;
mod kernels;
mod misuse;
mod mutation;
mod native;
mod nests;
mod oracle;
mod patterns;
#[cfg(feature = "cranelift")]
mod peer;
mod profiles;
mod programs;
mod tape;

use proptest::prelude::*;
use windlass::ir::interp::Val;
use windlass::ir::{Module, TargetCosts, Type};
use windlass::{OptLevel, Pipeline};

use campaign::{Fault, caught};
use case::Case;
use choices::Choices;
use programs::{Kind, Poison, Program, Reach};
use tape::{Tape, Tapes};

const QUICK_PROGRAMS: u32 = 3000;
const QUICK_LOOPS: u32 = 1000;
const QUICK_KERNELS: u32 = 500;
const QUICK_PROFILES: u32 = 300;
const INPUTS: usize = 4;

const VECTOR_UNITS: [TargetCosts; 3] = [TargetCosts::X64, TargetCosts::X64_AVX2, TargetCosts::AARCH64];

/// Other orders of the passes, in which each meets code that the standard order would have tidied.
const PIPELINES: [&str; 13] = [
    "slots-to-ssa,print<deps>,licm,promote,unswitch,remove-checks,predicate,exit-values,peel,flatten,sink",
    "slots-to-ssa,simplify-cfg,split-loops,version,relay,unroll,reduce-strength,rebase",
    "slots-to-ssa,simplify-cfg,rotate,simplify-cfg,reduce-strength,unroll,reduce-strength,exit-values",
    "slots-to-ssa,simplify-cfg,rotate,simplify-cfg,licm,predicate,split-loops,loop-idioms,version,remove-checks",
    "slots-to-ssa,simplify-cfg,egraph,rotate,simplify-cfg,print<deps>,peel,unroll,licm,unswitch,sink,flatten,exit-values",
    "inline,slots-to-ssa,egraph",
    "slots-to-ssa,rebase,merge-loads,carry-loads,dead-stores",
    "simplify-cfg,merge-branches,tail-recursion",
    "rotate,egraph",
    "slots-to-ssa,egraph,compact,egraph<escapes>,carry-loads",
    "split-slots,dead-stores",
    "slots-to-ssa,sccp,rotate,reassociate",
    "infer,split-slots,slots-to-ssa,simplify-cfg,compact,tail-recursion",
];

fn program(kind: Kind, choices: &mut Choices<'_>) -> Case {
    let Program { mut module, poison, inputs } = programs::generate(kind, &mut choices.fork());
    let inputs = inputs.unwrap_or_else(|| case::inputs(&module, INPUTS, choices));
    match poison {
        Poison::None => _ = case::keep_promises(&mut module, &inputs),
        Poison::Harmless => case::break_harmless_promises(&mut module, &inputs, choices),
        Poison::All => {}
    }
    native::add_entry(&mut module);
    Case::new(module, inputs)
}

/// Every oracle but Cranelift. Gives how many cases ran on every machine.
fn check_everywhere(cases: &[Case], turn: usize) -> Result<usize, Fault> {
    let other = PIPELINES.map(|passes| Pipeline::parse(passes).unwrap());
    for (index, case) in cases.iter().enumerate() {
        for pipeline in [&Pipeline::standard(), &Pipeline::thorough(), &other[(turn + index) % other.len()]] {
            caught(|| oracle::optimised(case, pipeline)).map_err(|cause| Fault { index, cause })?;
        }
    }
    check_natively(cases, turn)
}

fn check_natively(cases: &[Case], turn: usize) -> Result<usize, Fault> {
    native::machines()
        .try_fold(cases.len(), |least, machine| Ok(native::check(cases, machine, turn)?.min(least)))
}

#[test]
fn programs_run_everywhere() {
    let checked =
        campaign::run(QUICK_PROGRAMS, |choices| vec![program(Kind::Ordinary, choices)], check_everywhere);
    assert!(checked > 0);
}

#[test]
fn loops_run_everywhere() {
    assert!(campaign::run(QUICK_LOOPS, |choices| vec![program(Kind::Loops, choices)], check_everywhere) > 0);
}

/// The interpreter and the machine, at `O2` for each vector unit.
fn check_vectors(cases: &[Case], turn: usize) -> Result<usize, Fault> {
    for (index, case) in cases.iter().enumerate() {
        for costs in VECTOR_UNITS {
            caught(|| oracle::optimised_for(case, costs)).map_err(|cause| Fault { index, cause })?;
        }
    }
    let mut units =
        native::machines().flat_map(|machine| machine.vector_cpus.iter().map(move |cpu| (machine, cpu)));
    units.try_fold(cases.len(), |least, (machine, cpu)| {
        Ok(native::check_on(cases, machine, cpu, &[OptLevel::O2], turn)?.min(least))
    })
}

#[test]
fn vector_loops_run_everywhere() {
    assert!(campaign::run(QUICK_KERNELS, |choices| vec![kernels::generate(choices)], check_vectors) > 0);
}

#[test]
fn profiles_agree_with_the_interpreter_and_change_no_result() {
    let cases = |choices: &mut Choices<'_>| {
        vec![program(choices.pick(&[Kind::Ordinary, Kind::Ordinary, Kind::Loops]), choices)]
    };
    assert!(campaign::run(QUICK_PROFILES, cases, profiles::check) > 0);
}

#[test]
fn large_programs_run_everywhere() {
    assert!(campaign::run(6, |choices| vec![program(Kind::Large, choices)], check_everywhere) > 0);
}

#[test]
fn branches_at_the_ends_of_their_reach_arrive() {
    // Trying each distance near the reach needs no knowledge of what else the compiler puts in between.
    let short = (-6..=1).flat_map(|excess| [false, true].map(|backward| (true, backward, excess)));
    for (tests_a_bit, backward, excess) in short.chain([(false, false, 0), (false, true, 0)]) {
        let kind = Kind::Far(Reach { tests_a_bit, backward, excess });
        let case = program(kind, &mut Choices::new(&Tape::new(excess as u64)));
        assert_eq!(case.runs.len(), INPUTS);
        if let Err(fault) = check_natively(&[case], 0) {
            panic!("{} with {tests_a_bit} {backward} {excess}", fault.cause);
        }
    }
}

#[cfg(feature = "cranelift")]
#[test]
fn cranelift_agrees_with_the_interpreter() {
    assert!(campaign::run(120, |choices| vec![program(Kind::Plain, choices)], peer::check) > 0);
}

#[test]
fn what_selection_rules_match_runs_natively() {
    let cases = |choices: &mut Choices<'_>| {
        let case = |pattern| {
            let mut choices = choices.fork();
            let mut module = patterns::instantiate_in_context(pattern, &mut choices)?;
            let inputs = case::inputs(&module, 6, &mut choices);
            native::add_entry(&mut module);
            Some(Case::new(module, inputs))
        };
        patterns::selected().iter().filter_map(case).collect()
    };
    assert!(campaign::run(6, cases, check_natively) > 0);
}

proptest! {
    #![proptest_config(campaign::config(256))]

    #[test]
    fn rules_refine_what_their_patterns_describe(tape in Tapes) {
        let mut choices = Choices::new(&tape);
        for pattern in patterns::rewritten() {
            let mut choices = choices.fork();
            if let Some(module) = patterns::instantiate(pattern, &mut choices) {
                let inputs = case::inputs(&module, 8, &mut choices);
                optimised(module, inputs);
            }
        }
    }

    #[test]
    fn wide_division_by_constants_is_exact(tape in Tapes, bits in prop_oneof![8..=128u32, Just(32), Just(64), Just(128)]) {
        let (mut choices, ty) = (Choices::new(&tape), Type::int(bits).unwrap());
        let divisor = choices.bits(ty).max(1);
        // A reciprocal that is a little off shows first next to the greatest multiples.
        let multiples = [ty.mask(), ty.mask() >> 1].map(|limit| limit - limit % divisor);
        let near = multiples.into_iter().flat_map(|multiple| [multiple.wrapping_sub(1), multiple]);
        let dividends = near.flat_map(|x| [x, x.wrapping_neg()]).chain([ty.sign_bit(), choices.bits(ty)]);
        check_division(ty, divisor, dividends);
    }
}

fn optimised(module: Module, inputs: Vec<Vec<Val>>) -> Module {
    let case = Case::new(module, inputs);
    oracle::optimised(&case, &Pipeline::standard())
        .unwrap_or_else(|fault| panic!("{fault}\nin\n{}", case.module))
}

fn check_division(ty: Type, divisor: u128, dividends: impl Iterator<Item = u128> + Clone) {
    for op in ["udiv", "sdiv", "urem", "srem", "udiv exact", "sdiv exact"] {
        let text = format!("func @f(%x: {ty}) -> {ty} {{\n %y = {op} %x, {divisor}\n ret %y\n}}");
        let inputs = dividends.clone().map(|x| vec![Val::scalar(ty, x & ty.mask())]).collect();
        let after = optimised(Module::parse(&text).unwrap(), inputs);
        let may_trap = divisor == 0 || divisor == ty.mask() && op.starts_with("sdiv");
        assert_eq!(after.to_string().contains(&op[..4]), may_trap, "{after}");
    }
}

#[test]
fn narrow_division_by_constants_is_exact_for_all_operands() {
    for ty in (1..=7).filter_map(Type::int) {
        (0..=ty.mask()).for_each(|divisor| check_division(ty, divisor, 0..=ty.mask()));
    }
}
