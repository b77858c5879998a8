//! Cranelift's types, signatures, conditions and trap codes, as Windlass's.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, ArgumentExtension, ArgumentPurpose, types};
use cranelift_codegen::isa;
use target_lexicon::{Architecture, OperatingSystem, Triple};
use windlass::{
    CallConv, Error, ErrorKind, FloatCond, FunctionAttrs, IntCond, Param, Passing, Result, Signature,
    TrapCode, Type,
};

/// What Cranelift's `heap_oob` becomes: the front end's code 0, which Cranelift doesn't have.
pub const HEAP_OUT_OF_BOUNDS: TrapCode = TrapCode::user(0).unwrap();

fn unsupported(cause: String) -> Error {
    Error::new(ErrorKind::Unsupported, cause)
}

#[inline]
pub(crate) fn type_of(ty: clif::Type) -> Result<Type> {
    Ok(match ty {
        types::I8 => Type::I8,
        types::I16 => Type::I16,
        types::I32 => Type::I32,
        types::I64 => Type::I64,
        types::I128 => Type::I128,
        types::F16 => Type::F16,
        types::F32 => Type::F32,
        types::F64 => Type::F64,
        types::F128 => Type::F128,
        _ => return vector_type(ty),
    })
}

/// Cranelift has dynamic vectors only on AArch64, where their scale is always 1.
fn vector_type(ty: clif::Type) -> Result<Type> {
    let fixed = if ty.is_dynamic_vector() { ty.dynamic_to_vector() } else { Some(ty) };
    let Some(fixed) = fixed.filter(|ty| ty.is_vector() && ty.lane_bits() != 0) else {
        return Err(Error::invalid("a value has no valid type"));
    };
    let vector = type_of(fixed.lane_type())?.by(fixed.lane_count());
    vector.ok_or_else(|| unsupported(format!("{ty} has more than {} lanes", Type::MAX_LANES)))
}

/// The lanes of a value of type `ty`, from its little-endian bytes.
pub(crate) fn lanes_of(ty: Type, bytes: &[u8]) -> impl Iterator<Item = u128> {
    let lane = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
    bytes.chunks(ty.lane().bytes().max(1) as usize).take(ty.lanes() as usize).map(lane)
}

pub(super) fn translate_signature(from: &clif::Signature, triple: &Triple, to: &mut Signature) -> Result<()> {
    to.conv = convention(from.call_conv, triple)?;
    to.attrs = FunctionAttrs::QUIET_NANS;
    to.params.clear();
    to.results.clear();
    for param in &from.params {
        to.params.push(match param.purpose {
            ArgumentPurpose::StructArgument(size) => Param::new(Type::PTR, Passing::ByVal { size, align: 8 }),
            ArgumentPurpose::StructReturn => Param::new(Type::PTR, Passing::Sret),
            ArgumentPurpose::Normal | ArgumentPurpose::VMContext => by_value(param)?,
        });
    }
    from.returns.iter().try_for_each(|result| by_value(result).map(|result| to.results.push(result)))
}

fn by_value(param: &clif::AbiParam) -> Result<Param> {
    let ty = type_of(param.value_type)?;
    let passing = match param.extension {
        _ if !matches!(ty, Type::I8 | Type::I16 | Type::I32) => Passing::Direct,
        ArgumentExtension::None => Passing::Direct,
        ArgumentExtension::Uext => Passing::Zext,
        ArgumentExtension::Sext => Passing::Sext,
    };
    Ok(Param::new(ty, passing))
}

fn convention(conv: isa::CallConv, triple: &Triple) -> Result<CallConv> {
    let is_x64 = triple.architecture == Architecture::X86_64;
    let is_windows = triple.operating_system == OperatingSystem::Windows;
    Ok(match conv {
        isa::CallConv::Tail => CallConv::Tail,
        isa::CallConv::PreserveAll => CallConv::PreserveAll,
        isa::CallConv::SystemV if is_x64 && is_windows => CallConv::SystemV,
        isa::CallConv::WindowsFastcall if is_x64 && !is_windows => CallConv::Windows,
        isa::CallConv::Probestack => return Err(unsupported(format!("there is no convention `{conv}`"))),
        _ => CallConv::C,
    })
}

pub(super) fn trap_code(code: clif::TrapCode) -> Result<TrapCode> {
    Ok(match code {
        clif::TrapCode::HEAP_OUT_OF_BOUNDS => HEAP_OUT_OF_BOUNDS,
        clif::TrapCode::STACK_OVERFLOW => TrapCode::STACK_OVERFLOW,
        clif::TrapCode::INTEGER_OVERFLOW => TrapCode::INTEGER_OVERFLOW,
        clif::TrapCode::INTEGER_DIVISION_BY_ZERO => TrapCode::DIVISION_BY_ZERO,
        clif::TrapCode::BAD_CONVERSION_TO_INTEGER => TrapCode::BAD_CONVERSION,
        _ => TrapCode::user(code.as_raw().get()).ok_or_else(|| {
            unsupported(format!("the trap code is {code}, and the last is user{}", TrapCode::MAX_USER))
        })?,
    })
}

pub(super) fn int_cond(cond: IntCC) -> IntCond {
    match cond {
        IntCC::Equal => IntCond::Eq,
        IntCC::NotEqual => IntCond::Ne,
        IntCC::SignedLessThan => IntCond::Slt,
        IntCC::SignedGreaterThanOrEqual => IntCond::Sge,
        IntCC::SignedGreaterThan => IntCond::Sgt,
        IntCC::SignedLessThanOrEqual => IntCond::Sle,
        IntCC::UnsignedLessThan => IntCond::Ult,
        IntCC::UnsignedGreaterThanOrEqual => IntCond::Uge,
        IntCC::UnsignedGreaterThan => IntCond::Ugt,
        IntCC::UnsignedLessThanOrEqual => IntCond::Ule,
    }
}

pub(super) fn float_cond(cond: FloatCC) -> FloatCond {
    match cond {
        FloatCC::Ordered => FloatCond::Ord,
        FloatCC::Unordered => FloatCond::Uno,
        FloatCC::Equal => FloatCond::Oeq,
        FloatCC::NotEqual => FloatCond::Une,
        FloatCC::OrderedNotEqual => FloatCond::One,
        FloatCC::UnorderedOrEqual => FloatCond::Ueq,
        FloatCC::LessThan => FloatCond::Olt,
        FloatCC::LessThanOrEqual => FloatCond::Ole,
        FloatCC::GreaterThan => FloatCond::Ogt,
        FloatCC::GreaterThanOrEqual => FloatCond::Oge,
        FloatCC::UnorderedOrLessThan => FloatCond::Ult,
        FloatCC::UnorderedOrLessThanOrEqual => FloatCond::Ule,
        FloatCC::UnorderedOrGreaterThan => FloatCond::Ugt,
        FloatCC::UnorderedOrGreaterThanOrEqual => FloatCond::Uge,
    }
}
