//! The shape of the code: which branches are long, and where frames are set up.

use std::fmt::Write;

use windlass::mc::Line;
use windlass::{Compiled, Module, OptLevel, Options, Target};
use windlass_fuzz::{Folder, runner};

use crate::with_listing;

const X64: &str = "x86_64-linux-gnu";
const AARCH64: &str = "aarch64-linux-gnu";

fn compile<'m>(module: &'m Module, triple: &str, options: &Options) -> Compiled<'m> {
    windlass::compile(module, &Target::new(triple, "baseline").unwrap(), options).unwrap()
}

/// Each instruction of `@f`, and whether it is in a long form.
fn listing(module: &Module, compiled: &Compiled<'_>) -> Vec<(String, bool)> {
    let f = module.lookup("f").unwrap();
    let lines = compiled.code(f).unwrap().listing.iter();
    let long = lines.filter_map(|line| if let Line::Inst(_, long) = line { Some(*long) } else { None });
    compiled.instructions(f).map(|instruction| instruction.assembly()).zip(long).collect()
}

fn instructions(text: &str, triple: &str, options: &Options) -> Vec<String> {
    let module = Module::parse(text).unwrap();
    listing(&module, &compile(&module, triple, options)).into_iter().map(|line| line.0).collect()
}

/// Each is one instruction, of three bytes on x86-64, or of four at `O0`, where the pointer is in a higher register.
fn filler(count: usize) -> String {
    "store i8 0, %p, volatile\n".repeat(count)
}

#[test]
fn a_function_of_megabytes_runs_on_aarch64() {
    let filler = filler(270_000);
    let text = format!(
        "func @f(%p: ptr, %n: i32, %x: f64) -> f64 {{
            %y = fmul %x, 1.2345678901234567
            switch %n, bit, [0: done(%x), 1: done(%y), 2: done(2.0), 3: compare, 4: last, 5: second, 6: first]
        bit:
            %masked = and %n, 8
            %set = icmp ne %masked, 0
            br %set, last weight 1, compare weight 1000
        compare:
            %large = icmp sgt %n, 100
            br %large, second weight 1, first weight 1000
        first:
            {filler} jump second
        second:
            store i8 1, %p, volatile
            {filler} jump last
        last:
            %byte = load.i8 %p, volatile
            %real = uitofp.f64 %byte
            store i8 7, %p, volatile
            %nothing = fmul %real, 1.2345678901234567
            store %nothing, %p, volatile
            %z = fadd %y, %real
            jump done(%z)
        done(%r: f64):
            ret %r
        }}"
    );
    let (module, mut options) = (Module::parse(&text).unwrap(), with_listing());
    (options.level, options.self_check) = (OptLevel::O0, false);
    let compiled = compile(&module, AARCH64, &options);
    let lines = listing(&module, &compiled);
    for start in ["tb", "b.", "adrp"] {
        assert!(lines.iter().any(|(text, long)| *long && text.starts_with(start)), "{start}");
    }
    // The constant is loaded at both ends of the function, each time from an island of its own.
    let listed = &compiled.code(module.lookup("f").unwrap()).unwrap().listing;
    assert_eq!(listed.iter().filter(|line| matches!(line, Line::Bytes(_))).count(), 2);

    let folder = Folder::default();
    folder.write("ours.o", compiled.to_object().unwrap());
    folder.write("ours.s", compiled.to_assembly().unwrap());
    folder.write(
        "main.c",
        r#"int printf(const char *, ...); double f(char *, int, double);
        int main(void) {
            for (int i = 0; i < 10; i++) printf("%.2f ", f((char[8]){5}, i == 9 ? 128 : i, 10));
        }"#,
    );
    for ours in ["ours.o", "ours.s"] {
        folder.run(&format!("{AARCH64}-gcc main.c {ours} -o main"));
        let printed = folder.run(&format!("{} ./main", runner(&folder, AARCH64)));
        assert_eq!(printed, "10.00 12.35 2.00 12.35 17.35 12.35 12.35 12.35 17.35 12.35 ", "{ours}");
    }
}

/// Checks that the jumps of `@f` are as short as GNU as makes them, and says which are long.
fn long_jumps(level: OptLevel, text: &str) -> Vec<bool> {
    use object::{Object, ObjectSymbol};
    let (module, mut options) = (Module::parse(text).unwrap(), with_listing());
    options.level = level;
    let (compiled, folder) = (compile(&module, X64, &options), Folder::default());
    folder.write("f.s", compiled.to_assembly().unwrap());
    folder.run("as f.s -o f.o");
    let size = object::File::parse(&*folder.read("f.o")).unwrap().symbol_by_name("f").unwrap().size();
    assert_eq!(compiled.report().code_bytes as u64, size, "{text}");
    listing(&module, &compiled)
        .into_iter()
        .filter(|line| line.0.starts_with('j'))
        .map(|line| line.1)
        .collect()
}

/// Branch `n` goes to just after branch `n + 1`, and the last skips `tail` stores.
fn chain(links: usize, tail: usize) -> String {
    let mut text = "func @f(%p: ptr, %n: i32) {\njump b0\n".to_owned();
    for link in 0..links {
        let (next, count) = (link + 1, if link + 1 == links { tail } else { 29 });
        writeln!(text, "b{link}:\n%c{link} = icmp ne %n, {next}").unwrap();
        writeln!(text, "br %c{link}, over{link}, over{next}").unwrap();
        writeln!(text, "over{link}:\n{} jump b{next}", filler(count)).unwrap();
    }
    text + &format!("b{links}:\njump over{links}\nover{links}:\nstore i8 1, %p, volatile\nret\n}}")
}

#[test]
fn one_long_jump_pushes_a_chain_out_of_reach() {
    let spans = |tail| {
        long_jumps(
            OptLevel::O0,
            &chain(20, tail).replace("i8 0, %p, volatile\n jump", "i32 0, %p, volatile\n jump"),
        )
    };
    assert_eq!(spans(10), [false; 20]);
    assert_eq!(spans(50), [true; 20]);
}

#[test]
fn jumps_within_each_others_span_stay_short() {
    // The forward jump spans the backward one, and the other way round.
    let crossed = |count| {
        long_jumps(
            OptLevel::O0,
            &format!(
                "func @f(%p: ptr, %n: i32) {{
                jump top
            top:
                %byte = load.i8 %p, volatile
                %go = icmp ne %byte, 1
                br %go, body, done
            body:
                {} %again = icmp ne %n, 0
                br %again, top weight 1, after weight 3
            after:
                store i8 2, %p, volatile
                jump done
            done:
                store i8 3, %p, volatile
                ret
            }}",
                filler(count)
            ),
        )
    };
    let outcomes: Vec<_> = (26..34).map(crossed).collect();
    assert_eq!((&outcomes[0][..], &outcomes[7][..]), (&[false; 2][..], &[true; 2][..]));
}

#[test]
fn padding_makes_a_jump_long_only_if_it_is_really_there() {
    let over_a_loop = |before: usize, inside: usize| {
        let text = format!(
            "func @f(%p: ptr, %n: i32) {{
                {} %skip = icmp eq %n, 0
                br %skip, done weight 1, top weight 3
            top:
                {} %byte = load.i8 %p, volatile
                %again = icmp ne %byte, 0
                br %again, top weight 30, done weight 1
            done:
                store i8 3, %p, volatile
                ret
            }}",
            filler(before),
            filler(inside)
        );
        long_jumps(OptLevel::O1, &text)[0]
    };
    let long: Vec<_> = (0..16).map(|before| over_a_loop(before, 39)).collect();
    assert!(long.contains(&true) && long.contains(&false), "{long:?}");
}

#[test]
fn aarch64_uses_its_compound_instructions() {
    let module = Module::parse(include_str!("compound.wir")).unwrap();
    let text = compile(&module, AARCH64, &with_listing()).to_assembly().unwrap();
    for wanted in ["ccmp", "bfm", "smsubl", "ldpsw", "], #4", "lsl #3"] {
        assert!(text.contains(wanted), "no `{wanted}` in\n{text}");
    }
}

#[test]
fn an_exhaustive_switch_in_a_loop_is_threaded() {
    let cases: String = (0..5).map(|n| format!("op{n}:\nstore i8 {n}, %p, volatile\njump fetch\n")).collect();
    let text = format!(
        "func @f(%p: ptr) {{
            jump fetch
        fetch:
            %op = load.i64 %p, volatile
            switch %op, never, [0: op0, 1: op1, 2: op2, 3: op3, 4: op4, 5: done]
        {cases}
        never:
            unreachable
        done:
            ret
        }}"
    );
    for (triple, indirect) in [(X64, "jmpq *"), (AARCH64, "br ")] {
        let listing = instructions(&text, triple, &with_listing());
        assert!(listing.iter().filter(|line| line.starts_with(indirect)).count() >= 5, "{listing:#?}");
    }
}

const LEAF: &str = "func @f(%x: i64) -> i64 {
    %cell = slot 8, align 8
    store %x, %cell, volatile
    %r = load.i64 %cell, volatile
    ret %r
}";

#[test]
fn the_red_zone_can_be_turned_off() {
    for (triple, below, moves) in [(X64, "-", "sub"), ("aarch64-apple-darwin", "#-", "sub")] {
        for no_red_zone in [false, true] {
            let mut options = with_listing();
            options.no_red_zone = no_red_zone;
            let code = instructions(LEAF, triple, &options);
            assert_eq!(code.iter().any(|text| text.contains(below)), !no_red_zone, "{code:#?}");
            assert_eq!(code[0].starts_with(moves) || code[0].starts_with("push"), no_red_zone, "{code:#?}");
        }
    }
}

#[test]
fn even_a_leaf_keeps_a_frame_pointer_if_asked() {
    for (triple, register) in [(X64, "%rbp"), (AARCH64, "x29")] {
        for frame_pointer in [false, true] {
            let mut options = with_listing();
            options.frame_pointer = frame_pointer;
            let code = instructions("func @f(%x: i64) -> i64 {\nret %x\n}", triple, &options);
            let sets_it = code.len() > 2 && code[..2].iter().all(|text| text.contains(register));
            assert_eq!(sets_it, frame_pointer, "{code:#?}");
        }
    }
}

fn touches_stack(text: &str) -> bool {
    text.starts_with("push") || text.starts_with("pop") || text.contains("sp")
}

#[test]
fn an_early_exit_has_no_prologue() {
    let text = "func @g(i64) -> i64
    func @f(%x: i64) -> i64 {
        %zero = icmp eq %x, 0
        br %zero, early weight 9, work weight 1
    early:
        ret 1
    work:
        %y = call @g(%x)
        %r = add %x, %y
        ret %r
    }";
    for triple in [X64, AARCH64] {
        let code = instructions(text, triple, &with_listing());
        let (early, rest) = code.split_at(code.iter().position(|text| text.starts_with("ret")).unwrap());
        assert!(!early.iter().any(|text| touches_stack(text)), "{code:#?}");
        assert!(rest.iter().any(|text| touches_stack(text)), "{code:#?}");
    }
}

#[test]
fn no_prologue_is_inside_a_loop() {
    let text = "func @g()
    func @f(%p: ptr) {
        jump top
    top:
        %byte = load.i8 %p, volatile
        %rare = icmp eq %byte, 77
        br %rare, slow weight 1, next weight 100000
    slow:
        call @g()
        jump next
    next:
        %more = icmp ne %byte, 0
        br %more, top, done
    done:
        ret
    }";
    for (triple, first_in_loop, grows) in
        [(X64, "movzb", ["push", "sub"]), (AARCH64, "ldrb", ["stp x29", "sub sp"])]
    {
        let code = instructions(text, triple, &with_listing());
        let (before, rest) =
            code.split_at(code.iter().position(|text| text.starts_with(first_in_loop)).unwrap());
        let is_prologue =
            |text: &String| touches_stack(text) && grows.iter().any(|word| text.starts_with(word));
        assert!(before.iter().any(is_prologue) && !rest.iter().any(is_prologue), "{code:#?}");
    }
}

#[test]
fn frames_of_under_a_page_do_not_add_up_to_skip_a_guard_page() {
    let module = Module::parse(
        "func @leaf() {\n%s = slot 2500, align 16\nstore i8 1, %s, volatile\nret\n}
         func @outer() {\n%s = slot 4080, align 16\n%kept = opaque %s\ncall @leaf()\nret\n}",
    )
    .unwrap();
    let folder = Folder::default();
    folder.write(
        "main.c",
        r#"#include <signal.h>
        #include <stdio.h>
        #include <sys/mman.h>
        #include <ucontext.h>
        #include <unistd.h>
        void outer(void);
        static char spare[1 << 16];
        static void caught(int signal) { write(1, "caught", 6); _exit(0); }
        int main(void) {
            char *pages = mmap(0, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            mprotect(pages + 4096, 4096, PROT_NONE);
            sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, 0);
            sigaction(SIGSEGV, &(struct sigaction){.sa_handler = caught, .sa_flags = SA_ONSTACK}, 0);
            ucontext_t here, there;
            getcontext(&there);
            there.uc_stack = (stack_t){.ss_sp = pages + 2 * 4096, .ss_size = 1024};
            there.uc_link = &here;
            makecontext(&there, outer, 0);
            swapcontext(&here, &there);
        }"#,
    );
    for triple in [X64, AARCH64] {
        folder.write("ours.o", compile(&module, triple, &Options::default()).to_object().unwrap());
        folder.run(&format!("{triple}-gcc main.c ours.o -o main"));
        assert_eq!(folder.run(&format!("{} ./main", runner(&folder, triple))), "caught", "{triple}");
    }
}

#[test]
fn apples_half_routines_on_x64_use_integer_registers() {
    let text = "func @f(%x: f16) -> f32 {\n%y = fpext.f32 %x\nret %y\n}";
    let uses_edi =
        |triple| instructions(text, triple, &with_listing()).iter().any(|line| line.ends_with("di"));
    assert!(uses_edi("x86_64-apple-darwin") && !uses_edi(X64));
}

#[test]
fn a_negative_offset_is_no_addend_on_aarch64() {
    let text = "data local @a = [i64 0]\nfunc @f() -> ptr {\n%p = ptradd @a, -4\nret %p\n}";
    let lines = instructions(text, "aarch64-apple-darwin", &with_listing());
    assert!(lines.iter().any(|line| line.contains("@PAGE")), "{lines:#?}");
    assert!(!lines.iter().any(|line| line.contains("@PAGE") && line.contains('-')), "{lines:#?}");
}
