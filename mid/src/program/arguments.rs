//! Finds the parameters that every call gives the same constant.
//!
//! Only a private function whose every use is a plain call can have them. Callers are scanned
//! first, so a constant goes down any number of levels. Within a cycle, it goes only from a
//! parameter to itself.

use windlass_ir::{Block, Function, Module, Opcode, Passing, Span, Symbol, Table, Value};

use super::direct_callee;
use crate::CallGraph;

/// What the calls of a function pass for one of its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// Nothing, as there is no call.
    Absent,
    /// A constant with these bits.
    Bits(u128),
    /// The address of a symbol.
    Address(Symbol),
    /// Anything.
    Varies,
}

impl Argument {
    fn meet(self, other: Self) -> Self {
        if self == Self::Absent || self == other { other } else { Self::Varies }
    }
}

pub(super) struct Arguments {
    /// For each function, its parameters and how many calls have been met.
    functions: Table<Symbol, (Span, u32)>,
    pool: Vec<Argument>,
}

impl Arguments {
    pub(super) fn new(module: &Module, graph: &CallGraph, is_private: impl Fn(Symbol) -> bool) -> Self {
        let mut this = Self { functions: Table::default(), pool: Vec::new() };
        this.functions.reset(module.symbols().len(), (Span::default(), 0));
        for (symbol, body) in module.functions().filter(|function| is_private(function.0)) {
            // With the others, the callee may get another pointer than the caller gives.
            let start = |passing| match passing {
                Passing::Direct | Passing::Zext | Passing::Sext => Argument::Absent,
                _ => Argument::Varies,
            };
            let params = module[body.signature].params.iter().map(|param| start(param.passing));
            this.functions[symbol].0 = Span::append(&mut this.pool, params);
        }
        for &caller in graph.bottom_up().iter().rev() {
            // A function in a cycle is settled only at the end.
            if !graph.is_recursive(caller) {
                this.settle(graph, caller);
            }
            module.body(caller).into_iter().for_each(|body| this.scan(module, graph, caller, body));
        }
        graph.bottom_up().iter().for_each(|&function| this.settle(graph, function));
        this
    }

    pub(super) fn of(&self, function: Symbol) -> &[Argument] {
        &self.pool[self.functions[function].0.range()]
    }

    fn settle(&mut self, graph: &CallGraph, function: Symbol) {
        let (params, calls) = &mut self.functions[function];
        if *calls != graph.uses(function) {
            *params = Span::default();
        }
    }

    fn scan(&mut self, module: &Module, graph: &CallGraph, caller: Symbol, body: &Function) {
        let calls =
            body.blocks().flat_map(|block| body.insts(block)).filter(|&&call| body[call].op == Opcode::Call);
        for (call, callee) in calls.filter_map(|&call| Some((call, direct_callee(module, body, call)?))) {
            self.functions[callee].1 += 1;
            let places = self.functions[callee].0.range();
            for (index, (place, &arg)) in places.zip(&body.operands(call)[1..]).enumerate() {
                let is_handed_on = callee == caller && body.params(Block::ENTRY)[index] == arg;
                if !is_handed_on && self.pool[place] != Argument::Varies {
                    let known = if graph.is_recursive(caller) { &[] } else { self.of(caller) };
                    self.pool[place] = self.pool[place].meet(argument(module, body, known, arg));
                }
            }
        }
    }
}

/// What a value of a function is, given what is `known` of its parameters.
fn argument(module: &Module, body: &Function, known: &[Argument], value: Value) -> Argument {
    const MAX_PARAMS: usize = 16;
    let address = body.as_symbol(value).filter(|&symbol| !module[symbol].thread_local);
    let mut params = body.params(Block::ENTRY).iter().zip(known).take(MAX_PARAMS);
    let inherited =
        || params.find(|param| *param.0 == value && *param.1 != Argument::Absent).map(|param| *param.1);
    let own = body.const_bits(value).map(Argument::Bits).or(address.map(Argument::Address));
    own.or_else(inherited).unwrap_or(Argument::Varies)
}
