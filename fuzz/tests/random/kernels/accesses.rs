//! Arrays, and the ways to go through one. No subscript is negative.

use std::fmt;

use windlass::ir::Type;

use super::{Kernel, Lane, PROBE, Role, Shape, Sharing};

/// The greatest stride that is a parameter.
pub(super) const MAX_STRIDE: u32 = 3;

/// A pointer parameter. Those numbered from 2 are mostly written, and the others mostly read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Array {
    bits: u32,
    is_float: bool,
    number: usize,
}

/// No access goes past so many elements for each iteration, and so many more.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach {
    pub(super) stride: u32,
    pub(super) fixed: u32,
}

impl Array {
    pub(super) fn ty(self) -> Type {
        Type::from_name(&format!("{}{}", if self.is_float { 'f' } else { 'i' }, self.bits)).unwrap()
    }

    /// The lines that move its cursor on.
    pub(super) fn step(self) -> String {
        let slot = format!("%{self}_cursor");
        format!(
            "{slot}_old = load.ptr {slot}\n{slot}_new = ptradd {slot}_old, {}\nstore {slot}_new, {slot}\n",
            self.bits / 8
        )
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", ["a", "b", "x", "y"][self.number], self.ty())
    }
}

impl Kernel<'_> {
    pub(super) fn array(&mut self, ty: Type, is_output: bool) -> Array {
        let is_output = is_output != self.is_hard();
        Array {
            bits: ty.bits(),
            is_float: ty.is_float(),
            number: 2 * usize::from(is_output) + self.choices.below(2),
        }
    }

    pub(super) fn load(&mut self, ty: Type) -> String {
        let array = self.array(ty, false);
        let address = self.address(array, false);
        self.emit(format!("load.{ty} {address}"))
    }

    pub(super) fn store(&mut self, ty: Type, value: &str) {
        let array = self.array(ty, true);
        let address = self.address(array, true);
        self.line(format!("store {value}, {address}"));
    }

    /// An address, with what an access says of its alignment.
    pub(super) fn address(&mut self, array: Array, writes: bool) -> String {
        self.part(|kernel| match (kernel.is_hard(), kernel.lane) {
            (true, _) => kernel.odd_address(array),
            (false, Some(lane)) => kernel.field(array, lane, writes),
            (false, None) => {
                let offset = if writes { 0 } else { kernel.choices.pick(&[0, 0, 0, 1, 2]) };
                kernel.consecutive(array, offset)
            }
        })
    }

    pub(super) fn consecutive(&mut self, array: Array, offset: u32) -> String {
        if !self.style.steps_pointers || self.style.shape == Shape::Straight {
            return self.strided(array, 1, offset, self.style.is_reversed);
        } else if self.cursors.insert(array) {
            self.prologue += &format!("%{array}_cursor = slot 8, align 8\nstore %{array}, %{array}_cursor\n");
        }
        let cursor = self.emit(format!("load.ptr %{array}_cursor"));
        let address = self.emit(format!("ptradd {cursor}, {}", offset * array.ty().bytes()));
        self.touch(array, address, Reach { stride: 1, fixed: offset })
    }

    fn field(&mut self, array: Array, Lane { index, count }: Lane, writes: bool) -> String {
        let (stride, offset) = match self.choices.below(if writes { 1 } else { 12 }) {
            8 => (count, count - 1 - index),
            9 => (count, index ^ 1),
            10 => (count, index + 1),
            11 => (1, 0),
            _ => (count, index),
        };
        self.strided(array, stride, offset, self.style.is_reversed)
    }

    fn odd_address(&mut self, array: Array) -> String {
        let (is_reversed, counter) = (self.style.is_reversed, self.style.counter);
        match self.choices.below(6) {
            0 => self.strided(array, 1, 0, !is_reversed),
            1 => {
                let stride = 2 + self.choices.below(8) as u32;
                let offset = self.choices.below(stride as usize) as u32;
                self.strided(array, stride, offset, is_reversed)
            }
            2 => {
                let offset = self.choices.below(40) as u32;
                self.strided(array, 0, offset, false)
            }
            3 => {
                let stride = self.scalar("stride", counter, Role::Stride);
                let index = self.emit(format!("mul {} %i, {stride}", self.style.nsw()));
                self.element(array, &index, 0, Reach { stride: MAX_STRIDE, fixed: 0 })
            }
            4 => {
                let (byte, mask) = (self.load(Type::I8), self.choices.pick(&[255, 3]));
                let few = self.emit(format!("and {byte}, {mask}"));
                let index = self.emit(format!("zext.{counter} {few}"));
                self.element(array, &index, 0, Reach { stride: 0, fixed: mask })
            }
            _ => {
                let offset = self.distance();
                self.consecutive(array, offset)
            }
        }
    }

    /// A number of elements that is about some vector's length.
    pub(super) fn distance(&mut self) -> u32 {
        (1 << self.choices.below(8)) + self.choices.pick(&[1, 1, 0, 2]) - 1
    }

    /// The address of `array[stride * i + offset]`, or with `i` running the other way.
    fn strided(&mut self, array: Array, stride: u32, offset: u32, is_reversed: bool) -> String {
        let (nsw, mut index) = (self.style.nsw(), "%i".to_owned());
        if is_reversed {
            index = self.emit(format!("sub {nsw} %n, %i"));
        }
        index = self.emit(format!("mul {nsw} {index}, {stride}"));
        // A field is a constant offset from its structure, and a neighbour has a subscript of its own.
        let is_field = self.choices.one_in(2);
        index = self.emit(format!("add {nsw} {index}, {}", if is_field { 0 } else { offset }));
        let mut bytes = if is_field { offset * array.ty().bytes() } else { 0 };
        if self.style.sharing == Sharing::Bytes && !array.is_float && self.is_hard() {
            bytes += self.choices.below(array.ty().bytes() as usize) as u32;
        }
        self.element(array, &index, bytes, Reach { stride, fixed: offset + 1 })
    }

    fn element(&mut self, array: Array, index: &str, bytes: u32, reach: Reach) -> String {
        let (nsw, inbounds) = (self.style.nsw(), if self.style.promises { "inbounds" } else { "" });
        let wide = self.convert(index, self.style.counter, Type::I64, true);
        let offset = self.emit(format!("mul {nsw} {wide}, {}", array.ty().bytes()));
        let start = self.emit(format!("ptradd {inbounds} %{array}, {offset}"));
        let address = self.emit(format!("ptradd {inbounds} {start}, {bytes}"));
        self.touch(array, address, reach)
    }

    fn touch(&mut self, array: Array, address: String, reach: Reach) -> String {
        let (all, size) = (self.arrays.entry(array).or_default(), array.ty().bytes());
        *all = Reach { stride: all.stride.max(reach.stride), fixed: all.fixed.max(reach.fixed) };
        self.line(format!("{PROBE}call @touch(@touched_{array}, %{array}, {address}, {size})"));
        format!("{address}, align {}", if self.style.sharing == Sharing::Bytes { 1 } else { size })
    }
}
