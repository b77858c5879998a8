//! The first pass, which finds the top-level entities. It jumps over whatever is in brackets, so it
//! makes no tokens of function bodies.

use windlass_ir::Result;

use crate::lexer::{Kind, Lexer};
use crate::names::Names;

/// Where each entity of a file is.
#[derive(Default)]
pub struct Outline<'a> {
    /// The offset of each named type's definition.
    pub types: Names<'a, usize>,
    /// The offset of each metadata node.
    pub metadata: Names<'a, usize>,
    /// Lexers on the number of each group.
    pub attribute_groups: Vec<Lexer<'a>>,
    /// Lexers on the first token of each variable, alias and function, which end where it does.
    pub symbols: Vec<Lexer<'a>>,
    /// The target triple, or nothing.
    pub triple: &'a str,
}

impl<'a> Outline<'a> {
    pub fn scan(text: &'a str) -> Result<Self> {
        let mut outline = Self { metadata: Names::new(text.len()), ..Self::default() };
        let mut lex = Lexer::new(text);
        while lex.kind != Kind::End {
            let first = lex;
            skip_entity(&mut lex)?;
            outline.note(first.until(lex.start))?;
        }
        Ok(outline)
    }

    fn note(&mut self, first: Lexer<'a>) -> Result<()> {
        let mut lex = first.peek();
        let is_new = match (first.kind, first.text) {
            (Kind::Local, _) => {
                lex.expect(b'=')?;
                lex.expect_word("type")?;
                self.types.insert(first.name(), lex.start)
            }
            (Kind::Meta, _) => self.metadata.insert(first.name(), lex.end),
            _ => return self.note_unindexed(first, lex),
        };
        if is_new { Ok(()) } else { Err(first.invalid(format!("`{}` is defined twice", first.spelling()))) }
    }

    fn note_unindexed(&mut self, first: Lexer<'a>, second: Lexer<'a>) -> Result<()> {
        match (first.kind, first.text) {
            (Kind::Global, _) | (Kind::Word, "define" | "declare") => self.symbols.push(first),
            (Kind::Word, "attributes") => self.attribute_groups.push(second),
            (Kind::Word, "module") => return Err(first.unsupported("module-level inline assembly")),
            (Kind::Word, "target") if second.word() == "datalayout" => check_layout(second.peek().peek())?,
            (Kind::Word, "target") if second.word() == "triple" => self.triple = second.peek().peek().text,
            _ => {}
        }
        Ok(())
    }
}

/// The string of `target triple = "…"`.
pub fn target_triple(text: &str) -> Option<&str> {
    let mut lex = Lexer::new(text);
    loop {
        if lex.word() == "target" && lex.peek().word() == "triple" {
            return lex.peek().peek().peek().take(Kind::String, "a triple").ok();
        }
        skip_entity(&mut lex).ok()?;
    }
}

fn starts_entity(lex: &Lexer<'_>) -> bool {
    match lex.kind {
        Kind::Local | Kind::Global | Kind::Meta => lex.peek().is(b'='),
        Kind::Word if lex.text.starts_with('$') => lex.peek().is(b'='),
        Kind::Punct(b'^') => true,
        _ => matches!(
            lex.word(),
            "define" | "declare" | "attributes" | "target" | "source_filename" | "module" | "uselistorder"
        ),
    }
}

fn skip_entity(lex: &mut Lexer<'_>) -> Result<()> {
    if !starts_entity(lex) {
        return Err(lex.expected("a definition or a declaration of LLVM IR"));
    }
    lex.advance();
    while lex.kind != Kind::End && !starts_entity(lex) {
        lex.skip()?;
    }
    Ok(())
}

/// Types are laid out as every 64-bit little-endian C ABI does, so other layouts are refused.
fn check_layout(lex: Lexer<'_>) -> Result<()> {
    for part in lex.text.split('-') {
        let pointer = part.strip_prefix("p:").or_else(|| part.strip_prefix("p0:"));
        if part == "E" {
            return Err(lex.unsupported("a big-endian target"));
        } else if pointer.is_some_and(|sizes| !sizes.starts_with("64")) {
            return Err(lex.unsupported("a target whose pointers aren't 64 bits wide"));
        }
    }
    Ok(())
}
