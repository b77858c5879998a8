//! Sends edges straight to where they are sure to lead.
//!
//! For an edge into a small pure block, the block is evaluated on the edge's arguments and condition.
//! If that folds all its instructions and decides its terminator, the edge goes where the block would.
//! Where the block's values are used further on, SSA form needs [repair](crate::repair), which is
//! worth it only if a branch is skipped.
//!
//! Loop headers are never bypassed, which would give a loop a second entry, and nor are the jumps
//! into them, whose blocks are where invariant values are put.

use windlass_ir::analysis::Cfg;
use windlass_ir::{Block, Edge, Function, Inst, Opcode, Table, Type, Value};

use super::{edge_index, edge_taken};
use crate::egraph::{fold, follows};
use crate::profile::weights;
use crate::repair::Repair;

/// The most instructions, with its terminator, that a bypassed block has.
const MAX_INSTS: usize = 8;
/// The most blocks that one edge is led past.
const MAX_HOPS: usize = 8;
/// The most parameters, arguments or cases that are looked at for one hop.
const MAX_LIST: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Ordinary,
    Header,
    Bypassable,
}

#[derive(Default)]
pub(super) struct Threader {
    roles: Table<Block, Role>,
    /// What the values of the blocks that one edge has been led past come to.
    known: Vec<(Value, Value)>,
    /// The condition under which that edge is taken, and whether it is then true.
    test: Option<(Value, bool)>,
    /// Those of them that are used further on.
    escaping: Vec<(Value, Value)>,
    args: Vec<Value>,
    /// The blocks that it has been led past, each with the number of the edge that it would have left by.
    passed: Vec<(Block, u32)>,
    /// The frequency of each edge, if the function has a profile.
    pub(super) flows: Vec<f32>,
    pub(super) repair: Repair,
}

#[inline]
fn role_of(function: &Function, cfg: &Cfg, block: Block) -> Role {
    if cfg.preds(block).last().is_some_and(|pred| cfg.position(pred.block) >= cfg.position(block)) {
        return Role::Header;
    }
    let (params, insts, edges) = (function.params(block), function.insts(block), function.edges(block));
    let may_fold = |&value: &Value| {
        function[value].op == Opcode::LifetimeEnd || function[value].is_pure() && !params.is_empty()
    };
    let is_small =
        insts.len() <= MAX_INSTS && params.len() <= MAX_LIST && (1..=MAX_LIST).contains(&edges.len());
    if is_small && insts[..insts.len() - 1].iter().all(may_fold) { Role::Bypassable } else { Role::Ordinary }
}

impl Threader {
    /// Says whether any edge changed.
    pub(super) fn run(&mut self, function: &mut Function, cfg: &Cfg) -> bool {
        self.repair.clear();
        self.roles.reset(function.block_count(), Role::Ordinary);
        cfg.order().iter().for_each(|&block| self.roles[block] = role_of(function, cfg, block));
        let mut changed = false;
        // Earlier blocks go first, so every edge that a hop follows is still as it was written.
        for &block in cfg.order() {
            for number in function.edge_span(block).range().map(|number| number as u32) {
                changed |= self.roles[function.edge(number).target] == Role::Bypassable
                    && self.thread(function, cfg, block, number);
            }
            if let Some(edge) = only_destination(function, block) {
                function.set_jump(block, edge);
                changed = true;
            }
        }
        changed
    }

    fn thread(&mut self, function: &mut Function, cfg: &Cfg, source: Block, number: u32) -> bool {
        let branch = function[function.terminator(source)];
        self.test =
            (branch.op == Opcode::Br).then(|| (branch.arg(0), number == function.edge_span(source).start));
        self.known.clear();
        self.escaping.clear();
        self.passed.clear();
        let (mut edge, mut best, mut skips_marker) = (*function.edge(number), None, false);
        for _ in 0..MAX_HOPS {
            let (block, before) = (edge.target, self.known.len());
            let Some(onward) = self.hop(function, cfg, edge) else { break };
            let next = *function.edge(onward);
            self.passed.push((block, onward));
            let decides = function.edges(block).len() > 1;
            // A block that only jumps to a join dominates nothing, so nothing else can use its values.
            if decides || cfg.preds(next.target).len() == 1 || self.roles[next.target] == Role::Header {
                let known = self.known[before..].iter();
                self.escaping
                    .extend(known.filter(|known| self.repair.is_used_elsewhere(function, cfg, known.0)));
            }
            skips_marker |=
                function.insts(block).iter().any(|&value| function[value].op == Opcode::LifetimeEnd);
            if !self.escaping.is_empty() && !self.repair.has_room(function) {
                break;
            } else if decides || self.escaping.is_empty() && !skips_marker {
                best = Some((next, self.escaping.len(), self.passed.len()));
            }
            edge = next;
        }
        let Some((last, count, hops)) = best else { return false };
        if let Some(&flow) = self.flows.get(number as usize) {
            self.passed[..hops].iter().for_each(|&hop| weights::bypass(function, &mut self.flows, hop, flow));
        }
        self.args.clear();
        self.args.extend(function.list(last.args).iter().map(|&arg| lookup(&self.known, arg)));
        let direct = Edge {
            target: last.target,
            args: function.add_list(&self.args),
            weight: function.edge(number).weight,
        };
        *function.edge_mut(number) = self.repair.define_along(function, direct, &self.escaping[..count]);
        true
    }

    /// The number of the edge that the target of `edge` is sure to leave by, if all its instructions fold.
    fn hop(&mut self, function: &mut Function, cfg: &Cfg, edge: Edge) -> Option<u32> {
        let block = Some(edge.target).filter(|&block| self.roles[block] == Role::Bypassable)?;
        for (&param, &arg) in function.params(block).iter().zip(function.list(edge.args)) {
            self.known.push((param, lookup(&self.known, arg)));
        }
        for index in 0..function.insts(block).len() - 1 {
            let value = function.insts(block)[index];
            let mut inst = function[value];
            // Skipping the end of a slot's life only makes that life longer.
            if inst.op != Opcode::LifetimeEnd {
                inst.args_mut().iter_mut().for_each(|operand| *operand = lookup(&self.known, *operand));
                self.known.push((value, self.evaluate(function, &inst)?));
            }
        }
        let index = match (function.edges(block), function.operands(function.terminator(block))) {
            ([only], _)
                if self.roles[only.target] == Role::Header
                    && cfg.position(only.target) > cfg.position(block) =>
            {
                return None;
            }
            ([_], _) => 0,
            (_, operands) => {
                let tested = lookup(&self.known, operands[0]);
                let repeated = self.test.filter(|test| test.0 == tested).map(|test| test.1.into());
                edge_index(function, block, function.const_bits(tested).or(repeated)?)
            }
        };
        let number = function.edge_span(block).start + index as u32;
        (function.edge(number).args.len as usize <= MAX_LIST).then_some(number)
    }

    /// The constant that an instruction comes to, by its operands or by the edge's own comparison.
    fn evaluate(&self, function: &mut Function, inst: &Inst) -> Option<Value> {
        if let Some(answer) =
            self.test.and_then(|(test, holds)| follows(function, &function[test], holds, inst))
        {
            return Some(function.constant(Type::I1, answer.into()));
        }
        // Whether floats may be folded depends on the function's attributes, which the e-graph heeds.
        let has_floats = inst.ty.is_float() || inst.args().iter().any(|&arg| function.ty(arg).is_float());
        if has_floats { None } else { fold(function, inst) }
    }
}

#[inline]
fn lookup(known: &[(Value, Value)], value: Value) -> Value {
    known.iter().find(|known| known.0 == value).map_or(value, |known| known.1)
}

/// The edge that stands for all those of a branch, if the others do the same or can't be taken.
#[inline]
fn only_destination(function: &Function, block: Block) -> Option<Edge> {
    let terminator = function.terminator(block);
    if !matches!(function[terminator].op, Opcode::Br | Opcode::Switch) {
        return None;
    } else if let Some(bits) = function.const_bits(function.operands(terminator)[0]) {
        return Some(edge_taken(function, block, bits));
    }
    let edges = function.edges(block);
    let is_possible = |edge: &&Edge| {
        function.edge_span(edge.target).len != 0
            || function[function.insts(edge.target)[0]].op != Opcode::Unreachable
    };
    let mut possible = edges.iter().filter(is_possible);
    let first = possible.next().unwrap_or(&edges[0]);
    possible
        .all(|edge| edge.target == first.target && function.list(edge.args) == function.list(first.args))
        .then_some(*first)
}
