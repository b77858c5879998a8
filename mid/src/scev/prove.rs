//! Proves that a sum isn't negative at a point.
//!
//! The goal's latest atom is replaced by a bound on it, until ranges alone settle what is left. Bounds come from
//! dominating conditions, from the atom's own definition, and from its loop's recurrence and count. Taking one is a
//! step along an edge of ABCD's inequality graph. As there, a block's parameter is bounded if all its arguments are,
//! and round a loop the goal itself may be assumed. The search has a budget.
//!
//! What defines an atom is used only once the atom is in the goal. By then it can't be poison unless the question is,
//! so a promise that is broken elsewhere proves nothing.

use smallvec::SmallVec;
use windlass_ir::{IntCond, Opcode, Value};

use super::conditions::Facts;
use super::{Atom, Compound, MAX_DEPTH, Point, Range, Scev, Sign, Sum, evolves};

/// How many goals a proof may try: of a check, and of anything else.
const THOROUGH: u32 = 96;
const QUICK: u32 = 20;
/// How many atoms it may replace in a row.
const MAX_STEPS: usize = 8;
/// The most edges into a block whose parameter is taken apart.
const MAX_EDGES: usize = 4;
/// How many parameters of a block are recognised.
const MAX_PARAMS: usize = 64;

/// The order of the atoms of one block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Iteration,
    Param,
    Instruction,
    Compound,
}

struct Search {
    budget: u32,
    at: Point,
    /// Those of the point, once they are needed.
    facts: Option<Facts>,
    /// The atoms that have been replaced on the way to the goal in hand, which mustn't come back.
    replaced: SmallVec<Atom, MAX_STEPS>,
    /// Goals that are being proved by induction, each with the one parameter that it is about.
    hypotheses: Vec<(Atom, Sum)>,
}

impl Scev<'_> {
    pub(crate) fn proves(&mut self, goal: &Sum, at: Point) -> bool {
        self.proves_in(QUICK, goal, at)
    }

    fn proves_in(&mut self, budget: u32, goal: &Sum, at: Point) -> bool {
        let search =
            &mut Search { budget, at, facts: None, replaced: SmallVec::new(), hypotheses: Vec::new() };
        self.depth += 1;
        let holds = self.depth < MAX_DEPTH && self.search(goal, search);
        self.depth -= 1;
        holds
    }

    pub(crate) fn proves_within(&mut self, sum: &Sum, range: Range, at: Point) -> bool {
        self.proves(&(sum - range.least), at) && self.proves(&(-sum + range.greatest), at)
    }

    /// Whether a condition is sure to be `truth` at a point.
    pub(crate) fn is_settled(&mut self, cond: Value, truth: bool, at: Point) -> bool {
        let inst = self.function[cond];
        if inst.op != Opcode::Icmp || !evolves(self.function.ty(inst.arg(0))) {
            return false;
        }
        let mut holds = |cond: IntCond, sign| {
            let goals = self.inequalities(inst.arg(0), cond, inst.arg(1), sign);
            goals.iter().flatten().all(|goal| self.proves_in(THOROUGH, goal, at))
        };
        match if truth { inst.imm() } else { inst.imm::<IntCond>().inverse() } {
            IntCond::Ne => {
                Sign::BOTH.into_iter().any(|sign| holds(IntCond::Ugt, sign) || holds(IntCond::Ult, sign))
            }
            cond => holds(cond, Sign::of(cond)),
        }
    }

    fn search(&mut self, goal: &Sum, search: &mut Search) -> bool {
        let range = self.range(goal);
        if range.is_some_and(|range| range.least >= 0) {
            return true;
        } else if range.is_some_and(|range| range.greatest < 0)
            || search.budget <= 1
            || search.replaced.len() >= MAX_STEPS
        {
            return false;
        }
        search.budget -= 1;
        let mut alone: SmallVec<_, 4> =
            goal.terms().filter_map(|term| Some((self.lateness(term.as_atom()?), term.as_atom()?))).collect();
        alone.sort_unstable_by(|a, b| b.cmp(a));
        // The parameters of a block are in no order, so any of them may go first.
        let is_latest = |&(index, (lateness, _)): &(usize, &(_, _))| {
            index == 0 || *lateness == alone[0].0 && alone[0].0.1 == Kind::Param
        };
        alone.iter().enumerate().take_while(is_latest).any(|(_, &(_, atom))| self.replace(goal, atom, search))
    }

    fn replace(&mut self, goal: &Sum, atom: Atom, search: &mut Search) -> bool {
        search.replaced.push(atom);
        let ways = [
            Self::by_facts,
            Self::by_definition,
            Self::by_congruence,
            Self::by_range,
            Self::by_cases,
            Self::by_arguments,
        ];
        let holds = ways.into_iter().any(|way| search.budget > 0 && way(self, goal, atom, search));
        search.replaced.pop();
        holds
    }

    /// An atom is defined in terms of those that are less late.
    fn lateness(&self, atom: Atom) -> (u32, Kind) {
        let kind = match atom {
            Atom::Iteration(..) => Kind::Iteration,
            Atom::Value(value, _) if self.function[value].op == Opcode::Param => Kind::Param,
            Atom::Value(..) => Kind::Instruction,
            Atom::Compound(_) => Kind::Compound,
        };
        (self.flow.rank(self.home(atom)), kind)
    }

    /// Goes on with what is left of a goal, once a sum that isn't negative has cancelled an atom in it.
    fn using(&mut self, fact: &Sum, goal: &Sum, atom: Atom, search: &mut Search) -> bool {
        let (wanted, given) = (goal.coefficient(atom), fact.coefficient(atom));
        let returns = |other| other != atom && search.replaced.contains(&other);
        if wanted.signum() != given.signum() || fact.has(returns) {
            return false;
        }
        // The goal is a whole number, so a multiple of it may fall just short.
        let mut rest = Sum::from(given.abs() - 1);
        rest.add_multiple(goal, given.abs()).and_then(|()| rest.add_multiple(fact, -wanted.abs())).is_some()
            && self.search(&rest, search)
    }

    fn using_equal(&mut self, sum: &Sum, goal: &Sum, atom: Atom, search: &mut Search) -> bool {
        let own = &Sum::from(atom);
        self.using(&if goal.coefficient(atom) > 0 { own - sum } else { sum - own }, goal, atom, search)
    }

    fn by_facts(&mut self, goal: &Sum, atom: Atom, search: &mut Search) -> bool {
        let known = search.facts.get_or_insert_with(|| self.facts_at(search.at));
        let known = known.iter().map(|&index| &self.known.conditions.facts[index]);
        let facts = search
            .hypotheses
            .iter()
            .filter(|hypothesis| hypothesis.0 == atom)
            .map(|hypothesis| &hypothesis.1)
            .chain(known);
        let wanted = goal.coefficient(atom).signum();
        let facts: Vec<_> = facts.filter(|fact| fact.coefficient(atom).signum() == wanted).cloned().collect();
        facts.iter().any(|fact| self.using(fact, goal, atom, search))
    }

    fn by_definition(&mut self, goal: &Sum, atom: Atom, search: &mut Search) -> bool {
        if let Atom::Value(param, sign) = atom
            && let Some(shape) = self.nest.shape_with_param(self.function, self.flow, param)
        {
            return self
                .recurrence(param, shape, Some(sign))
                .is_some_and(|chain| self.using_equal(&chain, goal, atom, search));
        }
        // In the first iteration no test may have been made yet, and so a count may be of poison.
        self.bounds(atom).iter().any(|fact| self.using(fact, goal, atom, search))
            && (!matches!(atom, Atom::Iteration(..))
                || goal.with(atom, &Sum::default()).is_some_and(|first| self.search(&first, search)))
    }

    /// Sums of an atom that its definition keeps from being negative.
    pub(super) fn bounds(&mut self, atom: Atom) -> Vec<Sum> {
        let own = &Sum::from(atom);
        let divides = |dividend: &Sum, divisor| {
            own.scaled(divisor)
                .map_or_default(|whole| vec![dividend - &whole, whole - dividend + (divisor - 1)])
        };
        match (atom, self.as_compound(atom)) {
            (_, Some(Compound::Quotient(dividend, divisor))) => divides(dividend, *divisor),
            (_, Some(Compound::Greater(a, b, _))) => vec![own - a, own - b],
            (Atom::Iteration(this, 1), _) => self
                .nest
                .shape(this)
                .map_or_default(|shape| self.limits(shape).iter().map(|limit| limit - own).collect()),
            (Atom::Value(value, sign), _) => {
                let (function, inst) = (self.function, self.function[value]);
                let mut operands = |range: std::ops::Range<usize>| {
                    range.map(|index| self.exact(inst.arg(index), sign)).collect::<Vec<_>>()
                };
                match (inst.op, sign) {
                    (Opcode::And | Opcode::Umin, Sign::Unsigned) | (Opcode::Smin, Sign::Signed) => {
                        operands(0..2).iter().map(|operand| operand - own).collect()
                    }
                    (Opcode::Umax, Sign::Unsigned) | (Opcode::Smax, Sign::Signed) => {
                        operands(0..2).iter().map(|operand| own - operand).collect()
                    }
                    (Opcode::Urem, Sign::Unsigned) => vec![&operands(1..2)[0] - own - 1],
                    (Opcode::Lshr, Sign::Unsigned) | (Opcode::Ashr, Sign::Signed)
                        if let Some(amount) = function.const_bits(inst.arg(1)) =>
                    {
                        divides(&operands(0..1)[0], 1 << (amount % u128::from(inst.ty.bits())))
                    }
                    _ => Vec::new(),
                }
            }
            _ => Vec::new(),
        }
    }

    /// A number in range is no greater than another with the same low bits, unless that is below the range.
    fn by_congruence(&mut self, goal: &Sum, atom: Atom, search: &mut Search) -> bool {
        let range = match atom {
            Atom::Value(value, sign) if self.is_mentioned(value, sign.other(), goal, search) => {
                sign.range(self.function.ty(value).bits())
            }
            _ if let Some(&Compound::Wrapped(_, bits, sign)) = self.as_compound(atom) => sign.range(bits),
            _ => return false,
        };
        self.congruent(atom).iter().any(|form| {
            let margin = if goal.coefficient(atom) < 0 { form - range.least } else { -form + range.greatest };
            !form.has(|other| search.replaced.contains(&other))
                && self.using_equal(form, goal, atom, search)
                && self.search(&margin, search)
        })
    }

    /// Whether reading a value with some sign could lead anywhere.
    fn is_mentioned(&mut self, value: Value, sign: Sign, goal: &Sum, search: &Search) -> bool {
        let facts = search.facts.iter().flatten().map(|&index| &self.known.conditions.facts[index]);
        facts.chain([goal]).any(|sum| sum.coefficient(Atom::Value(value, sign)) != 0)
            || match self.nest.shape_with_param(self.function, self.flow, value) {
                Some(shape) => self.recurrence(value, shape, Some(sign)).is_some(),
                None => !self.bounds(Atom::Value(value, sign)).is_empty(),
            }
    }

    fn by_range(&mut self, goal: &Sum, atom: Atom, search: &mut Search) -> bool {
        let range = self.known.atom_range(self.function, atom);
        let end = if goal.coefficient(atom) > 0 { range.least } else { range.greatest };
        end != i128::MAX && self.using_equal(&end.into(), goal, atom, search)
    }

    /// For an atom that is one of two things.
    fn by_cases(&mut self, goal: &Sum, atom: Atom, search: &mut Search) -> bool {
        let cases = match (atom, self.as_compound(atom)) {
            (_, Some(Compound::Greater(a, b, _))) => [a.clone(), b.clone()],
            (Atom::Value(value, sign), _) => match *self.function[value].args() {
                [_, a, b] if self.function[value].op == Opcode::Select => {
                    [a, b].map(|arm| self.exact(arm, sign))
                }
                [a, b]
                    if matches!(
                        self.function[value].op,
                        Opcode::Smin | Opcode::Smax | Opcode::Umin | Opcode::Umax
                    ) =>
                {
                    [a, b].map(|operand| self.exact(operand, sign))
                }
                _ => return false,
            },
            _ => return false,
        };
        cases.iter().all(|case| self.using_equal(case, goal, atom, search))
    }

    /// For a parameter, where all else in the goal is there before its block is.
    fn by_arguments(&mut self, goal: &Sum, atom: Atom, search: &mut Search) -> bool {
        let (function, dominators, block) = (self.function, &self.flow.dominators, self.home(atom));
        let (Atom::Value(param, sign), preds) = (atom, self.flow.cfg.preds(block)) else { return false };
        let is_earlier = |other| {
            other == atom || self.home(other) != block && dominators.dominates(self.home(other), block)
        };
        let is_fit = function[param].op == Opcode::Param
            && (1..=MAX_EDGES).contains(&preds.len())
            && goal.atoms().all(is_earlier)
            && search.hypotheses.iter().all(|hypothesis| self.home(hypothesis.0) != block);
        let index = || function.params(block).iter().take(MAX_PARAMS).position(|&other| other == param);
        let Some(index) = is_fit.then(index).flatten() else { return false };
        preds.iter().all(|pred| {
            let arg = self.exact(function.list(function.edge(pred.edge).args)[index], sign);
            let mut hypotheses = search.hypotheses.clone();
            hypotheses.push((atom, goal.clone()));
            hypotheses.retain(|hypothesis| dominators.dominates(self.home(hypothesis.0), pred.block));
            let at = self.along(pred.block, pred.edge);
            let inner =
                &mut Search { budget: search.budget, at, facts: None, replaced: SmallVec::new(), hypotheses };
            let case = goal.with(atom, &arg);
            let holds = case.is_some_and(|case| self.search(&case, inner));
            search.budget = inner.budget;
            holds
        })
    }
}
