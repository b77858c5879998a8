//! How to find a function's caller from any of its instructions.
//!
//! Prologues and epilogues say what each of their instructions does to the frame. The state at the start of
//! a block is either that on entry or that after the prologue, and where layout puts one after the
//! other, the steps between them are filled in.

use crate::PReg;

/// A change to the frame. Its *top* is where the stack pointer was before the call to the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameStep {
    /// The top is now so many bytes above the address in this register.
    Top(PReg, i32),
    /// The caller's value of the register is now in memory, at this offset from the top.
    Saved(PReg, i32),
    /// It is back in the register.
    Restored(PReg),
}

/// An ISA's registers, as DWARF has them.
#[derive(Clone, Copy)]
pub struct DwarfRegisters {
    /// The number of each.
    pub number: fn(PReg) -> u16,
    /// The number that stands for the return address.
    pub return_address: u16,
    /// The stack pointer, and how far above it the top of the frame is when a function is entered.
    pub top_on_entry: (PReg, i32),
    /// Whether unwinders know the float registers. Some give up on a table that names one that they don't.
    pub restores_floats: bool,
}

/// The changes to one function's frame.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unwind {
    /// Each step, after the offset from which it holds. A function without a frame has none.
    pub steps: Vec<(u32, FrameStep)>,
    /// How many of the steps are the prologue's, if the function starts with that.
    pub prologue: u32,
}

/// What layout says about the frame.
#[derive(Clone, Copy)]
pub(crate) enum FrameNote {
    Step(FrameStep),
    /// The next block starts with the frame or without it, unlike what comes before it.
    Framed(bool),
}

impl Unwind {
    /// `prologue` has that one's steps, and `entry` says where the top is at first.
    pub(crate) fn new(notes: &[(u32, FrameNote)], prologue: &[FrameStep], entry: (PReg, i32)) -> Self {
        if prologue.is_empty() {
            return Self::default();
        }
        let is_top = |step: &FrameStep| matches!(step, FrameStep::Top(..));
        let mut steps = Vec::with_capacity(notes.len() + 2 * prologue.len());
        for &(offset, note) in notes {
            match note {
                FrameNote::Step(step) => steps.push((offset, step)),
                FrameNote::Framed(true) => {
                    let saves = prologue.iter().copied().filter(|step| !is_top(step));
                    steps.extend(
                        prologue
                            .iter()
                            .copied()
                            .rfind(is_top)
                            .into_iter()
                            .chain(saves)
                            .map(|step| (offset, step)),
                    );
                }
                FrameNote::Framed(false) => {
                    let undone = |step: &FrameStep| match *step {
                        FrameStep::Saved(reg, _) => Some((offset, FrameStep::Restored(reg))),
                        _ => None,
                    };
                    steps.extend(
                        prologue
                            .iter()
                            .filter_map(undone)
                            .chain([(offset, FrameStep::Top(entry.0, entry.1))]),
                    );
                }
            }
        }
        Self { steps, prologue: prologue.len() as u32 }
    }
}
