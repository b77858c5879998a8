//! Merges the common tails of blocks that jump to one place, once their order is settled.
//!
//! Of the blocks with the same target and last record, one is the *host*: the one that falls through, or else the hottest.
//! Each other, a *guest*, jumps into the host where the two start to agree. That is free if the host falls through, and
//! else costs a jump, which only a cold guest pays. No call is merged, nor any access that may trap, so the place that
//! each reports stays its own.
//!
//! The exception is a call that fails with a list of constants, as an assertion does. Those name the place themselves, so
//! two such blocks are copies of one piece of source, and one serves for both.

use rustc_hash::FxHashMap;
use windlass_ir::Block;

use super::Layout;
use crate::code::Exit;
use crate::regalloc::Allocated;
use crate::wrap::Framed;
use crate::{McInst, pseudo};

/// A guest takes one more jump if it runs less often than this for each call, and is that many records shorter.
const COLD: f32 = 1.0 / 16.0;
const WORTH_A_JUMP: usize = 2;
/// How many constants a failure is taken to need for its message and its place.
const TELLING_ARGUMENTS: usize = 3;

fn common_length(a: &[McInst], b: &[McInst]) -> usize {
    let can_merge = |inst: &McInst| inst.op == pseudo::MOVE || inst.op >= pseudo::COUNT;
    a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b && can_merge(a)).count()
}

/// The call of a block that goes nowhere after it, and the records before that.
fn last_call(allocated: &Allocated, block: Block) -> Option<(&McInst, &[McInst])> {
    let [before @ .., call, end] = allocated.insts(block) else { return None };
    (allocated.edges(block).is_empty() && call.op == pseudo::CALL && end.op >= pseudo::COUNT)
        .then_some((call, before))
}

/// All that a block does, if it fails with a list of constants.
fn failure(allocated: &Allocated, block: Block) -> Option<(McInst, &[McInst])> {
    let (call, arguments) = last_call(allocated, block)?;
    let is_constant = |inst: &McInst| inst.op == pseudo::MOVE && inst.slots[1].as_vreg().is_some();
    let call = McInst { slots: [call.slots[0]; 5], ..*call };
    (arguments.len() >= TELLING_ARGUMENTS && arguments.iter().all(is_constant)).then_some((call, arguments))
}

impl Layout {
    /// The trap after a call that never returns only keeps its return address in like code, as the next block can.
    pub(super) fn cut_dead_ends(&mut self, allocated: &Allocated, framed: &Framed) {
        for &[block, next] in self.order.array_windows() {
            self.nodes[block].is_cut =
                last_call(allocated, block).is_some() && framed.blocks[next] && next != framed.top;
        }
    }

    pub(super) fn merge_failures(&mut self, allocated: &Allocated, framed: &Framed) {
        let mut firsts = FxHashMap::default();
        for block in allocated.blocks.keys().filter(|&block| block != framed.top) {
            if let Some(failure) = failure(allocated, block) {
                self.nodes[block].forward = *firsts.entry(failure).or_insert(block);
            }
        }
        if !firsts.is_empty() {
            self.nodes.keys().for_each(|block| self.nodes[block].forward = self.forward(self.forward(block)));
        }
    }

    pub(super) fn merge_tails(&mut self, allocated: &Allocated, framed: &Framed) {
        let mut jumps = std::mem::take(&mut self.jumps);
        jumps.clear();
        for (index, &block) in self.order.iter().enumerate() {
            if let (Exit::Jump, Some(last)) = (allocated.blocks[block].exit, allocated.insts(block).last()) {
                let target = self.forward(allocated.edges(block)[0].target);
                let falls_through = self.order.get(index + 1) == Some(&target);
                let merit =
                    if falls_through { u32::MAX } else { allocated.blocks[block].frequency.to_bits() };
                let ending = (framed.blocks[block], last.op, last.slots.map(|slot| slot.as_number()));
                jumps.extend(
                    (!self.is_copied(allocated, framed, block, target))
                        .then_some((target, ending, !merit, block)),
                );
            }
        }
        jumps.sort_unstable();
        for alike in jumps.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let (host, is_free) = (alike[0].3, alike[0].2 == 0);
            for &(.., guest) in &alike[1..] {
                let length = common_length(allocated.insts(host), allocated.insts(guest));
                let is_cold = allocated.blocks[guest].frequency < COLD;
                if is_free && length > 0 || is_cold && length >= WORTH_A_JUMP {
                    self.lodge(allocated, (guest, host), length, framed.top);
                }
            }
        }
        self.jumps = jumps;
        self.doors.sort_unstable();
        self.doors.dedup();
        self.order.retain(|&block| !self.nodes[block].is_merged_away);
    }

    fn lodge(&mut self, allocated: &Allocated, (guest, host): (Block, Block), length: usize, top: Block) {
        let door = (allocated.blocks[host].insts.range().end - length) as u32;
        self.doors.push(door);
        let node = &mut self.nodes[guest];
        (node.shared, node.door) = (length as u32, Some(door));
        node.is_merged_away = length == allocated.insts(guest).len() && guest != top && guest != Block::ENTRY;
        self.nodes[host].shared = self.nodes[host].shared.max(length as u32);
    }
}
