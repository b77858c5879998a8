//! Arenas on macOS: code and constants are `MAP_JIT` memory, which on Apple's own processors each thread
//! sees as either writable or executable.

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use libc::{MAP_ANON, MAP_JIT, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};

use super::Backing;

/// Pages that are unmapped when this is dropped.
struct Pages(Range<usize>);

impl Pages {
    fn new(near: usize, size: usize, protection: i32, flags: i32) -> io::Result<Self> {
        let (near, flags) = (std::ptr::without_provenance_mut(near), flags | MAP_PRIVATE | MAP_ANON);
        // SAFETY: the address is only a hint, so the system chooses one that nothing else has.
        match unsafe { libc::mmap(near, size, protection, flags, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self(start.expose_provenance()..start.addr() + size)),
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the pages are this value's own.
        unsafe { libc::munmap(with_exposed_provenance_mut(self.0.start), self.0.len()) };
    }
}

/// While this lives, the thread can write `MAP_JIT` memory and can't run it.
struct Writing;

impl Writing {
    fn begin() -> Self {
        // SAFETY: the thread runs no generated code until this is dropped.
        unsafe { libc::pthread_jit_write_protect_np(0) };
        Self
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        // SAFETY: this is the state that every thread starts in.
        unsafe { libc::pthread_jit_write_protect_np(1) };
    }
}

/// The memory is private, so `fork` copies it unaided.
pub(super) struct Replica;

pub(super) struct Mapping {
    _pages: [Pages; 2],
}

impl Mapping {
    /// Sections of these sizes, and where they start.
    pub(super) fn new(sizes: [usize; 3], _: Backing) -> io::Result<(Self, [usize; 3])> {
        let [code, constants, variables] = sizes;
        // `MAP_JIT` can't be given a fixed address, so the variables take the first room after it.
        let fixed = Pages::new(0, code + constants, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_JIT)?;
        let variables = Pages::new(fixed.0.end, variables, PROT_READ | PROT_WRITE, 0)?;
        let starts = [fixed.0.start, fixed.0.start + code, variables.0.start];
        Ok((Self { _pages: [fixed, variables] }, starts))
    }

    /// Lends a pointer through which a run of code or constants can be written.
    pub(super) fn write<T>(&self, run: Range<usize>, work: impl FnOnce(*mut u8) -> T) -> T {
        let _writing = Writing::begin();
        work(with_exposed_provenance_mut(run.start))
    }

    pub(super) fn replicate(&self, _: [Range<usize>; 2]) -> io::Result<Replica> {
        Ok(Replica)
    }

    pub(super) fn adopt(&mut self, _: Replica) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn synchronise(code: Range<usize>) -> io::Result<()> {
    unsafe extern "C" {
        fn sys_icache_invalidate(start: *mut c_void, size: usize);
    }
    // SAFETY: the run is mapped.
    unsafe { sys_icache_invalidate(with_exposed_provenance_mut(code.start), code.len()) };
    Ok(())
}
