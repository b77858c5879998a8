//! Signatures: how a function is called, and what is promised about it.

use crate::immediates::named_enum;
use crate::{Layout, Type};

named_enum! {
    /// A calling convention.
    CallConv {
        /// The C convention of the target.
        C "c",
        /// System V's, on any x86-64 target.
        SystemV "system_v",
        /// That of Windows, on any x86-64 target.
        Windows "windows",
        /// As C's, with room on the stack for tail calls between functions that take different arguments.
        Tail "tail",
        /// As C's, but nearly every register outlives the call. It suits a slow path that is rarely called.
        PreserveAll "preserve_all",
    }
}

/// How a parameter or a result crosses a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Passing {
    /// As it is. The bits above a narrow integer are garbage.
    #[default]
    Direct,
    /// A narrow integer, extended with zeros as C's unsigned types are.
    Zext,
    /// A narrow integer, extended with its sign as C's signed types are.
    Sext,
    /// A pointer to bytes that the call copies onto the stack. The callee gets a pointer to the copy.
    ByVal {
        /// The number of bytes.
        size: u32,
        /// Their alignment, a power of two.
        align: u32,
    },
    /// A pointer to where the callee writes a result that doesn't fit in registers.
    Sret,
    /// A pointer to a C aggregate that is passed by value, however the convention does that. The
    /// callee gets a pointer to its own copy. This holds an index into [`Signature::layouts`].
    Aggregate(u32),
    /// A pointer to where the C aggregate that the function returns is to go, however the convention
    /// gets it there. Only the first parameter of a function without results can be this. Until the call
    /// returns, nothing may reach that place by another pointer.
    AggregateResult(u32),
}

bitflags::bitflags! {
    /// Promises about a parameter or a result, with the meanings that LLVM gives them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct ParamAttrs: u8 {
        /// During the call, memory that is written through this pointer is reached through no other.
        const NOALIAS = 1 << 0;
        /// The callee doesn't write through this pointer.
        const READONLY = 1 << 1;
        /// The callee doesn't read through this pointer.
        const WRITEONLY = 1 << 2;
        /// The callee keeps no copy of this pointer.
        const NOCAPTURE = 1 << 3;
        /// The pointer is poison if it is null.
        const NONNULL = 1 << 4;
        /// Passing poison is undefined behaviour.
        const NOUNDEF = 1 << 5;
    }

    /// Promises and hints about a function, or about one call.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct FunctionAttrs: u16 {
        /// It returns or unwinds in the end.
        const WILLRETURN = 1 << 0;
        /// It never loops for ever without an effect.
        const MUSTPROGRESS = 1 << 1;
        /// It never unwinds.
        const NOUNWIND = 1 << 2;
        /// It never returns.
        const NORETURN = 1 << 3;
        /// It is rarely called.
        const COLD = 1 << 4;
        /// Inlining it is likely to pay.
        const INLINEHINT = 1 << 5;
        /// It is inlined wherever it can be.
        const ALWAYSINLINE = 1 << 6;
        /// It is never inlined.
        const NOINLINE = 1 << 7;
        /// It reads or changes the floating-point environment, so its float operations stay as written.
        const STRICTFP = 1 << 8;
        /// It may return more than once, as `setjmp` does.
        const RETURNS_TWICE = 1 << 9;
        /// A NaN that its arithmetic gives is a quiet one, so `x * 1.0` isn't `x`. `fminnum` and `fmaxnum` are exempt.
        const QUIET_NANS = 1 << 10;
    }

    /// What a call may do to memory that its caller can observe.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct MemoryEffects: u8 {
        /// It may read through its pointer arguments.
        const READ_ARGS = 1 << 0;
        /// It may write through its pointer arguments.
        const WRITE_ARGS = 1 << 1;
        /// It may read other memory.
        const READ_OTHER = 1 << 2;
        /// It may write other memory.
        const WRITE_OTHER = 1 << 3;
    }
}

/// All that is promised about a parameter or a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    /// The promises that are simply made or not.
    pub attrs: ParamAttrs,
    /// How many bytes behind the pointer can be read without a fault.
    pub dereferenceable: u32,
    /// A power of two that the pointer is a multiple of, or 0.
    pub align: u32,
    /// The integer is poison unless it is in this half-open range, which may wrap.
    pub range: Option<(u128, u128)>,
}

/// A parameter or a result of a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    /// The type of the value.
    pub ty: Type,
    /// How it crosses the call.
    pub passing: Passing,
    /// What is promised about it.
    pub facts: Facts,
}

impl Param {
    /// A value of type `ty` that crosses the call as `passing` says.
    pub fn new(ty: Type, passing: Passing) -> Self {
        Self { ty, passing, facts: Facts::default() }
    }
}

impl From<Type> for Param {
    fn from(ty: Type) -> Self {
        Self::new(ty, Passing::Direct)
    }
}

/// How a function is called. Every call has one too, so that promises can be made about a single call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Signature {
    /// The parameters.
    pub params: Vec<Param>,
    /// The results.
    pub results: Vec<Param>,
    /// For a variadic function, how many of `params` are named. Those after them describe the
    /// unnamed arguments of one call, which may also pass more arguments than `params` lists.
    pub named_params: Option<u32>,
    /// The layouts of the aggregates among the parameters.
    pub layouts: Vec<Layout>,
    /// The calling convention.
    pub conv: CallConv,
    /// Promises and hints about the function.
    pub attrs: FunctionAttrs,
    /// What the function may do to memory.
    pub memory: MemoryEffects,
}

impl Signature {
    /// A C signature that promises nothing.
    pub fn new(params: impl IntoIterator<Item = Type>, results: impl IntoIterator<Item = Type>) -> Self {
        Self {
            params: params.into_iter().map(Param::from).collect(),
            results: results.into_iter().map(Param::from).collect(),
            named_params: None,
            layouts: Vec::new(),
            conv: CallConv::C,
            attrs: FunctionAttrs::empty(),
            memory: MemoryEffects::all(),
        }
    }

    /// A C signature that returns an aggregate. Its first parameter points to where that goes.
    pub fn returning(layout: Layout) -> Self {
        Self::new([], []).with_layout(layout, Passing::AggregateResult)
    }

    /// The same signature with one more parameter.
    pub fn with_param(mut self, param: impl Into<Param>) -> Self {
        self.params.push(param.into());
        self
    }

    /// The same signature with one more parameter, which points to an aggregate that is passed by value.
    pub fn with_aggregate(self, layout: Layout) -> Self {
        self.with_layout(layout, Passing::Aggregate)
    }

    fn with_layout(mut self, layout: Layout, passing: fn(u32) -> Passing) -> Self {
        let param = Param::new(Type::PTR, passing(self.layouts.len() as u32));
        self.layouts.push(layout);
        self.with_param(param)
    }

    /// The same signature under another calling convention.
    pub fn with_conv(self, conv: CallConv) -> Self {
        Self { conv, ..self }
    }

    /// The layout of the aggregate that a parameter of this signature passes or returns.
    pub fn layout(&self, passing: Passing) -> Option<&Layout> {
        match passing {
            Passing::Aggregate(index) | Passing::AggregateResult(index) => self.layouts.get(index as usize),
            _ => None,
        }
    }

    /// The size and the alignment of the copy that a call makes for a parameter, if it makes one.
    pub fn copied(&self, passing: Passing) -> Option<(u32, u32)> {
        match passing {
            Passing::ByVal { size, align } => Some((size, align)),
            Passing::Aggregate(_) => self.layout(passing).map(|layout| (layout.size(), layout.align())),
            _ => None,
        }
    }

    /// The same signature, taking any further arguments after its parameters.
    pub fn variadic(self) -> Self {
        Self { named_params: Some(self.params.len() as u32), ..self }
    }

    /// The same signature with more promises and hints.
    pub fn with_attrs(self, attrs: FunctionAttrs) -> Self {
        Self { attrs: self.attrs | attrs, ..self }
    }
}
