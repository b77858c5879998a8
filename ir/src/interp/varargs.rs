//! Variadic arguments. All of them go in the overflow area of an x86-64 System V `va_list` whose
//! register areas are used up, so code that walks the list by hand, as clang's does, finds them.

use super::value::{Lane, Lanes};
use super::{Interpreter, Memory, Stop, Val};
use crate::{Passing, Signature, Type};

pub(super) const LIST_SIZE: u64 = 24;

/// The offsets into the register areas that mean that they are used up.
const REGISTERS_TAKEN: [u32; 2] = [48, 176];

/// Where a list has its pointer into the overflow area.
const CURSOR: u64 = 8;

fn stack_align(ty: Type) -> u32 {
    ty.bytes().next_power_of_two()
}

/// Where the next argument of this size and alignment starts and where it ends, given where the last one ended.
fn next_place(end: u64, size: u32, align: u32) -> (u64, u64) {
    let mask = u64::from(align.max(8)) - 1;
    let start = end.wrapping_add(mask) & !mask;
    (start, start.wrapping_add(u64::from(size).next_multiple_of(8)))
}

impl Interpreter<'_> {
    /// Lays arguments out in a new object on the stack. They come after `named` parameters of `site`.
    pub(super) fn spill_arguments(
        &mut self,
        args: &[Val],
        site: &Signature,
        named: usize,
    ) -> Result<Lane, Stop> {
        let passing = |index: usize| {
            let passing = site.params.get(named + index).map_or(Passing::Direct, |param| param.passing);
            site.copied(passing).map_or(passing, |(size, align)| Passing::ByVal { size, align })
        };
        let (mut offsets, mut end, mut area_align) = (Vec::new(), 0, 16);
        for (index, arg) in args.iter().enumerate() {
            let (size, align) = match passing(index) {
                Passing::ByVal { size, align } => (size, align),
                _ => (arg.ty().bytes(), stack_align(arg.ty())),
            };
            let place = next_place(end, size, align);
            offsets.push(place.0);
            (end, area_align) = (place.1, area_align.max(align));
        }
        let area = self.push_object(end, area_align)?;
        for (index, (arg, offset)) in args.iter().zip(offsets).enumerate() {
            let (place, first) = (area.offset(offset), arg.lanes[0]);
            match passing(index) {
                Passing::ByVal { size, .. } => self.memory.copy(place, first, size.into(), false)?,
                Passing::Zext if arg.ty().bits() < 32 => self.memory.store_scalar(Type::I32, place, first)?,
                Passing::Sext if arg.ty().bits() < 32 => {
                    let extended = Lane { bits: arg.ty().signed(first.bits) as u128, ..first };
                    self.memory.store_scalar(Type::I32, place, extended)?;
                }
                _ => self.memory.store_lanes(arg.ty(), place, &arg.lanes)?,
            }
        }
        Ok(area)
    }
}

impl Memory {
    pub(super) fn va_start(&mut self, list: Lane, area: Lane) -> Result<(), Stop> {
        self.fill(list, Lane::default(), LIST_SIZE)?;
        self.write_bytes(list, REGISTERS_TAKEN.map(u32::to_le_bytes).as_flattened())?;
        self.store_scalar(Type::PTR, list.offset(CURSOR), area)
    }

    pub(super) fn va_arg(&mut self, ty: Type, list: Lane) -> Result<Lanes, Stop> {
        let argument = self.next_argument(list, ty.bytes(), stack_align(ty))?;
        self.load_lanes(ty, argument)
    }

    /// Steps a `va_list` over an argument, and gives its address.
    pub(super) fn next_argument(&mut self, list: Lane, size: u32, align: u32) -> Result<Lane, Stop> {
        let cursor = self.load_scalar(Type::PTR, list.offset(CURSOR))?.defined("the `va_list`")?;
        let (start, end) = next_place(cursor as u64, size, align);
        self.store_scalar(Type::PTR, list.offset(CURSOR), Lane::new(end))?;
        Ok(Lane::new(start))
    }
}
