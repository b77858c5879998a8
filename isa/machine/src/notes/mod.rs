//! The tables that go with a function's code: where it came from, what its faults mean, where it
//! catches, and where its roots and variables are.
//!
//! Most functions need none of them, and pay for none. In one that does, selection notes the instruction
//! that each record was made for, and layout marks where each record is. All else is worked out here,
//! afterwards, so it can't change the code.

mod variables;

use windlass_ir::{
    Block, Function, InlinedCall, Opcode, Origin, SourceLoc, Span, Symbol, Tracked, TrapCode, Value,
};

pub(crate) use variables::Locator;

use crate::code::Code;
use crate::legalise::Findings;
use crate::regalloc::Allocated;
use crate::{Frame, PReg, pseudo};

/// The tables of one function. Each is in the order of the code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notes {
    /// Where the code from each offset on came from.
    pub origins: Vec<(u32, Origin)>,
    /// The inlined calls that origins refer to.
    pub inlinings: Vec<InlinedCall>,
    /// The instructions that fault on purpose.
    pub traps: Vec<(Span, TrapCode)>,
    /// For each call, by the offset that it returns to, the offsets of its live roots from the top of the frame.
    pub stack_maps: Vec<(u32, Vec<i32>)>,
    /// What the personality routine needs, if the function catches.
    pub handlers: Option<Handlers>,
    /// Where the source's variables are, in no order.
    pub variables: Vec<VariableRange>,
}

/// How a function catches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Handlers {
    /// The routine that the unwinder asks.
    pub personality: Symbol,
    /// The types that are caught, each a symbol or null.
    pub types: Vec<Option<Symbol>>,
    /// Lists of what applies: a type counted from 1, or 0 for cleanup, or -1 for what is forbidden.
    pub clauses: Vec<Vec<i32>>,
    /// The calls that catch.
    pub sites: Vec<CatchSite>,
}

/// A call that catches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CatchSite {
    /// Its bytes.
    pub call: Span,
    /// The offset that the unwinder is to go to, with the exception and the clause that applies.
    pub landing: u32,
    /// Its list among [`Handlers::clauses`].
    pub clauses: u32,
}

/// Where a variable of the source is, over some of the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VariableRange {
    /// The variable.
    pub variable: Tracked,
    /// The bytes of code.
    pub code: Span,
    /// Where it is.
    pub place: Whereabouts,
    /// Whether what is there is only its address.
    pub is_address: bool,
}

/// Where a value is. Offsets are from the top of the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    /// In a register.
    Register(PReg),
    /// In the frame.
    Frame(i32),
    /// Nowhere, as it is the address of this place in the frame.
    FrameAddress(i32),
    /// Nowhere, as it is a constant.
    Constant(u64),
}

impl Notes {
    /// Where the code at an offset came from.
    pub fn origin_at(&self, offset: u32) -> Origin {
        let before = &self.origins[..self.origins.partition_point(|origin| origin.0 <= offset)];
        before.last().map(|origin| origin.1).unwrap_or_default()
    }

    /// What a fault in the instruction at an offset stands for, if it is one of the traps.
    pub fn trap_at(&self, offset: u32) -> Option<TrapCode> {
        let (code, trap) = self.traps[..self.traps.partition_point(|trap| trap.0.start <= offset)].last()?;
        code.range().contains(&(offset as usize)).then_some(*trap)
    }

    /// The live roots during the call that returns to an offset.
    pub fn roots_at(&self, offset: u32) -> &[i32] {
        self.stack_maps
            .binary_search_by_key(&offset, |map| map.0)
            .map_or(&[], |index| &self.stack_maps[index].1)
    }
}

/// What layout says about the code that follows, until its next mark.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// It is this allocated record.
    Record(u32),
    /// It is this one of the selector's traps.
    Trap(u32),
    /// Unwinding out of the call that is this allocated record ends here.
    Landing(u32),
    /// It is the prologue, which starts this allocated block.
    Prologue(Block),
    /// It is this one, and stands for those of other blocks too.
    Shared(u32),
    /// It is none of those.
    Other,
}

/// A function that has been emitted.
pub(crate) struct Emitted<'a> {
    pub function: &'a Function,
    pub findings: &'a Findings,
    pub code: &'a Code,
    pub allocated: &'a Allocated,
    pub frame: &'a Frame,
    /// The marks with their offsets. The last is at the end of the instructions.
    pub marks: &'a [(u32, Mark)],
    pub size: u32,
}

impl Emitted<'_> {
    /// Each mark, with the code that it is about.
    fn pieces(&self) -> impl Iterator<Item = (Span, Mark)> {
        self.marks.array_windows().map(|&[(start, mark), (end, _)]| (Span { start, len: end - start }, mark))
    }

    /// For each allocated record, the instruction that it was made for, if any.
    fn makers(&self) -> Vec<Value> {
        let mut makers = vec![Value::NONE; self.allocated.insts.len()];
        for block in self.code.blocks.keys().filter(|_| !self.code.makers.is_empty()) {
            let records = self.allocated.blocks[block]
                .insts
                .range()
                .filter(|&at| self.allocated.insts[at].op != pseudo::MOVE);
            records
                .zip(self.code.blocks[block].insts.range())
                .for_each(|(at, original)| makers[at] = self.code.makers[original]);
        }
        makers
    }

    /// For each allocated record, its origin. One that has none goes with the next in its block, which a move serves,
    /// or else with the one before. What starts the function stays part of its prologue.
    fn origins(&self, makers: &[Value]) -> Vec<Origin> {
        let own = |&maker: &Value| {
            if maker == Value::NONE { Origin::default() } else { self.function.origin(maker) }
        };
        let mut origins: Vec<_> = makers.iter().map(own).collect();
        let is_known = |origin: &Origin| origin.loc != SourceLoc::default();
        for (index, info) in self.allocated.blocks.iter().enumerate() {
            let block = &mut origins[info.insts.range()];
            let (Some(first), Some(last)) =
                (block.iter().position(is_known), block.iter().rposition(is_known))
            else {
                continue;
            };
            let mut next = block[last];
            for origin in block[if index == 0 { first } else { 0 }..].iter_mut().rev() {
                if is_known(origin) { next = *origin } else { *origin = next }
            }
        }
        origins
    }

    pub fn notes(&self, locator: Option<Locator<'_>>) -> Notes {
        let (mut notes, makers) =
            (Notes { handlers: self.findings.handlers.clone(), ..Notes::default() }, self.makers());
        let origins = self.origins(&makers);
        let mut calls = Vec::new();
        for (code, mark) in self.pieces() {
            let (maker, origin) = match mark {
                Mark::Record(record) | Mark::Shared(record) => {
                    (makers[record as usize], origins[record as usize])
                }
                Mark::Trap(trap) => {
                    let maker = self.code.traps[trap as usize].maker;
                    (maker, self.function.origin(maker))
                }
                Mark::Landing(record) => {
                    calls.push((makers[record as usize], code.start));
                    continue;
                }
                Mark::Prologue(_) | Mark::Other => continue,
            };
            let origin = Origin { binding: 0, ..origin };
            let is_new = notes.origins.last().is_none_or(|last| last.1 != origin);
            // A trap mustn't seem to be from the code before it.
            let trap = self.trap_of(maker, mark).filter(|_| code.len != 0);
            let is_told = origin.loc != SourceLoc::default() && code.len != 0 || trap.is_some();
            notes.origins.extend((is_new && is_told).then_some((code.start, origin)));
            notes.traps.extend(trap.map(|trap| (code, trap)));
            if matches!(mark, Mark::Record(record) if self.allocated.insts[record as usize].op == pseudo::CALL)
            {
                self.note_call(maker, code, &mut notes);
            }
        }
        // Landings were laid out in the order of their calls.
        let sites = notes.handlers.iter_mut().flat_map(|handlers| &mut handlers.sites);
        sites.zip(calls).for_each(|(site, (call, landing))| {
            (site.landing, site.clauses) = (landing, self.findings.clauses[&call])
        });
        let inlinings = self.function.history().into_iter().flat_map(|history| &history.inlinings);
        notes.inlinings =
            inlinings.map(|&call| InlinedCall { at: Origin { binding: 0, ..call.at }, ..call }).collect();
        notes.variables = locator.map(|locator| locator.ranges(self, &origins)).unwrap_or_default();
        notes
    }

    fn trap_of(&self, maker: Value, mark: Mark) -> Option<TrapCode> {
        let inst = self.function.get(maker)?;
        match mark {
            Mark::Trap(_) => Some(inst.imm()),
            _ if inst.op == Opcode::TrapIf => None,
            _ => crate::select::own_trap(inst),
        }
    }

    fn note_call(&self, call: Value, code: Span, notes: &mut Notes) {
        if let Some(roots) = self.findings.live_roots.get(&call) {
            let offsets = roots.iter().filter(|&&slot| self.code.needs.used_slots[slot]);
            let offsets = offsets.filter_map(|&slot| self.frame.offset_from_top(slot.into()));
            notes.stack_maps.push((code.start + code.len, offsets.collect()));
        }
        if let Some(handlers) = notes.handlers.as_mut().filter(|_| self.findings.clauses.contains_key(&call))
        {
            handlers.sites.push(CatchSite { call: code, ..CatchSite::default() });
        }
    }
}
