//! Turns a nest into [statements](super::model) that share nothing but memory.
//!
//! A statement computes again whatever it needs from other blocks. What was loaded there is loaded again, and what was
//! stored there is read back, if no store can have come between. An [accumulator](super::accumulators) lives in the
//! element that its total is stored to, or else in a new one.

use rustc_hash::FxHashMap;
use windlass_ir::{Block, Edge, Inst, Mem, Opcode, Origin, Value};

use super::TOO_MUCH;
use super::domains::Domains;
use super::model::{Access, Array, Base, Element, Model, Statement, Term, together};
use crate::deps::{Modeller, Reference};
use crate::integer_sets::{Budget, Form};
use crate::loops::{Effects, Miss, NOTHING, Shape, Survey, require};
use crate::prices::is_lanewise;
use crate::scev::Scev;

/// The most statements in a nest, and the most terms that one is followed through.
const MAX_STATEMENTS: usize = 12;
const MAX_TERMS: usize = 400;

const CONTROL: &str = "a bound or a condition isn't affine";
const SUBSCRIPT: &str = "a subscript isn't affine; `nsw` and `inbounds` may tell that it is";
pub(super) const SCALAR: &str = "a value is carried that can't be kept in memory";

/// A place in the text of a nest: a block's position, and one in that block.
pub(super) type Position = (u32, usize);

/// An access of the source, or a store that keeps an accumulator in its element.
#[derive(Clone)]
pub(super) struct Touch {
    pub(super) block: Block,
    pub(super) position: Position,
    pub(super) mem: Mem,
    pub(super) origin: Origin,
    pub(super) element: Element,
    /// What it stores or loads.
    pub(super) value: Value,
    pub(super) writes: bool,
}

pub(super) struct Lifter<'s, 'a, 'b> {
    pub(super) domains: Domains<'s, 'a>,
    pub(super) shape: &'b Shape,
    pub(super) budget: &'b mut Budget,
    pub(super) touches: Vec<Touch>,
    /// For an accumulator at the start of a block, the store whose element has it there.
    pub(super) homes: FxHashMap<(Value, Block), Touch>,
}

/// A statement that is being put together.
#[derive(Default)]
struct Draft {
    accesses: Vec<(usize, Access)>,
    terms: Vec<Term>,
    known: FxHashMap<Value, usize>,
    visits: usize,
}

/// Whether a nest may have an instruction. Those without effects matter only if a statement needs them.
pub(super) fn is_liftable(inst: &Inst) -> bool {
    match inst.op {
        Opcode::Load | Opcode::Store => inst.imm::<Mem>().is_plain(),
        Opcode::Jump | Opcode::Br | Opcode::Assume => true,
        op => inst.is_pure() || is_lanewise(op) && !inst.has_effect(),
    }
}

pub(super) fn lift(survey: &mut Survey<'_>, shape: &Shape, budget: &mut Budget) -> Result<Model, Miss> {
    let Scev { function, flow, nest, .. } = survey.scev;
    let is_plain = shape.insts(function, flow).all(|(_, value)| is_liftable(&function[value]));
    require(is_plain && !shape.may_stop, "it has a call, a check or an access that isn't plain")?;
    let [exit] = &shape.exits[..] else { return Err(CONTROL.into()) };
    require(function.params(exit.to).is_empty(), "a value of it is used afterwards")?;
    let effects = Effects::of(survey.aliases.program, function, (flow, nest), shape);
    require(effects.accesses.iter().any(|access| access.writes), NOTHING)?;
    let (modeller, references) = Modeller::of(&mut survey.scev, shape, &effects, true).ok_or(TOO_MUCH)?;
    let domains = Domains::of(modeller, shape).ok_or(CONTROL)?;
    let mut lifter = Lifter { domains, shape, budget, touches: Vec::new(), homes: FxHashMap::default() };
    let (mut arrays, mut rivals) = (Vec::new(), Vec::new());
    for reference in &references {
        lifter.domains.domain(reference.block).ok_or(CONTROL)?;
        lifter.add(reference, &mut arrays).ok_or(SUBSCRIPT)?;
    }
    let placed = || {
        references.iter().map(|each| &each.access).zip(lifter.touches.iter().map(|each| each.element.array))
    };
    for ((a, first), (b, second)) in placed().flat_map(|a| placed().map(move |b| (a, b))) {
        let is_new = first < second && !rivals.contains(&[first, second]);
        if is_new && (a.writes || b.writes) && a.may_share_object(survey.aliases, function, b) {
            rivals.push([first, second]);
        }
    }
    lifter.house_accumulators(&mut arrays).ok_or(SCALAR)?;
    let mut statements = Vec::new();
    for &block in shape.blocks(flow) {
        lifter.statements(block, &mut statements).ok_or(SCALAR)?;
        require(statements.len() <= MAX_STATEMENTS, TOO_MUCH)?;
    }
    let hazards = lifter.domains.hazards(lifter.budget).ok_or(TOO_MUCH)?;
    require(hazards.iter().all(|hazard| !hazard.constraints().is_empty()), SUBSCRIPT)?;
    Ok(Model { parameters: lifter.domains.modeller.parameters, arrays, statements, hazards, rivals })
}

impl Touch {
    fn access(&self, writes: bool, term: usize) -> Access {
        Access { element: self.element.clone(), mem: self.mem, origin: self.origin, writes, term }
    }
}

impl Lifter<'_, '_, '_> {
    fn add(&mut self, reference: &Reference, arrays: &mut Vec<Array>) -> Option<()> {
        let Scev { function, flow, .. } = *self.domains.modeller.scev;
        let (place, block, inst) = (reference.place.as_ref()?, reference.block, reference.access.inst);
        place.assumed.iter().try_for_each(|sum| self.domains.assume(sum, block))?;
        let base = Base::Value(place.base);
        let array = arrays.iter().position(|array| array.base == base).unwrap_or_else(|| {
            arrays.push(Array { base, lengths: place.lengths.clone(), ends: Default::default() });
            arrays.len() - 1
        });
        let value = if reference.access.writes { function[inst].arg(0) } else { inst };
        let (ty, first) = (function.ty(value), &place.subscripts[0]);
        let size = if place.lengths.is_empty() { ty.bytes().into() } else { 1 };
        let ends =
            [-&self.domains.greatest(-first, block)?, self.domains.greatest(first.clone(), block)? + size];
        for ((known, end), outwards) in arrays[array].ends.iter_mut().zip(ends).zip([-1, 1]) {
            match known.iter_mut().find(|known| known.terms() == end.terms()) {
                Some(known) if (end.constant - known.constant) * outwards > 0 => *known = end,
                Some(_) => {}
                None => known.push(end),
            }
        }
        let subscripts = place.subscripts.iter().map(|form| self.domains.counted(form.clone(), block));
        let element = Element { array, subscripts: subscripts.collect::<Option<Vec<Form>>>()?, ty };
        let index = function.insts(block).iter().position(|&other| other == inst)?;
        let position = (flow.loops.position(block), index + 1);
        let (mem, origin, writes) = (function[inst].imm(), function.origin(inst), reference.access.writes);
        self.touches.push(Touch { block, position, mem, origin, element, value, writes });
        Some(())
    }

    /// Cuts a block between two stores wherever nothing that is loaded before the first is needed after it.
    fn statements(&mut self, block: Block, statements: &mut Vec<Statement>) -> Option<()> {
        let mut stores: Vec<_> =
            self.touches.iter().filter(|it| it.block == block && it.writes).cloned().collect();
        stores.sort_by_key(|store| store.position);
        let (mut end, mut earliest, first) = (stores.len(), usize::MAX, statements.len());
        for index in (0..stores.len()).rev() {
            earliest = earliest.min(self.draft(&stores[index..=index])?.accesses[0].0);
            let is_tied =
                |before: &Touch| before.position.1 >= earliest || before.element == stores[index].element;
            if stores[..index].last().is_some_and(is_tied) {
                continue;
            }
            let Draft { accesses, terms, .. } = self.draft(&stores[index..end])?;
            let accesses: Vec<_> = accesses.into_iter().map(|access| access.1).collect();
            end = index;
            if !matches!(&accesses[..], [load, store] if !load.writes && load.term == store.term && load.element == store.element)
            {
                let (loops, trips) = (self.domains.loops(block), self.domains.trips(block)?);
                let domain = self.domains.domain(block)?;
                statements
                    .insert(first, Statement { loops, trips, domain, accesses, terms, is_reduction: false });
            }
        }
        Some(())
    }

    fn draft(&mut self, stores: &[Touch]) -> Option<Draft> {
        let mut draft = Draft::default();
        for store in stores {
            let term = self.term(store.value, store.block, &mut draft)?;
            draft.accesses.push((store.position.1, store.access(true, term)));
        }
        draft.accesses.sort_by_key(|access| access.0);
        Some(draft)
    }

    fn term(&mut self, value: Value, block: Block, draft: &mut Draft) -> Option<usize> {
        if let Some(&known) = draft.known.get(&value) {
            return Some(known);
        }
        draft.visits = Some(draft.visits + 1).filter(|&visits| visits <= MAX_TERMS)?;
        let Scev { function, flow, nest, .. } = *self.domains.modeller.scev;
        let inst = function[value];
        let term = if !flow.loops.contains(self.shape.this, nest.home(value)) {
            Term::Outer(value)
        } else if inst.op == Opcode::Param
            && let Some(form) = self.counter(value)
        {
            Term::Affine(form, inst.ty)
        } else if let Some((index, source)) = self.source(value, block) {
            draft.accesses.push((index, source.access(false, draft.terms.len())));
            Term::Loaded
        } else if let Some(operands) = self.choice(value) {
            let terms = operands.iter().map(|&operand| self.term(operand, block, draft));
            let select = Inst::new(Opcode::Select, inst.ty, &operands);
            Term::Computed(select, terms.collect::<Option<_>>()?, function.origin(value))
        } else {
            // Two copies of a `freeze` could differ.
            (is_lanewise(inst.op) && inst.op != Opcode::Freeze).then_some(())?;
            let operands = inst.args().iter().map(|&operand| self.term(operand, block, draft));
            Term::Computed(inst, operands.collect::<Option<_>>()?, function.origin(value))
        };
        draft.known.insert(value, draft.terms.len());
        draft.terms.push(term);
        Some(draft.terms.len() - 1)
    }

    /// What a parameter of a header is, if it is affine.
    pub(super) fn counter(&mut self, param: Value) -> Option<Form> {
        let Scev { function, flow, nest, .. } = *self.domains.modeller.scev;
        self.domains.affine(param, nest.shape_with_param(function, flow, param)?.header)
    }

    /// The operands of the `select` that a parameter is, if it joins the two sides of a branch that only compute.
    pub(super) fn choice(&self, param: Value) -> Option<[Value; 3]> {
        let Scev { function, flow, nest, .. } = *self.domains.modeller.scev;
        let (join, is_param) = (nest.home(param), function[param].op == Opcode::Param);
        let above = flow.dominators.idom(join).filter(|_| is_param && flow.cfg.preds(join).len() == 2)?;
        let index = function.params(join).iter().position(|&other| other == param)?;
        let argument = |edge: &Edge| {
            let mut last = edge;
            if edge.target != join {
                let (_, insts) = function.insts(edge.target).split_last()?;
                let is_plain =
                    flow.cfg.preds(edge.target).len() == 1 && function.params(edge.target).is_empty();
                let [onward] = function.edges(edge.target) else { return None };
                last =
                    (is_plain && insts.iter().all(|&value| function[value].is_pure())).then_some(onward)?;
            }
            (last.target == join).then(|| function.list(last.args)[index])
        };
        let (branch, [then, otherwise]) = (function[function.terminator(above)], function.edges(above))
        else {
            return None;
        };
        let is_local = branch.op == Opcode::Br && flow.loops.innermost(above) == flow.loops.innermost(join);
        Some([is_local.then(|| branch.arg(0))?, argument(then)?, argument(otherwise)?])
    }

    /// Where in a block a value can be loaded, and from whose element.
    fn source(&mut self, value: Value, block: Block) -> Option<(usize, Touch)> {
        if let Some(home) = self.homes.get(&(value, block)) {
            return Some((0, home.clone()));
        }
        let touches: Vec<_> = self.touches.iter().filter(|touch| touch.value == value).cloned().collect();
        touches.into_iter().find_map(|touch| match touch.block == block {
            true => (!touch.writes).then_some((touch.position.1, touch)),
            false => self.lasts_until(&touch, block).then_some((0, touch)),
        })
    }

    /// Whether an element is sure to be as an access left it, each time that a later block starts.
    fn lasts_until(&mut self, touch: &Touch, block: Block) -> bool {
        let flow = self.domains.modeller.scev.flow;
        let (outer, loops) = (self.domains.loops(touch.block), self.domains.loops(block));
        if !flow.dominators.dominates(touch.block, block) || !loops.starts_with(&outer) {
            return false;
        }
        // All of a loop that has only the block in it may come between.
        let end = loops
            .get(outer.len())
            .map_or(flow.loops.position(block), |&this| flow.loops[this].blocks.range().end as u32);
        !self.is_met(touch, |other| other.writes && touch.position < other.position && other.position.0 < end)
    }

    /// Whether one of some accesses in the same loops may meet another, in one iteration of those.
    pub(super) fn is_met(&mut self, touch: &Touch, is_rival: impl Fn(&Touch) -> bool) -> bool {
        let mut rivals =
            self.touches.iter().filter(|other| other.element.array == touch.element.array && is_rival(other));
        rivals.any(|other| {
            let meeting = || {
                let pairs = self.domains.domain(touch.block)?.product(&self.domains.domain(other.block)?);
                let pairs = together(&pairs, self.domains.loops(touch.block).len());
                Some(pairs.meet(&touch.element.overlap(&other.element.of_second())?))
            };
            meeting().is_none_or(|meeting| meeting.may_have_point(self.budget))
        })
    }
}
