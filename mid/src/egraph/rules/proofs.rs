//! Every rule is right, and fires. The checker needs a model of each helper that is written in Rust.

use windlass_ir::interp::{Interpreter, Val};
use windlass_ir::{Module, Opcode, PassTimes};
use windlass_isle::check::{Checker, Datum, Example, Law};

use crate::{Observer, Optimiser, Pipeline, Rule, Step};

/// The rules that z3 can't decide at 32 and 64 bits, where they are only sampled.
const UNDECIDED: &[&str] = &[
    "factor_above_quotient",
    "fdiv_power_of_two",
    "inside_range",
    "mul_above_power",
    "mul_below_power",
    "mul_negative_power",
    "product_divides_back",
    "sdiv_constant",
    "sdiv_exact",
    "sdiv_undoes_mul",
    "udiv_constant",
    "udiv_exact",
    "udiv_small",
    "urem_small",
];

fn checker() -> Checker {
    Checker::new(include!("../../../rules/set.rs"))
        .entry("simplify", Law::Refines)
        .entry("alternative", Law::RefinesWithoutFlags)
        .model("possible_bits", |path, args| {
            Some(path.analyse("possible_bits", args[0].value(), Opcode::And).into())
        })
        .model("lower_bound", |path, args| {
            Some(path.analyse("lower_bound", args[0].value(), Opcode::Umax).into())
        })
        .model("upper_bound", |path, args| {
            Some(path.analyse("upper_bound", args[0].value(), Opcode::Umin).into())
        })
        .model("is_never_poison", |path, args| Some(path.analyse_poison(args[0].value(), None).into()))
        .model("is_poison_only_with", |path, args| {
            Some(path.analyse_poison(args[0].value(), Some(args[1].value())).into())
        })
        .model("may_rewrite_floats", |_, _| Some(Datum::UNIT))
        .model("commutes", |path, args| Some(path.formula.truth(args[0].opcode().info().commutes).into()))
        .model("has_flags", |path, args| {
            let flags = path.flags_of(args[0].value());
            Some(path.formula.is_subset(args[1].term(), flags).into())
        })
        .model("flags_and", |path, args| path.apply(Opcode::And, args))
        .model("flags_or", |path, args| path.apply(Opcode::Or, args))
        .model("with_lane", |_, args| Some(Datum::Type(args[0].ty().with_lane(args[1].ty()))))
        .model("k_eval", |path, args| {
            let (op, ty) = (args[0].opcode(), args[1].ty().lane());
            let operands = [args[2].term(), args[3].term()];
            let result = path.formula.convert(
                op,
                ty,
                op.info().result.exact(ty, ty)?,
                &operands[..op.info().operands.len()],
            );
            path.require_result(result)
        })
        .model("k_convert", |path, args| {
            let result = path.formula.convert(
                args[0].opcode(),
                args[1].ty().lane(),
                args[2].ty().lane(),
                &[args[3].term()],
            );
            path.require_result(result).or_else(|| Some(path.formula.number(0).into()))
        })
        .model("k_compare", |path, args| {
            let [a, b] = [args[2], args[3]].map(|arg| path.formula.resize(arg.term(), args[1].ty().lane()));
            Some(path.formula.compare(args[0].variant(), a, b).into())
        })
        .model("k_power_over", |path, args| {
            let function = |power, divisor| super::power_over(power as u32, divisor);
            Some(path.formula.call("power_over", function, [args[0].term(), args[1].term()]).into())
        })
        .model("k_inverse", |path, args| {
            Some(path.formula.call("inverse", |odd, _| super::inverse(odd), [args[0].term(); 2]).into())
        })
}

/// `RULE=text` checks only the rules whose name or file has that text.
#[test]
fn every_rule_is_a_refinement() {
    let (filter, uses_solver) = (std::env::var("RULE").unwrap_or_default(), cfg!(feature = "tool-tests"));
    let report = checker().solver(uses_solver).run_only(&filter).unwrap();
    println!("{report}");
    assert!(report.is_sound() && !report.rules.is_empty());
    if uses_solver && filter.is_empty() {
        assert_eq!(report.undecided(), UNDECIDED);
        assert!(UNDECIDED.len() * 20 <= report.rules.len(), "z3 must decide 95% of the rules");
    }
}

#[derive(Default)]
struct Firings(Vec<&'static str>);

impl Observer for Firings {
    fn allow(&mut self, step: Step) -> bool {
        if let Step::Rewrite(rule) = step {
            self.0.push(rule.name());
        }
        true
    }

    fn budget_exhausted(&mut self) {
        panic!("the rules go round in a cycle: {:?}", self.0);
    }
}

/// Optimises an example, checks that it still gives the same result, and says which rules fired.
fn optimise(Example { mut module, function, args, .. }: Example) -> Firings {
    let call =
        |module: &Module| Some(Interpreter::new(module).unwrap().call(function, &args).ok()?.remove(0));
    let (before, expected) = (module.to_string(), call(&module));
    let (mut body, mut firings) = (module.body(function).unwrap().clone(), Firings::default());
    let (pipeline, times) = (Pipeline::parse("egraph").unwrap(), &mut PassTimes::default());
    Optimiser::default().run_observed(&pipeline, &module, &mut body, times, Some(&mut firings)).unwrap();
    module.set_body(function, body).unwrap();
    // Floats have several right results, which only the checker knows.
    if let Some(expected) = expected.filter(|result| result.ty().is_int()) {
        let refines =
            |found: Val| expected.lanes().zip(found.lanes()).all(|(old, new)| old.is_none() || old == new);
        assert!(call(&module).is_some_and(refines), "for {args:?},\n{before}\nbecame\n{module}");
    }
    firings
}

/// A rule that fires on no instance of its own pattern is hidden by earlier ones, or by folding.
#[test]
fn every_rule_fires() {
    let mut idle: Vec<_> = Rule::all().map(Rule::name).collect();
    let mut tried = 0;
    let visit = |rule: &str, example| {
        tried += 1;
        if optimise(example).0.contains(&rule) {
            idle.retain(|&name| name != rule);
        }
        idle.contains(&rule) || tried % 100 != 0
    };
    checker().examples(2000, visit).unwrap();
    assert!(idle.is_empty(), "these never fire: {idle:?}");
}
