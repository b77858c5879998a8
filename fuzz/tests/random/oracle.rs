//! Decides whether one module's `@f` refines another's on an input.

use windlass::ir::interp::{Interpreter, StopKind, Val};
use windlass::ir::{Module, PassTimes, Type, eval};
use windlass_mid::{Optimiser, Pipeline};

/// A copy of `module` whose `@f` has been through `pipeline` and the verifier.
pub fn optimised(module: &Module, pipeline: &Pipeline) -> Module {
    let mut copy = Module::parse(&module.to_string()).unwrap();
    let symbol = copy.lookup("f").unwrap();
    let mut function = copy.body(symbol).unwrap().clone();
    Optimiser::default().run(pipeline, &copy, &mut function, &mut PassTimes::default()).unwrap();
    let text = function.display(&copy).to_string();
    copy.set_body(symbol, function).unwrap_or_else(|error| panic!("{pipeline}: {error}\n{module}\n{text}"));
    copy
}

/// If the module has `@shared`, a pointer among the inputs stands for this place in it.
pub fn shared_offset(pointer: &Val) -> i64 {
    (pointer.bits().unwrap() % 9) as i64
}

/// The arguments that inputs stand for.
pub fn placed(module: &Module, interpreter: &Interpreter<'_>, inputs: &[Val]) -> Vec<Val> {
    let shared = module.lookup("shared").and_then(|symbol| interpreter.address(symbol));
    let place = |input: &Val| match &shared {
        Some(start) if input.ty() == Type::PTR => start.offset(shared_offset(input)),
        _ => input.clone(),
    };
    inputs.iter().map(place).collect()
}

/// How the call ends, and what `@dump` then shows of memory.
fn observe(module: &Module, args: &[Val]) -> (Result<Vec<Val>, StopKind>, Vec<Val>) {
    let mut interpreter = Interpreter::new(module).unwrap();
    interpreter.set_fuel(100_000);
    let args = placed(module, &interpreter, args);
    let outcome = interpreter.call(module.lookup("f").unwrap(), &args).map_err(|stop| stop.kind());
    let memory = module.lookup("dump").map(|dump| interpreter.call(dump, &[]).unwrap());
    (outcome, memory.unwrap_or_default())
}

fn refines(before: &[Val], after: &[Val]) -> bool {
    before.iter().zip(after).all(|(before, after)| {
        before.lanes().zip(after.lanes()).all(|lanes| match lanes {
            (None, _) => true,
            (Some(a), Some(b)) => a == b || eval::is_nan(before.ty(), a) && eval::is_nan(before.ty(), b),
            (Some(_), None) => false,
        })
    })
}

pub fn check_refinement(before: &Module, after: &Module, args: &[Val]) {
    let (expected, found) = (observe(before, args), observe(after, args));
    let ends_alike = match (&expected.0, &found.0) {
        (Err(StopKind::Undefined), _) => return,
        (Err(StopKind::Trap(a)), Err(StopKind::Trap(b))) => a == b,
        (Ok(a), Ok(b)) => refines(a, b),
        _ => false,
    };
    assert!(
        ends_alike && refines(&expected.1, &found.1),
        "{before}\n{after}\non {args:?}\nbefore {expected:?}\nafter {found:?}"
    );
}
