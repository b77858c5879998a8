//! Loads compiled code and its data into memory, and resolves every relocation.
//!
//! One mapping holds three runs of pages: code, constants and variables. It is filled while it is
//! only writable, and then each run gets its own protection. An import may be at any distance, so
//! its address is kept in a table after the code, and a call to it goes through a stub there.

use region::Protection;
use rustc_hash::FxHashMap;
use windlass_ir::{DataRelocKind, Definition, Error, ErrorKind, Linkage, Module, Result, Symbol, Table};
use windlass_machine::{FixupKind, MachineCode, RelocTarget};

use super::memory::{Memory, system_error};
use crate::Compiled;

/// Everything in a mapping must reach everything else by 32 bits.
const LIMIT: u64 = 1 << 31;
/// A stub jumps to the address in the eight bytes after these, which are the table's entry too.
const STUB: [u8; 8] = if cfg!(target_arch = "aarch64") {
    // ldr x16, .+8; br x16
    [0x50, 0x00, 0x00, 0x58, 0x00, 0x02, 0x1f, 0xd6]
} else {
    // jmp *2(%rip), and padding
    [0xff, 0x25, 0x02, 0x00, 0x00, 0x00, 0xcc, 0xcc]
};
const STUB_BYTES: u64 = 16;

pub(super) struct Image {
    pub memory: Memory,
    /// The address of each symbol that is defined or referred to.
    pub addresses: Table<Symbol, Option<usize>>,
}

/// Where everything goes, as offsets into the mapping.
#[derive(Default)]
struct Plan {
    offsets: Table<Symbol, Option<u64>>,
    stubs: FxHashMap<RelocTarget, u64>,
    /// The ends of the code and of the constants.
    ends: [u64; 2],
    size: u64,
    align: u64,
}

/// The key of the stub that a reference needs, if it needs one.
fn stub_key(module: &Module, target: RelocTarget) -> Option<RelocTarget> {
    match target {
        RelocTarget::Symbol(symbol) if module.is_emitted(symbol) => None,
        RelocTarget::Got(symbol) => Some(RelocTarget::Symbol(symbol)),
        other => Some(other),
    }
}

impl Plan {
    fn new(compiled: &Compiled<'_>) -> Self {
        let (module, page) = (compiled.module, region::page::size() as u64);
        let mut plan = Self { align: page, ..Self::default() };
        plan.offsets.reset(module.symbols().len(), None);
        for (symbol, code) in &compiled.functions {
            let align = module[*symbol].code_align.max(MachineCode::ALIGN);
            plan.offsets[*symbol] = Some(plan.reserve(code.bytes.len() as u64, align.into()));
        }
        let relocs = compiled.functions.iter().flat_map(|(_, code)| &code.relocs);
        for key in relocs.filter_map(|reloc| stub_key(module, reloc.target)) {
            if !plan.stubs.contains_key(&key) {
                let offset = plan.reserve(STUB_BYTES, STUB_BYTES);
                plan.stubs.insert(key, offset);
            }
        }
        for writable in [false, true] {
            plan.ends[usize::from(writable)] = plan.reserve(0, page);
            for symbol in module.symbols().filter(|&symbol| module.is_emitted(symbol)) {
                if let Definition::Data(data) = module.definition(symbol)
                    && data.writable == writable
                {
                    plan.offsets[symbol] = Some(plan.reserve(data.size.max(1), data.align.into()));
                }
            }
        }
        for symbol in module.symbols() {
            if let Definition::Alias { target, offset } = *module.definition(symbol) {
                plan.offsets[symbol] = plan.offsets[target].map(|start| start + offset);
            }
        }
        plan
    }

    /// Sizes saturate at the limit, which is checked afterwards.
    fn reserve(&mut self, size: u64, align: u64) -> u64 {
        let start = self.size.next_multiple_of(align);
        (self.size, self.align) = ((start + size.min(LIMIT)).min(LIMIT), self.align.max(align));
        start
    }
}

struct Linker<'a> {
    module: &'a Module,
    plan: &'a Plan,
    host: &'a dyn Fn(&str) -> Option<usize>,
    bytes: &'a mut [u8],
    base: usize,
    addresses: Table<Symbol, Option<usize>>,
}

/// `host` gives the address of an import.
pub(super) fn load(compiled: &Compiled<'_>, host: &dyn Fn(&str) -> Option<usize>) -> Result<Image> {
    compiled.check_linkable()?;
    let (module, plan) = (compiled.module, Plan::new(compiled));
    if plan.size >= LIMIT {
        return Err(Error::new(ErrorKind::Limit, "the module's code and data take more than 2 GiB"));
    }
    let slack = plan.align as usize - region::page::size();
    let (memory, whole) = Memory::new(plan.size as usize + slack)?;
    // SAFETY: the memory is readable and writable, outlives this function, and nothing else refers to it.
    let whole = unsafe { &mut *whole };
    let start = whole.as_ptr().align_offset(plan.align as usize);
    let bytes = &mut whole[start..];
    let base = bytes.as_mut_ptr().expose_provenance();

    let mut addresses = Table::default();
    addresses.extend(plan.offsets.iter().map(|offset| offset.map(|offset| base + offset as usize)));
    let mut linker = Linker { module, plan: &plan, host, bytes, base, addresses };
    for (symbol, code) in &compiled.functions {
        linker.add_function(*symbol, code).map_err(|error| error.in_symbol(&module[*symbol].name))?;
    }
    for symbol in module.symbols() {
        linker.add_if_data(symbol).map_err(|error| error.in_symbol(&module[symbol].name))?;
    }
    for &(_, function) in module.constructors().iter().chain(module.destructors()) {
        linker.address(function)?;
    }

    let [code, constants] = plan.ends.map(|end| end as usize);
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the range is within the mapping.
    unsafe {
        unsafe extern "C" {
            fn __clear_cache(start: *const u8, end: *const u8);
        }
        __clear_cache(linker.bytes.as_ptr(), linker.bytes[code..].as_ptr());
    }
    for (range, protection) in [(0..code, Protection::READ_EXECUTE), (code..constants, Protection::READ)] {
        if !range.is_empty() {
            // SAFETY: these are whole pages of the mapping, and nothing writes to them again.
            unsafe { region::protect(linker.bytes[range.clone()].as_ptr(), range.len(), protection) }
                .map_err(system_error)?;
        }
    }
    Ok(Image { addresses: linker.addresses, memory })
}

impl Linker<'_> {
    fn import(&self, name: &str) -> Result<usize> {
        let missing =
            || format!("`{name}` isn't defined by the module, given to the JIT, or found in the process");
        (self.host)(name).ok_or_else(|| Error::new(ErrorKind::Link, missing()))
    }

    fn address(&mut self, symbol: Symbol) -> Result<usize> {
        let info = &self.module[symbol];
        let address = match (self.addresses[symbol], info.linkage) {
            _ if info.thread_local => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    format!("`{}` is thread-local, which needs an object file", info.name),
                ));
            }
            (Some(address), _) => address,
            (None, Linkage::Weak) => self.import(&info.name).unwrap_or(0),
            (None, _) => self.import(&info.name)?,
        };
        Ok(*self.addresses[symbol].insert(address))
    }

    /// Fills in the stub for `key` unless that is done, and gives its address.
    fn stub(&mut self, key: RelocTarget) -> Result<usize> {
        let offset = self.plan.stubs[&key] as usize;
        if self.bytes[offset] == 0 {
            let address = match key {
                RelocTarget::Symbol(symbol) | RelocTarget::Got(symbol) => self.address(symbol)?,
                RelocTarget::Routine(routine) => self.import(routine.name())?,
            };
            self.bytes[offset..][..STUB_BYTES as usize]
                .copy_from_slice([STUB, address.to_le_bytes()].as_flattened());
        }
        Ok(self.base + offset)
    }

    fn add_function(&mut self, symbol: Symbol, code: &MachineCode) -> Result<()> {
        let start = self.address(symbol)? - self.base;
        self.bytes[start..][..code.bytes.len()].copy_from_slice(&code.bytes);
        for reloc in &code.relocs {
            let target = match (reloc.target, stub_key(self.module, reloc.target)) {
                (RelocTarget::Got(_), Some(key)) => self.stub(key)? + STUB.len(),
                (RelocTarget::Symbol(symbol), None) => self.address(symbol)?,
                (target, key) => self.stub(key.unwrap_or(target))?,
            };
            self.patch(
                reloc.kind,
                start + reloc.offset as usize,
                target.wrapping_add_signed(reloc.addend as isize),
            )?;
        }
        Ok(())
    }

    fn add_if_data(&mut self, symbol: Symbol) -> Result<()> {
        let (Definition::Data(data), Some(start)) =
            (self.module.definition(symbol), self.plan.offsets[symbol])
        else {
            return Ok(());
        };
        self.bytes[start as usize..][..data.bytes.len()].copy_from_slice(&data.bytes);
        for reloc in &data.relocs {
            let field = (start + reloc.offset) as usize;
            let target = self.address(reloc.symbol)?.wrapping_add_signed(reloc.addend as isize);
            match reloc.kind {
                DataRelocKind::Absolute => self.bytes[field..][..8].copy_from_slice(&target.to_le_bytes()),
                DataRelocKind::Relative => self.patch(FixupKind::Relative32, field, target)?,
            }
        }
        Ok(())
    }

    fn patch(&mut self, kind: FixupKind, field: usize, target: usize) -> Result<()> {
        if kind.apply(&mut self.bytes[field..], (self.base + field) as u64, target as u64) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Link, "a relative reference can't reach its target"))
    }
}
