//! What only Apple's or Microsoft's systems ask for.

use object::{Object, ObjectSection, ObjectSymbol};
use windlass::{ErrorKind, Module, Options, Target};
use windlass_fuzz::{Folder, runner};

use crate::placement::for_each_object;

const MSVC: &str = "x86_64-pc-windows-msvc";

fn object_of(text: &str, triple: &str) -> Vec<u8> {
    let (module, target) = (Module::parse(text).unwrap(), Target::new(triple, "baseline").unwrap());
    windlass::compile(&module, &target, &Options::default()).unwrap().to_object().unwrap()
}

#[test]
fn a_version_may_follow_msvc() {
    let triple = |version: &str| {
        Target::new(&format!("{MSVC}{version}"), "baseline").map(|target| target.triple().to_string())
    };
    assert_eq!(triple("19.33.0").unwrap(), MSVC);
    assert_eq!(triple("19").unwrap(), MSVC);
    assert!(triple("19.x").unwrap_err().cause().contains("msvc19.x"));
}

#[test]
fn a_thread_local_alias_has_its_own_descriptor() {
    let text = "data thread_local @whole align 4 writable = [i32 1, i32 2]
    data thread_local @second = @whole + 4
    data thread_local @first = @whole";
    for (architecture, triple) in [("x86_64", "x86_64-apple-darwin"), ("arm64", "aarch64-apple-darwin")] {
        for_each_object(text, triple, |folder, _| {
            let flags =
                format!("-arch {architecture} -platform_version macos 11 11 -dylib -U __tlv_bootstrap");
            folder.run(&format!("ld64.lld-22 {flags} ours.o -o linked"));
            let bytes = folder.read("linked");
            let file = object::File::parse(&*bytes).unwrap();
            let descriptors = file.section_by_name("__thread_vars").unwrap();
            let offsets = ["_whole", "_second", "_first"].map(|name| {
                let address = file.symbol_by_name(name).unwrap().address();
                let field = descriptors.data_range(address + 16, 8).unwrap().unwrap();
                u64::from_le_bytes(field.try_into().unwrap())
            });
            assert_eq!(offsets, [0, 4, 0], "{triple}");
        });
    }
}

#[test]
fn msvc_keeps_one_copy_of_what_is_shared() {
    let text = r#"func shared @inline() -> i32 {
        ret 1
    }
    data shared @variable align 4 writable = [i32 1, i32 2]
    data shared @second = @variable + 4
    data shared @zeros align 4 writable = [zeros 8]
    data shared @pointer align 8 = [@inline]
    data shared thread_local @own align 4 writable = [i32 1]
    data shared @one align 4 section "items" = [i32 1]
    data shared @two align 4 section "items" = [i32 2]
    data local @each align 4 section "items" = [i32 3]
    func @USER() -> i32 {
        %a = call @inline()
        %b = load.i32 @second
        store %b, @own
        store %a, @zeros
        ret %a
    }"#;
    for_each_object(&text.replace("USER", "ours"), MSVC, |folder, _| {
        folder.write("other.o", object_of(&text.replace("USER", "other"), MSVC));
        folder.write("system.o", object_of("data @_tls_index align 4 writable = [i32 0]", MSVC));
        for objects in ["ours.o other.o", "other.o ours.o"] {
            folder.run(&format!(
                "lld-link-22 /dll /noentry /opt:noref /export:ours {objects} system.o /out:ours.dll"
            ));
            folder.run("llvm-objcopy-22 --dump-section items=items ours.dll");
            let mut items: Vec<_> = folder.read("items").into_iter().filter(|&byte| byte != 0).collect();
            items.sort_unstable();
            assert_eq!(items, [1, 2, 3, 3], "{objects}");
        }
    });
}

#[test]
fn msvc_keeps_a_shared_definition_that_a_global_alias_needs() {
    let shared = "data shared @variable align 4 writable = [i32 1, i32 2]\n";
    for_each_object(&format!("{shared}data @second = @variable + 4"), MSVC, |folder, _| {
        folder.write("other.o", object_of(shared, MSVC));
        folder.run("lld-link-22 /dll /noentry /export:second,DATA other.o ours.o /out:ours.dll");
    });
}

#[test]
fn more_comdats_than_coff_can_number_are_refused() {
    let text: String = (0..65_001).map(|number| format!("data shared @d{number} = [i8 1]\n")).collect();
    let (module, target) = (Module::parse(&text).unwrap(), Target::new(MSVC, "baseline").unwrap());
    let error = windlass::compile(&module, &target, &Options::default()).unwrap().to_object().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
}

#[test]
fn f128_on_windows_suits_libgcc() {
    let text = "func @square(%n: i32) -> i32 {
        %real = sitofp.f128 %n
        %product = fmul %real, %real
        %whole = fptosi.i32 inrange %product
        ret %whole
    }";
    let folder = Folder::default();
    folder.write("ours.o", object_of(text, "x86_64-pc-windows-gnu"));
    folder.write(
        "main.c",
        r#"int printf(const char *, ...), square(int); int main(void) { printf("%d", square(7)); }"#,
    );
    folder.run("x86_64-w64-mingw32-gcc main.c ours.o -static -o main.exe");
    let printed = folder.try_run(&format!("{} main.exe", runner(&folder, "windows")));
    assert_eq!(printed.as_deref(), Ok("49"));
}
