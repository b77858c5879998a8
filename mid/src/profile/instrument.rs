//! Adds counters to a module.
//!
//! Each function gets a [plan](super::plan), which becomes steps at the starts of blocks and on edges.
//! An edge's steps go into its source or its target if it has either to itself, and else it is split.
//! The counters have an alias class of their own, so the passes treat the program much as they would without them.

use windlass_ir::{
    AliasClass, Block, Data, DataReloc, DataRelocKind, Definition, Edge, Function, Inst, Linkage, Mem,
    Module, Opcode, Ordering, Result, SigId, Span, StackSlot, Symbol, Table, Type, Value,
};

use super::paths::Numbering;
use super::planner::{Planned, plan_module};
use super::record::{self, Layout, RECORD_PREFIX, TARGETS, Writer};
use super::shape::is_indirect_call;
use super::{Counting, targets, tree, writer};

/// How to [`instrument`] a module.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Instrumentation {
    /// What is counted.
    pub counting: Counting,
    /// Whether counters are updated atomically, so that threads lose no counts. That is several times slower.
    pub atomic: bool,
    /// Whether a JIT is to read the counters while the code runs. Otherwise a destructor adds them to the
    /// file `$WINDLASS_PROFILE`, or `default.wprof`, through the C library.
    pub live: bool,
    /// Whether each run appends its counts to the file, which takes only ISO C. Windows needs this. Otherwise the file
    /// is locked and replaced by one with the sum, which takes POSIX.
    pub append: bool,
}

/// Makes every function of a module count what it does. A module that counts already is left as it is.
pub fn instrument(module: &mut Module, how: Instrumentation) -> Result<()> {
    if module.symbols().any(|symbol| module[symbol].name.starts_with(RECORD_PREFIX)) {
        return Ok(());
    } else if !how.live {
        writer::check_library(module, how.append)?;
    }
    let (targets, mut description) = (possible_targets(module), Writer::default());
    description.number(targets.len());
    targets.iter().for_each(|&target| description.text(&module[target].name));
    let functions = plan_module(module, how, &mut description);
    let counters = |planned: &Planned| planned.plan.counters(&planned.shape);
    let tables = |planned: &Planned| 2 * TARGETS * planned.shape.sites.len();
    let sizes = [functions.iter().map(counters).sum(), functions.iter().map(tables).sum()];
    let (record, layout) = define_record(module, description, (&targets, sizes), how.live)?;

    let mem = Mem::PLAIN.aligned(8).in_class(module.add_alias_class("profile counter", AliasClass::ANY)?);
    let has_sites = layout.tables < layout.end;
    let note = has_sites.then(|| targets::define_note_target(module, record, mem, how.atomic)).transpose()?;
    let (mut first, mut table) = (layout.counters, layout.tables);
    for planned in &functions {
        let Some(mut function) = module.body(planned.symbol).cloned() else { continue };
        let (record, path, insts) = (function.symbol_addr(record), Value::NONE, Vec::new());
        Emitter { function: &mut function, record, first, table, mem, how, path, insts }.run(planned, note);
        module.set_body(planned.symbol, function)?;
        (first, table) = (first + counters(planned), table + tables(planned));
    }
    if how.live { Ok(()) } else { writer::define(module, record, layout, how.append) }
}

fn define_record(
    module: &mut Module,
    description: Writer,
    (targets, [counters, tables]): (&[Symbol], [usize; 2]),
    is_live: bool,
) -> Result<(Symbol, Layout)> {
    let bytes = description.finish(targets.len() + counters + tables);
    let (name, addresses) =
        (format!("{RECORD_PREFIX}{:016x}", record::checksum(record::words(&bytes))), bytes.len() / 8);
    let first = addresses + targets.len();
    let layout =
        Layout { addresses, counters: first, tables: first + counters, end: first + counters + tables };
    let mut data = Data::variable(bytes, 8);
    data.size = 8 * layout.words() as u64;
    let reloc = |(offset, &symbol)| DataReloc { offset, kind: DataRelocKind::Absolute, symbol, addend: 0 };
    data.relocs.extend((8 * addresses as u64..).step_by(8).zip(targets).map(reloc));
    // The name stands for the whole description, so a module that a JIT is given twice can count in one record.
    let record = module.declare_data(&name, if is_live { Linkage::Shared } else { Linkage::Local })?;
    module.define_data(record, data).map(|()| (record, layout))
}

/// The module's functions that its indirect calls may reach.
fn possible_targets(module: &Module) -> Vec<Symbol> {
    taken_functions(module, |symbol| module[symbol].linkage != Linkage::Local)
}

/// Those whose addresses it takes, or that others may take. There are none unless it has an indirect call.
pub(super) fn taken_functions(module: &Module, is_taken_outside: impl Fn(Symbol) -> bool) -> Vec<Symbol> {
    let (mut is_taken, mut has_sites) = (Table::default(), false);
    is_taken.extend(module.symbols().map(is_taken_outside));
    for symbol in module.symbols() {
        match module.definition(symbol) {
            Definition::Data(data) => data.relocs.iter().for_each(|reloc| is_taken[reloc.symbol] = true),
            Definition::Function(body) => {
                let insts = || body.blocks().flat_map(|block| body.insts(block));
                has_sites |= insts().any(|&value| is_indirect_call(body, value));
                let operands =
                    insts().map(|&value| &body.operands(value)[usize::from(body[value].op.is_call())..]);
                let args = body.blocks().flat_map(|block| body.edges(block)).map(|edge| body.list(edge.args));
                let named = operands.chain(args).flatten().filter_map(|&value| body.as_symbol(value));
                named.for_each(|named| is_taken[named] = true);
            }
            _ => {}
        }
    }
    let functions = module.functions().map(|function| function.0);
    functions.filter(|&symbol| has_sites && is_taken[symbol] && module.is_emitted(symbol)).collect()
}

#[derive(Clone, Copy)]
enum Step {
    /// Adds one to the counter with this number.
    Count(usize),
    StartPath(usize),
    ExtendPath(usize),
    /// Adds this to the counter of the path so far.
    CountPath(i64),
}

/// The steps at the start of each node, and those on each edge.
fn steps(Planned { shape, plan, restarts, .. }: &Planned) -> (Vec<Vec<Step>>, Vec<Vec<Step>>) {
    let (mut starts, mut edges) =
        (vec![Vec::new(); shape.nodes().len()], vec![Vec::new(); shape.targets.len()]);
    match plan.counting {
        Counting::Blocks => shape.nodes().for_each(|node| starts[node].push(Step::Count(node))),
        Counting::Edges => {
            let counted = tree::arcs(shape).enumerate().filter(|&(arc, _)| plan.marks[arc]);
            for (counter, (arc, (from, to))) in counted.take(plan.counters(shape)).enumerate() {
                // An arc that isn't an edge has the outside at one end, which is the last node.
                edges.get_mut(arc).unwrap_or(&mut starts[from.min(to)]).push(Step::Count(counter));
            }
        }
        Counting::Paths => {
            // Where the function may end, the path is counted on the way in, and taken back if it goes on.
            let Numbering { values, bases, .. } = Numbering::new(shape, plan);
            starts[0].push(Step::StartPath(0));
            shape
                .nodes()
                .for_each(|node| starts[node].extend(plan.stops[node].then_some(Step::CountPath(1))));
            for (edge, (from, to)) in shape.arcs().enumerate() {
                edges[edge].extend(restarts[from].then_some(Step::StartPath(bases[from])));
                edges[edge].extend(plan.stops[from].then_some(Step::CountPath(-1)));
                edges[edge].extend((values[edge] > 0).then_some(Step::ExtendPath(values[edge])));
                if plan.marks[edge] {
                    edges[edge].extend([Step::CountPath(1), Step::StartPath(bases[to])]);
                }
            }
        }
    }
    (starts, edges)
}

struct Emitter<'a> {
    function: &'a mut Function,
    /// The address of the record, and the words of the function's first counter and its next table of targets.
    record: Value,
    first: usize,
    table: usize,
    mem: Mem,
    how: Instrumentation,
    /// The address of the slot that has the number of the path so far.
    path: Value,
    insts: Vec<Value>,
}

impl Emitter<'_> {
    fn run(mut self, planned: &Planned, note: Option<(Symbol, SigId)>) {
        let Planned { blocks, shape, plan, .. } = planned;
        if plan.counting == Counting::Paths {
            let slot = self.function.slots.add(StackSlot { size: 8, align: 8 });
            self.path = self.function.slot_addr(slot);
        }
        let ((mut starts, edges), ways_in) = (steps(planned), shape.ways_in());
        let mut ends = vec![Vec::new(); blocks.len()];
        for ((edge, (from, to)), steps) in
            shape.arcs().enumerate().zip(edges).filter(|edge| !edge.1.is_empty())
        {
            match shape.edges(from) {
                own if own.len() == 1 => ends[from] = steps,
                _ if ways_in[to] == 1 => _ = starts[to].splice(..0, steps),
                own => self.split_edge(blocks[from], edge - own.start, &steps),
            }
        }
        for (node, &block) in blocks.iter().enumerate() {
            self.steps(&starts[node]);
            for value in self.function.insts(block).to_vec() {
                if value == self.function.terminator(block) {
                    self.steps(&ends[node]);
                }
                if let Some(note) = note.filter(|_| is_indirect_call(self.function, value)) {
                    self.note_target(note, self.function.operands(value)[0]);
                }
                self.insts.push(value);
            }
            self.fill(block);
        }
    }

    fn split_edge(&mut self, from: Block, index: usize, steps: &[Step]) {
        let (block, edge) = (self.function.add_block(), self.function.edges(from)[index]);
        self.steps(steps);
        self.emit(Inst::new(Opcode::Jump, Type::VOID, &[]));
        self.fill(block);
        self.function.set_edges(block, &[Edge { weight: 0, ..edge }]);
        self.function.edges_mut(from)[index] = Edge { target: block, args: Span::default(), ..edge };
    }

    fn fill(&mut self, block: Block) {
        self.function.set_insts(block, &self.insts);
        self.insts.clear();
    }

    fn steps(&mut self, steps: &[Step]) {
        for &step in steps {
            match step {
                Step::Count(counter) => {
                    let address = self.counter(counter);
                    self.add_to(address, 1);
                }
                Step::StartPath(number) => {
                    let number = self.number(number);
                    self.store(number, self.path);
                }
                Step::ExtendPath(value) => {
                    let path = self.load(self.path);
                    let longer = self.with_number(Opcode::Add, path, value);
                    self.store(longer, self.path);
                }
                Step::CountPath(amount) => {
                    let path = self.load(self.path);
                    let operands = [self.counter(0), self.with_number(Opcode::Shl, path, 3)];
                    let address = self.emit(Inst::new(Opcode::Ptradd, Type::PTR, &operands));
                    self.add_to(address, amount);
                }
            }
        }
    }

    fn note_target(&mut self, (note, signature): (Symbol, SigId), callee: Value) {
        let table = self.with_number(Opcode::Ptradd, self.record, 8 * self.table);
        self.table += 2 * TARGETS;
        let operands = [self.function.symbol_addr(note), table, callee];
        let call = self.function.make(Opcode::Call, Type::VOID, &operands).with_imm(signature);
        self.emit(call);
    }

    fn add_to(&mut self, address: Value, amount: i64) {
        let amount = self.function.constant(Type::I64, amount as u128);
        if self.how.atomic {
            let add = Inst::new(Opcode::AtomicAdd, Type::I64, &[amount, address]);
            self.emit(add.with_imm(self.mem.atomic(Ordering::Relaxed)));
        } else {
            let old = self.load(address);
            let new = self.emit(Inst::new(Opcode::Add, Type::I64, &[old, amount]));
            self.store(new, address);
        }
    }

    fn counter(&mut self, number: usize) -> Value {
        self.with_number(Opcode::Ptradd, self.record, 8 * (self.first + number))
    }

    fn load(&mut self, address: Value) -> Value {
        self.emit(Inst::new(Opcode::Load, Type::I64, &[address]).with_imm(self.mem))
    }

    fn store(&mut self, value: Value, address: Value) {
        self.emit(Inst::new(Opcode::Store, Type::VOID, &[value, address]).with_imm(self.mem));
    }

    fn with_number(&mut self, op: Opcode, value: Value, number: usize) -> Value {
        let operands = [value, self.number(number)];
        self.emit(Inst::new(op, self.function.ty(value), &operands))
    }

    fn number(&mut self, number: usize) -> Value {
        self.function.constant(Type::I64, number as u128)
    }

    fn emit(&mut self, inst: Inst) -> Value {
        let value = self.function.add(inst);
        self.insts.push(value);
        value
    }
}
