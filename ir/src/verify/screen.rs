//! A quick way to accept the common scalar instructions. What it doesn't accept gets the full check.
//!
//! Opcodes come in no order that a branch could learn, so this takes none. Each row of the opcode
//! table is boiled down, when the crate is compiled, to the kinds of type that each place may have.

use super::Known;
use crate::{ImmKind, Inst, Mem, Opcode, Type, TypeRule};

/// Kinds of type, as bits. A vector is of no kind but the last.
const VOID: u8 = 1 << 0;
const BOOL: u8 = 1 << 1;
const SIZE: u8 = 1 << 2;
const OTHER_INT: u8 = 1 << 3;
const PTR: u8 = 1 << 4;
const FLOAT: u8 = 1 << 5;
const VECTOR: u8 = 1 << 6;
const INT: u8 = BOOL | SIZE | OTHER_INT;

#[inline]
pub(super) fn kind(ty: Type) -> u8 {
    static KINDS: [u8; 257] = {
        let mut kinds = [OTHER_INT; 257];
        let mut code = Type::F16.code();
        while code <= Type::F128.code() {
            kinds[code as usize] = FLOAT;
            code += 1;
        }
        (kinds[Type::VOID.code() as usize], kinds[Type::I1.code() as usize]) = (VOID, BOOL);
        (kinds[Type::I64.code() as usize], kinds[Type::PTR.code() as usize], kinds[256]) =
            (SIZE, PTR, VECTOR);
        kinds
    };
    KINDS[usize::from(ty.code().min(256))]
}

/// What an opcode asks. Places 0 and 1 are its operands, and place 2 is its result.
#[derive(Clone, Copy)]
struct Demands {
    /// The kinds that each place may have.
    kinds: [u8; 3],
    /// A bit for each condition that must hold. The lowest two say that an operand is available.
    conditions: u8,
}

const SECOND_IS_FIRST: u8 = 1 << 3;
const RESULT_IS_FIRST: u8 = 1 << 4;
const RESULT_IS_WIDER: u8 = 1 << 5;
const RESULT_IS_NARROWER: u8 = 1 << 6;
const ACCESS_IS_PLAIN: u8 = 1 << 7;

const fn demands(op: Opcode) -> Demands {
    use Opcode::*;
    let info = op.info();
    let mut conditions = match op {
        Zext | Sext => RESULT_IS_WIDER,
        Trunc => RESULT_IS_NARROWER,
        Load | Store => ACCESS_IS_PLAIN,
        // These have no rule but the table's.
        Add | Sub | Mul | Udiv | Sdiv | Urem | Srem | And | Or | Xor | Shl | Lshr | Ashr | Icmp | Ptradd
        | Ptrtoint => 0,
        Fadd | Fsub | Fmul | Fdiv | Fneg | Fcmp | Jump | Br => 0,
        _ => return Demands { kinds: [0; 3], conditions: 0 },
    };
    assert!(
        !info.variadic
            && info.operands.len() <= 2
            && (conditions == ACCESS_IS_PLAIN) == matches!(info.imm, ImmKind::Mem)
    );
    let (mut kinds, mut place) = ([u8::MAX; 3], 0);
    while place < info.operands.len() {
        let rule = info.operands[place].1;
        kinds[place] = kinds_of(rule);
        conditions |= 1 << place | if matches!(rule, TypeRule::First) { SECOND_IS_FIRST } else { 0 };
        place += 1;
    }
    kinds[2] = kinds_of(info.result);
    Demands {
        kinds,
        conditions: conditions | if matches!(info.result, TypeRule::First) { RESULT_IS_FIRST } else { 0 },
    }
}

/// What a rule admits when the first operand is a scalar.
const fn kinds_of(rule: TypeRule) -> u8 {
    match rule {
        TypeRule::Void => VOID,
        TypeRule::Any | TypeRule::First => INT | PTR | FLOAT,
        TypeRule::Int => INT,
        TypeRule::Float => FLOAT,
        TypeRule::Ptr | TypeRule::Address => PTR,
        TypeRule::IntOrPtr => INT | PTR,
        TypeRule::Bool | TypeRule::Mask => BOOL,
        TypeRule::Offset => SIZE,
        _ => panic!("no screened opcode has this rule"),
    }
}

static DEMANDS: [Demands; 256] = {
    let (mut table, mut index) = ([Demands { kinds: [0; 3], conditions: 0 }; 256], 0);
    while index < Opcode::ALL.len() {
        table[index] = demands(Opcode::ALL[index]);
        index += 1;
    }
    table
};

/// Whether `inst`, whose result is of `kind`, is sure to be right at `point`. The last of `known` is no value.
#[inline]
pub(super) fn accepts(inst: &Inst, kind: u8, point: u64, known: &[Known], alias_classes: usize) -> bool {
    let Demands { kinds, conditions } = DEMANDS[inst.op as usize];
    let [first, second] =
        [0, 1].map(|index| &known[(inst.arg(index).as_u32() as usize).min(known.len() - 1)]);
    let mem: Mem = inst.imm();
    let holds = u8::from(first.is_available_at(point))
        | u8::from(second.is_available_at(point)) << 1
        | (u8::from(second.ty == first.ty) * SECOND_IS_FIRST)
        | (u8::from(inst.ty == first.ty) * RESULT_IS_FIRST)
        | (u8::from(inst.ty > first.ty) * RESULT_IS_WIDER)
        | (u8::from(inst.ty < first.ty) * RESULT_IS_NARROWER)
        | (u8::from(mem.is_plain() & ((mem.class().as_u32() as usize) < alias_classes)) * ACCESS_IS_PLAIN);
    (conditions & !holds == 0)
        & (first.kind & kinds[0] != 0)
        & (second.kind & kinds[1] != 0)
        & (kind & kinds[2] != 0)
}
