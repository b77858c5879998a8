//! LLVM's intrinsics. Each family has a function that gives `None` for a name that isn't its own.

mod float;
mod integer;
mod library;
mod runtime;
mod vector;

use windlass_ir::{Flags, Result, Type, Value};

pub use self::library::may_call;
use crate::body::{Argument, Body, Leaves};
use crate::lexer::Lexer;

/// A call of an intrinsic.
pub struct Intrinsic<'c> {
    at: Lexer<'c>,
    /// The name, without `llvm.` and without the types that follow it.
    name: &'c str,
    /// The type of the first result.
    result: Type,
    flags: Flags,
    args: &'c [Argument],
    values: Leaves,
    /// The first metadata string among the arguments.
    string: Option<&'c str>,
}

impl<'c> Intrinsic<'c> {
    pub fn new(
        at: Lexer<'c>,
        result: Type,
        flags: Flags,
        args: &'c [Argument],
        string: Option<&'c str>,
    ) -> Self {
        let mut name = &at.text["llvm.".len()..];
        while let Some((stem, _)) = name.rsplit_once('.').filter(|(_, suffix)| is_type_suffix(suffix)) {
            name = stem;
        }
        // These are the ordinary operations, in a function whose `strictfp` keeps them as written.
        let name = name.strip_prefix("experimental.constrained.").unwrap_or(name);
        Self { at, name, result, flags, args, values: args.iter().map(|arg| arg.value).collect(), string }
    }

    /// The bits of an argument that is written as a number.
    fn literal(&self, index: usize) -> Option<u128> {
        self.args.get(index)?.literal
    }

    /// Whether it must raise exactly the exceptions that the C library would.
    fn is_constrained(&self) -> bool {
        self.at.text.starts_with("llvm.experimental.constrained.")
    }

    fn is_set(&self, index: usize) -> bool {
        self.literal(index) == Some(1)
    }
}

/// Whether this is the like of `i32`, `p0` or `v4f32`.
fn is_type_suffix(suffix: &str) -> bool {
    matches!(suffix.as_bytes(), [b'i' | b'f' | b'p' | b'v', b'0'..=b'9', ..])
}

fn one(value: Value) -> Option<Leaves> {
    Some([value][..].into())
}

impl Body<'_, '_> {
    /// Appends what an intrinsic does, and gives its results.
    pub fn intrinsic(&mut self, call: &Intrinsic<'_>) -> Result<Leaves> {
        let results = (self.runtime_intrinsic(call))
            .or_else(|| integer::expand(&mut self.b, call))
            .or_else(|| float::expand(&mut self.b, call))
            .or_else(|| vector::expand(&mut self.b, call));
        match results {
            Some(results) => Ok(results),
            None => (self.library_intrinsic(call).map_err(|error| call.at.place(error))?)
                .ok_or_else(|| call.at.unsupported(format_args!("the intrinsic `{}`", call.at.spelling()))),
        }
    }
}
