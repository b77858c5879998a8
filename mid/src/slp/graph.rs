//! The vector instructions that are planned for a stretch.

use std::fmt;

use smallvec::SmallVec;
use windlass_ir::{Flags, Mem, Reduction, Type, Value};

use super::place::Place;

pub(super) type Lanes = SmallVec<Value, 8>;
pub(super) type Picks = SmallVec<u8, 16>;

/// How a vector is loaded or stored.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) place: Place,
    /// The address of one of the lanes, and how far the vector starts from there.
    pub(super) address: (Value, i64),
    pub(super) mem: Mem,
}

#[derive(Clone)]
pub(super) enum Kind {
    /// A vector that is put together from its scalars, where it is first used.
    Gather,
    /// The bits that several stores of constants write, 64 at a time.
    Bits(SmallVec<u64, 4>),
    /// What the scalars do. If they have two opcodes, it does both and blends the results.
    Lanewise,
    Shuffle(Picks),
    Load(Transfer),
    Store(Transfer),
    /// Parameters of the loop.
    Parameter,
    /// The passing of its second operand to its first, which is a parameter. It has no lanes.
    Recurrence,
    /// Its one lane is the root of a tree.
    Reduce(Reduce),
}

#[derive(Clone)]
pub(super) struct Reduce {
    pub(super) by: Reduction,
    pub(super) flags: Flags,
    /// The leaves that aren't in the node's operands.
    pub(super) rest: Lanes,
    /// One of those, if the loop can keep a vector beside it, and reduce that once at its end.
    pub(super) accumulator: Option<Value>,
}

#[derive(Clone)]
pub(super) struct Node {
    pub(super) kind: Kind,
    /// The type of what it gives, stores or reduces.
    pub(super) ty: Type,
    /// The same, but for a mask the integers that it is kept as.
    pub(super) kept_as: Type,
    /// The scalars that it stands for.
    pub(super) lanes: Lanes,
    /// The numbers of earlier nodes.
    pub(super) operands: SmallVec<usize, 3>,
    /// The index of the instruction that it comes before.
    pub(super) at: usize,
    pub(super) price: i32,
    /// The price of the scalars that it would make dead if they had no other users.
    pub(super) saving: i32,
    /// Whether a value that is carried round a loop goes into it.
    pub(super) is_carried: bool,
}

impl Node {
    pub(super) fn new(kind: Kind, ty: Type, lanes: &[Value], price: u32) -> Self {
        let (lanes, operands, price) = (lanes.into(), SmallVec::new(), price as i32);
        Self { kind, ty, kept_as: ty, lanes, operands, at: 0, price, saving: 0, is_carried: false }
    }

    /// Whether it takes the place of its scalars, whatever uses them.
    pub(super) fn is_seed(&self) -> bool {
        matches!(self.kind, Kind::Store(_) | Kind::Recurrence | Kind::Reduce(_))
    }

    /// A load may be in several vectors, and is repeated rather than extracted.
    fn owns_its_lanes(&self) -> bool {
        self.is_seed() || matches!(self.kind, Kind::Lanewise)
    }
}

/// The remark for a seed.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ty, count) = (self.ty, self.lanes.len());
        match &self.kind {
            Kind::Reduce(Reduce { by, .. }) => {
                write!(f, "straight-line code is vectorised: a tree of `{}` reduces {ty}", by.name())
            }
            Kind::Recurrence => write!(f, "straight-line code is vectorised: the loop carries {ty}"),
            _ if ty.is_vector() => {
                write!(f, "straight-line code is vectorised: {count} stores become one of {ty}")
            }
            _ => write!(f, "{count} stores of constants become one of {ty}"),
        }
    }
}

/// What the graph has made of a scalar.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Nobody,
    /// A node whose operands are still being grown.
    Unfinished,
    Node(usize),
}

/// Nodes are added after their operands, and taken back from the end.
#[derive(Clone, Default)]
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    /// For each instruction of the stretch.
    pub(super) owners: Vec<Owner>,
    /// The scalars that have owners, as the owner and an index, in order.
    owned: Vec<(usize, usize)>,
    /// The savings less the prices.
    pub(super) hope: i32,
}

impl Graph {
    pub(super) fn reset(&mut self, insts: usize) {
        self.truncate(0);
        self.owners.clear();
        self.owners.resize(insts, Owner::Nobody);
    }

    /// Adds a node, no earlier than its operands. `index` says where a scalar is in the stretch.
    pub(super) fn add(&mut self, mut node: Node, index: impl Fn(Value) -> Option<usize>) -> usize {
        let number = self.nodes.len();
        for operand in node.operands.iter().map(|&operand| &self.nodes[operand]) {
            node.at = node.at.max(operand.at);
            node.is_carried |= operand.is_carried;
        }
        for index in node.lanes.iter().filter(|_| node.owns_its_lanes()).filter_map(|&lane| index(lane)) {
            self.owners[index] = Owner::Node(number);
            self.owned.push((number, index));
        }
        self.hope += node.saving - node.price;
        self.nodes.push(node);
        number
    }

    pub(super) fn truncate(&mut self, length: usize) {
        while let Some((_, index)) = self.owned.pop_if(|owned| owned.0 >= length) {
            self.owners[index] = Owner::Nobody;
        }
        self.hope -= self.nodes.drain(length..).map(|node| node.saving - node.price).sum::<i32>();
    }

    /// The node that gives a vector of these scalars.
    pub(super) fn find(&self, lanes: &[Value]) -> Option<usize> {
        self.nodes.iter().position(|node| *node.lanes == *lanes && !node.is_seed())
    }

    /// The node of the instruction at an index.
    pub(super) fn owner(&self, index: usize) -> Option<&Node> {
        if let Owner::Node(number) = self.owners[index] { Some(&self.nodes[number]) } else { None }
    }
}
