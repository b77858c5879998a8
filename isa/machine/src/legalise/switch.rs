//! A `switch` becomes a search tree of compares, with jump tables where the cases are dense.
//!
//! Cases with one target and consecutive values are merged into ranges. From the lowest, ranges are
//! gathered into a table while that stays dense. The tree splits the resulting clusters in half, and
//! tests the last few one by one.

use rustc_hash::FxHashMap;
use windlass_ir::{Block, Edge, IntCond, Opcode, Span, Type, Value};

use super::Legaliser;

/// A table stands for at least this many ranges, and has at most this many entries for each.
const TABLE_RANGES: usize = 4;
const ENTRIES_PER_RANGE: u128 = 10;
/// This many clusters are tested one by one.
const LINEAR_CLUSTERS: usize = 3;

/// Consecutive values that go the same way. They are ordered as signed numbers.
#[derive(Clone, Copy)]
struct Range {
    low: i128,
    high: i128,
    /// The first of the switch's edges that leads there with the same arguments.
    edge: usize,
    weight: u64,
}

/// The number of values from the first range to the last, less one.
fn extent(ranges: &[Range]) -> u128 {
    ranges[ranges.len() - 1].high.abs_diff(ranges[0].low)
}

fn weight(ranges: &[Range]) -> u64 {
    ranges.iter().map(|range| range.weight).sum()
}

/// Splits the ranges into tables and lone ranges.
fn clusters(mut ranges: &[Range]) -> Vec<&[Range]> {
    // A gap can be made up for by later ranges, but looking only this far past the last success keeps it linear.
    const PATIENCE: usize = 16;
    let mut clusters = Vec::new();
    while !ranges.is_empty() {
        let (mut length, mut tried) = (1, TABLE_RANGES);
        while tried <= ranges.len().min(length + PATIENCE) {
            if extent(&ranges[..tried]) < tried as u128 * ENTRIES_PER_RANGE {
                length = tried;
            }
            tried += 1;
        }
        clusters.push(&ranges[..length]);
        ranges = &ranges[length..];
    }
    clusters
}

/// The switch being lowered.
struct Switch {
    value: Value,
    /// Whether the front end gave weights.
    weighted: bool,
    default_weight: u64,
    /// Whether the default is promised never to be taken.
    exhaustive: bool,
}

impl Legaliser<'_> {
    pub(super) fn lower_switch(&mut self, inst: Value) {
        let edges = &self.state.original_edges;
        let weighted = edges.iter().any(|edge| edge.weight != 0);
        let only_inst = |block| Some(self.function.insts(block)).filter(|insts| insts.len() == 1);
        let switch = Switch {
            value: self.function.operands(inst)[0],
            weighted,
            default_weight: if weighted { edges[0].weight.into() } else { 1 },
            exhaustive: only_inst(edges[0].target)
                .is_some_and(|insts| self.function[insts[0]].op == Opcode::Unreachable),
        };
        let ranges = self.ranges(inst, weighted);
        let clusters = clusters(&ranges);
        let mut pending = vec![(self.block, &clusters[..])];
        while let Some((block, clusters)) = pending.pop() {
            self.block = block;
            if clusters.len() <= LINEAR_CLUSTERS {
                self.test_in_turn(&switch, clusters);
                continue;
            }
            let (lower, upper) = clusters.split_at(clusters.len() / 2);
            let is_lower = self.compare_const(IntCond::Slt, switch.value, upper[0][0].low as u128);
            let edges = [lower, upper].map(|half| {
                let edge = self.edge_to_new_block(half.iter().map(|cluster| weight(cluster)).sum());
                pending.push((edge.target, half));
                edge
            });
            self.branch(Opcode::Br, &[is_lower], &edges);
        }
    }

    fn ranges(&self, inst: Value, weighted: bool) -> Vec<Range> {
        let (function, edges) = (&*self.function, &self.state.original_edges);
        let mut first_edges = FxHashMap::default();
        let mut first_like = |index: usize| {
            *first_edges.entry((edges[index].target, function.list(edges[index].args))).or_insert(index)
        };
        first_like(0);
        let range = |(index, &case): (usize, &Value)| {
            let low = function.ty(case).signed(function.const_bits(case).unwrap_or(0));
            Range {
                low,
                high: low,
                edge: first_like(index),
                weight: if weighted { edges[index].weight.into() } else { 1 },
            }
        };
        let mut ranges: Vec<Range> = function.operands(inst).iter().enumerate().skip(1).map(range).collect();
        ranges.retain(|range| range.edge != 0);
        ranges.sort_unstable_by_key(|range| range.low);
        ranges.dedup_by(|next, range| {
            let joins = next.edge == range.edge && range.high + 1 == next.low;
            if joins {
                (range.high, range.weight) =
                    (next.high, range.weight + if weighted { next.weight } else { 0 });
            }
            joins
        });
        ranges
    }

    fn edge_to_new_block(&mut self, weight: u64) -> Edge {
        Edge {
            target: self.function.add_block(),
            args: Span::default(),
            weight: weight.try_into().unwrap_or(u32::MAX),
        }
    }

    fn weighted_edge(&mut self, index: usize, weight: u64) -> Edge {
        Edge { weight: weight.try_into().unwrap_or(u32::MAX), ..self.edge(index) }
    }

    fn test_in_turn(&mut self, switch: &Switch, clusters: &[&[Range]]) {
        if clusters.is_empty() {
            let default = self.edge(0);
            return self.branch(Opcode::Jump, &[], &[default]);
        }
        for (index, &cluster) in clusters.iter().enumerate() {
            let is_last = index + 1 == clusters.len();
            let offset = self.binary_const(Opcode::Sub, switch.value, cluster[0].low as u128);
            if is_last && switch.exhaustive {
                return self.dispatch(switch, cluster, offset);
            }
            let matches = match extent(cluster) {
                0 => self.compare_const(IntCond::Eq, switch.value, cluster[0].low as u128),
                extent => self.compare_const(IntCond::Ule, offset, extent),
            };
            let later =
                switch.default_weight + clusters[index + 1..].iter().map(|later| weight(later)).sum::<u64>();
            // Without real weights, a lone test is left to the usual estimates, which know what is cold.
            let scale = u64::from(switch.weighted || cluster.len() > 1);
            let hit = match cluster {
                [range] => self.weighted_edge(range.edge, range.weight * scale),
                table => self.edge_to_new_block(weight(table)),
            };
            let miss = if is_last {
                self.weighted_edge(0, later * scale)
            } else {
                self.edge_to_new_block(later * scale)
            };
            self.branch(Opcode::Br, &[matches], &[hit, miss]);
            if cluster.len() > 1 {
                self.block = hit.target;
                self.dispatch(switch, cluster, offset);
            }
            self.block = if is_last { Block::NONE } else { miss.target };
        }
    }

    /// Ends the block with a jump for a value that is `offset` past the start of the cluster, and within it.
    fn dispatch(&mut self, switch: &Switch, cluster: &[Range], offset: Value) {
        if let [range] = cluster {
            let edge = self.edge(range.edge);
            return self.branch(Opcode::Jump, &[], &[edge]);
        }
        let mut operands = vec![self.resize(Type::I64, offset)];
        let (mut edges, mut numbers) = (Vec::<Edge>::new(), FxHashMap::default());
        let mut extend_to = |this: &mut Self, last: u128, edge: usize, weight: u64| {
            let number = *numbers.entry(edge).or_insert_with(|| {
                edges.push(this.weighted_edge(edge, 0));
                edges.len() - 1
            });
            let weight = if switch.weighted { weight.try_into().unwrap_or(u32::MAX) } else { 0 };
            edges[number].weight = edges[number].weight.saturating_add(weight);
            operands.resize(last as usize + 2, this.function.constant(Type::I32, number as u128));
        };
        let mut next = 0;
        for range in cluster {
            let [first, last] = [range.low, range.high].map(|value| value.abs_diff(cluster[0].low));
            if first > next {
                extend_to(self, first - 1, 0, switch.default_weight / cluster.len() as u64);
            }
            extend_to(self, last, range.edge, range.weight);
            next = last + 1;
        }
        self.branch(Opcode::JumpTable, &operands, &edges);
    }
}
