//! Where an access is, and whether two can touch the same byte.
//!
//! Accesses are told apart by their offsets from one base, by their alias classes, and by the objects
//! that their pointers come from. An object whose address doesn't escape is reached by no pointer
//! but those plainly derived from it.

use windlass_ir::{
    AliasClass, Block, Definition, Effect, Function, FunctionAttrs, Linkage, Mem, MemoryEffects, Module,
    Opcode, Ordering, ParamAttrs, SigId, Signature, Table, Value,
};

use crate::program::{Program, Touch, direct_callee, root};

/// How many ancestors of an alias class are compared.
const MAX_ANCESTORS: usize = 8;
/// How many of a function's parameters are recognised.
const MAX_PARAMS: usize = 16;

/// A range of bytes.
#[derive(Clone, Copy)]
pub(crate) struct Location {
    pub(crate) base: Value,
    pub(crate) offset: u64,
    /// The number of bytes. If that isn't known, they may be anywhere in the object.
    pub(crate) size: Option<u32>,
    pub(crate) class: AliasClass,
}

impl Location {
    #[inline]
    pub(crate) fn new(function: &Function, address: Value, size: Option<u32>, class: AliasClass) -> Self {
        let inst = &function[address];
        let offset = (inst.op == Opcode::Ptradd).then(|| function.const_bits(inst.arg(1))).flatten();
        Self {
            base: if offset.is_some() { inst.arg(0) } else { address },
            offset: offset.unwrap_or(0) as u64,
            size,
            class,
        }
    }

    pub(crate) fn anywhere_in(function: &Function, pointer: Value) -> Self {
        Self::new(function, pointer, None, AliasClass::ANY)
    }

    /// What a load reads, or what a store, a copy or a fill writes.
    #[inline]
    pub(crate) fn accessed(function: &Function, access: Value) -> Self {
        let inst = &function[access];
        let (address, ty) = match inst.op {
            Opcode::Load => (inst.arg(0), inst.ty),
            Opcode::Store => (inst.arg(1), function.ty(inst.arg(0))),
            _ => return Self::of_block(function, access, 0),
        };
        Self::new(function, address, Some(ty.bytes()), inst.imm::<Mem>().class())
    }

    /// What a copy reads.
    pub(crate) fn copied(function: &Function, copy: Value) -> Self {
        Self::of_block(function, copy, 1)
    }

    fn of_block(function: &Function, access: Value, index: usize) -> Self {
        let operands = function.operands(access);
        let size = function.const_bits(operands[2]).and_then(|size| size.try_into().ok());
        Self::new(function, operands[index], size, AliasClass::ANY)
    }

    /// Whether this has all the bytes of another, and whatever may overlap that may overlap this.
    pub(crate) fn covers(&self, inner: &Self) -> bool {
        let (Some(size), Some(inner_size)) = (self.size, inner.size) else { return false };
        self.base == inner.base
            && inner.offset.wrapping_sub(self.offset).saturating_add(inner_size.into()) <= size.into()
            && (self.class == inner.class || self.class == AliasClass::ANY)
    }
}

/// What a pointer was derived from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// An object that nothing else names: a slot, a `noalias` or copied argument, or a `noalias` result.
    Distinct,
    /// A symbol that isn't another's alias, and whether this module is sure to define it, or gives it data at all.
    Symbol {
        is_final: bool,
        has_data: bool,
    },
    Argument,
    /// A pointer from memory, from an integer or from another block.
    Unknown,
    /// Too many offsets from anything to tell.
    Lost,
}

/// What one function does with the pointers that others are derived from.
#[derive(Default)]
pub(crate) struct Escapes(Table<Value, Touch>);

impl Escapes {
    pub(crate) fn compute<'a>(&'a mut self, program: Program<'a>, function: &Function) -> Aliases<'a> {
        self.0.reset(function.value_count(), Touch::empty());
        program.for_each_root(function, |root, touch| self.0[root] |= touch);
        Aliases { program, escapes: self }
    }

    /// The same, unless that has been done since all were assumed to.
    pub(crate) fn compute_once<'a>(&'a mut self, program: Program<'a>, function: &Function) -> Aliases<'a> {
        if self.0.is_empty() { self.compute(program, function) } else { Aliases { program, escapes: self } }
    }

    /// Takes every pointer to escape, which costs nothing to find.
    pub(crate) fn assume_all<'a>(&'a mut self, program: Program<'a>) -> Aliases<'a> {
        self.0.clear();
        Aliases { program, escapes: self }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Aliases<'a> {
    pub(crate) program: Program<'a>,
    escapes: &'a Escapes,
}

impl Aliases<'_> {
    /// What the function may do with a slot, an argument or a call's result.
    pub(crate) fn touches(&self, root: Value) -> Touch {
        self.escapes.0.lookup(root).copied().unwrap_or(Touch::all())
    }

    pub(crate) fn may_overlap(&self, function: &Function, a: &Location, b: &Location) -> bool {
        if a.base == b.base {
            let reaches = |a: &Location, b: &Location| {
                a.size.is_none_or(|size| b.offset.wrapping_sub(a.offset) < size.into())
            };
            return reaches(a, b) || reaches(b, a);
        }
        classes_may_alias(self.program.module, a.class, b.class)
            && !self.objects_differ(function, a.base, b.base)
    }

    pub(crate) fn may_be_in_frame(&self, function: &Function, location: &Location) -> bool {
        let root = root(function, location.base);
        function[root].op == Opcode::SlotAddr
            || matches!(self.origin(function, root), Origin::Unknown | Origin::Lost)
    }

    fn objects_differ(&self, function: &Function, a: Value, b: Value) -> bool {
        use Origin::*;
        let (a, b) = (root(function, a), root(function, b));
        let is_hidden = |root: Value, origin| match origin {
            _ if self.touches(root).contains(Touch::CAPTURE) => false,
            Distinct => true,
            Symbol { .. } => self.program.is_hidden(function[root].imm()),
            _ => false,
        };
        a != b
            && match (self.origin(function, a), self.origin(function, b)) {
                (Lost, _) | (_, Lost) => false,
                (first, second) if is_hidden(a, first) || is_hidden(b, second) => true,
                (Unknown, _) | (_, Unknown) => false,
                (Distinct, _) | (_, Distinct) => true,
                // Two symbols from elsewhere may be names for one object.
                (Symbol { is_final: true, .. }, Symbol { .. })
                | (Symbol { .. }, Symbol { is_final: true, .. }) => true,
                (Symbol { has_data: first, .. }, Symbol { has_data: second, .. }) => first && second,
                _ => false,
            }
    }

    fn origin(&self, function: &Function, root: Value) -> Origin {
        let module = self.program.module;
        match function[root].op {
            Opcode::SlotAddr => Origin::Distinct,
            Opcode::SymbolAddr => match module.definition(function[root].imm()) {
                Definition::Alias { .. } => Origin::Unknown,
                definition => Origin::Symbol {
                    is_final: module.is_final(function[root].imm()),
                    has_data: matches!(definition, Definition::Data(_))
                        && module[function[root].imm::<windlass_ir::Symbol>()].linkage == Linkage::Global,
                },
            },
            Opcode::Param => {
                let signature = &module[function.signature];
                let mut params = function.params(Block::ENTRY).iter().zip(&signature.params).take(MAX_PARAMS);
                params.find(|param| *param.0 == root).map_or(Origin::Unknown, |(_, param)| {
                    let is_own = signature.copied(param.passing).is_some();
                    let is_alone = is_own || param.facts.attrs.contains(ParamAttrs::NOALIAS);
                    if is_alone { Origin::Distinct } else { Origin::Argument }
                })
            }
            Opcode::Call if allocates(module, function, root) => Origin::Distinct,
            Opcode::Ptradd => Origin::Lost,
            _ => Origin::Unknown,
        }
    }
}

/// Whether a call gives a pointer to a new object.
pub(crate) fn allocates(module: &Module, function: &Function, call: Value) -> bool {
    let declared = || module[direct_callee(module, function, call)?].signature;
    let is_fresh = |signature: &Signature| {
        signature.results.first().is_some_and(|result| result.facts.attrs.contains(ParamAttrs::NOALIAS))
    };
    is_fresh(&module[function[call].imm::<SigId>()]) || declared().is_some_and(|id| is_fresh(&module[id]))
}

fn classes_may_alias(module: &Module, a: AliasClass, b: AliasClass) -> bool {
    let (upper, mut lower) = (a.min(b), a.max(b));
    for _ in 0..MAX_ANCESTORS {
        match module.alias_class(lower) {
            Some((parent, _)) if lower > upper => lower = parent,
            _ => break,
        }
    }
    lower >= upper
}

/// Visits what an instruction may write, unless that may be anything, which it says by giving `false`.
#[inline]
pub(crate) fn for_each_write(
    program: Program<'_>,
    function: &Function,
    value: Value,
    mut visit: impl FnMut(Location),
) -> bool {
    use Opcode::*;
    let inst = &function[value];
    match inst.op {
        Load | Store if inst.imm::<Mem>().ordering() != Ordering::Plain => return false,
        Store | Memcpy | Memmove | Memset => visit(Location::accessed(function, value)),
        LifetimeStart => visit(Location::anywhere_in(function, inst.arg(0))),
        Call => {
            let promises = program.promises(function, value);
            if promises.memory.contains(MemoryEffects::WRITE_OTHER)
                || promises.attrs.contains(FunctionAttrs::RETURNS_TWICE)
            {
                return false;
            } else if promises.may_write() {
                program.touches(function, value, |pointer, touch| {
                    if touch.contains(Touch::WRITE) {
                        visit(Location::anywhere_in(function, pointer));
                    }
                });
            }
        }
        Prefetch | TrapIf | Guard | Opaque | StackSave | FrameAddress | ReturnAddress => {}
        Exception | GetPinned | CheckStack => {}
        op => return op.effect() != Effect::Writes,
    }
    true
}
