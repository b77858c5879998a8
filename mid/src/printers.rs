//! The lines that the printing passes give for a function. `docs/passes.md` has their formats.

use std::collections::BTreeMap;

use windlass_ir::{Block, Table, Type};

use crate::pipeline::Job;
use crate::reassociate::Ranks;

/// Deeper levels are indented no further, so that the text stays linear in size.
const MAX_INDENT: u32 = 32;

fn indent(level: u32) -> String {
    "  ".repeat(level.min(MAX_INDENT) as usize)
}

pub(crate) fn ir(job: &mut Job<'_, '_>) -> Vec<String> {
    job.function.display(job.program.module).to_string().lines().map(str::to_owned).collect()
}

pub(crate) fn stats(job: &mut Job<'_, '_>) -> Vec<String> {
    let function = &*job.function;
    let edges = || function.blocks().map(|block| function.edges(block));
    let mut incoming: Table<Block, u32> = Table::default();
    incoming.reset(function.block_count(), 0);
    edges().flatten().for_each(|edge| incoming[edge.target] += 1);
    let critical = edges().filter(|edges| edges.len() > 1).flatten().filter(|edge| incoming[edge.target] > 1);
    let mut histogram = BTreeMap::new();
    for &value in function.blocks().flat_map(|block| function.insts(block)) {
        *histogram.entry(function[value].op.name()).or_insert(0) += 1;
    }
    vec![
        format!("blocks: {}", function.block_count()),
        format!("edges: {}", edges().flatten().count()),
        format!("critical-edges: {}", critical.count()),
        format!("instructions: {}", function.inst_count()),
        histogram.iter().fold("opcodes:".to_owned(), |line, (name, count)| format!("{line} {name}={count}")),
    ]
}

pub(crate) fn dominator_tree(job: &mut Job<'_, '_>) -> Vec<String> {
    job.flow.need_dominators(job.function);
    let (tree, text) = (&job.flow.dominators, job.function.display(job.program.module));
    let describe = |&block: &Block| {
        let parent = tree.idom(block).map(|idom| format!(", below {}", text.label(idom)));
        let depth = tree.depth(block);
        format!("{}{}: depth {depth}{}", indent(depth), text.label(block), parent.unwrap_or_default())
    };
    tree.preorder().iter().map(describe).collect()
}

pub(crate) fn loops(job: &mut Job<'_, '_>) -> Vec<String> {
    job.flow.need_loops(job.function);
    let (loops, text) = (&job.flow.loops, job.function.display(job.program.module));
    let describe = |&header: &Block| {
        let info = &loops[loops.innermost(header)];
        format!("{}loop at {}: {} blocks", indent(info.depth - 1), text.label(header), info.blocks.len)
    };
    loops.order().iter().filter(|&&block| loops.is_header(block)).map(describe).collect()
}

pub(crate) fn probabilities(job: &mut Job<'_, '_>) -> Vec<String> {
    job.flow.need_frequencies(job.program.module, job.function);
    let (function, flow, text) = (&*job.function, &*job.flow, &job.function.display(job.program.module));
    let describe = |&block: &Block| {
        let flows = function.edge_span(block).range().map(|number| flow.frequencies.edge(number as u32));
        let total: f32 = flows.clone().sum();
        function.edges(block).iter().zip(flows).map(move |(edge, share)| {
            format!("{} -> {}: {:.2}%", text.label(block), text.label(edge.target), 100.0 * share / total)
        })
    };
    flow.cfg.order().iter().flat_map(describe).collect()
}

pub(crate) fn ranks(job: &mut Job<'_, '_>) -> Vec<String> {
    job.flow.need_cfg(job.function);
    let (function, mut ranks) = (&*job.function, Ranks::default());
    ranks.compute(function, &job.flow.cfg);
    let blocks = job.flow.cfg.order().iter();
    let values = blocks.flat_map(|&block| function.params(block).iter().chain(function.insts(block)));
    let results = values.filter(|&&value| function.ty(value) != Type::VOID);
    results
        .map(|&value| format!("%{value}: {} has rank {}", function[value].op.name(), ranks[value].rank))
        .collect()
}
