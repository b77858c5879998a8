//! Makes float arithmetic give the same bits on every target.
//!
//! Each operation that may give any NaN is followed by a `select` of the positive quiet one. This runs
//! before anything is folded, so the other passes keep it true merely by being right.

use windlass_ir::ssa::Substitution;
use windlass_ir::{Flags, FloatCond, Function, Inst, Opcode, Type, eval};

use crate::Preserved;

fn may_make_nan(inst: &Inst) -> bool {
    use Opcode::*;
    let is_arithmetic = matches!(inst.op, Fadd | Fsub | Fmul | Fdiv | Frem | Fma | Sqrt | Fpext | Fptrunc)
        || matches!(inst.op, Floor | Ceil | Ftrunc | Nearest | Fmin | Fmax | Fminnum | Fmaxnum)
        || inst.op == Reduce && inst.ty.is_float();
    is_arithmetic && !inst.flags().contains(Flags::NNAN)
}

pub(crate) fn run(function: &mut Function) -> Preserved {
    let (mut substitution, mut added) = (Substitution::default(), Vec::new());
    for block in function.blocks() {
        let mut insts = Vec::new();
        for value in function.insts(block).to_vec() {
            insts.push(value);
            if may_make_nan(&function[value]) {
                // They get their operands once the result's other uses have been replaced.
                let [test, choice] =
                    [(); 2].map(|()| function.add(Inst::new(Opcode::Barrier, Type::VOID, &[])));
                substitution.replace(value, choice);
                insts.extend([test, choice]);
                added.push([value, test, choice]);
            }
        }
        function.set_insts(block, &insts);
    }
    substitution.apply(function);
    for &[value, test, choice] in &added {
        let ty = function.ty(value);
        let nan = function.constant(ty, eval::quiet_nan(ty));
        function[test] =
            Inst::new(Opcode::Fcmp, ty.with_lane(Type::I1), &[value, value]).with_imm(FloatCond::Uno);
        function[choice] = Inst::new(Opcode::Select, ty, &[test, nan, value]);
        [test, choice].into_iter().for_each(|new| function.set_origin(new, function.origin(value)));
    }
    Preserved::ControlFlow.if_changed(!added.is_empty())
}
