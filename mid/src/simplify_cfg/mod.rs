//! Shrinks the control-flow graph, in three steps that each take one walk.
//!
//! 1. Edges are [threaded](thread) past blocks that only choose where to go next, and branches with
//!    one real destination become jumps.
//! 2. Parameters that can take only one value are replaced by it, and so are those that always equal another.
//! 3. A block that is entered only by a jump is merged into the block of that jump.
//!
//! No unreachable block is left. Parameters that are merely unused are left for the e-graph.

mod thread;

use windlass_ir::analysis::Cfg;
use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, Edge, Function, Opcode, Table, Value};

use crate::Preserved;
use crate::pipeline::Job;
use thread::Threader;

/// How many times parameters are searched for trivial ones. Each round sees through one more level of loops.
const ROUNDS: usize = 4;
/// The most parameters of a block that are compared with each other.
const MAX_TWINS: usize = 12;

#[derive(Default)]
pub(crate) struct SimplifyCfg {
    threader: Threader,
    substitution: Substitution,
    /// The parameters that are still in use, each with its block and its index there.
    params: Vec<(Block, usize, Value)>,
    merged: Table<Block, bool>,
    renumbered: Table<Block, Block>,
    insts: Vec<Value>,
    edges: Vec<Edge>,
}

/// The edge that a branch takes when its operand has these bits.
pub(crate) fn edge_taken(function: &Function, block: Block, bits: u128) -> Edge {
    function.edges(block)[edge_index(function, block, bits)]
}

/// The place of that edge among the block's.
pub(crate) fn edge_index(function: &Function, block: Block, bits: u128) -> usize {
    let terminator = function.terminator(block);
    match function[terminator].op {
        Opcode::Br => usize::from(bits == 0),
        _ => {
            let mut cases = function.operands(terminator)[1..].iter();
            cases.position(|&case| function.const_bits(case) == Some(bits)).map_or(0, |case| case + 1)
        }
    }
}

impl SimplifyCfg {
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        let (function, flow) = (&mut *job.function, &mut *job.flow);
        if function.block_count() == 1 || flow.is_simple {
            return Preserved::All;
        }
        flow.need_cfg(function);
        self.threader.flows.clear();
        if function.heat.is_some_and(|heat| heat.calls > 0) {
            flow.need_frequencies(job.program.module, function);
            self.threader
                .flows
                .extend((0..function.edge_count() as u32).map(|edge| flow.frequencies.edge(edge)));
        }
        let threaded = self.threader.run(function, &flow.cfg);
        if threaded {
            flow.invalidate();
            flow.need_cfg(function);
        }
        self.substitution.clear();
        let repaired = self.threader.repair.finish(function, flow, &mut self.substitution);
        let cfg = &flow.cfg;
        let replaced = self.find_trivial_params(function, cfg) || repaired;
        self.merged.reset(function.block_count(), false);
        let mut shrinks = cfg.order().len() < function.block_count();
        for &block in cfg.order() {
            shrinks |= !self.merged[block] && self.merge_successors(function, cfg, block);
        }
        if shrinks {
            function
                .retain_blocks(&mut self.renumbered, |block| cfg.is_reachable(block) && !self.merged[block]);
        }
        if replaced {
            function.retain_params(|param| !self.substitution.is_replaced(param));
            self.substitution.apply(function);
        }
        flow.is_simple = !(threaded || replaced || shrinks);
        if shrinks { Preserved::Nothing } else { Preserved::ControlFlow.if_changed(!flow.is_simple) }
    }

    fn find_trivial_params(&mut self, function: &Function, cfg: &Cfg) -> bool {
        self.params.clear();
        for &block in &cfg.order()[1..] {
            self.params.extend(
                function.params(block).iter().enumerate().map(|(index, &param)| (block, index, param)),
            );
        }
        let total = self.params.len();
        for _ in 0..ROUNDS {
            let before = self.params.len();
            self.params.retain(|&(block, index, param)| {
                let args =
                    cfg.preds(block).iter().map(|pred| function.list(function.edge(pred.edge).args)[index]);
                !self.substitution.replace_if_trivial(param, args)
            });
            if self.params.len() == before {
                break;
            }
        }
        self.find_twins(function, cfg) | (self.params.len() < total)
    }

    fn find_twins(&mut self, function: &Function, cfg: &Cfg) -> bool {
        let mut found = false;
        for own in self.params.chunk_by(|a, b| a.0 == b.0).filter(|own| own.len() <= MAX_TWINS) {
            let args = |&(block, index, _): &(Block, usize, Value)| {
                cfg.preds(block).iter().map(move |pred| function.list(function.edge(pred.edge).args)[index])
            };
            for (place, param) in own.iter().enumerate() {
                if let Some(twin) = own[..place].iter().find(|earlier| args(earlier).eq(args(param))) {
                    self.substitution.replace(param.2, twin.2);
                    found = true;
                }
            }
        }
        found
    }

    /// Appends to `first` the chain of blocks that only it leads to. Their parameters are all trivial.
    /// Says whether there were any.
    fn merge_successors(&mut self, function: &mut Function, cfg: &Cfg, first: Block) -> bool {
        self.insts.clear();
        let mut last = first;
        while let [edge] = function.edges(last)
            && cfg.preds(edge.target).len() == 1
        {
            self.insts.extend(function.insts(last).split_last().map_or(&[][..], |(_, body)| body));
            last = edge.target;
            self.merged[last] = true;
        }
        if last != first {
            self.insts.extend(function.insts(last));
            function.set_insts(first, &self.insts);
            self.edges.clear();
            self.edges.extend(function.edges(last));
            function.set_edges(first, &self.edges);
        }
        last != first
    }
}
