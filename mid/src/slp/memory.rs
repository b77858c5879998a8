//! Loads and stores of vectors: which bytes they may touch, where they may go, and what holds them up.
//!
//! A vector is stored where its last lane was. It is loaded where its first lane was or else its last, and has only
//! bytes that the stretch loads anyway. Nothing in a stretch can stop it, so only dependences matter.

use smallvec::SmallVec;
use windlass_ir::{AliasClass, Flags, Mem, Opcode, Type, Value};

use super::fate::LONGER_CHAIN;
use super::graph::{Kind, Lanes, Node, Transfer};
use super::grow::vector_of;
use super::place::Place;
use super::seeds::Planner;
use super::stretch::Access;
use crate::alias::Location;

/// A load of bytes from several stores waits until they have reached the cache.
const STALL: i32 = 100;
/// That may also happen after stores that are out of sight. It is likeliest for two integers or pointers, which tend
/// to be fields that are set one at a time.
const RISK: u32 = 1;
const RISK_FOR_FIELDS: u32 = 12;
/// How many earlier iterations may have stores that are still on their way.
const RECENT_ITERATIONS: i64 = 2;

type Accesses = SmallVec<Access, 8>;

impl Planner<'_> {
    /// Loads that make up a vector, in any order and with gaps that other loads fill, or that make up its halves.
    pub(super) fn load(&mut self, lanes: &[Value], depth: usize) -> Option<usize> {
        let loads: Accesses =
            lanes.iter().map(|&lane| self.stretch.access(lane).copied()).collect::<Option<_>>()?;
        // Two copies of a frozen load could differ, so the vector must take over its only use.
        let may_go = |load: &Access| !self.is_frozen(load) || depth == 0 && self.census.uses[load.value] == 1;
        if !loads.iter().all(|load| load.fits_a_lane() && may_go(load)) {
            return None;
        }
        let saving = lanes.iter().map(|&lane| self.scalar_price(lane)).sum();
        if let Some(span) = self.span(&loads) {
            let is_exact = span.iter().map(|load| &load.value).eq(lanes);
            let whole = self.load_span(&span, if is_exact { saving } else { 0 })?;
            return Some(if is_exact { whole } else { self.shuffle(lanes, &[whole], saving) });
        }
        let (low, high) = lanes.split_at(lanes.len() / 2);
        let halves = (low.len() > 1).then(|| [low, high].map(|half| self.grow(half, depth + 1)))?;
        let is_loaded = |&half: &usize| !matches!(self.graph.nodes[half].kind, Kind::Gather);
        halves.iter().all(is_loaded).then(|| self.shuffle(lanes, &halves, 0))
    }

    fn is_frozen(&self, load: &Access) -> bool {
        self.function[load.value].flags().contains(Flags::FROZEN)
    }

    /// Adjacent loads that include these.
    fn span(&self, loads: &[Access]) -> Option<Accesses> {
        let places = loads.iter().map(|load| load.place);
        let (lowest, highest) = (places.clone().min()?, places.max()?);
        let extent = (lowest.row == highest.row).then_some(highest.end() - lowest.offset)?;
        let size = (extent as u64).next_power_of_two() as i64;
        if size > (2 * i64::from(self.prices.unit.bytes())).min(4 * loads.len() as i64 * lowest.size) {
            return None;
        }
        let from = |start: Place| {
            let places = (0..size / lowest.size).map(|lane| start.moved(lane * lowest.size));
            let span: Accesses = places.map(|place| self.load_of(place, loads)).collect::<Option<_>>()?;
            let is_in_span = |load: &Access| span.iter().any(|other| other.value == load.value);
            loads.iter().all(is_in_span).then_some(span)
        };
        // The fields of an array of structures should all come from one vector, so the lowest start is best.
        (0..=(size - extent) / lowest.size)
            .rev()
            .take_while(|_| self.spend(loads.len()))
            .find_map(|before| from(lowest.moved(-before * lowest.size)))
    }

    /// One of the `wanted` loads that reads a place, or else another of their type.
    fn load_of(&self, place: Place, wanted: &[Access]) -> Option<Access> {
        let all = &self.stretch.loads;
        let other = || all.get(all.partition_point(|load| load.place < place));
        let fits = |load: &&Access| load.place == place && load.ty == wanted[0].ty;
        wanted
            .iter()
            .find(fits)
            .or_else(|| other().filter(fits).filter(|load| !self.is_frozen(load)))
            .copied()
    }

    fn load_span(&mut self, span: &[Access], saving: i32) -> Option<usize> {
        let lanes: Lanes = span.iter().map(|load| load.value).collect();
        if let Some(known) = self.graph.find(&lanes) {
            return Some(known);
        }
        let ends = [span.iter().min_by_key(|load| load.index)?, span.iter().max_by_key(|load| load.index)?];
        let anchor = ends.into_iter().find(|end| self.can_move(span, end.index))?;
        let ty = vector_of(span[0].ty, span.len());
        let risk = if span.len() == 2 && !ty.is_float() { RISK_FOR_FIELDS } else { RISK };
        let transfer = self.transfer(span, if span[0].index <= anchor.index { &span[0] } else { anchor });
        let node = Node::new(Kind::Load(transfer), ty, &lanes, self.prices.access(Opcode::Load, ty) + risk);
        Some(self.add(Node { at: anchor.index, saving, ..node }))
    }

    /// Replaces adjacent stores by one of a node.
    pub(super) fn store(&mut self, stores: &[Access], stored: usize) -> Option<()> {
        let Node { ty, at, .. } = self.graph.nodes[stored];
        let at = stores.iter().map(|store| store.index).fold(at, usize::max);
        let lanes: Lanes = stores.iter().map(|store| store.value).collect();
        let saving = lanes.iter().map(|&lane| self.scalar_price(lane)).sum();
        let kind = Kind::Store(self.transfer(stores, &stores[0]));
        let node = Node::new(kind, ty, &lanes, self.prices.access(Opcode::Store, ty));
        self.can_move(stores, at)
            .then(|| _ = self.add(Node { operands: [stored][..].into(), at, saving, ..node }))
    }

    fn transfer(&self, accesses: &[Access], anchor: &Access) -> Transfer {
        let mem = |access: &Access| self.function[access.value].imm::<Mem>();
        let (first, size) = (&accesses[0], accesses.iter().map(|access| access.place.size).sum());
        let is_one_class = accesses.iter().all(|access| mem(access).class() == mem(first).class());
        Transfer {
            place: Place { size, ..first.place },
            address: (anchor.address, first.place.offset - anchor.place.offset),
            mem: if is_one_class { mem(first) } else { mem(first).in_class(AliasClass::ANY) },
        }
    }

    fn depend(&self, a: &Access, b: &Access) -> bool {
        let location = |access: &Access| Location::accessed(self.function, access.value);
        match a.place.row == b.place.row {
            _ if !a.is_store && !b.is_store || a.index == b.index => false,
            true => a.place.overlaps(b.place),
            false => self.aliases.may_overlap(self.function, &location(a), &location(b)),
        }
    }

    /// Whether accesses can all go before the instruction at `to`, and after the nodes that are there.
    fn can_move(&self, accesses: &[Access], to: usize) -> bool {
        let indices = accesses.iter().map(|access| access.index);
        let (first, last) = (indices.clone().fold(to, usize::min), indices.fold(to, usize::max));
        let all = &self.stretch.accesses;
        let between = all[all.partition_point(|other| other.index < first)..].iter();
        let unmoved = between
            .take_while(|other| other.index <= last)
            .filter(|other| self.graph.owner(other.index).is_none())
            .map(|other| (other, other.index < to));
        let vectors =
            self.graph.nodes.iter().filter(|node| matches!(node.kind, Kind::Load(_) | Kind::Store(_)));
        let moved = vectors.flat_map(|node| {
            node.lanes.iter().filter_map(move |&lane| Some((self.stretch.access(lane)?, node.at <= to)))
        });
        unmoved.chain(moved).all(|(other, comes_first): (&Access, bool)| {
            let is_near = (first..=last).contains(&other.index) || (other.index < first) != comes_first;
            let passes =
                |access: &Access| (other.index < access.index) != comes_first && self.depend(access, other);
            let is_blocked = is_near && accesses.iter().any(passes);
            if is_blocked {
                self.obstacle.set(Some("an access in between may be to the same memory"));
            }
            !is_blocked && (!is_near || self.spend(1 + accesses.len() / 4))
        })
    }

    /// What a store writes, together with those that it is merged with.
    fn written(&self, store: &Access) -> Place {
        match self.graph.owner(store.index) {
            Some(Node { kind: Kind::Store(transfer), .. }) => transfer.place,
            _ => store.place,
        }
    }

    /// The price of waiting for the last store to a vector that is loaded before the instruction `at`.
    pub(super) fn delay(&self, loaded: Place, ty: Type, at: usize) -> i32 {
        let stretch = self.stretch;
        self.spend(stretch.accesses.len() / 8);
        let stores =
            stretch.accesses.iter().rev().filter(|store| store.is_store && store.place.row == loaded.row);
        let earlier = stores.clone().filter(|store| store.index < at).map(|store| self.written(store));
        let this_time = earlier.chain(stretch.recent.iter().copied()).map(|place| (place, 0));
        // Where the same integers are updated in each iteration, processors hand scalars on sooner than vectors.
        let chain = if ty.is_float() { 0 } else { LONGER_CHAIN };
        let stride = stretch.strides.get(loaded.row).copied().flatten();
        let distances =
            stride.into_iter().flat_map(|stride| (1..=RECENT_ITERATIONS).map(move |back| back * stride));
        let other_times = distances.flat_map(|distance| {
            stores.clone().map(move |store| (self.written(store).moved(-distance), chain))
        });
        match this_time.chain(other_times).find(|(place, _)| place.overlaps(loaded)) {
            Some((place, price)) if place.covers(loaded) => price,
            Some(_) => {
                self.obstacle.set(Some("a vector would be loaded just after its parts were stored"));
                STALL
            }
            None => 0,
        }
    }
}
