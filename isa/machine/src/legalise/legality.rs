//! Which instructions a target can select as they stand.

use windlass_ir::{Function, Module, Opcode, SigId, Symbol, Table, Type, Value};

use super::{Target, calls};
use crate::abi::{STACK_ALIGN, is_legal_type, is_plain_type};

/// Kinds of type, as bits.
const BOOL: u8 = 1;
const NARROW: u8 = 2;
const WORD: u8 = 4;
const OTHER: u8 = 8;
const INT: u8 = NARROW | WORD;
const ANY: u8 = u8::MAX;

static KINDS: [u8; 257] = {
    const fn at(ty: Type) -> usize {
        ty.code() as usize
    }
    let mut kinds = [OTHER; 257];
    (kinds[at(Type::I1)], kinds[at(Type::I8)], kinds[at(Type::I16)]) = (BOOL, NARROW, NARROW);
    (kinds[at(Type::I32)], kinds[at(Type::I64)], kinds[at(Type::PTR)]) = (WORD, WORD, WORD);
    kinds
};

/// The commonest instructions, which every target has: for each opcode, the kinds that its result
/// and its first operand may have.
static CORE: [(u8, u8); 256] = {
    use Opcode::*;
    let (mut core, mut index) = ([(0, 0); 256], 0);
    while index < Opcode::ALL.len() {
        core[index] = match Opcode::ALL[index] {
            Const | Param | SlotAddr => (INT | BOOL, ANY),
            Jump | Br | Ret | LifetimeStart | LifetimeEnd => (ANY, ANY),
            Add | Sub | Mul | Load | Ptradd | Ptrtoint | Inttoptr => (INT, ANY),
            And | Or | Xor | Zext | Sext | Trunc | Select => (INT | BOOL, INT | BOOL),
            Shl | Lshr | Ashr => (WORD, ANY),
            Icmp | Store => (ANY, INT),
            _ => (0, 0),
        };
        index += 1;
    }
    core
};

/// Finds which values are `legal`. Says whether the function is *plain*: its own signature, its types
/// and its addresses are legal, so that a legal instruction can never meet an artefact.
pub(super) fn survey(
    target: &impl Target,
    module: &Module,
    function: &Function,
    legal: &mut Table<Value, bool>,
) -> bool {
    let (signature, insts) = (&module[function.signature], function.all_insts());
    let mut is_plain =
        target.convention(signature.conv).is_some_and(|convention| calls::is_plain(convention, signature))
            && function.slots.iter().all(|slot| slot.align <= STACK_ALIGN);
    let kind = |ty: Type| KINDS[usize::from(ty.code().min(256))];
    legal.reset(insts.len(), true);
    for ((value, inst), legal) in function.values().zip(insts).zip(legal.iter_mut()) {
        let (result, operand) = CORE[inst.op as usize];
        // For an opcode whose first word is no value, any value will do.
        let first = &insts[(inst.arg(0).as_u32() as usize).min(insts.len() - 1)];
        if (kind(inst.ty) & result == 0) | (kind(first.ty) & operand == 0) {
            *legal = is_legal(target, module, function, value);
            is_plain &= *legal || is_legal_type(inst.ty) && inst.op != Opcode::SymbolAddr;
        }
    }
    is_plain
}

#[inline]
pub(super) fn is_legal(
    target: &(impl Target + ?Sized),
    module: &Module,
    function: &Function,
    value: Value,
) -> bool {
    let inst = &function[value];
    let operand_type = |operand: &Value| function.get(*operand).map_or(Type::VOID, |inst| inst.ty);
    match inst.op {
        Opcode::Call | Opcode::TryCall => {
            let signature = &module[inst.imm::<SigId>()];
            target.convention(signature.conv).is_some_and(|convention| calls::is_plain(convention, signature))
                && function.operands(value).iter().all(|arg| is_plain_type(operand_type(arg)))
        }
        Opcode::Switch | Opcode::Memcpy | Opcode::Memmove | Opcode::Memset => false,
        Opcode::VaStart | Opcode::VaCopy | Opcode::VaArg | Opcode::VaArgAggregate => false,
        Opcode::Alloca | Opcode::TailCall | Opcode::Catch | Opcode::Exception => false,
        Opcode::Root | Opcode::CheckStack | Opcode::SelectBranchless => false,
        Opcode::GetPinned | Opcode::SetPinned => true,
        Opcode::SymbolAddr => !module[inst.imm::<Symbol>()].thread_local,
        _ => {
            let operand = inst.args().first().map_or(Type::VOID, operand_type);
            is_legal_type(inst.ty) && is_legal_type(operand) && target.supports(inst, operand)
        }
    }
}
