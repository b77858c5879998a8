//! The ISLE terms for the IR, made from the opcode table.
//!
//! An opcode's term takes the result type, the operands and then the immediate, as in
//! `(icmp ty a b cond)`. All of them expand to the one extractor `node`, so that the rules of a
//! term compile to a switch on the opcode.

use std::fmt::Write;

use windlass_ir::{Effect, Flags, FloatCond, ImmKind, IntCond, Opcode, Ordering, Reduction, Routine};

/// What the last word of an instruction can hold. The first five are enums, which ISLE passes by reference.
const WORD_TYPES: [&str; 12] = [
    "Reduction",
    "IntCond",
    "FloatCond",
    "Ordering",
    "Routine",
    "Value",
    "u32",
    "Symbol",
    "Slot",
    "SigId",
    "Mem",
    "TrapCode",
];

/// The context's methods that read and write the last word of an instruction as each of its types.
pub(crate) fn word_methods() -> String {
    let mut code = String::new();
    for (index, kind) in WORD_TYPES.iter().enumerate() {
        let by = if index < 5 { "&" } else { "" };
        let attributes = "#[inline(always)] #[allow(non_snake_case)]";
        writeln!(
            code,
            "{attributes} fn word_as_{kind}(&mut self, word: u32) -> {kind} {{ {kind}::from_word(word) }}"
        )
        .unwrap();
        writeln!(
            code,
            "{attributes} fn word_of_{kind}(&mut self, imm: {by}{kind}) -> u32 {{ imm.to_word() }}"
        )
        .unwrap();
    }
    code
}

/// The name of an opcode's term. `and` is a keyword of ISLE, so it and its kin take a prefix.
fn term_name(op: Opcode) -> String {
    match op {
        Opcode::And | Opcode::Or | Opcode::Xor => format!("b{}", op.name()),
        _ => op.name().to_owned(),
    }
}

/// The opcode whose term has this name.
pub(crate) fn opcode_of(term: &str) -> Option<Opcode> {
    Opcode::ALL.iter().copied().find(|&op| term_name(op) == term)
}

/// The declarations of the IR's enums, flags and opcodes, with constructors if `builds_ir`.
pub(crate) fn of_opcodes(builds_ir: bool) -> String {
    let mut text = String::new();
    declare_enum(&mut text, "Opcode", Opcode::ALL);
    declare_enum(&mut text, "IntCond", IntCond::ALL);
    declare_enum(&mut text, "FloatCond", FloatCond::ALL);
    declare_enum(&mut text, "Ordering", Ordering::ALL);
    declare_enum(&mut text, "Reduction", Reduction::ALL);
    declare_enum(&mut text, "Routine", Routine::ALL);
    for kind in WORD_TYPES {
        writeln!(
            text,
            "(decl word_as_{kind} ({kind}) u32) (extern extractor infallible word_as_{kind} word_as_{kind})"
        )
        .unwrap();
        writeln!(
            text,
            "(decl pure word_of_{kind} ({kind}) u32) (extern constructor word_of_{kind} word_of_{kind})"
        )
        .unwrap();
    }
    for (name, _) in Flags::all().iter_names() {
        writeln!(text, "(extern const ${name} Flags)").unwrap();
    }
    for &op in Opcode::ALL.iter().filter(|&&op| !matches!(op, Opcode::Const | Opcode::Catch)) {
        declare_opcode(&mut text, op, builds_ir);
    }
    text
}

fn declare_enum(text: &mut String, name: &str, variants: &[impl std::fmt::Debug]) {
    let variants: Vec<_> = variants.iter().map(|variant| format!("{variant:?}")).collect();
    writeln!(text, "(type {name} extern (enum {}))", variants.join(" ")).unwrap();
}

fn declare_opcode(text: &mut String, op: Opcode, builds_ir: bool) {
    let (info, name) = (op.info(), term_name(op));
    let operands: Vec<_> = (0..info.operands.len()).map(|index| format!("x{index}")).collect();
    let imm_type = match info.imm {
        ImmKind::None => None,
        ImmKind::Number => Some("u32".to_owned()),
        kind => Some(format!("{kind:?}")),
    };
    let types = format!("Type{} {}", " Value".repeat(operands.len()), imm_type.as_deref().unwrap_or(""));
    let params = format!("ty {} {}", operands.join(" "), if imm_type.is_some() { "imm" } else { "" });
    let operand = |index: usize| operands.get(index).map(String::as_str);
    let inline = |index| operand(index).filter(|_| !op.is_pooled());

    let last = match (&imm_type, inline(2)) {
        (Some(ty), _) => format!("(word_as_{ty} imm)"),
        (None, Some(third)) => format!("(word_as_Value {third})"),
        (None, None) => "_".to_owned(),
    };
    let (first, second) = (inline(0).unwrap_or("_"), inline(1).unwrap_or("_"));
    let mut pattern = format!("(node (Opcode.{op:?}) ty {first} {second} {last})");
    if op.is_pooled() {
        let [a, b, c] = [0, 1, 2].map(|index| operand(index).unwrap_or("_"));
        pattern = format!("(and {pattern} (first_operands {a} {b} {c}))");
    }
    writeln!(text, "(decl {name} ({types}) Value)\n(extractor ({name} {params}) {pattern})").unwrap();

    if builds_ir && !op.is_pooled() && !matches!(info.effect, Effect::Constant | Effect::Pinned) {
        let last = match (&imm_type, operand(2)) {
            (Some(ty), _) => format!("(word_of_{ty} imm)"),
            (None, Some(third)) => format!("(word_of_Value {third})"),
            (None, None) => "0".to_owned(),
        };
        let (first, second) = (operand(0).unwrap_or("$UNUSED"), operand(1).unwrap_or("$UNUSED"));
        writeln!(
            text,
            "(rule ({name} {params}) (make (Opcode.{op:?}) $NO_FLAGS ty {first} {second} {last}))"
        )
        .unwrap();
    }
}
