//! The one error type of Windlass: a kind, a place and a cause.

use std::fmt;

/// The result of anything in Windlass that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Text that can't be read.
    Syntax,
    /// Ill-formed IR, or misuse of the API.
    Invalid,
    /// Well-formed input that Windlass can't compile, or a target that it doesn't have.
    Unsupported,
    /// Input past a stated limit.
    Limit,
    /// A symbol that can't be found or reached.
    Link,
    /// The operating system refused something.
    System,
    /// A fault in Windlass itself, caught by one of its own checks.
    Internal,
}

/// An error that names its place and its cause.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    cause: String,
    position: Option<(u32, u32)>,
    symbol: Option<String>,
    instruction: Option<String>,
}

impl Error {
    /// An error with no place yet.
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, cause: cause.into(), position: None, symbol: None, instruction: None }))
    }

    /// Shorthand for an error of kind [`ErrorKind::Invalid`].
    #[cold]
    pub fn invalid(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, cause)
    }

    /// Adds a line and a column, both counted from 1, unless the error has them.
    pub fn at_position(mut self, line: u32, column: u32) -> Self {
        self.0.position.get_or_insert((line, column));
        self
    }

    /// Adds the name of the function or data at fault, unless the error has one.
    pub fn in_symbol(mut self, name: &str) -> Self {
        self.0.symbol.get_or_insert_with(|| name.to_owned());
        self
    }

    /// Adds a description of the instruction at fault, unless the error has one.
    pub fn at_instruction(mut self, instruction: impl fmt::Display) -> Self {
        self.0.instruction.get_or_insert_with(|| instruction.to_string());
        self
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without the place.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The line and column, if the error came from text.
    pub fn position(&self) -> Option<(u32, u32)> {
        self.0.position
    }

    /// The name of the function or data at fault.
    pub fn symbol(&self) -> Option<&str> {
        self.0.symbol.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((line, column)) = self.0.position {
            write!(f, "{line}:{column}: ")?;
        }
        if let Some(symbol) = &self.0.symbol {
            write!(f, "in `{symbol}`: ")?;
        }
        if let Some(instruction) = &self.0.instruction {
            write!(f, "at `{instruction}`: ")?;
        }
        f.write_str(&self.0.cause)
    }
}

/// The same as `Display`, because this is what `unwrap` and a `main` that returns a `Result` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
