//! Makes the plans of a module's functions, callers first.
//!
//! A local function that is only ever called by name is entered as often as those calls are reached.
//! That saves it one counter, and so leaves a small helper with none to be inlined along with it.

use windlass_ir::{Block, Function, FunctionAttrs, Module, Symbol, Table, Value};

use super::leaving::Leaving;
use super::plan::Plan;
use super::record::Writer;
use super::shape::{self, Shape, callee};
use super::{Counting, Instrumentation, paths, tree};
use crate::CallGraph;
use crate::flow::Flow;

pub(super) struct Planned {
    pub(super) symbol: Symbol,
    /// The block of each node.
    pub(super) blocks: Vec<Block>,
    pub(super) shape: Shape,
    pub(super) plan: Plan,
    /// For each node, whether a call in it may return again, when the path so far is another.
    pub(super) restarts: Vec<bool>,
}

/// Adds the functions to the description too.
pub(super) fn plan_module(module: &Module, how: Instrumentation, writer: &mut Writer) -> Vec<Planned> {
    let (graph, leaving, mut flow) = (CallGraph::new(module), Leaving::new(module), Flow::default());
    let (mut calls, mut planned) = (Table::default(), Vec::new());
    calls.reset(module.symbols().len(), Vec::new());
    writer.number(graph.bottom_up().len());
    for (symbol, function) in graph.bottom_up().iter().rev().filter_map(|&f| Some((f, module.body(f)?))) {
        flow.invalidate();
        flow.need_frequencies(module, function);
        let (shape, blocks) = (Shape::of(function, &flow.cfg), flow.cfg.order().to_vec());
        // A JIT's host can call a local function too.
        let is_closed =
            !how.live && graph.is_disposable(symbol) && graph.uses(symbol) as usize == calls[symbol].len();
        let callers = if is_closed { std::mem::take(&mut calls[symbol]) } else { Vec::new() };
        let (mut stops, mut restarts) = (Vec::new(), Vec::new());
        for (node, &block) in blocks.iter().enumerate() {
            let insts = function.insts(block);
            let first_risk = insts.iter().position(|&value| leaving.may_leave(module, function, value));
            let reached = insts.iter().take(first_risk.map_or(insts.len(), |index| index + 1));
            for callee in reached.filter_map(|&value| callee(function, value)) {
                calls[callee].push([planned.len(), node]);
            }
            stops.push(first_risk.is_some() || function.edges(block).is_empty());
            restarts.push(insts.iter().any(|&value| returns_twice(module, function, value)));
        }
        let plan = match how.counting {
            Counting::Blocks => Plan::new(Counting::Blocks, stops),
            Counting::Edges => tree::plan(&shape, stops, &frequencies(function, &flow), callers),
            Counting::Paths => paths::plan(&shape, stops, &restarts),
        };
        writer.function(&module[symbol].name, &shape, &shape::labels(function, &flow.cfg));
        writer.plan(&plan);
        planned.push(Planned { symbol, blocks, shape, plan, restarts });
    }
    planned
}

fn returns_twice(module: &Module, function: &Function, value: Value) -> bool {
    function[value].op.is_call() && module.call_attrs(function, value).contains(FunctionAttrs::RETURNS_TWICE)
}

/// An estimate for each of [the arcs](tree::arcs).
fn frequencies(function: &Function, Flow { cfg, frequencies, .. }: &Flow) -> Vec<f32> {
    let edges = cfg.order().iter().flat_map(|&block| function.edge_span(block).range());
    let ends = cfg.order().iter().map(|&block| frequencies.block(block));
    edges.map(|number| frequencies.edge(number as u32)).chain(ends).chain([1.0]).collect()
}
