//! Locations, and the debug records that say where variables are. They build nothing, so they can't change the code.

use windlass_ir::{Content, Fragment, Result};

use super::Body;
use crate::lexer::{Kind, Lexer};
use crate::literal;

/// The operands of a record, each a lexer on its first token.
fn operands(mut lex: Lexer<'_>) -> Vec<Lexer<'_>> {
    let mut operands = Vec::new();
    while lex.is(b'(') && operands.is_empty() || lex.is(b',') || lex.kind == Kind::Attachment {
        // The lexer takes a comma together with a `!name` after it.
        if lex.kind != Kind::Attachment {
            lex.advance();
        }
        if lex.is(b')') {
            break;
        }
        operands.push(lex);
        while lex.skip().is_ok() && !matches!(lex.kind, Kind::Punct(b',' | b')') | Kind::Attachment) {}
    }
    operands
}

/// An offset and a size, in bytes.
type Piece = (u32, u32);

/// The bytes that a `!DIExpression(…)` is about, and its other operations.
fn expression(lex: Lexer<'_>) -> Option<(Option<Piece>, Vec<&str>)> {
    let mut words: Vec<_> =
        operands(lex.peek()).iter().map(|item| item.text).filter(|word| !word.is_empty()).collect();
    let [.., "DW_OP_LLVM_fragment", offset, size] = words[..] else { return Some((None, words)) };
    let bytes =
        |bits: &str| bits.parse::<u32>().ok().filter(|bits| bits.is_multiple_of(8)).map(|bits| bits / 8);
    words.truncate(words.len() - 3);
    Some((Some((bytes(offset)?, bytes(size).filter(|&size| size != 0)?)), words))
}

impl<'a> Body<'_, 'a> {
    /// Gives the builder the location of the instruction that starts at `offset`.
    #[inline]
    pub(super) fn locate(&mut self, offset: usize) {
        if self.unit.metadata.has_debug_info {
            let loc = self
                .unit
                .metadata
                .location_at(offset)
                .and_then(|node| self.unit.debug(self.b.module()).location(node));
            self.b.set_loc(loc.unwrap_or_default());
        }
    }

    /// Takes a record such as `#dbg_value(i32 %x, !7, !DIExpression(), !9)`.
    pub(super) fn debug_record(&mut self) -> Result<()> {
        let record = self.lex;
        self.lex.skip_with_arguments()?;
        self.assign(record.text, &operands(record.peek()));
        Ok(())
    }

    fn assign(&mut self, kind: &str, operands: &[Lexer<'a>]) -> Option<()> {
        let [value, variable, operations, rest @ .., location] = operands else { return None };
        let (bytes, operations) = expression(*operations)?;
        let held = self.content(*value);
        let content = match (kind, &operations[..], held, rest) {
            // The variable has stayed in this slot.
            ("dbg_assign", [], _, [_, address, _])
                if let Content::Value(slot) = self.content(*address)
                    && self.slots.contains(&slot) =>
            {
                bytes.is_none().then_some(Content::At(slot))?
            }
            ("dbg_declare", [], Content::Value(address), _)
            | ("dbg_value", ["DW_OP_deref"], Content::Value(address), _) => {
                self.b.type_of(address).eq(&windlass_ir::Type::PTR).then_some(Content::At(address))?
            }
            ("dbg_value" | "dbg_assign", [] | ["DW_OP_stack_value"], ..) => held,
            _ => Content::Unknown,
        };
        let mut reader = self.unit.debug(self.b.module());
        let (variable, loc) = (reader.variable(variable.name())?, reader.location(location.name())?);
        self.b.set_loc(loc);
        self.b.assign(Fragment { variable, bytes }, content);
        Some(())
    }

    /// What a typed operand comes to, if it is a scalar that is already there or a whole number.
    fn content(&self, typed: Lexer<'a>) -> Content {
        let operand = typed.peek();
        let bits = match (operand.kind, operand.text) {
            (Kind::Local, _) => {
                let leaves = self
                    .tables
                    .locals
                    .get(operand.name())
                    .map(|local| &self.tables.leaves[local.leaves.range()]);
                return if let Some(&[value]) = leaves { Content::Value(value) } else { Content::Unknown };
            }
            (Kind::Word, "null" | "false") => Some(0),
            (Kind::Word, "true") => Some(1),
            (Kind::Number, _) if matches!(typed.text, "i8" | "i16" | "i32" | "i64") => {
                literal::integer(&operand)
            }
            _ => None,
        };
        bits.map_or(Content::Unknown, |bits| Content::Constant(bits as u64))
    }
}
