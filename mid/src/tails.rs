//! Gives a hot edge its own copy of the block that it leads to, where the copy's branch is then decided or simpler.
//!
//! That is so if the branch tests what the edge passes, and that is a constant or made from a comparison, or if a branch
//! on the way has settled it. Jump threading does the same for blocks of which nothing is left; this pays with code,
//! so it takes a profile. The block's values then have several definitions, which [repair](crate::repair) joins.

use windlass_ir::analysis::Cfg;
use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, Function, Inst, Opcode, Temperature, Type, Value};

use crate::egraph::{fold, follows};
use crate::pipeline::Job;
use crate::profile::weights;
use crate::rebind::{Region, rebind_variables};
use crate::repair::Repair;
use crate::{Outcome, Preserved};

/// How many times the pass runs at most.
pub(crate) const ROUNDS: usize = 2;
/// The most instructions and parameters in a block that is copied.
const MAX_INSTS: usize = 16;
const MAX_PARAMS: usize = 24;
/// An edge gets a copy only if it brings this share of what enters the block.
const LEAST_SHARE: f32 = 0.1;
/// How many earlier branches are asked about a condition.
const MAX_TESTS: usize = 4;

/// What a copy's branch comes to.
#[derive(Clone, Copy)]
enum Gain {
    Decided(bool),
    Simpler,
}

pub(crate) fn run(job: &mut Job<'_, '_>) -> Preserved {
    let Some(heat) = job.function.heat else { return Preserved::All };
    job.flow.need_frequencies(job.program.module, job.function);
    let (function, flow) = (&mut *job.function, &mut *job.flow);
    let mut flows: Vec<_> =
        (0..function.edge_count() as u32).map(|edge| flow.frequencies.edge(edge)).collect();
    let (mut repair, mut regions, mut room) =
        (Repair::default(), Vec::new(), function.inst_count() / 2 + MAX_INSTS);
    repair.find_uses(function, &flow.cfg);
    let mut chosen = Vec::new();
    for &block in
        flow.cfg.order().iter().filter(|&&block| is_fit(function, &flow.cfg, block)).collect::<Vec<_>>()
    {
        for pred in flow.cfg.preds(block) {
            let own = flows[pred.edge as usize];
            if heat.at(own) == Temperature::Hot && own >= LEAST_SHARE * flow.frequencies.block(block) {
                let gain = gain(function, &flow.cfg, (pred.block, pred.edge));
                chosen.extend(gain.map(|gain| (block, pred.edge, gain)));
            }
        }
    }
    // Later blocks go first, so that a copy's edges lead to the copies that its original's do.
    for (block, edge, gain) in chosen.into_iter().rev() {
        let Some(left) = room.checked_sub(function.insts(block).len()).filter(|_| repair.has_room(function))
        else {
            break;
        };
        let copy = function.add_block();
        let stand_ins = fill_with_copy(function, copy, block);
        (function.edge_mut(edge).target, room) = (copy, left);
        if let Gain::Decided(truth) = gain {
            let (index, own) = (usize::from(!truth), flows[edge as usize]);
            function.set_jump(copy, function.edges(copy)[index]);
            weights::bypass(
                function,
                &mut flows,
                (block, function.edge_span(block).start + index as u32),
                own,
            );
        }
        for &(value, stand_in) in &stand_ins {
            if repair.is_used_elsewhere(function, &flow.cfg, value) {
                repair.define(function, copy, value, stand_in);
            }
        }
        let loc = function.loc(function.terminator(block));
        job.watch.remark(Outcome::Done, loc, format_args!("a hot edge has its own copy of a branch"));
        regions.push(Region { blocks: vec![copy], stand_ins });
    }
    if regions.is_empty() {
        return Preserved::All;
    }
    flow.invalidate();
    flow.need_cfg(function);
    let mut substitution = Substitution::default();
    repair.finish(function, flow, &mut substitution);
    rebind_variables(function, &regions);
    substitution.apply(function);
    job.is_untidy = true;
    Preserved::Nothing
}

/// A small join that ends in `br`. To copy a header would give its loop a second entry.
fn is_fit(function: &Function, cfg: &Cfg, block: Block) -> bool {
    let (insts, preds) = (function.insts(block), cfg.preds(block));
    preds.len() > 1
        && preds.iter().all(|pred| cfg.position(pred.block) < cfg.position(block))
        && function[function.terminator(block)].op == Opcode::Br
        && insts.len() <= MAX_INSTS
        && function.params(block).len() <= MAX_PARAMS
        && insts.iter().all(|&value| !function[value].op.is_pooled())
}

fn gain(function: &mut Function, cfg: &Cfg, (source, number): (Block, u32)) -> Option<Gain> {
    let edge = *function.edge(number);
    let passed = |value: Value| {
        let place = function.params(edge.target).iter().position(|&param| param == value);
        place.map_or(value, |place| function.list(edge.args)[place])
    };
    let cond = function[function.terminator(edge.target)].arg(0);
    let (given, mut test) = (passed(cond), function[cond]);
    if given != cond {
        return Some(function.const_bits(given).map_or(Gain::Simpler, |bits| Gain::Decided(bits != 0)));
    }
    test.args_mut().iter_mut().for_each(|operand| *operand = passed(*operand));
    let settled = tests_before(function, cfg, (source, number)).find_map(|(known, truth)| {
        if known == cond { Some(truth) } else { follows(function, &function[known], truth, &test) }
    });
    if settled.is_some() || test.op != Opcode::Icmp {
        return settled.map(Gain::Decided);
    } else if let Some(answer) = fold(function, &test) {
        return function.const_bits(answer).map(|bits| Gain::Decided(bits != 0));
    }
    let is_passed = test.arg(0) != function[cond].arg(0);
    (is_passed && function[test.arg(1)].is_constant() && is_choice(function, &function[test.arg(0)]))
        .then_some(Gain::Simpler)
}

/// Whether an integer is one of a few constants, by conditions that could be branched on in its place.
fn is_choice(function: &Function, inst: &Inst) -> bool {
    let is_truth =
        |inst: &Inst| matches!(inst.op, Opcode::Zext | Opcode::Sext) && function.ty(inst.arg(0)) == Type::I1;
    match inst.op {
        Opcode::Select => inst.args()[1..].iter().any(|&arm| function[arm].is_constant()),
        Opcode::Sub | Opcode::Add | Opcode::Or => {
            inst.args().iter().any(|&operand| is_truth(&function[operand]))
        }
        _ => is_truth(inst),
    }
}

/// The conditions that are known along an edge, from the nearest, while there is only one way to have come.
fn tests_before(function: &Function, cfg: &Cfg, edge: (Block, u32)) -> impl Iterator<Item = (Value, bool)> {
    let earlier = |&(block, _): &(Block, u32)| match cfg.preds(block) {
        [only] => Some((only.block, only.edge)),
        _ => None,
    };
    std::iter::successors(Some(edge), earlier).take(MAX_TESTS).filter_map(|(block, number)| {
        let branch = &function[function.terminator(block)];
        (branch.op == Opcode::Br).then(|| (branch.arg(0), number == function.edge_span(block).start))
    })
}

/// Makes an empty block a copy of one that has no pooled operands. Gives each value with what stands for it there.
pub(crate) fn fill_with_copy(function: &mut Function, copy: Block, block: Block) -> Vec<(Value, Value)> {
    let mut copies: Vec<(Value, Value)> = Vec::new();
    let copy_of = |copies: &[(Value, Value)], value| {
        copies.iter().find(|own| own.0 == value).map_or(value, |own| own.1)
    };
    for value in [function.params(block), function.insts(block)].concat() {
        let mut inst = function[value];
        inst.args_mut().iter_mut().for_each(|operand| *operand = copy_of(&copies, *operand));
        let new = function.add(inst);
        function.set_origin(new, function.origin(value));
        copies.push((value, new));
    }
    let values: Vec<_> = copies.iter().map(|own| own.1).collect();
    let (params, insts) = values.split_at(function.params(block).len());
    function.set_params(copy, params);
    function.set_insts(copy, insts);
    let mut edges = function.edges(block).to_vec();
    for edge in &mut edges {
        let args: Vec<_> = function.list(edge.args).iter().map(|&arg| copy_of(&copies, arg)).collect();
        edge.args = function.add_list(&args);
    }
    function.set_edges(copy, &edges);
    copies
}
