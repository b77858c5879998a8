//! Makes a profile from `perf`'s samples, which it has given source lines by the program's line tables.
//!
//! A sample measures time, so a line's samples are shared among its instructions, and a block gets the
//! mean of those that it has. An inlined call has no instruction to be sampled at, so a call gets its share of
//! what its callee's entry has. The counts are then [fitted](super::fit) to that.

use rustc_hash::FxHashMap;
use windlass_ir::{
    Block, Effect, Error, ErrorKind, Function, Module, Opcode, Result, SigId, Symbol, Table, Value,
};

use super::fit::{Evidence, fit};
use super::instrument::taken_functions;
use super::shape::{self, Shape, callee};
use super::{Counts, FunctionProfile, Profile};
use crate::flow::Flow;
use crate::program::crosses_alike;

/// The count of a block with one sample for each instruction.
const SCALE: f64 = 10_000.0;
/// A function with less than this share of an indirect call isn't noted as its target.
const LEAST_SHARE: f64 = 0.125;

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
    // The samples at a return are those of the whole epilogue.
    let is_code = !matches!(function[value].op, Opcode::Jump | Opcode::Ret)
        && function[value].op.effect() != Effect::Hint;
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
    /// The density of code that runs once in each call, if there is any. `flow` is left with the function's frequencies.
    fn fit(&mut self, symbol: Symbol, function: &Function) -> Option<f64> {
        let mut evidence = Table::default();
        evidence.extend(function.blocks().map(|block| self.evidence(symbol, function, block)));
        self.flow.invalidate();
        let is_sampled = evidence.iter().any(|own: &Evidence| own.density > 0.0);
        is_sampled.then(|| fit(self.module, function, &mut self.flow, &evidence)).filter(|&unit| unit > 0.0)
    }

    fn evidence(&self, symbol: Symbol, function: &Function, block: Block) -> Evidence {
        let insts = function.insts(block).iter().copied();
        let lines = insts.clone().filter_map(|value| line_of(self.module, symbol, function, value));
        let (sum, size) =
            lines.fold((0.0, 0.0), |(sum, size), line| (sum + self.densities[&line], size + 1.0));
        let calls = insts.filter_map(|value| callee(function, value)).map(|callee| self.shares[callee]);
        Evidence { density: calls.fold(sum / f64::max(size, 1.0), f64::max), size }
    }
}

/// No count is 0, since code without a sample may well have run.
fn counts_of(function: &Function, Flow { cfg, frequencies, .. }: &Flow, unit: f64) -> Counts {
    let count = |frequency: f32| (f64::from(frequency) * unit * SCALE).ceil() as u64;
    let edges = cfg.order().iter().flat_map(|&block| function.edge_span(block).range());
    Counts {
        nodes: cfg.order().iter().map(|&block| count(frequencies.block(block))).collect(),
        edges: edges.map(|number| count(frequencies.edge(number as u32))).collect(),
        ..Counts::default()
    }
}

/// No sample says where a call went. So a call is taken to reach the functions that fit it and whose addresses are taken,
/// each by its share of their entries.
fn likely_targets(module: &Module, entries: &Table<Symbol, f64>) -> FxHashMap<SigId, Vec<(Symbol, f64)>> {
    let mut busy = taken_functions(module, |_| false);
    busy.retain(|&symbol| entries[symbol] > 0.0);
    let indirect = module.functions().flat_map(|(_, body)| {
        all_insts(body)
            .filter(|&value| shape::is_indirect_call(body, value))
            .map(|call| body[call].imm::<SigId>())
    });
    let mut targets = FxHashMap::default();
    for made in indirect {
        targets.entry(made).or_insert_with(|| {
            let fits = |&&symbol: &&Symbol| {
                module[symbol].signature.is_some_and(|own| crosses_alike(&module[made], &module[own]))
            };
            let total: f64 = busy.iter().filter(fits).map(|&symbol| entries[symbol]).sum();
            let shares = busy.iter().filter(fits).map(|&symbol| (symbol, entries[symbol] / total));
            shares.filter(|target| target.1 >= LEAST_SHARE).collect()
        });
    }
    targets
}

impl Profile {
    /// Estimates a module's counts from what `perf script -F ip,sym,srcline` printed for a program that was compiled
    /// from it with debug info. A function without samples gets no profile.
    pub fn from_perf_script(module: &Module, script: &str) -> Result<Self> {
        let samples = count_samples(script);
        if script.starts_with("PERFILE") {
            let cause = "this is perf's own file; pass what `perf script -F ip,sym,srcline` prints of it";
            return Err(Error::new(ErrorKind::Syntax, cause));
        } else if samples.is_empty() {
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
        let mut entries = shares.clone();
        for (symbol, function) in module.functions() {
            entries[symbol] = estimator.fit(symbol, function).unwrap_or(0.0);
            shares[symbol] = entries[symbol] / calls[symbol].max(1.0);
        }
        let targets = likely_targets(module, &entries);
        estimator.shares = shares;

        let mut profile = Self::default();
        for (symbol, function) in module.functions() {
            if let Some(unit) = estimator.fit(symbol, function) {
                let cfg = &estimator.flow.cfg;
                let (shape, mut counts) =
                    (Shape::of(function, cfg), counts_of(function, &estimator.flow, unit));
                for (site, (block, call)) in shape::sites(function, cfg).enumerate() {
                    let total = counts.nodes[cfg.position(block) as usize] as f64;
                    for &(target, share) in targets.get(&function[call].imm()).into_iter().flatten() {
                        counts.callees.insert((site, module[target].name.clone()), (total * share) as u64);
                    }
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
