//! The metadata that Windlass keeps: type-based alias classes, branch weights and [debug info](crate::debug).
//!
//! All of it is optional, so a node in a form that isn't understood says nothing.

use smallvec::SmallVec;
use windlass_ir::{AliasClass, Module, Result};

use crate::MAX_DEPTH;
use crate::lexer::{Kind, Lexer};
use crate::names::{Name, Names};

/// The nodes that are attached to an instruction.
#[derive(Clone, Copy, Default)]
pub struct Attachments<'a> {
    pub tbaa: Option<Name<'a>>,
    pub prof: Option<Name<'a>>,
}

impl<'a> Attachments<'a> {
    /// Takes every `, !kind !node` that the lexer is at.
    #[inline]
    pub fn parse(lex: &mut Lexer<'a>) -> Result<Self> {
        let mut attachments = Self::default();
        while lex.kind == Kind::Attachment {
            let kind = lex.text;
            lex.advance();
            let node = Name::new(lex.take(Kind::Meta, "a metadata node")?);
            match kind {
                _ if matches!(node, Name::Text(_)) => lex.skip()?,
                "tbaa" => attachments.tbaa = Some(node),
                "prof" => attachments.prof = Some(node),
                _ => {}
            }
        }
        Ok(attachments)
    }
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Node(Name<'a>),
    String(&'a str),
    Number(i64),
}

/// The metadata nodes of one file.
pub struct Metadata<'a> {
    text: &'a str,
    nodes: Names<'a, usize>,
    pub has_debug_info: bool,
    /// The class of each access tag and type node seen so far, or `None` if it is outside the tree.
    classes: Names<'a, Option<AliasClass>>,
    /// Types under different roots may alias each other, so only one root's tree can become classes.
    root: Option<Name<'a>>,
}

impl<'a> Metadata<'a> {
    pub fn new(text: &'a str, nodes: Names<'a, usize>) -> Self {
        let has_debug_info = nodes.get(Name::Text("llvm.dbg.cu")).is_some();
        Self { text, nodes, has_debug_info, classes: Names::new(text.len()), root: None }
    }

    pub fn open(&self, node: Name<'a>) -> Option<Lexer<'a>> {
        let mut lex = Lexer::at(self.text, self.nodes.get(node)?);
        lex.eat_word("distinct");
        Some(lex)
    }

    /// The items of a node of the form `!{…}`, if it has at most `limit`.
    fn items(&self, node: Name<'a>, limit: usize) -> Option<SmallVec<Item<'a>, 4>> {
        let mut lex = self.open(node)?.peek();
        lex.eat(b'{').then_some(())?;
        let mut items = SmallVec::new();
        while !lex.is(b'}') {
            items.push(match (lex.kind, lex.peek()) {
                _ if items.len() == limit => return None,
                (Kind::Meta, _) if !lex.text.is_empty() => Item::Node(lex.name()),
                (Kind::Meta, string) if string.kind == Kind::String => {
                    lex = string;
                    Item::String(string.text)
                }
                (Kind::Word, number) => {
                    lex = number;
                    Item::Number(number.text.parse().ok()?)
                }
                _ => return None,
            });
            lex.advance();
            lex.eat(b',');
        }
        Some(items)
    }

    /// The class of an access tag: the place of its scalar type in the tree of types.
    #[inline]
    pub fn alias_class(&mut self, module: &mut Module, tag: Option<Name<'a>>) -> AliasClass {
        tag.and_then(|tag| self.class(module, tag, 0)).unwrap_or(AliasClass::ANY)
    }

    fn class(&mut self, module: &mut Module, node: Name<'a>, depth: u32) -> Option<AliasClass> {
        if let Some(class) = self.classes.get(node) {
            return class;
        }
        let class = match self.items(node, 4).filter(|_| depth < MAX_DEPTH).as_deref() {
            Some([Item::String(_)]) => (*self.root.get_or_insert(node) == node).then_some(AliasClass::ANY),
            Some(
                &[Item::String(name), Item::Node(parent)]
                | &[Item::String(name), Item::Node(parent), Item::Number(0)],
            ) => {
                // When the module has no room for another class, the parent is a sound stand-in.
                self.class(module, parent, depth + 1)
                    .map(|parent| module.add_alias_class(name, parent).unwrap_or(parent))
            }
            Some(&[Item::Node(_), Item::Node(access), Item::Number(_), ..]) => {
                self.class(module, access, depth + 1)
            }
            _ => None,
        };
        self.classes.insert(node, class);
        class
    }

    /// The weights of a `!prof` node, if it has one for each of `edges`.
    pub fn branch_weights(&self, node: Name<'a>, edges: usize) -> Option<SmallVec<u32, 2>> {
        let items = self.items(node, edges + 2)?;
        let [Item::String("branch_weights"), rest @ ..] = &items[..] else { return None };
        let weight =
            |item: &Item<'_>| if let Item::Number(weight) = *item { Some(weight as u32) } else { None };
        Some(rest.iter().filter_map(weight).collect::<SmallVec<_, _>>())
            .filter(|weights| weights.len() == edges)
    }

    /// The location of the instruction that starts at `offset`. Its `!dbg` comes last, but the builder
    /// needs it first, so this looks ahead along the line, and along those that plainly continue it.
    pub fn location_at(&self, offset: usize) -> Option<Name<'a>> {
        const LOOKAHEAD: usize = 1 << 14;
        let ahead = &self.text[offset..self.text.floor_char_boundary(offset + LOOKAHEAD)];
        let (mut start, is_switch) = (offset, ahead.starts_with("switch "));
        for line in ahead.split_inclusive('\n') {
            let is_continued = ["to ", "cleanup", "catch ", "filter "]
                .iter()
                .any(|word| line.trim_start().starts_with(word));
            if start != offset && !is_continued && !is_switch {
                break;
            } else if let Some(found) = line.rfind("!dbg ") {
                return Some(Lexer::at(self.text, start + found).peek().name());
            } else if is_switch && line.trim_start().starts_with(']') {
                break;
            }
            start += line.len();
        }
        None
    }
}
