//! Instruction selection: the driver that the ISA's rules run in.
//!
//! Blocks and instructions are visited last to first, so every user of a value is seen before the
//! value. A rule emits a *tile*: records that cover an instruction and perhaps some of its
//! operands' instructions, reading the rest from registers. An instruction gets a tile of its own
//! only if it has an effect or some tile has read its register, so what is folded everywhere, and
//! what is dead, vanishes.
//!
//! The first rule that matches wins. What it may cover is up to its [`guards`], which go by rules of thumb, or by the
//! block's cheapest [`cover`] if there is time to find that.
//!
//! Until [`finish`] has run, records name a value by its own index, and the rules' temporaries come
//! after those.

mod automaton;
mod calls;
mod cover;
mod finish;
mod guards;
mod trials;

use std::hint::{cold_path, select_unpredictable};

use rustc_hash::FxHashMap;
use windlass_ir::analysis::{Dominators, Frequencies, Loop, Loops};
use windlass_ir::{
    Block, Effect, EntityRef, Error, ErrorKind, Function, ImmKind, Inst, Mem, Module, Opcode, Result, Slot,
    Span, Symbol, Table, TrapCode, Type, Value, Visibility,
};

use crate::abi::Plan;
use crate::code::{BlockInfo, Code, Constant, EdgeInfo, Exit, JumpTable, Tie, Trap, VRegInfo};
use crate::legalise::{self, CallPlans};
use crate::{Area, Bytes, Isa, Label, McInst, Operand, RegClass, VReg};
pub use guards::Guard;
use guards::Purpose;

/// What the rules can ask about a value.
#[derive(Clone, Copy, Default)]
struct Usage {
    block: Block,
    /// Two instructions have the same epoch if they are in one block with no effect between them.
    epoch: u32,
    uses: u32,
    /// Whether a tile reads the value's register.
    read: bool,
    /// Whether it gets a tile even if none does.
    stays: bool,
}

/// The selector's memory, kept from one function to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    usage: Table<Value, Usage>,
    /// The register of each value and temporary, once that is known.
    pub registers: Table<VReg, VReg>,
    /// The values whose tiles gave another value's register, each with that value.
    aliases: Vec<(VReg, VReg)>,
    constants_read: Vec<Value>,
    pool_labels: FxHashMap<([u128; 2], u8), Label>,
    /// The register of each record that a rule has [made a recipe](Selector::reusable).
    reusable: FxHashMap<(u16, u8, u8, [Operand; 5]), Operand>,
    own_plan: Plan,
    call_plan: Option<Box<Plan>>,
    automaton: automaton::Automaton,
    trials: trials::Trials,
    cover: cover::Cover,
    waste: Option<Box<Code>>,
}

/// The function being selected, as the rules see it.
pub struct Selector<'a> {
    /// The module that the function is in.
    pub module: &'a Module,
    /// The legalised function.
    pub function: &'a Function,
    call_plans: &'a CallPlans,
    dominators: &'a Dominators,
    loops: &'a Loops,
    state: &'a mut Scratch,
    /// Its records are in reverse until the end, apart from those of the tile being made.
    code: &'a mut Code,
    /// What takes its place during trials.
    waste: &'a mut Code,
    purpose: Purpose,
    /// The instruction whose tile is being made.
    root: Usage,
    maker: Value,
    /// Whether each record's maker is noted.
    notes_makers: bool,
    /// Whether tiles are chosen by cost, and noted with their ties for the scheduler.
    is_thorough: bool,
    /// Whether the tile may have taken a load in.
    may_load: bool,
}

/// The trap that a fault in an instruction's own code stands for.
#[inline]
pub(crate) fn own_trap(inst: &Inst) -> Option<TrapCode> {
    match inst.op.info().imm {
        ImmKind::Mem => inst.imm::<Mem>().trap(),
        _ => (inst.op == Opcode::Trap).then(|| inst.imm()),
    }
}

#[inline]
fn is_selected_by_rules(op: Opcode) -> bool {
    use Opcode::*;
    !matches!(
        op,
        Call | TryCall | CallRoutine | TailCall | ThreadLocalAddr | Ret | Jump | Landing | Result | Barrier
    )
}

/// Selects `function` into `code`.
pub(crate) fn run<I: Isa>(
    isa: &I,
    (module, function, legalised): (&Module, &Function, &legalise::Scratch),
    (dominators, loops, frequencies): (&Dominators, &Loops, &Frequencies),
    state: &mut Scratch,
    (code, is_thorough): (&mut Code, bool),
) -> Result<()> {
    code.clear(function.slots.len());
    code.blocks.reset(loops.order().len(), BlockInfo::default());
    state.registers.reset(function.value_count(), VReg::NONE);
    state.aliases.clear();
    state.constants_read.clear();
    state.pool_labels.clear();
    state.reusable.clear();
    state.cover.reset(if is_thorough { function.value_count() } else { 0 });
    let mut waste = state.waste.take().unwrap_or_default();
    if is_thorough {
        state.automaton.prepare(isa.variant());
        waste.clear(function.slots.len());
    }
    let (call_plans, root, maker) = (&legalised.call_plans, Usage::default(), Value::NONE);
    let notes_makers = !function.origins().is_empty() || !legalised.findings.is_empty();
    let mut selector = Selector {
        module,
        function,
        call_plans,
        dominators,
        loops,
        state,
        code,
        waste: &mut waste,
        purpose: Purpose::FirstMatch,
        root,
        maker,
        notes_makers,
        is_thorough,
        may_load: false,
    };
    selector.survey();
    selector.plan_own_signature(isa);
    for &block in loops.order().iter().rev() {
        selector.select_block(isa, block, frequencies)?;
    }
    if selector.state.registers.len() >= Operand::LIMIT {
        return Err(Error::new(ErrorKind::Limit, "the function needs more than 268 million registers"));
    }
    selector.finish(isa)?;
    state.waste = Some(waste);
    Ok(())
}

/// What records call a value until its register is known.
#[inline]
fn raw(value: Value) -> VReg {
    VReg::from_u32(value.as_u32())
}

#[inline]
fn register_for(ty: Type) -> VRegInfo {
    VRegInfo { class: RegClass::of(ty), bytes: ty.bytes().next_power_of_two().max(4) as u8, recipe: None }
}

/// The driver.
impl Selector<'_> {
    fn survey(&mut self) {
        self.state.usage.reset(self.function.value_count(), Usage::default());
        let (function, usage) = (self.function, self.state.usage.as_mut_slice());
        let mut epoch = 0;
        for &block in self.loops.order() {
            epoch += 1;
            for &value in function.insts(block) {
                let (inst, own) = (&function[value], &mut usage[value.index()]);
                (own.block, own.epoch) = (block, epoch);
                own.stays = (inst.op.effect() != Effect::Hint) & inst.has_effect();
                epoch += u32::from(own.stays);
                match inst.op.inline_operands() {
                    // How many there are is too hard to predict.
                    count @ ..=2 => {
                        for (index, is_operand) in [count > 0, count > 1].into_iter().enumerate() {
                            usage[select_unpredictable(is_operand, inst.arg(index), value).index()].uses +=
                                u32::from(is_operand);
                        }
                    }
                    _ => function.operands(value).iter().for_each(|operand| usage[operand.index()].uses += 1),
                }
            }
            for edge in function.edges(block).iter().filter(|edge| edge.args.len != 0) {
                function.list(edge.args).iter().for_each(|arg| usage[arg.index()].uses += 1);
            }
        }
    }

    fn select_block<I: Isa>(&mut self, isa: &I, block: Block, frequencies: &Frequencies) -> Result<()> {
        let function = self.function;
        let edges = self.record_edges(block, frequencies);
        let end = self.code.insts.len();
        let insts = function.insts(block);
        if self.is_thorough {
            self.choose_cover(isa, block);
        }
        for (index, &value) in insts.iter().enumerate().rev() {
            (self.root, self.maker) = (self.state.usage[value], value);
            if !(self.root.read | self.root.stays) {
                continue;
            }
            if self.is_thorough {
                self.purpose = self.state.cover.purpose(value, &self.state.automaton.tiles);
            }
            let tile = self.code.insts.len();
            match function[value].op {
                op if is_selected_by_rules(op) => {
                    self.select_by_rules(isa, value).map(|result| self.define(value, result))?;
                    if self.root.stays && own_trap(&function[value]).is_some() {
                        (self.notes_makers, self.code.needs.faults) = (true, true);
                    }
                }
                Opcode::Call | Opcode::TryCall | Opcode::CallRoutine => {
                    self.select_call(isa, value, &insts[index + 1..])
                }
                Opcode::TailCall => self.select_tail_call(isa, value),
                Opcode::ThreadLocalAddr => self.select_thread_local(isa, value),
                Opcode::Ret => self.select_return(isa, value),
                _ => {}
            }
            self.commit_tile(tile);
        }
        self.purpose = Purpose::FirstMatch;
        let mut params = function.params(block);
        if block == Block::ENTRY {
            let tile = self.code.insts.len();
            self.maker = Value::NONE;
            self.select_entry(isa);
            self.commit_tile(tile);
            params = &[];
        }
        params.iter().for_each(|&param| self.give_register(param));
        let this = self.loops.innermost(block);
        let renamed = self.renamed(block);
        self.code.blocks[renamed] = BlockInfo {
            insts: Span::new(end, self.code.insts.len()),
            params: Span::append(&mut self.code.lists, params.iter().copied().map(raw)),
            edges,
            exit: match function[function.terminator(block)].op {
                Opcode::Jump => Exit::Jump,
                Opcode::Br => Exit::Branch,
                Opcode::Landing => Exit::Landing,
                _ => Exit::Explicit,
            },
            frequency: frequencies.block(block),
            idom: self.renamed(self.dominators.idom(block).unwrap_or(block)),
            in_loop: if this == Loop::ROOT { Span::default() } else { self.loops[this].blocks },
        };
        Ok(())
    }

    fn select_by_rules<I: Isa>(&mut self, isa: &I, value: Value) -> Result<Operand> {
        isa.select(self, value).ok_or_else(|| {
            let inst = &self.function[value];
            Error::new(ErrorKind::Unsupported, "the target has no instruction for it")
                .at_instruction(format_args!("{} {}", inst.op.name(), inst.ty))
        })
    }

    #[inline(always)]
    fn record_edges(&mut self, block: Block, frequencies: &Frequencies) -> Span {
        let (function, first) = (self.function, self.code.edges.len());
        for (edge, number) in function.edges(block).iter().zip(function.edge_span(block).start..) {
            let start = self.code.lists.len();
            for &arg in function.list(edge.args) {
                let vreg = self.read_vreg(arg);
                self.code.lists.push(vreg);
            }
            self.code.edges.push(EdgeInfo {
                source: self.renamed(block),
                target: self.renamed(edge.target),
                args: Span::new(start, self.code.lists.len()),
                frequency: frequencies.edge(number),
            });
        }
        Span::new(first, self.code.edges.len())
    }

    /// The number that a block of the IR has in the code.
    fn renamed(&self, block: Block) -> Block {
        Block::from_u32(self.loops.position(block))
    }

    #[inline]
    fn define(&mut self, value: Value, result: Operand) {
        match result.as_vreg() {
            Some(other) if other.index() < self.function.value_count() => {
                self.state.aliases.push((raw(value), other))
            }
            Some(temporary) => self.state.registers[raw(value)] = self.state.registers[temporary],
            None => {}
        }
    }

    /// For a value that no rule defines.
    #[inline]
    fn give_register(&mut self, value: Value) {
        self.state.registers[raw(value)] = self.new_register(register_for(self.function.ty(value)));
    }

    #[inline]
    fn new_register(&mut self, info: VRegInfo) -> VReg {
        self.code.widest_register = self.code.widest_register.max(info.bytes);
        self.code.vregs.add(info)
    }

    #[inline(always)]
    fn commit_tile(&mut self, start: usize) {
        if let tile @ [_, _, ..] = &mut self.code.insts[start..] {
            tile.reverse();
        }
        if self.notes_makers {
            self.note_maker(start);
        }
        if self.is_thorough {
            self.note_tie();
        }
    }

    #[inline(never)]
    fn note_maker(&mut self, start: usize) {
        // If this is the first tile to need notes, those before it have none.
        self.code.makers.resize(start, Value::NONE);
        self.code.makers.resize(self.code.insts.len(), self.maker);
    }

    #[inline(never)]
    fn note_tie(&mut self) {
        let (inst, may_load) = (self.function.get(self.maker), std::mem::take(&mut self.may_load));
        let tie = match inst.map(|inst| (inst.op, inst.op.effect())) {
            Some((Opcode::ThreadLocalAddr | Opcode::LoadedField, _)) => Tie::Barrier,
            Some((Opcode::Store | Opcode::TrapIf, _)) if own_trap(&self.function[self.maker]).is_none() => {
                Tie::Effect
            }
            _ if self.root.stays => Tie::Barrier,
            Some((_, Effect::Pure)) if !may_load => Tie::Free,
            Some((_, Effect::Pure | Effect::Partial | Effect::Reads)) => Tie::Reads,
            _ => Tie::Barrier,
        };
        // An effect that needs no record holds the tile after it back.
        let is_empty = self.code.ties.len() == self.code.insts.len();
        self.code.ties.resize(self.code.insts.len(), Tie::Glued);
        let is_effect = self.root.stays && inst.is_some_and(|inst| inst.op.effect() != Effect::Ends);
        if let Some(first) = self.code.ties.last_mut().filter(|_| !is_empty || is_effect) {
            *first = if is_empty { Tie::Barrier } else { tie };
        }
    }

    #[inline]
    fn read_vreg(&mut self, value: Value) -> VReg {
        if !std::mem::replace(&mut self.state.usage[value].read, true) && self.function[value].is_constant() {
            self.state.constants_read.push(value);
        }
        raw(value)
    }

    fn new_label(&mut self) -> Label {
        self.code.label_count += 1;
        Label::from_u32(self.code.label_count - 1)
    }
}

/// What rules can do.
impl Selector<'_> {
    /// Appends a record to the tile.
    #[inline]
    pub fn emit(&mut self, inst: McInst) {
        self.code.insts.push(inst);
    }

    /// The register of a value, which the tile then reads.
    #[inline]
    pub fn read(&mut self, value: Value) -> Operand {
        if self.purpose == Purpose::Trial {
            cold_path();
            self.state.trials.read(value);
            return raw(value).into();
        }
        self.read_vreg(value).into()
    }

    /// A new register, of which a copy must carry `bytes` bytes.
    #[inline]
    pub fn temporary(&mut self, class: RegClass, bytes: u8) -> Operand {
        let register = self.new_register(VRegInfo { class, bytes: bytes.max(4), recipe: None });
        self.state.registers.add(register).into()
    }

    /// Whether a symbol is sure to be linked into the same executable or library as this code.
    #[inline]
    pub fn is_near(&self, symbol: Symbol) -> bool {
        let hidden = self.module[symbol].visibility == Visibility::Hidden;
        self.module.is_final(symbol) || hidden && self.module.is_emitted(symbol)
    }

    /// The address of a stack slot.
    #[inline]
    pub fn slot(&mut self, slot: Slot) -> Operand {
        self.code.needs.used_slots[slot] = true;
        slot.into()
    }

    /// The address of a part of the stack.
    pub fn area(&mut self, area: Area) -> Operand {
        self.code.needs.saves_arguments |= area == Area::SavedArguments;
        self.code.needs.uses_scratch |= area == Area::Scratch;
        self.code.needs.catches |= area == Area::Caught;
        area.into()
    }

    /// Makes the function keep a frame pointer, perhaps because the stack pointer moves.
    pub fn require_frame_pointer(&mut self, moves_stack_pointer: bool) {
        self.code.needs.frame_pointer = true;
        self.code.needs.moves_stack_pointer |= moves_stack_pointer;
    }

    /// The address of `bytes` bytes with these bits, aligned to their size.
    pub fn pool_constant(&mut self, bits: u128, bytes: u8) -> Operand {
        self.pool_vector(Bytes { bits: [bits, 0], len: bytes })
    }

    /// The address of a vector's bytes, aligned to at least 16.
    pub fn pool_vector(&mut self, Bytes { bits, len: bytes }: Bytes) -> Operand {
        if self.purpose == Purpose::Trial {
            return self.new_label().into();
        } else if let Some(&label) = self.state.pool_labels.get(&(bits, bytes)) {
            return label.into();
        }
        let label = self.new_label();
        self.state.pool_labels.insert((bits, bytes), label);
        self.code.constants.push(Constant { label, bits, bytes });
        label.into()
    }

    /// Takes the last record, which makes a constant, out of the tile. The allocator then runs it where the result is wanted.
    pub fn reusable(&mut self) -> Operand {
        let mut record = self.code.insts.pop().expect("a record has just been emitted");
        let result = std::mem::take(&mut record.slots[0]);
        if self.purpose == Purpose::Trial {
            return result;
        }
        *self.state.reusable.entry((record.op, record.mode, record.aux, record.slots)).or_insert_with(|| {
            let vreg = self.state.registers[result.as_vreg().unwrap_or_default()];
            self.code.vregs[vreg].recipe = Some(self.code.recipes.len() as u32);
            record.slots[0] = vreg.into();
            self.code.recipes.push(record);
            result
        })
    }

    /// A pinned register.
    pub fn pinned<I: Isa>(&mut self, number: u32) -> Operand {
        self.code.needs.pinned = self.code.needs.pinned.max(number + 1);
        I::PINNED[number as usize].into()
    }

    /// The address of code that traps. Neighbours share it if nothing tells them apart.
    pub fn trap_label(&mut self, code: TrapCode) -> Operand {
        if self.purpose == Purpose::Trial {
            return self.new_label().into();
        }
        let (function, maker, block) = (self.function, self.maker, self.renamed(self.root.block));
        let is_alike = |trap: &&Trap| {
            (trap.block, function[trap.maker].imm(), function.origin(trap.maker))
                == (block, code, function.origin(maker))
        };
        if let Some(trap) = self.code.traps.last().filter(is_alike) {
            return trap.label.into();
        }
        let label = self.new_label();
        self.code.traps.push(Trap { label, maker, block });
        label.into()
    }

    /// The address of the table of a `jump_table`: 32-bit offsets from that address to the targets.
    pub fn jump_table(&mut self, jump: Value) -> Operand {
        let entries = self.add_entries(&self.function.operands(jump)[1..]);
        let table = JumpTable { label: self.new_label(), block: self.renamed(self.root.block), entries };
        self.code.tables.push(table);
        table.label.into()
    }

    /// The address of the words of a `constant_table`.
    pub fn constant_table(&mut self, table: Value) -> Operand {
        let (label, words) = (self.new_label(), self.add_entries(self.function.operands(table)));
        self.code.data.push((label, words));
        label.into()
    }

    fn add_entries(&mut self, constants: &[Value]) -> Span {
        let words = constants.iter().map(|&word| self.function.const_bits(word).unwrap_or(0) as u32);
        Span::append(&mut self.code.table_entries, words)
    }
}
