//! Reading `.clif` files: what is refused and why, and what traps.

use windlass::ir::interp::{Interpreter, StopKind, Val};
use windlass::{ErrorKind, Module, Target, TrapCode, Type};
use windlass_clif::File;

/// A function of an `i64` and a vector, with `|` for line ends.
fn function(preamble: &str, body: &str) -> String {
    format!("function %f(i64 vmctx, i32x4) tail {{\n{preamble}\nblock0(v0: i64, v1: i32x4):\n{body}\n}}")
        .replace('|', "\n")
}

fn translate(text: &str) -> windlass::Result<Module> {
    File::read(text, Target::host()?.triple())?.translate()
}

#[test]
fn errors_name_the_line_and_the_cause() {
    use ErrorKind::*;
    for (body, kind, line, words) in [
        ("v2 = frobnicate v0", Syntax, 4, "frobnicate"),
        ("nop | v2 = extractlane v1, 4 | return", Invalid, 5, "i32x4 has no lane 4"),
        ("v2 = iadd v0, v1 | return", Invalid, 4, "has type i32x4"),
        ("jump block0(v0, v1)", Invalid, 4, "entry block"),
        ("jump block9", Invalid, 4, "block9"),
        ("v2 = iadd v0, v3 | v3 = iadd v0, v0 | return", Invalid, 4, "v3 isn't defined"),
        ("jump block1(ret0) | block1(v2: i64): | return", Invalid, 4, "there is no `ret0`"),
        ("return v0", Invalid, 4, "return"),
        ("v400000000 = iconst.i8 0 | return", Limit, 4, "`v400000000` is numbered above"),
        ("trap user245", Unsupported, 4, "the last is user239"),
        ("v2 = stack_switch v0, v0, v0 | return", Unsupported, 4, "switch stacks"),
        ("v2 = atomic_rmw.i64 big add v0, v0 | return", Unsupported, 4, "big-endian"),
    ] {
        let error = translate(&function("", body)).err().unwrap_or_else(|| panic!("{body} is accepted"));
        assert!(
            error.kind() == kind && error.position() == Some((line, 1)) && error.cause().contains(words),
            "{body}: {error}"
        );
    }
}

#[test]
fn no_change_of_one_word_panics() {
    let words = [
        "", "v0", "v9", "i8", "f32x4", "i128", "i8x256", "0", "-1", "block0", "ss0", "fn0", "sig0", "iadd",
        "return", "ret3",
    ];
    let is_gap = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let text = function(
        "ss0 = explicit_slot 8 | gv0 = vmctx | gv1 = load.i64 notrap aligned gv0+8 | sig0 = (i64) -> i64 tail | fn0 = %g sig0 | stack_limit = gv1",
        "v2 = stack_addr.i64 ss0 | v3 = uload16.i32 big v2+2 | v4 = ishl v1, v3 | v5 = snarrow v4, v1 | v6 = vhigh_bits.i8 v5
         v7 = swiden_high v5 | v8 = cls v6 | v10 = sqmul_round_sat v7, v7 | br_table v3, block1(v0), [block2]
         block2: | try_call fn0(v0), sig0, block1(ret0), [tag1: block1(exn0)] | block1(v9: i64): | return",
    );
    translate(&text).unwrap();
    let mut refused = 0;
    for old in text.split(is_gap).filter(|word| !word.is_empty()) {
        let start = old.as_ptr().addr() - text.as_ptr().addr();
        let changed = words.map(|new| [&text[..start], new, &text[start + old.len()..]].concat());
        refused += changed.iter().filter(|text| translate(text).is_err()).count();
    }
    assert!(refused > 1000, "{refused}");
}

#[test]
fn settings_are_those_at_the_first_line_that_names_the_isa() {
    let text = "\u{feff}test run\rtarget s390x\r\nset enable_pinned_reg\r\ntarget x86_64 of_any_kind\r\nset preserve_frame_pointers\r\ntarget aarch64\r\n";
    let read = |text, triple: &str| File::read(text, &triple.parse().unwrap()).unwrap();
    let file = read(text, "x86_64-unknown-linux-gnu");
    assert!(
        file.is_for_target() && file.flags().enable_pinned_reg() && !file.flags().preserve_frame_pointers()
    );
    assert!(!read("target s390x", "x86_64-unknown-linux-gnu").is_for_target());
}

#[test]
fn traps_have_cranelifts_codes() {
    let user = TrapCode::user;
    let converting = |float: &str| format!("v2 = {float} | v3 = fcvt_to_sint.i32 v2 | return");
    let overflow =
        "gv0 = vmctx | gv1 = iadd_imm.i64 gv0, -2 | fn0 = colocated %handler(i64 vmctx) -> i8 tail";
    for (preamble, body, code) in [
        ("", converting("f32const NaN"), Some(TrapCode::BAD_CONVERSION)),
        ("", converting("f32const 0x1.0p31"), Some(TrapCode::INTEGER_OVERFLOW)),
        ("", converting("f32const -0x1.000002p31"), Some(TrapCode::INTEGER_OVERFLOW)),
        ("", converting("f64const -0x1.00000002p31"), Some(TrapCode::INTEGER_OVERFLOW)),
        (
            "",
            "v2 = f64const -0x1.0 | v3 = fcvt_to_uint.i64 v2 | return".into(),
            Some(TrapCode::INTEGER_OVERFLOW),
        ),
        ("", "v2 = iconst.i64 -1 | v3 = uadd_overflow_trap v0, v2, user3 | return".into(), user(3)),
        ("", "debugtrap | return".into(), Some(TrapCode::ABORT)),
        (&format!("{overflow} | stack_limit = gv1"), "return".into(), Some(TrapCode::STACK_OVERFLOW)),
        (&format!("{overflow} | stack_limit = gv1, handler = fn0"), "return".into(), user(9)),
        (&format!("{overflow} | stack_limit = gv0, handler = fn0"), "return".into(), None),
    ] {
        let handler = "\nfunction %handler(i64 vmctx) -> i8 tail {\nblock0(v0: i64):\ntrap user9\n}";
        let module = translate(&(function(preamble, &body) + handler)).unwrap();
        let args = [Val::new(Type::I64, &[1]), Val::new(Type::I32.by(4).unwrap(), &[0; 4])];
        let stop = Interpreter::new(&module).unwrap().call(module.lookup("f").unwrap(), &args).err();
        assert_eq!(stop.map(|stop| stop.kind()), code.map(StopKind::Trap), "{preamble} {body}");
    }
}
