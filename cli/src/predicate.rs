//! The user's command that says whether a fault shows, for `reduce` and `bisect`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use clap::Args;

use crate::Failure;

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// How long the command may take [default: ten times as long as it first does, and at least 2]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// A command that exits with 0 if the fault shows. It gets the file in place of {}, or else as its last argument
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub struct Predicate<'a> {
    words: &'a [OsString],
    /// A changed program may never end. This is unknown until the command has run once.
    limit: Option<Duration>,
}

/// The process group of the command that is running, or 0.
static RUNNING: AtomicI32 = AtomicI32::new(0);

/// Ends the command and all that it has started.
fn end_command() {
    let group = RUNNING.swap(0, Ordering::SeqCst);
    if group != 0 {
        // SAFETY: this takes no pointer, and may be called in a signal handler.
        unsafe { libc::kill(-group, libc::SIGKILL) };
    }
}

/// The command has a process group of its own, so the terminal's signals don't reach it.
extern "C" fn on_signal(signal: libc::c_int) {
    end_command();
    // SAFETY: both may be called in a signal handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

impl<'a> Predicate<'a> {
    pub fn new(arguments: &'a Arguments) -> Self {
        for signal in [libc::SIGINT, libc::SIGTERM] {
            // SAFETY: the handler does only what a handler may.
            unsafe { libc::signal(signal, on_signal as *const () as libc::sighandler_t) };
        }
        Self {
            words: &arguments.command,
            limit: arguments.timeout.map(|seconds| Duration::from_secs(seconds.into())),
        }
    }

    /// The command for a file. No shell reads it, and only a whole argument is replaced, so a name stays text.
    pub fn command(&self, file: &Path) -> Command {
        let (mut command, args) = (Command::new(&self.words[0]), &self.words[1..]);
        command.args(args.iter().map(|arg| if arg == "{}" { file.as_os_str() } else { arg }));
        command.args(args.iter().all(|arg| arg != "{}").then_some(file));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        command
    }

    /// Whether a command succeeds in time.
    pub fn holds(&mut self, command: &mut Command) -> Result<bool, Failure> {
        let failure = |cause| format!("{} can't be run: {cause}", self.words[0].display());
        let (started, mut child) = (Instant::now(), command.spawn().map_err(failure)?);
        RUNNING.store(child.id() as i32, Ordering::SeqCst);
        let (ended, has_ended) = mpsc::channel::<()>();
        let limit = self.limit.unwrap_or(Duration::MAX);
        let watchdog = std::thread::spawn(move || {
            let _ = has_ended.recv_timeout(limit);
            end_command();
        });
        let status = child.wait().map_err(failure);
        drop(ended);
        watchdog.join().expect("it doesn't panic");
        self.limit.get_or_insert((started.elapsed() * 10).max(Duration::from_secs(2)));
        Ok(status?.success())
    }
}
