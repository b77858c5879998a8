//! Passes that users write.

use windlass_ir::analysis::{Cfg, Dominators, Frequencies, Loops};
use windlass_ir::{Block, Error, Function, Module, Result, SourceLoc, Span, Symbol, Verifier};

use super::Job;
use crate::flow::Flow;
use crate::observer::Watch;
use crate::{Outcome, Preserved};

/// A pass of your own, for [`Pipeline::parse_with`](crate::Pipeline::parse_with).
///
/// It may change what a function does. The verifier checks its result, and so is its word on what it has preserved.
pub trait Pass: Send + Sync {
    /// Its name in a list of passes.
    fn name(&self) -> &'static str;

    /// Reads or changes one function. Several threads may be doing so, each with its own function.
    fn run(&self, function: &mut Function, analyses: &mut Analyses<'_>) -> Result<Preserved>;
}

/// What a [`Pass`] can ask about its function, as that was when the pass began.
///
/// Each analysis is computed when it is first wanted, and kept for later passes while they preserve it.
pub struct Analyses<'a> {
    module: &'a Module,
    symbol: Option<Symbol>,
    before: &'a Function,
    flow: &'a mut Flow,
    watch: Watch<'a>,
}

impl<'a> Analyses<'a> {
    /// The module that the function is from.
    pub fn module(&self) -> &'a Module {
        self.module
    }

    /// The function's symbol, unless an [`Optimiser`](crate::Optimiser) is being run by itself.
    pub fn symbol(&self) -> Option<Symbol> {
        self.symbol
    }

    /// The reachable blocks, and their predecessors.
    pub fn cfg(&mut self) -> &Cfg {
        self.flow.need_cfg(self.before);
        &self.flow.cfg
    }

    /// The dominator tree.
    pub fn dominators(&mut self) -> &Dominators {
        self.flow.need_dominators(self.before);
        &self.flow.dominators
    }

    /// The natural loops.
    pub fn loops(&mut self) -> &Loops {
        self.flow.need_loops(self.before);
        &self.flow.loops
    }

    /// How often each block and edge is thought to run.
    pub fn frequencies(&mut self) -> &Frequencies {
        self.flow.need_frequencies(self.module, self.before);
        &self.flow.frequencies
    }

    /// Says what the pass has done, or why it hasn't, to whoever has asked for remarks.
    pub fn remark(&mut self, outcome: Outcome, loc: SourceLoc, message: &str) {
        self.watch.remark(outcome, loc, format_args!("{message}"));
    }
}

pub(super) fn run(pass: &dyn Pass, job: &mut Job<'_, '_>) -> Result<Preserved> {
    let (module, symbol, before) = (job.program.module, job.around.symbol, &job.function.clone());
    let analyses = &mut Analyses { module, symbol, before, flow: job.flow, watch: job.watch.lend() };
    let preserved = pass.run(job.function, analyses)?;
    let fault = |what: &dyn std::fmt::Display| Error::invalid(format!("the pass `{}` {what}", pass.name()));
    let is_alike = |&other: &Symbol| module[other].signature == Some(before.signature);
    if let Some(symbol) = symbol.or_else(|| module.functions().map(|function| function.0).find(is_alike)) {
        let verdict = Verifier::default().verify(module, symbol, job.function);
        verdict.map_err(|error| fault(&format_args!("made ill-formed IR: {error}")))?;
    }
    if preserved != Preserved::Nothing && !shape(before).eq(shape(job.function)) {
        return Err(fault(&"changed the control flow, which it said that it had preserved"));
    }
    Ok(preserved)
}

fn shape(function: &Function) -> impl Iterator<Item = (Span, Vec<Block>)> {
    let targets = |block| function.edges(block).iter().map(|edge| edge.target).collect();
    function.blocks().map(move |block| (function.edge_span(block), targets(block)))
}
