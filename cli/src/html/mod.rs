//! `--dump-html`: each function after each stage, side by side, in one file that needs nothing else.
//!
//! Each mention of a value carries a number that stays with the value when a stage renames it. The page's script
//! highlights the mentions that share one.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use windlass::{Module, Snapshot};

pub fn page(title: &str, module: &Module, snapshots: &[Snapshot]) -> String {
    let (mut body, mut values) = (String::new(), Values::default());
    let functions: Vec<_> = snapshots.chunk_by(|a, b| a.function == b.function).collect();
    for stages in &functions {
        let (name, open) =
            (escaped(&module[stages[0].function].name), if functions.len() <= 8 { " open" } else { "" });
        writeln!(body, "<details{open}><summary>{name}</summary><div class=stages>").unwrap();
        values.numbers.clear();
        for (index, stage) in stages.iter().enumerate() {
            column(&mut body, stage, stages[..index].last(), &mut values);
        }
        body += "</div></details>\n";
    }
    format!(
        include_str!("page.html"),
        title = escaped(title),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        body = body
    )
}

/// One stage, which is folded if it has changed nothing. Lines that the stage before didn't have are marked.
fn column(page: &mut String, stage: &Snapshot, before: Option<&Snapshot>, values: &mut Values) {
    let old_lines: HashSet<_> =
        before.iter().flat_map(|before| before.text.lines()).map(|line| values.mark(line).1).collect();
    if let Some(pairs) = &stage.renumbered {
        values.renumber(pairs);
    }
    let lines: Vec<_> = stage.text.lines().map(|line| values.mark(line)).collect();
    let is_ir = stage.text.starts_with("func ");
    let class = if before.is_some_and(|before| before.text == stage.text) { "stage folded" } else { "stage" };
    write!(page, "<div class='{class}'><button>{}</button><pre>", escaped(stage.stage)).unwrap();
    for (html, key) in lines {
        let tag = if is_ir && before.is_some() && !old_lines.contains(&key) { "ins" } else { "span" };
        writeln!(page, "<{tag}>{html}</{tag}>").unwrap();
    }
    *page += "</pre></div>\n";
}

#[derive(Default)]
struct Values {
    /// The number of the value that each name now stands for.
    numbers: HashMap<String, usize>,
    count: usize,
}

impl Values {
    fn renumber(&mut self, pairs: &[(u32, u32)]) {
        let old = std::mem::take(&mut self.numbers);
        self.numbers = pairs
            .iter()
            .filter_map(|(from, to)| Some((format!("%v{to}"), *old.get(&format!("%v{from}"))?)))
            .collect();
    }

    /// A line as HTML, and as a key that doesn't change when values are renamed.
    fn mark(&mut self, line: &str) -> (String, String) {
        let (mut html, mut key, mut rest) = (String::new(), String::new(), line);
        while !rest.is_empty() {
            let (token, is_value) = first_token(rest);
            rest = &rest[token.len()..];
            if is_value {
                self.count += 1;
                let number = *self.numbers.entry(token.to_owned()).or_insert(self.count);
                write!(html, "<var data-v={number}>{token}</var>").unwrap();
                write!(key, "%{number}").unwrap();
            } else {
                html += &escaped(token);
                key += token;
            }
        }
        (html, key)
    }
}

/// A value's name, a quoted name, or some other text; and whether it is the first.
fn first_token(text: &str) -> (&str, bool) {
    let bytes = text.as_bytes();
    let (length, is_value) = match bytes {
        [b'%', b'v' | b't' | b's', b'0'..=b'9', ..] => {
            (2 + bytes[2..].iter().take_while(|byte| byte.is_ascii_digit()).count(), true)
        }
        [b'"', ..] => (crate::files::quoted_length(text), false),
        _ => (
            bytes[1..].iter().position(|byte| b"%\"".contains(byte)).map_or(text.len(), |end| end + 1),
            false,
        ),
    };
    (&text[..length], is_value)
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
