//! Inlining: replaces calls by the bodies of their callees.
//!
//! It goes bottom-up. A callee is optimised first, with its own calls inlined, so its size is what it
//! will really add, and the calls in it aren't considered again. No function is inlined into another
//! of its own cycle. Each call is [priced](cost), and those that pay best go first while the caller's
//! budget lasts. Then they are all [spliced](splice) in at once.
//!
//! Promises about the callee's parameters are dropped with the call. `noalias` holds only for the
//! duration of one call, which nothing marks afterwards.

mod cost;
pub(crate) mod graph;
mod splice;

use windlass_ir::{Block, Function, FunctionAttrs, Module, Opcode, SigId, Signature, Symbol, Table, Value};

use crate::flow::Flow;
use cost::Budget;
pub(crate) use cost::Measures;

/// A function that is ready to be inlined.
#[derive(Clone, Copy)]
pub(crate) struct Callee<'a> {
    pub(crate) body: &'a Function,
    pub(crate) measures: Measures,
    /// Whether nothing else refers to it, so that inlining it leaves it dead.
    pub(crate) has_one_use: bool,
}

/// What the pass knows of the rest of the module.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    pub(crate) callee: &'a dyn Fn(Symbol) -> Option<Callee<'a>>,
    /// Whether the function can call itself, so that its frame may be on the stack many times.
    pub(crate) is_recursive: bool,
}

struct Site<'a> {
    block: Block,
    call: Value,
    callee: Callee<'a>,
    price: f32,
}

#[derive(Default)]
pub(crate) struct Inliner {
    /// How many levels of inlining the function in hand has in it.
    pub(crate) depth: u32,
    splicer: splice::Splicer,
    /// For each value, the index of its site among those chosen.
    chosen: Table<Value, Option<u32>>,
}

impl Inliner {
    pub(crate) fn run(
        &mut self,
        module: &Module,
        function: &mut Function,
        around: Surroundings<'_>,
        flow: &mut Flow,
    ) {
        let can_inline = |value| function.as_symbol(value).and_then(around.callee).is_some();
        if !function.values().any(can_inline) {
            return;
        }
        let mut sites = find_sites(module, function, around, flow);
        sites.sort_by(|a, b| a.price.total_cmp(&b.price));
        let mut budget = Budget::new(module, function, around.is_recursive);
        sites.retain(|site| budget.spend(module, function, site.call, &site.callee));

        self.chosen.reset(function.value_count(), None);
        for (index, site) in (0..).zip(&sites) {
            self.chosen[site.call] = Some(index);
            self.depth = self.depth.max(site.callee.measures.depth + 1);
        }
        let mut blocks: Vec<_> = sites.iter().map(|site| site.block).collect();
        blocks.sort_unstable();
        blocks.dedup();
        for block in blocks {
            let body = |call: Value| self.chosen[call].map(|index| sites[index as usize].callee.body);
            self.splicer.splice_block(module, function, block, body);
        }
    }
}

fn find_sites<'a>(
    module: &Module,
    function: &Function,
    around: Surroundings<'a>,
    flow: &mut Flow,
) -> Vec<Site<'a>> {
    flow.compute_all(module, function);
    if !flow.has_loops() {
        flow.frequencies.compute(module, function, &flow.loops);
    }
    let site = |block: Block, call: Value| {
        let callee = (around.callee)(function.as_symbol(function.operands(call)[0])?)?;
        let [caller, made, expected] =
            [function.signature, function[call].imm::<SigId>(), callee.body.signature].map(|id| &module[id]);
        let is_strict = |signature: &Signature| signature.attrs.contains(FunctionAttrs::STRICTFP);
        let can = crosses_alike(made, expected) && is_strict(caller) == is_strict(expected);
        let price =
            cost::price(module, function, call, &callee, flow.frequencies.block(block)).filter(|_| can)?;
        Some(Site { block, call, callee, price })
    };
    let placed = flow
        .cfg
        .order()
        .iter()
        .flat_map(|&block| function.insts(block).iter().map(move |&value| (block, value)));
    placed
        .filter(|&(_, value)| function[value].op == Opcode::Call)
        .filter_map(|(block, call)| site(block, call))
        .collect()
}

/// A call under another signature than the callee's may still work, but only through the real convention.
fn crosses_alike(made: &Signature, expected: &Signature) -> bool {
    let places = |signature: &'_ Signature| {
        (signature.params.len(), signature.results.len(), signature.named_params, signature.conv)
    };
    let mut pairs =
        made.params.iter().zip(&expected.params).chain(made.results.iter().zip(&expected.results));
    places(made) == places(expected)
        && made.layouts == expected.layouts
        && pairs.all(|(a, b)| (a.ty, a.passing) == (b.ty, b.passing))
}
