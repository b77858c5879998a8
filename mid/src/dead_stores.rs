//! Removes stores that nothing can see.
//!
//! Blocks are walked backwards, successors first, with a small set of places that are sure to be
//! overwritten or to die before they are read. A store within one of them is dead. Where paths
//! part, a place must be in every set, and an edge round a cycle brings the empty set. A trap sees
//! all earlier stores, so whatever may trap or not return empties the set too.
//!
//! A slot that is never read needs no stores at all.

use windlass_ir::{AliasClass, Block, Function, Mem, MemoryEffects, Opcode, Slot, Span, Table, Value};

use crate::alias::{Aliases, Escapes, Location};
use crate::pipeline::Job;
use crate::program::{Touch, root};
use crate::{Outcome, Preserved};

/// The most places in a set.
const MAX_PLACES: usize = 16;

#[derive(Clone, Copy, Default)]
struct Ahead {
    /// Where the set at the start of a block is kept.
    places: Span,
    /// Whether the function returns before it reads any slot.
    is_leaving: bool,
}

#[derive(Default)]
pub(crate) struct DeadStores {
    escapes: Escapes,
    at_start: Table<Block, Ahead>,
    pool: Vec<Location>,
    places: Vec<Location>,
    is_leaving: bool,
    dead: Vec<Value>,
}

impl DeadStores {
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        job.flow.need_cfg(job.function);
        let (function, cfg, mut changed) = (&mut *job.function, &job.flow.cfg, false);
        let mut escapes = std::mem::take(&mut self.escapes);
        let aliases = escapes.compute(job.program, function);
        self.at_start.reset(function.block_count(), Ahead::default());
        self.pool.clear();
        for &block in cfg.order().iter().rev() {
            self.start_at_end(function, block);
            for &value in function.insts(block).iter().rev().skip(1) {
                if self.is_dead(aliases, function, value) {
                    job.watch.remark(
                        Outcome::Done,
                        function.loc(value),
                        format_args!("nothing sees this store"),
                    );
                    self.dead.push(value);
                    changed = true;
                }
            }
            if !self.dead.is_empty() {
                function.retain_insts(block, |_, value| self.dead.pop_if(|next| *next == value).is_none());
            }
            let places = Span::append(&mut self.pool, self.places.iter().copied());
            self.at_start[block] = Ahead { places, is_leaving: self.is_leaving };
        }
        self.escapes = escapes;
        Preserved::ControlFlow.if_changed(changed)
    }

    /// A successor that hasn't been walked yet has the empty set.
    fn start_at_end(&mut self, function: &Function, block: Block) {
        let mut successors = function.edges(block).iter().map(|edge| self.at_start[edge.target]);
        let returns = function[function.terminator(block)].op == Opcode::Ret;
        let first = successors.next().unwrap_or(Ahead { is_leaving: returns, ..Ahead::default() });
        self.places.clear();
        self.places.extend(&self.pool[first.places.range()]);
        self.is_leaving = first.is_leaving;
        for other in successors {
            self.places
                .retain(|place| self.pool[other.places.range()].iter().any(|outer| outer.covers(place)));
            self.is_leaving &= other.is_leaving;
        }
    }

    /// Takes the set back past an instruction, unless that is a dead store.
    fn is_dead(&mut self, aliases: Aliases<'_>, function: &Function, value: Value) -> bool {
        use Opcode::*;
        let inst = &function[value];
        match inst.op {
            Store | Memcpy | Memmove | Memset if inst.imm::<Mem>().is_plain() => {
                let written = Location::accessed(function, value);
                let object = root(function, written.base);
                let is_unread = self.is_leaving || !aliases.touches(object).contains(Touch::READ);
                if is_unread && function[object].op == SlotAddr
                    || self.places.iter().any(|place| place.covers(&written))
                {
                    return true;
                }
                self.add(written);
                if matches!(inst.op, Memcpy | Memmove) {
                    self.read(aliases, function, Location::copied(function, value));
                }
            }
            Load if inst.imm::<Mem>().is_plain() => {
                self.read(aliases, function, Location::accessed(function, value))
            }
            LifetimeStart | LifetimeEnd => {
                let size = function.slots[function[inst.arg(0)].imm::<Slot>()].size;
                self.add(Location::new(function, inst.arg(0), Some(size), AliasClass::ANY));
            }
            Call => self.pass_call(aliases, function, value),
            Assume | Prefetch => {}
            _ if inst.has_effect() => self.forget(),
            _ => {}
        }
        false
    }

    fn pass_call(&mut self, aliases: Aliases<'_>, function: &Function, call: Value) {
        let promises = aliases.program.promises(function, call);
        if !promises.returns() || promises.memory.contains(MemoryEffects::READ_OTHER) {
            return self.forget();
        }
        aliases.program.touches(function, call, |pointer, touch| {
            if touch.contains(Touch::READ) {
                self.read(aliases, function, Location::anywhere_in(function, pointer));
            }
        });
    }

    fn add(&mut self, place: Location) {
        if self.places.len() == MAX_PLACES {
            self.places.remove(0);
        }
        self.places.extend(place.size.map(|_| place));
    }

    fn read(&mut self, aliases: Aliases<'_>, function: &Function, read: Location) {
        self.places.retain(|place| !aliases.may_overlap(function, place, &read));
        self.is_leaving = self.is_leaving && !aliases.may_be_in_frame(function, &read);
    }

    fn forget(&mut self) {
        self.places.clear();
        self.is_leaving = false;
    }
}
