//! The mappings that modules are loaded into.
//!
//! For a small module, mapping and unmapping take longer than compiling does. So a few small mappings
//! are kept when their modules are dropped, writable and no longer executable, for the next ones.

use std::sync::Mutex;

use region::{Allocation, Protection};
use windlass_ir::{Error, ErrorKind, Result};

/// How many mappings are kept, and the most pages in one.
const MAX_SPARE: usize = 16;
const MAX_PAGES: usize = 4;

struct Mapping(Allocation);

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: a shared handle gives no access at all.
unsafe impl Sync for Mapping {}

/// Nobody waits for this, since after `fork` its holder may be gone.
static SPARE: Mutex<Vec<Mapping>> = Mutex::new(Vec::new());

/// Whole pages, which are there until this is dropped.
pub(super) struct Memory(Option<Mapping>);

pub(super) fn system_error(cause: region::Error) -> Error {
    Error::new(ErrorKind::System, format!("memory for the code can't be had: {cause}"))
}

impl Memory {
    /// At least `size` writable zeros, which only the pointer gives access to.
    pub(super) fn new(size: usize) -> Result<(Self, *mut [u8])> {
        let size = size.max(1).next_multiple_of(region::page::size());
        let reused = SPARE.try_lock().ok().and_then(|mut spare| {
            let index = spare.iter().rposition(|mapping| mapping.0.len() == size)?;
            let mut mapping = spare.swap_remove(index);
            // SAFETY: a spare mapping is writable, and nothing else refers to it.
            unsafe { mapping.0.as_mut_ptr::<u8>().write_bytes(0, size) };
            Some(mapping)
        });
        let fresh = || region::alloc(size, Protection::READ_WRITE).map(Mapping).map_err(system_error);
        let mut mapping = reused.map_or_else(fresh, Ok)?;
        let bytes = std::ptr::slice_from_raw_parts_mut(mapping.0.as_mut_ptr(), size);
        Ok((Self(Some(mapping)), bytes))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(mapping) = self.0.take().filter(|mapping| mapping.0.len() <= MAX_PAGES * region::page::size())
            // SAFETY: these are the mapping's own pages, and none of its code is running.
            && unsafe { region::protect(mapping.0.as_ptr::<u8>(), mapping.0.len(), Protection::READ_WRITE) }.is_ok()
            && let Ok(mut spare) = SPARE.try_lock()
        {
            if spare.len() == MAX_SPARE {
                spare.remove(0);
            }
            spare.push(mapping);
        }
    }
}
