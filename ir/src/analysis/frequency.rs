//! Estimates of how often each block and edge runs.
//!
//! Edge probabilities come from weights where the front end gave them, and from the shape of the
//! code where it didn't. Flow is then pushed once through the blocks in loop order. A header runs a
//! fixed number of times for each entry, and when a loop's last block is done its exits are scaled
//! so that as much flow leaves as came in.
//!
//! With a profile, how much flow would have left says how long the loop really runs. So flow is
//! pushed a second time, with those numbers.

use super::{Loop, Loops};
use crate::{Block, Function, FunctionAttrs, IntCond, Module, Opcode, Table};

/// How many times a loop is taken to run for each entry.
const TRIPS: f32 = 8.0;
/// The most times that a profile is believed to say so. A loop may never be left by an edge.
const MAX_TRIPS: f32 = 1e9;
/// The odds of an edge into code that only fails or is marked cold, against an ordinary edge.
const COLD_ODDS: f32 = 1.0 / 2000.0;
/// The odds that two values are equal, or that a number is negative.
const SPECIAL_CASE_ODDS: f32 = 0.6;
/// The odds of an arm that makes a call, as slow paths do.
const CALL_ODDS: f32 = 0.4;
/// Frequencies stay within these bounds, so that sums and ratios of them are finite.
const BOUNDS: (f32, f32) = (1e-12, 1e18);

/// How often blocks and edges run for each call of the function.
#[derive(Default)]
pub struct Frequencies {
    blocks: Table<Block, f32>,
    edges: Vec<f32>,
    cold: Table<Block, bool>,
    /// Whether a block makes a call, and how many edges lead to it.
    calls: Table<Block, bool>,
    entrances: Table<Block, u32>,
    /// How often each header runs for each entry. This is empty without a profile.
    trips: Table<Block, f32>,
    /// The loops that the walk is in, each with the flow into it and its first entry in `exits`.
    open: Vec<(Loop, f32, usize)>,
    /// Edges that leave an open loop, whose flow isn't settled yet.
    exits: Vec<u32>,
}

impl Frequencies {
    /// Analyses the function that `loops` was computed for.
    pub fn compute(&mut self, module: &Module, function: &Function, loops: &Loops) {
        self.find_cold_blocks(module, function, loops);
        self.trips.clear();
        if function.heat.is_some() && loops.count() > 1 {
            self.trips.reset(function.block_count(), TRIPS);
            self.push_flow(function, loops);
        }
        self.push_flow(function, loops);
    }

    fn push_flow(&mut self, function: &Function, loops: &Loops) {
        self.blocks.reset(function.block_count(), 0.0);
        self.edges.clear();
        self.edges.resize(function.edge_count(), 0.0);
        self.blocks[Block::ENTRY] = 1.0;
        for &block in loops.order() {
            let this = loops.innermost(block);
            if loops.is_header(block) {
                self.open.push((this, self.blocks[block], self.exits.len()));
                self.blocks[block] *= self.trips.lookup(block).unwrap_or(&TRIPS);
            }
            self.blocks[block] = self.blocks[block].clamp(BOUNDS.0, BOUNDS.1);
            self.share_flow(function, loops, block);
            for number in function.edge_span(block).range() {
                self.deliver(function, loops, number as u32, this, block);
            }
            while let Some(&(open, ..)) = self.open.last()
                && loops[open].blocks.range().end == loops.position(block) as usize + 1
            {
                self.close_loop(function, loops, block);
            }
        }
    }

    /// A much cheaper estimate, from the depth of loops alone. Every edge counts as taken once.
    pub fn compute_from_depth(&mut self, function: &Function, loops: &Loops) {
        const BY_DEPTH: [f32; 5] =
            [1.0, TRIPS, TRIPS * TRIPS, TRIPS * TRIPS * TRIPS, TRIPS * TRIPS * TRIPS * TRIPS];
        self.blocks.clear();
        self.blocks.extend(
            function.blocks().map(|block| BY_DEPTH[(loops.depth(block) as usize).min(BY_DEPTH.len() - 1)]),
        );
        self.edges.clear();
        self.edges.resize(function.edge_count(), 1.0);
    }

    /// A block is cold if it traps, makes a cold call, or leads only to cold blocks.
    fn find_cold_blocks(&mut self, module: &Module, function: &Function, loops: &Loops) {
        self.cold.reset(function.block_count(), false);
        self.calls.reset(function.block_count(), false);
        self.entrances.reset(function.block_count(), 0);
        for &block in loops.order().iter().rev() {
            function.edges(block).iter().for_each(|edge| self.entrances[edge.target] += 1);
            let calls_cold = |&value| {
                function[value].op == Opcode::Call && {
                    self.calls[block] = true;
                    module
                        .call_attrs(function, value)
                        .intersects(FunctionAttrs::COLD | FunctionAttrs::NORETURN)
                }
            };
            self.cold[block] =
                !matches!(function[function.terminator(block)].op, Opcode::Ret | Opcode::TailCall)
                    && function.edges(block).iter().all(|edge| self.cold[edge.target])
                    || function.insts(block).iter().any(calls_cold);
        }
    }

    fn share_flow(&mut self, function: &Function, loops: &Loops, block: Block) {
        let edges = function.edges(block);
        let shares = &mut self.edges[function.edge_span(block).range()];
        if let [share] = shares {
            *share = self.blocks[block];
            return;
        }
        if edges.iter().any(|edge| edge.weight != 0) {
            shares
                .iter_mut()
                .zip(edges)
                .for_each(|(share, edge)| *share = (edge.weight as f32).max(COLD_ODDS));
        } else {
            let this = loops.innermost(block);
            let leaves_loop = edges.iter().any(|edge| !loops.contains(this, edge.target));
            for (share, edge) in shares.iter_mut().zip(edges) {
                let leaves = if loops.contains(this, edge.target) { 1.0 } else { 1.0 / (TRIPS - 1.0) };
                let is_slow = self.calls[edge.target] && self.entrances[edge.target] == 1 && !leaves_loop;
                *share = match () {
                    () if self.cold[edge.target] => leaves * COLD_ODDS,
                    () if is_slow => leaves * CALL_ODDS,
                    () => leaves,
                };
            }
            if let Some(unlikely) = special_case_edge(function, block) {
                shares[unlikely] *= SPECIAL_CASE_ODDS;
            } else if matches!(function[function.terminator(block)].op, Opcode::Catch | Opcode::Landing) {
                // Even a call that never returns is seldom left by unwinding, as the program sees time.
                shares.fill(COLD_ODDS);
                shares[0] = 1.0;
            }
        }
        let scale = self.blocks[block] / shares.iter().sum::<f32>();
        shares.iter_mut().for_each(|share| *share *= scale);
    }

    /// Adds the flow of an edge to its target, or holds it back if it leaves the loop `from`.
    fn deliver(&mut self, function: &Function, loops: &Loops, edge: u32, from: Loop, reached: Block) {
        let target = function.edge(edge).target;
        if !loops.contains(from, target) {
            self.exits.push(edge);
        } else if loops.position(target) > loops.position(reached) {
            self.blocks[target] += self.edges[edge as usize];
        }
    }

    fn close_loop(&mut self, function: &Function, loops: &Loops, last: Block) {
        let Some((this, inflow, first)) = self.open.pop() else { return };
        let end = self.exits.len();
        let outflow: f32 = self.exits[first..].iter().map(|&edge| self.edges[edge as usize]).sum();
        let scale = if self.trips.is_empty() {
            // A loop that is left only by failing doesn't make its failures likely.
            (inflow / outflow.max(BOUNDS.0)).min(TRIPS * TRIPS)
        } else {
            let header = loops[this].header;
            let outflow = outflow.max(self.blocks[header] / MAX_TRIPS);
            self.trips[header] = (self.blocks[header] / outflow).max(1.0);
            inflow / outflow
        };
        for index in first..end {
            let edge = self.exits[index];
            self.edges[edge as usize] *= scale;
            self.deliver(function, loops, edge, loops[this].parent, last);
        }
        self.exits.drain(first..end);
    }

    /// How often a reachable block runs.
    #[inline]
    pub fn block(&self, block: Block) -> f32 {
        self.blocks[block]
    }

    /// How often the edge with this number is taken.
    #[inline]
    pub fn edge(&self, number: u32) -> f32 {
        self.edges[number as usize]
    }
}

/// The edge that a `br` takes when two values are equal or a number is negative.
fn special_case_edge(function: &Function, block: Block) -> Option<usize> {
    let branch = &function[function.terminator(block)];
    let compare = &function[(branch.op == Opcode::Br).then(|| branch.arg(0))?];
    let bound = || function.const_bits(compare.arg(1)).map(|bits| function.ty(compare.arg(1)).signed(bits));
    match (compare.op == Opcode::Icmp).then(|| compare.imm())? {
        // Any other constant is more often a tag that is expected than a value that is special.
        IntCond::Eq | IntCond::Ne if bound().is_some_and(|bound| !(-1..=1).contains(&bound)) => None,
        IntCond::Eq => Some(0),
        IntCond::Ne => Some(1),
        IntCond::Slt | IntCond::Sle if bound() == Some(0) => Some(0),
        IntCond::Sge | IntCond::Sgt if bound() == Some(0) => Some(1),
        // The strict forms of `<= 0` and `>= 0`.
        IntCond::Slt if bound() == Some(1) => Some(0),
        IntCond::Sgt if bound() == Some(-1) => Some(1),
        _ => None,
    }
}
