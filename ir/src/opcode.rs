//! The opcode table. The enum, the builder's methods, the type rules, the text form and the ISLE
//! terms all come from these rows.

use crate::{
    Flags, FloatCond, FunctionBuilder, Immediate, IntCond, Mem, Ordering, Reduction, SigId, TrapCode, Type,
    Value,
};

/// What an operand or a result may be. Unless it says "scalar", a rule admits vectors of its lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeRule {
    /// No result.
    Void,
    /// Any type but `void`.
    Any,
    /// An integer.
    Int,
    /// A float.
    Float,
    /// A pointer.
    Ptr,
    /// An integer or a pointer.
    IntOrPtr,
    /// Any vector.
    Vector,
    /// Any scalar.
    Scalar,
    /// A scalar integer.
    Index,
    /// A scalar pointer.
    Address,
    /// A scalar `i1`.
    Bool,
    /// A scalar `i8`.
    Byte,
    /// A scalar `i64`.
    Size,
    /// The type of the first operand.
    First,
    /// The type of the second operand.
    Second,
    /// The lane type of the first operand.
    Lane,
    /// `i1` in the shape of the first operand.
    Mask,
    /// `i64` in the shape of the first operand.
    Offset,
    /// `ptr` in the shape of the first operand.
    Pointers,
    /// Integers in the shape and the width of the first operand.
    Indices,
}

impl TypeRule {
    /// The one type that this rule allows after operands of these types, if it allows only one.
    #[inline]
    pub fn exact(self, first: Type, second: Type) -> Option<Type> {
        Some(match self {
            Self::Void => Type::VOID,
            Self::Address => Type::PTR,
            Self::Bool => Type::I1,
            Self::Byte => Type::I8,
            Self::Size => Type::I64,
            Self::First => first,
            Self::Second => second,
            Self::Lane => first.lane(),
            Self::Mask => first.with_lane(Type::I1),
            Self::Offset => first.with_lane(Type::I64),
            Self::Pointers => first.with_lane(Type::PTR),
            Self::Indices => first.as_int(),
            _ => return None,
        })
    }
}

/// What the immediate word of an instruction holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImmKind {
    /// Nothing.
    None,
    /// Part of a constant; see [`Function::const_bits`](crate::Function::const_bits).
    Bits,
    /// A plain number.
    Number,
    /// A [`Symbol`](crate::Symbol).
    Symbol,
    /// A [`Slot`](crate::Slot).
    Slot,
    /// A [`SigId`](crate::SigId).
    SigId,
    /// A [`Routine`](crate::Routine).
    Routine,
    /// An [`IntCond`].
    IntCond,
    /// A [`FloatCond`].
    FloatCond,
    /// A [`Reduction`].
    Reduction,
    /// A [`Mem`].
    Mem,
    /// An [`Ordering`].
    Ordering,
    /// A [`TrapCode`].
    TrapCode,
    /// An [`Otherwise`](crate::Otherwise).
    Otherwise,
}

/// What an opcode does besides making its result, which decides how freely it moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Interned, in no block, and usable anywhere in the function.
    Constant,
    /// Tied to its place: a block parameter, or a further result of a call.
    Pinned,
    /// A function of its operands that can run anywhere.
    Pure,
    /// A function of its operands that traps or is undefined for some of them.
    Partial,
    /// Reads memory. Its [`Mem`] may make it an effect.
    Reads,
    /// Tells the optimiser something, and makes no code.
    Hint,
    /// Has an effect, and stays in order with the others.
    Writes,
    /// Ends a block.
    Ends,
}

/// A row of the opcode table.
#[derive(Debug)]
pub struct OpcodeInfo {
    /// The name in the text form, in ISLE and of the builder's method.
    pub name: &'static str,
    /// What the instruction does.
    pub doc: &'static str,
    /// The name and the rule of each operand that is always present.
    pub operands: &'static [(&'static str, TypeRule)],
    /// Whether any number of further operands may follow.
    pub variadic: bool,
    /// What the immediate word holds.
    pub imm: ImmKind,
    /// The rule for the result.
    pub result: TypeRule,
    /// What the instruction does besides making its result.
    pub effect: Effect,
    /// The promises that it can carry.
    pub flags: Flags,
    /// Whether the first two operands can be exchanged.
    pub commutes: bool,
    /// Whether only the back end makes it, so that no module holds one.
    pub internal: bool,
}

/// Marks an immediate that is a plain number.
type Number = u32;

macro_rules! present {
    () => {
        false
    };
    ($($anything:tt)+) => {
        true
    };
}

macro_rules! imm_kind {
    () => {
        ImmKind::None
    };
    ($kind:ident) => {
        ImmKind::$kind
    };
}

/// Makes the builder's method for a row of the `generated` section.
macro_rules! builder_method {
    (generated $(#[$doc:meta])* $op:ident $name:ident [$($ty:ident)?] ($($arg:ident)*) [$($imm:ident: $kind:ident)?]) => {
        $(#[$doc])*
        pub fn $name(&mut self, $($ty: Type,)? $($arg: Value,)* $($imm: $kind)?) -> Value {
            let given = None $(.or(Some($ty)))?;
            self.append(Opcode::$op, given, &[$($arg),*], 0 $(| $imm.to_word())?)
        }
    };
    ($section:ident $($rest:tt)*) => {};
}

macro_rules! is_internal {
    (internal) => {
        true
    };
    ($section:ident) => {
        false
    };
}

/// A row reads `Variant name<ty>(operand: Rule, … [rest]; immediate: Kind) -> Rule, Effect, [flags] commutes;`.
/// `<ty>` says that the result type is given and not inferred.
macro_rules! opcodes {
    ($($section:ident { $(
        $(#[doc = $doc:literal])+
        $op:ident $name:ident $(<$ty:ident>)? ($($arg:ident: $rule:ident),* $([$rest:ident])? $(; $imm:ident: $kind:ident)?)
            -> $result:ident, $effect:ident $(, [$($flag:ident)*] $($commutes:ident)?)?;
    )* })*) => {
        /// What an instruction does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Opcode {
            $($($(#[doc = $doc])+ $op,)*)*
        }

        impl Opcode {
            /// Every opcode, in the order of the table.
            pub const ALL: &[Self] = &[$($(Self::$op,)*)*];

            /// The opcode with this name in the text form.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($(stringify!($name) => Some(Self::$op),)*)*
                    _ => None,
                }
            }
        }

        const ROWS: &[OpcodeInfo; Opcode::ALL.len()] = &[$($(OpcodeInfo {
            name: stringify!($name),
            doc: concat!($($doc),+),
            operands: &[$((stringify!($arg), TypeRule::$rule)),*],
            variadic: present!($($rest)?),
            imm: imm_kind!($($kind)?),
            result: TypeRule::$result,
            effect: Effect::$effect,
            flags: Flags::empty() $($(.union(Flags::$flag))*)?,
            commutes: present!($($($commutes)?)?),
            internal: is_internal!($section),
        },)*)*];

        impl FunctionBuilder<'_> {
            $($(builder_method!($section $(#[doc = $doc])+ $op $name [$($ty)?] ($($arg)*) [$($imm: $kind)?]);)*)*
        }
    };
}

opcodes! {
    // The builder's methods for these are written by hand.
    special {
        /// A scalar with the given bits, or a vector with them in every lane.
        Const constant<ty>(; bits: Bits) -> Any, Constant;
        /// Poison.
        Poison poison<ty>() -> Any, Constant;
        /// The address of a function or a data object.
        SymbolAddr symbol_addr(; symbol: Symbol) -> Address, Constant;
        /// The address of a stack slot.
        SlotAddr slot_addr(; slot: Slot) -> Address, Constant;
        /// A block parameter.
        Param param<ty>() -> Any, Pinned;
        /// Calls `callee` under the signature. The instruction's value is the first result, if there is one.
        Call call<ty>(callee: Address [args]; signature: SigId) -> Any, Writes;
        /// As `call`, in a block that ends in `catch`. If the callee unwinds, the results are poison.
        TryCall try_call<ty>(callee: Address [args]; signature: SigId) -> Any, Writes;
        /// A further result of a call, counted from 1. These follow their call directly, in order.
        Result result<ty>(call: Any; index: Number) -> Any, Pinned;
        /// A vector made of one scalar for each lane.
        Vector vector<ty>([lanes]) -> Vector, Pure;
        /// A vector of lanes picked from `a` and then `b` by one `i32` constant each.
        Shuffle shuffle<ty>(a: Vector, b: First [picks]) -> Vector, Pure;
        /// Follows the block's one edge.
        Jump jump() -> Void, Ends;
        /// Follows the first edge if `cond` is true, and the second if not.
        Br br(cond: Bool) -> Void, Ends;
        /// Follows the edge of the constant that equals `value`. The first edge is the default.
        Switch switch(value: Index [cases]) -> Void, Ends;
        /// Returns the operands.
        Ret ret([results]) -> Void, Ends;
        /// Frees this function's frame, and then calls `callee` in its place.
        TailCall tail_call(callee: Address [args]; signature: SigId) -> Void, Ends;
        /// Follows the first edge if the block's `try_call` returned, and else that of the exception's type.
        Catch catch(personality: Address [types]; otherwise: Otherwise) -> Void, Ends;
    }

    generated {
        /// `a + b`, wrapping.
        Add add(a: Int, b: First) -> First, Pure, [NSW NUW] commutes;
        /// `a - b`, wrapping.
        Sub sub(a: Int, b: First) -> First, Pure, [NSW NUW];
        /// `a * b`, wrapping.
        Mul mul(a: Int, b: First) -> First, Pure, [NSW NUW] commutes;
        /// The high half of the unsigned product.
        Umulh umulh(a: Int, b: First) -> First, Pure, [] commutes;
        /// The high half of the signed product.
        Smulh smulh(a: Int, b: First) -> First, Pure, [] commutes;
        /// Unsigned division. Traps if `b` is 0.
        Udiv udiv(a: Int, b: First) -> First, Partial, [EXACT NOTRAP];
        /// Signed division, rounding toward zero. Traps if `b` is 0 or the quotient doesn't fit.
        Sdiv sdiv(a: Int, b: First) -> First, Partial, [EXACT NOTRAP];
        /// Unsigned remainder. Traps if `b` is 0.
        Urem urem(a: Int, b: First) -> First, Partial, [NOTRAP];
        /// Signed remainder, with the sign of `a`. Traps if `b` is 0; the least integer by -1 gives 0.
        Srem srem(a: Int, b: First) -> First, Partial, [NOTRAP];
        /// Bitwise and.
        And and(a: Int, b: First) -> First, Pure, [] commutes;
        /// Bitwise or.
        Or or(a: Int, b: First) -> First, Pure, [DISJOINT] commutes;
        /// Bitwise exclusive or.
        Xor xor(a: Int, b: First) -> First, Pure, [] commutes;
        /// Shifts left by `amount` modulo the width.
        Shl shl(a: Int, amount: First) -> First, Pure, [NSW NUW INRANGE];
        /// Shifts right by `amount` modulo the width, filling with zeros.
        Lshr lshr(a: Int, amount: First) -> First, Pure, [EXACT INRANGE];
        /// Shifts right by `amount` modulo the width, filling with the sign.
        Ashr ashr(a: Int, amount: First) -> First, Pure, [EXACT INRANGE];
        /// Rotates left by `amount` modulo the width.
        Rotl rotl(a: Int, amount: First) -> First, Pure;
        /// Rotates right by `amount` modulo the width.
        Rotr rotr(a: Int, amount: First) -> First, Pure;
        /// The high half of `high:low` shifted left by `amount` modulo the width.
        Fshl fshl(high: Int, low: First, amount: First) -> First, Pure;
        /// The low half of `high:low` shifted right by `amount` modulo the width.
        Fshr fshr(high: Int, low: First, amount: First) -> First, Pure;
        /// Counts leading zeros; 0 gives the width.
        Clz clz(a: Int) -> First, Pure, [INRANGE];
        /// Counts trailing zeros; 0 gives the width.
        Ctz ctz(a: Int) -> First, Pure, [INRANGE];
        /// Counts set bits.
        Popcnt popcnt(a: Int) -> First, Pure;
        /// Reverses the bytes. The width is a multiple of 8.
        Bswap bswap(a: Int) -> First, Pure;
        /// Reverses the bits.
        Bitrev bitrev(a: Int) -> First, Pure;
        /// The absolute value, wrapping.
        Abs abs(a: Int) -> First, Pure, [NSW];
        /// The signed minimum.
        Smin smin(a: Int, b: First) -> First, Pure, [] commutes;
        /// The signed maximum.
        Smax smax(a: Int, b: First) -> First, Pure, [] commutes;
        /// The unsigned minimum.
        Umin umin(a: Int, b: First) -> First, Pure, [] commutes;
        /// The unsigned maximum.
        Umax umax(a: Int, b: First) -> First, Pure, [] commutes;
        /// `a + b`, clamped to the unsigned range.
        UaddSat uadd_sat(a: Int, b: First) -> First, Pure, [] commutes;
        /// `a + b`, clamped to the signed range.
        SaddSat sadd_sat(a: Int, b: First) -> First, Pure, [] commutes;
        /// `a - b`, clamped to the unsigned range.
        UsubSat usub_sat(a: Int, b: First) -> First, Pure;
        /// `a - b`, clamped to the signed range.
        SsubSat ssub_sat(a: Int, b: First) -> First, Pure;
        /// Whether unsigned `a + b` overflows.
        UaddOverflows uadd_overflows(a: Int, b: First) -> Mask, Pure, [] commutes;
        /// Whether signed `a + b` overflows.
        SaddOverflows sadd_overflows(a: Int, b: First) -> Mask, Pure, [] commutes;
        /// Whether unsigned `a - b` overflows.
        UsubOverflows usub_overflows(a: Int, b: First) -> Mask, Pure;
        /// Whether signed `a - b` overflows.
        SsubOverflows ssub_overflows(a: Int, b: First) -> Mask, Pure;
        /// Whether unsigned `a * b` overflows.
        UmulOverflows umul_overflows(a: Int, b: First) -> Mask, Pure, [] commutes;
        /// Whether signed `a * b` overflows.
        SmulOverflows smul_overflows(a: Int, b: First) -> Mask, Pure, [] commutes;
        /// Compares integers, or the addresses of pointers.
        Icmp icmp(a: IntOrPtr, b: First; cond: IntCond) -> Mask, Pure, [SAMESIGN];

        /// `a + b`.
        Fadd fadd(a: Float, b: First) -> First, Pure, [FAST] commutes;
        /// `a - b`.
        Fsub fsub(a: Float, b: First) -> First, Pure, [FAST];
        /// `a * b`.
        Fmul fmul(a: Float, b: First) -> First, Pure, [FAST] commutes;
        /// `a / b`.
        Fdiv fdiv(a: Float, b: First) -> First, Pure, [FAST];
        /// The remainder of `a / b` rounded toward zero, as C's `fmod`.
        Frem frem(a: Float, b: First) -> First, Pure, [FAST];
        /// `a * b + c`, rounded once.
        Fma fma(a: Float, b: First, c: First) -> First, Pure, [FAST] commutes;
        /// Flips the sign bit.
        Fneg fneg(a: Float) -> First, Pure, [FAST];
        /// Clears the sign bit.
        Fabs fabs(a: Float) -> First, Pure, [FAST];
        /// `a` with the sign bit of `sign`.
        Copysign copysign(a: Float, sign: First) -> First, Pure, [FAST];
        /// The square root.
        Sqrt sqrt(a: Float) -> First, Pure, [FAST];
        /// Rounds down to a whole number.
        Floor floor(a: Float) -> First, Pure, [FAST];
        /// Rounds up to a whole number.
        Ceil ceil(a: Float) -> First, Pure, [FAST];
        /// Rounds toward zero to a whole number.
        Ftrunc ftrunc(a: Float) -> First, Pure, [FAST];
        /// Rounds to the nearest whole number, ties to even.
        Nearest nearest(a: Float) -> First, Pure, [FAST];
        /// The minimum, with -0 below +0. A NaN operand gives a NaN.
        Fmin fmin(a: Float, b: First) -> First, Pure, [FAST] commutes;
        /// The maximum, with -0 below +0. A NaN operand gives a NaN.
        Fmax fmax(a: Float, b: First) -> First, Pure, [FAST] commutes;
        /// The minimum, with -0 below +0. A NaN operand gives the other operand.
        Fminnum fminnum(a: Float, b: First) -> First, Pure, [FAST] commutes;
        /// The maximum, with -0 below +0. A NaN operand gives the other operand.
        Fmaxnum fmaxnum(a: Float, b: First) -> First, Pure, [FAST] commutes;
        /// Compares floats.
        Fcmp fcmp(a: Float, b: First; cond: FloatCond) -> Mask, Pure, [FAST];

        /// Widens an integer with zeros.
        Zext zext<ty>(a: Int) -> Int, Pure, [NNEG];
        /// Widens an integer with its sign.
        Sext sext<ty>(a: Int) -> Int, Pure;
        /// Narrows an integer to its low bits.
        Trunc trunc<ty>(a: Int) -> Int, Pure, [NSW NUW];
        /// Widens a float.
        Fpext fpext<ty>(a: Float) -> Float, Pure, [FAST];
        /// Narrows a float, rounding to nearest.
        Fptrunc fptrunc<ty>(a: Float) -> Float, Pure, [FAST];
        /// Converts a signed integer to the nearest float.
        Sitofp sitofp<ty>(a: Int) -> Float, Pure;
        /// Converts an unsigned integer to the nearest float.
        Uitofp uitofp<ty>(a: Int) -> Float, Pure, [NNEG];
        /// Converts to a signed integer, rounding toward zero. Traps on a NaN or if the result doesn't fit.
        Fptosi fptosi<ty>(a: Float) -> Int, Partial, [INRANGE];
        /// Converts to an unsigned integer, rounding toward zero. Traps on a NaN or if the result doesn't fit.
        Fptoui fptoui<ty>(a: Float) -> Int, Partial, [INRANGE];
        /// Converts to a signed integer, rounding toward zero and clamping. A NaN gives 0.
        FptosiSat fptosi_sat<ty>(a: Float) -> Int, Pure;
        /// Converts to an unsigned integer, rounding toward zero and clamping. A NaN gives 0.
        FptouiSat fptoui_sat<ty>(a: Float) -> Int, Pure;
        /// The same bits as another type of the same width. Neither type holds pointers.
        Bitcast bitcast<ty>(a: Any) -> Any, Pure;
        /// The address of a pointer. This exposes its object.
        Ptrtoint ptrtoint(pointer: Ptr) -> Offset, Pure;
        /// A pointer from an `i64`. It may reach any exposed object.
        Inttoptr inttoptr(address: Int) -> Pointers, Pure;
        /// Moves a pointer by `offset` bytes, keeping its provenance.
        Ptradd ptradd(base: Ptr, offset: Offset) -> First, Pure, [INBOUNDS NSW NUW];

        /// `a` if `cond` is true, else `b`. The condition is an `i1`, or a mask that picks lane by lane.
        Select select(cond: Int, a: Any, b: Second) -> Second, Pure, [FAST];
        /// As `select`, for scalars. It never becomes a branch, and no earlier branch is trusted to decide it.
        SelectBranchless select_branchless(cond: Bool, a: Scalar, b: Second) -> Second, Pure;
        /// `a`, or arbitrary but fixed bits if it is poison.
        Freeze freeze(a: Any) -> First, Pure;
        /// A vector with `a` in every lane.
        Splat splat<ty>(a: Scalar) -> Vector, Pure;
        /// One lane of a vector. An index past the end gives poison.
        ExtractLane extract_lane(vector: Vector, index: Index) -> Lane, Pure;
        /// A vector with one lane replaced. An index past the end gives poison.
        InsertLane insert_lane(vector: Vector, lane: Lane, index: Index) -> First, Pure;
        /// The lanes of a vector that `indices` number. An index past the end gives 0.
        Permute permute(vector: Vector, indices: Indices) -> First, Pure;
        /// Combines the lanes as a tree: those from the greatest power of two below their count go into the first ones, and so on.
        Reduce reduce(vector: Vector; operation: Reduction) -> Lane, Pure, [FAST];

        /// Reads memory.
        Load load<ty>(address: Address; mem: Mem) -> Any, Reads, [FROZEN];
        /// Writes memory.
        Store store(value: Any, address: Address; mem: Mem) -> Void, Writes;
        /// Reads the lanes that `mask` has on, and gives 0 in the others. The alignment is of each lane.
        MaskedLoad masked_load<ty>(address: Address, mask: Int; mem: Mem) -> Vector, Writes;
        /// Writes the lanes that `mask` has on. The alignment is of each lane.
        MaskedStore masked_store(value: Vector, address: Address, mask: Mask; mem: Mem) -> Void, Writes;
        /// As `masked_load`, with an address for each lane.
        Gather gather<ty>(addresses: Ptr, mask: Mask; mem: Mem) -> Vector, Writes;
        /// As `masked_store`, with an address for each lane, from the first lane to the last.
        Scatter scatter(value: Vector, addresses: Pointers, mask: Mask; mem: Mem) -> Void, Writes;
        /// Atomically replaces the value in memory, and gives the old one.
        AtomicXchg atomic_xchg(value: Scalar, address: Address; mem: Mem) -> First, Writes;
        /// Atomically adds to memory, and gives the old value.
        AtomicAdd atomic_add(value: Index, address: Address; mem: Mem) -> First, Writes;
        /// Atomically subtracts from memory, and gives the old value.
        AtomicSub atomic_sub(value: Index, address: Address; mem: Mem) -> First, Writes;
        /// Atomically ands into memory, and gives the old value.
        AtomicAnd atomic_and(value: Index, address: Address; mem: Mem) -> First, Writes;
        /// Atomically ands into memory and inverts it, and gives the old value.
        AtomicNand atomic_nand(value: Index, address: Address; mem: Mem) -> First, Writes;
        /// Atomically ors into memory, and gives the old value.
        AtomicOr atomic_or(value: Index, address: Address; mem: Mem) -> First, Writes;
        /// Atomically exclusive-ors into memory, and gives the old value.
        AtomicXor atomic_xor(value: Index, address: Address; mem: Mem) -> First, Writes;
        /// Atomically stores the signed minimum, and gives the old value.
        AtomicSmin atomic_smin(value: Index, address: Address; mem: Mem) -> First, Writes;
        /// Atomically stores the signed maximum, and gives the old value.
        AtomicSmax atomic_smax(value: Index, address: Address; mem: Mem) -> First, Writes;
        /// Atomically stores the unsigned minimum, and gives the old value.
        AtomicUmin atomic_umin(value: Index, address: Address; mem: Mem) -> First, Writes;
        /// Atomically stores the unsigned maximum, and gives the old value.
        AtomicUmax atomic_umax(value: Index, address: Address; mem: Mem) -> First, Writes;
        /// Atomically stores `new` if memory holds `expected`, and gives the old value. It never fails spuriously.
        Cmpxchg cmpxchg(expected: IntOrPtr, new: First, address: Address; mem: Mem) -> First, Writes;
        /// Orders memory accesses between threads.
        Fence fence(; ordering: Ordering) -> Void, Writes;
        /// Copies `size` bytes between ranges that are the same or don't overlap. The alignment is of both.
        Memcpy memcpy(to: Address, from: Address, size: Size; mem: Mem) -> Void, Writes;
        /// Copies `size` bytes between ranges that may overlap. The alignment is of both.
        Memmove memmove(to: Address, from: Address, size: Size; mem: Mem) -> Void, Writes;
        /// Fills `size` bytes.
        Memset memset(to: Address, byte: Byte, size: Size; mem: Mem) -> Void, Writes;
        /// Asks for memory to be brought into the cache. Any address will do.
        Prefetch prefetch(address: Address) -> Void, Writes;

        /// Starts the life of the stack slot at `address`, with fresh contents.
        LifetimeStart lifetime_start(address: Address) -> Void, Hint;
        /// Ends the life of the stack slot at `address`.
        LifetimeEnd lifetime_end(address: Address) -> Void, Hint;
        /// Promises that `cond` is true.
        Assume assume(cond: Bool) -> Void, Hint;
        /// Takes `size` bytes of stack until the function returns. The alignment is a power of two.
        Alloca alloca(size: Size; align: Number) -> Address, Writes;
        /// A mark for `stack_restore`.
        StackSave stack_save() -> Address, Writes;
        /// Frees what `alloca` has taken since the mark.
        StackRestore stack_restore(mark: Address) -> Void, Writes;
        /// The address of this function's frame record: its caller's frame pointer, then its return address.
        FrameAddress frame_address() -> Address, Writes;
        /// The address that this function returns to.
        ReturnAddress return_address() -> Address, Writes;
        /// Points the C `va_list` at `list` to this function's first unnamed argument.
        VaStart va_start(list: Address) -> Void, Writes;
        /// Copies a `va_list`.
        VaCopy va_copy(to: Address, from: Address) -> Void, Writes;
        /// Takes the next argument from a `va_list`.
        VaArg va_arg<ty>(list: Address) -> Any, Writes;
        /// Copies the next argument from a `va_list`, an aggregate as the signature's one parameter is.
        VaArgAggregate va_arg_aggregate(list: Address, to: Address; signature: SigId) -> Void, Writes;
        /// Makes no code, but may read and write all exposed memory as far as the optimiser knows.
        Barrier barrier() -> Void, Writes;
        /// `a`, which the optimiser must compute and can't see through. A pointer's object is exposed.
        Opaque opaque(a: Any) -> First, Writes;

        /// The exception that a `catch` has just taken. It is poison once another call has been made.
        Exception exception() -> Address, Writes;
        /// Stores null in the 8-byte stack slot at `address`, and puts that slot in the stack maps of calls.
        Root root(address: Address) -> Void, Writes;
        /// The value in a pinned register, counted from 0.
        GetPinned get_pinned(; register: Number) -> Address, Writes;
        /// Sets a pinned register, for this function's callers too.
        SetPinned set_pinned(value: Address; register: Number) -> Void, Writes;
        /// Traps if this function's frame reaches below `limit`.
        CheckStack check_stack(limit: Address) -> Void, Writes;

        /// Traps if `cond` is true.
        TrapIf trap_if(cond: Bool; code: TrapCode) -> Void, Writes;
        /// Traps if `cond` is false. If it is going to, it may do so early, and leave out the effects in between.
        Guard guard(cond: Bool; code: TrapCode) -> Void, Writes;
        /// Traps, ending the block.
        Trap trap(; code: TrapCode) -> Void, Ends;
        /// Promises that control never gets here, ending the block.
        Unreachable unreachable() -> Void, Ends;
    }

    internal {
        /// An `i128` as its two halves.
        Pair pair<ty>(low: Size, high: Size) -> Int, Pure;
        /// The address of a part of the stack that the back end lays out.
        AreaAddr area_addr(; area: Number) -> Address, Pure;
        /// The address of this thread's copy of thread-local data.
        ThreadLocalAddr thread_local_addr(; symbol: Symbol) -> Address, Pure;
        /// Calls a routine of the C library or the compiler's run-time library.
        CallRoutine call_routine<ty>([args]; routine: Routine) -> Any, Writes;
        /// The address of read-only memory that holds these `i32` constants.
        ConstantTable constant_table([words]) -> Address, Pure;
        /// Follows the second edge if the block's `try_call` unwound.
        Landing landing() -> Void, Ends;
        /// Follows the edge whose number is the `i32` constant at `index`, which is in range.
        JumpTable jump_table(index: Size [edges]) -> Void, Ends;

        /// A vector as the registers that hold its lanes. The last may have lanes to spare.
        Registers registers<ty>([registers]) -> Vector, Pure;
        /// A register whose lowest bytes are those of `a`.
        FromScalar from_scalar<ty>(a: Scalar) -> Vector, Pure;
        /// The first half of a register's lanes.
        LowHalf low_half<ty>(a: Vector) -> Vector, Pure;
        /// The second half.
        HighHalf high_half<ty>(a: Vector) -> Vector, Pure;
        /// A register made of two halves.
        Concat concat<ty>(low: Vector, high: First) -> Vector, Pure;
        /// As `icmp`, with all ones or 0 in lanes as wide as those compared.
        IcmpLanes icmp_lanes<ty>(a: Int, b: First; cond: IntCond) -> Int, Pure;
        /// The same for `fcmp`.
        FcmpLanes fcmp_lanes<ty>(a: Float, b: First; cond: FloatCond) -> Int, Pure;
        /// As `select`, by such lanes.
        Blend blend(mask: Int, a: Vector, b: Second) -> Second, Pure;
        /// An `i32` with a bit for each of such lanes.
        MaskBits mask_bits<ty>(mask: Int) -> Index, Pure;
        /// Shifts every lane left by one `i32`, which is below the width.
        ShlAll shl_all(a: Int, amount: Index) -> First, Pure;
        /// The same as `lshr` does.
        LshrAll lshr_all(a: Int, amount: Index) -> First, Pure;
        /// The same as `ashr` does.
        AshrAll ashr_all(a: Int, amount: Index) -> First, Pure;
        /// The lanes of two registers at half their width, wrapped or clamped.
        Pack pack<ty>(low: Int, high: First; narrowing: Number) -> Int, Pure;
        /// The unsigned mean, rounded up.
        Average average(a: Int, b: First) -> First, Pure, [] commutes;
        /// The sum of the products of each two lanes of signed `i16`, as an `i32`.
        DotPairs dot_pairs<ty>(a: Int, b: First) -> Int, Pure, [] commutes;
        /// The sum of the distances between each eight lanes of unsigned `i8`, as an `i64`.
        SumDistances sum_distances<ty>(a: Int, b: First) -> Int, Pure, [] commutes;
        /// Reads structures of so many fields, which `loaded_field` then gives at once, each as a register of this type.
        LoadFields load_fields<ty>(address: Address; count: Number) -> Vector, Writes;
        /// One of those registers.
        LoadedField loaded_field<ty>(; index: Number) -> Vector, Pure;
        /// Gives a register to the `store_fields` that follows at once.
        StageField stage_field(value: Vector; index: Number) -> Void, Writes;
        /// The opposite of `load_fields`.
        StoreFields store_fields<ty>(address: Address; count: Number) -> Vector, Writes;
    }
}

/// Marks an opcode whose operands are in the function's pool.
pub(crate) const POOLED: u8 = u8::MAX;

/// What the hottest loops ask of each opcode, packed so that the whole table takes a few cache lines.
const SUMMARIES: [(u8, Effect, Flags); Opcode::ALL.len()] = {
    let mut table = [(0, Effect::Pure, Flags::empty()); Opcode::ALL.len()];
    let mut index = 0;
    while index < table.len() {
        let row = &ROWS[index];
        let words = row.operands.len() + !matches!(row.imm, ImmKind::None) as usize;
        let inline = if row.variadic || words > 3 { POOLED } else { row.operands.len() as u8 };
        assert!(row.flags.bits() & row.flags.bits() >> 8 == 0, "two flags of one opcode share a stored bit");
        table[index] = (inline, row.effect, row.flags);
        index += 1;
    }
    table
};

/// For each opcode, all ones for each of the first two words that is an operand.
pub(crate) const OPERAND_MASKS: [[u32; 2]; Opcode::ALL.len()] = {
    let mut table = [[0; 2]; Opcode::ALL.len()];
    let mut index = 0;
    while index < table.len() {
        table[index] = match SUMMARIES[index].0 {
            0 | POOLED => [0, 0],
            1 => [!0, 0],
            _ => [!0, !0],
        };
        index += 1;
    }
    table
};

impl Opcode {
    pub(crate) const FIRST_INTERNAL: Self = Self::Pair;

    /// This opcode's row of the table.
    #[inline]
    pub const fn info(self) -> &'static OpcodeInfo {
        &ROWS[self as usize]
    }

    /// The name in the text form.
    pub const fn name(self) -> &'static str {
        self.info().name
    }

    /// What the opcode does besides making its result.
    #[inline]
    pub const fn effect(self) -> Effect {
        SUMMARIES[self as usize].1
    }

    /// The promises that the opcode can carry.
    #[inline]
    pub const fn allowed_flags(self) -> Flags {
        SUMMARIES[self as usize].2
    }

    /// Whether the operands are a callee and its arguments.
    #[inline]
    pub const fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::TryCall | Self::TailCall)
    }

    /// Whether the operands are in the function's pool, and not in the instruction.
    #[inline]
    pub const fn is_pooled(self) -> bool {
        self.inline_operands() == POOLED
    }

    /// How many operands are in the instruction, or 255 if they are in the pool.
    #[inline]
    pub const fn inline_operands(self) -> u8 {
        SUMMARIES[self as usize].0
    }
}
