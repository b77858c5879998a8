//! Targets: a triple and a CPU.

use std::str::FromStr;

use target_lexicon::{Architecture, BinaryFormat, Environment, Triple};
use windlass_ir::{Error, ErrorKind, Result};
use windlass_x64::{Features, X64};

#[derive(Clone, Debug)]
pub(crate) enum Machine {
    X64(X64),
}

/// What code is compiled for.
#[derive(Clone, Debug)]
pub struct Target {
    triple: Triple,
    pub(crate) machine: Machine,
}

fn unsupported(cause: String) -> Error {
    Error::new(ErrorKind::Unsupported, cause)
}

impl Target {
    /// A target by its triple, such as `x86_64-linux-gnu`, and its CPU.
    ///
    /// The CPU is `baseline`, `native` for the one that this runs on, or a level from `x86-64-v2` to `x86-64-v4`.
    pub fn new(triple: &str, cpu: &str) -> Result<Self> {
        let parsed = Triple::from_str(triple)
            .map_err(|cause| unsupported(format!("unknown target `{triple}`: {cause}")))?;
        Self::of_triple(parsed, cpu)
    }

    /// The machine that this runs on, with all that its CPU has.
    pub fn host() -> Result<Self> {
        Self::host_with_cpu("native")
    }

    /// The system that this runs on, with a CPU as [`new`](Self::new) takes it.
    pub fn host_with_cpu(cpu: &str) -> Result<Self> {
        Self::of_triple(Triple::host(), cpu)
    }

    fn of_triple(triple: Triple, cpu: &str) -> Result<Self> {
        let has_narrow_pointers = triple.environment == Environment::Gnux32;
        if triple.architecture != Architecture::X86_64
            || triple.binary_format != BinaryFormat::Elf
            || has_narrow_pointers
        {
            return Err(unsupported(format!(
                "there is no back end for `{triple}`; there is one for x86-64 with ELF"
            )));
        }
        let features = match cpu {
            "baseline" => Some(Features::empty()),
            #[cfg(target_arch = "x86_64")]
            "native" => Some(Features::of_host()),
            level => Features::of_level(level),
        };
        let known = "baseline, native, x86-64-v2, x86-64-v3 and x86-64-v4";
        let features = features
            .ok_or_else(|| unsupported(format!("unknown CPU `{cpu}` for `{triple}`; there are {known}")))?;
        Ok(Self {
            triple,
            machine: Machine::X64(X64::new(features, windlass_machine::syntax::ObjectFormat::Elf)),
        })
    }

    /// The triple.
    pub fn triple(&self) -> &Triple {
        &self.triple
    }

    /// Whether this process can run code for the target.
    pub fn runs_here(&self) -> bool {
        let host = Triple::host();
        let same_system = (self.triple.architecture, self.triple.operating_system)
            == (host.architecture, host.operating_system);
        same_system
            && match (&self.machine, Self::host().map(|host| host.machine)) {
                (Machine::X64(wanted), Ok(Machine::X64(present))) => {
                    present.features().contains(wanted.features())
                }
                _ => false,
            }
    }
}
