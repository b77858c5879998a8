//! What one JIT has loaded, and which of it is garbage.
//!
//! An object is a function's body, a stub or a data object. It is alive if a root leads to it by
//! references. Each object counts its holders, and one that loses a holder or a root becomes a suspect.
//! A collection looks only at what suspects lead to, short of the roots: an object there with more
//! holders than that region accounts for is held from outside, and so is all that it leads to. The rest
//! is garbage, cycles included. Garbage goes on holding what it refers to until it is removed, since
//! it may still be running.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::LoadedFunction;
use super::thread_local::Variable;

pub(super) struct Object {
    pub memory: Range<usize>,
    pub kind: Kind,
}

/// What has to be undone when an object is freed, besides its memory.
pub(super) enum Kind {
    Plain,
    Function(Arc<LoadedFunction>),
    ThreadLocal(Arc<Variable>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct ObjectId(usize);

struct Node {
    object: Object,
    references: Vec<ObjectId>,
    holders: usize,
    roots: usize,
}

#[derive(Default)]
pub(super) struct Objects {
    nodes: Vec<Option<Node>>,
    vacant: Vec<ObjectId>,
    suspects: Vec<ObjectId>,
}

impl Objects {
    pub(super) fn add(&mut self, memory: Range<usize>) -> ObjectId {
        let id = self.vacant.pop().unwrap_or(ObjectId(self.nodes.len()));
        self.nodes.resize_with(self.nodes.len().max(id.0 + 1), || None);
        let object = Object { memory, kind: Kind::Plain };
        self.nodes[id.0] = Some(Node { object, references: Vec::new(), holders: 0, roots: 0 });
        id
    }

    pub(super) fn get(&mut self, id: ObjectId) -> &mut Object {
        &mut self.node_mut(id).object
    }

    /// Makes these all that an object refers to.
    pub(super) fn refer(&mut self, id: ObjectId, mut references: Vec<ObjectId>) {
        references.sort_unstable();
        references.dedup();
        references.iter().for_each(|&target| self.node_mut(target).holders += 1);
        let earlier = std::mem::replace(&mut self.node_mut(id).references, references);
        earlier.into_iter().for_each(|target| self.let_go(target));
    }

    pub(super) fn root(&mut self, id: ObjectId) {
        self.node_mut(id).roots += 1;
    }

    pub(super) fn unroot(&mut self, id: ObjectId) {
        self.node_mut(id).roots -= 1;
        self.suspect(id);
    }

    pub(super) fn suspect(&mut self, id: ObjectId) {
        if self.node(id).roots == 0 {
            self.suspects.push(id);
        }
    }

    /// The garbage that no earlier collection has given. Nothing outside it refers to any of it.
    pub(super) fn collect(&mut self) -> Vec<ObjectId> {
        let mut pending: Vec<_> = self.suspects.drain(..).map(|id| (id, 0)).collect();
        let mut held_within = FxHashMap::default();
        while let Some((id, holds)) = pending.pop() {
            match held_within.entry(id) {
                _ if self.node(id).roots > 0 => {}
                Entry::Occupied(count) => *count.into_mut() += holds,
                Entry::Vacant(count) => {
                    count.insert(holds);
                    pending.extend(self.node(id).references.iter().map(|&target| (target, 1)));
                }
            }
        }
        let is_held_outside = |id: &ObjectId| self.node(*id).holders > held_within[id];
        let mut alive: Vec<_> = held_within.keys().copied().filter(is_held_outside).collect();
        while let Some(id) = alive.pop() {
            if held_within.remove(&id).is_some() {
                alive.extend(&self.node(id).references);
            }
        }
        held_within.into_keys().collect()
    }

    /// Takes out objects that nothing else refers to.
    pub(super) fn remove(&mut self, ids: &[ObjectId], mut destroy: impl FnMut(Object)) {
        let nodes: Vec<_> = ids.iter().filter_map(|id| self.nodes[id.0].take()).collect();
        self.vacant.extend(ids);
        for node in nodes {
            node.references.into_iter().for_each(|target| self.let_go(target));
            destroy(node.object);
        }
    }

    /// The newest come first, as an unwinder that keeps a list has them.
    pub(super) fn into_all(self) -> impl Iterator<Item = Object> {
        self.nodes.into_iter().rev().flatten().map(|node| node.object)
    }

    fn let_go(&mut self, id: ObjectId) {
        if let Some(node) = &mut self.nodes[id.0] {
            node.holders -= 1;
            self.suspect(id);
        }
    }

    fn node(&self, id: ObjectId) -> &Node {
        self.nodes[id.0].as_ref().expect("what is referred to is loaded")
    }

    fn node_mut(&mut self, id: ObjectId) -> &mut Node {
        self.nodes[id.0].as_mut().expect("what is referred to is loaded")
    }
}
