//! Calls. Each gets a signature of its own, made from what the call site says.

use smallvec::SmallVec;
use windlass_ir::{Flags, Result, Signature, Type, Value};

use super::{Body, Leaves, Typed};
use crate::attributes::{Promises, ValueAttrs, private_convention};
use crate::intrinsics::Intrinsic;
use crate::lexer::{Kind, Lexer};
use crate::literal;
use crate::types::Ty;

/// An argument of an intrinsic or of inline assembly.
#[derive(Clone, Copy)]
pub struct Argument {
    pub value: Value,
    /// Its bits, if it is written as a number.
    pub literal: Option<u128>,
    /// The alignment that it is said to have, or 0.
    pub align: u32,
}

/// The arguments of an intrinsic or of inline assembly.
#[derive(Default)]
pub(super) struct Arguments<'a> {
    pub values: SmallVec<[Argument; 4]>,
    /// The first metadata string among them.
    pub string: Option<&'a str>,
}

impl<'a> Body<'_, 'a> {
    pub(super) fn call(&mut self) -> Result<Typed> {
        let flags = self.flags();
        private_convention(&mut self.lex)?;
        let result_attrs = ValueAttrs::parse(&mut self.lex, &mut self.unit.types)?;
        let ty = self.ty()?;
        let named_params = self.named_params()?;
        let callee = self.lex;
        let leaves = match callee.kind {
            Kind::Global if callee.text.starts_with("llvm.") => self.call_intrinsic(ty, flags)?,
            _ if self.lex.eat_word("asm") => self.inline_assembly(&callee, ty)?,
            _ => {
                let mut signature =
                    self.tables.call_signature.take().unwrap_or_else(|| Signature::new([], []));
                signature.named_params = named_params;
                signature.results.clear();
                result_attrs.push_params(ty, &self.unit.types, &callee, &mut signature.results)?;
                let results = self.call_function(&mut signature).map_err(|error| callee.place(error))?;
                self.tables.call_signature = Some(signature);
                results
            }
        };
        Ok(Typed { ty, leaves })
    }

    /// Takes the parameter types that a call spells out, and counts their leaves if the callee is variadic.
    fn named_params(&mut self) -> Result<Option<u32>> {
        if !self.lex.eat(b'(') {
            return Ok(None);
        }
        let (mut leaves, mut first) = (0u64, true);
        while self.lex.next_item(std::mem::take(&mut first), b')')? {
            if self.lex.eat_word("...") {
                return self.lex.expect(b')').map(|()| Some(leaves.try_into().unwrap_or(u32::MAX)));
            }
            let ty = self.ty()?;
            leaves = leaves.saturating_add(self.unit.types.leaf_count(ty));
        }
        Ok(None)
    }

    fn call_function(&mut self, signature: &mut Signature) -> Result<Leaves> {
        let callee = self.value(Type::PTR)?;
        let (mut args, mut first) = (Leaves::new(), true);
        signature.params.clear();
        self.lex.expect(b'(')?;
        while self.lex.next_item(std::mem::take(&mut first), b')')? {
            let ty = self.ty()?;
            let attrs = ValueAttrs::parse(&mut self.lex, &mut self.unit.types)?;
            attrs.push_params(ty, &self.unit.types, &self.lex, &mut signature.params)?;
            self.push_leaves(ty, &mut args)?;
        }
        Promises { attrs: signature.attrs, memory: signature.memory } = self.call_promises()?;
        if self.lex.is(b'[') {
            return Err(self.lex.unsupported("an operand bundle"));
        }
        let signature = self.b.module().intern_signature(signature)?;
        Ok(self.b.call_indirect(signature, callee, &args)[..].into())
    }

    fn call_promises(&mut self) -> Result<Promises> {
        let mut promises = Promises::default();
        while self.unit.groups.take(&mut self.lex, &mut promises)? {}
        Ok(promises)
    }

    /// Takes the arguments of something that isn't a real call, and the attributes after them.
    pub(super) fn arguments(&mut self) -> Result<Arguments<'a>> {
        let (mut arguments, mut first) = (Arguments::default(), true);
        self.lex.expect(b'(')?;
        while self.lex.next_item(std::mem::take(&mut first), b')')? {
            if self.lex.eat_word("metadata") {
                let string = self.lex.peek();
                arguments.string = arguments.string.or((string.kind == Kind::String).then_some(string.text));
                self.lex.skip_item()?;
                continue;
            }
            let ty = self.value_type()?;
            let align = ValueAttrs::parse(&mut self.lex, &mut self.unit.types)?.facts.align;
            let mut number = self.lex;
            let is_literal = number.kind == Kind::Number || matches!(number.word(), "true" | "false");
            let literal = if is_literal { Some(literal::scalar(&mut number, ty)?) } else { None };
            arguments.values.push(Argument { value: self.value(ty)?, literal, align });
        }
        self.call_promises()?;
        Ok(arguments)
    }

    fn call_intrinsic(&mut self, ty: Ty, flags: Flags) -> Result<Leaves> {
        let name: Lexer<'a> = self.lex;
        self.lex.advance();
        let Arguments { values: args, string } = self.arguments()?;
        // The bundles of `llvm.assume` are further promises, which can be dropped.
        if self.lex.is(b'[') {
            self.lex.skip()?;
        }
        let expected = self.unit.types.flatten(ty, &name)?;
        let result = expected.first().map_or(Type::VOID, |leaf| leaf.0);
        let leaves = self.intrinsic(&Intrinsic::new(name, result, flags, &args, string))?;
        if !leaves.iter().map(|&leaf| self.b.type_of(leaf)).eq(expected.iter().map(|leaf| leaf.0)) {
            return Err(
                name.invalid(format!("`{}` doesn't have the type that this call gives it", name.spelling()))
            );
        }
        Ok(leaves)
    }
}
