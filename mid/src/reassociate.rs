//! Reassociation by rank.
//!
//! A *tree* is a nest of one associative and commutative operation within a block, whose inner nodes
//! have no other use. Subtraction counts as addition. Rebuilding it sorts its leaves by [rank](Ranks),
//! so that what a loop doesn't change is combined first, and puts all its constants last as one.
//!
//! A chain can be slower than the tree that it came from, and loses `nsw`. So a tree is rebuilt only
//! for a gain: constants meet, leaves cancel, more of it can leave a loop, or it can share its value
//! with a tree that has the same leaves. The e-graph does the hoisting and the sharing afterwards.

use std::hash::BuildHasher;
use std::ops::Index;

use rustc_hash::{FxBuildHasher, FxHashMap};
use windlass_ir::analysis::Cfg;
use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, Effect, Flags, Function, Inst, Opcode, Span, Table, Type, Value};

use crate::egraph::fold;
use crate::flow::Flow;
use crate::pipeline::Job;
use crate::{Outcome, Preserved};

/// A larger tree is left alone, since all its leaves would be live at once.
const MAX_LEAVES: usize = 16;
/// What a float operation must allow, and all that it keeps.
const FLOAT_FREEDOM: Flags = Flags::REASSOC.union(Flags::NSZ);

#[derive(Clone, Copy, Default)]
pub(crate) struct Ranked {
    /// 0 for a constant, the greatest of its operands' for a pure instruction, and otherwise the place of
    /// its block in reverse postorder, counted from 1.
    pub(crate) rank: u32,
    /// Its place among all values, in that order of blocks.
    position: u32,
    block: Block,
    uses: u32,
}

#[derive(Default)]
pub(crate) struct Ranks(Table<Value, Ranked>);

impl Ranks {
    pub(crate) fn compute(&mut self, function: &Function, cfg: &Cfg) {
        let (table, mut position) = (&mut self.0, 0);
        table.reset(function.value_count(), Ranked::default());
        for (pinned, &block) in (1..).zip(cfg.order()) {
            for &value in function.params(block).iter().chain(function.insts(block)) {
                let mut latest = 0;
                for &operand in function.operands(value) {
                    table[operand].uses += 1;
                    latest = latest.max(table[operand].rank);
                }
                let computes = matches!(function[value].op.effect(), Effect::Pure | Effect::Partial);
                position += 1;
                table[value] =
                    Ranked { rank: if computes { latest } else { pinned }, position, block, uses: 0 };
            }
            let args = function.edges(block).iter().flat_map(|edge| function.list(edge.args));
            args.for_each(|&arg| table[arg].uses += 1);
        }
    }
}

impl Index<Value> for Ranks {
    type Output = Ranked;

    fn index(&self, value: Value) -> &Ranked {
        &self.0[value]
    }
}

/// The constant that an associative and commutative operation on integers leaves anything unchanged by.
pub(crate) fn identity(op: Opcode, ty: Type) -> Option<u128> {
    match op {
        Opcode::Add | Opcode::Or | Opcode::Xor => Some(0),
        Opcode::Mul => Some(1),
        Opcode::And => Some(ty.mask()),
        _ => None,
    }
}

/// The constant that such an operation gives whatever its other operand is.
fn absorber(op: Opcode, ty: Type) -> Option<u128> {
    match op {
        Opcode::Mul | Opcode::And => Some(0),
        Opcode::Or => Some(ty.mask()),
        _ => None,
    }
}

#[derive(Clone, Copy, PartialEq, Hash)]
struct Leaf {
    value: Value,
    is_subtracted: bool,
}

struct Tree {
    root: Value,
    op: Opcode,
    flags: Flags,
    /// In order of rank, which puts the constants first.
    leaves: Span,
    gains: bool,
}

#[derive(Default)]
pub(crate) struct Reassociate {
    ranks: Ranks,
    is_inner: Table<Value, bool>,
    trees: Vec<Tree>,
    leaves: Vec<Leaf>,
    stack: Vec<Leaf>,
    by_leaves: FxHashMap<u64, usize>,
    insts: Vec<Value>,
    substitution: Substitution,
}

/// The operation of the trees that an instruction can be part of.
fn family(inst: &Inst, strict_floats: bool) -> Option<Opcode> {
    match inst.op {
        Opcode::Sub => Some(Opcode::Add),
        Opcode::Fadd | Opcode::Fmul if !strict_floats && inst.flags().contains(FLOAT_FREEDOM) => {
            Some(inst.op)
        }
        op => identity(op, inst.ty).map(|_| op),
    }
}

impl Reassociate {
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>) -> Preserved {
        job.flow.need_loops(job.function);
        self.find_trees(job.function, job.flow, job.has_strict_floats());
        self.trees.retain(|tree| tree.gains);
        self.substitution.clear();
        let (trees, function) = (std::mem::take(&mut self.trees), &mut *job.function);
        let mut pending = &trees[..];
        while let Some(first) = pending.first() {
            let block = self.ranks[first.root].block;
            self.insts.clear();
            for index in 0..function.insts(block).len() {
                let value = function.insts(block)[index];
                match pending.split_first() {
                    Some((tree, rest)) if tree.root == value => {
                        let message = format_args!("a tree of `{}` is regrouped", tree.op.name());
                        job.watch.remark(Outcome::Done, function.loc(value), message);
                        let result = self.rebuild(function, tree);
                        self.substitution.replace(value, result);
                        pending = rest;
                    }
                    _ => self.insts.push(value),
                }
            }
            function.set_insts(block, &self.insts);
        }
        self.substitution.apply(function);
        self.trees = trees;
        Preserved::ControlFlow.if_changed(!self.trees.is_empty())
    }

    fn find_trees(&mut self, function: &Function, flow: &Flow, strict_floats: bool) {
        self.ranks.compute(function, &flow.cfg);
        self.is_inner.reset(function.value_count(), false);
        self.trees.clear();
        self.leaves.clear();
        self.by_leaves.clear();
        let family_of = |value| family(&function[value], strict_floats);
        for &block in flow.cfg.order() {
            let nodes = function.insts(block).iter().filter_map(|&value| Some((value, family_of(value)?)));
            let mut is_nested = false;
            for (node, op) in nodes.clone() {
                for &operand in function[node].args() {
                    let Ranked { uses, block: home, .. } = self.ranks[operand];
                    self.is_inner[operand] = uses == 1 && home == block && family_of(operand) == Some(op);
                    is_nested |= self.is_inner[operand];
                }
            }
            for (root, op) in nodes.take_while(|_| is_nested) {
                if !self.is_inner[root] && function[root].args().iter().any(|&arg| self.is_inner[arg]) {
                    self.add_tree(function, flow, root, op);
                }
            }
        }
    }

    fn add_tree(&mut self, function: &Function, flow: &Flow, root: Value, op: Opcode) {
        let block = self.ranks[root].block;
        // The values that the loop around the tree doesn't change have lower ranks than its header.
        let header = flow.cfg.position(flow.loops[flow.loops.innermost(block)].header) + 1;
        let is_invariant = |ranks: &Ranks, value: Value| (1..header).contains(&ranks[value].rank);
        let (start, mut flags, mut hoistable) =
            (self.leaves.len(), Flags::NUW | Flags::DISJOINT | FLOAT_FREEDOM, 0);
        self.stack.push(Leaf { value: root, is_subtracted: false });
        while let Some(next @ Leaf { value, is_subtracted }) = self.stack.pop() {
            if value != root && !self.is_inner[value] {
                self.leaves.push(next);
                continue;
            }
            let inst = &function[value];
            flags &= if matches!(inst.op, Opcode::Sub | Opcode::Mul) { Flags::empty() } else { inst.flags() };
            hoistable += usize::from(inst.args().iter().all(|&arg| is_invariant(&self.ranks, arg)));
            self.stack.push(Leaf { value: inst.arg(0), is_subtracted });
            self.stack
                .push(Leaf { value: inst.arg(1), is_subtracted: is_subtracted != (inst.op == Opcode::Sub) });
        }
        let leaves = &mut self.leaves[start..];
        if leaves.len() > MAX_LEAVES {
            return;
        }
        let ranks = &self.ranks;
        let order = |leaf: &Leaf| {
            (function[leaf.value].op != Opcode::Const, ranks[leaf.value].rank, ranks[leaf.value].position)
        };
        leaves.sort_unstable_by_key(|leaf| (order(leaf), leaf.value, leaf.is_subtracted));
        let invariants = leaves.iter().filter(|leaf| is_invariant(ranks, leaf.value)).count();
        let mut gains = function[leaves[1].value].op == Opcode::Const
            || leaves.windows(2).any(|pair| cancelled(op, pair[0], pair[1]) > 0)
            || invariants > hoistable + 1 && !is_invariant(ranks, root);
        let earlier = self.by_leaves.insert(FxBuildHasher.hash_one((op, &leaves)), self.trees.len());
        if let Some(earlier) = earlier.map(|index| &mut self.trees[index])
            && flow.dominators.dominates(ranks[earlier.root].block, block)
        {
            (earlier.gains, gains) = (true, true);
        }
        self.trees.push(Tree { root, op, flags, leaves: Span::new(start, self.leaves.len()), gains });
    }

    /// Appends a chain that computes a tree, and gives its result.
    fn rebuild(&mut self, function: &mut Function, tree: &Tree) -> Value {
        let (op, ty, origin) = (tree.op, function.ty(tree.root), function.origin(tree.root));
        self.stack.clear();
        for &leaf in &self.leaves[tree.leaves.range()] {
            let gone = self.stack.last().map_or(0, |&last| cancelled(op, last, leaf));
            self.stack.push(leaf);
            self.stack.truncate(self.stack.len() - gone);
        }
        let mut combine = |function: &mut Function, a: Leaf, b: Leaf| {
            let inst = match (a.is_subtracted, b.is_subtracted) {
                (false, true) => Inst::new(Opcode::Sub, ty, &[a.value, b.value]),
                (true, false) => Inst::new(Opcode::Sub, ty, &[b.value, a.value]),
                _ => Inst::new(op, ty, &[a.value, b.value]),
            };
            let value = fold(function, &inst).unwrap_or_else(|| {
                let value = function.add(inst.with_flags(tree.flags));
                function.set_origin(value, origin);
                self.insts.push(value);
                value
            });
            Leaf { value, is_subtracted: a.is_subtracted && b.is_subtracted }
        };
        let plain = |value| Leaf { value, is_subtracted: false };
        let neutral = identity(op, ty).map(|bits| plain(function.constant(ty, bits)));
        let count = self.stack.partition_point(|leaf| function[leaf.value].op == Opcode::Const);
        let constants = neutral.iter().chain(&self.stack[..count]).copied();
        let constant = constants.reduce(|a, b| combine(function, a, b));
        let absorbs = |constant: &Leaf| function.const_bits(constant.value) == absorber(op, ty);
        let variables = if constant.as_ref().is_some_and(absorbs) { &[] } else { &self.stack[count..] };
        let chain = variables.iter().copied().reduce(|a, b| combine(function, a, b));
        let is_needed =
            |constant: &Leaf| Some(*constant) != neutral || chain.is_none_or(|chain| chain.is_subtracted);
        let result =
            chain.into_iter().chain(constant.filter(is_needed)).reduce(|a, b| combine(function, a, b));
        self.stack.clear();
        result.expect("only integers cancel, and they have an identity").value
    }
}

/// How many of two neighbouring leaves can go.
fn cancelled(op: Opcode, a: Leaf, b: Leaf) -> usize {
    match op {
        _ if a.value != b.value => 0,
        Opcode::And | Opcode::Or => 1,
        Opcode::Xor => 2,
        _ => 2 * usize::from(a.is_subtracted != b.is_subtracted),
    }
}
