//! Long and deep functions go through the builder, the text form and the passes on a small stack.

use windlass_ir::interp::{Interpreter, Val};
use windlass_ir::{
    Block, Function, FunctionBuilder, IntCond, Linkage, Mem, Module, PassTimes, Signature, Type, Value,
};
use windlass_mid::{Locals, ModuleOptimiser, Optimiser, Pipeline};

const SIZE: i64 = 5_000;
const STACK_BYTES: usize = 256 << 10;

fn is_below(b: &mut FunctionBuilder<'_>, value: Value, limit: i64) -> Value {
    let limit = b.iconst(Type::I64, limit);
    b.icmp(value, limit, IntCond::Slt)
}

fn increment(b: &mut FunctionBuilder<'_>, slot: Value) -> Value {
    let (old, one) = (b.load(Type::I64, slot, Mem::PLAIN), b.iconst(Type::I64, 1));
    let new = b.add(old, one);
    b.store(new, slot, Mem::PLAIN);
    new
}

/// Builds a function around a counter in a slot, and gives what it returns for 1,000 once optimised.
fn result_of(fill: fn(&mut FunctionBuilder<'_>, Value, Value)) -> u128 {
    let work = move || {
        let mut module = Module::new();
        let symbol =
            module.declare_function("f", &Signature::new([Type::I64], [Type::I64]), Linkage::Global).unwrap();
        let mut b = module.define_function(symbol).unwrap();
        let (x, counter, zero) = (b.param(0), b.stack_slot(8, 8), b.iconst(Type::I64, 0));
        b.store(zero, counter, Mem::PLAIN);
        fill(&mut b, x, counter);
        let count = b.load(Type::I64, counter, Mem::PLAIN);
        b.ret(&[count]);
        b.finish().unwrap();

        let mut module = Module::parse(&module.to_string()).unwrap();
        let mut function = module.body(symbol).unwrap().clone();
        let pipeline = Pipeline::parse("print<deps>,default<O2>").unwrap();
        Optimiser::default().run(&pipeline, &module, &mut function, &mut PassTimes::default()).unwrap();
        module.set_body(symbol, function).unwrap();
        Interpreter::new(&module).unwrap().call(symbol, &[Val::scalar(Type::I64, 1000)]).unwrap()[0]
            .bits()
            .unwrap()
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).unwrap().join().unwrap()
}

fn blocks(b: &mut FunctionBuilder<'_>) -> Vec<Block> {
    (0..SIZE).map(|_| b.block()).collect()
}

#[test]
fn a_row_of_conditionals() {
    let count = result_of(|b, x, counter| {
        for limit in 0..SIZE {
            let cond = is_below(b, x, limit);
            b.if_then(cond, |b| _ = increment(b, counter));
        }
    });
    assert_eq!(count, SIZE as u128 - 1001);
}

#[test]
fn a_block_of_adjacent_updates() {
    let count = result_of(|b, x, counter| {
        let array = b.stack_slot(8 * SIZE as u32, 8);
        let array = b.opaque(array);
        let mut sum = x;
        for offset in (0..SIZE).map(|index| 8 * index) {
            let offset = b.iconst(Type::I64, offset);
            let (element, value) = (b.ptradd(array, offset), b.add(x, offset));
            b.store(value, element, Mem::PLAIN);
        }
        b.barrier();
        for offset in (0..SIZE).map(|index| 8 * index) {
            let offset = b.iconst(Type::I64, offset);
            let element = b.ptradd(array, offset);
            let value = b.load(Type::I64, element, Mem::PLAIN);
            sum = b.add(sum, value);
        }
        b.store(sum, counter, Mem::PLAIN);
    });
    assert_eq!(count, (1000 * (SIZE + 1) + 4 * SIZE * (SIZE - 1)) as u128);
}

#[test]
fn a_ladder_of_exits_that_fall_into_each_other() {
    let count = result_of(|b, x, counter| {
        let exits = blocks(b);
        for (limit, &exit) in (0..).zip(&exits) {
            increment(b, counter);
            let (cond, next) = (is_below(b, x, limit), b.block());
            b.br(cond, exit, &[], next, &[]);
            b.switch_to(next);
        }
        for &exit in exits.iter().rev() {
            b.jump(exit, &[]);
            b.switch_to(exit);
            increment(b, counter);
        }
    });
    assert_eq!(count, 2 * 1002);
}

#[test]
fn deeply_nested_loops() {
    let count = result_of(|b, x, counter| {
        let headers = blocks(b);
        for &header in &headers {
            b.jump(header, &[]);
            b.switch_to(header);
        }
        for &header in headers.iter().rev() {
            let count = increment(b, counter);
            let (cond, next) = (b.icmp(count, x, IntCond::Slt), b.block());
            b.br(cond, header, &[], next, &[]);
            b.switch_to(next);
        }
    });
    assert_eq!(count, 999 + SIZE as u128);
}

#[test]
fn a_chain_that_is_exponential_as_a_tree() {
    let result = result_of(|b, x, counter| {
        let double = |value, _| {
            let (sum, cond) = (b.add(value, value), is_below(b, value, 7));
            let same = b.select(cond, sum, sum);
            b.sub(same, value)
        };
        let last = (0..SIZE).fold(x, double);
        b.store(last, counter, Mem::PLAIN);
    });
    assert_eq!(result, 1000);
}

/// Each function calls the last twice, and what it does costs no machine instruction.
#[test]
fn inlining_what_is_free_stays_in_bounds() {
    let mut text =
        "func @f0(%p: ptr) -> ptr {\n %q = ptradd %p, 1\n %i = ptrtoint %q\n %r = inttoptr %i\n ret %r\n}\n"
            .to_owned();
    for (last, next) in (0..30).zip(1..) {
        text += &format!(
            "func @f{next}(%p: ptr) -> ptr {{\n %q = call @f{last}(%p)\n %r = call @f{last}(%q)\n ret %r\n}}\n"
        );
    }
    let (module, mut function) = (Module::parse(&text).unwrap(), Function::default());
    let whole = ModuleOptimiser::new(&module, Pipeline::thorough(), Locals::Private);
    let last = module.lookup("f30").unwrap();
    whole
        .optimise(last, (&mut Optimiser::default(), &mut function), &mut PassTimes::default(), None)
        .unwrap();
    assert!(function.inst_count() < 1000);
}

/// Each level uses both values of the one before, so writing the last one out would take exponential time.
#[test]
fn a_bound_that_wraps_at_every_level() {
    let count = result_of(|b, x, counter| {
        let narrow = b.trunc(Type::int(9).unwrap(), x);
        let (bound, _) = (10..50).filter_map(Type::int).fold((narrow, narrow), |(left, right), ty| {
            let factor = b.iconst(b.type_of(left), 5);
            let [sum, difference] =
                [b.add(left, right), b.sub(left, right)].map(|value| b.mul(value, factor));
            (b.sext(ty, sum), b.sext(ty, difference))
        });
        let (body, done, bound) = (b.block(), b.block(), b.sext(Type::I64, bound));
        b.jump(body, &[]);
        b.switch_to(body);
        let count = increment(b, counter);
        let more = b.icmp(count, bound, IntCond::Ne);
        b.br(more, body, &[], done, &[]);
        b.switch_to(done);
    });
    let level = |(left, right): (i128, i128), bits| {
        let wrap = |number: i128| {
            Type::int(bits).unwrap().signed(5u128.wrapping_mul(number as u128) & ((1 << bits) - 1))
        };
        (wrap(left + right), wrap(left - right))
    };
    assert_eq!(count, u128::from((9..49).fold((1000, 1000), level).0 as u64));
}
