//! Random functions must do what the interpreter says, after the passes and as machine code.
//!
//! `PROPTEST_CASES` makes a longer campaign of these.

mod campaign;
mod choices;
mod native;
mod oracle;
mod patterns;
mod programs;

use proptest::prelude::*;
use windlass::ir::interp::Val;
use windlass::ir::{Module, Type};
use windlass_mid::Pipeline;

use choices::Choices;
use oracle::{check_refinement, optimised};

fn tapes(length: usize) -> impl Strategy<Value = Vec<u32>> {
    prop::collection::vec(any::<u32>(), length)
}

fn inputs(module: &Module, count: usize, choices: &mut Choices<'_>) -> Vec<Vec<Val>> {
    let signature = &module[module[module.lookup("f").unwrap()].signature.unwrap()];
    (0..count).map(|_| signature.params.iter().map(|param| choices.value(param.ty)).collect()).collect()
}

/// Compares `@f` before and after `pipeline` on a few inputs.
fn check(module: &Module, pipeline: &Pipeline, choices: &mut Choices<'_>) {
    let after = optimised(module, pipeline);
    inputs(module, 8, choices).iter().for_each(|args| check_refinement(module, &after, args));
}

fn native_case(module: Module, choices: &mut Choices<'_>) -> native::Case {
    let inputs = inputs(&module, 5, choices);
    native::Case::new(module, inputs)
}

#[test]
fn programs_run_natively() {
    campaign::run(tapes(600), 400, |choices| vec![native_case(programs::generate(choices), choices)]);
}

#[test]
fn what_selection_rules_match_runs_natively() {
    campaign::run(tapes(2000), 6, |choices| {
        let case = |pattern| Some(native_case(patterns::instantiate_in_context(pattern, choices)?, choices));
        patterns::selected().iter().filter_map(case).collect()
    });
}

proptest! {
    #[test]
    fn pipelines_refine_programs(
        tape in tapes(600),
        passes in prop::sample::select(vec!["slots-to-ssa", "simplify-cfg", "egraph", "slots-to-ssa,egraph,compact,egraph"]),
    ) {
        let mut choices = Choices::new(&tape);
        let module = programs::generate(&mut choices);
        check(&module, &Pipeline::standard(), &mut choices);
        check(&module, &Pipeline::parse(passes).unwrap(), &mut choices);
    }

    #[test]
    fn rules_refine_what_their_patterns_describe(tape in tapes(2000)) {
        let mut choices = Choices::new(&tape);
        for pattern in patterns::rewritten() {
            if let Some(module) = patterns::instantiate(pattern, &mut choices) {
                check(&module, &Pipeline::standard(), &mut choices);
            }
        }
    }

    #[test]
    fn wide_division_by_constants_is_exact(tape in tapes(100), bits in prop_oneof![8..=128u32, Just(32), Just(64), Just(128)]) {
        let (mut choices, ty) = (Choices::new(&tape), Type::int(bits).unwrap());
        let divisor = choices.bits(ty).max(1);
        // A reciprocal that is a little off shows first next to the greatest multiples.
        let multiples = [ty.mask(), ty.mask() >> 1].map(|limit| limit - limit % divisor);
        let near = multiples.into_iter().flat_map(|multiple| [multiple.wrapping_sub(1), multiple]);
        let dividends = near.flat_map(|x| [x, x.wrapping_neg()]).chain([ty.sign_bit(), choices.bits(ty)]);
        check_division(ty, divisor, dividends);
    }
}

fn check_division(ty: Type, divisor: u128, dividends: impl Iterator<Item = u128> + Clone) {
    for op in ["udiv", "sdiv", "urem", "srem", "udiv exact", "sdiv exact"] {
        let text = format!("func @f(%x: {ty}) -> {ty} {{\n %y = {op} %x, {divisor}\n ret %y\n}}");
        let module = Module::parse(&text).unwrap();
        let after = optimised(&module, &Pipeline::standard());
        let may_trap = divisor == 0 || divisor == ty.mask() && op.starts_with("sdiv");
        assert_eq!(after.to_string().contains(&op[..4]), may_trap, "{after}");
        dividends.clone().for_each(|x| check_refinement(&module, &after, &[Val::scalar(ty, x & ty.mask())]));
    }
}

#[test]
fn narrow_division_by_constants_is_exact_for_all_operands() {
    for ty in (1..=7).filter_map(Type::int) {
        (0..=ty.mask()).for_each(|divisor| check_division(ty, divisor, 0..=ty.mask()));
    }
}
