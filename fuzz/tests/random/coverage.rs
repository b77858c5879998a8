//! Holds the generator to what it claims, on the programs of the quick run.

use std::collections::HashSet;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use windlass::ir::analysis::{Cfg, Dominators, Loops};
use windlass::ir::interp::StopKind;
use windlass::ir::{Flags, Function, Opcode, Type};
use windlass::{OptLevel, Options, Outcome, Remark};

use crate::case::{Case, GUARD, Run};
use crate::choices::Choices;
use crate::programs::{Kind, PERMISSIONS};
use crate::tape::Tapes;
use crate::{
    INPUTS, QUICK_KERNELS, QUICK_LOOPS, QUICK_PROGRAMS, VECTOR_UNITS, campaign, kernels, oracle, program,
};

#[derive(Default)]
struct Seen {
    opcodes: HashSet<Opcode>,
    types: HashSet<Type>,
    flags: Flags,
    deepest_loop: u32,
    irreducible: usize,
}

impl Seen {
    fn add(&mut self, function: &Function) {
        let (mut cfg, mut dominators, mut loops) = (Cfg::default(), Dominators::default(), Loops::default());
        cfg.compute(function);
        dominators.compute(function, &cfg);
        loops.compute(function, &cfg, &dominators);
        for &block in cfg.order() {
            for &value in function.insts(block) {
                for inst in function.operands(value).iter().chain([&value]).map(|&value| &function[value]) {
                    self.opcodes.insert(inst.op);
                    self.types.insert(inst.ty);
                    self.flags |= inst.flags();
                }
            }
            self.deepest_loop = self.deepest_loop.max(loops.depth(block));
            let enters_sideways =
                |target| cfg.position(target) <= cfg.position(block) && !dominators.dominates(target, block);
            self.irreducible +=
                function.edges(block).iter().filter(|edge| enters_sideways(edge.target)).count();
        }
    }
}

fn quick_cases(kind: Kind, count: u32) -> Vec<Case> {
    draw(count, |choices| program(kind, choices))
}

pub fn draw(count: u32, make: impl Fn(&mut Choices<'_>) -> Case) -> Vec<Case> {
    let mut runner = TestRunner::new(campaign::config(count));
    let case = |_| make(&mut Choices::new(&Tapes.new_tree(&mut runner).unwrap().current()));
    (0..count).map(case).collect()
}

#[test]
fn programs_have_every_opcode_type_flag_and_kind_of_loop() {
    let (cases, mut seen) = (quick_cases(Kind::Ordinary, QUICK_PROGRAMS), Seen::default());
    let returning = |case: &Case| case.runs.iter().filter(|run| run.seen.outcome.is_ok()).count();
    for case in cases.iter().filter(|case| returning(case) > 0) {
        case.module.functions().for_each(|(_, function)| seen.add(function));
    }
    let missing: Vec<_> =
        Opcode::ALL.iter().filter(|op| !op.info().internal && !seen.opcodes.contains(op)).collect();
    assert!(missing.is_empty(), "no program has {missing:?}");

    let integers = [1, 2, 3, 8, 16, 32, 64, 128].map(|bits| Type::int(bits).unwrap());
    for lane in
        [Type::F16, Type::F32, Type::F64, Type::F80, Type::F128, Type::PTR].into_iter().chain(integers)
    {
        assert!(seen.types.contains(&lane), "no program has {lane}");
        assert!(seen.types.iter().any(|ty| ty.is_vector() && ty.lane() == lane), "no vector has {lane}");
    }
    for widths in [5..8, 9..16, 17..32, 33..64, 65..128] {
        assert!(seen.types.iter().any(|ty| ty.is_int() && widths.contains(&ty.lane_bits())), "{widths:?}");
    }
    assert_eq!(seen.flags, Flags::all() - PERMISSIONS);
    assert!(seen.deepest_loop >= 3 && seen.irreducible >= 10, "{} {}", seen.deepest_loop, seen.irreducible);

    let (drawn, defined) = (cases.len() * INPUTS, cases.iter().map(|case| case.runs.len()).sum::<usize>());
    let returned: usize = cases.iter().map(returning).sum();
    println!("of {drawn} calls, {returned} return and {} trap", defined - returned);
    assert!(returned * 10 >= drawn * 8 && (defined - returned) * 100 >= drawn);
}

#[test]
fn loops_nest_and_are_defined_and_sometimes_trap() {
    let (cases, mut seen) = (quick_cases(Kind::Loops, QUICK_LOOPS), Seen::default());
    cases.iter().flat_map(|case| case.module.functions()).for_each(|(_, function)| seen.add(function));
    assert_eq!(seen.deepest_loop, 3);
    assert!(seen.flags.contains(Flags::NSW | Flags::NUW | Flags::INBOUNDS));

    let stops: Vec<_> =
        cases.iter().flat_map(|case| &case.runs).map(|run| run.seen.outcome.as_ref().err()).collect();
    let count = |stop| stops.iter().filter(|&&other| other == stop).count();
    let (drawn, returned, guarded) = (cases.len() * INPUTS, count(None), count(Some(&StopKind::Trap(GUARD))));
    let trapped = stops.len() - returned;
    println!("of {drawn} calls, {returned} return and {trapped} trap, {guarded} of them at a guard");
    assert!(stops.len() * 100 >= drawn * 99);
    assert!(returned * 4 >= drawn * 3 && (trapped - guarded) * 20 >= drawn && guarded * 100 >= drawn);
}

/// Each transformation of loops, as its pass and some words of its remark.
const TRANSFORMATIONS: [(&str, &str); 27] = [
    ("rotate", "tests at its bottom"),
    ("licm", "moved out"),
    ("sink", "sunk"),
    ("promote", "only on leaving: 0"),
    ("promote", "only on leaving: 1"),
    ("unswitch", "made before the loop"),
    ("unswitch", "a copy for each outcome"),
    ("remove-checks", "never fails"),
    ("predicate", "guards made once"),
    ("loop-idioms", "memset"),
    ("loop-idioms", "memcpy"),
    ("loop-idioms", "memmove"),
    ("exit-values", "as it does nothing"),
    ("exit-values", "deleted; values"),
    ("exit-values", "from the loop's count"),
    ("flatten", "unrolled fully"),
    ("peel", "peeled"),
    ("split-loops", "doesn't make"),
    ("split-loops", "`nsw`"),
    ("split-loops", "`nuw`"),
    ("version", "versioned on overlap"),
    ("relay", "the iteration before"),
    ("unroll", "with a remainder"),
    ("reduce-strength", "pointers that step: 0"),
    ("reduce-strength", "pointers that step: 1"),
    ("reduce-strength", "the exit tests"),
    ("rebase", "from its next value"),
];

/// What `O2` says that it has done to so many programs of a kind.
fn done_to(kind: Kind, count: u32) -> Vec<Remark> {
    let (mut options, mut remarks) = (Options::from(OptLevel::O2), Vec::new());
    options.remarks = true;
    for mut case in quick_cases(kind, count) {
        remarks.extend(windlass::optimise_with(&mut case.module, &options).unwrap().1.remarks);
    }
    remarks.retain(|remark| remark.outcome == Outcome::Done);
    remarks
}

#[test]
fn loads_in_pieces_are_merged() {
    assert!(done_to(Kind::Ordinary, QUICK_PROGRAMS / 10).iter().any(|remark| remark.pass == "merge-loads"));
}

#[test]
fn every_transformation_of_loops_fires() {
    let remarks = done_to(Kind::Loops, QUICK_LOOPS);
    let counts = TRANSFORMATIONS.map(|(pass, words)| {
        (
            pass,
            words,
            remarks.iter().filter(|remark| remark.pass == pass && remark.message.contains(words)).count(),
        )
    });
    println!("{counts:?}");
    assert!(counts.iter().all(|count| count.2 > 0));
}

#[test]
fn many_kernels_are_vectorised_for_each_unit() {
    let cases = draw(QUICK_KERNELS / 2, kernels::generate);
    for costs in VECTOR_UNITS {
        let passes = cases.iter().map(|case| oracle::optimised_for(case, costs).unwrap());
        let vectorised = passes.filter(|passes| passes.contains(&"vectorise")).count();
        println!("{vectorised} of {} for {:?}", cases.len(), costs.vectors);
        assert!(vectorised > cases.len() / 3);
    }
}

#[test]
fn kernels_have_no_room_to_spare() {
    let (mut tried, mut defined) = (0, 0);
    for Case { module, runs } in draw(100, kernels::generate) {
        let shorten = |mut run: Run| run.buffers.last_mut()?.bytes.pop().map(|_| (run.input, run.buffers));
        let shorter: Vec<_> = runs.into_iter().filter_map(shorten).collect();
        tried += shorter.len();
        defined += Case::with_buffers(module, shorter).runs.len();
    }
    // A buffer may end at a pointer that is never used, for the sake of `inbounds`.
    assert!(tried > 500 && defined < tried / 20, "{defined} of {tried}");
}
