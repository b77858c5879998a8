//! Tiers a small interpreter by its own profile: it starts with counters, and while it runs, another
//! thread reads them, compiles it again for what they say, and swaps that in.

use std::time::Instant;

use windlass::{Instrumentation, Jit, Module, OptLevel};

/// A machine with an accumulator. An instruction is two bytes: an opcode, and an operand. Operations
/// are called through a table, so only a profile can tell that one of them is worth inlining.
const INTERPRETER: &str = "
func local @scramble(%x: i64) -> i64 {
    %high = lshr %x, 7
    %mixed = xor %x, %high
    ret %mixed
}
func local @negate(%x: i64) -> i64 {
    %negative = sub 0, %x
    ret %negative
}
data local @operations align 8 = [@scramble, @negate]

func preemptible @interpret(%code: ptr, %rounds: i64) -> i64 {
    jump fetch(%code, 1, %rounds)
fetch(%at: ptr, %value: i64, %left: i64):
    %opcode = load.i8 %at
    %second = ptradd %at, 1
    %byte = load.i8 %second
    %operand = zext.i64 %byte
    %next = ptradd %at, 2
    switch %opcode, halt, [0: add, 1: multiply, 2: operate, 3: repeat]
add:
    %sum = add %value, %operand
    jump fetch(%next, %sum, %left)
multiply:
    %product = mul %value, %operand
    jump fetch(%next, %product, %left)
operate:
    %offset = mul %operand, 8
    %entry = ptradd @operations, %offset
    %operation = load.ptr %entry
    %result = call %operation(%value) as (i64) -> i64
    jump fetch(%next, %result, %left)
repeat:
    %fewer = sub %left, 1
    %again = icmp sgt %fewer, 0
    br %again, fetch(%code, %value, %fewer), fetch(%next, %value, 0)
halt:
    ret %value
}";

const PROGRAM: [[u8; 2]; 7] = [[1, 31], [2, 0], [0, 7], [2, 0], [3, 0], [2, 1], [4, 0]];

/// Gives the module that was swapped in, and the answer from before the swap, from during it and from after it.
fn tier_up(calls: usize) -> windlass::Result<(Module, [u64; 3])> {
    let (mut counting, mut how) = (Module::parse(INTERPRETER)?, Instrumentation::default());
    how.live = true;
    windlass::instrument(&mut counting, how)?;
    let jit = Jit::builder().empty();
    jit.add(&counting, OptLevel::O1)?;
    let interpret: unsafe extern "C" fn(*const [u8; 2], u64) -> u64 = jit.function("interpret")?;
    let run = |label| {
        let started = Instant::now();
        // SAFETY: the program halts and names only operations that exist, and `jit` is alive.
        let sum = (0..calls).map(|_| unsafe { interpret(PROGRAM.as_ptr(), 1000) }).fold(0, u64::wrapping_add);
        println!("{label}: {sum:#x}, in {:.0?}", started.elapsed());
        sum
    };

    let before = run("with counters");
    let recompile = || {
        let (profile, mut guided) = (jit.profile()?, Module::parse(INTERPRETER)?);
        profile.apply(&mut guided)?;
        print!("{profile}");
        jit.add(&guided, OptLevel::O2).map(|_| guided)
    };
    let (guided, during) = std::thread::scope(|scope| {
        let compiling = scope.spawn(recompile);
        let during = run("while it is replaced");
        (compiling.join().expect("compiling doesn't panic"), during)
    });
    // SAFETY: every call that could be in the old body has returned.
    unsafe { jit.garbage().free() };
    Ok((guided?, [before, during, run("by its profile")]))
}

fn main() -> windlass::Result<()> {
    tier_up(5000).map(drop)
}

#[test]
fn every_tier_agrees_and_the_last_has_the_usual_operation_inlined() {
    let (mut guided, [before, during, after]) = tier_up(20).unwrap();
    assert_eq!([during, after], [before; 2]);
    windlass::optimise(&mut guided, &windlass::Pipeline::thorough()).unwrap();
    assert!(guided.to_string().split("@interpret").last().unwrap().contains("lshr"), "{guided}");
}
