//! Huge functions and modules compile and run, on a small stack, and those past a limit are refused.

use windlass::ir::limits;
use windlass::{
    Block, ErrorKind, FunctionBuilder, IntCond, Jit, Linkage, Mem, Module, OptLevel, Options, Pipeline,
    Result, Signature, Target, Type, Value,
};

const STACK_BYTES: usize = 256 << 10;

/// Defines a function from `i64` to `i64`.
fn define(
    module: &mut Module,
    name: &str,
    body: impl FnOnce(&mut FunctionBuilder<'_>, Value) -> Value,
) -> Result<()> {
    let symbol = module.declare_function(name, &Signature::new([Type::I64], [Type::I64]), Linkage::Global)?;
    let mut b = module.define_function(symbol)?;
    let argument = b.param(0);
    let result = body(&mut b, argument);
    b.ret(&[result]);
    b.finish()
}

fn function(body: impl FnOnce(&mut FunctionBuilder<'_>, Value) -> Value) -> Result<Module> {
    let mut module = Module::new();
    define(&mut module, "f", body).map(|()| module)
}

/// Makes objects for both ISAs, and calls `@f` on the host, at each distinct level.
fn works(make: fn() -> Result<Module>, argument: u64, expected: u64) {
    let work = move || {
        let module = make().unwrap();
        for level in [OptLevel::O0, OptLevel::O1] {
            let mut options = Options::from(level);
            options.threads = 1;
            let other = if cfg!(target_arch = "x86_64") { "aarch64-linux-gnu" } else { "x86_64-linux-gnu" };
            let compiled = windlass::compile(&module, &Target::new(other, "baseline").unwrap(), &options);
            compiled.unwrap().to_object().unwrap();
            let jit = Jit::builder().options(options).build(&module).unwrap();
            let f: unsafe extern "C" fn(u64) -> u64 = jit.function(module.lookup("f").unwrap()).unwrap();
            // SAFETY: these functions touch only their own frames, and `jit` is still alive.
            let found = std::thread::scope(|scope| scope.spawn(|| unsafe { f(argument) }).join());
            assert_eq!(found.unwrap(), expected, "at {level:?}");
        }
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).unwrap().join().unwrap();
}

#[track_caller]
fn is_refused<T>(result: Result<T>, limit: usize, what: &str) {
    let error = result.err().expect("it is past the limit");
    assert_eq!((error.kind(), error.symbol()), (ErrorKind::Limit, Some("f")));
    assert_eq!(error.cause(), format!("it has more than {limit} {what}, which is the limit"));
}

fn plus(b: &mut FunctionBuilder<'_>, value: Value, number: i64) -> Value {
    let number = b.iconst(Type::I64, number);
    b.add(value, number)
}

#[test]
fn a_million_instructions() {
    let make = || {
        function(|b, x| {
            let step = |(old, new), _| {
                let (product, sum) = (b.mul(old, x), plus(b, new, 7));
                (new, b.xor(product, sum))
            };
            (0..333_334).fold((x, x), step).1
        })
    };
    let step = |(old, new): (u64, u64), _| (new, old.wrapping_mul(5) ^ new.wrapping_add(7));
    works(make, 5, (0..333_334).fold((5, 5), step).1);
}

/// Half of the cases are dense, and half are sparse.
#[test]
fn a_switch_with_a_hundred_thousand_ways() {
    let make = || {
        function(|b, x| {
            let after = b.block();
            let key = |case: i128| if case < 50_000 { case } else { case * case };
            let cases: Vec<_> = (0..100_000).map(|case| (key(case), b.block())).collect();
            let with_args: Vec<_> = cases.iter().map(|&(key, block)| (key, block, &[][..])).collect();
            b.switch_with_args(x, after, &[x], &with_args);
            for (number, &(_, block)) in (0..).zip(&cases) {
                b.switch_to(block);
                let result = plus(b, x, number);
                b.jump(after, &[result]);
            }
            b.switch_to(after);
            b.block_param(after, Type::I64)
        })
    };
    works(make, 70_000 * 70_000, 70_000 * 70_001);
}

/// Each has a counter of its own, which is live through all those inside it.
#[test]
fn a_thousand_nested_loops() {
    let make = || {
        function(|b, x| {
            let (total, zero) = (b.variable(Type::I64), b.iconst(Type::I64, 0));
            let mut enter = |_| {
                let header = b.block();
                b.jump(header, &[zero]);
                b.switch_to(header);
                (header, b.block_param(header, Type::I64))
            };
            let loops: Vec<(Block, Value)> = (0..1000).map(&mut enter).collect();
            for &(header, index) in loops.iter().rev() {
                let (next, so_far, after) = (plus(b, index, 1), b.get(total), b.block());
                let (sum, again) = (b.add(so_far, next), b.icmp(next, x, IntCond::Ult));
                b.set(total, sum);
                b.br(again, header, &[next], after, &[]);
                b.switch_to(after);
            }
            b.get(total)
        })
    };
    works(make, 1, 1000);
}

#[test]
fn a_hundred_thousand_functions() {
    let make = || {
        let mut module = Module::new();
        for number in (0..100_000).rev() {
            let callee = module.lookup(&format!("f{}", 2 * number + 1));
            let name = if number == 0 { "f".to_owned() } else { format!("f{number}") };
            define(&mut module, &name, |b, x| {
                let inner = callee.map_or(x, |callee| b.call(callee, &[x])[0]);
                plus(b, inner, 1)
            })?;
        }
        Ok(module)
    };
    works(make, 100, 117);
}

#[test]
fn as_many_parameters_and_results_as_there_can_be() {
    let make = || {
        let (mut module, types) = (Module::new(), vec![Type::I64; limits::PARAMETERS]);
        let wide = module.declare_function("wide", &Signature::new(types.clone(), types), Linkage::Local)?;
        let mut b = module.define_function(wide)?;
        let reversed: Vec<_> = (0..limits::PARAMETERS).rev().map(|index| b.param(index)).collect();
        b.ret(&reversed);
        b.finish()?;
        define(&mut module, "f", |b, x| {
            let args: Vec<_> = (0..limits::PARAMETERS as i64).map(|number| plus(b, x, number)).collect();
            b.call(wide, &args)[1]
        })
        .map(|()| module)
    };
    works(make, 2, limits::PARAMETERS as u64);
}

/// A loop around a switch, each of whose cases changes a counter of its own. That takes a block
/// argument for each counter on each case's edge.
fn counters<C: Copy>(
    b: &mut FunctionBuilder<'_>,
    x: Value,
    counters: &[C],
    get: impl Fn(&mut FunctionBuilder<'_>, C) -> Value,
    set: impl Fn(&mut FunctionBuilder<'_>, C, Value),
) -> Value {
    let (header, after, zero) = (b.block(), b.block(), b.iconst(Type::I64, 0));
    counters.iter().for_each(|&counter| set(b, counter, zero));
    b.jump(header, &[x]);
    b.switch_to(header);
    let state = b.block_param(header, Type::I64);
    let cases: Vec<_> = (0..counters.len() as i128).map(|case| (case, b.block())).collect();
    b.switch(state, after, &cases);
    for (&(_, block), &counter) in cases.iter().zip(counters) {
        b.switch_to(block);
        let old = get(b, counter);
        let (new, next) = (b.add(old, state), plus(b, state, 1));
        set(b, counter, new);
        b.jump(header, &[next]);
    }
    b.switch_to(after);
    counters.iter().fold(zero, |sum, &counter| {
        let count = get(b, counter);
        b.add(sum, count)
    })
}

#[test]
fn slots_past_the_budget_stay_in_memory() {
    const SLOTS: u64 = 5000;
    let make = || {
        function(|b, x| {
            let slots: Vec<_> = (0..SLOTS).map(|_| b.stack_slot(8, 8)).collect();
            let load = |b: &mut FunctionBuilder<'_>, slot| b.load(Type::I64, slot, Mem::PLAIN);
            counters(b, x, &slots, load, |b, slot, value| _ = b.store(value, slot, Mem::PLAIN))
        })
    };
    let mut module = make().unwrap();
    windlass::optimise(&mut module, &Pipeline::parse("slots-to-ssa").unwrap()).unwrap();
    let (_, body) = module.functions().next().unwrap();
    let promoted = body.blocks().map(|block| body.params(block).len()).max().unwrap();
    assert!((100..500).contains(&promoted), "{promoted}");
    works(make, 0, (0..SLOTS).sum());
}

#[test]
fn variables_that_need_too_many_block_arguments_are_refused() {
    let module = function(|b, x| {
        let variables: Vec<_> = (0..50_000).map(|_| b.variable(Type::I64)).collect();
        counters(b, x, &variables, |b, variable| b.get(variable), |b, variable, value| b.set(variable, value))
    });
    is_refused(module, limits::BLOCK_ARGUMENTS, "block arguments");
}

#[test]
fn too_many_of_anything_in_a_body_are_refused() {
    is_refused(
        function(|b, x| (0..limits::VALUES).fold(x, |sum, _| b.add(sum, x))),
        limits::VALUES,
        "values",
    );
    let blocks = function(|b, x| (0..limits::BLOCKS).map(|_| b.block()).fold(x, |x, _| x));
    is_refused(blocks, limits::BLOCKS, "blocks");
    let switches = |count: usize, ways: usize, arguments: usize| {
        function(|b, x| {
            let (target, args) = (b.block(), vec![x; arguments]);
            (0..arguments).for_each(|_| _ = b.block_param(target, Type::I64));
            let cases: Vec<_> = (0..ways as i128).map(|case| (case, target, &args[..])).collect();
            for _ in 0..count {
                let next = b.block();
                b.switch_with_args(x, next, &[], &cases);
                b.switch_to(next);
            }
            b.jump(target, &args);
            b.switch_to(target);
            x
        })
    };
    is_refused(switches(limits::EDGES / 1024, 1024, 0), limits::EDGES, "edges");
    is_refused(switches(1, limits::BLOCK_ARGUMENTS / 1024, 1024), limits::BLOCK_ARGUMENTS, "block arguments");
}

#[test]
fn too_long_a_signature_or_call_is_refused() {
    let many = || vec![Type::I8; limits::PARAMETERS + 1];
    let declare = |signature| Module::new().declare_function("f", &signature, Linkage::Global);
    is_refused(declare(Signature::new(many(), [])), limits::PARAMETERS, "parameters");
    is_refused(declare(Signature::new([], many())), limits::PARAMETERS, "results");
    let call = function(|b, x| {
        let signature = Signature::new([], [Type::I64]).variadic();
        let callee = b.module().declare_function("variadic", &signature, Linkage::Global).unwrap();
        b.call(callee, &vec![x; limits::PARAMETERS + 1])[0]
    });
    is_refused(call, limits::PARAMETERS, "arguments");
}
