//! Compiles the selection rules, with a constant for each row of the instruction table.

/// Each form becomes an ISLE type, so that a rule can't give a row the operands of another form.
macro_rules! rows {
    ($($form:ident { $($(#[$doc:meta])* $op:ident $mnemonic:literal $row:expr;)* })*) => {
        concat!($(
            "(type ", stringify!($form), " (primitive Op))\n",
            $("(extern const $", stringify!($op), " ", stringify!($form), ")\n",)*
        )*)
    };
}

fn main() {
    println!("cargo::rerun-if-changed=src/rows.rs");
    let files =
        ["terms", "operands", "conditions", "arithmetic", "casts", "formats", "float", "memory", "control"];
    windlass_isle::RuleSet::new()
        .selecting()
        .text("the instruction table", include!("src/rows.rs"))
        .files(files.map(|name| format!("rules/{name}.isle")))
        .build("lower");
}
