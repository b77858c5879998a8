//! Makes one load of an integer that is put together from adjacent bytes, in either order.
//!
//! Each byte of a tree of shifts, extensions and disjoint sums is traced to the byte of memory that it is. If those are a run of
//! 2, 4 or 8, the root loads them all for itself. The narrow loads read the same bytes with no write since, so the wide one is
//! as safe as they were, and is poison only if one of them is.

use windlass_ir::{AliasClass, Block, Function, Inst, Mem, Opcode, Type, Value};

use crate::pipeline::Job;
use crate::slp::Row;
use crate::{Outcome, Preserved};

/// How deep a tree may be, and how many instructions before its root its loads.
const MAX_DEPTH: u32 = 12;
const MAX_REACH: usize = 64;

/// A byte of a load.
#[derive(Clone, Copy)]
struct Source {
    load: Value,
    index: u32,
}

/// The bytes of an integer, from the lowest. `None` is a byte of zeros.
type Bytes = [Option<Source>; 8];

fn is_sum(inst: &Inst) -> bool {
    matches!(inst.op, Opcode::Or | Opcode::Add | Opcode::Xor)
}

fn trace(function: &Function, value: Value, depth: u32) -> Option<Bytes> {
    let (inst, mut bytes) = (&function[value], Bytes::default());
    let size =
        matches!(inst.ty, Type::I8 | Type::I16 | Type::I32 | Type::I64).then(|| inst.ty.bytes() as usize)?;
    let operand = |index| trace(function, inst.arg(index), depth.checked_sub(1)?);
    match inst.op {
        Opcode::Load if size < 8 && inst.imm::<Mem>().is_plain() && inst.flags().is_empty() => {
            (0..)
                .zip(&mut bytes[..size])
                .for_each(|(index, byte)| *byte = Some(Source { load: value, index }));
        }
        Opcode::Zext => bytes = operand(0)?,
        Opcode::Shl => {
            let amount =
                function.const_bits(inst.arg(1)).filter(|&bits| bits % 8 == 0 && bits < 8 * size as u128)?;
            let places = amount as usize / 8;
            bytes[places..size].copy_from_slice(&operand(0)?[..size - places]);
        }
        _ if is_sum(inst) => {
            bytes = operand(1)?;
            for (byte, other) in bytes.iter_mut().zip(operand(0)?).filter(|pair| pair.1.is_some()) {
                std::mem::replace(byte, other).is_none().then_some(())?;
            }
        }
        _ => return None,
    }
    Some(bytes)
}

/// Bytes of an integer that one load could give.
struct Run {
    loads: Vec<Value>,
    /// The load that starts where this one would.
    first: Value,
    ty: Type,
    is_reversed: bool,
    /// How many bytes of zeros lie below.
    shift: usize,
}

impl Run {
    fn of(function: &Function, root: Value) -> Option<Self> {
        let bytes = trace(function, root, MAX_DEPTH)?;
        let shift = bytes.iter().position(Option::is_some)?;
        let sources: Vec<_> = bytes[shift..].iter().map_while(|&byte| byte).collect();
        (matches!(sources.len(), 2 | 4 | 8) && bytes.iter().flatten().count() == sources.len())
            .then_some(())?;
        let place = |source: &Source| {
            let (row, offset) = Row::of(function, function[source.load].arg(0));
            (row, offset + i64::from(source.index))
        };
        let places: Vec<_> = sources.iter().map(place).collect();
        let goes_by = |step| places.array_windows().all(|[a, b]| a.0 == b.0 && b.1 - a.1 == step);
        let is_reversed = !goes_by(1);
        let first = sources[if is_reversed { sources.len() - 1 } else { 0 }];
        let mut loads: Vec<_> = sources.iter().map(|source| source.load).collect();
        loads.dedup();
        let ty = Type::int(8 * sources.len() as u32)?;
        (first.index == 0 && (!is_reversed || goes_by(-1))).then_some(Self {
            loads,
            first: first.load,
            ty,
            is_reversed,
            shift,
        })
    }

    /// Whether its loads are all among the last of these instructions, with nothing after them that could write.
    fn is_fresh(&self, function: &Function, before: &[Value]) -> bool {
        let is_harmless = |&&value: &&Value| match function[value].op {
            Opcode::Load => function[value].imm::<Mem>().is_plain(),
            _ => function[value].is_pure(),
        };
        let recent = before.iter().rev().take(MAX_REACH).take_while(is_harmless);
        recent.filter(|value| self.loads.contains(value)).count() == self.loads.len()
    }

    /// Puts the wide load in the root's place, and appends the new instructions, last first.
    fn replace(&self, function: &mut Function, root: Value, reversed: &mut Vec<Value>) {
        let (ty, mem) = (function.ty(root), function[self.first].imm::<Mem>());
        let is_one_class = self.loads.iter().all(|&load| function[load].imm::<Mem>().class() == mem.class());
        let mem = if is_one_class { mem } else { mem.in_class(AliasClass::ANY) };
        let mut last = Inst::new(Opcode::Load, self.ty, &[function[self.first].arg(0)]).with_imm(mem);
        let amount = function.constant(ty, 8 * self.shift as u128);
        let steps = [
            self.is_reversed.then_some((Opcode::Bswap, self.ty, None)),
            (self.ty != ty).then_some((Opcode::Zext, ty, None)),
            (self.shift > 0).then_some((Opcode::Shl, ty, Some(amount))),
        ];
        let start = reversed.len();
        for (op, ty, second) in steps.into_iter().flatten() {
            let value = *reversed.push_mut(function.add(last));
            function.set_origin(value, function.origin(root));
            last = second
                .map_or_else(|| Inst::new(op, ty, &[value]), |second| Inst::new(op, ty, &[value, second]));
        }
        reversed[start..].reverse();
        function[root] = last;
    }
}

pub(crate) fn run(job: &mut Job<'_, '_>) -> Preserved {
    let mut changed = false;
    for block in job.function.blocks() {
        let function = &*job.function;
        if function.insts(block).iter().any(|&value| is_root(function, value)) {
            changed |= merge_in(job, block);
        }
    }
    job.is_untidy |= changed;
    Preserved::ControlFlow.if_changed(changed)
}

/// A quick test, which every tree passes at one of its sums.
#[inline]
fn is_root(function: &Function, value: Value) -> bool {
    let inst = &function[value];
    is_sum(inst)
        && inst.args().iter().any(|&operand| function[operand].op == Opcode::Shl)
        && trace(function, value, MAX_DEPTH).is_some()
}

/// Goes backwards, so that a whole tree is found before its parts.
fn merge_in(job: &mut Job<'_, '_>, block: Block) -> bool {
    let function = &mut *job.function;
    let (insts, mut reversed, mut merged) = (function.insts(block).to_vec(), Vec::new(), Vec::new());
    for (index, &value) in insts.iter().enumerate().rev() {
        reversed.push(value);
        if is_sum(&function[value])
            && let Some(run) = Run::of(function, value)
            && !merged.contains(&run.first)
            && run.is_fresh(function, &insts[..index])
        {
            run.replace(function, value, &mut reversed);
            let message = format_args!("{} loads become one of {}", run.loads.len(), run.ty);
            job.watch.remark(Outcome::Done, function.loc(value), message);
            merged = run.loads;
        }
    }
    reversed.reverse();
    function.set_insts(block, &reversed);
    !merged.is_empty()
}
