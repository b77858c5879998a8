//! What the tests against outside tools share.

pub mod abi;
mod tools;

pub use tools::{Folder, runner};
