//! A hash table that may forget, and so never grows and never probes far.

/// Marks a slot that holds nothing.
const EMPTY: u32 = u32::MAX;

const MAX_PROBES: usize = 8;

/// Numbers, found by the hashes of what they stand for.
#[derive(Default)]
pub(super) struct Cache {
    slots: Vec<u32>,
}

impl Cache {
    /// Empties the table, and makes room for about `entries`.
    pub(super) fn reset(&mut self, entries: usize) {
        self.slots.clear();
        self.slots.resize((entries * 2).max(32).next_power_of_two(), EMPTY);
    }

    /// The slot for a key, and the entry there if it `matches`.
    #[inline]
    pub(super) fn find(&self, hash: u64, matches: impl Fn(u32) -> bool) -> (usize, Option<u32>) {
        let slot_at = |probe: usize| (hash as usize).wrapping_add(probe) & (self.slots.len() - 1);
        for slot in (0..MAX_PROBES).map(slot_at) {
            match self.slots[slot] {
                EMPTY => return (slot, None),
                entry if matches(entry) => return (slot, Some(entry)),
                _ => {}
            }
        }
        (slot_at(0), None)
    }

    #[inline]
    pub(super) fn set(&mut self, slot: usize, entry: u32) {
        self.slots[slot] = entry;
    }
}
