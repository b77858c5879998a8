//! The limits on a function's size. Past one, defining it gives an error of kind [`ErrorKind::Limit`].
//!
//! They keep every index and every sum over a function far inside 32 bits, even after lowering has
//! multiplied it. Nesting has no limit of its own, since nothing recurses over a function.

use crate::{Error, ErrorKind, Function, Result};

/// The most values in a function: its instructions, constants and block parameters.
pub const VALUES: usize = 1 << 24;

/// The most blocks in a function.
pub const BLOCKS: usize = 1 << 22;

/// The most edges in a function, which is also the most cases in a `switch`.
pub const EDGES: usize = 1 << 23;

/// The most arguments that a function's edges pass in all, with those that its variables need.
pub const BLOCK_ARGUMENTS: usize = 1 << 25;

/// The most parameters of a signature, the most results, and the most arguments of a call.
pub const PARAMETERS: usize = 1 << 14;

/// The registers that can be pinned.
pub const PINNED_REGISTERS: u32 = 4;

#[inline]
pub(crate) fn check(count: usize, limit: usize, what: &str) -> Result<()> {
    if count <= limit { Ok(()) } else { Err(exceeded(limit, what)) }
}

#[cold]
pub(crate) fn exceeded(limit: usize, what: &str) -> Error {
    Error::new(ErrorKind::Limit, format!("it has more than {limit} {what}, which is the limit"))
}

/// The checks that take no walk of the function.
pub(crate) fn check_size(function: &Function) -> Result<()> {
    check(function.value_count(), VALUES, "values")?;
    check(function.block_count(), BLOCKS, "blocks")?;
    check(function.edge_count(), EDGES, "edges")
}
