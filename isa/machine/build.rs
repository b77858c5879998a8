//! Compiles the legaliser's rules.

fn main() {
    let files = [
        "terms", "simplify", "idioms", "vectors", "formats", "guard", "expand", "promote", "split", "bits",
        "float",
    ];
    let paths = files.map(|name| format!("rules/{name}.isle"));
    windlass_isle::RuleSet::new().building_ir().files(paths).build("legalise");
}
