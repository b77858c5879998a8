//! The parallel moves on each edge, which turn the source's last state into the target's first.

use windlass_ir::{Span, Table};

use super::liveness::Liveness;
use super::moves::Move;
use super::state::{Held, Plan, home_of, slot_of};
use crate::code::{Code, EdgeInfo};
use crate::{Operand, PReg, VReg};

#[derive(Default)]
pub(super) struct EdgeMoves {
    /// For each edge, its span of `moves`.
    pub spans: Vec<Span>,
    /// Each move, and whether it is an eviction that a store after the definition makes needless.
    pub moves: Vec<(Move, bool)>,
    /// The states on the two sides of the edge in hand.
    before: Table<VReg, Option<Held>>,
    after: Table<VReg, Option<Held>>,
}

impl EdgeMoves {
    pub fn compute(&mut self, code: &Code, liveness: &Liveness, plan: &mut Plan) {
        self.spans.clear();
        self.moves.clear();
        self.before.reset(code.vregs.len(), None);
        self.after.reset(code.vregs.len(), None);
        for edge in &code.edges {
            let start = self.moves.len();
            if !plan.blocks[edge.target].inherits {
                let (exit, entry) = (plan.blocks[edge.source].exit, plan.blocks[edge.target].entry);
                self.mark(plan, exit, entry, Some);
                self.list_moves(code, liveness, plan, edge);
                self.mark(plan, exit, entry, |_| None);
            }
            self.spans.push(Span::new(start, self.moves.len()));
        }
    }

    fn mark(&mut self, plan: &Plan, exit: Span, entry: Span, mark: impl Fn(Held) -> Option<Held>) {
        plan.held[exit.range()].iter().for_each(|&held| self.before[held.vreg] = mark(held));
        plan.held[entry.range()].iter().for_each(|&held| self.after[held.vreg] = mark(held));
    }

    fn list_moves(&mut self, code: &Code, liveness: &Liveness, plan: &mut Plan, edge: &EdgeInfo) {
        for index in plan.blocks[edge.source].exit.range() {
            let Held { vreg, reg, stored } = plan.held[index];
            let expected_in_slot = self.after[vreg].is_none_or(|held| held.stored);
            if !stored && expected_in_slot && liveness.find(edge.target, vreg).is_some() {
                self.moves.push((Move { to: slot_of(vreg), from: reg.into(), vreg }, true));
                plan.count_eviction(vreg, edge.frequency, code);
            }
        }
        for held in &plan.held[plan.blocks[edge.target].entry.range()] {
            let is_param = !code.is_constant(held.vreg) && plan.values[held.vreg].block == edge.target;
            if !is_param {
                self.add(code, held.reg.into(), held.vreg);
            }
        }
        for (&param, &arg) in code.params(edge.target).iter().zip(code.args(edge)) {
            let value = &plan.values[param];
            let first_reg: Option<PReg> = value.first_reg;
            if let Some(to) = first_reg.map(Operand::from).or(value.needs_slot.then(|| slot_of(param))) {
                self.add(code, to, arg);
            }
        }
    }

    fn add(&mut self, code: &Code, to: Operand, vreg: VReg) {
        let from = self.before[vreg].map_or_else(|| home_of(code, vreg), |held| held.reg.into());
        if from != to {
            self.moves.push((Move { to, from, vreg }, false));
        }
    }
}
