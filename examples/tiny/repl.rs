//! Runs programs in this process, each of which can call and redefine the functions of those before it.

use std::ffi::{CStr, c_char};
use std::io::{self, IsTerminal, Write};
use std::panic;

use windlass::{Error, Jit, Options, Result};

use crate::lexer::{Token, lex};
use crate::module::{Arities, lower};
use crate::parser::parse;

pub struct Session {
    jit: Jit,
    options: Options,
    arities: Arities,
}

impl Session {
    pub fn new(options: Options) -> Self {
        let jit = Jit::builder()
            .symbol("tiny_print", print as *const u8)
            .symbol("tiny_fail", fail as *const u8)
            .empty();
        Self { jit, options, arities: Arities::new() }
    }

    /// A program that doesn't compile leaves the session as it was.
    pub fn run(&mut self, tokens: &[Token], path: &str) -> Result<()> {
        let mut arities = self.arities.clone();
        let module = lower(&parse(tokens)?, path, self.options.level, &mut arities, true)?;
        self.jit.add(&module, self.options.clone())?;
        self.arities = arities;

        let main: unsafe extern "C-unwind" fn() -> i32 = self.jit.function("main")?;
        // SAFETY: Tiny has no pointers, and checks its divisions and its stack.
        let outcome = panic::catch_unwind(|| unsafe { main() });
        self.jit.remove("main")?;
        // SAFETY: no generated code is running, and `main` isn't called again.
        unsafe { self.jit.garbage().free() };
        outcome.map(drop).map_err(|thrown| *thrown.downcast().expect("only `stop` unwinds"))
    }

    /// Runs each line of the standard input, or several together while a brace is open.
    pub fn interact(&mut self) -> io::Result<()> {
        let (mut entry, mut first_line) = (String::new(), 1);
        loop {
            if io::stdin().is_terminal() {
                eprint!("{} ", if entry.is_empty() { '>' } else { '.' });
            }
            let has_ended = io::stdin().read_line(&mut entry)? == 0;
            let tokens = lex(&entry, first_line);
            let count = |brace| tokens.iter().filter(|token| token.text == brace).count();
            if has_ended || count("{") <= count("}") {
                if let Err(error) = self.run(&tokens, "<input>") {
                    writeln!(io::stdout(), "{error}")?;
                }
                first_line += entry.lines().count() as u32;
                entry.clear();
            }
            if has_ended {
                return Ok(());
            }
        }
    }
}

/// Unwinds through the generated code to [`Session::run`]. Unlike `panic!`, this prints nothing.
fn stop(cause: impl ToString) -> ! {
    panic::resume_unwind(Box::new(Error::invalid(cause.to_string())))
}

extern "C-unwind" fn print(number: i64) {
    writeln!(io::stdout(), "{number}").unwrap_or_else(|error| stop(error));
}

unsafe extern "C-unwind" fn fail(message: *const c_char) {
    // SAFETY: `fail_if` passes a constant that ends with a NUL.
    stop(unsafe { CStr::from_ptr(message) }.to_string_lossy())
}
