//! Debug metadata. A node is carried over when code first refers to it.
//!
//! As with all metadata, a node in a form that isn't understood says nothing. Namespaces, templates,
//! methods and the variants of Rust's enums are left out.

mod node;
mod types;

use rustc_hash::FxHashMap;
use windlass_ir::debug::{
    DebugFile, DebugInfo, DebugScope, DebugType, DebugVariable, Location, ScopeInfo, VariableInfo,
};
use windlass_ir::{Module, SourceLoc, Symbol};

use self::node::Node;
use crate::lexer::{Kind, Lexer};
use crate::metadata::Metadata;
use crate::names::Name;

const CPLUSPLUS: u16 = 0x21;
const RUST: u16 = 0x1c;

/// What each node has become. A node that is being read has `None`, so that a cycle ends.
#[derive(Default)]
pub struct Imported<'a> {
    files: FxHashMap<Name<'a>, Option<DebugFile>>,
    types: FxHashMap<Name<'a>, Option<DebugType>>,
    scopes: FxHashMap<Name<'a>, Option<DebugScope>>,
    variables: FxHashMap<Name<'a>, Option<DebugVariable>>,
    locations: FxHashMap<Name<'a>, Option<SourceLoc>>,
    /// The records whose members are still to be read, each with the list of those.
    records: Vec<(DebugType, Name<'a>)>,
}

pub struct Reader<'r, 'a> {
    metadata: &'r Metadata<'a>,
    imported: &'r mut Imported<'a>,
    debug: &'r mut DebugInfo,
}

impl<'a> crate::Unit<'a> {
    pub fn debug<'r>(&'r mut self, module: &'r mut Module) -> Reader<'r, 'a> {
        Reader { metadata: &self.metadata, imported: &mut self.imported, debug: module.debug_mut() }
    }

    /// Says what a symbol is in the source, if its `entity` has a `!dbg`.
    pub fn describe(&mut self, module: &mut Module, symbol: Symbol, mut entity: Lexer<'a>) -> Option<()> {
        self.metadata.has_debug_info.then_some(())?;
        while !(matches!(entity.kind, Kind::Meta | Kind::Attachment) && entity.text == "dbg") {
            (entity.kind != Kind::End).then(|| entity.skip().ok())??;
        }
        let (name, is_function) = (entity.peek().name(), module[symbol].signature.is_some());
        let mut reader = self.debug(module);
        if is_function {
            let scope = reader.scope(name)?;
            return module.describe_function(symbol, scope).ok();
        }
        // An expression that isn't empty says that the object holds the variable in some other form.
        let holder = reader
            .node(name)
            .filter(|node| node.field("expr").is_some_and(|expr| expr.peek().peek().is(b')')))?;
        let variable = reader.variable(holder.reference("var")?)?;
        module.describe_data(symbol, variable).ok()
    }
}

impl<'a> Reader<'_, 'a> {
    fn node(&self, name: Name<'a>) -> Option<Node<'a>> {
        Node::read(self.metadata.open(name)?)
    }

    /// Takes the language, the folder and the main file from the first unit.
    pub fn start(&mut self) -> Option<()> {
        let unit = self.node((*node::list(self.metadata, Name::Text("llvm.dbg.cu")).first()?)?)?;
        let language = unit.word("language").or(unit.word("sourceLanguageName")).unwrap_or_default();
        self.debug.language = if language.contains("plus_plus") {
            CPLUSPLUS
        } else {
            RUST * u16::from(language.contains("Rust"))
        };
        self.debug.folder = self.node(unit.reference("file")?)?.string("directory");
        self.file(unit.reference("file")?).map(drop)
    }

    fn file(&mut self, name: Name<'a>) -> Option<DebugFile> {
        if !self.imported.files.contains_key(&name) {
            let node = self.node(name)?;
            let (folder, path) = (node.string("directory"), node.string("filename"));
            let is_whole = folder.is_empty() || folder == self.debug.folder || path.starts_with('/');
            let file = self.debug.add_file(&if is_whole { path } else { format!("{folder}/{path}") });
            self.imported.files.insert(name, file.ok());
        }
        self.imported.files[&name]
    }

    /// Blocks nest to any depth, so the chain to one that is known is found first.
    fn scope(&mut self, name: Name<'a>) -> Option<DebugScope> {
        let (mut chain, mut next) = (Vec::new(), Some(name));
        while let Some(name) = next.filter(|name| !self.imported.scopes.contains_key(name)) {
            self.imported.scopes.insert(name, None);
            let node = self.node(name)?;
            next = node.reference("scope").filter(|_| node.kind.starts_with("DILexicalBlock"));
            chain.push((name, node));
        }
        for (name, node) in chain.into_iter().rev() {
            let file = self.file(node.reference("file")?)?;
            let info = match node.kind {
                "DISubprogram" => {
                    let result = node.reference("type").and_then(|ty| self.result_type(ty));
                    ScopeInfo::Function {
                        name: node.string("name"),
                        file,
                        line: node.number("line").unwrap_or(0),
                        result,
                    }
                }
                _ => ScopeInfo::Block {
                    parent: (*self.imported.scopes.get(&node.reference("scope")?)?)?,
                    file,
                },
            };
            self.imported.scopes.insert(name, self.debug.add_scope(info).ok());
        }
        self.imported.scopes[&name]
    }

    pub fn location(&mut self, name: Name<'a>) -> Option<SourceLoc> {
        let (mut chain, mut next) = (Vec::new(), Some(name));
        while let Some(name) = next.filter(|name| !self.imported.locations.contains_key(name)) {
            self.imported.locations.insert(name, None);
            let node = self.node(name)?;
            next = node.reference("inlinedAt");
            chain.push((name, node));
        }
        for (name, node) in chain.into_iter().rev() {
            let inlined_at = node
                .reference("inlinedAt")
                .map_or(Some(SourceLoc::default()), |call| self.imported.locations[&call])?;
            let [line, column] = ["line", "column"].map(|field| node.number(field).unwrap_or(0));
            let location =
                Location { scope: self.scope(node.reference("scope")?)?, line, column, inlined_at };
            self.imported.locations.insert(name, self.debug.add_location(location).ok());
        }
        self.imported.locations[&name]
    }

    pub fn variable(&mut self, name: Name<'a>) -> Option<DebugVariable> {
        if !self.imported.variables.contains_key(&name) {
            self.imported.variables.insert(name, None);
            let node = self.node(name).filter(|node| node.field("name").is_some())?;
            let (ty, scope) = (
                self.whole_type(node.reference("type")?)?,
                node.reference("scope").and_then(|scope| self.scope(scope)),
            );
            let [line, param] = ["line", "arg"].map(|field| node.number(field).unwrap_or(0));
            let variable =
                self.debug.add_variable(VariableInfo { name: node.string("name"), ty, scope, line, param });
            self.imported.variables.insert(name, variable.ok());
        }
        self.imported.variables[&name]
    }
}
