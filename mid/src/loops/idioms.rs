//! Replaces a store that fills or copies a range, one element in each iteration, by `memset`, `memcpy` or `memmove`.
//!
//! That runs before the loop, so the loop must be sure to finish, and nothing else in it may touch either range. A copy
//! within one object is a `memmove` only if each element is read before the loop overwrites it.

use std::fmt;

use windlass_ir::{Function, Inst, Mem, Opcode, Type, Value};

use super::editor::Editor;
use super::effects::{Access, Effects};
use super::{Miss, NOTHING, Shape, Survey, Transform, require};
use crate::scev::{Affine, Scev, Sum};

/// The lowest address of a range, and the pointer that that is an offset from.
type Start = (Sum, Value);

enum Source {
    Byte(Value),
    Constant(u8),
    Range(Start),
}

struct Idiom {
    store: Value,
    op: Opcode,
    to: Start,
    source: Source,
    size: Sum,
    align: u32,
}

pub(crate) struct Idioms(Vec<Idiom>);

struct Planner<'a, 's> {
    survey: &'a mut Survey<'s>,
    shape: &'a Shape,
    effects: &'a Effects,
    count: Sum,
}

/// The byte that a constant is made of.
fn repeated_byte(function: &Function, value: Value) -> Option<u8> {
    let (bits, ty) = (function.const_bits(value)?, function.ty(value));
    (bits == (u128::from(bits as u8) * (u128::MAX / 0xff)) & ty.mask() && (bits == 0 || !ty.is_ptr()))
        .then_some(bits as u8)
}

impl Planner<'_, '_> {
    /// The range that an access covers without gaps, and its step.
    fn range(&mut self, access: &Access) -> Option<(Start, i128)> {
        let scev = &mut self.survey.scev;
        let Affine { start, step } = scev.affine(access.address(scev.function)?, self.shape)?;
        let (base, step) = (
            scev.base(&start)?,
            step.as_constant().filter(|step| access.location.size.map(i128::from) == Some(step.abs()))?,
        );
        Some(((start + &self.count.scaled(step.min(0))?, base), step))
    }

    fn idiom(&mut self, store: &Access) -> Option<Idiom> {
        let (Scev { function, flow, nest, .. }, aliases) = (&self.survey.scev, self.survey.aliases);
        let (function, this) = (*function, self.shape.this);
        (function[store.inst].op == Opcode::Store
            && flow.dominators.dominates(nest.home(store.inst), self.shape.latch))
        .then_some(())?;
        let value = function[store.inst].arg(0);
        let (ty, is_outside) = (function.ty(value), !flow.loops.contains(this, nest.home(value)));
        let load = self
            .effects
            .access(value)
            .filter(|_| function[value].op == Opcode::Load && function[value].flags().is_empty());
        (ty.lane_bits().is_multiple_of(8) && ty.lane() != Type::F80).then_some(())?;
        let meets = |own: &Access, other: &Access| own.may_share_object(aliases, function, other);
        let mut others =
            self.effects.accesses.iter().filter(|other| other.inst != store.inst && other.inst != value);
        (!others
            .any(|other| meets(store, other) || other.writes && load.is_some_and(|load| meets(load, other))))
        .then_some(())?;
        let ((to, step), mut align) = (self.range(store)?, function[store.inst].imm::<Mem>().align());
        let (op, source) = match (load, repeated_byte(function, value)) {
            (Some(load), _) => {
                let from = self.range(load).filter(|range| range.1 == step)?.0;
                align = align.min(function[value].imm::<Mem>().align());
                let op = if meets(store, load) {
                    self.reads_ahead(load, &(&from.0 - &to.0), step).then_some(Opcode::Memmove)?
                } else {
                    Opcode::Memcpy
                };
                (op, Source::Range(from))
            }
            (_, Some(byte)) => (Opcode::Memset, Source::Constant(byte)),
            _ => (Opcode::Memset, (ty == Type::I8 && is_outside).then_some(Source::Byte(value))?),
        };
        Some(Idiom { store: store.inst, op, to, source, size: (&self.count + 1).scaled(step.abs())?, align })
    }

    /// Whether a load is ahead of its store, and serves nothing else, which would see the range after the move.
    fn reads_ahead(&self, load: &Access, lead: &Sum, step: i128) -> bool {
        let Scev { function, flow, .. } = self.survey.scev;
        let operands = self.shape.insts(function, flow).flat_map(|(_, inst)| function.operands(inst));
        let args = self
            .shape
            .blocks(flow)
            .iter()
            .flat_map(|&block| function.edges(block))
            .flat_map(|edge| function.list(edge.args));
        lead.as_constant().is_some_and(|lead| lead.unsigned_abs() < 1 << 32 && lead.signum() == step.signum())
            && operands.chain(args).filter(|&&used| used == load.inst).count() == 1
    }
}

impl Transform for Idioms {
    const RESHAPES: bool = false;

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        let function = survey.scev.function;
        // The library's own routines mustn't come to call themselves.
        let is_routine = survey.name.is_some_and(|name| ["memset", "memcpy", "memmove"].contains(&name));
        require(shape.is_sealed() && !shape.has_calls && !is_routine && !shape.is_brief(function), NOTHING)?;
        let effects = survey.effects(shape);
        require(!effects.reads_anything && effects.accesses.iter().any(|access| access.writes), NOTHING)?;
        let count = survey.counted(shape).filter(|counted| counted.1.is_exact).ok_or(NOTHING)?.1.passes;
        let mut planner = Planner { survey, shape, effects, count };
        let idioms: Vec<_> = effects.accesses.iter().filter_map(|access| planner.idiom(access)).collect();
        require(!idioms.is_empty(), NOTHING)?;
        Ok(Self(idioms))
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        for Idiom { store, op, to, source, size, align } in self.0 {
            [&to.0, &size].into_iter().for_each(|sum| editor.trust(sum));
            let source = match source {
                Source::Byte(byte) => byte,
                Source::Constant(byte) => editor.constant(Type::I8, byte.into()),
                Source::Range((from, base)) => {
                    editor.trust(&from);
                    editor.pointer(&from, base)
                }
            };
            let operands = [editor.pointer(&to.0, to.1), source, editor.integer(&size, Type::I64)];
            let inst: Inst = editor.function.make(op, Type::VOID, &operands);
            editor.emit(inst.with_imm(Mem::PLAIN.aligned(align.into())));
            editor.function.retain_insts(editor.nest.home(store), |_, value| value != store);
        }
        editor.place_last(shape.preheader);
    }
}

impl fmt::Display for Idioms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(|idiom| idiom.op.name()).collect();
        write!(f, "stores in the loop become {}", names.join(", "))
    }
}
