//! The fields of a node such as `!DILocation(line: 3, scope: !7)`.

use std::str::FromStr;

use smallvec::SmallVec;

use crate::lexer::{Kind, Lexer};
use crate::literal;
use crate::metadata::Metadata;
use crate::names::Name;

pub(super) struct Node<'a> {
    pub kind: &'a str,
    /// Each field's name, and a lexer on its value.
    fields: SmallVec<(&'a str, Lexer<'a>), 4>,
}

impl<'a> Node<'a> {
    pub fn read(mut lex: Lexer<'a>) -> Option<Self> {
        let mut node = Self { kind: (lex.kind == Kind::Meta).then_some(lex.text)?, fields: SmallVec::new() };
        lex.advance();
        lex.eat(b'(').then_some(())?;
        while let Some(name) = lex.take_label() {
            node.fields.push((name, lex));
            // Making an error takes as long as the text before it, so the end is looked for first.
            while !matches!(lex.kind, Kind::Punct(b',' | b')') | Kind::End | Kind::Bad) {
                lex.skip().ok()?;
            }
            lex.eat(b',');
        }
        Some(node)
    }

    pub fn field(&self, name: &str) -> Option<Lexer<'a>> {
        self.fields.iter().find(|field| field.0 == name).map(|field| field.1)
    }

    fn of_kind(&self, name: &str, kind: Kind) -> Option<Lexer<'a>> {
        self.field(name).filter(|value| value.kind == kind)
    }

    pub fn reference(&self, name: &str) -> Option<Name<'a>> {
        self.of_kind(name, Kind::Meta).map(|value| value.name())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.of_kind(name, Kind::Number)?.text.parse().ok()
    }

    pub fn word(&self, name: &str) -> Option<&'a str> {
        self.of_kind(name, Kind::Word).map(|value| value.text)
    }

    /// Empty if there is no such field.
    pub fn string(&self, name: &str) -> String {
        let bytes =
            self.of_kind(name, Kind::String).map(|value| literal::unescape(value.text)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).replace('\0', "")
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        let flags = std::iter::successors(self.field("flags"), |flag| {
            Some(flag.peek()).filter(|next| next.is(b'|')).map(Lexer::peek)
        });
        flags.map(|flag| flag.text).any(|text| text == flag)
    }
}

/// The items of a node of the form `!{…}`. `null` is none.
pub(super) fn list<'a>(metadata: &Metadata<'a>, name: Name<'a>) -> Vec<Option<Name<'a>>> {
    let Some(mut lex) = metadata.open(name).map(Lexer::peek).filter(|lex| lex.is(b'{')) else {
        return Vec::new();
    };
    let mut items = Vec::new();
    while lex.eat(if items.is_empty() { b'{' } else { b',' }) && !lex.is(b'}') {
        items.push((lex.kind == Kind::Meta).then(|| lex.name()));
        lex.advance();
    }
    items
}
