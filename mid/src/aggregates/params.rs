//! Splits the block parameters that hold two fields of a structure.
//!
//! A front end that returns a small structure in registers may keep it as an `i64` or an `f32x2` throughout, and put each
//! new field into that. A parameter that is given such an update, or another such parameter, becomes one for each half.
//! The block joins those and its edges part them, and the e-graph then cancels the one against the other.

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, Function, Inst, Opcode, Type, Value};

use crate::Preserved;

const HALF_BITS: u32 = 32;

/// What a value is, but for one half that has been replaced.
fn updated(function: &Function, value: Value) -> Option<Value> {
    let (inst, low) = (&function[value], u128::from(u32::MAX));
    let kept = |&part: &Value| {
        let mask =
            (function[part].op == Opcode::And).then(|| function.const_bits(function[part].arg(1)))??;
        (mask == low || mask == low << HALF_BITS).then(|| function[part].arg(0))
    };
    match inst.op {
        Opcode::InsertLane if Some(inst.ty) == Type::F32.by(2) => {
            function.const_bits(inst.arg(2)).map(|_| inst.arg(0))
        }
        Opcode::Or if inst.ty == Type::I64 => inst.args().iter().find_map(kept),
        _ => None,
    }
}

fn is_update_of_param(function: &Function, value: Value) -> bool {
    let earlier = std::iter::successors(updated(function, value), |&value| updated(function, value));
    earlier.take(2).any(|value| function[value].op == Opcode::Param)
}

/// Each parameter with what an edge gives it.
fn passed(function: &Function, from: Block) -> impl Iterator<Item = (Value, Value)> {
    let pairs = |edge: &windlass_ir::Edge| function.params(edge.target).iter().zip(function.list(edge.args));
    function.edges(from).iter().flat_map(pairs).map(|(&param, &arg)| (param, arg))
}

fn find(function: &Function) -> FxHashSet<Value> {
    let all = || function.blocks().flat_map(|block| passed(function, block));
    let mut pending: Vec<_> =
        all().filter(|pair| is_update_of_param(function, pair.1)).map(|pair| pair.0).collect();
    let (mut found, mut fed) = (FxHashSet::default(), FxHashMap::<Value, Vec<Value>>::default());
    // Nothing can be put at either end of an edge that unwinds.
    if pending.is_empty()
        || function.blocks().any(|block| function[function.terminator(block)].op == Opcode::Catch)
    {
        return found;
    }
    all().for_each(|(param, arg)| fed.entry(arg).or_default().push(param));
    while let Some(param) = pending.pop() {
        found.insert(param);
        pending.extend(fed.remove(&param).into_iter().flatten());
    }
    found
}

/// The instructions that a block is getting, with the origin of one that it has.
struct Writer<'a> {
    function: &'a mut Function,
    made: Vec<Value>,
    like: Value,
}

impl Writer<'_> {
    fn emit(&mut self, op: Opcode, ty: Type, operands: &[Value]) -> Value {
        let value = self.function.add(Inst::new(op, ty, operands));
        self.function.set_origin(value, self.function.origin(self.like));
        *self.made.push_mut(value)
    }

    fn part(&mut self, whole: Value) -> [Value; 2] {
        [0, 1].map(|index| {
            if self.function.ty(whole).is_vector() {
                let index = self.function.constant(Type::I32, index);
                return self.emit(Opcode::ExtractLane, Type::F32, &[whole, index]);
            }
            let offset = self.function.constant(Type::I64, index * u128::from(HALF_BITS));
            let shifted = self.emit(Opcode::Lshr, Type::I64, &[whole, offset]);
            self.emit(Opcode::Trunc, Type::I32, &[shifted])
        })
    }

    fn join(&mut self, ty: Type, halves: [Value; 2]) -> Value {
        if ty.is_vector() {
            let empty = self.function.intern(Inst::new(Opcode::Poison, ty, &[]));
            return (0..).zip(halves).fold(empty, |vector, (index, half)| {
                let index = self.function.constant(Type::I32, index);
                self.emit(Opcode::InsertLane, ty, &[vector, half, index])
            });
        }
        let ([low, high], offset) = (
            halves.map(|half| self.emit(Opcode::Zext, ty, &[half])),
            self.function.constant(ty, HALF_BITS.into()),
        );
        let high = self.emit(Opcode::Shl, ty, &[high, offset]);
        self.emit(Opcode::Or, ty, &[low, high])
    }
}

/// Has a block's edges pass halves, after the arguments that they have.
fn part_arguments(function: &mut Function, block: Block, split: &FxHashSet<Value>) {
    let mut writer = Writer { like: function.terminator(block), function, made: Vec::new() };
    for number in writer.function.edge_span(block).range().map(|number| number as u32) {
        let edge = *writer.function.edge(number);
        let passed = writer.function.params(edge.target).iter().zip(writer.function.list(edge.args));
        let wholes: Vec<_> = passed.filter(|pair| split.contains(pair.0)).map(|pair| *pair.1).collect();
        let halves: Vec<_> = wholes.into_iter().flat_map(|whole| writer.part(whole)).collect();
        writer.function.extend_args(number, halves);
    }
    let (made, (body, end)) = (writer.made, function.insts(block).split_at(function.insts(block).len() - 1));
    function.set_insts(block, &[body, &made, end].concat());
}

pub(crate) fn split_params(function: &mut Function) -> Preserved {
    let (split, mut substitution) = (find(function), Substitution::default());
    if split.is_empty() {
        return Preserved::All;
    }
    function.blocks().for_each(|block| part_arguments(function, block, &split));
    for block in function.blocks() {
        let mut params = function.params(block).to_vec();
        let mut writer = Writer { like: function.insts(block)[0], function, made: Vec::new() };
        for whole in params.clone().into_iter().filter(|param| split.contains(param)) {
            let ty = writer.function.ty(whole);
            let half = if ty.is_vector() { Type::F32 } else { Type::I32 };
            let halves =
                [(); 2].map(|()| *params.push_mut(writer.function.add(Inst::new(Opcode::Param, half, &[]))));
            substitution.replace(whole, writer.join(ty, halves));
        }
        let insts = [&writer.made, function.insts(block)].concat();
        function.set_params(block, &params);
        function.set_insts(block, &insts);
    }
    function.retain_params(|param| !split.contains(&param));
    substitution.apply(function);
    Preserved::ControlFlow
}
