//! Operands: names, literals, and constant expressions, which become the instructions that they spell.

use windlass_ir::{Result, Type, Value};

use super::{Body, Leaves, Typed};
use crate::lexer::Kind;
use crate::types::Ty;
use crate::{MAX_DEPTH, literal};

impl Body<'_, '_> {
    #[inline]
    pub(super) fn ty(&mut self) -> Result<Ty> {
        self.unit.types.parse(&mut self.lex)
    }

    #[inline]
    pub(super) fn value_type(&mut self) -> Result<Type> {
        self.unit.types.parse_value(&mut self.lex)
    }

    /// Takes a scalar or vector type and an operand of it.
    #[inline]
    pub(super) fn typed_value(&mut self) -> Result<Value> {
        let ty = self.value_type()?;
        self.value(ty)
    }

    /// Takes a comma, a scalar or vector type and an operand of it.
    #[inline]
    pub(super) fn next_typed_value(&mut self) -> Result<Value> {
        self.lex.expect(b',')?;
        self.typed_value()
    }

    /// Takes any type and an operand of it.
    #[inline]
    pub(super) fn typed(&mut self) -> Result<Typed> {
        let ty = self.ty()?;
        let mut leaves = Leaves::new();
        self.push_leaves(ty, &mut leaves)?;
        Ok(Typed { ty, leaves })
    }

    /// Takes an operand of a scalar or vector type.
    #[inline]
    pub(super) fn value(&mut self, ty: Type) -> Result<Value> {
        match self.lex.kind {
            Kind::Local => self.local(Ty::Value(ty)).map(|leaves| leaves[0]),
            Kind::Number => literal::scalar(&mut self.lex, ty).map(|bits| self.b.constant(ty, bits)),
            Kind::Global if ty == Type::PTR => {
                self.unit.globals.take(&mut self.lex).map(|s| self.b.symbol_addr(s))
            }
            _ if self.depth >= MAX_DEPTH => Err(self.lex.too_deep("constants")),
            _ => {
                self.depth += 1;
                let value = self.constant(ty);
                self.depth -= 1;
                value
            }
        }
    }

    #[inline]
    fn local(&mut self, ty: Ty) -> Result<&[Value]> {
        match self.tables.locals.get(self.lex.name()) {
            Some(local) if local.ty == ty => {
                self.lex.advance();
                Ok(&self.tables.leaves[local.leaves.range()])
            }
            Some(local) => {
                let [is, wanted] = [local.ty, ty].map(|ty| self.unit.types.describe(ty));
                Err(self.lex.invalid(format!("`{}` has type `{is}`, not `{wanted}`", self.lex.spelling())))
            }
            None => Err(self
                .lex
                .invalid(format!("`{}` isn't defined on the way to this use", self.lex.spelling()))),
        }
    }

    fn constant(&mut self, ty: Type) -> Result<Value> {
        let at = self.lex;
        let value = match at.word() {
            "" if ty.is_vector() && self.lex.eat(b'<') => self.vector_constant()?,
            "" | "true" | "false" | "null" => self.b.constant(ty, literal::scalar(&mut self.lex, ty)?),
            word => {
                self.lex.advance();
                match word {
                    "zeroinitializer" | "undef" => self.b.constant(ty, 0),
                    "poison" => self.b.poison(ty),
                    "splat" => self.splat_constant(ty)?,
                    "getelementptr" => self.element_address(true)?,
                    "dso_local_equivalent" | "no_cfi" => self.value(ty)?,
                    "blockaddress" => {
                        self.b.constant(Type::PTR, self.unit.globals.take_block_address(&mut self.lex)?)
                    }
                    _ => self.arithmetic(&at, true)?,
                }
            }
        };
        if self.b.type_of(value) == ty {
            Ok(value)
        } else {
            Err(at.invalid(format!("this constant isn't a `{ty}`")))
        }
    }

    fn vector_constant(&mut self) -> Result<Value> {
        let mut lanes = Vec::new();
        while self.lex.next_item(lanes.is_empty(), b'>')? {
            lanes.push(self.typed_value()?);
        }
        Ok(self.b.vector(&lanes))
    }

    fn splat_constant(&mut self, ty: Type) -> Result<Value> {
        self.lex.expect(b'(')?;
        let lane = self.value_type()?;
        let value = if lane == ty.lane() && matches!(self.lex.word(), "true" | "false")
            || self.lex.kind == Kind::Number
        {
            self.b.constant(ty.with_lane(lane), literal::scalar(&mut self.lex, lane)?)
        } else {
            let scalar = self.value(lane)?;
            self.b.splat(ty, scalar)
        };
        self.lex.expect(b')').map(|()| value)
    }

    /// Takes an operand of any type, and appends its leaves.
    #[inline]
    pub(super) fn push_leaves(&mut self, ty: Ty, leaves: &mut Leaves) -> Result<()> {
        match ty {
            Ty::Value(ty) => leaves.push(self.value(ty)?),
            _ if self.lex.kind == Kind::Local => leaves.extend(self.local(ty)?),
            _ => self.aggregate_constant(ty, leaves)?,
        }
        Ok(())
    }

    fn aggregate_constant(&mut self, ty: Ty, leaves: &mut Leaves) -> Result<()> {
        let types = self.unit.types.flatten(ty, &self.lex)?;
        match self.lex.word() {
            "zeroinitializer" | "undef" => leaves.extend(types.iter().map(|leaf| self.b.constant(leaf.0, 0))),
            "poison" => leaves.extend(types.iter().map(|leaf| self.b.poison(leaf.0))),
            "c" => {
                self.lex.advance();
                let bytes = literal::unescape(self.lex.text);
                if bytes.len() != types.len() || types.iter().any(|leaf| leaf.0 != Type::I8) {
                    return Err(self
                        .lex
                        .invalid(format!("this string isn't a `{}`", self.unit.types.describe(ty))));
                }
                leaves.extend(bytes.into_iter().map(|byte| self.b.constant(Type::I8, byte.into())));
            }
            _ => {
                let mut members = self.unit.types.open_aggregate(ty, &mut self.lex)?;
                while let Some(member) = members.next(&mut self.unit.types, &mut self.lex)? {
                    // An aggregate's depth counts too, since both recurse on the one stack.
                    self.depth += 1;
                    self.push_leaves(member.ty, leaves)?;
                    self.depth -= 1;
                }
                return Ok(());
            }
        }
        self.lex.skip()
    }

    /// Takes the indices of `extractvalue` or `insertvalue`, and gives the member's type and leaves.
    fn member_path(&mut self, mut ty: Ty) -> Result<(Ty, std::ops::Range<usize>)> {
        let mut first = 0;
        self.lex.expect(b',')?;
        loop {
            let at = self.lex;
            let member = self.unit.types.checked_member(ty, self.lex.number()?, &at)?;
            (ty, first) = (member.ty, first + member.first_leaf as usize);
            if !self.lex.eat(b',') {
                return Ok((ty, first..first + self.unit.types.leaf_count(ty) as usize));
            }
        }
    }

    pub(super) fn extract_value(&mut self) -> Result<Typed> {
        let whole = self.typed()?;
        let (ty, range) = self.member_path(whole.ty)?;
        Ok(Typed { ty, leaves: whole.leaves[range].into() })
    }

    pub(super) fn insert_value(&mut self) -> Result<Typed> {
        let mut whole = self.typed()?;
        self.lex.expect(b',')?;
        let at = self.lex;
        let part = self.typed()?;
        let (ty, range) = self.member_path(whole.ty)?;
        if ty != part.ty {
            return Err(at.invalid(format!("the member is a `{}`", self.unit.types.describe(ty))));
        }
        whole.leaves[range].copy_from_slice(&part.leaves);
        Ok(whole)
    }
}
