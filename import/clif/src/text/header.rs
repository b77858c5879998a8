//! The `target` and `set` lines that open a file.
//!
//! Cranelift's reader drops a target whose back end isn't built, and refuses CPU flags that it doesn't know. So
//! those lines are read here, and it is given the text without them.

use target_lexicon::Triple;
use windlass::{Error, ErrorKind, Result};

/// The text with only the settings that hold for the target, and whether it is meant for that. Lines keep their numbers.
pub(super) fn for_target(text: &str, triple: &Triple) -> Result<(String, bool)> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n").replace('\r', "\n");
    let (mut kept, mut has_targets, mut is_named) = (String::with_capacity(text.len()), false, false);
    let mut lines = text.split_inclusive('\n');
    for (number, line) in (1..).zip(&mut lines) {
        let mut words = line.split(';').next().unwrap_or_default().split_whitespace();
        match words.next() {
            Some("target") => {
                let name = words.next().unwrap_or_default();
                let named: Triple = name.parse().map_err(|_| {
                    Error::new(ErrorKind::Syntax, format!("`{name}` isn't a target")).at_position(number, 1)
                })?;
                (has_targets, is_named) = (true, is_named || named.architecture == triple.architecture);
                kept.push('\n');
            }
            Some("set") if is_named => kept.push('\n'),
            None | Some("set" | "test" | "feature") => kept.push_str(line),
            Some(_) => {
                kept.push_str(line);
                break;
            }
        }
    }
    kept.extend(lines);
    Ok((kept, is_named || !has_targets))
}
