//! The checks that need no machine code: the text form, the verifier, and the interpreter after passes.

use windlass::ir::Module;
use windlass::ir::interp::Interpreter;
use windlass::{Options, Pipeline};

use crate::case::{Case, FUEL, observe};

/// A copy of the module by way of its text, which must print as the same text.
pub fn round_trip(module: &Module) -> Result<Module, String> {
    let text = module.to_string();
    let copy = Module::parse(&text).map_err(|error| format!("its text doesn't read back: {error}"))?;
    if copy.to_string() == text { Ok(copy) } else { Err(format!("its text reads back as\n{copy}")) }
}

/// Runs the passes with the verifier after each, and gives the result if it refines the case.
pub fn optimised(case: &Case, pipeline: &Pipeline) -> Result<Module, String> {
    let mut module = round_trip(&case.module)?;
    let mut options = Options::default();
    (options.passes, options.self_check) = (Some(pipeline.clone()), true);
    windlass::optimise_with(&mut module, &options).map_err(|error| error.to_string())?;
    let mut interpreter = Interpreter::new(&module).unwrap();
    // A pass may make many instructions of one, as when it expands a copy.
    let verdict = case
        .runs
        .iter()
        .try_for_each(|run| run.judge(&observe(&mut interpreter, &module, &run.input, 10 * FUEL)));
    drop(interpreter);
    verdict.map_err(|fault| format!("{fault}\nafter {pipeline}, which gives\n{module}"))?;
    Ok(module)
}
