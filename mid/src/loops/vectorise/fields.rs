//! Works on whole structures, where a loop does the like to each of their fields.
//!
//! Fields are otherwise picked apart after a load, and interleaved again for a store. That interleaving moves up
//! through like instructions, and where it reaches the picks, the two cancel.

use rustc_hash::FxHashMap;

use super::graph::{Graph, Id, Ids, Node, Recipe};
use super::kernel::Kernel;

struct Packer<'a> {
    old: &'a Graph,
    new: Graph,
    made: Vec<Id>,
    known: FxHashMap<Ids, Id>,
}

impl Kernel {
    /// Whether an iteration stores four or more neighbouring fields that are made in like ways.
    pub(super) fn has_like_stores(&self) -> bool {
        let is_like =
            |&[a, b]: &[Id; 2]| self.graph[a].is_lanewise() && self.graph[a].recipe == self.graph[b].recipe;
        let mut nodes = self.order.iter().map(|&id| &self.graph[id]);
        nodes.any(|node| {
            node.recipe == Recipe::Interleave && node.fields >= 4 && node.args.array_windows().all(is_like)
        })
    }

    /// The like kernel that does so, if it interleaves anything.
    pub(super) fn packed(&self) -> Option<Self> {
        self.order.iter().find(|&&id| self.graph[id].recipe == Recipe::Interleave)?;
        let (old, made) = (&self.graph, vec![Id(0); self.graph.len()]);
        let mut packer = Packer { old, new: Graph::default(), made, known: FxHashMap::default() };
        for &id in &self.order {
            let node =
                Node { args: old[id].args.iter().map(|arg| packer.made[arg.0]).collect(), ..old[id].clone() };
            packer.made[id.0] = if node.recipe == Recipe::Interleave {
                packer.pack(&node.args)
            } else {
                packer.new.add(node)
            };
        }
        let mut packed = self.clone();
        packed.move_roots(|id| packer.made[id.0]);
        packed.graph = packer.new;
        packed.reorder();
        Some(packed)
    }
}

impl Packer<'_> {
    /// A node that has these as its fields.
    fn pack(&mut self, fields: &[Id]) -> Id {
        if let Some(&known) = self.known.get(fields) {
            return known;
        }
        let whole =
            |recipe, ty, args: &[Id]| Node { fields: fields.len() as u32, ..Node::new(recipe, ty, args) };
        let (first, graph) = (self.new[fields[0]].clone(), &self.new);
        let types = |node: &Node| node.args.iter().map(|&arg| graph[arg].ty).collect::<Vec<_>>();
        let is_like = |&id: &Id| {
            (&graph[id].recipe, graph[id].ty) == (&first.recipe, first.ty)
                && types(&graph[id]) == types(&first)
        };
        let picked = |&id: &Id| match &graph[id].recipe {
            Recipe::Pick(pick) if graph[id].args == first.args => Some(pick[0]),
            _ => None,
        };
        let is_affordable = self.known.len() < self.old.len();
        let node = match fields.iter().map(picked).collect::<Option<Vec<_>>>() {
            Some(picks) if picks.iter().copied().eq(0..graph[first.args[0]].fields) => return first.args[0],
            Some(picks) => whole(Recipe::Pick(picks.into()), first.ty, &first.args),
            _ if fields.iter().all(|&id| graph.is_invariant(id)) => {
                whole(Recipe::Interleave, first.ty, fields)
            }
            _ if fields.iter().all(|&id| id == fields[0]) => {
                whole(Recipe::Pick(fields.iter().map(|_| 0).collect()), first.ty, &fields[..1])
            }
            _ if is_affordable && first.is_lanewise() && fields.iter().all(is_like) => {
                let args = self.pack_operands(fields);
                whole(first.recipe, first.ty, &args)
            }
            _ => whole(Recipe::Interleave, first.ty, fields),
        };
        *self.known.entry(fields.into()).or_insert(self.new.add(node))
    }

    /// The operands of like instructions, each exchanged if that makes it more like the first.
    fn pack_operands(&mut self, fields: &[Id]) -> Ids {
        let (graph, first) = (&self.new, &self.new[fields[0]]);
        let likeness = |a: Id, b: Id| {
            let (a, b) = (&graph[a], &graph[b]);
            u32::from(
                std::mem::discriminant(&a.recipe) == std::mem::discriminant(&b.recipe)
                    && a.opcode() == b.opcode(),
            ) + u32::from(a.args == b.args)
        };
        let oriented = |&id: &Id| {
            let mut args = graph[id].args.clone();
            let score =
                |a: usize, b: usize| likeness(first.args[0], args[a]) + likeness(first.args[1], args[b]);
            if first.opcode().is_some_and(|op| op.info().commutes) && score(1, 0) > score(0, 1) {
                args.swap(0, 1);
            }
            args
        };
        let rows: Vec<_> = fields.iter().map(oriented).collect();
        (0..rows[0].len())
            .map(|index| self.pack(&rows.iter().map(|row| row[index]).collect::<Ids>()))
            .collect()
    }
}
