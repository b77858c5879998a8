//! Tokens, and a cursor over them whose errors carry a line and a column.

use std::fmt::{self, Write};
use std::str::FromStr;

use crate::{Error, ErrorKind, Result, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A keyword, a type, a label or a number.
    Word,
    /// `%name`.
    Local,
    /// `@name` or `@"name"`.
    Global,
    /// `!name`.
    Class,
    String,
    Punctuation,
    /// The end of a line, outside brackets.
    Newline,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    /// The token as written, with its sigil or quotes.
    pub(super) text: &'a str,
    pub(super) offset: usize,
}

/// Reads text one token ahead. Copying it remembers a place.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    source: &'a str,
    pub(super) token: Token<'a>,
    /// How many brackets are open before the end of `token`.
    depth: u32,
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | 0x80..)
}

/// Whether `name` can be written without quotes.
pub(super) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with("...") && name.is_ascii() && name.bytes().all(is_name_byte)
}

/// Displays bytes as a string token.
pub(super) fn quoted(bytes: &[u8]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        for &byte in bytes {
            match byte {
                b'"' | b'\\' => write!(f, "\\{}", char::from(byte))?,
                b'\n' => f.write_str("\\n")?,
                b' '..=b'~' => f.write_char(byte.into())?,
                _ => write!(f, "\\{byte:02x}")?,
            }
        }
        f.write_char('"')
    })
}

fn name_length(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&&byte| is_name_byte(byte)).count()
}

/// A number's exponent may have a sign.
fn number_length(bytes: &[u8]) -> usize {
    let length = 1 + name_length(&bytes[1..]);
    match bytes[length - 1..] {
        [b'e' | b'E' | b'p' | b'P', b'+' | b'-', ..] => length + 1 + name_length(&bytes[length + 1..]),
        _ => length,
    }
}

/// The length of the string that `bytes` start with, which stops at the end of the line if it isn't closed.
fn string_length(bytes: &[u8]) -> usize {
    let mut length = 1;
    loop {
        match bytes[length..] {
            [b'"', ..] => return length + 1,
            [] | [b'\n', ..] => return length,
            [b'\\', b'"' | b'\\', ..] => length += 2,
            _ => length += 1,
        }
    }
}

impl<'a> Cursor<'a> {
    /// Starts at `offset` into `source`.
    pub(super) fn new(source: &'a str, offset: usize) -> Self {
        let mut cursor = Self { source, token: Token { kind: Kind::End, text: "", offset }, depth: 0 };
        cursor.advance();
        cursor
    }

    /// Moves on by one token, and gives the one that was passed.
    pub(super) fn advance(&mut self) -> Token<'a> {
        let bytes = self.source.as_bytes();
        let mut offset = self.token.offset + self.token.text.len();
        let (kind, length) = loop {
            let rest = &bytes[offset..];
            match rest {
                [] => break (Kind::End, 0),
                [b'\n', ..] if self.depth == 0 => break (Kind::Newline, 1),
                [b' ' | b'\t' | b'\r' | b'\n', ..] => offset += 1,
                [b';', ..] => offset += rest.iter().take_while(|&&byte| byte != b'\n').count(),
                [b'"', ..] => break (Kind::String, string_length(rest)),
                [b'@', b'"', ..] => break (Kind::Global, 1 + string_length(&rest[1..])),
                [b'@', name @ ..] => break (Kind::Global, 1 + name_length(name)),
                [b'%', name @ ..] => break (Kind::Local, 1 + name_length(name)),
                [b'!', name @ ..] => break (Kind::Class, 1 + name_length(name)),
                [b'.', b'.', b'.', ..] => break (Kind::Punctuation, 3),
                [b'-', b'>', ..] | [b'=', b'=', ..] => break (Kind::Punctuation, 2),
                [b'0'..=b'9' | b'-', ..] => break (Kind::Word, number_length(rest)),
                [first, ..] if is_name_byte(*first) => break (Kind::Word, name_length(rest)),
                [other, ..] => {
                    match other {
                        b'(' | b'[' | b'<' => self.depth = self.depth.saturating_add(1),
                        b')' | b']' | b'>' => self.depth = self.depth.saturating_sub(1),
                        _ => {}
                    }
                    break (Kind::Punctuation, 1);
                }
            }
        };
        std::mem::replace(
            &mut self.token,
            Token { kind, text: &self.source[offset..offset + length], offset },
        )
    }

    /// The token after the current one.
    pub(super) fn lookahead(mut self) -> Token<'a> {
        self.advance();
        self.token
    }

    /// Gives an error the line and column of `offset`.
    #[cold]
    pub(super) fn locate(&self, offset: usize, error: Error) -> Error {
        let before = &self.source[..offset];
        let line = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
        error.at_position(before.matches('\n').count() as u32 + 1, line.chars().count() as u32 + 1)
    }

    /// The text from `offset` to the end of its line.
    pub(super) fn line_from(&self, offset: usize) -> &'a str {
        self.source[offset..].lines().next().unwrap_or_default().trim_end()
    }

    #[cold]
    pub(super) fn error(&self, offset: usize, cause: impl Into<String>) -> Error {
        self.locate(offset, Error::new(ErrorKind::Syntax, cause))
    }

    /// The error for finding the current token where `wanted` should be.
    #[cold]
    pub(super) fn expected(&self, wanted: &str) -> Error {
        let found = match self.token.kind {
            Kind::Newline => "the end of the line".to_owned(),
            Kind::End => "the end of the text".to_owned(),
            _ => {
                let shown = self.token.text.chars().take(60);
                let escape =
                    |c: char| if "\"\\'".contains(c) { c.to_string() } else { c.escape_debug().to_string() };
                format!("`{}`", shown.map(escape).collect::<String>())
            }
        };
        self.error(self.token.offset, format!("expected {wanted}, found {found}"))
    }

    pub(super) fn is(&self, text: &str) -> bool {
        self.token.text == text
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        self.eat_with(|found| (found == text).then_some(())).is_some()
    }

    /// Passes the current token if `read` makes something of it.
    pub(super) fn eat_with<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let found = read(self.token.text)?;
        self.advance();
        Some(found)
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub(super) fn expect_with<T>(
        &mut self,
        wanted: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T> {
        self.eat_with(read).ok_or_else(|| self.expected(wanted))
    }

    pub(super) fn expect_kind(&mut self, kind: Kind, wanted: &str) -> Result<Token<'a>> {
        if self.token.kind == kind { Ok(self.advance()) } else { Err(self.expected(wanted)) }
    }

    pub(super) fn at_line_end(&self) -> bool {
        matches!(self.token.kind, Kind::Newline | Kind::End)
    }

    pub(super) fn skip_newlines(&mut self) {
        while self.eat("\n") {}
    }

    pub(super) fn end_line(&mut self) -> Result<()> {
        if !self.at_line_end() {
            return Err(self.expected("the end of the line"));
        }
        self.skip_newlines();
        Ok(())
    }

    /// Whether a list that ends with `close` has another item, passing the comma or bracket before it.
    pub(super) fn list_continues(&mut self, first: bool, close: &str) -> Result<bool> {
        if !first && !self.is(close) && !self.eat(",") {
            return Err(self.expected(&format!("`,` or `{close}`")));
        }
        Ok(!self.eat(close))
    }

    /// Reads items separated by commas, up to and including `close`.
    pub(super) fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while self.list_continues(items.is_empty(), close)? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn number<T: FromStr>(&mut self) -> Result<T> {
        self.eat_with(|text| text.parse().ok()).ok_or_else(|| {
            self.expected(&format!("a decimal number that fits {}", std::any::type_name::<T>()))
        })
    }

    pub(super) fn ty(&mut self) -> Result<Type> {
        self.expect_with("a type", Type::from_name)
    }

    /// Passes any number of the names of flags of `T`, in lower case.
    pub(super) fn flags<T: bitflags::Flags>(&mut self) -> T {
        let is_named = |name: &str, word: &str| name.bytes().map(|b| b.to_ascii_lowercase()).eq(word.bytes());
        let mut flags = T::empty();
        while self.token.kind == Kind::Word
            && let Some(flag) = self.eat_with(|word| T::FLAGS.iter().find(|flag| is_named(flag.name(), word)))
        {
            flags.insert(T::from_bits_retain(flag.value().bits()));
        }
        flags
    }

    /// The bytes of a string.
    pub(super) fn bytes(&mut self) -> Result<Vec<u8>> {
        let token = self.expect_kind(Kind::String, "a string")?;
        self.unescape(token.offset, token.text)
    }

    /// A string that is UTF-8.
    pub(super) fn string(&mut self) -> Result<String> {
        let offset = self.token.offset;
        let bytes = self.bytes()?;
        self.utf8(offset, bytes)
    }

    /// The name after `@`.
    pub(super) fn global(&mut self) -> Result<std::borrow::Cow<'a, str>> {
        let Token { text, offset, .. } = self.expect_kind(Kind::Global, "a symbol such as `@name`")?;
        match &text[1..] {
            name if name.starts_with('"') => Ok(self.utf8(offset, self.unescape(offset, name)?)?.into()),
            name => Ok(name.into()),
        }
    }

    fn utf8(&self, offset: usize, bytes: Vec<u8>) -> Result<String> {
        String::from_utf8(bytes).map_err(|_| self.error(offset, "a name must be UTF-8"))
    }

    fn unescape(&self, offset: usize, text: &str) -> Result<Vec<u8>> {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        let (mut rest, mut bytes) = (&text.as_bytes()[1..], Vec::new());
        loop {
            let (byte, length) = match rest {
                [] => return Err(self.error(offset, "the string isn't closed on its line")),
                [b'"', ..] => return Ok(bytes),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', byte @ (b'"' | b'\\'), ..] => (*byte, 2),
                [b'\\', after @ ..] => match (after.first().and_then(digit), after.get(1).and_then(digit)) {
                    (Some(high), Some(low)) => ((high << 4 | low) as u8, 3),
                    _ => {
                        return Err(
                            self.error(offset, "`\\` takes `n`, `t`, `\"`, `\\` or two hexadecimal digits")
                        );
                    }
                },
                [byte, ..] => (*byte, 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
    }
}

/// Where the text starts, after any byte-order mark.
pub(super) fn start_of(source: &str) -> usize {
    source.len() - source.strip_prefix('\u{feff}').unwrap_or(source).len()
}
