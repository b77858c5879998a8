//! Lays a module out as pieces, each of which can be freed alone.
//!
//! What isn't loaded with the module may be at any distance. So each function is followed by its unwind
//! tables and by entries of its own: a stub for each such thing that it refers to, and a descriptor for each thread-local one.

use std::ops::Range;

use rustc_hash::FxHashSet;
use windlass_ir::{Data, Error, ErrorKind, Module, Result, Symbol, Table};
use windlass_machine::{MachineCode, RelocTarget};

use super::memory::{GRAIN, Need, Section};
use super::names::{Fate, is_redefinable};
use super::thread_local::Descriptor;
use super::unwinding::Image;
use crate::{Compiled, unwind};

/// Everything in a module must reach everything else by 32 bits.
const LIMIT: usize = 1 << 31;

/// A stub jumps to the address in the eight bytes after these, which code may load too.
const JUMP: [u8; 8] = if cfg!(target_arch = "aarch64") {
    // ldr x16, .+8; br x16
    [0x50, 0x00, 0x00, 0x58, 0x00, 0x02, 0x1f, 0xd6]
} else {
    // jmp *2(%rip), and padding
    [0xff, 0x25, 0x02, 0x00, 0x00, 0x00, 0xcc, 0xcc]
};
/// Where a stub holds the address.
pub(super) const STUB_TARGET: usize = JUMP.len();
const STUB_BYTES: usize = 16;

pub(super) fn stub(target: usize) -> [[u8; 8]; 2] {
    [JUMP, target.to_ne_bytes()]
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Body(&'a MachineCode),
    /// What callers of a redefinable function call.
    Stub,
    /// A data object, or the image of a thread-local one.
    Data(&'a Data),
}

pub(super) struct Piece<'a> {
    pub symbol: Symbol,
    pub content: Content<'a>,
    pub section: Section,
    /// Its part of the section's run, with the padding before it.
    pub extent: Range<usize>,
    pub start: usize,
    /// A function's tables.
    pub image: Option<Image>,
}

/// Where a function's tables are, from its start.
pub(super) fn image_offset(code: &MachineCode) -> usize {
    code.bytes.len().next_multiple_of(GRAIN)
}

/// Where its entries are.
pub(super) fn entries_offset(code: &MachineCode, image: Option<&Image>) -> usize {
    image_offset(code) + image.map_or(0, |image| image.table.bytes.len().next_multiple_of(GRAIN))
}

#[derive(Default)]
pub(super) struct Plan<'a> {
    pub pieces: Vec<Piece<'a>>,
    pub needs: [Need; 3],
}

/// What a reference needs an entry for, if it needs one.
pub(super) fn entry_for(
    module: &Module,
    fates: &Table<Symbol, Fate>,
    target: RelocTarget,
) -> Option<RelocTarget> {
    let is_here = |symbol| module.is_emitted(symbol) && matches!(fates[symbol], Fate::New);
    match target {
        RelocTarget::Symbol(symbol) if is_here(symbol) && !module[symbol].thread_local => None,
        RelocTarget::Got(symbol) => Some(RelocTarget::Symbol(symbol)),
        other => Some(other),
    }
}

impl<'a> Plan<'a> {
    pub(super) fn new(compiled: &'a Compiled<'_>, fates: &Table<Symbol, Fate>) -> Result<Self> {
        let (module, mut plan) = (compiled.module, Self::default());
        let entry_bytes = |entry: &RelocTarget| match *entry {
            RelocTarget::Symbol(symbol) if module[symbol].thread_local => size_of::<Descriptor>(),
            _ => STUB_BYTES,
        };
        let code_align = |symbol: Symbol| module[symbol].code_align.max(MachineCode::ALIGN);
        for (symbol, code) in &compiled.functions {
            let targets = code
                .relocs
                .iter()
                .map(|reloc| reloc.target)
                .chain(unwind::symbols_named(code).map(RelocTarget::Got));
            let entries: FxHashSet<_> =
                targets.filter_map(|target| entry_for(module, fates, target)).collect();
            let image = compiled
                .has_unwind_table(code)
                .then(|| Image::new(&compiled.target, *symbol, code, image_offset(code)))
                .flatten();
            let size = entries_offset(code, image.as_ref()) + entries.iter().map(entry_bytes).sum::<usize>();
            plan.add(*symbol, Content::Body(code), Section::Code, size, code_align(*symbol)).image = image;
        }
        for symbol in module.symbols().filter(|&symbol| is_redefinable(module, symbol)) {
            if module.is_emitted(symbol) && matches!(fates[symbol], Fate::New) {
                plan.add(symbol, Content::Stub, Section::Code, STUB_BYTES, code_align(symbol));
            }
        }
        for (symbol, data) in compiled.data() {
            let (section, size) = match (module[symbol].thread_local, data.writable) {
                (true, _) => (Section::Constants, data.bytes.len()),
                (false, false) => (Section::Constants, data.size as usize),
                (false, true) => (Section::Variables, data.size as usize),
            };
            plan.add(
                symbol,
                Content::Data(data),
                section,
                size,
                crate::sections::data_align(module, symbol, data),
            );
        }
        if plan.needs.iter().map(|need| need.size).sum::<usize>() >= LIMIT {
            return Err(Error::new(ErrorKind::Limit, "the module's code and data take more than 2 GiB"));
        }
        Ok(plan)
    }

    fn add(
        &mut self,
        symbol: Symbol,
        content: Content<'a>,
        section: Section,
        size: usize,
        align: u32,
    ) -> &mut Piece<'a> {
        let (need, align) = (&mut self.needs[section as usize], align as usize);
        let start = need.size.next_multiple_of(align);
        let extent = need.size..start + size.max(1).next_multiple_of(GRAIN);
        *need = Need { size: extent.end, align: need.align.max(align) };
        self.pieces.push_mut(Piece { symbol, content, section, extent, start, image: None })
    }

    /// Turns offsets into addresses, given where each section's run starts.
    pub(super) fn move_to(&mut self, starts: [usize; 3]) {
        for piece in &mut self.pieces {
            let base = starts[piece.section as usize];
            (piece.start, piece.extent) =
                (base + piece.start, base + piece.extent.start..base + piece.extent.end);
        }
    }
}
