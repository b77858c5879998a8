//! The interned states of the labeller: a tree automaton, as in BURS, that is built on demand.
//!
//! The rules are a pure function of the answers to their questions about the IR. So a state is the answers so far, and
//! either asks the next question or lists the tiles. An instruction that gives known answers gets its tiles without
//! running a rule. Answers name no value, symbol or slot, so the states serve every function, and what they give doesn't
//! depend on which functions came before.

use rustc_hash::FxHashMap;
use windlass_ir::{Flags, Function, ImmKind, Mem, Span, Value};

use super::Selector;
use super::guards::{Guard, Verdict};
use super::trials::Tile;
use crate::Isa;

/// The automaton starts afresh if a function finds it with more states or tiles than this.
const LIMIT: usize = 1 << 16;

/// What a guard's verdict is on one of the values met, or else what instruction that is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Question {
    pub subject: u8,
    pub guard: Option<Guard>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Answer([u32; 3]);

impl From<Verdict> for Answer {
    fn from(verdict: Verdict) -> Self {
        Self([verdict as u32, 0, 0])
    }
}

/// A tile's root, and then the operands of what the rules look into, in the order that they come up.
#[derive(Default)]
pub(super) struct Met {
    values: [Value; Self::CAPACITY],
    len: usize,
    /// Whether the rules may know more of these than the answers say.
    is_opaque: bool,
}

impl Met {
    pub const CAPACITY: usize = u32::BITS as usize;

    pub fn members(mut set: u32) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let first = (set != 0).then(|| set.trailing_zeros() as usize);
            set &= set.wrapping_sub(1);
            first
        })
    }

    pub fn start(&mut self, root: Value) {
        (self.values[0], self.len, self.is_opaque) = (root, 1, false);
    }

    pub fn values(&self) -> &[Value] {
        &self.values[..self.len]
    }

    pub fn has_overflowed(&self) -> bool {
        self.len == Self::CAPACITY
    }

    /// The place of a value that no answer has listed, which is none of an operand.
    #[inline]
    pub fn index_of(&mut self, value: Value) -> u8 {
        let count = self.len;
        let index = self.add(value);
        self.is_opaque |= self.len != count;
        index
    }

    #[inline]
    fn add(&mut self, value: Value) -> u8 {
        self.values().iter().position(|&other| other == value).unwrap_or_else(|| {
            self.len = Self::CAPACITY.min(self.len + 1);
            self.values[self.len - 1] = value;
            self.len - 1
        }) as u8
    }

    /// All that rules can tell of an instruction, whose operands are met hereby.
    #[inline]
    pub fn describe(&mut self, function: &Function, value: Value, is_near: bool) -> Answer {
        let inst = &function[value];
        let head = inst.op as u32 | u32::from(inst.ty.code()) << 16;
        // The rules for vectors read promises, alignments and whole lists of lanes.
        self.is_opaque |= inst.ty.is_vector();
        if let Some(bits) = function.const_bits(value) {
            self.is_opaque |= bits >> 64 != 0;
            return Answer([head, bits as u32, (bits >> 32) as u32]);
        }
        let operands = inst.args().iter().fold(0, |list, &operand| list << 5 | u32::from(self.add(operand)));
        let immediate = match inst.op.info().imm {
            ImmKind::Symbol => is_near.into(),
            ImmKind::Mem => inst.imm::<Mem>().ordering() as u32,
            ImmKind::None => inst.flags().contains(Flags::INRANGE).into(),
            ImmKind::Slot | ImmKind::SigId | ImmKind::TrapCode => 0,
            _ => inst.imm(),
        };
        Answer([head, operands, immediate])
    }
}

/// What follows an answer.
#[derive(Clone, Copy)]
enum Next {
    State(u32),
    Tiles(Span),
}

/// Most states only ever get one answer, which they hold themselves.
#[derive(Clone, Copy)]
struct State {
    question: Question,
    first_answer: Answer,
    next: Next,
}

#[derive(Default)]
pub(super) struct Automaton {
    /// The [`Isa::variant`] that the states are of.
    variant: u32,
    /// The first asks what the root is.
    states: Vec<State>,
    /// By a state, and any answer but its first.
    transitions: FxHashMap<(u32, Answer), Next>,
    pub tiles: Vec<Tile>,
}

impl Automaton {
    pub fn prepare(&mut self, variant: u32) {
        if self.variant != variant || self.states.len().max(self.tiles.len()) > LIMIT {
            self.variant = variant;
            self.states.clear();
            self.transitions.clear();
            self.tiles.clear();
        }
    }

    #[inline]
    fn follow(&self, state: u32, answer: Answer) -> Option<Next> {
        let State { first_answer, next, .. } = self.states[state as usize];
        if answer == first_answer { Some(next) } else { self.transitions.get(&(state, answer)).copied() }
    }

    /// Follows the answers as far as they are known, and adds states for the rest.
    fn learn(&mut self, asked: &[(Question, Answer)], tiles: Span) {
        if self.states.is_empty() {
            self.add_states(asked, tiles);
        }
        let mut state = 0;
        for (index, &(question, answer)) in asked.iter().enumerate() {
            match self.follow(state, answer) {
                _ if self.states[state as usize].question != question => return,
                Some(Next::State(next)) => state = next,
                Some(Next::Tiles(_)) => return,
                None => {
                    let next = self.add_states(&asked[index + 1..], tiles);
                    self.transitions.insert((state, answer), next);
                    return;
                }
            }
        }
    }

    /// A chain of new states that leads to some tiles. Gives the way into it.
    fn add_states(&mut self, asked: &[(Question, Answer)], tiles: Span) -> Next {
        let (start, end) = (self.states.len() as u32, (self.states.len() + asked.len()) as u32);
        let way_to = |state| if state == end { Next::Tiles(tiles) } else { Next::State(state) };
        let link =
            |(&(question, first_answer), state)| State { question, first_answer, next: way_to(state + 1) };
        self.states.extend(asked.iter().zip(start..end).map(link));
        way_to(start)
    }
}

impl Selector<'_> {
    /// The tiles of `root`, among the automaton's. The values that their masks stand for are left in the trials.
    pub(super) fn tiles_of<I: Isa>(&mut self, isa: &I, root: Value) -> Span {
        if let Some(tiles) = self.look_up(root) {
            if cfg!(debug_assertions) {
                self.try_rules(isa, root);
                assert_eq!(self.state.automaton.tiles[tiles.range()], self.state.trials.tiles);
            }
            return tiles;
        }
        self.try_rules(isa, root);
        let (automaton, trials) = (&mut self.state.automaton, &self.state.trials);
        let tiles = Span::append(&mut automaton.tiles, trials.tiles.iter().copied());
        if !trials.met.is_opaque && !trials.met.has_overflowed() {
            automaton.learn(&trials.asked, tiles);
        }
        tiles
    }

    #[inline]
    fn look_up(&mut self, root: Value) -> Option<Span> {
        self.state.trials.met.start(root);
        let mut state = 0;
        loop {
            let answer = self.answer(self.state.automaton.states.get(state as usize)?.question);
            match self.state.automaton.follow(state, answer)? {
                Next::State(next) => state = next,
                Next::Tiles(tiles) => return (!self.state.trials.met.is_opaque).then_some(tiles),
            }
        }
    }

    #[inline]
    fn answer(&mut self, Question { subject, guard }: Question) -> Answer {
        let value = self.state.trials.met.values[usize::from(subject)];
        match guard {
            Some(guard) => self.verdict(guard, value).into(),
            None => {
                let is_near = self.is_near_symbol(value);
                self.state.trials.met.describe(self.function, value, is_near)
            }
        }
    }

    #[inline]
    pub(super) fn is_near_symbol(&self, value: Value) -> bool {
        self.function.as_symbol(value).is_some_and(|symbol| self.is_near(symbol))
    }
}
