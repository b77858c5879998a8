//! A `switch` becomes a search tree of compares, with tables or tests of bits where the cases are close.
//!
//! Cases with one target and consecutive values are merged into ranges. From the lowest, ranges are
//! gathered into a cluster while that stays dense, or fits a word and has few targets. The tree splits
//! the clusters in half, and tests the last few one by one. Within a cluster, the way is found by a
//! [look-up](lookup) of constants, by a mask for each target, or by a jump table.
//! With weights, the halves are of equal weight and the heaviest is tested first, and a range that has most of the
//! weight is tested before all that.

mod lookup;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use windlass_ir::{Block, Edge, IntCond, Opcode, Span, Type, Value};

use super::Legaliser;

/// A table stands for at least this many ranges, and has at most this many entries for each.
const TABLE_RANGES: usize = 4;
const ENTRIES_PER_RANGE: u128 = 10;
/// The same for a table that has an entry for every possible value.
const FULL_TABLE_RANGES: usize = 16;
const FULL_ENTRIES_PER_RANGE: u128 = 3;
/// The most targets that are told apart by masks.
const MAX_MASKS: usize = 3;
/// This many clusters are tested one by one.
const LINEAR_CLUSTERS: usize = 3;

/// A range is tested first if it has this many times the weight of all else.
const DOMINANT: u64 = 2;
/// How many ranges may be in turn.
const MAX_PEELED: usize = 3;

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

/// The edge and the mask of each target of some ranges, if testing those beats comparing.
fn masks(ranges: &[Range]) -> Option<Vec<(Range, u128)>> {
    let mut masks: Vec<(Range, u128)> = Vec::new();
    for range in (extent(ranges) < 64).then_some(ranges)? {
        let bits = (2 << (range.high - ranges[0].low)) - (1 << (range.low - ranges[0].low));
        match masks.iter_mut().find(|mask| mask.0.edge == range.edge) {
            Some((first, mask)) => (first.weight, *mask) = (first.weight + range.weight, *mask | bits),
            None => masks.push((*range, bits)),
        }
    }
    (masks.len() <= MAX_MASKS && ranges.len() > 2 * masks.len()).then_some(masks)
}

/// Splits the ranges into clusters, some of which are lone ranges.
fn clusters(mut ranges: &[Range]) -> Vec<&[Range]> {
    // A gap can be made up for by later ranges, but looking only this far past the last success keeps it linear.
    const PATIENCE: usize = 16;
    let mut clusters = Vec::new();
    while !ranges.is_empty() {
        let (mut length, mut tried) = (1, 3);
        while tried <= ranges.len().min(length + PATIENCE) {
            let is_dense =
                tried >= TABLE_RANGES && extent(&ranges[..tried]) < tried as u128 * ENTRIES_PER_RANGE;
            if is_dense || masks(&ranges[..tried]).is_some() {
                length = tried;
            }
            tried += 1;
        }
        clusters.push(&ranges[..length]);
        ranges = &ranges[length..];
    }
    clusters
}

/// Where to split some clusters so that the halves weigh most alike. Each keeps an eighth of them, to bound the depth.
fn middle(switch: &Switch, clusters: &[&[Range]]) -> usize {
    if !switch.weighted {
        return clusters.len() / 2;
    }
    // Counting each as taken once more halves those that never were.
    let weights = clusters.iter().map(|cluster| weight(cluster) + 1);
    let (total, mut below, least) = (weights.clone().sum::<u64>(), 0, clusters.len().div_ceil(8));
    let imbalances = weights.map(|weight| {
        below += weight;
        below.abs_diff(total - below)
    });
    let best = (1..).zip(imbalances).min_by_key(|split| split.1).map_or(0, |split| split.0);
    best.clamp(least, clusters.len() - least)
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
        let exhaustive =
            only_inst(edges[0].target).is_some_and(|insts| self.function[insts[0]].op == Opcode::Unreachable);
        let default_weight = if weighted { edges[0].weight.into() } else { 1 };
        let (value, extension) = (self.function.operands(inst)[0], self.extension(inst));
        let value = extension.map_or(value, |op| self.cast(op, Type::I32, value));
        let switch = Switch { value, weighted, default_weight, exhaustive };
        let mut ranges = self.ranges(inst, weighted, extension == Some(Opcode::Zext));
        for _ in 0..MAX_PEELED {
            self.peel_dominant(&switch, &mut ranges);
        }
        if let Some(all) = self.with_every_value(&switch, &ranges) {
            let offset = self.binary_const(Opcode::Sub, switch.value, all[0].low as u128);
            return self.dispatch(&switch, &all, offset);
        }
        let clusters = clusters(&ranges);
        let mut pending = vec![(self.block, &clusters[..])];
        while let Some((block, clusters)) = pending.pop() {
            self.block = block;
            if clusters.len() <= LINEAR_CLUSTERS {
                self.test_in_turn(&switch, clusters);
                continue;
            }
            let (lower, upper) = clusters.split_at(middle(&switch, clusters));
            let is_lower = self.compare_const(IntCond::Slt, switch.value, upper[0][0].low as u128);
            let edges = [lower, upper].map(|half| {
                let edge = self.edge_to_new_block(half.iter().map(|cluster| weight(cluster)).sum());
                pending.push((edge.target, half));
                edge
            });
            self.branch(Opcode::Br, &[is_lower], &edges);
        }
    }

    /// A byte or a halfword is extended once and not for each test, in the way that keeps its cases closer.
    fn extension(&self, inst: Value) -> Option<Opcode> {
        let (value, cases) = self.function.operands(inst).split_first()?;
        let ty = Some(self.function.ty(*value)).filter(|&ty| matches!(ty, Type::I8 | Type::I16))?;
        let spread = |bias: u128| {
            let numbers = cases.iter().filter_map(|&case| Some(self.function.const_bits(case)? ^ bias));
            Some(numbers.clone().max()? - numbers.min()?)
        };
        let is_signed = spread(1 << (ty.bits() - 1)) < spread(0);
        (cases.len() >= TABLE_RANGES).then_some(if is_signed { Opcode::Sext } else { Opcode::Zext })
    }

    /// The ranges with the default at both ends, if one table can then take every possible value and needs no test of bounds.
    fn with_every_value(&self, switch: &Switch, ranges: &[Range]) -> Option<Vec<Range>> {
        let (inst, edges) = (&self.function[switch.value], &self.state.original_edges);
        let (least, greatest) = match inst.op {
            Opcode::Zext => (0, self.function.ty(inst.arg(0)).mask() as i128),
            Opcode::And => (0, inst.ty.signed(self.function.const_bits(inst.arg(1))?)),
            _ => return None,
        };
        let [first, .., last] = ranges else { return None };
        let is_full = ranges.len() >= FULL_TABLE_RANGES
            && least <= first.low
            && last.high <= greatest
            && greatest.abs_diff(least) < FULL_ENTRIES_PER_RANGE * ranges.len() as u128;
        // Cases with one target may be a look-up, which the default could spoil.
        (is_full && !switch.exhaustive && edges[first.edge].target != edges[last.edge].target)
            .then_some(())?;
        let end = |value| Range { low: value, high: value, edge: 0, weight: 0 };
        let ends = [(least < first.low).then(|| end(least)), (last.high < greatest).then(|| end(greatest))];
        Some(ends[0].iter().chain(ranges).chain(&ends[1]).copied().collect())
    }

    /// Cases that only choose a constant are left alone, since a look-up has no branch to mispredict.
    fn peel_dominant(&mut self, switch: &Switch, ranges: &mut Vec<Range>) {
        let total = switch.default_weight + weight(ranges);
        let is_dominant =
            |range: &Range| range.weight > 0 && range.weight >= DOMINANT * (total - range.weight);
        let Some(index) = ranges.iter().position(is_dominant) else { return };
        if !switch.weighted || ranges.len() < 2 || self.state.original_edges[ranges[index].edge].args.len > 0
        {
            return;
        }
        let range = ranges.remove(index);
        let offset = self.binary_const(Opcode::Sub, switch.value, range.low as u128);
        let matches = self.is_within(switch, &[range], offset);
        let edges =
            [self.weighted_edge(range.edge, range.weight), self.edge_to_new_block(total - range.weight)];
        self.branch(Opcode::Br, &[matches], &edges);
        self.block = edges[1].target;
    }

    /// Whether the value, which is `offset` past the start of a cluster, is in it.
    fn is_within(&mut self, switch: &Switch, cluster: &[Range], offset: Value) -> Value {
        match extent(cluster) {
            0 => self.compare_const(IntCond::Eq, switch.value, cluster[0].low as u128),
            extent => self.compare_const(IntCond::Ule, offset, extent),
        }
    }

    fn ranges(&self, inst: Value, weighted: bool, is_unsigned: bool) -> Vec<Range> {
        let (function, edges) = (&*self.function, &self.state.original_edges);
        let mut first_edges = FxHashMap::default();
        let mut first_like = |index: usize| {
            *first_edges.entry((edges[index].target, function.list(edges[index].args))).or_insert(index)
        };
        first_like(0);
        let range = |(index, &case): (usize, &Value)| {
            let bits = function.const_bits(case).unwrap_or(0);
            let low = if is_unsigned { bits as i128 } else { function.ty(case).signed(bits) };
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
        let mut clusters = clusters.to_vec();
        clusters.sort_by_key(|cluster| Reverse(if switch.weighted { weight(cluster) } else { 0 }));
        for (index, &cluster) in clusters.iter().enumerate() {
            let is_last = index + 1 == clusters.len();
            let offset = self.binary_const(Opcode::Sub, switch.value, cluster[0].low as u128);
            if is_last && switch.exhaustive {
                return self.dispatch(switch, cluster, offset);
            }
            let matches = self.is_within(switch, cluster, offset);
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
        // For each value, the switch's edge. Where the default is never taken, any will do in its place.
        let (index, mut entries) = (self.resize(Type::I64, offset), Vec::new());
        for range in cluster {
            let [first, last] = [range.low, range.high].map(|value| value.abs_diff(cluster[0].low) as usize);
            entries.resize(first, if switch.exhaustive { range.edge } else { 0 });
            entries.resize(last + 1, range.edge);
        }
        if !self.look_up(&entries, index) {
            match masks(cluster) {
                Some(masks) => self.test_masks(switch, &masks, entries.contains(&0), index),
                None => self.jump_through_table(switch, cluster, &entries, index),
            }
        }
    }

    fn test_masks(&mut self, switch: &Switch, masks: &[(Range, u128)], has_gaps: bool, index: Value) {
        let (tested, last) = if has_gaps { (masks, 0) } else { (&masks[1..], masks[0].0.edge) };
        let mut later = switch.default_weight + masks.iter().map(|mask| mask.0.weight).sum::<u64>();
        for &(Range { edge, weight, .. }, mask) in tested {
            let mask = self.function.constant(Type::I64, mask);
            let shifted = self.binary(Opcode::Lshr, mask, index);
            let bit = self.binary_const(Opcode::And, shifted, 1);
            let is_set = self.compare_const(IntCond::Ne, bit, 0);
            later -= weight;
            let scale = u64::from(switch.weighted);
            let edges = [self.weighted_edge(edge, weight * scale), self.edge_to_new_block(later * scale)];
            self.branch(Opcode::Br, &[is_set], &edges);
            self.block = edges[1].target;
        }
        let edge = self.weighted_edge(last, 0);
        self.branch(Opcode::Jump, &[], &[edge]);
    }

    fn jump_through_table(&mut self, switch: &Switch, cluster: &[Range], entries: &[usize], index: Value) {
        let (mut operands, mut edges, mut numbers) = (vec![index], Vec::<Edge>::new(), FxHashMap::default());
        for &edge in entries {
            let number = *numbers.entry(edge).or_insert_with(|| {
                edges.push(self.weighted_edge(edge, 0));
                edges.len() - 1
            });
            operands.push(self.function.constant(Type::I32, number as u128));
        }
        let weights =
            cluster.iter().map(|range| (range.edge, range.weight)).chain([(0, switch.default_weight)]);
        for (edge, weight) in weights.filter(|_| switch.weighted) {
            if let Some(edge) = numbers.get(&edge).map(|&number| &mut edges[number]) {
                edge.weight = edge.weight.saturating_add(weight.try_into().unwrap_or(u32::MAX));
            }
        }
        self.branch(Opcode::JumpTable, &operands, &edges);
    }
}
