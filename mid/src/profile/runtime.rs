//! The two functions that an instrumented module gets, so that it has no library to link.

use windlass_ir::{
    Data, Error, FunctionAttrs, FunctionBuilder, IntCond, Linkage, Mem, MemoryEffects, Module, Ordering,
    Result, SigId, Signature, Symbol, Type, Value,
};

use super::record::{MIX, TARGETS};

const LIBRARY: [&str; 6] = ["getenv", "fopen", "setbuf", "fwrite", "fclose", "perror"];
/// After the program's own destructors, whose priorities start at 101.
const PRIORITY: u16 = 100;

/// Refuses a module that has given a name of the C library's to something else.
pub(super) fn check_library(module: &Module) -> Result<()> {
    let mut known = LIBRARY.iter().filter_map(|name| Some(&module[module.lookup(name)?]));
    known.find(|info| info.signature.is_none() || info.linkage == Linkage::Local).map_or(Ok(()), |info| {
        Err(Error::invalid("writing a profile needs the C library's function of this name")
            .in_symbol(&info.name))
    })
}

fn own_name(module: &Module, record: Symbol, part: &str) -> String {
    format!("{}.{part}", module[record].name)
}

fn own_data(module: &mut Module, record: Symbol, part: &str, data: Data) -> Result<Symbol> {
    let symbol = module.declare_data(&own_name(module, record, part), Linkage::Local)?;
    module.define_data(symbol, data).map(|()| symbol)
}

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
    let symbol = module.declare_function(&own_name(module, record, "note"), &signature, Linkage::Local)?;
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

/// Calls the C library, under the module's own declaration if it has one.
fn call(b: &mut FunctionBuilder<'_>, name: &str, args: &[Value], result: Option<Type>) -> Result<Value> {
    let signature = Signature::new(args.iter().map(|&arg| b.type_of(arg)), result);
    let module = b.module();
    let id = module.intern_signature(&signature)?;
    let known = module.lookup(name);
    let symbol = known.map_or_else(|| module.declare_function(name, &signature, Linkage::Global), Ok)?;
    let callee = b.symbol_addr(symbol);
    Ok(b.call_indirect(id, callee, args).first().copied().unwrap_or(Value::NONE))
}

/// Defines the destructor that appends the record to the file. It does so by one unbuffered write, so
/// processes that end together need no lock. Other threads may still be counting, so it writes a copy.
pub(super) fn define_writer(module: &mut Module, record: Symbol, words: usize) -> Result<()> {
    let size = 8 * (words as u64 + 1);
    let copy = own_data(module, record, "copy", Data::zeroed(size, 8))?;
    let mut text = |text| own_data(module, record, text, Data::constant(format!("{text}\0"), 1));
    let symbols = [record, copy, text("WINDLASS_PROFILE")?, text("default.wprof")?, text("ab")?];
    let signature = Signature::new([], []).with_attrs(FunctionAttrs::COLD);
    let symbol = module.declare_function(&own_name(module, record, "write"), &signature, Linkage::Local)?;
    let mut b = module.define_function(symbol)?;
    let [record, copy, variable, default, mode] = symbols.map(|symbol| b.symbol_addr(symbol));
    copy_with_checksum(&mut b, record, copy, words);

    let (null, [one, size]) = (b.constant(Type::PTR, 0), [1, size].map(|n| b.constant(Type::I64, n.into())));
    let given = call(&mut b, "getenv", &[variable], Some(Type::PTR))?;
    let is_unset = b.icmp(given, null, IntCond::Eq);
    let path = b.select(is_unset, default, given);
    let (first, nul) = (b.load(Type::I8, path, Mem::PLAIN), b.iconst(Type::I8, 0));
    let is_empty = b.icmp(first, nul, IntCond::Eq);
    let path = b.select(is_empty, default, path);

    let [opened, failed, done] = [(); 3].map(|()| b.block());
    let file = call(&mut b, "fopen", &[path, mode], Some(Type::PTR))?;
    let is_open = b.icmp(file, null, IntCond::Ne);
    b.br(is_open, opened, &[], failed, &[]);
    b.switch_to(opened);
    call(&mut b, "setbuf", &[file, null], None)?;
    let written = call(&mut b, "fwrite", &[copy, size, one, file], Some(Type::I64))?;
    let (status, success) = (call(&mut b, "fclose", &[file], Some(Type::I32))?, b.iconst(Type::I32, 0));
    let (is_whole, is_closed) = (b.icmp(written, one, IntCond::Eq), b.icmp(status, success, IntCond::Eq));
    let is_done = b.and(is_whole, is_closed);
    b.br(is_done, done, &[], failed, &[]);
    b.switch_to(failed);
    call(&mut b, "perror", &[path], None)?;
    b.jump(done, &[]);
    b.switch_to(done);
    b.ret(&[]);
    b.finish()?;
    module.add_destructor(symbol, PRIORITY)
}

fn copy_with_checksum(b: &mut FunctionBuilder<'_>, from: Value, to: Value, words: usize) {
    let numbers = [0, 8, words as u64, MIX.0, MIX.1.into()];
    let [zero, eight, words, factor, turn] = numbers.map(|number| b.constant(Type::I64, number.into()));
    let (sum, mem) = (b.variable(Type::I64), Mem::PLAIN.aligned(8));
    let word_of = |b: &mut FunctionBuilder<'_>, start, index| {
        let offset = b.mul(index, eight);
        b.ptradd(start, offset)
    };
    b.set(sum, zero);
    b.for_range(zero, words, |b, index, _| {
        let (source, target) = (word_of(b, from, index), word_of(b, to, index));
        let (word, before) = (b.load(Type::I64, source, mem.atomic(Ordering::Relaxed)), b.get(sum));
        b.store(word, target, mem);
        let joined = b.xor(before, word);
        let spread = b.mul(joined, factor);
        let after = b.rotl(spread, turn);
        b.set(sum, after);
    });
    let (sum, last) = (b.get(sum), word_of(b, to, words));
    b.store(sum, last, mem);
}
