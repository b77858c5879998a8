//! Arrays, and subscripts that stay inside them.

use std::array::from_fn;

use windlass::ir::{AliasClass, Mem, Opcode, Type, Value};

use super::Generator;
use super::known::{Known, unsigned};
use super::shapes::Cursor;
use crate::choices::Choices;

/// The size of each writable array. The driver takes at most 255.
const ARRAY_BYTES: i128 = 248;

/// The constant array has room for a subscript that wraps as an `i8`.
const TABLE_BYTES: i128 = 512;

/// How far into `@shared` a pointer that may overlap the other can start.
const MOST_OFFSET: i128 = 88;

/// What the two pointer parameters have to do with each other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    /// They may overlap, and `@shared` is used by name too.
    Overlap,
    /// Each has half of `@shared`, and says so with `noalias`.
    NoAlias,
    /// Each has half of `@shared`, and an alias class of its own.
    Classes,
}

#[derive(Clone, Copy)]
pub(super) struct Array {
    pub start: Value,
    bytes: i128,
    class: AliasClass,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Visible,
    Constant,
    Local,
}

pub(super) fn data() -> String {
    let array = |name: &str, seed: i128, bytes: i128| {
        // Small numbers and zeros are common, so that tests of what is loaded go both ways.
        let byte = |index: i128| ((index * index * 29 + index * seed + seed) % 251) >> (index * seed % 7);
        let text: String = (0..bytes).map(|index| format!("\\{:02x}", byte(index))).collect();
        format!("data local @{name} = [\"{text}\"]\n")
    };
    [
        "class !root\nclass !first in !root\nclass !second in !root\n",
        &array("shared writable", 3, ARRAY_BYTES),
        &array("first writable", 11, ARRAY_BYTES),
        &array("second writable", 19, ARRAY_BYTES),
        &array("table", 37, TABLE_BYTES),
    ]
    .concat()
}

impl Sharing {
    pub fn draw(choices: &mut Choices<'_>) -> Self {
        choices.pick(&[Self::Overlap, Self::Overlap, Self::Overlap, Self::NoAlias, Self::Classes])
    }
}

impl Array {
    pub fn count(self, element: Type) -> i128 {
        self.bytes / i128::from(element.bytes())
    }
}

impl Generator<'_, '_> {
    pub(super) fn make_arrays(&mut self) {
        let [root, first, second] = [1, 2, 3].map(AliasClass::from_u32);
        let (sharing, half) = (self.style.sharing, ARRAY_BYTES / 2);
        for (place, class) in [(0, first), (half, second)] {
            let offsets = from_fn(|_| {
                let any = self.choices.below(MOST_OFFSET as usize + 1) as i128;
                self.choices.pick(&[0, 0, 1, 4, 8, 16, any, any & !3, any & !7, MOST_OFFSET])
            });
            let (offsets, bytes) = match sharing {
                Sharing::Overlap => (offsets, ARRAY_BYTES - MOST_OFFSET),
                _ => (from_fn(|_| place), half),
            };
            let class = if sharing == Sharing::Classes { class } else { AliasClass::ANY };
            let array =
                Array { start: self.parameter(Type::PTR, offsets), bytes, class, kind: Kind::Visible };
            // The parameters are as likely as all the rest.
            self.arrays.extend([array; 2]);
        }
        self.add_global("first", ARRAY_BYTES, first, Kind::Visible);
        self.add_global("second", ARRAY_BYTES, second, Kind::Visible);
        let table = self.add_global("table", TABLE_BYTES, AliasClass::ANY, Kind::Constant);
        if sharing == Sharing::Overlap {
            self.add_global("shared", ARRAY_BYTES, root, Kind::Visible);
        }
        if self.choices.one_in(6) {
            let start = self.b.stack_slot(ARRAY_BYTES as u32, 8);
            self.copy_array(start, table);
            self.arrays
                .extend([Array { start, bytes: ARRAY_BYTES, class: AliasClass::ANY, kind: Kind::Local }; 3]);
        }
    }

    fn global(&mut self, name: &str) -> Value {
        let symbol = self.b.module().lookup(name).unwrap();
        self.b.symbol_addr(symbol)
    }

    fn add_global(&mut self, name: &str, bytes: i128, class: AliasClass, kind: Kind) -> Value {
        let start = self.global(name);
        self.arrays.push(Array { start, bytes, class, kind });
        start
    }

    fn copy_array(&mut self, to: Value, from: Value) {
        let size = self.constant(Type::I64, ARRAY_BYTES).value;
        self.b.memcpy(to, from, size, Mem::PLAIN);
    }

    pub(super) fn show_local_array(&mut self) {
        if let Some(&local) = self.arrays.iter().find(|array| array.kind == Kind::Local) {
            let second = self.global("second");
            self.copy_array(second, local.start);
        }
    }

    pub(super) fn array(&mut self, is_written: bool) -> Array {
        let suits = |array: &Array| !is_written || array.kind != Kind::Constant;
        self.choices.pick(&self.arrays.iter().copied().filter(suits).collect::<Vec<_>>())
    }

    /// An array less so many bytes at each end.
    pub(super) fn without_ends(&mut self, array: Array, margin: i128) -> Array {
        let offset = self.constant(Type::I64, margin).value;
        Array {
            start: self.binary(Opcode::Ptradd, array.start, offset),
            bytes: array.bytes - 2 * margin,
            ..array
        }
    }

    /// A type of which most arrays hold more than this many.
    pub(super) fn element_type(&mut self, count: usize) -> Type {
        let fits = |ty: &Type| ty.bytes() as usize * (count + 3) <= (ARRAY_BYTES - MOST_OFFSET) as usize;
        let types = [Type::I32, Type::I8, Type::I64, Type::I16, Type::I32];
        self.choices.pick(&types.into_iter().filter(fits).collect::<Vec<_>>())
    }

    /// The type for an access in the innermost loop.
    pub(super) fn accessed_type(&mut self) -> Type {
        let cursor = self.innermost().cursor;
        match cursor {
            Some(cursor) if !self.choices.one_in(4) => cursor.element,
            _ => self.element_type(self.innermost().most_trips),
        }
    }

    pub(super) fn scale(&mut self, index: Value, element: Type) -> Value {
        let (op, amount) = match self.choices.one_in(2) {
            _ if element == Type::I8 => return index,
            true => (Opcode::Mul, element.bytes()),
            false => (Opcode::Shl, element.bytes().ilog2()),
        };
        let amount = self.b.iconst(Type::I64, amount.into());
        self.binary(op, index, amount)
    }

    pub(super) fn element_address(&mut self, array: Array, element: Type, index: Value) -> Value {
        let offset = self.scale(index, element);
        self.binary(Opcode::Ptradd, array.start, offset)
    }

    pub(super) fn elements_before(&mut self, Cursor { address, array, element }: Cursor) -> Value {
        let [here, start] = [address, array.start].map(|address| self.b.ptrtoint(address));
        let (bytes, shift) =
            (self.b.sub(here, start), self.b.iconst(Type::I64, element.bytes().ilog2().into()));
        self.binary(Opcode::Ashr, bytes, shift)
    }

    pub(super) fn access(&mut self, array: Array) -> Mem {
        if self.choices.one_in(60) { Mem::PLAIN.volatile() } else { Mem::PLAIN.in_class(array.class) }
    }

    /// An element by any kind of subscript.
    pub(super) fn element(&mut self, ty: Type, is_written: bool) -> (Value, Mem) {
        self.part(|this| {
            let array = this.array(is_written);
            let subscript = match this.choices.below(10) {
                0..=3 => return this.next_element(ty, is_written),
                4..=7 => this.affine(),
                8 => return this.fixed_element(ty, is_written),
                _ => {
                    let (value, mask) = (this.operand(Type::I32), this.constant(Type::I32, 7));
                    let value = this.b.and(value, mask.value);
                    Known { value, ty: Type::I32, sets: from_fn(|_| (0..8).collect()) }
                }
            };
            this.subscripted(array, ty, &subscript)
        })
    }

    /// The element that the innermost counter has got to.
    pub(super) fn next_element(&mut self, ty: Type, is_written: bool) -> (Value, Mem) {
        let cursor = self.innermost().cursor;
        match cursor {
            Some(cursor) if ty.bytes() <= cursor.element.bytes() && !self.choices.one_in(3) => {
                (cursor.address, self.access(cursor.array))
            }
            _ => {
                let (array, index) = (self.array(is_written), self.innermost().index.clone());
                self.subscripted(array, ty, &index)
            }
        }
    }

    /// An element that is the same in each iteration of the innermost loop.
    pub(super) fn fixed_element(&mut self, ty: Type, is_written: bool) -> (Value, Mem) {
        let array = self.array(is_written);
        let subscript = match self.loops.len() {
            depth @ 2.. if self.choices.one_in(2) => self.loops[depth - 2].index.clone(),
            _ => self.one_of(Type::I64, &[0, 0, 0, 1, 2, 5]),
        };
        self.subscripted(array, ty, &subscript)
    }

    pub(super) fn affine(&mut self) -> Known {
        let mut term = self.innermost().index.clone();
        if self.choices.one_in(3) {
            term = self.any_known().unwrap();
        }
        if self.choices.one_in(4) {
            let ty = Type::int(self.choices.pick(&[64, 32, 8, 8, 16, 3, 4])).unwrap();
            term = self.resize(&term, ty);
        }
        let ty = term.ty;
        match self.choices.below(7) {
            0 | 1 => term,
            2 => {
                let (op, amount) =
                    (self.choices.pick(&[Opcode::Add, Opcode::Sub]), self.choices.pick(&[1, 2, 3]));
                self.combine_constant(op, &term, amount)
            }
            3 => {
                let stride = self.one_of(ty, &[2, 1, 3, -1, -2, 0]);
                self.combine(Opcode::Mul, &term, &stride)
            }
            4 => {
                let limit = self.innermost().limits[0].clone();
                let limit = self.resize(&limit, ty);
                self.combine(Opcode::Sub, &limit, &term)
            }
            _ => {
                let outer = self.loops[self.choices.below(self.loops.len())].index.clone();
                let (outer, width) = (self.resize(&outer, ty), self.one_of(ty, &[4, 1, 2, 3, 5]));
                let (row, column) = if self.choices.one_in(3) { (term, outer) } else { (outer, term) };
                let start = self.combine(Opcode::Mul, &row, &width);
                self.combine(Opcode::Add, &start, &column)
            }
        }
    }

    /// Brings a subscript into the array by adding to it, before or after it is extended, or failing that by a mask.
    pub(super) fn subscripted(&mut self, array: Array, element: Type, subscript: &Known) -> (Value, Mem) {
        let count = array.count(element);
        let narrow = if self.choices.one_in(4) { subscript.clone() } else { self.shifted(subscript, count) };
        let mut wide = self.resize(&narrow, Type::I64);
        if !wide.is_below(count) {
            wide = self.shifted(&wide, count);
        }
        if !wide.is_below(count) {
            wide = self.combine_constant(Opcode::And, &wide, (1 << count.ilog2()) - 1);
        }
        if self.style.is_safe && !self.choices.one_in(4) {
            let is_narrow = narrow.is_below(count) && self.choices.one_in(2);
            self.check(if is_narrow { &narrow } else { &wide });
        }
        (self.element_address(array, element, wide.value), self.access(array))
    }

    /// Adds what makes a subscript start near zero.
    fn shifted(&mut self, subscript: &Known, count: i128) -> Known {
        if subscript.is_below(count) && !self.choices.one_in(4) {
            return subscript.clone();
        }
        let (ty, slack) = (subscript.ty, self.choices.pick(&[0, 1, 1, 2, 3i128]));
        let (all, sets) = (subscript.sets.concat(), &subscript.sets);
        let (start, span) = extent(ty, &all);
        if span < (count - slack) as u128 && !self.choices.one_in(4) {
            return self.combine_constant(Opcode::Add, subscript, slack.wrapping_sub(start));
        }
        let bias = self.input(ty, from_fn(|run| extent(ty, &sets[run]).0.wrapping_sub(slack)));
        self.combine(Opcode::Sub, subscript, &bias)
    }
}

/// The least of some numbers and how far the greatest is above it, as signed or as unsigned, whichever is closer.
fn extent(ty: Type, numbers: &[i128]) -> (i128, u128) {
    let signed = numbers.iter().copied().min();
    let as_unsigned = numbers.iter().copied().min_by_key(|&number| unsigned(ty, number));
    let from = |least: i128| {
        (least, numbers.iter().map(|number| unsigned(ty, number.wrapping_sub(least))).fold(0, u128::max))
    };
    signed.into_iter().chain(as_unsigned).map(from).min_by_key(|extent| extent.1).unwrap_or_default()
}
