//! What a loop carries from one iteration to the next, other than counters.
//!
//! A *reduction* comes round as itself combined with something that doesn't depend on it. That contribution is taken out
//! of the graph, with the operation's identity on paths that make none, so lanes can gather theirs apart. A *recurrence*
//! comes round as something that doesn't depend on it at all, which is then the lane before.

use rustc_hash::FxHashMap;
use windlass_ir::{Flags, FloatCond, Immediate, IntCond, Opcode, Reduction, Type, Value};

use super::graph::{Graph, Id, Node, Recipe};
use super::lift::Lifter;
use super::ranges::extremum;
use crate::loops::{Miss, require};
use crate::scev::{Affine, Sign};

pub(super) const CYCLE: &str =
    "a value depends on what it was in the iteration before, and isn't a reduction";
const ORDERED: &str = "a float reduction would change its order; `reassoc` would allow that";

#[derive(Clone)]
pub(super) struct Carried {
    pub(super) param: Value,
    pub(super) kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    /// With the node for what it becomes.
    Recurrence(Id),
    Reduction(Total),
}

#[derive(Clone)]
pub(super) struct Total {
    pub(super) op: Reduction,
    pub(super) flags: Flags,
    /// That of the accumulator's lanes, and how their result is extended.
    pub(super) ty: Type,
    pub(super) sign: Sign,
    /// Only a sum of integers has several.
    pub(super) terms: Vec<Term>,
    pub(super) finish: Finish,
}

#[derive(Clone, Copy)]
pub(super) enum Term {
    Plain(Id),
    /// Unsigned bytes, of which a wider sum is wanted.
    Bytes(Id),
    /// A product of signed 16-bit numbers, and how the sum of two can be read from 32 bits.
    Product([Id; 2], Sign),
}

impl Term {
    pub(super) fn nodes(&self) -> &[Id] {
        match self {
            Self::Plain(id) | Self::Bytes(id) => std::slice::from_ref(id),
            Self::Product(pair, _) => pair,
        }
    }

    pub(super) fn nodes_mut(&mut self) -> &mut [Id] {
        match self {
            Self::Plain(id) | Self::Bytes(id) => std::slice::from_mut(id),
            Self::Product(pair, _) => pair,
        }
    }
}

/// How the result of the lanes and the value from before them make the new one.
#[derive(Clone, Copy)]
pub(super) enum Finish {
    /// By an opcode, in a type that the value is narrowed to and then extended from with a sign.
    Combine(Opcode, Type, Sign),
    /// If any lane is set, it is this value from before the loop.
    Any(Value),
    /// Unless the result is 0, it is a counter in the iteration before that number.
    Last(usize),
    /// The result has a number in its high half, and in the other its iteration, with the bits of `flip` inverted. If the
    /// number passes a test against another carried value, it is a counter in that iteration.
    Best { counter: usize, rival: usize, test: IntCond, flip: u32 },
}

impl Carried {
    pub(super) fn roots(&self) -> Vec<Id> {
        match &self.kind {
            Kind::Recurrence(next) => vec![*next],
            Kind::Reduction(total) => total.terms.iter().flat_map(Term::nodes).copied().collect(),
        }
    }
}

/// The bits of what leaves any lane as it is.
pub(super) fn identity(op: Reduction, flags: Flags, ty: Type) -> u128 {
    use Reduction::*;
    let float = |number: f64| {
        if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits().into() }
    };
    match op {
        Add | Or | Xor | Umax => 0,
        Mul => 1,
        And | Umin => ty.mask(),
        Smin => ty.sign_bit() - 1,
        Smax | Fadd => ty.sign_bit(),
        Fmul => float(1.0),
        Fminnum | Fmaxnum if !flags.contains(Flags::NNAN) => float(f64::INFINITY) | float(1.5),
        Fmin | Fminnum => float(f64::INFINITY),
        Fmax | Fmaxnum => float(f64::NEG_INFINITY),
    }
}

/// The nodes between a carried value and what it becomes.
struct Chain<'g> {
    graph: &'g mut Graph,
    start: Id,
    /// For each node that there was at first, whether it depends on the start.
    depends: Vec<bool>,
    /// The operation, once one has been met, and the promises that all its instances make.
    op: Option<(Reduction, Flags)>,
    known: FxHashMap<Id, Option<Id>>,
}

impl<'g> Chain<'g> {
    fn new(graph: &'g mut Graph, start: Id) -> Self {
        let mut depends = Vec::<bool>::new();
        for id in (0..graph.len()).map(Id) {
            depends.push(id == start || graph[id].args.iter().any(|arg| depends[arg.0]));
        }
        Self { graph, start, depends, op: None, known: FxHashMap::default() }
    }

    /// Has the chain go on by an operation, which must be the one that it has had so far.
    fn note(&mut self, op: Reduction, flags: Flags) -> Result<(), Miss> {
        let is_ordered = matches!(op, Reduction::Fadd | Reduction::Fmul) && !flags.contains(Flags::REASSOC);
        let is_choice = !matches!(op, Reduction::Fadd | Reduction::Fmul);
        // A partial sum may be infinite, or not a number, where no total was.
        let flags = flags - Flags::NINF - if is_choice { Flags::empty() } else { Flags::NNAN };
        match self.op.get_or_insert((op, flags)) {
            _ if is_ordered => Err(ORDERED.into()),
            (known, common) if *known == op => {
                *common &= flags;
                Ok(())
            }
            _ => Err(CYCLE.into()),
        }
    }

    /// What a node has combined with the start, if anything.
    fn contribution(&mut self, id: Id) -> Result<Option<Id>, Miss> {
        if id == self.start {
            return Ok(None);
        } else if let Some(&known) = self.known.get(&id) {
            return Ok(known);
        }
        let (node, ty) = (self.graph[id].clone(), self.graph[self.start].ty);
        let Recipe::Lanewise(op, flags, _) = node.recipe else { return Err(CYCLE.into()) };
        let on_chain: Vec<_> = node.args.iter().map(|arg| self.depends[arg.0]).collect();
        let made = match (op, &node.args[..], &on_chain[..]) {
            (Opcode::Zext | Opcode::Sext | Opcode::Trunc, &[a], _) if node.ty.bits() >= ty.bits() => {
                self.contribution(a)?
            }
            (Opcode::Freeze, &[a], _) if ty == Type::I1 => self.contribution(a)?,
            (Opcode::Select, &[cond, a, b], [false, true, true]) => self.choice(cond, [a, b])?,
            (Opcode::Select, &[cond, a, b], [true, x, y]) if x != y => {
                let (op, flags) = self.float_extremum(cond, [a, b], flags)?;
                self.step((op, flags), if *x { [a, b] } else { [b, a] })?
            }
            (Opcode::Sub | Opcode::Fsub, &[a, b], [true, false]) => {
                let zero = self.graph.constant(node.ty, 0);
                let (op, negated) = match op {
                    Opcode::Sub => (Reduction::Add, self.graph.plain(op, node.ty, &[zero, b])),
                    _ => (Reduction::Fadd, self.graph.plain(Opcode::Fneg, node.ty, &[b])),
                };
                self.step((op, flags), [a, negated])?
            }
            (Opcode::Fma, &[a, b, c], [false, false, true]) => {
                let flags = flags | Flags::CONTRACT;
                let product =
                    self.graph.add(Node::new(Recipe::Lanewise(Opcode::Fmul, flags, 0), ty, &[a, b]));
                self.step((Reduction::Fadd, flags), [c, product])?
            }
            (_, &[a, b], [x, y]) if x != y => {
                let op = *Reduction::ALL
                    .iter()
                    .find(|reduction| reduction.name() == op.info().name)
                    .ok_or(CYCLE)?;
                self.step((op, flags), if *x { [a, b] } else { [b, a] })?
            }
            _ => return Err(CYCLE.into()),
        };
        Ok(*self.known.entry(id).or_insert(made))
    }

    fn step(
        &mut self,
        (op, flags): (Reduction, Flags),
        [earlier, more]: [Id; 2],
    ) -> Result<Option<Id>, Miss> {
        let ty = self.graph[self.start].ty;
        // Only the low bits of wider arithmetic come round, which says nothing of what is greater.
        let is_modular = op <= Reduction::Xor && (ty != Type::I1 || op >= Reduction::And);
        (is_modular || self.graph[more].ty == ty && ty != Type::I1).then_some(()).ok_or(CYCLE)?;
        let earlier = self.contribution(earlier)?;
        self.note(op, flags)?;
        let more = self.graph.resize(more, ty, Sign::Unsigned);
        let (more, flags) = (self.steady(more), self.op.map_or_default(|op| op.1));
        let combined = |earlier| Node::new(Recipe::Lanewise(op.opcode(), flags, 0), ty, &[earlier, more]);
        Ok(Some(earlier.map_or(more, |earlier| self.graph.add(combined(earlier)))))
    }

    /// A chain of truths may be frozen along the way, so no poison is let into one.
    fn steady(&mut self, id: Id) -> Id {
        if self.graph[self.start].ty == Type::I1 {
            self.graph.plain(Opcode::Freeze, Type::I1, &[id])
        } else {
            id
        }
    }

    fn choice(&mut self, cond: Id, arms: [Id; 2]) -> Result<Option<Id>, Miss> {
        let (arms, ty) =
            ([self.contribution(arms[0])?, self.contribution(arms[1])?], self.graph[self.start].ty);
        // What a loop never combines with anything may well be a NaN.
        self.op.iter_mut().for_each(|(_, flags)| *flags -= Flags::NNAN);
        let Some((op, flags)) = self.op.filter(|_| arms != [None; 2]) else { return Ok(None) };
        let (cond, neutral) = (self.steady(cond), self.graph.constant(ty, identity(op, flags, ty) as i128));
        Ok(Some(self.graph.select(cond, arms[0].unwrap_or(neutral), arms[1].unwrap_or(neutral))))
    }

    /// The reduction that a choice between two floats by their order is, if NaNs and the signs of zeros don't matter.
    fn float_extremum(&self, cond: Id, [a, b]: [Id; 2], flags: Flags) -> Result<(Reduction, Flags), Miss> {
        use FloatCond::*;
        let Recipe::Lanewise(Opcode::Fcmp, own, imm) = self.graph[cond].recipe else {
            return Err(CYCLE.into());
        };
        let (compared, wanted) = (&self.graph[cond].args[..], Flags::NNAN | Flags::NSZ);
        let is_less = match FloatCond::from_word(imm) {
            _ if compared != [a, b] && compared != [b, a] => return Err(CYCLE.into()),
            Olt | Ole | Ult | Ule => true,
            Ogt | Oge | Ugt | Uge => false,
            _ => return Err(CYCLE.into()),
        };
        let op = if is_less == (compared[0] == a) { Reduction::Fminnum } else { Reduction::Fmaxnum };
        let reason =
            "a float minimum or maximum depends on its order; `nnan` and `nsz`, or `fminnum`, would tell";
        (own | flags).contains(wanted).then_some((op, wanted)).ok_or(reason.into())
    }

    /// When a node that only chooses between the start and one other node picks that.
    fn picks(&mut self, id: Id, other: &mut Option<Id>) -> Option<Id> {
        if !self.depends[id.0] || id == self.start {
            let is_other = id != self.start;
            (!is_other || *other.get_or_insert(id) == id).then_some(())?;
            return Some(self.graph.constant(Type::I1, is_other.into()));
        } else if let Some(&known) = self.known.get(&id) {
            return known;
        }
        let [cond, a, b] = self.graph.operands(id, Opcode::Select).filter(|args| !self.depends[args[0].0])?;
        let (a, b) = (self.picks(a, other)?, self.picks(b, other)?);
        *self.known.entry(id).or_insert(Some(self.graph.select(cond, a, b)))
    }
}

impl Total {
    /// Whether taking an iteration's terms in again leaves it as it is.
    pub(super) fn is_idempotent(&self) -> bool {
        use Reduction::*;
        !matches!(self.op, Add | Mul | Xor | Fadd | Fmul)
    }

    fn of(op: Reduction, flags: Flags, term: Id, finish: Finish, graph: &Graph) -> Self {
        Self { op, flags, ty: graph[term].ty, sign: Sign::Unsigned, terms: vec![Term::Plain(term)], finish }
    }
}

impl Lifter<'_, '_> {
    /// Has some of the header's parameters stand for themselves.
    pub(super) fn open(&mut self, params: &[Value]) {
        for (index, &param) in params.iter().enumerate() {
            let own = Node::new(Recipe::Carried(index), self.body.function.ty(param), &[]);
            let id = self.stepped(param).unwrap_or_else(|| self.graph.add(own));
            self.lifted.insert(param, id);
        }
    }

    /// A float that goes up by the same each time, as a function of the iteration, if its promises allow.
    fn stepped(&mut self, param: Value) -> Option<Id> {
        let (first, again) = self.body.shape.arguments(self.body.function, param);
        let inst = Some(self.body.function[again]).filter(|inst| inst.flags().contains(Flags::REASSOC))?;
        let step = match (inst.op, inst.args()) {
            (Opcode::Fadd, &[a, b] | &[b, a]) if a == param && self.is_outside(b) => b,
            _ => return None,
        };
        let number = self.counter(Affine { start: 0.into(), step: 1.into() }, Type::I64);
        let (number, first, step) =
            (self.graph.plain(Opcode::Uitofp, inst.ty, &[number]), self.value(first), self.value(step));
        let travel = self.graph.plain(Opcode::Fmul, inst.ty, &[number, step]);
        Some(self.graph.plain(Opcode::Fadd, inst.ty, &[first, travel]))
    }

    /// The ends of a chain and the sign between them, without the casts of one that is carried in more bits than it has.
    fn narrow_ends(&mut self, start: Id, next: Id) -> ([Id; 2], Sign) {
        let Some((inner, sign)) = self.graph.extended(next) else { return ([start, next], Sign::Unsigned) };
        let narrow =
            Node::new(Recipe::Lanewise(Opcode::Trunc, Flags::empty(), 0), self.graph[inner].ty, &[start]);
        self.graph.find(&narrow).map_or(([start, next], sign), |narrow| ([narrow, inner], sign))
    }

    /// Finds what each of them is.
    pub(super) fn carried(&mut self, params: &[Value]) -> Result<Vec<Carried>, Miss> {
        let again = |&param: &Value| self.value(self.body.shape.arguments(self.body.function, param).1);
        let nexts: Vec<_> = params.iter().map(again).collect();
        let mut carried = Vec::new();
        for (&param, &next) in params.iter().zip(&nexts) {
            let (mut chain, mut other) = (Chain::new(&mut self.graph, self.lifted[&param]), None);
            let is_stepped = !matches!(chain.graph[chain.start].recipe, Recipe::Carried(_));
            let kind = if is_stepped || !chain.depends[next.0] {
                Kind::Recurrence(next)
            } else if let (Some(mask), Some(other)) = (chain.picks(next, &mut other), other) {
                Kind::Reduction(self.chosen(mask, other, &nexts).ok_or(CYCLE)?)
            } else {
                let ([start, next], sign) = self.narrow_ends(self.lifted[&param], next);
                let (ty, mut chain) = (self.graph[start].ty, Chain::new(&mut self.graph, start));
                require(chain.depends[next.0], CYCLE)?;
                let (term, (op, flags)) = (chain.contribution(next)?.ok_or(CYCLE)?, chain.op.ok_or(CYCLE)?);
                Kind::Reduction(Total::of(
                    op,
                    flags,
                    term,
                    Finish::Combine(op.opcode(), ty, sign),
                    &self.graph,
                ))
            };
            carried.push(Carried { param, kind });
        }
        for carried in &carried {
            if let (Kind::Recurrence(next), own) = (&carried.kind, self.lifted[&carried.param])
                && matches!(self.graph[own].recipe, Recipe::Carried(_))
            {
                self.graph.close(own, *next);
            }
        }
        Ok(carried)
    }

    /// The reduction that gives what `other` was when a mask last held.
    fn chosen(&mut self, mask: Id, other: Id, nexts: &[Id]) -> Option<Total> {
        // A later choice makes up for one that was poison.
        let frozen = self.graph.plain(Opcode::Freeze, Type::I1, &[mask]);
        let (op, term, finish) = match self.graph[other].recipe.clone() {
            Recipe::Constant(_) | Recipe::Invariant(_) => {
                let value = self
                    .lifted
                    .iter()
                    .filter(|known| *known.1 == other && self.is_outside(*known.0))
                    .map(|known| *known.0)
                    .min()?;
                (Reduction::Or, frozen, Finish::Any(value))
            }
            Recipe::Counter(counter) if let Some(best) = self.best(mask, counter, nexts) => best,
            Recipe::Counter(counter) => {
                let number = self.counter(Affine { start: 1.into(), step: 1.into() }, Type::I32);
                let zero = self.graph.constant(Type::I32, 0);
                (Reduction::Umax, self.graph.select(frozen, number, zero), Finish::Last(counter))
            }
            _ => return None,
        };
        Some(Total::of(op, Flags::empty(), term, finish, &self.graph))
    }

    /// The same, if the mask says that a running minimum or maximum changes. The value and the iteration make one key.
    fn best(&mut self, mask: Id, counter: usize, nexts: &[Id]) -> Option<(Reduction, Id, Finish)> {
        let inverted = self
            .graph
            .operands::<2>(mask, Opcode::Xor)
            .filter(|pair| self.graph.constant_bits(pair[1]) == Some(1));
        let node = &self.graph[inverted.map_or(mask, |pair| pair[0])];
        let (&Recipe::Lanewise(Opcode::Icmp, _, imm), &[a, b]) = (&node.recipe, &node.args[..]) else {
            return None;
        };
        let test =
            if inverted.is_some() { IntCond::from_word(imm).inverse() } else { IntCond::from_word(imm) };
        let (value, running, rival, test) =
            [(a, b, test), (b, a, test.swapped())].into_iter().find_map(|(a, b, test)| {
                if let Recipe::Carried(rival) = self.graph[b].recipe {
                    Some((a, b, rival, test))
                } else {
                    None
                }
            })?;
        let next = &self.graph[nexts[rival]];
        let (sign, is_least) = extremum(next.opcode()?).filter(|_| next.ty.bits() <= 32)?;
        let is_strict = match (test.unsigned(), is_least) {
            (IntCond::Ult, true) | (IntCond::Ugt, false) => true,
            (IntCond::Ule, true) | (IntCond::Uge, false) => false,
            _ => return None,
        };
        (sign == Sign::of(test)
            && [[value, running], [running, value]].iter().any(|pair| next.args[..] == *pair))
        .then_some(())?;
        // The first of equal values wins a strict test, and the last another.
        let flip = if is_strict == is_least { 0 } else { u32::MAX };
        let tie = self.counter(
            Affine { start: i128::from(flip).into(), step: (if flip == 0 { 1 } else { -1 }).into() },
            Type::I64,
        );
        let wide = self.graph.resize(value, Type::I64, sign);
        let high = self.graph.with_number(Opcode::Shl, wide, 32);
        let op = *Reduction::ALL.iter().find(|op| extremum(op.opcode()) == Some((sign, is_least)))?;
        Some((
            op,
            self.graph.plain(Opcode::Or, Type::I64, &[high, tie]),
            Finish::Best { counter, rival, test, flip },
        ))
    }
}
