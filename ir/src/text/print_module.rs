//! Prints modules: alias classes, declarations, signatures and data.

use std::fmt::{self, Display, Formatter, from_fn};

use rustc_hash::FxHashSet;

use super::lexer::{is_plain_name, quoted};
use super::{FunctionDisplay, VERSION, is_numbered, literal};
use crate::{
    AliasClass, Block, CallConv, Data, DataRelocKind, Definition, Layout, Linkage, MemoryEffects, Module,
    Param, Passing, Signature, Symbol, Visibility,
};

/// Displays items with commas between them.
pub(super) fn separated(items: impl Iterator<Item = impl Display> + Clone) -> impl Display {
    from_fn(move |f| {
        items
            .clone()
            .enumerate()
            .try_for_each(|(index, item)| write!(f, "{}{item}", if index > 0 { ", " } else { "" }))
    })
}

/// Displays the name of each flag after a space.
pub(super) fn flag_names(flags: impl bitflags::Flags) -> impl Display {
    from_fn(move |f| flags.iter_names().try_for_each(|(name, _)| write!(f, " {}", name.to_ascii_lowercase())))
}

impl Module {
    /// Displays a symbol as the text form spells it.
    pub fn display_symbol(&self, symbol: Symbol) -> impl Display {
        symbol_name(self, symbol)
    }
}

pub(super) fn symbol_name(module: &Module, symbol: Symbol) -> impl Display {
    from_fn(move |f| match module.symbol(symbol) {
        Ok(info) if is_plain_name(&info.name) => write!(f, "@{}", info.name),
        Ok(info) => write!(f, "@{}", quoted(info.name.as_bytes())),
        Err(_) => write!(f, "@?{symbol}"),
    })
}

/// Labels for things whose names may be missing, repeated or any text.
///
/// A thing is labelled with its name if that is plain and not yet taken, and with its number if not.
pub(super) struct Labels<'a> {
    prefix: char,
    /// Each name, and whether it is the label too.
    names: Vec<(Option<&'a str>, bool)>,
}

impl<'a> Labels<'a> {
    pub(super) fn new(prefix: char, names: impl Iterator<Item = Option<&'a str>>) -> Self {
        let mut taken = FxHashSet::default();
        let mut is_label = |name: &'a str| {
            let starts_well = !name.starts_with(|c: char| c.is_ascii_digit());
            is_plain_name(name) && starts_well && !is_numbered(name, prefix) && taken.insert(name)
        };
        Self { prefix, names: names.map(|name| (name, name.is_some_and(&mut is_label))).collect() }
    }

    pub(super) fn of_classes(module: &'a Module) -> Self {
        let name = |index| module.alias_class(AliasClass(index)).map(|(_, name)| name);
        Self::new('c', (0..module.alias_class_count() as u32).map(name))
    }

    pub(super) fn label(&self, index: u32) -> impl Display {
        from_fn(move |f| match self.names.get(index as usize) {
            Some((Some(name), true)) => f.write_str(name),
            _ => write!(f, "{}{index}", self.prefix),
        })
    }

    /// The label, and after it any name that it doesn't spell.
    pub(super) fn definition(&self, index: u32) -> impl Display {
        from_fn(move |f| match self.names.get(index as usize) {
            Some((Some(name), false)) => write!(f, "{} {}", self.label(index), quoted(name.as_bytes())),
            _ => self.label(index).fmt(f),
        })
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "version {VERSION}")?;
        let classes = Labels::of_classes(self);
        for index in 1..self.alias_class_count() as u32 {
            write!(f, "class !{}", classes.definition(index))?;
            match self.alias_class(AliasClass(index)) {
                Some((parent, _)) if parent != AliasClass::ANY => {
                    writeln!(f, " in !{}", classes.label(parent.0))?
                }
                _ => writeln!(f)?,
            }
        }
        super::debug::write_items(f, self.debug())?;
        let mut after_body = true;
        for symbol in self.symbols() {
            let has_body = self.body(symbol).is_some();
            if std::mem::replace(&mut after_body, has_body) || has_body {
                writeln!(f)?;
            }
            write_symbol(f, self, symbol, &classes)?;
        }
        for (keyword, list) in [("constructor", self.constructors()), ("destructor", self.destructors())] {
            for &(priority, symbol) in list {
                writeln!(f, "{keyword} {} priority {priority}", symbol_name(self, symbol))?;
            }
        }
        super::debug::write_descriptions(f, self)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

fn write_symbol(f: &mut Formatter<'_>, module: &Module, symbol: Symbol, classes: &Labels<'_>) -> fmt::Result {
    let info = &module[symbol];
    f.write_str(if info.signature.is_some() { "func" } else { "data" })?;
    let words = [
        (info.linkage != Linkage::Global, info.linkage.name()),
        (info.visibility != Visibility::Default, info.visibility.name()),
        (info.preemptible, "preemptible"),
        (info.retained, "retained"),
        (info.thread_local, "thread_local"),
    ];
    words.iter().filter(|word| word.0).try_for_each(|word| write!(f, " {}", word.1))?;
    write!(f, " {}", symbol_name(module, symbol))?;
    let body = module.body(symbol).map(|function| FunctionDisplay::renumbered(module, function, classes));
    if let Some(id) = info.signature {
        write_signature(f, &module[id], body.as_ref())?;
    }
    if let Some(section) = &info.section {
        write!(f, " section {}", quoted(section.as_bytes()))?;
    }
    if info.code_align != 0 {
        write!(f, " align {}", info.code_align)?;
    }
    match (module.definition(symbol), body) {
        (_, Some(body)) => body.write_body(f)?,
        (Definition::Data(data), _) => write_data(f, module, data)?,
        (&Definition::Alias { target, offset }, _) => {
            write!(f, " = {}", address(module, target, offset.into()))?
        }
        _ => {}
    }
    writeln!(f)
}

/// Writes a signature, with the names of the parameters of `body`.
pub(super) fn write_signature(
    f: &mut Formatter<'_>,
    signature: &Signature,
    body: Option<&FunctionDisplay<'_>>,
) -> fmt::Result {
    let named = signature.named_params.map_or(signature.params.len(), |named| named as usize);
    let ellipsis = signature.named_params.map(|_| None);
    let indices = (0..named).map(Some).chain(ellipsis).chain((named..signature.params.len()).map(Some));
    let item = |index: Option<usize>| {
        from_fn(move |f| {
            let Some(index) = index else { return f.write_str("...") };
            if let Some(body) = body
                && let Some(&value) = body.function.params(Block::ENTRY).get(index)
            {
                write!(f, "{}: ", body.name(value))?;
            }
            param(signature, &signature.params[index]).fmt(f)
        })
    };
    write!(f, "({})", separated(indices.map(item)))?;
    match &signature.results[..] {
        [] => {}
        [only] if *only == Param::from(only.ty) => write!(f, " -> {}", only.ty)?,
        results => write!(f, " -> ({})", separated(results.iter().map(|result| param(signature, result))))?,
    }
    if signature.conv != CallConv::C {
        write!(f, " {}", signature.conv.name())?;
    }
    flag_names(signature.attrs).fmt(f)?;
    if signature.memory != MemoryEffects::all() {
        write!(f, " memory({})", flag_names(signature.memory).to_string().trim_start())?;
    }
    Ok(())
}

fn write_layout(f: &mut Formatter<'_>, layout: &Layout) -> fmt::Result {
    let scalars = layout.scalars().iter().map(|(offset, ty)| format!("{offset}: {ty}"));
    write!(f, "({}, {}) [{}]", layout.size(), layout.natural_align(), separated(scalars))?;
    if layout.align() != layout.natural_align() {
        write!(f, " aligned {}", layout.align())?;
    }
    Ok(())
}

fn param(signature: &Signature, &Param { ty, passing, facts }: &Param) -> impl Display {
    from_fn(move |f| {
        ty.fmt(f)?;
        match passing {
            Passing::Direct => {}
            Passing::Zext => f.write_str(" zext")?,
            Passing::Sext => f.write_str(" sext")?,
            Passing::Sret => f.write_str(" sret")?,
            Passing::ByVal { size, align } => write!(f, " byval({size}, {align})")?,
            Passing::Aggregate(_) => f.write_str(" aggregate")?,
            Passing::AggregateResult(_) => f.write_str(" aggregate_result")?,
        }
        signature.layout(passing).into_iter().try_for_each(|layout| write_layout(f, layout))?;
        flag_names(facts.attrs).fmt(f)?;
        for (keyword, number) in [("dereferenceable", facts.dereferenceable), ("align", facts.align)] {
            if number != 0 {
                write!(f, " {keyword} {number}")?;
            }
        }
        match facts.range {
            Some((start, end)) => {
                write!(f, " range({}, {})", literal::display(ty, start), literal::display(ty, end))
            }
            None => Ok(()),
        }
    })
}

fn address(module: &Module, symbol: Symbol, addend: i128) -> impl Display {
    from_fn(move |f| match addend {
        0 => symbol_name(module, symbol).fmt(f),
        1.. => write!(f, "{} + {addend}", symbol_name(module, symbol)),
        _ => write!(f, "{} - {}", symbol_name(module, symbol), -addend),
    })
}

fn write_data(f: &mut Formatter<'_>, module: &Module, data: &Data) -> fmt::Result {
    let mut items = Vec::new();
    let mut done = 0;
    let bytes = |bytes: &[u8]| (!bytes.is_empty()).then(|| quoted(bytes).to_string());
    for reloc in &data.relocs {
        items.extend(bytes(&data.bytes[done..reloc.offset as usize]));
        let kind = if reloc.kind == DataRelocKind::Relative { "relative " } else { "" };
        items.push(format!("{kind}{}", address(module, reloc.symbol, reloc.addend.into())));
        done = (reloc.offset + reloc.kind.size()) as usize;
    }
    items.extend(bytes(&data.bytes[done..]));
    let zeros = data.size - data.bytes.len() as u64;
    items.extend((zeros > 0).then(|| format!("zeros {zeros}")));
    write!(
        f,
        " align {}{} = [{}]",
        data.align,
        if data.writable { " writable" } else { "" },
        items.join(", ")
    )
}
