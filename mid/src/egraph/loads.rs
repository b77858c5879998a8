//! Loads and stores: reading constant data, reusing what was loaded or stored, and moving out of loops.

use windlass_ir::{AliasClass, Block, DataRelocKind, Flags, Inst, Mem, Opcode, Type, Value};

use super::memory::{Contents, Version};
use super::{Walk, cost};
use crate::alias::{Location, for_each_write};
use crate::slots::is_reinterpretable;

impl Walk<'_> {
    /// Moves memory on past an instruction.
    #[inline]
    pub(super) fn note_writes(&mut self, value: Value) {
        let (memory, version) = (&mut self.graph.memory, &mut self.here.memory);
        let write = |location| *version = memory.write(*version, location);
        if !for_each_write(self.aliases.program, self.function, value, write) {
            self.here.memory = self.graph.memory.unknown();
        }
    }

    #[inline]
    pub(super) fn visit_store(&mut self, store: Value) {
        let inst = self.function[store];
        if !inst.imm::<Mem>().is_plain() {
            self.keep(store, true);
            return self.note_writes(store);
        }
        let location = Location::accessed(self.function, store);
        let (slot, contents) = self.graph.memory.recall((location.base, location.offset));
        if !contents
            .is_some_and(|contents| contents.value == inst.arg(0) && self.holds_already(&contents, &location))
        {
            self.keep(store, true);
            self.here.memory = self.graph.memory.write(self.here.memory, location);
            self.remember(slot, &location, inst.arg(0), true);
        }
    }

    /// Whether storing a value where it has been seen would change nothing.
    fn holds_already(&mut self, contents: &Contents, location: &Location) -> bool {
        let held = &self.function[contents.value];
        let is_exact =
            contents.was_stored || held.ty.lane_bits().is_multiple_of(8) && held.flags().is_empty();
        is_exact
            && contents.class == location.class
            && self.flow.dominators.dominates(contents.block, self.block)
            // In C, a store of another class may have been to this very place, and this one then undoes it.
            && self.is_unchanged_since(contents.version, &Location { class: AliasClass::ANY, ..*location })
    }

    /// Makes a copy or a fill that one register can do a load and a store, and says whether it did.
    pub(super) fn expand_small(&mut self, value: Value) -> bool {
        let (inst, operands) = (self.function[value], self.function.operands(value));
        let (to, source, size) = (operands[0], operands[1], self.function.const_bits(operands[2]));
        let Some(size @ (0 | 1 | 2 | 4 | 8)) = size.filter(|_| inst.imm::<Mem>().is_plain()) else {
            return false;
        };
        let Some(ty) = Type::int(8 * size as u32) else { return true };
        let mem = Mem::PLAIN.aligned(inst.imm::<Mem>().align().into());
        let bytes = if inst.op == Opcode::Memset {
            let byte =
                if ty == Type::I8 { source } else { self.build(Inst::new(Opcode::Zext, ty, &[source])) };
            let ones = self.build_constant(ty, u128::MAX / 0xff);
            self.build(Inst::new(Opcode::Mul, ty, &[byte, ones]))
        } else {
            let flags = if ty == Type::I8 { Flags::empty() } else { Flags::FROZEN };
            let load =
                self.function.add(Inst::new(Opcode::Load, ty, &[source]).with_imm(mem).with_flags(flags));
            self.function.set_origin(load, self.origin());
            self.adopt(load);
            self.visit_load(load)
        };
        self.function[value] = Inst::new(Opcode::Store, Type::VOID, &[bytes, to]).with_imm(mem);
        self.visit_store(value);
        true
    }

    #[inline]
    fn remember(&mut self, slot: usize, location: &Location, value: Value, was_stored: bool) {
        let (place, version, clock) = ((location.base, location.offset), self.here.memory, self.here.clock);
        self.graph.memory.remember(
            slot,
            Contents { place, value, was_stored, class: location.class, version, block: self.block, clock },
        );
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
        let location = Location::accessed(self.function, load);
        let (slot, contents) = self.graph.memory.recall((location.base, location.offset));
        let known = contents.and_then(|contents| self.forward(&contents, &location, &inst));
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
        let may_change = |write: &Location| self.aliases.may_overlap(self.function, write, location);
        self.graph.memory.is_unchanged(then, self.here.memory, may_change)
    }

    #[inline]
    fn forward(&mut self, contents: &Contents, location: &Location, load: &Inst) -> Option<Value> {
        let (held, ty) = (self.function[contents.value], load.ty);
        let was_frozen = held.op == Opcode::Load && held.flags().contains(Flags::FROZEN);
        let must_freeze = load.flags().contains(Flags::FROZEN) && !was_frozen;
        let is_near =
            self.here.clock.saturating_sub(contents.clock) <= cost::LOAD_REACH || held.is_constant();
        let is_whole_bytes = |ty: Type| ty.is_int() && !ty.is_vector() && ty.bits().is_multiple_of(8);
        // A wider load may be poison for a byte that this one doesn't read.
        let narrows = || {
            contents.was_stored && is_whole_bytes(ty) && is_whole_bytes(held.ty) && ty.bits() < held.ty.bits()
        };
        let usable = is_near
            && self.flow.dominators.dominates(contents.block, self.block)
            // What was loaded is all poison if one byte is, and freezing it would lose the others.
            && (contents.was_stored || !must_freeze)
            && (is_reinterpretable(held.ty, ty) || narrows())
            && self.is_unchanged_since(contents.version, location);
        let value = usable.then(|| match held.ty {
            same if same == ty => contents.value,
            wider if wider.bits() > ty.bits() => self.build(Inst::new(Opcode::Trunc, ty, &[contents.value])),
            _ => self.build(Inst::new(Opcode::Bitcast, ty, &[contents.value])),
        })?;
        Some(if must_freeze { self.build(Inst::new(Opcode::Freeze, ty, &[value])) } else { value })
    }

    #[inline]
    fn read_constant(&mut self, location: &Location, ty: Type) -> Option<Value> {
        let data =
            self.aliases.program.constant_at(self.function, location.base).filter(|_| !ty.is_vector())?;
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
        let (Some(data), Some(size)) =
            (self.aliases.program.data_at(self.function, location.base), location.size)
        else {
            return false;
        };
        let is_aligned = data.align >= align && location.offset.is_multiple_of(align.into());
        is_aligned && location.offset.checked_add(size.into()).is_some_and(|end| end <= data.size)
    }
}
