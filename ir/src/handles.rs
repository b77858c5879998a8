//! Typed indices into functions and modules.

use cranelift_entity::entity_impl;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub(crate) u32);
        entity_impl!($name, $prefix);
    )*};
}

handles! {
    /// An instruction of a function, and its result. Constants and block parameters are values too.
    Value "v";
    /// A basic block of a function.
    Block "b";
    /// A stack slot of a function.
    Slot "slot";
    /// A function or data object of a module.
    Symbol "symbol";
    /// A signature interned in a module.
    SigId "sig";
    /// A node in a module's tree of alias classes.
    AliasClass "class";
    /// A source file.
    DebugFile "file";
    /// A type of the source.
    DebugType "type";
    /// A function or a block of the source.
    DebugScope "scope";
    /// A variable of the source.
    DebugVariable "var";
}

impl Value {
    /// Fills a word of an instruction that its opcode doesn't use.
    pub const FILLER: Self = Self(0);
    /// Stands where a table has no value.
    pub const NONE: Self = Self(u32::MAX);
}

impl Block {
    /// Where every function starts. No edge leads here.
    pub const ENTRY: Self = Self(0);
    /// Stands where a table has no block.
    pub const NONE: Self = Self(u32::MAX);
}

impl AliasClass {
    /// The root of the tree, which may alias every class.
    pub const ANY: Self = Self(0);
}
