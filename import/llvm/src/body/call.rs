//! Calls. Each gets a signature of its own, made from what the call site says.

use smallvec::SmallVec;
use windlass_ir::{Flags, Layout, Mem, Opcode, Result, Signature, Type, Value};

use super::{Body, Leaves, Typed, offset_address};
use crate::attributes::{Promises, ValueAttrs, convention};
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
    pub values: SmallVec<Argument, 4>,
    /// The first metadata string among them.
    pub string: Option<&'a str>,
}

impl<'a> Body<'_, 'a> {
    /// `op` is the kind of call.
    pub(super) fn call(&mut self, op: Opcode) -> Result<Typed> {
        let flags = self.flags();
        let conv = convention(&mut self.lex)?.0;
        let result_attrs = ValueAttrs::parse(&mut self.lex, &mut self.unit.types)?;
        let ty = self.ty()?;
        let named_params = self.named_params()?;
        let callee = self.lex;
        let leaves = match callee.kind {
            _ if op != Opcode::Call && (callee.text.starts_with("llvm.") || callee.word() == "asm") => {
                return Err(
                    callee.unsupported("an intrinsic or inline assembly in an `invoke` or a `musttail` call")
                );
            }
            Kind::Global if callee.text.starts_with("llvm.") => self.call_intrinsic(ty, flags)?,
            _ if self.lex.eat_word("asm") => self.inline_assembly(&callee, ty)?,
            _ => {
                let mut signature =
                    self.tables.call_signature.take().unwrap_or_else(|| Signature::new([], []));
                signature.conv = conv;
                signature.results.clear();
                result_attrs.push_params(ty, &self.unit.types, &callee, &mut signature.results)?;
                let results = self
                    .call_function(op, &mut signature, named_params)
                    .map_err(|error| callee.place(error))?;
                self.tables.call_signature = Some(signature);
                results
            }
        };
        Ok(Typed { ty, leaves })
    }

    /// Takes the parameter types that a call spells out, and counts them if the callee is variadic.
    fn named_params(&mut self) -> Result<Option<u32>> {
        if !self.lex.eat(b'(') {
            return Ok(None);
        }
        let mut count = 0;
        while self.lex.next_item(count == 0, b')')? {
            if self.lex.eat_word("...") {
                return self.lex.expect(b')').map(|()| Some(count));
            }
            self.ty()?;
            count += 1;
        }
        Ok(None)
    }

    fn call_function(&mut self, op: Opcode, signature: &mut Signature, named: Option<u32>) -> Result<Leaves> {
        let at = self.lex;
        let callee = self.value(Type::PTR)?;
        let (mut args, mut count) = (Leaves::new(), 0);
        signature.params.clear();
        signature.layouts.clear();
        signature.named_params = named.filter(|&named| named == 0);
        self.lex.expect(b'(')?;
        while self.lex.next_item(count == 0, b')')? {
            let ty = self.ty()?;
            let attrs = ValueAttrs::parse(&mut self.lex, &mut self.unit.types)?;
            match self.unit.push_parameter(signature, ty, &attrs, &self.lex)? {
                Some(layout) => args.push(self.in_memory(ty, layout)?),
                None => self.push_leaves(ty, &mut args)?,
            }
            count += 1;
            if named == Some(count) {
                signature.named_params = Some(signature.params.len() as u32);
            }
        }
        if let Some(named) = named.filter(|&named| named > count) {
            return Err(
                at.invalid(format!("the callee has {named} named parameters, and the call passes {count}"))
            );
        }
        Promises { attrs: signature.attrs, memory: signature.memory } = self.call_promises()?;
        if self.lex.is(b'[') {
            return Err(self.lex.unsupported("an operand bundle"));
        }
        let id = self.b.module().intern_signature(signature)?;
        Ok(match op {
            Opcode::Call => self.b.call_indirect(id, callee, &args)[..].into(),
            Opcode::TryCall => self.b.try_call_indirect(id, callee, &args)[..].into(),
            _ => {
                // The `ret` that must follow goes where nothing leads.
                self.b.tail_call_indirect(id, callee, &args);
                let nowhere = self.b.block();
                self.b.switch_to(nowhere);
                signature.results.iter().map(|result| self.b.poison(result.ty)).collect()
            }
        })
    }

    /// Takes an operand, and gives the address of a copy of it.
    fn in_memory(&mut self, ty: Ty, layout: &Layout) -> Result<Value> {
        let (mut leaves, slot) = (Leaves::new(), self.b.stack_slot(layout.size(), layout.align()));
        self.push_leaves(ty, &mut leaves)?;
        for (&leaf, &(offset, _)) in leaves.iter().zip(layout.scalars()) {
            let address = offset_address(&mut self.b, slot, offset.into(), Flags::empty());
            self.b.store(leaf, address, Mem::PLAIN);
        }
        Ok(slot)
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
        if name.text.starts_with("llvm.eh.typeid.for") {
            let number = self.type_number()?;
            return self.call_promises().map(|_| Leaves::from([number]));
        }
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
