//! Unwinders and debuggers must understand generated code: in objects, in assembly and in the JIT.

mod debugger;
mod exceptions;
mod stepping;

use windlass::{Module, OptLevel, Options, Target};
use windlass_fuzz::Folder;

const X64: &str = "x86_64-linux-gnu";
const AARCH64: &str = "aarch64-linux-gnu";
const WINDOWS: &str = "x86_64-w64-windows-gnu";
const LEVELS: [OptLevel; 3] = [OptLevel::O0, OptLevel::O1, OptLevel::O2];

fn options(level: OptLevel) -> Options {
    let mut options = Options::from(level);
    (options.listing, options.self_check) = (true, true);
    options
}

/// Writes `ours.o` and `ours.s`.
fn compile(folder: &Folder, module: &Module, triple: &str, options: &Options) {
    let compiled = windlass::compile(module, &Target::new(triple, "baseline").unwrap(), options).unwrap();
    folder.write("ours.o", compiled.to_object().unwrap());
    folder.write("ours.s", compiled.to_assembly().unwrap());
}

/// What GNU's tools for a triple start with.
fn gnu(triple: &str) -> &str {
    if triple == WINDOWS { "x86_64-w64-mingw32" } else { triple }
}

/// Calls `check` with `ours.o` as it is, and then as each assembler makes it.
fn for_each_maker(folder: &Folder, triple: &str, check: impl Fn(&str)) {
    check("the object");
    let gnu_as = (!triple.contains("apple")).then(|| format!("{}-as", gnu(triple)));
    for assembler in gnu_as.into_iter().chain([format!("llvm-mc-22 --triple={triple} --filetype=obj")]) {
        folder.run(&format!("{assembler} --fatal-warnings ours.s -o ours.o"));
        check(&assembler);
    }
}

/// The module for a source file, by way of clang.
fn import(folder: &Folder, (name, source): (&str, &str), flags: &str) -> Module {
    folder.write(name, source);
    folder.run(&format!("clang-22 {flags} -S -emit-llvm {name} -o input.ll"));
    windlass_llvm::parse(&String::from_utf8(folder.read("input.ll")).unwrap()).unwrap()
}
