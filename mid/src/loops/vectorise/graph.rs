//! The plan's graph: what one iteration computes, without branches and for any number of lanes.
//!
//! Equal nodes are one. Each integer has a range that holds in every lane, whether or not the scalar loop would have
//! computed it there, so promises play no part: the node's bits are those of some number in that range.

use std::ops::Index;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use windlass_ir::{Flags, Opcode, Type, Value};

use super::ranges;
use crate::scev::{Range, Sign};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Id(pub(super) usize);

pub(super) type Ids = SmallVec<Id, 3>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Recipe {
    Constant(u128),
    /// A value from before the loop, or its low bits.
    Invariant(Value),
    /// One of the plan's counters, or its low bits.
    Counter(usize),
    /// What one of the plan's carried values is when an iteration starts. A recurrence has what it becomes as an operand.
    Carried(usize),
    /// An instruction, with its immediate.
    Lanewise(Opcode, Flags, u32),
    /// Half the sum of two unsigned numbers, rounded up.
    Average,
    /// One of the plan's streams. The operands are what it stores, its index and its mask, of those that it has.
    Access(usize),
    /// These fields of each iteration.
    Pick(SmallVec<u32, 4>),
    /// A field from each operand.
    Interleave,
    /// The iterations in the opposite order.
    Reverse,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) recipe: Recipe,
    /// That of a lane.
    pub(super) ty: Type,
    /// How many lanes it has for each iteration.
    pub(super) fields: u32,
    pub(super) args: Ids,
}

impl Node {
    pub(super) fn new(recipe: Recipe, ty: Type, args: &[Id]) -> Self {
        Self { recipe, ty, fields: 1, args: args.into() }
    }

    /// Whether it would do the same to several fields as it does to one.
    pub(super) fn is_lanewise(&self) -> bool {
        matches!(self.recipe, Recipe::Lanewise(..) | Recipe::Average | Recipe::Reverse)
    }

    pub(super) fn opcode(&self) -> Option<Opcode> {
        if let Recipe::Lanewise(op, ..) = self.recipe { Some(op) } else { None }
    }
}

#[derive(Clone, Copy)]
struct Facts {
    range: Range,
    is_invariant: bool,
    /// The width of its lanes. That of a mask comes from what was compared.
    bits: u32,
}

#[derive(Clone)]
pub(super) struct Graph {
    nodes: Vec<(Node, Facts)>,
    known: FxHashMap<Node, Id>,
}

impl Default for Graph {
    /// Nodes are slow to move and to hash, so there is room for those of a usual loop.
    fn default() -> Self {
        const USUAL: usize = 48;
        Self {
            nodes: Vec::with_capacity(USUAL),
            known: FxHashMap::with_capacity_and_hasher(USUAL, FxBuildHasher),
        }
    }
}

impl Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.0].0
    }
}

impl Graph {
    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn add(&mut self, node: Node) -> Id {
        self.add_within(node, None)
    }

    pub(super) fn find(&self, node: &Node) -> Option<Id> {
        self.known.get(node).copied()
    }

    /// Adds a node whose range may be known from elsewhere.
    pub(super) fn add_within(&mut self, node: Node, range: Option<Range>) -> Id {
        if let Some(id) = self.find(&node) {
            return id;
        }
        let is_invariant = match node.recipe {
            Recipe::Counter(_) | Recipe::Carried(_) | Recipe::Access(_) => false,
            _ => node.args.iter().all(|&arg| self.is_invariant(arg)),
        };
        let varying = node.args.iter().filter(|&&arg| !self.is_invariant(arg));
        let bits = match node.ty {
            Type::I1 => varying.map(|&arg| self.bits(arg)).min().unwrap_or(8),
            ty => ty.bits(),
        };
        let range = ranges::fitted(range.or_else(|| ranges::of(self, &node)), node.ty);
        self.known.insert(node.clone(), Id(self.len()));
        self.nodes.push((node, Facts { range, is_invariant, bits }));
        Id(self.len() - 1)
    }

    /// Gives a recurrence its operand, which may have been made after it.
    pub(super) fn close(&mut self, carried: Id, next: Id) {
        self.nodes[carried.0].0.args = Ids::from([next]);
    }

    pub(super) fn constant(&mut self, ty: Type, number: i128) -> Id {
        self.add(Node::new(Recipe::Constant(number as u128 & ty.mask()), ty, &[]))
    }

    /// An instruction with no flags and no immediate.
    pub(super) fn plain(&mut self, op: Opcode, ty: Type, args: &[Id]) -> Id {
        self.add(Node::new(Recipe::Lanewise(op, Flags::empty(), 0), ty, args))
    }

    /// An instruction on a node and a number.
    pub(super) fn with_number(&mut self, op: Opcode, a: Id, number: i128) -> Id {
        let b = self.constant(self[a].ty, number);
        self.plain(op, self[a].ty, &[a, b])
    }

    pub(super) fn resize(&mut self, id: Id, ty: Type, sign: Sign) -> Id {
        match sign.cast(self[id].ty, ty) {
            None => id,
            Some(op) => self.plain(op, ty, &[id]),
        }
    }

    pub(super) fn range(&self, id: Id) -> Range {
        self.nodes[id.0].1.range
    }

    /// The range of the number that a node's bits are, when read with a sign.
    pub(super) fn read(&self, id: Id, sign: Sign) -> Range {
        ranges::read(self.range(id), sign, self[id].ty.bits())
    }

    pub(super) fn is_invariant(&self, id: Id) -> bool {
        self.nodes[id.0].1.is_invariant
    }

    pub(super) fn bits(&self, id: Id) -> u32 {
        self.nodes[id.0].1.bits
    }

    pub(super) fn constant_bits(&self, id: Id) -> Option<u128> {
        if let Recipe::Constant(bits) = self[id].recipe { Some(bits) } else { None }
    }

    /// The operands of a node that is this instruction.
    pub(super) fn operands<const N: usize>(&self, id: Id, op: Opcode) -> Option<[Id; N]> {
        self[id].args[..].try_into().ok().filter(|_| self[id].opcode() == Some(op))
    }

    /// The amount of a shift, if that is a constant.
    pub(super) fn shift_amount(&self, node: &Node) -> Option<u32> {
        matches!(node.opcode()?, Opcode::Shl | Opcode::Lshr | Opcode::Ashr).then_some(())?;
        Some((self.constant_bits(node.args[1])? % u128::from(node.ty.bits())) as u32)
    }

    /// The nodes that some others need, each after its operands and otherwise as they were made. A cycle gives none.
    pub(super) fn order(&self, roots: impl IntoIterator<Item = Id>) -> Option<Vec<Id>> {
        let (mut is_live, mut stack) = (vec![false; self.len()], Vec::from_iter(roots));
        while let Some(id) = stack.pop() {
            if !std::mem::replace(&mut is_live[id.0], true) {
                stack.extend(&self[id].args);
            }
        }
        let (mut order, mut is_placed) = (Vec::new(), vec![false; self.len()]);
        for root in (0..self.len()).filter(|&index| is_live[index]) {
            stack.extend((!is_placed[root]).then_some(Id(root)));
            while let Some(&id) = stack.last() {
                match self[id].args.iter().find(|arg| !is_placed[arg.0]) {
                    Some(_) if stack.len() > self.len() => return None,
                    Some(&arg) => stack.push(arg),
                    None => is_placed[order.push_mut(stack.pop()?).0] = true,
                }
            }
        }
        Some(order)
    }
}
