//! What a rule asks before it covers a value. No answer makes a tile wrong, apart from a load that can't move.
//!
//! Selection by priority answers by rules of thumb. Selection by cost leaves the question *open* for an instruction of
//! the same block: it tries both answers, and in the end gives the one that its cover calls for.

use windlass_ir::{Block, Span, Value};

use super::Selector;

/// A condition on a value that a rule would cover or read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// No later tile reads its register.
    WantedOnlyHere,
    /// It has one use, and covering it wouldn't move it into a loop.
    UsedOnce,
    /// It is a load that can happen in this tile instead of where it stands.
    MovableLoad,
    /// It is live past this tile anyway: a later one reads it, or it comes from outside this one's loop.
    LivingOn,
    /// It is defined in the loop of this tile, or as it is in none.
    InSameLoop,
    /// It is defined in the block of this tile.
    Local,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    No,
    Yes,
    Open,
}

/// Why the rules are being run.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Purpose {
    /// For the first tile that matches.
    #[default]
    FirstMatch,
    /// For a tile that is only priced.
    Trial,
    /// For the tile of the cover, which declines some of the values that its label has met.
    Chosen { met: Span, declined: u32 },
}

impl Selector<'_> {
    /// Answers a rule's question.
    #[inline(always)]
    pub fn holds(&mut self, guard: Guard, value: Value) -> bool {
        let holds = match self.purpose {
            Purpose::FirstMatch => self.is_true(guard, value),
            _ => {
                std::hint::cold_path();
                self.holds_by_cost(guard, value)
            }
        };
        if guard == Guard::MovableLoad {
            self.may_load |= holds;
        }
        holds
    }

    #[inline(always)]
    fn is_true(&self, guard: Guard, value: Value) -> bool {
        let usage = self.state.usage[value];
        match guard {
            Guard::WantedOnlyHere => !usage.read,
            Guard::UsedOnce => usage.uses == 1 && self.is_in_same_loop(usage.block),
            Guard::MovableLoad => (usage.uses == 1) & (usage.epoch == self.root.epoch) & !usage.stays,
            Guard::LivingOn => {
                usage.read || !self.loops.contains(self.loops.innermost(self.root.block), usage.block)
            }
            Guard::InSameLoop => self.is_in_same_loop(usage.block),
            Guard::Local => usage.block == self.root.block,
        }
    }

    #[inline(always)]
    fn is_in_same_loop(&self, block: Block) -> bool {
        block == self.root.block || self.loops.innermost(block) == self.loops.innermost(self.root.block)
    }

    #[inline]
    pub(super) fn verdict(&self, guard: Guard, value: Value) -> Verdict {
        match guard {
            Guard::WantedOnlyHere | Guard::UsedOnce if self.is_in_block(value) => Verdict::Open,
            _ if self.is_true(guard, value) => Verdict::Yes,
            _ => Verdict::No,
        }
    }

    /// Whether `value` is an instruction of the block in hand, and so neither a parameter nor a constant.
    #[inline]
    pub(super) fn is_in_block(&self, value: Value) -> bool {
        let usage = self.state.usage[value];
        (usage.block == self.root.block) & (usage.epoch != 0)
    }

    #[inline(never)]
    fn holds_by_cost(&mut self, guard: Guard, value: Value) -> bool {
        match (self.verdict(guard, value), self.purpose) {
            (verdict, Purpose::Trial) => self.state.trials.answer(guard, value, verdict),
            (Verdict::Open, Purpose::Chosen { met, declined }) => {
                !self.state.cover.among(met, declined).any(|other| other == value)
            }
            (verdict, _) => verdict == Verdict::Yes,
        }
    }
}
