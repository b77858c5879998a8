//! Forms that suit lanes better than what scalar code has. Most stand for arithmetic that was widened only so that
//! it couldn't overflow, and they hold because of the operands' [ranges](super::ranges).

use windlass_ir::{Flags, Immediate, IntCond, Opcode, Type};

use super::graph::{Graph, Id, Node, Recipe};
use super::ranges::{self, extremum, extremum_opcode, int_of, least_width, sign_within};
use crate::scev::{Range, Sign};

/// What a comparison says if it holds.
#[derive(Clone, Copy)]
struct Order {
    lesser: Id,
    greater: Id,
    sign: Sign,
    is_strict: bool,
}

impl Graph {
    /// Adds an instruction, or something better that equals it.
    pub(super) fn compute(&mut self, node: Node) -> Id {
        use Opcode::*;
        let better = match (node.opcode(), &node.args[..]) {
            (Some(Add | Sub), &[a, b]) if self.constant_bits(b) == Some(0) => Some(a),
            (Some(Lshr | Ashr), _) if ranges::of(self, &node) == Some(Range::only(0)) => {
                Some(self.constant(node.ty, 0))
            }
            (Some(Select), &[cond, a, b]) => self.simple_choice(cond, a, b),
            (Some(Trunc), &[a]) => {
                self.extended(a).map(|source| source.0).filter(|&source| self[source].ty == node.ty)
            }
            (Some(Abs), &[a]) => self.distance(a),
            (Some(op @ (Smin | Smax | Umin | Umax)), &[a, b]) => {
                self.narrow_extremum(op, a, b).or_else(|| self.saturation(&node))
            }
            (Some(Lshr | Ashr), _) => self.shifted(&node),
            (Some(Umulh), &[a, b]) => self.quotient(a, b, node.ty.bits()),
            _ => None,
        };
        better.unwrap_or_else(|| self.add(node))
    }

    pub(super) fn select(&mut self, cond: Id, a: Id, b: Id) -> Id {
        self.compute(Node::new(
            Recipe::Lanewise(Opcode::Select, Flags::empty(), 0),
            self[a].ty,
            &[cond, a, b],
        ))
    }

    /// What a node is an extension of, and with which sign.
    pub(super) fn extended(&self, id: Id) -> Option<(Id, Sign)> {
        let sign = match self[id].opcode()? {
            Opcode::Zext => Sign::Unsigned,
            Opcode::Sext => Sign::Signed,
            _ => return None,
        };
        Some((self[id].args[0], sign))
    }

    /// Looks through the casts that leave a number as it is.
    pub(super) fn uncast(&self, mut id: Id) -> Id {
        while let Some(Opcode::Zext | Opcode::Sext | Opcode::Trunc) = self[id].opcode()
            && self.range(self[id].args[0]) == self.range(id)
        {
            id = self[id].args[0];
        }
        id
    }

    /// The operands of an instruction that doesn't wrap.
    pub(super) fn exact(&self, id: Id, op: Opcode) -> Option<[Id; 2]> {
        let id = self.uncast(id);
        self.operands(id, op).filter(|_| ranges::of(self, &self[id]) == Some(self.range(id)))
    }

    /// The same number as another type, which holds it.
    fn retype(&mut self, id: Id, ty: Type) -> Id {
        let sign = sign_within(self.range(id), self[id].ty.bits()).unwrap_or(Sign::Unsigned);
        self.resize(id, ty, sign)
    }

    fn both(&self, [a, b]: [Id; 2]) -> Range {
        self.range(a).hull(self.range(b))
    }

    fn simple_choice(&mut self, cond: Id, a: Id, b: Id) -> Option<Id> {
        let truths = [a, b].map(|id| self.constant_bits(id).filter(|_| self[id].ty == Type::I1));
        match truths {
            _ if a == b => Some(a),
            [Some(1), Some(0)] => Some(cond),
            [Some(0), Some(1)] => Some(self.with_number(Opcode::Xor, cond, 1)),
            _ => {
                let order = self.order_of(cond).filter(|_| self[a].ty.is_int())?;
                self.extremum(order, a, b)
                    .or_else(|| self.clamp(order, a, b))
                    .or_else(|| self.difference(order, a, b))
            }
        }
    }

    fn order_of(&self, cond: Id) -> Option<Order> {
        let Recipe::Lanewise(Opcode::Icmp, _, imm) = self[cond].recipe else { return None };
        let (test, compared) = (IntCond::from_word(imm), [self[cond].args[0], self[cond].args[1]]);
        let is_less = match test.unsigned() {
            IntCond::Ult | IntCond::Ule => true,
            IntCond::Ugt | IntCond::Uge => false,
            _ => return None,
        };
        let [lesser, greater] = if is_less { compared } else { [compared[1], compared[0]] };
        let is_strict = matches!(test.unsigned(), IntCond::Ult | IntCond::Ugt);
        self[lesser].ty.is_int().then_some(Order { lesser, greater, sign: Sign::of(test), is_strict })
    }

    fn limit(&mut self, sign: Sign, is_least: bool, pair: [Id; 2]) -> Id {
        self.compute(Node::new(
            Recipe::Lanewise(extremum_opcode(sign, is_least), Flags::empty(), 0),
            self[pair[0]].ty,
            &pair,
        ))
    }

    /// A choice between what was compared.
    fn extremum(&mut self, Order { lesser, greater, sign, .. }: Order, a: Id, b: Id) -> Option<Id> {
        ([a, b] == [lesser, greater] || [b, a] == [lesser, greater])
            .then(|| self.limit(sign, a == lesser, [a, b]))
    }

    /// A choice of a constant where a number is past it. The number may be limited on its other side, and narrowed.
    fn clamp(&mut self, order: Order, a: Id, b: Id) -> Option<Id> {
        let Order { lesser, greater, sign, is_strict } = match self.constant_bits(a) {
            Some(_) => order,
            None => {
                Order { lesser: order.greater, greater: order.lesser, is_strict: !order.is_strict, ..order }
            }
        };
        let (picked, kept) = self.constant_bits(a).map_or((b, a), |_| (a, b));
        let (is_least, ty) = (self.constant_bits(lesser).is_some(), self[lesser].ty);
        let (bound, number) = if is_least { (lesser, greater) } else { (greater, lesser) };
        let bound = sign.wrap(self.constant_bits(bound)? as i128, ty.bits());
        let other = bound + if is_least == is_strict { 1 } else { -1 };
        let is_picked =
            |&limit: &i128| Some(limit as u128 & self[picked].ty.mask()) == self.constant_bits(picked);
        let limit = [bound, other]
            .into_iter()
            .find(is_picked)
            .filter(|&limit| sign.wrap(limit, ty.bits()) == limit)?;
        let wide =
            self.operands(kept, Opcode::Trunc).filter(|_| self[kept].ty != ty).map_or(kept, |[wide]| wide);
        let is_opposite =
            self.operands(wide, extremum_opcode(sign, !is_least)).is_some_and(|[inner, own]| {
                let own = self.constant_bits(own).map(|bits| sign.wrap(bits as i128, ty.bits()));
                inner == number && own.is_some_and(|own| if is_least { own < limit } else { own > limit })
            });
        (wide == number || is_opposite).then(|| {
            let limit = self.constant(ty, limit);
            let clamped = self.limit(sign, is_least, [wide, limit]);
            self.resize(clamped, self[kept].ty, sign)
        })
    }

    /// A choice of whichever difference isn't negative.
    fn difference(&mut self, Order { lesser, greater, sign, .. }: Order, a: Id, b: Id) -> Option<Id> {
        let stands_for = |id: Id, narrow: Id| id == narrow || self.extended(id) == Some((narrow, sign));
        let [x, y] = self.operands(a, Opcode::Sub)?;
        (self.operands(b, Opcode::Sub)? == [y, x] && stands_for(x, greater) && stands_for(y, lesser)).then(
            || {
                let extremes = [false, true]
                    .map(|is_least| self.plain(extremum_opcode(sign, is_least), self[a].ty, &[x, y]));
                self.plain(Opcode::Sub, self[a].ty, &extremes)
            },
        )
    }

    /// `abs(a - b)` is the greater less the lesser, which needs no wider lanes than they do.
    fn distance(&mut self, difference: Id) -> Option<Id> {
        let (ty, pair) = (self[difference].ty, self.operands(difference, Opcode::Sub)?);
        (least_width(self.both(pair)) < ty.bits()).then(|| {
            let extremes = [Opcode::Smax, Opcode::Smin].map(|op| self.plain(op, ty, &pair));
            self.plain(Opcode::Sub, ty, &extremes)
        })
    }

    /// Taking the extension last leaves a narrow reduction plain to see.
    fn narrow_extremum(&mut self, op: Opcode, a: Id, b: Id) -> Option<Id> {
        let ((x, sign), (y, other), (own, is_least)) = (self.extended(a)?, self.extended(b)?, extremum(op)?);
        let (narrow, keeps_order) = (self[x].ty, sign == Sign::Unsigned || own == Sign::Signed);
        (sign == other && narrow == self[y].ty && narrow != Type::I1 && keeps_order).then(|| {
            let inner = self.plain(extremum_opcode(sign, is_least), narrow, &[x, y]);
            self.resize(inner, self[a].ty, sign)
        })
    }

    /// What a minimum or a maximum with a constant limits.
    fn limited(&self, node: &Node) -> Option<Id> {
        let (sign, _) = extremum(node.opcode()?)?;
        self.constant_bits(node.args[1])?;
        Some(node.args[0]).filter(|&inner| self.read(inner, sign) == self.range(inner))
    }

    /// A sum or a difference that is clamped to the range of its operands' type.
    fn saturation(&mut self, node: &Node) -> Option<Id> {
        use Opcode::*;
        let inner = self.limited(node)?;
        let inner = self.limited(&self[inner]).unwrap_or(inner);
        let (op, pair) = [Add, Sub].into_iter().find_map(|op| Some((op, self.exact(inner, op)?)))?;
        let bits = Some(least_width(self.both(pair))).filter(|&bits| bits < node.ty.bits().min(32))?;
        let (sign, whole) = (sign_within(self.both(pair), bits)?, self.range(inner));
        let Range { least, greatest } = sign.range(bits);
        let clamped = Range { least: least.max(whole.least), greatest: greatest.min(whole.greatest) };
        (ranges::of(self, node)? == clamped && clamped.least < clamped.greatest).then(|| {
            let op = [[SaddSat, SsubSat], [UaddSat, UsubSat]][sign as usize][usize::from(op == Sub)];
            let pair = pair.map(|id| self.retype(id, int_of(bits)));
            let narrow = self.plain(op, int_of(bits), &pair);
            self.resize(narrow, node.ty, sign)
        })
    }

    /// A shift right that is a floored division of an exact number.
    fn shifted(&mut self, node: &Node) -> Option<Id> {
        let (whole, amount) = (node.args[0], self.shift_amount(node)?);
        let is_logical = node.opcode()? == Opcode::Lshr || self.read(whole, Sign::Signed).least >= 0;
        let sign = if is_logical { Sign::Unsigned } else { Sign::Signed };
        let result = match self.operands(whole, Opcode::Mul) {
            Some([a, b])
                if sign == Sign::Unsigned
                    && let Some(quotient) = self.quotient(a, b, amount) =>
            {
                quotient
            }
            _ if self.read(whole, sign) != self.range(whole) => return None,
            _ if amount == 1 => self.average(whole)?,
            _ => self.high_product(whole, amount)?,
        };
        Some(self.retype(result, node.ty))
    }

    fn average(&mut self, total: Id) -> Option<Id> {
        let is_one = |id: Id| self.constant_bits(id) == Some(1);
        let less_one =
            |id: Id| self.exact(id, Opcode::Add).filter(|pair| is_one(pair[1])).map(|pair| pair[0]);
        let [a, b] = self.exact(total, Opcode::Add)?;
        let (pair, rounds_up) = match (less_one(a), less_one(b)) {
            _ if is_one(b) => (self.exact(a, Opcode::Add)?, true),
            (Some(a), _) => ([a, b], true),
            (_, Some(b)) => ([a, b], true),
            _ => ([a, b], false),
        };
        let bits =
            Some(least_width(self.both(pair))).filter(|&bits| bits < least_width(self.range(total)))?;
        let ty = (bits <= 16 && self.both(pair).least >= 0).then(|| int_of(bits))?;
        let pair = pair.map(|id| self.retype(id, ty));
        let mut average = self.add(Node::new(Recipe::Average, ty, &pair));
        if !rounds_up {
            let differ = self.plain(Opcode::Xor, ty, &pair);
            let is_odd = self.with_number(Opcode::And, differ, 1);
            average = self.plain(Opcode::Sub, ty, &[average, is_odd]);
        }
        Some(self.resize(average, int_of(2 * bits), Sign::Unsigned))
    }

    /// `a * reciprocal >> amount` is how a scalar divides, in twice the width. Lanes have a way of their own.
    fn quotient(&mut self, a: Id, reciprocal: Id, amount: u32) -> Option<Id> {
        let (ty, factor, most) =
            (self[a].ty, self.constant_bits(reciprocal)?, self.read(a, Sign::Unsigned).greatest);
        let (power, product) = (1u128 << amount, factor.checked_mul(most as u128)?);
        let divisor = power.checked_div(factor)? + 1;
        let is_exact = (factor * divisor - power).checked_mul(most as u128)? < power;
        let is_kept = amount == ty.bits() || product <= ty.mask();
        (is_exact && is_kept && product >> 32 != 0 && most >> 32 == 0 && divisor <= most as u128).then(|| {
            let divisor = self.constant(ty, divisor as i128);
            self.add(Node::new(Recipe::Lanewise(Opcode::Udiv, Flags::NOTRAP, 0), ty, &[a, divisor]))
        })
    }

    fn high_product(&mut self, product: Id, amount: u32) -> Option<Id> {
        let pair = self.exact(product, Opcode::Mul)?;
        let bits = pair.map(|id| least_width(self.range(id))).into_iter().fold(16, u32::max);
        (bits <= amount && bits < least_width(self.range(product))).then_some(())?;
        let (ty, sign) = (int_of(bits), sign_within(self.both(pair), bits));
        // A constant that only an unsigned lane holds is read as less by a power of two, which the other factor makes up.
        let is_large = |id| self.constant_bits(id).is_some() && self.range(id).least > 0;
        (sign.is_some() || is_large(pair[1]) && self.range(pair[0]).least < 0).then_some(())?;
        let narrow = pair.map(|id| self.retype(id, ty));
        let is_unsigned = sign == Some(Sign::Unsigned);
        let mut high = self.plain(if is_unsigned { Opcode::Umulh } else { Opcode::Smulh }, ty, &narrow);
        if sign.is_none() {
            high = self.plain(Opcode::Add, ty, &[high, narrow[0]]);
        }
        let rest = (amount - bits).min(bits - 1).into();
        (amount < 2 * bits).then(|| {
            let shifted = self.with_number(if is_unsigned { Opcode::Lshr } else { Opcode::Ashr }, high, rest);
            self.resize(shifted, int_of(2 * bits), sign.unwrap_or(Sign::Signed))
        })
    }
}
