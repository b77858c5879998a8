//! Makes a profile from `perf`'s samples, which it has given source lines by the program's line tables.
//!
//! A sample measures time, so a line's samples are shared among its instructions, and a block gets the
//! mean of those that it has. Optimised code leaves some blocks no instruction to be sampled at. So a call
//! gets its share of what its callee's entry has, a block gets at least what those that it dominates
//! imply, and none is taken never to have run.

use rustc_hash::FxHashMap;
use windlass_ir::{Effect, Error, ErrorKind, Function, Module, Opcode, Result, Symbol, Table, Value};

use super::plan::estimate_edges;
use super::shape::{self, Shape, callee};
use super::{FunctionProfile, Profile};
use crate::flow::Flow;

/// The count of a block with one sample for each instruction, where one with none has 1.
const SCALE: f64 = 100.0;
/// How long a loop is taken to run, if what comes before it has too few samples to say.
const TRIPS: f64 = 100.0;

/// A file's name without its folder, which `perf` leaves out, and a line of it.
type Line<'a> = (&'a str, u32);

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// `perf` gives a source line a line of its own, and indents the frames of a call chain by a tab.
fn count_samples(script: &str) -> FxHashMap<Line<'_>, f64> {
    let (mut samples, mut frames) = (FxHashMap::default(), 0);
    for text in script.lines() {
        let place =
            text.trim().split(" (discriminator").next().unwrap_or(text).trim_end_matches(" (inlined)");
        match place.rsplit_once(':').and_then(|(file, line)| Some((file_name(file), line.parse().ok()?))) {
            Some(line) if frames <= 1 => *samples.entry(line).or_default() += 1.0,
            None if text.starts_with('\t') => frames += 1,
            None if text.trim().is_empty() => frames = 0,
            _ => {}
        }
    }
    samples
}

fn line_of<'m>(module: &'m Module, symbol: Symbol, function: &Function, value: Value) -> Option<Line<'m>> {
    let (path, location) = module.source_of(symbol, function.loc(value))?;
    let is_code = function[value].op != Opcode::Jump && function[value].op.effect() != Effect::Hint;
    (is_code && location.line != 0).then(|| (file_name(path), location.line))
}

fn all_insts(function: &Function) -> impl Iterator<Item = Value> {
    function.blocks().flat_map(|block| function.insts(block)).copied()
}

struct Estimator<'a> {
    module: &'a Module,
    /// The samples for each instruction of a line.
    densities: FxHashMap<Line<'a>, f64>,
    /// What each call of a function is given.
    shares: Table<Symbol, f64>,
    flow: Flow,
}

impl Estimator<'_> {
    /// For each reachable block in order. This leaves `flow` with the function's analyses.
    fn blocks(&mut self, symbol: Symbol, function: &Function) -> Vec<f64> {
        let Self { module, densities, shares, flow } = self;
        flow.invalidate();
        flow.need_loops(function);
        let own = |&block| {
            let insts = function.insts(block).iter().copied();
            let lines = insts.clone().filter_map(|value| line_of(module, symbol, function, value));
            let (sum, count) = lines.fold((0.0, 0), |(sum, count), line| (sum + densities[&line], count + 1));
            let calls = insts.filter_map(|value| callee(function, value)).map(|callee| shares[callee]);
            calls.fold(sum / f64::from(count.max(1)), f64::max)
        };
        let mut estimates: Vec<_> = flow.cfg.order().iter().map(own).collect();
        let place = |block| flow.cfg.position(block) as usize;
        for &block in flow.cfg.order().iter().rev() {
            let Some(above) = flow.dominators.idom(block) else { continue };
            let implied = estimates[place(block)] / if flow.loops.is_header(block) { TRIPS } else { 1.0 };
            estimates[place(above)] = estimates[place(above)].max(implied);
        }
        // A block that only jumps is taken to be as busy as its neighbours let it be.
        for &block in flow.cfg.order() {
            if let ([_], [edge], Some(above)) =
                (function.insts(block), function.edges(block), flow.dominators.idom(block))
            {
                let most = estimates[place(above)].min(estimates[place(edge.target)]);
                estimates[place(block)] = estimates[place(block)].max(most);
            }
        }
        estimates
    }
}

impl Profile {
    /// Estimates a module's counts from what `perf script -F ip,sym,srcline` printed for a program that was compiled
    /// from it with debug info. A function without samples gets no profile.
    pub fn from_perf_script(module: &Module, script: &str) -> Result<Self> {
        let samples = count_samples(script);
        if samples.is_empty() {
            let cause =
                "no sample has a source line; use `perf script -F ip,sym,srcline` on code compiled with -g";
            return Err(Error::new(ErrorKind::Syntax, cause));
        }
        let (mut densities, mut calls, mut shares) =
            (FxHashMap::default(), Table::default(), Table::default());
        calls.reset(module.symbols().len(), 0.0_f64);
        shares.reset(module.symbols().len(), 0.0);
        for (symbol, function) in module.functions() {
            for value in all_insts(function) {
                let line = line_of(module, symbol, function, value);
                line.into_iter().for_each(|line| *densities.entry(line).or_insert(0.0) += 1.0);
                callee(function, value).into_iter().for_each(|callee| calls[callee] += 1.0);
            }
        }
        densities.iter_mut().for_each(|(line, size)| *size = samples.get(line).unwrap_or(&0.0) / *size);
        let mut estimator = Estimator { module, densities, shares: shares.clone(), flow: Flow::default() };
        for (symbol, function) in module.functions() {
            shares[symbol] = estimator.blocks(symbol, function)[0] / calls[symbol].max(1.0);
        }
        estimator.shares = shares;

        let mut profile = Self::default();
        for (symbol, function) in module.functions() {
            let (estimates, cfg) = (estimator.blocks(symbol, function), &estimator.flow.cfg);
            if estimates.iter().any(|&estimate| estimate > 0.0) {
                let shape = Shape::of(function, cfg);
                let mut counts =
                    estimate_edges(&shape, estimates.iter().map(|n| (n * SCALE) as u64 + 1).collect());
                for ((from, _), count) in shape.arcs().zip(&mut counts.edges) {
                    // A branch with too few samples to go by is left to the usual estimates.
                    *count = if estimates[from] < 1.0 { 0 } else { (*count).max(1) };
                }
                let (name, labels) = (module[symbol].name.clone(), shape::labels(function, cfg));
                profile.add(FunctionProfile { name, shape, labels, counters: None, counts });
            }
        }
        if profile.functions.is_empty() {
            return Err(Error::invalid("no sample is at a line that the module's debug info has"));
        }
        Ok(profile)
    }
}
