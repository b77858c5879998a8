//! Each decision that a profile guides, with counts that should make it go either way.

use windlass::ir::analysis::{Cfg, Dominators, Frequencies, Loops};
use windlass::ir::{Function, Value};
use windlass::{Module, Opcode};

use crate::Folder;

const HOT: &str = "heat calls 1000, peak 10000, hot 100";
const WARM: &str = "heat calls 10, peak 10, hot 1000000";
const COLD: &str = "heat calls 0, peak 0, hot 100";

/// How often each instruction of a function is expected to run in a call.
pub fn frequencies(module: &Module, function: &Function) -> Vec<(Value, f32)> {
    let (mut cfg, mut dominators, mut loops, mut frequencies): (Cfg, Dominators, Loops, Frequencies) =
        Default::default();
    cfg.compute(function);
    dominators.compute(function, &cfg);
    loops.compute(function, &cfg, &dominators);
    frequencies.compute(module, function, &loops);
    let weighed = |&block| function.insts(block).iter().map(move |&value| (value, block));
    cfg.order().iter().flat_map(weighed).map(|(value, block)| (value, frequencies.block(block))).collect()
}

/// What a module becomes, and the remarks. Its run lines must pass too.
fn compiled(text: &str, emit: &str) -> (String, String) {
    let folder = Folder::with("p.wir", text);
    if text.contains("; run:") {
        assert!(folder.says("test p.wir -O2 --self-check").contains(" 0 failed"));
    }
    let (status, output, remarks) = folder.windlass(&format!(
        "compile p.wir -O2 --target x86_64-linux-gnu --cpu x86-64-v3 --remarks --emit {emit} -o -"
    ));
    assert_eq!(status, 0, "{remarks}");
    (output, remarks)
}

fn remarks(text: &str) -> String {
    compiled(text, "ir").1
}

/// So many pairs of instructions that take `%v0` to `%v{count}`, and that nothing shortens.
fn work(count: usize) -> String {
    (0..count)
        .map(|n| format!(" %w{n} = mul %v{n}, %v{n}\n %v{} = xor %w{n}, {}\n", n + 1, 2 * n + 1))
        .collect()
}

#[test]
fn a_call_is_inlined_by_its_heat() {
    for (size, heat, is_inlined) in [(60, HOT, true), (60, WARM, false), (10, WARM, true), (10, COLD, false)]
    {
        let text = format!(
            "func @g(%v0: i32) -> i32 {{\n{} ret %v{size}\n}}\nfunc @f(%x: i32) -> i32 {{\n {heat}\n %y = call @g(%x)\n ret %y\n}}",
            work(size)
        );
        assert_eq!(remarks(&text).contains("@g is inlined"), is_inlined, "{size} {heat}");
    }
}

#[test]
fn only_the_quick_way_through_a_large_callee_is_inlined() {
    for (first, is_inlined) in [("", true), ("store %v0, @seen", false)] {
        let text = format!(
            "data @seen align 4 writable = [i32 0]
            func @g(%v0: i32) -> i32 {{
                {HOT}
                {first}
                %is_small = icmp ult %v0, 10
                br %is_small, quick weight 9, slow weight 1
            quick:
                ret 77
            slow:
                {}
                store %v260, @seen
                ret -1
            }}
            func @f(%x: i32) -> i32 {{
                {HOT}
                %y = call @g(%x)
                ret %y
            }}
            ; run: @f(3) == 77
            ; run: @f(30) == -1",
            work(260)
        );
        let ir = compiled(&text, "ir").0;
        let caller = &ir[ir.find("func @f").unwrap()..];
        assert!(caller.contains("call @g") && caller.contains("77") == is_inlined, "{caller}");
    }
}

#[test]
fn a_hot_function_is_inlined_into_itself() {
    for heat in [HOT, WARM] {
        let text = format!(
            "func @f(%n: i32) -> i32 {{
                {heat}
                %is_small = icmp ult %n, 2
                br %is_small, small weight 1, large weight 1
            small:
                ret %n
            large:
                %a = sub %n, 1
                %b = sub %n, 2
                %x = call @f(%a)
                %y = call @f(%b)
                %sum = add %x, %y
                ret %sum
            }}
            ; run: @f(1) == 1
            ; run: @f(3) == 2
            ; run: @f(15) == 610"
        );
        assert_eq!(remarks(&text).contains("a call to itself is inlined"), heat == HOT);
    }
}

/// A loop that is measured to run so many times, with one store in each iteration.
fn counted_loop(heat: &str, trips: u32, step: &str) -> String {
    format!(
        "func @f(%p: ptr, %n: i64) {{
            {heat}
            jump top(0, 1)
        top(%i: i64, %before: i32):
            %offset = shl %i, 2
            %at = ptradd %p, %offset
            %x = load.i32 %at
            %y = {step}
            store %y, %at
            %next = add nuw nsw %i, 1
            %more = icmp ne %next, %n
            br %more, top(%next, %y) weight {}, done weight 1
        done:
            ret
        }}",
        trips - 1
    )
}

#[test]
fn loops_are_unrolled_and_vectorised_by_their_counts_and_keep_them() {
    for (step, remark) in [("xor %x, %before", "is unrolled"), ("add %x, 3", "is vectorised")] {
        for (heat, trips, is_changed) in
            [(HOT, 1000, true), (HOT, 50_000, true), (HOT, 3, false), (COLD, 1000, false)]
        {
            let (ir, remarks) = compiled(&counted_loop(heat, trips, step), "ir");
            assert_eq!(remarks.contains(remark), is_changed, "{heat} {trips}: {remarks}");
            let module = Module::parse(&ir).unwrap();
            let function = module.functions().next().unwrap().1;
            let stores = frequencies(&module, function)
                .into_iter()
                .filter(|inst| function[inst.0].op == Opcode::Store);
            let elements: f32 =
                stores.map(|(store, count)| count * function.ty(function[store].arg(0)).lanes() as f32).sum();
            assert!((elements / trips as f32 - 1.0).abs() < 0.08, "{elements} for {trips}\n{ir}");
        }
    }
}

#[test]
fn a_loop_that_waits_on_its_own_product_is_not_unrolled() {
    assert!(remarks(&counted_loop(HOT, 1000, "mul %x, %before")).contains("waits for the one before"));
}

#[test]
fn a_short_loop_gets_short_rounds() {
    let rounds = |trips| remarks(&counted_loop(HOT, trips, "add %x, 3")).contains("vectors in a round: 4");
    assert!(rounds(1000) && !rounds(12));
}

#[test]
fn a_branch_becomes_a_select_by_its_bias() {
    for (op, weights, is_select) in
        [("add", [1, 100], false), ("add", [1, 6], true), ("mul", [1, 6], false), ("mul", [2, 3], true)]
    {
        let text = format!(
            "func @f(%v0: i32, %y: i32, %c: i1) -> i32 {{
                {HOT}
                br %c, then weight {}, join(%y) weight {}
            then:
                %a = mul %v0, %y
                %b = {op} %a, %y
                jump join(%b)
            join(%z: i32):
                ret %z
            }}",
            weights[0], weights[1]
        );
        assert_eq!(compiled(&text, "ir").0.contains("select"), is_select, "{op} {weights:?}");
    }
}

#[test]
fn a_hot_edge_skips_a_test_that_it_has_settled() {
    for heat in [HOT, WARM] {
        let text = format!(
            "data @seen align 4 writable = [i32 0]
            func @f(%x: i32) -> i32 {{
                {heat}
                %is_small = icmp ult %x, 10
                br %is_small, small weight 1, join weight 1
            small:
                store %x, @seen, volatile
                jump join
            join:
                %old = load.i32 @seen, volatile
                %is_large = icmp ugt %x, 20
                br %is_large, large weight 1, done weight 3
            large:
                store i32 0, @seen, volatile
                ret 1
            done:
                ret %old
            }}
            ; run: @f(5) == 5
            ; run: @f(25) == 1"
        );
        assert_eq!(compiled(&text, "ir").0.matches("load").count(), if heat == HOT { 2 } else { 1 });
    }
}

#[test]
fn a_sparse_switch_finds_its_heavy_cases_first() {
    let arms: String = (0..12)
        .map(|n| format!("c{n}:\n %y{n} = mul %x, %x\n %z{n} = add %y{n}, {n}\n ret %z{n}\n"))
        .collect();
    for heavy in [0, 10] {
        let case =
            |n| format!("{}: c{n} weight {}", 1000 * n, if n == heavy || n == heavy + 1 { 500 } else { 1 });
        let cases = (0..12).map(case).collect::<Vec<_>>().join(", ");
        let text = format!(
            "func @f(%x: i32) -> i32 {{\n switch %x, other weight 1, [{cases}]\nother:\n ret -1\n{arms}}}
            ; run: @f(0) == 0\n; run: @f(1000) == 1000001\n; run: @f(11000) == 121000011\n; run: @f(5) == -1"
        );
        let assembly = compiled(&text, "asm").0;
        let compare = assembly.lines().find(|line| line.contains("cmp")).unwrap();
        let bound: i32 = compare.split(['$', ',']).nth(1).unwrap().parse().unwrap();
        assert!((bound - 1000 * (heavy + 1)).abs() <= 1000, "{assembly}");
    }
}

#[test]
fn the_likely_way_falls_through_and_the_other_takes_the_spills() {
    for weights in [[1000, 1], [1, 1000]] {
        let text = format!(
            "func @first()\nfunc @second()
            func @f(%c: i1, %d: i1, %x: f64) -> f64 {{
                {HOT}
                br %c, one weight {}, two weight {}
            one:
                call @first()
                ret %x
            two:
                call @second()
                %y = fadd %x, %x
                ret %y
            }}",
            weights[0], weights[1]
        );
        let assembly = compiled(&text, "asm").0;
        assert_eq!(assembly.find("first") < assembly.find("second"), weights[0] > 1, "{assembly}");
    }
    for is_rare in [true, false] {
        let text = format!(
            "func @other()
            func @f(%x: f64, %n: i32) -> f64 {{
                {HOT}
                %y = fadd %x, %x
                jump top(%n, %x)
            top(%i: i32, %sum: f64):
                %is_odd = trunc.i1 %i
                br %is_odd, calling weight 1000, latch weight {}
            calling:
                call @other()
                jump latch
            latch:
                %more = fmul %sum, %y
                %next = sub %i, 1
                %again = icmp ne %next, 0
                br %again, top(%next, %more) weight 1000, done weight 1
            done:
                ret %more
            }}",
            if is_rare { 10_000_000 } else { 1 }
        );
        let assembly = compiled(&text, "asm").0;
        let product = assembly.lines().find(|line| line.contains("mulsd")).unwrap();
        assert_eq!(product.contains("%rsp"), !is_rare, "{assembly}");
    }
}

#[test]
fn functions_have_sections_and_an_order_by_heat() {
    let heats =
        [("unused", COLD), ("busy", HOT), ("used", WARM), ("busiest", "heat calls 9, peak 900000, hot 100")];
    let text: String =
        heats.iter().map(|(name, heat)| format!("func @{name}() {{\n {heat}\n ret\n}}\n")).collect();
    let assembly = compiled(&text, "asm").0;
    let places = [".text.hot", "busiest", "busy", "\"used", ".text.unlikely", "unused"]
        .map(|text| assembly.find(text));
    assert!(places[0].is_some() && places.is_sorted(), "{assembly}");
}

#[test]
fn a_hot_cycle_of_calls_is_opened() {
    for heat in [HOT, WARM] {
        let function = |own: &str, other: &str, end: i32| {
            format!(
                "func @{own}(%n: i32) -> i32 {{
                    {heat}
                    %is_last = icmp eq %n, 0
                    br %is_last, last weight 1, more weight 9
                last:
                    ret {end}
                more:
                    %less = sub %n, 1
                    %result = call @{other}(%less)
                    ret %result
                }}\n"
            )
        };
        let text = function("even", "odd", 1)
            + &function("odd", "even", 0)
            + "; run: @even(7) == 0\n; run: @odd(7) == 1";
        assert_eq!(remarks(&text).contains("@odd is inlined"), heat == HOT);
    }
}

#[test]
fn a_callee_that_runs_long_has_only_the_usual_allowance() {
    for (peak, is_inlined) in [(2000, true), (100_000, false)] {
        let text = format!(
            "func @g(%v0: i32) -> i32 {{\n heat calls 1000, peak {peak}, hot 100\n{} ret %v60\n}}
            func @f(%x: i32) -> i32 {{\n {HOT}\n %y = call @g(%x)\n ret %y\n}}",
            work(60)
        );
        assert_eq!(remarks(&text).contains("@g is inlined"), is_inlined);
    }
}

#[test]
fn a_loop_that_seldom_calls_is_unswitched() {
    for (weight, is_copied) in [(1, true), (1000, false)] {
        let text = format!(
            "func @other()
            func @f(%p: ptr, %c: i1) {{
                {HOT}
                jump top
            top:
                br %c, storing weight 3, testing weight 1
            storing:
                store i32 1, %p, volatile
                jump testing
            testing:
                %x = load.i1 %p, volatile
                br %x, calling weight {weight}, latch weight 1000
            calling:
                call @other()
                jump latch
            latch:
                %more = load.i1 %p, volatile
                br %more, top weight 100, done weight 1
            done:
                ret
            }}"
        );
        let (ir, remarks) = compiled(&text, "ir");
        assert_eq!(remarks.contains("a copy for each outcome"), is_copied, "{remarks}");
        let module = Module::parse(&ir).unwrap();
        let function = module.functions().next().unwrap().1;
        let stores =
            frequencies(&module, function).into_iter().filter(|inst| function[inst.0].op == Opcode::Store);
        assert!((stores.map(|store| store.1).sum::<f32>() - 75.75).abs() < 1.0, "{ir}");
    }
}
