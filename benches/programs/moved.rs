//! Compile time from Cranelift's IR, which the bridge makes: with Cranelift, and translated for Windlass.

use std::time::{Duration, Instant};

use anyhow::Result;
use cranelift_codegen::ir::Function;
use windlass::{Linkage, Module, Options, SymbolInfo, Target};
use windlass_bridge::{Bridge, Setting};
use windlass_clif::{Name, Reference, Translator};

use crate::corpus::{Program, without_locals};

fn resolve(module: &mut Module, reference: Reference<'_>) -> windlass::Result<windlass::Symbol> {
    match reference.name {
        Name::User(name) => reference.symbol_named(module, &name.to_string()),
        other => {
            Err(windlass::Error::invalid(format!("the bridge numbers everything, but this is {other:?}")))
        }
    }
}

/// The time of translating, and that of translating and compiling.
fn through_windlass(functions: &[Function], target: &Target) -> Result<[Duration; 2]> {
    let mut options = Options::default();
    options.threads = 1;
    let started = Instant::now();
    let (mut module, mut translator) = (Module::new(), Translator::new(target.triple()));
    for (index, function) in functions.iter().enumerate() {
        let signature = translator.signature(&mut module, &function.signature)?;
        let symbol =
            module.declare(SymbolInfo::new(format!("f{index}"), Some(signature), Linkage::Global))?;
        translator.define(&mut module, symbol, function, resolve)?;
    }
    let translating = started.elapsed();
    windlass::compile(&module, target, &options)?;
    Ok([translating, started.elapsed()])
}

fn print_row(program: &Program, rounds: u32) -> Result<()> {
    let text = without_locals(&std::fs::read_to_string(program.prepare()?)?);
    let mut bridge = Bridge::new(windlass_llvm::parse(&text)?, program.machine)?;
    let (functions, target) =
        (bridge.translate_all()?, Target::new(program.machine.triple, program.machine.cpu)?);
    let mut least = [Duration::MAX; 3];
    for _ in 0..rounds {
        let [translating, ours] = through_windlass(&functions, &target)?;
        let times = [bridge.compile(Setting::Speed)?.time, ours, translating];
        least = std::array::from_fn(|index| least[index].min(times[index]));
    }
    let [theirs, ours, translating] = least.map(|time| time.as_secs_f64() * 1e3);
    println!("| {} | {theirs:.1} | {ours:.1} | {translating:.1} | {:.1}x |", program.label(), theirs / ours);
    Ok(())
}

pub fn print(programs: &[Program], rounds: u32) -> Result<()> {
    println!("| ms | Cranelift speed | Windlass O1 | Of that, translating | Ratio |\n|---|--:|--:|--:|--:|");
    programs.iter().try_for_each(|program| print_row(program, rounds))
}
