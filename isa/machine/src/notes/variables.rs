//! Finds where the source's variables are.
//!
//! A record's origin says which value each variable has there, and the allocator's checker can say which
//! places are sure to hold that value. This walks the code in its final order with both in hand, and
//! starts a new range wherever the answer changes.

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_ir::{
    Block, Content, Function, History, Opcode, Origin, SourceLoc, Span, Table, Tracked, Value,
};

use super::{Emitted, Mark, VariableRange, Whereabouts};
use crate::regalloc::{Holdings, Tracer};
use crate::{Operand, RegSet, VReg, pseudo};

/// How many times a variable is looked for in one function. After that, the rest aren't found.
const BUDGET: usize = 1 << 25;

/// What finding variables needs from the stages before.
pub(crate) struct Locator<'a> {
    /// The register of each value.
    pub registers: &'a Table<VReg, VReg>,
    pub tracer: Tracer<'a>,
}

/// Each variable's content at one node of the tree of bindings.
#[derive(Default)]
struct Scope {
    /// The bindings from the root, each with the one that it hid.
    path: Vec<(u32, u32)>,
    latest: Vec<u32>,
}

impl Scope {
    /// Moves to the first of these origins that is known, if any is.
    fn follow(&mut self, history: &History, origins: &[Origin]) {
        if let Some(origin) = origins.iter().find(|origin| origin.loc != SourceLoc::default()) {
            self.move_to(history, origin.binding);
        }
    }

    fn move_to(&mut self, history: &History, mut target: u32) {
        let (mut ahead, binding) = (Vec::new(), |number: u32| history.bindings[number as usize - 1]);
        // A binding has a higher number than its parent.
        while let here = self.path.last().map_or(0, |step| step.0)
            && here != target
        {
            if target > here {
                ahead.push(target);
                target = binding(target).parent;
            } else if let Some((_, hidden)) = self.path.pop() {
                self.latest[binding(here).tracked as usize] = hidden;
            }
        }
        for number in ahead.into_iter().rev() {
            let latest = &mut self.latest[binding(number).tracked as usize];
            self.path.push((number, std::mem::replace(latest, number)));
        }
    }
}

/// The ranges so far, and which is each variable's last.
#[derive(Default)]
struct Ranges {
    all: Vec<VariableRange>,
    last: FxHashMap<usize, usize>,
}

impl Ranges {
    fn add(&mut self, number: usize, range: VariableRange) {
        match self.last.get(&number).map(|&last| &mut self.all[last]) {
            Some(last)
                if (last.place, last.is_address, last.code.start + last.code.len)
                    == (range.place, range.is_address, range.code.start) =>
            {
                last.code.len += range.code.len
            }
            _ => {
                self.last.insert(number, self.all.len());
                self.all.push(range);
            }
        }
    }
}

fn tracked(history: &History, number: usize) -> Tracked {
    let tracked = history.tracked[number];
    Tracked { at: Origin { binding: 0, ..tracked.at }, ..tracked }
}

/// For each variable, its first binding if that is to a parameter of the function, or else 0.
fn arrivals(function: &Function, history: &History) -> Vec<u32> {
    let (mut firsts, params) =
        (vec![0; history.tracked.len()], FxHashSet::from_iter(function.params(Block::ENTRY)));
    for (index, binding) in history.bindings.iter().enumerate().rev() {
        let has_arrived = binding.content.value().is_some_and(|value| params.contains(&value));
        firsts[binding.tracked as usize] = if has_arrived { index as u32 + 1 } else { 0 };
    }
    firsts
}

impl Locator<'_> {
    /// The registers of the values that variables have.
    pub(crate) fn wanted(function: &Function, registers: &Table<VReg, VReg>) -> Vec<VReg> {
        let bindings = function.history().into_iter().flat_map(|history| &history.bindings);
        bindings.filter_map(|binding| register(registers, binding.content.value()?)).collect()
    }

    pub(super) fn ranges(&self, emitted: &Emitted<'_>, origins: &[Origin]) -> Vec<VariableRange> {
        let Some(history) = emitted.function.history() else { return Vec::new() };
        let mut ranges = Ranges::default();
        let code = Span { start: 0, len: emitted.size };
        for &(number, content) in &history.homes {
            if let Some(place) = self.find(emitted, content, &Holdings::default()) {
                ranges.all.push(VariableRange {
                    variable: tracked(history, number as usize),
                    code,
                    place,
                    is_address: true,
                });
            }
        }
        if !history.bindings.is_empty() {
            self.follow(emitted, history, origins, &mut ranges);
        }
        ranges.all
    }

    fn follow(&self, emitted: &Emitted<'_>, history: &History, origins: &[Origin], ranges: &mut Ranges) {
        let Ok(entries) = self.tracer.solve() else { return };
        let mut scope = Scope { path: Vec::new(), latest: vec![0; history.tracked.len()] };
        let mut blocks = vec![Block::NONE; origins.len()];
        emitted
            .allocated
            .blocks
            .keys()
            .for_each(|block| blocks[emitted.allocated.blocks[block].insts.range()].fill(block));
        let (mut cursor, mut budget) = (self.tracer.cursor(Block::ENTRY, Holdings::default()), BUDGET);
        let (mut block, arrivals) = (Block::ENTRY, arrivals(emitted.function, history));
        let start_of = |block| self.tracer.cursor(block, entries[block].clone().unwrap_or_default());
        // The registers that an epilogue has given back to the caller, which the tracer doesn't know of.
        let mut restored = RegSet::EMPTY;
        for (code, mark) in emitted.pieces() {
            let mut op = None;
            match mark {
                Mark::Record(record) => {
                    block = blocks[record as usize];
                    if !cursor.is_before(block, record) {
                        (cursor, restored) = (start_of(block), RegSet::EMPTY);
                    }
                    self.tracer.advance(&mut cursor, record);
                    scope.follow(history, &origins[record as usize..][..1]);
                    op = Some(emitted.allocated.insts[record as usize].op);
                }
                Mark::Prologue(top) => {
                    (block, cursor, restored) = (top, start_of(top), RegSet::EMPTY);
                    if top == Block::ENTRY {
                        // The first record says where the parameters have arrived.
                        self.tracer.advance_by_one(&mut cursor);
                    } else {
                        scope.follow(history, &origins[emitted.allocated.blocks[top].insts.range()]);
                    }
                }
                // A jump that ends a block sees what its last record left.
                Mark::Other => self.tracer.advance_by_one(&mut cursor),
                // What holds there depends on the way in, and so it does for a jump that follows.
                Mark::Shared(_) => {
                    cursor = self.tracer.cursor(Block::ENTRY, Holdings::default());
                    continue;
                }
                Mark::Trap(_) | Mark::Landing(_) => return,
            }
            let mut locate = |code: Span, holdings: &Holdings, restored: RegSet| {
                for (number, &latest) in scope.latest.iter().enumerate() {
                    // What starts the function has no origin to say where the parameters are.
                    let latest = if latest == 0 && block == Block::ENTRY { arrivals[number] } else { latest };
                    if latest == 0 || code.len == 0 {
                        continue;
                    }
                    let content = history.bindings[latest as usize - 1].content;
                    if let Some(place) = self.find(emitted, content, holdings)
                        && !matches!(place, Whereabouts::Register(reg) if restored.has(reg))
                    {
                        let (variable, is_address) =
                            (tracked(history, number), matches!(content, Content::At(_)));
                        ranges.add(number, VariableRange { variable, code, place, is_address });
                    }
                }
            };
            let first = Span { len: code.len.min(1), ..code };
            let rest = Span { start: first.start + first.len, len: code.len - first.len };
            match op {
                // A debugger looks a caller up just before where its call returns to. By then the callee has used its registers.
                Some(pseudo::CALL) => {
                    locate(first, &cursor.holdings, restored);
                    locate(rest, &self.tracer.during_call(&cursor), restored);
                }
                Some(pseudo::EPILOGUE | pseudo::RET) => {
                    locate(first, &cursor.holdings, restored);
                    restored = emitted.allocated.saved;
                    locate(rest, &cursor.holdings, restored);
                }
                _ => locate(code, &cursor.holdings, restored),
            }
            let Some(left) = budget.checked_sub(scope.latest.len()) else { return };
            budget = left;
        }
    }

    fn find(&self, emitted: &Emitted<'_>, content: Content, holdings: &Holdings) -> Option<Whereabouts> {
        let (function, frame) = (emitted.function, emitted.frame);
        if let Content::Constant(bits) = content {
            return Some(Whereabouts::Constant(bits));
        }
        let value = content.value()?;
        match function[value].op {
            Opcode::Const => function.const_bits(value)?.try_into().ok().map(Whereabouts::Constant),
            Opcode::SlotAddr => {
                let slot = Some(function[value].imm())
                    .filter(|&slot| emitted.code.needs.used_slots.lookup(slot) == Some(&true))?;
                frame.offset_from_top(Operand::from(slot)).map(Whereabouts::FrameAddress)
            }
            _ => {
                let place = holdings.place_of(register(self.registers, value)?)?;
                place
                    .as_preg()
                    .map(Whereabouts::Register)
                    .or_else(|| frame.offset_from_top(place).map(Whereabouts::Frame))
            }
        }
    }
}

fn register(registers: &Table<VReg, VReg>, value: Value) -> Option<VReg> {
    registers.lookup(VReg::from_u32(value.as_u32())).copied().filter(|&vreg| vreg != VReg::NONE)
}
