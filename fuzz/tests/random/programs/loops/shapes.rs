//! The blocks of a loop, the variables that change with its counter, and the ways out of its body.

use std::array::from_fn;

use windlass::ir::{Block, IntCond, Opcode, Type, Value, Variable};

use super::Generator;
use super::accesses::Array;
use super::counters::{Counter, Demands, Shape, Source, Test};
use super::known::{Known, PerRun, Sets, extend, set_of};

/// About how often the innermost body of a nest may run.
const MOST_ROUNDS: usize = 120;

#[derive(Clone)]
pub(super) struct Loop {
    /// The counter as the body sees it. For a pointer, it is the number of elements before it.
    pub index: Known,
    pub start: Known,
    /// The bound, and any length that it has been compared with.
    pub limits: Vec<Known>,
    /// The counter, if that is a pointer.
    pub cursor: Option<Cursor>,
    pub most_trips: usize,
    counting: Counting,
    pub followers: Vec<Follower>,
    header: Block,
    latch: Block,
    exit: Block,
}

#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub address: Value,
    pub array: Array,
    pub element: Type,
}

/// How a counter is stepped and tested, in whatever type it has in the program.
#[derive(Clone, Copy)]
struct Counting {
    variable: Variable,
    step: (Opcode, Value),
    test: Test,
    bound: Value,
}

/// A variable that each iteration ends by changing.
#[derive(Clone)]
pub(super) struct Follower {
    pub variable: Variable,
    ty: Type,
    change: Change,
    sets: Option<Sets>,
}

#[derive(Clone, Copy)]
enum Change {
    /// Linear or geometric.
    By(Opcode, Value),
    /// Monotonic.
    SometimesBy(Value),
    /// Polynomial.
    AddsCounter,
    Adds(Variable),
    AddsSquare,
    /// Wrap-around.
    Becomes(Value),
    Trails,
    /// Periodic.
    Swaps(Variable),
}

impl Generator<'_, '_> {
    pub(super) fn counted_loop(&mut self) {
        let nests = self.loops.len() < 2 && self.choices.one_in(4);
        let is_idiom = !nests && self.choices.one_in(4);
        let (counter, pointee) = self.draw_counter(nests, is_idiom);
        let [start, step, bound] =
            [&counter.start, &counter.step, &counter.bound].map(|source| self.provide(counter.ty, source));
        let [header, latch, exit] = [(); 3].map(|()| self.b.block());
        let counting = self.start_counting(&counter, [&start, &step, &bound], pointee);
        let count = if is_idiom { 0 } else { self.choices.pick(&[0, 0, 0, 1, 1, 2, 3]) };
        let mut followers = Vec::new();
        (0..count).for_each(|_| self.part(|this| this.add_follower(&counter, &mut followers)));
        self.known.push(bound.clone());
        self.scoped(|this| {
            let limits = [bound.clone()].into_iter().chain(this.compare_with_length(&bound, exit)).collect();
            let current = this.enter(counting, header, exit);
            let cursor = pointee.map(|(array, element)| Cursor { address: current, array, element });
            let value = cursor.map_or(current, |cursor| this.elements_before(cursor));
            let index = Known { value, ty: counter.ty, sets: counter.values.clone() };
            for Follower { variable, ty, sets, .. } in followers.clone() {
                this.known.extend(sets.map(|sets| Known { value: this.b.get(variable), ty, sets }));
            }
            this.known.push(index.clone());
            let most_trips = counter.trips.into_iter().fold(1, usize::max);
            this.loops.push(Loop {
                index,
                start,
                limits,
                cursor,
                most_trips,
                counting,
                followers,
                header,
                latch,
                exit,
            });
            this.body(nests, is_idiom);
            this.b.jump(latch, &[]);
            this.b.switch_to(latch);
            this.go_round(this.loops.len() - 1);
            this.loops.pop();
        });
        self.b.switch_to(exit);
        self.use_last_count(counting.variable, pointee);
    }

    pub(super) fn innermost(&self) -> &Loop {
        self.loops.last().unwrap()
    }

    /// A counter, and perhaps the elements that it is to point at.
    fn draw_counter(&mut self, nests: bool, is_idiom: bool) -> (Counter, Option<(Array, Type)>) {
        let rounds: usize = self.loops.iter().map(|outer| outer.most_trips).product();
        let most_trips = if nests { 5 } else { self.choices.pick(&[8, 4, 12, 12, 18, 40]) };
        let most_trips = most_trips.min(MOST_ROUNDS / rounds).max(2);
        let wants_pointer = self.choices.one_in(7);
        let is_tame = wants_pointer || !self.choices.one_in(if is_idiom { 4 } else { 2 });
        let ty = match self.loops.last().map(|outer| outer.index.ty) {
            _ if wants_pointer => Type::I64,
            Some(outer) if !self.choices.one_in(4) => outer,
            _ if is_tame && !self.choices.one_in(4) => self.choices.pick(&[Type::I32, Type::I64]),
            _ => self.int_type(),
        };
        let demands = Demands { ty, most_trips, is_tame, is_offset: wants_pointer };
        let counter = Counter::draw(demands, &self.known, &mut self.choices);
        let (array, element) = (self.array(true), self.element_type(most_trips));
        let is_inside = |number: &i128| (0..array.count(element)).contains(number);
        let is_small = |source: &Source| match source {
            Source::Constant(number) => (-8..64).contains(number),
            Source::Input(numbers) => numbers.iter().all(|number| (-8..64).contains(number)),
            Source::Earlier(known) => known.is_below(64),
        };
        let can_point = counter.values.iter().flatten().all(is_inside)
            && [&counter.start, &counter.bound].into_iter().all(is_small);
        (counter, (wants_pointer && can_point).then_some((array, element)))
    }

    fn provide(&mut self, ty: Type, source: &Source) -> Known {
        match source {
            Source::Constant(number) => self.constant(ty, *number),
            Source::Input(numbers) => self.input(ty, *numbers),
            Source::Earlier(known) => known.clone(),
        }
    }

    fn start_counting(
        &mut self,
        counter: &Counter,
        [start, step, bound]: [&Known; 3],
        pointee: Option<(Array, Type)>,
    ) -> Counting {
        let (ty, mut test) = (counter.ty, counter.test);
        if let Some((array, element)) = pointee {
            let [start, bound] = [start, bound].map(|end| self.element_address(array, element, end.value));
            let (variable, step) = (self.variable(Type::PTR, 1), self.scale(step.value, element));
            self.b.set(variable, start);
            test.cond = test.cond.unsigned();
            return Counting { variable, step: (Opcode::Ptradd, step), test, bound };
        }
        let variable = self.variable(ty, 3);
        self.b.set(variable, start.value);
        let step = match counter.step {
            Source::Constant(number @ ..0) if self.choices.one_in(2) => {
                (Opcode::Sub, self.constant(ty, number.wrapping_neg()).value)
            }
            _ => (Opcode::Add, step.value),
        };
        let bound = match (test.extension, &counter.bound) {
            (Some(op), Source::Input(numbers)) => {
                self.parameter(Type::I64, numbers.map(|end| extend(op, ty, end)))
            }
            (Some(op), _) => self.cast(bound.value, Type::I64, op),
            (None, _) => bound.value,
        };
        Counting { variable, step, test, bound }
    }

    /// Goes to the start of the body, and gives the counter there.
    fn enter(&mut self, counting: Counting, header: Block, exit: Block) -> Value {
        if counting.test.shape == Shape::Rotated {
            let start = self.b.get(counting.variable);
            self.test(counting, start, header, exit);
        } else {
            self.b.jump(header, &[]);
        }
        self.b.switch_to(header);
        let current = self.b.get(counting.variable);
        if counting.test.shape == Shape::Top {
            let tested = if counting.test.is_of_next { self.stepped(counting, current) } else { current };
            let body = self.b.block();
            self.test(counting, tested, body, exit);
            self.b.switch_to(body);
        }
        current
    }

    fn stepped(&mut self, counting: Counting, current: Value) -> Value {
        self.binary(counting.step.0, current, counting.step.1)
    }

    fn test(
        &mut self,
        Counting { test, bound, .. }: Counting,
        counter: Value,
        inside: Block,
        outside: Block,
    ) {
        let counter = test.extension.map_or(counter, |op| self.cast(counter, Type::I64, op));
        self.branch_on_comparison(test.cond, counter, bound, inside, outside);
    }

    /// Ends an iteration of the loop at this depth.
    fn go_round(&mut self, depth: usize) {
        let Loop { counting, followers, header, exit, index, .. } = self.loops[depth].clone();
        followers.iter().for_each(|follower| self.follow(follower, index.value));
        let current = self.b.get(counting.variable);
        let next = self.stepped(counting, current);
        self.b.set(counting.variable, next);
        match counting.test.shape {
            Shape::Top => self.b.jump(header, &[]),
            _ => self.test(counting, if counting.test.is_of_next { next } else { current }, header, exit),
        }
    }

    fn use_last_count(&mut self, counter: Variable, pointee: Option<(Array, Type)>) {
        if self.choices.one_in(4) {
            let last = self.b.get(counter);
            let last = pointee.map_or(last, |(array, element)| {
                self.elements_before(Cursor { address: last, array, element })
            });
            self.accumulate(last);
        }
    }

    /// Leaves the body by a `break` or a `continue` of any loop, or by a return.
    pub(super) fn leave(&mut self) {
        let depth =
            if self.choices.one_in(3) { self.choices.below(self.loops.len()) } else { self.loops.len() - 1 };
        if self.choices.one_in(3) {
            let value = self.any_operand();
            self.accumulate(value);
        }
        match self.choices.below(6) {
            0..=2 => self.b.jump(self.loops[depth].exit, &[]),
            3 => self.b.jump(self.end, &[]),
            4 => self.b.jump(self.loops[depth].latch, &[]),
            _ => self.go_round(depth),
        }
    }

    fn add_follower(&mut self, counter: &Counter, followers: &mut Vec<Follower>) {
        use Opcode::*;
        let ty = if self.choices.one_in(3) { self.int_type() } else { counter.ty };
        let (variable, any) = (self.variable(ty, 2), self.choices.bits(ty) as i128);
        let first = self.one_of(ty, &[0, 0, 1, 3, any]);
        let other = self.one_of(ty, &[1, 1, 2, 3, -1, any]);
        self.b.set(variable, first.value);
        let with = |more: &Sets| Some(from_fn(|run| set_of(ty, [&first.sets[run][..], &more[run]].concat())));
        let multiples = Some(progression(&first, &other, counter.trips));
        let (change, sets) = match self.choices.below(12) {
            0..=2 => (Change::By(Add, other.value), multiples),
            3 => (Change::SometimesBy(other.value), multiples),
            4 => (Change::By(self.choices.pick(&[Mul, Mul, Shl, Lshr, Ashr, Xor, Sub]), other.value), None),
            5 => (Change::AddsSquare, None),
            6 => (Change::Becomes(other.value), with(&other.sets)),
            7 => (Change::Trails, with(&counter.values).filter(|_| ty == counter.ty)),
            8 => {
                let partner = self.variable(ty, 2);
                self.b.set(partner, other.value);
                (Change::Swaps(partner), with(&other.sets))
            }
            _ => (followers.last().map_or(Change::AddsCounter, |last| Change::Adds(last.variable)), None),
        };
        followers.push(Follower { variable, ty, change, sets });
    }

    fn follow(&mut self, &Follower { variable, ty, change, .. }: &Follower, index: Value) {
        let old = self.b.get(variable);
        let new = match change {
            Change::By(op, amount) => self.binary(op, old, amount),
            Change::SometimesBy(amount) => {
                let cond = self.condition();
                return self.when(cond, |this| {
                    let new = this.binary(Opcode::Add, old, amount);
                    this.b.set(variable, new);
                });
            }
            Change::AddsCounter => {
                let term = self.convert(index, ty);
                self.binary(Opcode::Add, old, term)
            }
            Change::Adds(other) => {
                let term = self.b.get(other);
                let term = self.convert(term, ty);
                self.binary(Opcode::Add, old, term)
            }
            Change::AddsSquare => {
                let root = self.convert(index, ty);
                let square = self.binary(Opcode::Mul, root, root);
                self.binary(Opcode::Add, old, square)
            }
            Change::Becomes(value) => value,
            Change::Trails => self.convert(index, ty),
            Change::Swaps(partner) => {
                let new = self.b.get(partner);
                self.b.set(partner, old);
                new
            }
        };
        self.b.set(variable, new);
    }

    /// Branches on a comparison, in any of the four ways of writing it.
    pub(super) fn branch_on_comparison(
        &mut self,
        cond: IntCond,
        a: Value,
        b: Value,
        then: Block,
        otherwise: Block,
    ) {
        let (cond, then, otherwise) =
            if self.choices.one_in(3) { (cond.inverse(), otherwise, then) } else { (cond, then, otherwise) };
        let holds = self.compare(cond, a, b);
        self.b.br(holds, then, &[], otherwise, &[]);
    }
}

/// What an invariant becomes when another is added to it in each iteration.
fn progression(first: &Known, step: &Known, trips: PerRun<usize>) -> Sets {
    let term = |run: usize, count| first.sets[run][0].wrapping_add(step.sets[run][0].wrapping_mul(count));
    from_fn(|run| set_of(first.ty, (0..trips[run] as i128).map(|count| term(run, count))))
}
