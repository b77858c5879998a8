//! Compiles ISLE rule files into Rust, from a build script.
//!
//! Every rule set gets the [prelude](PRELUDE) and a term for each row of the IR's opcode table. Two
//! things differ from plain ISLE:
//!
//! - Among the rules of a term, **the first that matches wins**, in the order of the files and of
//!   the rules in them. Rules carry no priorities.
//! - A pattern on a commutative opcode **matches in both orders**.
//!
//! ```no_run
//! windlass_isle::RuleSet::new().files(["rules/arithmetic.isle"]).build("rules");
//! ```
//!
//! The crate then includes `concat!(env!("OUT_DIR"), "/rules.rs")`. That defines a module `generated`,
//! which sees the names of the module around it, and a macro `prelude_methods!` for the
//! implementation of `generated::Context`. The implementing type supplies `fn function(&self) -> &Function`.
//! The constant `RULES` is the text of the rule files, for tests that walk them.
//!
//! If that crate's feature `rule-log` is on, its rules note their first firing in the file `$WINDLASS_RULE_LOG`.
//! This crate's feature `check` adds the rule checker, in the module `check`.

#[cfg(feature = "check")]
pub mod check;
mod commute;
mod firing;
mod terms;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cranelift_isle::ast::Def;
use cranelift_isle::codegen::CodegenOptions;
use cranelift_isle::error::Errors;
use cranelift_isle::files::Files;
use cranelift_isle::lexer::{Lexer, Pos};

/// The types and helpers that every rule set has.
pub const PRELUDE: &str = include_str!("../rules/prelude.isle");
/// The Rust side of the prelude.
const PRELUDE_METHODS: &str = include_str!("../rules/prelude.rs.in");

/// ISLE text with a constant for each row of an instruction table, whose Rust type is `Op`.
///
/// Each form becomes an ISLE type, so that a rule can't give a row the operands of another form.
#[macro_export]
macro_rules! row_constants {
    ($($form:ident { $($(#[$doc:meta])* $op:ident $mnemonic:literal $row:expr;)* })*) => {
        concat!($(
            "(type ", stringify!($form), " (primitive Op))\n",
            $("(extern const $", stringify!($op), " ", stringify!($form), ")\n",)*
        )*)
    };
}

/// Rule files that are compiled together.
#[derive(Default)]
pub struct RuleSet {
    sources: Vec<(String, String)>,
    paths: Vec<PathBuf>,
    builds_ir: bool,
    selects: bool,
    has_hooks: bool,
    constant_terms: Vec<String>,
}

impl RuleSet {
    /// A set with only the prelude and the IR's terms.
    pub fn new() -> Self {
        Self::default().constant_terms(["iconst", "sconst", "fconst", "all_ones", "power_of_two"])
    }

    /// Adds rule files, by their paths from the crate's root.
    pub fn files(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.paths.extend(paths.into_iter().map(|path| path.as_ref().to_owned()));
        self
    }

    /// Adds ISLE text that the build script made or got from a crate. It comes before the files.
    pub fn text(mut self, name: &str, text: impl Into<String>) -> Self {
        self.sources.push((name.to_owned(), text.into()));
        self
    }

    /// Lets rules build IR: each opcode's term gets a constructor, which calls
    /// `fn build(&mut self, inst: Inst) -> Value` on the context, and constants come from
    /// `fn build_constant(&mut self, ty: Type, bits: u128) -> Value`.
    pub fn building_ir(mut self) -> Self {
        self.builds_ir = true;
        self
    }

    /// Has each rule with a name call `fn fire(&mut self, rule: u16) -> Option<()>` on the context when it has matched.
    /// If that fails, so does the rule's term, which must be partial. `generated::NAMES` lists the names.
    pub fn with_hooks(self) -> Self {
        Self { has_hooks: true, ..self }.text("the hook", firing::HOOK)
    }

    /// Lets rules select instructions, with the terms that every ISA has. Their Rust side is the macro
    /// `selecting_methods!`, for a context whose field `selector` is the machine crate's `Selector`.
    pub fn selecting(self) -> Self {
        Self { selects: true, ..self }
            .text("selecting.isle", include_str!("../rules/selecting.isle"))
            .text("lanes.isle", include_str!("../rules/lanes.isle"))
            .constant_terms(["imm32"])
    }

    /// Names more extractors that match only constants. A constant is expected on the right of a
    /// commutative opcode, so a pattern that has one there isn't tried the other way round.
    pub fn constant_terms<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.constant_terms.extend(names.into_iter().map(str::to_owned));
        self
    }

    /// Writes the code to `$OUT_DIR/NAME.rs` and the rules' text to `NAME.isle`, or prints what is wrong and fails the build.
    pub fn build(self, name: &str) {
        for path in &self.paths {
            println!("cargo::rerun-if-changed={}", path.display());
        }
        let written = self.compile().and_then(|code| {
            let own_files = self.read_sources()?.into_iter().rev().take(self.paths.len()).rev();
            let text: String = own_files.map(|(_, text)| text).collect();
            let folder =
                std::env::var_os("OUT_DIR").ok_or("OUT_DIR isn't set: call this from a build script")?;
            let path = Path::new(&folder).join(name);
            std::fs::write(path.with_extension("rs"), code)
                .and_then(|()| std::fs::write(path.with_extension("isle"), text))
                .map_err(|error| error.to_string())
        });
        if let Err(message) = written {
            eprintln!("{message}");
            std::process::exit(1);
        }
    }

    /// The Rust code for the rules, or a message that names the place of each fault in them.
    pub fn compile(&self) -> Result<String, String> {
        let files = Arc::new(Files::from_names_and_contents(self.read_sources()?));
        let describe = |errors: Errors| errors.to_string();
        let mut defs = self.parse(&files).map_err(describe)?;
        let names = if self.has_hooks { firing::add_hooks(&mut defs) } else { String::new() };
        let options = CodegenOptions { exclude_global_allow_pragmas: true, ..CodegenOptions::default() };
        let mut code =
            cranelift_isle::compile::compile(files.clone(), &defs, &options).map_err(describe)? + &names;
        if std::env::var_os("CARGO_FEATURE_RULE_LOG").is_some() {
            code = firing::add_log(code, &defs, &files, files.file_names.len() - self.paths.len());
        }
        // Each term is a function of its own, and most are only worth having when inlined.
        let code = code.replace("\npub fn constructor_", "\n#[inline]\npub fn constructor_");
        let building = if self.builds_ir { "building_methods!();" } else { "" };
        let methods = PRELUDE_METHODS.replace("/* generated */", &(terms::word_methods() + building));
        let methods =
            methods.replace("/* notice */", if self.selects { "self.selector.notice(value);" } else { "" });
        Ok(format!(
            "{methods}\n#[allow(warnings, clippy::all)]\nmod generated {{\nextern crate alloc;\n{code}\n}}\n"
        ))
    }

    fn read_sources(&self) -> Result<Vec<(String, String)>, String> {
        let mut sources = vec![
            ("prelude.isle".to_owned(), PRELUDE.to_owned()),
            ("the opcode table".to_owned(), terms::of_opcodes(self.builds_ir)),
        ];
        if self.builds_ir {
            sources.push(("building.isle".to_owned(), include_str!("../rules/building.isle").to_owned()));
        }
        sources.extend(self.sources.iter().cloned());
        for path in &self.paths {
            let text =
                std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
            sources.push((path.display().to_string(), text));
        }
        Ok(sources)
    }

    /// Parses every file, adds the commuted forms, and turns the order of the rules into priorities.
    fn parse(&self, files: &Arc<Files>) -> Result<Vec<Def>, Errors> {
        let mut defs = Vec::new();
        for (index, text) in files.file_texts.iter().enumerate() {
            let parsed = Lexer::new(index, text).and_then(cranelift_isle::parser::parse);
            for def in parsed.map_err(|error| Errors::new(vec![error], files.clone()))? {
                match def {
                    Def::Rule(rule) => {
                        defs.extend(commute::forms(&rule, &self.constant_terms).map(Def::Rule))
                    }
                    other => defs.push(other),
                }
            }
        }
        for (priority, def) in (0..).zip(defs.iter_mut().rev()) {
            if let Def::Rule(rule) = def {
                rule.prio = Some(priority);
            }
        }
        Ok(defs)
    }
}

/// A file and a line in it.
fn place(files: &Files, pos: Pos) -> String {
    let line = files.file_texts[pos.file][..pos.offset].matches('\n').count() + 1;
    format!("{}:{line}", files.file_names[pos.file])
}
