//! Makes a Windlass module of a program: a function for each of its own, and `main` for the rest.

use std::collections::HashMap;

use windlass::{Linkage, Module, OptLevel, Result, Signature, Symbol, SymbolInfo, Type};

use crate::debug::Source;
use crate::lexer::Token;
use crate::lower::Lowerer;
use crate::tree::{Function, Program};

/// How many parameters each function has.
pub type Arities = HashMap<String, usize>;

/// What the functions of a module have in common.
pub struct Context<'a> {
    pub source: Source,
    pub arities: &'a Arities,
    pub level: OptLevel,
}

/// Lowers a program that may call the functions in `arities`, and adds its own to them.
pub fn lower(
    program: &Program,
    path: &str,
    level: OptLevel,
    arities: &mut Arities,
    is_redefinable: bool,
) -> Result<Module> {
    let mut module = Module::new();
    let source = Source::new(&mut module, path)?;

    // Declaring them all first lets them call each other in any order.
    let mut symbols = Vec::new();
    for Function { name: Token { text: name, place }, params, .. } in &program.functions {
        let arity = *arities.entry(name.to_string()).or_insert(params.len());
        if module.lookup(&symbol_name(name)).is_some() {
            return Err(place.error(format!("`{name}` is defined twice")));
        } else if arity != params.len() {
            return Err(place.error(format!("`{name}` must keep its number of parameters, which is {arity}")));
        }
        symbols.push(declare(&mut module, name, arity, is_redefinable)?);
    }
    let context = &Context { source, arities, level };
    for (function, symbol) in program.functions.iter().zip(symbols) {
        let scope = source.function(&mut module, symbol, function.name.text, function.name.place.line)?;
        Lowerer::new(module.define_function(symbol)?, context, scope).function(function)?;
    }

    let main = module.declare_function("main", &Signature::new([], [Type::I32]), Linkage::Global)?;
    let start = program.main.statements.first().map_or(program.main.end, |&(place, _)| place);
    let scope = source.function(&mut module, main, "main", start.line)?;
    Lowerer::new(module.define_function(main)?, context, scope).main(&program.main)?;
    Ok(module)
}

/// The prefix keeps a function called `exit` apart from the C library's.
fn symbol_name(name: &str) -> String {
    format!("tiny.{name}")
}

/// After its own parameters, each function has a hidden one: the address that the stack may grow down to.
fn declare(module: &mut Module, name: &str, arity: usize, preemptible: bool) -> Result<Symbol> {
    let signature = Signature::new(vec![Type::I64; arity], [Type::I64]).with_param(Type::PTR);
    let signature = module.intern_signature(&signature)?;
    let mut info = SymbolInfo::new(symbol_name(name), Some(signature), Linkage::Global);
    info.preemptible = preemptible;
    module.declare(info)
}

/// A function of this module, or else an import from an earlier one.
pub fn callee(module: &mut Module, name: &str, arity: usize) -> Result<Symbol> {
    module.lookup(&symbol_name(name)).map_or_else(|| declare(module, name, arity, false), Ok)
}
