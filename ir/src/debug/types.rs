//! The types of the source.

use super::DebugType;
use crate::immediates::named_enum;

named_enum! {
    /// How the bits of a base type are read.
    Encoding {
        /// As true or false.
        Boolean "boolean",
        /// As a signed integer.
        Signed "signed",
        /// As an unsigned integer.
        Unsigned "unsigned",
        /// As a float.
        Float "float",
        /// As two floats.
        Complex "complex",
        /// As a signed byte that is a character.
        SignedChar "signed_char",
        /// As an unsigned one.
        UnsignedChar "unsigned_char",
        /// As a Unicode character.
        Unicode "unicode",
    }
}

named_enum! {
    /// How one type is made from another.
    Modifier {
        /// A pointer to it.
        Pointer "pointer",
        /// A reference to it.
        Reference "reference",
        /// The same, not to be written.
        Const "const",
        /// The same, changing unseen.
        Volatile "volatile",
        /// Another name for it.
        Alias "alias",
    }
}

named_enum! {
    /// How a record's members share its bytes.
    RecordKind {
        /// Each has its own.
        Struct "struct",
        /// They overlap.
        Union "union",
    }
}

/// A type of the source. Sizes are in bytes, and an empty name is none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TypeInfo {
    /// A number or a character.
    Base {
        /// Its name.
        name: String,
        /// Its size.
        size: u64,
        /// How it is read.
        encoding: Encoding,
    },
    /// A type that is made from another.
    Modified {
        /// Its name.
        name: String,
        /// How it is made.
        modifier: Modifier,
        /// The other type, unless that is `void`.
        base: Option<DebugType>,
    },
    /// A struct or a union, whose members are [added later](super::DebugInfo::add_member).
    Record {
        /// Its name.
        name: String,
        /// Which of the two it is.
        kind: RecordKind,
        /// Its size, unless it is only declared.
        size: Option<u64>,
    },
    /// An array.
    Array {
        /// The type of each element.
        element: DebugType,
        /// How many there are, if that is known.
        count: Option<u64>,
    },
    /// An integer with names for its values.
    Enum {
        /// Its name.
        name: String,
        /// Its size.
        size: u64,
        /// The names, with their values.
        values: Vec<(String, i64)>,
    },
    /// The type of a function, for pointers to point to.
    Function {
        /// What it returns, if anything.
        result: Option<DebugType>,
        /// What it takes.
        params: Vec<DebugType>,
    },
}

/// A member of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Its name. The members of one without a name count as the record's own, which suits a base class.
    pub name: String,
    /// Its type.
    pub ty: DebugType,
    /// Where it starts, in bits.
    pub bit_offset: u64,
    /// Its width, if it is a bit field.
    pub bit_size: Option<u64>,
}

impl Member {
    /// A member that starts `offset` bytes into its record.
    pub fn new(name: impl Into<String>, ty: DebugType, offset: u32) -> Self {
        Self { name: name.into(), ty, bit_offset: 8 * u64::from(offset), bit_size: None }
    }
}

impl TypeInfo {
    /// Its name, which may be empty.
    pub fn name(&self) -> &str {
        match self {
            Self::Base { name, .. } | Self::Modified { name, .. } => name,
            Self::Record { name, .. } | Self::Enum { name, .. } => name,
            Self::Array { .. } | Self::Function { .. } => "",
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let values = if let Self::Enum { values, .. } = self { &values[..] } else { &[] };
        values.iter().map(|value| &*value.0).chain([self.name()])
    }

    /// The types that it is made from.
    pub(super) fn parts(&self) -> impl Iterator<Item = DebugType> {
        let (first, others) = match self {
            Self::Modified { base, .. } => (*base, &[][..]),
            Self::Array { element, .. } => (Some(*element), &[][..]),
            Self::Function { result, params } => (*result, &params[..]),
            _ => (None, &[][..]),
        };
        first.into_iter().chain(others.iter().copied())
    }
}
