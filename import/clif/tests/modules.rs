//! What a front end can ask of its module.

use std::process::Command;

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, SourceLoc};
use cranelift_codegen::settings::{self, Flags};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleError, default_libcall_names,
};
use windlass::{OptLevel, TrapCode};
use windlass_clif::{JITBuilder, JITModule, ObjectBuilder, ObjectModule};

/// In the text, `u0:N` is the function and `u1:N` the data object that was declared Nth.
fn parse(module: &impl Module, text: &str) -> Function {
    let default_calling_convention = module.isa().default_call_conv();
    let options = cranelift_reader::ParseOptions { default_calling_convention, ..Default::default() };
    cranelift_reader::parse_test(text, options).unwrap().functions.remove(0).0
}

fn declare(module: &mut impl Module, name: &str, linkage: Linkage) -> FuncId {
    let signature = parse(module, "function %f(i64) -> i64 {}").stencil.signature;
    module.declare_function(name, linkage, &signature).unwrap()
}

/// Defines a function from `v0` to an `i64`.
fn define(module: &mut impl Module, id: FuncId, preamble: &str, body: &str) -> Result<(), String> {
    let text =
        format!("function %f(i64) -> i64 {{\n{preamble}\nblock0(v0: i64):\n{body}\n}}").replace('|', "\n");
    let mut context = Context::for_function(parse(module, &text));
    module.define_function(id, &mut context).map_err(|error| error.to_string())
}

fn define_words(
    module: &mut impl Module,
    id: DataId,
    words: &[i64],
    relocate: impl FnOnce(&mut DataDescription),
) {
    let mut description = DataDescription::new();
    description.define(words.iter().flat_map(|word| word.to_le_bytes()).collect());
    relocate(&mut description);
    module.define_data(id, &description).unwrap();
}

fn jit() -> JITModule {
    JITModule::new(JITBuilder::new(default_libcall_names()).unwrap())
}

fn entry(module: &JITModule, id: FuncId) -> extern "C" fn(i64) -> i64 {
    // SAFETY: every function here has this type, and is called only while its module's memory is there.
    unsafe { std::mem::transmute(module.get_finalized_function(id)) }
}

const COUNT: &str = "v1 = tls_value.i64 gv0 | v2 = load.i64 v1 | v3 = iadd v2, v0 | store v3, v1 | return v3";

/// Defines `run`, which adds 5, read through two tables, to a counter of its thread's own that starts at 100.
fn define_program(module: &mut impl Module) -> FuncId {
    let (count, run) = (declare(module, "count", Linkage::Import), declare(module, "run", Linkage::Export));
    let counter = module.declare_data("counter", Linkage::Hidden, true, true).unwrap();
    let table = module.declare_data("table", Linkage::Preemptible, false, false).unwrap();
    let numbers = module.declare_anonymous_data(false, false).unwrap();
    let through_table = "v1 = symbol_value.i64 gv0 | v2 = load.i64 v1-8 | v3 = load.i64 v1 | v4 = load.i64 v3
        v5 = call_indirect sig0, v2(v4) | return v5";
    define(module, run, "gv0 = symbol u1:1+8 | sig0 = (i64) -> i64", through_table).unwrap();
    define_words(module, counter, &[100], |_| {});
    define_words(module, numbers, &[4, 5], |_| {});
    let (function, data) = (count.into(), numbers.into());
    define_words(module, table, &[0, 0], |table| {
        let (function, data) = (table.import_function(function), table.import_global_value(data));
        table.write_function_addr(0, function);
        table.write_data_addr(8, data, 8);
    });
    assert_eq!(declare(module, "count", Linkage::Local), count);
    define(module, count, "gv0 = symbol tls u1:0", COUNT).unwrap();
    run
}

#[test]
fn data_holds_addresses_and_each_thread_has_its_own() {
    let mut module = jit();
    let run = define_program(&mut module);
    module.finalize_definitions().unwrap();
    let run = entry(&module, run);
    assert_eq!([run(0), run(0), std::thread::spawn(move || run(0)).join().unwrap()], [105, 110, 105]);
    let (numbers, size) = module.get_finalized_data(DataId::from_u32(2));
    // SAFETY: the data is two words, and nothing is running.
    unsafe {
        assert_eq!((*numbers.cast::<[i64; 2]>(), size), ([4, 5], 16));
        module.free_memory();
    }
}

#[test]
fn an_object_links_with_c_and_keeps_its_locals_to_itself() {
    for (level, has_sections) in [(OptLevel::O0, false), (OptLevel::O1, true), (OptLevel::O2, false)] {
        let isa = cranelift_native::builder().unwrap().finish(Flags::new(settings::builder())).unwrap();
        let mut builder = ObjectBuilder::new(isa, "test", default_libcall_names()).unwrap();
        builder.options(level).per_function_section(has_sections).per_data_object_section(has_sections);
        let mut module = ObjectModule::new(builder);
        define_program(&mut module);
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.o"), module.finish().emit().unwrap()).unwrap();
        let main = "long run(long), count; int main(void) { run(0); return run(0); }";
        std::fs::write(folder.path().join("main.c"), main).unwrap();
        assert!(Command::new("cc").args(["main.c", "a.o"]).current_dir(&folder).status().unwrap().success());
        assert_eq!(Command::new(folder.path().join("a.out")).status().unwrap().code(), Some(110));
    }
}

#[test]
fn later_rounds_reach_earlier_ones_and_the_code_outlives_the_module() {
    let mut module = jit();
    let mut last = declare(&mut module, "labs", Linkage::Import);
    for _ in 0..5 {
        let signature = module.declarations().get_function_decl(last).signature.clone();
        let next = module.declare_anonymous_function(&signature).unwrap();
        let callee = format!("fn0 = u0:{}(i64) -> i64", last.as_u32());
        define(&mut module, next, &callee, "v1 = call fn0(v0) | v2 = iadd v1, v1 | return v2").unwrap();
        assert!(module.address(FuncOrDataId::Func(next)).is_err());
        module.finalize_definitions().unwrap();
        last = next;
    }
    let last = entry(&module, last);
    drop(module);
    assert_eq!(last(-3), 96);
}

#[test]
fn imports_are_found_in_order_and_a_missing_one_can_be_defined_afterwards() {
    extern "C" fn times<const N: i64>(x: i64) -> i64 {
        N * x
    }
    let mut builder = JITBuilder::new(default_libcall_names()).unwrap();
    builder.symbol("a", times::<2> as *const u8);
    builder.symbol_lookup_fn(Box::new(|name| (name != "late").then_some(times::<3> as *const u8)));
    builder.symbol_lookup_fn(Box::new(|name| matches!(name, "a" | "b").then_some(times::<5> as *const u8)));
    let mut module = JITModule::new(builder);
    let [.., late] = ["a", "b", "labs", "late"].map(|name| declare(&mut module, name, Linkage::Import));
    let all = declare(&mut module, "all", Linkage::Local);
    let callees: String = (0..4).map(|n| format!("fn{n} = u0:{n}(i64) -> i64 |")).collect();
    let calls: String = (0..4).map(|n| format!("v{} = call fn{n}(v{n}) |", n + 1)).collect();
    define(&mut module, all, &callees, &(calls + "return v4")).unwrap();
    assert!(module.finalize_definitions().unwrap_err().to_string().contains("`late` isn't defined"));
    declare(&mut module, "late", Linkage::Export);
    define(&mut module, late, "", "v1 = ineg v0 | return v1").unwrap();
    module.finalize_definitions().unwrap();
    assert_eq!(entry(&module, all)(1), -30);
}

#[test]
fn misuse_is_an_error_that_leaves_the_module_usable() {
    let mut module = jit();
    let (import, f) =
        (declare(&mut module, "import", Linkage::Import), declare(&mut module, "f", Linkage::Local));
    for (id, preamble, body, words) in [
        (import, "", "return v0", "declared as an import"),
        (FuncId::from_u32(9), "", "return v0", "u0:9 isn't declared"),
        (f, "fn0 = u0:7()", "call fn0() | return v0", "in `f`: at `call in block0`: u0:7 isn't declared"),
        (
            f,
            "",
            "v1 = iconst.i32 1 | v2 = iadd v0, v1 | return v2",
            "at `v2 = iadd`: arg 1 (v1) has type i32",
        ),
    ] {
        let error = define(&mut module, id, preamble, body).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
    let error = module.define_function(f, &mut module.make_context()).unwrap_err();
    assert!(error.to_string().contains("its signature isn't"), "{error}");
    assert!(module.define_function_bytes(f, 1, &[0], &[]).unwrap_err().to_string().contains("machine code"));
    let data = module.declare_anonymous_data(true, false).unwrap();
    assert!(
        module.define_data(data, &DataDescription::new()).unwrap_err().to_string().contains("no contents")
    );
    define(&mut module, f, "", "return v0").unwrap();
    let again = module.define_function(f, &mut module.make_context());
    assert!(matches!(again, Err(ModuleError::DuplicateDefinition(_))));
    module.finalize_definitions().unwrap();
    assert_eq!(entry(&module, f)(7), 7);
}

#[test]
fn traps_keep_their_codes_and_source_locations() {
    let mut module = jit();
    let f = declare(&mut module, "f", Linkage::Local);
    let body = "@0010 v1 = load.f64 v0 | @0020 v2 = fcvt_to_sint.i64 v1 | @0030 trapz v2, user7 | return v2";
    define(&mut module, f, "", body).unwrap();
    module.finalize_definitions().unwrap();
    let start = module.get_finalized_function(f);
    let traps = (0..128).filter_map(|offset| windlass::Trap::at(start.wrapping_add(offset)));
    let found: Vec<_> = traps
        .filter(|trap| trap.function.name() == "f")
        .map(|trap| (trap.code, SourceLoc::new(trap.loc.0)))
        .collect();
    for (code, loc) in [
        (windlass_clif::HEAP_OUT_OF_BOUNDS, 0x10),
        (TrapCode::BAD_CONVERSION, 0x20),
        (TrapCode::INTEGER_OVERFLOW, 0x20),
        (TrapCode::user(7).unwrap(), 0x30),
    ] {
        assert!(found.contains(&(code, SourceLoc::new(loc))), "{code} isn't among {found:?}");
    }
}

#[cfg(unix)]
#[test]
fn a_collector_can_move_what_a_stack_map_names() {
    extern "C" fn collect(distance: i64) -> i64 {
        // SAFETY: generated code is calling, so each root is a live word of its frame.
        unsafe { windlass::stack_roots().into_iter().for_each(|root| *root.cast::<i64>() += distance) };
        0
    }
    let mut builder = JITBuilder::new(default_libcall_names()).unwrap();
    builder.symbol("collect", collect as *const u8);
    let mut module = JITModule::new(builder);
    let [_, f] = [("collect", Linkage::Import), ("f", Linkage::Local)]
        .map(|(name, how)| declare(&mut module, name, how));
    let body = "v1 = stack_addr.i64 ss0 | store notrap v0, v1 | v2 = call fn0(v0), stack_map=[i64 @ ss0+0]
        v3 = load.i64 notrap v1 | return v3";
    define(&mut module, f, "ss0 = explicit_slot 8, align = 8 | fn0 = u0:0(i64) -> i64", body).unwrap();
    module.finalize_definitions().unwrap();
    assert_eq!(entry(&module, f)(1000), 2000);
}

#[cfg(unix)]
#[test]
fn a_panic_passes_a_default_handler_and_a_throw_does_not() {
    extern "C-unwind" fn nonzero(x: i64) -> i64 {
        if x == 0 { std::panic::resume_unwind(Box::new("zero")) } else { x }
    }
    let mut builder = JITBuilder::new(default_libcall_names()).unwrap();
    builder.symbol("nonzero", nonzero as *const u8);
    let mut module = JITModule::new(builder);
    declare(&mut module, "nonzero", Linkage::Import);
    let [thrower, f] = ["thrower", "f"].map(|name| declare(&mut module, name, Linkage::Local));
    let callees = "fn0 = u0:0(i64) -> i64 | fn1 = %windlass_clif_throw(i32, i64, i64)";
    let body = "v1 = call fn0(v0) | v2 = iconst.i32 1 | call fn1(v2, v0, v1) | trap user1";
    define(&mut module, thrower, callees, body).unwrap();
    module.finalize_definitions().unwrap();
    let body = "try_call fn0(v0), sig0, block1(ret0), [default: block1(exn1)] | block1(v1: i64): | return v1";
    define(&mut module, f, "sig0 = (i64) -> i64 | fn0 = u0:1 sig0", body).unwrap();
    module.finalize_definitions().unwrap();
    // SAFETY: that is the function's type, and the module's memory is never freed.
    let f: extern "C-unwind" fn(i64) -> i64 =
        unsafe { std::mem::transmute(module.get_finalized_function(f)) };
    assert_eq!(f(5), 5);
    assert_eq!(std::panic::catch_unwind(|| f(0)).unwrap_err().downcast_ref(), Some(&"zero"));
}
