//! Profiles: counting what a program does, and giving the counts back to its module.
//!
//! Both ends work on the module as it was built, before any pass. So a profile holds for every level
//! and target, and the passes know it only as the weights of edges and the [`Heat`](windlass_ir::Heat)
//! of functions.

mod apply;
mod fit;
mod instrument;
mod leaving;
mod paths;
mod plan;
mod planner;
mod promote;
mod record;
mod report;
mod samples;
mod shape;
mod targets;
mod tree;
pub(crate) mod weights;
mod writer;

use std::collections::BTreeMap;

use windlass_ir::{Block, Result};

pub use instrument::{Instrumentation, instrument};
pub use plan::Counting;
pub use record::{RECORD_PREFIX, read_live};
use shape::Shape;

/// What some runs of a program did. It prints as a report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    /// By name and hash, since local functions of two modules may have one name.
    functions: BTreeMap<(String, u64), FunctionProfile>,
}

/// The counts of one function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionProfile {
    name: String,
    shape: Shape,
    /// The block that each node was, and its name if it had one.
    labels: Vec<(Block, String)>,
    /// How many counters it took, unless it was sampled.
    counters: Option<u64>,
    counts: Counts,
}

/// Counts by the numbers of a [`Shape`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Counts {
    nodes: Vec<u64>,
    edges: Vec<u64>,
    paths: BTreeMap<Vec<usize>, u64>,
    /// By the site and the name of the function that it called.
    callees: BTreeMap<(usize, String), u64>,
}

fn add_to(total: &mut u64, count: u64) {
    *total = total.saturating_add(count);
}

impl Counts {
    fn zeros(shape: &Shape) -> Self {
        Self { nodes: vec![0; shape.nodes().len()], edges: vec![0; shape.targets.len()], ..Self::default() }
    }

    fn add(&mut self, other: Self) {
        let pairs = self.nodes.iter_mut().zip(other.nodes).chain(self.edges.iter_mut().zip(other.edges));
        pairs.for_each(|(total, count)| add_to(total, count));
        other.paths.into_iter().for_each(|(path, count)| add_to(self.paths.entry(path).or_default(), count));
        for (callee, count) in other.callees {
            add_to(self.callees.entry(callee).or_default(), count);
        }
    }

    /// The functions that a site called, from the most called.
    fn callees_of(&self, site: usize) -> Vec<(&str, u64)> {
        let called = self.callees.range((site, String::new())..(site + 1, String::new()));
        let mut called: Vec<_> = called.map(|((_, name), &count)| (name.as_str(), count)).collect();
        called.sort_by_key(|callee| std::cmp::Reverse(callee.1));
        called
    }
}

impl Profile {
    /// Reads a file that instrumented programs or [`to_bytes`](Self::to_bytes) wrote, adding up its runs.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        record::read_file(bytes)
    }

    /// The contents of a file with this profile.
    pub fn to_bytes(&self) -> Vec<u8> {
        record::write_totals(self)
    }

    /// Adds the counts of another profile.
    pub fn merge(&mut self, other: Self) {
        other.functions.into_values().for_each(|function| self.add(function));
    }

    /// The functions, by name. A name comes once for each control-flow graph that it has had.
    pub fn functions(&self) -> impl Iterator<Item = &FunctionProfile> {
        self.functions.values()
    }

    fn add(&mut self, function: FunctionProfile) {
        let key = (function.name.clone(), function.shape.hash());
        match self.functions.get_mut(&key).filter(|known| known.shape == function.shape) {
            Some(known) => {
                known.counters = known.counters.max(function.counters);
                known.counts.add(function.counts);
            }
            None => _ = self.functions.insert(key, function),
        }
    }
}

impl FunctionProfile {
    /// The function's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How often each reachable block was entered, from the entry block on.
    pub fn blocks(&self) -> impl Iterator<Item = (Block, u64)> {
        self.labels.iter().zip(&self.counts.nodes).map(|(label, &count)| (label.0, count))
    }

    /// How often each edge was taken, with its source and its target.
    pub fn edges(&self) -> impl Iterator<Item = (Block, Block, u64)> {
        let arcs = self.shape.arcs().zip(&self.counts.edges);
        arcs.map(|((from, to), &count)| (self.labels[from].0, self.labels[to].0, count))
    }

    /// The paths that ran, if [those were counted](Counting::Paths), and how often.
    pub fn paths(&self) -> impl Iterator<Item = (Vec<Block>, u64)> {
        let blocks = |path: &[usize]| path.iter().map(|&node| self.labels[node].0).collect();
        self.counts.paths.iter().map(move |(path, &count)| (blocks(path), count))
    }
}
