//! Runs the harness in a process of its own, so that a trap or a crash ends only one line.
//!
//! Code for the host is JIT-compiled and run in a fork. Code for another ISA is linked by its
//! `ARCH-linux-gnu-gcc` and run by its `qemu-ARCH`.

use std::ffi::{CString, c_char};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use windlass::ir::text::RunLine;
use windlass::{Error, ErrorKind, Jit, Module, Options, Result, Target};

use super::Outcome;
use super::harness::{self, CELL};

type Entry = unsafe extern "C" fn(i32, *const *const c_char) -> i32;

pub(super) fn run(
    module: &mut Module,
    lines: &[RunLine],
    target: &Target,
    options: &Options,
) -> Result<Vec<Outcome>> {
    let system = |cause: io::Error| Error::new(ErrorKind::System, cause.to_string());
    let entry = harness::add(module, lines)?;
    let folder = tempfile::tempdir().map_err(system)?;
    let results = folder.path().join("results");
    forbid_core_dumps();
    let outcomes = if target.runs_here() {
        let jit = Jit::builder().options(options.clone()).target(target.clone()).build(module)?;
        let entry: Entry = jit.function(entry)?;
        collect(module, lines, &results, |first| run_in_fork(entry, first, &results))
    } else {
        let (object, program) = (folder.path().join("test.o"), folder.path().join("test"));
        std::fs::write(&object, windlass::compile(module, target, options)?.to_object()?).map_err(system)?;
        let architecture = target.triple().architecture;
        link(&format!("{architecture}-linux-gnu-gcc"), &object, &program).map_err(system)?;
        collect(module, lines, &results, |first| {
            let mut emulator = Command::new(format!("qemu-{architecture}"));
            emulator
                .arg(&program)
                .arg(first.to_string())
                .arg(&results)
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            emulator
                .status()
                .map_err(|cause| io::Error::other(format!("qemu-{architecture} can't be run: {cause}")))
        })
    };
    outcomes.map_err(system)
}

fn forbid_core_dumps() {
    // SAFETY: the pointer is to a whole `rlimit`.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
}

fn link(linker: &str, object: &Path, program: &Path) -> io::Result<()> {
    let output = Command::new(linker)
        .arg(object)
        .arg("-o")
        .arg(program)
        .args(["-static", "-Wl,--wrap=main", "-lm"])
        .output();
    let output = output.map_err(|cause| io::Error::other(format!("{linker} can't be run: {cause}")))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(io::Error::other(String::from_utf8_lossy(&output.stderr)))
    }
}

fn run_in_fork(entry: Entry, first: usize, results: &Path) -> io::Result<ExitStatus> {
    let args = [
        CString::default(),
        CString::new(first.to_string())?,
        CString::new(results.as_os_str().as_encoded_bytes())?,
    ];
    let argv = args.each_ref().map(|arg| arg.as_ptr());
    let mut status = 0;
    // SAFETY: the child runs only the user's code, as asked, and leaves without returning here. The
    // compiler's threads are idle, so they hold no lock that it needs.
    let waited = unsafe {
        match libc::fork() {
            0 => {
                // Rust's own handlers would report a fault on a guard page as its stack overflowing.
                libc::signal(libc::SIGSEGV, libc::SIG_DFL);
                libc::signal(libc::SIGBUS, libc::SIG_DFL);
                libc::_exit(entry(3, argv.as_ptr()))
            }
            -1 => -1,
            child => libc::waitpid(child, &mut status, 0),
        }
    };
    if waited < 0 { Err(io::Error::last_os_error()) } else { Ok(ExitStatus::from_raw(status)) }
}

/// Starts the harness, and again after each line that ends it.
fn collect(
    module: &Module,
    lines: &[RunLine],
    results: &Path,
    start: impl Fn(usize) -> io::Result<ExitStatus>,
) -> io::Result<Vec<Outcome>> {
    let mut outcomes = Vec::new();
    while outcomes.len() < lines.len() {
        std::fs::write(results, [])?;
        let status = start(outcomes.len())?;
        let written = std::fs::read(results)?;
        let mut rest = &written[..];
        for line in &lines[outcomes.len()..] {
            let Some(output) = rest.split_off(..harness::output_size(module, line)) else {
                outcomes.push(ending(status));
                break;
            };
            let mut cells = output.as_chunks::<CELL>().0.iter().map(|&cell| u128::from_le_bytes(cell));
            let lanes = |result: &windlass::Param| {
                cells.by_ref().take(result.ty.lanes() as usize).map(|cell| cell & result.ty.mask()).collect()
            };
            outcomes
                .push(Outcome::Results(harness::signature(module, line).results.iter().map(lanes).collect()));
        }
    }
    Ok(outcomes)
}

fn ending(status: ExitStatus) -> Outcome {
    match status.signal() {
        Some(libc::SIGILL | libc::SIGSEGV | libc::SIGBUS) => Outcome::Trap,
        Some(libc::SIGALRM) => Outcome::Fault("it ran out of time".to_owned()),
        _ => Outcome::Fault(format!("it ended the process ({status})")),
    }
}
