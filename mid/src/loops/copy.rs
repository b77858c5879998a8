//! Copies a loop. Unrolling, peeling, unswitching and versioning differ only in how they then join the copies up.
//!
//! A copy goes round by itself and leaves by the loop's own exits. Nothing else needs repair, since the exits'
//! parameters are all that the rest of the function knows of either.

use rustc_hash::FxHashMap;
use windlass_ir::{Block, Edge, Value};

use super::Shape;
use super::editor::Editor;
use crate::rebind::Region;

/// How much likelier the version of a loop that its checks allow is than the other.
pub(super) const LIKELY: u32 = 1000;

pub(super) struct Replica {
    blocks: FxHashMap<Block, Block>,
    values: FxHashMap<Value, Value>,
}

impl Replica {
    pub(super) fn block(&self, block: Block) -> Block {
        self.blocks.get(&block).copied().unwrap_or(block)
    }

    pub(super) fn value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }
}

impl Editor<'_> {
    /// Nothing leads to the copy yet.
    pub(super) fn copy(&mut self, shape: &Shape) -> Replica {
        let blocks = shape.blocks(self.flow);
        let copies = blocks.iter().map(|&block| (block, self.function.add_block())).collect();
        let (mut replica, mut stand_ins) =
            (Replica { blocks: copies, values: FxHashMap::default() }, Vec::new());
        for &block in blocks {
            let [params, insts] = [self.function.params(block), self.function.insts(block)]
                .map(<[_]>::to_vec)
                .map(|mut values| {
                    for value in &mut values {
                        let original = std::mem::replace(value, self.copy_value(*value, &replica));
                        replica.values.insert(original, *value);
                        stand_ins.push((original, *value));
                    }
                    values
                });
            let mut edges = self.function.edges(block).to_vec();
            for edge in &mut edges {
                let args: Vec<_> =
                    self.function.list(edge.args).iter().map(|&arg| replica.value(arg)).collect();
                *edge = self.edge(replica.block(edge.target), &args, edge.weight);
            }
            self.function.set_params(replica.block(block), &params);
            self.function.set_insts(replica.block(block), &insts);
            self.function.set_edges(replica.block(block), &edges);
        }
        if self.function.history().is_some() {
            self.regions.push(Region {
                blocks: blocks.iter().map(|&block| replica.block(block)).collect(),
                stand_ins,
            });
        }
        replica
    }

    fn copy_value(&mut self, value: Value, replica: &Replica) -> Value {
        let mut inst = self.function[value];
        if inst.op.is_pooled() {
            let operands: Vec<_> =
                self.function.operands(value).iter().map(|&operand| replica.value(operand)).collect();
            inst = self
                .function
                .make(inst.op, inst.ty, &operands)
                .with_imm(inst.imm::<u32>())
                .with_flags(inst.flags());
        }
        inst.args_mut().iter_mut().for_each(|operand| *operand = replica.value(*operand));
        let copy = self.function.add(inst);
        self.function.set_origin(copy, self.function.origin(value));
        copy
    }

    /// The number that an edge out of one of a loop's blocks has in a copy.
    pub(super) fn edge_in(&self, replica: &Replica, from: Block, edge: u32) -> u32 {
        edge - self.function.edge_span(from).start + self.function.edge_span(replica.block(from)).start
    }

    /// Has a copy, or the preheader, go on to a header in place of the loop's own.
    pub(super) fn continue_at(&mut self, shape: &Shape, from: Option<&Replica>, header: Block) {
        let edge = from.map_or(shape.entry, |replica| self.edge_in(replica, shape.latch, shape.back));
        self.function.edge_mut(edge).target = header;
    }

    /// Makes the `br` that ends a block go one way.
    pub(super) fn decide_branch(&mut self, block: Block, truth: bool) {
        self.function.set_jump(block, self.function.edges(block)[usize::from(!truth)]);
    }

    /// Runs the loop if a condition holds, and else a copy. Gives that, and the loop's new preheader.
    pub(super) fn version(&mut self, shape: &Shape, cond: Value, weights: [u32; 2]) -> (Replica, Block) {
        let (replica, args) = (self.copy(shape), self.arguments(shape.entry));
        self.place_last(shape.preheader);
        let preheaders = [shape.header, replica.block(shape.header)].map(|header| {
            let edge = self.edge(header, &args, 0);
            self.block_before(edge)
        });
        let edges =
            [0, 1].map(|index| Edge { target: preheaders[index], weight: weights[index], ..Edge::default() });
        self.branch(shape.preheader, cond, edges);
        (replica, preheaders[0])
    }

    /// Weighs the edges of a latch so that no pass spends more code on its loop.
    pub(super) fn mark_brief(&mut self, latch: Block, header: Block) {
        self.weigh(latch, header, [super::nest::BRIEF, 1]);
    }

    /// Gives a branch's edge to a header the first weight, and its other edge the second.
    pub(super) fn weigh(&mut self, block: Block, header: Block, weights: [u32; 2]) {
        if let edges @ [_, _] = self.function.edges_mut(block) {
            edges.iter_mut().for_each(|edge| edge.weight = weights[usize::from(edge.target != header)]);
        }
    }
}
