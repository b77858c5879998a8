//! How a loop counts. Starts, steps and bounds are drawn freely, and kept if running them ends soon enough.

use std::array::from_fn;

use windlass::ir::{IntCond, Opcode, Type};

use super::known::{Known, PerRun, Sets, extend, holds, member, set_of, wrap};
use crate::INPUTS;
use crate::choices::Choices;

/// How often a counter, and then each run's inputs for it, are drawn before giving up.
const TRIES: usize = 12;

/// Where a loop tests its counter.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Top,
    /// The body runs at least once.
    Bottom,
    /// At the bottom, and once before the loop.
    Rotated,
}

#[derive(Clone)]
pub(super) enum Source {
    Constant(i128),
    Input(PerRun<i128>),
    /// Such as an outer counter, or an earlier loop's bound.
    Earlier(Known),
}

/// The loop goes on while `counter cond bound`.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub shape: Shape,
    pub cond: IntCond,
    /// Whether the counter is compared with the step added.
    pub is_of_next: bool,
    /// How the counter is made an `i64` for it, if it is.
    pub extension: Option<Opcode>,
}

pub(super) struct Counter {
    pub ty: Type,
    pub test: Test,
    pub start: Source,
    pub step: Source,
    pub bound: Source,
    /// What the body sees.
    pub values: Sets,
    /// The most times that the body runs.
    pub trips: PerRun<usize>,
}

/// What is asked of a counter.
#[derive(Clone, Copy)]
pub(super) struct Demands {
    pub ty: Type,
    pub most_trips: usize,
    /// Whether it is as most programs have it: by ones, between small numbers.
    pub is_tame: bool,
    /// Whether it counts from the start of an array. Addresses near there compare as signed offsets do.
    pub is_offset: bool,
}

impl Source {
    /// Nothing for an input, which is still to be chosen.
    fn fixed(&self, run: usize) -> Option<Vec<i128>> {
        match self {
            Self::Constant(number) => Some(vec![*number]),
            Self::Input(_) => None,
            Self::Earlier(known) => Some(known.sets[run].clone()),
        }
    }

    fn settle(&mut self, run: usize, set: &[i128]) {
        if let Self::Input(numbers) = self {
            numbers[run] = set[0];
        }
    }
}

impl Demands {
    fn step(self, is_up: bool, choices: &mut Choices<'_>) -> i128 {
        let any = choices.bits(self.ty) as i128;
        let size = match self.is_tame {
            true => choices.pick(&[1, 1, 1, 1, 1, 1, 2, 3]),
            false => choices.pick(&[1, 1, 1, 1, 2, 3, 4, 5, 6, 8, any]),
        };
        wrap(self.ty, if is_up { size } else { size.wrapping_neg() })
    }

    /// How far a bound might be from the start.
    fn span(self, step: i128, choices: &mut Choices<'_>) -> i128 {
        let [any, other] = [(); 2].map(|()| choices.below(self.most_trips + 1) as i128);
        let trips = choices.pick(&[any, any, any, any.max(other), any.max(other), any % 3]);
        trips.wrapping_mul(step).wrapping_add(choices.pick(&[0, 0, 0, 1, -1, -2]))
    }

    /// A start and a bound. Unless it is tame, one of them is often near where the type wraps.
    fn ends(self, step: i128, choices: &mut Choices<'_>) -> [i128; 2] {
        let (span, other) = (self.span(step, choices), self.span(step, choices));
        let (anchor, is_start) = if self.is_tame {
            (choices.pick(&[0, 0, 0, 1, 2]), step > 0)
        } else {
            let (least, any) = (self.ty.sign_bit() as i128, choices.bits(self.ty) as i128);
            let edge = choices.pick(&[0, least, 0, least, any]);
            (edge.wrapping_sub(choices.pick(&[0, 1, 2, -1, other, other / 2])), choices.one_in(2))
        };
        let ends =
            if is_start { [anchor, anchor.wrapping_add(span)] } else { [anchor.wrapping_sub(span), anchor] };
        // A test that only wrapping can make false needs its bound behind the start.
        let is_behind = !self.is_tame && choices.one_in(6);
        [ends[0], if is_behind { ends[0].wrapping_sub(step) } else { ends[1] }].map(|end| wrap(self.ty, end))
    }

    fn test(self, is_up: bool, choices: &mut Choices<'_>) -> Test {
        use IntCond::*;
        let all = [Slt, Ne, Slt, Sle, Ult, Ult, Ule];
        let usual = choices.pick(if self.is_offset { &all[..4] } else { &all });
        let usual = if is_up { usual } else { usual.swapped() };
        let cond = if !self.is_tame && choices.one_in(4) { choices.pick(IntCond::ALL) } else { usual };
        let shape = choices.pick(&[Shape::Top, Shape::Top, Shape::Bottom, Shape::Rotated]);
        let is_of_next = match shape {
            Shape::Top => choices.one_in(6),
            Shape::Bottom => !choices.one_in(3),
            Shape::Rotated => true,
        };
        let extension = choices.pick(&[Opcode::Sext, Opcode::Zext]);
        Test {
            shape,
            cond,
            is_of_next,
            extension: (choices.one_in(8) && self.ty.bits() < 64).then_some(extension),
        }
    }
}

impl Counter {
    /// `known` has what the start and the bound may be taken from.
    pub fn draw(demands: Demands, known: &[Known], choices: &mut Choices<'_>) -> Self {
        let mut choices = choices.fork();
        (0..TRIES).find_map(|_| Self::attempt(demands, known, &mut choices.fork())).unwrap_or_else(|| Self {
            ty: demands.ty,
            test: Test { shape: Shape::Top, cond: IntCond::Ult, is_of_next: false, extension: None },
            start: Source::Constant(0),
            step: Source::Constant(1),
            bound: Source::Constant(2),
            values: from_fn(|_| vec![0, 1]),
            trips: [2; INPUTS],
        })
    }

    fn attempt(demands: Demands, known: &[Known], choices: &mut Choices<'_>) -> Option<Self> {
        let (ty, is_up) = (demands.ty, !choices.one_in(4));
        let (test, step) = (demands.test(is_up, choices), demands.step(is_up, choices));
        let ([start, bound], input) = (demands.ends(step, choices), || Source::Input([0; INPUTS]));
        let alike: Vec<_> = known.iter().filter(|known| known.ty == ty).collect();
        let mut source = |constant, is_far_end: bool| match choices.below(8) {
            6 | 7 if !alike.is_empty() => Source::Earlier(choices.pick(&alike).clone()),
            5 => input(),
            2.. if is_far_end => input(),
            _ => Source::Constant(constant),
        };
        let (start, bound) = (source(start, !is_up), source(bound, is_up));
        let step = if choices.one_in(8) { input() } else { Source::Constant(step) };
        let mut counter = Self { ty, test, start, step, bound, values: Sets::default(), trips: [0; INPUTS] };
        let mut ends =
            |run| (0..TRIES).any(|_| counter.choose_inputs(run, demands, is_up, choices).is_some());
        let is_kept = (0..INPUTS).all(&mut ends);
        (is_kept && (counter.trips.iter().any(|&trips| trips > 1) || choices.one_in(4))).then_some(counter)
    }

    fn choose_inputs(
        &mut self,
        run: usize,
        demands: Demands,
        is_up: bool,
        choices: &mut Choices<'_>,
    ) -> Option<()> {
        let any_step = if choices.one_in(12) { 0 } else { demands.step(is_up != choices.one_in(8), choices) };
        let step = self.step.fixed(run).map_or(any_step, |set| set[0]);
        let span = demands.span(step, choices);
        let mut beyond = |set: &[i128], span| set_of(self.ty, [member(set, choices).wrapping_add(span)]);
        let [starts, bounds] = match (self.start.fixed(run), self.bound.fixed(run)) {
            (Some(starts), Some(bounds)) => [starts, bounds],
            (Some(starts), None) => [starts.clone(), beyond(&starts, span)],
            (None, Some(bounds)) => [beyond(&bounds, span.wrapping_neg()), bounds],
            (None, None) => demands.ends(step, choices).map(|end| vec![end]),
        };
        let (mut values, mut trips) = (Vec::new(), 0);
        for (&start, &bound) in starts.iter().flat_map(|start| bounds.iter().map(move |bound| (start, bound)))
        {
            let course = self.course(start, step, bound, demands.most_trips)?;
            trips = trips.max(course.len());
            values.extend(course);
        }
        self.start.settle(run, &starts);
        self.step.settle(run, &[step]);
        self.bound.settle(run, &bounds);
        (self.values[run], self.trips[run]) = (set_of(self.ty, values), trips);
        Some(())
    }

    /// The counter in each iteration, unless there are too many.
    fn course(&self, start: i128, step: i128, bound: i128, most_trips: usize) -> Option<Vec<i128>> {
        let (ty, Test { shape, cond, is_of_next, extension }) = (self.ty, self.test);
        let passes = |counter| match extension {
            Some(op) => holds(cond, Type::I64, extend(op, ty, counter), extend(op, ty, bound)),
            None => holds(cond, ty, counter, bound),
        };
        let after = |counter: i128| wrap(ty, counter.wrapping_add(step));
        let goes_on = |counter| passes(if is_of_next { after(counter) } else { counter });
        let mut is_running = match shape {
            Shape::Top => goes_on(start),
            Shape::Bottom => true,
            Shape::Rotated => passes(start),
        };
        let (mut course, mut counter) = (Vec::new(), start);
        while is_running && course.len() < most_trips {
            course.push(counter);
            is_running = goes_on(if shape == Shape::Top { after(counter) } else { counter });
            counter = after(counter);
        }
        (!is_running).then_some(course)
    }
}
