//! Cuts text into tokens.

use windlass::Error;

/// A line and a column, both counted from 1.
#[derive(Clone, Copy)]
pub struct Place {
    pub line: u32,
    pub column: u32,
}

impl Place {
    /// Windlass's error type can hold a position, so Tiny needs none of its own.
    pub fn error(self, cause: impl Into<String>) -> Error {
        Error::invalid(cause).at_position(self.line, self.column)
    }
}

/// A word, a number or a sign. The text of the last token, which marks the end, is empty.
#[derive(Clone, Copy)]
pub struct Token<'s> {
    pub text: &'s str,
    pub place: Place,
}

const KEYWORDS: [&str; 7] = ["fn", "let", "if", "else", "while", "return", "print"];

impl Token<'_> {
    pub fn is_number(self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit())
    }

    pub fn is_name(self) -> bool {
        self.text.starts_with(is_in_word) && !self.is_number() && !KEYWORDS.contains(&self.text)
    }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// A character that has no meaning is a token too, and the parser complains of it.
pub fn lex(source: &str, first_line: u32) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut end = Place { line: first_line, column: 1 };
    for (line, text) in (first_line..).zip(source.lines()) {
        let mut rest = text.split_once('#').map_or(text, |(code, _comment)| code);
        let mut column = 1;
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '=' | '!' | '<' | '>' if rest[1..].starts_with('=') => 2,
                _ if is_in_word(first) => rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            let token = Token { text: &rest[..length], place: Place { line, column } };
            rest = &rest[length..];
            column += token.text.chars().count() as u32;
            if !first.is_whitespace() {
                tokens.push(token);
                end = Place { line, column };
            }
        }
    }
    tokens.push(Token { text: "", place: end });
    tokens
}
