//! Choosing the seeds, and the width of each.
//!
//! Trees often pay only together, as each has users of the other's scalars. So the first plan is made in the hope
//! that every scalar in a vector will die. If much of that proves false, a second plan takes only the trees that
//! pay one after another, and the better of the two is kept.

use std::cell::Cell;

use smallvec::SmallVec;
use windlass_ir::{Function, Opcode, Type, Value};

use super::fate::Fate;
use super::graph::{Graph, Kind, Lanes, Node, Owner};
use super::stretch::{Access, Census, Stretch};
use crate::alias::Aliases;
use crate::prices::Prices;

/// What a tree must gain. Prices leave out latency, which vectors seldom shorten.
const MIN_GAIN: i32 = 4;
/// How many steps a plan may take, for each instruction of its stretch and besides.
const STEPS_PER_INST: usize = 96;
const STEPS: usize = 2000;

const NO_GAIN: &str = "that would be no faster";

/// A seed, and why nothing came of it.
pub(super) type Miss = Option<(Value, &'static str)>;

pub(super) struct Planner<'a> {
    pub(super) function: &'a Function,
    pub(super) stretch: &'a Stretch,
    pub(super) census: &'a Census,
    pub(super) aliases: Aliases<'a>,
    pub(super) prices: Prices,
    pub(super) graph: &'a mut Graph,
    is_hopeful: bool,
    steps_left: Cell<usize>,
    first_seed: Option<Value>,
    /// The last thing that stood in the way, other than prices.
    pub(super) obstacle: Cell<Option<&'static str>>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        function: &'a Function,
        (stretch, census): (&'a Stretch, &'a Census),
        aliases: Aliases<'a>,
        prices: Prices,
        graph: &'a mut Graph,
    ) -> Self {
        let (steps_left, obstacle, first_seed) = Default::default();
        Self {
            function,
            stretch,
            census,
            aliases,
            prices,
            graph,
            is_hopeful: true,
            steps_left,
            first_seed,
            obstacle,
        }
    }

    /// Leaves the best graph, and gives the fate of each instruction.
    pub(super) fn plan(mut self) -> Result<Vec<Fate>, Miss> {
        self.take_seeds();
        if self.graph.nodes.is_empty() {
            return Err(self.miss());
        }
        let gain = self.gain();
        if 4 * gain < 3 * self.graph.hope {
            let hopeful = self.graph.clone();
            self.is_hopeful = false;
            self.take_seeds();
            if gain >= MIN_GAIN && gain > self.gain() {
                *self.graph = hopeful;
            }
        }
        if self.graph.nodes.is_empty() { Err(self.miss()) } else { Ok(self.fates()) }
    }

    fn miss(&self) -> Miss {
        Some((self.first_seed?, self.obstacle.get().unwrap_or(NO_GAIN)))
    }

    /// Says whether the budget still allows so many steps.
    pub(super) fn spend(&self, steps: usize) -> bool {
        self.steps_left.set(self.steps_left.get().saturating_sub(steps));
        if self.steps_left.get() == 0 {
            self.obstacle.set(Some("it would take too long to plan"));
        }
        self.steps_left.get() > 0
    }

    pub(super) fn add(&mut self, node: Node) -> usize {
        self.graph.add(node, |value| self.stretch.index(value))
    }

    fn take_seeds(&mut self) {
        let stretch = self.stretch;
        self.graph.reset(stretch.insts.len());
        self.steps_left.set(STEPS + STEPS_PER_INST * stretch.insts.len());
        self.take_recurrences();
        let chains = stretch.stores.chunk_by(|a, b| a.place.is_just_before(b.place));
        for chain in chains.filter(|chain| chain.len() > 1) {
            self.cut(chain, Self::store_lanes);
            self.cut(chain, Self::store_constants);
        }
        self.take_reductions();
    }

    /// Cuts a chain of adjacent stores into the pieces that gain the most for each byte.
    fn cut(&mut self, mut chain: &[Access], merge: fn(&mut Self, &[Access]) -> Option<()>) {
        while let [first, _, ..] = chain {
            let pieces = (1..=self.prices.unit.bytes().ilog2()).rev().filter_map(|log2| {
                let end = first.place.offset + (1 << log2);
                let last = chain.iter().take(1 << log2).position(|store| store.place.end() == end)?;
                (last > 0).then_some((&chain[..=last], 1 << log2))
            });
            let taken = self.take_best(Some(first.value), pieces, merge);
            chain = &chain[taken.map_or(1, <[_]>::len)..];
        }
    }

    /// Adds the tree of that choice which gains the most for its size, if any gains enough. A `seed` is
    /// one that deserves a remark if none does.
    pub(super) fn take_best<T: Copy>(
        &mut self,
        seed: Option<Value>,
        choices: impl Iterator<Item = (T, i32)>,
        grow: impl Fn(&mut Self, T) -> Option<()>,
    ) -> Option<T> {
        self.first_seed = self.first_seed.or(seed);
        let (length, hope) = (self.graph.nodes.len(), self.graph.hope);
        let (toll, mut so_far) = (self.toll(), None);
        let mut best: Option<(T, i32, i32, Vec<Node>)> = None;
        for (choice, size) in choices {
            let is_grown = self.spend(1) && grow(self, choice).is_some();
            let mut gain = if is_grown { self.graph.hope - hope - (self.toll() - toll) } else { 0 };
            let is_best =
                |gain| gain >= MIN_GAIN && best.as_ref().is_none_or(|best| gain * best.1 > best.2 * size);
            let with_tree = (is_best(gain) && !self.is_hopeful).then(|| self.gain());
            let tree = if is_best(gain) { self.graph.nodes[length..].to_vec() } else { Vec::new() };
            self.graph.truncate(length);
            if let Some(with_tree) = with_tree {
                gain = with_tree - *so_far.get_or_insert_with(|| self.gain());
            }
            if is_best(gain) {
                best = Some((choice, size, gain, tree));
            }
        }
        let (choice, .., tree) = best?;
        tree.into_iter().for_each(|node| _ = self.add(node));
        Some(choice)
    }

    fn stored(&self, store: &Access) -> Value {
        self.function[store.value].arg(0)
    }

    fn are_free(&self, stores: &[Access]) -> bool {
        stores.iter().all(|store| self.graph.owners[store.index] == Owner::Nobody)
    }

    fn store_lanes(&mut self, stores: &[Access]) -> Option<()> {
        let lanes: Lanes = stores.iter().map(|store| self.stored(store)).collect();
        if stores.iter().any(|store| store.ty != stores[0].ty)
            || lanes.iter().all(|&lane| self.function[lane].op == Opcode::Const)
        {
            return None;
        }
        let vector = self.grow(&lanes, 0);
        // Putting scalars together only to store them makes each wait for the slowest.
        let is_gathered = matches!(self.graph.nodes[vector].kind, Kind::Gather);
        let is_splat = lanes.iter().all(|&lane| lane == lanes[0]);
        if is_gathered && !is_splat && self.stretch.home_before_loop(&lanes).is_none() {
            return None;
        }
        self.store(stores, vector)
    }

    /// Constants needn't have one type, and up to 8 bytes of them need no vector.
    fn store_constants(&mut self, stores: &[Access]) -> Option<()> {
        if !self.are_free(stores) {
            return None;
        }
        let (mut bytes, mut size) = ([0; 32], 0);
        for store in stores {
            let bits = self.function.const_bits(self.stored(store))?.to_le_bytes();
            let length = store.place.size as usize;
            bytes[size..size + length].copy_from_slice(&bits[..length]);
            size += length;
        }
        let words = bytes.as_chunks().0.iter().take(size.div_ceil(8));
        let words: SmallVec<_, 4> = words.map(|&word| u64::from_le_bytes(word)).collect();
        let ty = if size <= 8 { Type::int(8 * size as u32) } else { Type::I64.by(words.len() as u32) }?;
        let price = match ty.is_vector() && words.iter().any(|&word| word != 0) {
            true => self.prices.access(Opcode::Load, ty),
            false => self.prices.scalar(Opcode::Const, Type::I64),
        };
        let bits = self.add(Node::new(Kind::Bits(words), ty, &[], price));
        self.store(stores, bits)
    }
}
