//! Turns a branch whose arms only compute a little and then meet again into `select`.
//!
//! This happens as the walk enters the block where they meet. Loads in the arms have been forwarded
//! by then, and the rules can still make a minimum or an absolute value of the result.

use windlass_ir::{Block, Edge, Inst, Opcode, Span, Value};

use super::control::Arrival;
use super::{Walk, cost};

/// The most cycles that the arms and the selects may take together: a fraction of one misprediction.
const BUDGET: u32 = 5;
/// The most parameters that the block may have.
const MAX_PARAMS: usize = 16;
/// A branch that goes one way this many times more often than the other is well predicted.
const PREDICTABLE: u32 = 16;

/// One way out of a `br`.
#[derive(Clone, Copy)]
pub(super) struct Arm {
    head: Block,
    when: bool,
}

impl Walk<'_> {
    /// The arm that an edge starts or continues.
    pub(super) fn arm_of(&self, Arrival { source, edge, .. }: Arrival) -> Option<Arm> {
        match self.function[self.function.terminator(source)].op {
            Opcode::Br => Some(Arm { head: source, when: edge == self.function.edge_span(source).start }),
            Opcode::Jump => self.graph.blocks[source].arm,
            _ => None,
        }
    }

    /// Enters the current block straight from the branch whose arms these edges end, if that pays.
    pub(super) fn close_diamond(&mut self, mut arrivals: [Arrival; 2]) -> bool {
        let [Some(first), Some(second)] = arrivals.map(|arrival| self.arm_of(arrival)) else { return false };
        let (head, block) = (first.head, self.block);
        if second.head != head || !self.is_worth_selecting(head, arrivals) {
            return false;
        }
        if !first.when {
            arrivals.reverse();
        }
        self.here = self.graph.blocks[head];
        self.start_on(self.function.terminator(head));
        let cond = self.function[self.source].arg(0);
        for index in 0..self.function.params(block).len() {
            let param = self.function.params(block)[index];
            let [a, b] = arrivals.map(|arrival| self.argument(arrival, index));
            self.raise(a, head);
            self.raise(b, head);
            self.start_on(self.source);
            let chosen = if a == b {
                a
            } else {
                self.build(Inst::new(Opcode::Select, self.function.ty(a), &[cond, a, b]))
            };
            self.graph.nodes[param].replacement = chosen;
        }
        self.remove_arms(head);
        true
    }

    fn remove_arms(&mut self, head: Block) {
        let block = self.block;
        for edge in self.function.edges(head) {
            let mut inner = edge.target;
            while inner != block {
                self.graph.blocks[inner].is_live = false;
                inner = self.function.edges(inner)[0].target;
            }
        }
        self.function.set_params(block, &[]);
        self.function.set_jump(head, Edge { target: block, args: Span::default(), weight: 0 });
        self.graph.blocks[block].arrival = 0;
        self.graph.add_arrival(head, self.function.edge_span(head).start, block);
    }

    fn is_worth_selecting(&self, head: Block, arrivals: [Arrival; 2]) -> bool {
        let params = self.function.params(self.block);
        let weights = [0, 1].map(|index| self.function.edges(head)[index].weight);
        let is_predictable =
            weights[0].min(weights[1]).saturating_mul(PREDICTABLE) < weights[0].max(weights[1]);
        let mut budget = BUDGET;
        let is_affordable = |index| {
            let [a, b] = arrivals.map(|arrival| self.argument(arrival, index));
            let ty = self.function.ty(a);
            let fits_register = !ty.is_float() && !ty.is_vector() && ty.bits() <= 64;
            a == b
                || fits_register
                    && !is_predictable
                    && spend(&mut budget, 1)
                    && self.speculate(head, a, &mut budget)
                    && self.speculate(head, b, &mut budget)
        };
        params.len() <= MAX_PARAMS && (0..params.len()).all(is_affordable)
    }

    /// Pays for what `value` needs that isn't computed by the end of `head`. The budget bounds the depth.
    fn speculate(&self, head: Block, value: Value, budget: &mut u32) -> bool {
        let inst = &self.function[value];
        self.flow.rank(self.graph.nodes[value].home) <= self.flow.rank(head)
            || spend(budget, cost::latency(inst).max(1))
                && inst.args().iter().all(|&operand| self.speculate(head, operand, budget))
    }
}

fn spend(budget: &mut u32, cycles: u32) -> bool {
    budget.checked_sub(cycles).map(|left| *budget = left).is_some()
}
