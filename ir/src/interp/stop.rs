//! Why a run ended without results.

use std::fmt;

use crate::TrapCode;

/// What sort of thing stopped a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopKind {
    /// A trap, which compiled code takes too.
    Trap(TrapCode),
    /// Undefined behaviour, after which compiled code may do anything.
    Undefined,
    /// The program called `exit` with this status.
    Exit(i32),
    /// The [fuel](super::Interpreter::set_fuel) ran out.
    OutOfFuel,
    /// Calls nested too deeply, or the program needed more than 2 GiB of memory.
    OutOfSpace,
    /// The program needs something that the interpreter lacks, such as an import.
    Unsupported,
}

/// The end of a run without results: its kind, its place and its cause.
#[derive(Clone, PartialEq, Eq)]
pub struct Stop(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: StopKind,
    cause: String,
    function: Option<String>,
    instruction: Option<String>,
}

impl Stop {
    /// A stop with no place yet. The interpreter adds that of the instruction that it is running.
    #[cold]
    pub fn new(kind: StopKind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, cause: cause.into(), function: None, instruction: None }))
    }

    pub(super) fn undefined(cause: impl Into<String>) -> Self {
        Self::new(StopKind::Undefined, cause)
    }

    pub(super) fn unsupported(cause: impl Into<String>) -> Self {
        Self::new(StopKind::Unsupported, cause)
    }

    pub(super) fn trap(code: TrapCode) -> Self {
        let cause = match code {
            TrapCode::DIVISION_BY_ZERO => "division by zero".to_owned(),
            TrapCode::INTEGER_OVERFLOW => "the quotient doesn't fit".to_owned(),
            TrapCode::BAD_CONVERSION => "the float doesn't fit the integer".to_owned(),
            _ => code.as_user().map_or("the program aborted".to_owned(), |number| format!("code {number}")),
        };
        Self::new(StopKind::Trap(code), cause)
    }

    pub(super) fn in_function(mut self, name: &str) -> Self {
        self.0.function.get_or_insert_with(|| name.to_owned());
        self
    }

    pub(super) fn at_instruction(mut self, instruction: impl fmt::Display) -> Self {
        self.0.instruction.get_or_insert_with(|| instruction.to_string());
        self
    }

    /// What sort of thing stopped the run.
    pub fn kind(&self) -> StopKind {
        self.0.kind
    }

    /// The cause, without the place.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The name of the function that was running.
    pub fn function(&self) -> Option<&str> {
        self.0.function.as_deref()
    }

    /// The instruction that was running, in the text form.
    pub fn instruction(&self) -> Option<&str> {
        self.0.instruction.as_deref()
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(function) = self.function() {
            write!(f, "in `{function}`: ")?;
        }
        if let Some(instruction) = self.instruction() {
            write!(f, "at `{instruction}`: ")?;
        }
        match self.kind() {
            StopKind::Trap(_) => write!(f, "trap: {}", self.cause()),
            StopKind::Undefined => write!(f, "undefined behaviour: {}", self.cause()),
            _ => f.write_str(self.cause()),
        }
    }
}

/// The same as `Display`, because this is what `unwrap` prints.
impl fmt::Debug for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Stop {}
