//! The library routines that generated code may call without a module declaring them.

use crate::{Signature, Type};

macro_rules! routines {
    ($($variant:ident $name:literal ($($param:ident)*) -> $result:ident;)*) => {
        crate::immediates::named_enum! {
            /// A routine of the C library or the compiler's run-time library.
            Routine { $(#[doc = concat!("`", $name, "`")] $variant $name,)* }
        }

        impl Routine {
            /// The C signature.
            pub fn signature(self) -> Signature {
                match self {
                    $(Self::$variant => Signature::new([$(Type::$param),*], [Type::$result]),)*
                }
            }
        }
    };
}

routines! {
    Memcpy "memcpy" (PTR PTR I64) -> PTR;
    Memmove "memmove" (PTR PTR I64) -> PTR;
    Memset "memset" (PTR I32 I64) -> PTR;
    FmodF32 "fmodf" (F32 F32) -> F32;
    FmodF64 "fmod" (F64 F64) -> F64;
    FmaF32 "fmaf" (F32 F32 F32) -> F32;
    FmaF64 "fma" (F64 F64 F64) -> F64;
    UdivI128 "__udivti3" (I128 I128) -> I128;
    SdivI128 "__divti3" (I128 I128) -> I128;
    UremI128 "__umodti3" (I128 I128) -> I128;
    SremI128 "__modti3" (I128 I128) -> I128;
    I128ToF32 "__floattisf" (I128) -> F32;
    I128ToF64 "__floattidf" (I128) -> F64;
    U128ToF32 "__floatuntisf" (I128) -> F32;
    U128ToF64 "__floatuntidf" (I128) -> F64;
    F32ToI128 "__fixsfti" (F32) -> I128;
    F64ToI128 "__fixdfti" (F64) -> I128;
    F32ToU128 "__fixunssfti" (F32) -> I128;
    F64ToU128 "__fixunsdfti" (F64) -> I128;
    Cmpxchg128 "__sync_val_compare_and_swap_16" (PTR I128 I128) -> I128;
}
