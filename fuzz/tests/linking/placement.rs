//! Which section each definition is in, and which definition each name reaches.

use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use windlass::{ErrorKind, Module, Target};
use windlass_fuzz::{Folder, runner};

use crate::with_listing;

const X64: &str = "x86_64-linux-gnu";
const AARCH64: &str = "aarch64-linux-gnu";
const WINDOWS: &str = "x86_64-pc-windows-gnu";
const APPLE: &str = "aarch64-apple-darwin";

/// Makes `ours.o` directly and with each assembler, and calls `check` after each.
pub fn for_each_object(text: &str, triple: &str, check: impl Fn(&Folder, &object::File<'_>)) {
    let (module, folder) = (Module::parse(text).unwrap(), Folder::default());
    let compiled =
        windlass::compile(&module, &Target::new(triple, "baseline").unwrap(), &with_listing()).unwrap();
    let check = || check(&folder, &object::File::parse(&*folder.read("ours.o")).unwrap());
    folder.write("ours.o", compiled.to_object().unwrap());
    check();
    folder.write("ours.s", compiled.to_assembly().unwrap());
    let gnu_as = match triple {
        _ if triple.contains("apple") || triple.contains("msvc") => None,
        WINDOWS => Some("x86_64-w64-mingw32-as".to_owned()),
        _ => Some(format!("{triple}-as")),
    };
    for assembler in gnu_as.into_iter().chain([format!("llvm-mc-22 --triple={triple} --filetype=obj")]) {
        folder.run(&format!("{assembler} --fatal-warnings ours.s -o ours.o"));
        check();
    }
}

/// Links with GNU ld and with lld. `@result` must give `expected` for 6.
fn run(folder: &Folder, triple: &str, expected: &str) {
    folder.write(
        "main.c",
        r#"int printf(const char *, ...), result(int); int main(void) { printf("%d", result(6)); }"#,
    );
    for driver in [format!("{triple}-gcc"), format!("clang-22 --target={triple} -fuse-ld=lld")] {
        folder.run(&format!("{driver} -Wl,--fatal-warnings,-z,text main.c ours.o -lm -o main"));
        assert_eq!(folder.run(&format!("{} ./main", runner(folder, triple))), expected, "{driver}");
    }
}

#[test]
fn a_local_symbol_does_not_stand_in_for_a_library_routine() {
    let text = "data local @memset align 4 writable = [i32 200]
    data @\"memset.local0\" align 4 writable = [i32 4000]
    func local @fmod(%a: f64, %b: f64) -> f64 {
        ret 30.0
    }
    func @result(%n: i32) -> i32 {
        %real = sitofp.f64 %n
        %library = frem %real, 5.0
        %own = call @fmod(%real, %real)
        %both = fadd %library, %own
        %whole = fptosi.i32 %both
        %bytes = slot 4000, align 8
        memset %bytes, 3, 4000
        %byte = load.i8 %bytes, volatile
        %filled = zext.i32 %byte
        %first = load.i32 @memset
        %second = load.i32 @\"memset.local0\"
        %a = add %whole, %filled
        %b = add %a, %first
        %c = add %b, %second
        ret %c
    }";
    for triple in [X64, AARCH64, WINDOWS, APPLE] {
        for_each_object(text, triple, |folder, file| {
            for routine in ["fmod", "memset"] {
                let name = if triple == APPLE { format!("_{routine}") } else { routine.to_owned() };
                assert!(file.symbol_by_name(&name).unwrap().is_undefined(), "{triple}: {name}");
            }
            if triple.contains("linux") {
                run(folder, triple, "4234");
            }
        });
    }
}

#[test]
fn a_global_definition_is_the_library_routine() {
    let text = "func @fmod(%a: f64, %b: f64) -> f64 {\nret 30.0\n}
    func @result(%n: i32) -> i32 {
        %real = sitofp.f64 %n
        %rest = frem %real, 5.0
        %whole = fptosi.i32 %rest
        ret %whole
    }";
    for_each_object(text, X64, |folder, _| run(folder, X64, "30"));
}

#[test]
fn a_named_section_allows_what_its_members_need() {
    let text = r#"data @table section ".rodata.t" = [i32 1]
    data @plain section "fixed" = [i32 2]
    data @zeros section ".bss.z" writable = [zeros 16777216]
    data @before section "mixed" = [i32 3]
    data @after section "mixed" writable = [i32 4]
    data @pointer section "linked" = [@beside]
    data @beside section "code" = [i32 50]
    func @result(%n: i32) -> i32 section "code" {
        store %n, @after, volatile
        store %n, @zeros, volatile
        %address = load.ptr @pointer, volatile
        %a = load.i32 %address
        %b = load.i32 @zeros, volatile
        %sum = add %a, %b
        ret %sum
    }"#;
    for triple in [X64, AARCH64, WINDOWS] {
        use SectionKind::*;
        let linked = if triple == WINDOWS { ReadOnlyData } else { Data };
        for_each_object(text, triple, |folder, file| {
            let kinds = [".rodata.t", "fixed", ".bss.z", "mixed", "linked", "code"]
                .map(|name| file.section_by_name(name).unwrap().kind());
            assert_eq!(
                kinds,
                [ReadOnlyData, ReadOnlyData, UninitializedData, Data, linked, Text],
                "{triple}"
            );
            assert!(folder.read("ours.o").len() < 10_000);
            if triple != WINDOWS {
                run(folder, triple, "56");
            }
        });
    }
    for_each_object(r#"data @z section "__DATA,__bss" writable = [zeros 16777216]"#, APPLE, |folder, _| {
        assert!(folder.read("ours.o").len() < 10_000);
    });
}

#[test]
fn a_section_that_cannot_serve_its_members_is_refused() {
    let code = |section: &str| format!("func @f() section \"{section}\" {{\nret\n}}\n");
    let variable = |section: &str| format!("data @v section \"{section}\" writable = [i8 1]\n");
    let cases: [(&str, String, &[&str]); 9] = [
        (X64, variable("s") + &code("s"), &["`s`", "`f`", "`v`"]),
        (WINDOWS, variable("s") + &code("s"), &["`s`", "`f`", "`v`"]),
        (AARCH64, code("s") + "data @p section \"s\" = [@f]", &["`f`", "`p`", "addresses"]),
        (X64, variable(".bss"), &["`.bss`", "`v`", "zeros"]),
        (X64, variable(".text"), &["`.text`", "`v`"]),
        (X64, variable(".data.rel.ro"), &["`v`", "writable"]),
        (X64, code(".data"), &["`.data`", "`f`"]),
        (APPLE, variable("__TEXT,__mine"), &["`v`"]),
        (APPLE, code("__DATA,__mine"), &["`f`"]),
    ];
    for (triple, text, words) in cases {
        let (module, target) = (Module::parse(&text).unwrap(), Target::new(triple, "baseline").unwrap());
        let compiled = windlass::compile(&module, &target, &with_listing()).unwrap();
        for error in [compiled.to_object().unwrap_err(), compiled.to_assembly().unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Link);
            assert!(words.iter().all(|word| error.cause().contains(word)), "{error}");
        }
    }
}

#[test]
fn aarch64_calls_reach_across_more_than_128_mib() {
    let step = |head: &str, callee: &str, amount: u32| {
        format!("func {head}(%n: i32) -> i32 {{\n%r = call {callee}(%n)\n%s = add %r, {amount}\nret %s\n}}\n")
    };
    // The calls cross the padding both ways, to local and exported functions and to an import.
    let mut text = "func @toupper(i32) -> i32\n".to_owned();
    text += &(step("@result", "@far", 10) + &step("@near", "@last", 200));
    text.extend((0..2100).map(|number| format!("func @pad{number}() align 65536 {{\nret\n}}\n")));
    text += &(step("local @far", "@near", 3000) + &step("@last", "@toupper", 40000));
    for_each_object(&text, AARCH64, |folder, file| {
        let parts = file.sections().filter(|section| section.name() == Ok(".text"));
        let sizes: Vec<_> = parts.map(|section| section.size()).collect();
        assert!(sizes.len() == 3 && sizes.iter().all(|&size| size <= 64 << 20), "{sizes:?}");
        run(folder, AARCH64, "43216");
    });
}
