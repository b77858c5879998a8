//! gdb must show the source's lines, frames and variables, and debug info mustn't change the code.

use std::process::Command;

use object::{Object, ObjectSection};
use windlass::{Jit, Module, OptLevel, Options};
use windlass_fuzz::Folder;

use crate::{AARCH64, LEVELS, WINDOWS, X64, compile, for_each_maker, gnu, import, options};

const SOURCE: (&str, &str) = ("shapes.c", include_str!("shapes.c"));
/// IR that nothing has optimised, and that may be.
const UNOPTIMISED: &str = "-O1 -Xclang -disable-llvm-passes";

fn line(comment: &str) -> usize {
    1 + SOURCE.1.lines().position(|line| line.ends_with(comment)).unwrap()
}

fn with_debug_info(level: OptLevel) -> Options {
    let mut options = options(level);
    options.debug_info = true;
    options
}

/// Stops in the second round of the loop, where everything that is printed is still needed.
fn script(start: &str) -> String {
    let look =
        "backtrace\nprint product\nup\nprint round\nprint size\nprint total\nprint *shape\nprint calls";
    format!("set breakpoint pending on\nbreak shapes.c:{}\n{start}\ncontinue\n{look}\n", line("in scaled"))
}

fn check_session(said: &str, what: &str) {
    let frame = |number: usize, name: &str, comment: &str| {
        let is_it = |text: &str| text.starts_with(&format!("#{number} ")) && text.contains(name);
        said.lines().any(|text| is_it(text) && text.ends_with(&format!("shapes.c:{}", line(comment))))
    };
    let has_frames = frame(0, "scaled (length=4, factor=3)", "in scaled")
        && frame(1, "rounds=3)", "in the loop")
        && frame(2, " main (count=", "in main");
    let values = [
        "$1 = 12",
        "$2 = 1",
        "$3 = {x = 4, y = 19}",
        "$4 = 14",
        "$5 = {corner = {x = 3, y = 4}, name = 0x",
        "\"square\", colour = GREEN, is_open = 1, sides = 4, weights = {0.5, 1.5}, next = 0x",
        "$6 = 101",
    ];
    assert!(has_frames && values.iter().all(|value| said.contains(value)), "{what}:\n{said}");
}

/// Calls `check` with each linked program.
fn for_each_program(triple: &str, check: impl Fn(&Folder, &str)) {
    let folder = Folder::default();
    for (flags, levels) in [(UNOPTIMISED, &LEVELS[..]), ("-O1", &LEVELS[2..])] {
        let module = import(&folder, SOURCE, &format!("--target={triple} -g {flags}"));
        for &level in levels {
            compile(&folder, &module, triple, &with_debug_info(level));
            folder.run(&format!("{}-gcc ours.o -o main", gnu(triple)));
            folder.run("llvm-dwarfdump-22 --verify main");
            check(&folder, &format!("{flags}, {level:?}"));
        }
    }
}

#[test]
fn gdb_on_an_object() {
    for_each_program(X64, |folder, what| {
        folder.write("script", script("run"));
        check_session(&folder.try_run("gdb -batch -nx -x script ./main").unwrap_or_else(|said| said), what);
    });
}

#[test]
fn gdb_on_an_object_for_aarch64() {
    for_each_program(AARCH64, |folder, what| {
        let socket = folder.path("socket");
        _ = std::fs::remove_file(&socket);
        let mut qemu = Command::new("qemu-aarch64");
        qemu.args(["-L", "/usr/aarch64-linux-gnu", "-g"]).args([&socket, &folder.path("main")]);
        let mut qemu = qemu.stdout(std::process::Stdio::null()).spawn().unwrap();
        while !socket.exists() && qemu.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        let connect = format!("set sysroot /usr/aarch64-linux-gnu\ntarget remote {}\n", socket.display());
        folder.write("script", connect + &script("continue"));
        let said = folder.try_run("gdb-multiarch -batch -nx -x script ./main").unwrap_or_else(|said| said);
        qemu.kill().and_then(|()| qemu.wait()).unwrap();
        check_session(&said, what);
    });
}

/// What gdb says, at a level, of an unoptimised C program and these commands.
fn session(source: &str, level: OptLevel, script: &str) -> String {
    let folder = Folder::default();
    let module = import(&folder, ("small.c", source), &format!("-g {UNOPTIMISED}"));
    compile(&folder, &module, X64, &with_debug_info(level));
    folder.run("cc ours.o -o main");
    folder.write("script", script);
    folder.try_run("gdb -batch -nx -x script ./main").unwrap_or_else(|said| said)
}

#[test]
fn parameters_are_known_from_the_first_instruction() {
    let source = "
        __attribute__((noinline)) long gcd(long a, long b) {
            while (b) { long rest = a % b; a = b; b = rest; }
            return a;
        }
        __attribute__((noinline)) long lcm(long a, long b) { return a / gcd(a, b) * b; }
        int main(int count, char **words) { return lcm(12 * count, 18 * count) != 36; }";
    for level in [OptLevel::O1, OptLevel::O2] {
        let said = session(source, level, "break *lcm\nbreak *gcd\nrun\ncontinue\n");
        assert!(said.contains("lcm (a=12, b=18)") && said.contains("gcd (a=12, b=18)"), "{level:?}: {said}");
    }
}

/// The frame is set up on one path only, and given up before a block that the other shares.
#[test]
fn no_instruction_shows_a_wrong_parameter() {
    let source = "
        int getpid(void);
        __attribute__((noinline)) long f(long a, long b) {
            if (a < 3) return a + b * b;
            getpid();
            return a + b;
        }
        int main(int count, char **words) { return f(4 * count, 70 * count) != 74; }";
    let script = "break *f\nrun\nwhile $_caller_is(\"f\", 0)\ninfo args\nnexti\nend\n";
    for level in [OptLevel::O1, OptLevel::O2] {
        let said = session(source, level, script);
        let shown: Vec<_> =
            said.lines().filter(|line| line.starts_with("a = ") || line.starts_with("b = ")).collect();
        let is_right = |line: &&str| ["a = 4", "b = 70"].contains(line) || line.ends_with("<optimized out>");
        assert!(shown.len() > 20 && shown.iter().all(is_right), "{level:?}: {said}");
    }
}

#[test]
fn a_last_field_that_is_gone_is_optimised_out() {
    let source = "
        int getpid(void);
        typedef struct { int kept, gone; } pair;
        int main(int count, char **words) {
            const pair both = {count, count * count};
            return getpid() == both.kept;
        }";
    let said = session(source, OptLevel::O1, "break main\nrun\nbreak getpid\ncontinue\nup\nprint both\n");
    assert!(said.contains("{kept = 1, gone = <optimized out>}"), "{said}");
}

/// The program that [`gdb_on_the_jit`] debugs. Its folder has the input and the level.
#[test]
#[ignore = "gdb runs it"]
fn jit_under_gdb() {
    let module = windlass_llvm::parse(&std::fs::read_to_string("input.ll").unwrap()).unwrap();
    let level = LEVELS[std::fs::read("level").unwrap()[0] as usize];
    // One that is gone again mustn't get in the way.
    drop(Jit::builder().options(with_debug_info(level)).build(&module).unwrap());
    let jit = Jit::builder().options(with_debug_info(level)).build(&module).unwrap();
    let main: unsafe extern "C" fn(i32, *const u8) -> i32 = jit.function("main").unwrap();
    // SAFETY: the program is right, and doesn't read its arguments.
    assert_eq!(unsafe { main(1, std::ptr::null()) }, 0);
}

#[test]
fn gdb_on_the_jit() {
    let (folder, own) = (Folder::default(), std::env::current_exe().unwrap());
    import(&folder, SOURCE, &format!("-g {UNOPTIMISED}"));
    // The test's own debug info takes long to read.
    folder.run(&format!("llvm-objcopy-22 --strip-debug {} host", own.display()));
    for level in [0, 2] {
        folder.write("level", [level]);
        folder.write("script", script("run --ignored jit_under_gdb"));
        let said = folder.try_run("gdb -batch -nx -x script ./host").unwrap_or_else(|said| said);
        check_session(&said, &format!("level {level}"));
        assert!(said.lines().any(|line| line.starts_with('#') && line.contains("jit_under_gdb")), "{said}");
    }
}

#[test]
fn every_format_verifies_and_has_lines_in_assembly_too() {
    let folder = Folder::default();
    for triple in [X64, AARCH64, WINDOWS, "x86_64-apple-darwin", "aarch64-apple-darwin"] {
        let module = import(&folder, SOURCE, &format!("--target={triple} -g {UNOPTIMISED}"));
        compile(&folder, &module, triple, &with_debug_info(OptLevel::O2));
        folder.run("llvm-dwarfdump-22 --verify ours.o");
        assert!(folder.run("llvm-dwarfdump-22 ours.o").contains("DW_TAG_inlined_subroutine"), "{triple}");
        for_each_maker(&folder, triple, |maker| {
            let (rows, wanted) =
                (folder.run("llvm-dwarfdump-22 --debug-line ours.o"), line("in scaled").to_string());
            assert!(
                rows.lines().any(|row| row.split_whitespace().nth(1) == Some(&wanted)),
                "{triple}, {maker}: {rows}"
            );
        });
    }
}

#[test]
fn debug_info_changes_no_code_and_survives_the_text_form() {
    let folder = Folder::default();
    let sources = [
        SOURCE,
        ("exceptions.cpp", include_str!("exceptions.cpp")),
        ("library.cpp", include_str!("library.cpp")),
    ];
    for (source, triple) in sources.into_iter().zip([AARCH64, AARCH64, X64]) {
        let [plain, described] = ["", "-g"]
            .map(|flag| import(&folder, source, &format!("--target={triple} {UNOPTIMISED} {flag}")));
        let text = described.to_string();
        assert!(Module::parse(&text).unwrap().to_string() == text, "{}", source.0);
        for level in LEVELS {
            let code = |module, options: Options| {
                compile(&folder, module, triple, &options);
                object::File::parse(&*folder.read("ours.o"))
                    .unwrap()
                    .section_by_name(".text")
                    .unwrap()
                    .data()
                    .unwrap()
                    .to_vec()
            };
            let usual = code(&plain, options(level));
            assert!(usual == code(&described, options(level)), "{}, {level:?}", source.0);
            assert!(usual == code(&described, with_debug_info(level)), "{}, {level:?}", source.0);
            folder.run("llvm-dwarfdump-22 --verify ours.o");
        }
    }
}
