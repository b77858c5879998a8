//! Compiles the rewrite rules.

fn main() {
    // The first rule that matches wins, so the order matters to the result, though not to its being right.
    let themes = [
        "terms",
        "arithmetic",
        "bitwise",
        "shifts",
        "division",
        "extensions",
        "compares",
        "selects",
        "addresses",
        "floats",
        "alternatives",
    ];
    windlass_isle::RuleSet::new()
        .building_ir()
        .constant_terms(["zero"])
        .files(themes.map(|theme| format!("rules/{theme}.isle")))
        .build("rules");
}
