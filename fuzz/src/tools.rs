//! Running outside tools in a scratch folder.

use std::path::PathBuf;
use std::process::Command;

const WINE_FOLDER: &str = "wine";

/// A scratch folder, which is removed when this is dropped. Its methods panic on any failure.
pub struct Folder(tempfile::TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self(tempfile::tempdir().expect("a scratch folder can be made"))
    }
}

impl Folder {
    /// The path of a file in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).expect("the scratch folder is writable");
    }

    /// Reads a file.
    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    /// Runs a command, whose words are separated by spaces, and gives its output. It must succeed.
    #[track_caller]
    pub fn run(&self, command: &str) -> String {
        self.try_run(command).unwrap_or_else(|failure| panic!("{failure}"))
    }

    /// The same, but a command that starts and then fails gives its status and what it printed.
    #[track_caller]
    pub fn try_run(&self, command: &str) -> Result<String, String> {
        let mut words = command.split_whitespace();
        let program = words.next().unwrap_or_default();
        let output =
            Command::new(if program.starts_with("./") { self.path(program) } else { program.into() })
                .args(words)
                .current_dir(&self.0)
                .output();
        let output = output.unwrap_or_else(|cause| {
            panic!("`{program}` can't be run, and scripts/test installs it: {cause}")
        });
        let [printed, messages] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        if output.status.success() {
            Ok(printed)
        } else {
            Err(format!("`{command}`: {}\n{printed}{messages:.3000}", output.status))
        }
    }
}

impl Drop for Folder {
    /// wine's server outlives its programs, and writes to its folder as it ends.
    fn drop(&mut self) {
        if self.path(WINE_FOLDER).exists() {
            _ = self.try_run(&format!("{} wineserver --kill", wine_settings(self)));
            _ = self.try_run(&format!("{} wineserver --wait", wine_settings(self)));
        }
    }
}

/// Without the overrides, a new prefix offers to install a browser engine and .NET.
fn wine_settings(folder: &Folder) -> String {
    format!(
        "env WINEPREFIX={} WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml=",
        folder.path(WINE_FOLDER).display()
    )
}

/// The words before a program's name that run it in a folder, for the ISA and the system of a triple.
pub fn runner(folder: &Folder, triple: &str) -> String {
    match triple {
        _ if triple.contains("windows") => wine_settings(folder) + " wine",
        _ if triple.starts_with("aarch64") => "qemu-aarch64 -L /usr/aarch64-linux-gnu".to_owned(),
        _ => String::new(),
    }
}
