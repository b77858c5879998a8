//! What a loop does to memory, and which of its instructions are sure to run.

use rustc_hash::FxHashSet;
use windlass_ir::{Block, Function, Mem, MemoryEffects, Opcode, Value};

use super::{Nest, Shape};
use crate::alias::{Aliases, Location, for_each_write};
use crate::flow::Flow;
use crate::program::{Program, root};

/// The most accesses of one loop that are told apart.
const MAX_ACCESSES: usize = 96;
/// How many loops a pointer is followed out of.
const MAX_LEVELS: usize = 4;

/// Whether control is sure to get past an instruction, or to take one of its edges.
pub(super) fn goes_on(program: Program<'_>, function: &Function, value: Value) -> bool {
    use Opcode::*;
    let inst = &function[value];
    match inst.op {
        Call => program.promises(function, value).returns(),
        Load | Store | Memcpy | Memmove | Memset => inst.imm::<Mem>().is_plain(),
        Jump | Br | Switch | Assume | LifetimeStart | LifetimeEnd | Prefetch => true,
        _ => !inst.has_effect(),
    }
}

/// Whether running an instruction could be noticed.
pub(super) fn is_visible(program: Program<'_>, function: &Function, value: Value) -> bool {
    use Opcode::*;
    match function[value].op {
        Call => Some(program.promises(function, value))
            .is_some_and(|promises| !promises.returns() || promises.may_write()),
        Jump | Br | Switch | Assume | Prefetch => false,
        _ => function[value].has_effect(),
    }
}

/// The size and the alignment of what a pointer is known to point to: data, or what a parameter promises.
pub(super) fn readable(
    program: Program<'_>,
    function: &Function,
    nest: &Nest,
    base: Value,
) -> Option<(u64, u32)> {
    let promised = || {
        let is_argument = function[base].op == Opcode::Param && nest.home(base) == Block::ENTRY;
        let index =
            is_argument.then(|| function.params(Block::ENTRY).iter().position(|&param| param == base))??;
        let facts = program.module[function.signature].params[index].facts;
        Some((facts.dereferenceable.into(), facts.align.max(1)))
    };
    program.data_at(function, base).map(|data| (data.size, data.align)).or_else(promised)
}

/// Follows a loop's first iteration through its blocks, in order.
pub(super) struct Opening {
    /// Whether everything so far is sure to lead on, if it runs.
    leads_on: bool,
    /// Whether the instruction in hand is sure to be reached.
    pub(super) is_sure: bool,
    /// Whether nothing that could be noticed comes before it.
    pub(super) is_quiet: bool,
}

impl Opening {
    pub(super) const START: Self = Self { leads_on: true, is_sure: true, is_quiet: true };

    pub(super) fn enter(&mut self, flow: &Flow, shape: &Shape, block: Block) {
        // An inner loop may never end.
        self.leads_on &= flow.loops.innermost(block) == shape.this;
        self.is_sure = self.leads_on && flow.dominators.dominates(block, shape.latch);
    }

    pub(super) fn pass(&mut self, program: Program<'_>, function: &Function, shape: &Shape, value: Value) {
        if self.leads_on && function[value].has_effect() {
            let leaves = shape.exits.iter().any(|exit| function.terminator(exit.from) == value);
            self.leads_on = !leaves && goes_on(program, function, value);
            self.is_sure &= self.leads_on;
            self.is_quiet &= !is_visible(program, function, value);
        }
    }
}

/// The instructions that are sure to run once a loop is entered.
pub(super) fn sure_insts(
    program: Program<'_>,
    function: &Function,
    flow: &Flow,
    shape: &Shape,
) -> FxHashSet<Value> {
    let (mut sure, mut opening) = (FxHashSet::default(), Opening::START);
    for &block in shape.blocks(flow) {
        opening.enter(flow, shape, block);
        for &value in function.insts(block) {
            sure.extend((opening.is_sure && !function[value].is_pure()).then_some(value));
            opening.pass(program, function, shape, value);
        }
    }
    sure
}

#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub(crate) inst: Value,
    pub(crate) location: Location,
    /// All of the object that it is in, which holds in every iteration.
    object: Location,
    pub(crate) writes: bool,
}

impl Access {
    /// The address of a plain load or store.
    pub(crate) fn address(&self, function: &Function) -> Option<Value> {
        let inst = &function[self.inst];
        let is_simple = matches!(inst.op, Opcode::Load | Opcode::Store) && inst.imm::<Mem>().is_plain();
        is_simple.then(|| inst.arg(usize::from(self.writes)))
    }

    /// Whether the two may be in one object.
    pub(crate) fn may_share_object(&self, aliases: Aliases<'_>, function: &Function, other: &Self) -> bool {
        aliases.may_overlap(function, &self.object, &other.object)
    }

    /// Whether this, whose address never changes, may meet another in any iteration.
    pub(super) fn may_meet(&self, aliases: Aliases<'_>, function: &Function, other: &Self) -> bool {
        aliases.may_overlap(function, &self.location, &other.location)
            && self.may_share_object(aliases, function, other)
    }
}

#[derive(Default)]
pub(crate) struct Effects {
    pub(crate) accesses: Vec<Access>,
    /// Whether something that isn't listed may be read, or written.
    pub(crate) reads_anything: bool,
    pub(crate) writes_anything: bool,
}

impl Effects {
    pub(crate) fn of(
        program: Program<'_>,
        function: &Function,
        (flow, nest): (&Flow, &Nest),
        shape: &Shape,
    ) -> Self {
        let mut effects = Self { accesses: Vec::with_capacity(MAX_ACCESSES / 4), ..Self::default() };
        for (_, inst) in shape.insts(function, flow).filter(|&(_, inst)| !function[inst].is_pure()) {
            let mut add = |location: Location, writes| {
                let base = origin(function, flow, nest, location.base);
                let object = Location { base, offset: 0, size: None, class: location.class };
                effects.accesses.push(Access { inst, location, object, writes });
            };
            let writes_anything = !for_each_write(program, function, inst, |location| add(location, true));
            match function[inst].op {
                Opcode::Load => add(Location::accessed(function, inst), false),
                Opcode::Memcpy | Opcode::Memmove => add(Location::copied(function, inst), false),
                Opcode::LifetimeEnd => add(Location::anywhere_in(function, function[inst].arg(0)), true),
                Opcode::Call => {
                    effects.reads_anything |=
                        program.promises(function, inst).memory != MemoryEffects::empty()
                }
                _ => {}
            }
            effects.writes_anything |= writes_anything || effects.accesses.len() > MAX_ACCESSES;
        }
        effects.reads_anything |= effects.writes_anything;
        effects
    }

    pub(super) fn access(&self, inst: Value) -> Option<&Access> {
        self.accesses.iter().find(|access| access.inst == inst)
    }

    /// Whether the loop leaves alone what a load reads, wherever in its object that is or at an address that is `fixed`.
    pub(super) fn spares(
        &self,
        aliases: Aliases<'_>,
        function: &Function,
        load: Value,
        is_fixed: bool,
    ) -> bool {
        let Some(read) = (!self.writes_anything).then(|| self.access(load)).flatten() else { return false };
        let meets = if is_fixed { Access::may_meet } else { Access::may_share_object };
        !self.accesses.iter().any(|other| other.writes && meets(read, aliases, function, other))
    }
}

/// What a pointer is derived from, looking through those that only step round loops.
fn origin(function: &Function, flow: &Flow, nest: &Nest, pointer: Value) -> Value {
    (0..MAX_LEVELS).fold(root(function, pointer), |pointer, _| {
        match nest.shape_with_param(function, flow, pointer).map(|shape| shape.arguments(function, pointer)) {
            Some((first, again)) if root(function, again) == pointer => root(function, first),
            _ => pointer,
        }
    })
}
