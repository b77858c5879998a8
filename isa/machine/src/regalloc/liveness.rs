//! Which values are live into each block, and which would like to share a register.
//!
//! From each use in a block other than the definition's, the walk goes up through predecessors
//! until it meets the definition or its own trail. The cost is the size of the answer.
//!
//! A constant has no definition. It counts as live throughout a small loop without calls that
//! uses it, so that it can stay in a register there, and is otherwise made in each block anew.

use windlass_ir::{Block, EntityRef, Groups, Span, Table};

use crate::code::Code;
use crate::{Isa, VReg, pseudo};

/// The most blocks that a loop can have for constants to be kept through it.
const CONSTANT_LOOP_BLOCKS: u32 = 24;

/// The budget: so many pairs of a block and a value live into it, and so many more for each record.
const LIVE_PAIRS: (usize, usize) = (1 << 14, 32);

#[derive(Clone, Copy)]
struct Seen {
    defined_in: Block,
    last_used_in: Block,
}

#[derive(Default)]
pub(super) struct Liveness {
    /// The values live into each block, in order. Its own parameters aren't among them.
    pub live_in: Groups<Block, VReg>,
    /// For each value, the one that stands for all those tied to it by block parameters.
    pub webs: Table<VReg, VReg>,
    seen: Table<VReg, Seen>,
    exposed: Vec<(VReg, Block)>,
    exposed_by_value: Groups<VReg, Block>,
    /// How many blocks before each one make a call that may return.
    calls_before: Vec<u32>,
    trail: Table<Block, VReg>,
    stack: Vec<Block>,
    found: Vec<(Block, VReg)>,
}

impl Liveness {
    /// Says whether that could be done within the budget.
    pub fn compute<I: Isa>(&mut self, code: &Code) -> bool {
        self.find_exposed_uses::<I>(code);
        self.exposed_by_value.rebuild(code.vregs.len(), self.exposed.iter().copied());
        self.trail.reset(code.blocks.len(), VReg::NONE);
        self.found.clear();
        let mut next = 0;
        for vreg in code.vregs.keys() {
            let end = self.exposed_by_value.span(vreg).range().end;
            for index in std::mem::replace(&mut next, end)..end {
                let block = self.exposed_by_value.items()[index];
                if code.is_constant(vreg) {
                    self.keep_through_loop(vreg, code.blocks[block].in_loop);
                } else {
                    self.walk_up(code, vreg, block);
                }
            }
            if self.found.len() > LIVE_PAIRS.0 + LIVE_PAIRS.1 * code.insts.len() {
                return false;
            }
        }
        self.live_in.rebuild(code.blocks.len(), self.found.iter().copied());
        self.join_webs(code);
        true
    }

    /// Where `vreg` is among all blocks' live values, if it is live into `block`.
    #[inline]
    pub fn find(&self, block: Block, vreg: VReg) -> Option<usize> {
        let index = self.live_in[block].binary_search(&vreg).ok()?;
        Some(self.live_in.span(block).start as usize + index)
    }

    fn find_exposed_uses<I: Isa>(&mut self, code: &Code) {
        self.seen.reset(code.vregs.len(), Seen { defined_in: Block::NONE, last_used_in: Block::NONE });
        self.exposed.clear();
        self.calls_before.clear();
        let mut calls = 0;
        for block in code.blocks.keys() {
            self.calls_before.push(calls);
            code.params(block).iter().for_each(|&param| self.define(param, block));
            for inst in &code.insts[code.blocks[block].insts.range()] {
                if let Some([uses, defs]) = code.transfer(inst) {
                    calls += u32::from(inst.op == pseudo::CALL);
                    // A constant argument is made straight in its register.
                    uses.iter()
                        .filter(|pin| !code.is_constant(pin.0))
                        .for_each(|pin| self.read(pin.0, block));
                    defs.iter().for_each(|pin| self.define(pin.0, block));
                } else {
                    let shape = I::shape(inst.op);
                    inst.vregs(shape.uses).for_each(|(_, vreg)| self.read(vreg, block));
                    inst.vregs(shape.defs).for_each(|(_, vreg)| self.define(vreg, block));
                }
            }
            let args = code.edges(block).iter().flat_map(|edge| code.args(edge));
            args.filter(|&&arg| !code.is_constant(arg)).for_each(|&arg| self.read(arg, block));
        }
        self.calls_before.push(calls);
    }

    #[inline]
    fn define(&mut self, vreg: VReg, block: Block) {
        self.seen[vreg] = Seen { defined_in: block, last_used_in: block };
    }

    #[inline]
    fn read(&mut self, vreg: VReg, block: Block) {
        if std::mem::replace(&mut self.seen[vreg].last_used_in, block) != block {
            self.exposed.push((vreg, block));
        }
    }

    fn walk_up(&mut self, code: &Code, vreg: VReg, from: Block) {
        self.trail[self.seen[vreg].defined_in] = vreg;
        self.reach(vreg, from);
        while let Some(block) = self.stack.pop() {
            for &edge in &code.preds[block] {
                self.reach(vreg, code.edges[edge as usize].source);
            }
        }
    }

    #[inline]
    fn reach(&mut self, vreg: VReg, block: Block) {
        if std::mem::replace(&mut self.trail[block], vreg) != vreg {
            self.found.push((block, vreg));
            self.stack.push(block);
        }
    }

    fn keep_through_loop(&mut self, constant: VReg, blocks: Span) {
        let range = blocks.range();
        if blocks.len <= CONSTANT_LOOP_BLOCKS
            && self.calls_before[range.start] == self.calls_before[range.end]
        {
            range.for_each(|block| self.reach(constant, Block::new(block)));
            self.stack.clear();
        }
    }

    /// An argument that is still live after its edge can't share with the parameter, so it is left out.
    fn join_webs(&mut self, code: &Code) {
        self.webs.clear();
        self.webs.extend(code.vregs.keys());
        for edge in code.edges.iter().filter(|edge| edge.args.len != 0) {
            for (&arg, &param) in code.args(edge).iter().zip(code.params(edge.target)) {
                if !code.is_constant(arg) && self.find(edge.target, arg).is_none() {
                    let (a, b) = (self.web_root(arg), self.web_root(param));
                    self.webs[a.max(b)] = a.min(b);
                }
            }
        }
        // Parents have lower numbers, so one pass flattens the forest.
        for vreg in code.vregs.keys() {
            self.webs[vreg] = self.webs[self.webs[vreg]];
        }
    }

    fn web_root(&mut self, mut vreg: VReg) -> VReg {
        while self.webs[vreg] != vreg {
            self.webs[vreg] = self.webs[self.webs[vreg]];
            vreg = self.webs[vreg];
        }
        vreg
    }
}
