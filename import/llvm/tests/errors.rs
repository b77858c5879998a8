//! What can't be taken is an error that names its place and its cause.

use windlass_ir::ErrorKind::{self, Invalid, Limit, Syntax, Unsupported};

#[track_caller]
fn refused(text: &str, kind: ErrorKind, line: u32, cause: &str) {
    let Err(error) = windlass_llvm::parse(text) else { panic!("the text was taken") };
    assert_eq!((error.kind(), error.position().map(|place| place.0)), (kind, Some(line)), "{error}");
    assert!(error.cause().contains(cause), "{error}");
}

/// The statement is on line 2.
#[track_caller]
fn statement_refused(statement: &str, kind: ErrorKind, cause: &str) {
    refused(&format!("define void @f(i32 %x, ptr %p) {{\n{statement}\nret void\n}}"), kind, 2, cause);
}

#[test]
fn constructs_without_a_mapping() {
    statement_refused(r#"call void asm "nop", ""()"#, Unsupported, "inline assembly");
    statement_refused("%c = cleanuppad within none []", Unsupported, "cleanuppad");
    statement_refused("call preserve_mostcc void %p()", Unsupported, "preserve_mostcc");
    statement_refused("call void %p(ptr nest %p)", Unsupported, "nest");
    statement_refused("%y = call i64 @llvm.x86.rdtsc()", Unsupported, "llvm.x86.rdtsc");
    statement_refused("%y = call ptr @llvm.returnaddress(i32 1)", Unsupported, "llvm.returnaddress");
    statement_refused("%y = zext i32 %x to i256", Unsupported, "i256");
    statement_refused("%y = load i8, ptr addrspace(1) null", Unsupported, "address space");
    statement_refused("%y = load atomic i32, ptr %p acquire, align 2", Unsupported, "aligned");
    refused("\nmodule asm \"nop\"", Unsupported, 2, "assembly");
    refused("target datalayout = \"E-i64:64\"", Unsupported, 1, "big-endian");
    refused("target datalayout = \"e-p:32:32\"", Unsupported, 1, "64 bits");
    refused("@a = global i32 ptrtoint (ptr @a to i32)", Unsupported, 1, "relocation");
    refused("declare i32 @puts(i8*)", Unsupported, 1, "typed pointer");
}

#[test]
fn dll_storage_that_would_be_lost() {
    refused("\ndefine dso_local dllexport void @f() {\nret void\n}", Unsupported, 2, "`dllexport`");
    refused("\n@x = dso_local dllexport global i32 1", Unsupported, 2, "`dllexport`");
    refused("@x = global i32 1\n@y = dllexport alias i32, ptr @x", Unsupported, 2, "`dllexport`");
    refused("\n@x = external dllimport global i32", Unsupported, 2, "`dllimport` on data");
    assert!(windlass_llvm::parse("declare dllimport void @f()").unwrap().lookup("f").is_some());
}

#[test]
fn malformed_text() {
    statement_refused("%y = frobnicate i32 %x", Syntax, "`frobnicate`");
    statement_refused("%y = add i32 %x, %z", Invalid, "`%z` isn't defined");
    statement_refused("%y = add i64 %x, 1", Invalid, "has type `i32`, not `i64`");
    statement_refused("%y = fadd i32 %x, 1", Invalid, "can't take");
    statement_refused("%x = add i32 1, 1", Invalid, "defined twice");
    statement_refused("%y = fadd float 0.1, 1.0", Syntax, "a value of type `f32`");
    statement_refused("%y = load i32, ptr %p, align 3", Invalid, "power of two");
    statement_refused("%y = getelementptr {i8}, ptr %p, i32 0, i32 1", Invalid, "no member 1");
    statement_refused("br label %nowhere", Syntax, "`%nowhere`");
    statement_refused("call void @g()", Invalid, "`@g` isn't declared");
    refused("define void @f() {\nbr label %b\nb:\n%x = phi i8 [0, %b]\nret void\n}", Invalid, 2, "no value");
    refused("define void @f() {\nret void\n", Syntax, 1, "never closed");
    refused("@s = constant [2 x i8] c\"abc\"", Invalid, 1, "3 bytes");
    refused("@s = global i8 0\n@s = global i8 0", Invalid, 2, "twice");
    refused("int main() {}", Syntax, 1, "LLVM IR");
}

#[test]
fn limits() {
    let nested = |open: &str, core: &str, close: &str| open.repeat(50_000) + core + &close.repeat(50_000);
    let sum = nested("add (i64 1, i64 ", "1", ")");
    refused(&format!("@a = external global {}", nested("[1 x ", "i8", "]")), Limit, 1, "nest");
    refused(&format!("@a = global i64 {sum}"), Limit, 1, "nest");
    statement_refused(&format!("store i64 {sum}, ptr %p"), Limit, "nest");
    statement_refused("%y = load [1000000000 x i8], ptr %p", Limit, "scalars");
    statement_refused("%y = alloca [5000000000 x i8]", Limit, "4 GiB");
    refused("%t = type { %t }\n@a = external global %t", Limit, 1, "nest");
    refused("@a = alias i8, ptr @a", Limit, 1, "nest");
    let huge = "[999999999999 x i8]";
    refused(&format!("@a = global {{{huge}, i8}} {{{huge} zeroinitializer, i8 1}}"), Limit, 1, "1 GiB");
}

#[test]
fn calls_and_labels_that_dont_add_up() {
    statement_refused("call void (i32, i32, ...) %p(i32 1)", Invalid, "2 named parameters");
    refused("declare void @g()\n@p = global ptr blockaddress(@g, %a)", Invalid, 2, "no body");
}
