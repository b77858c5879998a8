//! The vectoriser of straight-line code, which finds superword-level parallelism.
//!
//! It works on a [stretch](Stretch) of a block in which nothing can trap, call or otherwise be seen but plain loads
//! and stores. From its [seeds], which are adjacent stores, reductions and [like parameters](carried) of a loop, it
//! [grows](grow) one [graph] of vector instructions towards the operands, with like scalars in the lanes of each node.
//!
//! The graph is laid over the scalar code, and replaces only the seeds. Every other scalar then has a [fate]: it is
//! dead, is extracted from its lane, or stays because something needs it before its vector is there. So any graph is
//! right, provided that no access [moves past](memory) one that it may depend on. Nothing changes unless the
//! [prices](crate::prices) say that the whole is cheaper.

mod carried;
mod emit;
mod fate;
mod graph;
mod grow;
mod memory;
mod order;
mod place;
mod reductions;
mod seeds;
mod stretch;

use std::ops::Range;

use windlass_ir::{Block, Effect, Function, Mem, Opcode, Value};

use crate::alias::Escapes;
use crate::pipeline::Job;
use crate::prices::Prices;
use crate::{Outcome, Preserved};
use emit::Emitter;
use graph::Graph;
pub(crate) use place::Row;
use seeds::Planner;
use stretch::{Census, Stretch};

/// The most instructions in a stretch. The work on one may be quadratic, until its budget is spent.
const MAX_STRETCH: usize = 1024;

#[derive(Default)]
pub(crate) struct Slp {
    census: Census,
    escapes: Escapes,
    stretch: Stretch,
    graph: Graph,
    /// What has been made of the current block so far.
    insts: Vec<Value>,
    /// Vectors that a loop doesn't change, each with the block before that loop.
    hoisted: Vec<(Block, Value)>,
}

/// The first stretch from `start` on that has enough of the right instructions to hold a seed.
fn next_stretch(function: &Function, block: Block, mut start: usize) -> Option<Range<usize>> {
    let (mut loads, mut stores, mut nested) = (0, 0, 0);
    for (index, &value) in function.insts(block).iter().enumerate().skip(start) {
        let inst = &function[value];
        match inst.op {
            Opcode::Load | Opcode::Store if inst.imm::<Mem>().is_plain() => {
                *if inst.op == Opcode::Load { &mut loads } else { &mut stores } += 1;
            }
            op if inst.has_effect() || op.effect() == Effect::Pinned => {
                if may_have_seeds(loads, stores, nested)
                    || start == 0 && loads >= 2 && is_a_loop(function, block, index)
                {
                    return Some(start..index);
                }
                (start, loads, stores, nested) = (index + 1, 0, 0, 0);
                continue;
            }
            op => {
                let is_nested = || inst.args().iter().any(|&arg| function[arg].op == op);
                nested += usize::from(reductions::reduction(inst).is_some() && is_nested());
            }
        }
        if index + 1 - start == MAX_STRETCH {
            if may_have_seeds(loads, stores, nested) {
                return Some(start..index + 1);
            }
            (start, loads, stores, nested) = (index + 1, 0, 0, 0);
        }
    }
    None
}

/// Whether a block may run again straight after so many of its instructions.
fn is_a_loop(function: &Function, block: Block, insts: usize) -> bool {
    insts + 1 == function.insts(block).len() && function.edges(block).iter().any(|edge| edge.target == block)
}

fn may_have_seeds(loads: usize, stores: usize, nested: usize) -> bool {
    stores >= 2 || loads >= reductions::MIN_LEAVES && nested + 2 >= reductions::MIN_LEAVES
}

impl Slp {
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        if job.has_strict_floats() {
            return Preserved::All;
        }
        self.census.forget();
        self.escapes.assume_all(job.program);
        let mut changed = false;
        for block in job.function.blocks() {
            changed |= self.visit(job, block);
        }
        self.hoist(job.function);
        Preserved::ControlFlow.if_changed(changed)
    }

    fn visit(&mut self, job: &mut Job<'_, '_>, block: Block) -> bool {
        let (mut done, mut changed) = (0, false);
        self.insts.clear();
        while let Some(range) = next_stretch(job.function, block, done) {
            self.insts.extend(&job.function.insts(block)[done..range.start]);
            done = range.end;
            self.stretch.read(job.function, block, range);
            if self.vectorise(job) {
                changed = true;
            } else {
                self.insts.extend(&self.stretch.insts);
            }
        }
        if changed {
            self.insts.extend(&job.function.insts(block)[done..]);
            job.function.set_insts(block, &self.insts);
        }
        changed
    }

    /// Appends the vector code for the current stretch, if there is any that pays.
    fn vectorise(&mut self, job: &mut Job<'_, '_>) -> bool {
        let Self { census, escapes, stretch, graph, insts, hoisted } = self;
        if !stretch.has_seeds(job.function) {
            return false;
        }
        job.flow.need_loops(job.function);
        if !job.flow.cfg.is_reachable(stretch.block) {
            return false;
        } else if job.flow.has_loops() {
            job.flow.need_frequencies(job.program.module, job.function);
        }
        census.take_once(job.function);
        stretch.survey(job.function, job.flow, census, insts);
        let aliases = escapes.compute_once(job.program, job.function);
        let prices = Prices::from(job.around.costs);
        match Planner::new(job.function, (stretch, census), aliases, prices, graph).plan() {
            Ok(fates) => {
                for node in graph.nodes.iter().filter(|node| node.is_seed()) {
                    let scalar =
                        node.lanes.first().unwrap_or_else(|| &graph.nodes[node.operands[1]].lanes[0]);
                    job.watch.remark(Outcome::Done, job.function.loc(*scalar), format_args!("{node}"));
                }

                job.is_untidy |= stretch.round.is_some();
                Emitter::new(job.function, stretch, graph, insts, hoisted).emit(&fates);
                true
            }
            Err(miss) => {
                if let Some((seed, obstacle)) = miss {
                    let message = format_args!("straight-line code isn't vectorised, as {obstacle}");
                    job.watch.remark(Outcome::Missed, job.function.loc(seed), message);
                }
                false
            }
        }
    }

    fn hoist(&mut self, function: &mut Function) {
        self.hoisted.sort_unstable();
        for group in self.hoisted.chunk_by(|a, b| a.0 == b.0) {
            let block = group[0].0;
            self.insts.clear();
            self.insts.extend(function.insts(block));
            let end = self.insts.len() - 1;
            self.insts.splice(end..end, group.iter().map(|hoisted| hoisted.1));
            function.set_insts(block, &self.insts);
        }
        self.hoisted.clear();
    }
}
