//! `windlass compile`.

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use serde_json::json;
use windlass::{Module, Report, Symbol, Target};

use crate::files::{self, Input, Outputs};
use crate::profile::Guidance;
use crate::{Failure, Settings, dot, html, remarks};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    /// A position-independent object file
    Obj,
    /// Text for the system's assembler
    Asm,
    /// The .wir text, after the level's passes
    Ir,
    /// The control-flow graphs for Graphviz, after the level's passes
    Dot,
}

#[derive(Args)]
pub struct Arguments {
    /// A .wir, .ll or .clif file
    input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(short, long)]
    output: PathBuf,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    guidance: Guidance,
    /// The target triple [default: that of a .ll file, else the host's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// What to write
    #[arg(long, value_enum, default_value_t = Emit::Obj)]
    emit: Emit,
    /// Also write times and sizes, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Say on standard error what the passes did, or why they didn't
    #[arg(long)]
    remarks: bool,
    /// Also write a page that shows each function after each pass
    #[arg(long, value_name = "FILE")]
    dump_html: Option<PathBuf>,
    /// Show only this function in the page or the graph; may be repeated
    #[arg(long = "function", value_name = "NAME")]
    functions: Vec<String>,
}

pub fn compile(arguments: &Arguments) -> Result<(), Failure> {
    let path = &arguments.input;
    let mut input = Input::read(path, arguments.target.as_deref())?;
    let target = arguments.settings.target_for(&input, path, arguments.target.as_deref())?;
    arguments.guidance.prepare(path, &mut input.module, &target)?;
    let mut options = input.adjust(arguments.settings.options());
    (options.time_passes, options.count_rewrites) = (arguments.report.is_some(), arguments.report.is_some());
    options.remarks = arguments.remarks;
    options.listing = arguments.emit == Emit::Asm;
    let describe = |error| files::describe(path, &error);
    let makes_code = matches!(arguments.emit, Emit::Obj | Emit::Asm);
    if arguments.report.is_some() && !makes_code {
        return Err("--report describes machine code, and --emit ir or dot makes none".to_owned());
    }
    let shown = shown_functions(arguments, &input.module)?;
    let page = arguments
        .dump_html
        .as_ref()
        .map(|file| Ok::<_, Failure>((file, trace(arguments, &input, &target, &shown)?)))
        .transpose()?;
    let (bytes, report) = if makes_code {
        let compiled = windlass::compile(&input.module, &target, &options).map_err(describe)?;
        eprint!("{}", remarks(&input.module, compiled.report()));
        let started = Instant::now();
        (
            if options.listing {
                compiled.to_assembly().map(String::into_bytes)
            } else {
                compiled.to_object()
            },
            Some((compiled.report().clone(), started)),
        )
    } else {
        let (_, report) = windlass::optimise_for(&mut input.module, &target, &options).map_err(describe)?;
        eprint!("{}", remarks(&input.module, &report));
        let text = if arguments.emit == Emit::Dot {
            dot::graph(&input.module, &shown)
        } else {
            input.module.to_string()
        };
        (Ok(text.into_bytes()), None)
    };
    let (bytes, mut outputs) = (bytes.map_err(describe)?, Outputs::default());
    outputs.prepare(&arguments.output, &bytes)?;
    let report = arguments
        .report
        .as_ref()
        .zip(report)
        .map(|(file, (report, started))| (file, report_json(&input, &report, started.elapsed())));
    report.iter().chain(&page).try_for_each(|(file, text)| outputs.prepare(file, text.as_bytes()))?;
    outputs.commit()
}

/// The functions to draw, in order.
fn shown_functions(arguments: &Arguments, module: &Module) -> Result<Vec<Symbol>, Failure> {
    let is_drawn = arguments.dump_html.is_some() || arguments.emit == Emit::Dot;
    if !is_drawn && !arguments.functions.is_empty() {
        return Err("--function picks what --dump-html and --emit dot show, and neither is given".to_owned());
    }
    let is_defined = |name: &&String| module.lookup(name).and_then(|symbol| module.body(symbol)).is_some();
    if let Some(name) = arguments.functions.iter().find(|name| !is_defined(name)) {
        return Err(format!("{}: it doesn't define a function `{name}`", arguments.input.display()));
    }
    let is_picked = |&symbol: &Symbol| {
        arguments.functions.is_empty() || arguments.functions.contains(&module[symbol].name)
    };
    Ok(module.functions().map(|function| function.0).filter(is_picked).collect())
}

/// The page of stages. If compiling fails, the page shows how far it got, and is written before the failure is reported.
fn trace(arguments: &Arguments, input: &Input, target: &Target, shown: &[Symbol]) -> Result<String, Failure> {
    let (module, options, mut snapshots) =
        (&input.module, input.adjust(arguments.settings.options()), Vec::new());
    let is_shown = |symbol| shown.binary_search(&symbol).is_ok();
    let traced = panic::catch_unwind(AssertUnwindSafe(|| {
        windlass::trace(module, target, &options, is_shown, &mut snapshots)
    }));
    let page = html::page(&arguments.input.display().to_string(), module, &snapshots);
    if !matches!(traced, Ok(Ok(()))) {
        arguments.dump_html.iter().try_for_each(|file| files::write(file, page.as_bytes()))?;
    }
    let traced = traced.unwrap_or_else(|panic| panic::resume_unwind(panic));
    traced.map(|()| page).map_err(|error| files::describe(&arguments.input, &error))
}

fn report_json(input: &Input, report: &Report, write_time: Duration) -> String {
    let ms = |time: Duration| time.as_secs_f64() * 1e3;
    let passes: serde_json::Map<_, _> =
        report.passes.totals().iter().map(|&(name, time)| (name.into(), ms(time).into())).collect();
    let rewrites: serde_json::Map<_, _> =
        report.rewrites.counts().map(|(name, count)| (name.into(), count.into())).collect();
    let report = json!({
        "compile_ms": ms(report.compile_time),
        "read_ms": ms(input.read_time),
        "verify_ms": ms(input.module.verify_time()),
        "write_ms": ms(write_time),
        "functions": report.functions,
        "cached": report.cached,
        "instructions": report.instructions,
        "code_bytes": report.code_bytes,
        "passes_ms": passes,
        "rewrites": rewrites,
        "rewrite_budget_exhausted": report.rewrites.budget_exhausted(),
    });
    format!("{report:#}\n")
}
