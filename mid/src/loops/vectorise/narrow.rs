//! Computes each integer in the narrowest lanes that are exact.
//!
//! A pass from the roots finds how many low bits of each node are demanded. The graph is then made again, and a node
//! gets lanes that hold either those bits or its whole range. It is no narrower than all of its operands, since
//! narrowing one result is cheaper than narrowing two. **What stands for a node gives its demanded bits, when it is
//! extended by the sign that the range has.**

use windlass_ir::{Flags, Immediate, IntCond, Opcode, Reduction, Type};

use super::carried::{Kind, Term, Total};
use super::graph::{Graph, Id, Ids, Node, Recipe};
use super::kernel::Kernel;
use super::ranges::{WIDTHS, extremum, extremum_opcode, int_of, least_width, sign_within};
use crate::scev::{Range, Sign};

struct Narrower<'a> {
    old: &'a Graph,
    new: Graph,
    floor: u32,
    demands: Vec<u32>,
    made: Vec<Id>,
}

/// How many low bits of an operand decide so many of a node.
fn demand_on(graph: &Graph, node: &Node, index: usize, demand: u32) -> u32 {
    use Opcode::*;
    let all = graph[node.args[index]].ty.bits();
    let wanted = match (node.opcode(), graph.shift_amount(node)) {
        (Some(And), _) if let Some(mask) = graph.constant_bits(node.args[1 - index]) => {
            demand.min(mask.bit_width())
        }
        (Some(Add | Sub | Mul | And | Or | Xor | Zext | Sext | Trunc | Select), _) => demand,
        (Some(Shl), Some(by)) if index == 0 => demand.saturating_sub(by),
        (_, Some(by)) if index == 0 => demand + by,
        _ => all,
    };
    wanted.clamp(1, all)
}

/// The sign that so many bits hold a range with. Machines compare signed lanes more readily.
fn order_within(range: Range, bits: u32) -> Option<Sign> {
    Sign::BOTH.into_iter().find(|sign| range.is_within(sign.range(bits)))
}

fn with_sign(test: IntCond, sign: Sign) -> IntCond {
    let is_twin = |other: &&IntCond| other.unsigned() == test.unsigned() && Sign::of(**other) == sign;
    *IntCond::ALL.iter().find(is_twin).unwrap_or(&test)
}

impl Kernel {
    /// The like kernels, each of which computes in no fewer bits than some number. Extending a load is cheap, so it
    /// may not pay to do a little in narrow lanes first.
    pub(super) fn narrowed(&self) -> impl Iterator<Item = Self> {
        let least = self
            .live_streams()
            .filter(|stream| !stream.writes)
            .map(|stream| stream.ty.bits())
            .min()
            .unwrap_or(32);
        [8, 16, 32].into_iter().filter(move |&floor| floor == 8 || floor > least).map(|floor| {
            let mut kernel = self.clone();
            kernel.narrow(floor);
            kernel
        })
    }

    fn narrow(&mut self, floor: u32) {
        let (old, mut demands) = (&self.graph, vec![0; self.graph.len()]);
        self.roots().into_iter().for_each(|root| demands[root.0] = old[root].ty.bits());
        for &id in self.order.iter().rev() {
            for (index, arg) in old[id].args.iter().enumerate() {
                demands[arg.0] = demands[arg.0].max(demand_on(old, &old[id], index, demands[id.0]));
            }
        }
        let mut narrower =
            Narrower { old, new: Graph::default(), floor, demands, made: vec![Id(0); old.len()] };
        self.order.iter().for_each(|&id| narrower.made[id.0] = narrower.remake(id));
        self.stores.iter_mut().for_each(|store| *store = narrower.made[store.0]);
        for carried in &mut self.carried {
            match &mut carried.kind {
                Kind::Recurrence(next) => *next = narrower.whole(*next),
                Kind::Reduction(total) => narrower.total(total),
            }
        }
        self.graph = narrower.new;
        self.reorder();
    }
}

impl Narrower<'_> {
    /// Whether a node is as cheap at one width as at another.
    fn is_free(&self, id: Id) -> bool {
        self.old.is_invariant(id) || matches!(self.old[id].recipe, Recipe::Counter(_))
    }

    /// A node in lanes of so many bits, which are no more than its type has.
    fn at(&mut self, id: Id, bits: u32) -> Id {
        let (made, ty) = (self.made[id.0], int_of(bits));
        let (node, own) = (&self.new[made], self.new[made].ty.bits());
        let sign = sign_within(self.old.range(id), own).unwrap_or(Sign::Unsigned);
        match node.recipe {
            Recipe::Constant(number) => self.new.constant(ty, sign.wrap(number as i128, own)),
            Recipe::Invariant(_) | Recipe::Counter(_) if bits <= own => {
                self.new.add(Node { ty, ..node.clone() })
            }
            // Narrowing is cheaper for a machine that knows that no bit is lost.
            _ if bits < own
                && self.demands[id.0] >= own
                && let Some(sign) = sign_within(self.old.range(id), bits) =>
            {
                let promise = if sign == Sign::Signed { Flags::NSW } else { Flags::NUW };
                self.new.add(Node::new(Recipe::Lanewise(Opcode::Trunc, promise, 0), ty, &[made]))
            }
            _ => self.new.resize(made, ty, sign),
        }
    }

    fn whole(&mut self, id: Id) -> Id {
        let ty = self.old[id].ty;
        if ty.is_int() && ty != Type::I1 { self.at(id, ty.bits()) } else { self.made[id.0] }
    }

    /// The least width, up to that of a type, that is `enough` and no narrower than all of some operands are.
    fn width(&self, ty: Type, operands: &[Id], enough: impl Fn(u32) -> bool) -> u32 {
        let bound = operands.iter().filter(|&&id| !self.is_free(id)).map(|id| self.new.bits(self.made[id.0]));
        let floor = bound.min().unwrap_or(0).max(self.floor);
        WIDTHS.into_iter().find(|&bits| bits >= floor && enough(bits)).unwrap_or(64).min(ty.bits())
    }

    fn at_width(&mut self, recipe: Recipe, bits: u32, args: &[Id]) -> Id {
        let ty = if matches!(recipe, Recipe::Lanewise(Opcode::Icmp, ..)) { Type::I1 } else { int_of(bits) };
        let args: Ids = args
            .iter()
            .map(|&arg| if self.old[arg].ty == Type::I1 { self.made[arg.0] } else { self.at(arg, bits) })
            .collect();
        self.new.add(Node::new(recipe, ty, &args))
    }

    fn remake(&mut self, id: Id) -> Id {
        let node = &self.old[id];
        let narrowed = node.opcode().and_then(|op| self.instruction(id, op));
        narrowed.unwrap_or_else(|| {
            let args = node.args.iter().map(|&arg| self.whole(arg)).collect();
            self.new.add(Node { args, ..node.clone() })
        })
    }

    fn instruction(&mut self, id: Id, op: Opcode) -> Option<Id> {
        use Opcode::*;
        let (old, node) = (self.old, &self.old[id]);
        let (args, ty, shift) = (&node.args[..], old[*node.args.last()?].ty, old.shift_amount(node));
        let needed = self.demands[id.0].min(least_width(old.range(id)));
        let plain = |op| Recipe::Lanewise(op, Flags::empty(), 0);
        Some(match op {
            _ if !ty.is_int() || node.ty == Type::I1 && op != Icmp => return None,
            Zext | Sext if ty == Type::I1 => {
                self.at_width(plain(op), self.width(node.ty, args, |_| true), args)
            }
            _ if ty == Type::I1 => return None,
            Zext | Sext | Trunc => {
                let enough =
                    WIDTHS.into_iter().find(|&bits| bits >= needed.max(self.new.bits(self.made[args[0].0])));
                let bits = enough.unwrap_or(64).min(node.ty.bits()).min(ty.bits());
                let is_kept = self.is_free(args[0]) && self.new[self.made[args[0].0]].args.is_empty();
                self.at(args[0], if is_kept { node.ty.bits().min(ty.bits()) } else { bits })
            }
            Mul if let Some(product) = self.wide_product(args, needed) => product,
            Add | Sub | Mul | And | Or | Xor => {
                self.at_width(plain(op), self.width(ty, args, |bits| bits >= needed), args)
            }
            Select => {
                let arms = if args[1..].iter().all(|&arm| self.is_free(arm)) { args } else { &args[1..] };
                self.at_width(plain(op), self.width(ty, arms, |bits| bits >= needed), args)
            }
            Shl | Lshr | Ashr => self.shift(id, op, shift?, needed),
            Sitofp | Uitofp => {
                let range = old.read(args[0], if op == Sitofp { Sign::Signed } else { Sign::Unsigned });
                let narrow = (ty.bits() >= 32 && range.is_within(Sign::Signed.range(32)))
                    .then(|| self.at(args[0], 32))?;
                self.new.plain(Sitofp, node.ty, &[narrow])
            }
            _ => self.ordered(node, op)?,
        })
    }

    /// A 64-bit product of narrower numbers, which targets have an instruction for once they see the extensions.
    fn wide_product(&mut self, pair: &[Id], needed: u32) -> Option<Id> {
        let sign =
            sign_within(self.old.range(pair[0]).hull(self.old.range(pair[1])), 32).filter(|_| needed > 32)?;
        let pair = [pair[0], pair[1]].map(|id| {
            let half = self.at(id, 32);
            self.new.resize(half, Type::I64, sign)
        });
        Some(self.new.plain(Opcode::Mul, Type::I64, &pair))
    }

    /// A shift right needs the bits above those that are demanded, or else all of its operand.
    fn shift(&mut self, id: Id, op: Opcode, by: u32, needed: u32) -> Id {
        let (shifted, ty) = (self.old[id].args[0], self.old[id].ty);
        let range = self.old.read(shifted, if op == Opcode::Ashr { Sign::Signed } else { Sign::Unsigned });
        let suffices = |bits| match op {
            Opcode::Shl => bits >= needed,
            _ => bits >= self.demands[id.0] + by || sign_within(range, bits).is_some(),
        };
        let bits = self.width(ty, &[shifted], |bits| bits > by && suffices(bits));
        let op = if op == Opcode::Ashr && range.least >= 0 { Opcode::Lshr } else { op };
        let (shifted, by) = (self.at(shifted, bits), self.new.constant(int_of(bits), by.into()));
        self.new.add(Node::new(Recipe::Lanewise(op, Flags::INRANGE, 0), int_of(bits), &[shifted, by]))
    }

    /// An instruction that needs all of its operands, as numbers with some sign.
    fn ordered(&mut self, node: &Node, op: Opcode) -> Option<Id> {
        let Recipe::Lanewise(_, flags, imm) = node.recipe else { return None };
        let read = |sign| node.args.iter().map(|&arg| self.old.read(arg, sign)).reduce(Range::hull);
        let range = match op {
            Opcode::Icmp if matches!(IntCond::from_word(imm), IntCond::Eq | IntCond::Ne) => {
                Sign::BOTH.into_iter().filter_map(read).min_by_key(|&range| least_width(range))?
            }
            Opcode::Icmp => read(Sign::of(IntCond::from_word(imm)))?,
            Opcode::Abs => read(Sign::Signed)?.hull(Range::only(-1)),
            // No target has the high half of a product of bytes.
            Opcode::Udiv | Opcode::Urem => read(Sign::Unsigned)?.hull(Range::only(u8::MAX as i128 + 1)),
            _ => read(extremum(op)?.0)?,
        };
        let bits =
            self.width(self.old[node.args[0]].ty, &node.args, |bits| order_within(range, bits).is_some());
        let sign = order_within(range, bits)?;
        let recipe = match (op, extremum(op)) {
            (Opcode::Icmp, _) => {
                Recipe::Lanewise(op, flags, with_sign(IntCond::from_word(imm), sign).to_word())
            }
            (_, Some((_, is_least))) => Recipe::Lanewise(extremum_opcode(sign, is_least), flags, 0),
            _ => node.recipe.clone(),
        };
        Some(self.at_width(recipe, bits, &node.args))
    }

    fn total(&mut self, total: &mut Total) {
        let (term, made) = (total.terms[0].nodes()[0], self.made[total.terms[0].nodes()[0].0]);
        let narrow = match (total.op, extremum(total.op.opcode())) {
            _ if total.ty == Type::I1 => self.new.resize(made, int_of(self.new.bits(made)), Sign::Signed),
            (Reduction::Add, _) => {
                total.terms.clear();
                return self.summands(term, total.ty, &mut total.terms);
            }
            (Reduction::And | Reduction::Or | Reduction::Xor, _) => {
                total.sign = sign_within(self.old.range(term), self.new.bits(made)).unwrap_or(Sign::Unsigned);
                made
            }
            (_, Some((sign, is_least))) => {
                let range = self.old.read(term, sign);
                let bits = self.width(total.ty, &[term], |bits| order_within(range, bits).is_some());
                total.sign = order_within(range, bits).unwrap_or(sign);
                let wanted = extremum_opcode(total.sign, is_least);
                total.op = *Reduction::ALL.iter().find(|op| op.opcode() == wanted).unwrap_or(&total.op);
                self.at(term, bits)
            }
            _ => self.whole(term),
        };
        (total.ty, total.terms) = (self.new[narrow].ty, vec![Term::Plain(narrow)]);
    }

    /// A node as a product of 16-bit numbers, in a sum of a type.
    fn product(&self, id: Id, ty: Type) -> Option<([Id; 2], Sign)> {
        let pair = self.old.exact(id, Opcode::Mul).filter(|_| ty.bits() >= 32)?;
        let is_short =
            |id| self.old.range(id).is_within(Sign::Signed.range(16)) && self.old[id].ty.bits() >= 16;
        let sign = sign_within(self.old.range(id).times(Range::only(2))?, 32);
        let sign = sign.or((ty == Type::I32).then_some(Sign::Signed))?;
        pair.into_iter().all(is_short).then_some((pair, sign))
    }

    /// Adds the terms of a sum, in the forms that targets add up neighbouring lanes of.
    fn summands(&mut self, id: Id, ty: Type, terms: &mut Vec<Term>) {
        let (range, own) = (self.old.range(id), self.new.bits(self.made[id.0]));
        let parts = self.old.operands::<2>(id, Opcode::Add);
        let term = if let Some(parts) =
            parts.filter(|parts| parts.iter().any(|&part| self.product(part, ty).is_some()))
        {
            return parts.into_iter().for_each(|part| self.summands(part, ty, terms));
        } else if let Some((pair, sign)) = self.product(id, ty) {
            Term::Product(pair.map(|id| self.at(id, 16)), sign)
        } else if ty.bits() >= 32 && own == 8 && range.least >= 0 {
            Term::Bytes(self.made[id.0])
        } else if ty.bits() >= 32 && own <= 16 && range.is_within(Sign::Signed.range(16)) {
            Term::Product([self.at(id, 16), self.new.constant(Type::I16, 1)], Sign::Signed)
        } else {
            Term::Plain(self.whole(id))
        };
        terms.push(term);
    }
}
