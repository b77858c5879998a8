//! Attributes of functions, calls, parameters and results.
//!
//! A promise that Windlass has no word for is dropped, which is always sound. An attribute that
//! changes how a call is made is either honoured or refused.

use rustc_hash::FxHashMap;
use windlass_ir::{
    CallConv, ErrorKind, Facts, FunctionAttrs, MemoryEffects, Param, ParamAttrs, Passing, Result, Type,
};

use crate::lexer::{Kind, Lexer};
use crate::literal;
use crate::types::{Ty, Types};

/// What the attributes of a function or a call promise.
#[derive(Clone, Copy)]
pub struct Promises {
    pub attrs: FunctionAttrs,
    pub memory: MemoryEffects,
}

impl Default for Promises {
    fn default() -> Self {
        Self { attrs: FunctionAttrs::empty(), memory: MemoryEffects::all() }
    }
}

const READS: MemoryEffects = MemoryEffects::READ_ARGS.union(MemoryEffects::READ_OTHER);
const ARGUMENTS: MemoryEffects = MemoryEffects::READ_ARGS.union(MemoryEffects::WRITE_ARGS);

/// The groups that `attributes #N = { … }` defines.
#[derive(Default)]
pub struct AttributeGroups(FxHashMap<u32, Promises>);

impl AttributeGroups {
    pub fn read(definitions: &[Lexer<'_>]) -> Result<Self> {
        let mut groups = Self::default();
        for &(mut lex) in definitions {
            let number = group_number(&lex)?;
            lex.advance();
            lex.expect(b'=')?;
            lex.expect(b'{')?;
            let mut promises = Promises::default();
            while !lex.eat(b'}') {
                if !groups.take(&mut lex, &mut promises)? {
                    lex.skip_with_arguments()?;
                }
            }
            groups.0.insert(number, promises);
        }
        Ok(groups)
    }

    /// Takes one attribute of a function or a call, if the lexer is at one that is known.
    pub fn take(&self, lex: &mut Lexer<'_>, promises: &mut Promises) -> Result<bool> {
        match (lex.kind, lex.text) {
            (Kind::Hash, text) if !text.starts_with("dbg_") => {
                let undefined = || lex.invalid(format!("the attribute group `#{text}` isn't defined"));
                let group = self.0.get(&group_number(lex)?).ok_or_else(undefined)?;
                promises.attrs |= group.attrs;
                promises.memory &= group.memory;
            }
            (Kind::String, _) => return skip_string_attribute(lex).map(|()| true),
            (Kind::Word, "memory") => promises.memory &= memory_effects(lex)?,
            (Kind::Word, "readnone") => promises.memory = MemoryEffects::empty(),
            (Kind::Word, "readonly") => promises.memory &= READS,
            (Kind::Word, "writeonly") => promises.memory -= READS,
            (Kind::Word, "naked") => return Err(lex.unsupported("a `naked` function")),
            (Kind::Word, word) => match function_attribute(word) {
                Some(attrs) => promises.attrs |= attrs,
                None => return Ok(false),
            },
            _ => return Ok(false),
        }
        lex.advance();
        Ok(true)
    }
}

fn group_number(lex: &Lexer<'_>) -> Result<u32> {
    lex.text
        .parse()
        .ok()
        .filter(|_| lex.kind == Kind::Hash)
        .ok_or_else(|| lex.expected("a group such as `#0`"))
}

fn function_attribute(word: &str) -> Option<FunctionAttrs> {
    Some(match word {
        "willreturn" => FunctionAttrs::WILLRETURN,
        "mustprogress" => FunctionAttrs::MUSTPROGRESS,
        "nounwind" => FunctionAttrs::NOUNWIND,
        "noreturn" => FunctionAttrs::NORETURN,
        "cold" => FunctionAttrs::COLD,
        "inlinehint" => FunctionAttrs::INLINEHINT,
        "alwaysinline" => FunctionAttrs::ALWAYSINLINE,
        "noinline" => FunctionAttrs::NOINLINE,
        "strictfp" => FunctionAttrs::STRICTFP,
        "returns_twice" => FunctionAttrs::RETURNS_TWICE,
        "builtin" | "nobuiltin" | "convergent" | "hot" | "minsize" | "optsize" | "nocallback"
        | "noduplicate" | "nofree" | "nomerge" | "norecurse" | "nosync" | "speculatable" => {
            FunctionAttrs::empty()
        }
        _ => return None,
    })
}

fn skip_string_attribute(lex: &mut Lexer<'_>) -> Result<()> {
    lex.advance();
    if lex.eat(b'=') {
        lex.take(Kind::String, "the attribute's value")?;
    }
    Ok(())
}

/// Reads `memory(read, argmem: readwrite)` up to its closing parenthesis.
fn memory_effects(lex: &mut Lexer<'_>) -> Result<MemoryEffects> {
    lex.advance();
    lex.expect(b'(')?;
    let (mut arguments, mut default, mut others) = (None, MemoryEffects::empty(), MemoryEffects::empty());
    loop {
        let location = lex.take_label();
        let access = match lex.word() {
            "none" => MemoryEffects::empty(),
            "read" => READS,
            "write" => READS.complement(),
            "readwrite" => MemoryEffects::all(),
            _ => return Err(lex.expected("`none`, `read`, `write` or `readwrite`")),
        };
        match location {
            None => default = access,
            Some("argmem") => arguments = Some(access),
            Some(_) => others |= access,
        }
        lex.advance();
        if lex.is(b')') {
            return Ok(arguments.unwrap_or(default) & ARGUMENTS | ((default | others) - ARGUMENTS));
        }
        lex.expect(b',')?;
    }
}

/// Takes a calling convention, if there is one, and says whether it is one that only LLVM knows.
/// Within a module those can be the C convention, since both ends of a call agree.
pub fn convention(lex: &mut Lexer<'_>) -> Result<(CallConv, bool)> {
    let found = match lex.word() {
        "ccc" => (CallConv::C, false),
        "x86_64_sysvcc" => (CallConv::SystemV, false),
        "win64cc" => (CallConv::Windows, false),
        "fastcc" | "coldcc" => (CallConv::C, true),
        word if word.ends_with("cc") || word.ends_with("_pcs") => {
            return Err(lex.unsupported(format_args!("the calling convention `{word}`")));
        }
        _ => return Ok((CallConv::C, false)),
    };
    lex.advance();
    Ok(found)
}

/// The attributes of a parameter, an argument or a result.
#[derive(Clone, Copy, Default)]
pub struct ValueAttrs {
    passing: Passing,
    pub facts: Facts,
    /// The alignment that it has among stack arguments, if that is given.
    pub stack_align: Option<u32>,
}

impl ValueAttrs {
    /// Takes all the attributes that the lexer is at.
    pub fn parse<'a>(lex: &mut Lexer<'a>, types: &mut Types<'a>) -> Result<Self> {
        let mut attrs = Self::default();
        while matches!(lex.kind, Kind::Word | Kind::String) && attrs.take(lex, types)? {}
        Ok(attrs)
    }

    fn take<'a>(&mut self, lex: &mut Lexer<'a>, types: &mut Types<'a>) -> Result<bool> {
        let facts = &mut self.facts;
        match lex.word() {
            "noundef" => facts.attrs |= ParamAttrs::NOUNDEF,
            "noalias" => facts.attrs |= ParamAttrs::NOALIAS,
            "nonnull" => facts.attrs |= ParamAttrs::NONNULL,
            "readonly" => facts.attrs |= ParamAttrs::READONLY,
            "writeonly" => facts.attrs |= ParamAttrs::WRITEONLY,
            "readnone" => facts.attrs |= ParamAttrs::READONLY | ParamAttrs::WRITEONLY,
            "nocapture" => facts.attrs |= ParamAttrs::NOCAPTURE,
            "captures" if lex.peek().peek().word() == "none" && lex.peek().peek().peek().is(b')') => {
                facts.attrs |= ParamAttrs::NOCAPTURE;
            }
            "zeroext" => self.passing = Passing::Zext,
            "signext" => self.passing = Passing::Sext,
            "sret" => self.passing = Passing::Sret,
            "align" => {
                lex.advance();
                facts.align = lex.alignment()?;
                return Ok(true);
            }
            "byval" | "dereferenceable" | "range" | "alignstack" => {
                return self.take_with_arguments(lex, types).map(|()| true);
            }
            "captures"
            | "returned"
            | "immarg"
            | "nofree"
            | "nofpclass"
            | "initializes"
            | "writable"
            | "noext"
            | "dead_on_unwind"
            | "dead_on_return"
            | "dereferenceable_or_null"
            | "allocalign"
            | "allocptr"
            | "elementtype" => {}
            word @ ("inreg" | "nest" | "inalloca" | "preallocated" | "byref" | "swiftself" | "swifterror"
            | "swiftasync") => return Err(lex.unsupported(format_args!("the attribute `{word}`"))),
            _ if lex.kind == Kind::String => return skip_string_attribute(lex).map(|()| true),
            _ => return Ok(false),
        }
        lex.skip_with_arguments().map(|()| true)
    }

    fn take_with_arguments<'a>(&mut self, lex: &mut Lexer<'a>, types: &mut Types<'a>) -> Result<()> {
        let at = *lex;
        lex.advance();
        lex.expect(b'(')?;
        match at.text {
            "byval" => {
                let ty = types.parse(lex)?;
                let too_large =
                    |_| at.error(ErrorKind::Limit, "an argument passed by value must be under 4 GiB");
                let size = types.size(ty).try_into().map_err(too_large)?;
                self.passing = Passing::ByVal { size, align: types.align(ty) };
            }
            "alignstack" => self.stack_align = Some(lex.alignment()?),
            "range" => {
                let ty = types.parse_value(lex)?;
                let low = literal::scalar(lex, ty)?;
                lex.expect(b',')?;
                self.facts.range = Some((low, literal::scalar(lex, ty)?)).filter(|(low, high)| low != high);
            }
            _ => self.facts.dereferenceable = lex.number::<u64>()?.try_into().unwrap_or(u32::MAX),
        }
        lex.expect(b')')
    }

    /// Appends a parameter for each leaf of `ty`, with those of the attributes that can apply to it.
    #[inline]
    pub fn push_params(
        &self,
        ty: Ty,
        types: &Types<'_>,
        at: &Lexer<'_>,
        params: &mut Vec<Param>,
    ) -> Result<()> {
        match ty {
            Ty::Value(ty) => params.push(self.param(ty)),
            _ => params.extend(types.flatten(ty, at)?.iter().map(|leaf| Param::from(leaf.0))),
        }
        Ok(())
    }

    fn param(&self, ty: Type) -> Param {
        let scalar_int = ty.is_int() && !ty.is_vector();
        let facts = match ty {
            Type::PTR => Facts { range: None, ..self.facts },
            _ => Facts {
                attrs: self.facts.attrs & ParamAttrs::NOUNDEF,
                range: self.facts.range.filter(|_| scalar_int),
                ..Facts::default()
            },
        };
        let passing = match self.passing {
            Passing::Zext | Passing::Sext if !scalar_int || ty.bits() >= 64 => Passing::Direct,
            Passing::ByVal { size, .. } if facts.align != 0 => Passing::ByVal { size, align: facts.align },
            passing => passing,
        };
        Param { ty, passing, facts }
    }
}
