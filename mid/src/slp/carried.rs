//! Vectors that stay vectors from one iteration to the next, in a loop that is a single stretch.
//!
//! Like parameters become one, if their next values make a vector. What is extracted or reduced only for the code
//! after the loop is left at its end, and costs nothing, since `tidy` then moves it out.

use windlass_ir::{Opcode, Value};

use super::graph::{Kind, Lanes, Node};
use super::grow::vector_of;
use super::reductions::Leaf;
use super::seeds::Planner;
use crate::prices::is_lane;

impl Planner<'_> {
    pub(super) fn take_recurrences(&mut self) {
        let is_computed =
            |next: Value| self.stretch.index(next).is_some() && self.function[next].op != Opcode::Load;
        let recurs = |&next: &Value| is_computed(next) && self.stretch.parameter_for(next).is_some();
        let values = self.stretch.round.iter().flat_map(|round| &round.values).map(|carried| carried.next);
        let mut nexts: Vec<_> = values.filter(recurs).map(|next| self.leaf(next)).collect();
        nexts.retain(|next| is_lane(next.ty) && next.ty.bits() > 1);
        nexts.sort_unstable();
        for mut run in nexts.chunk_by(Leaf::is_like) {
            while let [first, _, ..] = run {
                let most = run.len().min((self.prices.unit.bytes() / first.ty.bytes()) as usize);
                let pieces = (1..=most.ilog2()).rev().map(|log2| (&run[..1 << log2], 1 << log2));
                run = &run[self.take_best(None, pieces, Self::recur).map_or(1, <[_]>::len)..];
            }
        }
    }

    fn recur(&mut self, nexts: &[Leaf]) -> Option<()> {
        let ty = vector_of(nexts[0].ty, nexts.len());
        let nexts: Lanes = nexts.iter().map(|next| next.value).collect();
        let params: Lanes =
            nexts.iter().map(|&next| self.stretch.parameter_for(next)).collect::<Option<_>>()?;
        // One use is taken to be in the vector, and any others to need the scalar.
        let extracted = params.iter().filter(|&&param| self.census.uses[param] > 1).count() as u32;
        let parameter =
            self.add(Node::new(Kind::Parameter, ty, &params, extracted * self.prices.lane_move(ty)));
        let next = self.grow(&nexts, 0);
        let Node { kind: Kind::Lanewise, is_carried: false, .. } = self.graph.nodes[next] else {
            return None;
        };
        self.add(Node { operands: [parameter, next].into(), ..Node::new(Kind::Recurrence, ty, &[], 0) });
        Some(())
    }

    /// The parameter that a reduction does nothing but add its other leaves to, if that is among the `rest`.
    pub(super) fn accumulator(&self, root: Value, rest: &[Value]) -> Option<Value> {
        let has_no_user_here =
            self.stretch.facts[self.stretch.index(root)?].outside_uses == self.census.uses[root];
        let is_accumulator = |param: &Value| self.census.uses[*param] == 1 && rest.contains(param);
        let is_scalar = |param: &Value| !self.graph.nodes.iter().any(|node| node.lanes.contains(param));
        self.stretch
            .parameter_for(root)
            .filter(|param| has_no_user_here && is_accumulator(param) && is_scalar(param))
    }

    /// Whether only the code after the loop needs a scalar, given that the stretch doesn't.
    pub(super) fn is_only_for_the_exit(&self, scalar: Value) -> bool {
        let is_packed = |param| {
            self.graph
                .nodes
                .iter()
                .any(|node| matches!(node.kind, Kind::Parameter) && node.lanes.contains(&param))
        };
        self.stretch.round.as_ref().is_some_and(|round| {
            round.values.iter().all(|carried| carried.next != scalar || is_packed(carried.param))
        })
    }
}
