// The rule files, for the build and for the checker. The first rule that matches wins, so their order matters to the
// result, though not to its being right.
windlass_isle::RuleSet::new().building_ir().with_hooks().constant_terms(["zero"]).files(
    [
        "terms",
        "arithmetic",
        "bitwise",
        "demand",
        "fields",
        "shifts",
        "division",
        "extensions",
        "compares",
        "selects",
        "overflow",
        "addresses",
        "floats",
        "alternatives",
        "compare_alternatives",
    ]
    .map(|theme| format!("rules/{theme}.isle")),
)
