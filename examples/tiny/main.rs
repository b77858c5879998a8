//! Tiny, the language of the tutorial in `examples/README.md`.

mod debug;
mod home;
mod lexer;
mod lower;
mod module;
mod native;
mod parser;
mod repl;
mod tree;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use windlass::{OptLevel, Options};

use module::Arities;
use repl::Session;

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Runs or compiles a program in Tiny.
#[derive(Parser)]
#[command(name = "tiny")]
struct Args {
    /// The program. Without one, this is a REPL.
    file: Option<String>,
    /// Writes an executable, instead of running the program.
    #[arg(short, requires = "file")]
    output: Option<PathBuf>,
    /// How hard to optimise, from 0 to 2.
    #[arg(short = 'O', default_value_t = 0, value_parser = clap::value_parser!(u8).range(0..=2))]
    level: u8,
}

fn run(args: &Args) -> Outcome {
    let mut options = Options::from([OptLevel::O0, OptLevel::O1, OptLevel::O2][usize::from(args.level)]);
    options.debug_info = true;
    // When gdb steps into a function, this is how it knows the prologue, and so where the arguments are ready.
    options.frame_pointer = options.level == OptLevel::O0;
    let Some(path) = &args.file else { return Ok(Session::new(options).interact()?) };

    let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
    let tokens = lexer::lex(&text, 1);
    match &args.output {
        None => Ok(Session::new(options).run(&tokens, path)?),
        Some(executable) if executable.canonicalize().ok() == Some(std::fs::canonicalize(path)?) => {
            Err(format!("{path}: the executable would overwrite the program").into())
        }
        Some(executable) => {
            let program = parser::parse(&tokens)?;
            let module = module::lower(&program, path, options.level, &mut Arities::new(), false)?;
            native::link(&module, &options, executable)
        }
    }
}

fn main() -> ExitCode {
    run(&Args::parse())
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
