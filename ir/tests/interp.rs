//! The interpreter: what it computes, and where it stops.

use windlass_ir::interp::{Interpreter, Stop, StopKind, Val};
use windlass_ir::{Module, TrapCode, Type};

const PRELUDE: &str = r#"
    data local @fixed align 4 = ["abcd"]
    func @malloc(i64) -> ptr
    func @free(ptr)
    func @printf(ptr, ...) -> i32
    func @unknown()
    func local @leak() -> ptr {
        %s = slot 4, align 4
        ret %s
    }
    func local @digit(%x: i32 range(0, 10)) -> i32 {
        ret %x
    }
    func local @strict(%p: ptr nonnull noundef) {
        ret
    }
"#;

/// Runs `body` as a function that returns an `i32` and has the 8-byte slots `%a` and `%b`.
fn run(body: &str) -> Result<Option<u128>, Stop> {
    let slots = "%a = slot 8, align 4\n%b = slot 8, align 4";
    let module =
        Module::parse(&format!("{PRELUDE}\nfunc @f() -> i32 {{\n{slots}\n{}\n}}", body.replace("; ", "\n")));
    let module = module.unwrap();
    let mut interpreter = Interpreter::new(&module).unwrap();
    interpreter.set_fuel(1_000_000);
    interpreter.call(module.lookup("f").unwrap(), &[]).map(|results| results[0].bits())
}

#[track_caller]
fn stops(body: &str, kind: StopKind, cause: &str) {
    let stop = run(body).unwrap_err();
    assert!(stop.kind() == kind && stop.cause().contains(cause) && stop.instruction().is_some(), "{stop}");
}

#[track_caller]
fn undefined(body: &str, cause: &str) {
    stops(&format!("{body}; ret 0"), StopKind::Undefined, cause);
}

#[test]
fn poison_is_tracked_by_lane_and_by_byte() {
    let half = "store i32 7, %a; %p = ptradd %a, 4; store i32 poison, %p; memcpy %b, %a, 8";
    assert_eq!(run(&format!("{half}; %x = load.i32 %b; ret %x")), Ok(Some(7)));
    assert_eq!(run(&format!("{half}; %x = load.i64 %b; %y = trunc.i32 %x; ret %y")), Ok(None));
    assert_eq!(run(&format!("{half}; %v = load.i32x2 %b; %x = extract_lane %v, 0; ret %x")), Ok(Some(7)));
    assert_eq!(run("%v = vector.i16x2 1, poison; %x = bitcast.i32 %v; ret %x"), Ok(None));
    assert_eq!(run("%v = vector.i16x2 1, 2; %x = bitcast.i32 %v; ret %x"), Ok(Some(0x2_0001)));
    assert_eq!(run("%v = vector.i32x2 1, 2; %x = extract_lane %v, 2; ret %x"), Ok(None));
    assert_eq!(run("%x = call @digit(10); ret %x"), Ok(None));
    assert_eq!(run("%x = load.i32 %a; %y = xor %x, %x; ret %y"), Ok(Some(0)), "fresh memory isn't poison");
    undefined("%c = icmp eq i32 poison, 0; br %c, next, next; next:", "condition is poison");
    undefined("%p = ptradd inbounds %a, 9; store i8 0, %p", "address is poison");
    undefined("call @strict(null)", "noundef");
}

#[test]
fn accesses_stay_in_live_objects() {
    undefined("%p = ptradd %a, 5; %x = load.i32 %p", "out of bounds");
    undefined("%p = ptradd %a, 2; %x = load.i32 %p, align 4", "multiple of 4");
    undefined("%x = load.i64 %a, align 8", "multiple of 8");
    undefined("store i8 0, @fixed", "read-only");
    undefined("lifetime_end %a; store i8 0, %a", "lifetime");
    undefined("%p = call @leak(); store i8 0, %p", "freed");
    undefined("%p = call @malloc(1); call @free(%p); call @free(%p)", "live allocation");
    undefined("%m = stack_save; %p = alloca 4, align 4; stack_restore %m; store i8 0, %p", "freed");
    undefined("%p = ptradd %a, 1; memcpy %p, %a, 4", "overlap");
    undefined("%x = load.i8 null", "null");
}

#[test]
fn a_pointer_reaches_another_object_only_through_exposure() {
    let distance = "store i32 5, %b; %x = ptrtoint %a; %y = ptrtoint %b; %d = sub %y, %x";
    assert_eq!(run(&format!("{distance}; %p = inttoptr %y; %v = load.i32 %p; ret %v")), Ok(Some(5)));
    undefined(&format!("{distance}; %p = ptradd %a, %d; %v = load.i32 %p"), "out of bounds");
    // The slots are the same distance apart in every run, so an integer can be made to hold the second's address.
    let apart = run(&format!("{distance}; %v = trunc.i32 %d; ret %v")).unwrap().unwrap();
    undefined(
        &format!("%x = ptrtoint %a; %y = add %x, {apart}; %p = inttoptr %y; store i8 0, %p"),
        "exposed",
    );
}

#[test]
fn traps_limits_and_missing_imports() {
    let user = |number| StopKind::Trap(TrapCode::user(number).unwrap());
    stops("%x = load.i32 null, trap 3; ret %x", user(3), "code 3");
    stops("trap_if true, 9; ret 0", user(9), "code 9");
    stops("guard true, 8; guard false, 9; ret 0", user(9), "code 9");
    undefined("guard poison, 9", "poison");
    stops("%x = sdiv i32 -2147483648, -1; ret %x", StopKind::Trap(TrapCode::INTEGER_OVERFLOW), "fit");
    undefined("%x = udiv notrap i32 1, 0", "promises");
    undefined("assume false", "assumption");
    undefined("call @digit() as ()", "types");
    stops("jump again; again:; jump again", StopKind::OutOfFuel, "fuel");
    stops("%x = call @f(); ret %x", StopKind::OutOfSpace, "100000 deep");
    stops("%p = alloca 0x10000000000, align 1; ret 0", StopKind::OutOfSpace, "memory");
    stops("call @unknown(); ret 0", StopKind::Unsupported, "`unknown`");
}

#[test]
fn the_embedder_provides_functions() {
    let text = "func @host(ptr) -> i64\ndata local @name align 1 = [\"four\\00\"]
                func @f() -> i64 {\n%n = call @host(@name)\nret %n\n}";
    let module = Module::parse(text).unwrap();
    let mut interpreter = Interpreter::new(&module).unwrap();
    interpreter.provide("host", |memory, args| {
        Ok(vec![Val::scalar(Type::I64, memory.read_string(&args[0])?.len() as u128)])
    });
    assert_eq!(interpreter.call(module.lookup("f").unwrap(), &[]), Ok(vec![Val::scalar(Type::I64, 4)]));
}

fn output_of(text: &str) -> (Result<i32, Stop>, String) {
    let module = Module::parse(&format!("{PRELUDE}\n{text}")).unwrap();
    let mut output = Vec::new();
    let mut interpreter = Interpreter::new(&module).unwrap();
    interpreter.set_output(&mut output, std::io::sink());
    let status = interpreter.run_main(&["program", "word"]);
    drop(interpreter);
    (status, String::from_utf8(output).unwrap())
}

#[test]
fn printf_formats_as_c_does() {
    let cases = [
        (
            "%5d|%-3hhd|%+.3ld|%#x|%#o|%.0d|",
            "i32 -7, i32 300, i64 5, i32 255, i32 8, i32 0",
            "   -7|44 |+005|0xff|010||",
        ),
        ("%*.2s|%c|%%|%p", "i32 -4, @fixed, i32 65, ptr null", "ab  |A|%|(nil)"),
        ("%08.2f|%e|%05f", "f64 -2.345, f64 1234.5, f64 inf", "-0002.35|1.234500e+03|  inf"),
        ("%g|%g|%G|%#.3g", "f64 100000.0, f64 999999.5, f64 0.00001, f64 1.0", "100000|1e+06|1E-05|1.00"),
        ("%a|%.1a|%Lg", "f64 0.75, f64 1.96875, f80 2.5", "0x1.8p-1|0x2.0p+0|2.5"),
    ];
    for (format, args, expected) in cases {
        let text = format!(
            "data local @format align 1 = [\"{format}\\00\"]\nfunc @main() {{\n%n = call @printf(@format, {args})\nret\n}}"
        );
        assert_eq!(output_of(&text), (Ok(0), expected.to_owned()));
    }
}

#[test]
fn a_program_runs_from_its_constructors_to_its_destructors() {
    let says =
        |name: &str, letter: u8| format!("func local @{name}() {{\n%c = call @putchar({letter})\nret\n}}\n");
    let text = r#"
        func @putchar(i32) -> i32
        func @puts(ptr) -> i32
        func @atexit(ptr) -> i32
        func @exit(i32) noreturn
        func @setjmp(ptr) -> i32 returns_twice
        func @longjmp(ptr, i32) noreturn
        func local @throw(%buffer: ptr, %status: i32) {
            call @longjmp(%buffer, %status)
            unreachable
        }
        func @main(%count: i32, %args: ptr) -> i32 {
            %buffer = slot 200, align 8
            %0 = call @atexit(@handler)
            %status = call @setjmp(%buffer)
            switch %status, caught, [0: first]
        first:
            call @throw(%buffer, %count)
            unreachable
        caught:
            %second = ptradd %args, 8
            %word = load.ptr %second
            %1 = call @puts(%word)
            call @exit(%status)
            unreachable
        }
        constructor @late priority 200
        constructor @early priority 100
        destructor @early priority 100
        destructor @late priority 200
    "#;
    let text = says("early", b'e') + &says("late", b'l') + &says("handler", b'h') + text;
    assert_eq!(output_of(&text), (Ok(2), "elword\nhle".to_owned()));
}
