//! The state of the registers during the walk, and the steps that change it.

use std::marker::PhantomData;

use windlass_ir::{Block, Span, Table};

use super::Registers;
use super::entry::{Candidate, LoopLoad};
use super::liveness::Liveness;
use super::moves::Sequencer;
use super::outlook::{Future, Outlook};
use super::stores::Storing;
use super::votes::Votes;
use crate::code::Code;
use crate::wrap::Framed;
use crate::{Isa, McInst, Operand, OperandKind, PReg, RegSet, VReg};

/// The reloads per call of the function that a value must expect, for one more register to be saved for it.
const WORTH_SAVING: f32 = 0.3;
/// The reloads per run of its block that it must expect, to be given a register that is saved anyway.
const WORTH_PRESERVING: f32 = 0.02;

/// A value in a register at the edge of a block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub vreg: VReg,
    pub reg: PReg,
    /// Whether the value is in its spill slot too, or needs none.
    pub stored: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct BlockPlan {
    pub insts: Span,
    /// The first and the last state, as spans of [`Plan::held`].
    pub entry: Span,
    pub exit: Span,
    /// Whether the first state is simply what the one predecessor left.
    pub inherits: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct ValuePlan {
    /// The register that it is defined in, unless it is a parameter that starts in its slot.
    pub first_reg: Option<PReg>,
    pub block: Block,
    /// How many records come before a store that directly follows the definition.
    pub store_point: u32,
    /// Where its life starts, as [`position`](super::position) counts.
    pub start: u32,
    /// How often it leaves its register without being in its slot.
    pub evictions: f32,
    pub needs_slot: bool,
    pub storing: Storing,
    pub is_param: bool,
    /// Whether its definition is in a block that is meant to do without the frame.
    pub unframed: bool,
}

/// What the walk decides. Until slots are shared out, a value's spill slot is named by the value.
///
/// Every eviction of a value that isn't yet stored has its store here. Where one store after the
/// definition turns out cheaper, those are dropped.
#[derive(Default)]
pub(super) struct Plan {
    pub insts: Vec<McInst>,
    pub blocks: Table<Block, BlockPlan>,
    pub held: Vec<Held>,
    pub values: Table<VReg, ValuePlan>,
    /// The last uses within blocks, in order, each with the position just after it.
    pub deaths: Vec<(VReg, u32)>,
    pub saved: RegSet,
}

impl Plan {
    /// Notes that `vreg` must be put in its slot at a point that runs this often.
    pub fn count_eviction(&mut self, vreg: VReg, frequency: f32, code: &Code) {
        let value = &mut self.values[vreg];
        // Each store also costs code size, which settles ties in favour of the single one.
        value.evictions += frequency + code.blocks[value.block].frequency / 16.0;
        value.needs_slot = true;
    }
}

/// The spill slot of a value, before slots are shared out.
#[inline]
pub(super) fn slot_of(vreg: VReg) -> Operand {
    OperandKind::Spill(vreg.as_u32()).into()
}

/// Where a value that is in no register can be had from.
#[inline]
pub(super) fn home_of(code: &Code, vreg: VReg) -> Operand {
    if code.is_constant(vreg) { vreg.into() } else { slot_of(vreg) }
}

#[derive(Default)]
pub(super) struct Scratch {
    pub location: Table<VReg, Option<PReg>>,
    /// The register that a member of each web was last given.
    pub web_reg: Table<VReg, Option<PReg>>,
    pub candidates: Vec<Candidate>,
    pub votes: Votes,
    pub loop_loads: Table<Block, LoopLoad>,
    pub open_loops: Vec<Block>,
}

pub(super) struct Walk<'a, I> {
    pub code: &'a Code,
    pub registers: Registers,
    pub framed: &'a Framed,
    pub liveness: &'a Liveness,
    pub outlook: &'a Outlook,
    pub plan: &'a mut Plan,
    pub scratch: &'a mut Scratch,
    pub sequencer: &'a mut Sequencer,

    pub holder: [VReg; PReg::COUNT],
    pub future: [Future; PReg::COUNT],
    pub occupied: RegSet,
    /// The registers whose values can be dropped without a store.
    pub stored: RegSet,

    pub block: Block,
    pub frequency: f32,
    /// The countdown that futures are due by.
    pub clock: i32,
    /// The position just after the record in hand.
    pub after: u32,
    isa: PhantomData<I>,
}

impl<'a, I: Isa> Walk<'a, I> {
    pub fn new(
        code: &'a Code,
        (registers, framed): (Registers, &'a Framed),
        liveness: &'a Liveness,
        outlook: &'a Outlook,
        plan: &'a mut Plan,
        scratch: &'a mut Scratch,
        sequencer: &'a mut Sequencer,
    ) -> Self {
        plan.insts.clear();
        plan.blocks.reset(code.blocks.len(), BlockPlan::default());
        plan.held.clear();
        plan.values.reset(code.vregs.len(), ValuePlan::default());
        plan.deaths.clear();
        plan.saved = RegSet::EMPTY;
        scratch.location.reset(code.vregs.len(), None);
        scratch.web_reg.reset(code.vregs.len(), None);
        scratch.votes.reset(code.vregs.len());
        Self {
            code,
            registers,
            framed,
            liveness,
            outlook,
            plan,
            scratch,
            sequencer,
            holder: [VReg::NONE; PReg::COUNT],
            future: [Future::DEAD; PReg::COUNT],
            occupied: RegSet::EMPTY,
            stored: RegSet::EMPTY,
            block: Block::ENTRY,
            frequency: 1.0,
            clock: 0,
            after: 0,
            isa: PhantomData,
        }
    }

    #[inline]
    pub fn location(&self, vreg: VReg) -> Option<PReg> {
        self.scratch.location[vreg]
    }

    /// The register of `vreg`, or else its slot or recipe.
    #[inline]
    pub fn source(&self, vreg: VReg) -> Operand {
        self.location(vreg).map_or_else(|| home_of(self.code, vreg), Operand::from)
    }

    /// The registers that could hold `vreg`.
    #[inline]
    pub fn regs_for(&self, vreg: VReg) -> RegSet {
        self.registers.fitting(self.code.vregs[vreg])
    }

    #[inline]
    pub fn assign(&mut self, reg: PReg, vreg: VReg, future: Future, stored: bool) {
        self.holder[reg.index()] = vreg;
        self.future[reg.index()] = future;
        self.occupied = self.occupied.with(reg);
        self.stored.set(reg, stored);
        self.scratch.location[vreg] = Some(reg);
        self.overwrite(RegSet::only(reg));
    }

    /// Notes that the function writes to these registers.
    #[inline]
    pub fn overwrite(&mut self, regs: RegSet) {
        self.plan.saved |= regs & self.registers.preserved;
    }

    /// Makes `reg` the one that the web of `vreg` prefers.
    #[inline]
    pub fn remember(&mut self, vreg: VReg, reg: PReg) {
        self.scratch.web_reg[self.liveness.webs[vreg]] = Some(reg);
    }

    #[inline]
    pub fn release(&mut self, reg: PReg) {
        self.scratch.location[self.holder[reg.index()]] = None;
        self.occupied = self.occupied.without(reg);
    }

    /// Moves the value of `from` to the free register `to`, in the state only.
    pub fn relocate(&mut self, from: PReg, to: PReg) {
        self.release(from);
        self.assign(to, self.holder[from.index()], self.future[from.index()], self.stored.has(from));
    }

    /// Empties a register, storing its value if need be. The bits stay there until they are overwritten.
    pub fn evict(&mut self, reg: PReg) {
        let vreg = self.holder[reg.index()];
        if !self.stored.has(reg) {
            self.copy(slot_of(vreg), reg.into(), vreg);
            self.plan.count_eviction(vreg, self.frequency, self.code);
        }
        self.release(reg);
    }

    #[inline]
    pub fn copy(&mut self, to: Operand, from: Operand, vreg: VReg) {
        self.plan.insts.push(McInst::copy(to, from, self.code.vregs[vreg].bytes));
    }

    /// The register that `hint`, or else the value's own web, asks for.
    #[inline]
    pub fn wish(&self, vreg: VReg, hint: Operand) -> Option<PReg> {
        let of_web = |vreg: VReg| self.scratch.web_reg[self.liveness.webs[vreg]];
        hint.as_preg().or_else(|| hint.as_vreg().and_then(of_web)).or_else(|| of_web(vreg))
    }

    /// The preserved registers that are worth their cost to a value that expects these reloads.
    #[inline]
    pub fn preserved_for(&self, reloads: f32) -> RegSet {
        match reloads {
            _ if !self.framed.blocks[self.block] => RegSet::EMPTY,
            _ if reloads * self.frequency >= WORTH_SAVING => self.registers.preserved,
            WORTH_PRESERVING.. => self.plan.saved,
            _ => RegSet::EMPTY,
        }
    }

    /// The best of the registers in `free`, all of the right class, for a value with this future.
    #[inline]
    pub fn best_of(&self, free: RegSet, vreg: VReg, future: &Future) -> Option<PReg> {
        let welcome = if self.framed.blocks[self.block] { free } else { free - self.registers.preserved };
        let wish = self.wish(vreg, future.hint).filter(|&reg| welcome.has(reg));
        let lasting = free
            & if self.code.is_constant(vreg) { RegSet::EMPTY } else { self.preserved_for(future.reloads) };
        if !lasting.is_empty() {
            return wish
                .filter(|&reg| lasting.has(reg))
                .or((lasting & self.plan.saved).first())
                .or(lasting.first());
        }
        wish.or_else(|| {
            let scratch =
                (free - self.registers.preserved).preferring(RegSet::ALL - self.code.named_in_loops);
            scratch.first().or((free & self.plan.saved).first()).or(free.first())
        })
    }

    /// An empty register outside `avoid` for `vreg`, evicting a value if there is none.
    #[inline]
    pub fn take_register(&mut self, vreg: VReg, future: &Future, avoid: RegSet) -> PReg {
        let allowed = self.regs_for(vreg) - avoid;
        self.best_of(allowed - self.occupied, vreg, future).unwrap_or_else(|| {
            let victim = self.victim(allowed).expect("a record never needs all the registers of a class");
            self.evict(victim);
            victim
        })
    }

    /// The register whose value is missed least: the farthest, counting double if dropping it is free.
    pub fn victim(&self, among: RegSet) -> Option<PReg> {
        among.iter().max_by_key(|&reg| {
            let distance = i64::from(self.clock) - i64::from(self.future[reg.index()].due) + 1;
            distance
                << (u8::from(self.stored.has(reg))
                    + u8::from(self.code.is_constant(self.holder[reg.index()])))
        })
    }

    pub fn snapshot(&mut self) -> Span {
        let held = |reg: PReg| Held { vreg: self.holder[reg.index()], reg, stored: self.stored.has(reg) };
        Span::append(&mut self.plan.held, self.occupied.iter().map(held))
    }
}
