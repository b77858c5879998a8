//! Writes a kernel's instructions, for one number of lanes.

use windlass_ir::{Flags, Inst, IntCond, Opcode, Type, Value, VectorUnit};

use super::carried::{Term, Total, identity};
use super::graph::{Id, Recipe};
use super::kernel::Kernel;
use super::ranges::int_of;
use super::streams::{Stream, Way};
use crate::loops::editor::Editor;
use crate::scev::Sign;

/// What something starts as, and the `i64` that each iteration adds.
#[derive(Clone, Copy)]
pub(super) struct Progression {
    pub(super) start: Value,
    pub(super) step: Value,
}

impl Editor<'_> {
    /// A progression in the iteration with this number.
    pub(super) fn progress(&mut self, Progression { start, step }: Progression, iteration: Value) -> Value {
        let (ty, travel) = (self.function.ty(start), self.binary(Opcode::Mul, iteration, step));
        if ty.is_ptr() {
            return self.binary(Opcode::Ptradd, start, travel);
        }
        let travel = self.resize(travel, ty, Sign::Signed);
        self.binary(Opcode::Add, start, travel)
    }
}

pub(super) struct Writer<'w, 'a> {
    pub(super) editor: &'w mut Editor<'a>,
    pub(super) kernel: &'w Kernel,
    pub(super) unit: VectorUnit,
    pub(super) lanes: u32,
    /// Those of the kernel's streams, and of its counters.
    pub(super) addresses: &'w [Progression],
    pub(super) counters: &'w [Progression],
    /// For each node, its vector. A recurrence first has the one that it came from in the iterations before.
    pub(super) values: Vec<Value>,
}

fn vector_of(lane: Type, lanes: u32) -> Type {
    lane.by(lanes).expect("the estimate refuses longer ones")
}

/// Instructions.
impl Writer<'_, '_> {
    pub(super) fn ty(&self, id: Id) -> Type {
        vector_of(self.kernel.graph[id].ty, self.lanes * self.kernel.graph[id].fields)
    }

    fn list(&mut self, op: Opcode, ty: Type, operands: &[Value]) -> Value {
        let inst = self.editor.function.make(op, ty, operands);
        self.editor.emit(inst)
    }

    pub(super) fn splat(&mut self, scalar: Value, lanes: u32) -> Value {
        self.list(Opcode::Splat, vector_of(self.editor.function.ty(scalar), lanes), &[scalar])
    }

    fn poison(&mut self, ty: Type) -> Value {
        self.editor.function.intern(Inst::new(Opcode::Poison, ty, &[]))
    }

    /// So many lanes of one vector and then another, by their numbers.
    fn shuffle(&mut self, a: Value, b: Option<Value>, lanes: u32, pick: impl Fn(u32) -> u32) -> Value {
        let ty = self.editor.function.ty(a);
        let mut operands = vec![a, b.unwrap_or_else(|| self.poison(ty))];
        operands.extend((0..lanes).map(|lane| self.editor.constant(Type::I32, pick(lane).into())));
        self.list(Opcode::Shuffle, vector_of(ty.lane(), lanes), &operands)
    }

    fn extract(&mut self, vector: Value, lane: u32) -> Value {
        let index = self.editor.constant(Type::I32, lane.into());
        self.list(Opcode::ExtractLane, self.editor.function.ty(vector).lane(), &[vector, index])
    }

    fn resize(&mut self, vector: Value, lane: Type, sign: Sign) -> Value {
        self.editor.resize(vector, self.editor.function.ty(vector).with_lane(lane), sign)
    }

    /// The lane of an iteration, which is also the iteration of a lane.
    fn lane_of(&self, iteration: u32) -> u32 {
        if self.kernel.descends { self.lanes - 1 - iteration } else { iteration }
    }

    pub(super) fn last_lane(&mut self, vector: Value) -> Value {
        self.extract(vector, self.lane_of(self.lanes - 1))
    }

    /// A progression in lanes of a type, from the iteration with this number on.
    fn ramp(&mut self, progression: Progression, lane: Type, iteration: Value) -> Value {
        let first = self.editor.progress(progression, iteration);
        let [first, step] = [first, progression.step].map(|scalar| {
            let scalar = self.editor.resize(scalar, lane, Sign::Signed);
            self.splat(scalar, self.lanes)
        });
        let numbers: Vec<_> =
            (0..self.lanes).map(|index| self.editor.constant(lane, self.lane_of(index).into())).collect();
        let numbers = self.list(Opcode::Vector, vector_of(lane, self.lanes), &numbers);
        let travel = self.editor.binary(Opcode::Mul, numbers, step);
        self.editor.binary(Opcode::Add, first, travel)
    }

    /// A counter's node from the iteration with this number on, and what takes it to the next vector.
    pub(super) fn counter(&mut self, id: Id, iteration: Value) -> Option<[Value; 2]> {
        let Recipe::Counter(index) = self.kernel.graph[id].recipe else { return None };
        let (lane, counter) = (self.kernel.graph[id].ty, self.counters[index]);
        let step = self.editor.with_number(Opcode::Mul, counter.step, self.lanes.into());
        let step = self.editor.resize(step, lane, Sign::Signed);
        Some([self.ramp(counter, lane, iteration), self.splat(step, self.lanes)])
    }
}

/// Nodes.
impl Writer<'_, '_> {
    pub(super) fn invariants(&mut self) {
        for &id in self.kernel.order.iter().filter(|&&id| self.kernel.graph.is_invariant(id)) {
            self.values[id.0] = self.node(id, (Value::NONE, 0));
        }
    }

    /// All that varies, for the iterations from a number plus an offset on.
    pub(super) fn part(&mut self, first: (Value, u32)) {
        for &id in self.kernel.order.iter().filter(|&&id| !self.kernel.graph.is_invariant(id)) {
            self.values[id.0] = self.node(id, first);
        }
    }

    fn node(&mut self, id: Id, first: (Value, u32)) -> Value {
        let (graph, ty, lanes) = (&self.kernel.graph, self.ty(id), self.lanes);
        let (node, fields) = (&graph[id], graph[id].fields);
        let mut args: Vec<_> = node.args.iter().map(|arg| self.values[arg.0]).collect();
        match node.recipe {
            Recipe::Constant(bits) => self.editor.function.constant(ty, bits),
            Recipe::Invariant(value) => {
                let scalar = self.editor.resize(value, node.ty, Sign::Unsigned);
                self.splat(scalar, lanes)
            }
            Recipe::Counter(_) => self.values[id.0],
            Recipe::Carried(_) if self.kernel.descends => {
                self.shuffle(args[0], Some(self.values[id.0]), lanes, |lane| lane + 1)
            }
            Recipe::Carried(_) => {
                self.shuffle(self.values[id.0], Some(args[0]), lanes, |lane| lane + lanes - 1)
            }
            Recipe::Lanewise(op, flags, imm) => {
                if let (Opcode::Select, &Recipe::Invariant(cond)) = (op, &graph[node.args[0]].recipe) {
                    args[0] = cond;
                }
                let inst = Inst::new(op, ty, &args).with_flags(flags);
                self.editor.emit(if matches!(op, Opcode::Icmp | Opcode::Fcmp) {
                    inst.with_imm(imm)
                } else {
                    inst
                })
            }
            Recipe::Average => self.average(args[0], args[1]),
            Recipe::Access(stream) => self.access((id, stream), &args, first),
            Recipe::Pick(ref picks) => {
                let from = graph[node.args[0]].fields;
                self.shuffle(args[0], None, ty.lanes(), |lane| {
                    lane / fields * from + picks[(lane % fields) as usize]
                })
            }
            Recipe::Reverse => self.shuffle(args[0], None, ty.lanes(), |lane| {
                (lanes - 1 - lane / fields) * fields + lane % fields
            }),
            Recipe::Interleave => self.interleave(ty, args),
        }
    }

    fn average(&mut self, a: Value, b: Value) -> Value {
        let lane = self.editor.function.ty(a).lane();
        let [a, b] = [a, b].map(|narrow| self.resize(narrow, int_of(2 * lane.bits()), Sign::Unsigned));
        let total = self.editor.binary(Opcode::Add, a, b);
        let rounded = self.editor.with_number(Opcode::Add, total, 1);
        let half = self.editor.with_number(Opcode::Lshr, rounded, 1);
        self.resize(half, lane, Sign::Unsigned)
    }

    fn interleave(&mut self, ty: Type, mut fields: Vec<Value>) -> Value {
        let (count, lanes) = (fields.len() as u32, self.lanes);
        if let Some(known) =
            fields.iter().map(|&field| self.editor.function.const_bits(field)).collect::<Option<Vec<_>>>()
        {
            let scalars = known.iter().cycle().take(ty.lanes() as usize);
            let scalars: Vec<_> =
                scalars.map(|&bits| self.editor.function.constant(ty.lane(), bits)).collect();
            return self.list(Opcode::Vector, ty, &scalars);
        }
        while fields.len() > 2 {
            let both = 2 * self.editor.function.ty(fields[0]).lanes();
            fields = fields
                .chunks(2)
                .map(|pair| self.shuffle(pair[0], pair.get(1).copied(), both, |lane| lane))
                .collect();
        }
        self.shuffle(fields[0], Some(fields[1]), ty.lanes(), |lane| lane % count * lanes + lane / count)
    }

    /// Adds the terms of the part that has just been written to an accumulator, but for so many iterations that it has had.
    pub(super) fn accumulate(&mut self, total: &Total, accumulator: Value, repeated: Option<Value>) -> Value {
        let wanted = self.editor.function.ty(accumulator).lanes();
        let term = |&term: &Term| {
            let mut lanes = self.term(term, total, repeated.filter(|_| !total.is_idempotent()));
            while let half = self.editor.function.ty(lanes).lanes() / 2
                && half >= wanted
            {
                let [low, high] = [0, half].map(|start| self.shuffle(lanes, None, half, |lane| start + lane));
                lanes = self.combine(total, low, high);
            }
            lanes
        };
        let terms: Vec<_> = total.terms.iter().map(term).collect();
        terms.into_iter().fold(accumulator, |sum, term| self.combine(total, sum, term))
    }

    pub(super) fn combine(&mut self, total: &Total, a: Value, b: Value) -> Value {
        self.editor
            .emit(Inst::new(total.op.opcode(), self.editor.function.ty(a), &[a, b]).with_flags(total.flags))
    }

    /// A vector with the total's identity in place of its first iterations.
    fn without_first(&mut self, vector: Value, total: &Total, count: Value) -> Value {
        let ty = self.editor.function.ty(vector);
        let [zero, one] = [0, 1].map(|number| self.editor.constant(Type::I64, number));
        let (numbers, count) = (
            self.ramp(Progression { start: zero, step: one }, ty.lane().as_int(), zero),
            self.editor.resize(count, ty.lane().as_int(), Sign::Signed),
        );
        let (counts, neutral) = (
            self.splat(count, self.lanes),
            self.editor.function.constant(ty, identity(total.op, total.flags, ty.lane())),
        );
        let is_repeated = self
            .editor
            .emit(Inst::new(Opcode::Icmp, ty.with_lane(Type::I1), &[counts, numbers]).with_imm(IntCond::Sgt));
        self.list(Opcode::Select, ty, &[is_repeated, neutral, vector])
    }

    fn term(&mut self, term: Term, total: &Total, repeated: Option<Value>) -> Value {
        let (ty, first) = (total.ty, self.values[term.nodes()[0].0]);
        let first = repeated.map_or(first, |count| self.without_first(first, total, count));
        let Term::Product([_, second], sign) = term else { return self.resize(first, ty, Sign::Unsigned) };
        let [a, b] =
            [first, self.values[second.0]].map(|factor| self.resize(factor, Type::I32, Sign::Signed));
        let mut products = self.editor.binary(Opcode::Mul, a, b);
        // NEON adds a product to its accumulator in one instruction.
        if self.lanes > 2 && (self.unit != VectorUnit::Neon || ty != Type::I32) {
            let [even, odd] =
                [0, 1].map(|odd| self.shuffle(products, None, self.lanes / 2, |lane| 2 * lane + odd));
            products = self.editor.binary(Opcode::Add, even, odd);
        }
        self.resize(products, ty, sign)
    }
}

/// Memory.
impl Writer<'_, '_> {
    /// The operands are what is stored, the index and the mask, of those that the stream has.
    fn access(
        &mut self,
        (id, index): (Id, usize),
        operands: &[Value],
        (number, offset): (Value, u32),
    ) -> Value {
        let (stream, address, ty) = (&self.kernel.streams[index], self.addresses[index], self.ty(id));
        let (stored, rest) = operands.split_at(stream.writes.into());
        let (subscript, mask) = rest.split_at(stream.address.index.is_some().into());
        let at = |this: &mut Self, later: u32| this.address(index, (number, offset + later));
        match stream.way {
            Way::Consecutive { descends, .. } => {
                let lowest = at(self, if descends { self.lanes - 1 } else { 0 });
                let ops = if stream.is_masked {
                    [Opcode::MaskedLoad, Opcode::MaskedStore]
                } else {
                    [Opcode::Load, Opcode::Store]
                };
                self.touch(stream, ops, ty, &[stored, &[lowest], mask].concat())
            }
            Way::Fixed => {
                let operands: Vec<_> =
                    stored.iter().map(|&vector| self.last_lane(vector)).chain([address.start]).collect();
                let scalar = self.touch(stream, [Opcode::Load, Opcode::Store], ty.lane(), &operands);
                if stream.writes { scalar } else { self.splat(scalar, self.lanes) }
            }
            Way::Scattered if stream.is_masked => {
                let (start, zero) = (at(self, 0), self.editor.constant(Type::I64, 0));
                let (starts, offsets) = (
                    self.splat(start, self.lanes),
                    self.ramp(Progression { start: zero, ..address }, Type::I64, zero),
                );
                let addresses = match subscript {
                    &[subscript] => self.subscripted(stream, starts, subscript),
                    _ => self.editor.binary(Opcode::Ptradd, starts, offsets),
                };
                self.touch(
                    stream,
                    [Opcode::Gather, Opcode::Scatter],
                    ty,
                    &[stored, &[addresses], mask].concat(),
                )
            }
            Way::Scattered => {
                let mut scalars = vec![Value::NONE; self.lanes as usize];
                for later in 0..self.lanes {
                    let (lane, mut address) = (self.lane_of(later), at(self, later));
                    if let &[subscript] = subscript {
                        let subscript = match self.kernel.loaded_index(id) {
                            Some(source) => self.load_one(source, (number, offset + later)),
                            None => self.extract(subscript, lane),
                        };
                        address = self.subscripted(stream, address, subscript);
                    }
                    let operands: Vec<_> =
                        stored.iter().map(|&vector| self.extract(vector, lane)).chain([address]).collect();
                    scalars[lane as usize] =
                        self.touch(stream, [Opcode::Load, Opcode::Store], ty.lane(), &operands);
                }
                if stream.writes { Value::NONE } else { self.list(Opcode::Vector, ty, &scalars) }
            }
        }
    }

    /// Where a stream is, in the iteration with a number plus an offset.
    fn address(&mut self, stream: usize, (number, offset): (Value, u32)) -> Value {
        let (address, offset) = (self.addresses[stream], self.editor.constant(Type::I64, offset.into()));
        let start = self.editor.progress(address, number);
        self.editor.progress(Progression { start, ..address }, offset)
    }

    fn load_one(&mut self, index: usize, iteration: (Value, u32)) -> Value {
        let (stream, address) = (&self.kernel.streams[index], self.address(index, iteration));
        self.touch(stream, [Opcode::Load, Opcode::Store], stream.ty, &[address])
    }

    /// The address of an element, as a scalar or in each lane.
    fn subscripted(&mut self, stream: &Stream, start: Value, subscript: Value) -> Value {
        let Some(index) = stream.address.index.filter(|_| stream.address.base.is_some()) else {
            return subscript;
        };
        let wide = self.resize(subscript, Type::I64, index.sign);
        let offset = self.editor.with_number(Opcode::Mul, wide, index.scale);
        self.editor.binary(Opcode::Ptradd, start, offset)
    }

    /// One of two instructions, by whether the stream reads or writes.
    fn touch(
        &mut self,
        stream: &Stream,
        [reading, writing]: [Opcode; 2],
        ty: Type,
        operands: &[Value],
    ) -> Value {
        let (op, ty, flags) =
            if stream.writes { (writing, Type::VOID, Flags::empty()) } else { (reading, ty, stream.flags) };
        let inst = self.editor.function.make(op, ty, operands).with_imm(stream.mem).with_flags(flags);
        self.editor.emit(inst)
    }
}
