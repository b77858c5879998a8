//! The models of the helpers that `prelude.isle` and `building.isle` declare.

use windlass_ir::{FloatCond, ImmKind, Immediate, IntCond, Opcode, Type};

use super::formula::Term;
use super::path::{Datum, Definition, Halt, Path};
use super::{Model, typing};

pub(super) const PRELUDE: &[(&str, Model)] = &[
    ("flags_of", |path, args| Some(path.flags_of(args[0].value()).into())),
    ("promises", |path, args| {
        let flags = path.flags_of(args[0].value());
        let holds = path.formula.is_subset(args[1].term(), flags);
        path.require(holds)
    }),
    ("const_bits", |path, args| constant(path, args[0], Opcode::Zext)),
    ("const_signed", |path, args| constant(path, args[0], Opcode::Sext)),
    ("exact_log2", exact_log2),
    ("width", |path, args| Some(path.formula.number(args[0].ty().lane_bits().into()).into())),
    ("mask", |path, args| Some(path.formula.number(args[0].ty().mask()).into())),
    ("sign_bit", |path, args| Some(path.formula.number(args[0].ty().sign_bit()).into())),
    ("int_type", |_, args| args[0].ty().is_int().then_some(args[0])),
    ("float_type", |_, args| args[0].ty().is_float().then_some(args[0])),
    ("k_add", |path, args| path.apply(Opcode::Add, args)),
    ("k_sub", |path, args| path.apply(Opcode::Sub, args)),
    ("k_mul", |path, args| path.apply(Opcode::Mul, args)),
    ("k_and", |path, args| path.apply(Opcode::And, args)),
    ("k_or", |path, args| path.apply(Opcode::Or, args)),
    ("k_xor", |path, args| path.apply(Opcode::Xor, args)),
    ("k_shl", |path, args| shift(path, Opcode::Shl, args)),
    ("k_lshr", |path, args| shift(path, Opcode::Lshr, args)),
    ("k_below", |path, args| {
        let holds = path.formula.compare(IntCond::Ult, args[0].term(), args[1].term());
        path.require(holds)
    }),
    ("int_inverse", |_, args| variant(args[0].variant::<IntCond>().inverse())),
    ("int_swapped", |_, args| variant(args[0].variant::<IntCond>().swapped())),
    ("int_unsigned", |_, args| variant(args[0].variant::<IntCond>().unsigned())),
    ("is_signed", |path, args| Some(path.formula.truth(args[0].variant::<IntCond>().is_signed()).into())),
    ("float_inverse", |_, args| variant(args[0].variant::<FloatCond>().inverse())),
    ("float_swapped", |_, args| variant(args[0].variant::<FloatCond>().swapped())),
    ("make", make),
    ("make_constant", |path, args| {
        let bits = path.formula.resize(args[1].term(), args[0].ty().lane());
        Some(path.build(args[0].ty(), Definition::Constant(bits), Term::NONE))
    }),
];

impl Path {
    /// The whole model of a helper that is one opcode on its arguments.
    pub fn apply(&mut self, op: Opcode, args: &[Datum]) -> Option<Datum> {
        let operands: Vec<_> = args.iter().map(|arg| arg.term()).collect();
        Some(self.formula.apply(op, &operands).into())
    }
}

fn variant(imm: impl Immediate) -> Option<Datum> {
    Some(Datum::Variant(imm.to_word()))
}

fn constant(path: &mut Path, value: Datum, extend: Opcode) -> Option<Datum> {
    let Definition::Constant(bits) = path.node(value.value()).definition else {
        return path.halt(Halt::Unsupported("it reads the bits of what may not be a constant".to_owned()));
    };
    let from = path.formula.ty(bits).as_int();
    Some(Datum::Term(match from {
        Type::I128 => path.formula.resize(bits, from),
        _ => path.formula.convert(extend, from, Type::I128, &[bits]),
    }))
}

fn exact_log2(path: &mut Path, args: &[Datum]) -> Option<Datum> {
    let formula = &mut path.formula;
    let (bits, one) = (args[0].term(), formula.number(1));
    let below = formula.apply(Opcode::Sub, &[bits, one]);
    let up_to_lowest = formula.apply(Opcode::Xor, &[bits, below]);
    let is_power = formula.compare(IntCond::Ugt, up_to_lowest, below);
    path.require(is_power)?;
    path.apply(Opcode::Ctz, args)
}

fn shift(path: &mut Path, op: Opcode, args: &[Datum]) -> Option<Datum> {
    let shifted = path.apply(op, args)?.term();
    let [zero, width] = [0, 128].map(|number| path.formula.number(number));
    let in_range = path.formula.compare(IntCond::Ult, args[1].term(), width);
    Some(path.formula.select(in_range, shifted, zero).into())
}

fn make(path: &mut Path, args: &[Datum]) -> Option<Datum> {
    let (op, flags, ty, words) = (args[0].opcode(), args[1].term(), args[2].ty(), &args[3..]);
    if !typing::is_modelled(op) {
        return path.halt(Halt::Unsupported(format!("the checker doesn't know what `{}` means", op.name())));
    }
    let as_value = |word: &Datum| if let Datum::Value(value) = *word { Some(value) } else { None };
    let operands: Vec<_> = words[..op.info().operands.len()].iter().map_while(as_value).collect();
    let types: Vec<_> = operands.iter().map(|&operand| path.ty(operand)).collect();
    if !typing::is_well_typed(op, ty, &types) {
        return path.halt(Halt::Fault(format!(
            "it builds `{}` from {types:?} to {ty}, which is ill-typed",
            op.name()
        )));
    }
    let imm = if op.info().imm == ImmKind::None { 0 } else { words[2].variant() };
    let allowed = path.formula.flags(op.allowed_flags());
    let flags = path.formula.apply(Opcode::And, &[flags, allowed]);
    Some(path.build(ty, Definition::Inst { op, operands, imm }, flags))
}
