//! Runs the harness in a process of its own, so that a trap or a crash ends only one line.
//!
//! Code for the host is JIT-compiled and run in a fork. Code for another ISA is linked by its
//! `ARCH-linux-gnu-gcc` and run by its `qemu-ARCH`.

use std::ffi::{CString, c_char};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use windlass::{Error, ErrorKind, Jit, Module, Options, Result, Target};

use super::harness::{self, CELL};
use super::{Call, Outcome};

type Entry = unsafe extern "C" fn(i32, *const *const c_char) -> i32;

/// The name of a linked program in its folder.
const PROGRAM: &str = "test";

/// A program for another ISA, and which of its entries to run if it has several.
#[derive(Clone, Copy)]
pub(super) struct Program<'a> {
    pub folder: &'a Path,
    pub entry: usize,
}

/// Where the lines are to run.
#[derive(Clone, Copy)]
pub(super) struct Machine<'a> {
    pub target: &'a Target,
    /// The program, if it is linked already.
    pub program: Option<Program<'a>>,
}

pub(super) fn run(
    module: &mut Module,
    lines: &[Call<'_>],
    Machine { target, program }: Machine<'_>,
    options: &Options,
) -> Result<Vec<Outcome>> {
    let system = |cause: io::Error| Error::new(ErrorKind::System, cause.to_string());
    let entry = harness::add(module, lines, harness::ENTRY)?;
    let folder = tempfile::tempdir().map_err(system)?;
    let results = folder.path().join("results");
    forbid_core_dumps();
    let outcomes = if target.runs_here() {
        let jit = Jit::builder().options(options.clone()).target(target.clone()).build(module)?;
        let entry: Entry = jit.function(entry)?;
        collect(module, lines, &results, |first| run_in_fork(entry, first, &results))
    } else {
        if program.is_none() {
            let object = windlass::compile(module, target, options)?.to_object()?;
            link(target, &[object], folder.path()).map_err(system)?;
        }
        let program = program.unwrap_or(Program { folder: folder.path(), entry: 0 });
        collect(module, lines, &results, |first| emulate(target, program, first, &results))
    };
    outcomes.map_err(system)
}

fn emulate(target: &Target, program: Program<'_>, first: usize, results: &Path) -> io::Result<ExitStatus> {
    let emulator = format!("qemu-{}", target.triple().architecture);
    Command::new(&emulator)
        .arg(program.folder.join(PROGRAM))
        .arg(first.to_string())
        .arg(results)
        .arg(program.entry.to_string())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .map_err(|cause| io::Error::other(format!("{emulator} can't be run: {cause}")))
}

fn forbid_core_dumps() {
    // SAFETY: the pointer is to a whole `rlimit`.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
}

pub(super) fn link(target: &Target, objects: &[Vec<u8>], folder: &Path) -> io::Result<()> {
    let linker = format!("{}-linux-gnu-gcc", target.triple().architecture);
    let mut command = Command::new(&linker);
    for (number, object) in objects.iter().enumerate() {
        let name = format!("test{number}.o");
        std::fs::write(folder.join(&name), object)?;
        command.arg(name);
    }
    let output =
        command.current_dir(folder).args(["-o", PROGRAM, "-static", "-Wl,--wrap=main", "-lm"]).output();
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
    lines: &[Call<'_>],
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
            outcomes.push(Outcome::Results(
                harness::signature(module, line.symbol).results.iter().map(lanes).collect(),
            ));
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
