//! Infers what functions do to memory, whether they return, and which arguments they keep.
//!
//! Functions are summarised callees first, from one scan of what they touch. A call to a function
//! that has no summary yet may do anything, except that one which calls itself starts from the best
//! summary and is scanned until that stops getting worse. Only a body that every call is sure to
//! reach is summarised. The same scan notes what is done to each data object.

use windlass_ir::{
    Block, Effect, Function, FunctionAttrs, Mem, MemoryEffects, Module, Opcode, Passing, Symbol, Value,
};

use super::{Inferred, Program, Touch, root};
use crate::CallGraph;
use crate::flow::Flow;

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) struct Summary {
    pub(super) attrs: FunctionAttrs,
    pub(super) memory: MemoryEffects,
    pub(super) uncaptured: u16,
}

impl Summary {
    pub(super) const UNKNOWN: Self =
        Self { attrs: FunctionAttrs::empty(), memory: MemoryEffects::all(), uncaptured: 0 };
    /// A function that calls itself may go on doing so.
    const HOPED: Self =
        Self { attrs: FunctionAttrs::NOUNWIND, memory: MemoryEffects::empty(), uncaptured: u16::MAX };
}

const READS: MemoryEffects = MemoryEffects::READ_ARGS.union(MemoryEffects::READ_OTHER);
const WRITES: MemoryEffects = MemoryEffects::WRITE_ARGS.union(MemoryEffects::WRITE_OTHER);
const ARGS: MemoryEffects = MemoryEffects::READ_ARGS.union(MemoryEffects::WRITE_ARGS);

impl Inferred {
    pub(super) fn summarise(&mut self, module: &Module, graph: &CallGraph) {
        let (mut touched, mut flow) = (Vec::new(), Flow::default());
        for (symbol, function) in graph.bottom_up().iter().filter_map(|&f| Some((f, module.body(f)?))) {
            let is_exact = module.is_final(symbol)
                && !module[function.signature].attrs.contains(FunctionAttrs::STRICTFP);
            if is_exact {
                self.summaries[symbol] = Summary::HOPED;
            }
            loop {
                let program = Program { module, inferred: Some(self) };
                let mut scan = Scan::new(program, function, &mut touched);
                scan.run();
                let Scan { summary, .. } = scan;
                let calls_itself = touched.iter().any(|touch| touch.0 == symbol);
                touched.drain(..).for_each(|(data, touch)| self.touches[data] |= touch);
                if !is_exact {
                    break;
                }
                let summary = without_cycles(summary, function, &mut flow);
                if std::mem::replace(&mut self.summaries[symbol], summary) == summary || !calls_itself {
                    break;
                }
            }
        }
    }
}

/// Returning matters most for a function that writes nothing, so only that is searched for a cycle.
fn without_cycles(mut summary: Summary, function: &Function, flow: &mut Flow) -> Summary {
    let mut is_sure =
        summary.attrs & (FunctionAttrs::WILLRETURN | FunctionAttrs::NORETURN) == FunctionAttrs::WILLRETURN;
    if is_sure && function.block_count() > 1 {
        flow.invalidate();
        is_sure = !summary.memory.intersects(WRITES) && {
            flow.need_cfg(function);
            !flow.has_cycles()
        };
    }
    summary.attrs.set(FunctionAttrs::WILLRETURN, is_sure);
    summary
}

struct Scan<'a> {
    program: Program<'a>,
    function: &'a Function,
    summary: Summary,
    /// Whether the block in hand has made a call that never returns.
    has_stopped: bool,
    /// Whether a parameter has gone where it can't be followed.
    has_captured: bool,
    touched: &'a mut Vec<(Symbol, Touch)>,
}

impl<'a> Scan<'a> {
    fn new(program: Program<'a>, function: &'a Function, touched: &'a mut Vec<(Symbol, Touch)>) -> Self {
        let signature = &program.module[function.signature];
        let count = signature.params.len().min(16) as u32;
        let mut summary = Summary {
            attrs: FunctionAttrs::WILLRETURN | FunctionAttrs::NOUNWIND,
            memory: MemoryEffects::empty(),
            uncaptured: !u16::MAX.unbounded_shl(count),
        };
        // The convention does these, whatever the body does.
        for param in &signature.params {
            if signature.copied(param.passing).is_some() {
                summary.memory |= MemoryEffects::READ_ARGS;
            } else if matches!(param.passing, Passing::Sret | Passing::AggregateResult(_)) {
                summary.memory |= MemoryEffects::WRITE_ARGS;
            }
        }
        Self { program, function, summary, has_stopped: false, has_captured: false, touched }
    }

    fn run(&mut self) {
        let (program, function) = (self.program, self.function);
        let mut returns = false;
        for block in function.blocks() {
            self.has_stopped = false;
            for &value in function.insts(block) {
                let reach = self.note_effects(value);
                program.touches(function, value, |pointer, touch| {
                    let is_stored = function[value].op == Opcode::Store && touch.contains(Touch::CAPTURE);
                    self.note_touch(pointer, touch, if is_stored { MemoryEffects::empty() } else { reach })
                });
            }
            for &arg in function.edges(block).iter().flat_map(|edge| function.list(edge.args)) {
                self.note_touch(arg, Touch::all(), MemoryEffects::empty());
            }
            returns |= matches!(function[function.terminator(block)].op, Opcode::Ret | Opcode::TailCall)
                && !self.has_stopped;
        }
        self.summary.attrs.set(FunctionAttrs::NORETURN, !returns);
        // An argument that is declared not to be kept may still go round by memory, and be reached from there.
        let memory = self.summary.memory;
        let reached =
            [READS, WRITES].into_iter().filter(|&both| self.has_captured && memory.intersects(both));
        self.summary.memory |= reached.collect::<MemoryEffects>() & ARGS;
    }

    /// Notes what an instruction does apart from its pointers, and gives what it may do through those.
    fn note_effects(&mut self, value: Value) -> MemoryEffects {
        use Opcode::*;
        let (inst, summary) = (&self.function[value], &mut self.summary);
        match inst.op {
            Load | Store | Memcpy | Memmove | Memset if inst.imm::<Mem>().is_plain() => {
                return MemoryEffects::all();
            }
            Call => {
                let promises = self.program.promises(self.function, value);
                if promises.attrs.intersects(FunctionAttrs::RETURNS_TWICE | FunctionAttrs::STRICTFP) {
                    *summary = Summary::UNKNOWN;
                }
                self.has_stopped |= promises.attrs.contains(FunctionAttrs::NORETURN);
                summary.attrs &= promises.attrs;
                summary.memory |= promises.memory - ARGS;
                let through =
                    [READS, WRITES].into_iter().filter(|both| promises.memory.intersects(*both & ARGS));
                return through.collect();
            }
            TryCall | TailCall => {
                (summary.attrs, summary.memory) = (FunctionAttrs::empty(), MemoryEffects::all())
            }
            TrapIf | Guard | Trap => summary.attrs -= FunctionAttrs::WILLRETURN,
            Prefetch => {}
            op => match op.effect() {
                Effect::Partial if inst.has_effect() => summary.attrs -= FunctionAttrs::WILLRETURN,
                Effect::Reads | Effect::Writes => {
                    summary.attrs -= FunctionAttrs::WILLRETURN;
                    summary.memory = MemoryEffects::all();
                }
                _ => {}
            },
        }
        MemoryEffects::empty()
    }

    fn note_touch(&mut self, pointer: Value, touch: Touch, mut reach: MemoryEffects) {
        let (function, root) = (self.function, root(self.function, pointer));
        reach.set(READS, reach.contains(READS) && touch.contains(Touch::READ));
        reach.set(WRITES, reach.contains(WRITES) && touch.contains(Touch::WRITE));
        self.has_captured |=
            touch.contains(Touch::CAPTURE) && matches!(function[root].op, Opcode::Param | Opcode::Ptradd);
        let parameter = || function.params(Block::ENTRY).iter().take(16).position(|&param| param == root);
        match function[root].op {
            Opcode::SlotAddr => {}
            Opcode::SymbolAddr => {
                self.touched.push((function[root].imm(), touch));
                let is_constant = self.program.data_at(function, root).is_some_and(|data| !data.writable);
                self.summary.memory |=
                    reach - ARGS - if is_constant { READS } else { MemoryEffects::empty() };
            }
            Opcode::Param if let Some(index) = parameter() => {
                self.summary.uncaptured &= !(u16::from(touch.contains(Touch::CAPTURE)) << index);
                self.summary.memory |= reach & ARGS;
            }
            _ => self.summary.memory |= reach,
        }
    }
}
