//! Two ways to see rules fire: a hook for those with names, and a log for tests of coverage.

use std::fmt::Write;

use cranelift_isle::ast::{Def, Expr, Ident, LetDef};
use cranelift_isle::files::Files;

/// The declaration of the hook.
pub(crate) const HOOK: &str = "(decl partial fire (u16) Unit) (extern constructor fire fire)";

/// Has each named rule call the hook before it builds anything, and gives the Rust code that lists their names.
pub(crate) fn add_hooks(defs: &mut [Def]) -> String {
    let mut names = Vec::new();
    for def in defs {
        let Def::Rule(rule) = def else { continue };
        let Some((name, form)) = rule.name.as_ref().and_then(|name| name.0.split_once('#')) else { continue };
        names.extend((form == "0").then(|| name.to_owned()));
        let pos = rule.pos;
        let ident = |text: &str| Ident(text.to_owned(), pos);
        let call = Expr::Term {
            sym: ident("fire"),
            args: vec![Expr::ConstInt { val: names.len() as i128 - 1, pos }],
            pos,
        };
        let defs = vec![LetDef { var: ident("_"), ty: ident("Unit"), val: Box::new(call), pos }];
        rule.expr = Expr::Let { defs, body: Box::new(rule.expr.clone()), pos };
    }
    format!(
        "/// The names of the rules, by the numbers that `fire` is given.\npub const NAMES: &[&str] = &{names:?};\n"
    )
}

/// Has each rule of the files from `first_file` on note in the log that it has fired.
pub(crate) fn add_log(mut code: String, defs: &[Def], files: &Files, first_file: usize) -> String {
    let mut places: Vec<_> =
        defs.iter().filter_map(|def| if let Def::Rule(rule) = def { Some(rule.pos) } else { None }).collect();
    places.retain(|pos| pos.file >= first_file);
    places.dedup();
    for (number, pos) in places.iter().enumerate() {
        // ISLE puts this comment before each place where a rule gives its result.
        let comment = format!("// Rule at {}.\n", pos.pretty_print_line(files));
        code = code.replace(&comment, &format!("log_rule({number});\n"));
    }
    let package = std::env::var("CARGO_PKG_NAME").unwrap_or_default();
    let places: Vec<_> =
        places.iter().map(|&pos| format!("{package} {}", crate::place(files, pos))).collect();
    writeln!(code, "const PLACES: [&str; {}] = {places:?};", places.len()).unwrap();
    code + include_str!("../rules/log.rs.in")
}
