//! The cache must give back a function exactly when nothing that its code depends on has changed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use windlass::{Cache, CacheKey, Compiler, Context, Jit, Module, OptLevel, Options, Target};

#[derive(Default)]
struct Entries(Mutex<HashMap<CacheKey, Vec<u8>>>);

impl Cache for Entries {
    fn get(&self, key: &CacheKey) -> Option<Vec<u8>> {
        self.0.lock().unwrap().get(key).cloned()
    }

    fn put(&self, key: &CacheKey, entry: Vec<u8>) -> std::io::Result<()> {
        self.0.lock().unwrap().insert(*key, entry);
        Ok(())
    }
}

/// `@f` reads a number through two constants, calls a function, and may or may not see its own store.
const PROGRAM: &str = r#"
    class !whole
    class !part in !whole
    data local @number align 4 = [i32 5]
    data local @pointer align 8 = [@number]
    data local @cell align 4 writable = [i32 0]
    func local @helper() -> i32 noinline {
        ret 100
    }
    func @f() -> i32 {
        %address = load.ptr @pointer
        %number = load.i32 %address
        %called = call @helper()
        store %number, @cell, !whole
        %stored = load.i32 @cell, !part
        %sum = add %stored, %called
        %other = add %number, 1000
        %result = add %sum, %other
        ret %result
    }"#;

fn key(text: &str, target: &Target, options: &Options) -> CacheKey {
    let module = Module::parse(text).unwrap();
    Compiler::new(&module, target, options).key(module.lookup("f").unwrap()).unwrap()
}

/// What `@f` returns, and how many functions came from the cache.
fn run(text: &str, cache: &Arc<Entries>) -> (i32, usize) {
    let (module, mut options) = (Module::parse(text).unwrap(), Options::default());
    options.cache = Some(cache.clone());
    let jit = Jit::builder().options(options).build(&module).unwrap();
    let f: unsafe extern "C" fn() -> i32 = jit.function(module.lookup("f").unwrap()).unwrap();
    // SAFETY: the function touches only its module's data, and `jit` is still alive.
    (unsafe { f() }, jit.report().cached)
}

#[test]
fn only_what_has_changed_is_compiled_again() {
    let (cache, text) = (Arc::default(), PROGRAM);
    assert_eq!(run(text, &cache), (1110, 0));
    assert_eq!(run(text, &cache), (1110, 2));
    assert_eq!(run(&text.replace("ret 100", "ret 200"), &cache), (1210, 1));
    assert_eq!(run(&text.replace("i32 5", "i32 6"), &cache), (1112, 1));
    let renumbered = format!("class !new\nfunc @first(%x: f64) {{\n ret\n}}\n{text}");
    assert_eq!(run(&renumbered, &cache), (1110, 2));
}

#[test]
fn a_key_covers_the_functions_that_may_be_inlined() {
    let (target, text) = (Target::host().unwrap(), PROGRAM.replace(" noinline", ""));
    let differs = |text: &str, level: OptLevel| {
        key(text, &target, &level.into()) != key(&text.replace("ret 100", "ret 200"), &target, &level.into())
    };
    assert_eq!(
        [differs(&text, OptLevel::O2), differs(&text, OptLevel::O1), differs(PROGRAM, OptLevel::O2)],
        [true, false, false]
    );
}

#[test]
fn what_is_inferred_from_other_functions_is_never_stale() {
    let text = |cell: i32, by: i32, store: &str| {
        format!(
            "data local @cell align 4 writable = [i32 {cell}]
             func local @scale(%by: i32) -> i32 noinline {{\n %x = load.i32 @cell\n %y = mul %x, %by\n ret %y\n}}
             func local @touch() noinline {{\n {store}\n ret\n}}
             func @f() -> i32 {{\n call @touch()\n %y = call @scale({by})\n ret %y\n}}"
        )
    };
    let mut options = Options::from(OptLevel::O2);
    options.cache = Some(Arc::new(Entries::default()));
    for (text, expected) in [
        (text(5, 2, ""), 10),
        (text(6, 2, ""), 12),
        (text(6, 3, ""), 18),
        (text(6, 3, "store i32 7, @cell"), 21),
    ] {
        let module = Module::parse(&text).unwrap();
        let compiled = windlass::compile(&module, &Target::host().unwrap(), &options).unwrap();
        let jit = Jit::builder().load(&compiled).unwrap();
        let f: unsafe extern "C" fn() -> i32 = jit.function(module.lookup("f").unwrap()).unwrap();
        // SAFETY: the function touches only its module's data, and `jit` is still alive.
        assert_eq!(unsafe { f() }, expected);
    }
}

#[test]
fn a_key_covers_every_fact() {
    let (text, target, options) = (PROGRAM, Target::host_with_cpu("baseline").unwrap(), Options::default());
    let edits = [
        ("", ""),
        ("1000", "1001"),
        ("add %sum", "add nsw %sum"),
        ("i32 5", "i32 6"),
        ("@number align 4", "@number align 4 writable"),
        ("local @number", "weak @number"),
        ("local @helper", "@helper"),
        ("noinline", "noinline noreturn"),
        ("!part in !whole", "!part"),
        ("@cell, !part", "@cell, volatile, !part"),
    ];
    let mut keys: Vec<_> =
        edits.iter().map(|(old, new)| key(&text.replace(old, new), &target, &options)).collect();
    let mut with_frame_pointer = options.clone();
    with_frame_pointer.frame_pointer = true;
    keys.extend([OptLevel::O0.into(), with_frame_pointer].map(|options| key(text, &target, &options)));
    let others = [
        ("x86_64-linux-gnu", "x86-64-v3"),
        ("x86_64-apple-darwin", "baseline"),
        ("aarch64-linux-gnu", "armv9-a"),
    ];
    keys.extend(others.map(|(triple, cpu)| key(text, &Target::new(triple, cpu).unwrap(), &options)));
    for (index, key) in keys.iter().enumerate() {
        assert!(!keys[..index].contains(key), "change {index} leaves the key as it was");
    }
}

#[test]
fn a_damaged_or_stale_entry_is_replaced() {
    let (cache, text) = (Arc::<Entries>::default(), PROGRAM);
    run(text, &cache);
    let sound = cache.0.lock().unwrap().clone();
    let (&key, entry) = sound.iter().max_by_key(|(_, entry)| entry.len()).unwrap();
    let flipped = (0..entry.len()).map(|at| [&entry[..at], &[entry[at] ^ 1], &entry[at + 1..]].concat());
    let cut = (0..entry.len()).map(|length| entry[..length].to_vec());
    let misfiled = sound.values().filter(|other| *other != entry).cloned();
    for bad in flipped.chain(cut).chain(misfiled) {
        cache.put(&key, bad).unwrap();
        assert_eq!(run(text, &cache), (1110, 1));
        assert_eq!(*cache.0.lock().unwrap(), sound);
    }
}

#[test]
fn functions_compiled_elsewhere_make_the_same_object() {
    let (target, options) = (Target::new("aarch64-linux-gnu", "baseline").unwrap(), Options::default());
    let [here, there] = [(); 2].map(|()| Module::parse(PROGRAM).unwrap());
    let [local, remote] = [&here, &there].map(|module| Compiler::new(module, &target, &options));
    let (symbols, mut context): (Vec<_>, _) =
        (here.functions().map(|function| function.0).collect(), Context::default());
    let compiled: Vec<_> =
        symbols.iter().map(|&symbol| remote.compile(symbol, &mut context).unwrap()).collect();
    let sent: Vec<_> = compiled.iter().map(|function| remote.serialise(function).unwrap()).collect();
    let received: Vec<_> =
        symbols.iter().zip(&sent).map(|(&symbol, bytes)| local.deserialise(symbol, bytes).unwrap()).collect();
    let whole = windlass::compile(&here, &target, &options).unwrap().to_object().unwrap();
    assert_eq!(local.finish(received.iter().rev().cloned()).unwrap().to_object().unwrap(), whole);

    let errors = [
        (local.deserialise(symbols[0], &sent[1]).err(), "stale or damaged"),
        (local.finish(compiled).err(), "another compiler"),
        (local.finish([received[0].clone(), received[0].clone()]).err(), "given twice"),
        (local.compile(here.lookup("cell").unwrap(), &mut context).err(), "no body"),
    ];
    for (error, cause) in errors {
        assert!(error.unwrap().cause().contains(cause), "{cause}");
    }
}

#[test]
fn the_jit_refuses_a_module_with_functions_left_out() {
    let module = Module::parse(PROGRAM).unwrap();
    let partial = Compiler::new(&module, &Target::host().unwrap(), &Options::default()).finish([]).unwrap();
    assert!(Jit::builder().load(&partial).err().unwrap().cause().contains("left out"));
}
