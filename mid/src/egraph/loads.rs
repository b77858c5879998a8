//! Loads: reading constant data, reusing what was loaded or stored, and moving out of loops.

use windlass_ir::{Block, Data, DataRelocKind, Definition, Inst, Linkage, Mem, Opcode, Symbol, Type, Value};

use super::alias::Location;
use super::memory::{Contents, Version, Writes, writes_of};
use super::{Walk, cost};
use crate::slots::is_reinterpretable;

impl<'a> Walk<'a> {
    /// Moves memory on past an instruction.
    #[inline]
    pub(super) fn note_writes(&mut self, value: Value) {
        match writes_of(self.module, self.function, value) {
            Writes::Nothing => {}
            Writes::Anything => self.here.memory = self.graph.memory.unknown(),
            Writes::At(location) => {
                self.here.memory = self.graph.memory.write(self.here.memory, location);
                let inst = self.function[value];
                if inst.op == Opcode::Store && inst.imm::<Mem>().is_plain() {
                    let (slot, _) = self.graph.memory.recall((location.base, location.offset));
                    self.remember(slot, &location, inst.arg(0), true);
                }
            }
        }
    }

    #[inline]
    fn remember(&mut self, slot: usize, location: &Location, value: Value, was_stored: bool) {
        let (place, version, clock) = ((location.base, location.offset), self.here.memory, self.here.clock);
        self.graph
            .memory
            .remember(slot, Contents { place, value, was_stored, version, block: self.block, clock });
    }

    #[inline]
    pub(super) fn visit_load(&mut self, load: Value) -> Value {
        let inst = self.function[load];
        let mem: Mem = inst.imm();
        if !mem.is_plain() {
            self.keep(load, true);
            self.note_writes(load);
            return load;
        }
        let location = Location::new(self.function, inst.arg(0), Some(inst.ty.bytes()), mem.class());
        let (slot, contents) = self.graph.memory.recall((location.base, location.offset));
        let known = contents.and_then(|contents| self.forward(&contents, &location, inst.ty));
        if let Some(value) = known.or_else(|| self.read_constant(&location, inst.ty)) {
            return value;
        }
        match self.home_before_loop(inst.arg(0), mem, &location) {
            Some(home) => {
                self.raise(inst.arg(0), home);
                self.schedule(load, home, home);
            }
            None => self.keep(load, false),
        }
        self.remember(slot, &location, load, false);
        load
    }

    fn is_unchanged_since(&mut self, then: Version, location: &Location) -> bool {
        let may_change = |write: &Location| write.may_overlap(location, self.module, self.function);
        self.graph.memory.is_unchanged(then, self.here.memory, may_change)
    }

    #[inline]
    fn forward(&mut self, contents: &Contents, location: &Location, ty: Type) -> Option<Value> {
        let held = self.function[contents.value];
        let is_near =
            self.here.clock.saturating_sub(contents.clock) <= cost::LOAD_REACH || held.is_constant();
        let is_whole_bytes = |ty: Type| ty.is_int() && !ty.is_vector() && ty.bits().is_multiple_of(8);
        // A wider load may be poison for a byte that this one doesn't read.
        let narrows = || {
            contents.was_stored && is_whole_bytes(ty) && is_whole_bytes(held.ty) && ty.bits() < held.ty.bits()
        };
        let usable = is_near
            && self.flow.dominators.dominates(contents.block, self.block)
            && (is_reinterpretable(held.ty, ty) || narrows())
            && self.is_unchanged_since(contents.version, location);
        usable.then(|| match held.ty {
            same if same == ty => contents.value,
            wider if wider.bits() > ty.bits() => self.build(Inst::new(Opcode::Trunc, ty, &[contents.value])),
            _ => self.build(Inst::new(Opcode::Bitcast, ty, &[contents.value])),
        })
    }

    /// The data that `address` is sure to be the start of.
    #[inline]
    fn data_at(&self, address: Value) -> Option<&'a Data> {
        let symbol: Symbol = self.function.as_symbol(address)?;
        let has_one_meaning = matches!(self.module[symbol].linkage, Linkage::Shared | Linkage::Available);
        match self.module.definition(symbol) {
            Definition::Data(data) if has_one_meaning || self.module.is_final(symbol) => Some(data),
            _ => None,
        }
    }

    #[inline]
    fn read_constant(&mut self, location: &Location, ty: Type) -> Option<Value> {
        let data = self.data_at(location.base).filter(|data| !data.writable && !ty.is_vector())?;
        let (start, end) = (
            location.offset,
            location.offset.checked_add(ty.bytes().into()).filter(|&end| end <= data.size)?,
        );
        let next = data.relocs.partition_point(|reloc| reloc.offset + reloc.kind.size() <= start);
        if let Some(reloc) = data.relocs.get(next).filter(|reloc| reloc.offset < end) {
            return (ty == Type::PTR && reloc.offset == start && reloc.kind == DataRelocKind::Absolute).then(
                || {
                    let symbol = self.function.symbol_addr(reloc.symbol);
                    let operands = [self.adopt(symbol), self.build_constant(Type::I64, reloc.addend as u128)];
                    self.build(Inst::new(Opcode::Ptradd, ty, &operands))
                },
            );
        }
        let byte = |offset: u64| u128::from(data.bytes.get(offset as usize).copied().unwrap_or(0));
        Some(self.build_constant(ty, (start..end).rev().fold(0, |bits, offset| bits << 8 | byte(offset))))
    }

    /// The block before the current loop, if the load would give the same there and is safe to run there.
    #[inline]
    fn home_before_loop(&mut self, address: Value, mem: Mem, location: &Location) -> Option<Block> {
        let this = self.flow.loops.innermost(self.block);
        let before = self.preheader(this, self.graph.nodes[address].earliest)?;
        let state = self.graph.blocks[before];
        // It runs whenever the loop is entered if nothing that could stop it comes first.
        let follows_effect =
            self.graph.effects.last().is_some_and(|&effect| self.graph.nodes[effect].home == self.block);
        let always_runs =
            matches!(self.function.edges(before), [only] if only.target == self.block) && !follows_effect;
        let worthwhile = (always_runs || self.is_always_readable(location, mem.align()))
            && self.is_colder(before, self.block)
            && !self.graph.memory.makes_calls(self.flow, this)
            && self.is_unchanged_since(state.memory, location);
        worthwhile.then_some(before)
    }

    /// Whether a location lies inside a data object, at a multiple of `align`.
    fn is_always_readable(&self, location: &Location, align: u32) -> bool {
        let (Some(data), Some(size)) = (self.data_at(location.base), location.size) else { return false };
        let is_aligned = data.align >= align && location.offset.is_multiple_of(align.into());
        is_aligned && location.offset.checked_add(size.into()).is_some_and(|end| end <= data.size)
    }
}
