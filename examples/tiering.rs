//! Runs a function at `O0`, swaps in its `O2` code from another thread, and frees the old body.
//!
//! Given a folder, it also writes a jitdump there, and perf's map.

use std::time::Instant;

use windlass::{Jit, Module, OptLevel};

const COLLATZ: &str = "
func preemptible @steps(%start: i64) -> i64 {
    jump loop(%start, 0)
loop(%n: i64, %count: i64):
    %more = icmp ugt %n, 1
    br %more, body, done
body:
    %half = udiv %n, 2
    %triple = mul %n, 3
    %up = add %triple, 1
    %is_odd = trunc.i1 %n
    %next = select %is_odd, %up, %half
    %counted = add %count, 1
    jump loop(%next, %counted)
done:
    ret %count
}";

/// Gives the answer from before the swap, from during it and from after it.
fn tier_up(jit: &Jit) -> windlass::Result<[u64; 3]> {
    let module = Module::parse(COLLATZ)?;
    jit.add(&module, OptLevel::O0)?;
    let steps: unsafe extern "C" fn(u64) -> u64 = jit.function("steps")?;
    let run = |label| {
        let started = Instant::now();
        // SAFETY: the function only computes, and `jit` is alive.
        let longest = (1..500_000).map(|start| unsafe { steps(start) }).fold(0, u64::max);
        println!("{label}: at most {longest} steps, in {:.0?}", started.elapsed());
        longest
    };

    let before = run("at O0");
    let during = std::thread::scope(|scope| {
        let compiling = scope.spawn(|| jit.add(&module, OptLevel::O2));
        let during = run("while it is replaced");
        compiling.join().expect("compiling doesn't panic").map(|_| during)
    })?;
    // SAFETY: every call that could be in the old body has returned.
    unsafe { jit.garbage().free() };
    Ok([before, during, run("at O2")])
}

fn main() -> windlass::Result<()> {
    let jit = match std::env::args_os().nth(1) {
        Some(folder) => Jit::builder().perf_map().jitdump(folder).empty(),
        None => Jit::builder().empty(),
    };
    tier_up(&jit).map(drop)
}

#[test]
fn every_tier_agrees() {
    assert_eq!(tier_up(&Jit::builder().empty()), Ok([448; 3]));
}
