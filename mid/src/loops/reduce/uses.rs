//! Finds the affine values that a loop really needs: those that something other than affine arithmetic uses.

use rustc_hash::FxHashSet;
use windlass_ir::{Block, Mem, Opcode, Type, Value};

use crate::loops::induction::ClosedForm;
use crate::loops::{Exit, Shape};
use crate::scev::{Affine, Scev, Sum};

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// The address of an access of so many bytes.
    Address(u32),
    Operand,
    /// An operand of the latch's test, which comes after the counters are stepped.
    Tested,
    /// The argument at an index of an exit.
    Leaves(Exit, usize),
}

impl Role {
    /// How far a counter with this step has moved since the iteration began, where the use is.
    pub(super) fn lag(self, step: Option<i128>) -> i128 {
        step.filter(|_| matches!(self, Self::Tested)).unwrap_or(0)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Use {
    pub(super) value: Value,
    pub(super) role: Role,
    pub(super) block: Block,
    /// What its start has over its family's.
    pub(super) offset: i128,
}

/// Uses that differ by constants, and so are best computed in one way.
pub(super) struct Family {
    pub(super) affine: Affine,
    pub(super) ty: Type,
    /// For pointers, what they are offsets from.
    pub(super) base: Option<Value>,
    pub(super) uses: Vec<Use>,
}

#[derive(Default)]
pub(super) struct Uses {
    pub(super) families: Vec<Family>,
    /// The arguments of exits that need no counter, each by its index.
    pub(super) closed: Vec<(Exit, usize, Value, ClosedForm)>,
    /// How many integer registers the loop's other values take throughout.
    pub(super) others: u32,
}

struct Marker<'a, 's> {
    scev: &'a mut Scev<'s>,
    shape: &'a Shape,
    uses: Uses,
    live: FxHashSet<Value>,
    stack: Vec<Value>,
}

impl Uses {
    /// Starts from what has effects, other than a test that is to be `replaced`.
    pub(super) fn of(scev: &mut Scev<'_>, shape: &Shape, replaced: Option<Value>) -> Self {
        let (function, flow) = (scev.function, scev.flow);
        let mut marker =
            Marker { scev, shape, uses: Self::default(), live: FxHashSet::default(), stack: Vec::new() };
        marker.live.reserve(shape.size as usize);
        let effects =
            shape.insts(function, flow).map(|inst| inst.1).filter(|&inst| function[inst].has_effect());
        for inst in effects.filter(|&inst| Some(inst) != replaced && function[inst].op != Opcode::Assume) {
            marker.live.insert(*marker.stack.push_mut(inst));
        }
        for exit in &shape.exits {
            for (index, &arg) in exit.arguments(function).iter().enumerate() {
                let is_inside = flow.loops.contains(shape.this, marker.scev.nest.home(arg));
                match is_inside.then(|| ClosedForm::of(marker.scev, shape, exit, arg)).flatten() {
                    Some(form) => marker.uses.closed.push((*exit, index, arg, form)),
                    None => marker.note(arg, Role::Leaves(*exit, index), exit.from),
                }
            }
        }
        while let Some(value) = marker.stack.pop() {
            marker.note_operands(value);
        }
        marker.uses
    }
}

impl Marker<'_, '_> {
    fn note_operands(&mut self, user: Value) {
        let Scev { function, flow, nest, .. } = *self.scev;
        let (inst, block) = (&function[user], nest.home(user));
        if inst.op == Opcode::Param {
            let index =
                function.params(block).iter().position(|&param| param == user).expect("that is its block");
            for pred in flow.cfg.preds(block).iter().filter(|pred| pred.block != self.shape.preheader) {
                self.note(function.list(function.edge(pred.edge).args)[index], Role::Operand, pred.block);
            }
        }
        let is_test = || function.operands(function.terminator(self.shape.latch)).contains(&user);
        let plain = if inst.op == Opcode::Icmp && is_test() { Role::Tested } else { Role::Operand };
        for (index, &operand) in function.operands(user).iter().enumerate() {
            let accessed = match (inst.op, index) {
                (Opcode::Load, 0) => Some(inst.ty),
                (Opcode::Store, 1) => Some(function.ty(inst.arg(0))),
                _ => None,
            };
            let accessed = accessed.filter(|_| inst.imm::<Mem>().ordering() == windlass_ir::Ordering::Plain);
            self.note(operand, accessed.map_or(plain, |ty| Role::Address(ty.bytes())), block);
        }
    }

    fn note(&mut self, value: Value, role: Role, block: Block) {
        let Scev { function, flow, nest, .. } = *self.scev;
        let (ty, is_inside) = (function.ty(value), flow.loops.contains(self.shape.this, nest.home(value)));
        if is_inside && self.add_use(Use { value, role, block, offset: 0 }).is_some()
            || !self.live.insert(value)
        {
            return;
        }
        let is_held = if is_inside {
            nest.home(value) == self.shape.header && function[value].op == Opcode::Param
        } else {
            !matches!(role, Role::Leaves(..)) && function[value].op != Opcode::Const
        };
        self.uses.others += u32::from(is_held && !ty.is_float() && !ty.is_vector());
        self.stack.extend(is_inside.then_some(value));
    }

    fn add_use(&mut self, new: Use) -> Option<()> {
        let (Affine { start, step }, ty) =
            (self.scev.affine(new.value, self.shape)?, self.scev.function.ty(new.value));
        let base = if ty.is_ptr() { Some(self.scev.base(&start)?) } else { None };
        let (new, affine) =
            (Use { offset: start.offset(), ..new }, Affine { start: Sum::without_offset(&start), step });
        match self.uses.families.iter_mut().find(|family| family.ty == ty && family.affine == affine) {
            Some(family) => family.uses.push(new),
            None => self.uses.families.push(Family { affine, ty, base, uses: vec![new] }),
        }
        Some(())
    }
}
