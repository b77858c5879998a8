//! How one value or aggregate would cross a call if there were registers enough.

use smallvec::SmallVec;
use windlass_ir::{Layout, Type};

use super::{CHUNK, Classifier, Convention, STACK_ALIGN, is_legal_type, is_plain_type, promoted};

/// What crosses a call.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    Value(Type),
    Aggregate(&'a Layout),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Named,
    Unnamed,
    Result,
}

/// What one register would hold of an item, and where that lies in the item's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub ty: Type,
    pub offset: u32,
}

pub(crate) type Parts = SmallVec<Part, 4>;

pub(crate) enum Class {
    Parts(Parts),
    /// Its bytes lie among the stack arguments. As a result, it is in memory.
    Copied,
    /// A pointer to a copy stands for it. As a result, it is in memory.
    Reference,
}

fn whole(ty: Type) -> Class {
    Class::Parts(SmallVec::from([Part { ty, offset: 0 }]))
}

/// `count` parts of one type, end to end.
fn repeated(ty: Type, count: u32) -> Class {
    Class::Parts((0..count).map(|index| Part { ty, offset: index * ty.bytes() }).collect())
}

fn padded_size(ty: Type) -> u32 {
    ty.bytes().next_power_of_two()
}

/// Whether C's ABIs treat a type as an integer. The smallest vectors are.
fn is_integer(ty: Type) -> bool {
    !ty.is_float() && (!ty.is_vector() || padded_size(ty) <= 4)
}

/// The type of the float register that holds a float or a vector.
fn carrier(ty: Type) -> Type {
    match padded_size(ty) {
        _ if !ty.is_vector() => ty,
        ..=8 => Type::F64,
        bytes => Type::I64.by(bytes / 8).unwrap_or(CHUNK),
    }
}

impl Item<'_> {
    /// The size and the alignment of its bytes.
    pub fn extent(self) -> (u32, u32) {
        match self {
            Self::Value(ty) => (padded_size(ty), padded_size(ty)),
            Self::Aggregate(layout) => (layout.size(), layout.align()),
        }
    }
}

impl Convention {
    #[inline]
    pub(crate) fn classify(&self, item: Item<'_>, role: Role) -> Class {
        match (item, self.classifier) {
            (Item::Value(ty), _) if is_plain_type(ty) => whole(ty),
            (Item::Value(ty), _) => self.classify_value(ty, role),
            (Item::Aggregate(layout), Classifier::Words) => self.classify_words(layout, role),
            (Item::Aggregate(layout), Classifier::Homogeneous) => classify_homogeneous(layout),
            (Item::Aggregate(layout), Classifier::Size) => match layout.size() {
                size @ (1 | 2 | 4 | 8) => Type::int(8 * size).map_or(Class::Reference, whole),
                _ => Class::Reference,
            },
        }
    }

    fn classify_value(&self, ty: Type, role: Role) -> Class {
        let size = padded_size(ty);
        match self.classifier {
            _ if is_integer(ty) && size <= 8 => whole(promoted(Type::int(8 * size).unwrap_or(ty))),
            Classifier::Size if ty.is_vector() && size <= 8 => whole(Type::I64),
            Classifier::Size if size > 8 && (role != Role::Result || size > 16 || is_legal_type(ty)) => {
                Class::Reference
            }
            Classifier::Size if size > 8 => whole(CHUNK),
            _ if is_integer(ty) => repeated(Type::I64, 2),
            Classifier::Homogeneous if size > 16 => Class::Reference,
            _ if ty == Type::F80 && role != Role::Result => Class::Copied,
            // `va_arg` finds only 16 bytes of a register.
            _ if size > self.vector_bytes || size > 16 && role == Role::Unnamed => Class::Copied,
            _ => whole(carrier(ty)),
        }
    }

    fn classify_words(&self, layout: &Layout, role: Role) -> Class {
        let scalars = layout.scalars();
        let is_misaligned = |&(offset, ty): &(u32, Type)| offset % padded_size(ty) != 0;
        // Smaller floats may share the first word of a vector.
        let is_only = |wanted: Type| {
            scalars.iter().all(|&(offset, ty)| {
                offset < 8 && !is_integer(ty) && (ty == Type::F80) == (wanted == Type::F80)
            })
        };
        match scalars.iter().map(|scalar| scalar.1).max_by_key(|&ty| (padded_size(ty), ty == Type::F80)) {
            _ if scalars.iter().any(is_misaligned) => Class::Copied,
            Some(widest)
                if padded_size(widest) == layout.size()
                    && layout.size() >= 16
                    && !is_integer(widest)
                    && is_only(widest) =>
            {
                self.classify_value(widest, role)
            }
            _ if layout.size() > 16 => Class::Copied,
            _ => words(scalars),
        }
    }

    /// The alignment that an item has among stack arguments, and whether it starts at an even register.
    pub(crate) fn alignment(&self, item: Item<'_>) -> (u32, bool) {
        let align = match (item, self.classifier) {
            (Item::Aggregate(layout), Classifier::Homogeneous) if !self.packs_stack => {
                layout.natural_align().min(STACK_ALIGN)
            }
            (_, Classifier::Homogeneous) => item.extent().1.min(STACK_ALIGN),
            (_, Classifier::Words) => item.extent().1,
            (_, Classifier::Size) => 8,
        };
        (align, self.even_pairs && align == 16)
    }
}

/// A word that holds any integer is an integer, and one that holds nothing isn't passed.
fn words(scalars: &[(u32, Type)]) -> Class {
    let within = |word: u32| {
        scalars.iter().filter(move |(offset, ty)| *offset < word + 8 && offset + padded_size(*ty) > word)
    };
    let mut parts = Parts::new();
    for offset in [0, 8] {
        if within(offset).any(|scalar| is_integer(scalar.1)) {
            parts.push(Part { ty: Type::I64, offset });
        } else if within(offset).any(|scalar| scalar.1 == Type::F80) {
            return Class::Copied;
        } else if within(offset).next().is_some() {
            parts.push(Part { ty: Type::F64, offset });
        }
    }
    // The upper half of a vector goes with its lower half, unless something else starts there.
    let is_one_register = matches!(parts[..], [low, high] if low.ty == Type::F64 && high.ty == Type::F64)
        && within(8).all(|scalar| scalar.0 == 0);
    if is_one_register { whole(CHUNK) } else { Class::Parts(parts) }
}

fn classify_homogeneous(layout: &Layout) -> Class {
    let (scalars, size) = (layout.scalars(), layout.size());
    // Vectors of one size count as one type.
    let kind = |ty: Type| (ty.is_vector(), carrier(ty));
    if let Some(&(_, first)) = scalars.first()
        && let step @ ..=16 = padded_size(first)
        && size <= 4 * step
        && scalars.iter().all(|&(offset, ty)| {
            !is_integer(ty) && ty.bytes() == step && kind(ty) == kind(first) && offset % step == 0
        })
        && (0..size).step_by(step as usize).all(|offset| scalars.iter().any(|scalar| scalar.0 == offset))
        && (!first.is_vector() || step >= 8)
    {
        return repeated(carrier(first), size / step);
    }
    if size > 16 { Class::Reference } else { repeated(Type::I64, size.div_ceil(8)) }
}
