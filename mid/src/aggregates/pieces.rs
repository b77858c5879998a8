//! Cuts slots into pieces.
//!
//! Bytes that are copied to one another are in one class of a union-find forest, and what is noted of
//! a byte is noted of its class. So a copy between slots finds the same pieces on both sides.

use windlass_ir::{Flags, Function, Slot, Table, Type};

use super::{Access, Range, State};

/// Untyped bytes go in vector registers if there are this many. Fewer have often just been written
/// field by field, and a wide load would wait for those stores.
const LONG_RUN: u32 = 32;

#[derive(Clone, Copy)]
struct Byte {
    parent: u32,
    /// Whether anything accesses this very byte.
    is_used: bool,
    starts_piece: bool,
    is_copied_out: bool,
    /// A type that is loaded or stored from here.
    ty: Option<Type>,
}

#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) start: u32,
    pub(super) ty: Type,
    /// Whether its bytes may be copied on to memory that isn't split.
    pub(super) is_copied_out: bool,
}

#[derive(Default)]
pub(super) struct Pieces {
    /// Where each slot's bytes start. One more follows them, for the cut at its end.
    firsts: Table<Slot, u32>,
    bytes: Vec<Byte>,
}

impl Pieces {
    pub(super) fn cut(&mut self, function: &Function, states: &Table<Slot, State>, accesses: &[Access]) {
        let slots = || function.slots.keys().filter(|&slot| states[slot] == State::Aggregate);
        self.firsts.reset(function.slots.len(), 0);
        self.bytes.clear();
        for slot in slots() {
            let first = self.bytes.len() as u32;
            let byte =
                |parent| Byte { parent, is_used: false, starts_piece: false, is_copied_out: false, ty: None };
            self.bytes.extend((first..=first + function.slots[slot].size).map(byte));
            self.firsts[slot] = first;
        }
        for (to, from) in accesses.iter().filter_map(|access| access.to.zip(access.from)) {
            for offset in 0..to.len {
                let [a, b] = [to, from].map(|range| self.leader(range.slot, range.start + offset));
                self.bytes[a.max(b)].parent = a.min(b) as u32;
            }
        }
        for access in accesses {
            access.to.into_iter().chain(access.from).for_each(|range| self.note(range, access.ty));
        }
        slots().for_each(|slot| self.cut_untyped(function, slot));
    }

    /// A frozen load tells poison from its neighbours, as a copy does.
    pub(super) fn note_copies_out(&mut self, function: &Function, accesses: &[Access]) {
        let keeps_bytes_apart = |access: &&Access| {
            access.ty.is_none() && access.to.is_none()
                || function[access.inst].flags().contains(Flags::FROZEN)
        };
        for range in accesses.iter().filter(keeps_bytes_apart).flat_map(|access| access.from) {
            (range.start..range.start + range.len)
                .for_each(|at| self.class(range.slot, at).is_copied_out = true);
        }
    }

    fn leader(&mut self, slot: Slot, offset: u32) -> usize {
        let mut index = (self.firsts[slot] + offset) as usize;
        while let parent = self.bytes[index].parent as usize
            && parent != index
        {
            self.bytes[index].parent = self.bytes[parent].parent;
            index = parent;
        }
        index
    }

    fn class(&mut self, slot: Slot, offset: u32) -> &mut Byte {
        let leader = self.leader(slot, offset);
        &mut self.bytes[leader]
    }

    /// A vector is poison lane by lane, so each lane is a piece at least.
    fn note(&mut self, Range { slot, start, len }: Range, ty: Option<Type>) {
        let first = (self.firsts[slot] + start) as usize;
        self.bytes[first..first + len as usize].iter_mut().for_each(|byte| byte.is_used = true);
        let lane = ty.map(Type::lane);
        for offset in (start..start + len).step_by(lane.map_or(len.max(1), Type::bytes) as usize) {
            let class = self.class(slot, offset);
            class.starts_piece = true;
            class.ty = class.ty.or(lane.filter(|lane| lane.bits() % 8 == 0));
        }
        self.class(slot, start + len).starts_piece = true;
    }

    /// The length of the piece that starts at an offset, and the type that is accessed there if it is as long.
    fn extent(&mut self, slot: Slot, start: u32, limit: u32) -> (u32, Option<Type>) {
        let len = (start + 1..limit).find(|&end| self.class(slot, end).starts_piece).unwrap_or(limit) - start;
        (len, self.class(slot, start).ty.filter(|ty| ty.bytes() == len))
    }

    fn is_used(&self, slot: Slot, offset: u32) -> bool {
        self.bytes[(self.firsts[slot] + offset) as usize].is_used
    }

    /// Cuts what no access gives a type into pieces that registers hold.
    fn cut_untyped(&mut self, function: &Function, slot: Slot) {
        let (mut start, size) = (0, function.slots[slot].size);
        while start < size {
            let (len, ty) = self.extent(slot, start, size);
            let (end, widest) = (start + len, if len >= LONG_RUN { 16 } else { 8 });
            while start < end && ty.is_none() && self.is_used(slot, start) {
                let (class, len) = (self.class(slot, start), 1 << (end - start).min(widest).ilog2());
                class.starts_piece = true;
                class.ty = if len == 16 { Some(Type::F128) } else { class.ty };
                start += len;
            }
            start = end;
        }
    }

    pub(super) fn count(&mut self, function: &Function, slot: Slot) -> usize {
        let starts = 0..function.slots[slot].size;
        starts.filter(|&start| self.is_used(slot, start) && self.class(slot, start).starts_piece).count()
    }

    /// The pieces that a range is made of.
    pub(super) fn of(&mut self, Range { slot, mut start, len }: Range) -> impl Iterator<Item = Piece> {
        let limit = start + len;
        std::iter::from_fn(move || {
            let (len, ty) = (start < limit).then(|| self.extent(slot, start, limit))?;
            let ty = ty.or(Type::int(8 * len)).expect("no piece has over 16 bytes");
            let piece = Piece { start, ty, is_copied_out: self.class(slot, start).is_copied_out };
            start += len;
            Some(piece)
        })
    }
}
