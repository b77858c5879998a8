//! Writes the pieces of a module, and resolves every relocation in them.

use rustc_hash::FxHashMap;
use windlass_ir::{Data, DataRelocKind, Error, ErrorKind, Linkage, Module, Result, Routine, Symbol, Table};
use windlass_machine::{FixupKind, MachineCode, RelocTarget};

use super::names::{Binding, Fate, Names, Place};
use super::objects::ObjectId;
use super::plan::{self, STUB_TARGET};
use super::thread_local::{self, Descriptor};
use super::unwinding::Image;
use super::{Settings, host};
use crate::unwind::{self, Referent};

pub(super) struct Linker<'a> {
    pub module: &'a Module,
    pub settings: &'a Settings,
    pub names: &'a Names,
    pub fates: &'a Table<Symbol, Fate>,
    /// What each symbol leads to. An import is looked up when something first refers to it.
    pub bindings: Table<Symbol, Option<Binding>>,
    pub routines: FxHashMap<Routine, usize>,
    /// The objects that have been referred to since this was last emptied.
    pub references: Vec<ObjectId>,
}

/// A piece's bytes, and the address that they will be used at.
pub(super) struct Output<'a> {
    pub bytes: &'a mut [u8],
    pub address: usize,
}

impl Output<'_> {
    pub(super) fn put(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn reaches(&mut self, kind: FixupKind, field: usize, target: usize) -> bool {
        kind.apply(&mut self.bytes[field..], (self.address + field) as u64, target as u64)
    }
}

fn is_call(kind: FixupKind) -> bool {
    matches!(kind, FixupKind::Call32 | FixupKind::Call26)
}

fn link_error(cause: String) -> Error {
    Error::new(ErrorKind::Link, cause)
}

impl Linker<'_> {
    pub(super) fn write_function(
        &mut self,
        code: &MachineCode,
        image: Option<&Image>,
        mut output: Output<'_>,
    ) -> Result<()> {
        output.put(0, &code.bytes);
        let (mut entries, mut end) = (FxHashMap::default(), plan::entries_offset(code, image));
        for reloc in &code.relocs {
            let place = self.resolve(reloc.target)?;
            let entry = plan::entry_for(self.module, self.fates, reloc.target).map(|key| {
                output.address
                    + *entries.entry(key).or_insert_with(|| add_entry(&mut output, &mut end, &place))
            });
            let at_entry = |offset| entry.map(|entry| entry + offset);
            let (kind, candidates) = match (reloc.kind, reloc.target, place) {
                (FixupKind::ThreadLocal(part), ..) => match Descriptor::fixup(part) {
                    Some((kind, offset)) => (kind, [None, at_entry(offset)]),
                    None => continue,
                },
                (kind, RelocTarget::Got(_), _) => (kind, [None, at_entry(STUB_TARGET)]),
                // Only a call that has to goes through its stub.
                (kind, _, Place::Address(address)) => {
                    (kind, [Some(address), entry.filter(|_| is_call(kind))])
                }
                (kind, _, Place::PerThread(..)) => (kind, [None, None]),
            };
            let (field, addend) = (reloc.offset as usize, reloc.addend as isize);
            let mut targets =
                candidates.into_iter().flatten().map(|target| target.wrapping_add_signed(addend));
            if !targets.any(|target| output.reaches(kind, field, target)) {
                return Err(self.out_of_reach(reloc.target));
            }
        }
        for symbol in unwind::symbols_named(code) {
            let place = self.resolve(RelocTarget::Got(symbol))?;
            entries
                .entry(RelocTarget::Symbol(symbol))
                .or_insert_with(|| add_entry(&mut output, &mut end, &place));
        }
        image.into_iter().for_each(|image| write_image(image, code, &entries, &mut output));
        Ok(())
    }

    pub(super) fn write_data(&mut self, symbol: Symbol, data: &Data, mut output: Output<'_>) -> Result<()> {
        output.put(0, &data.bytes);
        for reloc in &data.relocs {
            let field = reloc.offset as usize;
            let target = self.address(reloc.symbol)?.wrapping_add_signed(reloc.addend as isize);
            match reloc.kind {
                DataRelocKind::Absolute => output.put(field, &target.to_ne_bytes()),
                DataRelocKind::Relative if self.module[symbol].thread_local => {
                    return Err(link_error("thread-local data can't hold a relative address".to_owned()));
                }
                DataRelocKind::Relative if output.reaches(FixupKind::Relative32, field, target) => {}
                DataRelocKind::Relative => return Err(self.out_of_reach(RelocTarget::Symbol(reloc.symbol))),
            }
        }
        Ok(())
    }

    pub(super) fn address(&mut self, symbol: Symbol) -> Result<usize> {
        match self.resolve(RelocTarget::Symbol(symbol))? {
            Place::Address(address) => Ok(address),
            Place::PerThread(..) => Err(link_error(format!(
                "`{}` is thread-local, so it has no one address",
                self.module[symbol].name
            ))),
        }
    }

    fn resolve(&mut self, target: RelocTarget) -> Result<Place> {
        let symbol = match target {
            RelocTarget::Symbol(symbol) | RelocTarget::Got(symbol) => symbol,
            RelocTarget::Routine(routine) => return self.routine(routine).map(Place::Address),
        };
        let binding = self.bindings[symbol].clone().map_or_else(|| self.import(symbol), Ok)?;
        let info = &self.module[symbol];
        if info.thread_local != matches!(binding.place, Place::PerThread(..)) {
            return Err(link_error(format!(
                "`{}` is thread-local in only one of its declarations",
                info.name
            )));
        }
        self.references.extend(binding.object);
        Ok(binding.place)
    }

    fn import(&mut self, symbol: Symbol) -> Result<Binding> {
        let info = &self.module[symbol];
        let in_host = |address| Binding { place: Place::Address(address), object: None };
        let binding = match self.names.get(&*info.name) {
            Some(defined) => defined.check_declaration(self.module, symbol).map(|()| defined.binding())?,
            None if info.thread_local => {
                return Err(link_error(format!(
                    "`{}` is thread-local, so the JIT must define it",
                    info.name
                )));
            }
            None if info.linkage == Linkage::Weak => in_host(self.in_host(&info.name).unwrap_or(0)),
            None => in_host(self.in_host(&info.name)?),
        };
        Ok(self.bindings[symbol].insert(binding).clone())
    }

    fn routine(&mut self, routine: Routine) -> Result<usize> {
        let address = match self.routines.get(&routine) {
            Some(&address) => return Ok(address),
            None if routine == Routine::ThreadLocalAddress => {
                (thread_local::find as *const ()).expose_provenance()
            }
            None if routine == Routine::ThreadLocalIndex => return Err(thread_local::not_on_windows()),
            None => self.in_host(routine.name())?,
        };
        self.routines.insert(routine, address);
        Ok(address)
    }

    fn in_host(&self, name: &str) -> Result<usize> {
        let address = self.settings.symbols.get(name).copied().or_else(|| host::lookup(name));
        address.ok_or_else(|| {
            link_error(format!(
                "`{name}` isn't defined by a module, given to the JIT, or found in the process"
            ))
        })
    }

    fn out_of_reach(&self, target: RelocTarget) -> Error {
        let name = match target {
            RelocTarget::Symbol(symbol) | RelocTarget::Got(symbol) => &self.module[symbol].name,
            RelocTarget::Routine(routine) => routine.name(),
        };
        link_error(format!("a relative reference can't reach `{name}`"))
    }
}

/// `entries` has the offset of each stub.
fn write_image(
    image: &Image,
    code: &MachineCode,
    entries: &FxHashMap<RelocTarget, usize>,
    output: &mut Output<'_>,
) {
    let (start, stub) = (plan::image_offset(code), |symbol| entries[&RelocTarget::Symbol(symbol)]);
    output.put(start, &image.table.bytes);
    for field in &image.table.fields {
        let target = match field.to {
            Referent::Code(_) => 0,
            Referent::Handlers(offset) => start + offset,
            Referent::Entry(symbol) => stub(symbol) + STUB_TARGET,
        };
        output.put(start + field.offset, &(target.wrapping_sub(start + field.offset) as u32).to_le_bytes());
    }
    if let Some((field, handlers)) = image.personality.zip(unwind::handlers_of(code)) {
        output.put(start + field, &(stub(handlers.personality) as u32).to_le_bytes());
    }
}

/// Writes a stub or a descriptor at `end`, and gives its offset.
fn add_entry(output: &mut Output<'_>, end: &mut usize, place: &Place) -> usize {
    let start = *end;
    let words: &[[u8; 8]] = match place {
        Place::Address(address) => &plan::stub(*address),
        Place::PerThread(variable, offset) => &Descriptor::encode(output.address + start, variable, *offset),
    };
    output.put(start, words.as_flattened());
    *end += size_of_val(words);
    start
}
