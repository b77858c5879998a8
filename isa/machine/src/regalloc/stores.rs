//! Where each spilled value is stored.
//!
//! Alone, a value is stored once after its definition, unless its evictions together run less often than that. A loop's
//! parameter is defined in every iteration, though, even if it seldom changes. Its whole web may then do better to stay
//! in its slot throughout: each instruction that defines a member stores it, and the parameters store nothing.

use windlass_ir::Table;

use super::liveness::Liveness;
use super::state::{Plan, ValuePlan};
use crate::VReg;
use crate::code::Code;

/// A web stays in its slot if its stores then run at most this share as often.
const WORTH_KEEPING: f32 = 0.7;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Storing {
    #[default]
    AtEvictions,
    AtDefinition,
    /// It is a parameter, and each edge sees to its slot as well as its register.
    OnEdges,
}

/// How often a web's stores run, if its members go alone and if it stays in its slot.
#[derive(Clone, Copy, Default)]
struct Web {
    alone: f32,
    kept: f32,
    is_looped: bool,
}

#[derive(Default)]
pub(super) struct Stores {
    webs: Table<VReg, Web>,
}

fn can_stay(value: &ValuePlan) -> bool {
    !value.unframed && (value.first_reg.is_some() || value.needs_slot)
}

impl Stores {
    /// Says whether any parameter is stored on its edges.
    pub fn choose(&mut self, code: &Code, liveness: &Liveness, plan: &mut Plan) -> bool {
        let mut may_keep = false;
        for value in plan.values.iter_mut().filter(|value| value.needs_slot && !value.unframed) {
            let block = &code.blocks[value.block];
            if value.first_reg.is_some() && block.frequency <= value.evictions {
                value.storing = Storing::AtDefinition;
                may_keep |= value.is_param && block.in_loop.len != 0;
            }
        }
        may_keep && self.keep_webs(code, liveness, plan)
    }

    fn keep_webs(&mut self, code: &Code, liveness: &Liveness, plan: &mut Plan) -> bool {
        self.measure(code, liveness, plan);
        let mut has_kept = false;
        for vreg in code.vregs.keys() {
            let (web, value) = (self.webs[liveness.webs[vreg]], &mut plan.values[vreg]);
            if web.is_looped && web.kept < WORTH_KEEPING * web.alone && can_stay(value) {
                let storing = if value.is_param { Storing::OnEdges } else { Storing::AtDefinition };
                (value.storing, value.needs_slot, has_kept) = (storing, true, true);
            }
        }
        has_kept
    }

    fn measure(&mut self, code: &Code, liveness: &Liveness, plan: &Plan) {
        self.webs.reset(code.vregs.len(), Web::default());
        for (value, &web) in plan.values.iter().zip(liveness.webs.iter()).filter(|member| can_stay(member.0))
        {
            let (web, block) = (&mut self.webs[web], &code.blocks[value.block]);
            web.alone += value.evictions.min(block.frequency);
            web.kept += if value.is_param { 0.0 } else { block.frequency };
            web.is_looped |= value.is_param && block.in_loop.len != 0;
        }
        for edge in code.edges.iter().filter(|edge| edge.args.len != 0) {
            for (&param, &arg) in code.params(edge.target).iter().zip(code.args(edge)) {
                let is_there = liveness.webs[arg] == liveness.webs[param] && can_stay(&plan.values[arg]);
                if plan.values[param].first_reg.is_some() && !is_there {
                    self.webs[liveness.webs[param]].kept += edge.frequency;
                }
            }
        }
    }
}
