//! What a front end would know about a function before it emits it.

use windlass::ir::analysis::Cfg;
use windlass::ir::{Effect, Function, Table};
use windlass::{Block, FunctionAttrs, Module, Opcode, Type, Value};

/// An edge is cold if its block's other edges are taken this many times as often.
const COLD_ODDS: u64 = 100;

/// An address as a base and a constant offset, small enough to leave room for an inline copy's.
pub fn split_address(function: &Function, mut base: Value) -> (Value, i32) {
    let mut offset = 0;
    while function[base].op == Opcode::Ptradd
        && let Some(step) = function.const_bits(function[base].arg(1))
        && (offset + Type::I64.signed(step)).abs() < 1 << 30
    {
        (base, offset) = (function[base].arg(0), offset + Type::I64.signed(step));
    }
    (base, offset as i32)
}

/// The instructions that have to be emitted: those with effects, and what they and the branches need.
pub fn needed(function: &Function, cfg: &Cfg) -> Table<Value, bool> {
    let mut needed = Table::default();
    needed.reset(function.value_count(), false);
    let mut pending = Vec::new();
    for &block in cfg.order() {
        let is_root =
            |value: &&Value| function[**value].has_effect() && function[**value].op.effect() != Effect::Hint;
        pending.extend(function.insts(block).iter().filter(is_root));
        pending.extend(function.edges(block).iter().flat_map(|edge| function.list(edge.args)));
    }
    while let Some(value) = pending.pop() {
        if std::mem::replace(&mut needed[value], true) {
            continue;
        }
        match (function[value].op, function.operands(value)) {
            (Opcode::Load | Opcode::Store, [stored @ .., address]) => {
                pending.extend(stored);
                pending.push(split_address(function, *address).0);
            }
            (_, operands) => pending.extend(operands),
        }
    }
    needed
}

/// The blocks that end the program or call something cold, and those that only cold edges lead to.
pub fn cold_blocks(module: &Module, function: &Function, cfg: &Cfg) -> Table<Block, bool> {
    let mut cold = Table::default();
    cold.reset(function.block_count(), true);
    cold[Block::ENTRY] = false;
    let is_rare = |&value: &Value| match function[value].op {
        Opcode::Call => module.call_promises(function, value).0.contains(FunctionAttrs::COLD),
        op => matches!(op, Opcode::Trap | Opcode::Unreachable),
    };
    for &block in cfg.order() {
        cold[block] |= block != Block::ENTRY && function.insts(block).iter().any(is_rare);
        let edges = function.edges(block);
        let total: u64 = edges.iter().map(|edge| u64::from(edge.weight)).sum();
        for edge in edges.iter().filter(|edge| cfg.position(edge.target) > cfg.position(block)) {
            cold[edge.target] &= cold[block] || u64::from(edge.weight) * COLD_ODDS < total;
        }
    }
    cold
}
