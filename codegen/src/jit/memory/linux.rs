//! Arenas on Linux: code and constants are shared memory, written through one mapping and used through another.
//!
//! Code for a debugger is private memory instead, whose pages are opened for each write.
//!
//! `fork` doesn't copy shared memory, so a child is given a replica to map in its place.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::{null_mut, with_exposed_provenance_mut};

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, MAP_SHARED, PROT_EXEC, PROT_READ, PROT_WRITE};

use super::Backing;

fn mapped(address: *mut c_void) -> io::Result<usize> {
    if address == libc::MAP_FAILED {
        Err(io::Error::last_os_error())
    } else {
        Ok(address.expose_provenance())
    }
}

fn checked(status: impl Into<i64> + Copy) -> io::Result<()> {
    if status.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Lets the pages of a run of code be read and run, as other threads may be doing, and `more`.
fn protect_code(run: &Range<usize>, more: i32) -> io::Result<()> {
    let start = run.start - run.start % region::page::size();
    let access = PROT_READ | PROT_EXEC | more;
    // SAFETY: the pages lose no access that anything is using.
    checked(unsafe { libc::mprotect(with_exposed_provenance_mut(start), run.end - start, access) })
}

/// Pages that are unmapped when this is dropped.
struct Pages {
    start: usize,
    size: usize,
}

impl Pages {
    fn writable(size: usize, flags: i32, file: Option<&File>) -> io::Result<Self> {
        let (flags, file) = file.map_or((flags | MAP_ANONYMOUS, -1), |file| (flags, file.as_raw_fd()));
        // SAFETY: the system chooses an address that nothing else has.
        let start = mapped(unsafe { libc::mmap(null_mut(), size, PROT_READ | PROT_WRITE, flags, file, 0) })?;
        Ok(Self { start, size })
    }

    fn at(&self, offset: usize) -> *mut c_void {
        with_exposed_provenance_mut(self.start + offset)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the pages are this value's own.
        unsafe { libc::munmap(self.at(0), self.size) };
    }
}

/// Shared memory that has only its writable mapping so far.
pub(super) struct Replica {
    view: Pages,
    file: Option<File>,
}

impl Replica {
    fn new(size: usize, backing: Backing) -> io::Result<Self> {
        let create = || {
            // SAFETY: the name is a C string.
            let descriptor = unsafe { libc::memfd_create(c"windlass".as_ptr(), libc::MFD_CLOEXEC) };
            // SAFETY: the descriptor is new, so nothing else owns it.
            let file = checked(descriptor).map(|()| unsafe { File::from_raw_fd(descriptor) })?;
            file.set_len(size as u64).map(|()| file)
        };
        // Anonymous memory would do for all, but neither Valgrind nor qemu can map it twice.
        let file = (backing != Backing::Anonymous).then(create).transpose()?;
        Ok(Self { view: Pages::writable(size, MAP_SHARED, file.as_ref())?, file })
    }

    /// Maps it again over the start of `arena`, and gives up the writable mapping.
    fn install(self, arena: &Pages, code_size: usize, backing: Backing) -> io::Result<Pages> {
        let (start, size) = (arena.at(0), self.view.size);
        let from = if backing == Backing::Private { code_size } else { 0 };
        // SAFETY: the pages are the arena's, and are unused or hold the same bytes.
        unsafe {
            mapped(match &self.file {
                Some(file) => {
                    let flags = MAP_SHARED | MAP_FIXED;
                    libc::mmap(arena.at(from), size - from, PROT_READ, flags, file.as_raw_fd(), from as _)
                }
                None => {
                    libc::mremap(self.view.at(0), 0, size, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, start)
                }
            })?;
            checked(libc::mprotect(start, code_size, PROT_READ | PROT_EXEC))?;
            checked(libc::mprotect(arena.at(code_size), size - code_size, PROT_READ))?;
        }
        Ok(self.view)
    }
}

pub(super) struct Mapping {
    arena: Pages,
    view: Pages,
    code_size: usize,
    backing: Backing,
}

impl Mapping {
    /// Sections of these sizes, and where they start.
    pub(super) fn new(sizes: [usize; 3], backing: Backing) -> io::Result<(Self, [usize; 3])> {
        #[cfg(target_arch = "aarch64")]
        membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE)?;
        let [code, constants, variables] = sizes;
        let arena = Pages::writable(code + constants + variables, MAP_PRIVATE, None)?;
        let view = Replica::new(code + constants, backing)?.install(&arena, code, backing)?;
        if backing == Backing::Private {
            // A system that forbids writing to code says so now.
            let all = arena.start..arena.start + code;
            protect_code(&all, PROT_WRITE).and_then(|()| protect_code(&all, 0))?;
        }
        let starts = [0, code, code + constants].map(|offset| arena.start + offset);
        Ok((Self { arena, view, code_size: code, backing }, starts))
    }

    /// Lends a pointer through which a run of code or constants can be written.
    pub(super) fn write<T>(&self, run: Range<usize>, work: impl FnOnce(*mut u8) -> T) -> T {
        let offset = run.start - self.arena.start;
        if self.backing != Backing::Private || offset >= self.code_size {
            return work(self.view.at(offset).cast());
        }
        let protect = |more| protect_code(&run, more).expect("the system is out of memory mappings");
        protect(PROT_WRITE);
        let result = work(self.arena.at(offset).cast());
        protect(0);
        result
    }

    /// New memory with a copy of these runs.
    pub(super) fn replicate(&self, runs: [Range<usize>; 2]) -> io::Result<Replica> {
        let replica = Replica::new(self.view.size, self.backing)?;
        for run in runs {
            let offset = run.start - self.arena.start;
            // SAFETY: the run is in both views, and nothing writes to either while the heap is borrowed.
            unsafe { replica.view.at(offset).copy_from_nonoverlapping(self.view.at(offset), run.len()) };
        }
        Ok(replica)
    }

    pub(super) fn adopt(&mut self, replica: Replica) -> io::Result<()> {
        self.view = replica.install(&self.arena, self.code_size, self.backing)?;
        Ok(())
    }
}

#[cfg(target_arch = "aarch64")]
fn membarrier(command: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes no pointers.
    checked(unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) })
}

/// Cleaning the caches reaches every core, but each must also drop what it has fetched already.
#[cfg(target_arch = "aarch64")]
pub(super) fn synchronise(code: Range<usize>) -> io::Result<()> {
    unsafe extern "C" {
        fn __clear_cache(start: *mut c_void, end: *mut c_void);
    }
    // SAFETY: the run is mapped.
    unsafe { __clear_cache(with_exposed_provenance_mut(code.start), with_exposed_provenance_mut(code.end)) };
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE)
}

/// x86-64 keeps instruction fetch coherent by physical address.
#[cfg(not(target_arch = "aarch64"))]
pub(super) fn synchronise(_: Range<usize>) -> io::Result<()> {
    Ok(())
}
