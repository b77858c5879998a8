//! The C compilers that Windlass is checked against, and the cases that each can't be asked about.

use windlass::{CallConv, Type};

use super::types::{CType, Record};

/// A calling convention, and the CPU where that matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// System V, on the first x86-64 CPUs.
    SystemV,
    /// System V on x86-64-v3, where 32-byte vectors go in registers.
    SystemVAvx,
    /// Windows x64, as `ms_abi` on Linux.
    Windows,
    /// AAPCS64, under qemu.
    Aapcs64,
    /// Apple arm64, linked as Mach-O and then run under qemu.
    Apple,
}

/// A C compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    /// GCC.
    Gcc,
    /// Clang.
    Clang,
}

/// The other side of the calls.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub Abi, pub Compiler);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Named,
    /// A named parameter of a variadic function.
    BeforeUnnamed,
    Unnamed,
    Result,
}

impl Peer {
    pub(super) fn is_x64(self) -> bool {
        !matches!(self.0, Abi::Aapcs64 | Abi::Apple)
    }

    /// The system that runs the program.
    pub(super) fn host(self) -> &'static str {
        if self.is_x64() { "x86_64-linux-gnu" } else { "aarch64-linux-gnu" }
    }

    pub(super) fn triple(self) -> &'static str {
        if self.0 == Abi::Apple { "aarch64-apple-darwin" } else { self.host() }
    }

    pub(super) fn cpu(self) -> &'static str {
        if self.0 == Abi::SystemVAvx { "x86-64-v3" } else { "baseline" }
    }

    pub(super) fn conv(self) -> CallConv {
        if self.0 == Abi::Windows { CallConv::Windows } else { CallConv::C }
    }

    pub(super) fn vector_align(self) -> u32 {
        if self.is_x64() { 32 } else { 16 }
    }

    pub(super) fn command(self) -> String {
        let flags = match self.0 {
            Abi::SystemVAvx => "-march=x86-64-v3",
            Abi::Windows => "-DWINDOWS",
            Abi::Apple => "-ffreestanding -fno-stack-protector -mmacos-version-min=11",
            Abi::SystemV | Abi::Aapcs64 => "",
        };
        // Only optimised code from clang relies on narrow arguments having been extended.
        match self.1 {
            Compiler::Gcc => format!("{}-gcc -O0 -Wno-psabi {flags}", self.triple()),
            Compiler::Clang => format!("clang-22 --target={} -O1 {flags}", self.triple()),
        }
    }

    /// Whether C has the type.
    pub(super) fn has(self, ty: Type) -> bool {
        match ty {
            Type::F80 => self.is_x64(),
            Type::F128 => self.0 != Abi::Apple,
            _ => true,
        }
    }

    /// Whether the compiler is known to depart from the ABI's document for this type.
    pub(super) fn departs(self, ty: &CType, role: Role) -> bool {
        let bare = if let CType::Scalar(scalar) = ty { scalar.ty } else { Type::VOID };
        let (layout, has_wide_vector) = (ty.layout(self.vector_align()), has(ty, |ty| ty.bytes() == 32));
        match self {
            // It returns a 32-byte vector in two registers, where the document says memory.
            Self(Abi::SystemV, Compiler::Clang) => {
                role == Role::Result && bare.bytes() == 32 || clang_misplaces_words(ty)
            }
            Self(Abi::SystemVAvx, Compiler::Clang) => {
                // It keeps even the named 32-byte vectors of a variadic function out of registers.
                role == Role::BeforeUnnamed && has_wide_vector
                    // It takes a union for one vector even if a member has two registers' worth.
                    || layout.size() == 32 && has_union(ty) && has(ty, |ty| ty.bytes() >= 16)
                    || clang_misplaces_words(ty)
            }
            // It crashes on `va_arg` of these.
            Self(Abi::SystemVAvx, Compiler::Gcc) => role == Role::Unnamed && has_union(ty) && has_wide_vector,
            // The document goes by size. Clang widens an 8-byte vector and splits a 32-byte one, and
            // on Linux it returns 16-byte floats in registers.
            Self(Abi::Windows, Compiler::Clang) => {
                bare.is_vector() && bare.bytes() != 16
                    || role == Role::Result && matches!(bare, Type::F80 | Type::F128)
            }
            // It passes this as an integer, and the document puts every float in a float register.
            Self(Abi::Windows, Compiler::Gcc) => bare == Type::F16,
            Self(Abi::Apple, _) if role == Role::Unnamed => {
                // It promotes this to `double`, which is a front end's job.
                bare == Type::F16
                    // Its callers align a homogeneous aggregate to 8, and its `va_arg` as the type asks.
                    || bare == Type::VOID && layout.align() >= 16 && !has(ty, |ty| !ty.is_float() && !ty.is_vector())
            }
            _ => false,
        }
    }
}

fn has(ty: &CType, test: fn(Type) -> bool) -> bool {
    ty.contains(&|ty| matches!(ty, CType::Scalar(scalar) if test(scalar.ty)))
}

fn has_union(ty: &CType) -> bool {
    ty.contains(&|ty| matches!(ty, CType::Record(Record::Union, ..)))
}

/// The aggregates of up to two words that clang passes unlike GCC, under System V.
fn clang_misplaces_words(ty: &CType) -> bool {
    let layout = ty.layout(32);
    if layout.size() > 16 {
        return false;
    }
    let is_padded =
        |ty: &CType| ty.scalars(32).iter().map(|scalar| scalar.1.bytes()).sum::<u32>() < ty.layout(32).size();
    let [has_f16, has_f32] = [has(ty, |ty| ty == Type::F16), has(ty, |ty| ty == Type::F32)];
    let has_attribute = ty.contains(&|ty| matches!(ty, CType::Record(_, _, 2..)));
    // It takes a word's type from one member of a union, and loses what other members have beyond that.
    has_union(ty) && (has_f16 && has_f32 || (has_f16 || has_f32) && ty.contains(&is_padded))
        // It misjudges a word in which padding follows halves.
        || has_f16 && has_attribute
        // If other floats start in the second word of a `__float128`, it passes the first as an integer.
        || has(ty, |ty| ty == Type::F128) && layout.scalars().iter().any(|scalar| scalar.0 >= 8)
        // To it, a member whose scalars are aligned is still an "unaligned field" if an attribute asks for more.
        || has_attribute && ty.contains(&|ty| matches!(ty, CType::Record(Record::Packed, ..)))
}
