//! What is found out about a function's vectors before any is rewritten.

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_ir::analysis::Cfg;
use windlass_ir::{Effect, Opcode, Reduction, Type, Value};

use super::{Legaliser, Values};

#[derive(Default)]
pub(in crate::legalise) struct Facts {
    /// For each load that is taken apart, how many fields it has, and their vectors once it has been rewritten.
    pub(super) fields: FxHashMap<Value, (u32, Values)>,
    /// The scalar conditions that choose between vectors, each with the bytes in the widest register of those.
    conditions: FxHashMap<Value, u32>,
    /// What stands for such a condition, and a register that is all ones if it holds.
    spread: FxHashMap<Value, Value>,
    /// The vectors that are wanted for more than the sum of their lanes.
    lanes_matter: FxHashSet<Value>,
    /// The pure instructions on registers that the block in hand has so far.
    pub(in crate::legalise) issued: FxHashMap<(Opcode, Type, u32, Values), Value>,
}

impl Legaliser<'_> {
    pub(in crate::legalise) fn survey_vectors(&mut self, cfg: &Cfg) {
        self.state.vectors = Facts::default();
        if self.is_plain || !self.function.all_insts().iter().any(|inst| inst.ty.is_vector()) {
            return;
        }
        // What each sum and each block parameter is made from.
        let (mut inputs, mut wanted, mut summed) =
            (FxHashMap::<Value, Values>::default(), Vec::new(), Vec::new());
        for &block in cfg.order() {
            for index in 0..self.function.insts(block).len() {
                let value = self.function.insts(block)[index];
                self.note_uses(value);
                let (inst, operands) = (&self.function[value], self.function.operands(value));
                match inst.op {
                    Opcode::Add if let Some(whole) = self.folded(value) => {
                        _ = inputs.insert(value, [whole].into())
                    }
                    Opcode::Shuffle if self.half_picked(value).is_some() => {}
                    Opcode::Add if inst.ty.is_vector() => _ = inputs.insert(value, operands.into()),
                    Opcode::Reduce if inst.imm::<Reduction>() == Reduction::Add => summed.push(inst.arg(0)),
                    _ => wanted
                        .extend(operands.iter().filter(|&&operand| self.function.ty(operand).is_vector())),
                }
            }
            for edge in self.function.edges(block) {
                let passed = self.function.params(edge.target).iter().zip(self.function.list(edge.args));
                for (&param, &arg) in passed.filter(|pair| self.function.ty(*pair.0).is_vector()) {
                    inputs.entry(param).or_default().push(arg);
                }
            }
        }
        // Half of a vector is wanted for itself, unless it is only added to the other half.
        wanted.extend(
            inputs.values().flatten().chain(&summed).filter(|&&input| self.half_picked(input).is_some()),
        );
        while let Some(value) = wanted.pop() {
            let is_new = self.state.vectors.lanes_matter.insert(value);
            wanted.extend(self.half_picked(value).filter(|_| is_new).map(|half| half.0));
            wanted.extend(inputs.remove(&value).into_iter().flatten());
        }
    }

    /// The vector that a shuffle picks one half of, and whether that is the upper one.
    fn half_picked(&self, value: Value) -> Option<(Value, bool)> {
        let whole = (self.function[value].op == Opcode::Shuffle).then(|| self.function.operands(value)[0])?;
        let half = Some(self.function.ty(value).lanes())
            .filter(|half| 2 * half == self.function.ty(whole).lanes())?;
        [0, half].into_iter().find(|&first| self.has_stride(value, first, 1)).map(|first| (whole, first > 0))
    }

    /// The vector whose two halves a sum adds.
    fn folded(&self, sum: Value) -> Option<Value> {
        let [a, b] = [0, 1].map(|index| self.half_picked(self.function[sum].arg(index)));
        a.zip(b).filter(|(a, b)| a.0 == b.0 && a.1 != b.1).map(|(a, _)| a.0)
    }

    fn note_uses(&mut self, value: Value) {
        let inst = self.function[value];
        if let Some((load, count, _)) = self.as_field(value) {
            self.state.vectors.fields.insert(load, (count, Values::new()));
        } else if inst.op == Opcode::Select
            && self.fits_registers(inst.ty)
            && self.function.ty(inst.arg(0)) == Type::I1
        {
            let bytes = self.layout(inst.ty).0.bytes();
            self.state
                .vectors
                .conditions
                .entry(inst.arg(0))
                .and_modify(|widest| *widest = bytes.max(*widest))
                .or_insert(bytes);
        }
    }

    /// Whether all that becomes of an original vector is that its lanes are added up.
    pub(in crate::legalise) fn is_only_summed(&self, value: Value) -> bool {
        !self.state.vectors.lanes_matter.contains(&value)
    }

    /// If an original value chooses between vectors, makes it a mask where it is defined, which may be outside their loop.
    #[inline]
    pub(in crate::legalise) fn spread_if_condition(&mut self, value: Value) {
        // Nothing may come between a call and its results, and what replaces an instruction may have other users.
        if let Some(&bytes) = self.state.vectors.conditions.get(&value)
            && let op = self.function[value].op
            && (op == Opcode::Param || op.effect() == Effect::Pure && self.state.replacements[value] == value)
        {
            let cond = self.state.replacements[value];
            let mask = self.condition_as_mask(cond, super::filling(Type::I32, bytes));
            self.state.vectors.spread.insert(cond, mask);
        }
    }

    /// A register of integers that is all ones if a scalar condition holds, and else 0.
    pub(super) fn condition_as_mask(&mut self, cond: Value, ty: Type) -> Value {
        let known = self.state.vectors.spread.get(&cond).copied();
        let mask = match known.filter(|&mask| self.function.ty(mask).bytes() >= ty.bytes()) {
            Some(mask) if self.function.ty(mask).bytes() > ty.bytes() => self.half_of(mask, 0),
            Some(mask) => mask,
            None => {
                let lane = self.cast(Opcode::Sext, Type::I32, cond);
                self.cast(Opcode::Splat, super::filling(Type::I32, ty.bytes()), lane)
            }
        };
        self.cast(Opcode::Bitcast, ty, mask)
    }
}
