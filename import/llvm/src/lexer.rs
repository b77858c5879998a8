//! Tokens that borrow from the text. A lexer is a cheap cursor: copy it to look ahead or to come back.

use std::str::FromStr;

use windlass_ir::{Error, ErrorKind, Result};

use crate::names::Name;

/// What a token is. Its text leaves out sigils, quotes and a label's colon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    String,
    /// `name:`
    Label,
    /// `%name`
    Local,
    /// `@name`
    Global,
    /// `!name`, or a bare `!` before a string or a list.
    Meta,
    /// `, !name`. Taking the comma with it leaves other commas to mean that an operand follows.
    Attachment,
    /// `#name`
    Hash,
    Punct(u8),
    /// A string without its closing quote, or a character that starts no token.
    Bad,
    End,
}

const IN_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 128u8 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'-');
        byte += 1;
    }
    table
};

/// A position in the text, and the token there.
#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    source: &'a str,
    /// Where the token starts.
    pub start: usize,
    /// Where the token ends.
    pub end: usize,
    pub kind: Kind,
    pub text: &'a str,
}

/// Making tokens.
impl<'a> Lexer<'a> {
    /// A lexer on the first token of `source`.
    pub fn new(source: &'a str) -> Self {
        Self::at(source, source.len() - source.trim_start_matches('\u{feff}').len())
    }

    /// A lexer on the first token at or after `offset`.
    #[inline]
    pub fn at(source: &'a str, offset: usize) -> Self {
        let mut lexer = Self { source, start: offset, end: offset, kind: Kind::End, text: "" };
        lexer.advance();
        lexer
    }

    pub fn source(&self) -> &'a str {
        self.source
    }

    /// The same lexer, with its text cut off at `end`.
    pub fn until(self, end: usize) -> Self {
        let source = &self.source[..end];
        if self.start < end { Self { source, ..self } } else { Self::at(source, end) }
    }

    /// Moves to the first token at or after `offset`.
    #[inline]
    pub fn seek(&mut self, offset: usize) {
        self.end = offset;
        self.advance();
    }

    /// Moves to the next token.
    pub fn advance(&mut self) {
        let bytes = self.source.as_bytes();
        let mut at = self.end;
        let first = loop {
            match bytes.get(at) {
                Some(b' ' | b'\n' | b'\t' | b'\r') => at += 1,
                Some(b';') => at = line_end(bytes, at),
                Some(&byte) => break byte,
                None => {
                    (self.kind, self.text, self.start, self.end) = (Kind::End, "", at, at);
                    return;
                }
            }
        };
        self.start = at;
        match first {
            b'%' => self.name_token(Kind::Local, at + 1),
            b'@' => self.name_token(Kind::Global, at + 1),
            b'!' => self.word_token(Kind::Meta, at + 1),
            b'#' => self.word_token(Kind::Hash, at + 1),
            b',' => self.comma_token(at),
            b'"' => {
                self.quoted_token(Kind::String, at + 1);
                self.take_colon();
            }
            b'0'..=b'9' | b'-' | b'+' => self.number_token(at),
            _ if IN_WORD[usize::from(first)] => {
                self.word_token(Kind::Word, at);
                self.take_colon();
            }
            _ if first.is_ascii_punctuation() => {
                (self.kind, self.text, self.end) = (Kind::Punct(first), "", at + 1)
            }
            _ => (self.kind, self.text, self.end) = (Kind::Bad, "", self.source.ceil_char_boundary(at + 1)),
        }
    }

    #[inline]
    fn byte(&self, at: usize) -> u8 {
        self.source.as_bytes().get(at).copied().unwrap_or(0)
    }

    #[inline]
    fn word_end(&self, mut at: usize) -> usize {
        while IN_WORD[usize::from(self.byte(at))] {
            at += 1;
        }
        at
    }

    #[inline]
    fn word_token(&mut self, kind: Kind, from: usize) {
        self.end = self.word_end(from);
        (self.kind, self.text) = (kind, &self.source[from..self.end]);
    }

    #[inline]
    fn name_token(&mut self, kind: Kind, from: usize) {
        if self.byte(from) == b'"' { self.quoted_token(kind, from + 1) } else { self.word_token(kind, from) }
    }

    fn quoted_token(&mut self, kind: Kind, from: usize) {
        (self.kind, self.text, self.end) = match memchr::memchr(b'"', &self.source.as_bytes()[from..]) {
            Some(length) => (kind, &self.source[from..from + length], from + length + 1),
            None => (Kind::Bad, "", self.source.len()),
        };
    }

    #[inline]
    fn number_token(&mut self, from: usize) {
        self.end = self.word_end(from + 1);
        if self.byte(self.end) == b'+' {
            self.end = self.word_end(self.end + 1);
        }
        (self.kind, self.text) = (Kind::Number, &self.source[from..self.end]);
        self.take_colon();
    }

    #[inline]
    fn comma_token(&mut self, at: usize) {
        let mut next = at + 1;
        while self.byte(next).is_ascii_whitespace() {
            next += 1;
        }
        if self.byte(next) == b'!' && self.byte(next + 1).is_ascii_alphabetic() {
            self.word_token(Kind::Attachment, next + 1);
        } else {
            (self.kind, self.text, self.end) = (Kind::Punct(b','), "", at + 1);
        }
    }

    #[inline]
    fn take_colon(&mut self) {
        if self.byte(self.end) == b':' {
            self.kind = Kind::Label;
            self.end += 1;
        }
    }
}

/// Taking tokens.
impl<'a> Lexer<'a> {
    /// The lexer one token further on.
    pub fn peek(mut self) -> Self {
        self.advance();
        self
    }

    /// The token's text if it is a word, and nothing if not.
    #[inline]
    pub fn word(&self) -> &'a str {
        if self.kind == Kind::Word { self.text } else { "" }
    }

    /// The token as the name of a value, a block or a type.
    #[inline]
    pub fn name(&self) -> Name<'a> {
        if self.byte(self.start) == b'"' || self.byte(self.start + 1) == b'"' {
            Name::Text(self.text)
        } else {
            Name::new(self.text)
        }
    }

    #[inline]
    pub fn is(&self, punct: u8) -> bool {
        self.kind == Kind::Punct(punct)
    }

    #[inline]
    fn advance_if(&mut self, wanted: bool) -> bool {
        if wanted {
            self.advance();
        }
        wanted
    }

    #[inline]
    pub fn eat(&mut self, punct: u8) -> bool {
        self.advance_if(self.is(punct))
    }

    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.advance_if(self.word() == word)
    }

    #[inline]
    pub fn expect(&mut self, punct: u8) -> Result<()> {
        if self.eat(punct) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(punct)))) }
    }

    #[inline]
    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    /// Takes a token of this kind and gives its text. `what` describes it for the error.
    #[inline]
    pub fn take(&mut self, kind: Kind, what: &str) -> Result<&'a str> {
        let text = self.text;
        if self.advance_if(self.kind == kind) { Ok(text) } else { Err(self.expected(what)) }
    }

    /// Takes `name:`, if that is the token.
    pub fn take_label(&mut self) -> Option<&'a str> {
        let text = self.text;
        self.advance_if(self.kind == Kind::Label).then_some(text)
    }

    /// Takes a decimal number that fits `T`.
    #[inline]
    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        let number = self.text.parse().ok().filter(|_| self.kind == Kind::Number);
        self.advance_if(number.is_some());
        number.ok_or_else(|| self.expected("a number in range"))
    }

    /// Takes the number of bytes after `align`.
    pub fn alignment(&mut self) -> Result<u32> {
        let at = *self;
        let bytes: u32 = self.number()?;
        if bytes.is_power_of_two() { Ok(bytes) } else { Err(at.invalid("an alignment is a power of two")) }
    }

    /// Says whether a list has a further item, taking the comma before it or the bracket that closes the list.
    #[inline]
    pub fn next_item(&mut self, first: bool, close: u8) -> Result<bool> {
        if self.eat(close) {
            Ok(false)
        } else if first || self.eat(b',') {
            Ok(true)
        } else {
            Err(self.expected(&format!("`,` or `{}`", char::from(close))))
        }
    }

    /// Skips the token and, if it opens a bracket, everything up to the matching one, without making tokens.
    pub fn skip(&mut self) -> Result<()> {
        let (open, close) = match self.kind {
            Kind::Punct(b'(') => (b'(', b')'),
            Kind::Punct(open @ (b'[' | b'{' | b'<')) => (open, open + 2),
            Kind::End | Kind::Bad => return Err(self.expected("more")),
            _ => {
                self.advance();
                return Ok(());
            }
        };
        let bytes = self.source.as_bytes();
        let unclosed =
            || self.error(ErrorKind::Syntax, format!("this `{}` is never closed", char::from(open)));
        let (mut at, mut depth) = (self.end, 1usize);
        while depth > 0 {
            let found = at + memchr::memchr3(open, close, b'"', &bytes[at..]).ok_or_else(unclosed)?;
            let in_comment = memchr::memrchr3(b';', b'\n', b'\r', &bytes[at..found])
                .is_some_and(|i| bytes[at + i] == b';');
            at = found + 1;
            match bytes[found] {
                _ if in_comment => at = line_end(bytes, found),
                b'"' => at += memchr::memchr(b'"', &bytes[at..]).ok_or_else(unclosed)? + 1,
                byte if byte == open => depth += 1,
                _ => depth -= 1,
            }
        }
        self.seek(at);
        Ok(())
    }

    /// Skips a word or a name, and the arguments in parentheses that it may have.
    pub fn skip_with_arguments(&mut self) -> Result<()> {
        self.skip()?;
        if self.is(b'(') { self.skip() } else { Ok(()) }
    }

    /// Skips to the next comma or closing bracket that isn't inside other brackets.
    pub fn skip_item(&mut self) -> Result<()> {
        while !matches!(self.kind, Kind::Punct(b',' | b')' | b']' | b'}')) {
            self.skip()?;
        }
        Ok(())
    }
}

/// Errors at the token.
impl Lexer<'_> {
    /// Gives an error this token's line and column, unless it has its own.
    #[cold]
    pub fn place(&self, error: Error) -> Error {
        let before = &self.source[..self.start];
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
        let on_line = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
        error.at_position(line as u32, on_line.chars().count() as u32 + 1)
    }

    #[cold]
    pub fn error(&self, kind: ErrorKind, cause: impl Into<String>) -> Error {
        self.place(Error::new(kind, cause))
    }

    #[cold]
    pub fn invalid(&self, cause: impl Into<String>) -> Error {
        self.error(ErrorKind::Invalid, cause)
    }

    #[cold]
    pub fn unsupported(&self, construct: impl std::fmt::Display) -> Error {
        self.error(ErrorKind::Unsupported, format!("{construct} is not supported"))
    }

    #[cold]
    pub fn too_deep(&self, what: &str) -> Error {
        self.error(ErrorKind::Limit, format!("{what} nest more than {} deep", crate::MAX_DEPTH))
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        let found = match self.kind {
            Kind::End => "nothing".to_owned(),
            Kind::Bad if self.spelling().contains('"') => "a string that is never closed".to_owned(),
            Kind::Bad => format!("`{}`", self.spelling().escape_default()),
            _ => format!("`{}`", self.spelling()),
        };
        self.error(ErrorKind::Syntax, format!("expected {what}, found {found}"))
    }

    /// The token as it is written, cut short if it is long.
    pub fn spelling(&self) -> &str {
        &self.source[self.start..self.source.floor_char_boundary(self.end.min(self.start + 120))]
    }
}

/// The offset of the line's end, or the length of the text.
pub fn line_end(bytes: &[u8], from: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &bytes[from..]).map_or(bytes.len(), |length| from + length)
}
