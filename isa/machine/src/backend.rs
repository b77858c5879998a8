//! The back end's pipeline.

use windlass_ir::analysis::{Cfg, Dominators, Frequencies, Loops};
use windlass_ir::{Error, Function, Module, PassTimes, Result};

use crate::abi::Convention;
use crate::banks::Banks;
use crate::code::Code;
use crate::combine::Combiner;
use crate::describe::Describer;
use crate::emit::Emitter;
use crate::layout::Layout;
use crate::notes::{Emitted, Locator};
use crate::regalloc::{Allocated, Allocator, QuickAllocator, Registers, Tracer};
use crate::schedule::Scheduler;
use crate::stream::Writer;
use crate::syntax::Namer;
use crate::wrap::Framed;
use crate::{Frame, Isa, MachineCode, Notes, RegSet, Stream, combine, legalise, regalloc, select};

/// How far back a record looks for one to merge with, unless time is short.
const MERGING_WINDOW: usize = 6;

/// The choices that a user can make about effort, frames and checking.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Whether to take the least time: registers come from the quick allocator, and blocks keep their order.
    pub quick: bool,
    /// Whether to take more time: tiles are chosen by cost, and scheduled.
    pub thorough: bool,
    /// Whether every function keeps a frame pointer.
    pub frame_pointer: bool,
    /// Whether to leave the bytes below the stack pointer alone.
    pub no_red_zone: bool,
    /// Whether to prove each register allocation right. That takes many times as long as the rest.
    pub check_allocation: bool,
    /// Whether [`MachineCode`] keeps its records.
    pub keep_records: bool,
    /// Whether to find where the source's variables are.
    pub locate_variables: bool,
    /// How many registers are pinned.
    pub pinned: u8,
}

/// Compiles functions one after another, keeping its memory from each to the next.
#[derive(Default)]
pub struct Backend {
    legaliser: legalise::Scratch,
    cfg: Cfg,
    dominators: Dominators,
    loops: Loops,
    frequencies: Frequencies,
    selector: select::Scratch,
    code: Code,
    banks: Banks,
    combiner: Combiner,
    scheduler: Scheduler,
    framed: Framed,
    allocator: Allocator,
    quick_allocator: QuickAllocator,
    allocated: Allocated,
    frame: Frame,
    layout: Layout,
    stream: Stream,
    emitter: Emitter,
}

impl Backend {
    /// Compiles a working copy of a function of `module`, which it leaves in no useful state.
    pub fn compile<I: Isa>(
        &mut self,
        isa: &I,
        settings: Settings,
        module: &Module,
        function: &mut Function,
        times: &mut PassTimes,
    ) -> Result<MachineCode> {
        times
            .time("legalise", || legalise::run(isa, module, function, &mut self.cfg, &mut self.legaliser))?;
        if settings.thorough {
            times.time("combine", || self.banks.run(function, self.cfg.order()));
        }
        let function = &*function;
        times.time("analyse", || {
            self.dominators.compute(function, &self.cfg);
            self.loops.compute(function, &self.cfg, &self.dominators);
            match settings.quick {
                true => self.frequencies.compute_from_depth(function, &self.loops),
                false => self.frequencies.compute(module, function, &self.loops),
            }
        });
        let (input, analyses) =
            ((module, function, &self.legaliser), (&self.dominators, &self.loops, &self.frequencies));
        times.time("select", || {
            select::run(isa, input, analyses, &mut self.selector, (&mut self.code, settings.thorough))
        })?;
        if settings.thorough {
            times.time("combine", || self.combiner.run::<I>(&mut self.code));
            // Flags that can be reused keep their tiles together, and the new order may bring more side by side.
            times.time("combine", || combine::reuse_flags::<I>(&mut self.code));
            times.time("schedule", || self.scheduler.run::<I>(&mut self.code));
        }
        if !settings.quick {
            times.time("combine", || combine::reuse_flags::<I>(&mut self.code));
        }

        let convention =
            isa.convention(module[function.signature].conv).expect("the legaliser has checked it");
        let (registers, may_wrap) = self.allocate(isa, convention, settings, times)?;
        let red_zone = if settings.no_red_zone { 0 } else { convention.red_zone };
        self.frame.compute::<I>(function, (convention, red_zone), &self.code.needs, &self.allocated)?;
        times.time("lay out", || {
            self.framed.settle::<I>(&self.code, &mut self.allocated, may_wrap && self.frame.is_simple());
            self.framed.is_empty = self.stream.is_empty_frame(isa, &self.frame);
            match settings.quick {
                true => self.layout.keep_order(&self.code, &self.allocated),
                false => self.layout.arrange(&self.code, &self.allocated, &self.framed, settings.thorough),
            }
            self.stream.window = if settings.quick { 1 } else { MERGING_WINDOW };
            let Self { code, allocated, layout, frame, framed, stream: out, .. } = self;
            Writer { isa, code, allocated, layout, frame, framed, out, has_frame: false }.run();
        });
        let mut code =
            times.time("emit", || self.emitter.run::<I>(&self.code, &self.stream, settings.keep_records))?;
        if !self.emitter.marks.is_empty() {
            let notes = times
                .time("notes", || self.notes::<I>((function, code.bytes.len() as u32), registers, settings));
            code.notes = Some(Box::new(notes));
        }
        Ok(code)
    }

    fn notes<I: Isa>(
        &self,
        (function, size): (&Function, u32),
        registers: Registers,
        settings: Settings,
    ) -> Notes {
        let Self { code, allocated, frame, .. } = self;
        let locator = settings.locate_variables.then(|| {
            let wanted = Locator::wanted(function, &self.selector.registers);
            Locator {
                registers: &self.selector.registers,
                tracer: Tracer::new::<I>(code, allocated, registers).only(wanted),
            }
        });
        Emitted {
            function,
            findings: &self.legaliser.findings,
            code,
            allocated,
            frame,
            marks: &self.emitter.marks,
            size,
        }
        .notes(locator)
    }

    /// The records of the function that has just been compiled, after each stage that has them in blocks.
    pub fn describe<I: Isa>(&self, function: &Function, names: Namer<'_>) -> Vec<(&'static str, String)> {
        let describer = Describer::new(function, &self.selector.registers, &self.code, names);
        let records =
            [("select", describer.selected::<I>()), ("allocate", describer.allocated::<I>(&self.allocated))];
        self.selector
            .describe_covers(function)
            .map(|text| ("cover", text))
            .into_iter()
            .chain(records)
            .collect()
    }

    /// Gives the registers that were used, and whether the prologue may stand elsewhere than at the entry.
    fn allocate<I: Isa>(
        &mut self,
        isa: &I,
        convention: &Convention,
        settings: Settings,
        times: &mut PassTimes,
    ) -> Result<(Registers, bool)> {
        let needs = &mut self.code.needs;
        let pinned = I::PINNED.get(..settings.pinned.into()).ok_or_else(|| {
            Error::invalid(format!(
                "the options pin {} registers, and the most is {}",
                settings.pinned,
                I::PINNED.len()
            ))
        })?;
        if needs.pinned as usize > pinned.len() {
            return Err(Error::invalid(format!(
                "it uses pinned register {}, and the options pin only {}",
                needs.pinned - 1,
                pinned.len()
            )));
        }
        let may_wrap = !isa.starts_with_prologue()
            && !needs.frame_pointer
            && !needs.moves_stack_pointer
            && !needs.saves_arguments
            && !needs.calls_returns_twice;
        needs.frame_pointer |= settings.frame_pointer || needs.moves_stack_pointer;
        let allocatable =
            I::ALLOCATABLE - RegSet::only_if(I::FRAME_POINTER, needs.frame_pointer) - RegSet::of(pinned);
        // What this function must preserve and one of its callees needn't is saved, and then treated as any other.
        let exposed = convention.preserved & allocatable & needs.clobbered_by_calls;
        let preserved = (convention.preserved & allocatable) - exposed;
        let may_wrap = may_wrap && exposed.is_empty();
        let registers =
            Registers { allocatable, preserved, preserved_float_bytes: convention.preserved_float_bytes };

        let is_thorough = !settings.quick && {
            self.code.find_preds();
            if settings.thorough {
                self.code.find_named_registers::<I>();
            }
            self.framed.predict::<I>(&self.code, may_wrap);
            self.allocator.run::<I>(&self.code, (registers, &self.framed), &mut self.allocated, times)
        };
        if !is_thorough {
            self.quick_allocator.run::<I>(&self.code, registers, &mut self.allocated, times);
        }
        self.allocated.saved |= exposed | self.code.needs.borrowed;
        if settings.check_allocation {
            times
                .time("check allocation", || regalloc::check::<I>(&self.code, &self.allocated, registers))?;
        }
        Ok((registers, may_wrap && is_thorough))
    }
}
