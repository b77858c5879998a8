//! Tells Linux's perf about loaded functions, through its map file and through jitdump records.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use windlass_ir::{Error, ErrorKind, Result};

use super::LoadedFunction;

const JITDUMP_MAGIC: u32 = 0x4a69_5444;
const JITDUMP_VERSION: u32 = 1;
const HEADER_BYTES: u32 = 40;
const ELF_MACHINE: u32 = if cfg!(target_arch = "aarch64") { 183 } else { 62 };
const CODE_LOAD: u32 = 0;
/// The size of that record without its name and code.
const CODE_LOAD_BYTES: usize = 56;

/// What one JIT has been asked to write.
#[derive(Clone, Default)]
pub(super) struct Profiling {
    pub map: bool,
    pub jitdump: Option<PathBuf>,
}

/// The files of the process. They have its id in their names, so a child starts its own.
pub(super) struct Perf {
    process: u32,
    map: Option<File>,
    dumps: BTreeMap<PathBuf, File>,
    /// perf makes a file for each record, and names it by this number.
    records: u64,
}

impl Perf {
    pub(super) const CLOSED: Self = Self { process: 0, map: None, dumps: BTreeMap::new(), records: 0 };

    /// The function's code must be in place.
    pub(super) fn announce(&mut self, function: &LoadedFunction, profiling: &Profiling) -> Result<()> {
        if !profiling.map && profiling.jitdump.is_none() {
            return Ok(());
        }
        if self.process != std::process::id() {
            *self = Self { process: std::process::id(), ..Self::CLOSED };
        }
        let failure = |place: &Path, cause: io::Error| {
            let is_unsupported = cause.kind() == io::ErrorKind::Unsupported;
            let kind = if is_unsupported { ErrorKind::Unsupported } else { ErrorKind::System };
            Error::new(kind, format!("perf's records can't be written to {}: {cause}", place.display()))
        };
        if profiling.map {
            let path = PathBuf::from(format!("/tmp/perf-{}.map", self.process));
            self.add_to_map(&path, function).map_err(|cause| failure(&path, cause))?;
        }
        let Some(folder) = &profiling.jitdump else { return Ok(()) };
        self.add_to_dump(folder, function).map_err(|cause| failure(folder, cause))
    }

    fn add_to_map(&mut self, path: &Path, function: &LoadedFunction) -> io::Result<()> {
        let file = match &mut self.map {
            Some(file) => file,
            // Another JIT in this process may be writing it too.
            closed => closed.insert(system::open(path, File::options().append(true))?),
        };
        let name = function.name().replace('\n', "\\n");
        file.write_all(format!("{:x} {:x} {name}\n", function.address().addr(), function.size()).as_bytes())
    }

    fn add_to_dump(&mut self, folder: &Path, function: &LoadedFunction) -> io::Result<()> {
        let file = match self.dumps.entry(folder.canonicalize()?) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(start_dump(folder, self.process)?),
        };
        self.records += 1;
        let (name, address, size) = (function.name(), function.address().addr() as u64, function.size());
        let mut record = Vec::new();
        let total = CODE_LOAD_BYTES + name.len() + 1 + size;
        record.extend([CODE_LOAD, total as u32].map(u32::to_ne_bytes).as_flattened());
        record.extend(system::now().to_ne_bytes());
        record.extend([self.process, system::thread()].map(u32::to_ne_bytes).as_flattened());
        record.extend([address, address, size as u64, self.records].map(u64::to_ne_bytes).as_flattened());
        record.extend(name.bytes().chain([0]));
        // SAFETY: the code is in place, and can't be freed while the process's lock is held.
        record.extend(unsafe { std::slice::from_raw_parts(function.address(), size) });
        file.write_all(&record)
    }
}

fn start_dump(folder: &Path, process: u32) -> io::Result<File> {
    let path = folder.join(format!("jit-{process}.dump"));
    let mut file = system::open(&path, File::options().read(true).write(true).truncate(true))?;
    let words = [JITDUMP_MAGIC, JITDUMP_VERSION, HEADER_BYTES, ELF_MACHINE, 0, process];
    let (time, flags) = (system::now().to_ne_bytes(), [0; 8]);
    file.write_all(&[words.map(u32::to_ne_bytes).as_flattened(), &time, &flags].concat())?;
    system::mark(&file).map(|()| file)
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::{File, OpenOptions};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;
    use std::{io, path::Path};

    /// The name can be guessed and the folder may be public, so a link isn't followed.
    pub(super) fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        options.create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path)
    }

    /// perf finds a dump by seeing it mapped as code. It stays so, for a perf that attaches later.
    pub(super) fn mark(dump: &File) -> io::Result<()> {
        let rights = libc::PROT_READ | libc::PROT_EXEC;
        // SAFETY: the system chooses an address that nothing else has.
        match unsafe { libc::mmap(std::ptr::null_mut(), 1, rights, libc::MAP_PRIVATE, dump.as_raw_fd(), 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Nanoseconds on the clock of `perf record -k mono`.
    pub(super) fn now() -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a whole `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }

    pub(super) fn thread() -> u32 {
        // SAFETY: the call takes no arguments.
        unsafe { libc::syscall(libc::SYS_gettid) as u32 }
    }
}

/// No file opens, so the rest is never reached.
#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::{File, OpenOptions};
    use std::{io, path::Path};

    pub(super) fn open(_: &Path, _: &mut OpenOptions) -> io::Result<File> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux has perf"))
    }

    pub(super) fn mark(_: &File) -> io::Result<()> {
        Ok(())
    }

    pub(super) fn now() -> u64 {
        0
    }

    pub(super) fn thread() -> u32 {
        0
    }
}
