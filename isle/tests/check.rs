//! The rule checker finds wrong rules, and accepts their corrected forms.

use windlass_isle::RuleSet;
use windlass_isle::check::{Checker, Law, Verdict};

fn check(rule: &str, law: Law, solver: bool) -> Verdict {
    let text = format!(
        "(rule r {rule})
         (decl partial simplify (Value) Value)
         (decl pure mystery (Value) u128) (extern constructor mystery mystery)"
    );
    let checker = Checker::new(RuleSet::new().building_ir().text("test.isle", text));
    let report = checker.entry("simplify", law).solver(solver).run().unwrap();
    println!("{report}");
    report.rules.into_values().next().unwrap()
}

/// Asserts that the rule's fault, with runs of spaces taken as one, has each of some phrases.
#[track_caller]
fn assert_fault(verdict: Verdict, phrases: &[&str]) {
    let fault = verdict.fault.expect("the rule is wrong").split_whitespace().collect::<Vec<_>>().join(" ");
    phrases.iter().for_each(|phrase| assert!(fault.contains(phrase), "`{phrase}` isn't in: {fault}"));
}

#[track_caller]
fn wrong(rule: &str, phrases: &[&str]) {
    assert_fault(check(rule, Law::Refines, false), phrases);
}

#[track_caller]
fn right(rule: &str) {
    let verdict = check(rule, Law::Refines, cfg!(feature = "tool-tests"));
    assert!(verdict.fault.is_none() && !verdict.is_undecided, "{verdict:?}");
}

#[test]
fn signed_division_is_not_a_shift() {
    let shift = "(ashr ty x (iconst ty 2))";
    wrong(
        &format!("(simplify (sdiv ty x (sconst _ 4))) {shift}"),
        &["%x: i4 ; -7", "sdiv %x, 4 ; -1", "ashr %x, 2 ; -2"],
    );
    right(&format!("(simplify i @ (sdiv ty x (sconst _ 4))) (if (promises i $EXACT)) {shift}"));
}

#[test]
fn multiplying_by_the_least_integer_is_not_a_shift_with_nsw() {
    let rule = |flags| {
        format!(
            "(simplify i @ (mul ty x (iconst _ k))) (if-let k (sign_bit ty)) (if (promises i $NSW))
             (binary (Opcode.Shl) {flags} ty x (iconst ty (k_sub (width ty) 1)))"
        )
    };
    wrong(&rule("$NSW"), &["%x: i2 ; 1", "mul nsw %x, -2 ; -2", "shl nsw %x, 1 ; poison"]);
    right(&rule("$NO_FLAGS"));
}

#[test]
fn doubling_is_not_a_shift_at_one_bit() {
    let rule = |guard| format!("(simplify (add ty x x)) {guard} (shl ty x (iconst ty 1))");
    wrong(&rule(""), &["%x: i1 ; true", "add %x, %x ; false", "shl %x, true ; true"]);
    right(&rule("(if (k_below 1 (width ty)))"));
}

#[test]
fn adding_zero_changes_minus_zero() {
    let rule = |guard| format!("(simplify i @ (fadd _ x (fconst _ 0))) {guard} x");
    wrong(&rule(""), &["fadd %x, 0 ; 0", "the result is %x ; -0"]);
    right(&rule("(if (promises i $NSZ))"));
}

#[test]
fn poison_must_not_spread() {
    let rule = |x| format!("(simplify (select ty c @ (typed ty) x (iconst _ 0))) (band ty c {x})");
    wrong(&rule("x"), &["%x: i1 ; poison"]);
    right(&rule("(freeze ty x)"));
    wrong("(simplify (freeze _ x)) x", &["poison"]);
}

#[test]
fn a_reused_instruction_brings_its_flags() {
    wrong(
        "(simplify (select _ (icmp _ y (iconst _ 1) (IntCond.Eq)) sum @ (add _ x y) (add _ x y))) sum",
        &["poison"],
    );
}

#[test]
fn traps_are_neither_lost_nor_added() {
    wrong("(simplify (udiv ty x x)) (iconst ty 1)", &["udiv %x, %x ; traps"]);
    wrong("(simplify (sub ty x x)) (let ((_ Value (urem ty x x))) (iconst ty 0))", &["urem %x, %x ; traps"]);
    right("(simplify i @ (urem ty (iconst _ 0) _)) (if (promises i $NOTRAP)) (iconst ty 0)");
}

#[test]
fn provenance_and_bounds_are_not_forged() {
    wrong("(simplify (inttoptr _ (ptrtoint _ p))) p", &["doesn't refine"]);
    wrong("(simplify (ptradd ty p n)) (binary (Opcode.Ptradd) $INBOUNDS ty p n)", &["inbounds", "poison"]);
}

#[test]
fn a_sign_flip_keeps_the_bits_of_a_nan() {
    wrong("(simplify (fneg ty x)) (fsub ty (fconst ty (sign_bit ty)) x)", &["nan"]);
    right("(simplify (fsub ty (fconst _ k) x)) (if-let k (sign_bit ty)) (fneg ty x)");
    wrong("(simplify (fsub ty x y)) (binary (Opcode.Fsub) $ARCP ty x y)", &["permission"]);
}

#[test]
fn vectors_are_checked() {
    wrong("(simplify (select $I1 c (iconst _ 1) (iconst _ 0))) (zext $I1 c)", &["ill-typed"]);
    wrong(
        "(simplify (select (int_type ty) c (all_ones) (iconst _ 0))) (if (k_below 1 (width ty))) (sext ty c)",
        &["x2", "ill-typed"],
    );
    wrong("(simplify (extract_lane _ (insert_lane _ _ x _) _)) x", &["doesn't refine"]);
}

#[test]
fn a_union_needs_both_directions() {
    let rule = "(simplify (bxor ty x x)) (iconst ty 0)";
    right(rule);
    assert_fault(check(rule, Law::Equal, false), &["the instruction doesn't refine the result", "poison"]);
    assert_eq!(check("(simplify (bxor ty x y)) (bxor ty y x)", Law::Equal, false).fault, None);
}

#[test]
fn a_flag_that_may_be_dropped_is_no_help() {
    let rule = "(simplify i @ (zext ty x)) (if (promises i $NNEG)) (sext ty x)";
    right(rule);
    assert_fault(check(rule, Law::RefinesWithoutFlags, false), &["doesn't refine"]);
}

#[test]
fn a_rule_that_cannot_be_checked_is_a_fault() {
    wrong("(simplify (add ty x _)) (iconst ty (mystery x))", &["`mystery` has no model"]);
    wrong("(simplify (add _ (load _ _ _) x)) x", &["what `load` means"]);
    wrong("(simplify (add _ (fneg _ x) _)) x", &["nothing was found that it applies to"]);
}

#[test]
#[cfg(feature = "tool-tests")]
fn the_solver_finds_a_single_wrong_point() {
    let rule = "(simplify (bxor $I64 x (iconst _ 0)))
        (bor $I64 x (zext $I64 (icmp $I1 (mul $I64 x (iconst $I64 3)) (iconst $I64 370370367036) (IntCond.Eq))))";
    assert_eq!(check(rule, Law::Refines, false).fault, None);
    assert_fault(check(rule, Law::Refines, true), &["%x: i64 ; 0x1cbe991a14"]);
}
