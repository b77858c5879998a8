//! The call graph of the module as it was built, and which functions each one may inline.
//!
//! Cycles are found by Tarjan's algorithm, over the functions that a body mentions in any way.
//!
//! No function inlines one of its own cycle, which in an interpreter may hold most of them. With a profile,
//! the hot calls within cycles are searched again by themselves, and all but those that close a cycle can be inlined.

use windlass_ir::{Definition, Function, FunctionAttrs, Groups, Linkage, Module, Symbol, Table};

use crate::inline::is_hot;

/// A callee with more instructions than this, before it is optimised, isn't considered: usually, and if it has one use.
const GREATEST: (usize, usize) = (600, 12_000);
/// The same if a profile says that it is often called.
const GREATEST_HOT: usize = 2000;

#[derive(Clone, Copy, Default)]
struct Node {
    /// How many operands name it.
    uses: u32,
    /// Whether anything but this module's code can refer to it.
    is_pinned: bool,
    /// Its number in the search, the least that it reaches, and the root of its cycle once that is closed.
    number: u32,
    least: u32,
    root: Option<Symbol>,
    is_recursive: bool,
    is_wanted: bool,
}

/// The part of a module's call graph that inlining depends on.
pub struct CallGraph {
    nodes: Table<Symbol, Node>,
    candidates: Groups<Symbol, Symbol>,
    order: Vec<Symbol>,
}

fn mentions(body: &Function) -> impl Iterator<Item = Symbol> {
    body.values().filter_map(|value| body.as_symbol(value))
}

fn is_often_called(body: &Function) -> bool {
    body.heat.is_some_and(|heat| heat.calls >= heat.hot)
}

impl CallGraph {
    pub(crate) fn new(module: &Module) -> Self {
        let mut graph = Self { nodes: Table::default(), candidates: Groups::default(), order: Vec::new() };
        graph.nodes.reset(module.symbols().len(), Node::default());
        graph.count_uses(module);
        let mut edges = Vec::new();
        for (symbol, body) in module.functions() {
            edges.extend(
                mentions(body).filter(|&callee| module.body(callee).is_some()).map(|callee| (symbol, callee)),
            );
        }
        graph.candidates.rebuild(graph.nodes.len(), edges.iter().copied());
        module.functions().for_each(|(symbol, _)| graph.search(symbol));

        let mut can_inline = Table::default();
        can_inline.extend(module.symbols().map(|symbol| graph.obstacle(module, symbol).is_none()));
        let mut has_hot_cycle = false;
        edges.retain(|&(caller, callee)| {
            let in_cycle = graph.nodes[caller].root == graph.nodes[callee].root;
            graph.nodes[caller].is_recursive |= in_cycle;
            let is_hot = || {
                module.body(caller).is_some_and(is_hot) && module.body(callee).is_some_and(is_often_called)
            };
            let is_kept = can_inline[callee] && (!in_cycle || caller != callee && is_hot());
            has_hot_cycle |= is_kept && in_cycle;
            is_kept
        });
        if has_hot_cycle {
            graph.open_cycles(&mut edges);
        }
        edges.iter().for_each(|&(_, callee)| graph.nodes[callee].is_wanted = true);
        graph.candidates.rebuild(graph.nodes.len(), edges.iter().copied());
        graph
    }

    /// Orders the functions again by these edges alone, and drops those that lead back within a cycle. The members
    /// of a former cycle stay together, since all that they reach outside it comes before them.
    fn open_cycles(&mut self, edges: &mut Vec<(Symbol, Symbol)>) {
        self.candidates.rebuild(self.nodes.len(), edges.iter().copied());
        self.nodes.iter_mut().for_each(|node| (node.number, node.root) = (0, None));
        std::mem::take(&mut self.order).into_iter().for_each(|symbol| self.search(symbol));
        self.order.chunk_by_mut(|&a, &b| self.nodes[a].root == self.nodes[b].root).for_each(<[_]>::reverse);
        let is_onward =
            |[caller, callee]: [Node; 2]| caller.root != callee.root || caller.number < callee.number;
        edges.retain(|&(caller, callee)| is_onward([self.nodes[caller], self.nodes[callee]]));
    }

    /// The functions that one may inline, in the order in which its body first mentions them.
    pub fn candidates(&self, function: Symbol) -> &[Symbol] {
        &self.candidates[function]
    }

    /// Whether any function may inline this one.
    pub fn is_candidate(&self, function: Symbol) -> bool {
        self.nodes[function].is_wanted
    }

    /// Whether a function matters only while some code refers to it.
    pub fn is_disposable(&self, function: Symbol) -> bool {
        !self.nodes[function].is_pinned
    }

    /// How many operands name a symbol.
    pub(crate) fn uses(&self, symbol: Symbol) -> u32 {
        self.nodes[symbol].uses
    }

    /// Whether a disposable function is named by just one operand.
    pub fn has_one_use(&self, function: Symbol) -> bool {
        self.is_disposable(function) && self.nodes[function].uses == 1
    }

    /// Whether a function mentions itself, at once or through others.
    pub fn is_recursive(&self, function: Symbol) -> bool {
        self.nodes[function].is_recursive
    }

    /// Every function with a body, after its candidates.
    pub fn bottom_up(&self) -> &[Symbol] {
        &self.order
    }

    fn count_uses(&mut self, module: &Module) {
        for symbol in module.symbols() {
            self.nodes[symbol].is_pinned |= module[symbol].linkage != Linkage::Local
                || module[symbol].retained
                || module[symbol].section.is_some();
            match module.definition(symbol) {
                Definition::Function(body) => {
                    let operands =
                        body.blocks().flat_map(|block| body.insts(block)).map(|&value| body.operands(value));
                    let args =
                        body.blocks().flat_map(|block| body.edges(block)).map(|edge| body.list(edge.args));
                    let named = operands.chain(args).flatten().filter_map(|&value| body.as_symbol(value));
                    named.for_each(|named| self.nodes[named].uses = self.nodes[named].uses.saturating_add(1));
                }
                Definition::Data(data) => {
                    data.relocs.iter().for_each(|reloc| self.nodes[reloc.symbol].is_pinned = true)
                }
                Definition::Alias { target, .. } => self.nodes[*target].is_pinned = true,
                _ => {}
            }
        }
        module
            .constructors()
            .iter()
            .chain(module.destructors())
            .for_each(|entry| self.nodes[entry.1].is_pinned = true);
    }

    /// Why no call to a function is inlined, if none is.
    pub(crate) fn obstacle(&self, module: &Module, symbol: Symbol) -> Option<&'static str> {
        let Some(body) = module.body(symbol) else { return Some("it has no body here") };
        let signature = &module[body.signature];
        let greatest = match self.has_one_use(symbol) {
            _ if signature.attrs.contains(FunctionAttrs::ALWAYSINLINE) => usize::MAX,
            true => GREATEST.1,
            false if is_often_called(body) => GREATEST_HOT,
            false => GREATEST.0,
        };
        let has_one_meaning = matches!(module[symbol].linkage, Linkage::Shared | Linkage::Available);
        let obstacles = [
            (!module.is_final(symbol) && !has_one_meaning, "another definition may replace it"),
            (signature.attrs.contains(FunctionAttrs::NOINLINE), "it is `noinline`"),
            (signature.attrs.contains(FunctionAttrs::RETURNS_TWICE), "it may return twice"),
            (signature.named_params.is_some(), "it is variadic"),
            (body.inst_count() > greatest, "it is too large to consider"),
        ];
        obstacles.iter().find(|obstacle| obstacle.0).map(|obstacle| obstacle.1)
    }

    fn search(&mut self, start: Symbol) {
        if self.nodes[start].number != 0 {
            return;
        }
        let (mut path, mut open) = (vec![(start, 0)], Vec::new());
        while let Some((symbol, next)) = path.pop() {
            if next == 0 {
                open.push(symbol);
                let number = (self.order.len() + open.len()) as u32;
                (self.nodes[symbol].number, self.nodes[symbol].least) = (number, number);
            }
            // Each callee is looked at once it has been searched.
            if let Some(&done) =
                self.candidates[symbol][..next].last().filter(|&&done| self.nodes[done].root.is_none())
            {
                self.nodes[symbol].least = self.nodes[symbol].least.min(self.nodes[done].least);
            }
            if let Some(&callee) = self.candidates[symbol].get(next) {
                path.push((symbol, next + 1));
                path.extend((self.nodes[callee].number == 0).then_some((callee, 0)));
            } else if self.nodes[symbol].least == self.nodes[symbol].number {
                let first = open.iter().rposition(|&member| member == symbol).unwrap_or(0);
                open[first..].iter().for_each(|&member| self.nodes[member].root = Some(symbol));
                self.order.extend(open.drain(first..));
            }
        }
    }
}
