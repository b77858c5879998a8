//! What the printing passes say about a function.

use windlass_ir::{Function, Module, Opcode};

use crate::flow::Flow;

/// One line of counts.
pub(crate) fn stats(module: &Module, function: &Function, flow: &mut Flow) -> String {
    flow.compute_all(module, function);
    let insts = function.blocks().flat_map(|block| function.insts(block));
    let count = |op| insts.clone().filter(|&&value| function[value].op == op).count();
    format!(
        "{} blocks, {} loops, {} parameters, {} instructions, {} loads, {} stores, {} calls\n",
        function.block_count(),
        flow.loops.count() - 1,
        function.blocks().skip(1).map(|block| function.params(block).len()).sum::<usize>(),
        function.inst_count(),
        count(Opcode::Load),
        count(Opcode::Store),
        count(Opcode::Call),
    )
}

/// A line for each loop, indented by its depth.
pub(crate) fn loops(module: &Module, function: &Function, flow: &mut Flow) -> String {
    flow.compute_all(module, function);
    let describe = |&header| {
        let info = &flow.loops[flow.loops.innermost(header)];
        let name = function.block_name(header).map_or_else(|| header.to_string(), str::to_owned);
        format!(
            "{}loop at {name}: {} blocks\n",
            "  ".repeat(info.depth.min(32) as usize - 1),
            info.blocks.len
        )
    };
    flow.loops.order().iter().filter(|&&block| flow.loops.is_header(block)).map(describe).collect()
}
