//! The meaning of each scalar opcode, at any width: the one definition that the interpreter, the
//! folder and the rule checker share.
//!
//! ```
//! use windlass_ir::eval::{self, Outcome};
//! use windlass_ir::{Flags, Inst, Opcode, Type};
//!
//! let add = Inst::new(Opcode::Add, Type::I8, &[]);
//! assert_eq!(eval::scalar(&add, Type::I8, &[Some(127), Some(1)]), Outcome::Bits(128));
//! assert_eq!(eval::scalar(&add.with_flags(Flags::NSW), Type::I8, &[Some(127), Some(1)]), Outcome::Poison);
//! ```

mod float;
mod int;

pub(crate) use float::in_format;
pub use float::is_nan;
pub use int::compare;

use crate::{Effect, Flags, Inst, Opcode, TrapCode, Type};

/// What running one lane of an instruction comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A result, zero-extended.
    Bits(u128),
    /// Poison.
    Poison,
    /// A trap.
    Trap(TrapCode),
    /// Undefined behaviour.
    Undefined,
}

/// Whether [`scalar`] gives the meaning of `op`. It does for each pure or partial opcode that works
/// lane by lane, which `bitcast` does only when it keeps the number of lanes.
#[inline]
pub fn covers(op: Opcode) -> bool {
    use Opcode::*;
    matches!(op.effect(), Effect::Pure | Effect::Partial)
        && !matches!(op, Vector | Shuffle | ExtractLane | InsertLane | Permute | Reduce)
        && op < Opcode::FIRST_INTERNAL
}

/// Runs one lane of `inst`, of which only the opcode, flags, type and immediate are read.
///
/// `operand_ty` is the type of the first operand. An operand is its zero-extended bits, or `None`
/// for poison. Where the IR allows several results this picks one: arithmetic gives the positive
/// quiet NaN, and freezing poison gives 0. A pointer is just its address here, so `inbounds` is
/// left to the caller. An opcode that this doesn't [cover](covers) is [`Outcome::Undefined`].
#[inline]
pub fn scalar(inst: &Inst, operand_ty: Type, operands: &[Option<u128>]) -> Outcome {
    let ty = operand_ty.lane();
    let operand = |index: usize| operands.get(index).copied().unwrap_or(Some(0));
    match (inst.op, operand(0), operand(1), operand(2)) {
        (Opcode::Select | Opcode::SelectBranchless, Some(cond), a, b) => {
            select(inst, if cond != 0 { a } else { b })
        }
        (Opcode::Freeze, a, ..) => Outcome::Bits(a.unwrap_or(0)),
        (Opcode::Bitcast | Opcode::Splat, Some(a), ..) => Outcome::Bits(a),
        (_, Some(a), Some(b), Some(c)) if ty.is_float() || inst.ty.is_float() => {
            float::evaluate(inst, ty, [a, b, c])
        }
        (_, Some(a), Some(b), Some(c)) => int::evaluate(inst, ty, [a, b, c]),
        (_, _, second, _) => with_poison(inst, ty, second),
    }
}

/// The bits of the positive quiet NaN, which is the one that arithmetic gives here.
pub fn quiet_nan(ty: Type) -> u128 {
    match scalar(&Inst::new(Opcode::Fdiv, ty, &[]), ty, &[Some(0), Some(0)]) {
        Outcome::Bits(bits) => bits,
        _ => 0,
    }
}

fn select(inst: &Inst, chosen: Option<u128>) -> Outcome {
    match chosen {
        Some(bits) if !float::breaks_promise(inst.flags(), inst.ty.lane(), bits) => Outcome::Bits(bits),
        _ => Outcome::Poison,
    }
}

/// Poison spreads, unless it would decide whether the instruction traps: that is undefined.
#[cold]
fn with_poison(inst: &Inst, ty: Type, divisor: Option<u128>) -> Outcome {
    use Opcode::*;
    match (inst.op, divisor) {
        (Udiv | Sdiv | Urem | Srem, None) => Outcome::Undefined,
        (Udiv | Sdiv | Urem | Srem, Some(divisor)) => {
            match int::evaluate(inst, ty, [ty.sign_bit(), divisor, 0]) {
                Outcome::Trap(TrapCode::INTEGER_OVERFLOW) => Outcome::Undefined,
                Outcome::Bits(_) => Outcome::Poison,
                other => other,
            }
        }
        (Fptosi | Fptoui, _) if !inst.flags().contains(Flags::INRANGE) => Outcome::Undefined,
        _ => Outcome::Poison,
    }
}
