//! Fits a function's branches to its samples.
//!
//! Samples don't add up as counts do: code is moved, merged and dropped, and some instructions take longer. So they
//! are never used as counts. The usual estimates say how many samples each block should have, and each edge is made
//! heavier or lighter by how the code that it leads to compares with that. After some rounds, the counts are the
//! frequencies, which conserve flow. Where samples are few, the estimates stand.

use windlass_ir::{Block, Function, Heat, Module, Table};

use super::weights;
use crate::flow::Flow;

const ROUNDS: usize = 16;
/// So many samples are added to both sides of a comparison, so that a few say little.
const DOUBT: f64 = 3.0;
/// No edge is made rarer than this beside its siblings, unless it was to start with.
const RAREST: f64 = 1e-4;

/// What the samples say of a block.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// The samples for each of its instructions that could have some, and how many those are.
    pub(super) density: f64,
    pub(super) size: f64,
}

/// Leaves `flow` with the fitted frequencies, and gives the density of code that runs once in each call.
pub(super) fn fit(
    module: &Module,
    function: &Function,
    flow: &mut Flow,
    evidence: &Table<Block, Evidence>,
) -> f64 {
    flow.need_frequencies(module, function);
    let mut function = function.clone();
    // The weights now say how long loops run.
    function.heat = Some(Heat { calls: 1, peak: 1, hot: 1 });
    for _ in 0..ROUNDS {
        let (ratios, frequencies) = (ratios(&function, flow, evidence), &flow.frequencies);
        for &block in flow.cfg.order() {
            let numbers = function.edge_span(block).range().map(|number| number as u32);
            let adjusted = numbers.map(|number| {
                let share = f64::from(frequencies.edge(number) / frequencies.block(block));
                (share * ratios[function.edge(number).target].sqrt()).max(share.min(RAREST))
            });
            let counts: Vec<_> = adjusted.map(|share| (share * 1e9) as u64 + 1).collect();
            weights::set(function.edges_mut(block), &counts);
        }
        flow.keep_only_the_graph();
        flow.need_frequencies(module, &function);
    }
    unit(flow, evidence)
}

fn unit(flow: &Flow, evidence: &Table<Block, Evidence>) -> f64 {
    let blocks =
        || flow.cfg.order().iter().map(|&block| (evidence[block], f64::from(flow.frequencies.block(block))));
    let samples: f64 = blocks().map(|(own, _)| own.density * own.size).sum();
    samples / blocks().map(|(own, frequency)| frequency * own.size).sum::<f64>().max(f64::MIN_POSITIVE)
}

/// For each block, the samples that it has for each that it should, along with those that it dominates in its loop.
fn ratios(function: &Function, flow: &Flow, evidence: &Table<Block, Evidence>) -> Table<Block, f64> {
    let (unit, mut sums, mut ratios) =
        (unit(flow, evidence), Table::<Block, [f64; 2]>::default(), Table::default());
    sums.reset(function.block_count(), [0.0; 2]);
    ratios.reset(function.block_count(), 1.0);
    for &block in flow.cfg.order().iter().rev() {
        let Evidence { density, size } = evidence[block];
        let found = sums[block][0] + density * size;
        let expected = sums[block][1] + unit * f64::from(flow.frequencies.block(block)) * size;
        ratios[block] = match function.edges(block) {
            [only] if expected == 0.0 => ratios[only.target],
            _ => (found + DOUBT) / (expected + DOUBT),
        };
        let is_alike = |&above: &Block| flow.loops.contains(flow.loops.innermost(above), block);
        if let Some(above) = flow.dominators.idom(block).filter(is_alike) {
            sums[above] = [sums[above][0] + found, sums[above][1] + expected];
        }
    }
    ratios
}
