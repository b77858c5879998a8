//! The library routines that generated code may call without a module declaring them.

use crate::{Opcode, Signature, Type};

/// A row reads `Variant "name" (parameters) -> result [for Opcode];`, naming the opcode that it computes.
macro_rules! routines {
    ($($variant:ident $name:literal ($first:ident $($rest:ident)*) -> $result:ident $(for $op:ident)?;)*) => {
        crate::immediates::named_enum! {
            /// A routine of the C library or the compiler's run-time library.
            Routine { $(#[doc = concat!("`", $name, "`")] $variant $name,)* }
        }

        impl Routine {
            /// The C signature.
            pub fn signature(self) -> Signature {
                let (params, result): (&[Type], _) = match self {
                    $(Self::$variant => (&[Type::$first $(, Type::$rest)*], Type::$result),)*
                };
                Signature::new(params.iter().copied(), [result])
            }

            /// The routine that computes `op` with these types of result and of first operand.
            pub fn computing(op: Opcode, result: Type, operand: Type) -> Option<Self> {
                const KEYS: &[(&[Opcode], Type, Type)] = &[$((&[$(Opcode::$op)?], Type::$result, Type::$first)),*];
                KEYS.iter().position(|&key| key == (&[op][..], result, operand)).map(|index| Self::ALL[index])
            }
        }
    };
}

routines! {
    Memcpy "memcpy" (PTR PTR I64) -> PTR;
    Memmove "memmove" (PTR PTR I64) -> PTR;
    Memset "memset" (PTR I32 I64) -> PTR;
    ThreadLocalAddress "__tls_get_addr" (PTR) -> PTR;
    // Not a routine but a variable, which code for Windows reads to find thread-local data.
    ThreadLocalIndex "_tls_index" (VOID) -> VOID;
    Cmpxchg128 "__sync_val_compare_and_swap_16" (PTR I128 I128) -> I128;

    UdivI128 "__udivti3" (I128 I128) -> I128 for Udiv;
    SdivI128 "__divti3" (I128 I128) -> I128 for Sdiv;
    UremI128 "__umodti3" (I128 I128) -> I128 for Urem;
    SremI128 "__modti3" (I128 I128) -> I128 for Srem;

    F16ToF32 "__extendhfsf2" (F16) -> F32 for Fpext;
    F32ToF16 "__truncsfhf2" (F32) -> F16 for Fptrunc;
    F64ToF16 "__truncdfhf2" (F64) -> F16 for Fptrunc;
    F80ToF16 "__truncxfhf2" (F80) -> F16 for Fptrunc;
    F128ToF16 "__trunctfhf2" (F128) -> F16 for Fptrunc;

    RemF32 "fmodf" (F32 F32) -> F32 for Frem;
    FmaF32 "fmaf" (F32 F32 F32) -> F32 for Fma;
    I128ToF32 "__floattisf" (I128) -> F32 for Sitofp;
    U128ToF32 "__floatuntisf" (I128) -> F32 for Uitofp;
    F32ToI128 "__fixsfti" (F32) -> I128 for Fptosi;
    F32ToU128 "__fixunssfti" (F32) -> I128 for Fptoui;

    RemF64 "fmod" (F64 F64) -> F64 for Frem;
    FmaF64 "fma" (F64 F64 F64) -> F64 for Fma;
    I128ToF64 "__floattidf" (I128) -> F64 for Sitofp;
    U128ToF64 "__floatuntidf" (I128) -> F64 for Uitofp;
    F64ToI128 "__fixdfti" (F64) -> I128 for Fptosi;
    F64ToU128 "__fixunsdfti" (F64) -> I128 for Fptoui;

    RemF80 "fmodl" (F80 F80) -> F80 for Frem;
    FmaF80 "fmal" (F80 F80 F80) -> F80 for Fma;
    FloorF80 "floorl" (F80) -> F80 for Floor;
    CeilF80 "ceill" (F80) -> F80 for Ceil;
    TruncF80 "truncl" (F80) -> F80 for Ftrunc;
    NearestF80 "nearbyintl" (F80) -> F80 for Nearest;
    I128ToF80 "__floattixf" (I128) -> F80 for Sitofp;
    U128ToF80 "__floatuntixf" (I128) -> F80 for Uitofp;
    F80ToI128 "__fixxfti" (F80) -> I128 for Fptosi;
    F80ToU128 "__fixunsxfti" (F80) -> I128 for Fptoui;

    AddF128 "__addtf3" (F128 F128) -> F128 for Fadd;
    SubF128 "__subtf3" (F128 F128) -> F128 for Fsub;
    MulF128 "__multf3" (F128 F128) -> F128 for Fmul;
    DivF128 "__divtf3" (F128 F128) -> F128 for Fdiv;
    RemF128 "fmodf128" (F128 F128) -> F128 for Frem;
    FmaF128 "fmaf128" (F128 F128 F128) -> F128 for Fma;
    SqrtF128 "sqrtf128" (F128) -> F128 for Sqrt;
    FloorF128 "floorf128" (F128) -> F128 for Floor;
    CeilF128 "ceilf128" (F128) -> F128 for Ceil;
    TruncF128 "truncf128" (F128) -> F128 for Ftrunc;
    NearestF128 "nearbyintf128" (F128) -> F128 for Nearest;
    F32ToF128 "__extendsftf2" (F32) -> F128 for Fpext;
    F64ToF128 "__extenddftf2" (F64) -> F128 for Fpext;
    F80ToF128 "__extendxftf2" (F80) -> F128 for Fpext;
    F128ToF32 "__trunctfsf2" (F128) -> F32 for Fptrunc;
    F128ToF64 "__trunctfdf2" (F128) -> F64 for Fptrunc;
    F128ToF80 "__trunctfxf2" (F128) -> F80 for Fptrunc;
    I64ToF128 "__floatditf" (I64) -> F128 for Sitofp;
    I128ToF128 "__floattitf" (I128) -> F128 for Sitofp;
    U128ToF128 "__floatuntitf" (I128) -> F128 for Uitofp;
    F128ToI64 "__fixtfdi" (F128) -> I64 for Fptosi;
    F128ToI128 "__fixtfti" (F128) -> I128 for Fptosi;
    F128ToU128 "__fixunstfti" (F128) -> I128 for Fptoui;
    OrderNanHigh "__letf2" (F128 F128) -> I32;
    OrderNanLow "__getf2" (F128 F128) -> I32;
    Unordered "__unordtf2" (F128 F128) -> I32;
}
