//! The memory that every JIT of the process loads into.
//!
//! It comes in arenas, each with a section for code, one for constants and one for variables, which
//! are near enough to refer to each other. A module takes one run from each section of one arena, and
//! gives those back piece by piece. Code and constants aren't left writable where they are used: each
//! system's `Mapping` has its own way to write them, which disturbs no thread that is running.
//! So only opening or closing an arena takes a system call, unless its code is for a debugger.

mod free_list;
#[cfg_attr(target_vendor = "apple", path = "apple.rs")]
#[cfg_attr(all(unix, not(target_vendor = "apple")), path = "linux.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use windlass_ir::{Error, ErrorKind, Result};

use free_list::FreeList;
use system::Mapping;

/// Every run starts and ends at a multiple of this.
pub(super) const GRAIN: usize = 16;
/// The sections of an arena that modules share. A module that needs more gets an arena to itself.
const SHARED_SIZES: [usize; 3] = [16 << 20, 16 << 20, 32 << 20];
/// Fills freed code, so that a stale call traps: `udf` or `int3`.
const TRAP: u8 = if cfg!(target_arch = "aarch64") { 0 } else { 0xcc };

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Code,
    Constants,
    Variables,
}

/// What a module needs of one section.
#[derive(Clone, Copy, Default)]
pub(super) struct Need {
    pub size: usize,
    pub align: usize,
}

impl Need {
    /// The size of a free run that is sure to do, wherever it starts.
    fn room(self) -> usize {
        self.size + self.align.saturating_sub(GRAIN)
    }
}

/// How an arena looks to the system.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Backing {
    Usual,
    /// As memory without a file, which is the only kind that perf looks up in its map.
    Anonymous,
    /// Likewise, and with code that is mapped once, since a debugger can't put breakpoints in shared memory.
    Private,
}

struct Arena {
    mapping: Mapping,
    backing: Backing,
    sections: [FreeList; 3],
    is_shared: bool,
}

impl Arena {
    fn open(needs: [Need; 3], backing: Backing) -> io::Result<Self> {
        let is_shared = needs.iter().zip(SHARED_SIZES).all(|(need, size)| need.room() <= size);
        let in_pages = |need: Need| need.room().max(1).next_multiple_of(region::page::size());
        let sizes = if is_shared { SHARED_SIZES } else { needs.map(in_pages) };
        let (mapping, starts) = Mapping::new(sizes, backing)?;
        let sections = std::array::from_fn(|at| FreeList::new(starts[at]..starts[at] + sizes[at]));
        Ok(Self { mapping, backing, sections, is_shared })
    }

    fn has_room(&self, needs: [Need; 3]) -> bool {
        self.sections.iter().zip(needs).all(|(section, need)| section.has_room(need))
    }

    fn is_empty(&self) -> bool {
        self.sections.iter().all(FreeList::is_all_free)
    }

    fn section_of(&self, address: usize) -> Option<Section> {
        let all = [Section::Code, Section::Constants, Section::Variables];
        all.into_iter().find(|&section| self.sections[section as usize].whole().contains(&address))
    }

    fn take(&mut self, section: usize, need: Need) -> usize {
        let untouched = self.sections[section].touched().end;
        let run = self.sections[section].take(need);
        if run.start < run.end.min(untouched) {
            // SAFETY: the run was free until now.
            unsafe { self.edit(run.start..run.end.min(untouched), |bytes| bytes.fill(0)) };
        }
        run.start
    }

    /// Lends a pointer through which `run` can be written.
    fn write<T>(&self, run: Range<usize>, work: impl FnOnce(*mut u8) -> T) -> T {
        match self.section_of(run.start) {
            Some(Section::Variables) => work(std::ptr::with_exposed_provenance_mut(run.start)),
            _ => self.mapping.write(run, work),
        }
    }

    /// # Safety
    /// `run` lies in one section, and nothing else is using it.
    unsafe fn edit<T>(&self, run: Range<usize>, work: impl FnOnce(&mut [u8]) -> T) -> T {
        // SAFETY: the bytes are mapped, and the caller has them to itself.
        self.write(run.clone(), |start| work(unsafe { std::slice::from_raw_parts_mut(start, run.len()) }))
    }
}

pub(super) struct Heap {
    arenas: Vec<Arena>,
    /// Freed code in which gdb may think that it still has breakpoints. It takes those out when it next
    /// hears of a module, so that module must be elsewhere.
    resting: Vec<Range<usize>>,
}

fn system_error(cause: io::Error) -> Error {
    Error::new(ErrorKind::System, format!("memory for the code can't be had: {cause}"))
}

impl Heap {
    pub(super) const EMPTY: Self = Self { arenas: Vec::new(), resting: Vec::new() };

    /// The starts of three runs of zeros in one arena.
    pub(super) fn allocate(&mut self, needs: [Need; 3], backing: Backing) -> Result<[usize; 3]> {
        if needs.iter().all(|need| need.size == 0) {
            return Ok([0; 3]);
        }
        let suits = |arena: &Arena| arena.is_shared && arena.backing == backing && arena.has_room(needs);
        let index = self.arenas.iter().position(suits).unwrap_or(self.arenas.len());
        if index == self.arenas.len() {
            self.arenas.push(Arena::open(needs, backing).map_err(system_error)?);
        }
        let starts = std::array::from_fn(|section| self.arenas[index].take(section, needs[section]));
        if backing == Backing::Private {
            std::mem::take(&mut self.resting).into_iter().for_each(|run| self.give(run));
        }
        Ok(starts)
    }

    /// Gives back all or part of a run.
    ///
    /// # Safety
    /// Nothing uses the run any more.
    pub(super) unsafe fn release(&mut self, run: Range<usize>) {
        let (index, section) = self.find(run.start);
        let arena = &self.arenas[index];
        if section == Section::Code {
            // SAFETY: as the caller promises.
            unsafe { arena.edit(run.clone(), |bytes| bytes.fill(TRAP)) };
            if arena.backing == Backing::Private {
                return self.resting.push(run);
            }
        }
        self.give(run);
    }

    /// One empty arena is kept, so that a JIT that comes and goes is cheap.
    fn give(&mut self, run: Range<usize>) {
        let (index, section) = self.find(run.start);
        let arena = &mut self.arenas[index];
        arena.sections[section as usize].give(run);
        if arena.is_empty()
            && (!arena.is_shared || self.arenas.iter().filter(|arena| arena.is_empty()).count() > 1)
        {
            self.arenas.remove(index);
        }
    }

    /// Lends the bytes of a run.
    ///
    /// # Safety
    /// The run is allocated, and nothing else is using it.
    pub(super) unsafe fn edit<T>(&self, run: Range<usize>, work: impl FnOnce(&mut [u8]) -> T) -> T {
        // SAFETY: as the caller promises.
        unsafe { self.arenas[self.find(run.start).0].edit(run, work) }
    }

    /// Changes a word at one stroke, while other threads may be reading it.
    ///
    /// # Safety
    /// The word is allocated and aligned, and only generated code reads it.
    pub(super) unsafe fn store(&self, address: usize, value: usize) {
        self.arenas[self.find(address).0].write(address..address + size_of::<usize>(), |word| {
            // SAFETY: as the caller promises.
            unsafe { AtomicUsize::from_ptr(word.cast()) }.store(value, Ordering::Release);
        });
    }

    /// Makes sure that every core fetches what has been written to a run of code.
    pub(super) fn synchronise(&self, code: Range<usize>) -> Result<()> {
        if code.is_empty() {
            return Ok(());
        }
        system::synchronise(code).map_err(|cause| {
            Error::new(ErrorKind::System, format!("the instruction cache can't be flushed: {cause}"))
        })
    }

    fn find(&self, address: usize) -> (usize, Section) {
        let mut arenas = self.arenas.iter().enumerate();
        arenas.find_map(|(index, arena)| Some((index, arena.section_of(address)?))).expect("it was allocated")
    }
}

/// Copies of each arena's code and constants, which the child of a `fork` takes in place of its parent's.
#[cfg(unix)]
pub(super) struct Inheritance(Vec<io::Result<system::Replica>>);

#[cfg(unix)]
impl Heap {
    pub(super) fn bequeath(&self) -> Inheritance {
        let copy = |arena: &Arena| {
            let [code, constants, _] = arena.sections.each_ref().map(FreeList::touched);
            arena.mapping.replicate([code, constants])
        };
        Inheritance(self.arenas.iter().map(copy).collect())
    }

    pub(super) fn inherit(&mut self, copies: Inheritance) -> io::Result<()> {
        self.arenas.iter_mut().zip(copies.0).try_for_each(|(arena, copy)| arena.mapping.adopt(copy?))
    }
}
