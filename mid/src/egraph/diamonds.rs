//! Turns a branch whose arms only compute a little and then meet again into `select`.
//!
//! This happens as the walk enters the block where they meet. Loads in the arms have been forwarded
//! by then, and the rules can still make a minimum or an absolute value of the result. One arm may
//! branch again, as that of a clamp does.

use windlass_ir::{Block, Edge, Inst, Opcode, Span, Value};

use super::control::Arrival;
use super::{Walk, cost};

/// The most cycles that the arms and the selects may take together: a fraction of one misprediction.
const BUDGET: u32 = 5;
/// With a profile, they may take so many cycles times the share of the rarer way, up to a limit.
const MISPREDICTION: u64 = 40;
const MEASURED_BUDGET: u64 = 10;
/// The most parameters that the block may have.
const MAX_PARAMS: usize = 16;
/// Without a profile, a branch that goes one way this many times more often than the other is well predicted.
const PREDICTABLE: u32 = 16;

/// One way out of a `br`.
#[derive(Clone, Copy)]
pub(super) struct Arm {
    head: Block,
    when: bool,
}

/// How one goes on to the block where they meet: by one edge, or by the arms of the branch that ends a block.
#[derive(Clone, Copy)]
enum Way {
    Straight(Arrival),
    Forked(Block, [Arrival; 2]),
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

    /// The branch that has these two ways out.
    fn fork(&self, [(first, a), (second, b)]: [(Option<Arm>, Way); 2]) -> Option<(Block, [Way; 2])> {
        let (first, second) = (first?, second?);
        (first.head == second.head).then_some((first.head, if first.when { [a, b] } else { [b, a] }))
    }

    fn straight(&self, arrival: Arrival) -> (Option<Arm>, Way) {
        (self.arm_of(arrival), Way::Straight(arrival))
    }

    /// Enters the current block straight from the branch whose arms these edges end, if that pays.
    pub(super) fn close_diamond(&mut self, arrivals: [Arrival; 2]) -> bool {
        self.fork(arrivals.map(|arrival| self.straight(arrival))).is_some_and(|fork| self.close(fork))
    }

    /// The same, where two of the edges end the arms of a branch in an arm of another.
    pub(super) fn close_nested(&mut self, [a, b, c]: [Arrival; 3]) -> bool {
        let nested = |[a, b, other]: [Arrival; 3]| {
            let (inner, [Way::Straight(a), Way::Straight(b)]) =
                self.fork([self.straight(a), self.straight(b)])?
            else {
                return None;
            };
            self.fork([(self.graph.blocks[inner].arm, Way::Forked(inner, [a, b])), self.straight(other)])
        };
        [[a, b, c], [b, c, a], [a, c, b]].into_iter().find_map(nested).is_some_and(|fork| self.close(fork))
    }

    fn close(&mut self, (head, ways): (Block, [Way; 2])) -> bool {
        let (block, mut budget) = (self.block, self.measured_budget(head).unwrap_or(BUDGET));
        let count = self.function.params(block).len();
        if count > MAX_PARAMS
            || !(0..count).all(|index| self.is_affordable(head, (head, ways), index, &mut budget))
        {
            return false;
        }
        self.here = self.graph.blocks[head];
        for index in 0..count {
            let param = self.function.params(block)[index];
            self.graph.nodes[param].replacement = self.choose(head, (head, ways), index);
        }
        self.remove_arms(head);
        self.function.set_params(block, &[]);
        self.function.set_jump(head, Edge { target: block, args: Span::default(), weight: 0 });
        self.graph.blocks[block].arrival = 0;
        self.graph.add_arrival(head, self.function.edge_span(head).start, block);
        true
    }

    /// The cycles that doing without a branch is worth, if a profile has counted it.
    fn measured_budget(&self, head: Block) -> Option<u32> {
        self.function.heat?;
        let [a, b] = [0, 1].map(|index| u64::from(self.function.edges(head)[index].weight));
        Some((MISPREDICTION * a.min(b)).checked_div(a + b)?.min(MEASURED_BUDGET) as u32)
    }

    /// What a branch gives a parameter, as a value that is known at the end of `top`.
    fn choose(&mut self, top: Block, (head, ways): (Block, [Way; 2]), index: usize) -> Value {
        let [a, b] = ways.map(|way| match way {
            Way::Straight(arrival) => {
                let argument = self.argument(arrival, index);
                self.raise(argument, top);
                argument
            }
            Way::Forked(inner, arrivals) => self.choose(top, (inner, arrivals.map(Way::Straight)), index),
        });
        self.start_on(self.function.terminator(head));
        if a == b {
            return a;
        }
        let cond = self.function[self.source].arg(0);
        self.raise(cond, top);
        self.start_on(self.source);
        self.build(Inst::new(Opcode::Select, self.function.ty(a), &[cond, a, b]))
    }

    fn remove_arms(&mut self, head: Block) {
        for index in 0..2 {
            let mut inner = self.function.edges(head)[index].target;
            while inner != self.block {
                self.graph.blocks[inner].is_live = false;
                inner = match self.function.edges(inner) {
                    [only] => only.target,
                    _ => {
                        self.remove_arms(inner);
                        self.block
                    }
                };
            }
        }
    }

    /// Pays for a branch's choice of a parameter to be made at the end of `top`.
    fn is_affordable(
        &self,
        top: Block,
        (head, ways): (Block, [Way; 2]),
        index: usize,
        budget: &mut u32,
    ) -> bool {
        let given = |way: Way| match way {
            Way::Straight(arrival) => [arrival; 2],
            Way::Forked(_, arrivals) => arrivals,
        };
        let mut arguments = ways.into_iter().flat_map(given).map(|arrival| self.argument(arrival, index));
        let first = arguments.next().unwrap_or(Value::NONE);
        if arguments.all(|other| other == first) {
            return self.speculate(top, first, budget);
        }
        let (ty, weights) =
            (self.function.ty(first), [0, 1].map(|index| self.function.edges(head)[index].weight));
        let is_lopsided = weights[0].min(weights[1]).saturating_mul(PREDICTABLE) < weights[0].max(weights[1]);
        let is_predictable = self.measured_budget(head).map_or(is_lopsided, |budget| budget == 0);
        let fits_register = !ty.is_float() && !ty.is_vector() && ty.bits() <= 64;
        fits_register
            && !is_predictable
            && spend(budget, 1)
            && self.speculate(top, self.function[self.function.terminator(head)].arg(0), budget)
            && ways.into_iter().all(|way| match way {
                Way::Straight(arrival) => self.speculate(top, self.argument(arrival, index), budget),
                Way::Forked(inner, arrivals) => {
                    self.is_affordable(top, (inner, arrivals.map(Way::Straight)), index, budget)
                }
            })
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
