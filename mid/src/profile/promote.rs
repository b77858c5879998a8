//! Indirect-call promotion: a hot call compares its callee with its usual targets, and calls those by name.
//!
//! This comes before the call graph is made, so the inliner treats the new calls as it does any other.
//! The block is cut at the call, whose results become the parameters of the part after it. A call that catches
//! or is a tail call ends its block, so that end is copied for each target, and [repair](crate::repair) joins the results.

use rustc_hash::FxHashMap;
use windlass_ir::analysis::Cfg;
use windlass_ir::ssa::Substitution;
use windlass_ir::{
    Block, Edge, Function, FunctionAttrs, Inst, IntCond, Module, Opcode, SigId, Symbol, Type, Value,
};

use super::{Counts, shape, weights};
use crate::flow::Flow;
use crate::program::crosses_alike;
use crate::repair::Repair;

/// A target is tried if it has one in so many of the calls that are left, and only so many are.
const LEAST_SHARE: u64 = 3;
const MOST_TARGETS: usize = 3;

/// A function to try, with how often it is the callee and how often it then isn't.
type Guess = (Symbol, [u64; 2]);

pub(super) fn run(module: &Module, function: &mut Function, cfg: &Cfg, counts: &Counts, hot: u64) {
    let (mut chosen, mut blocks) = (FxHashMap::default(), Vec::new());
    for (site, (block, call)) in shape::sites(function, cfg).enumerate() {
        let total = counts.nodes[cfg.position(block) as usize];
        let guesses = guesses(module, function, call, &counts.callees_of(site), total);
        if total >= hot && !guesses.is_empty() {
            chosen.insert(call, guesses);
            blocks.push(block);
        }
    }
    blocks.dedup();
    let (mut first_tests, mut copies) = (FxHashMap::default(), Vec::new());
    for mut block in blocks {
        let (original, edges) = (function.insts(block).to_vec(), function.edges(block).to_vec());
        let mut start = 0;
        for (index, &call) in original.iter().enumerate() {
            let Some(guesses) = chosen.get(&call) else { continue };
            let (first_test, guessed, last) =
                add_tests(function, block, &original[start..index], call, guesses);
            first_tests.insert(call, first_test);
            let count = module[function[call].imm::<SigId>()].results.len();
            if function[call].op == Opcode::Call {
                let values = &original[index..index + count.max(1)];
                let ways = guessed.into_iter().chain([(last, function.operands(call)[0])]);
                (block, start) = (join_calls(function, values, count, ways), index + values.len());
            } else {
                for (own, callee) in guessed {
                    let stand_ins = copy_call(function, (&original[index..], &edges), own, callee);
                    copies.extend(
                        original[index..]
                            .iter()
                            .zip(stand_ins)
                            .take(count)
                            .map(|pair| (own, *pair.0, pair.1)),
                    );
                }
                (block, start) = (last, index);
            }
        }
        function.set_insts(block, &original[start..]);
        function.set_edges(block, &edges);
    }
    join_results(function, &copies);
    if function.history().is_some() {
        for assignment in &mut function.history_mut().assignments {
            assignment.before = *first_tests.get(&assignment.before).unwrap_or(&assignment.before);
        }
    }
}

fn guesses(
    module: &Module,
    function: &Function,
    call: Value,
    called: &[(&str, u64)],
    mut left: u64,
) -> Vec<Guess> {
    let made = &module[function[call].imm::<SigId>()];
    let returns_once = |attrs: FunctionAttrs| !attrs.contains(FunctionAttrs::RETURNS_TWICE);
    let guess = |&(name, count): &(&str, u64)| {
        let symbol = module.lookup(name).filter(|&symbol| module.body(symbol).is_some())?;
        let expected = &module[module[symbol].signature?];
        let is_fit = crosses_alike(made, expected) && returns_once(made.attrs | expected.attrs);
        (is_fit && count >= left / LEAST_SHARE).then(|| {
            left = left.saturating_sub(count);
            // Another run may well have another target.
            (symbol, [count, left.max(1)])
        })
    };
    called.iter().filter_map(guess).take(MOST_TARGETS).collect()
}

/// Ends a block that has the instructions `before` with the tests. Gives the first comparison, an empty block for
/// each guess with the address to call there, and one for all other callees.
fn add_tests(
    function: &mut Function,
    mut block: Block,
    before: &[Value],
    call: Value,
    guesses: &[Guess],
) -> (Value, Vec<(Block, Value)>, Block) {
    let (callee, mut insts) = (function.operands(call)[0], before.to_vec());
    let (mut tests, mut guessed) = (Vec::new(), Vec::new());
    for (symbol, counts) in guesses {
        let known = function.symbol_addr(*symbol);
        let test =
            add(function, Inst::new(Opcode::Icmp, Type::I1, &[callee, known]).with_imm(IntCond::Eq), call);
        insts.extend([test, add(function, Inst::new(Opcode::Br, Type::VOID, &[test]), call)]);
        let mut edges = [(); 2].map(|()| Edge { target: function.add_block(), ..Edge::default() });
        weights::set(&mut edges, counts);
        function.set_insts(block, &std::mem::take(&mut insts));
        function.set_edges(block, &edges);
        guessed.push((edges[0].target, known));
        tests.push(test);
        block = edges[1].target;
    }
    (tests[0], guessed, block)
}

/// Has each block make a plain call and go on to a new one, which it gives. `values` are the call and its further
/// results, and it has `count` in all.
fn join_calls(
    function: &mut Function,
    values: &[Value],
    count: usize,
    ways: impl Iterator<Item = (Block, Value)>,
) -> Block {
    let (after, results) = (function.add_block(), &values[..count]);
    let jump = add(function, Inst::new(Opcode::Jump, Type::VOID, &[]), values[0]);
    let (insts, edge) =
        ([values, &[jump]].concat(), Edge { target: after, args: function.add_list(results), weight: 0 });
    ways.for_each(|(block, callee)| _ = copy_call(function, (&insts, &[edge]), block, callee));
    results.iter().for_each(|&result| function[result] = Inst::new(Opcode::Param, function.ty(result), &[]));
    function.set_params(after, results);
    after
}

/// Fills a block with a copy of a call and of what follows it, with another callee. Gives the copies.
fn copy_call(
    function: &mut Function,
    (insts, edges): (&[Value], &[Edge]),
    block: Block,
    callee: Value,
) -> Vec<Value> {
    let mut copies: Vec<Value> = Vec::new();
    let copy_all = |copies: &[Value], values: &[Value]| -> Vec<_> {
        let copy_of = |value: &Value| {
            insts.iter().zip(copies).find(|pair| pair.0 == value).map_or(*value, |pair| *pair.1)
        };
        values.iter().map(copy_of).collect()
    };
    for &value in insts {
        let (old, mut operands) = (function[value], copy_all(&copies, function.operands(value)));
        if copies.is_empty() {
            operands[0] = callee;
        }
        let inst =
            function.make(old.op, old.ty, &operands).with_imm(old.imm::<u32>()).with_flags(old.flags());
        copies.push(add(function, inst, value));
    }
    let mut edges = edges.to_vec();
    for edge in &mut edges {
        edge.args = function.add_list(&copy_all(&copies, function.list(edge.args)));
    }
    function.set_insts(block, &copies);
    function.set_edges(block, &edges);
    copies
}

/// Each entry has a block, a result of a call, and what stands for that there.
fn join_results(function: &mut Function, copies: &[(Block, Value, Value)]) {
    if copies.is_empty() {
        return;
    }
    let (mut flow, mut repair, mut substitution) =
        (Flow::default(), Repair::default(), Substitution::default());
    flow.need_cfg(function);
    for &(block, result, copy) in copies {
        if repair.is_used_elsewhere(function, &flow.cfg, result) {
            repair.define(function, block, result, copy);
        }
    }
    repair.finish(function, &mut flow, &mut substitution);
    substitution.apply(function);
}

/// Adds an instruction with the place in the source of another.
fn add(function: &mut Function, inst: Inst, like: Value) -> Value {
    let value = function.add(inst);
    function.set_origin(value, function.origin(like));
    value
}
