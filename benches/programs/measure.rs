//! Measures one program with every contender. They take turns in each round, so that a slow spell of
//! the machine falls on all of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use windlass::{Compiled, Module, OptLevel, Options, Symbol, Target};
use windlass_bridge::{Bridge, Machine, Setting};

use crate::corpus::{Program, without_locals};
use crate::costs::{self, Costs};
use crate::{llvm, process};

/// A run, or a compile by LLVM, that takes longer than this isn't worth repeating.
const LONG: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    Windlass(OptLevel),
    Cranelift(Setting),
    Llvm(u8),
}

/// A column of the tables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Contender {
    pub compiler: Compiler,
    /// Whether its input has been through LLVM's inliner. Only its run time is then of interest.
    pub inlined: bool,
}

pub const WINDLASS_O0: Contender = Contender::plain(Compiler::Windlass(OptLevel::O0));
pub const WINDLASS_O1: Contender = Contender::plain(Compiler::Windlass(OptLevel::O1));
pub const WINDLASS_O2: Contender = Contender::plain(Compiler::Windlass(OptLevel::O2));
pub const CRANELIFT_FASTEST: Contender = Contender::plain(Compiler::Cranelift(Setting::Fastest));
pub const CRANELIFT_SPEED: Contender = Contender::plain(Compiler::Cranelift(Setting::Speed));
pub const LLVM_O0: Contender = Contender::plain(Compiler::Llvm(0));
pub const LLVM_O2: Contender = Contender::plain(Compiler::Llvm(2));

pub const CONTENDERS: [Contender; 8] = [
    WINDLASS_O0,
    CRANELIFT_FASTEST,
    LLVM_O0,
    WINDLASS_O1,
    CRANELIFT_SPEED,
    WINDLASS_O2,
    LLVM_O2,
    CRANELIFT_SPEED.on_inlined(),
];

impl Contender {
    const fn plain(compiler: Compiler) -> Self {
        Self { compiler, inlined: false }
    }

    pub const fn on_inlined(self) -> Self {
        Self { inlined: true, ..self }
    }

    pub fn name(self) -> String {
        let name = match self.compiler {
            Compiler::Windlass(level) => format!("Windlass {level:?}"),
            Compiler::Cranelift(setting) => format!("Cranelift {}", setting.name()),
            Compiler::Llvm(level) => format!("LLVM -O{level}"),
        };
        if self.inlined { name + ", inlined" } else { name }
    }
}

/// What compiling some functions takes and makes.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    pub time: Duration,
    pub bytes: usize,
}

/// The best that one contender did on one program.
#[derive(Clone, Copy, Default)]
pub struct Measurement {
    /// For the functions that Cranelift can compile. LLVM has no such figure.
    pub shared: Option<Cost>,
    /// For all functions. Cranelift has no such figure.
    pub whole: Option<Cost>,
    pub run: Option<Duration>,
}

/// All that is measured on one program.
pub struct Row {
    pub program: Program,
    pub text_bytes: usize,
    pub import_time: Duration,
    pub functions: usize,
    pub instructions: usize,
    /// For each reason why Cranelift can't compile a function, how many functions and instructions have it.
    pub left_out: BTreeMap<String, (usize, usize)>,
    /// One for each contender.
    pub measurements: Vec<Measurement>,
    pub costs: Costs,
    pub failures: Vec<String>,
}

/// A program in the forms that the contenders take.
struct Input {
    text: String,
    module: Module,
    bridge: Bridge,
}

impl Input {
    fn read(path: PathBuf, machine: Machine) -> Result<Self> {
        let text = fs::read_to_string(&path)?;
        let module = windlass_llvm::parse(&text).with_context(|| path.display().to_string())?;
        let bridge = Bridge::new(windlass_llvm::parse(&without_locals(&text))?, machine)?;
        Ok(Self { text, module, bridge })
    }

    fn is_shared(&self, symbol: Symbol) -> bool {
        !self.bridge.left_out.contains_key(&symbol)
    }

    fn windlass<'m>(
        &self,
        module: &'m Module,
        level: OptLevel,
        wanted: Option<&dyn Fn(Symbol) -> bool>,
    ) -> Result<Compiled<'m>> {
        let mut options = Options::from(level);
        options.threads = 1;
        let target = Target::new(self.bridge.machine.triple, self.bridge.machine.cpu)?;
        Ok(match wanted {
            Some(wanted) => windlass::compile_only(module, &target, &options, wanted)?,
            None => windlass::compile(module, &target, &options)?,
        })
    }

    /// Compiles once, and gives the paths of the objects, which are written only if it is to `keep` them.
    fn compile(
        &mut self,
        compiler: Compiler,
        best: &mut Measurement,
        stem: &Path,
        keep: bool,
    ) -> Result<Vec<PathBuf>> {
        let mut objects = vec![stem.with_added_extension("o")];
        match compiler {
            Compiler::Windlass(level) => {
                // With inlining, no function's cost is its own.
                if level < OptLevel::O2 {
                    let shared =
                        self.windlass(&self.module, level, Some(&|symbol| self.is_shared(symbol)))?;
                    keep_least(&mut best.shared, cost(&shared));
                }
                let compiled = self.windlass(&self.module, level, None)?;
                keep_least(&mut best.whole, cost(&compiled));
                if keep {
                    fs::write(&objects[0], compiled.to_object()?)?;
                }
            }
            Compiler::Cranelift(setting) => {
                let windlass_bridge::Output { time, code_bytes, object } = self.bridge.compile(setting)?;
                keep_least(&mut best.shared, Cost { time, bytes: code_bytes });
                if keep {
                    objects.push(stem.with_added_extension("rest.o"));
                    let rest = self.windlass(
                        &self.bridge.module,
                        OptLevel::O1,
                        Some(&|symbol| !self.is_shared(symbol)),
                    )?;
                    fs::write(&objects[0], object)?;
                    fs::write(&objects[1], rest.to_object()?)?;
                }
            }
            Compiler::Llvm(_) if best.whole.is_some_and(|cost| cost.time > LONG) => {}
            Compiler::Llvm(level) => {
                let (cost, object) = llvm::compile(level, &self.text)?;
                keep_least(&mut best.whole, cost);
                if keep {
                    fs::write(&objects[0], object)?;
                }
            }
        }
        Ok(objects)
    }
}

fn cost(compiled: &Compiled<'_>) -> Cost {
    Cost { time: compiled.report().compile_time, bytes: compiled.report().code_bytes }
}

fn keep_least<T: Ord + Copy>(best: &mut Option<T>, new: T) {
    *best = Some(best.map_or(new, |old| old.min(new)));
}

pub fn row(program: Program, contenders: &[Contender], rounds: u32, runs: bool) -> Result<Row> {
    let runs = runs && program.runs_here();
    let mut inputs = vec![Input::read(program.prepare()?, program.machine)?];
    if runs && contenders.iter().any(|contender| contender.inlined) {
        inputs.push(Input::read(program.inlined()?, program.machine)?);
    }
    let mut row = Row::new(program, &inputs[0], contenders.len());
    let file_name =
        |contender: &Contender| contender.name().replace(", ", "-").replace(" -", "-").replace(' ', "-");
    let executables: Vec<PathBuf> =
        contenders.iter().map(|contender| row.program.file(&file_name(contender))).collect();
    for round in 0..rounds {
        let started = Instant::now();
        let module = windlass_llvm::parse(&inputs[0].text)?;
        row.import_time = row.import_time.min(started.elapsed());
        drop(module);
        for ((contender, best), executable) in contenders.iter().zip(&mut row.measurements).zip(&executables)
        {
            let is_llvm = matches!(contender.compiler, Compiler::Llvm(_));
            if (round > 0 || !runs) && contender.inlined || !row.program.runs_here() && is_llvm {
                continue;
            }
            let (input, links) = (&mut inputs[usize::from(contender.inlined)], runs && round == 0);
            let objects = input
                .compile(contender.compiler, best, executable, links)
                .with_context(|| contender.name())?;
            if links {
                process::link(&objects, executable)?;
            }
        }
    }
    row.costs = costs::measure(&row.program, &inputs[0].module, rounds)?;
    if runs {
        row.time_runs(&executables, rounds)?;
    }
    Ok(row)
}

impl Row {
    fn new(program: Program, input: &Input, contenders: usize) -> Self {
        let size = |symbol| input.module.body(symbol).map_or(0, |body| body.inst_count());
        let emitted = || {
            input
                .module
                .functions()
                .map(|function| function.0)
                .filter(|&symbol| input.module.is_emitted(symbol))
        };
        let mut left_out = BTreeMap::<String, (usize, usize)>::new();
        for (&symbol, reason) in &input.bridge.left_out {
            let counts = left_out.entry(reason.clone()).or_default();
            *counts = (counts.0 + 1, counts.1 + size(symbol));
        }
        Self {
            program,
            text_bytes: input.text.len(),
            import_time: Duration::MAX,
            functions: emitted().count(),
            instructions: emitted().map(size).sum(),
            left_out,
            measurements: vec![Measurement::default(); contenders],
            costs: Costs::default(),
            failures: Vec::new(),
        }
    }

    /// An executable that fails once gets no time at all.
    fn time_runs(&mut self, executables: &[PathBuf], rounds: u32) -> Result<()> {
        let expected = fs::read(self.program.file("out"))?;
        for round in 0..rounds {
            for (executable, best) in executables.iter().zip(&mut self.measurements) {
                if round > 0 && best.run.is_none_or(|time| time > LONG) {
                    continue;
                }
                match process::time_run(executable, &expected) {
                    Ok(time) => keep_least(&mut best.run, time),
                    Err(error) => {
                        best.run = None;
                        self.failures.push(format!("{}: {error}", executable.display()));
                    }
                }
            }
        }
        Ok(())
    }
}
