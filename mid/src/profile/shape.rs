//! A function's control-flow graph, as a profile keeps it.

use std::ops::Range;

use windlass_ir::analysis::Cfg;
use windlass_ir::{Block, Function, Symbol, Value};

use super::record::checksum;

/// The nodes are the reachable blocks in reverse postorder, so every cycle has an edge that doesn't go forward.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Shape {
    /// One more than the number of each node's last edge.
    pub(super) ends: Vec<usize>,
    /// The node that each edge leads to.
    pub(super) targets: Vec<usize>,
    /// The node of each indirect call.
    pub(super) sites: Vec<usize>,
}

pub(super) fn is_indirect_call(function: &Function, value: Value) -> bool {
    function[value].op.is_call() && function.as_symbol(function.operands(value)[0]).is_none()
}

/// The function that an instruction calls by name.
pub(super) fn callee(function: &Function, value: Value) -> Option<Symbol> {
    function.as_symbol(*function.operands(value).first().filter(|_| function[value].op.is_call())?)
}

/// The indirect calls, in the order of [`Shape::sites`].
pub(super) fn sites(function: &Function, cfg: &Cfg) -> impl Iterator<Item = (Block, Value)> {
    let placed = |&block: &Block| function.insts(block).iter().map(move |&value| (block, value));
    cfg.order().iter().flat_map(placed).filter(|site| is_indirect_call(function, site.1))
}

pub(super) fn labels(function: &Function, cfg: &Cfg) -> Vec<(Block, String)> {
    cfg.order().iter().map(|&block| (block, function.block_name(block).unwrap_or("").to_owned())).collect()
}

impl Shape {
    pub(super) fn of(function: &Function, cfg: &Cfg) -> Self {
        let (mut shape, node) = (Self::default(), |block| cfg.position(block) as usize);
        for &block in cfg.order() {
            shape.targets.extend(function.edges(block).iter().map(|edge| node(edge.target)));
            shape.ends.push(shape.targets.len());
        }
        Self { sites: sites(function, cfg).map(|site| node(site.0)).collect(), ..shape }
    }

    pub(super) fn hash(&self) -> u64 {
        let lists = [&self.ends, &self.targets, &self.sites];
        let numbers = lists.into_iter().flat_map(|list| list.iter().copied().chain([list.len()]));
        checksum(numbers.map(|number| number as u64))
    }

    pub(super) fn nodes(&self) -> Range<usize> {
        0..self.ends.len()
    }

    pub(super) fn edges(&self, node: usize) -> Range<usize> {
        node.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[node]
    }

    /// The source and the target of each edge.
    pub(super) fn arcs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.nodes().flat_map(move |node| self.targets[self.edges(node)].iter().map(move |&to| (node, to)))
    }

    /// How many edges lead to each node.
    pub(super) fn ways_in(&self) -> Vec<usize> {
        let mut ways = vec![0; self.nodes().len()];
        self.targets.iter().for_each(|&target| ways[target] += 1);
        ways
    }
}
