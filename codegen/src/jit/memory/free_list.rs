//! The free runs of one section: the best fit is taken, and neighbours are joined when given back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Need;

pub(super) struct FreeList {
    whole: Range<usize>,
    /// Nothing from here on has ever been taken.
    untouched: usize,
    /// The end of each run by its start.
    by_place: BTreeMap<usize, usize>,
    /// The size and the start of each run.
    by_size: BTreeSet<(usize, usize)>,
}

impl FreeList {
    pub(super) fn new(whole: Range<usize>) -> Self {
        let (by_place, by_size) = Default::default();
        let mut list = Self { untouched: whole.start, whole, by_place, by_size };
        list.insert(list.whole());
        list
    }

    pub(super) fn whole(&self) -> Range<usize> {
        self.whole.clone()
    }

    /// The part that may hold anything but zeros.
    pub(super) fn touched(&self) -> Range<usize> {
        self.whole.start..self.untouched
    }

    pub(super) fn is_all_free(&self) -> bool {
        self.by_size.last().is_some_and(|&(size, _)| size == self.whole.len())
    }

    pub(super) fn has_room(&self, need: Need) -> bool {
        need.room() <= self.by_size.last().map_or(0, |&(size, _)| size)
    }

    /// Takes a run that there is room for.
    pub(super) fn take(&mut self, need: Need) -> Range<usize> {
        if need.size == 0 {
            return 0..0;
        }
        let &(size, free) = self.by_size.range((need.room(), 0)..).next().expect("there is room");
        let start = free.next_multiple_of(need.align);
        let end = start + need.size;
        self.remove(free..free + size);
        self.insert(free..start);
        self.insert(end..free + size);
        self.untouched = self.untouched.max(end);
        start..end
    }

    pub(super) fn give(&mut self, mut run: Range<usize>) {
        if let Some((&start, &end)) = self.by_place.range(..run.start).next_back()
            && end == run.start
        {
            self.remove(start..end);
            run.start = start;
        }
        if let Some(&end) = self.by_place.get(&run.end) {
            self.remove(run.end..end);
            run.end = end;
        }
        self.insert(run);
    }

    fn insert(&mut self, run: Range<usize>) {
        if !run.is_empty() {
            self.by_place.insert(run.start, run.end);
            self.by_size.insert((run.len(), run.start));
        }
    }

    fn remove(&mut self, run: Range<usize>) {
        self.by_place.remove(&run.start);
        self.by_size.remove(&(run.len(), run.start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_never_overlap_and_all_join_up_again() {
        let (mut list, mut taken) = (FreeList::new(0x1000..0x9000), Vec::<Range<usize>>::new());
        for step in 0..5000_usize {
            let random = step.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
            let need = Need { size: 16 * (1 + random % 40), align: 16 << (random / 40 % 5) };
            if list.has_room(need) {
                let run = list.take(need);
                assert!(run.len() == need.size && run.start.is_multiple_of(need.align));
                assert!(list.touched().start <= run.start && run.end <= list.touched().end.min(0x9000));
                assert!(taken.iter().all(|other| other.end <= run.start || run.end <= other.start));
                taken.push(run);
            } else {
                list.give(taken.swap_remove(random % taken.len()));
            }
        }
        assert!(!list.is_all_free());
        taken.into_iter().for_each(|run| list.give(run));
        assert!(list.is_all_free());
    }
}
