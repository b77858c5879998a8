//! C's types and signatures, and strategies for random ones.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use windlass::{Layout, Passing, Type};

/// A scalar or a vector.
#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    /// Its name in C, or in `prelude.h`.
    pub name: &'static str,
    pub ty: Type,
    pub passing: Passing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    Struct,
    Packed,
    Union,
}

#[derive(Clone, Debug)]
pub enum CType {
    Scalar(Scalar),
    /// Only a member can be this.
    Array(Box<CType>, u32),
    /// The number is the alignment that an attribute asks for, or 1.
    Record(Record, Vec<CType>, u32),
}

/// A signature, and how the functions that have it behave.
#[derive(Clone, Debug)]
pub struct Case {
    pub named: Vec<CType>,
    /// The further arguments, if it is variadic.
    pub unnamed: Option<Vec<CType>>,
    pub result: Option<CType>,
    /// A function that overwrites every register it may, which the arguments must outlive.
    pub interlude: Option<&'static str>,
}

fn scalar(name: &'static str) -> Scalar {
    let (ty, passing) = match name {
        "_Bool" => ("i1", Passing::Zext),
        "schar" => ("i8", Passing::Sext),
        "uchar" => ("i8", Passing::Zext),
        "short" => ("i16", Passing::Sext),
        "ushort" => ("i16", Passing::Zext),
        _ => (name, Passing::Direct),
    };
    Scalar { name, ty: Type::from_name(ty).expect("the other names are those of Windlass"), passing }
}

const INTEGERS: &[&str] = &["i64", "i32", "schar", "uchar", "short", "ushort", "ptr", "i128"];
const FLOATS: &[&str] = &["f64", "f32", "f16", "f128", "f80"];
const VECTORS: &[&str] = &["f32x4", "f64x2", "i8x16", "i32x4", "f32x2", "i16x4", "f32x8", "i64x4"];

fn one_of(names: &[&'static str], is_known: impl Fn(Type) -> bool) -> BoxedStrategy<CType> {
    let scalars = names.iter().map(|name| scalar(name)).filter(|scalar| is_known(scalar.ty));
    select(scalars.collect::<Vec<_>>()).prop_map(CType::Scalar).boxed()
}

fn record(members: impl Strategy<Value = Vec<CType>>) -> impl Strategy<Value = CType> {
    let kind = prop_oneof![5 => Just(Record::Struct), 1 => Just(Record::Packed), 2 => Just(Record::Union)];
    let align = prop_oneof![8 => Just(1), 1 => select(&[8, 16, 16, 32, 64][..])];
    (kind, members, align).prop_map(|(kind, members, align)| CType::Record(kind, members, align))
}

/// Records of `leaf`, with arrays and other records among their members.
fn records(leaf: BoxedStrategy<CType>) -> impl Strategy<Value = CType> {
    let member = leaf.prop_recursive(2, 4, 2, |inner| {
        let array =
            (inner.clone(), 1..=4u32).prop_map(|(element, count)| CType::Array(element.into(), count));
        prop_oneof![3 => inner.clone(), 1 => array, 1 => record(vec(inner, 1..=2))]
    });
    record(vec(member, 1..=4))
}

/// The types of parameters and results, made of the scalars that `is_known` allows.
pub fn types(is_known: impl Fn(Type) -> bool + Copy) -> BoxedStrategy<CType> {
    let [integer, float, vector] = [INTEGERS, FLOATS, VECTORS].map(|names| one_of(names, is_known));
    let small = one_of(&["i32", "f32", "schar", "short", "f16", "f64", "i64"], is_known);
    let any = prop_oneof![4 => integer, 4 => float.clone(), 1 => vector.clone()].boxed();
    let homogeneous = prop_oneof![3 => float, 1 => vector].prop_flat_map(|leaf| records(Just(leaf).boxed()));
    prop_oneof![
        20 => any.clone(),
        1 => Just(CType::Scalar(scalar("_Bool"))),
        6 => records(small),
        4 => homogeneous,
        4 => records(any),
    ]
    .boxed()
}

/// The type that C passes in place of `ty`, for an unnamed argument.
pub fn promoted(ty: CType) -> CType {
    match ty {
        CType::Scalar(narrow) if narrow.passing != Passing::Direct => CType::Scalar(scalar("i32")),
        CType::Scalar(Scalar { ty: Type::F32, .. }) => CType::Scalar(scalar("f64")),
        other => other,
    }
}

impl CType {
    /// Its layout, where no vector is aligned to more than `vector_align`.
    pub fn layout(&self, vector_align: u32) -> Layout {
        match self {
            Self::Scalar(Scalar { ty, .. }) if ty.bytes() > vector_align => {
                Layout::new(ty.bytes(), vector_align, [(0, *ty)])
            }
            Self::Scalar(scalar) => scalar.ty.into(),
            Self::Array(element, count) => element.layout(vector_align).array(*count),
            Self::Record(kind, members, align) => {
                let members = members.iter().map(|member| member.layout(vector_align));
                let plain = match kind {
                    Record::Struct => Layout::structure(members),
                    Record::Packed => Layout::packed(members),
                    Record::Union => Layout::union(members),
                };
                plain.aligned(*align)
            }
        }
    }

    /// Each scalar in it, with its offset.
    pub fn scalars(&self, vector_align: u32) -> Vec<(u32, Type)> {
        let (kind, members): (_, Vec<_>) = match self {
            Self::Scalar(scalar) => return vec![(0, scalar.ty)],
            Self::Array(element, count) => (Record::Struct, vec![&**element; *count as usize]),
            Self::Record(kind, members, _) => (*kind, members.iter().collect()),
        };
        let (mut end, mut scalars) = (0u32, Vec::new());
        for member in members {
            let layout = member.layout(vector_align);
            let start = match kind {
                Record::Struct => end.next_multiple_of(layout.align()),
                Record::Packed => end,
                Record::Union => 0,
            };
            scalars.extend(member.scalars(vector_align).iter().map(|&(offset, ty)| (start + offset, ty)));
            end = start + layout.size();
        }
        scalars
    }

    /// Whether it, or any type in it, passes a test.
    pub fn contains(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Scalar(_) => false,
                Self::Array(element, _) => element.contains(test),
                Self::Record(_, members, _) => members.iter().any(|member| member.contains(test)),
            }
    }

    /// The declaration of `name` with this type.
    pub fn declare(&self, name: &str) -> String {
        match self {
            Self::Scalar(scalar) => format!("{} {name}", scalar.name),
            Self::Array(element, count) => element.declare(&format!("{name}[{count}]")),
            Self::Record(kind, members, align) => {
                let keyword = match kind {
                    Record::Struct => "struct",
                    Record::Packed => "struct PACKED",
                    Record::Union => "union",
                };
                let aligned = if *align > 1 { format!(" ALIGNED({align})") } else { String::new() };
                let member = |(index, member): (usize, &Self)| member.declare(&format!("m{index}")) + "; ";
                let members: String = members.iter().enumerate().map(member).collect();
                format!("{keyword}{aligned} {{ {members}}} {name}")
            }
        }
    }
}
