//! What the assembly printers share: the system's object format, and how operands are named.

use std::fmt;

use crate::Operand;

/// The format of a system's object files, which decides how code finds thread-local data and how assembly is spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectFormat {
    /// Linux and most others.
    Elf,
    /// Apple's systems.
    MachO,
    /// Windows.
    Coff,
}

/// Gives the name in assembly of a label, a symbol or a routine; for a table entry, that of its symbol.
pub type Namer<'a> = &'a dyn Fn(Operand) -> String;

/// A number after a name, as in `+8` or `-8`; nothing for 0.
pub fn addend(number: i32) -> impl fmt::Display {
    fmt::from_fn(move |f| if number == 0 { Ok(()) } else { write!(f, "{number:+}") })
}
