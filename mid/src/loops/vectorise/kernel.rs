//! A loop's work as a graph, for any number of lanes.

use rustc_hash::FxHashMap;
use windlass_ir::Value;

use super::body::Body;
use super::carried::{CYCLE, Carried, Kind, Term};
use super::graph::{Graph, Id, Recipe};
use super::lift::Lifter;
use super::streams::{Cell, Stream, Way, streams};
use crate::loops::{Miss, require};
use crate::scev::{Affine, Scev, Sum};

#[derive(Clone)]
pub(super) struct Kernel {
    pub(super) graph: Graph,
    /// The nodes that are needed, as they are run.
    pub(super) order: Vec<Id>,
    pub(super) stores: Vec<Id>,
    pub(super) carried: Vec<Carried>,
    pub(super) counters: Vec<Affine>,
    pub(super) streams: Vec<Stream>,
    /// Whether lanes are in the opposite order to iterations, which spares a loop that counts down its reversals.
    pub(super) descends: bool,
}

fn mostly_descend(streams: &[Stream]) -> bool {
    let count = |wanted| {
        streams
            .iter()
            .filter(|stream| matches!(stream.way, Way::Consecutive { descends, .. } if descends == wanted))
            .count()
    };
    let scatters = |stream: &Stream| stream.way == Way::Scattered && stream.writes && stream.is_masked;
    count(true) > count(false) && !streams.iter().any(scatters)
}

impl Kernel {
    /// The kernel that makes some cells' accesses and carries some of the header's parameters.
    pub(super) fn of(
        scev: &mut Scev<'_>,
        body: &Body<'_>,
        cells: &mut [Cell],
        params: &[Value],
        last: &Sum,
    ) -> Result<Self, Miss> {
        let streams = streams(body, cells);
        let (descends, (graph, counters, lifted)) =
            (mostly_descend(&streams), <(_, _, FxHashMap<_, _>)>::default());
        let mut lifter =
            Lifter { scev, body, cells, streams: &streams, last, descends, graph, counters, lifted };
        lifter.open(params);
        let stores = lifter.accesses();
        let carried = lifter.carried(params)?;
        let Lifter { graph, counters, .. } = lifter;
        let mut kernel = Self { order: Vec::new(), graph, stores, carried, counters, streams, descends };
        kernel.order = kernel.graph.order(kernel.roots()).ok_or(CYCLE)?;
        // Only a recurrence has a value in each lane. A reduction's is known when the loop has ended.
        let is_partial = |&id: &Id| {
            matches!(kernel.graph[id].recipe, Recipe::Carried(_)) && kernel.graph[id].args.is_empty()
        };
        require(!kernel.order.iter().any(is_partial), "a running total is used before it is complete")?;
        Ok(kernel)
    }

    pub(super) fn roots(&self) -> Vec<Id> {
        self.stores.iter().copied().chain(self.carried.iter().flat_map(Carried::roots)).collect()
    }

    /// Has the roots be other nodes.
    pub(super) fn move_roots(&mut self, to: impl Fn(Id) -> Id) {
        let carried = self.carried.iter_mut().flat_map(|carried| match &mut carried.kind {
            Kind::Recurrence(next) => vec![next],
            Kind::Reduction(total) => total.terms.iter_mut().flat_map(Term::nodes_mut).collect(),
        });
        self.stores.iter_mut().chain(carried).for_each(|root| *root = to(*root));
    }

    /// Finds the order again, of a graph whose nodes were made in one.
    pub(super) fn reorder(&mut self) {
        self.order = self.graph.order(self.roots()).expect("each node was made after its operands");
    }

    /// The stream that an access's index is loaded from, if each lane of that could as well be loaded where it is used.
    pub(super) fn loaded_index(&self, access: Id) -> Option<usize> {
        let stream_of =
            |id: Id| if let Recipe::Access(stream) = self.graph[id].recipe { Some(stream) } else { None };
        let own = Some(&self.streams[stream_of(access)?])
            .filter(|own| own.address.index.is_some() && !own.writes)?;
        let (index, mut earlier) =
            (self.graph[access].args[0], self.order.iter().take_while(|&&id| id != access));
        earlier.find(|&&id| id == index)?;
        let source =
            stream_of(index).filter(|_| !own.is_masked && earlier.all(|id| !self.stores.contains(id)))?;
        matches!(self.streams[source], Stream { way: Way::Consecutive { .. }, is_masked: false, .. })
            .then_some(source)
    }

    /// The streams that are needed.
    pub(super) fn live_streams(&self) -> impl Iterator<Item = &Stream> {
        self.order.iter().filter_map(|&id| match self.graph[id].recipe {
            Recipe::Access(stream) => Some(&self.streams[stream]),
            _ => None,
        })
    }
}
