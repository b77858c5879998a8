//! Analyses of control flow. Each keeps its memory, so recomputing one allocates nothing once warm.

mod cfg;
mod dominators;
mod frequency;
mod loops;

pub use cfg::{Cfg, Pred};
pub use dominators::Dominators;
pub use frequency::Frequencies;
pub use loops::{Loop, LoopInfo, Loops};
