//! Function pointers whose Rust type is checked against the IR's signature.

use windlass_ir::{CallConv, Error, Param, Passing, Result, Signature, Type};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that is passed as one value of the IR, or `()` for no result.
pub trait Scalar: sealed::Sealed {
    #[doc(hidden)]
    const TYPE: Type;
    /// How Rust widens it for a call.
    #[doc(hidden)]
    const PASSING: Passing = Passing::Direct;
}

macro_rules! scalars {
    ($([$($generic:ident)?] $rust:ty => $ir:ident $($passing:ident)?,)*) => {$(
        impl<$($generic)?> sealed::Sealed for $rust {}
        impl<$($generic)?> Scalar for $rust {
            const TYPE: Type = Type::$ir;
            $(const PASSING: Passing = Passing::$passing;)?
        }
    )*};
}

scalars! {
    [] () => VOID, [] bool => I1 Zext, [] f32 => F32, [] f64 => F64, [T] *const T => PTR, [T] *mut T => PTR,
    [] i8 => I8 Sext, [] i16 => I16 Sext, [] i32 => I32, [] i64 => I64, [] i128 => I128, [] isize => I64,
    [] u8 => I8 Zext, [] u16 => I16 Zext, [] u32 => I32, [] u64 => I64, [] u128 => I128, [] usize => I64,
}

/// An `unsafe extern "C" fn` of up to twelve [`Scalar`]s, or a `"C-unwind"` one if a panic or an exception may leave it.
pub trait EntryPoint: sealed::Sealed + Copy {
    /// The result, and then the parameters.
    #[doc(hidden)]
    const TYPES: &[(Type, Passing)];
}

macro_rules! entry_points {
    () => { entry_points!(@both); };
    ($first:ident $($rest:ident)*) => {
        entry_points!(@both $first $($rest)*);
        entry_points!($($rest)*);
    };
    (@both $($param:ident)*) => {
        entry_points!(@one "C" $($param)*);
        entry_points!(@one "C-unwind" $($param)*);
    };
    (@one $abi:literal $($param:ident)*) => {
        impl<R: Scalar, $($param: Scalar),*> sealed::Sealed for unsafe extern $abi fn($($param),*) -> R {}
        impl<R: Scalar, $($param: Scalar),*> EntryPoint for unsafe extern $abi fn($($param),*) -> R {
            const TYPES: &[(Type, Passing)] = &[(R::TYPE, R::PASSING), $(($param::TYPE, $param::PASSING)),*];
        }
    };
}
entry_points!(A B C D E F G H I J K L);

/// The function at `address`, which isn't null.
pub(super) fn pointer_to<F: EntryPoint>(address: usize) -> F {
    assert_ne!(address, 0);
    let pointer = std::ptr::with_exposed_provenance::<u8>(address);
    // SAFETY: `F` is a function pointer, which may hold any address but null, and it is unsafe to call.
    unsafe { std::mem::transmute_copy(&pointer) }
}

pub(super) fn cast<F: EntryPoint>(address: usize, signature: Option<&Signature>) -> Result<F> {
    let signature = signature.ok_or_else(|| Error::invalid("it is data, not a function"))?;
    if signature.conv != CallConv::C {
        return Err(Error::invalid(
            "its calling convention isn't `CallConv::C`, so cast its address instead",
        ));
    }
    let is_scalar = |param: &Param| matches!(param.passing, Passing::Direct | Passing::Zext | Passing::Sext);
    if !signature.params.iter().all(is_scalar) {
        return Err(Error::invalid("it takes or gives an aggregate by value, so cast its address instead"));
    }
    let ((result, widening), params) = (F::TYPES[0], &F::TYPES[1..]);
    let results = if result == Type::VOID { &[][..] } else { &F::TYPES[..1] };
    let agree = |ir: &[Param], rust: &[(Type, Passing)]| {
        let fits = |(ir, rust): (&Param, &(Type, Passing))| ir.ty == rust.0;
        ir.len() == rust.len() && ir.iter().zip(rust).all(fits)
    };
    if !agree(&signature.params, params) || !agree(&signature.results, results) {
        let list =
            |params: &[Param]| params.iter().map(|param| param.ty.to_string()).collect::<Vec<_>>().join(", ");
        let (params, results, asked) =
            (list(&signature.params), list(&signature.results), std::any::type_name::<F>());
        return Err(Error::invalid(format!(
            "it takes ({params}) and gives ({results}), so it isn't an `{asked}`"
        )));
    }
    if widening != Passing::Direct && signature.results[0].passing != widening {
        return Err(Error::invalid(format!(
            "Rust expects this result to be extended, so declare it with `Passing::{widening:?}`"
        )));
    }
    Ok(pointer_to(address))
}
