//! Arenas on Windows: one section of the paging file, written through one view and used through another.

use std::io;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::ptr::{null, with_exposed_provenance_mut};

use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Diagnostics::Debug::FlushInstructionCache;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP, FILE_MAP_EXECUTE, FILE_MAP_WRITE, MEMORY_MAPPED_VIEW_ADDRESS,
    MapViewOfFile, PAGE_EXECUTE_READ, PAGE_EXECUTE_READWRITE, PAGE_READONLY, PAGE_READWRITE, UnmapViewOfFile,
    VirtualProtect,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::Backing;

fn checked(is_done: bool) -> io::Result<()> {
    if is_done { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The start of a view, which is unmapped when this is dropped.
struct View(usize);

impl View {
    fn new(section: &OwnedHandle, access: FILE_MAP, size: usize) -> io::Result<Self> {
        // SAFETY: the handle is open, and the system chooses an address that nothing else has.
        let start = unsafe { MapViewOfFile(section.as_raw_handle(), access, 0, 0, size) }.Value;
        checked(!start.is_null()).map(|()| Self(start.expose_provenance()))
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the view is this value's own.
        unsafe { UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: with_exposed_provenance_mut(self.0) }) };
    }
}

pub(super) struct Mapping {
    arena: View,
    view: View,
}

impl Mapping {
    /// Sections of these sizes, and where they start.
    pub(super) fn new(sizes: [usize; 3], _: Backing) -> io::Result<(Self, [usize; 3])> {
        let [code, constants, variables] = sizes;
        let size = code + constants + variables;
        let (high, low) = ((size >> 32) as u32, size as u32);
        // SAFETY: the null pointers ask for the defaults, and the handle is new or null.
        let section = unsafe {
            let handle =
                CreateFileMappingW(INVALID_HANDLE_VALUE, null(), PAGE_EXECUTE_READWRITE, high, low, null());
            HandleOrNull::from_raw_handle(handle)
        };
        let section = OwnedHandle::try_from(section).map_err(|_| io::Error::last_os_error())?;
        // A view's pages can only lose rights, so this one has them all until it is divided, still empty.
        let arena = View::new(&section, FILE_MAP_WRITE | FILE_MAP_EXECUTE, size)?;
        let starts = [0, code, code + constants].map(|offset| arena.0 + offset);
        for (at, rights) in [PAGE_EXECUTE_READ, PAGE_READONLY, PAGE_READWRITE].into_iter().enumerate() {
            let start = with_exposed_provenance_mut(starts[at]);
            // SAFETY: these are whole pages of the view, which nothing uses yet.
            checked(unsafe { VirtualProtect(start, sizes[at], rights, &mut 0) } != 0)?;
        }
        Ok((Self { arena, view: View::new(&section, FILE_MAP_WRITE, code + constants)? }, starts))
    }

    /// Lends a pointer through which a run of code or constants can be written.
    pub(super) fn write<T>(&self, run: Range<usize>, work: impl FnOnce(*mut u8) -> T) -> T {
        work(with_exposed_provenance_mut(self.view.0 + (run.start - self.arena.0)))
    }
}

pub(super) fn synchronise(code: Range<usize>) -> io::Result<()> {
    let start = with_exposed_provenance_mut(code.start);
    // SAFETY: the run is mapped.
    checked(unsafe { FlushInstructionCache(GetCurrentProcess(), start, code.len()) } != 0)
}
