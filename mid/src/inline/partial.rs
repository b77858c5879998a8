//! Partial inlining: of a callee that often returns at once, only the quick ways through are inlined.
//!
//! Its *head* is a copy in which every other way ends by calling the whole function, from its start. That is sound
//! because such a way has had no effect by then.

use windlass_ir::{Block, Edge, Function, Module, Opcode, Symbol, Table, Type};

use super::Measures;
use crate::flow::Flow;

/// The most instructions in a head, and the most that may be run twice.
const MAX_SIZE: usize = 32;
const MAX_REPEATED: usize = 12;
/// The share of calls that must end within it.
const LEAST_SHARE: f32 = 0.25;
/// A block that has less than this share of the calls is left out.
const RARE: f32 = 0.02;

pub(crate) struct Head {
    pub(super) body: Function,
    pub(super) measures: Measures,
}

impl Head {
    /// That of an optimised function, if a profile says that it is worth having.
    pub(crate) fn of(module: &Module, symbol: Symbol, function: &Function) -> Option<Self> {
        let signature = &module[function.signature];
        let is_simple = function.slots.is_empty()
            && signature.results.len() <= 1
            && signature.params.iter().all(|param| signature.copied(param.passing).is_none());
        if !is_simple || function.heat.is_none_or(|heat| heat.calls < heat.hot) {
            return None;
        }
        let mut flow = Flow::default();
        flow.need_frequencies(module, function);
        let kept = quick_blocks(function, &flow)?;
        let mut body = function.clone();
        let whole = call_whole(module, symbol, &mut body);
        for block in function.blocks().filter(|&block| kept[block]) {
            for edge in body.edges_mut(block).iter_mut().filter(|edge| !goes_on(&flow, &kept, block, edge)) {
                *edge = Edge { target: whole, weight: edge.weight, ..Edge::default() };
            }
        }
        body.retain_blocks(&mut Table::default(), |block| block == whole || kept[block]);
        Some(Self { measures: Measures::of(module, &body, 0), body })
    }
}

fn goes_on(flow: &Flow, kept: &Table<Block, bool>, from: Block, edge: &Edge) -> bool {
    kept[edge.target] && flow.cfg.position(edge.target) > flow.cfg.position(from)
}

/// The blocks on the ways to a return that go round no loop, and no effect before their last block.
fn quick_blocks(function: &Function, flow: &Flow) -> Option<Table<Block, bool>> {
    let Flow { cfg, frequencies, .. } = flow;
    // For each block, the share of calls that get there by quick ways, and the most instructions that they have run.
    let (mut arriving, mut kept) = (Table::<Block, (f32, usize)>::default(), Table::default());
    arriving.reset(function.block_count(), (0.0, 0));
    kept.reset(function.block_count(), false);
    arriving[Block::ENTRY].0 = 1.0;
    let (mut size, mut ending) = (0, 0.0);
    for &block in cfg.order() {
        let ((share, before), insts) = (arriving[block], function.insts(block));
        let (last, rest) = insts.split_last()?;
        let returns =
            function[*last].op == Opcode::Ret && rest.iter().all(|&value| !function[value].op.is_call());
        let may_repeat = matches!(function[*last].op, Opcode::Br | Opcode::Jump)
            && before + insts.len() <= MAX_REPEATED
            && rest.iter().all(|&value| !function[value].has_effect());
        if share >= RARE && size + insts.len() <= MAX_SIZE && (returns || may_repeat) {
            (kept[block], size) = (true, size + insts.len());
            ending += if returns { share } else { 0.0 };
            for number in function.edge_span(block).range().map(|number| number as u32) {
                let (onward, longest) = &mut arriving[function.edge(number).target];
                *onward += share * frequencies.edge(number) / frequencies.block(block);
                *longest = (*longest).max(before + insts.len());
            }
        }
    }
    // What leads to no return would only be done twice.
    for &block in cfg.order().iter().rev() {
        let edges = function.edges(block);
        let leads_on = edges.is_empty() || edges.iter().any(|edge| goes_on(flow, &kept, block, edge));
        kept[block] &= leads_on;
    }
    (ending >= LEAST_SHARE).then_some(kept)
}

/// Adds a block that returns what the whole function does.
fn call_whole(module: &Module, symbol: Symbol, body: &mut Function) -> Block {
    let (block, result) = (body.add_block(), module[body.signature].results.first().map(|result| result.ty));
    let operands = [&[body.symbol_addr(symbol)], body.params(Block::ENTRY)].concat();
    let call = body.make(Opcode::Call, result.unwrap_or(Type::VOID), &operands).with_imm(body.signature);
    let call = body.add(call);
    let ret = body.make(Opcode::Ret, Type::VOID, result.map(|_| call).as_slice());
    let ret = body.add(ret);
    body.set_insts(block, &[call, ret]);
    body.set_edges(block, &[]);
    block
}
