//! The Windlass IR: SSA with block parameters, the builder that makes it, and its reference semantics.
//!
//! A [`Module`] holds symbols, their data and their function bodies. A body enters a module only
//! through the verifier, so whatever reads a module can rely on it being well formed.

pub mod analysis;
mod builder;
mod costs;
pub mod debug;
mod error;
pub mod eval;
mod function;
mod handles;
mod immediates;
mod inst;
pub mod interp;
mod layout;
pub mod limits;
mod module;
mod opcode;
mod routine;
mod signature;
pub mod ssa;
mod table;
pub mod text;
mod timing;
mod types;
mod verify;

pub use builder::{Catches, FunctionBuilder, LoopTargets};
pub use costs::{TargetCosts, VectorUnit};
pub use error::{Error, ErrorKind, Result};
pub use function::heat::{Heat, Temperature};
pub use function::history::{
    Assignment, Binding, Content, Fragment, History, InlinedCall, Origin, SourceLoc, Tracked,
};
pub use function::{Edge, Function, StackSlot};
pub use handles::{AliasClass, Block, SigId, Slot, Symbol, Value};
pub use immediates::{Flags, FloatCond, Immediate, IntCond, Mem, Ordering, Otherwise, Reduction, TrapCode};
pub use inst::Inst;
pub use layout::Layout;
pub use module::{Data, DataReloc, DataRelocKind, Definition, Linkage, Module, SymbolInfo, Visibility};
pub use opcode::{Effect, ImmKind, Opcode, OpcodeInfo, TypeRule};
pub use routine::Routine;
pub use signature::{CallConv, Facts, FunctionAttrs, MemoryEffects, Param, ParamAttrs, Passing, Signature};
pub use ssa::Variable;
pub use table::{EntityRef, Groups, Span, Table};
pub use timing::PassTimes;
pub use types::Type;
pub use verify::Verifier;
