//! The text form: what it keeps, what it lets a writer leave out, and what it says of mistakes.

use proptest::prelude::*;
use windlass_ir::text::{Expected, run_lines};
use windlass_ir::{Linkage, Module, Signature, Type};

const EVERYTHING: &str = include_str!("data/everything.wir");

fn reprint(text: &str) -> String {
    Module::parse(text).unwrap().to_string()
}

#[test]
fn every_construct_prints_as_it_was_written() {
    for (printed, written) in reprint(EVERYTHING).lines().zip(EVERYTHING.lines()) {
        assert_eq!(printed, written);
    }
    assert_eq!(reprint(EVERYTHING), EVERYTHING);
}

#[test]
fn the_way_a_file_is_saved_makes_no_difference() {
    let saved = format!("\u{feff}{}", EVERYTHING.replace("    ", "\t").replace('\n', " ; é\r\n").trim_end());
    assert_eq!(reprint(&saved), EVERYTHING);
    assert_eq!(reprint(EVERYTHING.replace('\n', "\r\n").trim_end()), EVERYTHING);
}

#[test]
fn types_are_inferred_across_forward_references() {
    let text = "
        data @café = [i16 1, zeros 2, f32 0x1.8p1,]
        func @f(%größe: i8) -> i8 {
            %buffer = slot 3
            %one = i8 1
            jump first
        second:
            %c = sub 0, %b
            %d = select false, 0xff, %c
            ret %d
        first:
            %b = add %größe, %one
            jump second
        }";
    let expected = r#"version 1

data @"caf\c3\a9" align 16 = ["\01\00\00\00\00\00@@"]

func @f(%0: i8) -> i8 {
    %s0 = slot 3, align 4
    jump first
second:
    %1 = sub.i8 i8 0, %3
    %2 = select false, i8 -1, %1
    ret %2
first:
    %3 = add %0, 1
    jump second
}
"#;
    assert_eq!(reprint(text), expected);
}

#[test]
fn mistakes_are_named_with_their_place() {
    let body = |lines: &str| format!("func @f(%x: i32) -> i32 {{\n{lines}\n}}");
    let cases = [
        ("version 2".to_owned(), "1:9: the text is of version 2, and the latest known is 1"),
        ("data @d = [\"open\n]".to_owned(), "1:12: the string isn't closed on its line"),
        (
            "func @g(ptr aggregate_result(4, 4) [0: i32], ptr sret)".to_owned(),
            "1:1: parameter 2 is `sret`, but the function already has an aggregate result",
        ),
        (
            "data @d = [relative @d + 9223372036854775807]".to_owned(),
            "1:11: in `d`: what is added to the relative address at offset 0 doesn't fit its 4 bytes",
        ),
        (
            "; a\rfunc @f()".to_owned(),
            "1:4: a line ends with a carriage return alone; save the file with LF or CRLF",
        ),
        ("data @d = [@e]".to_owned(), "1:12: `@e` isn't declared"),
        ("data @d = [zeros 99999999999, i8 1]".to_owned(), "1:31: the data object is too large"),
        ("func @f()\ndata @f".to_owned(), "2:1: in `f`: it is already declared differently"),
        (
            "func @f() {\nret".to_owned(),
            "2:4: expected an instruction, a label or `}`, found the end of the text",
        ),
        (body("ret %y"), "2:5: `%y` isn't defined"),
        (body("%x = add %x, 1"), "2:1: `%x` is defined twice"),
        (body("%y = plus %x, 1"), "2:6: expected an instruction, a label or `}`, found `plus`"),
        (body("%y = add exact %x, 1"), "2:6: `add` can't promise `exact`"),
        (body("%y = add %x 1"), "2:13: expected `,`, found `1`"),
        (body("%y = zext %x"), "2:1: the result needs a type, as in `zext.i32`"),
        (body("%y = add %y, 1"), "2:1: the result needs a type, as in `add.i32`"),
        (body("store 1, null"), "2:7: this constant needs a type, as in `i32 1`"),
        (body("ret 4294967296"), "2:5: `4294967296` isn't a constant of type i32"),
        (body("jump nowhere"), "2:6: no block has the label `nowhere`"),
        (body("  ret i8 1"), "2:3: in `f`: at `ret i8 1`: result 1 is i8, not i32"),
    ];
    for (text, message) in cases {
        assert_eq!(Module::parse(&text).unwrap_err().to_string(), message);
    }
}

#[test]
fn run_lines_give_lanes_of_bits() {
    let text = "func @f(i8, f32x2) -> (f32, i1)\nfunc @g()
        ; run: @f(-1, <0x1.8p1, 0>) == [nan, true] ; a remark
        ;; run: @f(1, 1) traps
        ; run: @g()";
    let module = Module::parse(text).unwrap();
    let lines = run_lines(text, &module).unwrap();
    assert_eq!(lines.iter().map(|line| line.line).collect::<Vec<_>>(), [3, 4, 5]);
    assert_eq!(lines[0].args, [vec![0xff], vec![0x4040_0000, 0]]);
    assert!(lines[0].accepts(&module, &[vec![0xffc0_0123], vec![1]]));
    assert!(!lines[0].accepts(&module, &[vec![0], vec![1]]));
    assert_eq!((&lines[1].args[1], &lines[1].expected), (&vec![0x3f80_0000; 2], &Expected::Trap));
    assert_eq!(lines[2].expected, Expected::Results(Vec::new()));
    let error = run_lines("\n; run: @f(1) traps", &module).unwrap_err();
    assert_eq!(error.to_string(), "2:11: the signature has 2 values here");
}

fn pieces() -> Vec<&'static str> {
    EVERYTHING.split_inclusive([' ', '\n', '(', ')', ',', '.']).collect()
}

proptest! {
    #[test]
    fn any_name_and_any_constant_survive(
        name in "[^\0]{1,6}|[a-c0-9.]{1,4}",
        ty in prop::sample::select(vec!["i1", "i33", "i128", "ptr", "f16", "f32", "f64", "f80", "f128", "i1x4"]),
        bits: u128,
        shift in 0..128u32,
    ) {
        let ty = Type::from_name(ty).unwrap();
        let mut module = Module::new();
        let symbol = module.declare_function(&name, &Signature::new([], [ty]), Linkage::Local).unwrap();
        let mut b = module.define_function(symbol).unwrap();
        b.name_block(b.current_block(), &name);
        let constant = b.constant(ty, bits >> shift);
        b.ret(&[constant]);
        b.finish().unwrap();

        let read = Module::parse(&module.to_string()).unwrap();
        let body = read.body(read.lookup(&name).unwrap()).unwrap();
        let entry = body.blocks().next().unwrap();
        prop_assert_eq!(body.block_name(entry), Some(name.as_str()));
        prop_assert_eq!(body.const_bits(body.operands(body.terminator(entry))[0]), Some(bits >> shift & ty.mask()));
    }

    #[test]
    fn damaged_text_gives_a_place_or_a_module(
        edits in prop::collection::vec((0..pieces().len(), 0..pieces().len(), prop::option::weighted(0.2, "\\PC?")), 1..3),
    ) {
        let mut damaged = pieces();
        for (to, from, other) in &edits {
            damaged[*to] = other.as_deref().unwrap_or(damaged[*from]);
        }
        match Module::parse(&damaged.concat()) {
            Ok(module) => prop_assert_eq!(reprint(&module.to_string()), module.to_string()),
            Err(error) => prop_assert!(error.position().is_some()),
        }
    }

    #[test]
    fn any_spelling_of_a_number_is_read_or_refused(number in "-?(0x)?[0-9a-f._]{0,24}([ep][+-]?[0-9]{0,22})?") {
        for ty in ["f16", "f64", "f80", "i64"] {
            let outcome = Module::parse(&format!("data @d = [{ty} {number}]"));
            prop_assert!(outcome.err().is_none_or(|error| error.position().is_some()));
        }
    }
}
