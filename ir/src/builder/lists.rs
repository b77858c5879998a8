//! What is added to each block, logged in the order in which it comes.

use crate::{Block, Function, Span, Value};

#[derive(Default)]
pub(super) struct Log {
    pub values: Vec<Value>,
    /// Consecutive values of one block. The last run has no length until it is closed.
    runs: Vec<(Block, Span)>,
}

impl Log {
    pub fn clear(&mut self) {
        self.values.clear();
        self.runs.clear();
    }

    /// Makes further values belong to `block`.
    #[inline]
    pub fn switch_to(&mut self, block: Block) {
        self.close_run();
        self.runs.push((block, Span::new(self.values.len(), self.values.len())));
    }

    #[inline]
    fn close_run(&mut self) {
        if let Some((_, run)) = self.runs.last_mut() {
            run.len = self.values.len() as u32 - run.start;
        }
    }

    /// Whether the value at `index` is the entry block's.
    pub fn is_in_entry(&self, index: usize) -> bool {
        let run = self.runs.partition_point(|run| run.1.start as usize <= index);
        index < self.values.len() && self.runs[run - 1].0 == Block::ENTRY
    }

    /// Gives each block its values, as the list that `list_of` picks, which is empty so far.
    #[inline]
    pub fn distribute(
        &mut self,
        function: &mut Function,
        list_of: impl Fn(&mut Function, Block) -> &mut Span,
    ) {
        self.close_run();
        let base = function.add_list(&self.values).start;
        // Most blocks are made in one go, and their lists stay where they are.
        self.runs.retain(|&(block, run)| {
            let list = list_of(function, block);
            let is_first = list.len == 0;
            if is_first {
                *list = Span { start: base + run.start, ..run };
            }
            !is_first && run.len != 0
        });
        self.runs.sort_by_key(|run| run.0);
        for runs in self.runs.chunk_by(|a, b| a.0 == b.0) {
            let (block, later) = (runs[0].0, runs.iter().flat_map(|run| &self.values[run.1.range()]));
            let first = *list_of(function, block);
            *list_of(function, block) = function.extended_list(first, later.copied());
        }
    }
}
