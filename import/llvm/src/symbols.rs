//! Declares every variable, alias and function, and notes where their definitions are.

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_ir::{FunctionAttrs, Linkage, Module, Result, Signature, Symbol, SymbolInfo, Visibility};

use crate::attributes::{Promises, ValueAttrs, convention};
use crate::lexer::{Kind, Lexer};
use crate::names::Name;
use crate::types::Ty;
use crate::{Unit, intrinsics, literal};

/// These return twice whether or not their declarations say so; under `-fno-builtin` they don't.
const SETJMP_FAMILY: &[&str] = &["setjmp", "sigsetjmp", "savectx", "vfork", "getcontext"];

/// The symbol of each `@name`.
#[derive(Default)]
pub struct Globals<'a> {
    symbols: FxHashMap<Name<'a>, Symbol>,
    with_bodies: FxHashSet<Symbol>,
    /// The names in `@llvm.used` and `@llvm.compiler.used`.
    used: FxHashSet<Name<'a>>,
    /// For each function, the numbers that stand for the addresses of its labels.
    label_numbers: FxHashMap<(Symbol, Name<'a>), u32>,
}

impl<'a> Globals<'a> {
    /// Takes `@name`.
    #[inline]
    pub fn take(&self, lex: &mut Lexer<'a>) -> Result<Symbol> {
        let undeclared = || lex.invalid(format!("`{}` isn't declared", lex.spelling()));
        let symbol = *self.symbols.get(&lex.name()).ok_or_else(undeclared)?;
        lex.take(Kind::Global, "a global name").map(|_| symbol)
    }

    /// The number that stands for a label's address. They count from 1, in the order of first mention.
    pub fn label_number(&mut self, function: Symbol, label: Name<'a>) -> u32 {
        let next = self.label_numbers.len() as u32 + 1;
        *self.label_numbers.entry((function, label)).or_insert(next)
    }

    /// Takes the `(@function, %label)` of a `blockaddress`, and gives the label's number.
    pub fn take_block_address(&mut self, lex: &mut Lexer<'a>) -> Result<u128> {
        lex.expect(b'(')?;
        let at = *lex;
        let function = self.take(lex)?;
        if !self.has_body(function) {
            return Err(at.invalid(format!("`{}` has no body, and so no labels", at.spelling())));
        }
        lex.expect(b',')?;
        let label = lex.name();
        lex.take(Kind::Local, "a label")?;
        lex.expect(b')').map(|()| self.label_number(function, label).into())
    }

    /// Whether the file defines this function.
    pub fn has_body(&self, symbol: Symbol) -> bool {
        self.with_bodies.contains(&symbol)
    }
}

/// A variable with an initialiser.
pub struct Variable<'a> {
    pub symbol: Symbol,
    pub ty: Ty,
    pub align: u32,
    pub writable: bool,
    pub initialiser: Lexer<'a>,
}

/// A function with a body.
pub struct Function<'a> {
    pub symbol: Symbol,
    pub params: Vec<(Name<'a>, Ty)>,
    /// The number that names the entry block if it has no label.
    pub entry_number: u32,
    /// On the name of its personality routine.
    pub personality: Option<Lexer<'a>>,
    /// On the opening brace, with nothing after the closing one.
    pub body: Lexer<'a>,
}

/// `@llvm.global_ctors` or `@llvm.global_dtors`.
pub struct StructorList<'a> {
    pub constructors: bool,
    pub initialiser: Lexer<'a>,
}

/// The definitions that can be read once everything is declared.
#[derive(Default)]
pub struct Pending<'a> {
    pub variables: Vec<Variable<'a>>,
    pub functions: Vec<Function<'a>>,
    /// Each with a lexer on its aliasee.
    pub aliases: Vec<(Symbol, Lexer<'a>)>,
    pub structor_lists: Vec<StructorList<'a>>,
}

/// The words before a global's type.
struct Prefix<'a> {
    info: SymbolInfo,
    is_import: bool,
    changes_outside: bool,
    /// On `dllimport`, if that is among them.
    dll_import: Option<Lexer<'a>>,
}

impl<'a> Prefix<'a> {
    fn parse(lex: &mut Lexer<'a>) -> Result<Self> {
        let mut info = SymbolInfo::new("", None, Linkage::Global);
        let (mut is_import, mut changes_outside, mut dso_local) = (false, false, false);
        let mut dll_import = None;
        loop {
            match lex.word() {
                "private" | "internal" => info.linkage = Linkage::Local,
                "linkonce_odr" | "weak_odr" => info.linkage = Linkage::Shared,
                "weak" | "linkonce" | "common" => info.linkage = Linkage::Weak,
                "available_externally" => info.linkage = Linkage::Available,
                "extern_weak" => (info.linkage, is_import) = (Linkage::Weak, true),
                "external" => is_import = true,
                "dso_local" => dso_local = true,
                "hidden" => info.visibility = Visibility::Hidden,
                "protected" => info.visibility = Visibility::Protected,
                "thread_local" => info.thread_local = true,
                "externally_initialized" => changes_outside = true,
                "appending" | "default" | "dso_preemptable" | "unnamed_addr" | "local_unnamed_addr" => {}
                "dllimport" => dll_import = Some(*lex),
                "dllexport" => return Err(lex.unsupported("`dllexport`")),
                "addrspace" => return Err(lex.unsupported("an address space")),
                _ => break,
            }
            lex.skip_with_arguments()?;
        }
        info.preemptible =
            !dso_local && info.linkage != Linkage::Local && info.visibility == Visibility::Default;
        info.retained = changes_outside;
        Ok(Self { info, is_import, changes_outside, dll_import })
    }
}

impl<'a> Unit<'a> {
    pub fn declare_all(&mut self, module: &mut Module, entities: &[Lexer<'a>]) -> Result<Pending<'a>> {
        let mut pending = Pending::default();
        let lists_used = |entity: &&Lexer<'a>| matches!(entity.text, "llvm.used" | "llvm.compiler.used");
        for mut lex in entities.iter().filter(lists_used).copied() {
            while lex.kind != Kind::End {
                self.globals.used.extend((lex.kind == Kind::Global).then(|| lex.name()));
                lex.advance();
            }
        }
        for &entity in entities {
            let declared = match entity.kind {
                Kind::Global => self.declare_global(module, entity, &mut pending),
                _ => self.declare_function(module, entity, &mut pending),
            };
            declared.map_err(|error| entity.place(error))?;
        }
        Ok(pending)
    }

    fn declare(&mut self, module: &mut Module, name: &Lexer<'a>, mut info: SymbolInfo) -> Result<Symbol> {
        info.name = match name.name() {
            Name::Number(number) => format!("__unnamed_{number}"),
            // A leading 1 tells LLVM not to add the platform's prefix to a name.
            Name::Text(_) => literal::text(name)?.trim_start_matches('\x01').to_owned(),
        };
        if info.linkage == Linkage::Local && intrinsics::may_call(&info.name, self.text) {
            info.name += ".local";
        }
        info.retained |= self.globals.used.contains(&name.name());
        let symbol = module.declare(info)?;
        match self.globals.symbols.insert(name.name(), symbol) {
            None => Ok(symbol),
            Some(_) => Err(name.invalid(format!("`{}` is declared twice", name.spelling()))),
        }
    }

    fn declare_global(
        &mut self,
        module: &mut Module,
        name: Lexer<'a>,
        pending: &mut Pending<'a>,
    ) -> Result<()> {
        let mut lex = name.peek().peek();
        let Prefix { mut info, is_import, changes_outside, dll_import } = Prefix::parse(&mut lex)?;
        // An import library has a stub under a function's plain name, but nothing under a variable's.
        if let Some(word) = dll_import {
            return Err(word.unsupported("`dllimport` on data"));
        }
        let writable = match lex.word() {
            "global" => true,
            "constant" => changes_outside,
            "alias" => {
                lex.advance();
                info.signature =
                    self.aliased_signature(&mut lex)?.map(|s| module.intern_signature(&s)).transpose()?;
                pending.aliases.push((self.declare(module, &name, info)?, lex));
                return Ok(());
            }
            "ifunc" => return Err(lex.unsupported("`ifunc`")),
            _ => return Err(lex.expected("`global`, `constant` or `alias`")),
        };
        lex.advance();
        let ty = self.types.parse(&mut lex)?;
        let initialiser = lex;
        if let Some(special) = name.text.strip_prefix("llvm.") {
            if let "global_ctors" | "global_dtors" = special {
                pending
                    .structor_lists
                    .push(StructorList { constructors: special == "global_ctors", initialiser });
            }
            return Ok(());
        }
        let mut align = self.types.align(ty);
        while lex.kind != Kind::End {
            if !take_placement(&mut lex, &mut info, &mut align)? {
                lex.skip()?;
            }
        }
        let symbol = self.declare(module, &name, info)?;
        if !is_import {
            self.describe(module, symbol, initialiser);
            pending.variables.push(Variable { symbol, ty, align, writable, initialiser });
        }
        Ok(())
    }

    /// Takes an alias's type and the comma after it, and gives the signature if it is a function type.
    fn aliased_signature(&mut self, lex: &mut Lexer<'a>) -> Result<Option<Signature>> {
        let result = self.types.parse(lex)?;
        let signature =
            if lex.is(b'(') { Some(self.signature(lex, result, ValueAttrs::default())?.0) } else { None };
        lex.expect(b',')?;
        Ok(signature)
    }

    /// Takes a list of parameters, and gives the signature and each one's name and type.
    fn signature(
        &mut self,
        lex: &mut Lexer<'a>,
        result: Ty,
        result_attrs: ValueAttrs,
    ) -> Result<(Signature, Vec<(Name<'a>, Ty)>)> {
        let mut signature = Signature::new([], []);
        result_attrs.push_params(result, &self.types, lex, &mut signature.results)?;
        let (mut params, mut next_number) = (Vec::new(), 0);
        lex.expect(b'(')?;
        while lex.next_item(params.is_empty(), b')')? {
            if lex.eat_word("...") {
                return lex.expect(b')').map(|()| (signature.variadic(), params));
            }
            let at = *lex;
            let ty = self.types.parse(lex)?;
            let attrs = ValueAttrs::parse(lex, &mut self.types)?;
            self.push_parameter(&mut signature, ty, &attrs, &at)?;
            let mut name = Name::Number(next_number);
            if lex.kind == Kind::Local {
                name = lex.name();
                lex.advance();
            }
            next_number = number_after(name).unwrap_or(next_number);
            params.push((name, ty));
        }
        Ok((signature, params))
    }

    fn declare_function(
        &mut self,
        module: &mut Module,
        first: Lexer<'a>,
        pending: &mut Pending<'a>,
    ) -> Result<()> {
        let mut lex = first.peek();
        while lex.kind == Kind::Meta {
            lex.advance();
        }
        let mut info = Prefix::parse(&mut lex)?.info;
        let (conv, is_private) = convention(&mut lex)?;
        if is_private && info.linkage != Linkage::Local {
            return Err(first.unsupported("`fastcc` or `coldcc` on a function that other modules can name"));
        }
        let result_attrs = ValueAttrs::parse(&mut lex, &mut self.types)?;
        let result = self.types.parse(&mut lex)?;
        let name = lex;
        if lex.take(Kind::Global, "the function's name")?.starts_with("llvm.") {
            return Ok(());
        }
        let (mut signature, params) = self.signature(&mut lex, result, result_attrs)?;
        signature.conv = conv;
        let (suffix, mut personality) = (lex, None);
        Promises { attrs: signature.attrs, memory: signature.memory } =
            self.function_suffix(&mut lex, &mut info, &mut personality)?;
        if info.linkage != Linkage::Local && SETJMP_FAMILY.contains(&name.text.trim_start_matches('_')) {
            signature.attrs |= FunctionAttrs::RETURNS_TWICE;
        }
        info.signature = Some(module.intern_signature(&signature)?);
        let symbol = self.declare(module, &name, info)?;
        match (first.text == "define", lex.is(b'{')) {
            (true, true) => {
                let entry_number = params.iter().rev().find_map(|param| number_after(param.0)).unwrap_or(0);
                self.globals.with_bodies.insert(symbol);
                self.describe(module, symbol, suffix.until(lex.start));
                pending.functions.push(Function { symbol, params, entry_number, personality, body: lex });
                Ok(())
            }
            (true, false) => Err(lex.expected("the function's body")),
            (false, true) => Err(lex.invalid("a declaration has no body; use `define`")),
            (false, false) => Ok(()),
        }
    }

    /// Takes what comes between a function's parameters and its body.
    fn function_suffix(
        &self,
        lex: &mut Lexer<'a>,
        info: &mut SymbolInfo,
        personality: &mut Option<Lexer<'a>>,
    ) -> Result<Promises> {
        let (mut promises, mut align) = (Promises::default(), 0);
        while lex.kind != Kind::End && !lex.is(b'{') {
            if let word @ ("prefix" | "prologue" | "gc" | "addrspace") = lex.word() {
                return Err(lex.unsupported(format_args!("`{word}` on a function")));
            } else if lex.word() == "personality" {
                *personality = Some(lex.peek().peek());
            }
            if !take_placement(lex, info, &mut align)? && !self.groups.take(lex, &mut promises)? {
                lex.skip()?;
            }
        }
        info.code_align = align;
        Ok(promises)
    }
}

fn number_after(name: Name<'_>) -> Option<u32> {
    if let Name::Number(number) = name { Some(number + 1) } else { None }
}

/// Takes `section "…"` or `align N`, if the lexer is at either.
fn take_placement(lex: &mut Lexer<'_>, info: &mut SymbolInfo, align: &mut u32) -> Result<bool> {
    if lex.eat_word("section") {
        info.section = Some(literal::text(lex)?).filter(|name| name != "llvm.metadata" && !name.is_empty());
        lex.take(Kind::String, "the section's name")?;
    } else if lex.eat_word("align") {
        *align = lex.alignment()?;
    } else {
        return Ok(false);
    }
    Ok(true)
}
