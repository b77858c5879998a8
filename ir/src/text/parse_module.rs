//! Reads a module in two passes: first every declaration, then the definitions, which may name any of them.

use rustc_hash::FxHashMap;

use super::lexer::{Cursor, Kind, Token, start_of};
use super::{VERSION, debug, parse_body};
use crate::{
    AliasClass, CallConv, Data, DataReloc, DataRelocKind, Error, ErrorKind, Layout, Linkage, Module, Param,
    Passing, Result, Signature, Symbol, SymbolInfo, Type, Visibility,
};

/// The alias classes, by their labels.
pub(super) type Classes<'a> = FxHashMap<&'a str, AliasClass>;

/// What is left for the second pass.
enum Pending<'a> {
    Body(Symbol, Vec<Token<'a>>),
    Data(Symbol, Data),
    Alias(Symbol),
    Constructor,
    Destructor,
    Description,
}

#[derive(Default)]
struct Reader<'a> {
    module: Module,
    classes: Classes<'a>,
    pending: Vec<(Pending<'a>, Cursor<'a>)>,
}

/// The alignment of data that states none, which suits any scalar.
const DEFAULT_ALIGN: u32 = 16;

impl Module {
    /// Reads the `.wir` text form, verifying each body. An error has a line and a column.
    pub fn parse(text: &str) -> Result<Self> {
        let mut cursor = Cursor::new(text, start_of(text));
        // A comment would run on over such a line end, and silently swallow the rest.
        if let Some((offset, _)) = text
            .match_indices('\r')
            .find(|&(at, _)| !matches!(text.as_bytes().get(at + 1), None | Some(b'\n' | b'\r')))
        {
            return Err(cursor
                .error(offset, "a line ends with a carriage return alone; save the file with LF or CRLF"));
        }
        let mut reader = Reader::default();
        cursor.skip_newlines();
        version(&mut cursor)?;
        while cursor.token.kind != Kind::End {
            let start = cursor.token.offset;
            reader.item(&mut cursor).map_err(|error| cursor.locate(start, error))?;
            cursor.end_line()?;
        }
        let mut pending = std::mem::take(&mut reader.pending);
        // An alias needs its target to be defined.
        pending.sort_by_key(|(item, _)| matches!(item, Pending::Alias(_)));
        for (item, mut cursor) in pending {
            let start = cursor.token.offset;
            reader.define(item, &mut cursor).map_err(|error| cursor.locate(start, error))?;
            cursor.end_line()?;
        }
        Ok(reader.module)
    }
}

fn version(cursor: &mut Cursor<'_>) -> Result<()> {
    if !cursor.eat("version") {
        return Ok(());
    }
    let offset = cursor.token.offset;
    match cursor.number()? {
        1..=VERSION => cursor.end_line(),
        other => {
            let cause = format!("the text is of version {other}, and the latest known is {VERSION}");
            Err(cursor.locate(offset, Error::new(ErrorKind::Unsupported, cause)))
        }
    }
}

impl<'a> Reader<'a> {
    fn item(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let pending = if cursor.eat("class") {
            return self.class(cursor);
        } else if cursor.is("func") || cursor.is("data") {
            let Some(pending) = self.declaration(cursor)? else { return Ok(()) };
            pending
        } else if cursor.eat("debug") {
            if cursor.token.kind != Kind::Global {
                return debug::read_item(cursor, self.module.debug_mut());
            }
            Pending::Description
        } else if cursor.eat("constructor") {
            Pending::Constructor
        } else if cursor.eat("destructor") {
            Pending::Destructor
        } else {
            return Err(cursor.expected("`func`, `data`, `class`, `debug`, `constructor` or `destructor`"));
        };
        let is_body = matches!(pending, Pending::Body(..));
        self.pending.push((pending, *cursor));
        while cursor.token.kind != Kind::End && if is_body { !cursor.eat("}") } else { !cursor.at_line_end() }
        {
            cursor.advance();
        }
        Ok(())
    }

    fn class(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let label = cursor.expect_kind(Kind::Class, "a class such as `!name`")?;
        let name =
            if cursor.token.kind == Kind::String { cursor.string()? } else { label.text[1..].to_owned() };
        let parent = if cursor.eat("in") { cursor.class(&self.classes)? } else { AliasClass::ANY };
        match self.classes.insert(label.text, self.module.add_alias_class(&name, parent)?) {
            Some(_) => Err(cursor.error(label.offset, format!("`{}` is defined twice", label.text))),
            None => Ok(()),
        }
    }

    fn declaration(&mut self, cursor: &mut Cursor<'a>) -> Result<Option<Pending<'a>>> {
        let is_function = cursor.advance().text == "func";
        let mut info =
            SymbolInfo::new("", None, cursor.eat_with(Linkage::from_name).unwrap_or(Linkage::Global));
        info.visibility = cursor.eat_with(Visibility::from_name).unwrap_or(Visibility::Default);
        info.preemptible = cursor.eat("preemptible");
        info.retained = cursor.eat("retained");
        info.thread_local = cursor.eat("thread_local");
        info.name = cursor.global()?.into_owned();
        let mut names = Vec::new();
        if is_function {
            info.signature = Some(self.module.intern_signature(&cursor.signature(&mut names)?)?);
        }
        let mut data = Data::constant([], DEFAULT_ALIGN);
        loop {
            if cursor.eat("section") {
                info.section = Some(cursor.string()?);
            } else if cursor.eat("align") {
                *if is_function { &mut info.code_align } else { &mut data.align } = cursor.number()?;
            } else if !is_function && cursor.eat("writable") {
                data.writable = true;
            } else {
                break;
            }
        }
        let symbol = self.module.declare(info)?;
        Ok(if is_function && cursor.eat("{") {
            Some(Pending::Body(symbol, names))
        } else if cursor.eat("=") {
            Some(if cursor.is("[") { Pending::Data(symbol, data) } else { Pending::Alias(symbol) })
        } else {
            None
        })
    }

    fn define(&mut self, item: Pending<'a>, cursor: &mut Cursor<'a>) -> Result<()> {
        let module = &mut self.module;
        match item {
            Pending::Body(symbol, params) => {
                parse_body::define(module, &self.classes, cursor, symbol, &params)
            }
            Pending::Data(symbol, mut data) => {
                cursor.expect("[")?;
                cursor.list("]", |cursor| data_item(module, cursor, &mut data))?;
                module.define_data(symbol, data)
            }
            Pending::Alias(symbol) => {
                let target = cursor.symbol(module)?;
                module.define_alias(symbol, target, if cursor.eat("+") { cursor.number()? } else { 0 })
            }
            Pending::Description => debug::read_description(cursor, module),
            Pending::Constructor | Pending::Destructor => {
                let symbol = cursor.symbol(module)?;
                let priority = if cursor.eat("priority") { cursor.number()? } else { u16::MAX };
                match item {
                    Pending::Constructor => module.add_constructor(symbol, priority),
                    _ => module.add_destructor(symbol, priority),
                }
            }
        }
    }
}

fn data_item(module: &Module, cursor: &mut Cursor<'_>, data: &mut Data) -> Result<()> {
    let too_large = |cursor: &Cursor<'_>| {
        cursor.locate(cursor.token.offset, Error::new(ErrorKind::Limit, "the data object is too large"))
    };
    if cursor.eat("zeros") {
        data.size = data.size.checked_add(cursor.number()?).ok_or_else(|| too_large(cursor))?;
        return Ok(());
    } else if data.size > Data::MAX_INITIALISED {
        return Err(too_large(cursor));
    }
    data.bytes.resize(data.size as usize, 0);
    if cursor.token.kind == Kind::String {
        data.bytes.extend(cursor.bytes()?);
    } else if let Some(ty) = cursor.eat_with(|word| Type::from_name(word).filter(|ty| !ty.is_vector())) {
        data.bytes.extend(&cursor.lane(ty)?.to_le_bytes()[..ty.bytes() as usize]);
    } else {
        let kind = cursor.eat_with(DataRelocKind::from_name).unwrap_or(DataRelocKind::Absolute);
        if cursor.token.kind != Kind::Global {
            return Err(cursor.expected("a string, a typed constant, a symbol or `zeros`"));
        }
        let (symbol, addend) = (cursor.symbol(module)?, addend(cursor)?);
        data.relocs.push(DataReloc { offset: data.size, kind, symbol, addend });
        data.bytes.resize((data.size + kind.size()) as usize, 0);
    }
    data.size = data.bytes.len() as u64;
    Ok(())
}

fn addend(cursor: &mut Cursor<'_>) -> Result<i64> {
    if cursor.eat("-") {
        cursor
            .expect_with("an offset that fits i64", |digits| 0i64.checked_sub_unsigned(digits.parse().ok()?))
    } else if cursor.eat("+") || cursor.token.text.starts_with('-') {
        cursor.number()
    } else {
        Ok(0)
    }
}

impl<'a> Cursor<'a> {
    pub(super) fn symbol(&mut self, module: &Module) -> Result<Symbol> {
        let token = self.token;
        module
            .lookup(&self.global()?)
            .ok_or_else(|| self.error(token.offset, format!("`{}` isn't declared", token.text)))
    }

    pub(super) fn class(&mut self, classes: &Classes<'_>) -> Result<AliasClass> {
        self.expect_with("a declared alias class", |label| classes.get(label).copied())
    }

    /// Reads a signature, and adds any names of its parameters to `names`.
    pub(super) fn signature(&mut self, names: &mut Vec<Token<'a>>) -> Result<Signature> {
        let mut signature = Signature::new([], []);
        self.expect("(")?;
        self.list(")", |cursor| {
            if signature.named_params.is_none() && cursor.eat("...") {
                signature.named_params = Some(signature.params.len() as u32);
                return Ok(());
            } else if cursor.token.kind == Kind::Local {
                names.push(cursor.advance());
                cursor.expect(":")?;
            }
            let param = cursor.param(&mut signature.layouts)?;
            signature.params.push(param);
            Ok(())
        })?;
        if self.eat("->") {
            signature.results = match self.eat("(") {
                true => self.list(")", |cursor| cursor.param(&mut signature.layouts))?,
                false => vec![self.ty()?.into()],
            };
        }
        signature.conv = self.eat_with(CallConv::from_name).unwrap_or(CallConv::C);
        signature.attrs = self.flags();
        if self.eat("memory") {
            self.expect("(")?;
            signature.memory = self.flags();
            self.expect(")")?;
        }
        Ok(signature)
    }

    fn param(&mut self, layouts: &mut Vec<Layout>) -> Result<Param> {
        let mut param = Param::from(self.ty()?);
        loop {
            param.facts.attrs |= self.flags();
            if self.eat("zext") {
                param.passing = Passing::Zext;
            } else if self.eat("sext") {
                param.passing = Passing::Sext;
            } else if self.eat("sret") {
                param.passing = Passing::Sret;
            } else if self.eat("aggregate") {
                param.passing = Passing::Aggregate(self.layout(layouts)?);
            } else if self.eat("aggregate_result") {
                param.passing = Passing::AggregateResult(self.layout(layouts)?);
            } else if self.eat("byval") {
                let (size, align) = self.pair(Self::number)?;
                param.passing = Passing::ByVal { size, align };
            } else if self.eat("dereferenceable") {
                param.facts.dereferenceable = self.number()?;
            } else if self.eat("align") {
                param.facts.align = self.number()?;
            } else if self.eat("range") {
                param.facts.range = Some(self.pair(|cursor| cursor.lane(param.ty))?);
            } else {
                return Ok(param);
            }
        }
    }

    /// Reads `(size, align) [offset: type, …]` and any `aligned N`, and gives its index among `layouts`.
    fn layout(&mut self, layouts: &mut Vec<Layout>) -> Result<u32> {
        let (size, align) = self.pair(Self::number)?;
        self.expect("[")?;
        let scalar =
            |cursor: &mut Self| Ok((cursor.number()?, cursor.expect(":").and_then(|()| cursor.ty())?));
        let layout = Layout::new(size, align, self.list("]", scalar)?);
        layouts.push(if self.eat("aligned") { layout.aligned(self.number()?) } else { layout });
        Ok(layouts.len() as u32 - 1)
    }

    pub(super) fn pair<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<(T, T)> {
        self.expect("(")?;
        let first = item(self)?;
        self.expect(",")?;
        let second = item(self)?;
        self.expect(")")?;
        Ok((first, second))
    }
}
