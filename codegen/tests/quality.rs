//! What scalar code looks like at `O2`. The same functions are run along with the other `.wir` files.

#![cfg(all(feature = "x64", feature = "aarch64"))]

use windlass::{Module, OptLevel, Options, Target};

const X64: (&str, &str) = ("x86_64-linux-gnu", "x86-64-v3");
const AARCH64: (&str, &str) = ("aarch64-linux-gnu", "armv8-a");

/// The instructions of one function, each as its text.
fn code((triple, cpu): (&str, &str), level: OptLevel, name: &str) -> Vec<String> {
    let module = Module::parse(include_str!("../../cli/tests/files/combining.wir")).unwrap();
    let (mut options, mut stages) = (Options::default(), Vec::new());
    options.level = level;
    let is_wanted = |symbol: windlass::Symbol| module[symbol].name == name;
    windlass::trace(&module, &Target::new(triple, cpu).unwrap(), &options, is_wanted, &mut stages).unwrap();
    let lines = stages.last().unwrap().text.lines().filter_map(|line| line.strip_prefix('\t'));
    lines.filter(|line| !line.starts_with('.')).map(str::to_owned).collect()
}

/// How many instructions have `text` in them, at `O1` and at `O2`.
fn counts(target: (&str, &str), name: &str, text: &str) -> [usize; 2] {
    [OptLevel::O1, OptLevel::O2]
        .map(|level| code(target, level, name).iter().filter(|it| it.contains(text)).count())
}

#[test]
fn a_shared_value_is_recomputed_where_that_is_free() {
    assert_eq!(counts(X64, "shared_shift", "shl"), [1, 0]);
}

#[test]
fn an_extension_of_what_is_clean_on_every_edge_goes() {
    assert!(matches!(counts(AARCH64, "clean_join", "ubfm"), [(1..), 0]));
}

#[test]
fn a_load_takes_in_the_extensions_that_its_users_repeat() {
    assert_eq!(counts(AARCH64, "compare_byte", "ldrsb"), [0, 1]);
    assert_eq!(counts(AARCH64, "compare_byte", "subs"), [2, 1]);
    assert_eq!(counts(X64, "shift_twice", "mov"), [3, 2]);
}

#[test]
fn arithmetic_sets_the_flags_for_its_test() {
    assert_eq!(counts(AARCH64, "carry", "subs"), [0, 0]);
    assert_eq!(counts(AARCH64, "negative_difference", "sub"), [1, 1]);
    assert_eq!(counts(X64, "carry", "cmp"), [0, 0]);
}

#[test]
fn three_comparisons_make_one_chain() {
    assert_eq!(counts(AARCH64, "three_conditions", "ccmp"), [6, 6]);
}

#[test]
fn floats_that_are_only_passed_on_stay_in_integer_registers() {
    assert!(matches!(counts(X64, "passed_floats", "xmm"), [(1..), 0]));
    assert_eq!(counts(AARCH64, "passed_floats", "fcsel"), [1, 0]);
}

#[test]
fn a_common_tail_is_written_once() {
    assert_eq!(counts(X64, "common_tail", "$77"), [2, 1]);
    assert_eq!(counts(X64, "checked", "call"), [2, 1]);
}

#[test]
fn each_handler_has_a_dispatch_of_its_own() {
    assert_eq!(counts(X64, "interpret", "*%")[1], 6);
    assert_eq!(counts(AARCH64, "interpret", "br x")[1], 6);
}

#[test]
fn independent_work_fills_the_wait_for_a_product() {
    let code = code(AARCH64, OptLevel::O2, "waiting");
    assert!(code.array_windows().any(|[a, b]| a.starts_with("madd") && b.starts_with("madd")), "{code:#?}");
}

#[test]
fn a_mask_of_low_bits_is_one_instruction_if_its_count_is_in_range() {
    assert_eq!(counts(X64, "low_bits", "bzhi"), [2, 2]);
    assert_eq!(counts(X64, "low_bits_of_any_count", "bzhi"), [0, 0]);
}

#[test]
fn a_table_for_every_value_has_no_test_of_bounds() {
    assert_eq!(counts(X64, "opcode", "cmp"), [0, 0]);
}
