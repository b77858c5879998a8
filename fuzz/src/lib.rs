//! What the tests against outside tools share.

pub mod abi;
mod tools;

pub use tools::{Folder, runner};

// Only the tests use it, but a dependency of theirs can't be optional.
#[cfg(feature = "cranelift")]
pub use windlass_bridge as bridge;
