//! The run lines of `tests/files`, at every level on every target.

mod common;

use std::path::Path;

#[test]
fn every_line_passes() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files");
    common::targets().iter().for_each(|target| common::passes_everywhere(&folder, target));
}
