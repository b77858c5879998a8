//! Where an access is, and whether two can touch the same byte.

use windlass_ir::{AliasClass, Block, Definition, Function, Module, Opcode, ParamAttrs, Value};

/// How many `ptradd`s are looked through for the object, and how many ancestors of an alias class are compared.
const MAX_STEPS: usize = 8;
/// How many of a function's parameters are recognised.
const MAX_PARAMS: usize = 16;

/// A range of bytes.
#[derive(Clone, Copy)]
pub(super) struct Location {
    pub(super) base: Value,
    pub(super) offset: u64,
    /// The number of bytes, if known.
    pub(super) size: Option<u32>,
    pub(super) class: AliasClass,
}

/// What a pointer was derived from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Slot,
    /// A symbol that isn't another's alias, and whether this module is sure to define it.
    Symbol {
        is_final: bool,
    },
    Argument {
        noalias: bool,
    },
    Unknown,
}

impl Location {
    #[inline]
    pub(super) fn new(function: &Function, address: Value, size: Option<u32>, class: AliasClass) -> Self {
        let inst = &function[address];
        let offset = (inst.op == Opcode::Ptradd).then(|| function.const_bits(inst.arg(1))).flatten();
        Self {
            base: if offset.is_some() { inst.arg(0) } else { address },
            offset: offset.unwrap_or(0) as u64,
            size,
            class,
        }
    }

    pub(super) fn may_overlap(&self, other: &Self, module: &Module, function: &Function) -> bool {
        if self.base == other.base {
            let reaches =
                |a: &Self, b: &Self| a.size.is_none_or(|size| b.offset.wrapping_sub(a.offset) < size.into());
            return reaches(self, other) || reaches(other, self);
        }
        classes_may_alias(module, self.class, other.class)
            && !objects_differ(module, function, self.base, other.base)
    }
}

fn classes_may_alias(module: &Module, a: AliasClass, b: AliasClass) -> bool {
    let (upper, mut lower) = (a.min(b), a.max(b));
    for _ in 0..MAX_STEPS {
        match module.alias_class(lower) {
            Some((parent, _)) if lower > upper => lower = parent,
            _ => break,
        }
    }
    lower >= upper
}

fn root(function: &Function, mut pointer: Value) -> Value {
    for _ in 0..MAX_STEPS {
        if function[pointer].op != Opcode::Ptradd {
            break;
        }
        pointer = function[pointer].arg(0);
    }
    pointer
}

fn origin(module: &Module, function: &Function, root: Value) -> Origin {
    match function[root].op {
        Opcode::SlotAddr => Origin::Slot,
        Opcode::SymbolAddr => match module.definition(function[root].imm()) {
            Definition::Alias { .. } => Origin::Unknown,
            _ => Origin::Symbol { is_final: module.is_final(function[root].imm()) },
        },
        Opcode::Param => {
            let params = function.params(Block::ENTRY).iter().zip(&module[function.signature].params);
            let found = params.take(MAX_PARAMS).find(|(value, _)| **value == root);
            found.map_or(Origin::Unknown, |(_, param)| Origin::Argument {
                noalias: param.facts.attrs.contains(ParamAttrs::NOALIAS),
            })
        }
        _ => Origin::Unknown,
    }
}

fn objects_differ(module: &Module, function: &Function, a: Value, b: Value) -> bool {
    use Origin::*;
    let (a, b) = (root(function, a), root(function, b));
    a != b
        && match (origin(module, function, a), origin(module, function, b)) {
            (Unknown, _) | (_, Unknown) => false,
            (Slot | Argument { noalias: true }, _) | (_, Slot | Argument { noalias: true }) => true,
            // Two symbols from elsewhere may be names for one object.
            (Symbol { is_final: first }, Symbol { is_final: second }) => first || second,
            _ => false,
        }
}
