//! The Windlass mid-end: passes that turn a function into a better one, and the pipeline that runs them.
//!
//! ```
//! use windlass_ir::{Module, PassTimes};
//! use windlass_mid::{Optimiser, Pipeline};
//!
//! let mut module = Module::parse("func @f(%x: i32) -> i32 {\n %y = mul %x, 8\n ret %y\n}")?;
//! let symbol = module.lookup("f").unwrap();
//! let mut function = module.body(symbol).unwrap().clone();
//! Optimiser::default().run(&Pipeline::standard(), &module, &mut function, &mut PassTimes::default())?;
//! module.set_body(symbol, function)?;
//! assert!(module.to_string().contains("shl inrange %0, 3"));
//! # Ok::<(), windlass_ir::Error>(())
//! ```

mod aggregates;
mod alias;
mod branches;
mod carry;
mod dead_stores;
mod deps;
mod egraph;
mod flow;
mod infer;
mod inline;
mod integer_sets;
mod loops;
mod merge_loads;
mod nans;
mod observer;
mod pipeline;
mod prices;
mod printers;
pub mod profile;
mod program;
mod reassociate;
mod rebase;
mod rebind;
mod repair;
mod rotate;
mod sccp;
mod scev;
mod simplify_cfg;
mod slots;
mod slp;
mod tail_recursion;
mod tails;
mod whole;

pub use flow::Preserved;
pub use observer::{Observer, Outcome, Rule, Step};
pub use pipeline::{Analyses, Optimiser, Pass, Pipeline};
pub use program::graph::CallGraph;
pub use program::{Argument, Inferred};
pub use whole::{Locals, ModuleOptimiser};

/// The text of the rule files, from which fuzzers draw patterns.
#[doc(hidden)]
pub const RULES: &str = include_str!(concat!(env!("OUT_DIR"), "/rules.isle"));
