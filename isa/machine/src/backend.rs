//! The back end's pipeline.

use windlass_ir::analysis::{Cfg, Dominators, Frequencies, Loops};
use windlass_ir::{Function, Module, PassTimes, Result};

use crate::abi::Convention;
use crate::code::Code;
use crate::describe::Describer;
use crate::emit::Emitter;
use crate::layout::Layout;
use crate::regalloc::{Allocated, Allocator, QuickAllocator, Registers};
use crate::syntax::Namer;
use crate::wrap::Framed;
use crate::{Frame, Isa, MachineCode, Stream, legalise, regalloc, select};

/// How far back a record looks for one to merge with, unless time is short.
const MERGING_WINDOW: usize = 6;

/// The choices that a user can make about effort, frames and checking.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Whether to take the least time: registers come from the quick allocator, and blocks keep their order.
    pub quick: bool,
    /// Whether every function keeps a frame pointer.
    pub frame_pointer: bool,
    /// Whether to leave the bytes below the stack pointer alone.
    pub no_red_zone: bool,
    /// Whether to prove each register allocation right. That takes many times as long as the rest.
    pub check_allocation: bool,
    /// Whether [`MachineCode`] keeps its records.
    pub keep_records: bool,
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
        let function = &*function;
        times.time("analyse", || {
            self.dominators.compute(function, &self.cfg);
            self.loops.compute(function, &self.cfg, &self.dominators);
            match settings.quick {
                true => self.frequencies.compute_from_depth(function, &self.loops),
                false => self.frequencies.compute(module, function, &self.loops),
            }
        });
        let (input, analyses) = (
            (module, function, &self.legaliser.call_plans),
            (&self.dominators, &self.loops, &self.frequencies),
        );
        times.time("select", || select::run(isa, input, analyses, &mut self.selector, &mut self.code))?;

        let convention =
            isa.convention(module[function.signature].conv).expect("the legaliser has checked it");
        let may_wrap = self.allocate::<I>(convention, settings, times)?;
        let red_zone = if settings.no_red_zone { 0 } else { convention.red_zone };
        self.frame.compute::<I>(function, (convention, red_zone), &self.code.needs, &self.allocated)?;
        times.time("lay out", || {
            self.framed.settle::<I>(&self.code, &mut self.allocated, may_wrap && self.frame.is_simple());
            match settings.quick {
                true => self.layout.keep_order(&self.code, &self.allocated),
                false => self.layout.arrange(&self.allocated, &self.framed),
            }
            self.stream.window = if settings.quick { 1 } else { MERGING_WINDOW };
            self.layout.write(
                isa,
                &self.code,
                &self.allocated,
                (&self.frame, &self.framed),
                &mut self.stream,
            );
        });
        times.time("emit", || self.emitter.run::<I>(&self.code, &self.stream, settings.keep_records))
    }

    /// The records of the function that has just been compiled, after each stage that has them in blocks.
    pub fn describe<I: Isa>(&self, function: &Function, names: Namer<'_>) -> [(&'static str, String); 2] {
        let describer = Describer::new(function, &self.selector.registers, &self.code, names);
        [("select", describer.selected::<I>()), ("allocate", describer.allocated::<I>(&self.allocated))]
    }

    /// Says whether the prologue may stand elsewhere than at the entry.
    fn allocate<I: Isa>(
        &mut self,
        convention: &Convention,
        settings: Settings,
        times: &mut PassTimes,
    ) -> Result<bool> {
        let needs = &mut self.code.needs;
        let may_wrap = !needs.frame_pointer
            && !needs.moves_stack_pointer
            && !needs.saves_arguments
            && !needs.calls_returns_twice;
        needs.frame_pointer |= settings.frame_pointer || needs.moves_stack_pointer;
        let allocatable =
            if needs.frame_pointer { I::ALLOCATABLE.without(I::FRAME_POINTER) } else { I::ALLOCATABLE };
        // What this function must preserve and one of its callees needn't is saved, and then treated as any other.
        let exposed = convention.preserved & allocatable & needs.clobbered_by_calls;
        let preserved = (convention.preserved & allocatable) - exposed;
        let may_wrap = may_wrap && exposed.is_empty();
        let registers =
            Registers { allocatable, preserved, preserved_float_bytes: convention.preserved_float_bytes };

        let is_thorough = !settings.quick && {
            self.code.find_preds();
            self.framed.predict::<I>(&self.code, may_wrap);
            self.allocator.run::<I>(&self.code, (registers, &self.framed), &mut self.allocated, times)
        };
        if !is_thorough {
            self.quick_allocator.run::<I>(&self.code, registers, &mut self.allocated, times);
        }
        self.allocated.saved |= exposed;
        if settings.check_allocation {
            times
                .time("check allocation", || regalloc::check::<I>(&self.code, &self.allocated, registers))?;
        }
        Ok(may_wrap && is_thorough)
    }
}
