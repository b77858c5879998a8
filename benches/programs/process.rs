//! Running tools, and the programs that are measured.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use wait_timeout::ChildExt;

/// Many times what the slowest program takes without optimisation.
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// Runs a tool, which must succeed.
pub fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("can't run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Links objects. The executable isn't position-independent, because that would make Cranelift
/// load every address from a table.
pub fn link(objects: &[PathBuf], executable: &Path) -> Result<()> {
    let libraries = ["-lm", "-lpthread", "-ldl"];
    succeed(Command::new("cc").arg("-no-pie").args(objects).args(libraries).arg("-o").arg(executable))
}

/// The wall time of one run, which must print what is `expected`.
pub fn time_run(executable: &Path, expected: &[u8]) -> Result<Duration> {
    let printed = executable.with_added_extension("printed");
    let mut command = Command::new(executable);
    command.stdin(Stdio::null()).stdout(File::create(&printed)?);
    let started = Instant::now();
    let mut child = command.spawn()?;
    let status = child.wait_timeout(TIME_LIMIT)?;
    let elapsed = started.elapsed();
    let Some(status) = status else {
        child.kill()?;
        child.wait()?;
        bail!("it didn't finish in {TIME_LIMIT:?}");
    };
    ensure!(status.success(), "it ended with {status}");
    ensure!(fs::read(&printed)? == expected, "it printed the wrong output");
    Ok(elapsed)
}
