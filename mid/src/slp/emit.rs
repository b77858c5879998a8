//! Writing out a stretch with its graph.
//!
//! A scalar that is extracted, and the root of a reduction, keep their values and get new instructions. So no user has
//! to change, and neither has what is known of the source's variables.

use windlass_ir::{Block, Flags, Function, Inst, Opcode, Origin, Reduction, Type, Value};

use super::fate::Fate;
use super::graph::{Graph, Kind, Lanes, Node, Reduce, Transfer};
use super::stretch::{Carried, Stretch};
use crate::reassociate::identity;

pub(super) struct Emitter<'a> {
    function: &'a mut Function,
    stretch: &'a Stretch,
    graph: &'a Graph,
    insts: &'a mut Vec<Value>,
    hoisted: &'a mut Vec<(Block, Value)>,
    /// What each node has become.
    values: Vec<Option<Value>>,
    origin: Origin,
    /// The parameters that the block is to have, if it is a loop.
    carried: Vec<Carried>,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(
        function: &'a mut Function,
        stretch: &'a Stretch,
        graph: &'a Graph,
        insts: &'a mut Vec<Value>,
        hoisted: &'a mut Vec<(Block, Value)>,
    ) -> Self {
        let values = vec![None; graph.nodes.len()];
        let carried = stretch.round.as_ref().map_or_else(Vec::new, |round| round.values.clone());
        let origin = function.origin(stretch.insts[0]);
        Self { function, stretch, graph, insts, hoisted, values, origin, carried }
    }

    pub(super) fn emit(mut self, fates: &[Fate]) {
        let (nodes, stretch) = (&self.graph.nodes, self.stretch);
        let is_placed = |&number: &usize| !matches!(nodes[number].kind, Kind::Gather | Kind::Bits(_));
        let mut order: Vec<_> = (0..nodes.len()).filter(is_placed).collect();
        order.sort_by_key(|&number| (nodes[number].at, !matches!(nodes[number].kind, Kind::Parameter)));
        let mut order = order.into_iter().peekable();
        for (index, &scalar) in stretch.insts.iter().enumerate() {
            while let Some(number) = order.next_if(|&number| nodes[number].at == index) {
                // The lane that is nearest knows best what the source's variables hold here.
                let distance = |&&lane: &&Value| stretch.index(lane).map(|other| other.abs_diff(index));
                let nearest = nodes[number].lanes.iter().min_by_key(distance);
                self.origin = self.function.origin(nearest.copied().unwrap_or(scalar));
                let vector = self.value(number);
                for (lane, &scalar) in nodes[number].lanes.iter().enumerate() {
                    if matches!(nodes[number].kind, Kind::Lanewise)
                        && stretch
                            .index(scalar)
                            .is_some_and(|index| matches!(fates[index], Fate::Extracted { .. }))
                    {
                        self.extract(&nodes[number], vector, lane);
                    }
                }
            }
            if fates[index] == Fate::Stays {
                self.insts.push(scalar);
            }
        }
        self.set_parameters();
    }

    fn set_parameters(&mut self) {
        let Some(round) = &self.stretch.round else { return };
        let column = |field: fn(&Carried) -> Value| self.carried.iter().map(field).collect::<Lanes>();
        self.function.set_params(self.stretch.block, &column(|carried| carried.param));
        for (edge, args) in
            round.edges.into_iter().zip([column(|carried| carried.first), column(|carried| carried.next)])
        {
            self.function.edge_mut(edge).args = self.function.add_list(&args);
        }
    }

    fn carried(&mut self, param: Value) -> &mut Carried {
        self.carried.iter_mut().find(|carried| carried.param == param).expect("it is a parameter of the loop")
    }

    /// Adds a parameter that has these lanes in the first iteration.
    fn carry(&mut self, ty: Type, first: &[Value]) -> Value {
        let first = self.gather(ty, first, self.stretch.round.as_ref().map(|round| round.preheader));
        let param = self.function.add(Inst::new(Opcode::Param, ty, &[]));
        self.carried.push(Carried { param, first, next: param });
        param
    }

    fn merge_parameters(&mut self, node: &Node) -> Value {
        let first: Lanes = node.lanes.iter().map(|&param| self.carried(param).first).collect();
        let vector = self.carry(node.ty, &first);
        self.carried.retain(|carried| !node.lanes.contains(&carried.param));
        (0..node.lanes.len()).for_each(|lane| self.extract(node, vector, lane));
        vector
    }

    fn extract(&mut self, node: &Node, vector: Value, lane: usize) {
        let (scalar, lane) = (node.lanes[lane], self.function.constant(Type::I32, lane as u128));
        self.function[scalar] = Inst::new(Opcode::ExtractLane, node.ty.lane(), &[vector, lane]);
        self.insts.push(scalar);
    }

    fn push(&mut self, inst: Inst) -> Value {
        self.push_to(None, inst)
    }

    fn push_to(&mut self, elsewhere: Option<Block>, inst: Inst) -> Value {
        let value = self.function.add(inst);
        self.function.set_origin(value, self.origin);
        match elsewhere {
            Some(block) => self.hoisted.push((block, value)),
            None => self.insts.push(value),
        }
        value
    }

    fn value(&mut self, number: usize) -> Value {
        if let Some(value) = self.values[number] {
            return value;
        }
        let node = &self.graph.nodes[number];
        let operands: Lanes = node.operands.iter().map(|&operand| self.value(operand)).collect();
        let value = match &node.kind {
            Kind::Gather => self.gather(node.ty, &node.lanes, self.stretch.home_before_loop(&node.lanes)),
            Kind::Bits(words) => {
                let word = |&word: &u64| self.function.constant(node.ty.lane(), word.into());
                let words: Lanes = words.iter().map(word).collect();
                self.gather(node.ty, &words, self.stretch.preheader)
            }
            Kind::Lanewise => self.lanewise(node, &operands),
            Kind::Shuffle(picks) => self.shuffle(node.ty, &operands, picks.iter().map(|&pick| pick.into())),
            Kind::Load(transfer) => {
                let flags = node.lanes.iter().map(|&lane| self.function[lane].flags()).collect();
                let inst = Inst::new(Opcode::Load, node.ty, &[self.address(transfer)]);
                self.push(inst.with_imm(transfer.mem).with_flags(flags))
            }
            Kind::Store(transfer) => {
                let inst = Inst::new(Opcode::Store, Type::VOID, &[operands[0], self.address(transfer)]);
                self.push(inst.with_imm(transfer.mem))
            }
            Kind::Parameter => self.merge_parameters(node),
            Kind::Recurrence => {
                self.carried(operands[0]).next = operands[1];
                operands[1]
            }
            Kind::Reduce(reduce) => self.reduce(node, reduce, &operands),
        };
        *self.values[number].insert(value)
    }

    fn gather(&mut self, ty: Type, lanes: &[Value], elsewhere: Option<Block>) -> Value {
        let is_uniform = lanes.iter().all(|&lane| lane == lanes[0]);
        let inst = match self.function.const_bits(lanes[0]) {
            Some(bits) if is_uniform => return self.function.constant(ty, bits),
            _ if is_uniform => Inst::new(Opcode::Splat, ty, &lanes[..1]),
            _ => self.function.make(Opcode::Vector, ty, lanes),
        };
        self.push_to(elsewhere, inst)
    }

    fn address(&mut self, transfer: &Transfer) -> Value {
        let (address, distance) = transfer.address;
        if distance == 0 {
            return address;
        }
        let distance = self.function.constant(Type::I64, distance as u128);
        self.push(Inst::new(Opcode::Ptradd, Type::PTR, &[address, distance]))
    }

    fn shuffle(&mut self, ty: Type, sources: &[Value], picks: impl Iterator<Item = usize>) -> Value {
        let mut operands = Lanes::from([sources[0], sources[sources.len() - 1]]);
        operands.extend(picks.map(|pick| self.function.constant(Type::I32, pick as u128)));
        let inst = self.function.make(Opcode::Shuffle, ty, &operands);
        self.push(inst)
    }

    fn lanewise(&mut self, node: &Node, operands: &[Value]) -> Value {
        let scalars: Vec<_> = node.lanes.iter().map(|&lane| self.function[lane]).collect();
        let mut vector_like = |model: &Inst| {
            let like = scalars.iter().filter(|scalar| scalar.op == model.op);
            let mut flags = like.fold(Flags::all(), |flags, scalar| flags & scalar.flags());
            // The back ends fuse vectors where they wouldn't fuse scalars, which would change the rounding.
            if !flags.contains(Flags::REASSOC) {
                flags -= Flags::CONTRACT;
            }
            let mut inst = model.with_flags(flags);
            inst.ty = node.ty;
            inst.args_mut().copy_from_slice(operands);
            self.push(inst)
        };
        let first = vector_like(&scalars[0]);
        let is_other = |scalar: &Inst| scalar.op != scalars[0].op;
        let Some(second) = scalars.iter().find(|scalar| is_other(scalar)).map(vector_like) else {
            return first;
        };
        let picks = scalars
            .iter()
            .enumerate()
            .map(|(lane, scalar)| lane + usize::from(is_other(scalar)) * scalars.len());
        self.shuffle(node.ty, &[first, second], picks)
    }

    fn reduce(&mut self, node: &Node, reduce: &Reduce, vectors: &[Value]) -> Value {
        let (root, lane) = (node.lanes[0], node.ty.lane());
        let op = self.function[root].op;
        let combine = |ty, a, b| Inst::new(op, ty, &[a, b]).with_flags(reduce.flags);
        let mut vector = Reduction::tree(&mut vectors.to_vec(), |a, b| self.push(combine(node.ty, a, b)));
        let mut rest = reduce.rest.clone();
        if let Some(accumulator) = reduce.accumulator {
            // Taking a minimum or a maximum once more changes nothing.
            let neutral = neutral(op, lane).map(|bits| self.function.constant(lane, bits));
            let first = neutral.unwrap_or(self.carried(accumulator).first);
            let so_far = self.carry(node.ty, &[first]);
            vector = self.push(combine(node.ty, so_far, vector));
            self.carried(so_far).next = vector;
            // This holds only part of the total, so a debugger mustn't take it for the source's variable.
            let part = self.function.add(Inst::new(Opcode::Param, lane, &[]));
            let others = reduce.rest.iter().filter(|&&leaf| leaf != accumulator);
            let others = others.copied().reduce(|a, b| self.push(combine(lane, a, b)));
            let next = others.map_or(part, |others| self.push(combine(lane, part, others)));
            let carried = self.carried(accumulator);
            (carried.param, carried.next) = (part, next);
            rest = [next].into();
        }
        let reduced = Inst::new(Opcode::Reduce, lane, &[vector]).with_imm(reduce.by).with_flags(reduce.flags);
        self.function[root] =
            rest.iter().fold(reduced, |so_far, &leaf| combine(lane, self.push(so_far), leaf));
        self.insts.push(root);
        root
    }
}

/// The constant that an operation leaves anything unchanged by, unless that is a minimum or a maximum.
fn neutral(op: Opcode, ty: Type) -> Option<u128> {
    match op {
        Opcode::Fadd => Some(ty.sign_bit()),
        Opcode::Fmul if ty == Type::F32 => Some(1f32.to_bits().into()),
        Opcode::Fmul => Some(1f64.to_bits().into()),
        _ => identity(op, ty),
    }
}
