//! The checks that need no machine code: the text form, the verifier, and the interpreter after passes.

use std::fmt;

use windlass::ir::interp::Interpreter;
use windlass::ir::{Function, Module, PassTimes, SourceLoc, TargetCosts};
use windlass::{Options, Outcome, Pipeline, Step};
use windlass_mid::{Locals, ModuleOptimiser, Observer, Optimiser};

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
    judge(case, module, &pipeline.to_string())
}

/// The same for the passes of `O2` with a target's costs. Gives the passes that said that they had done something.
pub fn optimised_for(case: &Case, costs: TargetCosts) -> Result<Vec<&'static str>, String> {
    let (mut module, mut optimiser, mut active) =
        (round_trip(&case.module)?, Optimiser::default(), Active::default());
    let symbol = module.lookup("f").unwrap();
    let whole = ModuleOptimiser::new(&module, Pipeline::thorough(), Locals::Private).with_costs(costs);
    let mut body = Function::default();
    let outcome =
        whole.optimise(symbol, (&mut optimiser, &mut body), &mut PassTimes::default(), Some(&mut active));
    drop(whole);
    outcome.and_then(|()| module.set_body(symbol, body)).map_err(|error| error.to_string())?;
    judge(case, module, &format!("default<O2> for {:?}", costs.vectors)).map(|_| active.passes)
}

/// Gives what some passes made of a case, if that refines it.
pub fn judge(case: &Case, module: Module, passes: &str) -> Result<Module, String> {
    let mut interpreter = Interpreter::new(&module).unwrap();
    // A pass may make many instructions of one, as when it expands a copy.
    let verdict = case.runs.iter().try_for_each(|run| {
        run.judge(&observe(&mut interpreter, &module, &run.input, &run.buffers, 10 * FUEL))
    });
    drop(interpreter);
    verdict.map_err(|fault| format!("{fault}\nafter {passes}, which gives\n{module}"))?;
    Ok(module)
}

#[derive(Default)]
struct Active {
    current: &'static str,
    passes: Vec<&'static str>,
}

impl Observer for Active {
    fn allow(&mut self, step: Step) -> bool {
        if let Step::Pass(name) = step {
            self.current = name;
        }
        true
    }

    fn remark(&mut self, outcome: Outcome, _: SourceLoc, _: fmt::Arguments<'_>) {
        self.passes.extend((outcome == Outcome::Done).then_some(self.current));
    }
}
