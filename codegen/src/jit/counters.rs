//! Reads the counters of running code.

use std::sync::atomic::{AtomicU64, Ordering};

use windlass_ir::Result;
use windlass_mid::profile::{Profile, RECORD_PREFIX, read_live};

use super::Jit;
use super::names::{Defined, Place};

impl Jit {
    /// What the modules that were [instrumented](crate::instrument) as [`live`](crate::Instrumentation::live) have
    /// counted so far. Their code may be running, on any thread.
    ///
    /// ```
    /// use windlass::{Instrumentation, Jit, Module, OptLevel};
    ///
    /// let text = "func preemptible @twice(%x: i32) -> i32 {\n %y = add %x, %x\n ret %y\n}";
    /// let (mut counting, mut how) = (Module::parse(text)?, Instrumentation::default());
    /// how.live = true;
    /// windlass::instrument(&mut counting, how)?;
    /// let jit = Jit::new(&counting)?;
    /// let twice: unsafe extern "C" fn(i32) -> i32 = jit.function("twice")?;
    /// // SAFETY: the function only adds and counts, and `jit` is still alive.
    /// assert_eq!(unsafe { twice(twice(1)) }, 4);
    ///
    /// let mut guided = Module::parse(text)?;
    /// jit.profile()?.apply(&mut guided)?;
    /// assert!(guided.to_string().contains("heat calls 2"));
    /// jit.add(&guided, OptLevel::O2)?;
    /// # Ok::<(), windlass::Error>(())
    /// ```
    pub fn profile(&self) -> Result<Profile> {
        let records: Vec<_> = self.locked(|contents, _| {
            let records = contents.names.values().filter(|defined| defined.name.starts_with(RECORD_PREFIX));
            records.map(|record| (record.name.clone(), copy_of(record))).collect()
        });
        let mut profile = Profile::default();
        for (name, bytes) in records {
            profile.merge(read_live(&bytes).map_err(|error| error.in_symbol(&name))?);
        }
        Ok(profile)
    }
}

/// The JIT's lock is held, and a name leads to the definition. What can't be a record gives nothing.
fn copy_of(defined: &Defined) -> Vec<u8> {
    let Place::Address(address) = defined.place else { return Vec::new() };
    let start = std::ptr::with_exposed_provenance::<AtomicU64>(address);
    // SAFETY: what a name leads to is loaded, and this is within it. Only generated code writes there.
    let word = |index| unsafe { &*start.add(index) }.load(Ordering::Relaxed);
    (0..if start.is_aligned() { defined.size / 8 } else { 0 }).map(word).flat_map(u64::to_le_bytes).collect()
}
