//! `windlass compile`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use serde_json::json;
use windlass::Report;

use crate::files::{self, Input, Outputs};
use crate::{Failure, Settings};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    /// A position-independent object file
    Obj,
    /// Text for the system's assembler
    Asm,
    /// The .wir text, after the level's passes
    Ir,
}

#[derive(Args)]
pub struct Arguments {
    /// A .wir or .ll file
    input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(short, long)]
    output: PathBuf,
    #[command(flatten)]
    settings: Settings,
    /// The target triple [default: that of a .ll file, else the host's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// What to write
    #[arg(long, value_enum, default_value_t = Emit::Obj)]
    emit: Emit,
    /// Also write times and sizes, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

pub fn compile(arguments: &Arguments) -> Result<(), Failure> {
    let path = &arguments.input;
    let mut input = Input::read(path)?;
    let target =
        arguments.settings.target(arguments.target.as_deref().or(input.triple.as_deref()), "baseline")?;
    input.check_target(path, &target)?;
    let mut options = arguments.settings.options();
    options.time_passes = arguments.report.is_some();
    options.listing = arguments.emit == Emit::Asm;
    let describe = |error| files::describe(path, &error);

    if arguments.emit == Emit::Ir {
        if arguments.report.is_some() {
            return Err("--report describes machine code, and --emit ir makes none".to_owned());
        }
        if let Some(pipeline) = options.level.pipeline() {
            windlass::optimise(&mut input.module, &pipeline).map_err(describe)?;
        }
        return files::write(&arguments.output, input.module.to_string().as_bytes());
    }
    let compiled = windlass::compile(&input.module, &target, &options).map_err(describe)?;
    let started = Instant::now();
    let bytes =
        if options.listing { compiled.to_assembly().map(String::into_bytes) } else { compiled.to_object() };
    let (bytes, mut outputs) = (bytes.map_err(describe)?, Outputs::default());
    outputs.prepare(&arguments.output, &bytes)?;
    let Some(file) = &arguments.report else { return outputs.commit() };
    let report = report_json(&input, compiled.report(), started.elapsed());
    outputs.prepare(file, report.as_bytes())?;
    outputs.commit()
}

fn report_json(input: &Input, report: &Report, write_time: Duration) -> String {
    let ms = |time: Duration| time.as_secs_f64() * 1e3;
    let passes: serde_json::Map<_, _> =
        report.passes.totals().iter().map(|&(name, time)| (name.into(), ms(time).into())).collect();
    let report = json!({
        "compile_ms": ms(report.compile_time),
        "read_ms": ms(input.read_time),
        "verify_ms": ms(input.module.verify_time()),
        "write_ms": ms(write_time),
        "functions": report.functions,
        "instructions": report.instructions,
        "code_bytes": report.code_bytes,
        "passes_ms": passes,
    });
    format!("{report:#}\n")
}
