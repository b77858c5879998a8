//! The commands for finding a fault. A right transformation that a script can spot stands in for one.

use super::Folder;

const PROGRAM: &str = r#"
data local @table align 4 writable = [i32 1, i32 2]
func @unused(i32) -> i32
func @pair(%x: i32) -> (i32, i32) {
    %same = add %x, 0
    ret %same, 4
}
func @scale(%x: i32, %n: i32) -> i32 {
    %slot = slot 4, align 4
    store %x, %slot
    %first, %second = call @pair(%n)
    jump next(0, %first)
next(%i: i32, %sum: i32):
    %loaded = load.i32 %slot
    %entry = load.i32 @table
    %mixed = xor %loaded, %entry
    %odd = trunc.i1 %i
    br %odd, divide, join(%second)
divide:
    %eighth = udiv notrap %mixed, 8
    jump join(%eighth)
join(%term: i32):
    %total = add nsw %sum, %term
    %j = add %i, 1
    %more = icmp ult %j, %n
    br %more, next(%j, %total), done
done:
    %doubled = mul %total, 2
    ret %doubled
}
; run: @scale(64, 2) == 28
"#;

const AWKWARD: &str = r#"
func @"<script>\22&lt;\5c %v1"(%x: i1) -> i32 {
start "</pre>":
    br %x, a, b
a "a\22\5cl":
    %r = call @"<script>\22&lt;\5c %v1"(false)
    ret %r
b:
    ret 1
}
"#;

impl Folder {
    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `p.sh`, in which `$W` is the binary.
    fn predicate(&self, script: &str) {
        std::fs::write(self.path("p.sh"), format!("W='{}'\n{script}", env!("CARGO_BIN_EXE_windlass")))
            .unwrap();
    }

    #[track_caller]
    fn succeeds(&self, args: &str) -> String {
        let (status, output, message) = self.windlass(args);
        assert_eq!(status, 0, "{message}");
        output
    }
}

const SHIFTS_RIGHT: &str = r#""$W" compile "$1" --emit ir -o - | grep -q lshr"#;

#[test]
fn reduce_leaves_only_what_the_fault_needs() {
    let folder = Folder::with("a.wir", PROGRAM);
    folder.predicate(SHIFTS_RIGHT);
    folder.succeeds("reduce a.wir -o small.wir -- sh p.sh");
    let expected = "version 1\n\nfunc @scale(%0: i32, %1: i32) -> i32 {\n    %2 = udiv %0, 8\n    ret %2\n}";
    assert_eq!(folder.read("small.wir").trim(), expected);
    assert_eq!(folder.succeeds("reduce a.wir -o - -- sh p.sh {} ignored").trim(), expected);
}

#[test]
fn reduce_keeps_run_lines_and_outlasts_a_command_that_hangs() {
    let folder =
        Folder::with("a.wir", "func @f() -> i32 {\n %a = add i32 1, 2\n ret 7\n}\n; run: @f() == 7\n");
    folder.predicate(r#"grep -q run: "$1" || sleep 600; "$W" test "$1" | grep -q '^1 passed'"#);
    let reduced = folder.succeeds("reduce a.wir -o - --timeout 3 -- sh p.sh");
    assert_eq!(reduced.trim(), "version 1\n\nfunc @f() -> i32 {\n    ret 7\n}\n; run: @f() == 7");
}

#[test]
fn a_fault_must_show_to_begin_with() {
    let folder = Folder::with("a.wir", PROGRAM);
    folder.refuses("reduce a.wir -o small.wir -- false", &["a.wir", "must exit with 0"]);
    folder.refuses("reduce a.wir -o small.wir -- ./missing", &["./missing can't be run"]);
    folder.refuses("reduce a.wir -o small.ll -- true", &["small.ll", ".wir"]);
    folder.refuses("bisect a.wir -- false", &["a.wir", "doesn't show"]);
}

#[test]
fn bisect_names_the_rule_or_the_pass() {
    let folder = Folder::with("a.wir", PROGRAM);
    folder.predicate(SHIFTS_RIGHT);
    let said = folder.succeeds("bisect a.wir -- sh p.sh");
    assert!(said.contains("the rule `udiv_power_of_two` in `scale`"), "{said}");
    let fuel: u64 = said.split("--fuel ").nth(1).unwrap().split(',').next().unwrap().parse().unwrap();
    let shifts =
        |fuel| folder.succeeds(&format!("compile a.wir --emit ir -o - --fuel {fuel}")).contains("lshr");
    assert!(shifts(fuel) && !shifts(fuel - 1));

    folder.predicate(r#"! "$W" compile "$1" --emit ir -o - | grep -q store"#);
    assert!(folder.succeeds("bisect a.wir -- sh p.sh").contains("the pass `slots-to-ssa` in `scale`"));
    assert!(folder.succeeds("bisect a.wir -- true").contains("no step of the mid-end"));
}

#[test]
fn any_amount_of_fuel_gives_right_code() {
    let folder = Folder::with("a.wir", PROGRAM);
    for fuel in 0..16 {
        assert_eq!(
            folder.succeeds(&format!("test a.wir --self-check --fuel {fuel}")),
            "1 passed, 0 failed, 0 skipped\n"
        );
    }
}

#[test]
fn the_report_counts_rewrites_on_any_number_of_threads() {
    let function = |number| format!("func @f{number}(%x: i32) -> i32 {{\n %y = mul %x, 8\n ret %y\n}}\n");
    let folder = Folder::with("a.wir", &(0..3000).map(function).collect::<String>());
    for threads in [1, 2] {
        let report = folder.succeeds(&format!("compile a.wir -o a.o --report - --threads {threads}"));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["rewrites"], serde_json::json!({ "mul_power_of_two": 3000 }));
        assert_eq!(report["rewrite_budget_exhausted"], 0);
    }
}

#[test]
fn the_report_says_when_the_budget_runs_out() {
    // Narrowing the last sum narrows the one before it, and so on.
    let step = |n: u32| format!(" %s{} = add %wide, %s{n}\n", n + 1);
    let body: String = (0..100).map(step).collect();
    let text = format!(
        "func @f(%x: i32, %s0: i64) -> i32 {{\n %wide = zext.i64 %x\n{body} %r = trunc.i32 %s100\n ret %r\n}}"
    );
    let report = Folder::with("a.wir", &text).succeeds("compile a.wir -o a.o --report -");
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_ne!(report["rewrite_budget_exhausted"], 0);
}

#[test]
fn the_page_follows_a_value_through_every_stage() {
    let folder = Folder::with("a.wir", PROGRAM);
    for target in ["x86_64-linux-gnu", "aarch64-linux-gnu"] {
        folder
            .succeeds(&format!("compile a.wir -o a.o --dump-html a.html --function scale --target {target}"));
        let page = folder.read("a.html");
        let columns: Vec<_> =
            page.split("<button>").skip(1).map(|column| column.split_once('<').unwrap()).collect();
        let stages =
            "input slots-to-ssa simplify-cfg egraph simplify-cfg compact legalise select allocate emit";
        assert_eq!(columns.iter().map(|column| column.0).collect::<Vec<_>>().join(" "), stages);
        let definition = columns[0].1.lines().find(|line| line.contains("= xor")).unwrap();
        let mark = format!("<var {}>", definition.split("<var ").nth(1).unwrap().split('>').next().unwrap());
        for (stage, text) in &columns[..9] {
            let line = text.lines().find(|line| line.contains(&mark)).unwrap_or_default().to_lowercase();
            assert!(line.contains("xor") || line.contains("eor"), "{stage}: {line}");
        }
    }
    folder.refuses("compile a.wir -o b.o --dump-html b.html --function unused", &["a.wir", "`unused`"]);
    folder.refuses("compile a.wir -o b.o --function scale", &["--dump-html"]);
}

#[test]
fn the_page_shows_how_far_a_failed_compilation_got() {
    let folder = Folder::with("a.wir", "func @f(%x: f80) -> f80 {\n %y = fadd %x, %x\n ret %y\n}");
    assert_eq!(folder.windlass("compile a.wir -o a.o --dump-html a.html --target aarch64-linux-gnu").0, 1);
    let page = folder.read("a.html");
    assert!(
        page.contains("<button>compact") && !page.contains("<button>select") && !folder.path("a.o").exists()
    );
}

#[test]
fn names_stay_text_in_the_page() {
    let folder = Folder::with("<b>.wir", AWKWARD);
    folder.succeeds("compile <b>.wir -o a.o --dump-html a.html");
    let page = folder.read("a.html");
    assert!(page.contains("<summary>&lt;script&gt;\"&amp;lt;\\ %v1</summary>") && !page.contains("<b>"));
    assert_eq!(page.matches("<script>").count(), 1);
    assert_eq!(page.matches("<pre>").count(), page.matches("</pre>").count());
}

#[test]
fn the_graph_has_each_block_and_edge() {
    let folder = Folder::with("a.wir", PROGRAM);
    let graph = folder.succeeds("compile a.wir -O0 --emit dot --function scale -o -");
    let edges: Vec<_> = graph.lines().filter(|line| line.contains("-> f0")).map(str::trim).collect();
    assert_eq!(edges.len(), 6);
    assert_eq!(edges[1..3], ["f0_b1 -> f0_b2 [label = \"true\"]", "f0_b1 -> f0_b3 [label = \"false\"]"]);
    assert!(graph.lines().any(|line| line.contains("f0_b2 [label = \"divide:") && line.contains("udiv")));
    assert!(!graph.contains("label = \"pair\""));
}

#[test]
#[cfg(feature = "tool-tests")]
fn names_stay_text_in_the_graph() {
    let folder = Folder::with("a.wir", AWKWARD);
    folder.succeeds("compile a.wir -O0 --emit dot -o a.dot");
    let (status, picture, warnings) = folder.run("dot", "-Tsvg a.dot");
    assert_eq!((status, warnings.as_str()), (0, ""));
    assert!(picture.contains(">&lt;script&gt;&quot;&amp;lt;\\ %v1</text>"), "{picture}");
    assert_eq!(picture.matches("class=\"node\"").count(), 3);
}
