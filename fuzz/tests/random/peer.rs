//! Cranelift's code for the same cases, as a second opinion on what the interpreter says.

use windlass::{Module, OptLevel, Target};
use windlass_fuzz::bridge::{Bridge, Setting, X64};

use crate::campaign::Fault;
use crate::case::Case;
use crate::native::{HOST, Linked};

/// Cranelift's code and Windlass's data, unless Cranelift can't take all of the case.
fn objects(index: usize, case: &Case) -> Option<Vec<Vec<u8>>> {
    // The two objects reach each other's symbols, so those must be global, and unique in the batch.
    let text = case.module.to_string().replace(" local ", " ").replace('@', &format!("@case{index}_"));
    let mut bridge = Bridge::new(Module::parse(&text).unwrap(), X64).ok()?;
    let code = bridge.left_out.is_empty().then(|| bridge.compile(Setting::Speed))?.ok()?;
    let target = Target::new(X64.triple, X64.cpu).unwrap();
    let data = windlass::compile_only(&bridge.module, &target, &OptLevel::O0.into(), |_| false).unwrap();
    Some(vec![code.object, data.to_object().unwrap()])
}

/// Gives how many of the cases Cranelift took.
pub fn check(cases: &[Case], _turn: usize) -> Result<usize, Fault> {
    let link =
        |(index, case)| Some(Linked { index, name: "Cranelift".to_owned(), objects: objects(index, case)? });
    let all: Vec<_> = cases.iter().enumerate().filter_map(link).collect();
    HOST.run(cases, &all).map(|()| all.len())
}
