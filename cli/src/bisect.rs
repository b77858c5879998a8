//! `windlass bisect`.

use std::path::PathBuf;

use clap::Args;
use windlass::{Error, ErrorKind, Options};

use crate::files::{self, Input};
use crate::predicate::{self, Predicate};
use crate::{Failure, Settings};

/// The variable through which each `windlass` that the command runs gets its fuel.
pub const FUEL: &str = "WINDLASS_FUEL";

#[derive(Args)]
pub struct Arguments {
    /// A .wir, .ll or .clif file
    input: PathBuf,
    #[command(flatten)]
    settings: Settings,
    /// The target triple [default: that of a .ll file, else the host's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    #[command(flatten)]
    predicate: predicate::Arguments,
}

pub fn bisect(arguments: &Arguments) -> Result<(), Failure> {
    let (path, settings) = (&arguments.input, &arguments.settings);
    let input = Input::read(path, arguments.target.as_deref())?;
    let target = settings.target_for(&input, path, arguments.target.as_deref())?;
    let mut predicate = Predicate::new(&arguments.predicate);
    let shows_fault = |options: &Options| {
        let mut command = predicate.command(path);
        command.envs(options.fuel.map(|fuel| (FUEL, fuel.to_string())));
        predicate.holds(&mut command).map_err(|failure| Error::new(ErrorKind::System, failure))
    };
    let found = windlass::bisect(&input.module, &target, &input.adjust(settings.options()), shows_fault);
    let verdict = match found.map_err(|error| files::describe(path, &error))? {
        None => "The fault shows with --fuel 0, so no step of the mid-end brings it on.\n".to_owned(),
        Some(culprit) => format!(
            "The fault comes with {} in `{}`: it shows with --fuel {}, and not with --fuel {}.\n",
            culprit.step,
            input.module[culprit.function].name,
            culprit.fuel,
            culprit.fuel - 1
        ),
    };
    files::print(verdict.as_bytes())
}
