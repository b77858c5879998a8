//! How to compile, and what a compilation did.

use std::sync::Arc;
use std::time::Duration;

use windlass_ir::PassTimes;
use windlass_mid::Pipeline;

use crate::{Cache, Refusal, Remark, Rewrites};

/// How hard to work on the code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OptLevel {
    /// No mid-end, and the quickest allocation of registers.
    O0,
    /// Stack slots to SSA, control flow simplified, and one pass of the e-graph.
    #[default]
    O1,
    /// Inlining, inference over the module, and the whole scalar optimiser.
    O2,
    /// `O2`, with affine loop nests restructured for the caches and the vector unit.
    O3,
}

impl OptLevel {
    /// The passes of the mid-end that this level runs, if it runs any.
    pub fn pipeline(self) -> Option<Pipeline> {
        match self {
            Self::O0 => None,
            Self::O1 => Some(Pipeline::standard()),
            Self::O2 => Some(Pipeline::thorough()),
            Self::O3 => Some(Pipeline::restructuring()),
        }
    }
}

/// How to compile.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How hard to work on the code.
    pub level: OptLevel,
    /// The passes that the mid-end runs, in place of the level's.
    pub passes: Option<Pipeline>,
    /// Whether every function keeps a frame pointer, for profilers that walk the stack by it.
    pub frame_pointer: bool,
    /// Whether to leave the bytes below the stack pointer alone, as kernel code must.
    pub no_red_zone: bool,
    /// Whether to write out the module's [debug info](crate::debug). That never changes the code.
    pub debug_info: bool,
    /// Whether only functions that catch get unwind tables. Nothing can then unwind through the others.
    pub no_unwind_tables: bool,
    /// How many registers are kept for `get_pinned` and `set_pinned`, up to four. All code that shares them needs the same number.
    ///
    /// ```
    /// use windlass::{Jit, Module, Options};
    ///
    /// let text = "func @context() -> ptr noinline {
    ///         %context = get_pinned 0
    ///         ret %context
    ///     }
    ///     func @enter(%context: ptr) -> ptr {
    ///         %hosts = get_pinned 0
    ///         set_pinned %context, 0
    ///         %seen = call @context()
    ///         set_pinned %hosts, 0
    ///         ret %seen
    ///     }";
    /// let mut options = Options::default();
    /// options.pinned_registers = 1;
    /// let jit = Jit::builder().options(options).build(&Module::parse(text)?)?;
    /// let enter: unsafe extern "C" fn(*const u8) -> *const u8 = jit.function("enter")?;
    /// assert_eq!(unsafe { enter(text.as_ptr()) }, text.as_ptr());
    /// # Ok::<(), windlass::Error>(())
    /// ```
    pub pinned_registers: u8,
    /// Whether float arithmetic gives only the positive quiet NaN, so that its bits are the same on every target.
    pub canonical_nans: bool,
    /// Whether to keep each function's instructions as records, which assembly is printed from.
    pub listing: bool,
    /// How many threads to use. 0 takes rayon's current pool. The code is the same for any number.
    pub threads: usize,
    /// Whether the [`Report`] has the time of each pass.
    pub time_passes: bool,
    /// Whether Windlass checks its own work: each pass of the mid-end with the verifier, and the allocator's
    /// with a symbolic checker. That is many times slower.
    pub self_check: bool,
    /// Whether the [`Report`] counts the mid-end's rewrites.
    pub count_rewrites: bool,
    /// Whether the [`Report`] has what the passes say that they did, or why they didn't.
    pub remarks: bool,
    /// How many steps the mid-end may take over the whole module, each a pass or a rewrite; see [`bisect`](crate::bisect).
    /// With a limit, one thread compiles.
    pub fuel: Option<u64>,
    /// Where to look for each function before compiling it, and to keep it afterwards. It isn't used with
    /// a listing, remarks, fuel, `self_check`, or a pass of your own.
    pub cache: Option<Arc<dyn Cache>>,
}

impl Options {
    /// The passes of the mid-end that these options run, if they run any.
    pub fn pipeline(&self) -> Option<Pipeline> {
        let passes = self.passes.clone().or_else(|| self.level.pipeline());
        if self.canonical_nans { Some(passes.unwrap_or_default().with_canonical_nans()) } else { passes }
    }
}

impl From<OptLevel> for Options {
    fn from(level: OptLevel) -> Self {
        Self { level, ..Self::default() }
    }
}

/// What a compilation did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The wall time from the IR as built to code and relocations.
    pub compile_time: Duration,
    /// The number of functions compiled.
    pub functions: usize,
    /// How many of them came from [`Options::cache`].
    pub cached: usize,
    /// The number of IR instructions in them, before optimisation.
    pub instructions: usize,
    /// The size of their code, with its constants and jump tables.
    pub code_bytes: usize,
    /// The time of each pass over all threads, if [`Options::time_passes`] asked for it.
    pub passes: PassTimes,
    /// The rules that fired, if [`Options::count_rewrites`] asked for them.
    pub rewrites: Rewrites,
    /// The passes' remarks in the order of their functions, if [`Options::remarks`] asked for them.
    pub remarks: Vec<Remark>,
    /// The first step that was left out, if [`Options::fuel`] ran out.
    pub refused: Option<Refusal>,
}
