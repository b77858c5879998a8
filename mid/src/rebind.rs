//! Keeps the source's variables true in blocks that have been copied.
//!
//! An instruction there gets a copy of its path in the tree of bindings, from the first binding to a value that
//! has a stand-in. What lies above that is shared.

use rustc_hash::FxHashMap;
use windlass_ir::{Binding, Block, Content, Function, Origin, Value};

/// How many bindings are looked at for any region, and how many more for each instruction.
const BUDGET: (usize, usize) = (256, 8);

/// Some blocks in which other values stand for some of the function's.
pub(crate) struct Region {
    pub(crate) blocks: Vec<Block>,
    pub(crate) stand_ins: Vec<(Value, Value)>,
}

struct Paths {
    stand_ins: FxHashMap<Value, Value>,
    /// No binding before this one is affected.
    first: u32,
    copies: FxHashMap<u32, u32>,
    budget: usize,
}

impl Paths {
    /// What a binding becomes. Past the budget, no variable is known.
    fn copy(&mut self, bindings: &mut Vec<Binding>, mut number: u32) -> Option<u32> {
        let mut path = Vec::new();
        while number >= self.first && !self.copies.contains_key(&number) {
            self.budget = self.budget.checked_sub(1)?;
            number = bindings[*path.push_mut(number) as usize - 1].parent;
        }
        let top = self.copies.get(&number).copied().unwrap_or(number);
        Some(path.into_iter().rfold(top, |parent, number| {
            let old = bindings[number as usize - 1];
            let content = match old.content {
                Content::Value(value) if let Some(&new) = self.stand_ins.get(&value) => Content::Value(new),
                Content::At(value) if let Some(&new) = self.stand_ins.get(&value) => Content::At(new),
                other => other,
            };
            let is_same = (parent, content) == (old.parent, old.content);
            bindings.extend((!is_same).then_some(Binding { parent, content, ..old }));
            *self.copies.entry(number).or_insert(if is_same { number } else { bindings.len() as u32 })
        }))
    }
}

/// In each region, a variable that had one of those values now has what stands for it.
pub(crate) fn rebind_variables(function: &mut Function, regions: &[Region]) {
    let Some(history) = function.history().filter(|_| !regions.is_empty()) else { return };
    let bound = (1..history.bindings.len() as u32 + 1).zip(&history.bindings).rev();
    let firsts: FxHashMap<_, _> =
        bound.filter_map(|(number, binding)| Some((binding.content.value()?, number))).collect();
    for Region { blocks, stand_ins } in regions {
        let Some(&first) = stand_ins.iter().filter_map(|stand_in| firsts.get(&stand_in.0)).min() else {
            continue;
        };
        let values: Vec<_> = blocks.iter().flat_map(|&block| function.insts(block)).copied().collect();
        let (stand_ins, budget) = (stand_ins.iter().copied().collect(), BUDGET.0 + BUDGET.1 * values.len());
        let mut paths = Paths { stand_ins, first, copies: FxHashMap::default(), budget };
        for value in values {
            let origin = function.origin(value);
            let binding = paths.copy(&mut function.history_mut().bindings, origin.binding).unwrap_or(0);
            function.set_origin(value, Origin { binding, ..origin });
        }
    }
}
