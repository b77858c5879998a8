//! A front end that is written for Cranelift, timed on `cranelift-jit` and on Windlass. `docs/cranelift.md` has the method.

#[path = "../import/clif/tests/language/mod.rs"]
mod language;

use std::time::{Duration, Instant};

use cranelift_codegen::Context;
use cranelift_frontend::FunctionBuilderContext;
use cranelift_module::{Module, default_libcall_names};
use language::programs::{ALGORITHMS, ONE_LOOP, generated};
use windlass::Options;
use windlass_bridge::{Setting, X64};

/// Each input is compiled over and over for this long, by each in turn.
const SPAN: Duration = Duration::from_secs(3);

/// The time in defining and finalising, and the time with the front end's own work too.
macro_rules! times {
    ($module:expr, $program:expr, $memory:expr) => {{
        let (mut module, started) = ($module, Instant::now());
        let (cells, mut compiling) = (language::define_cells(&mut module), started.elapsed());
        language::compile($program, &mut module, cells, $memory, |module, id, context| {
            let started = Instant::now();
            module.define_function(id, context).unwrap();
            compiling += started.elapsed();
        });
        let finalising = Instant::now();
        module.finalize_definitions().unwrap();
        let times = [compiling + finalising.elapsed(), started.elapsed()];
        // SAFETY: none of the code is ever run.
        unsafe { module.free_memory() };
        times
    }};
}

fn print_row(name: &str, text: &str) {
    let (program, isa) = (language::parse(text), Setting::Speed.isa(X64).unwrap());
    let mut options = Options::default();
    options.threads = 1;
    let mut memories = [(); 2].map(|()| (Context::new(), FunctionBuilderContext::new()));
    let (mut least, started) = ([[Duration::MAX; 2]; 2], Instant::now());
    while started.elapsed() < SPAN {
        let theirs = cranelift_jit::JITBuilder::with_isa(isa.clone(), default_libcall_names());
        let mut ours = windlass_clif::JITBuilder::with_isa(isa.clone(), default_libcall_names());
        ours.options(options.clone());
        let times = [
            times!(cranelift_jit::JITModule::new(theirs), &program, &mut memories[0]),
            times!(windlass_clif::JITModule::new(ours), &program, &mut memories[1]),
        ];
        for (least, time) in least.as_flattened_mut().iter_mut().zip(times.as_flattened()) {
            *least = (*least).min(*time);
        }
    }
    let [theirs, ours] = least.map(|times| times.map(|time| time.as_secs_f64() * 1e3));
    let [compiling, whole] = [0, 1].map(|index| theirs[index] / ours[index]);
    println!("| {name} | {:.3} | {:.3} | {compiling:.1}x | {whole:.1}x |", theirs[0], ours[0]);
}

fn main() {
    // `cargo test --all-targets` runs this too, without the flag.
    if !std::env::args().any(|arg| arg == "--bench") {
        return;
    }
    println!(
        "| Input | Cranelift `speed`, ms | Windlass `O1`, ms | Ratio | With the front end |\n|---|--:|--:|--:|--:|"
    );
    print_row("one loop", ONE_LOOP);
    print_row("nine written functions", ALGORITHMS);
    print_row("300 generated functions of 8 statements", &generated(1, 300, 8));
    print_row("one generated function of 1,000 statements", &generated(2, 1, 1000));
}
