//! The commands, as a user calls them.

#[cfg(feature = "clif")]
mod clif;
mod debugging;
mod guided;
mod profiles;

use std::path::PathBuf;
use std::process::Command;

const HELLO: &str = r#"
data local @format align 1 = ["%s %d\n\00"]
data local @counter align 4 writable = [i32 1]
func @printf(ptr, ...) -> i32
func local @start() {
    store i32 40, @counter
    ret
}
constructor @start
func @main(%argc: i32, %argv: ptr) -> i32 {
    %second = ptradd %argv, 8
    %word = load.ptr %second
    %count = load.i32 @counter
    %sum = add %count, %argc
    %printed = call @printf(@format, %word, %sum)
    ret 3
}
"#;

/// A folder to run commands in.
struct Folder(tempfile::TempDir);

/// The exit status, the output and the messages of a command.
type Ran = (i32, String, String);

impl Folder {
    fn with(name: &str, text: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        std::fs::write(folder.path(name), text).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, program: impl Into<PathBuf>, args: &str) -> Ran {
        let output =
            Command::new(program.into()).args(args.split(' ')).current_dir(&self.0).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    fn windlass(&self, args: &str) -> Ran {
        self.run(env!("CARGO_BIN_EXE_windlass"), args)
    }

    /// Expects a failure with all of these words, which leaves no file behind.
    fn refuses(&self, args: &str, words: &[&str]) {
        let files = || std::fs::read_dir(&self.0).unwrap().count();
        let (before, (status, _, message)) = (files(), self.windlass(args));
        assert!(
            status == 1 && words.iter().all(|word| message.contains(word)),
            "{args}: {status}, {message}"
        );
        assert_eq!(files(), before);
    }
}

fn greeted() -> Ran {
    (3, "world 42\n".to_owned(), String::new())
}

#[test]
fn run_calls_constructors_and_main_and_exits_with_its_result() {
    let folder = Folder::with("hello.wir", HELLO);
    for how in ["-O0", "-O1", "-O3", "--interpret"] {
        assert_eq!(folder.windlass(&format!("run hello.wir {how} -- world")), greeted());
    }
}

#[test]
fn an_object_links_with_cc_and_has_a_report() {
    let folder = Folder::with("hello.wir", HELLO);
    assert_eq!(folder.windlass("compile hello.wir -o hello.o --report report.json").0, 0);
    assert_eq!(folder.run("cc", "hello.o -o hello"), (0, String::new(), String::new()));
    assert_eq!(folder.run(folder.path("hello"), "world"), greeted());

    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.path("report.json")).unwrap()).unwrap();
    assert_eq!((report["functions"].as_u64(), report["instructions"].as_u64()), (Some(2), Some(8)));
    assert!(
        report["compile_ms"].is_f64()
            && report["code_bytes"].is_u64()
            && report["passes_ms"]["egraph"].is_f64()
    );
}

#[test]
fn neither_the_object_nor_the_report_is_replaced_unless_both_can_be() {
    let folder = Folder::with("hello.wir", HELLO);
    std::fs::write(folder.path("old"), "kept").unwrap();
    std::fs::create_dir(folder.path("folder")).unwrap();
    for bad in ["missing/r.json", "missing/", "folder", "hello.wir/r.json", "./old", &"long".repeat(100)] {
        folder.refuses(&format!("compile hello.wir -o old --report {bad}"), &[bad]);
        folder.refuses(&format!("compile hello.wir -o {bad} --report old"), &[bad.trim_start_matches("./")]);
        assert_eq!(std::fs::read(folder.path("old")).unwrap(), b"kept", "{bad}");
    }
    folder.refuses("compile hello.wir -o new --report ./new", &["two outputs"]);
}

#[test]
fn printed_ir_runs_the_same() {
    let folder = Folder::with("hello.wir", HELLO);
    assert_eq!(folder.windlass("compile hello.wir --emit ir -o again.wir").0, 0);
    assert_eq!(folder.windlass("run again.wir -- world"), greeted());
}

#[test]
fn opt_prints_the_ir_and_what_printers_say() {
    let folder = Folder::with("f.wir", "func @f(%x: i32) -> i32 {\n%y = add %x, 0\nret %y\n}");
    let (status, printed, _) = folder.windlass("opt f.wir --passes egraph,print<stats>");
    assert!(
        status == 0 && printed.contains("ret %0") && printed.contains("\ninstructions: 1\n"),
        "{printed}"
    );
    folder.refuses("opt f.wir --passes egrpah", &["egrpah", "egraph"]);
}

#[test]
fn remarks_go_to_standard_error() {
    let folder = Folder::with("f.wir", "func @g() {\nret\n}\nfunc @f() {\ncall @g() at 4\nret\n}");
    for command in ["opt f.wir --passes inline --remarks", "compile f.wir -o f.o --passes inline --remarks"] {
        assert_eq!(folder.windlass(command).2, "@f at 4: inline: done: @g is inlined\n");
    }
}

/// The reader adds no block and no edge of its own.
#[cfg(feature = "tool-tests")]
#[test]
fn stats_count_the_graph_that_clang_made() {
    let source =
        "int main(void) { int sum = 0; for (int i = 0; i < 9; i++) if (i & 1) sum += i; return sum; }";
    let folder = Folder::with("sum.c", source);
    assert_eq!(folder.run("clang-22", "-O0 -S -emit-llvm sum.c").0, 0);
    let (_, printed, _) = folder.windlass("opt sum.ll --passes print<stats>");
    assert!(printed.contains("stats of @main\nblocks: 7\nedges: 8\ncritical-edges: 1\n"), "{printed}");
}

#[test]
fn test_counts_lines_and_names_those_that_fail() {
    let lines = "; run: @f(6, 2) == 3\n; run: @f(1, 0) traps\n; run: @f(1, 1) == 2\n; run: @f(4, 0) == 0";
    let folder = Folder::with(
        "f.wir",
        &format!("func @f(%a: i32, %b: i32) -> i32 {{\n%q = sdiv %a, %b\nret %q\n}}\n{lines}"),
    );
    let (status, printed, _) = folder.windlass("test .");
    assert!(status == 1 && printed.ends_with("2 passed, 2 failed, 0 skipped\n"), "{printed}");
    assert!(printed.contains("f.wir:7: as native code, it gave [1]; expected [2]"), "{printed}");
    assert!(printed.contains("f.wir:8: in the interpreter, it trapped"), "{printed}");
}

#[test]
fn errors_name_their_place_and_write_nothing() {
    Folder::with("f.wir", "func @f() {\n  frobnicate\n}")
        .refuses("compile f.wir -o f.o", &["f.wir:2:3", "frobnicate"]);
    Folder::with("f.wir", "func @f(%x: i8) -> i32 {\n  ret %x\n}")
        .refuses("compile f.wir -o f.o", &["f.wir:2", "`f`", "i8"]);
    Folder::with("f.ll", "define void @f() {\n  call void asm \"nop\", \"\"()\n  ret void\n}")
        .refuses("compile f.ll -o f.o", &["f.ll:2", "assembly"]);
    Folder::with(
        "f.wir",
        "func @absent_from_any_process()\nfunc @main() {\ncall @absent_from_any_process()\nret\n}",
    )
    .refuses("run f.wir", &["`main`", "absent_from_any_process"]);

    let folder = Folder::with("hello.wir", HELLO);
    folder.refuses("compile hello.wir -o f.o --target riscv64-linux-gnu", &["riscv64", "no back end"]);
    folder.refuses("compile hello.wir -o f.o --target what", &["unknown target `what`"]);
    folder.refuses("compile hello.wir -o f.o --cpu z80", &["z80", "baseline"]);
    folder.refuses("compile hello.wir -o nowhere/f.o", &["nowhere/f.o"]);
    folder.refuses("compile absent.wir -o f.o", &["absent.wir"]);
    folder.refuses("compile hello.wir -o f.o -O7", &["7"]);
}

#[test]
fn a_failed_compile_leaves_the_old_output() {
    let folder = Folder::with("f.wir", "func local @missing()\nfunc @f() {\ncall @missing()\nret\n}");
    std::fs::write(folder.path("f.o"), "old").unwrap();
    folder.refuses("compile f.wir -o f.o", &["`f`", "`missing` is local"]);
    assert_eq!(std::fs::read(folder.path("f.o")).unwrap(), b"old");
}

#[test]
fn a_cache_folder_is_reused_and_mended() {
    let folder = Folder::with("hello.wir", HELLO);
    let compile = || {
        assert_eq!(
            folder.windlass("compile hello.wir -o hello.o --cache kept/here --report report.json").0,
            0
        );
        let report = std::fs::read_to_string(folder.path("report.json")).unwrap();
        let cached = (0..=2).find(|count| report.contains(&format!("\"cached\": {count},")));
        (cached.unwrap(), std::fs::read(folder.path("hello.o")).unwrap())
    };
    let (cached, object) = compile();
    assert_eq!((cached, compile()), (0, (2, object.clone())));
    let entry = std::fs::read_dir(folder.path("kept/here")).unwrap().next().unwrap().unwrap();
    std::fs::write(entry.path(), "damaged").unwrap();
    assert_eq!([compile(), compile()], [(1, object.clone()), (2, object)]);
    folder.refuses("compile hello.wir -o other.o --cache hello.wir", &["cache", "hello.wir"]);
}
