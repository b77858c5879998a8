//! The JIT, through the public API.

use windlass::{
    ErrorKind, FunctionBuilder, Jit, Linkage, Mem, Module, OptLevel, Options, Signature, Target, Type,
};

fn load(text: &str) -> (Module, Jit) {
    let module = Module::parse(text).unwrap();
    let jit = Jit::new(&module).unwrap();
    (module, jit)
}

#[test]
fn host_functions_and_data_are_found_by_name() {
    extern "C" fn triple(x: i64) -> i64 {
        3 * x
    }
    static BASE: i64 = 100;
    let module = Module::parse(
        "func @triple(i64) -> i64
         func @labs(i64) -> i64
         func weak @nowhere()
         data @base
         func @f(%x: i64) -> i64 {
             %a = call @labs(%x)
             %b = call @triple(%a)
             %c = load.i64 @base
             %null = ptrtoint @nowhere
             %d = add %b, %c
             %e = add %d, %null
             ret %e
         }",
    )
    .unwrap();
    let builder =
        Jit::builder().symbol("triple", triple as *const u8).symbol("base", (&raw const BASE).cast());
    let jit = builder.build(&module).unwrap();
    let f: unsafe extern "C" fn(i64) -> i64 = jit.function(module.lookup("f").unwrap()).unwrap();
    // SAFETY: the imports are what the module says they are.
    assert_eq!(unsafe { f(-5) }, 115);

    let error = Jit::new(&module).err().unwrap();
    assert_eq!((error.kind(), error.symbol()), (ErrorKind::Link, Some("f")));
    assert!(error.cause().contains("`triple`"), "{error}");
}

#[test]
fn a_function_pointer_must_have_the_signatures_types() {
    let (module, jit) = load("data @d = [i8 1]\nfunc @g()\nfunc @f(%x: i32) -> i8 {\nret 1\n}");
    let [d, f, g] = ["d", "f", "g"].map(|name| module.lookup(name).unwrap());
    let cause = |result: windlass::Result<()>| result.unwrap_err().cause().to_owned();
    assert!(
        cause(jit.function::<unsafe extern "C" fn(i64) -> i8>(f).map(drop))
            .contains("takes (i32) and gives (i8)")
    );
    assert!(cause(jit.function::<unsafe extern "C" fn(i32) -> u8>(f).map(drop)).contains("Passing::Zext"));
    assert!(cause(jit.function::<unsafe extern "C" fn()>(d).map(drop)).contains("data"));
    assert!(cause(jit.function::<unsafe extern "C" fn()>(g).map(drop)).contains("doesn't define"));
}

#[test]
fn no_page_is_both_writable_and_executable() {
    let (module, jit) =
        load("data @fixed = [i8 1]\ndata @free align 65536 writable = [i8 2]\nfunc @f() {\nret\n}");
    let address = |name| jit.address(module.lookup(name).unwrap()).unwrap();
    let protections = ["f", "fixed", "free"].map(|name| region::query(address(name)).unwrap().protection());
    assert_eq!(
        protections,
        [region::Protection::READ_EXECUTE, region::Protection::READ, region::Protection::READ_WRITE]
    );
    assert_eq!(address("free").addr() % 65536, 0);
}

#[test]
fn code_for_another_system_is_refused() {
    let triple = if cfg!(windows) { "x86_64-linux-gnu" } else { "x86_64-pc-windows-gnu" };
    let elsewhere = Target::new(triple, "baseline").unwrap();
    let error = Jit::builder().target(elsewhere).build(&Module::new()).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[test]
fn the_bytes_are_the_same_on_any_number_of_threads() {
    let function = |index| {
        format!(
            "func @f{index}(%x: i64) -> i64 {{\n%y = udiv %x, {}\n%z = call @f0(%y)\nret %z\n}}\n",
            index + 3
        )
    };
    let module = Module::parse(&(0..2000).map(function).collect::<String>()).unwrap();
    let [one, two, five] = [1, 2, 5].map(|threads| {
        let mut options = Options::default();
        options.threads = threads;
        windlass::compile(&module, &Target::host().unwrap(), &options).unwrap().to_object().unwrap()
    });
    assert!(one == two && one == five);
}

#[test]
fn a_frame_past_the_limit_is_refused() {
    let module = Module::parse("func @f() -> ptr {\n%s = slot 2000000000, align 8\nret %s\n}").unwrap();
    let error = Jit::new(&module).err().unwrap();
    assert_eq!((error.kind(), error.symbol()), (ErrorKind::Limit, Some("f")));
}

#[test]
fn a_pointer_type_with_another_abi_is_refused() {
    let (module, jit) = load(
        "func @by_value(%s: ptr aggregate(8, 8) [0: i64]) {\nret\n}
         func @in_memory(%s: ptr sret) {\nret\n}",
    );
    for symbol in module.symbols() {
        let error = jit.function::<unsafe extern "C" fn(*const u8)>(symbol).unwrap_err();
        assert!(error.cause().contains("aggregate"), "{error}");
    }
}

#[test]
fn an_alignment_past_the_limit_is_refused() {
    for text in ["data @d align 2147483648 = [i8 1]", "func @f() align 131072 {\nret\n}"] {
        let error = Module::parse(text).and_then(|module| Jit::new(&module)).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    }
}

#[test]
fn another_modules_handles_are_refused() {
    let (module, other) = (Module::parse("func @f()").unwrap(), Module::new());
    let f = module.lookup("f").unwrap();
    assert!(other.symbol(f).is_err() && other.signature(module[f].signature.unwrap()).is_err());
    assert!(!other.is_emitted(f) && !other.is_final(f));
}

#[test]
fn a_function_past_the_budget_for_liveness_gets_the_quick_allocator() {
    const COUNT: u64 = 600;
    let mut module = Module::new();
    let signature = Signature::new([Type::PTR], [Type::I64]);
    let symbol = module.declare_function("f", &signature, Linkage::Global).unwrap();
    let mut b = module.define_function(symbol).unwrap();
    let (cell, mem) = (b.param(0), Mem::PLAIN.volatile());
    let count = |b: &mut FunctionBuilder<'_>, _| {
        let (old, one) = (b.load(Type::I64, cell, mem), b.iconst(Type::I64, 1));
        let (new, is_odd) = (b.add(old, one), b.trunc(Type::I1, old));
        b.store(new, cell, mem);
        b.if_then(is_odd, |b| _ = b.barrier());
        old
    };
    let values: Vec<_> = (0..COUNT).map(|index| count(&mut b, index)).collect();
    let total = values.into_iter().reduce(|sum, value| b.add(sum, value)).unwrap();
    b.ret(&[total]);
    b.finish().unwrap();

    let mut options = Options::default();
    (options.time_passes, options.self_check) = (true, true);
    let jit = Jit::builder().options(options).build(&module).unwrap();
    assert!(jit.report().passes.totals().iter().all(|pass| pass.0 != "resolve"));
    let f: unsafe extern "C" fn(*mut u64) -> u64 = jit.function(symbol).unwrap();
    // SAFETY: the function touches only the cell, and `jit` is still alive.
    assert_eq!(unsafe { f(&mut 0) }, (0..COUNT).sum());
}

#[test]
fn an_inlined_local_function_leaves_the_object_but_not_the_jit() {
    let module = Module::parse(
        "data @table = [@listed]
         func local @listed() -> i32 {\n ret 1\n}
         func local @inner() -> i32 {\n ret 2\n}
         func @outer() -> i32 {\n %a = call @inner()\n %b = call @listed()\n %sum = add %a, %b\n ret %sum\n}",
    )
    .unwrap();
    let (symbols, options) =
        (["listed", "inner", "outer"].map(|name| module.lookup(name).unwrap()), OptLevel::O2.into());
    let compiled = windlass::compile(&module, &Target::host().unwrap(), &options).unwrap();
    assert_eq!(
        symbols.map(|symbol| compiled.code(symbol).map(|code| code.relocs.len())),
        [Some(0), None, Some(0)]
    );
    let jit = Jit::builder().options(options).build(&module).unwrap();
    // SAFETY: the functions only return numbers, and `jit` is still alive.
    let call = |symbol| unsafe { jit.function::<unsafe extern "C" fn() -> i32>(symbol).unwrap()() };
    assert_eq!(symbols.map(call), [1, 2, 3]);
}

#[test]
fn aarch64_refuses_f80_even_where_nothing_computes_with_it() {
    let module = Module::parse("func @g() -> f80\nfunc @f() {\n %x = call @g()\n ret\n}").unwrap();
    let target = Target::new("aarch64-linux-gnu", "baseline").unwrap();
    let error = windlass::compile(&module, &target, &Options::default()).err().unwrap();
    assert_eq!(error.cause(), "the target has no type f80");
}
