//! Runs passes over each `tests/files/NAME.wir`, and compares the result with `NAME.expected`.
//!
//! A line `; passes: a,b` picks the passes, and run lines must hold of the result in the interpreter.
//! `BLESS=1` rewrites the expected files.

use std::path::Path;

use libtest_mimic::{Arguments, Failed, Trial};
use windlass_ir::interp::{Interpreter, StopKind, Val};
use windlass_ir::text::{Expected, run_lines};
use windlass_ir::{Function, Module, PassTimes};
use windlass_mid::{Locals, ModuleOptimiser, Optimiser, Pipeline};

fn main() {
    let paths = std::fs::read_dir("tests/files").unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "wir")).collect();
    paths.sort();
    let trials = paths.into_iter().map(|path| Trial::test(path.display().to_string(), move || check(&path)));
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

fn check(path: &Path) -> Result<(), Failed> {
    let text = std::fs::read_to_string(path)?;
    let mut module = Module::parse(&text)?;
    let passes = text.lines().find_map(|line| line.strip_prefix("; passes:"));
    let pipeline = passes.map_or(Ok(Pipeline::standard()), Pipeline::parse)?;
    let mut optimiser = Optimiser::default();
    let whole = ModuleOptimiser::new(&module, pipeline, Locals::Private);
    let optimise = |symbol| {
        let mut function = Function::default();
        whole.optimise(symbol, (&mut optimiser, &mut function), &mut PassTimes::default(), None).unwrap();
        (symbol, function)
    };
    for (symbol, function) in whole.order().into_iter().map(optimise).collect::<Vec<_>>() {
        module.set_body(symbol, function)?;
    }
    check_run_lines(&text, &module)?;
    let (found, expected) = (optimiser.take_output() + &module.to_string(), path.with_extension("expected"));
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(expected, found)?;
    } else if std::fs::read_to_string(&expected)? != found {
        return Err(format!("this differs from {}; BLESS=1 accepts it:\n{found}", expected.display()).into());
    }
    Ok(())
}

fn check_run_lines(text: &str, module: &Module) -> Result<(), Failed> {
    for line in run_lines(text, module)? {
        let params = &module[module[line.symbol].signature.ok_or("not a function")?].params;
        let args: Vec<_> =
            params.iter().zip(&line.args).map(|(param, lanes)| Val::new(param.ty, lanes)).collect();
        let outcome = Interpreter::new(module)?.call(line.symbol, &args);
        let holds = match &outcome {
            Ok(results) => line.accepts(
                module,
                &results.iter().map(|value| value.lanes().flatten().collect()).collect::<Vec<_>>(),
            ),
            Err(stop) => line.expected == Expected::Trap && matches!(stop.kind(), StopKind::Trap(_)),
        };
        if !holds {
            return Err(format!("line {}: the call gave {outcome:?}", line.line).into());
        }
    }
    Ok(())
}
