//! Reads textual LLVM IR, as current clang writes it, into a Windlass [`Module`].
//!
//! ```
//! let module = windlass_llvm::parse(
//!     "define i32 @twice(i32 %x) {
//!        %sum = add nsw i32 %x, %x
//!        ret i32 %sum
//!      }",
//! )?;
//! assert!(module.lookup("twice").is_some());
//! # Ok::<(), windlass_ir::Error>(())
//! ```
//!
//! LLVM's text may use a name long before it defines it. So a quick first pass only notes where each
//! top-level entity starts; then every symbol is declared; then data and bodies are read, straight
//! into the builder. Types and metadata are read when something first refers to them.

mod arrays;
mod attributes;
mod body;
mod data;
mod debug;
mod intrinsics;
mod lexer;
mod literal;
mod metadata;
mod names;
mod outline;
mod symbols;
mod types;

use windlass_ir::{Module, Result};

use crate::attributes::AttributeGroups;
use crate::metadata::Metadata;
use crate::outline::Outline;
use crate::symbols::Globals;
use crate::types::Types;

/// How deeply types, constants and chains of aliases may nest.
const MAX_DEPTH: u32 = 200;

/// What every part of one file can refer to.
struct Unit<'a> {
    text: &'a str,
    types: Types<'a>,
    groups: AttributeGroups,
    metadata: Metadata<'a>,
    imported: debug::Imported<'a>,
    globals: Globals<'a>,
    is_aarch64: bool,
}

/// Reads a module. An error gives the line and column of what is malformed or can't be taken.
pub fn parse(text: &str) -> Result<Module> {
    let outline = Outline::scan(text)?;
    let mut unit = Unit {
        text,
        types: Types::new(text, outline.types),
        groups: AttributeGroups::read(&outline.attribute_groups)?,
        metadata: Metadata::new(text, outline.metadata),
        imported: debug::Imported::default(),
        globals: Globals::default(),
        is_aarch64: outline.triple.starts_with("aarch64") || outline.triple.starts_with("arm64"),
    };
    let mut module = Module::new();
    unit.debug(&mut module).start();
    let pending = unit.declare_all(&mut module, &outline.symbols)?;
    data::define_variables(&mut unit, &mut module, &pending.variables)?;
    let mut scratch = body::Scratch::default();
    for function in &pending.functions {
        body::define(&mut unit, &mut module, &mut scratch, function)
            .map_err(|error| function.body.place(error.in_symbol(&module[function.symbol].name)))?;
    }
    data::define_aliases(&mut unit, &mut module, &pending.aliases)?;
    for list in pending.structor_lists {
        data::add_structors(&mut unit, &mut module, list)?;
    }
    Ok(module)
}

/// The target triple that the text names, if it names one.
///
/// ```
/// let text = r#"target triple = "x86_64-unknown-linux-gnu""#;
/// assert_eq!(windlass_llvm::target_triple(text), Some("x86_64-unknown-linux-gnu"));
/// ```
pub fn target_triple(text: &str) -> Option<&str> {
    outline::target_triple(text)
}
