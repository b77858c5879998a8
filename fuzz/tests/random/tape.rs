//! The proptest strategy behind every generator: a tree of random numbers, which shrinks by pruning.
//!
//! A draw is a hash of its place in the tree, so removing one part of a program leaves all the
//! others as they were. Shrinking silences one draw at a time, whole branches first. A silent draw
//! is 0, as is every draw in a silent branch, and generators make 0 their simplest choice.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;

use proptest::prelude::Rng;
use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;

/// The draws that weren't silent in a tape's latest use, in order.
#[derive(Default)]
struct Trace {
    branches: Vec<u64>,
    numbers: Vec<u64>,
}

#[derive(Clone)]
pub struct Tape {
    seed: u64,
    silenced: BTreeSet<u64>,
    trace: Rc<RefCell<Trace>>,
}

impl Tape {
    pub fn new(seed: u64) -> Self {
        Self { seed, silenced: BTreeSet::new(), trace: Rc::default() }
    }

    /// Starts a use of the tape, and gives the branch that all others come from.
    pub fn root(&self) -> u64 {
        self.trace.take();
        self.seed | 1
    }

    /// The number at a place in a branch. If it `forks`, it names a further branch.
    pub fn draw(&self, branch: u64, place: u64, forks: bool) -> u64 {
        let number = split_mix(branch.wrapping_add(split_mix(place)));
        if branch == 0 || self.silenced.contains(&number) {
            return 0;
        }
        let trace = &mut *self.trace.borrow_mut();
        if forks { &mut trace.branches } else { &mut trace.numbers }.push(number);
        number
    }
}

fn split_mix(state: u64) -> u64 {
    let state = state.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

impl fmt::Debug for Tape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tape {} with {} draws silenced", self.seed, self.silenced.len())
    }
}

#[derive(Debug)]
pub struct Tapes;

impl Strategy for Tapes {
    type Tree = Pruning;
    type Value = Tape;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let tape = Tape::new(runner.rng().next_u64());
        Ok(Pruning { tape, untried: Vec::new(), tried: BTreeSet::new(), latest: None })
    }
}

pub struct Pruning {
    tape: Tape,
    /// The draws of the least failing tape, the next to try last.
    untried: Vec<u64>,
    tried: BTreeSet<u64>,
    latest: Option<u64>,
}

impl Pruning {
    fn silence_next(&mut self) -> bool {
        self.latest = std::iter::from_fn(|| self.untried.pop()).find(|&draw| self.tried.insert(draw));
        self.tape.silenced.extend(self.latest);
        self.latest.is_some()
    }
}

impl ValueTree for Pruning {
    type Value = Tape;

    fn current(&self) -> Tape {
        self.tape.clone()
    }

    fn simplify(&mut self) -> bool {
        let Trace { branches, numbers } = self.tape.trace.take();
        self.untried = branches.into_iter().chain(numbers).rev().collect();
        self.silence_next()
    }

    fn complicate(&mut self) -> bool {
        let Some(draw) = self.latest.take() else { return false };
        self.tape.silenced.remove(&draw);
        self.silence_next();
        true
    }
}
