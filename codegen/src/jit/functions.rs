//! The loaded functions of the process. Each comes to life in `Functions::load` and dies in `Functions::unload`.

use std::collections::BTreeMap;
use std::sync::Arc;

use windlass_ir::Result;
use windlass_machine::MachineCode;

use super::perf::{Perf, Profiling};
use super::process::Process;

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
}

impl LoadedFunction {
    /// The function of any [`Jit`](super::Jit) whose code holds `address`, and the offset in that code.
    ///
    /// This allocates nothing, but takes the lock that loading does. So a signal handler may call it for
    /// a fault in generated code, but not for a signal that can interrupt a call to the JIT.
    pub fn at(address: *const u8) -> Option<(Arc<Self>, usize)> {
        let process = Process::lock();
        let (start, function) = process.functions.by_address.range(..=address.addr()).next_back()?;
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
}

pub(super) struct Functions {
    by_address: BTreeMap<usize, Arc<LoadedFunction>>,
    perf: Perf,
}

impl Functions {
    pub(super) const EMPTY: Self = Self { by_address: BTreeMap::new(), perf: Perf::CLOSED };

    /// Its code is at `address` and relocated, but nothing can call it yet. After an error it isn't unloaded.
    pub(super) fn load(
        &mut self,
        name: Arc<str>,
        address: usize,
        code: &MachineCode,
        profiling: &Profiling,
    ) -> Result<Arc<LoadedFunction>> {
        let function = Arc::new(LoadedFunction { name, address, size: code.bytes.len() });
        self.perf.announce(&function, profiling)?;
        self.by_address.insert(address, function.clone());
        Ok(function)
    }

    /// Nothing runs it any more, but its memory is still as it was.
    pub(super) fn unload(&mut self, function: &LoadedFunction) {
        self.by_address.remove(&function.address);
    }
}
