//! Reading modules, and writing files whole or not at all.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use windlass::{Error, Module, Target};

use crate::Failure;

/// A module that was read from a file.
pub struct Input {
    pub module: Module,
    pub text: String,
    /// The time that reading took, without verifying.
    pub read_time: Duration,
    /// The triple that LLVM IR was made for.
    pub triple: Option<String>,
}

/// An error with the file that it is about, as `file:line:column: cause` where it has a position.
pub fn describe(path: &Path, error: &Error) -> Failure {
    format!("{}:{}{error}", path.display(), if error.position().is_some() { "" } else { " " })
}

pub fn is_module(path: &Path) -> bool {
    has_extension(path, "wir") || has_extension(path, "ll")
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

impl Input {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        if !is_module(path) {
            return Err(format!(
                "{}: the name must end in .wir or .ll, which says how to read it",
                path.display()
            ));
        }
        let started = Instant::now();
        let text = std::fs::read_to_string(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
        let is_llvm = has_extension(path, "ll");
        let module = if is_llvm { windlass_llvm::parse(&text) } else { Module::parse(&text) };
        let module = module.map_err(|error| describe(path, &error))?;
        let triple = is_llvm.then(|| windlass_llvm::target_triple(&text)).flatten().map(str::to_owned);
        Ok(Self { read_time: started.elapsed().saturating_sub(module.verify_time()), module, text, triple })
    }

    /// LLVM IR has its target's calling convention and data layout built in, so it is wrong for any other.
    pub fn check_target(&self, path: &Path, target: &Target) -> Result<(), Failure> {
        let Some(triple) = &self.triple else { return Ok(()) };
        let key = |target: &Target| (target.triple().architecture, target.triple().binary_format);
        if Target::new(triple, "baseline").is_ok_and(|own| key(&own) == key(target)) {
            return Ok(());
        }
        Err(format!(
            "{}: it was made for `{triple}`, so it can't be compiled for `{}`",
            path.display(),
            target.triple()
        ))
    }
}

/// Writes to standard output. A reader that has gone away isn't an error.
pub fn print(bytes: &[u8]) -> Result<(), Failure> {
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(format!("standard output: {cause}"))
        }
        _ => Ok(()),
    }
}

/// Replaces a file in one step. `-` is standard output.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    if path == Path::new("-") {
        return print(bytes);
    }
    replace(path, bytes).map_err(|cause| format!("{}: {cause}", path.display()))
}

fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    // A device or a pipe must be written to, not replaced.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return std::fs::write(path, bytes);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let open = |path: &Path| std::fs::File::create_new(path);
    let mut file =
        tempfile::Builder::new().prefix(".windlass").make_in(path.parent().unwrap_or(&path), open)?;
    file.write_all(bytes)?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}
