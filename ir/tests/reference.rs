//! Keeps the IR reference true: its examples parse, and its last table is the opcode table.
//!
//! `BLESS=1` rewrites that table.

use windlass_ir::{Flags, ImmKind, Module, Opcode, Type, TypeRule, text};

const PATH: &str = "../docs/ir.md";
const TABLE_RULE: &str = "|---|---|---|---|---|\n";

fn describe(rule: TypeRule) -> &'static str {
    match rule {
        TypeRule::Void => "",
        TypeRule::Any => "any",
        TypeRule::Int => "integer",
        TypeRule::Float => "float",
        TypeRule::Ptr => "pointer",
        TypeRule::IntOrPtr => "integer or pointer",
        TypeRule::Vector => "vector",
        TypeRule::Scalar => "scalar",
        TypeRule::Index => "scalar integer",
        TypeRule::Address => "`ptr`",
        TypeRule::Bool => "`i1`",
        TypeRule::Byte => "`i8`",
        TypeRule::Size => "`i64`",
        TypeRule::First => "*T*",
        TypeRule::Second => "*U*",
        TypeRule::Lane => "a lane of *T*",
        TypeRule::Mask => "`i1` lanes",
        TypeRule::Offset => "`i64` lanes",
        TypeRule::Indices => "integers as wide as *T*",
        TypeRule::Pointers => "`ptr` lanes",
    }
}

fn row(op: Opcode) -> String {
    let info = op.info();
    let mut operands: Vec<_> =
        info.operands.iter().map(|&(name, rule)| format!("`{name}`: {}", describe(rule))).collect();
    operands.extend(info.variadic.then(|| "…".to_owned()));
    let detail = match info.imm {
        ImmKind::IntCond | ImmKind::FloatCond => "a condition",
        ImmKind::Mem => "access details",
        ImmKind::Reduction => "an operation",
        ImmKind::Ordering => "an ordering",
        ImmKind::SigId => "a signature",
        ImmKind::Symbol => "a symbol",
        ImmKind::TrapCode => "a trap code",
        ImmKind::Number if matches!(op, Opcode::GetPinned | Opcode::SetPinned) => "a number",
        ImmKind::Number if op == Opcode::Alloca => "`align N`",
        _ => "",
    };
    operands.extend((!detail.is_empty()).then(|| detail.to_owned()));
    let names = info.flags.iter_names().map(|(name, _)| format!("`{}`", name.to_lowercase()));
    let flags =
        if info.flags == Flags::FAST { "`fast`".to_owned() } else { names.collect::<Vec<_>>().join(" ") };
    let is_inferred = info.result.exact(Type::I8, Type::I8).is_some() || op.is_call();
    let (suffix, result) = (if is_inferred { "" } else { ".type" }, describe(info.result));
    format!(
        "| `{}{suffix}` | {} | {result} | {flags} | {} |\n",
        info.name,
        operands.join(", "),
        info.doc.trim()
    )
}

#[test]
fn the_reference_lists_every_opcode() {
    let page = std::fs::read_to_string(PATH).unwrap();
    let (before, found) = page.rsplit_once(TABLE_RULE).unwrap();
    let table: String = Opcode::ALL.iter().filter(|op| !op.info().internal).map(|&op| row(op)).collect();
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(PATH, [before, TABLE_RULE, &table].concat()).unwrap();
    } else {
        assert!(found == table, "the opcode table in docs/ir.md is stale; run this test with BLESS=1");
    }
}

#[test]
fn the_examples_in_the_reference_parse() {
    let pages = ["ir.md", "unwinding.md", "debug-info.md", "vectors.md"];
    let page = pages.map(|name| std::fs::read_to_string(PATH.replace("ir.md", name)).unwrap()).concat();
    let examples: Vec<_> = page.split("```").filter_map(|part| part.strip_prefix("wir\n")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        text::run_lines(example, &Module::parse(example).unwrap()).unwrap();
    }
}
