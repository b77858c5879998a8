//! Keeps a place in memory in a register while a loop runs.
//!
//! The place's address doesn't change, an access to it is sure to run, and nothing else in the loop may touch it. Its
//! accesses then go to a new stack slot, which is filled in the preheader and which `slots-to-ssa` takes away. The
//! stores move to the exits if one comes before each and nothing could look in between, as a trap would. Otherwise
//! they stay, and only the loads go.
//!
//! [`Version`] does the same where other accesses may touch the place, but their ranges can be checked beforehand.
//! A copy of the loop is left for when they do overlap.

use std::cell::LazyCell;
use std::fmt;

use windlass_ir::{AliasClass, Block, Inst, Mem, Opcode, StackSlot, Type, Value};

use super::copy::LIKELY;
use super::editor::Editor;
use super::effects::{Access, Effects, sure_insts};
use super::extent::{Extent, short_count};
use super::{Miss, NOTHING, Shape, Survey, Transform, require};
use crate::scev::{Scev, Sum, evolves};

/// The most places that one loop holds.
const MAX_PLACES: usize = 8;
/// The largest loop that is versioned, and the most checks for it.
const MAX_VERSIONED: u32 = 100;
const MAX_CHECKS: usize = 10;
/// How many instructions a loop without a count may have for each access that versioning takes out of it.
const SIZE_PER_SPARED: u32 = 6;

const ALIASED: &str =
    "memory isn't kept in a register, as another access may alias it; `noalias` or alias classes would tell";

#[derive(Clone)]
struct Place {
    address: Sum,
    base: Value,
    ty: Type,
    mem: Mem,
    accesses: Vec<Access>,
    sinks_stores: bool,
}

#[derive(Default)]
pub(crate) struct Promote {
    places: Vec<Place>,
    /// Sums that mustn't be negative.
    checks: Vec<Sum>,
}

pub(crate) struct Version(Promote);

struct Planner<'a, 's> {
    survey: &'a mut Survey<'s>,
    shape: &'a Shape,
    effects: &'s Effects,
}

impl Planner<'_, '_> {
    /// The places whose first access is sure to run.
    fn places(&mut self) -> Vec<Place> {
        let (Scev { function, flow, .. }, program) = (&self.survey.scev, self.survey.aliases.program);
        let (function, flow, shape, mut places) = (*function, *flow, self.shape, Vec::<Place>::new());
        let sure = LazyCell::new(|| sure_insts(program, function, flow, shape));
        for &access in self.effects.accesses.iter().filter(|access| function[access.inst].flags().is_empty())
        {
            let (Some(address), inst) = (access.address(function), &function[access.inst]) else { continue };
            let (address, mem) = (self.survey.scev.modular(address), inst.imm::<Mem>());
            let ty = if access.writes { function.ty(inst.arg(0)) } else { inst.ty };
            if let Some(place) = places.iter_mut().find(|place| place.address == address && place.ty == ty) {
                place.accesses.push(access);
                place.mem = place.mem.in_class(if place.mem.class() == mem.class() {
                    mem.class()
                } else {
                    AliasClass::ANY
                });
            } else if places.len() < MAX_PLACES
                && self.survey.scev.is_invariant(&address, self.shape.this)
                && sure.contains(&access.inst)
                && let Some(base) = self.survey.scev.base(&address)
            {
                places.push(Place { address, base, ty, mem, accesses: vec![access], sinks_stores: false });
            }
        }
        places
    }

    /// Whether a store to a place comes before every exit, and the loop has no other way to stop.
    fn always_stores(&self, place: &Place) -> bool {
        let Scev { flow, nest, .. } = self.survey.scev;
        let is_before = |block: Block| {
            place
                .accesses
                .iter()
                .any(|access| access.writes && flow.dominators.dominates(nest.home(access.inst), block))
        };
        !self.shape.may_stop
            && !self.effects.reads_anything
            && self.shape.exits.iter().all(|exit| is_before(exit.from))
    }

    /// What must hold for the loop's other reads, or its other writes, to miss a place.
    fn checks(&mut self, place: &Place, writes: bool) -> Option<Vec<Sum>> {
        let (function, aliases) = (self.survey.scev.function, self.survey.aliases);
        let is_rival = |other: &&Access| {
            other.writes == writes
                && place.accesses.iter().all(|own| own.inst != other.inst)
                && place.accesses.iter().any(|own| own.may_meet(aliases, function, other))
        };
        let rivals: Vec<_> = self.effects.accesses.iter().filter(is_rival).copied().collect();
        let mut checks = Vec::new();
        for rival in rivals {
            for check in self.misses(place, &rival)? {
                self.survey.assume(check, self.shape, &mut checks)?;
            }
        }
        Some(checks)
    }

    /// Sums of which one is negative if an access ever touches a place.
    fn misses(&mut self, place: &Place, rival: &Access) -> Option<[Sum; 2]> {
        let (scev, shape) = (&mut self.survey.scev, self.shape);
        let chain = scev.chain(rival.address(scev.function)?, shape, None)?;
        let step = chain.link(shape.this, 1).as_constant().filter(|_| chain.degree(shape.this) < 2)?;
        let count = if step == 0 { Sum::default() } else { scev.limits(shape).pop()? };
        let (count, is_short) = short_count(scev, &count);
        let theirs = Extent::of(&chain.link(shape.this, 0), step, rival.location.size?.into(), &count)?;
        Some([
            is_short,
            theirs.misses(scev, &Extent::of(&place.address, 0, place.ty.bytes().into(), &count)?),
        ])
    }

    fn new<'a, 's>(survey: &'a mut Survey<'s>, shape: &'a Shape) -> Result<Planner<'a, 's>, Miss> {
        let effects = survey.effects(shape);
        require(!effects.writes_anything, NOTHING)?;
        Ok(Planner { survey, shape, effects })
    }

    /// Adds a place to a plan if that gains, and gives up only if other accesses are in the way.
    fn add(&mut self, mut place: Place, plan: &mut Promote, may_check: bool) -> Option<()> {
        let is_allowed = |checks: &Vec<Sum>| {
            checks.is_empty() || may_check && plan.checks.len() + checks.len() <= MAX_CHECKS
        };
        let mut checks = self.checks(&place, true).filter(is_allowed)?;
        if self.always_stores(&place) {
            let more =
                self.checks(&place, false).map(|more| [&checks[..], &more].concat()).filter(is_allowed);
            // Versioning may yet take the stores away too, which it could not once the loads have gone.
            (more.is_some() || may_check || !self.shape.is_innermost || self.shape.has_calls).then_some(())?;
            (place.sinks_stores, checks) = (more.is_some(), more.unwrap_or(checks));
        }
        let has_loads = place.accesses.iter().any(|access| !access.writes);
        if place.sinks_stores || has_loads && (!place.is_read_only() || !checks.is_empty()) {
            checks.retain(|check| !plan.checks.contains(check));
            plan.checks.extend(checks);
            plan.places.push(place);
        }
        Some(())
    }

    fn plan(&mut self, places: Vec<Place>, may_check: bool) -> Result<Promote, Miss> {
        let mut plan = Promote::default();
        let refused = places
            .into_iter()
            .filter_map(|place| self.add(place, &mut plan, may_check).xor(Some(())))
            .count();
        require(!plan.places.is_empty(), Miss((refused > 0).then_some(ALIASED)))?;
        Ok(plan)
    }

    /// A plan in which the count, and the addresses, may depend on the very loads that are checked not to change.
    fn plan_hopefully(&mut self, places: &[Place]) -> Option<Promote> {
        let (steady, others): (Vec<_>, Vec<_>) =
            places.iter().cloned().partition(|place| place.is_read_only() && evolves(place.ty));
        let loads = steady
            .iter()
            .flat_map(|place| place.accesses.iter().map(|access| (access.inst, place.accesses[0].inst)));
        let (mut plan, earlier) =
            (Promote::default(), self.survey.scev.suppose_invariant(loads.collect(), self.shape)?);
        let is_borne_out = steady.into_iter().all(|place| self.add(place, &mut plan, true).is_some());
        others.into_iter().filter(|_| is_borne_out).for_each(|place| _ = self.add(place, &mut plan, true));
        self.survey.scev.stop_supposing(earlier);
        Some(plan).filter(|plan| is_borne_out && !plan.checks.is_empty())
    }
}

impl Place {
    fn is_read_only(&self) -> bool {
        self.accesses.iter().all(|access| !access.writes)
    }

    fn promote(&self, editor: &mut Editor<'_>, shape: &Shape, preheader: Block) {
        let load = |from, mem: Mem| Inst::new(Opcode::Load, self.ty, &[from]).with_imm(mem);
        let store = |value, to, mem: Mem| Inst::new(Opcode::Store, Type::VOID, &[value, to]).with_imm(mem);
        let slot = editor.function.slots.add(StackSlot { size: self.ty.bytes(), align: 1 });
        let (slot, address) = (editor.function.slot_addr(slot), editor.pointer(&self.address, self.base));
        let first = editor.emit(load(address, self.mem));
        editor.emit(store(first, slot, Mem::PLAIN));
        editor.place_last(preheader);
        for &Access { inst, writes, .. } in &self.accesses {
            let redirected = if writes {
                store(editor.function[inst].arg(0), slot, Mem::PLAIN)
            } else {
                load(slot, Mem::PLAIN)
            };
            if writes && !self.sinks_stores {
                editor.emit(redirected);
                editor.place_at(editor.nest.home(inst), inst);
            } else {
                editor.function[inst] = redirected;
            }
        }
        for exit in shape.exits.iter().filter(|_| self.sinks_stores) {
            let block = super::form::interpose(editor.function, &[exit.edge]);
            let last = editor.emit(load(slot, Mem::PLAIN));
            editor.emit(store(last, address, self.mem));
            editor.place(block, 0);
        }
    }
}

impl Promote {
    /// How many accesses leave the loop.
    fn spared(&self) -> u32 {
        let of = |place: &Place| {
            place.accesses.iter().filter(|access| place.sinks_stores || !access.writes).count()
        };
        self.places.iter().map(of).sum::<usize>() as u32
    }
}

impl Transform for Promote {
    const ROUNDS: usize = 2;

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        let mut planner = Planner::new(survey, shape)?;
        let places = planner.places();
        planner.plan(places, false)
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        self.places.iter().for_each(|place| editor.trust(&place.address));
        let mut preheader = shape.preheader;
        if !self.checks.is_empty() {
            let apart = editor.all_hold(&self.checks);
            let replica;
            (replica, preheader) = editor.version(shape, apart, [LIKELY, 1]);
            editor.mark_brief(replica.block(shape.latch), replica.block(shape.header));
        }
        self.places.iter().for_each(|place| place.promote(editor, shape, preheader));
    }
}

impl Transform for Version {
    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        require(shape.is_innermost && !shape.has_calls, NOTHING)?;
        let may_check =
            shape.size <= MAX_VERSIONED && *survey.room >= shape.size && survey.require_hot(shape).is_ok();
        let mut planner = Planner::new(survey, shape)?;
        let places = planner.places();
        let hopeful = may_check.then(|| planner.plan_hopefully(&places)).flatten();
        let plan = hopeful.or_else(|| planner.plan(places, may_check).ok()).ok_or(NOTHING)?;
        // A loop that can't be counted won't be vectorised, so the accesses that go are all the gain.
        let is_worth_a_copy =
            plan.spared() * SIZE_PER_SPARED >= shape.size || survey.counted(shape).is_some();
        require(plan.checks.is_empty() || is_worth_a_copy, NOTHING)?;
        survey.grow(if plan.checks.is_empty() { 0 } else { shape.size })?;
        Ok(Self(plan))
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        self.0.apply(editor, shape);
    }
}

impl fmt::Display for Promote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stored = self.places.iter().filter(|place| place.sinks_stores).count();
        write!(
            f,
            "places in memory kept in registers: {}, of which stored only on leaving: {stored}",
            self.places.len()
        )
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.checks.is_empty() {
            f.write_str("the loop is versioned on overlap, which `noalias` or alias classes would spare; ")?;
        }
        self.0.fmt(f)
    }
}
