//! Instructions without effects: arithmetic, conversions, comparisons, and those on the lanes of vectors.

use std::cmp::Ordering;

use windlass_ir::{Flags, FloatCond, FunctionBuilder, IntCond, Opcode, Result, Type, Value};

use super::{Body, Typed};
use crate::lexer::Lexer;
use crate::literal;

/// Appends an instruction without an immediate, with those of `flags` that it can carry.
#[inline]
pub fn emit(
    b: &mut FunctionBuilder<'_>,
    op: Opcode,
    flags: Flags,
    ty: Option<Type>,
    operands: &[Value],
) -> Value {
    b.promise(flags & op.allowed_flags()).instruction(op, ty, operands, 0)
}

/// An integer, truncated or widened by `extend` until its lanes are as wide as `lane`.
#[inline]
pub fn resize(b: &mut FunctionBuilder<'_>, value: Value, lane: Type, extend: Opcode) -> Value {
    let from = b.type_of(value);
    match from.lane_bits().cmp(&lane.lane_bits()) {
        Ordering::Less => b.instruction(extend, Some(from.with_lane(lane)), &[value], 0),
        Ordering::Equal => value,
        Ordering::Greater => b.trunc(from.with_lane(lane), value),
    }
}

/// What LLVM leaves undefined, Windlass defines unless these flags say that it doesn't happen.
const UNDEFINED_CASES: Flags = Flags::NOTRAP.union(Flags::INRANGE);

fn binary_opcode(word: &str) -> Option<Opcode> {
    use Opcode::*;
    Opcode::from_name(word).filter(|op| {
        matches!(op, Add | Sub | Mul | Udiv | Sdiv | Urem | Srem | And | Or | Xor | Shl | Lshr | Ashr)
            || matches!(op, Fadd | Fsub | Fmul | Fdiv | Frem)
    })
}

fn cast_opcode(word: &str) -> Option<Opcode> {
    use Opcode::*;
    Opcode::from_name(if word == "ptrtoaddr" { "ptrtoint" } else { word }).filter(|op| {
        matches!(op, Zext | Sext | Trunc | Bitcast | Ptrtoint | Inttoptr)
            || matches!(op, Fpext | Fptrunc | Sitofp | Uitofp | Fptosi | Fptoui)
    })
}

impl<'a> Body<'_, 'a> {
    /// Takes the promises that follow an instruction's name.
    #[inline]
    pub(super) fn flags(&mut self) -> Flags {
        let mut flags = Flags::empty();
        loop {
            flags |= match self.lex.word() {
                "nsw" | "nusw" => Flags::NSW,
                "nuw" => Flags::NUW,
                "inbounds" => Flags::INBOUNDS | Flags::NSW,
                "exact" => Flags::EXACT,
                "disjoint" => Flags::DISJOINT,
                "samesign" => Flags::SAMESIGN,
                "nneg" => Flags::NNEG,
                "nnan" => Flags::NNAN,
                "ninf" => Flags::NINF,
                "nsz" => Flags::NSZ,
                "reassoc" => Flags::REASSOC,
                "contract" => Flags::CONTRACT,
                "arcp" => Flags::ARCP,
                "fast" => Flags::FAST,
                "afn" => Flags::empty(),
                _ => return flags,
            };
            self.lex.advance();
        }
    }

    /// Reads a binary operation or a conversion after its `name`. A constant expression has its
    /// operands in parentheses, each with its type.
    pub(super) fn arithmetic(&mut self, name: &Lexer<'a>, is_constant: bool) -> Result<Value> {
        let binary = binary_opcode(name.text);
        let Some(op) = binary.or_else(|| cast_opcode(name.text)) else {
            return Err(name.expected(if is_constant { "a value" } else { "an instruction" }));
        };
        let flags = self.flags() | UNDEFINED_CASES;
        if is_constant {
            self.lex.expect(b'(')?;
        }
        let ty = self.value_type()?;
        let a = self.value(ty)?;
        let value = if binary.is_some() {
            if ty.is_ptr() || ty.is_float() != op.allowed_flags().contains(Flags::FAST) {
                return Err(name.invalid(format!("`{}` can't take a `{ty}`", name.text)));
            }
            self.lex.expect(b',')?;
            let b = if is_constant { self.typed_value()? } else { self.value(ty)? };
            emit(&mut self.b, op, flags, None, &[a, b])
        } else {
            self.lex.expect_word("to")?;
            let to = self.value_type()?;
            self.convert(op, flags, a, to)
        };
        if is_constant {
            self.lex.expect(b')')?;
        }
        Ok(value)
    }

    pub(super) fn convert(&mut self, op: Opcode, flags: Flags, value: Value, to: Type) -> Value {
        let b = &mut self.b;
        match op {
            Opcode::Bitcast if b.type_of(value) == to => value,
            Opcode::Ptrtoint => {
                let address = b.ptrtoint(value);
                resize(b, address, to, Opcode::Zext)
            }
            Opcode::Inttoptr => {
                let address = resize(b, value, Type::I64, Opcode::Zext);
                b.inttoptr(address)
            }
            _ => emit(b, op, flags, Some(to), &[value]),
        }
    }

    pub(super) fn negate(&mut self) -> Result<Value> {
        let flags = self.flags();
        let value = self.typed_value()?;
        Ok(emit(&mut self.b, Opcode::Fneg, flags, None, &[value]))
    }

    pub(super) fn compare_integers(&mut self) -> Result<Value> {
        let flags = self.flags() & Flags::SAMESIGN;
        let cond = IntCond::from_name(self.lex.word()).ok_or_else(|| self.lex.expected("a condition"))?;
        self.lex.advance();
        let ty = self.value_type()?;
        let expected = self.expected_value();
        let a = self.value(ty)?;
        self.lex.expect(b',')?;
        self.expectation = expected.and_then(|e| e.compared(cond, literal::integer(&self.lex)? & ty.mask()));
        let b = self.value(ty)?;
        Ok(self.b.promise(flags).icmp(a, b, cond))
    }

    pub(super) fn compare_floats(&mut self) -> Result<Value> {
        let flags = self.flags() & Flags::FAST;
        let cond = FloatCond::from_name(self.lex.word()).ok_or_else(|| self.lex.expected("a condition"))?;
        self.lex.advance();
        let ty = self.value_type()?;
        let a = self.value(ty)?;
        self.lex.expect(b',')?;
        let b = self.value(ty)?;
        Ok(self.b.promise(flags).fcmp(a, b, cond))
    }

    pub(super) fn select(&mut self) -> Result<Typed> {
        let flags = self.flags();
        let cond = self.typed_value()?;
        self.lex.expect(b',')?;
        let mut chosen = self.typed()?;
        self.lex.expect(b',')?;
        let at = self.lex;
        let otherwise = self.typed()?;
        if otherwise.ty != chosen.ty {
            return Err(at.invalid("the arms of a `select` have different types"));
        }
        for (leaf, &other) in chosen.leaves.iter_mut().zip(&otherwise.leaves) {
            *leaf = emit(&mut self.b, Opcode::Select, flags, None, &[cond, *leaf, other]);
        }
        Ok(chosen)
    }

    pub(super) fn freeze(&mut self) -> Result<Typed> {
        let mut value = self.typed()?;
        value.leaves.iter_mut().for_each(|leaf| *leaf = self.b.freeze(*leaf));
        Ok(value)
    }

    pub(super) fn extract_element(&mut self) -> Result<Value> {
        let (vector, index) = (self.typed_value()?, self.next_typed_value()?);
        Ok(self.b.extract_lane(vector, index))
    }

    pub(super) fn insert_element(&mut self) -> Result<Value> {
        let (vector, lane, index) = (self.typed_value()?, self.next_typed_value()?, self.next_typed_value()?);
        Ok(self.b.insert_lane(vector, lane, index))
    }

    pub(super) fn shuffle(&mut self) -> Result<Value> {
        let (a, b) = (self.typed_value()?, self.next_typed_value()?);
        self.lex.expect(b',')?;
        let lanes = self.value_type()?.lanes() as usize;
        // A lane that doesn't matter is poison, if there is some to pick.
        let has_poison = b == self.b.poison(self.b.type_of(b));
        let (mut picks, any) =
            (Vec::with_capacity(lanes), if has_poison { self.b.type_of(a).lanes() } else { 0 });
        if self.lex.eat(b'<') {
            while self.lex.next_item(picks.is_empty(), b'>')? {
                self.lex.expect_word("i32")?;
                picks.push(if self.lex.eat_word("poison") { any } else { self.pick()? });
            }
        } else {
            picks.resize(lanes, self.pick()?);
        }
        Ok(self.b.shuffle(a, b, &picks))
    }

    /// Takes an index that is the same in every lane. One that doesn't matter is 0.
    pub(super) fn pick(&mut self) -> Result<u32> {
        if let "poison" | "undef" | "zeroinitializer" = self.lex.word() {
            return self.lex.skip().map(|()| 0);
        } else if !self.lex.eat_word("splat") {
            return self.lex.number();
        }
        self.lex.expect(b'(')?;
        self.lex.expect_word("i32")?;
        let pick = self.lex.number()?;
        self.lex.expect(b')').map(|()| pick)
    }
}
