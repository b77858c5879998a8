//! The types at which rules are checked, and the ways to give them to an opcode. The verifier says which are allowed.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use windlass_ir::{Effect, Linkage, Module, Opcode, Signature, Type, TypeRule};

/// Each type that a value of a pattern is tried at. The odd widths catch what holds only for powers of two.
pub(super) static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| {
    let names = "i1 i2 i3 i4 i5 i8 i16 i32 i33 i64 i128 f16 f32 f64 f80 f128 ptr i1x2 i2x2 i32x2 i64x2 f32x2 f64x2 ptrx2";
    names.split(' ').filter_map(Type::from_name).collect()
});

/// For an opcode and its result, each list of operands.
type Typings = FxHashMap<(Opcode, Type), Vec<Vec<Type>>>;

static TYPINGS: LazyLock<Typings> = LazyLock::new(|| {
    let mut table = Typings::default();
    for &op in Opcode::ALL.iter().filter(|&&op| is_modelled(op)) {
        let mut lists = vec![Vec::new()];
        for &(_, rule) in op.info().operands {
            let longer = |list: &Vec<Type>| {
                candidates(rule, list).into_iter().map(|ty| [&list[..], &[ty]].concat()).collect::<Vec<_>>()
            };
            lists = lists.iter().flat_map(longer).collect();
        }
        for list in lists {
            for result in candidates(op.info().result, &list) {
                if op.effect() == Effect::Constant || verifies(op, result, &list) {
                    table.entry((op, result)).or_default().push(list.clone());
                }
            }
        }
    }
    table
});

fn candidates(rule: TypeRule, earlier: &[Type]) -> Vec<Type> {
    let [first, second] = [0, 1].map(|index| earlier.get(index).copied().unwrap_or(Type::VOID));
    rule.exact(first, second).map_or_else(|| TYPES.clone(), |ty| vec![ty])
}

/// Whether the checker knows what an instruction with this opcode means.
pub(super) fn is_modelled(op: Opcode) -> bool {
    !op.is_pooled()
        && !op.info().internal
        && matches!(op.effect(), Effect::Pure | Effect::Partial | Effect::Constant)
}

/// The types that the operands of an opcode can have, given that of its result.
pub(super) fn operand_types(op: Opcode, result: Type) -> &'static [Vec<Type>] {
    TYPINGS.get(&(op, result)).map_or(&[], Vec::as_slice)
}

pub(super) fn is_well_typed(op: Opcode, result: Type, operands: &[Type]) -> bool {
    operand_types(op, result).iter().any(|known| known == operands) || verifies(op, result, operands)
}

fn verifies(op: Opcode, result: Type, operands: &[Type]) -> bool {
    let mut module = Module::new();
    let signature = Signature::new(operands.iter().copied(), []);
    let declared = module.declare_function("f", &signature, Linkage::Global);
    let Ok(mut builder) = declared.and_then(|symbol| module.define_function(symbol)) else { return false };
    let params: Vec<_> = (0..operands.len()).map(|index| builder.param(index)).collect();
    builder.instruction(op, Some(result), &params, 0);
    builder.ret(&[]);
    builder.finish().is_ok()
}
