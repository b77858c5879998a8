//! Indirect-call promotion: a hot call compares its callee with its usual targets, and calls those by name.
//!
//! This comes before the call graph is made, so the inliner treats the new calls as it does any other.
//! The block is cut at the call, whose results become the parameters of the part after it.

use rustc_hash::FxHashMap;
use windlass_ir::analysis::Cfg;
use windlass_ir::{
    Block, Edge, Function, FunctionAttrs, Inst, IntCond, Module, Opcode, SigId, Symbol, Type, Value,
};

use super::{Counts, shape, weights};
use crate::program::crosses_alike;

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
    let mut first_tests = FxHashMap::default();
    for mut block in blocks {
        let (original, edges) = (function.insts(block).to_vec(), function.edges(block).to_vec());
        let mut start = 0;
        for (index, (&call, guesses)) in original
            .iter()
            .enumerate()
            .filter_map(|(index, value)| Some((index, chosen.get_key_value(value)?)))
        {
            let count = module[function[call].imm::<SigId>()].results.len();
            let site =
                Site { values: &original[index..index + count.max(1)], count, after: function.add_block() };
            first_tests.insert(call, site.promote(function, block, &original[start..index], guesses));
            (block, start) = (site.after, index + site.values.len());
        }
        function.set_insts(block, &original[start..]);
        function.set_edges(block, &edges);
    }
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
    let is_plain = function[call].op == Opcode::Call;
    called.iter().filter(|_| is_plain).filter_map(guess).take(MOST_TARGETS).collect()
}

struct Site<'a> {
    /// The call and its further results, and how many results it has in all.
    values: &'a [Value],
    count: usize,
    after: Block,
}

impl Site<'_> {
    /// Ends a block that has the instructions `before`, and gives the first comparison.
    fn promote(
        &self,
        function: &mut Function,
        mut block: Block,
        before: &[Value],
        guesses: &[Guess],
    ) -> Value {
        let (callee, mut insts, mut tests) =
            (function.operands(self.values[0])[0], before.to_vec(), Vec::new());
        for (symbol, counts) in guesses {
            let known = function.symbol_addr(*symbol);
            let test =
                self.add(function, Inst::new(Opcode::Icmp, Type::I1, &[callee, known]).with_imm(IntCond::Eq));
            insts.extend([test, self.add(function, Inst::new(Opcode::Br, Type::VOID, &[test]))]);
            let mut edges = [(); 2].map(|()| Edge { target: function.add_block(), ..Edge::default() });
            weights::set(&mut edges, counts);
            function.set_insts(block, &std::mem::take(&mut insts));
            function.set_edges(block, &edges);
            self.call_in(function, edges[0].target, known);
            block = edges[1].target;
            tests.push(test);
        }
        self.call_in(function, block, callee);
        let results = &self.values[..self.count];
        results
            .iter()
            .for_each(|&result| function[result] = Inst::new(Opcode::Param, function.ty(result), &[]));
        function.set_params(self.after, results);
        tests[0]
    }

    fn call_in(&self, function: &mut Function, block: Block, callee: Value) {
        let (original, mut operands) = (function[self.values[0]], function.operands(self.values[0]).to_vec());
        operands[0] = callee;
        let call = function.make(Opcode::Call, original.ty, &operands).with_imm(original.imm::<SigId>());
        let mut insts = vec![self.add(function, call)];
        for &result in &self.values[1..] {
            let mut copy = function[result];
            copy.args_mut()[0] = insts[0];
            insts.push(self.add(function, copy));
        }
        let args = function.add_list(&insts[..self.count]);
        insts.push(self.add(function, Inst::new(Opcode::Jump, Type::VOID, &[])));
        function.set_insts(block, &insts);
        function.set_edges(block, &[Edge { target: self.after, args, weight: 0 }]);
    }

    fn add(&self, function: &mut Function, inst: Inst) -> Value {
        let value = function.add(inst);
        function.set_origin(value, function.origin(self.values[0]));
        value
    }
}
