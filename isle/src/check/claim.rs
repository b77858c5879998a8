//! What a finished path claims, as one term that holds exactly where the claim is false.
//!
//! The new value refines the old one if the old is undefined, or if both stop with the same trap, or if neither
//! stops and each old lane is poison or equal to the new. What the IR leaves open is an unknown on both sides, so a
//! rule can't count on its choice; only of the last instruction's NaN, and its zero under `nsz`, will any do.

use windlass_ir::{Effect, Flags, IntCond, Opcode, Type};

use super::Law;
use super::formula::{Kind, Operation, Term, UNDEFINED};
use super::path::{Definition, Path, PoisonFact, Value};

/// Flags that allow other results, and so can't be seen in one evaluation.
const PERMISSIONS: Flags = Flags::NSZ.union(Flags::REASSOC).union(Flags::CONTRACT).union(Flags::ARCP);

/// A pointer's provenance: none, any exposed object, or one of two others.
const OBJECT: Type = Type::int(2).unwrap();
const EXPOSED: u128 = 1;

/// A rule at one choice of types, opcodes and conditions, and one way through its helpers.
pub(super) struct Case {
    pub(super) path: Path,
    /// The instruction that was matched, and what stands for it if the rule got that far.
    pub(super) old: Value,
    pub(super) new: Option<Value>,
    /// The lanes of each of the path's values.
    pub(super) lanes: Vec<Vec<Term>>,
    /// Each way for the rule to be wrong.
    pub(super) faults: Vec<(Term, String)>,
    /// Whether any of them holds.
    pub(super) wrong: Term,
}

impl Case {
    /// `new` is the rule's result, or why it is wrong to have got this far.
    pub(super) fn new(path: Path, law: Law, old: Value, new: Result<Value, String>) -> Self {
        let lanes = vec![Vec::new(); path.nodes.len()];
        let (objects, bounds) = (lanes.clone(), Vec::new());
        let case = Self { path, old, new: new.clone().ok(), lanes, faults: Vec::new(), wrong: Term::NONE };
        let mut claim = Claim { case, law, objects, bounds };
        claim.assume_context();
        let always = claim.case.path.formula.truth(true);
        match new {
            Ok(new) if claim.case.path.ty(new) == claim.case.path.ty(old) => claim.compare(old, new),
            Ok(_) => claim.case.faults.push((always, "the type changes".to_owned())),
            Err(why) => claim.case.faults.push((always, why)),
        }
        let mut case = claim.case;
        let formula = &mut case.path.formula;
        let never = formula.truth(false);
        case.wrong = case.faults.iter().fold(never, |any, fault| formula.or(any, fault.0));
        case
    }

    /// The distinct values, but for fillers of operands that an instruction doesn't have.
    pub(super) fn values(&self) -> Vec<Value> {
        let is_real = |&value: &Value| self.path.find(value) == value && self.path.ty(value) != Type::VOID;
        (0..self.path.nodes.len()).map(Value).filter(is_real).collect()
    }

    /// The types in the pattern.
    pub(super) fn types(&self) -> impl Iterator<Item = Type> {
        self.path.nodes.iter().filter(|node| !node.is_built && node.ty != Type::VOID).map(|node| node.ty)
    }

    /// The terms that decide the case.
    pub(super) fn cone(&self) -> Vec<Term> {
        self.path.formula.cone(self.path.conditions.iter().copied().chain([self.wrong]))
    }
}

struct Claim {
    case: Case,
    law: Law,
    /// The provenance of each lane of each pointer.
    objects: Vec<Vec<Term>>,
    /// For a base and an offset, whether they leave their object. Nothing relates one such pair to another.
    bounds: Vec<([Term; 3], Term)>,
}

/// Whether a NaN that this opcode gives is any NaN.
fn makes_nans(op: Opcode, ty: Type) -> bool {
    use Opcode::*;
    ty.is_float() && op.allowed_flags() == Flags::FAST && !matches!(op, Fneg | Fabs | Copysign | Select)
}

/// A scalar among vectors serves every lane.
fn lane(lanes: &[Term], index: usize) -> Term {
    lanes[index.min(lanes.len() - 1)]
}

impl Claim {
    /// The operands have been computed without a trap, and the analyses are right about them.
    fn assume_context(&mut self) {
        for value in self.case.values() {
            self.lanes(value);
            if value != self.case.old && !self.case.path.node(value).is_built {
                let stop = self.first_stop(&[value]);
                let returns = self.case.path.formula.equals(stop, 0);
                self.case.path.conditions.push(returns);
            }
        }
        self.assume_poison_facts();
        let subjects: Vec<_> = self.case.path.facts.iter().map(|fact| self.case.path.find(fact.of)).collect();
        let Path { formula, facts, conditions, .. } = &mut self.case.path;
        for (fact, subject) in facts.iter().zip(subjects) {
            for &lane in &self.case.lanes[subject.0] {
                let (is_poison, ty) = (formula.is_poison(lane), formula.ty(lane).as_int());
                let bounded = formula.convert(fact.bound, ty, ty, &[lane, fact.answer]);
                let kept = formula.compare(IntCond::Eq, bounded, lane);
                conditions.push(formula.or(is_poison, kept));
            }
        }
        conditions.retain(|&condition| formula.as_literal(condition) != Some(1));
    }

    fn assume_poison_facts(&mut self) {
        for index in 0..self.case.path.poison_facts.len() {
            let PoisonFact { of, cause, answer } = self.case.path.poison_facts[index];
            let (lanes, causes) = (self.lanes(of), cause.map(|cause| self.lanes(cause)));
            let Path { formula, conditions, .. } = &mut self.case.path;
            for (index, term) in lanes.into_iter().enumerate() {
                let is_poison = formula.is_poison(term);
                let is_denied = formula.and(answer, is_poison);
                let is_right = formula.not(is_denied);
                let excuse = causes.as_ref().map(|causes| formula.is_poison(lane(causes, index)));
                conditions.push(excuse.map_or(is_right, |excuse| formula.or(excuse, is_right)));
            }
        }
    }

    fn compare(&mut self, old: Value, new: Value) {
        let built: Vec<_> =
            self.case.values().into_iter().filter(|&value| self.case.path.node(value).is_built).collect();
        let stops = [self.first_stop(&[old]), self.first_stop(&built)];
        self.refine([old, new], stops, "the result doesn't refine the instruction");
        if self.law == Law::Equal {
            self.refine([new, old], [stops[1], stops[0]], "the instruction doesn't refine the result");
        }
        let granted = self.flags(old);
        for value in built {
            let (flags, formula) = (self.flags(value), &mut self.case.path.formula);
            if flags != Term::NONE && self.case.path.nodes[value.0].ty.is_float() {
                let permissions = formula.flags(PERMISSIONS);
                let taken = formula.apply(Opcode::And, &[flags, permissions]);
                let is_granted = formula.is_subset(taken, granted);
                self.case.faults.push((
                    formula.not(is_granted),
                    "the result takes a permission that wasn't given".to_owned(),
                ));
            }
        }
    }

    fn refine(&mut self, [old, new]: [Value; 2], [old_stop, new_stop]: [Term; 2], otherwise: &str) {
        let mut differs = self.case.path.formula.truth(false);
        for index in 0..self.case.path.ty(old).lanes() as usize {
            let lane_differs = self.lane_differs(old, new, index);
            differs = self.case.path.formula.or(lane_differs, differs);
        }
        let formula = &mut self.case.path.formula;
        let (undefined, returns) = (formula.equals(old_stop, UNDEFINED), formula.equals(old_stop, 0));
        let (stops_differ, differs) =
            (formula.compare(IntCond::Ne, old_stop, new_stop), formula.and(returns, differs));
        let (defined, wrong) = (formula.not(undefined), formula.or(stops_differ, differs));
        self.case.faults.push((formula.and(defined, wrong), otherwise.to_owned()));
    }

    fn lane_differs(&mut self, old: Value, new: Value, index: usize) -> Term {
        let (a, b, ty) = (self.lanes(old)[index], self.lanes(new)[index], self.case.path.ty(old).lane());
        let (flags, any_nan) = (self.flags(old), self.gives_any_nan(old));
        let objects = [old, new].map(|value| self.objects[self.case.path.find(value).0].get(index).copied());
        let formula = &mut self.case.path.formula;
        let mut same = if any_nan {
            formula.add(Kind::SameFloat([a, b]), Type::I1)
        } else {
            formula.compare(IntCond::Eq, a, b)
        };
        if let [Some(a), Some(b)] = objects {
            let same_object = formula.compare(IntCond::Eq, a, b);
            same = formula.and(same, same_object);
        } else if ty.is_float() && flags != Term::NONE {
            let nsz = formula.flags(Flags::NSZ);
            let [a, b] =
                [a, b].map(|term| formula.apply(Opcode::Fabs, &[term])).map(|size| formula.equals(size, 0));
            let (may_flip, zeros) = (formula.is_subset(nsz, flags), formula.and(a, b));
            let flipped = formula.and(may_flip, zeros);
            same = formula.or(same, flipped);
        }
        let (was_poison, is_poison, differs) =
            (formula.is_poison(a), formula.is_poison(b), formula.not(same));
        let (mattered, changed) = (formula.not(was_poison), formula.or(is_poison, differs));
        formula.and(mattered, changed)
    }

    fn gives_any_nan(&self, value: Value) -> bool {
        let path = &self.case.path;
        match path.opcode(value) {
            Some(Opcode::Fneg) => self.gives_any_nan(path.operands(value)[0]),
            op => op.is_some_and(|op| makes_nans(op, path.ty(value))),
        }
    }

    /// Why running some instructions in order doesn't return, or 0.
    fn first_stop(&mut self, values: &[Value]) -> Term {
        let is_partial =
            |&&value: &&Value| self.case.path.opcode(value).is_some_and(|op| op.effect() == Effect::Partial);
        let lanes: Vec<_> =
            values.iter().filter(is_partial).flat_map(|value| self.case.lanes[value.0].clone()).collect();
        let formula = &mut self.case.path.formula;
        let stops: Vec<_> = lanes.iter().rev().map(|&lane| formula.stop(lane)).collect();
        let first = stops.into_iter().reduce(|later, stop| {
            let returns = formula.equals(stop, 0);
            formula.select(returns, later, stop)
        });
        first.unwrap_or_else(|| formula.literal(Type::I8, 0))
    }

    /// A promise on a pure instruction that the rule doesn't read, reuse or analyse would only make the old value poison
    /// more often, so leaving it out is the hardest case.
    fn flags(&mut self, value: Value) -> Term {
        let (path, old) = (&mut self.case.path, self.case.old);
        let value = path.find(value);
        let is_reused =
            |user| (path.node(user).is_built || Some(user) == self.case.new) && path.contains(user, value);
        let matters = self.law == Law::Equal
            || path.node(value).flags.is_some()
            || path.facts.iter().any(|fact| path.contains(fact.of, value))
            || !path.poison_facts.is_empty()
            || path.opcode(value).is_some_and(|op| op.effect() == Effect::Partial)
            || (0..path.nodes.len()).map(Value).any(is_reused);
        if matters && !(self.law == Law::RefinesWithoutFlags && value == old) {
            path.flags(value)
        } else {
            Term::NONE
        }
    }

    fn lanes(&mut self, value: Value) -> Vec<Term> {
        let found = self.case.path.find(value);
        if self.case.lanes[found.0].is_empty() {
            self.case.lanes[found.0] = self.compute(found);
            if self.case.path.ty(found).is_ptr() {
                self.objects[found.0] = self.provenance(found);
            }
        }
        self.case.lanes[value.0] = self.case.lanes[found.0].clone();
        self.case.lanes[value.0].clone()
    }

    fn compute(&mut self, value: Value) -> Vec<Term> {
        let whole = self.case.path.ty(value);
        let (ty, count) = (whole.lane(), whole.lanes() as usize);
        let (op, operands, imm) = match self.case.path.node(value).definition.clone() {
            Definition::Inst { op, operands, imm } => (op, operands, imm),
            Definition::Constant(bits) => return vec![bits; count],
            _ => return (0..count).map(|_| self.case.path.formula.unknown(ty, ty.mask(), true)).collect(),
        };
        let inputs: Vec<_> = operands.iter().map(|&operand| self.lanes(operand)).collect();
        let formula = &mut self.case.path.formula;
        match op {
            Opcode::Poison => vec![formula.poison(ty); count],
            Opcode::SymbolAddr => vec![formula.unknown(ty, ty.mask(), false)],
            Opcode::SlotAddr => {
                let (address, null) = (formula.unknown(ty, ty.mask(), false), formula.literal(ty, 0));
                self.case.path.conditions.push(formula.compare(IntCond::Ne, address, null));
                vec![address]
            }
            Opcode::ExtractLane | Opcode::InsertLane => self.move_lane(op, &inputs),
            Opcode::Bitcast if inputs[0].len() != count => {
                (0..count).map(|index| self.regroup(&inputs[0], ty, index)).collect()
            }
            _ => {
                let (from, flags) = (self.case.path.ty(operands[0]).lane(), self.flags(value));
                let each = |index| {
                    let args: Vec<_> = inputs.iter().map(|lanes| lane(lanes, index)).collect();
                    let object = self.objects[self.case.path.find(operands[0]).0].get(index).copied();
                    self.operate(Operation { imm, flags, ..Operation::new(op, from, &args) }, ty, object)
                };
                (0..count).map(each).collect()
            }
        }
    }

    fn operate(&mut self, mut operation: Operation, ty: Type, object: Option<Term>) -> Term {
        let formula = &mut self.case.path.formula;
        if operation.op == Opcode::Freeze {
            operation.choice = formula.unknown(ty, ty.mask(), false);
        } else if makes_nans(operation.op, ty) {
            operation.choice = formula.unknown(Type::I1, 1, false);
        }
        let result = formula.add(Kind::Operation(operation), ty);
        let Some(object) = object.filter(|_| operation.op == Opcode::Ptradd && operation.flags != Term::NONE)
        else {
            return result;
        };
        let key = [object, operation.args[0], operation.args[1]];
        let known = self.bounds.iter().find(|bound| bound.0 == key).map(|bound| bound.1);
        let leaves = known.unwrap_or_else(|| formula.unknown(Type::I1, 1, false));
        self.bounds.push((key, leaves));
        let (inbounds, poison) = (formula.flags(Flags::INBOUNDS), formula.poison(ty));
        let promised = formula.is_subset(inbounds, operation.flags);
        let broken = formula.and(promised, leaves);
        formula.select(broken, poison, result)
    }

    /// `extract_lane` or `insert_lane`, whose last operand is the index.
    fn move_lane(&mut self, op: Opcode, inputs: &[Vec<Term>]) -> Vec<Term> {
        let formula = &mut self.case.path.formula;
        let (vector, index) = (&inputs[0], formula.resize(inputs[inputs.len() - 1][0], Type::I128));
        let poison = formula.poison(formula.ty(vector[0]));
        let mut pick = |lane_for: &dyn Fn(usize) -> Term| {
            (0..vector.len()).fold(poison, |otherwise, place| {
                let is_here = formula.equals(index, place as u128);
                formula.select(is_here, lane_for(place), otherwise)
            })
        };
        if op == Opcode::ExtractLane {
            return vec![pick(&|place| vector[place])];
        }
        (0..vector.len())
            .map(|at| pick(&|place| if place == at { inputs[1][0] } else { vector[at] }))
            .collect()
    }

    /// One lane of a `bitcast` to another number of lanes, from those that overlap it.
    fn regroup(&mut self, parts: &[Term], ty: Type, index: usize) -> Term {
        let formula = &mut self.case.path.formula;
        let (width, start) = (formula.ty(parts[0]).bits() as usize, index * ty.bits() as usize);
        let mut bits = formula.number(0);
        let end = (start + ty.bits() as usize).div_ceil(width);
        for (part, &term) in parts.iter().enumerate().take(end).skip(start / width) {
            let op = if part * width < start { Opcode::Lshr } else { Opcode::Shl };
            let operands =
                [formula.resize(term, Type::I128), formula.number(start.abs_diff(part * width) as u128)];
            let placed = formula.apply(op, &operands);
            bits = formula.apply(Opcode::Or, &[bits, placed]);
        }
        formula.resize(bits, ty)
    }

    fn provenance(&mut self, value: Value) -> Vec<Term> {
        let path = &self.case.path;
        let (count, op) = (path.ty(value).lanes() as usize, path.opcode(value));
        // An operand that isn't a pointer only picks among those that are.
        let table = |operand| if path.ty(operand).is_ptr() { &self.objects } else { &self.case.lanes };
        let inputs: Vec<_> = path
            .operands(value)
            .iter()
            .map(|&operand| table(operand)[path.find(operand).0].clone())
            .collect();
        let formula = &mut self.case.path.formula;
        let each = |index| match op {
            Some(Opcode::Const | Opcode::Poison) => formula.literal(OBJECT, 0),
            Some(Opcode::Inttoptr) => formula.literal(OBJECT, EXPOSED),
            Some(Opcode::Ptradd | Opcode::Splat | Opcode::Freeze) => lane(&inputs[0], index),
            Some(Opcode::Select) => {
                formula.select(lane(&inputs[0], index), inputs[1][index], inputs[2][index])
            }
            _ => formula.unknown(OBJECT, OBJECT.mask(), false),
        };
        match op {
            Some(op @ (Opcode::ExtractLane | Opcode::InsertLane)) => self.move_lane(op, &inputs),
            _ => (0..count).map(each).collect(),
        }
    }
}
