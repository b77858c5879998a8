//! The tree of blocks and inlined calls within one function, with their variables.
//!
//! Only scopes that have code get entries, and a block only if it has variables too.

use gimli::constants::*;
use gimli::write::{AttributeValue, Range, RangeList, UnitEntryId};
use rustc_hash::FxHashMap;
use windlass_ir::debug::{DebugScope, DebugVariable, ScopeInfo};
use windlass_ir::{Origin, SourceLoc, Symbol};
use windlass_machine::{MachineCode, Notes, VariableRange};

use super::{Writer, address, locate, locations};

/// Scopes that nest more deeply count as the one at this depth. Readers and writers of DWARF recurse.
const MAX_DEPTH: usize = 100;

/// A copy of a function's body: the call that Windlass has inlined, and within that the one that the front end has.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Instance(u32, SourceLoc);

struct Node {
    entry: UnitEntryId,
    parent: usize,
    depth: usize,
    scope: (Instance, DebugScope),
    ranges: Vec<(u32, u32)>,
}

struct Tree<'w, 'm> {
    writer: &'w mut Writer<'m>,
    notes: &'w Notes,
    /// The function's own is first.
    nodes: Vec<Node>,
    by_scope: FxHashMap<(Instance, DebugScope), usize>,
}

/// Adds what is within the `entry` of a function.
pub(super) fn add(
    writer: &mut Writer<'_>,
    (symbol, scope, entry): (Symbol, DebugScope, UnitEntryId),
    code: &MachineCode,
) {
    let (none, size) = (Notes::default(), code.bytes.len() as u32);
    let root = Node { entry, parent: 0, depth: 0, scope: (Instance::default(), scope), ranges: Vec::new() };
    let notes = code.notes.as_deref().unwrap_or(&none);
    let mut tree =
        Tree { writer, notes, by_scope: FxHashMap::from_iter([(root.scope, 0)]), nodes: vec![root] };
    for (index, &(start, origin)) in notes.origins.iter().enumerate() {
        let (mut node, end) =
            (tree.node_for(origin), notes.origins.get(index + 1).map_or(size, |next| next.0));
        while node != 0 && start < end {
            match tree.nodes[node].ranges.last_mut() {
                Some(last) if last.1 == start => last.1 = end,
                _ => tree.nodes[node].ranges.push((start, end)),
            }
            node = tree.nodes[node].parent;
        }
    }
    tree.finish(symbol, size);
}

impl Tree<'_, '_> {
    fn scope_of(&self, origin: Origin) -> Option<(Instance, DebugScope)> {
        let (origin, location) = locate(self.writer.module, self.notes, origin)?;
        Some((Instance(origin.inlining, location.inlined_at), location.scope))
    }

    /// Where the call was that a copy stands for.
    fn call_of(&self, Instance(inlining, inlined_at): Instance) -> Option<Origin> {
        match inlined_at {
            SourceLoc(0) => self.notes.inlinings.get((inlining as usize).wrapping_sub(1)).map(|call| call.at),
            loc => Some(Origin { loc, inlining, binding: 0 }),
        }
    }

    fn outer(&self, (copy, scope): (Instance, DebugScope)) -> Option<(Instance, DebugScope)> {
        match *self.writer.debug.scope(scope) {
            ScopeInfo::Block { parent, .. } => Some((copy, parent)),
            ScopeInfo::Function { .. } => self.scope_of(self.call_of(copy)?),
        }
    }

    fn node_for(&mut self, origin: Origin) -> usize {
        let (mut next, mut missing) = (self.scope_of(origin), Vec::new());
        while let Some(scope) = next.filter(|scope| !self.by_scope.contains_key(scope)) {
            missing.push(scope);
            next = self.outer(scope);
        }
        let known = next.map_or(0, |scope| self.by_scope[&scope]);
        missing.into_iter().rev().fold(known, |parent, scope| {
            let node = self.add_node(parent, scope).unwrap_or(parent);
            self.by_scope.insert(scope, node);
            node
        })
    }

    fn add_node(&mut self, parent: usize, (copy, scope): (Instance, DebugScope)) -> Option<usize> {
        let (outer, depth) = (
            self.nodes[parent].entry,
            Some(self.nodes[parent].depth + 1).filter(|&depth| depth < MAX_DEPTH)?,
        );
        let entry = match self.writer.debug.scope(scope) {
            ScopeInfo::Block { .. } if self.writer.variables[scope].is_empty() => return None,
            ScopeInfo::Block { .. } => self.writer.add(Some(outer), DW_TAG_lexical_block, ""),
            ScopeInfo::Function { .. } => self.add_inlined(outer, scope, self.call_of(copy)?),
        };
        self.nodes.push(Node { entry, parent, depth, scope: (copy, scope), ranges: Vec::new() });
        Some(self.nodes.len() - 1)
    }

    fn add_inlined(&mut self, outer: UnitEntryId, function: DebugScope, call: Origin) -> UnitEntryId {
        let writer = &mut *self.writer;
        if !writer.abstract_functions.contains_key(&function) {
            let (entry, _) = writer.declare_function(function);
            writer.set(entry, DW_AT_inline, AttributeValue::Inline(DW_INL_inlined));
            writer.abstract_functions.insert(function, entry);
        }
        let entry = writer.add(Some(outer), DW_TAG_inlined_subroutine, "");
        writer.set(
            entry,
            DW_AT_abstract_origin,
            AttributeValue::UnitRef(writer.abstract_functions[&function]),
        );
        if let Some((_, location)) = locate(writer.module, self.notes, call) {
            let file = writer.file(writer.debug.file_of(location.scope));
            writer.set(entry, DW_AT_call_file, AttributeValue::FileIndex(Some(file)));
            writer.set_number(entry, DW_AT_call_line, location.line);
            writer.set_number(entry, DW_AT_call_column, location.column);
        }
        entry
    }

    fn finish(self, symbol: Symbol, size: u32) {
        let Self { writer, notes, nodes, .. } = self;
        let mut places = FxHashMap::<(Instance, DebugVariable), Vec<VariableRange>>::default();
        for range in &notes.variables {
            let at = range.variable.at;
            let copy = Instance(
                at.inlining,
                writer.debug.location(at.loc).map(|location| location.inlined_at).unwrap_or_default(),
            );
            places.entry((copy, range.variable.fragment.variable)).or_default().push(*range);
        }
        for (index, Node { entry, scope: (copy, scope), ranges, .. }) in nodes.into_iter().enumerate() {
            if index != 0 {
                let pairs = ranges
                    .into_iter()
                    .map(|(begin, end)| Range::OffsetPair { begin: begin.into(), end: end.into() });
                let list = RangeList(
                    [Range::BaseAddress { address: address(symbol) }].into_iter().chain(pairs).collect(),
                );
                let list = writer.dwarf.unit.ranges.add(list);
                writer.set(entry, DW_AT_ranges, AttributeValue::RangeListRef(list));
            }
            for index in 0..writer.variables[scope].len() {
                let variable = writer.variables[scope][index];
                let own = writer.add_variable(Some(entry), variable);
                let ranges = places.remove(&(copy, variable)).unwrap_or_default();
                locations::of(writer, (symbol, size), ranges)
                    .into_iter()
                    .for_each(|place| writer.set(own, DW_AT_location, place));
            }
        }
    }
}
