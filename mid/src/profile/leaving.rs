//! Finds the blocks that control may enter and not leave by an edge, or leave twice.
//!
//! Flow isn't conserved there, which whatever derives counts must allow for. A block is like that if
//! it may trap, or has a call that isn't sure to return once. A function is sure to if it promises so,
//! or has no such block; one that runs for ever is no exception, since nothing comes after it.

use windlass_ir::{
    Effect, Function, FunctionAttrs, Groups, ImmKind, Mem, Module, Opcode, Symbol, Table, Value,
};

/// What decides whether an instruction may leave its function.
enum Risk {
    None,
    Callee(Symbol),
    Own,
}

fn risk(module: &Module, function: &Function, value: Value) -> Risk {
    let inst = &function[value];
    if inst.op.is_call() {
        let attrs = module.call_attrs(function, value);
        return match function.as_symbol(function.operands(value)[0]) {
            _ if attrs.contains(FunctionAttrs::RETURNS_TWICE) => Risk::Own,
            _ if attrs.contains(FunctionAttrs::WILLRETURN | FunctionAttrs::NOUNWIND) => Risk::None,
            Some(callee) if module.is_final(callee) && module.body(callee).is_some() => Risk::Callee(callee),
            _ => Risk::Own,
        };
    }
    let has_safe_divisor = || {
        let divisor = inst.args().get(1).and_then(|&divisor| function.const_bits(divisor));
        divisor.is_some_and(|bits| bits != 0 && bits != inst.ty.mask())
    };
    let may_trap = matches!(inst.op, Opcode::Trap | Opcode::TrapIf | Opcode::Guard | Opcode::CheckStack)
        || inst.op.effect() == Effect::Partial && inst.has_effect() && !has_safe_divisor()
        || inst.op.info().imm == ImmKind::Mem && inst.imm::<Mem>().trap().is_some();
    if may_trap { Risk::Own } else { Risk::None }
}

/// For each function, whether a call of it may fail to return.
pub(super) struct Leaving(Table<Symbol, bool>);

impl Leaving {
    pub(super) fn new(module: &Module) -> Self {
        let (mut pending, mut calls) = (Vec::new(), Vec::new());
        for (symbol, function) in module.functions() {
            for &value in function.blocks().flat_map(|block| function.insts(block)) {
                match risk(module, function, value) {
                    Risk::None => {}
                    Risk::Callee(callee) => calls.push((callee, symbol)),
                    Risk::Own => pending.push(symbol),
                }
            }
        }
        let (mut callers, mut leaves) = (Groups::default(), Table::default());
        callers.rebuild(module.symbols().len(), calls.iter().copied());
        leaves.reset(module.symbols().len(), false);
        while let Some(symbol) = pending.pop() {
            if !std::mem::replace(&mut leaves[symbol], true) {
                pending.extend(&callers[symbol]);
            }
        }
        Self(leaves)
    }

    pub(super) fn may_leave(&self, module: &Module, function: &Function, value: Value) -> bool {
        match risk(module, function, value) {
            Risk::None => false,
            Risk::Callee(callee) => self.0[callee],
            Risk::Own => true,
        }
    }
}
