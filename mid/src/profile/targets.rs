//! The function that an instrumented module calls to count the targets of its indirect calls.

use windlass_ir::{
    FunctionAttrs, FunctionBuilder, IntCond, Linkage, Mem, MemoryEffects, Module, Ordering, Result, SigId,
    Signature, Symbol, Type,
};

use super::record::TARGETS;

/// Defines the function that counts a target in a site's table. Once that is full, a stranger takes one
/// from the least count, and has its place if that was the last. So no count is ever too high.
pub(super) fn define_note_target(
    module: &mut Module,
    record: Symbol,
    plain: Mem,
    is_atomic: bool,
) -> Result<(Symbol, SigId)> {
    let mut signature = Signature::new([Type::PTR; 2], []);
    signature.attrs = FunctionAttrs::NOINLINE | FunctionAttrs::WILLRETURN | FunctionAttrs::NOUNWIND;
    signature.memory = MemoryEffects::READ_ARGS | MemoryEffects::WRITE_ARGS;
    let symbol =
        module.declare_function(&format!("{}.note", module[record].name), &signature, Linkage::Local)?;
    let (id, mem) = (module.intern_signature(&signature)?, plain.atomic(Ordering::Relaxed));
    let mut b = module.define_function(symbol)?;
    let (table, target) = (b.param(0), b.param(1));
    let target = b.ptrtoint(target);
    let [zero, one, eight, entries, stride] = [0, 1, 8, TARGETS as i64, 16].map(|n| b.iconst(Type::I64, n));
    let least = b.variable(Type::PTR);
    b.set(least, table);
    let count_of = |b: &mut FunctionBuilder<'_>, entry| {
        let address = b.ptradd(entry, eight);
        (address, b.load(Type::I64, address, mem))
    };
    b.for_range(zero, entries, |b, index, _| {
        let offset = b.mul(index, stride);
        let entry = b.ptradd(table, offset);
        let held = b.load(Type::I64, entry, mem);
        let is_free = b.icmp(held, zero, IntCond::Eq);
        let claim = |b: &mut FunctionBuilder<'_>| {
            b.cmpxchg(zero, target, entry, mem);
            [b.load(Type::I64, entry, mem)]
        };
        let [held] = b.if_else(is_free, claim, |_| [held]);
        let (is_own, (address, count)) = (b.icmp(held, target, IntCond::Eq), count_of(b, entry));
        b.if_then(is_own, |b| {
            if is_atomic {
                b.atomic_add(one, address, mem);
            } else {
                let more = b.add(count, one);
                b.store(more, address, mem);
            }
            b.ret(&[]);
        });
        let rival = b.get(least);
        let (_, fewest) = count_of(b, rival);
        let is_less = b.icmp(count, fewest, IntCond::Ult);
        let lesser = b.select(is_less, entry, rival);
        b.set(least, lesser);
    });
    let entry = b.get(least);
    let (address, count) = count_of(&mut b, entry);
    let is_last = b.icmp(count, one, IntCond::Ule);
    let replace = |b: &mut FunctionBuilder<'_>| {
        b.store(target, entry, mem);
        [one]
    };
    let [count] = b.if_else(is_last, replace, |b| [b.sub(count, one)]);
    b.store(count, address, mem);
    b.ret(&[]);
    b.finish().map(|()| (symbol, id))
}
