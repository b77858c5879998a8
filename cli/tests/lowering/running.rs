//! Running the `windlass` binary from tests.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Output};

/// Where lowering rules note that they have fired.
pub const RULE_LOG: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/rules.log");

fn windlass(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Output {
    Command::new(env!("CARGO_BIN_EXE_windlass"))
        .env("WINDLASS_RULE_LOG", RULE_LOG)
        .args(args)
        .output()
        .expect("the binary runs")
}

const EMULATED: [&[&str]; 2] =
    [&["--target", "aarch64-linux-gnu"], &["--target", "aarch64-linux-gnu", "--cpu", "armv8.1-a"]];

/// The arguments that choose each target that the tests can run code for.
pub fn targets() -> Vec<&'static [&'static str]> {
    [&["--cpu", "baseline"][..], &["--cpu", "native"]]
        .into_iter()
        .chain(EMULATED.into_iter().filter(|_| cfg!(feature = "tool-tests")))
        .collect()
}

/// Runs `windlass test` on a path at each level for a target, and expects every line to pass.
pub fn passes_everywhere(path: &Path, target: &[&str]) {
    for level in ["-O0", "-O1"] {
        let args = [
            "test",
            level,
            "--self-check",
            "--pinned-registers",
            if path.ends_with("runtime.wir") { "2" } else { "0" },
        ]
        .into_iter()
        .chain(target.iter().copied())
        .map(OsStr::new)
        .chain([path.as_os_str()]);
        let output = windlass(args);
        let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        let all_ran = said.ends_with(" 0 failed, 0 skipped\n") && !said.starts_with("0 passed");
        let excerpt: Vec<_> = said.lines().take(12).chain(said.lines().last()).collect();
        assert!(output.status.success() && all_ran, "{level} {target:?}:\n{}", excerpt.join("\n"));
    }
}
