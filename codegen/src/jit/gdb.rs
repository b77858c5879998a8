//! Tells gdb about loaded code. It reads a list of object files from this process's memory, whenever a certain function is called.
//!
//! The object for a module has no code: only where that is, its names, its unwind tables and its debug info.

use gimli::write::RelocationTarget;
use object::write::{Object, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
    elf,
};
use windlass_ir::{EntityRef, Error, ErrorKind, Result, Symbol};

use crate::unwind::{self, Referent};
use crate::{Compiled, dwarf};

pub(super) use system::Announcement;

/// Where an ELF header says that the section headers are, and where the first real one of those has its address.
const SECTION_HEADERS: usize = 0x28;
const FIRST_SECTION_ADDRESS: usize = 0x50;

/// The object that describes a module, given where each of its definitions is.
pub(super) fn object(compiled: &Compiled<'_>, address: &dyn Fn(Symbol) -> Option<usize>) -> Result<Vec<u8>> {
    let architecture = if compiled.target.is_x64() { Architecture::X86_64 } else { Architecture::Aarch64 };
    let mut object = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
    let start = add_code(&mut object, compiled, address);
    let at = |symbol| address(symbol).unwrap_or(0) as u64;
    let functions = || compiled.functions.iter().map(|(symbol, code)| (*symbol, code));
    let mut add_section = |name: &str, bytes: Vec<u8>| {
        let section = object.add_section(Vec::new(), name.into(), SectionKind::Debug);
        object.set_section_data(section, bytes, 1);
    };
    let mut frames = unwind::tables(&compiled.target, functions(), true).frames;
    for field in &frames.fields {
        if let Referent::Code(symbol) = field.to {
            put(&mut frames.bytes, field.offset, field.bytes, at(symbol).wrapping_sub(field.offset as u64));
        }
    }
    add_section(".eh_frame", frames.bytes);
    let data = compiled.data().map(|data| data.0).filter(|&symbol| address(symbol).is_some());
    for (id, section) in dwarf::sections((compiled.module, &compiled.target), functions(), data)? {
        let (mut bytes, relocations) = section.into_parts();
        for relocation in relocations {
            let base = if let RelocationTarget::Symbol(index) = relocation.target {
                at(Symbol::new(index))
            } else {
                0
            };
            put(&mut bytes, relocation.offset, relocation.size, base.wrapping_add_signed(relocation.addend));
        }
        add_section(id.name(), bytes);
    }
    let mut bytes = object
        .write()
        .map_err(|cause| Error::new(ErrorKind::Limit, format!("gdb can't be told of it: {cause}")))?;
    // `object` gives no section an address.
    let headers =
        bytes[SECTION_HEADERS..].first_chunk().map_or(0, |&offset| u64::from_le_bytes(offset) as usize);
    put(&mut bytes, headers + FIRST_SECTION_ADDRESS, 8, start as u64);
    Ok(bytes)
}

fn put(bytes: &mut [u8], offset: usize, size: u8, number: u64) {
    bytes[offset..][..size.into()].copy_from_slice(&number.to_le_bytes()[..size.into()]);
}

/// Adds a section that spans the functions, and their symbols. Gives its address.
fn add_code(
    object: &mut Object<'_>,
    compiled: &Compiled<'_>,
    address: &dyn Fn(Symbol) -> Option<usize>,
) -> usize {
    let section = object.add_section(Vec::new(), ".text".into(), SectionKind::UninitializedData);
    object.section_mut(section).flags =
        SectionFlags::Elf { sh_type: elf::SHT_NOBITS, sh_flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR };
    let functions = || {
        compiled
            .functions
            .iter()
            .filter_map(|(symbol, code)| Some((*symbol, address(*symbol)?, code.bytes.len())))
    };
    let start = functions().map(|function| function.1).min().unwrap_or(0);
    let end = functions().map(|(_, address, size)| address + size).max().unwrap_or(0);
    object.append_section_bss(section, (end - start) as u64, 1);
    for (symbol, address, size) in functions() {
        object.add_symbol(object::write::Symbol {
            name: compiled.module[symbol].name.clone().into(),
            value: (address - start) as u64,
            size: size as u64,
            kind: SymbolKind::Text,
            scope: SymbolScope::Linkage,
            weak: false,
            section: SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
    }
    start
}

#[cfg(target_os = "linux")]
mod system {
    use std::ptr;

    // They are weak, so that a program can have another JIT too, and both then share one list.
    std::arch::global_asm!(
        ".pushsection .text.__jit_debug_register_code,\"ax\",%progbits",
        ".weak __jit_debug_register_code",
        ".type __jit_debug_register_code,%function",
        ".balign 4",
        "__jit_debug_register_code: ret",
        ".section .data.__jit_debug_descriptor,\"aw\",%progbits",
        ".weak __jit_debug_descriptor",
        ".type __jit_debug_descriptor,%object",
        ".size __jit_debug_descriptor, 24",
        ".balign 8",
        "__jit_debug_descriptor: .quad 1, 0, 0",
        ".popsection",
    );

    unsafe extern "C" {
        fn __jit_debug_register_code();
        static mut __jit_debug_descriptor: List;
    }

    const ADDED: u32 = 1;
    const REMOVED: u32 = 2;

    #[repr(C)]
    struct List {
        version: u32,
        action: u32,
        changed: *mut Entry,
        first: *mut Entry,
    }

    #[repr(C)]
    struct Entry {
        next: *mut Entry,
        previous: *mut Entry,
        object: *const u8,
        size: u64,
    }

    /// An object's place in gdb's list. It is made and dropped only under the lock of the process's JITs.
    pub(in crate::jit) struct Announcement {
        entry: usize,
        _object: Vec<u8>,
    }

    impl Announcement {
        pub(in crate::jit) fn new(object: Vec<u8>) -> Self {
            let (previous, size) = (ptr::null_mut(), object.len() as u64);
            // SAFETY: the lock keeps the list to this thread, and each entry in it is alive.
            unsafe {
                let next = __jit_debug_descriptor.first;
                let entry = Box::into_raw(Box::new(Entry { next, previous, object: object.as_ptr(), size }));
                next.as_mut().into_iter().for_each(|next| next.previous = entry);
                __jit_debug_descriptor = List { version: 1, action: ADDED, changed: entry, first: entry };
                __jit_debug_register_code();
                Self { entry: entry.expose_provenance(), _object: object }
            }
        }
    }

    impl Drop for Announcement {
        fn drop(&mut self) {
            let entry = ptr::with_exposed_provenance_mut::<Entry>(self.entry);
            // SAFETY: as above, and the entry came from a box.
            unsafe {
                let Entry { next, previous, .. } = *entry;
                next.as_mut().into_iter().for_each(|next| next.previous = previous);
                previous.as_mut().into_iter().for_each(|previous| previous.next = next);
                let first = if previous.is_null() { next } else { __jit_debug_descriptor.first };
                __jit_debug_descriptor = List { version: 1, action: REMOVED, changed: entry, first };
                __jit_debug_register_code();
                drop(Box::from_raw(entry));
            }
        }
    }
}

/// Elsewhere no debugger is told.
#[cfg(not(target_os = "linux"))]
mod system {
    pub(in crate::jit) struct Announcement;

    impl Announcement {
        pub(in crate::jit) fn new(_object: Vec<u8>) -> Self {
            Self
        }
    }
}
