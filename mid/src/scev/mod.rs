//! Scalar evolution: what integers and pointers come to, as [sums](sum) of other values and of loops' iterations.
//!
//! A value has two kinds of sum. Its *modular* one has the same low bits, and its *exact* one is the number that its
//! bits are when read with a sign. Either is a refinement: **the value is poison, or equal to its sum**. That is
//! why a promise such as `nsw` may be believed outright, and why whoever branches on a sum's atoms freezes them.
//!
//! Both kinds stop at a loop's parameters, and hold wherever the value does. [Recurrences](recurrence) then put the
//! iteration's number in the place of one loop's parameters, [counts](count) say how far that number goes, and the
//! [prover](prove) settles inequalities at a point. Everything is worked out on demand, to a bounded depth.

mod compound;
mod conditions;
mod count;
mod nests;
mod print;
mod prove;
mod range;
mod recurrence;
mod sum;

use std::hash::Hash;

use rustc_hash::FxHashMap;
use windlass_ir::analysis::Loop;
use windlass_ir::{Block, Flags, Function, Opcode, Type, Value};

pub(crate) use compound::Compound;
pub(crate) use conditions::Point;
pub(crate) use count::{Count, odd_inverse};
pub(crate) use nests::Unfolded;
pub(crate) use range::{Range, Sign};
pub(crate) use recurrence::{Affine, Assumptions, Sequence};
pub(crate) use sum::{Atom, Sum, Term};

use crate::flow::Flow;
use crate::loops::{Nest, Shape};

/// How many operands deep a value is followed.
const MAX_DEPTH: u32 = 40;
/// A value whose sum would take more atoms to write out is an atom itself.
const MAX_WEIGHT: usize = 16;

/// What has been worked out of values and loops.
#[derive(Default)]
pub(crate) struct Findings {
    /// With a sign, the exact sum.
    sums: FxHashMap<(Value, Option<Sign>), Sum>,
    recurrences: FxHashMap<(Value, Option<Sign>), Option<Sum>>,
    /// What compounds come to in a loop, with nothing assumed.
    unwrapped: FxHashMap<(Atom, Loop), Option<Sum>>,
    counts: FxHashMap<Loop, count::Counts>,
    /// Loads that are supposed not to change, each with the first of its place, and their loop's preheader.
    supposed: Option<(Vec<(Value, Value)>, Block)>,
}

/// What has been worked out of a function, which holds until that changes.
#[derive(Default)]
pub(crate) struct Evolutions {
    found: Findings,
    compounds: Vec<compound::Interned>,
    numbers: FxHashMap<(Compound, Range), u32>,
    conditions: conditions::Conditions,
}

impl Evolutions {
    pub(crate) fn clear(&mut self) {
        let Self {
            found: Findings { sums, recurrences, unwrapped, counts, supposed },
            compounds,
            numbers,
            conditions,
        } = self;
        empty(sums);
        empty(recurrences);
        empty(unwrapped);
        empty(counts);
        empty(numbers);
        *supposed = None;
        compounds.clear();
        conditions.clear();
    }

    pub(crate) fn compound(&self, index: u32) -> &Compound {
        &self.compounds[index as usize].compound
    }

    /// What a sum lies in, whatever its atoms are.
    pub(crate) fn range(&self, function: &Function, sum: &Sum) -> Option<Range> {
        sum.range(|atom| self.atom_range(function, atom))
    }

    fn atom_range(&self, function: &Function, atom: Atom) -> Range {
        match atom {
            Atom::Value(value, sign) => match greatest(function, value) {
                Some(greatest) => Range { least: 0, greatest },
                None => sign.range(function.ty(value).bits()),
            },
            Atom::Compound(index) => self.compounds[index as usize].range,
            Atom::Iteration(_, 1) => Sign::Unsigned.range(64),
            Atom::Iteration(..) => Range { least: 0, greatest: i128::MAX },
        }
    }
}

/// Clearing a map costs its capacity, which one huge function mustn't charge to all later ones.
fn empty<K: Eq + Hash, V>(map: &mut FxHashMap<K, V>) {
    const KEPT: usize = 256;
    map.clear();
    map.shrink_to(KEPT);
}

/// A bound that an instruction puts on its result, if that also keeps it from being negative.
#[inline]
fn greatest(function: &Function, value: Value) -> Option<i128> {
    let inst = &function[value];
    let bits = || inst.ty.bits();
    let constant = || function.const_bits(inst.arg(1)).map(|bits| bits as i128);
    let bound = match inst.op {
        Opcode::And | Opcode::Umin => constant()?,
        Opcode::Urem => constant()? - 1,
        Opcode::Lshr => inst.ty.mask() as i128 >> (constant()? % i128::from(bits())),
        Opcode::Clz | Opcode::Ctz | Opcode::Popcnt => bits().into(),
        _ => return None,
    };
    (0..=Sign::Signed.range(bits()).greatest).contains(&bound).then_some(bound)
}

/// Whether values of a type have sums.
pub(crate) fn evolves(ty: Type) -> bool {
    (ty.is_int() || ty.is_ptr()) && !ty.is_vector() && ty.bits() <= 64
}

pub(crate) struct Scev<'a> {
    pub(crate) function: &'a Function,
    pub(crate) flow: &'a Flow,
    pub(crate) nest: &'a Nest,
    known: &'a mut Evolutions,
    depth: u32,
}

impl<'a> Scev<'a> {
    pub(crate) fn new(
        function: &'a Function,
        flow: &'a Flow,
        nest: &'a Nest,
        known: &'a mut Evolutions,
    ) -> Self {
        Self { function, flow, nest, known, depth: 0 }
    }

    pub(crate) fn modular(&mut self, value: Value) -> Sum {
        self.sum(value, None)
    }

    pub(crate) fn exact(&mut self, value: Value, sign: Sign) -> Sum {
        self.sum(value, Some(sign))
    }

    fn sum(&mut self, value: Value, sign: Option<Sign>) -> Sum {
        let (function, ty) = (self.function, self.function.ty(value));
        if let Some(bits) = function.const_bits(value).filter(|_| ty.is_int()) {
            return sign.unwrap_or(Sign::Signed).wrap(bits as i128, ty.bits()).into();
        } else if let Some(early) = self.supposed(value, sign.unwrap_or(Sign::Signed)) {
            return early;
        } else if !is_arithmetic(function, value) || self.depth >= MAX_DEPTH {
            return self.atom(value, sign.unwrap_or(Sign::Signed)).into();
        } else if let Some(sum) = self.known.found.sums.get(&(value, sign)) {
            return sum.clone();
        }
        self.depth += 1;
        let sum = match sign {
            None => self.compute(value, None).map(|sum| self.reduce(&sum, ty.bits())),
            Some(sign) => self.compute(value, Some(sign)).or_else(|| {
                let sum = self.modular(value);
                Some(self.wrap(&sum, ty.bits(), sign))
            }),
        };
        self.depth -= 1;
        let sum = sum.filter(|sum| self.weight(sum) <= MAX_WEIGHT);
        let sum = sum.unwrap_or_else(|| self.atom(value, sign.unwrap_or(Sign::Signed)).into());
        self.known.found.sums.insert((value, sign), sum.clone());
        sum
    }

    /// Whether a value that isn't a constant is sure to be all of its own sum.
    fn is_atom(&self, value: Value) -> bool {
        !is_arithmetic(self.function, value) && self.known.found.supposed.is_none()
    }

    /// Takes some loads to give what they would before their loop, until told to stop. Gives what to go back to then.
    pub(crate) fn suppose_invariant(
        &mut self,
        loads: Vec<(Value, Value)>,
        shape: &Shape,
    ) -> Option<Findings> {
        let supposed = Some((Some(loads).filter(|loads| !loads.is_empty())?, shape.preheader));
        Some(std::mem::replace(&mut self.known.found, Findings { supposed, ..Findings::default() }))
    }

    pub(crate) fn stop_supposing(&mut self, earlier: Findings) {
        self.known.found = earlier;
    }

    #[inline]
    fn supposed(&mut self, value: Value, sign: Sign) -> Option<Sum> {
        let (loads, _) = self.known.found.supposed.as_ref()?;
        let load = loads.iter().find(|load| load.0 == value)?.1;
        let address = self.modular(self.function[load].arg(0));
        Some(self.intern(Compound::Early(load, address, sign), sign.range(self.function.ty(load).bits())))
    }

    /// An instruction's sum from those of its operands. With a sign, it must promise not to wrap.
    fn compute(&mut self, value: Value, sign: Option<Sign>) -> Option<Sum> {
        let (inst, flags) = (self.function[value], self.function[value].flags());
        let (a, b) = (inst.arg(0), inst.arg(1));
        let is_kept = sign
            .is_none_or(|sign| flags.contains(if sign == Sign::Signed { Flags::NSW } else { Flags::NUW }));
        Some(match inst.op {
            Opcode::Add if is_kept => self.sum(a, sign) + &self.sum(b, sign),
            Opcode::Or => self.sum(a, sign) + &self.sum(b, sign),
            Opcode::Sub if is_kept => self.sum(a, sign) - &self.sum(b, sign),
            Opcode::Mul if is_kept => self.sum(a, sign).times(&self.sum(b, sign))?,
            Opcode::Shl if is_kept => {
                self.sum(a, sign).scaled(1 << (self.function.const_bits(b)? % u128::from(inst.ty.bits())))?
            }
            Opcode::Xor if sign == Some(Sign::Unsigned) => -&self.sum(a, sign) + inst.ty.mask() as i128,
            Opcode::Xor => -&self.sum(a, sign) - 1,
            Opcode::Trunc if is_kept => self.sum(a, sign),
            Opcode::Sext if sign != Some(Sign::Unsigned) => self.exact(a, Sign::Signed),
            Opcode::Zext => {
                self.exact(a, if flags.contains(Flags::NNEG) { Sign::Signed } else { Sign::Unsigned })
            }
            Opcode::Ptradd
                if sign == Some(Sign::Unsigned) && flags.intersects(Flags::INBOUNDS | Flags::NSW) =>
            {
                self.sum(a, sign) + &self.exact(b, Sign::Signed)
            }
            Opcode::Ptradd if is_kept && sign != Some(Sign::Signed) => self.sum(a, sign) + &self.sum(b, sign),
            _ => return None,
        })
    }

    /// A value that can't be negative has one atom for both signs.
    #[inline(always)]
    fn atom(&self, value: Value, sign: Sign) -> Atom {
        Atom::Value(value, if greatest(self.function, value).is_some() { Sign::Unsigned } else { sign })
    }

    /// The first block in which an atom has a value.
    #[inline]
    fn home(&self, atom: Atom) -> Block {
        match atom {
            Atom::Value(value, _) => self.nest.home(value),
            Atom::Compound(index) => self.known.compounds[index as usize].home,
            Atom::Iteration(this, _) => self.flow.loops[this].header,
        }
    }

    #[inline]
    fn varies(&self, atom: Atom, within: Loop) -> bool {
        self.flow.loops.contains(within, self.home(atom))
    }

    pub(crate) fn is_invariant(&self, sum: &Sum, within: Loop) -> bool {
        !sum.has(|atom| self.varies(atom, within))
    }

    pub(crate) fn range(&self, sum: &Sum) -> Option<Range> {
        self.known.range(self.function, sum)
    }

    fn fits(&self, sum: &Sum, range: Range) -> bool {
        self.range(sum).is_some_and(|own| own.is_within(range))
    }

    /// The pointer that the modular sum of another is an offset from.
    pub(crate) fn base(&self, sum: &Sum) -> Option<Value> {
        base_of(self.function, sum)
    }
}

pub(crate) fn base_of(function: &Function, sum: &Sum) -> Option<Value> {
    sum.terms().find_map(|term| match term.as_atom()? {
        Atom::Value(value, _) if function.ty(value) == Type::PTR && term.coefficient == 1 => Some(value),
        _ => None,
    })
}

/// Whether a value may have a sum other than itself.
#[inline]
fn is_arithmetic(function: &Function, value: Value) -> bool {
    let inst = &function[value];
    match inst.op {
        Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Ptradd | Opcode::Sext | Opcode::Zext => true,
        Opcode::Shl => function[inst.arg(1)].op == Opcode::Const,
        Opcode::Or => inst.flags().contains(Flags::DISJOINT),
        Opcode::Xor => function.const_bits(inst.arg(1)) == Some(inst.ty.mask()),
        Opcode::Trunc => evolves(function.ty(inst.arg(0))),
        _ => false,
    }
}
