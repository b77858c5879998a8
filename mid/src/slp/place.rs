//! Addresses as a constant offset into a row, so that `a[i]` and `a[i + 1]` are seen to be adjacent.
//!
//! This relies on `nsw` and `nuw`. A broken one would make an address poison, and its access undefined.

use windlass_ir::{Flags, Function, Opcode, Value};

const MAX_TERMS: usize = 3;
/// How many instructions deep an address is followed, and each of its offsets.
const MAX_DEPTH: usize = 6;
/// Below this, sums of offsets and sizes can't wrap.
const MAX_OFFSET: u64 = 1 << 48;

/// How an integer becomes part of an offset.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Widening {
    #[default]
    None,
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Term {
    value: Value,
    widening: Widening,
    /// 0 if there is no such term.
    scale: i64,
}

/// All of an address that isn't constant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Row {
    base: Value,
    terms: [Term; MAX_TERMS],
}

/// Some bytes of a row, which is given by its number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) row: usize,
    pub(super) offset: i64,
    pub(super) size: i64,
}

impl Place {
    pub(super) fn end(self) -> i64 {
        self.offset + self.size
    }

    pub(super) fn moved(self, by: i64) -> Self {
        Self { offset: self.offset + by, ..self }
    }

    pub(super) fn is_just_before(self, next: Self) -> bool {
        self.row == next.row && self.end() == next.offset
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.row == other.row && self.offset < other.end() && other.offset < self.end()
    }

    pub(super) fn covers(self, inner: Self) -> bool {
        self.row == inner.row && self.offset <= inner.offset && inner.end() <= self.end()
    }
}

impl Row {
    /// The row of an address, and its offset in that.
    pub(crate) fn of(function: &Function, address: Value) -> (Self, i64) {
        let whole = Self { base: address, terms: Default::default() };
        let mut sum = Sum { function, row: whole, offset: 0 };
        match sum.add_offsets() {
            Some(()) if sum.offset.unsigned_abs() < MAX_OFFSET => (sum.row, sum.offset),
            _ => (whole, 0),
        }
    }

    /// How far the row moves when each of its values takes its `step`.
    pub(super) fn stride(&self, step: impl Fn(Value) -> Option<i64>) -> Option<i64> {
        let add = |sum: i64, term: &Term| sum.checked_add(step(term.value)?.checked_mul(term.scale)?);
        let stride = self.terms.iter().filter(|term| term.scale != 0).try_fold(step(self.base)?, add)?;
        (stride.unsigned_abs() < MAX_OFFSET).then_some(stride)
    }
}

/// Its methods give `None` when there are too many terms.
struct Sum<'a> {
    function: &'a Function,
    row: Row,
    offset: i64,
}

impl Sum<'_> {
    fn add_offsets(&mut self) -> Option<()> {
        for _ in 0..MAX_DEPTH {
            let inst = &self.function[self.row.base];
            if inst.op != Opcode::Ptradd {
                break;
            }
            self.row.base = inst.arg(0);
            self.add(inst.arg(1), Widening::None, 1, MAX_DEPTH)?;
        }
        self.row.terms.sort_unstable();
        Some(())
    }

    fn constant(&self, value: Value, widening: Widening) -> Option<i64> {
        let bits = self.function.const_bits(value)?;
        let signed = self.function.ty(value).signed(bits);
        Some(if widening == Widening::Unsigned { bits as i64 } else { signed as i64 })
    }

    fn add(&mut self, value: Value, widening: Widening, scale: i64, depth: usize) -> Option<()> {
        if let Some(constant) = self.constant(value, widening) {
            self.offset = self.offset.wrapping_add(constant.wrapping_mul(scale));
            return Some(());
        }
        let (inst, term) = (self.function[value], Term { value, widening, scale });
        let Some(depth) = depth.checked_sub(1) else { return self.add_term(term) };
        let is_exact = match widening {
            Widening::None => inst.op != Opcode::Or || inst.flags().contains(Flags::DISJOINT),
            Widening::Signed => inst.flags().intersects(Flags::NSW | Flags::DISJOINT),
            Widening::Unsigned => inst.flags().intersects(Flags::NUW | Flags::DISJOINT),
        };
        let may_be_signed = widening != Widening::Unsigned;
        let (widening, factor) = match inst.op {
            Opcode::Add | Opcode::Or | Opcode::Sub if is_exact => {
                let second = if inst.op == Opcode::Sub { scale.wrapping_neg() } else { scale };
                self.add(inst.arg(1), widening, second, depth)?;
                (widening, Some(1))
            }
            Opcode::Mul if is_exact => (widening, self.constant(inst.arg(1), widening)),
            Opcode::Shl if is_exact => {
                let amount = self.function.const_bits(inst.arg(1));
                (widening, amount.filter(|&amount| amount < inst.ty.bits().into()).map(|amount| 1 << amount))
            }
            Opcode::Sext if may_be_signed => (Widening::Signed, Some(1)),
            Opcode::Zext if may_be_signed && inst.flags().contains(Flags::NNEG) => {
                (Widening::Signed, Some(1))
            }
            Opcode::Zext => (Widening::Unsigned, Some(1)),
            _ => (widening, None),
        };
        match factor {
            Some(factor) => self.add(inst.arg(0), widening, scale.wrapping_mul(factor), depth),
            None => self.add_term(term),
        }
    }

    fn add_term(&mut self, term: Term) -> Option<()> {
        *self.row.terms.iter_mut().find(|free| free.scale == 0)? = term;
        Some(())
    }
}
