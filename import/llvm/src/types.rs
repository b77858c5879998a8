//! LLVM's types: reading them, laying them out, and flattening aggregates into their scalar leaves.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use windlass_ir::{ErrorKind, Result, Type};

use crate::MAX_DEPTH;
use crate::lexer::{Kind, Lexer};
use crate::names::Names;

/// The most leaves that an aggregate can have when it is a value and not just memory.
const MAX_LEAVES: u64 = 1024;

/// An LLVM type. Equal structures are equal types, whatever their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Void,
    /// A type that Windlass has too.
    Value(Type),
    /// Any other, by its index in [`Types`].
    Compound(u32),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Shape {
    Array(Ty, u64),
    Struct {
        fields: Vec<Ty>,
        packed: bool,
    },
    /// Memory can be laid out with this type, but no value can have it: `i256` or `bfloat`, say.
    Foreign {
        name: String,
        bits: u64,
    },
}

#[derive(Clone, Copy)]
struct Layout {
    size: u64,
    align: u32,
    leaves: u64,
    depth: u32,
}

impl Layout {
    fn of_bits(bits: u64, max_align: u64) -> Self {
        let align = bits.div_ceil(8).next_power_of_two().min(max_align);
        Self { size: bits.div_ceil(8).next_multiple_of(align), align: align as u32, leaves: 1, depth: 0 }
    }
}

struct Compound {
    shape: Shape,
    layout: Layout,
    /// For each field of a structure, its offset and the index of its first leaf.
    starts: Vec<(u64, u64)>,
}

/// One member of an aggregate.
pub struct Member {
    pub ty: Ty,
    pub offset: u64,
    pub first_leaf: u64,
}

/// The scalars and vectors that a value is made of, with their offsets in memory.
pub type Flattened = SmallVec<(Type, u64), 2>;

/// The types of one file.
pub struct Types<'a> {
    text: &'a str,
    definitions: Names<'a, usize>,
    named: Names<'a, Ty>,
    compounds: Vec<Compound>,
    by_shape: FxHashMap<Shape, Ty>,
}

/// Reading.
impl<'a> Types<'a> {
    pub fn new(text: &'a str, definitions: Names<'a, usize>) -> Self {
        Self {
            text,
            definitions,
            named: Names::default(),
            compounds: Vec::new(),
            by_shape: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn parse(&mut self, lex: &mut Lexer<'a>) -> Result<Ty> {
        let common = match lex.word() {
            "ptr" => Type::PTR,
            "i32" => Type::I32,
            "i64" => Type::I64,
            "i8" => Type::I8,
            "i1" => Type::I1,
            _ => return self.nested(lex, 0),
        };
        lex.advance();
        finish(lex, Ty::Value(common))
    }

    /// Reads a scalar or vector type.
    #[inline]
    pub fn parse_value(&mut self, lex: &mut Lexer<'a>) -> Result<Type> {
        let start = lex.start;
        match self.parse(lex)? {
            Ty::Value(ty) => Ok(ty),
            other => {
                let at = Lexer::at(self.text, start);
                self.flatten(other, &at)?;
                Err(at
                    .invalid(format!("expected a scalar or a vector type, found `{}`", self.describe(other))))
            }
        }
    }

    fn nested(&mut self, lex: &mut Lexer<'a>, depth: u32) -> Result<Ty> {
        let at = *lex;
        if depth > MAX_DEPTH {
            return Err(at.too_deep("types"));
        }
        lex.advance();
        let shape = match at.kind {
            Kind::Word => return finish(lex, self.keyword(&at)?),
            Kind::Local => return finish(lex, self.named(&at, depth)?),
            Kind::Punct(b'[') => {
                let (element, count) = self.repeated(lex, b']', depth)?;
                Shape::Array(element, count)
            }
            Kind::Punct(b'{') => Shape::Struct { fields: self.fields(lex, depth)?, packed: false },
            Kind::Punct(b'<') if lex.eat(b'{') => {
                let fields = self.fields(lex, depth)?;
                lex.expect(b'>')?;
                Shape::Struct { fields, packed: true }
            }
            Kind::Punct(b'<') => return self.vector(lex, &at, depth),
            _ => return Err(at.expected("a type")),
        };
        finish(lex, self.intern(shape, &at)?)
    }

    fn keyword(&mut self, at: &Lexer<'a>) -> Result<Ty> {
        let bits = match at.text {
            "void" => return Ok(Ty::Void),
            "ptr" => return Ok(Ty::Value(Type::PTR)),
            "half" => return Ok(Ty::Value(Type::F16)),
            "float" => return Ok(Ty::Value(Type::F32)),
            "double" => return Ok(Ty::Value(Type::F64)),
            "x86_fp80" => return Ok(Ty::Value(Type::F80)),
            "fp128" => return Ok(Ty::Value(Type::F128)),
            "bfloat" => 16,
            "ppc_fp128" => 128,
            "opaque" | "token" | "metadata" | "label" | "x86_amx" => 0,
            word => {
                let width = word.strip_prefix('i').and_then(|digits| digits.parse::<u32>().ok());
                let width = width.filter(|&width| width > 0).ok_or_else(|| at.expected("a type"))?;
                if let Some(ty) = Type::int(width) {
                    return Ok(Ty::Value(ty));
                }
                width.into()
            }
        };
        self.intern(Shape::Foreign { name: at.text.to_owned(), bits }, at)
    }

    fn named(&mut self, at: &Lexer<'a>, depth: u32) -> Result<Ty> {
        if let Some(ty) = self.named.get(at.name()) {
            return Ok(ty);
        }
        let undefined = || at.invalid(format!("the type `{}` isn't defined", at.spelling()));
        let start = self.definitions.get(at.name()).ok_or_else(undefined)?;
        let ty = self.nested(&mut Lexer::at(self.text, start), depth + 1)?;
        self.named.insert(at.name(), ty);
        Ok(ty)
    }

    fn repeated(&mut self, lex: &mut Lexer<'a>, close: u8, depth: u32) -> Result<(Ty, u64)> {
        let count = lex.number()?;
        lex.expect_word("x")?;
        let element = self.nested(lex, depth + 1)?;
        lex.expect(close)?;
        Ok((element, count))
    }

    fn fields(&mut self, lex: &mut Lexer<'a>, depth: u32) -> Result<Vec<Ty>> {
        let mut fields = Vec::new();
        while lex.next_item(fields.is_empty(), b'}')? {
            fields.push(self.nested(lex, depth + 1)?);
        }
        Ok(fields)
    }

    fn vector(&mut self, lex: &mut Lexer<'a>, at: &Lexer<'a>, depth: u32) -> Result<Ty> {
        if lex.word() == "vscale" {
            return Err(at.unsupported("a scalable vector"));
        }
        let (element, count) = self.repeated(lex, b'>', depth)?;
        let lane_bits = match (element, self.shape(element)) {
            (Ty::Value(lane), _) if !lane.is_vector() => {
                match u32::try_from(count).ok().and_then(|n| lane.by(n)) {
                    Some(ty) => return Ok(Ty::Value(ty)),
                    None => lane.bits().into(),
                }
            }
            (_, Some(&Shape::Foreign { bits, .. })) => bits,
            _ => return Err(at.invalid("the lanes of a vector are scalars")),
        };
        let bits = u32::try_from(lane_bits.saturating_mul(count))
            .map_err(|_| at.invalid("the vector is too large"))?;
        let name = format!("<{count} x {}>", self.describe(element));
        self.intern(Shape::Foreign { name, bits: bits.into() }, at)
    }

    /// The structure of two fields.
    pub fn pair(&mut self, first: Ty, second: Ty, at: &Lexer<'a>) -> Result<Ty> {
        self.intern(Shape::Struct { fields: vec![first, second], packed: false }, at)
    }

    fn intern(&mut self, shape: Shape, at: &Lexer<'a>) -> Result<Ty> {
        if let Some(&ty) = self.by_shape.get(&shape) {
            return Ok(ty);
        }
        let too_large = || at.error(ErrorKind::Limit, "the type is larger than the address space");
        let compound = self.lay_out(shape.clone()).ok_or_else(too_large)?;
        if compound.layout.depth > MAX_DEPTH {
            return Err(at.too_deep("types"));
        }
        let ty = Ty::Compound(self.compounds.len() as u32);
        self.compounds.push(compound);
        self.by_shape.insert(shape, ty);
        Ok(ty)
    }

    fn lay_out(&self, shape: Shape) -> Option<Compound> {
        let mut starts = Vec::new();
        let layout = match &shape {
            Shape::Foreign { name, bits } => {
                Layout::of_bits(*bits, if name.starts_with('<') { 1 << 31 } else { 16 })
            }
            &Shape::Array(element, count) => {
                let Layout { size, align, leaves, depth } = self.layout(element);
                Layout {
                    size: size.checked_mul(count)?,
                    align,
                    leaves: leaves.saturating_mul(count),
                    depth: depth + 1,
                }
            }
            Shape::Struct { fields, packed } => {
                let mut whole = Layout { size: 0, align: 1, leaves: 0, depth: 1 };
                for field in fields.iter().map(|&field| self.layout(field)) {
                    let align = if *packed { 1 } else { field.align };
                    let offset = whole.size.checked_next_multiple_of(align.into())?;
                    starts.push((offset, whole.leaves));
                    whole = Layout {
                        size: offset.checked_add(field.size)?,
                        align: whole.align.max(align),
                        leaves: whole.leaves.saturating_add(field.leaves),
                        depth: whole.depth.max(field.depth + 1),
                    };
                }
                Layout { size: whole.size.checked_next_multiple_of(whole.align.into())?, ..whole }
            }
        };
        Some(Compound { shape, layout, starts })
    }
}

/// Refuses what may follow a type but has no meaning here.
#[inline]
fn finish(lex: &Lexer<'_>, ty: Ty) -> Result<Ty> {
    if lex.is(b'*') {
        Err(lex.unsupported("a typed pointer, from LLVM 16 or earlier,"))
    } else if lex.word() == "addrspace" {
        Err(lex.unsupported("an address space"))
    } else {
        Ok(ty)
    }
}

/// Questions.
impl Types<'_> {
    fn shape(&self, ty: Ty) -> Option<&Shape> {
        if let Ty::Compound(index) = ty { Some(&self.compounds[index as usize].shape) } else { None }
    }

    #[inline]
    fn layout(&self, ty: Ty) -> Layout {
        match ty {
            Ty::Void => Layout { size: 0, align: 1, leaves: 0, depth: 0 },
            Ty::Value(ty) => Layout::of_bits(ty.bits().into(), u64::MAX),
            Ty::Compound(index) => self.compounds[index as usize].layout,
        }
    }

    /// The distance between the elements of an array of this type.
    #[inline]
    pub fn size(&self, ty: Ty) -> u64 {
        self.layout(ty).size
    }

    #[inline]
    pub fn align(&self, ty: Ty) -> u32 {
        self.layout(ty).align
    }

    pub fn leaf_count(&self, ty: Ty) -> u64 {
        self.layout(ty).leaves
    }

    /// The element of an array, or the lane of a vector.
    #[inline]
    pub fn element(&self, ty: Ty) -> Option<Ty> {
        match (ty, self.shape(ty)) {
            (Ty::Value(vector), _) if vector.is_vector() => Some(Ty::Value(vector.lane())),
            (_, Some(&Shape::Array(element, _))) => Some(element),
            _ => None,
        }
    }

    /// A field of a structure or an element of an array, if there is one with this index.
    #[inline]
    pub fn member(&self, ty: Ty, index: u64) -> Option<Member> {
        let Ty::Compound(id) = ty else { return None };
        let compound = &self.compounds[id as usize];
        match &compound.shape {
            &Shape::Array(ty, count) if index < count => {
                let Layout { size, leaves, .. } = self.layout(ty);
                Some(Member { ty, offset: index * size, first_leaf: index.saturating_mul(leaves) })
            }
            Shape::Struct { fields, .. } => {
                let &(offset, first_leaf) = compound.starts.get(usize::try_from(index).ok()?)?;
                Some(Member { ty: fields[index as usize], offset, first_leaf })
            }
            _ => None,
        }
    }

    /// The type that the next index of a `getelementptr` counts in, unless it picks a field. `inside`
    /// is the type that the earlier indices reached, if there were any.
    #[inline]
    pub fn counted(&self, source: Ty, inside: Option<Ty>) -> Option<Ty> {
        inside.map_or(Some(source), |inside| self.element(inside))
    }

    /// The type that a constant index of a `getelementptr` reaches, and the bytes that it adds.
    #[inline]
    pub fn step(&self, source: Ty, inside: Option<Ty>, index: i64, at: &Lexer<'_>) -> Result<(Ty, i64)> {
        if let Some(element) = self.counted(source, inside) {
            return Ok((element, index.wrapping_mul(self.size(element) as i64)));
        }
        let field = self.checked_member(inside.unwrap_or(source), index as u64, at)?;
        Ok((field.ty, field.offset as i64))
    }

    /// As [`member`](Self::member), with an error at `at` if there is none.
    #[inline]
    pub fn checked_member(&self, ty: Ty, index: u64, at: &Lexer<'_>) -> Result<Member> {
        self.member(ty, index)
            .ok_or_else(|| at.invalid(format!("`{}` has no member {index}", self.describe(ty))))
    }

    /// Takes the opening bracket of an aggregate constant.
    pub fn open_aggregate(&self, ty: Ty, lex: &mut Lexer<'_>) -> Result<Members> {
        let (open, close): (&[u8], &'static [u8]) = match self.shape(ty) {
            Some(Shape::Array(..)) => (b"[", b"]"),
            Some(Shape::Struct { packed: false, .. }) => (b"{", b"}"),
            Some(Shape::Struct { packed: true, .. }) => (b"<{", b"}>"),
            _ => return Err(lex.unsupported(format_args!("a constant of type `{}`", self.describe(ty)))),
        };
        open.iter().try_for_each(|&bracket| lex.expect(bracket))?;
        Ok(Members { ty, index: 0, close })
    }

    /// The leaves of a value of this type. `at` places the error if no value can have it.
    #[inline]
    pub fn flatten(&self, ty: Ty, at: &Lexer<'_>) -> Result<Flattened> {
        if self.leaf_count(ty) > MAX_LEAVES {
            return Err(
                at.error(ErrorKind::Limit, format!("an aggregate value has at most {MAX_LEAVES} scalars"))
            );
        }
        let mut leaves = Flattened::new();
        let foreign = |ty| at.unsupported(format_args!("a value of type `{}`", self.describe(ty)));
        self.collect_leaves(ty, 0, &mut leaves).map_err(foreign)?;
        Ok(leaves)
    }

    fn collect_leaves(&self, ty: Ty, offset: u64, leaves: &mut Flattened) -> Result<(), Ty> {
        match (ty, self.shape(ty)) {
            (Ty::Value(leaf), _) => leaves.push((leaf, offset)),
            (_, Some(Shape::Foreign { .. })) => return Err(ty),
            _ if self.leaf_count(ty) == 0 => {}
            _ => {
                for member in (0..).map_while(|index| self.member(ty, index)) {
                    self.collect_leaves(member.ty, offset + member.offset, leaves)?;
                }
            }
        }
        Ok(())
    }

    /// The type, for a message.
    pub fn describe(&self, ty: Ty) -> String {
        match (ty, self.shape(ty)) {
            (Ty::Value(ty), _) => ty.to_string(),
            (_, Some(Shape::Foreign { name, .. })) => name.clone(),
            (_, Some(&Shape::Array(element, count))) => format!("[{count} x {}]", self.describe(element)),
            (_, Some(Shape::Struct { fields, .. })) => format!("{{ {} fields }}", fields.len()),
            (_, None) => "void".to_owned(),
        }
    }
}

/// Walks the members of an aggregate constant.
pub struct Members {
    ty: Ty,
    index: u64,
    close: &'static [u8],
}

impl Members {
    /// Takes the next member's type, leaving the lexer at its value, or else the closing bracket.
    pub fn next<'a>(&mut self, types: &mut Types<'a>, lex: &mut Lexer<'a>) -> Result<Option<Member>> {
        let Some(member) = types.member(self.ty, self.index) else {
            return self.close.iter().try_for_each(|&bracket| lex.expect(bracket)).map(|()| None);
        };
        if self.index > 0 {
            lex.expect(b',')?;
        }
        self.index += 1;
        let at = *lex;
        if types.parse(lex)? != member.ty {
            return Err(at.invalid(format!("this member must be a `{}`", types.describe(member.ty))));
        }
        Ok(Some(member))
    }
}
