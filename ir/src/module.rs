//! Modules: symbols, and the data and function bodies that define them.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::immediates::named_enum;
use crate::{
    AliasClass, Error, ErrorKind, Function, FunctionAttrs, FunctionBuilder, MemoryEffects, Passing, Result,
    SigId, Signature, Symbol, Table, Value, Verifier, verify,
};

named_enum! {
    /// Who else can name a symbol, and what happens if they define it too.
    Linkage {
        /// Only this module can name it, so it must be defined here.
        Local "local",
        /// Exported if it is defined here, imported if not.
        Global "global",
        /// As global, but another definition wins over this one, and with none at all its address is null.
        Weak "weak",
        /// Other modules may define it too, all with the same meaning; any one copy is kept.
        Shared "shared",
        /// Imported. A definition here is a copy for the optimiser to read, and is never emitted.
        Available "available",
    }
}

named_enum! {
    /// How far beyond its executable or shared library a symbol is seen.
    Visibility {
        /// Everywhere.
        Default "default",
        /// Everywhere, but references from inside always reach the definition inside.
        Protected "protected",
        /// Not at all.
        Hidden "hidden",
    }
}

named_enum! {
    /// How an address is written into data.
    DataRelocKind {
        /// The address, in 8 bytes.
        Absolute "absolute",
        /// The address less that of the field itself, in 4 bytes.
        Relative "relative",
    }
}

impl DataRelocKind {
    /// The size of the field in bytes.
    pub const fn size(self) -> u64 {
        match self {
            Self::Absolute => 8,
            Self::Relative => 4,
        }
    }
}

/// An address inside initialised data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataReloc {
    /// Where the field starts in the data.
    pub offset: u64,
    /// How the address is written.
    pub kind: DataRelocKind,
    /// Whose address it is.
    pub symbol: Symbol,
    /// What is added to the address.
    pub addend: i64,
}

/// The definition of a data object.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Data {
    /// The size in bytes.
    pub size: u64,
    /// The alignment in bytes, a power of two.
    pub align: u32,
    /// The first bytes. The rest are 0.
    pub bytes: Vec<u8>,
    /// The addresses that are written over those bytes.
    pub relocs: Vec<DataReloc>,
    /// Whether the program may write to it.
    pub writable: bool,
}

impl Data {
    /// The most bytes that can come before an object's final run of zeros.
    pub const MAX_INITIALISED: u64 = 1 << 31;

    /// The largest alignment, which is that of a huge page.
    pub const MAX_ALIGN: u32 = 1 << 21;

    /// Read-only bytes.
    pub fn constant(bytes: impl Into<Vec<u8>>, align: u32) -> Self {
        let bytes = bytes.into();
        Self { size: bytes.len() as u64, align, bytes, relocs: Vec::new(), writable: false }
    }

    /// Writable bytes.
    pub fn variable(bytes: impl Into<Vec<u8>>, align: u32) -> Self {
        Self { writable: true, ..Self::constant(bytes, align) }
    }

    /// Writable zeros, which take no room in an object file.
    pub fn zeroed(size: u64, align: u32) -> Self {
        Self { size, ..Self::variable([], align) }
    }
}

/// What a symbol stands for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Definition {
    /// Nothing in this module.
    #[default]
    None,
    /// A function body.
    Function(Box<Function>),
    /// A data object.
    Data(Data),
    /// Another name for a place in a function or data object that this module defines.
    Alias {
        /// The function or data object.
        target: Symbol,
        /// How many bytes into it.
        offset: u64,
    },
}

/// The declaration of a symbol.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SymbolInfo {
    /// The name that the linker sees: any text without a NUL.
    pub name: String,
    /// The signature, if this is a function.
    pub signature: Option<SigId>,
    /// Who else can name it.
    pub linkage: Linkage,
    /// How far it is seen.
    pub visibility: Visibility,
    /// Whether the dynamic linker may replace the definition here with another.
    pub preemptible: bool,
    /// Whether something that the module doesn't show may use it though it is local, such as a debugger.
    pub retained: bool,
    /// Whether each thread has its own copy of the data.
    pub thread_local: bool,
    /// The section of the object file that its definition goes in, if not the usual one.
    pub section: Option<String>,
    /// For a function, a power of two that its address is a multiple of, or 0.
    pub code_align: u32,
}

impl SymbolInfo {
    /// The largest alignment of a function.
    pub const MAX_CODE_ALIGN: u32 = 1 << 16;

    /// A function if it has a signature and data if not, with nothing unusual about it.
    pub fn new(name: impl Into<String>, signature: Option<SigId>, linkage: Linkage) -> Self {
        Self {
            name: name.into(),
            signature,
            linkage,
            visibility: Visibility::Default,
            preemptible: false,
            retained: false,
            thread_local: false,
            section: None,
            code_align: 0,
        }
    }
}

/// Functions and data that are compiled together.
///
/// Everything is checked as it comes in, so a module is always well formed, and a call that fails
/// leaves it as it was.
#[derive(Default)]
pub struct Module {
    symbols: Table<Symbol, SymbolInfo>,
    definitions: Table<Symbol, Definition>,
    by_name: FxHashMap<String, Symbol>,
    signatures: Table<SigId, Signature>,
    signature_ids: FxHashMap<Signature, SigId>,
    /// The parent and the name of every class but the root, so class `n` is at index `n - 1`.
    alias_classes: Vec<(AliasClass, String)>,
    constructors: Vec<(u16, Symbol)>,
    destructors: Vec<(u16, Symbol)>,
    pub(crate) debug: crate::debug::DebugInfo,
    pub(crate) verifier: Option<Box<Verifier>>,
    verify_time: Duration,
}

/// Declaring and defining.
impl Module {
    /// An empty module.
    pub fn new() -> Self {
        Self::default()
    }

    /// The handle of a signature, for indirect calls and for [`SymbolInfo`].
    pub fn intern_signature(&mut self, signature: &Signature) -> Result<SigId> {
        if let Some(&id) = self.signature_ids.get(signature) {
            return Ok(id);
        }
        verify::signature(signature)?;
        let id = self.signatures.add(signature.clone());
        self.signature_ids.insert(signature.clone(), id);
        Ok(id)
    }

    /// Declares a function. Declaring it again in the same way gives the same symbol.
    pub fn declare_function(
        &mut self,
        name: &str,
        signature: &Signature,
        linkage: Linkage,
    ) -> Result<Symbol> {
        let signature = self.intern_signature(signature).map_err(|error| error.in_symbol(name))?;
        self.declare(SymbolInfo::new(name, Some(signature), linkage))
    }

    /// Declares a data object. Declaring it again in the same way gives the same symbol.
    pub fn declare_data(&mut self, name: &str, linkage: Linkage) -> Result<Symbol> {
        self.declare(SymbolInfo::new(name, None, linkage))
    }

    /// Declares a symbol in full detail. Declaring it again in the same way gives the same symbol.
    pub fn declare(&mut self, info: SymbolInfo) -> Result<Symbol> {
        match self.lookup(&info.name) {
            Some(symbol) if self.symbols[symbol] == info => return Ok(symbol),
            Some(_) => return Err(Error::invalid("it is already declared differently").in_symbol(&info.name)),
            None => verify::declaration(self, &info).map_err(|error| error.in_symbol(&info.name))?,
        }
        let symbol = self.definitions.add(Definition::None);
        self.by_name.insert(info.name.clone(), symbol);
        self.symbols.push(info);
        Ok(symbol)
    }

    /// Changes the declaration of the symbol that has this name, for a front end that learns its linkage or its
    /// section late. Its signature, whether it is thread-local and whether it is `Available` can't change.
    pub fn redeclare(&mut self, info: SymbolInfo) -> Result<Symbol> {
        let Some(symbol) = self.lookup(&info.name) else { return self.declare(info) };
        let kind =
            |info: &SymbolInfo| (info.signature, info.thread_local, info.linkage == Linkage::Available);
        if kind(&info) != kind(&self.symbols[symbol]) {
            return Err(
                Error::invalid("it is already declared as another kind of symbol").in_symbol(&info.name)
            );
        }
        verify::declaration(self, &info).map_err(|error| error.in_symbol(&info.name))?;
        self.symbols[symbol] = info;
        Ok(symbol)
    }

    /// Starts the body of a declared function. It is defined when the builder finishes.
    pub fn define_function(&mut self, symbol: Symbol) -> Result<FunctionBuilder<'_>> {
        let info = self.undefined(symbol)?;
        let not_code =
            || Error::invalid("it is declared as data, so it can't have a body").in_symbol(&info.name);
        let signature = info.signature.ok_or_else(not_code)?;
        Ok(FunctionBuilder::new(self, symbol, signature))
    }

    /// Defines a declared data object. Its relocations are sorted, and its bytes extended to cover them.
    pub fn define_data(&mut self, symbol: Symbol, mut data: Data) -> Result<()> {
        let info = self.undefined(symbol)?;
        data.relocs.sort_by_key(|reloc| reloc.offset);
        verify::data(self, info, &data).map_err(|error| error.in_symbol(&info.name))?;
        let covered = data.relocs.last().map_or(0, |last| last.offset + last.kind.size());
        data.bytes.resize(data.bytes.len().max(covered as usize), 0);
        self.definitions[symbol] = Definition::Data(data);
        Ok(())
    }

    /// Defines `symbol` as the place `offset` bytes into `target`, which is already defined.
    pub fn define_alias(&mut self, symbol: Symbol, target: Symbol, offset: u64) -> Result<()> {
        let info = self.undefined(symbol)?;
        let (target, offset) = match *self.symbol(target).map(|_| self.definition(target))? {
            Definition::Alias { target, offset: inner } => (target, offset.saturating_add(inner)),
            _ => (target, offset),
        };
        let fits = match self.definition(target) {
            Definition::Data(data) => offset <= data.size,
            Definition::Function(_) => offset == 0,
            _ => false,
        };
        if !fits || !self.is_emitted(target) {
            let cause = format!("this module defines nothing at offset {offset} of `{}`", self[target].name);
            return Err(Error::invalid(cause).in_symbol(&info.name));
        }
        self.definitions[symbol] = Definition::Alias { target, offset };
        Ok(())
    }

    /// Verifies `body` and makes it the definition of a function, in place of any other.
    pub fn set_body(&mut self, symbol: Symbol, body: Function) -> Result<()> {
        let mut verifier = self.verifier.take().unwrap_or_default();
        let verdict = self.timing_verifier(|module| verifier.verify(module, symbol, &body));
        self.verifier = Some(verifier);
        verdict.map(|()| self.define_verified(symbol, body))
    }

    pub(crate) fn timing_verifier(&mut self, verify: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let started = Instant::now();
        let verdict = verify(self);
        self.verify_time += started.elapsed();
        verdict
    }

    pub(crate) fn define_verified(&mut self, symbol: Symbol, body: Function) {
        self.definitions[symbol] = Definition::Function(Box::new(body));
    }

    /// Has a function without parameters run before `main`. Lower priorities run first; C's default is 65,535.
    pub fn add_constructor(&mut self, function: Symbol, priority: u16) -> Result<()> {
        self.check_runnable(function)?;
        self.constructors.push((priority, function));
        Ok(())
    }

    /// Has a function without parameters run at exit. Lower priorities run last.
    pub fn add_destructor(&mut self, function: Symbol, priority: u16) -> Result<()> {
        self.check_runnable(function)?;
        self.destructors.push((priority, function));
        Ok(())
    }

    /// Adds an alias class. Two accesses may alias only if one's class is the other's or an ancestor of it.
    pub fn add_alias_class(&mut self, name: &str, parent: AliasClass) -> Result<AliasClass> {
        if parent.0 as usize >= self.alias_class_count() {
            return Err(Error::invalid(format!("the parent of alias class `{name}` is from another module")));
        }
        if self.alias_class_count() > usize::from(u16::MAX) {
            return Err(Error::new(ErrorKind::Limit, "a module has at most 65,535 alias classes"));
        }
        self.alias_classes.push((parent, name.to_owned()));
        Ok(AliasClass(self.alias_classes.len() as u32))
    }

    fn undefined(&self, symbol: Symbol) -> Result<&SymbolInfo> {
        let info = self.symbol(symbol)?;
        match self.definitions[symbol] {
            Definition::None => Ok(info),
            _ => Err(Error::invalid("it is already defined").in_symbol(&info.name)),
        }
    }

    fn check_runnable(&self, function: Symbol) -> Result<()> {
        let info = self.symbol(function)?;
        if info.signature.is_some_and(|id| self.signatures[id].params.is_empty()) {
            return Ok(());
        }
        Err(Error::invalid("a constructor or destructor is a function without parameters")
            .in_symbol(&info.name))
    }
}

/// Reading. Methods that take a handle expect one of this module's, as indexing does.
impl Module {
    /// Every symbol, in the order of declaration.
    pub fn symbols(&self) -> impl DoubleEndedIterator<Item = Symbol> + ExactSizeIterator + use<> {
        self.symbols.keys()
    }

    /// The symbol with this name.
    pub fn lookup(&self, name: &str) -> Option<Symbol> {
        self.by_name.get(name).copied()
    }

    /// The declaration of a symbol. `module[symbol]` gives it too, for a symbol that is sure to be this module's.
    pub fn symbol(&self, symbol: Symbol) -> Result<&SymbolInfo> {
        self.symbols.lookup(symbol).ok_or_else(|| Error::invalid(format!("{symbol} is from another module")))
    }

    /// The definition of a symbol.
    #[inline]
    pub fn definition(&self, symbol: Symbol) -> &Definition {
        self.definitions.lookup(symbol).unwrap_or(&Definition::None)
    }

    /// The body of a function that is defined here.
    pub fn body(&self, symbol: Symbol) -> Option<&Function> {
        match self.definitions.lookup(symbol)? {
            Definition::Function(body) => Some(body),
            _ => None,
        }
    }

    /// Every function body, with its symbol.
    pub fn functions(&self) -> impl Iterator<Item = (Symbol, &Function)> {
        self.symbols().filter_map(|symbol| Some((symbol, self.body(symbol)?)))
    }

    /// Whether compiling the module gives the symbol code or data.
    #[inline]
    pub fn is_emitted(&self, symbol: Symbol) -> bool {
        !matches!(self.definition(symbol), Definition::None)
            && self.symbols[symbol].linkage != Linkage::Available
    }

    /// Whether every reference from this module is sure to reach the definition in this module.
    #[inline]
    pub fn is_final(&self, symbol: Symbol) -> bool {
        let Some(info) = self.symbols.lookup(symbol) else { return false };
        let preemptible = info.preemptible && info.visibility == Visibility::Default;
        self.is_emitted(symbol)
            && (info.linkage == Linkage::Local || info.linkage == Linkage::Global && !preemptible)
    }

    /// An interned signature. `module[id]` gives it too, for one that is sure to be this module's.
    pub fn signature(&self, id: SigId) -> Result<&Signature> {
        self.signatures.lookup(id).ok_or_else(|| Error::invalid("the signature is from another module"))
    }

    /// The number of interned signatures.
    pub fn signature_count(&self) -> usize {
        self.signatures.len()
    }

    /// What is promised about a `call` of `function`, by its own signature and by its callee's declaration.
    #[inline]
    pub fn call_promises(&self, function: &Function, call: Value) -> (FunctionAttrs, MemoryEffects) {
        let [site, declared] = self.call_signatures(function, call);
        let mut memory = site.memory & declared.memory;
        // Returning an aggregate writes it, whatever the callee is said to do besides.
        if site
            .params
            .first()
            .is_some_and(|param| matches!(param.passing, Passing::Sret | Passing::AggregateResult(_)))
        {
            memory |= MemoryEffects::WRITE_ARGS;
        }
        // Likewise, passing one by value reads it.
        if !memory.contains(MemoryEffects::READ_ARGS)
            && site.params.iter().any(|param| site.copied(param.passing).is_some())
        {
            memory |= MemoryEffects::READ_ARGS;
        }
        (site.attrs | declared.attrs, memory)
    }

    /// The first half of [`call_promises`](Self::call_promises), which is cheaper to find.
    #[inline]
    pub fn call_attrs(&self, function: &Function, call: Value) -> FunctionAttrs {
        let [site, declared] = self.call_signatures(function, call);
        site.attrs | declared.attrs
    }

    #[inline]
    fn call_signatures(&self, function: &Function, call: Value) -> [&Signature; 2] {
        let site = function[call].imm::<SigId>();
        let callee =
            function.as_symbol(function.operands(call)[0]).and_then(|symbol| self.symbols[symbol].signature);
        [&self[site], &self[callee.unwrap_or(site)]]
    }

    /// The constructors with their priorities, in the order in which they were added.
    pub fn constructors(&self) -> &[(u16, Symbol)] {
        &self.constructors
    }

    /// The destructors with their priorities, in the order in which they were added.
    pub fn destructors(&self) -> &[(u16, Symbol)] {
        &self.destructors
    }

    /// The number of alias classes, the root included.
    pub fn alias_class_count(&self) -> usize {
        self.alias_classes.len() + 1
    }

    /// The parent and the name of an alias class, unless it is the root. A parent's handle is the lower.
    pub fn alias_class(&self, class: AliasClass) -> Option<(AliasClass, &str)> {
        let (parent, name) = self.alias_classes.get((class.0 as usize).checked_sub(1)?)?;
        Some((*parent, name))
    }

    /// The time that this module has spent verifying function bodies.
    pub fn verify_time(&self) -> Duration {
        self.verify_time
    }
}

impl std::ops::Index<Symbol> for Module {
    type Output = SymbolInfo;

    #[inline]
    fn index(&self, symbol: Symbol) -> &SymbolInfo {
        &self.symbols[symbol]
    }
}

impl std::ops::Index<SigId> for Module {
    type Output = Signature;

    #[inline]
    fn index(&self, id: SigId) -> &Signature {
        &self.signatures[id]
    }
}
