//! Which changes to a nest its dependences allow. The random tests run what the passes make.

use std::fmt;

use windlass_ir::interp::{Interpreter, Val};
use windlass_ir::{Function, Module, PassTimes, SourceLoc, TargetCosts, Type};
use windlass_mid::{Locals, ModuleOptimiser, Observer, Optimiser, Outcome, Pipeline, Step};

/// A loop in which a counter goes from 1 to 499.
fn repeat(counter: &str, label: &str, body: &str) -> String {
    format!(
        "jump {label}(1)\n{label}({counter}: i64):\n{body}{counter}_next = add nsw {counter}, 1\n\
         {counter}_more = icmp slt {counter}_next, 500\n\
         br {counter}_more, {label}({counter}_next), {label}_done\n{label}_done:\n"
    )
}

/// An array of `f64` with rows of 512, and two subscripts that are each a value plus a number.
type Element<'a> = (&'a str, (&'a str, i32), (&'a str, i32));

/// Stores the sum of two elements to a third.
fn assign(name: &str, elements: [Element<'_>; 3]) -> String {
    let address = |(index, (array, (row, down), (column, across))): (usize, Element<'_>)| {
        let at = format!("%{name}{index}");
        format!(
            "{at}_y = add nsw {row}, {down}\n{at}_x = add nsw {column}, {across}\n{at}_row = mul nsw {at}_y, 512\n\
             {at}_index = add nsw {at}_row, {at}_x\n{at}_offset = mul nsw {at}_index, 8\n\
             {at} = ptradd inbounds {array}, {at}_offset\n"
        )
    };
    let addresses: String = elements.into_iter().enumerate().map(address).collect();
    format!(
        "{addresses}%{name}_a = load.f64 %{name}1\n%{name}_b = load.f64 %{name}2\n%{name} = fadd %{name}_a, %{name}_b\nstore %{name}, %{name}0\n"
    )
}

/// `a[i][j]` from the elements at two distances.
fn stencil(reads: [(i32, i32); 2]) -> String {
    let at = |(down, across)| ("%a", ("%i", down), ("%j", across));
    repeat("%i", "rows", &repeat("%j", "columns", &assign("s", [at((0, 0)), at(reads[0]), at(reads[1])])))
}

#[derive(Default)]
struct Done(Vec<String>);

impl Observer for Done {
    fn allow(&mut self, _: Step) -> bool {
        true
    }

    fn remark(&mut self, outcome: Outcome, _: SourceLoc, message: fmt::Arguments<'_>) {
        self.0.extend((outcome == Outcome::Done).then(|| message.to_string()));
    }
}

/// The remarks on what the passes did, and then what they printed.
fn after(passes: &str, body: &str) -> String {
    let text = format!("func @f(%a: ptr noalias, %b: ptr noalias) {{\n%zero = i64 0\n{body}ret\n}}");
    let (module, mut optimiser, mut done) =
        (Module::parse(&text).unwrap(), Optimiser::default(), Done::default());
    let whole = ModuleOptimiser::new(&module, Pipeline::parse(passes).unwrap(), Locals::Private)
        .with_costs(TargetCosts::X64_AVX2);
    let memory = (&mut optimiser, &mut Function::default());
    whole.optimise(module.lookup("f").unwrap(), memory, &mut PassTimes::default(), Some(&mut done)).unwrap();
    done.0.join("\n") + &optimiser.take_output()
}

#[test]
fn only_a_dependence_that_goes_down_and_back_forbids_interchange() {
    for read in [(-1, 0), (0, -1), (-1, -1), (1, 1)] {
        assert_eq!(after("interchange", &stencil([read, (0, 0)])), "the nest is interchanged");
    }
    for read in [(-1, 1), (1, -1)] {
        assert_eq!(after("interchange", &stencil([read, (0, 0)])), "");
    }
}

#[test]
fn a_read_of_what_a_later_iteration_stores_forbids_fusion() {
    let loops = |ahead| {
        let at = |array, counter, across| (array, ("%zero", 0), (counter, across));
        repeat("%i", "first", &assign("s", [at("%a", "%i", 0); 3]))
            + &repeat(
                "%j",
                "second",
                &assign("t", [at("%b", "%j", 0), at("%b", "%j", 0), at("%a", "%j", ahead)]),
            )
    };
    assert_eq!(
        [-1, 0, 1].map(|ahead| after("fuse", &loops(ahead))),
        ["the nest is fused", "the nest is fused", ""]
    );
}

#[test]
fn a_cycle_forbids_fission() {
    let body = |back| {
        let at = |array, across| (array, ("%zero", 0), ("%i", across));
        let first = assign("s", [at("%a", 0), at("%a", 0), at("%b", back)]);
        repeat("%i", "both", &(first + &assign("t", [at("%b", 0), at("%b", 0), at("%a", 0)])))
    };
    assert_eq!([0, -1].map(|back| after("fission", &body(back))), ["the nest is distributed", ""]);
}

#[test]
fn skewing_makes_a_relaxation_in_place_permutable() {
    let sweeps = repeat("%t", "sweeps", &stencil([(-1, 0), (0, 1)]));
    assert_eq!(after("skew", &sweeps), "the nest is skewed");
    assert_eq!(after("tile", &sweeps), "the nest is skewed, tiled");
    assert_eq!(after("tile", &stencil([(-1, 0), (0, -1)])), "the nest is tiled");
}

#[test]
fn a_float_total_keeps_its_order() {
    let total = ("%b", ("%zero", 0), ("%zero", 0));
    let down_columns = assign("s", [total, total, ("%a", ("%j", 0), ("%i", 0))]);
    for pass in ["restructure", "interchange", "tile", "unroll-and-jam"] {
        assert_eq!(after(pass, &repeat("%i", "columns", &repeat("%j", "rows", &down_columns))), "", "{pass}");
    }
}

#[test]
fn a_nest_that_is_in_a_good_order_is_left_alone() {
    let at = |array| (array, ("%i", 0), ("%j", 0));
    let sum = repeat("%i", "rows", &repeat("%j", "columns", &assign("s", [at("%a"), at("%a"), at("%b")])));
    assert!(after("restructure,print<schedule>", &sum).ends_with("as nothing would be gained\n"));
}

#[test]
fn the_manual_shows_the_schedule_of_a_relaxation() {
    let printed = after("print<schedule>", &stencil([(-1, 0), (0, -1)]));
    let schedule = printed.strip_prefix("schedule of @f\n").unwrap();
    assert!(include_str!("../../docs/nests.md").contains(&format!("```text\n{schedule}```")), "{schedule}");
}

#[test]
fn the_count_of_a_loop_that_is_not_entered_does_no_harm() {
    let fill = |name: &str, array: &str, size: &str| {
        format!(
            "%{name}_runs = icmp slt i32 0, {size}\nbr %{name}_runs, {name}(0), {name}_done\n{name}(%{name}: i32):\n\
             %{name}_wide = sext.i64 %{name}\n%{name}_at = ptradd inbounds {array}, %{name}_wide\nstore i8 1, %{name}_at\n\
             %{name}_next = add nsw %{name}, 2\n%{name}_more = icmp slt %{name}_next, {size}\n\
             br %{name}_more, {name}(%{name}_next), {name}_done\n{name}_done:\n"
        )
    };
    let loops = fill("i", "%a", "%n") + &fill("j", "%b", "%m");
    let text = format!(
        "func @f(%n: i32, %m: i32) -> i8 {{\n%a = slot 8, align 8\n%b = slot 8, align 8\n{loops}%x = load.i8 %a\nret %x\n}}"
    );
    let (mut module, mut function, mut done) =
        (Module::parse(&text).unwrap(), Function::default(), Done::default());
    let symbol = module.lookup("f").unwrap();
    let whole = ModuleOptimiser::new(&module, Pipeline::parse("fuse").unwrap(), Locals::Private);
    let memory = (&mut Optimiser::default(), &mut function);
    whole.optimise(symbol, memory, &mut PassTimes::default(), Some(&mut done)).unwrap();
    drop(whole);
    module.set_body(symbol, function).unwrap();
    assert_eq!(done.0, ["the nest is fused"]);
    let results =
        Interpreter::new(&module).unwrap().call(symbol, &[6, 0].map(|size| Val::scalar(Type::I32, size)));
    assert_eq!(results.unwrap()[0].bits(), Some(1));
}
