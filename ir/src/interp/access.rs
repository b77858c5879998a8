//! Reading and writing memory. Values are little-endian, and each byte may be poison.

use std::ops::Range;

use super::memory::{FRESH, Intent, Object, State};
use super::value::{Lane, Lanes, regroup};
use super::{Memory, Stop, Val};
use crate::Type;

impl Object {
    #[inline]
    fn has_poison(&self, range: Range<usize>) -> bool {
        !self.poison.is_empty() && self.poison[range].contains(&true)
    }

    #[inline]
    fn set_poison(&mut self, range: Range<usize>, poison: bool) {
        if poison || !self.poison.is_empty() {
            self.poison.resize(self.bytes.len(), false);
            self.poison[range].fill(poison);
        }
    }
}

/// For the embedder. These check what the program's own accesses do, except for alignment.
impl Memory {
    /// Makes a writable object that holds `bytes`, and gives a pointer to it.
    pub fn add(&mut self, bytes: &[u8], align: u32) -> Result<Val, Stop> {
        let pointer = self.allocate(bytes.len() as u64, align, 0, State::Writable)?;
        self.write_bytes(pointer, bytes).map(|()| Val::of(Type::PTR, pointer))
    }

    /// The bytes at a pointer, none of which may be poison.
    pub fn read(&self, pointer: &Val, size: u64) -> Result<&[u8], Stop> {
        self.read_bytes(pointer.lanes[0], size)
    }

    /// Writes bytes at a pointer.
    pub fn write(&mut self, pointer: &Val, bytes: &[u8]) -> Result<(), Stop> {
        self.write_bytes(pointer.lanes[0], bytes)
    }

    /// The C string at a pointer, without its NUL.
    pub fn read_string(&self, pointer: &Val) -> Result<&[u8], Stop> {
        self.bytes_until(pointer.lanes[0], u64::MAX, |byte| byte == 0)
    }

    /// Reads a value.
    pub fn load(&self, ty: Type, pointer: &Val) -> Result<Val, Stop> {
        self.load_lanes(ty, pointer.lanes[0]).map(|lanes| Val::from_lanes(ty, lanes))
    }

    /// Writes a value.
    pub fn store(&mut self, pointer: &Val, value: &Val) -> Result<(), Stop> {
        self.store_lanes(value.ty(), pointer.lanes[0], &value.lanes)
    }
}

impl Memory {
    #[inline]
    pub(super) fn load_scalar(&self, ty: Type, pointer: Lane) -> Result<Lane, Stop> {
        let (id, range) = self.check(pointer, ty.bytes().into(), Intent::Read)?;
        let object = self.object(id);
        let bits = object.bytes[range.clone()].iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
        Ok(Lane { bits: bits & ty.mask(), origin: None, poison: object.has_poison(range) })
    }

    #[inline]
    pub(super) fn store_scalar(&mut self, ty: Type, pointer: Lane, value: Lane) -> Result<(), Stop> {
        let (id, range) = self.check(pointer, ty.bytes().into(), Intent::Write)?;
        self.expose(value);
        let object = self.object_mut(id);
        object.bytes[range.clone()].copy_from_slice(&value.bits.to_le_bytes()[..range.len()]);
        object.set_poison(range, value.poison);
        Ok(())
    }

    pub(super) fn load_lanes(&self, ty: Type, pointer: Lane) -> Result<Lanes, Stop> {
        let (piece, count) = pieces(ty);
        let load = |index: u32| self.load_scalar(piece, pointer.offset((index * piece.bytes()).into()));
        let pieces: Lanes = (0..count).map(load).collect::<Result<_, _>>()?;
        Ok(if piece == ty.lane() { pieces } else { regroup(&pieces, 8, ty.lane_bits(), ty.lanes()) })
    }

    pub(super) fn store_lanes(&mut self, ty: Type, pointer: Lane, lanes: &[Lane]) -> Result<(), Stop> {
        // A store that traps must have written nothing.
        self.check(pointer, ty.bytes().into(), Intent::Write)?;
        let (piece, count) = pieces(ty);
        let pieces = if piece == ty.lane() { lanes.into() } else { regroup(lanes, ty.lane_bits(), 8, count) };
        let mut places = (0..).map(|index: u32| pointer.offset((index * piece.bytes()).into())).zip(pieces);
        places.try_for_each(|(place, value)| self.store_scalar(piece, place, value))
    }

    pub(super) fn read_bytes(&self, pointer: Lane, size: u64) -> Result<&[u8], Stop> {
        if size == 0 {
            return Ok(&[]);
        }
        let (id, range) = self.check(pointer, size, Intent::Read)?;
        let object = self.object(id);
        if object.has_poison(range.clone()) {
            Err(Stop::undefined("the bytes hold poison"))
        } else {
            Ok(&object.bytes[range])
        }
    }

    pub(super) fn write_bytes(&mut self, pointer: Lane, bytes: &[u8]) -> Result<(), Stop> {
        if !bytes.is_empty() {
            let (id, range) = self.check(pointer, bytes.len() as u64, Intent::Write)?;
            self.object_mut(id).bytes[range.clone()].copy_from_slice(bytes);
            self.object_mut(id).set_poison(range, false);
        }
        Ok(())
    }

    /// The bytes before the first that `ends` the search, or the first `limit` if none of those does.
    pub(super) fn bytes_until(
        &self,
        pointer: Lane,
        limit: u64,
        ends: impl Fn(u8) -> bool,
    ) -> Result<&[u8], Stop> {
        if limit == 0 {
            return Ok(&[]);
        }
        let (id, first) = self.check(pointer, 1, Intent::Read)?;
        let rest = &self.object(id).bytes[first.start..];
        match rest.iter().take(limit as usize).position(|&byte| ends(byte)) {
            Some(length) => Ok(&self.read_bytes(pointer, length as u64 + 1)?[..length]),
            None => self.read_bytes(pointer, limit.min(rest.len() as u64 + 1)),
        }
    }

    /// Copies bytes, with their poison. Unless they `may_overlap`, the ranges are the same or apart.
    pub(super) fn copy(&mut self, to: Lane, from: Lane, size: u64, may_overlap: bool) -> Result<(), Stop> {
        if size == 0 {
            return Ok(());
        }
        let (source, read) = self.check(from, size, Intent::Read)?;
        let (target, written) = self.check(to, size, Intent::Write)?;
        if !may_overlap && (1..size).contains(&to.address().abs_diff(from.address())) {
            return Err(Stop::undefined("the ranges overlap"));
        }
        let source = self.object(source);
        let bytes = source.bytes[read.clone()].to_vec();
        let poison = source.has_poison(read.clone()).then(|| source.poison[read].to_vec());
        let target = self.object_mut(target);
        target.bytes[written.clone()].copy_from_slice(&bytes);
        target.set_poison(written.clone(), poison.is_some());
        if let Some(poison) = poison {
            target.poison[written].copy_from_slice(&poison);
        }
        Ok(())
    }

    pub(super) fn fill(&mut self, to: Lane, byte: Lane, size: u64) -> Result<(), Stop> {
        if size > 0 {
            let (id, range) = self.check(to, size, Intent::Write)?;
            self.object_mut(id).bytes[range.clone()].fill(byte.bits as u8);
            self.object_mut(id).set_poison(range, byte.poison);
        }
        Ok(())
    }

    /// Starts or ends the life of a stack slot. Either way its contents are lost.
    pub(super) fn set_lifetime(&mut self, slot: Lane, alive: bool) {
        if let Some((id, _)) = self.locate(slot) {
            let object = self.object_mut(id);
            object.state = if alive { State::Writable } else { State::Dormant };
            object.bytes.fill(FRESH);
            object.poison.clear();
        }
    }
}

/// The scalars that a value is accessed as: its lanes, or bytes if the lanes are packed across those.
fn pieces(ty: Type) -> (Type, u32) {
    if ty.is_vector() && !ty.lane_bits().is_multiple_of(8) {
        (Type::I8, ty.bytes())
    } else {
        (ty.lane(), ty.lanes())
    }
}
