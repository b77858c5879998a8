//! What a kernel costs at each width, and the loops that make the most of that.

use windlass_ir::{Opcode, Reduction, Type, Value, VectorUnit};

use super::body::Body;
use super::carried::{Kind, Term, Total};
use super::graph::{Id, Node, Recipe};
use super::kernel::Kernel;
use super::ranges::int_of;
use super::streams::{Stream, Way};
use crate::prices::Prices;
use crate::scev::{Range, Scev};

/// Counting and branching, once for each time round.
const ROUND: u32 = 7;
/// What a branch on data loses to mispredictions, in a scalar iteration.
const MISPREDICTED: f32 = 12.0;
/// Entering and leaving one vector loop, and checking one thing before it.
const STAGE: u32 = 20;
const CHECK: u32 = 10;
/// How many registers the back end's expansions take besides.
const SPARE: u32 = 2;
/// The most vectors that one round works on, and what it may then cost.
const MAX_PARTS: u32 = 4;
const MAX_ROUND: u32 = 160;
/// The most lanes that are loaded or stored one by one, which takes integer registers.
const MAX_SCATTERED: u32 = 8;
/// The counts that a loop is planned for, where its own isn't known.
const TYPICAL: [u32; 10] = [11, 16, 30, 48, 77, 256, 412, 1101, 3000, 9007];
/// A measured mean joins them, and rules out those that are more than so many times as great. It doesn't say how the
/// counts vary, so the lesser ones stay.
const SPREAD: f32 = 4.0;
/// A further loop must make up for its code by saving this share of the time.
const CODE: f32 = 0.05;
/// The share of the scalar loop's time that a plan may take, since prices are rough.
const MARGIN: f32 = 0.9;

/// One vector loop.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stage {
    pub(super) lanes: u32,
    /// How many vectors a round works on, one after another.
    pub(super) parts: u32,
    /// Whether it does all that is left, by moving its last round back over iterations that have been run.
    pub(super) overlaps: bool,
}

impl Stage {
    pub(super) fn step(self) -> u32 {
        self.lanes * self.parts
    }
}

/// What a kernel costs with so many lanes.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub(super) lanes: u32,
    pub(super) body: u32,
    /// How long a round takes at least, as it waits for its accumulators.
    latency: u32,
    /// What it adds to a round to be able to go back over iterations.
    overlap: u32,
    /// What is done once, before and after the loop.
    ends: u32,
    most_parts: u32,
}

impl Estimate {
    pub(super) fn per_iteration(&self) -> f32 {
        self.body as f32 / self.lanes as f32
    }
}

/// What an iteration of the scalar loop costs, of the instructions that are `wanted`.
pub(super) fn scalar(
    scev: &mut Scev<'_>,
    body: &Body<'_>,
    prices: Prices,
    wanted: impl Fn(Value) -> bool,
) -> f32 {
    let (function, frequencies, mut total) = (body.function, &scev.flow.frequencies, 2.0);
    for &block in body.blocks {
        let share = (frequencies.block(block) / frequencies.block(body.shape.header)).min(1.0);
        for &value in function.insts(block).iter().filter(|&&value| wanted(value)) {
            let inst = &function[value];
            total += share
                * match inst.op {
                    Opcode::Br | Opcode::Switch if body.shape.exits.iter().all(|exit| exit.from != block) => {
                        MISPREDICTED
                    }
                    _ if inst.op == Opcode::Br || scev.affine(value, body.shape).is_some() => 0.0,
                    op => prices.scalar(op, inst.ty) as f32,
                };
        }
    }
    total
}

struct Pricer<'a> {
    kernel: &'a Kernel,
    prices: Prices,
    lanes: u32,
}

impl Kernel {
    /// Nothing if its vectors would be longer than a type can be, or if none of them is less than two registers.
    pub(super) fn estimate(&self, prices: Prices, lanes: u32) -> Option<Estimate> {
        let varying = self.order.iter().filter(|&&id| !self.graph.is_invariant(id));
        let narrowest = varying.map(|&id| self.graph.bits(id) * self.graph[id].fields).min()?;
        let is_too_long = self.order.iter().any(|&id| self.graph[id].fields * lanes > Type::MAX_LANES);
        let is_scattered = |stream: &Stream| stream.way == Way::Scattered && lanes > MAX_SCATTERED;
        let is_too_long = is_too_long || self.live_streams().any(is_scattered);
        let fills = |lanes| narrowest * lanes >= 8 * prices.unit.bytes();
        let has_odd_fields = self.order.iter().any(|&id| !self.graph[id].fields.is_power_of_two());
        (!is_too_long && (lanes == 2 || !fills(lanes / 2) || has_odd_fields && !fills(lanes / 8)))
            .then(|| Pricer { kernel: self, prices, lanes }.estimate())
    }

    pub(super) fn totals(&self) -> impl Iterator<Item = &Total> + Clone {
        self.carried
            .iter()
            .filter_map(|carried| if let Kind::Reduction(total) = &carried.kind { Some(total) } else { None })
    }
}

impl Total {
    /// A sum of integers is gathered in one register, however many its terms take.
    pub(super) fn accumulator(&self, lanes: u32, unit: VectorUnit) -> Type {
        let is_paired = self.terms.iter().any(|term| matches!(term, Term::Product(..)));
        let most = if self.op == Reduction::Add { unit.bytes() / self.ty.bytes() } else { lanes };
        self.ty
            .by(most.min(lanes >> u32::from(is_paired && lanes > 2)))
            .expect("it is no longer than its terms")
    }
}

impl Pricer<'_> {
    /// A node as it is in registers.
    fn vector(&self, id: Id) -> Type {
        let (graph, node) = (&self.kernel.graph, &self.kernel.graph[id]);
        let lane = if node.ty == Type::I1 { int_of(graph.bits(id)) } else { node.ty };
        lane.by(self.lanes * node.fields).expect("that was checked")
    }

    fn estimate(&self) -> Estimate {
        let (&Self { kernel, prices, lanes }, graph) = (self, &self.kernel.graph);
        let (fixed, varying): (Vec<Id>, Vec<Id>) =
            kernel.order.iter().partition(|&&id| graph.is_invariant(id));
        let accumulators = kernel.totals().map(|total| (total, total.accumulator(lanes, prices.unit)));
        let held: u32 = accumulators.clone().map(|(_, ty)| prices.registers(ty)).sum();
        let (live, work) =
            (self.pressure(&varying) + SPARE, varying.iter().map(|&id| self.node(id)).sum::<u32>());
        // An invariant that has no register is an operand in memory, and any other value is stored too.
        let over = |wanted: u32| wanted.saturating_sub(prices.available);
        let register = Type::I8.by(prices.unit.bytes()).expect("it is a register");
        let spills = 2 * over(live + held + fixed.len() as u32) * prices.access(Opcode::Load, register)
            + 2 * over(live + held) * prices.access(Opcode::Store, register);
        let body = work + spills + accumulators.clone().map(|(total, ty)| self.total(total, ty)).sum::<u32>();
        let latency =
            accumulators.clone().map(|(total, ty)| prices.latency(total.op.opcode(), ty)).max().unwrap_or(0);
        let ends = accumulators.map(|(total, ty)| 2 * prices.reduce(total.op.opcode(), ty)).sum::<u32>();
        let room =
            prices.available.saturating_sub(live + fixed.len() as u32).checked_div(held).unwrap_or(MAX_PARTS);
        let most_parts = room.min(MAX_ROUND / body.max(1)).clamp(1, MAX_PARTS);
        Estimate {
            lanes,
            body,
            latency,
            overlap: ROUND
                + kernel.totals().filter(|total| !total.is_idempotent()).count() as u32
                    * 2
                    * prices.splat(Type::I32),
            ends: ends + STAGE + fixed.len() as u32 * prices.splat(Type::I32),
            most_parts,
        }
    }

    /// The most registers that some nodes need at once.
    fn pressure(&self, nodes: &[Id]) -> u32 {
        let (graph, mut is_live) = (&self.kernel.graph, vec![false; self.kernel.graph.len()]);
        let (mut live, mut most) = (0, 0);
        for &id in nodes.iter().rev() {
            live -= if is_live[id.0] { self.prices.registers(self.vector(id)) } else { 0 };
            for &arg in graph[id].args.iter().filter(|&&arg| !graph.is_invariant(arg)) {
                let is_new = !std::mem::replace(&mut is_live[arg.0], true);
                live += if is_new { self.prices.registers(self.vector(arg)) } else { 0 };
            }
            most = most.max(live);
        }
        most
    }

    fn node(&self, id: Id) -> u32 {
        let (prices, graph, ty) = (self.prices, &self.kernel.graph, self.vector(id));
        let (node, adding) = (&graph[id], prices.lanewise(Opcode::Add, ty, ty, false));
        match &node.recipe {
            Recipe::Constant(_) | Recipe::Invariant(_) => 0,
            Recipe::Counter(_) | Recipe::Average => adding,
            Recipe::Carried(_) => prices.shuffle(ty, 2),
            Recipe::Reverse => prices.shuffle(ty, 1) * (1 + u32::from(ty.lane_bits() < 32)),
            &Recipe::Lanewise(op, ..) => self.instruction(op, node, ty),
            &Recipe::Access(stream) => self.access(id, &self.kernel.streams[stream], ty),
            Recipe::Pick(_) => {
                let from = graph[node.args[0]].fields;
                let is_load = matches!(graph[node.args[0]].recipe, Recipe::Access(_)) && node.fields == 1;
                if self.is_unpacked_in_place(id) {
                    0
                } else if is_load {
                    prices.field(ty, from)
                } else {
                    prices.shuffle(ty, from.div_ceil(node.fields))
                }
            }
            Recipe::Interleave => prices.field(self.vector(node.args[0]), node.fields) * node.fields,
        }
    }

    fn instruction(&self, op: Opcode, node: &Node, ty: Type) -> u32 {
        let (prices, graph, last) = (self.prices, &self.kernel.graph, node.args[node.args.len() - 1]);
        let masks = node.args.iter().filter(|&&arg| graph[arg].ty == Type::I1 && !graph.is_invariant(arg));
        let from = if graph[last].ty == Type::I1 { ty } else { self.vector(last) };
        let is_extended = |&arg: &Id| matches!(graph[arg].opcode(), Some(Opcode::Zext | Opcode::Sext));
        let price = |op| prices.lanewise(op, ty, from, graph.is_invariant(last) && node.fields == 1);
        masks.map(|&mask| prices.resize(ty, self.vector(mask))).sum::<u32>()
            + match op {
                Opcode::Zext | Opcode::Sext if graph[last].ty == Type::I1 => price(Opcode::And),
                Opcode::Zext | Opcode::Sext if self.unpacks_in_place(node) => {
                    2 * prices.lanewise(Opcode::And, ty, ty, true)
                }
                Opcode::Zext | Opcode::Sext if matches!(graph[last].recipe, Recipe::Access(_)) => {
                    prices.extend_load(ty, from)
                }
                Opcode::Trunc if !matches!(node.recipe, Recipe::Lanewise(_, flags, _) if flags.is_empty()) => {
                    price(op) * 3 / 4
                }
                Opcode::Udiv if graph.constant_bits(last).is_some() => {
                    price(Opcode::Umulh) + 2 * price(Opcode::Lshr)
                }
                Opcode::Mul if node.ty == Type::I64 && node.args.iter().all(is_extended) => {
                    2 * price(Opcode::Add)
                }
                Opcode::Mul if graph.constant_bits(last).is_some_and(u128::is_power_of_two) => {
                    price(Opcode::Shl)
                }
                op => price(op),
            }
    }

    /// Whether a node extends a field to at least the size of its structure, which takes only shifts and masks.
    fn unpacks_in_place(&self, node: &Node) -> bool {
        let (graph, Some(Opcode::Zext | Opcode::Sext)) = (&self.kernel.graph, node.opcode()) else {
            return false;
        };
        let field = &graph[node.args[0]];
        let size = || graph[field.args[0]].fields * field.ty.bits();
        matches!(&field.recipe, Recipe::Pick(picks) if picks.len() == 1)
            && size().is_power_of_two()
            && size() <= node.ty.bits().min(32)
            && self.prices.unit != VectorUnit::Neon
    }

    fn is_unpacked_in_place(&self, field: Id) -> bool {
        let users = self
            .kernel
            .order
            .iter()
            .map(|&id| &self.kernel.graph[id])
            .filter(|user| user.args.contains(&field));
        users.map(|user| self.unpacks_in_place(user)).reduce(|a, b| a && b) == Some(true)
    }

    fn access(&self, id: Id, stream: &Stream, ty: Type) -> u32 {
        use Opcode::*;
        let (prices, op) = (self.prices, if stream.writes { Store } else { Load });
        let by_itself = prices.scalar(op, ty.lane()) + prices.lane_move(ty);
        match (stream.way, stream.is_masked) {
            (Way::Consecutive { .. }, false) => prices.access(op, ty),
            (Way::Consecutive { .. }, true) => {
                prices.masked(if stream.writes { MaskedStore } else { MaskedLoad }, ty)
            }
            (Way::Fixed, _) => by_itself,
            (Way::Scattered, true) => {
                prices.masked(if stream.writes { Scatter } else { Gather }, ty) + 2 * ty.lanes()
            }
            (Way::Scattered, false) if stream.address.index.is_some() => {
                let is_loaded = self.kernel.loaded_index(id).is_some();
                ty.lanes()
                    * (by_itself
                        + if is_loaded {
                            prices.scalar(Load, Type::I32)
                        } else {
                            prices.lane_move(Type::I32)
                        })
            }
            (Way::Scattered, false) => ty.lanes() * by_itself,
        }
    }

    fn total(&self, total: &Total, accumulator: Type) -> u32 {
        let prices = self.prices;
        let step = |ty| prices.lanewise(total.op.opcode(), ty, ty, false);
        let term = |term: &Term| match *term {
            Term::Plain(id) => step(self.vector(id)),
            Term::Bytes(id) => prices.registers(self.vector(id)) * 3 * step(accumulator),
            Term::Product([id, _], _) if total.ty == Type::I32 => {
                prices.registers(self.vector(id)) * 3 * step(accumulator)
            }
            Term::Product([id, _], _) => prices.registers(self.vector(id)) * 8 * step(accumulator),
        };
        total.terms.iter().map(term).sum()
    }
}

/// What the loops of a plan are chosen from.
pub(super) struct Choice<'a> {
    pub(super) estimates: &'a [Estimate],
    pub(super) scalar: f32,
    /// How many iterations the vector loops may take.
    pub(super) counts: Range,
    /// How many they take on average, if a profile says.
    pub(super) measured: Option<f32>,
    pub(super) checks: usize,
    pub(super) may_overlap: bool,
}

impl Choice<'_> {
    /// The best loops, and the product of the shares of the scalar loop's time that they take at each count.
    pub(super) fn best(&self) -> Option<(Vec<Stage>, f32)> {
        let within = |count: u32| i128::from(count).max(self.counts.least).min(self.counts.greatest).max(1);
        let is_likely = |&count: &u32| self.measured.is_none_or(|mean| count as f32 <= SPREAD * mean);
        let expected =
            TYPICAL.into_iter().filter(is_likely).chain(self.measured.map(|mean| mean.round() as u32));
        let counts: Vec<u32> = expected.map(|count| within(count).try_into().unwrap_or(u32::MAX)).collect();
        let merit = |stages: &[Stage]| -> f32 {
            let margin = MARGIN - CODE * (stages.len() - 1) as f32;
            counts
                .iter()
                .map(|&count| self.time(stages, count) / (count as f32 * self.scalar * margin))
                .product()
        };
        let timed = self.candidates().into_iter().map(|stages| (merit(&stages), stages));
        timed
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .filter(|best| best.0 < 1.0)
            .map(|(merit, stages)| (stages, merit))
    }

    /// Those with less code come first.
    fn candidates(&self) -> Vec<Vec<Stage>> {
        let mut candidates = Vec::new();
        for &Estimate { lanes, most_parts, .. } in self.estimates {
            for main in (0..=most_parts.ilog2()).map(|log| Stage { lanes, parts: 1 << log, overlaps: false })
            {
                candidates.extend(self.finishing(&[main]));
                let middles =
                    self.estimates.iter().map(|middle| Stage { lanes: middle.lanes, parts: 1, ..main });
                candidates.extend(
                    middles
                        .filter(|middle| middle.lanes <= lanes && middle.lanes < main.step())
                        .flat_map(|middle| self.finishing(&[main, middle])),
                );
            }
        }
        candidates
    }

    /// Some loops alone, and with each last one that could follow them.
    fn finishing(&self, stages: &[Stage]) -> Vec<Vec<Stage>> {
        let (earlier, last) = (&stages[..stages.len() - 1], stages[stages.len() - 1]);
        let tails = self.estimates.iter().map(|tail| Stage {
            lanes: tail.lanes,
            parts: 1,
            overlaps: self.may_overlap,
        });
        let followed = tails
            .filter(|tail| tail.lanes <= last.lanes)
            .map(|tail| [if tail.step() == last.step() { earlier } else { stages }, &[tail]].concat());
        [stages.to_vec()].into_iter().chain(followed).collect()
    }

    fn time(&self, stages: &[Stage], count: u32) -> f32 {
        if stages.iter().all(|stage| count < stage.step()) {
            return count as f32 * self.scalar + ROUND as f32;
        }
        let (mut left, mut time) = (count, (self.checks as u32 * CHECK) as f32);
        for stage in stages {
            let estimate =
                self.estimates.iter().find(|own| own.lanes == stage.lanes).expect("it was made from one");
            let rounds = if stage.overlaps { left.div_ceil(stage.step()) } else { left / stage.step() };
            let work =
                estimate.body * stage.parts + ROUND + if stage.overlaps { estimate.overlap } else { 0 };
            let round = work.max(estimate.latency);
            time += rounds as f32 * round as f32 + if rounds > 0 { estimate.ends } else { ROUND } as f32;
            left = left.saturating_sub(rounds.saturating_mul(stage.step()));
        }
        time + left as f32 * self.scalar
    }
}
