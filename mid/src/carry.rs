//! Carries loaded and stored values through joins and round loops, in block parameters.
//!
//! The e-graph reuses a value that dominates a load. Here, a load is followed backwards to the join
//! above it, and from there along each edge, until a load or a store of the same place gives the
//! value or something may have changed it. If every edge has a value, a parameter takes the load's
//! place. So it does if those without are the colder ones and can't fault, because the load was sure to run
//! or the place has just been written as part of something else: they then load for themselves.
//! An address that is a parameter of the join is followed as each edge's argument.
//!
//! A search stops at any call, so that no value is kept across one, and has a small budget.

use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, Edge, Function, Inst, Mem, Opcode, Span, Table, Type, Value};

use crate::alias::{Aliases, Escapes, Location, for_each_write};
use crate::flow::Flow;
use crate::pipeline::Job;
use crate::{Outcome, Preserved};

/// How many instructions and edges are looked at for one load.
const BUDGET: u32 = 160;
/// The most edges into a join, and the most parameters that it may come to have.
const MAX_EDGES: usize = 12;
const MAX_PARAMS: usize = 10;
/// How many joins one search may pass. This bounds its depth too.
const MAX_JOINS: usize = 6;
/// How often edges may load for themselves, for each time that the load runs.
const MAX_RELOADS: f32 = 0.55;

/// Where the value at a point comes from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Held(Value),
    /// The new parameter of one of the search's joins.
    Join(usize),
    /// A new load, from this base.
    Reload(Value),
}

#[derive(Clone, Copy)]
struct Join {
    block: Block,
    base: Value,
    /// One for each edge.
    sources: [Source; MAX_EDGES],
}

/// What a walk up a block comes to.
enum Found {
    Value(Value),
    /// A write of another shape has all of the place.
    Written,
    Nothing,
    Obstacle,
}

/// The search for one load.
struct Search<'a> {
    aliases: Aliases<'a>,
    function: &'a Function,
    flow: &'a Flow,
    load: Value,
    place: Location,
    budget: u32,
    joins: &'a mut Vec<Join>,
}

#[derive(Default)]
pub(crate) struct CarryLoads {
    escapes: Escapes,
    joins: Vec<Join>,
    /// The instructions that edges are to run, each after the number of its edge.
    reloads: Vec<(u32, Value)>,
    substitution: Substitution,
    /// For each block that has one predecessor, the join that its line of such blocks starts from.
    tops: Table<Block, Block>,
}

impl CarryLoads {
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        if job.function.block_count() == 1 {
            return Preserved::All;
        }
        job.flow.need_frequencies(job.program.module, job.function);
        let (function, flow, mut changed) = (&mut *job.function, &*job.flow, false);
        let mut escapes = std::mem::take(&mut self.escapes);
        escapes.assume_all(job.program);
        self.substitution.clear();
        self.tops.reset(function.block_count(), Block::ENTRY);
        for &block in &flow.cfg.order()[1..] {
            self.tops[block] = if let [only] = flow.cfg.preds(block) { self.tops[only.block] } else { block };
            if !(2..=MAX_EDGES).contains(&flow.cfg.preds(self.tops[block]).len()) {
                continue;
            }
            for index in 0..function.insts(block).len().min(BUDGET as usize) {
                let load = function.insts(block)[index];
                let inst = &function[load];
                if inst.op != Opcode::Load || !inst.imm::<Mem>().is_plain() || !inst.flags().is_empty() {
                    continue;
                }
                self.joins.clear();
                let aliases = escapes.compute_once(job.program, function);
                let (place, joins) = (Location::accessed(function, load), &mut self.joins);
                let mut search = Search { aliases, function, flow, load, place, budget: BUDGET, joins };
                if search.run(block, index).is_some() {
                    self.carry(function, flow, load);
                    let message = format_args!("a parameter takes the place of this load");
                    job.watch.remark(Outcome::Done, function.loc(load), message);
                    changed = true;
                }
            }
        }
        self.escapes = escapes;
        complete_unreachable_edges(function, flow);
        self.place_reloads(function);
        self.substitution.apply(function);
        Preserved::Nothing.if_changed(changed)
    }

    /// The load stays for the e-graph to drop, and later searches may find it.
    fn carry(&mut self, function: &mut Function, flow: &Flow, load: Value) {
        let (inst, offset) = (function[load], Location::accessed(function, load).offset);
        let params: Vec<_> =
            self.joins.iter().map(|_| function.add(Inst::new(Opcode::Param, inst.ty, &[]))).collect();
        for (join, &param) in self.joins.iter().zip(&params) {
            function.set_params(join.block, &[function.params(join.block), &[param]].concat());
            for (pred, source) in flow.cfg.preds(join.block).iter().zip(join.sources) {
                let arg = match source {
                    Source::Held(value) => value,
                    Source::Join(index) => params[index],
                    Source::Reload(base) => {
                        let offset = function.constant(Type::I64, offset.into());
                        let address = function.add(Inst::new(Opcode::Ptradd, Type::PTR, &[base, offset]));
                        // The load promises its alignment only if it runs.
                        let mem = inst.imm::<Mem>().aligned(1);
                        let reload = function.add(Inst::new(inst.op, inst.ty, &[address]).with_imm(mem));
                        function.set_origin(reload, function.origin(load));
                        self.reloads.extend([(pred.edge, address), (pred.edge, reload)]);
                        reload
                    }
                };
                function.extend_args(pred.edge, [arg]);
            }
        }
        self.substitution.replace(load, params[0]);
    }

    /// Gives each edge that loads a block of its own.
    fn place_reloads(&mut self, function: &mut Function) {
        self.reloads.sort_by_key(|reload| reload.0);
        for reloads in self.reloads.chunk_by(|a, b| a.0 == b.0) {
            let (block, edge) = (function.add_block(), *function.edge(reloads[0].0));
            let jump = function.add(Inst::new(Opcode::Jump, Type::VOID, &[]));
            function
                .set_insts(block, &reloads.iter().map(|reload| reload.1).chain([jump]).collect::<Vec<_>>());
            function.set_edges(block, &[Edge { weight: 0, ..edge }]);
            *function.edge_mut(reloads[0].0) = Edge { target: block, args: Span::default(), ..edge };
        }
        self.reloads.clear();
    }
}

impl Search<'_> {
    /// Leaves the joins that need a parameter, the load's own first.
    fn run(&mut self, mut block: Block, index: usize) -> Option<()> {
        let (function, cfg, base) = (self.function, &self.flow.cfg, self.place.base);
        let (mut before, mut is_sure) = (&function.insts(block)[..index], true);
        let allowance = MAX_RELOADS * self.flow.frequencies.block(block);
        loop {
            matches!(self.walk(before, base), Found::Nothing).then_some(())?;
            is_sure &= before.iter().all(|&value| always_goes_on(&function[value]));
            let [pred] = cfg.preds(block) else { break };
            (!function.params(block).contains(&base)).then_some(())?;
            block = pred.block;
            is_sure &= function.edges(block).len() == 1;
            before = function.insts(block);
        }
        let position = function.params(block).iter().take(MAX_PARAMS).position(|&param| param == base);
        self.open(block, if position.is_some() { Value::NONE } else { base })?;
        for (index, pred) in cfg.preds(block).iter().enumerate() {
            let base =
                position.map_or(base, |position| function.list(function.edge(pred.edge).args)[position]);
            let mark = self.joins.len();
            self.joins[0].sources[index] = self.at_end(pred.block, base).or_else(|| {
                self.joins.truncate(mark);
                is_sure.then_some(Source::Reload(base))
            })?;
        }
        let around = self.flow.loops.innermost(block);
        let sources = cfg.preds(block).iter().zip(self.joins[0].sources);
        // A load on the way round a loop would only have moved.
        let only_moves = self.flow.loops.is_header(block)
            && sources
                .clone()
                .filter(|(pred, _)| self.flow.loops.contains(around, pred.block))
                .all(|(_, source)| matches!(source, Source::Reload(_)));
        (self.reloads() <= allowance && !only_moves).then_some(())
    }

    /// How often the edges of all the joins would load.
    fn reloads(&self) -> f32 {
        let edges =
            self.joins.iter().flat_map(|join| self.flow.cfg.preds(join.block).iter().zip(join.sources));
        let loading = edges.filter(|(_, source)| matches!(source, Source::Reload(_)));
        loading.map(|(pred, _)| self.flow.frequencies.edge(pred.edge)).sum()
    }

    fn open(&mut self, block: Block, base: Value) -> Option<usize> {
        let has_room = self.joins.len() < MAX_JOINS
            && (2..=MAX_EDGES).contains(&self.flow.cfg.preds(block).len())
            && self.function.params(block).len() < MAX_PARAMS;
        has_room.then(|| {
            self.joins.push(Join { block, base, sources: [Source::Join(0); MAX_EDGES] });
            self.joins.len() - 1
        })
    }

    /// What the place holds at the end of a block.
    fn at_end(&mut self, mut block: Block, base: Value) -> Option<Source> {
        let (function, cfg) = (self.function, &self.flow.cfg);
        loop {
            match self.walk(function.insts(block), base) {
                Found::Value(value) => return Some(Source::Held(value)),
                Found::Written => return Some(Source::Reload(base)),
                Found::Nothing
                    if !function.params(block).iter().take(MAX_PARAMS).any(|&param| param == base) => {}
                _ => return None,
            }
            (function.params(block).len() <= MAX_PARAMS).then_some(())?;
            let [pred] = cfg.preds(block) else { break };
            block = pred.block;
        }
        // A join that is still being searched is taken on trust. If it fails, so does all that was found below it.
        if let Some(index) = self.joins.iter().position(|join| join.block == block) {
            return (self.joins[index].base == base).then_some(Source::Join(index));
        }
        let join = self.open(block, base)?;
        for (index, pred) in cfg.preds(block).iter().enumerate() {
            self.joins[join].sources[index] = self.at_end(pred.block, base)?;
        }
        Some(Source::Join(join))
    }

    fn walk(&mut self, insts: &[Value], base: Value) -> Found {
        let (function, aliases, ty) = (self.function, self.aliases, self.function.ty(self.load));
        let place = Location { base, ..self.place };
        for &value in insts.iter().rev() {
            let inst = &function[value];
            if self.budget == 0 || value == base || inst.op.is_call() {
                return Found::Obstacle;
            }
            self.budget -= 1;
            if matches!(inst.op, Opcode::Load | Opcode::Store) && inst.imm::<Mem>().is_plain() {
                let held = if inst.op == Opcode::Load { value } else { inst.arg(0) };
                let accessed = Location::accessed(function, value);
                if (accessed.base, accessed.offset, function.ty(held)) == (base, place.offset, ty) {
                    return Found::Value(held);
                }
            }
            let is_plain_write =
                matches!(inst.op, Opcode::Store | Opcode::Memset | Opcode::Memcpy | Opcode::Memmove)
                    && inst.imm::<Mem>().is_plain();
            if is_plain_write
                && (Location { class: place.class, ..Location::accessed(function, value) }).covers(&place)
            {
                return Found::Written;
            }
            let mut is_changed = false;
            let note = |written: Location| is_changed |= aliases.may_overlap(function, &written, &place);
            if !for_each_write(aliases.program, function, value, note) || is_changed {
                return Found::Obstacle;
            }
        }
        Found::Nothing
    }
}

/// Gives the edges that are never taken arguments for the new parameters too.
fn complete_unreachable_edges(function: &mut Function, flow: &Flow) {
    for block in function.blocks().filter(|&block| !flow.cfg.is_reachable(block)) {
        for number in function.edge_span(block).range().map(|number| number as u32) {
            let edge = *function.edge(number);
            let added = function.params(edge.target)[edge.args.len as usize..].to_vec();
            let zeros: Vec<_> = added.iter().map(|&param| function.constant(function.ty(param), 0)).collect();
            function.extend_args(number, zeros);
        }
    }
}

/// Whether what follows an instruction is sure to run.
fn always_goes_on(inst: &Inst) -> bool {
    match inst.op {
        Opcode::Store => inst.imm::<Mem>().is_plain(),
        Opcode::Jump | Opcode::LifetimeEnd => true,
        _ => !inst.has_effect(),
    }
}
