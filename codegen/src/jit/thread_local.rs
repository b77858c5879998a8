//! Thread-local data, which the system's loader knows nothing of.
//!
//! The code that a back end emits for ELF or Mach-O calls a function with the address of a descriptor,
//! and treats that as any C call. The JIT supplies both. The function looks in a list that each thread
//! keeps, and copies the variable's image the first time that the thread asks for it.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::{null_mut, with_exposed_provenance};
use std::sync::Arc;

use windlass_ir::{Data, Error, ErrorKind, Result};
use windlass_machine::{FixupKind, ThreadLocalPart};

pub(super) struct Variable {
    /// Its place in each thread's list, which a later variable may get too.
    index: usize,
    /// What tells it from those.
    serial: u64,
    layout: Layout,
    /// The address and the size of the bytes that each copy starts with.
    image: (usize, usize),
}

/// The numbering of the process's variables.
pub(super) struct Variables {
    serial: u64,
    count: usize,
    vacant: Vec<usize>,
}

impl Variables {
    pub(super) const EMPTY: Self = Self { serial: 0, count: 0, vacant: Vec::new() };

    /// A variable whose first bytes will be at `image`.
    pub(super) fn add(&mut self, data: &Data, image: usize) -> Result<Arc<Variable>> {
        let layout = Layout::from_size_align(data.size.max(1) as usize, data.align as usize);
        let layout = layout.map_err(|cause| Error::new(ErrorKind::Limit, cause.to_string()))?;
        exit::prepare()?;
        let index = self.vacant.pop().unwrap_or(self.count);
        (self.serial, self.count) = (self.serial + 1, self.count.max(index + 1));
        Ok(Arc::new(Variable { index, serial: self.serial, layout, image: (image, data.bytes.len()) }))
    }

    /// A thread's copy goes when the thread ends, or uses the next variable with this index.
    pub(super) fn remove(&mut self, variable: &Variable) {
        self.vacant.push(variable.index);
    }
}

/// One thread's copy of a variable.
struct Instance {
    serial: u64,
    start: *mut u8,
    layout: Layout,
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.start, self.layout) };
    }
}

type Instances = Vec<Option<Instance>>;

thread_local! {
    /// Null or a leaked box. Rust would destroy a value here too early: before the handlers of `exit` run.
    static INSTANCES: Cell<*mut Instances> = const { Cell::new(null_mut()) };
}

impl Variable {
    /// The calling thread's copy.
    ///
    /// # Safety
    /// The variable is loaded.
    pub(super) unsafe fn here(&self) -> *mut u8 {
        // SAFETY: only this thread uses its list, and no borrow of it outlasts a call.
        match unsafe { INSTANCES.get().as_ref() }.and_then(|instances| instances.get(self.index)) {
            Some(Some(instance)) if instance.serial == self.serial => instance.start,
            // SAFETY: as the caller promises.
            _ => unsafe { self.instantiate() },
        }
    }

    /// # Safety
    /// The variable is loaded.
    #[cold]
    unsafe fn instantiate(&self) -> *mut u8 {
        if INSTANCES.get().is_null() {
            INSTANCES.set(Box::into_raw(Box::default()));
            exit::watch_thread();
        }
        // SAFETY: the size isn't zero.
        let start = unsafe { alloc::alloc_zeroed(self.layout) };
        if start.is_null() {
            alloc::handle_alloc_error(self.layout);
        }
        // SAFETY: the image is loaded, and no larger than the copy.
        unsafe { start.copy_from_nonoverlapping(with_exposed_provenance(self.image.0), self.image.1) };
        // SAFETY: only this thread uses its list, and no borrow of it outlasts a call.
        let instances = unsafe { &mut *INSTANCES.get() };
        instances.resize_with(instances.len().max(self.index + 1), || None);
        instances[self.index] = Some(Instance { serial: self.serial, start, layout: self.layout });
        start
    }
}

/// Frees a thread's copies when it ends.
#[cfg(unix)]
mod exit {
    use std::ffi::c_void;
    use std::sync::OnceLock;

    use super::{Error, ErrorKind, INSTANCES, Result, null_mut};

    /// Other keys' destructors may run generated code, so this one waits for a late round. POSIX promises four.
    const LAST_ROUND: usize = 3;

    static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

    /// The process's lock is held.
    pub(super) fn prepare() -> Result<()> {
        if KEY.get().is_none() {
            let mut key = 0;
            // SAFETY: the pointer is to a whole key.
            if unsafe { libc::pthread_key_create(&mut key, Some(end_thread)) } != 0 {
                return Err(Error::new(
                    ErrorKind::System,
                    "the process has no key left for thread-local data",
                ));
            }
            KEY.get_or_init(|| key);
        }
        Ok(())
    }

    pub(super) fn watch_thread() {
        await_round(1);
    }

    fn await_round(round: usize) {
        // SAFETY: the key is never deleted, and its value is only a number.
        KEY.get().map(|&key| unsafe { libc::pthread_setspecific(key, std::ptr::without_provenance(round)) });
    }

    extern "C" fn end_thread(round: *mut c_void) {
        if round.addr() < LAST_ROUND {
            return await_round(round.addr() + 1);
        }
        // SAFETY: a thread is watched only while it has a list, which is a leaked box.
        drop(unsafe { Box::from_raw(INSTANCES.replace(null_mut())) });
    }
}

#[cfg(windows)]
mod exit {
    pub(super) fn prepare() -> super::Result<()> {
        Err(super::not_on_windows())
    }

    pub(super) fn watch_thread() {}
}

/// Code for Windows reads the loader's own tables, and calls nothing that the JIT could supply.
pub(super) fn not_on_windows() -> Error {
    Error::new(ErrorKind::Unsupported, "on Windows, thread-local data needs an object file")
}

/// What a function's code passes to find one place in a variable.
#[repr(C)]
pub(super) struct Descriptor {
    /// AArch64 and Mach-O call through this.
    find: usize,
    variable: usize,
    offset: usize,
    /// Mach-O loads the descriptor's address from a table, and this is the entry.
    own_address: usize,
}

impl Descriptor {
    /// The bytes of one that will be at `address`.
    pub(super) fn encode(address: usize, variable: &Variable, offset: usize) -> [[u8; 8]; 4] {
        #[cfg(all(target_arch = "aarch64", not(target_vendor = "apple")))]
        let find = find_from_thread_pointer;
        let (find, variable) = (find as *const (), std::ptr::from_ref(variable));
        [find.expose_provenance(), variable.expose_provenance(), offset, address].map(usize::to_ne_bytes)
    }

    /// The ordinary fixup that does for `part`, if it has any bits, and the offset in the descriptor that it is to.
    pub(super) fn fixup(part: ThreadLocalPart) -> Option<(FixupKind, usize)> {
        let kind = match part {
            ThreadLocalPart::Descriptor32 => FixupKind::Relative32,
            ThreadLocalPart::DescriptorPage => FixupKind::Page21,
            ThreadLocalPart::DescriptorLoad => FixupKind::PageOffsetLoad,
            ThreadLocalPart::DescriptorAdd => FixupKind::PageOffset,
            // No variable is ever loaded on Windows, which is where a section's offset is used.
            ThreadLocalPart::DescriptorCall | ThreadLocalPart::SectionOffset32 => return None,
        };
        Some((kind, if cfg!(target_vendor = "apple") { std::mem::offset_of!(Self, own_address) } else { 0 }))
    }
}

/// This also stands in for `__tls_get_addr`.
///
/// # Safety
/// The descriptor is in a loaded function, which keeps its variable loaded.
pub(super) unsafe extern "C" fn find(descriptor: &Descriptor) -> *mut u8 {
    // SAFETY: as the caller promises.
    unsafe { (*with_exposed_provenance::<Variable>(descriptor.variable)).here() }
        .wrapping_add(descriptor.offset)
}

/// AArch64's code for ELF adds the thread pointer to what it is given.
#[cfg(all(target_arch = "aarch64", not(target_vendor = "apple")))]
unsafe extern "C" fn find_from_thread_pointer(descriptor: &Descriptor) -> usize {
    let thread: usize;
    // SAFETY: reading the register has no effect, and the caller promises what `find` needs.
    unsafe {
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) thread, options(nomem, nostack, preserves_flags));
        find(descriptor).expose_provenance().wrapping_sub(thread)
    }
}
