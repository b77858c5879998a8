//! A list scheduler: for fewer spills and copies first, and then for fewer stalls.
//!
//! It moves whole tiles, so flags and pairs that fuse stay together, and only within a *region*: a run of tiles between
//! calls and other barriers. Effects keep their order, and no load passes one. A region is filled from its end, each
//! time with the best tile whose users have all been placed:
//!
//! 1. While a class is short of registers, the one that leaves the fewest values live.
//! 2. One that wants the register of a value which others still read, since it then needs no copy.
//! 3. In a loop with registers to spare, the one whose users would wait least for its result.
//! 4. The one that came last.

use std::ops::Range;

use windlass_ir::{Table, Value};

use crate::code::{Code, Tie};
use crate::{Isa, McInst, RegClass, VReg};

/// A set of a region's tiles.
type Tiles = u128;
const MAX_TILES: usize = Tiles::BITS as usize;
/// How many registers are left for the values that only pass through a region.
const RESERVE: u32 = 3;
/// How many more must be free for latency to count, and how many records a processor starts in a cycle.
const COMFORT: u32 = 6;
const ISSUE_WIDTH: u32 = 2;
/// Longer waits can't be filled without holding many values. Processors that run out of order hide them anyway.
const LONGEST_WAIT: u32 = 3;

#[derive(Clone, Default)]
struct Tile {
    records: Range<usize>,
    /// The tiles that must come after it.
    later: Tiles,
    /// Its spans of the registers that it reads from others, and that it defines.
    uses: Range<usize>,
    defs: Range<usize>,
    /// The value whose register it would like for its result.
    wanted: Option<VReg>,
    /// How many records fit between it and a user that isn't to wait, and the clock by which that holds for all.
    slack: u32,
    ripe: u32,
    /// The tiles whose results it reads.
    definers: Tiles,
}

/// What is known of a register, in the region that `epoch` numbers.
#[derive(Clone, Copy, Default)]
struct Life {
    /// How often the whole function uses it, and how often the region does.
    uses: u32,
    own_uses: u32,
    epoch: u32,
    definer: Option<u8>,
    readers: Tiles,
    is_live: bool,
    /// The parameter that an edge passes it to.
    becomes: Option<VReg>,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    lives: Table<VReg, Life>,
    epoch: u32,
    tiles: Vec<Tile>,
    operands: Vec<VReg>,
    /// How many values of each class are live where the region has been filled to, and how many may be.
    pressure: [u32; 2],
    limits: [u32; 2],
    /// Whether the block is hot enough for latency to count, and how many records have been placed.
    is_hot: bool,
    clock: u32,
    order: Vec<usize>,
    moved: Vec<(McInst, Value)>,
}

fn members(mut set: Tiles) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let last = set.checked_ilog2()?;
        set ^= 1 << last;
        Some(last as usize)
    })
}

impl Scheduler {
    pub fn run<I: Isa>(&mut self, code: &mut Code) {
        self.count_uses::<I>(code);
        self.note_arguments(code);
        self.limits = RegClass::ALL.map(|class| (I::ALLOCATABLE & class.regs()).len() - RESERVE);
        for block in code.blocks.keys() {
            let (mut start, end) =
                (code.blocks[block].insts.start as usize, code.blocks[block].insts.range().end);
            self.is_hot = code.blocks[block].in_loop.len != 0 && code.blocks[block].frequency > 1.0;
            while start < end {
                start = self.cut_region(code, start..end);
                if self.tiles.len() > 1 && self.link::<I>(code) && self.choose_order(code) {
                    self.reorder(code);
                }
            }
        }
        code.ties.clear();
    }

    fn count_uses<I: Isa>(&mut self, code: &Code) {
        self.lives.reset(code.vregs.len(), Life::default());
        code.for_each_use::<I>(|vreg| self.lives[vreg].uses += 1);
    }

    fn note_arguments(&mut self, code: &Code) {
        for edge in &code.edges {
            for (&param, &arg) in code.params(edge.target).iter().zip(code.args(edge)) {
                self.lives[arg].becomes = Some(param);
            }
        }
    }

    /// Lists the tiles of the region that some records start with, and gives where the next one starts.
    fn cut_region(&mut self, code: &Code, records: Range<usize>) -> usize {
        self.tiles.clear();
        let mut start = records.start;
        while start < records.end && self.tiles.len() < MAX_TILES {
            let end =
                (start + 1..records.end).find(|&index| code.ties[index] != Tie::Glued).unwrap_or(records.end);
            if code.ties[start] == Tie::Barrier {
                return end;
            }
            self.tiles.push(Tile { records: start..end, ..Tile::default() });
            start = end;
        }
        start
    }

    fn life(&mut self, vreg: VReg) -> &mut Life {
        let life = &mut self.lives[vreg];
        if life.epoch != self.epoch {
            *life = Life { uses: life.uses, becomes: life.becomes, epoch: self.epoch, ..Life::default() };
        }
        life
    }

    /// Finds what each tile must come before. Says whether another order might gain anything.
    fn link<I: Isa>(&mut self, code: &Code) -> bool {
        self.epoch += 1;
        self.operands.clear();
        let (mut effect, mut reads): (Tiles, Tiles) = (0, 0);
        for index in 0..self.tiles.len() {
            let mut earlier = self.list_operands::<I>(code, index);
            match code.ties[self.tiles[index].records.start] {
                Tie::Reads => (earlier, reads) = (earlier | effect, reads | 1 << index),
                Tie::Effect => (earlier, effect, reads) = (earlier | effect | reads, 1 << index, 0),
                _ => {}
            }
            members(earlier).for_each(|other| self.tiles[other].later |= 1 << index);
        }
        let is_read_later = |(index, tile): (usize, &Tile)| {
            tile.wanted.is_some_and(|own| self.lives[own].readers >> index > 1)
        };
        self.tiles.len() > self.limits[0] as usize
            || self.is_hot && self.tiles.len() > 3 && self.tiles.iter().any(|tile| tile.slack > 0)
            || self.tiles.iter().enumerate().any(is_read_later)
    }

    /// Gives the tiles that define what a tile reads.
    fn list_operands<I: Isa>(&mut self, code: &Code, index: usize) -> Tiles {
        let (records, first, mut definers) =
            (&code.insts[self.tiles[index].records.clone()], self.operands.len(), 0);
        let defined =
            records.iter().flat_map(|inst| inst.vregs(I::shape(inst.op).defs)).map(|operand| operand.1);
        for vreg in defined {
            self.life(vreg).definer = Some(index as u8);
            self.operands.push(vreg);
        }
        let (middle, mut wanted) = (self.operands.len(), None);
        for inst in records {
            let (shape, result) = (I::shape(inst.op), inst.vregs(I::shape(inst.op).defs).next());
            let param = result.and_then(|result| self.lives[result.1].becomes);
            for (slot, vreg) in inst.vregs(shape.uses).filter(|operand| !code.is_constant(operand.1)) {
                let life = self.life(vreg);
                life.own_uses += 1;
                if life.definer != Some(index as u8) && life.readers >> index == 0 {
                    (life.readers, definers) =
                        (life.readers | 1 << index, definers | life.definer.map_or(0, |other| 1 << other));
                    self.operands.push(vreg);
                }
                let is_tied = shape.tied == Some(slot as u8)
                    && (param.is_some() || I::needs_tie(inst) && !shape.commutes);
                wanted = if is_tied || param == Some(vreg) { Some(vreg) } else { wanted };
            }
        }
        let tile = &mut self.tiles[index];
        let wait = records.last().map_or(0, |last| u32::from(I::latency(last)) - 1);
        (tile.slack, tile.definers) = (wait.min(LONGEST_WAIT) * ISSUE_WIDTH, definers);
        (tile.defs, tile.uses, tile.wanted) = (first..middle, middle..self.operands.len(), wanted);
        definers
    }

    fn set_live(&mut self, code: &Code, vreg: VReg, is_live: bool) {
        let was_live = std::mem::replace(&mut self.lives[vreg].is_live, is_live);
        let pressure = &mut self.pressure[code.vregs[vreg].class as usize];
        *pressure = *pressure + u32::from(is_live) - u32::from(was_live);
    }

    /// Says whether the order is a new one.
    fn choose_order(&mut self, code: &Code) -> bool {
        (self.pressure, self.clock) = ([0; 2], 0);
        for index in 0..self.operands.len() {
            let vreg = self.operands[index];
            self.set_live(code, vreg, self.lives[vreg].uses > self.lives[vreg].own_uses);
        }
        self.order.clear();
        let mut waiting = Tiles::MAX >> (MAX_TILES - self.tiles.len());
        while let Some(best) = self.best(code, waiting) {
            waiting ^= 1 << best;
            self.order.push(best);
            let Tile { uses, defs, records, definers, .. } = self.tiles[best].clone();
            self.clock += records.len() as u32;
            for definer in members(definers) {
                self.tiles[definer].ripe = self.clock + self.tiles[definer].slack;
            }
            defs.for_each(|index| self.set_live(code, self.operands[index], false));
            uses.for_each(|index| self.set_live(code, self.operands[index], true));
        }
        !self.order.iter().rev().is_sorted()
    }

    fn best(&self, code: &Code, waiting: Tiles) -> Option<usize> {
        let is_short = |vreg: VReg| {
            let class = code.vregs[vreg].class as usize;
            self.pressure[class] >= self.limits[class]
        };
        let count = |span: &Range<usize>, is_live: bool| {
            let own = self.operands[span.clone()].iter();
            own.filter(|&&vreg| self.lives[vreg].is_live == is_live && is_short(vreg)).count() as i32
        };
        let has_room = [0, 1].iter().all(|&class| self.pressure[class] + COMFORT < self.limits[class]);
        members(waiting).filter(|&index| self.tiles[index].later & waiting == 0).min_by_key(|&index| {
            let tile = &self.tiles[index];
            let is_shared = |life: &Life| life.readers & !waiting == 0 && life.readers != 1 << index;
            let spares_copy = tile.wanted.is_some_and(|wanted| is_shared(&self.lives[wanted]));
            let wait = if self.is_hot && has_room { tile.ripe.saturating_sub(self.clock) } else { 0 };
            ((count(&tile.uses, false) - count(&tile.defs, true)).max(0), !spares_copy, wait)
        })
    }

    fn reorder(&mut self, code: &mut Code) {
        let records = self.order.iter().rev().flat_map(|&tile| self.tiles[tile].records.clone());
        self.moved.clear();
        self.moved.extend(
            records.map(|index| (code.insts[index], code.makers.get(index).copied().unwrap_or_default())),
        );
        for (index, &(inst, maker)) in (self.tiles[0].records.start..).zip(&self.moved) {
            code.insts[index] = inst;
            code.makers.get_mut(index).into_iter().for_each(|own| *own = maker);
        }
    }
}
