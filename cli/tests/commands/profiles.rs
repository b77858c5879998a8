//! Taking a profile, reading it, and compiling with it.

use windlass::{Module, Opcode};

use crate::Folder;
use crate::guided::frequencies;

/// Calls `@often` 900 times and `@seldom` 100 times through a pointer, and ends in the middle of a call.
const PROGRAM: &str = "
func @exit(i32) noreturn
func @unused() {
    ret
}
func local @seldom(%x: i32) -> i32 {
    %y = sub %x, 2
    ret %y
}
func local @often(%x: i32) -> i32 {
    %y = add %x, 1
    ret %y
}
func local @check(%n: i32, %sum: i32) noinline {
    %is_last = icmp eq %n, 999
    br %is_last, leave, back
leave:
    %status = sub %sum, 700
    call @exit(%status)
    unreachable
back:
    ret
}
func @main() -> i32 {
    jump top(0, 0)
top(%n: i32, %sum: i32):
    %digit = urem notrap %n, 10
    %is_tenth = icmp eq %digit, 0
    br %is_tenth, tenth, join(@often)
tenth:
    jump join(@seldom)
join(%callee: ptr):
    %more = call %callee(%sum) as (i32) -> i32
    call @check(%n, %more)
    %next = add %n, 1
    jump top(%next, %more)
}";

impl Folder {
    pub fn says(&self, args: &str) -> String {
        let (status, output, message) = self.windlass(args);
        assert_eq!((status, &*message), (0, ""), "{args}");
        output
    }

    /// Compiles `p.wir` or `p.ll`, and links it as `p`.
    fn build(&self, args: &str) {
        self.says(&format!("compile {args} -o p.o"));
        assert_eq!(self.run("cc", "p.o -pthread -o p").0, 0);
    }

    fn train(&self, args: &str) {
        self.build(args);
        assert_eq!(self.run(self.path("p"), "").0, 0);
    }

    /// The report on a function, with single spaces.
    fn report(&self, function: &str) -> String {
        let report = self.says(&format!("profile show default.wprof --function {function}"));
        report.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

fn trained() -> Folder {
    let folder = Folder::with("p.wir", PROGRAM);
    folder.train("p.wir --profile-generate");
    folder
}

#[test]
fn every_form_counts_exactly_though_main_never_returns() {
    let counts = "1 b0 1000 top -> tenth 100, join 900 100 tenth 1000 join indirect call in join 900 @often 100 @seldom";
    for form in ["=blocks -O0", " -O2", "=edges --profile-atomic", "=paths -O2"] {
        let folder = Folder::with("p.wir", PROGRAM);
        folder.train(&format!("p.wir --profile-generate{form}"));
        let report = folder.report("main");
        assert!(report.contains(counts), "{form}: {report}");
        let paths = "hot paths, 3 of 3 900 top join 99 top tenth join 1 b0 top tenth join";
        assert_eq!(report.ends_with(paths), form.contains("paths"), "{report}");
        assert!(folder.report("unused").ends_with("never ran"));
    }
}

#[test]
fn runs_add_up_even_at_once_and_merge() {
    let folder = trained();
    std::thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(|| folder.run(folder.path("p"), ""))));
    folder.says("run p.wir --profile-generate=paths");
    assert!(folder.report("often").ends_with(" 7200 b0 hot paths, 1 of 1 900 b0"));
    assert_eq!(folder.run("env", "WINDLASS_PROFILE=other.wprof ./p").0, 0);
    let both = folder.says("profile show default.wprof other.wprof");
    folder.says("profile merge default.wprof other.wprof -o default.wprof");
    assert_eq!(folder.says("profile show default.wprof"), both);
    assert!(folder.report("main").contains("8100 @often"));
    let (status, _, message) = folder.run("env", "WINDLASS_PROFILE=no/such ./p");
    assert!(status == 0 && message.starts_with("no/such: "), "{message}");
}

#[test]
fn the_file_is_replaced_in_one_step_and_doesnt_grow() {
    let folder = trained();
    let (read, run) =
        (|| std::fs::read(folder.path("default.wprof")).unwrap(), |args| folder.run("env", args));
    let once = read();
    std::os::unix::fs::symlink("default.wprof", folder.path("link")).unwrap();
    assert_eq!(run("WINDLASS_PROFILE=link ./p"), (0, String::new(), String::new()));
    assert!(folder.path("link").is_symlink() && read().len() == once.len());
    assert!(folder.report("main").contains("1800 @often 200 @seldom"));

    // No file may be longer than this, so the run is killed, or else told, in the middle of writing.
    let twice = read();
    for signal in ["", "trap '' XFSZ;"] {
        std::fs::write(folder.path("cut.sh"), format!("{signal} prlimit --fsize=100 ./p; true")).unwrap();
        assert!(!folder.run("sh", "cut.sh").2.is_empty() && read() == twice);
    }
    assert!(!folder.path("default.wprof.new").exists());

    for foreign in [
        &b"some notes"[..],
        &once[..once.len() - 8],
        &[&once[..once.len() - 1], &[!once[once.len() - 1]]].concat(),
    ] {
        std::fs::write(folder.path("default.wprof"), foreign).unwrap();
        assert!(run("./p").2.starts_with("default.wprof: it is damaged") && read() == foreign);
    }
    std::fs::write(folder.path("pipe.sh"), "WINDLASS_PROFILE=/dev/stdout ./p | cat > default.wprof").unwrap();
    assert!(folder.run("sh", "pipe.sh").2.is_empty() && read() == once);
    let named = "rm -f fifo; mkfifo fifo; cat fifo > default.wprof & sleep 0.1; WINDLASS_PROFILE=fifo timeout 20 ./p; wait";
    std::fs::write(folder.path("pipe.sh"), named).unwrap();
    assert!(folder.run("sh", "pipe.sh").2.is_empty() && read() == once);
}

#[test]
fn windows_needs_no_posix() {
    let folder = Folder::with("p.wir", PROGRAM);
    for (target, locks) in [("x86_64-pc-windows-gnu", false), ("aarch64-apple-darwin", true)] {
        let assembly =
            folder.says(&format!("compile p.wir --profile-generate --target {target} --emit asm -o -"));
        assert!(assembly.contains("fwrite") && assembly.contains("flock") == locks, "{assembly}");
    }
}

#[test]
fn tail_calls_and_catching_calls_are_promoted() {
    let catching = "func @personality() -> i32 {\n ret 0\n}
        func local @through(%callee: ptr, %x: i32) -> i32 noinline {
            %y = try_call %callee(%x) as (i32) -> i32
            catch @personality, fine, [cleanup: failed]
        fine:
            ret %y
        failed:
            ret -1
        }";
    let tail = "func local @through(%callee: ptr, %x: i32) -> i32 noinline {
            tail_call %callee(%x) as (i32) -> i32
        }";
    for (through, sign) in [(catching, "add"), (tail, "tail_call @often")] {
        let text = PROGRAM.replace("call %callee(%sum) as (i32) -> i32", "call @through(%callee, %sum)");
        let folder = Folder::with("p.wir", &format!("{text}\n{through}"));
        folder.train("p.wir --profile-generate");
        let ir = folder.says("compile p.wir -O2 --profile-use default.wprof --emit ir -o -");
        assert!(ir[ir.find("func local @through").unwrap()..].contains(sign), "{ir}");
        folder.train("p.wir -O2 --self-check --profile-use default.wprof");
    }
}

#[test]
fn instrumenting_twice_changes_nothing() {
    let folder = Folder::with("p.wir", PROGRAM);
    folder.says("compile p.wir -O0 --profile-generate --emit ir -o once.wir");
    let twice = folder.says("compile once.wir -O0 --profile-generate=paths --emit ir -o -");
    assert_eq!(twice, std::fs::read_to_string(folder.path("once.wir")).unwrap());
}

#[test]
fn atomic_counters_lose_nothing_to_threads() {
    let text = "
        func @pthread_create(ptr, ptr, ptr, ptr) -> i32
        func @pthread_join(i64, ptr) -> i32
        func local @work(%unused: ptr) -> ptr {
            jump top(1)
        top(%n: i32):
            %next = add %n, 1
            %more = icmp ult %n, 1000000
            br %more, top(%next), done
        done:
            ret null
        }
        func @main() -> i32 {
            %slot = slot 8
            %started = call @pthread_create(%slot, null, @work, null)
            %own = call @work(null)
            %thread = load.i64 %slot
            %joined = call @pthread_join(%thread, null)
            ret %joined
        }";
    let folder = Folder::with("p.wir", text);
    folder.train("p.wir --profile-generate --profile-atomic");
    assert!(folder.report("work").ends_with("2 b0 2000000 top -> top 1999998, done 2 2 done"));
}

#[test]
fn a_profile_promotes_calls_orders_functions_and_is_in_the_key() {
    let folder = trained();
    let guided = "compile p.wir -O2 --profile-use default.wprof";
    let (_, _, remarks) = folder.windlass(&format!("{guided} --remarks -o p.o"));
    assert!(remarks.contains("@often is inlined"), "{remarks}");
    let assembly = folder.says(&format!("{guided} --emit asm -o -"));
    let place = |name| assembly.find(name).unwrap();
    assert!(place("main") < place("unused"), "{assembly}");

    folder.says("compile p.wir -O2 --cache kept -o plain.o");
    folder.says(&format!("{guided} --cache kept --report report.json -o p.o"));
    assert!(std::fs::read_to_string(folder.path("report.json")).unwrap().contains("\"cached\": 0"));
    folder.train("p.wir -O2 --self-check --profile-use default.wprof");
}

/// Has a branch that threading goes past, tests to merge, a callee to inline, and loops to rotate and unswitch.
const MARKED: &str = "
data @seen align 4 writable = [i32 0]
func @mark(%n: i32) noinline {
    store %n, @seen, volatile
    ret
}
func local @sort(%digit: i32) {
    %is_one = icmp eq %digit, 1
    br %is_one, one, second
second:
    %is_two = icmp eq %digit, 2
    br %is_two, two, third
third:
    %is_three = icmp eq %digit, 3
    br %is_three, two, low
low:
    call @mark(0)
    %is_above = icmp ugt %digit, 4
    br %is_above, high, done
high:
    %is_below = icmp ult %digit, 8
    br %is_below, within, done
within:
    call @mark(1)
    ret
one:
    call @mark(2)
    ret
two:
    call @mark(3)
    ret
done:
    ret
}
func @main(%argc: i32) -> i32 {
    jump top(0)
top(%n: i32):
    %more = icmp ult %n, 1000
    br %more, body, done
body:
    %digit = urem %n, 10
    call @sort(%digit)
    %is_late = icmp uge %n, 800
    br %is_late, late, join(false)
late:
    %is_odd = trunc.i1 %n
    call @mark(4)
    jump join(%is_odd)
join(%both: i1):
    br %both, rare, latch
rare:
    call @mark(5)
    %has_name = icmp ne %argc, 0
    br %has_name, latch, never
never:
    call @mark(6)
    jump latch
latch:
    %next = add %n, 1
    jump top(%next)
done:
    ret 0
}";

#[test]
fn passes_keep_the_counts() {
    let folder = Folder::with("p.wir", MARKED);
    folder.train("p.wir --profile-generate");
    // With 10 edges and 4 returns among 9 blocks it would need 6, but its caller says how often it is entered.
    assert!(folder.report("sort").contains(", 5 counters 1000 b0"), "{}", folder.report("sort"));
    for passes in
        ["inline", "inline,simplify-cfg,merge-branches", "inline,rotate,licm,unswitch", "default<O2>"]
    {
        let text = folder
            .says(&format!("compile p.wir --profile-use default.wprof --passes {passes} --emit ir -o -"));
        assert_eq!(text.contains("switch"), passes.contains("merge") || passes.contains("O2"), "{text}");
        let module = Module::parse(&text).unwrap();
        let main = module.body(module.lookup("main").unwrap()).unwrap();
        let mut counts = [0.0; 7];
        for (call, count) in
            frequencies(&module, main).into_iter().filter(|inst| main[inst.0].op == Opcode::Call)
        {
            counts[main.const_bits(main.operands(call)[1]).unwrap() as usize] += count;
        }
        let mut pairs = counts.iter().zip([700.0, 300.0, 100.0, 200.0, 200.0, 100.0, 0.0]);
        assert!(pairs.all(|(found, real)| (found - real).abs() < 2.0), "{passes}: {counts:?}\n{text}");
    }
}

#[test]
fn a_dominant_case_is_tested_before_the_table() {
    let cases = |weight| {
        (0..6).map(|n| format!("{n}: c{n} weight {}", if n == 4 { weight } else { 1 })).collect::<Vec<_>>()
    };
    let arms: String = (0..6)
        .map(|n| format!("c{n}:\n %y{n} = mul %x, %x\n %z{n} = add %y{n}, {n}\n ret %z{n}\n"))
        .collect();
    for (weight, is_peeled) in [(2, false), (100, true)] {
        let text = format!(
            "func @f(%x: i32) -> i32 {{\n switch %x, c0 weight 1, [{}]\n{arms}}}\n; run: @f(4) == 20\n; run: @f(5) == 30",
            cases(weight).join(", ")
        );
        let folder = Folder::with("p.wir", &text);
        let assembly = folder.says("compile p.wir --target x86_64-linux-gnu --emit asm -o -");
        assert_eq!(
            assembly.lines().any(|line| line.contains("cmp") && line.contains("$4, %edi")),
            is_peeled,
            "{assembly}"
        );
        assert!(folder.says("test p.wir").contains("2 passed"));
    }
}

#[test]
fn a_changed_function_is_named_and_has_no_profile() {
    let folder = trained();
    std::fs::write(folder.path("q.wir"), PROGRAM.replace("br %is_last, leave, back", "jump back")).unwrap();
    let (status, ir, message) =
        folder.windlass("compile q.wir -O0 --profile-use default.wprof --emit ir -o -");
    assert!(status == 0 && message.lines().count() == 1, "{message}");
    assert!(
        message.starts_with("warning: default.wprof: the control flow of @check has changed"),
        "{message}"
    );
    assert_eq!(ir.matches("heat calls").count(), 4, "{ir}");
}

#[test]
fn a_damaged_file_is_refused() {
    let folder = trained();
    let whole = std::fs::read(folder.path("default.wprof")).unwrap();
    let with = |index: usize| {
        let mut bytes = whole.clone();
        bytes[index] ^= 2;
        bytes
    };
    for (bytes, words) in [
        (Vec::new(), "is empty"),
        (with(0), "isn't a Windlass profile"),
        (with(8), "version 0"),
        (with(whole.len() - 20), "checksum"),
        ([&whole, &whole[..40]].concat(), &format!("byte {} is cut short", whole.len())),
    ] {
        std::fs::write(folder.path("bad.wprof"), bytes).unwrap();
        folder.refuses("compile p.wir --profile-use bad.wprof -o q.o", &["bad.wprof", words]);
        folder.refuses("profile merge default.wprof bad.wprof -o sum.wprof", &["bad.wprof", words]);
    }
    for index in 0..whole.len() {
        assert!(windlass::Profile::from_bytes(&with(index)).is_err());
        assert!(windlass::Profile::from_bytes(&whole[..index]).is_err());
    }
    folder.refuses("profile show default.wprof --function absent", &["absent"]);
}

#[cfg(feature = "tool-tests")]
mod from_c {
    use super::*;

    const EVERY_THIRD: &str = "int printf(const char *, ...);
        int square(int n) { return n * n; }
        int main(void) {
            int total = 0;
            for (int n = 0; n < 10; n++)
                if (n % 3 == 0)
                    total += square(n);
            printf(\"%d\\n\", total);
            return 0;
        }";

    fn imported(source: &str) -> Folder {
        let folder = Folder::with("p.c", source);
        assert_eq!(folder.run("clang-22", "-O0 -g -fno-discard-value-names -S -emit-llvm p.c -o p.ll").0, 0);
        folder
    }

    fn block_counts(folder: &Folder, function: &str) -> Vec<u64> {
        let profile =
            windlass::Profile::from_bytes(&std::fs::read(folder.path("default.wprof")).unwrap()).unwrap();
        let function = profile.functions().find(|found| found.name() == function).unwrap();
        function.blocks().map(|block| block.1).collect()
    }

    #[test]
    fn three_counters_give_seven_blocks() {
        let folder = imported(EVERY_THIRD);
        folder.train("p.ll -O0 --profile-generate");
        assert!(folder.report("main").contains(", 3 counters "));
        assert_eq!(block_counts(&folder, "main"), [1, 11, 10, 4, 10, 10, 1]);
    }

    #[test]
    fn counts_survive_longjmp() {
        let source = "#include <setjmp.h>
            jmp_buf back;
            volatile int thrown;
            void fail(void) { thrown++; longjmp(back, 1); }
            int main(void) {
                setjmp(back);
                if (thrown < 5)
                    fail();
                return 0;
            }";
        for form in ["blocks", "edges", "paths"] {
            let folder = imported(source);
            folder.train(&format!("p.ll -O2 --profile-generate={form}"));
            assert_eq!(block_counts(&folder, "main"), [1, 5, 1], "{form}");
        }
    }

    #[test]
    fn samples_say_where_an_indirect_call_is_likely_to_go() {
        let source = "static int busy(int n) { return n * n; }
            static int idle(int n) { return n + 1; }
            int (*volatile ways[])(int) = {busy, idle};
            int main(int argc, char **argv) { return ways[argc > 9](0); }";
        let folder = imported(source);
        let lines = [(1, 200), (2, 3), (4, 100)]
            .map(|(line, count)| format!(" 1139 f\n  p.c:{line}\n").repeat(count));
        std::fs::write(folder.path("perf.txt"), lines.concat()).unwrap();
        folder.says("profile samples p.ll perf.txt -o default.wprof");
        let report = folder.report("main");
        assert!(report.contains("@busy") && !report.contains("@idle"), "{report}");
        folder.train("p.ll -O2 --profile-use default.wprof");
    }

    #[test]
    fn samples_become_a_profile() {
        let folder = imported(EVERY_THIRD);
        let flat = |line| format!("     55d0c0de1139 main\n  p.c:{line}\n");
        let chain = "\n\t 1139 square\n  /src/p.c:2 (inlined)\n\t 1150 main\n  p.c:8\n\n";
        let script = [flat(5).repeat(90), flat(6).repeat(60), flat(7).repeat(8), chain.repeat(4)].concat();
        std::fs::write(folder.path("perf.txt"), script + " ffffffff81000000 [unknown]\n  ??:0\n").unwrap();
        folder.says("profile samples p.ll perf.txt -o default.wprof");
        let [entry, top, test, then, _, step, end] = block_counts(&folder, "main")[..] else {
            panic!("seven blocks")
        };
        assert!(test > 3 * then && test > 8 * entry, "{}", folder.report("main"));
        // As much flows out of each block as into it.
        let is_near = |a: u64, b: u64| a.abs_diff(b) <= 2 + a / 1000;
        assert!(is_near(end, entry) && is_near(step, test) && is_near(top, entry + step));
        assert!(folder.report("square").contains("sampled"));
        folder.train("p.ll -O2 --profile-use default.wprof");
        std::fs::write(folder.path("perf.data"), b"PERFILE2\xff\0\na:1\n").unwrap();
        folder.refuses("profile samples p.ll perf.data -o q.wprof", &["perf.data", "perf script"]);
        folder.refuses("profile samples p.ll p.c -o q.wprof", &["p.c", "srcline"]);
    }
}
