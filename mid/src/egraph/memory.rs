//! Versions of memory, and what is known to be stored in them.
//!
//! A version is made from earlier ones by some writes: one for a store, none for a join, and all
//! those in a loop for its header. What was loaded or stored at one version is still there at a later
//! one if no write on any path between them may touch it. That search has a small budget.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use windlass_ir::analysis::Loop;
use windlass_ir::{AliasClass, Block, Function, Span, Value};

use super::cache::Cache;
use crate::alias::{Location, for_each_write};
use crate::flow::Flow;
use crate::program::Program;

/// How many versions and writes one search looks at.
const BUDGET: u32 = 64;
/// A call is rare if its loop goes round this many times for each time that it is made.
const RARE: f32 = 16.0;

/// A state of memory. The default is that on entry, and a version is greater than those it is made from.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(u32);

#[derive(Clone, Copy, Default)]
struct Change {
    parents: Span,
    writes: Span,
    /// The latest version on any path to this one at which everything may have changed.
    floor: Version,
    /// The last search that came here.
    seen: u32,
}

/// A value that was loaded or stored.
#[derive(Clone, Copy)]
pub(super) struct Contents {
    pub(super) place: (Value, u64),
    pub(super) value: Value,
    pub(super) was_stored: bool,
    pub(super) class: AliasClass,
    pub(super) version: Version,
    pub(super) block: Block,
    pub(super) clock: u32,
}

/// Running totals over the blocks in loop order, so that those of a loop are a difference.
#[derive(Clone, Copy, Default)]
struct Totals {
    writes: u32,
    clobbers: u32,
    calls: u32,
}

#[derive(Default)]
pub(super) struct Memory {
    changes: Vec<Change>,
    parents: Vec<Version>,
    writes: Vec<Location>,
    totals: Vec<Totals>,
    contents: Vec<Contents>,
    by_place: Cache,
    searches: u32,
    stack: Vec<Version>,
}

impl Memory {
    pub(super) fn reset(&mut self, program: Program<'_>, function: &Function, flow: &Flow) {
        self.changes.clear();
        self.changes.push(Change::default());
        self.parents.clear();
        self.writes.clear();
        self.contents.clear();
        self.by_place.reset(function.inst_count() / 2);
        self.searches = 0;
        if flow.has_loops() {
            self.summarise_loops(program, function, flow);
        }
    }

    fn summarise_loops(&mut self, program: Program<'_>, function: &Function, flow: &Flow) {
        let mut totals = Totals::default();
        self.totals.clear();
        self.totals.push(totals);
        for &block in flow.loops.order() {
            let insts = if flow.loops.innermost(block) == Loop::ROOT { &[] } else { function.insts(block) };
            for &value in insts {
                if function[value].op.is_call() {
                    let header = flow.loops[flow.loops.innermost(block)].header;
                    totals.calls +=
                        u32::from(flow.frequencies.block(block) * RARE > flow.frequencies.block(header));
                }
                let is_known =
                    for_each_write(program, function, value, |location| self.writes.push(location));
                totals.clobbers += u32::from(!is_known);
            }
            totals.writes = self.writes.len() as u32;
            self.totals.push(totals);
        }
    }

    fn totals_around(&self, flow: &Flow, this: Loop) -> (Totals, Totals) {
        let blocks = flow.loops[this].blocks.range();
        (self.totals[blocks.start], self.totals[blocks.end])
    }

    /// Whether a loop makes calls that aren't rare.
    pub(super) fn makes_calls(&self, flow: &Flow, this: Loop) -> bool {
        let (before, after) = self.totals_around(flow, this);
        before.calls != after.calls
    }

    #[inline]
    fn add(&mut self, parents: Span, writes: Span) -> Version {
        let floor =
            self.parents[parents.range()].iter().map(|parent| self.changes[parent.0 as usize].floor).max();
        let version = Version(self.changes.len() as u32);
        self.changes.push(Change { parents, writes, floor: floor.unwrap_or(version), seen: 0 });
        version
    }

    /// A version of which nothing is known.
    pub(super) fn unknown(&mut self) -> Version {
        self.add(Span::default(), Span::default())
    }

    #[inline]
    pub(super) fn write(&mut self, before: Version, location: Location) -> Version {
        let (parents, writes) =
            (Span::append(&mut self.parents, [before]), Span::append(&mut self.writes, [location]));
        self.add(parents, writes)
    }

    pub(super) fn merge(&mut self, versions: impl Iterator<Item = Version>) -> Version {
        let start = self.parents.len();
        for version in versions {
            if self.parents[start..].last() != Some(&version) {
                self.parents.push(version);
            }
        }
        match self.parents[start..] {
            [only] => only,
            _ => self.add(Span::new(start, self.parents.len()), Span::default()),
        }
    }

    /// The version at the header of a loop that is entered with `before`.
    pub(super) fn around_loop(&mut self, flow: &Flow, this: Loop, before: Version) -> Version {
        let (start, end) = self.totals_around(flow, this);
        if start.clobbers != end.clobbers {
            return self.unknown();
        } else if start.writes == end.writes {
            return before;
        }
        let parents = Span::append(&mut self.parents, [before]);
        self.add(parents, Span::new(start.writes as usize, end.writes as usize))
    }

    /// Whether nothing that `may_change` a location lies between `then` and `now`. Every path to `now` passes `then`.
    #[inline]
    pub(super) fn is_unchanged(
        &mut self,
        then: Version,
        now: Version,
        may_change: impl Fn(&Location) -> bool,
    ) -> bool {
        if self.changes[now.0 as usize].floor > then {
            return false;
        }
        self.searches += 1;
        self.stack.clear();
        self.stack.push(now);
        let mut work = 0;
        while let Some(version) = self.stack.pop() {
            let change = &mut self.changes[version.0 as usize];
            if version == then || std::mem::replace(&mut change.seen, self.searches) == self.searches {
                continue;
            }
            work += change.parents.len + change.writes.len;
            if version < then || work > BUDGET || self.writes[change.writes.range()].iter().any(&may_change) {
                return false;
            }
            self.stack.extend(&self.parents[change.parents.range()]);
        }
        true
    }

    /// The latest contents seen at a place, and the slot for [`remember`](Self::remember) to replace them.
    #[inline]
    pub(super) fn recall(&self, place: (Value, u64)) -> (usize, Option<Contents>) {
        let is_same = |entry| self.contents[entry as usize].place == place;
        let (slot, entry) = self.by_place.find(FxBuildHasher.hash_one(place), is_same);
        (slot, entry.map(|entry| self.contents[entry as usize]))
    }

    #[inline]
    pub(super) fn remember(&mut self, slot: usize, contents: Contents) {
        self.by_place.set(slot, self.contents.len() as u32);
        self.contents.push(contents);
    }
}
