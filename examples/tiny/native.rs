//! Makes an executable, from an object file and a runtime in C.

use std::path::Path;
use std::process::Command;

use windlass::{Module, Options, Target};

use crate::Outcome;

pub fn link(module: &Module, options: &Options, executable: &Path) -> Outcome {
    let folder = tempfile::tempdir()?;
    let (object, runtime) = (folder.path().join("program.o"), folder.path().join("runtime.c"));
    let compiled = windlass::compile(module, &Target::host()?, options)?;
    std::fs::write(&object, compiled.to_object()?)?;
    std::fs::write(&runtime, include_str!("runtime.c"))?;

    let linked = Command::new("cc").args([object, runtime]).arg("-o").arg(executable).status();
    let status = linked.map_err(|error| format!("can't run `cc`: {error}"))?;
    if status.success() { Ok(()) } else { Err("linking failed".into()) }
}
