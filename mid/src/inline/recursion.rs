//! Inlines a hot function into itself, a level at a time, and then its [head](super::partial) into the calls that are left.

use windlass_ir::{Block, Function, FunctionAttrs, Opcode, Symbol, Temperature, Value};

use super::{Head, Inliner, Measures};
use crate::Outcome;
use crate::pipeline::Job;
use crate::program::direct_callee;

/// How many levels there may be, and how much they may add in all.
const MAX_LEVELS: u32 = 3;
const GROWTH: u32 = 300;
/// A call is left alone unless it is made this often for each call of the function.
const LEAST_FREQUENCY: f32 = 0.05;

impl Inliner {
    /// Says whether anything changed.
    pub(super) fn inline_recursion(&mut self, job: &mut Job<'_, '_>) -> bool {
        let (module, Some((graph, own))) = (job.program.module, job.around.graph.zip(job.around.symbol))
        else {
            return false;
        };
        if !super::is_hot(job.function) || !graph.is_recursive(own) || graph.obstacle(module, own).is_some() {
            return false;
        }
        let measures = Measures::of(module, job.function, 0);
        // A deep recursion mustn't need much more stack.
        if measures.needs_own_frame || !job.function.slots.is_empty() {
            return false;
        }
        let (body, mut room, mut changed) = (job.function.clone(), GROWTH, false);
        for _ in 0..MAX_LEVELS {
            changed |= self.inline_level(job, own, (&body, measures), &mut room);
        }
        if let Some(head) = Head::of(module, own, &body) {
            changed |= self.inline_level(job, own, (&head.body, head.measures), &mut { GROWTH });
        }
        changed
    }

    /// The calls that are made most go first.
    fn inline_level(
        &mut self,
        job: &mut Job<'_, '_>,
        own: Symbol,
        (body, measures): (&Function, Measures),
        room: &mut u32,
    ) -> bool {
        let mut calls = hot_calls(job, own);
        calls.truncate((*room / measures.size.max(1)) as usize);
        *room -= calls.len() as u32 * measures.size;
        for &(_, call) in &calls {
            let loc = job.function.loc(call);
            job.watch.remark(Outcome::Done, loc, format_args!("a call to itself is inlined"));
        }
        self.splice(job, calls.iter().map(|&(block, call)| (block, call, body)).collect());
        !calls.is_empty()
    }
}

fn hot_calls(job: &mut Job<'_, '_>, own: Symbol) -> Vec<(Block, Value)> {
    job.flow.invalidate();
    job.flow.need_frequencies(job.program.module, job.function);
    let (module, function, frequencies) = (job.program.module, &*job.function, &job.flow.frequencies);
    let is_hot = |&&block: &&Block| {
        let frequency = frequencies.block(block);
        frequency >= LEAST_FREQUENCY
            && function.heat.is_some_and(|heat| heat.at(frequency) == Temperature::Hot)
    };
    let is_own = |&(_, call): &(Block, Value)| {
        function[call].op == Opcode::Call
            && direct_callee(module, function, call) == Some(own)
            && !module.call_attrs(function, call).contains(FunctionAttrs::NOINLINE)
    };
    let placed = |&block: &Block| function.insts(block).iter().map(move |&value| (block, value));
    let mut calls: Vec<_> =
        job.flow.cfg.order().iter().filter(is_hot).flat_map(placed).filter(is_own).collect();
    calls.sort_by(|a, b| frequencies.block(b.0).total_cmp(&frequencies.block(a.0)));
    calls
}
