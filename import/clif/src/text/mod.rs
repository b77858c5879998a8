//! `.clif` files, read by `cranelift-reader`.

mod checks;
mod header;

use cranelift_codegen::ir::{self as clif, UserFuncName};
use cranelift_codegen::settings::Flags;
use cranelift_reader::{IsaSpec, ParseError, ParseOptions, SourceMap};
use target_lexicon::Triple;
use windlass::{Error, ErrorKind, Linkage, Module, Result, Symbol, SymbolInfo};

use crate::translate::{Fault, without_panic};
use crate::{Name, Reference, Translator};
pub use checks::{Check, Expected};

/// A `.clif` file, as it reads for one target.
///
/// ```
/// let text = "function %twice(i32) -> i32 {\nblock0(v0: i32):\n v1 = iadd v0, v0\n return v1\n}";
/// let file = windlass_clif::File::read(text, windlass::Target::host()?.triple())?;
/// let jit = windlass::Jit::new(&file.translate()?)?;
/// let twice: unsafe extern "C" fn(i32) -> i32 = jit.function("twice")?;
/// // SAFETY: the function only adds, and `jit` is still alive.
/// assert_eq!(unsafe { twice(21) }, 42);
/// # Ok::<(), windlass::Error>(())
/// ```
pub struct File {
    triple: Triple,
    flags: Flags,
    is_for_target: bool,
    functions: Vec<Function>,
}

struct Function {
    body: clif::Function,
    line: u32,
    places: SourceMap,
    /// The comments in it and after it, with the numbers of their lines.
    comments: Vec<(u32, String)>,
}

fn syntax_error(error: &ParseError) -> Error {
    Error::new(ErrorKind::Syntax, &error.message)
}

/// Cranelift's reader makes every entity below the number that it meets, which for `v4000000000` takes minutes.
fn check_numbers(text: &str) -> Result<()> {
    const ENTITIES: [&str; 9] = ["v", "block", "ss", "dss", "dt", "gv", "sig", "fn", "region"];
    let limit = text.len().max(1 << 20);
    let is_past_limit = |word: &&str| {
        let number = |prefix| word.strip_prefix(prefix)?.parse::<usize>().ok();
        word.len() > 7 && ENTITIES.into_iter().filter_map(number).any(|number| number > limit)
    };
    for (number, line) in (1..).zip(text.lines()) {
        let code = line.split(';').next().unwrap_or_default();
        let mut words = code.split(|letter: char| !letter.is_alphanumeric() && !matches!(letter, '%' | '_'));
        if let Some(word) = words.find(is_past_limit) {
            let cause = format!("`{word}` is numbered above {limit}, the limit for a file of this size");
            return Err(Error::new(ErrorKind::Limit, cause).at_position(number, 1));
        }
    }
    Ok(())
}

impl File {
    /// Parses the text. The CPU flags on its `target` lines make no difference.
    pub fn read(text: &str, triple: &Triple) -> Result<Self> {
        let (text, is_for_target) = header::for_target(text, triple)?;
        check_numbers(&text)?;
        let placed =
            |error: ParseError| syntax_error(&error).at_position(error.location.line_number.max(1) as u32, 1);
        let file = without_panic(|| cranelift_reader::parse_test(&text, ParseOptions::default()))?
            .map_err(placed)?;
        let IsaSpec::None(flags) = file.isa_spec else {
            return Err(Error::new(ErrorKind::Syntax, "a `target` must start its line"));
        };
        let breaks: Vec<_> = text.match_indices('\n').map(|found| found.1.as_ptr()).collect();
        let line_of = |part: &str| breaks.partition_point(|&end| end < part.as_ptr()) as u32 + 1;
        let functions = file.functions.into_iter().map(|(body, details)| Function {
            body,
            line: details.location.line_number as u32,
            places: details.map,
            comments: details
                .comments
                .iter()
                .map(|comment| (line_of(comment.text), comment.text.into()))
                .collect(),
        });
        Ok(Self { triple: triple.clone(), flags, is_for_target, functions: functions.collect() })
    }

    /// Whether a `target` line names the target's ISA, or the file has no such lines.
    pub fn is_for_target(&self) -> bool {
        self.is_for_target
    }

    /// What the `set` lines say at the first line that names the ISA; see [`apply_flags`](crate::apply_flags).
    pub fn flags(&self) -> &Flags {
        &self.flags
    }

    /// A module that exports every function. `%name` is called `name`, and `u0:1` is called `u0:1`.
    pub fn translate(&self) -> Result<Module> {
        let mut module = Module::new();
        self.translate_into(&mut module, "", |_, error| Err(error)).map(|_| module)
    }

    /// Gives the functions' symbols in order, with `prefix` before their names. `refused` may let it go on without one of them.
    fn translate_into(
        &self,
        module: &mut Module,
        prefix: &str,
        mut refused: impl FnMut(Symbol, Error) -> Result<()>,
    ) -> Result<Vec<Symbol>> {
        let mut translator = Translator::new(&self.triple);
        let mut symbols = Vec::new();
        for Function { body, line, .. } in &self.functions {
            let name = match &body.name {
                UserFuncName::Testcase(name) => String::from_utf8_lossy(name.raw()).into_owned(),
                UserFuncName::User(name) => name.to_string(),
            };
            let symbol = (translator.signature(module, &body.signature)).and_then(|signature| {
                module.declare(SymbolInfo::new(format!("{prefix}{name}"), Some(signature), Linkage::Global))
            });
            symbols.push(symbol.map_err(|error| error.in_symbol(&name).at_position(*line, 1))?);
        }
        let mut resolve = |module: &mut Module, reference: Reference<'_>| resolve(module, prefix, reference);
        for (function, &symbol) in self.functions.iter().zip(&symbols) {
            if let Err(Fault { error, place }) =
                translator.define_placed(module, symbol, &function.body, &mut resolve)
            {
                let line = function.places.location(place).map_or(function.line, |at| at.line_number as u32);
                refused(symbol, error.at_position(line, 1))?;
            }
        }
        Ok(symbols)
    }
}

fn resolve(module: &mut Module, prefix: &str, reference: Reference<'_>) -> Result<Symbol> {
    let name = match reference.name {
        Name::Text(name) => name.to_owned(),
        Name::User(name) => name.to_string(),
        Name::LibCall(routine) => {
            return reference.symbol_named(module, &cranelift_module::default_libcall_names()(routine));
        }
    };
    module.lookup(&format!("{prefix}{name}")).map_or_else(|| reference.symbol_named(module, &name), Ok)
}
