//! How many times a loop's tests pass.
//!
//! A test compares an affine value with one that doesn't change. Where both are constants, the answer is exact however
//! often the value wraps. Otherwise it is the distance over the step, which is exact if the value can't jump the bound
//! and wrap, and still no more than the truth if it can.

use windlass_ir::{Flags, IntCond, Opcode, Type, Value};

use super::{Affine, Compound, Point, Scev, Sign, Sum, evolves};
use crate::egraph::interval;
use crate::loops::{Exit, Shape};

/// How many exits of one loop are counted.
const MAX_COUNTED: usize = 8;

/// How many times an exit's test, which each iteration makes, keeps its loop going.
#[derive(Clone, Debug)]
pub(crate) struct Count {
    /// At most 2⁶⁴.
    pub(crate) passes: Sum,
    /// Whether the next test then leaves. If not, it may pass more often.
    pub(crate) is_exact: bool,
}

/// By the numbers of their edges. There is no list while it is being made.
pub(super) type Counts = Option<Vec<(u32, Count)>>;

/// A test passes from the first iteration to the `last`, given what is assumed.
pub(crate) struct Passes {
    pub(crate) last: Sum,
    /// Whether it is sure to fail in the next, or in the first if an assumption doesn't hold.
    pub(crate) is_exact: bool,
}

/// `value cond bound`, where the value has this modular start and step.
struct Test {
    value: Value,
    cond: IntCond,
    bound: Value,
    ty: Type,
    start: Sum,
    step: i128,
    /// Whether the comparison is the same with either sign.
    is_signless: bool,
}

/// An ordered test, in exact numbers.
struct Order {
    first: Sum,
    /// The first number that fails.
    limit: Sum,
    /// Whether those that pass are below the limit.
    is_below: bool,
    is_strict: bool,
    sign: Sign,
    /// Whether the value is known not to wrap.
    is_promised: bool,
}

impl Order {
    /// The two in the order that they have if the first test passes, the greater first.
    fn sorted(&self) -> (&Sum, &Sum) {
        if self.is_below { (&self.limit, &self.first) } else { (&self.first, &self.limit) }
    }
}

impl Scev<'_> {
    pub(crate) fn count(&mut self, shape: &Shape, exit: &Exit) -> Option<Count> {
        self.counts(shape).iter().find(|count| count.0 == exit.edge).map(|count| count.1.clone())
    }

    /// The number of the iteration that leaves by an exit, if any does.
    pub(crate) fn exact_count(&mut self, shape: &Shape, exit: &Exit) -> Option<Sum> {
        self.count(shape, exit).filter(|count| count.is_exact).map(|count| count.passes)
    }

    /// Numbers that the iteration's never exceeds. That of the last exit comes last.
    pub(crate) fn limits(&mut self, shape: &Shape) -> Vec<Sum> {
        self.counts(shape)
            .iter()
            .filter(|count| count.1.is_exact)
            .map(|count| count.1.passes.clone())
            .collect()
    }

    /// Whether a counter of so many bits is sure not to come round to a value that it has had.
    pub(crate) fn never_laps(&mut self, step: i128, bits: u32, shape: &Shape) -> bool {
        let entry = self.entry(shape);
        let margin = |limit: &Sum| Some(limit.scaled(-step.abs())? + Sign::Unsigned.range(bits).greatest);
        self.limits(shape).iter().filter_map(margin).any(|margin| self.proves(&margin, entry))
    }

    pub(super) fn is_counting(&self, shape: &Shape) -> bool {
        matches!(self.known.found.counts.get(&shape.this), Some(None))
    }

    fn counts(&mut self, shape: &Shape) -> &[(u32, Count)] {
        if !self.known.found.counts.contains_key(&shape.this) {
            self.known.found.counts.insert(shape.this, None);
            let dominators = &self.flow.dominators;
            let sure = shape.exits.iter().rev().filter(|exit| dominators.dominates(exit.from, shape.latch));
            let count = |exit: &Exit| Some((exit.edge, self.count_exit(shape, exit)?));
            let mut counts: Vec<_> = sure.take(MAX_COUNTED).filter_map(count).collect();
            counts.reverse();
            self.known.found.counts.insert(shape.this, Some(counts));
        }
        self.known.found.counts[&shape.this].as_deref().unwrap_or_default()
    }

    fn count_exit(&mut self, shape: &Shape, exit: &Exit) -> Option<Count> {
        let (cond, leaves_if) = exit.condition(self.function)?;
        let test = self.test(cond, !leaves_if, shape, None).filter(|test| test.step != 0)?;
        let bound = self.chain(test.bound, shape, None)?;
        let distance = self.reduce(&(&test.start - &bound), test.ty.bits());
        let constants = match test.cond {
            IntCond::Eq | IntCond::Ne => distance.as_constant().map(|start| (start, 0)),
            _ => test.start.as_constant().zip(bound.as_constant()),
        };
        match (constants, test.cond) {
            (Some((start, bound)), _) => {
                let passes = constant_passes(test.ty, [start, test.step, bound], test.cond)?;
                Some(Count { passes: passes.cast_signed().into(), is_exact: true })
            }
            (_, IntCond::Eq) => None,
            (_, IntCond::Ne) => self.count_to_equal(&test, &distance, shape),
            _ => self.count_ordered(&test, shape),
        }
    }

    /// What must hold for a condition to be `truth`. The step may be 0.
    fn test(
        &mut self,
        cond: Value,
        truth: bool,
        shape: &Shape,
        mut assumed: super::Assumptions<'_>,
    ) -> Option<Test> {
        let inst = Some(self.function[cond]).filter(|inst| inst.op == Opcode::Icmp)?;
        let ty = Some(self.function.ty(inst.arg(0))).filter(|&ty| evolves(ty))?;
        let mut cond = if truth { inst.imm() } else { inst.imm::<IntCond>().inverse() };
        let [mut value, mut bound] = [inst.arg(0), inst.arg(1)];
        let left = self.chain(value, shape, assumed.as_deref_mut())?;
        let right = self.chain(bound, shape, assumed)?;
        let chain = match (left.degree(shape.this), right.degree(shape.this)) {
            (0 | 1, 0) => left,
            (0, 1) => {
                (value, cond, bound) = (bound, cond.swapped(), value);
                right
            }
            _ => return None,
        };
        let (start, step) = (chain.link(shape.this, 0), chain.link(shape.this, 1).as_constant()?);
        Some(Test {
            value,
            cond,
            bound,
            ty,
            start,
            step,
            is_signless: inst.flags().contains(Flags::SAMESIGN),
        })
    }

    /// The exact start of a value that is known not to wrap.
    fn promised_start(&mut self, test: &Test, sign: Sign, shape: &Shape) -> Option<Sum> {
        let sum = self.exact(test.value, sign);
        let Affine { start, step } = Affine::of(&self.over(&sum, shape, None, None)?, shape.this)?;
        (step.as_constant() == Some(test.step)).then_some(start)
    }

    fn count_to_equal(&mut self, test: &Test, distance: &Sum, shape: &Shape) -> Option<Count> {
        let (bits, stride, entry) = (test.ty.bits(), test.step.abs(), self.entry(shape));
        let ahead = if test.step > 0 { -distance } else { distance.clone() };
        // What can't wrap is sure to meet its bound, unless the loop has another way to end.
        let is_bound_to_meet = stride > 1
            && shape.is_sealed()
            && Sign::BOTH.into_iter().any(|sign| self.promised_start(test, sign, shape).is_some());
        let twos = stride.trailing_zeros();
        if let Some(whole) = ahead.divided(1 << twos).filter(|_| stride == 1 << twos || !is_bound_to_meet) {
            let turns =
                whole.scaled(Sign::Signed.wrap(odd_inverse((stride >> twos) as u64).into(), bits - twos))?;
            return Some(Count {
                passes: self.read(&turns, bits - twos, Sign::Unsigned, entry),
                is_exact: true,
            });
        }
        let ahead = self.read(&ahead, bits, Sign::Unsigned, entry);
        Some(Count { passes: self.quotient(&ahead, stride, None)?, is_exact: is_bound_to_meet })
    }

    fn order(&mut self, test: &Test, shape: &Shape) -> Option<Order> {
        let (own, bits, entry) = (Sign::of(test.cond), test.ty.bits(), self.entry(shape));
        let mut signs = [own, own.other()].into_iter().take(1 + usize::from(test.is_signless));
        let promised = signs.find_map(|sign| Some((self.promised_start(test, sign, shape)?, sign)));
        let is_promised = promised.is_some();
        let (first, sign) = promised.unwrap_or_else(|| (self.read(&test.start, bits, own, entry), own));
        let bound =
            Some(self.exact(test.bound, sign)).filter(|bound| self.is_invariant(bound, shape.this))?;
        let (is_below, beyond) = match test.cond.unsigned() {
            IntCond::Ult => (true, 0),
            IntCond::Ule => (true, 1),
            IntCond::Ugt => (false, 0),
            IntCond::Uge => (false, -1),
            _ => return None,
        };
        Some(Order { first, limit: bound + beyond, is_below, is_strict: beyond == 0, sign, is_promised })
    }

    /// Whether a value that moves towards its limit is sure to fail the test before it wraps.
    fn stops_in_range(&mut self, test: &Test, order: &Order, entry: Point) -> bool {
        let range = order.sign.range(test.ty.bits());
        let farthest = &order.limit + (test.step - test.step.signum());
        let margin = if order.is_below { -&farthest + range.greatest } else { farthest - range.least };
        order.is_promised || order.is_strict && test.step.abs() == 1 || self.proves(&margin, entry)
    }

    fn count_ordered(&mut self, test: &Test, shape: &Shape) -> Option<Count> {
        let order = self.order(test, shape).filter(|order| order.is_below == (test.step > 0))?;
        let ((high, low), stride, entry) = (order.sorted(), test.step.abs(), self.entry(shape));
        let mut span = high - low + (stride - 1);
        if !self.proves(&span, entry) {
            let sign = if test.ty.bits() < 64 { Sign::Signed } else { order.sign };
            (order.is_strict || self.proves_within(&order.limit, sign.range(64), entry)).then_some(())?;
            let range = order.sign.range(test.ty.bits());
            let range = super::Range { greatest: range.greatest + i128::from(test.ty.bits() < 64), ..range };
            span =
                self.intern(Compound::Greater(high.clone(), low.clone(), sign), range) - low + (stride - 1);
        }
        let passes = self.quotient(&span, stride, Some(entry))?;
        Some(Count { passes, is_exact: self.stops_in_range(test, &order, entry) })
    }

    /// A sum that isn't negative, over a divisor. With a point, it has yet to be shown to fit 64 bits.
    fn quotient(&mut self, sum: &Sum, divisor: i128, unproved: Option<Point>) -> Option<Sum> {
        let remainder = sum.offset().rem_euclid(divisor);
        if let Some(whole) = (sum - remainder).divided(divisor) {
            return Some(whole);
        }
        let most = Sign::Unsigned.range(64).greatest;
        unproved.is_none_or(|at| self.proves(&(-sum + most), at)).then_some(())?;
        let greatest = self.range(sum).map_or(most, |range| range.greatest.clamp(0, most)) / divisor;
        Some(self.intern(Compound::Quotient(sum.clone(), divisor), super::Range { least: 0, greatest }))
    }

    /// For how long a condition in a loop is sure to be `truth`. One that never changes has no last iteration.
    pub(crate) fn passes(
        &mut self,
        cond: Value,
        truth: bool,
        shape: &Shape,
        assumed: &mut Vec<Sum>,
    ) -> Option<Option<Passes>> {
        let before = assumed.len();
        let test = self.test(cond, truth, shape, Some(assumed))?;
        let (is_sure, order, entry) = (assumed.len() == before, self.order(&test, shape)?, self.entry(shape));
        let ((high, low), stride) = (order.sorted(), test.step.abs());
        assumed.push(high - low - 1);
        if test.step == 0 {
            return Some(None);
        }
        let (range, approaches) = (order.sign.range(test.ty.bits()), order.is_below == (test.step > 0));
        let room = match (approaches, order.is_below) {
            (true, _) => high - low - 1,
            (false, true) => &order.first - range.least,
            (false, false) => -&order.first + range.greatest,
        };
        let fails_next = if approaches {
            self.stops_in_range(&test, &order, entry)
        } else {
            order.is_strict && stride == 1
        };
        Some(Some(Passes { last: self.quotient(&room, stride, None)?, is_exact: is_sure && fails_next }))
    }
}

/// The number that an odd one is multiplied by to give 1, in 64 bits. Each round doubles the bits that are right.
pub(crate) const fn odd_inverse(odd: u64) -> u64 {
    let mut inverse = odd;
    while odd.wrapping_mul(inverse) != 1 {
        inverse = inverse.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(inverse)));
    }
    inverse
}

/// How many of `start`, `start + step` and so on pass a comparison with `bound` before one fails, if one ever does.
fn constant_passes(ty: Type, numbers: [i128; 3], cond: IntCond) -> Option<u128> {
    let [start, step, bound] = numbers.map(|number| number as u128 & ty.mask());
    let (first, last) = interval(cond.inverse(), ty, bound)?;
    let [low, high] = [first, last].map(|end| end.wrapping_sub(start) & ty.mask());
    if low > high { Some(0) } else { first_multiple_in(step, ty.mask() + 1, low, high) }
}

/// The least `k` with `low <= k·step mod modulus <= high`.
///
/// If no multiple lands there in the first lap, the laps that it takes solve the same problem one step further down
/// Euclid's algorithm.
fn first_multiple_in(step: u128, modulus: u128, low: u128, high: u128) -> Option<u128> {
    if low == 0 || step == 0 {
        return (low == 0).then_some(0);
    }
    let laps = match low.next_multiple_of(step) <= high {
        true => 0,
        false => first_multiple_in(modulus % step, step, step - high % step, step - low % step)?,
    };
    Some((low + laps * modulus).div_ceil(step))
}

#[cfg(test)]
mod tests {
    use windlass_ir::Inst;
    use windlass_ir::eval::{self, Outcome};

    use super::*;

    #[test]
    fn constant_counts_agree_with_running_every_8_bit_loop() {
        for (&cond, bound) in IntCond::ALL.iter().flat_map(|cond| (0..=255u8).map(move |bound| (cond, bound)))
        {
            let test = Inst::new(Opcode::Icmp, Type::I1, &[]).with_imm(cond);
            let passes = |i: usize| {
                eval::scalar(&test, Type::I8, &[Some(i as u128), Some(bound.into()), Some(0)])
                    == Outcome::Bits(1)
            };
            let passes: [bool; 256] = std::array::from_fn(passes);
            for (start, step) in
                (0..256).flat_map(|start| [1, 2, 3, 6, 64, 100, 128, 171, 254, 255].map(|step| (start, step)))
            {
                let ran = (0..256).find(|turn| !passes[(start + turn * step) % 256]);
                let counted = constant_passes(Type::I8, [start as i128, step as i128, bound.into()], cond);
                assert_eq!(
                    counted,
                    ran.map(|ran| ran as u128),
                    "{start} by {step} while {} {bound}",
                    cond.name()
                );
            }
        }
    }
}
