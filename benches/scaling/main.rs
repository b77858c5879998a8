//! How time and memory grow with the input, for each shape at each level. `docs/benchmarks.md` has the method.

mod shapes;

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use windlass::{OptLevel, Options, Target};

use shapes::{SHAPES, Shape};

const LEVELS: [OptLevel; 4] = [OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3];

/// Builds and compiles each shape at a tenth of its greatest size, and at all of it.
#[derive(Parser)]
struct Arguments {
    /// Only the shapes whose name contains one of these
    filters: Vec<String>,
    /// The target triple
    #[arg(long, default_value = "x86_64-unknown-linux-gnu")]
    target: String,
    /// The highest level
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
    /// How many times to measure everything; the least figures are kept
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Measure only the highest level, in this process, with so many of the first shape's parts
    #[arg(long, value_name = "COUNT")]
    once: Option<usize>,
    /// Given by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

/// Instructions, milliseconds to build and to compile, and megabytes.
type Figures = [f64; 4];

fn peak_megabytes() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak memory")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1e3)
}

impl Arguments {
    fn measure_here(&self, shape: &Shape, count: usize) -> Result<()> {
        let (target, mut options) =
            (Target::new(&self.target, "baseline")?, Options::from(LEVELS[usize::from(self.level)]));
        (options.threads, options.time_passes) = (1, !self.bench);
        // A first small compilation brings the compiler's own code into memory.
        windlass::compile(&(shape.build)(2), &target, &options)?;
        let (idle, started) = (peak_megabytes()?, Instant::now());
        let module = (shape.build)(count);
        let built = started.elapsed();
        let report = windlass::compile(&module, &target, &options)?.report().clone();
        let [built, compiled] = [built, report.compile_time].map(|time| time.as_secs_f64() * 1e3);
        println!("{} {built} {compiled} {}", report.instructions, peak_megabytes()? - idle);
        report.passes.totals().iter().for_each(|(pass, time)| eprintln!("{pass}: {time:.1?}"));
        Ok(())
    }

    /// Each measurement has a process to itself, so that it starts with no memory to reuse.
    fn measure(&self, shape: &Shape, level: u8, count: usize, least: &mut Figures) -> Result<()> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([shape.name, "--bench", "--target", &self.target]);
        let output = command.args([format!("--level={level}"), format!("--once={count}")]).output()?;
        ensure!(output.status.success(), "{}: {}", shape.name, String::from_utf8_lossy(&output.stderr));
        for (least, figure) in least.iter_mut().zip(String::from_utf8(output.stdout)?.split_whitespace()) {
            *least = least.min(figure.parse()?);
        }
        Ok(())
    }

    fn print_row(&self, shape: &Shape, level: u8) -> Result<()> {
        let [mut small, mut large] = [[f64::MAX; 4]; 2];
        for _ in 0..self.rounds {
            self.measure(shape, level, shape.most / 10, &mut small)?;
            self.measure(shape, level, shape.most, &mut large)?;
        }
        let cells =
            [1, 2, 3].map(|index| format!("{:.0} | {:.1}x", large[index], large[index] / small[index]));
        println!("| {} | {} | {} | O{level} | {} |", shape.name, shape.most, large[0], cells.join(" | "));
        Ok(())
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let is_wanted = |shape: &&Shape| {
        arguments.filters.is_empty() || arguments.filters.iter().any(|filter| shape.name.contains(filter))
    };
    let mut shapes = SHAPES.iter().filter(is_wanted);
    if let Some(count) = arguments.once {
        return arguments.measure_here(shapes.next().context("no shape has that name")?, count);
    } else if !arguments.bench {
        return Ok(());
    }
    println!(
        "| shape | parts | instructions | level | build, ms | growth | compile, ms | growth | memory, MB | growth |"
    );
    println!("|---|--:|--:|---|{}", "--:|".repeat(6));
    shapes.try_for_each(|shape| (0..=arguments.level).try_for_each(|level| arguments.print_row(shape, level)))
}
