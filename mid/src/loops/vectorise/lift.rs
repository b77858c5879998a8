//! Turns a loop's blocks into one [graph](super::graph).
//!
//! Every block is computed in every lane. Where paths join, a value is chosen by the conditions of the branches in the
//! order that they are taken, so poison from a path that isn't taken is never picked. An access that not every
//! iteration makes gets a mask, which is found in the same way.

use rustc_hash::FxHashMap;
use windlass_ir::{Edge, Flags, Immediate, IntCond, Opcode, Type, Value};

use super::body::{Blocks, Body};
use super::graph::{Graph, Id, Ids, Node, Recipe};
use super::streams::{Cell, Stream, Way};
use crate::scev::{Affine, Atom, Range, Scev, Sign, Sum, evolves};

pub(super) struct Lifter<'a, 's> {
    pub(super) scev: &'a mut Scev<'s>,
    pub(super) body: &'a Body<'a>,
    pub(super) cells: &'a [Cell],
    pub(super) streams: &'a [Stream],
    /// A number that no iteration's is above.
    pub(super) last: &'a Sum,
    /// Whether lanes are in the opposite order to iterations.
    pub(super) descends: bool,
    pub(super) graph: Graph,
    pub(super) counters: Vec<Affine>,
    pub(super) lifted: FxHashMap<Value, Id>,
}

/// A variable that is assigned along some edges, which lead to these blocks.
struct Variable<'v> {
    blocks: Blocks,
    assigned: &'v dyn Fn(&Edge, usize) -> Option<Id>,
    /// What it ends as, from the start of a block where it has a value.
    known: FxHashMap<(usize, Option<Id>), Option<Id>>,
}

impl Lifter<'_, '_> {
    /// Lifts the accesses, in order, and gives the stores.
    pub(super) fn accesses(&mut self) -> Vec<Id> {
        let mut references: Vec<_> =
            self.cells.iter().flat_map(|cell| cell.references.iter().map(move |at| (at, cell))).collect();
        references.sort_by_key(|reference| reference.0.number);
        let mut stores = Vec::new();
        for (index, &(reference, cell)) in references.iter().enumerate() {
            if !cell.writes {
                self.value(reference.access.inst);
            } else if references[index + 1..].iter().all(|later| later.1.stream != cell.stream) {
                stores.push(self.store(cell));
            }
        }
        stores
    }

    pub(super) fn value(&mut self, value: Value) -> Id {
        if let Some(&id) = self.lifted.get(&value) {
            return id;
        }
        let (function, inst) = (self.body.function, self.body.function[value]);
        let id = match function.const_bits(value) {
            Some(bits) => self.graph.constant(inst.ty, bits as i128),
            _ if self.is_outside(value) => self.invariant(value),
            _ if let Some(counter) = self.affine(value) => counter,
            _ if inst.op == Opcode::Load => self.load(value),
            _ if inst.op == Opcode::Param => self.joined(value),
            _ => self.instruction(value),
        };
        *self.lifted.entry(value).or_insert(id)
    }

    pub(super) fn is_outside(&self, value: Value) -> bool {
        !self.scev.flow.loops.contains(self.body.shape.this, self.scev.nest.home(value))
    }

    fn invariant(&mut self, value: Value) -> Id {
        let ty = self.body.function.ty(value);
        let mut range = |sign| {
            let sum = (ty.is_int() && evolves(ty)).then(|| self.scev.exact(value, sign))?;
            self.scev.range(&sum)
        };
        let range =
            Sign::BOTH.into_iter().filter_map(&mut range).min_by_key(|range| range.greatest - range.least);
        self.graph.add_within(Node::new(Recipe::Invariant(value), ty, &[]), range)
    }

    fn affine(&mut self, value: Value) -> Option<Id> {
        let ty = Some(self.body.function.ty(value)).filter(|&ty| ty != Type::I1)?;
        let Affine { start, step } = self.scev.affine(value, self.body.shape)?;
        if ty.is_int() {
            return Some(self.counter(Affine { start, step }, ty));
        }
        let base = self.scev.base(&start)?;
        let offset =
            self.counter(Affine { start: start - &Atom::Value(base, Sign::Signed).into(), step }, Type::I64);
        let base = self.invariant(base);
        Some(self.graph.plain(Opcode::Ptradd, ty, &[base, offset]))
    }

    pub(super) fn counter(&mut self, affine: Affine, ty: Type) -> Id {
        let ends = || {
            let iterations = Range { least: 0, greatest: self.scev.range(self.last)?.greatest.max(0) };
            self.scev.range(&affine.start)?.plus(self.scev.range(&affine.step)?.times(iterations)?)
        };
        let (range, known) = (ends(), self.counters.iter().position(|known| *known == affine));
        let index = known.unwrap_or(self.counters.len());
        self.counters.extend(known.is_none().then_some(affine));
        self.graph.add_within(Node::new(Recipe::Counter(index), ty, &[]), range)
    }

    fn instruction(&mut self, value: Value) -> Id {
        let inst = self.body.function[value];
        let mut args: Ids = inst.args().iter().map(|&arg| self.value(arg)).collect();
        let block = 1 << self.body.place(self.scev.nest.home(value));
        if (Opcode::Udiv..=Opcode::Srem).contains(&inst.op) && !self.body.always_runs(block) {
            let (mask, one) = (self.mask(block), self.graph.constant(inst.ty, 1));
            args[1] = self.graph.select(mask, args[1], one);
        }
        // A vector product would be fused with its sum, where a scalar one isn't.
        let unfused = if inst.flags().contains(Flags::REASSOC) { Flags::empty() } else { Flags::CONTRACT };
        let flags = inst.flags() & (Flags::FAST | Flags::INRANGE | Flags::NOTRAP) & !unfused;
        let imm = if matches!(inst.op, Opcode::Icmp | Opcode::Fcmp) { inst.imm() } else { 0 };
        self.graph.compute(Node::new(Recipe::Lanewise(inst.op, flags, imm), inst.ty, &args))
    }

    /// A parameter of a block other than the header.
    fn joined(&mut self, param: Value) -> Id {
        let (function, block) = (self.body.function, self.scev.nest.home(param));
        let index =
            function.params(block).iter().position(|&other| other == param).expect("that is its home");
        let edges = self
            .body
            .blocks
            .iter()
            .flat_map(|&from| function.edges(from))
            .filter(|edge| edge.target == block);
        let passed: Vec<_> = edges.map(|edge| (edge, self.value(function.list(edge.args)[index]))).collect();
        let assigned = |edge: &Edge, _| passed.iter().find(|own| std::ptr::eq(own.0, edge)).map(|own| own.1);
        self.trace(1 << self.body.place(block), None, &assigned).expect("the block can be reached")
    }

    /// Whether an iteration runs any of some blocks.
    fn mask(&mut self, blocks: Blocks) -> Id {
        let [no, yes] = [0, 1].map(|truth| self.graph.constant(Type::I1, truth));
        let initial = Some(if blocks & 1 == 0 { no } else { yes });
        self.trace(blocks, initial, &|_, place| (blocks & 1 << place != 0).then_some(yes)).unwrap_or(no)
    }

    /// What a variable is once its blocks are past. Paths that leave it without a value don't matter.
    fn trace(
        &mut self,
        blocks: Blocks,
        initial: Option<Id>,
        assigned: &dyn Fn(&Edge, usize) -> Option<Id>,
    ) -> Option<Id> {
        self.follow(0, initial, &mut Variable { blocks, assigned, known: FxHashMap::default() })
    }

    fn follow(&mut self, place: usize, held: Option<Id>, variable: &mut Variable<'_>) -> Option<Id> {
        if !self.body.leads_to(place, variable.blocks & !(1 << place)) {
            return held;
        } else if let Some(&known) = variable.known.get(&(place, held)) {
            return known;
        }
        let (block, mut chosen) = (self.body.blocks[place], None);
        let edges = self.body.function.edges(block).iter().enumerate();
        // What is left when no condition holds comes first: the last edge of a `br`, and the first of a `switch`.
        let is_br = self.body.function[self.body.function.terminator(block)].op == Opcode::Br;
        let edges: Vec<_> = if is_br { edges.rev().collect() } else { edges.collect() };
        for (index, edge) in edges {
            let Some(next) = self.body.target(edge) else { continue };
            let along = self.follow(next, (variable.assigned)(edge, next).or(held), variable);
            chosen = match (along, chosen) {
                (Some(along), Some(otherwise)) if along != otherwise => {
                    let cond = self.takes(self.body.function.terminator(block), index);
                    Some(self.graph.select(cond, along, otherwise))
                }
                _ => along.or(chosen),
            };
        }
        *variable.known.entry((place, held)).or_insert(chosen)
    }

    /// Whether a `br` takes its first edge, or a `switch` that of a case.
    fn takes(&mut self, branch: Value, index: usize) -> Id {
        let operands = self.body.function.operands(branch);
        let tested = self.value(operands[0]);
        if index == 0 {
            return tested;
        }
        let (case, equal) = (self.value(operands[index]), IntCond::Eq.to_word());
        self.graph.add(Node::new(
            Recipe::Lanewise(Opcode::Icmp, Flags::empty(), equal),
            Type::I1,
            &[tested, case],
        ))
    }

    /// Puts iterations from the order that a stream has them in into that of the lanes, or back.
    fn in_order(&mut self, stream: &Stream, id: Id) -> Id {
        let Node { ty, fields, .. } = self.graph[id];
        match stream.way {
            Way::Consecutive { descends, .. }
                if descends != self.descends && !self.graph.is_invariant(id) =>
            {
                self.graph.add(Node { fields, ..Node::new(Recipe::Reverse, ty, &[id]) })
            }
            _ => id,
        }
    }

    /// The access of a cell's stream.
    fn access(&mut self, cell: &Cell, mut args: Ids) -> Id {
        let stream = &self.streams[cell.stream];
        args.extend(stream.address.index.map(|index| self.value(index.value)));
        if stream.is_masked {
            let mask = self.mask(cell.blocks());
            args.push(self.in_order(stream, mask));
        }
        self.graph.add(Node {
            recipe: Recipe::Access(cell.stream),
            ty: stream.ty,
            fields: stream.fields(),
            args,
        })
    }

    fn load(&mut self, load: Value) -> Id {
        let has_it = |cell: &&Cell| cell.references.iter().any(|reference| reference.access.inst == load);
        let cell = self.cells.iter().find(has_it).expect("each load that is needed has a cell");
        let (stream, mut loaded) = (&self.streams[cell.stream], self.access(cell, Ids::new()));
        if stream.fields() > 1 {
            loaded = self.graph.add(Node::new(Recipe::Pick([cell.field].into()), stream.ty, &[loaded]));
        }
        let loaded = self.reinterpret(loaded, cell.ty);
        self.in_order(stream, loaded)
    }

    /// What an iteration leaves in a cell.
    fn stored(&mut self, cell: &Cell) -> Id {
        let function = self.body.function;
        let stored: Vec<_> = cell
            .references
            .iter()
            .map(|at| (at.block, self.value(function[at.access.inst].arg(0))))
            .collect();
        let last_in = |place: usize| stored.iter().rfind(|own| own.0 == place).map(|own| own.1);
        let left = self.trace(cell.blocks(), last_in(0), &|_, place| last_in(place));
        let (stream, left) = (&self.streams[cell.stream], left.expect("some path stores"));
        let left = self.reinterpret(left, stream.ty);
        self.in_order(stream, left)
    }

    /// The fields of one structure may be integers and floats.
    fn reinterpret(&mut self, id: Id, ty: Type) -> Id {
        if self.graph[id].ty == ty { id } else { self.graph.plain(Opcode::Bitcast, ty, &[id]) }
    }

    /// The store of a cell's stream, with its other fields.
    fn store(&mut self, cell: &Cell) -> Id {
        let mut members: Vec<_> = self.cells.iter().filter(|other| other.stream == cell.stream).collect();
        members.sort_by_key(|member| member.field);
        let args: Ids = members.iter().map(|member| self.stored(member)).collect();
        let whole = match args[..] {
            [only] => only,
            _ => self.graph.add(Node {
                recipe: Recipe::Interleave,
                ty: self.streams[cell.stream].ty,
                fields: args.len() as u32,
                args,
            }),
        };
        self.access(cell, Ids::from([whole]))
    }
}
