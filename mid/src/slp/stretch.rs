//! A run of instructions whose only effects are plain stores, and what is known of its surroundings.

use std::ops::Range;

use rustc_hash::FxHashMap;
use windlass_ir::analysis::Loop;
use windlass_ir::{Block, Function, Opcode, Table, Type, Value};

use super::place::{Place, Row};
use super::reductions;
use crate::flow::Flow;
use crate::prices::is_lane;

/// How many instructions before a stretch may have stores that are still on their way to the cache, and along how
/// many edges into its block they are looked for.
const RECENT_INSTS: usize = 48;
const RECENT_EDGES: usize = 4;
/// How many parameters of a loop are looked at.
const MAX_PARAMS: usize = 64;

/// What is counted once for a function, if it has any seed.
#[derive(Default)]
pub(super) struct Census {
    pub(super) uses: Table<Value, u32>,
    /// [`Block::NONE`] for a constant.
    homes: Table<Value, Block>,
    pub(super) calls: u32,
    /// Whether there is a vector of over 16 bytes.
    pub(super) has_wide_vectors: bool,
}

impl Census {
    pub(super) fn forget(&mut self) {
        self.uses.clear();
    }

    pub(super) fn take_once(&mut self, function: &Function) {
        if !self.uses.is_empty() {
            return;
        }
        self.uses.reset(function.value_count(), 0);
        self.homes.reset(function.value_count(), Block::NONE);
        (self.calls, self.has_wide_vectors) = (0, false);
        for block in function.blocks() {
            function.params(block).iter().for_each(|&param| self.homes[param] = block);
            for &value in function.insts(block) {
                let inst = &function[value];
                self.homes[value] = block;
                self.calls += u32::from(inst.op.is_call());
                self.has_wide_vectors |= inst.ty.is_vector() && inst.ty.bytes() > 16;
                function.operands(value).iter().for_each(|&operand| self.uses[operand] += 1);
            }
            let args = function.edges(block).iter().flat_map(|edge| function.list(edge.args));
            args.for_each(|&arg| self.uses[arg] += 1);
        }
    }
}

/// A load or a store.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub(super) value: Value,
    pub(super) index: usize,
    pub(super) is_store: bool,
    pub(super) ty: Type,
    pub(super) address: Value,
    pub(super) place: Place,
}

impl Access {
    pub(super) fn fits_a_lane(&self) -> bool {
        is_lane(self.ty) && self.ty != Type::I1
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Facts {
    /// Its number among the accesses, if it is one.
    access: usize,
    pub(super) outside_uses: u32,
    /// Whether it may be computed from the last iteration's values, other than through memory.
    is_carried: bool,
    /// Whether the next iteration's values may be computed from it.
    pub(super) feeds_back: bool,
}

/// A parameter of a loop, and what the two edges into the loop pass for it.
#[derive(Clone, Copy)]
pub(super) struct Carried {
    pub(super) param: Value,
    pub(super) first: Value,
    pub(super) next: Value,
}

/// A loop that has nothing but one stretch.
pub(super) struct Round {
    pub(super) preheader: Block,
    /// The edge that enters it, and the one that goes round.
    pub(super) edges: [u32; 2],
    pub(super) values: Vec<Carried>,
}

#[derive(Default)]
pub(super) struct Stretch {
    pub(super) block: Block,
    pub(super) insts: Vec<Value>,
    /// Whether it is all of a block that leads to itself.
    is_a_loop: bool,
    /// In the order of the code.
    pub(super) accesses: Vec<Access>,
    /// The stores, in an order that has adjacent ones side by side.
    pub(super) stores: Vec<Access>,
    rows: Vec<Row>,
    row_numbers: FxHashMap<Row, usize>,

    // The rest is found only if there are seeds.
    /// An entry counts only if `insts` agrees, so this is never cleared.
    indices: Table<Value, u32>,
    pub(super) facts: Vec<Facts>,
    /// The loads, by their places.
    pub(super) loads: Vec<Access>,
    /// What was stored shortly before, the latest first.
    pub(super) recent: Vec<Place>,
    /// For each row, how far it is known to move from one iteration to the next.
    pub(super) strides: Vec<Option<i64>>,
    /// The block that leads into the innermost loop around the stretch.
    pub(super) preheader: Option<Block>,
    pub(super) round: Option<Round>,
    /// The operands from outside the stretch that change in that loop, and whether each may be carried round it.
    varying: FxHashMap<Value, bool>,
}

/// The address and the type of a load or a store.
fn accessed(function: &Function, value: Value) -> Option<(Value, Type)> {
    let inst = &function[value];
    match inst.op {
        Opcode::Load => Some((inst.arg(0), inst.ty)),
        Opcode::Store => Some((inst.arg(1), function.ty(inst.arg(0)))),
        _ => None,
    }
}

impl Stretch {
    pub(super) fn read(&mut self, function: &Function, block: Block, range: Range<usize>) {
        self.block = block;
        self.is_a_loop = super::is_a_loop(function, block, range.len());
        self.insts.clear();
        self.insts.extend(&function.insts(block)[range]);
        self.accesses.clear();
        self.rows.clear();
        self.row_numbers.clear();
        for (index, &value) in self.insts.iter().enumerate() {
            let Some((address, ty)) = accessed(function, value) else { continue };
            let (row, offset) = Row::of(function, address);
            let number = *self.row_numbers.entry(row).or_insert(self.rows.len());
            if number == self.rows.len() {
                self.rows.push(row);
            }
            let place = Place { row: number, offset, size: ty.bytes().into() };
            let is_store = function[value].op == Opcode::Store;
            self.accesses.push(Access { value, index, is_store, ty, address, place });
        }
        self.sort_stores();
    }

    /// Where places are stored to several times, the last stores go together, and so do those before them.
    fn sort_stores(&mut self) {
        let key = |store: &Access| (store.place, usize::MAX - store.index);
        self.stores.clear();
        self.stores.extend(self.accesses.iter().filter(|access| access.is_store && access.fits_a_lane()));
        self.stores.sort_unstable_by_key(key);
        if self.stores.windows(2).any(|pair| pair[0].place == pair[1].place) {
            let repeats = self.stores.chunk_by(|a, b| a.place == b.place);
            let mut aged: Vec<_> = repeats.flat_map(|stores| stores.iter().copied().enumerate()).collect();
            aged.sort_by_key(|(age, _)| usize::MAX - age);
            self.stores = aged.into_iter().map(|(_, store)| store).collect();
        }
    }

    pub(super) fn has_seeds(&self, function: &Function) -> bool {
        self.stores.windows(2).any(|pair| pair[0].place.is_just_before(pair[1].place))
            || self.is_a_loop && function.params(self.block).len() > 2
            || self.insts.iter().any(|&value| reductions::may_be_root(function, value))
    }

    /// Finds the rest. The instructions that come `before` it in its block are given as they now are.
    pub(super) fn survey(&mut self, function: &Function, flow: &Flow, census: &Census, before: &[Value]) {
        let length = self.indices.len().max(function.value_count());
        self.indices.resize(length, 0);
        (0..).zip(&self.insts).for_each(|(index, &value)| self.indices[value] = index);
        self.find_facts(function, census);
        self.loads.clear();
        self.loads.extend(self.accesses.iter().filter(|access| !access.is_store));
        self.loads.sort_unstable_by_key(|load| (load.place, load.index));
        self.find_recent_stores(function, flow, before);
        self.strides.clear();
        self.varying.clear();
        (self.preheader, self.round) = (None, None);
        let this = flow.loops.innermost(self.block);
        if this != Loop::ROOT {
            self.survey_loop(function, flow, census, this);
            self.round = self.find_round(function, flow);
        }
    }

    fn find_facts(&mut self, function: &Function, census: &Census) {
        let mut uses: Vec<_> = self.insts.iter().map(|&value| census.uses[value]).collect();
        let operands = self.insts.iter().flat_map(|&value| function.operands(value));
        operands.filter_map(|&operand| self.index(operand)).for_each(|index| uses[index] -= 1);
        self.facts.clear();
        self.facts.extend(uses.iter().map(|&left| Facts { outside_uses: left, ..Facts::default() }));
        for (number, access) in self.accesses.iter().enumerate() {
            self.facts[access.index].access = number;
        }
    }

    fn find_recent_stores(&mut self, function: &Function, flow: &Flow, before: &[Value]) {
        // A store before a loop can hold up only its first iteration.
        let this = flow.loops.innermost(self.block);
        let preds = flow.cfg.preds(self.block).iter().take(RECENT_EDGES).map(|pred| pred.block);
        let preds = preds.filter(|&pred| pred != self.block && flow.loops.contains(this, pred));
        let left = RECENT_INSTS.saturating_sub(before.len());
        let further = preds.flat_map(|pred| function.insts(pred).iter().rev().take(left));
        let insts = before.iter().rev().take(RECENT_INSTS).chain(further);
        let stores = insts.filter(|&&value| function[value].op == Opcode::Store);
        self.recent.clear();
        self.recent.extend(stores.filter_map(|&store| {
            let (address, ty) = accessed(function, store)?;
            let (row, offset) = Row::of(function, address);
            Some(Place { row: *self.row_numbers.get(&row)?, offset, size: ty.bytes().into() })
        }));
    }

    fn survey_loop(&mut self, function: &Function, flow: &Flow, census: &Census, this: Loop) {
        let header = flow.loops[this].header;
        let jumps = |&block: &Block| function[function.terminator(block)].op == Opcode::Jump;
        // What is rare in a loop may run less often than what is before it.
        let is_colder = |&before: &Block| flow.frequencies.block(before) < flow.frequencies.block(self.block);
        self.preheader = flow.dominators.idom(header).filter(jumps).filter(is_colder);
        let varies = |value: Value| {
            let home = census.homes.lookup(value).filter(|&&home| home != Block::NONE);
            home.is_some_and(|&home| flow.loops.contains(this, home))
        };
        let step = |value| if varies(value) { step_of(function, flow, header, value) } else { Some(0) };
        self.strides.extend(self.rows.iter().map(|row| row.stride(step)));
        for (index, &value) in self.insts.iter().enumerate() {
            for &operand in function.operands(value) {
                if self.index(operand).is_none() && varies(operand) {
                    self.varying.insert(operand, function[operand].op != Opcode::Load);
                }
                self.facts[index].is_carried |=
                    function[value].op != Opcode::Load && self.is_carried(operand);
            }
        }
        for (index, &value) in self.insts.iter().enumerate().rev() {
            self.facts[index].feeds_back |= self.facts[index].outside_uses > 0;
            for &operand in function.operands(value) {
                if let Some(earlier) = self.index(operand) {
                    self.facts[earlier].feeds_back |= self.facts[index].feeds_back;
                }
            }
        }
    }

    fn find_round(&self, function: &Function, flow: &Flow) -> Option<Round> {
        let (&[entry, latch], params) = (flow.cfg.preds(self.block), function.params(self.block)) else {
            return None;
        };
        if !self.is_a_loop || self.preheader != Some(entry.block) || params.len() > MAX_PARAMS {
            return None;
        }
        let edges = [entry.edge, latch.edge];
        let [firsts, nexts] = edges.map(|edge| function.list(function.edge(edge).args));
        let carried =
            |index: usize| Carried { param: params[index], first: firsts[index], next: nexts[index] };
        Some(Round { preheader: entry.block, edges, values: (0..params.len()).map(carried).collect() })
    }

    /// The one parameter that a value becomes in the next iteration.
    pub(super) fn parameter_for(&self, next: Value) -> Option<Value> {
        let mut found = self.round.as_ref()?.values.iter().filter(|carried| carried.next == next);
        found.next().filter(|_| found.next().is_none()).map(|carried| carried.param)
    }

    /// Where a value is in the stretch, if it is.
    pub(super) fn index(&self, value: Value) -> Option<usize> {
        let index = *self.indices.lookup(value)? as usize;
        (self.insts.get(index) == Some(&value)).then_some(index)
    }

    pub(super) fn access(&self, value: Value) -> Option<&Access> {
        self.accesses.get(self.facts[self.index(value)?].access).filter(|access| access.value == value)
    }

    pub(super) fn is_carried(&self, operand: Value) -> bool {
        let from_outside = || self.varying.get(&operand) == Some(&true);
        self.index(operand).map_or_else(from_outside, |index| self.facts[index].is_carried)
    }

    /// The block before the loop, if a vector of these operands can be made there.
    pub(super) fn home_before_loop(&self, operands: &[Value]) -> Option<Block> {
        let is_invariant = |value: &Value| self.index(*value).is_none() && !self.varying.contains_key(value);
        self.preheader.filter(|_| operands.iter().all(is_invariant))
    }
}

/// The constant that the last edge round a loop adds to a parameter of its header.
fn step_of(function: &Function, flow: &Flow, header: Block, param: Value) -> Option<i64> {
    let position = function.params(header).iter().take(MAX_PARAMS).position(|&other| other == param)?;
    let latch = flow.cfg.preds(header).last()?;
    let next = &function[function.list(function.edge(latch.edge).args)[position]];
    let is_step = matches!(next.op, Opcode::Add | Opcode::Ptradd) && next.arg(0) == param;
    let step = is_step.then(|| next.arg(1))?;
    function.ty(step).signed(function.const_bits(step)?).try_into().ok()
}
