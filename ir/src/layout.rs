//! The layout of a C aggregate, which is all that a calling convention needs to know of it.

use crate::Type;

/// Where the scalars of a C `struct`, `union` or array lie.
///
/// ```
/// use windlass_ir::{Layout, Type};
///
/// // struct { char tag; struct { float x, y; } at; }
/// let point = Layout::structure([Type::F32.into(), Type::F32.into()]);
/// let (marker, offsets) = Layout::structure_with_offsets([Type::I8.into(), point]);
/// assert_eq!((marker.size(), marker.align(), offsets), (12, 4, vec![0, 4]));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    size: u32,
    align: u32,
    natural_align: u32,
    scalars: Vec<(u32, Type)>,
}

impl Layout {
    /// No convention looks inside an aggregate that is larger than this, so its scalars aren't kept.
    pub const DETAILED_SIZE: u32 = 64;
    /// The greatest size and alignment that a signature can name.
    pub const MAX_SIZE: u32 = 1 << 29;

    /// A layout from its size, its alignment and the offset of each scalar or vector in it. These may
    /// overlap. A bit-field counts as the integers of the bytes that it touches.
    pub fn new(size: u32, align: u32, scalars: impl IntoIterator<Item = (u32, Type)>) -> Self {
        let mut scalars: Vec<_> =
            if size <= Self::DETAILED_SIZE { scalars.into_iter().collect() } else { Vec::new() };
        scalars.sort_unstable();
        scalars.dedup();
        Self { size, align, natural_align: align, scalars }
    }

    /// A `struct` of these members.
    pub fn structure(members: impl IntoIterator<Item = Layout>) -> Self {
        Self::structure_with_offsets(members).0
    }

    /// The same, with the offset of each member.
    pub fn structure_with_offsets(members: impl IntoIterator<Item = Layout>) -> (Self, Vec<u32>) {
        Self::arrange(members, |end, member| (round_up(end, member.align), member.align))
    }

    /// A `struct` with no padding, and an alignment of 1.
    pub fn packed(members: impl IntoIterator<Item = Layout>) -> Self {
        Self::arrange(members, |end, _| (end, 1)).0
    }

    /// A `union` of these members.
    pub fn union(members: impl IntoIterator<Item = Layout>) -> Self {
        let members: Vec<_> = members.into_iter().collect();
        let in_memory = extended_float_clashes(&members);
        let has_padded_member = members.iter().any(Self::has_padding);
        let mut union = Self::arrange(members, |_, member| (0, member.align)).0;
        if in_memory && union.size == 16 {
            // A set of scalars can't show the members' order, but these two clash in any.
            union.scalars = vec![(0, Type::F64), (0, Type::F80)];
        } else if let Some(&(0, first)) = union.scalars.first()
            && has_padded_member
            && !union.has_padding()
            && union.scalars.iter().all(|&(_, ty)| ty != Type::F80 && is_float_like(ty))
        {
            // Nor can it show padding that another member covers, which keeps floats from being
            // homogeneous on AArch64. A float of a second type does that too, and nothing else.
            union.scalars.push((0, if first == Type::F16 { Type::F32 } else { Type::F16 }));
            union.scalars.sort_unstable();
        }
        union
    }

    fn has_padding(&self) -> bool {
        let cover = |end: u32, &(offset, ty): &(u32, Type)| {
            if offset <= end { end.max(offset + ty.bytes()) } else { end }
        };
        self.scalars.iter().fold(0, cover) < self.size
    }

    /// An array of `count` of these.
    pub fn array(&self, count: u32) -> Self {
        let starts = (0..count.min(Self::DETAILED_SIZE)).map(|index| index.saturating_mul(self.size));
        Self::new(
            self.size.saturating_mul(count),
            self.align,
            starts.flat_map(|start| self.scalars_from(start)),
        )
    }

    /// The same with its alignment raised, as by an attribute on the type.
    pub fn aligned(self, align: u32) -> Self {
        let align = align.max(self.align);
        Self {
            natural_align: self.natural_align,
            ..Self::new(round_up(self.size, align), align, self.scalars)
        }
    }

    /// `place` gives a member's offset and the alignment that it asks for, from the end of those before it.
    fn arrange(
        members: impl IntoIterator<Item = Layout>,
        place: impl Fn(u32, &Self) -> (u32, u32),
    ) -> (Self, Vec<u32>) {
        let (mut end, mut align, mut scalars, mut offsets) = (0, 1, Vec::new(), Vec::new());
        for member in members {
            let (offset, needed) = place(end, &member);
            (end, align) = (end.max(offset.saturating_add(member.size)), align.max(needed));
            scalars.extend(member.scalars_from(offset).filter(|_| end <= Self::DETAILED_SIZE));
            offsets.push(offset);
        }
        (Self::new(round_up(end, align), align, scalars), offsets)
    }

    fn scalars_from(&self, start: u32) -> impl Iterator<Item = (u32, Type)> {
        self.scalars.iter().map(move |&(offset, ty)| (start.saturating_add(offset), ty))
    }

    /// The size in bytes.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The alignment in bytes.
    pub fn align(&self) -> u32 {
        self.align
    }

    /// The alignment before [`aligned`](Self::aligned) raised it.
    pub fn natural_align(&self) -> u32 {
        self.natural_align
    }

    /// Each scalar or vector with its offset, in order; none past [`DETAILED_SIZE`](Self::DETAILED_SIZE).
    pub fn scalars(&self) -> &[(u32, Type)] {
        &self.scalars
    }
}

/// Whether C's conventions put a type in float registers.
fn is_float_like(ty: Type) -> bool {
    ty.is_float() || ty.is_vector() && ty.bytes() > 4
}

/// Whether System V keeps a union in memory for its `f80`. An integer in the same word prevents
/// that, but only if no member with another float has met the `f80` first.
fn extended_float_clashes(members: &[Layout]) -> bool {
    const INTEGER: u8 = 1;
    const EXTENDED: u8 = 2;
    const FLOAT: u8 = 4;
    let kind = |ty: Type| match ty {
        Type::F80 => EXTENDED,
        _ if is_float_like(ty) => FLOAT,
        _ => INTEGER,
    };
    let kinds = |member: &Layout, word: u32| {
        let within = member
            .scalars
            .iter()
            .filter(|(offset, ty)| *offset < word + 8 && offset.saturating_add(ty.bytes()) > word);
        within.fold(0, |kinds, scalar| kinds | kind(scalar.1))
    };
    let mut merged = [0; 2];
    for member in members {
        let own = [kinds(member, 0), kinds(member, 8)];
        merged = [merged[0] | own[0], merged[1] | own[1]];
        let is_torn = own[0] & INTEGER != 0 && own[1] == EXTENDED;
        if is_torn || own.contains(&(EXTENDED | FLOAT)) || merged.contains(&(EXTENDED | FLOAT)) {
            return true;
        }
    }
    false
}

/// Sizes saturate, and the verifier then refuses them.
fn round_up(size: u32, align: u32) -> u32 {
    size.checked_next_multiple_of(align).unwrap_or(u32::MAX)
}

/// A scalar or a vector, padded and aligned to a power of two as C has it. For a vector of more than
/// 16 bytes that is x86-64's rule; on AArch64 it has an alignment of 16, which [`Layout::new`] can give.
impl From<Type> for Layout {
    fn from(ty: Type) -> Self {
        let size = ty.bytes().next_power_of_two();
        Self::new(size, size, [(0, ty)])
    }
}
