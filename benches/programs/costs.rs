//! What Windlass's verifier costs, and what a second thread gains.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use windlass::ir::Verifier;
use windlass::{Module, OptLevel, Options, Target};

use crate::corpus::Program;

/// The verifier's time as a percentage of `O0`'s, and the speed on two threads over that on one at `O0` and `O1`.
pub type Costs = [f64; 3];

fn verify(module: &Module, verifier: &mut Verifier) -> Result<Duration> {
    let started = Instant::now();
    module.functions().try_for_each(|(symbol, body)| verifier.verify(module, symbol, body))?;
    Ok(started.elapsed())
}

pub fn measure(program: &Program, module: &Module, rounds: u32) -> Result<Costs> {
    let (target, mut verifier) =
        (Target::new(program.machine.triple, program.machine.cpu)?, Verifier::default());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build()?;
    let compile = |level: OptLevel, threads, least: &mut Duration| {
        let mut options = Options::from(level);
        options.threads = threads;
        let compiled = windlass::compile(module, &target, &options)?;
        *least = compiled.report().compile_time.min(*least);
        compiled.to_object()
    };
    let (mut verifying, mut compiling) = (Duration::MAX, [[Duration::MAX; 2]; 2]);
    for _ in 0..rounds {
        verifying = verifying.min(verify(module, &mut verifier)?);
        for (level, [one, two]) in [OptLevel::O0, OptLevel::O1].into_iter().zip(&mut compiling) {
            let is_same = compile(level, 1, one)? == pool.install(|| compile(level, 0, two))?;
            ensure!(is_same, "two threads made other bytes than one");
        }
    }
    let [quick, usual] = compiling.map(|[one, two]| one.div_duration_f64(two));
    Ok([100.0 * verifying.div_duration_f64(compiling[0][0]), quick, usual])
}
