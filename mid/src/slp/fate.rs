//! What becomes of each scalar under a graph, and so what the graph really gains.

use windlass_ir::{Opcode, Value, VectorUnit};

use super::graph::{Kind, Node, Reduce};
use super::seeds::Planner;

/// Going into a vector and out again, on the way from one iteration to the next.
pub(super) const LONGER_CHAIN: i32 = 64;
/// Clearing the upper halves of AVX registers, before one call or return.
const CLEARING: i32 = 4;
/// How many times a loop is taken to run for each of those.
const ITERATIONS: i32 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Stays,
    /// It is taken from its lane, right after that is computed.
    Extracted {
        /// Whether the stretch itself needs it.
        is_used_here: bool,
    },
    /// A seed's node does its work.
    Replaced,
    Dead,
}

/// A point in the new code. The nodes at an index come before the instruction that is there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Time {
    At { index: usize, is_scalar: bool },
    Afterwards,
    Never,
}

impl Time {
    fn of(node: &Node) -> Self {
        Self::At { index: node.at, is_scalar: false }
    }
}

impl Planner<'_> {
    pub(super) fn scalar_price(&self, value: Value) -> i32 {
        self.prices.scalar(self.function[value].op, self.function.ty(value)) as i32
    }

    /// Users are settled before what they use, so one walk backwards finds when each scalar is first needed.
    pub(super) fn fates(&self) -> Vec<Fate> {
        let (stretch, nodes) = (self.stretch, &self.graph.nodes);
        // What was dead already is left for other passes, so that it isn't counted as a gain.
        let is_wanted = |index: usize| {
            stretch.facts[index].outside_uses > 0 || self.census.uses[stretch.insts[index]] == 0
        };
        let at_first = |index| if is_wanted(index) { Time::Afterwards } else { Time::Never };
        let mut needed: Vec<_> = (0..stretch.insts.len()).map(at_first).collect();
        let need = |needed: &mut [Time], scalars: &[Value], time: Time| {
            let indices = scalars.iter().filter_map(|&scalar| stretch.index(scalar));
            indices.for_each(|index| needed[index] = needed[index].min(time));
        };
        for node in nodes {
            match &node.kind {
                Kind::Load(transfer) | Kind::Store(transfer) => {
                    need(&mut needed, &[transfer.address.0], Time::of(node))
                }
                Kind::Reduce(reduce) => need(&mut needed, &reduce.rest, Time::of(node)),
                _ => {}
            }
            let operands = node.operands.iter().map(|&operand| &nodes[operand]);
            for gather in operands.filter(|operand| matches!(operand.kind, Kind::Gather)) {
                need(&mut needed, &gather.lanes, Time::of(node));
            }
        }
        let mut fates = vec![Fate::Stays; stretch.insts.len()];
        for (index, &value) in stretch.insts.iter().enumerate().rev() {
            match self.graph.owner(index) {
                Some(node) if node.is_seed() => fates[index] = Fate::Replaced,
                _ if needed[index] == Time::Never => fates[index] = Fate::Dead,
                Some(node) if Time::of(node) < needed[index] => {
                    fates[index] = Fate::Extracted { is_used_here: needed[index] < Time::Afterwards }
                }
                _ => need(&mut needed, self.function.operands(value), Time::At { index, is_scalar: true }),
            }
        }
        fates
    }

    /// By how much the stretch is cheaper with the graph than without.
    pub(super) fn gain(&self) -> i32 {
        self.spend(self.stretch.insts.len());
        let of_node = |node: &Node| match node.kind {
            Kind::Load(transfer) => node.price + self.delay(transfer.place, node.ty, node.at),
            _ => node.price,
        };
        let saved: i32 =
            self.fates().into_iter().enumerate().map(|(index, fate)| self.saving(index, fate)).sum();
        saved - self.graph.nodes.iter().map(of_node).sum::<i32>() - self.toll()
    }

    fn saving(&self, index: usize, fate: Fate) -> i32 {
        let scalar = self.stretch.insts[index];
        let leaving = match (fate, self.graph.owner(index)) {
            (Fate::Stays, _) => return 0,
            // An offset was part of its access.
            _ if self.function[scalar].op == Opcode::Ptradd => return 0,
            (Fate::Extracted { is_used_here: false }, _) if self.is_only_for_the_exit(scalar) => 0,
            (Fate::Extracted { .. }, Some(node)) => {
                let is_in_place = node.ty.is_float() && node.lanes[0] == scalar;
                self.lengthening(node, index)
                    + if is_in_place { 1 } else { self.prices.lane_move(node.ty) as i32 }
            }
            (_, Some(node @ Node { kind: Kind::Reduce(Reduce { accumulator: None, .. }), .. })) => {
                self.lengthening(node, index)
            }
            _ => 0,
        };
        self.scalar_price(scalar) - leaving
    }

    /// The price in latency of taking the scalar at an index out of a node.
    fn lengthening(&self, node: &Node, index: usize) -> i32 {
        if node.is_carried && self.stretch.facts[index].feeds_back {
            self.obstacle.set(Some("each iteration would wait longer for the last"));
            return LONGER_CHAIN;
        }
        0
    }

    /// What the rest of the function pays if the graph is the first to use 32-byte registers.
    pub(super) fn toll(&self) -> i32 {
        let is_wide = |node: &Node| node.kept_as.bytes() > 16;
        if self.prices.unit != VectorUnit::Avx2
            || self.census.has_wide_vectors
            || !self.graph.nodes.iter().any(is_wide)
        {
            return 0;
        }
        CLEARING * (1 + self.census.calls as i32)
            / if self.stretch.preheader.is_some() { ITERATIONS } else { 1 }
    }
}
