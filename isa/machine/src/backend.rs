//! The back end's pipeline.

use windlass_ir::analysis::{Cfg, Dominators, Frequencies, Loops};
use windlass_ir::{Function, Module, PassTimes, Result};

use crate::code::Code;
use crate::emit::Emitter;
use crate::layout::Layout;
use crate::regalloc::{Allocated, Allocator, Registers};
use crate::{Frame, Isa, MachineCode, Stream, legalise, regalloc, select};

/// Compiles functions one after another, keeping its memory from each to the next.
#[derive(Default)]
pub struct Backend {
    /// Whether to prove each register allocation right. That takes many times as long as the rest.
    pub check_allocation: bool,
    legaliser: legalise::Scratch,
    cfg: Cfg,
    dominators: Dominators,
    loops: Loops,
    frequencies: Frequencies,
    selector: select::Scratch,
    code: Code,
    allocator: Allocator,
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
        module: &Module,
        function: &mut Function,
        times: &mut PassTimes,
    ) -> Result<MachineCode> {
        times
            .time("legalise", || legalise::run(isa, module, function, &mut self.cfg, &mut self.legaliser))?;
        let function = &*function;
        times.time("analyse", || {
            self.cfg.compute(function);
            self.dominators.compute(function, &self.cfg);
            self.loops.compute(function, &self.cfg, &self.dominators);
            self.frequencies.compute(module, function, &self.loops);
        });
        let analyses = (&self.loops, &self.frequencies);
        times.time("select", || {
            select::run(isa, (module, function), analyses, &mut self.selector, &mut self.code)
        })?;

        let convention = isa.convention(module.signature(function.signature).conv);
        let mut allocatable = I::ALLOCATABLE;
        allocatable
            .set(I::FRAME_POINTER, allocatable.has(I::FRAME_POINTER) && !self.code.needs.frame_pointer);
        let registers = Registers { allocatable, preserved: convention.preserved & allocatable };
        self.allocator.run::<I>(&self.code, registers, &mut self.allocated, times);
        if self.check_allocation {
            times
                .time("check allocation", || regalloc::check::<I>(&self.code, &self.allocated, registers))?;
        }

        self.frame.compute(function, convention, &self.code.needs, &self.allocated)?;
        times.time("lay out", || {
            self.layout.run(isa, &self.code, &self.allocated, &self.frame, &mut self.stream)
        });
        times.time("emit", || self.emitter.run::<I>(&self.code, &self.stream))
    }
}
