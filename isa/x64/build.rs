//! Compiles the selection rules, with a constant for each row of the instruction table.

use windlass_isle::row_constants as rows;

fn main() {
    println!("cargo::rerun-if-changed=src/rows.rs");
    let files = [
        "terms",
        "operands",
        "conditions",
        "arithmetic",
        "casts",
        "formats",
        "float",
        "memory",
        "control",
        "vectors",
        "shuffles",
    ];
    windlass_isle::RuleSet::new()
        .selecting()
        .text("the instruction table", include!("src/rows.rs"))
        .files(files.map(|name| format!("rules/{name}.isle")))
        .build("lower");
}
