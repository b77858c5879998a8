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
const UNSTEADY: &str = "an access whose step isn't a constant may alias a store, or is one that is read too";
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
    fn of(body: &Body<'_>, first: &Cell, second: &Cell) -> Option<Self> {
        let stride = first.address.stride().filter(|&stride| Some(stride) == second.address.stride())?;
        Some(Self {
            stride,
            sizes: [first.size(), second.size()],
            is_swapped: second.may_precede(first, body),
        })
    }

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

/// Whether two cells never meet, as one goes through the gaps that the other leaves.
fn is_interleaved(a: &Cell, b: &Cell) -> Option<bool> {
    let period = num_integer::gcd(a.address.stride()?, b.address.stride()?);
    let lead = (&b.address.start - &a.address.start).as_constant().filter(|lead| lead.abs() < FAR)?;
    Some((a.size()..=period - b.size()).contains(&lead.checked_rem_euclid(period)?))
}

/// Whether the order of two cells' accesses may matter.
fn may_conflict(survey: &Survey<'_>, a: &Cell, b: &Cell) -> bool {
    let (function, theirs) = (survey.scev.function, || b.references.iter().map(|at| &at.access));
    (a.writes || b.writes)
        && a.references
            .iter()
            .any(|own| theirs().any(|other| own.access.may_share_object(survey.aliases, function, other)))
        && is_interleaved(a, b) != Some(true)
}

impl Hazards {
    fn new() -> Self {
        let widths = (1..=MAX_LANES.ilog2()).map(|log| 1 << log).collect();
        Self { widths, is_repeatable: true, gaps: Vec::new(), groups: Vec::new(), apart: Vec::new() }
    }

    fn within_budget(self) -> Result<Self, Miss> {
        require(self.conditions() <= MAX_CHECKS, "too many of its pointers may alias; `noalias` would tell")
            .map(|()| self)
    }

    pub(super) fn of(
        survey: &Survey<'_>,
        body: &Body<'_>,
        kernel: &Kernel,
        cells: &[Cell],
    ) -> Result<Self, Miss> {
        let of_node = |&id: &Id| {
            let is_own = move |cell: &&Cell| kernel.graph[id].recipe == Recipe::Access(cell.stream);
            let index =
                move |cell: &Cell| {
                    Some(kernel.graph.read(
                        *kernel.graph[id].args.get(usize::from(cell.writes))?,
                        cell.address.index?.sign,
                    ))
                };
            cells.iter().filter(is_own).map(move |cell| (cell, index(cell)))
        };
        let (ordered, mut hazards): (Vec<_>, _) =
            (kernel.order.iter().flat_map(of_node).collect(), Self::new());
        for (index, &second) in ordered.iter().enumerate() {
            let earlier = ordered[..index].iter().filter(|first| first.0.stream != second.0.stream);
            for &first in earlier.filter(|first| may_conflict(survey, first.0, second.0)) {
                match Pair::of(body, first.0, second.0) {
                    Some(pair) => hazards.space(pair, first.0, second.0)?,
                    None => hazards.separate([first, second])?,
                }
            }
        }
        hazards.within_budget()
    }

    /// Those of making all of some cells' accesses before any of some others'.
    pub(super) fn between(
        survey: &Survey<'_>,
        body: &Body<'_>,
        firsts: &[Cell],
        seconds: &[Cell],
    ) -> Result<Self, Miss> {
        let mut hazards = Self::new();
        for first in firsts {
            for second in seconds.iter().filter(|second| may_conflict(survey, first, second)) {
                match Pair::of(body, first, second).zip(first.address.lead_of(&second.address)) {
                    Some((pair, lead)) => {
                        require(!Range::only(lead).is_within(pair.forbidden(u32::MAX)), DEPENDENT)?
                    }
                    None => hazards.separate([(first, None), (second, None)])?,
                }
            }
        }
        hazards.within_budget()
    }

    /// Has two cells' ranges be checked. Each comes with that of its index.
    fn separate(&mut self, both: [(&Cell, Option<Range>); 2]) -> Result<(), Miss> {
        let (first, second) = (&both[0].0.address, &both[1].0.address);
        require(first.step.as_constant().and(second.step.as_constant()).is_some(), UNSTEADY)?;
        require(first.lead_of(second).is_none(), DEPENDENT)?;
        let [a, b] = both.map(|(cell, index)| self.group(cell, index));
        let mut groups = [a.ok_or(UNBOUNDED)?, b.ok_or(UNBOUNDED)?];
        groups.sort_unstable();
        self.apart.extend(Some(groups).filter(|groups| !self.apart.contains(groups)));
        Ok(())
    }

    /// Heeds the distance between two cells.
    fn space(&mut self, pair: Pair, first: &Cell, second: &Cell) -> Result<(), Miss> {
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
    fn group(&mut self, cell: &Cell, subscripts: Option<Range>) -> Option<usize> {
        let (address, mut offsets) = (&cell.address, Range::only(0));
        if let Some(index) = address.index {
            offsets = subscripts?.times(Range::only(index.scale))?;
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
