//! Types get their entries when they are first named, and are filled in from a list, so nothing recurses.

use gimli::constants::*;
use gimli::write::{AttributeValue, UnitEntryId};
use gimli::{DwAte, DwTag};
use windlass_ir::debug::{DebugType, Encoding, Member, Modifier, RecordKind, TypeInfo};

use super::Writer;

/// The most aliases, qualifiers and dimensions that are looked through for a size.
const MAX_DEPTH: usize = 32;

fn tag(info: &TypeInfo) -> DwTag {
    match info {
        TypeInfo::Base { .. } => DW_TAG_base_type,
        TypeInfo::Modified { modifier: Modifier::Pointer, .. } => DW_TAG_pointer_type,
        TypeInfo::Modified { modifier: Modifier::Reference, .. } => DW_TAG_reference_type,
        TypeInfo::Modified { modifier: Modifier::Const, .. } => DW_TAG_const_type,
        TypeInfo::Modified { modifier: Modifier::Volatile, .. } => DW_TAG_volatile_type,
        TypeInfo::Modified { modifier: Modifier::Alias, .. } => DW_TAG_typedef,
        TypeInfo::Record { kind: RecordKind::Struct, .. } => DW_TAG_structure_type,
        TypeInfo::Record { kind: RecordKind::Union, .. } => DW_TAG_union_type,
        TypeInfo::Array { .. } => DW_TAG_array_type,
        TypeInfo::Enum { .. } => DW_TAG_enumeration_type,
        TypeInfo::Function { .. } => DW_TAG_subroutine_type,
    }
}

fn encoding(encoding: Encoding) -> DwAte {
    match encoding {
        Encoding::Boolean => DW_ATE_boolean,
        Encoding::Signed => DW_ATE_signed,
        Encoding::Unsigned => DW_ATE_unsigned,
        Encoding::Float => DW_ATE_float,
        Encoding::Complex => DW_ATE_complex_float,
        Encoding::SignedChar => DW_ATE_signed_char,
        Encoding::UnsignedChar => DW_ATE_unsigned_char,
        Encoding::Unicode => DW_ATE_UTF,
    }
}

impl Writer<'_> {
    /// Without a type, an entry is of `void`.
    pub(super) fn set_type(&mut self, entry: UnitEntryId, ty: Option<DebugType>) {
        let Some(ty) = ty else { return };
        if !self.types.contains_key(&ty) {
            let info = &self.debug.types()[ty];
            let new = self.add(None, tag(info), info.name());
            self.types.insert(ty, new);
            self.pending_types.push(ty);
        }
        self.set(entry, DW_AT_type, AttributeValue::UnitRef(self.types[&ty]));
    }

    /// The bytes of a type, unless it is incomplete or very deeply nested.
    pub(super) fn size_of(&self, mut ty: DebugType) -> Option<u64> {
        let mut elements = 1u64;
        for _ in 0..MAX_DEPTH {
            match self.debug.types()[ty] {
                TypeInfo::Base { size, .. } | TypeInfo::Enum { size, .. } => {
                    return elements.checked_mul(size);
                }
                TypeInfo::Record { size, .. } => return elements.checked_mul(size?),
                TypeInfo::Modified { modifier: Modifier::Pointer | Modifier::Reference, .. } => {
                    return elements.checked_mul(8);
                }
                TypeInfo::Modified { base, .. } => ty = base?,
                TypeInfo::Array { element, count } => {
                    (ty, elements) = (element, elements.checked_mul(count?)?)
                }
                TypeInfo::Function { .. } => break,
            }
        }
        None
    }

    pub(super) fn fill_types(&mut self) {
        while let Some(ty) = self.pending_types.pop() {
            self.fill_type(ty, self.types[&ty]);
        }
    }

    fn fill_type(&mut self, ty: DebugType, entry: UnitEntryId) {
        match self.debug.types()[ty] {
            TypeInfo::Base { size, encoding: read_as, .. } => {
                self.set_number(entry, DW_AT_byte_size, size);
                self.set(entry, DW_AT_encoding, AttributeValue::Encoding(encoding(read_as)));
            }
            TypeInfo::Modified { base, .. } => self.set_type(entry, base),
            TypeInfo::Record { size: None, .. } => {
                self.set(entry, DW_AT_declaration, AttributeValue::FlagPresent)
            }
            TypeInfo::Record { size: Some(size), .. } => {
                self.set_number(entry, DW_AT_byte_size, size);
                self.debug.members(ty).iter().for_each(|member| self.add_member(entry, member));
            }
            TypeInfo::Array { element, count } => {
                self.set_type(entry, Some(element));
                let range = self.add(Some(entry), DW_TAG_subrange_type, "");
                count.into_iter().for_each(|count| self.set_number(range, DW_AT_count, count));
            }
            TypeInfo::Enum { size, ref values, .. } => {
                self.set_number(entry, DW_AT_byte_size, size);
                for (name, value) in values {
                    let named = self.add(Some(entry), DW_TAG_enumerator, name);
                    self.set(named, DW_AT_const_value, AttributeValue::Sdata(*value));
                }
            }
            TypeInfo::Function { result, ref params } => {
                self.set(entry, DW_AT_prototyped, AttributeValue::FlagPresent);
                self.set_type(entry, result);
                for &ty in params {
                    let param = self.add(Some(entry), DW_TAG_formal_parameter, "");
                    self.set_type(param, Some(ty));
                }
            }
        }
    }

    fn add_member(&mut self, record: UnitEntryId, member: &Member) {
        let entry = self.add(Some(record), DW_TAG_member, &member.name);
        self.set_type(entry, Some(member.ty));
        match member.bit_size {
            Some(bits) => {
                self.set_number(entry, DW_AT_bit_size, bits);
                self.set_number(entry, DW_AT_data_bit_offset, member.bit_offset);
            }
            None => self.set_number(entry, DW_AT_data_member_location, member.bit_offset / 8),
        }
    }
}
