//! What the tests against outside tools share.

mod tools;

pub use tools::Folder;
