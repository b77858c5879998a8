//! Compiles the rewrite rules.

fn main() {
    include!("rules/set.rs").build("rules");
}
