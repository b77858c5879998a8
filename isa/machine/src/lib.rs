//! What the Windlass back ends share.
//!
//! A [`Backend`] takes one function through these stages, asking an [`Isa`] for what differs:
//!
//! | stage | from | to |
//! |---|---|---|
//! | legalise | any IR | IR with only the types and operations that the ISA has |
//! | select | that IR | [`McInst`] records over virtual registers, still in SSA form |
//! | combine, schedule | those records | fewer of them, in a better order |
//! | allocate | those records | the same over physical registers, with moves between them |
//! | lay out | blocks of records | one stream, with a frame, labels and branches |
//! | emit | that stream | bytes, relocations, and the steps that an unwinder follows |

pub mod abi;
mod backend;
mod banks;
mod code;
mod combine;
mod describe;
mod emit;
mod frame;
mod isa;
mod lanes;
mod layout;
mod legalise;
mod notes;
mod pool;
mod record;
mod reg;
mod regalloc;
mod schedule;
mod select;
mod stream;
pub mod syntax;
mod table;
mod unwind;
mod wrap;

pub use backend::{Backend, Settings};
pub use combine::Repetition;
pub use emit::{Encoded, Fixup, FixupKind, Line, MachineCode, Reloc, RelocTarget, ThreadLocalPart};
pub use frame::{Anchors, Frame, PAGE};
pub use isa::{BranchForms, Isa};
pub use lanes::{Bytes, Picks, narrowing};
pub use notes::{CatchSite, Handlers, Notes, VariableRange, Whereabouts};
pub use record::{Area, CallKind, Label, McInst, Operand, OperandKind, Shape, pseudo};
pub use reg::{PReg, RegClass, RegSet, VReg};
pub use select::{Guard, Selector};
pub use stream::Stream;
pub use unwind::{DwarfRegisters, FrameStep, Unwind};
