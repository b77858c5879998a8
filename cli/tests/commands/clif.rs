//! Cranelift's text as an input.

use super::Folder;

const PROGRAM: &str = "
set enable_pinned_reg
function %main() -> i32 {
block0:
    v0 = get_pinned_reg.i64
    v1 = iconst.i32 7
    return v1
}";

const CHECKS: &str = "target x86_64
target aarch64
function %negate(f32) -> f32 {
block0(v0: f32):
    v1 = fneg v0
    return v1
}
; run: %negate(NaN:0x1) == -NaN:0x1
; run: %negate(NaN:0x1) == NaN:0x1
; run: %negate(0.0) != -0.0
; print: %negate(0x1.8p1)
function %double(f32) -> f32 {
block0(v0: f32):
    v1 = fadd v0, v0
    return v1
}
; run: %double(NaN:0x1) == NaN:0x2
; run: %double(0x1.0) == NaN
function %throw() {
    fn0 = %__cranelift_throw()
block0:
    call fn0()
    return
}
; print
";

#[test]
fn a_program_is_run_compiled_and_optimised_with_its_own_settings() {
    let folder = Folder::with("a.clif", PROGRAM);
    for how in ["-O0", "-O2", "--interpret"] {
        assert_eq!(folder.windlass(&format!("run a.clif {how}")).0, 7);
    }
    assert_eq!(folder.windlass("compile a.clif -o a.o").0, 0);
    assert_eq!((folder.run("cc", "a.o -o a").0, folder.run(folder.path("a"), "").0), (0, 7));
    assert!(folder.windlass("opt a.clif").1.contains("ret 7"));
    Folder::with("a.clif", &PROGRAM.replace("return v1", "return v0"))
        .refuses("compile a.clif -o a.o", &["a.clif:7:"]);
}

#[test]
fn only_the_nans_of_arithmetic_and_the_test_runtime_are_skipped() {
    let folder = Folder::with("a.clif", CHECKS);
    std::fs::write(folder.path("b.clif"), CHECKS.replace("x86_64", "s390x").replace("aarch64", "riscv64"))
        .unwrap();
    let (status, output, _) = folder.windlass("test a.clif b.clif");
    let mut places: Vec<_> = output.lines().filter_map(|line| Some(line.split_once(": ")?.0)).collect();
    places.dedup();
    let expected = [
        "FAIL a.clif:9",
        "FAIL a.clif:10",
        "PRINT a.clif:11",
        "SKIP a.clif:17",
        "FAIL a.clif:18",
        "SKIP a.clif:25",
        "NOTE b.clif",
    ];
    assert_eq!((status, places), (1, expected.to_vec()));
    assert!(
        output.contains("a.clif:11: [-3.0]") && output.ends_with("2 passed, 3 failed, 2 skipped\n"),
        "{output}"
    );
}
