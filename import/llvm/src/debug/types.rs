//! The source's types. A record's members are read after the record, which ends every cycle and keeps recursion shallow.

use windlass_ir::debug::{DebugType, Encoding, Member, Modifier, RecordKind, TypeInfo};

use super::Reader;
use super::node::{self, Node};
use crate::MAX_DEPTH;
use crate::names::Name;

fn encoding(name: &str) -> Encoding {
    match name.trim_start_matches("DW_ATE_") {
        "boolean" => Encoding::Boolean,
        "signed" => Encoding::Signed,
        "float" => Encoding::Float,
        "complex_float" => Encoding::Complex,
        "signed_char" => Encoding::SignedChar,
        "unsigned_char" => Encoding::UnsignedChar,
        "UTF" => Encoding::Unicode,
        _ => Encoding::Unsigned,
    }
}

fn modifier(tag: &str) -> Option<Modifier> {
    Some(match tag {
        "pointer_type" => Modifier::Pointer,
        "reference_type" | "rvalue_reference_type" => Modifier::Reference,
        "const_type" => Modifier::Const,
        "volatile_type" => Modifier::Volatile,
        "typedef" => Modifier::Alias,
        _ => return None,
    })
}

fn tag<'a>(node: &Node<'a>) -> &'a str {
    node.word("tag").unwrap_or_default().trim_start_matches("DW_TAG_")
}

impl<'a> Reader<'_, 'a> {
    /// A type, with the members of every record that it leads to.
    pub(super) fn whole_type(&mut self, name: Name<'a>) -> Option<DebugType> {
        let ty = self.ty(name, 0);
        while let Some((record, members)) = self.imported.records.pop() {
            for member in node::list(self.metadata, members).into_iter().flatten() {
                self.member(member).and_then(|member| self.debug.add_member(record, member).ok());
            }
        }
        ty
    }

    /// What the functions of a type return.
    pub(super) fn result_type(&mut self, function: Name<'a>) -> Option<DebugType> {
        self.whole_type((*node::list(self.metadata, self.node(function)?.reference("types")?).first()?)?)
    }

    fn ty(&mut self, name: Name<'a>, depth: u32) -> Option<DebugType> {
        if !self.imported.types.contains_key(&name) && depth < MAX_DEPTH {
            self.imported.types.insert(name, None);
            let ty = self.read_type(&self.node(name)?, depth + 1);
            self.imported.types.insert(name, ty);
        }
        *self.imported.types.get(&name)?
    }

    fn read_type(&mut self, node: &Node<'a>, depth: u32) -> Option<DebugType> {
        let (name, size) = (node.string("name"), node.number::<u64>("size").unwrap_or(0).div_ceil(8));
        let base = node.reference("baseType").and_then(|base| self.ty(base, depth));
        let elements = |this: &Self| {
            node.reference("elements").map(|list| node::list(this.metadata, list)).unwrap_or_default()
        };
        let info = match (node.kind, tag(node)) {
            ("DIBasicType", _) => TypeInfo::Base { name, size, encoding: encoding(node.word("encoding")?) },
            ("DISubroutineType", _) => {
                let types = node::list(self.metadata, node.reference("types")?);
                let types: Vec<_> = types.into_iter().map(|ty| self.ty(ty?, depth)).collect();
                TypeInfo::Function {
                    result: *types.first()?,
                    params: types[1..].iter().flatten().copied().collect(),
                }
            }
            (_, "array_type") => {
                let counts: Vec<_> =
                    elements(self).into_iter().map(|range| self.node(range?)?.number("count")).collect();
                return counts.into_iter().rev().try_fold(base?, |element, count| {
                    self.debug.add_type(TypeInfo::Array { element, count }).ok()
                });
            }
            (_, "enumeration_type") => {
                let value = |name| {
                    self.node(name)
                        .and_then(|node| Some((node.string("name"), node.number::<i128>("value")? as i64)))
                };
                TypeInfo::Enum {
                    name,
                    size,
                    values: elements(self).into_iter().flatten().filter_map(value).collect(),
                }
            }
            (_, tag @ ("structure_type" | "class_type" | "union_type")) => {
                let kind = if tag == "union_type" { RecordKind::Union } else { RecordKind::Struct };
                let size = (!node.has_flag("DIFlagFwdDecl")).then_some(size);
                let record = self.debug.add_type(TypeInfo::Record { name, kind, size }).ok()?;
                self.imported.records.extend(node.reference("elements").map(|members| (record, members)));
                return Some(record);
            }
            (_, "restrict_type" | "atomic_type") => return base,
            (_, tag) => TypeInfo::Modified { name, modifier: modifier(tag)?, base },
        };
        self.debug.add_type(info).ok()
    }

    fn member(&mut self, name: Name<'a>) -> Option<Member> {
        let is_elsewhere =
            |node: &Node<'a>| node.has_flag("DIFlagStaticMember") || node.has_flag("DIFlagVirtual");
        let node = self
            .node(name)
            .filter(|node| matches!(tag(node), "member" | "inheritance") && !is_elsewhere(node))?;
        Some(Member {
            name: node.string("name"),
            ty: self.ty(node.reference("baseType")?, 0)?,
            bit_offset: node.number("offset").unwrap_or(0),
            bit_size: node.number("size").filter(|_| node.has_flag("DIFlagBitField")),
        })
    }
}
