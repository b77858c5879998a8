//! What a language's runtime needs of generated code: unwinding, tail calls, traps, pinned registers and the rest.
#![cfg(target_os = "linux")]

use std::panic;
use std::sync::atomic::{AtomicUsize, Ordering};

use windlass::{ErrorKind, Jit, Module, OptLevel, Options, SourceLoc, Target, Trap, TrapCode};

/// The text's module at each level, with this `@host`.
fn jits(text: &str, adjust: impl Fn(&mut Options), host: *const ()) -> impl Iterator<Item = Jit> {
    let module = Module::parse(text).unwrap();
    [OptLevel::O0, OptLevel::O1, OptLevel::O2].into_iter().map(move |level| {
        let mut options = Options::from(level);
        options.self_check = true;
        adjust(&mut options);
        Jit::builder().options(options).symbol("host", host.cast()).build(&module).unwrap()
    })
}

fn usual_jits(text: &str) -> impl Iterator<Item = Jit> {
    jits(text, |_| {}, panic_if_odd as _)
}

/// Calls a function of one number.
fn call(jit: &Jit, name: &str, argument: i64) -> i64 {
    let function: unsafe extern "C-unwind" fn(i64) -> i64 = jit.function(name).unwrap();
    // SAFETY: the tests' functions are right, and the JIT is alive.
    unsafe { function(argument) }
}

extern "C-unwind" fn panic_if_odd(number: i64) -> i64 {
    if number % 2 == 1 { panic::resume_unwind(Box::new(number)) } else { number / 2 }
}

fn payload(run: impl FnOnce() -> i64) -> Result<i64, i64> {
    panic::catch_unwind(panic::AssertUnwindSafe(run)).map_err(|payload| *payload.downcast().unwrap())
}

#[test]
fn a_panic_passes_through_and_runs_cleanups() {
    let text = "
        func @host(i64) -> i64
        func @__gcc_personality_v0() -> i32
        func @_Unwind_Resume(ptr) noreturn
        data @cleaned writable = [i64 0]
        func preemptible @inner(%x: i64) -> i64 {
            %y = call @host(%x)
            %z = add %x, %y
            ret %z
        }
        func @outer(%x: i64) -> i64 {
            %kept = mul %x, 10
            %y = try_call @inner(%x)
            catch @__gcc_personality_v0, done, [cleanup: clean]
        done:
            ret %y
        clean:
            %exception = exception
            store %kept, @cleaned
            call @_Unwind_Resume(%exception)
            unreachable
        }
        func @read(%unused: i64) -> i64 {
            %cleaned = load.i64 @cleaned
            ret %cleaned
        }";
    for jit in usual_jits(text) {
        assert_eq!((payload(|| call(&jit, "outer", 8)), call(&jit, "read", 0)), (Ok(12), 0));
        assert_eq!((payload(|| call(&jit, "outer", 7)), call(&jit, "read", 0)), (Err(7), 70));
    }
}

#[test]
fn memory_that_is_reused_has_its_new_tables() {
    for size in [8, 200, 40, 9000, 8] {
        let text = format!(
            "func @host(i64) -> i64\nfunc @f(%x: i64) -> i64 {{\n%s = slot {size}\nopaque %s\n%y = call @host(%x)\nret %y\n}}"
        );
        usual_jits(&text).for_each(|jit| assert_eq!(payload(|| call(&jit, "f", 3)), Err(3)));
    }
}

#[test]
fn ten_million_tail_calls_take_no_stack() {
    let text = "
        func local @few(%n: i64, %sum: i64) -> i64 tail {
            %done = icmp eq %n, 0
            br %done, out, on
        out:
            ret %sum
        on:
            %less = sub %n, 1
            %callee = opaque @many
            tail_call %callee(1, 2, 3, 4, 5, 6, 7, 8, %less, %sum, 2.0) as (i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, f64) -> i64 tail
        }
        func local @many(%a: i64, %b: i64, %c: i64, %d: i64, %e: i64, %f: i64, %g: i64, %h: i64, %n: i64, %sum: i64, %r: f64) -> i64 tail {
            %more = add %sum, %h
            %whole = fptosi.i64 %r
            %most = add %more, %whole
            tail_call @few(%n, %most)
        }
        func @start(%n: i64) -> i64 {
            %sum = call @few(%n, 0)
            ret %sum
        }";
    for jit in usual_jits(text) {
        let thread =
            std::thread::Builder::new().stack_size(64 << 10).spawn(move || call(&jit, "start", 5_000_000));
        assert_eq!(thread.unwrap().join().unwrap(), 50_000_000);
    }
}

/// The address of the last fault.
static TRAPPED: AtomicUsize = AtomicUsize::new(0);

extern "C-unwind" fn on_fault(_signal: i32, _info: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    // SAFETY: the system gives a handler the context of the fault.
    let registers = unsafe { &(*context).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    let address = registers.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    let address = registers.pc as usize;
    TRAPPED.store(address, Ordering::Relaxed);
    panic::resume_unwind(Box::new(0_i64));
}

#[test]
fn a_fault_leads_to_its_trap_and_location() {
    let text = "
        func local @quotient(%a: i64, %b: i64) -> i64 {
            %q = udiv %a, %b at 10
            ret %q
        }
        func local @deeper(%limit: ptr) noinline {
            check_stack %limit at 50
            call @deeper(%limit)
            barrier
            ret
        }
        func @f(%x: i64) -> i64 {
            %slot = slot 8
            %q = call @quotient(100, %x) at 1
            %one = icmp eq %x, 1
            trap_if %one, 7 at 20
            %not_five = icmp ne %x, 5
            guard %not_five, 8 at 60
            switch %x, out, [2: stop, 3: wild, 4: deep]
        stop:
            trap abort at 30
        wild:
            %address = inttoptr %x
            %y = load.i64 %address, trap 9 at 40
            ret %y
        deep:
            %limit = ptradd %slot, -20000
            call @deeper(%limit)
            jump out
        out:
            ret %q
        }";
    // SAFETY: only this test's code faults, and its handler leaves by unwinding, which the caller expects.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) =
            (on_fault as *const () as usize, libc::SA_SIGINFO | libc::SA_NODEFER);
        for signal in [libc::SIGILL, libc::SIGSEGV] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    let user = |number| TrapCode::user(number).unwrap();
    let codes =
        [TrapCode::DIVISION_BY_ZERO, user(7), TrapCode::ABORT, user(9), TrapCode::STACK_OVERFLOW, user(8)];
    for jit in usual_jits(text) {
        for (x, code) in (0..).zip(codes) {
            assert_eq!(payload(|| call(&jit, "f", x)), Err(0));
            let trap = Trap::at(std::ptr::without_provenance(TRAPPED.load(Ordering::Relaxed))).unwrap();
            assert_eq!((trap.code, trap.loc), (code, SourceLoc(10 * x as u32 + 10)));
        }
        assert_eq!(call(&jit, "f", 10), 10);
        assert!(Trap::at(jit.address("f").unwrap()).is_none());
    }
}

#[test]
fn a_pinned_register_outlasts_calls_and_crowds() {
    let loads: String = (0..40).map(|n| format!("%v{n} = load.i64 @cell, volatile\n")).collect();
    let stores: String = (0..40).map(|n| format!("store %v{n}, @cell, volatile\n")).collect();
    let text = format!(
        "func @host(i64) -> i64
        data @cell writable = [i64 1]
        func local @bump() noinline {{
            {loads} call @host(2)
            {stores} %old = get_pinned 1
            %new = ptradd %old, 5
            set_pinned %new, 1
            ret
        }}
        func @f(%x: i64) -> i64 {{
            %saved = get_pinned 1
            %start = inttoptr %x
            set_pinned %start, 1
            call @bump()
            call @bump()
            %end = get_pinned 1
            set_pinned %saved, 1
            %result = ptrtoint %end
            ret %result
        }}"
    );
    jits(&text, |options| options.pinned_registers = 2, panic_if_odd as _)
        .for_each(|jit| assert_eq!(call(&jit, "f", 100), 110));
    let error = Jit::new(&Module::parse(&text).unwrap()).err().unwrap();
    assert!(error.cause().contains("pinned register 1"), "{error}");
}

#[test]
fn values_stay_in_their_registers_round_a_slow_path() {
    let loads: String = (0..8).map(|n| format!("%v{n} = load.f64 @cell, volatile\n")).collect();
    let sums: String = (0..8).map(|n| format!("%s{} = fadd %s{n}, %v{n}\n", n + 1)).collect();
    let text = format!(
        "func @sin(f64) -> f64
        data @cell writable = [f64 1.5]
        func local @slow() preserve_all noinline {{
            %y = call @sin(100.0)
            store %y, @cell
            ret
        }}
        func @f(%x: i64) -> i64 {{
            %s0 = sitofp.f64 %x
            {loads} call @slow()
            {sums} %result = fptosi_sat.i64 %s8
            ret %result
        }}"
    );
    usual_jits(&text).for_each(|jit| assert_eq!(call(&jit, "f", 100), 112));
    let (module, mut options) = (Module::parse(&text).unwrap(), Options::default());
    options.listing = true;
    let compiled =
        windlass::compile(&module, &Target::new("x86_64-linux-gnu", "baseline").unwrap(), &options).unwrap();
    let spills =
        compiled.instructions(module.lookup("f").unwrap()).filter(|inst| inst.assembly().contains("(%rsp)"));
    // Only the register for a float result isn't preserved.
    assert!(spills.count() <= 2);
}

#[test]
fn nans_can_be_canonical() {
    let text = "
        func @sum(%bits: i64) -> i64 {
            %x = bitcast.f64 %bits
            %y = fmul %x, 1.0
            %result = bitcast.i64 %y
            ret %result
        }
        func @root(%bits: i64) -> i64 {
            %x = bitcast.f32x2 %bits
            %y = sqrt %x
            %result = bitcast.i64 %y
            ret %result
        }
        func @total(%bits: i64) -> i64 {
            %x = bitcast.f32x2 %bits
            %y = reduce fadd %x
            %narrow = bitcast.i32 %y
            %result = zext.i64 %narrow
            ret %result
        }";
    for jit in jits(text, |options| options.canonical_nans = true, std::ptr::null()) {
        assert_eq!([-5, 0x4000 << 48].map(|bits| call(&jit, "sum", bits)), [0x7ff8 << 48, 0x4000 << 48]);
        assert_eq!(call(&jit, "root", 0x4080_0000_bf80_0000), 0x4000_0000_7fc0_0000);
        assert_eq!(call(&jit, "total", 0x4080_0000_ffc0_0005), 0x7fc0_0000);
    }
}

#[test]
fn a_branchless_select_stays_one_where_its_condition_is_known() {
    let text = "func @f(%outside: i1, %a: f64, %b: f64) -> f64 {
        trap_if %outside, 1
        %chosen = select_branchless %outside, %a, %b
        ret %chosen
    }";
    let (module, mut options) = (Module::parse(text).unwrap(), Options::from(OptLevel::O2));
    options.listing = true;
    for (triple, select) in [("x86_64-linux-gnu", "cmov"), ("aarch64-linux-gnu", "csel")] {
        let compiled =
            windlass::compile(&module, &Target::new(triple, "baseline").unwrap(), &options).unwrap();
        assert!(compiled.to_assembly().unwrap().contains(select), "{triple}");
    }
}

extern "C" fn count_roots() -> i64 {
    // SAFETY: each root is a live slot.
    let bump = |root: &*mut *mut u8| unsafe { root.write(root.read().wrapping_add(1)) };
    windlass::stack_roots().iter().map(bump).count() as i64
}

#[test]
fn stack_maps_have_the_live_roots_of_every_frame() {
    let text = "
        func @host() -> i64
        func local @inner(%x: i64) -> i64 {
            %live = slot 8
            %dead = slot 8
            root %live
            root %dead
            %array = alloca %x, align 16
            %count = call @host()
            store %array, %dead
            %moved = load.i64 %live
            %result = shl %count, %moved
            ret %result
        }
        func @f(%x: i64) -> i64 {
            %root = slot 8
            root %root
            %start = inttoptr %x
            store %start, %root
            %shifted = call @inner(%x)
            %moved = load.i64 %root
            %none = call @host()
            %sum = add %moved, %none
            %result = mul %shifted, %sum
            ret %result
        }";
    jits(text, |_| {}, count_roots as _).for_each(|jit| assert_eq!(call(&jit, "f", 100), (2 << 1) * 101));
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    let declarations = "func @p() -> i32\nfunc @q() -> i32\nfunc @g(i64, i64, i64, i64, i64, i64, i64, i64, i64)\nfunc @h() tail\n";
    let refusal = |body: &str| {
        let module = Module::parse(&format!("{declarations}func @f() {{\n{body}\n}}"));
        module.and_then(|module| Jit::new(&module)).err().unwrap()
    };
    for (body, cause) in [
        ("try_call @p()\nret", "isn't a `catch`"),
        ("try_call @p()\nbarrier\ncatch @p, a, [null: a]\na:\nret", "isn't a `catch`"),
        ("catch @p, a, [null: a]\na:\nret", "no `try_call`"),
        ("try_call @p()\ncatch @p, a, []\na:\nret", "no handler"),
        ("try_call @p()\ncatch @p, a, [cleanup: a, null: a]\na:\nret", "must be the last"),
        (
            "try_call @p()\ncatch @p, a, [null: a]\na:\ntry_call @p()\ncatch @q, b, [null: b]\nb:\nret",
            "one personality",
        ),
        ("tail_call @p()", "results"),
        ("tail_call @h()", "convention"),
        ("%s = slot 16\nroot %s\nret", "size and alignment 8"),
        ("get_pinned 4\nret", "only 4"),
        ("debug var0 = 1\nret", "no var0"),
    ] {
        assert!(refusal(body).cause().contains(cause), "{}", refusal(body));
    }
    let error = refusal("tail_call @g(1, 2, 3, 4, 5, 6, 7, 8, 9)");
    assert!(error.kind() == ErrorKind::Unsupported && error.cause().contains("bytes of stack"), "{error}");
}

#[test]
fn a_caller_saves_the_argument_registers_of_a_slow_path_if_its_own_convention_preserves_them() {
    let text = "func @slow(i64, i64) preserve_all
        func @f(%x: i64) windows {
            call @slow(%x, %x)
            ret
        }";
    let (module, target) =
        (Module::parse(text).unwrap(), Target::new("x86_64-linux-gnu", "baseline").unwrap());
    for level in [OptLevel::O0, OptLevel::O1] {
        let mut options = Options::from(level);
        (options.listing, options.self_check) = (true, true);
        let assembly = windlass::compile(&module, &target, &options).unwrap().to_assembly().unwrap();
        assert!(assembly.contains("pushq %rdi") && assembly.contains("pushq %rsi"), "{assembly}");
    }
}
