//! `windlass profile`, and the options with which other commands take and use a profile.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};
use target_lexicon::OperatingSystem;
use windlass::{Counting, Instrumentation, Module, Profile, Target};

use crate::Failure;
use crate::files::{self, Input};

#[derive(Clone, Copy, ValueEnum)]
enum Counted {
    /// Every block
    Blocks,
    /// The fewest edges that give every count
    Edges,
    /// Every path that goes round no loop
    Paths,
}

#[derive(Args)]
pub struct Guidance {
    /// Count what the program does, and add that to $WINDLASS_PROFILE or default.wprof when it exits
    #[arg(long, value_name = "WHAT", num_args = 0..=1, require_equals = true, default_missing_value = "edges")]
    profile_generate: Option<Counted>,
    /// Count atomically, for a program with threads
    #[arg(long, requires = "profile_generate")]
    profile_atomic: bool,
    /// Optimise for the runs in this profile
    #[arg(long, value_name = "FILE", conflicts_with = "profile_generate")]
    profile_use: Option<PathBuf>,
}

impl Guidance {
    /// Gives the module that was read from `path` its counters or its counts.
    pub fn prepare(&self, path: &Path, module: &mut Module, target: &Target) -> Result<(), Failure> {
        let describe = |error| files::describe(path, &error);
        if let Some(counted) = self.profile_generate {
            let mut how = Instrumentation::default();
            (how.atomic, how.append) =
                (self.profile_atomic, target.triple().operating_system == OperatingSystem::Windows);
            how.counting = match counted {
                Counted::Blocks => Counting::Blocks,
                Counted::Edges => Counting::Edges,
                Counted::Paths => Counting::Paths,
            };
            windlass::instrument(module, how).map_err(describe)?;
        }
        let Some(file) = &self.profile_use else { return Ok(()) };
        let changed = read(file)?.apply(module).map_err(describe)?;
        for &function in &changed {
            eprintln!(
                "warning: {}: the control flow of {} has changed, so it is compiled without its profile",
                file.display(),
                module.display_symbol(function)
            );
        }
        if changed.is_empty() && module.functions().all(|function| function.1.heat.is_none()) {
            eprintln!("warning: {}: it has none of the functions of {}", file.display(), path.display());
        }
        Ok(())
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the counts of blocks, branches, indirect calls and hot paths
    Show {
        /// The profiles, which are added up
        #[arg(required = true)]
        profiles: Vec<PathBuf>,
        /// Show only this function; may be repeated
        #[arg(long = "function", value_name = "NAME")]
        functions: Vec<String>,
    },
    /// Add profiles up into one small file
    Merge {
        #[arg(required = true)]
        profiles: Vec<PathBuf>,
        /// The file to write, which may be one of them
        #[arg(short, long)]
        output: PathBuf,
    },
    /// Make a profile from the output of `perf script -F ip,sym,srcline`
    Samples {
        /// The module, with the debug info that the program was compiled with
        input: PathBuf,
        /// A file with what perf printed
        script: PathBuf,
        /// The file to write
        #[arg(short, long)]
        output: PathBuf,
    },
}

impl Command {
    pub fn run(&self) -> Result<(), Failure> {
        match self {
            Self::Show { profiles, functions } => files::print(show(&sum(profiles)?, functions)?.as_bytes()),
            Self::Merge { profiles, output } => files::write(output, &sum(profiles)?.to_bytes()),
            Self::Samples { input, script, output } => {
                // A symbol's name may be any bytes.
                let text = std::fs::read(script).map_err(|cause| files::failure(script, &cause))?;
                let profile = Profile::from_perf_script(
                    &Input::read(input, None)?.module,
                    &String::from_utf8_lossy(&text),
                );
                files::write(output, &profile.map_err(|error| files::describe(script, &error))?.to_bytes())
            }
        }
    }
}

fn read(path: &Path) -> Result<Profile, Failure> {
    let bytes = std::fs::read(path).map_err(|cause| files::failure(path, &cause))?;
    Profile::from_bytes(&bytes).map_err(|error| files::describe(path, &error))
}

fn sum(paths: &[PathBuf]) -> Result<Profile, Failure> {
    let mut sum = Profile::default();
    paths.iter().try_for_each(|path| read(path).map(|profile| sum.merge(profile))).map(|()| sum)
}

fn show(profile: &Profile, names: &[String]) -> Result<String, Failure> {
    let report = |name: &String| {
        let namesakes = profile.functions().filter(|function| function.name() == name);
        Some(namesakes.map(ToString::to_string).collect::<String>())
            .filter(|report| !report.is_empty())
            .ok_or_else(|| format!("the profile has no function `{name}`"))
    };
    if names.is_empty() { Ok(profile.to_string()) } else { names.iter().map(report).collect() }
}
