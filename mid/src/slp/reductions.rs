//! Trees of one associative and commutative operation, whose leaves become lanes.
//!
//! The leaves are sorted by what they load, so that like ones meet in the order of memory. The vectors are combined
//! lane by lane and reduced once. The other leaves come after that, and a loop's accumulator last of all.

use smallvec::SmallVec;
use windlass_ir::{Flags, Function, Inst, Opcode, Reduction, Type, Value};

use super::graph::{Kind, Lanes, Node, Owner, Reduce};
use super::grow::vector_of;
use super::place::Place;
use super::seeds::Planner;
use crate::prices::is_lane;

pub(super) const MIN_LEAVES: usize = 4;
/// The most lanes of a vector, and the most registers.
const MAX_LANES: usize = 32;
const MAX_REGISTERS: u32 = 4;
/// How many instructions of a leaf are searched for a load.
const MAX_SEARCH: usize = 12;

/// The operation of the trees that an instruction can be part of.
#[inline]
pub(super) fn reduction(inst: &Inst) -> Option<Reduction> {
    let by = match inst.op {
        Opcode::Add => Reduction::Add,
        Opcode::Mul => Reduction::Mul,
        Opcode::And => Reduction::And,
        Opcode::Or => Reduction::Or,
        Opcode::Xor => Reduction::Xor,
        Opcode::Smin => Reduction::Smin,
        Opcode::Smax => Reduction::Smax,
        Opcode::Umin => Reduction::Umin,
        Opcode::Umax => Reduction::Umax,
        Opcode::Fadd => Reduction::Fadd,
        Opcode::Fmul => Reduction::Fmul,
        Opcode::Fmin => Reduction::Fmin,
        Opcode::Fmax => Reduction::Fmax,
        Opcode::Fminnum => Reduction::Fminnum,
        Opcode::Fmaxnum => Reduction::Fmaxnum,
        _ => return None,
    };
    (is_lane(inst.ty) && (inst.ty.is_int() || inst.flags().contains(Flags::REASSOC))).then_some(by)
}

/// Whether a value has enough like instructions above it, whatever else uses those.
pub(super) fn may_be_root(function: &Function, value: Value) -> bool {
    let op = function[value].op;
    let like = |value: Value| function[value].args().iter().filter(move |&&arg| function[arg].op == op);
    reduction(&function[value]).is_some()
        && like(value).map(|&inner| 1 + like(inner).count()).sum::<usize>() + 2 >= MIN_LEAVES
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Leaf {
    op: Opcode,
    pub(super) ty: Type,
    /// The lowest place that it loads.
    place: Option<Place>,
    pub(super) value: Value,
}

impl Leaf {
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.op, self.ty) == (other.op, other.ty)
            && self.place.map(|place| place.row) == other.place.map(|place| place.row)
    }
}

struct Tree {
    root: Value,
    by: Reduction,
    /// What all its instructions allow. No promise survives regrouping.
    flags: Flags,
    leaves: Vec<Leaf>,
}

impl Planner<'_> {
    pub(super) fn take_reductions(&mut self) {
        let mut is_inner = vec![false; self.stretch.insts.len()];
        for (index, &root) in self.stretch.insts.iter().enumerate().rev() {
            if is_inner[index]
                || self.graph.owners[index] != Owner::Nobody
                || !may_be_root(self.function, root)
            {
                continue;
            }
            let Some(tree) = self.tree(root, &mut is_inner) else { continue };
            let (lane, prices) = (self.function.ty(root), self.prices);
            let widths = (1..=tree.leaves.len().min(MAX_LANES).ilog2()).rev().map(|log2| 1 << log2);
            let widths = widths.filter(|&width| prices.registers(vector_of(lane, width)) <= MAX_REGISTERS);
            self.take_best(Some(root), widths.map(|width| (width, 1)), |planner, width| {
                planner.reduce(&tree, width)
            });
        }
    }

    fn tree(&self, root: Value, is_inner: &mut [bool]) -> Option<Tree> {
        let by = reduction(&self.function[root])?;
        let mut tree =
            Tree { root, by, flags: Flags::REASSOC | Flags::NSZ | Flags::CONTRACT, leaves: Vec::new() };
        let mut pending = vec![root];
        while let Some(value) = pending.pop() {
            let inst = &self.function[value];
            let is_joined = value == root || reduction(inst) == Some(by) && self.census.uses[value] == 1;
            if let Some(index) = self.stretch.index(value).filter(|_| is_joined) {
                is_inner[index] = true;
                tree.flags &= inst.flags();
                pending.extend(inst.args());
            } else {
                tree.leaves.push(self.leaf(value));
            }
        }
        tree.leaves.sort_unstable();
        (tree.leaves.len() >= MIN_LEAVES).then_some(tree)
    }

    pub(super) fn leaf(&self, leaf: Value) -> Leaf {
        let (mut reached, mut next) = (Lanes::from([leaf]), 0);
        while let Some(&value) = reached.get(next).filter(|_| next < MAX_SEARCH) {
            if self.stretch.index(value).is_some() && self.function[value].op != Opcode::Load {
                reached.extend(self.function[value].args());
            }
            next += 1;
        }
        let place = reached.iter().filter_map(|&value| Some(self.stretch.access(value)?.place)).min();
        Leaf { op: self.function[leaf].op, ty: self.function.ty(leaf), place, value: leaf }
    }

    fn reduce(&mut self, tree: &Tree, width: usize) -> Option<()> {
        let (op, lane) = (self.function[tree.root].op, self.function.ty(tree.root));
        let (mut operands, mut rest) = (SmallVec::<usize, 3>::new(), Lanes::new());
        for group in tree.leaves.chunk_by(Leaf::is_like).flat_map(|run| run.chunks(width)) {
            let lanes: Lanes = group.iter().map(|leaf| leaf.value).collect();
            match (lanes.len() == width).then(|| self.computed(&lanes)).flatten() {
                Some(vector) => operands.push(vector),
                None => rest.extend(lanes),
            }
        }
        rest.sort_by_key(|&leaf| self.stretch.is_carried(leaf));
        let (kept_as, scalar) = (self.graph.nodes[*operands.first()?].kept_as, self.prices.scalar(op, lane));
        let accumulator = self.accumulator(tree.root, &rest).filter(|_| lane != Type::I1);
        let each = self.prices.lanewise(op, kept_as, kept_as, false);
        let last = if accumulator.is_some() { each } else { self.prices.reduce(op, kept_as) + scalar };
        let price = ((operands.len() as u32 - 1) * each + last + rest.len() as u32 * scalar) - scalar;
        // The result must be there for the root's users.
        let at = self.stretch.index(tree.root)?;
        if operands.iter().any(|&operand| self.graph.nodes[operand].at > at) {
            return None;
        }
        let (kind, saving) = (
            Kind::Reduce(Reduce { by: tree.by, flags: tree.flags, rest, accumulator }),
            tree.leaves.len() as u32 - 1,
        );
        let node = Node::new(kind, vector_of(lane, width), &[tree.root], price);
        self.add(Node { kept_as, operands, at, saving: (saving * scalar) as i32, ..node });
        Some(())
    }

    /// The node for a vector of scalars, unless it would have to be gathered.
    fn computed(&mut self, lanes: &[Value]) -> Option<usize> {
        let length = self.graph.nodes.len();
        let vector = self.grow(lanes, 0);
        if matches!(self.graph.nodes[vector].kind, Kind::Gather) {
            self.graph.truncate(length);
            return None;
        }
        Some(vector)
    }
}
