//! Targets: a triple and a CPU.

use std::str::FromStr;

use target_lexicon::{Architecture, BinaryFormat, Environment, PointerWidth, Triple};
use windlass_ir::{Error, ErrorKind, Result, TargetCosts};
use windlass_machine::syntax::ObjectFormat;

/// The back end of a target.
#[derive(Clone, Debug)]
pub(crate) enum Machine {
    #[cfg(feature = "x64")]
    X64(windlass_x64::X64),
    #[cfg(feature = "aarch64")]
    Aarch64(windlass_aarch64::Aarch64),
}

/// Evaluates `$body` with `$isa` bound to a target's back end, whichever that is.
macro_rules! with_isa {
    ($target:expr, $isa:ident => $body:expr) => {
        match &$target.machine {
            #[cfg(feature = "x64")]
            $crate::target::Machine::X64($isa) => $body,
            #[cfg(feature = "aarch64")]
            $crate::target::Machine::Aarch64($isa) => $body,
        }
    };
}
pub(crate) use with_isa;

/// What code is compiled for.
#[derive(Clone, Debug)]
pub struct Target {
    triple: Triple,
    pub(crate) format: ObjectFormat,
    pub(crate) machine: Machine,
}

fn unsupported(cause: String) -> Error {
    Error::new(ErrorKind::Unsupported, cause)
}

/// clang writes the version of Microsoft's compiler after `msvc`, which changes nothing in the code.
fn without_msvc_version(triple: &str) -> String {
    let is_version = |text: &str| text.split('.').all(|number| number.parse::<u32>().is_ok());
    let parts = triple
        .split('-')
        .map(|part| if part.strip_prefix("msvc").is_some_and(is_version) { "msvc" } else { part });
    parts.collect::<Vec<_>>().join("-")
}

impl Target {
    /// A target by its triple, such as `x86_64-linux-gnu`, and its CPU.
    ///
    /// The CPU is `baseline`, `native` for the one that this runs on, or a level: from `x86-64-v2` to
    /// `x86-64-v4`, or from `armv8-a` and `armv8.1-a` on.
    pub fn new(triple: &str, cpu: &str) -> Result<Self> {
        let parsed = Triple::from_str(&without_msvc_version(triple))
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
        let no_back_end = || {
            let known = "x86-64 with ELF, Mach-O or COFF, and AArch64 with ELF or Mach-O";
            unsupported(format!("there is no back end for `{triple}`; there are those for {known}"))
        };
        let unknown_cpu = |levels| {
            unsupported(format!(
                "unknown CPU `{cpu}` for `{triple}`; there are baseline, {levels}, and native for the host"
            ))
        };
        let format = match triple.binary_format {
            _ if triple.pointer_width() != Ok(PointerWidth::U64) => return Err(no_back_end()),
            BinaryFormat::Elf => ObjectFormat::Elf,
            BinaryFormat::Macho => ObjectFormat::MachO,
            BinaryFormat::Coff => ObjectFormat::Coff,
            _ => return Err(no_back_end()),
        };
        macro_rules! features {
            ($isa:ident, $architecture:literal, $levels:literal) => {
                match cpu {
                    "baseline" => $isa::Features::empty(),
                    #[cfg(target_arch = $architecture)]
                    "native" => $isa::Features::of_host(),
                    level => $isa::Features::of_level(level).ok_or_else(|| unknown_cpu($levels))?,
                }
            };
        }
        let machine = match triple.architecture {
            #[cfg(feature = "x64")]
            Architecture::X86_64 => Machine::X64(windlass_x64::X64::new(
                features!(windlass_x64, "x86_64", "x86-64-v2 to x86-64-v4"),
                format,
            )),
            #[cfg(feature = "aarch64")]
            Architecture::Aarch64(target_lexicon::Aarch64Architecture::Aarch64)
                if format != ObjectFormat::Coff =>
            {
                let features = features!(windlass_aarch64, "aarch64", "armv8-a, armv8.1-a and later");
                Machine::Aarch64(windlass_aarch64::Aarch64::new(features, format))
            }
            _ => return Err(no_back_end()),
        };
        Ok(Self { triple, format, machine })
    }

    /// The triple.
    pub fn triple(&self) -> &Triple {
        &self.triple
    }

    pub(crate) fn is_x64(&self) -> bool {
        self.triple.architecture == Architecture::X86_64
    }

    pub(crate) fn costs(&self) -> TargetCosts {
        match &self.machine {
            #[cfg(feature = "x64")]
            Machine::X64(isa) if isa.features().contains(windlass_x64::Features::AVX2) => {
                TargetCosts::X64_AVX2
            }
            #[cfg(feature = "x64")]
            Machine::X64(_) => TargetCosts::X64,
            #[cfg(feature = "aarch64")]
            Machine::Aarch64(_) if self.format == ObjectFormat::MachO => TargetCosts::AARCH64_APPLE,
            #[cfg(feature = "aarch64")]
            Machine::Aarch64(_) => TargetCosts::AARCH64,
        }
    }

    pub(crate) fn is_msvc(&self) -> bool {
        self.format == ObjectFormat::Coff && self.triple.environment == Environment::Msvc
    }

    /// Whether this process can run code for the target.
    pub fn runs_here(&self) -> bool {
        let system = |triple: &Triple| (triple.architecture, triple.operating_system);
        let features = |target: &Self| with_isa!(target, isa => isa.features().bits());
        Self::host().is_ok_and(|host| {
            system(&host.triple) == system(&self.triple) && features(self) & !features(&host) == 0
        })
    }
}
