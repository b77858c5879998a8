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

/// A module after some passes over its `@f`, their remarks on what they did, and what they printed.
fn run_passes(costs: TargetCosts, text: &str, passes: &str) -> (Module, Vec<String>, String) {
    let (mut module, mut function, mut optimiser, mut done) =
        (Module::parse(text).unwrap(), Function::default(), Optimiser::default(), Done::default());
    let symbol = module.lookup("f").unwrap();
    let whole =
        ModuleOptimiser::new(&module, Pipeline::parse(passes).unwrap(), Locals::Private).with_costs(costs);
    whole
        .optimise(symbol, (&mut optimiser, &mut function), &mut PassTimes::default(), Some(&mut done))
        .unwrap();
    drop(whole);
    module.set_body(symbol, function).unwrap();
    (module, done.0, optimiser.take_output())
}

/// The remarks on a body, and then what was printed.
fn after_for(costs: TargetCosts, passes: &str, body: &str) -> String {
    let text = format!("func @f(%a: ptr noalias, %b: ptr noalias) {{\n%zero = i64 0\n{body}ret\n}}");
    let (_, remarks, printed) = run_passes(costs, &text, passes);
    remarks.join("\n") + &printed
}

fn after(passes: &str, body: &str) -> String {
    after_for(TargetCosts::X64_AVX2, passes, body)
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
fn a_total_may_be_reordered_if_it_has_reassoc_or_is_an_integer() {
    let total = ("%b", ("%zero", 0), ("%zero", 0));
    let down_columns = assign("s", [total, total, ("%a", ("%j", 0), ("%i", 0))]);
    let nest = repeat("%i", "columns", &repeat("%j", "rows", &down_columns));
    let with = |op| nest.replace("fadd", op).replace("f64", if op.starts_with('f') { "f64" } else { "i64" });
    for op in ["fadd reassoc", "fsub reassoc", "fmul reassoc", "add nsw", "umax"] {
        assert_eq!(after("interchange", &with(op)), "the nest is interchanged; a reduction may be reordered");
        assert!(after("restructure", &with(op)).contains("interchanged"), "{op}");
    }
    for op in ["fadd nnan ninf nsz contract arcp", "fdiv reassoc", "shl"] {
        assert_eq!(after("interchange", &with(op)), "", "{op}");
    }
    assert_eq!(after("interchange", &with("sub").replace("%s_a, %s_b", "%s_b, %s_a")), "");
    let printed = after("interchange,print<ir>", &with("sub nsw"));
    assert!(printed.contains("= sub %"), "partial results may wrap in another order, but not in {printed}");
}

/// For each `i`: sets `b[0][0]` afresh or from itself, adds up a column of `a` there, and stores that.
fn total_in_memory(is_afresh: bool) -> String {
    let (total, top) = (("%b", ("%zero", 0), ("%zero", 0)), ("%a", ("%zero", 0), ("%i", 0)));
    let sum = repeat("%j", "rows", &assign("s", [total, total, ("%a", ("%j", 0), ("%i", 0))]));
    let first = if is_afresh { top } else { total };
    repeat("%i", "columns", &(assign("r", [total, first, top]) + &sum + &assign("t", [top, top, total])))
}

#[test]
fn a_temporary_is_expanded_unless_a_value_flows_between_iterations() {
    let remark = after("restructure", &total_in_memory(true));
    assert!(remark.contains("interchanged") && remark.contains("expanded"), "{remark}");
    assert_eq!(after("restructure", &total_in_memory(false)), "");
}

#[test]
fn a_loop_that_is_longer_than_the_row_of_its_temporary_runs_as_it_was() {
    let nest =
        total_in_memory(true).replace("%i_next, 500", "%i_next, %n").replace("%j_next, 500", "%j_next, 2");
    let text = format!(
        "func @f(%a: ptr noalias, %b: ptr noalias, %n: i64) {{\n%zero = i64 0\n{}ret\n}}",
        nest.replace(", 512", ", 8192")
    );
    let (changed, remarks, _) = run_passes(TargetCosts::X64, &text, "fission");
    assert!(remarks[0].contains("expanded"), "{remarks:?}");
    let numbers: Vec<_> = (0..2 * 8192).flat_map(|number| f64::from(number).to_le_bytes()).collect();
    for size in 4096..4100 {
        let memory_after = |module: &Module| {
            let mut interpreter = Interpreter::new(module).unwrap();
            let arrays = [(); 2].map(|()| interpreter.memory().add(&numbers, 8).unwrap());
            let args = [arrays[0].clone(), arrays[1].clone(), Val::scalar(Type::I64, size)];
            interpreter.call(module.lookup("f").unwrap(), &args).unwrap();
            arrays.map(|array| interpreter.memory().read(&array, numbers.len() as u64).unwrap().to_vec())
        };
        assert!(memory_after(&changed) == memory_after(&Module::parse(&text).unwrap()), "{size}");
    }
}

#[test]
fn the_manual_shows_the_flows_through_a_temporary() {
    let printed = after("print<flows>", &total_in_memory(true));
    let flows = printed.strip_prefix("flows of @f\n").unwrap();
    assert!(include_str!("../../docs/dependences.md").contains(&format!("```text\n{flows}```")), "{flows}");
}

#[test]
fn a_loop_is_split_where_it_stores_what_it_goes_on_to_load() {
    let at = |row, column| ("%a", (row, 0), (column, 0));
    let update = assign("s", [at("%i", "%j"), at("%i", "%k"), at("%k", "%j")]);
    let paths = repeat("%k", "through", &repeat("%i", "from", &repeat("%j", "to", &update)));
    assert!(after("restructure", &paths).starts_with("the nest is split"));
}

#[test]
fn subscripts_are_recovered_from_four_dimensions_of_unknown_length() {
    let access = "%p = mul nsw %h, %cube\n%q = mul nsw %i, %plane\n%r = mul nsw %j, %n\n%pq = add nsw %p, %q\n\
                  %rk = add nsw %r, %k\n%offset = add nsw %pq, %rk\n%at = ptradd nsw inbounds %a, %offset\nstore i8 0, %at\n";
    let loops =
        ["k", "j", "i", "h"].iter().fold(access.to_owned(), |body, it| repeat(&format!("%{it}"), it, &body));
    let text = format!(
        "func @f(%a: ptr, %size: i32) {{\n%n = zext.i64 %size\n%plane = mul nuw %n, %n\n%cube = mul nuw %plane, %n\n{loops}ret\n}}"
    );
    let (_, remarks, _) = run_passes(TargetCosts::X64, &text, "interchange");
    assert_eq!(remarks, ["the nest is interchanged; it is versioned on the ranges of its subscripts"]);
}

#[test]
fn tiles_are_for_the_caches_of_the_target() {
    let sweeps = repeat("%t", "sweeps", &stencil([(1, 0), (0, 1)]));
    let mut roomy = TargetCosts::X64_AVX2;
    roomy.caches = [1 << 30; 2];
    let is_tiled = |costs| after_for(costs, "restructure", &sweeps).contains("tiled");
    assert_eq!([TargetCosts::X64_AVX2, roomy].map(is_tiled), [true, false]);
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
    let (module, remarks, _) = run_passes(TargetCosts::X64, &text, "fuse");
    assert_eq!(remarks, ["the nest is fused"]);
    let symbol = module.lookup("f").unwrap();
    let results =
        Interpreter::new(&module).unwrap().call(symbol, &[6, 0].map(|size| Val::scalar(Type::I32, size)));
    assert_eq!(results.unwrap()[0].bits(), Some(1));
}
