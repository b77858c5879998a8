//! The analyses of control flow, computed when a pass asks for them and kept until one changes the graph.
//!
//! A pass that may have changed it often hasn't, so the graph is compared with its analysis before that is redone.

use windlass_ir::analysis::{Cfg, Dominators, Frequencies, Loops};
use windlass_ir::{Block, Function, Module};

/// What a pass has left as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Preserved {
    /// Nothing that an analysis could rely on.
    Nothing,
    /// The blocks, and the number and the target of every edge.
    ControlFlow,
    /// The whole function.
    All,
}

impl Preserved {
    /// This if the pass has `changed` anything, and otherwise all.
    pub(crate) fn if_changed(self, changed: bool) -> Self {
        if changed { self } else { Self::All }
    }
}

/// Each analysis needs those before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    #[default]
    Nothing,
    Cfg,
    Dominators,
    Loops,
    Frequencies,
}

/// A pass says what it needs before reading it.
#[derive(Default)]
pub(crate) struct Flow {
    valid: Level,
    /// What is valid too if the graph turns out not to have changed.
    doubtful: Level,
    /// Whether the loop optimiser's own analyses are current, which any change to the function ends.
    pub(crate) is_in_form: bool,
    /// Whether `simplify-cfg` has found nothing to do to the function as it is.
    pub(crate) is_simple: bool,
    pub(crate) cfg: Cfg,
    pub(crate) dominators: Dominators,
    pub(crate) loops: Loops,
    pub(crate) frequencies: Frequencies,
}

impl Flow {
    pub(crate) fn invalidate(&mut self) {
        self.keep_up_to(Level::Nothing);
    }

    /// Frequencies depend on instructions too. If they stayed, who had asked first would change the code.
    pub(crate) fn keep_only_the_graph(&mut self) {
        self.keep_up_to(Level::Loops);
    }

    /// Drops what a pass has made stale.
    pub(crate) fn keep(&mut self, preserved: Preserved) {
        match preserved {
            Preserved::Nothing => self.invalidate(),
            Preserved::ControlFlow => self.keep_only_the_graph(),
            Preserved::All => {}
        }
    }

    fn keep_up_to(&mut self, level: Level) {
        if self.valid > Level::Nothing {
            self.doubtful = self.valid.min(Level::Loops);
        }
        (self.valid, self.is_in_form, self.is_simple) = (self.valid.min(level), false, false);
    }

    /// Says whether the analysis at a level has yet to be computed, which the caller then does.
    fn reach(&mut self, level: Level) -> bool {
        let is_missing = self.valid < level;
        if is_missing {
            self.valid = level;
        }
        is_missing
    }

    pub(crate) fn need_cfg(&mut self, function: &Function) {
        if !self.reach(Level::Cfg) {
            return;
        }
        if self.doubtful > Level::Nothing && self.cfg.still_describes(function) {
            self.valid = self.doubtful;
        } else {
            self.cfg.compute(function);
        }
    }

    pub(crate) fn need_dominators(&mut self, function: &Function) {
        self.need_cfg(function);
        if self.reach(Level::Dominators) {
            self.dominators.compute(function, &self.cfg);
        }
    }

    pub(crate) fn need_loops(&mut self, function: &Function) {
        self.need_dominators(function);
        if self.reach(Level::Loops) {
            self.loops.compute(function, &self.cfg, &self.dominators);
        }
    }

    pub(crate) fn need_frequencies(&mut self, module: &Module, function: &Function) {
        self.need_loops(function);
        if self.reach(Level::Frequencies) {
            self.frequencies.compute(module, function, &self.loops);
        }
    }

    pub(crate) fn has_loops(&self) -> bool {
        self.loops.count() > 1
    }

    /// Whether there is a cycle, with any number of entries. This needs only the graph.
    pub(crate) fn has_cycles(&self) -> bool {
        let cfg = &self.cfg;
        let is_reentered = |&block: &Block| {
            cfg.preds(block).last().is_some_and(|pred| cfg.position(pred.block) >= cfg.position(block))
        };
        cfg.order().iter().any(is_reentered)
    }

    /// The place of a block in the dominator tree's preorder.
    #[inline]
    pub(crate) fn rank(&self, block: Block) -> u32 {
        self.dominators.subtree(block).start
    }
}
