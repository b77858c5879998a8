//! C++ exceptions and Rust panics, thrown through generated code and caught in it.

use object::{Object, ObjectSection};
use windlass::OptLevel;
use windlass_fuzz::{Folder, runner};

use crate::{AARCH64, LEVELS, WINDOWS, X64, compile, for_each_maker, gnu, import, options};

const PLAIN: (&str, &str) = ("exceptions.cpp", include_str!("exceptions.cpp"));
const PRINTED: &str =
    "~0 ~10 ~20 ~1 ~10 ~20 ~2 ~10 ~20 ~1 inner ~3 real 2.5 ~10 ~20 other ~4 ~10 ~20 other ~5 ~10 ~20 60 32.0";

fn runs(triple: &str, source: (&str, &str), expected: &str) {
    let folder = Folder::default();
    for (clang_level, levels) in [("-O0", &LEVELS[..]), ("-O2", &LEVELS[2..])] {
        let module = import(
            &folder,
            source,
            &format!("--target={triple} {clang_level} -fno-vectorize -fno-slp-vectorize"),
        );
        for &level in levels {
            compile(&folder, &module, triple, &options(level));
            let check = |maker: &str| {
                let linking = if triple == WINDOWS { "-static" } else { "-Wl,--fatal-warnings,-z,text" };
                folder.run(&format!("{}-g++ {linking} ours.o -o main.exe", gnu(triple)));
                let printed = folder.try_run(&format!("{} ./main.exe", runner(&folder, triple)));
                assert_eq!(printed.as_deref(), Ok(expected), "{maker}, clang {clang_level}, {level:?}");
            };
            if level == OptLevel::O1 { for_each_maker(&folder, triple, check) } else { check("the object") }
        }
    }
}

#[test]
fn cpp_on_x64() {
    runs(X64, PLAIN, PRINTED);
}

#[test]
fn cpp_on_aarch64() {
    runs(AARCH64, PLAIN, PRINTED);
}

#[test]
fn cpp_on_windows() {
    runs(WINDOWS, PLAIN, PRINTED);
}

#[test]
fn cpp_with_its_library() {
    runs(X64, ("library.cpp", include_str!("library.cpp")), "1 range range logic 40");
}

/// Nothing here can run them, but a linker reads every entry of their tables.
#[test]
fn cpp_for_apple_links() {
    for (architecture, triple) in [("x86_64", "x86_64-apple-darwin"), ("arm64", "aarch64-apple-darwin")] {
        let folder = Folder::default();
        compile(
            &folder,
            &import(&folder, PLAIN, &format!("--target={triple}")),
            triple,
            &options(OptLevel::O1),
        );
        for_each_maker(&folder, triple, |maker| {
            let flags =
                format!("-arch {architecture} -platform_version macos 11 11 -undefined dynamic_lookup");
            folder.run(&format!("ld64.lld-22 {flags} -fatal_warnings ours.o -o linked"));
            let linked = folder.read("linked");
            let file = object::File::parse(&*linked).unwrap();
            let range = |name| {
                file.section_by_name(name)
                    .map(|section| section.address()..section.address() + section.size())
            };
            let frames = folder.run("llvm-dwarfdump-22 --eh-frame linked");
            let addresses = |label: &str| {
                let digits =
                    |rest: &str| rest.split(|c: char| !c.is_ascii_hexdigit()).next().map(str::to_owned);
                frames
                    .split(label)
                    .skip(1)
                    .map(|rest| u64::from_str_radix(&digits(rest).unwrap(), 16).unwrap())
                    .collect::<Vec<_>>()
            };
            for (label, section) in [
                (" pc=", "__text"),
                ("LSDA Address: ", "__gcc_except_tab"),
                ("Personality Address: ", "__got"),
            ] {
                let (addresses, range) = (addresses(label), range(section).unwrap());
                assert!(
                    !addresses.is_empty() && addresses.iter().all(|address| range.contains(address)),
                    "{maker}, {label}{frames}"
                );
            }
            assert!(range("__unwind_info").is_some());
        });
    }
}

#[test]
fn rust_catches_its_panics() {
    let folder = Folder::default();
    let library = folder.run("rustc --print target-libdir");
    let is_std = |name: &String| name.starts_with("libstd-") && name.ends_with(".so");
    let mut files = std::fs::read_dir(library.trim())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let linking = format!("-L{0} -l:{1} -Wl,-rpath,{0}", library.trim(), files.find(is_std).unwrap());
    folder.write("panics.rs", include_str!("panics.rs.txt"));
    for (flags, level) in [
        ("-Copt-level=0 -g", OptLevel::O0),
        ("-Copt-level=0", OptLevel::O2),
        ("-Copt-level=2 -g", OptLevel::O2),
    ] {
        folder.run(&format!(
            "rustc --edition=2024 {flags} -Ccodegen-units=1 -Cprefer-dynamic --emit=llvm-ir panics.rs"
        ));
        let mut options = options(level);
        options.debug_info = true;
        compile(
            &folder,
            &windlass_llvm::parse(&String::from_utf8(folder.read("panics.ll")).unwrap()).unwrap(),
            X64,
            &options,
        );
        folder.run(&format!("cc ours.o {linking} -o main"));
        assert_eq!(folder.run("./main"), "~0 5 ~1 one ~2 7 ~3 index ", "{flags}");
        folder.run("llvm-dwarfdump-22 --verify main");
    }
}
