//! Objects and assembly must link with the usual linkers, and then do what the module says.

mod placement;
mod shapes;
mod systems;

use std::collections::BTreeSet;

use object::{Object, ObjectSection, ObjectSymbol};
use windlass::{Data, Linkage, Mem, Module, Options, Signature, Target, Type};
use windlass_fuzz::{Folder, runner};

/// Constructors by priority, then `main` with no failed check, then destructors the other way.
const EXPECTED: &str = "1 2 3 main 3 2 1 ";

const AWKWARD: &[&str] = &[
    "two words",
    "say \"when\"",
    "back\\slash",
    "größe",
    "rax",
    "x0",
    ".L1",
    "L1",
    "1",
    "a,b;c#d",
    "$x+1",
    "f(a, b)",
    "(",
    "lsl",
];

/// Adds a function and a variable under awkward names, and `use_names`, which gives 0 if each is itself.
fn add_awkward_names(module: &mut Module, as_data: bool) -> windlass::Result<()> {
    let signature = Signature::new([], [Type::I32]);
    let mut symbols = Vec::new();
    for (number, name) in (1i32..).zip(AWKWARD) {
        // To LLVM's assembler, such a name is always local.
        let linkage = if name.starts_with(".L") { Linkage::Local } else { Linkage::Global };
        if as_data {
            symbols.push(module.declare_data(name, linkage)?);
            module.define_data(symbols[symbols.len() - 1], Data::variable(number.to_le_bytes(), 4))?;
        } else {
            symbols.push(module.declare_function(name, &signature, linkage)?);
            let mut b = module.define_function(symbols[symbols.len() - 1])?;
            let number = b.iconst(Type::I32, number.into());
            b.ret(&[number]);
            b.finish()?;
        }
    }
    // `imports.c` has this one.
    symbols.push(module.declare_function("far \"away\"", &signature, Linkage::Global)?);
    let user = module.declare_function("use_names", &signature, Linkage::Global)?;
    let mut b = module.define_function(user)?;
    let mut wrong = b.iconst(Type::I32, 0);
    for (number, symbol) in (1..).zip(symbols) {
        let (address, number) = (b.symbol_addr(symbol), b.iconst(Type::I32, number));
        let found = if b.module()[symbol].signature.is_none() {
            b.load(Type::I32, address, Mem::PLAIN)
        } else {
            b.call(symbol, &[])[0]
        };
        let difference = b.xor(found, number);
        wrong = b.or(wrong, difference);
    }
    b.ret(&[wrong]);
    b.finish()
}

fn with_listing() -> Options {
    let mut options = Options::default();
    (options.listing, options.self_check) = (true, true);
    options
}

fn global_names(file: &[u8]) -> BTreeSet<String> {
    let file = object::File::parse(file).unwrap();
    assert!(["items", "code"].iter().all(|&name| file.sections().any(|section| section.name() == Ok(name))));
    let names = file.symbols().filter(|symbol| symbol.is_global()).map(|symbol| symbol.name().unwrap());
    // Assemblers add these of their own accord.
    names
        .filter(|name| *name != "_GLOBAL_OFFSET_TABLE_" && !name.starts_with(".weak."))
        .map(str::to_owned)
        .collect()
}

/// Makes `ours.o` from the module in each way there is, and calls `check` after each.
fn for_each_object(triple: &str, gnu_as: Option<&str>, folder: &Folder, check: impl Fn(&str)) {
    let llvm_mc = format!("llvm-mc-22 --triple={triple} --filetype=obj");
    for as_data in [false, true] {
        let mut module = Module::parse(include_str!("module.wir")).unwrap();
        add_awkward_names(&mut module, as_data).unwrap();
        let compiled =
            windlass::compile(&module, &Target::new(triple, "baseline").unwrap(), &with_listing()).unwrap();
        folder.write("ours.o", compiled.to_object().unwrap());
        folder.write("ours.s", compiled.to_assembly().unwrap());
        let names = global_names(&folder.read("ours.o"));
        check("the object");
        for assembler in gnu_as.into_iter().chain([&*llvm_mc]) {
            folder.run(&format!("{assembler} --fatal-warnings ours.s -o ours.o"));
            assert_eq!(global_names(&folder.read("ours.o")), names, "{assembler}");
            check(assembler);
        }
    }
}

fn folder_with_sources() -> Folder {
    let folder = Folder::default();
    folder.write("main.c", include_str!("main.c"));
    folder.write("imports.c", include_str!("imports.c"));
    folder
}

fn elf(triple: &str) {
    let folder = folder_with_sources();
    folder.run(&format!("{triple}-gcc -fPIE -c main.c"));
    folder.run(&format!("clang-22 --target={triple} -fPIE -c imports.c"));
    for_each_object(triple, Some(&format!("{triple}-as")), &folder, |source| {
        for driver in [format!("{triple}-gcc"), format!("clang-22 --target={triple} -fuse-ld=lld")] {
            let link = format!("{driver} -Wl,--fatal-warnings,-z,text");
            folder.run(&format!("{link} -shared ours.o -lm -o libours.so"));
            for kind in ["-pie ours.o", "-no-pie ours.o", "-pie libours.so -Wl,-rpath,$ORIGIN"] {
                folder.run(&format!("{link} main.o imports.o {kind} -lm -o main"));
                let printed = folder.try_run(&format!("{} ./main", runner(&folder, triple)));
                assert_eq!(printed.as_deref(), Ok(EXPECTED), "{source}, {driver} {kind}");
            }
        }
    });
}

#[test]
fn elf_x64() {
    elf("x86_64-linux-gnu");
}

#[test]
fn elf_aarch64() {
    elf("aarch64-linux-gnu");
}

fn mach_o(architecture: &str, triple: &str) {
    let folder = folder_with_sources();
    folder.run(&format!("clang-22 --target={triple} -mmacos-version-min=11 -c imports.c"));
    let system =
        "-U _note -U _fmod -U ___divti3 -U ___floattidf -U __tlv_bootstrap -U dyld_stub_binder -U _absent";
    for_each_object(triple, None, &folder, |_| {
        for kind in ["-dylib", "-execute -e _sum"] {
            let flags = format!("-arch {architecture} -platform_version macos 11 11 -fatal_warnings {kind}");
            folder.run(&format!("ld64.lld-22 {flags} {system} ours.o imports.o -o linked"));
            let exports = folder.run("llvm-objdump-22 --macho --exports-trie linked");
            assert!(exports.contains("_our_count [per-thread]") && !exports.contains("_secret"), "{exports}");
        }
    });
}

#[test]
fn mach_o_x64() {
    mach_o("x86_64", "x86_64-apple-darwin");
}

#[test]
fn mach_o_aarch64() {
    mach_o("arm64", "aarch64-apple-darwin");
}

#[test]
fn coff_under_wine() {
    let folder = folder_with_sources();
    let clang = "clang-22 --target=x86_64-w64-windows-gnu";
    // GCC would emulate thread-local data.
    folder.run(&format!("{clang} -c main.c imports.c"));
    let wine = runner(&folder, "windows");
    for_each_object("x86_64-pc-windows-gnu", Some("x86_64-w64-mingw32-as"), &folder, |source| {
        for driver in [&format!("{clang} -fuse-ld=lld"), "x86_64-w64-mingw32-gcc"] {
            folder.run(&format!("{driver} main.o imports.o ours.o -static -o main.exe"));
            let printed = folder.try_run(&format!("{wine} main.exe"));
            assert_eq!(printed.as_deref(), Ok(EXPECTED), "{source}, {driver}");
        }
    });
}

#[test]
fn coff_for_msvc() {
    let (folder, triple) = (folder_with_sources(), "x86_64-pc-windows-msvc");
    folder.write("system.c", "int _tls_index, note, fmod, __divti3, __floattidf;");
    folder.run(&format!("clang-22 --target={triple} -fno-builtin -c imports.c system.c"));
    for_each_object(triple, None, &folder, |_| {
        folder.run("lld-link-22 /dll /noentry /export:sum ours.o imports.o system.o /out:ours.dll");
    });
}

#[test]
fn assembly_refuses_a_section_named_as_a_symbol() {
    let module = Module::parse("data @items section \"items\" = [i32 1]").unwrap();
    let target = Target::new("x86_64-linux-gnu", "baseline").unwrap();
    let compiled = windlass::compile(&module, &target, &with_listing()).unwrap();
    assert!(compiled.to_assembly().unwrap_err().to_string().contains("both named `items`"));
    assert!(compiled.to_object().is_ok());
}
