//! The parallel moves on each edge, which turn the source's last state into the target's first.

use windlass_ir::{Span, Table};

use super::liveness::Liveness;
use super::moves::Move;
use super::state::{Held, Plan, home_of, slot_of};
use super::stores::Storing;
use crate::code::{Code, EdgeInfo};
use crate::{Operand, VReg};

/// When a move can be left out.
#[derive(Clone, Copy)]
pub(super) enum Excuse {
    None,
    /// It is an eviction, and its value is stored sooner than that.
    Eviction,
    /// Its value is in its own slot, and that is where it would go.
    SharedSlot,
}

#[derive(Default)]
pub(super) struct EdgeMoves {
    /// For each edge, its span of `moves`.
    pub spans: Vec<Span>,
    pub moves: Vec<(Move, Excuse)>,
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
                self.moves.push((Move { to: slot_of(vreg), from: reg.into(), vreg }, Excuse::Eviction));
                plan.count_eviction(vreg, edge.frequency, code);
            }
        }
        for held in &plan.held[plan.blocks[edge.target].entry.range()] {
            let is_param = !code.is_constant(held.vreg) && plan.values[held.vreg].block == edge.target;
            if !is_param {
                self.add(code, held.reg.into(), held.vreg, Excuse::None);
            }
        }
        for (&param, &arg) in code.params(edge.target).iter().zip(code.args(edge)) {
            let value = &plan.values[param];
            if let Some(reg) = value.first_reg {
                self.add(code, reg.into(), arg, Excuse::None);
            }
            if value.needs_slot && (value.first_reg.is_none() || value.storing == Storing::OnEdges) {
                let is_stored = !code.is_constant(arg)
                    && (plan.values[arg].storing != Storing::AtEvictions
                        || self.before[arg].is_none_or(|held| held.stored));
                self.add(
                    code,
                    slot_of(param),
                    arg,
                    if is_stored { Excuse::SharedSlot } else { Excuse::None },
                );
            }
        }
    }

    fn add(&mut self, code: &Code, to: Operand, vreg: VReg, excuse: Excuse) {
        let from = self.before[vreg].map_or_else(|| home_of(code, vreg), |held| held.reg.into());
        if from != to {
            self.moves.push((Move { to, from, vreg }, excuse));
        }
    }
}
