//! The destructor that adds a run to the file. It is built as IR, so there is no library to link.
//!
//! It locks the file, and writes a new one beside it: the other modules' records as they were, and the sum of
//! this run and the module's earlier ones. That is renamed over the old, so a reader sees one or the other. Whoever
//! was waiting for the lock then finds that the name leads elsewhere, and starts again.
//!
//! What can't be replaced, such as a pipe, just has the record appended.

use windlass_ir::{
    Block, Data, Error, FunctionAttrs, FunctionBuilder, IntCond, Linkage, Mem, Module, Ordering, Result,
    Signature, Symbol, Type, Value,
};

use super::record::{HEADER_WORDS, Layout, MIX, TARGETS};

const APPENDING: &str = "getenv fopen setbuf fwrite fclose perror";
/// A program is less likely to have taken the names that end in `at` than the plain ones.
const REPLACING: &str = "fileno flock fseek ftell ftruncate realpath fstat fstatat malloc free fread memcmp snprintf dprintf renameat unlinkat";
/// After the program's own destructors, whose priorities start at 101.
const PRIORITY: u16 = 100;

/// These hold on Linux, macOS and the BSDs.
const LOCK_EX: i64 = 2;
const SEEK_END: i64 = 2;
/// Room for a resolved path with a suffix, and for a `struct stat`, whose first two words tell files apart.
const PATH_BYTES: u32 = 4096 + 16;
const STAT_BYTES: u32 = 512;
/// How often a file may be replaced by others before this run gives up.
const ATTEMPTS: i64 = 100_000;

const WORD: Mem = Mem::PLAIN.aligned(8);

/// Refuses a module that has given a name of the C library's to something else.
pub(super) fn check_library(module: &Module, appends: bool) -> Result<()> {
    let names = APPENDING.split(' ').chain(REPLACING.split(' ').filter(|_| !appends));
    let mut known = names.filter_map(|name| Some(&module[module.lookup(name)?]));
    known.find(|info| info.signature.is_none() || info.linkage == Linkage::Local).map_or(Ok(()), |info| {
        Err(Error::invalid("writing a profile needs the C library's function of this name")
            .in_symbol(&info.name))
    })
}

pub(super) fn define(module: &mut Module, record: Symbol, layout: Layout, appends: bool) -> Result<()> {
    let prefix = module[record].name.clone();
    let copy = module.declare_data(&format!("{prefix}.copy"), Linkage::Local)?;
    module.define_data(copy, Data::zeroed(8 * layout.words() as u64, 8))?;
    let signature = Signature::new([], []).with_attrs(FunctionAttrs::COLD);
    let symbol = module.declare_function(&format!("{prefix}.write"), &signature, Linkage::Local)?;
    let mut b = module.define_function(symbol)?;
    let [record, copy] = [record, copy].map(|symbol| b.symbol_addr(symbol));
    let mut writer = Writer { b, prefix, layout, copy, texts: 0 };
    writer.take_copy(record);
    writer.write(appends)?;
    writer.b.finish()?;
    module.add_destructor(symbol, PRIORITY)
}

struct Writer<'m> {
    b: FunctionBuilder<'m>,
    /// What the names of its data start with, and how many texts it has.
    prefix: String,
    texts: usize,
    layout: Layout,
    /// The record that is written. Other threads may still be counting in the real one.
    copy: Value,
}

/// The file.
impl Writer<'_> {
    fn write(&mut self, appends: bool) -> Result<()> {
        let (path, [failed, done]) = (self.path()?, [(); 2].map(|()| self.b.block()));
        let file = if appends { self.open(path, "ab", failed)? } else { self.replace(path, failed, done)? };
        let null = self.b.constant(Type::PTR, 0);
        self.call("setbuf", &[file, null], None)?;
        let is_written = self.finish_file(file)?;
        self.b.br(is_written, done, &[], failed, &[]);
        self.b.switch_to(failed);
        self.call("perror", &[path], None)?;
        self.b.jump(done, &[]);
        self.b.switch_to(done);
        self.b.ret(&[]);
        Ok(())
    }

    fn path(&mut self) -> Result<Value> {
        let (variable, default) = (self.text("WINDLASS_PROFILE")?, self.text("default.wprof")?);
        let given = self.call("getenv", &[variable], Some(Type::PTR))?;
        let is_set = self.compare(given, IntCond::Ne, 0);
        let path = self.b.select(is_set, given, default);
        let first = self.b.load(Type::I8, path, Mem::PLAIN);
        let is_named = self.compare(first, IntCond::Ne, 0);
        Ok(self.b.select(is_named, path, default))
    }

    fn open(&mut self, path: Value, mode: &str, failed: Block) -> Result<Value> {
        let mode = self.text(mode)?;
        let file = self.call("fopen", &[path, mode], Some(Type::PTR))?;
        self.require(file, IntCond::Ne, 0, failed);
        Ok(file)
    }

    /// Writes the record and closes the file. Gives whether both went well.
    fn finish_file(&mut self, file: Value) -> Result<Value> {
        let [last, size, one] = [self.layout.words() - 1, 8 * self.layout.words(), 1].map(|n| self.number(n));
        let (sum, place) = (self.checksum(self.copy, last), self.word(self.copy, last));
        self.b.store(sum, place, WORD);
        let written = self.call("fwrite", &[self.copy, size, one, file], Some(Type::I64))?;
        let status = self.call("fclose", &[file], Some(Type::I32))?;
        let (is_whole, is_closed) =
            (self.compare(written, IntCond::Eq, 1), self.compare(status, IntCond::Eq, 0));
        Ok(self.b.and(is_whole, is_closed))
    }

    /// Goes on only with a file that can't be replaced, which it gives.
    fn replace(&mut self, path: Value, failed: Block, done: Block) -> Result<Value> {
        let [attempt, again, stream, faulty, close] = [(); 5].map(|()| self.b.block());
        let (attempts, zero) = (self.b.block_param(attempt, Type::I64), self.number(0));
        self.b.jump(attempt, &[zero]);
        self.b.switch_to(attempt);
        let file = self.open(path, "a+b", failed)?;
        let (descriptor, size) = self.lock(file, faulty)?;
        // Only an ordinary file can be given a size, even its own.
        let status = self.call("ftruncate", &[descriptor, size], Some(Type::I32))?;
        self.require(status, IntCond::Eq, 0, stream);
        let real = self.resolve(path, descriptor, again)?;
        self.rewrite((file, size), (path, real), faulty)?;
        self.b.jump(close, &[]);

        self.b.switch_to(again);
        self.require(attempts, IntCond::Slt, ATTEMPTS, faulty);
        self.call("fclose", &[file], Some(Type::I32))?;
        let more = self.plus(attempts, 1);
        self.b.jump(attempt, &[more]);
        self.b.switch_to(faulty);
        self.call("perror", &[path], None)?;
        self.b.jump(close, &[]);
        self.b.switch_to(close);
        self.call("fclose", &[file], Some(Type::I32))?;
        self.b.jump(done, &[]);
        self.b.switch_to(stream);
        // The reader of a pipe would stop if it had no writer for a moment.
        let appended = self.open(path, "ab", faulty)?;
        self.call("fclose", &[file], Some(Type::I32)).map(|_| appended)
    }

    /// Gives the file's descriptor and its size, and leaves it at its start.
    fn lock(&mut self, file: Value, failed: Block) -> Result<(Value, Value)> {
        let [exclusive, end, start] = [LOCK_EX, SEEK_END, 0].map(|number| self.b.iconst(Type::I32, number));
        let (descriptor, zero) = (self.call("fileno", &[file], Some(Type::I32))?, self.number(0));
        self.succeed("flock", &[descriptor, exclusive], failed)?;
        self.call("fseek", &[file, zero, end], Some(Type::I32))?;
        let size = self.call("ftell", &[file], Some(Type::I64))?;
        self.call("fseek", &[file, zero, start], Some(Type::I32))?;
        Ok((descriptor, size))
    }

    /// The absolute path without links, if it still leads to the open file.
    fn resolve(&mut self, path: Value, descriptor: Value, moved: Block) -> Result<Value> {
        let [real, open, named] =
            [PATH_BYTES, STAT_BYTES, STAT_BYTES].map(|size| self.b.stack_slot(size, 16));
        let (none, identity) = (self.b.iconst(Type::I32, 0), self.number(16));
        let resolved = self.call("realpath", &[path, real], Some(Type::PTR))?;
        self.require(resolved, IntCond::Ne, 0, moved);
        self.succeed("fstat", &[descriptor, open], moved)?;
        self.succeed("fstatat", &[none, real, named, none], moved)?;
        self.succeed("memcmp", &[open, named, identity], moved).map(|()| real)
    }

    /// A file that is damaged, or is something else, is left as it is.
    fn rewrite(
        &mut self,
        (file, size): (Value, Value),
        (path, real): (Value, Value),
        failed: Block,
    ) -> Result<()> {
        let [damaged, unread, unwritten, done] = [(); 4].map(|()| self.b.block());
        let (room, one) = (self.plus(size, 1), self.number(1));
        let old = self.call("malloc", &[room], Some(Type::PTR))?;
        self.require(old, IntCond::Ne, 0, failed);
        let read = self.call("fread", &[old, one, size, file], Some(Type::I64))?;
        let is_read = self.b.icmp(read, size, IntCond::Eq);
        self.go_on_if(is_read, unread);
        let kept = self.take_earlier_runs(old, size, damaged)?;

        let (new, none) = (self.b.stack_slot(PATH_BYTES, 1), self.b.iconst(Type::I32, 0));
        let (room, format) = (self.number(PATH_BYTES as usize), self.text("%s.new")?);
        self.print("snprintf", &[new, room, format, real])?;
        let output = self.open(new, "wb", unread)?;
        let written = self.call("fwrite", &[old, one, kept, output], Some(Type::I64))?;
        let (is_kept, is_added) = (self.b.icmp(written, kept, IntCond::Eq), self.finish_file(output)?);
        let is_whole = self.b.and(is_kept, is_added);
        self.go_on_if(is_whole, unwritten);
        self.succeed("renameat", &[none, new, none, real], unwritten)?;
        self.b.jump(done, &[]);

        self.b.switch_to(unread);
        self.call("perror", &[path], None)?;
        self.b.jump(done, &[]);
        self.b.switch_to(unwritten);
        self.call("perror", &[path], None)?;
        self.call("unlinkat", &[none, new, none], Some(Type::I32))?;
        self.b.jump(done, &[]);
        self.b.switch_to(damaged);
        let format =
            self.text("%s: it is damaged or isn't a profile of this version, so this run isn't added\n")?;
        let standard_error = self.b.iconst(Type::I32, 2);
        self.print("dprintf", &[standard_error, format, path])?;
        self.b.jump(done, &[]);
        self.b.switch_to(done);
        self.call("free", &[old], None).map(drop)
    }
}

/// The records.
impl Writer<'_> {
    /// Addresses differ from run to run, so in the copy each target is known by its place among them, from 1.
    fn take_copy(&mut self, record: Value) {
        let Layout { addresses, counters, tables, end } = self.layout;
        self.for_each((0, end), 1, |own, index| {
            let [from, to] = [record, own.copy].map(|start| own.word(start, index));
            let word = own.b.load(Type::I64, from, WORD.atomic(Ordering::Relaxed));
            own.b.store(word, to, WORD);
        });
        self.for_each((tables, end), 2, |own, entry| {
            let (target, zero, next) = (own.load(own.copy, entry), own.number(0), own.b.block());
            own.require(target, IntCond::Ne, 0, next);
            own.store(zero, entry);
            own.for_each((addresses, counters), 1, |own, place| {
                let address = own.load(own.copy, place);
                let is_it = own.b.icmp(address, target, IntCond::Eq);
                let (number, known) = (own.plus(place, 1 - addresses as i64), own.load(own.copy, entry));
                let number = own.b.select(is_it, number, known);
                own.store(number, entry);
            });
            own.fall_into(next);
        });
        self.for_each((addresses, counters), 1, |own, place| {
            let number = own.plus(place, 1 - addresses as i64);
            own.store(number, place);
        });
    }

    /// Adds this module's records to the copy, and moves the others to the front. Gives the size of those.
    fn take_earlier_runs(&mut self, file: Value, size: Value, damaged: Block) -> Result<Value> {
        let ([top, other, done], zero) = ([(); 3].map(|()| self.b.block()), self.number(0));
        let [offset, kept] = [(); 2].map(|()| self.b.block_param(top, Type::I64));
        self.b.jump(top, &[zero, zero]);
        self.b.switch_to(top);
        let (record, left) = (self.b.ptradd(file, offset), self.b.sub(size, offset));
        self.require(left, IntCond::Ne, 0, done);
        let length = self.check_record(record, left, damaged)?;
        let (next, described) = (self.b.add(offset, length), self.number(8 * self.layout.counters));
        self.require(length, IntCond::Eq, 8 * self.layout.words() as i64, other);
        self.succeed("memcmp", &[record, self.copy, described], other)?;
        self.add_record(record);
        self.b.jump(top, &[next, kept]);
        self.b.switch_to(other);
        let (place, more) = (self.b.ptradd(file, kept), self.b.add(kept, length));
        self.b.memmove(place, record, length, Mem::PLAIN);
        self.b.jump(top, &[next, more]);
        self.b.switch_to(done);
        Ok(kept)
    }

    /// Gives the size of a record that has this version and its checksum, and fits in what is left.
    fn check_record(&mut self, record: Value, left: Value, damaged: Block) -> Result<Value> {
        let [two, three, eight, versioned] = [2, 3, 8, 16].map(|number| self.number(number));
        self.require(left, IntCond::Ugt, 8 * HEADER_WORDS as i64, damaged);
        self.succeed("memcmp", &[record, self.copy, versioned], damaged)?;
        let (words, most) = (self.load(record, two), self.b.lshr(left, three));
        let last = self.plus(words, -1);
        let fits = self.b.icmp(last, most, IntCond::Ult);
        self.go_on_if(fits, damaged);
        let (sum, stated) = (self.checksum(record, last), self.load(record, last));
        let is_whole = self.b.icmp(sum, stated, IntCond::Eq);
        self.go_on_if(is_whole, damaged);
        Ok(self.b.mul(words, eight))
    }

    fn add_record(&mut self, record: Value) {
        let Layout { counters, tables, end, .. } = self.layout;
        self.for_each((counters, tables), 1, |own, index| {
            let [earlier, now] = [record, own.copy].map(|start| own.load(start, index));
            let sum = own.b.add(earlier, now);
            own.store(sum, index);
        });
        self.for_each((tables, end), 2 * TARGETS, |own, table| {
            own.for_each((0, 2 * TARGETS), 2, |own, offset| {
                let entry = own.b.add(table, offset);
                let earlier = own.entry(record, entry);
                own.add_target(table, earlier);
            });
        });
    }

    /// A target that a table lacks takes the place of its least called, unless that has had more calls.
    fn add_target(&mut self, table: Value, [target, count]: [Value; 2]) {
        let (least, done) = (self.b.variable(Type::I64), self.b.block());
        self.b.set(least, table);
        self.require(target, IntCond::Ne, 0, done);
        self.for_each((0, 2 * TARGETS), 2, |own, offset| {
            let (entry, rival, other) = (own.b.add(table, offset), own.b.get(least), own.b.block());
            let ([held, calls], [_, fewest]) = (own.entry(own.copy, entry), own.entry(own.copy, rival));
            let (is_own, is_less) =
                (own.b.icmp(held, target, IntCond::Eq), own.b.icmp(calls, fewest, IntCond::Ult));
            let (lesser, sum) = (own.b.select(is_less, entry, rival), own.b.add(calls, count));
            own.b.set(least, lesser);
            own.go_on_if(is_own, other);
            own.set_entry(entry, [target, sum]);
            own.b.jump(done, &[]);
            own.b.switch_to(other);
        });
        let entry = self.b.get(least);
        let [_, fewest] = self.entry(self.copy, entry);
        let is_more = self.b.icmp(count, fewest, IntCond::Ugt);
        self.go_on_if(is_more, done);
        self.set_entry(entry, [target, count]);
        self.fall_into(done);
    }

    fn entry(&mut self, record: Value, index: Value) -> [Value; 2] {
        [index, self.plus(index, 1)].map(|index| self.load(record, index))
    }

    fn set_entry(&mut self, index: Value, [target, count]: [Value; 2]) {
        let second = self.plus(index, 1);
        self.store(target, index);
        self.store(count, second);
    }

    /// As [`record::checksum`](super::record::checksum) does.
    fn checksum(&mut self, record: Value, words: Value) -> Value {
        let [zero, factor, turn] = [0, MIX.0, MIX.1.into()].map(|n| self.b.constant(Type::I64, n.into()));
        let sum = self.b.variable(Type::I64);
        self.b.set(sum, zero);
        self.repeat((zero, words), 1, |own, index| {
            let (word, before) = (own.load(record, index), own.b.get(sum));
            let joined = own.b.xor(before, word);
            let spread = own.b.mul(joined, factor);
            let after = own.b.rotl(spread, turn);
            own.b.set(sum, after);
        });
        self.b.get(sum)
    }
}

/// Shorthands for the builder.
impl Writer<'_> {
    fn number(&mut self, number: usize) -> Value {
        self.b.constant(Type::I64, number as u128)
    }

    fn plus(&mut self, value: Value, number: i64) -> Value {
        let number = self.b.iconst(Type::I64, number);
        self.b.add(value, number)
    }

    fn word(&mut self, record: Value, index: Value) -> Value {
        let eight = self.number(8);
        let offset = self.b.mul(index, eight);
        self.b.ptradd(record, offset)
    }

    fn load(&mut self, record: Value, index: Value) -> Value {
        let address = self.word(record, index);
        self.b.load(Type::I64, address, WORD)
    }

    fn store(&mut self, word: Value, index: Value) {
        let address = self.word(self.copy, index);
        self.b.store(word, address, WORD);
    }

    fn compare(&mut self, value: Value, cond: IntCond, number: i64) -> Value {
        let number = self.b.constant(self.b.type_of(value), number as u128);
        self.b.icmp(value, number, cond)
    }

    fn require(&mut self, value: Value, cond: IntCond, number: i64, otherwise: Block) {
        let holds = self.compare(value, cond, number);
        self.go_on_if(holds, otherwise);
    }

    fn go_on_if(&mut self, cond: Value, otherwise: Block) {
        let next = self.b.block();
        self.b.br(cond, next, &[], otherwise, &[]);
        self.b.switch_to(next);
    }

    fn fall_into(&mut self, block: Block) {
        self.b.jump(block, &[]);
        self.b.switch_to(block);
    }

    fn for_each(&mut self, (start, end): (usize, usize), step: usize, body: impl FnOnce(&mut Self, Value)) {
        if start < end {
            let range = (self.number(start), self.number(end));
            self.repeat(range, step, body);
        }
    }

    fn repeat(&mut self, (start, end): (Value, Value), step: usize, body: impl FnOnce(&mut Self, Value)) {
        let [top, done] = [(); 2].map(|()| self.b.block());
        let index = self.b.block_param(top, Type::I64);
        self.b.jump(top, &[start]);
        self.b.switch_to(top);
        let goes_on = self.b.icmp(index, end, IntCond::Ult);
        self.go_on_if(goes_on, done);
        body(self, index);
        let next = self.plus(index, step as i64);
        self.b.jump(top, &[next]);
        self.b.switch_to(done);
    }

    fn text(&mut self, text: &str) -> Result<Value> {
        self.texts += 1;
        let module = self.b.module();
        let symbol = module.declare_data(&format!("{}.text{}", self.prefix, self.texts), Linkage::Local)?;
        module.define_data(symbol, Data::constant(format!("{text}\0"), 1))?;
        Ok(self.b.symbol_addr(symbol))
    }

    /// Goes on if a function of the C library gives 0.
    fn succeed(&mut self, name: &str, args: &[Value], otherwise: Block) -> Result<()> {
        let status = self.call(name, args, Some(Type::I32))?;
        self.require(status, IntCond::Eq, 0, otherwise);
        Ok(())
    }

    /// Calls one of the `printf`s, with one argument after its format.
    fn print(&mut self, name: &str, args: &[Value]) -> Result<()> {
        let named = args[..args.len() - 1].iter().map(|&arg| self.b.type_of(arg));
        self.call_as(name, &Signature::new(named, [Type::I32]).variadic(), args).map(drop)
    }

    fn call(&mut self, name: &str, args: &[Value], result: Option<Type>) -> Result<Value> {
        self.call_as(name, &Signature::new(args.iter().map(|&arg| self.b.type_of(arg)), result), args)
    }

    /// Calls the C library, under the module's own declaration if it has one.
    fn call_as(&mut self, name: &str, signature: &Signature, args: &[Value]) -> Result<Value> {
        let module = self.b.module();
        let (id, known) = (module.intern_signature(signature)?, module.lookup(name));
        let symbol = known.map_or_else(|| module.declare_function(name, signature, Linkage::Global), Ok)?;
        let callee = self.b.symbol_addr(symbol);
        Ok(self.b.call_indirect(id, callee, args).first().copied().unwrap_or(Value::NONE))
    }
}
