//! Objects: their addresses, their lives, and which pointers can reach them.
//!
//! Addresses are never used twice. Each object starts at an odd multiple of its alignment with a gap
//! before it, so a program that counts on more alignment, or on a neighbour, is caught.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Range;

use super::value::Lane;
use super::{Stop, StopKind};

/// The most bytes that objects and frames can take together.
const MAX_BYTES: u64 = 2 << 30;

/// What each object is charged besides its bytes.
const OVERHEAD: u64 = 128;

/// What fresh memory holds. Any bits would do; zeros would hide mistakes.
pub(super) const FRESH: u8 = 0xa5;

/// An object that may since have been freed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ObjectId {
    index: u32,
    generation: NonZeroU32,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum State {
    Writable,
    /// Writable, and from `malloc`.
    Heap,
    ReadOnly,
    /// A stack slot outside its lifetime.
    Dormant,
    /// An import with this name, whose contents aren't known.
    Missing(Box<str>),
}

pub(super) struct Object {
    base: u64,
    generation: NonZeroU32,
    exposed: bool,
    pub state: State,
    pub bytes: Vec<u8>,
    /// Which bytes are poison. It is empty until one is.
    pub poison: Vec<bool>,
}

/// Whether an access reads or writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Read,
    Write,
}

/// The memory of an interpreted program.
pub struct Memory {
    objects: Vec<Object>,
    vacant: Vec<u32>,
    exposed: BTreeMap<u64, ObjectId>,
    next_address: u64,
    used: u64,
}

impl Memory {
    pub(super) fn new() -> Self {
        Self {
            objects: Vec::new(),
            vacant: Vec::new(),
            exposed: BTreeMap::new(),
            next_address: 1 << 32,
            used: 0,
        }
    }

    /// Counts bytes against the limit.
    pub(super) fn charge(&mut self, bytes: u64) -> Result<(), Stop> {
        if bytes > MAX_BYTES - self.used {
            return Err(Stop::new(StopKind::OutOfSpace, "the interpreter has only 2 GiB of memory"));
        }
        self.used += bytes;
        Ok(())
    }

    /// Makes an object filled with `fill`, and gives a pointer to it.
    pub(super) fn allocate(&mut self, size: u64, align: u32, fill: u8, state: State) -> Result<Lane, Stop> {
        self.charge(size.saturating_add(OVERHEAD))?;
        let align = u64::from(align.max(1));
        let base = (self.next_address + 16).next_multiple_of(2 * align) + align;
        self.next_address = base + size;
        let bytes = vec![fill; size as usize];
        let mut object =
            Object { base, generation: NonZeroU32::MIN, exposed: false, state, bytes, poison: Vec::new() };
        let index = self.vacant.pop().unwrap_or(self.objects.len() as u32);
        match self.objects.get_mut(index as usize) {
            Some(old) => {
                object.generation = old.generation;
                *old = object;
            }
            None => self.objects.push(object),
        }
        let origin = Some(ObjectId { index, generation: self.objects[index as usize].generation });
        Ok(Lane { origin, ..Lane::new(base) })
    }

    pub(super) fn free(&mut self, id: ObjectId) {
        let object = &mut self.objects[id.index as usize];
        self.used -= object.bytes.len() as u64 + OVERHEAD;
        (object.bytes, object.poison) = Default::default();
        if object.exposed {
            self.exposed.remove(&object.base);
        }
        object.generation = object.generation.saturating_add(1);
        if object.generation < NonZeroU32::MAX {
            self.vacant.push(id.index);
        }
    }

    /// Lets pointers that come from integers or from memory reach this pointer's object.
    #[inline]
    pub(super) fn expose(&mut self, pointer: Lane) {
        let Some(id) = pointer.origin.filter(|&id| self.is_live(id)) else { return };
        let object = &mut self.objects[id.index as usize];
        if !std::mem::replace(&mut object.exposed, true) {
            self.exposed.insert(object.base, id);
        }
    }

    #[inline]
    fn is_live(&self, id: ObjectId) -> bool {
        self.objects.get(id.index as usize).is_some_and(|object| object.generation == id.generation)
    }

    /// The live object that a pointer belongs to, and its offset there, which may be out of bounds.
    #[inline]
    pub(super) fn locate(&self, pointer: Lane) -> Option<(ObjectId, u64)> {
        let offset = |id: ObjectId| pointer.address().wrapping_sub(self.objects[id.index as usize].base);
        let id = match pointer.origin {
            Some(id) => Some(id).filter(|&id| self.is_live(id)),
            None => (self.exposed.range(..=pointer.address()).next_back().map(|(_, &id)| id))
                .filter(|&id| offset(id) <= self.object(id).bytes.len() as u64 + 8),
        }?;
        Some((id, offset(id)))
    }

    #[inline]
    pub(super) fn object(&self, id: ObjectId) -> &Object {
        &self.objects[id.index as usize]
    }

    #[inline]
    pub(super) fn object_mut(&mut self, id: ObjectId) -> &mut Object {
        &mut self.objects[id.index as usize]
    }

    /// Whether moving a pointer keeps the promise `inbounds`, as far as can be told. The bounds of
    /// imports and of freed objects aren't known.
    pub(super) fn stays_inbounds(&self, pointer: Lane, by: u64) -> bool {
        match self.locate(pointer) {
            _ if by == 0 => true,
            Some((id, offset)) => {
                let object = self.object(id);
                matches!(object.state, State::Missing(_))
                    || offset.max(offset.wrapping_add(by)) <= object.bytes.len() as u64
            }
            None => pointer.address() != 0,
        }
    }

    /// The bytes that an access touches, if it is allowed.
    #[inline]
    pub(super) fn check(
        &self,
        pointer: Lane,
        size: u64,
        intent: Intent,
    ) -> Result<(ObjectId, Range<usize>), Stop> {
        pointer.defined("the address")?;
        let Some((id, offset)) = self.locate(pointer) else { return Err(no_object(pointer)) };
        let object = self.object(id);
        let length = object.bytes.len() as u64;
        match &object.state {
            State::Missing(name) => {
                Err(Stop::unsupported(format!("the interpreter has no data for `{name}`")))
            }
            State::Dormant => Err(Stop::undefined("the stack slot is outside its lifetime")),
            _ if offset > length || size > length - offset => Err(Stop::undefined(format!(
                "{size} bytes at offset {} are out of bounds of an object of {length}",
                offset as i64
            ))),
            State::ReadOnly if intent == Intent::Write => Err(Stop::undefined("the object is read-only")),
            _ => Ok((id, offset as usize..(offset + size) as usize)),
        }
    }
}

#[cold]
fn no_object(pointer: Lane) -> Stop {
    Stop::undefined(match (pointer.origin, pointer.address()) {
        (Some(_), _) => "the pointer's object has been freed".to_owned(),
        (None, 0) => "the pointer is null".to_owned(),
        (None, address) => format!("no live, exposed object is at {address:#x}"),
    })
}
