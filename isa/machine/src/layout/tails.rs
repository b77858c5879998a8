//! Merges the common tails of blocks that jump to one place, once their order is settled.
//!
//! The blocks are read backwards into a trie for each target: first the one that falls through, and then the hottest. A block
//! whose end is there already may become a *guest*, and jump into the *host* that has those records. That is free if the host
//! falls through or if nothing is left of the guest. Otherwise it costs a jump, which only a rare guest pays. No call is
//! merged, nor any access that may trap, so the place that each reports stays its own.
//!
//! The exception is a call that fails with a list of constants, as an assertion does. Those name the place themselves, so
//! two such blocks are copies of one piece of source, and one serves for both.

use rustc_hash::FxHashMap;
use windlass_ir::Block;

use super::{Entrance, Layout, Sharing};
use crate::code::Exit;
use crate::regalloc::Allocated;
use crate::wrap::Framed;
use crate::{McInst, pseudo};

/// A guest takes one more jump if it runs less often than this for each call, and is that many records shorter.
const COLD: f32 = 1.0 / 16.0;
const WORTH_A_JUMP: usize = 2;
/// So does one with at most this share of its target's runs, to be spared that many of the allocator's moves.
const ONE_OF_MANY: f32 = 1.0 / 16.0;
const MOVES_WORTH_A_JUMP: usize = 4;
/// How many constants a failure is taken to need for its message and its place.
const TELLING_ARGUMENTS: usize = 3;
const TRIE_CAPACITY: usize = 128;

/// A node of the trie: the record at which a tail starts, its block, and how many jumps it takes from there to the target.
#[derive(Clone, Copy)]
pub(super) struct Tail {
    door: u32,
    host: Block,
    jumps: usize,
}

/// Finds a tail by the door of the one that is a record shorter, and by that record.
pub(super) type Trie = FxHashMap<(Option<u32>, McInst), Tail>;

/// The records at the end of a block that may be shared, from the last, each with its index.
fn ending(allocated: &Allocated, block: Block) -> impl Iterator<Item = (u32, McInst)> {
    let records =
        allocated.blocks[block].insts.range().rev().map(|index| (index as u32, allocated.insts[index]));
    records.take_while(|(_, inst)| inst.op == pseudo::MOVE || inst.op >= pseudo::COUNT)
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
                jumps.push((target, ending, !merit, block));
            }
        }
        jumps.sort_unstable();
        for alike in jumps.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).filter(|alike| alike.len() > 1) {
            // Clearing costs as much as the capacity, which one large group mustn't leave for all the small ones.
            self.trie.clear();
            self.trie.shrink_to(TRIE_CAPACITY);
            for &(target, _, rank, block) in alike {
                let has_jump = rank != 0 && !self.is_copied(allocated, framed, block, target);
                self.share_tail(allocated, (block, target), has_jump.into(), framed.top);
            }
        }
        self.jumps = jumps;
        self.doors.sort_unstable();
        self.doors.dedup();
        self.order.retain(|&block| !self.nodes[block].is_merged_away);
    }

    /// Lodges a block if that pays, and offers the rest of it to later ones. By itself it takes so many `jumps`.
    fn share_tail(
        &mut self,
        allocated: &Allocated,
        (block, target): (Block, Block),
        mut jumps: usize,
        top: Block,
    ) {
        let (mut records, mut found) = (ending(allocated, block).peekable(), None::<Tail>);
        let mut length = 0;
        while let Some(&(_, inst)) = records.peek()
            && let Some(&tail) = self.trie.get(&(found.map(|tail| tail.door), inst))
        {
            (found, length) = (Some(tail), length + 1);
            records.next();
        }
        if let Some(tail) = found {
            let is_all_of =
                |block| length == allocated.insts(block).len() && block != top && block != Block::ENTRY;
            let is_whole = is_all_of(block);
            // A branch that was taken to the block anyway can as well go to the host.
            let is_redirected = is_whole && !self.nodes[block].has_previous;
            let added = (usize::from(!is_redirected) + tail.jumps).saturating_sub(jumps);
            if added == 0 || is_worth_jumps(allocated, (block, target), length, added) {
                // One place has one label, so that a branch to what follows is seen to be that.
                let door =
                    if is_all_of(tail.host) { Entrance::Top(tail.host) } else { Entrance::Door(tail.door) };
                self.lodge((block, tail.host), door, length as u32);
                self.nodes[block].is_merged_away = is_whole;
                jumps = tail.jumps + 1;
            }
        }
        let mut shorter = found.map(|tail| tail.door);
        for (door, inst) in records {
            self.trie.insert((shorter.replace(door), inst), Tail { door, host: block, jumps });
        }
    }

    fn lodge(&mut self, (guest, host): (Block, Block), door: Entrance, length: u32) {
        if let Entrance::Door(record) = door {
            self.doors.push(record);
        }
        self.nodes[guest].sharing = Sharing { shared: length, lodged: length, door: Some(door) };
        let sharing = &mut self.nodes[host].sharing;
        sharing.shared = sharing.shared.max(length);
    }
}

/// Whether a block should take more jumps to be spared its last `length` records.
fn is_worth_jumps(
    allocated: &Allocated,
    (block, target): (Block, Block),
    length: usize,
    jumps: usize,
) -> bool {
    let [frequency, runs] = [block, target].map(|block| allocated.blocks[block].frequency);
    let moves = || ending(allocated, block).take(length).filter(|record| record.1.op == pseudo::MOVE).count();
    frequency < COLD && length >= WORTH_A_JUMP * jumps
        || frequency <= runs * ONE_OF_MANY && moves() >= MOVES_WORTH_A_JUMP * jumps
}
