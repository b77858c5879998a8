//! The module as passes see it: what is declared, and what has been inferred besides.

mod arguments;
mod effects;
pub(crate) mod graph;
mod touch;

use std::hash::Hash;

use windlass_ir::{
    Data, Definition, Function, FunctionAttrs, Linkage, MemoryEffects, Module, Param, SigId, Signature,
    Symbol, Table, Value,
};

use crate::{CallGraph, Locals};
pub use arguments::Argument;
use arguments::Arguments;
use effects::Summary;
pub(crate) use touch::{Touch, root};

/// What follows from the bodies of a module's functions, as they were built.
pub struct Inferred {
    summaries: Table<Symbol, Summary>,
    /// What may be done through each symbol's address.
    touches: Table<Symbol, Touch>,
    arguments: Arguments,
}

impl Inferred {
    pub(crate) fn new(module: &Module, graph: &CallGraph, locals: Locals) -> Self {
        let is_private = |symbol| locals == Locals::Private && graph.is_disposable(symbol);
        let mut inferred = Self {
            summaries: Table::default(),
            touches: Table::default(),
            arguments: Arguments::new(module, graph, is_private),
        };
        inferred.summaries.reset(module.symbols().len(), Summary::UNKNOWN);
        let untouched = |symbol| if is_private(symbol) { Touch::empty() } else { Touch::all() };
        inferred.touches.extend(module.symbols().map(untouched));
        inferred.summarise(module, graph);
        inferred
    }

    /// Whether nothing writes to a data object, though it may be declared writable.
    pub fn is_read_only(&self, data: Symbol) -> bool {
        !self.touches[data].contains(Touch::WRITE)
    }

    /// What each parameter of a function is always given. This may be empty if none is constant.
    pub fn arguments(&self, function: Symbol) -> &[Argument] {
        self.arguments.of(function)
    }

    /// All else that is known of a symbol, for a cache's key.
    pub fn facts(&self, symbol: Symbol) -> impl Hash + use<> {
        (self.summaries[symbol], self.touches[symbol])
    }
}

/// What is known about a call.
#[derive(Clone, Copy)]
pub(crate) struct Promises {
    pub(crate) attrs: FunctionAttrs,
    pub(crate) memory: MemoryEffects,
    /// A bit for each of the first arguments that the callee has been seen to keep no copy of.
    uncaptured: u16,
}

impl Promises {
    pub(crate) fn may_write(&self) -> bool {
        self.memory.intersects(MemoryEffects::WRITE_ARGS | MemoryEffects::WRITE_OTHER)
            || self.attrs.contains(FunctionAttrs::RETURNS_TWICE)
    }

    /// Whether it comes back, once, without a trap.
    pub(crate) fn returns(&self) -> bool {
        self.attrs.contains(FunctionAttrs::WILLRETURN | FunctionAttrs::NOUNWIND)
            && !self.attrs.contains(FunctionAttrs::RETURNS_TWICE)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Program<'a> {
    pub(crate) module: &'a Module,
    pub(crate) inferred: Option<&'a Inferred>,
}

impl<'a> Program<'a> {
    #[inline]
    pub(crate) fn promises(&self, function: &Function, call: Value) -> Promises {
        let (attrs, memory) = self.module.call_promises(function, call);
        let Some(inferred) = self.inferred else { return Promises { attrs, memory, uncaptured: 0 } };
        let named = function.as_symbol(function.operands(call)[0]).map(|callee| inferred.summaries[callee]);
        let applies = |&summary: &Summary| {
            summary != Summary::UNKNOWN && direct_callee(self.module, function, call).is_some()
        };
        let summary = named.filter(applies).unwrap_or(Summary::UNKNOWN);
        Promises {
            attrs: attrs | summary.attrs,
            memory: memory & summary.memory,
            uncaptured: summary.uncaptured,
        }
    }

    /// The data that `address` is sure to be the start of.
    #[inline]
    pub(crate) fn data_at(&self, function: &Function, address: Value) -> Option<&'a Data> {
        let symbol = function.as_symbol(address)?;
        let has_one_meaning = matches!(self.module[symbol].linkage, Linkage::Shared | Linkage::Available);
        match self.module.definition(symbol) {
            Definition::Data(data) if has_one_meaning || self.module.is_final(symbol) => Some(data),
            _ => None,
        }
    }

    /// The same, if it never changes.
    #[inline]
    pub(crate) fn constant_at(&self, function: &Function, address: Value) -> Option<&'a Data> {
        let is_read_only = |inferred: &Inferred| inferred.is_read_only(function[address].imm());
        self.data_at(function, address)
            .filter(|data| !data.writable || self.inferred.is_some_and(is_read_only))
    }

    /// Whether every pointer into a data object is plainly derived from its symbol.
    pub(crate) fn is_hidden(&self, data: Symbol) -> bool {
        self.inferred.is_some_and(|inferred| !inferred.touches[data].intersects(Touch::PASS | Touch::CAPTURE))
    }
}

/// The function that a call names, if it passes everything as that expects. A call under another
/// signature may still work, but only through the real convention.
pub(crate) fn direct_callee(module: &Module, function: &Function, call: Value) -> Option<Symbol> {
    let callee = function.as_symbol(function.operands(call)[0])?;
    let (made, expected) = (function[call].imm::<SigId>(), module[callee].signature?);
    (made == expected || crosses_alike(&module[made], &module[expected])).then_some(callee)
}

pub(crate) fn crosses_alike(made: &Signature, expected: &Signature) -> bool {
    let places = |signature: &'_ Signature| {
        (signature.params.len(), signature.results.len(), signature.named_params, signature.conv)
    };
    let are_alike =
        |a: &[Param], b: &[Param]| a.iter().zip(b).all(|(a, b)| (a.ty, a.passing) == (b.ty, b.passing));
    places(made) == places(expected)
        && made.layouts == expected.layouts
        && are_alike(&made.params, &expected.params)
        && are_alike(&made.results, &expected.results)
}
