//! Sends edges straight to where they are sure to lead.
//!
//! A block can be bypassed if it holds only a few pure instructions, and nothing outside it uses
//! its values. For each edge into one, the block is evaluated on the edge's arguments. If that decides
//! its terminator and the arguments that it passes on, the edge goes there instead.
//!
//! Loop headers are never bypassed, which would give a loop a second entry, and nor are the blocks
//! that lead into them, which is where invariant values are put.

use windlass_ir::analysis::Cfg;
use windlass_ir::{Block, Edge, Function, Opcode, Table, Value};

use super::edge_taken;
use crate::egraph::fold;

/// The most instructions, with its terminator, that a bypassed block has.
const MAX_INSTS: usize = 5;
/// The most blocks that one edge is led past.
const MAX_HOPS: usize = 8;
/// The most parameters, arguments or cases that are looked at for one hop.
const MAX_LIST: usize = 32;

#[derive(Default)]
pub(super) struct Threader {
    bypassable: Table<Block, bool>,
    is_header: Table<Block, bool>,
    /// The block of each value of a bypassable block.
    owners: Table<Value, Block>,
    /// What the values of the block being evaluated come to.
    known: Vec<(Value, Value)>,
    args: Vec<Value>,
}

impl Threader {
    /// Says whether any edge changed.
    pub(super) fn run(&mut self, function: &mut Function, cfg: &Cfg) -> bool {
        self.find_bypassable(function, cfg);
        let mut changed = false;
        // Later blocks go first, so that a chain is already short when an edge into it is looked at.
        for &block in cfg.order().iter().rev() {
            for number in function.edge_span(block).range() {
                for _ in 0..MAX_HOPS {
                    let Some(next) = self.bypass(function, cfg, *function.edge(number as u32)) else { break };
                    *function.edge_mut(number as u32) = next;
                    changed = true;
                }
            }
            if let Some(edge) = only_destination(function, block) {
                function.set_jump(block, edge);
                changed = true;
            }
        }
        changed
    }

    fn find_bypassable(&mut self, function: &Function, cfg: &Cfg) {
        self.bypassable.reset(function.block_count(), false);
        self.is_header.reset(function.block_count(), false);
        self.owners.clear();
        for &block in &cfg.order()[1..] {
            let (params, insts, preds) = (function.params(block), function.insts(block), cfg.preds(block));
            self.is_header[block] =
                preds.last().is_some_and(|pred| cfg.position(pred.block) >= cfg.position(block));
            let body = &insts[..insts.len() - 1];
            let passes_constants = || {
                let mut args = preds.iter().flat_map(|pred| function.list(function.edge(pred.edge).args));
                args.any(|&arg| function[arg].op == Opcode::Const)
            };
            self.bypassable[block] = !self.is_header[block]
                && insts.len() <= MAX_INSTS
                && params.len() <= MAX_LIST
                && (1..=MAX_LIST).contains(&function.edges(block).len())
                && body.iter().all(|&value| function[value].is_pure() && !function.ty(value).is_float())
                && (body.is_empty() || passes_constants());
            if self.bypassable[block] && params.len() + body.len() > 0 {
                self.owners.resize(function.value_count(), Block::NONE);
                params.iter().chain(body).for_each(|&value| self.owners[value] = block);
            }
        }
        if !self.owners.is_empty() {
            cfg.order().iter().for_each(|&block| self.pin_owners(function, block));
        }
    }

    /// Rules out the other blocks whose values `block` uses.
    fn pin_owners(&mut self, function: &Function, block: Block) {
        let mut pin = |values: &[Value]| {
            for owner in values.iter().map(|&value| self.owners[value]) {
                if owner != Block::NONE && owner != block {
                    self.bypassable[owner] = false;
                }
            }
        };
        function.insts(block).iter().for_each(|&value| pin(function.operands(value)));
        function.edges(block).iter().for_each(|edge| pin(function.list(edge.args)));
    }

    #[inline]
    fn bypass(&mut self, function: &mut Function, cfg: &Cfg, edge: Edge) -> Option<Edge> {
        let block = edge.target;
        if !self.bypassable[block] {
            return None;
        }
        self.evaluate(function, edge)?;
        let next = match (function.edges(block), function.operands(function.terminator(block))) {
            ([only], _) => *only,
            (_, operands) => edge_taken(function, block, function.const_bits(self.lookup(operands[0]))?),
        };
        let enters_loop = self.is_header[next.target] && cfg.position(next.target) > cfg.position(block);
        if enters_loop || next.args.len as usize > MAX_LIST {
            return None;
        }
        let mut args = std::mem::take(&mut self.args);
        args.clear();
        args.extend(function.list(next.args).iter().map(|&arg| self.lookup(arg)));
        self.args = args;
        Some(Edge { target: next.target, args: function.add_list(&self.args), weight: edge.weight })
    }

    /// Folds each instruction of the edge's target to a constant, if it can.
    fn evaluate(&mut self, function: &mut Function, edge: Edge) -> Option<()> {
        self.known.clear();
        let args = function.list(edge.args).iter().copied();
        self.known.extend(function.params(edge.target).iter().copied().zip(args));
        for index in 0..function.insts(edge.target).len() - 1 {
            let value = function.insts(edge.target)[index];
            let mut inst = function[value];
            inst.args_mut().iter_mut().for_each(|operand| *operand = self.lookup(*operand));
            let constant = fold(function, &inst).filter(|_| !function.ty(inst.arg(0)).is_float())?;
            self.known.push((value, constant));
        }
        Some(())
    }

    fn lookup(&self, value: Value) -> Value {
        self.known.iter().find(|known| known.0 == value).map_or(value, |known| known.1)
    }
}

/// The edge that stands for all those of a branch, if the others do the same or can't be taken.
fn only_destination(function: &Function, block: Block) -> Option<Edge> {
    let (edges, terminator) = (function.edges(block), function.terminator(block));
    if let Some(bits) =
        function.const_bits(*function.operands(terminator).first().filter(|_| !edges.is_empty())?)
    {
        return Some(edge_taken(function, block, bits));
    }
    let is_possible = |edge: &&Edge| function[function.insts(edge.target)[0]].op != Opcode::Unreachable;
    let mut possible = edges.iter().filter(is_possible);
    let first = possible.next().unwrap_or(&edges[0]);
    possible
        .all(|edge| edge.target == first.target && function.list(edge.args) == function.list(first.args))
        .then_some(*first)
}
