//! Merges two tests of one value in a row.
//!
//! Where a block does nothing but test a value, and its only predecessor has just
//! tested that too, the predecessor does both. Tests of equality become a `switch`, which the back
//! end can make a table or a test of bits. Two bounds with one way out become one condition, which
//! the rules make a single comparison if the bounds are constants. Otherwise it is still one branch to predict.

use rustc_hash::FxHashSet;
use windlass_ir::analysis::Cfg;
use windlass_ir::{Block, Edge, Function, Inst, IntCond, Opcode, Table, Type, Value};

use crate::pipeline::Job;
use crate::profile::weights;
use crate::{Outcome, Preserved};

/// Fewer cases than this are as well tested one by one.
const MIN_CASES: usize = 3;

#[derive(Default)]
pub(crate) struct MergeBranches {
    is_absorbed: Table<Block, bool>,
    /// The `switch` being gathered: its operands, its edges, and the blocks that it takes in.
    operands: Vec<Value>,
    edges: Vec<Edge>,
    chain: Vec<Block>,
    seen: FxHashSet<Value>,
}

/// The comparison of integers that a block branches on, unless the front end has weighed its edges.
fn any_comparison(function: &Function, block: Block) -> Option<Inst> {
    let branch = &function[function.terminator(block)];
    let compare = function[(branch.op == Opcode::Br).then(|| branch.arg(0))?];
    let is_simple = compare.op == Opcode::Icmp && function.ty(compare.arg(0)).is_int();
    (is_simple && is_unweighted(function, block)).then_some(compare)
}

/// The same, with a constant.
fn comparison(function: &Function, block: Block) -> Option<Inst> {
    any_comparison(function, block).filter(|compare| function[compare.arg(1)].op == Opcode::Const)
}

/// Measured weights don't count: they are carried over, and are no hint about how to test.
fn is_unweighted(function: &Function, block: Block) -> bool {
    function.heat.is_some() || function.edges(block).iter().all(|edge| edge.weight == 0)
}

/// The value that a block tests for equality, and the edge for when no test holds.
fn equality(function: &Function, block: Block) -> Option<(Value, Edge)> {
    let (terminator, edges) = (function.terminator(block), function.edges(block));
    if function[terminator].op == Opcode::Switch {
        return is_unweighted(function, block).then(|| (function.operands(terminator)[0], edges[0]));
    }
    let compare = comparison(function, block)?;
    let otherwise = [IntCond::Ne, IntCond::Eq].iter().position(|&cond| cond == compare.imm())?;
    Some((compare.arg(0), edges[otherwise]))
}

/// Whether a block has one way in, and computes nothing but its own condition.
fn only_tests(function: &Function, cfg: &Cfg, block: Block) -> bool {
    let computes_no_more = match *function.insts(block) {
        [_] => true,
        [cond, branch] => {
            function[cond].op == Opcode::Icmp && function.operands(branch).first() == Some(&cond)
        }
        _ => false,
    };
    computes_no_more && function.params(block).is_empty() && cfg.preds(block).len() == 1
}

/// Moves the conditions of other blocks, and then `more`, to the end of a block.
fn take_in(function: &mut Function, block: Block, others: &[Block], more: &[Value]) {
    let body = |block: &Block| function.insts(*block).split_last().map_or(&[][..], |insts| insts.1);
    let mut insts: Vec<_> = [block].iter().chain(others).flat_map(body).chain(more).copied().collect();
    insts.push(function.terminator(block));
    function.set_insts(block, &insts);
    for &other in others {
        let end = function.add(Inst::new(Opcode::Unreachable, Type::VOID, &[]));
        function.set_insts(other, &[end]);
        function.set_edges(other, &[]);
    }
}

impl MergeBranches {
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        job.flow.need_cfg(job.function);
        let (function, cfg, mut changed) = (&mut *job.function, &job.flow.cfg, false);
        self.is_absorbed.reset(function.block_count(), false);
        for &block in cfg.order() {
            let merged = match () {
                () if self.is_absorbed[block] => continue,
                () if self.form_switch(function, cfg, block) => "tests of equality are now a `switch`",
                () if self.join_bounds(function, cfg, block) => "two bounds are now one test",
                () => continue,
            };
            job.watch.remark(
                Outcome::Done,
                function.loc(function.terminator(block)),
                format_args!("{merged}"),
            );
            changed = true;
        }
        Preserved::Nothing.if_changed(changed)
    }

    fn form_switch(&mut self, function: &mut Function, cfg: &Cfg, first: Block) -> bool {
        let Some((tested, mut otherwise)) = equality(function, first) else { return false };
        self.chain.clear();
        while only_tests(function, cfg, otherwise.target)
            && equality(function, otherwise.target).is_some_and(|next| next.0 == tested)
        {
            weights::continue_from(function, otherwise);
            self.chain.push(otherwise.target);
            otherwise = equality(function, otherwise.target).map_or(otherwise, |next| next.1);
        }
        if self.chain.is_empty() {
            return false;
        }
        (self.operands, self.edges) = (vec![tested], vec![otherwise]);
        self.seen = FxHashSet::default();
        self.add_cases(function, first);
        (0..self.chain.len()).for_each(|index| self.add_cases(function, self.chain[index]));
        if self.seen.len().max(1 + self.chain.len()) < MIN_CASES {
            return false;
        }
        take_in(function, first, &self.chain, &[]);
        let terminator = function.terminator(first);
        function[terminator] = function.make(Opcode::Switch, Type::VOID, &self.operands);
        function.set_edges(first, &self.edges);
        self.chain.iter().for_each(|&block| self.is_absorbed[block] = true);
        true
    }

    /// A case that an earlier test has taken can't come up again.
    fn add_cases(&mut self, function: &Function, block: Block) {
        let (edges, compare) = (function.edges(block), comparison(function, block));
        let (cases, edges) = match &compare {
            Some(compare) => {
                (&compare.args()[1..], &edges[usize::from(compare.imm::<IntCond>() == IntCond::Ne)..])
            }
            None => (&function.operands(function.terminator(block))[1..], &edges[1..]),
        };
        for (&case, &edge) in cases.iter().zip(edges).filter(|case| self.seen.insert(*case.0)) {
            self.operands.push(case);
            self.edges.push(edge);
        }
    }

    fn join_bounds(&mut self, function: &mut Function, cfg: &Cfg, first: Block) -> bool {
        let bound = |block| {
            any_comparison(function, block)
                .filter(|compare| !matches!(compare.imm(), IntCond::Eq | IntCond::Ne))
        };
        let Some(outer) = bound(first) else { return false };
        let way_in = |(onward, inward): (usize, usize)| {
            let (out, second) = (function.edges(first)[1 - onward], function.edges(first)[onward].target);
            let inner = bound(second).filter(|_| only_tests(function, cfg, second))?;
            let also_out = function.edges(second)[1 - inward];
            let is_pair = inner.arg(0) == outer.arg(0)
                && inner.imm::<IntCond>().is_signed() == outer.imm::<IntCond>().is_signed()
                && (out.target, function.list(out.args)) == (also_out.target, function.list(also_out.args));
            is_pair
                .then(|| (second, [(outer, onward), (inner, inward)], [function.edges(second)[inward], out]))
        };
        let Some((second, tests, mut edges)) = [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().find_map(way_in)
        else {
            return false;
        };
        weights::continue_from(function, function.edges(first)[tests[0].1]);
        let [inward, outward] =
            [tests[1].1, 1 - tests[1].1].map(|index| function.edges(second)[index].weight);
        (edges[0].weight, edges[1].weight) = (inward, edges[1].weight.saturating_add(outward));
        // The second test now runs where it didn't, so it can't promise anything.
        let [a, b] = tests.map(|(compare, index)| {
            let cond = if index == 0 { compare.imm() } else { compare.imm::<IntCond>().inverse() };
            function.add(Inst::new(Opcode::Icmp, Type::I1, compare.args()).with_imm(cond))
        });
        // Only a constant is sure not to be poison where the first test fails.
        let both = match function[tests[1].0.arg(1)].op {
            Opcode::Const => Inst::new(Opcode::And, Type::I1, &[a, b]),
            _ => Inst::new(Opcode::Select, Type::I1, &[a, b, function.constant(Type::I1, 0)]),
        };
        let both = function.add(both);
        take_in(function, first, &[second], &[a, b, both]);
        let terminator = function.terminator(first);
        function[terminator].args_mut()[0] = both;
        function.set_edges(first, &edges);
        self.is_absorbed[second] = true;
        true
    }
}
