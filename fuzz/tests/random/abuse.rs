//! What must hold of any module, however it was come by: errors, but no panic, hang or stack overflow.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use windlass::{Definition, ErrorKind, Module, OptLevel, Options, Result, Target};

use crate::campaign::caught;
use crate::choices::Choices;
use crate::oracle::round_trip;

/// A quarter of what Rust gives a thread.
const STACK_BYTES: usize = 512 << 10;
const PATIENCE: Duration = Duration::from_secs(60);

/// Data that is larger than this isn't written out, which would only take time.
const DATA_BYTES: u64 = 1 << 20;

const TRIPLES: [&str; 6] = [
    "x86_64-linux-gnu",
    "aarch64-linux-gnu",
    "x86_64-pc-windows-gnu",
    "x86_64-pc-windows-msvc",
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
];

/// Makes a module and compiles it, on a small stack. Gives whether there was a module.
pub fn survives(choices: &mut Choices<'_>, make: impl FnOnce() -> Result<Module> + Send + 'static) -> bool {
    let (triple, level) = (choices.pick(&TRIPLES), choices.pick(&[OptLevel::O0, OptLevel::O1]));
    let (sender, receiver) = channel();
    let work = move || {
        let Some(module) = unless_refused(make()) else { return sender.send(Ok(false)) };
        let verdict = caught(|| compile(&module, triple, level).map(|()| true));
        sender.send(verdict.map_err(|fault| format!("{fault}\non\n{:.5000}", module.to_string())))
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).unwrap();
    let verdict = receiver.recv_timeout(PATIENCE).unwrap_or_else(|cause| match cause {
        RecvTimeoutError::Timeout => Err("it hangs".to_owned()),
        RecvTimeoutError::Disconnected => Err("reading it panicked".to_owned()),
    });
    verdict.unwrap_or_else(|fault| panic!("{triple} {level:?}: {fault}"))
}

#[track_caller]
pub fn unless_refused<T>(result: Result<T>) -> Option<T> {
    result
        .inspect_err(|error| {
            assert!(error.kind() != ErrorKind::Internal && !error.cause().is_empty(), "{error}")
        })
        .ok()
}

fn compile(module: &Module, triple: &str, level: OptLevel) -> Result<(), String> {
    let is_large =
        |symbol| matches!(module.definition(symbol), Definition::Data(data) if data.size > DATA_BYTES);
    let mut options = Options::from(level);
    (options.self_check, options.listing, options.threads) = (true, true, 1);
    let compiled =
        unless_refused(windlass::compile(module, &Target::new(triple, "baseline").unwrap(), &options));
    if module.symbols().any(is_large) {
        return Ok(());
    }
    if let Some(compiled) = compiled {
        unless_refused(compiled.to_object());
        unless_refused(compiled.to_assembly());
    }
    round_trip(module).map(drop)
}
