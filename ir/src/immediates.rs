//! What an instruction carries besides its operands: promises, conditions and memory details.

use std::num::NonZeroU8;

use crate::{AliasClass, SigId, Slot, Symbol, Value};

/// Something that fits the immediate word of an instruction.
pub trait Immediate: Copy {
    /// The word that stands for this.
    fn to_word(self) -> u32;
    /// The inverse of [`to_word`](Self::to_word). Any other word gives some value, never a panic.
    fn from_word(word: u32) -> Self;
}

impl Immediate for u32 {
    #[inline]
    fn to_word(self) -> u32 {
        self
    }

    #[inline]
    fn from_word(word: u32) -> Self {
        word
    }
}

macro_rules! newtype_immediates {
    ($($name:ident)*) => {$(
        impl Immediate for $name {
            #[inline]
            fn to_word(self) -> u32 {
                self.0
            }

            #[inline]
            fn from_word(word: u32) -> Self {
                Self(word)
            }
        }
    )*};
}
newtype_immediates!(Value Symbol Slot SigId Mem);

/// Defines an enum whose variants have names in the text form and fit an immediate word.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every variant, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in the text form.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The variant with this name in the text form.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl $crate::Immediate for $name {
            #[inline]
            fn to_word(self) -> u32 {
                self as u32
            }

            #[inline]
            fn from_word(word: u32) -> Self {
                Self::ALL[(word as usize).min(Self::ALL.len() - 1)]
            }
        }
    };
}
pub(crate) use named_enum;

bitflags::bitflags! {
    /// Promises about an instruction. A broken one gives poison, except that breaking
    /// [`NOTRAP`](Self::NOTRAP) is undefined behaviour.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u16 {
        // An instruction stores the two bytes OR-ed together, so no opcode may allow both bit n and bit n + 8.
        /// No signed overflow. On `abs`: the operand isn't the least integer.
        const NSW = 1 << 0;
        /// No unsigned overflow.
        const NUW = 1 << 1;
        /// The division or right shift discards no set bit.
        const EXACT = 1 << 2;
        /// The operands of `or` share no set bit.
        const DISJOINT = 1 << 3;
        /// The operands of `icmp` have the same sign.
        const SAMESIGN = 1 << 4;
        /// The operand isn't negative.
        const NNEG = 1 << 5;
        /// The pointer stays inside its object, or just past its end.
        const INBOUNDS = 1 << 6;
        /// A shift amount is below the width, a converted float fits, or the operand of `clz` or `ctz` isn't 0.
        const INRANGE = 1 << 7;
        /// No operand or result is a NaN.
        const NNAN = 1 << 8;
        /// No operand or result is infinite.
        const NINF = 1 << 9;
        /// The sign of a zero doesn't matter.
        const NSZ = 1 << 10;
        /// The operation may be reassociated with others that allow it.
        const REASSOC = 1 << 11;
        /// The operation may be fused with others that allow it.
        const CONTRACT = 1 << 12;
        /// A division may become a multiplication by the reciprocal.
        const ARCP = 1 << 13;
        /// The divisor isn't 0, and a signed division isn't of the least integer by -1.
        const NOTRAP = 1 << 14;
        /// No promise, and so never dropped: a load reads each byte that is poison as arbitrary bits.
        const FROZEN = 1 << 15;
        /// Every promise about floats.
        const FAST = 0x3f << 8;
    }
}

named_enum! {
    /// How `icmp` compares integers or pointers.
    IntCond {
        /// Equal.
        Eq "eq",
        /// Not equal.
        Ne "ne",
        /// Signed less.
        Slt "slt",
        /// Signed greater or equal.
        Sge "sge",
        /// Signed greater.
        Sgt "sgt",
        /// Signed less or equal.
        Sle "sle",
        /// Unsigned less.
        Ult "ult",
        /// Unsigned greater or equal.
        Uge "uge",
        /// Unsigned greater.
        Ugt "ugt",
        /// Unsigned less or equal.
        Ule "ule",
    }
}

impl IntCond {
    /// The condition that holds exactly when this one doesn't.
    #[inline]
    pub fn inverse(self) -> Self {
        Self::from_word(self as u32 ^ 1)
    }

    /// The condition that gives the same answer with the operands exchanged.
    #[inline]
    pub fn swapped(self) -> Self {
        use IntCond::*;
        [Eq, Ne, Sgt, Sle, Slt, Sge, Ugt, Ule, Ult, Uge][self as usize]
    }

    /// Whether the condition reads its operands as signed.
    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Self::Slt | Self::Sge | Self::Sgt | Self::Sle)
    }

    /// The same ordering on unsigned operands.
    #[inline]
    pub fn unsigned(self) -> Self {
        if self.is_signed() { Self::from_word(self as u32 + 4) } else { self }
    }
}

named_enum! {
    /// How `reduce` combines two lanes: as the opcode of the same name does.
    Reduction {
        /// By `add`.
        Add "add",
        /// By `mul`.
        Mul "mul",
        /// By `and`.
        And "and",
        /// By `or`.
        Or "or",
        /// By `xor`.
        Xor "xor",
        /// By `smin`.
        Smin "smin",
        /// By `smax`.
        Smax "smax",
        /// By `umin`.
        Umin "umin",
        /// By `umax`.
        Umax "umax",
        /// By `fadd`.
        Fadd "fadd",
        /// By `fmul`.
        Fmul "fmul",
        /// By `fmin`.
        Fmin "fmin",
        /// By `fmax`.
        Fmax "fmax",
        /// By `fminnum`.
        Fminnum "fminnum",
        /// By `fmaxnum`.
        Fmaxnum "fmaxnum",
    }
}

impl Reduction {
    /// The opcode that combines two lanes.
    pub fn opcode(self) -> crate::Opcode {
        crate::Opcode::from_name(self.name()).expect("each is named after an opcode")
    }

    /// Combines `lanes`, of which there is at least one, in the order that `reduce` does.
    pub fn tree<T: Copy>(mut lanes: &mut [T], mut combine: impl FnMut(T, T) -> T) -> T {
        while lanes.len() > 1 {
            let (low, high) = lanes.split_at_mut(lanes.len().next_power_of_two() / 2);
            low.iter_mut().zip(high).for_each(|(low, high)| *low = combine(*low, *high));
            lanes = low;
        }
        lanes[0]
    }
}

named_enum! {
    /// How `fcmp` compares floats. The discriminant has a bit for each outcome under which the
    /// condition holds: 1 for equal, 2 for greater, 4 for less and 8 for unordered.
    FloatCond {
        /// Never.
        False "false",
        /// Ordered and equal: C's `==`.
        Oeq "oeq",
        /// Ordered and greater.
        Ogt "ogt",
        /// Ordered, and greater or equal.
        Oge "oge",
        /// Ordered and less.
        Olt "olt",
        /// Ordered, and less or equal.
        Ole "ole",
        /// Ordered and not equal.
        One "one",
        /// Neither operand is a NaN.
        Ord "ord",
        /// An operand is a NaN.
        Uno "uno",
        /// Unordered or equal.
        Ueq "ueq",
        /// Unordered or greater.
        Ugt "ugt",
        /// Unordered, greater or equal.
        Uge "uge",
        /// Unordered or less.
        Ult "ult",
        /// Unordered, less or equal.
        Ule "ule",
        /// Unordered or not equal: C's `!=`.
        Une "une",
        /// Always.
        True "true",
    }
}

impl FloatCond {
    /// The condition that holds exactly when this one doesn't.
    #[inline]
    pub fn inverse(self) -> Self {
        Self::from_word(self as u32 ^ 15)
    }

    /// The condition that gives the same answer with the operands exchanged.
    #[inline]
    pub fn swapped(self) -> Self {
        let bits = self as u32;
        Self::from_word(bits & 9 | (bits & 2) << 1 | (bits & 4) >> 1)
    }
}

named_enum! {
    /// The atomicity of a memory operation, as in C11.
    Ordering {
        /// Not atomic.
        Plain "plain",
        /// Atomic, and ordering nothing else.
        Relaxed "relaxed",
        /// No later access moves before it.
        Acquire "acquire",
        /// No earlier access moves after it.
        Release "release",
        /// Both acquire and release.
        AcqRel "acq_rel",
        /// In one total order with all others of its kind.
        SeqCst "seq_cst",
    }
}

named_enum! {
    /// What a `catch` does with an exception that is of none of its types.
    Otherwise {
        /// It lets it pass.
        Pass "pass",
        /// It follows its last edge, if a frame further up will catch the exception.
        Cleanup "cleanup",
        /// It follows its last edge, for an exception that mustn't get further.
        Forbidden "forbidden",
    }
}

/// Why code trapped: one of the reasons named here, or a number that the front end chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrapCode(NonZeroU8);

impl TrapCode {
    /// Integer division or remainder by zero.
    pub const DIVISION_BY_ZERO: Self = Self::reserved(0);
    /// Signed division of the least integer by -1.
    pub const INTEGER_OVERFLOW: Self = Self::reserved(1);
    /// Conversion of a NaN, or of a float that doesn't fit, to an integer.
    pub const BAD_CONVERSION: Self = Self::reserved(2);
    /// The program asked to stop, as C's `__builtin_trap` does.
    pub const ABORT: Self = Self::reserved(3);
    /// A `check_stack` found the stack past its limit.
    pub const STACK_OVERFLOW: Self = Self::reserved(4);

    /// The greatest number that a front end can choose.
    pub const MAX_USER: u8 = 239;

    const NAMED: [(Self, &str); 5] = [
        (Self::DIVISION_BY_ZERO, "division_by_zero"),
        (Self::INTEGER_OVERFLOW, "integer_overflow"),
        (Self::BAD_CONVERSION, "bad_conversion"),
        (Self::ABORT, "abort"),
        (Self::STACK_OVERFLOW, "stack_overflow"),
    ];

    /// The name in the text form, if this is a named reason.
    pub fn name(self) -> Option<&'static str> {
        Self::NAMED.iter().find(|named| named.0 == self).map(|named| named.1)
    }

    /// The reason with this name in the text form.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|named| named.1 == name).map(|named| named.0)
    }

    const fn reserved(index: u8) -> Self {
        Self(NonZeroU8::new(u8::MAX - index).unwrap())
    }

    /// The front end's own code `number`, if that is at most [`MAX_USER`](Self::MAX_USER).
    pub const fn user(number: u8) -> Option<Self> {
        if number <= Self::MAX_USER { Some(Self(NonZeroU8::MIN.saturating_add(number))) } else { None }
    }

    /// The number that the front end chose, unless this is a named reason.
    pub const fn as_user(self) -> Option<u8> {
        if self.0.get() - 1 <= Self::MAX_USER { Some(self.0.get() - 1) } else { None }
    }
}

/// The name of the reason, or the front end's number.
impl std::fmt::Display for TrapCode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => (self.0.get() - 1).fmt(f),
        }
    }
}

impl Immediate for TrapCode {
    #[inline]
    fn to_word(self) -> u32 {
        self.0.get().into()
    }

    #[inline]
    fn from_word(word: u32) -> Self {
        NonZeroU8::new(word as u8).map_or(Self::ABORT, Self)
    }
}

/// How memory is accessed. The default is a plain access of any alignment that may alias anything.
///
/// From the low bit: 4 bits of alignment, 1 of volatility, 3 of ordering, 8 of trap code, 16 of alias class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mem(u32);

impl Mem {
    /// A plain access of any alignment that may alias anything.
    pub const PLAIN: Self = Self(0);

    const fn with_field(self, shift: u32, width: u32, value: u32) -> Self {
        let mask = ((1 << width) - 1) << shift;
        Self(self.0 & !mask | value << shift & mask)
    }

    /// Promises that the address is a multiple of `bytes`. What is kept is the greatest power of two,
    /// up to 32,768, that divides it.
    pub const fn aligned(self, bytes: u64) -> Self {
        let log2 = if bytes == 0 { 0 } else { (bytes | 1 << 15).trailing_zeros() };
        self.with_field(0, 4, log2)
    }

    /// Makes the access happen exactly as written, and in order with other volatile ones.
    pub const fn volatile(self) -> Self {
        self.with_field(4, 1, 1)
    }

    /// Makes the access atomic. Its address must then be a multiple of its size.
    pub const fn atomic(self, ordering: Ordering) -> Self {
        self.with_field(5, 3, ordering as u32)
    }

    /// Lets the access fault on purpose, as a precise trap.
    pub const fn trapping(self, code: TrapCode) -> Self {
        self.with_field(8, 8, code.0.get() as u32)
    }

    /// Promises that the memory is accessed only under `class`, its ancestors and its descendants.
    pub const fn in_class(self, class: AliasClass) -> Self {
        self.with_field(16, 16, class.0)
    }

    /// The promised alignment in bytes.
    #[inline]
    pub const fn align(self) -> u32 {
        1 << (self.0 & 15)
    }

    /// Whether the access is volatile.
    #[inline]
    pub const fn is_volatile(self) -> bool {
        self.0 & 16 != 0
    }

    /// The atomic ordering.
    #[inline]
    pub fn ordering(self) -> Ordering {
        Ordering::from_word(self.0 >> 5 & 7)
    }

    /// The trap that a fault in this access stands for.
    #[inline]
    pub fn trap(self) -> Option<TrapCode> {
        NonZeroU8::new((self.0 >> 8) as u8).map(TrapCode)
    }

    /// The alias class.
    #[inline]
    pub const fn class(self) -> AliasClass {
        AliasClass(self.0 >> 16)
    }

    /// Whether the access is neither volatile, atomic nor trapping, so that it can be merged or dropped.
    #[inline]
    pub const fn is_plain(self) -> bool {
        self.0 & 0xfff0 == 0
    }
}
