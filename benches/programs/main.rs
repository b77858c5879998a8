//! Compile time, run time and code size on whole programs, beside Cranelift and LLVM.
//! `docs/benchmarks.md` has the method.

mod corpus;
mod costs;
mod heap;
mod llvm;
mod measure;
mod moved;
mod process;
mod tables;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::corpus::Program;
use crate::measure::{CONTENDERS, Compiler, Contender};

/// Compiles and runs the corpus with Windlass, Cranelift and LLVM.
#[derive(Parser)]
struct Arguments {
    /// Only the programs whose GROUP/NAME contains one of these
    filters: Vec<String>,
    /// The folder of the programs, from `benches/`
    #[arg(long, default_value = corpus::CORPUS)]
    corpus: std::path::PathBuf,
    /// Leave LLVM out, which is most of the time
    #[arg(long)]
    no_llvm: bool,
    /// Leave out the columns for input that is already inlined
    #[arg(long)]
    no_inlined: bool,
    /// Measure compile time and code size, and run nothing
    #[arg(long)]
    compile_only: bool,
    /// Measure compile time from Cranelift's IR, with Windlass's translation of it included
    #[arg(long)]
    from_clif: bool,
    /// How many times to measure everything; the least time is kept
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Given by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

impl Arguments {
    fn wants(&self, contender: &Contender) -> bool {
        let is_llvm = matches!(contender.compiler, Compiler::Llvm(_));
        !(is_llvm && self.no_llvm || contender.inlined && (self.no_inlined || self.compile_only))
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut programs = Program::all(&arguments.corpus)?;
    programs.retain(|program| {
        arguments.filters.is_empty()
            || arguments.filters.iter().any(|filter| program.label().contains(filter))
    });
    if !arguments.bench || programs.is_empty() {
        eprintln!("no program of the corpus is selected");
        return Ok(());
    }
    if cfg!(feature = "heap") {
        return heap::print(&programs);
    } else if arguments.from_clif {
        return moved::print(&programs, arguments.rounds);
    }
    let contenders: Vec<Contender> =
        CONTENDERS.into_iter().filter(|contender| arguments.wants(contender)).collect();
    let mut rows = Vec::new();
    for program in programs {
        let label = program.label();
        eprintln!("measuring {label}");
        rows.push(
            measure::row(program, &contenders, arguments.rounds, !arguments.compile_only).context(label)?,
        );
    }
    tables::print(&contenders, &rows);
    let failures: Vec<&str> = rows.iter().flat_map(|row| &row.failures).map(String::as_str).collect();
    ensure!(
        failures.is_empty(),
        "some programs didn't print their expected output:\n{}",
        failures.join("\n")
    );
    Ok(())
}
