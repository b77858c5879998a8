//! Each way in and out, on one function of ten instructions to a million.
//!
//! The function is a chain of steps of ten instructions, each with a branch round a store.

use std::fmt::Write;
use std::hint::black_box;
use std::time::{Duration, Instant};

use windlass::{IntCond, Jit, Linkage, Mem, Module, OptLevel, Options, Signature, Target, Type};

const STEPS: [i64; 4] = [1, 100, 10_000, 100_000];

fn build(steps: i64) -> Module {
    let mut module = Module::new();
    let signature = Signature::new([Type::PTR, Type::I64], [Type::I64]);
    let symbol = module.declare_function("f", &signature, Linkage::Global).unwrap();
    let mut b = module.define_function(symbol).unwrap();
    let (memory, mut hash) = (b.param(0), b.param(1));
    for step in 0..steps {
        let [offset, factor, salt] = [step % 64 * 8, 31, step].map(|number| b.iconst(Type::I64, number));
        let address = b.ptradd(memory, offset);
        let loaded = b.load(Type::I64, address, Mem::PLAIN);
        let scaled = b.mul(hash, factor);
        let salted = b.add(scaled, salt);
        hash = b.xor(salted, loaded);
        let smaller = b.icmp(hash, loaded, IntCond::Ult);
        b.if_then(smaller, |b| {
            let difference = b.sub(loaded, hash);
            b.store(difference, address, Mem::PLAIN);
        });
    }
    b.ret(&[hash]);
    b.finish().unwrap();
    module
}

/// The same function as LLVM's text.
fn llvm_text(steps: i64) -> String {
    let mut text = "define i64 @f(ptr %memory, i64 %hash0) {\n".to_owned();
    for n in 0..steps {
        let (offset, next) = (n % 64 * 8, n + 1);
        writeln!(
            text,
            "  %address{n} = getelementptr i8, ptr %memory, i64 {offset}
  %loaded{n} = load i64, ptr %address{n}, align 1
  %scaled{n} = mul i64 %hash{n}, 31
  %salted{n} = add i64 %scaled{n}, {n}
  %hash{next} = xor i64 %salted{n}, %loaded{n}
  %smaller{n} = icmp ult i64 %hash{next}, %loaded{n}
  br i1 %smaller{n}, label %then{n}, label %after{n}
then{n}:
  %difference{n} = sub i64 %loaded{n}, %hash{next}
  store i64 %difference{n}, ptr %address{n}, align 1
  br label %after{n}
after{n}:"
        )
        .unwrap();
    }
    text + &format!("  ret i64 %hash{steps}\n}}\n")
}

/// The least time that `work` takes, over at least three runs and a fifth of a second.
fn least_time<T>(mut work: impl FnMut() -> T) -> Duration {
    let started = Instant::now();
    let mut once = |_| {
        let started = Instant::now();
        black_box(work());
        started.elapsed()
    };
    (0..).take_while(|&run| run < 3 || started.elapsed().as_millis() < 200).map(&mut once).min().unwrap()
}

fn main() {
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let target = Target::host().unwrap();
    println!("| ns per instruction | builder | .wir | .ll | JIT, O0 | JIT, O1 | writing an object |");
    println!("|--:|{}", "--:|".repeat(6));
    for steps in STEPS {
        let module = build(steps);
        let (wir, ll) = (module.to_string(), llvm_text(steps));
        let [quick, usual] = [OptLevel::O0, OptLevel::O1].map(|level| Jit::builder().options(level));
        let compiled = windlass::compile(&module, &target, &Options::default()).unwrap();
        let times = [
            least_time(|| build(steps)),
            least_time(|| Module::parse(&wir).unwrap()),
            least_time(|| windlass_llvm::parse(&ll).unwrap()),
            least_time(|| quick.build(&module).unwrap()),
            least_time(|| usual.build(&module).unwrap()),
            least_time(|| compiled.to_object().unwrap()),
        ];
        let instructions = compiled.report().instructions;
        let cells = times.map(|time| format!("{:.0}", time.as_secs_f64() * 1e9 / instructions as f64));
        println!("| {instructions} | {} |", cells.join(" | "));
    }
}
