//! The `windlass` command: compiles, runs, optimises, tests and debugs `.wir`, `.ll` and `.clif` files.

mod bisect;
mod cache;
mod compile;
mod dot;
mod files;
mod html;
mod predicate;
mod profile;
mod reduce;
mod run;
mod test;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};
use windlass::{Module, OptLevel, Options, Outcome, Pipeline, Remark, Report, Target};

use files::Input;

/// What went wrong, with its place, as it is shown to the user.
type Failure = String;

#[derive(Parser)]
#[command(name = "windlass", version, about = "A code generator for compilers and JITs")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile a module to an object file
    Compile(compile::Arguments),
    /// JIT-compile a module, call its `main`, and exit with the result
    Run {
        /// A .wir, .ll or .clif file
        input: PathBuf,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        guidance: profile::Guidance,
        /// Use the reference interpreter, which reports undefined behaviour
        #[arg(long, conflicts_with = "profile_generate")]
        interpret: bool,
        /// Arguments for the program
        #[arg(last = true)]
        args: Vec<OsString>,
    },
    /// Run passes on a module, and print the IR and what the printers say
    Opt {
        /// A .wir, .ll or .clif file
        input: PathBuf,
        /// The passes, such as 'simplify-cfg,egraph,print<stats>' [default: those of -O1]
        #[arg(long, value_name = "LIST", value_parser = Pipeline::parse)]
        passes: Option<Pipeline>,
        /// Say on standard error what the passes did, or why they didn't
        #[arg(long)]
        remarks: bool,
        /// The target that loops and vectors are shaped for [default: that of the input, else x86_64-linux-gnu]
        #[arg(long, value_name = "TRIPLE")]
        target: Option<String>,
        /// Its CPU
        #[arg(long, value_name = "NAME", default_value = "baseline")]
        cpu: String,
    },
    /// Check the `; run:` lines of files, in the interpreter and as native code
    Test {
        /// Files, or folders to search for .wir, .ll and .clif files
        #[arg(required = true)]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        settings: Settings,
        /// The target triple [default: the host's]
        #[arg(long)]
        target: Option<String>,
    },
    /// Show, merge or make profiles
    #[command(subcommand)]
    Profile(profile::Command),
    /// Shrink a module for as long as a command says that it still shows a fault
    Reduce(reduce::Arguments),
    /// Find the rewrite or pass with which a command first says that a fault shows
    Bisect(bisect::Arguments),
}

/// How to compile.
#[derive(Args)]
struct Settings {
    /// The optimisation level
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 1, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
    /// The passes of the mid-end, in place of the level's
    #[arg(long, value_name = "LIST", value_parser = Pipeline::parse)]
    passes: Option<Pipeline>,
    /// The CPU: baseline, native, or a level such as x86-64-v3 or armv8.1-a [default: baseline for objects, else native]
    #[arg(long, value_name = "NAME")]
    cpu: Option<String>,
    /// How many threads compile [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// Write out the input's debug info; the code stays the same
    #[arg(short = 'g', long)]
    debug_info: bool,
    /// Give unwind tables only to functions that catch
    #[arg(long)]
    no_unwind_tables: bool,
    /// Keep this many registers for get_pinned and set_pinned
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u8).range(0..=4))]
    pinned_registers: u8,
    /// Make float arithmetic give only the positive quiet NaN
    #[arg(long)]
    canonical_nans: bool,
    /// Keep a frame pointer in every function
    #[arg(long)]
    frame_pointer: bool,
    /// Leave the bytes below the stack pointer alone
    #[arg(long)]
    no_red_zone: bool,
    /// Verify the optimiser's output and prove each register allocation right (slow)
    #[arg(long)]
    self_check: bool,
    /// Let the mid-end take only this many steps, each a pass or a rewrite
    #[arg(long, value_name = "N", env = bisect::FUEL)]
    fuel: Option<u64>,
    /// Keep compiled functions in this folder, and reuse those that haven't changed
    #[arg(long, value_name = "FOLDER")]
    cache: Option<PathBuf>,
}

impl Settings {
    fn options(&self) -> Options {
        let mut options =
            Options::from([OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3][usize::from(self.level)]);
        options.passes = self.passes.clone();
        options.threads = self.threads.map_or(0, usize::from);
        (options.frame_pointer, options.no_red_zone) = (self.frame_pointer, self.no_red_zone);
        (options.debug_info, options.no_unwind_tables) = (self.debug_info, self.no_unwind_tables);
        (options.pinned_registers, options.canonical_nans) = (self.pinned_registers, self.canonical_nans);
        (options.self_check, options.fuel) = (self.self_check, self.fuel);
        options.cache = self.cache.clone().map(|folder| Arc::new(cache::Folder(folder)) as _);
        options
    }

    /// The target for an object: the one that is asked for, or else the input's own.
    fn target_for(&self, input: &Input, path: &Path, triple: Option<&str>) -> Result<Target, Failure> {
        let target = self.target(triple.or(input.triple.as_deref()), "baseline")?;
        input.check_target(path, &target).map(|()| target)
    }

    fn target(&self, triple: Option<&str>, default_cpu: &str) -> Result<Target, Failure> {
        let cpu = self.cpu.as_deref().unwrap_or(default_cpu);
        triple
            .map_or_else(|| Target::host_with_cpu(cpu), |triple| Target::new(triple, cpu))
            .map_err(|error| error.to_string())
    }
}

fn opt(
    path: &Path,
    passes: Option<Pipeline>,
    wants_remarks: bool,
    (triple, cpu): (Option<&str>, &str),
) -> Result<(), Failure> {
    let mut input = Input::read(path, triple)?;
    let target = Target::new(triple.or(input.triple.as_deref()).unwrap_or("x86_64-linux-gnu"), cpu)
        .map_err(|error| error.to_string())?;
    let mut options = input.adjust(Options::default());
    (options.passes, options.remarks) = (passes, wants_remarks);
    let (said, report) = windlass::optimise_for(&mut input.module, &target, &options)
        .map_err(|error| files::describe(path, &error))?;
    eprint!("{}", remarks(&input.module, &report));
    files::print(format!("{}{said}", input.module).as_bytes())
}

/// A line for each remark.
fn remarks(module: &Module, report: &Report) -> String {
    let line = |remark: &Remark| {
        let place = match module.source_of(remark.function, remark.loc) {
            Some((file, location)) => format!(" at {file}:{}", location.line),
            None if remark.loc.0 == 0 => String::new(),
            None => format!(" at {}", remark.loc.0),
        };
        let outcome = if remark.outcome == Outcome::Done { "done" } else { "missed" };
        let function = module.display_symbol(remark.function);
        format!("{function}{place}: {}: {outcome}: {}\n", remark.pass, remark.message)
    };
    report.remarks.iter().map(line).collect()
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(message) => {
            // With no way to show the message, there is nothing else to say either.
            let _ = message.print();
            return ExitCode::from(u8::from(message.use_stderr()));
        }
    };
    let outcome = match cli.command {
        Command::Compile(arguments) => compile::compile(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Run { input, settings, guidance, interpret, args } => {
            run::run(&input, (&settings, &guidance), interpret, args)
        }
        Command::Profile(command) => command.run().map(|()| ExitCode::SUCCESS),
        Command::Opt { input, passes, remarks, target, cpu } => {
            opt(&input, passes, remarks, (target.as_deref(), &cpu)).map(|()| ExitCode::SUCCESS)
        }
        Command::Test { paths, settings, target } => test::test(&paths, &settings, target.as_deref()),
        Command::Reduce(arguments) => reduce::reduce(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Bisect(arguments) => bisect::bisect(&arguments).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|failure| {
        eprintln!("error: {failure}");
        ExitCode::FAILURE
    })
}
