//! Code and data that a JIT no longer needs, but that a thread may still be using.

use std::ops::Range;

use super::Jit;
use super::objects::ObjectId;

/// The bodies that have been replaced, and whatever else no name of a [`Jit`] leads to any more.
///
/// No call that starts from now on reaches it through a name or a stub, but one that has started may be
/// running it. Wait until none is, and then [`free`](Self::free) it. If it is dropped instead, the next
/// [`Jit::garbage`] has it again.
///
/// ```
/// use windlass::{Jit, Module};
///
/// let jit = Jit::new(&Module::parse("func @once() {\n ret\n}")?)?;
/// let code = jit.address("once").unwrap();
/// jit.remove("once")?;
/// let garbage = jit.garbage();
/// assert!(garbage.contains(code) && garbage.bytes() > 0);
/// // SAFETY: nothing is running the function, and `code` isn't used again.
/// unsafe { garbage.free() };
/// # Ok::<(), windlass::Error>(())
/// ```
#[must_use = "nothing is freed until `free` is called"]
pub struct Garbage<'j> {
    jit: &'j Jit,
    objects: Vec<ObjectId>,
    /// Their memory, in order.
    runs: Vec<Range<usize>>,
}

impl<'j> Garbage<'j> {
    pub(super) fn collect(jit: &'j Jit) -> Self {
        jit.locked(|contents, _| {
            let objects = contents.objects.collect();
            let mut runs: Vec<_> =
                objects.iter().map(|&id| contents.objects.get(id).memory.clone()).collect();
            runs.sort_unstable_by_key(|run| run.start);
            Self { jit, objects, runs }
        })
    }

    /// How much of the JIT's memory it takes.
    pub fn bytes(&self) -> usize {
        self.runs.iter().map(Range::len).sum()
    }

    /// Whether an address is in it, for a runtime that searches its threads' stacks.
    pub fn contains(&self, address: *const u8) -> bool {
        let index = self.runs.partition_point(|run| run.end <= address.addr());
        self.runs.get(index).is_some_and(|run| run.contains(&address.addr()))
    }

    /// Frees it, for later definitions to reuse.
    ///
    /// # Safety
    ///
    /// No thread may be running any of it or be due to return to it, and no address in it may be used
    /// again. Those include what [`Jit::function`] gave for a name that has been removed, and what the code
    /// itself has handed out. If there are none of those, it is enough that every call into the JIT's code
    /// that began before [`Jit::garbage`] was called has returned.
    pub unsafe fn free(mut self) {
        let objects = std::mem::take(&mut self.objects);
        // SAFETY: nothing loaded refers to garbage, and the caller promises that nothing else does.
        self.jit.locked(|contents, process| unsafe { contents.free(&objects, process) });
    }
}

impl Drop for Garbage<'_> {
    fn drop(&mut self) {
        if !self.objects.is_empty() {
            self.jit.locked(|contents, _| self.objects.iter().for_each(|&id| contents.objects.suspect(id)));
        }
    }
}
