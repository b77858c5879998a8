//! Puts the vector loops in front of the scalar one.
//!
//! ```text
//! enough iterations? → checks hold? → first stage → … → last stage → any left? → the loop's exit
//!        └──────────────────┴──────────────── the scalar loop ←───────────┘
//! ```
//!
//! A stage takes the number of the next iteration and the carried values as scalars, and hands on the like.

use windlass_ir::{Block, Edge, Inst, IntCond, Opcode, Origin, Type, Value};

use super::carried::{Finish, Kind, Total, identity};
use super::cost::Stage;
use super::emit::{Progression, Writer};
use super::graph::{Id, Recipe};
use super::{Leaving, Vectorise};
use crate::loops::Shape;
use crate::loops::copy::LIKELY;
use crate::loops::editor::Editor;
use crate::loops::nest::BRIEF;
use crate::loops::unroll::FEW_ROUNDS;
use crate::scev::{Affine, Sign};

/// How much likelier a stage is to run than not.
const ODDS: u32 = 3;

pub(super) struct Frame<'f, 'a> {
    plan: &'f Vectorise,
    editor: &'f mut Editor<'a>,
    shape: &'f Shape,
    origin: Origin,
    /// How many iterations the vector loops may take.
    count: Value,
    addresses: Vec<Progression>,
    counters: Vec<Progression>,
}

/// What goes from one stage to the next.
#[derive(Clone)]
struct State {
    number: Value,
    carried: Vec<Value>,
}

impl State {
    fn arguments(&self) -> Vec<Value> {
        [&[self.number], &self.carried[..]].concat()
    }
}

impl Editor<'_> {
    fn block_like(&mut self, arguments: &[Value]) -> (Block, Vec<Value>) {
        let block = self.function.add_block();
        (block, arguments.iter().map(|&argument| self.add_param(block, self.function.ty(argument))).collect())
    }

    /// Fills an empty block with the instructions that have been made, and a `br` or a `jump`.
    fn fill(&mut self, block: Block, cond: Option<Value>, edges: &[Edge], origin: Origin) {
        self.emit(Inst::new(
            if cond.is_some() { Opcode::Br } else { Opcode::Jump },
            Type::VOID,
            cond.as_slice(),
        ));
        self.place(block, 0);
        self.function.set_edges(block, edges);
        for index in 0..self.function.insts(block).len() {
            self.function.set_origin(self.function.insts(block)[index], origin);
        }
    }

    fn progression(&mut self, Affine { start, step }: &Affine, ty: Type, base: Option<Value>) -> Progression {
        Progression { start: self.expand(start, ty, base), step: self.integer(step, Type::I64) }
    }
}

/// How much likelier it is that a loop has so many iterations than that it hasn't.
fn odds_of(editor: &Editor<'_>, shape: &Shape, iterations: u32, usual: u32) -> u32 {
    shape.measured_trips(editor.function).map_or(usual, |trips| (trips as u32 / iterations).clamp(1, LIKELY))
}

impl<'f, 'a> Frame<'f, 'a> {
    pub(super) fn build(plan: &'f Vectorise, editor: &'f mut Editor<'a>, shape: &'f Shape) {
        let lasts: Vec<_> = plan.lasts.iter().map(|last| editor.integer(last, Type::I64)).collect();
        let last =
            lasts.into_iter().reduce(|a, b| editor.binary(Opcode::Umin, a, b)).expect("the latch has one");
        // The iteration after a load that overhangs must get as far as that load, which it may not if it is the last.
        let overhangs = plan.lasts.len() > 1 && plan.kernel.live_streams().any(|stream| stream.overhangs);
        let last = editor.with_number(Opcode::UsubSat, last, overhangs.into());
        let count = editor.with_number(Opcode::Add, last, plan.leaving.is_some().into());
        let origin = editor.function.origin(editor.function.terminator(shape.latch));
        let mut frame =
            Self { plan, editor, shape, origin, count, addresses: Vec::new(), counters: Vec::new() };
        let (start, zero) = (frame.editor.arguments(shape.entry), frame.editor.constant(Type::I64, 0));
        let first = |param| shape.arguments(frame.editor.function, param).0;
        let mut state =
            State { number: zero, carried: plan.kernel.carried.iter().map(|own| first(own.param)).collect() };
        let mut block = frame.enter(&start);
        frame.prepare();
        let mut most = plan.known_count.unwrap_or(u32::MAX);
        for &stage in &plan.stages {
            let is_once = most < 2 * stage.step() && !stage.overlaps || most <= stage.step();
            (block, state) = frame.stage(stage, is_once, block, &state);
            most = plan.known_count.unwrap_or(u32::MAX) % stage.step();
        }
        frame.leave(block, &state, &start);
        frame.editor.mark_brief(shape.latch, shape.header);
    }

    /// Goes to a new block if the vector loops can run, and else to the scalar one.
    fn enter(&mut self, start: &[Value]) -> Block {
        let (editor, shape) = (&mut *self.editor, self.shape);
        let step = self.plan.stages.iter().map(|stage| stage.step()).min().unwrap_or(1);
        let least = editor.constant(Type::I64, step.into());
        let (is_enough, mut checking) =
            (editor.compare(IntCond::Uge, self.count, least), editor.function.add_block());
        let odds = odds_of(editor, shape, step, 2 * ODDS + 1);
        let edges = [editor.edge(checking, &[], odds), editor.edge(shape.header, start, 1)];
        editor.branch(shape.preheader, is_enough, edges);
        // A whole iteration is now sure to run, and would be undefined if one of these were poison.
        self.plan
            .kernel
            .live_streams()
            .filter(|stream| !stream.is_masked)
            .for_each(|stream| editor.trust(&stream.address.start));
        for check in self.plan.checks.chunks(1) {
            let (holds, next) = (editor.all_hold(check), editor.function.add_block());
            let edges = [editor.edge(next, &[], LIKELY), editor.edge(shape.header, start, 1)];
            editor.fill(std::mem::replace(&mut checking, next), Some(holds), &edges, self.origin);
        }
        checking
    }

    /// Works out the progressions. Those that nothing needs are left for the e-graph to drop.
    fn prepare(&mut self) {
        let (editor, kernel) = (&mut *self.editor, &self.plan.kernel);
        self.counters =
            kernel.counters.iter().map(|affine| editor.progression(affine, Type::I64, None)).collect();
        for address in kernel.streams.iter().map(|stream| &stream.address) {
            let affine = Affine { start: address.start.clone(), step: address.step.clone() };
            self.addresses.push(editor.progression(&affine, Type::PTR, address.base));
        }
    }

    /// Ends a block with a stage, and gives the block that follows that.
    fn stage(&mut self, stage: Stage, is_once: bool, entry: Block, state: &State) -> (Block, State) {
        let (editor, origin, is_first) = (&mut *self.editor, self.origin, stage == self.plan.stages[0]);
        let measured = self.shape.measured_rounds(editor.function, stage.step()).filter(|_| is_first);
        let weights = measured.unwrap_or([if is_first { FEW_ROUNDS } else { BRIEF }, 1]);
        let ((next, params), setup) = (editor.block_like(&state.arguments()), editor.function.add_block());
        let left = editor.binary(Opcode::Sub, self.count, state.number);
        let taken = if stage.overlaps {
            left
        } else {
            editor.with_number(Opcode::And, left, -i128::from(stage.step()))
        };
        let (end, zero) = (editor.binary(Opcode::Add, state.number, taken), editor.constant(Type::I64, 0));
        let odds = if is_first { odds_of(editor, self.shape, stage.step(), ODDS) } else { ODDS };
        let (runs, edges) = (
            editor.compare(IntCond::Ne, taken, zero),
            [editor.edge(setup, &[], odds), editor.edge(next, &state.arguments(), 1)],
        );
        editor.fill(entry, Some(runs), &edges, origin);

        let (kernel, unit) = (&self.plan.kernel, self.plan.unit);
        let (addresses, counters, values) =
            (&self.addresses[..], &self.counters[..], vec![Value::NONE; kernel.graph.len()]);
        let mut writer = Writer { editor, kernel, unit, lanes: stage.lanes, addresses, counters, values };
        let (after, results) =
            writer.vector_loop(stage, (setup, origin), state, (end, (!is_once).then_some(weights)));
        let carried = (0..results.len()).map(|index| writer.result(index, &results[index], state)).collect();
        let edge = editor.edge(next, &State { number: end, carried }.arguments(), 0);
        editor.fill(after, None, &[edge], origin);
        (next, State { number: params[0], carried: params[1..].to_vec() })
    }

    /// Ends a block by going on to the loop's exit if no iteration is left, and else to the loop.
    fn leave(&mut self, block: Block, state: &State, start: &[Value]) {
        let (editor, plan, shape) = (&mut *self.editor, self.plan, self.shape);
        let carried = |param| {
            plan.kernel.carried.iter().position(|own| own.param == param).map(|index| state.carried[index])
        };
        let mut resumed = Vec::new();
        for (index, &start) in start.iter().enumerate() {
            let param = editor.function.params(shape.header)[index];
            resumed.push(carried(param).unwrap_or_else(|| {
                let step =
                    plan.steps.iter().find(|own| own.0 == param).map(|own| editor.integer(&own.1, Type::I64));
                editor.progress(
                    Progression { start, step: step.expect("it is carried or counted") },
                    state.number,
                )
            }));
        }
        let resume = editor.edge(shape.header, &resumed, 1);
        let Some(leaving) = &plan.leaving else { return editor.fill(block, None, &[resume], self.origin) };
        let (exit, last) = (shape.exits[0], editor.with_number(Opcode::Sub, self.count, 1));
        let argument = |leaving: &Leaving| match *leaving {
            Leaving::Same(value) => value,
            Leaving::Carried(index) => state.carried[index],
            Leaving::Counted(ref affine, ty, base) => {
                let progression = editor.progression(affine, ty, base);
                editor.progress(progression, last)
            }
        };
        let arguments: Vec<_> = leaving.iter().map(argument).collect();
        let done = editor.edge(exit.to, &arguments, 1);
        if plan.stages.iter().any(|stage| stage.overlaps) {
            return editor.fill(block, None, &[done], self.origin);
        }
        let is_done = editor.compare(IntCond::Eq, state.number, self.count);
        editor.fill(block, Some(is_done), &[done, resume], self.origin);
    }
}

impl Writer<'_, '_> {
    /// What each carried value has as the loop starts: an accumulator for each part, or the lane before the first.
    fn initial(&mut self, parts: u32, state: &State) -> Vec<Vec<Value>> {
        let carried = self.kernel.carried.iter().zip(&state.carried);
        let initial = carried.map(|(carried, &before)| match &carried.kind {
            Kind::Recurrence(_) => vec![self.splat(before, self.lanes)],
            Kind::Reduction(total) => {
                let ty = total.accumulator(self.lanes, self.unit);
                vec![
                    self.editor.function.constant(ty, identity(total.op, total.flags, total.ty));
                    parts as usize
                ]
            }
        });
        initial.collect()
    }

    /// Fills `setup`, and writes the loop up to `end`, with the weights of its latch if it goes round. Gives the
    /// block after it, and what the carried values have there.
    fn vector_loop(
        &mut self,
        stage: Stage,
        (setup, origin): (Block, Origin),
        state: &State,
        (end, weights): (Value, Option<[u32; 2]>),
    ) -> (Block, Vec<Vec<Value>>) {
        self.invariants();
        let mut held = self.initial(stage.parts, state);
        let nodes = self.kernel.order.iter();
        let mut counters: Vec<_> =
            nodes.filter_map(|&id| Some((id, self.counter(id, state.number)?))).collect();
        let arguments = |number, held: &[Vec<Value>], counters: &[(Id, [Value; 2])]| {
            let counters = counters.iter().filter(|_| !stage.overlaps).map(|counter| counter.1[0]);
            [number].into_iter().chain(held.concat()).chain(counters).collect::<Vec<_>>()
        };
        let first = arguments(state.number, &held, &counters);
        let ((body, params), after) = (self.editor.block_like(&first), self.editor.function.add_block());
        let (edge, last_start) = (
            self.editor.edge(body, &first, 0),
            self.editor.with_number(Opcode::Sub, end, stage.lanes.into()),
        );
        // The first loop counts its rounds, from which `reduce-strength` can tell how many there are.
        let is_first = self.editor.function.const_bits(state.number) == Some(0) && !stage.overlaps;
        let unit = if is_first { stage.step() } else { 1 };
        let limit = self.editor.with_number(Opcode::Lshr, end, unit.ilog2().into());
        self.editor.fill(setup, None, &[edge], origin);

        let places = held.iter_mut().flatten().chain(counters.iter_mut().map(|counter| &mut counter.1[0]));
        places.zip(&params[1..]).for_each(|(place, &param)| *place = param);
        let (mut number, mut repeated) = (self.editor.with_number(Opcode::Mul, params[0], unit.into()), None);
        if stage.overlaps {
            number = self.editor.binary(Opcode::Umin, number, last_start);
            repeated = Some(self.editor.binary(Opcode::Sub, params[0], number));
            counters
                .iter_mut()
                .for_each(|counter| counter.1 = self.counter(counter.0, number).unwrap_or(counter.1));
        }
        (0..stage.parts).for_each(|part| self.round((number, part), repeated, &mut held, &mut counters));
        let next = self.editor.with_number(Opcode::Add, params[0], (stage.step() / unit).into());
        let goes_on =
            self.editor.compare(if stage.overlaps { IntCond::Ult } else { IntCond::Ne }, next, limit);
        let [stays, leaves] = weights.unwrap_or([0, 1]);
        let again = self.editor.edge(body, &arguments(next, &held, &counters), stays);
        let edges = [again, self.editor.edge(after, &[], leaves)];
        self.editor.fill(body, weights.map(|_| goes_on), &edges[usize::from(weights.is_none())..], origin);
        (after, held)
    }

    /// One part of a round, of which so many iterations may have been run already.
    fn round(
        &mut self,
        (number, part): (Value, u32),
        repeated: Option<Value>,
        held: &mut [Vec<Value>],
        counters: &mut [(Id, [Value; 2])],
    ) {
        counters.iter().for_each(|&(id, [vector, _])| self.values[id.0] = vector);
        for &id in &self.kernel.order {
            if let Recipe::Carried(index) = self.kernel.graph[id].recipe {
                self.values[id.0] = held[index][0];
            }
        }
        self.part((number, part * self.lanes));
        for (carried, held) in self.kernel.carried.iter().zip(held) {
            match &carried.kind {
                Kind::Recurrence(next) => held[0] = self.values[next.0],
                Kind::Reduction(total) => {
                    held[part as usize] = self.accumulate(total, held[part as usize], repeated)
                }
            }
        }
        for (_, [vector, step]) in counters {
            *vector = self.editor.binary(Opcode::Add, *vector, *step);
        }
    }

    /// A carried value after a stage, from the vectors that it had there and the state before.
    fn result(&mut self, index: usize, vectors: &[Value], before: &State) -> Value {
        let Kind::Reduction(total) = &self.kernel.carried[index].kind else {
            return self.last_lane(vectors[0]);
        };
        let lanes = vectors[1..].iter().fold(vectors[0], |a, &b| self.combine(total, a, b));
        let result = self
            .editor
            .emit(Inst::new(Opcode::Reduce, total.ty, &[lanes]).with_imm(total.op).with_flags(total.flags));
        self.finish(total, result, before.carried[index], before)
    }

    fn finish(&mut self, total: &Total, result: Value, own: Value, before: &State) -> Value {
        let (editor, counters) = (&mut *self.editor, self.counters);
        let (ty, zero) = (editor.function.ty(own), editor.constant(total.ty, 0));
        let counted = |editor: &mut Editor<'_>, counter: usize, iteration| {
            let wide = editor.progress(counters[counter], iteration);
            editor.resize(wide, ty, Sign::Signed)
        };
        let (is_chosen, chosen) = match total.finish {
            Finish::Combine(op, narrow, sign) => {
                let (own, result) =
                    (editor.resize(own, narrow, sign), editor.resize(result, narrow, total.sign));
                let own = if narrow == Type::I1 { editor.freeze(own) } else { own };
                let both = editor.emit(Inst::new(op, narrow, &[own, result]).with_flags(total.flags));
                return editor.resize(both, ty, sign);
            }
            Finish::Any(value) => (editor.compare(IntCond::Ne, result, zero), value),
            Finish::Last(counter) => {
                let after = editor.resize(result, Type::I64, total.sign);
                let iteration = editor.with_number(Opcode::Sub, after, 1);
                (editor.compare(IntCond::Ne, result, zero), counted(editor, counter, iteration))
            }
            Finish::Best { counter, rival, test, flip } => {
                let (key, rival) = (editor.resize(result, Type::I64, total.sign), before.carried[rival]);
                let (high, low) = (
                    editor.with_number(Opcode::Lshr, key, 32),
                    editor.with_number(Opcode::And, key, u32::MAX.into()),
                );
                let (best, iteration) = (
                    editor.resize(high, editor.function.ty(rival), total.sign),
                    editor.with_number(Opcode::Xor, low, flip.into()),
                );
                (editor.compare(test, best, rival), counted(editor, counter, iteration))
            }
        };
        editor.emit(Inst::new(Opcode::Select, ty, &[is_chosen, chosen, own]))
    }
}
