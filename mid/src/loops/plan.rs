//! What the passes that plan and then edit have in common.

use std::fmt;

use windlass_ir::{FunctionAttrs, TargetCosts, Temperature};

use super::editor::Editor;
use super::{Effects, Exit, Shape};
use crate::alias::Aliases;
use crate::scev::{Count, Scev, Sum};

/// A loop is cold if it goes round less often than this for each call of its function.
const COLD: f32 = 0.1;

/// Why a loop is left alone, unless there was simply nothing to do.
pub(crate) struct Miss(pub(super) Option<&'static str>);

pub(super) const NOTHING: Miss = Miss(None);

impl From<&'static str> for Miss {
    fn from(reason: &'static str) -> Self {
        Self(Some(reason))
    }
}

/// Goes on only if something holds.
pub(super) fn require(holds: bool, otherwise: impl Into<Miss>) -> Result<(), Miss> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// A plan for one loop. It displays as the remark that says what was done.
pub(crate) trait Transform: Sized + fmt::Display {
    /// How many rounds there are at most. They stop when one changes nothing.
    const ROUNDS: usize = 1;
    /// Whether it leaves blocks to merge or parameters to drop, which later plans would stumble over.
    const RESHAPES: bool = true;
    /// What the remark about a loop that is left alone starts with.
    const MISSED: &str = "";

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss>;

    /// Changes only the loop's blocks, its preheader and its exits, and adds blocks among them.
    fn apply(self, editor: &mut Editor<'_>, shape: &Shape);
}

/// What a plan is made from.
pub(crate) struct Survey<'a> {
    pub(super) scev: Scev<'a>,
    pub(super) aliases: Aliases<'a>,
    pub(super) costs: TargetCosts,
    /// The name of the function, if it has one.
    pub(super) name: Option<&'a str>,
    /// How many more instructions the pass may add.
    pub(super) room: &'a mut u32,
}

impl<'a> Survey<'a> {
    /// What a loop does to memory.
    pub(super) fn effects(&self, shape: &Shape) -> &'a Effects {
        let Scev { function, flow, nest, .. } = self.scev;
        nest.effects(self.aliases.program, function, flow, shape)
    }

    /// Whether a loop is run often enough, and for long enough, to be worth more code.
    pub(super) fn require_hot(&self, shape: &Shape) -> Result<(), Miss> {
        require(!shape.is_brief(self.scev.function), NOTHING)?;
        require(!self.is_cold(shape), "the loop is cold")
    }

    /// Whether a profile says that a loop is where the time goes, however brief it is.
    pub(super) fn is_measured_hot(&self, shape: &Shape) -> bool {
        self.temperature(shape) == Some(Temperature::Hot)
    }

    /// Whether a loop goes round often enough to pay for a little work before it.
    pub(super) fn repeats(&self, shape: &Shape) -> bool {
        let function = self.scev.function;
        !shape.is_brief(function) || self.is_measured_hot(shape) && !shape.goes_round_at_most(function, 1)
    }

    fn temperature(&self, shape: &Shape) -> Option<Temperature> {
        Some(self.scev.function.heat?.at(self.scev.flow.frequencies.block(shape.header)))
    }

    fn is_cold(&self, shape: &Shape) -> bool {
        let Scev { function, flow, .. } = self.scev;
        let is_marked = self.aliases.program.module[function.signature].attrs.contains(FunctionAttrs::COLD);
        let seems_cold = is_marked || flow.frequencies.block(shape.header) < COLD;
        self.temperature(shape).map_or(seems_cold, |measured| measured == Temperature::Cold)
    }

    /// Adds a sum to those that will be checked not to be negative before a loop, unless that is sure. This fails
    /// if it is sure to be negative, or too large to compute.
    pub(super) fn assume(&mut self, sum: Sum, shape: &Shape, checks: &mut Vec<Sum>) -> Option<()> {
        let entry = self.scev.entry(shape);
        if !checks.contains(&sum) && !self.scev.proves(&sum, entry) {
            self.scev.range(&sum).filter(|_| !self.scev.proves(&(-&sum - 1), entry))?;
            checks.push(sum);
        }
        Some(())
    }

    /// The latch's exit, and a number of times that its test is sure to pass.
    pub(super) fn counted<'s>(&mut self, shape: &'s Shape) -> Option<(&'s Exit, Count)> {
        let exit = shape.last_exit(self.scev.function)?;
        Some((exit, self.scev.count(shape, exit)?))
    }

    /// Takes room for more instructions.
    pub(super) fn grow(&mut self, size: u32) -> Result<(), Miss> {
        *self.room = self.room.checked_sub(size).ok_or("the function has grown enough")?;
        Ok(())
    }
}
