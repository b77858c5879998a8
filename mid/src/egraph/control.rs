//! Entering and leaving blocks: which edges are still there, and what they bring.

use windlass_ir::{Block, Function, Inst, IntCond, Opcode, Type, Value};

use super::diamonds::Arm;
use super::memory::Version;
use super::{Egraph, Walk};
use crate::simplify_cfg::edge_taken;

/// What is known at the end of a block, once it has been visited.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockState {
    /// Whether it stays in the function.
    pub(super) is_live: bool,
    /// The latest edge into it, counted from 1.
    pub(super) arrival: u32,
    pub(super) memory: Version,
    /// The length of the longest path to here that repeats no loop, in instructions.
    pub(super) clock: u32,
    /// The branch that leads here, if nothing but pure instructions lie between.
    pub(super) arm: Option<Arm>,
}

/// An edge that remains, seen from its target.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) source: Block,
    pub(super) edge: u32,
    /// The previous edge into the same block, counted from 1.
    previous: u32,
}

/// The edges into a block from its latest one back.
pub(super) fn chain(arrivals: &[Arrival], latest: u32) -> impl Iterator<Item = Arrival> + Clone {
    let get = |number: u32| arrivals.get((number as usize).wrapping_sub(1)).copied();
    std::iter::successors(get(latest), move |arrival| get(arrival.previous))
}

impl Egraph {
    pub(super) fn arrivals(&self, block: Block) -> impl Iterator<Item = Arrival> + Clone {
        chain(&self.arrivals, self.blocks[block].arrival)
    }

    pub(super) fn add_arrival(&mut self, source: Block, edge: u32, target: Block) {
        self.arrivals.push(Arrival { source, edge, previous: self.blocks[target].arrival });
        self.blocks[target].arrival = self.arrivals.len() as u32;
    }

    /// The walk enters a cycle with several entries on trust, and all of them may turn out to be gone.
    pub(super) fn drop_unreachable(&mut self, function: &Function) {
        self.blocks.iter_mut().for_each(|state| state.is_live = false);
        let mut pending = vec![Block::ENTRY];
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut self.blocks[block].is_live, true) {
                pending.extend(function.edges(block).iter().map(|edge| edge.target));
            }
        }
    }
}

/// What may still come into a block after the walk has entered it.
#[derive(Clone, Copy, PartialEq)]
enum Later {
    Nothing,
    BackEdges,
    /// An edge from a block that it doesn't dominate, in a cycle with several entries.
    Anything,
}

impl Walk<'_> {
    /// Starts on the current block, unless nothing leads to it.
    pub(super) fn enter(&mut self) -> bool {
        let (block, later) = (self.block, self.later_edges());
        self.here = BlockState { is_live: true, ..BlockState::default() };
        let mut arrivals = self.graph.arrivals(block);
        let firsts = (arrivals.next(), arrivals.next(), arrivals.next(), arrivals.next());
        drop(arrivals);
        match (later, firsts) {
            (Later::Anything, _) => {
                if self.flow.dominators.idom(block).is_some_and(|idom| !self.graph.blocks[idom].is_live) {
                    return false;
                }
                self.irreducible = true;
                self.here.memory = self.graph.memory.unknown();
            }
            (_, (None, ..)) if block != Block::ENTRY => return false,
            (_, (None, ..)) => {}
            (_, (Some(only), None, ..)) => self.follow(only),
            (Later::Nothing, (Some(a), Some(b), None, _)) if self.close_diamond([a, b]) => return true,
            (Later::Nothing, (Some(a), Some(b), Some(c), None)) if self.close_nested([a, b, c]) => {
                return true;
            }
            _ => self.join(),
        }
        if later == Later::BackEdges {
            self.here.arm = None;
            self.here.memory =
                self.graph.memory.around_loop(self.flow, self.flow.loops.innermost(block), self.here.memory);
        }
        self.visit_params(later == Later::Nothing && block != Block::ENTRY);
        true
    }

    fn later_edges(&self) -> Later {
        let mut later = Later::Nothing;
        for pred in self.flow.cfg.preds(self.block) {
            if self.flow.dominators.dominates(self.block, pred.block) {
                later = Later::BackEdges;
            } else if self.flow.rank(pred.block) > self.flow.rank(self.block) {
                return Later::Anything;
            }
        }
        later
    }

    /// Carries on from the only edge into the block.
    fn follow(&mut self, arrival: Arrival) {
        self.here = self.graph.blocks[arrival.source];
        self.here.arm = self.arm_of(arrival);
        let terminator = self.function.terminator(arrival.source);
        let index = (arrival.edge - self.function.edge_span(arrival.source).start) as usize;
        match (self.function[terminator].op, self.function.operands(terminator)) {
            (Opcode::Br, &[cond]) => self.learn(cond, index == 0),
            (Opcode::Switch, operands) if index > 0 => {
                self.learn_comparison(operands[0], IntCond::Eq, operands[index])
            }
            _ => {}
        }
    }

    fn join(&mut self) {
        let Egraph { arrivals, blocks, memory, .. } = &mut *self.graph;
        let states = chain(arrivals, blocks[self.block].arrival).map(|arrival| &blocks[arrival.source]);
        self.here.clock = states.clone().map(|state| state.clock).max().unwrap_or(0);
        self.here.memory = memory.merge(states.map(|state| state.memory));
    }

    /// Pins the parameters to the block. If all its edges are known, one that always gets the same value is replaced.
    fn visit_params(&mut self, all_edges_known: bool) {
        for (index, &param) in self.function.params(self.block).iter().enumerate() {
            let mut node = self.graph.nodes[param];
            (node.home, node.earliest) = (self.block, self.block);
            if all_edges_known {
                let args = self.graph.arrivals(self.block).map(|arrival| self.argument(arrival, index));
                let first = args.clone().next().unwrap_or(Value::NONE);
                let (same, possible) = args
                    .fold((true, 0), |(same, bits), arg| (same && arg == first, bits | self.may_be_set(arg)));
                (node.replacement, node.possible) = (if same { first } else { Value::NONE }, possible as u64);
            } else if self.block == Block::ENTRY && self.function.ty(param).is_int() {
                node.possible = self.promised_bits(param) as u64;
            }
            self.graph.nodes[param] = node;
        }
    }

    #[inline]
    pub(super) fn argument(&self, arrival: Arrival, index: usize) -> Value {
        self.function.list(self.function.edge(arrival.edge).args)[index]
    }

    /// Simplifies the terminator, and tells the targets of the edges that remain.
    pub(super) fn leave(&mut self) {
        let block = self.block;
        self.simplify_branch();
        self.graph.blocks[block] = BlockState { arrival: self.graph.blocks[block].arrival, ..self.here };
        for number in self.function.edge_span(block).range() {
            let edge = *self.function.edge(number as u32);
            self.function.list_mut(edge.args).iter_mut().for_each(|arg| *arg = self.graph.current(*arg));
            self.graph.add_arrival(block, number as u32, edge.target);
        }
    }

    fn simplify_branch(&mut self) {
        let (block, terminator) = (self.block, self.source);
        if let (Opcode::Switch, &[value, case]) =
            (self.function[terminator].op, self.function.operands(terminator))
        {
            let differs = self.build(Inst::new(Opcode::Icmp, Type::I1, &[value, case]).with_imm(IntCond::Ne));
            self.function[terminator] = Inst::new(Opcode::Br, Type::VOID, &[differs]);
        }
        let op = self.function[terminator].op;
        if !matches!(op, Opcode::Br | Opcode::Switch) {
            return;
        }
        let tested = self.function.operands(terminator)[0];
        let inst = self.function[tested];
        if let Some(bits) = self.function.const_bits(tested) {
            self.function.set_jump(block, edge_taken(self.function, block, bits));
        } else if op == Opcode::Br
            && inst.op == Opcode::Xor
            && self.function.const_bits(inst.arg(1)) == Some(1)
        {
            self.function[terminator].args_mut()[0] = inst.arg(0);
            self.function.edges_mut(block).swap(0, 1);
        }
    }
}
