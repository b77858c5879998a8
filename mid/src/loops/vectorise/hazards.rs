//! Which numbers of lanes keep a loop's accesses in the order that matters.
//!
//! The vector loop makes each stream's accesses for all its lanes before the next stream's. So a cell's access is
//! overtaken by those that a cell of an earlier stream makes in the next few iterations, and none of those may touch its
//! bytes. For cells with one stride, that is a matter of their distance: a constant one limits the lanes, and
//! another is checked before the loop. Other cells are checked to have ranges that don't overlap.

use super::body::Body;
use super::graph::{Id, Recipe};
use super::kernel::Kernel;
use super::streams::{Cell, FAR};
use crate::loops::extent::{Extent, short_count};
use crate::loops::{Miss, Survey, require};
use crate::scev::{Range, Sign, Sum};

/// The most lanes of any vector loop.
pub(super) const MAX_LANES: u32 = 32;
/// The most conditions before a loop.
const MAX_CHECKS: usize = 16;
/// A load can't take its bytes from part of a store. So it should come at least this many vector iterations later.
const DRAINED: i128 = 8;

pub(super) const DEPENDENT: &str = "an iteration needs what one just before it does to memory";
const STALLS: &str = "its loads would straddle stores that were just made, which stalls the processor";
const UNBOUNDED: &str =
    "an access whose range can't be checked may alias a store; `noalias` or alias classes would tell";

/// Two cells with one stride, of which the first comes first in the vector loop.
#[derive(Clone, Copy)]
struct Pair {
    stride: i128,
    sizes: [i128; 2],
    /// Whether the second may come first within an iteration of the scalar loop.
    is_swapped: bool,
}

impl Pair {
    /// Whether the second, when it is this far ahead and so many iterations on, touches the first.
    fn meets(self, lead: i128, later: i128) -> bool {
        (1 - self.sizes[1]..self.sizes[0]).contains(&(lead + self.stride * later))
    }

    /// How many iterations back the second's nearest access that mustn't be overtaken is.
    fn nearest(self, lead: i128) -> Option<i128> {
        (i128::from(!self.is_swapped)..MAX_LANES.into()).find(|&back| self.meets(lead, -back))
    }

    /// A range that holds every lead which so many lanes don't allow.
    fn forbidden(self, lanes: u32) -> Range {
        let at = |back: i128| Range {
            least: self.stride * back + 1 - self.sizes[1],
            greatest: self.stride * back + self.sizes[0] - 1,
        };
        at((!self.is_swapped).into()).hull(at(i128::from(lanes) - 1))
    }
}

/// A pair whose lead is `sign * distance + offset`.
struct Gap {
    distance: Sum,
    sign: i128,
    offset: i128,
    pair: Pair,
}

/// The bytes from `start + stride·n + offsets`, for some cells.
struct Group {
    start: Sum,
    stride: i128,
    offsets: Range,
}

pub(super) struct Hazards {
    /// The numbers of lanes that are safe and don't stall.
    pub(super) widths: Vec<u32>,
    /// Whether no load can read what a store has written.
    pub(super) is_repeatable: bool,
    gaps: Vec<Gap>,
    groups: Vec<Group>,
    /// Pairs of groups that mustn't overlap.
    apart: Vec<[usize; 2]>,
}

fn greatest_common_divisor(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { greatest_common_divisor(b, a % b) }
}

/// Whether two cells never meet, as one goes through the gaps that the other leaves.
fn is_interleaved(a: &Cell, b: &Cell) -> Option<bool> {
    let period = greatest_common_divisor(a.address.stride()?, b.address.stride()?);
    let lead = (&b.address.start - &a.address.start).as_constant().filter(|lead| lead.abs() < FAR)?;
    Some((a.size()..=period - b.size()).contains(&lead.checked_rem_euclid(period)?))
}

impl Hazards {
    pub(super) fn of(
        survey: &Survey<'_>,
        body: &Body<'_>,
        kernel: &Kernel,
        cells: &[Cell],
    ) -> Result<Self, Miss> {
        let widths = (1..=MAX_LANES.ilog2()).map(|log| 1 << log).collect();
        let mut hazards =
            Self { widths, is_repeatable: true, gaps: Vec::new(), groups: Vec::new(), apart: Vec::new() };
        let of_node = |&id: &Id| {
            let is_own = move |cell: &&Cell| kernel.graph[id].recipe == Recipe::Access(cell.stream);
            cells.iter().filter(is_own).map(move |cell| (cell, id))
        };
        let ordered: Vec<_> = kernel.order.iter().flat_map(of_node).collect();
        for (index, &(second, node)) in ordered.iter().enumerate() {
            for &(first, earlier) in ordered[..index].iter().filter(|first| first.1 != node) {
                let accesses = |cell: &Cell| cell.references.iter().map(|at| at.access).collect::<Vec<_>>();
                let may_alias = || {
                    let theirs = accesses(second);
                    accesses(first)
                        .iter()
                        .any(|a| theirs.iter().any(|b| a.may_share_object(survey.aliases, body.function, b)))
                };
                if (first.writes || second.writes)
                    && may_alias()
                    && is_interleaved(first, second) != Some(true)
                {
                    hazards.add(body, kernel, [(first, earlier), (second, node)])?;
                }
            }
        }
        require(
            hazards.conditions() <= MAX_CHECKS,
            "too many of its pointers may alias; `noalias` would tell",
        )?;
        Ok(hazards)
    }

    fn add(&mut self, body: &Body<'_>, kernel: &Kernel, both: [(&Cell, Id); 2]) -> Result<(), Miss> {
        let [(first, _), (second, _)] = both;
        let Some(stride) = first.address.stride().filter(|&stride| Some(stride) == second.address.stride())
        else {
            require(first.address.lead_of(&second.address).is_none(), DEPENDENT)?;
            let [a, b] = both.map(|(cell, node)| self.group(kernel, cell, node));
            let mut groups = [a.ok_or(UNBOUNDED)?, b.ok_or(UNBOUNDED)?];
            groups.sort_unstable();
            self.apart.extend(Some(groups).filter(|groups| !self.apart.contains(groups)));
            return Ok(());
        };
        let pair = Pair {
            stride,
            sizes: [first.size(), second.size()],
            is_swapped: second.may_precede(first, body),
        };
        let lead = (&second.address.start - &first.address.start).wrapped(64);
        self.is_repeatable &= first.writes == second.writes;
        match lead.as_constant() {
            Some(lead) => self.limit(pair, lead, [first.writes, second.writes]),
            None => {
                let (distance, offset) = (lead.without_offset(), lead.offset());
                let sign = distance.terms().next().map_or(1, |term| term.coefficient.signum());
                self.gaps.push(Gap {
                    distance: if sign < 0 { -&distance } else { distance },
                    sign,
                    offset,
                    pair,
                });
                Ok(())
            }
        }
    }

    /// Keeps the widths that a constant lead allows.
    fn limit(&mut self, pair: Pair, lead: i128, writes: [bool; 2]) -> Result<(), Miss> {
        let nearest = pair.nearest(lead);
        self.widths.retain(|&lanes| nearest.is_none_or(|back| i128::from(lanes) <= back));
        require(!self.widths.is_empty(), DEPENDENT)?;
        let direction = if writes[0] { 1 } else { -1 };
        let mut distances = (1..DRAINED * i128::from(MAX_LANES)).filter(|_| writes[0] != writes[1]);
        if let Some(distance) = distances.find(|distance| pair.meets(lead, direction * distance)) {
            self.widths.retain(|&lanes| {
                distance % i128::from(lanes) == 0 || distance >= DRAINED * i128::from(lanes)
            });
        }
        require(!self.widths.is_empty(), STALLS)
    }

    /// Adds a cell to its group, if it has a range.
    fn group(&mut self, kernel: &Kernel, cell: &Cell, node: Id) -> Option<usize> {
        let (address, mut offsets) = (&cell.address, Range::only(0));
        if let Some(index) = address.index {
            let id = kernel.graph[node].args[usize::from(cell.writes)];
            offsets = kernel.graph.read(id, index.sign).times(Range::only(index.scale))?;
            offsets.is_within(Range { least: -FAR, greatest: FAR }).then_some(())?;
        }
        let stride = address.step.as_constant().filter(|step| step.abs() < FAR && address.base.is_some())?;
        let near = Sign::Signed.wrap(address.start.offset(), FAR.ilog2());
        let (start, offsets) =
            (&address.start - near, offsets.plus(Range { least: near, greatest: near + cell.size() - 1 })?);
        let known = self.groups.iter().position(|group| group.start == start && group.stride == stride);
        self.groups.extend(known.is_none().then_some(Group { start, stride, offsets }));
        let index = known.unwrap_or(self.groups.len() - 1);
        self.groups[index].offsets = self.groups[index].offsets.hull(offsets);
        Some(index)
    }

    fn distances(&self) -> impl Iterator<Item = &Sum> {
        let is_first = |&(index, gap): &(usize, &Gap)| {
            self.gaps[..index].iter().all(|other| other.distance != gap.distance)
        };
        self.gaps.iter().enumerate().filter(is_first).map(|(_, gap)| &gap.distance)
    }

    /// How many things are checked.
    pub(super) fn conditions(&self) -> usize {
        self.distances().count() + self.apart.len()
    }

    /// Adds what must hold for so many lanes to be safe, up to the iteration with the number `last`.
    pub(super) fn check(
        &self,
        survey: &mut Survey<'_>,
        body: &Body<'_>,
        (lanes, last): (u32, &Sum),
        checks: &mut Vec<Sum>,
    ) -> Option<()> {
        let mut wanted = Vec::new();
        for distance in self.distances() {
            let forbidden = |gap: &Gap| {
                gap.pair.forbidden(lanes).plus(Range::only(-gap.offset))?.times(Range::only(gap.sign))
            };
            let mut ranges = self.gaps.iter().filter(|gap| gap.distance == *distance).map(forbidden);
            let Range { least, greatest } = ranges
                .try_fold(None, |all: Option<Range>, own| Some(Some(own?.hull(all.unwrap_or(own?)))))??;
            wanted.push(survey.scev.wrap(&(distance - least), 64, Sign::Unsigned) - (greatest - least + 1));
        }
        for groups in &self.apart {
            let (count, is_short) = short_count(&mut survey.scev, last);
            let [a, b] = groups.map(|index| {
                let Group { ref start, stride, offsets } = self.groups[index];
                Extent::of(&(start + offsets.least), stride, offsets.greatest - offsets.least + 1, &count)
            });
            wanted.extend([is_short, a?.misses(&mut survey.scev, &b?)]);
        }
        wanted.into_iter().try_for_each(|sum| survey.assume(sum, body.shape, checks))
    }
}
