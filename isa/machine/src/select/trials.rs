//! Finds all the tiles that an instruction has, by running the rules that `O1` runs.
//!
//! The first trial says yes to every [open](super::guards) guard, which gives the largest tile. Each value that a
//! trial has covered by such a guard is then declined in another. A trial's records go into code that is thrown away.
//!
//! The trials also list all that the rules have asked about the IR, from which the [automaton](super::automaton) learns.

use windlass_ir::{Function, Value};

use super::Selector;
use super::automaton::{Answer, Met, Question};
use super::guards::{Guard, Purpose, Verdict};
use crate::{Isa, McInst};

/// What a record costs, in units of one register that it reads. Every two cycles that it takes add one more.
const RECORD: u32 = 4;
const MOST_CYCLES: u32 = 8;
const MOST_TRIALS: usize = 12;

/// One way to compute a value. Its masks have a bit for each of the values [met](Met) from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tile {
    pub cost: u32,
    pub reads: u32,
    pub covers: u32,
    /// Those whose open guards must fail, for the rules to make this tile.
    pub declined: u32,
}

#[derive(Default)]
pub(super) struct Trials {
    pub met: Met,
    /// Each question once, in the order of its first asking.
    pub asked: Vec<(Question, Answer)>,
    pub tiles: Vec<Tile>,
    /// For each value that the rules have looked into, its operands.
    operands: [u32; Met::CAPACITY],
    inspected: u32,
    /// The sets of values to decline, of which those before the one in hand are done.
    agenda: Vec<u32>,
    declined: u32,
    granted: u32,
    reads: u32,
}

impl Trials {
    pub fn answer(&mut self, guard: Guard, value: Value, verdict: Verdict) -> bool {
        if self.is_stray(value) {
            return false;
        }
        let subject = self.met.index_of(value);
        let question = Question { subject, guard: Some(guard) };
        if self.asked.iter().all(|asked| asked.0 != question) {
            self.asked.push((question, verdict.into()));
        }
        let is_granted = verdict == Verdict::Open && self.declined >> subject & 1 == 0;
        self.granted |= u32::from(is_granted) << subject;
        is_granted || verdict == Verdict::Yes
    }

    /// A matcher may ask about an operand before it finds that the opcode has none. That comes to nothing.
    fn is_stray(&self, value: Value) -> bool {
        value == Value::FILLER && !self.met.values().contains(&value)
    }

    pub fn read(&mut self, value: Value) {
        self.reads |= 1 << self.met.index_of(value);
    }

    /// The place of a value among those met, if the rules have yet to look into it.
    #[inline]
    fn uninspected(&mut self, value: Value) -> Option<u8> {
        (!self.is_stray(value))
            .then(|| self.met.index_of(value))
            .filter(|subject| self.inspected >> subject & 1 == 0)
    }

    fn inspect(&mut self, function: &Function, subject: u8, value: Value, is_near: bool) {
        self.inspected |= 1 << subject;
        self.asked.push((Question { subject, guard: None }, self.met.describe(function, value, is_near)));
        let operands = function[value].args().iter();
        self.operands[usize::from(subject)] =
            operands.fold(0, |set, &operand| set | 1 << self.met.index_of(operand));
    }

    /// What lies between the root and the values that this trial has read.
    fn covered(&self) -> u32 {
        let (mut covered, mut frontier) = (0, self.operands[0] & !self.reads);
        while frontier != 0 {
            covered |= 1 << frontier.trailing_zeros();
            frontier =
                (frontier | self.operands[frontier.trailing_zeros() as usize]) & !self.reads & !covered;
        }
        covered
    }

    fn add_tile(&mut self, cost: u32) {
        let tile = Tile { cost, reads: self.reads, covers: self.covered(), declined: self.declined };
        match self.tiles.iter_mut().find(|other| other.reads == tile.reads) {
            Some(other) if other.cost > cost => *other = tile,
            Some(_) => {}
            None => self.tiles.push(tile),
        }
        for value in Met::members(self.granted & tile.covers) {
            let declined = self.declined | 1 << value;
            if self.agenda.len() < MOST_TRIALS && !self.agenda.contains(&declined) {
                self.agenda.push(declined);
            }
        }
    }
}

fn cost<I: Isa>(record: &McInst) -> u32 {
    let reads = record.vregs(I::shape(record.op).uses).count() as u32;
    RECORD + reads + u32::from(I::latency(record)).min(MOST_CYCLES) / 2
}

impl Selector<'_> {
    /// Says that the rules are looking at what `value` is.
    #[inline(always)]
    pub fn notice(&mut self, value: Value) {
        if self.purpose == Purpose::Trial {
            std::hint::cold_path();
            self.inspect(value);
        }
    }

    #[inline(never)]
    fn inspect(&mut self, value: Value) {
        if let Some(subject) = self.state.trials.uninspected(value) {
            let is_near = self.is_near_symbol(value);
            self.state.trials.inspect(self.function, subject, value, is_near);
        }
    }

    /// Leaves the tiles of `root` in the trials. There are none if it needs too many values, or no rule matches.
    pub(super) fn try_rules<I: Isa>(&mut self, isa: &I, root: Value) {
        let trials = &mut self.state.trials;
        trials.met.start(root);
        trials.asked.clear();
        trials.tiles.clear();
        trials.agenda.splice(.., [0]);
        (trials.operands, trials.inspected) = ([0; Met::CAPACITY], 0);
        self.inspect(root);

        let (registers, mut next) = (self.state.registers.len(), 0);
        std::mem::swap(&mut self.code, &mut self.waste);
        self.purpose = Purpose::Trial;
        while let Some(&declined) = self.state.trials.agenda.get(next) {
            let trials = &mut self.state.trials;
            (trials.declined, trials.granted, trials.reads, next) = (declined, 0, 0, next + 1);
            if isa.select(self, root).is_some() {
                self.state.trials.add_tile(self.code.insts.iter().map(cost::<I>).sum());
            }
            self.code.insts.clear();
            self.code.vregs.clear();
            self.state.registers.truncate(registers);
        }
        (self.purpose, self.may_load) = (Purpose::FirstMatch, false);
        std::mem::swap(&mut self.code, &mut self.waste);
        if self.state.trials.met.has_overflowed() {
            self.state.trials.tiles.clear();
        }
    }
}
