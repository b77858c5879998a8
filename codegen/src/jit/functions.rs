//! The loaded functions of the process. Each comes to life in `Functions::load` and dies in `Functions::unload`.

use std::collections::BTreeMap;
use std::sync::Arc;

use windlass_ir::{Result, SourceLoc, TrapCode};
use windlass_machine::{MachineCode, Notes};

use super::gdb::Announcement;
use super::perf::{Perf, Profiling};
use super::process::Process;
use super::unwinding;

/// The record of one body of a function, from when it is loaded until it is freed.
///
/// ```
/// use windlass::{Jit, LoadedFunction, Module};
///
/// let jit = Jit::new(&Module::parse("func @one() -> i32 {\n ret 1\n}")?)?;
/// let (function, offset) = LoadedFunction::at(jit.address("one").unwrap().wrapping_add(4)).unwrap();
/// assert_eq!((function.name(), offset), ("one", 4));
/// # Ok::<(), windlass::Error>(())
/// ```
#[derive(Debug)]
pub struct LoadedFunction {
    name: Arc<str>,
    address: usize,
    size: usize,
    notes: Option<Box<Notes>>,
}

/// What a fault in generated code stands for.
///
/// ```
/// use windlass::{Jit, Module, SourceLoc, Trap, TrapCode};
///
/// let jit = Jit::new(&Module::parse("func @stop() {\n trap abort at 12\n}")?)?;
/// // A signal handler would have the address of the instruction that faulted.
/// let trap = Trap::at(jit.address("stop").unwrap()).unwrap();
/// assert_eq!((trap.code, trap.loc, trap.function.name()), (TrapCode::ABORT, SourceLoc(12), "stop"));
/// # Ok::<(), windlass::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trap {
    /// Why the code trapped.
    pub code: TrapCode,
    /// The location of the instruction that did, in whichever function it was written.
    pub loc: SourceLoc,
    /// The function that it is now in.
    pub function: Arc<LoadedFunction>,
}

impl Trap {
    /// The trap of the instruction at `address`, if it has one. A signal handler may call this as it may [`LoadedFunction::at`].
    pub fn at(address: *const u8) -> Option<Self> {
        let (function, offset) = LoadedFunction::at(address)?;
        let notes = function.notes()?;
        Some(Self { code: notes.trap_at(offset as u32)?, loc: notes.origin_at(offset as u32).loc, function })
    }
}

impl LoadedFunction {
    /// The function of any [`Jit`](super::Jit) whose code holds `address`, and the offset in that code.
    ///
    /// This allocates nothing, but takes the lock that loading does. So a signal handler may call it for
    /// a fault in generated code, but not for a signal that can interrupt a call to the JIT.
    pub fn at(address: *const u8) -> Option<(Arc<Self>, usize)> {
        let process = Process::lock();
        let (start, (function, _)) = process.functions.by_address.range(..=address.addr()).next_back()?;
        let offset = address.addr() - start;
        (offset < function.size).then(|| (function.clone(), offset))
    }

    /// The name that its module gave it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where its code starts. For a redefinable function this is one body, and not the stub that callers use.
    pub fn address(&self) -> *const u8 {
        std::ptr::with_exposed_provenance(self.address)
    }

    /// The bytes of its code, with its constants and jump tables.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Its locations, traps and stack maps, if it has any.
    pub fn notes(&self) -> Option<&Notes> {
        self.notes.as_deref()
    }
}

/// Who has been told of a function.
pub(super) struct Told {
    /// The address of the record that the unwinder has.
    pub unwinder: Option<usize>,
    /// What gdb has for its module.
    pub _debugger: Option<Arc<Announcement>>,
}

pub(super) struct Functions {
    by_address: BTreeMap<usize, (Arc<LoadedFunction>, Told)>,
    perf: Perf,
}

impl Functions {
    pub(super) const EMPTY: Self = Self { by_address: BTreeMap::new(), perf: Perf::CLOSED };

    /// Its code and tables are at `address` and relocated, but nothing can call it yet. After an error it isn't unloaded.
    pub(super) fn load(
        &mut self,
        name: Arc<str>,
        address: usize,
        code: &MachineCode,
        (told, profiling): (Told, &Profiling),
    ) -> Result<Arc<LoadedFunction>> {
        let function =
            Arc::new(LoadedFunction { name, address, size: code.bytes.len(), notes: code.notes.clone() });
        self.perf.announce(&function, profiling)?;
        // SAFETY: the tables are loaded, and `unload` comes before they are freed.
        told.unwinder.map_or(Ok(()), |record| unsafe { unwinding::register(address, record) })?;
        self.by_address.insert(address, (function.clone(), told));
        Ok(function)
    }

    /// Nothing runs it any more, but its memory is still as it was.
    pub(super) fn unload(&mut self, function: &LoadedFunction) {
        if let Some((_, Told { unwinder: Some(record), .. })) = self.by_address.remove(&function.address) {
            // SAFETY: `load` registered it, and nothing runs the function.
            unsafe { unwinding::deregister(record) };
        }
    }
}
