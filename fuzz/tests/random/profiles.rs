//! What instrumented programs count must be what the interpreter sees, and a profile must change no result.

use std::cell::RefCell;
use std::collections::BTreeMap;

use windlass::ir::analysis::Cfg;
use windlass::ir::interp::{Interpreter, Val};
use windlass::ir::{Block, Function, Table, Type};
use windlass::{Counting, Instrumentation, Pipeline, Profile};

use crate::campaign::{Fault, caught};
use crate::case::{Case, FUEL, observe};
use crate::{check_natively, oracle};

/// A function with no more paths than this has them all counted whole.
const WHOLE_PATHS: u64 = 4096;

/// How often each function took each run of blocks: single ones, pairs, or whole paths.
type Tally = BTreeMap<(String, Vec<Block>), u64>;

#[derive(Default)]
struct Tallies {
    blocks: Tally,
    edges: Tally,
    paths: Tally,
}

fn add(tally: &mut Tally, name: &str, blocks: &[Block], count: u64) {
    if count > 0 {
        *tally.entry((name.to_owned(), blocks.to_vec())).or_default() += count;
    }
}

fn cfg_of(function: &Function) -> Cfg {
    let mut cfg = Cfg::default();
    cfg.compute(function);
    cfg
}

/// Whether a function is sure to have few enough paths, wherever they may start and stop.
fn has_whole_paths(function: &Function) -> bool {
    let (cfg, mut paths) = (cfg_of(function), Table::<Block, u64>::default());
    paths.reset(function.block_count(), 1);
    for &block in cfg.order().iter().rev() {
        let onward = |target| if cfg.position(target) > cfg.position(block) { paths[target] } else { 1 };
        paths[block] =
            function.edges(block).iter().map(|edge| onward(edge.target)).fold(1, u64::saturating_add);
    }
    let is_start = |&&block: &&Block| {
        cfg.preds(block).last().is_none_or(|pred| cfg.position(pred.block) >= cfg.position(block))
    };
    cfg.order().iter().filter(is_start).map(|&block| paths[block]).fold(0, u64::saturating_add) <= WHOLE_PATHS
}

/// Watches the program as it is, with no counters.
fn traced(case: &Case) -> Tallies {
    let (module, mut calls, mut open) = (&case.module, Vec::new(), Vec::new());
    let mut interpreter = Interpreter::new(module).unwrap();
    interpreter.trace(|depth, function, block| {
        if block == Block::ENTRY {
            open.resize(depth - 1, 0);
            open.push(calls.len());
            calls.push((function, Vec::new()));
        }
        calls[open[depth - 1]].1.push(block);
    });
    case.runs.iter().for_each(|run| drop(observe(&mut interpreter, module, &run.input, &run.buffers, FUEL)));
    drop(interpreter);
    let mut seen = Tallies::default();
    for (function, trail) in calls {
        let (name, cfg) = (&module[function].name, cfg_of(module.body(function).unwrap()));
        trail.chunks(1).for_each(|block| add(&mut seen.blocks, name, block, 1));
        trail.windows(2).for_each(|edge| add(&mut seen.edges, name, edge, 1));
        let paths = trail.chunk_by(|&from, &to| cfg.position(to) > cfg.position(from));
        paths.for_each(|path| add(&mut seen.paths, name, path, 1));
    }
    seen
}

/// Runs the instrumented program and its destructor, and reads the file that it writes.
fn counted(case: &Case, how: Instrumentation) -> Result<Profile, String> {
    let mut module = oracle::round_trip(&case.module)?;
    let mut called_from_here = module[module.lookup("f").unwrap()].clone();
    called_from_here.retained = true;
    module.redeclare(called_from_here).unwrap();
    windlass::instrument(&mut module, how).map_err(|error| error.to_string())?;
    let file = RefCell::new(Vec::new());
    let mut interpreter = Interpreter::new(&module).unwrap();
    for (name, result) in [("getenv", (Type::PTR, 0)), ("fopen", (Type::PTR, 1)), ("fclose", (Type::I32, 0))]
    {
        interpreter.provide(name, move |_, _| Ok(vec![Val::scalar(result.0, result.1)]));
    }
    interpreter.provide("setbuf", |_, _| Ok(Vec::new()));
    interpreter.provide("fwrite", |memory, args| {
        file.borrow_mut().extend(memory.read(&args[0], args[1].bits().unwrap() as u64)?);
        Ok(vec![args[2].clone()])
    });
    // Only the program's own data is set back between runs, and its symbols are the same in both modules.
    for run in &case.runs {
        run.judge(&observe(&mut interpreter, &case.module, &run.input, &run.buffers, 100 * FUEL))?;
    }
    interpreter.call(module.destructors()[0].1, &[]).map_err(|stop| stop.to_string())?;
    Profile::from_bytes(&file.borrow()).map_err(|error| error.to_string())
}

fn tallies(profile: &Profile) -> Tallies {
    let mut found = Tallies::default();
    for function in profile.functions() {
        let name = function.name();
        function.blocks().for_each(|(block, count)| add(&mut found.blocks, name, &[block], count));
        function.edges().for_each(|(from, to, count)| add(&mut found.edges, name, &[from, to], count));
        function.paths().for_each(|(path, count)| add(&mut found.paths, name, &path, count));
    }
    found
}

/// Gives the case with its profile applied.
fn check_counts(case: &Case, turn: usize) -> Result<Case, String> {
    let (seen, mut profile) = (traced(case), Profile::default());
    let body = |name: &str| case.module.body(case.module.lookup(name).unwrap()).unwrap();
    for counting in [Counting::Blocks, Counting::Paths, Counting::Edges] {
        let mut how = Instrumentation::default();
        (how.counting, how.atomic, how.append) = (counting, turn.is_multiple_of(3), true);
        profile = counted(case, how)?;
        let (found, all) = (tallies(&profile), |_: &str| true);
        let compare = |found: &Tally, seen: &Tally, is_exact: &dyn Fn(&str) -> bool| {
            let [found, seen] =
                [found, seen].map(|tally| Vec::from_iter(tally.iter().filter(|n| is_exact(&n.0.0))));
            (found == seen)
                .then_some(())
                .ok_or_else(|| format!("{counting:?} gives\n{found:?}\nnot\n{seen:?}"))
        };
        compare(&found.blocks, &seen.blocks, &all)?;
        compare(&found.edges, &seen.edges, &|_| counting != Counting::Blocks)?;
        compare(&found.paths, &seen.paths, &|name| {
            counting == Counting::Paths && has_whole_paths(body(name))
        })?;
        if Profile::from_bytes(&profile.to_bytes()).as_ref() != Ok(&profile) {
            return Err(format!("its profile of {counting:?} doesn't read back"));
        }
    }
    // With so many runs, all that ran is hot.
    (0..5).for_each(|_| profile.merge(profile.clone()));
    let mut module = oracle::round_trip(&case.module)?;
    let changed = profile.apply(&mut module).map_err(|error| error.to_string())?;
    assert!(changed.is_empty());
    let inputs = case.runs.iter().map(|run| (run.input.clone(), run.buffers.clone()));
    let guided = Case::with_buffers(module, inputs.collect());
    assert_eq!(guided.runs.len(), case.runs.len());
    case.runs.iter().zip(&guided.runs).try_for_each(|(run, again)| run.judge(&again.seen))?;
    oracle::optimised(&guided, &Pipeline::thorough()).map(|_| guided)
}

pub fn check(cases: &[Case], turn: usize) -> Result<usize, Fault> {
    let each =
        |(index, case)| caught(|| check_counts(case, turn + index)).map_err(|cause| Fault { index, cause });
    check_natively(&cases.iter().enumerate().map(each).collect::<Result<Vec<_>, _>>()?, turn)
}
