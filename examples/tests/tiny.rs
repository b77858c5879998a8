//! Runs Tiny as a user does, and holds the tutorial to what it says.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

const TUTORIAL: &str = include_str!("../README.md");
const LEVELS: [&str; 3] = ["-O0", "-O1", "-O2"];

/// Whether a command succeeded, its output, and its errors.
type Ending = (bool, String, String);

fn finish(command: &mut Command) -> Ending {
    let output = command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.success(), out, errors)
}

fn tiny() -> Command {
    Command::new(env!("CARGO_BIN_EXE_tiny"))
}

fn repl(level: &str, input: &str) -> String {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    let (succeeded, out, errors) = finish(tiny().arg(level).stdin(file));
    assert!(succeeded && errors.is_empty(), "{level}: {errors}");
    out
}

/// Runs a program at each level, in the JIT and as an executable.
fn check(program: &str, out: &str, errors: &str) {
    let folder = TempDir::new().unwrap();
    let (source, executable) = (folder.path().join("a.tiny"), folder.path().join("a"));
    std::fs::write(&source, program).unwrap();
    let wanted = (errors.is_empty(), out.to_owned(), errors.to_owned());
    for level in LEVELS {
        assert_eq!(finish(tiny().arg(level).arg(&source)), wanted, "in the JIT at {level}");
        link(level, &source, &executable);
        assert_eq!(finish(&mut Command::new(&executable)), wanted, "as an executable at {level}");
    }
}

fn link(level: &str, source: &Path, executable: &Path) {
    assert_eq!(finish(tiny().arg(level).arg(source).arg("-o").arg(executable)), (true, "".into(), "".into()));
}

/// The tutorial's blocks of code in a language.
fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = TUTORIAL.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    let blocks: Vec<_> = fenced.collect();
    assert!(!blocks.is_empty(), "the tutorial has no {language}");
    blocks
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn programs_run() {
    let program = "
        fn fib(n) { if n < 2 { return n; } else { return fib(n - 1) + fib(n - 2); } print 999; }
        fn is_even(n) { if n == 0 { return 1; } return is_odd(n - 1); }
        fn is_odd(n) { if n { return is_even(n - 1); } }
        fn exit(a, b, c, d, e, f, g) { return a - b - c * d + e / f % g; }
        fn main() { print -7 / 2; print -7 % 2; }
        let i = 0;
        while i <= 2 { let square = i * i; print square; i = i + 1; }
        print fib(20); print is_even(1001); print exit(1, 2, 3, 4, 50, 6, 5); main();
        print (1 < 1) + (1 <= 1) * 2 + (1 > -1) * 4 + (-1 >= 1) * 8 + (1 != 2) * 16;
        9223372036854775807 + 1";
    check(program, "0\n1\n4\n6765\n0\n-10\n-3\n-1\n22\n-9223372036854775808\n", "");
    check("", "", "");
}

#[test]
fn errors_at_run_time_have_places() {
    check("fn f(x) { return 1 % x; }\nprint 5; f(0);", "5\n", "1:20: division by zero\n");
    check("(-9223372036854775807 - 1) / -1", "", "1:28: the quotient is too large\n");
    check("fn f(n) { return n - f(n + 1); }\nf(0)", "", "1:22: the recursion is too deep\n");
}

#[test]
fn mistakes_have_places_and_leave_the_session_as_it_was() {
    let cases = [
        ("print 1", "2:8: expected `;` before the end"),
        ("1 + é", "2:5: expected an expression, but found `é`"),
        ("let while = 1;", "2:5: expected a name, but found `while`"),
        ("f(1 2)", "2:5: expected `)`, but found `2`"),
        ("}", "2:1: expected an expression, but found `}`"),
        ("9223372036854775808", "2:1: `9223372036854775808` isn't a 64-bit integer"),
        ("return 1;", "2:1: `return` must be in a function"),
        ("if 1 { let x = 1; } x = 2;", "2:21: there is no variable `x`"),
        ("fn g(x, x) {}", "2:9: there is already a variable `x`"),
        ("fn f(x) { return g(); }", "2:18: there is no function `g`"),
        ("f()", "2:1: the number of arguments to `f` must be 1"),
        ("fn f() {}", "2:4: `f` must keep its number of parameters, which is 1"),
        ("fn g() {} fn g() {}", "2:14: `g` is defined twice"),
        (&"(".repeat(100_000), "2:201: this is nested too deeply"),
    ];
    for (entry, message) in cases {
        let out = repl("-O0", &format!("fn f(x) {{ return x; }}\n{entry}\nf(7)\ng()"));
        assert_eq!(out, format!("{message}\n7\n4:1: there is no function `g`\n"));
    }
    assert_eq!(repl("-O0", "while 1 {"), "1:10: expected `}` before the end\n");
}

#[test]
fn a_program_is_not_overwritten() {
    let source = tempfile::NamedTempFile::new().unwrap();
    let (succeeded, _, errors) = finish(tiny().arg(source.path()).arg("-o").arg(source.path()));
    assert!(!succeeded && errors.contains("would overwrite"), "{errors}");
}

#[test]
fn no_part_of_a_program_makes_it_panic() {
    let program = words(&blocks("tiny")[0].replace("# Euclid's algorithm, and a use for it.", ""));
    for end in 0..program.len() {
        repl("-O0", &program[..end]);
        repl("-O0", &program[end..]);
    }
    assert_eq!(repl("-O0", &"1 + ".repeat(50_000)).lines().count(), 1);
    assert_eq!(repl("-O0", &("1 + ".repeat(50_000) + "1")), "50001\n");
}

#[test]
fn the_tutorial_quotes_the_source() {
    let mut source = String::new();
    for folder in ["tiny", "query", "collector"] {
        for entry in std::fs::read_dir(folder).unwrap() {
            source += &words(&std::fs::read_to_string(entry.unwrap().path()).unwrap());
        }
    }
    for block in [blocks("rust"), blocks("tiny")].concat() {
        assert!(source.contains(&words(block)), "this isn't in the source:\n{block}");
    }
    check(blocks("tiny")[0], "36\n", "");
}

#[test]
fn the_tutorials_repl_session_is_true() {
    let (mut input, mut output) = (String::new(), String::new());
    for line in blocks("repl")[0].split_inclusive('\n') {
        match line.split_at_checked(2) {
            Some(("> " | ". ", typed)) => input += typed,
            _ => output += line,
        }
    }
    for level in LEVELS {
        assert_eq!(repl(level, &input), output, "{level}");
    }
}

/// gdb must say all that the tutorial shows, in that order. `…` stands for an address.
#[cfg(feature = "tool-tests")]
#[test]
fn the_tutorials_gdb_session_is_true() {
    let folder = TempDir::new().unwrap();
    let executable = folder.path().join("gcd");
    link("-O0", Path::new("examples/tiny/gcd.tiny"), &executable);

    let (mut gdb, mut shown) = (Command::new("gdb"), Vec::new());
    for line in blocks("gdb")[0].lines() {
        match line.strip_prefix("(gdb) ") {
            Some(command) => _ = gdb.args(["-ex", command]),
            None => shown.push(words(line)),
        }
    }
    let (_, out, errors) = finish(gdb.args(["-batch", "-nx"]).arg(executable));
    let without_addresses = |line: &str| {
        let words = line.split_whitespace().map(|word| if word.starts_with("0x") { "…" } else { word });
        words.collect::<Vec<_>>().join(" ")
    };
    let mut said = out.lines().map(without_addresses);
    for line in shown {
        assert!(said.any(|said| said == line), "gdb didn't say `{line}`:\n{out}{errors}");
    }
}
