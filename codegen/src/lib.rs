//! Windlass is a code generator for compilers and JITs: build SSA, and get machine code in memory
//! or in an object file.
//!
//! ```
//! use windlass::{Jit, Linkage, Module, Signature, Type};
//!
//! let mut module = Module::new();
//! let signature = Signature::new([Type::I32, Type::I32], [Type::I32]);
//! let add = module.declare_function("add", &signature, Linkage::Global)?;
//!
//! let mut b = module.define_function(add)?;
//! let (x, y) = (b.param(0), b.param(1));
//! let sum = b.add(x, y);
//! b.ret(&[sum]);
//! b.finish()?;
//!
//! let jit = Jit::new(&module)?;
//! let add: unsafe extern "C" fn(i32, i32) -> i32 = jit.function(add)?;
//! // SAFETY: the function only adds, and `jit` is still alive.
//! assert_eq!(unsafe { add(2, 3) }, 5);
//! # Ok::<(), windlass::Error>(())
//! ```
//!
//! The same [`Module`] becomes an object file through [`compile`] and [`Compiled::to_object`]. Both spread
//! its functions over rayon's threads. A [`Compiler`] leaves that to you, and a [`Cache`] skips those that haven't changed.

#[cfg(not(any(feature = "x64", feature = "aarch64")))]
compile_error!("Windlass needs at least one of its features `x64` and `aarch64`");

mod assembly;
mod cache;
mod compile;
mod compiler;
mod dwarf;
mod inspect;
mod jit;
pub mod mc;
mod object;
mod options;
mod sections;
mod target;
mod threads;
mod unwind;

pub use cache::{Cache, CacheKey};
pub use compile::{Compiled, compile, compile_only, optimise, optimise_for, optimise_with, trace};
pub use compiler::{CompiledFunction, Compiler, Context};
pub use inspect::{Refusal, Remark, Rewrites, Snapshot, bisect};
#[cfg(unix)]
pub use jit::stack_roots;
pub use jit::{Added, EntryPoint, Garbage, Jit, JitBuilder, LoadedFunction, Name, Scalar, Trap};
pub use options::{OptLevel, Options, Report};
pub use target::Target;
pub use windlass_ir as ir;
pub use windlass_ir::debug;
pub use windlass_ir::{
    AliasClass, Block, CallConv, Catches, Content, Data, DataReloc, DataRelocKind, Definition, Error,
    ErrorKind, Facts, Flags, FloatCond, FunctionAttrs, FunctionBuilder, IntCond, Layout, Linkage, Mem,
    MemoryEffects, Module, Opcode, Ordering, Param, ParamAttrs, PassTimes, Passing, Reduction, Result, SigId,
    Signature, SourceLoc, Symbol, SymbolInfo, TrapCode, Type, Value, Variable, Visibility,
};
pub use windlass_mid::profile::{Counting, FunctionProfile, Instrumentation, Profile, instrument};
pub use windlass_mid::{Analyses, Outcome, Pass, Pipeline, Preserved, Rule, Step};
