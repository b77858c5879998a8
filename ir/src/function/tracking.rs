//! Turns a function's assignments into its tree of bindings.
//!
//! Blocks are walked with every loop contiguous, keeping each variable's last binding. A block starts
//! from the end of its immediate dominator. A variable that another path into it may have changed gets
//! a *join*: a binding to nothing known, which is filled in if the value is seen later.
//!
//! A variable that lives in a stack slot is followed through the slot's loads and stores too, since
//! those values are what is left once the slot is promoted.

use rustc_hash::FxHashMap;

use super::Function;
use super::history::{Assignment, Binding, Content, Fragment, History, Origin, Tracked};
use crate::analysis::{Cfg, Dominators, Loops};
use crate::debug::{DebugInfo, DebugVariable};
use crate::{Block, Opcode, SourceLoc, Table, Value};

/// The most blocks times variables. Past it, only the variables that stay in memory are known.
const BUDGET: usize = 1 << 24;
/// The most fields of a variable in a slot that are followed.
const MAX_FIELDS: usize = 16;

/// Something that happens to a tracked variable, just before an instruction or as its result.
#[derive(Clone, Copy)]
enum Event {
    Assigned(u32, Content),
    /// It turns out to hold this value, as it has since its last binding.
    Seen(u32, Value),
}

/// A variable in a slot, and the fields that the slot is accessed by.
struct Resident {
    whole: Tracked,
    size: u32,
    fields: Vec<(u32, u32)>,
    is_followed: bool,
    first_tracked: u32,
}

/// How an instruction uses the slot of a resident.
enum Access {
    Field(u32, u32),
    Overwrites,
    Harmless,
    Escapes,
}

struct Tracker<'a> {
    function: &'a Function,
    history: History,
    /// By the address of the slot.
    residents: FxHashMap<Value, Resident>,
    events: FxHashMap<Value, Vec<Event>>,
}

impl Function {
    /// Replaces the assignments by bindings, which passes keep true. `promotes` says whether stack slots may go.
    pub fn track_variables(&mut self, debug: &DebugInfo, promotes: bool) {
        let Some(mut history) = self.history.take_if(|history| !history.assignments.is_empty()) else {
            return;
        };
        let assignments = std::mem::take(&mut history.assignments);
        let (residents, events) = Default::default();
        let mut tracker = Tracker { function: self, history: *history, residents, events };
        tracker.read_assignments(debug, &assignments);
        if promotes && !tracker.residents.is_empty() {
            tracker.follow_slots();
        }
        let is_affordable = self.block_count() * tracker.history.tracked.len() <= BUDGET;
        let bound = if is_affordable && !tracker.events.is_empty() { tracker.walk() } else { Vec::new() };
        self.history = Some(Box::new(tracker.history));
        for (value, binding) in bound {
            self.set_origin(value, Origin { binding, ..self.origin(value) });
        }
    }

    /// The address that `pointer` is a constant offset from, and that offset.
    fn base_and_offset(&self, mut pointer: Value) -> (Value, u64) {
        let mut offset = 0u64;
        for _ in 0..8 {
            let inst = &self[pointer];
            let Some(step) = (inst.op == Opcode::Ptradd).then(|| self.const_bits(inst.arg(1))).flatten()
            else {
                break;
            };
            (pointer, offset) = (inst.arg(0), offset.wrapping_add(step as u64));
        }
        (pointer, offset)
    }
}

/// Finding the events.
impl Tracker<'_> {
    fn read_assignments(&mut self, debug: &DebugInfo, assignments: &[Assignment]) {
        let copy = |loc| debug.location(loc).map(|location| location.inlined_at).unwrap_or_default();
        let mut fragments =
            FxHashMap::<(DebugVariable, SourceLoc), Vec<(Option<(u32, u32)>, u32)>>::default();
        for &Assignment { fragment, loc, .. } in assignments {
            let known = fragments.entry((fragment.variable, copy(loc))).or_default();
            if known.len() < 2 * MAX_FIELDS && known.iter().all(|known| known.0 != fragment.bytes) {
                known.push((
                    fragment.bytes,
                    self.history.track(Tracked { fragment, at: Origin { loc, ..Origin::default() } }),
                ));
            }
        }
        for &Assignment { before, fragment, content, loc } in assignments {
            let known = &fragments[&(fragment.variable, copy(loc))];
            let tracked = known.iter().find(|known| known.0 == fragment.bytes).map(|known| known.1);
            match content {
                // The address of a slot that is aligned further is computed.
                Content::At(address)
                    if let Some(tracked) = tracked
                        && self.function[address].op == Opcode::SlotAddr
                        && let slot = self.function.slots[self.function[address].imm()]
                        && slot.align <= 16 =>
                {
                    self.history.homes.push((tracked, content));
                    let (whole, fields, is_followed) =
                        (self.history.tracked[tracked as usize], Vec::new(), fragment.bytes.is_none());
                    self.residents.insert(
                        address,
                        Resident { whole, size: slot.size, fields, is_followed, first_tracked: 0 },
                    );
                }
                _ => {
                    let stale = known
                        .iter()
                        .filter(|other| Some(other.1) != tracked && overlap(other.0, fragment.bytes));
                    let stale = stale.map(|other| Event::Assigned(other.1, Content::Unknown));
                    self.events
                        .entry(before)
                        .or_default()
                        .extend(stale.chain(tracked.map(|tracked| Event::Assigned(tracked, content))));
                }
            }
        }
    }

    /// Calls `visit` with each instruction that uses the slot of a resident.
    fn for_each_access(&mut self, mut visit: impl FnMut(&mut Resident, Block, usize, Access)) {
        let function = self.function;
        for block in function.blocks() {
            let passed = function.edges(block).iter().flat_map(|edge| function.list(edge.args));
            for &arg in passed {
                if let Some(resident) = self.residents.get_mut(&function.base_and_offset(arg).0) {
                    resident.is_followed = false;
                }
            }
            for (index, &value) in function.insts(block).iter().enumerate() {
                for (place, &operand) in function.operands(value).iter().enumerate() {
                    let (base, offset) = function.base_and_offset(operand);
                    if let Some(resident) = self.residents.get_mut(&base) {
                        visit(resident, block, index, access(function, value, place, offset));
                    }
                }
            }
        }
    }

    fn follow_slots(&mut self) {
        self.for_each_access(|resident, _, _, access| match access {
            Access::Field(offset, size) if !resident.fields.contains(&(offset, size)) => {
                let is_apart = |&field: &(u32, u32)| !overlap(Some(field), Some((offset, size)));
                resident.is_followed &=
                    resident.fields.len() < MAX_FIELDS && resident.fields.iter().all(is_apart);
                resident.fields.extend(resident.is_followed.then_some((offset, size)));
            }
            Access::Escapes => resident.is_followed = false,
            _ => {}
        });
        self.residents.retain(|_, resident| resident.is_followed);
        for resident in self.residents.values_mut() {
            resident.first_tracked = self.history.tracked.len() as u32;
            for &field in &resident.fields {
                let bytes = (field != (0, resident.size)).then_some(field);
                self.history.track(Tracked {
                    fragment: Fragment { bytes, ..resident.whole.fragment },
                    ..resident.whole
                });
            }
        }
        let (function, mut events) = (self.function, std::mem::take(&mut self.events));
        self.for_each_access(|resident, block, index, access| {
            let [value, next] = [index, index + 1].map(|index| function.insts(block).get(index).copied());
            let Some((value, next)) = value.zip(next) else { return };
            for (tracked, &field) in (resident.first_tracked..).zip(&resident.fields) {
                let event = match access {
                    Access::Field(offset, size) if (offset, size) != field => continue,
                    Access::Field(..) if function[value].op == Opcode::Load => Event::Seen(tracked, value),
                    Access::Field(..) => Event::Assigned(tracked, Content::Value(function[value].arg(0))),
                    Access::Overwrites => Event::Assigned(tracked, Content::Unknown),
                    _ => continue,
                };
                events.entry(next).or_default().push(event);
            }
        });
        self.events = events;
    }
}

fn overlap(a: Option<(u32, u32)>, b: Option<(u32, u32)>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a.0 < b.0 + b.1 && b.0 < a.0 + a.1)
}

/// What `user` does with its operand number `place`, which points `offset` bytes into a slot.
fn access(function: &Function, user: Value, place: usize, offset: u64) -> Access {
    let inst = &function[user];
    let field =
        |size: u32| if offset < 1 << 30 { Access::Field(offset as u32, size) } else { Access::Escapes };
    match (inst.op, place) {
        (Opcode::Load, _) => field(inst.ty.bytes()),
        (Opcode::Store, 1) => field(function.ty(inst.arg(0)).bytes()),
        (Opcode::Memcpy | Opcode::Memmove | Opcode::Memset | Opcode::LifetimeStart, 0) => Access::Overwrites,
        (Opcode::Memcpy | Opcode::Memmove | Opcode::LifetimeEnd | Opcode::Icmp, _) => Access::Harmless,
        (Opcode::Ptradd, _) if function[function.base_and_offset(user).0].op == Opcode::SlotAddr => {
            Access::Harmless
        }
        _ => Access::Escapes,
    }
}

impl History {
    fn track(&mut self, tracked: Tracked) -> u32 {
        self.tracked.push(tracked);
        self.tracked.len() as u32 - 1
    }
}

/// The state of the walk.
#[derive(Clone, Default)]
struct Point {
    /// The latest binding of any variable, and that of each.
    latest: u32,
    each: Vec<u32>,
}

/// The walk.
impl Tracker<'_> {
    /// Gives each instruction its binding.
    fn walk(&mut self) -> Vec<(Value, u32)> {
        let (function, mut bound) = (self.function, Vec::new());
        let (mut cfg, mut dominators, mut loops) = (Cfg::default(), Dominators::default(), Loops::default());
        cfg.compute(function);
        dominators.compute(function, &cfg);
        loops.compute(function, &cfg, &dominators);
        let assigned = self.assigning_positions(&loops);
        let (mut ends, mut joins) = (Table::<Block, Point>::default(), FxHashMap::default());
        ends.reset(function.block_count(), Point::default());
        for &block in loops.order() {
            let mut point = match dominators.idom(block) {
                Some(idom) => ends[idom].clone(),
                None => Point { latest: 0, each: vec![0; assigned.len()] },
            };
            let (start, preds) = (loops.position(block), cfg.preds(block));
            let later = || preds.iter().filter(|pred| loops.position(pred.block) >= start);
            let is_natural = later().all(|pred| dominators.dominates(block, pred.block));
            let cycle = later().next().map(|_| start + loops[loops.innermost(block)].blocks.len);
            for (tracked, positions) in assigned.iter().enumerate().filter(|_| preds.len() > 1) {
                let differs = |pred: &Block| {
                    ends[*pred].each.get(tracked).is_some_and(|&end| end != point.each[tracked])
                };
                let next = positions.get(positions.partition_point(|&position| position < start));
                let changes_in_cycle = next.zip(cycle).is_some_and(|(&next, end)| next < end);
                if !is_natural || changes_in_cycle || preds.iter().any(|pred| differs(&pred.block)) {
                    self.bind(&mut point, tracked as u32, Content::Unknown);
                    joins.insert(point.latest, block);
                }
            }
            for &value in function.insts(block) {
                for event in self.events.remove(&value).unwrap_or_default() {
                    self.apply(event, &mut point, &joins);
                }
                bound.push((value, point.latest));
            }
            ends[block] = point;
        }
        bound
    }

    /// For each variable, the positions of the blocks that assign to it, in order.
    fn assigning_positions(&self, loops: &Loops) -> Vec<Vec<u32>> {
        let mut positions = vec![Vec::new(); self.history.tracked.len()];
        for (position, &block) in (0..).zip(loops.order()) {
            for event in
                self.function.insts(block).iter().filter_map(|value| self.events.get(value)).flatten()
            {
                if let Event::Assigned(tracked, _) = *event {
                    positions[tracked as usize].push(position);
                }
            }
        }
        positions
    }

    fn apply(&mut self, event: Event, point: &mut Point, joins: &FxHashMap<u32, Block>) {
        let (Event::Assigned(tracked, _) | Event::Seen(tracked, _)) = event;
        let last = point.each[tracked as usize];
        let held =
            self.history.bindings.get_mut((last as usize).wrapping_sub(1)).map(|last| &mut last.content);
        let is_joined = |value: Value| {
            self.function[value].op == Opcode::Param
                && joins.get(&last).is_some_and(|&block| self.function.params(block).contains(&value))
        };
        match (event, held) {
            (Event::Seen(_, value), Some(held @ Content::Unknown)) => *held = Content::Value(value),
            (Event::Seen(..), _) => {}
            (Event::Assigned(_, content), Some(held)) if *held == content && content != Content::Unknown => {}
            (Event::Assigned(_, content), held) => {
                if let (Content::Value(value), Some(held @ Content::Unknown)) = (content, held)
                    && is_joined(value)
                {
                    *held = content;
                }
                self.bind(point, tracked, content);
            }
        }
    }

    fn bind(&mut self, point: &mut Point, tracked: u32, content: Content) {
        self.history.bindings.push(Binding { parent: point.latest, tracked, content });
        point.latest = self.history.bindings.len() as u32;
        point.each[tracked as usize] = point.latest;
    }
}
