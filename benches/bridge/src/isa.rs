//! Cranelift at its best settings for a machine.

use anyhow::Result;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};

/// A target, by its triple and Windlass's name for its CPU.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Machine {
    /// The target triple.
    pub triple: &'static str,
    /// The CPU level.
    pub cpu: &'static str,
}

/// The machine that everything is run on.
pub const X64: Machine = Machine { triple: "x86_64-unknown-linux-gnu", cpu: "x86-64-v3" };

/// One of the two ends of Cranelift's range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    /// Its best code: the e-graph and the backtracking allocator.
    Speed,
    /// Its shortest compile: no optimisation, and the single-pass allocator.
    Fastest,
}

impl Setting {
    /// Cranelift's name for the optimisation level.
    pub fn name(self) -> &'static str {
        match self {
            Self::Speed => "speed",
            Self::Fastest => "none",
        }
    }

    /// Cranelift's back end for a machine, at this setting.
    pub fn isa(self, machine: Machine) -> Result<OwnedTargetIsa> {
        let mut flags = settings::builder();
        flags.set("opt_level", self.name())?;
        flags.set("regalloc_algorithm", if self == Self::Speed { "backtracking" } else { "single_pass" })?;
        flags.set("enable_verifier", "false")?;
        flags.set("unwind_info", "false")?;
        // This passes `i128` as C does.
        flags.set("enable_llvm_abi_extensions", "true")?;
        flags.set("enable_multi_ret_implicit_sret", "true")?;
        let mut isa = isa::lookup_by_name(machine.triple)?;
        if machine == X64 {
            isa.enable(machine.cpu)?;
            // The preset has AVX2 without AVX, and it is AVX that lets Cranelift use three-operand encodings.
            isa.enable("has_avx")?;
        }
        Ok(isa.finish(settings::Flags::new(flags))?)
    }
}
