//! Reads and prints the lines that start with `debug`, outside bodies.
//!
//! Each kind of item is numbered in order, and a line states its number so that people can find it.

use std::fmt::{self, Display, Formatter, from_fn};

use super::lexer::{Cursor, quoted};
use super::print_module::{separated, symbol_name};
use crate::debug::{
    DebugInfo, DebugScope, DebugType, Encoding, Location, Member, Modifier, RecordKind, ScopeInfo, TypeInfo,
    VariableInfo,
};
use crate::{EntityRef, Module, Result, SourceLoc};

fn or_none(item: Option<impl Display>) -> impl Display {
    from_fn(move |f| item.as_ref().map_or("none".to_owned(), ToString::to_string).fmt(f))
}

fn string(text: &str) -> impl Display {
    quoted(text.as_bytes())
}

/// Prints all that doesn't name a symbol.
pub(super) fn write_items(f: &mut Formatter<'_>, debug: &DebugInfo) -> fmt::Result {
    if debug.language != 0 || !debug.folder.is_empty() {
        writeln!(f, "debug language {} in {}", debug.language, string(&debug.folder))?;
    }
    for file in debug.files().keys() {
        writeln!(f, "debug {file} = {}", string(&debug.files()[file]))?;
    }
    for ty in debug.types().keys() {
        writeln!(f, "debug {ty} = {}", from_fn(|f| write_type(f, &debug.types()[ty])))?;
    }
    for record in debug.types().keys() {
        for Member { name, ty, bit_offset, bit_size } in debug.members(record) {
            writeln!(
                f,
                "debug member {record}, {}, {ty}, {bit_offset}, {}",
                string(name),
                or_none(*bit_size)
            )?;
        }
    }
    for scope in debug.scopes() {
        match debug.scope(scope) {
            ScopeInfo::Function { name, file, line, result } => {
                writeln!(f, "debug {scope} = function {}, {file}, {line}, {}", string(name), or_none(*result))
            }
            ScopeInfo::Block { parent, file } => writeln!(f, "debug {scope} = block {parent}, {file}"),
        }?;
    }
    for variable in debug.variables().keys() {
        let VariableInfo { name, ty, scope, line, param } = &debug.variables()[variable];
        writeln!(f, "debug {variable} = {}, {ty}, {}, {line}, {param}", string(name), or_none(*scope))?;
    }
    for (number, location) in (1..).map_while(|number| Some((number, debug.location(SourceLoc(number))?))) {
        let Location { scope, line, column, inlined_at } = location;
        writeln!(f, "debug at {number} = {scope}, {line}, {column}, {}", inlined_at.0)?;
    }
    Ok(())
}

fn write_type(f: &mut Formatter<'_>, info: &TypeInfo) -> fmt::Result {
    let name = string(info.name());
    match info {
        TypeInfo::Base { size, encoding, .. } => write!(f, "{} {name}, {size}", encoding.name()),
        TypeInfo::Modified { modifier, base, .. } => {
            write!(f, "{} {name}, {}", modifier.name(), or_none(*base))
        }
        TypeInfo::Record { kind, size, .. } => write!(f, "{} {name}, {}", kind.name(), or_none(*size)),
        TypeInfo::Array { element, count } => write!(f, "array {element}, {}", or_none(*count)),
        TypeInfo::Enum { size, values, .. } => {
            let values =
                values.iter().map(|(name, value)| from_fn(move |f| write!(f, "{}: {value}", string(name))));
            write!(f, "enum {name}, {size}, [{}]", separated(values))
        }
        TypeInfo::Function { result, params } => {
            write!(f, "function {}, [{}]", or_none(*result), separated(params.iter()))
        }
    }
}

/// Prints what each symbol is in the source.
pub(super) fn write_descriptions(f: &mut Formatter<'_>, module: &Module) -> fmt::Result {
    let mut line = |symbol, item: &dyn Display| writeln!(f, "debug {} = {item}", symbol_name(module, symbol));
    module.debug().functions().iter().try_for_each(|(&symbol, scope)| line(symbol, scope))?;
    module.debug().globals().iter().try_for_each(|(&symbol, variable)| line(symbol, variable))
}

/// Reads a line about a symbol, from after its `debug`.
pub(super) fn read_description(cursor: &mut Cursor<'_>, module: &mut Module) -> Result<()> {
    let symbol = cursor.symbol(module)?;
    cursor.expect("=")?;
    match module[symbol].signature {
        Some(_) => module.describe_function(symbol, cursor.handle()?),
        None => module.describe_data(symbol, cursor.handle()?),
    }
}

/// Reads any other line, from after its `debug`.
pub(super) fn read_item(cursor: &mut Cursor<'_>, debug: &mut DebugInfo) -> Result<()> {
    if cursor.eat("language") {
        debug.language = cursor.number()?;
        cursor.expect("in")?;
        return cursor.string().map(|folder| debug.folder = folder);
    } else if cursor.eat("member") {
        let (record, name, ty) = (cursor.handle()?, cursor.next()?.string()?, cursor.next()?.handle()?);
        let (bit_offset, bit_size) = (cursor.next()?.number()?, cursor.next()?.unless_none(Cursor::number)?);
        return debug.add_member(record, Member { name, ty, bit_offset, bit_size });
    }
    let is_location = cursor.eat("at");
    let label = cursor.advance();
    let kind = if is_location { "at" } else { label.text.trim_end_matches(|c: char| c.is_ascii_digit()) };
    let given = match kind {
        "at" | "file" | "type" | "scope" | "var" => {
            cursor.expect("=").and_then(|()| add_item(cursor, debug, kind))?
        }
        _ => {
            let cause = "expected `language`, `member`, `at`, a symbol, or a label such as `file0`, `type0`, `scope0` or `var0`";
            return Err(cursor.error(label.offset, cause));
        }
    };
    if given == label.text {
        Ok(())
    } else {
        Err(cursor.error(label.offset, format!("the next of these is `{given}`")))
    }
}

/// Gives the new item's label.
fn add_item(cursor: &mut Cursor<'_>, debug: &mut DebugInfo, kind: &str) -> Result<String> {
    Ok(match kind {
        "file" => debug.add_file(&cursor.string()?)?.to_string(),
        "type" => debug.add_type(read_type(cursor)?)?.to_string(),
        "scope" if cursor.eat("block") => debug
            .add_scope(ScopeInfo::Block { parent: cursor.handle()?, file: cursor.next()?.handle()? })?
            .to_string(),
        "scope" => {
            cursor.expect("function")?;
            let (name, file, line) = (cursor.string()?, cursor.next()?.handle()?, cursor.next()?.number()?);
            let result = cursor.next()?.unless_none(Cursor::handle)?;
            debug.add_scope(ScopeInfo::Function { name, file, line, result })?.to_string()
        }
        "var" => {
            let (name, ty) = (cursor.string()?, cursor.next()?.handle()?);
            let scope = cursor.next()?.unless_none(Cursor::handle::<DebugScope>)?;
            let (line, param) = (cursor.next()?.number()?, cursor.next()?.number()?);
            debug.add_variable(VariableInfo { name, ty, scope, line, param })?.to_string()
        }
        _ => {
            let (scope, line, column) =
                (cursor.handle()?, cursor.next()?.number()?, cursor.next()?.number()?);
            let inlined_at = SourceLoc(cursor.next()?.number()?);
            debug.add_location(Location { scope, line, column, inlined_at })?.0.to_string()
        }
    })
}

fn read_type(cursor: &mut Cursor<'_>) -> Result<TypeInfo> {
    Ok(if let Some(encoding) = cursor.eat_with(Encoding::from_name) {
        TypeInfo::Base { name: cursor.string()?, size: cursor.next()?.number()?, encoding }
    } else if let Some(modifier) = cursor.eat_with(Modifier::from_name) {
        TypeInfo::Modified {
            name: cursor.string()?,
            modifier,
            base: cursor.next()?.unless_none(Cursor::handle)?,
        }
    } else if let Some(kind) = cursor.eat_with(RecordKind::from_name) {
        TypeInfo::Record { name: cursor.string()?, kind, size: cursor.next()?.unless_none(Cursor::number)? }
    } else if cursor.eat("array") {
        TypeInfo::Array { element: cursor.handle()?, count: cursor.next()?.unless_none(Cursor::number)? }
    } else if cursor.eat("enum") {
        let (name, size) = (cursor.string()?, cursor.next()?.number()?);
        cursor.next()?.expect("[")?;
        let value = |cursor: &mut Cursor<'_>| {
            Ok((cursor.string()?, cursor.expect(":").and_then(|()| cursor.number())?))
        };
        TypeInfo::Enum { name, size, values: cursor.list("]", value)? }
    } else if cursor.eat("function") {
        let result = cursor.unless_none(Cursor::handle)?;
        cursor.next()?.expect("[")?;
        TypeInfo::Function { result, params: cursor.list("]", Cursor::handle::<DebugType>)? }
    } else {
        return Err(cursor.expected("a kind of type, such as `signed`, `pointer` or `struct`"));
    })
}

impl Cursor<'_> {
    /// Moves past a comma, to the next field.
    pub(super) fn next(&mut self) -> Result<&mut Self> {
        self.expect(",").map(|()| self)
    }

    /// Reads a handle, spelled as it is displayed.
    pub(super) fn handle<H: EntityRef + Display>(&mut self) -> Result<H> {
        let example = H::new(0).to_string();
        let index = |word: &str| word.strip_prefix(example.trim_end_matches('0'))?.parse::<u32>().ok();
        self.expect_with(&format!("a label such as `{example}`"), |word| {
            index(word).filter(|&index| index != u32::MAX).map(|index| H::new(index as usize))
        })
    }

    fn unless_none<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.eat("none") { Ok(None) } else { read(self).map(Some) }
    }
}
