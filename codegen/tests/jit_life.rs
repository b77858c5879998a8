//! A long-lived JIT: modules that come over time, redefinition, freeing, thread-local data and `fork`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use windlass::OptLevel::{O0, O1, O2};
use windlass::{Error, ErrorKind, Jit, LoadedFunction, Module, OptLevel, Target};

type Number = unsafe extern "C" fn() -> i64;

fn add(jit: &Jit, level: OptLevel, text: &str) {
    jit.add(&Module::parse(text).unwrap(), level).unwrap();
}

fn jit_with(text: &str) -> Jit {
    let jit = Jit::builder().empty();
    add(&jit, O1, text);
    jit
}

fn refusal(jit: &Jit, text: &str) -> Error {
    jit.add(&Module::parse(text).unwrap(), O1).unwrap_err()
}

fn call(jit: &Jit, name: &str) -> i64 {
    // SAFETY: the tests' functions are well defined, and `jit` is alive.
    unsafe { jit.function::<Number>(name).unwrap()() }
}

/// Frees the garbage, and gives its size. No other thread may be running it.
fn free(jit: &Jit) -> usize {
    let garbage = jit.garbage();
    let bytes = garbage.bytes();
    // SAFETY: the tests call this when nothing is running, and keep no addresses.
    unsafe { garbage.free() };
    bytes
}

fn constant(name: &str, value: i64) -> String {
    format!("func preemptible @{name}() -> i64 {{\n ret {value}\n}}\n")
}

fn caller(name: &str, callee: &str) -> String {
    format!("func @{name}() -> i64 {{\n %x = call @{callee}()\n %y = add %x, 100\n ret %y\n}}\n")
}

#[test]
fn modules_share_their_global_names_and_keep_their_local_ones() {
    let counter = |name, step| {
        format!(
            "data local @own writable = [i64 0]
             func @{name}() -> i64 {{
                 %own = load.i64 @own
                 %next = add %own, {step}
                 store %next, @own
                 %base = load.i64 @base
                 %sum = add %next, %base
                 ret %sum
             }}"
        )
    };
    let jit = jit_with("data @base writable = [i64 1000]");
    add(&jit, O0, &format!("data @base\n{}", counter("ones", 1)));
    add(&jit, O2, &format!("data @base\n{}", counter("tens", 10)));
    add(&jit, O1, &format!("func @tens() -> i64\ndata @table = [@tens]\n{}", caller("more", "tens")));
    assert_eq!(["ones", "tens", "ones", "more"].map(|name| call(&jit, name)), [1001, 1010, 1002, 1120]);
    // SAFETY: the table holds one address.
    assert_eq!(Some(unsafe { *jit.address("table").unwrap().cast() }), jit.address("tens"));
    assert_eq!((jit.address("own"), free(&jit)), (None, 0));
}

#[test]
fn every_way_to_a_redefined_function_reaches_the_new_body() {
    for level in [O0, O1, O2] {
        let jit = Jit::builder().empty();
        add(&jit, level, &format!("{}{}data @table = [@f]", constant("f", 1), caller("near", "f")));
        add(&jit, level, &format!("func @f() -> i64\n{}", caller("far", "f")));
        let pointer: Number = jit.function("f").unwrap();
        add(&jit, level, &format!("{}{}", constant("f", 2), caller("new", "f")));
        add(&jit, level, &constant("f", 3));
        assert!(free(&jit) > 0);
        assert_eq!(["f", "near", "far", "new"].map(|name| call(&jit, name)), [3, 103, 103, 103]);
        // SAFETY: both are the address of `f`.
        assert_eq!(unsafe { [pointer(), (*jit.address("table").unwrap().cast::<Number>())()] }, [3, 3]);
    }
}

#[test]
fn a_call_that_is_under_way_finishes_in_the_old_body() {
    extern "C" fn redefine(jit: &Jit) {
        add(jit, O2, "func preemptible @f(%jit: ptr) -> i64 {\n ret 2\n}");
        drop(jit.garbage());
    }
    let jit = Jit::builder().symbol("redefine", redefine as *const u8).empty();
    add(
        &jit,
        O0,
        "func @redefine(ptr)\nfunc preemptible @f(%jit: ptr) -> i64 {\n call @redefine(%jit)\n ret 1\n}",
    );
    let f: unsafe extern "C" fn(*const Jit) -> i64 = jit.function("f").unwrap();
    // SAFETY: `jit` is alive, and nothing is freed.
    assert_eq!(unsafe { [f(&jit), f(&jit)] }, [1, 2]);
    assert!(free(&jit) > 0);
}

#[test]
fn redefinition_under_concurrent_callers_loses_no_call() {
    const VERSIONS: u64 = 300;
    // Each body counts the call, and gives its version. Their sizes vary, so reused memory is cut up anew.
    let body = |version: u64| {
        let padding =
            "store %one, %count, volatile\n store %old, %count, volatile\n".repeat(version as usize % 7);
        format!(
            "func preemptible @f(%count: ptr, %one: i64) -> i64 {{
                 %old = load.i64 %count
                 {padding}
                 %new = add %old, %one
                 store %new, %count
                 ret {version}
             }}"
        )
    };
    let jit = jit_with(&body(0));
    let f: unsafe extern "C" fn(*mut u64, u64) -> u64 = jit.function("f").unwrap();
    let (seen, is_over) = ([const { AtomicU64::new(0) }; 3], AtomicBool::new(false));
    std::thread::scope(|scope| {
        let keep_calling = |seen: &AtomicU64| {
            let (mut made, mut counted) = (0, 0);
            while !is_over.load(SeqCst) {
                // SAFETY: a body is freed only when every thread has come back from a later one.
                let version = unsafe { f(&mut counted, 1) };
                made += 1;
                assert!(seen.swap(version, SeqCst) <= version && version <= VERSIONS);
                if made % 1024 == 0 {
                    std::thread::yield_now();
                }
            }
            assert_eq!(counted, made);
        };
        let callers = seen.each_ref().map(|seen| scope.spawn(move || keep_calling(seen)));
        for version in 1..=VERSIONS {
            add(&jit, [O0, O2][version as usize % 2], &body(version));
            let garbage = jit.garbage();
            assert!(garbage.bytes() > 0);
            for (seen, caller) in seen.iter().zip(&callers) {
                while seen.load(SeqCst) < version && !caller.is_finished() {
                    std::thread::yield_now();
                }
            }
            // SAFETY: every thread has come back from the new body, so it has left the old one.
            unsafe { garbage.free() };
        }
        is_over.store(true, SeqCst);
    });
    assert_eq!(seen.map(AtomicU64::into_inner), [VERSIONS; 3]);
}

#[test]
fn one_function_of_a_module_is_freed_with_what_only_it_uses() {
    let jit = jit_with(
        "data local @mine = [i64 1]
         data local @ours = [i64 2]
         func @a() -> ptr {\n ret @mine\n}
         func @b() -> ptr {\n ret @ours\n}
         func @c() -> ptr {\n ret @ours\n}",
    );
    // SAFETY: the functions only give addresses.
    let data = |name| unsafe { jit.function::<unsafe extern "C" fn() -> *const u8>(name).unwrap()() };
    let [a, b, c] = ["a", "b", "c"].map(|name| jit.address(name).unwrap());
    let places = [a, b, c, data("a"), data("b")];
    jit.remove("a").and_then(|()| jit.remove("b")).unwrap();
    let garbage = jit.garbage();
    assert_eq!(places.map(|place| garbage.contains(place)), [true, true, false, true, false]);
    drop(garbage);
    assert!(free(&jit) > 0 && free(&jit) == 0);
    // SAFETY: `c` keeps the data.
    assert_eq!(unsafe { *data("c").cast::<i64>() }, 2);
}

#[test]
fn a_removed_function_stays_for_those_that_call_it() {
    let jit = jit_with(&constant("f", 1));
    add(&jit, O1, &format!("func @f() -> i64\n{}", caller("g", "f")));
    let (f, g) = (jit.address("f").unwrap(), jit.address("g").unwrap());
    jit.remove("f").unwrap();
    add(&jit, O1, &constant("f", 2));
    assert_eq!((free(&jit), call(&jit, "g"), call(&jit, "f")), (0, 101, 2));

    // Garbage may still be running, so it too keeps what it calls.
    let jit_f = jit.address("f").unwrap();
    add(&jit, O1, &format!("func @f() -> i64\n{}", caller("h", "f")));
    jit.remove("g").and_then(|()| jit.remove("h")).unwrap();
    let first = jit.garbage();
    assert!(first.contains(f) && first.contains(g));
    jit.remove("f").unwrap();
    assert_eq!(free(&jit), 0);
    // SAFETY: nothing is running.
    unsafe { first.free() };
    assert!(jit.garbage().contains(jit_f));
}

#[test]
fn functions_that_call_each_other_are_freed_together() {
    let jit = jit_with(&format!("{}{}", caller("a", "b"), caller("b", "a")));
    let places = ["a", "b"].map(|name| jit.address(name).unwrap());
    jit.remove("a").unwrap();
    assert_eq!(free(&jit), 0);
    jit.remove("b").unwrap();
    let garbage = jit.garbage();
    assert_eq!(places.map(|place| garbage.contains(place)), [true; 2]);
}

#[test]
fn reused_memory_starts_as_its_new_definition_says() {
    let jit = Jit::builder().empty();
    for size in [64, 64, 40 << 20, 4096, 4096] {
        add(&jit, O1, &format!("data @d writable = [i8 1, zeros {}]", size - 1));
        // SAFETY: the data is this large, and only this test uses it.
        let data = unsafe { std::slice::from_raw_parts_mut(jit.address("d").unwrap().cast_mut(), size) };
        assert!(data[0] == 1 && data[1..].iter().all(|&byte| byte == 0));
        data.fill(7);
        jit.remove("d").unwrap();
        assert!(free(&jit) >= size);
    }
}

#[test]
fn the_first_of_several_weak_or_shared_definitions_wins() {
    let jit = Jit::builder().empty();
    for (name, value) in [("a", 1), ("b", 2)] {
        let text = format!(
            "data weak @d writable = [i64 {value}]
             func shared @get() -> i64 {{\n %d = load.i64 @d\n ret %d\n}}\n{}",
            caller(name, "get")
        );
        add(&jit, O2, &text);
    }
    assert!(free(&jit) > 0);
    assert_eq!(["a", "b", "get"].map(|name| call(&jit, name)), [101, 101, 1]);
}

#[test]
fn calls_reach_a_module_at_any_distance() {
    let jit = jit_with(&constant("f", 1));
    // Each of these takes an arena of its own, so the last are gigabytes from the first.
    for index in 0..4 {
        let text = format!("func @f() -> i64\ndata @d{index} writable = [zeros 1000000000]\n");
        add(&jit, O1, &(text + &caller(&format!("g{index}"), "f")));
    }
    assert!(jit.address("f").unwrap().addr().abs_diff(jit.address("g3").unwrap().addr()) > 1 << 31);
    add(&jit, O1, &constant("f", 2));
    assert_eq!(["g0", "g3"].map(|name| call(&jit, name)), [102, 102]);
}

#[test]
fn constructors_of_an_added_module_stay_loaded() {
    let jit = jit_with("data @d writable = [i64 0]");
    let text = "data @d\nfunc local @start() {\n store i64 9, @d\n ret\n}\nconstructor @start";
    let module = Module::parse(text).unwrap();
    let compiled = windlass::compile(&module, &Target::host().unwrap(), &O2.into()).unwrap();
    let added = jit.add_compiled(&compiled).unwrap();
    assert_eq!((free(&jit), added.report().functions, added.destructors().count()), (0, 1, 0));
    // SAFETY: the constructor only writes `d`.
    unsafe {
        added.constructors().for_each(|constructor| constructor());
        assert_eq!(*jit.address("d").unwrap().cast::<i64>(), 9);
    }
}

#[test]
fn an_address_leads_to_its_function_until_that_is_freed() {
    let jit = jit_with(&caller("located", "located"));
    let start = jit.address("located").unwrap();
    let (function, _) = LoadedFunction::at(start).unwrap();
    let find = |offset| {
        let found = LoadedFunction::at(start.wrapping_add(offset));
        found.filter(|found| found.0.name() == "located").map(|found| found.1)
    };
    let last = function.size() - 1;
    assert_eq!((function.address(), [0, last, last + 1].map(find)), (start, [Some(0), Some(last), None]));
    jit.remove("located").unwrap();
    assert_eq!(find(0), Some(0));
    free(&jit);
    assert_eq!(find(0), None);
}

#[test]
fn misuse_gives_an_error_and_changes_nothing() {
    let jit = jit_with(&format!("{}{}data @d = [i64 1]", constant("f", 1), caller("fixed", "f")));
    let uses = |declaration, name| format!("{declaration}\nfunc @user() -> ptr {{\n ret @{name}\n}}");
    let cases = [
        (constant("fixed", 2), "fixed", "only a `preemptible` function"),
        ("data preemptible @d = [i64 2]".to_owned(), "d", "only a `preemptible` function"),
        ("func @f() -> i64 {\n ret 2\n}".to_owned(), "f", "must be a `preemptible` function too"),
        ("func preemptible @f() -> i32 {\n ret 2\n}".to_owned(), "f", "the signature"),
        ("func preemptible @f() -> i64 align 64 {\n ret 2\n}".to_owned(), "f", "the alignment"),
        ("func available @f() -> i64 {\n ret 1\n}".to_owned(), "f", "a copy to inline"),
        (uses("func @f(i8) -> i64", "f"), "user", "other parameters or results"),
        (uses("data @f", "f"), "user", "has it as a function"),
        (uses("func @d()", "d"), "user", "has it as data"),
        #[cfg(unix)]
        (uses("data thread_local @d", "d"), "user", "only one of its declarations"),
        #[cfg(unix)]
        (uses("data thread_local @errno", "errno"), "user", "the JIT must define it"),
        (constant("f", 2) + &uses("func @nowhere()", "nowhere"), "user", "`nowhere` isn't defined"),
    ];
    for (text, symbol, cause) in cases {
        let error = refusal(&jit, &text);
        assert!(error.cause().contains(cause), "{error}");
        assert_eq!((error.kind(), error.symbol()), (ErrorKind::Link, Some(symbol)), "{error}");
        assert_eq!((call(&jit, "fixed"), jit.address("user"), free(&jit)), (101, None, 0));
    }
    assert_eq!(jit.remove("user").unwrap_err().symbol(), Some("user"));
    assert_eq!(jit.function::<Number>("user").unwrap_err().symbol(), Some("user"));
}

#[test]
fn a_symbol_is_refused_once_it_could_be_another_modules() {
    let module = Module::parse(&constant("f", 1)).unwrap();
    let (jit, f) = (Jit::new(&module).unwrap(), module.lookup("f").unwrap());
    assert_eq!(jit.address(f), jit.address("f"));
    add(&jit, O1, &constant("g", 2));
    assert!(jit.function::<Number>(f).unwrap_err().cause().contains("give a name"));
}

const STEP: &str = "
    func @step() -> i64 {
        %old = load.i64 @count
        %new = add %old, 1
        store %new, @count
        ret %new
    }";

#[test]
#[cfg(unix)]
fn thread_local_data_is_per_thread() {
    for level in [O0, O1, O2] {
        let jit = Jit::builder().empty();
        add(
            &jit,
            level,
            "data @plain = [i64 77]
             data thread_local @block align 4096 writable = [@plain, i64 10, zeros 8]
             data thread_local @count = @block + 8
             func @first() -> i64 {\n %p = load.ptr @block\n %x = load.i64 %p\n ret %x\n}",
        );
        add(&jit, level, &format!("data thread_local @count\n{STEP}"));
        let all_running = std::sync::Barrier::new(4);
        let work = |steps: i64| {
            let block = jit.address("block").unwrap();
            all_running.wait();
            assert_eq!((0..steps).map(|_| call(&jit, "step")).last(), Some(10 + steps));
            // SAFETY: this thread's copy has three words.
            assert_eq!(unsafe { &*block.cast::<[i64; 3]>() }[1..], [10 + steps, 0]);
            assert_eq!((call(&jit, "first"), block.addr() % 4096), (77, 0));
        };
        std::thread::scope(|scope| {
            (1..4).for_each(|thread| _ = scope.spawn(move || work(100 * thread)));
            work(5);
        });
    }
}

#[test]
#[cfg(unix)]
fn a_new_thread_local_variable_never_gets_an_old_ones_value() {
    let jit = Jit::builder().empty();
    for start in 0..20 {
        add(&jit, O1, &format!("data local thread_local @count writable = [i64 {}]\n{STEP}", 10 * start));
        assert_eq!([call(&jit, "step"), call(&jit, "step")], [10 * start + 1, 10 * start + 2]);
        jit.remove("step").unwrap();
        free(&jit);
    }
}

#[test]
#[cfg(unix)]
fn thread_local_data_outlasts_the_threads_other_destructors() {
    struct Last(Number, std::sync::mpsc::Sender<i64>);
    impl Drop for Last {
        fn drop(&mut self) {
            // SAFETY: the JIT is alive until the thread has been joined.
            self.1.send(unsafe { self.0() }).unwrap();
        }
    }
    thread_local!(static LAST: std::cell::Cell<Option<Last>> = const { std::cell::Cell::new(None) });
    let jit = jit_with(&format!("data thread_local @count writable = [i64 0]\n{STEP}"));
    let (step, (sender, receiver)) = (jit.function::<Number>("step").unwrap(), std::sync::mpsc::channel());
    let work = move || {
        LAST.set(Some(Last(step, sender)));
        // SAFETY: as above.
        unsafe { step() }
    };
    assert_eq!((std::thread::spawn(work).join().unwrap(), receiver.recv().unwrap()), (1, 2));
}

#[test]
#[cfg(windows)]
fn thread_local_data_is_refused_on_windows() {
    let error =
        refusal(&Jit::builder().empty(), &format!("data thread_local @count writable = [i64 0]\n{STEP}"));
    assert_eq!((error.kind(), error.symbol()), (ErrorKind::Unsupported, Some("count")));
    let error = refusal(&Jit::builder().empty(), &format!("data thread_local @count\n{STEP}"));
    assert_eq!((error.kind(), error.symbol()), (ErrorKind::Unsupported, Some("step")));
}

#[test]
#[cfg(unix)]
fn a_child_and_its_parent_each_have_their_own_code() {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    /// Redefines one function, and frees another for its memory to be used again.
    fn change(jit: &Jit, freed: &str, value: i64) {
        jit.remove(freed).unwrap();
        free(jit);
        add(jit, O1, &(constant("f", value) + &constant("new", value)));
        free(jit);
    }
    fn meet(mut peer: &UnixStream) {
        peer.write_all(&[0]).and_then(|()| peer.read_exact(&mut [0])).unwrap();
    }

    let jit = jit_with(&[constant("f", 1), constant("a", 2), constant("b", 3)].concat());
    let is_over = AtomicBool::new(false);
    let fork_and_change = |round: i64| {
        let (to_child, to_parent) = UnixStream::pair().unwrap();
        // SAFETY: the child uses only the allocator and the JIT, and leaves without returning.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let in_child = || {
                change(&jit, "a", -round);
                meet(&to_parent);
                assert_eq!(["f", "new", "b"].map(|name| call(&jit, name)), [-round, -round, 3]);
            };
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(in_child));
            // SAFETY: this only ends the child.
            unsafe { libc::_exit(outcome.is_err().into()) };
        }
        drop(to_parent);
        change(&jit, "b", round);
        meet(&to_child);
        let (results, mut status) = (["f", "new", "a"].map(|name| call(&jit, name)), -1);
        // SAFETY: the pointer is to a whole status.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!((results, status), ([round, round, 2], 0));
        add(&jit, O1, &constant("b", 3));
    };
    std::thread::scope(|scope| {
        // The forks are to find another thread inside the JIT.
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                assert!(jit.address("a").is_some());
                std::thread::yield_now();
            }
        });
        let outcome = scope.spawn(|| (10..30).for_each(fork_and_change)).join();
        is_over.store(true, SeqCst);
        outcome.unwrap();
    });
}
