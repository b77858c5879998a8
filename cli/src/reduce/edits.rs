//! The ways to make a module simpler. Each takes printed text, and gives printed text that verifies, or nothing.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use windlass::ir::analysis::Cfg;
use windlass::ir::{Effect, Function, Table, text};
use windlass::{Block, Flags, Module, Opcode, Symbol, Type, Value};

#[derive(Clone, Copy)]
pub(super) enum Edit {
    /// Drops a function, data, a declaration or a run line that nothing else mentions.
    DropItem,
    /// Ends a block by returning zeros.
    Return,
    /// Makes a branch always take its first or its last edge.
    TakeEdge {
        last: bool,
    },
    /// Drops an instruction or a block parameter, whose users get this constant.
    Constant(u128),
    /// Drops an instruction, whose users get the operand at this index.
    Operand(usize),
    /// Drops an instruction, whose users get the first of the function's parameters that has its type.
    Parameter,
    /// Appends a block to the one that jumps to it.
    Merge,
    DropFlags,
}

/// A parameter or an instruction.
#[derive(Clone, Copy)]
struct Place {
    symbol: Symbol,
    block: Block,
    value: Value,
}

/// The text of a module, and then the run lines of the text that it came from.
pub(super) fn with_run_lines(module: &Module, source: &str) -> windlass::Result<String> {
    let (mut printed, lines) =
        (module.to_string(), Vec::from_iter(source.trim_start_matches('\u{feff}').lines()));
    for run in text::run_lines(source, module)? {
        printed += lines[run.line as usize - 1].trim();
        printed.push('\n');
    }
    Ok(printed)
}

/// The top-level items of printed text: a body with its braces, or else a line.
fn items(text: &str) -> Vec<String> {
    let (mut items, mut in_body) = (Vec::<String>::new(), false);
    for line in text.lines().filter(|line| !line.is_empty()) {
        match items.last_mut().filter(|_| in_body) {
            Some(item) => *item += &format!("{line}\n"),
            None => items.push(format!("{line}\n")),
        }
        in_body = if in_body { line != "}" } else { line.starts_with("func") && line.ends_with('{') };
    }
    items
}

/// The names after each `@` or `!` in an item. Unless it is a run line, the first is its own.
fn mentions(item: &str) -> impl Iterator<Item = &str> {
    item.match_indices(['@', '!']).map(|(start, _)| {
        let name = &item[start + 1..];
        let end = match name.strip_prefix('"') {
            Some(_) => Some(crate::files::quoted_length(name)),
            None => name.find(|letter: char| letter.is_whitespace() || "(),[]+=:".contains(letter)),
        };
        &item[start..start + 1 + end.unwrap_or(name.len())]
    })
}

/// The items, each with whether it can go. Trying only those lets a long run of them go at once.
fn droppable(text: &str) -> Vec<(String, bool)> {
    let items = items(text);
    let defined = |item| {
        mentions(item)
            .next()
            .filter(|_| !["; ", "constructor", "destructor"].iter().any(|word| str::starts_with(item, word)))
    };
    let used: HashSet<_> =
        items.iter().flat_map(|item| mentions(item).filter(|&name| Some(name) != defined(item))).collect();
    items.iter().map(|item| (item.clone(), defined(item).is_none_or(|name| !used.contains(name)))).collect()
}

impl Edit {
    /// What tends to remove the most comes first.
    pub(super) const ALL: &[Self] = &[
        Self::DropItem,
        Self::Return,
        Self::DropItem,
        Self::TakeEdge { last: true },
        Self::TakeEdge { last: false },
        Self::Constant(0),
        Self::Operand(0),
        Self::Operand(1),
        Self::Operand(2),
        Self::Constant(1),
        Self::Parameter,
        Self::Merge,
        Self::DropFlags,
    ];

    pub(super) fn places(self, text: &str) -> usize {
        match self {
            Self::DropItem => droppable(text).iter().filter(|item| item.1).count(),
            _ => Module::parse(text).map_or(0, |module| self.places_in(&module).len()),
        }
    }

    /// The text after editing a range of the places.
    pub(super) fn apply(self, text: &str, range: Range<usize>) -> Option<String> {
        if let Self::DropItem = self {
            let mut numbers = 0..;
            let stays = |item: &(String, bool)| {
                !item.1 || !numbers.next().is_some_and(|number| range.contains(&number))
            };
            let text: String = droppable(text).into_iter().filter(stays).map(|item| item.0).collect();
            return with_run_lines(&Module::parse(&text).ok()?, &text).ok();
        }
        let mut module = Module::parse(text).ok()?;
        let places = self.places_in(&module);
        for places in
            places.get(range.start..range.end.min(places.len()))?.chunk_by(|a, b| a.symbol == b.symbol)
        {
            let (mut body, mut replaced) = (module.body(places[0].symbol)?.clone(), HashMap::new());
            places.iter().rev().for_each(|&place| self.edit(&module, &mut body, place, &mut replaced));
            tidy(&mut body, &replaced);
            module.set_body(places[0].symbol, body).ok()?;
        }
        with_run_lines(&module, text).ok()
    }

    fn places_in(self, module: &Module) -> Vec<Place> {
        let mut places = Vec::new();
        for (symbol, body) in module.functions() {
            let mut cfg = Cfg::default();
            cfg.compute(body);
            for &block in cfg.order() {
                let params = if block == Block::ENTRY { &[] } else { body.params(block) };
                let all = params.iter().chain(body.insts(block)).map(|&value| Place { symbol, block, value });
                places.extend(all.filter(|&place| self.applies(body, &cfg, place)));
            }
        }
        places
    }

    fn applies(self, body: &Function, cfg: &Cfg, Place { block, value, .. }: Place) -> bool {
        let (inst, edges) = (&body[value], body.edges(block));
        let (ends, is_projection) = (inst.op.effect() == Effect::Ends, inst.op == Opcode::Result);
        match self {
            Self::DropItem => false,
            Self::Return if inst.op == Opcode::Ret => {
                body.operands(value).iter().any(|&result| body.const_bits(result) != Some(0))
            }
            Self::Return => ends,
            Self::TakeEdge { .. } => ends && edges.len() > 1,
            Self::Constant(bits) => !ends && !is_projection && (bits == 0 || inst.ty.is_int()),
            Self::Operand(index) => {
                !is_projection
                    && body.operands(value).get(index).is_some_and(|&operand| body.ty(operand) == inst.ty)
            }
            Self::Parameter => !is_projection && parameter_like(body, value).is_some(),
            Self::Merge => {
                inst.op == Opcode::Jump
                    && edges[0].target != Block::ENTRY
                    && cfg.preds(edges[0].target).len() == 1
            }
            Self::DropFlags => !inst.flags().is_empty(),
        }
    }

    /// Notes in `replaced` what is to go, with what its users get.
    fn edit(
        self,
        module: &Module,
        body: &mut Function,
        Place { block, value, .. }: Place,
        replaced: &mut HashMap<Value, Value>,
    ) {
        match self {
            Self::DropItem => {}
            Self::Return => {
                let zeros: Vec<_> =
                    module[body.signature].results.iter().map(|result| body.constant(result.ty, 0)).collect();
                body[value] = body.make(Opcode::Ret, Type::VOID, &zeros);
                body.set_edges(block, &[]);
            }
            Self::TakeEdge { last } => {
                let edges = body.edges(block);
                body.set_jump(block, edges[if last { edges.len() - 1 } else { 0 }]);
            }
            Self::Constant(bits) => {
                let ty = body.ty(value);
                replaced.insert(value, if ty == Type::VOID { Value::NONE } else { body.constant(ty, bits) });
            }
            Self::Operand(index) => _ = replaced.insert(value, body.operands(value)[index]),
            Self::Parameter => replaced.extend(parameter_like(body, value).map(|param| (value, param))),
            Self::Merge => {
                let edge = body.edges(block)[0];
                replaced.extend(
                    body.params(edge.target).iter().copied().zip(body.list(edge.args).iter().copied()),
                );
                let own = body.insts(block);
                let (insts, edges) = (
                    [&own[..own.len() - 1], body.insts(edge.target)].concat(),
                    body.edges(edge.target).to_vec(),
                );
                body.set_insts(block, &insts);
                body.set_edges(block, &edges);
            }
            Self::DropFlags => body[value] = body[value].with_flags(Flags::empty()),
        }
    }
}

fn parameter_like(body: &Function, value: Value) -> Option<Value> {
    body.params(Block::ENTRY).iter().copied().find(|&param| body.ty(param) == body.ty(value))
}

/// Drops the blocks that are no longer reached and the values that were replaced, with a dropped call's further results.
fn tidy(body: &mut Function, replaced: &HashMap<Value, Value>) {
    let mut cfg = Cfg::default();
    cfg.compute(body);
    body.retain_blocks(&mut Table::default(), |block| cfg.is_reachable(block));
    let mut replaced = replaced.clone();
    for value in body.values() {
        if body[value].op == Opcode::Result && replaced.contains_key(&body[value].arg(0)) {
            replaced.insert(value, body.constant(body.ty(value), 0));
        }
    }
    body.retain_params(|param| !replaced.contains_key(&param));
    for block in body.blocks() {
        body.retain_insts(block, |_, value| !replaced.contains_key(&value));
        body.map_uses(block, |value| {
            std::iter::successors(Some(value), |value| replaced.get(value).copied()).last().unwrap_or(value)
        });
    }
    body.compact(&mut Function::default(), &mut Table::default());
}
