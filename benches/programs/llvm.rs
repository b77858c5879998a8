//! LLVM, through clang.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol, SymbolKind};

use crate::cranelift_isa::CPU;
use crate::measure::Cost;
use crate::process::succeed;

/// The entries of clang's trace that cover the way from IR in memory to the object file.
const PHASES: [&str; 2] = ["Total Optimizer", "Total CodeGenPasses"];

/// Compiles IR to an object file. The time is by clang's own clock, to leave out starting it and reading the text.
pub fn compile(level: &str, input: &Path, output: &Path) -> Result<Cost> {
    succeed(
        Command::new("clang-22")
            .args([
                "-c",
                level,
                &format!("-march={CPU}"),
                "-fPIC",
                "-ffp-contract=off",
                "-fno-verify-intermediate-code",
            ])
            .args(["-ftime-trace", "-ftime-trace-granularity=1000000000"])
            .arg(input)
            .arg("-o")
            .arg(output),
    )?;
    let trace: serde_json::Value = serde_json::from_slice(&fs::read(output.with_extension("json"))?)?;
    let events = trace["traceEvents"].as_array().context("clang's trace has no events")?;
    let micros = |phase: &&str| events.iter().find(|event| event["name"] == *phase)?["dur"].as_u64();
    let time = PHASES.iter().map(micros).sum::<Option<u64>>().context("clang's trace lacks a phase")?;
    let object = fs::read(output)?;
    let object = object::File::parse(&*object)?;
    let bytes = object
        .symbols()
        .filter(|symbol| symbol.kind() == SymbolKind::Text)
        .map(|symbol| symbol.size() as usize);
    Ok(Cost { time: Duration::from_micros(time), bytes: bytes.sum() })
}
