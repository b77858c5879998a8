//! The control-flow analyses that passes share the memory of.

use windlass_ir::analysis::{Cfg, Dominators, Frequencies, Loops};
use windlass_ir::{Block, Function, Module};

/// Each pass computes what it needs before reading it.
#[derive(Default)]
pub(crate) struct Flow {
    pub(crate) cfg: Cfg,
    pub(crate) dominators: Dominators,
    pub(crate) loops: Loops,
    /// Computed only for a function that has a loop.
    pub(crate) frequencies: Frequencies,
}

impl Flow {
    pub(crate) fn compute_dominators(&mut self, function: &Function) {
        self.cfg.compute(function);
        self.dominators.compute(function, &self.cfg);
    }

    pub(crate) fn compute_all(&mut self, module: &Module, function: &Function) {
        self.compute_dominators(function);
        self.loops.compute(function, &self.cfg, &self.dominators);
        if self.has_loops() {
            self.frequencies.compute(module, function, &self.loops);
        }
    }

    pub(crate) fn has_loops(&self) -> bool {
        self.loops.count() > 1
    }

    /// The place of a block in the dominator tree's preorder.
    #[inline]
    pub(crate) fn rank(&self, block: Block) -> u32 {
        self.dominators.subtree(block).start
    }
}
